//! What the binding itself asks of the operating system.

use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use callbridge_core::process::thread_id;

/// The thread that has called `exit`, or zero.
static EXITING: AtomicUsize = AtomicUsize::new(0);

/// Has [`exiting_thread`] notice an exit. Handlers run newest first, so the later this is first called, the more
/// of the libraries' handlers come after ours.
pub fn watch_for_exit() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    extern "C" fn note() {
        EXITING.store(thread_id(), Relaxed);
    }
    static WATCHES: Once = Once::new();
    WATCHES.call_once(|| _ = atexit(note));
}

pub fn exiting_thread() -> Option<usize> {
    Some(EXITING.load(Relaxed)).filter(|&thread| thread != 0)
}

#[cfg(unix)]
pub fn around_forks(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the handlers are safe functions, in code that is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Whether the system would rather end this process than refuse it a little memory.
pub fn has_boundless_memory() -> bool {
    cfg_select! {
        all(target_os = "linux", target_pointer_width = "64") => {
            static OVERCOMMITS: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
                std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| !mode.starts_with(b"2"))
            });
            *OVERCOMMITS && [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().all(|resource| {
                let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
                // SAFETY: it only fills the limit.
                unsafe { libc::getrlimit(resource, &raw mut limit) };
                limit.rlim_cur == libc::RLIM_INFINITY
            })
        }
        _ => false,
    }
}

/// Gets [`fence_all_threads`] ready, and says whether this system has it.
pub fn can_fence_all_threads() -> bool {
    cfg_select! {
        target_os = "linux" => {
            static IS_REGISTERED: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
            *IS_REGISTERED.get_or_init(|| membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED))
        }
        _ => cfg!(windows),
    }
}

/// Has every thread of the process pass a memory fence, so that their own code needs none.
pub fn fence_all_threads() {
    #[cfg(target_os = "linux")]
    membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    #[cfg(windows)]
    // SAFETY: it takes nothing and cannot fail.
    unsafe {
        windows_sys::Win32::System::Threading::FlushProcessWriteBuffers();
    }
}

#[cfg(target_os = "linux")]
fn membarrier(command: std::ffi::c_int) -> bool {
    // SAFETY: the call touches no memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Keeps this code mapped after Lua unloads the module, for C that still has a callback. On other
/// systems the linker sees to that.
#[cfg(windows)]
pub fn stay_loaded() {
    // SAFETY: it is the address of this function.
    unsafe { pin(stay_loaded as *const () as usize) }
}

/// Keeps a DLL loaded for good.
///
/// # Safety
///
/// `address` lies in one that is loaded.
#[cfg(windows)]
pub unsafe fn pin(address: usize) {
    use windows_sys::Win32::System::LibraryLoader as loader;
    let flags = loader::GET_MODULE_HANDLE_EX_FLAG_PIN | loader::GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    // SAFETY: with these flags, the name is any address in the module.
    unsafe { loader::GetModuleHandleExW(flags, address as *const u16, &mut std::ptr::null_mut()) };
}
