//! The tokens of Lua's source, in every version's syntax and LuaJIT's.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// A name or a keyword.
    Word,
    Number,
    String,
    Symbol,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a [u8],
    /// Where it starts in the source.
    pub start: usize,
}

const LONG_SYMBOLS: [&[u8]; 10] = [b"...", b"..", b"==", b"~=", b"<=", b">=", b"<<", b">>", b"//", b"::"];

/// All the tokens, unless a string or a comment has no end.
pub fn tokens(source: &[u8]) -> Option<Vec<Token<'_>>> {
    let (mut tokens, mut start) = (Vec::new(), 0);
    while start < source.len() {
        let rest = &source[start..];
        let (class, length) = match rest {
            [b' ' | b'\t'..=b'\r', ..] => (None, 1),
            [b'-', b'-', comment @ ..] => match long_bracket(comment) {
                Some(length) => (None, 2 + length?),
                None => (None, rest.iter().take_while(|byte| !matches!(byte, b'\n' | b'\r')).count()),
            },
            [b'[', ..] if let Some(length) = long_bracket(rest) => (Some(Class::String), length?),
            [b'"' | b'\'', ..] => (Some(Class::String), quoted(rest)?),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Some(Class::Number), number(rest)),
            [first, ..] if is_letter(first) => {
                (Some(Class::Word), rest.iter().take_while(|it| is_letter(it)).count())
            }
            _ => (
                Some(Class::Symbol),
                LONG_SYMBOLS.iter().find(|it| rest.starts_with(it)).map_or(1, |it| it.len()),
            ),
        };
        tokens.extend(class.map(|class| Token { class, text: &rest[..length], start }));
        start += length;
    }
    Some(tokens)
}

fn is_letter(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii()
}

/// If `text` opens a long bracket, the length up to its end, if it has one.
fn long_bracket(text: &[u8]) -> Option<Option<usize>> {
    let level = text.strip_prefix(b"[")?.iter().take_while(|&&byte| byte == b'=').count();
    text.get(level + 1).filter(|&&byte| byte == b'[')?;
    let closing = [&b"]"[..], &text[1..=level], b"]"].concat();
    Some(
        text[level + 2..]
            .windows(closing.len())
            .position(|part| part == closing)
            .map(|at| at + 2 * closing.len()),
    )
}

fn quoted(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    while *text.get(at)? != text[0] {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    Some(at + 1)
}

fn number(text: &[u8]) -> usize {
    let exponent = if matches!(text, [b'0', b'x' | b'X', ..]) { b'p' } else { b'e' };
    let continues = |pair: &&[u8]| {
        is_letter(&pair[1])
            || pair[1] == b'.'
            || (b"+-".contains(&pair[1]) && pair[0].eq_ignore_ascii_case(&exponent))
    };
    1 + text.windows(2).take_while(continues).count()
}
