//! Where a library's declarations are already written down: its debug info, and the Win32 table.

use std::path::Path;

use crate::binary::file::{File, Map};
use crate::debug::{DebugInfo, Pdb};
use crate::target::Os;
use crate::{Result, Scope, bail};

/// Lets `scope` ask them about the library at `path`, and find the headers that were installed with it.
pub fn add(scope: &mut Scope, path: &Path, map: Map) {
    scope.prefer_headers_of(path);
    if scope.target().os == Os::Windows {
        scope.add_source(Box::new(crate::win32::Api::new(&path.to_string_lossy(), scope.target())));
        scope.add_source(Box::new(Pdb::new(path.to_owned(), scope.target(), map)));
    }
    scope.add_source(Box::new(DebugInfo::new(path.to_owned(), scope.target(), map)));
}

/// What they say of a library of any platform, which is not loaded. `None` if `file` is no library.
pub fn describe(file: &File, map: Map) -> Result<Option<Scope>> {
    let Some(platform) = file.identity().ok().and_then(|identity| identity.platform) else { return Ok(None) };
    let Some(mut target) = platform.target() else {
        bail!(Load, "{} is built for {}, whose types are not known", file.path.display(), platform.cpu)
    };
    if target.os == Os::Windows {
        target.toolchain = file.toolchain().map_err(|flaw| file.error(&flaw))?;
    }
    let mut scope = Scope::new(target);
    add(&mut scope, &file.path, map);
    if scope.source_names().is_empty() {
        bail!(
            Load,
            "{} has no DWARF or PDB that describes it; build it with -g, or give its header",
            file.path.display()
        );
    }
    Ok(Some(scope))
}
