//! What may stand for a pointer, and what a pointer from C becomes.

use std::borrow::Cow;

use super::abroad::{self, Way};
use super::aggregate::initialised;
use super::buffer::check_item;
use super::{check_buffer, guid, text, whole_number};
use crate::host::{Buffer, Fact, Host, mismatch, type_mismatch};
use crate::memory::{self, Data, Made, Site, callback};
use crate::process::{Process, descend, is_doubtful};
use crate::shape::{Form, Shape, TypeRef};
use crate::value::{Function, Integer, Object, Region, Resource, Role};
use crate::{Error, ErrorKind, Result, bail, error};

/// How deep lists may lie in each other behind pointers, each of which gets memory of its own.
const DEEPEST_INITIALISER: usize = 1000;

/// Zero bytes after a copy that C must not write to, where a write just past its end is still caught.
pub(crate) const SPARE_BYTES: usize = 256;

/// The one loop among the core's modules: a script function becomes a callback, which converts its own
/// arguments. `callback` implements this for every host.
pub(crate) trait MakesCallbacks: Host {
    /// The callback that stands for `function` as a pointer of type `shape`, while the function lives.
    fn callback_for(self, shape: &Shape, function: Self::Value) -> Result<Self::Owned>;
    /// The address that stands for another process's `callback` as a pointer of type `shape`, while that lives.
    fn twin_of(self, shape: &Shape, callback: Data<'_, Self>) -> Result<usize>;
}

/// What a script value points to. Whoever uses the pointer keeps this in place for long enough.
pub(crate) enum Pointee<'a, H: Host> {
    /// An address that nothing here owns.
    Raw(usize),
    /// C data.
    Data(Data<'a, H>),
    /// C data of another process, which is reached in this way.
    Foreign(Data<'a, H>, Way),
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
    Made(Made<H>),
    /// A `BSTR` made from text, and its address.
    Bstr(usize, H::Owned),
}

/// Whether `object` plainly is a pointer to `target`, so that C can have its address while its region
/// is kept open. A cheap test that may miss.
#[inline(always)]
pub(crate) fn is_plain(object: &Object, target: &Shape) -> bool {
    let own = object.target();
    let fits = target.is_known_as(own) || (target.takes_any && own.fits_void);
    fits && object.role() != Role::Number
        && !drops_const(object, target)
        && (!is_doubtful(object.address()) || is_loaded(object.address()))
        && object.region().is_none_or(|region| {
            let has_room =
                |room| object.role() != Role::Pointer || !region.is_bounded() || room >= target.known_size();
            region.room_from(object.address()).is_some_and(has_room)
                && (target.is_const || !region.immutable)
                && region.resource != Resource::Callback
        })
}

#[inline(always)]
fn drops_const(object: &Object, target: &Shape) -> bool {
    object.is_const && !target.is_const && target.policy().keeps_const && target.form != Form::Function
}

#[cold]
#[inline(never)]
fn is_loaded(address: usize) -> bool {
    Process::LOCAL.unloaded_at(address).is_none()
}

/// Like [`is_plain`], for a buffer.
#[inline]
pub(crate) fn is_plain_buffer(buffer: &Buffer<'_>, target: &Shape) -> bool {
    (target.form.is_arithmetic() || target.form == Form::Void)
        && (target.is_const || !buffer.read_only)
        && check_buffer(buffer, target).is_ok()
}

/// Works out what `value` points to, as a pointer of type `shape` to at least `least` bytes.
#[inline]
pub(crate) fn resolve<'a, H: Host>(
    borrowed: &'a H,
    shape: &'a Shape,
    value: H::Value,
    least: Option<usize>,
) -> Result<Pointee<'a, H>> {
    let (host, target) = (*borrowed, shape.inner());
    let needed = || least.unwrap_or_else(|| target.known_size());
    let check_size = |size: usize| match size < needed() && (size != 0 || least.is_some()) {
        true => Err(error!(Index, "it has {size} bytes, and C expects at least {}", needed())),
        false => Ok(()),
    };
    Ok(match borrowed.inspect(value)? {
        Fact::Null => Pointee::Raw(0),
        Fact::Address(address) => Pointee::Raw(abroad::local_address(shape, address)?),
        Fact::Pointer(address, item) => {
            check_item(item, target)?;
            Pointee::Unboxed(abroad::local_address(shape, address)?, Some(host.own(value)))
        }
        Fact::Object(object) => {
            let pointee = from_object(Data::new(host, value, object), host, shape)?;
            if let (Pointee::Data(_) | Pointee::Foreign(_, Way::Copy(_)), Some(region)) =
                (&pointee, object.region())
            {
                let address = region.relocate(object.address());
                let room = match region.extent() {
                    Some(extent) if (extent.start..=extent.end).contains(&address) => extent.end - address,
                    Some(extent) => return Err(object.outside(extent, address, 0)),
                    None => usize::MAX,
                };
                check_size(
                    object
                        .length()
                        .filter(|_| least.is_some())
                        .and_then(|_| object.size().ok())
                        .unwrap_or(room),
                )?;
                if region.resource == Resource::ThreadLocal {
                    return Ok(Pointee::Raw(address));
                }
            }
            pointee
        }
        Fact::Function(braces) if braces.is_initialiser() && target.size().is_ok() => {
            let made = initialised(
                host,
                if target.form.is_aggregate() { target } else { target.array() }.into(),
                value,
            )?;
            check_size(made.region().size)?;
            Pointee::Made(made)
        }
        Fact::Function(function) if target.form == Form::Void || may_point_to(target, function.shape()) => {
            abroad::check_function(function.shape(), shape)?;
            Pointee::Function(function)
        }
        Fact::Callable if target.form == Form::Function => Pointee::Script(host.callback_for(shape, value)?),
        fact if guid::stands_for(target, fact) => Pointee::Made(initialised(host, target.into(), value)?),
        Fact::Text(given) if shape.is_bstr() => {
            let bstr = text::bstr(host, shape, given)?;
            Pointee::Bstr(Data::of(&host, host.borrow(&bstr))?.address(), bstr)
        }
        Fact::Path if let Some(unit) = target.text_unit().filter(|_| !shape.is_bstr()) => {
            let bytes = text::path(host, value, target, unit)?;
            check_size(bytes.len() + unit)?;
            Pointee::Text(bytes.into(), unit)
        }
        Fact::Text(given) if let Some(unit) = text::unit_of(target) => {
            let bytes = text::encode(given, target, unit)?;
            check_size(bytes.len() + unit)?;
            Pointee::Text(bytes, unit)
        }
        Fact::Buffer if target.form != Form::Function && !shape.is_bstr() => {
            let (buffer, view) = borrowed.buffer(value)?;
            check_buffer(&buffer, target)?;
            check_size(buffer.place.size())?;
            if buffer.read_only && !target.is_const {
                bail!(
                    Type,
                    "the buffer is read-only, and C may write through this pointer; pass a writable one, or declare it const, or after '...' pass cast(\"const void *\", buffer)"
                );
            }
            Pointee::Buffer(buffer, view)
        }
        fact @ (Fact::Sequence(_) | Fact::Mapping) if target.size().is_ok() && !shape.is_bstr() => {
            let (made, size) = from_items(host, target, fact, value)?;
            check_size(size)?;
            Pointee::Made(made)
        }
        // For a pointer to a number, 0 could also be that number.
        Fact::Int(_) | Fact::Float(_)
            if matches!(target.form, Form::Void | Form::Record | Form::Function)
                && host.int(value) == Some(0) =>
        {
            Pointee::Raw(0)
        }
        Fact::Other if let Some(address) = host.payload(value).filter(|_| shape.policy().loose_pointers) => {
            Pointee::Raw(address)
        }
        fact => return Err(refusal(host, shape, fact, value)),
    })
}

fn from_object<'a, H: Host>(data: Data<'a, H>, host: H, shape: &Shape) -> Result<Pointee<'a, H>> {
    let (target, own) = (shape.inner(), data.object().target());
    data.check_open()?;
    let mut way = None;
    if (own.is_remote || shape.is_remote) && data.role() != Role::Number {
        if data.is_foreign_callback(shape) {
            return Ok(Pointee::Foreign(data, Way::Direct(host.twin_of(shape, data)?)));
        }
        way = Some(abroad::way(&data, shape)?)
            .filter(|way| !matches!(way, Way::Direct(same) if *same == data.address()));
    }
    if data.role() == Role::Single && own.form.is_pointer() {
        // A box of HANDLE is a `void *` twice over. Where a HANDLE is wanted, its contents are meant.
        let is_named = own.ty().alias().is_some() && own.ty().alias() == shape.ty().alias();
        if is_named || (!target.matches(own) && target.form != Form::Void && own.matches(shape)) {
            let (address, kept) = data.access(0, own.size()?)?.site().read_pointer(host)?;
            return Ok(Pointee::Unboxed(address, kept));
        }
        if target.form == Form::Void && !shape.policy().loose_pointers {
            bail!(
                Type,
                "a box of '{own}' could mean the pointer in it or its own address; pass box.value for the first, or addressof(box) for the second"
            );
        }
    }
    if shape.is_bstr() && data.region().is_some_and(|region| region.is_bounded()) && !data.shape().is_bstr() {
        bail!(Type, "a BSTR has its length before it, unlike this '{}'; pass text", data.ty());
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
    let base =
        (!fits && way.is_none() && data.role() != Role::Array).then(|| own.offset_of_base(target)).flatten();
    if let Some(offset @ 1..) = base {
        return Ok(Pointee::Unboxed(data.address() + offset, Some(host.own(data.value))));
    }
    if (!fits && base.is_none()) || data.role() == Role::Number {
        let expected = format!("a pointer to '{}'", target.ty().unqualified());
        return Err(abroad::with_layout_hint(
            type_mismatch(host, &expected, target, data.value),
            own,
            target,
        ));
    }
    if drops_const(data.object(), target) {
        bail!(Type, "'{}' is const, and '{shape}' is not; cast it", data.ty());
    }
    // LuaJIT's programs cast their strings, to pass them where an API omits `const`.
    let may_write = !target.is_const && !shape.policy().loose_pointers;
    if may_write && data.region().is_some_and(|region| region.immutable && region.resource != Resource::Text)
    {
        return Err(read_only(data));
    }
    callback::hand_over(data)?;
    Ok(way.map_or(Pointee::Data(data), |way| Pointee::Foreign(data, way)))
}

#[cold]
fn read_only<H: Host>(data: Data<'_, H>) -> Error {
    error!(
        Type,
        "this '{}' is read-only memory, and C may write through this pointer; pass a copy, or declare it const",
        data.ty()
    )
}

/// Whether a pointer to `target` may hold the address of a value of type `own`.
fn may_point_to(target: &Shape, own: &Shape) -> bool {
    let is_large =
        |a: &Shape, b: &Shape| matches!(a.form, Form::I64 | Form::U64) && b.ty().is_large_integer();
    target.matches(own)
        || is_large(target, own)
        || is_large(own, target)
        || (target.policy().loose_pointers && is_alike(target, own))
}

/// Whether a pointer to one may stand for a pointer to the other, though C would not allow it.
pub(crate) fn is_alike(a: &Shape, b: &Shape) -> bool {
    match (a.form.integer(), b.form.integer()) {
        (Some((width, _)), Some((other, _))) => width == other,
        _ if a.form == Form::Pointer && b.form == Form::Pointer => is_alike(a.inner(), b.inner()),
        _ => a.form == Form::Function && b.form == Form::Function,
    }
}

/// Memory for a list of elements, or for the fields of one record, and how many bytes of it they fill.
fn from_items<H: Host>(host: H, target: &Shape, fact: Fact<'_>, value: H::Value) -> Result<(Made<H>, usize)> {
    let (_level, size) = (descend("initialisers", DEEPEST_INITIALISER)?, target.size()?);
    let spare = match (target.policy().lenient_initialisers, target.is_const) {
        (true, _) => 0,
        // A NULL ends a list of pointers, as `argv` needs.
        (_, true) => usize::from(target.form.is_pointer()),
        (_, false) => SPARE_BYTES.div_ceil(size.max(1)),
    };
    let as_array = |length: usize| {
        let ty = TypeRef { shape: target.array(), length: Some(length.saturating_add(spare)) };
        Ok((initialised(host, ty, value)?, length * size))
    };
    let as_one = || {
        initialised(host, target.into(), value)
            .map(|made| (made.region().size, made))
            .map(|(size, made)| (made, size))
    };
    match fact {
        Fact::Sequence(length) if !target.form.is_aggregate() => as_array(length),
        Fact::Sequence(length) if length > 0 && holds_only_aggregates(host, value)? => as_array(length)
            .or_else(|error: Error| match error.kind() {
                ErrorKind::Recursion | ErrorKind::Script => Err(error),
                _ => as_one().map_err(|_| error),
            }),
        _ => as_one(),
    }
}

fn holds_only_aggregates<H: Host>(host: H, list: H::Value) -> Result<bool> {
    let mut found = true;
    host.each_item(list, |_, item| {
        found &= matches!(host.inspect(item)?, Fact::Sequence(_) | Fact::Mapping | Fact::Object(_));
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
        _ if shape.is_bstr() => "text or a BSTR".into(),
        _ if shape.inner().text_unit().is_some() => "text, a buffer or a pointer".into(),
        _ => format!("a pointer to '{target}', or an array or a buffer of it"),
    };
    let (error, inner) = (type_mismatch(host, &expected, shape.inner(), value), shape.inner());
    let (is_number, is_zero) = (matches!(fact, Fact::Int(_) | Fact::Float(_)), host.int(value) == Some(0));
    let null = if is_zero { "; NULL is None or nil" } else { "" };
    match fact {
        _ if is_number && inner.form.is_arithmetic() && inner.text_unit().is_none() => {
            let number = host.int(value).map_or_else(
                || host.float(value).map(|float| format!("{float:?}")),
                |int| Some(int.to_string()),
            );
            let number = number.unwrap_or_else(|| "n".into());
            let writable = if inner.is_const {
                String::new()
            } else {
                format!(", or new(\"{target}\", {number}) if C writes to it")
            };
            error!(
                Type,
                "{error}; to pass a number by reference, give [{number}], in Lua {{{number}}}{writable}{null}"
            )
        }
        _ if is_number && is_zero => error!(Type, "{error}{null}"),
        Fact::Int(_) => {
            error!(Type, "{error}; if it is an address, cast(\"{shape}\", n) makes a pointer of it")
        }
        _ => error,
    }
}

/// Stores a pointer in memory, whose owner then keeps the target alive.
#[inline(always)]
pub(crate) fn store<H: Host>(host: H, shape: &Shape, site: Site<'_, H>, value: H::Value) -> Result<()> {
    let is_open = |region: &Region| region.gate().is_open() && !shape.is_unusual;
    match host.object(value) {
        Some(object)
            if !shape.is_remote && is_plain(object, shape.inner()) && object.region().is_none_or(is_open) =>
        {
            site.write_pointer(host, object.address(), object.region().map(|_| value))
        }
        None if host.is_null(value) => site.write_pointer(host, 0, None),
        _ => store_in_full(host, shape, site, value),
    }
}

#[inline(never)]
fn store_in_full<H: Host>(host: H, shape: &Shape, site: Site<'_, H>, value: H::Value) -> Result<()> {
    let keep = |address: usize, kept: &H::Owned| site.write_pointer(host, address, Some(host.borrow(kept)));
    let keep_new = |made: Made<H>| match site.is_owned() {
        true => keep(made.object().address(), &made.value),
        false => bail!(
            Lifetime,
            "C owns this memory, so nothing would keep the copy alive; store the library's new(\"{}\", ...) and keep it",
            shape.inner().ty().unqualified().array(None)
        ),
    };
    match resolve(&host, shape, value, None)? {
        Pointee::Raw(address) | Pointee::Unboxed(address, None) => site.write_pointer(host, address, None),
        Pointee::Unboxed(address, Some(kept)) => keep(address, &kept),
        Pointee::Data(data)
            if data.is_text() && !shape.inner().is_const && !shape.policy().loose_pointers =>
        {
            Err(read_only(data))
        }
        Pointee::Data(data) => site.write_pointer(host, data.address(), data.region().map(|_| value)),
        Pointee::Foreign(data, Way::Direct(address)) => {
            site.write_pointer(host, address, data.region().map(|_| value))
        }
        Pointee::Foreign(_, Way::Copy(_)) => Err(abroad::cannot_be_kept()),
        Pointee::Buffer(buffer, _) if abroad::needs_copy(shape, &buffer.place.range()) => {
            Err(abroad::cannot_be_kept())
        }
        Pointee::Function(function) => site.write_pointer(host, function.address()?, None),
        Pointee::Script(callback) => {
            site.write_pointer(host, Data::of(&host, host.borrow(&callback))?.address(), Some(value))
        }
        Pointee::Text(Cow::Borrowed(bytes), 1)
            if shape.policy().strings_are_bytes && shape.inner().is_const && !shape.is_remote =>
        {
            keep(
                bytes.as_ptr().expose_provenance(),
                &into_text(host, shape, bytes.as_ptr().expose_provenance(), bytes, value)?,
            )
        }
        Pointee::Text(bytes, unit) => keep_new(text::copy(host, shape.inner(), &bytes, unit)?),
        Pointee::Made(made) => keep_new(made),
        Pointee::Bstr(..) => bail!(
            Type,
            "a stored BSTR needs an owner; store SysAllocString(text) if C will free it, as VariantClear does, or else cast(\"BSTR\", text)"
        ),
        Pointee::Buffer(buffer, _view) => {
            keep(buffer.place.address(), &into_buffer(host, shape, buffer.place.address(), &buffer, value)?)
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
    let (keeper, bounds) = (host.hold_buffer(value)?, (buffer.place.address(), buffer.place.size()));
    memory::borrowed(
        host,
        Object::pointer(shape, address),
        bounds,
        (Resource::Borrowed, buffer.read_only),
        host.borrow(&keeper),
    )
}

/// A pointer to `address` inside the `bytes` of the string `value`, which keeps that alive.
pub(crate) fn into_text<H: Host>(
    host: H,
    shape: &Shape,
    address: usize,
    bytes: &[u8],
    value: H::Value,
) -> Result<H::Owned> {
    let bounds = (bytes.as_ptr().expose_provenance(), bytes.len() + 1);
    memory::borrowed(host, Object::pointer(shape, address), bounds, (Resource::Text, true), value)
}

/// Reads a pointer. If the memory's owner keeps its target alive, so does the result.
#[inline(always)]
pub(crate) fn load<H: Host>(host: H, shape: &Shape, site: Site<'_, H>) -> Result<H::Owned> {
    let (address, kept) = site.read_pointer(host)?;
    let kept = kept.as_ref().and_then(|kept| Data::within(&host, host.borrow(kept)));
    // A pointer into the memory that holds it needs no link.
    let itself = || {
        site.owner
            .filter(|owner| owner.region.is_bounded())
            .and_then(|owner| Data::within(&host, owner.value))
    };
    let source = kept.or_else(itself).filter(|data| data.reaches(address));
    if address == 0 || shape.form != Form::Pointer || shape.policy().finalizes_in_place {
        return from_address(host, shape, address, source);
    }
    Object::pointer(shape, address).publish_view(host, source.and_then(Data::owner))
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
    match shape.form {
        Form::Text => read_text(host, shape, address, source),
        _ if shape.is_reference => super::lenient::referent(host, shape, address, source),
        _ => Object::pointer(shape, address).publish(host, source.and_then(Data::owner)),
    }
}

/// The text behind a `str` or `wstr`, which needs no script value of its own.
pub(crate) fn read_text<H: Host>(
    host: H,
    shape: &Shape,
    address: usize,
    source: Option<Data<'_, H>>,
) -> Result<H::Owned> {
    let pointer =
        Object { region: source.and_then(|source| source.region), ..Object::pointer(shape, address) };
    let null = host.null();
    Data::new(host, source.map_or(host.borrow(&null), |source| source.value), &pointer).string(None)
}

/// The address that a script value stands for.
#[inline]
pub fn address_of<H: Host>(host: H, value: H::Value) -> Result<usize> {
    let from_integer = |integer: Integer| match integer.fits(usize::BITS, integer.is_negative()) {
        true => Ok(integer.bits() as usize),
        false => Err(error!(Overflow, "{integer} does not fit a pointer")),
    };
    if let Some(address) = host.int(value).and_then(|int| usize::try_from(int).ok()) {
        return Ok(address);
    }
    match host.inspect(value)? {
        Fact::Null => Ok(0),
        Fact::Address(address) | Fact::Pointer(address, _) => Ok(address),
        Fact::Function(function) => function.address(),
        Fact::Buffer => Ok(host.buffer(value)?.0.place.address()),
        Fact::Object(object) if object.role != Role::Number => {
            let data = Data::new(host, value, object);
            data.check_open()?;
            callback::hand_over(data)?;
            Ok(object.region().map_or(object.address, |region| region.relocate(object.address)))
        }
        _ => match whole_number(host, value)? {
            Some(integer) => from_integer(integer),
            None => Err(mismatch(host, "a pointer, C data, a buffer or an address", value)),
        },
    }
}
