//! The native half of `install`: what stands in for Lua's own functions, and what translated code calls.

use std::ffi::c_int;

use callbridge_core::fronts::luajit::{self, bit};
use callbridge_core::host::{Control, Host};
use callbridge_core::{convert, data, error};
use mlua_sys::lua_CFunction;

use super::{format, namespace, operators, translate};
use crate::entry::{DELEGATE, Entries, Returns, captured, entry, stand_in};
use crate::event::Event;
use crate::host::Owned;
use crate::metatype;
use crate::stack::{Kind, Lua, Value};
use crate::state::{Api, Table};
use crate::tag::Tag;

/// Most of these take one of Lua's functions, and return the stand-in for it.
pub const FUNCTIONS: Entries = &[
    ("type", entry!(|lua| close_over(lua, stand_in!(type_name)))),
    ("tonumber", entry!(|lua| close_over(lua, stand_in!(to_number)))),
    ("format", entry!(|lua| close_over(lua, stand_in!(format::adapt)))),
    ("truncating", entry!(|lua| close_over(lua, stand_in!(truncate)))),
    ("equal", entry!(|lua| close_over(lua, stand_in!(equal)))),
    ("named", entry!(|lua| close_over(lua, stand_in!(is_named)))),
    ("ipairs", entry!(|lua| close_over(lua, stand_in!(|lua| iterate(lua, Event::IntegerPairs))))),
    ("pairs", entry!(|lua| close_over(lua, stand_in!(|lua| iterate(lua, Event::Pairs))))),
    ("translate", entry!(translate_chunk)),
    ("integer", entry!(integer)),
    ("new_table", entry!(new_table)),
    ("new_userdata", entry!(new_userdata)),
];

fn close_over(lua: Lua, stand_in: lua_CFunction) -> Returns {
    lua.push_entry(stand_in, &lua.first_arguments::<2>());
    Ok(1)
}

#[inline(always)]
fn is_cdata(lua: Lua, value: Value) -> bool {
    match lua.kind(value) {
        Kind::Userdata => lua.tag_of(value).is_some_and(|(tag, _)| tag != Tag::Library),
        Kind::Function => {
            lua.as_function(value).is_some_and(|it| Api::of(it.shape().namespace()) == Api::LuaJit)
        }
        _ => false,
    }
}

/// The second capture is the string "cdata".
fn type_name(lua: Lua) -> Returns {
    Ok(if is_cdata(lua, 1) { lua.one_result(Owned::at(captured(1))) } else { DELEGATE })
}

fn to_number(lua: Lua) -> Returns {
    let count = lua.height();
    if count > 1 && lua.given(2).is_some() && lua.float(2) != Some(10.0) {
        return with_base(lua);
    }
    lua.set_height(count.min(1));
    let value = match lua.kind(1) {
        Kind::Number => return Ok(1),
        Kind::String if lua.as_bytes(1).iter().take(4).any(|byte| byte.eq_ignore_ascii_case(&b'b')) => {
            match bit::parse_number(lua.as_bytes(1)).filter(|number| number.abs() < 2_f64.powi(53)) {
                Some(number) => Owned::Int(number as i64),
                None => return Ok(DELEGATE),
            }
        }
        Kind::Userdata if lua.as_object(1).is_some() => luajit::to_number(lua, 1)?,
        Kind::Userdata if let Some(ty) = lua.as_type(1) => {
            let numbers = lua.table(Table::TypeNumbers);
            let name = format!("{} {}", ty.shape.inner().identity(), luajit::type_name(ty));
            lua.get_field(numbers, &name).map_or_else(
                || {
                    let number = Owned::Int(lua.state.next_serial());
                    lua.push_owned(number);
                    lua.set_field(numbers, &name);
                    number
                },
                Owned::at,
            )
        }
        _ => return Ok(DELEGATE),
    };
    Ok(lua.one_result(value))
}

/// LuaJIT takes a number for the digits, and `0x` before those of base 16.
fn with_base(lua: Lua) -> Returns {
    lua.set_height(2);
    if lua.kind(1) == Kind::Number {
        lua.push_bytes(lua.to_float(1).to_string());
        lua.replace(1);
    }
    if let (Some([b'0', b'x' | b'X', digits @ ..]), Some(16)) =
        (lua.text(1).map(|text| text.bytes), lua.int(2))
    {
        lua.push_bytes(digits);
        lua.replace(1);
    }
    Ok(DELEGATE)
}

/// Cuts the fractions off the arguments, from the position in the second capture on.
fn truncate(lua: Lua) -> Returns {
    let is_fraction = |&value: &Value| lua.kind(value) == Kind::Number && lua.to_int(value).is_none();
    for value in (1..=lua.height()).filter(is_fraction) {
        if lua.int(captured(1)).is_some_and(|first| first <= value.into()) {
            lua.push_int(lua.to_float(value) as i64);
            lua.replace(value);
        }
    }
    Ok(DELEGATE)
}

/// `==`, which asks C data about values of any kind.
fn equal(lua: Lua) -> Returns {
    let [left, right] = lua.first_arguments();
    let is_equal = match (lua.kind(left), lua.kind(right)) {
        (Kind::Nil, _) | (_, Kind::Nil) => lua.is_same(left, right),
        (Kind::Userdata, _) | (_, Kind::Userdata) => {
            if lua.as_object(left).is_none() && lua.as_object(right).is_none() {
                return Ok(DELEGATE);
            }
            match metatype::operands_handler(lua, Event::Equal) {
                Some(handler) => lua.is_true(lua.borrow(&lua.invoke(handler, &[left, right])?)),
                None => data::equal(lua, left, right),
            }
        }
        (Kind::Table, Kind::Table) if lua.push_metatable(left) || lua.push_metatable(right) => {
            lua.pop(1);
            return Ok(DELEGATE);
        }
        _ => lua.is_same(left, right),
    };
    lua.push_bool(is_equal);
    Ok(1)
}

/// `==` where one side is a string that may name an enumerator.
fn is_named(lua: Lua) -> Returns {
    let [left, right] = lua.first_arguments();
    let (name, value) = if lua.kind(left) == Kind::String { (left, right) } else { (right, left) };
    if !metatype::is_number(lua, value) {
        return equal(lua);
    }
    let constant = luajit::enumerator(namespace(lua), &lua.string(name, "a name")?);
    lua.push_bool(constant.is_some() && constant == convert::index(lua, value).ok().map(i128::from));
    Ok(1)
}

/// `pairs` or `ipairs`, in a Lua that does not ask C data for this `event`.
fn iterate(lua: Lua, event: Event) -> Returns {
    match lua.as_object(1) {
        Some(object) if Api::of(object.shape().namespace()) == Api::LuaJit => {
            metatype::dispatch(lua, event, |lua| operators::undefined(lua, event))
        }
        _ => Ok(DELEGATE),
    }
}

/// Returns the translation of the source of a chunk, whose name is the second argument.
fn translate_chunk(lua: Lua) -> Returns {
    let [source, name] = lua.first_arguments();
    let name =
        Some(lua.bytes(name, "a chunk's name")?).filter(|name| matches!(name.first(), Some(b'@' | b'=')));
    lua.state.translated.borrow_mut().insert(name.unwrap_or_default().into());
    match translate::translate(lua.bytes(source, "source code")?) {
        Some(text) => Ok(lua.one_result(lua.new_bytes(&text)?)),
        None => Ok(lua.one_result(Owned::at(source))),
    }
}

/// Returns the value of a literal such as `1LL`.
fn integer(lua: Lua) -> Returns {
    let text = lua.bytes(1, "a literal")?;
    let (bits, signed) = translate::integer_literal(text).ok_or_else(|| error!(Value, "malformed number"))?;
    Ok(lua.one_result(luajit::integer_literal(lua, namespace(lua), bits, signed)?))
}

fn new_table(lua: Lua) -> Returns {
    let size = |value| convert::loose_index(lua, value).map(|size| size.clamp(0, c_int::MAX.into()) as c_int);
    let [items, fields] = lua.first_arguments();
    lua.push_sized_table(size(items)?, size(fields)?);
    Ok(1)
}

fn new_userdata(lua: Lua) -> Returns {
    lua.push_boxed(());
    Ok(1)
}
