//! Running the code that lives in headers.
//!
//! `describe` compiles a function, or one use of a macro, to a routine. Here a routine becomes a [`Function`] like any
//! other: the script's values are converted into a frame by the usual rules, and the result is read from it. Only the
//! call itself is made by the `machine`, which finds what lies outside a routine through the `link`er.
//!
//! [`Function`]: crate::value::Function

mod calls;
mod entry;
mod initialiser;
mod link;
mod machine;
mod macros;
mod memory;
mod serve;
mod statics;
mod wrapper;

pub(crate) use link::Linker;
pub use macros::Macro;
