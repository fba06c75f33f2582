//! numpy's integers and floats, which loops over arrays give. Once seen, a class is known by its address.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use pyo3::ffi;
use pyo3::prelude::*;

use crate::probes::{Any, any_int};

/// Classes that last for good, and whose conversions run no Python code.
pub struct Classes([AtomicPtr<ffi::PyTypeObject>; 32]);

pub static INTEGERS: Classes = Classes([const { AtomicPtr::new(ptr::null_mut()) }; _]);
pub static FLOATS: Classes = Classes([const { AtomicPtr::new(ptr::null_mut()) }; _]);

impl Classes {
    #[inline(always)]
    fn entry(&self, value: Any<'_>) -> &AtomicPtr<ffi::PyTypeObject> {
        &self.0[(value.get_type_ptr().addr() >> 5) % self.0.len()]
    }

    #[inline(always)]
    pub fn has(&self, value: Any<'_>) -> bool {
        self.entry(value).load(Relaxed) == value.get_type_ptr()
    }
}

/// Learns the class of `value`, which has this `name`, if it is one of them.
pub fn notice(value: Any<'_>, name: &[u8]) {
    // SAFETY: it only reads the type's flags.
    let is_built_in = unsafe { ffi::PyType_HasFeature(value.get_type_ptr(), ffi::Py_TPFLAGS_HEAPTYPE) } == 0;
    let classes = match name.strip_prefix(b"numpy.").filter(|_| is_built_in) {
        Some(b"float32" | b"float64") => &FLOATS,
        Some(name) if name.starts_with(b"int") || name.starts_with(b"uint") => &INTEGERS,
        _ => return,
    };
    classes.entry(value).store(value.get_type_ptr(), Relaxed);
}

/// The value of one of the [`INTEGERS`], if it fits.
#[inline(never)]
pub fn int(value: Any<'_>) -> Option<i64> {
    // SAFETY: it takes any object, and gives a new `int` or NULL. `inspect` raises the error that is cleared here.
    let int = unsafe {
        Bound::from_owned_ptr_or_opt(value.py(), ffi::PyNumber_Index(value.as_ptr()))
            .or_else(|| (ffi::PyErr_Clear(), None).1)
    };
    any_int(int?.as_borrowed())
}

/// The value of one of the [`FLOATS`].
#[inline(never)]
pub fn float(value: Any<'_>) -> f64 {
    // SAFETY: it takes any object.
    unsafe { ffi::PyFloat_AsDouble(value.as_ptr()) }
}
