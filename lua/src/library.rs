//! Libraries: loading one, its methods, and the C names that are its fields.
//!
//! A library's `__index` is a table of the names used so far, so `lib.f` runs none of our code the
//! second time. Variables are remembered apart, because their values change.

use callbridge_core::call;
use callbridge_core::convert::mismatch;
use callbridge_core::host::Host;
use callbridge_core::library::{Attribute, Library, Options};
use callbridge_core::loader::{OpenOptions, Origin};
use callbridge_core::macro_call::call_macro;
use callbridge_core::memory::{self, Data};
use callbridge_core::shape::Step;
use callbridge_core::{Result, bail, error};

use crate::entry::{Entries, Returns, captured, entry};
use crate::host::Owned;
use crate::stack::{Kind, Lua, Value};

/// About how much memory a library's declarations take.
const WEIGHT: usize = 256 << 10;
/// Where a library's metatable holds the variables that were used.
const VARIABLES: i32 = 2;

const METHODS: Entries = &[
    ("func", entry!(func)),
    ("var", entry!(var)),
    ("declare", entry!(declare)),
    ("include", entry!(include)),
    ("type", entry!(parse_type)),
    ("new", entry!(new)),
    ("unload", entry!(unload)),
];

const METAMETHODS: Entries = &[
    ("__newindex", entry!(assign)),
    ("__call", entry!(c_name)),
    ("__pairs", entry!(pairs)),
    ("__close", entry!(|lua| receiver(lua)?.unload_with(lua).map(|_| 0))),
    ("__tostring", entry!(show)),
];

pub fn load(lua: Lua) -> Returns {
    let [name, options] = lua.arguments("load(name, options)")?;
    let origin = match lua.kind(name) {
        Kind::Nil => Origin::Process,
        Kind::Table => Origin::Many(lua.list(name, |path| lua.path(path))?),
        _ => Origin::One(lua.path(name)?.into()),
    };
    let names = ["header", "include_dirs", "defines", "search_dirs", "symbols", "global_symbols", "blocking"];
    let [header, include_dirs, defines, search_dirs, symbols, global, blocking] =
        lua.options(options, names)?;
    let open = OpenOptions {
        search_dirs: search_dirs.paths(lua)?,
        symbols: symbols.read(|list| lua.list(list, |name| lua.string(name, "a name").map(String::from)))?,
        global: global.read(|value| lua.boolean(value))?.unwrap_or(false),
        flags: None,
    };
    let mut steps = Vec::from_iter(include_dirs.paths(lua)?.into_iter().map(Step::IncludeDir));
    steps.extend(defines.read(|table| definitions(lua, table))?.unwrap_or_default());
    steps.extend(header.paths(lua)?.into_iter().map(Step::Include));
    let blocking = blocking.read(|value| lua.boolean(value))?.unwrap_or(true);
    lua.add_debt(WEIGHT)?;
    let library = Library::open(&origin, &Options { open, steps, blocking, ..Options::default() })?;
    Ok(publish(lua, library, METAMETHODS, METHODS))
}

/// The macros in a table such as `{ NDEBUG = true, LIMIT = 7 }`.
fn definitions(lua: Lua, table: Value) -> Result<Vec<Step>> {
    if lua.kind(table) != Kind::Table {
        return Err(mismatch(lua, "a table of macros", table));
    }
    let mut steps = Vec::new();
    lua.try_for_each(table, |name, value| {
        let text = match lua.kind(value) {
            Kind::Boolean => u8::from(lua.is_true(value)).to_string(),
            Kind::Number => lua
                .int(value)
                .filter(|_| !lua.is_float(value))
                .map_or_else(|| format!("{:?}", lua.to_float(value)), |int| int.to_string()),
            _ => lua.string(value, "a macro's text or number")?.into(),
        };
        lua.string(name, "a macro's name").map(|name| steps.push(Step::Define(name.into(), text)))
    })?;
    Ok(steps)
}

/// Returns `library` to the script.
pub fn publish(lua: Lua, library: Library, metamethods: Entries, methods: Entries) -> i32 {
    let (library, metatable) = lua.push_library(library, metamethods);
    forget_names(lua, library, metatable, methods);
    lua.one_result(Owned::Pushed(library))
}

/// Starts a library's tables of names afresh.
fn forget_names(lua: Lua, library: Value, metatable: Value, methods: Entries) {
    lua.new_table();
    lua.set_item(metatable, VARIABLES);
    let (names, on_miss) = (lua.new_table(), lua.new_table());
    lua.set_entries(on_miss, &[("__index", entry!(first_use))], &[library]);
    lua.set_metatable(names);
    lua.set_entries(names, methods, &[]);
    lua.set_field(metatable, "__index");
}

fn receiver<'a>(lua: Lua) -> Result<&'a Library> {
    library_in(lua, 1)
        .map_err(|error| error!(Type, "{error}; call a library's methods with ':', as in lib:func(...)"))
}

fn library_in<'a>(lua: Lua, value: Value) -> Result<&'a Library> {
    lua.to_library(value).ok_or_else(|| mismatch(lua, "a library", value))
}

/// What `name` stands for in `library`.
fn attribute(lua: Lua, library: Value, name: Value) -> Result<Attribute<Lua>> {
    let (owner, text) = (library_in(lua, library)?, lua.string(name, "a C name")?);
    lua.push_metatable(library);
    lua.get_item(-1, VARIABLES);
    let variables = lua.top();
    if let Some(variable) = lua.get_entry(variables, name) {
        return Ok(Attribute::Variable(Owned::Pushed(variable)));
    }
    let attribute = owner.attribute(lua, &text)?;
    if let Attribute::Variable(variable) = &attribute {
        lua.set_entry(variables, name, Some(lua.borrow(variable)));
    }
    Ok(attribute)
}

/// The value of `name` in `library`, and whether it will stay the same.
fn value_of(lua: Lua, library: Value, name: Value) -> Result<(Owned, bool)> {
    Ok(match attribute(lua, library, name)? {
        Attribute::Value(value) => (value, true),
        Attribute::Variable(variable) => (Data::of(lua, lua.borrow(&variable))?.field(b"value")?, false),
        Attribute::Computed(value) => (value, false),
        Attribute::Macro(_) => {
            lua.push_entry(entry!(run_macro), &[library, name]);
            (lua.pushed(), true)
        }
    })
}

/// The `__index` of a library's table of names.
fn first_use(lua: Lua) -> Returns {
    let (value, is_lasting) = value_of(lua, captured(0), 2)?;
    if is_lasting {
        lua.set_entry(1, 2, Some(lua.borrow(&value)));
    }
    Ok(lua.one_result(value))
}

/// `lib "new"` is always the C name, even where `lib.new` is a method.
fn c_name(lua: Lua) -> Returns {
    let [library, name] = lua.arguments("lib(name)")?;
    Ok(lua.one_result(value_of(lua, library, name)?.0))
}

pub fn assign(lua: Lua) -> Returns {
    let name = lua.string(2, "a C name")?;
    let Attribute::Variable(variable) = attribute(lua, 1, 2)? else {
        bail!(Type, "cannot assign to '{name}', which is not a variable")
    };
    Data::of(lua, lua.borrow(&variable))?.set_field(b"value", 3).map_err(|error| error.at(name))?;
    Ok(0)
}

fn run_macro(lua: Lua) -> Returns {
    let (args, name) = (lua.arguments_from(1).values(), lua.string(captured(1), "a C name")?);
    Ok(lua.one_result(call_macro(lua, library_in(lua, captured(0))?, &name, &args)?))
}

/// Iterates in order over the names that can be used, and their values.
pub fn pairs(lua: Lua) -> Returns {
    let (names, pending) = (receiver(lua)?.names(), lua.new_table());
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
        if let Ok((value, _)) = value_of(lua, library, 1) {
            return lua.many_results([Owned::Pushed(1), value].into_iter());
        }
    }
    Ok(0)
}

pub fn show(lua: Lua) -> Returns {
    lua.push_bytes(receiver(lua)?.describe());
    Ok(1)
}

/// The options of `func`.
pub fn call_options(lua: Lua, table: Value) -> Result<call::Options<Lua>> {
    let [blocking, fails_on, free] = lua.options(table, ["blocking", "fails_on", "free"])?;
    Ok(call::Options {
        blocking: blocking.read(|value| lua.boolean(value))?,
        fails_on: fails_on.value,
        free: free.value,
    })
}

fn func(lua: Lua) -> Returns {
    let [_, name, second, third] = lua.arguments("lib:func(name, signature, options)")?;
    let has_no_signature = lua.kind(second) == Kind::Table && lua.given(third).is_none();
    let (signature, options) = if has_no_signature { (None, second) } else { (lua.given(second), third) };
    lua.push_function(receiver(lua)?.func(lua, name, signature, &call_options(lua, options)?)?);
    Ok(1)
}

fn var(lua: Lua) -> Returns {
    let [_, name, ty] = lua.arguments("lib:var(name, type)")?;
    Ok(lua.one_result(receiver(lua)?.var(lua, &lua.string(name, "a variable's name")?, lua.given(ty))?))
}

fn declare(lua: Lua) -> Returns {
    let [_, text] = lua.arguments("lib:declare(text)")?;
    apply(lua, receiver(lua)?, Step::Declare(lua.string(text, "C declarations")?.into()))
}

fn include(lua: Lua) -> Returns {
    let [_, header] = lua.arguments("lib:include(header)")?;
    apply(lua, receiver(lua)?, Step::Include(lua.path(header)?))
}

fn apply(lua: Lua, library: &Library, step: Step) -> Returns {
    library.namespace().apply(step)?;
    lua.push_metatable(1);
    forget_names(lua, 1, lua.top(), METHODS);
    Ok(0)
}

fn parse_type(lua: Lua) -> Returns {
    let [_, ty] = lua.arguments("lib:type(text)")?;
    Ok(lua.one_result(lua.new_type(receiver(lua)?.namespace().resolve(lua, ty)?)?))
}

fn new(lua: Lua) -> Returns {
    let [_, ty, init] = lua.arguments("lib:new(type, init)")?;
    Ok(lua.one_result(memory::new(lua, receiver(lua)?.namespace().resolve(lua, ty)?, lua.given(init))?))
}

fn unload(lua: Lua) -> Returns {
    let [_] = lua.arguments("lib:unload()")?;
    lua.push_bool(receiver(lua)?.unload_with(lua)?);
    Ok(1)
}
