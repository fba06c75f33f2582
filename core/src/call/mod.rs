//! Calling C. A plan is made once, when a function is bound, and run on each call.
//!
//! Arguments convert straight into a frame on the stack. Scalars, strings and pointers need no
//! allocation, lock or look-up. `plain`, `run` and `map` differ only in how they fill a frame and read it.

mod abroad;
mod bind;
mod bounds;
pub(crate) mod com;
mod format;
pub(crate) mod frame;
mod held;
pub(crate) mod inline;
mod jumps;
mod keywords;
mod lent;
mod map;
pub(crate) mod method;
mod plain;
mod results;
mod run;
mod status;
mod variadic;

pub use bind::Options;
pub(crate) use bind::ask_resolver;
pub use com::{create, query};
pub use map::map;
pub use method::WithThis;
pub use plain::routes;
pub use variadic::va_arg;
