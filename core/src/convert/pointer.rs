//! What may stand for a pointer, and what a pointer from C becomes.

use std::borrow::Cow;

use super::{check_buffer, mismatch, text};
use crate::call::Function;
use crate::host::{Buffer, Fact, Host, Item};
use crate::memory::{self, Data, Made, Object, Place, Resource, Role};
use crate::shape::{Form, Rules, Shape, TypeRef};
use crate::{Error, Result, bail, callback, error, luajit};

/// What a script value points to. Whoever uses the pointer keeps this in place for long enough.
pub(crate) enum Pointee<'a, H: Host> {
    /// An address that nothing here owns.
    Raw(usize),
    /// C data.
    Data(Data<'a, H>),
    /// What the pointer in a box, or another library's, points to, with what keeps that alive.
    Unboxed(usize, Option<H::Owned>),
    /// A C function.
    Function(&'a Function),
    /// A script function, through this callback.
    Script(H::Owned),
    /// A string in code units of this size. If it is borrowed and of bytes, a NUL follows it.
    Text(Cow<'a, [u8]>, usize),
    /// A script's own memory.
    Buffer(Buffer<'a>, H::View),
    /// Memory made from a list.
    Made(Made<'a, H>),
}

/// Whether `object` plainly is a pointer to `target`, so that C can have its address while its region
/// is kept open. A cheap test that may miss.
#[inline(always)]
pub(crate) fn is_plain(object: &Object, target: &Shape) -> bool {
    let own = object.target();
    let fits = target.is_known_as(own) || (target.form == Form::Void && !own.form.is_pointer());
    fits && object.role() != Role::Number
        && object.region().is_none_or(|region| {
            let has_room =
                |room| object.role() != Role::Pointer || !region.is_bounded() || room >= target.known_size();
            region.room_from(object.address()).is_some_and(has_room)
                && (target.is_const || !region.immutable)
                && region.resource != Resource::Callback
        })
}

/// Like [`is_plain`], for a buffer.
#[inline]
pub(crate) fn is_plain_buffer(buffer: &Buffer<'_>, target: &Shape) -> bool {
    (target.form.is_arithmetic() || target.form == Form::Void)
        && (target.is_const || !buffer.read_only)
        && check_buffer(buffer, target).is_ok()
}

/// Works out what `value` points to, as a pointer of type `shape` to at least `least` elements.
#[inline]
pub(crate) fn resolve<'a, H: Host>(
    host: H,
    shape: &'a Shape,
    value: H::Value,
    least: Option<usize>,
) -> Result<Pointee<'a, H>> {
    let target = shape.inner();
    let needed = || least.unwrap_or(1).saturating_mul(target.known_size());
    let check_size = |size: usize| match size < needed() && (size != 0 || least.is_some()) {
        true => Err(error!(Index, "it has {size} bytes, and C expects at least {}", needed())),
        false => Ok(()),
    };
    let takes_items =
        || (target.is_const || shape.namespace().rules == Rules::LuaJit) && target.size().is_ok();
    Ok(match host.inspect(value)? {
        Fact::Null => Pointee::Raw(0),
        Fact::Address(address) => Pointee::Raw(address),
        Fact::Pointer(address, Item { format, size }) => {
            let (contiguous, read_only) = (true, false);
            check_buffer(&Buffer { address, size, item_size: size, format, contiguous, read_only }, target)?;
            Pointee::Unboxed(address, Some(host.own(value)))
        }
        Fact::Object(object) => {
            let pointee = from_object(Data::new(host, value, object), host, shape)?;
            if let (Pointee::Data(_), Some(region)) = (&pointee, object.region()) {
                let room = region
                    .room_from(object.address())
                    .ok_or_else(|| object.outside(region, object.address(), 0))?;
                check_size(
                    object
                        .length()
                        .filter(|_| least.is_some())
                        .and_then(|_| object.size().ok())
                        .unwrap_or(room),
                )?;
            }
            pointee
        }
        Fact::Function(function) if target.form == Form::Void || may_point_to(target, function.shape()) => {
            Pointee::Function(function)
        }
        Fact::Callable if target.form == Form::Function => {
            Pointee::Script(callback::implicit(host, shape, value)?)
        }
        Fact::Text(given) if let Some(unit) = text::unit_of(target) => {
            let bytes = text::encode(given, target, unit)?;
            check_size(bytes.len() + unit)?;
            Pointee::Text(bytes, unit)
        }
        Fact::Buffer if target.form != Form::Function => {
            let (buffer, view) = host.buffer(value)?;
            check_buffer(&buffer, target)?;
            check_size(buffer.size)?;
            if buffer.read_only && !target.is_const {
                bail!(
                    Type,
                    "the buffer is read-only, and C may write through this pointer; pass a writable one, or declare it const"
                );
            }
            Pointee::Buffer(buffer, view)
        }
        fact @ (Fact::Sequence(_) | Fact::Mapping) if takes_items() => {
            let made = from_items(host, target, fact, value)?;
            check_size(made.region.size)?;
            Pointee::Made(made)
        }
        fact => return Err(refusal(host, shape, fact, value)),
    })
}

fn from_object<'a, H: Host>(data: Data<'a, H>, host: H, shape: &Shape) -> Result<Pointee<'a, H>> {
    let (target, own) = (shape.inner(), data.object().target());
    data.check_open()?;
    if data.role() == Role::Place && own.form.is_pointer() {
        // A box of HANDLE is a `void *` twice over. Where a HANDLE is wanted, its contents are meant.
        let is_named = own.ty().alias().is_some() && own.ty().alias() == shape.ty().alias();
        if is_named || (!target.matches(own) && target.form != Form::Void && own.matches(shape)) {
            let (address, kept) = data.access(0, size_of::<usize>())?.place.read_pointer(host)?;
            return Ok(Pointee::Unboxed(address, kept));
        }
    }
    let (mut element, is_memory) = (own, data.role() != Role::Pointer);
    while is_memory && element.form == Form::Array && !target.matches(element) {
        element = element.inner();
    }
    let fits = target.form == Form::Void
        || own.form == Form::Void
        || may_point_to(target, element)
        || (target.is_raw() && (is_memory || own.is_raw()))
        || (data.role() == Role::Array && target.form == Form::Array && data.ty() == target.into());
    if !fits || data.role() == Role::Number {
        return Err(mismatch(host, &format!("a pointer to '{}'", target.ty().unqualified()), data.value()));
    }
    // LuaJIT's programs cast their strings, to pass them where an API omits `const`.
    let may_write = !target.is_const && shape.namespace().rules != Rules::LuaJit;
    if may_write && data.region().is_some_and(|region| region.immutable) {
        bail!(
            Type,
            "this '{}' is read-only memory, and C may write through this pointer; pass a copy, or declare it const",
            data.ty()
        );
    }
    callback::hand_over(data)?;
    Ok(Pointee::Data(data))
}

/// Whether a pointer to `target` may hold the address of a value of type `own`.
fn may_point_to(target: &Shape, own: &Shape) -> bool {
    target.matches(own) || (target.namespace().rules == Rules::LuaJit && luajit::is_alike(target, own))
}

/// Memory for a list of elements, or for the fields of one record.
fn from_items<'a, H: Host>(host: H, target: &Shape, fact: Fact<'_>, value: H::Value) -> Result<Made<'a, H>> {
    let as_array =
        |length| memory::initialised(host, TypeRef { shape: target.array(), length: Some(length) }, value);
    let as_one = || memory::initialised(host, target.into(), value);
    match fact {
        Fact::Sequence(length) if !target.form.is_aggregate() => as_array(length),
        Fact::Sequence(length) if length > 0 && starts_with_aggregate(host, value)? => {
            as_array(length).or_else(|error| as_one().map_err(|_| error))
        }
        _ => as_one(),
    }
}

fn starts_with_aggregate<H: Host>(host: H, list: H::Value) -> Result<bool> {
    let mut found = false;
    host.each_item(list, |index, item| {
        found |=
            index == 0 && matches!(host.inspect(item)?, Fact::Sequence(_) | Fact::Mapping | Fact::Object(_));
        Ok(())
    })?;
    Ok(found)
}

#[cold]
fn refusal<H: Host>(host: H, shape: &Shape, fact: Fact<'_>, value: H::Value) -> Error {
    let target = shape.inner().ty().unqualified();
    let expected = match shape.inner().form {
        Form::Function => format!("a function of type '{target}'"),
        Form::Void => "a pointer, an array or a buffer".into(),
        _ if shape.inner().text_unit().is_some() => "text, a buffer or a pointer".into(),
        _ => format!("a pointer to '{target}', or an array or a buffer of it"),
    };
    let error = mismatch(host, &expected, value);
    match fact {
        Fact::Int(zero) if zero.bits() == 0 => error!(Type, "{error}; NULL is None or nil"),
        Fact::Int(_) => error!(Type, "{error}; cast(\"{shape}\", n) makes a pointer from an address"),
        Fact::Sequence(_) | Fact::Mapping if shape.inner().size().is_ok() => error!(
            Type,
            "{error}; what C writes through this pointer would be lost, so pass new(\"{}\", items), or declare it const",
            if matches!(fact, Fact::Mapping) { target } else { target.array(None) }
        ),
        _ => error,
    }
}

/// Stores a pointer in memory, whose owner then keeps the target alive.
pub(super) fn store<H: Host>(host: H, shape: &Shape, place: Place<'_, H>, value: H::Value) -> Result<()> {
    if let Some(object) =
        host.object(value).filter(|object| object.region().is_none() && is_plain(object, shape.inner()))
    {
        return place.write_pointer(host, object.address(), None);
    }
    let keep = |address: usize, kept: &H::Owned| place.write_pointer(host, address, Some(host.borrow(kept)));
    let keep_new = |made: Made<'_, H>| match place.owner {
        Some(_) => keep(made.object.address(), &made.value),
        None => bail!(
            Lifetime,
            "C owns this memory, so nothing would keep the copy alive; store a new(\"{}\", ...) and keep it",
            shape.inner().ty().unqualified().array(None)
        ),
    };
    match resolve(host, shape, value, None)? {
        Pointee::Raw(address) | Pointee::Unboxed(address, None) => place.write_pointer(host, address, None),
        Pointee::Unboxed(address, Some(kept)) => keep(address, &kept),
        Pointee::Data(data) => place.write_pointer(host, data.address(), data.region().map(|_| value)),
        Pointee::Function(function) => place.write_pointer(host, function.address()?, None),
        Pointee::Script(callback) => {
            place.write_pointer(host, Data::of(host, host.borrow(&callback))?.address(), Some(value))
        }
        Pointee::Text(Cow::Borrowed(bytes), 1)
            if shape.namespace().rules == Rules::LuaJit && shape.inner().is_const =>
        {
            keep(
                bytes.as_ptr().expose_provenance(),
                &memory::cast(host, shape.inner().pointer().into(), value)?,
            )
        }
        Pointee::Text(bytes, unit) => keep_new(text::copy(host, shape.inner(), &bytes, unit)?),
        Pointee::Made(made) => keep_new(made),
        Pointee::Buffer(buffer, _view) => {
            keep(buffer.address, &into_buffer(host, shape, buffer.address, &buffer, value)?)
        }
    }
}

/// A pointer to `address` inside `buffer`, which keeps the buffer's memory in place.
pub(crate) fn into_buffer<H: Host>(
    host: H,
    shape: &Shape,
    address: usize,
    buffer: &Buffer<'_>,
    value: H::Value,
) -> Result<H::Owned> {
    let (keeper, bounds) = (host.hold_buffer(value)?, (buffer.address, buffer.size));
    memory::borrowed(host, Object::pointer(shape, address), bounds, buffer.read_only, host.borrow(&keeper))
}

/// Reads a pointer. If the memory's owner keeps its target alive, so does the result.
#[inline]
pub(super) fn load<H: Host>(host: H, shape: &Shape, place: Place<'_, H>) -> Result<H::Owned> {
    let (address, kept) = place.read_pointer(host)?;
    let kept = kept.as_ref().and_then(|kept| Data::of(host, host.borrow(kept)).ok());
    from_address(host, shape, address, kept.filter(|data| data.reaches(address)))
}

/// The script's value for a pointer from C, which points into `source` if that is given.
#[inline(always)]
pub(crate) fn from_address<H: Host>(
    host: H,
    shape: &Shape,
    address: usize,
    source: Option<Data<'_, H>>,
) -> Result<H::Owned> {
    if address == 0 {
        return Ok(host.null());
    }
    let (pointer, owner) = (Object::pointer(shape, address), source.and_then(Data::owner));
    match shape.form {
        Form::Text => pointer.read_text(host, owner),
        _ => pointer.publish(host, owner),
    }
}
