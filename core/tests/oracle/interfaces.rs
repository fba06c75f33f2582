//! Random C++ classes, called and implemented. `tests/oracle/interfaces.py` says what their library exports.

use callbridge_core::ErrorKind;
use callbridge_core::types::Method;

use super::*;

/// Checks a listing with its header, and then with only its debug info, by which a class may be refused.
pub fn assert_classes_agree(listing: &str, isolation: &Isolation) {
    for is_declared in [true, false] {
        let (library, families) = open(&fixtures().join(listing), Backend::Direct, isolation.clone());
        let (mut tally, mut wrong) = (Tally::default(), 0);
        for family in &families {
            let declarations = text(&family["declarations"]);
            let declared = if is_declared { library.declare(declarations) } else { Ok(()) };
            if let Err(error) = declared.and_then(|()| check(&library, family, is_declared, &mut tally)) {
                println!("{error}\n{declarations}\n");
                wrong += 1;
            }
        }
        let source = if is_declared { "a header" } else { "debug info" };
        println!("{listing}, from {source}: of {} classes, {wrong} are wrong; {tally:?}", families.len());
        assert!(wrong == 0 && tally.implemented > 0 && tally.called > tally.refused);
    }
}

/// How many methods were called, were refused, and were called by C++ in a script's object.
#[derive(Debug, Default)]
struct Tally {
    called: usize,
    refused: usize,
    implemented: usize,
}

fn check(library: &Library, family: &Json, is_declared: bool, tally: &mut Tally) -> Result<()> {
    let name = text(&family["name"]);
    let object = function(library, family, "_make")?.call(&[])?;
    let class = library.ty(name)?.ty().as_record().and_then(|record| record.declared_class()).unwrap();
    let is_refusal = |error: &Error| !is_declared && error.kind() == ErrorKind::Declaration;
    let (mut answers, mut checks) = (Vec::new(), Vec::new());
    for case in items(&family["cases"]) {
        let (own, tag) = (text(&case["name"]), text(&case["tag"]));
        let is_it = |it: &&Method| *it.name == *text(&case["method"]) && it.full_name().contains(tag);
        let method = class.methods.iter().find(is_it).filter(|method| is_declared || method.ty.is_ok());
        let Some(method) = method else {
            let has_refusal =
                class.methods.iter().any(|it| *it.name == *text(&case["method"]) && it.ty.is_err());
            assert!(has_refusal && !is_declared, "{own} is missing");
            tally.refused += 1;
            continue;
        };
        let key = if class.is_overloaded(method) { method.full_name() } else { method.name.to_string() };
        let tail = if tag.is_empty() { &[][..] } else { &[Value::Null] };
        // The second call of a method takes a shorter way.
        for _ in 0..2 {
            check_call_of(library, case, &object.field(&key)?, &[], tail).map_err(|it| it.at(own))?;
        }
        let exported = format!("{own}_own");
        match object.field(&exported).and_then(|method| check_call_of(library, case, &method, &[], &[])) {
            Err(error) if is_refusal(&error) => {}
            outcome => outcome.map_err(|it| it.at(&exported))?,
        }
        if is_declared {
            let qualified = format!("{}::{exported}", text(&case["class"]));
            let bound = library.func_as(&*qualified, text(&case["signature"]))?;
            check_call_of(library, case, &bound, std::slice::from_ref(&object), &[])
                .map_err(|it| it.at(qualified))?;
        }
        tally.called += 1;
        let (callback, check) = expecting(library, case)?;
        answers.push((key, callback));
        checks.push((case, check));
    }

    let has_destructor = family["has_destructor"] == true;
    assert_eq!(class.methods.iter().any(Method::is_destructor), has_destructor, "{name}");
    if has_destructor {
        object.field("delete")?.call(&[])?;
        assert_eq!(library.get("deletions")?.call(&[])?, 1.into(), "{name}");
    }
    if checks.len() < items(&family["cases"]).len() {
        return Ok(());
    }
    let script =
        library.implement(name, &Value::map(answers.iter().map(|(key, it)| (&**key, it.clone()))))?;
    for (case, check) in checks {
        let verdict = function(library, case, "_via")?.call(std::slice::from_ref(&script))?;
        check(verdict).map_err(|it| it.at(text(&case["name"])))?;
        tally.implemented += 1;
    }
    script.free()
}
