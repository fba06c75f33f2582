//! Declarations read from the PDBs that clang and lld write. The oracle checks that calls by them are right.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::fs;
use std::process::Command;

use callbridge_core::debug::Pdb;
use callbridge_core::entity::{Constant, Entity, Source};
use tempfile::TempDir;

const SOURCE: &str = r#"
    #define API __declspec(dllexport)
    int _fltused;
    typedef struct point { int x, y; } point;
    struct __declspec(align(8)) wide { int x, y; };
    struct mixed { char tag; union { int whole; struct { short low, high; }; }; unsigned flag : 3; };
    enum mood { sad = -1, glad = 4 };
    API enum mood current = glad;
    API int __stdcall sum(point p, const char *label) { return p.x + p.y + label[0]; }
    API int sum_wide(struct wide w) { return w.x - w.y; }
    API int each(int (*visit)(struct mixed *), ...) { return visit(0); }
    API int one(int number) { return 1; }
    API int also_one(double number) { return 1; }
    int inner(short number) { return number; }
"#;

/// A folder with `lib.dll` and `lib.pdb`, for one processor.
struct Built(TempDir, &'static str);

impl Built {
    fn new(cpu: &'static str, flags: &str) -> Self {
        let built = Self(TempDir::new().unwrap(), cpu);
        fs::write(built.0.path().join("a.c"), SOURCE).unwrap();
        built.link(flags);
        built
    }

    fn link(&self, flags: &str) {
        let usual = "-g -O1 -w -ffreestanding -nostdlib -shared -fuse-ld=lld -Wl,/noentry -o lib.dll";
        self.run(&format!("clang --target={}-pc-windows-msvc {usual} {flags}", self.1));
    }

    fn run(&self, script: &str) {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .env("FIXTURES", concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures"));
        assert!(shell.current_dir(&self.0).status().unwrap().success(), "{script}");
    }

    fn pdb(&self) -> Pdb {
        let target = format!("{}-pc-windows-msvc", self.1).parse().unwrap();
        Pdb::new(self.0.path().join("lib.dll"), target, callbridge_core::files::map)
    }
}

/// What `name` means as C text, or the error.
fn describe(pdb: &mut Pdb, name: &str) -> String {
    match pdb.entity(name) {
        Ok(Some(Entity::Function(it) | Entity::Variable(it))) => it.ty.declaration(&it.name),
        Ok(Some(Entity::Type(ty))) => {
            let fields =
                ty.as_record().and_then(|it| it.body().ok()?.named_fields().ok()).unwrap_or_default();
            fields.iter().map(|it| format!("{}@{} ", it.name.as_ref().unwrap(), it.offset)).collect()
        }
        Ok(Some(Entity::Constant(Constant::Int(value, _)))) => value.to_string(),
        Ok(_) => "unknown".into(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn functions_variables_types_and_constants_are_read() {
    for cpu in ["x86_64", "i686"] {
        let built = Built::new(cpu, "a.c -Wl,/export:outer=inner");
        let (pdb, is_x86) = (&mut built.pdb(), cpu == "i686");
        for (name, expected) in [
            ("sum", "sum(struct point p, const char *label)"),
            ("sum", if is_x86 { "stdcall" } else { "int sum" }),
            ("sum_wide", if is_x86 { "travel otherwise" } else { "int sum_wide(struct wide w)" }),
            ("each", "int each(int (*visit)(struct mixed *), ...)"),
            ("outer", "int outer(short number)"),
            ("inner", "unknown"),
            ("current", "enum mood current"),
            ("sad", "-1"),
            ("point", "x@0 y@4 "),
            ("mixed", "tag@0 whole@4 low@4 high@6 flag@8 "),
        ] {
            let found = describe(pdb, name);
            assert!(found.contains(expected), "{cpu}: {name} is {found}");
        }
    }
}

#[test]
fn a_merged_function_never_gets_the_type_of_its_twin() {
    let built = Built::new("x86_64", "a.c -ffunction-sections -Wl,/opt:icf");
    let found = ["one", "also_one"].map(|name| describe(&mut built.pdb(), name));
    assert!(!found[0].contains("double") && !found[1].contains("int number"), "{found:?}");
    assert!(found.iter().any(|it| it.contains("one(")), "{found:?}");
}

#[test]
fn only_the_pdb_of_the_same_build_is_read() {
    let built = Built::new("x86_64", "a.c");
    built.run("mkdir old; mv lib.pdb old");
    assert_eq!(built.pdb().description(), None);
    built.link("a.c -Dlabel=text -Wl,/pdb:$PWD/old/other.pdb");
    built.run("cp old/lib.pdb .");
    assert!(describe(&mut built.pdb(), "sum").contains("*text"));
    built.run("mv old/other.pdb .");
    assert!(describe(&mut built.pdb(), "sum").contains("*text"));
    built.run("rm other.pdb");
    assert_eq!(built.pdb().description(), None);
}

#[test]
fn damage_is_an_error_or_an_answer_and_never_a_crash() {
    let (mut random, mut errors) = (fastrand::Rng::with_seed(7), 0);
    let classes = "-fno-rtti -fno-exceptions $FIXTURES/objects.cpp";
    for (cpu, flags) in [("x86_64", "a.c"), ("i686", "a.c"), ("x86_64", classes), ("i686", classes)] {
        let built = Built::new(cpu, flags);
        let path = built.0.path().join("lib.pdb");
        let (intact, names) = (fs::read(&path).unwrap(), built.pdb().names());
        // Most of a small PDB is the unused ends of its blocks.
        let is_used =
            |&at: &usize| intact[at.saturating_sub(3)..=at].iter().any(|&byte| byte != 0 && byte != 0xff);
        let used: Vec<_> = (0..intact.len()).filter(is_used).collect();
        for _ in 0..1000 {
            let mut bytes = intact.clone();
            for _ in 0..random.usize(1..8) {
                let at = used[random.usize(..used.len())];
                bytes[at] = if random.bool() {
                    random.u8(..)
                } else {
                    bytes[at].wrapping_add(random.u8(..4)).wrapping_sub(2)
                };
            }
            bytes.truncate(if random.u8(..20) == 0 { random.usize(..bytes.len()) } else { usize::MAX });
            fs::write(&path, bytes).unwrap();
            let mut pdb = built.pdb();
            errors += names.iter().filter(|name| describe(&mut pdb, name).contains("damaged")).count();
        }
    }
    assert!(errors > 1000, "{errors}");
}
