//! The C front end. Signature strings and whole headers go through the same stages.
//!
//! The [`lexer`] cuts text into tokens, [`preprocess`] obeys directives and expands macros, and
//! [`parse`] pulls tokens from it and builds types directly, with no syntax tree. All that they
//! learn goes into a [`Unit`], whose changes can be undone. Only code becomes a tree, an
//! [`expr`], and only when it is first used; [`lower`] then compiles it.

/// Returns the error that a parser or preprocessor makes of a position and `format!` arguments.
macro_rules! bail_at {
    ($stage:expr, $at:expr, $($message:tt)+) => { return Err($stage.error($at, format_args!($($message)+))) };
}

mod annotation;
mod builtin;
pub(crate) mod expr;
pub(crate) mod files;
pub mod keyword;
pub(crate) mod lexer;
mod literal;
pub(crate) mod lower;
pub(crate) mod names;
pub(crate) mod parse;
pub(crate) mod preprocess;
pub(crate) mod print;
mod search;
mod shipped;
mod sse;
mod template;
pub(crate) mod token;
pub(crate) mod typing;
mod unit;
pub(crate) mod value;

pub(crate) use unit::Unit;
