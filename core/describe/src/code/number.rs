//! Arithmetic on the bits of numbers.
//!
//! An integer is held extended by its sign. Where C leaves the result undefined, it is the processor's: overflow wraps,
//! and a shift counts modulo the width. What would trap is an error.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use crate::target::{FloatFormat, Target};
use crate::types::{Kind, Type};
use crate::{Error, error};

/// What a register can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
#[allow(missing_docs)]
pub enum Scalar {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    I128,
    U128,
    Pointer,
    Half,
    F32,
    F64,
    X87,
    Quad,
}

/// An operator with two operands of one type. A comparison gives 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
}

/// An operator with one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Unary {
    Negate,
    Complement,
    SwapBytes,
    LeadingZeros,
    TrailingZeros,
    Ones,
    SignBit,
}

/// Evaluates `$work` with `$format` as the type of a floating scalar.
macro_rules! in_format {
    ($scalar:expr, $format:ident, $work:expr) => {
        in_format!($scalar, $format, $work; Half Half, F32 Single, X87 X87DoubleExtended, Quad Quad)
    };
    ($scalar:expr, $format:ident, $work:expr; $($name:ident $ty:ty),+) => {
        match $scalar {
            $(Scalar::$name => { type $format = $ty; $work })+
            _ => { type $format = Double; $work }
        }
    };
}

impl Scalar {
    /// How a value of type `ty` is held, unless it lies in memory.
    pub fn of(ty: &Type, target: Target) -> Option<Self> {
        Some(match ty.kind() {
            Kind::Bool => Self::U8,
            Kind::Pointer(_) => Self::Pointer,
            Kind::Float(float) => match target.float_format(*float) {
                FloatFormat::Half => Self::Half,
                FloatFormat::Single => Self::F32,
                FloatFormat::Double => Self::F64,
                FloatFormat::X87 => Self::X87,
                FloatFormat::Quad => Self::Quad,
            },
            _ => Self::integer(target.int(ty.as_int()?).size, target.is_signed(ty.as_int()?)),
        })
    }

    /// The integer of `size` bytes.
    pub fn integer(size: u64, is_signed: bool) -> Self {
        use Scalar::*;
        [[U8, I8], [U16, I16], [U32, I32], [U64, I64], [U128, I128]][size.ilog2() as usize]
            [usize::from(is_signed)]
    }

    /// The bytes of it that count. For a pointer, the most on any target.
    #[inline(always)]
    pub fn size(self) -> usize {
        usize::from([1_u8, 1, 2, 2, 4, 4, 8, 8, 16, 16, 8, 2, 4, 8, 10, 16][self as usize])
    }

    /// Whether it is an integer.
    #[inline(always)]
    pub fn is_integer(self) -> bool {
        self <= Self::U128
    }

    /// Whether it is an integer of up to 64 bits.
    #[inline(always)]
    pub fn is_word(self) -> bool {
        self <= Self::U64
    }

    /// Whether it is a floating number.
    #[inline(always)]
    pub fn is_float(self) -> bool {
        self >= Self::Half
    }

    /// Whether it is an integer that can be negative.
    #[inline(always)]
    pub fn is_signed(self) -> bool {
        self.is_integer() && (self as u8).is_multiple_of(2)
    }

    /// The least and the greatest value of an integer, as far as an `i128` goes.
    pub fn range(self) -> (i128, i128) {
        let most = i128::MAX >> (127 + usize::from(self.is_signed())).saturating_sub(8 * self.size());
        (if self.is_signed() { !most } else { 0 }, most)
    }

    /// The value that the lowest of `bits` stand for.
    #[inline]
    pub fn wrap(self, bits: u128) -> u128 {
        let spare = 128 - 8 * self.size();
        if self.is_signed() { ((bits << spare) as i128 >> spare) as u128 } else { bits << spare >> spare }
    }

    /// [`Scalar::wrap`] for an integer of up to 64 bits.
    #[inline(always)]
    pub fn wrap_word(self, bits: u64) -> u64 {
        let spare = 64 - (8 << (self as u32 >> 1 & 3));
        if self as u8 & 1 == 0 { ((bits << spare) as i64 >> spare) as u64 } else { bits << spare >> spare }
    }
}

impl Binary {
    /// Whether it gives a truth.
    pub fn compares(self) -> bool {
        self >= Self::Equal
    }

    #[inline(always)]
    fn holds(self, order: Option<Ordering>) -> bool {
        match self {
            Self::Equal => order.is_some_and(Ordering::is_eq),
            Self::Less => order.is_some_and(Ordering::is_lt),
            Self::LessEqual => order.is_some_and(Ordering::is_le),
            Self::Greater => order.is_some_and(Ordering::is_gt),
            Self::GreaterEqual => order.is_some_and(Ordering::is_ge),
            _ => order.is_none_or(Ordering::is_ne),
        }
    }
}

/// Defines the arithmetic of integers that are held in `$unsigned`.
macro_rules! integers {
    ($(#[$doc:meta])* $name:ident, $unsigned:ty, $signed:ty, $wrap:ident) => {
        $(#[$doc])*
        #[inline(always)]
        pub fn $name(operator: Binary, scalar: Scalar, a: $unsigned, b: $unsigned) -> Option<$unsigned> {
            let (is_signed, count) = (|| scalar as u8 & 1 == 0, || b as usize & (8 * scalar.size() - 1));
            let is_less = |a, b| if is_signed() { (a as $signed) < b as $signed } else { a < b };
            Some(scalar.$wrap(match operator {
                Binary::Add => a.wrapping_add(b),
                Binary::Subtract => a.wrapping_sub(b),
                Binary::Multiply => a.wrapping_mul(b),
                Binary::Divide | Binary::Remainder if is_signed() => {
                    let quotient = (a as $signed).checked_div(b as $signed)? as $unsigned;
                    if scalar.$wrap(quotient) != quotient {
                        return None;
                    }
                    if operator == Binary::Divide { quotient } else { a.wrapping_sub(quotient.wrapping_mul(b)) }
                }
                Binary::Divide => a.checked_div(b)?,
                Binary::Remainder => a.checked_rem(b)?,
                Binary::And => a & b,
                Binary::Or => a | b,
                Binary::Xor => a ^ b,
                Binary::ShiftLeft => a << count(),
                Binary::ShiftRight if is_signed() => (a as $signed >> count()) as $unsigned,
                Binary::ShiftRight => a >> count(),
                Binary::Equal => return Some((a == b).into()),
                Binary::NotEqual => return Some((a != b).into()),
                Binary::Less => return Some(is_less(a, b).into()),
                Binary::LessEqual => return Some((!is_less(b, a)).into()),
                Binary::Greater => return Some(is_less(b, a).into()),
                Binary::GreaterEqual => return Some((!is_less(a, b)).into()),
            }))
        }
    };
}

integers!(
    /// Applies `operator` to integers of up to 64 bits. `None` if the processor would trap.
    word, u64, i64, wrap_word
);
integers!(
    /// Applies `operator` to integers of any width. `None` if the processor would trap.
    integer, u128, i128, wrap
);

/// The error for an operation that gave `None`.
#[cold]
pub fn trap(divides_by_zero: bool) -> Error {
    match divides_by_zero {
        true => error!(Value, "division by zero"),
        false => error!(Overflow, "the quotient of the least integer and -1 is out of range"),
    }
}

macro_rules! floats {
    ($operator:expr, $a:expr, $b:expr, |$result:ident| $bits:expr) => {{
        let $result = match $operator {
            Binary::Add => $a + $b,
            Binary::Subtract => $a - $b,
            Binary::Multiply => $a * $b,
            Binary::Divide => $a / $b,
            comparison => return Some(comparison.holds($a.partial_cmp(&$b)).into()),
        };
        $bits.into()
    }};
}

/// Applies `operator` to any numbers. `None` if the processor would trap.
#[inline]
pub fn binary(operator: Binary, scalar: Scalar, a: u128, b: u128) -> Option<u128> {
    Some(match scalar {
        Scalar::F64 => {
            floats!(operator, f64::from_bits(a as u64), f64::from_bits(b as u64), |it| it.to_bits())
        }
        Scalar::F32 => {
            floats!(operator, f32::from_bits(a as u32), f32::from_bits(b as u32), |it| it.to_bits())
        }
        _ => rare_binary(operator, scalar, scalar.wrap(a), scalar.wrap(b))?,
    })
}

#[inline(never)]
fn rare_binary(operator: Binary, scalar: Scalar, a: u128, b: u128) -> Option<u128> {
    if !scalar.is_float() {
        return integer(operator, scalar, a, b);
    }
    Some(in_format!(scalar, F, floats!(operator, F::from_bits(a), F::from_bits(b), |it| it.value.to_bits())))
}

/// Applies `operator`. Zero has as many leading and trailing zeros as it has bits.
pub fn unary(operator: Unary, scalar: Scalar, a: u128) -> u128 {
    let (width, spare) = (8 * scalar.size() as u32, 128 - 8 * scalar.size() as u32);
    let bits = a << spare >> spare;
    scalar.wrap(match operator {
        Unary::Negate if scalar.is_float() => bits ^ 1 << (width - 1),
        Unary::Negate => bits.wrapping_neg(),
        Unary::Complement => !bits,
        Unary::SwapBytes => bits.swap_bytes() >> spare,
        Unary::LeadingZeros => (bits.leading_zeros() - spare).into(),
        Unary::TrailingZeros => bits.trailing_zeros().min(width).into(),
        Unary::Ones => bits.count_ones().into(),
        Unary::SignBit => bits >> (width - 1),
    })
}

/// C's conversion from one type of number to another.
#[inline]
pub fn convert(was: Scalar, becomes: Scalar, bits: u128) -> u128 {
    use Scalar::{F32, F64, U64};
    let word = bits as u64;
    match (was, becomes) {
        _ if was.is_word() && becomes.is_word() => becomes.wrap_word(word).into(),
        (F32, F64) => f64::from(f32::from_bits(word as u32)).to_bits().into(),
        (F64, F32) => (f64::from_bits(word) as f32).to_bits().into(),
        (_, F64) if was < U64 => (word as i64 as f64).to_bits().into(),
        (_, F32) if was < U64 => (word as i64 as f32).to_bits().into(),
        (F64, _) if becomes < U64 => becomes.wrap_word(f64::from_bits(word) as i64 as u64).into(),
        (F32, _) if becomes < U64 => becomes.wrap_word(f32::from_bits(word as u32) as i64 as u64).into(),
        _ => rare_conversion(was, becomes, was.wrap(bits)),
    }
}

/// Every number passes exactly through the widest type of its kind, so it is rounded only once.
#[inline(never)]
fn rare_conversion(was: Scalar, becomes: Scalar, bits: u128) -> u128 {
    fn resized<A: FloatConvert<B>, B: Float>(bits: u128) -> u128 {
        A::from_bits(bits).convert(&mut false).value.to_bits()
    }
    match (was.is_float(), becomes.is_float()) {
        (false, false) => becomes.wrap(bits),
        (false, true) if was.is_signed() => {
            in_format!(becomes, F, F::from_i128(bits as i128).value.to_bits())
        }
        (false, true) => in_format!(becomes, F, F::from_u128(bits).value.to_bits()),
        (true, to_float) => {
            let bits = if was == Scalar::Quad { bits } else { in_format!(was, F, resized::<F, Quad>(bits)) };
            match Quad::from_bits(bits) {
                _ if to_float => in_format!(becomes, F, resized::<Quad, F>(bits)),
                wide if wide.is_negative() => becomes.wrap(wide.to_i128(128).value as u128),
                wide => becomes.wrap(wide.to_u128(128).value),
            }
        }
    }
}

/// The floating number nearest to the digits of a literal.
pub(crate) fn parse(scalar: Scalar, digits: &str) -> Option<u128> {
    in_format!(scalar, F, digits.parse::<F>().ok().map(F::to_bits))
}
