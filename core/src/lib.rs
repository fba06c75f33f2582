//! Load any shared library and call it from a C signature.

#![deny(unsafe_code)]

// Describing: works for any target, on any machine.
pub mod abi;
pub mod binary;
mod c;
pub mod debug;
pub mod emit;
pub mod entity;
pub mod error;
pub mod layout;
pub mod scope;
pub mod sources;
pub mod suggest;
pub mod target;
pub mod types;
#[cfg(windows)]
pub mod win32;

// Running: this process only.
#[allow(unsafe_code)]
pub mod call;
#[allow(unsafe_code)]
pub mod callback;
pub mod convert;
mod dl;
#[allow(unsafe_code)]
pub mod host;
pub mod library;
mod lifetime;
pub mod loader;
pub mod luajit;
pub mod macro_call;
#[allow(unsafe_code)]
pub mod memory;
#[allow(unsafe_code)]
pub mod rust;
#[allow(unsafe_code)]
pub mod shape;
pub mod sys;

pub use error::{Error, ErrorKind, Result};
pub use scope::Scope;
pub use target::Target;
pub use types::Type;
