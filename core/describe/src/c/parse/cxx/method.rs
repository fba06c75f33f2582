//! Methods, constructors and destructors.

use std::sync::Arc;

use super::super::attribute::Naming;
use super::outline::Outline;
use super::{Draft, Parser};
use crate::c::keyword::{Basic, Keyword};
use crate::c::token::{Tok, Token};
use crate::entity::{Declaration, Entity};
use crate::types::{Convention, DELETE, Dispatch, Kind, Method, Name, Param, Signature, Type};
use crate::{Error, Result, Target, bail};

/// A method as its class declares it, before it has a slot.
pub struct Written {
    pub method: Method,
    pub is_virtual: bool,
    pub is_destructor: bool,
    /// Whether it says `override`.
    overrides: bool,
    /// Why no library has its code, unless it is virtual.
    inline: Option<Error>,
}

/// What follows a method's parameters.
#[derive(Default)]
struct Suffix {
    is_const: bool,
    overrides: bool,
    is_defaulted: bool,
    is_deleted: bool,
    /// `&` or `&&`.
    reference: &'static str,
    attributes: Vec<Token>,
    /// The type after `->`.
    result: Vec<Token>,
}

impl Written {
    pub fn exported_type(&self) -> Result<Type> {
        self.inline.clone().map_or_else(|| self.method.ty.clone(), Err)
    }

    /// The position among `inherited` of the virtual method that it overrides.
    pub fn overridden(&self, inherited: &[Method], target: Target) -> Result<Option<usize>> {
        let Self { method: own, is_destructor, overrides, .. } = self;
        let name = if *is_destructor { DELETE } else { &*own.name };
        let namesakes =
            || inherited.iter().enumerate().filter(|(_, it)| it.slot().is_some() && &*it.name == name);
        let count = |method: &Method| method.signature().map(|signature| signature.params.len());
        // A table that was declared in C has no overloads, and its types are only like those of C++.
        let is_same =
            |other: &Method| other.key.as_ref().map_or(count(other) == count(own), |_| other.key == own.key);
        let Some((index, found)) = namesakes().find(|(_, other)| *is_destructor || is_same(other)) else {
            let mut doubtful = namesakes().filter(|(_, other)| other.ty.is_err() || own.ty.is_err());
            return match (doubtful.next(), doubtful.next()) {
                (Some((index, _)), None) if *overrides => Ok(Some(index)),
                (None, _) if !*overrides => Ok(None),
                (None, _) => bail!(Declaration, "'{name}' overrides no method that is known"),
                _ => bail!(
                    Declaration,
                    "whether '{name}' overrides its base's depends on types that cannot be read"
                ),
            };
        };
        let result = |method: &Method| method.signature()?.result.pointee().cloned();
        if let Some((own, base)) = result(own).zip(result(found))
            && own.offset_of_base(&base, target).is_some_and(|offset| offset > 0)
        {
            bail!(
                Declaration,
                "'{name}' returns a class whose base lies at an offset, which takes a hidden slot"
            );
        }
        Ok(Some(index))
    }
}

impl Parser<'_> {
    /// Reads the member that starts here, if it is a function.
    pub(super) fn method(&mut self, draft: &mut Draft) -> Result<bool> {
        let Some(outline) = self.function_outline()? else { return Ok(false) };
        let (Some(index), Some(params)) = (outline.name, outline.params.clone()) else { return Ok(false) };
        let name = self.tokens[index];
        let text = self.name(name);
        let (is_constructor, is_destructor) = (Some(&text) == draft.tag().as_ref(), text.starts_with('~'));
        let has_result = !(is_constructor || is_destructor || (outline.is_operator && outline.words == 0));
        if has_result && outline.words == 0 {
            return Ok(false);
        }
        let mut head = self.tokens[outline.start..index].to_vec();
        let says = |word: &str| head.iter().any(|&token| self.spelling(token) == word);
        let allocates = text.starts_with("operator new") || text.starts_with("operator delete");
        let (is_virtual, is_static) = (says("virtual"), says("static") || allocates);
        let is_cdecl = ["cdecl", "__cdecl", "_cdecl", "CDECL", "WINAPIV"].into_iter().any(says);
        head.retain(|&token| {
            !["virtual", "explicit", "static", "constexpr", "auto"].contains(&self.spelling(token))
        });

        let suffix = self.suffix_of(&outline);
        head.extend(&suffix.result);
        head.extend(
            (!has_result).then_some(Token { kind: Tok::Keyword(Keyword::Basic(Basic::Void)), ..name }),
        );
        let tokens = [&head, &self.tokens[index..params.end], &suffix.attributes].concat();
        let read = match outline.is_operator && !has_result {
            true => Err(self.error(name, "a conversion operator is not supported")),
            false => self.function_type(tokens),
        };
        // A word too many may be a macro for `virtual`, and then every later slot would be wrong.
        let is_doubtful = !["virtual", "static"].contains(&self.spelling(self.tokens[outline.start]))
            && outline.words > usize::from(has_result);
        let read = match read {
            Err(reason) if is_doubtful || !name.at.in_header() => return Err(reason),
            read => read,
        };
        self.cursor = outline.end;

        let spelt = || self.input.unit.names.spell(&self.tokens[params.clone()]);
        let qualifiers = [if suffix.is_const { " const" } else { "" }, suffix.reference].concat();
        let key = read.as_ref().map_or_else(|_| spelt(), overload_key) + &qualifiers;
        let own_type = read.as_ref().ok().and_then(|it| it.params.first()).map(|param| &param.ty);
        let takes_own = own_type.is_some_and(|ty| {
            ty.pointee().filter(|_| ty.is_reference()).unwrap_or(ty).kind() == draft.ty.kind()
        });
        let moves = own_type.is_some_and(Type::is_rvalue_reference);
        let (traits, is_written) = (&mut draft.traits, !suffix.is_defaulted && !suffix.is_deleted);
        let assigns = takes_own && &*text == "operator=";
        traits.needs_code |= (is_destructor || (is_constructor && takes_own)) && !suffix.is_defaulted;
        traits.needs_code |= assigns && moves && !suffix.is_defaulted;
        traits.is_encapsulated |= is_constructor && is_written;
        traits.assigns |= assigns && is_written;
        draft.order.push(text.clone());
        if suffix.is_deleted && !is_virtual {
            return Ok(true);
        }

        let this = if suffix.is_const { draft.ty.constant() } else { draft.ty.clone() };
        let ty = read.map(|signature| match is_static {
            true => signature,
            false => signature.into_method(this.pointer(), self.arithmetic.target, is_cdecl),
        });
        let ty = ty.map(|signature| Type::new(Kind::Function(Arc::new(signature))));
        let (qualified, symbol) =
            (self.member_token(name), self.member_symbol(name).unwrap_or_else(|| text.clone()));
        let inline = (outline.has_body || suffix.is_defaulted).then(|| self.defined_inline(qualified));
        let method =
            Method { name: text, dispatch: Dispatch::Exported(symbol.clone()), ty, key: Some(key.into()) };
        let written = Written { method, is_virtual, is_destructor, overrides: suffix.overrides, inline };
        let is_inherited = draft.inherits(&written, self.arithmetic.target);
        match (is_virtual || is_inherited, &written.method.ty) {
            (true, Ok(_)) => {}
            (true, Err(reason)) => self.bind_unusable(qualified, reason),
            (false, _) if draft.tag().is_some() => {
                self.bind_method(qualified, symbol, written.exported_type())?
            }
            (false, _) => {}
        }
        draft.methods.extend((!is_static && !is_constructor).then_some(written));
        Ok(true)
    }

    /// Gives a method that is not virtual the name `Class::name`, under which it takes `this` first.
    fn bind_method(&mut self, name: Token, symbol: Name, ty: Result<Type>) -> Result<()> {
        let is_repeated = |old: &Result<Entity>| match (old, &ty) {
            (Ok(Entity::Function(old)), Ok(new)) => old.ty.to_string() == new.to_string(),
            (old, new) => old.is_err() && new.is_err(),
        };
        let old = self.meaning(name).ordinary.clone();
        if old.is_some_and(|old| !is_repeated(&old.item)) {
            let word = self.spelling(name);
            let reason = self.error(
                name,
                format_args!("'{word}' is overloaded; call it on its object, or bind one with func(\"{symbol}\", signature)"),
            );
            self.input.unit.names.edit(name.symbol).ordinary = None;
            self.bind_unusable(name, &reason);
            return Ok(());
        }
        match ty {
            Ok(ty) => {
                let declaration =
                    Declaration { name: self.name(name), symbol: Some(symbol), ty, origin: None };
                return self.bind(name, Entity::Function(declaration));
            }
            Err(reason) => self.bind_unusable(name, &reason),
        }
        Ok(())
    }

    fn suffix_of(&self, outline: &Outline) -> Suffix {
        let start = outline.params.as_ref().map_or(outline.end, |params| params.end);
        let (mut suffix, mut depth) = (Suffix::default(), 0_usize);
        let (mut in_result, mut in_attribute) = (false, false);
        for &token in &self.tokens[start..outline.end] {
            in_attribute = token.kind == Tok::Keyword(Keyword::Attribute)
                || (in_attribute && (depth > 0 || token.kind.opens()));
            match (token.kind, self.spelling(token)) {
                _ if in_attribute => suffix.attributes.push(token),
                _ if depth > 0 => suffix.result.extend(in_result.then_some(token)),
                (Tok::OpenBrace | Tok::Colon | Tok::Semicolon, _) => break,
                (Tok::Arrow | Tok::Assign, _) => in_result = token.kind == Tok::Arrow,
                (_, "override") => suffix.overrides = true,
                (_, "default") => suffix.is_defaulted = true,
                (_, "delete") => suffix.is_deleted = true,
                (_, "final") => {}
                _ if in_result => suffix.result.push(token),
                (Tok::Keyword(Keyword::Const), _) => suffix.is_const = true,
                (Tok::Amp | Tok::AmpAmp, _) => suffix.reference = token.kind.punctuator().unwrap_or_default(),
                _ => {}
            }
            depth =
                (depth + usize::from(token.kind.opens())).saturating_sub(usize::from(token.kind.closes()));
        }
        suffix
    }

    /// Reads `tokens`, which are not part of the input, as the declaration of one function.
    fn function_type(&mut self, mut tokens: Vec<Token>) -> Result<Signature> {
        /// More than any rule looks ahead, so that none goes on to the input.
        const ENDS: usize = 8;
        let first = tokens[0];
        tokens.extend([Token { kind: Tok::End, ..first }; ENDS]);
        let outer = (std::mem::replace(&mut self.tokens, tokens), std::mem::take(&mut self.cursor));
        let read = self.specifiers(Naming::Required).and_then(|it| self.declarator(&it, Naming::Required));
        let read = read.and_then(|declarator| match (declarator.ty.kind(), self.peek()) {
            (Kind::Function(signature), Tok::End) => Ok(Signature::clone(signature)),
            _ => Err(self.expected("the end of a method")),
        });
        (self.tokens, self.cursor) = outer;
        read
    }
}

/// The parameters as C++ tells them apart: without typedef names, but with `const` and references.
fn overload_key(signature: &Signature) -> String {
    /// Typedefs can nest function types so that spelling them out would never end.
    const LONGEST: usize = 4096;
    fn spell(ty: &Type, key: &mut String) {
        key.push_str(if ty.is_const() { "const " } else { "" });
        match ty.kind() {
            _ if key.len() > LONGEST => {}
            Kind::Pointer(inner) => {
                key.push_str(
                    ["*", "&", "&&"][usize::from(ty.is_reference()) + usize::from(ty.is_rvalue_reference())],
                );
                spell(inner, key);
            }
            Kind::Array(inner, length) => {
                key.push_str(&format!("[{length:?}]"));
                spell(inner, key);
            }
            Kind::Function(inner) => {
                spell(&inner.result, key);
                list(&inner.params, inner.variadic, key);
                key.push_str(if inner.convention == Convention::C { "" } else { "'" });
            }
            Kind::Record(record) if record.tag.is_none() => {
                key.push_str(&format!("{:p}", Arc::as_ptr(record)))
            }
            Kind::Enum(inner) if inner.tag.is_none() => key.push_str(&format!("{:p}", Arc::as_ptr(inner))),
            kind => key.push_str(&Type::new(kind.clone()).to_string()),
        }
    }
    fn list(params: &[Param], variadic: bool, key: &mut String) {
        key.push('(');
        for param in params {
            spell(&param.ty, key);
            key.push(',');
        }
        key.push_str(if variadic { "...)" } else { ")" });
    }
    let mut key = String::new();
    list(&signature.params, signature.variadic, &mut key);
    key
}
