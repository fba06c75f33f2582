//! C functions as Lua functions: a plain C closure, which is the cheapest thing that Lua can call.

use std::ffi::c_int;
use std::sync::Arc;

use callbridge_core::call::routes;
use callbridge_core::call::routes::Route;
use callbridge_core::each_route;
use callbridge_core::value::Function;
use mlua_sys::{lua_CFunction, lua_State};

use crate::entry::run;
use crate::stack::{Lua, TOP, Value, first_upvalue};
use crate::state::State;

/// The closure's only upvalue.
#[derive(Clone, Copy)]
struct Bound {
    state: &'static State,
    /// Valid while the state is open.
    function: *const Function,
}

/// In a static, so that each has one address to be recognised by.
static ENTRIES: [lua_CFunction; routes::COUNT] = each_route!(call);

unsafe extern "C-unwind" fn call<R: Route>(raw: *mut lua_State) -> c_int {
    // SAFETY: Lua is calling a closure from `push_function`. `run` checks the state.
    unsafe {
        let Bound { state, function } = *first_upvalue(raw).cast();
        run(Lua { raw, state }, |lua| R::call(&*function, lua, lua.arguments_from(1)))
    }
}

impl Lua {
    pub fn push_function(self, function: Arc<Function>) {
        let entry = ENTRIES[function.route()];
        self.push_boxed(Bound { state: self.state, function: Arc::as_ptr(&function) });
        self.push_c_function(entry, 1);
        self.keep(self.top(), function);
    }

    /// The C function behind a Lua function.
    pub fn as_function(&self, value: Value) -> Option<&Function> {
        self.to_c_function(value)
            .filter(|&own| ENTRIES.iter().any(|&entry| std::ptr::fn_addr_eq(entry, own)))?;
        self.push_first_upvalue(value);
        let bound = self.to_userdata(TOP).cast::<Bound>();
        self.pop(1);
        // SAFETY: `push_function` made the closure, which keeps the function.
        Some(unsafe { &*(*bound).function })
    }
}
