//! The macros that a compiler defines for a target. We pose as GCC 12, or as Visual C++ 2022.

use crate::c::builtin::standard_int;
use crate::c::print::int_name;
use crate::target::{Arch, FloatFormat, Os, Target, Toolchain};
use crate::types::{Float, Int};

/// What follows `name` in its `#define`, if it is predefined.
pub fn definition(target: Target, name: &str) -> Option<String> {
    // With it, `DEFINE_GUID` states the value of a constant that no DLL exports.
    if name == "INITGUID" && target.os == Os::Windows {
        return Some(String::new());
    }
    if !name.starts_with('_') && !name.starts_with("WIN") {
        return None;
    }
    let fixed = language(name).or_else(|| compiler(target, name)).or_else(|| system(target, name));
    if let Some(value) = fixed.or_else(|| processor(target, name)) {
        return Some(format!(" {value}"));
    }
    let (subject, property) = name.strip_prefix("__")?.trim_end_matches("__").rsplit_once('_')?;
    if property == "C" && !name.ends_with("__") {
        return Some(match literal_suffix(int_named(target, subject)?) {
            "" => "(c) c".into(),
            suffix => format!("(c) c ## {suffix}"),
        });
    }
    let stem = name.strip_prefix("__")?.strip_suffix("__")?;
    let value =
        size(target, stem).or_else(|| integer(target, subject, property)).or_else(|| floating(target, stem));
    Some(format!(" {}", value?))
}

fn language(name: &str) -> Option<&'static str> {
    Some(match name {
        "__STDC_HOSTED__" | "__STDC_UTF_16__" | "__STDC_UTF_32__" | "__CALLBRIDGE__" => "1",
        "__STDC_VERSION__" => "201710L",
        "__DATE__" => "\"Jan  1 1970\"",
        "__TIME__" => "\"00:00:00\"",
        "__CHAR_BIT__" => "8",
        "__FLT_RADIX__" => "2",
        "__BYTE_ORDER__" | "__FLOAT_WORD_ORDER__" | "__ORDER_LITTLE_ENDIAN__" => "1234",
        "__ORDER_BIG_ENDIAN__" => "4321",
        "__ORDER_PDP_ENDIAN__" => "3412",
        _ => return None,
    })
}

fn compiler(target: Target, name: &str) -> Option<&'static str> {
    if target.toolchain == Toolchain::Msvc {
        return Some(match name {
            "_MSC_VER" => "1930",
            "_MSC_FULL_VER" => "193030705",
            "_MSC_EXTENSIONS" | "_MT" | "_DLL" => "1",
            "_MSVC_TRADITIONAL" => "0",
            _ => return None,
        });
    }
    Some(match name {
        "__GNUC__" => "12",
        "__GNUC_MINOR__" => "2",
        "__VERSION__" => "\"12.2.0\"",
        "__STDC__" | "__GNUC_STDC_INLINE__" | "__NO_INLINE__" => "1",
        "__GNUC_PATCHLEVEL__" | "__FINITE_MATH_ONLY__" | "__ATOMIC_RELAXED" => "0",
        "__ATOMIC_CONSUME" => "1",
        "__ATOMIC_ACQUIRE" | "__GCC_IEC_559" | "__GCC_IEC_559_COMPLEX" => "2",
        "__ATOMIC_RELEASE" => "3",
        "__ATOMIC_ACQ_REL" => "4",
        "__ATOMIC_SEQ_CST" => "5",
        "__BIGGEST_ALIGNMENT__" if target.arch == Arch::Arm => "8",
        "__BIGGEST_ALIGNMENT__" => "16",
        "__FLT_EVAL_METHOD__" if target.arch == Arch::X86 => "2",
        "__FLT_EVAL_METHOD__" => "0",
        "__USER_LABEL_PREFIX__" if target.prefixes_symbols() => "_",
        "__USER_LABEL_PREFIX__" | "__REGISTER_PREFIX__" => "",
        "__CHAR_UNSIGNED__" if !target.is_signed(Int::Char) => "1",
        _ if matches!(
            name.strip_prefix("__GCC_HAVE_SYNC_COMPARE_AND_SWAP_"),
            Some("1" | "2" | "4" | "8")
        ) =>
        {
            "1"
        }
        "__GCC_ATOMIC_TEST_AND_SET_TRUEVAL" => "1",
        _ if name.starts_with("__GCC_ATOMIC_") && name.ends_with("_LOCK_FREE") => "2",
        _ => return None,
    })
}

fn system(target: Target, name: &str) -> Option<&'static str> {
    let (wide, gnu) = (target.pointer_size() == 8, target.toolchain == Toolchain::Gnu);
    Some(match (target.os, name) {
        (Os::Linux, "__linux__" | "__linux" | "__gnu_linux__" | "__unix__" | "__unix" | "__ELF__") => "1",
        (Os::MacOs, "__APPLE__" | "__MACH__" | "__LITTLE_ENDIAN__") => "1",
        (Os::MacOs, "__APPLE_CC__") => "6000",
        (Os::MacOs, "__ENVIRONMENT_MAC_OS_X_VERSION_MIN_REQUIRED__") => "110000",
        (Os::Linux | Os::MacOs, "__LP64__" | "_LP64") if wide => "1",
        (Os::Linux, "__ILP32__" | "_ILP32") if !wide => "1",
        // Visual Studio's projects define `WIN32`, and vendors' headers count on it.
        (Os::Windows, "_WIN32" | "WIN32") => "1",
        (Os::Windows, "_WIN64") if wide => "1",
        (Os::Windows, "_INTEGRAL_MAX_BITS") => "64",
        (Os::Windows, "__MINGW32__" | "__MSVCRT__" | "__WIN32" | "__WIN32__" | "WINNT" | "__WINNT__")
            if gnu =>
        {
            "1"
        }
        (Os::Windows, "__MINGW64__" | "__WIN64" | "__WIN64__" | "WIN64" | "__SEH__") if gnu && wide => "1",
        (Os::Windows, "_X86_") if gnu && target.arch == Arch::X86 => "1",
        // mingw's headers ask whether these are macros.
        (Os::Windows, "__stdcall") if gnu => "__stdcall",
        (Os::Windows, "__cdecl") if gnu => "__cdecl",
        (Os::Windows, "__fastcall") if gnu => "__fastcall",
        (Os::Windows, "__thiscall") if gnu => "__thiscall",
        (Os::Windows, "__declspec") if gnu => "__declspec",
        _ => return None,
    })
}

fn processor(target: Target, name: &str) -> Option<&'static str> {
    use {Arch::*, Toolchain::*};
    Some(match (target.toolchain, target.arch, name) {
        (Msvc, X86, "_M_IX86") => "600",
        (Msvc, X86_64, "_M_X64" | "_M_AMD64") => "100",
        (Msvc, Aarch64, "_M_ARM64") => "1",
        (Msvc, Arm, "_M_ARM") | (Gnu, Arm, "__ARM_ARCH") => "7",
        (Gnu, X86, "__i386__" | "__i386" | "__i686__" | "__i686") => "1",
        (Gnu, X86_64, "__x86_64__" | "__x86_64" | "__amd64__" | "__amd64") => "1",
        (Gnu, X86_64, "__MMX__" | "__SSE__" | "__SSE2__" | "__FXSR__" | "__SSE_MATH__" | "__SSE2_MATH__") => {
            "1"
        }
        (Gnu, Aarch64, "__aarch64__" | "__AARCH64EL__" | "__ARM_64BIT_STATE") => "1",
        (Gnu, Aarch64, "__arm64__") if target.os == Os::MacOs => "1",
        (Gnu, Aarch64, "__ARM_ARCH") => "8",
        (Gnu, Arm, "__arm__" | "__ARMEL__" | "__ARM_EABI__" | "__ARM_PCS_VFP" | "__VFP_FP__") => "1",
        _ => return None,
    })
}

/// The integer type that GCC calls `INT`, `SIZE`, `UINT_LEAST16` and so on.
fn int_named(target: Target, subject: &str) -> Option<Int> {
    let int = match subject {
        "SCHAR" => Int::SChar,
        "SHRT" | "SHORT" => Int::Short,
        "INT" => Int::Int,
        "LONG" => Int::Long,
        "LONG_LONG" => Int::LongLong,
        "INT128" if target.pointer_size() == 8 && target.toolchain == Toolchain::Gnu => Int::Int128,
        "POINTER" => standard_int(target, "intptr_t")?,
        "SIZE" | "PTRDIFF" | "WCHAR" | "WINT" | "CHAR16" | "CHAR32" | "SIG_ATOMIC" => {
            standard_int(target, &format!("{}_t", subject.to_ascii_lowercase()))?
        }
        _ if subject.contains("INT") => standard_int(target, &format!("{}_t", subject.to_ascii_lowercase()))?,
        _ => return None,
    };
    match int {
        Int::WChar | Int::Char16 | Int::Char32 => {
            target.int_of_size(target.int(int).size, target.is_signed(int))
        }
        _ => Some(int),
    }
}

fn literal_suffix(int: Int) -> &'static str {
    match int {
        Int::UInt => "U",
        Int::Long => "L",
        Int::ULong => "UL",
        Int::LongLong => "LL",
        Int::ULongLong => "ULL",
        _ => "",
    }
}

/// `__SIZEOF_LONG__` and the like.
fn size(target: Target, stem: &str) -> Option<String> {
    let extent = match stem.strip_prefix("SIZEOF_")?.trim_end_matches("_T") {
        "FLOAT" => target.float(Float::Float),
        "DOUBLE" => target.float(Float::Double),
        "LONG_DOUBLE" => target.float(Float::LongDouble),
        subject => target.int(int_named(target, subject)?),
    };
    Some(extent.size.to_string())
}

/// `__INT_MAX__`, `__SIZE_TYPE__` and the like.
fn integer(target: Target, subject: &str, property: &str) -> Option<String> {
    let int = int_named(target, subject)?;
    let (bits, signed) = (8 * target.int(int).size as u32, target.is_signed(int));
    let max = format!("{:#x}{}", u128::MAX >> (128 - bits + u32::from(signed)), literal_suffix(int));
    Some(match property {
        "TYPE" => int_name(int).into(),
        "WIDTH" => bits.to_string(),
        "MAX" => max,
        "MIN" if signed => format!("(-{max} - 1)"),
        "MIN" => format!("({max} - {max})"),
        _ => return None,
    })
}

/// `__DBL_MAX__` and the like.
fn floating(target: Target, stem: &str) -> Option<String> {
    let (subject, property) = if stem == "DECIMAL_DIG" { ("LDBL", stem) } else { stem.split_once('_')? };
    let (float, suffix) = match subject {
        "FLT" => (Float::Float, "F"),
        "DBL" => (Float::Double, ""),
        "LDBL" => (Float::LongDouble, "L"),
        _ => return None,
    };
    let (digits, max_exponent): (i32, i32) = match target.float_format(float) {
        FloatFormat::Half => (11, 16),
        FloatFormat::Single => (24, 128),
        FloatFormat::Double => (53, 1024),
        FloatFormat::X87 => (64, 16384),
        FloatFormat::Quad => (113, 16384),
    };
    let min_exponent = 3 - max_exponent;
    let decimal = |binary: i32| (f64::from(binary) * std::f64::consts::LOG10_2) as i32;
    Some(match property {
        "MANT_DIG" => digits.to_string(),
        "DIG" => decimal(digits - 1).to_string(),
        "DECIMAL_DIG" => (decimal(digits) + 2).to_string(),
        "MIN_EXP" => format!("({min_exponent})"),
        "MAX_EXP" => max_exponent.to_string(),
        "MIN_10_EXP" => format!("({})", decimal(min_exponent - 1)),
        "MAX_10_EXP" => decimal(max_exponent).to_string(),
        "MAX" => format!("{:#x}p{}{suffix}", (1u128 << digits) - 1, max_exponent - digits),
        "MIN" => format!("0x1p{}{suffix}", min_exponent - 1),
        "EPSILON" => format!("0x1p{}{suffix}", 1 - digits),
        "DENORM_MIN" => format!("0x1p{}{suffix}", min_exponent - digits),
        "HAS_DENORM" | "HAS_INFINITY" | "HAS_QUIET_NAN" => "1".into(),
        _ => return None,
    })
}
