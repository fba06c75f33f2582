//! Libraries in this process: opening them, finding their symbols, and unloading them.

mod dependency_folders;
#[cfg(target_os = "linux")]
mod empty_library;
mod history;
mod names;
mod open;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{OnceLock, PoisonError, RwLock};

use crate::binary::Printable;
use crate::binary::identity::Role;
use crate::dl::{self, Handle};
pub use names::{Symbols, Variable};

pub use crate::dl::{Content, file_at, image_at, images};
use crate::link::Linked;
use crate::search::OnPath;
use crate::sys::errno;
use crate::target::Toolchain;
use crate::types::Signature;
use crate::{ON_WINDOWS, Result, Target, files, search};

/// What to load.
#[derive(Clone, Debug)]
pub enum Origin {
    /// This process: the program and the libraries that it started with.
    Process,
    /// A path, or a bare name to search for.
    One(OsString),
    /// Static archives and object files to link together, in any order.
    Many(Vec<PathBuf>),
}

/// How to load it.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// Folders to search first, for the library and for those that it needs.
    pub search_dirs: Vec<PathBuf>,
    /// From static archives, link only the members that these names need.
    pub symbols: Option<Vec<String>>,
    /// Whether libraries loaded later may use its symbols.
    pub global: bool,
    /// A raw `dlopen` mode or `LoadLibraryEx` flags, in place of the defaults.
    pub flags: Option<i32>,
}

/// How an export is asked for.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub enum Key<'a> {
    /// By name.
    Name(&'a str),
    /// By its number in a DLL.
    Ordinal(u16),
}

impl Origin {
    /// The file that it names, with its target, if that is a library for another processor or system.
    pub fn foreign_file(&self, search_dirs: &[PathBuf]) -> Option<(PathBuf, Target)> {
        let name = match self {
            Self::Process => return None,
            Self::One(name) => Path::new(name),
            Self::Many(names) => names.first().filter(|_| names.len() == 1)?,
        };
        let file = search::find(name, search_dirs)?.into_file()?;
        let identity = file.identity().ok()?;
        let is_loadable = matches!(identity.role, Role::Library | Role::ImportLibrary);
        let target =
            identity.platform?.target().filter(|target| !target.shares_process_with(Target::HOST))?;
        is_loadable.then_some((file.path, target))
    }
}

/// The file that holds callbridge's own code: a script's module, or a program.
pub fn own_file() -> Option<PathBuf> {
    let (path, _) = file_at(own_file as *const () as usize)?;
    // A program is known by the name that it was started with, which may have no folder.
    if path.components().count() > 1 { std::path::absolute(path).ok() } else { std::env::current_exe().ok() }
}

/// What a module holds until it is closed. The fields are released in this order.
struct Resources {
    handle: Handle,
    /// Delay-loaded DLLs from its own folder, where Windows would not look when a call first needs them.
    delayed: Vec<Handle>,
    /// The folder of a library linked from static code. Only Windows needs the file to stay.
    linked: Option<Linked>,
    on_path: OnPath,
}

impl From<Handle> for Resources {
    fn from(handle: Handle) -> Self {
        Self { handle, delayed: Vec::new(), linked: None, on_path: OnPath::default() }
    }
}

/// A loaded library. Dropping it leaves the library mapped, for the sake of C threads and pointers
/// that outlive it; [`Module::close`] unloads it.
pub struct Module {
    resources: RwLock<Option<Resources>>,
    name: String,
    /// The name by which the system knows it, whether or not a file is still there.
    system_path: Option<PathBuf>,
    kind: ModuleKind,
    /// Names that only its import library knows, with the ordinals that they stand for.
    ordinals: Vec<(String, u16)>,
    export_names: OnceLock<Vec<String>>,
    windows: OnceLock<WindowsFacts>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ModuleKind {
    Process,
    Shared,
    Linked,
}

/// What differs from one DLL to the next, and is the same for every library elsewhere.
struct WindowsFacts {
    toolchain: Toolchain,
    /// Its C runtime's `_errno`.
    errno: Option<errno::Location>,
}

/// The DLLs that count as part of the process on Windows, after its C runtime.
const PROCESS_DLLS: [&str; 3] = ["kernel32.dll", "user32.dll", "gdi32.dll"];

/// The Universal C Runtime has these only inline, in its headers. None takes a `FILE`, so the older
/// runtime's can stand in.
const INLINE_IN_UCRT: [&str; 12] = [
    "printf",
    "vprintf",
    "wprintf",
    "sprintf",
    "vsprintf",
    "_snprintf",
    "_vsnprintf",
    "_snwprintf",
    "_vsnwprintf",
    "scanf",
    "sscanf",
    "swscanf",
];

/// Looks something up in one of Windows' own DLLs, which then stays loaded for good.
fn in_system_dll<T>(dll: &str, look_up: impl FnOnce(&Handle) -> Option<T>) -> Option<T> {
    let handle = dl::open(dll.as_ref(), dl::Mode::default()).ok()?;
    let found = look_up(&handle);
    history::abandon(handle);
    found
}

impl Module {
    fn new(resources: Resources, kind: ModuleKind) -> Self {
        let system_path = if kind == ModuleKind::Process { None } else { resources.handle.path() };
        let file_name = system_path.as_deref().and_then(Path::file_name).map(|name| name.to_string_lossy());
        Self {
            name: Printable(file_name.as_deref().unwrap_or("this process")).to_string(),
            resources: RwLock::new(Some(resources)),
            system_path,
            kind,
            ordinals: Vec::new(),
            export_names: OnceLock::new(),
            windows: OnceLock::new(),
        }
    }

    fn with_handle<T>(&self, action: impl FnOnce(&Handle) -> Option<T>) -> Option<T> {
        action(&self.resources.read().unwrap_or_else(PoisonError::into_inner).as_ref()?.handle)
    }

    /// The address of the function that `key` means, given how it will be called.
    pub fn function(&self, key: Key, signature: &Signature) -> Result<usize> {
        <dyn Symbols>::function(self, key, signature)
    }

    /// The address of the variable `name`, which must have at least `size` bytes where its size is known.
    pub fn variable(&self, name: &str, size: Option<u64>) -> Result<usize> {
        <dyn Symbols>::variable(self, name, size).map(|variable| variable.address)
    }

    /// The addresses of its own file.
    pub fn image(&self) -> Option<std::ops::Range<usize>> {
        image_at(self.with_handle(Handle::address_inside)?)
    }

    /// Whether it is a part of Windows that takes `char` text in the ANSI code page.
    pub fn takes_ansi(&self) -> bool {
        /// Windows ships these too, and their makers chose UTF-8.
        const UTF8: [&str; 4] = ["winsqlite3.dll", "icu.dll", "icuuc.dll", "icuin.dll"];
        let lower = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_lowercase());
        let root = std::env::var_os("SystemRoot").map(|root| lower(root.as_ref()));
        let is_system = self.path().zip(root).is_some_and(|(path, root)| {
            ["system32", "syswow64", "winsxs"].iter().any(|folder| lower(path).starts_with(root.join(folder)))
        });
        let is_utf8 = UTF8.iter().any(|name| self.name.eq_ignore_ascii_case(name));
        ON_WINDOWS && (self.kind == ModuleKind::Process || is_system) && !is_utf8
    }

    fn windows(&self) -> &WindowsFacts {
        self.windows.get_or_init(|| {
            let file = self.system_path.as_deref().and_then(files::open);
            let runtime = || file.as_ref().and_then(search::c_runtime_of);
            let errno = self.with_handle(Handle::errno_location).or_else(|| {
                let dll = runtime().unwrap_or_else(|| search::windows_c_runtime().into());
                in_system_dll(&dll, Handle::errno_location)
            });
            let toolchain = file.and_then(|file| file.toolchain().ok()).unwrap_or(Toolchain::Msvc);
            WindowsFacts { toolchain, errno }
        })
    }

    /// The function that gives the address of the `errno` which this library sets.
    /// On Windows, each C runtime has its own.
    pub fn errno_location(&self) -> errno::Location {
        ON_WINDOWS.then(|| self.windows().errno).flatten().unwrap_or(errno::OWN)
    }

    /// On Windows, a name that the module answers to although its file does not export it.
    fn unexported_symbol(&self, handle: &Handle, name: &str) -> Option<usize> {
        if let Some(&(_, ordinal)) = self.ordinals.iter().find(|(known, _)| known == name) {
            return handle.ordinal(ordinal);
        }
        let is_process = self.kind == ModuleKind::Process;
        let is_inline =
            INLINE_IN_UCRT.contains(&name) && (is_process || self.name.eq_ignore_ascii_case("ucrtbase.dll"));
        let mut dlls = self.process_dlls().chain(is_inline.then_some("msvcrt.dll"));
        dlls.find_map(|dll| in_system_dll(dll, |handle| handle.symbol(name)))
    }

    /// The DLLs whose exports count as this module's own.
    fn process_dlls(&self) -> impl Iterator<Item = &'static str> {
        let applies = ON_WINDOWS && self.kind == ModuleKind::Process;
        applies.then(|| [search::windows_c_runtime()].into_iter().chain(PROCESS_DLLS)).into_iter().flatten()
    }

    /// Like [`Module::close`], and gives the addresses of the files that went with it.
    pub fn close_and_list(&self) -> Result<(bool, Vec<std::ops::Range<usize>>)> {
        let (mut before, is_gone, after) = (images(), self.close()?, images());
        before.retain(|image| !after.contains(image));
        Ok((is_gone, before))
    }

    /// Unloads the library and runs its finalisers. False if something else still holds it.
    /// No call into it may be running, and no address from it may be used afterwards.
    pub fn close(&self) -> Result<bool> {
        let resources = self.resources.write().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(resources) = resources {
            history::release(&resources.handle);
        }
        Ok(self.system_path.as_ref().is_some_and(|path| dl::loaded(path.as_os_str()).is_none()))
    }
}

impl Symbols for Module {
    fn name(&self) -> &str {
        &self.name
    }

    fn path(&self) -> Option<&Path> {
        self.system_path.as_deref().filter(|_| self.kind == ModuleKind::Shared)
    }

    fn target(&self) -> Target {
        if ON_WINDOWS { Target { toolchain: self.windows().toolchain, ..Target::HOST } } else { Target::HOST }
    }

    fn export_names(&self) -> &[String] {
        self.export_names.get_or_init(|| {
            let own = self.system_path.clone().or_else(|| self.with_handle(Handle::path));
            let runtime =
                (self.kind == ModuleKind::Process).then_some("c").into_iter().chain(self.process_dlls());
            let runtime = runtime.filter_map(|name| search::find(name.as_ref(), &[])?.into_file());
            let files = own.and_then(|path| files::open(&path)).into_iter().chain(runtime);
            // A file that has gone bad since it was loaded only costs a message its suggestions.
            let exports = files.flat_map(|file| file.exports().unwrap_or_default()).filter(|e| !e.superseded);
            let mut names: Vec<_> = exports.filter_map(|export| export.name).collect();
            names.extend(self.ordinals.iter().map(|(name, _)| name.clone()));
            names.sort_unstable();
            names.dedup();
            names
        })
    }

    fn symbol(&self, key: Key) -> Option<usize> {
        self.with_handle(|handle| match key {
            Key::Ordinal(ordinal) => handle.ordinal(ordinal),
            Key::Name(name) => {
                handle.symbol(name).or_else(|| ON_WINDOWS.then(|| self.unexported_symbol(handle, name))?)
            }
        })
    }

    fn content(&self, address: usize) -> Content {
        dl::content(address)
    }

    fn owns(&self, address: usize) -> bool {
        self.kind == ModuleKind::Process
            || self.with_handle(|handle| Some(handle.owns(address))) == Some(true)
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn variable_at(&self, symbol: &str, address: usize) -> Variable {
        // Only ELF records a variable's size, and lets the program hold a copy of it. Linked code binds to its
        // own definitions, whatever the program has.
        let (size, address) = cfg_select! {
            target_os = "linux" => (
                dl::variable_size(address),
                if self.kind == ModuleKind::Linked { address } else { dl::live_variable(symbol, address) },
            ),
            _ => (None, address),
        };
        // A thread's own copy lies in no image. A DLL cannot export such a variable.
        let is_thread_local = cfg_select! {
            target_os = "macos" => !dl::lies_in_any_image(address),
            _ => !ON_WINDOWS && image_at(address).is_none(),
        };
        Variable { address, size, is_writable: dl::is_writable(address), is_thread_local }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if let Some(resources) = self.resources.get_mut().unwrap_or_else(PoisonError::into_inner).take() {
            resources.delayed.into_iter().chain([resources.handle]).for_each(history::abandon);
            drop(resources.linked);
            std::mem::forget(resources.on_path);
        }
    }
}
