//! The preprocessor, and macros as values.

use callbridge_core::types::Name;

use super::*;

/// What `text` expands to after `definitions`.
fn expansion(definitions: &str, text: &str) -> String {
    let quoting = "#define QUOTE(...) #__VA_ARGS__\n#define SHOW(...) QUOTE(__VA_ARGS__)";
    let mut scope = scope(LINUX, &format!("{definitions}\n{quoting}\n#define RESULT SHOW({text})"));
    match scope.lookup("RESULT").unwrap() {
        Some(Entity::Constant(Constant::Bytes(bytes))) => String::from_utf8(bytes).unwrap(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn rescanning_follows_the_standard() {
    let definitions = "#define x 2\n#define f(a) f(x * (a))\n#define g f\n#define z z[0]\n#define w 0,1\n\
                       #define m(a) a(w)\n#define t(a) a\n#define p() int\n#define q(x) x\n#define r(x,y) x ## y";
    for (text, expected) in [
        (
            "f(y+1) + f(f(z)) % t(t(g)(0) + t)(1);",
            "f(2 * (y+1)) + f(2 * (f(2 * (z[0])))) % f(2 * (0)) + t(1);",
        ),
        ("g(x+(3,4)-w) | m(f)^m(m);", "f(2 * (2+(3,4)-0,1)) | f(2 * (0,1))^m(0,1);"),
        ("p() i[q()] = { q(1), r(2,3), r(4,), r(,5), r(,)};", "int i[] = { 1, 23, 4, 5,};"),
    ] {
        assert_eq!(expansion(definitions, text), expected);
    }
}

#[test]
fn pasting_stringizing_and_variable_arguments() {
    for (definition, text, expected) in [
        ("#define s(x) #x", r#"s( "a\n"  'b' c )"#, r#""\"a\\n\" 'b' c""#),
        ("#define j(a,b,c) a ## b ## c", "j(1,,3) j(,,x) j(<,<,=)", "13 x <<="),
        ("#define wide(x) L ## #x", "wide(a)", "L\"a\""),
        ("#define e(f, ...) p(f, ## __VA_ARGS__)", "e(1) e(1, 2, 3)", "p(1) p(1, 2, 3)"),
        ("#define n(rest...) [rest]", "n() n(a, b)", "[] [a, b]"),
        ("#define o(a, ...) a __VA_OPT__(+ (__VA_ARGS__))", "o(1) o(1, 2)", "1 1 + (2)"),
        ("#define f(a) a*g\n#define g(a) f(a)", "f(2)(9)", "2*9*g"),
        ("", "__COUNTER__ __COUNTER__", "0 1"),
        ("#define A 1\n#pragma push_macro(\"A\")\n#undef A\n#pragma pop_macro(\"A\")", "A", "1"),
    ] {
        assert_eq!(expansion(definition, text), expected);
    }
}

#[test]
fn conditions_use_the_widest_integers() {
    for (condition, holds) in [
        ("1 << 40 > 0 && (1 < 2) << 40", true),
        ("-1 < 0u", false),
        ("0 && 1 / 0", false),
        ("(1 ? -1 : 0u) > 0", true),
        ("defined __linux__ && !defined(_WIN32) && UNKNOWN == 0", true),
        ("IS_DEFINED", true),
        ("'\\377' < 0 && L'ğ' == 0x11f", true),
        ("__has_include(<stddef.h>) && !__has_include(\"none.h\") && !__has_include(<windows.h>)", true),
        ("__has_attribute(packed) && __has_builtin(__builtin_offsetof) && !__has_feature(blocks)", true),
    ] {
        let text = format!("#define IS_DEFINED defined(IS_DEFINED)\n#if {condition}\nint yes;\n#endif");
        assert_eq!(meaning(&mut scope(LINUX, &text), "yes") != "nothing", holds, "{condition}");
    }
}

#[test]
fn skipped_groups_may_hold_anything() {
    let text = "#if 0\nit's \"/*\n#if 1 /\n#bogus\n#else\n#endif\n/*\n#endif */\n#elifdef NO\n#elif 1\nint a;\n\
                #elif 1 / 0\n#else\nint b;\n#endif";
    assert_eq!(scope(LINUX, text).names(), [Name::from("a")]);
}

#[test]
fn values_have_the_types_of_c() {
    let mut scope = scope(
        LINUX,
        "struct s { char c; int v[4]; }; enum { E = 3, U = 1u << 31, L = 1L << 40 }; static const short K = 70000; int f(int); extern long g[5];",
    );
    for (body, expected) in [
        ("0x80000000", "(unsigned int) 2147483648"),
        ("2147483648", "(long) 2147483648"),
        ("~0u + 1L", "(long) 4294967296"),
        ("-1 / 2u", "(unsigned int) 2147483647"),
        ("(char)200 + 0b11 + 010 + 1'000", "(int) 955"),
        ("'RIFF'", "(int) 1380533830"),
        ("U", "(unsigned long) 2147483648"),
        ("__builtin_constant_p(E) ? E : missing(E)", "(int) 3"),
        ("E * K", "(int) 13392"),
        ("1.1f", "(float) 1.100000023841858"),
        ("0x1.8p1 / 2", "(double) 1.5"),
        ("(int)2.9", "(int) 2"),
        ("__builtin_inff()", "(float) inf"),
        (r#""a\x41" "\0ğ""#, r#""aA\x00\xc4\x9f""#),
        (r#""a" L"\u011f""#, "L\"ağ\""),
        ("(void (*)(void *))-1", "(void (*)(void *)) 18446744073709551615"),
        ("sizeof g / sizeof *g + sizeof f(1) + sizeof \"ab\"", "(unsigned long) 12"),
        ("(size_t)&((struct s *)0)->v[2]", "(unsigned long) 12"),
        ("unsigned char", "type unsigned char"),
        ("(f)", "int f(int)"),
        ("f(1)", "macro X"),
        ("{ 0 }", "macro X"),
        ("do { if (1) f(1); } while (0)", "macro X"),
        ("__builtin_popcount(0xf0) + _Generic(1L, long: 10, default: 20)", "(int) 14"),
    ] {
        scope.define("X", body).unwrap();
        assert_eq!(meaning(&mut scope, "X"), expected, "{body}");
    }
    for (body, reason) in [
        ("", "it is empty"),
        ("1, 2", "a list"),
        ("int x = 1; int y", "only declares"),
        ("Y + 1", "'Y' is not declared"),
    ] {
        scope.define("X", body).unwrap();
        assert_contains(meaning(&mut scope, "X"), reason);
    }
    assert_contains(scope.define("X", "1\nint smuggled;").unwrap_err(), "one line");
    assert_contains(scope.define("X Y", "1").unwrap_err(), "not a name");
}

#[test]
fn aliases_are_followed() {
    let text = "int OpenW(int); int isok(int); int grow(int, int); int set(int, ...);\n\
                #define set(a, b) ({ check(b); set(a, b); })\n#define Open OpenW\n#define isok(c) ((c) > 0)\n\
                #define grow(n) grow(n, 0)\n#define Grow grow\n#define st_mtime st_mtim.tv_sec";
    let mut scope = scope(LINUX, text);
    assert_eq!(
        ["Open", "isok", "grow", "Grow", "set"].map(|name| meaning(&mut scope, name)),
        ["int OpenW(int)", "int isok(int)", "macro grow", "macro grow", "int set(int, ...)"]
    );
    assert_eq!(scope.field_alias("st_mtime").unwrap(), ["st_mtim", "tv_sec"].map(Name::from));
    assert_eq!(scope.field_alias("isok"), None);
}

#[test]
fn packing_can_be_set_in_every_spelling() {
    for pragma in [
        "#pragma pack(2)\n",
        "_Pragma(\"pack(push, 2)\")",
        "__pragma(pack(push, label, 2))",
        "#include <pshpack2.h>\n",
    ] {
        let mut scope = scope(WIN32, &format!("{pragma} struct s {{ char c; int i; }};"));
        assert_eq!(size(&mut scope, "struct s"), 6, "{pragma}");
    }
}

#[test]
fn bad_directives_are_named() {
    for (text, part) in [
        ("#error too old", "#error too old"),
        ("#if 1", "no #endif"),
        ("#endif", "no #if"),
        ("#if 1\n#else\n#else\n#endif", "cannot follow #else"),
        ("#if 1 +\n#endif", "expected a value"),
        ("#inculde <x.h>", "unknown directive '#inculde'"),
        ("#define f(a, 1) a", "parameter list"),
        ("#define f(a) a\nf(1, 2)", "takes 1 argument, not 2"),
        ("#define f(a) a\nf(1", "has no ')'"),
        ("#pragma pack(3)", "1, 2, 4, 8 or 16"),
    ] {
        assert_contains(scope(LINUX, "").declare(text).unwrap_err(), part);
    }
}
