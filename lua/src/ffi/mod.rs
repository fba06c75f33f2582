//! `callbridge.ffi`: LuaJIT's `ffi` API, as names for what the core does under LuaJIT's policy.

mod bit;
mod format;
mod operators;
mod stand_ins;
mod translate;

use callbridge_core::fronts::luajit;
use callbridge_core::host::{Fact, Host, mismatch};
use callbridge_core::library::Library;
use callbridge_core::memory::Data;
use callbridge_core::process::{OpenOptions, Origin};
use callbridge_core::shape::{Form, Named, Namespace, TypeRef};
use callbridge_core::{Result, callback, convert};

use crate::entry::{Entries, Returns, entry};
use crate::host::Owned;
use crate::operators::{COMMON, FINALIZER};
use crate::stack::{Kind, Lua, Value};
use crate::state::{Api, Table};
use crate::tag::Tag;
use crate::{callbacks, library, metatype};

const FUNCTIONS: Entries = &[
    ("cdef", entry!(cdef)),
    ("load", entry!(load)),
    ("new", entry!(new)),
    ("typeof", entry!(type_of)),
    ("cast", entry!(cast)),
    ("metatype", entry!(attach)),
    ("gc", entry!(gc)),
    ("sizeof", entry!(sizeof)),
    ("alignof", entry!(alignof)),
    ("offsetof", entry!(offsetof)),
    ("istype", entry!(istype)),
    ("errno", entry!(errno)),
    ("poll", entry!(callbacks::poll)),
    ("string", entry!(string)),
    ("copy", entry!(copy)),
    ("fill", entry!(fill)),
    ("abi", entry!(abi)),
];

const OS: &str = cfg_select! {
    windows => "Windows",
    target_os = "linux" => "Linux",
    target_os = "macos" => "OSX",
    _ => "POSIX",
};

const ARCH: &str = cfg_select! {
    target_arch = "x86_64" => "x64",
    target_arch = "aarch64" => "arm64",
    _ => std::env::consts::ARCH,
};

/// Returns a new `ffi` table.
pub fn open(lua: Lua) -> Returns {
    if !lua.has_metamethods(Api::LuaJit) {
        lua.set_namespace(luajit::namespace()?, Table::Metatypes);
        lua.define_metamethods(Api::LuaJit, Tag::Data, None, &[COMMON, operators::DATA]);
        lua.define_metamethods(Api::LuaJit, Tag::Finalized, Some(Tag::Data), &[FINALIZER]);
        lua.define_metamethods(Api::LuaJit, Tag::Type, None, &[operators::TYPES]);
    }
    let ffi = lua.new_table();
    lua.set_entries(ffi, FUNCTIONS, &[]);
    for (name, value) in [("os", OS), ("arch", ARCH)] {
        lua.push_bytes(value);
        lua.set_field(ffi, name);
    }
    publish(lua, &Origin::Process, false)?;
    lua.set_field(ffi, "C");
    // `install` will hide LuaJIT's own module.
    if cfg!(feature = "luajit") {
        _ = lua.compiled_function("adopt");
    }
    lua.push_chunk(include_str!("install.lua"), c"=callbridge.ffi");
    lua.push(ffi);
    let native = lua.new_table();
    lua.set_entries(native, stand_ins::FUNCTIONS, &[]);
    lua.set_entries(lua.new_table(), bit::FUNCTIONS, &[]);
    lua.set_field(native, "bit");
    lua.push_bool(cfg!(feature = "luajit"));
    lua.set_field(native, "is_luajit");
    for (name, source) in
        [("add_library", include_str!("library.lua")), ("add_loaders", include_str!("loaders.lua"))]
    {
        lua.push_chunk(source, c"=callbridge.ffi");
        lua.set_field(native, name);
    }
    lua.call(2, 1).map(|()| 1)
}

fn namespace(lua: Lua) -> &'static Namespace {
    lua.namespace(Api::LuaJit)
}

fn publish(lua: Lua, origin: &Origin, global: bool) -> Returns {
    let library =
        Library::sharing(origin, &OpenOptions { global, ..OpenOptions::default() }, namespace(lua))?;
    let metamethods: Entries =
        &[("__newindex", entry!(library::assign)), ("__tostring", entry!(library::show))];
    Ok(library::publish(lua, library, metamethods, &[]))
}

fn load(lua: Lua) -> Returns {
    publish(lua, &Origin::One(lua.path(1)?.into()), lua.is_true(2))
}

fn cdef(lua: Lua) -> Returns {
    let parameters = lua.arguments_from(2).values();
    let text = lua.string(1, "C declarations")?;
    luajit::keeping_errno(|| luajit::declare(lua, namespace(lua), &text, &parameters)).map(|()| 0)
}

fn attach(lua: Lua) -> Returns {
    let [ty, metatable] = lua.first_arguments();
    // A library's type may be laid out for another compiler, so that `ffi` has none to stand for it.
    let ty = luajit::type_of(&lua, namespace(lua), ty, &[]).or_else(|error| lua.as_type(ty).ok_or(error))?;
    metatype::attach(lua, ty, metatable)
}

fn errno(lua: Lua) -> Returns {
    let [new] = lua.first_arguments();
    let new = lua.given(new).map(|new| convert::loose_index(lua, new)).transpose()?;
    Ok(lua.one_result(Owned::Int(luajit::errno(new.map(|new| new as i32)).into())))
}

/// The type that the first argument names or has.
#[inline(always)]
fn first_type(lua: &Lua) -> Result<Named<'_>> {
    namespace(*lua).type_of(lua, 1)
}

fn new(lua: Lua) -> Returns {
    let args = lua.arguments_from(2).values();
    construct(lua, first_type(&lua)?.get(), &args)
}

#[inline(always)]
fn construct(lua: Lua, ty: TypeRef<'_>, args: &[Value]) -> Returns {
    if let &[function] = args
        && wants_callback(lua, ty, function)
    {
        return new_callback(lua, ty, function);
    }
    metatype::constructed(lua, ty.shape, luajit::new(lua, ty, args)?)
}

fn cast(lua: Lua) -> Returns {
    let [_, value] = lua.first_arguments();
    let named = first_type(&lua)?;
    let ty = named.get();
    if wants_callback(lua, ty, value) {
        return new_callback(lua, ty, value);
    }
    Ok(lua.one_result(luajit::cast(lua, ty, value)?))
}

#[inline(always)]
fn wants_callback(lua: Lua, ty: TypeRef<'_>, value: Value) -> bool {
    ty.shape.form == Form::Pointer
        && ty.shape.inner().form == Form::Function
        && matches!(lua.inspect(value), Ok(Fact::Callable))
}

/// A callback whose function can be replaced. The core knows it by a stand-in.
fn new_callback(lua: Lua, ty: TypeRef<'_>, function: Value) -> Returns {
    let stand_in = lua.new_stand_in();
    let made = callback::new(lua, ty, stand_in, &callback::Options::default())?;
    lua.redirect(stand_in, function);
    Ok(lua.one_result(made))
}

/// The `set` method of callbacks.
fn set_callback(lua: Lua) -> Returns {
    let [made, function] = lua.first_arguments();
    if lua.kind(function) != Kind::Function {
        return Err(mismatch(lua, "a function", function));
    }
    match callback::function(Data::of(&lua, made)?)? {
        Some(stand_in) if lua.redirect(lua.borrow(&stand_in), function) => Ok(0),
        _ => Err(mismatch(lua, "a callback that cast made", made)),
    }
}

fn type_of(lua: Lua) -> Returns {
    let parameters = lua.arguments_from(2).values();
    Ok(lua.one_result(lua.new_type(luajit::type_of(&lua, namespace(lua), 1, &parameters)?)?))
}

fn gc(lua: Lua) -> Returns {
    let [data, finalizer] = lua.first_arguments();
    if lua.given(data).is_some() {
        metatype::set_finalizer(lua, data, lua.given(finalizer))?;
    }
    Ok(lua.one_result(Owned::at(data)))
}

fn optional_count(lua: Lua, value: Value) -> Result<Option<usize>> {
    lua.given(value).map(|value| luajit::count(lua, value)).transpose()
}

fn sizeof(lua: Lua) -> Returns {
    let [ty, count] = lua.first_arguments();
    let size = luajit::size_of(lua, namespace(lua), ty, optional_count(lua, count)?)?;
    Ok(lua.one_result(size.map_or(Owned::Nil, |size| Owned::Int(size as i64))))
}

fn alignof(lua: Lua) -> Returns {
    lua.push_int(luajit::align_of(first_type(&lua)?.get()) as i64);
    Ok(1)
}

fn offsetof(lua: Lua) -> Returns {
    let named = first_type(&lua)?;
    let (fields, name) = (named.get().shape.fields(), lua.bytes(2, "a field's name")?);
    let Some(member) = fields.ok().and_then(|fields| fields.get(name)) else { return Ok(0) };
    let Some(bits) = member.bits else { return Ok(lua.one_result(Owned::Int(member.offset as i64))) };
    // A bit-field's position counts from the start of the unit that holds it.
    let within = member.offset % member.shape().size()?;
    let numbers = [member.offset - within, 8 * within + usize::from(bits.shift), bits.width.into()];
    lua.many_results(numbers.map(|number| Owned::Int(number as i64)).into_iter())
}

fn istype(lua: Lua) -> Returns {
    let [_, value] = lua.first_arguments();
    lua.push_bool(luajit::is_type(lua, first_type(&lua)?.get(), value)?);
    Ok(1)
}

fn string(lua: Lua) -> Returns {
    let [source, size] = lua.first_arguments();
    Ok(lua.one_result(luajit::string(lua, namespace(lua), source, optional_count(lua, size)?)?))
}

fn copy(lua: Lua) -> Returns {
    let [target, source, size] = lua.first_arguments();
    luajit::copy(lua, namespace(lua), [target, source], optional_count(lua, size)?).map(|()| 0)
}

fn fill(lua: Lua) -> Returns {
    let [target, size, byte] = lua.first_arguments();
    let byte = lua.given(byte).map_or(Ok(0), |byte| convert::loose_index(lua, byte))?;
    luajit::fill(lua, namespace(lua), target, luajit::count(lua, size)?, byte as u8).map(|()| 0)
}

fn abi(lua: Lua) -> Returns {
    lua.push_bool(match lua.bytes(1, "a parameter's name")? {
        b"32bit" => usize::BITS == 32,
        b"64bit" | b"gc64" => usize::BITS == 64,
        b"le" => cfg!(target_endian = "little"),
        b"be" => cfg!(target_endian = "big"),
        b"win" => cfg!(windows),
        b"eabi" => cfg!(target_arch = "arm"),
        b"fpu" | b"hardfp" => true,
        _ => false,
    });
    Ok(1)
}
