//! Expressions, by precedence climbing.

use super::{Parser, Splice};
use crate::Result;
use crate::c::expr::{Expr, Operator};
use crate::c::keyword::Keyword;
use crate::c::literal;
use crate::c::token::{Tok, Token};
use crate::c::typing::is_vector;
use crate::c::value::Value;
use crate::code::{Scalar, number};
use crate::entity::{Constant, Declaration, Entity};
use crate::types::{Kind, Type};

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
        self.build_at(self.tokens[self.cursor - 1], operator, operands)
    }

    pub(super) fn build_at(&self, token: Token, operator: Operator, operands: Vec<Expr>) -> Result<Expr> {
        self.locate(token, Expr::new(operator, operands, token.at, self.arithmetic))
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
    pub(super) fn assignment(&mut self) -> Result<Expr> {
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
        let token = self.tokens[self.cursor - 1];
        let right = self.nested(1, rule)?;
        self.build_at(token, operator, vec![left, right])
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
        if self.eat(Tok::Colon) {
            return self.continued(condition, Operator::OrElse, Self::conditional);
        }
        let then = self.expression()?;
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

    /// `unary = operator unary | cast | (( expression ) | ( block ) | primary) suffix*`
    pub(super) fn unary(&mut self) -> Result<Expr> {
        let primary = match self.peek() {
            Tok::OpenParen if self.ahead(1).kind == Tok::OpenBrace => {
                self.nested(2, Self::statement_expression)?
            }
            Tok::OpenParen if self.starts_type(1) => return self.cast(),
            Tok::OpenParen => self.nested(1, |parser| parser.parenthesized(Self::expression))?,
            operator @ (Tok::Plus | Tok::Minus | Tok::Tilde | Tok::Bang) => {
                return self.prefixed(Operator::Unary(operator));
            }
            Tok::Star => return self.prefixed(Operator::Dereference),
            Tok::Amp => return self.prefixed(Operator::AddressOf),
            Tok::Increment => return self.prefixed(Operator::Assign(Some(Tok::Plus))),
            Tok::Decrement => return self.prefixed(Operator::Assign(Some(Tok::Minus))),
            _ => self.primary()?,
        };
        self.suffixes(primary)
    }

    fn prefixed(&mut self, operator: Operator) -> Result<Expr> {
        let token = self.bump();
        let mut operands = vec![self.nested(1, Self::unary)?];
        operands.extend(matches!(operator, Operator::Assign(_)).then_some(Expr::Value(Value::truth(true))));
        self.build_at(token, operator, operands)
    }

    /// `cast = ( type-name ) (unary | braces suffix*)`
    fn cast(&mut self) -> Result<Expr> {
        let ty = self.parenthesized(Self::type_name)?;
        if self.peek() == Tok::OpenBrace {
            return self.compound_literal(&ty);
        }
        let operand = self.nested(1, Self::unary)?;
        self.build(Operator::Cast(ty), vec![operand])
    }

    pub(super) fn compound_literal(&mut self, ty: &Type) -> Result<Expr> {
        let literal = self.nested(super::TYPE_LEVEL, |parser| parser.initialiser(ty))?;
        self.suffixes(literal)
    }

    /// `suffix = [ expression ] | ( arguments ) | . name | -> name | ++ | --`
    pub(super) fn suffixes(&mut self, mut expr: Expr) -> Result<Expr> {
        use Tok::{Arrow, Decrement, Dot, Increment, OpenBracket, OpenParen};
        while matches!(self.peek(), OpenBracket | OpenParen | Dot | Arrow | Increment | Decrement) {
            expr = self.nested(2, |parser| parser.suffix(expr))?;
        }
        Ok(expr)
    }

    /// `arguments = [ assignment (, assignment)* ] )`
    pub(super) fn call_arguments(&mut self) -> Result<Vec<Expr>> {
        let mut arguments = Vec::new();
        while !self.eat(Tok::CloseParen) {
            if !arguments.is_empty() {
                self.expect(Tok::Comma)?;
            }
            arguments.push(self.assignment()?);
        }
        Ok(arguments)
    }

    fn suffix(&mut self, mut expr: Expr) -> Result<Expr> {
        let token = self.bump();
        match token.kind {
            Tok::OpenBracket => {
                if expr.ty(self.arithmetic).is_some_and(|ty| is_vector(&ty)) {
                    expr = self.build(Operator::Lanes, vec![expr])?;
                }
                let address = self.continued(expr, Operator::Binary(Tok::Plus), Self::expression)?;
                self.expect(Tok::CloseBracket)?;
                self.build(Operator::Dereference, vec![address])
            }
            Tok::OpenParen => {
                let operands = std::iter::once(expr).chain(self.call_arguments()?).collect();
                self.build_at(token, Operator::Call, operands)
            }
            Tok::Increment => self.build(Operator::Step(Tok::Plus), vec![expr]),
            Tok::Decrement => self.build(Operator::Step(Tok::Minus), vec![expr]),
            // As in a script, a pointer from the script has the fields of what it points to.
            Tok::Dot if !matches!(&expr, Expr::Operand(_, Some(ty)) if ty.pointee().is_some()) => {
                self.member_of(expr)
            }
            _ => {
                let record = self.build(Operator::Dereference, vec![expr])?;
                self.member_of(record)
            }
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
            Tok::Number if let Some(wide) = self.wide_literal(token) => {
                self.bump();
                return self.build(wide, Vec::new());
            }
            Tok::Parameter(index) => {
                self.bump();
                let argument = self.arguments.get_mut(usize::from(index)).and_then(Option::take);
                return argument.ok_or_else(|| self.error(token, "this builtin needs more arguments"));
            }
            Tok::Stray if self.is_replaying && self.spelling(token) == "@" => return self.primitive(),
            Tok::Number => literal::number(self.spelling(token), self.arithmetic),
            Tok::Character => literal::character(self.spelling(token), self.arithmetic),
            Tok::String => return self.strings(),
            Tok::Identifier if self.text_macro().is_some() => return self.strings(),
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

    /// The literal `token`, if it is code and has more digits than a `double`.
    fn wide_literal(&self, token: Token) -> Option<Operator> {
        let (digits, float) =
            self.arithmetic.in_code.then(|| literal::floating_parts(self.spelling(token)))??;
        let ty = Type::new(Kind::Float(float));
        let scalar =
            Scalar::of(&ty, self.arithmetic.target).filter(|it| !matches!(it, Scalar::F32 | Scalar::F64))?;
        Some(Operator::Number(number::parse(scalar, &digits)?.into(), ty))
    }

    /// Whether the `_T (` or `TEXT (` here makes its literals wide, if it is one that no header has defined.
    fn text_macro(&mut self) -> Option<bool> {
        let token = self.current();
        if !matches!(self.spelling(token), "_T" | "__T" | "_TEXT" | "TEXT" | "__TEXT")
            || self.meaning(token).ordinary.is_some()
        {
            return None;
        }
        let names = &self.input.unit.names;
        let is_wide = ["UNICODE", "_UNICODE"]
            .iter()
            .any(|name| names.find(name).is_some_and(|it| names.meaning(it).definition.is_some()));
        let is_literal = self.ahead(1).kind == Tok::OpenParen
            && matches!(self.ahead(2).kind, Tok::String | Tok::Character);
        is_literal.then_some(is_wide)
    }

    /// `(string | _T ( string+ ))+ | _T ( character )`
    fn strings(&mut self) -> Result<Expr> {
        let (first, mut parts) = (self.current(), Vec::new());
        loop {
            let is_wide = self.text_macro();
            self.cursor += if is_wide.is_some() { 2 } else { 0 };
            let (before, prefix) = (parts.len(), if is_wide == Some(true) { "L" } else { "" });
            while self.peek() == Tok::String || (self.peek() == Tok::Character && is_wide.is_some()) {
                let token = self.bump();
                let text = self.spelling(token);
                parts.push(format!("{}{text}", if text.starts_with(['"', '\'']) { prefix } else { "" }));
            }
            is_wide.map_or(Ok(()), |_| self.expect(Tok::CloseParen))?;
            if parts.len() == before {
                break;
            }
        }
        let value = match &parts[..] {
            [only] if only.ends_with('\'') => literal::character(only, self.arithmetic),
            _ => literal::string(&Vec::from_iter(parts.iter().map(String::as_str))),
        };
        self.locate(first, value).map(Expr::Value)
    }

    fn named_value(&mut self) -> Result<Expr> {
        let token = self.scoped_name()?;
        self.bump();
        if (self.spelling(token).starts_with('_') || matches!(self.peek(), Tok::OpenParen | Tok::Less))
            && let Some(value) = self.nested(2, |parser| parser.builtin(token))?
        {
            return Ok(value);
        }
        match self.value_of(token) {
            Err(reason) if self.peek() == Tok::OpenParen => Ok(Expr::Unusable(reason)),
            value => value,
        }
    }

    pub(super) fn value_of(&mut self, name: Token) -> Result<Expr> {
        match self.input.unit.entity(name.symbol)? {
            Some(Entity::Constant(Constant::Record(bytes, ty))) if self.arithmetic.in_code => {
                let pointer =
                    self.build(Operator::Cast(ty.pointer()), vec![Expr::Value(Value::Bytes(bytes))])?;
                self.build(Operator::Dereference, vec![pointer])
            }
            Some(Entity::Constant(Constant::Record(_, ty))) => Ok(Expr::Global(Box::new(Declaration {
                name: self.name(name),
                symbol: None,
                ty,
                origin: None,
            }))),
            Some(Entity::Constant(constant)) => Ok(Expr::Value(constant.into())),
            Some(Entity::Variable(_)) if let Some(local) = self.locals.find(name.symbol) => Ok(local.clone()),
            Some(Entity::Function(global) | Entity::Variable(global)) => Ok(Expr::Global(Box::new(global))),
            Some(_) => bail_at!(self, name, "'{}' is not a value", self.spelling(name)),
            None => bail_at!(self, name, "'{}' is not declared", self.spelling(name)),
        }
    }

    pub(super) fn type_of_expr(&self, first: Token, expr: &Expr) -> Result<Type> {
        if expr.is_refused() {
            expr.value(self.arithmetic)?;
        }
        expr.ty(self.arithmetic).ok_or_else(|| self.error(first, expr.fault(self.arithmetic)))
    }
}
