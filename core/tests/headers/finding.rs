//! Packages, frameworks, and the headers of one compiler for another's library.

use std::path::{Path, PathBuf};

use callbridge_core::packages::Package;

use super::*;

const MAC: &str = "aarch64-apple-darwin";

#[test]
fn a_package_gives_its_folders_and_macros_and_those_of_what_it_requires() {
    let own = "prefix=${pcfiledir}/../..\ninner = ${prefix}/my\\ headers # a comment\nName: own\n\
               Requires: base >= 1.0, other<2\nRequires.private: hidden = 3 base\n\
               Cflags: -I${inner} -isystem \"/opt/a b\" -DLEVEL=2 \\\n -D NAME='\"x\"' -DKEPT=1 -Wall -pthread\n\
               Libs: -L${prefix}/lib -L/usr/lib -lown";
    let root = folder(&[
        ("lib/pkgconfig/own.pc", own),
        ("lib/pkgconfig/base.pc", "Requires: own\r\nCFlags: -DBASE\r\n"),
        ("lib/pkgconfig/other.pc", ""),
        ("lib/pkgconfig/hidden.pc", "Cflags: -DHIDDEN=4"),
        ("lib/pkgconfig/lacking.pc", "Requires: own bse"),
        ("my headers/own.h", "int own[LEVEL * HIDDEN + BASE];"),
    ]);
    let file = |name: &str| root.path().join("lib/pkgconfig").join(name).display().to_string();
    let package = Package::find(&file("own.pc"), LINUX.parse().unwrap(), None).unwrap();
    assert_eq!((package.include_dirs[1].as_path(), package.library_dirs.len()), (Path::new("/opt/a b"), 1));
    let mut scope = scope(LINUX, "#define KEPT 5");
    scope.prefer_headers_of(&root.path().join("lib/libown.so"));
    scope.add_package("own").unwrap();
    scope.include(Path::new("own.h")).unwrap();
    let meanings = ["own", "NAME", "KEPT", "_REENTRANT"].map(|name| meaning(&mut scope, name));
    assert_eq!(meanings, ["int own[9]", "\"x\"", "(int) 5", "(int) 1"]);
    let error = scope.add_package(&file("lacking.pc")).unwrap_err();
    for part in ["the package 'bse', which", "PKG_CONFIG_PATH", "did you mean 'base'"] {
        assert_contains(&error, part);
    }
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn every_installed_package_reads_as_pkg_config_reads_it() {
    use std::collections::BTreeSet;
    let ask = |words: &[&str]| {
        let output = std::process::Command::new("pkg-config")
            .env("PKG_CONFIG_ALLOW_SYSTEM_CFLAGS", "1")
            .args(words)
            .output();
        output.ok().filter(|it| it.status.success()).map(|it| String::from_utf8(it.stdout).unwrap())
    };
    let (list, mut compared) = (ask(&["--list-all"]).unwrap(), 0);
    for name in list.lines().filter_map(|line| line.split_whitespace().next()) {
        let Some(flags) = ask(&["--cflags", name]) else { continue };
        let (package, flags) =
            (Package::find(name, Target::HOST, None).unwrap(), flags.replace("-isystem ", "-I"));
        let given = |option| flags.split_whitespace().filter_map(move |flag| flag.strip_prefix(option));
        assert_eq!(
            BTreeSet::from_iter(package.include_dirs),
            given("-I").map(PathBuf::from).collect(),
            "{name}"
        );
        let defined = package.defines.iter().map(|(name, _)| &**name).filter(|name| *name != "_REENTRANT");
        let wanted =
            given("-D").filter_map(|text| text.split('=').next()).filter(|name| *name != "_REENTRANT");
        assert_eq!(BTreeSet::from_iter(defined), wanted.collect(), "{name}");
        compared += 1;
    }
    assert!(compared > 30);
}

#[test]
fn a_framework_holds_its_headers() {
    let root = folder(&[
        (
            "Foo.framework/Headers/Foo.h",
            "#include <Foo/Part.h>\n#include <Inner/Inner.h>\n#include <Bar/Bar.h>",
        ),
        ("Foo.framework/PrivateHeaders/Part.h", "int part;"),
        ("Foo.framework/Frameworks/Inner.framework/Headers/Inner.h", "int inner;"),
        ("Bar.framework/Headers/Bar.h", "int bar;"),
    ]);
    let ways: [&dyn Fn(&mut Scope); 2] = [&|scope| scope.add_include_dirs(&[root.path().into()]), &|scope| {
        scope.prefer_headers_of(&root.path().join("Foo.framework/Versions/A/Foo"))
    }];
    for way in ways {
        let mut scope = scope(MAC, "");
        assert_contains(scope.include(Path::new("Foo/Foo.h")).unwrap_err(), "cannot find");
        way(&mut scope);
        scope.include(Path::new("Foo/Foo.h")).unwrap();
        assert_eq!(
            ["part", "inner", "bar"].map(|name| meaning(&mut scope, name)),
            ["int part", "int inner", "int bar"]
        );
    }
}

#[test]
fn windows_text_macros_need_no_header() {
    let text = "#define A _T(\"a\") \"b\" __T(\"c\")\n#define B TEXT('b')\n#ifndef TEXT\nenum { TEXT_IS_FREE };\n#endif";
    let mut narrow = scope(WIN32, text);
    assert_eq!(
        ["A", "B", "TEXT_IS_FREE"].map(|name| meaning(&mut narrow, name)),
        ["\"abc\"", "(int) 98", "(int) 0"]
    );
    let mut wide = scope(WIN32, &format!("#define UNICODE\n{text}"));
    assert_eq!(["A", "B"].map(|name| meaning(&mut wide, name)), ["L\"abc\"", "(wchar_t) 98"]);
    assert_eq!(meaning(&mut scope(WIN32, "int TEXT(const char *);\n#define A TEXT(\"a\")"), "A"), "macro A");
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn mingws_headers_serve_a_library_with_microsofts_rules() {
    for cpu in ["x86_64", "i686"] {
        let [mut theirs, mut ours] =
            ["gnu", "msvc"].map(|rules| scope(&format!("{cpu}-windows-{rules}"), "int early = _WIN32;"));
        ours.add_include_dirs(&[format!("/usr/{cpu}-w64-mingw32/include").into()]);
        for scope in [&mut theirs, &mut ours] {
            scope
                .declare("#include <windows.h>\n#include <tlhelp32.h>\n#include <stdio.h>\n#include <math.h>")
                .unwrap();
        }
        let names = theirs.names();
        let differs =
            |name: &&callbridge_core::types::Name| meaning(&mut ours, name) != meaning(&mut theirs, name);
        let different: Vec<_> = names.iter().filter(differs).collect();
        // An enum is always `int` for Microsoft, which changes the few that hold a value with the top bit set.
        let are_negative = different.iter().all(|name| meaning(&mut ours, name).contains(") -"));
        assert!(are_negative && different.len() < 20, "{different:?}");
        assert!(names.len() > 30_000 && size(&mut ours, "CONTEXT") == size(&mut theirs, "CONTEXT"));
        assert_eq!(size(&mut ours, "long double"), 8);
    }
}
