//! One function over whole arrays, in a single native loop.

#![allow(unsafe_code)]

mod typed;

use std::ops::Range;
use std::time::{Duration, Instant};

use typed::{Lane, Work};

use super::abroad::{Copied, Trip};
use super::frame::{Frame, Room, Spill};
use super::held::Held;
use super::results::Returned;
use super::run;
use crate::abi::Passing;
use crate::convert::{abroad, aggregate};
use crate::host::{Fact, Host, mismatch};
use crate::memory::{self, Data};
use crate::process::{self, Code, Fault, Passage, Place, Rows, Thread};
use crate::shape::{Form, Namespace, Shape, Slot, TypeRef};
use crate::types::{Convention, Direction, Kind, Param, Signature, Type};
use crate::value::{Function, Role};
use crate::{Result, bail};

/// How long the loop runs before the script may see Ctrl-C.
const PATIENCE: Duration = Duration::from_millis(50);
/// The most rows between two looks at the clock.
const LARGEST_BATCH: usize = 4096;

/// An array that gives one argument to each call, or takes each result.
#[derive(Clone, Copy)]
struct Column<'p> {
    slot: &'p Slot,
    /// That of its argument. The results come after the last.
    position: usize,
    items: Place<'p>,
    /// The size of one item.
    size: usize,
}

/// Calls `function` once for each row of `columns`, and gives the results as an array, or in `out`.
///
/// A column is an array, buffer or list of its parameter's type. Anything else is one value for all
/// rows.
pub fn map<H: Host>(
    host: H,
    namespace: &Namespace,
    function: H::Value,
    columns: &[H::Value],
    out: Option<H::Value>,
) -> Result<H::Owned> {
    let Fact::Function(function) = host.inspect(function)? else {
        return Err(mismatch(host, "a C function", function));
    };
    if function.is_initialiser() {
        function.address()?;
    }
    let shape = namespace.govern(function.shape().into())?.shape;
    abroad::check_function(function.shape(), shape)?;
    let plan = shape.plan()?;
    let (label, result) = (function.label(), plan.result.shape());
    let is_simple =
        plan.arguments.iter().all(|slot| slot.direction == Direction::In) && !plan.signature.variadic;
    if !is_simple || function.fails_on().is_some() || function.free().is_some() {
        bail!(Type, "map cannot run {label}, which has '...', out-parameters, fails_on or free");
    }
    if plan.has_bounds {
        bail!(
            Type,
            "map cannot check the lengths that {label} declares; call it in a loop, or give func() a signature without them"
        );
    }
    if columns.len() != plan.inputs {
        return Err(function.wrong_count(columns.len()));
    }
    let (mut room, mut spill, mut held) = (Room::new(), Spill::new(), Held::new(&host));
    let frame = room.frame(plan, &mut spill);
    let (mut inputs, mut rows) = (Vec::new(), None);
    for (position, (slot, &value)) in plan.arguments.iter().zip(columns).enumerate() {
        let mut add = || {
            if !is_column(host, slot.shape(), value)? {
                return run::put(function, slot, position, frame, Some(value), &mut held);
            }
            let pointer = slot.shape().const_pointer();
            inputs.push(column(host, (slot, position), pointer, value, &mut rows, &mut held)?);
            Ok(())
        };
        add().map_err(|error| function.at_argument(error, plan, position))?;
    }
    let can_link = out.is_none_or(|out| Data::within(&host, out).is_some_and(Data::can_link));
    if result.has_pointers() && !can_link && held.has_copies() {
        bail!(Type, "the results of {label} could point into a copy that map makes; give 'out' from new()");
    }
    let (output, results) = match (out, rows) {
        (Some(_), _) if result.form == Form::Void => bail!(Type, "{label} returns nothing to put in 'out'"),
        (None, None) => {
            bail!(Type, "map needs at least one array, or 'out', to know how often to call {label}")
        }
        (None, Some(_)) if result.form == Form::Void => (None, host.null()),
        (out, _) => {
            let element = result.namespace().shape(&result.ty().unqualified());
            let results = match out {
                Some(out) => host.own(out),
                None => memory::zeroed(host, TypeRef { shape: element.array(), length: rows })?.value,
            };
            let output = column(
                host,
                (&plan.result, plan.inputs),
                element.pointer(),
                host.borrow(&results),
                &mut rows,
                &mut held,
            );
            (Some(output.map_err(|error| error.at("map's 'out'"))?), results)
        }
    };
    let _open = function.enter::<H>()?;
    let by_reference = plan.arguments.iter().any(|slot| matches!(slot.passing, Passing::Indirect { .. }));
    let pristine = by_reference.then(|| frame.place.bytes(plan.frame_size).to_vec());
    let job = Job { pristine, function, frame, inputs: &inputs, output, rows: rows.unwrap_or(0) };
    let outcome = match &plan.passage {
        None => job.run(&held),
        Some(passage) => job.run_in_helper(passage, &mut held)?,
    };
    let failure = held.failure(function);
    if let Some(data) =
        Data::within(&host, host.borrow(&results)).filter(|_| can_link && result.has_pointers())
    {
        let returned = Returned { host, function, frame, args: columns, held: &held.others };
        returned.link_arguments(data.access(0, data.size()?)?.site(), result, 2)?;
    }
    outcome?;
    failure.map_or(Ok(results), |(error, _)| Err(error))
}

fn is_column<H: Host>(host: H, shape: &Shape, value: H::Value) -> Result<bool> {
    Ok(match host.inspect(value)? {
        Fact::Object(object) if shape.form.is_pointer() => {
            object.role() == Role::Array && object.target().matches(shape)
        }
        Fact::Sequence(_) if shape.form.is_pointer() => {
            !shape.inner().form.is_pointer() && holds_pointers(host, value)?
        }
        _ if shape.form.is_pointer() => false,
        Fact::Object(object) => object.role() == Role::Array,
        Fact::Buffer | Fact::Sequence(_) => true,
        _ => false,
    })
}

/// Whether a list is of strings or pointers, rather than of what one pointer points to.
fn holds_pointers<H: Host>(host: H, list: H::Value) -> Result<bool> {
    let mut found = false;
    host.each_item(list, |_, item| {
        found |= host.text(item).is_some()
            || host.object(item).is_some_and(|object| object.role() == Role::Pointer);
        Ok(())
    })?;
    Ok(found)
}

/// Holds `value` as an array that a `pointer` may point to, with as many `rows` as the others.
fn column<'a, H: Host>(
    host: H,
    (slot, position): (&'a Slot, usize),
    pointer: &'a Shape,
    value: H::Value,
    rows: &mut Option<usize>,
    held: &mut Held<'a, H>,
) -> Result<Column<'a>> {
    let element = pointer.inner();
    let (length, size) = (aggregate::count_items(host, element, value)?, element.size()?);
    if *rows.get_or_insert(length) != length {
        bail!(Value, "it has {length} items, and the arrays before it have {}", rows.unwrap_or(0));
    }
    let is_exact = match host.inspect(value)? {
        Fact::Buffer => host.buffer(value)?.0.item.size == size,
        Fact::Object(object) => Data::new(host, value, object).target().matches(element),
        fact => matches!(fact, Fact::Sequence(_)),
    };
    // Checked here too, because a pointer to bytes would take any memory.
    if element.is_raw() && !is_exact {
        return Err(mismatch(host, &format!("an array of '{}'", element.ty().unqualified()), value));
    }
    let address = held.pointer(pointer, Some(length.saturating_mul(size)), position, value)?;
    // SAFETY: `held` checked that so many items lie there, and keeps them in place. A helper's are touched only there.
    Ok(Column { slot, position, items: unsafe { element.process().memory(address, length * size) }, size })
}

/// The loop itself. It runs outside the interpreter.
struct Job<'j> {
    function: &'j Function,
    frame: Frame<'j>,
    inputs: &'j [Column<'j>],
    output: Option<Column<'j>>,
    rows: usize,
    /// A callee may overwrite what it gets by reference, so then each row starts from this copy of the frame.
    pristine: Option<Vec<u8>>,
}

impl Job<'_> {
    /// The compiled loop that can do this job, with its work.
    fn compiled(&self) -> Option<(typed::Loop, Work)> {
        let plan = self.frame.plan;
        let shapes: Vec<&Shape> = plan.arguments.iter().map(Slot::shape).collect();
        let run = typed::find(&shapes, plan.result.shape())
            .filter(|_| plan.signature.convention == Convention::C)?;
        let mut inputs = [Lane::default(); typed::MOST_ARGUMENTS];
        for (lane, slot) in inputs.iter_mut().zip(&plan.arguments) {
            *lane = match self.inputs.iter().find(|column| std::ptr::eq(column.slot, slot)) {
                Some(column) => Lane { address: column.items.address(), stride: column.size },
                None => Lane { address: self.frame.value(slot).address(), stride: 0 },
            };
        }
        Some((
            run,
            Work {
                code: self.function.code.address(),
                rows: (0, 0),
                inputs,
                output: self.output?.items.address(),
            },
        ))
    }

    /// Does all rows, and lets the script see Ctrl-C between them.
    fn run<H: Host>(&self, held: &Held<'_, H>) -> Result<()> {
        let Some((run, work)) = self.compiled() else {
            return self.in_batches(held, self.frame, |rows| self.interpret(rows));
        };
        // The loop is called as C is, so that an exception that escapes the callee is caught.
        let (namespace, mut room) = (self.function.namespace(), Room::new());
        let void = namespace.void();
        let signature = Signature::new(void.ty().clone(), vec![Param::new(void.pointer().ty().clone())]);
        let shape = namespace.shape(&Type::new(Kind::Function(signature.into())));
        let frame = Frame { plan: shape.plan()?, place: room.place() };
        // SAFETY: the loop takes one pointer, and was chosen for this work.
        let code = unsafe { Code::new(run as usize) };
        self.in_batches(held, frame, |rows| {
            let mut batch = work;
            batch.rows = (rows.start, rows.end);
            frame
                .value(&frame.plan.arguments[0])
                .write_address(std::ptr::from_ref(&batch).expose_provenance());
            Function::lend(shape, frame.plan, code, |run| frame.call::<true>(run))
        })
    }

    /// Has the helper do the loop. It fails if that has ended.
    fn run_in_helper<H: Host>(&self, passage: &Passage, held: &mut Held<'_, H>) -> Result<Result<()>> {
        let trip = Trip::new(self.function, self.frame, passage, held)?;
        let there = |&Column { slot, position, items, size }: &Column<'_>| {
            let copy = held.copies().find(|copied| copied.position == position).map(Copied::copy_of_address);
            let is_signed = slot.form.integer().is_some_and(|(_, signed)| signed);
            process::Column { at: slot.at, address: copy.unwrap_or(items.address()), size, is_signed }
        };
        let mut rows = Rows {
            range: 0..self.rows,
            inputs: self.inputs.iter().map(there).collect(),
            output: self.output.as_ref().map(there),
        };
        let mut outcome = Ok(());
        while !rows.range.is_empty() && outcome.is_ok() {
            outcome = trip.run(*held.host, &held.uses, Some(rows.clone().into()))?.and_then(|next| {
                rows.range.start = next.max(rows.range.start + 1);
                if rows.range.is_empty() { Ok(()) } else { held.host.check_interrupt() }
            });
        }
        let finished = trip.finish(held);
        Ok(outcome.and(finished))
    }

    fn in_batches<H: Host>(
        &self,
        held: &Held<'_, H>,
        frame: Frame<'_>,
        run: impl Fn(Range<usize>) -> Result<(), Fault>,
    ) -> Result<()> {
        let (host, mut done, mut batch) = (*held.host, 0, 1);
        while done < self.rows {
            frame.drive(host, (self.function, self.function.may_block()), Some(&held.uses), || {
                let (start, mut elapsed) = (Instant::now(), Duration::ZERO);
                while done < self.rows && elapsed < PATIENCE && !Thread::current().has_failed() {
                    let rows = done..self.rows.min(done + batch);
                    done = rows.end;
                    run(rows)?;
                    let before = std::mem::replace(&mut elapsed, start.elapsed());
                    batch = if elapsed - before < PATIENCE / 16 { LARGEST_BATCH.min(8 * batch) } else { 1 };
                }
                Ok(())
            })?;
            if done < self.rows {
                host.check_interrupt()?;
            }
        }
        Ok(())
    }

    fn interpret(&self, rows: Range<usize>) -> Result<(), Fault> {
        let (frame, thread) = (self.frame, Thread::current());
        for row in rows.take_while(|_| !thread.has_failed()) {
            if let Some(pristine) = &self.pristine {
                frame.place.write_bytes(pristine);
            }
            for &Column { slot, items, size, .. } in self.inputs {
                frame.put_bytes(slot, items.at(row * size).bytes(size));
            }
            frame.call::<false>(self.function)?;
            if let Some(Column { slot, items, size, .. }) = self.output {
                items.at(row * size).write_bytes(frame.value(slot).bytes(size));
            }
        }
        Ok(())
    }
}
