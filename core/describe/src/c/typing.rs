//! The type of each operation's result, and which types are the same.

use super::expr::{Expr, Operator, field};
use super::token::Tok;
use super::value::Arithmetic;
use crate::Target;
use crate::types::{Int, Kind, Type};

pub const COMPLEX: &str = "arithmetic on complex numbers is not supported";

/// The type that a value of type `ty` has once it is read.
pub fn decayed(ty: &Type) -> Type {
    match ty.kind() {
        Kind::Array(element, _) => element.pointer(),
        Kind::Function(_) => ty.pointer(),
        _ => ty.unqualified(),
    }
}

/// Whether `ty` is an integer, an enumeration or `_Bool`.
pub fn is_integer(ty: &Type) -> bool {
    ty.as_int().is_some() || *ty.kind() == Kind::Bool
}

/// Whether `ty` is an integer or a real floating type.
pub fn is_real(ty: &Type) -> bool {
    is_integer(ty) || matches!(ty.kind(), Kind::Float(_))
}

/// Whether `ty` is a SIMD vector.
pub fn is_vector(ty: &Type) -> bool {
    matches!(ty.kind(), Kind::Vector(..))
}

impl Arithmetic {
    /// The type of `expr` after the integer promotions. Other types only decay.
    pub fn promoted(self, expr: &Expr) -> Option<Type> {
        let ty = decayed(&expr.ty(self)?);
        Some(match (ty.as_int(), expr.bit_width(self)) {
            (_, Some(..32)) => Type::int(Int::Int),
            (Some(int), Some(32)) => Type::int(if self.target.is_signed(int) { Int::Int } else { Int::UInt }),
            (Some(int), _) => Type::int(self.promote(int)),
            _ if *ty.kind() == Kind::Bool => Type::int(Int::Int),
            _ => ty,
        })
    }

    /// The usual arithmetic conversions, for two promoted types.
    pub fn common(self, a: &Type, b: &Type) -> Option<Type> {
        Some(match (a.kind(), b.kind()) {
            (Kind::Int(a), Kind::Int(b)) => Type::int(self.common_int(*a, *b)),
            (Kind::Float(first), Kind::Float(second)) if (*first as u8) < *second as u8 => b.clone(),
            (Kind::Vector(..), Kind::Vector(..))
                if a.extent(self.target).ok() != b.extent(self.target).ok() =>
            {
                return None;
            }
            (Kind::Float(_) | Kind::Vector(..), Kind::Float(_) | Kind::Int(_))
            | (Kind::Vector(..), Kind::Vector(..)) => a.clone(),
            (Kind::Int(_), Kind::Float(_)) | (Kind::Int(_) | Kind::Float(_), Kind::Vector(..)) => b.clone(),
            _ => return None,
        })
    }

    /// The type that `a operator b` has, for two promoted types.
    pub fn binary_type(self, operator: Tok, a: &Type, b: &Type) -> Option<Type> {
        use Tok::*;
        let compares = matches!(operator, EqualEqual | NotEqual | Less | LessEqual | Greater | GreaterEqual);
        Some(match (operator, a.pointee(), b.pointee()) {
            _ if compares && (is_vector(a) || is_vector(b)) => {
                let common = self.common(a, b)?;
                let Kind::Vector(lane, lanes) = common.kind() else { return None };
                let mask = self.target.int_of_size(lane.extent(self.target).ok()?.size, true)?;
                Type::new(Kind::Vector(Type::int(mask), *lanes))
            }
            _ if compares => Type::int(Int::Int),
            (Minus, Some(_), Some(_)) => Type::int(self.pointer_sized(true)),
            (Plus | Minus, Some(_), None) if is_integer(b) => a.clone(),
            (Plus, None, Some(_)) if is_integer(a) => b.clone(),
            (ShiftLeft | ShiftRight, ..) if is_integer(a) && is_integer(b) => a.clone(),
            _ => self.common(a, b)?,
        })
    }

    /// The type that the two branches of a conditional share.
    pub fn shared_type(self, then: &Expr, otherwise: &Expr) -> Option<Type> {
        let (a, b) = (self.promoted(then)?, self.promoted(otherwise)?);
        let is_null = |expr: &Expr| matches!(expr, Expr::Value(value) if !value.is_true());
        let is_void = |ty: &Type| *ty.kind() == Kind::Void;
        Some(match (a.pointee(), b.pointee()) {
            _ if is_void(&a) || is_void(&b) => Type::new(Kind::Void),
            (Some(first), Some(_)) if is_void(first) && is_null(then) => b,
            (Some(_), Some(second)) if is_void(second) && is_null(otherwise) => a,
            (Some(first), Some(second)) => {
                let pointee = if is_void(second) { second } else { first };
                if first.is_const() || second.is_const() { pointee.constant() } else { pointee.clone() }
                    .pointer()
            }
            (Some(_), None) => a,
            (None, Some(_)) => b,
            (None, None) if is_real(&a) || is_real(&b) => self.common(&a, &b)?,
            (None, None) => a,
        })
    }

    /// The type of `operator` applied to `operands`, unless they have none or do not suit it.
    pub(super) fn result_type(self, operator: &Operator, operands: &[Expr]) -> Option<Type> {
        let ty = |index: usize| operands.get(index)?.ty(self);
        let promoted = |index: usize| self.promoted(&operands[index]);
        match operator {
            Operator::Unary(Tok::Bang) | Operator::Binary(Tok::AmpAmp | Tok::PipePipe) => {
                Some(Type::int(Int::Int))
            }
            Operator::Binary(Tok::EqualEqual | Tok::NotEqual) if operands.iter().any(Expr::is_loose) => {
                Some(Type::int(Int::Int))
            }
            Operator::Unary(_) => promoted(0).filter(|ty| is_real(ty) || is_vector(ty)),
            Operator::Binary(operator) => self.binary_type(*operator, &promoted(0)?, &promoted(1)?),
            Operator::Conditional => self.shared_type(&operands[1], &operands[2]),
            Operator::OrElse => self.shared_type(&operands[0], &operands[1]),
            Operator::Comma => Some(decayed(&ty(1)?)),
            Operator::Assign(_) | Operator::Step(_) => Some(ty(0)?.unqualified()),
            Operator::Cast(ty) => Some(ty.unqualified()),
            Operator::Number(_, ty) | Operator::Initialiser(ty, _) | Operator::Primitive(_, ty) => {
                Some(ty.clone())
            }
            // As for a function that was not declared.
            Operator::Call if matches!(operands[0], Expr::Unusable(_)) => Some(Type::int(Int::Int)),
            Operator::Call => Some(ty(0)?.signature()?.result.clone()),
            Operator::Member(name) => {
                let record = ty(0)?;
                let member = field(&record, name).ok()?.ty;
                Some(if record.is_const() { member.constant() } else { member })
            }
            Operator::Lanes => match ty(0)?.kind() {
                Kind::Vector(lane, lanes) => Some(lane.array(Some(*lanes))),
                _ => None,
            },
            Operator::Dereference => decayed(&ty(0)?).pointee().cloned(),
            Operator::AddressOf => Some(ty(0)?.pointer()),
            Operator::Valued => ty(operands.len() - 1).map(|ty| decayed(&ty)),
            Operator::Statement(_) => Some(Type::new(Kind::Void)),
        }
    }
}

impl Expr {
    /// Whether it is a macro's argument that has no type of its own. Such a value is never NULL.
    pub fn is_loose(&self) -> bool {
        matches!(self, Self::Operand(_, None))
    }

    /// Why it has no type.
    pub fn fault(&self, arithmetic: Arithmetic) -> String {
        let Some((operator, operands)) = self.parts() else {
            return "expected a number or C data for an argument of the macro".into();
        };
        let types = operands.iter().map(|operand| operand.ty(arithmetic).ok_or(operand));
        let types = match types.collect::<Result<Vec<_>, _>>() {
            Ok(types) => types,
            Err(inner) => return inner.fault(arithmetic),
        };
        let sign = match operator {
            _ if types.iter().any(|ty| matches!(ty.kind(), Kind::Complex(_))) => return COMPLEX.into(),
            Operator::Member(name) if let Err(reason) = field(&types[0], name) => return reason.to_string(),
            Operator::Dereference => return format!("expected a pointer, but this is '{}'", types[0]),
            Operator::Call => return format!("expected a function, but this is '{}'", types[0]),
            Operator::Unary(sign) | Operator::Binary(sign) => sign.punctuator().unwrap_or_default(),
            _ => "?",
        };
        let types: Vec<_> = types.iter().map(|ty| format!("'{ty}'")).collect();
        format!("'{sign}' cannot be applied to {}", types.join(" and "))
    }
}

/// Whether a compiler takes the two for one type, apart from their own `const`. Unlike [`Type::is_compatible`],
/// it tells `long` from `long long`.
pub fn is_same(a: &Type, b: &Type, target: Target) -> bool {
    let plain = |int: Int| match int {
        Int::WChar | Int::Char16 | Int::Char32 => {
            target.int_of_size(target.int(int).size, target.is_signed(int))
        }
        _ => Some(int),
    };
    let (mut a, mut b) = (a, b);
    loop {
        (a, b) = match (a.kind(), b.kind()) {
            (Kind::Pointer(a), Kind::Pointer(b)) if a.is_const() == b.is_const() => (a, b),
            (Kind::Array(a, m), Kind::Array(b, n)) if m == n || m.is_none() || n.is_none() => (a, b),
            (Kind::Vector(a, m), Kind::Vector(b, n)) if m == n => (a, b),
            (Kind::Enum(a), Kind::Enum(b)) => return a.tag == b.tag && (a.tag.is_some() || a == b),
            (Kind::Function(_), Kind::Function(_)) => return a.is_compatible(b, target),
            (Kind::Pointer(_) | Kind::Array(..) | Kind::Vector(..), _) => return false,
            _ if let (Some(a), Some(b)) = (a.as_int(), b.as_int()) => return plain(a) == plain(b),
            (a, b) => return a == b,
        };
    }
}
