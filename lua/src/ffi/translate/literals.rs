//! The literals that LuaJIT has and this Lua lacks.

use std::io::Write;

/// The bits of a literal such as `0x10ULL`, and whether it is signed.
pub fn integer_literal(text: &[u8]) -> Option<(u64, bool)> {
    let text = str::from_utf8(text).ok()?.to_ascii_lowercase();
    let unsigned = text.strip_suffix("ull").or_else(|| text.strip_suffix("llu"));
    Some((whole(unsigned.or_else(|| text.strip_suffix("ll"))?)?, unsigned.is_none()))
}

fn whole(digits: &str) -> Option<u64> {
    match (digits.strip_prefix("0x"), digits.strip_prefix("0b")) {
        (Some(digits), _) => u64::from_str_radix(digits, 16).ok(),
        (_, Some(digits)) => u64::from_str_radix(digits, 2).ok(),
        _ => digits.parse().ok(),
    }
}

/// The expression that stands for a number, if Lua cannot read that.
pub fn number(text: &[u8]) -> Option<Vec<u8>> {
    let written = str::from_utf8(text).ok()?;
    let expression = match text {
        [.., b'l' | b'L' | b'u' | b'U'] => {
            integer_literal(text).map(|_| format!("(\"\").__literals[\"{written}\"]"))?
        }
        [.., b'i' | b'I'] => format!("(\"\").__imaginary({})", &written[..written.len() - 1]),
        [b'0', b'b' | b'B', ..] => whole(&written.to_ascii_lowercase())?.to_string(),
        _ => return None,
    };
    Some(expression.into())
}

/// A quoted string without the escapes that Lua 5.1 and 5.2 lack, if it has any. Its lines are as many as before.
pub fn string(text: &[u8]) -> Option<Vec<u8>> {
    if crate::stack::HAS_INTEGERS || text[0] == b'[' || !text.contains(&b'\\') {
        return None;
    }
    let hex = |digits: &[u8]| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let (mut rest, mut plain, mut skipped) = (text, Vec::new(), Vec::new());
    loop {
        let length = match rest {
            [] => return Some([plain, skipped].concat()),
            [b'\\', b'x', ..] => write!(plain, "\\{:03}", hex(rest.get(2..4)?)?).map(|()| 4).ok()?,
            [b'\\', b'u', b'{', digits @ ..] => {
                let count = digits.iter().position(|&byte| byte == b'}')?;
                write!(
                    plain,
                    "{}",
                    char::from_u32(hex(&digits[..count])?)?
                        .to_string()
                        .bytes()
                        .map(|byte| format!("\\{byte:03}"))
                        .collect::<String>()
                )
                .ok()?;
                count + 4
            }
            [b'\\', b'z', after @ ..] => {
                let count = after.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count();
                skipped.extend(&after[..count]);
                // A digit that follows must not join a decimal escape before.
                match after.get(count).filter(|byte| byte.is_ascii_digit()) {
                    Some(digit) => write!(plain, "\\{digit:03}").map(|()| count + 3).ok()?,
                    None => count + 2,
                }
            }
            [b'\\', _, ..] => plain.write(&rest[..2]).ok()?,
            _ => plain.write(&rest[..1]).ok()?,
        };
        rest = &rest[length..];
    }
}
