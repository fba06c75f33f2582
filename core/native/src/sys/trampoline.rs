//! Function pointers that lead back into Rust.
//!
//! C may keep a pointer for longer than it should, so none is ever unmapped. Each is the code of a [`Thunk`],
//! which serves one trampoline after another. A thunk is alive until its trampoline is dropped, dying while
//! calls are still inside it, and then dead. It is used again only after [`QUARANTINE`] others have died.
//!
//! A signal's handler may be a trampoline, so a call from C takes no lock, waits for nothing, and neither
//! allocates nor frees. If it is the last to leave a dying thunk, it only puts that on a list for [`bury_dead`].

use std::cell::{Cell, UnsafeCell};
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};

use super::caller::Caller;
use super::libffi;
use super::unwinding::Visit;
use crate::{Result, lock};

/// How many dead trampolines wait before the oldest is used again.
const QUARANTINE: usize = 4096;

/// What a [`Trampoline`] runs.
pub trait Handler: Send + Sync {
    /// Reads the arguments and writes the result, which starts as zero. A panic aborts the process.
    fn call(&self, frame: &Incoming);
}

/// The frame of a call from C. Its start lies together, and the other arguments stay where C put them.
pub struct Incoming<'a> {
    start: *mut u8,
    start_size: u32,
    find_other: &'a dyn Fn(u32) -> *mut u8,
    asks_to_unwind: Cell<bool>,
}

impl<'a> Incoming<'a> {
    pub(super) fn new(start: *mut u8, start_size: u32, find_other: &'a dyn Fn(u32) -> *mut u8) -> Self {
        Self { start, start_size, find_other, asks_to_unwind: Cell::new(false) }
    }

    /// Runs `handler` on a `frame` that lies together, and says whether it asked to unwind.
    pub fn serve_copy(frame: &mut [u8], handler: &dyn Handler) -> bool {
        let start = frame.as_mut_ptr();
        let find = |offset: u32| start.wrapping_add(offset as usize);
        let incoming = Incoming::new(start, 0, &find);
        handler.call(&incoming);
        incoming.asks_to_unwind.get()
    }

    /// Asks that C not go on once the handler has returned: the innermost [`Caller::call`] of this thread
    /// then fails at once. Unless [`super::can_unwind`] is true, this does nothing.
    pub fn unwind(&self) {
        self.asks_to_unwind.set(true);
    }

    /// The address of an `at` in the caller's [`crate::abi::Placement`].
    #[inline]
    pub fn at(&self, offset: u32) -> *mut u8 {
        if offset < self.start_size {
            self.start.wrapping_add(offset as usize)
        } else {
            (self.find_other)(offset)
        }
    }
}

/// A C function pointer that runs a [`Handler`] until it is dropped, and returns zero after that.
pub struct Trampoline(&'static Thunk);

impl Trampoline {
    /// A function of `caller`'s signature. A call that comes after the drop runs `when_dead` instead of
    /// `handler`. That is dropped with the trampoline, or by [`bury_dead`] if a call was still inside it.
    pub fn new(
        caller: &Arc<Caller>,
        handler: Box<dyn Handler>,
        when_dead: fn(address: usize),
    ) -> Result<Self> {
        bury_dead();
        let thunk = pools()[usize::from(caller.interface.is_some())].claim(caller)?;
        // SAFETY: claiming made the thunk busy, so no other thread looks inside, and it keeps `caller`.
        unsafe {
            let _previous = thunk.last_use.get().replace(Some((caller.clone(), when_dead)));
            *thunk.handler.get() = Some(handler);
            if let (Some(closure), Some(interface)) = (&thunk.closure, &caller.interface) {
                closure.aim(interface, thunk);
            }
        }
        #[cfg(not(target_arch = "arm"))]
        thunk.entry.store(super::direct::entry(caller.convention), Relaxed);
        thunk.state.fetch_xor(BUSY | ALIVE, Release);
        Ok(Self(thunk))
    }

    /// The address that C calls.
    pub fn address(&self) -> usize {
        self.0.address
    }
}

impl Drop for Trampoline {
    fn drop(&mut self) {
        self.0.state.fetch_add(VISITOR + DYING - ALIVE, Relaxed);
        self.0.leave();
        bury_dead();
    }
}

// A thunk's state is at most one of these flags, plus `VISITOR` for each thread inside. Zero is dead.
const ALIVE: usize = 1;
const DYING: usize = 2;
const BUSY: usize = 4;
const VISITOR: usize = 8;

/// The signature that a thunk was last given, and the function that reports a call which comes too late.
type LastUse = (Arc<Caller>, fn(usize));

/// The data behind one function pointer.
#[derive(Default)]
#[repr(C)]
pub(super) struct Thunk {
    /// The entry that its code jumps to, on the direct back end. That code expects this field first.
    entry: AtomicUsize,
    state: AtomicUsize,
    pub address: usize,
    closure: Option<libffi::Closure>,
    /// The next thunk in [`UNBURIED`].
    next: AtomicPtr<Thunk>,
    /// Written only while the thunk is busy.
    last_use: UnsafeCell<Option<LastUse>>,
    /// Written only while the thunk is busy, and by the thread that buries it.
    handler: UnsafeCell<Option<Box<dyn Handler>>>,
}

// SAFETY: `state` guards the cells and the closure, as the fields say.
unsafe impl Sync for Thunk {}

impl Thunk {
    /// Serves a call from C. `serve` gets the signature, and a function to run on the frame.
    ///
    /// # Safety
    /// The frames between here and C own nothing, for a handler may ask to unwind past them.
    #[inline]
    pub unsafe fn enter<R: Default + Copy>(
        &'static self,
        serve: impl FnOnce(&Caller, &dyn Fn(&Incoming)) -> R,
    ) -> R {
        let (visit, asks_to_unwind) = (Visit::begin(), Cell::new(false));
        let state = self.state.fetch_add(VISITOR, Acquire);
        // A thunk is busy only while it passes to a new trampoline, so a call then is a late one for the old.
        // SAFETY: a thunk with a visitor neither becomes busy nor finishes dying.
        let last_use = if state & BUSY == 0 { unsafe { (*self.last_use.get()).as_ref() } } else { None };
        // SAFETY: as above.
        let handler = if state & ALIVE != 0 { unsafe { (*self.handler.get()).as_deref() } } else { None };
        let result = last_use.map_or_else(R::default, |(caller, when_dead)| {
            serve(caller, &|frame| {
                handler.map_or_else(|| when_dead(self.address), |handler| handler.call(frame));
                asks_to_unwind.set(frame.asks_to_unwind.get());
            })
        });
        self.leave();
        if let Some(visit) = visit {
            // SAFETY: this function owns nothing any more, and our caller vouches for the rest.
            unsafe { visit.end(asks_to_unwind.get()) };
        }
        result
    }

    #[inline]
    fn leave(&'static self) {
        if self.state.fetch_sub(VISITOR, AcqRel) == VISITOR | DYING {
            self.finish_dying();
        }
    }

    fn finish_dying(&'static self) {
        // If a late call has come in meanwhile, the exchange fails, and that call does this as it leaves.
        if self.state.compare_exchange(DYING, 0, Acquire, Relaxed).is_ok() {
            UNBURIED.update(Release, Relaxed, |first| {
                self.next.store(first, Relaxed);
                std::ptr::from_ref(self).cast_mut()
            });
        }
    }
}

/// The list of dead thunks that still have their handlers, newest first.
static UNBURIED: AtomicPtr<Thunk> = AtomicPtr::new(std::ptr::null_mut());

/// Drops the handlers of the trampolines that were dropped while a call was inside them, if it has left since.
/// Making or dropping any trampoline does this too.
pub fn bury_dead() {
    if UNBURIED.load(Relaxed).is_null() {
        return;
    }
    let mut next = UNBURIED.swap(std::ptr::null_mut(), Acquire);
    // SAFETY: thunks are never freed.
    while let Some(thunk) = unsafe { next.as_ref() } {
        next = thunk.next.load(Relaxed);
        // SAFETY: visitors of a dead thunk leave the handler alone, and this thread alone took it off the list.
        let _handler = unsafe { (*thunk.handler.get()).take() };
        pools()[usize::from(thunk.closure.is_some())].dead.push_back(thunk);
    }
}

/// The thunks of one back end that are not in use.
pub(super) struct Pool {
    unused: Vec<&'static Thunk>,
    /// Oldest first.
    dead: VecDeque<&'static Thunk>,
}

impl Pool {
    /// Takes a thunk and makes it busy.
    fn claim(&mut self, caller: &Caller) -> Result<&'static Thunk> {
        let make_busy = |thunk: &Thunk| thunk.state.compare_exchange(0, BUSY, Acquire, Relaxed).is_ok();
        if self.dead.len() > QUARANTINE
            && let Some(oldest) = self.dead.pop_front()
        {
            if make_busy(oldest) {
                return Ok(oldest);
            }
            // C is calling it even now, so it waits another round.
            self.dead.push_back(oldest);
        }
        loop {
            match self.unused.pop() {
                Some(thunk) if make_busy(thunk) => return Ok(thunk),
                _ => self.grow(caller)?,
            }
        }
    }

    fn grow(&mut self, caller: &Caller) -> Result<()> {
        let thunks: &[Thunk] = match caller.interface {
            #[cfg(not(target_arch = "arm"))]
            None => super::direct::map_thunks()?,
            _ => {
                let (closure, address) = libffi::Closure::new()?;
                Box::leak(Box::new([Thunk { address, closure: Some(closure), ..Thunk::default() }]))
            }
        };
        self.unused.extend(thunks);
        Ok(())
    }
}

/// The direct back end's pool, then libffi's.
type Pools = MutexGuard<'static, [Pool; 2]>;

pub(super) fn pools() -> Pools {
    static POOLS: Mutex<[Pool; 2]> =
        Mutex::new([const { Pool { unused: Vec::new(), dead: VecDeque::new() } }; 2]);
    #[cfg(unix)]
    hold_pools_across_fork();
    lock(&POOLS)
}

/// Sees to it that no child process starts with the lock held by a thread that it does not have.
#[cfg(unix)]
fn hold_pools_across_fork() {
    use std::cell::Cell;
    use std::mem::ManuallyDrop;
    use std::sync::atomic::AtomicBool;

    thread_local!(static GUARD: Cell<Option<ManuallyDrop<Pools>>> = const { Cell::new(None) });
    extern "C" fn before() {
        GUARD.set(Some(ManuallyDrop::new(pools())));
    }
    extern "C" fn after() {
        drop(GUARD.take().map(ManuallyDrop::into_inner));
    }
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.load(Relaxed) && !REGISTERED.swap(true, Relaxed) {
        // SAFETY: the handlers only take and release the lock.
        unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
    }
}
