//! Metatypes: the script's own metamethods for a record type. What C defines comes first.

use std::ffi::c_int;

use callbridge_core::fronts::luajit;
use callbridge_core::host::{Arguments, Control, Host, mismatch};
use callbridge_core::memory::Data;
use callbridge_core::shape::{Form, Shape, TypeRef};
use callbridge_core::types::Kind as TypeKind;
use callbridge_core::value::Role;
use callbridge_core::{Result, bail, error};

use crate::entry::Returns;
use crate::host::Owned;
use crate::stack::{Kind, Lua, Value};
use crate::state::Table;
use crate::tag::Tag;

/// An entry that runs the metatype's handler for an event, or else what is built in.
macro_rules! event {
    ($name:literal, $built_in:expr) => {
        ($name, $crate::entry::entry!(|lua| $crate::metatype::dispatch(lua, $name, $built_in)))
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
fn handler(lua: Lua, record: &Shape, event: &str) -> Option<Value> {
    if lua.state.metatype_marks.get() & mark(record) == 0 {
        return None;
    }
    lua.push_table(Table::Metatypes);
    lua.get_from_top(record.identity() as i64);
    lua.get_field(lua.given(lua.top())?, event)
}

/// The handler for a record or a vector, or for a pointer to one.
#[inline]
pub fn handler_for(lua: Lua, value: Value, event: &str) -> Option<Value> {
    let object = lua.as_object(value)?;
    handler(lua, if object.role() == Role::Array { object.shape() } else { object.target() }, event)
}

pub fn is_number(lua: Lua, value: Value) -> bool {
    lua.kind(value) == Kind::Number || lua.object(value).is_some_and(|object| object.role() == Role::Number)
}

/// The handler of either operand, unless C defines the operator for pointers.
#[inline]
pub fn operands_handler(lua: Lua, event: &str) -> Option<Value> {
    let points = |value| {
        let moves = |form| matches!(form, Form::Pointer | Form::Array);
        lua.as_object(value).is_some_and(|object| moves(object.shape().form))
    };
    let is_built_in = match event {
        "__add" => (points(1) && is_number(lua, 2)) || (points(2) && is_number(lua, 1)),
        "__sub" => points(1) && (points(2) || is_number(lua, 2)),
        "__eq" | "__lt" | "__le" => points(1) && points(2),
        _ => false,
    };
    if is_built_in { None } else { handler_for(lua, 1, event).or_else(|| handler_for(lua, 2, event)) }
}

/// Runs the handler for an `event`, or else what is `built_in`.
#[inline(always)]
pub fn dispatch(lua: Lua, event: &str, built_in: impl FnOnce(Lua) -> Returns) -> Returns {
    if lua.state.metatype_marks.get() != 0 {
        let count = lua.height();
        let is_binary = count == 2 && !matches!(event, "__call" | "__close");
        match if is_binary { operands_handler(lua, event) } else { handler_for(lua, 1, event) } {
            Some(handler) => return lua.tail_call(handler, count),
            None => lua.set_height(count),
        }
    }
    built_in(lua)
}

/// Ends an `__index` with what a metatype's `handler` gives for the key, unless that is a table that lacks it.
#[inline]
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
    match handler(lua, record_of(ty.shape), "__new") {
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
    inherited(lua, handler(lua, record, "__index"))?.ok_or_else(|| match lua.string(2, "a member's name") {
        Ok(name) => error!(Field, "the type '{ty}' has no member '{name}'"),
        Err(error) => error,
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
    if let Some(finalizer) = handler(lua, shape, "__gc") {
        set_finalizer(lua, lua.borrow(&made), Some(finalizer))?;
    }
    Ok(lua.one_result(made))
}

/// Gives C data a finalizer in place, as programs that ignore the result of `ffi.gc` expect.
pub fn set_finalizer(lua: Lua, data: Value, finalizer: Option<Value>) -> Result<()> {
    let namespace = Data::of(&lua, data)?.object().shape().namespace();
    // It is no longer like other views of the same memory.
    if lua.as_object(data).is_some_and(|object| object.role() != Role::Pointer) {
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
