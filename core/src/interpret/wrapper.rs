//! A routine that only passes its arguments and constants to one function of the library. It needs no machine.

use super::calls::Travel;
use super::link::{Linker, Program};
use super::machine::placed;
use super::memory::Content;
use crate::Result;
use crate::call::frame::{Frame, Room};
use crate::code::{Check, Op, Scalar, number};
use crate::shape::{Kept, Shortcut};
use crate::value::Function;

/// The call that such a routine makes.
pub(super) struct Wrapper {
    callee: Kept<Function>,
    /// The index of the call's operation.
    at: usize,
    arguments: Box<[(Source, Scalar)]>,
    checks: Vec<(Source, Check)>,
}

/// What a register holds, in terms of what the routine is given.
#[derive(Clone, Copy)]
enum Source {
    Constant(u128),
    /// The parameter of this index, with the type that it arrives as, and the one that it is converted to.
    Parameter(usize, Scalar, Scalar),
    Result,
    Unknown,
}

impl Source {
    #[inline(always)]
    fn read(self, frame: Frame<'_>) -> Option<Content> {
        match self {
            Self::Constant(bits) => Some(Content::number(bits)),
            Self::Parameter(index, was, becomes) => {
                let value = Content::read(frame.value(&frame.plan.arguments[index]), was);
                Some(if was == becomes {
                    value
                } else {
                    Content::number(number::convert(was, becomes, value.wide()))
                })
            }
            Self::Result | Self::Unknown => None,
        }
    }
}

impl Wrapper {
    /// What `program` does, if it is such a routine.
    #[cold]
    pub fn of(linker: &Linker, program: &Program) -> Option<Self> {
        let routine = Some(&program.routine).filter(|it| it.frame_size == 0 && program.rest().is_none())?;
        let mut sources = vec![Source::Unknown; routine.registers as usize];
        for (index, &(to, travel)) in program.params.iter().enumerate() {
            let Travel::Scalar(scalar) = travel else { return None };
            sources[to as usize] = Source::Parameter(index, scalar, scalar);
        }
        let (mut checks, mut found) = (Vec::new(), None::<(Self, Travel)>);
        for (at, op) in routine.ops.iter().enumerate() {
            match *op {
                Op::Constant { to, bits } => sources[to as usize] = Source::Constant(bits.into()),
                Op::Move { to, from } => sources[to as usize] = sources[from as usize],
                Op::Convert { was, becomes, to, from } => {
                    sources[to as usize] = match sources[from as usize] {
                        Source::Constant(bits) => Source::Constant(number::convert(was, becomes, bits)),
                        Source::Parameter(index, own, now) if own == was && now == was => {
                            Source::Parameter(index, was, becomes)
                        }
                        _ => return None,
                    }
                }
                Op::Check { index, value } => {
                    checks.push((sources[value as usize], routine.checks[index as usize].clone()))
                }
                Op::Call { index } if found.is_none() => {
                    let site = program.site(linker, index as usize).ok()?;
                    let (callee, arguments) = site.plain_call()?;
                    let arguments =
                        arguments.into_iter().map(|(from, scalar)| (sources[from as usize], scalar));
                    let (callee, arguments) = (Kept::new(callee), arguments.collect());
                    found = Some((Self { callee, at, arguments, checks: Vec::new() }, site.result.1));
                    if site.result.1 != Travel::Nothing {
                        sources[site.result.0 as usize] = Source::Result;
                    }
                }
                Op::Return { from } => {
                    let (wrapper, travel) = found?;
                    let is_passed_on =
                        matches!((sources[from as usize], travel), (Source::Result, Travel::Scalar(_)));
                    return (program.result == Travel::Nothing || (is_passed_on && program.result == travel))
                        .then_some(Self { checks, ..wrapper });
                }
                _ => return None,
            }
        }
        None
    }

    /// Answers the arguments in `frame` through `call`. It gives `None`, having done nothing, if one may be wrong.
    #[inline(always)]
    pub fn run(
        &self,
        program: &Program,
        frame: Frame<'_>,
        call: impl FnOnce(&Function, Frame<'_>) -> Result<()>,
    ) -> Option<Result<()>> {
        for (source, check) in &self.checks {
            check.is_plainly_met(source.read(frame)?.wide()).then_some(())?;
        }
        let (callee, mut room) = (self.callee.get(), Room::new());
        let inner = Frame { plan: callee.plan(), place: room.place() };
        for (slot, &(source, scalar)) in inner.plan.arguments.iter().zip(&self.arguments) {
            let value = source.read(frame).filter(|value| value.bits != 0 || !slot.non_null)?;
            match slot.shortcut == Shortcut::Word {
                true => inner.value(slot).write(value.bits as isize),
                false => value.write(inner.value(slot), scalar),
            }
        }
        if let Err(error) = call(callee, inner) {
            return Some(Err(placed(error, &program.routine, self.at, None)));
        }
        if let Travel::Scalar(scalar) = program.result {
            Content::read(inner.value(&inner.plan.result), scalar)
                .write(frame.value(&frame.plan.result), scalar);
        }
        Some(Ok(()))
    }
}
