//! Integers, booleans, and real and complex floating values.

use crate::host::{Fact, Host, Text, mismatch};
use crate::memory::{self, Data};
use crate::process::{Place, float};
use crate::shape::{Form, Shape};
use crate::target::FloatFormat;
use crate::types::{Kind, Type};
use crate::value::{Integer, Object, Role};
use crate::{Result, bail, error};

/// The value, if it plainly is an integer within `range`.
#[inline(always)]
pub(crate) fn plain_int<H: Host>(host: H, (least, most): (i64, i64), value: H::Value) -> Option<i64> {
    host.int(value).filter(|&int| least <= int && int <= most)
}

/// The value, if it plainly is a number.
#[inline(always)]
pub(crate) fn plain_f64<H: Host>(host: H, value: H::Value) -> Option<f64> {
    host.float(value).or_else(|| host.int(value).map(|int| int as f64))
}

/// The value, if it plainly is a number that a `float` holds.
#[inline(always)]
pub(crate) fn plain_f32<H: Host>(host: H, value: H::Value) -> Option<f32> {
    /// Beyond this a `double` rounds an integer, so the full rules take it and round only once.
    const EXACT: f64 = (1_u64 << 53) as f64;
    match plain_f64(host, value)? {
        float if float.abs() < EXACT => Some(float as f32),
        float => Some(float as f32).filter(|float| float.is_finite() && host.int(value).is_none()),
    }
}

/// Stores the commonest numbers. It gives `false`, having done nothing, for all else.
#[inline(always)]
pub(crate) fn store_plain<H: Host>(host: H, shape: &Shape, place: Place<'_>, value: H::Value) -> bool {
    let stored = match shape.form {
        Form::F64 => plain_f64(host, value).map(|float| place.write(float)),
        Form::F32 => plain_f32(host, value).map(|float| place.write(float)),
        form if form as u8 <= Form::U64 as u8 => plain_int(host, shape.range, value).map(|int| match form {
            Form::I32 | Form::U32 => place.write(int as u32),
            Form::I64 | Form::U64 => place.write(int),
            Form::I16 | Form::U16 => place.write(int as u16),
            _ => place.write(int as u8),
        }),
        _ => None,
    };
    stored.is_some()
}

/// Stores a value of any arithmetic type.
pub(super) fn store<H: Host>(host: H, shape: &Shape, place: Place<'_>, value: H::Value) -> Result<()> {
    let size = shape.size()?;
    if let Some(object) = host.object(value).filter(|object| is_box(object) && object.shape().matches(shape))
    {
        // Bit for bit, since a script's numbers would round a `long double`.
        place.write_bytes(Data::new(host, value, object).access(0, size)?.site().bytes(size));
        return Ok(());
    }
    if let Some((width, signed)) = shape.form.integer() {
        place.write_bytes(&integer(host, shape, value, width, signed)?.bits().to_le_bytes()[..size]);
        return Ok(());
    }
    match (shape.form, number(&host, value)?) {
        (Form::Bool, _) => place.write(u8::from(boolean(host, shape, value)?)),
        (Form::Complex, fact) => {
            let (half, format) = (size / 2, shape.float_format());
            let (real, imaginary) = match fact {
                Fact::Complex(real, imaginary) => (Fact::Float(real), Fact::Float(imaginary)),
                Fact::Sequence(_) | Fact::Mapping
                    if matches!(fact, Fact::Sequence(2)) || shape.policy().lenient_initialisers =>
                {
                    return super::aggregate::fill_pair(host, half_of(shape), place, value);
                }
                real => (real, Fact::Float(0.0)),
            };
            let (real, imaginary) =
                (encode(host, shape, format, real, value)?, encode(host, shape, format, imaginary, value)?);
            place.write_bytes(&real[..half]);
            place.at(half).write_bytes(&imaginary[..half]);
        }
        (_, fact) => place.write_bytes(&encode(host, shape, shape.float_format(), fact, value)?[..size]),
    }
    Ok(())
}

fn is_box(object: &Object) -> bool {
    matches!(object.role(), Role::Single | Role::Number) && object.shape().form.is_arithmetic()
}

/// What a value is, seeing through a box to the number inside.
pub(crate) fn number<H: Host>(host: &H, value: H::Value) -> Result<Fact<'_>> {
    match host.inspect(value)? {
        Fact::Object(object) if is_box(object) => {
            let shape = object.shape();
            let access = Data::new(*host, value, object).access(0, shape.size()?)?;
            let place = *access.site();
            Ok(match shape.form {
                Form::Bool => Fact::Bool(place.read::<u8>() != 0),
                Form::Complex => {
                    read_complex(shape, place).map(|(real, imaginary)| Fact::Complex(real, imaginary))?
                }
                form if form.is_float() => Fact::Float(read_float(shape, place)),
                _ => Fact::Int(read_integer(shape, place)),
            })
        }
        fact => Ok(fact),
    }
}

/// The integer that a value is, if it is one.
pub(crate) fn whole_number<H: Host>(host: H, value: H::Value) -> Result<Option<Integer>> {
    Ok(match number(&host, value)? {
        Fact::Int(integer) => Some(integer),
        Fact::Float(float) if H::WHOLE_FLOATS_ARE_INTEGERS => Integer::from_float(float),
        Fact::Bool(_) => host.int(value).map(Integer::from),
        Fact::Huge(huge) => bail!(Overflow, "{huge:e} is out of range for any C integer"),
        _ => None,
    })
}

/// A value as an index, which may be negative.
pub fn index<H: Host>(host: H, value: H::Value) -> Result<i64> {
    let integer = whole_number(host, value)?.ok_or_else(|| mismatch(host, "an integer", value))?;
    integer.to_i64().ok_or_else(|| error!(Index, "{integer} is out of bounds"))
}

/// Like [`index`], for any number: a fraction is cut off.
#[inline]
pub fn loose_index<H: Host>(host: H, value: H::Value) -> Result<i64> {
    host.int(value).map_or_else(|| truncated(host, value).map(|integer| integer.bits() as i64), Ok)
}

/// A value as a length or a size.
#[inline]
pub fn count<H: Host>(host: H, value: H::Value) -> Result<usize> {
    let count = host.int(value).map_or_else(|| index(host, value), Ok)?;
    usize::try_from(count).map_err(|_| error!(Value, "{count} cannot be a length"))
}

/// A value for an integer of type `shape`, or for a bit-field of it that is `width` bits wide.
pub(crate) fn integer<H: Host>(
    host: H,
    shape: &Shape,
    value: H::Value,
    width: u32,
    signed: bool,
) -> Result<Integer> {
    let integer = match whole_number(host, value)? {
        Some(integer) => integer,
        None if shape.policy().coerces_numbers => {
            enumerator(host, shape, value).map_or_else(|| super::lenient::coerced(host, value), Ok)?
        }
        None => match number(&host, value)? {
            Fact::Bool(value) if is_truth_value(shape.ty()) => i64::from(value).into(),
            Fact::Text(text) if shape.ty().is_character() => character(host, shape, text, value)?,
            _ => return Err(mismatch(host, "an integer", value)),
        },
    };
    if !shape.policy().narrows_numbers
        && !integer.fits(width, signed)
        && !is_constant(host, shape, value, integer, width)
    {
        let (least, most) = Integer::limits(width, signed);
        bail!(Overflow, "{integer} is out of range ({least} to {most})");
    }
    if shape.policy().checks_width && !integer.fits(width, true) && !integer.fits(width, false) {
        let (least, most) = (Integer::limits(width, true).0, Integer::limits(width, false).1);
        bail!(Overflow, "{integer} is out of range for '{shape}' of either sign ({least} to {most})");
    }
    Ok(Integer::wrapped(integer.bits(), width, signed))
}

/// The constant of the enum `shape` that a string names.
fn enumerator<H: Host>(host: H, shape: &Shape, name: H::Value) -> Option<Integer> {
    let (Kind::Enum(enumeration), name) = (shape.ty().kind(), host.text(name)?.bytes) else { return None };
    enumeration.values.iter().find(|(known, _)| known.as_bytes() == name).map(|&(_, value)| value.into())
}

/// Whether `value`, which is `integer`, is a library's constant of `width` bits. C gives those either sign.
#[cold]
pub(crate) fn is_constant<H: Host>(
    host: H,
    shape: &Shape,
    value: H::Value,
    integer: Integer,
    width: u32,
) -> bool {
    (integer.fits(width, true) || integer.fits(width, false))
        && (host.constant_width(value) == Some(width)
            || shape.namespace().has_constant(integer.bits().cast_signed(), width))
}

/// Whether an integer type stands for false and true with 0 and 1, as `BOOL`, `gboolean` and `SDL_bool` do.
fn is_truth_value(ty: &Type) -> bool {
    let says_so = |name: &str| name.to_ascii_lowercase().contains("bool") && name != "VARIANT_BOOL";
    let has_true = |values: &[(crate::types::Name, i128)]| {
        values.iter().any(|(name, value)| *value == 1 && name.to_ascii_lowercase().ends_with("true"))
    };
    ty.alias().is_some_and(|alias| says_so(alias))
        || ty.is_named(&["BOOL", "WINBOOL", "BOOLEAN"])
        || matches!(ty.kind(), Kind::Enum(enumeration) if has_true(&enumeration.values))
}

/// The value of the one code unit in `text`.
#[cold]
fn character<H: Host>(host: H, shape: &Shape, text: Text<'_>, value: H::Value) -> Result<Integer> {
    let size = shape.size()?;
    let mut unit =
        if text.bytes == [0] { vec![0; size] } else { super::text::encode(text, shape, size)?.into_owned() };
    if unit.len() != size {
        return Err(mismatch(
            host,
            &format!("an integer, or one character that fits a '{}'", shape.ty().unqualified()),
            value,
        ));
    }
    Ok(read_integer(shape, shape.process().scratch(&mut unit)))
}

/// What a C cast to an integer starts from.
pub(crate) fn truncated<H: Host>(host: H, value: H::Value) -> Result<Integer> {
    match number(&host, value)? {
        Fact::Int(integer) => Ok(integer),
        Fact::Bool(value) => Ok(i64::from(value).into()),
        Fact::Float(float) | Fact::Huge(float) => Integer::from_float(float.trunc())
            .ok_or_else(|| error!(Overflow, "{float:e} is out of range for any C integer")),
        _ => Err(mismatch(host, "a number", value)),
    }
}

pub(super) fn boolean<H: Host>(host: H, shape: &Shape, value: H::Value) -> Result<bool> {
    let strict = !shape.policy().narrows_numbers;
    match number(&host, value)? {
        Fact::Bool(value) => Ok(value),
        Fact::Float(float) if !strict => Ok(float != 0.0),
        _ => match whole_number(host, value)? {
            Some(integer) if integer.bits() <= 1 || !strict => Ok(integer.bits() != 0),
            Some(integer) => bail!(Overflow, "{integer} is out of range (a boolean, 0 or 1)"),
            None => Err(mismatch(host, "a boolean", value)),
        },
    }
}

/// The bytes of the number `fact` in a floating format.
fn encode<H: Host>(
    host: H,
    shape: &Shape,
    format: FloatFormat,
    fact: Fact<'_>,
    value: H::Value,
) -> Result<[u8; 16]> {
    let (bytes, float) = match fact {
        Fact::Int(integer) if integer.fits(128, true) => {
            (float::encode_int(format, integer.bits().cast_signed()), integer.to_f64())
        }
        Fact::Int(integer) => (float::encode(format, integer.to_f64()), integer.to_f64()),
        Fact::Huge(huge) if huge.is_infinite() => bail!(Overflow, "the integer is out of range"),
        Fact::Float(float) | Fact::Huge(float) => (float::encode(format, float), float),
        Fact::Bool(truth) if host.int(value).is_some() || shape.policy().coerces_numbers => {
            (float::encode(format, truth.into()), 0.0)
        }
        Fact::Complex(real, _) if shape.policy().coerces_numbers => (float::encode(format, real), real),
        _ => return Err(mismatch(host, "a number", value)),
    };
    if float.is_finite() && float::decode(format, &bytes).is_infinite() && !shape.policy().narrows_numbers {
        bail!(Overflow, "{float:e} is out of range");
    }
    Ok(bytes)
}

/// An integer of type `shape` as the script's own number, or boxed if that cannot hold it.
pub(crate) fn new_integer<H: Host>(host: H, shape: &Shape, integer: Integer) -> Result<H::Owned> {
    match integer.to_i64().filter(|&int| H::holds(int)) {
        Some(int) => host.new_int(int),
        None => match host.new_wide(integer)? {
            Some(value) => Ok(value),
            None => memory::boxed(host, shape, &integer.bits().to_le_bytes()[..shape.size()?]),
        },
    }
}

/// Reads an integer or a boolean.
pub(crate) fn read_integer(shape: &Shape, place: Place<'_>) -> Integer {
    let (width, signed) = shape.form.integer().unwrap_or((8, false));
    let (mut bytes, size) = ([0; 16], width as usize / 8);
    bytes[..size].copy_from_slice(place.bytes(size));
    Integer::wrapped(u128::from_le_bytes(bytes), width, signed)
}

/// Reads a real floating value, rounded to a `double`.
pub(crate) fn read_float(shape: &Shape, place: Place<'_>) -> f64 {
    float::decode(shape.float_format(), place.bytes(shape.known_size()))
}

pub(crate) fn read_complex(shape: &Shape, place: Place<'_>) -> Result<(f64, f64)> {
    let half = half_of(shape);
    Ok((read_float(half, place), read_float(half, place.at(half.size()?))))
}

/// The type of each half of a complex type.
pub(crate) fn half_of(shape: &Shape) -> &Shape {
    match shape.ty().kind() {
        Kind::Complex(float) => shape.namespace().float(*float),
        _ => shape,
    }
}
