//! This thread's `errno` and `GetLastError()`.

use std::ffi::c_int;

/// A C runtime's function that finds this thread's `errno`. A Windows process can hold several runtimes.
pub type Location = unsafe extern "C" fn() -> *mut c_int;

/// That of the runtime which callbridge itself uses.
pub const OWN: Location = errno_location;

unsafe extern "C" {
    #[cfg_attr(target_os = "linux", link_name = "__errno_location")]
    #[cfg_attr(target_os = "macos", link_name = "__error")]
    #[cfg_attr(windows, link_name = "_errno")]
    fn errno_location() -> *mut c_int;
    safe fn strerror(code: c_int) -> *const std::ffi::c_char;
}

#[cfg(windows)]
#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn GetLastError() -> u32;
    safe fn SetLastError(code: u32);
}

/// `GetLastError()`; zero outside Windows.
#[inline]
pub fn last_error() -> u32 {
    cfg_select! {
        windows => GetLastError(),
        _ => 0,
    }
}

/// `SetLastError(code)`; nothing outside Windows.
#[inline]
pub fn set_last_error(#[cfg_attr(not(windows), expect(unused_variables))] code: u32) {
    #[cfg(windows)]
    SetLastError(code);
}

/// What an `errno` value means, in the C runtime's words.
pub fn describe(code: c_int) -> String {
    // SAFETY: it gives a string for any code, which is copied before the next call.
    let text = unsafe { std::ffi::CStr::from_ptr(strerror(code)) };
    format!("{} (errno {code})", text.to_string_lossy())
}

/// What `errno` means, or else what `GetLastError()` does. `None` if both are zero.
pub fn describe_either(errno: c_int, last_error: u32) -> Option<String> {
    match (errno, last_error) {
        (0, 0) => None,
        (0, code) => Some(std::io::Error::from_raw_os_error(code.cast_signed()).to_string()),
        (code, _) => Some(describe(code)),
    }
}
