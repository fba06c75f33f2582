//! Code in headers, against the same code as the compiler builds it. The target is that of the fixtures, which may be a
//! helper's.

use std::path::{Path, PathBuf};

use callbridge_core::rust::{Library, Value};
use callbridge_core::types::{Float, Kind, Type};
use callbridge_core::value::Integer;
use fastrand::Rng;

use super::*;

fn fixtures() -> PathBuf {
    std::env::var_os("CALLBRIDGE_FIXTURES").expect("tests/run sets it").into()
}

fn load(path: &Path) -> Library {
    // SAFETY: the library was built from the header that it is then given.
    unsafe { Library::load(path) }.unwrap()
}

/// A number of type `ty`: a small one, one at an edge, or any.
fn number(rng: &mut Rng, ty: &Type, target: Target) -> Value {
    let Some(int) = ty.as_int() else {
        return match (ty.kind(), rng.u8(..4)) {
            (Kind::Bool, _) => rng.bool().into(),
            (_, 0) => f64::from(rng.i8(-4..5)).into(),
            (_, 1) => f64::from(rng.f32()).into(),
            (Kind::Float(Float::Float), _) => {
                f64::from((rng.f32() - 0.5) * 2_f32.powi(rng.i32(-8..24))).into()
            }
            _ => ((rng.f64() - 0.5) * 2_f64.powi(rng.i32(-8..30))).into(),
        };
    };
    let width = 8 * target.int(int).size as u32;
    let bits = match rng.u8(..4) {
        0 => rng.u128(..33),
        1 => (1_u128 << rng.u32(..width)).wrapping_add_signed(rng.i128(-2..2)),
        _ => rng.u128(..) >> rng.u32(128 - width..128),
    };
    Value::Int(Integer::wrapped(bits, width, target.is_signed(int)))
}

/// How `ours` differs from the library's function `built`, for so many lists of arguments.
fn difference(
    library: &Library,
    built: &str,
    rounds: u64,
    ours: impl Fn(&[Value]) -> Option<callbridge_core::Result<Value>>,
) -> Option<String> {
    let Value::Function(function) = library.get(built).unwrap() else { panic!("{built}") };
    let (target, mut rng) = (library.inner().namespace().target(), Rng::with_seed(rounds));
    let is_nan = |value: &Value| matches!(value, Value::Float(float) if float.is_nan());
    (0..rounds).find_map(|_| {
        let args: Vec<_> =
            function.signature().params.iter().map(|param| number(&mut rng, &param.ty, target)).collect();
        let (ours, theirs) = (ours(&args)?, Value::Function(function.clone()).call(&args).unwrap());
        let is_same = ours.as_ref().is_ok_and(|ours| *ours == theirs || (is_nan(ours) && is_nan(&theirs)));
        (!is_same).then(|| format!("{built}{args:?} gives {theirs:?}, and we give {ours:?}"))
    })
}

/// `tests/oracle/bodies.py` writes them.
#[test]
fn random_functions_and_macros_agree() {
    let header = fixtures().join("bodies.h");
    let built =
        ["so", "dll"].into_iter().map(|suffix| header.with_extension(suffix)).find(|path| path.exists());
    let library = load(&built.unwrap());
    library.include(&header).unwrap();
    let count = (0..).take_while(|index| library.inner().declares(&format!("built_{index}"))).count();
    let differences = (0..count).filter_map(|index| {
        let name = format!("case_{index}");
        let function = library.get(&name);
        difference(&library, &format!("built_{index}"), 12, |args| match &function {
            _ if index % 4 == 3 => Some(library.call_macro(&name, args)),
            function => Some(function.clone().and_then(|function| function.call(args))),
        })
    });
    let differences: Vec<_> = differences.collect();
    assert!(
        differences.is_empty() && count >= 100,
        "{} of {count}:\n{}",
        differences.len(),
        differences.join("\n")
    );
    println!("{count} functions and macros agree on {}", library.inner().namespace().target());
}

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "x86")))]
mod libraries {
    use callbridge_core::scope::Home;
    use callbridge_core::shape::Step;

    use super::*;
    use crate::installed::{self, Installed};

    /// The headers that Debian has only for the machine's own processor, and that serve any.
    const PORTABLE: [&str; 3] = ["libavutil", "SDL2", "openssl"];

    /// The headers whose configuration is that of a 64-bit build.
    const WIDE: [&str; 3] = ["GLib", "Lua", "Python"];

    /// The inline functions of numbers: those that need only each other and the math library, and the rest.
    fn functions_of_numbers(scope: &mut Scope) -> (Vec<(String, Type)>, Vec<String>) {
        let (mut pure, mut others) = (Vec::new(), Vec::new());
        let is_number = |ty: &Type| ty.as_int().is_some() || matches!(ty.kind(), Kind::Bool | Kind::Float(_));
        for name in scope.declared_names() {
            let Ok(Some(Entity::Function(function))) = scope.lookup(&name) else { continue };
            let signature = function.ty.signature().unwrap();
            let is_own = function.name == name && !function.origin.unwrap_or_default().starts_with('<');
            if !is_own
                || scope.home(&name) == Home::Library
                || signature.variadic
                || !signature.types().all(is_number)
            {
                continue;
            }
            let is_math = |global: &callbridge_core::entity::Declaration| {
                global
                    .origin
                    .as_ref()
                    .is_none_or(|origin| origin.contains("mathcalls") || origin.contains("assert.h"))
            };
            match scope.compile(&name).and_then(|routine| installed::reach(scope, routine)) {
                Ok(reached) if reached.iter().all(is_math) => pure.push((name.to_string(), function.ty)),
                Ok(reached) => others.push(format!("{name} (it uses {})", reached[0].name)),
                Err(reason) => {
                    others.push(format!("{name} ({})", reason.to_string().lines().next().unwrap()))
                }
            }
        }
        (pure, others)
    }

    fn build(installed: &Installed, target: Target, functions: &[(String, Type)], folder: &Path) -> Library {
        let (mut declared, mut defined) = (installed.text.clone(), installed.text.clone());
        for (name, ty) in functions {
            let signature = ty.signature().unwrap();
            let params =
                signature.params.iter().zip(0..).map(|(param, index)| format!("{} a{index}", param.ty));
            let head =
                format!("{} built_{name}({})", signature.result, params.collect::<Vec<_>>().join(", "));
            let arguments: Vec<_> = (0..signature.params.len()).map(|index| format!("a{index}")).collect();
            declared += &format!("{head};\n");
            defined += &format!("{head} {{ return ({name})({}); }}\n", arguments.join(", "));
        }
        let (source, built) = (folder.join("built.c"), folder.join(format!("{}.so", installed.name)));
        std::fs::write(&source, defined).unwrap();
        // These flags take away what C leaves to the compiler: overflow, fused operations and the x87's extra digits.
        let flags = "-shared -fPIC -w -fwrapv -ffp-contract=off -msse2 -mfpmath=sse -DNDEBUG -fgnu89-inline -fno-builtin";
        let mut compiler = installed.compiler(target);
        compiler
            .args(flags.split(' '))
            .args(["-ffunction-sections", "-Wl,--gc-sections", "-o"])
            .args([&built, &source]);
        assert!(compiler.arg("-lm").status().unwrap().success(), "{}", installed.name);
        let library = load(&built);
        let steps = installed.include_dirs.iter().cloned().map(Step::IncludeDir);
        steps
            .chain([Step::Define("NDEBUG".into(), "1".into()), Step::Declare(declared)])
            .for_each(|step| library.inner().namespace().apply(step).unwrap());
        library
    }

    #[test]
    fn their_inline_functions_of_numbers_agree() {
        let target: Target = fixtures().file_name().unwrap().to_str().unwrap().parse().unwrap();
        let folder = tempfile::tempdir().unwrap();
        for name in PORTABLE {
            std::os::unix::fs::symlink(
                Path::new("/usr/include/x86_64-linux-gnu").join(name),
                folder.path().join(name),
            )
            .unwrap();
        }
        let (mut seen, mut differences, mut libraries) = (std::collections::BTreeSet::new(), Vec::new(), 0);
        for mut installed in installed::all() {
            if target.pointer_size() == 4 && WIDE.contains(&&*installed.name) {
                continue;
            }
            installed.include_dirs.push(folder.path().into());
            let (mut functions, mut others) = functions_of_numbers(&mut installed.scope(target));
            functions.retain(|(name, _)| seen.insert(name.clone()));
            others.retain(|other| seen.insert(other.clone()));
            println!("{}: {} compared; not compared: {others:?}", installed.name, functions.len());
            if functions.is_empty() {
                continue;
            }
            libraries += 1;
            let library = build(&installed, target, &functions, folder.path());
            for (name, _) in &functions {
                let ours = library.get(name).unwrap();
                differences.extend(difference(&library, &format!("built_{name}"), 200, |args| {
                    let result = ours.call(args);
                    // The compiler's build would crash.
                    Some(result).filter(|it| {
                        !it.as_ref().is_err_and(|error| error.to_string().contains("division by zero"))
                    })
                }));
            }
        }
        assert!(
            differences.is_empty() && libraries >= 10,
            "in {libraries} libraries:\n{}",
            differences.join("\n")
        );
    }
}
