//! What some strings were last found to mean, by their identity.
//!
//! `lib.f(x)` looks `f` up on every call, and a dict costs half as much as the call itself. The table
//! is guarded by the GIL, so a free-threaded build has none.

use std::cell::UnsafeCell;

use callbridge_core::host::Host;

use crate::host::{Owned, Py3, Value};

pub const ENTRIES: usize = if cfg!(Py_GIL_DISABLED) { 0 } else { 64 };

/// Strings and their meanings. It must be dropped while attached.
pub struct Recent<T, const COUNT: usize = ENTRIES>([UnsafeCell<Option<(Owned, T)>>; COUNT]);

// SAFETY: every use takes a host, which holds the GIL.
unsafe impl<T, const COUNT: usize> Sync for Recent<T, COUNT> {}
// SAFETY: as above.
unsafe impl<T, const COUNT: usize> Send for Recent<T, COUNT> {}

impl<T: Clone, const COUNT: usize> Recent<T, COUNT> {
    pub const fn new() -> Self {
        Self([const { UnsafeCell::new(None) }; COUNT])
    }

    #[inline(always)]
    fn entry(&self, name: Value, salt: usize) -> Option<*mut Option<(Owned, T)>> {
        self.0
            .get(((name.addr() >> 4) ^ (name.addr() >> 10) ^ salt) & COUNT.wrapping_sub(1))
            .map(UnsafeCell::get)
    }

    #[inline(always)]
    pub fn get(&self, host: Py3, name: Value) -> Option<T> {
        self.get_among(host, name, 0)
    }

    /// One of several meanings of `name`, which is likely the one that was noted with this `salt`.
    #[inline(always)]
    pub fn get_among(&self, _: Py3, name: Value, salt: usize) -> Option<T> {
        // SAFETY: the GIL is held, and cloning runs no Python code.
        let (known, meaning) = unsafe { (*self.entry(name, salt)?).as_ref()? };
        (known.as_ptr() == name).then(|| meaning.clone())
    }

    pub fn note(&self, host: Py3, name: Value, meaning: T) {
        self.note_among(host, name, 0, meaning);
    }

    #[inline]
    pub fn note_among(&self, host: Py3, name: Value, salt: usize, meaning: T) {
        if let Some(entry) = self.entry(name, salt) {
            // SAFETY: the GIL is held. The old entry is dropped after the new one is in place.
            drop(unsafe { entry.replace(Some((host.own(name), meaning))) });
        }
    }

    pub fn clear(&self, _: Py3) {
        // SAFETY: as above.
        self.0.iter().for_each(|entry| drop(unsafe { entry.get().replace(None) }));
    }
}
