//! The types that script values name.

use crate::Result;
use crate::host::{Fact, Host, mismatch};
use crate::scope::Prototype;
use crate::shape::{Named, Namespace, Shape};

impl Namespace {
    /// The type that a script value names: C text or a type object.
    #[inline(always)]
    pub fn resolve<'a, H: Host>(&'a self, host: &'a H, value: H::Value) -> Result<Named<'a>> {
        match host.inspect(value)? {
            Fact::Type(ty) => self.govern(ty).map(Named::Lasting),
            Fact::Text(text) => self.read_type(text.bytes),
            _ => Err(mismatch(*host, "a type or its C text", value)),
        }
    }

    /// The type that a script value names or, if it is C data or a C function, has.
    #[inline]
    pub fn type_of<'a, H: Host>(&'a self, host: &'a H, value: H::Value) -> Result<Named<'a>> {
        match host.inspect(value)? {
            Fact::Object(object) => self.govern(object.ty()).map(Named::Lasting),
            Fact::Function(function) => self.govern(function.shape().into()).map(Named::Lasting),
            _ => self.resolve(host, value),
        }
    }

    /// What `sizeof` gives for a type, or for C data with its flexible array member.
    #[inline]
    pub fn size_of<H: Host>(&self, host: H, value: H::Value) -> Result<usize> {
        match host.inspect(value)? {
            Fact::Object(object) => object.size(),
            // Whose rules a type follows does not matter to its layout.
            Fact::Type(ty) => Ok(ty.footprint()?.size),
            _ => Ok(self.type_of(&host, value)?.get().footprint()?.size),
        }
    }

    /// The function type that a script value names: a signature, a prototype or a type object.
    pub fn signature<H: Host>(&self, host: H, value: H::Value) -> Result<(Prototype, &Shape)> {
        let prototype = match host.inspect(value)? {
            Fact::Text(text) => {
                self.with_scope(|scope| scope.parse_function(&String::from_utf8_lossy(text.bytes)))?
            }
            Fact::Type(ty) if ty.shape.ty().signature().is_some() => {
                Prototype { name: None, symbol: None, ty: self.adopt(ty)?.shape.inner().ty().clone() }
            }
            _ => {
                return Err(mismatch(host, "a signature such as 'int(int, int)', or a function type", value));
            }
        };
        let shape = self.shape(&prototype.ty);
        Ok((prototype, shape))
    }
}
