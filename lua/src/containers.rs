//! The tables that the core makes.

use std::ffi::c_int;

use callbridge_core::host::{Containers, Host};
use callbridge_core::{Result, bail};

use crate::host::Owned;
use crate::stack::Lua;

impl Containers for Lua {
    fn new_list(self, count: usize, mut make: impl FnMut(usize) -> Result<Owned>) -> Result<Owned> {
        if c_int::try_from(count).is_err() {
            bail!(Memory, "Lua cannot make a list of {count} items");
        }
        let table = self.new_table();
        for index in 0..count {
            self.scoped(|| {
                self.push_owned(make(index)?);
                self.set_item(table, index as c_int + 1);
                Ok(())
            })?;
        }
        Ok(Owned::at(table))
    }

    fn new_map<'n, T>(
        self,
        entries: impl IntoIterator<Item = (&'n str, T)>,
        mut make: impl FnMut(T) -> Result<Owned>,
    ) -> Result<Owned> {
        let table = self.new_table();
        for (name, subject) in entries {
            self.scoped(|| {
                self.push_owned(make(subject)?);
                self.set_field(table, name);
                Ok(())
            })?;
        }
        Ok(Owned::at(table))
    }
}
