//! Serving one call from C: arguments to script values, the function, and its result or error.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;

use crate::abi::Passing;
use crate::call::frame::Room;
use crate::convert::{self, aggregate, pointer};
use crate::host::{Entry, Host};
use crate::memory::callback::{Status, find};
use crate::memory::{self, links};
use crate::process::{
    CallId, Handler, Incoming, Interrupted, Place, Thread, Width, complain, descend_into_script, failures,
};
use crate::shape::{CType, Form, Kept, Namespace, Plan, Shape, Slot, TypeRef};
use crate::{Error, Result};

/// What a trampoline runs.
pub(super) struct Closure<H: Host> {
    root: H::Root,
    status: Arc<Status>,
    ty: CType,
    plan: Kept<Plan>,
    namespace: Kept<Namespace>,
    on_error: OnError,
    has_complained: AtomicBool,
}

/// What becomes of C when the function fails or does not run.
#[derive(Default)]
pub(super) struct OnError {
    /// The result, unless it is zero.
    pub result: Option<Box<[u8]>>,
    pub unwinds: bool,
}

impl<H: Host> Closure<H> {
    pub fn new(function: &Shape, root: H::Root, status: Arc<Status>, on_error: OnError) -> Result<Self> {
        let (plan, namespace) = (Kept::new(function.plan()?), Kept::new(function.namespace()));
        let ty = TypeRef::from(function).to_owned();
        Ok(Self { root, status, ty, plan, namespace, on_error, has_complained: false.into() })
    }

    #[inline(always)]
    pub fn plan(&self) -> &Plan {
        self.plan.get()
    }

    fn address(&self) -> usize {
        self.status.address.load(Relaxed)
    }

    /// The script function. If that is gone, it tells the user and `call`.
    #[inline(always)]
    pub fn function(&self, host: H, call: Option<Interrupted<'_>>) -> Result<Option<H::Owned>> {
        match host.resolve(&self.root) {
            None => self.lost_function(host, call.and_then(Interrupted::call)),
            found => Ok(found),
        }
    }

    /// Collectors clear weak references before they run finalizers, which may still use the callback.
    #[cold]
    #[inline(never)]
    fn lost_function(&self, host: H, call: Option<CallId>) -> Result<Option<H::Owned>> {
        let owner = find(host, self.address())?;
        let function = owner.map_or(Ok(None), |owner| host.link(Some(host.borrow(&owner)), links::ACTION))?;
        // The call that was given it may have ended with its helper, while this thread waited for its turn.
        if function.is_none() && !self.namespace.get().process.has_ended() {
            failures::fail_dead(self.address(), call);
        }
        Ok(function)
    }

    /// Calls `function` with the arguments that `find` locates, one at a time.
    #[inline(always)]
    pub fn invoke<'a>(
        &'a self,
        host: H,
        function: H::Value,
        find: impl Fn(usize, &'a Slot) -> Place<'a>,
    ) -> Result<H::Owned> {
        match &self.plan().arguments[..] {
            [only] if only.form != Form::VaList => {
                let only = self.argument(host, 0, only, find(0, only))?;
                host.invoke(function, &[host.borrow(&only)])
            }
            [first, second] if second.form != Form::VaList && first.form != Form::VaList => {
                let first = self.argument(host, 0, first, find(0, first))?;
                let second = self.argument(host, 1, second, find(1, second))?;
                host.invoke(function, &[host.borrow(&first), host.borrow(&second)])
            }
            slots => invoke_with_any(host, function, slots, &mut |position, slot| {
                self.argument(host, position, slot, find(position, slot))
            }),
        }
    }

    #[inline(always)]
    fn argument(&self, host: H, position: usize, slot: &Slot, place: Place<'_>) -> Result<H::Owned> {
        let value = match slot.form {
            Form::I32 => host.new_int(place.read::<i32>().into()),
            Form::Pointer => pointer::from_address(host, slot.shape(), place.read_address(), None),
            _ => other_argument(host, slot.shape(), place),
        };
        value.map_err(|error| self.at(error, format_args!("argument {}", position + 1)))
    }

    /// Serves a callback that may have to be skipped, or may be part of an endless recursion.
    #[inline(never)]
    fn serve_with_care(&self, host: H, frame: &Incoming, interrupted: Interrupted<'_>) -> Result<()> {
        // C does not expect a callback that unwinds to return after an error, so that is never skipped.
        let may_skip = failures::is_skipping() && !self.on_error.unwinds;
        if may_skip && failures::skips(self.address(), interrupted.call()) {
            self.give_up(frame);
            return Ok(());
        }
        let _level = interrupted.is_nested().then(descend_into_script).transpose()?;
        self.serve(host, frame, interrupted)
    }

    #[inline(always)]
    fn serve(&self, host: H, frame: &Incoming, interrupted: Interrupted<'_>) -> Result<()> {
        let Some(function) = self.function(host, Some(interrupted))? else {
            self.give_up(frame);
            return Ok(());
        };
        let mut room = Room::new();
        let spare = room.place();
        let result = self.invoke(
            host,
            host.borrow(&function),
            #[inline(always)]
            |_, slot| locate(slot, frame, spare),
        )?;
        let (slot, result) = (&self.plan().result, host.borrow(&result));
        let is_done = match slot.passing {
            Passing::Whole { at, room } => {
                slot.put_number(host, part(frame, at, room as usize), result).is_some()
            }
            _ => slot.form == Form::Void,
        };
        if is_done {
            Ok(())
        } else {
            self.answer(host, slot, frame, result).map_err(|error| self.at(error, "the result"))
        }
    }

    /// Writes a result by the full rules.
    #[inline(never)]
    fn answer(&self, host: H, slot: &Slot, frame: &Incoming, value: H::Value) -> Result<()> {
        let (shape, mut room) = (slot.shape(), Room::new());
        let (place, footprint) = (locate(slot, frame, room.place()), shape.footprint()?);
        if footprint.has_pointers {
            let made = aggregate::initialised(host, shape.into(), value)?;
            place.write_bytes(made.site(host).bytes(footprint.size));
            self.status.answers.keep(host, value, &made, place)?;
        } else {
            convert::store(host, shape, place.into(), value)?;
        }
        send(slot, frame, place);
        Ok(())
    }

    #[cold]
    fn at(&self, error: Error, part: impl std::fmt::Display) -> Error {
        error.at(format_args!("{part} of the callback '{}'", self.ty.get()))
    }

    #[cold]
    #[inline(never)]
    fn fail(&self, frame: &Incoming, interrupted: Interrupted<'_>, error: Error) {
        failures::fail(self.address(), interrupted.call(), error, Some(H::print));
        self.give_up(frame);
        if self.on_error.unwinds && interrupted.is_call() {
            frame.unwind();
        }
    }

    /// Gives C what stands for a result when the function has none.
    #[cold]
    #[inline(never)]
    fn give_up(&self, frame: &Incoming) {
        let (slot, mut room) = (&self.plan().result, Room::new());
        if slot.form != Form::Void {
            let place = locate(slot, frame, room.place());
            match &self.on_error.result {
                Some(bytes) => place.write_bytes(bytes),
                None => place.clear(slot.shape().known_size()),
            }
            send(slot, frame, place);
        }
    }

    /// Deals with a call that the interpreter could not take. This may run in a signal handler.
    #[cold]
    #[inline(never)]
    fn turn_away(&self, frame: &Incoming, entry: Entry) {
        if entry == Entry::Interrupting && !self.has_complained.swap(true, Relaxed) {
            complain(&format_args!(
                "a callback ({:#x}) interrupted the script on its own thread, and did not run; only a void callback \
                 of plain numbers can wait for poll(), and only while the queue has room",
                self.address()
            ));
        }
        self.give_up(frame);
    }
}

/// A closure as a trampoline holds it. Calls that wait for `poll` hold it too.
pub(super) struct SharedClosure<H: Host>(pub Arc<Closure<H>>);

impl<H: Host> Handler for SharedClosure<H> {
    fn call(&self, frame: &Incoming) {
        self.0.call(frame);
    }
}

impl<H: Host> Closure<H> {
    #[inline(always)]
    fn call(self: &Arc<Self>, frame: &Incoming) {
        Thread::current().around_callback(
            &self.namespace.get().process,
            #[inline(always)]
            |interrupted| {
                let run = |host: H| {
                    let serve = || match failures::is_skipping() || interrupted.is_nested() {
                        true => self.serve_with_care(host, frame, interrupted),
                        false => self.serve(host, frame, interrupted),
                    };
                    if let Err(error) = host.attempt(serve) {
                        self.fail(frame, interrupted, error);
                    }
                };
                match H::enter(&self.root, interrupted.is_call(), || self.capture(frame), run) {
                    Entry::Served => {}
                    entry => self.turn_away(frame, entry),
                }
            },
        );
    }
}

/// Moves a result from `whole` to where it travels.
pub(crate) fn send(slot: &Slot, frame: &Incoming, whole: Place<'_>) {
    if !matches!(slot.passing, Passing::Indirect { .. }) {
        slot.scatter(whole, |at, size| part(frame, at, size));
    }
}

/// Calls `function` with any number of arguments, `va_list`s among them.
#[inline(never)]
fn invoke_with_any<'a, H: Host>(
    host: H,
    function: H::Value,
    slots: &'a [Slot],
    load: &mut dyn FnMut(usize, &'a Slot) -> Result<H::Owned>,
) -> Result<H::Owned> {
    let (mut owned, mut args) = (SmallVec::<[H::Owned; 8]>::new(), SmallVec::<[H::Value; 8]>::new());
    for (position, slot) in slots.iter().enumerate() {
        let value = load(position, slot)?;
        args.push(host.borrow(&value));
        owned.push(value);
    }
    let result = host.invoke(function, &args);
    // A list points into C's stack, which is about to unwind.
    let lists = slots.iter().zip(&args).filter(|(slot, _)| slot.form == Form::VaList);
    lists
        .filter_map(|(_, &list)| host.object(list)?.region())
        .for_each(|region| _ = region.gate().force_close());
    result
}

/// So many bytes at an offset in the frame of a call from C.
#[inline(always)]
fn part<'a>(frame: &'a Incoming, at: u32, size: usize) -> Place<'a> {
    // SAFETY: it is asked only for what the callback's own placement puts there.
    unsafe { Place::new(frame.at(at).expose_provenance(), size, Width::HOST) }
}

/// Where the value of `slot` is whole, after gathering it in `spare` if need be.
#[inline(always)]
pub(crate) fn locate<'a>(slot: &'a Slot, frame: &'a Incoming, spare: Place<'a>) -> Place<'a> {
    match slot.passing {
        Passing::Whole { at, room } => part(frame, at, room as usize),
        Passing::Indirect { at, .. } => {
            let (address, shape) = (part(frame, at, size_of::<usize>()).read_address(), slot.shape());
            // SAFETY: C passed the address of such a value.
            unsafe { shape.process().memory(address, shape.known_size()) }
        }
        Passing::Split(_) | Passing::Ignored => {
            slot.gather(spare, |at, size| part(frame, at, size));
            spare
        }
    }
}

/// The script's value for the parameter at `place`. A `va_list` is copied.
#[inline(never)]
fn other_argument<H: Host>(host: H, shape: &Shape, place: Place<'_>) -> Result<H::Owned> {
    if shape.form != Form::VaList {
        return convert::load(host, shape, place.into());
    }
    let made = memory::zeroed(host, shape.into())?;
    // SAFETY: C passed the list to the call that is being served.
    unsafe { shape.process().receive_list(*made.site(host), place)? };
    Ok(made.value)
}
