//! What a diagnosis holds, and how it is shown.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::binary::Printable;
use crate::binary::file::{Cause, File};

/// One thing that is wrong.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Problem {
    /// Its kind.
    pub cause: Cause,
    /// The library that it concerns.
    pub library: String,
    /// A sentence that explains it without the other fields.
    pub message: String,
    /// The libraries through which the loader gets there, from the first to this one.
    pub chain: Vec<String>,
    /// The symbols that are missing. An ordinal is written `#7`.
    pub symbols: Vec<String>,
    /// Where the library was looked for, in order.
    pub searched: Vec<PathBuf>,
    /// False if it concerns a delay load, and so only the calls that need that.
    pub blocks_load: bool,
}

/// What became of the search for one dependency. JSON has these names in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Status {
    /// Its file was found.
    Found,
    /// This process has loaded it already.
    Loaded,
    /// It has no file here, yet its own system may supply it.
    Unchecked,
    /// It was not found.
    Missing,
    /// Its file was found, and is of no use.
    Unusable,
}

/// A library that is needed, directly or not.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Dependency {
    /// What it is asked for as.
    pub name: String,
    /// The file that the loader would take.
    pub path: Option<PathBuf>,
    /// Whether it is there.
    pub status: Status,
    /// Whether the load does without it: a delay load on Windows, a weak library on macOS.
    pub delayed: bool,
    /// The index in the list of the first dependency that needs it; `None` if the library itself does.
    pub needed_by: Option<usize>,
}

/// Whether a library would load. It displays as the tree of its dependencies, then each problem.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Diagnosis {
    /// The library's name.
    pub name: String,
    /// Its file, if one was found.
    pub path: Option<PathBuf>,
    /// What that file is, such as `a 32-bit x86 Windows DLL (PE)`.
    pub description: Option<String>,
    /// Whether no problem blocks the load. The library's own start-up code may still refuse.
    pub would_load: bool,
    /// The target of the helper process that it would load in, if it is not for this process.
    pub helper: Option<String>,
    /// Each dependency once, in the order that the loader meets them.
    pub dependencies: Vec<Dependency>,
    /// All that is wrong.
    pub problems: Vec<Problem>,
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// The words in the name of a [`Cause`] or a [`Status`], in lower case and with `separator` between them.
fn words(variant: impl fmt::Debug, separator: &str) -> String {
    let spell = |c: char| format!("{}{}", if c.is_uppercase() { separator } else { "" }, c.to_lowercase());
    format!("{variant:?}").chars().map(spell).collect::<String>().split_off(separator.len())
}

impl Problem {
    /// One that blocks the load.
    pub fn new(cause: Cause, library: &str, message: String) -> Self {
        let (chain, symbols, searched) = Default::default();
        Self { cause, library: library.into(), message, chain, symbols, searched, blocks_load: true }
    }

    fn to_json(&self) -> Value {
        json!({
            "cause": words(self.cause, "_"),
            "library": self.library,
            "message": self.message,
            "chain": self.chain,
            "symbols": self.symbols,
            "searched": self.searched.iter().map(|path| text(path)).collect::<Value>(),
            "blocks_load": self.blocks_load,
        })
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The linker's own words come as lines, each of them printable already.
        if self.cause == Cause::Unlinkable { self.message.fmt(f) } else { Printable(&self.message).fmt(f) }?;
        if self.chain.len() > 1 {
            write!(f, "\n  chain: {}", Printable(&self.chain.join(" -> ")))?;
        }
        if !self.searched.is_empty() {
            let folders: Vec<_> = self.searched.iter().map(|path| text(path)).collect();
            write!(f, "\n  searched: {}", Printable(&folders.join(", ")))?;
        }
        Ok(())
    }
}

impl Diagnosis {
    /// A diagnosis that lists no dependencies.
    pub(super) fn new(name: &str, file: Option<&File>, problems: Vec<Problem>) -> Self {
        let path = file.map(|file| file.path.clone());
        let description = file.and_then(|file| Some(file.identity().ok()?.to_string()));
        let would_load = !problems.iter().any(|problem| problem.blocks_load);
        Self {
            name: name.into(),
            path,
            description,
            would_load,
            helper: None,
            dependencies: Vec::new(),
            problems,
        }
    }

    /// The problems that stop the load, one after another.
    pub(crate) fn causes(&self) -> String {
        let blocking = self.problems.iter().filter(|problem| problem.blocks_load);
        blocking.map(Problem::to_string).collect::<Vec<_>>().join("\n")
    }

    /// A record with the same fields, where `needed_by` is a name, and `text` is the displayed form.
    pub fn to_json(&self) -> Value {
        let dependency = |dependency: &Dependency| {
            json!({
                "name": dependency.name,
                "path": dependency.path.as_deref().map(text),
                "status": words(dependency.status, "_"),
                "delayed": dependency.delayed,
                "needed_by": dependency.needed_by.map_or(&self.name, |index| &self.dependencies[index].name),
            })
        };
        json!({
            "name": self.name,
            "path": self.path.as_deref().map(text),
            "description": self.description,
            "would_load": self.would_load,
            "helper": self.helper,
            "problems": self.problems.iter().map(Problem::to_json).collect::<Value>(),
            "dependencies": self.dependencies.iter().map(dependency).collect::<Value>(),
            "text": self.to_string(),
        })
    }

    fn draw(&self, f: &mut fmt::Formatter<'_>, parent: Option<usize>, indent: &str) -> fmt::Result {
        let mut children =
            self.dependencies.iter().enumerate().filter(|(_, d)| d.needed_by == parent).peekable();
        while let Some((index, child)) = children.next() {
            let (branch, stem) = if children.peek().is_some() { ("|-- ", "|   ") } else { ("`-- ", "    ") };
            write!(f, "\n{indent}{branch}{}", Printable(&child.name))?;
            match (&child.path, child.status) {
                (Some(path), _) => write!(f, " => {}", Printable(&text(path)))?,
                (None, Status::Missing) => f.write_str(" => not found")?,
                (None, Status::Unchecked) => f.write_str(" => not here; its system may supply it")?,
                (None, _) => f.write_str(" => loaded")?,
            }
            if child.delayed {
                f.write_str(" (delay load)")?;
            }
            if let Some(problem) = self.problems.iter().find(|problem| problem.library == child.name) {
                write!(f, "  <-- {}", words(problem.cause, " "))?;
            }
            self.draw(f, Some(index), &format!("{indent}{stem}"))?;
        }
        Ok(())
    }
}

impl Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(&self.path.as_deref().map_or_else(|| self.name.clone(), text)).fmt(f)?;
        if let Some(description) = &self.description {
            write!(f, ": {description}")?;
        }
        self.draw(f, None, "")?;
        f.write_str(if self.would_load { "\n\nIt would load" } else { "\n\nIt would not load" })?;
        match &self.helper {
            Some(target) => write!(f, " in a helper process for {target}."),
            None => f.write_str("."),
        }?;
        for problem in &self.problems {
            write!(f, "\n{}: {problem}", if problem.blocks_load { "error" } else { "warning" })?;
        }
        Ok(())
    }
}
