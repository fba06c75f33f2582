//! `callbridge.Type`.

use callbridge_core::host::Host;
use callbridge_core::memory;
use callbridge_core::shape::{CType, TypeRef};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;

use crate::errors::run;
use crate::host::{Owned, Value};
use crate::pickling;

/// A C type. Calling it makes a value; `str` gives its C text.
#[pyclass(frozen, module = "callbridge")]
pub struct Type(pub CType);

/// The type in `value`, if it is one.
pub fn of<'a>(value: Borrowed<'_, '_, PyAny>) -> Option<TypeRef<'a>> {
    let ty = value.cast_exact::<Type>().ok()?;
    // SAFETY: the object is frozen, and lives for the whole core operation.
    Some(unsafe { &*std::ptr::from_ref(ty.get()) }.0.get())
}

#[pymethods]
impl Type {
    #[pyo3(signature = (*items, **fields))]
    fn __call__(&self, items: &Bound<'_, PyTuple>, fields: Option<&Bound<'_, PyDict>>) -> PyResult<Owned> {
        run(items.py(), |host| {
            let values: SmallVec<[Value; 8]> = items.iter_borrowed().map(|item| item.as_ptr()).collect();
            // The dict is this call's own, so it keeps the names and values.
            let entries = fields.into_iter().flatten();
            let named =
                entries.filter_map(|(name, value)| Some((host.text(name.as_ptr())?.bytes, value.as_ptr())));
            memory::construct(host, self.0.get(), &values, &named.collect::<SmallVec<[_; 8]>>())
        })
    }

    fn __str__(&self) -> String {
        self.0.get().to_string()
    }

    fn __repr__(&self) -> String {
        self.0.get().describe()
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }

    fn __hash__(&self) -> usize {
        self.0.get().digest()
    }

    fn __reduce__(&self, py: Python<'_>) -> PyResult<Owned> {
        run(py, |host| pickling::ty(host, self.0.get()))
    }
}
