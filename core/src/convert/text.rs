//! Strings: bytes in their type's encoding, and UTF-16 or UTF-32 in wide characters.

use std::borrow::Cow;

use crate::host::{Host, Text, TextKind};
use crate::memory::{self, Data, Made};
use crate::process::{Encoding, Place};
use crate::shape::{Form, Shape};
use crate::types::Int;
use crate::value::{Object, Role};
use crate::{Error, Result, bail, error};

/// The size of the length that stands before a `BSTR`.
const BSTR_PREFIX: usize = 4;

/// What an [`ErrorKind::Decoding`](crate::ErrorKind::Decoding) carries: the bytes, and the encoding that they lack.
pub struct Undecodable(pub Vec<u8>, pub Encoding);

/// The size of one code unit, if `text` can stand for an array of `element`.
#[inline]
pub(crate) fn unit_of(element: &Shape) -> Option<usize> {
    if element.form == Form::Void { Some(1) } else { element.text_unit() }
}

/// Whether C would read all of `text`, which it does not if characters hide behind a NUL.
#[inline(always)]
pub(crate) fn is_whole(text: Text<'_>) -> bool {
    text.kind != TextKind::Unicode || memchr::memchr(0, text.bytes).is_none()
}

/// `text` in code units of type `element`, without a terminator.
#[inline]
pub(crate) fn encode<'a>(text: Text<'a>, element: &Shape, unit: usize) -> Result<Cow<'a, [u8]>> {
    if !is_whole(text) && !element.policy().allows_inner_nul {
        bail!(
            Value,
            "the text has a NUL character inside, where C would stop reading; pass bytes to keep it"
        );
    }
    match unit {
        1 if text.kind != TextKind::Bytes
            && (element.encoding != Encoding::Utf8 || element.form == Form::U8) =>
        {
            narrow(text, element)
        }
        1 => Ok(text.bytes.into()),
        _ => units(text, element, unit),
    }
}

/// Characters in the encoding of `element`. A string that may as well be bytes is converted only for `char`.
fn narrow<'a>(text: Text<'a>, element: &Shape) -> Result<Cow<'a, [u8]>> {
    let is_characters = text.kind == TextKind::Unicode;
    if is_characters && element.is_binary() {
        bail!(
            Type,
            "'{element}' does not say how text is encoded; pass bytes, as from (text + \"\\0\").encode(\"utf-16-le\") for a function that ends in W"
        );
    }
    match str::from_utf8(text.bytes) {
        Ok(characters) if is_characters || element.ty().as_int() == Some(Int::Char) => {
            element.encoding.encode(characters)
        }
        _ => Ok(text.bytes.into()),
    }
}

/// A file's name in code units of type `element`.
pub(crate) fn path<H: Host>(host: H, value: H::Value, element: &Shape, unit: usize) -> Result<Vec<u8>> {
    let path = host.path(value)?;
    let kind = if path.to_str().is_some() { TextKind::Unicode } else { TextKind::Either };
    encode(Text { bytes: path.as_os_str().as_encoded_bytes(), kind }, element, unit).map(Cow::into_owned)
}

/// A `BSTR` of type `shape`, in memory of our own.
pub(crate) fn bstr<H: Host>(host: H, shape: &Shape, text: Text<'_>) -> Result<H::Owned> {
    let units = units(text, shape.inner(), 2)?;
    let size = u32::try_from(units.len()).map_err(|_| error!(Overflow, "the text is too long for a BSTR"))?;
    let made = copy(host, shape, &[&size.to_ne_bytes(), &*units].concat(), 2)?;
    let block = Data::new(host, host.borrow(&made.value), made.object());
    Object::pointer(shape, block.address() + BSTR_PREFIX).publish(host, block.owner())
}

/// `text` in code units of `unit` bytes, whatever it holds.
pub(crate) fn units<'a>(text: Text<'a>, element: &Shape, unit: usize) -> Result<Cow<'a, [u8]>> {
    if unit == 1 || text.kind == TextKind::Bytes {
        if !text.bytes.len().is_multiple_of(unit) {
            bail!(Value, "{} bytes are no whole number of '{element}'; pass text", text.bytes.len());
        }
        return Ok(text.bytes.into());
    }
    if text.bytes.is_ascii() {
        let units = match unit {
            2 => Vec::from_iter(text.bytes.iter().map(|&byte| [byte, 0])).into_flattened(),
            _ => Vec::from_iter(text.bytes.iter().map(|&byte| [byte, 0, 0, 0])).into_flattened(),
        };
        return Ok(units.into());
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

/// Writes ASCII `text` and its NUL in code units of `unit` bytes. It gives `false` for other text, or if `room` is too small.
#[inline]
pub(crate) fn widen_plainly(text: Text<'_>, unit: usize, room: Place<'_>) -> bool {
    let is_plain = text.kind != TextKind::Bytes
        && (text.bytes.len() + 1) * unit <= room.size()
        && text.bytes.iter().fold(true, |all, byte| all & (1..128).contains(byte));
    if is_plain {
        room.clear(room.size());
        text.bytes.iter().enumerate().for_each(|(index, &byte)| room.at(index * unit).write(byte));
    }
    is_plain
}

/// An owned copy of `bytes`, with `spare` zero bytes after them.
pub(crate) fn copy<H: Host>(host: H, element: &Shape, bytes: &[u8], spare: usize) -> Result<Made<H>> {
    let made = memory::zeroed(host, element.namespace().bytes(bytes.len() + spare))?;
    made.site(host).write_bytes(bytes);
    Ok(made)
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

/// Script text from code units. Those of one byte are in `encoding`.
#[inline]
pub(crate) fn decode<H: Host>(host: H, bytes: &[u8], unit: usize, encoding: Encoding) -> Result<H::Owned> {
    match (unit, encoding) {
        // A host whose strings are bytes takes any.
        (1, Encoding::Utf8 | Encoding::Unstated) => host.new_text(bytes).map_err(|error| {
            if str::from_utf8(bytes).is_ok() { error } else { undecodable(bytes, Encoding::Utf8) }
        }),
        (1, _) => {
            host.new_text(encoding.decode(bytes).ok_or_else(|| undecodable(bytes, encoding))?.as_bytes())
        }
        (2, _) => decode_wide::<H, 2>(host, bytes),
        _ => decode_wide::<H, 4>(host, bytes),
    }
}

/// Short text is mostly ASCII, which needs neither decoding nor the heap.
#[inline(never)]
fn decode_wide<H: Host, const UNIT: usize>(host: H, bytes: &[u8]) -> Result<H::Owned> {
    let (units, mut ascii) = (bytes.as_chunks::<UNIT>().0, [0_u8; 128]);
    let narrow = |seen: u32, (unit, byte): (&[u8; UNIT], &mut u8)| {
        *byte = unit[0];
        seen | u32::from_le_bytes(std::array::from_fn(|index| unit.get(index).copied().unwrap_or(0)))
    };
    match units.len() <= ascii.len() && units.iter().zip(&mut ascii).fold(0, narrow) < 128 {
        true => host.new_text(&ascii[..units.len()]),
        false => host.new_text(to_string(bytes, UNIT)?.as_bytes()),
    }
}

#[cold]
fn undecodable(bytes: &[u8], encoding: Encoding) -> Error {
    error!(
        Decoding,
        "the text is not {}; give its encoding= to load(), func() or string(), or read it with bytes()",
        encoding.name()
    )
    .with_payload(Undecodable(bytes.into(), encoding))
}

impl<H: Host> Data<'_, H> {
    /// A copy as text: `length` characters, or those before the NUL.
    #[inline]
    pub fn string(self, length: Option<usize>) -> Result<H::Owned> {
        self.string_in(length, None)
    }

    /// Like [`Data::string`], in an `encoding` other than that of its type.
    pub fn string_in(self, length: Option<usize>, encoding: Option<Encoding>) -> Result<H::Owned> {
        let Some(unit) = unit_of(self.target()) else {
            bail!(Type, "'{}' does not hold characters; bytes() gives its contents", self.ty())
        };
        if unit > 1 && encoding.is_some() {
            bail!(Type, "'{}' holds wide characters, which have no other encoding", self.ty());
        }
        let size = length.map_or_else(|| self.bstr_size(), |length| Ok(Some(length.saturating_mul(unit))))?;
        self.with_bytes(size, unit, |bytes| {
            decode(
                self.host,
                bytes,
                unit,
                encoding.map_or(self.target().encoding, |stated| stated.within(self.target().process())),
            )
        })
    }

    /// The size that stands before it, if it is a `BSTR`.
    #[inline]
    pub(crate) fn bstr_size(self) -> Result<Option<usize>> {
        if self.role() != Role::Pointer || !self.shape().is_bstr() {
            return Ok(None);
        }
        Ok(Some(self.access(-BSTR_PREFIX.cast_signed(), BSTR_PREFIX)?.site().read::<u32>() as usize))
    }
}
