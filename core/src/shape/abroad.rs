//! Types that meet those of another process, which may be built for another target.

use super::{Form, Namespace, Shape, TypeRef};
use crate::types::{Kind, Type};
use crate::{Result, Target};

impl Shape {
    /// Whether its values have the same bytes as those of `other`, which belongs to another target.
    pub(super) fn is_laid_out_as(&self, other: &Shape) -> bool {
        let are_same_members = || {
            self.fields().ok().zip(other.fields().ok()).is_some_and(|(own, other)| {
                own.direct().len() == other.direct().len()
                    && own.direct().iter().zip(other.direct()).all(|(a, b)| {
                        (&a.name, a.offset, a.bits) == (&b.name, b.offset, b.bits)
                            && a.shape().is_laid_out_as(b.shape())
                    })
            })
        };
        self.form == other.form
            && self.size().ok().zip(other.size().ok()).is_none_or(|(a, b)| a == b)
            && match self.form {
                Form::Array => self.inner().is_laid_out_as(other.inner()),
                Form::Record => are_same_members(),
                Form::Pointer | Form::Text | Form::Function | Form::VaList => false,
                _ => self.float_format() == other.float_format(),
            }
    }
}

/// Whether `ty` means the same for two targets. A record has the layout of the one that declared it.
pub(super) fn means_the_same(ty: &Type, a: Target, b: Target) -> bool {
    match ty.kind() {
        Kind::Pointer(inner) | Kind::Array(inner, _) | Kind::Vector(inner, _) => means_the_same(inner, a, b),
        Kind::Function(signature) => signature.types().all(|ty| means_the_same(ty, a, b)),
        Kind::Record(record) => !record.is_defined(),
        Kind::Float(float) | Kind::Complex(float) => a.float_format(*float) == b.float_format(*float),
        _ => Form::of(ty, a) == Form::of(ty, b),
    }
}

impl Namespace {
    /// The same type, for values that lie in this namespace's process.
    #[inline]
    pub(crate) fn in_own_process<'a>(&'a self, ty: TypeRef<'a>) -> Result<TypeRef<'a>> {
        if ty.shape.process().id() == self.process.id() { Ok(ty) } else { self.root().adopt(ty) }
    }
}
