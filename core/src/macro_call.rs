//! Running a macro that takes arguments or calls a function.

use crate::host::Host;
use crate::library::Library;
use crate::{Result, bail};

/// Runs the macro `name` of `library` with `args`.
pub fn call_macro<H: Host>(_host: H, _library: &Library, name: &str, _args: &[H::Value]) -> Result<H::Owned> {
    bail!(Declaration, "the macro '{name}' cannot be run")
}
