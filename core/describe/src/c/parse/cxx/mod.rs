//! The C++ that interfaces carry: classes, their methods, and the names inside them.
//!
//! Text is read as C until it shows that it is C++. Only a few things that both accept differ, such as the size of
//! an empty struct. If one of those came earlier, the text is read again from its start.

mod class;
mod method;
mod names;
mod outline;

pub(super) use class::Draft;

use super::Parser;
use crate::c::keyword::Keyword;
use crate::c::token::{Tok, Token};
use crate::types::Name;
use crate::{Error, Result};

/// What one reading knows of C++.
#[derive(Default)]
pub(super) struct Cxx {
    /// Whether the text has shown that it is C++.
    is_known: bool,
    /// Whether something was read as C that C++ would read otherwise.
    took_for_c: bool,
    /// The open blocks, with the names of those that are namespaces.
    blocks: Vec<Vec<Name>>,
    names: names::Scopes,
}

/// What an error carries when its text must be read again, as C++.
pub struct ReadAgain;

impl Parser<'_> {
    /// Has it read all its text as C++ if `is_known`.
    pub fn with_cxx(mut self, is_known: bool) -> Self {
        let names = &self.input.unit.names;
        let is_defined = names.find("__cplusplus").is_some_and(|it| names.meaning(it).definition.is_some());
        self.cxx.is_known = is_known || is_defined;
        self
    }

    /// Notes that only C++ has what stands at `token`.
    pub(super) fn saw_cxx(&mut self, token: Token) {
        if self.is_own(token) && !std::mem::replace(&mut self.cxx.is_known, true) && self.cxx.took_for_c {
            let again = self.error(token, "this is C++").with_payload(ReadAgain);
            self.fatal.get_or_insert(again);
        }
    }

    /// Whether to follow C++ where it differs from C. The system's headers are read as C in any case.
    pub(super) fn follows_cxx(&mut self, token: Token) -> bool {
        let is_own = self.is_own(token);
        self.cxx.took_for_c |= is_own;
        let is_named_so = || {
            let suffix = self.input.unit.files.get(token.at.file).path.extension();
            suffix.is_some_and(|suffix| ["hpp", "hh", "hxx", "h++"].iter().any(|known| suffix == *known))
        };
        is_own && (self.cxx.is_known || is_named_so())
    }

    fn is_own(&self, token: Token) -> bool {
        !self.input.unit.is_luajit
            && (!token.at.in_header() || self.input.unit.files.get(token.at.file).is_own)
    }

    /// Whether the token at `distance` is a word that C++ reserves, and that the text has not declared as C allows.
    pub(super) fn is_reserved(&mut self, distance: usize, word: &str) -> bool {
        let token = self.ahead(distance);
        self.is_word(distance, word) && self.meaning(token).ordinary.is_none()
    }

    /// Whether `class` starts a type at `distance`.
    pub(super) fn at_class(&mut self, distance: usize) -> bool {
        use Keyword::{Alignas, Attribute, Declspec};
        self.is_reserved(distance, "class")
            && matches!(
                self.ahead(distance + 1).kind,
                Tok::Identifier
                    | Tok::OpenBrace
                    | Tok::OpenBracket
                    | Tok::Keyword(Attribute | Declspec | Alignas)
            )
    }

    /// How many tokens open a block here: `extern "C" {`, or `[ inline ] namespace [ name (:: name)* ] {`.
    pub(super) fn block_head(&mut self) -> Option<usize> {
        if self.peek() == Tok::Keyword(Keyword::Extern) && self.ahead(1).kind == Tok::String {
            return (self.ahead(2).kind == Tok::OpenBrace).then_some(3);
        }
        let mut length = usize::from(self.peek() == Tok::Keyword(Keyword::Ignored));
        if !self.is_reserved(length, "namespace") {
            return None;
        }
        while matches!(self.ahead(length).kind, Tok::Identifier | Tok::ColonColon) {
            length += 1;
        }
        (self.ahead(length).kind == Tok::OpenBrace).then_some(length + 1)
    }

    /// Reads the `length` tokens that [`Parser::block_head`] found.
    pub(super) fn open_block(&mut self, length: usize) {
        let head = &self.tokens[self.cursor..self.cursor + length];
        let names = head.iter().filter(|token| token.kind == Tok::Identifier).skip(1);
        self.cxx.blocks.push(names.map(|&token| self.name(token)).collect());
        self.saw_cxx(head[0]);
        self.cursor += length;
    }

    pub(super) fn close_block(&mut self) {
        self.cxx.blocks.pop();
        self.cursor += 1;
    }

    /// Reads a declaration outside any class, if it is of a kind that only C++ has.
    pub(super) fn cxx_declaration(&mut self) -> Result<bool> {
        let first = self.current();
        if self.at_template() {
            self.template()?;
        } else if self.is_reserved(0, "using")
            && matches!(self.ahead(1).kind, Tok::Identifier | Tok::ColonColon)
        {
            self.using()?;
        } else if self.is_reserved(0, "namespace") && self.ahead(2).kind == Tok::Assign {
            self.skip_item()?;
        } else if self.cxx.is_known && first.at.in_header() {
            return self.definition_outside_class();
        } else {
            return Ok(false);
        }
        self.saw_cxx(first);
        Ok(true)
    }

    /// `using name = type-name ; | using [ namespace ] name (:: name)* ;`. It gives the last name.
    fn using(&mut self) -> Result<Token> {
        if self.ahead(2).kind == Tok::Assign {
            let name = self.ahead(1);
            return self.alias().map(|()| name);
        }
        self.skip_item()?;
        Ok(self.tokens[self.cursor - 1])
    }

    fn at_template(&mut self) -> bool {
        let distance = usize::from(self.peek() == Tok::Keyword(Keyword::Extern));
        self.is_reserved(distance, "template")
            && matches!(self.ahead(distance + 1).kind, Tok::Less | Tok::Identifier)
    }

    /// Skips a template, and gives the name that it declares, which cannot be used.
    fn template(&mut self) -> Result<Option<Token>> {
        let first = self.current();
        let outline = self.outline()?;
        let name = outline.name.map(|index| self.tokens[index]);
        self.cursor = outline.end;
        let named =
            name.map(|name| format!("'{}' is ", self.spelling(name))).unwrap_or_else(|| "this is ".into());
        let reason =
            self.error(first, format_args!("{named}a C++ template, which only a compiler can expand"));
        if !first.at.in_header() {
            return Err(reason);
        }
        if let Some(name) = name.filter(|_| outline.qualifier.is_none()) {
            self.bind_member_unusable(name, &reason);
        }
        Ok(name)
    }

    /// Skips the definition of a method or an operator.
    fn definition_outside_class(&mut self) -> Result<bool> {
        let Some(outline) = self.function_outline()? else { return Ok(false) };
        let Some(mut name) = outline.name.map(|index| self.tokens[index]) else { return Ok(false) };
        let reason = match outline.qualifier.map(|index| self.tokens[index]) {
            Some(class) if outline.has_body => {
                name = self.joined(class, name);
                self.input.unit.names.edit(name.symbol).ordinary = None;
                self.defined_inline(name)
            }
            _ if outline.is_operator => self.error(name, "an operator outside a class is not supported"),
            _ => return Ok(false),
        };
        self.bind_unusable(name, &reason);
        self.cursor = outline.end;
        Ok(true)
    }

    fn defined_inline(&self, name: Token) -> Error {
        let name_text = self.spelling(name);
        self.error(name, format_args!("'{name_text}' is C++ code in the header, which cannot be run"))
    }

    /// Skips a function that failed, and lays `reason` on its name. It gives `false` for any other declaration.
    pub(super) fn recover_function(&mut self, reason: &Error) -> bool {
        let outline = self.cxx.is_known.then(|| self.function_outline().ok().flatten()).flatten();
        let Some(outline) = outline.filter(|outline| outline.has_body) else { return false };
        if let Some(index) = outline.name.filter(|_| outline.qualifier.is_none()) {
            self.bind_unusable(self.tokens[index], reason);
        }
        self.cursor = outline.end;
        true
    }
}
