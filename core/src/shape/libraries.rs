//! The namespaces of loaded libraries, found by an address in one.

use std::sync::{Arc, Mutex, Weak};

use super::{Namespace, lock};
use crate::process::Process;

/// Oldest first.
static LOADED: Mutex<Vec<Weak<Namespace>>> = Mutex::new(Vec::new());

impl Namespace {
    /// Lets [`Namespace::all_at`] find it.
    pub(crate) fn register(self: &Arc<Self>) {
        let loaded = &mut lock(&LOADED);
        if loaded.len() == loaded.capacity() {
            loaded.retain(|namespace| namespace.strong_count() > 0);
        }
        loaded.push(Arc::downgrade(self));
    }

    /// Whether `address` lies in its library's own file.
    #[inline]
    pub(crate) fn holds(&self, address: usize) -> bool {
        self.images.first().is_some_and(|image| image.contains(&address))
    }

    /// Those whose library is loaded in `process`, and lies at `address` or brought the file that does. The newest comes first.
    pub(crate) fn all_at(process: &Process, address: usize) -> Vec<Arc<Self>> {
        let mut all: Vec<_> = lock(&LOADED).iter().rev().filter_map(Weak::upgrade).collect();
        all.retain(|namespace| {
            namespace.gate.is_open()
                && namespace.process.id() == process.id()
                && namespace.images.iter().any(|image| image.contains(&address))
        });
        all
    }
}
