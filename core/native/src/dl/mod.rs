//! The system's dynamic loader as it is, behind one interface. No policy lives here.

use std::ffi::{CString, OsStr, c_char};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

#[cfg(unix)]
use libloading::os::unix::Library;
#[cfg(windows)]
use libloading::os::windows::Library;

use crate::sys::keeping_float_mode;

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
pub use os::*;

/// One counted reference to a loaded library. Dropping it gives the reference back.
#[derive(Debug)]
pub struct Handle {
    library: ManuallyDrop<Library>,
    /// The system's own value for the library.
    raw: usize,
}

impl Handle {
    fn new(library: Library) -> Self {
        let raw = library.into_raw();
        // SAFETY: the value has just come from `into_raw`.
        Self { library: ManuallyDrop::new(unsafe { Library::from_raw(raw) }), raw: raw as usize }
    }

    /// The system's own value for the library.
    pub fn raw(&self) -> usize {
        self.raw
    }

    /// The address of the export called `name`. Outside Windows, it may be in a library that this one needs.
    pub fn symbol(&self, name: &str) -> Option<usize> {
        // SAFETY: only the address is taken, so its type does not matter.
        let address = unsafe { *self.library.get::<usize>(name).ok()? };
        // libloading takes a last NUL for the end of the name.
        (address != 0 && !name.ends_with('\0')).then_some(address)
    }

    /// The function that finds `errno`, if this is a Windows C runtime. It is valid while that stays loaded.
    pub fn errno_location(&self) -> Option<crate::sys::errno::Location> {
        // SAFETY: `_errno` has this type in every C runtime.
        unsafe { self.library.get("_errno").ok().map(|symbol| *symbol) }
    }

    /// The address of the export numbered `ordinal`. Only DLLs number their exports.
    pub fn ordinal(&self, #[cfg_attr(unix, expect(unused_variables))] ordinal: u16) -> Option<usize> {
        cfg_select! {
            // SAFETY: only the address is taken, so its type does not matter.
            windows => unsafe { self.library.get_ordinal(ordinal).ok().map(|symbol| *symbol) },
            _ => None,
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the library is not used again.
        keeping_float_mode(|| unsafe { ManuallyDrop::drop(&mut self.library) });
    }
}

/// Loads a library and runs its initialisers.
#[cfg(unix)]
pub fn open(name: &OsStr, mode: Mode) -> Result<Handle, LoadFailure> {
    let scope = if mode.global { libc::RTLD_GLOBAL } else { libc::RTLD_LOCAL };
    let mut flags = mode.flags.map_or(scope, |flags| flags | if mode.global { scope } else { 0 });
    // Lazy binding would turn a missing symbol into the death of the process at some later call.
    if flags & libc::RTLD_LAZY == 0 {
        flags |= libc::RTLD_NOW;
    }
    // SAFETY: to trust the library's code is what the caller asked for.
    Ok(Handle::new(keeping_float_mode(|| unsafe { Library::open(Some(name), flags) })?))
}

/// The library that `name` means, if this process has loaded it already.
pub fn loaded(name: &OsStr) -> Option<Handle> {
    cfg_select! {
        windows => Library::open_already_loaded(name).ok().map(Handle::new),
        // Without `RTLD_LOCAL`, dyld would make it global.
        _ => open(name, Mode { global: false, flags: Some(libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_LOCAL) }).ok(),
    }
}

/// The program. Outside Windows, every global symbol is found through it.
pub fn program() -> Handle {
    Handle::new(cfg_select! {
        windows => Library::this().expect("a process has a program"),
        _ => Library::this(),
    })
}

/// How to open a library.
#[derive(Clone, Copy, Default)]
pub struct Mode {
    /// Whether libraries loaded later may use its symbols. Windows has no such choice.
    pub global: bool,
    /// The system's own flags, in place of the defaults.
    pub flags: Option<i32>,
}

/// Why the system would not load a library.
#[derive(Debug)]
pub struct LoadFailure {
    /// The system's own words.
    pub text: String,
    /// Whether the files were fine, and a library's own start-up code failed. Only Windows tells.
    pub by_initialiser: bool,
}

impl From<libloading::Error> for LoadFailure {
    fn from(error: libloading::Error) -> Self {
        /// `ERROR_DLL_INIT_FAILED` and `ERROR_NOACCESS`, which libloading gives only as text.
        const INITIALISER_ERRORS: [i32; 2] = [1114, 998];
        let text = std::error::Error::source(&error).unwrap_or(&error).to_string();
        let is_it = |&code: &i32| std::io::Error::from_raw_os_error(code).to_string() == text;
        Self { by_initialiser: INITIALISER_ERRORS.iter().any(is_it), text }
    }
}

/// What lies at an address, as far as the system knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Content {
    /// A function.
    Code,
    /// A variable.
    Data,
    /// Either.
    Unknown,
}

/// The folders in which the system looks for a library that is named without one.
#[derive(Default)]
pub struct Folders {
    /// The program or its environment chose these, and they are searched first.
    pub chosen: Vec<PathBuf>,
    /// These are the system's own.
    pub standard: Vec<PathBuf>,
}

/// The folders that an environment variable lists. A relative one is left out: it follows the current folder.
pub fn folders_in(variable: &str) -> Vec<PathBuf> {
    let list = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&list).filter(|folder| folder.is_absolute()).collect()
}

/// Whether macOS's shared cache has a library of this path. Before macOS 11, each has a file too.
pub fn is_in_shared_cache(path: &Path) -> bool {
    let ask = || {
        let (program, path) = (program(), CString::new(path.as_os_str().as_encoded_bytes()).ok()?);
        type Contains = unsafe extern "C" fn(*const c_char) -> bool;
        // SAFETY: dyld's function has this type, and is given a C string.
        Some(unsafe {
            program.library.get::<Contains>("_dyld_shared_cache_contains_path").ok()?(path.as_ptr())
        })
    };
    cfg!(target_os = "macos") && ask() == Some(true)
}

/// Replaces `PATH` on Windows. Elsewhere it does nothing, since other threads may be reading the environment.
pub fn set_path(folders: impl Iterator<Item = PathBuf>) {
    if let (true, Ok(list)) = (cfg!(windows), std::env::join_paths(folders)) {
        // SAFETY: Windows locks the environment itself.
        unsafe { std::env::set_var("PATH", list) };
    }
}

/// The addresses of the loaded program or library that holds `address`.
#[cfg(unix)]
pub fn image_at(address: usize) -> Option<std::ops::Range<usize>> {
    images().into_iter().find(|image| image.contains(&address))
}

/// The loaded file that holds `address`, and where that starts.
#[cfg(unix)]
pub fn file_at(address: usize) -> Option<(PathBuf, usize)> {
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: any address may be asked about, and the name that comes back is a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address as *const _, &raw mut info) != 0 && !info.dli_fname.is_null()).then(|| {
            let name = std::ffi::CStr::from_ptr(info.dli_fname);
            (OsStr::from_bytes(name.to_bytes()).into(), info.dli_fbase as usize)
        })
    }
}
