//! The two things that the binding itself asks of the operating system.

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
    use windows_sys::Win32::System::LibraryLoader as loader;
    let flags = loader::GET_MODULE_HANDLE_EX_FLAG_PIN | loader::GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    // SAFETY: with these flags, the name is any address in the module.
    unsafe { loader::GetModuleHandleExW(flags, stay_loaded as *const u16, &mut std::ptr::null_mut()) };
}
