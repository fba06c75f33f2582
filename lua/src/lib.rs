//! callbridge for Lua: the module that `require "callbridge"` loads, and a library for Rust programs
//! that embed Lua through `mlua`.
//!
//! ```
//! # fn main() -> mlua::Result<()> {
//! let lua = mlua::Lua::new();
//! // SAFETY: the script is trusted, and its declarations are true.
//! unsafe { callbridge_lua::register(&lua)? };
//! let script = r#"return require("callbridge").load():func("int abs(int)")(-7)"#;
//! assert_eq!(lua.load(script).eval::<i32>()?, 7);
//! # Ok(())
//! # }
//! ```
//!
//! The module is no sandbox: a script that has it can do whatever the process can.

#![deny(unsafe_code)]

// Lua as the core's host.
mod anchor;
mod containers;
mod control;
#[allow(unsafe_code)]
mod direct;
#[allow(unsafe_code)]
mod entry;
mod event;
#[allow(unsafe_code)]
mod guard;
#[allow(unsafe_code)]
mod host;
#[cfg(all(windows, feature = "module"))]
#[allow(unsafe_code)]
mod imports;
#[allow(unsafe_code)]
mod stack;
#[allow(unsafe_code)]
mod state;
#[allow(unsafe_code)]
mod system;
#[allow(unsafe_code)]
mod tag;
mod turns;

// What scripts see.
mod arguments;
mod binary;
mod callbacks;
mod compiled;
mod ctype;
#[cfg(not(feature = "module"))]
#[allow(unsafe_code)]
mod embed;
mod ffi;
#[allow(unsafe_code)]
mod function;
mod job;
mod library;
#[allow(unsafe_code)]
mod macros;
mod metatype;
mod method;
mod module;
#[allow(unsafe_code)]
mod number_types;
#[allow(unsafe_code)]
mod open;
mod operators;

// A loadable module leaves mlua out, which would need all of Lua's functions from its host. Even a link to it in
// these docs would bring it in.
#[cfg(not(feature = "module"))]
pub use {
    embed::{allow_callbacks, open, register},
    mlua,
};
