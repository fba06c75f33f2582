//! Module-definition (`.def`) files, in Microsoft's and GNU's dialects.

use std::path::Path;

use crate::binary::file::{Flaw, Parsed};
use crate::binary::{Export, ExportKind};

/// The words that start a statement, and so end a list of exports.
const STATEMENTS: [&str; 12] = [
    "LIBRARY",
    "NAME",
    "EXPORTS",
    "IMPORTS",
    "DESCRIPTION",
    "VERSION",
    "HEAPSIZE",
    "STACKSIZE",
    "SECTIONS",
    "STUB",
    "CODE",
    "EXETYPE",
];

/// The text of a file, with each line ending in `\n`.
///
/// Windows editors save UTF-16 as readily as UTF-8, and say so with a byte-order mark. DOS editors end
/// the text with Ctrl-Z.
fn decode(data: &[u8]) -> String {
    // encoding_rs would bring the tables of every code page into the helper programs.
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(rest.as_chunks().0.iter().copied().map(unit))).into()
    };
    let text = match data {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest),
    };
    text.split('\x1a').next().unwrap_or_default().replace("\r\n", "\n").replace('\r', "\n")
}

/// The words of a line up to its comment. A quoted name is one word, and so is `=`.
fn words(mut line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        line = line.trim_start();
        let (word, rest) = match line.chars().next() {
            None | Some(';') => return words,
            Some('"') => line[1..].split_once('"').unwrap_or((&line[1..], "")),
            Some('=') => line.split_at(if line.starts_with("==") { 2 } else { 1 }),
            _ => line
                .split_at(line.find(|c: char| c.is_whitespace() || "=;".contains(c)).unwrap_or(line.len())),
        };
        words.push(word);
        line = rest;
    }
}

/// The statement that `word` starts. Only the first two are ever seen in lower case.
fn statement(word: &str) -> Option<&'static str> {
    let is = |name: &&str| {
        *name == word || matches!(*name, "LIBRARY" | "EXPORTS") && name.eq_ignore_ascii_case(word)
    };
    STATEMENTS.into_iter().find(is)
}

/// Whether `data` is named like a definition file or opens like one.
pub fn is_definition(data: &[u8], path: &Path) -> bool {
    let start = decode(&data[..data.len().min(4096)]);
    let first = start.lines().find_map(|line| words(line).first().copied());
    matches!(first, Some("LIBRARY" | "EXPORTS"))
        || first.is_some() && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("def"))
}

pub fn exports(data: &[u8]) -> Parsed<Vec<Export>> {
    let (mut exports, mut library, mut section) = (Vec::new(), None, None);
    for (number, line) in (1..).zip(decode(data).lines()) {
        let words = words(line);
        let mut words = &words[..];
        if let Some(statement) = words.first().and_then(|word| statement(word)) {
            (section, words) = (Some(statement), &words[1..]);
        }
        match (section, words) {
            (_, []) | (Some("LIBRARY"), ["BASE", ..]) => {}
            (Some("LIBRARY"), [name, ..]) if library.is_none() => {
                library = Some(if name.contains('.') { (*name).to_owned() } else { format!("{name}.dll") });
            }
            (Some("EXPORTS"), _) => read_exports(words, &mut exports).ok_or_else(|| {
                Flaw::damaged(format_args!("line {number} is not an export: {}", line.trim()))
            })?,
            (None, _) => return Err(Flaw::damaged(format_args!("line {number} comes before EXPORTS"))),
            _ => {}
        }
    }
    exports.iter_mut().for_each(|export| export.library.clone_from(&library));
    Ok(exports)
}

/// `name[=internal] [@ordinal [NONAME]] [PRIVATE] [DATA] [== exported]`, once or more.
fn read_exports(words: &[&str], exports: &mut Vec<Export>) -> Option<()> {
    let mut words = words.iter().copied();
    while let Some(word) = words.next() {
        match word {
            "=" => {
                if let Some(target) = Some(words.next()?).filter(|target| target.contains('.')) {
                    let export = exports.last_mut()?;
                    (export.kind, export.forwarder) = (ExportKind::Forwarder, Some(target.to_owned()));
                }
            }
            "==" => exports.last_mut()?.name = Some(words.next()?.to_owned()),
            "@" => exports.last_mut()?.ordinal = Some(words.next()?.parse().ok()?),
            "DATA" | "CONSTANT" | "data" => exports.last_mut()?.kind = ExportKind::Data,
            "NONAME" | "PRIVATE" | "RESIDENTNAME" | "noname" | "private" => {}
            _ => match word.strip_prefix('@').filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
                Some(ordinal) => exports.last_mut()?.ordinal = Some(ordinal.parse().ok()?),
                None => exports.push(Export::new(Some(word.to_owned()), ExportKind::Function)),
            },
        }
    }
    Some(())
}
