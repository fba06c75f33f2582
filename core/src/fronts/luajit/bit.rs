//! LuaJIT's `bit` module. It works in 32 bits, or in 64 if an operand is C data.

use crate::convert::lenient::coerced;
use crate::data::{is_address, wrapped_integer};
use crate::host::{Arguments, Host, mismatch};
use crate::shape::{Form, Namespace};
use crate::value::Role;
use crate::{Result, bail};

/// A function of the module.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Operation {
    ToBit,
    Not,
    Swap,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightWithSign,
    RotateLeft,
    RotateRight,
}

use Operation::*;

/// `$a` after the operation with `$b`, in the width of the signed type `$int`.
macro_rules! compute {
    ($operation:expr, $a:expr, $b:expr, $int:ty) => {{
        let (a, b): ($int, $int) = ($a, $b);
        match $operation {
            ToBit => a,
            Not => !a,
            Swap => a.swap_bytes(),
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            ShiftLeft => a.wrapping_shl(b as u32),
            ShiftRight => a.cast_unsigned().wrapping_shr(b as u32).cast_signed(),
            ShiftRightWithSign => a.wrapping_shr(b as u32),
            RotateLeft => a.rotate_left(b as u32),
            RotateRight => a.rotate_right(b as u32),
        }
    }};
}

impl Operation {
    /// How many of the `given` arguments it reads.
    #[inline(always)]
    fn operands(self, given: usize) -> usize {
        match self {
            ToBit | Not | Swap => 1,
            And | Or | Xor => given.max(1),
            _ => 2,
        }
    }

    /// Applies it.
    #[inline(always)]
    pub fn apply<H: Host>(self, host: H, args: impl Arguments<H>) -> Result<H::Owned> {
        let count = self.operands(args.count());
        if count <= args.count()
            && let Some(result) =
                self.in_32_bits(count, |index| host.int(args.get(index)).map(|int| int as i32))
        {
            return host.new_int(result.into());
        }
        self.apply_to_any(host, args)
    }

    #[inline(always)]
    fn in_32_bits(self, count: usize, operand: impl Fn(usize) -> Option<i32>) -> Option<i32> {
        match self {
            ToBit | Not | Swap => Some(compute!(self, operand(0)?, 0, i32)),
            _ => (1..count).try_fold(operand(0)?, |a, index| Some(compute!(self, a, operand(index)?, i32))),
        }
    }

    #[inline(never)]
    fn apply_to_any<H: Host>(self, host: H, args: impl Arguments<H>) -> Result<H::Owned> {
        let count = self.operands(args.count());
        if count > args.count() {
            bail!(Type, "this operation on bits needs {count} number(s), got {}", args.count());
        }
        let deciding = match self {
            ToBit => 0,
            And | Or | Xor => count,
            _ => 1,
        };
        let wide = Wide::of(&host, (0..deciding).map(|index| args.get(index)));
        let read = |index| operand(host, args.get(index), wide.is_some() && index < deciding);
        let step = |a: i64, b: i64| match wide {
            Some(_) => compute!(self, a, b, i64),
            None => compute!(self, a as i32, b as i32, i32).into(),
        };
        let result = match self {
            ToBit | Not | Swap => step(read(0)?, 0),
            _ => (1..count).try_fold(read(0)?, |a, index| read(index).map(|b| step(a, b)))?,
        };
        match wide {
            Some(wide) => {
                wrapped_integer(host, wide.namespace, result.cast_unsigned(), (wide.signed, wide.is_address))
            }
            None => host.new_int((result as i32).into()),
        }
    }
}

/// The type of a result of 64 bits.
#[derive(Clone, Copy)]
struct Wide<'a> {
    namespace: &'a Namespace,
    signed: bool,
    is_address: bool,
}

impl<'a> Wide<'a> {
    /// It is `None` if none of the `values` is C data.
    fn of<H: Host>(host: &'a H, values: impl Iterator<Item = H::Value>) -> Option<Self> {
        values.filter_map(|value| host.object(value)).fold(None, |so_far: Option<Self>, object| {
            Some(Self {
                namespace: object.shape().namespace(),
                signed: object.shape().form != Form::U64 && so_far.is_none_or(|wide| wide.signed),
                is_address: is_address(object) || so_far.is_some_and(|wide| wide.is_address),
            })
        })
    }
}

/// The bits of a value. A fraction is rounded to the even neighbour, but cut off in an operation that `is_wide`.
fn operand<H: Host>(host: H, value: H::Value, is_wide: bool) -> Result<i64> {
    let of_float = |float: f64| (if is_wide { float } else { float.round_ties_even() }) as i128 as i64;
    let of_text = || host.text(value).and_then(|text| parse_number(text.bytes));
    if let Some(int) = host.int(value).or_else(|| host.float(value).or_else(of_text).map(of_float)) {
        return Ok(int);
    }
    match host.object(value) {
        Some(object) if object.role() == Role::Number => Ok(coerced(host, value)?.bits() as i64),
        _ => Err(mismatch(host, "a number", value).at("an operation on bits")),
    }
}

/// The number that a string spells in decimal, or as a whole number after `0x` or `0b`.
pub fn parse_number(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?.trim().to_ascii_lowercase();
    let (sign, digits) = text.strip_prefix('-').map_or((1.0, &*text), |rest| (-1.0, rest));
    let whole =
        |prefix, radix| Some(u128::from_str_radix(digits.strip_prefix(prefix)?, radix).ok()? as f64 * sign);
    whole("0x", 16)
        .or_else(|| whole("0b", 2))
        .or_else(|| text.parse().ok().filter(|float: &f64| float.is_finite()))
}

/// `tohex`: the lowest `digits` of a value, in capitals if that count is negative.
pub fn to_hex<H: Host>(host: H, value: H::Value, digits: Option<H::Value>) -> Result<H::Owned> {
    let is_wide = host.object(value).is_some();
    let bits =
        operand(host, value, is_wide)?.cast_unsigned() & if is_wide { u64::MAX } else { u32::MAX.into() };
    let digits =
        digits.map_or(Ok(if is_wide { 16 } else { 8 }), |digits| operand(host, digits, false))? as i32;
    let count = digits.unsigned_abs().min(254) as usize;
    let text = if digits < 0 { format!("{bits:0count$X}") } else { format!("{bits:0count$x}") };
    host.new_bytes(&text.as_bytes()[text.len() - count..])
}
