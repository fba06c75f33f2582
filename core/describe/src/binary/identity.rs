//! What a file is, in words, and whether this process can use it.

use std::fmt::{self, Display};

use super::Cause;
use super::file::{Flaw, Parsed};
use crate::Target;
use crate::target::{Arch, Os, Toolchain};

/// A family of binary formats. COFF objects count as PE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Elf,
    Pe,
    MachO,
}

/// What a file is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Library,
    Program,
    Object,
    Archive,
    ImportLibrary,
    /// A `.def` file.
    Definition,
    /// A linker script that stands in for a library, as `libm.so` does.
    Script,
}

/// What a file's code runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform {
    pub format: Format,
    pub os: &'static str,
    pub cpu: &'static str,
    pub bits: u8,
}

/// What a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub role: Role,
    /// `None` for text, and for an archive with no object in it.
    pub platform: Option<Platform>,
}

/// The name of a processor that callbridge runs on.
pub const fn cpu_name(arch: Arch) -> &'static str {
    match arch {
        Arch::X86 => "x86",
        Arch::X86_64 => "x86-64",
        Arch::Aarch64 => "ARM64",
        Arch::Arm => "ARM",
    }
}

/// The name of every processor that has none here.
pub const OTHER_CPU: &str = "unknown-CPU";

impl Platform {
    /// This process.
    pub const HOST: Self = {
        let format = match Target::HOST.os {
            Os::Linux => Format::Elf,
            Os::Windows => Format::Pe,
            Os::MacOs => Format::MachO,
        };
        Self::new(format, cpu_name(Target::HOST.arch), Target::HOST.pointer_size() == 8)
    };

    /// A platform with the system that is usual for `format`.
    pub const fn new(format: Format, cpu: &'static str, is_64: bool) -> Self {
        let os = match format {
            Format::Elf => "Linux",
            Format::Pe => "Windows",
            Format::MachO => "macOS",
        };
        Self { format, os, cpu, bits: if is_64 { 64 } else { 32 } }
    }

    /// The target that its code runs on, if callbridge knows it. A DLL is taken to follow Microsoft's rules.
    pub fn target(self) -> Option<Target> {
        let arch = [Arch::X86, Arch::X86_64, Arch::Aarch64, Arch::Arm]
            .into_iter()
            .find(|&arch| cpu_name(arch) == self.cpu)?;
        let (os, toolchain) = match self.format {
            Format::Elf => (Os::Linux, Toolchain::Gnu),
            Format::MachO => (Os::MacOs, Toolchain::Gnu),
            Format::Pe => (Os::Windows, Toolchain::Msvc),
        };
        Some(Target { arch, os, toolchain })
    }
}

impl Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-bit {} {}", self.bits, self.cpu, self.os)
    }
}

impl Identity {
    /// Its format, if it is something that a loader maps.
    pub fn image_format(self) -> Option<Format> {
        self.platform.filter(|_| matches!(self.role, Role::Library | Role::Program)).map(|p| p.format)
    }

    /// Fails unless its code is for `wanted`, the platform of `whom`.
    pub fn check_platform(self, wanted: Platform, whom: &str) -> Parsed<()> {
        let cause = match self.platform {
            Some(platform) if platform.os != wanted.os => Cause::WrongSystem,
            Some(platform) if platform.bits != wanted.bits => Cause::WrongBitness,
            Some(platform) if platform.cpu != wanted.cpu => Cause::WrongCpu,
            _ => return Ok(()),
        };
        Err(Flaw::new(cause, format_args!("is {self}, but {whom} is {wanted}: use a build for {wanted}")))
    }

    /// Fails unless its code is for this process.
    pub fn check_native(self) -> Parsed<()> {
        self.check_platform(Platform::HOST, "this process")
    }

    /// Fails unless it is a shared library.
    pub fn check_shared(self) -> Parsed<()> {
        match self.role {
            Role::Library => Ok(()),
            _ => Err(Flaw::new(Cause::NotALibrary, format_args!("is {self}, not a shared library"))),
        }
    }
}

impl Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = match (self.role, self.platform.map(|platform| platform.format)) {
            (Role::Library, Some(Format::Pe)) => "DLL (PE)",
            (Role::Library, Some(Format::MachO)) => "library (Mach-O)",
            (Role::Library, _) => "shared library (ELF)",
            (Role::Program, _) => "program",
            (Role::Object, _) => "object file",
            (Role::Archive, _) => "static archive",
            (Role::ImportLibrary, _) => "import library",
            (Role::Definition, _) => "module-definition file",
            (Role::Script, _) => "linker script",
        };
        match self.platform {
            Some(platform) => write!(f, "a {platform} {noun}"),
            None => write!(f, "a {noun}"),
        }
    }
}
