//! From LuaJIT's source to this Lua's, line for line.
//!
//! A literal such as `1LL` becomes a look-up. A comparison becomes a call if C data may take part, because Lua asks a
//! userdata only about other userdata. Both reach their helpers through the empty string, as in `("").__equal(a, b)`,
//! which needs no variable and works in any environment.
//!
//! There is no syntax tree. One pass keeps a [`Level`] for each open bracket or block, and that is enough to tell
//! where the operands of a comparison start and end. Source with a syntax error keeps it, for Lua to report.

mod lexer;
mod literals;

use std::collections::BTreeMap;

use lexer::{Class, Token};
pub use literals::integer_literal;

/// What the last token of a level was the end of.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum After {
    /// An operator, or anything else that an operand may follow.
    #[default]
    Operator,
    /// A value that can be indexed and called.
    Prefix,
    /// A literal, a table or a function.
    Literal,
    /// The `.` or `:` before a member's name.
    Dot,
}

/// What is being read between two brackets, or in one block.
#[derive(Default)]
struct Level {
    after: After,
    /// The first token of the expression, since the last `and` or `or`.
    start: Option<usize>,
    /// The comparison whose right operand is being read.
    comparison: Option<usize>,
    /// The last unary minus.
    sign: Option<usize>,
    /// The variable of the `for` whose `do` comes next.
    loop_variable: Option<usize>,
}

/// What becomes of one token.
#[derive(Default)]
struct Edit {
    before: String,
    instead: Option<Vec<u8>>,
    after: Vec<u8>,
}

struct Translator<'a> {
    tokens: &'a [Token<'a>],
    level: Level,
    outer: Vec<Level>,
    edits: BTreeMap<usize, Edit>,
}

/// The translation of `source`, unless that would be the same.
pub fn translate(source: &[u8]) -> Option<Vec<u8>> {
    let tokens = &lexer::tokens(source)?;
    let mut translator =
        Translator { tokens, level: Level::default(), outer: Vec::new(), edits: BTreeMap::new() };
    (0..tokens.len()).for_each(|index| translator.read(index));
    translator.end_expression(tokens.len());
    let (mut text, mut copied) = (Vec::new(), 0);
    for (index, edit) in translator.edits {
        let token = tokens[index];
        let own = edit.instead.as_deref().unwrap_or(token.text);
        text.extend([&source[copied..token.start], edit.before.as_bytes(), own, &edit.after].concat());
        copied = token.start + token.text.len();
    }
    (copied > 0).then(|| [&text, &source[copied..]].concat())
}

impl Translator<'_> {
    fn edit(&mut self, index: usize) -> &mut Edit {
        self.edits.entry(index).or_default()
    }

    fn read(&mut self, index: usize) {
        let Token { class, text, .. } = self.tokens[index];
        match (class, text) {
            (Class::Number, _) => {
                // As in LuaJIT, the sign of `-1i` is part of the literal, since complex numbers have no arithmetic.
                let is_negated = self.level.sign.is_some_and(|sign| sign + 1 == index)
                    && matches!(text, [.., b'i' | b'I']);
                if is_negated {
                    self.edit(index - 1).instead = Some(Vec::new());
                }
                self.operand(index, After::Literal);
                if let Some(expression) =
                    literals::number(&[if is_negated { &b"-"[..] } else { b"" }, text].concat())
                {
                    self.edit(index).instead = Some(expression);
                }
            }
            (Class::String, _) => {
                self.argument_or_operand(index, After::Literal);
                if let Some(plain) = literals::string(text) {
                    self.edit(index).instead = Some(plain);
                }
            }
            (_, b"nil" | b"true" | b"false" | b"...") => self.operand(index, After::Literal),
            (_, b"function") => {
                self.operand(index, After::Literal);
                self.open();
            }
            (_, b"(" | b"[" | b"{") => {
                self.argument_or_operand(index, if text == b"{" { After::Literal } else { After::Prefix });
                self.open();
            }
            (_, b"if" | b"do") => {
                self.end_expression(index);
                // From Lua 5.5 on, the variable is a constant.
                if let Some(name) = self.level.loop_variable.take().and_then(|name| self.tokens.get(name)) {
                    self.edit(index).after = [b" local ", name.text, b" = ", name.text, b";"].concat();
                }
                self.open();
            }
            (_, b")" | b"]" | b"}" | b"end") => {
                self.end_expression(index);
                self.level = self.outer.pop().unwrap_or_default();
            }
            (_, b"." | b":") => self.level.after = After::Dot,
            (_, b"==" | b"~=" | b"<" | b"<=" | b">" | b">=") => {
                self.end_comparison(index);
                (self.level.comparison, self.level.after) = (Some(index), After::Operator);
            }
            (_, b"not" | b"#") => self.operand(index, After::Operator),
            (_, b"-" | b"~") if self.level.after == After::Operator => {
                self.operand(index, After::Operator);
                self.level.sign = (text == b"-").then_some(index);
            }
            (
                _,
                b"+" | b"-" | b"*" | b"/" | b"//" | b"%" | b"^" | b".." | b"&" | b"|" | b"~" | b"<<" | b">>",
            ) => {
                self.level.after = After::Operator;
            }
            (_, b"for") => {
                self.end_expression(index);
                self.level.loop_variable = cfg!(feature = "lua55").then_some(index + 1);
            }
            (Class::Symbol, _)
            | (_, b"and" | b"or" | b"then" | b"else" | b"elseif" | b"while" | b"repeat" | b"until")
            | (_, b"in" | b"local" | b"return" | b"break") => self.end_expression(index),
            _ if self.level.after == After::Dot => self.level.after = After::Prefix,
            _ => self.operand(index, After::Prefix),
        }
    }

    fn open(&mut self) {
        self.outer.push(std::mem::take(&mut self.level));
    }

    /// Notes the start of an operand. If the one before has no operator after it, a new statement has begun.
    fn operand(&mut self, index: usize, after: After) {
        if self.level.after != After::Operator {
            self.end_expression(index);
            // What stands for the last token may be callable, which that was not.
            if self.tokens[index].text == b"(" && self.edits.contains_key(&(index - 1)) {
                self.edit(index - 1).after.push(b';');
            }
        }
        self.level.start.get_or_insert(index);
        self.level.after = after;
    }

    fn argument_or_operand(&mut self, index: usize, after: After) {
        if self.level.after != After::Prefix {
            self.operand(index, after);
        }
    }

    /// Notes that the token at `end` is not part of the expression before it.
    fn end_expression(&mut self, end: usize) {
        self.end_comparison(end);
        (self.level.start, self.level.after) = (None, After::Operator);
    }

    /// Turns the comparison that the token at `end` follows into a call, if it needs to be one.
    fn end_comparison(&mut self, end: usize) {
        let (Some(operator), Some(start)) = (self.level.comparison.take(), self.level.start) else { return };
        let sides =
            [start..operator, operator + 1..end].map(|side| self.tokens.get(side).unwrap_or_default());
        let [left, right] = sides.map(Operand::of);
        let symbol = self.tokens[operator].text;
        let helper = match (symbol, left.max(right)) {
            (_, Operand::Inert | Operand::Number) => return,
            (b"==" | b"~=", Operand::Name) => "named",
            (b"==" | b"~=", _) => "equal",
            // Later versions ask a userdata about its order with anything.
            _ if !cfg!(feature = "lua51") => return,
            (b"<", _) => "less",
            (b"<=", _) => "at_most",
            (b">", _) => "greater",
            _ => "at_least",
        };
        let (opening, closing) = if symbol == b"~=" { ("(not ", "))") } else { ("", ")") };
        self.edit(start).before.insert_str(0, &format!("{opening}(\"\").__{helper}("));
        self.edit(operator).instead = Some(b",".into());
        self.edit(end - 1).after.extend(closing.bytes());
    }
}

/// What the tokens of an operand say about a comparison. The greater of the two decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Operand {
    /// It is a plain number, or a length.
    Number,
    /// It may be C data.
    Unknown,
    /// It is a string in capitals, which may name an enumerator.
    Name,
    /// It equals no C data.
    Inert,
}

impl Operand {
    fn of(tokens: &[Token<'_>]) -> Self {
        let is_name = |text: &[u8]| {
            let is_capital = |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_';
            text.len() > 3 && text[1].is_ascii_uppercase() && text[1..text.len() - 1].iter().all(is_capital)
        };
        match tokens {
            [Token { class: Class::String, text, .. }] if is_name(text) => Self::Name,
            [] | [Token { class: Class::String, .. } | Token { text: b"nil" | b"true" | b"false", .. }] => {
                Self::Inert
            }
            [Token { class: Class::Number, text, .. }] if literals::number(text).is_none() => Self::Number,
            [Token { text: b"#", .. }, _] => Self::Number,
            _ => Self::Unknown,
        }
    }
}
