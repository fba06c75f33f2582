//! Lua as the core's host: the facts about its values, and how it makes and keeps new ones.

use std::convert::Infallible;
use std::ffi::c_int;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::Arc;

use callbridge_core::call::Function;
use callbridge_core::callback::Deferred;
use callbridge_core::convert::Integer;
use callbridge_core::host::{Buffer, Fact, Host, Ownership, Text, TextKind};
use callbridge_core::memory::Object;
use callbridge_core::shape::{Shape, TypeRef};
use callbridge_core::{Error, Result, bail};

use crate::class::Class;
use crate::entry::explain;
use crate::stack::{HAS_INTEGERS, Kind, Lua, TOP, Value};
use crate::state::{Shared, Table};

/// A value that the core made. Numbers wait outside the stack until they are needed there.
#[derive(Clone, Copy)]
pub enum Owned {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Pushed(Value),
}

/// A function that C can call, by its serial number in a state.
pub struct Root {
    shared: Arc<Shared>,
    serial: i64,
}

/// The code of a stand-in, which is never called.
static STAND_IN: mlua::ffi::lua_CFunction = {
    extern "C-unwind" fn nothing(_: *mut mlua::ffi::lua_State) -> c_int {
        0
    }
    nothing
};

impl Lua {
    #[inline(always)]
    pub fn push_owned(self, value: Owned) {
        match value {
            Owned::Nil => self.push_nil(),
            Owned::Bool(value) => self.push_bool(value),
            Owned::Int(value) => self.push_int(value),
            Owned::Float(value) => self.push_float(value),
            Owned::Pushed(value) => self.push(value),
        }
    }

    /// The value that was pushed last.
    #[inline(always)]
    pub fn pushed(self) -> Owned {
        Owned::Pushed(self.top())
    }

    /// Calls the function below the top `arguments` values.
    #[inline(always)]
    pub fn call(self, arguments: c_int, results: c_int) -> Result<()> {
        // The other versions count their own calls through C, and stop at about this depth.
        const DEEPEST: usize = 100;
        let (nesting, step) = (&self.state.nesting, usize::from(cfg!(feature = "luajit")));
        if step > 0 && nesting.get() == DEEPEST {
            bail!(Memory, "C stack overflow");
        }
        nesting.update(|depth| depth + step);
        let has_returned = self.protected_call(arguments, results);
        nesting.update(|depth| depth - step);
        if has_returned { Ok(()) } else { Err(self.pop_error()) }
    }

    /// The number of items in a table whose keys are all positions. A hole is a `nil` item.
    fn item_count(self, table: Value) -> Option<usize> {
        let (height, border) = (self.height(), self.length(table));
        // Lua visits a list's items first and in order, so two steps tell that there is nothing else.
        self.push_nil();
        let is_plain = !self.next(table)
            || (self.int(-2) == Some(1) && border > 0 && {
                self.push_int(border as i64);
                !self.next(table)
            });
        let mut count = border;
        let note = |key, _| {
            let position = self.int(key).filter(|key| (1..=c_int::MAX.into()).contains(key));
            position.map(|position| count = count.max(position as usize)).ok_or(())
        };
        let is_list = is_plain || self.try_for_each(table, note).is_ok();
        self.set_height(height);
        self.state.last_list.set((self.identity(table), count));
        is_list.then_some(count)
    }

    /// The table that an owner and its views share, if there is one yet.
    #[inline(always)]
    fn existing_links(self, holder: Option<Value>) -> Option<Value> {
        let Some(holder) = holder else { return Some(self.table(Table::Links)) };
        self.push_user_value(holder);
        let links = self.top();
        if !cfg!(any(feature = "lua51", feature = "luajit")) {
            return self.given(links);
        }
        // Here every userdata starts with an environment.
        self.push_bool(true);
        self.get(links);
        let has_owner = self.kind(TOP) == Kind::Userdata;
        self.pop(1);
        has_owner.then_some(links)
    }

    /// Pushes the table that an owner and its views share. It holds the owner under the key `true`.
    #[inline(always)]
    fn links(self, holder: Option<Value>) -> Value {
        match (self.existing_links(holder), holder) {
            (None, Some(owner)) => self.new_links(owner),
            _ => self.height(),
        }
    }

    #[inline(never)]
    fn new_links(self, owner: Value) -> Value {
        self.pop(1);
        let links = self.new_table();
        self.push_bool(true);
        self.push(owner);
        self.set(links);
        self.push(links);
        self.set_user_value(owner);
        links
    }

    /// `table[key]`, which is first set to what `make` pushes if it is `nil`.
    fn get_or_insert(self, table: Value, key: Value, make: impl FnOnce() -> Result<Value>) -> Result<Value> {
        match self.get_entry(table, key) {
            Some(known) => Ok(known),
            None => make().inspect(|&made| self.set_entry(table, key, Some(made))),
        }
    }

    /// A function that stands in for another as the function of a callback, so that that can be changed.
    pub fn new_stand_in(self) -> Value {
        self.push_nil();
        self.push_c_function(STAND_IN, 1);
        self.top()
    }

    /// Has the callback of a `stand_in` run `function`. It gives `false` if that is no stand-in.
    pub fn redirect(self, stand_in: Value, function: Value) -> bool {
        let is_stand_in = self.to_c_function(stand_in).is_some_and(|own| std::ptr::fn_addr_eq(own, STAND_IN));
        let Some(serial) = self.get_entry(self.table(Table::Serials), stand_in).filter(|_| is_stand_in)
        else {
            return false;
        };
        self.set_entry(self.table(Table::Functions), serial, Some(function));
        self.push(function);
        self.set_first_upvalue(stand_in);
        true
    }

    /// Pushes an address or another of the core's keys. A number holds any of them.
    #[inline(always)]
    fn push_key(self, key: usize) {
        self.push_int(key.cast_signed() as i64);
    }
}

// SAFETY: values stay on the stack until their step ends, and Lua never moves a string or a userdata.
// `Turns` lets one thread at a time have the state.
unsafe impl Host for Lua {
    type Value = Value;
    type Owned = Owned;
    type Results = c_int;
    type View = Infallible;
    type Root = Root;

    const EXCLUSIVE: bool = true;
    const WHOLE_FLOATS_ARE_INTEGERS: bool = true;
    const INLINE_LIMIT: usize = 16 << 10;

    #[inline(always)]
    fn int(self, value: Value) -> Option<i64> {
        match self.slot(value) {
            Some(slot) if slot.float().is_none() => slot.int(),
            _ => (self.kind(value) == Kind::Number).then(|| self.to_int(value)).flatten(),
        }
    }

    #[inline(always)]
    fn float(self, value: Value) -> Option<f64> {
        match self.slot(value) {
            Some(slot) => slot.float().or(slot.int().map(|int| int as f64)),
            None => (self.kind(value) == Kind::Number).then(|| self.to_float(value)),
        }
    }

    #[inline(always)]
    fn text<'a>(self, value: Value) -> Option<Text<'a>> {
        (self.kind(value) == Kind::String)
            .then(|| Text { bytes: self.to_bytes(value), kind: TextKind::Either })
    }

    #[inline(always)]
    fn object<'a>(self, value: Value) -> Option<&'a Object> {
        self.to_object(value)
    }

    #[inline(always)]
    fn is_null(self, value: Value) -> bool {
        self.kind(value) == Kind::Nil
    }

    #[inline]
    fn inspect<'a>(self, value: Value) -> Result<Fact<'a>> {
        Ok(match self.kind(value) {
            Kind::Nil => Fact::Null,
            Kind::Boolean => Fact::Bool(self.is_true(value)),
            Kind::Pointer => Fact::Address(self.to_userdata(value).expose_provenance()),
            Kind::Number => match self.to_int(value).filter(|_| !self.is_float(value)) {
                Some(int) => Fact::Int(int.into()),
                None => Fact::Float(self.to_float(value)),
            },
            Kind::String => Fact::Text(Text { bytes: self.to_bytes(value), kind: TextKind::Either }),
            Kind::Table => self.item_count(value).map_or(Fact::Mapping, Fact::Sequence),
            Kind::Function => self.to_function(value).map_or(Fact::Callable, Fact::Function),
            Kind::Userdata => (self.to_object(value).map(Fact::Object))
                .or_else(|| self.to_type(value).map(Fact::Type))
                .or_else(|| self.to_file(value).map(Fact::Address))
                .unwrap_or(Fact::Other),
            Kind::Other => Fact::Other,
        })
    }

    fn type_name(self, value: Value) -> String {
        match self.inspect(value) {
            Ok(Fact::Mapping) => "table with keys other than 1, 2, 3...".into(),
            _ => self.class_name(value).map_or_else(|| self.kind_name(value), String::from),
        }
    }

    fn buffer<'a>(self, value: Value) -> Result<(Buffer<'a>, Infallible)> {
        bail!(Type, "a {} is no buffer", self.type_name(value))
    }

    fn hold_buffer(self, value: Value) -> Result<Owned> {
        Ok(self.own(value))
    }

    #[inline]
    fn each_item(self, list: Value, mut visit: impl FnMut(usize, Value) -> Result<()>) -> Result<()> {
        // The core has inspected the list just before, and most likely nothing since.
        let (last, count) = self.state.last_list.get();
        let count = if last == self.identity(list) { count } else { self.item_count(list).unwrap_or(0) };
        self.push_nil();
        let item = self.top();
        self.pop(1);
        for index in 0..count {
            self.get_item(list, index as c_int + 1);
            visit(index, item)?;
            self.set_height(item - 1);
        }
        Ok(())
    }

    fn each_entry(self, table: Value, visit: impl FnMut(Value, Value) -> Result<()>) -> Result<()> {
        self.try_for_each(table, visit)
    }

    #[inline]
    fn scoped(self, step: impl FnOnce() -> Result<()>) -> Result<()> {
        let height = self.height();
        step().inspect(|()| self.set_height(height))
    }

    #[inline(always)]
    fn borrow(self, owned: &Owned) -> Value {
        if let Owned::Pushed(value) = *owned {
            return value;
        }
        self.push_owned(*owned);
        self.top()
    }

    fn own(self, value: Value) -> Owned {
        self.push(value);
        self.pushed()
    }

    #[inline(always)]
    fn null(self) -> Owned {
        Owned::Nil
    }

    #[inline(always)]
    fn new_bool(self, value: bool) -> Owned {
        Owned::Bool(value)
    }

    #[inline(always)]
    fn holds(value: i64) -> bool {
        HAS_INTEGERS || value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS
    }

    #[inline(always)]
    fn new_int(self, value: i64) -> Result<Owned> {
        Ok(Owned::Int(value))
    }

    fn new_wide(self, _: Integer) -> Result<Option<Owned>> {
        Ok(None)
    }

    #[inline(always)]
    fn new_float(self, value: f64) -> Result<Owned> {
        Ok(Owned::Float(value))
    }

    fn new_complex(self, _: f64, _: f64) -> Result<Option<Owned>> {
        Ok(None)
    }

    fn new_text(self, bytes: &[u8]) -> Result<Owned> {
        self.new_bytes(bytes)
    }

    #[inline]
    fn new_bytes(self, bytes: &[u8]) -> Result<Owned> {
        if bytes.len() <= Self::INLINE_LIMIT {
            self.push_bytes(bytes);
        } else if !self.try_push_bytes(bytes) {
            bail!(Memory, "Lua cannot make a string of {} bytes", bytes.len());
        }
        Ok(self.pushed())
    }

    fn new_function(self, function: Arc<Function>) -> Result<Owned> {
        self.push_function(function);
        Ok(self.pushed())
    }

    fn new_type(self, ty: TypeRef<'_>) -> Result<Owned> {
        self.push_boxed(ty);
        self.push_class(Class::Type, ty.shape.namespace());
        self.set_metatable(-2);
        Ok(self.pushed())
    }

    #[inline(always)]
    fn no_result(self) -> c_int {
        0
    }

    #[inline(always)]
    fn one_result(self, value: Owned) -> c_int {
        self.push_owned(value);
        1
    }

    fn many_results(self, values: impl ExactSizeIterator<Item = Owned>) -> Result<c_int> {
        self.reserve(values.len());
        Ok(values.map(|value| self.one_result(value)).sum())
    }

    #[inline(always)]
    fn allocate(
        self,
        shape: &Shape,
        size: usize,
        ownership: Ownership<Value>,
    ) -> Result<(Owned, NonNull<u8>)> {
        let class = match ownership {
            Ownership::Finalized(outside) => self.add_debt(outside).map(|()| Class::Finalized)?,
            _ => Class::Data,
        };
        let room = self.push_userdata(size, !matches!(ownership, Ownership::Foreign));
        let value = self.top();
        if let Ownership::View(of) = ownership {
            self.links(Some(of));
            self.set_user_value(value);
        }
        self.push_class(class, shape.namespace());
        self.set_metatable(value);
        Ok((Owned::Pushed(value), room))
    }

    fn link(self, holder: Option<Value>, key: usize) -> Result<Option<Owned>> {
        Ok(self.existing_links(holder).and_then(|links| {
            self.push_key(key);
            self.get(links);
            self.given(self.top()).map(Owned::Pushed)
        }))
    }

    fn set_link(self, holder: Option<Value>, key: usize, value: Option<Value>) -> Result<()> {
        let links = self.links(holder);
        self.push_key(key);
        self.push_owned(value.map_or(Owned::Nil, Owned::Pushed));
        self.set(links);
        self.pop(1);
        Ok(())
    }

    /// Parking costs next to nothing, so it is done for every call.
    #[inline(always)]
    fn unlocked<R>(self, _blocking: bool, run: impl FnOnce() -> R) -> R {
        self.state.shared().turns.parked(self.raw, run)
    }

    #[inline(always)]
    fn invoke(self, function: Value, args: &[Value]) -> Result<Owned> {
        if args.len() > 4 {
            self.reserve(args.len());
        }
        self.push(function);
        args.iter().for_each(|&arg| self.push(arg));
        self.call(args.len() as c_int, 1).map(|()| self.pushed())
    }

    fn root(self, function: Value) -> Result<Root> {
        let new_serial = || Ok(self.borrow(&Owned::Int(self.state.next_serial())));
        let serial = self.get_or_insert(self.table(Table::Serials), function, new_serial)?;
        self.set_entry(self.table(Table::Functions), serial, Some(function));
        Ok(Root { shared: self.state.share(), serial: self.to_float(serial) as i64 })
    }

    #[inline(always)]
    fn resolve(self, root: &Root) -> Option<Owned> {
        self.push_table(Table::Functions);
        self.get_from_top(root.serial);
        self.given(self.top()).map(Owned::Pushed)
    }

    fn companion(self, function: Value, key: usize, make: impl FnOnce() -> Result<Owned>) -> Result<Owned> {
        let companions =
            self.get_or_insert(self.table(Table::Companions), function, || Ok(self.new_table()))?;
        self.push_key(key);
        self.get_or_insert(companions, self.top(), || Ok(self.borrow(&make()?))).map(Owned::Pushed)
    }

    #[inline(always)]
    fn enter(root: &Root, run: impl FnOnce(Self)) -> bool {
        let serve = |lua: Self| {
            let height = lua.height();
            let attempt = || {
                lua.reserve(0);
                run(lua);
            };
            catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(|panic| lua.report(explain(panic)));
            lua.set_height(height);
        };
        root.shared.enter(serve) || root.shared.queue().is_none()
    }

    fn defer(root: &Root, call: Deferred<Self>) {
        if let Some(queue) = &mut *root.shared.queue() {
            queue.push_back(call);
        }
    }

    fn report(self, error: Error) {
        _ = writeln!(std::io::stderr(), "callbridge: {error}");
    }
}
