//! The `bit` module.

use callbridge_core::fronts::luajit::bit::{self, Operation};
use callbridge_core::host::Host;

use crate::entry::{Entries, Returns, entry};
use crate::stack::Lua;

pub const FUNCTIONS: Entries = &[
    ("tobit", entry!(|lua| apply(lua, Operation::ToBit))),
    ("bnot", entry!(|lua| apply(lua, Operation::Not))),
    ("bswap", entry!(|lua| apply(lua, Operation::Swap))),
    ("band", entry!(|lua| apply(lua, Operation::And))),
    ("bor", entry!(|lua| apply(lua, Operation::Or))),
    ("bxor", entry!(|lua| apply(lua, Operation::Xor))),
    ("lshift", entry!(|lua| apply(lua, Operation::ShiftLeft))),
    ("rshift", entry!(|lua| apply(lua, Operation::ShiftRight))),
    ("arshift", entry!(|lua| apply(lua, Operation::ShiftRightWithSign))),
    ("rol", entry!(|lua| apply(lua, Operation::RotateLeft))),
    ("ror", entry!(|lua| apply(lua, Operation::RotateRight))),
    ("tohex", entry!(to_hex)),
];

#[inline(always)]
fn apply(lua: Lua, operation: Operation) -> Returns {
    Ok(lua.one_result(operation.apply(lua, lua.arguments_from(1))?))
}

fn to_hex(lua: Lua) -> Returns {
    let [value, digits] = lua.first_arguments();
    Ok(lua.one_result(bit::to_hex(lua, value, lua.given(digits))?))
}
