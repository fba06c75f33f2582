//! The loop that runs routines. A call from one to another takes none of the thread's stack.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use smallvec::SmallVec;

use super::calls::Site;
use super::link::{Linker, Program};
use super::memory::{Content, Memory, Stack, Top};
use crate::call::frame::Frame;
use crate::call::inline::Block;
use crate::code::{Op, Register, Routine, Scalar, number};
use crate::process::{self, Place};
use crate::shape::Shape;
use crate::value::Function;
use crate::{Error, ErrorKind, Result, bail, error};

/// How deep calls may lie inside each other.
const MOST_DEPTH: usize = 50_000;
/// How many registers they may have together.
const MOST_REGISTERS: usize = 4 << 20;
/// How many loops and calls pass between two pauses.
const PATIENCE: u32 = 1 << 14;

/// What started a run, and makes its calls: a script, or C.
pub(super) trait Outside {
    /// Calls a function of the library with a filled frame.
    fn call(&self, function: &Function, frame: Frame<'_>) -> Result<()>;
    /// Lets other threads run, and the script see Ctrl-C.
    fn pause(&self) -> Result<()>;
    /// The block that the arguments keep alive at `address`.
    fn linked(&self, _address: usize) -> Result<Option<Block>> {
        Ok(None)
    }
    /// Checks that the macro's argument of this index can be a `shape`.
    fn check(&self, _operand: usize, _shape: &Shape) -> Result<()> {
        bail!(Call, "only a script can use a macro")
    }
    /// Calls the function of a site, or that at an address, as the script would. It shows `finish` the result.
    fn call_as_script(
        &self,
        _callee: (&Site, Option<usize>),
        _arguments: &[Given<'_>],
        _finish: &mut dyn FnMut(Place<'_>) -> Result<()>,
    ) -> Result<()> {
        bail!(Call, "only a script can use a macro")
    }
}

/// An argument for [`Outside::call_as_script`].
pub(super) enum Given<'a> {
    /// The macro's own, of this index.
    Operand(usize),
    /// The bytes of a value of this type.
    Value(&'a Shape, Vec<u8>),
}

/// A routine that has been called.
#[derive(Clone, Copy)]
pub(super) struct Activation<'a> {
    pub program: &'a Program,
    /// The index of its next operation.
    next: usize,
    /// The index of its first register.
    pub base: usize,
    frame: usize,
    /// What to go back to when it returns.
    top: Top,
    allocations: usize,
    /// The caller's register for its result.
    result: Register,
}

/// One run.
pub(super) struct Machine<'a> {
    pub linker: &'a Linker,
    pub memory: Memory<'a>,
    pub outside: &'a dyn Outside,
    /// The script's memory that the arguments lead to.
    lent: &'a [Block],
    pub registers: SmallVec<[Content; 24]>,
    pub current: Activation<'a>,
    callers: SmallVec<[Activation<'a>; 2]>,
    pub stack: Stack<'a>,
    /// The blocks on the stack that are part of no frame.
    allocations: Vec<Range<usize>>,
    /// What is left until the next pause.
    pub patience: u32,
}

/// Says in `error` that it arose at the operation `at` of `routine`, which ran for `root`.
#[cold]
pub(super) fn placed(error: Error, routine: &Routine, at: usize, root: Option<&Routine>) -> Error {
    if error.kind() == ErrorKind::Script {
        return error;
    }
    let origin = routine.origin(at).map(|origin| format!("{origin}: "));
    let root = root.filter(|root| root.name != routine.name).map(|root| format!(", for {}()", root.name));
    error.at(format_args!("{}in {}(){}", origin.unwrap_or_default(), routine.name, root.unwrap_or_default()))
}

impl<'a> Machine<'a> {
    /// A machine that is about to run `program`, once [`Machine::begin`] has given that its frame.
    #[inline(always)]
    pub fn new(
        linker: &'a Linker,
        program: &'a Program,
        outside: &'a dyn Outside,
        lent: &'a [Block],
    ) -> Self {
        let process = &linker.namespace.process;
        Self {
            linker,
            memory: Memory::new(process),
            outside,
            lent,
            registers: SmallVec::new(),
            current: Activation {
                program,
                next: 0,
                base: 0,
                frame: 0,
                top: Top::default(),
                allocations: 0,
                result: 0,
            },
            callers: SmallVec::new(),
            stack: Stack::new(process, &linker.spare),
            allocations: Vec::new(),
            patience: PATIENCE,
        }
    }

    /// Gives the current routine its registers, and its frame: at this address, or else on the stack.
    #[inline(always)]
    pub fn begin(&mut self, frame: Option<usize>) -> Result<()> {
        let routine = &self.current.program.routine;
        for _ in 0..routine.registers {
            self.registers.push(Content::default());
        }
        if routine.frame_size > 0 {
            let push = || self.stack.push(routine.frame_size as usize, routine.frame_align as usize);
            self.current.frame = frame.map_or_else(push, Ok)?;
        }
        Ok(())
    }

    /// Makes `program` the current routine. What it returns goes to the caller's register `result`.
    #[inline]
    pub fn descend(&mut self, program: &'a Program, result: Register) -> Result<()> {
        if self.callers.len() == MOST_DEPTH || self.registers.len() > MOST_REGISTERS {
            bail!(
                Recursion,
                "calls are nested too deeply ({} levels); is the recursion endless?",
                self.callers.len()
            );
        }
        self.tick()?;
        let (base, top, allocations) = (self.registers.len(), self.stack.top, self.allocations.len());
        self.callers.push(self.current);
        self.current = Activation { program, next: 0, base, frame: 0, top, allocations, result };
        self.begin(None)
    }

    #[inline(always)]
    fn tick(&mut self) -> Result<()> {
        self.patience -= 1;
        if self.patience > 0 {
            return Ok(());
        }
        self.patience = PATIENCE;
        self.outside.pause()
    }

    /// A pointer to `size` new bytes, which last until the current routine returns.
    pub fn allocate(&mut self, size: usize, align: usize) -> Result<Content> {
        let start = self.stack.push(size, align)?;
        self.allocations.push(start..start + size);
        Ok(Content::block(start, size, false))
    }

    /// Like [`Machine::allocate`], for what code can reach only through this pointer or copies.
    #[inline]
    pub fn room(&mut self, size: usize, align: usize) -> Result<Content> {
        self.stack.push(size, align).map(|start| Content::block(start, size, false))
    }

    /// A pointer to `address`, with the bounds of its block if that is known.
    #[inline]
    pub fn locate(&self, address: u64) -> Result<Content> {
        let address = (address & self.memory.mask) as usize;
        if address == 0 {
            return Ok(Content::default());
        }
        let root = self.callers.first().unwrap_or(&self.current);
        if self.stack.holds(address)
            || address.wrapping_sub(root.frame) < root.program.routine.frame_size as usize
        {
            return Ok(Content::pointer(address, self.local_block(address).as_ref()));
        }
        match self.lent.iter().find(|block| block.range.contains(&address)) {
            Some(block) => Ok(Content::pointer(address, Some(block))),
            None if self.lent.is_empty() => Ok(Content::pointer(address, None)),
            None => Ok(Content::pointer(address, self.outside.linked(address)?.as_ref())),
        }
    }

    /// A pointer that an argument holds. It may lie just past its block.
    #[inline(always)]
    pub fn argument(&self, address: usize) -> Content {
        let inside = self.lent.iter().find(|block| block.range.contains(&address));
        Content::pointer(
            address,
            inside.or_else(|| self.lent.iter().find(|block| block.range.end == address)),
        )
    }

    fn local_block(&self, address: usize) -> Option<Block> {
        let in_frame = |activation: &Activation| {
            let routine = &activation.program.routine;
            let offset = u32::try_from(address.wrapping_sub(activation.frame))
                .ok()
                .filter(|it| *it < routine.frame_size)?;
            let block = &routine.blocks
                [routine.blocks.partition_point(|block| block.start <= offset).checked_sub(1)?];
            Some(activation.frame + block.start as usize..activation.frame + block.end as usize)
        };
        let allocated =
            || self.allocations.iter().rfind(|block| (block.start..=block.end).contains(&address)).cloned();
        let range = in_frame(&self.current)
            .or_else(|| self.callers.iter().rev().find_map(in_frame))
            .or_else(allocated);
        range.map(|range| Block { range, is_read_only: false })
    }

    /// Runs to the end, and gives what the first routine returns. An error says where it arose.
    #[inline]
    pub fn run(&mut self) -> Result<Content> {
        self.execute().map_err(|error| self.placed(error))
    }

    #[cold]
    pub fn placed(&self, error: Error) -> Error {
        let root = self.callers.first().map(|root| &root.program.routine);
        placed(error, &self.current.program.routine, self.current.next.saturating_sub(1), root)
    }

    fn execute(&mut self) -> Result<Content> {
        let memory = self.memory;
        loop {
            let Activation { program, base, frame, mut next, .. } = self.current;
            let (ops, registers) = (&program.routine.ops[..], &mut self.registers[base..]);
            macro_rules! r {
                ($register:expr) => {
                    registers[$register as usize]
                };
            }
            // The operations that need only registers and memory stay in this inner loop.
            let outcome = loop {
                let op = &ops[next];
                next += 1;
                match *op {
                    Op::Constant { to, bits } => r!(to) = Content::word(bits),
                    Op::Upper { to, bits } => r!(to).upper = bits,
                    Op::Move { to, from } => r!(to) = r!(from),
                    Op::Word { operator, scalar, to, a, b } => {
                        match number::word(operator, scalar, r!(a).bits, r!(b).bits) {
                            Some(bits) => r!(to).bits = bits,
                            None => break Err(number::trap(r!(b).bits == 0)),
                        }
                    }
                    Op::WordWith { operator, scalar, to, a, b } => {
                        match number::word(operator, scalar, r!(a).bits, b as u64) {
                            Some(bits) => r!(to).bits = bits,
                            None => break Err(number::trap(b == 0)),
                        }
                    }
                    Op::Binary { operator, scalar, to, a, b } => {
                        match number::binary(operator, scalar, r!(a).wide(), r!(b).wide()) {
                            Some(bits) => r!(to) = Content::number(bits),
                            None => break Err(number::trap(r!(b).wide() == 0)),
                        }
                    }
                    Op::Unary { operator, scalar, to, a } => {
                        r!(to) = Content::number(number::unary(operator, scalar, r!(a).wide()))
                    }
                    Op::Convert { was, becomes, to, from } => {
                        r!(to) = Content::number(number::convert(was, becomes, r!(from).wide()))
                    }
                    Op::Block { to, offset, size } => {
                        r!(to) = Content::block(frame + offset as usize, size as usize, false)
                    }
                    Op::Advance { to, pointer, count, stride } => {
                        r!(to) = memory.advance(r!(pointer), r!(count).bits.wrapping_mul(stride as u64))
                    }
                    Op::AdvanceBy { to, pointer, bytes } => {
                        r!(to) = memory.advance(r!(pointer), bytes as u64)
                    }
                    Op::Index { index, length } if r!(index).bits < length => {}
                    Op::Load { scalar, to, pointer, offset } if scalar != Scalar::Pointer => {
                        let from = memory.advance(r!(pointer), offset.into());
                        match memory.with(from, scalar.size(), false, |place| Content::read(place, scalar)) {
                            Ok(value) => r!(to) = value,
                            Err(error) => break Err(error),
                        }
                    }
                    Op::Store { scalar, from, pointer, offset } => {
                        let (value, to) = (r!(from), memory.advance(r!(pointer), offset.into()));
                        if let Err(error) =
                            memory.with(to, memory.size_of(scalar), true, |place| value.write(place, scalar))
                        {
                            break Err(error);
                        }
                    }
                    Op::Jump { target } | Op::JumpIf { target, .. } => {
                        if matches!(*op, Op::JumpIf { condition, is_set, .. } if (r!(condition).bits != 0) != is_set)
                        {
                            continue;
                        } else if (target as usize) < next {
                            if self.patience == 1 {
                                break Ok(op);
                            }
                            self.patience -= 1;
                        }
                        next = target as usize;
                    }
                    _ => break Ok(op),
                }
            };
            self.current.next = next;
            match *outcome? {
                Op::Call { index } => self.call(index as usize)?,
                Op::Return { from } => {
                    let (value, done) = (self.registers[base + from as usize], self.current);
                    let Some(caller) = self.callers.pop() else { return Ok(value) };
                    self.registers.truncate(base);
                    self.allocations.truncate(done.allocations);
                    (self.current, self.stack.top) = (caller, done.top);
                    self.registers[caller.base + done.result as usize] = value;
                }
                ref op => self.step(op)?,
            }
        }
    }

    /// The content of one of the current routine's registers.
    #[inline(always)]
    pub fn get(&self, register: Register) -> Content {
        self.registers[self.current.base + register as usize]
    }

    #[inline(always)]
    pub fn set(&mut self, register: Register, value: Content) {
        self.registers[self.current.base + register as usize] = value;
    }

    /// A number that was read from memory, with its bounds if it is a pointer.
    #[inline(always)]
    pub fn loaded(&self, value: Content, scalar: Scalar) -> Result<Content> {
        if scalar == Scalar::Pointer { self.locate(value.bits) } else { Ok(value) }
    }

    /// Runs one of the rarer operations.
    #[inline(never)]
    fn step(&mut self, op: &Op) -> Result<()> {
        let (memory, program) = (self.memory, self.current.program);
        let at = |pointer, offset: u32| memory.advance(self.get(pointer), offset.into());
        let (to, value) = match *op {
            Op::Load { scalar, to, pointer, offset } => {
                let read = |place: Place<'_>| Content::read(place, scalar);
                (
                    to,
                    self.loaded(
                        memory.with(at(pointer, offset), memory.size_of(scalar), false, read)?,
                        scalar,
                    )?,
                )
            }
            Op::Import { to, index } => (to, program.import(self.linker, index as usize)?),
            Op::Locate { to, from } => (to, self.locate(self.get(from).bits)?),
            Op::Allocate { to, size } => (to, self.allocate(self.get(size).address(), 16)?),
            Op::Reserve { to, size } => (to, self.reserve(self.get(to), self.get(size).address())?),
            Op::LoadBits { bits, scalar, to, pointer, offset } => {
                (to, Content::number(memory.load_bits(at(pointer, offset), bits, scalar.is_signed())?))
            }
            Op::Compare { a, b, size } => {
                (size, Content::word(memory.compare(self.get(a), self.get(b), self.get(size).bits)? as u64))
            }
            Op::Length { to, pointer } => (to, Content::word(memory.length(self.get(pointer))?)),
            Op::AtomicLoad { scalar, to, pointer } => {
                (to, self.loaded(Content::word(memory.atomically(self.get(pointer), scalar, None)?), scalar)?)
            }
            Op::Exchange { scalar, pointer, expected, new } => {
                let exchange = Some((self.get(expected).bits, self.get(new).bits));
                (
                    expected,
                    self.loaded(
                        Content::word(memory.atomically(self.get(pointer), scalar, exchange)?),
                        scalar,
                    )?,
                )
            }
            Op::LoadErrno { to } => (to, Content::word(process::errno() as u64)),
            Op::NextInList { scalar, to, list } => (to, self.next_in_list(self.get(list), scalar)?),
            _ => return self.act(op),
        };
        self.set(to, value);
        Ok(())
    }

    /// Runs one of the rarer operations that give nothing.
    fn act(&mut self, op: &Op) -> Result<()> {
        let (memory, routine) = (self.memory, &self.current.program.routine);
        match *op {
            Op::Copy { pointer, source, size } => {
                self.spend(self.get(size).bits);
                memory.copy(self.get(pointer), self.get(source), self.get(size).bits)?
            }
            Op::Fill { pointer, byte, size } => {
                let (byte, size) = (self.get(byte).bits as u8, self.get(size).bits);
                self.spend(size);
                memory.with_many(self.get(pointer), size, true, |place| {
                    place.fill(size as usize, byte);
                    Ok(())
                })?
            }
            Op::StoreBits { bits, from, pointer, offset } => memory.store_bits(
                memory.advance(self.get(pointer), offset.into()),
                bits,
                self.get(from).wide(),
            )?,
            Op::Check { index, value } => {
                let check = &routine.checks[index as usize];
                if !check.is_plainly_met(self.get(value).wide()) {
                    self.outside.check(check.operand, self.linker.namespace.shape(&check.ty))?;
                }
            }
            Op::Jump { target } | Op::JumpIf { target, .. } => {
                self.tick()?;
                self.current.next = target as usize;
            }
            Op::Fence => std::sync::atomic::fence(SeqCst),
            Op::StoreErrno { from } => process::set_errno(self.get(from).bits as i32),
            Op::StartList { list, arguments } => self.start_list(self.get(list), self.get(arguments))?,
            Op::Index { index, length } => {
                let index = self.get(index).bits.cast_signed();
                bail!(Index, "out of bounds: index {index} of an array of {length}")
            }
            Op::Fail { index } => return Err(routine.failures[index as usize].clone()),
            _ => return Err(error!(Call, "{op:?} is out of place")),
        }
        Ok(())
    }

    /// Brings the next pause nearer, by work on so many bytes.
    fn spend(&mut self, bytes: u64) {
        self.patience = self.patience.saturating_sub(u32::try_from(bytes >> 8).unwrap_or(u32::MAX)).max(1);
    }

    /// A block for an array whose length varies. A loop uses its `old` one again, so that the stack does not grow.
    fn reserve(&mut self, old: Content, size: usize) -> Result<Content> {
        let own =
            self.allocations.iter().skip(self.current.allocations).find(|block| block.start == old.address());
        let start = match own.filter(|block| size <= block.len()) {
            Some(block) => block.start,
            None => self.allocate(size.max(own.map_or(0, |block| 2 * block.len())), 16)?.address(),
        };
        Ok(Content::block(start, size, false))
    }
}
