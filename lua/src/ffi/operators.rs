//! The metamethods of `ffi`'s data and types, where they differ from those of our own API.

use callbridge_core::fronts::luajit;
use callbridge_core::host::Host;
use callbridge_core::memory::Data;
use callbridge_core::shape::Form;
use callbridge_core::value::Role;
use callbridge_core::{bail, convert};

use super::{construct, set_callback};
use crate::entry::{Entries, Returns, entry};
use crate::event::Event;
use crate::metatype::{self, event};
use crate::stack::{Kind, Lua};
use crate::{ctype, module};

pub const DATA: Entries = &[
    ("__index", entry!(index)),
    ("__newindex", entry!(assign)),
    event!(IntegerPairs, |lua| undefined(lua, Event::IntegerPairs)),
    event!(Close, |lua| undefined(lua, Event::Close)),
    event!(Concatenate, |lua| undefined(lua, Event::Concatenate)),
    event!(Show, show),
];

pub const TYPES: Entries = &[
    ("__call", entry!(|lua| metatype::call_type(lua, construct))),
    ("__index", entry!(metatype::index_type)),
    ("__eq", entry!(ctype::equal)),
    ("__tostring", entry!(show_type)),
];

pub fn undefined(lua: Lua, event: Event) -> Returns {
    let data = Data::of(&lua, 1).or_else(|_| Data::of(&lua, 2))?;
    bail!(Type, "'{}' has no {} metamethod", data.ty(), event.name())
}

/// The element that the key, of this `kind`, picks from a pointer or an array.
#[inline(always)]
fn position(lua: Lua, data: Data<'_, Lua>, kind: Kind) -> Option<i64> {
    match (data.role(), kind) {
        (Role::Single | Role::Number, _) => None,
        (_, Kind::Number) => lua.to_int(2).or_else(|| convert::loose_index(lua, 2).ok()),
        (_, Kind::Userdata | Kind::Other) => convert::loose_index(lua, 2).ok(),
        _ => None,
    }
}

#[inline(always)]
fn index(lua: Lua) -> Returns {
    let (data, kind) = (lua.own_data(), lua.kind(2));
    let value = if kind == Kind::String
        && let Some(member) = data.find(lua.as_bytes(2))
    {
        data.read_member(member)?
    } else if let Some(position) = position(lua, data, kind) {
        data.index(position)?
    } else {
        return index_other(lua, data);
    };
    Ok(lua.one_result(value))
}

#[inline(never)]
fn index_other(lua: Lua, data: Data<'_, Lua>) -> Returns {
    let half = match (data.target().form, lua.text(2).map(|name| name.bytes)) {
        (Form::Complex, Some(name @ (b"re" | b"im"))) => Some(name),
        (Form::Complex, None) => {
            convert::loose_index(lua, 2).ok().map(|half| if half & 1 == 0 { &b"re"[..] } else { b"im" })
        }
        _ => None,
    };
    if let Some(half) = half {
        return Ok(lua.one_result(data.field(half)?));
    }
    // A table of methods is asked first, since that is quicker. A function would answer for the constants too.
    let handler = metatype::handler_for(lua, 1, Event::Index);
    let (function, table) = match handler {
        Some(function) if lua.kind(function) == Kind::Function => (handler, None),
        _ => (None, handler),
    };
    if let Some(results) = metatype::inherited(lua, table)? {
        return Ok(results);
    }
    if let Some(constant) = metatype::scoped_constant(lua, data.target())? {
        return Ok(lua.one_result(constant));
    }
    if let Some(results) = metatype::inherited(lua, function)? {
        return Ok(results);
    }
    match (data.target().form, lua.text(2).map(|name| name.bytes)) {
        (Form::Function, Some(b"free")) => lua.push_entry(entry!(module::free), &[]),
        (Form::Function, Some(b"set")) => lua.push_entry(entry!(set_callback), &[]),
        _ => lua.push_owned(data.field(lua.bytes(2, "a field's name")?)?),
    }
    Ok(1)
}

#[inline(always)]
fn assign(lua: Lua) -> Returns {
    let (data, kind) = (lua.own_data(), lua.kind(2));
    if kind == Kind::String
        && let Some(member) = data.find(lua.as_bytes(2))
    {
        data.set_member(member, 3)?;
    } else if let Some(position) = position(lua, data, kind) {
        data.set_index(position, 3)?;
    } else {
        return assign_other(lua, data);
    }
    Ok(0)
}

#[inline(never)]
fn assign_other(lua: Lua, data: Data<'_, Lua>) -> Returns {
    match metatype::handler_for(lua, 1, Event::Assign) {
        Some(handler) => metatype::assign(lua, handler),
        None => data.set_field(lua.bytes(2, "a field's name")?, 3).map(|()| 0),
    }
}

fn show(lua: Lua) -> Returns {
    lua.push_bytes(luajit::describe(lua.own_data()));
    Ok(1)
}

fn show_type(lua: Lua) -> Returns {
    lua.push_bytes(format!("ctype<{}>", luajit::type_name(lua.own_type())));
    Ok(1)
}
