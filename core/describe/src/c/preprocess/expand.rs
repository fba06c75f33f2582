//! Macro expansion: arguments, `#`, `##` and `__VA_OPT__`.

use std::sync::Arc;

use super::macros::Computed;
use super::{Macro, Preprocessor, Replacement};
use crate::Result;
use crate::c::files::Position;
use crate::c::lexer;
use crate::c::token::{Tok, Token};
use crate::suggest::counted;

/// How many levels of nesting a macro call inside another's argument counts as.
const ARGUMENT_LEVEL: u32 = 2;
/// The most tokens that one expansion holds at a time. A large file's allowance alone could fill memory.
const MAX_HELD: usize = 4_000_000;

/// One use of a macro.
struct Invocation<'a> {
    name: Token,
    replacement: &'a Replacement,
    arguments: Vec<MacroArgument>,
}

#[derive(Default)]
struct MacroArgument {
    written: Vec<Token>,
    expanded: Option<Vec<Token>>,
}

impl Preprocessor<'_> {
    /// Replaces the macro `name` by its expansion. False if it is not being called.
    pub(super) fn expand(&mut self, name: Token) -> Result<bool> {
        let meaning = self.unit.names.meaning(name.symbol);
        let replacement = match (&meaning.replacement, meaning.definition.as_deref()) {
            (Some(replacement), _) => replacement.clone(),
            (_, Some(&Macro::Computed(computed))) => return self.compute(computed, name),
            _ => self.replacement(name)?,
        };
        let mut invocation = Invocation { name, replacement: &replacement, arguments: Vec::new() };
        if let Some(params) = &replacement.params {
            if !self.take_open_paren()? {
                return Ok(false);
            }
            invocation.arguments = self.arguments(name, params.len(), replacement.variadic)?;
        }
        match replacement.is_literal {
            true => self.push_expansion(name, &replacement.body)?,
            false => {
                let tokens = self.substitute(&replacement.body, &mut invocation)?;
                self.push_expansion(name, &tokens)?;
            }
        }
        Ok(true)
    }

    fn push_expansion(&mut self, name: Token, tokens: &[Token]) -> Result<()> {
        self.check_held(self.pending.len() + tokens.len(), name.at)?;
        if let [first, rest @ ..] = tokens {
            self.unit.names.set_expanding(name.symbol, true);
            self.pending.push(Token { kind: Tok::MacroEnd, ..name });
            self.pending.extend(rest.iter().rev().map(|&token| Token { at: name.at, ..token }));
            self.pending.push(Token { at: name.at, spaced: name.spaced, ..*first });
        }
        self.spend(1 + tokens.len(), name.at)
    }

    #[inline]
    fn check_held(&self, tokens: usize, at: Position) -> Result<()> {
        if tokens > MAX_HELD {
            bail_at!(self, at, "a macro expands past the limit of {MAX_HELD} tokens at a time");
        }
        Ok(())
    }

    /// Makes the tokens of the macro `name`, and keeps them for its next use.
    pub(super) fn replacement(&mut self, name: Token) -> Result<Arc<Replacement>> {
        let definition = self.unit.names.meaning(name.symbol).definition.clone();
        let made = definition.map(|definition| definition.replacement(&mut self.unit.names));
        let replacement = made.unwrap_or_else(|| Err(crate::error!(Declaration, "it is not defined")));
        let replacement = Arc::new(replacement.map_err(|cause| {
            self.error(name.at, format_args!("bad macro '{}': {cause}", self.spelling(name)))
        })?);
        self.unit.names.edit(name.symbol).replacement = Some(replacement.clone());
        Ok(replacement)
    }

    fn take_open_paren(&mut self) -> Result<bool> {
        let token = self.next_unexpanded()?;
        if token.kind != Tok::OpenParen {
            self.pending.push(token);
        }
        Ok(token.kind == Tok::OpenParen)
    }

    /// Reads `count` arguments and the closing parenthesis.
    fn arguments(&mut self, name: Token, count: usize, variadic: bool) -> Result<Vec<MacroArgument>> {
        let mut arguments = Vec::with_capacity(count);
        let (mut written, mut depth) = (Vec::new(), 0);
        loop {
            let token = self.next_unexpanded()?;
            let takes_commas = variadic && arguments.len() + 1 == count;
            match token.kind {
                Tok::End => bail_at!(self, name.at, "'{}(' has no ')'", self.spelling(name)),
                Tok::CloseParen if depth == 0 => break,
                Tok::Comma if depth == 0 && !takes_commas => {
                    arguments.push(MacroArgument { written: std::mem::take(&mut written), expanded: None });
                    continue;
                }
                Tok::OpenParen => depth += 1,
                Tok::CloseParen => depth -= 1,
                _ => {}
            }
            self.spend(1, name.at)?;
            written.push(token);
        }
        if count > 0 || !written.is_empty() || !arguments.is_empty() {
            arguments.push(MacroArgument { written, expanded: None });
        }
        if variadic && arguments.len() + 1 == count {
            arguments.push(MacroArgument::default());
        }
        if arguments.len() != count {
            let (wanted, given) = (counted(count - usize::from(variadic), "argument"), arguments.len());
            bail_at!(self, name.at, "the macro '{}' takes {wanted}, not {given}", self.spelling(name));
        }
        Ok(arguments)
    }

    /// `body` with the arguments put in, and `#` and `##` applied.
    fn substitute(&mut self, mut body: &[Token], invocation: &mut Invocation) -> Result<Vec<Token>> {
        let at = invocation.name.at;
        let mut output: Vec<Token> = Vec::with_capacity(2 * body.len());
        // Where the operands that `##` has joined so far begin in `output`.
        let mut chain = 0;
        let variable =
            invocation.replacement.variadic.then(|| Tok::Parameter(invocation.arguments.len() as u16 - 1));
        while let [first, rest @ ..] = body {
            let pasting = first.kind == Tok::HashHash && !rest.is_empty();
            let start = output.len();
            let operand = if pasting { rest } else { body };
            body = self.operand(operand, pasting, invocation, &mut output)?;
            self.spend(1 + output.len() - start, at)?;
            self.check_held(output.len(), at)?;
            if !pasting {
                chain = start;
            } else if start > chain
                && output[start - 1].kind == Tok::Comma
                && Some(operand[0].kind) == variable
            {
                // GNU C: `, ## __VA_ARGS__` drops the comma when there are no such arguments.
                output.truncate(if output.len() == start { start - 1 } else { output.len() });
            } else if start > chain
                && let Some(&right) = output.get(start)
                && let Some(joined) = self.paste(output[start - 1], right, at)?
            {
                output[start - 1] = joined;
                output.remove(start);
            }
        }
        Ok(output)
    }

    /// Adds what the start of `body` stands for to `output`, and gives the rest of `body`.
    fn operand<'b>(
        &mut self,
        body: &'b [Token],
        pasting: bool,
        invocation: &mut Invocation,
        output: &mut Vec<Token>,
    ) -> Result<&'b [Token]> {
        let (first, mut rest) = (body[0], &body[1..]);
        let (start, at) = (output.len(), invocation.name.at);
        match first.kind {
            Tok::Hash if rest.first().is_some_and(|next| matches!(next.kind, Tok::Parameter(_))) => {
                rest = self.operand(rest, true, invocation, output)?;
                let string = self.stringize(&output.split_off(start), at)?;
                output.push(string);
            }
            Tok::Parameter(index) => {
                let argument = &mut invocation.arguments[usize::from(index)];
                match pasting || rest.first().is_some_and(|next| next.kind == Tok::HashHash) {
                    true => output.extend(&argument.written),
                    false => output.extend(self.expanded(argument, at)?),
                }
            }
            Tok::Identifier if invocation.replacement.variadic && self.spelling(first) == "__VA_OPT__" => {
                let Some((inside, after)) = split_parenthesized(rest) else {
                    bail_at!(self, at, "'__VA_OPT__' needs parentheses");
                };
                rest = after;
                if let Some(variable) = invocation.arguments.last_mut()
                    && !self.expanded(variable, at)?.is_empty()
                {
                    output.extend(self.nested(at, |this| this.substitute(inside, invocation))?);
                }
            }
            _ => output.push(Token { at, ..first }),
        }
        if let Some(token) = output.get_mut(start) {
            token.spaced = first.spaced;
        }
        Ok(rest)
    }

    fn expanded<'b>(&mut self, argument: &'b mut MacroArgument, at: Position) -> Result<&'b [Token]> {
        let is_macro = |token: &Token| token.kind == Tok::Identifier && self.is_defined(token.symbol);
        if !argument.written.iter().any(is_macro) {
            return Ok(&argument.written);
        }
        if argument.expanded.is_none() {
            argument.expanded = Some(self.expand_all(&argument.written, at)?);
        }
        Ok(argument.expanded.as_deref().unwrap_or_default())
    }

    /// Expands `tokens` as if nothing followed them.
    pub(super) fn expand_all(&mut self, tokens: &[Token], at: Position) -> Result<Vec<Token>> {
        self.pending.push(Token { at, ..Token::END });
        self.pending.extend(tokens.iter().rev());
        self.nested(at, |this| {
            let mut expanded = Vec::with_capacity(tokens.len());
            loop {
                match this.next()? {
                    token if token.kind == Tok::End => return Ok(expanded),
                    token => expanded.push(token),
                }
                this.check_held(expanded.len(), at)?;
            }
        })
    }

    fn nested<T>(&mut self, at: Position, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.descend(ARGUMENT_LEVEL, at)?;
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        self.ascend(ARGUMENT_LEVEL);
        result
    }

    /// The one token that `left` and `right` make. Where they make none they stay two, as in MSVC.
    fn paste(&mut self, left: Token, right: Token, at: Position) -> Result<Option<Token>> {
        let text = [self.spelling(left), self.spelling(right)].concat();
        let is_word = |token: Token| matches!(token.kind, Tok::Identifier | Tok::Number);
        if (self.is_placeholder(left, "$") && (is_word(right) || right.kind == Tok::String))
            || (self.is_placeholder(right, "$") && is_word(left))
        {
            bail_at!(self, at, "'##' needs its argument as C text, which this value does not have");
        }
        self.spend(text.len() / 4, at)?;
        let (kind, length) = lexer::scan(&text);
        Ok((length == text.len()).then(|| Token { spaced: left.spaced, ..self.token(kind, &text, at) }))
    }

    fn is_placeholder(&self, token: Token, prefix: &str) -> bool {
        let word = self.spelling(token);
        word.starts_with(prefix) && word.trim_start_matches('$').parse::<u16>().is_ok()
    }

    fn stringize(&mut self, tokens: &[Token], at: Position) -> Result<Token> {
        self.spend(tokens.iter().map(|&token| self.spelling(token).len()).sum(), at)?;
        // `$$0` stands for a value that could be spelt. Any other is only ever quoted in a message, as by `assert`.
        if matches!(tokens, &[only] if self.is_placeholder(only, "$$")) {
            bail_at!(self, at, "'#' needs its argument as C text, which this value does not have");
        }
        let text = self.unit.names.spell(tokens);
        Ok(self.string(&text, at))
    }

    fn string(&mut self, text: &str, at: Position) -> Token {
        self.token(Tok::String, &format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")), at)
    }

    fn compute(&mut self, computed: Computed, name: Token) -> Result<bool> {
        let number = match computed {
            Computed::File => {
                let path = self.unit.files.get(name.at.file).path.display().to_string();
                let string = self.string(&path, name.at);
                self.pending.push(string);
                return Ok(true);
            }
            Computed::Line => self.unit.files.line_number(name.at),
            Computed::Counter => {
                self.counter += 1;
                self.counter as usize - 1
            }
            Computed::Defined if self.in_condition => self.defined_operator(name)?.into(),
            Computed::Platform if self.in_condition => 1,
            Computed::Defined | Computed::Platform | Computed::Annotation => return Ok(false),
            // It takes effect when the argument that holds it is read again, in its final place.
            Computed::Pragma if self.depth > 0 => return Ok(false),
            _ if !self.take_open_paren()? => return Ok(false),
            _ => {
                let operand = self.arguments(name, 1, true)?.remove(0).written;
                if computed == Computed::Pragma {
                    return self.pragma_operator(&operand, name.at).map(|()| true);
                }
                self.has_operator(computed, &operand, name.at)?.into()
            }
        };
        let token = self.token(Tok::Number, &number.to_string(), name.at);
        self.pending.push(Token { spaced: name.spaced, ..token });
        Ok(true)
    }
}

/// What lies inside the parentheses that `tokens` starts with, and what follows them.
pub(super) fn split_parenthesized(tokens: &[Token]) -> Option<(&[Token], &[Token])> {
    let mut depth = 0;
    let close = tokens.iter().position(|token| {
        depth += i32::from(token.kind == Tok::OpenParen) - i32::from(token.kind == Tok::CloseParen);
        depth <= 0
    })?;
    (close > 0).then(|| (&tokens[1..close], &tokens[close + 1..]))
}
