//! The functions of the `callbridge` table that make and run callbacks.

use callbridge_core::host::Host;
use callbridge_core::{Result, callback};

use crate::entry::Returns;
use crate::job;
use crate::module::resolve;
use crate::stack::{Lua, Value};

/// The options of a callback, from a table or `nil`.
pub fn options(lua: Lua, table: Value) -> Result<callback::Options<Lua>> {
    let [error, unwind] = lua.options(table, ["error", "unwind"])?;
    Ok(callback::Options {
        error: error.value,
        unwind: unwind.read(|value| lua.boolean(value))? == Some(true),
    })
}

pub fn new(lua: Lua) -> Returns {
    let [ty, function, table] = lua.arguments("callback(type, function, options)")?;
    Ok(lua.one_result(callback::new(lua, resolve(&lua, ty)?.get(), function, &options(lua, table)?)?))
}

pub fn poll(lua: Lua) -> Returns {
    let [] = lua.arguments("poll()")?;
    lua.push_int(serve(lua)? as i64);
    Ok(1)
}

/// Runs the callbacks that are waiting now, and counts them.
pub fn serve(lua: Lua) -> Result<usize> {
    Ok(run_queue(lua)? + lua.state.shared().turns.let_in() + lua.let_jobs_in(job::ANY))
}

/// Runs the callbacks in the queue, and counts them. After an error the rest wait for the next time.
pub fn run_queue(lua: Lua) -> Result<usize> {
    let Some(queue) = lua.state.shared().queue.get() else { return Ok(0) };
    let mut calls = std::iter::from_fn(|| queue.pop()).take(queue.len());
    calls.try_fold(0, |count, call| lua.scoped(|| call.run(lua)).map(|()| count + 1))
}
