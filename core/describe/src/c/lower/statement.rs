//! Statements, as jumps.

use super::convert::Context;
use super::place::{Intent, Place};
use super::{Label, Lowering};
use crate::c::expr::{Expr, Operator, Statement};
use crate::c::value::Value;
use crate::code::{Binary, Op, RESULT, Register, Scalar};
use crate::types::{Kind, Type};
use crate::{Result, error};

/// Whether a jump can lead into `code`.
fn has_labels(code: &Expr) -> bool {
    use Statement::{Case, Default, Label};
    code.any(&mut |expr| matches!(expr.parts(), Some((Operator::Statement(Case | Default | Label(_)), _))))
}

impl Lowering<'_> {
    /// Runs `expr` for its effects.
    pub(super) fn discard(&mut self, expr: &Expr) -> Result<()> {
        let own = self.next;
        match (expr, expr.parts()) {
            (Expr::Value(_) | Expr::Operand(..) | Expr::Local(..) | Expr::Global(_), _) => {}
            (_, Some((Operator::Conditional, operands))) => {
                self.within(expr, |this| this.branches(operands))?
            }
            (_, Some((Operator::Comma | Operator::Valued | Operator::Cast(_), operands))) => {
                self.within(expr, |this| operands.iter().try_for_each(|operand| this.discard(operand)))?
            }
            _ => drop(self.value(expr)?),
        }
        self.next = own;
        Ok(())
    }

    pub(super) fn statement(&mut self, statement: Statement, operands: &[Expr]) -> Result<()> {
        match (statement, operands) {
            (Statement::If, _) => self.branches(operands)?,
            (Statement::Loop { tests_first }, [condition, step, body]) => {
                self.repeat(tests_first, condition, step, body)?
            }
            (Statement::Switch, [value, body]) => self.switch(value, body)?,
            (Statement::Case | Statement::Default, _) => {
                let (label, outside) = (self.label(), self.error("this case is in no switch"));
                let values = if let [Expr::Value(low), Expr::Value(high)] = operands {
                    Some([low, high])
                } else {
                    None
                };
                self.switches.last_mut().ok_or(outside)?.push((values.map(|it| it.map(Value::clone)), label));
                self.mark(label);
            }
            (Statement::Label(label), _) if self.labels[label].is_some() => {
                return Err(
                    self.error(format_args!("the label '{}' is defined twice", self.source.labels[label]))
                );
            }
            (Statement::Label(label), _) => self.mark(label as Label),
            (Statement::Goto(label), _) => self.jump(label as Label),
            (Statement::Break | Statement::Continue, _) => {
                let targets = if statement == Statement::Break { &self.breaks } else { &self.continues };
                let target =
                    *targets.last().ok_or_else(|| self.error("it leaves a loop that lies around it"))?;
                self.jump(target);
            }
            (Statement::Return, _) => self.give_back(operands.first())?,
            (Statement::Declare(index), _) => {
                self.locals[index].is_declared = true;
                let ty = &self.source.types[index];
                match (self.place(&Expr::Local(index, ty.clone()), Intent::Write)?, operands) {
                    (place, [value]) => self.initialise(place, ty, value)?,
                    (Place::Register(to), _) => self.emit(Op::Constant { to, bits: 0 }),
                    _ => {}
                }
            }
            (Statement::Reserve(index), [size]) => {
                self.locals[index].is_declared = true;
                let size = self.size(size)?;
                self.emit(Op::Reserve { to: 1 + index as Register, size });
            }
            _ => operands.iter().try_for_each(|item| self.discard(item))?,
        }
        Ok(())
    }

    /// Pairs of a condition and a statement, then perhaps a last statement.
    fn branches(&mut self, operands: &[Expr]) -> Result<()> {
        let (end, mut is_dead) = (self.label(), false);
        for branch in operands.chunks(2) {
            let (condition, body) = (branch.first().filter(|_| branch.len() == 2), &branch[branch.len() - 1]);
            let known = if let Some(Expr::Value(value)) = condition { Some(value.is_true()) } else { None };
            if (is_dead || known == Some(false)) && !branch.iter().any(has_labels) {
                continue;
            }
            let next = self.label();
            condition.map_or(Ok(()), |condition| self.branch(condition, false, next))?;
            self.discard(body)?;
            if !std::ptr::eq(body, &operands[operands.len() - 1]) {
                self.jump(end);
            }
            self.mark(next);
            is_dead |= known == Some(true);
        }
        self.mark(end);
        Ok(())
    }

    fn repeat(&mut self, tests_first: bool, condition: &Expr, step: &Expr, body: &Expr) -> Result<()> {
        let [start, next, test, end] = [(); 4].map(|()| self.label());
        if tests_first && matches!(condition, Expr::Value(value) if !value.is_true()) && !has_labels(body) {
            return Ok(());
        } else if tests_first {
            self.jump(test);
        }
        self.mark(start);
        self.breaks.push(end);
        self.continues.push(next);
        self.discard(body)?;
        self.breaks.pop();
        self.continues.pop();
        self.mark(next);
        self.discard(step)?;
        self.mark(test);
        self.branch(condition, true, start)?;
        self.mark(end);
        Ok(())
    }

    /// The cases are known only after the body, so the tests follow it.
    fn switch(&mut self, subject: &Expr, body: &Expr) -> Result<()> {
        let ty = self.arithmetic.promoted(subject).map_or_else(|| self.type_of(subject), Ok)?;
        let (scalar, value) = (self.held_as(&ty)?, self.value(subject)?);
        if !scalar.is_integer() {
            return Err(self.error(format_args!("a switch needs an integer, not '{ty}'")));
        }
        let (tests, end) = (self.label(), self.label());
        self.jump(tests);
        self.breaks.push(end);
        self.switches.push(Vec::new());
        self.discard(body)?;
        self.breaks.pop();
        self.jump(end);
        self.mark(tests);
        let mut default = end;
        for (values, target) in self.switches.pop().unwrap_or_default() {
            let Some([low, high]) = values else {
                default = target;
                continue;
            };
            let (own, is_one) =
                (self.next, matches!((&low, &high), (Value::Int(a, _), Value::Int(b, _)) if a == b));
            let mut compare = |operator, bound| {
                let bound = self.converted(&Expr::Value(bound), &ty, Context::Implicit)?;
                Ok::<_, crate::Error>(self.binary(operator, scalar, value, bound))
            };
            let condition = match is_one {
                true => compare(Binary::Equal, low)?,
                false => {
                    let (above, below) =
                        (compare(Binary::GreaterEqual, low)?, compare(Binary::LessEqual, high)?);
                    self.binary(Binary::And, Scalar::I32, above, below)
                }
            };
            self.emit(Op::JumpIf { condition, is_set: true, target });
            self.next = own;
        }
        self.jump(default);
        self.mark(end);
        Ok(())
    }

    fn give_back(&mut self, value: Option<&Expr>) -> Result<()> {
        match (self.result.clone(), value) {
            (Some(ty), Some(value)) => {
                let value = self.converted(value, &ty, Context::Implicit)?;
                self.leave(value, &ty)?;
            }
            (Some(ty), None) if *ty.kind() == Kind::Void => self.emit(Op::Return { from: RESULT }),
            (Some(_), None) => self.fail(error!(Value, "it returned no value")),
            (None, _) => self
                .fail(error!(Declaration, "it returns from the function that uses it, and a script is none")),
        }
        Ok(())
    }

    /// Returns `value`, which has the type `ty`.
    pub(super) fn leave(&mut self, value: Register, ty: &Type) -> Result<()> {
        let in_memory = self.scalar(ty).is_none() && *ty.kind() != Kind::Void;
        if in_memory {
            self.store(Place::at(RESULT), ty, value)?;
        }
        self.emit(Op::Return { from: if in_memory { RESULT } else { value } });
        Ok(())
    }
}
