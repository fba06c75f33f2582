//! Pointers, arrays, records and boxes, as the bytes that lie inside a script object.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;

use super::{Region, Resource};
use crate::process::{Helper, is_handle};
use crate::shape::{Form, Kept, Member, Shape, TypeRef};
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
    Single,
    /// It stands for the number that lies there, whose value or type a script's number would lose.
    Number,
}

/// A pointer, array, record or boxed scalar.
#[derive(Clone, Copy)]
pub struct Object {
    /// The type of what lies at `address`.
    pub(crate) target: Kept<Shape>,
    pub(crate) address: usize,
    pub(crate) region: Option<NonNull<Region>>,
    pub(crate) shape: Kept<Shape>,
    /// The number of elements, of an array or of a record's flexible array member.
    pub(crate) length: usize,
    pub(crate) role: Role,
    /// Whether it was reached through `const`.
    pub(crate) is_const: bool,
    /// Whether it is the `[1]` at the end of a struct, which old APIs index beyond.
    pub(crate) open_ended: bool,
}

impl Object {
    /// A pointer of type `shape`.
    #[inline(always)]
    pub(crate) fn pointer(shape: &Shape, address: usize) -> Self {
        Self::with_role(shape, shape.inner(), address, Role::Pointer, UNKNOWN_LENGTH)
    }

    /// The value of type `ty` that lies at `address`.
    #[inline(always)]
    pub(crate) fn at(ty: TypeRef<'_>, address: usize) -> Self {
        let (target, role) = if ty.shape.form == Form::Array {
            (ty.shape.inner(), Role::Array)
        } else {
            (ty.shape, Role::Single)
        };
        Self::with_role(ty.shape, target, address, role, ty.length.unwrap_or(UNKNOWN_LENGTH))
    }

    #[inline(always)]
    fn with_role(shape: &Shape, target: &Shape, address: usize, role: Role, length: usize) -> Self {
        let (shape, is_const) = (Kept::new(shape), target.is_const);
        Self {
            target: Kept::new(target),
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
    #[inline]
    pub fn ty(&self) -> TypeRef<'_> {
        TypeRef { shape: self.shape(), length: self.length() }
    }

    /// Whether nothing tells it from `other`. It follows no pointer, so either may be a copy of one that is gone.
    #[inline(always)]
    pub fn is_same_view(&self, other: &Self) -> bool {
        let parts = |it: &Self| {
            (it.address, it.region, it.shape.address(), it.length, it.role, it.is_const, it.open_ended)
        };
        parts(self) == parts(other)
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
    #[inline]
    pub fn count(&self) -> Result<usize> {
        match self.length() {
            Some(length) => Ok(length),
            None if self.role == Role::Single => bail!(Type, "'{}' is not an array", self.ty()),
            None => bail!(Type, "'{}' has no known length; take a slice of it", self.ty()),
        }
    }

    /// What `sizeof` gives, with the elements of a flexible array member.
    #[inline]
    pub fn size(&self) -> Result<usize> {
        if let Some(length) = self.length().filter(|_| self.target().number_size > 0) {
            return Ok(length.saturating_mul(self.target().number_size.into()));
        }
        let size = self.ty().footprint()?.size;
        match self.tail() {
            Some((member, length)) => Ok(size.max(member.offset + length * member.shape().inner().size()?)),
            None => Ok(size),
        }
    }

    /// The flexible array member of a record that was made with room for it, and its length.
    #[inline]
    pub fn tail(&self) -> Option<(&Member, usize)> {
        let has_tail = self.role == Role::Single && self.length != UNKNOWN_LENGTH;
        has_tail.then(|| self.shape().fields().ok()?.flexible()).flatten().map(|member| (member, self.length))
    }

    #[inline(always)]
    pub(crate) fn region(&self) -> Option<&Region> {
        // SAFETY: the region lies in the owner, which this object's script object is or keeps alive.
        self.region.map(|region| unsafe { region.as_ref() })
    }

    /// The helper whose memory it shows. A helper's type may also show the script's own memory, as that of a string.
    #[inline]
    pub(crate) fn helper(&self) -> Option<&Arc<Helper>> {
        let helper = self.target().process().helper()?;
        self.region().is_none_or(|region| !region.is_local()).then_some(helper)
    }

    /// What it is compared by: its process, unless its address means the same in all, and that address.
    #[inline]
    pub fn locus(&self) -> (usize, usize) {
        let process = self.target().process();
        match self.helper() {
            None => (0, self.address),
            Some(_) if let Some(number) = process.small_number(self.address) => (0, number.cast_unsigned()),
            Some(helper) if helper.is_shared(self.address, 0) || is_handle(self.address) => (0, self.address),
            Some(_) => (process.id(), self.address),
        }
    }

    /// Whether it was made as an [`Ownership::Finalized`](crate::host::Ownership::Finalized) owner.
    pub fn needs_release(&self) -> bool {
        self.region().is_some_and(|region| {
            matches!(region.resource, Resource::Heap(_) | Resource::Guarded | Resource::Callback)
                && std::ptr::eq(self, region.first_object())
        })
    }

    /// Whether an owner that was finalized has anything left to release.
    pub fn holds_resource(&self) -> bool {
        self.region().is_some_and(|region| region.resource != Resource::Guarded)
    }

    /// Tells an owner that its host's collector is about to drop its links.
    pub fn forget_links(&self) {
        if let Some(region) = self.region().filter(|region| std::ptr::eq(self, region.first_object())) {
            region.index.store(std::ptr::null_mut(), std::sync::atomic::Ordering::Relaxed);
        }
    }

    /// Whether it points into a script's string.
    pub(crate) fn is_text(&self) -> bool {
        self.region().is_some_and(|region| region.resource == Resource::Text)
    }

    /// Whether scripts may not write through it.
    #[inline(always)]
    pub fn is_read_only(&self) -> bool {
        self.is_const || self.region().is_some_and(|region| region.immutable)
    }

    /// Whether `address` points into the memory that this object shows.
    #[inline]
    pub(crate) fn reaches(&self, address: usize) -> bool {
        let inside = |region: &Region| region.is_bounded() && region.room_from(address).is_some();
        address == self.address || self.region().is_some_and(inside)
    }
}
