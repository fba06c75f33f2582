//! Reading a library's file without running it.

use std::path::PathBuf;

use callbridge_core::{Result, inspect, process};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use serde_json::Value as Json;

use crate::errors::run;
use crate::library::{Library, Paths, listed};

/// A loaded library, or the path or bare name of one.
#[derive(FromPyObject)]
enum Subject<'py> {
    Loaded(Bound<'py, Library>),
    Named(PathBuf),
}

impl Subject<'_> {
    fn path(self) -> Result<PathBuf> {
        match self {
            Self::Named(path) => Ok(path),
            Self::Loaded(library) => library.get().inner.path(),
        }
    }
}

/// JSON as lists and dicts.
pub fn from_json<'py>(py: Python<'py>, json: &Json) -> PyResult<Bound<'py, PyAny>> {
    match json {
        Json::Null => Ok(py.None().into_bound(py)),
        Json::Bool(value) => value.into_bound_py_any(py),
        Json::Number(number) => number
            .as_i128()
            .map_or_else(|| number.as_f64().into_bound_py_any(py), |int| int.into_bound_py_any(py)),
        Json::String(text) => text.into_bound_py_any(py),
        Json::Array(items) => {
            PyList::new(py, items.iter().map(|item| from_json(py, item)).collect::<PyResult<Vec<_>>>()?)
                .map(Bound::into_any)
        }
        Json::Object(entries) => {
            let dict = PyDict::new(py);
            entries.iter().try_for_each(|(key, value)| dict.set_item(key, from_json(py, value)?))?;
            Ok(dict.into_any())
        }
    }
}

/// What a library, archive or .def file of any platform exports: one dict for each name.
#[pyfunction]
fn exports<'py>(py: Python<'py>, library: Subject<'py>) -> PyResult<Bound<'py, PyAny>> {
    from_json(py, &run(py, |_| inspect::exports(library.path()?))?.to_json())
}

/// What a library of any platform needs: one dict for each library that it imports from.
#[pyfunction]
fn imports<'py>(py: Python<'py>, library: Subject<'py>) -> PyResult<Bound<'py, PyAny>> {
    from_json(py, &run(py, |_| inspect::imports(library.path()?))?.to_json())
}

/// Whether a library would load, with its dependency tree and the cause of each problem.
#[pyfunction]
#[pyo3(signature = (library, *, search_dirs=None))]
fn diagnose<'py>(
    py: Python<'py>,
    library: Subject<'py>,
    search_dirs: Option<Paths>,
) -> PyResult<Bound<'py, PyAny>> {
    from_json(py, &run(py, |_| process::diagnose(library.path()?, &listed(search_dirs)))?.to_json())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module: exports imports diagnose)
}
