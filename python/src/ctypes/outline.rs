//! What `as_ctypes` is made from.

use callbridge_core::fronts::ctypes;
use pyo3::prelude::*;

use crate::errors::run;

/// A C function's address and types. It keeps the function's library loaded.
#[pyclass(frozen, name = "CtypesOutline", module = "callbridge._native")]
pub struct Outline(ctypes::Outline);

#[pymethods]
impl Outline {
    #[new]
    fn new(function: &Bound<'_, PyAny>) -> PyResult<Self> {
        run(function.py(), |host| ctypes::Outline::of(host, function.as_ptr())).map(Self)
    }

    /// The address, whether it is stdcall, and the types of the result and the parameters.
    fn parts(&self) -> (usize, bool, Vec<ctypes::Spelling>) {
        (self.0.address, self.0.is_stdcall, self.0.types.clone())
    }
}
