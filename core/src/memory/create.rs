//! Making owners: new memory, and regions for memory that lies elsewhere.

#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::{Data, Owner, Site, callback, links};
use crate::gate::Gate;
use crate::host::{Host, Ownership};
use crate::process::{Place, Variable};
use crate::shape::{Member, Shape, TypeRef};
use crate::value::{Object, PerThread, Region, Resource, Role, UNKNOWN_LENGTH};
use crate::{Result, bail};

const HEADER: usize = size_of::<Object>() + size_of::<Region>();
/// What hosts align their objects to.
const HOST_ALIGN: usize = 8;
/// What `malloc` aligns to. C code counts on it when it casts a buffer.
const MALLOC_ALIGN: usize = 16;

/// An owner that is about to be made.
pub(crate) struct Blueprint<'a> {
    pub object: Object,
    /// The region's start and size. For inline memory the start is its alignment.
    pub bounds: (usize, usize),
    pub resource: Resource,
    pub immutable: bool,
    pub is_alias: bool,
    pub library: Option<&'a Gate>,
    /// Room to leave after the region.
    pub extra: usize,
}

/// A new owner.
pub(crate) struct Made<H: Host> {
    pub value: H::Owned,
    object: NonNull<Object>,
}

impl<H: Host> Made<H> {
    #[inline(always)]
    pub fn object(&self) -> &Object {
        // SAFETY: it lies in `value`.
        unsafe { self.object.as_ref() }
    }

    #[inline(always)]
    pub fn region(&self) -> &Region {
        // SAFETY: an owner's region follows it.
        unsafe { self.object.add(1).cast().as_ref() }
    }

    /// All its memory, which no script has had the chance to free.
    #[inline(always)]
    pub fn site(&self, host: H) -> Site<'_, H> {
        let (object, region) = (self.object(), self.region());
        // SAFETY: the region is this owner's own.
        let place = unsafe { object.shape().process().memory(object.address, region.size) };
        Site { place, owner: Some(Owner { value: host.borrow(&self.value), region }) }
    }
}

impl Blueprint<'_> {
    #[inline(always)]
    pub fn new(object: Object, bounds: (usize, usize), resource: Resource) -> Self {
        Self { object, bounds, resource, immutable: false, is_alias: false, library: None, extra: 0 }
    }

    #[inline(always)]
    pub fn build<H: Host>(mut self, host: H) -> Result<Made<H>> {
        let ownership = match self.resource {
            Resource::Heap(_) => Ownership::Finalized(self.bounds.1),
            Resource::Guarded | Resource::Callback => Ownership::Finalized(0),
            _ => Ownership::Owner,
        };
        let (value, room) = host.allocate(self.object.shape(), HEADER + self.extra, ownership)?;
        let start = room.as_ptr().expose_provenance();
        if self.resource == Resource::Inline {
            let mask = self.bounds.0 - 1;
            self.bounds.0 = (start + HEADER + mask) & !mask;
            self.object.address = self.bounds.0;
        }
        // SAFETY: the host gave aligned room for both, which stays in place while `value` lives.
        unsafe {
            let (object, region) = (room.cast::<Object>(), room.add(size_of::<Object>()).cast::<Region>());
            Region::init(region, self.bounds, self.resource, (self.immutable, self.is_alias), self.library);
            object.write(Object { region: Some(region), ..self.object });
            Ok(Made { value, object })
        }
    }
}

/// Owned, zeroed memory of type `ty`.
#[inline(always)]
pub(crate) fn zeroed<H: Host>(host: H, ty: TypeRef<'_>) -> Result<Made<H>> {
    let footprint = ty.footprint()?;
    allocate(host, Object::at(ty, 0), footprint.size, footprint.align)
}

#[inline(always)]
fn allocate<H: Host>(host: H, object: Object, size: usize, align: usize) -> Result<Made<H>> {
    let align = align.max(if object.role == Role::Array { MALLOC_ALIGN } else { HOST_ALIGN });
    let extra = size.saturating_add(align - HOST_ALIGN);
    // A helper cannot see into the script's objects, and never needs to see a number's.
    if extra > H::INLINE_LIMIT || (object.target().is_remote && object.role != Role::Number) {
        return allocate_on_heap(host, object, size, align);
    }
    let immutable = object.role == Role::Number;
    let made = Blueprint { extra, immutable, ..Blueprint::new(object, (align, size), Resource::Inline) }
        .build(host)?;
    made.site(host).clear(size);
    Ok(made)
}

#[inline(never)]
fn allocate_on_heap<H: Host>(host: H, object: Object, size: usize, align: usize) -> Result<Made<H>> {
    let named =
        |error: crate::Error| error.at(format_args!("cannot allocate {size} bytes for '{}'", object.ty()));
    let process = object.shape().process();
    let (address, resource) =
        (process.allocate(size, align).map_err(named)?, Resource::Heap(align.ilog2() as u8));
    let made = Blueprint::new(Object { address, ..object }, (address, size), resource).build(host);
    // SAFETY: no owner was made, so the memory is still ours.
    made.inspect_err(|_| unsafe { process.deallocate(address, size, align) })
}

/// An owned copy of the value of type `shape` in `source`.
#[inline]
pub(crate) fn copied<H: Host>(host: H, shape: &Shape, source: Place<'_>) -> Result<Made<H>> {
    let made = zeroed(host, shape.into())?;
    made.site(host).write_bytes(source.bytes(shape.size()?));
    Ok(made)
}

/// A number that the script cannot hold, as an object.
#[cold]
pub(crate) fn boxed<H: Host>(host: H, shape: &Shape, bytes: &[u8]) -> Result<H::Owned> {
    let object = Object { role: Role::Number, ..Object::at(shape.into(), 0) };
    let made = allocate(host, object, bytes.len(), HOST_ALIGN)?;
    made.site(host).write_bytes(bytes);
    Ok(made.value)
}

/// A pointer into a script's own string or buffer, which `keeper` keeps in place.
pub(crate) fn borrowed<H: Host>(
    host: H,
    pointer: Object,
    bounds: (usize, usize),
    (resource, immutable): (Resource, bool),
    keeper: H::Value,
) -> Result<H::Owned> {
    let made = Blueprint { immutable, ..Blueprint::new(pointer, bounds, resource) }.build(host)?;
    host.set_link(Some(host.borrow(&made.value)), links::SUBJECT, Some(keeper))?;
    Ok(made.value)
}

/// A variable of the library that `ty` belongs to.
pub(crate) fn variable<H: Host>(host: H, ty: TypeRef<'_>, found: Variable) -> Result<H::Owned> {
    let namespace = ty.shape.namespace();
    let has_tail = ty.shape.fields().is_ok_and(|fields| fields.flexible().is_some());
    let size = ty.footprint().ok().filter(|_| !has_tail).map(|footprint| footprint.size);
    let per_thread = found
        .thread_local
        .map(|variable| PerThread { variable: namespace.keep_thread_local(variable), size });
    let (bounds, resource, extra) = match (&per_thread, size) {
        (Some(_), _) => ((usize::MAX, 0), Resource::ThreadLocal, size_of::<PerThread>()),
        (None, size) => (size.map_or((0, usize::MAX), |size| (found.address, size)), Resource::Variable, 0),
    };
    let (blueprint, library) =
        (Blueprint::new(Object::at(ty, found.address), bounds, resource), Some(&namespace.gate));
    let made = Blueprint { immutable: !found.is_writable, is_alias: true, library, extra, ..blueprint }
        .build(host)?;
    if let Some(per_thread) = per_thread {
        // SAFETY: the blueprint left room for it.
        unsafe { (made.region().state() as *mut PerThread).write(per_thread) };
    }
    Ok(made.value)
}

/// Like [`zeroed`], with room for `tail` elements of a flexible array member.
#[inline(always)]
pub(crate) fn with_tail<H: Host>(host: H, ty: TypeRef<'_>, tail: Option<usize>) -> Result<Made<H>> {
    match tail.and_then(|length| Some((ty.shape.fields().ok()?.flexible()?, length))) {
        Some((member, length)) => with_elements(host, ty, member, length),
        None => zeroed(host, ty),
    }
}

#[inline(never)]
fn with_elements<H: Host>(host: H, ty: TypeRef<'_>, member: &Member, length: usize) -> Result<Made<H>> {
    let footprint = ty.footprint()?;
    let size = member.shape().inner().size()?.saturating_mul(length).saturating_add(member.offset);
    let object = Object { length: length.min(UNKNOWN_LENGTH - 1), ..Object::at(ty, 0) };
    allocate(host, object, size.max(footprint.size), footprint.align)
}

/// An owner that looks like `object`, and calls `destructor` with `subject` at its end.
pub(crate) fn with_destructor<H: Host>(
    object: Object,
    subject: Data<'_, H>,
    destructor: H::Value,
) -> Result<H::Owned> {
    let (host, inner) = (subject.host, subject.region());
    if inner.is_some_and(|region| region.resource == Resource::Guarded) {
        bail!(Value, "this '{}' already has a destructor", subject.ty());
    }
    if inner.is_some_and(|region| region.resource == Resource::ThreadLocal) {
        bail!(Value, "this '{}' is thread-local, so it has no one end", subject.ty());
    }
    if subject.target().is_remote && subject.helper().is_none() {
        bail!(
            Value,
            "this '{}' shows the script's own memory, which its library's helper cannot release; use lib.new",
            subject.ty()
        );
    }
    subject.check_open()?;
    callback::hand_over(subject)?;
    let bounds = inner.map_or((0, usize::MAX), |region| (region.start, region.size));
    let immutable = inner.is_some_and(|region| region.immutable);
    let made = Blueprint {
        immutable,
        is_alias: inner.is_some(),
        ..Blueprint::new(object, bounds, Resource::Guarded)
    }
    .build(host)?;
    let holder = Some(host.borrow(&made.value));
    host.set_link(holder, links::SUBJECT, Some(subject.value))?;
    host.set_link(holder, links::ACTION, Some(destructor))?;
    // Last, so that no use is left behind if the interpreter runs out of memory.
    inner.map_or(Ok(()), Region::begin_lasting_use::<H>)?;
    Ok(made.value)
}

impl Object {
    /// Puts it in a script object of its own, as a view of `owner` if there is one.
    #[inline(always)]
    pub(crate) fn publish<H: Host>(mut self, host: H, owner: Option<Owner<'_, H>>) -> Result<H::Owned> {
        self.region = owner.map(|owner| owner.region.into());
        let ownership = owner.map_or(Ownership::Foreign, |owner| Ownership::View(owner.value));
        let (value, room) = host.allocate(self.shape(), size_of::<Self>(), ownership)?;
        // SAFETY: the host gave aligned room for an object.
        unsafe { room.cast().write(self) };
        Ok(value)
    }

    /// Like [`Object::publish`], unless the host still has a script object that is the same.
    #[inline(always)]
    pub(crate) fn publish_view<H: Host>(self, host: H, owner: Option<Owner<'_, H>>) -> Result<H::Owned> {
        host.view(
            &Self { region: owner.map(|owner| owner.region.into()), ..self },
            #[inline(always)]
            || self.publish(host, owner),
        )
    }
}
