//! Conversions, among them those of a macro's arguments.
//!
//! A use of an argument becomes a parameter of the routine. Where the use says which type is wanted, the parameter has
//! that type, so the script's value is converted and checked as for any function.

use super::Lowering;
use super::place::Place;
use crate::Result;
use crate::c::expr::Expr;
use crate::c::typing::{COMPLEX, decayed, is_integer, is_real, is_vector};
use crate::code::{Binary, Check, Op, Register, Scalar};
use crate::scope::Reading;
use crate::types::{Int, Kind, Type};

/// Why a value is converted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    /// It leaves the macro, as an argument or into memory. A script's number must fit.
    Checked,
    Implicit,
    Cast,
}

impl Lowering<'_> {
    /// How a value of type `ty` is held, unless it lies in memory.
    pub(super) fn scalar(&self, ty: &Type) -> Option<Scalar> {
        Scalar::of(ty, self.target)
    }

    /// How a number or pointer of type `ty` is held.
    pub(super) fn held_as(&self, ty: &Type) -> Result<Scalar> {
        Scalar::of(ty, self.target).ok_or_else(|| match ty.kind() {
            Kind::Complex(_) => self.error(COMPLEX),
            _ => self.error(format_args!("expected a number or a pointer, but this is '{ty}'")),
        })
    }

    /// The register in which the macro's argument of this index arrives as a `ty`.
    pub(super) fn parameter(&mut self, index: usize, ty: &Type) -> Register {
        let wanted = (index, ty.unqualified());
        let position = self.operands.iter().position(|known| *known == wanted).unwrap_or_else(|| {
            self.operands.push(wanted);
            self.operands.len() - 1
        });
        self.first_operand + position as Register
    }

    /// The value of `expr` as a `ty`.
    pub(super) fn converted(&mut self, expr: &Expr, ty: &Type, context: Context) -> Result<Register> {
        if *ty.kind() == Kind::Void {
            return self.discard(expr).map(|()| 0);
        }
        if let Expr::Operand(index, _) = *expr
            && let Some(register) = self.operand_as(index, ty, context)?
        {
            return Ok(register);
        }
        if let Expr::Value(value) = expr
            && let Ok(cast) = self.arithmetic.cast(value, ty).map(Expr::Value)
            && !cast.is_approximate(self.arithmetic)
        {
            return self.value(&cast);
        }
        let (was, value) = (decayed(&self.type_of(expr)?), self.value(expr)?);
        // The call was refused before it gave anything.
        if expr.is_refused() {
            return Ok(value);
        }
        self.convert(value, &was, ty, context)
    }

    /// The macro's argument of this index as a `ty`, unless C's own conversion will do.
    fn operand_as(&mut self, index: usize, ty: &Type, context: Context) -> Result<Option<Register>> {
        let is_cast = context == Context::Cast;
        let is_narrow = ty.extent(self.target).is_ok_and(|it| it.size < self.target.pointer_size());
        Ok(match self.readings[index] {
            Reading::Loose if is_cast && is_real(ty) => {
                return Err(self.error("expected a number for an argument of the macro"));
            }
            Reading::Loose => Some(self.parameter(index, ty)),
            Reading::Value(own) if is_integer(own) && is_integer(ty) && context == Context::Checked => {
                let (value, scalar) = (self.parameter(index, own), self.held_as(own)?);
                let range = if *ty.kind() == Kind::Bool { (0, 1) } else { self.held_as(ty)?.range() };
                if scalar.range().0 < range.0 || scalar.range().1 > range.1 {
                    self.emit(Op::Check { index: self.routine.checks.len() as u32, value });
                    self.routine.checks.push(Check { operand: index, scalar, range, ty: ty.clone() });
                }
                Some(self.convert(value, own, ty, context)?)
            }
            Reading::Value(own) if is_real(own) && is_real(ty) && context != Context::Checked => None,
            Reading::Value(_) if !is_cast => Some(self.parameter(index, ty)),
            // What C would only warn of shows that the macro wants the argument's address, or not that.
            Reading::Place(own) if is_real(own) && ty.pointee().is_some() => {
                return Err(self.error(format_args!("expected '{ty}', but this is '{own}'")));
            }
            Reading::Place(own) if own.element().is_some() && is_integer(ty) && is_narrow && is_cast => {
                return Err(self.error("expected a number for an argument of the macro"));
            }
            Reading::Place(own) if own.element().is_some() && !is_cast => Some(self.parameter(index, ty)),
            _ => None,
        })
    }

    /// Converts `value`, whose type `was` has decayed.
    pub(super) fn convert(
        &mut self,
        value: Register,
        was: &Type,
        ty: &Type,
        context: Context,
    ) -> Result<Register> {
        let address = Scalar::integer(self.target.pointer_size(), false);
        Ok(match (Scalar::of(was, self.target), Scalar::of(ty, self.target)) {
            (Some(scalar), _) if *ty.kind() == Kind::Bool && *was.kind() != Kind::Bool => {
                let zero = self.constant(0);
                self.binary(Binary::NotEqual, scalar, value, zero)
            }
            (Some(Scalar::Pointer), Some(Scalar::Pointer)) => value,
            (Some(was), Some(Scalar::Pointer)) if was.is_integer() => {
                let from = self.change(value, was, address);
                self.produce(|to| Op::Locate { to, from })
            }
            // GCC and Visual C++ widen a pointer by its sign.
            (Some(Scalar::Pointer), Some(becomes)) if becomes.is_integer() => {
                let signed = Scalar::integer(self.target.pointer_size(), true);
                let value = self.change(value, address, signed);
                self.change(value, signed, becomes)
            }
            (Some(was), Some(becomes)) if was != Scalar::Pointer && becomes != Scalar::Pointer => {
                self.change(value, was, becomes)
            }
            (None, None) if was.is_compatible(ty, self.target) && ty.element().is_none() => value,
            _ if (context == Context::Cast || is_vector(was) == is_vector(ty))
                && (is_vector(was) || is_vector(ty))
                && self.size_of(was)? == self.size_of(ty)? =>
            {
                let room = self.room_for(was)?;
                self.store(Place::at(room), was, value)?;
                self.load(Place::at(room), ty)?
            }
            _ if [was, ty].iter().any(|ty| matches!(ty.kind(), Kind::Complex(_))) => {
                return Err(self.error(COMPLEX));
            }
            _ => return Err(self.error(format_args!("'{was}' cannot be converted to '{ty}'"))),
        })
    }

    /// Converts a number.
    pub(super) fn change(&mut self, from: Register, was: Scalar, becomes: Scalar) -> Register {
        let holds_all =
            becomes.size() == 8 || (becomes.size() > was.size() && becomes.is_signed() >= was.is_signed());
        if was == becomes || (was.is_word() && becomes.is_word() && holds_all) {
            return from;
        }
        self.produce(|to| Op::Convert { was, becomes, to, from })
    }

    /// The value of `expr` as a `size_t`.
    pub(super) fn size(&mut self, expr: &Expr) -> Result<Register> {
        let int = self.target.int_of_size(self.target.pointer_size(), false).unwrap_or(Int::ULongLong);
        self.converted(expr, &Type::int(int), Context::Checked)
    }
}
