//! Operators on C data, for languages that have no large integers of their own.
//!
//! Pointers move and compare as in C. A boxed integer computes exactly, and a result is boxed only if
//! it has to be. A policy may have it wrap in 64 bits instead, as in LuaJIT.

use std::cmp::Ordering;

use crate::convert::{self, pointer::is_alike};
use crate::host::{Fact, Host, mismatch};
use crate::memory::{Data, boxed};
use crate::shape::{Form, Namespace, Shape};
use crate::types::Int;
use crate::value::{Integer, Object, Role};
use crate::{Result, bail, error};

/// An operator. `Negate` and `Not` ignore their second operand.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
    Power,
    Negate,
    And,
    Or,
    Xor,
    Not,
    ShiftLeft,
    ShiftRight,
}

use Operator::*;

#[derive(Clone, Copy)]
enum Number {
    Int(Integer),
    Float(f64),
}

impl Number {
    fn to_f64(self) -> f64 {
        match self {
            Self::Int(integer) => integer.to_f64(),
            Self::Float(float) => float,
        }
    }

    /// Its lowest 64 bits, without its fraction.
    fn truncated(self) -> u64 {
        match self {
            Self::Int(integer) => integer.bits() as u64,
            Self::Float(float) => float as i128 as u64,
        }
    }
}

/// Two numbers, of which at least one was boxed.
struct Operands<'a> {
    left: Number,
    right: Number,
    namespace: &'a Namespace,
    /// The type that C would compute in: its width, and whether it is signed.
    common: (u32, bool),
}

impl<'a> Operands<'a> {
    fn of<H: Host>(host: &'a H, left: H::Value, right: H::Value) -> Result<Self> {
        let number = |value| match (convert::number(host, value)?, host.object(value).map(Object::role)) {
            (Fact::Int(integer), None | Some(Role::Number)) => Ok(Number::Int(integer)),
            (Fact::Bool(truth), Some(Role::Number)) => Ok(Number::Int(i64::from(truth).into())),
            (Fact::Float(float), None | Some(Role::Number)) => {
                Ok(Integer::from_float(float).map_or(Number::Float(float), Number::Int))
            }
            _ => Err(mismatch(*host, "a number", value).at("arithmetic")),
        };
        let mut boxes = [left, right].into_iter().filter_map(|value| host.object(value)).map(Object::shape);
        let widest = boxes
            .clone()
            .filter_map(|shape| shape.form.integer())
            .max_by_key(|&(width, signed)| (width, !signed));
        let common = widest.filter(|&(width, _)| width >= 64).unwrap_or((64, true));
        let namespace = boxes.next().ok_or_else(|| mismatch(*host, "C data", left))?.namespace();
        Ok(Self { left: number(left)?, right: number(right)?, namespace, common })
    }

    /// Both as LuaJIT converts them.
    fn in_64_bits(&self) -> [i128; 2] {
        let convert = |number: Number| Integer::wrapped(number.truncated().into(), 64, self.common.1);
        [self.left, self.right].map(|number| convert(number).bits().cast_signed())
    }
}

/// Applies `operator` to two values, of which at least one is C data.
pub fn operate<H: Host>(host: H, operator: Operator, left: H::Value, right: H::Value) -> Result<H::Owned> {
    let pointer = |value| Data::within(&host, value).filter(|data| data.role != Role::Number);
    let count = |data: Data<'_, H>, value| match data.shape().policy().coerces_numbers {
        true => convert::loose_index(host, value),
        false => data.position(value),
    };
    match (operator, pointer(left), pointer(right)) {
        (Subtract, Some(end), Some(start))
            if end.shape().policy().loose_pointers && is_alike(end.target(), start.target()) =>
        {
            let bytes = end.address.wrapping_sub(start.address).cast_signed() as i128;
            return exact_integer(
                host,
                end.shape().namespace(),
                (bytes / end.target().known_size().max(1) as i128).into(),
            );
        }
        (Subtract, Some(end), Some(start)) => {
            return exact_integer(host, end.object.shape().namespace(), end.distance(&start)?.into());
        }
        (Add, Some(data), None) => return data.advance(count(data, right)?),
        (Add, None, Some(data)) => return data.advance(count(data, left)?),
        (Subtract, Some(data), None) => return data.advance(count(data, right)?.saturating_neg()),
        _ => {}
    }
    let operands = Operands::of(&host, left, right)?;
    let (namespace, (width, signed)) = (operands.namespace, operands.common);
    if namespace.policy.wraps_arithmetic {
        let is_address = [left, right].into_iter().filter_map(|value| host.object(value)).any(is_address);
        return wrapped_integer(
            host,
            namespace,
            wrapping(operator, operands.in_64_bits()),
            (signed, is_address),
        );
    }
    let result = match (operands.left, operands.right) {
        (Number::Int(a), Number::Int(b)) => {
            match bitwise(operator, a.bits(), b.bits().cast_signed(), width) {
                Some(bits) => Some(Integer::wrapped(bits, width, signed)),
                None => exact(operator, a, b)?,
            }
        }
        _ => None,
    };
    match result {
        Some(integer) => exact_integer(host, namespace, integer),
        None => host.new_float(floating(operator, operands.left.to_f64(), operands.right.to_f64())?),
    }
}

/// The typedef name of an integer that was cast from a pointer, by code that cannot compare boxes.
const ADDRESS: &str = "an address";

/// Whether [`integer_address`] made it.
pub(crate) fn is_address(object: &Object) -> bool {
    object.shape().ty().is_named(&[ADDRESS])
}

/// An integer of type `shape` that comes from a pointer, for code that cannot compare boxes.
///
/// Such code tests it against -1, or its low bits against 0. So it is a plain number if it has only 32 bits, and so
/// is all that is computed from it. A larger one needs its box, for operators on bits and after `...`.
pub(crate) fn integer_address<H: Host>(host: H, shape: &Shape, integer: Integer) -> Result<H::Owned> {
    if integer.fits(32, true) || integer.fits(32, false) {
        return convert::new_integer(host, shape, integer);
    }
    let shape = shape.namespace().shape(&shape.ty().aliased(ADDRESS.into()));
    boxed(host, shape, &integer.bits().to_le_bytes()[..shape.size()?])
}

/// The result of wrapping arithmetic.
pub(crate) fn wrapped_integer<H: Host>(
    host: H,
    namespace: &Namespace,
    bits: u64,
    (signed, is_address): (bool, bool),
) -> Result<H::Owned> {
    let shape = namespace.int(if signed { Int::LongLong } else { Int::ULongLong });
    if is_address && !host.compares_boxes() {
        return integer_address(host, shape, Integer::wrapped(bits.into(), 64, signed));
    }
    boxed(host, shape, &bits.to_le_bytes())
}

/// The result of an operator on bits, in a type that is `width` bits wide. Shifts bring in zeros.
fn bitwise(operator: Operator, a: u128, b: i128, width: u32) -> Option<u128> {
    let distance = u32::try_from(b.unsigned_abs()).unwrap_or(u32::MAX);
    Some(match operator {
        And => a & b.cast_unsigned(),
        Or => a | b.cast_unsigned(),
        Xor => a ^ b.cast_unsigned(),
        Not => !a,
        ShiftLeft | ShiftRight if (operator == ShiftLeft) == (b >= 0) => a.unbounded_shl(distance),
        ShiftLeft | ShiftRight => Integer::wrapped(a, width, false).bits().unbounded_shr(distance),
        _ => return None,
    })
}

/// The exact result, or `None` if that is a fraction or a power too large for any C integer.
fn exact(operator: Operator, a: Integer, b: Integer) -> Result<Option<Integer>> {
    // Signs and sizes apart, since no one type holds both the least integer and the greatest.
    let split =
        |n: Integer| (n.is_negative(), if n.is_negative() { n.bits().wrapping_neg() } else { n.bits() });
    let join = |is_negative: bool, size: u128| match is_negative {
        true => 0_i128.checked_sub_unsigned(size).map(Integer::from),
        false => Some(size.into()),
    };
    let ((a_is_negative, a), (b_is_negative, b)) = (split(a), split(b));
    let signs_differ = a_is_negative != b_is_negative;
    let result = match operator {
        Add | Subtract if signs_differ == (operator == Add) => join(a_is_negative == (a >= b), a.abs_diff(b)),
        Add | Subtract => a.checked_add(b).and_then(|size| join(a_is_negative, size)),
        Multiply => a.checked_mul(b).and_then(|size| join(signs_differ, size)),
        Negate => join(!a_is_negative, a),
        FloorDivide | Modulo if b == 0 => bail!(Value, "division by zero"),
        FloorDivide => join(signs_differ, if signs_differ { a.div_ceil(b) } else { a / b }),
        Modulo => join(b_is_negative, if signs_differ { (b - a % b) % b } else { a % b }),
        Divide if a.checked_rem(b) == Some(0) => join(signs_differ, a / b),
        Power if !b_is_negative => {
            let size = u32::try_from(b).ok().and_then(|exponent| a.checked_pow(exponent));
            return Ok(size.and_then(|size| join(a_is_negative && b % 2 == 1, size)));
        }
        _ => return Ok(None),
    };
    result.map(Some).ok_or_else(|| error!(Overflow, "the result is out of range for any C integer"))
}

fn floating(operator: Operator, a: f64, b: f64) -> Result<f64> {
    Ok(match operator {
        Add => a + b,
        Subtract => a - b,
        Multiply => a * b,
        Divide => a / b,
        FloorDivide => (a / b).floor(),
        Modulo if a % b != 0.0 && (a < 0.0) != (b < 0.0) => a % b + b,
        Modulo => a % b,
        Power => a.powf(b),
        Negate => -a,
        _ => bail!(Type, "an operator on bits needs integers"),
    })
}

/// LuaJIT's result. What C leaves undefined has only its top bit set.
fn wrapping(operator: Operator, [a, b]: [i128; 2]) -> u64 {
    const UNDEFINED: i128 = 1 << 63;
    let square_and_multiply =
        |power: i128, bit: u32| power.wrapping_mul(power).wrapping_mul(if b >> bit & 1 == 1 { a } else { 1 });
    let result = match operator {
        Add => a + b,
        Subtract => a - b,
        Multiply => a.wrapping_mul(b),
        Divide => a.checked_div(b).unwrap_or(UNDEFINED),
        FloorDivide => {
            a.checked_div(b).map_or(UNDEFINED, |whole| whole - i128::from(a % b != 0 && (a < 0) != (b < 0)))
        }
        Modulo => a.checked_rem(b).unwrap_or(UNDEFINED),
        Power if b < 0 && a == 0 => UNDEFINED - 1,
        Power if b < 0 && a.abs() > 1 => 0,
        Power => (0..64).rev().fold(1, square_and_multiply),
        Negate => -a,
        _ => bitwise(operator, a.cast_unsigned(), b, 64).unwrap_or(0).cast_signed(),
    };
    result as u64
}

/// An integer as the script's own number, or else boxed in the first type that holds it.
pub fn exact_integer<H: Host>(host: H, namespace: &Namespace, integer: Integer) -> Result<H::Owned> {
    let holds = |form: Form| form.integer().is_some_and(|(width, signed)| integer.fits(width, signed));
    let mut shapes = [Int::LongLong, Int::ULongLong, Int::Int128].into_iter().map(|int| namespace.int(int));
    let shape = shapes.find(|shape| holds(shape.form)).unwrap_or_else(|| namespace.int(Int::UInt128));
    convert::new_integer(host, shape, integer)
}

/// The order of two numbers, or of two addresses. It is `None` for a NaN.
pub fn compare<H: Host>(host: H, left: H::Value, right: H::Value) -> Result<Option<Ordering>> {
    if let (Some(left), Some(right)) = (address(host, left), address(host, right)) {
        return Ok(Some(left.cmp(&right)));
    }
    let operands = Operands::of(&host, left, right)?;
    Ok(match (operands.left, operands.right) {
        _ if operands.namespace.policy.wraps_arithmetic => {
            let [left, right] = operands.in_64_bits();
            Some(left.cmp(&right))
        }
        (Number::Int(left), Number::Int(right)) => Some(left.cmp(&right)),
        (left, right) => left.to_f64().partial_cmp(&right.to_f64()),
    })
}

/// Whether two values are the same number or the same address. Values of different kinds are unequal.
pub fn equal<H: Host>(host: H, left: H::Value, right: H::Value) -> bool {
    let pointer = |value| {
        host.object(value)
            .filter(|object| object.role != Role::Number && !object.shape().form.is_arithmetic())
    };
    if let (Some(left), Some(right)) = (pointer(left), pointer(right)) {
        return left.locus() == right.locus();
    }
    match (convert::number(&host, left), convert::number(&host, right)) {
        (Ok(Fact::Complex(a, i)), Ok(Fact::Complex(b, j))) => (a, i) == (b, j),
        _ => compare(host, left, right).is_ok_and(|order| order == Some(Ordering::Equal)),
    }
}

fn address<H: Host>(host: H, value: H::Value) -> Option<(usize, usize)> {
    match host.inspect(value).ok()? {
        Fact::Null => Some((0, 0)),
        Fact::Address(address) => Some((0, address)),
        Fact::Object(object) if object.role != Role::Number => Some(object.locus()),
        Fact::Function(function) if !function.shape().is_remote => Some((0, function.address().ok()?)),
        _ => None,
    }
}
