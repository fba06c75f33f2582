//! Regions: the bounds and lifetime that an owner and its views share, and how they end.

use std::alloc::{Layout, dealloc};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::{Data, Object, Place, Role, links};
use crate::callback;
use crate::host::Host;
use crate::lifetime::{Gate, Refusal, Use};
use crate::{Error, Result, bail, error};

/// No system maps the first page, so an address below this is NULL plus an offset.
const LOWEST_ADDRESS: usize = 4096;

/// What a region holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resource {
    /// Memory inside the script object.
    Inline,
    /// Memory from Rust's allocator, aligned to 2 to this power.
    Heap(u8),
    /// The memory of a script's string or buffer.
    Borrowed,
    /// A library's variable.
    Variable,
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
    pub(super) lasting_uses: AtomicU32,
    /// How many replaced links are kept because C may still use them.
    pub(super) retired: AtomicU32,
    pub resource: Resource,
    /// Whether even a cast may not write to it.
    pub immutable: bool,
    /// Whether it keeps other objects alive.
    pub(super) has_links: AtomicBool,
    /// Whether a pointer to it was stored in other memory.
    pub(super) is_linked: AtomicBool,
    released: AtomicBool,
}

/// A script object, with the region that it owns or is a view of.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a, H: Host> {
    pub value: H::Value,
    pub region: &'a Region,
}

impl Region {
    /// Writes a region at `room`, from where it never moves.
    #[inline(always)]
    pub(super) unsafe fn init(
        room: NonNull<Self>,
        (start, size): (usize, usize),
        resource: Resource,
        immutable: bool,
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
                retired: AtomicU32::new(0),
                resource,
                immutable,
                has_links: AtomicBool::new(false),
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

    pub fn is_bounded(&self) -> bool {
        self.size != usize::MAX
    }

    /// The bytes from `address` to the end, unless it lies outside.
    #[inline(always)]
    pub fn room_from(&self, address: usize) -> Option<usize> {
        self.size.checked_sub(address.wrapping_sub(self.start))
    }

    /// Starts a use.
    #[inline(always)]
    pub fn enter<H: Host>(&self) -> Result<Use<'_, H>> {
        self.gate().enter().ok_or_else(|| self.closed())
    }

    /// Starts a use that lasts until [`Region::end_lasting_use`].
    pub fn begin_lasting_use<H: Host>(&self) -> Result<()> {
        std::mem::forget(self.enter::<H>()?);
        self.lasting_uses.fetch_add(1, Relaxed);
        Ok(())
    }

    pub fn end_lasting_use<H: Host>(&self) {
        self.lasting_uses.fetch_sub(1, Relaxed);
        self.gate().leave::<H>();
    }

    #[cold]
    pub fn closed(&self) -> Error {
        match self.resource {
            Resource::Variable => error!(Lifetime, "the variable's library was unloaded"),
            Resource::Callback => error!(Lifetime, "the callback was freed"),
            _ => error!(Lifetime, "the memory was freed"),
        }
    }

    /// The owner, which lies just before its region.
    pub(super) fn first_object(&self) -> &Object {
        let address = std::ptr::from_ref(self).expose_provenance() - size_of::<Object>();
        // SAFETY: regions are made only by `Blueprint::build`, which puts the two side by side.
        unsafe { &*(address as *const Object) }
    }

    /// The length of the flexible array member of the record at `address`, if that is the owner.
    pub fn tail_length(&self, address: usize) -> usize {
        let owner = self.first_object();
        owner.tail().filter(|_| owner.address == address).map_or(0, |(_, length)| length)
    }

    fn release_once<H: Host>(&self, host: H) {
        if self.released.swap(true, Relaxed) {
            return;
        }
        match self.resource {
            // SAFETY: `zeroed` allocated this layout, the gate is closed, and this runs once.
            Resource::Heap(power) => unsafe {
                dealloc(self.start as *mut u8, Layout::from_size_align_unchecked(self.size, 1 << power));
            },
            Resource::Callback => callback::kill(host, self),
            _ => {}
        }
    }
}

/// Checked memory, which stays open while this lives.
pub(crate) struct Access<'a, H: Host> {
    pub place: Place<'a, H>,
    _use: Option<Use<'a, H>>,
}

impl<'a, H: Host> Data<'a, H> {
    /// Checks the `size` bytes that lie `offset` bytes from the object's address.
    #[inline(always)]
    pub(crate) fn access(self, offset: isize, size: usize) -> Result<Access<'a, H>> {
        let address = self.address.wrapping_add_signed(offset);
        let place = Place { address, owner: self.owner() };
        let Some(region) = self.object.region() else {
            if address < LOWEST_ADDRESS || !self.target().namespace().gate.is_open() {
                self.check_foreign(address, size)?;
            }
            return Ok(Access { place, _use: None });
        };
        let open = region.enter()?;
        if region.room_from(address).is_none_or(|room| room < size) || address < LOWEST_ADDRESS {
            return Err(self.outside(region, address, size));
        }
        Ok(Access { place, _use: Some(open) })
    }

    /// Like [`Data::access`], for writing.
    #[inline(always)]
    pub(crate) fn write_access(self, offset: isize, size: usize) -> Result<Access<'a, H>> {
        if self.is_read_only() {
            return Err(self.read_only());
        }
        self.access(offset, size)
    }

    /// Releases owned memory, a `gc` pointer or a callback now.
    pub fn free(self) -> Result<()> {
        let owned = |region: &&Region| !matches!(region.resource, Resource::Borrowed | Resource::Variable);
        let Some(region) = self.object.region().filter(owned) else {
            bail!(
                Value,
                "this '{}' is not callbridge's to free; give it to its library's own function",
                self.ty()
            )
        };
        let owner = region.first_object();
        if self.address != owner.address || (self.role != Role::Pointer && !std::ptr::eq(self.object, owner))
        {
            bail!(Value, "this '{}' is only a part of a '{}'; free the whole", self.ty(), owner.ty());
        }
        // A callback may go at any time, even from inside itself: its trampoline stays.
        let closed = match region.resource {
            Resource::Callback => region.gate().force_close().then_some(()).ok_or(Refusal::Closed),
            _ => region.gate().close(),
        };
        match closed {
            Err(Refusal::Closed) => bail!(Lifetime, "this '{}' was already freed", self.ty()),
            Err(Refusal::InUse) => {
                bail!(Lifetime, "this '{}' is in use, by a running call or a buffer that shows it", self.ty())
            }
            Ok(()) => {}
        }
        match region.resource {
            Resource::Guarded => return self.run_destructor(),
            // C can still reach it through the stored pointer, so it goes when that does.
            Resource::Heap(_) if region.is_linked.load(Relaxed) => {}
            _ => region.release_once(self.host),
        }
        Ok(())
    }

    /// Runs the destructor of an owner that is being collected.
    pub fn finalize(self) {
        let guarded = self.region().filter(|region| region.resource == Resource::Guarded);
        if guarded.is_some_and(|region| region.gate().force_close())
            && let Err(error) = self.run_destructor()
        {
            self.host.report(error);
        }
    }

    /// Gives back what a collected owner holds. The host calls it once.
    pub fn release(self) {
        if let Some(region) = self.region() {
            region.gate().force_close();
            region.release_once(self.host);
            if region.resource == Resource::Callback {
                callback::drop_status(region);
            }
        }
    }

    fn run_destructor(self) -> Result<()> {
        let (host, holder) = (self.host, Some(self.value));
        let (Some(destructor), Some(subject)) =
            (host.link(holder, links::ACTION)?, host.link(holder, links::SUBJECT)?)
        else {
            return Ok(());
        };
        if let Some(region) = host.object(host.borrow(&subject)).and_then(Object::region) {
            region.end_lasting_use::<H>();
        }
        host.set_link(holder, links::ACTION, None)?;
        // It may run between a failing call and the script's look at `errno`.
        crate::call::keeping_errno(|| host.invoke(host.borrow(&destructor), &[host.borrow(&subject)]))
            .map(drop)
    }
}

impl Object {
    /// Whether it was made as an [`Ownership::Finalized`](crate::host::Ownership::Finalized) owner.
    pub fn needs_release(&self) -> bool {
        self.region().is_some_and(|region| {
            matches!(region.resource, Resource::Heap(_) | Resource::Guarded | Resource::Callback)
                && std::ptr::eq(self, region.first_object())
        })
    }

    /// Whether scripts may not write through it.
    #[inline(always)]
    pub fn is_read_only(&self) -> bool {
        self.is_const || self.region().is_some_and(|region| region.immutable)
    }

    #[cold]
    fn read_only(&self) -> Error {
        match self.is_const {
            true => error!(Type, "cannot write through '{}': it is const", self.ty()),
            false => error!(Type, "cannot write through this '{}': the memory is read-only", self.ty()),
        }
    }

    /// Checks C's memory that is near NULL, or that an unloaded library may have taken with it.
    #[cold]
    #[inline(never)]
    fn check_foreign(&self, address: usize, size: usize) -> Result<()> {
        if address < LOWEST_ADDRESS {
            return Err(self.null());
        }
        if !crate::sys::is_readable(address, size.max(1)) {
            bail!(
                Lifetime,
                "this '{}' points into {}, which was unloaded",
                self.ty(),
                self.target().namespace().name
            );
        }
        Ok(())
    }

    #[cold]
    fn null(&self) -> Error {
        error!(
            Value,
            "this '{}' ({:#x}) is NULL or too near it to point at anything",
            self.ty(),
            self.address
        )
    }

    #[cold]
    pub(crate) fn outside(&self, region: &Region, address: usize, size: usize) -> Error {
        if !region.is_bounded() {
            return self.null();
        }
        let (offset, whole) = (address.wrapping_sub(region.start).cast_signed(), region.size);
        error!(
            Index,
            "out of bounds: '{}' needs {size} bytes at offset {offset} of a block of {whole}",
            self.ty()
        )
    }
}
