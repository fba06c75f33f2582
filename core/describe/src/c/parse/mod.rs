//! The parser, by recursive descent. Each function stands under the rule that it reads.
//!
//! The script's own text is read strictly. In a header, a declaration that fails is skipped, and
//! the failure is kept under the names that it seemed to declare.

mod attribute;
mod bind;
mod bound;
mod cxx;
mod declaration;
mod declarator;
mod definition;
mod enumeration;
mod expression;
mod initialiser;
mod intrinsic;
mod luajit;
mod record;
mod specifier;
mod statement;
mod windows;

use std::fmt::Display;

pub use attribute::is_known_attribute;
pub use cxx::ReadAgain;
pub use declaration::Prototype;
pub use definition::{Definition, Expansion};
pub use intrinsic::is_known_builtin;
pub use luajit::Scoped;
pub use statement::Locals;

use super::expr::Expr;
use super::names::Meaning;
use super::preprocess::Preprocessor;
use super::token::{Tok, Token};
use super::value::Arithmetic;
use crate::types::{Name, Param, Type};
use crate::{Error, Result};

/// What one level of a record, declarator or type name counts as, since it takes more stack.
const TYPE_LEVEL: u32 = 4;

/// What a `$` in the text stands for. `$0`, `$1` and so on choose one; a bare `$` takes the next.
#[derive(Clone, Debug)]
pub enum Splice {
    Type(Type),
    Name(Name),
    Number(i64),
    Expr(Expr),
}

/// Reads declarations, types or expressions from a preprocessor.
pub struct Parser<'a> {
    input: Preprocessor<'a>,
    /// The current declaration, as far as it has been looked at.
    tokens: Vec<Token>,
    cursor: usize,
    /// What ended the input early. No recovery gets past it.
    fatal: Option<Error>,
    splices: &'a [Splice],
    next_splice: usize,
    arithmetic: Arithmetic,

    /// Whether an array's length may be any expression.
    in_parameters: bool,
    /// The parameters that the length being read may name.
    operands: Vec<Param>,
    /// Whether the current declaration has given any name or tag a new meaning.
    has_bound: bool,
    /// How many records are being read, one inside another.
    records_open: u32,
    cxx: cxx::Cxx,

    locals: Locals,
    /// The arguments of the template that is being read. Each is taken when it is used.
    arguments: Vec<Option<Expr>>,
    /// Whether `tokens` is all that there is to read for now.
    is_replaying: bool,
}

impl<'a> Parser<'a> {
    pub fn new(input: Preprocessor<'a>, splices: &'a [Splice]) -> Self {
        Self {
            arithmetic: Arithmetic::new(input.unit.target),
            input,
            tokens: Vec::new(),
            cursor: 0,
            fatal: None,
            splices,
            next_splice: 0,

            in_parameters: false,
            operands: Vec::new(),
            has_bound: false,
            records_open: 0,
            cxx: Default::default(),

            locals: Locals::default(),
            arguments: Vec::new(),
            is_replaying: false,
        }
    }

    /// Whether the condition of an `#if` holds. Its `tokens` are expanded, and end with [`Tok::End`].
    pub fn condition(input: Preprocessor<'a>, tokens: Vec<Token>) -> Result<bool> {
        let mut parser = Self { tokens, ..Self::new(input, &[]) };
        parser.arithmetic.in_directive = true;
        parser.whole(|parser| Ok(parser.constant(Self::expression)?.is_true()))
    }

    /// Reads all of the input by `rule`.
    pub fn whole<T>(mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = rule(&mut self).and_then(|value| match self.peek() {
            Tok::End => Ok(value),
            _ => Err(self.expected("nothing more")),
        });
        self.fatal.map_or(result, Err)
    }

    /// Reads on to the token of this index.
    #[inline(never)]
    fn fetch(&mut self, index: usize) -> Token {
        while self.tokens.len() <= index {
            let fetched = match self.fatal {
                Some(_) => Ok(Token::END),
                None if self.is_replaying => Ok(Token::END),
                None => self.input.next().and_then(|token| self.classify(token)),
            };
            self.tokens.push(fetched.unwrap_or_else(|error| {
                self.fatal = Some(error);
                Token::END
            }));
        }
        self.tokens[index]
    }

    fn classify(&mut self, token: Token) -> Result<Token> {
        if token.kind != Tok::Identifier {
            return Ok(token);
        }
        if let Some(keyword) = self.input.unit.names.keyword(token.symbol) {
            return Ok(Token { kind: Tok::Keyword(keyword), ..token });
        }
        if self.splices.is_empty() || token.at.in_header() {
            return Ok(token);
        }
        let digits = self.spelling(token).strip_prefix('$').map(|rest| rest.trim_start_matches('$'));
        let index = match digits.map(|digits| (digits, digits.parse())) {
            Some(("", _)) => {
                self.next_splice += 1;
                self.next_splice - 1
            }
            Some((_, Ok(index))) => index,
            _ => return Ok(token),
        };
        match (self.splices.get(index), u16::try_from(index)) {
            (Some(Splice::Name(name)), _) => {
                Ok(Token { symbol: self.input.unit.names.intern(name), ..token })
            }
            (Some(_), Ok(index)) => Ok(Token { kind: Tok::Placeholder(index), ..token }),
            _ => bail_at!(self, token, "no value was given for this '$'"),
        }
    }

    /// The token `distance` past the next one.
    #[inline]
    fn ahead(&mut self, distance: usize) -> Token {
        let index = self.cursor + distance;
        self.tokens.get(index).copied().unwrap_or_else(|| self.fetch(index))
    }

    #[inline]
    fn current(&mut self) -> Token {
        self.ahead(0)
    }

    #[inline]
    fn peek(&mut self) -> Tok {
        self.ahead(0).kind
    }

    fn bump(&mut self) -> Token {
        let token = self.current();
        self.cursor += usize::from(token.kind != Tok::End);
        token
    }

    #[inline]
    fn eat(&mut self, kind: Tok) -> bool {
        let found = self.peek() == kind;
        self.cursor += usize::from(found);
        found
    }

    /// Whether the token at `distance` is this word, which C++ reserves and C does not.
    fn is_word(&mut self, distance: usize, word: &str) -> bool {
        let token = self.ahead(distance);
        token.kind == Tok::Identifier && self.spelling(token) == word
    }

    fn expect(&mut self, punctuator: Tok) -> Result<()> {
        match self.eat(punctuator) {
            true => Ok(()),
            false => Err(self.expected(format_args!("'{}'", punctuator.punctuator().unwrap_or_default()))),
        }
    }

    fn identifier(&mut self) -> Result<Token> {
        if self.peek() == Tok::Identifier { Ok(self.bump()) } else { Err(self.expected("a name")) }
    }

    /// `( rule )`
    fn parenthesized<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect(Tok::OpenParen)?;
        let value = rule(self)?;
        self.expect(Tok::CloseParen)?;
        Ok(value)
    }

    /// Skips one token, or a bracket with all that it holds.
    fn skip_balanced(&mut self) -> Result<()> {
        let first = self.bump();
        let mut depth = usize::from(first.kind.opens());
        while depth > 0 {
            match self.bump().kind {
                Tok::End => bail_at!(self, first, "this is never closed"),
                kind => depth = depth + usize::from(kind.opens()) - usize::from(kind.closes()),
            }
        }
        Ok(())
    }

    /// Skips to the `,`, `;` or closing bracket that ends an item of a list.
    fn skip_item(&mut self) -> Result<()> {
        while !self.at_end_of_item() {
            self.skip_balanced()?;
        }
        Ok(())
    }

    fn at_end_of_item(&mut self) -> bool {
        matches!(self.peek(), Tok::Comma | Tok::Semicolon | Tok::End) || self.peek().closes()
    }

    /// Runs `rule`, which may recurse, `levels` deeper.
    fn nested<T>(&mut self, levels: u32, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let at = self.current().at;
        self.input.descend(levels, at)?;
        let result = rule(self);
        self.input.ascend(levels);
        result
    }

    fn spelling(&self, token: Token) -> &str {
        self.input.unit.names.spelling(token)
    }

    fn meaning(&self, token: Token) -> &Meaning {
        self.input.unit.names.meaning(token.symbol)
    }

    fn name(&self, token: Token) -> Name {
        self.input.unit.names.text(token.symbol).clone()
    }

    fn error(&self, token: Token, message: impl Display) -> Error {
        self.input.error(token.at, message)
    }

    /// Gives a position to an error that has none.
    fn locate<T>(&self, token: Token, result: Result<T>) -> Result<T> {
        result.map_err(|cause| self.error(token, cause))
    }

    fn expected(&mut self, wanted: impl Display) -> Error {
        let token = self.current();
        match token.kind {
            Tok::End => self.error(token, format_args!("expected {wanted}, but nothing follows")),
            _ => self.error(token, format_args!("expected {wanted}, but found '{}'", self.spelling(token))),
        }
    }

    fn unsupported(&self, token: Token) -> Error {
        self.error(token, format_args!("'{}' is not supported", self.spelling(token)))
    }
}
