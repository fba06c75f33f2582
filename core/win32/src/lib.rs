//! The Win32 API for x86, x64 and ARM64, as sorted lines of text.
//!
//! The table is empty in a build that cannot host a Windows DLL. Those for Windows and x86-64 Linux can.
//!
//! | Line | Means |
//! | --- | --- |
//! | `/kernel32 dll` | a DLL that the table has functions for |
//! | `MAX_PATH = i32 260` | a number |
//! | `SE_DEBUG_NAME text SeDebugPrivilege` | a string; `wtext` for a wide one |
//! | `PCWSTR typedef wchar!*` | a typedef or an enumeration |
//! | `POINT struct 0 0 x:i32 y:i32` | a record with its packing and alignment, or 0; also `union` |
//! | `ShellLink guid GUID 00021401-0000-0000-C000-000000000046` | a `GUID`; a `PROPERTYKEY` has its number next |
//! | `IPersist interface IUnknown IID;GetClassID stdcall HRESULT pClassID:GUID*` | the base and the identifier, or `-`; then each new method |
//! | `PSP opaque` | a record with no known members |
//! | `WNDENUMPROC callback stdcall BOOL :HWND :LPARAM` | a pointer to a function |
//! | `Sleep function kernel32 - stdcall void dwMilliseconds:u32` | `-`, or the symbol if that differs |
//!
//! A type is a name followed by any of `!` for `const`, `*`, and `[N]`. A bit-field has `:WIDTH` after
//! its type. The name of a record that is declared inside another starts with a dot.
//!
//! A parameter's type may be followed by its bound, as in `lpBuffer:void*:wb?@2`. That is `r`, `t` or `w`
//! for what C reads, reads up to a NUL, or writes; `b` if bytes are counted; `?` if NULL is allowed; and a
//! number, or `@` and the index of the parameter that holds the number or points to it.

macro_rules! lines {
    ($file:literal) => {
        include_str!(concat!(env!("OUT_DIR"), "/", $file))
    };
}

/// The lines that are the same for every architecture.
static COMMON: &str = lines!("common");
static OWN: [&str; 3] = [lines!("x86"), lines!("x64"), lines!("arm64")];

/// The API as one architecture has it.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Table {
    X86,
    X64,
    Arm64,
}

impl Table {
    /// Each name, with the rest of its line.
    pub fn entries(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        COMMON.lines().chain(OWN[self as usize].lines()).filter_map(|line| line.split_once(' '))
    }

    /// The rest of the line for `name`.
    pub fn find(self, name: &str) -> Option<&'static str> {
        search(COMMON, name).or_else(|| search(OWN[self as usize], name))
    }
}

/// A binary search, so only a few pages are ever read from disk.
fn search(mut lines: &'static str, name: &str) -> Option<&'static str> {
    while !lines.is_empty() {
        let before_middle = &lines.as_bytes()[..lines.len() / 2];
        let start = before_middle.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let (line, after) = lines[start..].split_once('\n')?;
        let (key, rest) = line.split_once(' ')?;
        lines = match name.cmp(key) {
            std::cmp::Ordering::Less => &lines[..start],
            std::cmp::Ordering::Equal => return Some(rest),
            std::cmp::Ordering::Greater => after,
        };
    }
    None
}
