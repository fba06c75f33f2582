//! The encodings that `char` text can have. Each leaves ASCII as it is.

use std::borrow::Cow;

use crate::types::UNSTATED_ENCODING;
use crate::{Result, bail, error};

/// The names that Windows and Python have for encodings which the web's standard calls otherwise.
const ALIASES: [(&str, &str); 8] = [
    ("cp65001", "utf-8"),
    ("cp874", "windows-874"),
    ("cp932", "shift_jis"),
    ("cp936", "gbk"),
    ("cp949", "euc-kr"),
    ("cp950", "big5"),
    ("macroman", "macintosh"),
    ("shiftjis", "shift_jis"),
];

/// How characters become bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// The default.
    Utf8,
    /// The system's code page on Windows, and UTF-8 elsewhere.
    Ansi,
    /// The system's code page, as a helper under Wine has it.
    AnsiThere(&'static encoding_rs::Encoding),
    /// The system's or UTF-8, so only ASCII can be sent.
    Unstated,
    /// Each byte is the character with that number.
    Latin1,
    /// Only the first 128 characters.
    Ascii,
    /// Any other.
    Table(&'static encoding_rs::Encoding),
}

impl Encoding {
    /// The encoding that a script calls `name`.
    pub fn named(name: &str) -> Result<Self> {
        let lower = name.trim().to_ascii_lowercase();
        let squeezed = lower.replace(['-', '_', ' '], "");
        let alias = ALIASES.iter().find(|(alias, _)| *alias == squeezed).map_or("", |(_, label)| label);
        let table = [alias, &lower, &lower.replace('_', "-"), &squeezed]
            .into_iter()
            .find_map(|label| encoding_rs::Encoding::for_label(label.as_bytes()));
        Ok(match (&*squeezed, table) {
            ("ansi" | "mbcs", _) => Self::Ansi,
            // The web's standard takes these for Windows-1252.
            ("latin1" | "iso88591", _) => Self::Latin1,
            ("ascii" | "usascii", _) => Self::Ascii,
            (_, Some(table)) if table == encoding_rs::UTF_8 => Self::Utf8,
            (_, Some(table)) if table.is_ascii_compatible() => Self::Table(table),
            (_, Some(_)) => bail!(
                Value,
                "'{name}' cannot be the encoding of char; wide text has the type wchar_t or char16_t"
            ),
            _ => bail!(
                Value,
                "unknown encoding '{name}'; there are \"ansi\", \"utf-8\", \"latin-1\", \"cp1250\" to \"cp1258\", \"gbk\", \"shift_jis\" and the web's others"
            ),
        })
    }

    /// What it means in `process`. A Windows script has the same code page as its helpers.
    pub(crate) fn within(self, process: &super::Process) -> Self {
        let there = process.helper().filter(|_| self == Self::Ansi && !cfg!(windows));
        match there.map(|helper| Self::named(&format!("cp{}", helper.code_page()))) {
            Some(Ok(Self::Table(table))) => Self::AnsiThere(table),
            Some(Err(_)) => Self::Ascii,
            _ => self,
        }
    }

    /// The name that [`Encoding::named`] reads.
    pub fn name(self) -> &'static str {
        match self {
            Self::Utf8 => "UTF-8",
            Self::Ansi | Self::AnsiThere(_) => "ansi",
            Self::Unstated => UNSTATED_ENCODING,
            Self::Latin1 => "latin-1",
            Self::Ascii => "ascii",
            Self::Table(table) => table.name(),
        }
    }

    /// The bytes of `text`. It is an error if they would not give the same text back.
    pub(crate) fn encode(self, text: &str) -> Result<Cow<'_, [u8]>> {
        if self == Self::Unstated && !text.is_ascii() {
            bail!(
                Value,
                "the text is not ASCII, and a stdcall function's char * may be in the ANSI code page or in UTF-8; \
                 give encoding=\"ansi\" or encoding=\"utf-8\" to load() or func()"
            );
        }
        self.exactly(text).ok_or_else(|| {
            let lacking = text.chars().find(|letter| self.exactly(letter.encode_utf8(&mut [0; 4])).is_none());
            let letter = lacking.unwrap_or(char::REPLACEMENT_CHARACTER);
            match self {
                Self::Ansi | Self::AnsiThere(_) => error!(Value, "the ANSI code page has no {letter:?}; call the function's wide form, whose name ends in W, or give encoding= if it takes another"),
                _ => error!(Value, "the encoding {} has no {letter:?}", self.name()),
            }
        })
    }

    fn exactly(self, text: &str) -> Option<Cow<'_, [u8]>> {
        let bytes: Cow<'_, [u8]> = match self {
            _ if text.is_ascii() => return Some(text.as_bytes().into()),
            #[cfg(windows)]
            Self::Ansi => crate::sys::text::to_ansi(text)?.into(),
            Self::Latin1 => text.chars().map(|letter| letter as u8).collect(),
            // These have no stand-ins, so nothing need be read back.
            Self::Table(table) | Self::AnsiThere(table) if table.is_single_byte() => {
                let (bytes, _, lacks_a_letter) = table.encode(text);
                return (!lacks_a_letter).then_some(bytes);
            }
            Self::Table(table) | Self::AnsiThere(table) => table.encode(text).0,
            _ => text.as_bytes().into(),
        };
        (self.decode(&bytes)? == text).then_some(bytes)
    }

    /// The text that `bytes` stand for, if they are valid.
    pub(crate) fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        match self {
            #[cfg(windows)]
            Self::Ansi if !bytes.is_ascii() => crate::sys::text::from_ansi(bytes).map(Cow::Owned),
            Self::Latin1 => Some(encoding_rs::mem::decode_latin1(bytes)),
            Self::Ascii if !bytes.is_ascii() => None,
            Self::Table(table) | Self::AnsiThere(table) => {
                table.decode_without_bom_handling_and_without_replacement(bytes)
            }
            _ => str::from_utf8(bytes).ok().map(Cow::Borrowed),
        }
    }
}
