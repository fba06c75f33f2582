//! What is in a library of any platform, given its path or bare name. None of its code runs.

use std::path::Path;

use callbridge_describe::{Scope, sources};

pub use crate::binary::{Cause, ExportKind, Exports, Imports};
pub use crate::diagnose::{Diagnosis, Problem, Status, diagnose};
use crate::{Result, files, search};

/// Lists what it offers.
pub fn exports(name: impl AsRef<Path>) -> Result<Exports> {
    Exports::of(search::for_reading(name.as_ref())?)
}

/// Lists what it needs.
pub fn imports(name: impl AsRef<Path>) -> Result<Imports> {
    Imports::of(search::for_reading(name.as_ref())?)
}

/// What its debug info and the Win32 table declare. `None` if `name` is no library.
pub fn declarations(name: &Path) -> Result<Option<Scope>> {
    search::for_reading(name).map_or(Ok(None), |file| sources::describe(&file, files::map))
}
