//! The error for a name that a library lacks. Its message is written when someone reads it, since finding the
//! names that were meant takes milliseconds, and `hasattr` has no use for them.

use std::sync::Arc;

use callbridge_core::ErrorKind;
use callbridge_core::library::Library;
use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple, PyType};

use crate::errors;

/// Stands for the message among the exception's arguments.
#[pyclass(frozen, module = "callbridge")]
struct Message(Arc<Library>, String);

#[pymethods]
impl Message {
    fn __str__(&self) -> String {
        self.0.undeclared(&self.1).to_string()
    }

    fn __repr__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        PyString::new(py, &self.__str__()).repr()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (String,)) {
        (py.get_type::<PyString>(), (self.__str__(),))
    }
}

pub fn error(py: Python<'_>, library: &Arc<Library>, name: &str) -> PyErr {
    errors::own_error(py, ErrorKind::Symbol, (Message(Arc::clone(library), name.into()),))
}

fn stored_args(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    py.get_type::<PyBaseException>().getattr("args")
}

/// The exception's arguments, with the message as text.
#[pyfunction]
fn args<'py>(exception: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
    let stored =
        stored_args(exception.py())?.call_method1("__get__", (exception,))?.cast_into::<PyTuple>()?;
    let plain = |item: Bound<'py, PyAny>| {
        if item.is_instance_of::<Message>() { Ok(item.str()?.into_any()) } else { Ok(item) }
    };
    PyTuple::new(exception.py(), stored.iter().map(plain).collect::<PyResult<Vec<_>>>()?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let (py, setter) = (module.py(), stored_args(module.py())?.getattr("__set__")?);
    let property = py.import("builtins")?.call_method1("property", (wrap_pyfunction!(args, py)?, setter))?;
    module.getattr("SymbolError")?.setattr("args", property)
}
