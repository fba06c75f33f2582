//! Expressions that give a value.

use super::convert::Context;
use super::place::{Intent, Place};
use super::{Label, Lowering};
use crate::Result;
use crate::c::expr::{Expr, Operator};
use crate::c::token::Tok;
use crate::c::typing::{decayed, is_integer};
use crate::c::value::Value;
use crate::code::{Binary, Op, Register, Scalar, Unary, number};
use crate::scope::Reading;
use crate::types::{Int, Kind, Type};

/// The most lanes of a vector that arithmetic is done on.
const MAX_LANES: u64 = 64;

fn binary_named(sign: Tok) -> Binary {
    match sign {
        Tok::Plus => Binary::Add,
        Tok::Minus => Binary::Subtract,
        Tok::Star => Binary::Multiply,
        Tok::Slash => Binary::Divide,
        Tok::Percent => Binary::Remainder,
        Tok::Amp => Binary::And,
        Tok::Pipe => Binary::Or,
        Tok::Caret => Binary::Xor,
        Tok::ShiftLeft => Binary::ShiftLeft,
        Tok::ShiftRight => Binary::ShiftRight,
        Tok::EqualEqual => Binary::Equal,
        Tok::Less => Binary::Less,
        Tok::LessEqual => Binary::LessEqual,
        Tok::Greater => Binary::Greater,
        Tok::GreaterEqual => Binary::GreaterEqual,
        _ => Binary::NotEqual,
    }
}

impl Lowering<'_> {
    /// The value of `expr`, in a register that the caller must not write to.
    pub(super) fn value(&mut self, expr: &Expr) -> Result<Register> {
        self.within(expr, |this| this.evaluate(expr))
    }

    fn evaluate(&mut self, expr: &Expr) -> Result<Register> {
        let ty = self.type_of(expr)?;
        let (operator, operands) = match *expr {
            Expr::Value(Value::Int(value, _)) => return Ok(self.number(value as u128, self.held_as(&ty)?)),
            Expr::Value(Value::Float(value, _)) => {
                let scalar = self.held_as(&ty)?;
                return Ok(self.number(number::convert(Scalar::F64, scalar, value.to_bits().into()), scalar));
            }
            Expr::Value(Value::Address(address, _)) => return Ok(self.constant(address)),
            Expr::Operand(index, _) if matches!(self.readings[index], Reading::Value(_)) => {
                return Ok(self.parameter(index, &ty));
            }
            Expr::Unusable(ref reason) => {
                self.fail(reason.clone());
                return Ok(0);
            }
            _ => expr.parts().unwrap_or((&Operator::Dereference, &[])),
        };
        match (operator, operands) {
            (Operator::Number(bits, _), _) => Ok(self.number(**bits, self.held_as(&ty)?)),
            (Operator::Unary(Tok::Bang) | Operator::Binary(Tok::AmpAmp | Tok::PipePipe), _) => {
                self.truth(expr)
            }
            (Operator::Binary(_), [a, b]) if a.is_loose() || b.is_loose() => self.truth(expr),
            (Operator::Unary(sign), [a]) => self.unary(*sign, a, &ty),
            (Operator::Binary(sign), [a, b]) => {
                let (first, value) = (self.promoted(a)?, self.value(a)?);
                Ok(self.operate(*sign, (value, &first), b)?.0)
            }
            (Operator::Conditional | Operator::OrElse, _) => self.choose(operands, &ty),
            (Operator::Comma | Operator::Valued, [before @ .., last]) => {
                before.iter().try_for_each(|expr| self.discard(expr))?;
                self.value(last)
            }
            (Operator::Assign(sign), [target, source]) => self.assign(target, *sign, source, false),
            (Operator::Step(sign), [target]) => {
                self.assign(target, Some(*sign), &Expr::Value(Value::truth(true)), true)
            }
            (Operator::Cast(_), [operand]) => self.converted(operand, &ty, Context::Cast),
            (Operator::AddressOf, [operand]) => self.address(operand),
            (Operator::Call, [callee, arguments @ ..]) => self.call(callee, arguments, &ty),
            (Operator::Primitive(primitive, _), _) => self.primitive(*primitive, operands, &ty),
            (Operator::Statement(statement), _) => self.statement(*statement, operands).map(|()| 0),
            _ => {
                let place = self.place(expr, Intent::Read)?;
                self.load(place, &ty)
            }
        }
    }

    fn promoted(&self, expr: &Expr) -> Result<Type> {
        self.arithmetic.promoted(expr).map_or_else(|| self.type_of(expr), Ok)
    }

    pub(super) fn number(&mut self, bits: u128, scalar: Scalar) -> Register {
        let to = self.constant(bits as u64);
        if scalar.size() > 8 {
            self.emit(Op::Upper { to, bits: (bits >> 64) as u64 });
        }
        to
    }

    /// Applies `operator`. Pointers count as their addresses.
    pub(super) fn binary(&mut self, operator: Binary, scalar: Scalar, a: Register, b: Register) -> Register {
        let scalar = if scalar == Scalar::Pointer { Scalar::U64 } else { scalar };
        self.produce(|to| match scalar.is_word() {
            true => Op::Word { operator, scalar, to, a, b },
            false => Op::Binary { operator, scalar, to, a, b },
        })
    }

    fn unary(&mut self, sign: Tok, operand: &Expr, ty: &Type) -> Result<Register> {
        let operator = if sign == Tok::Minus { Unary::Negate } else { Unary::Complement };
        let a = self.converted(operand, ty, Context::Implicit)?;
        let apply =
            |this: &mut Self, scalar: Scalar, a| match scalar.is_float() && operator == Unary::Complement {
                true => Err(this.error(format_args!("'~' cannot be applied to '{ty}'"))),
                false => Ok(this.produce(|to| Op::Unary { operator, scalar, to, a })),
            };
        match ty.kind() {
            _ if sign == Tok::Plus => Ok(a),
            Kind::Vector(lane, _) => self.each_lane(ty, |this, offset| {
                let a = this.load(Place::at(a).part(offset, None), lane)?;
                apply(this, this.held_as(lane)?, a)
            }),
            _ => apply(self, self.held_as(ty)?, a),
        }
    }

    /// A new vector of type `ty`, with what `lane` gives for each offset in it.
    fn each_lane(
        &mut self,
        ty: &Type,
        mut lane: impl FnMut(&mut Self, u64) -> Result<Register>,
    ) -> Result<Register> {
        let Kind::Vector(element, lanes @ ..=MAX_LANES) = ty.kind() else {
            return Err(self.error(format_args!("a vector may have at most {MAX_LANES} lanes")));
        };
        let (room, size) = (self.room_for(ty)?, self.size_of(element)?);
        for offset in (0..*lanes).map(|index| index * size) {
            let (own, value) = (self.next, lane(self, offset)?);
            self.store(Place::at(room).part(offset, None), element, value)?;
            self.next = own;
        }
        Ok(room)
    }

    /// `a sign right`, where `a` is a value of the promoted type `first`. It gives the result with its type.
    fn operate(
        &mut self,
        sign: Tok,
        (a, first): (Register, &Type),
        right: &Expr,
    ) -> Result<(Register, Type)> {
        let (operator, second) = (binary_named(sign), self.promoted(right)?);
        let misapplied = |this: &Self| {
            let sign = sign.punctuator().unwrap_or_default();
            this.error(format_args!("'{sign}' cannot be applied to '{first}' and '{second}'"))
        };
        let ty = self.arithmetic.binary_type(sign, first, &second).ok_or_else(|| misapplied(self))?;
        if first.pointee().is_some() || second.pointee().is_some() {
            return Ok((self.on_pointers(operator, (a, first), (right, &second))?, ty));
        }
        let is_shift = matches!(operator, Binary::ShiftLeft | Binary::ShiftRight) && is_integer(first);
        let common = if is_shift { Some(first.clone()) } else { self.arithmetic.common(first, &second) };
        let common = common
            .map_or_else(|| self.held_as(first).and(self.held_as(&second)).and(Err(misapplied(self))), Ok)?;
        let lane = if let Kind::Vector(lane, _) = common.kind() { lane } else { &common };
        let scalar = self.held_as(lane)?;
        if scalar.is_float() && operator >= Binary::Remainder && !operator.compares() {
            return Err(misapplied(self));
        } else if matches!(common.kind(), Kind::Vector(..)) {
            let b = self.value(right)?;
            let result = self.each_lane(&ty, |this, offset| {
                let mut read = |value, ty: &Type| match ty.kind() {
                    Kind::Vector(..) => this.load(Place::at(value).part(offset, None), lane),
                    _ => this.convert(value, ty, lane, Context::Implicit),
                };
                let (a, b) = (read(a, first)?, read(b, &second)?);
                let a = this.binary(operator, scalar, a, b);
                let mask = |to| Op::Unary { operator: Unary::Negate, scalar: Scalar::I64, to, a };
                Ok(if operator.compares() { this.produce(mask) } else { a })
            });
            return Ok((result?, ty));
        }
        let a = self.convert(a, first, &common, Context::Implicit)?;
        if let Expr::Value(Value::Int(value, _)) = *right
            && scalar.is_word()
            && let Ok(b) = i32::try_from(scalar.wrap_word(value as u64).cast_signed())
        {
            return Ok((self.produce(|to| Op::WordWith { operator, scalar, to, a, b }), ty));
        }
        let b = self.converted(right, &common, Context::Implicit)?;
        Ok((self.binary(operator, scalar, a, b), ty))
    }

    fn on_pointers(
        &mut self,
        operator: Binary,
        (a, first): (Register, &Type),
        (right, second): (&Expr, &Type),
    ) -> Result<Register> {
        let pointer = if first.pointee().is_some() { first } else { second };
        if operator.compares() {
            let a = self.convert(a, first, pointer, Context::Cast)?;
            let b = self.converted(right, pointer, Context::Cast)?;
            return Ok(self.binary(operator, Scalar::Pointer, a, b));
        }
        let stride = match pointer.pointee() {
            Some(pointee) if !matches!(pointee.kind(), Kind::Void | Kind::Function(_)) => {
                self.size_of(pointee)?
            }
            _ => 1,
        };
        let (b, count) = (self.value(right)?, Type::int(Int::LongLong));
        if first.pointee().is_none() {
            let a = self.convert(a, first, &count, Context::Implicit)?;
            self.advance(b, a, stride.into())
        } else if second.pointee().is_none() {
            let b = self.convert(b, second, &count, Context::Implicit)?;
            self.advance(a, b, if operator == Binary::Add { stride.into() } else { -i128::from(stride) })
        } else {
            let scalar = Scalar::integer(self.target.pointer_size(), true);
            let (bytes, stride) = (self.binary(Binary::Subtract, scalar, a, b), self.constant(stride));
            Ok(self.binary(Binary::Divide, scalar, bytes, stride))
        }
    }

    /// `target = source` or `target sign= source`, which gives the old value or the new.
    fn assign(
        &mut self,
        target: &Expr,
        sign: Option<Tok>,
        source: &Expr,
        gives_old: bool,
    ) -> Result<Register> {
        let ty = self.type_of(target)?;
        let is_local = matches!(target, Expr::Local(..));
        if (ty.is_const() && !is_local)
            || matches!(ty.kind(), Kind::Array(..) | Kind::Function(_) | Kind::Void)
        {
            return Err(self.error(format_args!("'{ty}' cannot be assigned")));
        }
        let (place, old, new) = match sign {
            None => {
                let new =
                    self.converted(source, &ty, if is_local { Context::Implicit } else { Context::Checked })?;
                (self.place(target, Intent::Write)?, new, new)
            }
            Some(sign) => {
                let place = self.place(target, Intent::Write)?;
                let mut old = self.load(place, &ty)?;
                if gives_old {
                    self.held_as(&ty)?;
                    old = self.produce(|to| Op::Move { to, from: old });
                }
                let (result, result_type) = self.operate(sign, (old, &self.promoted(target)?), source)?;
                (place, old, self.convert(result, &result_type, &ty, Context::Implicit)?)
            }
        };
        self.store(place, &ty, new)?;
        match place {
            _ if gives_old => Ok(old),
            Place::Memory { bits: Some(_), .. } => self.load(place, &ty),
            _ => Ok(new),
        }
    }

    /// `condition ? then : otherwise`, or `condition ?: otherwise`.
    fn choose(&mut self, operands: &[Expr], ty: &Type) -> Result<Register> {
        let (to, otherwise, end) = (self.temporary(), self.label(), self.label());
        let from = if let [condition, then, _] = operands {
            self.branch(condition, false, otherwise)?;
            self.converted(then, ty, Context::Implicit)?
        } else {
            let (own, value) = (decayed(&self.type_of(&operands[0])?), self.value(&operands[0])?);
            self.test(value, &own, false, otherwise)?;
            self.convert(value, &own, ty, Context::Implicit)?
        };
        self.emit(Op::Move { to, from });
        self.jump(end);
        self.mark(otherwise);
        let from = self.converted(&operands[operands.len() - 1], ty, Context::Implicit)?;
        self.emit(Op::Move { to, from });
        self.mark(end);
        Ok(to)
    }

    /// 1 or 0, as `condition` holds.
    fn truth(&mut self, condition: &Expr) -> Result<Register> {
        let (to, end) = (self.constant(0), self.label());
        self.branch(condition, false, end)?;
        self.emit(Op::Constant { to, bits: 1 });
        self.mark(end);
        Ok(to)
    }

    /// Jumps to `target` if `condition` is `wanted`.
    pub(super) fn branch(&mut self, condition: &Expr, wanted: bool, target: Label) -> Result<()> {
        let is_null = |expr: &Expr| matches!(expr, Expr::Value(value) if !value.is_true());
        let known = match (condition, condition.parts()) {
            (Expr::Value(value), _) => value.is_true(),
            (Expr::Operand(_, None), _) => true,
            (_, Some((&Operator::Binary(sign @ (Tok::EqualEqual | Tok::NotEqual)), [a, b])))
                if a.is_loose() || b.is_loose() =>
            {
                if !is_null(a) && !is_null(b) {
                    self.type_of(a).and(self.type_of(b))?;
                }
                sign == Tok::NotEqual
            }
            (_, Some((Operator::Unary(Tok::Bang), [inner]))) => return self.branch(inner, !wanted, target),
            (_, Some((&Operator::Binary(sign @ (Tok::AmpAmp | Tok::PipePipe)), [a, b]))) => {
                let (decisive, end) = (sign == Tok::PipePipe, self.label());
                return self.within(condition, |this| {
                    this.branch(a, decisive, if decisive == wanted { target } else { end })?;
                    this.branch(b, wanted, target).map(|()| this.mark(end))
                });
            }
            _ => {
                let (own, ty) = (self.next, decayed(&self.type_of(condition)?));
                let value = self.value(condition)?;
                self.test(value, &ty, wanted, target)?;
                self.next = own;
                return Ok(());
            }
        };
        if known == wanted {
            self.jump(target);
        }
        Ok(())
    }

    fn test(&mut self, value: Register, ty: &Type, is_set: bool, target: Label) -> Result<()> {
        let condition = match self.held_as(ty)? {
            scalar if scalar.is_word() || scalar == Scalar::Pointer => value,
            _ => self.convert(value, ty, &Type::new(Kind::Bool), Context::Implicit)?,
        };
        self.emit(Op::JumpIf { condition, is_set, target });
        Ok(())
    }
}
