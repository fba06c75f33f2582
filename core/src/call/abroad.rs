//! Calls of a function that lies in a helper, and the copies that bring it the script's own memory.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::frame::Frame;
use super::held::{Held, Hold};
use crate::gate::Uses;
use crate::host::Host;
use crate::memory::links;
use crate::process::{EndedInCallback, Lender, Loan, Passage, Place, Process, Rows, Thread, Width, failures};
use crate::types::Direction;
use crate::value::Function;
use crate::{Error, ErrorKind, Result, error};

/// Memory of the script's, which an argument points into.
pub(super) struct Copied {
    /// That of the argument.
    pub position: usize,
    /// What the argument points to.
    pub address: usize,
    /// All that C may reach from there.
    pub range: Range<usize>,
    pub nature: Nature,
    /// Where the copy of `range` lies, once it is made.
    pub start: usize,
}

/// Who can change copied memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nature {
    /// Nobody.
    Constant,
    /// Only C, and that is an error.
    Guarded,
    /// C and the script.
    Mutable,
}

impl Copied {
    /// What the script has for an `address` in the copy, or just past it.
    pub fn original_of(&self, address: usize) -> Option<usize> {
        Some(address.wrapping_sub(self.start))
            .filter(|&offset| offset <= self.range.len())
            .map(|offset| self.range.start + offset)
    }

    /// What C has for the argument.
    pub fn copy_of_address(&self) -> usize {
        self.start + (self.address - self.range.start)
    }

    pub fn original(&self) -> Place<'_> {
        place(&self.range)
    }
}

#[allow(unsafe_code)]
fn place(range: &Range<usize>) -> Place<'_> {
    // SAFETY: the call holds both the original and the copy, and writes only to what C may write to.
    unsafe { Place::new(range.start, range.len(), Width::HOST) }
}

fn fingerprint(copied: &Copied) -> Option<u64> {
    (copied.nature == Nature::Mutable)
        .then(|| FxBuildHasher.hash_one(copied.original().bytes(copied.range.len())))
}

impl<H: Host> Held<'_, H> {
    pub fn copies(&self) -> impl Iterator<Item = &Copied> {
        copies(&self.others)
    }
}

pub(super) fn copies<'h, H: Host>(held: &'h [Hold<'_, H>]) -> impl Iterator<Item = &'h Copied> {
    held.iter().filter_map(|hold| if let Hold::Copied(copied) = hold { Some(copied) } else { None })
}

/// One call in a helper, or a loop of them, with its copies.
pub(super) struct Trip<'t> {
    function: &'t Function,
    frame: Frame<'t>,
    passage: &'t Passage,
    /// Each with the position of the argument that it ends with.
    loans: SmallVec<[(Loan<'t>, usize); 2]>,
    /// For each copy, what the script's memory held.
    fingerprints: SmallVec<[Option<u64>; 2]>,
}

impl<'t> Trip<'t> {
    /// Makes the copies, and points the arguments in `frame` to them.
    pub fn new<H: Host>(
        function: &'t Function,
        frame: Frame<'t>,
        passage: &'t Passage,
        held: &mut Held<'_, H>,
    ) -> Result<Self> {
        let fingerprints = held.copies().map(fingerprint).collect();
        let mut trip = Self { function, frame, passage, loans: SmallVec::new(), fingerprints };
        if !trip.fingerprints.is_empty() {
            trip.lend(held).map_err(|error| error.at(function.label()))?;
        }
        Ok(trip)
    }

    fn process(&self) -> &'t Process {
        &self.function.namespace().process
    }

    fn lend<H: Host>(&mut self, held: &mut Held<'_, H>) -> Result<()> {
        let Some(helper) = self.process().helper() else { return Ok(()) };
        let all = held
            .others
            .iter_mut()
            .filter_map(|hold| if let Hold::Copied(copied) = hold { Some(copied) } else { None });
        let mut all: SmallVec<[&mut Copied; 4]> = all.collect();
        // A file's name comes as text, and may be relative.
        if all.iter().any(|copied| copied.nature != Nature::Mutable) {
            helper.follow_folder()?;
        }
        all.sort_unstable_by_key(|copied| (copied.range.start, std::cmp::Reverse(copied.range.end)));
        let mut rest = &mut all[..];
        while let Some(first) = rest.first() {
            // Arguments that overlap share one copy, as `memmove` or a pair of begin and end needs.
            let (mut whole, mut last, mut count) = (first.range.clone(), first.position, 1);
            while let Some(next) = rest
                .get(count)
                .filter(|next| next.range.start < whole.end + usize::from(next.range.is_empty()))
            {
                if next.range.end > whole.end {
                    (whole.end, last) = (next.range.end, next.position);
                }
                count += 1;
            }
            let lender = Lender { function: self.function.shared_name(), number: self.number(last) };
            let align = whole.len().next_power_of_two().min(if whole.len() < 64 { 16 } else { 64 });
            let loan = helper.lend(place(&whole).bytes(whole.len()), align, lender)?;
            let group;
            (group, rest) = rest.split_at_mut(count);
            for copied in group {
                copied.start = loan.address() + (copied.range.start - whole.start);
                if let Some(slot) = self.frame.plan.arguments.get(copied.position) {
                    self.frame.value(slot).write_address(copied.copy_of_address());
                }
            }
            self.loans.push((loan, last));
        }
        Ok(())
    }

    /// How the script counts the argument at `position`.
    fn number(&self, position: usize) -> usize {
        1 + self
            .frame
            .plan
            .arguments
            .iter()
            .take(position)
            .filter(|slot| slot.direction != Direction::Out)
            .count()
    }

    /// Makes the call, or does some `rows`, while the script can see Ctrl-C. It fails if the helper has ended. The inner
    /// result is the row to go on with, or the error of a callback or of C.
    pub fn run<H: Host>(&self, host: H, uses: &dyn Uses, rows: Option<Box<Rows>>) -> Result<Result<usize>> {
        call_in_helper(host, (self.function, self.frame, self.passage), uses, (self.pages().collect(), rows))
    }

    /// Where its copies lie.
    pub fn pages(&self) -> impl Iterator<Item = Range<usize>> {
        self.loans.iter().map(|(loan, _)| loan.pages())
    }

    /// Brings back what C wrote to the copies, unless something is amiss with them.
    pub fn finish<H: Host>(self, held: &Held<'_, H>) -> Result<()> {
        let at = |error: Error, position: usize| match position < self.frame.plan.arguments.len() {
            true => self.function.at_argument(error, self.frame.plan, position),
            false => error.at("map's 'out'"),
        };
        if let Some((_, position)) = self.loans.iter().find(|(loan, _)| loan.is_overrun()) {
            return Err(at(
                error!(Call, "C wrote past the end of its copy, so the memory is left as it was"),
                *position,
            ));
        }
        if let Some((copied, _)) =
            held.copies().zip(&self.fingerprints).find(|(copied, before)| fingerprint(copied) != **before)
        {
            let advice = "the script changed it during the call, while the helper process had a copy; use memory from lib.new, which both share";
            return Err(at(error!(Value, "{advice}"), copied.position));
        }
        for copied in held.copies().filter(|copied| copied.nature != Nature::Constant) {
            let (size, copy) = (copied.range.len(), copied.start..copied.start + copied.range.len());
            if copied.original().bytes(size) != place(&copy).bytes(size) {
                copied.original().write_bytes(place(&copy).bytes(size));
            }
        }
        Ok(())
    }
}

/// Makes a call in a helper. It fails if the helper has ended, and the inner result is that of [`Frame::run`].
#[inline(never)]
pub(super) fn run<H: Host>(
    function: &Function,
    frame: Frame<'_>,
    passage: &Passage,
    held: &mut Held<'_, H>,
) -> Result<Result<()>> {
    let trip = Trip::new(function, frame, passage, held)?;
    let outcome = trip.run(*held.host, &held.uses, None)?;
    let finished = trip.finish(held);
    Ok(outcome.and(finished))
}

/// [`Trip::run`], while C may use these `pages`.
pub(super) fn call_in_helper<H: Host>(
    host: H,
    (function, frame, passage): (&Function, Frame<'_>, &Passage),
    uses: &dyn Uses,
    (pages, rows): (Vec<Range<usize>>, Option<Box<Rows>>),
) -> Result<Result<usize>> {
    let (process, thread) = (&function.namespace().process, Thread::current());
    let wait = |advance: &mut dyn FnMut() -> Result<bool>| {
        while !thread.in_call_of(&function.namespace().gate, Some(uses), || {
            host.unlocked(function.may_block(), &mut *advance)
        })? {
            host.check_interrupt()?;
        }
        Ok(())
    };
    let outcome = process.call_in_helper((passage, function.code, frame.place), (pages, rows), wait);
    let named =
        |error: Error| if error.kind() == ErrorKind::Script { error } else { error.at(function.label()) };
    match (outcome, thread.may_have_failed().then(failures::take).flatten()) {
        (Ok(_), Some(failure)) => Ok(Err(failure)),
        (Ok(outcome), None) => Ok(outcome.map_err(named)),
        (Err(error), failure) => {
            links::forget_helper(host, process);
            if let Some(failure) = failure.as_ref().filter(|_| error.payload::<EndedInCallback>().is_some()) {
                return Err(failure.clone());
            }
            failure.into_iter().for_each(|failure| host.report(failure));
            Err(named(error))
        }
    }
}
