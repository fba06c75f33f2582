//! The compiler as the oracle: random records and signatures must agree with the library built from them.
//!
//! `tests/oracle/generate.py` writes the cases and says what the library exports.

#[cfg(not(target_arch = "arm"))]
mod interfaces;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use callbridge_core::library::Options;
use callbridge_core::loader::Origin;
use callbridge_core::process::{Isolation, Placing};
use callbridge_core::rust::{Library, Value};
use callbridge_core::sys::Backend;
use callbridge_core::target::{Arch, Os};
use callbridge_core::types::{Body, Convention, Float, Kind, Type};
use callbridge_core::{Error, Result, Target, bail};
use serde_json::Value as Json;

/// A library remembers only its last call.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

#[test]
fn the_targets_compiler_agrees() {
    assert_all_agree("oracle");
}

#[cfg(windows)]
#[test]
fn clang_with_microsofts_rules_agrees() {
    assert_all_agree("oracle-msvc");
}

#[cfg(all(windows, target_arch = "x86"))]
#[test]
fn free_pascal_agrees() {
    assert_all_agree("oracle-pascal");
}

#[cfg(not(target_arch = "arm"))]
#[test]
fn classes_agree() {
    assert_classes_agree(&Isolation::Never);
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
#[test]
fn classes_agree_through_a_helper() {
    assert_classes_agree(&Isolation::Alone);
}

#[cfg(not(target_arch = "arm"))]
fn assert_classes_agree(isolation: &Isolation) {
    interfaces::assert_classes_agree("classes", isolation);
    if fixtures().join("classes-msvc.json").exists() {
        interfaces::assert_classes_agree("classes-msvc", isolation);
    }
}

/// The library's target is that of the fixtures, which need not be this process's.
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
#[test]
fn the_compilers_agree_through_a_helper() {
    let fixtures = std::env::var("CALLBRIDGE_FIXTURES").unwrap();
    let is_windows = fixtures.ends_with("windows-gnu");
    let listings = [
        ("oracle", true),
        ("oracle-msvc", is_windows),
        ("oracle-pascal", fixtures.ends_with("i686-pc-windows-gnu")),
    ];
    for (listing, _) in listings.into_iter().filter(|(_, is_built)| *is_built) {
        let (count, failures) = run(listing, Backend::Direct, Isolation::Alone);
        failures.iter().for_each(|failure| println!("{failure}\n"));
        assert!(count > 0 && failures.is_empty(), "{listing}: {} of {count} cases fail", failures.len());
    }
    if is_windows {
        assert_pdb_agrees(Isolation::Alone);
    }
}

/// With no declarations, every case agrees or is refused. `ORACLE_CASES` is the number for each compiler.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn debug_info_alone_agrees() {
    let generator = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/oracle/generate.py");
    let setting = |name, default: usize| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (count, seed) = (setting("ORACLE_CASES", 300), setting("ORACLE_SEED", 0));
    let (folder, mut wrong) = (tempfile::tempdir().unwrap(), Vec::new());
    for (number, compiler) in ["gcc", "clang"].into_iter().enumerate() {
        // How many cases were tried and refused, without and with `ms_abi`.
        let (mut tried, mut refused, mut misdescribed) = ([0; 2], [0; 2], 0);
        for (half, level) in ["-O0", "-O2"].into_iter().enumerate() {
            let stem = folder.path().join(format!("{compiler}{level}"));
            let [count, seed] = [count / 2, 4 * seed + 2 * number + half].map(|number| number.to_string());
            let mut command = std::process::Command::new("python3");
            command.args(["-B", generator, "--cases", &count, "--seed", &seed]).arg(&stem);
            command.args([compiler, level, "-fPIC", "-g", "-fno-eliminate-unused-debug-types"]);
            assert!(command.status().unwrap().success());
            let (library, cases) = open(&stem, Backend::Direct, Isolation::Never);
            for case in &cases {
                let declarations = text(&case["declarations"]);
                if compiler == "clang" && is_misdescribed(&library, case) {
                    misdescribed += 1;
                    continue;
                }
                let is_ms_abi = declarations.contains("ms_abi");
                // GCC does not record a callback's own convention, and the wrong one would crash the test.
                let outcome = check_undeclared(
                    &library,
                    case,
                    !(is_ms_abi && compiler == "gcc"),
                    !has_what_dwarf_omits(declarations),
                );
                tried[usize::from(is_ms_abi)] += 1;
                match outcome {
                    Ok(()) => {}
                    Err(error) if error.kind() == callbridge_core::ErrorKind::Declaration => {
                        refused[usize::from(is_ms_abi)] += 1;
                        println!("refused: {compiler} {level}: {error}");
                    }
                    Err(error) => wrong.push(format!("{compiler} {level}: {error}\n{declarations}\n")),
                }
            }
        }
        println!("{compiler}: of {tried:?} cases without and with ms_abi, {refused:?} are refused");
        println!("{compiler}: {misdescribed} cases have debug info that truly describes another record");
        assert!(wrong.is_empty(), "{} cases are wrong:\n{}", wrong.len(), wrong.join("\n"));
        assert!(tried[1] > 0 && refused[0] * 100 <= tried[0] * 8 && misdescribed <= count.div_ceil(1000));
    }
}

/// With no declarations, every case for Microsoft's rules agrees or is refused.
#[cfg(all(windows, target_env = "gnu"))]
#[test]
fn a_pdb_alone_agrees() {
    assert_pdb_agrees(Isolation::Never);
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
fn assert_pdb_agrees(isolation: Isolation) {
    let _turn = ONE_AT_A_TIME.lock();
    let (library, cases) = open(&fixtures().join("oracle-msvc"), Backend::Direct, isolation);
    let (mut refused, mut wrong) = (0, 0);
    for case in &cases {
        match check_undeclared(&library, case, true, false) {
            Ok(()) => {}
            Err(error) if error.kind() == callbridge_core::ErrorKind::Declaration => {
                println!("refused: {error}");
                refused += 1;
            }
            Err(error) => {
                println!("{error}\n{}\n", text(&case["declarations"]));
                wrong += 1;
            }
        }
    }
    println!("from a PDB: of {} cases, {refused} are refused and {wrong} are wrong", cases.len());
    assert!(wrong == 0 && 2 * refused < cases.len());
}

/// Debug info does not always record an alignment.
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
fn check_undeclared(library: &Library, case: &Json, with_callback: bool, has_alignments: bool) -> Result<()> {
    check_call(library, case)?;
    if with_callback {
        let back = library.ty(&format!("typeof({}_back)", text(&case["name"])))?.ty();
        if back.signature().unwrap().params[0].ty.signature().is_none() {
            bail!(Declaration, "the callback's type is left as 'void *'");
        }
        check_callback(library, case)?;
    }
    // A record that is refused has no layout to be wrong.
    for Layouts { name, ours, theirs, .. } in layouts(library, case)?.into_iter().flatten() {
        if ours[0] != theirs[0] || (has_alignments && ours[1] != theirs[1]) || ours[2..] != theirs[2..] {
            bail!(Value, "'{name}' has the size, alignment and bit offsets {theirs:?}, not {ours:?}");
        }
    }
    Ok(())
}

/// Whether the compiler gave a record the very description of an ordinary one, which nothing could tell it from.
///
/// Before version 16, clang describes `short : 7; char c : 8; float f;` under `#pragma pack` as `char c; float f;`.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn is_misdescribed(library: &Library, case: &Json) -> bool {
    use callbridge_core::layout::{Member, Packing, lay_out};
    layouts(library, case).unwrap().into_iter().flatten().any(|Layouts { body, ours, theirs, .. }| {
        let members = body.fields.iter().cloned().map(|field| Member {
            bit_width: field.bits.map(|bits| bits.width.into()),
            name: field.name,
            ty: field.ty,
            align: None,
            packed: false,
        });
        let (target, kind) = (callbridge_core::Target::HOST, callbridge_core::types::RecordKind::Struct);
        let is_ordinary = lay_out(
            target,
            kind,
            &members.collect::<Vec<_>>(),
            &Packing { align: Some(body.required_align), ..Packing::default() },
        )
        .is_ok_and(|ordinary| {
            ordinary.extent.size == body.extent.size
                && ordinary
                    .fields
                    .iter()
                    .zip(&body.fields)
                    .all(|(a, b)| (a.offset, a.bits) == (b.offset, b.bits))
        });
        let shifts: Vec<_> =
            theirs.iter().zip(&ours).skip(2).map(|(theirs, ours)| theirs.wrapping_sub(*ours)).collect();
        is_ordinary && shifts.iter().all(|&bits| bits < 8) && shifts.iter().any(|&bits| bits > 0)
    })
}

/// Packing, unnamed bit-fields, and for clang some alignments.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn has_what_dwarf_omits(declarations: &str) -> bool {
    let words: Vec<&str> = declarations.split(' ').collect();
    let is_unnamed = |words: &[&str]| words[1] == ":" && !words[0].ends_with(|c: char| c.is_ascii_digit());
    ["pack", "aligned"].iter().any(|it| declarations.contains(it)) || words.windows(2).any(is_unnamed)
}

/// The direct back end must agree on every case. So must libffi, which places values by its own rules,
/// unless it refuses one for a reason that `docs/safety.md` gives.
fn assert_all_agree(listing: &str) {
    let backends =
        if cfg!(target_arch = "arm") { &[Backend::Libffi][..] } else { &[Backend::Direct, Backend::Libffi] };
    for &backend in backends {
        let (count, failures) = run(listing, backend, Isolation::Never);
        let (refused, wrong): (Vec<_>, Vec<_>) =
            failures.iter().partition(|failure| backend == Backend::Libffi && failure.is_beyond_libffi);
        wrong.iter().for_each(|failure| println!("{failure}\n"));
        assert!(count > 0 && wrong.is_empty(), "{backend:?}: {} of {count} cases fail", wrong.len());
        println!(
            "{listing}, {backend:?}: {} cases agree, and {} are refused",
            count - refused.len(),
            refused.len()
        );
    }
}

/// Whether `error` is libffi's refusal of something in `case` that it is documented not to pass.
fn is_beyond_libffi(listing: &str, library: &Library, case: &Json, error: &Error) -> bool {
    let (message, target) = (error.to_string(), Target::HOST);
    let name = text(&case["name"]);
    let Ok(ty) = library.ty(&format!("__typeof__({name})")).map(|ty| ty.ty()) else { return false };
    let signature = ty.signature().unwrap();
    if message.contains("libffi does not follow") {
        let is_record = |ty: &Type| matches!(ty.kind(), Kind::Record(_));
        return match signature.convention {
            Convention::SysvAbi => true,
            Convention::Register => {
                signature.params.len() > 3 || !signature.types().all(|ty| is_word(target, ty))
            }
            Convention::Pascal => is_record(&signature.result),
            Convention::Fastcall | Convention::Thiscall if listing == "oracle-msvc" => {
                size(target, &signature.result) > 8
            }
            // GCC lets a small record use up the first register.
            Convention::Fastcall => {
                signature.params.iter().any(|param| is_record(&param.ty) && size(target, &param.ty) <= 4)
            }
            _ => false,
        };
    }
    let is_named = |ty: &&Type| message.contains(&format!("libffi cannot pass or return '{ty}' by value"));
    signature.types().filter(is_named).any(|ty| {
        let align = ty.extent(target).unwrap().align;
        let is_wide = |ty: &Type| matches!(ty.kind(), Kind::Vector(..) | Kind::Float(Float::Float128)) && size(target, ty) == 16;
        let is_delphi = matches!(signature.convention, Convention::Pascal | Convention::Register);
        align > 16
            || match target.arch {
                Arch::X86 => align == 16 || is_delphi && size(target, ty) > 4 && matches!(ty.kind(), Kind::Record(_))
                    || matches!(ty.kind(), Kind::Record(record) if record.body().unwrap().required_align > 4),
                Arch::X86_64 if target.os == Os::Windows || signature.convention == Convention::MsAbi => {
 *ty == signature.result && size(target, ty) == 16 && matches!(ty.kind(), Kind::Int(_) | Kind::Vector(..))
}
Arch::X86_64 => size(target, ty) == 16 && holds(ty, &is_wide),
                Arch::Arm => size(target, ty) <= 64 && holds(ty, &is_wide),
                Arch::Aarch64 => size(target, ty) <= 8 && holds(ty, &|ty| *ty.kind() == Kind::Float(Float::Half)),
            }
    })
}

fn size(target: Target, ty: &Type) -> u64 {
    ty.extent(target).map_or(0, |extent| extent.size)
}

fn is_word(target: Target, ty: &Type) -> bool {
    size(target, ty) <= 4 && !matches!(ty.kind(), Kind::Record(_) | Kind::Float(_))
}

/// Whether `ty`, or a member of it at any depth, passes `test`.
fn holds(ty: &Type, test: &dyn Fn(&Type) -> bool) -> bool {
    match ty.kind() {
        Kind::Array(element, _) => holds(element, test),
        Kind::Record(record) => record.body().unwrap().fields.iter().any(|field| holds(&field.ty, test)),
        _ => test(ty),
    }
}

struct Failure {
    error: Error,
    declarations: String,
    is_beyond_libffi: bool,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}\n{}", self.error, self.declarations)
    }
}

/// How many cases a listing has, and those that fail.
fn run(listing: &str, backend: Backend, isolation: Isolation) -> (usize, Vec<Failure>) {
    let _turn = ONE_AT_A_TIME.lock();
    let (library, cases) = open(&fixtures().join(listing), backend, isolation);
    library.declare("unsigned wrong_arguments(void);").unwrap();
    let failures = cases.iter().filter_map(|case| {
        let declarations = text(&case["declarations"]);
        let checks = [check_layouts, check_call, check_callback];
        let outcome = library
            .declare(declarations)
            .and_then(|()| checks.iter().try_for_each(|check| check(&library, case)));
        let error = outcome.err()?;
        let is_beyond_libffi = is_beyond_libffi(listing, &library, case, &error);
        Some(Failure { error, declarations: declarations.into(), is_beyond_libffi })
    });
    (cases.len(), failures.collect())
}

fn fixtures() -> PathBuf {
    std::env::var_os("CALLBRIDGE_FIXTURES").expect("tests/run sets CALLBRIDGE_FIXTURES").into()
}

/// The library and the cases that the generator wrote for `stem`.
fn open(stem: &Path, backend: Backend, isolation: Isolation) -> (Library, Vec<Json>) {
    let listing: Json = serde_json::from_slice(&std::fs::read(stem.with_extension("json")).unwrap()).unwrap();
    let origin = Origin::One(stem.with_file_name(text(&listing["library"])).into());
    let placing = Placing { isolation, ..Placing::default() };
    // SAFETY: the library and its declarations come from the same generator.
    let library =
        unsafe { Library::open(&origin, &Options { backend: Some(backend), placing, ..Options::default() }) }
            .unwrap();
    (library, items(&listing["cases"]).to_vec())
}

/// One of the case's functions.
fn function(library: &Library, case: &Json, suffix: &str) -> Result<Value> {
    library.get(&format!("{}{suffix}", text(&case["name"])))
}

/// A record's size, its alignment and its named members' offsets in bits, to us and to the compiler.
struct Layouts<'a> {
    name: &'a str,
    #[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), expect(dead_code))]
    body: Arc<Body>,
    ours: Vec<u64>,
    theirs: Vec<u64>,
}

/// The layouts of each of the case's records, or why we have none for it.
fn layouts<'a>(library: &Library, case: &'a Json) -> Result<Vec<Result<Layouts<'a>>>> {
    let (mut index, mut all) = (0u32, Vec::new());
    for (name, count) in items(&case["records"]).iter().map(text).zip(items(&case["facts"])) {
        let tell = function(library, case, "_layout")?;
        let next = index + count.as_u64().unwrap() as u32;
        let theirs = (index..next).map(|index| Ok(tell.call(&[index.into()])?.as_i64().unwrap() as u64));
        let theirs = theirs.collect::<Result<_>>()?;
        all.push(library.ty(name)?.ty().as_record().expect(name).body().and_then(|body| {
            let fields = body.named_fields()?.into_iter();
            let offsets =
                fields.map(|field| 8 * field.offset + field.bits.map_or(0, |bits| bits.shift.into()));
            let ours = [body.extent.size, body.extent.align].into_iter().chain(offsets).collect();
            Ok(Layouts { name, body, ours, theirs })
        }));
        index = next;
    }
    Ok(all)
}

fn check_layouts(library: &Library, case: &Json) -> Result<()> {
    for layouts in layouts(library, case)? {
        let Layouts { name, ours, theirs, .. } = layouts?;
        if ours != theirs {
            bail!(Value, "'{name}' has the size, alignment and bit offsets {theirs:?}, not {ours:?}");
        }
    }
    Ok(())
}

fn check_call(library: &Library, case: &Json) -> Result<()> {
    check_call_of(library, case, &function(library, case, "")?, &[], &[])
}

/// Calls `callee` with the case's arguments, between those of `head` and `tail`.
fn check_call_of(
    library: &Library,
    case: &Json,
    callee: &Value,
    head: &[Value],
    tail: &[Value],
) -> Result<()> {
    let args = items(&case["args"]).iter().map(|arg| value(library, arg)).collect::<Result<Vec<_>>>()?;
    let result = callee.call(&[head, &args, tail].concat())?;
    match library.get("wrong_arguments")?.call(&[])?.as_i64() {
        Some(0) => compare(&result, &case["result"]).map_err(|error| error.at("the result")),
        wrong => bail!(Value, "C got wrong arguments, by the mask {:#b}", wrong.unwrap_or(-1)),
    }
}

fn check_callback(library: &Library, case: &Json) -> Result<()> {
    let (callback, check) = expecting(library, case)?;
    check(function(library, case, "_back")?.call(&[callback])?)
}

/// A function for C to call with the case's arguments, and a check of that call, given C's verdict on its result.
fn expecting(library: &Library, case: &Json) -> Result<(Value, impl FnOnce(Value) -> Result<()> + use<>)> {
    let (expected, result) = (items(&case["args"]).to_vec(), value(library, &case["result"])?);
    let fixed = expected.len() - items(&case["variadic"]).len();
    let received = Arc::new(Mutex::new(None));
    let inbox = received.clone();
    let callback = Value::callable(move |args| {
        *inbox.lock().unwrap() = Some(args.to_vec());
        Ok(result.clone())
    });
    Ok((callback, move |verdict: Value| {
        let Some(args) = received.lock().unwrap().take().filter(|args| args.len() >= fixed) else {
            bail!(Value, "the callback did not get its {fixed} arguments")
        };
        for (index, (arg, expected)) in args.iter().zip(&expected[..fixed]).enumerate() {
            compare(arg, expected)
                .map_err(|error| error.at(format_args!("the callback's argument {index}")))?;
        }
        if verdict != 1.into() {
            bail!(Value, "C got a wrong result from the callback");
        }
        Ok(())
    }))
}

/// The value that a script would write for `data`.
fn value(library: &Library, data: &Json) -> Result<Value> {
    Ok(match data {
        Json::Array(items) => {
            Value::List(items.iter().map(|item| value(library, item)).collect::<Result<_>>()?)
        }
        _ if let Some(address) = data["@address"].as_u64() => library.cast("void *", &address.into())?,
        _ if let Some(number) = number(data) => number,
        Json::Object(fields) => {
            let fields = fields.iter().map(|(name, field)| Ok((name.as_str(), value(library, field)?)));
            Value::map(fields.collect::<Result<Vec<_>>>()?)
        }
        _ => Value::Null,
    })
}

fn number(data: &Json) -> Option<Value> {
    let real = |data: &Json| data["@real"].as_str()?.parse::<f64>().ok();
    match data {
        Json::Bool(truth) => Some((*truth).into()),
        Json::String(digits) if digits.starts_with('-') => digits.parse::<i128>().ok().map(Value::from),
        Json::String(digits) => digits.parse::<u128>().ok().map(Value::from),
        _ if let Json::Array(parts) = &data["@complex"] => {
            Some(Value::Complex(real(&parts[0])?, real(&parts[1])?))
        }
        _ => real(data).map(Value::from),
    }
}

/// Reads `actual` as a script would, and checks that it holds `expected`.
fn compare(actual: &Value, expected: &Json) -> Result<()> {
    let is_same = match expected {
        Json::Array(items) => {
            return (0..).zip(items).try_for_each(|(index, item)| {
                compare(&actual.index(index)?, item).map_err(|error| error.inside(format_args!("[{index}]")))
            });
        }
        _ if let Some(address) = expected["@address"].as_u64() => actual.address()? as u64 == address,
        _ if let Some(number) = number(expected) => *actual == number,
        Json::Object(fields) => {
            return fields.iter().try_for_each(|(name, field)| {
                compare(&actual.field(name)?, field).map_err(|error| error.inside(format_args!(".{name}")))
            });
        }
        _ => *actual == Value::Null,
    };
    if !is_same {
        bail!(Value, "expected {expected}, got {actual:?}");
    }
    Ok(())
}

fn text(json: &Json) -> &str {
    json.as_str().unwrap()
}

fn items(json: &Json) -> &[Json] {
    json.as_array().unwrap()
}
