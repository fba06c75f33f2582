//! The way from Lua into Rust and back.
//!
//! A Lua error jumps over Rust's frames without running their destructors. So the binding's functions
//! return a `Result`, and only the shim around them, which owns nothing, raises. Panics stop there too.

use std::any::Any;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

use callbridge_core::{Error, Result, error};
use mlua_sys::{self as ffi, lua_CFunction, lua_State};

use crate::guard::Thrown;
use crate::stack::{Lua, Overflow, Value, first_upvalue};
use crate::state::State;

/// How many results a function left on top of the stack, or why it failed.
pub type Returns = Result<c_int>;

/// Functions by name, for a table or a metatable.
pub type Entries = &'static [(&'static str, lua_CFunction)];

/// Makes a C function of a `fn(Lua) -> Returns`, for [`Lua::push_entry`].
macro_rules! entry {
    ($body:expr) => {{
        #[allow(unsafe_code)]
        unsafe extern "C-unwind" fn shim(raw: *mut mlua_sys::lua_State) -> std::ffi::c_int {
            let body: fn($crate::stack::Lua) -> $crate::entry::Returns = $body;
            // SAFETY: Lua is calling a closure that `push_entry` made.
            unsafe { $crate::entry::finish(raw, $crate::entry::run($crate::entry::context(raw), body)) }
        }
        shim
    }};
}

/// Like [`entry`] for a `__gc`: a `fn(Lua)`, which is not run once the state is closed.
macro_rules! finalizer {
    ($body:expr) => {{
        #[allow(unsafe_code)]
        unsafe extern "C-unwind" fn shim(raw: *mut mlua_sys::lua_State) -> std::ffi::c_int {
            let body = |lua| {
                let _mark = $crate::turns::Finalizing::start();
                $body(lua);
                Ok(0)
            };
            // SAFETY: Lua is calling a closure that `push_entry` made.
            let lua = unsafe { $crate::entry::context(raw) };
            // SAFETY: this frame owns nothing.
            if lua.state.is_open() { unsafe { $crate::entry::run(lua, body) } } else { 0 }
        }
        shim
    }};
}

/// Like [`entry`] for a stand-in for one of Lua's own functions, which is its first capture. That function takes
/// over if the body gives [`DELEGATE`], and once the state is closed.
macro_rules! stand_in {
    ($body:expr) => {{
        #[allow(unsafe_code)]
        unsafe extern "C-unwind" fn shim(raw: *mut mlua_sys::lua_State) -> std::ffi::c_int {
            let body: fn($crate::stack::Lua) -> $crate::entry::Returns = $body;
            // SAFETY: Lua is calling a closure that `push_entry` made, and this frame owns nothing.
            unsafe {
                let lua = $crate::entry::context(raw);
                match if lua.state.is_open() {
                    $crate::entry::run(lua, body)
                } else {
                    $crate::entry::DELEGATE
                } {
                    $crate::entry::DELEGATE => $crate::entry::delegate(raw),
                    results => $crate::entry::finish(raw, results),
                }
            }
        }
        shim
    }};
}

pub(crate) use {entry, finalizer, stand_in};

/// In place of a number of results: the stack holds only a function and its arguments, which the shim is to call.
const TAIL_CALL: c_int = -1;
/// In place of a number of results: see [`stand_in`].
pub const DELEGATE: c_int = -2;
/// In place of a number of results: an error is on top of the stack.
const FAILED: c_int = -3;

/// Makes the call that a body has left to its shim, if it has. Errors pass through as they are, and so do yields.
///
/// # Safety
///
/// Lua called the caller, which owns nothing.
#[inline(always)]
pub unsafe fn finish(raw: *mut lua_State, results: c_int) -> c_int {
    if results != TAIL_CALL {
        return results;
    }
    // SAFETY: the caller's promise.
    unsafe {
        let arguments = ffi::lua_gettop(raw) - 1;
        cfg_select! {
            any(feature = "lua51", feature = "luajit") => ffi::lua_call(raw, arguments, ffi::LUA_MULTRET),

            _ => ffi::lua_callk(raw, arguments, ffi::LUA_MULTRET, 0, Some(resumed)),
        }
        ffi::lua_gettop(raw)
    }
}

/// What is left of [`finish`] after a yield.
#[cfg(not(any(feature = "lua51", feature = "luajit")))]
unsafe extern "C-unwind" fn resumed(
    raw: *mut lua_State,
    #[cfg(not(feature = "lua52"))] _: c_int,
    #[cfg(not(feature = "lua52"))] _: ffi::lua_KContext,
) -> c_int {
    // SAFETY: Lua is calling it in the frame that yielded.
    unsafe { ffi::lua_gettop(raw) }
}

/// Has the first capture do the work. A plain C function runs in this very frame, so its errors name the caller.
///
/// # Safety
///
/// As for [`finish`], in a closure that has a capture.
pub unsafe fn delegate(raw: *mut lua_State) -> c_int {
    // SAFETY: the caller's promise. With no upvalue, the function needs nothing of its own closure.
    unsafe {
        if let Some(function) = ffi::lua_tocfunction(raw, captured(0)).filter(|_| !cfg!(feature = "luajit")) {
            if ffi::lua_getupvalue(raw, captured(0), 1).is_null() {
                return function(raw);
            }
            ffi::lua_pop(raw, 1);
        }
        ffi::lua_pushvalue(raw, captured(0));
        ffi::lua_insert(raw, 1);
        finish(raw, TAIL_CALL)
    }
}

/// The value that [`Lua::push_entry`] captured at `position`, from 0.
pub const fn captured(position: c_int) -> Value {
    ffi::lua_upvalueindex(position + 2)
}

/// # Safety
///
/// `raw` is running a closure that [`Lua::push_entry`] made.
#[inline(always)]
pub unsafe fn context(raw: *mut lua_State) -> Lua {
    // SAFETY: its first upvalue is the state.
    Lua { raw, state: unsafe { &*first_upvalue(raw).cast::<State>() } }
}

/// Runs `body`, and raises its error in Lua.
///
/// # Safety
///
/// Lua called the caller, which owns nothing.
#[inline(always)]
pub unsafe fn run(lua: Lua, body: impl FnOnce(Lua) -> Returns) -> c_int {
    // A whole `Result` would leave through memory, where the processor waits for its parts.
    let attempt = || {
        let outcome = if lua.state.is_open() { body(lua) } else { Err(closed()) };
        outcome.unwrap_or_else(|error| {
            push_error(lua, error);
            FAILED
        })
    };
    match catch_unwind(AssertUnwindSafe(attempt)) {
        Ok(FAILED) => {}
        Ok(results) => return results,
        Err(panic) if panic.is::<Thrown>() => {}
        Err(panic) => push_error(lua, explain(lua, panic)),
    }
    // SAFETY: the caller's promise, and the error has been dropped.
    unsafe { ffi::lua_error(lua.raw) }
}

#[cold]
fn closed() -> Error {
    error!(Lifetime, "callbridge has shut down, because this Lua state is closing")
}

/// The error that an unwinding stands for.
#[cold]
pub fn explain(lua: Lua, panic: Box<dyn Any + Send>) -> Error {
    if panic.is::<Thrown>() {
        lua.pop_error()
    } else if panic.is::<Overflow>() {
        error!(Memory, "stack overflow")
    } else {
        error!(Call, "a fault in callbridge itself")
    }
}

/// Pushes the script's own error as it was, and any other as a string that starts with the caller's line.
#[cold]
#[inline(never)]
fn push_error(lua: Lua, error: Error) {
    lua.set_height(0);
    if !lua.push_raised(&error) {
        let message = error.to_string();
        // SAFETY: the frame is empty, so there is room. If it fails, Lua's own error will do.
        lua.try_guarded(0, 1, &mut |raw| unsafe {
            ffi::luaL_where(raw, 2);
            ffi::lua_pushlstring(raw, message.as_ptr().cast(), message.len());
            ffi::lua_concat(raw, 2);
        });
    }
}

impl Lua {
    /// Pushes an [`entry`] as a closure over the state and `captures`.
    pub fn push_entry(self, entry: lua_CFunction, captures: &[Value]) {
        self.push_state();
        captures.iter().for_each(|&value| self.push(value));
        self.push_c_function(entry, 1 + captures.len() as c_int);
    }

    /// Ends an entry by calling `function` with its first `count` arguments, and returning all that this does.
    #[inline]
    pub fn tail_call(self, function: Value, count: c_int) -> Returns {
        self.push(function);
        self.sink();
        self.set_height(count + 1);
        // LuaJIT puts no limit on calls from C, so ours must count them.
        if cfg!(feature = "luajit") {
            self.call(count, ffi::LUA_MULTRET).map(|()| self.height())
        } else {
            Ok(TAIL_CALL)
        }
    }

    /// Adds `entries` to a table, as closures over `captures`.
    pub fn set_entries(self, table: Value, entries: Entries, captures: &[Value]) {
        for &(name, entry) in entries {
            self.push_entry(entry, captures);
            self.set_field(table, name);
        }
    }
}
