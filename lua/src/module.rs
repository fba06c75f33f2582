//! The functions of the `callbridge` table.

use callbridge_core::host::{Fact, Host, mismatch};
use callbridge_core::memory::Data;
use callbridge_core::policy::Policy;
use callbridge_core::shape::{Named, Namespace};
use callbridge_core::value::Function;
use callbridge_core::{Result, call, convert, data, error, process};

use crate::entry::{Entries, Returns, entry};
use crate::event::Event;
use crate::stack::{Kind, Lua, Value};
use crate::state::{Api, Table};
use crate::tag::Tag;
use crate::{binary, callbacks, compiled, ctype, job, library, metatype, method, operators};

const FUNCTIONS: Entries = &[
    ("load", entry!(library::load)),
    ("new", entry!(new)),
    ("cast", entry!(cast)),
    ("typed", entry!(typed)),
    ("addressof", entry!(addressof)),
    ("address", entry!(address)),
    ("typeof", entry!(type_of)),
    ("sizeof", entry!(sizeof)),
    ("alignof", entry!(alignof)),
    ("offsetof", entry!(offsetof)),
    ("fields", entry!(fields)),
    ("unpack", entry!(unpack)),
    ("string", entry!(string)),
    ("bytes", entry!(bytes)),
    ("buffer", entry!(buffer)),
    ("slice", entry!(slice)),
    ("pairs", entry!(pairs)),
    ("gc", entry!(gc)),
    ("free", entry!(free)),
    ("handle", entry!(handle)),
    ("from_handle", entry!(from_handle)),
    ("callback", entry!(callbacks::new)),
    ("poll", entry!(callbacks::poll)),
    ("start", entry!(job::start)),
    ("metatype", entry!(metatype)),
    ("luajit", entry!(compiled::load)),
    ("create", entry!(method::create)),
    ("query", entry!(method::query)),
    ("implement", entry!(method::implement)),
    ("va_arg", entry!(va_arg)),
    ("func", entry!(func)),
    ("map", entry!(map)),
    ("errno", entry!(errno)),
    ("last_error", entry!(last_error)),
    ("describe", entry!(describe)),
    ("exports", entry!(binary::exports)),
    ("imports", entry!(binary::imports)),
    ("diagnose", entry!(binary::diagnose)),
];

/// Sets up what C data of our own API needs, the first time.
pub fn prepare(lua: Lua) {
    if !lua.has_metamethods(Api::Own) {
        lua.set_namespace(Namespace::new(Policy::default()), Table::Links);
        lua.define_metamethods(Api::Own, Tag::Data, None, &[operators::COMMON, operators::METAMETHODS]);
        lua.define_metamethods(Api::Own, Tag::Finalized, Some(Tag::Data), &[operators::FINALIZER]);
        lua.define_metamethods(Api::Own, Tag::Type, None, &[ctype::METAMETHODS]);
    }
}

/// Returns a new `callbridge` table.
pub fn open(lua: Lua) -> Returns {
    prepare(lua);
    let module = lua.new_table();
    lua.set_entries(module, FUNCTIONS, &[]);
    lua.push_bytes(env!("CARGO_PKG_VERSION"));
    lua.set_field(module, "version");
    Ok(1)
}

pub fn resolve(lua: &Lua, ty: Value) -> Result<Named<'_>> {
    lua.namespace(Api::Own).resolve(lua, ty)
}

fn new(lua: Lua) -> Returns {
    let [ty, init] = lua.arguments("new(type, init)")?;
    let ty = resolve(&lua, ty)?;
    metatype::constructed(lua, ty.get().shape, data::new(lua, ty.get(), lua.given(init))?)
}

fn metatype(lua: Lua) -> Returns {
    let [ty, metatable] = lua.arguments("metatype(type, metatable)")?;
    metatype::attach(lua, resolve(&lua, ty)?.get(), metatable)
}

fn cast(lua: Lua) -> Returns {
    let [ty, value] = lua.arguments("cast(type, value)")?;
    Ok(lua.one_result(data::cast_named(lua, lua.namespace(Api::Own), ty, value)?))
}

fn typed(lua: Lua) -> Returns {
    let [ty, value] = lua.arguments("typed(type, value)")?;
    Ok(lua.one_result(data::typed(lua, resolve(&lua, ty)?.get(), value)?))
}

fn addressof(lua: Lua) -> Returns {
    let [data, field] = lua.arguments("addressof(data, field)")?;
    let field = lua.given(field).map(|field| lua.bytes(field, "a field's name")).transpose()?;
    Ok(lua.one_result(Data::of(&lua, data)?.pointer_to(field)?))
}

fn address(lua: Lua) -> Returns {
    let [value] = lua.arguments("address(value)")?;
    let address = convert::address_of(lua, value)? as u128;
    Ok(lua.one_result(data::exact_integer(lua, lua.namespace(Api::Own), address.into())?))
}

fn type_of(lua: Lua) -> Returns {
    let [value] = lua.arguments("typeof(value)")?;
    Ok(lua.one_result(lua.new_type(lua.namespace(Api::Own).type_of(&lua, value)?.get())?))
}

fn sizeof(lua: Lua) -> Returns {
    let [value] = lua.arguments("sizeof(type)")?;
    lua.push_int(lua.namespace(Api::Own).size_of(lua, value)? as i64);
    Ok(1)
}

fn alignof(lua: Lua) -> Returns {
    let [value] = lua.arguments("alignof(type)")?;
    lua.push_int(lua.namespace(Api::Own).type_of(&lua, value)?.get().footprint()?.align as i64);
    Ok(1)
}

fn offsetof(lua: Lua) -> Returns {
    let [ty, field] = lua.arguments("offsetof(type, field)")?;
    lua.push_int(
        lua.namespace(Api::Own).type_of(&lua, ty)?.get().offset_of(&lua.string(field, "a field's name")?)?
            as i64,
    );
    Ok(1)
}

fn fields(lua: Lua) -> Returns {
    let [ty] = lua.arguments("fields(type)")?;
    Ok(lua.one_result(data::fields(lua, lua.namespace(Api::Own).type_of(&lua, ty)?.get())?))
}

fn unpack(lua: Lua) -> Returns {
    let [data] = lua.arguments("unpack(data)")?;
    Ok(lua.one_result(data::unpack(lua, data)?))
}

fn string(lua: Lua) -> Returns {
    let [data, second, third] = lua.arguments("string(pointer, length, options)")?;
    lua.adopt(data);
    let has_no_length = lua.kind(second) == Kind::Table && lua.given(third).is_none();
    let (length, options) = if has_no_length { (third, second) } else { (second, third) };
    let read = |options| library::encoding_in(lua, &lua.options(options, ["encoding"])?[0]);
    let encoding = lua.given(options).map_or(Ok(None), read)?;
    Ok(lua.one_result(data::string(lua, data, lua.optional_count(length)?, encoding)?))
}

fn bytes(lua: Lua) -> Returns {
    let [data, size] = lua.arguments("bytes(pointer, size)")?;
    lua.adopt(data);
    Ok(lua.one_result(data::bytes(lua, data, lua.optional_count(size)?)?))
}

fn buffer(lua: Lua) -> Returns {
    let [data, size] = lua.arguments("buffer(pointer, size)")?;
    Ok(lua.one_result(Data::of(&lua, data)?.raw_view(lua.optional_count(size)?)?))
}

fn slice(lua: Lua) -> Returns {
    let [data, start, end] = lua.arguments("slice(array, start, stop)")?;
    let index = |value| lua.given(value).map(|value| convert::index(lua, value)).transpose();
    Ok(lua.one_result(Data::of(&lua, data)?.slice(index(start)?.unwrap_or(0), index(end)?)?))
}

/// `pairs` for the versions of Lua that have no `__pairs`.
fn pairs(lua: Lua) -> Returns {
    let [value] = lua.arguments("pairs(value)")?;
    if lua.as_library(value).is_some() {
        library::pairs(lua)
    } else {
        metatype::dispatch(lua, Event::Pairs, operators::pairs)
    }
}

fn gc(lua: Lua) -> Returns {
    let [pointer, destructor] = lua.arguments("gc(pointer, destructor)")?;
    Ok(lua.one_result(data::gc(lua, pointer, destructor)?))
}

pub fn free(lua: Lua) -> Returns {
    let [data] = lua.arguments("free(data)")?;
    metatype::free(lua, Data::of(&lua, data)?).map(|()| 0)
}

fn handle(lua: Lua) -> Returns {
    let [subject] = lua.arguments("handle(value)")?;
    Ok(lua.one_result(data::handle(lua, lua.namespace(Api::Own), subject)?))
}

fn from_handle(lua: Lua) -> Returns {
    let [pointer] = lua.arguments("from_handle(pointer)")?;
    Ok(lua.one_result(data::from_handle(lua, pointer)?))
}

fn va_arg(lua: Lua) -> Returns {
    let [list, ty] = lua.arguments("va_arg(list, type)")?;
    Ok(lua.one_result(call::va_arg(Data::of(&lua, list)?, resolve(&lua, ty)?.get())?))
}

fn func(lua: Lua) -> Returns {
    let [pointer, signature, options] = lua.arguments("func(address, signature, options)")?;
    let options = library::call_options(lua, options)?;
    lua.push_function(Function::at_address(lua, lua.namespace(Api::Own), pointer, signature, &options)?);
    Ok(1)
}

fn map(lua: Lua) -> Returns {
    let mut columns = lua.arguments_from(2).values().into_owned();
    let parameters = lua.as_function(1).map(|function| function.signature().params.len());
    let options = match columns.last() {
        Some(&last) if parameters == Some(columns.len() - 1) && lua.kind(last) == Kind::Table => {
            columns.pop()
        }
        _ => None,
    };
    let out = options.map(|table| lua.options(table, ["out"])).transpose()?.and_then(|[out]| out.value);
    Ok(lua.one_result(call::map(lua, lua.namespace(Api::Own), 1, &columns, out)?))
}

/// Returns an error code, after setting it to the argument if there is one.
fn error_code<T: Into<i64> + TryFrom<i64>>(lua: Lua, usage: &str, old: T, set: fn(T)) -> Returns {
    let [new] = lua.arguments(usage)?;
    if let Some(new) = lua.given(new) {
        let code = convert::index(lua, new)?;
        set(code.try_into().map_err(|_| error!(Overflow, "{code} is out of range for {usage}"))?);
    }
    lua.push_int(old.into());
    Ok(1)
}

fn errno(lua: Lua) -> Returns {
    error_code(lua, "errno(value)", process::errno(), process::set_errno)
}

fn last_error(lua: Lua) -> Returns {
    error_code(lua, "last_error(value)", process::last_error(), process::set_last_error)
}

fn describe(lua: Lua) -> Returns {
    let [value] = lua.arguments("describe(value)")?;
    lua.push_bytes(match (lua.inspect(value)?, lua.as_library(value)) {
        (Fact::Object(object), _) => Data::new(lua, value, object).describe(),
        (Fact::Function(function), _) => function.help(),
        (Fact::Type(ty), _) => ty.to_string(),
        _ if let Some(method) = lua.as_method(value) => method.help(),
        (_, Some(library)) => library.describe(),
        _ => return Err(mismatch(lua, "a library, or a C function, type or value", value)),
    });
    Ok(1)
}
