//! Answering C's calls of the methods of a script's object. `implement` makes the objects.
//!
//! The object's memory is a *block*, which holds its table and keeps its callbacks. Each callback has a *post*: a
//! pointer to the object's key, whose links say what to do. Nothing in a block refers back to it, so it goes as soon
//! as neither the script nor C holds it. While C does, the interpreter keeps it under that key.

use smallvec::SmallVec;

use crate::call::com::{self, reference};
use crate::convert::{self, guid};
use crate::host::Host;
use crate::memory::{Data, links};
use crate::shape::{Form, Shape};
use crate::types::{Convention, Guid};
use crate::{Result, bail};

/// The key under which a post has the number of its slot. Its `SUBJECT` is the script's object, and its `ACTION` the method.
pub(crate) const SLOT: usize = usize::MAX;

const E_NOTIMPL: i32 = 0x8000_4001_u32.cast_signed();
const E_NOINTERFACE: i32 = 0x8000_4002_u32.cast_signed();
const E_POINTER: i32 = 0x8000_4003_u32.cast_signed();
pub(crate) const E_FAIL: i32 = 0x8000_4005_u32.cast_signed();

/// What C gets for a call with `args`, of which the first is `this`.
pub(super) fn answer<H: Host>(post: Data<'_, H>, args: &[H::Value]) -> Result<H::Owned> {
    let (host, class) = (post.host, post.target());
    let slot = com::linked_number(host, post.value, SLOT)?.unwrap_or_default() as u32;
    let Some((methods, method)) =
        class.methods().and_then(|methods| Some((methods, methods.class.at_slot(slot)?)))
    else {
        bail!(Call, "'{class}' has no slot {slot}")
    };
    let is_safecall =
        method.signature().is_some_and(|signature| signature.convention == Convention::Safecall);
    let gives_status =
        is_safecall || method.signature().is_some_and(|signature| signature.result.is_hresult());
    let function = match (host.link(Some(post.value), links::ACTION)?, args) {
        (Some(function), _) => function,
        (None, &[this, iid, found]) if methods.is_counted && slot == 0 => {
            return host.new_int(query(post, this, iid, found)?.into());
        }
        (None, _) if methods.is_counted && slot <= reference::RELEASE => {
            return host.new_int(count(post, if slot == reference::ADD { 1 } else { -1 })?);
        }
        (None, _) if method.is_destructor() => return forget(post).map(|()| host.null()),
        (None, _) if gives_status => return host.new_int(E_NOTIMPL.into()),
        (None, _) => return method.ty.clone().map(|_| host.null()),
    };

    let count = method.signature().map_or(0, |signature| signature.params.len());
    let (given, result_place) = args.split_at(count.min(args.len()));
    let mut owned = SmallVec::<[H::Owned; 4]>::new();
    owned.extend(if H::BINDS_METHODS { None } else { host.link(Some(post.value), links::SUBJECT)? });
    for &arg in given.iter().skip(1) {
        // The script may keep an object that C only lends it.
        owned.push(match host.object(arg).filter(|object| object.shape().is_interface()) {
            Some(object) => reference::shared(host, object.shape(), object.address())?,
            None => host.own(arg),
        });
    }
    let values: SmallVec<[H::Value; 8]> = owned.iter().map(|value| host.borrow(value)).collect();
    let result = host.invoke(host.borrow(&function), &values)?;
    if let [place] = result_place {
        Data::of(&host, *place)?.store_pointee(host.borrow(&result))?;
    }
    if is_safecall || (gives_status && host.is_null(host.borrow(&result))) {
        host.new_int(0)
    } else {
        Ok(result)
    }
}

impl<H: Host> Data<'_, H> {
    fn store_pointee(self, value: H::Value) -> Result<()> {
        let shape = self.target();
        convert::store(self.host, shape, self.write_access(0, shape.size()?)?.site(), value)
    }
}

/// Lets go of the object whose key `post` points to.
pub(super) fn forget<H: Host>(post: Data<'_, H>) -> Result<()> {
    let is_counted = post.target().methods().is_some_and(|methods| methods.is_counted);
    if is_counted { Ok(()) } else { post.host.set_link(None, post.address(), None) }
}

/// Adds `step` to the number of references that C holds, and gives the sum.
fn count<H: Host>(post: Data<'_, H>, step: i64) -> Result<i64> {
    let (host, key) = (post.host, post.address());
    let block = host
        .link(None, key)?
        .map_or_else(|| host.handle_link(key, links::SUBJECT), |block| Ok(Some(block)))?;
    let Some(block) = &block else { return Ok(0) };
    let block = host.borrow(block);
    host.with_links(block, || {
        let sum = (com::linked_number(host, block, links::ACTION)?.unwrap_or(0) + step).max(0);
        com::link_number(host, block, links::ACTION, sum)?;
        host.set_link(None, key, (sum > 0).then_some(block)).map(|()| sum)
    })
}

/// `QueryInterface`.
fn query<H: Host>(post: Data<'_, H>, this: H::Value, iid: H::Value, found: H::Value) -> Result<i32> {
    let host = post.host;
    let (Some(iid), Some(found)) = (Data::within(&host, iid), Data::within(&host, found)) else {
        return Ok(E_POINTER);
    };
    let wanted = Guid(iid.access(0, size_of::<Guid>())?.site().read());
    let is_known = wanted == Guid::UNKNOWN || is_or_extends(post.target(), wanted);
    let address = if is_known { count(post, 1).and_then(|_| convert::address_of(host, this))? } else { 0 };
    found.write_access(0, post.shape().size()?)?.site().write_address(address);
    Ok(if is_known { 0 } else { E_NOINTERFACE })
}

fn is_or_extends(interface: &Shape, iid: Guid) -> bool {
    let Some(methods) = interface.methods() else { return false };
    let base = methods.class.bases.first().map(|(base, _)| interface.namespace().shape(base));
    guid::of_interface(interface).is_ok_and(|own| own == iid)
        || (iid == Guid::DISPATCH && methods.class.is_dispatch())
        || base.is_some_and(|base| base.form == Form::Record && is_or_extends(base, iid))
}
