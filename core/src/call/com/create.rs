//! Getting a COM object, and another interface of one.

use super::reference;
use super::system::System;
use crate::convert::{guid, text};
use crate::host::{Fact, Host, TextKind, mismatch};
use crate::memory::Data;
use crate::shape::Shape;
use crate::types::{Guid, Int};
use crate::{Result, bail};

/// `CLSCTX_SERVER`: in this process, in another, or on another machine.
const ANY_SERVER: usize = 0x15;

/// A new object of a COM `class`, as a reference to its `interface`. The class is a `GUID` or a ProgID.
pub fn create<H: Host>(host: H, class: H::Value, interface: H::Value) -> Result<H::Owned> {
    let Fact::Type(ty) = host.inspect(interface)? else {
        return Err(mismatch(host, "an interface, such as ole32.IDispatch", interface).at("create()"));
    };
    let (shape, iid) = interface_of(ty.shape).map_err(|error| error.at("create()"))?;
    let system = System::of(host, shape);
    let clsid = system.class_id(class).map_err(|error| error.at("create()"))?;
    // The two identifiers, and then the result.
    let block = system.block(&[clsid.0, iid.0].concat(), 2 * size_of::<Guid>() + system.word())?;
    let at = |index: usize| block.object().address() + index * size_of::<Guid>();
    let status = system.call("CoCreateInstance", &[at(0), 0, ANY_SERVER, at(1), at(2)])? as i32;
    match block.site(host).at(2 * size_of::<Guid>()).read_address() {
        address @ 1.. if status >= 0 => reference::received(host, shape, address),
        _ => Err(system.failure(&format!("create({clsid}, {})", shape.inner().class_name()), status, None)),
    }
}

/// A reference to another `interface` of `object`. Text is read in the object's library.
pub fn query<H: Host>(host: H, object: H::Value, interface: H::Value) -> Result<H::Owned> {
    let this = Data::within(&host, object).filter(|this| this.shape().is_interface());
    let this = this.ok_or_else(|| mismatch(host, "a pointer to a COM interface", object).at("query()"))?;
    let system = System::of(host, this.shape());
    let named = system.namespace.resolve(&host, interface)?;
    let (shape, iid) = interface_of(named.get().shape).map_err(|error| error.at("query()"))?;
    if shape.process().id() != this.shape().process().id() {
        bail!(Type, "query(): '{}' belongs to a library in another process than the object's", shape.inner());
    }
    match system.query(this, iid)? {
        Ok(address) => reference::received(host, shape, address),
        Err(status) => {
            let names = [this.target(), shape.inner()].map(Shape::class_name);
            Err(system.failure(&format!("query({}, {})", names[0], names[1]), status, None))
        }
    }
}

/// The pointer to the interface that `shape` is or points to, and its identifier.
fn interface_of(shape: &Shape) -> Result<(&Shape, Guid)> {
    let pointer = if shape.form.is_pointer() { shape } else { shape.pointer() };
    if !pointer.is_interface() {
        bail!(
            Type,
            "'{shape}' is no COM interface: its first methods are not QueryInterface, AddRef and Release"
        );
    }
    Ok((pointer, guid::of_interface(pointer.inner())?))
}

impl<H: Host> System<'_, H> {
    /// The address that `QueryInterface` gives, or its status.
    pub(super) fn query(self, this: Data<'_, H>, iid: Guid) -> Result<Result<usize, i32>> {
        let _open = this.access(0, self.word())?;
        let block = self.block(&iid.0, size_of::<Guid>() + self.word())?;
        let start = block.object().address();
        let status =
            self.call_slot(Some(this.target()), 0, &[this.address(), start, start + size_of::<Guid>()])?
                as i32;
        let address = block.site(self.host).at(size_of::<Guid>()).read_address();
        Ok(if status >= 0 && address != 0 { Ok(address) } else { Err(status) })
    }

    fn class_id(self, class: H::Value) -> Result<Guid> {
        let host = self.host;
        match host.inspect(class)? {
            Fact::Object(object) if object.target().ty().is_guid() => {
                Ok(Guid(Data::new(host, class, object).access(0, size_of::<Guid>())?.site().read()))
            }
            Fact::Text(name)
                if name.kind != TextKind::Bytes
                    && !name.bytes.contains(&b'-')
                    && !name.bytes.starts_with(b"{") =>
            {
                let units = text::encode(name, self.namespace.int(Int::Char16), 2)?;
                let (wide, found) =
                    (self.block(&units, units.len() + 2)?, self.block(&[], size_of::<Guid>())?);
                match self.call("CLSIDFromProgID", &[wide.object().address(), found.object().address()])?
                    as i32
                {
                    0.. => Ok(Guid(found.site(host).read())),
                    status => Err(self.failure(
                        &format!("finding the class {:?}", String::from_utf8_lossy(name.bytes)),
                        status,
                        None,
                    )),
                }
            }
            Fact::Type(_) => Err(mismatch(host, "a class's GUID or ProgID", class)),
            _ => guid::read(host, class),
        }
    }
}
