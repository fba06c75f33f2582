//! A file on disk, mapped, and read by whichever format it turns out to have.

use std::fmt::Display;
use std::fs;
use std::io::{self, ErrorKind};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::format::{self, archive, def, elf, macho, pe};
use super::identity::{Format, Identity, Role};
use super::{Export, Import, Printable};
use crate::target::Toolchain;
use crate::{Error, error};

/// The kind of thing that stops a load. JSON has these names as `missing_library` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Cause {
    /// No file was found.
    MissingLibrary,
    /// No library has a symbol that one needs.
    MissingSymbol,
    /// An ELF library lacks a symbol version.
    MissingVersion,
    /// The file is 32-bit and the process 64-bit, or the reverse.
    WrongBitness,
    /// The file is for another processor.
    WrongCpu,
    /// The file is for another operating system.
    WrongSystem,
    /// The file is shorter than its headers say.
    Truncated,
    /// The file's tables contradict each other.
    Damaged,
    /// The file is something else.
    NotALibrary,
    /// The system will not let the file be read.
    Unreadable,
    /// A static archive or import library cannot be made into something to load.
    Unlinkable,
    /// The file needs a helper process, which cannot be started.
    MissingHelper,
}

/// What is wrong with one file. The text follows the file's name in a sentence.
#[derive(Clone, Debug)]
pub struct Flaw {
    /// Its kind.
    pub cause: Cause,
    /// What it is, in words.
    pub text: String,
}

/// The result of reading part of a file.
pub type Parsed<T> = Result<T, Flaw>;

impl Flaw {
    pub fn new(cause: Cause, text: impl Display) -> Self {
        Self { cause, text: text.to_string() }
    }

    pub fn damaged(detail: impl Display) -> Self {
        Self::new(Cause::Damaged, format_args!("is damaged: {detail}"))
    }

    /// Fails if `data` ends before `end`, up to which its headers say that it reaches.
    pub fn unless_reaches(data: &[u8], end: u64) -> Parsed<()> {
        let length = data.len() as u64;
        let text = || format!("is truncated: it has {length} bytes, and its headers describe at least {end}");
        if length < end { Err(Self::new(Cause::Truncated, text())) } else { Ok(()) }
    }
}

impl From<object::Error> for Flaw {
    fn from(error: object::Error) -> Self {
        Self::damaged(error)
    }
}

/// What a library's headers ask of the loader.
#[derive(Default)]
pub struct Linkage {
    /// The libraries to load with it, in order.
    pub needs: Vec<Need>,
    /// Folders that serve it and all that it brings in: `DT_RPATH` or `LC_RPATH`.
    pub rpath: Vec<String>,
    /// Folders that serve it alone, and silence every `rpath`: `DT_RUNPATH`.
    pub runpath: Option<Vec<String>>,
    /// Whether it passes on all the exports of another library.
    pub reexports: bool,
}

/// A library that a file needs.
pub struct Need {
    pub name: String,
    /// Whether the file loads without it: a delay load on Windows, a weak library on macOS.
    pub delayed: bool,
}

/// The symbol versions of an ELF library.
#[derive(Default)]
pub struct Versions {
    pub defined: Vec<String>,
    /// Each as a library's name and the version wanted of it.
    pub needed: Vec<(String, String)>,
}

/// Something that exists at a path, usable or not.
#[derive(Clone)]
pub struct File {
    pub path: PathBuf,
    pub metadata: Option<fs::Metadata>,
    contents: Parsed<(Bytes, Identity)>,
}

/// Opens whatever is at `path`. A pipe would otherwise wait for a writer.
fn open_at_once(path: &Path) -> io::Result<fs::File> {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK | libc::O_NOCTTY);
    options.read(true).open(path)
}

/// The contents of a file.
pub type Bytes = Arc<dyn Deref<Target = [u8]> + Send + Sync>;

/// Gives the contents of an open file. Mapping one takes `unsafe`, so the caller supplies this.
pub type Map = fn(&fs::File) -> io::Result<Bytes>;

/// The contents of a regular file.
pub fn read(path: &Path, map: Map) -> io::Result<Bytes> {
    map(&open_at_once(path)?)
}

impl File {
    /// Opens and identifies what is at `path`; `None` if nothing is.
    pub fn open(path: &Path, map: Map) -> Option<Self> {
        let opened = open_at_once(path);
        let metadata = match &opened {
            Ok(file) => file.metadata(),
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(_) => fs::metadata(path),
        };
        let contents = match &metadata {
            Err(error) if error.kind() != ErrorKind::PermissionDenied => return None,
            Ok(metadata) if metadata.is_dir() => {
                Err(Flaw::new(Cause::NotALibrary, "is a folder, not a library"))
            }
            Ok(metadata) if !metadata.is_file() => {
                Err(Flaw::new(Cause::NotALibrary, "is not a regular file"))
            }
            _ => match opened.and_then(|file| map(&file)) {
                Ok(bytes) => format::identify(&bytes, path).map(|identity| (bytes, identity)),
                Err(error) => Err(Flaw::new(Cause::Unreadable, format_args!("cannot be read: {error}"))),
            },
        };
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Some(Self { path, metadata: metadata.ok(), contents })
    }

    /// Whether it is a regular file.
    pub fn is_file(&self) -> bool {
        self.metadata.as_ref().is_some_and(fs::Metadata::is_file)
    }

    /// Its bytes, and what they are.
    pub fn contents(&self) -> Parsed<(&[u8], Identity)> {
        self.contents.as_ref().map(|(bytes, identity)| (&bytes[..], *identity)).map_err(Flaw::clone)
    }

    /// What it is.
    pub fn identity(&self) -> Parsed<Identity> {
        Ok(self.contents()?.1)
    }

    /// What it is for, if that is known.
    pub fn role(&self) -> Option<Role> {
        self.contents.as_ref().ok().map(|(_, identity)| identity.role)
    }

    /// `flaw` as an error about this file.
    pub fn error(&self, flaw: &Flaw) -> Error {
        error!(Load, "{} {}", Printable(&self.path.to_string_lossy()), Printable(&flaw.text))
    }

    /// Checks the headers that the system's loader trusts, and reads what they ask of it.
    pub fn linkage(&self) -> Parsed<Linkage> {
        let (data, identity) = self.contents()?;
        match identity.image_format() {
            Some(Format::Elf) => elf::linkage(data),
            Some(Format::Pe) => pe::linkage(data),
            Some(Format::MachO) => macho::linkage(data),
            None => Ok(Linkage::default()),
        }
    }

    /// The symbols that it offers.
    pub fn exports(&self) -> Parsed<Vec<Export>> {
        let (data, identity) = self.contents()?;
        match identity.image_format() {
            Some(Format::Elf) => elf::exports(data),
            Some(Format::Pe) => pe::exports(data),
            Some(Format::MachO) => macho::exports(data),
            None if identity.role == Role::Definition => def::exports(data),
            None => Ok(archive::symbols(data, &self.path)?.defined),
        }
    }

    /// The symbols that it needs from elsewhere.
    pub fn imports(&self) -> Parsed<Vec<Import>> {
        let (data, identity) = self.contents()?;
        match identity.image_format() {
            Some(Format::Elf) => elf::imports(data),
            Some(Format::Pe) => pe::imports(data),
            Some(Format::MachO) => macho::imports(data),
            None if identity.role == Role::Definition => Ok(Vec::new()),
            None => Ok(archive::symbols(data, &self.path)?.unresolved()),
        }
    }

    /// The symbol versions that it defines and needs.
    pub fn versions(&self) -> Parsed<Versions> {
        let (data, identity) = self.contents()?;
        match identity.image_format() {
            Some(Format::Elf) => elf::versions(data),
            _ => Ok(Versions::default()),
        }
    }

    /// Whose rules a DLL was built by.
    pub fn toolchain(&self) -> Parsed<Toolchain> {
        pe::toolchain(self.contents()?.0)
    }
}
