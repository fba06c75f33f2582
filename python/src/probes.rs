//! What a Python object is, in the core's terms. The first three probes are on every call's path.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use callbridge_core::Result;
use callbridge_core::host::{Buffer, Fact, Item, Text, TextKind};
use callbridge_core::process::{Place, Width};
use callbridge_core::value::Integer;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyComplex, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};

use crate::errors::{self, Script};
use crate::host::{Py3, View};
use crate::{ctypes, data, function, layouts, numpy, scalars, types};

pub type Any<'a> = Borrowed<'a, 'static, PyAny>;

/// The class `int`, once its layout is trusted. Reading this costs what finding the class would.
static READABLE_INT: AtomicPtr<ffi::PyTypeObject> = AtomicPtr::new(std::ptr::null_mut());

/// Lets small integers be read in place, if that agrees with the API.
pub fn check_layout(py: Python<'_>) {
    let agrees = |sample: i64| {
        // SAFETY: it is an `int`.
        let found = unsafe { one_digit(PyInt::new(py, sample).as_ptr()) };
        found == (sample.abs() < 1 << 30).then_some(sample)
    };
    if layouts::trust("int", || {
        Ok([0, 1, -1, 300, -300, (1 << 30) - 1, 1 << 30, -1 << 40].into_iter().all(agrees))
    }) {
        READABLE_INT.store(&raw mut ffi::PyLong_Type, Relaxed);
    }
}

/// The value of an `int` of any subclass, or of one of numpy's, that fits 64 bits.
#[inline(always)]
pub fn int(value: Any<'_>) -> Option<i64> {
    if value.get_type_ptr() == READABLE_INT.load(Relaxed) {
        // SAFETY: it is an `int`.
        unsafe { one_digit(value.as_ptr()) }.or_else(|| any_int(value))
    } else if value.is_instance_of::<PyInt>() {
        any_int(value)
    } else if scalars::INTEGERS.has(value) {
        scalars::int(value)
    } else {
        None
    }
}

#[inline(never)]
pub fn any_int(int: Any<'_>) -> Option<i64> {
    let mut overflow = 0;
    // SAFETY: it is an `int`, so this runs no Python code and cannot fail.
    let value = unsafe { ffi::PyLong_AsLongLongAndOverflow(int.as_ptr(), &raw mut overflow) };
    (overflow == 0).then_some(value)
}

/// Reads an `int` below 2^30 in place, as CPython's own inline `PyUnstable_Long_CompactValue` does.
#[inline(always)]
unsafe fn one_digit(int: *mut ffi::PyObject) -> Option<i64> {
    #[repr(C)]
    struct Long {
        head: ffi::PyObject,
        tag: isize,
        digit: u32,
    }
    // SAFETY: every `int` has room for a size and one digit.
    let (tag, digit) = unsafe { ((*int.cast::<Long>()).tag as i64, i64::from((*int.cast::<Long>()).digit)) };
    if cfg!(Py_3_12) {
        (tag < 16).then(|| (1 - (tag & 3)) * digit)
    } else {
        (-1..=1).contains(&tag).then(|| tag * digit)
    }
}

/// The value of a plain `float`, or of one of numpy's.
#[inline(always)]
pub fn float(value: Any<'_>) -> Option<f64> {
    // SAFETY: it is a `float`.
    let own =
        value.is_exact_instance_of::<PyFloat>().then(|| unsafe { ffi::PyFloat_AS_DOUBLE(value.as_ptr()) });
    own.or_else(|| scalars::FLOATS.has(value).then(|| scalars::float(value)))
}

/// The contents of a `bytes`, or of a `str` that has a UTF-8 form.
#[inline(always)]
pub fn text<'a>(value: Any<'a>) -> Option<Text<'a>> {
    if value.is_instance_of::<PyBytes>() {
        // SAFETY: it is a `bytes`, which is immutable and ends in a NUL.
        let bytes = unsafe { slice(ffi::PyBytes_AS_STRING(value.as_ptr()), ffi::Py_SIZE(value.as_ptr())) };
        Some(Text { bytes, kind: TextKind::Bytes })
    } else if value.is_instance_of::<PyString>() {
        // SAFETY: it is a `str`. `inspect` raises the error that is cleared here.
        let bytes = unsafe { utf8(value.as_ptr()).or_else(|| (ffi::PyErr_Clear(), None).1) };
        bytes.map(|bytes| Text { bytes, kind: TextKind::Unicode })
    } else {
        None
    }
}

/// The UTF-8 form that a `str` keeps, with a NUL after it. `None` leaves an exception set.
#[inline(always)]
pub unsafe fn utf8<'a>(string: *mut ffi::PyObject) -> Option<&'a [u8]> {
    // SAFETY: the caller gives a `str`. A compact ASCII one has its characters after its header.
    unsafe {
        #[cfg(not(Py_3_14))]
        if ffi::PyUnicode_IS_COMPACT_ASCII(string) != 0 {
            let header = string.cast::<ffi::PyASCIIObject>();
            return Some(slice(header.add(1).cast(), (*header).length));
        }
        let mut size = 0;
        let start = ffi::PyUnicode_AsUTF8AndSize(string, &raw mut size);
        (!start.is_null()).then(|| slice(start, size))
    }
}

#[inline(always)]
unsafe fn slice<'a>(start: *const c_char, size: isize) -> &'a [u8] {
    // SAFETY: the caller gives a string's own bytes.
    unsafe { std::slice::from_raw_parts(start.cast(), size.cast_unsigned()) }
}

/// What any object is.
#[inline]
pub fn inspect<'a>(host: Py3, value: Any<'a>) -> Result<Fact<'a>> {
    Ok(if let Some(object) = data::object(value) {
        Fact::Object(object)
    } else if let Some(text) = text(value) {
        Fact::Text(text)
    } else if value.is_none() {
        Fact::Null
    } else if let Some(ty) = types::of(value) {
        Fact::Type(ty)
    } else if let Some(small) = value.is_exact_instance_of::<PyInt>().then(|| int(value)).flatten() {
        Fact::Int(small.into())
    } else if numpy::is_array(value) {
        Fact::Buffer
    } else if let Ok(list) = value.cast_exact::<PyList>() {
        Fact::Sequence(list.len())
    } else {
        return inspect_further(host, value);
    })
}

#[inline(never)]
fn inspect_further<'a>(host: Py3, value: Any<'a>) -> Result<Fact<'a>> {
    Ok(if let Ok(truth) = value.cast_exact::<PyBool>() {
        Fact::Bool(truth.is_true())
    } else if value.is_instance_of::<PyInt>() {
        integer(host, value)?
    } else if let Some(float) = float(value) {
        Fact::Float(float)
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        Fact::Sequence(value.len().script(host)?)
    } else if value.is_instance_of::<PyDict>() {
        Fact::Mapping
    } else if let Some(function) = function::of(value) {
        Fact::Function(function)
    } else if value.is_instance_of::<PyString>() {
        // SAFETY: it is a `str`.
        let bytes = unsafe { utf8(value.as_ptr()) }.ok_or_else(|| errors::fetch(host))?;
        Fact::Text(Text { bytes, kind: TextKind::Unicode })
    } else {
        return by_protocol(host, value);
    })
}

fn integer(host: Py3, int: Any<'_>) -> Result<Fact<'static>> {
    if let Some(small) = any_int(int) {
        return Ok(Fact::Int(small.into()));
    }
    errors::with_pyo3(host, |_| {
        let wide =
            int.extract::<u128>().map(Integer::from).or_else(|_| int.extract::<i128>().map(Integer::from));
        Ok(wide.map_or_else(|_| Fact::Huge(int.extract().unwrap_or(f64::INFINITY)), Fact::Int))
    })
}

/// What an object of some other type can act as.
fn by_protocol(host: Py3, value: Any<'_>) -> Result<Fact<'static>> {
    if let Some(fact) = ctypes::fact(host, value)? {
        return Ok(fact);
    }
    // SAFETY: these only read the slots of the object's type.
    let (is_buffer, is_sequence, is_index, is_number) = unsafe {
        let numbers = (*ffi::Py_TYPE(value.as_ptr())).tp_as_number.as_ref();
        (
            ffi::PyObject_CheckBuffer(value.as_ptr()) != 0,
            ffi::PySequence_Check(value.as_ptr()) != 0,
            numbers.is_some_and(|slots| slots.nb_index.is_some()),
            numbers.is_some_and(|slots| slots.nb_float.is_some()),
        )
    };
    // numpy's scalars are buffers too, and its arrays are numbers too.
    if is_buffer && (is_sequence || !is_number) {
        numpy::notice(value);
        return Ok(Fact::Buffer);
    }
    if value.is_callable() {
        return Ok(Fact::Callable);
    }
    let name = class_name(value);
    scalars::notice(value, name);
    if is_index && !name.starts_with(b"numpy.bool") {
        // SAFETY: it takes any object.
        return integer(host, unsafe { host.take(ffi::PyNumber_Index(value.as_ptr()))? }.as_borrowed());
    }
    let fact = |_: Python<'_>| {
        Ok(if name.starts_with(b"numpy.bool") {
            Fact::Bool(value.is_truthy()?)
        } else if value.is_instance_of::<PyComplex>() || (name.starts_with(b"numpy.c") && is_number) {
            Fact::Complex(value.getattr("real")?.extract()?, value.getattr("imag")?.extract()?)
        } else if is_number {
            Fact::Float(value.extract()?)
        } else if value.get_type().hasattr("__fspath__")? {
            Fact::Path
        } else if value.cast::<PyMapping>().is_ok() {
            Fact::Mapping
        } else if is_sequence {
            value.len().map_or(Fact::Other, Fact::Sequence)
        } else {
            Fact::Other
        })
    };
    errors::with_pyo3(host, fact).script(host)
}

/// The name of an object's class, as C knows it.
pub fn class_name<'a>(value: Any<'a>) -> &'a [u8] {
    // SAFETY: a type has a name for as long as it has instances.
    unsafe { CStr::from_ptr((*ffi::Py_TYPE(value.as_ptr())).tp_name) }.to_bytes()
}

/// The memory of a [`Fact::Buffer`].
#[inline]
pub fn buffer<'a>(host: Py3, value: Any<'a>) -> Result<(Buffer<'a>, View)> {
    ctypes::buffer(host, value)?.map_or_else(|| exported(host, value), Ok)
}

/// The memory of an object with the buffer protocol.
#[inline]
pub fn exported<'a>(host: Py3, value: Any<'a>) -> Result<(Buffer<'a>, View)> {
    let mut view = ffi::Py_buffer::new();
    // SAFETY: the exporter fills the view, and keeps its memory and format until it is released.
    unsafe {
        if ffi::PyObject_GetBuffer(value.as_ptr(), &raw mut view, ffi::PyBUF_RECORDS_RO) < 0 {
            return Err(errors::fetch(host));
        }
        let buffer = Buffer {
            place: Place::new(view.buf.expose_provenance(), view.len.cast_unsigned(), Width::HOST),
            item: Item {
                size: view.itemsize.cast_unsigned(),
                format: if view.format.is_null() { b"B" } else { CStr::from_ptr(view.format).to_bytes() },
                record: None,
            },
            contiguous: ffi::PyBuffer_IsContiguous(&raw const view, b'C' as c_char) != 0,
            read_only: view.readonly != 0,
        };
        Ok((buffer, View(view)))
    }
}
