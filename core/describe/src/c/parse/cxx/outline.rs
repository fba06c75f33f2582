//! Finds the name and the end of a C++ declaration by its punctuation, without knowing its types.
//!
//! A virtual method takes a slot even if its types cannot be read, and a template must be skipped whole.

use std::ops::Range;

use super::Parser;
use crate::Result;
use crate::c::annotation::is_annotation;
use crate::c::keyword::Keyword;
use crate::c::token::{Tok, Token};

/// The words that may stand before a declaration's type, and that C does not reserve.
const SPECIFIERS: [&str; 9] =
    ["virtual", "explicit", "friend", "mutable", "template", "typename", "class", "consteval", "using"];
/// The most tokens in the name of an operator, such as `operator const unsigned char *`.
const LONGEST_OPERATOR: usize = 12;

/// The parts of one declaration, as indices of tokens.
#[derive(Default)]
pub struct Outline {
    pub start: usize,
    /// What it declares. An operator's or destructor's name has been joined into one token.
    pub name: Option<usize>,
    /// The class in a name such as `Box::get`.
    pub qualifier: Option<usize>,
    /// The parameters with their parentheses, if it is a function.
    pub params: Option<Range<usize>>,
    /// How many words stand before the name, apart from specifiers. More than one means an unknown macro.
    pub words: usize,
    /// Whether it has parentheses that are no function's.
    pub has_parentheses: bool,
    pub is_operator: bool,
    pub has_body: bool,
    pub end: usize,
}

impl Parser<'_> {
    /// The outline of the declaration that starts here. The cursor stays where it is.
    pub(super) fn outline(&mut self) -> Result<Outline> {
        self.looking(|parser| {
            let mut outline = parser.head()?;
            parser.rest(&mut outline).map(|()| outline)
        })
    }

    /// Like [`Parser::outline`] for a function. Of anything else it reads no more than the first name.
    pub(super) fn function_outline(&mut self) -> Result<Option<Outline>> {
        self.looking(|parser| {
            let mut outline = parser.head()?;
            outline.params.is_some().then(|| parser.rest(&mut outline).map(|()| outline)).transpose()
        })
    }

    fn looking<T>(&mut self, look: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let start = self.cursor;
        let found = look(self);
        self.cursor = start;
        found
    }

    /// Reads up to the end of the parameters, or else of the first name.
    fn head(&mut self) -> Result<Outline> {
        let mut outline = Outline { start: self.cursor, ..Outline::default() };
        let (mut has_basic, mut previous) = (false, Tok::Semicolon);
        loop {
            let token = self.current();
            match token.kind {
                Tok::Tilde if self.ahead(1).kind == Tok::Identifier => {
                    self.join_tokens(2);
                    continue;
                }
                Tok::Identifier
                    if SPECIFIERS.contains(&self.spelling(token)) && self.ahead(1).kind != Tok::Semicolon => {
                }
                Tok::Identifier if self.is_modifier(token) => {
                    if is_annotation(self.spelling(token)) && self.ahead(1).kind == Tok::OpenParen {
                        self.bump();
                    }
                }
                Tok::Identifier => {
                    outline.is_operator = self.join_operator();
                    outline.qualifier = outline.name.filter(|_| previous == Tok::ColonColon);
                    outline.words += usize::from(outline.name.is_some() && outline.qualifier.is_none());
                    outline.name = Some(self.cursor);
                }
                Tok::Keyword(Keyword::Basic(_)) if !std::mem::replace(&mut has_basic, true) => {
                    outline.words += 1
                }
                Tok::Keyword(Keyword::Ignored) if self.spelling(token) == "auto" => outline.words += 1,
                Tok::Keyword(Keyword::Attribute | Keyword::Declspec | Keyword::Alignas | Keyword::Typeof)
                    if self.ahead(1).kind == Tok::OpenParen =>
                {
                    outline.words += usize::from(token.kind == Tok::Keyword(Keyword::Typeof));
                    self.bump();
                }
                Tok::OpenBracket if self.at_standard_attribute() => {}
                Tok::Less => {
                    self.skip_angles()?;
                    previous = Tok::Greater;
                    continue;
                }
                Tok::OpenParen => {
                    let (open, is_named) =
                        (self.cursor, outline.name.is_some_and(|name| name + 1 == self.cursor));
                    let is_pointer = matches!(self.ahead(1).kind, Tok::Star | Tok::Amp);
                    self.skip_balanced()?;
                    let is_declarator =
                        is_pointer || matches!(self.peek(), Tok::OpenParen | Tok::OpenBracket);
                    if (is_named || previous == Tok::Greater) && !is_declarator {
                        outline.params = Some(open..self.cursor);
                    }
                    outline.has_parentheses = outline.params.is_none();
                    return Ok(outline);
                }
                Tok::Keyword(_) | Tok::Star | Tok::Amp | Tok::AmpAmp | Tok::ColonColon | Tok::String => {}
                _ => return Ok(outline),
            }
            self.skip_balanced()?;
            previous = token.kind;
        }
    }

    fn is_modifier(&mut self, token: Token) -> bool {
        let word = self.spelling(token);
        (is_annotation(word) || Keyword::of_win32_macro(word).is_some())
            && self.modifier_word(0, super::super::attribute::Naming::Required).is_some()
    }

    /// Reads on to the end: a `;`, or a function's body.
    fn rest(&mut self, outline: &mut Outline) -> Result<()> {
        let (mut in_initializers, mut previous) = (false, Tok::CloseParen);
        loop {
            let kind = self.peek();
            if kind == Tok::End || kind.closes() || self.eat(Tok::Semicolon) {
                break;
            }
            self.skip_balanced()?;
            in_initializers |= kind == Tok::Colon;
            // In a constructor's `: a{1}, b{2} { }`, only the last braces are the body.
            let initializes = in_initializers && matches!(previous, Tok::Identifier | Tok::Greater);
            if kind == Tok::OpenBrace && outline.params.is_some() && !initializes {
                outline.has_body = true;
                break;
            }
            previous = kind;
        }
        outline.end = self.cursor.max(outline.start + usize::from(self.ahead(0).kind != Tok::End));
        Ok(())
    }

    /// Skips `< ... >`, or as much of it as lies in this declaration.
    pub(super) fn skip_angles(&mut self) -> Result<()> {
        let mut depth = 0_usize;
        loop {
            match self.peek() {
                Tok::Less => depth += 1,
                Tok::Greater => depth -= 1,
                Tok::ShiftRight => depth = depth.saturating_sub(2),
                kind if kind.closes() || matches!(kind, Tok::Semicolon | Tok::End) => return Ok(()),
                _ => {}
            }
            self.skip_balanced()?;
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// Makes one token of the name of an operator, if one starts here.
    fn join_operator(&mut self) -> bool {
        let token = self.current();
        let word = self.spelling(token);
        if word != "operator" {
            let rest = word.strip_prefix("operator").unwrap_or_default();
            return rest.starts_with(|next: char| !next.is_alphanumeric() && next != '_');
        }
        let first = if self.ahead(1).kind == Tok::OpenParen { 3 } else { 2 };
        let stop = (first..LONGEST_OPERATOR).find(|&distance| {
            matches!(self.ahead(distance).kind, Tok::OpenParen | Tok::Semicolon | Tok::End)
        });
        let length = stop
            .filter(|&stop| self.ahead(stop).kind == Tok::OpenParen && self.ahead(1).kind != Tok::Semicolon);
        length.inspect(|&length| self.join_tokens(length)).is_some()
    }

    /// Replaces the next `count` tokens, which have been looked at, with one name.
    fn join_tokens(&mut self, count: usize) {
        let (range, mut text) = (self.cursor..self.cursor + count, String::new());
        for &token in &self.tokens[range.clone()] {
            let is_word = token.kind.punctuator().is_none();
            text.extend([
                if is_word && text.ends_with(char::is_alphanumeric) { " " } else { "" },
                self.spelling(token),
            ]);
        }
        let symbol = self.input.unit.names.intern(&text);
        let name = Token { kind: Tok::Identifier, symbol, ..self.tokens[range.start] };
        self.tokens.splice(range, [name]);
    }
}
