//! The Python binding: `callbridge._native`. It translates; the rules are in `callbridge-core`.
//!
//! Calls and operations on C data go through raw CPython entry points, which cost a third of pyo3's.
//! Everything else is ordinary pyo3.

/// Adds `#[pyfunction]`s to a module.
macro_rules! add_functions {
    ($module:ident: $($function:ident)+) => { Ok(())$(.and_then(|()| $module.add_function(wrap_pyfunction!($function, $module)?)))+ };
}

#[macro_use]
mod quick;

mod callbacks;
mod containers;
mod control;
mod ctypes;
mod data;
mod errors;
mod function;
mod host;
mod inspection;
mod layouts;
mod library;
mod macros;
mod method;
mod numpy;
mod operations;
mod pickling;
mod probes;
mod recent;
mod scalars;
mod tools;
mod types;
mod undeclared;
mod visits;

use pyo3::prelude::*;

#[pymodule(name = "_native", gil_used = false)]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    visits::register(module)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    layouts::register(module)?;
    errors::register(module)?;
    undeclared::register(module)?;
    data::register(module)?;
    method::register(module)?;
    library::register(module)?;
    operations::register(module)?;
    module.add_function(wrap_pyfunction!(control::callback, module)?)?;
    inspection::register(module)?;
    ctypes::register(module)?;
    tools::register(module)?;
    module.add_class::<function::Function>()?;
    types::register(module)
}
