//! What a namespace can be told.

use std::path::PathBuf;

use crate::{Result, Scope};

/// One thing that a namespace was told. Replaying them in order rebuilds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Look for headers in this folder too.
    IncludeDir(PathBuf),
    /// Take folders and macros from this package of pkg-config.
    Package(String),
    /// Define a macro.
    Define(String, String),
    /// Read a header.
    Include(PathBuf),
    /// Read C declarations.
    Declare(String),
}

impl Step {
    /// The same step, whatever the current folder is later.
    pub(super) fn anchored(self) -> Self {
        match self {
            Self::IncludeDir(folder) => Self::IncludeDir(anchored(folder)),
            Self::Include(header) => Self::Include(anchored(header)),
            Self::Package(file) if file.ends_with(".pc") => {
                Self::Package(anchored(file.into()).display().to_string())
            }
            other => other,
        }
    }

    /// Tells it to `scope`.
    pub fn apply_to(&self, scope: &mut Scope) -> Result<()> {
        match self {
            Self::IncludeDir(folder) => {
                scope.add_include_dirs(std::slice::from_ref(folder));
                Ok(())
            }
            Self::Package(name) => scope.add_package(name),
            Self::Define(name, value) => scope.define(name, value),
            Self::Include(header) => scope.include(header),
            Self::Declare(text) => scope.declare(text),
        }
    }
}

/// The absolute form of a path that leads somewhere from the current folder.
pub fn anchored(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).ok().filter(|absolute| absolute.exists()).unwrap_or(path)
}
