//! What only DLLs have.

use callbridge_core::inspect::{Cause, ExportKind, diagnose, exports, imports};
use callbridge_core::loader::{Key, Module, OpenOptions, Origin, Symbols};
use callbridge_core::target::Toolchain;

use crate::dependencies::turn;
use crate::life_cycle::Events;
use crate::{
    assert_fails, assert_says, call, call_at, fixture, fixtures, folder_with, is_alone_in, open, open_in,
};

#[test]
fn dll_main_sees_each_event_in_order() {
    if is_alone_in(&fixtures(), &[]) {
        let life = open(fixture("life")).unwrap();
        let events = Events::of(&life);
        std::thread::spawn(|| ()).join().unwrap();
        assert!(life.close().unwrap());
        assert_eq!(events.all(), "PTtp");
    }
}

#[test]
fn a_refusal_by_dll_main_is_reported_as_one() {
    assert_fails(open(fixture("refuses")), &["refuses.dll", "DllMain", "refused"]);
}

#[test]
fn a_dlls_own_folder_serves_its_dependencies() {
    let _turn = turn();
    let top = open(fixture("chain/top")).unwrap();
    assert_eq!(call(&top, "top"), 3);
    assert!(top.close().unwrap());
}

#[test]
fn path_serves_dependencies_and_the_current_folder_does_not() {
    let (on_path, current) = (folder_with(&["chain/bottom"]), folder_with(&["chain/middle"]));
    if is_alone_in(current.path(), &[("PATH", on_path.path())]) {
        assert_fails(
            open(folder_with(&["chain/top"]).path().join("top.dll")),
            &["middle.dll, which was not found"],
        );
        assert_eq!(call(&open("./middle.dll").unwrap(), "middle"), 2);
    }
}

#[test]
fn search_dirs_serve_a_dll_that_loads_another_later() {
    let folder = folder_with(&["chain/plugs", "chain/bottom"]);
    if is_alone_in(&fixtures(), &[]) {
        let path = std::env::var_os("PATH");
        assert_fails(open_in("absent", &[folder.path()]), &["not found"]);
        assert_eq!(std::env::var_os("PATH"), path);

        let [first, second] = [(); 2].map(|()| open_in("plugs", &[folder.path()]).unwrap());
        assert!(!first.close().unwrap());
        assert_eq!(call(&second, "plug_in"), 1);
        assert_fails(open("bottom"), &["not found"]);
        assert!(second.close().unwrap());
        assert_eq!(std::env::var_os("PATH"), path);

        let plug_in = open_in("plugs", &[folder.path()]).unwrap().symbol(Key::Name("plug_in")).unwrap();
        assert_eq!(call_at(plug_in), 1, "a dropped library stays loaded, and keeps its folders");
    }
}

#[test]
fn delay_loads_are_listed_and_do_not_block() {
    let _turn = turn();
    let alone = folder_with(&["chain/delays"]);
    let path = alone.path().join("delays.dll");
    assert_says(imports(&path).unwrap(), &["from bottom.dll (delay load)", "bottom"]);
    let diagnosis = diagnose(&path, &[]).unwrap();
    assert!(diagnosis.would_load && diagnosis.problems[0].cause == Cause::MissingLibrary);
    assert!(open(&path).unwrap().close().unwrap());

    let delays = open(fixture("chain/delays")).unwrap();
    assert!(!open("bottom").unwrap().close().unwrap(), "it came in from beside its needer");
    assert!(delays.close().unwrap());
    assert_fails(open("bottom"), &["not found"]);
}

#[test]
fn an_import_library_loads_its_dll_and_names_its_ordinals() {
    let _turn = turn();
    let bottom = open(fixtures().join("chain/bottom.lib")).unwrap();
    assert_eq!(call(&bottom, "bottom"), 1);
    assert!(bottom.close().unwrap());

    assert_eq!(call(&open(fixtures().join("numbered.dll.a")).unwrap(), "hidden"), 1);
    let numbered = open(fixture("numbered")).unwrap();
    assert_eq!(call_at(numbered.symbol(Key::Ordinal(5)).unwrap()), 1);
    assert_eq!(numbered.symbol(Key::Name("hidden")), None);
    let listed = exports(fixture("numbered")).unwrap().symbols;
    assert_eq!((listed[0].name.as_deref(), listed[0].ordinal), (None, Some(5)));
    assert_eq!(
        (listed[1].kind, listed[1].forwarder.as_deref()),
        (ExportKind::Forwarder, Some("kernel32.Sleep"))
    );
}

#[test]
fn each_dll_has_its_own_toolchain() {
    let toolchain = |module: Module| module.target().toolchain;
    assert_eq!(toolchain(open(fixture("names")).unwrap()), Toolchain::Gnu);
    for name in [fixture("names_msvc"), fixture("pascal"), "kernel32".into(), "msvcrt".into()] {
        assert_eq!(toolchain(open(name).unwrap()), Toolchain::Msvc);
    }
}

#[test]
fn errno_is_that_of_the_dlls_own_runtime() {
    let errno = |name: &str| open(name).unwrap().symbol(Key::Name("_errno")).unwrap();
    assert_eq!(open(fixture("life")).unwrap().errno_location() as usize, errno("msvcrt"));
    assert_eq!(open("ucrtbase").unwrap().errno_location() as usize, errno("ucrtbase"));
}

#[test]
fn the_systems_dlls_are_found() {
    let process = Module::open(&Origin::Process, &OpenOptions::default()).unwrap();
    assert_eq!(
        process.symbol(Key::Name("MulDiv")).unwrap(),
        open("KERNEL32.DLL").unwrap().symbol(Key::Name("MulDiv")).unwrap()
    );
    assert!(open("api-ms-win-crt-math-l1-1-0").unwrap().symbol(Key::Name("cos")).is_some());
    assert!(diagnose("version", &[]).unwrap().would_load);
}

/// A folder whose `names.dll` says that it has the other bitness.
fn folder_with_other_bitness() -> tempfile::TempDir {
    let folder = folder_with(&["names"]);
    let path = folder.path().join("names.dll");
    let mut bytes = std::fs::read(&path).unwrap();
    let machine = usize::from(bytes[0x3C]) + 4;
    let other: u16 = if cfg!(target_arch = "x86") { 0x8664 } else { 0x014C };
    bytes[machine..][..2].copy_from_slice(&other.to_le_bytes());
    std::fs::write(&path, bytes).unwrap();
    folder
}

#[test]
fn a_dll_of_the_other_bitness_is_explained() {
    let folder = folder_with_other_bitness();
    assert_fails(
        open(folder.path().join("names.dll")),
        &["32-bit x86 Windows", "64-bit x86-64 Windows", "this process"],
    );
}

#[test]
fn a_dll_of_the_other_bitness_on_path_hides_none_in_an_added_folder() {
    let (current, on_path, added) = (folder_with(&[]), folder_with_other_bitness(), folder_with(&["names"]));
    if is_alone_in(current.path(), &[("PATH", on_path.path())]) {
        assert_fails(open("names"), &["this process"]);
        let add = open("kernel32").unwrap().symbol(Key::Name("AddDllDirectory")).unwrap();
        let folder: Vec<u16> = added.path().to_str().unwrap().encode_utf16().chain([0]).collect();
        // SAFETY: that is its type, and the name ends in NUL.
        unsafe {
            std::mem::transmute::<usize, extern "system" fn(*const u16) -> usize>(add)(folder.as_ptr())
        };
        let names = open("names").unwrap();
        assert_eq!(names.path().unwrap(), added.path().join("names.dll"));
        assert!(names.close().unwrap());
    }
}
