//! C macros as Python callables. Each is a built-in function, for the same reason as a C function is.

use std::sync::Arc;

use callbridge_core::interpret;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::errors::entry;
use crate::function::{Definition, arguments};
use crate::host::{Owned, Value};

/// What stands behind a macro that is called: its `__self__`.
#[pyclass(frozen, module = "callbridge")]
struct Macro {
    inner: Arc<interpret::Macro>,
    resolver: Option<Py<PyAny>>,
    definition: Definition,
}

#[pymethods]
impl Macro {
    fn __repr__(&self) -> String {
        format!("<C macro {}>", self.inner.definition())
    }
}

/// The callable for a macro of a library that has this `resolver`.
pub fn new(
    py: Python<'static>,
    inner: Arc<interpret::Macro>,
    resolver: Option<Py<PyAny>>,
) -> PyResult<Owned> {
    let doc = format!(
        "{}($self, /, *args)\n--\n\n{}\n\nA C macro.",
        inner.name(),
        inner.definition().replace('\0', " ")
    );
    let definition = Definition::new(inner.name(), &doc, call)?;
    let holder = Bound::new(py, Macro { inner, resolver, definition })?;
    // SAFETY: the new function keeps the holder alive, and the definition with it.
    unsafe {
        let new =
            ffi::PyCFunction_NewEx(holder.get().definition.method(), holder.as_ptr(), std::ptr::null_mut());
        Bound::from_owned_ptr_or_err(py, new)
    }
}

unsafe extern "C" fn call(holder: Value, args: *mut Value, count: isize) -> Value {
    // SAFETY: CPython calls it for a definition that `new` made, with that many arguments.
    unsafe {
        entry(|host| {
            let holder = host.bound(holder).cast_unchecked::<Macro>();
            let Macro { inner, resolver, .. } = holder.get();
            inner.call(host, arguments(args, count.cast_unsigned()), || resolver.as_ref().map(Py::as_ptr))
        })
    }
}
