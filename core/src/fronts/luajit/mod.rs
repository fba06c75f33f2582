//! LuaJIT's `ffi` API, where it differs from callbridge's own by more than a name.

pub mod bit;
mod errno;
pub mod foreign;
mod names;
mod types;

use std::sync::Arc;

pub use errno::{errno, keeping_errno};
pub use names::{describe, type_name};
pub use types::{align_of, declare, enumerator, is_type, scoped_constant, size_of, type_of};

use crate::convert::lenient::{Items, coerced, fill_array, fill_record};
use crate::convert::{self, loose_index};
use crate::data;
use crate::host::{Fact, Host, mismatch};
use crate::memory::{self, Data};
use crate::policy::Policy;

use crate::shape::{Form, Namespace, Shape, Step, TypeRef};
use crate::types::Kind;
use crate::value::{Integer, Role};
use crate::{Result, bail, error};

/// LuaJIT's conversions.
pub const POLICY: Policy = Policy {
    narrows_numbers: true,
    checks_width: false,
    coerces_numbers: true,
    wraps_arithmetic: true,
    boxes_wide_integers: true,
    allows_inner_nul: true,
    strings_are_bytes: true,
    loose_pointers: true,
    keeps_const: true,
    follows_references: true,
    names_records: true,
    lenient_initialisers: true,
    ignores_bad_formats: true,
    variadic_doubles: true,
    forgives_stdcall: true,
    anchors_functions: true,
    finalizes_in_place: true,
};

/// The one namespace that all of a program's libraries share.
pub fn namespace() -> Result<Arc<Namespace>> {
    let namespace = Namespace::new(POLICY);
    namespace.with_scope(|scope| scope.follow_luajit());
    namespace.apply(Step::Define("complex".into(), "_Complex".into()))?;
    Ok(namespace)
}

/// A length or size.
pub fn count<H: Host>(host: H, value: H::Value) -> Result<usize> {
    let count = loose_index(host, value)?;
    usize::try_from(count).map_err(|_| error!(Value, "{count} cannot be a length"))
}

/// The type of the elements whose number is given when a value is made.
#[inline]
fn variable_part(ty: TypeRef<'_>) -> Option<&Shape> {
    match ty.shape.form {
        Form::Array => ty.length.is_none().then(|| ty.shape.inner()),
        Form::Record => {
            let tail = ty.shape.fields().ok()?.flexible()?.shape();
            tail.length().is_none().then(|| tail.inner())
        }
        _ => None,
    }
}

/// `new`: `args` are the number of elements, if that is variable, and then the initialisers.
#[inline]
pub fn new<H: Host>(host: H, ty: TypeRef<'_>, args: &[H::Value]) -> Result<H::Owned> {
    match args {
        [] if ty.shape.form.is_aggregate() => data::new(host, ty, None),
        _ => initialised(host, ty, args).map_err(|error| error.at(format_args!("new {ty}"))),
    }
}

fn initialised<H: Host>(host: H, ty: TypeRef<'_>, mut args: &[H::Value]) -> Result<H::Owned> {
    let (shape, mut length) = (ty.shape, None);
    if !shape.form.is_aggregate() {
        return scalar(host, shape, args);
    }
    if let (Some(_), [first, rest @ ..]) = (variable_part(ty), args)
        && (shape.form == Form::Array || !matches!(host.inspect(*first)?, Fact::Sequence(_) | Fact::Mapping))
    {
        (length, args) = (Some(count(host, *first)?), rest);
    }
    let made = match shape.form {
        Form::Array => memory::zeroed(host, TypeRef { shape, length: ty.length.or(length) })?,
        _ => memory::with_tail(host, ty, length)?,
    };
    let (place, elements) = (made.site(host), made.object().length().map(|length| (shape.inner(), length)));
    let (items, is_whole) = match *args {
        [only] => match host.inspect(only)? {
            Fact::Sequence(_) | Fact::Mapping => (Items::Table(only), false),
            Fact::Text(_) => {
                (Items::Arguments(args), elements.is_some() && shape.inner().text_unit().is_some())
            }
            Fact::Object(object) => (
                Items::Arguments(args),
                object.ty() == made.object().ty() && (elements.is_some() || object.role() == Role::Single),
            ),
            _ => (Items::Arguments(args), false),
        },
        _ => (Items::Arguments(args), false),
    };
    match elements {
        Some((element, length)) if is_whole => {
            convert::aggregate::fill_array(host, element, length, place, args[0])?
        }
        None if is_whole => convert::initialise(host, shape, place, args[0])?,
        Some(elements) => fill_array(
            host,
            elements,
            place,
            items,
            length.is_none() || matches!(items, Items::Arguments(_)),
        )?,
        None => fill_record(host, shape, place, items)?,
    }
    Ok(made.value)
}

/// A number as C data, or a pointer.
fn scalar<H: Host>(host: H, shape: &Shape, args: &[H::Value]) -> Result<H::Owned> {
    if let (&[only], Form::I64 | Form::U64) = (args, shape.form)
        && let Some(int) = host.int(only)
    {
        return memory::boxed(host, shape, &int.to_le_bytes());
    }
    let made = memory::zeroed(host, shape.into())?;
    let place = made.site(host);
    match *args {
        [] => {}
        [only] => convert::initialise(host, shape, place, only)?,
        [_, _] if shape.form == Form::Complex => {
            fill_array(host, (convert::half_of(shape), 2), place, Items::Arguments(args), false)?;
        }
        _ => bail!(Index, "too many items for '{shape}'"),
    }
    match shape.form {
        form if form.is_arithmetic() => memory::boxed(host, shape, place.bytes(shape.size()?)),
        form if form.is_pointer() => convert::load(host, shape, place),
        _ => Ok(made.value),
    }
}

/// `cast`. A number stays C data, so that it keeps its type in arithmetic and after `...`.
#[inline]
pub fn cast<H: Host>(host: H, ty: TypeRef<'_>, value: H::Value) -> Result<H::Owned> {
    if ty.shape.form.is_arithmetic() {
        return cast_number(host, ty, value);
    }
    let whole = match host.object(value) {
        Some(_) => None,
        None if let Some(float) = host.float(value).filter(|float| float.fract() != 0.0) => {
            Some(host.new_float(float.trunc())?)
        }
        None => host
            .payload(value)
            .map(|address| data::exact_integer(host, ty.shape.namespace(), (address as u128).into()))
            .transpose()?,
    };
    let pointer = data::cast(host, ty, whole.as_ref().map_or(value, |whole| host.borrow(whole)))?;
    if ty.shape.is_reference { Data::of(&host, host.borrow(&pointer))?.index(0) } else { Ok(pointer) }
}

fn cast_number<H: Host>(host: H, ty: TypeRef<'_>, value: H::Value) -> Result<H::Owned> {
    let shape = ty.shape;
    let address = match convert::number(&host, value)? {
        Fact::Text(_) if matches!(shape.ty().kind(), Kind::Enum(_)) => None,
        Fact::Text(text) => Some(text.bytes.as_ptr().expose_provenance()),
        Fact::Null | Fact::Address(_) | Fact::Function(_) | Fact::Object(_) => {
            Some(convert::address_of(host, value)?)
        }
        _ => host.payload(value),
    };
    let Some(address) = address.map(|address| Integer::from(address as u128)) else {
        return scalar(host, shape, &[value]).map_err(|error| error.at(format_args!("cast to {ty}")));
    };
    match shape.form.integer() {
        Some((width, signed)) if !host.compares_boxes() => {
            data::integer_address(host, shape, Integer::wrapped(address.bits(), width, signed))
        }
        Some(_) => memory::boxed(host, shape, &address.bits().to_le_bytes()[..shape.size()?]),
        None if shape.form == Form::Bool => memory::boxed(host, shape, &[(address.bits() != 0).into()]),
        None => Err(mismatch(host, "a number", value).at(format_args!("cast to {ty}"))),
    }
}

/// The lowest 64 bits of any number, without its fraction.
pub fn to_bits<H: Host>(host: H, value: H::Value) -> Result<u64> {
    coerced(host, value).map(|integer| integer.bits() as u64)
}

/// The C data for a literal such as `1LL`, or `1ULL` if it is not `signed`.
pub fn integer_literal<H: Host>(host: H, namespace: &Namespace, bits: u64, signed: bool) -> Result<H::Owned> {
    data::wrapped_integer(host, namespace, bits, (signed, false))
}

/// `tonumber` of C data: the nearest of the script's own numbers, if it is a number.
pub fn to_number<H: Host>(host: H, value: H::Value) -> Result<H::Owned> {
    match convert::number(&host, value)? {
        Fact::Int(integer) => match integer.to_i64().filter(|&int| H::holds(int)) {
            Some(int) => host.new_int(int),
            None => host.new_float(integer.to_f64()),
        },
        Fact::Float(float) | Fact::Complex(float, _) => host.new_float(float),
        Fact::Bool(truth) => host.new_int(truth.into()),
        _ => Ok(host.null()),
    }
}

/// Whatever converts to `void *`, as C data, with the script value that it lies in.
fn pointer<'a, H: Host>(
    borrowed: &'a H,
    namespace: &Namespace,
    value: H::Value,
) -> Result<(Data<'a, H>, H::Owned)> {
    let host = *borrowed;
    let owned = match host.inspect(value)? {
        Fact::Object(object) if object.role() != Role::Number => host.own(value),
        Fact::Text(_) | Fact::Address(_) | Fact::Function(_) => {
            data::cast(host, namespace.void().pointer().into(), value)?
        }
        Fact::Other if host.payload(value).is_some() => cast(host, namespace.void().pointer().into(), value)?,
        _ => return Err(mismatch(host, "a pointer", value)),
    };
    Ok((Data::of(borrowed, host.borrow(&owned))?, owned))
}

/// `string`: `size` bytes, or those before the NUL.
pub fn string<H: Host>(
    host: H,
    namespace: &Namespace,
    source: H::Value,
    size: Option<usize>,
) -> Result<H::Owned> {
    if size == Some(0) {
        return host.new_bytes(&[]);
    }
    let (source, _kept) = pointer(&host, namespace, source)?;
    match size {
        Some(size) => host.new_bytes(source.access(0, checked(size)?)?.site().bytes(size)),
        None => source.with_bytes(None, 1, |bytes| host.new_bytes(bytes)),
    }
}

/// `copy`: `size` bytes, or a whole string with its NUL.
pub fn copy<H: Host>(
    host: H,
    namespace: &Namespace,
    [target, source]: [H::Value; 2],
    size: Option<usize>,
) -> Result<()> {
    let text = host.text(source).map(|text| text.bytes);
    let Some(size) = size.or(text.map(|text| text.len() + 1)) else {
        bail!(Type, "copy needs a size, unless it copies a string")
    };
    if size == 0 {
        return Ok(());
    }
    let (target, _kept) = pointer(&host, namespace, target)?;
    let target = target.write_access(0, checked(size)?)?;
    match text.and_then(|text| text.get(..size)) {
        Some(bytes) => target.site().write_bytes(bytes),
        None => {
            let (source, _kept) = pointer(&host, namespace, source)?;
            target.site().write_bytes(source.access(0, size)?.site().bytes(size));
        }
    }
    Ok(())
}

/// `fill`: sets `size` bytes to `byte`.
pub fn fill<H: Host>(host: H, namespace: &Namespace, target: H::Value, size: usize, byte: u8) -> Result<()> {
    if size > 0 {
        let (target, _kept) = pointer(&host, namespace, target)?;
        target.write_access(0, checked(size)?)?.site().fill(size, byte);
    }
    Ok(())
}

fn checked(size: usize) -> Result<usize> {
    isize::try_from(size)
        .map(|_| size)
        .map_err(|_| error!(Overflow, "{size} bytes is more than memory holds"))
}

/// Runs the finalizer that `gc` gave to `data`.
pub fn finalize<H: Host>(host: H, finalizer: H::Value, data: H::Value) {
    if let Err(error) = keeping_errno(|| host.invoke(finalizer, &[data])) {
        host.report(error);
    }
}
