//! The texts that a scope has read, and messages that point into them.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::lexer;
use super::search::STAND_INS;
use crate::types::Provenance;
use crate::{Error, Result, bail, error};

/// The most bytes in one header or text.
pub const MAX_SIZE: u64 = 256 << 20;

/// How many characters of a long line a message shows on each side of the caret.
const EXCERPT_REACH: usize = 70;

/// One of a scope's [`Files`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(u32);

impl FileId {
    /// The text that the script gave, which is kept only until it gives another.
    pub const TEXT: Self = Self(0);
}

/// A byte of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub file: FileId,
    pub offset: u32,
}

impl Position {
    /// Whether it lies in a header, rather than in the script's own text.
    pub fn in_header(self) -> bool {
        self.file != FileId::TEXT
    }
}

/// One text.
#[derive(Default)]
pub struct TextFile {
    pub path: PathBuf,
    pub text: Arc<String>,
    /// Whether it was asked for or belongs to a header that was, rather than to the system.
    pub is_own: bool,
    /// Whether it is one of the headers that callbridge ships.
    pub is_shipped: bool,
    line_starts: OnceCell<Vec<u32>>,
}

impl TextFile {
    pub fn new(path: PathBuf, text: String) -> Result<Self> {
        if text.len() as u64 > MAX_SIZE {
            bail!(Declaration, "C text may be at most {} MB long", MAX_SIZE >> 20);
        }
        Ok(Self { path, text: Arc::new(lexer::normalize(text)), ..Self::default() })
    }

    /// The number of the line that holds `offset`, and where that line starts.
    fn line(&self, offset: u32) -> (usize, usize) {
        let starts = self.line_starts.get_or_init(|| {
            let later = memchr::memchr_iter(b'\n', self.text.as_bytes()).map(|end| end as u32 + 1);
            std::iter::once(0).chain(later).collect()
        });
        let number = starts.partition_point(|&start| start <= offset);
        (number, starts[number - 1] as usize)
    }
}

/// The script's latest text, then every header.
pub struct Files {
    files: Vec<TextFile>,
    by_path: FxHashMap<OsString, FileId>,
}

impl Files {
    pub fn new() -> Self {
        Self { files: vec![TextFile { is_own: true, ..TextFile::default() }], by_path: FxHashMap::default() }
    }

    pub fn set_text(&mut self, text: &str) -> Result<()> {
        self.files[0] = TextFile { is_own: true, ..TextFile::new(PathBuf::new(), text.to_owned())? };
        Ok(())
    }

    pub fn add(&mut self, file: TextFile) -> FileId {
        let id = FileId(self.files.len() as u32);
        self.by_path.insert(file.path.clone().into(), id);
        self.files.push(file);
        id
    }

    pub fn find(&self, path: &Path) -> Option<FileId> {
        self.by_path.get(path.as_os_str()).copied()
    }

    pub fn get(&self, id: FileId) -> &TextFile {
        &self.files[id.0 as usize]
    }

    pub fn get_mut(&mut self, id: FileId) -> &mut TextFile {
        &mut self.files[id.0 as usize]
    }

    /// Whether some header was missing, and a stand-in was read for it.
    pub fn any_stands_in(&self) -> bool {
        self.files.iter().any(|file| file.is_shipped && file.path.starts_with(STAND_INS))
    }

    pub fn count(&self) -> usize {
        self.files.len()
    }

    pub fn truncate(&mut self, count: usize) {
        for file in self.files.drain(count..) {
            self.by_path.remove(file.path.as_os_str());
        }
    }

    pub fn line_number(&self, at: Position) -> usize {
        self.get(at.file).line(at.offset).0
    }

    /// `path:line`, for a position in a header.
    pub fn origin(&self, at: Position) -> Option<String> {
        at.in_header().then(|| format!("{}:{}", self.get(at.file).path.display(), self.line_number(at)))
    }

    /// The provenance of a type that is declared at `at`.
    pub fn provenance(&self, at: Position) -> Provenance {
        let TextFile { path, text, .. } = self.get(at.file);
        if at.in_header() {
            Provenance::Header(path.clone(), text.clone(), at.offset as usize)
        } else {
            Provenance::Script
        }
    }

    /// An error that shows the line at `at`, with a caret under that byte.
    pub fn error(&self, at: Position, message: impl Display) -> Error {
        let file = self.get(at.file);
        let (number, start) = file.line(at.offset);
        let whence = match self.origin(at) {
            Some(origin) => format!("{origin}: "),
            None if file.text.trim().contains('\n') => format!("line {number}: "),
            None => String::new(),
        };
        let (before, after) =
            file.text[start..].split_at(file.text.floor_char_boundary(at.offset as usize) - start);
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let from = before.char_indices().nth_back(EXCERPT_REACH).map_or(0, |(index, _)| index);
        let before: String = before[from..].trim_start().chars().map(printable).collect();
        let after = after.chars().take(EXCERPT_REACH).take_while(|&c| c != '\n');
        let line: String = before.chars().chain(after.map(printable)).collect();
        let indent = " ".repeat(before.chars().count());
        error!(Declaration, "{whence}{message}\n    {}\n    {indent}^", line.trim_end())
    }
}
