//! Choosing the process that a library is to live in, and loading it there.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use callbridge_helper::can_host;

use super::{Backend, Helper, Module, OpenOptions, Origin, Patience, Process, Width};
use crate::binary::Printable;
use crate::inspect::{self, Cause, Diagnosis, Problem};
use crate::loader::{self, Symbols};
use crate::{Error, ErrorKind, Result, Target, bail};

/// Whether a library gets a helper process.
#[derive(Clone, Default)]
pub enum Isolation {
    /// Only if it is built for another processor or system, or has a timeout.
    #[default]
    IfNeeded,
    /// It does not.
    Never,
    /// It gets one of its own.
    Alone,
    /// It joins this one.
    With(Arc<Helper>),
}

/// Where a library is to live, and how long its calls may take there.
#[derive(Clone, Default)]
#[allow(missing_docs)]
pub struct Placing {
    pub isolation: Isolation,
    pub patience: Patience,
}

/// A library that has just been loaded.
pub(crate) struct Opened {
    pub process: Process,
    pub module: Module,
    /// Where each file of its process lay before.
    pub before: Vec<Range<usize>>,
}

impl Process {
    /// Loads a library in this process.
    pub fn open(origin: &Origin, options: &OpenOptions, backend: Option<Backend>) -> Result<(Self, Module)> {
        let backend = Some(backend.map_or_else(Backend::from_environment, Ok)?);
        let module = loader::Module::open_with_room(origin, options, Self::forget_unloaded)?;
        let (target, errno) = (module.target(), module.errno_location());
        Ok((
            Self { target, width: Width::of(target), backend, errno, ..Self::LOCAL },
            Module::Local(module.into()),
        ))
    }

    /// Loads another library into this process, for good.
    pub fn open_beside(&self, name: impl AsRef<std::ffi::OsStr>) -> Result<Module> {
        let origin = Origin::One(name.as_ref().into());
        Ok(match self.helper() {
            Some(helper) => Module::Remote(helper.open_for_good(&origin, self.patience())?.into()),
            None => Module::Local(loader::Module::open(&origin, &OpenOptions::default())?.into()),
        })
    }

    /// Loads a library where `placing` says.
    pub fn place(
        origin: &Origin,
        options: &OpenOptions,
        backend: Option<Backend>,
        placing: &Placing,
    ) -> Result<Opened> {
        let (backend, patience) = (backend.map_or_else(Backend::from_environment, Ok)?, placing.patience);
        let foreign = || origin.foreign_file(&options.search_dirs).filter(|&(_, target)| can_host(target));
        let here = || {
            let before = Self::LOCAL.images();
            Self::open(origin, options, Some(backend)).map(|(process, module)| Opened {
                process,
                module,
                before,
            })
        };
        let there = |helper: Arc<Helper>, origin: &Origin| {
            let (before, module) = (helper.images()?, helper.open(origin, options, patience)?);
            let process = Self::in_helper(&module, backend, patience.timeout);
            Ok(Opened { process, module: Module::Remote(module.into()), before })
        };
        let abroad = |(path, target): (PathBuf, Target),
                      start: fn(Target, Patience) -> Result<Arc<Helper>>| {
            let helper = start(target, patience).map_err(|error| needs_helper(error, &path, target))?;
            there(helper, &Origin::One(path.into()))
        };
        match (&placing.isolation, patience.timeout) {
            (Isolation::Never, Some(_)) => bail!(
                Value,
                "a timeout needs a helper process, since only that can be ended; leave out isolated"
            ),
            (Isolation::Never, None) => here(),
            (Isolation::IfNeeded, None) => {
                here().or_else(|error| abroad(foreign().ok_or(error)?, Helper::common))
            }
            (Isolation::With(helper), _) => there(Arc::clone(helper), origin),
            (Isolation::IfNeeded, _) if let Some(file) = foreign() => abroad(file, Helper::common),
            (Isolation::Alone, _) if let Some(file) = foreign() => abroad(file, Helper::start),
            _ => there(Helper::start(Target::HOST, patience)?, origin),
        }
    }
}

fn needs_helper(error: Error, path: &Path, target: Target) -> Error {
    match error.kind() {
        ErrorKind::Load => error.at(format_args!(
            "cannot load '{}', which is built for {}",
            Printable(&path.to_string_lossy()),
            platform(target)
        )),
        _ => error,
    }
}

/// A target's name, without the toolchain that a process does not have.
fn platform(target: Target) -> String {
    let triple = target.to_string();
    triple.trim_end_matches("-msvc").trim_end_matches("-gnu").into()
}

/// Whether a library would load, here or in a helper, and if not, why. None of its code runs.
pub fn diagnose(name: impl AsRef<Path>, search_dirs: &[PathBuf]) -> Result<Diagnosis> {
    let mut here = inspect::diagnose(name, search_dirs)?;
    let file = here
        .path
        .clone()
        .filter(|_| !here.would_load)
        .and_then(|path| Origin::One(path.into()).foreign_file(&[]));
    let Some((path, target)) = file.filter(|&(_, target)| can_host(target)) else { return Ok(here) };
    match Helper::start(target, Patience::default()).and_then(|helper| helper.diagnose(&path, search_dirs)) {
        Ok(there) => {
            Ok(Diagnosis { name: here.name, path: here.path, helper: Some(platform(target)), ..there })
        }
        Err(error) => {
            let message = format!("it could load in a helper process for {}, but {error}", platform(target));
            here.problems.push(Problem::new(Cause::MissingHelper, &here.name, message));
            Ok(here)
        }
    }
}
