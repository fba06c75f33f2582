//! Static archives and object files, linked and loaded.

use std::path::{Path, PathBuf};

use callbridge_core::Result;
use callbridge_core::inspect::{diagnose, exports, imports};
use callbridge_core::loader::{Key, Module, OpenOptions, Origin, Symbols};

use super::Workshop;
use crate::{assert_fails, assert_says, call, is_alone_in, open};

fn link(files: &[PathBuf], symbols: Option<&[&str]>) -> Result<Module> {
    let symbols = symbols.map(|symbols| symbols.iter().map(ToString::to_string).collect());
    Module::open(&Origin::Many(files.into()), &OpenOptions { symbols, ..Default::default() })
}

fn plain_archive() -> Workshop {
    let counts = "#include <stdio.h>\nint calls; int foo(void) { return fflush(stderr) + ++calls; }";
    let rounds = "#include <math.h>\ndouble x = 27; int bar(void) { return lround(cbrt(x)); }";
    Workshop::new(
        &[("foo.c", counts), ("bar.c", rounds)],
        "gcc -c foo.c bar.c; ar rcs liball.a foo.o bar.o; ar rcsT thin.a bar.o",
    )
}

#[test]
fn a_plain_archive_loads_whole_or_in_part() {
    let workshop = plain_archive();
    let all = open(workshop.file("liball.a")).unwrap();
    assert_eq!((call(&all, "foo"), call(&all, "foo"), call(&all, "bar")), (1, 2, 3));
    assert_eq!(
        (all.name(), all.export_names().to_vec()),
        ("liball.a", ["bar", "calls", "foo", "x"].map(String::from).into())
    );
    assert!(all.close().unwrap());

    let part = link(&[workshop.file("liball.a")], Some(&["foo"])).unwrap();
    assert_eq!((call(&part, "foo"), part.symbol(Key::Name("bar"))), (1, None));
    assert_fails(
        link(&[workshop.file("liball.a")], Some(&["fooo"])),
        &["no member defines 'fooo'; did you mean 'foo'?"],
    );
    assert_fails(link(&["z".into()], Some(&["crc32"])), &["static archives"]);
    assert_eq!(call(&open(workshop.file("thin.a")).unwrap(), "bar"), 3);
    assert_eq!(call(&open(workshop.file("bar.o")).unwrap(), "bar"), 3);
}

#[test]
fn an_archive_lists_its_members() {
    let archive = plain_archive();
    let listed = exports(archive.file("liball.a")).unwrap().to_json();
    let record = listed.as_array().unwrap().iter().find(|export| export["name"] == "foo").unwrap();
    assert_eq!((&record["member"], &record["kind"]), (&"foo.o".into(), &"function".into()));
    assert_says(imports(archive.file("liball.a")).unwrap(), &["bar.o   cbrt", "foo.o   stderr"]);
    assert!(diagnose(archive.file("liball.a"), &[]).unwrap().would_load);
}

#[test]
fn files_link_in_any_order_and_a_gap_is_named_with_its_member() {
    let sources = [
        ("a.c", "int b(void); int a(void) { return b() + 1; }"),
        ("b.c", "int c(void); int b(void) { return c() + 1; }"),
        ("c.cpp", "#include <string>\nextern \"C\" int c() { return std::to_string(12345).size(); }"),
        ("twin.c", "int a(void) { return 0; }"),
    ];
    let script = "gcc -c *.c c.cpp; ar rcs a.a a.o; ar rcs b.a b.o; ar rcs twins.a a.o twin.o; \
                  g++ -shared -fPIC -Wl,-soname,libcee.so -o libcee.so c.cpp";
    let workshop = Workshop::new(&sources, script);
    let files = |names: &[&str]| names.iter().map(|name| workshop.file(name)).collect::<Vec<_>>();
    assert_eq!(call(&link(&files(&["c.o", "b.a", "a.a", "b.a"]), None).unwrap(), "a"), 7);
    assert_eq!(call(&link(&files(&["libcee.so", "b.a", "a.a"]), Some(&["a"])).unwrap(), "a"), 7);
    assert_fails(link(&files(&["a.a", "b.a"]), None), &["b.a(b.o) needs 'c'"]);
    assert_says(diagnose(workshop.file("a.a"), &[]).unwrap(), &["would not load", "a.a(a.o) needs 'b'"]);
    assert_fails(open(workshop.file("twins.a")), &["two members define one name", "twin.o"]);
}

#[test]
fn cxx_that_was_compiled_for_a_program_links() {
    let source = r#"
        #include <iostream>
        #include <memory>
        #include <stdexcept>
        namespace app {
            int run() {
                auto text = std::make_shared<std::string>(std::to_string(123));
                try { throw std::runtime_error(*text); }
                catch (const std::exception &error) { std::cout.flush(); return std::stoi(error.what()); }
            }
        }"#;
    let workshop = Workshop::new(&[("app.cpp", source)], "g++ -c app.cpp; ar rcs app.a app.o");
    let app = link(&[workshop.file("app.a")], Some(&["app::run"])).unwrap();
    assert_eq!(call(&app, "app::run"), 123);
    assert!(app.close().unwrap());
}

#[test]
fn nothing_is_left_behind_and_a_missing_linker_is_said() {
    let scratch = crate::folder_with(&[]);
    if is_alone_in(
        scratch.path(),
        &[("PATH", scratch.path()), ("CC", Path::new("")), ("TMPDIR", scratch.path())],
    ) {
        assert_fails(open("libz.a"), &["needs a linker", "install a C compiler"]);
    }
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}
