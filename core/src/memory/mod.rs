//! C data in scripts: objects, the regions that bound and own them, and what can be done with them.
//!
//! An [`Object`] is plain data inside a script object. An *owner* is followed there by its
//! [`Region`], and by the memory itself if that is small. Fields, elements, casts and pointer
//! arithmetic make *views*, which share the owner's region and keep the owner alive. Pointers that
//! come from C have no region and no known bounds.

mod access;
mod arithmetic;
mod contents;
mod create;
mod describe;
pub(crate) mod links;
mod pointer;
mod region;

use std::ops::Deref;
use std::ptr::NonNull;

pub use arithmetic::{Operator, compare, equal, exact_integer, operate};
pub use contents::Export;
pub(crate) use create::{Blueprint, Made, borrowed, boxed, copied, initialised, variable, with_tail, zeroed};
pub use create::{construct, new, typed};
pub(crate) use pointer::with_destructor;
pub use pointer::{address_of, cast, gc};
pub(crate) use region::{Owner, Region, Resource};

use crate::convert::mismatch;
use crate::host::{Host, Ownership};
use crate::shape::{Form, Member, Shape, ShapePtr, TypeRef};
use crate::{Result, bail};

/// The length of an array whose end is not known.
pub(crate) const UNKNOWN_LENGTH: usize = usize::MAX;

/// How an object relates to the address that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The address is its value.
    Pointer,
    /// Its elements lie there.
    Array,
    /// One value lies there: a record, or a scalar in a box.
    Place,
    /// It stands for the number that lies there, whose value or type a script's number would lose.
    Number,
}

/// A pointer, array, record or boxed scalar.
#[derive(Clone, Copy)]
pub struct Object {
    /// The type of what lies at `address`.
    target: ShapePtr,
    address: usize,
    region: Option<NonNull<Region>>,
    shape: ShapePtr,
    /// The number of elements, of an array or of a record's flexible array member.
    length: usize,
    role: Role,
    /// Whether it was reached through `const`.
    is_const: bool,
    /// Whether it is the `[1]` at the end of a struct, which old APIs index beyond.
    open_ended: bool,
}

impl Object {
    /// A pointer of type `shape`.
    #[inline(always)]
    pub(crate) fn pointer(shape: &Shape, address: usize) -> Self {
        Self::with_role(shape, shape.inner(), address, Role::Pointer, UNKNOWN_LENGTH)
    }

    /// The value of type `ty` that lies at `address`.
    #[inline(always)]
    pub(crate) fn place(ty: TypeRef<'_>, address: usize) -> Self {
        let (target, role) = if ty.shape.form == Form::Array {
            (ty.shape.inner(), Role::Array)
        } else {
            (ty.shape, Role::Place)
        };
        Self::with_role(ty.shape, target, address, role, ty.length.unwrap_or(UNKNOWN_LENGTH))
    }

    #[inline(always)]
    fn with_role(shape: &Shape, target: &Shape, address: usize, role: Role, length: usize) -> Self {
        let (shape, is_const) = (ShapePtr::new(shape), target.is_const);
        Self {
            target: ShapePtr::new(target),
            address,
            region: None,
            shape,
            length,
            role,
            is_const,
            open_ended: false,
        }
    }

    /// The shape of its type.
    #[inline(always)]
    pub fn shape(&self) -> &Shape {
        self.shape.get()
    }

    /// The type of what lies at its address: the pointee, the element, or its own.
    #[inline(always)]
    pub fn target(&self) -> &Shape {
        self.target.get()
    }

    /// Its type.
    pub fn ty(&self) -> TypeRef<'_> {
        TypeRef { shape: self.shape(), length: self.length() }
    }

    /// How it relates to its address.
    #[inline(always)]
    pub fn role(&self) -> Role {
        self.role
    }

    /// A pointer's value, or where anything else lies.
    #[inline(always)]
    pub fn address(&self) -> usize {
        self.address
    }

    /// The number of elements, if it is an array of known length.
    #[inline(always)]
    pub fn length(&self) -> Option<usize> {
        (self.role == Role::Array && self.length != UNKNOWN_LENGTH).then_some(self.length)
    }

    /// The number of elements, or why it has none.
    pub fn count(&self) -> Result<usize> {
        match self.length() {
            Some(length) => Ok(length),
            None if self.role == Role::Place => bail!(Type, "'{}' is not an array", self.ty()),
            None => bail!(Type, "'{}' has no known length; take a slice of it", self.ty()),
        }
    }

    /// What `sizeof` gives, with the elements of a flexible array member.
    pub fn size(&self) -> Result<usize> {
        let size = self.ty().footprint()?.size;
        match self.tail() {
            Some((member, length)) => Ok(size.max(member.offset + length * member.shape().inner().size()?)),
            None => Ok(size),
        }
    }

    /// The flexible array member of a record that was made with room for it, and its length.
    pub fn tail(&self) -> Option<(&Member, usize)> {
        let has_tail = self.role == Role::Place && self.length != UNKNOWN_LENGTH;
        has_tail.then(|| self.shape().fields().ok()?.flexible()).flatten().map(|member| (member, self.length))
    }

    #[inline(always)]
    pub(crate) fn region(&self) -> Option<&Region> {
        // SAFETY: the region lies in the owner, which this object's script object is or keeps alive.
        self.region.map(|region| unsafe { region.as_ref() })
    }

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
}

/// C data as a script holds it. Its methods are the operations that scripts have.
#[derive(Clone, Copy)]
pub struct Data<'a, H: Host> {
    host: H,
    value: H::Value,
    object: &'a Object,
}

impl<'a, H: Host> Data<'a, H> {
    /// Pairs a script value with the object that [`Host::object`] gives for it.
    #[inline(always)]
    pub fn new(host: H, value: H::Value, object: &'a Object) -> Self {
        Self { host, value, object }
    }

    /// The C data in `value`, or an error that says what is there instead.
    #[inline(always)]
    pub fn of(host: H, value: H::Value) -> Result<Self> {
        match host.object(value) {
            Some(object) => Ok(Self { host, value, object }),
            None => Err(mismatch(host, "a C pointer, array or struct", value)),
        }
    }

    /// The object, for as long as the script value lives.
    #[inline(always)]
    pub fn object(self) -> &'a Object {
        self.object
    }

    #[inline(always)]
    pub(crate) fn host(self) -> H {
        self.host
    }

    #[inline(always)]
    pub(crate) fn value(self) -> H::Value {
        self.value
    }

    #[inline(always)]
    pub(crate) fn owner(self) -> Option<Owner<'a, H>> {
        self.object.region().map(|region| Owner { value: self.value, region })
    }
}

impl<H: Host> Deref for Data<'_, H> {
    type Target = Object;

    #[inline(always)]
    fn deref(&self) -> &Object {
        self.object
    }
}

/// Memory that has been checked and may be read, or written if it is not const.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a, H: Host> {
    pub address: usize,
    /// Who keeps alive what pointers here point to.
    pub owner: Option<Owner<'a, H>>,
}

impl<H: Host> Place<'_, H> {
    /// Memory that no script object owns.
    #[inline(always)]
    pub fn foreign(address: usize) -> Self {
        Self { address, owner: None }
    }

    #[inline(always)]
    pub fn at(self, offset: usize) -> Self {
        Self { address: self.address + offset, ..self }
    }

    #[inline(always)]
    pub fn read<T: Copy>(self) -> T {
        // SAFETY: a place is made only for checked memory that holds the type being converted.
        unsafe { (self.address as *const T).read_unaligned() }
    }

    #[inline(always)]
    pub fn write<T: Copy>(self, value: T) {
        // SAFETY: as in `read`.
        unsafe { (self.address as *mut T).write_unaligned(value) }
    }

    #[inline(always)]
    pub fn bytes<'b>(self, size: usize) -> &'b [u8] {
        // SAFETY: as in `read`; the address is not null unless there are no bytes.
        if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.address as *const u8, size) } }
    }

    /// The bytes before the next NUL.
    #[inline]
    pub fn c_string<'b>(self) -> &'b [u8] {
        // SAFETY: as in `read`; the type says that a string lies here.
        unsafe { std::ffi::CStr::from_ptr(self.address as *const _) }.to_bytes()
    }

    /// Writes `bytes`, which may overlap the place.
    #[inline(always)]
    pub fn write_bytes(self, bytes: &[u8]) {
        // Small records are common, and a call of `memmove` costs more than they do.
        match (bytes.first_chunk::<8>(), bytes.last_chunk::<8>()) {
            (Some(&first), Some(&last)) if bytes.len() <= 16 => {
                self.write(first);
                self.at(bytes.len() - 8).write(last);
            }
            // SAFETY: as in `read`.
            _ => unsafe { std::ptr::copy(bytes.as_ptr(), self.address as *mut u8, bytes.len()) },
        }
    }

    #[inline(always)]
    pub fn fill(self, size: usize, byte: u8) {
        // SAFETY: as in `read`.
        unsafe { (self.address as *mut u8).write_bytes(byte, size) }
    }

    #[inline(always)]
    pub fn clear(self, size: usize) {
        match size {
            4 => self.write(0_u32),
            8..=16 => self.write_bytes(&[0; 16][..size]),
            _ => self.fill(size, 0),
        }
    }
}
