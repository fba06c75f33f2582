//! The one driver of frames: their memory, moving values to where they travel, and the call itself.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use crate::Result;
use crate::abi::Passing;
use crate::convert;
use crate::gate::Uses;
use crate::host::Host;
use crate::process::{Fault, Place, Thread, Width, failures};
use crate::shape::{FENCE_BYTES, Form, Plan, STACK_FRAME, Shortcut, Slot};
use crate::value::Function;

/// Room on the stack for all but the largest frames.
#[repr(C, align(16))]
pub(crate) struct Room(MaybeUninit<[u8; STACK_FRAME]>);

/// Room for a frame that is larger, or must start as zeros. One with a fence needs no allocation.
pub(crate) struct Spill {
    near: MaybeUninit<[u8; FENCE_BYTES + STACK_FRAME]>,
    far: Vec<u8>,
}

impl Spill {
    #[inline(always)]
    pub fn new() -> Self {
        Self { near: MaybeUninit::uninit(), far: Vec::new() }
    }

    #[inline(never)]
    fn zeros(&mut self, size: usize, align: usize) -> Place<'_> {
        let start = match size + align <= size_of_val(&self.near) {
            true => self.near.as_mut_ptr().cast::<u8>(),
            false => {
                self.far.reserve(size + align);
                self.far.as_mut_ptr()
            }
        };
        // SAFETY: the place borrows the spill, which has room for it after any padding.
        let place =
            unsafe { Place::new(start.expose_provenance().next_multiple_of(align), size, Width::HOST) };
        place.clear(size);
        place
    }
}

/// The arguments and result of one call, where its plan places them.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub plan: &'a Plan,
    pub place: Place<'a>,
}

impl Room {
    #[inline(always)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    /// All of it. A value is read there only after it was written.
    #[inline(always)]
    pub fn place(&mut self) -> Place<'_> {
        // SAFETY: the place borrows the room.
        unsafe { Place::new(self.0.as_mut_ptr().expose_provenance(), STACK_FRAME, Width::HOST) }
    }

    /// A frame for `plan`: here if it fits, else in `spill`.
    #[inline(always)]
    pub fn frame<'a>(&'a mut self, plan: &'a Plan, spill: &'a mut Spill) -> Frame<'a> {
        let place =
            if plan.fits_stack { self.place() } else { spill.zeros(plan.frame_size, plan.frame_align) };
        Frame { plan, place }
    }
}

impl<'a> Frame<'a> {
    /// Where the value of `slot` is whole.
    #[inline(always)]
    pub fn value(self, slot: &Slot) -> Place<'a> {
        self.place.at(slot.at)
    }

    /// Sends off the value of `slot`, which was just written.
    #[inline(always)]
    pub fn send(self, slot: &Slot) {
        slot.scatter(self.value(slot), |at, _| self.place.at(at as usize));
    }

    /// Fills `slot` with a value that is in C's form already.
    #[inline(always)]
    pub fn put_bytes(self, slot: &Slot, bytes: &[u8]) {
        self.value(slot).write_bytes(bytes);
        self.send(slot);
    }

    /// Calls `function` once, and leaves its result whole. `IS_PLAIN` promises that the plan is plain.
    #[inline(always)]
    pub fn call<const IS_PLAIN: bool>(self, function: &Function) -> Result<(), Fault> {
        let (result, is_whole) = (&self.plan.result, IS_PLAIN || self.plan.result_is_whole);
        if !is_whole && matches!(result.passing, Passing::Indirect { .. }) {
            self.send(result);
        }
        // SAFETY: the frame was filled by this plan.
        let outcome =
            unsafe { function.namespace().process.call(&self.plan.caller, function.code, self.place) };
        let is_forgiven = |fault: Fault| {
            cfg!(all(windows, target_arch = "x86"))
                && function.namespace().policy.forgives_stdcall
                && fault.shows_stdcall(&self.plan.caller)
        };
        outcome.or_else(|fault| if is_forgiven(fault) { Ok(()) } else { Err(fault) })?;
        if !is_whole {
            result.gather(self.value(result), |at, _| self.place.at(at as usize));
        }
        Ok(())
    }

    /// Makes [`Frame::call`] for a script, while the caller keeps the library loaded and has these other `uses`.
    #[inline(always)]
    pub fn run<H: Host, const IS_PLAIN: bool>(
        self,
        host: H,
        function: &Function,
        uses: Option<&dyn Uses>,
    ) -> Result<()> {
        self.drive(
            host,
            (function, H::HAS_COSTLY_LOCK && function.releases()),
            uses,
            #[inline(always)]
            || self.call::<IS_PLAIN>(function),
        )
    }

    /// Runs `calls` outside the interpreter, and raises what went wrong in them or in their callbacks.
    #[inline(always)]
    pub fn drive<H: Host>(
        self,
        host: H,
        (function, blocking): (&Function, bool),
        uses: Option<&dyn Uses>,
        calls: impl FnOnce() -> Result<(), Fault>,
    ) -> Result<()> {
        let (thread, namespace) = (Thread::current(), function.namespace());
        let outcome = thread.in_call_of(
            &namespace.gate,
            uses,
            #[inline(always)]
            || {
                host.unlocked(
                    blocking,
                    #[inline(always)]
                    || thread.around_call(&namespace.process, calls),
                )
            },
        );
        if outcome.is_err() || thread.may_have_failed() {
            trouble(function, self.plan, outcome)
        } else {
            Ok(())
        }
    }
}

#[cold]
#[inline(never)]
fn trouble(function: &Function, plan: &Plan, outcome: Result<(), Fault>) -> Result<()> {
    let outcome = outcome.map_err(|fault| fault.explain(&plan.caller).at(function.label()));
    failures::take().map_or(outcome, Err)
}

impl Slot {
    /// Writes a plain number at `place`, where it travels. It gives `None` for all else.
    #[inline(always)]
    pub(crate) fn put_number<H: Host>(&self, host: H, place: Place<'_>, value: H::Value) -> Option<()> {
        if self.shortcut == Shortcut::Word {
            convert::plain_int(host, self.range, value).map(|int| place.write(int as isize))
        } else if self.shortcut == Shortcut::F64 {
            convert::plain_f64(host, value).map(|float| place.write(float))
        } else if self.shortcut == Shortcut::F32 {
            convert::plain_f32(host, value).map(|float| place.write(float))
        } else if cfg!(target_pointer_width = "32") && self.shortcut == Shortcut::Long {
            convert::plain_int(host, self.range, value).map(|int| place.write(int))
        } else {
            None
        }
    }

    /// Sends off the value in `whole`. `locate` finds so many bytes at an offset in the frame.
    #[inline(always)]
    pub(crate) fn scatter<'a>(&self, whole: Place<'_>, locate: impl Fn(u32, usize) -> Place<'a>) {
        match self.passing {
            Passing::Ignored => {}
            Passing::Whole { room, .. } => {
                let shape = self.shape();
                if shape.form == Form::Bool || shape.form.integer().is_some_and(|(width, _)| width < 64) {
                    // Callees count on small integers being extended.
                    let extended = convert::read_integer(shape, whole).bits().to_le_bytes();
                    whole.write_bytes(&extended[..room.min(8) as usize]);
                }
            }
            Passing::Split(ref pieces) => {
                for piece in pieces {
                    let bytes = whole.at(piece.offset as usize).bytes(piece.size as usize);
                    locate(piece.at, bytes.len()).write_bytes(bytes);
                }
            }
            Passing::Indirect { at, .. } => locate(at, size_of::<usize>()).write_address(whole.address()),
        }
    }

    /// Puts a value that travelled in pieces together in `whole`.
    #[inline]
    pub(crate) fn gather<'a>(&self, whole: Place<'_>, locate: impl Fn(u32, usize) -> Place<'a>) {
        if let Passing::Split(pieces) = &self.passing {
            whole.clear(self.shape().known_size());
            for piece in pieces {
                let size = piece.size as usize;
                whole.at(piece.offset as usize).write_bytes(locate(piece.at, size).bytes(size));
            }
        }
    }
}
