//! The module's functions on types, memory and calls.

use std::sync::{Arc, LazyLock};

use callbridge_core::host::Host;
use callbridge_core::memory::Data;
use callbridge_core::policy::Policy;
use callbridge_core::shape::Namespace;
use callbridge_core::value::Function;
use callbridge_core::{Result, call, convert, data, process};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::run;
use crate::host::{Owned, Py3, Value};
use crate::library::{Given, encoding_named, optional};

type Any<'a, 'py> = &'a Bound<'py, PyAny>;

/// Where type text is read when no library is named.
pub static TYPES: LazyLock<Arc<Namespace>> = LazyLock::new(|| {
    let namespace = Namespace::new(Policy::default());
    namespace.retain::<Py3>();
    namespace
});

fn count(host: Py3, value: Option<Any>) -> Result<Option<usize>> {
    value.map(|value| convert::count(host, value.as_ptr())).transpose()
}

/// Zeroed, owned memory of a type, filled from `init`.
#[pyfunction]
#[pyo3(signature = (r#type, init=None))]
fn new(r#type: Any, init: Option<Any>) -> PyResult<Owned> {
    run(r#type.py(), |host| data::new(host, TYPES.resolve(&host, r#type.as_ptr())?.get(), optional(init)))
}

/// The C cast. A pointer keeps its owner and bounds; an integer wraps.
#[pyfunction]
fn cast(r#type: Any, value: Any) -> PyResult<Owned> {
    run(value.py(), |host| data::cast_named(host, &TYPES, r#type.as_ptr(), value.as_ptr()))
}

/// A number that keeps its C type, so that a variadic call passes it as that.
#[pyfunction]
fn typed(r#type: Any, value: Any) -> PyResult<Owned> {
    run(value.py(), |host| data::typed(host, TYPES.resolve(&host, r#type.as_ptr())?.get(), value.as_ptr()))
}

/// A pointer to C data, or to one of its fields.
#[pyfunction]
#[pyo3(signature = (value, field=None))]
fn addressof(value: Any, field: Option<&str>) -> PyResult<Owned> {
    run(value.py(), |host| Data::of(&host, value.as_ptr())?.pointer_to(field.map(str::as_bytes)))
}

/// The address of C data, a C function or a buffer, as an integer.
#[pyfunction]
fn address(value: Any) -> PyResult<usize> {
    run(value.py(), |host| convert::address_of(host, value.as_ptr()))
}

/// The type of C data or a C function, or the type that C text names.
#[pyfunction]
#[pyo3(name = "typeof")]
fn type_of(value: Any) -> PyResult<Owned> {
    run(value.py(), |host| host.new_type(TYPES.type_of(&host, value.as_ptr())?.get()))
}

/// The size in bytes of a type, or of C data.
#[pyfunction]
fn sizeof(r#type: Any) -> PyResult<usize> {
    run(r#type.py(), |host| TYPES.size_of(host, r#type.as_ptr()))
}

/// The alignment of a type, or of C data.
#[pyfunction]
fn alignof(r#type: Any) -> PyResult<usize> {
    run(r#type.py(), |host| Ok(TYPES.type_of(&host, r#type.as_ptr())?.get().footprint()?.align))
}

/// Where a field lies in a struct or union. It may go deeper, as in "box.corners[1].x".
#[pyfunction]
fn offsetof(r#type: Any, field: &str) -> PyResult<usize> {
    run(r#type.py(), |host| TYPES.type_of(&host, r#type.as_ptr())?.get().offset_of(field))
}

/// The name, type and offset of each member of a struct or union; of an enum, its names and values.
#[pyfunction]
fn fields(r#type: Any) -> PyResult<Owned> {
    run(r#type.py(), |host| data::fields(host, TYPES.type_of(&host, r#type.as_ptr())?.get()))
}

/// A copy of C data as dicts, lists, numbers and text. The pointers in it are not followed.
#[pyfunction]
fn unpack(value: Any) -> PyResult<Owned> {
    run(value.py(), |host| data::unpack(host, value.as_ptr()))
}

/// A copy of C characters as text: `n` of them, or those before the NUL. None gives None.
#[pyfunction]
#[pyo3(signature = (pointer, n=None, *, encoding=None))]
fn string(pointer: Any, n: Option<Any>, encoding: Option<&str>) -> PyResult<Owned> {
    let encoding = encoding_named(pointer.py(), encoding)?;
    run(pointer.py(), |host| data::string(host, pointer.as_ptr(), count(host, n)?, encoding))
}

/// A copy of C memory: `n` bytes; else characters up to the NUL, and anything else whole.
#[pyfunction]
#[pyo3(signature = (pointer, n=None))]
fn bytes(pointer: Any, n: Option<Any>) -> PyResult<Owned> {
    run(pointer.py(), |host| data::bytes(host, pointer.as_ptr(), count(host, n)?))
}

/// A memoryview of `n` bytes of C memory, or of all that is known of it. Nothing is copied.
#[pyfunction]
#[pyo3(signature = (pointer, n=None))]
fn buffer(pointer: Any, n: Option<Any>) -> PyResult<Owned> {
    run(pointer.py(), |host| {
        host.hold_buffer(Data::of(&host, pointer.as_ptr())?.raw_view(count(host, n)?)?.as_ptr())
    })
}

/// A pointer that calls `destructor(pointer)` once, when it is freed or collected.
#[pyfunction]
fn gc(pointer: Any, destructor: Any) -> PyResult<Owned> {
    run(pointer.py(), |host| data::gc(host, pointer.as_ptr(), destructor.as_ptr()))
}

/// Releases owned memory, a `gc` pointer or a callback now. Later use is an error.
#[pyfunction]
fn free(value: Any) -> PyResult<()> {
    run(value.py(), |host| Data::of(&host, value.as_ptr())?.free())
}

/// A `void *` that stands for any object. The object lives as long as the handle, or memory that holds it.
#[pyfunction]
fn handle(object: Any) -> PyResult<Owned> {
    run(object.py(), |host| data::handle(host, &TYPES, object.as_ptr()))
}

/// The object that `handle` was given, from any pointer that has the handle's address.
#[pyfunction]
fn from_handle(pointer: Any) -> PyResult<Owned> {
    run(pointer.py(), |host| data::from_handle(host, pointer.as_ptr()))
}

/// A new object of a COM class, given by its GUID or ProgID, as a reference to one of its interfaces.
#[pyfunction]
fn create(clsid: Any, interface: Any) -> PyResult<Owned> {
    run(clsid.py(), |host| call::create(host, clsid.as_ptr(), interface.as_ptr()))
}

/// A reference to another interface of a COM object.
#[pyfunction]
fn query(object: Any, interface: Any) -> PyResult<Owned> {
    run(object.py(), |host| call::query(host, object.as_ptr(), interface.as_ptr()))
}

/// A C++ or COM object of a type, whose virtual methods are those of `object`.
#[pyfunction]
fn implement(r#type: Any, object: Any) -> PyResult<Owned> {
    run(object.py(), |host| {
        callbridge_core::implement::implement(
            host,
            TYPES.resolve(&host, r#type.as_ptr())?.get(),
            object.as_ptr(),
        )
    })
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

/// errno, as this thread's last call left it. `value` sets what the next call starts with.
#[pyfunction]
#[pyo3(signature = (value=None))]
fn errno(value: Option<i32>) -> i32 {
    let old = process::errno();
    value.into_iter().for_each(process::set_errno);
    old
}

/// GetLastError(), as this thread's last call left it. `value` sets what the next call starts with.
#[pyfunction]
#[pyo3(signature = (value=None))]
fn last_error(value: Option<u32>) -> u32 {
    let old = process::last_error();
    value.into_iter().for_each(process::set_last_error);
    old
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module: new cast typed addressof address type_of sizeof alignof offsetof string bytes buffer)?;
    add_functions!(module: create query implement)?;
    add_functions!(module: fields unpack gc free handle from_handle func va_arg map errno last_error)
}
