//! Objects as people read them. The only pointer that is followed is one to characters, when it is the object itself.

use std::fmt::Write;

use super::characters::character_size;
use crate::Result;
use crate::convert::{self, bit_field, text};
use crate::host::Host;
use crate::memory::Data;
use crate::process::Place;
use crate::shape::{Form, Shape};
use crate::types::Kind;
use crate::value::{Integer, Role};

/// How many elements of one array are shown.
const MOST_ELEMENTS: usize = 16;
/// How many characters of one string are shown.
const MOST_CHARACTERS: usize = 80;
/// The length at which a description is cut short.
const LONGEST: usize = 2000;
/// Memory is readable or not in blocks of at least this size.
const PAGE: usize = 4096;

impl<H: Host> Data<'_, H> {
    /// The type and contents, such as `<div_t {quot=3, rem=1}>`. A boxed number is just its digits.
    pub fn describe(self) -> String {
        let mut contents = String::new();
        if self.check_open().is_err() {
            contents.push_str("no longer valid");
        } else if self.role == Role::Pointer {
            _ = write!(contents, "{:#x}", self.address);
            // What cannot be read has only its address.
            _ = self.string_unit().map(|unit| self.write_pointee(&mut contents, unit));
        } else if self.write_contents(&mut contents).is_err() {
            contents = format!("at {:#x}", self.address);
        }
        if self.role == Role::Number { contents } else { format!("<{} {contents}>", self.ty()) }
    }

    /// Writes the start of the text that it points to, as far as the system says that it can be read.
    fn write_pointee(self, out: &mut String, unit: usize) -> Result<()> {
        let most = self.room().unwrap_or(usize::MAX).min((MOST_CHARACTERS + 1) * unit);
        let address = self.check_access(0, most)?;
        let sizes = [most, most.min(PAGE - address % PAGE)];
        let Some(size) = sizes.into_iter().find(|&size| size >= unit && self.is_readable(address, size))
        else {
            return Ok(());
        };
        let access = self.access(0, size)?;
        let bytes = access.site().units_before_nul(unit);
        // Signed and unsigned `char`s are shown only if they look like text.
        let is_legible =
            |text: &str| !text.is_empty() && text.chars().all(|it| it.is_whitespace() || !it.is_control());
        if character_size(self.target()).is_some()
            || opening(bytes, self.target()).is_some_and(|text| is_legible(&text))
        {
            out.push(' ');
            write_text(out, bytes, self.target());
        }
        Ok(())
    }

    /// Whether its process says that `size` bytes at `address` can be read.
    pub fn is_readable(self, address: usize, size: usize) -> bool {
        match self.helper() {
            Some(_) => self.target().process().is_readable(address, size),
            None => crate::process::Process::LOCAL.is_readable(address, size),
        }
    }

    fn write_contents(self, out: &mut String) -> Result<()> {
        let size = self.size()?;
        let access = self.access(0, size)?;
        if self.region().is_none_or(|region| !region.is_bounded()) && !self.is_readable(self.address, size) {
            crate::bail!(Value, "unreadable");
        }
        match self.length() {
            Some(length) => write_array(out, self.target(), length, *access.site()),
            None => write_value(out, self.target(), *access.site()),
        }
    }
}

fn write_value(out: &mut String, shape: &Shape, place: Place<'_>) -> Result<()> {
    match shape.form {
        Form::Array => return write_array(out, shape.inner(), shape.length().unwrap_or(0), place),
        Form::Record if shape.ty().is_guid() => _ = write!(out, "{}", crate::types::Guid(place.read())),
        Form::Record => return write_record(out, shape, place),
        Form::Pointer | Form::Text if place.read_address() == 0 => out.push_str("NULL"),
        Form::Pointer | Form::Text => _ = write!(out, "{:#x}", place.read_address()),
        Form::Bool => _ = write!(out, "{}", place.read::<u8>() != 0),
        Form::F32 => _ = write!(out, "{:?}", place.read::<f32>()),
        Form::F64 | Form::OtherFloat => _ = write!(out, "{:?}", convert::read_float(shape, place)),
        Form::Complex => {
            let (real, imaginary) = convert::read_complex(shape, place)?;
            _ = write!(out, "{real:?}{imaginary:+?}i");
        }
        Form::VaList | Form::Function | Form::Void => out.push_str("..."),
        _ => write_integer(out, shape, convert::read_integer(shape, place)),
    }
    Ok(())
}

fn write_integer(out: &mut String, shape: &Shape, value: Integer) {
    let enumerators =
        if let Kind::Enum(enumeration) = shape.ty().kind() { &enumeration.values[..] } else { &[] };
    _ = match enumerators.iter().find(|(_, known)| value == (*known).into()) {
        Some((name, _)) => write!(out, "{name}"),
        None => write!(out, "{value}"),
    };
}

/// As much of the text in `bytes` as is shown, if it is valid. It is never cut inside a character.
fn opening(bytes: &[u8], element: &Shape) -> Option<String> {
    let unit = element.known_size();
    let read = |bytes| {
        if unit == 1 {
            element.encoding.decode(bytes).map(String::from)
        } else {
            text::to_string(bytes, unit).ok()
        }
    };
    if bytes.len() <= MOST_CHARACTERS * unit {
        return read(bytes);
    }
    (0..4).find_map(|fewer| read(&bytes[..(MOST_CHARACTERS - fewer) * unit]))
}

fn write_text(out: &mut String, bytes: &[u8], element: &Shape) {
    let shown = &bytes[..bytes.len().min(MOST_CHARACTERS * element.known_size())];
    _ = match opening(bytes, element) {
        Some(text) => write!(out, "{text:?}"),
        None => write!(out, "\"{}\"", shown.escape_ascii()),
    };
    out.push_str(if shown.len() < bytes.len() { "..." } else { "" });
}

fn write_array(out: &mut String, element: &Shape, length: usize, place: Place<'_>) -> Result<()> {
    let size = element.size()?;
    if character_size(element).is_some() {
        write_text(out, place.first(length * size).units_before_nul(size), element);
        return Ok(());
    }
    write_list(out, ['[', ']'], length, MOST_ELEMENTS, |out, index| {
        write_value(out, element, place.at(index * size))
    })
}

fn write_record(out: &mut String, shape: &Shape, place: Place<'_>) -> Result<()> {
    let members = shape.fields()?.named();
    write_list(out, ['{', '}'], members.len(), usize::MAX, |out, index| {
        let member = &members[index];
        _ = write!(out, "{}=", member.name);
        match member.bits {
            Some(bits) => write_integer(
                out,
                member.shape(),
                bit_field::read(member.shape(), bits, place.at(member.offset)),
            ),
            None if member.is_flexible() => out.push_str("[...]"),
            None => write_value(out, member.shape(), place.at(member.offset))?,
        }
        Ok(())
    })
}

fn write_list(
    out: &mut String,
    [open, close]: [char; 2],
    count: usize,
    most: usize,
    mut write_item: impl FnMut(&mut String, usize) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for index in 0..count {
        out.push_str(if index == 0 { "" } else { ", " });
        if index == most || out.len() > LONGEST {
            out.push_str("...");
            break;
        }
        write_item(out, index)?;
    }
    out.push(close);
    Ok(())
}
