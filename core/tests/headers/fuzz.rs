//! Mutated C must give a result or an error, and an error must change nothing. What it defines is compiled too.
//!
//! `CALLBRIDGE_FUZZ=first..last` chooses other seeds, for a longer run.

use callbridge_core::emit;
use callbridge_core::scope::{Outcome, Reading};
use callbridge_core::types::{Int, Type};
use fastrand::Rng;

use super::*;

/// The other tests' sources are full of C, good and bad.
const SAMPLES: [&str; 4] =
    [VENDOR, include_str!("declarations.rs"), include_str!("macros.rs"), include_str!("files.rs")];

const WORDS: &str = "( ) [ ] { } , ; : :: * & ... # ## \n \\\n \" ' /* // ? - ~ / % << >> -> . = $ $1 0 1 -1 64 \
    0x7fffffffffffffff 0xffffffffffffffff 1e999 0x1p-9999 '\\x' L\"\\U00110000\" ğ \u{a0} \u{fffd} struct union enum \
    typedef const static extern void char int long unsigned double _Complex __int128 _Bool _Atomic typeof sizeof \
    _Alignas __builtin_offsetof __builtin_bswap16 __attribute__((packed)) __attribute__((aligned(16))) \
    __attribute__((vector_size(16))) __attribute__((mode(TI))) __attribute__((transparent_union)) \
    __declspec(align(8)) __stdcall stdcall out str asm(\"x\") [[ ]] _Pragma( __has_include( defined __VA_ARGS__ \
    __VA_OPT__( __LINE__ __FILE__ A B f \n#define \n#undef \n#if \n#elif \n#else\n \n#endif\n \n#pragma pack( va_list \
    if( else for( while( do switch( case default: goto break; continue; return ({ }) ++ -- += <<= ?: && .x= [1]= \
    [0...3]= __auto_type __label__ _Generic( __builtin_va_arg( __builtin_va_start( __builtin_add_overflow( \
    __builtin_choose_expr( __builtin_memcpy( __builtin_alloca( __atomic_load( __sync_fetch_and_add( @ 0.1L _T(";

fn corpus() -> Vec<String> {
    let literals = SAMPLES[1..].iter().flat_map(|source| {
        let source = source.replace("\\\"", "\0").replace("\\n", "\n").replace("\\\n", "");
        source.split('"').skip(1).step_by(2).map(|text| text.replace('\0', "\"")).collect::<Vec<_>>()
    });
    let without_includes = VENDOR.replace("#include", "//").replace("RECT", "int");
    let paragraphs = without_includes.split("\n\n").map(String::from);
    literals.filter(|text| text.len() > 8).chain(paragraphs).chain([without_includes.clone()]).collect()
}

/// What the samples of code need, and those samples: each line of the cases' header, and the random functions.
fn code() -> (String, Vec<String>) {
    let read = |name| {
        let path = std::path::Path::new(&std::env::var_os("CALLBRIDGE_FIXTURES").unwrap()).join(name);
        std::fs::read_to_string(path)
            .unwrap()
            .replace("#include <errno.h>", "extern int errno;")
            .replace("#include <string.h>", "")
    };
    let (cases, random) = (read("inline.h"), read("bodies.h"));
    let (prelude, random) = random.split_at(random[..random.find(" case_0(").unwrap()].rfind('\n').unwrap());
    let lines = cases
        .lines()
        .chain(prelude.lines())
        .filter(|line| line.ends_with('}') || line.contains("#define") || line.contains("= {"));
    // A new name, so that it does not only conflict with the original.
    let renamed = lines.map(|line| line.replacen('(', "_2(", 1).replacen("[] =", "_2[] =", 1));
    let statements = random.lines().filter(|line| line.starts_with("    ") && line.len() < 400).map(|line| {
        let locals = "hash h; int a0, a1, a2, a3, n1, n2, n3, n4, array[4], grid[2][4], *p; struct record r, rs[2], *q; lanes v;";
        format!("static void body(void) {{ {locals} {{ {} }} }}", line.trim_end_matches('\\'))
    });
    (format!("{prelude}\n{cases}"), renamed.cycle().take(600).chain(statements.take(1200)).collect())
}

/// Compiles all that `name` may stand for.
fn compile(rng: &mut Rng, scope: &mut Scope, name: &str) {
    let ty = |scope: &mut Scope, rng: &mut Rng| {
        let text = rng.choice([
            "int",
            "double",
            "char *",
            "struct record",
            "set *",
            "options",
            "int[]",
            "node",
            "lanes",
        ]);
        scope.parse_type(text.unwrap()).unwrap_or(Type::int(Int::Long))
    };
    drop(scope.compile(name));
    for count in (0..4).filter(|_| scope.definition(name).is_some()).collect::<Vec<_>>() {
        let mut reading = || match (rng.u8(..6), ty(scope, rng)) {
            (0, _) => Reading::Loose,
            (1, ty) => Reading::Type(ty),
            (2, _) => Reading::Spelt(rng.choice(["1", "\"a\"", "value", "<", ""]).unwrap().into()),
            (_, ty) if ty.as_record().is_some() || ty.element().is_some() => Reading::Place(ty),
            (_, ty) => Reading::Value(ty),
        };
        let arguments: Vec<_> = (0..count).map(|_| vec![reading(), reading()]).collect();
        if let Ok((Outcome::Initialiser(text), _)) = scope.compile_macro(name, &arguments) {
            let ty = ty(scope, rng);
            drop(scope.compile_initialiser(&name.into(), &text, &ty));
        }
    }
}

fn mutate(rng: &mut Rng, corpus: &[String]) -> String {
    let pieces = |text: &str| {
        text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_').map(String::from).collect::<Vec<_>>()
    };
    let sample = |rng: &mut Rng| match rng.choice(corpus).unwrap() {
        text if rng.u8(..4) == 0 => {
            pieces(&format!("\n#define {} {text}\n", rng.choice(["A", "B", "f(A, ...)"]).unwrap()))
        }
        text => pieces(text),
    };
    let words: Vec<_> = WORDS.split(' ').collect();
    let mut text = sample(rng);
    for _ in 0..rng.usize(..6) {
        let start = rng.usize(..=text.len());
        let end = (start + rng.usize(..4)).min(text.len());
        let replacement = match rng.u8(..6) {
            0 => vec![],
            1 => sample(rng),
            2 => {
                // Repeats of repeats would soon fill the machine's memory.
                let piece = text[start..end].concat();
                vec![piece.repeat(rng.usize(2..300).min(1 + 1_000_000 / (piece.len() + 1)))]
            }
            _ => vec![format!("{} ", rng.choice(&words).unwrap())],
        };
        text.splice(start..if rng.bool() { start } else { end }, replacement);
    }
    text.concat()
}

fn exercise(seed: u64, (prelude, corpus): (&str, &[String]), folder: &std::path::Path) {
    let mut rng = Rng::with_seed(seed);
    let mut scope =
        scope(rng.choice([LINUX, WIN32, "i686-linux-gnu", "aarch64-apple-darwin"]).unwrap(), prelude);
    let first = scope.names();
    for round in 0..4 {
        let (text, before) = (mutate(&mut rng, corpus), scope.names());
        let outcome = match rng.u8(..8) {
            0 => scope.parse_type(&text).map(|ty| drop((ty.to_string(), ty.extent(scope.target())))),
            1 => scope.parse_function(&text).map(drop),
            2 => scope.define("A", &text),
            3 | 4 => {
                let path = folder.join(format!("{round}.h"));
                std::fs::write(&path, &text).unwrap();
                scope.include(&path)
            }
            _ => scope.declare(&text),
        };
        assert!(outcome.is_ok() || scope.names() == before, "{text}");
    }
    for name in scope.names().iter().filter(|name| first.binary_search(name).is_err()) {
        compile(&mut rng, &mut scope, name);
    }
    assert!(emit::json(&mut scope).is_object() && !emit::c(&mut scope).is_empty());
}

#[test]
fn mutated_text_never_panics() {
    let seeds = std::env::var("CALLBRIDGE_FUZZ").unwrap_or("0..3000".into());
    let (first, last) = seeds.split_once("..").unwrap();
    let (corpus, (prelude, code), folder) = (corpus(), code(), tempfile::tempdir().unwrap());
    let panics = |&seed: &u64| {
        let samples = if seed % 2 == 0 { ("", &corpus[..]) } else { (&*prelude, &code[..]) };
        std::panic::catch_unwind(|| exercise(seed, samples, folder.path())).is_err()
    };
    let failed: Vec<u64> = (first.parse().unwrap()..last.parse().unwrap()).filter(panics).take(5).collect();
    assert!(failed.is_empty(), "seeds {failed:?}");
}
