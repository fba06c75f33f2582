//! Catching an exception at a routine, by the two-phase unwinding of the Itanium C++ ABI or of ARM's.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

use libloading::os::unix::Library;

use crate::sys::caller::EXCEPTION;

const FORCE_UNWIND: c_int = 8;
const HANDLER_FOUND: c_int = 6;
const INSTALL_CONTEXT: c_int = 7;
const CONTINUE_UNWIND: c_int = 8;

/// The size of a whole `_Unwind_Exception`.
const HEADER_SIZE: usize = if cfg!(target_arch = "arm") { 88 } else { 32 };

/// The start of an `_Unwind_Exception`.
#[repr(C)]
pub(super) struct Exception {
    /// Eight letters: four for the vendor, three for the language, and zero unless it is being thrown again.
    origin: u64,
    /// A function of the runtime that threw it.
    cleanup: *const c_void,
}

/// A `std::type_info`. Only that of a class with one base has the last field.
#[repr(C)]
struct TypeInfo {
    vtable: *const *const TypeInfo,
    name: *const c_char,
    base: *const TypeInfo,
}

/// The routines' personality. It takes everything but a thread's exit.
#[cfg(not(target_arch = "arm"))]
pub(super) unsafe extern "C" fn catch(
    _: c_int,
    actions: c_int,
    _: u64,
    exception: *mut Exception,
    context: usize,
) -> c_int {
    const SEARCH_PHASE: c_int = 1;
    /// A function of the unwinder that made `context`. A package for musl cannot count on the system to have an
    /// unwinder, so it carries one. That one knows only its own contexts, so there the thrower's is asked.
    macro_rules! unwinder {
        ($name:ident($($parameter:ty),+) $(-> $result:ty)?) => {{
            unsafe extern "C" {
                fn $name($(_: $parameter),+) $(-> $result)?;
            }
            let runtime = cfg!(target_env = "musl").then(|| runtime_of(exception)).flatten();
            let theirs = runtime.and_then(|runtime| runtime.get(stringify!($name)).ok());
            theirs.map_or($name as unsafe extern "C" fn($($parameter),+) $(-> $result)?, |function| *function)
        }};
    }
    if actions & (FORCE_UNWIND | SEARCH_PHASE) != 0 {
        return if actions & FORCE_UNWIND != 0 { CONTINUE_UNWIND } else { HANDLER_FOUND };
    }
    // SAFETY: the unwinder has run every destructor below the routine and is done with the exception.
    unsafe {
        let set_address = unwinder!(_Unwind_SetIP(usize, *const ()));
        cfg_select! {
            // With pointer authentication, libunwind allows only an address inside the routine.
            target_arch = "aarch64" => {
                unwinder!(_Unwind_SetGR(usize, c_int, isize))(context, 0, crate::sys::caller::ESCAPED as isize);
                let address = unwinder!(_Unwind_GetIP(usize) -> *const ())(context);
                set_address(context, address.byte_add(super::cpu::RETURN_TO_EPILOGUE));
            }
            _ => set_address(context, super::cpu::landing as _),
        }
        accept(exception, (*exception).origin.to_be_bytes());
    }
    INSTALL_CONTEXT
}

/// The same for ARM's unwinder, whose personalities must themselves step past a frame that they decline.
#[cfg(target_arch = "arm")]
pub(super) unsafe extern "C" fn catch(state: c_int, exception: *mut Exception, context: usize) -> c_int {
    const SEARCH_PHASE: c_int = 0;
    const PROGRAM_COUNTER: u32 = 15;
    unsafe extern "C" {
        fn __gnu_unwind_frame(exception: *mut Exception, context: usize) -> c_int;
        fn _Unwind_VRS_Set(context: usize, bank: u32, register: u32, form: u32, value: &*const ());
    }
    // SAFETY: in its second phase the unwinder has run every destructor below the routine.
    unsafe {
        if state & FORCE_UNWIND != 0 {
            __gnu_unwind_frame(exception, context);
            return CONTINUE_UNWIND;
        } else if state == SEARCH_PHASE {
            return HANDLER_FOUND;
        }
        accept(exception, (*exception).origin.to_le_bytes());
        _Unwind_VRS_Set(context, 0, PROGRAM_COUNTER, 0, &(super::cpu::landing as _));
    }
    INSTALL_CONTEXT
}

/// Ends an exception that nothing else will touch again, and notes it for the error.
unsafe fn accept(exception: *mut Exception, origin: [u8; 8]) {
    unsafe extern "C" {
        fn _Unwind_DeleteException(exception: *mut Exception);
    }
    let is_cpp = origin[4..7] == *b"C++";
    // SAFETY: the exception is live, and exactly one of these two ends it.
    let description = unsafe {
        is_cpp.then(|| catch_in_runtime(exception, origin[7] != 0)).flatten().unwrap_or_else(|| {
            _Unwind_DeleteException(exception);
            if is_cpp { "a C++ exception" } else { "an exception" }.into()
        })
    };
    _ = EXCEPTION.try_with(|last| last.set(description));
}

/// The library that threw a live exception.
unsafe fn runtime_of(exception: *mut Exception) -> Option<Library> {
    // SAFETY: the library is already loaded, and the loader's name for it is a C string.
    unsafe {
        let mut info = std::mem::zeroed();
        let file =
            (libc::dladdr((*exception).cleanup, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?;
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_LOCAL;
        Library::open(Some(OsStr::from_bytes(file.to_bytes())), flags).ok()
    }
}

/// Catches a C++ exception as `catch (...)` would, which keeps its runtime's count right, and describes
/// it. Gives `None`, having done nothing, if the runtime hides its functions.
unsafe fn catch_in_runtime(exception: *mut Exception, is_rethrown: bool) -> Option<String> {
    // SAFETY: the library is already loaded, and the ABI fixes these functions and the layouts.
    unsafe {
        let runtime = runtime_of(exception)?;
        let begin = runtime.get::<unsafe extern "C" fn(*mut Exception)>(c"__cxa_begin_catch").ok()?;
        let end = runtime.get::<unsafe extern "C" fn()>(c"__cxa_end_catch").ok()?;
        let current_type =
            runtime.get::<unsafe extern "C" fn() -> *const TypeInfo>(c"__cxa_current_exception_type").ok()?;
        // The object follows the `_Unwind_Exception`, unless it is being thrown again.
        let object = (!is_rethrown).then(|| exception.byte_add(HEADER_SIZE).cast_const().cast());
        begin(exception);
        let description = describe(current_type(), object);
        end();
        Some(description)
    }
}

/// The exception's type, and its `what()` if it descends from `std::exception` by single inheritance.
unsafe fn describe(mut ty: *const TypeInfo, object: Option<*const c_void>) -> String {
    type What = unsafe extern "C" fn(*const c_void) -> *const c_char;
    // SAFETY: `base` is read only where the type's own type has it, and `what` follows two destructors.
    unsafe {
        // Apple marks some names in the top bit of their address, and GCC with a leading star.
        let mask = usize::MAX >> u32::from(cfg!(target_os = "macos"));
        let name =
            |ty: *const TypeInfo| CStr::from_ptr((*ty).name.map_addr(|it| it & mask)).to_string_lossy();
        let mangled = name(ty);
        let mangled = mangled.trim_start_matches('*');
        let readable = cpp_demangle::Symbol::new(mangled).ok().and_then(|symbol| symbol.demangle().ok());
        let mut text = format!("a C++ exception of type {}", readable.as_deref().unwrap_or(mangled));
        while name((*ty).vtable.sub(1).read()) == "N10__cxxabiv120__si_class_type_infoE" {
            ty = (*ty).base;
        }
        if let Some(object) = object.filter(|_| name(ty) == "St9exception") {
            let what = object.cast::<*const What>().read().add(2).read();
            text = format!("{text}: {}", CStr::from_ptr(what(object)).to_string_lossy());
        }
        text
    }
}
