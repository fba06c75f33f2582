//! Initialisers: from braces and designators to the parts of an object that get a value.

use std::sync::Arc;

use super::{Parser, TYPE_LEVEL};
use crate::Result;
use crate::c::expr::{Expr, Operator, Part};
use crate::c::token::Tok;
use crate::c::value::Value;
use crate::types::{Body, Kind, RecordKind, Type};

/// The most parts that ranges such as `[0 ... 9]` may add to one initialiser.
const MAX_REPEATS: u64 = 1 << 16;

/// The parts that have been given values.
#[derive(Default)]
struct Filled {
    parts: Vec<Part>,
    values: Vec<Expr>,
    /// No part starts after this.
    furthest: u64,
    repeats: u64,
}

/// An aggregate that is being filled, and the position in it of the next item.
struct Level {
    whole: Part,
    body: Option<Arc<Body>>,
    index: u64,
}

impl Level {
    /// The part at its position, which first moves past unnamed bit-fields.
    fn part(&mut self, size_of: impl Fn(&Type) -> Result<u64>) -> Result<Option<Part>> {
        let Part { ty, offset, .. } = &self.whole;
        if let Some(body) = &self.body {
            let rest = body.fields.iter().skip(usize::try_from(self.index).unwrap_or(usize::MAX));
            let mut named = rest.zip(self.index..).filter(|(it, _)| it.name.is_some() || it.bits.is_none());
            return Ok(named.next().map(|(field, index)| {
                self.index = index;
                Part { ty: field.ty.clone(), offset: offset + field.offset, bits: field.bits }
            }));
        }
        let (element, length) = match ty.kind() {
            Kind::Array(element, length) => (element, length.unwrap_or(1 << 28)),
            Kind::Vector(lane, lanes) => (lane, *lanes),
            _ => (ty, 1),
        };
        let offset = size_of(element)?.checked_mul(self.index).and_then(|inner| inner.checked_add(*offset));
        let offset = offset.filter(|&offset| self.index < length && offset < 1 << 62);
        Ok(offset.map(|offset| Part { ty: element.clone(), offset, bits: self.whole.bits }))
    }

    fn advance(&mut self) {
        let is_union = self.whole.ty.as_record().is_some_and(|record| record.kind == RecordKind::Union);
        self.index = if is_union { u64::from(u32::MAX) } else { self.index + 1 };
    }
}

fn is_aggregate(ty: &Type) -> bool {
    matches!(ty.kind(), Kind::Record(_) | Kind::Array(..) | Kind::Vector(..))
}

/// Whether `value` is a string that fills an array of type `ty`.
fn is_text_for(ty: &Type, value: &Expr) -> bool {
    matches!(value, Expr::Value(Value::Bytes(_) | Value::Wide(..)))
        && ty.element().is_some_and(|element| element.as_int().is_some())
}

impl Parser<'_> {
    /// `initialiser = assignment | braces`, for an object of type `ty`. It gives an open array its length.
    pub(super) fn initialiser(&mut self, ty: &Type) -> Result<Expr> {
        let (first, whole) = (self.current(), Part { ty: ty.clone(), offset: 0, bits: None });
        let mut filled = Filled::default();
        let length = if first.kind == Tok::OpenBrace {
            self.braces(whole, &mut filled)?
        } else {
            let value = self.assignment()?;
            if ty.element().is_none() {
                return Ok(value);
            } else if !is_text_for(ty, &value) {
                bail_at!(self, first, "an array needs its items in braces");
            }
            self.fill(whole, value, &mut filled)
        };
        let ty = match ty.kind() {
            Kind::Array(element, None) => element.array(Some(length)),
            _ => ty.clone(),
        };
        self.locate(first, ty.extent(self.arithmetic.target))?;
        self.build_at(first, Operator::Initialiser(ty, filled.parts), filled.values)
    }

    /// Gives `part` its value, and gives the length of that if it is a string.
    fn fill(&self, part: Part, value: Expr, filled: &mut Filled) -> u64 {
        let length = value.ty(self.arithmetic).and_then(|ty| match ty.kind() {
            Kind::Array(_, length) => *length,
            _ => None,
        });
        filled.furthest = filled.furthest.max(part.offset);
        filled.parts.push(part);
        filled.values.push(value);
        length.unwrap_or(0)
    }

    fn level(&mut self, whole: Part) -> Result<Level> {
        let (token, body) = (self.current(), whole.ty.as_record().map(|record| record.body()));
        Ok(Level { body: self.locate(token, body.transpose())?, whole, index: 0 })
    }

    /// The part that the innermost level is at, after those that are full have been left.
    fn next_part(&mut self, levels: &mut Vec<Level>) -> Result<Part> {
        let (token, target) = (self.current(), self.arithmetic.target);
        let outermost = levels[0].whole.ty.clone();
        while let Some(level) = levels.last_mut() {
            match self.locate(token, level.part(|ty| Ok(ty.extent(target)?.size)))? {
                Some(part) if matches!(part.ty.kind(), Kind::Array(_, None)) => break,
                Some(part) => return Ok(part),
                None => levels.pop(),
            };
            levels.last_mut().into_iter().for_each(Level::advance);
        }
        bail_at!(self, token, "'{outermost}' has no room for this item")
    }

    /// `braces = { ([ designation ] (assignment | braces) ,)* }`. It gives the length that an array needs.
    fn braces(&mut self, whole: Part, filled: &mut Filled) -> Result<u64> {
        self.expect(Tok::OpenBrace)?;
        let (mut levels, mut length) = (vec![self.level(whole)?], 0);
        while !self.eat(Tok::CloseBrace) {
            let repeats = self.designation(&mut levels)?;
            let (mut part, mut start) = (self.next_part(&mut levels)?, filled.parts.len());
            let depth = levels.len();
            if self.peek() == Tok::OpenBrace {
                if part.offset <= filled.furthest && start > 0 && is_aggregate(&part.ty) {
                    let zero = self.build(Operator::Initialiser(part.ty.clone(), Vec::new()), Vec::new())?;
                    self.fill(part.clone(), zero, filled);
                    start += usize::from(repeats == 0);
                }
                self.nested(TYPE_LEVEL, |parser| parser.braces(part.clone(), filled))?;
            } else {
                let value = self.nested(1, Self::assignment)?;
                if length == 0 && depth == 1 && is_text_for(&levels[0].whole.ty, &value) {
                    length = self.fill(levels[0].whole.clone(), value, filled);
                    self.eat(Tok::Comma);
                    return self.expect(Tok::CloseBrace).map(|()| length);
                }
                while is_aggregate(&part.ty) && !self.fills_whole(&part.ty, &value) {
                    levels.push(self.level(part)?);
                    part = self.next_part(&mut levels)?;
                }
                self.fill(part, value, filled);
            }
            if repeats > 0 {
                self.repeat(start, repeats, &mut levels[depth - 1], filled)?;
            }
            length = length.max(levels[0].index + 1);
            levels.last_mut().into_iter().for_each(Level::advance);
            if !self.eat(Tok::Comma) && self.peek() != Tok::CloseBrace {
                return Err(self.expected("',' or '}'"));
            }
        }
        Ok(length)
    }

    /// Whether `value` is all of an aggregate, and not just its first scalar.
    fn fills_whole(&self, ty: &Type, value: &Expr) -> bool {
        let own = value.ty(self.arithmetic).filter(|_| ty.element().is_none());
        is_text_for(ty, value) || own.is_some_and(|own| own.is_compatible(ty, self.arithmetic.target))
    }

    /// Gives the next `repeats` elements of an array what its last one got, which is the parts from `start` on.
    fn repeat(&mut self, start: usize, repeats: u64, array: &mut Level, filled: &mut Filled) -> Result<()> {
        let (token, target, end) = (self.current(), self.arithmetic.target, filled.parts.len());
        filled.repeats = filled.repeats.saturating_add(repeats.saturating_mul((1 + end - start) as u64));
        if filled.repeats > MAX_REPEATS {
            bail_at!(self, token, "the ranges in one initialiser may fill at most {MAX_REPEATS} parts");
        }
        let size =
            array.whole.ty.element().map_or(Ok(0), |ty| ty.extent(target).map(|extent| extent.size))?;
        for step in 1..=repeats {
            for index in start..end {
                let (part, value) = (filled.parts[index].clone(), filled.values[index].clone());
                // A copy would repeat its effects.
                if value.parts().is_some_and(|(_, operands)| !operands.is_empty()) {
                    bail_at!(self, token, "a range can be given only a constant or a variable");
                }
                self.fill(
                    Part { offset: part.offset.saturating_add(step.saturating_mul(size)), ..part },
                    value,
                    filled,
                );
            }
        }
        array.index += repeats;
        Ok(())
    }

    /// `designation = (. name | [ constant [ ... constant ] ])+ [ = ] | name :`. It moves `levels` there, and gives how
    /// many more elements a range holds.
    fn designation(&mut self, levels: &mut Vec<Level>) -> Result<u64> {
        if self.peek() == Tok::Identifier && self.ahead(1).kind == Tok::Colon {
            levels.truncate(1);
            self.designate_member(levels)?;
            return self.expect(Tok::Colon).map(|()| 0);
        }
        let (mut is_first, mut repeats) = (true, 0);
        while matches!(self.peek(), Tok::Dot | Tok::OpenBracket) && repeats == 0 {
            if std::mem::take(&mut is_first) {
                levels.truncate(1);
            } else {
                let inner = self.next_part(levels)?;
                levels.push(self.level(inner)?);
            }
            let token = self.bump();
            if token.kind == Tok::Dot {
                self.designate_member(levels)?;
                continue;
            }
            let first = self.count()?;
            let last = if self.eat(Tok::Ellipsis) { self.count()? } else { first };
            self.expect(Tok::CloseBracket)?;
            let innermost = levels.len() - 1;
            let level = &mut levels[innermost];
            match level.whole.ty.kind() {
                Kind::Array(_, length) if first <= last && last < length.unwrap_or(1 << 28) => {
                    level.index = first
                }
                _ => bail_at!(self, token, "'{}' has no such element", level.whole.ty),
            }
            repeats = last - first;
        }
        if !is_first {
            self.eat(Tok::Assign);
        }
        Ok(repeats)
    }

    /// `name`, which may lie inside anonymous members.
    fn designate_member(&mut self, levels: &mut Vec<Level>) -> Result<()> {
        let token = self.identifier()?;
        let name = self.name(token);
        while let Some(level) = levels.last_mut() {
            let fields = level.body.as_ref().map_or(&[][..], |body| &body.fields);
            let Some(index) = fields.iter().position(|field| match &field.name {
                Some(own) => *own == name,
                None => crate::c::expr::field(&field.ty, &name).is_ok(),
            }) else {
                bail_at!(self, token, "'{}' has no field '{name}'", level.whole.ty);
            };
            level.index = index as u64;
            if fields[index].name.is_some() {
                break;
            }
            let inner = self.next_part(levels)?;
            levels.push(self.level(inner)?);
        }
        Ok(())
    }
}
