//! The direct back end: a few assembly routines per processor, and no code made for a signature.
//!
//! A *routine* loads a frame into the registers and the stack, calls, and stores the result registers.
//! An *entry* does the reverse for a callback, and is reached from the code of the callback's thunk.
//! An exception that reaches a routine resumes at the processor's `landing`, which returns from the routine.
//! On AArch64 outside Windows, it resumes at the routine's own epilogue.

/// Assembly that only DWARF unwinders, or only those of 64-bit Windows, should see.
#[cfg(not(target_arch = "arm"))]
macro_rules! unwind {
    ($(dwarf: $dwarf:expr,)? $(seh: $seh:expr,)?) => {
        cfg_select! {
            windows => concat!($($seh)?),
            _ => concat!($($dwarf)?),
        }
    };
}

/// Makes the `{catch}` operand the exception handler of the function around it.
#[cfg(not(any(all(windows, target_arch = "x86"), target_arch = "arm")))]
macro_rules! catch {
    () => {
        cfg_select! {
            windows => ".seh_handler {catch}, @except",
            target_os = "macos" => ".cfi_personality 0x9b, {catch}",
            _ => ".cfi_personality 0x1b, {catch}",
        }
    };
}

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "arm", path = "arm.rs")]
#[cfg_attr(target_arch = "x86", path = "x86.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;
#[cfg_attr(unix, path = "catch_unix.rs")]
#[cfg_attr(windows, path = "catch_windows.rs")]
mod exception;
#[cfg(not(target_arch = "arm"))]
mod thunks;

pub(super) use cpu::routine;
#[cfg(not(target_arch = "arm"))]
pub(super) use {cpu::entry, thunks::map_thunks};

#[cfg(windows)]
pub use exception::let_faults_through;
