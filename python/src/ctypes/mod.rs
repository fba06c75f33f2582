//! The standard `ctypes` module: its objects as arguments, and the calls of `callbridge.ctypes`.

mod arguments;
mod function;
mod objects;
mod outline;
mod pointers;
mod prototype;
mod results;
mod types;

pub use pointers::{buffer, fact, owner};
use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<outline::Outline>()?;
    module.add_class::<prototype::Prototype>()?;
    module.add_function(wrap_pyfunction!(function::take_over_calls, module)?)
}
