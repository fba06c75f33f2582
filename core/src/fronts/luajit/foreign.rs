//! C data that a host's own FFI holds, and the way of ours into that FFI.

use crate::convert::address_of;
use crate::host::Host;
use crate::memory::{self, Data};
use crate::shape::{Form, Shape, TypeRef};
use crate::value::{Object, Resource, Role};
use crate::{Result, bail};

/// The boxed number of type `shape` that has these `bytes`.
pub fn number<H: Host>(host: H, shape: &Shape, bytes: &[u8]) -> Result<H::Owned> {
    memory::boxed(host, shape, bytes)
}

/// The pointer of type `ty` to `address`, or the array or record that lies there. It keeps `keeper` alive, and has
/// bounds if its `size` is known.
pub fn memory<H: Host>(
    host: H,
    ty: TypeRef<'_>,
    address: usize,
    size: Option<usize>,
    keeper: H::Value,
) -> Result<H::Owned> {
    let object = match ty.shape.form {
        _ if address == 0 => return Ok(host.null()),
        Form::Pointer => Object::pointer(ty.shape, address),
        Form::Array if ty.length.is_none() => {
            let length = size.and_then(|size| size.checked_div(ty.shape.inner().known_size()));
            Object::at(TypeRef { length, ..ty }, address)
        }
        _ => Object::at(ty, address),
    };
    let bounds = size.map_or((0, usize::MAX), |size| (address, size));
    memory::borrowed(host, object, bounds, (Resource::Borrowed, false), keeper)
}

/// How another FFI reaches `data`: through a pointer of this type, to this address. Unless `data` is itself a
/// pointer, it is what that points to.
pub fn pointer_to<'a, H: Host>(data: Data<'a, H>) -> Result<(crate::Type, usize)> {
    if data.object().helper().is_some() {
        bail!(Type, "this '{}' is in a helper process, which LuaJIT's own FFI cannot reach", data.ty());
    }
    Ok(match data.role() {
        Role::Pointer => (data.target().ty().pointer(), address_of(data.host, data.value)?),
        _ => (data.ty().ty().pointer(), data.check_open().map(|()| data.address())?),
    })
}
