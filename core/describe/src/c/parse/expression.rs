//! Expressions, by precedence climbing.

use super::{Parser, Splice};
use crate::Result;
use crate::c::expr::{Expr, Operator};
use crate::c::keyword::Keyword;
use crate::c::literal;
use crate::c::token::{Tok, Token};
use crate::c::value::Value;
use crate::entity::Entity;
use crate::types::{Kind, Type};

/// What a macro stands for.
pub enum Expansion {
    Type(Type),
    Expr(Expr),
}

fn precedence(operator: Tok) -> Option<u8> {
    Some(match operator {
        Tok::PipePipe => 1,
        Tok::AmpAmp => 2,
        Tok::Pipe => 3,
        Tok::Caret => 4,
        Tok::Amp => 5,
        Tok::EqualEqual | Tok::NotEqual => 6,
        Tok::Less | Tok::LessEqual | Tok::Greater | Tok::GreaterEqual => 7,
        Tok::ShiftLeft | Tok::ShiftRight => 8,
        Tok::Plus | Tok::Minus => 9,
        Tok::Star | Tok::Slash | Tok::Percent => 10,
        _ => return None,
    })
}

/// The assignment that `token` spells, which is `=` alone or after a binary operator.
fn assignment_operator(token: Tok) -> Option<Operator> {
    let operator = token.punctuator().filter(|_| precedence(token).is_none())?.strip_suffix('=')?;
    Some(Operator::Assign(Tok::spelt(operator.as_bytes())))
}

impl Parser<'_> {
    /// What a macro expands to: a type, an expression, or a block of expressions.
    pub fn type_or_expression(&mut self) -> Result<Expansion> {
        let parsed = match self.starts_type(0) {
            true => Expansion::Type(self.type_name()?),
            false if self.at_block_statement() => Expansion::Expr(self.block()?),
            false => Expansion::Expr(self.assignment()?),
        };
        if self.peek() == Tok::Comma {
            let comma = self.bump();
            bail_at!(self, comma, "it is a list, not one value");
        }
        self.eat(Tok::Semicolon);
        Ok(parsed)
    }

    fn at_block_statement(&mut self) -> bool {
        self.peek() == Tok::OpenBrace || self.is_word(0, "do")
    }

    /// `block = do block while ( 0 ) | { (block | expression ;)* }`, as an expression with no value.
    fn block(&mut self) -> Result<Expr> {
        if self.is_word(0, "do") {
            self.bump();
            let body = self.nested(super::TYPE_LEVEL, Self::block)?;
            let keyword = self.bump();
            if self.spelling(keyword) != "while" || self.parenthesized(Self::integer)? != 0 {
                bail_at!(self, keyword, "a loop cannot be run");
            }
            return Ok(body);
        }
        self.expect(Tok::OpenBrace)?;
        let mut all = Expr::Value(Value::truth(false));
        while !self.eat(Tok::CloseBrace) {
            if !self.eat(Tok::Semicolon) {
                all = self.continued(all, Operator::Comma, |parser| {
                    parser.nested(super::TYPE_LEVEL, Self::statement)
                })?;
            }
        }
        self.build(Operator::Cast(Type::new(Kind::Void)), vec![all])
    }

    fn statement(&mut self) -> Result<Expr> {
        if self.at_block_statement() {
            return self.block();
        }
        let first = self.current();
        if self.starts_type(0)
            || ["if", "for", "while", "switch", "return", "goto"].contains(&self.spelling(first))
        {
            bail_at!(self, first, "only statements that are expressions can be run");
        }
        let expr = self.expression()?;
        if self.eat(Tok::Semicolon) { Ok(expr) } else { bail_at!(self, first, "it is a list, not one value") }
    }

    /// The value of the expression that `rule` reads.
    pub(super) fn constant(&mut self, rule: fn(&mut Self) -> Result<Expr>) -> Result<Value> {
        let first = self.current();
        let value = rule(self)?.value(self.arithmetic);
        self.locate(first, value)
    }

    pub(super) fn integer(&mut self) -> Result<i128> {
        let first = self.current();
        match self.constant(Self::conditional)? {
            Value::Int(value, _) => Ok(value),
            _ => bail_at!(self, first, "expected an integer"),
        }
    }

    /// A length, width or alignment.
    pub(super) fn count(&mut self) -> Result<u64> {
        let first = self.current();
        let value = self.nested(super::TYPE_LEVEL, Self::integer)?;
        u64::try_from(value).map_err(|_| self.error(first, format_args!("{value} is not a valid size")))
    }

    pub(super) fn build(&mut self, operator: Operator, operands: Vec<Expr>) -> Result<Expr> {
        let last = self.tokens[self.cursor - 1];
        self.locate(last, Expr::new(operator, operands, self.arithmetic))
    }

    /// `expression = assignment (, assignment)*`
    pub(super) fn expression(&mut self) -> Result<Expr> {
        let mut expr = self.assignment()?;
        while self.eat(Tok::Comma) {
            expr = self.continued(expr, Operator::Comma, Self::assignment)?;
        }
        Ok(expr)
    }

    /// `assignment = conditional [ assignment-operator assignment ]`
    fn assignment(&mut self) -> Result<Expr> {
        let target = self.conditional()?;
        let Some(operator) = assignment_operator(self.peek()) else { return Ok(target) };
        self.bump();
        self.continued(target, operator, Self::assignment)
    }

    /// `operator` applied to `left` and to what `rule` reads.
    fn continued(
        &mut self,
        left: Expr,
        operator: Operator,
        rule: impl FnOnce(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let right = self.nested(1, rule)?;
        self.build(operator, vec![left, right])
    }

    /// `conditional = binary [ ? [ expression ] : conditional ]`
    pub(super) fn conditional(&mut self) -> Result<Expr> {
        let first = self.unary()?;
        let condition = self.binary(first, 0)?;
        if self.eat(Tok::Question) {
            self.nested(1, |parser| parser.alternatives(condition))
        } else {
            Ok(condition)
        }
    }

    fn alternatives(&mut self, condition: Expr) -> Result<Expr> {
        let then = if self.peek() == Tok::Colon { condition.clone() } else { self.expression()? };
        self.expect(Tok::Colon)?;
        let otherwise = self.conditional()?;
        self.build(Operator::Conditional, vec![condition, then, otherwise])
    }

    /// `binary = unary (operator unary)*`, after `left`, for operators that bind tighter than `floor`.
    fn binary(&mut self, mut left: Expr, floor: u8) -> Result<Expr> {
        while let Some(level) = precedence(self.peek()).filter(|&level| level > floor) {
            let operator = Operator::Binary(self.bump().kind);
            left = self.continued(left, operator, |parser| {
                let right = parser.unary()?;
                parser.binary(right, level)
            })?;
        }
        Ok(left)
    }

    /// `unary = operator unary | ( type-name ) unary | (( expression ) | primary) suffix*`
    pub(super) fn unary(&mut self) -> Result<Expr> {
        let primary = match self.peek() {
            Tok::OpenParen if !self.starts_type(1) => {
                self.nested(1, |parser| parser.parenthesized(Self::expression))?
            }
            _ => match self.prefix()? {
                Some(operator) => return self.prefixed(operator),
                None => self.primary()?,
            },
        };
        self.suffixes(primary)
    }

    fn prefix(&mut self) -> Result<Option<Operator>> {
        let operator = match self.peek() {
            operator @ (Tok::Plus | Tok::Minus | Tok::Tilde | Tok::Bang) => Operator::Unary(operator),
            Tok::Star => Operator::Dereference,
            Tok::Amp => Operator::AddressOf,
            Tok::OpenParen => return Ok(Some(Operator::Cast(self.parenthesized(Self::type_name)?))),
            _ => return Ok(None),
        };
        self.bump();
        Ok(Some(operator))
    }

    fn prefixed(&mut self, operator: Operator) -> Result<Expr> {
        let operand = self.nested(1, Self::unary)?;
        self.build(operator, vec![operand])
    }

    /// `suffix = [ expression ] | ( arguments ) | . name | -> name`
    pub(super) fn suffixes(&mut self, mut expr: Expr) -> Result<Expr> {
        while matches!(self.peek(), Tok::OpenBracket | Tok::OpenParen | Tok::Dot | Tok::Arrow) {
            expr = self.nested(2, |parser| parser.suffix(expr))?;
        }
        Ok(expr)
    }

    fn suffix(&mut self, expr: Expr) -> Result<Expr> {
        match self.bump().kind {
            Tok::OpenBracket => {
                let address = self.continued(expr, Operator::Binary(Tok::Plus), Self::expression)?;
                self.expect(Tok::CloseBracket)?;
                self.build(Operator::Dereference, vec![address])
            }
            Tok::OpenParen => {
                let mut operands = vec![expr];
                while !self.eat(Tok::CloseParen) {
                    if operands.len() > 1 {
                        self.expect(Tok::Comma)?;
                    }
                    operands.push(self.conditional()?);
                }
                self.build(Operator::Call, operands)
            }
            Tok::Arrow => {
                let record = self.build(Operator::Dereference, vec![expr])?;
                self.member_of(record)
            }
            _ => self.member_of(expr),
        }
    }

    pub(super) fn member_of(&mut self, record: Expr) -> Result<Expr> {
        let name = self.identifier()?;
        self.build(Operator::Member(self.name(name)), vec![record])
    }

    /// `primary = operand | literal | name | intrinsic`
    fn primary(&mut self) -> Result<Expr> {
        if let Some(parameter) = self.operand()? {
            return Ok(parameter);
        }
        let token = self.current();
        let value = match token.kind {
            Tok::Number => literal::number(self.spelling(token), self.arithmetic),
            Tok::Character => literal::character(self.spelling(token), self.arithmetic),
            Tok::String => return self.strings(),
            Tok::Identifier => return self.named_value(),
            Tok::Keyword(Keyword::Ignored) => {
                self.bump();
                return self.nested(2, Self::unary);
            }
            Tok::Keyword(keyword) => return self.nested(super::TYPE_LEVEL, |parser| parser.measure(keyword)),
            Tok::Placeholder(index) if let Splice::Number(number) = self.splices[usize::from(index)] => {
                Ok(self.arithmetic.integer(number.into()))
            }
            Tok::Placeholder(index) if let Splice::Expr(expr) = &self.splices[usize::from(index)] => {
                self.bump();
                return Ok(expr.clone());
            }
            _ => return Err(self.expected("a value")),
        };
        self.bump();
        self.locate(token, value).map(Expr::Value)
    }

    fn strings(&mut self) -> Result<Expr> {
        let start = self.cursor;
        while self.eat(Tok::String) {}
        let parts: Vec<_> =
            self.tokens[start..self.cursor].iter().map(|&token| self.spelling(token)).collect();
        self.locate(self.tokens[start], literal::string(&parts)).map(Expr::Value)
    }

    fn named_value(&mut self) -> Result<Expr> {
        let token = self.scoped_name()?;
        self.bump();
        if self.spelling(token).starts_with("__builtin_") {
            return self.nested(super::TYPE_LEVEL, |parser| parser.builtin(token));
        }
        match self.value_of(token) {
            Err(reason) if self.peek() == Tok::OpenParen => Ok(Expr::Unusable(reason)),
            value => value,
        }
    }

    pub(super) fn value_of(&mut self, name: Token) -> Result<Expr> {
        match self.input.unit.entity(name.symbol)? {
            Some(Entity::Constant(constant)) if !matches!(constant, crate::entity::Constant::Record(..)) => {
                Ok(Expr::Value(constant.into()))
            }
            Some(Entity::Function(global) | Entity::Variable(global)) => Ok(Expr::Global(Box::new(global))),
            Some(_) => bail_at!(self, name, "'{}' is not a value", self.spelling(name)),
            None => bail_at!(self, name, "'{}' is not declared", self.spelling(name)),
        }
    }

    pub(super) fn type_of_expr(&self, first: Token, expr: &Expr) -> Result<Type> {
        expr.ty(self.arithmetic).ok_or_else(|| self.error(first, "the type of this is not known"))
    }
}
