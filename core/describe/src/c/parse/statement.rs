//! Statements, and the names that a block declares.
//!
//! A local name is given its meaning in the unit, like any other, and the journal undoes that at the end of the block.
//! So the rest of the parser needs no knowledge of blocks.

use std::sync::Arc;

use super::attribute::{Attributes, Naming};
use super::declarator::Declarator;
use super::specifier::{Specifiers, Storage};
use super::{Parser, TYPE_LEVEL};
use crate::Result;
use crate::c::expr::{Expr, Operator, Statement};
use crate::c::keyword::Keyword;
use crate::c::names::{Declared, Symbol};
use crate::c::token::{Tok, Token};
use crate::c::typing::decayed;
use crate::c::value::Value;
use crate::entity::{Declaration, Entity};
use crate::types::{Kind, Name, Type};

/// The words that start a statement. Elsewhere they are ordinary names, since no declaration has them.
const STATEMENT_WORDS: [&str; 9] =
    ["if", "for", "while", "do", "switch", "return", "goto", "break", "continue"];

/// What is known of the function or macro that is being read.
#[derive(Default)]
pub struct Locals {
    /// Its name.
    pub owner: Name,
    /// The type of each parameter and variable.
    pub types: Vec<Type>,
    /// Each static variable, with its initialiser.
    pub statics: Vec<(Declaration, Option<Expr>)>,
    /// The name of each label.
    pub labels: Vec<Name>,
    /// The variables in scope, innermost last.
    visible: Vec<(Symbol, Expr)>,
    /// The labels in scope, innermost last.
    visible_labels: Vec<(Symbol, usize)>,
    /// The labels of the whole function.
    outer_labels: Vec<(Symbol, usize)>,
    /// For each array whose length varies, its index and that of the variable that holds its size.
    sizes: Vec<(usize, usize)>,
    /// How many blocks are open.
    pub(super) depth: u32,
}

impl Locals {
    /// The variable that `name` stands for.
    pub(super) fn find(&self, name: Symbol) -> Option<&Expr> {
        self.visible.iter().rev().find(|(symbol, _)| *symbol == name).map(|(_, expr)| expr)
    }

    /// What `sizeof` gives for `expr`, if it is an array whose length varies.
    pub(super) fn varying_size(&self, expr: &Expr) -> Option<Expr> {
        let Expr::Local(array, _) = expr else { return None };
        let &(_, size) = self.sizes.iter().find(|(known, _)| known == array)?;
        Some(Expr::Local(size, self.types[size].clone()))
    }

    fn add(&mut self, ty: Type) -> usize {
        self.types.push(ty);
        self.types.len() - 1
    }
}

impl Parser<'_> {
    /// Runs `rule` in a new block, whose names end with it.
    pub(super) fn in_block<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (edits, locals) = (self.input.unit.names.edits(), &mut self.locals);
        let (visible, labels) = (locals.visible.len(), locals.visible_labels.len());
        let in_parameters = std::mem::take(&mut self.in_parameters);
        locals.depth += 1;
        let result = self.nested(2, rule);
        self.locals.depth -= 1;
        self.locals.visible.truncate(visible);
        self.locals.visible_labels.truncate(labels);
        self.input.unit.names.undo(edits);
        self.in_parameters = in_parameters;
        result
    }

    /// Declares a parameter or variable, and gives its index.
    pub(super) fn declare_local(&mut self, name: Token, ty: Type) -> usize {
        let index = self.locals.add(ty.clone());
        self.make_visible(name, Expr::Local(index, ty.clone()), ty);
        index
    }

    fn make_visible(&mut self, name: Token, variable: Expr, ty: Type) {
        let item =
            Ok(Entity::Variable(Declaration { name: self.name(name), symbol: None, ty, origin: None }));
        self.input.unit.names.edit(name.symbol).ordinary = Some(Arc::new(Declared { item, at: name.at }));
        self.locals.visible.push((name.symbol, variable));
    }

    pub(super) fn at_statement_word(&mut self) -> bool {
        let token = self.current();
        token.kind == Tok::Keyword(Keyword::Asm)
            || (token.kind == Tok::Identifier && STATEMENT_WORDS.contains(&self.spelling(token)))
    }

    pub(super) fn compose(
        &mut self,
        statement: Statement,
        first: Token,
        operands: Vec<Expr>,
    ) -> Result<Expr> {
        self.build_at(first, Operator::Statement(statement), operands)
    }

    /// `block = { item* }`
    pub(super) fn block(&mut self) -> Result<Expr> {
        let first = self.current();
        let items = self.braced_items()?;
        self.compose(Statement::Block, first, items)
    }

    /// `( block )`, from GNU C. It has the value of its last statement.
    pub(super) fn statement_expression(&mut self) -> Result<Expr> {
        let first = self.current();
        let items = self.parenthesized(Self::braced_items)?;
        let operator =
            if items.is_empty() { Operator::Statement(Statement::Block) } else { Operator::Valued };
        self.build_at(first, operator, items)
    }

    fn braced_items(&mut self) -> Result<Vec<Expr>> {
        self.expect(Tok::OpenBrace)?;
        let items = self.in_block(Self::items)?;
        self.expect(Tok::CloseBrace)?;
        Ok(items)
    }

    /// `item*`, up to a `}` or the end.
    pub(super) fn items(&mut self) -> Result<Vec<Expr>> {
        let mut items = Vec::new();
        while !matches!(self.peek(), Tok::CloseBrace | Tok::End) {
            self.item(&mut items)?;
        }
        Ok(items)
    }

    /// `item = label | ; | local-declaration | statement`
    fn item(&mut self, items: &mut Vec<Expr>) -> Result<()> {
        if let Some(label) = self.label()? {
            items.push(label);
            return Ok(());
        }
        while self.peek() == Tok::Keyword(Keyword::Ignored) && !self.starts_type(0) {
            self.bump();
        }
        let start = self.cursor;
        self.attribute_specifiers(&mut Attributes::default())?;
        if self.eat(Tok::Semicolon) {
            return Ok(());
        }
        self.cursor = start;
        if self.peek() == Tok::Keyword(Keyword::StaticAssert) {
            self.static_assertion()
        } else if self.is_word(0, "__label__") {
            self.local_labels()
        } else if !self.at_statement_word() && (self.is_word(0, "__auto_type") || self.starts_type(0)) {
            self.nested(TYPE_LEVEL, |parser| parser.local_declaration(items))
        } else {
            self.statement().map(|statement| items.push(statement))
        }
    }

    /// `label = (name | case constant [ ... constant ] | default) :`
    fn label(&mut self) -> Result<Option<Expr>> {
        let first = self.current();
        let (statement, operands) = if self.is_word(0, "case") {
            self.bump();
            let low = self.constant(Self::conditional)?;
            let high = if self.eat(Tok::Ellipsis) { self.constant(Self::conditional)? } else { low.clone() };
            (Statement::Case, vec![Expr::Value(low), Expr::Value(high)])
        } else if first.kind != Tok::Identifier || self.ahead(1).kind != Tok::Colon {
            return Ok(None);
        } else if self.is_word(0, "default") {
            self.bump();
            (Statement::Default, Vec::new())
        } else {
            (Statement::Label(self.label_name()?), Vec::new())
        };
        self.expect(Tok::Colon)?;
        self.compose(statement, first, operands).map(Some)
    }

    fn label_name(&mut self) -> Result<usize> {
        let name = self.identifier()?;
        let mut known = self.locals.visible_labels.iter().rev().chain(&self.locals.outer_labels);
        if let Some(&(_, index)) = known.find(|(symbol, _)| *symbol == name.symbol) {
            return Ok(index);
        }
        self.locals.outer_labels.push((name.symbol, self.locals.labels.len()));
        self.locals.labels.push(self.name(name));
        Ok(self.locals.labels.len() - 1)
    }

    /// `__label__ name (, name)* ;`, from GNU C.
    fn local_labels(&mut self) -> Result<()> {
        self.bump();
        loop {
            let name = self.identifier()?;
            self.locals.visible_labels.push((name.symbol, self.locals.labels.len()));
            self.locals.labels.push(self.name(name));
            if !self.eat(Tok::Comma) {
                return self.expect(Tok::Semicolon);
            }
        }
    }

    /// A macro may leave its last `;` to whoever uses it.
    fn end_statement(&mut self) -> Result<()> {
        if self.peek() == Tok::End { Ok(()) } else { self.expect(Tok::Semicolon) }
    }

    /// `label* item`, where one statement belongs.
    fn inner_statement(&mut self) -> Result<Expr> {
        let first = self.current();
        if first.kind == Tok::OpenBrace {
            return self.block();
        }
        let mut items = Vec::new();
        while let Some(label) = self.label()? {
            items.push(label);
        }
        if self.peek() == Tok::End {
            bail_at!(self, first, "it only begins a loop or a branch, and a script cannot give it a body");
        } else if self.peek() == Tok::CloseBrace {
            return Err(self.expected("a statement"));
        }
        self.in_block(|parser| parser.item(&mut items))?;
        if items.len() == 1 { Ok(items.remove(0)) } else { self.compose(Statement::Block, first, items) }
    }

    /// `statement = block | if | loop | switch | jump | assembly | expression ;`
    fn statement(&mut self) -> Result<Expr> {
        let first = self.current();
        if first.kind == Tok::OpenBrace {
            return self.block();
        } else if !self.at_statement_word() {
            let expr = self.expression()?;
            return self.end_statement().map(|()| expr);
        }
        self.bump();
        let (statement, operands) = match &*self.name(first) {
            "if" => (Statement::If, self.branches()?),
            "for" => return self.in_block(|parser| parser.for_loop(first)),
            word @ ("while" | "switch") => {
                let (value, body) = (self.parenthesized(Self::expression)?, self.inner_statement()?);
                match word {
                    "while" => (Statement::Loop { tests_first: true }, vec![value, nothing(), body]),
                    _ => (Statement::Switch, vec![value, body]),
                }
            }
            _ => return self.terminated(first),
        };
        self.compose(statement, first, operands)
    }

    /// The rest of a statement that ends with a `;`, after its `first` word.
    fn terminated(&mut self, first: Token) -> Result<Expr> {
        let (statement, operands) = match &*self.name(first) {
            "do" => {
                let body = self.inner_statement()?;
                if !self.is_word(0, "while") {
                    return Err(self.expected("'while'"));
                }
                self.bump();
                (
                    Statement::Loop { tests_first: false },
                    vec![self.parenthesized(Self::expression)?, nothing(), body],
                )
            }
            "return" if matches!(self.peek(), Tok::Semicolon | Tok::End) => (Statement::Return, Vec::new()),
            "return" => (Statement::Return, vec![self.expression()?]),
            "goto" => (Statement::Goto(self.label_name()?), Vec::new()),
            "break" => (Statement::Break, Vec::new()),
            "continue" => (Statement::Continue, Vec::new()),
            _ => return self.assembly(first),
        };
        self.end_statement()?;
        self.compose(statement, first, operands)
    }

    /// `if = if ( expression ) statement [ else statement ]`, after the `if`. A chain takes no stack.
    fn branches(&mut self) -> Result<Vec<Expr>> {
        let mut operands = Vec::new();
        loop {
            operands.push(self.parenthesized(Self::expression)?);
            operands.push(self.inner_statement()?);
            if !self.is_word(0, "else") {
                return Ok(operands);
            }
            self.bump();
            if !self.is_word(0, "if") {
                operands.push(self.inner_statement()?);
                return Ok(operands);
            }
            self.bump();
        }
    }

    /// `for ( item [ expression ] ; [ expression ] ) statement`, after the `for`.
    fn for_loop(&mut self, first: Token) -> Result<Expr> {
        let mut items = Vec::new();
        self.expect(Tok::OpenParen)?;
        self.item(&mut items)?;
        let mut operands = Vec::new();
        for end in [Tok::Semicolon, Tok::CloseParen] {
            operands.push(if self.peek() == end { nothing() } else { self.expression()? });
            self.expect(end)?;
        }
        operands.push(self.inner_statement()?);
        items.push(self.compose(Statement::Loop { tests_first: true }, first, operands)?);
        self.compose(Statement::Block, first, items)
    }

    /// `assembly = asm qualifier* ( ... ) ; | asm { ... } | asm instruction`, after the `asm`.
    fn assembly(&mut self, first: Token) -> Result<Expr> {
        while matches!(self.peek(), Tok::Keyword(Keyword::Ignored)) || self.is_word(0, "goto") {
            self.bump();
        }
        let start = self.cursor;
        if self.peek().opens() {
            self.skip_balanced()?;
        } else {
            // Microsoft's ends with its line, which is no longer known.
            while !matches!(self.peek(), Tok::Semicolon | Tok::CloseBrace | Tok::End) {
                self.skip_balanced()?;
            }
        }
        let tokens = &self.tokens[start..self.cursor];
        let is_empty = tokens.get(1).is_some_and(|&text| self.spelling(text) == "\"\"")
            && tokens.get(2).is_some_and(|next| next.kind != Tok::String);
        // With no instruction and no output, it only keeps an optimiser from moving things.
        let is_barrier = is_empty && !tokens.iter().any(|&token| self.spelling(token).starts_with("\"="));
        self.eat(Tok::Semicolon);
        let refusal = Expr::Unusable(crate::error!(Declaration, "inline assembly cannot be run"));
        self.compose(Statement::Block, first, if is_barrier { Vec::new() } else { vec![refusal] })
    }

    /// `local-declaration = specifiers [ local (, local)* ] ; | __auto_type name = expression ;`
    fn local_declaration(&mut self, items: &mut Vec<Expr>) -> Result<()> {
        let start = self.cursor;
        self.modifiers(&mut Attributes::default(), Naming::Required)?;
        if self.is_word(0, "__auto_type") {
            self.bump();
            self.modifiers(&mut Attributes::default(), Naming::Required)?;
            let name = self.identifier()?;
            self.expect(Tok::Assign)?;
            let value = self.assignment()?;
            let index = self.declare_local(name, decayed(&self.type_of_expr(name, &value)?));
            items.push(self.compose(Statement::Declare(index), name, vec![value])?);
            return self.end_statement();
        }
        self.cursor = start;
        let specifiers = self.specifiers(Naming::Required)?;
        let is_extern =
            self.tokens[start..self.cursor].iter().any(|it| it.kind == Tok::Keyword(Keyword::Extern));
        if is_extern || specifiers.storage == Some(Storage::Typedef) || self.peek() == Tok::Semicolon {
            return self.declarators(&specifiers);
        }
        let shared = start..self.cursor;
        loop {
            let own = self.cursor;
            let (declarator, length) = self.local_declarator(&specifiers)?;
            if declarator.ty.signature().is_some() && declarator.ty.pointee().is_none() {
                self.cursor = own;
                return self.declarators(&specifiers);
            }
            self.check_local(shared.clone().chain(own..self.cursor), &declarator)?;
            let Some(name) = declarator.name else { return Err(self.expected("a name")) };
            let ty = match declarator.attributes.alignment() {
                Some(align) if align.is_power_of_two() && align <= 1 << 12 => {
                    declarator.ty.aligned(align as u32)
                }
                Some(align) => bail_at!(self, name, "a local variable cannot be aligned to {align} bytes"),
                None => declarator.ty,
            };
            match length {
                Some(length) => self.varying_array(name, ty, length, items)?,
                None if specifiers.storage == Some(Storage::Static) => self.static_local(name, ty)?,
                None => items.push(self.automatic_local(name, ty)?),
            }
            if !self.eat(Tok::Comma) {
                return self.end_statement();
            }
        }
    }

    /// Refuses what would change the meaning of a variable, if it were ignored.
    fn check_local(&self, mut tokens: impl Iterator<Item = usize>, declarator: &Declarator) -> Result<()> {
        let name = declarator.name.map(|name| name.symbol);
        let has_effect = |index: &usize| match self.tokens[*index..] {
            [token, next, ..] if token.kind == Tok::Amp => Some(next.symbol) == name,
            [token, next, ..] => {
                next.kind == Tok::OpenParen && ["cleanup", "__cleanup__"].contains(&self.spelling(token))
            }
            _ => false,
        };
        match (tokens.find(has_effect), declarator.name) {
            (Some(index), _) => Err(self.unsupported(self.tokens[index])),
            (_, Some(name)) if declarator.attributes.thread_local => {
                bail_at!(self, name, "a thread-local variable in a header is not supported")
            }
            _ => Ok(()),
        }
    }

    /// `declarator | pointers name [ expression ]`. The second gives an array of open length, and that length.
    fn local_declarator(&mut self, specifiers: &Specifiers) -> Result<(Declarator, Option<Expr>)> {
        let start = self.cursor;
        let reason = match self.declarator(specifiers, Naming::Required) {
            Ok(declarator) => return Ok((declarator, None)),
            Err(reason) => reason,
        };
        self.cursor = start;
        let mut element = specifiers.ty.clone();
        if self.eat(Tok::Star) {
            element = element.pointer();
        }
        if self.peek() != Tok::Identifier || self.ahead(1).kind != Tok::OpenBracket {
            return Err(reason);
        }
        let name = Some(self.bump());
        self.bump();
        let length = self.expression()?;
        self.expect(Tok::CloseBracket)?;
        if matches!(length, Expr::Value(_)) || !self.at_end_of_item() || specifiers.storage.is_some() {
            return Err(reason);
        }
        let attributes = specifiers.attributes.clone();
        Ok((Declarator { name, ty: element.array(None), attributes, dimensions: Vec::new() }, Some(length)))
    }

    fn varying_array(&mut self, name: Token, ty: Type, length: Expr, items: &mut Vec<Expr>) -> Result<()> {
        let target = self.arithmetic.target;
        let each = ty.element().map_or(Ok(0), |element| element.extent(target).map(|extent| extent.size));
        let each = self.arithmetic.size(self.locate(name, each)?);
        let size_type = each.ty(target);
        let bytes = self.build(Operator::Binary(Tok::Star), vec![length, Expr::Value(each)])?;
        let (size, array) = (self.locals.add(size_type.clone()), self.declare_local(name, ty));
        self.locals.sizes.push((array, size));
        items.push(self.compose(Statement::Declare(size), name, vec![bytes])?);
        items.push(self.compose(Statement::Reserve(array), name, vec![Expr::Local(size, size_type)])?);
        Ok(())
    }

    /// `[ = initialiser ]`, with the type that it completes.
    fn first_value(&mut self, ty: Type) -> Result<(Option<Expr>, Type)> {
        let value = self.eat(Tok::Assign).then(|| self.initialiser(&ty)).transpose()?;
        let is_open = matches!(ty.kind(), Kind::Array(_, None));
        let completed = value.as_ref().filter(|_| is_open).and_then(|value| value.ty(self.arithmetic));
        Ok((value, completed.unwrap_or(ty)))
    }

    fn automatic_local(&mut self, name: Token, ty: Type) -> Result<Expr> {
        let index = self.declare_local(name, ty.clone());
        let (value, ty) = self.first_value(ty)?;
        self.locate(name, ty.extent(self.arithmetic.target))?;
        self.locals.types[index] = ty.clone();
        self.make_visible(name, Expr::Local(index, ty.clone()), ty);
        self.compose(Statement::Declare(index), name, Vec::from_iter(value))
    }

    /// A static variable is a global one, with a name that C cannot spell.
    fn static_local(&mut self, name: Token, ty: Type) -> Result<()> {
        let unique = format!("{}::{}#{}", self.locals.owner, self.spelling(name), self.cursor);
        let mut global = Declaration { name: unique.into(), symbol: None, ty: ty.clone(), origin: None };
        self.make_visible(name, Expr::Global(Box::new(global.clone())), ty.clone());
        let value;
        (value, global.ty) = self.first_value(ty)?;
        self.make_visible(name, Expr::Global(Box::new(global.clone())), global.ty.clone());
        self.locals.statics.push((global, value));
        Ok(())
    }
}

/// What stands for a part of a loop that is left out.
fn nothing() -> Expr {
    Expr::Value(Value::truth(true))
}
