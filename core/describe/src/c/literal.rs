//! The values of number, character and string literals.

use super::value::{Arithmetic, RANKED, Value, rounded};
use crate::types::{Float, Int};
use crate::{Result, bail, error};

/// An integer or floating literal.
pub fn number(spelling: &str, arithmetic: Arithmetic) -> Result<Value> {
    let mut text = spelling.to_ascii_lowercase();
    text.retain(|c| c != '\'');
    let (radix, digits) = match text.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (10, text.as_str()),
    };
    let value = match digits.contains(['.', if radix == 16 { 'p' } else { 'e' }]) {
        true => floating(digits, radix),
        false if radix == 10 && digits.starts_with('0') => integer(digits, 8, arithmetic),
        false => integer(digits, radix, arithmetic),
    };
    value.ok_or_else(|| error!(Declaration, "'{spelling}' is not a number that C can hold"))
}

fn integer(text: &str, radix: u32, arithmetic: Arithmetic) -> Option<Value> {
    let (digits, suffix) = text.split_at(text.find(|c: char| !c.is_digit(radix)).unwrap_or(text.len()));
    let value = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let width = suffix.strip_prefix('u').or_else(|| suffix.strip_suffix('u'));
    let unsigned = width.is_some();
    let narrowest = match width.unwrap_or(suffix) {
        "" | "i8" | "i16" | "i32" => 0,
        "l" => 2,
        "ll" | "i64" => 4,
        _ => return None,
    };

    let candidates = RANKED.into_iter().take(6).skip(if arithmetic.in_directive { 4 } else { narrowest });
    let allowed =
        |&int: &Int| if arithmetic.target.is_signed(int) { !unsigned } else { unsigned || radix != 10 };
    let int = arithmetic.first_to_hold(value, candidates.filter(allowed));
    Some(Value::Int(value, int.unwrap_or(Int::ULongLong)))
}

/// The digits and the type of `spelling`, if it is a floating literal.
pub fn floating_parts(spelling: &str) -> Option<(String, Float)> {
    let text = spelling.to_ascii_lowercase().replace('\'', "");
    let is_floating = text.contains(['.', if text.starts_with("0x") { 'p' } else { 'e' }]);
    is_floating.then(|| without_suffix(&text)).map(|(digits, float)| (digits.into(), float))
}

fn without_suffix(text: &str) -> (&str, Float) {
    const SUFFIXES: [(&str, Float); 9] = [
        ("f16", Float::Half),
        ("f32", Float::Float),
        ("f64", Float::Double),
        ("f32x", Float::Double),
        ("f64x", Float::LongDouble),
        ("f128", Float::Float128),
        ("q", Float::Float128),
        ("f", Float::Float),
        ("l", Float::LongDouble),
    ];
    let suffixed = SUFFIXES.iter().find_map(|&(suffix, float)| Some((text.strip_suffix(suffix)?, float)));
    suffixed.unwrap_or((text, Float::Double))
}

fn floating(text: &str, radix: u32) -> Option<Value> {
    let (digits, float) = without_suffix(text);
    let value = match (radix, float) {
        (10, Float::Float) => digits.parse::<f32>().ok()?.into(),
        (10, _) => digits.parse().ok()?,
        _ => hexadecimal_floating(digits)?,
    };
    // A `long double` beyond the range of `double` has no value that a script could hold.
    let significant = digits.split(['e', 'p']).next()?.contains(|c| c != '0' && c != '.');
    (value.is_finite() && (value != 0.0) == significant).then(|| rounded(value, float))
}

fn hexadecimal_floating(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mantissa = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()? as f64;
    let exponent = exponent.parse::<i32>().ok()?.checked_sub(i32::try_from(4 * fraction.len()).ok()?)?;
    // In two steps, since the whole power may be out of range when the product is not.
    Some(mantissa * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}

/// A character literal.
pub fn character(spelling: &str, arithmetic: Arithmetic) -> Result<Value> {
    let (letter, body) = split(spelling);
    let wrapped = |code: u32, int| arithmetic.wrap(code.into(), int);
    Ok(match (letter, codes_of(body, letter)?.as_slice()) {
        (_, []) => bail!(Declaration, "a character literal cannot be empty"),
        (Int::Char, &[code]) => Value::Int(wrapped(code, Int::Char), Int::Int),
        (Int::Char, codes) => {
            Value::Int(wrapped(codes.iter().fold(0, |all, code| all << 8 | code & 0xff), Int::Int), Int::Int)
        }
        (_, &[.., code]) => Value::Int(wrapped(code, letter), letter),
    })
}

/// Adjacent string literals, joined.
pub fn string(spellings: &[&str]) -> Result<Value> {
    let letter =
        spellings.iter().map(|part| split(part).0).find(|&letter| letter != Int::Char).unwrap_or(Int::Char);
    let mut codes = Vec::new();
    for part in spellings {
        codes.extend(codes_of(split(part).1, letter)?);
    }
    if letter == Int::Char {
        return Ok(Value::Bytes(codes.into_iter().map(|code| code as u8).collect()));
    }
    let text: Option<String> = codes.into_iter().map(char::from_u32).collect();
    Ok(Value::Wide(text.ok_or_else(|| error!(Declaration, "the string is not valid Unicode"))?, letter))
}

/// A literal's character type, and what lies between its quotes.
fn split(spelling: &str) -> (Int, &str) {
    let (prefix, quoted) = spelling.split_at(spelling.find(['"', '\'']).unwrap_or(0));
    let letter = match prefix {
        "L" => Int::WChar,
        "u" => Int::Char16,
        "U" => Int::Char32,
        _ => Int::Char,
    };
    (letter, &quoted[1..quoted.len() - 1])
}

/// The bytes of a narrow literal, or the code points of a wide one.
fn codes_of(body: &str, letter: Int) -> Result<Vec<u32>> {
    if body.contains(char::REPLACEMENT_CHARACTER) {
        bail!(Declaration, "the literal is in an unknown encoding: save the header as UTF-8");
    }
    let mut codes = Vec::with_capacity(body.len());
    let mut rest = body.chars();
    while let Some(c) = rest.next() {
        let escaped = rest.as_str();
        let mut digits = |skip: usize, radix: u32, most: usize| {
            let text = &escaped[skip..];
            let length = text.chars().take(most).take_while(|c| c.is_digit(radix)).count();
            rest = text[length..].chars();
            u32::from_str_radix(&text[..length], radix).ok()
        };
        let bad_escape = || error!(Declaration, "bad escape sequence in '{body}'");
        let c = match (c, escaped.chars().next()) {
            ('\\', Some(first @ ('0'..='7' | 'x'))) => {
                let code = if first == 'x' { digits(1, 16, usize::MAX) } else { digits(0, 8, 3) };
                codes.push(code.ok_or_else(bad_escape)?);
                continue;
            }
            ('\\', Some(first @ ('u' | 'U'))) => digits(1, 16, if first == 'u' { 4 } else { 8 })
                .and_then(char::from_u32)
                .ok_or_else(bad_escape)?,
            ('\\', _) => simple_escape(rest.next().ok_or_else(bad_escape)?),
            _ => c,
        };
        match letter {
            Int::Char => codes.extend(c.encode_utf8(&mut [0; 4]).bytes().map(u32::from)),
            _ => codes.push(c.into()),
        }
    }
    Ok(codes)
}

fn simple_escape(letter: char) -> char {
    match letter {
        'a' => '\x07',
        'b' => '\x08',
        'e' | 'E' => '\x1b',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        other => other,
    }
}
