//! What C means on a platform, as data: any target can be described on any machine.

use std::fmt;
use std::str::FromStr;

use crate::types::{Convention, Float, Int};
use crate::{Error, Result, bail};

/// A processor family. All are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Arch {
    X86,
    X86_64,
    Aarch64,
    Arm,
}

/// An operating system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Os {
    Linux,
    Windows,
    MacOs,
}

/// Whose rules a library was built with. The two meet only on Windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Toolchain {
    /// GCC, clang outside Windows, and mingw.
    Gnu,
    /// Microsoft's compiler, and those that follow it.
    Msvc,
}

/// How a floating type is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum FloatFormat {
    /// IEEE 754 binary16.
    Half,
    /// IEEE 754 binary32.
    Single,
    /// IEEE 754 binary64.
    Double,
    /// The x87's 80 bits, followed by padding.
    X87,
    /// IEEE 754 binary128.
    Quad,
}

/// The size and alignment of a type, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Extent {
    /// What `sizeof` gives.
    pub size: u64,
    /// What `_Alignof` gives: the alignment inside a record.
    pub align: u64,
}

/// A platform that C is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub struct Target {
    pub arch: Arch,
    pub os: Os,
    pub toolchain: Toolchain,
}

impl Target {
    /// This process. On Windows it follows Microsoft's rules, as the system's DLLs do,
    /// whichever compiler built callbridge.
    pub const HOST: Self = Self {
        arch: cfg_select! {
            target_arch = "x86" => Arch::X86,
            target_arch = "x86_64" => Arch::X86_64,
            target_arch = "aarch64" => Arch::Aarch64,
            all(target_arch = "arm", target_abi = "eabihf") => Arch::Arm,
            _ => compile_error!("callbridge runs only on x86, x86-64, AArch64 and hard-float ARMv7"),
        },
        os: cfg_select! {
            target_os = "linux" => Os::Linux,
            target_os = "windows" => Os::Windows,
            target_os = "macos" => Os::MacOs,
        },
        toolchain: if cfg!(windows) { Toolchain::Msvc } else { Toolchain::Gnu },
    };

    /// Whether code for the two can lie in one process.
    pub fn shares_process_with(self, other: Self) -> bool {
        (self.arch, self.os) == (other.arch, other.os)
    }

    /// The size of a pointer, which is also that of a stack word.
    pub const fn pointer_size(self) -> u64 {
        match self.arch {
            Arch::X86 | Arch::Arm => 4,
            Arch::X86_64 | Arch::Aarch64 => 8,
        }
    }

    /// The extent of a pointer.
    pub fn pointer(self) -> Extent {
        self.scalar(self.pointer_size())
    }

    /// The extent of an integer type.
    pub fn int(self, int: Int) -> Extent {
        let windows = self.os == Os::Windows;
        self.scalar(match int {
            Int::Char | Int::SChar | Int::UChar => 1,
            Int::Short | Int::UShort | Int::Char16 => 2,
            Int::WChar if windows => 2,
            Int::Int | Int::UInt | Int::Char32 | Int::WChar => 4,
            Int::Long | Int::ULong if windows => 4,
            Int::Long | Int::ULong => self.pointer_size(),
            Int::LongLong | Int::ULongLong => 8,
            Int::Int128 | Int::UInt128 => 16,
        })
    }

    /// Whether an integer type holds negative values.
    pub fn is_signed(self, int: Int) -> bool {
        let arm = matches!(self.arch, Arch::Aarch64 | Arch::Arm);
        match int {
            Int::Char => self.os != Os::Linux || !arm,
            Int::WChar => self.os == Os::MacOs || (self.os == Os::Linux && !arm),
            Int::SChar | Int::Short | Int::Int | Int::Long | Int::LongLong | Int::Int128 => true,
            _ => false,
        }
    }

    /// The first standard integer type of `size` bytes, as `<stdint.h>` would choose it.
    pub fn int_of_size(self, size: u64, signed: bool) -> Option<Int> {
        let ranks = match signed {
            true => [Int::SChar, Int::Short, Int::Int, Int::Long, Int::LongLong, Int::Int128],
            false => [Int::UChar, Int::UShort, Int::UInt, Int::ULong, Int::ULongLong, Int::UInt128],
        };
        ranks.into_iter().find(|&int| self.int(int).size == size)
    }

    /// How a floating type is encoded.
    pub fn float_format(self, float: Float) -> FloatFormat {
        match float {
            Float::Half => FloatFormat::Half,
            Float::Float => FloatFormat::Single,
            Float::Double => FloatFormat::Double,
            Float::Float128 => FloatFormat::Quad,
            Float::LongDouble => match (self.arch, self.os, self.toolchain) {
                (Arch::X86 | Arch::X86_64, _, Toolchain::Gnu) => FloatFormat::X87,
                (Arch::Aarch64, Os::Linux, _) => FloatFormat::Quad,
                _ => FloatFormat::Double,
            },
        }
    }

    /// The extent of a floating type.
    pub fn float(self, float: Float) -> Extent {
        match self.float_format(float) {
            FloatFormat::Half => self.scalar(2),
            FloatFormat::Single => self.scalar(4),
            FloatFormat::Double => self.scalar(8),
            FloatFormat::X87 if self.arch == Arch::X86 => Extent { size: 12, align: 4 },
            FloatFormat::X87 | FloatFormat::Quad => self.scalar(16),
        }
    }

    /// The extent of a vector of `size` bytes.
    pub fn vector(self, size: u64) -> Extent {
        let most = match self.arch {
            Arch::Aarch64 => 16,
            Arch::Arm => 8,
            Arch::X86 | Arch::X86_64 => u64::MAX,
        };
        Extent { size, align: size.clamp(1, most) }
    }

    /// The extent of a `va_list` object. As a parameter it is always one pointer.
    pub fn va_list(self) -> Extent {
        match (self.arch, self.os) {
            (Arch::X86_64, Os::Linux | Os::MacOs) => Extent { size: 24, align: 8 },
            (Arch::Aarch64, Os::Linux) => Extent { size: 32, align: 8 },
            _ => self.pointer(),
        }
    }

    /// The convention that `written` stands for here. Like a compiler, a target ignores those
    /// that it does not have, and its own default is always [`Convention::C`].
    pub fn convention(self, written: Convention) -> Convention {
        use Convention::*;
        match (self.arch, written) {
            (_, Safecall) => written,
            (Arch::X86, Stdcall | Fastcall | Thiscall | Pascal | Register) => written,
            (Arch::X86_64, MsAbi) if self.os != Os::Windows => written,
            (Arch::X86_64, SysvAbi) if self.os == Os::Windows => written,
            _ => C,
        }
    }

    /// The convention of a C++ method that states none.
    pub fn method_convention(self) -> Convention {
        self.convention(if self.os == Os::Windows { Convention::Thiscall } else { Convention::C })
    }

    /// Whether C++ follows Microsoft's rules, and not Itanium's.
    pub fn has_microsoft_classes(self) -> bool {
        self.toolchain == Toolchain::Msvc
    }

    /// Whether the assembler's name for a C symbol starts with an underscore.
    pub fn prefixes_symbols(self) -> bool {
        self.os == Os::MacOs || (self.os, self.arch) == (Os::Windows, Arch::X86)
    }

    /// What GNU's tools call its processor, and Debian the folders of its libraries.
    pub(crate) fn gnu_names(self) -> (&'static str, &'static str) {
        match self.arch {
            Arch::X86 => ("i686", "i386-linux-gnu"),
            Arch::X86_64 => ("x86_64", "x86_64-linux-gnu"),
            Arch::Aarch64 => ("aarch64", "aarch64-linux-gnu"),
            Arch::Arm => ("arm", "arm-linux-gnueabihf"),
        }
    }

    fn scalar(self, size: u64) -> Extent {
        let i386_system_v = self.arch == Arch::X86 && self.os != Os::Windows;
        Extent { size, align: if i386_system_v && size == 8 { 4 } else { size } }
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::HOST
    }
}

impl FromStr for Target {
    type Err = Error;

    /// Reads a triple as compilers spell it, such as `i686-w64-mingw32` or `x86_64-pc-windows-msvc`.
    fn from_str(triple: &str) -> Result<Self> {
        let (arch, rest) = triple.split_once('-').unwrap_or((triple, ""));
        let has = |words: &[&str]| words.iter().any(|word| rest.contains(word));
        let arch = match arch {
            "x86" | "i386" | "i486" | "i586" | "i686" => Some(Arch::X86),
            "x86_64" | "x64" | "amd64" => Some(Arch::X86_64),
            "aarch64" | "arm64" => Some(Arch::Aarch64),
            "arm" | "armv7" => Some(Arch::Arm),
            _ => None,
        };
        let (arch, os, toolchain) = match arch {
            Some(arch) if has(&["linux"]) => (arch, Os::Linux, Toolchain::Gnu),
            Some(arch) if has(&["darwin", "macos"]) => (arch, Os::MacOs, Toolchain::Gnu),
            Some(arch) if has(&["mingw", "windows-gnu"]) => (arch, Os::Windows, Toolchain::Gnu),
            Some(arch) if has(&["windows"]) => (arch, Os::Windows, Toolchain::Msvc),
            _ => bail!(
                Value,
                "unknown target '{triple}': give x86_64, i686, aarch64 or armv7, then \
                 -linux-gnu, -windows-msvc, -windows-gnu or -apple-darwin"
            ),
        };
        Ok(Self { arch, os, toolchain })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arch = match self.arch {
            Arch::X86 => "i686",
            Arch::X86_64 => "x86_64",
            Arch::Aarch64 => "aarch64",
            Arch::Arm => "armv7",
        };
        let system = match (self.os, self.toolchain) {
            (Os::Linux, _) => "linux-gnu",
            (Os::MacOs, _) => "apple-darwin",
            (Os::Windows, Toolchain::Gnu) => "windows-gnu",
            (Os::Windows, Toolchain::Msvc) => "windows-msvc",
        };
        write!(f, "{arch}-{system}")
    }
}
