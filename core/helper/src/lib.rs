//! A library in another process. It knows no script.
//!
//! All rules stay in the script's process, whose end is `client`. The helper, `server`, only opens, looks up, calls,
//! makes trampolines, and reads and writes its own memory. C can write over all that the two share, so the client
//! keeps its books elsewhere and trusts nothing that it reads there.

#![deny(unsafe_code)]

mod client;
mod crossing;
#[allow(unsafe_code)]
mod line;
mod protocol;
mod server;
#[allow(unsafe_code)]
mod shared;

use std::sync::{Mutex, MutexGuard, PoisonError};

use callbridge_describe::{Error, ErrorKind, Result, Target, bail, error};
pub use client::{
    Callee, EndedInCallback, Exchange, Helper, Lender, Loan, Module, Patience, Served, can_host,
};
pub use crossing::Crossing;
pub use protocol::{Call, Codes, Column, Rows};
pub use server::run;

/// Takes a lock, even if a thread panicked with it: no table here is ever left half changed.
fn lock<T>(table: &Mutex<T>) -> MutexGuard<'_, T> {
    table.lock().unwrap_or_else(PoisonError::into_inner)
}
