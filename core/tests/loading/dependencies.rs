//! A chain of libraries, whole and broken: top needs middle, which needs bottom.

use callbridge_core::loader::Symbols;
use std::sync::{Mutex, MutexGuard, PoisonError};

use callbridge_core::inspect::{Cause, Status, diagnose};

use crate::{assert_fails, assert_says, call, file_name, folder_with, open, open_in};

/// A loader shares a loaded library with whoever asks for its name, so these tests take turns.
pub fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

#[test]
fn search_dirs_serve_a_library_and_all_that_it_needs() {
    let _turn = turn();
    let folders = ["chain/top", "chain/middle", "chain/bottom"].map(|stem| folder_with(&[stem]));
    let dirs = folders.each_ref().map(|folder| folder.path());
    let top = open_in("top", &dirs).unwrap();
    assert_eq!(call(&top, "top"), 3);
    assert_eq!(top.path().unwrap(), dirs[0].join(file_name("top")));
    assert!(top.close().unwrap());
    assert_fails(open_in("top", &dirs[..2]), &[&file_name("bottom")]);
}

#[test]
fn a_missing_library_is_named_with_its_chain_and_the_folders_searched() {
    let _turn = turn();
    let folder = folder_with(&["chain/top", "chain/middle"]);
    let [top, middle, bottom] = ["top", "middle", "bottom"].map(file_name);
    let chain = format!("{top} -> {middle} -> {bottom}");
    let searched = format!("searched: {}", folder.path().display());
    assert_fails(open_in("top", &[folder.path()]), &[&format!("{middle} needs {bottom}"), &chain, &searched]);

    let diagnosis = diagnose("top", &[folder.path().into()]).unwrap();
    assert!(!diagnosis.would_load);
    assert_eq!(
        diagnosis.problems.iter().map(|problem| problem.cause).collect::<Vec<_>>(),
        [Cause::MissingLibrary]
    );
    let missing =
        diagnosis.dependencies.iter().find(|dependency| dependency.status == Status::Missing).unwrap();
    assert_eq!(diagnosis.dependencies[missing.needed_by.unwrap()].name, middle);
    assert_says(&diagnosis, &[&format!("-- {bottom} => not found  <-- missing library"), "would not load"]);
    assert_eq!(diagnosis.to_json()["problems"][0]["library"], bottom);
}

#[test]
fn a_missing_symbol_is_named_with_the_library_that_lacks_it() {
    let _turn = turn();
    let folder = folder_with(&["chain/top", "chain/middle", "old/bottom"]);
    let diagnosis = diagnose("top", &[folder.path().into()]).unwrap();
    assert_eq!(diagnosis.problems[0].cause, Cause::MissingSymbol);
    assert_eq!(diagnosis.problems[0].symbols, ["bottom"]);
    let bottom = folder.path().join(file_name("bottom")).display().to_string();
    let chain = format!("{} -> {}", file_name("top"), file_name("middle"));
    assert_fails(open_in("top", &[folder.path()]), &["needs 'bottom'", &bottom, &chain, "searched: "]);
}

#[test]
fn a_truncated_dependency_never_reaches_the_loader() {
    let _turn = turn();
    let folder = folder_with(&["chain/top", "chain/middle", "chain/bottom"]);
    let bottom = folder.path().join(file_name("bottom"));
    let bytes = std::fs::read(&bottom).unwrap();
    std::fs::write(&bottom, &bytes[..bytes.len() / 2]).unwrap();
    assert_fails(open_in("top", &[folder.path()]), &[&format!("{} is truncated", bottom.display())]);
}

#[test]
fn a_path_may_leave_out_the_suffix() {
    let folder = folder_with(&["names"]);
    assert_eq!(open(folder.path().join("names")).unwrap().name(), file_name("names"));
    assert_fails(open(folder.path().join(file_name("nmes"))), &["does not exist; did you mean 'names."]);
}

#[test]
fn names_that_the_system_would_misread_are_refused() {
    assert_fails(open(""), &["empty"]);
    assert_fails(open("m\0x"), &["NUL"]);
}

#[cfg(any(windows, target_arch = "x86_64"))]
#[test]
fn the_current_folder_is_searched_only_if_the_path_says_so() {
    let folder = folder_with(&["names"]);
    if crate::is_alone_in(folder.path(), &[]) {
        assert_fails(open(file_name("names")), &["the current folder is not searched"]);
        open(format!("./{}", file_name("names"))).unwrap();
    }
}
