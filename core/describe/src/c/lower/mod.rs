//! From a tree to a [`Routine`]. This is also where code is type-checked, so a branch that a constant rules out
//! may hold anything.
//!
//! Each parameter and variable has a register of its own. Those above them hold what one statement works out.

mod call;
mod convert;
mod place;
mod statement;
mod value;

use std::fmt::Display;

use rustc_hash::FxHashMap;

use super::Unit;
use super::expr::{Expr, Operator, Statement};
use super::files::Position;
use super::parse::Locals;
use super::token::Token;
use super::typing::decayed;
use super::value::{Arithmetic, Value};
use crate::code::{Import, Op, RESULT, Register, Routine, Scalar};
use crate::scope::Reading;
use crate::types::{Int, Kind, Name, Param, Signature, Type};
use crate::{Error, Result, Target, error};

/// The most bytes in one frame.
const MAX_FRAME: u64 = 64 << 20;

/// The bytes between two blocks, so that a pointer just past one is in no other.
const GAP: u64 = 1;

/// An index into [`Lowering::labels`].
type Label = u32;

/// The use of a macro, compiled.
pub struct Lowered {
    pub routine: Routine,
    /// The argument that each of its parameters is made from.
    pub operands: Vec<usize>,
    /// Whether it gives a pointer to the record or array that the macro names.
    pub gives_place: bool,
}

/// What is known of one parameter or variable.
#[derive(Clone, Copy, Default)]
struct Local {
    is_used: bool,
    is_declared: bool,
    in_memory: bool,
}

/// The state of one routine that is being made.
pub struct Lowering<'a> {
    unit: &'a Unit,
    source: &'a Locals,
    target: Target,
    arithmetic: Arithmetic,
    routine: Routine,
    locals: Vec<Local>,
    /// The lowest register that is free.
    next: Register,
    /// Where the current operation lies.
    at: Position,
    /// The line to blame for code that lies in no header.
    origin: Option<String>,
    /// What a `return` gives, if this is a function.
    result: Option<Type>,
    /// Where each label lies. The source's own come first.
    labels: Vec<Option<u32>>,
    breaks: Vec<Label>,
    continues: Vec<Label>,
    /// The cases of each `switch` that is open. `default` has no values.
    switches: Vec<Vec<(Option<[Value; 2]>, Label)>>,
    imported: FxHashMap<Name, u32>,
    /// How each argument of the macro is read.
    readings: &'a [&'a Reading],
    /// The parameters that stand for uses of those arguments.
    operands: Vec<(usize, Type)>,
    /// The register of the first of them.
    first_operand: Register,
}

impl<'a> Lowering<'a> {
    pub fn new(unit: &'a Unit, source: &'a Locals, name: &Name, ty: &Type) -> Self {
        let routine = Routine {
            name: name.clone(),
            ty: ty.clone(),
            params: Vec::new(),
            ops: Vec::new(),
            registers: 1,
            blocks: Vec::new(),
            frame_size: 0,
            frame_align: 1,
            imports: Vec::new(),
            calls: Vec::new(),
            checks: Vec::new(),
            failures: Vec::new(),
            statics: Vec::new(),
            origins: Vec::new(),
        };
        Self {
            unit,
            source,
            target: unit.target,
            arithmetic: Arithmetic { in_code: true, ..Arithmetic::new(unit.target) },
            routine,
            locals: vec![Local::default(); source.types.len()],
            next: 1 + source.types.len() as Register,
            at: Token::END.at,
            origin: None,
            result: None,
            labels: vec![None; source.labels.len()],
            breaks: Vec::new(),
            continues: Vec::new(),
            switches: Vec::new(),
            imported: FxHashMap::default(),
            readings: &[],
            operands: Vec::new(),
            first_operand: 0,
        }
    }

    /// Compiles a function, whose parameters are its first variables.
    pub fn function(mut self, signature: &Signature, body: &Expr) -> Result<Routine> {
        self.routine.params.extend((1..).take(signature.params.len()));
        if signature.variadic {
            let rest = self.temporary();
            self.routine.params.push(rest);
        }
        self.result = Some(signature.result.clone());
        self.begin(body, signature.params.len())?;
        self.discard(body)?;
        if *signature.result.kind() != Kind::Void {
            self.fail(error!(Value, "it ended without returning a value"));
        }
        self.emit(Op::Return { from: RESULT });
        self.finish(true)
    }

    /// Compiles the initialiser of a static variable, which is the first block of its frame.
    pub fn variable(mut self, value: Option<&Expr>, has_statics: bool) -> Result<Routine> {
        let ty = self.routine.ty.clone();
        self.block(RESULT, &ty)?;
        if let Some(value) = value {
            self.begin(value, 0)?;
            self.initialise(place::Place::at(RESULT), &ty, value)?;
        }
        if !self.routine.calls.is_empty() {
            return Err(
                self.error(format_args!("the first value of '{}' is not a constant", self.routine.name))
            );
        }
        self.emit(Op::Return { from: RESULT });
        self.finish(has_statics)
    }

    /// Compiles one use of a macro, which was defined at `origin`. An error comes with how far it got.
    pub fn expansion(
        mut self,
        expr: &Expr,
        readings: &'a [&'a Reading],
        origin: Option<String>,
    ) -> Result<Lowered, (Error, usize)> {
        (self.readings, self.origin, self.first_operand) = (readings, origin, self.next);
        expr.any(&mut |expr| {
            self.next += Register::from(matches!(expr, Expr::Operand(..)));
            false
        });
        let (result, gives_place) = self.give(expr).map_err(|error| (error, self.routine.ops.len()))?;
        let (operands, types): (_, Vec<_>) = std::mem::take(&mut self.operands).into_iter().unzip();
        self.routine.params.extend((self.first_operand..).take(types.len()));
        let signature = Signature::new(result, types.into_iter().map(Param::new).collect());
        self.routine.ty = Type::new(Kind::Function(signature.into()));
        let routine = self.finish(true).map_err(|error| (error, usize::MAX))?;
        Ok(Lowered { routine, operands, gives_place })
    }

    /// Returns what a macro stands for. It gives the type of that, and whether it is a pointer to what was named.
    fn give(&mut self, expr: &Expr) -> Result<(Type, bool)> {
        self.begin(expr, 0)?;
        let ty = self.type_of(expr)?;
        let is_named = matches!(expr, Expr::Global(_))
            || matches!(expr.parts(), Some((Operator::Member(_) | Operator::Dereference, _)));
        let gives_place = ty.element().is_some() || (is_named && ty.as_record().is_some());
        let (from, ty) = match ty.kind() {
            Kind::Array(element, None) => return self.give_value(expr, element.pointer()),
            _ if gives_place => (self.address(expr)?, ty.pointer()),
            _ => return self.give_value(expr, text_type(expr).unwrap_or(decayed(&ty))),
        };
        self.emit(Op::Return { from });
        Ok((ty, true))
    }

    fn give_value(&mut self, expr: &Expr, ty: Type) -> Result<(Type, bool)> {
        let value = self.value(expr)?;
        self.leave(value, &ty).map(|()| (ty, false))
    }

    /// Finds a home for each variable that `code` uses. The first `params` have values already.
    fn begin(&mut self, code: &Expr, params: usize) -> Result<()> {
        let mut has_jumps = false;
        code.any(&mut |expr| {
            match (expr, expr.parts()) {
                (&Expr::Local(index, _), _)
                | (_, Some((&Operator::Statement(Statement::Declare(index)), _))) => {
                    self.locals[index].is_used = true
                }
                (_, Some((Operator::AddressOf, [Expr::Local(index, _)]))) => {
                    self.locals[*index].in_memory = true
                }
                (_, Some((&Operator::Statement(Statement::Reserve(index)), _))) => {
                    self.locals[index].is_used = true
                }
                (_, Some((Operator::Statement(Statement::Goto(_) | Statement::Switch), _))) => {
                    has_jumps = true
                }
                _ => {}
            }
            false
        });
        for (index, ty) in self.source.types.iter().enumerate() {
            let (local, register) = (&mut self.locals[index], 1 + index as Register);
            let is_scalar = Scalar::of(ty, self.target).is_some();
            (local.in_memory, local.is_declared) = (local.in_memory || !is_scalar, index < params);
            match *local {
                Local { is_used: false, .. } => {}
                // A jump may pass over its declaration.
                Local { in_memory: false, .. } if has_jumps && index >= params => {
                    self.emit(Op::Constant { to: register, bits: 0 })
                }
                Local { in_memory: false, .. } => {}
                _ if matches!(ty.kind(), Kind::Array(_, None)) => {
                    self.emit(Op::Constant { to: register, bits: 0 })
                }
                _ if index >= params => self.block(register, ty)?,
                _ if is_scalar => {
                    let block = self.room_for(ty)?;
                    self.store(place::Place::at(block), ty, register)?;
                    self.emit(Op::Move { to: register, from: block });
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Gives each jump its target, and perhaps compiles the static variables that the source declares.
    fn finish(mut self, has_statics: bool) -> Result<Routine> {
        for op in &mut self.routine.ops {
            if let Op::Jump { target } | Op::JumpIf { target, .. } = op {
                let Some(index) = self.labels[*target as usize] else {
                    return Err(error!(
                        Declaration,
                        "there is no label '{}'", self.source.labels[*target as usize]
                    ));
                };
                *target = index;
            }
        }
        for (global, value) in self.source.statics.iter().filter(|_| has_statics) {
            let lowering = Lowering::new(self.unit, self.source, &global.name, &global.ty);
            self.routine.statics.push(lowering.variable(value.as_ref(), false)?);
        }
        self.routine.registers = self.routine.registers.max(self.next);
        Ok(self.routine)
    }

    fn emit(&mut self, op: Op) {
        self.routine.ops.push(op);
    }

    /// Notes that the operations which follow come from `at`.
    fn go_to(&mut self, at: Position) {
        if std::mem::replace(&mut self.at, at) == at && !self.routine.origins.is_empty() {
            return;
        }
        let origin = self.unit.files.origin(at).or_else(|| self.origin.clone()).unwrap_or_default();
        let (origins, first) = (&mut self.routine.origins, self.routine.ops.len() as u32);
        origins.pop_if(|(start, _)| *start == first);
        if origins.last().is_none_or(|(_, last)| *last != origin) {
            origins.push((first, origin));
        }
    }

    /// Runs `work` for `expr`, whose line is then the one to blame.
    fn within<T>(&mut self, expr: &Expr, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let Expr::Operation(operation) = expr else { return work(self) };
        let outer = self.at;
        self.go_to(operation.at);
        let result = work(self);
        self.go_to(outer);
        result
    }

    fn error(&self, message: impl Display) -> Error {
        self.unit.files.error(self.at, message)
    }

    fn type_of(&self, expr: &Expr) -> Result<Type> {
        expr.ty(self.arithmetic).ok_or_else(|| self.error(expr.fault(self.arithmetic)))
    }

    fn size_of(&self, ty: &Type) -> Result<u64> {
        ty.extent(self.target).map(|extent| extent.size).map_err(|cause| self.error(cause))
    }

    fn temporary(&mut self) -> Register {
        self.next += 1;
        self.routine.registers = self.routine.registers.max(self.next);
        self.next - 1
    }

    /// Emits the operation that `make` gives for a new register, and gives that register.
    fn produce(&mut self, make: impl FnOnce(Register) -> Op) -> Register {
        let to = self.temporary();
        self.emit(make(to));
        to
    }

    fn constant(&mut self, bits: u64) -> Register {
        self.produce(|to| Op::Constant { to, bits })
    }

    /// Points `to` at a new block of the frame, for a value of type `ty`.
    fn block(&mut self, to: Register, ty: &Type) -> Result<()> {
        let extent = ty.extent(self.target).map_err(|cause| self.error(cause))?;
        // C code counts on more than it declares, as when it casts an array of bytes.
        let align = extent.align.max(extent.size.clamp(1, 16).next_power_of_two());
        let offset = u64::from(self.routine.frame_size).next_multiple_of(align);
        let Some(end) = offset.checked_add(extent.size).filter(|&end| end < MAX_FRAME && align < MAX_FRAME)
        else {
            return Err(self.error(format_args!("its variables need more than {} MB", MAX_FRAME >> 20)));
        };
        self.routine.blocks.push(offset as u32..end as u32);
        self.routine.frame_size = (end + GAP) as u32;
        self.routine.frame_align = self.routine.frame_align.max(align as u32);
        self.emit(Op::Block { to, offset: offset as u32, size: extent.size as u32 });
        Ok(())
    }

    fn room_for(&mut self, ty: &Type) -> Result<Register> {
        let to = self.temporary();
        self.block(to, ty).map(|()| to)
    }

    fn import(&mut self, import: Import) -> u32 {
        let index = self.routine.imports.len() as u32;
        if let Import::Global(global) = &import
            && let known = *self.imported.entry(global.name.clone()).or_insert(index)
            && known != index
        {
            return known;
        }
        self.routine.imports.push(import);
        index
    }

    fn fail(&mut self, reason: Error) {
        self.emit(Op::Fail { index: self.routine.failures.len() as u32 });
        self.routine.failures.push(reason);
    }

    fn label(&mut self) -> Label {
        self.labels.push(None);
        self.labels.len() as Label - 1
    }

    fn mark(&mut self, label: Label) {
        self.labels[label as usize] = Some(self.routine.ops.len() as u32);
    }

    fn jump(&mut self, target: Label) {
        self.emit(Op::Jump { target });
    }
}

/// `str` or `wstr`, if `expr` chooses among string literals.
fn text_type(expr: &Expr) -> Option<Type> {
    match (expr, expr.parts()) {
        (Expr::Value(Value::Bytes(_)), _) => Some(Type::text(Int::Char)),
        (Expr::Value(Value::Wide(_, Int::WChar)), _) => Some(Type::text(Int::WChar)),
        (_, Some((Operator::Conditional, [_, then, otherwise]))) => text_type(then).and(text_type(otherwise)),
        _ => None,
    }
}
