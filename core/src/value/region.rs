//! Regions: the bounds and lifetime that an owner and its views share.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use super::Object;
use crate::gate::{Gate, Threading, Use};
use crate::process::ThreadLocal;
use crate::shape::{Kept, Shape};
use crate::{Error, Result, error};

/// What a region holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resource {
    /// Memory inside the script object.
    Inline,
    /// Memory from Rust's allocator or a helper's arena, aligned to 2 to this power.
    Heap(u8),
    /// The memory of a script's buffer, or what another FFI's pointer leads to.
    Borrowed,
    /// C's memory, of unknown bounds. Its owner only carries the core's notes on it.
    Noted,
    /// The memory of a script's string.
    Text,
    /// A library's variable.
    Variable,
    /// A variable of which each thread has its own. Its region holds no address, so that every access takes the slow
    /// path, and a [`PerThread`] follows the region.
    ThreadLocal,
    /// An address that stands for a script's object.
    Handle,
    /// C's memory, with a destructor.
    Guarded,
    /// A trampoline. Its state follows the region.
    Callback,
}

/// A range of memory with a lifetime.
pub(crate) struct Region {
    /// Its own gate, or its library's.
    gate: NonNull<Gate>,
    pub start: usize,
    /// `usize::MAX`, from a start of zero, if the bounds are unknown.
    pub size: usize,
    own_gate: Gate,
    /// How many of the gate's uses outlast a call: buffers and `gc` pointers.
    pub lasting_uses: AtomicU32,
    /// The index of its links, once it has one.
    pub index: AtomicPtr<()>,
    /// Whether another owner holds the links of its memory.
    pub is_alias: bool,
    pub resource: Resource,
    /// Whether even a cast may not write to it.
    pub immutable: bool,
    /// Whether its memory may keep other objects alive.
    pub has_links: AtomicBool,
    /// Whether a pointer to it was stored in other memory.
    pub is_linked: AtomicBool,
    pub released: AtomicBool,
}

/// What follows the region of a thread-local variable.
pub(crate) struct PerThread {
    pub variable: Kept<ThreadLocal>,
    pub size: Option<usize>,
}

impl Region {
    /// Writes a region at `room`, from where it never moves.
    #[inline(always)]
    pub unsafe fn init(
        room: NonNull<Self>,
        (start, size): (usize, usize),
        resource: Resource,
        (immutable, is_alias): (bool, bool),
        library: Option<&Gate>,
    ) {
        // SAFETY: the caller gives room for a region.
        unsafe {
            let own_gate = NonNull::new_unchecked(&raw mut (*room.as_ptr()).own_gate);
            room.write(Self {
                gate: library.map_or(own_gate, NonNull::from),
                start,
                size,
                own_gate: Gate::default(),
                lasting_uses: AtomicU32::new(0),
                index: AtomicPtr::default(),
                is_alias,
                resource,
                immutable,
                has_links: AtomicBool::new(is_alias),
                is_linked: AtomicBool::new(false),
                released: AtomicBool::new(false),
            });
        }
    }

    #[inline(always)]
    pub fn gate(&self) -> &Gate {
        // SAFETY: it points into this region, or into the namespace that the owner keeps alive.
        unsafe { self.gate.as_ref() }
    }

    /// Where the owner's own state lies, if it has any.
    pub fn state(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance() + size_of::<Self>()
    }

    /// Whether its memory is the script's own, and no helper's.
    pub fn is_local(&self) -> bool {
        matches!(self.resource, Resource::Inline | Resource::Text | Resource::Borrowed | Resource::Handle)
            || !self.first_object().target().is_remote
    }

    pub fn is_bounded(&self) -> bool {
        self.size != usize::MAX && self.resource != Resource::ThreadLocal
    }

    fn per_thread(&self) -> Option<&PerThread> {
        // SAFETY: `memory::variable` wrote it there.
        (self.resource == Resource::ThreadLocal).then(|| unsafe { &*(self.state() as *const PerThread) })
    }

    /// Where the running thread finds what an object of this region has at `address`.
    #[inline]
    pub fn relocate(&self, address: usize) -> usize {
        let offset = || address.wrapping_sub(self.first_object().address);
        self.per_thread().map_or(address, |own| own.variable.get().address().wrapping_add(offset()))
    }

    /// Its addresses, as the running thread sees them, if they are known.
    #[inline]
    pub fn extent(&self) -> Option<Range<usize>> {
        let (start, size) = match self.per_thread() {
            Some(own) => (own.variable.get().address(), own.size?),
            None => self.is_bounded().then_some((self.start, self.size))?,
        };
        Some(start..start + size)
    }

    /// The bytes from `address` to the end, unless it lies outside.
    #[inline(always)]
    pub fn room_from(&self, address: usize) -> Option<usize> {
        self.size.checked_sub(address.wrapping_sub(self.start))
    }

    /// Starts a use.
    #[inline(always)]
    pub fn enter<H: Threading>(&self) -> Result<Use<'_, H>> {
        self.gate().enter().ok_or_else(|| self.closed())
    }

    /// Starts a use that lasts until [`Region::end_lasting_use`].
    pub fn begin_lasting_use<H: Threading>(&self) -> Result<()> {
        std::mem::forget(self.enter::<H>()?);
        self.count_lasting_use::<H>(1);
        Ok(())
    }

    pub fn end_lasting_use<H: Threading>(&self) {
        self.count_lasting_use::<H>(-1);
        self.gate().leave::<H>();
    }

    fn count_lasting_use<H: Threading>(&self, change: i32) {
        match H::EXCLUSIVE {
            true => {
                self.lasting_uses.store(self.lasting_uses.load(Relaxed).wrapping_add_signed(change), Relaxed)
            }
            false => _ = self.lasting_uses.fetch_add(change.cast_unsigned(), Relaxed),
        }
    }

    #[cold]
    pub fn closed(&self) -> Error {
        match self.resource {
            Resource::Variable | Resource::ThreadLocal => {
                error!(Lifetime, "the variable's library was unloaded")
            }
            Resource::Handle => error!(Lifetime, "the handle was freed"),
            Resource::Callback => error!(Lifetime, "the callback was freed"),
            _ => error!(Lifetime, "the memory was freed"),
        }
    }

    /// The owner, which lies just before its region.
    pub fn first_object(&self) -> &Object {
        let address = std::ptr::from_ref(self).expose_provenance() - size_of::<Object>();
        // SAFETY: regions are made only by `Blueprint::build`, which puts the two side by side.
        unsafe { &*(address as *const Object) }
    }

    /// The length of the flexible array member of the `record` at `address`, if that is the owner.
    pub fn tail_length(&self, record: &Shape, address: usize) -> usize {
        let owner = self.first_object();
        owner
            .tail()
            .filter(|_| owner.address == address && std::ptr::eq(owner.shape(), record))
            .map_or(0, |(_, length)| length)
    }
}
