//! Interned spellings and what each one means, with a journal that can undo any change.
//!
//! A spelling is hashed once, by the lexer. After that, asking whether it is a macro, a keyword or
//! a typedef name is an array access.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::files::Position;
use super::keyword::Keyword;
use super::parse::Definition;
use super::preprocess::{Macro, Replacement};
use super::token::Token;
use crate::entity::Entity;
use crate::types::{Name, Type};
use crate::{Result, Target};

/// An interned spelling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol(u32);

impl Symbol {
    /// The empty spelling.
    pub const NONE: Self = Self(0);
}

/// Something declared, and where.
pub struct Declared<T> {
    pub item: T,
    pub at: Position,
}

/// What one identifier means in each of C's name spaces.
#[derive(Clone, Default)]
pub struct Meaning {
    pub definition: Option<Arc<Macro>>,
    /// The macro's tokens, once it has been used.
    pub replacement: Option<Arc<Replacement>>,
    /// As a typedef name, function, variable or enumerator; or why that cannot be used.
    pub ordinary: Option<Arc<Declared<Result<Entity>>>>,
    /// The body or the initialiser that it was defined with.
    pub code: Option<Arc<Definition>>,
    pub tag: Option<Arc<Declared<Type>>>,
}

struct Interned {
    text: Name,
    keyword: Option<Keyword>,
    expanding: bool,
    meaning: Meaning,
}

/// Every spelling that a scope has met.
pub struct Names {
    target: Target,
    symbols: FxHashMap<Name, Symbol>,
    entries: Vec<Interned>,
    journal: Vec<(Symbol, Meaning)>,
}

impl Names {
    pub fn new(target: Target) -> Self {
        let mut names = Self { target, symbols: FxHashMap::default(), entries: vec![], journal: vec![] };
        names.intern("");
        names
    }

    /// Keywords and predefined macros are recognised when first met, so a new scope costs nothing.
    pub fn intern(&mut self, text: &str) -> Symbol {
        self.find(text).unwrap_or_else(|| {
            let symbol = Symbol(self.entries.len() as u32);
            let definition = Macro::predefined(self.target, text).map(Arc::new);
            let meaning = Meaning { definition, ..Meaning::default() };
            let entry = Interned { text: text.into(), keyword: Keyword::of(text), expanding: false, meaning };
            self.symbols.insert(entry.text.clone(), symbol);
            self.entries.push(entry);
            symbol
        })
    }

    /// Has the predefined macros be those of a compiler for `target`.
    pub fn pose_as(&mut self, target: Target) {
        if std::mem::replace(&mut self.target, target) == target {
            return;
        }
        for Interned { text, meaning, .. } in &mut self.entries {
            if meaning.definition.as_ref().is_none_or(|it| matches!(**it, Macro::Text { at: None, .. })) {
                (meaning.definition, meaning.replacement) =
                    (Macro::predefined(target, text).map(Arc::new), None);
            }
        }
    }

    #[inline]
    pub fn find(&self, text: &str) -> Option<Symbol> {
        self.symbols.get(text).copied()
    }

    fn entry(&self, symbol: Symbol) -> &Interned {
        &self.entries[symbol.0 as usize]
    }

    pub fn text(&self, symbol: Symbol) -> &Name {
        &self.entry(symbol).text
    }

    pub fn spelling(&self, token: Token) -> &str {
        token.kind.punctuator().unwrap_or_else(|| self.text(token.symbol))
    }

    /// `tokens` as text, with one space wherever there was any.
    pub fn spell(&self, tokens: &[Token]) -> String {
        let mut text = String::new();
        for &token in tokens {
            if token.spaced && !text.is_empty() {
                text.push(' ');
            }
            text.push_str(self.spelling(token));
        }
        text
    }

    pub fn keyword(&self, symbol: Symbol) -> Option<Keyword> {
        self.entry(symbol).keyword
    }

    /// Whether we are inside the expansion of this macro.
    pub fn is_expanding(&self, symbol: Symbol) -> bool {
        self.entry(symbol).expanding
    }

    pub fn set_expanding(&mut self, symbol: Symbol, expanding: bool) {
        self.entries[symbol.0 as usize].expanding = expanding;
    }

    pub fn meaning(&self, symbol: Symbol) -> &Meaning {
        &self.entry(symbol).meaning
    }

    /// The meaning, to be changed. What it was goes into the journal.
    pub fn edit(&mut self, symbol: Symbol) -> &mut Meaning {
        let meaning = &mut self.entries[symbol.0 as usize].meaning;
        self.journal.push((symbol, meaning.clone()));
        meaning
    }

    /// Every spelling with its meaning, in the order first met.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Meaning)> {
        self.entries.iter().map(|entry| (&entry.text, &entry.meaning))
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// How many edits have not been committed.
    pub fn edits(&self) -> usize {
        self.journal.len()
    }

    pub fn commit(&mut self) {
        self.journal = Vec::new();
    }

    /// Undoes all but the first `edits` of the edits that were not committed.
    pub fn undo(&mut self, edits: usize) {
        for (symbol, meaning) in self.journal.drain(edits..).rev() {
            self.entries[symbol.0 as usize].meaning = meaning;
        }
    }

    /// Undoes the edits that were not committed, and forgets all but the first `count` spellings.
    pub fn roll_back(&mut self, count: usize) {
        self.undo(0);
        self.commit();
        for entry in self.entries.drain(count..) {
            self.symbols.remove(&entry.text);
        }
    }
}
