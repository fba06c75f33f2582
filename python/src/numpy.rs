//! Making dtypes, and reading a plain numpy array's header, which is several times quicker than its buffer protocol.
//!
//! The fields here are part of numpy's ABI, in versions 1 and 2. All other arrays, and every case that
//! may be an error, take the buffer protocol.

use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use callbridge_core::data::Dtype;
use callbridge_core::host::{Buffer, Item};
use callbridge_core::process::{Place, Width};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};

use crate::layouts;
use crate::probes::class_name;

const C_CONTIGUOUS: c_int = 0x1;
const WRITEABLE: c_int = 0x400;
/// The type characters that mean the same in a buffer's format.
const CODES: &[u8] = b"dfiIlLqQhHbB";
/// The numbers of those types. Other packages reuse the characters for types of their own.
const OWN_NUMBERS: std::ops::RangeInclusive<c_int> = 1..=12;

#[repr(C)]
struct Array {
    head: ffi::PyObject,
    data: *mut c_char,
    rank: c_int,
    dimensions: *const isize,
    strides: *const isize,
    base: *mut ffi::PyObject,
    element: *const Element,
    flags: c_int,
}

#[repr(C)]
struct Element {
    head: ffi::PyObject,
    class: *mut ffi::PyTypeObject,
    kind: u8,
    code: u8,
    byte_order: u8,
    flags: u8,
    number: c_int,
}

/// The array class, once its layout is trusted.
static CLASS: AtomicPtr<ffi::PyTypeObject> = AtomicPtr::new(ptr::null_mut());

/// Whether `value` is known to be exactly a `numpy.ndarray`.
#[inline(always)]
pub fn is_array(value: Borrowed<'_, '_, PyAny>) -> bool {
    value.get_type_ptr() == CLASS.load(Relaxed)
}

/// Learns the array class from the first array that is seen, so that no call imports numpy.
pub fn notice(value: Borrowed<'_, 'static, PyAny>) {
    static IS_SEEN: AtomicBool = AtomicBool::new(false);
    // SAFETY: it only reads the type's flags.
    let is_built_in = unsafe { ffi::PyType_HasFeature(value.get_type_ptr(), ffi::Py_TPFLAGS_HEAPTYPE) } == 0;
    if is_built_in
        && class_name(value) == b"numpy.ndarray"
        && !IS_SEEN.swap(true, Relaxed)
        && layouts::trust("numpy", || has_known_layout(&value.get_type()))
    {
        CLASS.store(value.get_type_ptr(), Relaxed);
    }
}

/// Whether the headers of some samples agree with their attributes.
fn has_known_layout(class: &Bound<'_, PyType>) -> PyResult<bool> {
    let agrees = |format: &str, is_writable: bool, order: &str| {
        let sample = class.call1(((2, 3), format, None::<bool>, 0, None::<bool>, order))?;
        sample.call_method1("setflags", (is_writable,))?;
        let (address, _): (usize, bool) =
            sample.getattr("__array_interface__")?.get_item("data")?.extract()?;
        let dtype = sample.getattr("dtype")?;
        let (code, order_code): (char, char) =
            (dtype.getattr("char")?.extract()?, dtype.getattr("byteorder")?.extract()?);
        let expected = (code as u8, order_code as u8, dtype.getattr("num")?.extract()?);
        // SAFETY: in any layout, both objects are larger than what is read here.
        let (array, element) =
            unsafe { (&*sample.as_ptr().cast::<Array>(), &*dtype.as_ptr().cast::<Element>()) };
        Ok::<_, PyErr>(
            (array.data.addr(), array.rank) == (address, 2)
                && ptr::eq(array.element, element)
                && (element.code, element.byte_order, element.number) == expected
                && (array.flags & WRITEABLE != 0, array.flags & C_CONTIGUOUS != 0) == (is_writable, order == "C")
                // SAFETY: the fields on both sides of this one are where they should be.
                && unsafe { array.dimensions.cast::<[isize; 2]>().read() } == [2, 3],
        )
    };
    Ok(agrees("d", true, "F")? && agrees(">h", false, "C")?)
}

/// The memory of a contiguous array of native numbers. numpy moves none that is referred to.
#[inline]
pub fn buffer<'a>(value: Borrowed<'a, '_, PyAny>) -> Option<Buffer<'a>> {
    // SAFETY: it is an array, which has an element type and `rank` dimensions.
    let (array, element, count) = unsafe {
        let array = is_array(value).then(|| &*value.as_ptr().cast::<Array>())?;
        (
            array,
            &*array.element,
            (0..array.rank as usize).map(|axis| *array.dimensions.add(axis)).product::<isize>(),
        )
    };
    let position = CODES
        .iter()
        .position(|&code| code == element.code)
        .filter(|_| OWN_NUMBERS.contains(&element.number))?;
    let item_size = match element.code.to_ascii_lowercase() {
        b'b' => 1,
        b'h' => 2,
        b'f' | b'i' => 4,
        b'l' => size_of::<std::ffi::c_long>(),
        _ => 8,
    };
    (array.flags & C_CONTIGUOUS != 0 && element.byte_order != b'>').then(|| Buffer {
        // SAFETY: a contiguous array's items lie there while it is referred to.
        place: unsafe {
            Place::new(array.data.expose_provenance(), count.cast_unsigned() * item_size, Width::HOST)
        },
        item: Item { format: &CODES[position..=position], size: item_size, record: None },
        contiguous: true,
        read_only: array.flags & WRITEABLE == 0,
    })
}

/// The `numpy.dtype` of a layout.
pub fn dtype<'py>(py: Python<'py>, layout: &Dtype) -> PyResult<Bound<'py, PyAny>> {
    let class = py.import("numpy")?.getattr("dtype")?;
    match layout {
        Dtype::Scalar(code) => class.call1((code,)),
        Dtype::Array(item, lengths) => class.call1(((dtype(py, item)?, PyTuple::new(py, lengths)?),)),
        Dtype::Record(members, size) => {
            let (parts, formats) = (PyDict::new(py), members.iter().map(|member| dtype(py, &member.1)));
            parts.set_item("names", Vec::from_iter(members.iter().map(|member| &*member.0)))?;
            parts.set_item("formats", formats.collect::<PyResult<Vec<_>>>()?)?;
            parts.set_item("offsets", Vec::from_iter(members.iter().map(|member| member.2)))?;
            parts.set_item("itemsize", size)?;
            class.call1((parts,))
        }
    }
}
