//! What the helper asks of Windows: the script's handles, exceptions, and whether memory can be touched.
//!
//! Under Wine the script may be a Linux process. Its descriptors are then reached through `/proc`, and its paths
//! are translated.

use std::ffi::{CStr, CString, OsString, c_char, c_void};
use std::fs::File;
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};

use callbridge_native::loader;
use libloading::os::windows::Library;
use windows_sys::Win32::Foundation::{
    CloseHandle, DUPLICATE_SAME_ACCESS, DuplicateHandle, INVALID_HANDLE_VALUE,
};
use windows_sys::Win32::System::Console::{CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::Win32::System::Diagnostics::Debug as debug;
use windows_sys::Win32::System::Memory::{
    GetProcessHeap, HeapFree, IsBadReadPtr, IsBadWritePtr, PAGE_GUARD, PAGE_READWRITE, VirtualProtect,
};
use windows_sys::Win32::System::Threading as threading;

use super::{report, thread_has_ended};
use crate::protocol::{Name, Report};
use crate::shared::Section;

/// The script's process.
pub enum Script {
    Windows(OwnedHandle),
    Unix { process: u32, memory: File, wine: Wine },
}

/// Wine's translations of a path. Each result is from the process's heap.
pub struct Wine {
    to_windows: unsafe extern "C" fn(*const c_char) -> *mut u16,
    to_unix: unsafe extern "C" fn(*const u16) -> *mut c_char,
}

impl Wine {
    fn new() -> Result<Self, libloading::Error> {
        let kernel = Library::open_already_loaded("kernel32.dll")?;
        // SAFETY: Wine's functions have these types, and kernel32 stays loaded.
        unsafe {
            Ok(Self {
                to_windows: *kernel.get("wine_get_dos_file_name")?,
                to_unix: *kernel.get("wine_get_unix_file_name")?,
            })
        }
    }

    fn path(&self, name: &[u8]) -> Option<PathBuf> {
        // SAFETY: it takes a C string and gives a wide one, which is copied before it is freed.
        unsafe {
            let wide =
                Some((self.to_windows)(CString::new(name).ok()?.as_ptr())).filter(|wide| !wide.is_null())?;
            let units = Vec::from_iter((0..).map(|index| *wide.add(index)).take_while(|&unit| unit != 0));
            HeapFree(GetProcessHeap(), 0, wide.cast());
            Some(OsString::from_wide(&units).into())
        }
    }

    fn name(&self, path: &Path) -> Option<Name> {
        let wide = Vec::from_iter(path.as_os_str().encode_wide().chain([0]));
        // SAFETY: it takes a wide string and gives a C one, which is copied before it is freed.
        unsafe {
            let text = Some((self.to_unix)(wide.as_ptr())).filter(|text| !text.is_null())?;
            let name = CStr::from_ptr(text).to_bytes().into();
            HeapFree(GetProcessHeap(), 0, text.cast());
            Some(name)
        }
    }
}

fn unix_descriptor(process: u32, descriptor: u64, (read, write): (bool, bool)) -> io::Result<File> {
    File::options().read(read).write(write).open(format!(r"\\?\unix\proc\{process}\fd\{descriptor}"))
}

fn duplicate(process: &OwnedHandle, handle: u64) -> io::Result<OwnedHandle> {
    let mut own = std::ptr::null_mut();
    // SAFETY: the new handle is written in place, and nothing else owns it.
    unsafe {
        let (from, to) = (process.as_raw_handle(), threading::GetCurrentProcess());
        match DuplicateHandle(from, handle as _, to, &raw mut own, 0, 0, DUPLICATE_SAME_ACCESS) {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(OwnedHandle::from_raw_handle(own)),
        }
    }
}

impl Script {
    pub fn new(is_unix: bool, process: u32, memory: u64) -> io::Result<Self> {
        if is_unix {
            let (memory, wine) =
                (unix_descriptor(process, memory, (true, true))?, Wine::new().map_err(io::Error::other)?);
            return Ok(Self::Unix { process, memory, wine });
        }
        // SAFETY: the handle is new, so nothing else owns it.
        unsafe {
            let handle = Some(threading::OpenProcess(threading::PROCESS_DUP_HANDLE, 0, process))
                .filter(|it| !it.is_null());
            Ok(Self::Windows(OwnedHandle::from_raw_handle(handle.ok_or_else(io::Error::last_os_error)?)))
        }
    }

    pub fn pipe(&self, handle: u64, is_for_writing: bool) -> io::Result<File> {
        match self {
            Self::Windows(process) => duplicate(process, handle).map(File::from),
            Self::Unix { process, .. } => {
                unix_descriptor(*process, handle, (!is_for_writing, is_for_writing))
            }
        }
    }

    pub fn section(&self, token: u64) -> io::Result<Section> {
        match self {
            Self::Windows(process) => Ok(Section { object: duplicate(process, token)?, offset: 0 }),
            Self::Unix { memory, .. } => Section::in_file(memory, token),
        }
    }

    /// A relative path needs no translating, since both processes have the same current folder.
    pub fn path(&self, name: &Name) -> PathBuf {
        let translated = match self {
            Self::Unix { wine, .. } if name.starts_with(b"/") => wine.path(name),
            _ => None,
        };
        translated.unwrap_or_else(|| String::from_utf8_lossy(name).into_owned().into())
    }

    pub fn name(&self, path: &Path) -> Name {
        let translated = if let Self::Unix { wine, .. } = self { wine.name(path) } else { None };
        translated.unwrap_or_else(|| path.as_os_str().as_encoded_bytes().into())
    }

    /// Whether these bytes can be read, and written if that is asked.
    pub fn can_use(&self, _lane: u16, address: usize, size: usize, is_for_writing: bool) -> bool {
        let (start, is_bad) =
            (address as *const c_void, if is_for_writing { IsBadWritePtr } else { IsBadReadPtr });
        // SAFETY: both accept any address.
        address.checked_add(size).is_some() && unsafe { is_bad(start, size) == 0 }
    }
}

pub fn code_page() -> u32 {
    // SAFETY: it only answers.
    unsafe { windows_sys::Win32::Globalization::GetACP() }
}

/// Ends this process at once.
pub fn stop() -> ! {
    end_with(0)
}

fn end_with(status: u32) -> ! {
    loop {
        // SAFETY: it runs nothing more.
        unsafe { threading::TerminateProcess(threading::GetCurrentProcess(), status) };
    }
}

pub fn stop_if_forked() {}

pub fn prepare_process() {
    /// A console sends Ctrl-C to both processes, and the script decides what it means.
    extern "system" fn ignore(event: u32) -> i32 {
        (event == CTRL_C_EVENT).into()
    }
    callbridge_native::sys::let_faults_through();
    // SAFETY: the handlers have the types that Windows asks for.
    unsafe {
        debug::SetErrorMode(
            debug::SEM_FAILCRITICALERRORS | debug::SEM_NOGPFAULTERRORBOX | debug::SEM_NOOPENFILEERRORBOX,
        );
        debug::SetUnhandledExceptionFilter(Some(on_crash));
        debug::AddVectoredExceptionHandler(1, Some(on_exception));
        SetConsoleCtrlHandler(Some(ignore), 1);
    }
}

/// Leaves this thread the stack that the report of an overflow needs.
pub fn prepare_thread() {
    const ROOM: usize = 64 << 10;
    let (mut low, mut high) = (0, 0);
    // SAFETY: the numbers are written in place, and the page is in the part of the stack that is not yet used.
    unsafe {
        threading::SetThreadStackGuarantee(&mut (ROOM as u32));
        // Wine leaves its guard page at the very end, and kills a thread whose handler has no room. Windows has not
        // committed this page, so there the call does nothing.
        threading::GetCurrentThreadStackLimits(&raw mut low, &raw mut high);
        VirtualProtect((low + ROOM - 1) as *const c_void, 1, PAGE_READWRITE | PAGE_GUARD, &mut 0);
    }
}

/// Runs `work`, and ends the helper if this thread ends first.
pub fn watching_thread<R>(work: impl FnOnce() -> R) -> R {
    unsafe extern "system" fn on_end(_: *mut c_void, _: bool) {
        // An exit ends the other threads one by one, and this one must then not get ahead of it.
        std::thread::sleep(std::time::Duration::from_millis(100));
        thread_has_ended()
    }
    let mut wait = std::ptr::null_mut();
    // SAFETY: the wait is over before the thread's handle is closed.
    unsafe {
        let thread = threading::OpenThread(threading::THREAD_SYNCHRONIZE, 0, threading::GetCurrentThreadId());
        let (never, once) = (threading::INFINITE, threading::WT_EXECUTEONLYONCE);
        threading::RegisterWaitForSingleObject(
            &raw mut wait,
            thread,
            Some(on_end),
            std::ptr::null(),
            never,
            once,
        );
        let result = work();
        threading::UnregisterWaitEx(wait, INVALID_HANDLE_VALUE);
        CloseHandle(thread);
        result
    }
}

pub fn hold_signals() {}

pub fn allow_signals((): ()) {}

const STACK_OVERFLOW: u32 = 0xc000_00fd;

/// Takes an overflow before Rust does, which would print that it was its own.
unsafe extern "system" fn on_exception(pointers: *mut debug::EXCEPTION_POINTERS) -> i32 {
    // SAFETY: Windows passes a record.
    unsafe {
        if (*(*pointers).ExceptionRecord).ExceptionCode as u32 == STACK_OVERFLOW {
            on_crash(pointers)
        } else {
            0
        }
    }
}

unsafe extern "system" fn on_crash(pointers: *const debug::EXCEPTION_POINTERS) -> i32 {
    // SAFETY: Windows passes a record.
    let record = unsafe { &*(*pointers).ExceptionRecord };
    let (code, instruction) = (record.ExceptionCode as u32, record.ExceptionAddress as usize);
    let address = (code == 0xc000_0005).then_some(record.ExceptionInformation[1]);
    let crash =
        Report { code, is_stack_overflow: code == STACK_OVERFLOW, address, instruction, ..Report::default() };
    report(&crash);
    if let Some((path, start)) = loader::file_at(instruction) {
        report(&Report {
            file: path.file_name().and_then(|name| name.to_str()).map(|name| (name, start)),
            ..crash
        });
    }
    end_with(code)
}
