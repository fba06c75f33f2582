//! Calling C. A plan is made once, when a function is bound, and run on each call.
//!
//! Arguments convert straight into a frame on the stack. Scalars, strings and pointers need no
//! allocation, lock or look-up. `plain`, `run` and `map` differ only in how they fill a frame and read it.

mod abroad;
mod bind;
mod bounds;
mod format;
pub(crate) mod frame;
mod held;
pub(crate) mod inline;
mod jumps;
mod keywords;
mod lent;
mod map;
mod plain;
mod results;
mod run;
mod status;
mod variadic;

pub use bind::Options;
pub(crate) use bind::ask_resolver;
pub use map::map;
pub use plain::routes;
pub use variadic::va_arg;
