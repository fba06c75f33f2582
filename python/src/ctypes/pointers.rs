//! What ctypes objects are to the native API.
//!
//! A pointer means what it points to, and a simple value is its number. Arrays, records and what
//! `byref` gives are buffers, so their type and bounds are checked.

use callbridge_core::Result;
use callbridge_core::fronts::ctypes::{POINTER_CODES, format};
use callbridge_core::host::{Buffer, Fact, Item};
use callbridge_core::process::{Place, Width};
use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{ffi, intern};

use super::objects::{self, Ctypes, Family};
use crate::errors::{Script, with_pyo3};
use crate::host::{Owned, Py3, View};
use crate::probes::{self, Any};

/// The module, if `value` may be one of its objects. Most others are turned away by a comparison.
#[inline(always)]
fn module_of(host: Py3, value: Any<'_>) -> Result<Option<&'static Ctypes>> {
    // SAFETY: a class is a live object.
    let has_metaclass = unsafe { ffi::Py_TYPE(value.get_type_ptr().cast()) } != &raw mut ffi::PyType_Type;
    if has_metaclass || probes::class_name(value).ends_with(b"CArgObject") {
        with_pyo3(host, Ctypes::if_imported).script(host)
    } else {
        Ok(None)
    }
}

/// What `value` is, if it comes from ctypes.
#[inline]
pub fn fact(host: Py3, value: Any<'_>) -> Result<Option<Fact<'static>>> {
    module_of(host, value)?.map_or(Ok(None), |ctypes| with_pyo3(host, |_| fact_in(host, ctypes, value)))
}

fn fact_in(host: Py3, ctypes: &'static Ctypes, value: Any<'_>) -> Result<Option<Fact<'static>>> {
    let to = |address, item| match address {
        0 => Some(Fact::Null),
        address => Some(Fact::Pointer(address, item)),
    };
    // SAFETY: it is used for the storage of pointers only.
    let pointer = |storage, item| to(unsafe { objects::pointer_at(storage) }, item);
    if ctypes.is_converted(value) {
        return Ok(match referent(host, ctypes, value) {
            Some(_) => Some(Fact::Buffer),
            None => ctypes.pointer_in(value).map_or(Some(Fact::Other), |(address, _)| to(address, Item::ANY)),
        });
    }
    let class = value.get_type();
    let Some(family) = ctypes.family(&class) else { return Ok(None) };
    // SAFETY: it is an instance of a ctypes type.
    let storage = unsafe { ctypes.address_of(value) }.script(host)?;
    let target = || objects::inner(&class)?.map_or(Ok(Item::ANY), |target| item(ctypes, target));
    Ok(match family {
        Family::Array | Family::Record(_) => Some(Fact::Buffer),
        Family::Function => pointer(storage, Item::ANY),
        Family::Pointer => pointer(storage, target().script(host)?),
        Family::Simple => match objects::code(&class).script(host)? {
            b'z' => pointer(storage, Item { format: b"c", size: 1, record: None }),
            b'Z' => {
                pointer(storage, Item { format: b"u", size: if cfg!(windows) { 2 } else { 4 }, record: None })
            }
            code if POINTER_CODES.contains(&code) => pointer(storage, Item::ANY),
            _ => Some(number(host, value)?),
        },
    })
}

fn number(host: Py3, simple: Any<'_>) -> Result<Fact<'static>> {
    let value = simple.getattr(intern!(host.py(), "value")).script(host)?;
    Ok(match probes::inspect(host, value.as_borrowed())? {
        Fact::Text(character) => {
            let code = match str::from_utf8(character.bytes) {
                Ok(text) => text.chars().next().map(|character| u32::from(character).into()),
                // As the same `char` is in C.
                Err(_) => character.bytes.first().map(|&byte| (byte as std::ffi::c_char).into()),
            };
            code.map_or(Fact::Other, |code: i64| Fact::Int(code.into()))
        }
        Fact::Bool(truth) => Fact::Bool(truth),
        Fact::Int(integer) => Fact::Int(integer),
        Fact::Float(float) => Fact::Float(float),
        Fact::Complex(real, imaginary) => Fact::Complex(real, imaginary),
        _ => Fact::Other,
    })
}

/// The object that `value` refers to and the offset into it, if `byref` made `value`.
fn referent(host: Py3, ctypes: &Ctypes, value: Any<'_>) -> Option<(Owned, usize)> {
    let (address, Some(object)) = ctypes.pointer_in(value)? else { return None };
    ctypes.family(&object.get_type())?;
    let memory = probes::exported(host, object.as_borrowed()).ok()?.0.place;
    address
        .checked_sub(memory.address())
        .filter(|&offset| offset <= memory.size())
        .map(|offset| (object, offset))
}

/// The object that lends the memory of the buffer `value`.
pub fn owner(host: Py3, value: Any<'_>) -> Result<Owned> {
    let referent = module_of(host, value)?.and_then(|ctypes| referent(host, ctypes, value));
    Ok(referent.map_or_else(|| value.to_owned(), |(object, _)| object))
}

/// The memory of the buffer `value`, if it comes from ctypes.
#[inline]
pub fn buffer<'a>(host: Py3, value: Any<'a>) -> Result<Option<(Buffer<'a>, View)>> {
    let Some(ctypes) = module_of(host, value)? else { return Ok(None) };
    let (object, offset) = referent(host, ctypes, value).unwrap_or_else(|| (value.to_owned(), 0));
    if ctypes.family(&object.get_type()).is_none() {
        return Ok(None);
    }
    // ctypes' own formats leave out padding, and call unions and packed structs bytes.
    let item = with_pyo3(host, |_| item(ctypes, object.get_type())).script(host)?;
    let (whole, view) = probes::exported(host, object.as_borrowed())?;
    let (address, size) = (whole.place.address() + offset, whole.place.size().saturating_sub(offset));
    // SAFETY: it is the end of the memory that the view keeps in place.
    let place = unsafe { Place::new(address, size, Width::HOST) };
    Ok(Some((Buffer { place, item, contiguous: whole.contiguous, read_only: whole.read_only }, view)))
}

/// What memory of type `class` is made of.
fn item(ctypes: &'static Ctypes, mut class: Bound<'_, PyType>) -> PyResult<Item<'static>> {
    while ctypes.family(&class) == Some(Family::Array)
        && let Some(element) = objects::inner(&class)?
    {
        class = element;
    }
    let size = ctypes.measure("sizeof", &class)?;
    let (format, record) = match ctypes.family(&class) {
        // A record with no size may yet get its fields. Of one that is nested too deep, only the size counts.
        Some(family @ Family::Record(_)) if size > 0 => (&[][..], ctypes.passed(&class, family).ok()),
        Some(Family::Simple) => (format(objects::code(&class)?, objects::is_swapped(&class)?), None),
        Some(Family::Pointer | Family::Function) => (format(b'P', false), None),
        _ => (&[][..], None),
    };
    Ok(Item { format, size, record })
}
