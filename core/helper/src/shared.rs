//! Memory that both processes map. It has no name in any folder, so nothing else finds it and nothing is left behind.

use std::ffi::c_void;
use std::fs::File;
use std::io;
use std::ops::Range;
#[cfg(unix)]
use std::os::fd::{AsRawFd, RawFd};
#[cfg(windows)]
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};

#[cfg(windows)]
use windows_sys::Win32::System::Memory as memory;

/// What mappings are aligned to: the most that any of the systems asks.
pub const GRAIN: usize = 64 << 10;

/// The least memory that has rights of its own.
pub fn page_size() -> usize {
    cfg_select! {
        // SAFETY: it only answers.
        unix => unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize },
        _ => 4096,
    }
}

/// A file in memory, which cannot shrink under its mappings.
#[cfg(unix)]
pub fn new_file() -> io::Result<File> {
    cfg_select! {
        // SAFETY: the descriptor is new, so nothing else owns it.
        target_os = "linux" => unsafe {
            let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
            match libc::syscall(libc::SYS_memfd_create, c"callbridge-shared".as_ptr(), flags) as RawFd {
                -1 => Err(io::Error::last_os_error()),
                descriptor => {
                    libc::fcntl(descriptor, libc::F_ADD_SEALS, libc::F_SEAL_SHRINK);
                    Ok(std::os::fd::FromRawFd::from_raw_fd(descriptor))
                }
            }
        },
        _ => tempfile::tempfile(),
    }
}

/// Memory that can be mapped: a part of a file that outlives it, or on Windows an object of its own.
pub struct Section {
    #[cfg(unix)]
    file: RawFd,
    #[cfg(windows)]
    pub object: OwnedHandle,
    pub offset: u64,
}

impl Section {
    /// What lies in `file` from `offset` on.
    pub fn in_file(file: &File, offset: u64) -> io::Result<Self> {
        cfg_select! {
            unix => Ok(Self { file: file.as_raw_fd(), offset }),
            _ => Self::create(file.as_raw_handle(), 0).map(|section| Self { offset, ..section }),
        }
    }

    /// New zeroed memory.
    #[cfg(windows)]
    pub fn new(size: usize) -> io::Result<Self> {
        Self::create(windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE, size as u64)
    }

    #[cfg(windows)]
    fn create(file: *mut c_void, size: u64) -> io::Result<Self> {
        let (high, low, none) = ((size >> 32) as u32, size as u32, std::ptr::null());
        // SAFETY: the handle is open or stands for the paging file, and the result is new.
        unsafe {
            let object =
                memory::CreateFileMappingW(file, none, memory::PAGE_READWRITE, high, low, none.cast());
            if object.is_null() {
                return Err(io::Error::last_os_error());
            }
            Ok(Self { object: OwnedHandle::from_raw_handle(object), offset: 0 })
        }
    }

    /// What the helper is told, to find it by.
    pub fn token(&self) -> u64 {
        cfg_select! {
            unix => self.offset,
            _ => self.object.as_raw_handle() as u64,
        }
    }

    /// Maps `size` bytes: from `start` if that is given, and else anywhere.
    pub fn map(&self, start: Option<usize>, size: usize) -> Option<Mapping> {
        let wish = start.unwrap_or(0) as *mut c_void;
        // SAFETY: without a flag that forces the address, the system leaves what is mapped alone.
        let granted = unsafe {
            cfg_select! {
                unix => Some(self.mmap(wish, size, libc::MAP_SHARED)).filter(|&granted| granted != libc::MAP_FAILED)?,
                _ => {{
                    let (object, high, low) = (self.object.as_raw_handle(), (self.offset >> 32) as u32, self.offset as u32);
                    let view = memory::MapViewOfFileEx(object, memory::FILE_MAP_WRITE, high, low, size, wish);
                    Some(view.Value).filter(|granted| !granted.is_null())?
                }}
            }
        };
        let granted = granted.expose_provenance();
        Some(Mapping(granted..granted + size)).filter(|_| start.is_none_or(|start| start == granted))
    }

    /// Gives this process a copy of its own of a `mapping` of it, as a fork does for other memory.
    #[cfg(unix)]
    pub fn unshare(&self, mapping: &Mapping) {
        // SAFETY: the same bytes come to lie at the same addresses.
        unsafe {
            self.mmap(
                mapping.0.start as _,
                mapping.0.len(),
                libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE,
            )
        };
    }

    #[cfg(unix)]
    unsafe fn mmap(&self, wish: *mut c_void, size: usize, flags: i32) -> *mut c_void {
        let rights = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the caller vouches for the address and the flags.
        unsafe {
            cfg_select! {
                all(target_os = "linux", target_env = "gnu") => libc::mmap64(wish, size, rights, flags, self.file, self.offset as _),
                _ => libc::mmap(wish, size, rights, flags, self.file, self.offset as _),
            }
        }
    }
}

/// Mapped memory. Dropping it unmaps that.
pub struct Mapping(Range<usize>);

impl Mapping {
    pub fn range(&self) -> Range<usize> {
        self.0.clone()
    }

    fn start_of(&self, part: &Range<usize>) -> *mut u8 {
        assert!(self.0.start <= part.start && part.start <= part.end && part.end <= self.0.end);
        part.start as *mut u8
    }

    /// Copies `bytes` to `address`.
    #[inline]
    pub fn write(&self, address: usize, bytes: &[u8]) {
        // SAFETY: the bytes lie in the mapping, to which no reference is held.
        unsafe { self.start_of(&(address..address + bytes.len())).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    /// Fills `bytes` from `address`.
    #[inline]
    pub fn read(&self, address: usize, bytes: &mut [u8]) {
        // SAFETY: as in `write`.
        unsafe { self.start_of(&(address..address + bytes.len())).copy_to(bytes.as_mut_ptr(), bytes.len()) }
    }

    /// Sets each byte of `part` to zero.
    pub fn clear(&self, part: Range<usize>) {
        let pages = self.discard(part.clone()).unwrap_or(part.end..part.end);
        for rest in [part.start..pages.start, pages.end..part.end] {
            // SAFETY: as in `write`.
            unsafe { self.start_of(&rest).write_bytes(0, rest.len()) }
        }
    }

    /// Gives the system back the pages inside a large `part`, if it can take them. They then read as zero.
    pub fn discard(&self, part: Range<usize>) -> Option<Range<usize>> {
        const LEAST: usize = 1 << 20;
        let pages = part.start.next_multiple_of(GRAIN)..part.end / GRAIN * GRAIN;
        let remove = || {
            cfg_select! {
                // SAFETY: as in `write`.
                target_os = "linux" => unsafe { libc::madvise(self.start_of(&pages).cast(), pages.len(), libc::MADV_REMOVE) == 0 },
                _ => false,
            }
        };
        (part.len() > LEAST && remove()).then_some(pages)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `map` made it, and whoever uses its memory holds it.
        unsafe {
            cfg_select! {
                unix => libc::munmap(self.0.start as *mut _, self.0.len()),
                _ => memory::UnmapViewOfFile(memory::MEMORY_MAPPED_VIEW_ADDRESS { Value: self.0.start as *mut _ }),
            }
        };
    }
}

/// Lets this process use the `pages` of a mapping, or makes each use a fault.
///
/// # Safety
///
/// Only C uses them in this process.
pub unsafe fn protect(pages: &Range<usize>, is_open: bool) {
    let start = pages.start as *mut c_void;
    // SAFETY: the caller's promise.
    unsafe {
        cfg_select! {
            unix => libc::mprotect(start, pages.len(), if is_open { libc::PROT_READ | libc::PROT_WRITE } else { libc::PROT_NONE }),
            _ => memory::VirtualProtect(start, pages.len(), if is_open { memory::PAGE_READWRITE } else { memory::PAGE_NOACCESS }, &mut 0),
        }
    };
}
