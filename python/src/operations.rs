//! The module's functions on types, memory and calls.

use std::sync::{Arc, LazyLock};

use callbridge_core::host::{Host, TextKind, mismatch};
use callbridge_core::memory::Data;
use callbridge_core::policy::Policy;
use callbridge_core::process::Encoding;
use callbridge_core::shape::{Named, Namespace};
use callbridge_core::value::Function;
use callbridge_core::{Result, call, convert, data, error, process};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::run;
use crate::host::{Owned, Py3, Value};
use crate::library::{Given, encoding_named, optional};
use crate::quick::Definition;
use crate::types::{self, Texts};

type Any<'a, 'py> = &'a Bound<'py, PyAny>;

/// Where type text is read when no library is named.
pub static TYPES: LazyLock<Arc<Namespace>> = LazyLock::new(|| {
    let namespace = Namespace::new(Policy::default());
    namespace.retain::<Py3>();
    namespace
});

static TEXTS: Texts = Texts::new();

/// The type that a type object or text names, where no library is named.
#[inline(always)]
pub fn resolve(host: &Py3, value: Value) -> Result<Named<'_>> {
    TEXTS.resolve(host, &TYPES, value)
}

/// A type, or else the type of a value. Whose rules it follows does not matter to its layout.
#[inline(always)]
fn layout_of(host: &Py3, value: Value) -> Result<Named<'_>> {
    match types::of(host.bound(value)) {
        Some(ty) => Ok(Named::Lasting(ty)),
        None if host.text(value).is_some() => resolve(host, value),
        None => TYPES.type_of(host, value),
    }
}

/// The size and alignment of a type, or else of the type of a value.
#[inline(always)]
fn footprint_of(host: Py3, value: Value) -> Result<(usize, usize)> {
    let footprint = match types::of(host.bound(value)) {
        Some(ty) => ty.footprint()?,
        None => layout_of(&host, value)?.get().footprint()?,
    };
    Ok((footprint.size, footprint.align))
}

#[inline(always)]
fn count(host: Py3, value: Option<Value>) -> Result<Option<usize>> {
    value.map(|value| convert::count(host, value)).transpose()
}

#[inline(always)]
fn name<'a>(host: &'a Py3, value: Value, parameter: &str) -> Result<&'a str> {
    let text = host.text(value).filter(|text| text.kind == TextKind::Unicode);
    // SAFETY: a `str` gives UTF-8.
    text.map(|text| unsafe { str::from_utf8_unchecked(text.bytes) })
        .ok_or_else(|| mismatch(*host, "text", value).at(format_args!("argument '{parameter}'")))
}

/// Gives an error code that was `old`, after setting it to `new` if that is given.
#[inline(always)]
fn exchange<T: Into<i64> + TryFrom<i64>>(host: Py3, old: T, new: Option<Value>, set: fn(T)) -> Result<Owned> {
    if let Some(new) = new.map(|new| convert::index(host, new)).transpose()? {
        set(T::try_from(new).map_err(|_| error!(Overflow, "{new} is out of range for an error code"))?);
    }
    host.new_int(old.into())
}

#[inline(always)]
fn new_size(host: Py3, size: usize) -> Result<Owned> {
    host.new_int(size as i64)
}

const QUICK: &[Definition] = &quick_functions! {
    /// Zeroed, owned memory of a type, filled from `init`.
    fn new(host, _, [r#type], [init], []) { data::new(host, resolve(&host, r#type)?.get(), init) }

    /// The C cast. A pointer keeps its owner and bounds; an integer wraps.
    fn cast(host, _, [r#type, value], [], []) { data::cast_named(host, &TYPES, r#type, value) }

    /// A number that keeps its C type, so that a variadic call passes it as that.
    fn typed(host, _, [r#type, value], [], []) { data::typed(host, resolve(&host, r#type)?.get(), value) }

    /// A pointer to C data, or to one of its fields.
    fn addressof(host, _, [value], [field], []) {
        let field = field.map(|field| name(&host, field, "field")).transpose()?;
        Data::of(&host, value)?.pointer_to(field.map(str::as_bytes))
    }

    /// The address of C data, a C function or a buffer, as an integer.
    fn address(host, _, [value], [], []) {
        let Ok(address) = convert::address_of(host, value)?.into_pyobject(host.py());
        Ok(address.into_any())
    }

    /// The type of C data or a C function, or the type that C text names.
    fn r#typeof(host, _, [value], [], []) { host.new_type(TYPES.type_of(&host, value)?.get()) }

    /// The size in bytes of a type, or of C data.
    fn sizeof(host, _, [r#type], [], []) {
        match host.object(r#type) {
            Some(object) => new_size(host, object.size()?),
            None => new_size(host, footprint_of(host, r#type)?.0),
        }
    }

    /// The alignment of a type, or of C data.
    fn alignof(host, _, [r#type], [], []) { new_size(host, footprint_of(host, r#type)?.1) }

    /// Where a field lies in a struct or union. It may go deeper, as in "box.corners[1].x".
    fn offsetof(host, _, [r#type, field], [], []) {
        new_size(host, layout_of(&host, r#type)?.get().offset_of(name(&host, field, "field")?)?)
    }

    /// A copy of C data as dicts, lists, numbers and text. The pointers in it are not followed.
    fn unpack(host, _, [value], [], []) { data::unpack(host, value) }

    /// A copy of C characters as text: `n` of them, or those before the NUL. None gives None.
    fn string(host, _, [pointer], [n], [encoding]) {
        let encoding = encoding.map(|encoding| Encoding::named(name(&host, encoding, "encoding")?)).transpose()?;
        data::string(host, pointer, count(host, n)?, encoding)
    }

    /// A copy of C memory: `n` bytes; else characters up to the NUL, and anything else whole.
    fn bytes(host, _, [pointer], [n], []) { data::bytes(host, pointer, count(host, n)?) }

    /// A memoryview of `n` bytes of C memory, or of all that is known of it. Nothing is copied.
    fn buffer(host, _, [pointer], [n], []) {
        host.hold_buffer(Data::of(&host, pointer)?.raw_view(count(host, n)?)?.as_ptr())
    }

    /// A pointer that calls `destructor(pointer)` once, when it is freed or collected.
    fn gc(host, _, [pointer, destructor], [], []) { data::gc(host, pointer, destructor) }

    /// Releases owned memory, a `gc` pointer or a callback now. Later use is an error.
    fn free(host, _, [value], [], []) { Data::of(&host, value)?.free().map(|()| host.null()) }

    /// A `void *` that stands for any object. The object lives as long as the handle, or memory that holds it.
    fn handle(host, _, [object], [], []) { data::handle(host, &TYPES, object) }

    /// The object that `handle` was given, from any pointer that has the handle's address.
    fn from_handle(host, _, [pointer], [], []) { data::from_handle(host, pointer) }

    /// A new object of a COM class, given by its GUID or ProgID, as a reference to one of its interfaces.
    fn create(host, _, [clsid, interface], [], []) { call::create(host, clsid, interface) }

    /// A reference to another interface of a COM object.
    fn query(host, _, [object, interface], [], []) { call::query(host, object, interface) }

    /// A C++ or COM object of a type, whose virtual methods are those of `object`.
    fn implement(host, _, [r#type, object], [], []) {
        callbridge_core::implement::implement(host, resolve(&host, r#type)?.get(), object)
    }

    /// errno, as this thread's last call left it. `value` sets what the next call starts with.
    fn errno(host, _, [], [value], []) { exchange(host, process::errno(), value, process::set_errno) }

    /// GetLastError(), as this thread's last call left it. `value` sets what the next call starts with.
    fn last_error(host, _, [], [value], []) { exchange(host, process::last_error(), value, process::set_last_error) }
};

/// The name, type and offset of each member of a struct or union; of an enum, its names and values.
#[pyfunction]
fn fields(r#type: Any) -> PyResult<Owned> {
    run(r#type.py(), |host| data::fields(host, TYPES.type_of(&host, r#type.as_ptr())?.get()))
}

/// A callable for a raw function pointer.
#[pyfunction]
#[pyo3(signature = (address, signature, *, blocking=None, fails_on=Given(None), free=None, encoding=None))]
fn func(
    address: Any,
    signature: Any,
    blocking: Option<bool>,
    fails_on: Given,
    free: Option<Any>,
    encoding: Option<&str>,
) -> PyResult<Owned> {
    let encoding = encoding_named(address.py(), encoding)?;
    let options =
        call::Options { blocking, fails_on: fails_on.0, free: optional(free), encoding, resolver: None };
    run(address.py(), |host| {
        host.new_function(Function::at_address(host, &TYPES, address.as_ptr(), signature.as_ptr(), &options)?)
    })
}

/// The next argument in a va_list that a callback received.
#[pyfunction]
fn va_arg(list: Any, r#type: Any) -> PyResult<Owned> {
    run(list.py(), |host| {
        call::va_arg(Data::of(&host, list.as_ptr())?, TYPES.resolve(&host, r#type.as_ptr())?.get())
    })
}

/// Calls a C function for each row of the columns, in one native loop. Scalars serve every row.
#[pyfunction]
#[pyo3(signature = (function, *columns, out=None))]
fn map(function: Any, columns: &Bound<'_, PyTuple>, out: Option<Any>) -> PyResult<Owned> {
    let columns: Vec<Value> = columns.iter_borrowed().map(|column| column.as_ptr()).collect();
    run(function.py(), |host| call::map(host, &TYPES, function.as_ptr(), &columns, optional(out)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    QUICK.iter().try_for_each(|function| function.add_to_module(module))?;
    add_functions!(module: fields func va_arg map)
}
