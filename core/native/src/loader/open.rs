//! From a name to a loaded library: search, check the headers, load, and on failure find out why.

use std::path::{Path, PathBuf};

use super::{Module, ModuleKind, OpenOptions, Origin, Resources, Symbols, dependency_folders, history};
use crate::binary::Printable;
use crate::binary::file::File;
use crate::binary::identity::Role;
use crate::diagnose::{Depth, Tree};
use crate::dl::{self, Handle, LoadFailure, Mode};
use crate::link::{self, Linked};
use crate::search::{self, Found, OnPath};
use crate::{Error, ON_WINDOWS, Result, bail, error};

/// How a message shows Windows' `ERROR_INVALID_ADDRESS`.
const INVALID_ADDRESS: &str = "(os error 487)";

impl Module {
    /// Like [`Module::open`]. A DLL with no relocations needs its own addresses, so if those are taken, it tries again
    /// once `make_room` says that it has given some back.
    pub fn open_with_room(
        origin: &Origin,
        options: &OpenOptions,
        make_room: impl FnOnce() -> bool,
    ) -> Result<Self> {
        Self::open(origin, options).or_else(|error| {
            let wants_its_address = ON_WINDOWS && error.to_string().contains(INVALID_ADDRESS);
            if wants_its_address && make_room() { Self::open(origin, options) } else { Err(error) }
        })
    }

    /// Loads a library and runs its initialisers. An error explains what stopped it.
    pub fn open(origin: &Origin, options: &OpenOptions) -> Result<Self> {
        let absolute = |dir| std::path::absolute(dir).unwrap_or_else(|_| ".".into());
        let request = Request {
            dirs: options.search_dirs.iter().map(absolute).collect(),
            symbols: options.symbols.as_deref(),
            mode: Mode { global: options.global, flags: options.flags },
        };
        let names = match origin {
            Origin::Process => {
                return request
                    .refuse_symbols()
                    .map(|()| Self::new(dl::program().into(), ModuleKind::Process));
            }
            Origin::One(name) => &[name.into()][..],
            Origin::Many(names) => names,
        };
        let on_path = OnPath::new(&request.dirs);
        let opened = if let [name] = names { request.one(name) } else { request.link(names) };
        let mut module =
            opened.map_err(|error| error.at(format_args!("cannot load '{}'", Printable(&joined(names)))))?;
        if let Ok(Some(resources)) = module.resources.get_mut() {
            resources.on_path = on_path;
        }
        Ok(module)
    }
}

fn joined(names: &[PathBuf]) -> String {
    names.iter().map(|name| name.to_string_lossy()).collect::<Vec<_>>().join(", ")
}

fn explain(failure: &LoadFailure) -> Error {
    let text = Printable(&failure.text);
    match failure.by_initialiser {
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
        // A request with no options means the same each time, so what was learnt from the last one still holds.
        let key =
            if search::bare(name).is_some() { Some(name.into()) } else { std::path::absolute(name).ok() };
        let key = key.filter(|_| self.dirs.is_empty() && self.symbols.is_none());
        let known = key.as_deref().and_then(history::recall);
        if let Some(handle) = self.first_to_open(known)? {
            return Ok(Module::new(handle.into(), ModuleKind::Shared));
        }
        let is_foreign = |file: &File| file.identity().is_ok_and(|identity| identity.check_native().is_err());
        match search::find(name, &self.dirs) {
            // The system may have a better one, in a folder that only it knows.
            Some(Found::File(file))
                if is_foreign(&file)
                    && search::bare(name).is_some()
                    && let Some(handle) = self.first_to_open(search::system_names(name))? =>
            {
                self.shared(name, Some(Found::Loaded(handle)), None)
            }
            Some(Found::File(file)) => match file.role() {
                Some(Role::Archive | Role::Object) => self.link(std::slice::from_ref(&file.path)),
                Some(Role::ImportLibrary | Role::Definition) => self.through_import_library(&file),
                _ => self.shared(name, Some(Found::File(file)), key.as_deref()),
            },
            found => self.shared(name, found, None),
        }
    }

    /// Tries each of `names` on the system's loader. Only a failure of a library's own start-up code is an error.
    fn first_to_open(&self, names: impl IntoIterator<Item = PathBuf>) -> Result<Option<Handle>> {
        for name in names {
            match dl::open(name.as_os_str(), self.mode) {
                Ok(handle) => return Ok(Some(handle)),
                Err(failure) if failure.by_initialiser => return Err(explain(&failure)),
                Err(_) => {}
            }
        }
        Ok(None)
    }

    fn shared(&self, name: &Path, found: Option<Found>, key: Option<&Path>) -> Result<Module> {
        let handle = match found {
            Some(Found::File(file)) => {
                // What is wrong with the file matters more than what is wrong with the options.
                file.identity().map_err(|flaw| file.error(&flaw))?;
                self.refuse_symbols()?;
                return Ok(Module::new(self.load(&file, None, key)?, ModuleKind::Shared));
            }
            // Opening it again is what changes its mode.
            Some(Found::Loaded(handle)) if self.mode.global || self.mode.flags.is_some() => {
                self.first_to_open(handle.path())?.unwrap_or(handle)
            }
            Some(Found::Loaded(handle)) => handle,
            None => self
                .first_to_open(search::system_names(name))?
                .ok_or_else(|| error!(Load, "{}", search::not_found(name, &self.dirs)))?,
        };
        self.refuse_symbols()?;
        Ok(Module::new(handle.into(), ModuleKind::Shared))
    }

    fn through_import_library(&self, file: &File) -> Result<Module> {
        let (dll, dirs) = search::dll_of(file, &self.dirs)?;
        let request = Request { dirs, ..*self };
        let mut module = request.shared(&dll, search::find(&dll, &request.dirs), None)?;
        let exports = file.exports().map_err(|flaw| file.error(&flaw))?;
        module.ordinals = exports.into_iter().filter_map(|export| export.name.zip(export.ordinal)).collect();
        Ok(module)
    }

    fn link(&self, names: &[PathBuf]) -> Result<Module> {
        let (linked, output) = link::link(names, self.symbols, &self.dirs)?;
        let request =
            Request { dirs: self.dirs.iter().cloned().chain(linked.shared_folders()).collect(), ..*self };
        let resources = request.load(&output, Some(&linked), None)?;
        let (kept, _removed) = if ON_WINDOWS { (Some(linked), None) } else { (None, Some(linked)) };
        let mut module = Module::new(Resources { linked: kept, ..resources }, ModuleKind::Linked);
        let file_names: Vec<_> = names.iter().filter_map(|name| Some(name.file_name()?.into())).collect();
        module.name = Printable(&joined(&file_names)).to_string();
        // The names are read now, while the file is still there.
        module.export_names();
        Ok(module)
    }

    /// Checks and loads `file`. If it stands alone, it is remembered under `key`.
    fn load(&self, file: &File, linked: Option<&Linked>, key: Option<&Path>) -> Result<Resources> {
        let path = history::fresh_spelling(file);
        let attempt = |tree: &Tree| -> Result<Resources, LoadFailure> {
            let handle = dependency_folders::open_with(&path, &tree.added(), self.mode)?;
            // A delay-loaded DLL that fails now is no error: it fails again if a call ever needs it.
            let open = |dll: &Path| dl::open(dll.as_os_str(), self.mode).ok();
            let delayed = tree.delayed().filter(|_| ON_WINDOWS).filter_map(open);
            Ok(Resources { delayed: delayed.collect(), ..handle.into() })
        };
        let quick = Tree::grow(file, &self.dirs, Depth::Private);
        let failure = match quick.would_load().then(|| attempt(&quick)).transpose() {
            Ok(Some(resources)) => {
                if let Some(key) = key.filter(|_| quick.stands_alone()) {
                    history::remember(key, &path, file);
                }
                return Ok(resources);
            }
            Err(failure) if failure.by_initialiser => return Err(explain(&failure)),
            other => other.err(),
        };
        let full = Tree::grow(file, &self.dirs, Depth::Everything);
        if !full.would_load() {
            let diagnosis =
                linked.map_or_else(|| full.diagnosis(), |linked| linked.explain(full.diagnosis()));
            bail!(Load, "{}", diagnosis.causes());
        }
        match failure {
            Some(failure) if full.added() == quick.added() => Err(explain(&failure)),
            // The full search found dependencies in folders that the quick one leaves out.
            _ => attempt(&full).map_err(|failure| explain(&failure)),
        }
    }
}
