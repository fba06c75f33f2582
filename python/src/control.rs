//! Leaving the script for a call, and entering it for a callback.

use std::ptr;

use callbridge_core::callback::Options;
use callbridge_core::host::{Control, Deferred, Entry, Verdict};
use callbridge_core::{Error, Result};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::callbacks::{self, Root};
use crate::errors::{self, Script, run};
use crate::host::{Owned, Py3, Value};
use crate::{operations, visits};

impl Control for Py3 {
    type Root = Root;

    const HAS_COSTLY_LOCK: bool = true;

    #[inline(always)]
    fn unlocked<R>(self, blocking: bool, run: impl FnOnce() -> R) -> R {
        // SAFETY: the thread is attached. Callbacks that come meanwhile attach by themselves.
        let saved = blocking.then(|| unsafe { ffi::PyEval_SaveThread() });
        let result = run();
        if let Some(state) = saved {
            // SAFETY: it is this thread's state, saved above.
            unsafe { ffi::PyEval_RestoreThread(state) };
        }
        result
    }

    #[inline(always)]
    fn invoke(self, function: Value, args: &[Value]) -> Result<Owned> {
        // SAFETY: all are live objects.
        unsafe { self.take(ffi::PyObject_Vectorcall(function, args.as_ptr(), args.len(), ptr::null_mut())) }
    }

    fn root(self, function: Value) -> Result<Root> {
        Root::new(self, self.bound(function)).script(self)
    }

    #[inline(always)]
    fn resolve(self, root: &Root) -> Option<Owned> {
        root.get(self)
    }

    fn implicit_callback(
        self,
        function: Value,
        judge: impl Fn(Value) -> Verdict,
        make: impl FnOnce(Value) -> Result<Owned>,
    ) -> Result<Owned> {
        callbacks::implicit(self, self.bound(function), judge, make)
    }

    #[inline(always)]
    fn enter(
        _: &Root,
        is_in_call: bool,
        _: impl Fn() -> Option<Deferred<Self>>,
        run: impl FnOnce(Self),
    ) -> Entry {
        if visits::attach(is_in_call, run) { Entry::Served } else { Entry::Closed }
    }

    fn print(error: Error) {
        visits::attach(false, |host| {
            errors::with_pyo3(host, |py| errors::to_python(py, &error).write_unraisable(py, None));
        });
    }
}

/// The options of a callback. `None` is NULL for `error`, which is the default too.
pub fn options(error: Option<&Bound<'_, PyAny>>, unwind: bool) -> Options<Py3> {
    Options { error: error.map(Bound::as_ptr), unwind }
}

/// A C function pointer that runs `function`. Once C has it, it lives until it is freed.
///
/// If the function raises, C gets `error`, or else zero. With `unwind`, C is left at once, as by `longjmp`.
#[pyfunction]
#[pyo3(signature = (r#type, function, *, error=None, unwind=false))]
pub fn callback(
    r#type: &Bound<'_, PyAny>,
    function: &Bound<'_, PyAny>,
    error: Option<&Bound<'_, PyAny>>,
    unwind: bool,
) -> PyResult<Owned> {
    run(function.py(), |host| {
        let ty = operations::resolve(&host, r#type.as_ptr())?;
        callbridge_core::callback::new(host, ty.get(), function.as_ptr(), &options(error, unwind))
    })
}
