//! The core's modules import only downward, and only `process` reaches the native crate.

use std::fs;
use std::path::{Path, PathBuf};

/// The names by which the native crate and the helper's can be reached.
const NATIVE: [&str; 6] = ["callbridge_native", "callbridge_helper", "files", "inspect", "loader", "sys"];

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

/// The top-level modules that `text` names, outside comments. It lies `depth` modules below the root.
fn imports(text: &str, depth: usize) -> Vec<String> {
    let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.join(" ").replace(&"super::".repeat(depth), "crate::");
    let word =
        |text: &str| text.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap().to_owned();
    let mut found = Vec::from_iter(
        NATIVE[..2].iter().filter(|name| code.contains(**name)).map(|name| (*name).to_owned()),
    );
    for path in code.split("crate::").skip(1) {
        match path.strip_prefix('{') {
            Some(group) => found.extend(group.split(';').next().unwrap().split(',').map(word)),
            None => found.push(word(path)),
        }
    }
    found
}

#[test]
fn every_spelling_of_an_import_is_seen() {
    let text =
        "use crate::{a, b::C};\n// crate::no\nfn f() { crate::d::g(); super::super::e::h(); super::own() }";
    assert_eq!(imports(text, 2), ["a", "b", "d", "e"]);
}

#[test]
fn modules_import_only_downward() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let listing = fs::read_to_string(root.join("lib.rs")).unwrap();
    let modules: Vec<_> =
        listing.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')).collect();
    assert_eq!(modules.len() + 1, fs::read_dir(&root).unwrap().count());
    for (position, module) in modules.iter().enumerate() {
        for file in sources(root.join(module)) {
            let depth = file.strip_prefix(&root).unwrap().iter().filter(|part| *part != "mod.rs").count();
            for name in imports(&fs::read_to_string(&file).unwrap(), depth) {
                assert!(
                    !modules[position + 1..].contains(&&*name),
                    "{} imports {name}, above it",
                    file.display()
                );
                assert!(*module == "process" || !NATIVE.contains(&&*name), "{} uses {name}", file.display());
            }
        }
    }
}
