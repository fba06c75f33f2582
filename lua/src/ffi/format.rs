//! `string.format`, for the arguments that LuaJIT takes and Lua does not: boxed numbers, and fractions for `%d`.

use std::ffi::c_int;

use callbridge_core::fronts::luajit;
use callbridge_core::host::{Control, Host};

use crate::entry::{DELEGATE, Returns, captured};
use crate::metatype::is_number;
use crate::stack::{HAS_INTEGERS, Kind, Lua, Value};

/// Puts text or plain numbers in place of such arguments, for Lua's own function. The second capture is `tostring`.
pub fn adapt(lua: Lua) -> Returns {
    let count = lua.height();
    if lua.kind(1) != Kind::String || (2..=count).all(|value| is_ordinary(lua, value)) {
        return Ok(DELEGATE);
    }
    let (mut rest, mut format, mut argument) = (lua.as_bytes(1), Vec::new(), 1);
    while let Some(start) = rest.iter().position(|&byte| byte == b'%') {
        let length = rest[start + 1..].iter().take_while(|byte| b"-+ #.0123456789".contains(byte)).count();
        let Some(&letter) = rest.get(start + 1 + length) else { break };
        format.extend(&rest[..start]);
        let mut directive = &rest[start..start + length + 2];
        rest = &rest[start + length + 2..];
        argument += c_int::from(letter != b'%');
        if letter != b'%' && argument <= count && !is_ordinary(lua, argument) {
            match letter {
                b'd' | b'i' | b'u' | b'o' | b'x' | b'X' if is_number(lua, argument) => {
                    lua.push_bytes(integer(&directive[1..=length], letter, luajit::to_bits(lua, argument)?));
                    directive = b"%s";
                }
                b'c' if is_number(lua, argument) => {
                    lua.push_int((luajit::to_bits(lua, argument)? as u8).into())
                }
                b's' if cfg!(feature = "lua51") => lua.push_owned(lua.invoke(captured(1), &[argument])?),
                b'a' | b'A' | b'e' | b'E' | b'f' | b'g' | b'G' if lua.object(argument).is_some() => {
                    lua.push_owned(luajit::to_number(lua, argument)?);
                }
                _ => lua.push(argument),
            }
            lua.replace(argument);
            lua.set_height(count);
        }
        format.extend(directive);
    }
    format.extend(rest);
    lua.push_bytes(format);
    lua.replace(1);
    Ok(DELEGATE)
}

/// Whether every Lua formats it as LuaJIT does.
#[inline(always)]
fn is_ordinary(lua: Lua, value: Value) -> bool {
    match lua.kind(value) {
        Kind::Number => {
            lua.to_int(value).is_some_and(|int| HAS_INTEGERS || (0..=i32::MAX.into()).contains(&int))
        }
        Kind::String => true,
        kind => kind != Kind::Userdata && !cfg!(feature = "lua51"),
    }
}

/// What C's `printf` makes of 64 `bits`, for the conversion `letter` with these flags, width and precision.
fn integer(modifiers: &[u8], letter: u8, bits: u64) -> String {
    let modifiers = String::from_utf8_lossy(modifiers);
    let (flags, sizes) =
        modifiers.split_at(modifiers.find(|c| !"-+ #0".contains(c)).unwrap_or(modifiers.len()));
    let size = |digits: &str| usize::from(digits.parse::<u8>().unwrap_or(0));
    let (width, precision) =
        sizes.split_once('.').map_or((size(sizes), None), |(a, b)| (size(a), Some(size(b))));
    let is_marked = flags.contains('#') && bits != 0;
    let (prefix, digits) = match (letter, bits.cast_signed()) {
        (b'x', _) => (if is_marked { "0x" } else { "" }, format!("{bits:x}")),
        (b'X', _) => (if is_marked { "0X" } else { "" }, format!("{bits:X}")),
        (b'o', _) => ("", format!("{}{bits:o}", if is_marked { "0" } else { "" })),
        (b'u', _) => ("", bits.to_string()),
        (_, signed @ ..0) => ("-", signed.unsigned_abs().to_string()),
        _ => (["+", " "].into_iter().find(|sign| flags.contains(sign)).unwrap_or(""), bits.to_string()),
    };
    let is_left = flags.contains('-');
    let least = precision.unwrap_or(if flags.contains('0') && !is_left {
        width.saturating_sub(prefix.len())
    } else {
        0
    });
    let text = format!("{prefix}{:0>least$}", if precision == Some(0) && bits == 0 { "" } else { &digits });
    if is_left { format!("{text:<width$}") } else { format!("{text:>width$}") }
}
