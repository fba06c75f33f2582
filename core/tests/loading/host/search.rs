//! Linux's ways of naming and finding a library.

use callbridge_core::inspect::{Cause, diagnose};
use callbridge_core::loader::{Key, Module, OpenOptions, Origin, Symbols};

use super::Workshop;
use crate::{assert_fails, call, is_alone_in, open, open_in};

const NUMBER: (&str, &str) = ("n.c", "int number(void) { return N; }");
const USER: (&str, &str) = ("user.c", "int number(void); int use(void) { return number(); }");

#[test]
fn installed_libraries_are_found_by_any_usual_name() {
    for (name, symbol) in [
        ("z", "crc32"),
        ("libz", "crc32"),
        ("libz.so.1", "crc32"),
        ("libm.so", "cos"),
        ("ncurses", "initscr"),
    ] {
        assert!(open(name).unwrap().symbol(Key::Name(symbol)).is_some(), "{name}");
    }
    assert_eq!(open("/usr/lib/x86_64-linux-gnu/libm.so").unwrap().name(), "libm.so.6");
    assert_fails(
        open("sqlit3"),
        &["libsqlit3.so", "did you mean 'sqlite3'?", "searched: ", "/etc/ld.so.cache"],
    );
    assert_fails(open("libz.so.9"), &["there is a libz.so"]);
}

#[test]
fn the_highest_version_for_this_platform_is_chosen() {
    let script = "for n in 2 10; do gcc -shared -DN=$n n.c -o libn.so.$n; done; cp libn.so.2 libn.so.11.bak
                  clang --target=i686-linux-gnu -nostdlib -shared -fuse-ld=lld -DN=12 n.c -o libn.so.12
                  echo '/* GNU ld script */ INPUT(libn.so.2 -lz)' > libscript.so; echo 'INPUT(-lloop)' > libloop.so";
    let workshop = Workshop::new(&[NUMBER], script);
    for (name, number) in [("n", 10), ("libn.so", 10), ("libn.so.2", 2), ("script", 2)] {
        assert_eq!(call(&open_in(name, &[workshop.path()]).unwrap(), "number"), number, "{name}");
    }
    assert_fails(open_in("libn.so.12", &[workshop.path()]), &["32-bit"]);
    assert_fails(open_in("loop", &[workshop.path()]), &["linker script"]);
}

#[test]
fn ld_library_path_comes_before_installed_libraries() {
    let workshop = Workshop::new(&[NUMBER], "gcc -shared -DN=5 n.c -o libz.so.1; cp libz.so.1 libonly.so.3");
    if is_alone_in(workshop.path(), &[("LD_LIBRARY_PATH", workshop.path())]) {
        assert_eq!(call(&open("z").unwrap(), "number"), 5);
        assert_eq!(call(&open("only").unwrap(), "number"), 5);
    }
}

#[test]
fn a_run_path_serves_dependencies_and_the_librarys_folder_does_not() {
    let script = "gcc -shared -DN=4 n.c -o libbeside.so; gcc -shared -fPIC user.c -L. -lbeside -o lost.so
                  gcc -shared -fPIC user.c -L. -lbeside -Wl,-rpath,'$ORIGIN' -o guided.so";
    let workshop = Workshop::new(&[NUMBER, USER], script);
    assert_fails(open(workshop.file("lost.so")), &["needs libbeside.so", "add that to search_dirs"]);
    let guided = open(workshop.file("guided.so")).unwrap();
    assert_eq!(call(&guided, "use"), 4);
    assert!(guided.close().unwrap());
    workshop.run("truncate -s 5000 libbeside.so");
    assert_fails(open(workshop.file("guided.so")), &["libbeside.so is truncated"]);
}

#[test]
fn a_librarys_own_cxx_function_comes_before_the_c_librarys() {
    let source =
        "extern \"C\" int puts(const char *); int getpid() { return -1; } int say() { return puts(\"\"); }";
    let workshop = Workshop::new(&[("own.cpp", source)], "g++ -shared -fPIC own.cpp -o own.so");
    assert_eq!(call(&open(workshop.file("own.so")).unwrap(), "getpid"), -1);
}

#[test]
fn a_missing_version_is_named() {
    let script = "build() { echo \"$1 { global: *; };\" > map; gcc -shared -DN=1 n.c -Wl,--version-script=map -o libv.so; }
                  build V2; gcc -shared -fPIC user.c -L. -lv -Wl,-rpath,'$ORIGIN' -o user.so; build V1";
    let workshop = Workshop::new(&[NUMBER, USER], script);
    assert_fails(open(workshop.file("user.so")), &["version V2 of libv.so for 'number'"]);
    let problems = diagnose(workshop.file("user.so"), &[]).unwrap().problems;
    assert_eq!(problems.iter().map(|problem| problem.cause).collect::<Vec<_>>(), [Cause::MissingVersion]);
}

#[test]
fn a_global_library_serves_later_ones() {
    let script = "gcc -shared -DN=8 -Dnumber=shared_number n.c -o n.so; gcc -shared -fPIC -Dnumber=shared_number user.c -o user.so";
    let workshop = Workshop::new(&[NUMBER, USER], script);
    let _local = open(workshop.file("n.so")).unwrap();
    assert_fails(open(workshop.file("user.so")), &["needs 'shared_number'"]);
    Module::open(
        &Origin::One(workshop.file("n.so").into()),
        &OpenOptions { global: true, ..Default::default() },
    )
    .unwrap();
    assert!(diagnose(workshop.file("user.so"), &[]).unwrap().would_load);
    assert_eq!(call(&open(workshop.file("user.so")).unwrap(), "use"), 8);
}

#[test]
fn a_rebuilt_library_loads_afresh_even_while_the_old_one_is_held() {
    let workshop = Workshop::new(&[NUMBER], "");
    let build = |number: i32| {
        workshop.run(&format!("gcc -shared -DN={number} n.c -o n.so"));
        open(workshop.file("n.so")).unwrap()
    };
    assert!(build(1).close().unwrap());
    let held = [2, 3, 4].map(build);
    assert_eq!(held.each_ref().map(|module| call(module, "number")), [2, 3, 4]);
    assert_eq!(open(workshop.file("n.so")).unwrap().image().unwrap(), held[2].image().unwrap());
}
