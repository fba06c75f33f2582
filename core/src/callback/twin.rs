//! A callback that is given to a library in another process gets a second trampoline there, which ends with it.

use super::serve::OnError;
use super::trampoline;
use crate::convert::aggregate::initialised;
use crate::host::{Host, type_mismatch};
use crate::memory::callback::{hand_over, status};
use crate::memory::{Data, links};
use crate::process::Trampoline;
use crate::shape::{Form, Shape, lock};
use crate::types::{Kind, Signature, Type};
use crate::{Result, bail, error};

/// The address that stands for `callback` as a pointer of type `shape`.
pub(super) fn address<H: Host>(shape: &Shape, callback: Data<'_, H>) -> Result<usize> {
    let (host, holder) = (callback.host, Some(callback.value));
    let (Some(status), Some(function)) = (status(&callback), host.link(holder, links::ACTION)?) else {
        bail!(
            Value,
            "this '{}' belongs to another process than the library; make it with lib.callback",
            callback.ty()
        )
    };
    hand_over(callback)?;
    if let Some((_, twin)) = lock(&status.twins).iter().find(|(served, _)| *served == shape.identity()) {
        return Ok(twin.address());
    }
    let own = as_read_for(shape, callback)?;
    let result = own.plan()?.result.shape();
    let fallback = host.link(holder, links::SUBJECT)?.map(|fallback| {
        if result.has_pointers() {
            bail!(Value, "the callback's 'error' is a pointer of another process; make it with lib.callback");
        }
        let value = Data::of(&host, host.borrow(&fallback))?.index(0)?;
        Ok(initialised(host, result.into(), host.borrow(&value))?
            .site(host)
            .bytes(result.known_size())
            .into())
    });
    if status.unwinds {
        shape.process().expect_unwinding();
    }
    let on_error = OnError { result: fallback.transpose()?, unwinds: status.unwinds };
    let twin = trampoline(host, own, host.borrow(&function), &status, on_error)?;
    let (address, mut twins) = (twin.address(), lock(&status.twins));
    let is_dead = |(_, twin): &mut (u64, Trampoline)| matches!(twin, Trampoline::Remote(helper, _) if !helper.is_alive());
    let dead = Vec::from_iter(twins.extract_if(.., is_dead));
    twins.push((shape.identity(), twin));
    drop(twins);
    drop(dead);
    Ok(address)
}

/// The callback's type as the library of `shape` reads it, so that `size_t` and `long` have their sizes there.
fn as_read_for<'a, H: Host>(shape: &'a Shape, callback: Data<'_, H>) -> Result<&'a Shape> {
    let (namespace, wanted, own) = (
        shape.namespace(),
        shape.inner(),
        callback.region().map_or(&*callback, |it| it.first_object()).target(),
    );
    let read =
        namespace.parse_type(own.to_string().as_bytes()).or_else(|_| namespace.adopt(own.into()))?.shape;
    let signature = read.ty().signature().ok_or_else(|| error!(Type, "'{own}' is not a function"))?;
    // A 64-bit target has forgotten which of x86's conventions the type named.
    let convention = wanted.ty().signature().map_or(signature.convention, |wanted| wanted.convention);
    let read = namespace
        .shape(&Type::new(Kind::Function(Signature { convention, ..Signature::clone(signature) }.into())));
    if wanted.form != Form::Void && !wanted.matches(read) {
        let expected = format!("a pointer to '{}'", wanted.ty().unqualified());
        return Err(type_mismatch(callback.host, &expected, wanted, callback.value));
    }
    Ok(read)
}
