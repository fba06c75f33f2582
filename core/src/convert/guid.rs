//! What may stand for a `GUID`: its text, a script's own UUID, or the interface that it identifies.

use crate::entity::{Constant, Entity};
use crate::host::{Fact, Host};
use crate::shape::{Form, Shape};
use crate::types::Guid;
use crate::{Result, bail};

/// Whether `record` is a `GUID`, and a value of this kind is read by [`read`] for it.
pub(crate) fn stands_for(record: &Shape, fact: Fact<'_>) -> bool {
    matches!(fact, Fact::Text(_) | Fact::Type(_) | Fact::Other)
        && record.form == Form::Record
        && record.ty().is_guid()
}

/// The `GUID` that `value` stands for.
pub(crate) fn read<H: Host>(host: H, value: H::Value) -> Result<Guid> {
    match host.inspect(value)? {
        Fact::Text(text) => {
            let text = String::from_utf8_lossy(text.bytes);
            let Some(guid) = Guid::parse(&text) else {
                bail!(
                    Value,
                    "{text:?} is no GUID, which is written as in \"00021401-0000-0000-C000-000000000046\""
                )
            };
            Ok(guid)
        }
        Fact::Type(ty) => of_interface(ty.shape.inner()),
        _ => match host.uuid(value) {
            Some(number) => Ok(Guid::from_number(number)),
            None => Err(crate::host::mismatch(host, "a GUID, its text or an interface", value)),
        },
    }
}

/// The identifier that `interface` was declared with, or else the constant `IID_` and its name.
pub(crate) fn of_interface(interface: &Shape) -> Result<Guid> {
    let name = interface.class_name();
    let Some(methods) = interface.methods() else {
        bail!(Type, "'{interface}' is no interface, so it has no GUID")
    };
    let constant = |prefix: &str| match interface
        .namespace()
        .with_scope(|scope| scope.lookup(&format!("{prefix}{name}")))
    {
        Ok(Some(Entity::Constant(Constant::Record(bytes, _)))) => bytes.try_into().ok().map(Guid),
        _ => None,
    };
    let known = methods.class.iid.or_else(|| (name == "IUnknown").then_some(Guid::UNKNOWN));
    let Some(guid) = known.or_else(|| constant("IID_")).or_else(|| constant("DIID_")) else {
        bail!(
            Declaration,
            "the GUID of '{name}' is not known; declare it as 'const GUID IID_{name} = {{ ... }};'"
        )
    };
    Ok(guid)
}
