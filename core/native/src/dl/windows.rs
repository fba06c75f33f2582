//! How Windows loads a DLL, and what it knows about those in this process.

use std::ffi::{OsStr, OsString, c_void};
use std::ops::Range;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use libloading::os::windows::{LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, Library};
use windows_sys::Win32::System::LibraryLoader::{AddDllDirectory, GetModuleFileNameW, RemoveDllDirectory};
use windows_sys::Win32::System::Memory::{self as memory, MEMORY_BASIC_INFORMATION, VirtualQuery};

use super::{Content, Folders, Handle, LoadFailure, Mode, keeping_float_mode, loaded, program};

/// The longest path that Windows has, in UTF-16 units.
const LONGEST_PATH: usize = 32_768;

/// Loads a DLL and runs its `DllMain`. Its own folder serves its dependencies; the current one does not.
pub fn open(name: &OsStr, mode: Mode) -> Result<Handle, LoadFailure> {
    let path = Path::new(name);
    let own_folder = if path.is_absolute() { LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR } else { 0 };
    let flags = mode.flags.map_or(LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | own_folder, i32::cast_unsigned);
    let mut name = name.to_owned();
    if path.is_absolute() && path.extension().is_none() {
        // Without this dot, Windows would add ".dll".
        name.push(".");
    }
    // SAFETY: to trust the library's code is what the caller asked for.
    Ok(Handle::new(keeping_float_mode(|| unsafe { Library::load_with_flags(name, flags) })?))
}

/// A folder that serves dependencies for as long as this value lives.
pub struct AddedFolder(*mut c_void);

impl AddedFolder {
    /// Adds an absolute folder, if it exists.
    pub fn new(folder: &Path) -> Option<Self> {
        let name: Vec<u16> = folder.as_os_str().encode_wide().chain([0]).collect();
        // SAFETY: the name ends in NUL.
        let cookie = unsafe { AddDllDirectory(name.as_ptr()) };
        (!cookie.is_null()).then(|| Self(cookie))
    }
}

impl Drop for AddedFolder {
    fn drop(&mut self) {
        // SAFETY: the cookie came from `AddDllDirectory`, and is given back once.
        unsafe { RemoveDllDirectory(self.0) };
    }
}

impl Handle {
    /// Some address inside it.
    pub fn address_inside(&self) -> Option<usize> {
        Some(self.raw)
    }

    /// A lookup in a DLL never goes on to those that it needs.
    pub fn owns(&self, _: usize) -> bool {
        true
    }

    /// The file that it was loaded from.
    pub fn path(&self) -> Option<PathBuf> {
        path_of(self.raw)
    }
}

fn path_of(module: usize) -> Option<PathBuf> {
    let mut path = vec![0; LONGEST_PATH];
    // SAFETY: the buffer is as long as stated.
    let length = unsafe { GetModuleFileNameW(module as _, path.as_mut_ptr(), LONGEST_PATH as u32) };
    (length != 0).then(|| OsString::from_wide(&path[..length as usize]).into())
}

/// The loaded file that holds `address`, and where that starts.
pub fn file_at(address: usize) -> Option<(PathBuf, usize)> {
    let start = image_at(address)?.start;
    Some((path_of(start)?, start))
}

/// The program's folder, and the system's.
pub fn folders() -> &'static Folders {
    static FOLDERS: LazyLock<Folders> = LazyLock::new(|| {
        let folder = |module: Option<Handle>| Some(module?.path()?.parent()?.to_owned());
        Folders {
            chosen: folder(Some(program())).into_iter().collect(),
            standard: folder(loaded("kernel32.dll".as_ref())).into_iter().collect(),
        }
    });
    &FOLDERS
}

/// The run of like pages that starts with the one at `address`. `None` beyond the process's addresses.
fn pages_at(address: usize) -> Option<MEMORY_BASIC_INFORMATION> {
    let mut info = MEMORY_BASIC_INFORMATION::default();
    // SAFETY: any address may be asked about, and the result is written in place.
    (unsafe { VirtualQuery(address as *const c_void, &raw mut info, size_of_val(&info)) } != 0)
        .then_some(info)
}

/// Each run of like pages, from `address` up.
fn pages_from(address: usize) -> impl Iterator<Item = MEMORY_BASIC_INFORMATION> {
    std::iter::successors(pages_at(address), |run| {
        pages_at((run.BaseAddress as usize).checked_add(run.RegionSize)?)
    })
}

/// The addresses of the loaded program or library that holds `address`.
pub fn image_at(address: usize) -> Option<Range<usize>> {
    let start = pages_at(address).filter(|run| run.Type == memory::MEM_IMAGE)?.AllocationBase as usize;
    let last = pages_from(address).take_while(|run| run.AllocationBase as usize == start).last()?;
    Some(start..last.BaseAddress as usize + last.RegionSize)
}

/// The addresses of each loaded program and library.
pub fn images() -> Vec<Range<usize>> {
    let starts = pages_from(0).filter(|run| run.BaseAddress == run.AllocationBase);
    starts.filter_map(|run| image_at(run.BaseAddress as usize)).collect()
}

/// Whether the page that holds `address` may be executed, and whether it may be written.
fn rights(address: usize) -> (bool, bool) {
    const BOTH: u32 = memory::PAGE_EXECUTE_READWRITE | memory::PAGE_EXECUTE_WRITECOPY;
    let info = pages_at(address).unwrap_or_default();
    let has = |kinds| info.Protect & (kinds | BOTH) != 0;
    let is_executable = has(memory::PAGE_EXECUTE | memory::PAGE_EXECUTE_READ);
    (is_executable, has(memory::PAGE_READWRITE | memory::PAGE_WRITECOPY))
}

/// Whether the export at `address` is code or data. A packed DLL keeps both in one section.
pub fn content(address: usize) -> Content {
    match rights(address) {
        (true, false) => Content::Code,
        (true, true) => Content::Unknown,
        (false, _) => Content::Data,
    }
}

/// Whether the variable at `address` may be written.
pub fn is_writable(address: usize) -> bool {
    rights(address).1
}
