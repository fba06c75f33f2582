//! Enumerations.

use std::sync::Arc;

use super::attribute::{Attributes, Naming};
use super::{Parser, TYPE_LEVEL};
use crate::Result;
use crate::c::token::{Tok, Token};
use crate::entity::{Constant, Entity};
use crate::layout;
use crate::target::Toolchain;
use crate::types::{Enum, Int, Kind, Name, Type};

impl Parser<'_> {
    /// `enumeration = enum [ class ] attributes [ tag ] [ : type ] [ { enumerators } attributes ]`
    pub(super) fn enumeration(&mut self) -> Result<Type> {
        let keyword = self.bump();
        let is_scoped =
            self.is_word(0, "class") || self.peek() == Tok::Keyword(crate::c::keyword::Keyword::Struct);
        let is_class = is_scoped && self.ahead(1).kind == Tok::Identifier;
        if is_class {
            self.saw_cxx(keyword);
        }
        self.cursor += usize::from(is_class);
        let mut attributes = Attributes::default();
        self.attribute_specifiers(&mut attributes)?;
        let tag = (self.peek() == Tok::Identifier).then(|| self.bump());
        let fixed = self.fixed_type()?.or(is_class.then_some(Int::Int));
        if !self.eat(Tok::OpenBrace) {
            let Some(tag) = tag else { return Err(self.expected("a tag or '{'")) };
            return self.enum_by_tag(tag, fixed);
        }
        let values = self.nested(TYPE_LEVEL, |parser| parser.enumerators(fixed, tag.filter(|_| is_class)))?;
        self.attribute_specifiers(&mut attributes)?;
        let (min, max) =
            values.iter().fold((0, 0), |(min, max), &(_, value)| (value.min(min), value.max(max)));
        let natural = layout::enum_underlying(self.arithmetic.target, min, max, attributes.packed);
        let at = self.current();
        let underlying = self.resized(Type::int(fixed.unwrap_or(natural)), &attributes, at)?.as_int();
        let underlying = underlying.unwrap_or(natural);
        // An enumerator that no `int` can hold has the type of the whole enum.
        for &(name, value) in values.iter().filter(|(_, value)| i32::try_from(*value).is_err()) {
            self.bind(name, Entity::Constant(Constant::Int(value, Type::int(underlying))))?;
        }
        let values = values.into_iter().map(|(name, value)| (self.name(name), value)).collect();
        let ty = self.enum_type(keyword, tag, underlying, values);
        let Some(tag) = tag else { return Ok(ty) };
        match self.find_tag(tag, true)? {
            Some(old) if !matches!(old.kind(), Kind::Enum(old) if old.values.is_empty()) => {
                self.check_repeated_tag(tag, &old, &ty)?;
                Ok(old)
            }
            Some(old) if old == ty => Ok(old),
            _ => {
                self.bind_tag(tag, &ty);
                Ok(ty)
            }
        }
    }

    fn fixed_type(&mut self) -> Result<Option<Int>> {
        // The colon may be a bit-field's.
        if self.peek() != Tok::Colon || !self.starts_type(1) {
            return Ok(None);
        }
        let colon = self.bump();
        let ty = self.nested(TYPE_LEVEL, |parser| parser.specifiers(Naming::Optional))?.ty;
        let int = if *ty.kind() == Kind::Bool { Some(Int::UChar) } else { ty.as_int() };
        int.map(Some).ok_or_else(|| self.error(colon, format_args!("an enum cannot be based on '{ty}'")))
    }

    /// An enum that is named before its values are known is an `int`, as compilers allow.
    fn enum_by_tag(&mut self, tag: Token, fixed: Option<Int>) -> Result<Type> {
        let announces = fixed.is_some() || matches!(self.peek(), Tok::Semicolon | Tok::Identifier);
        match self.find_tag(tag, false)? {
            Some(ty) if matches!(ty.kind(), Kind::Enum(_)) => Ok(ty),
            Some(ty) => Err(self.wrong_tag(tag, &ty)),
            None if tag.at.in_header() || (announces && !self.in_parameters) => {
                let ty = self.enum_type(tag, Some(tag), fixed.unwrap_or(Int::Int), Vec::new());
                self.bind_tag(tag, &ty);
                Ok(ty)
            }
            None => {
                bail_at!(self, tag, "unknown type 'enum {}': declare it first", self.spelling(tag))
            }
        }
    }

    /// `enumerators = (name attributes [ = constant ] ,)* }`
    ///
    /// Those of an `enum class` get its tag in front: `Colour::Red` becomes `Colour_Red`.
    fn enumerators(&mut self, fixed: Option<Int>, class: Option<Token>) -> Result<Vec<(Token, i128)>> {
        let mut values = Vec::new();
        let (mut next, mut failure) = (Ok(0), None);
        while !self.eat(Tok::CloseBrace) {
            let mut name = self.identifier()?;
            if let Some(class) = class {
                let joined = format!("{}_{}", self.spelling(class), self.spelling(name));
                name.symbol = self.input.unit.names.intern(&joined);
            }
            self.attribute_specifiers(&mut Attributes::default())?;
            let start = self.cursor;
            let value = if self.eat(Tok::Assign) { self.integer() } else { next };
            next = value.and_then(|value| self.enumerator(name, value, fixed)).map(|value| {
                values.push((name, value));
                value.wrapping_add(1)
            });
            match &next {
                Err(reason) if name.at.in_header() => {
                    self.bind_unusable(name, reason);
                    failure.get_or_insert_with(|| reason.clone());
                    self.cursor = start;
                    self.skip_item()?;
                }
                Err(reason) => return Err(reason.clone()),
                Ok(_) => {}
            }
            if !self.eat(Tok::Comma) && self.peek() != Tok::CloseBrace {
                return Err(self.expected("',' or '}'"));
            }
        }
        failure.map_or(Ok(values), Err)
    }

    /// Declares one enumerator, and gives the value that it ends up with.
    fn enumerator(&mut self, name: Token, value: i128, fixed: Option<Int>) -> Result<i128> {
        let (arithmetic, target) = (self.arithmetic, self.arithmetic.target);
        let typed = arithmetic.integer(value);
        let (value, int) = match (fixed, typed.ty(target).as_int()) {
            (fixed, _) if target.toolchain == Toolchain::Msvc => {
                let int = fixed.unwrap_or(Int::Int);
                (arithmetic.wrap(value, int), int)
            }
            (Some(int), _) if arithmetic.wrap(value, int) == value => (value, int),
            (None, Some(int)) if int != Int::Int128 => (value, int),
            _ => bail_at!(self, name, "{value} does not fit the type of this enum"),
        };
        self.bind(name, Entity::Constant(Constant::Int(value, Type::int(int))))?;
        Ok(value)
    }

    fn enum_type(
        &self,
        first: Token,
        tag: Option<Token>,
        underlying: Int,
        values: Vec<(Name, i128)>,
    ) -> Type {
        let (tag, provenance) =
            (tag.map(|tag| self.name(tag)), Some(self.input.unit.files.provenance(first.at)));
        Type::new(Kind::Enum(Arc::new(Enum { tag, underlying, values, provenance })))
    }
}
