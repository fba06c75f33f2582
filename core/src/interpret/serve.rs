//! A header's function, when C calls it. It needs no script, so it runs at once on any thread.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use super::link::{Linker, Program};
use super::machine::{Machine, Outside};
use crate::call::frame::{Frame, Room, Spill};
use crate::callback::{called_when_dead, locate, send};
use crate::process::{Handler, Incoming, Thread, Trampoline, complain, descend_into_script, failures};
use crate::shape::{Form, Kept, Plan};
use crate::value::Function;
use crate::{Result, bail};

struct Served {
    linker: Weak<Linker>,
    program: Kept<Program>,
    plan: Kept<Plan>,
    /// What failures know its trampoline by.
    key: Arc<AtomicUsize>,
}

/// A function pointer that runs `program`.
pub(super) fn trampoline(linker: &Linker, program: Kept<Program>) -> Result<Trampoline> {
    let (process, key) = (&linker.namespace.process, Arc::new(AtomicUsize::new(0)));
    let plan = linker.namespace.shape(&program.get().routine.ty).plan()?;
    let served =
        Served { linker: Weak::clone(&linker.this), program, plan: Kept::new(plan), key: Arc::clone(&key) };
    let made =
        process.trampoline((&plan.caller, plan.passage.as_deref()), Box::new(served), called_when_dead)?;
    key.store(process.key(made.address()), Relaxed);
    failures::introduce(key.load(Relaxed));
    Ok(made)
}

/// C, as the caller. To the thread's records, the machine's calls are then part of the call that C is in.
#[derive(Default)]
struct C {
    /// Whether a script's callback has failed, and asked to leave C at once.
    unwinds: Cell<bool>,
}

impl Outside for C {
    fn call(&self, function: &Function, frame: Frame<'_>) -> Result<()> {
        let process = &function.namespace().process;
        let outcome = match &frame.plan.passage {
            Some(passage) => {
                let wait = |advance: &mut dyn FnMut() -> Result<bool>| {
                    while !advance()? {}
                    Ok(())
                };
                process
                    .call_in_helper((passage, function.code, frame.place), (Vec::new(), None), wait)?
                    .map(drop)
            }
            None => {
                Thread::current().around_call(process, || frame.call::<false>(function)).map_err(|fault| {
                    self.unwinds.set(fault.is_unwinding());
                    fault.explain(&frame.plan.caller)
                })
            }
        };
        outcome.map_err(|error| error.at(function.label()))
    }

    fn pause(&self) -> Result<()> {
        Ok(())
    }
}

impl Served {
    fn serve(&self, linker: &Linker, incoming: &Incoming, caller: &C) -> Result<()> {
        let (plan, program) = (self.plan.get(), self.program.get());
        if program.rest().is_some() {
            bail!(
                Call,
                "C called {}(), whose '...' only a script or a header can fill",
                program.routine.name
            );
        }
        let _level = descend_into_script()?;
        let (mut room, mut spill, mut spare) = (Room::new(), Spill::new(), Room::new());
        let frame = room.frame(plan, &mut spill);
        for slot in &plan.arguments {
            let given = locate(slot, incoming, spare.place());
            match slot.form {
                Form::Pointer | Form::Text | Form::VaList => {
                    frame.value(slot).write_address(given.read_address())
                }
                _ => frame.value(slot).write_bytes(given.bytes(slot.shape().known_size())),
            }
        }
        let mut machine = Machine::new(linker, program, caller, &[]);
        machine.begin(None)?;
        machine.answer(frame, false)?;
        if plan.result.form != Form::Void {
            let place = locate(&plan.result, incoming, spare.place());
            place.write_bytes(frame.value(&plan.result).bytes(plan.result.shape().known_size()));
            send(&plan.result, incoming, place);
        }
        Ok(())
    }
}

impl Handler for Served {
    fn call(&self, incoming: &Incoming) {
        let (thread, key, caller) = (Thread::current(), self.key.load(Relaxed), C::default());
        let Some(linker) = self.linker.upgrade() else { return called_when_dead(key) };
        match thread.as_part_of_c(&linker.namespace.process, || self.serve(&linker, incoming, &caller)) {
            Err(_) if caller.unwinds.get() => incoming.unwind(),
            // The running call raises its first error, and the same fault tends to repeat.
            Err(error) if !thread.has_failed() => {
                failures::fail(key, thread.running_call(), error, Some(|error| complain(&error)))
            }
            _ => {}
        }
    }
}
