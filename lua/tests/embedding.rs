//! The binding inside a Rust program's own Lua states.

use std::thread;

use callbridge_lua::mlua::{Lua, Result};

type Callback = extern "C" fn(i32) -> i32;

fn state() -> Result<Lua> {
    let lua = Lua::new();
    // SAFETY: the scripts are this file's own.
    unsafe { callbridge_lua::register(&lua)? };
    lua.load("cb = require 'callbridge'").exec()?;
    Ok(lua)
}

/// The C function pointer for a Lua function of one `int`.
fn callback(lua: &Lua, function: &str) -> Result<Callback> {
    let address: usize =
        lua.load(format!("return cb.address(cb.callback('int(int)', {function}))")).eval()?;
    // SAFETY: it has this signature, and its code is never unmapped.
    Ok(unsafe { std::mem::transmute::<usize, Callback>(address) })
}

#[test]
fn states_on_several_threads_are_independent() {
    let work = |number: i32| {
        let script = format!(
            "local ffi = require 'callbridge.ffi'
             ffi.cdef 'typedef struct {{ char bytes[{number}]; }} own;'
             local add, total = cb.callback('int(int)', function(x) return x + ffi.sizeof 'own' end), 0
             for _ = 1, 1000 do total = add(total) end
             return total"
        );
        state().and_then(|lua| lua.load(script).eval::<i32>()).unwrap()
    };
    let threads = [1, 2, 3, 4].map(|number| thread::spawn(move || work(number)));
    assert_eq!(threads.map(|thread| thread.join().unwrap()), [1000, 2000, 3000, 4000]);
}

#[test]
fn the_program_decides_when_callbacks_may_run() -> Result<()> {
    let lua = state()?;
    let double = callback(&lua, "function(x) return 2 * x end")?;
    assert_eq!(double(1), 0);
    let both = || double(1) + thread::spawn(move || double(10)).join().unwrap();
    // SAFETY: the work does not use the state.
    assert_eq!(unsafe { callbridge_lua::allow_callbacks(&lua, both)? }, 22);
    Ok(())
}

#[test]
fn a_callback_outlives_its_state_harmlessly() -> Result<()> {
    let lua = state()?;
    let one = callback(&lua, "function() return 1 end")?;
    let caller = thread::spawn(move || (0..100_000).map(|_| one(0)).sum::<i32>());
    drop(lua);
    assert_eq!((caller.join().unwrap(), one(0)), (0, 0));
    Ok(())
}

#[test]
fn a_rust_error_crosses_c_unchanged() -> Result<()> {
    let lua = state()?;
    let fail =
        lua.create_function(|_, ()| Err::<(), _>(callbridge_lua::mlua::Error::external(std::fmt::Error)))?;
    let error = lua.load("cb.callback('void(void)', ...)()").call::<()>(fail).unwrap_err();
    assert!(error.chain().any(|cause| cause.is::<std::fmt::Error>()), "{error}");
    Ok(())
}
