//! The installed libraries whose headers are checked against GCC. `CALLBRIDGE_LIBRARIES` names another list.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use callbridge_describe::code::{Import, Routine};
use callbridge_describe::entity::Declaration;
use callbridge_describe::packages::Package;
use callbridge_describe::scope::Home;
use callbridge_describe::{Error, ErrorKind, Scope, Target};

/// One line of `libraries.txt`.
pub struct Installed {
    pub name: String,
    pub include_dirs: Vec<PathBuf>,
    /// C text that includes its headers.
    pub text: String,
}

pub fn all() -> Vec<Installed> {
    let list = std::env::var("CALLBRIDGE_LIBRARIES").map(|path| std::fs::read_to_string(path).unwrap());
    let list = list.unwrap_or(include_str!("libraries.txt").into());
    let read = |line: &str| {
        let [name, packages, headers] = line.split('|').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let folders =
            |name| Package::find(name, "x86_64-linux-gnu".parse().unwrap(), None).unwrap().include_dirs;
        let includes: String =
            headers.split_whitespace().map(|header| format!("#include <{header}>\n")).collect();
        Installed {
            name: name.trim().into(),
            include_dirs: packages.split_whitespace().flat_map(folders).collect(),
            text: format!("#define _GNU_SOURCE 1\n#define XXH_INLINE_ALL\n{includes}"),
        }
    };
    list.lines().filter(|line| !line.starts_with('#')).map(read).collect()
}

impl Installed {
    pub fn scope(&self, target: Target) -> Scope {
        let mut scope = Scope::new(target);
        scope.add_include_dirs(&self.include_dirs);
        scope.declare(&self.text).unwrap();
        scope
    }

    pub fn compiler(&self, target: Target) -> Command {
        let mut command = Command::new(format!("{target}-gcc"));
        command.args(self.include_dirs.iter().map(|folder| format!("-I{}", folder.display())));
        command
    }
}

/// The library's functions and variables that `routine` may reach, or why some path through it cannot be run.
pub fn reach(scope: &mut Scope, routine: Routine) -> Result<Vec<Declaration>, Error> {
    let (mut pending, mut seen, mut reached) = (vec![routine], BTreeSet::new(), Vec::new());
    while let Some(routine) = pending.pop() {
        if let Some(refusal) =
            routine.failures.iter().find(|failure| failure.kind() == ErrorKind::Declaration)
        {
            return Err(refusal.clone());
        }
        pending.extend(routine.statics);
        for import in routine.imports {
            match import {
                Import::Global(global) if global.name.contains('#') || !seen.insert(global.name.clone()) => {}
                Import::Global(global) if scope.home(&global.name) == Home::Library => reached.push(global),
                Import::Global(global) => pending.push(scope.compile(&global.name)?),
                Import::Literal(_) => {}
            }
        }
    }
    Ok(reached)
}
