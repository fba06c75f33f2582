//! The functions and variables that a header defines, and what macros expand to.
//!
//! Most definitions are never used, so each stays as its tokens until it is.

use std::sync::Arc;

use super::statement::Locals;
use super::{Parser, Splice};
use crate::c::Unit;
use crate::c::expr::{Expr, Operator, Statement};
use crate::c::files::Position;
use crate::c::preprocess::Preprocessor;
use crate::c::token::{Tok, Token};
use crate::entity::{Declaration, Entity};
use crate::types::{Kind, Name, Type};
use crate::{Error, Result};

/// A function's body or a variable's initialiser.
pub struct Definition {
    /// The type that it was defined with, which has the names of the parameters.
    pub ty: Type,
    /// Whether no library can export it.
    pub is_static: bool,
    pub at: Position,
    /// They are expanded already. A variable with no initialiser has none.
    tokens: Result<Box<[Token]>>,
    /// The script's text, if it lies in that.
    text: Option<Arc<String>>,
    pack: Option<u64>,
}

/// What a macro stands for.
pub enum Expansion {
    Type(Type),
    Expr(Expr),
    /// Braces, which mean something only once a type is known.
    Initialiser,
    /// Values with commas between them and no effect, which are meant to be several arguments.
    List(Vec<Expr>),
}

impl Definition {
    /// Reads it, as the definition of `name`. A variable with no initialiser gives none.
    pub fn parse(&self, unit: &mut Unit, name: &Name) -> Result<(Option<Expr>, Locals)> {
        self.text.as_ref().map_or(Ok(()), |text| unit.files.set_text(text))?;
        let mut input = Preprocessor::new(unit);
        input.pack = self.pack;
        let parser = Parser { tokens: self.tokens.clone()?.into(), ..Parser::new(input, &[]) };
        parser.code(name, |parser| match self.ty.kind() {
            Kind::Function(signature) => parser.in_block(|parser| {
                for param in &signature.params {
                    let symbol = parser.input.unit.names.intern(param.name.as_deref().unwrap_or_default());
                    parser.declare_local(Token::new(Tok::Identifier, symbol, self.at), param.ty.clone());
                }
                parser.block().map(Some)
            }),
            _ if parser.peek() == Tok::End => Ok(None),
            _ => parser.initialiser(&self.ty).map(Some),
        })
    }
}

impl Parser<'_> {
    /// Reads all of the input by `rule`, as code that belongs to `owner`.
    pub fn code<T>(mut self, owner: &Name, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Locals)> {
        (self.arithmetic.in_code, self.locals.owner) = (true, owner.clone());
        self.whole(|parser| Ok((rule(parser)?, std::mem::take(&mut parser.locals))))
    }

    /// Declares `global`, with the tokens from `start` to here as its definition.
    pub(super) fn define(
        &mut self,
        name: Token,
        mut global: Declaration,
        start: usize,
        is_static: bool,
    ) -> Result<()> {
        let is_function = matches!(global.ty.kind(), Kind::Function(_));
        let known = self.meaning(name);
        let earlier = known.code.clone();
        let old = known.ordinary.as_ref().and_then(|declared| declared.item.as_ref().ok());
        // An overload in C++ must not take the place of the function that the library exports.
        let is_overload = matches!(old, Some(Entity::Function(old))
            if !old.ty.is_compatible(&global.ty, self.arithmetic.target));
        if is_static && is_overload && earlier.is_none() && name.at.in_header() {
            return Ok(());
        }
        let mut tokens = self.tokens[start..self.cursor].to_vec();
        for token in tokens.iter_mut().filter(|token| matches!(token.kind, Tok::Placeholder(_))) {
            token.kind = Tok::Stray;
        }
        if matches!(global.ty.kind(), Kind::Array(_, None))
            && let Ok(value) = self.replay(tokens.clone(), |parser| parser.initialiser(&global.ty))
        {
            global.ty = value.ty(self.arithmetic).unwrap_or(global.ty);
        }
        let ty = global.ty.clone();
        self.bind(name, if is_function { Entity::Function(global) } else { Entity::Variable(global) })?;
        if let Some(Ok(old)) =
            earlier.as_ref().map(|earlier| &earlier.tokens).filter(|_| !name.at.in_header())
        {
            let spelling = |token: &Token| (token.kind, token.symbol);
            if !old.is_empty()
                && !tokens.is_empty()
                && !old.iter().map(spelling).eq(tokens.iter().map(spelling))
            {
                bail_at!(self, name, "'{}' was already defined in another way", self.spelling(name));
            }
        }
        let is_tentative = |earlier: &Arc<Definition>| earlier.tokens.as_ref().is_ok_and(|it| it.is_empty());
        if self.locals.depth > 0
            || earlier.is_some_and(|earlier| tokens.is_empty() || !is_tentative(&earlier))
        {
            return Ok(());
        }
        let tokens = self.reference_in(start, is_function).map_or(Ok(tokens.into()), Err);
        let text = (!name.at.in_header()).then(|| self.input.unit.files.get(name.at.file).text.clone());
        let definition = Definition { ty, is_static, at: name.at, tokens, text, pack: self.input.pack };
        self.has_bound = true;
        self.input.unit.names.edit(name.symbol).code = Some(Arc::new(definition));
        Ok(())
    }

    /// Why a function cannot be run, if it has a C++ reference. That is declared as a pointer, and used otherwise.
    fn reference_in(&self, body: usize, is_function: bool) -> Option<Error> {
        let reference = self.tokens[..body].iter().find(|token| is_function && token.kind == Tok::Amp)?;
        Some(self.error(*reference, "a function that has a C++ reference cannot be run"))
    }

    /// Reads `tokens` by `rule`, and then goes on where it was.
    pub(super) fn replay<T>(
        &mut self,
        tokens: Vec<Token>,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = (std::mem::replace(&mut self.tokens, tokens), self.cursor, self.is_replaying);
        (self.cursor, self.is_replaying) = (0, true);
        let result = rule(self);
        (self.tokens, self.cursor, self.is_replaying) = outer;
        result
    }

    /// `expansion = type-name | braces | expression [ ; ] | item*`
    pub fn expansion(&mut self) -> Result<Expansion> {
        let first = self.current();
        if self.at_braces()? {
            return Ok(Expansion::Initialiser);
        } else if !self.at_statement_word() && self.starts_type(0) {
            let ty = self.type_name();
            let mut index = 0..;
            let has_more = index.find_map(|index| match self.fetch(index).kind {
                Tok::Semicolon => Some(self.fetch(index + 1).kind != Tok::End),
                kind => (kind == Tok::End).then_some(false),
            });
            if (ty.is_ok() && self.peek() == Tok::End) || has_more == Some(false) {
                self.eat(Tok::Semicolon);
                return ty.map(Expansion::Type);
            }
            self.cursor = 0;
        }
        let mut items = self.in_block(Self::items)?;
        let is_declaration = |item: &Expr| {
            matches!(
                item.parts(),
                Some((Operator::Statement(Statement::Declare(_) | Statement::Reserve(_)), _))
            )
        };
        if items.iter().all(is_declaration)
            && self.tokens.iter().any(|it| !matches!(it.kind, Tok::Semicolon | Tok::End))
        {
            bail_at!(self, first, "it only declares, so there is nothing to run");
        } else if items.len() != 1 {
            return self.compose(Statement::Block, first, items).map(Expansion::Expr);
        }
        let has_effect = |expr: &Expr| {
            matches!(
                expr.parts(),
                Some((Operator::Assign(_) | Operator::Step(_) | Operator::Call | Operator::Valued, _))
            )
        };
        let expr = items.remove(0);
        if !self.has_comma_outside_brackets() || expr.is_statement() || expr.any(&mut |expr| has_effect(expr))
        {
            return Ok(Expansion::Expr(expr));
        }
        self.cursor = 0;
        while items.is_empty() || self.eat(Tok::Comma) {
            items.push(self.assignment()?);
        }
        self.eat(Tok::Semicolon);
        Ok(Expansion::List(items))
    }

    /// Skips all of the input, if it is an initialiser in braces. A block has a `;` or a statement at its top.
    fn at_braces(&mut self) -> Result<bool> {
        let mut depth = 0;
        while self.eat(Tok::OpenBrace) {
            depth += 1;
        }
        let is_list = depth > 0 && !self.at_statement_word();
        while is_list && depth > 0 && !matches!(self.peek(), Tok::Semicolon | Tok::End) {
            match self.peek() {
                Tok::OpenBrace => depth += 1,
                Tok::CloseBrace => depth -= 1,
                _ => {
                    self.skip_balanced()?;
                    continue;
                }
            }
            self.bump();
        }
        let is_initialiser = is_list && depth == 0 && self.peek() == Tok::End;
        self.cursor *= usize::from(is_initialiser);
        Ok(is_initialiser)
    }

    fn has_comma_outside_brackets(&self) -> bool {
        let mut depth = 0;
        self.tokens.iter().any(|token| {
            depth += i32::from(token.kind.opens()) - i32::from(token.kind.closes());
            depth == 0 && token.kind == Tok::Comma
        })
    }

    /// Whether the input begins as the name of a type does.
    pub fn begins_with_type(mut self) -> bool {
        self.starts_type(0)
    }

    /// An initialiser for the type that the first splice is, as the address of the object that it makes.
    pub fn spliced_initialiser(&mut self) -> Result<Expansion> {
        let Some(Splice::Type(ty)) = self.splices.first() else { return Err(self.expected("a type")) };
        let object = self.initialiser(ty)?;
        self.build(Operator::AddressOf, vec![object]).map(Expansion::Expr)
    }
}
