//! Past a limit there is a quick error; below it, the stack of a Windows thread is enough.

use super::*;

/// Reads `text` on a stack of 1 MB.
fn declare(text: String) -> Result<(), String> {
    let work = move || scope(LINUX, "int f(int);").declare(&text).map_err(|error| error.to_string());
    std::thread::Builder::new().stack_size(1 << 20).spawn(work).unwrap().join().unwrap()
}

#[test]
fn nesting_is_limited() {
    for (start, open, middle, close, end, allowed) in [
        ("enum { A = ", "(", "1", ")", "};", 250),
        ("enum { A = ", "- ", "1", "", "};", 250),
        ("enum { A = ", "~", "1", "", "};", 250),
        ("enum { A = ", "(int)", "1", "", "};", 240),
        ("enum { A = ", "1 + (", "1", ")", "};", 120),
        ("enum { A = ", "0 ? 1 : ", "1", "", "};", 250),
        ("enum { A = ", "sizeof ", "1", "", "};", 60),
        ("enum { A = ", "sizeof(char[", "1", "])", "};", 20),
        ("enum { A = ", "__builtin_expect(", "1", ", 0)", "};", 60),
        ("enum { A = ", "__extension__ ", "1", "", "};", 60),
        ("enum { A = sizeof ", "f(", "1", ")", "};", 60),
        ("enum { A = sizeof(f(1)", " + f(1)", "", "", ")};", 120),
        ("#if ", "(", "1", ")", "\n#endif", 250),
        ("int ", "(", "x", ")", ";", 63),
        ("int ", "*", "x", "", ";", 200),
        ("int x", "[1]", "", "", ";", 200),
        ("int g(", "int (*)(", "int", ")", ");", 60),
        ("", "struct { ", "int x;", "} m;", "", 63),
        ("", "typeof(", "int", ")", " x;", 63),
        ("", "_Atomic(", "int", ")", " x;", 63),
        ("", "enum e : ", "int", "", ";", 1),
        ("int ", "__attribute__((aligned(sizeof(int ", "", "))))", " x;", 20),
        ("#define I(x) x\nint ", "I(", "x", ")", ";", 128),
        ("#define V(...) ", "__VA_OPT__(", "x", ")", "\nint V(1);", 127),
    ] {
        let nested = |depth| format!("{start}{}{middle}{}{end}", open.repeat(depth), close.repeat(depth));
        assert_eq!(declare(nested(allowed)), Ok(()), "{open}");
        let error = declare(nested(20_000)).unwrap_err();
        assert!(error.contains("more than") || error.contains("limit"), "{error}");
    }
    let operand = format!("{}x{}", "__has_include(".repeat(20_000), ")".repeat(20_000));
    assert_contains(declare(format!("#if {operand}\n#endif")).unwrap_err(), "nested too deep");
}

#[test]
fn nesting_in_a_body_is_limited() {
    let compile = |text: String| {
        let work = move || scope(LINUX, &text).compile("g").map(drop).map_err(|error| error.to_string());
        std::thread::Builder::new().stack_size(1 << 20).spawn(work).unwrap().join().unwrap()
    };
    for (open, middle, close, allowed) in [
        ("{", "x++;", "}", 120),
        ("if (x) ", "x++;", "", 120),
        ("while (x) ", "x++;", "", 120),
        ("for (;;) ", "x++;", "", 60),
        ("do ", "x++;", " while (x);", 120),
        ("switch (x) case 1: ", "x++;", "", 60),
        ("({ ", "x;", " });", 60),
        ("x = ", "x;", "", 120),
        ("x ? x : ", "x;", "", 120),
        ("x && ", "x;", "", 120),
        ("*&", "x;", "", 60),
        ("int y = ({ ", "x;", " x; });", 25),
        ("(void)(int){ ({ ", "x;", " x; }) };", 15),
        ("__builtin_abs(({ ", "x;", " }));", 30),
    ] {
        let nested = |depth| {
            format!("static void g(int x) {{ {}{middle}{} }}", open.repeat(depth), close.repeat(depth))
        };
        assert_eq!(compile(nested(allowed)), Ok(()), "{open}");
        let error = compile(nested(20_000)).unwrap_err();
        assert!(error.contains("more than") || error.contains("limit"), "{error}");
    }
    let long = format!("static int g(int x) {{ {} return 0; }}", "if (x == 1) x++; else ".repeat(5000));
    assert_eq!(compile(long), Ok(()));
    assert_contains(compile("static void g(void) { char big[1 << 30]; }".into()).unwrap_err(), "64 MB");
    assert_contains(
        compile("static char g[] = { [0 ... 1 << 20] = 1 };".into()).unwrap_err(),
        "at most 65536",
    );
}

#[test]
fn macros_and_conditions_share_the_limit_with_the_expression_around_them() {
    let nested =
        |open: &str, inside: &str, depth| format!("{}{inside}{}", open.repeat(depth), ")".repeat(depth));
    for inside in [nested("I(", "1", 100), format!("\n#if {}\n1\n#endif\n", nested("(", "1", 200))] {
        let around = |depth| format!("#define I(x) x\nenum {{ A = {} }};", nested("(", &inside, depth));
        assert_eq!(declare(around(40)), Ok(()));
        assert_contains(declare(around(250)).unwrap_err(), "nested too deep");
    }
}

#[test]
fn expansion_is_limited() {
    let doubling = |first: &str, each: fn(usize) -> String, last: &str| {
        format!("{first}\n{}\n{last}", (1..64).map(each).collect::<Vec<_>>().join("\n"))
    };
    for text in [
        doubling("#define M0", |n| format!("#define M{n} M{0} M{0}", n - 1), "M63"),
        doubling("#define M0(x) x", |n| format!("#define M{n}(x) M{}(x x)", n - 1), "M63(;)"),
        doubling("#define M0(x) x", |n| format!("#define M{n}(x) M{}(x ## x)", n - 1), "M63(a)"),
        doubling("#define M0(x) x", |n| format!("#define M{n}(x) M{}(#x)", n - 1), "M63(a)"),
    ] {
        assert_contains(declare(text).unwrap_err(), "past the limit");
    }
}

#[test]
fn a_large_file_does_not_let_one_expansion_fill_memory() {
    let (padding, wide) = (" ".repeat(4_000_000), "x ".repeat(3000));
    let text = format!("{padding}\n#define WIDE(x) {wide}\nWIDE({})", "; ".repeat(3000));
    assert_contains(declare(text).unwrap_err(), "tokens at a time");
}

#[test]
fn includes_are_limited() {
    let mut files =
        vec![("self.h".to_owned(), "#include \"self.h\"".to_owned()), ("0.h".into(), String::new())];
    files.extend((1..40).map(|n| (format!("{n}.h"), format!("#include \"{}.h\"\n", n - 1).repeat(2))));
    let folder = folder(&files.iter().map(|(name, text)| (name.as_str(), text)).collect::<Vec<_>>());
    let error = |name| scope(LINUX, "").include(&folder.path().join(name)).unwrap_err();
    assert_contains(error("self.h"), "nested more than 200 deep");
    assert_contains(error("39.h"), "past the limit");
}

#[test]
fn length_alone_is_no_fault() {
    let chain: String = (1..20_000).map(|n| format!("#define M{n} M{}\n", n - 1)).collect();
    let records: String = (1..20_000).map(|n| format!("struct s{n} {{ struct s{} *p; }};", n - 1)).collect();
    let conditionals = "#if 1\n".repeat(20_000) + &"#endif\n".repeat(20_000);
    for text in [
        format!("#define QUOTES \"{}", "\\\"".repeat(500_000)),
        format!("{chain}int M19999;"),
        records,
        conditionals,
        format!("enum {{ A = 0{} }};", " + 1".repeat(20_000)),
    ] {
        assert_eq!(declare(text), Ok(()));
    }
}
