//! The stack of Lua 5.4 and 5.5, read and written in place, and the lists of 5.4.
//!
//! A call into Lua's API costs as much as converting the value does, so the commonest operations skip
//! it. That takes knowledge of a few of Lua's private structs. [`verify`] checks all of it against the
//! API once, and with a Lua that differs in any way, everything goes through the API. Nothing here
//! allocates or changes an object, so the collector needs no barrier.

#![expect(clippy::undocumented_unsafe_blocks, reason = "a `Stack` exists only for a verified layout")]

use std::ffi::{c_int, c_void};
use std::sync::Once;

use mlua_sys::{self as ffi, lua_State};

use crate::stack::new_userdata;

const IS_POSSIBLE: bool = cfg!(all(any(feature = "lua54", feature = "lua55"), target_pointer_width = "64"));
/// Written under `PROBED`, which each state passes before it reads this. An atomic would be read anew
/// for each operation.
static mut IS_VERIFIED: bool = false;
static PROBED: Once = Once::new();

/// A tag is a type, a variant of it in the next two bits, and whether the value is collected.
const fn tag(kind: c_int, variant: u8, is_collected: bool) -> u8 {
    kind as u8 | variant << 4 | (is_collected as u8) << 6
}

const INTEGER: u8 = tag(ffi::LUA_TNUMBER, 0, false);
const FLOAT: u8 = tag(ffi::LUA_TNUMBER, 1, false);
const SHORT_STRING: u8 = tag(ffi::LUA_TSTRING, 0, true);
const TABLE: u8 = tag(ffi::LUA_TTABLE, 0, true);
const USERDATA: u8 = tag(ffi::LUA_TUSERDATA, 0, true);

/// The start of `lua_State`.
#[repr(C)]
struct Coroutine {
    header: [usize; 2],
    top: *mut TValue,
    global: usize,
    call: *const Call,
}

/// The start of `CallInfo`.
#[repr(C)]
struct Call {
    function: *mut TValue,
    limit: *mut TValue,
}

/// `TValue`. On the stack, Lua keeps something else in its padding.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TValue {
    bits: u64,
    tag: u8,
}

/// The start of `CClosure`.
#[repr(C)]
struct Closure {
    header: [usize; 4],
    first_upvalue: TValue,
}

/// A short `TString`, which its bytes follow.
#[repr(C)]
struct ShortString {
    header: [u8; 11],
    length: u8,
    hash_and_chain: [u8; 12],
}

/// The start of `Table` in Lua 5.4. It may have more items than it counts.
#[repr(C)]
struct Table {
    header: [u8; 12],
    count: u32,
    items: *const TValue,
}

/// A pointer, padded to Lua's largest alignment.
const BEFORE_USER_VALUES: usize = if cfg!(feature = "lua55") { 16 } else { 8 };

/// `Udata`. Its user values, if it has any, come before its memory.
#[repr(C)]
struct Userdata {
    header: [u8; 10],
    user_values: u16,
    size: usize,
    metatable: *const c_void,
}

impl TValue {
    pub const NIL: Self = Self { bits: 0, tag: ffi::LUA_TNIL as u8 };

    #[inline(always)]
    pub fn from_int(value: i64) -> Self {
        Self { bits: value.cast_unsigned(), tag: INTEGER }
    }

    #[inline(always)]
    pub fn from_float(value: f64) -> Self {
        Self { bits: value.to_bits(), tag: FLOAT }
    }

    /// What `lua_type` gives.
    #[inline(always)]
    pub fn kind(self) -> c_int {
        (self.tag & 0xF).into()
    }

    #[inline(always)]
    pub fn int(self) -> Option<i64> {
        (self.tag == INTEGER).then_some(self.bits.cast_signed())
    }

    #[inline(always)]
    pub fn float(self) -> Option<f64> {
        (self.tag == FLOAT).then_some(f64::from_bits(self.bits))
    }

    /// The bytes of a short string, which must stay on the stack while they are used.
    #[inline(always)]
    pub unsafe fn short_string<'a>(self) -> Option<&'a [u8]> {
        let string = self.bits as *const ShortString;
        (self.tag == SHORT_STRING)
            .then(|| unsafe { std::slice::from_raw_parts(string.add(1).cast(), (*string).length.into()) })
    }

    /// A table's item at `index`, if it plainly has one.
    #[inline(always)]
    pub fn item(self, index: c_int) -> Option<Self> {
        let (table, position) = (self.bits as *const Table, index.cast_unsigned().wrapping_sub(1));
        let is_inside = cfg!(feature = "lua54") && self.tag == TABLE && position < unsafe { (*table).count };
        let item = is_inside.then(|| unsafe { *(*table).items.add(position as usize) })?;
        // An empty place is a variant of `nil` that must not reach the stack.
        (item.kind() != ffi::LUA_TNIL).then_some(item)
    }

    /// The memory and the metatable of a full userdata.
    #[inline(always)]
    pub fn userdata(self) -> Option<(*mut c_void, *const c_void)> {
        let userdata = self.bits as *mut Userdata;
        (self.tag == USERDATA).then(|| unsafe {
            let count = usize::from((*userdata).user_values);
            let gap = if count == 0 { 0 } else { BEFORE_USER_VALUES + count * size_of::<Self>() };
            (userdata.add(1).byte_add(gap).cast(), (*userdata).metatable)
        })
    }
}

/// The frame of the running C function.
#[derive(Clone, Copy)]
pub struct Stack(*mut Coroutine);

impl Stack {
    /// # Safety
    ///
    /// `raw` is running a C function on this thread, and the result is used by the rules of the API.
    #[inline(always)]
    pub unsafe fn of(raw: *mut lua_State) -> Option<Self> {
        if IS_POSSIBLE && unsafe { IS_VERIFIED } {
            return Some(Self(raw.cast()));
        }
        if IS_POSSIBLE {
            std::hint::cold_path();
        }
        None
    }

    #[inline(always)]
    fn function(self) -> *mut TValue {
        unsafe { (*(*self.0).call).function }
    }

    #[inline(always)]
    pub fn height(self) -> c_int {
        unsafe { (*self.0).top.offset_from(self.function()) as c_int - 1 }
    }

    /// How many more values may be pushed.
    #[inline(always)]
    pub fn room(self) -> c_int {
        unsafe { (*(*self.0).call).limit.offset_from((*self.0).top) as c_int }
    }

    /// Drops the top `count` values.
    #[inline(always)]
    pub fn pop(self, count: c_int) {
        unsafe { (*self.0).top = (*self.0).top.sub(count as usize) }
    }

    /// Moves the value on top to the bottom.
    #[inline(always)]
    pub fn sink(self) {
        unsafe {
            let (bottom, mut slot) = (self.function().add(1), (*self.0).top.sub(1));
            let value = *slot;
            while slot > bottom {
                let below = slot.sub(1);
                ((*slot).bits, (*slot).tag, slot) = ((*below).bits, (*below).tag, below);
            }
            ((*bottom).bits, (*bottom).tag) = (value.bits, value.tag);
        }
    }

    /// The value at an index from either end, but at no pseudo-index.
    #[inline(always)]
    pub fn get(self, index: c_int) -> Option<TValue> {
        let top = unsafe { (*self.0).top };
        match index {
            1.. => {
                let slot = self.function().wrapping_add(index as usize);
                Some(if slot < top { unsafe { *slot } } else { TValue::NIL })
            }
            _ => (index > ffi::LUA_REGISTRYINDEX).then(|| unsafe { *top.offset(index as isize) }),
        }
    }

    /// The memory of the running closure's first upvalue, which is a userdata with no user value.
    #[inline(always)]
    pub fn first_upvalue(self) -> *mut c_void {
        let upvalue = unsafe { (*((*self.function()).bits as *const Closure)).first_upvalue };
        (upvalue.bits as *mut Userdata).wrapping_add(1).cast()
    }

    #[inline(always)]
    pub fn push(self, value: TValue) {
        unsafe {
            let top = (*self.0).top;
            ((*top).bits, (*top).tag, (*self.0).top) = (value.bits, value.tag, top.add(1));
        }
    }
}

/// Lets [`Stack`] be used, if it agrees with the API on values of every kind.
///
/// # Safety
///
/// `raw` is running a C function on this thread, with room for three values.
pub unsafe fn verify(raw: *mut lua_State) {
    if IS_POSSIBLE && !PROBED.is_completed() {
        unsafe {
            new_userdata(raw, 1, false);
            ffi::lua_pushcclosure(raw, probe, 1);
            ffi::lua_call(raw, 0, 0);
        }
    }
}

unsafe extern "C-unwind" fn probe(raw: *mut lua_State) -> c_int {
    let stack = Stack(raw.cast());
    unsafe {
        let bottom = (*stack.0).top;
        ffi::lua_pushinteger(raw, -7);
        ffi::lua_pushnumber(raw, 0.5);
        ffi::lua_pushstring(raw, c"probe".as_ptr());
        let memory = new_userdata(raw, 1, true);
        ffi::lua_newtable(raw);
        let metatable = ffi::lua_topointer(raw, -1);
        ffi::lua_setmetatable(raw, -2);
        ffi::lua_createtable(raw, 2, 0);
        ffi::lua_pushinteger(raw, 9);
        ffi::lua_rawseti(raw, -2, 2);
        let upvalue = ffi::lua_touserdata(raw, ffi::lua_upvalueindex(1));
        let has_list = |list: TValue| {
            (*(list.bits as *const Table)).count == 2 && list.item(2).and_then(TValue::int) == Some(9)
        };
        // Each test makes the reads of the next one safe.
        let agrees = (*stack.0).top == bottom.wrapping_add(5)
            && stack.height() == 5
            && stack.room() == ffi::LUA_MINSTACK - 5
            && stack.get(1).and_then(TValue::int) == Some(-7)
            && stack.get(2).and_then(TValue::float) == Some(0.5)
            && stack.get(3).and_then(|value| value.short_string()) == Some(b"probe")
            && stack.get(4).and_then(TValue::userdata) == Some((memory, metatable))
            && (!cfg!(feature = "lua54") || stack.get(5).is_some_and(has_list))
            && stack.first_upvalue() == upvalue;
        PROBED.call_once(|| IS_VERIFIED = agrees);
    }
    0
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_unchanged_lua_has_the_layout() -> mlua::Result<()> {
        unsafe { crate::open(&mlua::Lua::new())? };
        assert_eq!(unsafe { super::IS_VERIFIED }, super::IS_POSSIBLE);
        Ok(())
    }
}
