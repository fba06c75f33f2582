//! `callbridge.Data`: the Python object around C data. This file is its memory and its life.

mod buffer;
pub mod handles;
pub mod links;
mod names;
mod recycling;
mod slots;

use std::ffi::{c_int, c_void};
use std::mem::offset_of;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use callbridge_core::Result;
use callbridge_core::host::Ownership;
use callbridge_core::memory::Data;
use callbridge_core::shape::{Namespace, Shape};
use callbridge_core::value::Object;
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;

use crate::errors::{self, entry};
use crate::host::{Owned, Py3, Value};

static CLASS: AtomicPtr<ffi::PyTypeObject> = AtomicPtr::new(ptr::null_mut());

#[repr(C)]
pub struct Cell {
    head: ffi::PyVarObject,
    /// What CPython calls it through.
    vectorcall: ffi::vectorcallfunc,
    /// The owner, if this is a view.
    owner: *mut PyObject,
    /// The list of what an owner keeps alive, once there is something.
    links: *mut PyObject,
    weak_references: *mut PyObject,
    is_finalized: bool,
    /// Whether the collector knows it, which it still does after it has cleared the links.
    is_tracked: bool,
    /// The core's room, which goes on past the end of this struct.
    room: Room,
}

#[repr(C, align(8))]
struct Room(Object);

/// The C data in `value`, if it is that.
#[inline(always)]
pub fn object<'a>(value: Borrowed<'a, '_, PyAny>) -> Option<&'a Object> {
    // SAFETY: only cells have this class.
    (value.get_type_ptr() == CLASS.load(Relaxed)).then(|| unsafe { &(*value.as_ptr().cast::<Cell>()).room.0 })
}

/// The C data in `this`, which is a cell.
#[inline(always)]
unsafe fn data<'a>(host: Py3, this: Value) -> Data<'a, Py3> {
    // SAFETY: the caller's promise.
    Data::new(host, this, unsafe { &(*this.cast::<Cell>()).room.0 })
}

/// The owner of the C data in `value`: what it is a view of, or itself.
#[inline(always)]
pub fn owner_of(host: Py3, value: Value) -> Value {
    debug_assert!(object(host.bound(value)).is_some());
    // SAFETY: the core gives only C data as a holder.
    let owner = unsafe { (*value.cast::<Cell>()).owner };
    if owner.is_null() { value } else { owner }
}

#[inline(always)]
pub fn allocate(
    host: Py3,
    shape: &Shape,
    size: usize,
    ownership: Ownership<Value>,
) -> Result<(Owned, NonNull<u8>)> {
    // SAFETY: the new object has room for `size` bytes, and every field is set before it is tracked.
    unsafe {
        let (class, room) = (CLASS.load(Relaxed), size.next_multiple_of(recycling::GRAIN));
        let is_finalized = matches!(ownership, Ownership::Finalized(_));
        // The collector may have marked a used cell as finalised already.
        let cell = match if is_finalized { None } else { recycling::take(room) } {
            Some(cell) => ffi::PyObject_Init(cell.cast(), class).cast(),
            None => ffi::PyObject_GC_NewVar::<Cell>(class, room.cast_signed()),
        };
        let value = host.take(cell.cast())?;
        (*cell).vectorcall = slots::call;
        (*cell).owner = ptr::null_mut();
        (*cell).links = ptr::null_mut();
        (*cell).weak_references = ptr::null_mut();
        (*cell).is_finalized = is_finalized;
        (*cell).is_tracked = matches!(ownership, Ownership::View(_));
        shape.namespace().retain::<Py3>();
        // An owner is tracked from its first link, since it cannot be in a cycle before.
        if let Ownership::View(of) = ownership {
            (*cell).owner = ffi::compat::Py_NewRef(owner_of(host, of));
            ffi::PyObject_GC_Track(cell.cast());
        }
        Ok((value, NonNull::new_unchecked(&raw mut (*cell).room).cast()))
    }
}

unsafe extern "C" fn traverse(this: Value, visit: ffi::visitproc, argument: *mut c_void) -> c_int {
    // SAFETY: CPython gives a cell, and its own visitor.
    unsafe {
        let held = [(*this.cast::<Cell>()).owner, (*this.cast::<Cell>()).links, ffi::Py_TYPE(this).cast()];
        let mut visits =
            held.into_iter().filter(|object| !object.is_null()).map(|object| visit(object, argument));
        visits.find(|&status| status != 0).unwrap_or(0)
    }
}

/// Every cycle goes through some owner's links, so a view keeps its owner to the end.
unsafe extern "C" fn clear(this: Value) -> c_int {
    // SAFETY: CPython gives a cell.
    unsafe {
        let cell = this.cast::<Cell>();
        if (*cell).is_finalized {
            handles::forget_cell((*cell).room.0.address(), this);
        }
        (*cell).room.0.forget_links();
        ffi::Py_CLEAR(&raw mut (*cell).links);
    }
    0
}

unsafe extern "C" fn finalize(this: Value) {
    // SAFETY: CPython gives a cell.
    unsafe {
        if (*this.cast::<Cell>()).is_finalized {
            undisturbed(this, Data::finalize);
        }
    }
}

/// Runs the end of a cell's life without touching an exception that is on its way.
#[inline(never)]
unsafe fn undisturbed(this: Value, end: fn(Data<'static, Py3>)) {
    // SAFETY: the caller gives a cell, on an attached thread.
    unsafe {
        let host = Py3::attached();
        let pending = PyErr::occurred(host.py()).then(|| errors::with_pyo3(host, PyErr::fetch));
        let status = entry(|host| {
            end(data(host, this));
            Ok(())
        });
        if status < 0 {
            ffi::PyErr_WriteUnraisable(ptr::null_mut());
        }
        if let Some(pending) = pending {
            errors::with_pyo3(host, |py| pending.restore(py));
        }
    }
}

unsafe extern "C" fn dealloc(this: Value) {
    let cell = this.cast::<Cell>();
    // SAFETY: CPython gives a cell that nothing refers to. Its namespace is let go last.
    unsafe {
        let has_links = !(*cell).links.is_null();
        if (*cell).is_finalized && has_links && ffi::PyObject_CallFinalizerFromDealloc(this) < 0 {
            return;
        }
        if (*cell).is_tracked {
            ffi::PyObject_GC_UnTrack(this.cast());
        }
        if !(*cell).weak_references.is_null() {
            ffi::PyObject_ClearWeakRefs(this);
        }
        if (*cell).is_finalized {
            undisturbed(this, Data::release);
        }
        let (namespace, class) = (NonNull::from((*cell).room.0.shape().namespace()), ffi::Py_TYPE(this));
        let (owner, links) = ((*cell).owner, (*cell).links);
        if !recycling::keep(cell) {
            ffi::PyObject_GC_Del(this.cast());
        }
        ffi::Py_XDECREF(links);
        ffi::Py_XDECREF(owner);
        ffi::Py_DECREF(class.cast());
        Namespace::let_go::<Py3>(namespace);
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let member = |name: &'static std::ffi::CStr, offset: usize| ffi::PyMemberDef {
        name: name.as_ptr(),
        type_code: ffi::Py_T_PYSSIZET,
        offset: offset.cast_signed(),
        flags: ffi::Py_READONLY,
        doc: ptr::null(),
    };
    let mut members = [
        member(c"__weaklistoffset__", offset_of!(Cell, weak_references)),
        member(c"__vectorcalloffset__", offset_of!(Cell, vectorcall)),
        ffi::PyMemberDef::default(),
    ];
    let life = [
        (ffi::Py_tp_doc, c"A C pointer, array, struct, union or boxed scalar.".as_ptr() as *mut c_void),
        (ffi::Py_tp_members, members.as_mut_ptr().cast()),
        (ffi::Py_tp_traverse, traverse as *mut c_void),
        (ffi::Py_tp_clear, clear as *mut c_void),
        (ffi::Py_tp_finalize, finalize as *mut c_void),
        (ffi::Py_tp_dealloc, dealloc as *mut c_void),
    ];
    let all = life.into_iter().chain(slots::all()).chain([(0, ptr::null_mut())]);
    let mut slots: Vec<_> = all.map(|(slot, pfunc)| ffi::PyType_Slot { slot, pfunc }).collect();
    let flags = ffi::Py_TPFLAGS_HAVE_GC
        | ffi::Py_TPFLAGS_HAVE_VECTORCALL
        | ffi::Py_TPFLAGS_IMMUTABLETYPE
        | ffi::Py_TPFLAGS_DISALLOW_INSTANTIATION;
    let mut spec = ffi::PyType_Spec {
        name: c"callbridge.Data".as_ptr(),
        basicsize: offset_of!(Cell, room) as c_int,
        itemsize: 1,
        flags: flags as _,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: each slot has the signature that CPython expects, and what it keeps of the spec is static.
    let class = unsafe { Bound::from_owned_ptr_or_err(module.py(), ffi::PyType_FromSpec(&raw mut spec))? };
    CLASS.store(class.clone().into_ptr().cast(), Relaxed);
    module.add("Data", class)
}
