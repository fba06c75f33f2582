//! Values that the registry holds for the binding.

use std::cell::Cell;
use std::ffi::c_int;

use mlua_sys::LUA_REGISTRYINDEX;

use crate::direct::TValue;
use crate::stack::{Lua, TOP};

/// A place in the registry. Lua moves no object, so a copy of the value spares the look-up where the stack is direct.
#[derive(Default)]
pub struct Anchor {
    index: Cell<c_int>,
    copy: Cell<Option<TValue>>,
}

impl Anchor {
    /// Takes its place, and pops its first value.
    pub fn reserve(&self, lua: Lua) {
        self.copy.set(lua.in_place(TOP));
        self.index.set(lua.register());
    }

    /// Pops another value into it. That allocates nothing.
    pub fn replace(&self, lua: Lua) {
        self.copy.set(lua.in_place(TOP));
        lua.replace_item(LUA_REGISTRYINDEX, self.index.get());
    }

    #[inline(always)]
    pub fn push(&self, lua: Lua) {
        match lua.direct().zip(self.copy.get()) {
            Some((stack, copy)) => stack.push(copy),
            None => lua.get_item(LUA_REGISTRYINDEX, self.index.get()),
        }
    }
}
