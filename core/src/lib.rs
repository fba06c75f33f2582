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
pub mod suggest;
pub mod target;
pub mod types;
#[cfg(windows)]
pub mod win32;

// Running: this process only.
mod dl;
pub mod loader;
pub mod sys;

pub use error::{Error, ErrorKind, Result};
pub use scope::Scope;
pub use target::Target;
pub use types::Type;
