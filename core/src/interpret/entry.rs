//! A header's function, when a script calls it.

use std::any::Any;

use smallvec::SmallVec;

use super::calls::Site;
use super::link::{Defined, Linker, Program};
use super::machine::{Given, Machine, Outside};
use super::wrapper::Wrapper;
use crate::call::frame::Frame;
use crate::call::inline::{AllResults, Block, Lent, RunsInline};
use crate::convert;
use crate::host::{Arguments, Host};
use crate::memory;
use crate::process::Place;
use crate::shape::{Form, Shape};
use crate::value::{Function, Names};
use crate::{Result, bail, call};

/// A script, as the caller.
struct Script<'a, H: Host, A> {
    lent: &'a Lent<'a, H>,
    linker: &'a Linker,
    blocking: bool,
    /// The macro's own arguments.
    operands: A,
}

impl<H: Host, A: Arguments<H>> Outside for Script<'_, H, A> {
    fn call(&self, function: &Function, frame: Frame<'_>) -> Result<()> {
        self.lent.call(function, frame, self.blocking)
    }

    fn pause(&self) -> Result<()> {
        self.lent.host.unlocked(self.blocking, || ());
        self.lent.host.scoped(|| self.lent.host.check_interrupt())
    }

    fn linked(&self, address: usize) -> Result<Option<Block>> {
        self.lent.linked(address)
    }

    fn check(&self, operand: usize, shape: &Shape) -> Result<()> {
        let (host, mut room) = (self.lent.host, [0; 16]);
        let stored = convert::store(
            host,
            shape,
            shape.process().scratch(&mut room).into(),
            self.operands.get(operand),
        );
        stored.map_err(|error| error.at(format_args!("argument {} ({shape})", operand + 1)))
    }

    fn call_as_script(
        &self,
        (site, address): (&Site, Option<usize>),
        arguments: &[Given<'_>],
        finish: &mut dyn FnMut(Place<'_>) -> Result<()>,
    ) -> Result<()> {
        let host = self.lent.host;
        let bound;
        let function = match (address, &site.as_script) {
            (None, Some((declaration, known))) => match known.get() {
                Some(function) => function,
                None => self
                    .linker
                    .bind_callee(host, declaration)
                    .map(|function| known.get_or_init(|| function))?,
            },
            _ => {
                let options = call::Options::default();
                bound = Function::bind_address(
                    host,
                    site.shape(),
                    address.unwrap_or(0),
                    Names::default(),
                    &options,
                )?;
                &bound
            }
        };
        host.scoped(|| {
            let (mut made, mut values) = (SmallVec::<[_; 4]>::new(), SmallVec::<[_; 8]>::new());
            for argument in arguments {
                values.push(match argument {
                    Given::Operand(index) => self.operands.get(*index),
                    Given::Value(shape, bytes) => {
                        made.push(script_value(host, shape, bytes)?);
                        host.borrow(&made[made.len() - 1])
                    }
                });
            }
            let run = |frame: Frame<'_>, lent: &Lent<'_, H>| match function.inline.as_deref() {
                Some(_) => defined(function)
                    .and_then(|it| run(&it.linker, it.program.get(), function, frame, lent, &values[..])),
                None => lent.call(function, frame, self.blocking),
            };
            function.call_within(host, &values[..], self.lent, run, finish)
        })
    }
}

/// A value of the machine's, which keeps its C type among variadic arguments.
fn script_value<H: Host>(host: H, shape: &Shape, bytes: &[u8]) -> Result<H::Owned> {
    match shape.form {
        form if form.is_arithmetic() => memory::boxed(host, shape, bytes),
        form => {
            let shape = if form == Form::Text { shape.inner().pointer() } else { shape };
            convert::load(host, shape, shape.process().scratch(&mut bytes.to_vec()).into())
        }
    }
}

#[inline(always)]
fn defined(function: &Function) -> Result<&Defined> {
    match function.inline.as_deref().and_then(|inline| (inline as &dyn Any).downcast_ref()) {
        Some(defined) => Ok(defined),
        None => bail!(Type, "{}", super::initialiser::misuse(function.name().unwrap_or_default())),
    }
}

/// Runs `program` for the arguments in `frame`.
#[inline(always)]
pub(super) fn run<H: Host>(
    linker: &Linker,
    program: &Program,
    function: &Function,
    frame: Frame<'_>,
    lent: &Lent<'_, H>,
    operands: impl Arguments<H>,
) -> Result<()> {
    if !frame.plan.has_outputs
        && let Some(wrapper) = program.wrapper.get_or_init(|| Wrapper::of(linker, program))
        && let Some(outcome) = wrapper.run(
            program,
            frame,
            #[inline(always)]
            |callee, inner| lent.call(callee, inner, function.may_block()),
        )
    {
        return outcome;
    }
    let script = Script { lent, linker, blocking: function.may_block(), operands };
    let mut machine = Machine::new(linker, program, &script, &lent.blocks);
    machine.begin(lent.lasting.map(|start| start.next_multiple_of(program.routine.frame_align as usize)))?;
    machine.answer(frame, true)
}

impl<H: Host> RunsInline for H {
    #[inline(never)]
    fn call_inline(self, function: &Function, args: impl Arguments<H>) -> Result<H::Results> {
        let Defined { linker, program } = defined(function)?;
        function.call_inline::<H, AllResults>(
            self,
            args,
            0,
            #[inline(always)]
            |frame, lent| run(linker, program.get(), function, frame, lent, args),
        )
    }
}
