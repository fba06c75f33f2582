//! Tests that build their own files with the host's tools, or check against those tools.

mod agreement;
mod archives;
mod damage;
mod formats;
mod search;

use std::path::{Path, PathBuf};
use std::process::Command;

/// A folder in which a shell script has run.
struct Workshop(tempfile::TempDir);

impl Workshop {
    /// Writes `files`, given as names and contents, then runs `script` beside them.
    fn new(files: &[(&str, &str)], script: &str) -> Self {
        let workshop = Self(crate::folder_with(&[]));
        for (name, contents) in files {
            std::fs::write(workshop.file(name), contents).unwrap();
        }
        workshop.run(script);
        workshop
    }

    fn run(&self, script: &str) {
        let output = Command::new("sh").args(["-ec", script]).current_dir(self.path()).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }
}
