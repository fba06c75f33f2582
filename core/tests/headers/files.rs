//! Finding headers, and making the best of what they hold.

use callbridge_core::types::Name;

use super::*;

#[test]
fn a_vendor_header_needs_no_sdk() {
    let mut scope = header(WIN32, VENDOR);
    assert_eq!(meaning(&mut scope, "Topla"), "int __stdcall Topla(int a, int b)");
    assert_eq!(meaning(&mut scope, "g_nResult"), "int g_nResult");
    assert_eq!(meaning(&mut scope, "VENDOR_NONE"), "(HANDLE) 4294967295");
    scope.define("WIDE", "(LONGLONG)VENDOR_NONE").unwrap();
    assert_eq!(meaning(&mut scope, "WIDE"), "(long long) -1");
    assert_eq!(["vendor_packet", "struct vendor_state"].map(|ty| size(&mut scope, ty)), [8, 56]);
    assert!(scope.names().contains(&"MAX_PATH".into()) && !scope.own_names().contains(&"MAX_PATH".into()));
}

#[test]
fn every_way_of_saving_gives_the_same() {
    let read = |bytes: Vec<u8>| {
        let mut scope = header(WIN32, bytes);
        scope
            .own_names()
            .iter()
            .filter(|name| &***name != "vendor_twice" && &***name != "MYLIBAPI")
            .map(|name| meaning(&mut scope, name))
            .collect::<Vec<_>>()
    };
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{VENDOR}").encode_utf16().flat_map(bytes).collect();
    let with_comment =
        |comment: &[u8]| VENDOR.split("sürüm").map(str::as_bytes).collect::<Vec<_>>().join(comment);
    let clean = read(VENDOR.into());
    for (way, bytes) in [
        ("BOM", format!("\u{feff}{VENDOR}").into()),
        ("CRLF", VENDOR.replace('\n', "\r\n").into()),
        ("CR", VENDOR.replace('\n', "\r").into()),
        ("trailing blanks", VENDOR.replace('\n', " \t\n").into()),
        ("no last newline", VENDOR.trim_end().into()),
        ("Ctrl-Z", format!("{VENDOR}\x1a").into()),
        ("no-break spaces", VENDOR.replace(' ', "\u{a0}").into()),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        ("Windows-1254", with_comment(b"s\xfcr\xfcm de\xf0i\xfeti")),
        ("GBK ending in the byte of a backslash", with_comment(b"\xb0\xe6\xb1\xbe\xd5\x5c")),
    ] {
        assert_eq!(read(bytes), clean, "{way}");
    }
    assert_contains(meaning(&mut header(WIN32, b"#define S \"\xfc\""), "S"), "save the header as UTF-8");
}

#[test]
fn what_cannot_be_used_fails_only_on_use() {
    let mut scope = header(
        WIN32,
        "extern \"C\" {
        int before(void);
        widget make(int);
        typedef widget (*maker)(int);
        int with(maker);
        struct holder { widget w; };
        int by_pointer(struct holder *);
        static inline int twice(int x);
        enum { FIRST, SECOND = missing, THIRD, FOURTH = 4 };
        class Thing { public: int method() { return 1; } };
        template <class T> T largest(T a) { return a; }
        int old(a, b) int a; { return a; }
        extern count();
        int later(); int later(long);
        __declspec(thread) extern int local;
        int clash(int); char clash(int);
        }
        int after(void);",
    );
    for (name, part) in [
        ("before", "int before(void)"),
        ("make", "test.h:3: unknown type 'widget'"),
        ("with", "test.h:4: unknown type 'widget'"),
        ("by_pointer", "int by_pointer(struct holder *)"),
        ("twice", "test.h:8: 'twice' is static"),
        ("THIRD", "'missing' is not declared"),
        ("FOURTH", "(int) 4"),
        ("count", "int count(void)"),
        ("later", "int later(long)"),
        ("local", "int local"),
        ("clash", "conflicts with the earlier 'int clash(int)'"),
        ("after", "int after(void)"),
    ] {
        assert_contains(meaning(&mut scope, name), part);
    }
    assert_contains(scope.parse_type("struct holder[1]").unwrap_err(), "test.h:6: unknown type 'widget'");
    scope.declare("typedef int widget; widget make(int);").unwrap();
    assert_eq!(meaning(&mut scope, "make"), "widget make(int)");
}

#[test]
fn the_cpp_in_a_c_interface_is_read() {
    let mut scope = header(
        WIN32,
        "#include <cstdint>
        namespace vendor {
        enum class Colour : std::uint8_t { Red, Green };
        using Id = ::uint16_t;
        struct Pen { Colour colour; Id id = 7; };
        extern \"C\" bool far pascal draw(const Pen &pen, float near = 0.1f) noexcept;
        }",
    );
    assert_eq!(meaning(&mut scope, "draw"), "bool __pascal draw(const struct Pen *pen, float near)");
    assert_eq!(meaning(&mut scope, "Colour_Green"), "(unsigned char) 1");
    assert_eq!(size(&mut scope, "Pen"), 4);
}

#[test]
fn an_enum_may_be_named_before_it_is_defined() {
    let mut scope =
        header(LINUX, "typedef enum e e_t; enum __attribute__((packed)) e { A }; struct s { e_t a, b; };");
    assert_eq!(size(&mut scope, "struct s"), 2);
}

#[test]
fn the_search_goes_in_order() {
    let folder = folder(&[
        (
            "lib/main.h",
            "#include \"near.h\"\n#include <far.h>\n#include \"Sub\\once.h\"\n#define NAME <sub/../sub/once.h>\n#include NAME",
        ),
        ("lib/near.h", "#include <lib/sibling.h>"),
        ("lib/sibling.h", "int near_one;"),
        ("lib/sub/once.h", "#pragma once\nenum { ONCE = __COUNTER__ };"),
        ("first/near.h", "int wrong;"),
        ("first/far.h", "int first;\n#include_next <far.h>"),
        ("second/far.h", "int second;"),
    ]);
    let mut scope = scope(WIN32, "");
    scope.add_include_dirs(&["first", "second"].map(|dir| folder.path().join(dir)));
    scope.include(&folder.path().join("lib/main.h")).unwrap();
    assert_eq!(scope.names(), ["NAME", "ONCE", "first", "near_one", "second"].map(Name::from));
    assert_eq!(meaning(&mut scope, "ONCE"), "(int) 0");
}

#[test]
fn a_missing_include_says_what_was_searched_and_changes_nothing() {
    let folder = folder(&[("a.h", "#pragma once\n#define A 1\n#include \"b.h\""), ("other/b.h", "int b;")]);
    let mut scope = scope(WIN32, "");
    let error = scope.include(&folder.path().join("a.h")).unwrap_err();
    for part in [
        "a.h:3: cannot find the header 'b.h'",
        &format!("searched {}", folder.path().display()),
        "include_dirs",
    ] {
        assert_contains(&error, part);
    }
    assert!(scope.names().is_empty());
    scope.add_include_dirs(&[folder.path().join("other")]);
    scope.include(&folder.path().join("a.h")).unwrap();
    assert_eq!(scope.names(), ["A", "b"].map(Name::from));
}

#[test]
fn a_stand_in_never_guesses_a_layout() {
    let mut scope =
        header(WIN32, "#include <setjmp.h>\n#include <stdio.h>\nstruct state { jmp_buf saved; };");
    assert_contains(scope.parse_type("struct state[1]").unwrap_err(), "stand-ins lack it");
    assert_contains(scope.parse_type("FILE[1]").unwrap_err(), "incomplete");
}

#[test]
fn an_undefined_macro_after_a_record_makes_its_layout_unknown() {
    let mut scope = header(LINUX, "typedef struct s { char c; int i; } PACKED s_t;");
    assert_contains(scope.parse_type("struct s[1]").unwrap_err(), "found 's_t'");
}

#[test]
fn a_header_never_has_out_parameters() {
    let mut scope =
        header(LINUX, "#define _Out_\nint f(_Out_ int *a, OUT int *b, __out int *c); int g(out int *a);");
    assert_eq!(meaning(&mut scope, "f"), "int f(int *a, int *b, int *c)");
    assert_contains(meaning(&mut scope, "g"), "unknown type 'out'");
}

#[test]
fn a_librarys_own_prefix_comes_after_include_dirs_and_before_the_system() {
    let files = [("prefix/include/stdio.h", "#define FROM 1"), ("chosen/stdio.h", "#define FROM 2")];
    let folder = folder(&[files[0], files[1], ("prefix/lib/a.so", ""), ("prefix/lib/x64/a.so", "")]);
    for (library, dirs, expected) in [
        ("prefix/lib/a.so", &[][..], "(int) 1"),
        ("prefix/lib/x64/a.so", &[], "(int) 1"),
        ("prefix/lib/a.so", &[folder.path().join("chosen")], "(int) 2"),
        ("chosen/a.so", &[], "nothing"),
    ] {
        let mut scope = scope(LINUX, "#include <stddef.h>");
        scope.prefer_headers_of(&folder.path().join(library));
        scope.add_include_dirs(dirs);
        scope.declare("#include <stdio.h>").unwrap();
        assert_eq!(meaning(&mut scope, "FROM"), expected, "{library}");
    }
}
