//! Making owners: new memory, and regions for memory that lies elsewhere.

use std::alloc::{Layout, alloc_zeroed};

use super::{Data, Object, Owner, Place, Region, Resource, Role, UNKNOWN_LENGTH, links};
use crate::convert::{self, aggregate};
use crate::host::{Fact, Host, Ownership};
use crate::lifetime::Gate;
use crate::shape::{Form, Shape, TypeRef};
use crate::{ErrorKind, Result, bail, error};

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
    pub library: Option<&'a Gate>,
    /// Room to leave after the region.
    pub extra: usize,
}

/// A new owner.
pub(crate) struct Made<'a, H: Host> {
    pub value: H::Owned,
    pub object: &'a Object,
    pub region: &'a Region,
}

impl<'a, H: Host> Made<'a, H> {
    #[inline(always)]
    pub fn place(&self, host: H) -> Place<'a, H> {
        let owner = Owner { value: host.borrow(&self.value), region: self.region };
        Place { address: self.object.address, owner: Some(owner) }
    }
}

impl Blueprint<'_> {
    #[inline(always)]
    pub fn new(object: Object, bounds: (usize, usize), resource: Resource) -> Self {
        Self { object, bounds, resource, immutable: false, library: None, extra: 0 }
    }

    #[inline(always)]
    pub fn build<'a, H: Host>(mut self, host: H) -> Result<Made<'a, H>> {
        let ownership = match self.resource {
            Resource::Inline | Resource::Borrowed | Resource::Variable => Ownership::Owner,
            Resource::Heap(_) => Ownership::Finalized(self.bounds.1),
            Resource::Guarded | Resource::Callback => Ownership::Finalized(0),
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
            Region::init(region, self.bounds, self.resource, self.immutable, self.library);
            object.write(Object { region: Some(region), ..self.object });
            Ok(Made { value, object: object.as_ref(), region: region.as_ref() })
        }
    }
}

/// Owned, zeroed memory of type `ty`.
#[inline(always)]
pub(crate) fn zeroed<'a, H: Host>(host: H, ty: TypeRef<'_>) -> Result<Made<'a, H>> {
    let footprint = ty.footprint()?;
    allocate(host, Object::place(ty, 0), footprint.size, footprint.align)
}

#[inline(always)]
fn allocate<'a, H: Host>(host: H, object: Object, size: usize, align: usize) -> Result<Made<'a, H>> {
    let align = align.max(if object.role == Role::Array { MALLOC_ALIGN } else { HOST_ALIGN });
    let extra = size.saturating_add(align - HOST_ALIGN);
    if extra > H::INLINE_LIMIT {
        return allocate_on_heap(host, object, size.max(1), align);
    }
    let immutable = object.role == Role::Number;
    let made = Blueprint { extra, immutable, ..Blueprint::new(object, (align, size), Resource::Inline) }
        .build(host)?;
    made.place(host).clear(size);
    Ok(made)
}

#[inline(never)]
fn allocate_on_heap<'a, H: Host>(host: H, object: Object, size: usize, align: usize) -> Result<Made<'a, H>> {
    let too_large = || error!(Memory, "cannot allocate {size} bytes for '{}'", object.ty());
    let layout = Layout::from_size_align(size, align).map_err(|_| too_large())?;
    // SAFETY: the size is not zero.
    let memory = unsafe { alloc_zeroed(layout) };
    if memory.is_null() {
        return Err(too_large());
    }
    let (address, resource) = (memory.expose_provenance(), Resource::Heap(align.ilog2() as u8));
    let made = Blueprint::new(Object { address, ..object }, (address, size), resource).build(host);
    // SAFETY: no owner was made, so the memory is still ours.
    made.inspect_err(|_| unsafe { std::alloc::dealloc(memory, layout) })
}

/// An owned copy of the value of type `shape` at `address`.
#[inline]
pub(crate) fn copied<'a, H: Host>(host: H, shape: &Shape, address: usize) -> Result<Made<'a, H>> {
    let made = zeroed(host, shape.into())?;
    made.place(host).write_bytes(Place::<H>::foreign(address).bytes(shape.size()?));
    Ok(made)
}

/// A number that the script cannot hold, as an object.
#[cold]
pub(crate) fn boxed<H: Host>(host: H, shape: &Shape, bytes: &[u8]) -> Result<H::Owned> {
    let object = Object { role: Role::Number, ..Object::place(shape.into(), 0) };
    let made = allocate(host, object, bytes.len(), HOST_ALIGN)?;
    made.place(host).write_bytes(bytes);
    Ok(made.value)
}

/// A number that keeps its C type, so that a variadic call passes it as that.
pub fn typed<H: Host>(host: H, ty: TypeRef<'_>, value: H::Value) -> Result<H::Owned> {
    if !ty.shape.form.is_arithmetic() {
        bail!(Type, "typed() takes an integer or floating type, not '{ty}'");
    }
    let made = initialised(host, ty, value).map_err(|error| error.at(format_args!("typed {ty}")))?;
    boxed(host, ty.shape, made.place(host).bytes(ty.shape.size()?))
}

/// A pointer into a script's own string or buffer, which `keeper` keeps in place.
pub(crate) fn borrowed<H: Host>(
    host: H,
    pointer: Object,
    bounds: (usize, usize),
    immutable: bool,
    keeper: H::Value,
) -> Result<H::Owned> {
    let made = Blueprint { immutable, ..Blueprint::new(pointer, bounds, Resource::Borrowed) }.build(host)?;
    host.set_link(Some(host.borrow(&made.value)), links::SUBJECT, Some(keeper))?;
    Ok(made.value)
}

/// A variable of the library that `ty` belongs to.
pub(crate) fn variable<H: Host>(
    host: H,
    ty: TypeRef<'_>,
    address: usize,
    writable: bool,
) -> Result<H::Owned> {
    let has_tail = ty.shape.fields().is_ok_and(|fields| fields.flexible().is_some());
    let size = ty.footprint().ok().filter(|_| !has_tail).map(|footprint| footprint.size);
    let bounds = size.map_or((0, usize::MAX), |size| (address, size));
    let blueprint = Blueprint::new(Object::place(ty, address), bounds, Resource::Variable);
    let library = Some(&ty.shape.namespace().gate);
    let made = Blueprint { immutable: !writable, library, ..blueprint }.build(host)?;
    // Another object for the same variable may have stored a pointer.
    made.region.has_links.store(true, std::sync::atomic::Ordering::Relaxed);
    Ok(made.value)
}

/// Owned, zeroed memory of type `ty`, filled from `init`. An array of open length takes its length
/// from `init`, which may be just that number.
#[inline]
pub fn new<H: Host>(host: H, ty: TypeRef<'_>, init: Option<H::Value>) -> Result<H::Owned> {
    match init {
        None if ty.shape.form != Form::Array || ty.length.is_some() => Ok(zeroed(host, ty)?.value),
        None => bail!(Value, "'{ty}' needs a length, or items to count"),
        Some(init) => initialised(host, ty, init)
            .map(|made| made.value)
            .map_err(|error| error.at(format_args!("new {ty}"))),
    }
}

pub(crate) fn initialised<'a, H: Host>(host: H, mut ty: TypeRef<'_>, init: H::Value) -> Result<Made<'a, H>> {
    let shape = ty.shape;
    if shape.form == Form::Array && ty.length.is_none() {
        let (length, has_items) = aggregate::length_for(host, shape.inner(), init)?;
        ty.length = Some(length);
        if !has_items {
            return zeroed(host, ty);
        }
    }
    let tail = match shape.form {
        Form::Record => aggregate::tail_length(host, shape, init)?,
        _ => None,
    };
    let made = with_tail(host, ty, tail)?;
    match shape.form {
        Form::Array => {
            aggregate::fill_array(host, shape.inner(), made.object.length, made.place(host), init)?
        }
        _ => convert::initialise(host, shape, made.place(host), init)?,
    }
    Ok(made)
}

/// Like [`zeroed`], with room for `tail` elements of a flexible array member.
pub(crate) fn with_tail<'a, H: Host>(host: H, ty: TypeRef<'_>, tail: Option<usize>) -> Result<Made<'a, H>> {
    let (Some(length), Some(member)) = (tail, tail.and_then(|_| ty.shape.fields().ok()?.flexible())) else {
        return zeroed(host, ty);
    };
    let footprint = ty.footprint()?;
    let size = member.shape().inner().size()?.saturating_mul(length).saturating_add(member.offset);
    let object = Object { length: length.min(UNKNOWN_LENGTH - 1), ..Object::place(ty, 0) };
    allocate(host, object, size.max(footprint.size), footprint.align)
}

/// What calling a type makes: `T()`, `T(init)`, `T(1, 2)` or `T(x=1, y=2)`.
#[inline]
pub fn construct<H: Host>(
    host: H,
    ty: TypeRef<'_>,
    items: &[H::Value],
    named: &[(&[u8], H::Value)],
) -> Result<H::Owned> {
    match (items, named) {
        ([], []) => new(host, ty, None),
        (&[only], []) if ty.shape.form != Form::Record && ty.length.is_none() => new(host, ty, Some(only)),
        (&[only], []) if is_whole_value(host, ty, only)? => {
            // `T([1, 2])` may also mean a first member that is an array.
            let whole = new(host, ty, Some(only));
            whole.or_else(|error| match error.kind() {
                ErrorKind::Script => Err(error),
                _ => from_parts(host, ty, items, named).map_err(|_| error),
            })
        }
        _ => from_parts(host, ty, items, named).map_err(|error| error.at(format_args!("new {ty}"))),
    }
}

fn is_whole_value<H: Host>(host: H, ty: TypeRef<'_>, value: H::Value) -> Result<bool> {
    Ok(match host.inspect(value)? {
        Fact::Sequence(_) | Fact::Mapping => true,
        Fact::Object(object) => object.shape().matches(ty.shape),
        Fact::Text(_) | Fact::Buffer => ty.shape.form == Form::Array,
        _ => false,
    })
}

fn from_parts<H: Host>(
    host: H,
    mut ty: TypeRef<'_>,
    items: &[H::Value],
    named: &[(&[u8], H::Value)],
) -> Result<H::Owned> {
    let shape = ty.shape;
    if shape.form == Form::Array && named.is_empty() {
        let length = *ty.length.get_or_insert(items.len());
        let made = zeroed(host, ty)?;
        for (index, &item) in items.iter().enumerate() {
            aggregate::fill_element(host, shape.inner(), length, made.place(host), index, item)?;
        }
        return Ok(made.value);
    }
    let fields = shape.fields()?;
    let tail = fields.flexible().and_then(|tail| {
        let by_name = named.iter().find(|(name, _)| *name == tail.name.as_bytes()).map(|(_, value)| value);
        let value = by_name.or(items.get(fields.direct().len() - 1))?;
        Some(aggregate::length_for(host, tail.shape().inner(), *value).map(|(length, _)| length))
    });
    let made = with_tail(host, ty, tail.transpose()?)?;
    for (index, &item) in items.iter().enumerate() {
        aggregate::fill_position(host, shape, made.place(host), index, item)?;
    }
    for &(name, value) in named {
        if fields.direct().iter().take(items.len()).any(|member| member.name.as_bytes() == name) {
            bail!(Type, "field '{}' is given twice", String::from_utf8_lossy(name));
        }
        aggregate::fill_named(host, shape, made.place(host), name, value)?;
    }
    Ok(made.value)
}

impl<H: Host> Data<'_, H> {
    /// An owned copy of an array, record or box. Its pointers keep their targets alive too.
    pub fn duplicate(self) -> Result<H::Owned> {
        if matches!(self.role, Role::Pointer | Role::Number) {
            return Ok(self.host.own(self.value));
        }
        let tail = self.tail().map(|(_, length)| length);
        let (source, made) = (self.access(0, self.size()?)?, with_tail(self.host, self.ty(), tail)?);
        let copy = made.place(self.host);
        copy.copy_from(self.host, source.place, self.target(), self.length().unwrap_or(1))?;
        copy.write_bytes(source.place.bytes(self.size()?));
        Ok(made.value)
    }
}
