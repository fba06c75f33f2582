//! What is in a library, and whether it would load, learnt without running it.
//!
//! [`exports`] and [`imports`] read ELF, PE and Mach-O files, archives, import libraries and `.def`
//! files of any processor on any host. [`diagnose`] follows a file's dependencies as the system's
//! loader would, and names whatever would stop it.

pub(crate) mod demangle;
pub(crate) mod diagnose;
mod exports;
pub(crate) mod file;
mod format;
pub(crate) mod identity;
mod imports;
pub(crate) mod link;
mod parallel;
pub(crate) mod search;
mod table;

pub use diagnose::{Cause, Dependency, Diagnosis, Problem, Status, diagnose};
pub use exports::{Export, ExportKind, Exports, exports};
pub use imports::{Import, ImportedLibrary, Imports, imports};
pub(crate) use table::Printable;
