//! Whether two types are the same to C, whichever library declared them.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Body, Field, Kind, Record, Type, windows};
use crate::Target;
use crate::suggest::counted;

impl Type {
    /// Whether a value of one type can stand for the other on `target`.
    ///
    /// Qualifiers and typedef names do not count. Integers match by size and sign, and records by
    /// tag and members; an incomplete record matches any with its tag.
    pub fn is_compatible(&self, other: &Type, target: Target) -> bool {
        // A work list, because records may point at each other in chains of any length.
        let mut pending = vec![(self.clone(), other.clone())];
        let mut seen = FxHashSet::default();
        while let Some((a, b)) = pending.pop() {
            if Arc::ptr_eq(&a.0, &b.0) || !seen.insert((Arc::as_ptr(&a.0), Arc::as_ptr(&b.0))) {
                continue;
            }
            if !match_outermost(&a, &b, target, &mut pending) {
                return false;
            }
        }
        true
    }

    /// How two types that are not compatible differ, for a message that would otherwise name one type twice.
    ///
    /// It is a clause about "the first" and "the second", which are `self` and `other`, such as
    /// `member 'x' of 'struct S' is 'int' in the first and 'float' in the second`.
    pub fn difference(&self, other: &Type, target: Target) -> Option<String> {
        let mut pending = VecDeque::from([(self.clone(), other.clone(), "the type".to_owned())]);
        let mut seen = FxHashSet::default();
        while let Some((a, b, subject)) = pending.pop_front() {
            let mut inner = Vec::new();
            if !seen.insert((Arc::as_ptr(&a.0), Arc::as_ptr(&b.0))) {
                continue;
            }
            if !match_outermost(&a, &b, target, &mut inner) {
                let [subject, first, second] = contrast(&a, &b, subject, target);
                return Some(format!("{subject} {first} in the first and {second} in the second"));
            }
            let body = a.as_record().and_then(|record| record.body().ok());
            for (index, (inner_a, inner_b)) in inner.into_iter().enumerate() {
                let member = body.as_ref().map(|body| member_of(&a, &body.fields, index));
                let part = || {
                    if subject.starts_with("a type in") {
                        subject.clone()
                    } else {
                        format!("a type in {subject}")
                    }
                };
                pending.push_back((inner_a, inner_b, member.unwrap_or_else(part)));
            }
        }
        None
    }
}

fn member_of(record: &Type, fields: &[Field], index: usize) -> String {
    match &fields[index].name {
        Some(name) => format!("member '{name}' of '{record}'"),
        None => format!("member {} of '{record}'", index + 1),
    }
}

/// A subject with its verb, and what each type has for it, where their outermost levels differ.
fn contrast(a: &Type, b: &Type, subject: String, target: Target) -> [String; 3] {
    let spell = |ty: &Type| match (ty.kind(), ty.unaliased()) {
        (Kind::Enum(inner), bare) => format!("'{bare}' (held in '{}')", Type::int(inner.underlying)),
        (_, bare) => format!("'{bare}'"),
    };
    let alike = a.as_record().zip(b.as_record()).filter(|(a, b)| (a.kind, &a.tag) == (b.kind, &b.tag));
    let Some((Ok(first), Ok(second))) = alike.map(|(a, b)| (a.body(), b.body())) else {
        return [format!("{subject} is"), spell(a), spell(b)];
    };
    let position = |field: &Field| match field.bits {
        Some(bits) => format!("{} bits at bit {}", bits.width, 8 * field.offset + u64::from(bits.shift)),
        None => format!("at offset {}", field.offset),
    };
    for (index, (x, y)) in first.fields.iter().zip(&second.fields).enumerate() {
        let (member, name) = (member_of(a, &first.fields, index), |it: &Field| {
            format!("'{}'", it.name.as_deref().unwrap_or(""))
        });
        if x.name != y.name {
            return [format!("member {} of '{a}' is", index + 1), name(x), name(y)];
        } else if !match_outermost(&x.ty, &y.ty, target, &mut Vec::new()) {
            return contrast(&x.ty, &y.ty, member, target);
        } else if (x.offset, x.bits) != (y.offset, y.bits) {
            return [format!("{member} is"), position(x), position(y)];
        }
    }
    let summary = |body: &Body| match (
        first.fields.len() == second.fields.len(),
        first.extent.size == second.extent.size,
    ) {
        (false, _) => counted(body.fields.len(), "member"),
        (_, false) => counted(body.extent.size as usize, "byte"),
        _ => format!("an alignment of {}", body.extent.align),
    };
    [format!("'{a}' has"), summary(&first), summary(&second)]
}

/// Compares the outermost level, and adds the pairs inside it to `pending`.
fn match_outermost(a: &Type, b: &Type, target: Target, pending: &mut Vec<(Type, Type)>) -> bool {
    if let (Some(a), Some(b)) = (a.as_int(), b.as_int()) {
        return target.int(a) == target.int(b) && target.is_signed(a) == target.is_signed(b);
    }
    match (a.kind(), b.kind()) {
        (Kind::Float(a), Kind::Float(b)) | (Kind::Complex(a), Kind::Complex(b)) => {
            target.float_format(*a) == target.float_format(*b)
        }
        (Kind::Pointer(a), Kind::Pointer(b)) => {
            pending.push((a.clone(), b.clone()));
            true
        }
        (Kind::Array(a, m), Kind::Array(b, n)) => {
            pending.push((a.clone(), b.clone()));
            m == n || m.is_none() || n.is_none()
        }
        (Kind::Vector(a, m), Kind::Vector(b, n)) => {
            pending.push((a.clone(), b.clone()));
            m == n
        }
        (Kind::Function(a), Kind::Function(b)) => {
            pending.extend(a.types().cloned().zip(b.types().cloned()));
            (a.params.len(), a.variadic, a.convention) == (b.params.len(), b.variadic, b.convention)
        }
        (Kind::Record(a), Kind::Record(b)) => {
            a == b || windows::are_one(a, b, target) || match_records(a, b, pending)
        }
        (Kind::Record(handle), Kind::Void) | (Kind::Void, Kind::Record(handle)) => windows::is_handle(handle),
        (a, b) => a == b,
    }
}

fn match_records(a: &Record, b: &Record, pending: &mut Vec<(Type, Type)>) -> bool {
    if (a.kind, &a.tag) != (b.kind, &b.tag) {
        return false;
    }
    let (Ok(first), Ok(second)) = (a.body(), b.body()) else {
        return a.tag.is_some();
    };
    (first.extent, first.fields.len()) == (second.extent, second.fields.len())
        && first.fields.iter().zip(&second.fields).all(|(a, b)| {
            pending.push((a.ty.clone(), b.ty.clone()));
            (&a.name, a.offset, a.bits) == (&b.name, b.offset, b.bits)
        })
}
