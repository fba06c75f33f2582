//! What scripts hold of C: data, functions and integers. No host is needed to look at them.
//!
//! An [`Object`] lies inside a script object. An *owner* is followed there by its region, and by the memory
//! itself if that is small. Fields, elements, casts and pointer arithmetic make *views*, which share the owner's
//! region and keep the owner alive. Pointers that come from C have no region and no known bounds.

mod failure;
mod function;
mod integer;
mod object;
mod region;

pub use failure::Failure;
pub(crate) use function::{Binding, Inline};
pub use function::{Function, Names};
pub use integer::Integer;
pub(crate) use object::UNKNOWN_LENGTH;
pub use object::{Object, Role};
pub(crate) use region::{PerThread, Region, Resource};
