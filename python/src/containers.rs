//! The lists and dicts that the core makes.

use callbridge_core::Result;
use callbridge_core::host::Containers;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::Script;
use crate::host::{Owned, Py3};

impl Containers for Py3 {
    fn new_list(self, count: usize, mut make: impl FnMut(usize) -> Result<Owned>) -> Result<Owned> {
        // SAFETY: each item of the new list is set once. A list may be collected or dropped before that.
        unsafe {
            let list = self.take(ffi::PyList_New(count.cast_signed()))?;
            for index in 0..count {
                ffi::PyList_SET_ITEM(list.as_ptr(), index.cast_signed(), make(index)?.into_ptr());
            }
            Ok(list)
        }
    }

    fn new_map<'n, T>(
        self,
        entries: impl IntoIterator<Item = (&'n str, T)>,
        mut make: impl FnMut(T) -> Result<Owned>,
    ) -> Result<Owned> {
        let dict = PyDict::new(self.py());
        entries
            .into_iter()
            .try_for_each(|(name, subject)| dict.set_item(name, make(subject)?).script(self))?;
        Ok(dict.into_any())
    }
}
