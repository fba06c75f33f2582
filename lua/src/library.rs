//! Libraries: loading one, its methods, and the C names that are its fields.
//!
//! A library's `__index` is a table of the names used so far, so `lib.f` runs none of our code the
//! second time. Variables are remembered apart, because their values change.

use callbridge_core::attributes::Attributes;
use callbridge_core::fronts::luajit;
use callbridge_core::host::{Host, mismatch};
use callbridge_core::library::{Library, Options, check_resolver, header_steps, placing};
use callbridge_core::memory::Data;
use callbridge_core::process::{Encoding, OpenOptions, Origin};
use callbridge_core::shape::Step;
use callbridge_core::{Result, call, callback, data, error};

use crate::arguments::Setting;
use crate::entry::{Entries, Returns, captured, entry};
use crate::host::Owned;
use crate::stack::{Kind, Lua, Value};
use crate::state::Api;
use crate::{callbacks, metatype};

/// About how much memory a library's declarations take.
const WEIGHT: usize = 256 << 10;
/// Where a library's metatable holds the variables that were used.
const VARIABLES: i32 = 2;
/// Where it holds the library's resolver.
const RESOLVER: i32 = 3;

const METHODS: Entries = &[
    ("func", entry!(func)),
    ("var", entry!(var)),
    ("declare", entry!(declare)),
    ("include", entry!(include)),
    ("type", entry!(parse_type)),
    ("new", entry!(new)),
    ("unload", entry!(unload)),
];

/// More methods. A library that declares such a name has it for its own.
const YIELDING_METHODS: Entries = &[("cast", entry!(cast)), ("callback", entry!(callback))];

const METAMETHODS: Entries = &[
    ("__newindex", entry!(assign)),
    ("__call", entry!(c_name)),
    ("__pairs", entry!(pairs)),
    ("__close", entry!(|lua| receiver(&lua)?.unload(lua).map(|_| 0))),
    ("__tostring", entry!(show)),
];

pub fn load(lua: Lua) -> Returns {
    let [name, options] = lua.arguments("load(name, options)")?;
    let origin = match lua.kind(name) {
        Kind::Nil => Origin::Process,
        Kind::Table => Origin::Many(lua.list(name, |path| lua.path(path))?),
        _ => Origin::One(lua.path(name)?.into()),
    };
    let names = [
        "header",
        "package",
        "include_dirs",
        "defines",
        "search_dirs",
        "symbols",
        "global_symbols",
        "blocking",
        "encoding",
        "resolver",
        "isolated",
        "timeout",
    ];
    let [
        header,
        package,
        include_dirs,
        defines,
        search_dirs,
        symbols,
        global,
        blocking,
        encoding,
        resolver,
        isolated,
        timeout,
    ] = lua.options(options, names)?;
    let open = OpenOptions {
        search_dirs: search_dirs.paths(lua)?,
        symbols: symbols.read(|list| lua.list(list, |name| lua.string(name, "a name").map(String::from)))?,
        global: global.read(|value| lua.boolean(value))?.unwrap_or(false),
        flags: None,
    };
    let steps = header_steps(
        lua,
        (include_dirs.paths(lua)?, package.paths(lua)?),
        defines.value,
        header.paths(lua)?,
    )?;
    let blocking = blocking.read(|value| lua.boolean(value))?;
    let encoding = encoding_in(lua, &encoding)?;
    check_resolver(lua, resolver.value)?;
    let placing =
        placing(lua, isolated.value, isolated.value.and_then(|other| lua.as_library(other)), timeout.value)?;
    lua.add_debt(WEIGHT)?;
    let library =
        Library::open(&origin, &Options { open, steps, blocking, encoding, placing, ..Options::default() })?;
    let results = publish(lua, library, METAMETHODS, METHODS);
    if let Some(resolver) = resolver.value {
        lua.push_metatable(lua.top());
        let metatable = lua.top();
        lua.push(resolver);
        lua.set_item(metatable, RESOLVER);
        lua.pop(1);
    }
    Ok(results)
}

/// The encoding that an option names.
pub fn encoding_in(lua: Lua, option: &Setting) -> Result<Option<Encoding>> {
    option.read(|name| Encoding::named(&lua.string(name, "an encoding's name")?))
}

pub fn resolver_of(lua: Lua, library: Value) -> Option<Value> {
    lua.push_metatable(library);
    lua.get_item(-1, RESOLVER);
    lua.given(lua.top())
}

/// Returns `library` to the script.
pub fn publish(lua: Lua, library: Library, metamethods: Entries, methods: Entries) -> i32 {
    let (library, metatable) = lua.push_library(library, metamethods);
    forget_names(lua, library, metatable, methods);
    lua.one_result(Owned::at(library))
}

/// Starts a library's tables of names afresh.
fn forget_names(lua: Lua, library: Value, metatable: Value, methods: Entries) {
    let variables = lua.new_table();
    lua.push(variables);
    lua.set_item(metatable, VARIABLES);
    let (names, on_miss) = (lua.new_table(), lua.new_table());
    lua.set_entries(on_miss, &[("__index", entry!(first_use))], &[library, variables]);
    lua.set_metatable(names);
    lua.set_entries(names, methods, &[]);
    lua.set_field(metatable, "__index");
}

fn receiver(lua: &Lua) -> Result<&Library> {
    library_in(lua, 1)
        .map_err(|error| error!(Type, "{error}; call a library's methods with ':', as in lib:func(...)"))
}

fn library_in(lua: &Lua, value: Value) -> Result<&Library> {
    lua.as_library(value).ok_or_else(|| mismatch(*lua, "a library", value))
}

/// The C names of `library`, whose lasting values go into the table `values`.
fn attributes(lua: &Lua, library: Value, values: Option<Value>) -> Result<Attributes<'_, Lua>> {
    let inner = library_in(lua, library)?;
    let resolver = resolver_of(*lua, library);
    lua.push_metatable(library);
    lua.get_item(-1, VARIABLES);
    Ok(Attributes { host: *lua, library: inner, values, variables: lua.top(), resolver })
}

/// The value of `name` in `library`.
fn value_of(lua: Lua, library: Value, name: Value, values: Option<Value>) -> Result<Owned> {
    let attributes = attributes(&lua, library, values)?;
    let get = || {
        attributes.get(name, |found| {
            lua.push_macro(found, library);
            Ok(lua.pushed())
        })
    };
    // `C.strerror(ffi.errno())` binds the function first.
    if Api::of(attributes.library.namespace()) == Api::LuaJit { luajit::keeping_errno(get) } else { get() }
}

/// The `__index` of a library's table of names.
fn first_use(lua: Lua) -> Returns {
    match lua.get_entry(captured(1), 2) {
        Some(variable) => Ok(lua.one_result(Data::of(&lua, variable)?.contents()?)),
        None => look_up(lua),
    }
}

#[inline(never)]
fn look_up(lua: Lua) -> Returns {
    let (library, name) = (library_in(&lua, captured(0))?, lua.bytes(2, "a C name")?);
    let is_method = |(own, _): &&(&str, _)| {
        own.as_bytes() == name && Api::of(library.namespace()) == Api::Own && !library.declares(own)
    };
    if let Some(&(_, method)) = YIELDING_METHODS.iter().find(is_method) {
        lua.push_entry(method, &[]);
        lua.set_entry(1, 2, Some(lua.top()));
        return Ok(1);
    }
    Ok(lua.one_result(value_of(lua, captured(0), 2, Some(1))?))
}

/// `lib "new"` is always the C name, even where `lib.new` is a method.
fn c_name(lua: Lua) -> Returns {
    let [library, name] = lua.arguments("lib(name)")?;
    Ok(lua.one_result(value_of(lua, library, name, None)?))
}

pub fn assign(lua: Lua) -> Returns {
    lua.push_metatable(1);
    lua.get_item(-1, VARIABLES);
    let attributes = Attributes {
        host: lua,
        library: lua.own_library(),
        values: None,
        variables: lua.top(),
        resolver: None,
    };
    attributes.set(2, 3).map(|()| 0)
}

/// Iterates in order over the names that can be used, and their values.
pub fn pairs(lua: Lua) -> Returns {
    let (names, pending) = (receiver(&lua)?.names(), lua.new_table());
    for (position, name) in (1..).zip(names.iter().rev()) {
        lua.push_bytes(name.as_bytes());
        lua.set_item(pending, position);
    }
    lua.push_entry(entry!(next_name), &[1, pending]);
    Ok(1)
}

fn next_name(lua: Lua) -> Returns {
    let (library, pending) = (captured(0), captured(1));
    for position in (1..=lua.length(pending) as i32).rev() {
        lua.set_height(0);
        lua.get_item(pending, position);
        lua.push_nil();
        lua.set_item(pending, position);
        // A header also declares what this library lacks, and macros that are no values.
        if let Ok(value) = value_of(lua, library, 1, None) {
            return lua.many_results([Owned::at(1), value].into_iter());
        }
    }
    Ok(0)
}

pub fn show(lua: Lua) -> Returns {
    lua.push_bytes(receiver(&lua)?.describe());
    Ok(1)
}

/// The options of `func`.
pub fn call_options(lua: Lua, table: Value) -> Result<call::Options<Lua>> {
    let [blocking, fails_on, free, encoding] =
        lua.options(table, ["blocking", "fails_on", "free", "encoding"])?;
    Ok(call::Options {
        blocking: blocking.read(|value| lua.boolean(value))?,
        fails_on: fails_on.value,
        free: free.value,
        encoding: encoding_in(lua, &encoding)?,
        resolver: None,
    })
}

fn func(lua: Lua) -> Returns {
    let [_, name, second, third] = lua.arguments("lib:func(name, signature, options)")?;
    let has_no_signature = lua.kind(second) == Kind::Table && lua.given(third).is_none();
    let (signature, options) = if has_no_signature { (None, second) } else { (lua.given(second), third) };
    let library = receiver(&lua)?;
    let options = call::Options { resolver: resolver_of(lua, 1), ..call_options(lua, options)? };
    lua.push_function(library.func(lua, name, signature, &options)?);
    Ok(1)
}

fn var(lua: Lua) -> Returns {
    let [_, name, ty] = lua.arguments("lib:var(name, type)")?;
    Ok(lua.one_result(receiver(&lua)?.var(lua, &lua.string(name, "a variable's name")?, lua.given(ty))?))
}

fn declare(lua: Lua) -> Returns {
    let [_, text] = lua.arguments("lib:declare(text)")?;
    apply(lua, receiver(&lua)?, vec![Step::Declare(lua.string(text, "C declarations")?.into())])
}

fn include(lua: Lua) -> Returns {
    let [_, header, options] = lua.arguments("lib:include(header, options)")?;
    let [package, include_dirs, defines] = lua.options(options, ["package", "include_dirs", "defines"])?;
    let (folders, headers) = ((include_dirs.paths(lua)?, package.paths(lua)?), vec![lua.path(header)?]);
    apply(lua, receiver(&lua)?, header_steps(lua, folders, defines.value, headers)?)
}

fn apply(lua: Lua, library: &Library, steps: Vec<Step>) -> Returns {
    let applied = steps.into_iter().try_for_each(|step| library.namespace().apply(step));
    lua.push_metatable(1);
    forget_names(lua, 1, lua.top(), METHODS);
    applied.map(|()| 0)
}

fn parse_type(lua: Lua) -> Returns {
    let [_, ty] = lua.arguments("lib:type(text)")?;
    Ok(lua.one_result(lua.new_type(receiver(&lua)?.namespace().resolve(&lua, ty)?.get())?))
}

fn new(lua: Lua) -> Returns {
    let [_, ty, init] = lua.arguments("lib:new(type, init)")?;
    let ty = receiver(&lua)?.namespace().resolve(&lua, ty)?;
    metatype::constructed(lua, ty.get().shape, data::new(lua, ty.get(), lua.given(init))?)
}

fn cast(lua: Lua) -> Returns {
    let [_, ty, value] = lua.arguments("lib:cast(type, value)")?;
    Ok(lua.one_result(data::cast(lua, receiver(&lua)?.namespace().resolve(&lua, ty)?.get(), value)?))
}

fn callback(lua: Lua) -> Returns {
    let [_, ty, function, options] = lua.arguments("lib:callback(type, function, options)")?;
    let ty = receiver(&lua)?.namespace().resolve(&lua, ty)?;
    Ok(lua.one_result(callback::new(lua, ty.get(), function, &callbacks::options(lua, options)?)?))
}

fn unload(lua: Lua) -> Returns {
    let [_] = lua.arguments("lib:unload()")?;
    lua.push_bool(receiver(&lua)?.unload(lua)?);
    Ok(1)
}
