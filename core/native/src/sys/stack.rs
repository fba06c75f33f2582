//! How much of this thread's stack is left.
//!
//! `stacker` knows only where a stack ends, so it would call a fiber at a lower address full.

use std::ops::Range;

/// On Windows, the last pages of a stack are its guard, and what the system needs to report an overflow.
const RESERVED: usize = if cfg!(windows) { 32 << 10 } else { 0 };

/// The addresses left on this thread's stack. `None` on a stack that the system does not know as this
/// thread's, such as a coroutine's or a signal handler's.
#[inline]
pub fn stack_room() -> Option<Range<usize>> {
    let local = 0u8;
    let (here, stack) = (&raw const local as usize, bounds());
    stack.contains(&here).then(|| stack.start + RESERVED..here)
}

/// Windows keeps these in the thread's own block, and changes them for each fiber.
#[cfg(windows)]
fn bounds() -> Range<usize> {
    let (mut low, mut high) = (0, 0);
    // SAFETY: both results are written in place.
    unsafe { windows_sys::Win32::System::Threading::GetCurrentThreadStackLimits(&mut low, &mut high) };
    low..high
}

#[cfg(unix)]
#[inline]
fn bounds() -> Range<usize> {
    thread_local!(static BOUNDS: Range<usize> = ask_system());
    BOUNDS.with(Range::clone)
}

#[cfg(target_os = "macos")]
fn ask_system() -> Range<usize> {
    // SAFETY: this thread is alive.
    unsafe {
        let top = libc::pthread_get_stackaddr_np(libc::pthread_self()) as usize;
        top - libc::pthread_get_stacksize_np(libc::pthread_self())..top
    }
}

/// For the main thread this reads `/proc`. If it fails, the range is empty.
#[cfg(target_os = "linux")]
fn ask_system() -> Range<usize> {
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they are filled, and `errno` is this thread's.
    unsafe {
        let (mut attributes, errno) = (std::mem::zeroed(), *super::errno::OWN());
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut low, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
        *super::errno::OWN() = errno;
    }
    low as usize..low as usize + size
}
