//! How values enter and leave the machine: its calls, its own arguments and result, and lists of variadic arguments.

#![allow(unsafe_code)]

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::link::{Linker, Program, Target};
use super::machine::{Given, Machine};
use super::memory::Content;
use crate::call::frame::{Frame, Room, Spill};
use crate::code::{Argument, Call, Callee, Import, RESULT, Register, Scalar};
use crate::entity::Declaration;
use crate::process::{Code, Place};
use crate::shape::{CELL_BYTES, Form, Kept, Plan, Shape, Shortcut, Slot};
use crate::target::{Arch, Os};
use crate::types::{Access, Float, Int, Kind, Type};
use crate::value::Function;
use crate::{Result, bail, error};

/// How a value of some type travels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Travel {
    Nothing,
    Scalar(Scalar),
    /// A register points to so many bytes, which have this alignment.
    Memory(usize, usize),
}

impl Travel {
    pub fn of(shape: &Shape) -> Result<Self> {
        Ok(match Scalar::of(shape.ty(), shape.namespace().target()) {
            Some(scalar) => Self::Scalar(scalar),
            None if shape.form == Form::Void => Self::Nothing,
            None => shape.footprint().map(|it| Self::Memory(it.size, it.align))?,
        })
    }

    /// Whether the same register serves both. Integers of one size differ only in how they are extended.
    fn suits(self, other: Self) -> bool {
        self == other
            || matches!((self, other), (Self::Scalar(a), Self::Scalar(b)) if a.is_word() && b.is_word() && a.size() == 8 && b.size() == 8)
    }
}

/// One call in a routine, prepared.
pub(super) struct Site {
    callee: Found,
    /// The function's type, as the caller sees it.
    shape: Kept<Shape>,
    /// The plan for its variadic arguments.
    own_plan: Option<Box<Plan>>,
    arguments: Box<[(Argument, Travel, Kept<Shape>)]>,
    pub result: (Register, Travel),
    /// The function's declaration, if any argument is a macro's own. It is then bound as the script would bind it.
    pub as_script: Option<(Declaration, OnceLock<Arc<Function>>)>,
}

enum Found {
    Library(Box<Function>),
    Header(Kept<Program>),
    Pointer(Register),
}

impl Site {
    pub fn new(linker: &Linker, call: &Call, imports: &[Import]) -> Result<Self> {
        let namespace = &linker.namespace;
        let shape = namespace.shape(&call.ty);
        let arguments = call.arguments.iter().map(|(argument, ty)| {
            let shape = namespace.shape(ty);
            Ok((*argument, Travel::of(shape)?, Kept::new(shape)))
        });
        let arguments: Box<[_]> = arguments.collect::<Result<_>>()?;
        let Some(signature) = call.ty.signature() else { bail!(Type, "'{shape}' is not a function") };
        let result = (call.result, Travel::of(namespace.shape(&signature.result))?);
        let mut site = Self {
            callee: Found::Pointer(0),
            shape: Kept::new(shape),
            own_plan: None,
            arguments,
            result,
            as_script: None,
        };
        let mut declaration =
            Declaration { name: "".into(), symbol: None, ty: call.ty.clone(), origin: None };
        site.callee = match call.callee {
            Callee::Pointer(register) => Found::Pointer(register),
            Callee::Import(index) => {
                let Import::Global(global) = &imports[index as usize] else {
                    bail!(Type, "text is not a function")
                };
                declaration = Declaration { ty: call.ty.clone(), ..global.clone() };
                match linker.function(&declaration)? {
                    Target::Header(program) => Found::Header(program),
                    Target::Library(code) => {
                        Found::Library(Function::named(shape, code, &declaration)?.into())
                    }
                }
            }
        };
        if site.arguments.iter().any(|(argument, ..)| matches!(argument, Argument::Operand(_))) {
            site.as_script = Some((declaration, OnceLock::new()));
        } else if let Found::Header(program) = &site.callee {
            if !site.suits(program.get()) {
                bail!(Type, "'{}' is defined with other parameters than it is called with", declaration.name);
            }
        } else if signature.variadic {
            let rest: Vec<_> =
                site.arguments[signature.params.len()..].iter().map(|(.., shape)| shape.get()).collect();
            site.own_plan = Some(Plan::new(namespace, Arc::clone(signature), &rest)?.into());
        }
        Ok(site)
    }

    /// Whether `program` takes these arguments and gives this result.
    fn suits(&self, program: &Program) -> bool {
        let (fixed, given) = (program.params.len(), self.arguments.len());
        (given == fixed || (given > fixed && program.rest().is_some()))
            && self.result.1.suits(program.result)
            && program.params.iter().zip(&self.arguments).all(|((_, own), (_, given, _))| own.suits(*given))
    }

    /// The library's function and the registers of its arguments, if all are scalars that only need putting in place.
    pub fn plain_call(&self) -> Option<(&Function, Vec<(Register, Scalar)>)> {
        let Found::Library(function) = &self.callee else { return None };
        let arguments = self.arguments.iter().map(|argument| match *argument {
            (Argument::Register(register), Travel::Scalar(scalar), _) => Some((register, scalar)),
            _ => None,
        });
        let plan = function.plan();
        (plan.is_plain && !plan.has_bounds).then_some((function, arguments.collect::<Option<_>>()?))
    }

    /// The function's type, as the caller sees it.
    pub fn shape(&self) -> &Shape {
        self.shape.get()
    }
}

fn register(argument: Argument) -> Register {
    if let Argument::Register(register) = argument { register } else { RESULT }
}

impl<'a> Machine<'a> {
    /// Takes the first routine's arguments from `frame`, runs it, and leaves its result there. `has_cells` says that
    /// out-parameters point into the frame.
    #[inline(always)]
    pub fn answer(&mut self, frame: Frame<'_>, has_cells: bool) -> Result<()> {
        let (program, plan) = (self.current.program, frame.plan);
        let mut cells = SmallVec::<[_; 2]>::new();
        for (slot, &(to, travel)) in plan.arguments.iter().zip(&program.params) {
            let value = match (travel, slot.cell) {
                (Travel::Scalar(Scalar::Pointer), Some(at)) if has_cells => {
                    let (cell, size) =
                        (frame.place.at(at), slot.shape().inner().known_size().min(CELL_BYTES));
                    let room = self.allocate(size, 16)?;
                    self.memory.put(room, cell.bytes(size))?;
                    cells.push((cell, room, size));
                    room
                }
                _ => self.take(frame.value(slot), slot, travel)?,
            };
            self.registers[to as usize] = value;
        }
        if let Some(to) = program.rest() {
            let rest = plan.arguments[program.params.len()..].iter().map(|slot| {
                let travel = Travel::of(slot.shape())?;
                Ok((self.take(frame.value(slot), slot, travel)?, travel))
            });
            let rest = rest.collect::<Result<Vec<_>>>()?;
            self.registers[to as usize] = self.pack(&rest)?;
        }
        if let Travel::Memory(size, align) = program.result {
            self.registers[RESULT as usize] = self.room(size, align)?;
        }
        let (result, place) = (self.run()?, frame.value(&plan.result));
        match program.result {
            Travel::Nothing => {}
            Travel::Scalar(Scalar::Pointer) if self.stack.holds(result.address()) => {
                return Err(
                    self.placed(error!(Lifetime, "it returns the address of one of its own variables"))
                );
            }
            Travel::Scalar(scalar) => result.write(place, scalar),
            Travel::Memory(size, _) => self.memory.get(place, result, size)?,
        }
        for &(cell, room, size) in &cells {
            self.memory.get(cell, room, size)?;
        }
        Ok(())
    }

    /// The argument that lies at `place`.
    #[inline(always)]
    fn take(&mut self, place: Place<'_>, slot: &Slot, travel: Travel) -> Result<Content> {
        Ok(match travel {
            Travel::Scalar(Scalar::Pointer) => {
                self.argument(place.read_address() & self.memory.mask as usize)
            }
            Travel::Scalar(scalar) => Content::read(place, scalar),
            Travel::Memory(size, align) => self.copy_in(place, slot.form, size, align)?,
            Travel::Nothing => Content::default(),
        })
    }

    fn copy_in(&mut self, place: Place<'_>, form: Form, size: usize, align: usize) -> Result<Content> {
        let (room, process) = (self.room(size, align)?, self.memory.process);
        match form {
            Form::VaList => {
                // SAFETY: a list was passed there, to this call.
                self.memory.with(room, size, true, |list| unsafe { process.receive_list(list, place) })??
            }
            _ => self.memory.put(room, place.bytes(size))?,
        }
        Ok(room)
    }

    /// Makes the current routine's call of this index.
    #[inline(always)]
    pub fn call(&mut self, index: usize) -> Result<()> {
        let site = self.current.program.site(self.linker, index)?;
        match &site.callee {
            _ if site.as_script.is_some() => self.call_as_script(site),
            Found::Library(function) => self.call_library(site, function),
            Found::Header(program) => self.enter(site, program.get()),
            Found::Pointer(register) => self.call_pointer(site, self.get(*register)),
        }
    }

    #[inline(never)]
    fn enter(&mut self, site: &Site, program: &'a Program) -> Result<()> {
        let caller = self.current.base;
        self.descend(program, site.result.0)?;
        let given = |this: &Self, argument| this.registers[caller + register(argument) as usize];
        for (&(to, _), &(argument, ..)) in program.params.iter().zip(&site.arguments) {
            self.set(to, given(self, argument));
        }
        if let Travel::Memory(..) = program.result {
            self.set(RESULT, self.registers[caller + site.result.0 as usize]);
        }
        if let Some(to) = program.rest() {
            let rest = site.arguments[program.params.len()..].iter();
            let rest: Vec<_> = rest.map(|&(argument, travel, _)| (given(self, argument), travel)).collect();
            let packed = self.pack(&rest)?;
            self.set(to, packed);
        }
        Ok(())
    }

    #[inline(never)]
    fn call_pointer(&mut self, site: &Site, pointer: Content) -> Result<()> {
        self.memory.check(Content::word(pointer.bits), 0)?;
        if let Some(program) = self.linker.program_at(pointer.address()).filter(|program| site.suits(program))
        {
            return self.enter(site, program);
        }
        // SAFETY: whoever loads a library promises that its headers are true.
        let code = unsafe { Code::new(pointer.address()) };
        let plan = site.own_plan.as_deref().map_or_else(|| site.shape().plan(), Ok)?;
        Function::lend(site.shape(), plan, code, |function| self.call_library(site, function))
    }

    #[inline(never)]
    fn call_library(&mut self, site: &Site, function: &Function) -> Result<()> {
        let (plan, mut room, mut spill) =
            (site.own_plan.as_deref().unwrap_or(function.plan()), Room::new(), Spill::new());
        let frame = room.frame(plan, &mut spill);
        for (position, (slot, &(argument, travel, _))) in
            plan.arguments.iter().zip(&site.arguments).enumerate()
        {
            let value = self.get(register(argument));
            match slot.shortcut {
                Shortcut::Word => frame.value(slot).write(value.bits as isize),
                Shortcut::Bytes | Shortcut::Pointer if value.bits != 0 => {
                    frame.value(slot).write_address(value.address())
                }
                _ => self
                    .put(frame, slot, value, travel)
                    .map_err(|error| function.at_argument(error, plan, position))?,
            }
        }
        if plan.has_bounds {
            self.check_lengths(site, function, plan)?;
        }
        self.outside.call(function, frame)?;
        // The call may have waited long.
        self.patience = 1;
        self.receive(site, frame.value(&plan.result))
    }

    fn put(&self, frame: Frame<'_>, slot: &Slot, value: Content, travel: Travel) -> Result<()> {
        let (place, process) = (frame.value(slot), self.memory.process);
        match travel {
            Travel::Scalar(Scalar::Pointer) if slot.cell.is_some() && frame.plan.passage.is_some() => {
                bail!(
                    Type,
                    "code in a header cannot fill an out-parameter in a helper process; declare it without 'out'"
                )
            }
            Travel::Scalar(Scalar::Pointer) => place.write_address(slot.checked(value.address())?),
            Travel::Scalar(scalar) => value.write(place, scalar),
            Travel::Memory(size, _) if slot.form == Form::VaList => {
                place.write_address(
                    self.memory.with(value, size, true, |list| process.list_as_argument(list))?,
                )
            }
            Travel::Memory(size, _) => self.memory.get(place, value, size)?,
            Travel::Nothing => {}
        }
        frame.send(slot);
        Ok(())
    }

    #[inline(always)]
    fn receive(&mut self, site: &Site, place: Place<'_>) -> Result<()> {
        match site.result {
            (_, Travel::Nothing) => {}
            (to, Travel::Scalar(scalar)) => self.set(to, self.loaded(Content::read(place, scalar), scalar)?),
            (room, Travel::Memory(size, _)) => self.memory.put(self.get(room), place.bytes(size))?,
        }
        Ok(())
    }

    /// Checks the lengths that the function's declaration states, where the bounds are known.
    #[inline(never)]
    fn check_lengths(&self, site: &Site, function: &Function, plan: &Plan) -> Result<()> {
        let integer = |index: usize| {
            let (argument, travel, shape) = site.arguments.get(index)?;
            let (mut value, mut travel) = (self.get(register(*argument)), *travel);
            if travel == Travel::Scalar(Scalar::Pointer) {
                travel = Travel::of(shape.get().inner()).ok()?;
                let Travel::Scalar(scalar) = travel else { return None };
                value = self
                    .memory
                    .with(value, scalar.size(), false, |place| Content::read(place, scalar))
                    .ok()?;
            }
            if let Travel::Scalar(scalar) = travel {
                Some(scalar.wrap(value.wide()).cast_signed())
            } else {
                None
            }
        };
        for (position, (slot, (argument, ..))) in plan.arguments.iter().zip(&site.arguments).enumerate() {
            let Some(bound) = slot.bound.as_deref().filter(|bound| bound.access != Access::ReadsText) else {
                continue;
            };
            let (pointer, target) = (self.get(register(*argument)), self.memory.process.target);
            if let Some(size @ 1..) = bound.bytes(slot.shape().inner().ty(), target, integer)
                && (pointer.room().is_some() || (pointer.bits == 0 && !bound.may_be_null))
            {
                self.memory
                    .check(pointer, size)
                    .map_err(|error| function.at_argument(error, plan, position))?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn call_as_script(&mut self, site: &Site) -> Result<()> {
        let given = site.arguments.iter().map(|(argument, travel, shape)| {
            let (value, mut bytes) = (self.get(register(*argument)), vec![0; shape.get().known_size()]);
            match (*argument, *travel) {
                (Argument::Operand(index), _) => return Ok(Given::Operand(index)),
                (_, Travel::Scalar(scalar)) => value.write(self.memory.process.scratch(&mut bytes), scalar),
                _ => self.memory.get(
                    self.memory.process.scratch(&mut bytes),
                    value,
                    shape.get().known_size(),
                )?,
            }
            Ok(Given::Value(shape.get(), bytes))
        });
        let (given, outside) = (given.collect::<Result<Vec<_>>>()?, self.outside);
        let pointer =
            if let Found::Pointer(register) = site.callee { Some(self.get(register)) } else { None };
        pointer.map_or(Ok(()), |pointer| self.memory.check(Content::word(pointer.bits), 0))?;
        self.patience = 1;
        outside.call_as_script((site, pointer.map(Content::address)), &given, &mut |place| {
            self.receive(site, place)
        })
    }

    /// Lays out variadic arguments as they lie on the target's stack, and gives a pointer to them.
    fn pack(&mut self, arguments: &[(Content, Travel)]) -> Result<Content> {
        let target = self.memory.process.target;
        let (word, mut end) = (target.pointer_size() as usize, 0_usize);
        let placed = arguments.iter().map(|&(_, travel)| {
            let (size, align) = match travel {
                Travel::Scalar(Scalar::X87) => (target.float(Float::LongDouble).size as usize, 16),
                Travel::Scalar(scalar) => (self.memory.size_of(scalar), self.memory.size_of(scalar)),
                _ => bail!(Type, "only numbers and pointers can follow the '...' of a function in a header"),
            };
            if size > 8 && (target.arch, target.os) == (Arch::X86_64, Os::Windows) {
                bail!(Type, "a number of {size} bytes cannot follow the '...' of a function in a header");
            }
            let start = end.next_multiple_of(if target.arch == Arch::X86 { word } else { align.max(word) });
            end = start + size.next_multiple_of(word);
            Ok(start)
        });
        let offsets = placed.collect::<Result<Vec<_>>>()?;
        let room = self.allocate(end, 16)?;
        for (&(value, travel), offset) in arguments.iter().zip(offsets) {
            if let Travel::Scalar(scalar) = travel {
                // A script's small integer must also serve where a word is read.
                let scalar = if scalar.is_word() && word == 8 { Scalar::U64 } else { scalar };
                let to = self.memory.advance(room, offset as u64);
                self.memory
                    .with(to, self.memory.size_of(scalar), true, |place| value.write(place, scalar))?;
            }
        }
        Ok(room)
    }

    /// `va_start`: a list whose registers are all used up, so that every argument comes from `arguments`.
    pub fn start_list(&self, list: Content, arguments: Content) -> Result<()> {
        let (target, size) = (self.memory.process.target, self.memory.process.target.va_list().size as usize);
        self.memory.with(list, size, true, |list| {
            list.clear(size);
            if target.arch == Arch::X86_64 && size > 8 {
                list.write(48_u32);
                list.at(4).write(176_u32);
                list.at(8).write_address(arguments.address());
            } else {
                list.write_address(arguments.address());
            }
        })
    }

    /// `va_arg`.
    pub fn next_in_list(&self, list: Content, scalar: Scalar) -> Result<Content> {
        let (process, size) = (self.memory.process, self.memory.process.target.va_list().size as usize);
        let ty = match scalar {
            Scalar::X87 => Type::new(Kind::Float(Float::LongDouble)),
            Scalar::Quad => Type::new(Kind::Float(Float::Float128)),
            _ if scalar.is_float() => Type::new(Kind::Float(Float::Double)),
            _ => Type::int(
                process.target.int_of_size(self.memory.size_of(scalar) as u64, false).unwrap_or(Int::Int),
            ),
        };
        let has_header = process.target.arch == Arch::X86_64 && size > 8;
        let next = self
            .memory
            .with(list, size, false, |list| list.at(if has_header { 8 } else { 0 }).read_address())?;
        self.memory
            .check(self.locate(next as u64)?, self.memory.size_of(scalar) as u64)
            .map_err(|_| error!(Index, "'va_arg' reads more arguments than there are"))?;
        // SAFETY: `start_list` or C made the list, and the header vouches for the type.
        let mut bytes =
            self.memory.with(list, size, true, |list| unsafe { process.next_in_list(list, &ty) })??;
        self.loaded(Content::read(process.scratch(&mut bytes), scalar), scalar)
    }
}
