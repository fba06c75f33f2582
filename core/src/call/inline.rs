//! Calls of a function whose code is in a header. Its arguments and results follow the same rules as any other's.

use std::ops::Range;

use smallvec::SmallVec;

use super::abroad::{Nature, Trip, call_in_helper};
use super::frame::{Frame, Room};
use super::held::{Held, Hold};
use super::results::Returned;
use crate::gate::Uses;
use crate::host::{Arguments, Fact, Host};
use crate::memory::{self, Data};
use crate::process::{Place, Process};
use crate::shape::{Form, Plan, Shortcut};
use crate::types::Direction;
use crate::value::{Function, Region};
use crate::{Result, convert};

/// The second loop among the core's modules: code from a header is called like a library's, and calls the library.
/// `interpret` implements this for every host.
pub(crate) trait RunsInline: Host {
    /// Calls `function`, which is inline.
    fn call_inline(self, function: &Function, args: impl Arguments<Self>) -> Result<Self::Results>;
}

/// Memory whose bounds are known.
#[derive(Clone)]
pub(crate) struct Block {
    pub range: Range<usize>,
    pub is_read_only: bool,
}

/// What a call lends to the code that it runs.
pub(crate) struct Lent<'a, H: Host> {
    pub host: H,
    /// What the arguments point into, as the library's process sees it.
    pub blocks: SmallVec<[Block; 4]>,
    /// The memory that was asked for, which lasts while the result points into it.
    pub lasting: Option<usize>,
    /// The arguments that keep other memory alive.
    holders: SmallVec<[H::Value; 2]>,
    uses: &'a dyn Uses,
    /// The pages of the copies that a helper has.
    loans: Vec<Range<usize>>,
}

#[inline]
fn block_of(region: &Region) -> Option<Block> {
    region.extent().map(|range| Block { range, is_read_only: region.immutable })
}

impl<'a, H: Host> Lent<'a, H> {
    #[inline(always)]
    fn new(host: H, uses: &'a dyn Uses) -> Self {
        Self {
            host,
            blocks: SmallVec::new(),
            lasting: None,
            holders: SmallVec::new(),
            uses,
            loans: Vec::new(),
        }
    }

    /// Notes the memory that `value` is, if `process` has that at the same address.
    #[inline(always)]
    fn note(&mut self, process: &Process, value: H::Value) {
        let host = self.host;
        if let Some(object) = host.object(value) {
            let is_there = process.helper().is_none() || object.helper().is_some();
            if let Some(region) = object.region().filter(|_| is_there) {
                block_of(region).into_iter().for_each(|block| self.blocks.push(block));
                if region.has_links.load(std::sync::atomic::Ordering::Relaxed) {
                    self.holders.push(value);
                }
            }
        } else if process.helper().is_none() {
            let text = host.text(value).map(|text| (text.bytes.as_ptr().addr(), text.bytes.len() + 1, true));
            let buffer =
                || host.plain_buffer(value).map(|it| (it.place.address(), it.place.size(), it.read_only));
            let found = text.or_else(buffer);
            self.blocks.extend(
                found.map(|(start, size, is_read_only)| Block { range: start..start + size, is_read_only }),
            );
        }
    }

    /// Notes all that a call by the full rules has lent.
    fn note_all(&mut self, frame: Frame<'_>, args: impl Arguments<H>, held: &Held<'_, H>) -> Result<()> {
        let process = frame.plan.result.shape().process();
        let inputs = frame.plan.arguments.iter().filter(|slot| slot.direction != Direction::Out);
        for (index, slot) in inputs.enumerate().filter(|(_, slot)| !slot.form.is_arithmetic()) {
            // The copy of a list has room to spare, which is no part of it.
            if let (Fact::Sequence(length), Form::Pointer) = (self.host.inspect(args.get(index))?, slot.form)
                && slot.shape().inner().form.is_arithmetic()
                && slot.direction == Direction::In
            {
                let (start, size) =
                    (frame.value(slot).read_address(), length * slot.shape().inner().known_size());
                self.blocks.push(Block { range: start..start + size, is_read_only: false });
            }
            self.note(process, args.get(index));
        }
        for hold in &held.others {
            match hold {
                Hold::Value(value) | Hold::Output(memory::Made { value, .. }, _) => {
                    self.note(process, self.host.borrow(value))
                }
                Hold::Buffer(_, buffer, _)
                    if process.helper().is_none_or(|it| it.is_shared(buffer.place.address(), 0)) =>
                {
                    self.blocks.push(Block { range: buffer.place.range(), is_read_only: buffer.read_only })
                }
                Hold::Copied(copied) => {
                    let range = copied.start..copied.start + copied.range.len();
                    self.blocks.push(Block { range, is_read_only: copied.nature != Nature::Mutable });
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The block that an argument keeps alive at `address`.
    pub fn linked(&self, address: usize) -> Result<Option<Block>> {
        let (host, mut found) = (self.host, None);
        for owner in self.holders.iter().filter_map(|&holder| Data::within(&host, holder)?.owner()) {
            host.scoped(|| {
                let target = owner.target_at(host, address)?;
                if let Some(region) =
                    target.as_ref().and_then(|target| host.object(host.borrow(target))?.region())
                {
                    region.enter::<H>()?;
                    found = block_of(region).filter(|block| block.range.contains(&address)).or(found.take());
                }
                Ok(())
            })?;
        }
        Ok(found)
    }

    /// Calls a function of the library for the code, with a filled frame.
    #[inline(always)]
    pub fn call(&self, function: &Function, frame: Frame<'_>, blocking: bool) -> Result<()> {
        match &frame.plan.passage {
            None => frame
                .drive(self.host, (function, blocking), Some(self.uses), || frame.call::<false>(function)),
            Some(passage) => {
                call_in_helper(self.host, (function, frame, passage), self.uses, (self.loans.clone(), None))?
                    .map(drop)
            }
        }
    }
}

/// What a call gives back.
pub(crate) trait Gives<H: Host> {
    type Output;

    fn of<A: Arguments<H>>(returned: Returned<'_, '_, H, A>) -> Result<Self::Output>;
}

/// The result and the out-parameters.
pub(crate) struct AllResults;

/// Just the result, which is null if there is none.
pub(crate) struct OneValue;

impl<H: Host> Gives<H> for AllResults {
    type Output = H::Results;

    #[inline(always)]
    fn of<A: Arguments<H>>(returned: Returned<'_, '_, H, A>) -> Result<H::Results> {
        let function = returned.function;
        returned.results(function.fails_on())
    }
}

impl<H: Host> Gives<H> for OneValue {
    type Output = H::Owned;

    #[inline(always)]
    fn of<A: Arguments<H>>(returned: Returned<'_, '_, H, A>) -> Result<H::Owned> {
        let slot = &returned.frame.plan.result;
        match slot.form {
            Form::Void => Ok(returned.host.null()),
            form if form.is_arithmetic() => {
                convert::load(returned.host, slot.shape(), returned.frame.value(slot).into())
            }
            _ => returned.load(slot.shape(), returned.frame.value(slot), true),
        }
    }
}

impl Function {
    /// Converts `args`, has `run` answer them in the frame, and converts that. `run` may ask for so many `lasting` bytes.
    #[inline(always)]
    pub(crate) fn call_inline<H: Host, G: Gives<H>>(
        &self,
        host: H,
        args: impl Arguments<H>,
        lasting: usize,
        run: impl Fn(Frame<'_>, &Lent<'_, H>) -> Result<()>,
    ) -> Result<G::Output> {
        let (plan, mut room, mut uses) = (self.plan(), Room::new(), SmallVec::<[_; 2]>::new());
        let frame = Frame { plan, place: room.place() };
        let mut is_plain = lasting == 0 && args.count() == plan.arguments.len() && self.may_be_plain(plan);
        for (index, slot) in plan.arguments.iter().enumerate().take(if is_plain { usize::MAX } else { 0 }) {
            let (value, mut kept) = (args.get(index), None);
            // A short list would lie in the frame, with no bounds.
            let is_list = || {
                slot.list_room.is_some() && host.object(value).is_none() && host.plain_buffer(value).is_none()
            };
            is_plain = match slot.shortcut < Shortcut::Bytes {
                true => slot.put_number(host, frame.value(slot), value).is_some(),
                false => !is_list() && slot.put_plainly(&host, frame, value, &mut kept).is_some(),
            };
            if let Some(kept) = kept {
                uses.push(kept);
            } else if !is_plain {
                break;
            }
        }
        if !is_plain {
            drop(uses);
            return self.call_inline_in_full::<H, G>(host, args, lasting, &run);
        }
        let (_open, mut lent) = (self.enter::<H>()?, Lent::new(host, &uses));
        if !plan.takes_only_numbers {
            for (index, _) in plan.arguments.iter().enumerate().filter(|(_, slot)| slot.form.is_pointer()) {
                lent.note(&self.namespace().process, args.get(index));
            }
        }
        run(frame, &lent)?;
        G::of(Returned { host, function: self, frame, args, held: &[] })
    }

    #[inline(always)]
    fn may_be_plain(&self, plan: &Plan) -> bool {
        plan.fits_stack
            && !plan.has_bounds
            && !plan.has_outputs
            && !plan.signature.variadic
            && self.fails_on().is_none()
    }

    #[inline(never)]
    fn call_inline_in_full<H: Host, G: Gives<H>>(
        &self,
        host: H,
        args: impl Arguments<H>,
        lasting: usize,
        run: &dyn Fn(Frame<'_>, &Lent<'_, H>) -> Result<()>,
    ) -> Result<G::Output> {
        self.call_by(host, args, |frame, held| self.lend_to(frame, args, held, (lasting, &[]), run), G::of)
    }

    /// Calls it for code from a header that `outer` was lent to, and shows `finish` the result.
    pub(crate) fn call_within<H: Host>(
        &self,
        host: H,
        args: &[H::Value],
        outer: &Lent<'_, H>,
        run: impl Fn(Frame<'_>, &Lent<'_, H>) -> Result<()>,
        finish: &mut dyn FnMut(Place<'_>) -> Result<()>,
    ) -> Result<()> {
        self.call_by(
            host,
            args,
            |frame, held| self.lend_to(frame, args, held, (0, &outer.loans), &run),
            |returned| finish(returned.frame.value(&returned.frame.plan.result)),
        )
    }

    /// Lends `run` the arguments, so many `lasting` bytes, and the `loans` of an outer call.
    fn lend_to<H: Host>(
        &self,
        frame: Frame<'_>,
        args: impl Arguments<H>,
        held: &mut Held<'_, H>,
        (lasting, loans): (usize, &[Range<usize>]),
        run: &dyn Fn(Frame<'_>, &Lent<'_, H>) -> Result<()>,
    ) -> Result<Result<()>> {
        let made =
            (lasting > 0).then(|| memory::zeroed(*held.host, self.namespace().bytes(lasting))).transpose()?;
        let lasting = made.as_ref().map(|made| made.object().address());
        held.others.extend(made.map(|made| Hold::Value(made.value)));
        let trip =
            frame.plan.passage.as_ref().map(|passage| Trip::new(self, frame, passage, held)).transpose()?;
        let loans = loans.iter().cloned().chain(trip.iter().flat_map(Trip::pages)).collect();
        let mut lent = Lent { lasting, loans, ..Lent::new(*held.host, &held.uses) };
        lent.note_all(frame, args, held)?;
        let outcome = run(frame, &lent);
        self.namespace().process.check().map_err(|ended| outcome.clone().err().unwrap_or(ended))?;
        Ok(outcome.and(trip.map_or(Ok(()), |trip| trip.finish(held))))
    }
}
