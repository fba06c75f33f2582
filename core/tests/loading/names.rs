//! From a script's name to an export: decorations, W and A, C++, and code against data.

use callbridge_core::loader::{Key, Module, Symbols};

use crate::{assert_fails, call_at, fixture, function, open};

/// The fixture as each of the platform's toolchains builds it.
fn builds(stem: &str) -> Vec<Module> {
    let stems = [stem.to_owned()].into_iter().chain(cfg!(windows).then(|| format!("{stem}_msvc")));
    stems.map(|stem| open(fixture(&stem)).unwrap()).collect()
}

/// The one export whose name has `part` in it.
fn exported(module: &Module, part: &str) -> usize {
    module.symbol(Key::Name(module.export_names().iter().find(|name| name.contains(part)).unwrap())).unwrap()
}

#[test]
fn decorated_names_are_found() {
    for names in builds("names") {
        assert_eq!(function(&names, "mul", "int stdcall(int, int)").unwrap(), exported(&names, "mul"));
        assert_eq!(function(&names, "sub", "int fastcall(int, char)").unwrap(), exported(&names, "sub"));
        assert_fails(
            function(&names, "mull", "int stdcall(int, int)"),
            &["no function 'mull'; did you mean 'mul'?"],
        );
    }
}

#[cfg(all(windows, target_arch = "x86"))]
#[test]
fn a_decoration_that_contradicts_the_signature_is_an_error() {
    for (names, symbol) in builds("names").iter().zip(["mul@8", "_mul@8"]) {
        for name in ["mul", symbol] {
            assert_fails(
                function(names, name, "int stdcall(int, double)"),
                &[symbol, "takes 8 bytes", "has 12"],
            );
            assert_fails(function(names, name, "int(int, int)"), &[symbol, "put stdcall"]);
        }
        assert_fails(function(names, "sub", "int stdcall(int, int)"), &["'@sub@8'", "put fastcall"]);
    }
}

#[test]
fn the_strings_in_a_signature_pick_w_or_a() {
    for names in builds("names") {
        assert_eq!(function(&names, "Unit", "int stdcall(LPCWSTR)").unwrap(), exported(&names, "UnitW"));
        assert_eq!(function(&names, "Unit", "int stdcall(const char *)").unwrap(), exported(&names, "UnitA"));
        for undecided in ["int stdcall(void *)", "wchar_t *stdcall(char *)"] {
            assert_fails(function(&names, "Unit", undecided), &["'UnitW' or 'UnitA'"]);
        }
    }
}

#[test]
fn code_and_data_are_not_confused() {
    for names in builds("names") {
        assert_fails(function(&names, "counter", "int(void)"), &["'counter'", "is a variable"]);
        assert_fails(function(&names, "limit", "int(void)"), &["is a variable"]);
        assert_fails(names.variable("mul", None), &["'mul'", "is a function"]);
        assert_fails(names.variable("countr", None), &["no variable 'countr'; did you mean 'counter'?"]);
        assert!(names.variable_at("counter", names.variable("counter", Some(4)).unwrap()).is_writable);
        assert!(!names.variable_at("limit", names.variable("limit", Some(4)).unwrap()).is_writable);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_variable_is_no_smaller_than_its_type() {
    assert_fails(builds("names")[0].variable("counter", Some(8)), &["has 4 bytes", "8"]);
}

#[test]
fn cxx_overloads_are_found_by_their_parameters() {
    let cases = [
        ("geo::twice", "int(int)", 1),
        ("geo::twice", "int(double)", 2),
        ("geo::twice", "int(int64_t)", 3),
        ("geo::twice", "int(const char *)", 4),
        ("geo::twice", "int(char *)", 5),
        ("geo::twice", "int(void)", 6),
        ("geo::area", "struct Point; int(struct Point *)", 7),
        ("geo::area", "typedef struct { int w, h; } Size; int(const Size *)", 8),
        ("geo::scale", "int(int, uint16_t)", 9),
        ("geo::each", "int(int (*)(int, int), void *, ...)", 10),
        ("geo::Shape::kinds", "int(int)", 12),
    ];
    for geo in builds("geo") {
        for (name, signature, number) in cases {
            assert_eq!(
                call_at(function(&geo, name, signature).unwrap()),
                number,
                "{}: {signature}",
                geo.name()
            );
        }
        assert_eq!(
            function(&geo, "geo::Shape::sides", "int thiscall(void *, int)").unwrap(),
            exported(&geo, "sides")
        );
        assert_eq!(geo.variable("geo::count", Some(4)).unwrap(), exported(&geo, "count"));
    }
}

#[test]
fn a_cxx_miss_lists_what_there_is() {
    for geo in builds("geo") {
        assert_fails(
            function(&geo, "geo::twice", "int(float)"),
            &["fits no", "geo::twice(int)", "geo::twice(double)"],
        );
        assert_fails(function(&geo, "geo::twice", "int(void *, int)"), &["fits no"]);
        assert_fails(function(&geo, "geo::area", "int(void *)"), &["more than one", "Point", "Size"]);
        assert_fails(function(&geo, "twice", "int(int)"), &["did you mean 'geo::twice'?"]);
        assert_fails(function(&geo, "geo::count", "int(void)"), &["is a variable"]);
    }
}
