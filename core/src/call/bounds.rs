//! Pointer arguments whose length the declaration ties to other arguments.

use super::frame::Frame;
use super::held::Held;
use super::run::new_output;
use crate::convert::{self, text};
use crate::host::{Arguments, Fact, Host, TextKind};
use crate::memory::Data;
use crate::shape::{Form, Plan, Shape, Slot, TypeRef};
use crate::types::{Access, Bound, Count, Direction};
use crate::value::Function;
use crate::{Error, ErrorKind, Result, bail, error};

impl Function {
    /// Fills the slots that have a bound, now that `frame` holds the arguments which give their lengths.
    #[inline(never)]
    pub(super) fn put_bounded<'a, H: Host>(
        &self,
        frame: Frame<'a>,
        args: impl Arguments<H>,
        held: &mut Held<'a, H>,
    ) -> Result<()> {
        let (plan, mut given) = (frame.plan, 0);
        for (position, slot) in plan.arguments.iter().enumerate() {
            let value = (slot.direction != Direction::Out).then(|| args.get(given));
            given += usize::from(value.is_some());
            let Some(bound) = slot.bound.as_deref() else { continue };
            let address = address(slot, bound, position, frame, value, held);
            frame
                .value(slot)
                .write_address(address.map_err(|error| self.at_argument(error, plan, position))?);
            frame.send(slot);
        }
        Ok(())
    }
}

/// Whether each bound of a plain call is one argument, and is met. A cheap test that may miss.
#[inline(never)]
pub(super) fn are_plainly_met<H: Host>(host: H, plan: &Plan, args: impl Arguments<H>) -> bool {
    let is_met = |slot: &Slot, bound: &Bound, value| {
        let Count::Value(index) = bound.count else { return None };
        let unit = if bound.in_bytes { 1 } else { slot.shape().inner().known_size() };
        let size = usize::try_from(host.int(args.get(index))?).ok()?.checked_mul(unit)?;
        let room = match (Data::within(&host, value), host.text(value)) {
            (Some(data), _) => data.room().unwrap_or(usize::MAX),
            (_, Some(text)) => text.bytes.len() + 1,
            _ => host.plain_buffer(value).map_or(0, |buffer| buffer.place.size()),
        };
        Some(unit > 0 && size <= room)
    };
    plan.arguments.iter().enumerate().all(|(index, slot)| {
        slot.bound.as_deref().is_none_or(|bound| is_met(slot, bound, args.get(index)) == Some(true))
    })
}

#[inline]
fn address<'a, H: Host>(
    slot: &'a Slot,
    bound: &Bound,
    position: usize,
    frame: Frame<'_>,
    value: Option<H::Value>,
    held: &mut Held<'a, H>,
) -> Result<usize> {
    let (host, shape, mut element) = (*held.host, slot.shape(), slot.shape().inner());
    while element.form == Form::Array && element.length().is_none() {
        element = element.inner();
    }
    let size =
        bound.bytes(shape.inner().ty(), shape.namespace().target(), |index| integer(frame, index, held));
    let size = size.map(|size| usize::try_from(size).unwrap_or(usize::MAX));
    let Some(value) = value.filter(|_| slot.direction == Direction::In) else {
        let size = size.ok_or_else(|| {
            error!(Value, "its length comes from {}, which is negative or NULL", source(frame.plan, bound))
        })?;
        let ty = match element.form {
            Form::Void => shape.namespace().bytes(size),
            _ => TypeRef { shape: element.array(), length: Some(size.div_ceil(element.size()?.max(1))) },
        };
        return new_output(ty, position, value, held);
    };
    // What is counted in bytes is data, as for `send`: a NUL does not end it, and a string of bytes is not converted.
    let may_end_early = bound.access == Access::ReadsText && !bound.in_bytes;
    let least = size.filter(|&size| size > 0 && !(may_end_early && holds_nul(host, element, value)));
    let is_data = bound.in_bytes
        && element.is_raw()
        && host.text(value).is_some_and(|text| text.kind == TextKind::Either);
    let shape = match (is_data, element.is_const) {
        (true, true) => shape.namespace().void().const_pointer(),
        (true, false) => shape.namespace().void().pointer(),
        (false, _) => shape,
    };
    let explained = |error: Error| match error.kind() {
        ErrorKind::Index if least.is_some() => {
            error!(Index, "{error}, going by {}", source(frame.plan, bound))
        }
        _ => error,
    };
    match held.pointer(shape, least, position, value).map_err(explained)? {
        0 if least.is_some() && !bound.may_be_null => {
            bail!(
                Value,
                "it is NULL, and C expects {} bytes, going by {}",
                size.unwrap_or(0),
                source(frame.plan, bound)
            )
        }
        address => slot.checked(address),
    }
}

/// The integer that the argument at `index` is, or points to.
#[inline]
#[allow(unsafe_code)]
fn integer<H: Host>(frame: Frame<'_>, index: usize, held: &Held<'_, H>) -> Option<i128> {
    let slot = frame.plan.arguments.get(index).filter(|slot| slot.bound.is_none())?;
    let (mut shape, mut place, _mirror);
    (shape, place) = (slot.shape(), frame.value(slot));
    if shape.form.is_pointer() {
        let address = Some(place.read_address()).filter(|&address| address != 0)?;
        shape = shape.inner();
        let is_here =
            !shape.is_remote || slot.cell.is_some() || held.copies().any(|copied| copied.position == index);
        // SAFETY: the argument passed the checks for a pointer to this type, and C is about to read it.
        (place, _mirror) = unsafe {
            match is_here {
                true => (shape.process().memory(address, shape.known_size()), None),
                false => shape.process().reach(address, shape.known_size(), false).ok()?,
            }
        };
    }
    Some(convert::read_integer(shape, place).bits().cast_signed())
}

/// Whether C would stop at a NUL before the end of `value`. Memory of unknown size counts as that.
fn holds_nul<H: Host>(host: H, element: &Shape, value: H::Value) -> bool {
    let unit = text::unit_of(element).unwrap_or(1);
    let is_in = |bytes: &[u8]| bytes.chunks_exact(unit).any(|letter| letter.iter().all(|&byte| byte == 0));
    match host.inspect(value) {
        Ok(Fact::Object(object)) => {
            let data = Data::new(host, value, object);
            data.room().is_none_or(|room| {
                data.with_bytes(Some(room), unit, |bytes| Ok(is_in(bytes))).unwrap_or(false)
            })
        }
        Ok(Fact::Buffer) => host
            .buffer(value)
            .is_ok_and(|(buffer, _view)| buffer.contiguous && is_in(buffer.place.bytes(buffer.place.size()))),
        fact => matches!(fact, Ok(Fact::Text(_) | Fact::Path)),
    }
}

/// Where a length comes from, for messages.
#[cold]
fn source(plan: &Plan, bound: &Bound) -> String {
    fn spelt(plan: &Plan, count: &Count) -> String {
        match count {
            Count::Constant(number) => number.to_string(),
            Count::Value(index) | Count::Pointee(index) => {
                let name = plan.signature.params[*index].name.as_deref();
                name.map_or_else(|| format!("parameter {}", index + 1), |name| format!("'{name}'"))
            }
            Count::Operation(operator, operands) => {
                format!("({} {operator} {})", spelt(plan, &operands[0]), spelt(plan, &operands[1]))
            }
        }
    }
    if matches!(bound.count, Count::Constant(_)) {
        "its declaration".into()
    } else {
        spelt(plan, &bound.count)
    }
}
