//! Variadic calls: each finds the C types of its extra arguments, and a plan for those types.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::format::{Reader, Wanted, WantedList};
use crate::convert::{self, pointer, text};
use crate::host::{Arguments, Fact, Host, mismatch};
use crate::memory::Data;
use crate::shape::{Form, Namespace, Plan, Shape, TypeRef};
use crate::types::{Float, Format, Int};
use crate::value::{Function, Integer, Role};
use crate::{Error, ErrorKind, Result, bail};

type Types<'a> = SmallVec<[&'a Shape; 8]>;

/// The plan for calling `function` with `args`. One that is not remembered is put in `uncached`.
#[inline(never)]
pub(super) fn plan_for<'a, H: Host>(
    host: H,
    function: &'a Function,
    args: impl Arguments<H>,
    uncached: &'a mut Option<Box<Plan>>,
) -> Result<&'a Plan> {
    let (base, namespace, mut types) = (function.plan(), function.namespace(), Types::new());
    let at_argument = |index: usize| {
        move |error: Error| error.at(format_args!("{} argument {}", function.label(), index + 1))
    };
    let format = function.format.filter(|format| format.param < base.inputs);
    let mut wanted = WantedList::new();
    if let Some(format) = format
        && match read_format(host, base, format, args.get(format.param), &mut wanted) {
            read if namespace.policy.ignores_bad_formats => {
                read.unwrap_or(false) && base.inputs + wanted.len() == args.count()
            }
            read => read.map_err(at_argument(format.param))?,
        }
    {
        let given = args.count() - base.inputs;
        if given != wanted.len() {
            bail!(
                Type,
                "{}: the format takes {} more argument(s), got {given}",
                function.label(),
                wanted.len()
            );
        }
        for (index, wanted) in (base.inputs..).zip(&wanted) {
            types.push(formatted(host, *wanted, args.get(index)).map_err(at_argument(index))?);
        }
    } else {
        function.sentinel.map_or(Ok(()), |after| check_sentinel(host, function, after, args))?;
        for index in base.inputs..args.count() {
            types.push(promoted(host, namespace, args.get(index)).map_err(at_argument(index))?);
        }
    }
    if let Some(encoding) = function.encoding() {
        types
            .iter_mut()
            .for_each(|shape| *shape = namespace.shape(&shape.ty().with_encoding(encoding.name())));
    }
    let make = || Plan::new(namespace, Arc::clone(&base.signature), &types);
    base.variants.find(|plan| plan.takes(base.arguments.len(), &types), make, uncached)
}

/// How many arguments follow the NULL of a function that compilers know by name, so that headers do not mark it.
pub(super) fn sentinel_by_name(name: &str) -> Option<usize> {
    match name {
        "execl" | "execlp" => Some(0),
        "execle" => Some(1),
        _ => None,
    }
}

/// Checks that a NULL ends the arguments, but for those that come `after` it.
#[inline(never)]
fn check_sentinel<H: Host>(
    host: H,
    function: &Function,
    after: usize,
    args: impl Arguments<H>,
) -> Result<()> {
    let last = args
        .count()
        .checked_sub(after + 1)
        .filter(|&index| index >= function.plan().inputs)
        .map(|index| args.get(index));
    if last.is_some_and(|last| {
        host.is_null(last) || (host.text(last).is_none() && matches!(convert::address_of(host, last), Ok(0)))
    }) {
        return Ok(());
    }
    let place = if after == 0 { "last".into() } else { format!("before the last {after}") };
    bail!(Type, "{} reads arguments until a NULL; pass None or nil {place}", function.label())
}

/// Adds the format to an error about the argument at `position`, if that is one that it describes.
#[cold]
pub(super) fn with_format<H: Host>(
    host: H,
    function: &Function,
    position: usize,
    args: impl Arguments<H>,
    error: Error,
) -> Error {
    let format = function
        .format
        .filter(|format| position >= function.plan().arguments.len() && format.param < args.count());
    match format.and_then(|format| host.text(args.get(format.param))) {
        Some(format) if error.kind() != ErrorKind::Script => {
            error.at(format_args!("for the format {:?}", String::from_utf8_lossy(format.bytes)))
        }
        _ => error,
    }
}

/// Lists what the format in `value` takes. It gives `false` if `value` is no string.
fn read_format<'a, H: Host>(
    host: H,
    plan: &'a Plan,
    format: Format,
    value: H::Value,
    wanted: &mut WantedList<'a>,
) -> Result<bool> {
    let character: &'a Shape = plan.arguments[format.param].shape().inner();
    let (namespace, unit) = (character.namespace(), text::unit_of(character).unwrap_or(1));
    let mut read = |bytes: &[u8], unit: usize| {
        let narrow =
            if unit == 1 { Cow::Borrowed(bytes) } else { text::to_string(bytes, unit)?.into_bytes().into() };
        Reader::read(namespace, format.kind, &narrow, text::unit_of(character) != Some(1), wanted)
    };
    match host.inspect(value)? {
        Fact::Text(string) if unit == 1 => read(string.bytes, 1)?,
        Fact::Text(string) => read(&text::encode(string, character, unit)?, unit)?,
        Fact::Object(object) => {
            Data::new(host, value, object).with_bytes(None, unit, |bytes| read(bytes, unit))?
        }
        Fact::Buffer => {
            let (buffer, _view) = host.buffer(value)?;
            convert::check_buffer(&buffer, character)?;
            read(buffer.place.bytes(buffer.place.size()), unit)?;
        }
        Fact::Null => bail!(Value, "the format is NULL"),
        _ => return Ok(false),
    }
    Ok(true)
}

/// The type of an argument that a format asks for, after the checks that a type cannot express.
#[inline]
fn formatted<'a, H: Host>(host: H, wanted: Option<Wanted<'a>>, value: H::Value) -> Result<&'a Shape> {
    let Some(Wanted { shape, non_null, room }) = wanted else {
        bail!(Value, "the format numbers its arguments, and leaves this one out")
    };
    if non_null && matches!(host.inspect(value)?, Fact::Null) {
        bail!(Value, "the format needs a '{shape}' here, not NULL");
    }
    if let Some(room) = room {
        pointer::resolve(&host, shape, value, Some(room.saturating_mul(shape.inner().known_size())))?;
    }
    Ok(shape)
}

/// The type that C's default promotions give a value.
#[inline]
fn promoted<H: Host>(host: H, namespace: &Namespace, value: H::Value) -> Result<&Shape> {
    let by_value = |role| role == Role::Number || (role == Role::Single && namespace.policy.variadic_doubles);
    let fact = host.int(value).map_or_else(|| host.inspect(value), |int| Ok(Fact::Int(int.into())))?;
    Ok(match fact {
        Fact::Bool(_) => namespace.int_or_bool(),
        Fact::Int(_) if namespace.policy.variadic_doubles => namespace.float(Float::Double),
        Fact::Int(integer) => namespace.int(holding(namespace, integer)),
        Fact::Float(_) => namespace.float(Float::Double),
        Fact::Object(object) if by_value(object.role()) && object.shape().form.is_arithmetic() => {
            match object.shape().form {
                Form::Bool => namespace.int_or_bool(),
                Form::F32 => namespace.float(Float::Double),
                Form::I8 | Form::U8 | Form::I16 | Form::U16 => namespace.int(Int::Int),
                _ => namespace.arithmetic(object.shape()),
            }
        }
        Fact::Text(_) | Fact::Path => namespace.int(Int::Char).pointer(),
        // A box goes by its address here, whatever it holds.
        Fact::Object(object) if object.role() == Role::Single && object.shape().form.is_pointer() => {
            namespace.adopt(object.shape().into())?.shape.pointer()
        }
        // Nothing says that C only reads through a pointer here, unless the pointer's own type does.
        Fact::Object(object) if object.is_const => namespace.void().const_pointer(),
        Fact::Null
        | Fact::Address(_)
        | Fact::Pointer(..)
        | Fact::Object(_)
        | Fact::Function(_)
        | Fact::Buffer => namespace.void().pointer(),
        Fact::Other if namespace.policy.loose_pointers && host.payload(value).is_some() => {
            namespace.void().pointer()
        }
        Fact::Huge(_) => namespace.int(Int::LongLong),
        _ => return Err(mismatch(host, "a number, text or a pointer for '...'", value)),
    })
}

/// The type to pass an integer as. A whole word serves a callee that reads an `int` or a `long`.
fn holding(namespace: &Namespace, integer: Integer) -> Int {
    let word = namespace.target().pointer_size() == 4;
    match (word && integer.fits(32, true), word && integer.fits(32, false)) {
        (true, _) => Int::Int,
        (_, true) => Int::UInt,
        _ if integer.is_negative() || integer.fits(64, true) => Int::LongLong,
        _ => Int::ULongLong,
    }
}

/// The next argument in a `va_list` that a callback received, which has type `ty`.
pub fn va_arg<H: Host>(list: Data<'_, H>, ty: TypeRef<'_>) -> Result<H::Owned> {
    // A pointer that comes out of the list belongs to the list's process.
    let ty = list.shape().namespace().in_own_process(ty)?;
    let (host, namespace) = (list.host, ty.shape.namespace());
    if list.shape().form != Form::VaList {
        return Err(mismatch(host, "a va_list", list.value));
    }
    let access = list.write_access(0, list.size()?)?;
    if access.site().bytes(list.size()?).iter().all(|&byte| byte == 0) {
        bail!(Value, "this va_list is empty; only a callback receives one that can be read");
    }
    // A `float` travels as a `double`. Smaller integers are the low bytes of their `int`.
    let shape = if ty.shape.form == Form::F32 { namespace.float(Float::Double) } else { ty.shape };
    #[allow(unsafe_code)]
    // SAFETY: C made the list, and the script vouches for the type.
    let mut bytes = unsafe { list.shape().process().next_in_list(*access.site(), shape.ty())? };
    convert::load(host, shape, namespace.process.scratch(&mut bytes).into())
}
