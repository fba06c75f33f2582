//! What an owner keeps alive, by the core's keys.
//!
//! Most owners use only the first few keys, and a dict costs more than all else in storing a pointer. So those are
//! positions in a list, whose last item is a dict of the others. CPython frees a chain of lists without recursion.

use callbridge_core::gate::Threading;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList};

use super::{Cell, owner_of};
use crate::host::{Owned, Py3, Value};

/// How many keys are positions.
const NEAR: usize = 7;

/// The interpreter's own links. No script has this dict, so it also marks a position that is empty.
#[inline(always)]
fn global(host: Py3) -> &'static Bound<'static, PyDict> {
    static GLOBAL: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    GLOBAL.get_or_init(host.py(), || PyDict::new(host.py()).unbind()).bind(host.py())
}

/// The list of the owner of `holder`, if it has one.
#[inline(always)]
fn existing(host: &Py3, holder: Value) -> Option<Borrowed<'_, 'static, PyList>> {
    // SAFETY: it is a cell, whose links are a list.
    unsafe {
        let links = (*owner_of(*host, holder).cast::<Cell>()).links;
        (!links.is_null()).then(|| host.bound(links).cast_unchecked())
    }
}

#[inline(never)]
fn first_list(host: &Py3, holder: Value) -> PyResult<Borrowed<'_, 'static, PyList>> {
    let (list, cell) =
        (PyList::new(host.py(), [global(*host); NEAR + 1])?, owner_of(*host, holder).cast::<Cell>());
    // SAFETY: it is a cell. Its first link is made before it is shared, or inside `with_links`.
    unsafe {
        // Allocating may have run a finalizer that made a link here.
        if (*cell).links.is_null() {
            (*cell).links = list.into_ptr();
        }
        if !std::mem::replace(&mut (*cell).is_tracked, true) {
            ffi::PyObject_GC_Track(cell.cast());
        }
        Ok(host.bound((*cell).links).cast_unchecked())
    }
}

/// The item at `position`, unless that is empty or the collector has cleared the list.
#[inline(always)]
fn item(host: Py3, list: &Bound<'static, PyList>, position: usize) -> Option<Owned> {
    let read = || match Py3::EXCLUSIVE {
        // SAFETY: it has that item, and no other thread runs.
        true => Some(unsafe { list.get_item_unchecked(position) }),
        false => list.get_item(position).ok(),
    };
    (position < list.len()).then(read)?.filter(|item| !item.is(global(host)))
}

/// What the owner of `holder`, or else the interpreter, keeps under `key`.
#[inline(always)]
pub fn get(host: Py3, holder: Option<Value>, key: usize) -> PyResult<Option<Owned>> {
    let Some(holder) = holder else { return global(host).get_item(key) };
    match existing(&host, holder).and_then(|list| item(host, &list, key.min(NEAR))) {
        Some(others) if key >= NEAR => others.cast::<PyDict>()?.get_item(key),
        found => Ok(found),
    }
}

/// Changes what [`get`] gives.
#[inline]
pub fn set(host: Py3, holder: Option<Value>, key: usize, value: Option<Value>) -> PyResult<()> {
    let value = value.map(|value| host.bound(value));
    let Some(holder) = holder else { return set_in(global(host), key, value) };
    let list = existing(&host, holder).map_or_else(|| first_list(&host, holder), Ok)?.to_owned();
    if key < NEAR {
        return list.set_item(key, value.as_deref().unwrap_or(global(host)));
    }
    if item(host, &list, NEAR).is_none() {
        let others = PyDict::new(host.py());
        // As in `first_list`.
        if item(host, &list, NEAR).is_none() {
            list.set_item(NEAR, others)?;
        }
    }
    set_in(list.get_item(NEAR)?.cast()?, key, value)
}

fn set_in(links: &Bound<'_, PyDict>, key: usize, value: Option<Borrowed<'_, '_, PyAny>>) -> PyResult<()> {
    match value {
        Some(value) => links.set_item(key, value),
        None if links.contains(key)? => links.del_item(key),
        None => Ok(()),
    }
}
