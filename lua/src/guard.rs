//! Keeping Lua's errors out of Rust's frames.
//!
//! Whatever allocates in Lua can throw: memory may run out, and before Lua 5.4 a finalizer's error comes out
//! there too. A `longjmp` would skip our destructors and leave marks of use behind, and a C++ or LuaJIT
//! exception would abort the process. So such an operation runs in a protected call of its own, and its error
//! goes on as a Rust unwinding, up to the nearest entry point.

#![expect(clippy::undocumented_unsafe_blocks, reason = "they have the grounds that `stack` gives")]

use std::ffi::c_int;
use std::ptr;

use mlua_sys::{self as ffi, lua_State};

use crate::stack::Lua;

/// What unwinds to the nearest entry point when Lua has thrown. The error is on top of the stack.
pub struct Thrown;

/// An operation on the stack. It owns nothing, since Lua may jump over it.
type Operation<'a> = &'a mut dyn FnMut(*mut lua_State);

/// The function that is called with protection. Its last argument leads to the operation.
pub unsafe extern "C-unwind" fn perform(raw: *mut lua_State) -> c_int {
    unsafe {
        let operation = &mut *ffi::lua_touserdata(raw, -1).cast::<Operation<'_>>();
        ffi::lua_pop(raw, 1);
        operation(raw);
        ffi::lua_gettop(raw)
    }
}

impl Lua {
    /// Runs `operation` in a frame that holds only the top `inputs` values. They are replaced by the first
    /// `outputs` values that it leaves, or if it fails by its error.
    #[inline(never)]
    pub fn try_guarded(self, inputs: c_int, outputs: c_int, mut operation: Operation<'_>) -> bool {
        self.state.perform.push(self);
        if inputs > 0 {
            unsafe { ffi::lua_insert(self.raw, -1 - inputs) };
        }
        self.push_pointer(ptr::from_mut(&mut operation));
        self.protected_call(inputs + 1, outputs)
    }

    /// Like [`Lua::try_guarded`], and unwinds if it fails.
    #[inline(never)]
    pub fn guarded<R>(self, inputs: c_int, outputs: c_int, operation: impl Fn(*mut lua_State) -> R) -> R {
        let mut result = None;
        let is_done = self.try_guarded(inputs, outputs, &mut |raw| result = Some(operation(raw)));
        result.filter(|_| is_done).unwrap_or_else(|| std::panic::resume_unwind(Box::new(Thrown)))
    }

    /// Runs an `operation` that makes one small value from the top `inputs` values.
    #[inline(always)]
    pub fn allocating<R>(self, inputs: c_int, operation: impl Fn(*mut lua_State) -> R) -> R {
        if self.state.may_throw.get() { self.guarded(inputs, 1, operation) } else { operation(self.raw) }
    }

    /// Decides anew whether small allocations need the guard, which costs about as much as they do.
    ///
    /// They need none where they cannot throw: from Lua 5.4 on, with Lua's own allocator, in a process that
    /// the system never refuses a little memory.
    pub fn review_guard(self) {
        static OWN_ALLOCATOR: std::sync::OnceLock<Option<usize>> = std::sync::OnceLock::new();
        let allocator = |raw| unsafe { ffi::lua_getallocf(raw, ptr::null_mut()) } as usize;
        let of_new_state = || unsafe {
            let fresh = ptr::NonNull::new(ffi::luaL_newstate())?.as_ptr();
            Some((allocator(fresh), ffi::lua_close(fresh)).0)
        };
        let is_safe = cfg!(any(feature = "lua54", feature = "lua55"))
            && crate::system::has_boundless_memory()
            && *OWN_ALLOCATOR.get_or_init(of_new_state) == Some(allocator(self.raw));
        self.state.may_throw.set(!is_safe);
    }
}
