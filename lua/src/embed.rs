//! Opening the module in a Rust program's own state.

use callbridge_core::host::Control;

use crate::open::{luaopen_callbridge, luaopen_callbridge_ffi};
use crate::stack::Lua;

/// Lets the scripts in `lua` require `callbridge` and `callbridge.ffi`. The state needs the `package` library.
///
/// # Safety
///
/// Such a script can run any native code and write to any memory, so it must be trusted like the
/// program itself.
pub unsafe fn register(lua: &mlua::Lua) -> mlua::Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        lua.preload_module("callbridge", lua.create_c_function(luaopen_callbridge)?)?;
        lua.preload_module("callbridge.ffi", lua.create_c_function(luaopen_callbridge_ffi)?)
    }
}

/// The module's table, which no script can reach unless the program hands it over. The program can
/// bind functions with it, and give a script only those.
///
/// # Safety
///
/// As for [`register`], for whoever gets the table. A script that gets only a function can do all that
/// the function's C code allows.
pub unsafe fn open(lua: &mlua::Lua) -> mlua::Result<mlua::Table> {
    // SAFETY: the caller's promise.
    unsafe { lua.create_c_function(luaopen_callbridge)? }.call(())
}

/// Runs `work`, during which C may call the script's callbacks, as if the script itself had called C.
///
/// # Safety
///
/// `work` must not use `lua`, or any value from it.
pub unsafe fn allow_callbacks<R>(lua: &mlua::Lua, work: impl FnOnce() -> R) -> mlua::Result<R> {
    let mut outcome = None;
    let parked = |raw| {
        let work = || std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        // SAFETY: `exec_raw` runs this inside a C function.
        let lua = unsafe { Lua::attach(raw) };
        outcome = Some(if lua.state.is_open() { lua.unlocked(true, work) } else { work() });
    };
    // SAFETY: the caller's promise.
    unsafe { lua.exec_raw::<()>((), parked)? };
    let outcome = outcome.ok_or_else(|| mlua::Error::runtime("the work was not run"))?;
    Ok(outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}
