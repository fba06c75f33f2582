//! Expressions and statements. Each is folded as it is built, so a constant one never becomes a tree.
//!
//! What is left over has a type, for `sizeof`, and [`lower`](super::lower) turns it into code.

use super::files::Position;
use super::token::{Tok, Token};
use super::typing::is_real;
use super::value::{Arithmetic, Value};
use crate::code::{Scalar, Unary, number};
use crate::entity::Declaration;
use crate::types::{BitField, Field, Int, Kind, Name, Type};
use crate::{Error, Result, bail, error};

/// How many operations that are not constant may lie inside each other.
const MAX_HEIGHT: u32 = 128;

/// An expression, folded as far as it can be. A statement is one of type `void`.
#[derive(Clone, Debug)]
pub enum Expr {
    Value(Value),
    /// The macro's argument of this index, or the parameter in a length. With no type, it takes that of its use.
    Operand(usize, Option<Type>),
    /// The parameter or local variable of this index.
    Local(usize, Type),
    /// A function or variable.
    Global(Box<Declaration>),
    /// What cannot be run, which is no error in a branch that is not taken.
    Unusable(Error),
    Operation(Box<Operation>),
}

/// An operator that could not be applied yet.
#[derive(Clone, Debug)]
pub struct Operation {
    pub operator: Operator,
    pub operands: Vec<Expr>,
    pub at: Position,
    ty: Option<Type>,
    height: u32,
}

/// What to do with some operands.
#[derive(Clone, Debug)]
pub enum Operator {
    Unary(Tok),
    Binary(Tok),
    Conditional,
    /// `a ?: b`.
    OrElse,
    Comma,
    /// `=`, or `+=` and the like with their operator.
    Assign(Option<Tok>),
    /// `++` or `--` after its operand, as `+` or `-`.
    Step(Tok),
    Cast(Type),
    /// The first operand is called with the others.
    Call,
    Member(Name),
    /// A vector, as an array.
    Lanes,
    Dereference,
    AddressOf,
    /// The bits of a floating literal that a `double` cannot stand for.
    Number(Box<u128>, Type),
    /// An object that is zero but for these parts, one for each operand.
    Initialiser(Type, Vec<Part>),
    /// What builtin functions are made of, with the type of its result.
    Primitive(Primitive, Type),
    /// `({ ... })`, whose last operand gives its value.
    Valued,
    Statement(Statement),
}

/// A part of an object.
#[derive(Clone, Debug)]
pub struct Part {
    pub ty: Type,
    pub offset: u64,
    pub bits: Option<BitField>,
}

/// An operation that C has no operator for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Primitive {
    Unary(Unary),
    Copy,
    Fill,
    Compare,
    Length,
    AtomicLoad,
    Exchange,
    Fence,
    Allocate,
    StartList,
    NextInList,
}

/// A statement, with what its operands are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statement {
    Block,
    /// A condition and a statement for each `if` in a chain, then perhaps the `else`.
    If,
    /// The condition, the step and the body.
    Loop {
        tests_first: bool,
    },
    /// The value and the body.
    Switch,
    /// The first and the last value.
    Case,
    Default,
    Label(usize),
    Goto(usize),
    Break,
    Continue,
    /// Perhaps a value.
    Return,
    /// Perhaps the first value of this local variable.
    Declare(usize),
    /// The size in bytes of this local array, which varies.
    Reserve(usize),
}

impl Expr {
    /// `operator` applied to `operands`.
    pub fn new(
        operator: Operator,
        mut operands: Vec<Expr>,
        at: Position,
        arithmetic: Arithmetic,
    ) -> Result<Self> {
        match (&operator, operands.first().and_then(Self::decayed)) {
            (Operator::Comma, Some(_)) => return Ok(operands.swap_remove(1)),
            (Operator::OrElse, Some(_)) => {
                operands.insert(0, operands[0].clone());
                return Self::new(Operator::Conditional, operands, at, arithmetic);
            }
            (Operator::Conditional, Some(condition)) => {
                let shared = arithmetic.shared_type(&operands[1], &operands[2]);
                let chosen = operands.swap_remove(if condition.is_true() { 1 } else { 2 });
                let own = chosen.ty(arithmetic).filter(is_real);
                return match shared.filter(|shared| own.is_some_and(|own| own.kind() != shared.kind())) {
                    Some(ty) => Self::new(Operator::Cast(ty), vec![chosen], at, arithmetic),
                    None => Ok(chosen),
                };
            }
            _ => {}
        }
        // A failure is reported only if the value is needed, since `0 && 1 / 0` is a constant.
        if let Ok(Some(folded)) = fold(&operator, &operands, arithmetic)
            && !(arithmetic.in_code && folded.is_approximate(arithmetic))
        {
            return Ok(folded);
        }
        let height = 1 + operands.iter().map(Self::height).max().unwrap_or(0);
        if height > MAX_HEIGHT {
            bail!(Declaration, "the expression has more than {MAX_HEIGHT} levels that are not constant");
        }
        let ty = arithmetic.result_type(&operator, &operands);
        Ok(Self::Operation(Box::new(Operation { operator, operands, at, ty, height })))
    }

    /// Whether folding has lost a part of it: the digits of a `long double`, or the type that a string was cast to.
    pub fn is_approximate(&self, arithmetic: Arithmetic) -> bool {
        match self {
            Self::Value(value @ Value::Float(..)) => !matches!(
                Scalar::of(&value.ty(arithmetic.target), arithmetic.target),
                Some(Scalar::F32 | Scalar::F64)
            ),
            other => matches!(other, Self::Value(Value::Bytes(_) | Value::Wide(..))),
        }
    }

    fn height(&self) -> u32 {
        if let Self::Operation(operation) = self { operation.height } else { 0 }
    }

    /// Its operator and operands, if it has any.
    pub fn parts(&self) -> Option<(&Operator, &[Expr])> {
        if let Self::Operation(operation) = self {
            Some((&operation.operator, &operation.operands))
        } else {
            None
        }
    }

    /// Its type, unless that depends on its use or it has a fault.
    pub fn ty(&self, arithmetic: Arithmetic) -> Option<Type> {
        match self {
            Self::Value(value) => Some(value.ty(arithmetic.target)),
            Self::Operand(_, ty) => ty.clone(),
            Self::Local(_, ty) => Some(ty.clone()),
            Self::Unusable(_) => Some(Type::new(Kind::Void)),
            Self::Global(declaration) => Some(declaration.ty.clone()),
            Self::Operation(operation) => operation.ty.clone(),
        }
    }

    /// Its width, if it is a bit-field or has the value of one.
    pub fn bit_width(&self, arithmetic: Arithmetic) -> Option<u8> {
        match self.parts()? {
            (Operator::Member(name), [record]) => {
                Some(field(&record.ty(arithmetic)?, name).ok()?.bits?.width)
            }
            (Operator::Assign(_) | Operator::Step(_), [inner, ..]) | (Operator::Comma, [_, inner]) => {
                inner.bit_width(arithmetic)
            }
            _ => None,
        }
    }

    /// Its value, or why it is not a constant.
    pub fn value(&self, arithmetic: Arithmetic) -> Result<Value> {
        match self {
            Self::Value(value) => return Ok(value.clone()),
            Self::Operand(..) | Self::Local(..) => {}
            Self::Unusable(reason) => return Err(reason.clone()),
            Self::Global(declaration) => bail!(Declaration, "'{}' is not a constant", declaration.name),
            Self::Operation(operation) => {
                let values =
                    operation.operands.iter().map(|operand| operand.value(arithmetic).map(Self::Value));
                let values = values.collect::<Result<Vec<_>>>()?;
                if let Some(Self::Value(value)) = fold(&operation.operator, &values, arithmetic)? {
                    return Ok(value);
                }
            }
        }
        bail!(Declaration, "the expression is not a constant")
    }

    /// Whether it is a statement that is no expression.
    pub fn is_statement(&self) -> bool {
        matches!(self.parts(), Some((Operator::Statement(_), _)))
    }

    /// Whether it is a call of a function that cannot be used, whose result has no true type.
    pub fn is_refused(&self) -> bool {
        matches!(self.parts(), Some((Operator::Call, [Self::Unusable(_), ..])))
    }

    /// Whether `test` holds for it, or for anything inside it.
    pub fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self)
            || self.parts().is_some_and(|(_, operands)| operands.iter().any(|operand| operand.any(test)))
    }

    /// Whether it uses the library or memory, so that only running it gives its value.
    pub fn must_be_run(&self) -> bool {
        self.any(&mut |expr| match expr.parts() {
            Some((Operator::Initialiser(..) | Operator::Primitive(..) | Operator::Valued, _)) => true,
            Some((_, operands)) => operands.iter().any(|it| matches!(it, Self::Value(Value::Bytes(_)))),
            None => matches!(expr, Self::Global(_)),
        })
    }

    /// The pointer `p`, if this is `*p` and `p` is a constant.
    fn constant_object(&self) -> Option<(u64, &Type)> {
        match self.parts()? {
            (Operator::Dereference, [Self::Value(Value::Address(address, ty))]) => {
                Some((*address, ty.pointee()?))
            }
            _ => None,
        }
    }

    /// Its value, if it is a constant or an array at a constant address.
    fn decayed(&self) -> Option<Value> {
        match (self, self.constant_object()) {
            (Self::Value(value), _) => Some(value.clone()),
            (_, object) => {
                object.and_then(|(address, ty)| Some(Value::Address(address, ty.element()?.pointer())))
            }
        }
    }

    /// The object of type `ty` at `address`, which is how `offsetof` is computed.
    pub fn at(address: u64, ty: &Type, arithmetic: Arithmetic) -> Result<Self> {
        let pointer = Self::Value(Value::Address(address, ty.pointer()));
        Self::new(Operator::Dereference, vec![pointer], Token::END.at, arithmetic)
    }
}

/// The result of an operation, if it can be known now.
fn fold(operator: &Operator, operands: &[Expr], arithmetic: Arithmetic) -> Result<Option<Expr>> {
    let value = |index: usize| operands.get(index).and_then(Expr::decayed);
    let folded = match (operator, value(0), value(1)) {
        (Operator::Unary(operator), Some(a), _) => arithmetic.unary(*operator, &a)?,
        (Operator::Binary(operator), Some(a), Some(b)) => arithmetic.binary(*operator, &a, &b)?,
        (Operator::Binary(Tok::AmpAmp), Some(a), _) if !a.is_true() => Value::truth(false),
        (Operator::Binary(Tok::PipePipe), Some(a), _) if a.is_true() => Value::truth(true),
        // GLib's types of variants are such. A script needs the pointer, since text would not pass for one.
        (Operator::Cast(ty), Some(Value::Bytes(_)), _)
            if ty.pointee().and_then(Type::as_record).is_some() =>
        {
            return Ok(None);
        }
        (Operator::Cast(ty), Some(a), _) => arithmetic.cast(&a, ty)?,
        (Operator::Number(bits, ty), ..) if let Some(scalar) = Scalar::of(ty, arithmetic.target) => {
            let nearest = f64::from_bits(number::convert(scalar, Scalar::F64, **bits) as u64);
            arithmetic.cast(&Value::Float(nearest, crate::types::Float::Double), ty)?
        }
        (Operator::Primitive(Primitive::Unary(operator), ty), Some(Value::Int(a, int)), _) => {
            let scalar = Scalar::integer(arithmetic.target.int(int).size, false);
            arithmetic
                .cast(&Value::Int(number::unary(*operator, scalar, a as u128) as i128, Int::UInt128), ty)?
        }
        (Operator::Member(name), ..) => {
            let Some((address, ty)) = operands[0].constant_object() else { return Ok(None) };
            let field = field(ty, name)?;
            if field.bits.is_some() {
                bail!(Declaration, "'{name}' is a bit-field, so it has no address");
            }
            return Expr::at(address.wrapping_add(field.offset), &field.ty, arithmetic).map(Some);
        }
        (Operator::Dereference, Some(Value::Address(address, ty)), _)
            if operands[0].constant_object().is_some() =>
        {
            return ty.pointee().map(|element| Expr::at(address, element, arithmetic)).transpose();
        }
        (Operator::AddressOf, ..) => match operands[0].constant_object() {
            Some((address, ty)) => Value::Address(address, ty.pointer()),
            None => return Ok(None),
        },
        _ => return Ok(None),
    };
    Ok(Some(Expr::Value(folded)))
}

/// The field of `record` called `name`.
pub fn field(record: &Type, name: &str) -> Result<Field> {
    let Kind::Record(inner) = record.kind() else { bail!(Declaration, "'{record}' has no fields") };
    let found = inner.body()?.named_fields()?.into_iter().find(|field| field.name.as_deref() == Some(name));
    found.ok_or_else(|| error!(Declaration, "'{record}' has no field '{name}'"))
}
