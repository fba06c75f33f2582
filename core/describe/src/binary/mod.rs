//! What is in a library: ELF, PE and Mach-O files, archives, import libraries and `.def` files, of any
//! processor on any host.

pub mod cxx;
pub mod demangle;
mod exports;
pub mod file;
pub mod format;
pub mod identity;
mod imports;
mod parallel;
mod table;

pub use exports::{Export, ExportKind, Exports};
pub use file::Cause;
pub use imports::{Import, ImportedLibrary, Imports};
pub use table::Printable;
