//! Calls that need only shortcuts: plain numbers, strings, pointers and small records.
//!
//! The one routine here is compiled for several argument counts, so that the commonest calls run no
//! loop. Each version is a *route*, and a binding has one entry point for each. A value that is not
//! plain sends the call to the full rules in `run`, before anything has happened.

use super::Function;
use super::frame::Room;
use super::plan::{LIST_BYTES, Shortcut, Slot};
use super::results::Returned;
use crate::Result;
use crate::convert::{aggregate, pointer, text};
use crate::host::{Arguments, Host};
use crate::lifetime::Use;
use crate::memory::{Data, Place, Role};

/// How many routes there are.
pub const ROUTES: usize = 10;
/// Any number of arguments.
const ANY: usize = usize::MAX;
/// The most arguments of a plain call that are not all numbers.
const MOST_KEPT: usize = 8;

/// An array of a binding's entry point, which is generic over a route, for each route.
#[macro_export]
macro_rules! each_route {
    ($entry:ident) => {
        [
            $entry::<0>,
            $entry::<1>,
            $entry::<2>,
            $entry::<3>,
            $entry::<4>,
            $entry::<5>,
            $entry::<6>,
            $entry::<7>,
            $entry::<8>,
            $entry::<9>,
        ]
    };
}

impl Function {
    /// The fastest route for [`Function::call_by`].
    pub fn route(&self) -> usize {
        match (self.plain_count, self.plan().takes_only_numbers) {
            (ANY, _) => 9,
            (count @ 0..=3, true) => count,
            (_, true) => 4,
            (count @ 1..=3, false) => 4 + count,
            (..=MOST_KEPT, false) => 8,
            _ => 9,
        }
    }

    /// Converts `args`, calls C, and converts what it gives. If an argument is bad, C is not called.
    #[inline(never)]
    pub fn call<H: Host>(&self, host: H, args: impl Arguments<H>) -> Result<H::Results> {
        self.call_plainly::<H, ANY, MOST_KEPT>(host, args)
    }

    /// [`Function::call`], compiled for one route. Any route gives the same result.
    #[inline(always)]
    pub fn call_by<H: Host, const ROUTE: usize>(
        &self,
        host: H,
        args: impl Arguments<H>,
    ) -> Result<H::Results> {
        match ROUTE {
            0 => self.call_plainly::<H, 0, 0>(host, args),
            1 => self.call_plainly::<H, 1, 0>(host, args),
            2 => self.call_plainly::<H, 2, 0>(host, args),
            3 => self.call_plainly::<H, 3, 0>(host, args),
            4 => self.call_plainly::<H, ANY, 0>(host, args),
            5 => self.call_plainly::<H, 1, 1>(host, args),
            6 => self.call_plainly::<H, 2, 2>(host, args),
            7 => self.call_plainly::<H, 3, 3>(host, args),
            8 => self.call(host, args),
            _ => self.call_in_full(host, args),
        }
    }

    /// Takes `COUNT` arguments. With no room to keep memory open (`KEPT`), they must all be numbers.
    #[inline(always)]
    fn call_plainly<H: Host, const COUNT: usize, const KEPT: usize>(
        &self,
        host: H,
        args: impl Arguments<H>,
    ) -> Result<H::Results> {
        let count = if COUNT == ANY { args.count() } else { COUNT };
        if args.count() != count || self.plain_count != count || (KEPT > 0 && count > KEPT) {
            return self.call_in_full(host, args);
        }
        let plan = self.plan();
        // SAFETY: `plain_count` is the number of slots, or more than any call has.
        let slots = unsafe { plan.arguments.get_unchecked(..count) };
        let (mut room, mut uses) = (Room::new(), [const { None }; KEPT]);
        let frame = room.frame();
        for (index, slot) in slots.iter().enumerate() {
            let (place, value) = (frame.at(slot.at), args.get(index));
            let put = match uses.get_mut(index) {
                Some(kept) => slot.put_plainly(host, place, value, kept),
                None => slot.put_number(host, place, value),
            };
            if put.is_none() {
                drop(uses);
                return self.call_in_full(host, args);
            }
        }
        let _open = self.namespace().gate.enter::<H>().ok_or_else(|| self.unloaded())?;
        self.invoke(host, plan, frame)?;
        Returned { host, function: self, plan, frame, args, held: &[] }.only_result()
    }
}

impl Slot {
    /// Fills the slot by its shortcut, and puts in `kept` what must stay open during the call. It
    /// gives `None` if the value needs the full rules.
    #[inline(always)]
    pub(super) fn put_plainly<H: Host>(
        &self,
        host: H,
        place: Place<'_, H>,
        value: H::Value,
        kept: &mut Option<Use<'_, H>>,
    ) -> Option<()> {
        if self.shortcut < Shortcut::Bytes {
            return self.put_number(host, place, value);
        }
        if self.shortcut == Shortcut::Bytes
            && let Some(string) = host.text(value)
        {
            return text::is_whole(string).then(|| place.write(string.bytes.as_ptr().expose_provenance()));
        }
        let shape = self.shape();
        let Some(object) = host.object(value) else {
            return self.other_address(host, place, value).map(|address| place.write(address));
        };
        if self.shortcut == Shortcut::Record {
            let is_same = object.role() == Role::Place && shape.is_known_as(object.shape());
            let size = shape.size().ok().filter(|_| is_same)?;
            let source = Data::new(host, value, object).access(0, size).ok()?;
            place.write_bytes(source.place.bytes(size));
            return Some(());
        }
        if self.shortcut == Shortcut::None || !pointer::is_plain(object, shape.inner()) {
            return None;
        }
        if let Some(region) = object.region() {
            *kept = Some(region.gate().enter()?);
        }
        place.write(object.address());
        Some(())
    }

    /// The address that NULL, a plain buffer or a short list stands for, if this is a pointer that takes it.
    #[inline(never)]
    fn other_address<H: Host>(&self, host: H, place: Place<'_, H>, value: H::Value) -> Option<usize> {
        if !matches!(self.shortcut, Shortcut::Bytes | Shortcut::Pointer) {
            return None;
        }
        let target = self.shape().inner();
        if let Some(buffer) = host.plain_buffer(value) {
            return pointer::is_plain_buffer(&buffer, target).then_some(buffer.address);
        }
        if host.is_null(value) {
            return (!self.non_null).then_some(0);
        }
        let (at, most) = self.list_room?;
        let room = Place::foreign(place.address - self.at + at);
        // Zeroed, so that C finds no stale values if it reads a little too far.
        room.write([0_u8; LIST_BYTES]);
        aggregate::fill_plainly(host, target, most, room, value).then_some(room.address)
    }
}
