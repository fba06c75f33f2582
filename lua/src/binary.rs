//! `exports`, `imports` and `diagnose`: the core's reports on a file, as tables.

use std::path::PathBuf;

use callbridge_core::{Result, inspect};
use serde_json::Value as Json;

use crate::entry::Returns;
use crate::stack::{Lua, Value};

pub fn exports(lua: Lua) -> Returns {
    let [library] = lua.arguments("exports(library)")?;
    push(lua, &inspect::exports(file(lua, library)?)?.to_json());
    Ok(1)
}

pub fn imports(lua: Lua) -> Returns {
    let [library] = lua.arguments("imports(library)")?;
    push(lua, &inspect::imports(file(lua, library)?)?.to_json());
    Ok(1)
}

pub fn diagnose(lua: Lua) -> Returns {
    let [library, options] = lua.arguments("diagnose(library, options)")?;
    let [search_dirs] = lua.options(options, ["search_dirs"])?;
    push(lua, &callbridge_core::process::diagnose(file(lua, library)?, &search_dirs.paths(lua)?)?.to_json());
    Ok(1)
}

/// The file of a loaded library, or a path or name.
fn file(lua: Lua, value: Value) -> Result<PathBuf> {
    lua.as_library(value).map_or_else(|| lua.path(value), |library| library.path())
}

fn push(lua: Lua, json: &Json) {
    match json {
        Json::Null => lua.push_nil(),
        Json::Bool(value) => lua.push_bool(*value),
        Json::Number(number) => match number.as_i64() {
            Some(int) => lua.push_int(int),
            None => lua.push_float(number.as_f64().unwrap_or(f64::NAN)),
        },
        Json::String(text) => lua.push_bytes(text),
        Json::Array(items) => {
            let table = lua.new_table();
            for (position, item) in (1..).zip(items) {
                push(lua, item);
                lua.set_item(table, position);
            }
        }
        Json::Object(fields) => {
            let table = lua.new_table();
            for (name, value) in fields {
                push(lua, value);
                lua.set_field(table, name);
            }
        }
    }
}
