//! Whether the interpreter has the number types, and is the version, that this module was compiled for.

use std::ffi::CStr;

use mlua_sys::{self as ffi, lua_Integer, lua_State};

/// Only a `double` has exactly 53 binary digits. A script asks, since no number can cross the API until that is known.
const FLOATS_ARE_DOUBLES: &CStr = c"return 2^53 - 1 < 2^53 and 2^53 + 1 == 2^53";

/// Raises a Lua error if it has others, since every number would then be misread.
///
/// # Safety
///
/// `raw` is running a C function on this thread, which owns nothing.
pub unsafe fn check(raw: *mut lua_State) {
    // SAFETY: the caller's promise, and a C function starts with room for these two values.
    unsafe {
        let refuse = |reason: &CStr| {
            let format =
                c"callbridge cannot run in this Lua, whose %s: build Lua with its default number types, \
                and without LUA_32BITS";
            ffi::luaL_error(raw, format.as_ptr(), reason.as_ptr());
        };
        if ffi::luaL_loadstring(raw, FLOATS_ARE_DOUBLES.as_ptr()) != ffi::LUA_OK {
            ffi::lua_error(raw);
        }
        ffi::lua_call(raw, 0, 1);
        if ffi::lua_toboolean(raw, -1) == 0 {
            refuse(c"floating-point numbers are not doubles");
        }
        ffi::lua_pushinteger(raw, lua_Integer::MIN);
        if ffi::lua_tonumber(raw, -1) != lua_Integer::MIN as f64 {
            refuse(c"integers have an unusual width");
        }
        // These two versions export the same names, so the loader lets either module into either.
        #[cfg(any(feature = "lua54", feature = "lua55"))]
        if ffi::lua_version(raw) != if cfg!(feature = "lua54") { 504.0 } else { 505.0 } {
            let format = c"this callbridge module is for %s; take the one for this version";
            ffi::luaL_error(raw, format.as_ptr(), crate::open::VERSION.as_ptr());
        }
        ffi::lua_pop(raw, 2);
    }
}
