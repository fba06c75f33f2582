//! Methods as Lua functions that take their object first, and the module's functions on objects.

#![allow(unsafe_code)]

use std::ffi::c_int;

use callbridge_core::call::{self, WithThis};
use callbridge_core::host::Host;
use callbridge_core::shape::Method;
use callbridge_core::{Result, implement};
use mlua_sys::{lua_CFunction, lua_State, lua_upvalueindex};

use crate::entry::{Returns, run};
use crate::host::Owned;
use crate::module::resolve;
use crate::stack::{Kind, Lua, TOP, Value, first_upvalue};
use crate::state::State;

/// A closure's first upvalue. The second keeps the method's namespace alive: an object, or the metatable of one.
#[derive(Clone, Copy)]
struct Bound {
    state: &'static State,
    method: *const Method,
}

/// In a static, so that it has one address to be recognised by.
static UNBOUND: lua_CFunction = {
    unsafe extern "C-unwind" fn call(raw: *mut lua_State) -> c_int {
        // SAFETY: Lua is calling a closure from `push_closure`. `run` checks the state.
        unsafe {
            let Bound { state, method } = *first_upvalue(raw).cast();
            run(Lua { raw, state }, |lua| (*method).call(lua, lua.arguments_from(1)))
        }
    }
    call
};

unsafe extern "C-unwind" fn call_bound(raw: *mut lua_State) -> c_int {
    // SAFETY: as for `UNBOUND`.
    unsafe {
        let Bound { state, method } = *first_upvalue(raw).cast();
        run(Lua { raw, state }, |lua| {
            let args = lua.arguments_from(1);
            lua.push(lua_upvalueindex(2));
            (*method).call_slowly(lua, WithThis(lua.top(), args))
        })
    }
}

impl Lua {
    fn push_closure(self, entry: lua_CFunction, method: &Method, keeper: Value) -> Owned {
        self.push_boxed(Bound { state: self.state, method });
        self.push(keeper);
        self.push_c_function(entry, 2);
        self.pushed()
    }

    /// The function for a `method` of the C data `this`. Its metatable remembers that.
    #[inline(always)]
    pub fn unbound_method(self, this: Value, method: &Method) -> Owned {
        self.push_metatable(this);
        let metatable = self.top();
        self.push_pointer(method);
        self.get(metatable);
        if self.kind(TOP) == Kind::Nil {
            self.push_pointer(method);
            self.push_closure(UNBOUND, method, metatable);
            self.set_entry(metatable, metatable + 2, Some(self.top()));
        }
        self.pushed()
    }

    /// A function that calls `method` with `this` before its own arguments.
    pub fn bound_method(self, this: Value, method: &Method) -> Owned {
        self.push_closure(call_bound, method, this)
    }

    /// The method behind a Lua function.
    pub fn as_method(&self, value: Value) -> Option<&Method> {
        self.to_c_function(value).filter(|&own| std::ptr::fn_addr_eq(UNBOUND, own))?;
        self.push_first_upvalue(value);
        let bound = self.to_userdata(TOP).cast::<Bound>();
        self.pop(1);
        // SAFETY: `push_closure` made the closure, which keeps the method.
        Some(unsafe { &*(*bound).method })
    }

    /// `object[name]`, with its metamethods, if that is not `nil`.
    pub fn function_in(self, object: Value, name: &str) -> Result<Option<Owned>> {
        self.push_bytes(name);
        if !self.try_index(&[object, self.top()]) {
            return Err(self.pop_error());
        }
        Ok(self.given(self.top()).map(Owned::at))
    }
}

pub fn create(lua: Lua) -> Returns {
    let [class, interface] = lua.arguments("create(class, interface)")?;
    Ok(lua.one_result(call::create(lua, class, interface)?))
}

pub fn query(lua: Lua) -> Returns {
    let [object, interface] = lua.arguments("query(object, interface)")?;
    Ok(lua.one_result(call::query(lua, object, interface)?))
}

pub fn implement(lua: Lua) -> Returns {
    let [ty, object] = lua.arguments("implement(type, object)")?;
    Ok(lua.one_result(implement::implement(lua, resolve(&lua, ty)?.get(), object)?))
}
