//! Constant values, and C's arithmetic on them.

use std::cmp::Ordering;

use super::token::Tok;
use crate::entity::Constant;
use crate::types::{Float, Int, Kind, Type};
use crate::{Result, Target, bail, error};

/// The types that arithmetic is done in, by rank: each signed one, then the unsigned one of its size.
pub const RANKED: [Int; 8] =
    [Int::Int, Int::UInt, Int::Long, Int::ULong, Int::LongLong, Int::ULongLong, Int::Int128, Int::UInt128];

/// A value with its C type.
#[derive(Clone, Debug)]
pub enum Value {
    /// Always in its type's range, except that an `unsigned __int128` is held as its bits.
    Int(i128, Int),
    Float(f64, Float),
    /// An address, and the pointer's type.
    Address(u64, Type),
    Bytes(Vec<u8>),
    /// A wide string, and the type of its characters.
    Wide(String, Int),
}

impl Value {
    pub fn truth(truth: bool) -> Self {
        Self::Int(truth.into(), Int::Int)
    }

    pub fn is_true(&self) -> bool {
        !matches!(self, Self::Int(0, _) | Self::Float(0.0, _) | Self::Address(0, _))
    }

    pub fn ty(&self, target: Target) -> Type {
        let string = |letter, length: usize| Type::int(letter).array(Some(length as u64 + 1));
        match self {
            Self::Int(_, int) => Type::int(*int),
            Self::Float(_, float) => Type::new(Kind::Float(*float)),
            Self::Address(_, ty) => ty.clone(),
            Self::Bytes(bytes) => string(Int::Char, bytes.len()),
            Self::Wide(text, letter) if target.int(*letter).size == 2 => {
                string(*letter, text.encode_utf16().count())
            }
            Self::Wide(text, letter) => string(*letter, text.chars().count()),
        }
    }

    pub fn into_constant(self, target: Target) -> Constant {
        let ty = self.ty(target);
        match self {
            Self::Int(value, _) => Constant::Int(value, ty),
            Self::Float(value, _) => Constant::Float(value, ty),
            Self::Address(address, _) => Constant::Int(address.into(), ty),
            Self::Bytes(bytes) => Constant::Bytes(bytes),
            Self::Wide(text, _) => Constant::Wide(text),
        }
    }
}

impl From<Constant> for Value {
    fn from(constant: Constant) -> Self {
        match constant {
            Constant::Int(address, ty) if ty.pointee().is_some() => Self::Address(address as u64, ty),
            Constant::Int(value, ty) => Self::Int(value, ty.as_int().unwrap_or(Int::Int)),
            Constant::Float(value, ty) => match ty.kind() {
                Kind::Float(float) => Self::Float(value, *float),
                _ => Self::Float(value, Float::Double),
            },
            Constant::Bytes(bytes) | Constant::Record(bytes, _) => Self::Bytes(bytes),
            Constant::Wide(text) => Self::Wide(text, Int::WChar),
        }
    }
}

/// The rules of arithmetic on one target.
#[derive(Clone, Copy)]
pub struct Arithmetic {
    pub target: Target,
    /// Whether this is an `#if`, where every integer is as wide as `intmax_t`.
    pub in_directive: bool,
    /// Whether this is code to be run, where nothing is folded that would lose digits.
    pub in_code: bool,
}

impl Arithmetic {
    pub fn new(target: Target) -> Self {
        Self { target, in_directive: false, in_code: false }
    }

    fn bits(self, int: Int) -> u32 {
        8 * self.target.int(int).size as u32
    }

    /// `value` modulo the width of `int`.
    pub fn wrap(self, value: i128, int: Int) -> i128 {
        let spare = 128 - self.bits(int);
        match self.target.is_signed(int) {
            true => value << spare >> spare,
            false => ((value as u128) << spare >> spare) as i128,
        }
    }

    /// The first of `candidates` that can hold `value`.
    pub fn first_to_hold(self, value: i128, candidates: impl IntoIterator<Item = Int>) -> Option<Int> {
        candidates.into_iter().find(|&int| self.wrap(value, int) == value)
    }

    /// An integer with the type that it would have as an enumerator.
    pub fn integer(self, value: i128) -> Value {
        let int = self.first_to_hold(value, [Int::Int, Int::UInt, Int::LongLong, Int::ULongLong]);
        Value::Int(value, int.unwrap_or(Int::Int128))
    }

    /// A `size_t`.
    pub fn size(self, size: u64) -> Value {
        Value::Int(size.into(), self.pointer_sized(false))
    }

    pub fn pointer_sized(self, signed: bool) -> Int {
        self.target.int_of_size(self.target.pointer_size(), signed).unwrap_or(Int::ULongLong)
    }

    pub fn promote(self, int: Int) -> Int {
        match (int, self.target.is_signed(int)) {
            (_, true) if self.in_directive => Int::LongLong,
            (_, false) if self.in_directive => Int::ULongLong,
            _ if self.bits(int) < 32 => Int::Int,
            (Int::WChar, true) => Int::Int,
            (Int::WChar | Int::Char32, false) => Int::UInt,
            _ => int,
        }
    }

    /// The usual arithmetic conversions, for two integers.
    pub fn common_int(self, a: Int, b: Int) -> Int {
        let rank = |int| RANKED.iter().position(|&ranked| ranked == self.promote(int)).unwrap_or(0);
        let (low, high) = (rank(a).min(rank(b)), rank(a).max(rank(b)));
        let loses_range = low % 2 == 1 && self.bits(RANKED[low]) == self.bits(RANKED[high]);
        RANKED[high | usize::from(loses_range)]
    }

    /// Two numbers, converted to their common type. Anything else is left alone.
    pub fn balance(self, a: Value, b: Value) -> (Value, Value) {
        match (&a, &b) {
            (&Value::Int(x, first), &Value::Int(y, second)) => {
                let int = self.common_int(first, second);
                (Value::Int(self.wrap(x, int), int), Value::Int(self.wrap(y, int), int))
            }
            (&Value::Float(x, first), &Value::Float(y, second)) => {
                let float = if first as u8 > second as u8 { first } else { second };
                (Value::Float(x, float), Value::Float(y, float))
            }
            (&Value::Int(x, int), &Value::Float(_, float)) => (self.floating(x, int, float), b),
            (&Value::Float(_, float), &Value::Int(y, int)) => (a, self.floating(y, int, float)),
            _ => (a, b),
        }
    }

    /// An integer as a floating number, rounded once.
    fn floating(self, value: i128, int: Int, float: Float) -> Value {
        let nearest = match (float, self.target.is_signed(int)) {
            (Float::Float, true) => (value as f32).into(),
            (Float::Float, false) => (value as u128 as f32).into(),
            (_, true) => value as f64,
            (_, false) => value as u128 as f64,
        };
        Value::Float(nearest, float)
    }

    /// `(ty) value`.
    pub fn cast(self, value: &Value, ty: &Type) -> Result<Value> {
        let whole = match *value {
            Value::Int(value, _) => Some(value),
            // GCC and Visual C++ widen a pointer by its sign.
            Value::Address(address, _) => Some(self.wrap(address.into(), self.pointer_sized(true))),
            Value::Float(value, _) if value.is_finite() => Some(value as i128),
            _ => None,
        };
        Ok(match (value, whole, ty.kind(), ty.as_int()) {
            (_, _, Kind::Bool, _) => Value::Int(value.is_true().into(), Int::UChar),
            (_, Some(whole), _, Some(int)) => Value::Int(self.wrap(whole, int), int),
            (Value::Float(value, _), _, Kind::Float(float), _) => rounded(*value, *float),
            (Value::Int(value, int), _, Kind::Float(float), _) => self.floating(*value, *int, *float),
            (Value::Int(..) | Value::Address(..), Some(whole), Kind::Pointer(_), _) => {
                self.address(whole, ty)
            }
            (Value::Bytes(_) | Value::Wide(..), _, Kind::Pointer(_) | Kind::Array(..), _) => value.clone(),
            _ => bail!(Declaration, "a constant '{}' cannot be cast to '{ty}'", value.ty(self.target)),
        })
    }

    fn address(self, address: i128, ty: &Type) -> Value {
        Value::Address(self.wrap(address, self.pointer_sized(false)) as u64, ty.clone())
    }

    /// `+`, `-`, `~` or `!`.
    pub fn unary(self, operator: Tok, value: &Value) -> Result<Value> {
        let promoted = |value, int| Value::Int(self.wrap(value, self.promote(int)), self.promote(int));
        Ok(match (operator, value) {
            (Tok::Bang, _) => Value::truth(!value.is_true()),
            (Tok::Plus, &Value::Int(value, int)) => promoted(value, int),
            (Tok::Minus, &Value::Int(value, int)) => promoted(value.wrapping_neg(), int),
            (Tok::Tilde, &Value::Int(value, int)) => promoted(!value, int),
            (Tok::Plus, Value::Float(..)) => value.clone(),
            (Tok::Minus, &Value::Float(value, float)) => Value::Float(-value, float),
            _ => return Err(self.misapplied(operator, value)),
        })
    }

    /// Any binary operator but assignment and the comma.
    pub fn binary(self, operator: Tok, a: &Value, b: &Value) -> Result<Value> {
        match (operator, a, b) {
            (Tok::AmpAmp, ..) => return Ok(Value::truth(a.is_true() && b.is_true())),
            (Tok::PipePipe, ..) => return Ok(Value::truth(a.is_true() || b.is_true())),
            (Tok::ShiftLeft | Tok::ShiftRight, &Value::Int(value, int), &Value::Int(count, _)) => {
                return self.shift(operator, value, self.promote(int), count);
            }
            _ => {}
        }
        let result = match self.balance(a.clone(), b.clone()) {
            (Value::Int(_, _), Value::Int(0, _)) if matches!(operator, Tok::Slash | Tok::Percent) => {
                bail!(Declaration, "division by zero")
            }
            (Value::Int(x, int), Value::Int(y, _)) => self.integers(operator, x, y, int),
            (Value::Float(x, float), Value::Float(y, _)) => floats(operator, x, y, float),
            (Value::Address(x, ty), other) => self.pointers(operator, x, &ty, &other)?,
            (other, Value::Address(y, ty))
                if matches!(operator, Tok::Plus | Tok::EqualEqual | Tok::NotEqual) =>
            {
                self.pointers(operator, y, &ty, &other)?
            }
            _ => None,
        };
        result.ok_or_else(|| self.misapplied(operator, if matches!(a, Value::Int(..)) { b } else { a }))
    }

    fn shift(self, operator: Tok, value: i128, int: Int, count: i128) -> Result<Value> {
        let Ok(count) = u32::try_from(count) else { bail!(Declaration, "cannot shift by {count} bits") };
        let shifted = match operator {
            Tok::ShiftLeft => value.unbounded_shl(count),
            _ if self.target.is_signed(int) => value.unbounded_shr(count),
            _ => (value as u128).unbounded_shr(count) as i128,
        };
        Ok(Value::Int(self.wrap(shifted, int), int))
    }

    fn integers(self, operator: Tok, x: i128, y: i128, int: Int) -> Option<Value> {
        let signed = self.target.is_signed(int);
        let result = match operator {
            Tok::Plus => x.wrapping_add(y),
            Tok::Minus => x.wrapping_sub(y),
            Tok::Star => x.wrapping_mul(y),
            Tok::Slash if signed => x.wrapping_div(y),
            Tok::Slash => (x as u128 / y as u128) as i128,
            Tok::Percent if signed => x.wrapping_rem(y),
            Tok::Percent => (x as u128 % y as u128) as i128,
            Tok::Amp => x & y,
            Tok::Pipe => x | y,
            Tok::Caret => x ^ y,
            _ if signed => return compare(operator, x.partial_cmp(&y)),
            _ => return compare(operator, (x as u128).partial_cmp(&(y as u128))),
        };
        Some(Value::Int(self.wrap(result, int), int))
    }

    fn pointers(self, operator: Tok, address: u64, ty: &Type, other: &Value) -> Result<Option<Value>> {
        let stride = || match ty.pointee() {
            Some(pointee) if *pointee.kind() != Kind::Void => {
                pointee.extent(self.target).map(|extent| i128::from(extent.size))
            }
            _ => Ok(1),
        };
        let address = i128::from(address);
        let moved =
            |steps: i128| stride().map(|by| self.address(address.wrapping_add(steps.wrapping_mul(by)), ty));
        Ok(match (operator, other) {
            (Tok::Plus, &Value::Int(steps, _)) => Some(moved(steps)?),
            (Tok::Minus, &Value::Int(steps, _)) => Some(moved(steps.wrapping_neg())?),
            (Tok::Minus, &Value::Address(other, _)) => {
                let distance = (address - i128::from(other)).checked_div(stride()?);
                distance.map(|distance| Value::Int(distance, self.pointer_sized(true)))
            }
            (_, &Value::Address(other, _)) => compare(operator, address.partial_cmp(&other.into())),
            (_, &Value::Int(other, _)) => {
                compare(operator, address.partial_cmp(&self.wrap(other, self.pointer_sized(false))))
            }
            _ => None,
        })
    }

    fn misapplied(self, operator: Tok, operand: &Value) -> crate::Error {
        let operator = operator.punctuator().unwrap_or_default();
        error!(Declaration, "'{operator}' cannot be applied to '{}'", operand.ty(self.target))
    }
}

/// `value` with no more precision than `float` has.
pub fn rounded(value: f64, float: Float) -> Value {
    Value::Float(if float == Float::Float { f64::from(value as f32) } else { value }, float)
}

fn floats(operator: Tok, x: f64, y: f64, float: Float) -> Option<Value> {
    let result = match operator {
        Tok::Plus => x + y,
        Tok::Minus => x - y,
        Tok::Star => x * y,
        Tok::Slash => x / y,
        _ => return compare(operator, x.partial_cmp(&y)),
    };
    Some(rounded(result, float))
}

fn compare(operator: Tok, order: Option<Ordering>) -> Option<Value> {
    Some(Value::truth(match operator {
        Tok::EqualEqual => order.is_some_and(Ordering::is_eq),
        Tok::NotEqual => order.is_none_or(Ordering::is_ne),
        Tok::Less => order.is_some_and(Ordering::is_lt),
        Tok::LessEqual => order.is_some_and(Ordering::is_le),
        Tok::Greater => order.is_some_and(Ordering::is_gt),
        Tok::GreaterEqual => order.is_some_and(Ordering::is_ge),
        _ => return None,
    }))
}
