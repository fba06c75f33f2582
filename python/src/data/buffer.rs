//! C data through Python's buffer protocol.

use std::ffi::{c_int, c_void};
use std::ptr;

use callbridge_core::Result;
use callbridge_core::data::Export;
use callbridge_core::memory::Data;
use pyo3::ffi;
use smallvec::SmallVec;

use crate::errors;
use crate::host::{Py3, Value};

/// What a `Py_buffer` points to, apart from the memory.
struct Description<'a> {
    export: Export<'a>,
    strides: SmallVec<[usize; 4]>,
}

/// Fills the `view` that CPython gave. Its description lives until [`release`].
pub unsafe fn fill(host: Py3, this: Data<'_, Py3>, view: *mut ffi::Py_buffer, flags: c_int) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        (*view).obj = ptr::null_mut();
        let export = this.export()?;
        let size = export.dimensions.iter().product::<usize>() * export.item_size;
        let (memory, read_only) = (export.address as *mut c_void, export.read_only.into());
        if ffi::PyBuffer_FillInfo(view, this.value(), memory, size.cast_signed(), read_only, flags) < 0 {
            this.end_export::<Py3>();
            return Err(errors::fetch(host));
        }
        let description = Box::leak(Box::new(Description { export, strides: SmallVec::new() }));
        // Whoever asks for no shape or format gets plain bytes.
        if flags & ffi::PyBUF_ND != 0 && flags & ffi::PyBUF_FORMAT != 0 {
            let Description { export: Export { format, item_size, dimensions, .. }, strides } = description;
            for depth in 1..=dimensions.len() {
                strides.push(dimensions[depth..].iter().product::<usize>() * *item_size);
            }
            let unless_scalar =
                |list: &mut [usize]| if list.is_empty() { ptr::null_mut() } else { list.as_mut_ptr().cast() };
            (*view).format = format.as_ptr().cast_mut();
            (*view).itemsize = item_size.cast_signed();
            (*view).ndim = dimensions.len() as c_int;
            (*view).shape = unless_scalar(dimensions);
            (*view).strides = unless_scalar(strides);
        }
        (*view).internal = ptr::from_mut(description).cast();
        Ok(())
    }
}

pub unsafe extern "C" fn release(this: Value, view: *mut ffi::Py_buffer) {
    // SAFETY: CPython gives a cell on an attached thread, and a view from `fill`.
    unsafe {
        super::data(Py3::attached(), this).end_export::<Py3>();
        drop(Box::from_raw((*view).internal.cast::<Description<'_>>()));
    }
}
