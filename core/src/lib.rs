//! Load any shared library and call it from a C signature.
//!
//! The modules are listed from the lowest up, and each imports only those before it. Only `process` uses the
//! native crate. `tests/layers.rs` checks both.

#![deny(unsafe_code)]

pub use callbridge_describe::*;
pub use callbridge_native::{files, inspect, loader, sys};

// What is known before any script value is seen.
pub mod gate;

pub mod policy;

pub mod process;

pub mod shape;

pub mod value;

// What works on script values.
pub mod host;

pub mod memory;

pub mod convert;

pub mod call;

pub mod callback;

pub mod data;

pub mod implement;

pub mod interpret;

pub mod library;

pub mod attributes;

pub mod fronts;

pub mod rust;
