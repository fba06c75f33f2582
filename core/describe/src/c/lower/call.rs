//! Calls, and the primitives that builtin functions are made of.

use super::Lowering;
use super::convert::Context;
use super::place::Place;
use crate::Result;
use crate::c::expr::{Expr, Operator, Primitive};
use crate::code::{Argument, Call, Callee, Import, Op, Register, Scalar, Unary};
use crate::suggest::counted;
use crate::types::{Float, Int, Kind, Param, Signature, Type};

impl Lowering<'_> {
    /// Calls `callee`, whose result has the type `result`.
    pub(super) fn call(&mut self, mut callee: &Expr, arguments: &[Expr], result: &Type) -> Result<Register> {
        while let Some((Operator::Dereference | Operator::AddressOf, [inner])) = callee.parts()
            && matches!(self.type_of(inner)?.kind(), Kind::Function(_))
        {
            callee = inner;
        }
        let ty = self.type_of(callee)?;
        let Some(mut signature) = ty.signature().cloned() else { return self.value(callee) };
        // Old headers say `int f();` for a function that has parameters.
        let is_defined =
            matches!(callee, Expr::Global(global) if self.unit.definition(&global.name).is_some());
        if signature.params.is_empty() && !signature.variadic && !arguments.is_empty() && !is_defined {
            let params = arguments.iter().map(|argument| self.default_type(argument).map(Param::new));
            signature =
                Signature { params: params.collect::<Result<_>>()?, ..Signature::clone(&signature) }.into();
        }
        let fixed = signature.params.len();
        if arguments.len() < fixed || (arguments.len() > fixed && !signature.variadic) {
            let (wanted, given) = (counted(fixed, "argument"), arguments.len());
            return Err(self.error(format_args!("'{ty}' takes {wanted}, and is given {given}")));
        }
        let callee = match callee {
            Expr::Global(global) if ty.pointee().is_none() => {
                Callee::Import(self.import(Import::Global((**global).clone())))
            }
            _ => Callee::Pointer(self.value(callee)?),
        };
        let mut passed = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let declared = signature.params.get(index).map(|param| param.ty.clone());
            passed.push(match *argument {
                // The script's own rules then choose its type, and check it against a format.
                Expr::Operand(operand, _) if signature.variadic => {
                    (Argument::Operand(operand), declared.unwrap_or(Type::new(Kind::Void)))
                }
                _ => {
                    let ty = declared.map_or_else(|| self.default_type(argument), Ok)?;
                    (Argument::Register(self.argument(argument, &ty)?), ty)
                }
            });
        }
        let in_memory = self.scalar(result).is_none() && *result.kind() != Kind::Void;
        let result = if in_memory { self.room_for(result)? } else { self.temporary() };
        self.emit(Op::Call { index: self.routine.calls.len() as u32 });
        let ty = Type::new(Kind::Function(signature));
        self.routine.calls.push(Call { callee, ty, arguments: passed, result });
        Ok(result)
    }

    /// The type that the default promotions give an argument.
    fn default_type(&self, argument: &Expr) -> Result<Type> {
        let ty = self.arithmetic.promoted(argument).map_or_else(|| self.type_of(argument), Ok)?;
        match ty.kind() {
            Kind::Float(Float::Float | Float::Half) => Ok(Type::new(Kind::Float(Float::Double))),
            _ => self.size_of(&ty).map(|_| ty),
        }
    }

    fn argument(&mut self, argument: &Expr, ty: &Type) -> Result<Register> {
        let value = self.converted(argument, ty, Context::Checked)?;
        if self.scalar(ty).is_some() {
            return Ok(value);
        }
        let copy = self.room_for(ty)?;
        self.store(Place::at(copy), ty, value).map(|()| copy)
    }

    /// A `primitive` whose result has the type `ty`.
    pub(super) fn primitive(
        &mut self,
        primitive: Primitive,
        operands: &[Expr],
        ty: &Type,
    ) -> Result<Register> {
        let in_own_register = |this: &mut Self, from| this.produce(|to| Op::Move { to, from });
        Ok(match (primitive, operands) {
            (Primitive::Unary(operator), [operand]) => {
                let (scalar, a) = (self.held_as(&self.type_of(operand)?)?, self.value(operand)?);
                let result = self.produce(|to| Op::Unary { operator, scalar, to, a });
                if operator == Unary::SwapBytes {
                    result
                } else {
                    self.change(result, Scalar::U64, Scalar::I32)
                }
            }
            (Primitive::Copy, [pointer, source, size]) => {
                let (pointer, source, size) = (self.value(pointer)?, self.value(source)?, self.size(size)?);
                self.emit(Op::Copy { pointer, source, size });
                pointer
            }
            (Primitive::Fill, [pointer, byte, size]) => {
                let pointer = self.value(pointer)?;
                let (byte, size) =
                    (self.converted(byte, &Type::int(Int::Int), Context::Checked)?, self.size(size)?);
                self.emit(Op::Fill { pointer, byte, size });
                pointer
            }
            (Primitive::Compare, [a, b, size]) => {
                let (a, b, size) = (self.value(a)?, self.value(b)?, self.size(size)?);
                let size = in_own_register(self, size);
                self.emit(Op::Compare { a, b, size });
                size
            }
            (Primitive::Length, [pointer]) => {
                let pointer = self.value(pointer)?;
                self.produce(|to| Op::Length { to, pointer })
            }
            (Primitive::AtomicLoad, [pointer]) => {
                let (scalar, pointer) = (self.atomic(ty)?, self.value(pointer)?);
                self.produce(|to| Op::AtomicLoad { scalar, to, pointer })
            }
            (Primitive::Exchange, [pointer, expected, new]) => {
                let (scalar, pointer) = (self.atomic(ty)?, self.value(pointer)?);
                let expected = self.converted(expected, ty, Context::Implicit)?;
                let (expected, new) =
                    (in_own_register(self, expected), self.converted(new, ty, Context::Implicit)?);
                self.emit(Op::Exchange { scalar, pointer, expected, new });
                expected
            }
            (Primitive::Fence, []) => self.produce(|_| Op::Fence),
            (Primitive::Allocate, [size]) => {
                let size = self.size(size)?;
                self.produce(|to| Op::Allocate { to, size })
            }
            (Primitive::StartList, [list]) => {
                let is_variadic =
                    self.result.is_some() && self.routine.ty.signature().is_some_and(|it| it.variadic);
                let rest = self.routine.params.last().copied().filter(|_| is_variadic);
                let arguments =
                    rest.ok_or_else(|| self.error("'va_start' needs a function that has '...'"))?;
                let list = self.list(list)?;
                self.produce(|_| Op::StartList { list, arguments })
            }
            (Primitive::NextInList, [list]) => {
                let (scalar, list) = (self.held_as(ty)?, self.list(list)?);
                self.produce(|to| Op::NextInList { scalar, to, list })
            }
            _ => return Err(self.error("this builtin cannot take these arguments")),
        })
    }

    fn atomic(&self, ty: &Type) -> Result<Scalar> {
        let scalar = self.scalar(ty).filter(|scalar| scalar.is_word() || *scalar == Scalar::Pointer);
        scalar.ok_or_else(|| self.error(format_args!("an atomic operation on '{ty}' is not supported")))
    }

    /// A pointer to the `va_list` that `list` is.
    fn list(&mut self, list: &Expr) -> Result<Register> {
        match self.type_of(list)? {
            ty if *ty.kind() == Kind::VaList => self.value(list),
            ty => Err(self.error(format_args!("expected a va_list, but this is '{ty}'"))),
        }
    }
}
