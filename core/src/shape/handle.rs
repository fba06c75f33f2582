//! The types that scripts hold.
//!
//! The length of the outermost array stays outside the shape, so a million differently sized
//! buffers need one shape between them.

use std::fmt;
use std::sync::Arc;

use super::{Footprint, Form, Kept, Namespace, Shape};
use crate::types::{Kind, Type};
use crate::{Error, Result, bail, error};

/// A borrowed type.
#[derive(Clone, Copy)]
pub struct TypeRef<'a> {
    /// The type, perhaps without its length.
    pub shape: &'a Shape,
    /// The number of elements, if it is an array of known length.
    pub length: Option<usize>,
}

/// An owned type, which keeps its namespace alive.
#[derive(Clone)]
pub struct CType {
    shape: Kept<Shape>,
    length: Option<usize>,
    _namespace: Arc<Namespace>,
}

impl CType {
    /// Borrows it.
    #[inline(always)]
    pub fn get(&self) -> TypeRef<'_> {
        TypeRef { shape: self.shape.get(), length: self.length }
    }
}

/// A type that was read from text, and that may lie in a namespace of its own.
pub enum Named<'a> {
    /// It lasts as long as the namespace that read it.
    Lasting(TypeRef<'a>),
    /// It goes with the last value that has it.
    Passing(CType),
}

impl Named<'_> {
    /// Borrows it.
    #[inline(always)]
    pub fn get(&self) -> TypeRef<'_> {
        match self {
            Self::Lasting(ty) => *ty,
            Self::Passing(ty) => ty.get(),
        }
    }
}

impl<'a> From<&'a Shape> for TypeRef<'a> {
    #[inline]
    fn from(shape: &'a Shape) -> Self {
        Self { shape, length: if shape.form == Form::Array { shape.length() } else { None } }
    }
}

impl TypeRef<'_> {
    /// An owned handle.
    pub fn to_owned(self) -> CType {
        CType {
            shape: Kept::new(self.shape),
            length: self.length,
            _namespace: self.shape.namespace().share(),
        }
    }

    /// The whole C type.
    pub fn ty(self) -> Type {
        match (self.shape.ty().kind(), self.length) {
            (Kind::Array(element, None), Some(length)) => {
                let array = element.array(Some(length as u64));
                self.shape.ty().explicit_align().map_or_else(|| array.clone(), |align| array.aligned(align))
            }
            _ => self.shape.ty().clone(),
        }
    }

    /// Its size and alignment, or why it has none.
    #[inline(always)]
    pub fn footprint(self) -> Result<Footprint> {
        match self.length {
            Some(length) if self.shape.length().is_none() => {
                let element = self.shape.inner().footprint()?;
                let size = element.size.checked_mul(length).filter(|&size| size <= isize::MAX as usize);
                let align = self.shape.ty().explicit_align().map_or(element.align, |align| align as usize);
                Ok(Footprint { size: size.ok_or_else(|| self.too_large())?, align, ..element })
            }
            _ => self.shape.footprint(),
        }
    }

    #[cold]
    fn too_large(self) -> Error {
        error!(Memory, "'{self}' is too large")
    }

    /// Where a member lies. `path` may go deeper, as in `box.corners[1].x`.
    pub fn offset_of(self, path: &str) -> Result<usize> {
        let fields =
            Some(self.shape).filter(|shape| shape.form == Form::Record).and_then(|it| it.fields().ok());
        if let Some(member) = fields.and_then(|it| it.get(path.as_bytes())).filter(|it| it.bits.is_none()) {
            return Ok(member.offset);
        }
        let (mut shape, mut offset) = (self.shape, 0_usize);
        for step in path.split(['.', '[']).map(str::trim) {
            let Some(index) = step.strip_suffix(']') else {
                let member = shape.member(step.as_bytes())?;
                if member.bits.is_some() {
                    bail!(Type, "'{step}' is a bit-field, which has no byte offset");
                }
                (shape, offset) = (shape.namespace().own(member.shape), offset + member.offset);
                continue;
            };
            let (array, index) = (shape, index.trim().parse::<u32>().ok().map(|index| index as usize));
            let fits =
                |index: &usize| array.form == Form::Array && array.length().is_none_or(|n| *index <= n);
            let index =
                index.filter(fits).ok_or_else(|| error!(Index, "'{array}' has no element [{step}"))?;
            shape = array.inner();
            offset = offset.saturating_add(index.saturating_mul(array.inner().size()?));
        }
        Ok(offset)
    }

    /// C text that its namespace reads as this type.
    pub fn spelling(self) -> Result<String> {
        let (namespace, printed) = (self.shape.namespace().root(), self.to_string());
        if namespace.read_type(printed.as_bytes()).is_ok_and(|read| read.get() == self) {
            return Ok(printed);
        }
        namespace
            .text_of(self)
            .ok_or_else(|| error!(Type, "'{self}' has no name in its library; give it a typedef"))
    }

    /// The type and its members, for people.
    pub fn describe(self) -> String {
        let members = self.shape.fields().map(|fields| fields.named()).unwrap_or_default();
        let member = |member: &super::Member| {
            let width = member.bits.map(|bits| format!(" : {}", bits.width)).unwrap_or_default();
            format!("{}{width}; ", member.shape().ty().declaration(&member.name))
        };
        match members.iter().map(member).collect::<String>() {
            members if members.is_empty() => format!("<C type {self}>"),
            members => format!("<C type {self} {{ {members}}}>"),
        }
    }

    /// A number that is equal for equal types.
    pub fn digest(self) -> usize {
        self.length.unwrap_or(0).wrapping_mul(1009)
            ^ (self.shape.form as usize * 31 + self.shape.inner().form as usize)
    }
}

/// Types are equal if C would let one stand for the other.
impl PartialEq for TypeRef<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.length == other.length && self.shape.form == other.shape.form && self.shape.matches(other.shape)
    }
}

impl fmt::Display for TypeRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ty().fmt(f)
    }
}
