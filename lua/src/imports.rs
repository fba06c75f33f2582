//! On Windows, the module's way to Lua's own functions.
//!
//! A DLL must name the file of each import, but a host calls its Lua DLL what it likes, or exports Lua from its own
//! program. So the module imports nothing of Lua. Each function is a jump through a pointer here, and those are set
//! from whichever file is opening the module.

use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use callbridge_core::process::complain;
use mlua_sys::lua_State;
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::{LibraryLoader as loader, ProcessStatus, Threading};

use crate::open::{self, VERSION};

/// Defines the functions of each group that this Lua has, and `IMPORTS`, which lists their names and pointers.
macro_rules! imports {
    ($(if $condition:meta { $($name:ident)* })*) => {
        #[allow(non_upper_case_globals)]
        mod pointers {
            use super::*;
            $($(
                #[cfg($condition)]
                pub static $name: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
                #[cfg(all($condition, target_arch = "x86_64"))]
                std::arch::global_asm!(
                    concat!(".globl ", stringify!($name), "\n", stringify!($name), ": jmp qword ptr [rip + {}]"),
                    sym $name,
                );
                #[cfg(all($condition, target_arch = "x86"))]
                std::arch::global_asm!(
                    concat!(".globl _", stringify!($name), "\n_", stringify!($name), ": jmp dword ptr [{}]"),
                    sym $name,
                );
            )*)*
        }

        static IMPORTS: &[(&str, &AtomicPtr<c_void>)] = &[$($(#[cfg($condition)] (stringify!($name), &pointers::$name),)*)*];
    };
}

// What this crate and mlua-sys call. The linker names any that is missing here.
imports! {
    if all() {
        luaL_error luaL_loadstring luaL_newstate luaL_ref luaL_unref luaL_where lua_checkstack lua_close lua_concat
        lua_createtable lua_error lua_gc lua_getallocf lua_getinfo lua_getmetatable lua_getstack lua_gettable
        lua_gettop lua_getupvalue lua_newthread lua_next lua_pushboolean lua_pushcclosure lua_pushinteger
        lua_pushlightuserdata lua_pushlstring lua_pushnil lua_pushnumber lua_pushstring lua_pushvalue lua_rawequal
        lua_rawget lua_rawgeti lua_rawset lua_rawseti  lua_setmetatable lua_settable lua_settop lua_setupvalue lua_toboolean
        lua_tocfunction lua_tolstring lua_topointer lua_tothread lua_touserdata lua_type lua_typename lua_xmove
    }
    if any(feature = "lua51", feature = "luajit") {
        luaL_checktype luaL_loadbuffer lua_call lua_getfenv lua_objlen lua_pcall lua_setfenv lua_tonumber
        luaL_loadfile lua_remove
    }
    if not(any(feature = "lua51", feature = "luajit")) {
        luaL_loadbufferx lua_absindex lua_callk lua_pcallk lua_rawgetp lua_rawlen lua_rawsetp lua_tonumberx
    }
    if any(feature = "lua51", feature = "luajit", feature = "lua52") {
        luaL_callmeta luaL_getmetafield lua_getfield lua_insert lua_isstring lua_pushfstring lua_replace lua_setfield
    }
    if feature = "lua52" { luaL_checkstack luaL_getsubtable lua_setglobal }
    if feature = "lua55" { luaL_makeseed luaL_openselectedlibs }
    if any(feature = "lua53", feature = "lua54", feature = "lua55") { lua_copy lua_isinteger lua_rotate lua_tointegerx }
    if any(feature = "lua52", feature = "lua53") { lua_getuservalue lua_setuservalue }
    if not(any(feature = "lua54", feature = "lua55")) { lua_newuserdata }
    if any(feature = "lua54", feature = "lua55") { lua_getiuservalue lua_newuserdatauv lua_setiuservalue lua_version }
}

/// Defines an entry point that passes `connect` the address that it returns to, and the function to go on with.
macro_rules! entry_point {
    ($name:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(_: *mut lua_State) -> c_int {
            unsafe extern "C-unwind" fn enter(raw: *mut lua_State, caller: usize) -> c_int {
                // SAFETY: Lua is calling the entry point, which owns nothing.
                unsafe { if connect(raw, caller) { open::$name(raw) } else { 0 } }
            }
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("mov rdx, [rsp]", "jmp {}", sym enter);
            // A call here would be a frame that no unwinder knows, so the address goes in a register.
            #[cfg(target_arch = "x86")]
            {
                unsafe extern "fastcall-unwind" fn in_registers(raw: *mut lua_State, caller: usize) -> c_int {
                    // SAFETY: as above.
                    unsafe { enter(raw, caller) }
                }
                std::arch::naked_asm!("mov ecx, [esp + 4]", "mov edx, [esp]", "jmp {}", sym in_registers);
            }
        }
    };
}

entry_point!(luaopen_callbridge);
entry_point!(luaopen_callbridge_ffi);

fn export(module: HMODULE, name: &str) -> Option<*mut c_void> {
    let name = CString::new(name).ok()?;
    // SAFETY: the module is loaded, and the name ends in a NUL.
    unsafe { loader::GetProcAddress(module, name.as_ptr().cast()) }.map(|function| function as *mut c_void)
}

/// The file that holds the Lua which is calling from the address `caller`.
fn host(caller: usize) -> Option<HMODULE> {
    let has_lua = |module: &HMODULE| !module.is_null() && export(*module, "lua_gettop").is_some();
    let flags =
        loader::GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | loader::GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    let (mut calling, mut all, mut size) = (ptr::null_mut(), [ptr::null_mut(); 1024], 0);
    // SAFETY: each only fills what it is given.
    unsafe {
        loader::GetModuleHandleExW(flags, caller as *const u16, &raw mut calling);
        let process = Threading::GetCurrentProcess();
        ProcessStatus::K32EnumProcessModules(
            process,
            all.as_mut_ptr(),
            size_of_val(&all) as u32,
            &raw mut size,
        );
    }
    // A program may call the entry point itself, while its Lua is in a DLL.
    [calling].into_iter().chain(all).find(has_lua)
}

/// Sets the pointers, and says whether the module can run. Where it cannot, it raises an error if it has the means.
///
/// # Safety
///
/// `raw` is running a C function on this thread, which owns nothing.
unsafe fn connect(raw: *mut lua_State, caller: usize) -> bool {
    /// The `lua_gettop` of the Lua that the pointers lead to. A proxy DLL forwards to the same one.
    static CONNECTED: OnceLock<usize> = OnceLock::new();
    let Some(host) = host(caller) else {
        complain(&"cannot run: neither this program nor any of its DLLs exports Lua's functions");
        return false;
    };
    let own = export(host, "lua_gettop").map_or(0, <*mut c_void>::addr);
    let reason = if IMPORTS.iter().any(|(name, _)| export(host, name).is_none()) {
        c"this callbridge.dll is for %s, and this Lua lacks some of its functions; take the one for this version"
    } else {
        let set_pointers = || {
            for (name, pointer) in IMPORTS {
                pointer.store(export(host, name).unwrap_or_default(), Relaxed);
            }
            // SAFETY: the address lies in a loaded module, which must now stay.
            unsafe { crate::system::pin(own) };
            own
        };
        if *CONNECTED.get_or_init(set_pointers) == own {
            return true;
        }
        c"this callbridge.dll already serves another copy of %s in this process; give each its own copy of the file"
    };
    if let Some(raise) = export(host, "luaL_error") {
        type Raise = unsafe extern "C-unwind" fn(*mut lua_State, *const std::ffi::c_char, ...) -> c_int;
        // SAFETY: the caller's promise, and every version's `luaL_error` has this type.
        unsafe { std::mem::transmute::<*mut c_void, Raise>(raise)(raw, reason.as_ptr(), VERSION.as_ptr()) };
    }
    false
}
