//! Pointers to characters and arrays of them, where they meet a script's strings.

use crate::convert::text;
use crate::host::{Fact, Host, TextKind, mismatch};
use crate::memory::Data;
use crate::process::Encoding;
use crate::shape::Shape;
use crate::value::{Object, Role};
use crate::{Result, bail};

/// The size of `shape`, if it is a type for text alone.
#[inline]
pub(super) fn character_size(shape: &Shape) -> Option<usize> {
    shape.text_unit().filter(|_| shape.ty().is_character())
}

impl Object {
    /// The size of one code unit, if this is a pointer or an array that can stand for a string.
    pub fn string_unit(&self) -> Option<usize> {
        self.target().text_unit().filter(|_| matches!(self.role, Role::Pointer | Role::Array))
    }

    /// What it is hashed by. That is refused for a string from C or in a record, which a look-up among strings would miss.
    pub fn key(&self) -> Result<usize> {
        let is_from_c = match self.role {
            Role::Pointer => self.region().is_none(),
            Role::Array => self.region().is_none_or(|region| !std::ptr::eq(self, region.first_object())),
            Role::Single | Role::Number => false,
        };
        if is_from_c && character_size(self.target()).is_some() {
            bail!(
                Type,
                "unhashable type '{}': use string(x) for its text, or address(x) for its address",
                self.ty()
            );
        }
        Ok(self.locus().1)
    }
}

impl<H: Host> Data<'_, H> {
    /// Whether it holds the string `other`: text as [`Data::string`] reads it, and bytes as [`Data::bytes`] does.
    /// It is `None` unless both stand for strings.
    pub fn equals_string(self, other: H::Value) -> Result<Option<bool>> {
        let Some(unit) = self.string_unit() else { return Ok(None) };
        let Fact::Text(other) = self.host.inspect(other)? else { return Ok(None) };
        let size = self.bstr_size()?.or_else(|| self.byte_count().filter(|_| other.kind == TextKind::Bytes));
        let is_equal = |bytes: &[u8]| {
            if other.kind == TextKind::Bytes || (unit == 1 && self.target().encoding == Encoding::Utf8) {
                return bytes == other.bytes;
            }
            // What cannot be decoded is no text.
            text::decode(self.host, bytes, unit, self.target().encoding).is_ok_and(|own| {
                matches!(self.host.inspect(self.host.borrow(&own)), Ok(Fact::Text(own)) if own.bytes == other.bytes)
            })
        };
        self.with_bytes(size, unit, |bytes| Ok(Some(is_equal(bytes))))
    }

    /// Its contents, for joining to a string of that `kind`.
    fn as_string(self, kind: TextKind) -> Result<H::Owned> {
        match kind {
            TextKind::Bytes => self.bytes(None),
            TextKind::Either if self.role == Role::Array && self.byte_count().is_some() => {
                bail!(Type, "string(x) gives the text in this '{}', and bytes(x) all its bytes", self.ty())
            }
            _ => self.string(None),
        }
    }
}

/// Joins two values, each a string, C characters or a boxed number. The result is bytes if either of them is.
pub fn join<H: Host>(host: H, left: H::Value, right: H::Value) -> Result<H::Owned> {
    let mut kind = TextKind::Either;
    for value in [left, right] {
        if let Fact::Text(text) = host.inspect(value)? {
            kind = text.kind;
        }
    }
    let part = |value| {
        let string = match Data::within(&host, value) {
            Some(data) if data.role == Role::Number => return Ok(data.describe().into_bytes()),
            Some(data) if data.string_unit().is_some() => data.as_string(kind)?,
            _ => host.own(value),
        };
        match host.inspect(host.borrow(&string))? {
            Fact::Text(text) => Ok(text.bytes.to_vec()),
            _ => Err(mismatch(host, "a string, C characters or a number", value)),
        }
    };
    let parts = part(left).and_then(|left| Ok([left, part(right)?]));
    let joined = parts.map_err(|error| error.at("cannot concatenate"))?.concat();
    if kind == TextKind::Unicode { host.new_text(&joined) } else { host.new_bytes(&joined) }
}
