//! The second half of a declaration: a name, wrapped in pointers, arrays and parameter lists.
//!
//! A declarator is read once into a list of steps, which are then applied to the base type.

use std::sync::Arc;

use smallvec::SmallVec;

use super::attribute::{Attributes, Naming};
use super::bound::{Brackets, Stated};
use super::specifier::Specifiers;
use super::{Parser, TYPE_LEVEL};
use crate::Result;
use crate::c::keyword::Keyword;
use crate::c::token::{Tok, Token};
use crate::types::{Convention, Direction, Kind, MAX_DEPTH, Param, Signature, Type};

/// A name, if there was one, and its type.
pub struct Declarator {
    pub name: Option<Token>,
    pub ty: Type,
    /// Those of the specifiers, and its own.
    pub attributes: Attributes,
    /// The brackets that make a parameter an array, outermost first.
    pub dimensions: Vec<Brackets>,
}

/// One step from the base type towards the declared one.
enum Derivation {
    Pointer,
    Reference { is_rvalue: bool },
    Const,
    Array(Brackets),
    Function { params: Vec<Param>, variadic: bool },
    Convention(Convention),
}

type Derivations = SmallVec<[Derivation; 2]>;

impl Parser<'_> {
    /// `type-name = specifiers declarator`, with no name.
    pub(super) fn type_name(&mut self) -> Result<Type> {
        let declarator = self.nested(TYPE_LEVEL, |parser| {
            let specifiers = parser.specifiers(Naming::Optional)?;
            parser.declarator(&specifiers, Naming::Optional)
        })?;
        match declarator.name {
            Some(name) => Err(self.unexpected_name(name)),
            None => Ok(declarator.ty),
        }
    }

    pub(super) fn unexpected_name(&self, name: Token) -> crate::Error {
        self.error(name, format_args!("expected only a type, but found the name '{}'", self.spelling(name)))
    }

    /// `declarator = steps modifier*`
    pub(super) fn declarator(&mut self, specifiers: &Specifiers, naming: Naming) -> Result<Declarator> {
        let first = self.current();
        let mut attributes = Attributes { convention: None, ..specifiers.attributes.clone() };
        let mut steps = Derivations::new();
        let name = self.steps(&mut steps, &mut attributes, naming)?;
        self.modifiers(&mut attributes, Naming::Past)?;
        let outermost = steps.iter().rev().take_while(|_| self.in_parameters);
        let dimensions = outermost
            .map_while(|step| if let Derivation::Array(it) = step { Some(*it) } else { None })
            .collect();
        let base = self.resized(specifiers.ty.clone(), &attributes, first)?;
        let ty = self.apply(base, steps, name.unwrap_or(first))?;
        attributes.convention = attributes.convention.or(specifiers.attributes.convention);
        Ok(Declarator { name, ty: self.with_function_attributes(ty, &attributes), attributes, dimensions })
    }

    /// `steps = (modifier | * | &)* [ name | ( steps ) ] (array-suffix | parameters)*`
    fn steps(
        &mut self,
        steps: &mut Derivations,
        attributes: &mut Attributes,
        naming: Naming,
    ) -> Result<Option<Token>> {
        loop {
            self.modifiers(attributes, naming)?;
            if std::mem::take(&mut attributes.is_const) {
                steps.push(Derivation::Const);
            }
            if let Some(convention) = attributes.convention.take() {
                steps.push(Derivation::Convention(convention));
            }
            if self.eat(Tok::Star) {
                steps.push(Derivation::Pointer);
            } else if matches!(self.peek(), Tok::Amp | Tok::AmpAmp) {
                let sign = self.bump();
                self.saw_cxx(sign);
                steps.push(Derivation::Reference { is_rvalue: sign.kind == Tok::AmpAmp });
            } else if !self.eat(Tok::Keyword(Keyword::Atomic)) {
                break;
            }
        }
        let mut inner = Derivations::new();
        let name = match self.peek() {
            Tok::Identifier => Some(self.qualified_name()?),
            Tok::OpenParen if naming == Naming::Required || self.at_inner_declarator() => self
                .nested(TYPE_LEVEL, |parser| {
                    parser.parenthesized(|parser| parser.steps(&mut inner, attributes, naming))
                })?,
            _ if naming == Naming::Required => return Err(self.expected("a name")),
            _ => None,
        };
        let outermost_suffix = steps.len();
        loop {
            steps.push(match self.peek() {
                Tok::OpenParen => self.nested(TYPE_LEVEL, Self::parameters)?,
                Tok::OpenBracket if !self.at_standard_attribute() => Derivation::Array(self.brackets()?),
                _ => break,
            });
        }
        steps[outermost_suffix..].reverse();
        steps.extend(inner);
        Ok(name)
    }

    /// `name (:: name)*`, as one token.
    fn qualified_name(&mut self) -> Result<Token> {
        let first = self.bump();
        if self.peek() != Tok::ColonColon {
            return Ok(first);
        }
        let mut name = self.spelling(first).to_owned();
        while self.eat(Tok::ColonColon) {
            let part = self.identifier()?;
            name.extend(["::", self.spelling(part)]);
        }
        Ok(Token { symbol: self.input.unit.names.intern(&name), ..first })
    }

    /// Whether the `(` here encloses a declarator, rather than the parameters of an unnamed function.
    fn at_inner_declarator(&mut self) -> bool {
        match (self.ahead(1).kind, self.modifier_word(1, Naming::Optional)) {
            (Tok::Star | Tok::Amp | Tok::OpenParen, _) => true,
            // A word in the brackets is a marker of a parameter, as in `[in]`.
            (Tok::OpenBracket, _) => !matches!(self.ahead(2).kind, Tok::Identifier | Tok::OpenBracket),
            (_, Some(Keyword::Convention(_) | Keyword::Attribute | Keyword::Unsupported)) => true,
            (_, Some(Keyword::Register | Keyword::Ignored)) => self.ahead(2).kind == Tok::Star,
            // In a script's `int (x)`, an unknown `x` is far likelier to be a misspelt type than a name.
            (Tok::Identifier, None) => {
                self.ahead(2).kind == Tok::CloseParen
                    && (self.current().at.in_header() || self.ahead(3).kind.opens())
                    && !self.starts_type(1)
            }
            _ => false,
        }
    }

    /// `array-suffix = [ (static | qualifier)* [ length | ? | * ] ]`
    fn brackets(&mut self) -> Result<Brackets> {
        self.bump();
        let mut is_static = false;
        while matches!(self.peek(), Tok::Keyword(Keyword::Static | Keyword::Const | Keyword::Ignored)) {
            is_static |= self.bump().kind == Tok::Keyword(Keyword::Static);
        }
        let start = self.cursor;
        let is_star = self.in_parameters && self.ahead(1).kind == Tok::CloseBracket && self.eat(Tok::Star);
        let open = is_star || self.eat(Tok::Question) || self.peek() == Tok::CloseBracket;
        let may_vary = |token: &Token| matches!(token.kind, Tok::Identifier | Tok::Dot | Tok::Star);
        let length = match (!open).then(|| self.count()).transpose() {
            // Such as `double row[n]`, or a manual page's `void buf[.count]`.
            Err(_) if self.in_parameters && self.tokens[start..].iter().any(may_vary) => {
                self.cursor = start;
                self.skip_item()?;
                None
            }
            length => length?,
        };
        self.expect(Tok::CloseBracket)?;
        Ok(Brackets { length, start: (!open).then_some(start), is_static })
    }

    /// `parameters = ( [ void | parameter (, parameter)* [, ...] | ... ] )`
    fn parameters(&mut self) -> Result<Derivation> {
        let outer = std::mem::replace(&mut self.in_parameters, true);
        let step = self.parenthesized(Self::parameter_list);
        self.in_parameters = outer;
        step
    }

    fn parameter_list(&mut self) -> Result<Derivation> {
        let (mut params, mut lengths, mut variadic) = (Vec::new(), Vec::new(), false);
        let mut more = self.peek() != Tok::CloseParen;
        while more {
            variadic = self.eat(Tok::Ellipsis);
            if variadic {
                break;
            }
            let first = self.current();
            let (param, stated) = self.parameter()?;
            if param.ty.pointee().is_some() && (stated.annotation.is_some() || !stated.dimensions.is_empty())
            {
                lengths.push((params.len(), stated));
            }
            more = self.eat(Tok::Comma);
            match param.ty.kind() {
                Kind::Void if more || !params.is_empty() || param.name.is_some() => {
                    bail_at!(self, first, "a parameter cannot be 'void'")
                }
                Kind::Void => {}
                _ => params.push(param),
            }
        }
        if !variadic && self.peek() != Tok::CloseParen {
            return Err(self.expected("',' or ')'"));
        }
        Ok(Derivation::Function { params: self.bind_lengths(params, &lengths)?, variadic })
    }

    /// `parameter = [ [marker] ] [ out | inout ] specifiers declarator [ = default ]`
    fn parameter(&mut self) -> Result<(Param, Stated)> {
        // Microsoft's documentation puts `[in, optional]` here.
        while self.peek() == Tok::OpenBracket {
            self.skip_balanced()?;
        }
        self.eat(Tok::Keyword(Keyword::Register));
        let first = self.current();
        let direction = self.direction();
        let specifiers = self.specifiers(Naming::Optional)?;
        let Declarator { name, ty, attributes, dimensions } =
            self.declarator(&specifiers, Naming::Optional)?;
        if self.eat(Tok::Assign) {
            self.skip_item()?;
        }
        let (ty, length) = self.decay(ty);
        if direction != Direction::In && ty.pointee().is_none() {
            let word = self.spelling(first);
            bail_at!(self, first, "an {word} parameter is a pointer: write '{word} {}'", ty.pointer());
        }
        let param = Param { name: name.map(|name| self.name(name)), direction, length, ..Param::new(ty) };
        Ok((param, Stated { first, dimensions, annotation: attributes.annotation }))
    }

    fn direction(&mut self) -> Direction {
        let token = self.current();
        let direction = match self.spelling(token) {
            _ if token.at.in_header() => return Direction::In,
            "out" => Direction::Out,
            "inout" => Direction::InOut,
            _ => return Direction::In,
        };
        let is_typedef = self.meaning(token).ordinary.is_some() && self.starts_type(0);
        let type_follows =
            matches!(self.ahead(1).kind, Tok::Identifier | Tok::Keyword(_) | Tok::Placeholder(_));
        if !type_follows || (is_typedef && !self.starts_type(1)) {
            return Direction::In;
        }
        self.bump();
        direction
    }

    /// The type that a parameter declared as `ty` really has, and the length that it was given.
    fn decay(&self, ty: Type) -> (Type, Option<u64>) {
        match ty.kind() {
            Kind::Array(element, length) => (element.pointer(), *length),
            Kind::Function(_) => (ty.pointer(), None),
            Kind::Record(record) if self.input.unit.transparent_unions.contains(record) => {
                let first = record.body().ok().and_then(|body| Some(body.fields.first()?.ty.clone()));
                (first.unwrap_or(ty), None)
            }
            _ => (ty.unqualified(), None),
        }
    }

    fn apply(&self, mut ty: Type, steps: Derivations, at: Token) -> Result<Type> {
        // A convention belongs to the function just made, or else to the next one.
        let mut waiting = None;
        for step in steps {
            ty = match (step, ty.kind()) {
                (Derivation::Pointer, _) => ty.pointer(),
                (Derivation::Reference { is_rvalue }, _) => ty.reference(is_rvalue),
                (Derivation::Const, _) => ty.constant(),
                (Derivation::Array(Brackets { length, .. }), _) if self.in_parameters => ty.array(length),
                (Derivation::Array(Brackets { length, .. }), _) => {
                    self.locate(at, ty.array(length.or(Some(0))).extent(self.arithmetic.target))?;
                    ty.array(length)
                }
                (Derivation::Function { .. }, Kind::Array(..) | Kind::Function(_)) => {
                    bail_at!(self, at, "a function cannot return '{ty}'")
                }
                (Derivation::Function { params, variadic }, _) => {
                    let mut signature = Signature { variadic, ..Signature::new(ty.unqualified(), params) };
                    self.set_convention(&mut signature, waiting.take());
                    Type::new(Kind::Function(Arc::new(signature)))
                }
                (Derivation::Convention(convention), Kind::Function(_)) => {
                    self.with_convention(ty, Some(convention))
                }
                (Derivation::Convention(convention), _) => {
                    waiting = Some(convention);
                    ty
                }
            };
            if ty.depth() > MAX_DEPTH {
                bail_at!(self, at, "this type is nested more than {MAX_DEPTH} deep");
            }
        }
        Ok(self.with_convention(ty, waiting))
    }

    fn set_convention(&self, signature: &mut Signature, written: Option<Convention>) {
        if written == Some(Convention::Stdcall) && self.arithmetic.target.os == crate::target::Os::Windows {
            let is_text = |ty: &Type| {
                ty.pointee().is_some_and(|pointee| *pointee.kind() == Kind::Int(crate::types::Int::Char))
            };
            for param in signature.params.iter_mut().filter(|param| is_text(&param.ty)) {
                param.ty = param.ty.with_encoding(crate::types::UNSTATED_ENCODING);
            }
        }
        // Microsoft's compiler allows `thiscall` only on a method, whatever the processor.
        if written == Some(Convention::Thiscall) && self.arithmetic.target.has_microsoft_classes() {
            *signature = signature.clone().as_method(true);
        }
        match written.map(|written| self.arithmetic.target.convention(written)) {
            Some(convention @ (Convention::MsAbi | Convention::SysvAbi)) => signature.convention = convention,
            // A callee cannot pop arguments that it cannot count, so compilers fall back to cdecl.
            Some(convention) if !signature.variadic => signature.convention = convention,
            _ => {}
        }
    }

    fn with_convention(&self, ty: Type, convention: Option<Convention>) -> Type {
        self.with_function_attributes(ty, &Attributes { convention, ..Attributes::default() })
    }

    /// Gives `attributes` to the function that `ty` is, or leads to through pointers and arrays.
    pub(super) fn with_function_attributes(&self, ty: Type, attributes: &Attributes) -> Type {
        let Attributes { convention, format, sentinel, non_null, is_method, ref accesses, .. } = *attributes;
        if (convention, format, sentinel, non_null, is_method) == (None, None, None, 0, false)
            && accesses.is_empty()
        {
            return ty;
        }
        let edit = |signature: &mut Signature| {
            self.set_convention(signature, convention);
            signature.result_follows_this |= is_method && signature.result.as_record().is_some();
            signature.sentinel = sentinel.filter(|_| signature.variadic).or(signature.sentinel);
            accesses.iter().for_each(|access| access.apply(&mut signature.params));
            if let Some(format) = format.filter(|format| format.param < signature.params.len()) {
                signature.format = signature.variadic.then_some(format);
            }
            for (index, param) in signature.params.iter_mut().enumerate().take(64) {
                param.non_null |= non_null >> index & 1 == 1 && param.ty.pointee().is_some();
            }
        };
        edit_function(&ty, &edit).unwrap_or(ty)
    }
}

/// `ty` with its function edited, if it has one and that changes it.
fn edit_function(ty: &Type, edit: &dyn Fn(&mut Signature)) -> Option<Type> {
    let edited = match ty.kind() {
        Kind::Pointer(pointee) => edit_function(pointee, edit)?.pointer(),
        Kind::Array(element, length) => edit_function(element, edit)?.array(*length),
        Kind::Function(original) => {
            let mut signature = Signature::clone(original);
            edit(&mut signature);
            (signature != **original).then(|| Type::new(Kind::Function(Arc::new(signature))))?
        }
        _ => return None,
    };
    Some(if ty.is_const() { edited.constant() } else { edited })
}
