//! Arrays and records, from lists, mappings, text, buffers and other C data.
//!
//! The `fill` functions write into zeroed memory, so what an initialiser leaves out is zero, as in C.

use super::lenient::{self, Items};
use super::number::{plain_f64, plain_int, store_plain};
use super::{abroad, bit_field, check_buffer, count, guid, initialise, text};
use crate::host::{Fact, Host, Text, TextKind, mismatch, type_mismatch};
use crate::memory::{self, Data, Made, Site};
use crate::process::Place;
use crate::shape::{Form, Member, Shape, TypeRef};
use crate::value::{Function, Object, Resource, Role};
use crate::{Result, bail};

/// A macro may be an initialiser, which only running it turns into a value. `interpret` implements this for every host.
pub(crate) trait Initialises: Host {
    /// The value of type `ty` that `initialiser` makes. It gives an open array its length.
    fn made_by(self, initialiser: &Function, ty: TypeRef<'_>) -> Result<Self::Owned>;
}

/// Owned memory of type `ty`, filled from `init`, which also gives the length of an open or flexible array.
pub(crate) fn initialised<H: Host>(host: H, mut ty: TypeRef<'_>, init: H::Value) -> Result<Made<H>> {
    let shape = ty.shape;
    if shape.form == Form::Array && ty.length.is_none() {
        let (length, has_items) = length_for(host, shape.inner(), init)?;
        ty.length = Some(length);
        if !has_items {
            return memory::zeroed(host, ty);
        }
    }
    let tail = match shape.form {
        Form::Record => tail_length(host, shape, init)?,
        _ => None,
    };
    let made = memory::with_tail(host, ty, tail)?;
    match shape.form {
        Form::Array => fill_array(host, shape.inner(), made.object().length, made.site(host), init)?,
        _ => initialise(host, shape, made.site(host), init)?,
    }
    Ok(made)
}

/// Assigns a whole array or record. On an error nothing has changed.
pub(crate) fn replace<H: Host>(host: H, ty: TypeRef<'_>, site: Site<'_, H>, value: H::Value) -> Result<()> {
    if ty.shape.form == Form::Record && host.object(value).is_some() {
        return fill_record(host, ty.shape, site, value);
    }
    if ty.shape.form == Form::Array
        && let Some(outcome) = replace_text(host, ty, *site, value)
    {
        return outcome;
    }
    let draft = memory::zeroed(host, ty)?;
    let (element, length) = (draft.object().target(), draft.object().length());
    match length {
        Some(length) => fill_array(host, element, length, draft.site(host), value)?,
        None => fill_record(host, element, draft.site(host), value)?,
    }
    site.copy_from(host, draft.site(host), element, draft.region().size)
}

/// Assigns to an array, if that holds characters and `value` is text. Text is checked whole before it is written, so
/// it needs no draft.
#[inline(always)]
pub(crate) fn replace_text<H: Host>(
    host: H,
    ty: TypeRef<'_>,
    place: Place<'_>,
    value: H::Value,
) -> Option<Result<()>> {
    let (element, length) = (ty.shape.inner(), ty.length.filter(|_| !ty.shape.policy().strings_are_bytes)?);
    let (unit, given) = (element.text_unit()?, host.text(value)?);
    Some(
        fill_text(given, (element, unit), length, place)
            .map(|filled| place.at(filled).clear(length * unit - filled)),
    )
}

/// Copies `value`, if it plainly is a record of type `shape`, which holds no pointers.
#[inline(always)]
pub(crate) fn copy_plainly<H: Host>(host: H, shape: &Shape, place: Place<'_>, value: H::Value) -> bool {
    let source = Data::within(&host, value)
        .filter(|data| data.role() == Role::Single && shape.is_known_as(data.shape()));
    let size = shape.known_size();
    source.and_then(|data| data.glance(0, size)).map(|source| place.write_bytes(source.bytes(size))).is_some()
}

/// Copies an object of type `shape`, which is what was `expected`.
pub(super) fn copy_whole<H: Host>(
    host: H,
    shape: &Shape,
    site: Site<'_, H>,
    value: H::Value,
    expected: &str,
) -> Result<()> {
    let fits = |object: &&Object| object.role() == Role::Single && object.shape().matches(shape);
    let refusal = || {
        let error = type_mismatch(host, expected, shape, value);
        host.object(value)
            .into_iter()
            .fold(error, |error, object| abroad::with_layout_hint(error, object.shape(), shape))
    };
    let object = host.object(value).filter(fits).ok_or_else(refusal)?;
    abroad::check_pointers(object.shape(), shape)?;
    site.copy_from(
        host,
        Data::new(host, value, object).access(0, shape.size()?)?.site(),
        shape,
        shape.size()?,
    )
}

/// How many elements of type `element` there are in `value`.
pub(crate) fn count_items<H: Host>(host: H, element: &Shape, value: H::Value) -> Result<usize> {
    match (host.inspect(value)?, element.text_unit()) {
        (Fact::Sequence(length), _) => Ok(length),
        (Fact::Text(given), Some(unit)) => Ok(text::encode(given, element, unit)?.len() / unit),
        (Fact::Object(object), _) if object.role() == Role::Array => object.count(),
        (Fact::Buffer, _) => Ok(host.buffer(value)?.0.place.size() / element.size()?.max(1)),
        _ => Err(mismatch(host, expected_items(element), value)),
    }
}

fn expected_items(element: &Shape) -> &'static str {
    if element.text_unit().is_some() {
        "text, a list, an array or a buffer"
    } else {
        "a list, an array or a buffer"
    }
}

/// The length that `init` gives an array of open length, and whether it also gives the elements.
#[inline]
pub(crate) fn length_for<H: Host>(host: H, element: &Shape, init: H::Value) -> Result<(usize, bool)> {
    if let Some(length) = host.int(init).and_then(|length| usize::try_from(length).ok()) {
        return Ok((length, false));
    }
    Ok(match host.inspect(init)? {
        Fact::Int(_) | Fact::Float(_) | Fact::Huge(_) => (count(host, init)?, false),
        Fact::Object(object) if object.role() == Role::Number => (count(host, init)?, false),
        Fact::Text(_) => (count_items(host, element, init)? + 1, true),
        Fact::Function(braces) if braces.is_initialiser() => {
            (count_items(host, element, host.borrow(&host.made_by(braces, element.array().into())?))?, true)
        }
        _ => (count_items(host, element, init)?, true),
    })
}

/// The length that `init` gives the flexible array member of `record`, if it has one.
#[inline]
pub(crate) fn tail_length<H: Host>(host: H, record: &Shape, init: H::Value) -> Result<Option<usize>> {
    let fields = record.fields()?;
    let Some(tail) = fields.flexible() else { return Ok(None) };
    let mut length = 0;
    let mut note = |is_tail: bool, value: H::Value| {
        if is_tail {
            length = length_for(host, tail.shape().inner(), value).map_err(|error| inside(error, tail))?.0;
        }
        Ok(())
    };
    match host.inspect(init)? {
        Fact::Sequence(_) => {
            host.each_item(init, |index, item| note(index + 1 == fields.direct().len(), item))?
        }
        Fact::Mapping => {
            host.each_entry(init, |key, value| note(field_name(&host, key)? == tail.name.as_bytes(), value))?
        }
        _ => {}
    }
    Ok(Some(length))
}

/// Fills an array of `length` elements.
pub(crate) fn fill_array<H: Host>(
    host: H,
    element: &Shape,
    length: usize,
    site: Site<'_, H>,
    value: H::Value,
) -> Result<()> {
    let size = element.size()?;
    let check_room = |given: usize, what: &str| check_room(given, what, element, length);
    match (host.inspect(value)?, element.text_unit()) {
        (Fact::Sequence(_) | Fact::Mapping, _) if element.policy().lenient_initialisers => {
            lenient::fill_array(host, (element, length), site, Items::Table(value), true)
        }
        (Fact::Text(given), Some(1)) if element.policy().strings_are_bytes => {
            site.write_bytes(&given.bytes[..given.bytes.len().min(length)]);
            Ok(())
        }
        (Fact::Sequence(given), _) => {
            check_room(given, "items")?;
            if element.form.is_arithmetic() && fill_plainly(host, element, length, *site, value) {
                return Ok(());
            }
            each_of(host, value, given, |index, item| fill_element(host, element, length, site, index, item))
        }
        (Fact::Text(given), Some(unit)) => fill_text(given, (element, unit), length, *site).map(drop),
        (Fact::Object(object), _) if object.role() == Role::Array && holds_same(object.target(), element) => {
            abroad::check_pointers(object.target(), element)?;
            let given = object.count()?;
            check_room(given, "items")?;
            site.copy_from(
                host,
                Data::new(host, value, object).access(0, given * size)?.site(),
                element,
                given * size,
            )
        }
        (Fact::Function(braces), _) if braces.is_initialiser() => {
            let made = host.made_by(braces, TypeRef { shape: element.array(), length: Some(length) })?;
            fill_array(host, element, length, site, host.borrow(&made))
        }
        (Fact::Buffer, _) => {
            let (buffer, _view) = host.buffer(value)?;
            check_buffer(&buffer, element)?;
            check_room(buffer.place.size().div_ceil(size.max(1)), "items")?;
            site.write_bytes(buffer.place.bytes(buffer.place.size()));
            Ok(())
        }
        _ => Err(mismatch(host, expected_items(element), value)),
    }
}

#[inline]
fn check_room(given: usize, what: &str, element: &Shape, length: usize) -> Result<()> {
    if given > length {
        bail!(Index, "{given} {what} do not fit '{}'", element.ty().array(Some(length as u64)));
    }
    Ok(())
}

/// Writes text into an array of `length` code units, and gives how many bytes that took.
#[inline]
fn fill_text(
    given: Text<'_>,
    (element, unit): (&Shape, usize),
    length: usize,
    place: Place<'_>,
) -> Result<usize> {
    let bytes = text::encode(given, element, unit)?;
    let what = if given.kind == TextKind::Bytes || unit == 1 { "bytes" } else { "characters" };
    check_room(bytes.len() >> unit.trailing_zeros(), what, element, length)?;
    place.write_bytes(&bytes);
    Ok(bytes.len())
}

/// Visits the items of a list that had `count` of them. Script code may run meanwhile, and change that.
#[inline]
fn each_of<H: Host>(
    host: H,
    list: H::Value,
    count: usize,
    mut visit: impl FnMut(usize, H::Value) -> Result<()>,
) -> Result<()> {
    let changed = || bail!(Value, "the list had {count} items, and changed while it was converted");
    let mut seen = 0;
    host.each_item(list, |index, item| {
        seen += 1;
        if index < count { visit(index, item) } else { changed() }
    })?;
    if seen == count { Ok(()) } else { changed() }
}

/// Writes a list of `most` plain numbers or fewer. It gives `false`, perhaps part way, for all else.
#[inline]
pub(crate) fn fill_plainly<H: Host>(
    host: H,
    element: &Shape,
    most: usize,
    place: Place<'_>,
    list: H::Value,
) -> bool {
    let (range, size) = (element.range, element.known_size());
    // The commonest types get loops with nothing else in them.
    match element.form {
        Form::I32 | Form::U32 => host.all_items(list, most, |index, item| {
            plain_int(host, range, item).map(|int| place.at(4 * index).write(int as u32)).is_some()
        }),
        Form::F64 => host.all_items(list, most, |index, item| {
            plain_f64(host, item).map(|float| place.at(8 * index).write(float)).is_some()
        }),
        _ => {
            host.all_items(list, most, |index, item| store_plain(host, element, place.at(size * index), item))
        }
    }
}

fn holds_same(a: &Shape, b: &Shape) -> bool {
    a.matches(b) || (a.is_raw() && b.is_raw())
}

/// Fills one element of an array of `length`.
#[inline]
pub(crate) fn fill_element<H: Host>(
    host: H,
    element: &Shape,
    length: usize,
    site: Site<'_, H>,
    index: usize,
    item: H::Value,
) -> Result<()> {
    if index >= length {
        bail!(Index, "too many items for '{}'", element.ty().array(Some(length as u64)));
    }
    initialise(host, element, site.at(index * element.size()?), item)
        .map_err(|error| error.inside(format_args!("[{index}]")))
}

/// Assigns the halves of a complex number from a list.
pub(super) fn fill_pair<H: Host>(host: H, half: &Shape, place: Place<'_>, value: H::Value) -> Result<()> {
    replace(host, half.namespace().type_ref(&half.ty().array(Some(2))), place.into(), value)
}

/// Fills a struct or union.
pub(crate) fn fill_record<H: Host>(
    host: H,
    record: &Shape,
    site: Site<'_, H>,
    value: H::Value,
) -> Result<()> {
    match host.inspect(value)? {
        Fact::Sequence(_) | Fact::Mapping if record.policy().lenient_initialisers => {
            lenient::fill_record(host, record, site, Items::Table(value))
        }
        Fact::Sequence(count) => {
            each_of(host, value, count, |index, item| fill_position(host, record, site, index, item))
        }
        Fact::Mapping => {
            host.each_entry(value, |key, item| fill_named(host, record, site, field_name(&host, key)?, item))
        }
        Fact::Function(braces) if braces.is_initialiser() => {
            fill_record(host, record, site, host.borrow(&host.made_by(braces, record.into())?))
        }
        fact if guid::stands_for(record, fact) => guid::read(host, value).map(|guid| site.write(guid.0)),
        Fact::Object(object)
            if object.region().is_some_and(|it| it.resource == Resource::Guarded)
                && record.ty().is_variant() =>
        {
            bail!(
                Lifetime,
                "this '{record}' frees what it holds, which a plain copy would share; assign it to the other's 'value'"
            )
        }
        _ => {
            copy_whole(host, record, site, value, "a value of this type, or its fields in a list or by name")
        }
    }
}

fn field_name<H: Host>(host: &H, key: H::Value) -> Result<&[u8]> {
    host.text(key).map(|text| text.bytes).ok_or_else(|| mismatch(*host, "a field's name", key))
}

/// Fills the member at position `index`.
#[inline]
pub(crate) fn fill_position<H: Host>(
    host: H,
    record: &Shape,
    site: Site<'_, H>,
    index: usize,
    item: H::Value,
) -> Result<()> {
    let fields = record.fields()?;
    match fields.direct().get(index) {
        Some(_) if fields.is_union && index > 0 => {
            bail!(Value, "'{record}' takes one item; name the field to choose it")
        }
        Some(member) => fill_member(host, record, member, site, item),
        None => bail!(Index, "too many items: '{record}' has {} fields", fields.direct().len()),
    }
}

/// Fills the member called `name`.
#[inline]
pub(crate) fn fill_named<H: Host>(
    host: H,
    record: &Shape,
    site: Site<'_, H>,
    name: &[u8],
    item: H::Value,
) -> Result<()> {
    match record.fields()?.get(name) {
        Some(member) => fill_member(host, record, member, site, item),
        None => fill_member(host, record, &record.member(name)?, site, item),
    }
}

#[inline(always)]
pub(crate) fn fill_member<H: Host>(
    host: H,
    of_type: &Shape,
    member: &Member,
    record: Site<'_, H>,
    item: H::Value,
) -> Result<()> {
    match member.bits.is_none() && store_plain(host, member.shape(), *record.at(member.offset), item) {
        true => Ok(()),
        false => fill_other_member(host, of_type, member, record, item),
    }
}

#[inline(never)]
fn fill_other_member<H: Host>(
    host: H,
    of_type: &Shape,
    member: &Member,
    record: Site<'_, H>,
    item: H::Value,
) -> Result<()> {
    let (shape, place) = (member.shape(), record.at(member.offset));
    let filled = match member.bits {
        Some(bits) => bit_field::store(host, shape, bits, *place, item),
        None if member.is_flexible() => {
            // It has room only in a record that is a whole block, and not in one that merely starts a block.
            let room = record.owner.map_or(0, |owner| owner.region.tail_length(of_type, record.address()));
            fill_tail(host, shape.inner(), room, place, item)
        }
        None => initialise(host, shape, place, item),
    };
    filled.map_err(|error| inside(error, member))
}

/// Fills a flexible array member that has `room` for so many elements.
fn fill_tail<H: Host>(
    host: H,
    element: &Shape,
    room: usize,
    site: Site<'_, H>,
    item: H::Value,
) -> Result<()> {
    match length_for(host, element, item)? {
        (_, true) => fill_array(host, element, room, site, item),
        (length, false) if length <= room => Ok(()),
        (length, false) => bail!(Index, "there is no room here for {length} elements"),
    }
}

#[cold]
fn inside(error: crate::Error, member: &Member) -> crate::Error {
    if member.name.is_empty() { error } else { error.inside(format_args!(".{}", member.name)) }
}
