//! The metamethods of C types.

use callbridge_core::data;
use callbridge_core::shape::TypeRef;

use crate::entry::{Entries, Returns, entry};
use crate::metatype;
use crate::stack::{Lua, Value};

pub const METAMETHODS: Entries = &[
    ("__call", entry!(|lua| metatype::call_type(lua, construct))),
    ("__index", entry!(metatype::index_type)),
    ("__eq", entry!(equal)),
    ("__tostring", entry!(show)),
];

fn construct(lua: Lua, ty: TypeRef<'_>, items: &[Value]) -> Returns {
    metatype::constructed(lua, ty.shape, data::construct(lua, ty, items, &[])?)
}

pub fn equal(lua: Lua) -> Returns {
    lua.push_bool(lua.as_type(1) == lua.as_type(2));
    Ok(1)
}

fn show(lua: Lua) -> Returns {
    lua.push_bytes(lua.own_type().to_string());
    Ok(1)
}
