//! What scripts can do with C data: make it, read and write it, cast it, and compute with it.

mod access;
mod arithmetic;
mod characters;
mod contents;
mod create;
mod describe;
mod dtype;
mod handle;
mod pointer;
mod unpack;

pub use arithmetic::{Operator, compare, equal, exact_integer, operate};
pub(crate) use arithmetic::{integer_address, is_address, wrapped_integer};
pub use characters::join;
pub use contents::{Export, bytes, string};
pub use create::{construct, new, typed};
pub use dtype::Dtype;
pub use handle::{from_handle, handle};
pub use pointer::{cast, cast_named, gc};
pub use unpack::{fields, unpack};
