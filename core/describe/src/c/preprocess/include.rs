//! Enters and leaves files, and notices those that need not be read twice.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Preprocessor;
use crate::Result;
use crate::c::Unit;
use crate::c::files::{FileId, Position};
use crate::c::lexer::Lexer;
use crate::c::names::Symbol;
use crate::c::search::{self, FoundHeader};
use crate::c::token::{Tok, Token};

/// How deep headers may include each other.
const MAX_DEPTH: usize = 200;

/// What one `#include` counts as against the allowance, in tokens.
const COST: usize = 256;

/// A file that is being read.
pub struct OpenFile {
    pub lexer: Lexer,
    /// Whether the lexer is in the middle of a line that is no directive.
    pub in_line: bool,
    /// How many conditionals were open when it was entered.
    pub outer_conditionals: usize,
    pub guard: Guard,
    /// Where on the search path `#include_next` starts.
    next: usize,
}

/// How far a file has kept to the shape `#ifndef NAME ... #endif`, with nothing outside.
#[derive(Clone, Copy)]
pub enum Guard {
    Before,
    Inside(Symbol),
    After(Symbol),
    Absent,
}

impl Guard {
    /// Takes note of a line, which is `#ifndef` if it tests that a name is `undefined`.
    pub fn note(&mut self, undefined: Option<Symbol>) {
        *self = match (*self, undefined) {
            (Self::Before, Some(name)) | (Self::Inside(name), _) => Self::Inside(name),
            _ => Self::Absent,
        };
    }
}

/// A header's name, the folder to look in first, and where on the search path to go on.
pub type HeaderQuery = (OsString, Option<OsString>, usize);

/// The operand of an `#include`.
pub struct HeaderName {
    path: PathBuf,
    quoted: bool,
}

impl HeaderName {
    fn parse(spelling: &str) -> Option<Self> {
        let quoted = spelling.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let path = quoted.or_else(|| spelling.strip_prefix('<')?.strip_suffix('>'))?;
        Some(Self { path: path.into(), quoted: quoted.is_some() })
    }
}

impl<'a> Preprocessor<'a> {
    /// A preprocessor that reads the header at `path`, or of that name on the search path.
    pub fn of_header(unit: &'a mut Unit, path: &Path) -> Result<Self> {
        let mut preprocessor = Self::new(unit);
        let found = preprocessor.find_header(&HeaderName { path: path.into(), quoted: true }, false)?;
        preprocessor.enter_header(&found, true)?;
        Ok(preprocessor)
    }

    /// Obeys `#include`, `#include_next` or `#import`.
    pub(super) fn include(&mut self, directive: &str, at: Position) -> Result<()> {
        let written = self.open.last_mut().and_then(|file| file.lexer.take_header_name());
        let line = self.rest_of_line();
        let name = match written.as_deref().and_then(HeaderName::parse) {
            Some(name) => name,
            None => self.header_name(&line, at)?,
        };
        if self.open.len() > MAX_DEPTH {
            bail_at!(self, at, "includes are nested more than {MAX_DEPTH} deep");
        }
        self.spend(COST, at)?;
        let is_own =
            !at.in_header() || (self.unit.files.get(at.file).is_own && !search::is_standard(&name.path));
        let found = self.find_header(&name, directive == "include_next");
        found.and_then(|found| self.enter_header(&found, is_own)).map_err(|cause| self.error(at, cause))
    }

    /// The header that `tokens` name, perhaps through a macro.
    pub(super) fn header_name(&mut self, tokens: &[Token], at: Position) -> Result<HeaderName> {
        let spelling = match tokens.first().map(|token| token.kind) {
            Some(Tok::Identifier) => {
                self.expand_all(tokens, at).map(|tokens| self.unit.names.spell(&tokens))?
            }
            _ => self.unit.names.spell(tokens),
        };
        HeaderName::parse(&spelling).ok_or_else(|| self.error(at, "expected \"header\" or <header>"))
    }

    pub(super) fn find_header(&mut self, name: &HeaderName, next: bool) -> Result<FoundHeader> {
        let current = self.open.last();
        let includer = current.map_or(FileId::TEXT, |file| file.lexer.position().file);
        let folder = self.unit.files.get(includer).path.parent().unwrap_or(Path::new(""));
        let beside = (name.quoted && !next).then_some(folder);
        let first = current.filter(|_| next).map_or(0, |file| file.next);
        // Most includes are repeats, and each look at the disk is a system call.
        let request =
            (name.path.clone().into_os_string(), beside.map(|folder| folder.as_os_str().to_owned()), first);
        if let Some(found) = self.found.get(&request) {
            return Ok(found.clone());
        }
        let search = &self.unit.search;
        // Vendors write `<sibling.h>` or `<vendor/sibling.h>`, and expect their folder to be on the path.
        let above =
            name.path.parent().filter(|leading| folder.ends_with(leading) && leading != &Path::new(""));
        let root = above.and_then(|leading| folder.ancestors().nth(leading.iter().count())).unwrap_or(folder);
        let sibling = || search.find(&name.path, Some(root), usize::MAX).filter(|_| !next);
        let Some(found) = search.find(&name.path, beside, first) else {
            return sibling()
                .or_else(|| search.find_near_framework(&name.path, folder))
                .ok_or_else(|| search.not_found(&name.path, beside));
        };
        self.found.insert(request, found.clone());
        Ok(found)
    }

    fn enter_header(&mut self, found: &FoundHeader, is_own: bool) -> Result<()> {
        let known = self.unit.files.find(&found.path);
        let id = match known {
            Some(id) => id,
            None => self.unit.files.add(found.read()?),
        };
        self.unit.files.get_mut(id).is_own |= is_own;
        let (files, text) = (&self.unit.files, self.unit.files.get(id).text.clone());
        let guarded = self.unit.guards.get(&id).is_some_and(|&guard| self.is_defined(guard));
        // Like GCC, we know a file by its contents, since many paths may lead to it.
        if guarded || self.unit.read_once.iter().any(|&once| files.get(once).text == text) {
            return Ok(());
        }
        match known {
            Some(_) => self.allowance = self.allowance.saturating_sub(text.len() / 4),
            None => self.allow_for(&text),
        }
        self.enter(id, found.next);
        Ok(())
    }

    pub(super) fn enter(&mut self, file: FileId, next: usize) {
        self.open.push(OpenFile {
            lexer: Lexer::new(self.unit.files.get(file).text.clone(), file, 0),
            in_line: false,
            outer_conditionals: self.conditionals.len(),
            guard: Guard::Before,
            next,
        });
    }

    /// Closes the file whose end was reached.
    pub(super) fn leave(&mut self) -> Result<()> {
        let Some(file) = self.open.pop() else { return Ok(()) };
        if let Some(at) = file.lexer.open_comment {
            bail_at!(self, at, "this comment never ends");
        }
        if let Some(conditional) = self.conditionals.get(file.outer_conditionals) {
            bail_at!(self, conditional.at, "there is no #endif for this");
        }
        let end = file.lexer.position();
        if let Guard::After(name) = file.guard
            && end.in_header()
        {
            self.unit.guards.insert(end.file, name);
        }
        Ok(())
    }
}
