//! Declarations as a Python stub, for mypy and editors.

use super::is_identifier;
use super::stubs::{FunctionStub, Hint, Hints, NameStub, RecordStub, Stubs};
use crate::Scope;

/// Builtins are written in full where C could give a member the same name.
const PREAMBLE: &str = r#"# Written by `callbridge decl`. Give a loaded library this type with
#     lib = typing.cast("MODULE.Library", callbridge.load(...))
# mypy: disable-error-code="override, assignment, misc, overload-overlap, overload-cannot-match"

import builtins
import typing

import callbridge
import typing_extensions

_Record = typing.TypeVar("_Record")

class RecordType(callbridge.Type, typing.Generic[_Record]):
    def __call__(self, *items: typing.Any, **fields: typing.Any) -> _Record: ...

class Undeclared: ...
"#;

/// Python's keywords, and the names that annotations use.
const RESERVED: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield \
    bool builtins callbridge float int self typing typing_extensions RecordType Undeclared";

/// A stub in which `Library` has the scope's functions, constants and types.
pub fn pyi(scope: &mut Scope) -> String {
    let stubs = Stubs::of(scope, |name| is_allowed(name) && !is_special(name));
    let is_usable = |name: &str| is_allowed(name) && !stubs.class_names.contains(name) && !is_special(name);
    let fields = |class: &RecordStub| -> Vec<String> {
        let usable = class.fields.iter().filter(|(name, _)| is_usable(name));
        usable.map(|(name, hints)| format!("{name}: {}", annotation(hints))).collect()
    };
    let mut text = PREAMBLE.to_owned();
    for class in stubs.classes.values() {
        let mut members = fields(class);
        for (name, overloads) in class.methods.iter().filter(|(name, _)| is_usable(name)) {
            let mark = if overloads.len() > 1 { "@typing.overload\n    " } else { "" };
            members.extend(overloads.iter().map(|overload| format!("{mark}{}", method(name, overload))));
        }
        let base = class.base.as_deref().unwrap_or("callbridge.Data");
        text += &definition(&format!("{}({base})", class.name), members);
    }
    let members =
        stubs.members.iter().filter(|(name, _)| is_usable(name)).map(|(name, member)| match member {
            NameStub::Function(function) => method(name, function),
            NameStub::Value(hints) => format!("{name}: {}", annotation(hints)),
            NameStub::Constructor(class) => format!("{name}: RecordType[{class}]"),
        });
    text += &definition("Library(callbridge.Library)", members.collect());
    text.extend(stubs.left_out.iter().map(|line| format!("# {line}\n")));
    text
}

/// A class on which any other name is of no use, so that a misspelt one is noticed.
fn definition(head: &str, mut members: Vec<String>) -> String {
    members.push("def __getattribute__(self, name: builtins.str, /) -> Undeclared: ...".to_owned());
    format!("\nclass {head}:\n    {}\n", members.join("\n    "))
}

fn method(name: &str, function: &FunctionStub) -> String {
    let named = function.param_names(is_allowed).into_iter().zip(&function.params);
    let param = |(index, (name, (_, hints))): (usize, (String, &(_, Hints)))| {
        format!(", {name}: {}{}", annotation(hints), if index < function.required { "" } else { " = ..." })
    };
    let params: String = named.enumerate().map(param).collect();
    let rest = if function.variadic { ", *_rest: typing.Any" } else { "" };
    let result = match &function.results[..] {
        [] => "None".to_owned(),
        [only] => annotation(only),
        several => format!("builtins.tuple[{}]", list(several)),
    };
    let summary = function.summary.as_bytes().escape_ascii();
    format!("def {name}(self{params}, /{rest}) -> {result}:\n        \"\"\"{summary}\"\"\"")
}

fn list(all: &[Hints]) -> String {
    all.iter().map(annotation).collect::<Vec<_>>().join(", ")
}

fn annotation(hints: &Hints) -> String {
    let spell = |hint: &Hint| match hint {
        Hint::Null => "None".into(),
        Hint::Bool => "bool".into(),
        Hint::Integer => "int".into(),
        Hint::Real => "float".into(),
        Hint::Complex => "builtins.complex".into(),
        Hint::Text => "builtins.str".into(),
        Hint::Bytes => "builtins.bytes".into(),
        Hint::Buffer => "typing_extensions.Buffer".into(),
        Hint::Items => "builtins.list[typing.Any] | builtins.tuple[typing.Any, ...] \
                        | builtins.dict[builtins.str, typing.Any]"
            .into(),
        Hint::Data => "callbridge.Data".into(),
        Hint::Record(class) => class.clone(),
        Hint::Callback(params) => format!("typing.Callable[[{}], typing.Any]", list(params)),
        Hint::Any => "typing.Any".into(),
    };
    hints.iter().map(spell).collect::<Vec<String>>().join(" | ")
}

fn is_allowed(name: &str) -> bool {
    is_identifier(name) && !RESERVED.split(' ').any(|word| word == name)
}

fn is_special(name: &str) -> bool {
    name.starts_with("__") && name.ends_with("__")
}
