//! Calls that need only shortcuts. A value is *plain* if a shortcut can convert it.
//!
//! The one routine here is compiled for several argument counts, so that the commonest calls run no
//! loop. Each version is a *route*, and a binding has one entry point for each. A value that is not
//! plain sends the call to the full rules in `run`, before anything has happened.

use super::bounds;
use super::frame::{Frame, Room};
use super::results::Returned;
use crate::Result;
use crate::convert::{aggregate, pointer, text};
use crate::gate::Use;
use crate::host::{Arguments, Host, TextKind};
use crate::memory::Data;
use crate::process::Place;
use crate::shape::{LIST_BYTES, Shortcut, Slot};
use crate::value::{Function, Role};

/// The versions of [`Function::call`]. Any of them gives the same result for any function.
pub mod routes {
    use super::*;

    /// How many routes [`each_route`](crate::each_route) lists.
    pub const COUNT: usize = 10;
    /// Any number of arguments.
    pub const ANY: usize = usize::MAX;
    /// The most arguments of a plain call that are not all numbers.
    pub const MOST_MIXED: usize = 8;

    /// One version.
    pub trait Route {
        /// Whether it calls `function` at full speed.
        fn suits(function: &Function) -> bool;
        /// Makes the call.
        fn call<H: Host>(function: &Function, host: H, args: impl Arguments<H>) -> Result<H::Results>;
    }

    /// For `ARGUMENTS` plain values, of which the first `MIXED` may be other than numbers.
    pub struct Plain<const ARGUMENTS: usize, const MIXED: usize>;
    /// For functions that need the full rules.
    pub struct Full;

    impl<const ARGUMENTS: usize, const MIXED: usize> Route for Plain<ARGUMENTS, MIXED> {
        fn suits(function: &Function) -> bool {
            let count = function.plain_count;
            count != usize::MAX
                && (ARGUMENTS == count || ARGUMENTS == ANY)
                && (count <= MIXED || function.plan().takes_only_numbers)
        }

        #[inline(always)]
        fn call<H: Host>(function: &Function, host: H, args: impl Arguments<H>) -> Result<H::Results> {
            function.call_plainly::<H, ARGUMENTS, MIXED>(host, args)
        }
    }

    impl Route for Full {
        fn suits(_: &Function) -> bool {
            true
        }

        #[inline(always)]
        fn call<H: Host>(function: &Function, host: H, args: impl Arguments<H>) -> Result<H::Results> {
            function.call_in_full(host, args)
        }
    }
}

/// An array of a binding's entry point, which is generic over a route, for each route. The fastest come first.
#[macro_export]
macro_rules! each_route {
    ($entry:ident) => {{
        use $crate::call::routes::{ANY, Full, MOST_MIXED, Plain};
        [
            $entry::<Plain<0, 0>>,
            $entry::<Plain<1, 0>>,
            $entry::<Plain<2, 0>>,
            $entry::<Plain<3, 0>>,
            $entry::<Plain<ANY, 0>>,
            $entry::<Plain<1, 1>>,
            $entry::<Plain<2, 2>>,
            $entry::<Plain<3, 3>>,
            $entry::<Plain<ANY, MOST_MIXED>>,
            $entry::<Full>,
        ]
    }};
}

impl Function {
    /// The position of its fastest route in [`each_route`].
    pub fn route(&self) -> usize {
        fn suits<R: routes::Route>(function: &Function) -> bool {
            R::suits(function)
        }
        each_route!(suits).iter().take_while(|suits| !suits(self)).count()
    }

    /// Converts `args`, calls C, and converts what it gives. If an argument is bad, C is not called.
    #[inline(never)]
    pub fn call<H: Host>(&self, host: H, args: impl Arguments<H>) -> Result<H::Results> {
        self.call_plainly::<H, { routes::ANY }, { routes::MOST_MIXED }>(host, args)
    }

    #[inline(always)]
    fn call_plainly<H: Host, const ARGUMENTS: usize, const MIXED: usize>(
        &self,
        host: H,
        args: impl Arguments<H>,
    ) -> Result<H::Results> {
        let count = if ARGUMENTS == routes::ANY { args.count() } else { ARGUMENTS };
        if args.count() != count || self.plain_count != count || (MIXED > 0 && count > MIXED) {
            return self.call_in_full(host, args);
        }
        let (plan, mut room, mut uses) = (self.plan(), Room::new(), [const { None }; MIXED]);
        #[allow(unsafe_code)]
        // SAFETY: `plain_count` is the number of slots, or more than any call has.
        let slots = unsafe { plan.arguments.get_unchecked(..count) };
        let frame = Frame { plan, place: room.place() };
        for (index, slot) in slots.iter().enumerate() {
            let put = match uses.get_mut(index) {
                Some(kept) => slot.put_plainly(&host, frame, args.get(index), kept),
                None => slot.put_number(host, frame.value(slot), args.get(index)),
            };
            if put.is_none() {
                drop(uses);
                return self.call_in_full(host, args);
            }
        }
        if MIXED > 0 && plan.has_bounds && !bounds::are_plainly_met(host, plan, args) {
            drop(uses);
            return self.call_in_full(host, args);
        }
        let _open = self.enter::<H>()?;
        frame.run::<H, true>(host, self, (MIXED > 0).then_some(&uses))?;
        Returned::only_result(host, frame, || Returned { host, function: self, frame, args, held: &[] })
    }
}

impl Slot {
    /// Fills the slot by its shortcut, and puts in `kept` what must stay open during the call. It
    /// gives `None` if the value needs the full rules.
    #[inline(always)]
    pub(super) fn put_plainly<'a, H: Host>(
        &self,
        borrowed: &'a H,
        frame: Frame<'_>,
        value: H::Value,
        kept: &mut Option<Use<'a, H>>,
    ) -> Option<()> {
        let (host, place) = (*borrowed, frame.value(self));
        if self.shortcut < Shortcut::Bytes {
            return self.put_number(host, place, value);
        }
        if self.shortcut == Shortcut::Bytes
            && let Some(string) = host.text(value)
        {
            return text::is_whole(string)
                .then(|| place.write_address(string.bytes.as_ptr().expose_provenance()));
        }
        let shape = self.shape();
        let Some(object) = borrowed.object(value) else {
            return self.other_address(host, frame.place, value).map(|address| place.write_address(address));
        };
        if self.shortcut == Shortcut::Record {
            let is_same = object.role() == Role::Single && shape.is_known_as(object.shape());
            let size = shape.size().ok().filter(|_| is_same)?;
            let source = Data::new(host, value, object).access(0, size).ok()?;
            place.write_bytes(source.site().bytes(size));
            return Some(());
        }
        if self.shortcut == Shortcut::None || !pointer::is_plain(object, shape.inner()) {
            return None;
        }
        if let Some(region) = object.region() {
            if self.may_receive && object.target().has_pointers() {
                return None;
            }
            *kept = Some(region.gate().enter()?);
        }
        place.write_address(object.address());
        Some(())
    }

    /// The address that NULL, ASCII, a plain buffer or a short list stands for, if this is a pointer that takes it.
    #[inline(never)]
    fn other_address<H: Host>(&self, host: H, frame: Place<'_>, value: H::Value) -> Option<usize> {
        if !matches!(self.shortcut, Shortcut::Bytes | Shortcut::Pointer) {
            return None;
        }
        let target = self.shape().inner();
        if let Some(string) = host.text(value) {
            if let Some(unit @ 2..) = target.text_unit() {
                let room = self.list_room.filter(|_| self.bound.is_none()).map(|(at, _)| frame.at(at))?;
                return text::widen_plainly(string, unit, room.first(LIST_BYTES)).then_some(room.address());
            }
            if !target.is_raw() || !target.is_const {
                return None;
            }
            // Every encoding leaves ASCII as it is.
            let is_same = string.kind == TextKind::Bytes || (string.bytes.is_ascii() && !target.is_binary());
            return (is_same && text::is_whole(string)).then(|| string.bytes.as_ptr().expose_provenance());
        }
        if let Some(buffer) = host.plain_buffer(value) {
            return pointer::is_plain_buffer(&buffer, target).then_some(buffer.place.address());
        }
        if host.is_null(value) {
            return (!self.non_null).then_some(0);
        }
        let (at, most) = self.list_room?;
        let room = frame.at(at);
        // Zeroed, so that C finds no stale values if it reads a little too far.
        room.write([0_u8; LIST_BYTES]);
        aggregate::fill_plainly(host, target, most, room, value).then_some(room.address())
    }
}
