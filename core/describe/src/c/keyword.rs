//! The reserved words of C and its dialects, and the words that are special only in context.

use crate::types::{Convention, Float};

/// A reserved word. Spellings that mean the same share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyword {
    Basic(Basic),
    Struct,
    Union,
    Enum,
    Typeof,
    Atomic,
    Const,
    /// A qualifier or specifier that changes neither layout nor calls, such as `volatile`.
    Ignored,
    Typedef,
    Extern,
    Static,
    Constexpr,
    ThreadLocal,
    Register,
    Convention(Convention),
    /// Something that changes layout or calls in a way that we do not follow.
    Unsupported,
    /// `__ptr32` or `__ptr64`, with the size in bytes.
    PointerSize(u8),
    Attribute,
    Declspec,
    Alignas,
    Asm,
    StaticAssert,
    Sizeof,
    Alignof,
    /// `__alignof__`, which on i386 is larger than `_Alignof` for `double` and `long long`.
    PreferredAlignof,
    Offsetof,
}

/// A word that is part of an arithmetic type's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basic {
    Void,
    Bool,
    Char,
    Short,
    Int,
    Long,
    Int64,
    Int128,
    Signed,
    Unsigned,
    Float(Float),
    Complex,
}

impl Keyword {
    pub fn of(word: &str) -> Option<Self> {
        Some(match word {
            "void" => Self::Basic(Basic::Void),
            "_Bool" => Self::Basic(Basic::Bool),
            "char" | "__int8" => Self::Basic(Basic::Char),
            "short" | "__int16" => Self::Basic(Basic::Short),
            "int" | "__int32" => Self::Basic(Basic::Int),
            "long" => Self::Basic(Basic::Long),
            "__int64" => Self::Basic(Basic::Int64),
            "__int128" => Self::Basic(Basic::Int128),
            "signed" | "__signed" | "__signed__" => Self::Basic(Basic::Signed),
            "unsigned" => Self::Basic(Basic::Unsigned),
            "_Float16" | "__fp16" => Self::Basic(Basic::Float(Float::Half)),
            "float" | "_Float32" => Self::Basic(Basic::Float(Float::Float)),
            "double" | "_Float64" | "_Float32x" => Self::Basic(Basic::Float(Float::Double)),
            "_Float64x" | "__float80" => Self::Basic(Basic::Float(Float::LongDouble)),
            "_Float128" | "__float128" => Self::Basic(Basic::Float(Float::Float128)),
            "_Complex" | "__complex" | "__complex__" => Self::Basic(Basic::Complex),
            "struct" => Self::Struct,
            "union" => Self::Union,
            "enum" => Self::Enum,
            "typeof" | "__typeof" | "__typeof__" | "typeof_unqual" | "__typeof_unqual__" => Self::Typeof,
            "_Atomic" => Self::Atomic,
            "const" | "__const" | "__const__" => Self::Const,
            "volatile" | "__volatile" | "__volatile__" | "restrict" | "__restrict" | "__restrict__"
            | "inline" | "_inline" | "__inline" | "__inline__" | "__forceinline" | "_Noreturn" | "auto"
            | "__extension__" | "__unaligned" | "__w64" | "__sptr" | "__uptr" | "_Nonnull" | "_Nullable"
            | "_Null_unspecified" => Self::Ignored,
            "typedef" => Self::Typedef,
            "extern" => Self::Extern,
            "static" => Self::Static,
            "constexpr" => Self::Constexpr,
            "_Thread_local" | "__thread" | "thread_local" => Self::ThreadLocal,
            "register" => Self::Register,
            "_cdecl" | "_stdcall" | "_fastcall" | "_pascal" => {
                Self::Convention(convention_named(&word[1..])?)
            }
            "__vectorcall" | "__regcall" | "__clrcall" | "_BitInt" | "_Decimal32" | "_Decimal64"
            | "_Decimal128" | "_Imaginary" | "__bf16" => Self::Unsupported,
            "__ptr32" => Self::PointerSize(4),
            "__ptr64" => Self::PointerSize(8),
            "__attribute__" | "__attribute" => Self::Attribute,
            "__declspec" | "_declspec" => Self::Declspec,
            "_Alignas" | "alignas" => Self::Alignas,
            "asm" | "__asm" | "__asm__" => Self::Asm,
            "_Static_assert" | "static_assert" => Self::StaticAssert,
            "sizeof" => Self::Sizeof,
            "_Alignof" | "alignof" => Self::Alignof,
            "__alignof" | "__alignof__" => Self::PreferredAlignof,
            "__builtin_offsetof" => Self::Offsetof,
            _ => Self::Convention(convention_named(word.strip_prefix("__")?)?),
        })
    }

    /// The keyword that a macro of `<windows.h>` stands for, where that header was not read.
    pub fn of_win32_macro(word: &str) -> Option<Self> {
        Some(match word {
            "WINAPI" | "APIENTRY" | "CALLBACK" | "NTAPI" | "PASCAL" | "WSAAPI" | "STDAPICALLTYPE"
            | "STDMETHODCALLTYPE" => Self::Convention(Convention::Stdcall),
            "WINAPIV" | "CDECL" => Self::Convention(Convention::C),
            "CONST" => Self::Const,
            "EXTERN_C" | "WINBASEAPI" | "WINUSERAPI" | "WINGDIAPI" | "WINADVAPI" | "NTSYSAPI"
            | "NTSYSCALLAPI" | "DECLSPEC_IMPORT" | "DECLSPEC_NORETURN" | "IN" | "OUT" | "OPTIONAL"
            | "FAR" | "NEAR" | "far" | "near" | "UNALIGNED" => Self::Ignored,
            _ => return None,
        })
    }
}

/// Each convention's name, as a bare word or an attribute. With `__` before it, it is a keyword.
pub const CONVENTIONS: [(&str, Convention); 9] = [
    ("cdecl", Convention::C),
    ("stdcall", Convention::Stdcall),
    ("fastcall", Convention::Fastcall),
    ("thiscall", Convention::Thiscall),
    ("pascal", Convention::Pascal),
    ("register", Convention::Register),
    ("safecall", Convention::Safecall),
    ("ms_abi", Convention::MsAbi),
    ("sysv_abi", Convention::SysvAbi),
];

/// The convention that a bare word or an attribute names.
pub fn convention_named(word: &str) -> Option<Convention> {
    CONVENTIONS.into_iter().find_map(|(name, convention)| (name == word).then_some(convention))
}
