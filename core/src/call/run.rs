//! Running a plan by the full rules: arguments in, the call, and its errors.

use super::frame::{Frame, Room, Spill};
use super::held::{Held, Hold};
use super::inline::RunsInline;
use super::results::Returned;
use super::{abroad, variadic};
use crate::convert::{self, aggregate::initialised};
use crate::host::{Arguments, Fact, Host};
use crate::memory::{self, Data};
use crate::process::{self, Place};
use crate::shape::{CELL_BYTES, Form, Plan, Shape, Slot, TypeRef};
use crate::types::Direction;
use crate::value::{Function, Role};
use crate::{Error, Result, bail, error};

impl Function {
    /// The call that needs no shortcut to apply.
    #[inline(never)]
    pub(super) fn call_in_full<H: Host>(&self, host: H, args: impl Arguments<H>) -> Result<H::Results> {
        if self.inline.is_some() {
            return host.call_inline(self, args);
        }
        if args.count() < self.plan().inputs || self.plan().is_safecall {
            return self.call_otherwise(host, args);
        }
        self.call_by(
            host,
            args,
            #[inline(always)]
            |frame, held| match &frame.plan.passage {
                None => Ok(frame.run::<H, false>(host, self, Some(&held.uses))),
                Some(passage) => abroad::run(self, frame, passage, held),
            },
            #[inline(always)]
            |returned| returned.results(self.fails_on()),
        )
    }

    /// Fills a frame for `run`, and lets `finish` read it. If `run` itself fails, the library's memory is gone.
    #[inline(always)]
    pub(super) fn call_by<H: Host, A: Arguments<H>, R>(
        &self,
        host: H,
        args: A,
        run: impl FnOnce(Frame<'_>, &mut Held<'_, H>) -> Result<Result<()>>,
        finish: impl FnOnce(Returned<'_, '_, H, A>) -> Result<R>,
    ) -> Result<R> {
        let mut uncached = None;
        let mut plan = self.plan();
        if plan.signature.variadic && args.count() >= plan.inputs {
            plan = variadic::plan_for(host, self, args, &mut uncached)?;
        }
        if args.count() != plan.inputs {
            return Err(self.wrong_count(args.count()));
        }
        let (mut room, mut spill, mut held) = (Room::new(), Spill::new(), Held::new(&host));
        let frame = room.frame(plan, &mut spill);
        let mut given = 0;
        for (position, slot) in plan.arguments.iter().enumerate() {
            let value = (slot.direction != Direction::Out).then(|| args.get(given));
            given += usize::from(value.is_some());
            let mut kept = None;
            // Code in a header needs the bounds of a list, which one in the frame does not have.
            let is_put = value
                .filter(|_| slot.list_room.is_none() || self.inline.is_none())
                .and_then(|value| slot.put_plainly(&host, frame, value, &mut kept));
            if let Some(kept) = kept {
                held.uses.push(kept);
            } else if is_put.is_some() || slot.bound.is_some() {
                continue;
            } else if let Some(cell) = slot.cell.filter(|_| value.is_none()) {
                slot.put_cell(frame, cell);
            } else {
                put(self, slot, position, frame, value, &mut held).map_err(|error| {
                    self.at_argument(variadic::with_format(host, self, position, args, error), plan, position)
                })?;
            }
        }
        if plan.has_bounds {
            self.put_bounded(frame, args, &mut held)?;
        }
        // Held until the results are read, which may lie in the library's own memory.
        let _open = self.enter::<H>()?;
        if self.fails_on().is_some() {
            process::set_errno(0);
            process::set_last_error(0);
        }
        let outcome = run(frame, &mut held)?;
        let failure = if held.others.is_empty() { None } else { held.failure(self) };
        let returned = Returned { host, function: self, frame, args, held: &held.others };
        if plan.has_receivers {
            returned.link_stored_pointers()?;
        }
        outcome?;
        match failure {
            Some((error, Some(position))) => Err(self.at_argument(error, plan, position)),
            Some((error, None)) => Err(error),
            None => finish(returned),
        }
    }

    #[cold]
    pub(super) fn wrong_count(&self, given: usize) -> Error {
        let (wanted, given) = (self.plan().inputs - self.uncounted(), given.saturating_sub(self.uncounted()));
        let least = match (self.signature().variadic, self.plan().omissible) {
            (true, _) => "at least ".to_owned(),
            (_, 0) => String::new(),
            (_, omissible) => format!("from {} to ", wanted.saturating_sub(omissible)),
        };
        let plural = if wanted == 1 { "" } else { "s" };
        error!(
            Type,
            "{} takes {least}{wanted} argument{plural}, got {given}: {}",
            self.label(),
            self.prototype()
        )
    }

    /// Names the argument at `position` in an error. Scripts do not count out-parameters.
    #[cold]
    pub(crate) fn at_argument(&self, error: Error, plan: &Plan, position: usize) -> Error {
        let number =
            1 + plan.arguments[..position].iter().filter(|slot| slot.direction != Direction::Out).count();
        let number =
            self.inline.as_ref().and_then(|inline| inline.argument_number(position)).unwrap_or(number);
        let number = number.saturating_sub(self.uncounted());
        let name = plan.signature.params.get(position).and_then(|param| param.name.as_deref());
        let name = name.map(|name| format!(" '{name}'")).unwrap_or_default();
        error.at(format_args!(
            "{} argument {number}{name} ({})",
            self.label(),
            plan.arguments[position].shape()
        ))
    }
}

/// Fills a slot by the full rules. An out-parameter has no value.
#[inline(never)]
pub(super) fn put<'a, H: Host>(
    function: &Function,
    slot: &'a Slot,
    position: usize,
    frame: Frame<'_>,
    value: Option<H::Value>,
    held: &mut Held<'a, H>,
) -> Result<()> {
    let (host, shape, place) = (*held.host, slot.shape(), frame.value(slot));
    let mut value = value;
    if let Some(given) = value.filter(|_| slot.is_automation && slot.direction == Direction::In)
        && let Some(made) = super::com::Temporary::new(host, shape, given)?
    {
        value = Some(host.borrow(&made.1));
        held.others.push(Hold::Temporary(made));
    }
    match value.filter(|_| slot.direction == Direction::In) {
        None => place.write_address(put_output(host, slot, position, frame.place, value, held)?),
        Some(value)
            if shape.is_bstr() && host.text(value).is_some() && function.name() == Some("SysFreeString") =>
        {
            bail!(Type, "text needs no freeing; a BSTR that came as text was freed then")
        }
        Some(value) if shape.form.is_pointer() => {
            let least = slot.length.map(|length| length.saturating_mul(shape.inner().known_size()));
            place.write_address(slot.checked(held.pointer(shape, least, position, value)?)?);
        }
        Some(value) if shape.form.is_arithmetic() => match message_pointer(host, function, shape, value)? {
            Some(pointer) => place.write_address(held.pointer(pointer, None, position, value)?),
            None => convert::store(host, shape, place.into(), value)?,
        },
        Some(value) if shape.form == Form::VaList => {
            // A copy, so that the script can use its list again.
            let list = initialised(host, shape.into(), value)?;
            place.write_address(shape.process().list_as_argument(*list.site(host)));
            held.others.push(Hold::Value(list.value));
        }
        Some(value) => put_aggregate(host, slot, place, value, held)?,
    }
    frame.send(slot);
    Ok(())
}

impl Slot {
    /// Points an out-parameter at its cleared `cell`, which lies in the frame.
    #[inline(always)]
    fn put_cell(&self, frame: Frame<'_>, cell: usize) {
        let cell = frame.place.at(cell);
        cell.write([0_u8; CELL_BYTES]);
        frame.value(self).write_address(cell.address());
        frame.send(self);
    }

    /// Checks the `address` that it is to hold.
    #[inline]
    pub(crate) fn checked(&self, address: usize) -> Result<usize> {
        if address == 0 && self.non_null {
            bail!(Value, "it is declared nonnull, so NULL would crash")
        } else {
            Ok(address)
        }
    }
}

/// The type of pointer that `value` is, if it is one and `shape` is the word that goes with a Windows message.
fn message_pointer<'a, H: Host>(
    host: H,
    function: &Function,
    shape: &'a Shape,
    value: H::Value,
) -> Result<Option<&'a Shape>> {
    let namespace = shape.namespace();
    if !shape.ty().is_named(&["LPARAM", "WPARAM"])
        || shape.known_size() != namespace.void().pointer().known_size()
    {
        return Ok(None);
    }
    let letter = |name: &str| namespace.parse_type(name.as_bytes()).map(|ty| Some(ty.shape));
    match (host.inspect(value)?, function.name().and_then(|name| name.chars().last())) {
        (Fact::Text(_) | Fact::Path, Some('W')) => letter("LPWSTR"),
        (Fact::Text(_) | Fact::Path, Some('A')) => letter("LPSTR"),
        (Fact::Text(_) | Fact::Path, _) => bail!(
            Type,
            "the function's name ends in neither W nor A, so the text could be wide or not; pass new(\"WCHAR[]\", text) or new(\"CHAR[]\", text)"
        ),
        (Fact::Object(object), _) if object.role() == Role::Number || object.shape().matches(shape) => {
            Ok(None)
        }
        (Fact::Object(object), _) if object.role() == Role::Single && object.shape().form.is_arithmetic() => {
            bail!(Type, "a box could mean its number or its address here; pass box.value or addressof(box)")
        }
        (
            Fact::Null
            | Fact::Object(_)
            | Fact::Buffer
            | Fact::Address(_)
            | Fact::Pointer(..)
            | Fact::Function(_),
            _,
        ) => Ok(Some(namespace.void().pointer())),
        _ => Ok(None),
    }
}

#[inline(always)]
fn put_aggregate<H: Host>(
    host: H,
    slot: &Slot,
    place: Place<'_>,
    value: H::Value,
    held: &mut Held<'_, H>,
) -> Result<()> {
    let (shape, footprint) = (slot.shape(), slot.shape().footprint()?);
    match held
        .host
        .object(value)
        .filter(|object| object.role() == Role::Single && shape.is_known_as(object.shape()))
    {
        Some(object) => {
            let data = Data::new(host, value, object);
            place.write_bytes(data.access(0, footprint.size)?.site().bytes(footprint.size));
            if footprint.has_pointers {
                held.pin(data)?;
            }
        }
        // An owner keeps alive the strings and arrays that the initialiser makes.
        None if footprint.has_pointers => {
            let made = initialised(host, shape.into(), value)?;
            place.write_bytes(made.site(host).bytes(footprint.size));
            held.others.push(Hold::Value(made.value));
        }
        None => {
            place.clear(footprint.size);
            convert::initialise(host, shape, place.into(), value)?;
        }
    }
    Ok(())
}

/// Makes what an out-parameter points to, and gives its address.
#[inline(always)]
fn put_output<H: Host>(
    host: H,
    slot: &Slot,
    position: usize,
    frame: Place<'_>,
    first: Option<H::Value>,
    held: &mut Held<'_, H>,
) -> Result<usize> {
    if let Some(cell) = slot.cell.map(|at| frame.at(at)) {
        let target = slot.shape().inner();
        cell.clear(target.size()?);
        first.map_or(Ok(()), |value| convert::store(host, target, cell.into(), value))?;
        return Ok(cell.address());
    }
    let target = slot.shape().inner();
    new_output(
        slot.length.map_or(target.into(), |length| TypeRef { shape: target.array(), length: Some(length) }),
        position,
        first,
        held,
    )
}

/// Makes memory of type `ty` for the out-parameter at `position`, and gives its address.
#[inline(always)]
pub(super) fn new_output<H: Host>(
    ty: TypeRef<'_>,
    position: usize,
    first: Option<H::Value>,
    held: &mut Held<'_, H>,
) -> Result<usize> {
    let host = *held.host;
    let made = first.map_or_else(|| memory::zeroed(host, ty), |value| initialised(host, ty, value))?;
    let address = made.object().address();
    held.others.push(Hold::Output(made, position));
    Ok(address)
}
