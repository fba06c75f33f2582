//! This processor and operating system: making a call, being called, and C's own odd formats.
//!
//! Nothing here knows a script value. It moves the frames that [`crate::abi`] describes.

#[allow(unsafe_code)]
mod caller;
#[allow(unsafe_code)]
mod direct;
#[allow(unsafe_code)]
pub mod errno;
pub mod float;
#[allow(unsafe_code)]
mod float_mode;
mod libffi;
#[allow(unsafe_code)]
mod probe;
#[allow(unsafe_code)]
mod reserve;
#[allow(unsafe_code)]
mod stack;
#[cfg(test)]
#[allow(unsafe_code)]
mod tests;
#[cfg(windows)]
#[allow(unsafe_code)]
pub mod text;
#[allow(unsafe_code)]
mod trampoline;
#[allow(unsafe_code)]
mod unwinding;
#[allow(unsafe_code)]
pub mod va_list;

pub use caller::{Backend, Caller, Fault, Recipe};
#[cfg(windows)]
pub use direct::let_faults_through;
pub(crate) use float_mode::keeping_float_mode;
pub use probe::is_readable;
pub use reserve::Reservation;
pub use stack::stack_room;
pub use trampoline::{Handler, Incoming, Trampoline, bury_dead};
pub use unwinding::{can_unwind, expect_unwinding};
