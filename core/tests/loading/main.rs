//! Reading libraries, loading them, and explaining failures.

mod dependencies;
mod images;
mod life_cycle;
mod names;
#[cfg(windows)]
mod windows;

/// These run the host's compilers and binary tools.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod host;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use callbridge_core::loader::{Key, Module, OpenOptions, Origin, Symbols};
use callbridge_core::{Result, Scope};
use tempfile::TempDir;

/// A fixture's file name on this platform.
fn file_name(stem: &str) -> String {
    format!("{stem}.{}", if cfg!(windows) { "dll" } else { "so" })
}

fn fixtures() -> PathBuf {
    std::env::var_os("CALLBRIDGE_FIXTURES").expect("tests/run sets CALLBRIDGE_FIXTURES").into()
}

fn fixture(stem: &str) -> PathBuf {
    fixtures().join(file_name(stem))
}

/// A new folder, with an awkward name, that holds copies of fixtures. Each copy loads by itself.
fn folder_with(stems: &[&str]) -> TempDir {
    let folder = tempfile::Builder::new().prefix("dağ yolu ").tempdir().unwrap();
    for path in stems.iter().map(|stem| fixture(stem)) {
        std::fs::copy(&path, folder.path().join(path.file_name().unwrap())).unwrap();
    }
    folder
}

fn open(name: impl AsRef<Path>) -> Result<Module> {
    open_in(name, &[])
}

fn open_in(name: impl AsRef<Path>, search_dirs: &[&Path]) -> Result<Module> {
    let options =
        OpenOptions { search_dirs: search_dirs.iter().map(Into::into).collect(), ..Default::default() };
    Module::open(&Origin::One(name.as_ref().into()), &options)
}

/// Finds a function by a signature, which may follow declarations.
fn function(module: &Module, name: &str, text: &str) -> Result<usize> {
    let mut scope = Scope::new(module.target());
    let (declarations, signature) = text.split_at(text.rfind(';').map_or(0, |end| end + 1));
    scope.declare(declarations)?;
    module.function(Key::Name(name), scope.parse_type(signature)?.signature().unwrap())
}

/// Calls a C function that returns an `int` and reads no argument.
fn call_at(address: usize) -> i32 {
    // SAFETY: every caller passes such a function, from a library that is loaded.
    unsafe { std::mem::transmute::<usize, extern "C" fn() -> i32>(address)() }
}

fn call(module: &Module, name: &str) -> i32 {
    call_at(function(module, name, "int(void)").unwrap())
}

#[track_caller]
fn assert_says(text: impl Display, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "no '{word}' in:\n{text}");
    }
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, words: &[&str]) {
    assert_says(result.err().expect("an error"), words);
}

/// Runs one test again in a process of its own, in `folder`. True in that process.
#[cfg(any(windows, target_arch = "x86_64"))]
fn is_alone_in(folder: &Path, environment: &[(&str, &Path)]) -> bool {
    if std::env::var_os("CALLBRIDGE_TEST_IS_ALONE").is_some() {
        return true;
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).current_dir(folder);
    let output =
        command.envs(environment.iter().copied()).env("CALLBRIDGE_TEST_IS_ALONE", "1").output().unwrap();
    assert_says(String::from_utf8_lossy(&output.stdout), &["1 passed"]);
    false
}
