//! How much of the code in real headers can be run: all that GCC compiles should be.
//!
//! GCC says which functions a header defines. A macro has no types, so it is offered to GCC with several lists of
//! arguments. It counts if GCC takes one of them, and is usable if we take one of those too. Usable means that no path
//! through it, or through what it calls, is refused. `--nocapture` shows the rest by reason.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod installed;

use std::collections::{BTreeMap, BTreeSet};

use callbridge_describe::entity::Entity;
use callbridge_describe::scope::{Outcome, Reading};
use callbridge_describe::types::Type;
use callbridge_describe::{Error, Scope, Target};
use installed::Installed;

/// An argument for a macro.
#[derive(Clone, PartialEq)]
enum Offer {
    /// A variable of this type.
    Variable(String),
    /// This very text.
    Words(&'static str),
}

/// What GCC says to `text` after the library's headers.
fn ask(library: &Installed, options: &[&str], text: &str) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("t.c"), format!("{}#line 1 \"offers\"\n{text}", library.text)).unwrap();
    let mut command = library.compiler(Target::HOST);
    let output = command.current_dir(&folder).args(options).arg("t.c").output().unwrap();
    let listed = std::fs::read_to_string(folder.path().join("list")).unwrap_or_default();
    (listed + &String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr).into())
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The functions that the headers define, without the compiler's own.
fn defined_functions(library: &Installed) -> Vec<String> {
    let list = ask(library, &["-fsyntax-only", "-aux-info", "list"], "").0;
    let defined = list.lines().filter(|line| line.contains(":NF */") && !line.contains("/gcc/"));
    let name = |line: &str| {
        let mut parts = line.split(" (").zip(line.split(" (").skip(1));
        parts
            .find(|(_, after)| !after.starts_with('*'))
            .unwrap()
            .0
            .rsplit(|it| !is_word(it))
            .next()
            .unwrap()
            .to_owned()
    };
    defined.map(name).collect()
}

/// The function-like macros that the headers define, each with its number of parameters.
fn macros(library: &Installed) -> BTreeMap<String, usize> {
    let (mut macros, mut is_compilers) = (BTreeMap::new(), true);
    for line in ask(library, &["-E", "-dD"], "").0.lines() {
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["#", _, file] => is_compilers = ["/gcc/", "\"<"].iter().any(|part| file.contains(part)),
            ["#define", head, ..] if !is_compilers && let Some((name, params)) = head.split_once('(') => {
                macros.insert(name.to_owned(), params.split(',').filter(|param| *param != ")").count());
            }
            ["#undef", name] => drop(macros.remove(name)),
            _ => {}
        }
    }
    macros
}

/// Each record's spelling, by the names of its fields.
fn records(scope: &mut Scope) -> BTreeMap<String, Vec<String>> {
    let mut records = BTreeMap::<_, Vec<_>>::new();
    for name in scope.declared_names() {
        let named =
            if let Ok(Some(Entity::Type(ty))) = scope.lookup(&name) { Some(ty) } else { scope.tagged(&name) };
        let body = named.as_ref().and_then(|ty| ty.as_record()?.body().ok());
        for field in body.iter().flat_map(|body| body.named_fields().unwrap()) {
            records
                .entry(field.name.unwrap().to_string())
                .or_default()
                .extend(named.as_ref().map(Type::to_string));
        }
    }
    records
}

/// Lists of arguments for a macro that expands to `expansion` when they are `arg0_`, `arg1_` and so on.
fn offers(count: usize, expansion: &str, records: &BTreeMap<String, Vec<String>>) -> Vec<Vec<Offer>> {
    let record = |index: usize| {
        let uses = expansion.split(&format!("arg{index}_")).skip(1).collect::<Vec<_>>().into_iter();
        let uses = uses.map(|rest| rest.trim_start_matches([')', ' ']));
        let fields: Vec<_> = uses
            .filter_map(|rest| {
                Some((rest.strip_prefix("->").or(rest.strip_prefix('.'))?, rest.starts_with('-')))
            })
            .collect();
        let having = |rest: &str| records.get(rest.trim_start().split(|it| !is_word(it)).next()?);
        let found = having(fields.first()?.0)?
            .iter()
            .find(|it| fields.iter().all(|(rest, _)| having(rest).is_some_and(|all| all.contains(it))))?;
        Some(Offer::Variable(format!("{found}{}", if fields[0].1 { " *" } else { "" })))
    };
    let known: Vec<_> = (0..count).map(record).collect();
    let variable = |ty: &str| Offer::Variable(ty.into());
    let (int, pointer) = (variable("int"), variable("void *"));
    let mut lists = Vec::new();
    let mut add = |choose: &dyn Fn(usize) -> Offer| {
        let list: Vec<_> =
            (0..count).map(|index| known[index].clone().unwrap_or_else(|| choose(index))).collect();
        lists.extend((!lists.contains(&list)).then_some(list));
    };
    for all in [
        variable("double"),
        variable("char *"),
        variable("void **"),
        Offer::Words("1"),
        Offer::Words("\"a\""),
    ] {
        add(&|_| all.clone());
    }
    for pattern in (0..1_u32 << count.min(3)).chain([u32::MAX, !1]) {
        add(&|index| {
            if pattern.checked_shr(index as u32).unwrap_or(0) & 1 == 1 { &pointer } else { &int }.clone()
        });
    }
    for position in 0..count.min(3) {
        add(&|index| if index == position { Offer::Words("int") } else { int.clone() });
    }
    lists
}

fn compile(scope: &mut Scope, name: &str, list: &[Offer]) -> Result<(), Error> {
    let mut readings = |offer: &Offer| match offer {
        Offer::Words(text) => vec![Reading::Spelt((*text).into())],
        // A script can give a value, or memory that holds one.
        Offer::Variable(ty) => match scope.parse_type(ty).unwrap() {
            record if record.as_record().is_some() => vec![Reading::Place(record)],
            ty => vec![Reading::Value(ty.clone()), Reading::Place(ty)],
        },
    };
    let readings: Vec<_> = list.iter().map(&mut readings).collect();
    let (outcome, _) = scope.compile_macro(name, &readings)?;
    follow(scope, outcome)
}

fn follow(scope: &mut Scope, outcome: Outcome) -> Result<(), Error> {
    match outcome {
        Outcome::List(items) => items.into_iter().try_for_each(|item| follow(scope, item)),
        Outcome::Code { routine, .. } => installed::reach(scope, *routine).map(drop),
        _ => Ok(()),
    }
}

/// Each macro that GCC can compile, and whether we can.
fn try_macros(
    library: &Installed,
    scope: &mut Scope,
    macros: &BTreeMap<String, usize>,
) -> Vec<(String, Result<(), Error>)> {
    let call = |name: &str, arguments: Vec<String>| format!("{name}({})", arguments.join(", "));
    let uses = macros
        .iter()
        .map(|(name, &count)| call(name, (0..count).map(|index| format!("arg{index}_")).collect()));
    let expansions =
        ask(library, &["-E", "-P"], &uses.map(|text| format!("@ {text}\n")).collect::<String>()).0;
    let expansions: Vec<_> = expansions.split("\n@").skip(1).collect();
    assert_eq!(expansions.len(), macros.len(), "{}", library.name);
    let (records, mut offered, mut text) = (records(scope), Vec::new(), String::new());
    for ((name, &count), expansion) in macros.iter().zip(expansions) {
        // One that opens or closes a bracket would spoil the lines around it.
        let is_whole = ["()", "{}"]
            .iter()
            .all(|pair| expansion.matches(&pair[..1]).count() == expansion.matches(&pair[1..]).count());
        for list in offers(count, expansion, &records)
            .into_iter()
            .filter(|_| is_whole && !expansion.contains("#pragma"))
        {
            let word = |(index, offer): (usize, &Offer)| {
                if let Offer::Words(text) = offer { (*text).into() } else { format!("arg{index}_") }
            };
            let declared = list.iter().enumerate().filter_map(|(index, offer)| match offer {
                Offer::Variable(ty) => Some(format!("{ty} arg{index}_;")),
                Offer::Words(_) => None,
            });
            let (declared, used) =
                (declared.collect::<String>(), call(name, list.iter().enumerate().map(word).collect()));
            // After `if`, only a statement will do: a macro that declares, or is an attribute, is no code.
            text += &format!("void offer_{}(void) {{ {declared} if (1) {used}; }}\n", offered.len());
            offered.push((name, list));
        }
    }
    let strict = "-fsyntax-only -fno-diagnostics-show-caret -ftrack-macro-expansion=0 -Werror -Wno-deprecated-declarations \
                  -Wno-pointer-to-int-cast -Wno-int-to-pointer-cast -Wno-unused-result -Wno-overflow";
    let errors = ask(library, &Vec::from_iter(strict.split_whitespace()), &text).1;
    let lines = errors.lines().filter(|line| line.contains("error: ") || line.contains("note: "));
    let lines = lines.filter_map(|line| line.strip_prefix("offers:")?.split_once(':')?.0.parse().ok());
    let (refused, mut outcomes) = (BTreeSet::<usize>::from_iter(lines), BTreeMap::new());
    for (_, (name, list)) in (1..).zip(offered).filter(|(line, _)| !refused.contains(line)) {
        if !matches!(outcomes.get(name), Some(Ok(()))) {
            outcomes.insert(name.clone(), compile(scope, name, &list));
        }
    }
    outcomes.into_iter().collect()
}

/// A message without its places and names.
fn reason(error: &Error) -> String {
    let text = error.to_string();
    let line = text.lines().next().unwrap();
    let last = line
        .rsplit_once("': ")
        .or(line.split_once(": ").filter(|_| line.starts_with('/')))
        .map_or(line, |it| it.1);
    last.split('\'').step_by(2).collect::<Vec<_>>().join("_")
}

#[test]
fn nearly_all_that_gcc_compiles_is_usable() {
    let (mut seen, mut reasons, mut all) = (BTreeSet::new(), BTreeMap::<_, Vec<_>>::new(), 0);
    for library in installed::all() {
        let (mut scope, mut macros) = (library.scope(Target::HOST), macros(&library));
        macros.retain(|name, _| seen.insert(format!("{name}()")));
        let functions = defined_functions(&library).into_iter().filter(|name| seen.insert(name.clone()));
        let mut run = |name: &str| {
            scope.compile(name).and_then(|routine| installed::reach(&mut scope, routine)).map(drop)
        };
        let functions: Vec<_> =
            functions.map(|name| (run(&name), name)).map(|(outcome, name)| (name, outcome)).collect();
        let macros = try_macros(&library, &mut scope, &macros);
        let usable = |all: &[(_, Result<(), _>)]| {
            format!("{} of {}", all.iter().filter(|it| it.1.is_ok()).count(), all.len())
        };
        println!("{}: {} functions, {} macros", library.name, usable(&functions), usable(&macros));
        all += functions.len() + macros.len();
        for (name, outcome) in functions.into_iter().chain(macros) {
            outcome.unwrap_or_else(|error| reasons.entry(reason(&error)).or_default().push((name, error)));
        }
    }
    for (reason, names) in &reasons {
        let some: Vec<_> = names.iter().take(12).map(|(name, _)| &**name).collect();
        println!(
            "{:4} {reason}: {}\n         {}",
            names.len(),
            some.join(" "),
            names[0].1.to_string().lines().next().unwrap()
        );
    }
    let usable = all - reasons.values().map(Vec::len).sum::<usize>();
    println!("{usable} of {all} are usable");
    assert!(all > 1000 && 100 * usable >= 98 * all);
}
