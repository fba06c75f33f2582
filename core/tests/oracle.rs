//! The compiler as the oracle: random records and signatures must agree with the library built from them.
//!
//! `tests/oracle/generate.py` writes the cases and says what the library exports.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use callbridge_core::library::Options;
use callbridge_core::loader::Origin;
use callbridge_core::rust::{Library, Value};
use callbridge_core::sys::Backend;
use callbridge_core::types::Kind;
use callbridge_core::{Error, Result, bail};
use serde_json::Value as Json;

#[test]
fn the_targets_compiler_agrees() {
    assert_all_agree("oracle");
}

#[cfg(all(windows, target_env = "gnu"))]
#[test]
fn clang_with_microsofts_rules_agrees() {
    assert_all_agree("oracle-msvc");
}

#[cfg(all(windows, target_env = "gnu", target_arch = "x86"))]
#[test]
fn free_pascal_agrees() {
    assert_all_agree("oracle-pascal");
}

/// libffi places values by its own rules, so this holds both back ends to the same answers.
#[test]
fn libffi_agrees_wherever_it_accepts_the_signature() {
    let (count, failures) = run("oracle", Backend::Libffi);
    let (refused, wrong): (Vec<_>, Vec<_>) = failures.into_iter().partition(|failure| failure.is_refusal());
    assert!(wrong.is_empty(), "{} of {count} cases are wrong, such as {}", wrong.len(), wrong[0]);
    println!("libffi agrees on {} cases and refuses {}", count - refused.len(), refused.len());
    assert!(refused.len() < count * 19 / 20, "libffi refuses nearly all, such as {}", refused[0]);
}

fn assert_all_agree(listing: &str) {
    let (count, failures) = run(listing, Backend::Direct);
    failures.iter().for_each(|failure| println!("{failure}\n"));
    assert!(count > 0 && failures.is_empty(), "{} of {count} cases fail", failures.len());
    println!("{listing}: all {count} cases agree");
}

struct Failure {
    error: Error,
    declarations: String,
}

impl Failure {
    fn is_refusal(&self) -> bool {
        self.error.to_string().contains("libffi")
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}\n{}", self.error, self.declarations)
    }
}

/// How many cases a listing has, and those that fail.
fn run(listing: &str, backend: Backend) -> (usize, Vec<Failure>) {
    // A library remembers only its last call.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let folder =
        PathBuf::from(std::env::var_os("CALLBRIDGE_FIXTURES").expect("tests/run sets CALLBRIDGE_FIXTURES"));
    let listing = std::fs::read(folder.join(listing).with_extension("json")).unwrap();
    let listing: Json = serde_json::from_slice(&listing).unwrap();
    let origin = Origin::One(folder.join(text(&listing["library"])).into());
    // SAFETY: the library and its declarations come from the same generator.
    let library = unsafe { Library::open(&origin, &Options { backend, ..Options::default() }) }.unwrap();
    library.declare("unsigned wrong_arguments(void);").unwrap();
    let cases = items(&listing["cases"]);
    let failures = cases.iter().filter_map(|case| {
        let declarations = text(&case["declarations"]);
        let checks = [check_layouts, check_call, check_callback];
        let outcome = library
            .declare(declarations)
            .and_then(|()| checks.iter().try_for_each(|check| check(&library, case)));
        Some(Failure { error: outcome.err()?, declarations: declarations.into() })
    });
    (cases.len(), failures.collect())
}

/// One of the case's functions.
fn function(library: &Library, case: &Json, suffix: &str) -> Result<Value> {
    library.get(&format!("{}{suffix}", text(&case["name"])))
}

fn check_layouts(library: &Library, case: &Json) -> Result<()> {
    let mut index = 0u32;
    for name in items(&case["records"]).iter().map(text) {
        let ty = library.ty(name)?.ty();
        let Kind::Record(record) = ty.kind() else { bail!(Type, "'{name}' is no record") };
        let body = record.body()?;
        let fields = body.named_fields()?.into_iter();
        let offsets = fields.map(|field| 8 * field.offset + field.bits.map_or(0, |bits| bits.shift.into()));
        let ours: Vec<Value> =
            [body.extent.size, body.extent.align].into_iter().chain(offsets).map(Value::from).collect();
        let layout = function(library, case, "_layout")?;
        let theirs = (index..).take(ours.len()).map(|index| layout.call(&[index.into()]));
        let theirs = theirs.collect::<Result<Vec<_>>>()?;
        if ours != theirs {
            bail!(Value, "'{name}' has the size, alignment and bit offsets {theirs:?}, not {ours:?}");
        }
        index += ours.len() as u32;
    }
    Ok(())
}

fn check_call(library: &Library, case: &Json) -> Result<()> {
    let args = items(&case["args"]).iter().map(|arg| value(library, arg)).collect::<Result<Vec<_>>>()?;
    let result = function(library, case, "")?.call(&args)?;
    match library.get("wrong_arguments")?.call(&[])?.as_i64() {
        Some(0) => compare(&result, &case["result"]).map_err(|error| error.at("the result")),
        wrong => bail!(Value, "C got wrong arguments, by the mask {:#b}", wrong.unwrap_or(-1)),
    }
}

fn check_callback(library: &Library, case: &Json) -> Result<()> {
    let (expected, result) = (items(&case["args"]).to_vec(), value(library, &case["result"])?);
    let fixed = expected.len() - items(&case["variadic"]).len();
    let received = Arc::new(Mutex::new(None));
    let inbox = received.clone();
    let callback = Value::callable(move |args| {
        *inbox.lock().unwrap() = Some(args.to_vec());
        Ok(result.clone())
    });
    let got_result = function(library, case, "_back")?.call(&[callback])? == 1.into();
    let Some(args) = received.lock().unwrap().take().filter(|args| args.len() >= fixed) else {
        bail!(Value, "the callback did not get its {fixed} arguments")
    };
    for (index, (arg, expected)) in args.iter().zip(&expected[..fixed]).enumerate() {
        compare(arg, expected).map_err(|error| error.at(format_args!("the callback's argument {index}")))?;
    }
    if !got_result {
        bail!(Value, "C got a wrong result from the callback");
    }
    Ok(())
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
