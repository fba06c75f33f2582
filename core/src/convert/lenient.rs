//! Lenient initialisers and conversions, as LuaJIT has them.
//!
//! A table is read from index 0 or 1 up to its first `nil`. One item fills a whole array. The members of
//! anonymous records count as the record's own, and a table's spare items and unknown names are ignored.

use super::aggregate::{fill_element, fill_member};
use super::{initialise, load, number, store, store_plain, truncated};
use crate::host::{Fact, Host};
use crate::memory::{Data, Site};
use crate::process::Place;
use crate::shape::{Form, Member, Shape};
use crate::types::{Int, Kind};
use crate::value::{Integer, Object};
use crate::{Result, bail};

/// Where the items of an initialiser are.
#[derive(Clone, Copy)]
pub(crate) enum Items<'a, H: Host> {
    Table(H::Value),
    Arguments(&'a [H::Value]),
}

impl<H: Host> Items<'_, H> {
    /// Visits the items with their positions, in any order, and counts them.
    #[inline(always)]
    fn each(self, host: H, mut visit: impl FnMut(usize, H::Value) -> Result<()>) -> Result<usize> {
        let table = match self {
            Self::Table(table) => table,
            Self::Arguments(items) => {
                items.iter().enumerate().try_for_each(|(position, &item)| visit(position, item))?;
                return Ok(items.len());
            }
        };
        if let Fact::Sequence(mut count) = host.inspect(table)? {
            host.each_item(table, |position, item| {
                if host.is_null(item) {
                    count = count.min(position);
                }
                if position < count { visit(position, item) } else { Ok(()) }
            })?;
            return Ok(count);
        }
        let (mut keys, index) = (Vec::new(), |key| usize::try_from(host.int(key)?).ok());
        host.each_entry(table, |key, _| {
            keys.extend(index(key));
            Ok(())
        })?;
        keys.sort_unstable();
        let first = usize::from(keys.first() != Some(&0));
        let count = keys.iter().zip(first..).take_while(|&(&key, expected)| key == expected).count();
        host.each_entry(table, |key, item| match index(key).map(|key| key.wrapping_sub(first)) {
            Some(position) if position < count => visit(position, item),
            _ => Ok(()),
        })?;
        Ok(count)
    }
}

/// Fills an array of `length` elements. If it `repeats`, a single item fills them all.
pub(crate) fn fill_array<H: Host>(
    host: H,
    (element, length): (&Shape, usize),
    site: Site<'_, H>,
    items: Items<'_, H>,
    repeats: bool,
) -> Result<()> {
    let size = element.size()?;
    let mut filled = items.each(host, |index, item| {
        match index < length && store_plain(host, element, *site.at(index * size), item) {
            true => Ok(()),
            false => fill_element(host, element, length, site, index, item),
        }
    })?;
    if filled == 1 && repeats {
        while filled < length {
            let count = filled.min(length - filled);
            site.at(filled * size).copy_from(host, site, element, count * size)?;
            filled += count;
        }
    }
    Ok(())
}

/// Fills a struct or union, by position or else by name.
pub(crate) fn fill_record<H: Host>(
    host: H,
    record: &Shape,
    site: Site<'_, H>,
    items: Items<'_, H>,
) -> Result<()> {
    let count = items.each(host, |position, item| match (member_at(record, &mut { position })?, items) {
        (Some(member), _) => fill_member(host, record, member, site, item),
        (None, Items::Table(_)) => Ok(()),
        (None, Items::Arguments(_)) => bail!(Index, "too many items for '{record}'"),
    })?;
    let (0, Items::Table(table)) = (count, items) else { return Ok(()) };
    let fields = record.fields()?;
    if fields.is_union || fields.direct().iter().any(|member| member.name.is_empty()) {
        return fill_in_order(host, (record, record), site, table);
    }
    host.each_entry(table, |key, item| match host.text(key).and_then(|name| fields.get(name.bytes)) {
        Some(member) => fill_member(host, record, member, site, item),
        None => Ok(()),
    })
}

/// Fills by name the members of `part`, which is the record or an anonymous one in it. Members may overlap, so
/// their order counts, and a union ends with the first that is named.
fn fill_in_order<H: Host>(
    host: H,
    (record, part): (&Shape, &Shape),
    site: Site<'_, H>,
    table: H::Value,
) -> Result<()> {
    for own in part.fields()?.direct() {
        let Some(member) = record.fields()?.get(own.name.as_bytes()) else {
            fill_in_order(host, (record, own.shape()), site, table)?;
            continue;
        };
        let mut is_named = false;
        host.each_entry(table, |key, item| {
            if host.text(key).is_none_or(|name| name.bytes != own.name.as_bytes()) {
                return Ok(());
            }
            is_named = true;
            fill_member(host, record, member, site, item)
        })?;
        if is_named && part.fields()?.is_union {
            break;
        }
    }
    Ok(())
}

/// The member that the item at `position` fills. If there is none, `position` loses those passed over.
fn member_at<'a>(record: &'a Shape, position: &mut usize) -> Result<Option<&'a Member>> {
    let fields = record.fields()?;
    for member in fields.direct().iter().take(if fields.is_union { 1 } else { usize::MAX }) {
        if member.name.is_empty() && member.shape().form == Form::Record {
            if let Some(inner) = member_at(member.shape(), position)? {
                return Ok(fields.get(inner.name.as_bytes()));
            }
        } else if *position == 0 {
            return Ok(Some(member));
        } else {
            *position -= 1;
        }
    }
    Ok(None)
}

/// Stores a string in an array of bytes, or a number or another vector in a vector. It gives `false` for all else.
#[inline]
pub(super) fn store_array<H: Host>(
    host: H,
    shape: &Shape,
    site: Site<'_, H>,
    value: H::Value,
) -> Result<bool> {
    let (element, length) = (shape.inner(), shape.length().unwrap_or(0));
    let is_vector = |shape: &Shape| matches!(shape.ty().kind(), Kind::Vector(..));
    if !is_vector(shape) {
        let text = host.text(value).filter(|_| element.is_raw());
        return Ok(text.map(|text| write_string(*site, length, text.bytes)).is_some());
    }
    let size = shape.size()?;
    match number(&host, value)? {
        Fact::Int(_) | Fact::Float(_) | Fact::Complex(..) => {
            (0..length)
                .try_for_each(|index| initialise(host, element, site.at(index * (size / length)), value))?;
        }
        Fact::Object(object) if is_vector(object.shape()) && object.size()? == size => {
            site.write_bytes(Data::new(host, value, object).access(0, size)?.site().bytes(size));
        }
        _ => return Ok(false),
    }
    Ok(true)
}

/// Writes as much of a string and its NUL as there is `room` for, and leaves the rest as it is.
#[inline]
pub(crate) fn write_string(place: Place<'_>, room: usize, bytes: &[u8]) {
    place.write_bytes(&bytes[..bytes.len().min(room)]);
    if bytes.len() < room {
        place.at(bytes.len()).write(0_u8);
    }
}

/// Any number as an integer. What has no integer value gives what x86 makes of it.
pub(crate) fn coerced<H: Host>(host: H, value: H::Value) -> Result<Integer> {
    match number(&host, value)? {
        Fact::Float(float) | Fact::Complex(float, _) => {
            Ok(Integer::from_float(float.trunc()).unwrap_or(i64::MIN.into()))
        }
        _ => truncated(host, value),
    }
}

/// Whether a 64-bit value with these `bits` stays C data.
///
/// A `size_t` or a `long` is a plain number in a 32-bit LuaJIT, so portable code does not count on its box.
#[inline]
pub(super) fn is_boxed<H: Host>(host: H, shape: &Shape, bits: i64) -> bool {
    let size = if shape.form == Form::U64 { bits.cast_unsigned() } else { bits.unsigned_abs() };
    let is_word = || {
        let ty = shape.ty();
        let is_long =
            matches!(ty.as_int(), Some(Int::Long | Int::ULong)) && !ty.is_named(&["int64_t", "uint64_t"]);
        is_long || ty.is_named(&["size_t", "ssize_t", "ptrdiff_t", "intptr_t", "uintptr_t"])
    };
    size > 1 << f64::MANTISSA_DIGITS || (!is_word() && host.compares_boxes())
}

/// What the reference of type `shape` stands for, which lies in `source` if that is given.
#[cold]
pub(super) fn referent<H: Host>(
    host: H,
    shape: &Shape,
    address: usize,
    source: Option<Data<'_, H>>,
) -> Result<H::Owned> {
    let (target, owner) = (shape.inner(), source.and_then(Data::owner));
    if target.form.is_aggregate() {
        return Object::at(target.into(), address).publish(host, owner);
    }
    let pointer = Object::pointer(target.pointer(), address).publish(host, owner)?;
    if target.form == Form::Function {
        return Ok(pointer);
    }
    load(host, target, Data::of(&host, host.borrow(&pointer))?.access(0, target.size()?)?.site())
}

/// Assigns to what the reference in `site` stands for.
#[cold]
pub(super) fn store_through<H: Host>(
    host: H,
    shape: &Shape,
    site: Site<'_, H>,
    value: H::Value,
) -> Result<()> {
    let target = shape.inner();
    let pointer = super::pointer::load(host, target.pointer(), site)?;
    store(
        host,
        target,
        Data::of(&host, host.borrow(&pointer))?.write_access(0, target.size()?)?.site(),
        value,
    )
}
