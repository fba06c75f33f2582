//! The metamethods of C data: pointers, arrays, records, boxes and numbers too wide for Lua.

use std::cmp::Ordering;

use callbridge_core::data::{self, Operator};
use callbridge_core::fronts::luajit;
use callbridge_core::host::{Control, Host};
use callbridge_core::memory::Data;
use callbridge_core::shape::Form;
use callbridge_core::value::Role;

use crate::entry::{Entries, Returns, captured, entry, finalizer};
use crate::event::Event;
use crate::metatype::{self, event};
use crate::stack::{Kind, Lua};

/// Those that both APIs have.
pub const COMMON: Entries = &[
    event!(Call, call),
    event!(Length, length),
    event!(Pairs, pairs),
    event!(Equal, equal),
    event!(Less, |lua| order(lua, Ordering::is_lt)),
    event!(LessOrEqual, less_or_equal),
    event!(Add, |lua| operate(lua, Operator::Add)),
    event!(Subtract, |lua| operate(lua, Operator::Subtract)),
    event!(Multiply, |lua| operate(lua, Operator::Multiply)),
    event!(Divide, |lua| operate(lua, Operator::Divide)),
    event!(FloorDivide, |lua| operate(lua, Operator::FloorDivide)),
    event!(Modulo, |lua| operate(lua, Operator::Modulo)),
    event!(Power, |lua| operate(lua, Operator::Power)),
    event!(Negate, |lua| operate(lua, Operator::Negate)),
    event!(And, |lua| operate(lua, Operator::And)),
    event!(Or, |lua| operate(lua, Operator::Or)),
    event!(Xor, |lua| operate(lua, Operator::Xor)),
    event!(Not, |lua| operate(lua, Operator::Not)),
    event!(ShiftLeft, |lua| operate(lua, Operator::ShiftLeft)),
    event!(ShiftRight, |lua| operate(lua, Operator::ShiftRight)),
];

pub const METAMETHODS: Entries = &[
    ("__index", entry!(index)),
    ("__newindex", entry!(assign)),
    event!(Close, close),
    event!(Show, show),
    event!(Concatenate, concatenate),
];

pub const FINALIZER: Entries = &[("__gc", finalizer!(finalize))];

#[inline(always)]
fn index(lua: Lua) -> Returns {
    let (data, kind) = (lua.own_data(), lua.kind(2));
    let value = match kind {
        Kind::String if let Some(member) = data.find(lua.as_bytes(2)) => data.read_member(member)?,
        Kind::Number if data.role() != Role::Single => data.index(position(lua, data, kind)?)?,
        _ => return index_other(lua, data, kind),
    };
    Ok(lua.one_result(value))
}

#[inline(never)]
fn index_other(lua: Lua, data: Data<'_, Lua>, kind: Kind) -> Returns {
    if is_for_metatype(lua, data)
        && let Some(results) = metatype::inherited(lua, metatype::handler_for(lua, 1, Event::Index))?
    {
        return Ok(results);
    }
    let value = match kind {
        Kind::String => data.field(lua.as_bytes(2))?,
        kind => data.index(position(lua, data, kind)?)?,
    };
    Ok(lua.one_result(value))
}

#[inline(always)]
fn assign(lua: Lua) -> Returns {
    let (data, kind) = (lua.own_data(), lua.kind(2));
    match kind {
        Kind::String if let Some(member) = data.find(lua.as_bytes(2)) => data.set_member(member, 3)?,
        Kind::Number if data.role() != Role::Single => data.set_index(position(lua, data, kind)?, 3)?,
        _ => return assign_other(lua, data, kind),
    }
    Ok(0)
}

#[inline(never)]
fn assign_other(lua: Lua, data: Data<'_, Lua>, kind: Kind) -> Returns {
    if is_for_metatype(lua, data)
        && let Some(handler) = metatype::handler_for(lua, 1, Event::Assign)
    {
        return metatype::assign(lua, handler);
    }
    match kind {
        Kind::String => data.set_field(lua.as_bytes(2), 3)?,
        kind => data.set_index(position(lua, data, kind)?, 3)?,
    }
    Ok(0)
}

/// Whether a metatype may deal with a key that names no member. A boxed index of a pointer is C's to deal with.
#[inline(always)]
fn is_for_metatype(lua: Lua, data: Data<'_, Lua>) -> bool {
    lua.state.metatype_marks.get() != 0 && (data.role() == Role::Single || !metatype::is_number(lua, 2))
}

/// The index that the second argument, of this `kind`, stands for.
#[inline(always)]
fn position(lua: Lua, data: Data<'_, Lua>, kind: Kind) -> callbridge_core::Result<i64> {
    (kind == Kind::Number).then(|| lua.to_int(2)).flatten().map_or_else(|| data.position(2), Ok)
}

fn call(lua: Lua) -> Returns {
    lua.own_data().call(lua.arguments_from(2))
}

fn length(lua: Lua) -> Returns {
    lua.push_int(lua.own_data().count()? as i64);
    Ok(1)
}

/// Iterates over an array's indices and elements, from 0, or a record's names and fields.
pub fn pairs(lua: Lua) -> Returns {
    let data = Data::of(&lua, 1)?;
    if data.role() == Role::Array || data.target().form != Form::Record {
        data.count()?;
        lua.push_entry(entry!(next_element), &[1]);
    } else {
        lua.push_int(0);
        lua.push_entry(entry!(next_field), &[1, lua.top()]);
    }
    Ok(1)
}

fn next_element(lua: Lua) -> Returns {
    let (data, index) = (Data::of(&lua, captured(0))?, lua.int(2).map_or(0, |last| last.saturating_add(1)));
    if index >= data.count()? as i64 {
        return Ok(0);
    }
    lua.many_results([lua.new_int(index)?, data.index(index)?].into_iter())
}

fn next_field(lua: Lua) -> Returns {
    let (data, position) = (Data::of(&lua, captured(0))?, lua.to_float(captured(1)) as usize);
    let Some(member) = data.target().fields()?.named().get(position) else { return Ok(0) };
    lua.push_int(position as i64 + 1);
    lua.replace(captured(1));
    lua.many_results([lua.new_text(member.name.as_bytes())?, data.read_member(member)?].into_iter())
}

/// Frees a to-be-closed variable, unless the script already has.
fn close(lua: Lua) -> Returns {
    let data = lua.own_data();
    if data.check_open().is_ok() {
        metatype::free(lua, data)?;
    }
    Ok(0)
}

fn show(lua: Lua) -> Returns {
    lua.push_bytes(lua.own_data().describe());
    Ok(1)
}

fn concatenate(lua: Lua) -> Returns {
    for number in [1, 2].into_iter().filter(|&value| lua.kind(value) == Kind::Number) {
        lua.make_string(number);
    }
    Ok(lua.one_result(data::join(lua, 1, 2)?))
}

pub fn equal(lua: Lua) -> Returns {
    lua.push_bool(data::equal(lua, 1, 2));
    Ok(1)
}

fn order(lua: Lua, holds: fn(Ordering) -> bool) -> Returns {
    lua.push_bool(data::compare(lua, 1, 2)?.is_some_and(holds));
    Ok(1)
}

fn operate(lua: Lua, operator: Operator) -> Returns {
    Ok(lua.one_result(data::operate(lua, operator, 1, 2)?))
}

/// Without `__le`, `a <= b` is `not (b < a)`.
fn less_or_equal(lua: Lua) -> Returns {
    let Some(less) = metatype::operands_handler(lua, Event::Less) else { return order(lua, Ordering::is_le) };
    lua.push_bool(!lua.is_true(lua.borrow(&lua.invoke(less, &[2, 1])?)));
    Ok(1)
}

fn finalize(lua: Lua) {
    if let Some(finalizer) = metatype::take_finalizer(lua, 1) {
        luajit::finalize(lua, finalizer, 1);
    }
    if lua.own_data().needs_release() {
        lua.own_data().finalize();
        if lua.own_data().holds_resource() {
            lua.release_later(1);
        }
    }
}
