//! C for any target, on any machine, from bytes and text alone. Nothing here loads, links or runs code.

#![forbid(unsafe_code)]

pub mod abi;
#[allow(missing_docs, reason = "most of its names are those of the formats")]
pub mod binary;
#[allow(missing_docs, reason = "most of its names are C's own")]
mod c;
pub mod code;
pub mod debug;
pub mod emit;
pub mod entity;
pub mod error;
pub mod layout;
pub mod packages;
pub mod scope;
pub mod short;
pub mod sources;
pub mod suggest;
pub mod target;
pub mod types;
pub mod win32;

pub use c::print::int_name;
pub use error::{Error, ErrorKind, Result};
pub use scope::Scope;
pub use target::Target;
pub use types::Type;
