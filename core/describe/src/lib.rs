//! C for any target, on any machine, from bytes and text alone. Nothing here loads, links or runs code.

#![forbid(unsafe_code)]

pub mod abi;
#[allow(missing_docs, reason = "most of its names are those of the formats")]
pub mod binary;
#[allow(missing_docs, reason = "most of its names are C's own")]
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
pub mod win32;

/// Expressions that a macro leaves to be run, because they need a library or a script's values.
pub mod expression {
    pub use crate::c::expr::{Expr, Operation, Operator};
    pub use crate::c::parse::{Expansion, Splice};
    pub use crate::c::token::Tok;
    pub use crate::c::value::{Arithmetic, Value};
}

pub use c::print::int_name;
pub use error::{Error, ErrorKind, Result};
pub use scope::Scope;
pub use target::Target;
pub use types::Type;
