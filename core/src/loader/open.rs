//! From a name to a loaded library: search, check the headers, load, and on failure find out why.

use std::path::{Path, PathBuf};

use super::{Held, Module, ModuleKind, ON_WINDOWS, OpenOptions, Origin, elsewhere, residents};
use crate::binary::Printable;
use crate::binary::diagnose::{Depth, Tree};
use crate::binary::file::File;
use crate::binary::identity::Role;
use crate::binary::link::{self, Linked};
use crate::binary::search::{self, Found};
use crate::dl::{self, Mode, Refusal};
use crate::{Error, Result, bail, error};

pub fn open(origin: &Origin, options: &OpenOptions) -> Result<Module> {
    let dirs = options.search_dirs.iter().map(|dir| std::path::absolute(dir).unwrap_or_else(|_| ".".into()));
    let request = Request {
        dirs: dirs.collect(),
        symbols: options.symbols.as_deref(),
        mode: Mode { global: options.global, flags: options.flags },
    };
    let failed = |name: &str, error: Error| error.at(format_args!("cannot load '{}'", Printable(name)));
    match origin {
        Origin::Process => {
            request.refuse_symbols().map(|()| Module::new(dl::program().into(), ModuleKind::Process))
        }
        Origin::One(name) => {
            request.one(name.as_ref()).map_err(|error| failed(&name.to_string_lossy(), error))
        }
        Origin::Many(names) => match &names[..] {
            [name] => request.one(name),
            _ => request.link(names),
        }
        .map_err(|error| failed(&joined(names), error)),
    }
}

fn joined(names: &[PathBuf]) -> String {
    names.iter().map(|name| name.to_string_lossy()).collect::<Vec<_>>().join(", ")
}

fn refused(refusal: &Refusal) -> Error {
    let text = Printable(&refusal.text);
    match refusal.by_initialiser {
        true => error!(Load, "its DllMain, or that of a DLL it needs, refused to start or crashed: {text}"),
        false => error!(Load, "nothing is missing, yet the system's loader says: {text}"),
    }
}

struct Request<'a> {
    dirs: Vec<PathBuf>,
    symbols: Option<&'a [String]>,
    mode: Mode,
}

impl Request<'_> {
    fn refuse_symbols(&self) -> Result<()> {
        if self.symbols.is_some() {
            bail!(Load, "symbols=[...] chooses among the members of static archives, and this is not one");
        }
        Ok(())
    }

    fn one(&self, name: &Path) -> Result<Module> {
        search::check_name(name)?;
        match search::find(name, &self.dirs) {
            Some(Found::File(file)) if matches!(file.role(), Some(Role::Archive | Role::Object)) => {
                self.link(std::slice::from_ref(&file.path))
            }
            Some(Found::File(file))
                if matches!(file.role(), Some(Role::ImportLibrary | Role::Definition)) =>
            {
                self.through_import_library(&file)
            }
            found => self.shared(name, found),
        }
    }

    fn shared(&self, name: &Path, found: Option<Found>) -> Result<Module> {
        if found.is_some() {
            self.refuse_symbols()?;
        }
        let handle = match found {
            Some(Found::File(file)) => return Ok(Module::new(self.load(&file, None)?, ModuleKind::Shared)),
            Some(Found::Loaded(handle)) => {
                match (self.mode.global || self.mode.flags.is_some()).then(|| handle.path()) {
                    // Opening it again is what changes its mode.
                    Some(Some(path)) => {
                        dl::open(path.as_os_str(), self.mode).map_err(|refusal| refused(&refusal))?
                    }
                    _ => handle,
                }
            }
            None => {
                let attempts =
                    search::system_names(name).into_iter().map(|name| dl::open(name.as_os_str(), self.mode));
                let decisive =
                    attempts.into_iter().find(|result| !result.as_ref().is_err_and(|r| !r.by_initialiser));
                let decisive =
                    decisive.ok_or_else(|| error!(Load, "{}", search::not_found(name, &self.dirs)))?;
                decisive.map_err(|refusal| refused(&refusal))?
            }
        };
        Ok(Module::new(handle.into(), ModuleKind::Shared))
    }

    fn through_import_library(&self, file: &File) -> Result<Module> {
        let (dll, dirs) = search::dll_of(file, &self.dirs)?;
        let request = Request { dirs, ..*self };
        let mut module = request.shared(&dll, search::find(&dll, &request.dirs))?;
        let exports = file.exports().map_err(|flaw| file.error(&flaw))?;
        module.ordinals = exports.into_iter().filter_map(|export| export.name.zip(export.ordinal)).collect();
        Ok(module)
    }

    fn link(&self, names: &[PathBuf]) -> Result<Module> {
        let (linked, output) = link::link(names, self.symbols, &self.dirs)?;
        let request =
            Request { dirs: self.dirs.iter().cloned().chain(linked.shared_folders()).collect(), ..*self };
        let held = request.load(&output, Some(&linked))?;
        let (kept, _removed) = if ON_WINDOWS { (Some(linked), None) } else { (None, Some(linked)) };
        let mut module = Module::new(Held { linked: kept, ..held }, ModuleKind::Linked);
        let file_names: Vec<_> = names.iter().filter_map(|name| Some(name.file_name()?.into())).collect();
        module.name = Printable(&joined(&file_names)).to_string();
        // Read while the file is still there.
        module.names();
        Ok(module)
    }

    fn load(&self, file: &File, linked: Option<&Linked>) -> Result<Held> {
        let path = residents::fresh_spelling(file);
        let attempt = |tree: &Tree| -> Result<Held, Refusal> {
            let handle = elsewhere::open_with(&path, &tree.added(), self.mode)?;
            // One that fails now fails again when a call needs it, which is what delaying it asked for.
            let delayed = tree
                .delayed()
                .filter(|_| ON_WINDOWS)
                .filter_map(|dll| dl::open(dll.as_os_str(), self.mode).ok());
            Ok(Held { handle, delayed: delayed.collect(), linked: None })
        };
        let quick = Tree::grow(file, &self.dirs, Depth::Private);
        let refusal = match quick.would_load().then(|| attempt(&quick)).transpose() {
            Ok(Some(held)) => return Ok(held),
            Err(refusal) if refusal.by_initialiser => return Err(refused(&refusal)),
            other => other.err(),
        };
        let full = Tree::grow(file, &self.dirs, Depth::Everything);
        if !full.would_load() {
            let mut diagnosis = full.diagnosis();
            linked.into_iter().for_each(|linked| linked.explain(&mut diagnosis));
            bail!(Load, "{}", diagnosis.causes());
        }
        match refusal {
            Some(refusal) if full.added() == quick.added() => Err(refused(&refusal)),
            // The full search found dependencies in places that the quick one leaves out.
            _ => attempt(&full).map_err(|refusal| refused(&refusal)),
        }
    }
}
