//! The functions that open the two modules.

use std::ffi::c_int;

use mlua_sys::lua_State;

use crate::entry::run;
use crate::stack::Lua;
use crate::{ffi, module, number_types};

/// The Lua that this was built for.
#[cfg(any(all(windows, feature = "module"), feature = "lua54", feature = "lua55"))]
pub const VERSION: &std::ffi::CStr = cfg_select! {
feature = "lua51" => c"Lua 5.1", feature = "lua52" => c"Lua 5.2", feature = "lua53" => c"Lua 5.3",
feature = "lua54" => c"Lua 5.4", feature = "lua55" => c"Lua 5.5", _ => c"LuaJIT", };

#[cfg_attr(all(feature = "module", not(windows)), unsafe(no_mangle))]
pub(crate) unsafe extern "C-unwind" fn luaopen_callbridge(raw: *mut lua_State) -> c_int {
    // SAFETY: Lua is calling this function, which owns nothing.
    unsafe {
        number_types::check(raw);
        run(Lua::attach(raw), module::open)
    }
}

/// Lua finds this in the same file, when it has no `callbridge/ffi` of its own.
#[cfg_attr(all(feature = "module", not(windows)), unsafe(no_mangle))]
pub(crate) unsafe extern "C-unwind" fn luaopen_callbridge_ffi(raw: *mut lua_State) -> c_int {
    // SAFETY: as above.
    unsafe {
        number_types::check(raw);
        run(Lua::attach(raw), ffi::open)
    }
}
