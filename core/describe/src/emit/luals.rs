//! Declarations as annotations for the Lua language server.

use super::is_identifier;
use super::stubs::{FunctionStub, Hint, Hints, NameStub, Stubs};
use crate::Scope;

const KEYWORDS: &str = "and break do else elseif end false for function goto if in local nil not or repeat \
    return then true until while";

/// The library object's own methods.
const METHODS: &str = "\
---@field func fun(self: any, name: string|integer, signature?: any, options?: table): function
---@field var fun(self: any, name: string, type?: any): any
---@field declare fun(self: any, text: string)
---@field include fun(self: any, header: string, options?: table)
---@field type fun(self: any, text: string): any
---@field new fun(self: any, type: any, init?: any): any
---@field unload fun(self: any): boolean
";

/// A definition file in which the class `NAME.Library` has the scope's functions, constants and types.
pub fn luals(scope: &mut Scope, name: &str) -> String {
    let prefix = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    // Classes share one name space in a workspace, so each has the library's name before it.
    let prefix = &if is_identifier(&prefix) { prefix } else { format!("_{prefix}") };
    let stubs = Stubs::of(scope, is_allowed);
    let mut text = format!(
        "---@meta\n-- Written by `callbridge decl`. Give a loaded library this type with\n\
             --     local lib = callbridge.load(...) --[[@as {prefix}.Library]]\n"
    );
    for class in stubs.classes.values() {
        let base = class.base.as_ref().map_or("userdata".to_owned(), |base| format!("{prefix}.{base}"));
        text += &format!("\n---@class {prefix}.{}: {base}\n", class.name);
        let fields = class.fields.iter().filter(|(name, _)| is_allowed(name));
        text.extend(fields.map(|(name, hints)| field(name, &annotation(prefix, hints))));
        for (name, overloads) in class.methods.iter().filter(|(name, _)| is_allowed(name)) {
            text.extend(overloads.iter().map(|overload| field(name, &method(prefix, overload))));
        }
    }
    text += &format!("\n---@class {prefix}.Library\n{METHODS}");
    let mut functions = String::new();
    for (name, member) in &stubs.members {
        match member {
            NameStub::Function(function) => functions += &definition(prefix, name, function),
            NameStub::Value(hints) => text += &field(name, &annotation(prefix, hints)),
            NameStub::Constructor(class) => text += &field(name, &format!("fun(...: any): {prefix}.{class}")),
        }
    }
    functions.extend(stubs.left_out.iter().map(|line| format!("\n-- {line}\n")));
    text + "local Library = {}\n" + &functions
}

/// The type of a method, which takes its object first.
fn method(prefix: &str, function: &FunctionStub) -> String {
    let params = params(prefix, function).map(|(name, annotation)| format!(", {name}: {annotation}"));
    let rest = if function.variadic { ", ...: any" } else { "" };
    let results: Vec<_> = function.results.iter().map(|hints| annotation(prefix, hints)).collect();
    let colon = if results.is_empty() { "" } else { ": " };
    format!("fun(self: any{}{rest}){colon}{}", params.collect::<String>(), results.join(", "))
}

/// The name and the annotation of each parameter. The name of one that may be left out ends in `?`.
fn params(prefix: &str, function: &FunctionStub) -> impl Iterator<Item = (String, String)> {
    let named =
        function.param_names(|name| is_allowed(name) && name != "self").into_iter().zip(&function.params);
    named.enumerate().map(|(index, (name, (_, hints)))| {
        (name + if index < function.required { "" } else { "?" }, annotation(prefix, hints))
    })
}

fn definition(prefix: &str, name: &str, function: &FunctionStub) -> String {
    let mut names = function.param_names(|name| is_allowed(name) && name != "self");
    let mut text = format!("\n--- `{}`\n", function.summary.as_bytes().escape_ascii());
    text.extend(
        params(prefix, function).map(|(name, annotation)| format!("---@param {name} {annotation}\n")),
    );
    text.extend(function.results.iter().map(|hints| format!("---@return {}\n", annotation(prefix, hints))));
    names.extend(function.variadic.then(|| "...".to_owned()));
    text + &format!("function Library.{name}({}) end\n", names.join(", "))
}

/// The server reads a union with `any` as `any` alone, so `any` is left out beside a known type.
fn annotation(prefix: &str, hints: &Hints) -> String {
    let spell = |hint: &Hint| match hint {
        Hint::Null => "nil".into(),
        Hint::Bool => "boolean".into(),
        Hint::Integer => "integer".into(),
        Hint::Real => "number".into(),
        Hint::Text | Hint::Bytes => "string".into(),
        Hint::Items => "table".into(),
        Hint::Buffer => "lightuserdata".into(),
        Hint::Data => "userdata".into(),
        Hint::Record(class) => format!("{prefix}.{class}"),
        Hint::Callback(params) => {
            let param = |(index, hints)| format!("arg{}: {}", index + 1, annotation(prefix, hints));
            format!("(fun({}): any)", params.iter().enumerate().map(param).collect::<Vec<_>>().join(", "))
        }
        Hint::Complex | Hint::Any => "any".into(),
    };
    match &hints[..] {
        [Hint::Data, Hint::Any] => "any".to_owned(),
        [known, Hint::Any] => spell(known),
        // The server would demand every field of a table that stands for the class.
        [Hint::Record(_), rest @ ..] if rest.contains(&Hint::Items) => {
            format!("table|userdata{}", if rest.contains(&Hint::Null) { "|nil" } else { "" })
        }
        _ => hints.iter().map(spell).collect::<Vec<String>>().join("|"),
    }
}

/// `public` keeps a field called `private` or `package` from being read as the field's scope.
fn field(name: &str, annotation: &str) -> String {
    format!("---@field public {name} {annotation}\n")
}

fn is_allowed(name: &str) -> bool {
    is_identifier(name) && !KEYWORDS.split(' ').any(|word| word == name)
}
