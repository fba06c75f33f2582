//! Which addresses belong to a library, and which did until it was unloaded.
//!
//! The addresses of an unloaded library stay reserved. So an address alone says that a pointer is stale, however it
//! was cast, copied or stored, and no later allocation is mistaken for the library.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::{Module, Process, thread_id};
use crate::sys::Reservation;
use crate::{Result, bail, loader};

/// No system maps the first page, so an address below this is NULL plus an offset.
pub(crate) const LOWEST_ADDRESS: usize = 4096;
/// How many unloaded files are remembered, and how much address space they may take.
const MOST_UNLOADED: (usize, usize) = (4096, usize::MAX / 32);
/// The bytes that one counter of [`NEARBY`] stands for.
const GRAIN: usize = 64 << 10;

/// No address of this process above this one is NULL or lies in an unloaded library.
pub(super) static LAST_DOUBTFUL: AtomicUsize = AtomicUsize::new(LOWEST_ADDRESS - 1);
/// How many unloaded files touch each grain of addresses, modulo its length. Most addresses need no lock.
static NEARBY: [AtomicU16; 4096] = [const { AtomicU16::new(0) }; 4096];

/// The addresses that stand for a script's objects.
static HANDLES: OnceLock<Option<Reservation>> = OnceLock::new();

/// Whether `address` is of the kind that [`Process::unused_address`] gives, which means the same in every process.
pub(crate) fn is_handle(address: usize) -> bool {
    HANDLES.get().and_then(Option::as_ref).is_some_and(|block| block.range().contains(&address))
}

struct Unloaded {
    range: Range<usize>,
    /// The library whose unloading took it.
    library: String,
    /// Another thread may have been quicker to take the addresses.
    reservation: Option<Reservation>,
}

pub(super) struct Tables {
    /// Oldest first.
    unloaded: VecDeque<Unloaded>,
    /// How many [`Pin`]s there are for each process, address, and thread or else zero.
    pins: BTreeMap<(usize, usize, usize), usize>,
}

impl Tables {
    /// Forgets the calls of the threads that a fork has left behind.
    #[cfg(unix)]
    pub fn forget_other_threads(&mut self) {
        self.pins.retain(|&(.., thread), _| thread == 0 || thread == thread_id());
    }
}

pub(super) fn tables() -> MutexGuard<'static, Tables> {
    static TABLES: Mutex<Tables> = Mutex::new(Tables { unloaded: VecDeque::new(), pins: BTreeMap::new() });
    TABLES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn counters(range: &Range<usize>) -> impl Iterator<Item = &'static AtomicU16> {
    (range.start / GRAIN..range.end.div_ceil(GRAIN))
        .take(NEARBY.len())
        .map(|grain| &NEARBY[grain % NEARBY.len()])
}

/// Keeps the library at an address, if there is one, from being unloaded.
pub(crate) struct Pin((usize, usize, usize));

impl Pin {
    /// One for a buffer, or else for this thread's call.
    pub fn new(process: &Process, address: usize, is_for_call: bool) -> Self {
        let key = (process.id(), address, if is_for_call { thread_id() } else { 0 });
        *tables().pins.entry(key).or_default() += 1;
        Self(key)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let pins = &mut tables().pins;
        if let Some(count @ 2..) = pins.remove(&self.0) {
            pins.insert(self.0, count - 1);
        }
    }
}

#[cold]
fn search(address: usize) -> Option<String> {
    let tables = (NEARBY[address / GRAIN % NEARBY.len()].load(Relaxed) > 0).then(tables)?;
    let found = tables.unloaded.iter().rev().find(|unloaded| unloaded.range.contains(&address))?;
    (found.reservation.is_some() || !Process::LOCAL.is_readable(address, 1)).then(|| found.library.clone())
}

/// Whether an address of this process may be near NULL, or in an unloaded library. It takes one comparison.
#[inline(always)]
pub(crate) fn is_doubtful(address: usize) -> bool {
    address <= LAST_DOUBTFUL.load(Relaxed)
}

impl Process {
    /// Like [`is_doubtful`], and true of every address in a helper.
    #[inline(always)]
    pub fn is_doubtful(&self, address: usize) -> bool {
        address <= self.last_doubtful.load(Relaxed)
    }

    /// The name of the library whose unloading took the memory at `address` there.
    #[inline]
    pub fn unloaded_at(&self, address: usize) -> Option<String> {
        self.is_doubtful(address)
            .then(|| self.helper().map_or_else(|| search(address), |helper| helper.unloaded_at(address)))?
    }

    /// Where each loaded file lies.
    pub fn images(&self) -> Vec<Range<usize>> {
        self.helper().map_or_else(loader::images, |helper| {
            helper.is_alive().then(|| helper.images().ok()).flatten().unwrap_or_default()
        })
    }

    /// Whether a [`Pin`] lies in one of these files.
    pub fn is_pinned(&self, images: &[Range<usize>]) -> bool {
        let pins = &tables().pins;
        images
            .iter()
            .any(|image| pins.range((self.id(), image.start, 0)..(self.id(), image.end, 0)).next().is_some())
    }

    /// Unloads a library, and remembers the files that go with it. It gives `false` if its own file stays.
    pub fn close(&self, module: &Module) -> Result<bool> {
        let (is_gone, ranges) = match module {
            Module::Local(module) => module.close_and_list()?,
            Module::Remote(module) => return module.close(self.patience()),
        };
        for range in ranges {
            let reservation = Reservation::of(&range);
            let unloaded = &mut tables().unloaded;
            LAST_DOUBTFUL.fetch_max(range.end - 1, Relaxed);
            counters(&range).for_each(|counter| _ = counter.fetch_add(1, Relaxed));
            unloaded.push_back(Unloaded { range, library: module.name().into(), reservation });
            let mut size: usize = unloaded.iter().map(|unloaded| unloaded.range.len()).sum();
            while (unloaded.len() > MOST_UNLOADED.0 || size > MOST_UNLOADED.1) && unloaded.len() > 1 {
                size -= forget_oldest(unloaded);
            }
        }
        Ok(is_gone)
    }

    /// Gives back all reserved addresses, and says whether there were any. A DLL with no relocations needs its own.
    pub(super) fn forget_unloaded() -> bool {
        let unloaded = &mut tables().unloaded;
        unloaded.iter_mut().filter_map(|unloaded| unloaded.reservation.take()).count() > 0
    }

    /// An address at which nothing lies, and whether it may have been given before, which takes millions of others.
    pub fn unused_address(&self) -> Result<(usize, bool)> {
        const SIZE: usize = if usize::BITS == 32 { 16 << 20 } else { 256 << 20 };
        static NEXT: AtomicU64 = AtomicU64::new(0);
        // Low addresses also fit the pointers of a 32-bit helper.
        let reserve = || Reservation::new(Some(0xe000_0000), SIZE).or_else(|| Reservation::new(None, SIZE));
        let Some(block) = HANDLES.get_or_init(reserve) else {
            bail!(Memory, "cannot set aside addresses for handles")
        };
        let offset = NEXT.fetch_add(size_of::<usize>() as u64, Relaxed);
        Ok((block.range().start + offset as usize % SIZE, offset >= SIZE as u64))
    }
}

/// Forgets one file, and gives its size.
fn forget_oldest(unloaded: &mut VecDeque<Unloaded>) -> usize {
    unloaded.pop_front().map_or(0, |oldest| {
        counters(&oldest.range).for_each(|counter| _ = counter.fetch_sub(1, Relaxed));
        oldest.range.len()
    })
}
