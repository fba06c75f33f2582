//! C macros as Lua functions.

use std::ffi::c_int;
use std::sync::Arc;

use callbridge_core::host::Host;
use callbridge_core::interpret::Macro;
use mlua_sys::{lua_CFunction, lua_State};

use crate::entry::{captured, run};
use crate::library::resolver_of;
use crate::stack::{Lua, Value, first_upvalue};
use crate::state::State;

/// The closure's first upvalue. Its second is the library.
#[derive(Clone, Copy)]
struct Bound {
    state: &'static State,
    /// Valid while the state is open.
    inner: *const Macro,
}

unsafe extern "C-unwind" fn call(raw: *mut lua_State) -> c_int {
    // SAFETY: Lua is calling a closure from `push_macro`. `run` checks the state.
    unsafe {
        let Bound { state, inner } = *first_upvalue(raw).cast();
        run(Lua { raw, state }, |lua| {
            let resolver = || resolver_of(lua, captured(0));
            Ok(lua.one_result((*inner).call(lua, lua.arguments_from(1), resolver)?))
        })
    }
}

impl Lua {
    pub fn is_macro(self, value: Value) -> bool {
        self.to_c_function(value).is_some_and(|own| std::ptr::fn_addr_eq(own, call as lua_CFunction))
    }

    pub fn push_macro(self, inner: Arc<Macro>, library: Value) {
        self.push_boxed(Bound { state: self.state, inner: Arc::as_ptr(&inner) });
        self.push(library);
        self.push_c_function(call, 2);
        self.keep(self.top(), inner);
    }
}
