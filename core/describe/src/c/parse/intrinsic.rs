//! What the compiler itself works out: `sizeof`, `offsetof`, `_Generic` and its builtin functions.

use std::sync::Arc;

use super::{Parser, TYPE_LEVEL};
use crate::c::expr::{Expr, Operator, Primitive};
use crate::c::files::FileId;
use crate::c::keyword::Keyword;
use crate::c::lexer::Lexer;
use crate::c::token::{Tok, Token};
use crate::c::typing::{decayed, is_same};
use crate::c::value::Value;
use crate::c::{sse, template};
use crate::code::Unary;
use crate::entity::Declaration;
use crate::target::{Arch, Extent, Os, Target};
use crate::types::{Float, Int, Kind, Type};
use crate::{Result, error};

/// What `__has_builtin` says.
pub fn is_known_builtin(name: &str) -> bool {
    const READ_HERE: &str = "offsetof constant_p choose_expr types_compatible_p va_arg unreachable trap";
    let is_known = |stem| READ_HERE.split(' ').any(|it| it == stem) || template::library_type(stem).is_some();
    name.strip_prefix("__builtin_").is_some_and(is_known) || template::of_builtin(name).is_some()
}

impl Parser<'_> {
    /// `(sizeof | _Alignof) (unary | ( type-name )) | __builtin_offsetof ( type-name , designator )`
    pub(super) fn measure(&mut self, keyword: Keyword) -> Result<Expr> {
        let pick: fn(Extent, &Type, Target) -> u64 = match keyword {
            Keyword::Sizeof => |extent, _, _| extent.size,
            Keyword::Alignof => |extent, _, _| extent.align,
            Keyword::PreferredAlignof => preferred_align,
            Keyword::Offsetof => {
                self.bump();
                return self.parenthesized(Self::offset_of);
            }
            _ => return Err(self.expected("a value")),
        };
        let (token, target) = (self.bump(), self.arithmetic.target);
        let ty = match self.peek() == Tok::OpenParen && self.starts_type(1) {
            true => match self.parenthesized(Self::type_name)? {
                ty if self.peek() != Tok::OpenBrace => ty,
                ty => self.compound_literal(&ty).and_then(|operand| self.type_of_expr(token, &operand))?,
            },
            false => match self.unary()? {
                array if let Some(size) = self.locals.varying_size(&array) => return Ok(size),
                operand => self.type_of_expr(token, &operand)?,
            },
        };
        // GNU C gives these a size, for arithmetic on pointers to them.
        if self.arithmetic.in_code && matches!(ty.kind(), Kind::Void | Kind::Function(_)) {
            return Ok(Expr::Value(self.arithmetic.size(1)));
        }
        let extent = self.locate(token, ty.extent(target))?;
        Ok(Expr::Value(self.arithmetic.size(pick(extent, &ty, target))))
    }

    fn offset_of(&mut self) -> Result<Expr> {
        let ty = self.type_name()?;
        self.expect(Tok::Comma)?;
        let first = self.current();
        self.locate(first, crate::c::expr::field(&ty, self.spelling(first)))?;
        let member = self.member_of(Expr::at(0, &ty, self.arithmetic)?)?;
        let member = self.suffixes(member)?;
        let address = self.build(Operator::AddressOf, vec![member])?;
        self.build(Operator::Cast(self.arithmetic.size(0).ty(self.arithmetic.target)), vec![address])
    }

    /// What follows `name`, if the compiler itself gives that a meaning.
    pub(super) fn builtin(&mut self, name: Token) -> Result<Option<Expr>> {
        let (word, target) = (self.name(name), self.arithmetic.target);
        let (is_called, meaning) = (self.peek() == Tok::OpenParen, self.meaning(name));
        let is_free = meaning.code.is_none() && self.locals.find(name.symbol).is_none();
        let template = match &*word {
            _ if !is_called || !is_free => None,
            _ if let Some(text) = template::of_library(&word) => {
                Some(text.into()).filter(|_| self.arithmetic.in_code)
            }
            _ if word.starts_with("_mm_") && matches!(target.arch, Arch::X86 | Arch::X86_64) => {
                sse::template(&word)
            }
            _ if target.os == Os::Windows => {
                template::of_builtin(&word).or_else(|| template::of_microsoft(&word))
            }
            _ => template::of_builtin(&word),
        };
        if let Some(template) = template {
            self.bump();
            let arguments = self.call_arguments()?;
            let outer = std::mem::replace(&mut self.arguments, arguments.into_iter().map(Some).collect());
            let result = self.read_template(&template, name, Self::expression);
            self.arguments = outer;
            return result.map(Some);
        }
        Ok(Some(match &*word {
            "__func__" | "__FUNCTION__" | "__PRETTY_FUNCTION__" if self.arithmetic.in_code => {
                Expr::Value(Value::Bytes(self.locals.owner.as_bytes().into()))
            }
            "_Generic" => self.parenthesized(Self::generic_selection)?,
            "static_cast" | "reinterpret_cast" | "const_cast" if self.eat(Tok::Less) => {
                let ty = self.type_name()?;
                self.expect(Tok::Greater)?;
                let operand = self.parenthesized(Self::expression)?;
                self.build(Operator::Cast(ty), vec![operand])?
            }
            _ if let Some(stem) = word.strip_prefix("__builtin_") => self.special_builtin(stem, name)?,
            _ => return Ok(None),
        }))
    }

    /// Reads C `text` of our own by `rule`, as if it stood at the token `site`.
    fn read_template<T>(&mut self, text: &str, site: Token, rule: fn(&mut Self) -> Result<T>) -> Result<T> {
        let names = &mut self.input.unit.names;
        let tokens = Lexer::new(Arc::new(text.replace('\n', " ").replace('@', " @ ")), FileId::TEXT, 0)
            .rest_of_line(names);
        let classified = tokens.into_iter().map(|token| {
            let argument = names.spelling(token).strip_prefix('$').and_then(|digits| digits.parse().ok());
            let keyword = names.keyword(token.symbol).filter(|_| token.kind == Tok::Identifier);
            let kind = argument.map(Tok::Parameter).or(keyword.map(Tok::Keyword)).unwrap_or(token.kind);
            Token { kind, at: site.at, ..token }
        });
        let tokens = classified.collect();
        self.nested(TYPE_LEVEL, |parser| parser.replay(tokens, rule))
    }

    /// `@ name ( arguments )`, in a template.
    pub(super) fn primitive(&mut self) -> Result<Expr> {
        self.bump();
        let name = self.identifier()?;
        if self.spelling(name) == "nan" {
            return Ok(Expr::Value(Value::Float(f64::NAN, Float::Double)));
        }
        let primitive = template::primitive(self.spelling(name)).ok_or_else(|| self.unsupported(name))?;
        self.expect(Tok::OpenParen)?;
        let arguments = self.call_arguments()?;
        let first =
            || arguments.first().map_or(Err(self.unsupported(name)), |it| self.type_of_expr(name, it));
        let ty = match primitive {
            Primitive::Unary(Unary::SwapBytes) => first()?,
            Primitive::Unary(_) | Primitive::Compare => Type::int(Int::Int),
            Primitive::Copy | Primitive::Fill | Primitive::Allocate => Type::new(Kind::Void).pointer(),
            Primitive::Length => self.arithmetic.size(0).ty(self.arithmetic.target),
            Primitive::AtomicLoad | Primitive::Exchange => match decayed(&first()?).pointee() {
                Some(pointee) => pointee.unqualified(),
                None => bail_at!(self, name, "an atomic operation needs a pointer"),
            },
            _ => Type::new(Kind::Void),
        };
        self.build(Operator::Primitive(primitive, ty), arguments)
    }

    /// `assignment (, (type-name | default) : assignment)+`
    fn generic_selection(&mut self) -> Result<Expr> {
        let first = self.current();
        let subject = self.assignment()?;
        let ty = decayed(&self.type_of_expr(first, &subject)?);
        let (mut chosen, mut default) = (None, None);
        while self.eat(Tok::Comma) {
            let is_default = self.is_word(0, "default");
            self.cursor += usize::from(is_default);
            let offered = (!is_default).then(|| self.type_name()).transpose()?;
            self.expect(Tok::Colon)?;
            let value = self.assignment()?;
            match offered {
                Some(offered) if offered.is_const() || !is_same(&offered, &ty, self.arithmetic.target) => {}
                Some(_) => chosen = chosen.or(Some(value)),
                None => default = Some(value),
            }
        }
        chosen.or(default).ok_or_else(|| self.error(first, format_args!("'_Generic' has no case for '{ty}'")))
    }

    /// The rest of a builtin that no template can stand for.
    fn special_builtin(&mut self, stem: &str, name: Token) -> Result<Expr> {
        match stem {
            "types_compatible_p" => self.parenthesized(|parser| {
                let first = parser.type_name()?;
                parser.expect(Tok::Comma)?;
                Ok(Expr::Value(Value::truth(is_same(&first, &parser.type_name()?, parser.arithmetic.target))))
            }),
            "va_arg" => self.parenthesized(|parser| {
                let list = parser.assignment()?;
                parser.expect(Tok::Comma)?;
                let ty = parser.type_name()?.unqualified();
                parser.build(Operator::Primitive(Primitive::NextInList, ty), vec![list])
            }),
            "constant_p" | "choose_expr" | "unreachable" | "trap" | "debugtrap" => {
                self.expect(Tok::OpenParen)?;
                let mut arguments = self.call_arguments()?;
                match (stem, &arguments[..]) {
                    ("constant_p", [operand]) => {
                        Ok(Expr::Value(Value::truth(matches!(operand, Expr::Value(_)))))
                    }
                    ("choose_expr", [Expr::Value(condition), _, _]) => {
                        Ok(arguments.swap_remove(if condition.is_true() { 1 } else { 2 }))
                    }
                    ("unreachable" | "trap" | "debugtrap", []) => {
                        let reached = Expr::Unusable(error!(Value, "it reached '__builtin_{stem}'"));
                        self.build(Operator::Valued, vec![reached])
                    }
                    _ => bail_at!(self, name, "'__builtin_{stem}' cannot take these arguments"),
                }
            }
            // Most others are the C library's function of the same name.
            _ => {
                let symbol = self.input.unit.names.intern(stem);
                if let Ok(declared @ Expr::Global(_)) = self.value_of(Token { symbol, ..name }) {
                    return Ok(declared);
                }
                let Some(text) = template::library_type(stem) else {
                    let reason = self.unsupported(name);
                    return if self.peek() == Tok::OpenParen {
                        Ok(Expr::Unusable(reason))
                    } else {
                        Err(reason)
                    };
                };
                let ty = self.read_template(&text, name, Self::type_name)?;
                Ok(Expr::Global(Box::new(Declaration { name: stem.into(), symbol: None, ty, origin: None })))
            }
        }
    }
}

/// The alignment of a variable of type `ty`, which on i386 may exceed that of a member.
fn preferred_align(extent: Extent, ty: &Type, target: Target) -> u64 {
    match ty.kind() {
        _ if ty.explicit_align().is_some() => extent.align,
        Kind::Int(_) | Kind::Enum(_) | Kind::Float(_) if extent.size == 8 => 8,
        Kind::Complex(Float::Double) => 8,
        Kind::Array(element, _) => {
            element.extent(target).map_or(1, |inner| preferred_align(inner, element, target))
        }
        _ => extent.align,
    }
}
