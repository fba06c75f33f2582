//! The core's errors as Python exceptions, Python's exceptions through the core, and raw entry points.

use std::ffi::{CStr, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use callbridge_core::convert::Undecodable;
use callbridge_core::{Error, ErrorKind, Result};
use pyo3::exceptions::{
    PyAttributeError, PyException, PyIndexError, PyMemoryError, PyOSError, PyOverflowError, PyRuntimeError,
    PySystemError, PyTimeoutError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyTuple, PyType};
use pyo3::{PyErrArguments, ffi};

use crate::host::{Owned, Py3, Value};
use crate::visits::Shared;

const STATUS: ErrorKind = ErrorKind::Status { status: 0, errno: 0 };

static CLASSES: PyOnceLock<Vec<(ErrorKind, Py<PyType>)>> = PyOnceLock::new();

fn class<'py>(
    module: &Bound<'py, PyModule>,
    name: &CStr,
    doc: &CStr,
    bases: &[&Bound<'py, PyType>],
) -> PyResult<Bound<'py, PyType>> {
    let bases = PyTuple::new(module.py(), bases)?;
    // SAFETY: the strings are C strings and the bases are exception classes, so the result is a class.
    let class = unsafe {
        let class =
            ffi::PyErr_NewExceptionWithDoc(name.as_ptr(), doc.as_ptr(), bases.as_ptr(), ptr::null_mut());
        Bound::from_owned_ptr_or_err(module.py(), class)?.cast_into_unchecked::<PyType>()
    };
    module.add(class.name()?, &class)?;
    Ok(class)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    let base = class(
        module,
        c"callbridge.Error",
        c"The base of callbridge's own errors.",
        &[&py.get_type::<PyException>()],
    )?;
    let (os, attribute) = (py.get_type::<PyOSError>(), py.get_type::<PyAttributeError>());
    let call = class(
        module,
        c"callbridge.CallError",
        c"C unbalanced the stack, let an exception escape, or did not return.",
        &[&base],
    )?;
    let timeout = py.get_type::<PyTimeoutError>();
    let kinds: [(_, _, _, &[_]); 7] = [
        (
            STATUS,
            c"callbridge.StatusError",
            c"A function's result, which is its `status`, met the `fails_on` condition or is a failed HRESULT.",
            &[&base, &os],
        ),
        (
            ErrorKind::Load,
            c"callbridge.LoadError",
            c"A library cannot be found, read or loaded.",
            &[&base, &os],
        ),
        (ErrorKind::Symbol, c"callbridge.SymbolError", c"A library has no such name.", &[&base, &attribute]),
        (
            ErrorKind::Declaration,
            c"callbridge.DeclarationError",
            c"C text is wrong, or cannot be used.",
            &[&base],
        ),
        (
            ErrorKind::Lifetime,
            c"callbridge.LifetimeError",
            c"Something is used after its end, or ended while in use.",
            &[&base],
        ),
        (
            ErrorKind::Crash,
            c"callbridge.CrashError",
            c"The helper process that a library lives in has died.",
            &[&call],
        ),
        (
            ErrorKind::Timeout,
            c"callbridge.CallTimeoutError",
            c"A call took longer than its library's `timeout`, so the helper process was ended.",
            &[&call, &timeout],
        ),
    ];
    let classes = kinds.map(|(kind, name, doc, bases)| Ok((kind, class(module, name, doc, bases)?.unbind())));
    CLASSES
        .get_or_try_init(py, || {
            classes.into_iter().chain([Ok((ErrorKind::Call, call.unbind()))]).collect::<PyResult<_>>()
        })
        .map(drop)
}

/// The exception for a core error.
#[cold]
pub fn to_python(py: Python<'_>, error: &Error) -> PyErr {
    if let Some(exception) = error.payload::<Shared>() {
        return PyErr::from_value(exception.get(Py3::new(py)));
    }
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Type => PyTypeError::new_err(message),
        ErrorKind::Overflow => PyOverflowError::new_err(message),
        ErrorKind::Value => PyValueError::new_err(message),
        ErrorKind::Index => PyIndexError::new_err(message),
        ErrorKind::Field => PyAttributeError::new_err(message),
        ErrorKind::Recursion => pyo3::exceptions::PyRecursionError::new_err(message),
        ErrorKind::Memory => PyMemoryError::new_err(message),
        ErrorKind::Os { errno: 0, last_error: 0 } => PyOSError::new_err(message),
        ErrorKind::Os { errno: 0, last_error } => {
            PyOSError::new_err((0, message, None::<u8>, last_error.cast_signed()))
        }
        ErrorKind::Os { errno, .. } => PyOSError::new_err((errno, message)),
        ErrorKind::Status { status, errno } => {
            let exception = own_error(py, STATUS, message);
            let value = exception.value(py);
            let filled = value
                .setattr("status", status)
                .and_then(|()| value.setattr("errno", (errno != 0).then_some(errno)));
            filled.err().unwrap_or(exception)
        }
        ErrorKind::Decoding if let Some(Undecodable(bytes, encoding)) = error.payload() => {
            let start = str::from_utf8(bytes).err().map_or(0, |error| error.valid_up_to());
            let args =
                (encoding.name(), std::borrow::Cow::<[u8]>::Owned(bytes.clone()), start, start + 1, message);
            pyo3::exceptions::PyUnicodeDecodeError::new_err(args)
        }
        kind => own_error(py, kind, message),
    }
}

pub fn own_error(py: Python<'_>, kind: ErrorKind, message: impl PyErrArguments + 'static) -> PyErr {
    match CLASSES.get(py).into_iter().flatten().find(|(known, _)| *known == kind) {
        Some((_, class)) => PyErr::from_type(class.bind(py).clone(), message),
        None => PyRuntimeError::new_err(message),
    }
}

/// Runs pyo3 code from a raw entry point, where pyo3 would otherwise put off releasing references.
pub fn with_pyo3<R>(_host: Py3, work: impl FnOnce(Python<'_>) -> R) -> R {
    // SAFETY: the host proves that the thread is attached already.
    unsafe { Python::attach_unchecked(work) }
}

/// The exception that CPython has just set, on its way through the core.
#[cold]
#[inline(never)]
pub fn fetch(host: Py3) -> Error {
    wrap(host, with_pyo3(host, PyErr::fetch))
}

#[cold]
#[inline(never)]
fn wrap(host: Py3, error: PyErr) -> Error {
    with_pyo3(host, |py| Error::script("a Python exception", Shared::new(error.into_value(py).bind(py))))
}

/// Turns pyo3's results into the core's.
pub trait Script<T> {
    fn script(self, host: Py3) -> Result<T>;
}

impl<T> Script<T> for PyResult<T> {
    #[inline(always)]
    fn script(self, host: Py3) -> Result<T> {
        self.map_err(|error| wrap(host, error))
    }
}

/// Runs a core operation for a pyo3 function.
#[inline(always)]
pub fn run<T>(py: Python<'_>, operation: impl FnOnce(Py3) -> Result<T>) -> PyResult<T> {
    operation(Py3::new(py)).map_err(|error| to_python(py, &error))
}

/// What a raw entry point gives CPython.
pub trait Returned {
    type Raw;
    /// The value that says an exception is set.
    const FAILURE: Self::Raw;
    fn into_raw(self) -> Self::Raw;
}

impl Returned for Owned {
    type Raw = Value;
    const FAILURE: Value = ptr::null_mut();

    #[inline(always)]
    fn into_raw(self) -> Value {
        self.into_ptr()
    }
}

/// `None` says that an exception is set already.
impl Returned for Option<Owned> {
    type Raw = Value;
    const FAILURE: Value = ptr::null_mut();

    #[inline(always)]
    fn into_raw(self) -> Value {
        self.map_or(Self::FAILURE, Bound::into_ptr)
    }
}

impl Returned for () {
    type Raw = c_int;
    const FAILURE: c_int = -1;

    #[inline(always)]
    fn into_raw(self) -> c_int {
        0
    }
}

impl Returned for usize {
    type Raw = isize;
    const FAILURE: isize = -1;

    #[inline(always)]
    fn into_raw(self) -> isize {
        self.cast_signed()
    }
}

/// Runs a core operation for a raw entry point, which CPython calls on an attached thread.
#[inline(always)]
pub unsafe fn entry<T: Returned>(operation: impl FnOnce(Py3) -> Result<T>) -> T::Raw {
    // SAFETY: the caller's promise.
    let host = unsafe { Py3::attached() };
    let failure = |error| {
        raise(host, error);
        T::FAILURE
    };
    let run = || operation(host).map_or_else(|error| failure(Some(error)), T::into_raw);
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| failure(None))
}

#[cold]
#[inline(never)]
fn raise(host: Py3, error: Option<Error>) {
    with_pyo3(host, |py| match error {
        Some(error) => {
            let exception = to_python(py, &error);
            drop(error);
            exception.restore(py);
        }
        None => PySystemError::new_err("callbridge panicked; the reason is on standard error").restore(py),
    });
}
