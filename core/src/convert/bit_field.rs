//! Bit-fields. An access touches only the bytes that hold the field's bits.

use super::{new_integer, number};
use crate::Result;
use crate::host::Host;
use crate::process::Place;
use crate::shape::{Form, Shape};
use crate::types::BitField;
use crate::value::Integer;

/// The most bytes that a bit-field can touch: 128 bits, from the top of a byte.
const MOST_BYTES: usize = 17;

/// How many bytes hold the field's bits.
pub(crate) fn span(bits: BitField) -> usize {
    (usize::from(bits.shift) + usize::from(bits.width)).div_ceil(8)
}

fn is_signed(shape: &Shape) -> bool {
    shape.form.integer().is_some_and(|(_, signed)| signed)
}

pub(crate) fn read(shape: &Shape, bits: BitField, place: Place<'_>) -> Integer {
    let mut bytes = [0; MOST_BYTES];
    bytes[..span(bits)].copy_from_slice(place.bytes(span(bits)));
    let [low @ .., high] = bytes;
    let shift = u32::from(bits.shift);
    let value = u128::from_le_bytes(low) >> shift | u128::from(high).unbounded_shl(128 - shift);
    Integer::wrapped(value, bits.width.into(), is_signed(shape))
}

/// The bytes of a field whose type has 32 bits or fewer, and how far its top bit lies from theirs.
#[inline(always)]
fn narrow(shape: &Shape, bits: BitField, place: Place<'_>) -> Option<(u64, u32)> {
    let byte = |word: u64, index: usize| word << 8 | u64::from(place.at(index).read::<u8>());
    (shape.number_size <= 4
        && shape.form.integer().is_some()
        && (1..=8 * shape.number_size).contains(&bits.width))
    .then(|| ((0..span(bits)).rev().fold(0, byte), 64 - u32::from(bits.shift + bits.width)))
}

#[inline]
pub(crate) fn load<H: Host>(host: H, shape: &Shape, bits: BitField, place: Place<'_>) -> Result<H::Owned> {
    if let Some((word, above)) = narrow(shape, bits, place) {
        let (top, rest) = (word << above, 64 - bits.width);
        return host.new_int(if shape.range.0 < 0 {
            top.cast_signed() >> rest
        } else {
            (top >> rest).cast_signed()
        });
    }
    let value = read(shape, bits, place);
    if shape.form == Form::Bool {
        Ok(host.new_bool(value.bits() != 0))
    } else {
        new_integer(host, shape, value)
    }
}

#[inline]
pub(crate) fn store<H: Host>(
    host: H,
    shape: &Shape,
    bits: BitField,
    place: Place<'_>,
    value: H::Value,
) -> Result<()> {
    let (width, shift) = (u32::from(bits.width), u32::from(bits.shift));
    if let Some((word, _)) = narrow(shape, bits, place) {
        let (mask, spare) = ((1 << width) - 1, 8 * u32::from(shape.number_size) - width);
        if let Some(int) = number::plain_int(host, (shape.range.0 >> spare, shape.range.1 >> spare), value) {
            let word = word & !(mask << shift) | (int.cast_unsigned() & mask) << shift;
            (0..span(bits)).for_each(|index| place.at(index).write((word >> (8 * index)) as u8));
            return Ok(());
        }
    }
    let value = match shape.form {
        Form::Bool => number::boolean(host, shape, value)?.into(),
        _ => number::integer(host, shape, value, width, is_signed(shape))?.bits(),
    };
    let mask = u128::MAX >> (128 - width);
    let byte_of = |whole: u128, index: u32| if index == 0 { whole << shift } else { whole >> (8 * index - shift) } as u8;
    for index in 0..span(bits) {
        let (byte, mask, value) =
            (place.at(index), byte_of(mask, index as u32), byte_of(value, index as u32));
        byte.write(byte.read::<u8>() & !mask | value & mask);
    }
    Ok(())
}
