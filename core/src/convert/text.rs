//! Strings: UTF-8 in bytes, UTF-16 or UTF-32 in wide characters.

use std::borrow::Cow;

use crate::host::{Host, Text, TextKind};
use crate::memory::{self, Made, Place};
use crate::shape::{Form, Rules, Shape};
use crate::{Result, bail, error};

/// The size of one code unit, if `text` can stand for an array of `element`.
pub(crate) fn unit_of(element: &Shape) -> Option<usize> {
    if element.form == Form::Void { Some(1) } else { element.text_unit() }
}

/// Whether C would read all of `text`, which it does not if characters hide behind a NUL.
#[inline(always)]
pub(crate) fn is_whole(text: Text<'_>) -> bool {
    text.kind != TextKind::Unicode || memchr::memchr(0, text.bytes).is_none()
}

/// `text` in code units of type `element`, without a terminator.
pub(crate) fn encode<'a>(text: Text<'a>, element: &Shape, unit: usize) -> Result<Cow<'a, [u8]>> {
    if !is_whole(text) && element.namespace().rules == Rules::Native {
        bail!(
            Value,
            "the text has a NUL character inside, where C would stop reading; pass bytes to keep it"
        );
    }
    if unit == 1 || text.kind == TextKind::Bytes {
        if !text.bytes.len().is_multiple_of(unit) {
            bail!(Value, "{} bytes are no whole number of '{element}'; pass text", text.bytes.len());
        }
        return Ok(text.bytes.into());
    }
    let text =
        str::from_utf8(text.bytes).map_err(|error| error!(Value, "the string is not UTF-8: {error}"))?;
    let mut units = Vec::with_capacity(text.len() * unit);
    match unit {
        2 => text.encode_utf16().for_each(|unit| units.extend(unit.to_ne_bytes())),
        _ => text.chars().for_each(|character| units.extend(u32::from(character).to_ne_bytes())),
    }
    Ok(units.into())
}

/// An owned copy of `bytes`, with `spare` zero bytes after them.
pub(crate) fn copy<'a, H: Host>(host: H, element: &Shape, bytes: &[u8], spare: usize) -> Result<Made<'a, H>> {
    let made = memory::zeroed(host, element.namespace().bytes(bytes.len() + spare))?;
    made.place(host).write_bytes(bytes);
    Ok(made)
}

/// The bytes before the NUL at `place`, which is looked for in `room` bytes at most.
pub(crate) fn measure<H: Host>(place: Place<'_, H>, unit: usize, room: Option<usize>) -> usize {
    let is_nul = |offset: &usize| place.at(*offset).bytes(unit).iter().all(|&byte| byte == 0);
    match (unit, room) {
        (1, Some(room)) => memchr::memchr(0, place.bytes(room)).unwrap_or(room),
        (1, None) => place.c_string().len(),
        _ => {
            let end = room.unwrap_or(usize::MAX) / unit * unit;
            (0..end).step_by(unit).find(is_nul).unwrap_or(end)
        }
    }
}

pub(crate) fn to_string(bytes: &[u8], unit: usize) -> Result<String> {
    let text = match unit {
        1 => str::from_utf8(bytes).ok().map(String::from),
        2 => char::decode_utf16(bytes.as_chunks().0.iter().map(|unit| u16::from_ne_bytes(*unit)))
            .map(Result::ok)
            .collect(),
        _ => bytes.as_chunks().0.iter().map(|unit| char::from_u32(u32::from_ne_bytes(*unit))).collect(),
    };
    text.ok_or_else(|| {
        error!(Value, "the characters are not valid UTF-{}; bytes() gives them as they are", unit * 8)
    })
}

/// Script text from code units.
#[inline]
pub(crate) fn decode<H: Host>(host: H, bytes: &[u8], unit: usize) -> Result<H::Owned> {
    if unit == 1 { host.new_text(bytes) } else { host.new_text(to_string(bytes, unit)?.as_bytes()) }
}
