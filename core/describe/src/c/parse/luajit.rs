//! Where LuaJIT reads C otherwise than compilers do. Each function changes nothing outside its dialect.

use std::sync::Arc;

use super::Parser;
use super::attribute::Naming;
use super::specifier::{Specifiers, Storage};
use crate::Result;
use crate::c::token::Tok;
use crate::entity::{Constant, Entity};
use crate::types::{Int, Kind, Name, Record, Type};

/// The most that LuaJIT aligns a vector to.
const VECTOR_ALIGN: u64 = 16;

/// A constant that was declared inside a record.
pub struct Scoped {
    /// `None` until the record's definition ends.
    pub record: Option<Arc<Record>>,
    pub name: Name,
    pub value: Constant,
}

impl Parser<'_> {
    /// `scoped-constants = static type name = constant (, name = constant)* ;`
    ///
    /// It gives `false` if the member is something else, and notes the values of an unnamed enum.
    pub(super) fn scoped_constants(&mut self, specifiers: &Specifiers) -> Result<bool> {
        if !self.input.unit.is_luajit {
            return Ok(false);
        }
        if let (Kind::Enum(enumeration), Tok::Semicolon) = (specifiers.ty.kind(), self.peek()) {
            self.input.unit.scoped.extend(enumeration.values.iter().map(|(name, value)| Scoped {
                record: None,
                name: name.clone(),
                value: Constant::Int(*value, Type::int(Int::LongLong)),
            }));
        }
        if specifiers.storage != Some(Storage::Static) {
            return Ok(false);
        }
        loop {
            let declarator = self.declarator(specifiers, Naming::Required)?;
            let first = self.current();
            self.expect(Tok::Assign)?;
            let value = self.constant(Self::conditional)?;
            let value = self.locate(first, self.arithmetic.cast(&value, &declarator.ty))?;
            let value = value.into_constant(self.arithmetic.target);
            if let Some(name) = declarator.name {
                // Later members may use it. Another record may have its own value for the name.
                if self.meaning(name).ordinary.is_none() {
                    self.bind(name, Entity::Constant(value.clone()))?;
                }
                let name = self.name(name);
                self.input.unit.scoped.push(Scoped { record: None, name, value });
            }
            if !self.eat(Tok::Comma) {
                return self.expect(Tok::Semicolon).map(|()| true);
            }
        }
    }

    /// Gives `record` the constants that were read since there were `earlier` of them.
    pub(super) fn claim_constants(&mut self, record: &Arc<Record>, earlier: usize) {
        for constant in &mut self.input.unit.scoped[earlier..] {
            constant.record.get_or_insert_with(|| record.clone());
        }
    }

    /// The type of the member that was read from the token at `start` on. Only `[?]` is of variable length.
    pub(super) fn member_type(&self, ty: Type, start: usize) -> Type {
        let is_variable = || self.tokens[start..self.cursor].iter().any(|token| token.kind == Tok::Question);
        match ty.kind() {
            Kind::Array(element, None)
                if self.input.unit.is_luajit && ty.alias().is_none() && !is_variable() =>
            {
                element.array(Some(0))
            }
            _ => ty,
        }
    }

    /// A vector of `count` elements, which has `size` bytes.
    pub(super) fn vector_of(&self, element: Type, count: u64, size: u64) -> Type {
        let vector = Type::new(Kind::Vector(element, count));
        if self.input.unit.is_luajit { vector.aligned(size.min(VECTOR_ALIGN) as u32) } else { vector }
    }
}
