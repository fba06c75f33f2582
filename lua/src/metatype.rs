//! Metatypes: the script's own metamethods for a record type. What C defines comes first.

use std::ffi::c_int;

use callbridge_core::fronts::luajit;
use callbridge_core::host::{Arguments, Control, Host, mismatch};
use callbridge_core::memory::Data;
use callbridge_core::shape::{Form, Shape, TypeRef};
use callbridge_core::types::Kind as TypeKind;
use callbridge_core::value::{Object, Role};
use callbridge_core::{Result, bail, error};

use crate::entry::Returns;
use crate::event::Event;
use crate::host::Owned;
use crate::stack::{Kind, Lua, TOP, Value};
use crate::state::Table;
use crate::tag::Tag;

/// An entry that runs the metatype's handler for an event, or else what is built in.
macro_rules! event {
    ($event:ident, $built_in:expr) => {
        (
            Event::$event.name(),
            $crate::entry::entry!(|lua| $crate::metatype::dispatch(lua, Event::$event, $built_in)),
        )
    };
}

pub(crate) use event;

/// Gives `ty` its metatype, and returns it. If that stands for the type in the first argument, both get it.
pub fn attach(lua: Lua, ty: TypeRef<'_>, metatable: Value) -> Returns {
    if !matches!(ty.shape.ty().kind(), TypeKind::Record(_) | TypeKind::Complex(_) | TypeKind::Vector(..)) {
        bail!(Type, "a metatype is for a struct, a union, or a complex or vector type, not '{ty}'");
    }
    if lua.kind(metatable) != Kind::Table {
        return Err(mismatch(lua, "a table of metamethods", metatable));
    }
    let metatypes = lua.table(Table::Metatypes);
    let shapes = [ty.shape, lua.as_type(1).map_or(ty.shape, |given| given.shape)];
    let keys = shapes.map(|shape| lua.borrow(&Owned::Int(shape.identity() as i64)));
    if keys.iter().any(|&key| lua.get_entry(metatypes, key).is_some()) {
        bail!(Value, "'{ty}' already has a metatype");
    }
    keys.into_iter().for_each(|key| lua.set_entry(metatypes, key, Some(metatable)));
    shapes.into_iter().for_each(|shape| lua.state.metatype_marks.update(|marks| marks | mark(shape)));
    Ok(lua.one_result(lua.new_type(ty)?))
}

/// The bit that says that `record` may have a metatype, so that most others need no look-up.
#[inline(always)]
fn mark(record: &Shape) -> u64 {
    1 << (record.identity() % 64)
}

/// What the metatype of `record` has for an `event`.
#[inline(always)]
fn handler(lua: Lua, record: &Shape, event: Event) -> Option<Value> {
    (lua.state.metatype_marks.get() & mark(record) != 0).then(|| look_up(lua, record, event))?
}

#[inline(never)]
fn look_up(lua: Lua, record: &Shape, event: Event) -> Option<Value> {
    lua.push_table(Table::Metatypes);
    lua.get_from_top(record.identity() as i64);
    lua.given(TOP)?;
    lua.event(event);
    lua.get(-2);
    lua.given(lua.top())
}

/// The handler for a record or a vector, or for a pointer to one.
#[inline(always)]
pub fn handler_for(lua: Lua, value: Value, event: Event) -> Option<Value> {
    handler(lua, subject(lua.as_object(value)?), event)
}

/// The type whose metatype serves `object`.
#[inline(always)]
fn subject(object: &Object) -> &Shape {
    if object.role() == Role::Array { object.shape() } else { object.target() }
}

pub fn is_number(lua: Lua, value: Value) -> bool {
    lua.kind(value) == Kind::Number || lua.object(value).is_some_and(|object| object.role() == Role::Number)
}

/// The handler of either operand, unless C defines the operator for pointers.
#[inline(always)]
pub fn operands_handler(lua: Lua, event: Event) -> Option<Value> {
    let [left, right] = [lua.as_object(1), lua.as_object(2)];
    let marks = [left, right].into_iter().flatten().fold(0, |marks, it| marks | mark(subject(it)));
    (lua.state.metatype_marks.get() & marks != 0).then(|| choose_handler(lua, event, [left, right]))?
}

#[inline(never)]
fn choose_handler(lua: Lua, event: Event, operands: [Option<&Object>; 2]) -> Option<Value> {
    let points = |operand: Option<&Object>| {
        operand.is_some_and(|it| matches!(it.shape().form, Form::Pointer | Form::Array))
    };
    let (left, right) = (points(operands[0]), points(operands[1]));
    let is_built_in = match event {
        Event::Add => (left && is_number(lua, 2)) || (right && is_number(lua, 1)),
        Event::Subtract => left && (right || is_number(lua, 2)),
        Event::Equal | Event::Less | Event::LessOrEqual => left && right,
        _ => false,
    };
    let of = |operand: Option<&Object>| handler(lua, subject(operand?), event);
    if is_built_in { None } else { of(operands[0]).or_else(|| of(operands[1])) }
}

/// Runs the handler for an `event`, or else what is `built_in`.
#[inline(always)]
pub fn dispatch(lua: Lua, event: Event, built_in: impl FnOnce(Lua) -> Returns) -> Returns {
    if lua.state.metatype_marks.get() != 0 {
        let count = lua.height();
        let is_binary = count == 2 && !matches!(event, Event::Call | Event::Close);
        match if is_binary { operands_handler(lua, event) } else { handler_for(lua, 1, event) } {
            Some(handler) => return lua.tail_call(handler, count),
            None => lua.set_height(count),
        }
    }
    built_in(lua)
}

/// Ends an `__index` with what a metatype's `handler` gives for the key, unless that is a table that lacks it.
#[inline(always)]
pub fn inherited(lua: Lua, handler: Option<Value>) -> Result<Option<c_int>> {
    let Some(handler) = handler else { return Ok(None) };
    if lua.kind(handler) == Kind::Function {
        return lua.tail_call(handler, 2).map(Some);
    }
    let own = if lua.kind(handler) == Kind::Table { lua.get_entry(handler, 2) } else { None };
    if own.is_none() && !lua.try_index(&[handler, 2]) {
        return Err(lua.pop_error());
    }
    Ok(lua.given(lua.top()).map(|_| 1))
}

/// Ends a `__newindex` through a metatype's `handler`.
pub fn assign(lua: Lua, handler: Value) -> Returns {
    match lua.kind(handler) {
        Kind::Function => lua.tail_call(handler, 3),
        _ if lua.try_index(&[handler, 2, 3]) => Ok(0),
        _ => Err(lua.pop_error()),
    }
}

/// What a pointer points to, and any other type itself.
fn record_of(shape: &Shape) -> &Shape {
    if shape.form == Form::Pointer { shape.inner() } else { shape }
}

/// The `__call` of a type: its `__new`, or else `construct`.
#[inline(always)]
pub fn call_type(lua: Lua, construct: impl FnOnce(Lua, TypeRef<'_>, &[Value]) -> Returns) -> Returns {
    let (ty, args) = (lua.own_type(), lua.arguments_from(2));
    match handler(lua, record_of(ty.shape), Event::New) {
        Some(handler) => lua.tail_call(handler, 1 + args.count() as c_int),
        None => construct(lua, ty, &args.values()),
    }
}

/// The `__index` of a type.
pub fn index_type(lua: Lua) -> Returns {
    let ty = lua.own_type();
    let record = record_of(ty.shape);
    if let Some(constant) = scoped_constant(lua, record)? {
        return Ok(lua.one_result(constant));
    }
    inherited(lua, handler(lua, record, Event::Index))?.ok_or_else(|| {
        match lua.string(2, "a member's name") {
            Ok(name) => error!(Field, "the type '{ty}' has no member '{name}'"),
            Err(error) => error,
        }
    })
}

/// The constant inside `record` that the key names.
#[inline]
pub fn scoped_constant(lua: Lua, record: &Shape) -> Result<Option<Owned>> {
    lua.text(2).map_or(Ok(None), |name| luajit::scoped_constant(lua, record, name.bytes))
}

/// Returns a value of type `shape` that was just `made`, with the `__gc` of its metatype.
#[inline(always)]
pub fn constructed(lua: Lua, shape: &Shape, made: Owned) -> Returns {
    if let Some(finalizer) = handler(lua, shape, Event::Finalize) {
        set_finalizer(lua, lua.borrow(&made), Some(finalizer))?;
    }
    Ok(lua.one_result(made))
}

/// Gives C data a finalizer in place, as programs that ignore the result of `ffi.gc` expect.
pub fn set_finalizer(lua: Lua, data: Value, finalizer: Option<Value>) -> Result<()> {
    let namespace = Data::of(&lua, data)?.object().shape().namespace();
    // It is no longer like other views of the same memory.
    if lua
        .as_object(data)
        .is_some_and(|it| it.role() != Role::Pointer || !namespace.policy.finalizes_in_place)
    {
        lua.state.views.iter().for_each(|view| view.set(None));
    }
    lua.set_entry(lua.table(Table::Finalizers), data, finalizer);
    lua.push_metatable_for(Tag::Finalized, namespace);
    lua.set_metatable(data);
    Ok(())
}

/// What [`set_finalizer`] gave to `data`, which has it no more.
pub fn take_finalizer(lua: Lua, data: Value) -> Option<Value> {
    let finalizers = lua.table(Table::Finalizers);
    lua.get_entry(finalizers, data).inspect(|_| lua.remove_entry(finalizers, data))
}

/// Frees `data`. Its metatype's `__gc` runs first, while that can still read it.
pub fn free(lua: Lua, data: Data<'_, Lua>) -> Result<()> {
    if data.role() == Role::Single
        && !data.is_still_used()
        && let Some(finalizer) = take_finalizer(lua, data.value())
    {
        lua.invoke(finalizer, &[data.value()])?;
    }
    data.free()
}
