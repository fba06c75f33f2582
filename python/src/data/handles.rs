//! The cells of handles, by address.
//!
//! A weak reference would not do. Python clears those before it runs finalizers, and a finalizer that closes a C
//! object often has C call back with a handle.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use rustc_hash::FxHashMap;

use super::{Cell, links, object};
use crate::host::{Owned, Py3, Value};

/// The address of each cell. It leaves the table before its links go, and no Python code runs under the lock.
fn cells() -> MutexGuard<'static, FxHashMap<usize, usize>> {
    static CELLS: LazyLock<Mutex<FxHashMap<usize, usize>>> = LazyLock::new(Mutex::default);
    CELLS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn note(host: Py3, address: usize, handle: Value) {
    assert!(object(host.bound(handle)).is_some());
    // SAFETY: it is a cell, which the core will now be asked to release.
    unsafe { (*handle.cast::<Cell>()).is_finalized = true };
    cells().insert(address, handle.expose_provenance());
}

pub fn forget(address: usize) {
    cells().remove(&address);
}

/// Forgets `cell`, if it is the handle at `address`.
pub fn forget_cell(address: usize, cell: Value) {
    let cells = &mut cells();
    if cells.get(&address) == Some(&cell.addr()) {
        cells.remove(&address);
    }
}

pub fn link(host: Py3, address: usize, key: usize) -> PyResult<Option<Owned>> {
    // No cell in the table is freed while that is locked.
    cells().get(&address).map_or(Ok(None), |&cell| links::get(host, Some(cell as Value), key))
}
