//! Whole declarations, and recovery from those in a header that fail.

use super::Parser;
use super::attribute::Naming;
use super::declarator::Declarator;
use super::specifier::{Specifiers, Storage};
use crate::c::builtin;
use crate::c::keyword::Keyword;
use crate::c::token::{Tok, Token};
use crate::c::value::Value;
use crate::entity::{Constant, Declaration, Entity};
use crate::target::Os;
use crate::types::{Kind, Name, Type};
use crate::{Error, Result};

/// A function's type, with the names that its text gave it.
#[derive(Clone, Debug)]
pub struct Prototype {
    /// Its name in C.
    pub name: Option<Name>,
    /// The symbol that an asm label names.
    pub symbol: Option<Name>,
    /// A [`Kind::Function`].
    pub ty: Type,
}

impl Parser<'_> {
    /// `translation-unit = (declaration | extern "C" { | namespace name { | })*`
    pub fn declarations(&mut self) -> Result<()> {
        let mut open_blocks = Vec::new();
        loop {
            self.tokens.drain(..std::mem::take(&mut self.cursor));
            let first = self.current();
            match first.kind {
                Tok::End => break,
                Tok::CloseBrace if open_blocks.pop().is_some() => self.close_block(),
                _ if let Some(length) = self.block_head() => {
                    self.open_block(length);
                    open_blocks.push(first);
                }
                _ => self.declaration_or_recovery()?,
            }
        }
        match open_blocks.pop() {
            Some(block) if !block.at.in_header() => bail_at!(self, block, "this is never closed"),
            _ => Ok(()),
        }
    }

    fn declaration_or_recovery(&mut self) -> Result<()> {
        let in_header = self.current().at.in_header();
        let unit = &self.input.unit;
        let (bodies, unions) = (unit.bodies.len(), unit.transparent_unions.len());
        match self.declaration() {
            Err(reason) if in_header && self.fatal.is_none() => self.recover(&reason),
            result => result?,
        }
        // No name leads to the records of a declaration that only repeats another, so they are dropped.
        if !std::mem::take(&mut self.has_bound) {
            self.input.unit.bodies.truncate(bodies);
            self.input.unit.transparent_unions.truncate(unions);
        }
        Ok(())
    }

    /// Skips the declaration that failed, and lays `reason` on the names that it seems to declare.
    fn recover(&mut self, reason: &Error) {
        self.cursor = 0;
        if self.recover_function(reason) {
            return;
        }
        let (mut braces, mut parens) = (0usize, 0usize);
        let (mut previous, mut in_function_body) = (Tok::CloseParen, false);
        while self.cursor == 0
            || braces > 0
            || !(self.peek() == Tok::CloseBrace || self.block_head().is_some())
        {
            let token = self.bump();
            match token.kind {
                Tok::End => return,
                Tok::Semicolon if braces == 0 => return,
                Tok::OpenBrace => {
                    let is_namespace = self.spelling(self.tokens[0]) == "namespace";
                    in_function_body |= braces == 0 && (previous == Tok::CloseParen || is_namespace);
                    braces += 1;
                }
                Tok::CloseBrace if braces == 0 || (braces == 1 && in_function_body) => return,
                Tok::CloseBrace => braces -= 1,
                Tok::OpenParen => parens += 1,
                Tok::CloseParen => parens = parens.saturating_sub(1),
                // An unknown macro before the name of a class, as in `class EXPORT Device {`.
                Tok::Identifier
                    if braces + parens == 0 && previous == Tok::Identifier && self.at_definition() =>
                {
                    self.spoil_record(token, reason);
                }
                Tok::Identifier if braces == 0 && self.seems_declared(token, previous, parens) => {
                    self.bind_unusable(token, reason);
                }
                _ => {}
            }
            previous = token.kind;
        }
    }

    /// Whether the identifier just read stands where a declared name would.
    fn seems_declared(&mut self, name: Token, previous: Tok, parens: usize) -> bool {
        let is_tag = matches!(previous, Tok::Keyword(Keyword::Struct | Keyword::Union | Keyword::Enum));
        let in_place = match (self.peek(), parens) {
            (Tok::OpenParen, 0) => self.ahead(1).kind != Tok::Star,
            (
                Tok::Semicolon
                | Tok::Comma
                | Tok::OpenBracket
                | Tok::Assign
                | Tok::Keyword(Keyword::Attribute),
                0,
            ) => true,
            (Tok::CloseParen, 1) => self.ahead(1).kind == Tok::OpenParen,
            _ => false,
        };
        in_place && !is_tag && builtin::entity(self.arithmetic.target, self.spelling(name)).is_none()
    }

    /// `declaration = ; | static-assertion | asm ( ... ) | alias | specifiers declarators`
    fn declaration(&mut self) -> Result<()> {
        match self.peek() {
            Tok::Semicolon => self.expect(Tok::Semicolon),
            Tok::Keyword(Keyword::StaticAssert) => self.static_assertion(),
            Tok::Keyword(Keyword::Asm) => self.skip_item(),
            Tok::Identifier if self.is_word(0, "__callbridge_win32_api") => self.win32_api(),
            _ if self.cxx_declaration()? => Ok(()),
            _ => {
                let specifiers = self.specifiers(Naming::Required)?;
                self.declarators(&specifiers)
            }
        }
    }

    /// `alias = using name = type-name`, from C++.
    pub(super) fn alias(&mut self) -> Result<()> {
        self.bump();
        let name = self.identifier()?;
        self.bump();
        let ty = self.type_name()?.aliased(self.name(name));
        self.expect(Tok::Semicolon)?;
        self.bind(name, Entity::Type(ty))
    }

    /// `declarators = [ declarator [ = initializer ] (, ...)* ] ; | declarator { body }`
    pub(super) fn declarators(&mut self, specifiers: &Specifiers) -> Result<()> {
        let mut more = !matches!(self.peek(), Tok::Semicolon | Tok::End);
        while more {
            let (declarator, symbol) = self.labelled_declarator(specifiers, Naming::Required)?;
            let has_body = declarator.ty.signature().is_some() && self.peek() == Tok::OpenBrace;
            if !has_body && !self.at_end_of_item() && self.peek() != Tok::Assign {
                return Err(self.stray_word(&specifiers.ty));
            }
            self.declare(declarator, symbol, specifiers.storage)?;
            if has_body {
                return if specifiers.storage == Some(Storage::Typedef) {
                    self.skip_balanced()
                } else {
                    Ok(())
                };
            }
            more = self.eat(Tok::Comma);
        }
        // A script need not end its last declaration.
        if self.peek() == Tok::End { Ok(()) } else { self.expect(Tok::Semicolon) }
    }

    /// The error for a word too many. If the declaration defined `base`, that word may be an
    /// undefined macro for `packed`, so its layout cannot be trusted.
    fn stray_word(&mut self, base: &Type) -> Error {
        let reason = self.expected("';'");
        if let Kind::Record(record) = base.kind()
            && self.has_bound
            && self.current().at.in_header()
            && self.tokens[..self.cursor].iter().any(|token| token.kind == Tok::CloseBrace)
        {
            record.mark_unusable(reason.clone());
        }
        reason
    }

    /// `declarator [ asm ( string ) modifier* ] [ noexcept | throw ( ) ]`
    fn labelled_declarator(
        &mut self,
        specifiers: &Specifiers,
        naming: Naming,
    ) -> Result<(Declarator, Option<Name>)> {
        let mut declarator = self.declarator(specifiers, naming)?;
        let mut symbol = None;
        loop {
            if self.eat(Tok::Keyword(Keyword::Asm)) {
                symbol = Some(self.parenthesized(Self::asm_label)?);
            } else if self.is_word(0, "noexcept") || self.is_word(0, "throw") {
                self.bump();
                if self.peek() == Tok::OpenParen {
                    self.skip_balanced()?;
                }
            } else {
                return Ok((declarator, symbol));
            }
            self.modifiers(&mut declarator.attributes, Naming::Past)?;
            declarator.ty = self.with_function_attributes(declarator.ty, &declarator.attributes);
        }
    }

    /// The label as the loader spells it, which is without the assembler's underscore.
    fn asm_label(&mut self) -> Result<Name> {
        let token = self.current();
        let Value::Bytes(label) = self.constant(Self::expression)? else {
            bail_at!(self, token, "expected the name of a symbol, in quotes");
        };
        let unprefixed = label.strip_prefix(b"_").filter(|_| self.arithmetic.target.prefixes_symbols());
        Ok(String::from_utf8_lossy(unprefixed.unwrap_or(&label)).into())
    }

    fn declare(
        &mut self,
        declarator: Declarator,
        symbol: Option<Name>,
        storage: Option<Storage>,
    ) -> Result<()> {
        let Some(name) = declarator.name else { return Ok(()) };
        if storage == Some(Storage::Typedef) {
            let ty = self.typedef_type(name, declarator)?;
            return self.bind(name, Entity::Type(ty));
        }
        let Declarator { ty, attributes, .. } = declarator;
        if let Some(guid) = self.guid_constant(name, &ty) {
            return self.bind(name, Entity::Constant(guid));
        }
        // A class's static member is exported like any variable.
        let member = self.member_symbol(name).filter(|_| self.peek() != Tok::Assign);
        let (storage, symbol) = if member.is_some() { (None, member) } else { (storage, symbol) };
        let (is_static, is_function) =
            (storage == Some(Storage::Static), matches!(ty.kind(), Kind::Function(_)));
        let has_value = self.eat(Tok::Assign);
        let start = self.cursor;
        match has_value.then(|| self.initializer(&ty)).transpose()?.flatten() {
            Some(Ok(constant)) => return self.bind(name, Entity::Constant(constant)),
            Some(Err(reason)) if is_static && !name.at.in_header() && ty.as_int().is_some() => {
                return Err(reason);
            }
            _ if ty.signature().is_some() && self.peek() == Tok::OpenBrace => self.skip_balanced()?,
            _ => {}
        }
        let is_defined = (self.cursor > start || (is_static && !is_function)) && !attributes.thread_local;
        let global = Declaration { name: self.name(name), symbol, ty, origin: None };
        let obstacle = match is_static {
            _ if is_defined => return self.define(name, global, start, is_static),
            true => "static, so no library exports it",
            _ if attributes.thread_local && self.arithmetic.target.os == Os::Windows => {
                "thread-local, and no DLL can export that"
            }
            _ => {
                return self
                    .bind(name, if is_function { Entity::Function } else { Entity::Variable }(global));
            }
        };
        let reason = self.error(name, format_args!("'{}' is {obstacle}", self.spelling(name)));
        self.bind_unusable(name, &reason);
        Ok(())
    }

    fn typedef_type(&mut self, name: Token, Declarator { ty, attributes, .. }: Declarator) -> Result<Type> {
        let target = self.arithmetic.target;
        if attributes.transparent_union {
            self.note_transparent(&ty);
        }
        let ty = builtin::special_type(target, self.spelling(name), &ty).unwrap_or(ty);
        // `aligned` can lower a typedef's alignment; `__declspec(align)` can only raise it.
        let natural = || ty.extent(target).map_or(1, |extent| extent.align);
        let ty = match attributes.align.max(attributes.declspec_align.map(|align| align.max(natural()))) {
            Some(align) if align.is_power_of_two() && align <= 1 << 28 => ty.aligned(align as u32),
            Some(align) => bail_at!(self, name, "{align} is not a valid alignment"),
            None => ty,
        };
        ty.as_record().inspect(|record| record.note_typedef(&self.name(name)));
        Ok(ty.aliased(self.name(name)))
    }

    /// Reads an initializer, and gives its value if `ty` is a constant scalar or string.
    fn initializer(&mut self, ty: &Type) -> Result<Option<Result<Constant>>> {
        let (start, first) = (self.cursor, self.current());
        let is_constant = ty.is_const() || ty.pointee().is_some_and(Type::is_const);
        let value = (is_constant && first.kind != Tok::OpenBrace).then(|| {
            let value = self.constant(Self::conditional)?;
            Ok(self.locate(first, self.arithmetic.cast(&value, ty))?.into_constant(self.arithmetic.target))
        });
        self.cursor = start;
        self.skip_item()?;
        Ok(value)
    }

    /// `static-assertion = _Static_assert ( constant [, message ] )`
    pub(super) fn static_assertion(&mut self) -> Result<()> {
        let keyword = self.bump();
        let start = self.cursor;
        self.expect(Tok::OpenParen)?;
        let condition = self.constant(Self::conditional);
        let message = if self.eat(Tok::Comma) { Some(self.current()) } else { None };
        self.cursor = start;
        self.skip_balanced()?;
        match condition {
            // Like `#error`, it says that the declarations around it are wrong for this target.
            Ok(value) if !value.is_true() => {
                let message = message.map(|text| format!(": {}", self.spelling(text))).unwrap_or_default();
                let failure = self.error(keyword, format_args!("static assertion failed{message}"));
                Err(self.fatal.insert(failure).clone())
            }
            Err(reason) if !keyword.at.in_header() => Err(reason),
            _ => Ok(()),
        }
    }

    /// `specifiers declarator [ ; ]`, which declares nothing.
    fn lone_declarator(&mut self) -> Result<(Declarator, Option<Name>)> {
        let specifiers = self.specifiers(Naming::Optional)?;
        let declarator = self.labelled_declarator(&specifiers, Naming::Optional)?;
        self.eat(Tok::Semicolon);
        Ok(declarator)
    }

    /// A type as a script writes it. That of a function may keep its name.
    pub fn script_type(&mut self) -> Result<Type> {
        match self.lone_declarator()?.0 {
            Declarator { name: Some(name), ty, .. } if ty.signature().is_none() => {
                Err(self.unexpected_name(name))
            }
            Declarator { ty, attributes, .. } => match attributes.alignment() {
                Some(align) if align.is_power_of_two() && align <= 1 << 28 => Ok(ty.aligned(align as u32)),
                Some(align) => bail_at!(self, self.tokens[0], "{align} is not a valid alignment"),
                None => Ok(ty),
            },
        }
    }

    /// A function's prototype or type, or a pointer to one.
    pub fn prototype(&mut self) -> Result<Prototype> {
        let first = self.current();
        let (Declarator { name, ty, .. }, symbol) = self.lone_declarator()?;
        if ty.signature().is_none() {
            let example = "such as 'int(int, int)' or 'double cos(double x)'";
            bail_at!(self, first, "expected a function {example}, but this is '{ty}'");
        }
        let ty = ty.pointee().unwrap_or(&ty).clone();
        Ok(Prototype { name: name.map(|name| self.name(name)), symbol, ty })
    }
}
