//! The C front end, through `Scope`.

mod classes;
mod compiled;
mod declarations;
mod emit;
mod files;
mod finding;
mod fuzz;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "x86")))]
#[path = "../../describe/tests/installed/mod.rs"]
mod installed;
mod lengths;
mod limits;
mod macros;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod oracle;
mod running;
mod types;

use callbridge_core::entity::{Constant, Entity};
use callbridge_core::{Scope, Target};

const LINUX: &str = "x86_64-linux-gnu";
const WIN32: &str = "i686-windows-msvc";

fn scope(triple: &str, text: &str) -> Scope {
    let mut scope = Scope::new(triple.parse::<Target>().unwrap());
    scope.declare(text).unwrap();
    scope
}

/// A folder that holds `files`, given as names and contents.
fn folder(files: &[(&str, impl AsRef<[u8]>)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }
    folder
}

/// A scope that has read `contents` from a file called `test.h`.
fn header(triple: &str, contents: impl AsRef<[u8]>) -> Scope {
    let mut scope = scope(triple, "");
    scope.include(&folder(&[("test.h", contents)]).path().join("test.h")).unwrap();
    scope
}

/// A header as vendors write them, with a little of everything.
const VENDOR: &str = include_str!("vendor.h");

/// What `name` means, in a few words; or the error.
fn meaning(scope: &mut Scope, name: &str) -> String {
    match scope.lookup(name) {
        Ok(None) => "nothing".into(),
        Ok(Some(Entity::Type(ty))) => format!("type {}", ty.unaliased()),
        Ok(Some(Entity::Function(global) | Entity::Variable(global))) => {
            let label = global.symbol.map(|symbol| format!(" as {symbol}")).unwrap_or_default();
            global.ty.declaration(&global.name) + &label
        }
        Ok(Some(Entity::Constant(Constant::Int(value, ty)))) => format!("({ty}) {value}"),
        Ok(Some(Entity::Constant(Constant::Float(value, ty)))) => format!("({ty}) {value:?}"),
        Ok(Some(Entity::Constant(Constant::Bytes(bytes)))) => format!("\"{}\"", bytes.escape_ascii()),
        Ok(Some(Entity::Constant(Constant::Wide(text)))) => format!("L{text:?}"),
        Ok(Some(Entity::Constant(Constant::Record(bytes, ty)))) => format!("({ty}) {bytes:02x?}"),
        Ok(Some(Entity::Macro(name))) => format!("macro {name}"),
        Err(error) => error.to_string(),
    }
}

fn size(scope: &mut Scope, ty: &str) -> u64 {
    scope.parse_type(ty).unwrap().extent(scope.target()).unwrap().size
}

#[track_caller]
fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
