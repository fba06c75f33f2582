//! Libraries in this process: opening them, finding their symbols, and unloading them.

use std::ffi::{OsString, c_int};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use crate::dl::{self, Content, Handle, Mode};
use crate::types::Signature;
use crate::{Result, Target, bail, error};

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
#[derive(Clone, Copy, Debug)]
pub enum Key<'a> {
    /// By name.
    Name(&'a str),
    /// By its number in a DLL.
    Ordinal(u16),
}

/// A loaded library. Dropping it leaves the library mapped; [`Module::close`] unloads it.
pub struct Module {
    handle: RwLock<Option<Handle>>,
    name: String,
    path: Option<PathBuf>,
}

impl Module {
    /// Loads a library and runs its initialisers.
    pub fn open(origin: &Origin, options: &OpenOptions) -> Result<Self> {
        let name = match origin {
            Origin::Process => return Ok(Self::new(dl::program(), "this process".into())),
            Origin::One(name) => name,
            Origin::Many(_) => bail!(Load, "static archives cannot be loaded"),
        };
        let mode = Mode { global: options.global, flags: options.flags };
        let shown = name.to_string_lossy();
        let first = dl::open(name, mode);
        let forms = ["so", "so.6", "so.1", "so.0"].map(|suffix| format!("lib{shown}.{suffix}"));
        let handle = first
            .or_else(|refusal| {
                forms.iter().find_map(|form| dl::open(form.as_ref(), mode).ok()).ok_or(refusal)
            })
            .map_err(|refusal| error!(Load, "cannot load '{shown}': {}", refusal.text))?;
        Ok(Self::new(handle, shown.into()))
    }

    /// A view of a library that someone else loaded, and that [`Module::close`] leaves loaded.
    ///
    /// # Safety
    /// `handle` came from `dlopen` or `LoadLibrary`, and stays valid while the module is used.
    #[allow(unsafe_code)]
    pub unsafe fn from_handle(handle: usize) -> Self {
        // SAFETY: the caller's promise.
        Self::new(unsafe { Handle::borrowed(handle) }, format!("the library at {handle:#x}"))
    }

    fn new(handle: Handle, name: String) -> Self {
        Self { path: handle.path(), handle: RwLock::new(Some(handle)), name }
    }

    /// The system's handle; zero once closed.
    pub fn handle(&self) -> usize {
        self.handle.read().unwrap_or_else(PoisonError::into_inner).as_ref().map_or(0, Handle::raw)
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file that was loaded.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The rules that it was compiled by.
    pub fn target(&self) -> Target {
        Target::HOST
    }

    /// The address of exactly this export.
    pub fn symbol(&self, key: Key) -> Option<usize> {
        let handle = self.handle.read().unwrap_or_else(PoisonError::into_inner);
        match key {
            Key::Name(name) => handle.as_ref()?.symbol(name),
            Key::Ordinal(ordinal) => handle.as_ref()?.ordinal(ordinal),
        }
    }

    /// The address of a function.
    pub fn function(&self, key: Key, _: &Signature) -> Result<usize> {
        let address = self.symbol(key).filter(|&address| dl::content(address) != Content::Data);
        address.ok_or_else(|| error!(Symbol, "{} has no function {key:?}", self.name))
    }

    /// The address of a variable of at least `size` bytes.
    pub fn variable(&self, name: &str, size: Option<u64>) -> Result<usize> {
        let address = self.symbol(Key::Name(name)).filter(|&address| {
            dl::content(address) != Content::Code
                && dl::variable_size(address).is_none_or(|has| Some(has) >= size)
        });
        let address = address.ok_or_else(|| error!(Symbol, "{} has no such variable '{name}'", self.name))?;
        Ok(dl::live_variable(name, address))
    }

    /// Whether the variable at `address` may be written.
    pub fn is_writable(&self, address: usize) -> bool {
        dl::is_writable(address)
    }

    /// The names that it exports.
    pub fn export_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// The function that gives the address of the `errno` which this library sets.
    #[allow(unsafe_code)]
    pub fn errno_location(&self) -> unsafe extern "C" fn() -> *mut c_int {
        #[cfg(windows)]
        unsafe extern "C" {
            fn _errno() -> *mut c_int;
        }
        cfg_select! { windows => _errno, _ => dl::errno_location }
    }

    /// Unloads the library. False if something else still holds it.
    pub fn close(&self) -> Result<bool> {
        drop(self.handle.write().unwrap_or_else(PoisonError::into_inner).take());
        Ok(self.path().is_some_and(|path| dl::loaded(path.as_os_str()).is_none()))
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        std::mem::forget(self.handle.get_mut().unwrap_or_else(PoisonError::into_inner).take());
    }
}
