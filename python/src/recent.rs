//! The attributes that a library was last asked for, by the identity of the name.
//!
//! `lib.f(x)` looks `f` up on every call, and a dict costs half as much as the call itself. The table
//! is guarded by the GIL, so a free-threaded build has none.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use pyo3::ffi::{self, PyObject};

use crate::host::{Owned, Py3, Value};

const SLOTS: usize = if cfg!(Py_GIL_DISABLED) { 0 } else { 64 };

/// Names and their values. It owns a reference to each.
pub struct Recent([[AtomicPtr<PyObject>; 2]; SLOTS]);

impl Recent {
    pub fn new() -> Self {
        Self([const { [const { AtomicPtr::new(ptr::null_mut()) }; 2] }; SLOTS])
    }

    #[inline(always)]
    fn slot(&self, name: Value) -> Option<&[AtomicPtr<PyObject>; 2]> {
        self.0.get(((name.addr() >> 4) ^ (name.addr() >> 10)) & SLOTS.wrapping_sub(1))
    }

    #[inline(always)]
    pub fn get(&self, host: Py3, name: Value) -> Option<Owned> {
        let [known, value] = self.slot(name)?;
        (known.load(Relaxed) == name).then(|| host.bound(value.load(Relaxed)).to_owned())
    }

    pub fn note(&self, host: Py3, name: Value, value: &Owned) {
        if let Some(slot) = self.slot(name) {
            replace(host, slot, [host.bound(name).to_owned().into_ptr(), value.clone().into_ptr()]);
        }
    }

    pub fn clear(&self, host: Py3) {
        self.0.iter().for_each(|slot| replace(host, slot, [ptr::null_mut(); 2]));
    }
}

fn replace(_: Py3, slot: &[AtomicPtr<PyObject>; 2], new: [Value; 2]) {
    let old = [0, 1].map(|part| slot[part].load(Relaxed));
    slot.iter().zip(new).for_each(|(part, new)| part.store(new, Relaxed));
    // SAFETY: the slot owned them, and the host proves that the thread is attached.
    old.into_iter().for_each(|object| unsafe { ffi::Py_XDECREF(object) });
}
