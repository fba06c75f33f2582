//! Lua's C API, the same in every version, with the shortcuts of `direct`. A value is its index on the stack.
//!
//! Nothing here runs a metamethod, and what allocates does so under `guard`, so no Lua error passes. Every `unsafe` block
//! has the same grounds: a [`Lua`] exists only while its thread has the state, indices come from the
//! running function's frame, and [`Lua::top`] keeps [`HEADROOM`] slots free above the last value named.

#![expect(clippy::undocumented_unsafe_blocks, reason = "they share the grounds given above")]

use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use mlua_sys::{self as ffi, lua_CFunction, lua_State};

use crate::direct::{Stack, TValue};
use crate::guard::Thrown;
use crate::state::State;

/// Whether numbers have an integer subtype, as from Lua 5.3 on.
pub const HAS_INTEGERS: bool = cfg!(any(feature = "lua53", feature = "lua54", feature = "lua55"));
/// The value on top of the stack, until the next push.
pub const TOP: Value = -1;
/// The most values that are pushed without a call to [`Lua::top`].
const HEADROOM: c_int = 8;

/// An index on the stack.
pub type Value = c_int;

/// The running coroutine of a state that this thread may use.
#[derive(Clone, Copy)]
pub struct Lua {
    pub raw: *mut lua_State,
    pub state: &'static State,
}

/// What a value is to Lua.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Nil,
    Boolean,
    Pointer,
    Number,
    String,
    Table,
    Function,
    Userdata,
    Other,
}

/// What unwinds to the nearest entry point when the stack cannot grow.
pub struct Overflow;

/// Pushes a userdata of `size` bytes. Only one that `has_user_value` can be given one.
#[inline(always)]
pub unsafe fn new_userdata(raw: *mut lua_State, size: usize, has_user_value: bool) -> *mut c_void {
    cfg_select! {
        any(feature = "lua54", feature = "lua55") => unsafe { ffi::lua_newuserdatauv(raw, size, has_user_value.into()) },
        _ => unsafe { (ffi::lua_newuserdata(raw, size), has_user_value).0 },
    }
}

/// The memory of the running closure's first upvalue, which is a userdata with no user value.
#[inline(always)]
pub unsafe fn first_upvalue(raw: *mut lua_State) -> *mut c_void {
    match unsafe { Stack::of(raw) } {
        Some(stack) => stack.first_upvalue(),
        None => unsafe { ffi::lua_touserdata(raw, ffi::lua_upvalueindex(1)) },
    }
}

impl Lua {
    #[inline(always)]
    pub fn direct(self) -> Option<Stack> {
        unsafe { Stack::of(self.raw) }
    }

    /// The value itself, where it can be read without the API.
    #[inline(always)]
    pub fn in_place(self, value: Value) -> Option<TValue> {
        self.direct()?.get(value)
    }

    /// The number of values on the stack.
    #[inline(always)]
    pub fn height(self) -> c_int {
        self.direct().map_or_else(|| unsafe { ffi::lua_gettop(self.raw) }, Stack::height)
    }

    /// Names the value that was pushed last, and makes room for more.
    #[inline(always)]
    pub fn top(self) -> Value {
        let top = self.height();
        if top > ffi::LUA_MINSTACK - HEADROOM {
            self.reserve(0);
        }
        top
    }

    /// Makes room for `count` values.
    #[inline]
    pub fn reserve(self, count: usize) {
        let count = c_int::try_from(count).unwrap_or(c_int::MAX).saturating_add(HEADROOM);
        // These two throw when the stack cannot grow, so it first grows under the guard.
        if cfg!(any(feature = "lua51", feature = "luajit")) {
            if count <= ffi::LUA_MINSTACK - self.height() {
                return;
            }
            self.guarded(0, 0, |raw| unsafe { ffi::lua_checkstack(raw, count) });
        }
        if self.direct().is_none_or(|stack| stack.room() < count)
            && unsafe { ffi::lua_checkstack(self.raw, count) } == 0
        {
            std::panic::resume_unwind(Box::new(Overflow));
        }
    }

    /// Drops the values above `height`, or adds `nil`s up to it.
    #[inline(always)]
    pub fn set_height(self, height: c_int) {
        match self.direct().map(|stack| (stack, stack.height() - height)) {
            Some((stack, excess @ 0..)) => stack.pop(excess),
            Some((stack, excess)) => (excess..0).for_each(|_| stack.push(TValue::NIL)),
            None => unsafe { ffi::lua_settop(self.raw, height) },
        }
    }

    #[inline(always)]
    pub fn pop(self, count: c_int) {
        self.direct().map_or_else(|| unsafe { ffi::lua_pop(self.raw, count) }, |stack| stack.pop(count));
    }

    /// Moves the value on top to the bottom.
    #[inline(always)]
    pub fn sink(self) {
        self.direct().map_or_else(|| unsafe { ffi::lua_insert(self.raw, 1) }, Stack::sink);
    }

    /// Pops a value into the place of another.
    #[inline(always)]
    pub fn replace(self, value: Value) {
        unsafe { ffi::lua_replace(self.raw, value) }
    }

    #[inline(always)]
    pub fn kind(self, value: Value) -> Kind {
        match self.in_place(value).map_or_else(|| unsafe { ffi::lua_type(self.raw, value) }, TValue::kind) {
            ffi::LUA_TNONE | ffi::LUA_TNIL => Kind::Nil,
            ffi::LUA_TBOOLEAN => Kind::Boolean,
            ffi::LUA_TLIGHTUSERDATA => Kind::Pointer,
            ffi::LUA_TNUMBER => Kind::Number,
            ffi::LUA_TSTRING => Kind::String,
            ffi::LUA_TTABLE => Kind::Table,
            ffi::LUA_TFUNCTION => Kind::Function,
            ffi::LUA_TUSERDATA => Kind::Userdata,
            _ => Kind::Other,
        }
    }

    /// What `type` gives.
    pub fn kind_name(self, value: Value) -> String {
        unsafe { std::ffi::CStr::from_ptr(ffi::luaL_typename(self.raw, value)) }.to_string_lossy().into()
    }

    /// The value, unless it is `nil`.
    #[inline(always)]
    pub fn given(self, value: Value) -> Option<Value> {
        (self.kind(value) != Kind::Nil).then_some(value)
    }

    pub fn is_true(self, value: Value) -> bool {
        unsafe { ffi::lua_toboolean(self.raw, value) != 0 }
    }

    /// Whether a number is a float that Lua tells apart from the integer of the same value.
    #[inline]
    pub fn is_float(self, number: Value) -> bool {
        match self.in_place(number) {
            Some(slot) => slot.int().is_none(),
            None if HAS_INTEGERS => unsafe { ffi::lua_isinteger(self.raw, number) == 0 },
            None => self.to_float(number).to_bits() == (-0_f64).to_bits(),
        }
    }

    #[inline(always)]
    pub fn to_float(self, number: Value) -> f64 {
        self.in_place(number)
            .and_then(TValue::float)
            .unwrap_or_else(|| unsafe { ffi::lua_tonumber(self.raw, number) })
    }

    /// A number's integer value, if it has one.
    #[inline(always)]
    pub fn to_int(self, number: Value) -> Option<i64> {
        if let Some(int) = self.in_place(number).and_then(TValue::int) {
            Some(int)
        } else if HAS_INTEGERS {
            let mut is_whole = 0;
            let int = unsafe { ffi::lua_tointegerx(self.raw, number, &mut is_whole) };
            (is_whole != 0).then_some(int as _)
        } else {
            let float = self.to_float(number);
            Some(float as i64).filter(|&int| int as f64 == float && int != i64::MAX)
        }
    }

    /// Turns a number into a string in its place.
    pub fn make_string(self, value: Value) {
        self.push(value);
        self.allocating(1, |raw| unsafe { ffi::lua_tolstring(raw, TOP, ptr::null_mut()) });
        self.replace(value);
    }

    /// A string's bytes, which last as long as it does.
    #[inline(always)]
    pub fn as_bytes(&self, string: Value) -> &[u8] {
        if let Some(bytes) = self.in_place(string).and_then(|value| unsafe { value.short_string() }) {
            return bytes;
        }
        let mut length = 0;
        match unsafe { ffi::lua_tolstring(self.raw, string, &mut length) } {
            start if start.is_null() => &[],
            start => unsafe { std::slice::from_raw_parts(start.cast(), length) },
        }
    }

    /// The memory of a userdata, or the address in a light one. It is null for all else.
    #[inline(always)]
    pub fn to_userdata(self, value: Value) -> *mut c_void {
        match self.in_place(value).and_then(TValue::userdata) {
            Some((memory, _)) => memory,
            None => unsafe { ffi::lua_touserdata(self.raw, value) },
        }
    }

    /// What tells one table from another.
    #[inline(always)]
    pub fn identity(self, table: Value) -> *const c_void {
        unsafe { ffi::lua_topointer(self.raw, table) }
    }

    pub fn to_c_function(self, value: Value) -> Option<lua_CFunction> {
        unsafe { ffi::lua_tocfunction(self.raw, value) }
    }

    /// A table's border.
    pub fn length(self, table: Value) -> usize {
        unsafe { ffi::lua_rawlen(self.raw, table) as _ }
    }

    pub fn is_same(self, a: Value, b: Value) -> bool {
        unsafe { ffi::lua_rawequal(self.raw, a, b) != 0 }
    }

    #[inline(always)]
    pub fn push(self, value: Value) {
        match self.direct().and_then(|stack| Some((stack, stack.get(value)?))) {
            Some((stack, slot)) => stack.push(slot),
            None => unsafe { ffi::lua_pushvalue(self.raw, value) },
        }
    }

    #[inline(always)]
    pub fn push_nil(self) {
        self.direct().map_or_else(|| unsafe { ffi::lua_pushnil(self.raw) }, |stack| stack.push(TValue::NIL));
    }

    #[inline(always)]
    pub fn push_bool(self, value: bool) {
        unsafe { ffi::lua_pushboolean(self.raw, value.into()) }
    }

    #[inline(always)]
    pub fn push_int(self, value: i64) {
        match self.direct() {
            Some(stack) => stack.push(TValue::from_int(value)),
            None if HAS_INTEGERS => unsafe { ffi::lua_pushinteger(self.raw, value as _) },
            None => self.push_float(value as f64),
        }
    }

    #[inline(always)]
    pub fn push_float(self, value: f64) {
        match self.direct() {
            Some(stack) => stack.push(TValue::from_float(value)),
            None => unsafe { ffi::lua_pushnumber(self.raw, value) },
        }
    }

    #[inline]
    pub fn push_bytes(self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.allocating(0, move |raw| {
            _ = unsafe { ffi::lua_pushlstring(raw, bytes.as_ptr().cast(), bytes.len()) }
        });
    }

    pub fn push_pointer<T>(self, pointer: *const T) {
        unsafe { ffi::lua_pushlightuserdata(self.raw, pointer.cast_mut().cast()) }
    }

    /// Pushes a closure over the top `upvalues` values, which it pops.
    pub fn push_c_function(self, function: lua_CFunction, upvalues: c_int) {
        self.allocating(upvalues, |raw| unsafe { ffi::lua_pushcclosure(raw, function, upvalues) });
    }

    /// Pushes the first upvalue of a closure that has one.
    pub fn push_first_upvalue(self, closure: Value) {
        unsafe { ffi::lua_getupvalue(self.raw, closure, 1) };
    }

    /// Pops a value into the first upvalue of a closure that has one.
    pub fn set_first_upvalue(self, closure: Value) {
        unsafe { ffi::lua_setupvalue(self.raw, closure, 1) };
    }

    #[inline(always)]
    pub fn push_userdata(self, size: usize, has_user_value: bool) -> NonNull<u8> {
        self.allocating(0, move |raw| unsafe {
            NonNull::new_unchecked(new_userdata(raw, size, has_user_value).cast())
        })
    }

    /// Pushes a userdata that holds `contents`, with no metatable.
    pub fn push_boxed<T: Copy>(self, contents: T) {
        unsafe { self.push_userdata(size_of::<T>(), false).cast().write(contents) }
    }

    /// Pushes the user value, or in Lua 5.1 the environment.
    #[inline(always)]
    pub fn push_user_value(self, userdata: Value) {
        unsafe { ffi::lua_getuservalue(self.raw, userdata) };
    }

    /// Pops a table into the user value.
    #[inline(always)]
    pub fn set_user_value(self, userdata: Value) {
        unsafe { ffi::lua_setuservalue(self.raw, userdata) };
    }

    /// Pushes the metatable, if there is one.
    #[inline(always)]
    pub fn push_metatable(self, value: Value) -> bool {
        unsafe { ffi::lua_getmetatable(self.raw, value) != 0 }
    }

    /// Pops a table into the metatable.
    #[inline(always)]
    pub fn set_metatable(self, value: Value) {
        unsafe { ffi::lua_setmetatable(self.raw, value) };
    }

    pub fn new_table(self) -> Value {
        self.new_small_table(0)
    }

    /// A table with room for so many `fields`, which are few.
    pub fn new_small_table(self, fields: c_int) -> Value {
        self.allocating(0, |raw| unsafe { ffi::lua_createtable(raw, 0, fields) });
        self.top()
    }

    /// A coroutine that lasts as long as the state, unless memory runs out.
    pub fn new_lasting_coroutine(self) -> Option<*mut lua_State> {
        let (height, mut coroutine) = (self.height(), ptr::null_mut());
        let is_made = self.try_guarded(0, 0, &mut |raw| unsafe {
            coroutine = ffi::lua_newthread(raw);
            ffi::luaL_ref(raw, ffi::LUA_REGISTRYINDEX);
        });
        self.set_height(height);
        is_made.then_some(coroutine)
    }

    /// Replaces the key on top with its value in `table`.
    #[inline(always)]
    pub fn get(self, table: Value) {
        unsafe { ffi::lua_rawget(self.raw, table) };
    }

    /// Pushes `table[index]`.
    #[inline(always)]
    pub fn get_item(self, table: Value, index: c_int) {
        match self.direct().and_then(|stack| Some((stack, stack.get(table)?.item(index)?))) {
            Some((stack, item)) => stack.push(item),
            None => _ = unsafe { ffi::lua_rawgeti(self.raw, table, index.into()) },
        }
    }

    /// Like [`Lua::get_item`] for any integer, with the table on top.
    #[inline(always)]
    pub fn get_from_top(self, index: i64) {
        match c_int::try_from(index) {
            Ok(index) => self.get_item(TOP, index),
            Err(_) => {
                self.push_int(index);
                self.get(-2);
            }
        }
    }

    /// `table[name]`, unless it is `nil`.
    pub fn get_field(self, table: Value, name: &str) -> Option<Value> {
        self.push_bytes(name);
        self.get(table);
        self.given(self.top())
    }

    /// `table[key]`, unless it is `nil`.
    #[inline(always)]
    pub fn get_entry(self, table: Value, key: Value) -> Option<Value> {
        self.push(key);
        self.get(table);
        self.given(self.top())
    }

    /// Pops a key and, above it, a value into `table`.
    #[inline(always)]
    pub fn set(self, table: Value) {
        if !self.state.may_throw.get() {
            return unsafe { ffi::lua_rawset(self.raw, table) };
        }
        self.push(table);
        self.guarded(3, 0, |raw| unsafe {
            ffi::lua_insert(raw, 1);
            ffi::lua_rawset(raw, 1);
        });
    }

    /// Removes a key that `table` has. That allocates nothing, so no finalizer runs.
    pub fn remove_entry(self, table: Value, key: Value) {
        self.push(key);
        self.push_nil();
        unsafe { ffi::lua_rawset(self.raw, table) }
    }

    /// Pops a value into `table[index]`.
    pub fn set_item(self, table: Value, index: c_int) {
        self.push_int(index.into());
        unsafe { ffi::lua_insert(self.raw, -2) };
        self.set(table);
    }

    /// Pops a value into `table[name]`.
    pub fn set_field(self, table: Value, name: &str) {
        self.push_bytes(name);
        self.push(-2);
        self.set(table);
        self.pop(1);
    }

    /// Sets `table[key]`, or with no value removes it.
    pub fn set_entry(self, table: Value, key: Value, value: Option<Value>) {
        self.push(key);
        value.map_or_else(|| self.push_nil(), |value| self.push(value));
        self.set(table);
    }

    /// Replaces the key on top with the next key and its value, or at the end pops it.
    #[inline(always)]
    pub fn next(self, table: Value) -> bool {
        unsafe { ffi::lua_next(self.raw, table) != 0 }
    }

    /// Visits each key and value, until `visit` fails. What it pushes is dropped after each.
    #[inline]
    pub fn try_for_each<E>(
        self,
        table: Value,
        mut visit: impl FnMut(Value, Value) -> Result<(), E>,
    ) -> Result<(), E> {
        self.push_nil();
        while self.next(table) {
            let value = self.top();
            visit(value - 1, value)?;
            self.set_height(value - 1);
        }
        Ok(())
    }

    /// Visits each key and value.
    pub fn for_each(self, table: Value, mut visit: impl FnMut(Value, Value)) {
        let Ok(()) = self.try_for_each::<std::convert::Infallible>(table, |key, value| {
            visit(key, value);
            Ok(())
        });
    }

    /// Pops a value into the registry, and gives its index there.
    pub fn register(self) -> c_int {
        self.try_register().unwrap_or_else(|| std::panic::resume_unwind(Box::new(Thrown)))
    }

    /// Like [`Lua::register`]. If it fails, its error is left instead.
    pub fn try_register(self) -> Option<c_int> {
        let register = |raw| unsafe { ffi::luaL_ref(raw, ffi::LUA_REGISTRYINDEX) };
        let mut index = (!self.state.may_throw.get()).then(|| register(self.raw));
        if index.is_none() {
            self.try_guarded(1, 0, &mut |raw| index = Some(register(raw)));
        }
        index
    }

    /// Pops a value into `table[index]`, for which there is room already. So that allocates nothing.
    #[inline(always)]
    pub fn replace_item(self, table: Value, index: c_int) {
        unsafe { ffi::lua_rawseti(self.raw, table, index.into()) }
    }

    pub fn unregister(self, index: c_int) {
        self.guarded(0, 0, |raw| unsafe { ffi::luaL_unref(raw, ffi::LUA_REGISTRYINDEX, index) });
    }

    /// Calls the function below the top `arguments` values. If it fails, its error is left instead.
    #[inline(always)]
    pub fn protected_call(self, arguments: c_int, results: c_int) -> bool {
        unsafe { ffi::lua_pcall(self.raw, arguments, results, 0) == ffi::LUA_OK }
    }

    /// Pushes a string so long that Lua may lack the memory for it, and says whether it could.
    pub fn try_push_bytes(self, bytes: &[u8]) -> bool {
        self.try_guarded(0, 1, &mut |raw| {
            _ = unsafe { ffi::lua_pushlstring(raw, bytes.as_ptr().cast(), bytes.len()) }
        })
    }

    /// Reads `[table, key]` onto the stack, or assigns `[table, key, value]`, with their metamethods. If
    /// that fails, the error is left instead.
    pub fn try_index(self, operands: &[Value]) -> bool {
        operands.iter().for_each(|&operand| self.push(operand));
        self.try_guarded(operands.len() as c_int, 1, &mut |raw| unsafe {
            match operands.len() {
                2 => _ = ffi::lua_gettable(raw, 1),
                _ => ffi::lua_settable(raw, 1),
            }
            ffi::lua_insert(raw, 1);
        })
    }

    /// Pushes a table with room for so many `items` and other `fields`.
    pub fn push_sized_table(self, items: c_int, fields: c_int) {
        self.guarded(0, 1, |raw| unsafe { ffi::lua_createtable(raw, items, fields) });
    }

    /// A coroutine that holds the top `count` values, which it takes. It lasts as long as the value that is left.
    pub fn coroutine_with(self, count: c_int) -> *mut lua_State {
        self.guarded(count, 1, |raw| unsafe {
            let coroutine = ffi::lua_newthread(raw);

            if ffi::lua_checkstack(coroutine, count + HEADROOM) == 0 {
                ffi::luaL_error(raw, c"stack overflow".as_ptr());
            }
            ffi::lua_insert(raw, 1);
            ffi::lua_xmove(raw, coroutine, count);
            coroutine
        })
    }

    /// Moves all the values of a `coroutine` that is not running to this one, and counts them.
    pub fn take_values(self, coroutine: Value) -> c_int {
        let other = unsafe { ffi::lua_tothread(self.raw, coroutine) };
        let count = unsafe { ffi::lua_gettop(other) };
        self.reserve(count as usize);
        unsafe { ffi::lua_xmove(other, self.raw, count) };
        count
    }

    /// What `look` makes of the name of the chunk that the nearest running Lua function is from.
    pub fn calling_chunk<R>(self, look: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let mut record: ffi::lua_Debug = unsafe { std::mem::zeroed() };
        let mut level = 1;
        while unsafe { ffi::lua_getstack(self.raw, level, &raw mut record) } != 0 {
            unsafe { ffi::lua_getinfo(self.raw, c"S".as_ptr(), &raw mut record) };
            if record.linedefined >= 0 {
                // A chunk that was given no name has its whole text for one.
                let is_named = matches!(unsafe { *record.source } as u8, b'@' | b'=');
                return Some(look(if is_named {
                    unsafe { std::ffi::CStr::from_ptr(record.source) }.to_bytes()
                } else {
                    b""
                }));
            }
            level += 1;
        }
        None
    }

    /// Whether it is C data of LuaJIT's own FFI.
    #[inline(always)]
    pub fn is_host_data(self, value: Value) -> bool {
        cfg_select! { feature = "luajit" => unsafe { ffi::lua_type(self.raw, value) == ffi::LUA_TCDATA }, _ => (self, value, false).2, }
    }

    /// The first `size` bytes of such C data, which has as many.
    pub fn host_bytes(&self, value: Value, size: usize) -> &[u8] {
        unsafe { std::slice::from_raw_parts(self.identity(value).cast(), size) }
    }

    /// Pushes the function for a chunk of the binding's own Lua.
    pub fn push_chunk(self, source: &str, name: &std::ffi::CStr) {
        unsafe { ffi::luaL_loadbuffer(self.raw, source.as_ptr().cast(), source.len(), name.as_ptr()) };
    }

    /// The `FILE *` of one of Lua's own files, unless that is closed.
    pub fn to_file(self, userdata: Value) -> Option<usize> {
        let height = self.height();
        let is_file = self.push_metatable(userdata)
            && self
                .get_field(ffi::LUA_REGISTRYINDEX, "FILE*")
                .is_some_and(|file| self.is_same(file, height + 1));
        self.set_height(height);
        // A closed file has no stream up to Lua 5.1, and after that no function to close it with.
        let words = if cfg!(any(feature = "lua51", feature = "luajit")) { 1 } else { 2 };
        let words = is_file
            .then(|| unsafe { std::slice::from_raw_parts(self.to_userdata(userdata).cast(), words) })?;
        (!words.contains(&0)).then_some(words[0])
    }

    /// The size of Lua's heap, or `None` if its collector cannot run now.
    pub fn heap_size(self) -> Option<usize> {
        const IS_RUNNING: c_int = cfg_select! { feature = "luajit" => 9, feature = "lua51" => ffi::LUA_GCCOUNT, _ => ffi::LUA_GCISRUNNING };
        let ask = |what| unsafe { ffi::lua_gc(self.raw, what, 0) };
        (ask(IS_RUNNING) > 0).then(|| ask(ffi::LUA_GCCOUNT) as usize * 1024)
    }

    /// Runs a whole cycle of the collector. If a finalizer fails, that error is left on the stack.
    pub fn collect(self) -> bool {
        self.try_guarded(0, 0, &mut |raw| _ = unsafe { ffi::lua_gc(raw, ffi::LUA_GCCOLLECT, 0) })
    }
}
