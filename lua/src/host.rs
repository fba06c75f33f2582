//! Lua as the core's host: the facts about its values, and how it makes and keeps new ones.

use std::convert::Infallible;
use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::Arc;

use callbridge_core::gate::Threading;
use callbridge_core::host::{Fact, Host, Ownership, Text, TextKind, Values};
use callbridge_core::shape::{Method, Shape, TypeRef};
use callbridge_core::value::{Function, Integer, Object};
use callbridge_core::{Result, bail};

use crate::entry::entry;
use crate::stack::{HAS_INTEGERS, Kind, Lua, TOP, Value};
use crate::state::Table;
use crate::tag::Tag;

/// A value that the core made. Numbers wait outside the stack until they are needed there.
///
/// Each kind holds a whole word, so that it travels in two registers.
#[derive(Clone, Copy)]
pub enum Owned {
    Nil,
    Bool(i64),
    Int(i64),
    /// Its bits.
    Float(i64),
    Pushed(i64),
}

impl Owned {
    /// A `value` on the stack.
    #[inline(always)]
    pub fn at(value: Value) -> Self {
        Self::Pushed(value.into())
    }
}

impl Lua {
    #[inline(always)]
    pub fn push_owned(self, value: Owned) {
        match value {
            Owned::Nil => self.push_nil(),
            Owned::Bool(value) => self.push_bool(value != 0),
            Owned::Int(value) => self.push_int(value),
            Owned::Float(bits) => self.push_float(f64::from_bits(bits.cast_unsigned())),
            Owned::Pushed(value) => self.push(value as Value),
        }
    }

    /// The value that was pushed last.
    #[inline(always)]
    pub fn pushed(self) -> Owned {
        Owned::at(self.top())
    }

    /// The number of items in a table whose keys are all positions. A hole is a `nil` item.
    fn item_count(self, table: Value) -> Option<usize> {
        let (height, border) = (self.height(), self.length(table));
        // Lua visits a list's items first and in order, so two steps tell that there is nothing else.
        self.push_nil();
        let is_empty = !self.next(table);
        let is_named = !is_empty && self.kind(-2) == Kind::String;
        let is_dense = is_empty
            || (self.int(-2) == Some(1) && border > 0 && {
                self.push_int(border as i64);
                !self.next(table)
            });
        let mut count = border;
        let note = |key, _| {
            let position = self.int(key).filter(|key| (1..=c_int::MAX.into()).contains(key));
            position.map(|position| count = count.max(position as usize)).ok_or(())
        };
        let is_list = is_dense || (!is_named && self.try_for_each(table, note).is_ok());
        self.set_height(height);
        self.state.last_list.set((self.identity(table), count));
        is_list.then_some(count)
    }

    /// What a value is that is no C data or type.
    #[inline(never)]
    fn other_fact(&self, value: Value) -> Result<Fact<'_>> {
        Ok(match self.kind(value) {
            Kind::Nil => Fact::Null,
            Kind::Boolean => Fact::Bool(self.is_true(value)),
            Kind::Pointer => Fact::Address(self.to_userdata(value).expose_provenance()),
            Kind::Number => match self.to_int(value).filter(|_| !self.is_float(value)) {
                Some(int) => Fact::Int(int.into()),
                None => Fact::Float(self.to_float(value)),
            },
            Kind::String => Fact::Text(Text { bytes: self.as_bytes(value), kind: TextKind::Either }),
            Kind::Table => self.item_count(value).map_or(Fact::Mapping, Fact::Sequence),
            Kind::Function => self.as_function(value).map_or(Fact::Callable, Fact::Function),
            Kind::Userdata => self.to_file(value).map_or(Fact::Other, Fact::Address),
            Kind::Other if self.adopt(value) => return self.inspect(value),
            Kind::Other => Fact::Other,
        })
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
    /// A new one has `room` for so many entries.
    #[inline(always)]
    fn links(self, holder: Option<Value>, room: c_int) -> Value {
        match (self.existing_links(holder), holder) {
            (None, Some(owner)) => self.new_links(owner, room),
            _ => self.height(),
        }
    }

    #[inline(never)]
    fn new_links(self, owner: Value, room: c_int) -> Value {
        self.pop(1);
        let links = self.new_small_table(room);
        self.push_bool(true);
        self.push(owner);
        self.set(links);
        self.push(links);
        self.set_user_value(owner);
        links
    }

    /// Pushes an address or another of the core's keys. A number holds any of them.
    #[inline(always)]
    pub fn push_key(self, key: usize) {
        self.push_int(key.cast_signed() as i64);
    }
}

impl Values for Lua {
    type Value = Value;
    type Owned = Owned;
}

impl Threading for Lua {
    const EXCLUSIVE: bool = true;
}

// SAFETY: values stay on the stack until their step ends, and Lua never moves a string or a userdata.
// `Turns` lets one thread at a time have the state.
unsafe impl Host for Lua {
    type Results = c_int;
    type View = Infallible;

    const WHOLE_FLOATS_ARE_INTEGERS: bool = true;
    const INLINE_LIMIT: usize = 16 << 10;
    const BINDS_METHODS: bool = false;

    #[inline(always)]
    fn int(self, value: Value) -> Option<i64> {
        match self.in_place(value) {
            Some(slot) if slot.float().is_none() => slot.int(),
            _ => (self.kind(value) == Kind::Number).then(|| self.to_int(value)).flatten(),
        }
    }

    #[inline(always)]
    fn float(self, value: Value) -> Option<f64> {
        match self.in_place(value) {
            Some(slot) => slot.float().or(slot.int().map(|int| int as f64)),
            None => (self.kind(value) == Kind::Number).then(|| self.to_float(value)),
        }
    }

    #[inline(always)]
    fn text(&self, value: Value) -> Option<Text<'_>> {
        (self.kind(value) == Kind::String)
            .then(|| Text { bytes: self.as_bytes(value), kind: TextKind::Either })
    }

    #[inline(always)]
    fn object(&self, value: Value) -> Option<&Object> {
        self.as_object(value).or_else(|| self.adopt(value).then(|| self.as_object(value))?)
    }

    fn payload(self, value: Value) -> Option<usize> {
        let is_foreign = self.kind(value) == Kind::Userdata
            && self.tag_of(value).is_none()
            && self.to_file(value).is_none();
        is_foreign.then(|| self.to_userdata(value).expose_provenance())
    }

    fn compares_boxes(self) -> bool {
        let translated = self.state.translated.borrow();
        !translated.is_empty() && self.calling_chunk(|name| translated.contains(name)) == Some(true)
    }

    #[inline(always)]
    fn is_null(self, value: Value) -> bool {
        self.kind(value) == Kind::Nil
    }

    #[inline(always)]
    fn inspect(&self, value: Value) -> Result<Fact<'_>> {
        self.own_fact(value).map_or_else(|| self.other_fact(value), Ok)
    }

    fn type_name(self, value: Value) -> String {
        match self.inspect(value) {
            Ok(Fact::Mapping) => "table with keys other than 1, 2, 3...".into(),
            _ => self.tag_name(value).map_or_else(|| self.kind_name(value), String::from),
        }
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

    #[inline(always)]
    fn all_items(self, list: Value, most: usize, mut accept: impl FnMut(usize, Value) -> bool) -> bool {
        let count = (self.kind(list) == Kind::Table).then(|| self.item_count(list)).flatten();
        count.is_some_and(|count| {
            count <= most
                && (0..count).all(|index| {
                    self.get_item(list, index as c_int + 1);
                    let is_accepted = accept(index, TOP);
                    self.pop(1);
                    is_accepted
                })
        })
    }

    fn each_entry(self, table: Value, visit: impl FnMut(Value, Value) -> Result<()>) -> Result<()> {
        self.try_for_each(table, visit)
    }

    #[inline]
    fn recall(self, table: Value, key: Value) -> Result<Option<Owned>> {
        Ok(self.get_entry(table, key).map(Owned::at))
    }

    fn remember(self, table: Value, key: Value, value: Value) -> Result<()> {
        self.set_entry(table, key, Some(value));
        Ok(())
    }

    #[inline]
    fn scoped(self, step: impl FnOnce() -> Result<()>) -> Result<()> {
        let height = self.height();
        step().inspect(|()| self.set_height(height))
    }

    #[inline(always)]
    fn borrow(self, owned: &Owned) -> Value {
        if let Owned::Pushed(value) = *owned {
            return value as Value;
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
        Owned::Bool(value.into())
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
        Ok(Owned::Float(value.to_bits().cast_signed()))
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

    fn bind_method(self, this: Value, method: &Method) -> Result<Owned> {
        Ok(self.bound_method(this, method))
    }

    #[inline(always)]
    fn new_method(self, this: Value, method: &Method) -> Result<Owned> {
        Ok(self.unbound_method(this, method))
    }

    fn method_of(self, object: Value, name: &str) -> Result<Option<Owned>> {
        self.function_in(object, name)
    }

    #[inline(always)]
    fn first_result(self, count: c_int) -> Owned {
        if count == 0 { Owned::Nil } else { Owned::at(self.top() + 1 - count) }
    }

    fn new_type(self, ty: TypeRef<'_>) -> Result<Owned> {
        self.push_boxed(ty);
        self.push_metatable_for(Tag::Type, ty.shape.namespace());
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
        let tag = match ownership {
            Ownership::Finalized(outside) => self.add_debt(outside).map(|()| Tag::Finalized)?,
            _ => Tag::Data,
        };
        let room = self.push_userdata(size, !matches!(ownership, Ownership::Foreign));
        let value = self.top();
        if let Ownership::View(of) = ownership {
            self.links(Some(of), 1);
            self.set_user_value(value);
        }
        self.push_metatable_for(tag, shape.namespace());
        self.set_metatable(value);
        Ok((Owned::at(value), room))
    }

    /// Scripts read `a.b.x` and then `a.b.y`, and finding the view again costs a fifth of making it.
    #[inline]
    fn view(self, view: &Object, make: impl FnOnce() -> Result<Owned>) -> Result<Owned> {
        let slot = (view.address() >> 3 ^ view.address() >> 7 ^ view.shape().identity() as usize)
            % self.state.views.len();
        let (known, views, position) = (&self.state.views[slot], self.table(Table::Views), slot as c_int + 1);
        if known.get().is_some_and(|known| known.is_same_view(view)) {
            self.get_item(views, position);
            if self.kind(TOP) == Kind::Userdata {
                return Ok(self.pushed());
            }
        }
        let made = make()?;
        self.push_owned(made);
        self.replace_item(views, position);
        known.set(Some(*view));
        Ok(made)
    }

    #[inline(always)]
    fn link(self, holder: Option<Value>, key: usize) -> Result<Option<Owned>> {
        Ok(self.existing_links(holder).and_then(|links| {
            self.push_key(key);
            self.get(links);
            self.given(self.top()).map(Owned::at)
        }))
    }

    fn set_link(self, holder: Option<Value>, key: usize, value: Option<Value>) -> Result<()> {
        // Few links come alone: a destructor has its subject, and a pointer its index.
        let links = self.links(holder, 4);
        self.push_key(key);
        self.push_owned(value.map_or(Owned::Nil, Owned::at));
        self.set(links);
        self.pop(1);
        Ok(())
    }

    fn note_handle(self, address: usize, handle: Value) -> Result<()> {
        self.push_key(address);
        let key = self.top();
        self.set_entry(self.table(Table::Handles), key, Some(handle));
        self.set_entry(self.table(Table::HandleAddresses), handle, Some(key));
        Ok(())
    }

    fn handle_link(self, address: usize, key: usize) -> Result<Option<Owned>> {
        self.push_key(address);
        let (address, handles) = (self.top(), self.table(Table::Handles));
        if self.get_entry(handles, address).is_none() {
            self.for_each(self.table(Table::HandleAddresses), |handle, known| {
                if self.is_same(known, address) {
                    self.set_entry(handles, address, Some(handle));
                }
            });
        }
        self.get_entry(handles, address).map_or(Ok(None), |handle| self.link(Some(handle), key))
    }

    /// An interpreter answers Ctrl-C by setting a hook, which any call runs.
    fn check_interrupt(self) -> Result<()> {
        self.push_entry(entry!(|_| Ok(0)), &[]);
        self.call(0, 0)
    }
}
