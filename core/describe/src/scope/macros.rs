//! What macros mean to a script: values, aliases, and things to run.

use super::{Scope, parser};
use crate::c::Unit;
use crate::c::expr::Expr;
use crate::c::names::Symbol;
use crate::c::parse::{Expansion, Parser};
use crate::c::preprocess::{Macro, Preprocessor, Replacement};
use crate::c::token::{Tok, Token};
use crate::c::value::Arithmetic;
use crate::entity::Entity;
use crate::suggest::counted;
use crate::types::{Kind, Name, Type};
use crate::{Error, Result, bail, error};

impl Scope {
    /// Whether a script calls the macro `name`: it has parameters, or is a statement. Any other has a value.
    pub fn is_callable(&mut self, name: &str) -> bool {
        let definition =
            self.unit.names.find(name).and_then(|name| self.unit.names.meaning(name).definition.as_ref());
        definition.is_some_and(|definition| definition.is_function_like())
            || self
                .unit
                .transaction(|unit| parser(unit, name, &[])?.whole(Parser::expansion))
                .is_ok_and(|expansion| matches!(expansion, Expansion::Expr(expr) if expr.is_statement()))
    }

    /// The `#define` line of the macro `name`.
    pub fn definition(&self, name: &str) -> Option<String> {
        definition(&self.unit, self.unit.names.find(name)?)
    }

    /// The fields that the macro `name` leads through, such as `st_mtim` and `tv_sec` for `st_mtime`.
    pub fn field_alias(&mut self, name: &str) -> Option<Vec<Name>> {
        let symbol = self.unit.names.find(name)?;
        self.unit.names.meaning(symbol).definition.as_ref()?;
        let path = self.unit.transaction(|unit| {
            let tokens = expanded_tokens(unit, name)?;
            let steps = tokens.split(|token| token.kind == Tok::Dot).map(|step| match step {
                [field] if field.kind == Tok::Identifier => Some(unit.names.text(field.symbol).clone()),
                _ => None,
            });
            Ok(steps.collect::<Option<Vec<Name>>>())
        });
        path.ok()?.filter(|path| *path != [name.into()])
    }
}

/// What a name means. A macro comes before a declaration of the same name.
pub(super) fn meaning(unit: &mut Unit, symbol: Symbol) -> Result<Option<Entity>> {
    let Some(definition) = unit.names.meaning(symbol).definition.clone() else {
        return unit.entity(symbol);
    };
    if matches!(*definition, Macro::Computed(_)) || definition.is_function_like() {
        return callable(unit, symbol);
    }
    macro_value(unit, symbol).or_else(|cause| match unit.declared(symbol) {
        Some(Ok(entity)) => Ok(Some(entity)),
        _ => Err(unusable_macro(unit, symbol, &cause)),
    })
}

/// The meaning of a name that is no object-like macro, but may be a function-like one.
///
/// Headers often cover a function with a macro that does the same. The function has types, so it wins.
fn callable(unit: &mut Unit, symbol: Symbol) -> Result<Option<Entity>> {
    let Some(definition) =
        unit.names.meaning(symbol).definition.clone().filter(|definition| definition.is_function_like())
    else {
        return unit.entity(symbol);
    };
    let replacement =
        definition.replacement(&mut unit.names).map_err(|cause| unusable_macro(unit, symbol, &cause))?;
    let takes = replacement.params.map_or(0, |params| params.len());
    let does_the_same = |ty: &Type| {
        ty.signature().is_some_and(|signature| {
            let fixed = signature.params.len();
            replacement.variadic || takes == fixed || (signature.variadic && takes > fixed)
        })
    };
    Ok(Some(match unit.declared(symbol) {
        Some(Ok(Entity::Function(function))) if does_the_same(&function.ty) => Entity::Function(function),
        _ => Entity::Macro(unit.names.text(symbol).clone()),
    }))
}

/// The meaning of an object-like macro.
fn macro_value(unit: &mut Unit, symbol: Symbol) -> Result<Option<Entity>> {
    let name = unit.names.text(symbol).clone();
    match expanded_tokens(unit, &name)?[..] {
        [] => bail!(Declaration, "it is empty"),
        [alias]
            if alias.kind == Tok::Identifier
                && let Some(entity) = callable(unit, alias.symbol)? =>
        {
            return Ok(Some(entity));
        }
        _ => {}
    }
    let expansion = parser(unit, &name, &[])?.whole(Parser::expansion)?;
    Ok(Some(match expansion {
        Expansion::Type(ty) => Entity::Type(ty),
        Expansion::Expr(Expr::Global(global)) if matches!(global.ty.kind(), Kind::Function(_)) => {
            Entity::Function(*global)
        }
        Expansion::Expr(Expr::Global(global)) => Entity::Variable(*global),
        Expansion::Initialiser => Entity::Macro(name),
        Expansion::List(_) => bail!(Declaration, "it is a list, not one value"),
        Expansion::Expr(expr) if expr.must_be_run() || expr.is_statement() => Entity::Macro(name),
        Expansion::Expr(expr) => {
            Entity::Constant(expr.value(Arithmetic::new(unit.target))?.into_constant(unit.target))
        }
    }))
}

fn expanded_tokens(unit: &mut Unit, text: &str) -> Result<Vec<Token>> {
    let mut input = Preprocessor::of_text(unit, text)?;
    std::iter::repeat_with(|| input.next())
        .take_while(|token| !matches!(token, Ok(Token { kind: Tok::End, .. })))
        .collect()
}

pub(super) fn check_count(name: &str, replacement: &Replacement, given: usize) -> Result<()> {
    let named = replacement.params.as_ref().map_or(0, Vec::len) - usize::from(replacement.variadic);
    if given < named || (given > named && !replacement.variadic) {
        let least = if replacement.variadic { "at least " } else { "" };
        bail!(Type, "the macro {name} takes {least}{}, got {given}", counted(named, "argument"));
    }
    Ok(())
}

fn definition(unit: &Unit, symbol: Symbol) -> Option<String> {
    let text = unit.names.meaning(symbol).definition.as_ref()?.text();
    let words: Vec<_> = text.split_whitespace().collect();
    let gap = if text.starts_with('(') || words.is_empty() { "" } else { " " };
    Some(format!("#define {}{gap}{}", unit.names.text(symbol), words.join(" ")))
}

/// The error for a macro that stands for nothing usable. It shows the definition.
pub(super) fn unusable_macro(unit: &Unit, symbol: Symbol, cause: &Error) -> Error {
    const SHOWN: usize = 160;
    let at = unit.names.meaning(symbol).definition.as_deref().and_then(Macro::position);
    let whence = at.and_then(|at| unit.files.origin(at)).map(|origin| origin + ": ").unwrap_or_default();
    let (text, cause) = (definition(unit, symbol).unwrap_or_default(), cause.to_string());
    let (text, cause) = (&text[..text.floor_char_boundary(SHOWN)], cause.lines().next().unwrap_or_default());
    error!(Declaration, "{whence}cannot use the macro '{}': {cause}\n    {text}", unit.names.text(symbol))
}
