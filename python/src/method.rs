//! `callbridge.Method`: a method with its object.
//!
//! `object.name(...)` makes one for each call. So it is a raw type, and the last one that went is used again.

use std::ffi::{CStr, c_int, c_void};
use std::mem::offset_of;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use callbridge_core::Result;
use callbridge_core::call::WithThis;
use callbridge_core::gate::Threading;
use callbridge_core::host::Host;
use callbridge_core::shape::Method;
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::entry;
use crate::function::{arguments, parameters};
use crate::host::{Owned, Py3, Value};

static CLASS: AtomicPtr<ffi::PyTypeObject> = AtomicPtr::new(ptr::null_mut());
/// The memory of the last one that went. It is used only under the GIL.
static SPARE: AtomicPtr<Bound> = AtomicPtr::new(ptr::null_mut());

#[repr(C)]
struct Bound {
    head: PyObject,
    vectorcall: ffi::vectorcallfunc,
    /// C data, which keeps the method's namespace alive.
    this: Value,
    method: *const Method,
    weak_references: Value,
}

/// `method` with its object.
#[inline(always)]
pub fn new(host: Py3, this: Value, method: &Method) -> Result<Owned> {
    // SAFETY: the memory is that of this class, and every field is set before it is tracked.
    unsafe {
        let (class, spare) = (CLASS.load(Relaxed), SPARE.load(Relaxed));
        let bound: *mut Bound = match spare.is_null() {
            true => ffi::PyObject_GC_New(class),
            false => {
                SPARE.store(ptr::null_mut(), Relaxed);
                ffi::PyObject_Init(spare.cast(), class).cast()
            }
        };
        let value = host.take(bound.cast())?;
        ((*bound).vectorcall, (*bound).weak_references) = (call, ptr::null_mut());
        ((*bound).this, (*bound).method) = (ffi::compat::Py_NewRef(this), method);
        ffi::PyObject_GC_Track(bound.cast());
        Ok(value)
    }
}

/// The object and the method in `bound`, which must be of this class and outlive them.
#[inline(always)]
unsafe fn parts<'a>(bound: Value) -> (Value, &'a Method) {
    // SAFETY: the caller's promise.
    unsafe { ((*bound.cast::<Bound>()).this, &*(*bound.cast::<Bound>()).method) }
}

unsafe extern "C" fn call(bound: Value, args: *const Value, count: usize, names: Value) -> Value {
    // SAFETY: CPython calls it for an instance, by the vectorcall protocol.
    unsafe {
        entry(|host| {
            let ((this, method), count) = (parts(bound), ffi::PyVectorcall_NARGS(count).cast_unsigned());
            if names.is_null() {
                return method.call(host, WithThis(this, arguments(args, count)));
            }
            let names = host.bound(names).cast_unchecked::<PyTuple>();
            let (positional, values) = arguments(args, count + names.len()).split_at(count);
            let name = |name: Borrowed<'_, '_, PyAny>| {
                host.text(name.as_ptr()).and_then(|text| str::from_utf8(text.bytes).ok()).unwrap_or("")
            };
            method.call_with_names(
                host,
                WithThis(this, positional),
                names.iter_borrowed().map(name).zip(values.iter().copied()),
            )
        })
    }
}

/// Its object cannot be part of a cycle without links, which the collector clears, so it needs no `tp_clear`.
unsafe extern "C" fn traverse(bound: Value, visit: ffi::visitproc, argument: *mut c_void) -> c_int {
    // SAFETY: CPython gives an instance, and its own visitor.
    unsafe {
        match visit(parts(bound).0, argument) {
            0 => visit(ffi::Py_TYPE(bound).cast(), argument),
            status => status,
        }
    }
}

unsafe extern "C" fn dealloc(bound: Value) {
    // SAFETY: CPython gives an instance that nothing refers to.
    unsafe {
        let (this, class) = (parts(bound).0, ffi::Py_TYPE(bound));
        ffi::PyObject_GC_UnTrack(bound.cast());
        if !(*bound.cast::<Bound>()).weak_references.is_null() {
            ffi::PyObject_ClearWeakRefs(bound);
        }
        match Py3::EXCLUSIVE && SPARE.load(Relaxed).is_null() {
            true => SPARE.store(bound.cast(), Relaxed),
            false => ffi::PyObject_GC_Del(bound.cast()),
        }
        ffi::Py_DECREF(this);
        ffi::Py_DECREF(class.cast());
    }
}

/// Makes slots that give text about a method, or `None`.
macro_rules! texts {
    ($(fn $name:ident($method:ident $(, $unused:tt: $ty:ty)?) $text:block)+) => {$(
        unsafe extern "C" fn $name(bound: Value $(, $unused: $ty)?) -> Value {
            // SAFETY: CPython calls it on an attached thread, with an instance.
            unsafe {
                entry(|host| {
                    let $method = parts(bound).1;
                    Option::<String>::map_or($text, Ok(host.null()), |text| host.new_text(text.as_bytes()))
                })
            }
        }
    )+};
}

texts! {
    fn repr(method) { Some(format!("<C method {}>", method.help().lines().next().unwrap_or(method.name()))) }
    fn name(method, _: *mut c_void) { Some(method.name().to_owned()) }
    fn doc(method, _: *mut c_void) { Some(method.help()) }
    fn text_signature(method, _: *mut c_void) {
        method.signature().map(|signature| parameters(&signature).replace("($self, /, ", "(").replace("($self, /", "(").replace("$self, ", ""))
    }
}

/// `inspect` reads the signature of what has this slot, and `help` shows it as a function.
unsafe extern "C" fn itself(bound: Value, _object: Value, _class: Value) -> Value {
    // SAFETY: CPython gives a live object.
    unsafe { ffi::compat::Py_NewRef(bound) }
}

pub fn register(module: &pyo3::Bound<'_, PyModule>) -> PyResult<()> {
    let member = |name: &'static CStr, type_code, offset: usize| ffi::PyMemberDef {
        name: name.as_ptr(),
        type_code,
        offset: offset.cast_signed(),
        flags: ffi::Py_READONLY,
        doc: ptr::null(),
    };
    let mut members = [
        member(c"__vectorcalloffset__", ffi::Py_T_PYSSIZET, offset_of!(Bound, vectorcall)),
        member(c"__weaklistoffset__", ffi::Py_T_PYSSIZET, offset_of!(Bound, weak_references)),
        ffi::PyMemberDef::default(),
    ];
    let getter = |name: &'static CStr, get: ffi::getter| ffi::PyGetSetDef {
        name: name.as_ptr(),
        get: Some(get),
        ..Default::default()
    };
    let getters = Box::leak(Box::new([
        getter(c"__name__", name),
        getter(c"__doc__", doc),
        getter(c"__text_signature__", text_signature),
        ffi::PyGetSetDef::default(),
    ]));
    let mut slots = [
        (ffi::Py_tp_members, members.as_mut_ptr().cast()),
        (ffi::Py_tp_getset, getters.as_mut_ptr().cast()),
        (ffi::Py_tp_call, ffi::PyVectorcall_Call as *mut c_void),
        (ffi::Py_tp_descr_get, itself as _),
        (ffi::Py_tp_repr, repr as _),
        (ffi::Py_tp_traverse, traverse as _),
        (ffi::Py_tp_dealloc, dealloc as _),
        (0, ptr::null_mut()),
    ]
    .map(|(slot, pfunc)| ffi::PyType_Slot { slot, pfunc });
    let flags = ffi::Py_TPFLAGS_HAVE_GC
        | ffi::Py_TPFLAGS_HAVE_VECTORCALL
        | ffi::Py_TPFLAGS_IMMUTABLETYPE
        | ffi::Py_TPFLAGS_DISALLOW_INSTANTIATION;
    let mut spec = ffi::PyType_Spec {
        name: c"callbridge.Method".as_ptr(),
        basicsize: size_of::<Bound>() as c_int,
        itemsize: 0,
        flags: flags as _,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: each slot has the signature that CPython expects, and what it keeps of the spec is static.
    let class =
        unsafe { pyo3::Bound::from_owned_ptr_or_err(module.py(), ffi::PyType_FromSpec(&raw mut spec))? };
    CLASS.store(class.clone().into_ptr().cast(), Relaxed);
    module.add("Method", class)
}
