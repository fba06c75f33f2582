//! The types and constants that are declared inside a class.
//!
//! While the class is read they hide any others of the same name. Afterwards each is `Class::name`, and also keeps its
//! plain name as in C, unless something else has that.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::Parser;
use crate::Error;
use crate::c::builtin;
use crate::c::names::{Declared, Meaning, Symbol};
use crate::c::token::{Tok, Token};
use crate::types::{Kind, Name};

#[derive(Default)]
pub struct Scopes {
    /// The classes that are being read.
    open: Vec<OpenClass>,
    /// The plain names that only a class's member has.
    lent: FxHashSet<Symbol>,
}

struct OpenClass {
    tag: Token,
    /// The names that it declares, each with what it meant outside.
    hidden: Vec<(Token, Meaning)>,
}

impl Parser<'_> {
    pub(in super::super) fn enter_class(&mut self, tag: Token) {
        self.cxx.names.open.push(OpenClass { tag, hidden: Vec::new() });
    }

    /// Clears the way for a declaration of `name`, if that hides what it means so far.
    pub(in super::super) fn claim(&mut self, name: Token) {
        let is_free = match self.cxx.names.open.last() {
            None => !self.cxx.names.lent.is_empty() && self.cxx.names.lent.remove(&name.symbol),
            Some(class) => {
                class.hidden.iter().all(|(known, _)| known.symbol != name.symbol)
                    && !self.spelling(name).contains("::")
                    && self.follows_cxx(name)
            }
        };
        if is_free {
            let outer = self.replace_meaning(name.symbol, Meaning::default());
            if let Some(class) = self.cxx.names.open.last_mut() {
                class.hidden.push((name, outer));
            }
        }
    }

    /// Gives `symbol` what `meaning` says of all but macros, and returns what it had.
    fn replace_meaning(&mut self, symbol: Symbol, meaning: Meaning) -> Meaning {
        self.has_bound = true;
        let own = self.input.unit.names.edit(symbol);
        let old = own.clone();
        (own.ordinary, own.tag) = (meaning.ordinary, meaning.tag);
        old
    }

    /// Lets the class that is being read see the `names` that were declared inside its `base`.
    pub(super) fn inherit_names(&mut self, base: &str, names: &[Name], at: Token) {
        for name in names {
            let all = &mut self.input.unit.names;
            let (symbol, qualified) = (all.intern(name), all.intern(&format!("{base}::{name}")));
            let meaning = all.meaning(qualified).clone();
            self.claim(Token { symbol, ..at });
            self.replace_meaning(symbol, meaning);
        }
    }

    /// The names that the class being read has declared or inherited.
    pub(super) fn member_names(&self) -> Vec<Name> {
        let hidden = self.cxx.names.open.last().into_iter().flat_map(|class| &class.hidden);
        hidden.map(|&(name, _)| self.name(name)).collect()
    }

    pub(in super::super) fn leave_class(&mut self) {
        let Some(OpenClass { tag, hidden }) = self.cxx.names.open.pop() else { return };
        for (name, outer) in hidden {
            let (inner, qualified) = (self.meaning(name).clone(), self.joined(tag, name));
            self.replace_meaning(qualified.symbol, inner.clone());
            let (unit, word) = (&self.input.unit, self.spelling(name));
            let is_known = builtin::entity(unit.target, word).is_some() || unit.is_windows_name(word);
            let is_taken = outer.ordinary.is_some() || outer.tag.is_some();
            let is_enclosed =
                |class: &OpenClass| class.hidden.iter().any(|(known, _)| known.symbol == name.symbol);
            let is_lent =
                self.cxx.names.lent.contains(&name.symbol) && !self.cxx.names.open.iter().any(is_enclosed);
            if !is_known && !is_taken {
                self.cxx.names.lent.insert(name.symbol);
            } else if is_lent && !is_same(&inner, &outer) {
                let example = self.spelling(qualified);
                let reason = self.error(
                    name,
                    format_args!("several classes have a '{word}'; name one, as in '{example}'"),
                );
                let ordinary = Some(Arc::new(Declared { item: Err(reason), at: name.at }));
                self.replace_meaning(name.symbol, Meaning { ordinary, ..Meaning::default() });
            } else {
                self.replace_meaning(name.symbol, outer);
            }
        }
    }

    /// `outer::name`, as one token.
    pub(super) fn joined(&mut self, outer: Token, name: Token) -> Token {
        let text = format!("{}::{}", self.spelling(outer), self.spelling(name));
        Token { symbol: self.input.unit.names.intern(&text), ..name }
    }

    /// `name` as it is known outside the class that is being read.
    pub(super) fn member_token(&mut self, name: Token) -> Token {
        self.cxx.names.open.last().map(|class| class.tag).map_or(name, |tag| self.joined(tag, name))
    }

    pub(super) fn bind_member_unusable(&mut self, name: Token, reason: &Error) {
        let name = self.member_token(name);
        self.bind_unusable(name, reason);
    }

    /// The name under which a library exports the member `name`, if a class is being read.
    pub(in super::super) fn member_symbol(&self, name: Token) -> Option<Name> {
        let classes = self.cxx.names.open.iter().map(|class| self.spelling(class.tag));
        let path: Vec<&str> = self.cxx.blocks.iter().flatten().map(|name| &**name).chain(classes).collect();
        (!self.cxx.names.open.is_empty())
            .then(|| format!("{}::{}", path.join("::"), self.spelling(name)).into())
    }

    /// Skips the qualifiers of `a::b::name`, and gives the token that stands for it, which is not yet read.
    ///
    /// All namespaces are one, apart from `std`, of which only what C has too is known.
    pub(in super::super) fn scoped_name(&mut self) -> crate::Result<Token> {
        self.eat(Tok::ColonColon);
        let (first, mut outer) = (self.current(), None);
        while self.peek() == Tok::Identifier && self.ahead(1).kind == Tok::ColonColon {
            outer = Some(self.current());
            self.cursor += 2;
        }
        let name = self.current();
        let Some(outer) = outer.filter(|_| name.kind == Tok::Identifier) else { return Ok(name) };
        let (unit, word) = (&self.input.unit, self.spelling(name));
        let is_from_c = word.ends_with("_t") || ["FILE", "tm", "va_list", "timespec"].contains(&word);
        if self.spelling(first) == "std" && !is_from_c {
            bail_at!(
                self,
                first,
                "'std::{word}' is of C++'s standard library, whose types only a compiler knows"
            );
        }
        let is_enum =
            self.meaning(outer).tag.as_ref().is_some_and(|tag| matches!(tag.item.kind(), Kind::Enum(_)));
        let joined = format!("{}{}{word}", self.spelling(outer), if is_enum { "_" } else { "::" });
        let is_declared = |meaning: &Meaning| meaning.ordinary.is_some() || meaning.tag.is_some();
        let symbol = unit.names.find(&joined).filter(|&symbol| is_declared(unit.names.meaning(symbol)));
        Ok(symbol.map_or(name, |symbol| Token { symbol, ..name }))
    }
}

fn is_same(a: &Meaning, b: &Meaning) -> bool {
    let identity = |it: &Meaning| (it.ordinary.as_ref().map(Arc::as_ptr), it.tag.as_ref().map(Arc::as_ptr));
    identity(a) == identity(b)
}
