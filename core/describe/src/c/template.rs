//! The compiler's own functions, written in C.
//!
//! In a template, `$0`, `$1` and so on are the arguments, each used once, and `@name` is a
//! [`Primitive`]. Atomics are all sequentially consistent, which satisfies any order that is asked for.

use super::expr::Primitive;
use crate::code::Unary;

/// The primitive that a template calls `name`.
pub fn primitive(name: &str) -> Option<Primitive> {
    Some(match name {
        "swap" => Primitive::Unary(Unary::SwapBytes),
        "leading" => Primitive::Unary(Unary::LeadingZeros),
        "trailing" => Primitive::Unary(Unary::TrailingZeros),
        "ones" => Primitive::Unary(Unary::Ones),
        "sign" => Primitive::Unary(Unary::SignBit),
        "copy" => Primitive::Copy,
        "fill" => Primitive::Fill,
        "compare" => Primitive::Compare,
        "length" => Primitive::Length,
        "load" => Primitive::AtomicLoad,
        "exchange" => Primitive::Exchange,
        "fence" => Primitive::Fence,
        "allocate" => Primitive::Allocate,
        "start" => Primitive::StartList,
        _ => return None,
    })
}

/// What a call of `name` means, if the compiler provides that function.
pub fn of_builtin(name: &str) -> Option<String> {
    match name.strip_prefix("__builtin_") {
        Some(stem) => (bits(stem).or_else(|| overflow(stem)).or_else(|| floating(stem)))
            .or_else(|| of_library(stem).or_else(|| other(stem)).map(String::from)),
        None if let Some(stem) = name.strip_prefix("__atomic_") => atomic(stem),
        None => sync(name.strip_prefix("__sync_")?),
    }
}

/// What a call of the C library's `name` means, if it is done here so that its memory is checked.
pub fn of_library(name: &str) -> Option<&'static str> {
    Some(match name {
        "memcpy" | "memmove" => "@copy((void *)$0, (const void *)$1, $2)",
        "memset" => "@fill((void *)$0, $1, $2)",
        "memcmp" => "@compare((const void *)$0, (const void *)$1, $2)",
        "strlen" => "@length((const char *)$0)",
        "alloca" | "_alloca" => "@allocate($0)",
        _ => return None,
    })
}

/// What a call of Visual C++'s intrinsic `name` means. Headers declare those, and nothing exports them.
pub fn of_microsoft(name: &str) -> Option<String> {
    let unsuffixed = name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches("Pointer");
    let ty = if name.ends_with("64") { "unsigned long long" } else { "unsigned" };
    let scan = |found: &str| format!("({{ __auto_type p = $0; {ty} x = $1; if (x) *p = {found}; x != 0; }})");
    Some(match unsuffixed {
        "_byteswap_ushort" => bits("bswap16")?,
        "_byteswap_ulong" => bits("bswap32")?,
        "_byteswap_uint" => bits("bswap64")?,
        "_BitScanForward" => scan("@trailing(x)"),
        "_BitScanReverse" => scan("8 * sizeof x - 1 - @leading(x)"),
        "_InterlockedIncrement" => "__sync_add_and_fetch($0, 1)".into(),
        "_InterlockedDecrement" => "__sync_sub_and_fetch($0, 1)".into(),
        "_InterlockedExchange" => update("v", false),
        "_InterlockedExchangeAdd" => sync("fetch_and_add")?,
        "_InterlockedAnd" => sync("fetch_and_and")?,
        "_InterlockedOr" => sync("fetch_and_or")?,
        "_InterlockedXor" => sync("fetch_and_xor")?,
        "_InterlockedCompareExchange" => "@exchange($0, $2, $1)".into(),
        "_ReadWriteBarrier" | "__assume" | "__noop" => "(void)0".into(),
        _ => return None,
    })
}

fn bits(stem: &str) -> Option<String> {
    let swapped = match stem {
        "bswap16" => "unsigned short",
        "bswap32" => "unsigned",
        "bswap64" => "unsigned long long",
        "bswap128" => "unsigned __int128",
        _ => "",
    };
    let name = stem.trim_end_matches('l');
    let width = ["int", "long", "long long"].get(stem.len() - name.len())?;
    Some(match name {
        _ if !swapped.is_empty() => format!("@swap(({swapped})$0)"),
        "clz" => format!("@leading((unsigned {width})$0)"),
        "ctz" => format!("@trailing((unsigned {width})$0)"),
        "popcount" => format!("@ones((unsigned {width})$0)"),
        "parity" => format!("(@ones((unsigned {width})$0) & 1)"),
        "ffs" => format!("((@trailing((unsigned {width})$0) + 1) % (int)(8 * sizeof({width}) + 1))"),
        "clrsb" => format!("({{ {width} x = $0; @leading(x < 0 ? ~x : x) - 1; }})"),
        _ if stem == "abs" => "({ int x = $0; x < 0 ? -x : x; })".into(),
        _ if stem == "labs" => "({ long x = $0; x < 0 ? -x : x; })".into(),
        _ if stem == "llabs" => "({ long long x = $0; x < 0 ? -x : x; })".into(),
        _ => return None,
    })
}

/// The exact result of two operands of up to 64 bits fits an `__int128`, or wraps to where no such type reaches.
fn overflow(stem: &str) -> Option<String> {
    let (name, only_tests) = match stem.strip_suffix("_overflow_p") {
        Some(name) => (name, true),
        None => (stem.strip_suffix("_overflow")?, false),
    };
    let (prefix, operator, suffix) =
        [("add", '+'), ("sub", '-'), ("mul", '*')].into_iter().find_map(|(word, operator)| {
            name.split_once(word).map(|(prefix, suffix)| (prefix, operator, suffix))
        })?;
    let ty = match (prefix, ["", "l", "ll"].iter().position(|known| *known == suffix)?) {
        ("", 0) => "__auto_type".into(),
        ("s", longs) => format!("signed {}", "long ".repeat(longs)),
        ("u", longs) => format!("unsigned {}", "long ".repeat(longs)),
        _ => return None,
    };
    let result = if only_tests { "__auto_type c = $2; __auto_type r = &c;" } else { "__auto_type r = $2;" };
    Some(format!(
        "({{ {ty} a = $0; {ty} b = $1; {result} char narrow[sizeof(*r + a + b) <= 8 ? 1 : -1];
            __int128 exact = (__int128)a {operator} b; _Bool lost = (*r = exact) != exact; lost; }})"
    ))
}

fn floating(stem: &str) -> Option<String> {
    let of_one = |test: &str| Some(format!("({{ __auto_type x = $0; {test}; }})"));
    let of_two = |test: &str| Some(format!("({{ __auto_type x = $0; __auto_type y = $1; {test}; }})"));
    const LEAST: &str = "(sizeof x == 4 ? 0x1p-126 : sizeof x == 8 ? 0x1p-1022 : (typeof(x))0x1p-16382q)";
    for (suffix, ty) in [("", "double"), ("f", "float"), ("l", "long double")] {
        return match stem.strip_suffix(suffix).unwrap_or_default() {
            "inf" | "huge_val" => Some(format!("({ty})(1.0 / 0.0)")),
            "nan" | "nans" => Some(format!("({ty})@nan")),
            "fabs" => Some(format!("({{ {ty} x = $0; @sign(x) ? -x : x; }})")),
            "copysign" => Some(format!("({{ {ty} x = $0; @sign(x) != @sign(({ty})$1) ? -x : x; }})")),
            "signbit" => Some("@sign($0)".into()),
            "isnan" => of_one("x != x"),
            "isinf" => of_one("x == x && x - x != 0"),
            "isinf_sign" => of_one("x == x && x - x != 0 ? (x > 0) - (x < 0) : 0"),
            "isfinite" | "finite" => of_one("x - x == 0"),
            "isnormal" => of_one(&format!("x - x == 0 && (x < 0 ? -x : x) >= {LEAST}")),
            "fpclassify" => Some(format!(
                "({{ __auto_type x = $5;
                    x != x ? $0 : x - x != 0 ? $1 : (x < 0 ? -x : x) >= {LEAST} ? $2 : x != 0 ? $3 : $4; }})"
            )),
            "isgreater" => of_two("x > y"),
            "isgreaterequal" => of_two("x >= y"),
            "isless" => of_two("x < y"),
            "islessequal" => of_two("x <= y"),
            "islessgreater" => of_two("x < y || x > y"),
            "isunordered" => of_two("x != x || y != y"),
            _ => continue,
        };
    }
    None
}

fn other(stem: &str) -> Option<&'static str> {
    Some(match stem {
        "expect" | "expect_with_probability" => "(long)$0",
        "assume_aligned" => "(void *)$0",
        "extract_return_addr" | "speculation_safe_value" => "$0",
        "prefetch" | "va_end" | "ia32_pause" | "assume" => "(void)0",
        "object_size" | "dynamic_object_size" => "($1 & 2 ? 0 : -(typeof(sizeof 0))1)",
        "bzero" => "(void)@fill((void *)$0, 0, $1)",
        "va_start" => "@start($0)",
        "va_copy" => "(void)($0 = $1)",
        _ => return None,
    })
}

/// Replaces the value `old` at `$0` by `new`, which may use the operand `v`.
fn update(new: &str, gives_new: bool) -> String {
    // The builtins do not scale what they add to a pointer.
    let new = format!("(typeof(old))({})", new.replace("old", "(unsigned long long)old"));
    format!(
        "({{ __auto_type p = $0; __auto_type old = @load(p); unsigned long long v = (unsigned long long)(typeof(old))$1;
            while (@exchange(p, old, {new}) != old) old = @load(p); {}; }})",
        if gives_new { &new } else { "old" }
    )
}

fn updated(operation: &str) -> Option<&'static str> {
    Some(match operation {
        "add" => "old + v",
        "sub" => "old - v",
        "and" => "old & v",
        "or" => "old | v",
        "xor" => "old ^ v",
        "nand" => "~(old & v)",
        _ => return None,
    })
}

/// Declares `bits`, the integer type of the same size as `*p`. The generic builtins take any type.
const AS_BITS: &str = "__auto_type p = $0; typedef typeof(__builtin_choose_expr(sizeof *p == 1, (unsigned char)0,
    __builtin_choose_expr(sizeof *p == 2, (unsigned short)0, __builtin_choose_expr(sizeof *p == 4, 0u, 0ull)))) bits;
    char whole[sizeof(bits) == sizeof *p ? 1 : -1];";

fn atomic(stem: &str) -> Option<String> {
    Some(match stem {
        "load_n" => "@load($0)".into(),
        "exchange_n" => update("v", false),
        "store_n" => format!("(void){}", update("v", false)),
        "compare_exchange_n" => "({ __auto_type p = $0; __auto_type e = $1; __auto_type old = *e;
            __auto_type found = @exchange(p, old, $2); _Bool is_done = found == old; if (!is_done) *e = found; is_done; })"
            .into(),
        "load" => format!("({{ {AS_BITS} *(bits *)$1 = @load((bits *)p); (void)0; }})"),
        "store" => format!("({{ {AS_BITS} __atomic_store_n((bits *)p, *(bits *)$1); }})"),
        "exchange" => format!("({{ {AS_BITS} *(bits *)$2 = __atomic_exchange_n((bits *)p, *(bits *)$1); (void)0; }})"),
        "compare_exchange" => {
            format!("({{ {AS_BITS} __atomic_compare_exchange_n((bits *)p, (bits *)$1, *(bits *)$2); }})")
        }
        "test_and_set" => "(_Bool)__atomic_exchange_n((char *)$0, 1)".into(),
        "clear" => "__atomic_store_n((char *)$0, 0)".into(),
        "thread_fence" | "signal_fence" => "@fence()".into(),
        "always_lock_free" | "is_lock_free" => "($0 <= 8)".into(),
        _ if let Some(operation) = stem.strip_prefix("fetch_") => update(updated(operation)?, false),
        _ => update(updated(stem.strip_suffix("_fetch")?)?, true),
    })
}

fn sync(stem: &str) -> Option<String> {
    Some(match stem {
        "val_compare_and_swap" => "@exchange($0, $1, $2)".into(),
        "bool_compare_and_swap" => "({ __auto_type p = $0; typeof(@load(p)) old = $1;
            _Bool is_done = @exchange(p, old, $2) == old; is_done; })"
            .into(),
        "lock_test_and_set" => update("v", false),
        "lock_release" => "__atomic_store_n($0, 0)".into(),
        "synchronize" => "@fence()".into(),
        _ if let Some(operation) = stem.strip_prefix("fetch_and_") => update(updated(operation)?, false),
        _ => update(updated(stem.strip_suffix("_and_fetch")?)?, true),
    })
}

/// The type of the C library's function `name`, which its builtin has even where no header declares it.
pub fn library_type(name: &str) -> Option<String> {
    const OF_ONE: &str = "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor lgamma \
        log log10 log1p log2 logb nearbyint rint round sin sinh sqrt tan tanh tgamma trunc";
    const OF_TWO: &str = "atan2 fdim fmax fmin fmod hypot nextafter pow remainder";
    for (suffix, ty) in [("", "double"), ("f", "float"), ("l", "long double")] {
        return Some(match name.strip_suffix(suffix).unwrap_or_default() {
            stem if OF_ONE.split(' ').any(|known| known == stem) => format!("{ty} ({ty})"),
            stem if OF_TWO.split(' ').any(|known| known == stem) => format!("{ty} ({ty}, {ty})"),
            "fma" => format!("{ty} ({ty}, {ty}, {ty})"),
            "ldexp" | "scalbn" => format!("{ty} ({ty}, int)"),
            "lrint" | "lround" => format!("long ({ty})"),
            "llrint" | "llround" => format!("long long ({ty})"),
            _ => continue,
        });
    }
    Some(String::from(match name {
        "abort" => "void (void)",
        "malloc" => "void *(size_t)",
        "calloc" => "void *(size_t, size_t)",
        "free" => "void (void *)",
        "memchr" => "void *(const void *, int, size_t)",
        "strchr" | "strrchr" => "char *(const char *, int)",
        "strcmp" => "int (const char *, const char *)",
        "strncmp" => "int (const char *, const char *, size_t)",
        "strcpy" | "strcat" => "char *(char *, const char *)",
        "strstr" => "char *(const char *, const char *)",
        _ => return None,
    }))
}
