//! The calls of `callbridge.ctypes`' function objects.
//!
//! Those are real ctypes function pointers, so they serve wherever one does. Each gets one more
//! word, for the vectorcall entry that Python then prefers to ctypes' own `tp_call`.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use callbridge_core::gate::Threading;
use callbridge_core::host::{Control, Host};
use callbridge_core::process::{self, Code};
use callbridge_core::sys::errno as system;
use callbridge_core::{Result, bail};
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};
use pyo3::{ffi, intern};

use super::objects::{self, Ctypes};
use super::prototype::Prototype;
use crate::errors::{Script, entry};
use crate::host::{Owned, Py3, Value};

/// One of the `__slots__` of `callbridge.ctypes._function.Function`.
struct Field(AtomicPtr<ffi::PyMemberDef>);

static PROTOTYPE: Field = Field(AtomicPtr::new(ptr::null_mut()));
static ERRCHECK: Field = Field(AtomicPtr::new(ptr::null_mut()));

static mut CALL: ffi::PyMethodDef = ffi::PyMethodDef {
    ml_name: c"__call__".as_ptr(),
    ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: first_call },
    ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
    ml_doc: ptr::null(),
};

impl Field {
    /// What `function` has in it, unless that is nothing or `None`.
    #[inline(always)]
    unsafe fn get(&self, host: Py3, function: Value) -> Option<Owned> {
        let member = self.0.load(Relaxed);
        // SAFETY: the caller gives an instance of the class. Its slots are never emptied.
        let value = unsafe {
            let value = AtomicPtr::<ffi::PyObject>::from_ptr(function.byte_offset((*member).offset).cast());
            match value.load(Relaxed) {
                value if value.is_null() => return None,
                value if Py3::EXCLUSIVE => host.own(value),
                _ => host.take(ffi::PyMember_GetOne(function.cast(), member)).ok()?,
            }
        };
        (!value.is_none()).then_some(value)
    }
}

/// Makes instances of a new subclass of `callbridge.ctypes._function.Function` call through the core, if ctypes'
/// layouts are trusted. Otherwise they keep ctypes' own call.
#[pyfunction(signature = (subclass, /))]
pub fn take_over_calls(subclass: &Bound<'_, PyType>) -> PyResult<()> {
    if !Ctypes::import(subclass.py())?.is_trusted() {
        return Ok(());
    }
    PROTOTYPE.0.store(objects::member(subclass, "_prototype")?, Relaxed);
    ERRCHECK.0.store(objects::member(subclass, "_errcheck")?, Relaxed);
    let raw = subclass.as_type_ptr();
    // SAFETY: the definition is static, and a class with no instances or subclasses may still grow.
    unsafe {
        let method = Bound::from_owned_ptr_or_err(subclass.py(), ffi::PyDescr_NewMethod(raw, &raw mut CALL))?;
        subclass.setattr("__call__", method)?;
        (*raw).tp_vectorcall_offset = (*raw).tp_basicsize;
        (*raw).tp_basicsize += size_of::<ffi::vectorcallfunc>().cast_signed();
        *(&raw mut (*raw).tp_flags).cast::<std::ffi::c_ulong>() |= ffi::Py_TPFLAGS_HAVE_VECTORCALL;
    }
    Ok(())
}

/// `__call__`, which Python uses while an instance's vectorcall entry is still NULL.
unsafe extern "C" fn first_call(this: Value, args: *const Value, count: isize, names: Value) -> Value {
    // SAFETY: CPython gives an instance of a class that `take_over_calls` made room in.
    unsafe {
        let room = this.byte_offset((*ffi::Py_TYPE(this)).tp_vectorcall_offset);
        AtomicPtr::from_ptr(room.cast()).store(vectorcall as *mut (), Relaxed);
        vectorcall(this, args, count.cast_unsigned(), names)
    }
}

unsafe extern "C" fn vectorcall(this: Value, args: *const Value, count: usize, names: Value) -> Value {
    // Unless `use_last_error` is set, ctypes leaves the system's code to C and to `GetLastError`.
    if cfg!(windows) {
        process::set_last_error(system::last_error());
    }
    // SAFETY: CPython gives a function object and its arguments. With none, it may give NULL.
    let result = unsafe {
        entry(|host| {
            let prototype = PROTOTYPE.get(host, this).map_or_else(|| prepare(host, this), Ok)?;
            let Ok(prototype) = prototype.cast_exact::<Prototype>() else {
                return host.take(ffi::PyObject_Vectorcall(prototype.as_ptr(), args, count, names));
            };
            let start = if args.is_null() { ptr::dangling() } else { args };
            let args = std::slice::from_raw_parts(start, ffi::PyVectorcall_NARGS(count).cast_unsigned());
            let code = objects::pointer_at(objects::storage(this));
            if code == 0 {
                bail!(Value, "this function pointer is NULL");
            }
            let result = prototype.get().call(host, Code::new(code), args)?;
            match ERRCHECK.get(host, this) {
                Some(errcheck) => check(host, &errcheck, result, this, args),
                None => Ok(result),
            }
        })
    };
    if cfg!(windows) {
        system::set_last_error(process::last_error());
    }
    result
}

/// The function's prototype, or what to call in its place.
#[cold]
fn prepare(host: Py3, function: Value) -> Result<Owned> {
    host.bound(function).call_method0(intern!(host.py(), "_prepare")).script(host)
}

/// Runs `errcheck`, which accepts the result by giving back the arguments.
#[inline(never)]
fn check(host: Py3, errcheck: &Owned, result: Owned, function: Value, args: &[Value]) -> Result<Owned> {
    let args = PyTuple::new(host.py(), args.iter().map(|&value| host.bound(value))).script(host)?;
    let verdict = host.invoke(errcheck.as_ptr(), &[result.as_ptr(), function, args.as_ptr()])?;
    Ok(if verdict.is(&args) { result } else { verdict })
}
