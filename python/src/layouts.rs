//! Which private layouts of Python and its packages may be read. Each is checked against a sample before it is.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;

static TRUSTED: Mutex<Vec<&str>> = Mutex::new(Vec::new());

/// Whether the layout of `name` may be read, which `agrees` finds out. `CALLBRIDGE_PUBLIC_API` fails every check.
pub fn trust(name: &'static str, agrees: impl FnOnce() -> PyResult<bool>) -> bool {
    let is_trusted = std::env::var_os("CALLBRIDGE_PUBLIC_API").is_none() && agrees().unwrap_or(false);
    TRUSTED.lock().unwrap_or_else(PoisonError::into_inner).extend(is_trusted.then_some(name));
    is_trusted
}

/// The names of the layouts that have passed their checks so far.
#[pyfunction]
fn trusted_layouts() -> Vec<&'static str> {
    TRUSTED.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Checks Python's own layouts. Those of a package are checked when its first object is seen.
pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    crate::probes::check_layout(module.py());
    crate::function::check_layout();
    add_functions!(module: trusted_layouts)
}
