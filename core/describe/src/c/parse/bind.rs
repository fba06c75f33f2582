//! Gives names their meanings, and settles what happens when one is declared again.

use std::sync::Arc;

use super::Parser;
use crate::c::files::Position;
use crate::c::names::Declared;
use crate::c::token::{Tok, Token};
use crate::entity::{Constant, Declaration, Entity};
use crate::types::{Kind, Type};
use crate::{Error, Result, Target};

/// How a second declaration of a name relates to the first.
enum Repeat {
    AddsNothing,
    Refines(Entity),
    Conflicts,
}

impl Parser<'_> {
    pub(super) fn bind(&mut self, name: Token, new: Entity) -> Result<()> {
        self.claim(name);
        let hides = self.locals.depth > 0 && matches!(new, Entity::Type(_) | Entity::Constant(_));
        let declared = self.meaning(name).ordinary.clone().filter(|_| !hides);
        let Some(Declared { item: Ok(old), at }) = declared.as_deref() else {
            self.set(name, Ok(new));
            return Ok(());
        };
        let is_shipped = |at: Position| self.input.unit.files.get(at.file).is_shipped;
        match compare((old, *at), (&new, name.at), self.arithmetic.target) {
            Repeat::AddsNothing => {}
            Repeat::Refines(refined) => self.set(name, Ok(refined)),
            Repeat::Conflicts if is_shipped(*at) => self.set(name, Ok(new)),
            // The script's declaration wins over a header's, and a header's over a shipped one.
            Repeat::Conflicts if is_shipped(name.at) || (name.at.in_header() && !at.in_header()) => {}
            Repeat::Conflicts if self.input.unit.is_luajit && !matches!(new, Entity::Constant(_)) => {}
            Repeat::Conflicts => {
                let word = self.spelling(name);
                let conflict = self.conflict(name, &describe(word, &new), &describe(word, old), *at);
                self.set(name, Err(conflict.clone()));
                return Err(conflict);
            }
        }
        Ok(())
    }

    /// Makes any use of `name` fail for `reason`, unless it has a meaning already.
    pub(super) fn bind_unusable(&mut self, name: Token, reason: &Error) {
        self.claim(name);
        if self.meaning(name).ordinary.is_none() {
            self.set(name, Err(reason.clone()));
        }
    }

    fn set(&mut self, name: Token, item: Result<Entity>) {
        self.has_bound = true;
        self.input.unit.names.edit(name.symbol).ordinary = Some(Arc::new(Declared { item, at: name.at }));
    }

    /// The type with this tag. Sources are asked only about tags that the script merely mentions.
    pub(super) fn find_tag(&mut self, tag: Token, defines: bool) -> Result<Option<Type>> {
        if defines {
            self.claim(tag);
        }
        match self.meaning(tag).tag.clone().filter(|_| !defines || self.locals.depth == 0) {
            Some(declared) => Ok(Some(declared.item.clone())),
            None if defines || self.peek() == Tok::Semicolon => Ok(None),
            None if tag.at.in_header() => Ok(self.input.unit.windows_record(tag.symbol)),
            None => self.input.unit.tagged_in_sources(tag.symbol),
        }
    }

    pub(super) fn bind_tag(&mut self, tag: Token, ty: &Type) {
        self.has_bound = true;
        self.input.unit.names.edit(tag.symbol).tag =
            Some(Arc::new(Declared { item: ty.clone(), at: tag.at }));
    }

    pub(super) fn wrong_tag(&self, tag: Token, ty: &Type) -> Error {
        self.error(tag, format_args!("'{}' is already the tag of '{ty}'", self.spelling(tag)))
    }

    /// A tag may be defined again, in the same way.
    pub(super) fn check_repeated_tag(&mut self, tag: Token, old: &Type, new: &Type) -> Result<()> {
        let at = self.meaning(tag).tag.as_ref().map_or(tag.at, |declared| declared.at);
        let same = match (old.kind(), new.kind()) {
            (Kind::Record(_), Kind::Record(_)) => old.is_compatible(new, self.arithmetic.target),
            (old, new) => old == new,
        };
        match same || (tag.at.in_header() && !at.in_header()) {
            true => Ok(()),
            false => Err(self.conflict(tag, &definition(new), &definition(old), at)),
        }
    }

    fn conflict(&self, name: Token, new: &str, old: &str, old_at: Position) -> Error {
        let whence =
            self.input.unit.files.origin(old_at).map(|origin| format!(" ({origin})")).unwrap_or_default();
        self.error(name, format_args!("'{new}' conflicts with the earlier '{old}'{whence}"))
    }
}

fn compare((old, old_at): (&Entity, Position), (new, at): (&Entity, Position), target: Target) -> Repeat {
    let (first, second, remake): (_, _, fn(Declaration) -> Entity) = match (old, new) {
        (Entity::Type(old), Entity::Type(new)) if old.is_compatible(new, target) => {
            return Repeat::AddsNothing;
        }
        (Entity::Constant(old), Entity::Constant(new)) if old == new => return Repeat::AddsNothing,
        // An enumerator gets its final type at the end of its enum.
        (Entity::Constant(Constant::Int(first, _)), Entity::Constant(Constant::Int(second, _)))
            if first == second =>
        {
            return Repeat::Refines(new.clone());
        }
        // A `GUID` is declared in many headers, and given its value in one.
        (Entity::Constant(Constant::Record(..)), Entity::Variable(_)) => return Repeat::AddsNothing,
        (Entity::Variable(_), Entity::Constant(Constant::Record(..))) => return Repeat::Refines(new.clone()),
        (Entity::Function(old), Entity::Function(new)) => (old, new, Entity::Function),
        (Entity::Variable(old), Entity::Variable(new)) => (old, new, Entity::Variable),
        _ => return Repeat::Conflicts,
    };
    // Old headers say `int f();` for a function whose parameters come later.
    let lists_none = |ty: &Type| ty.signature().is_some_and(|signature| signature.params.is_empty());
    let from_headers = old_at.in_header() && at.in_header();
    let is_vague = |ty: &Type| matches!(ty.kind(), Kind::Array(_, None)) || (from_headers && lists_none(ty));
    let either_unprototyped = from_headers && (lists_none(&first.ty) || lists_none(&second.ty));
    if !either_unprototyped && !first.ty.is_compatible(&second.ty, target) {
        return Repeat::Conflicts;
    }
    // The script may declare a function again to add `out` or `str`.
    let second_says_more = !is_vague(&second.ty)
        && (is_vague(&first.ty) || (!at.in_header() && first.ty.to_string() != second.ty.to_string()));
    let symbol = second.symbol.clone().or_else(|| first.symbol.clone());
    match second_says_more {
        true => Repeat::Refines(remake(Declaration { symbol, ..second.clone() })),
        false if symbol != first.symbol => Repeat::Refines(remake(Declaration { symbol, ..first.clone() })),
        false => Repeat::AddsNothing,
    }
}

fn describe(name: &str, entity: &Entity) -> String {
    match entity {
        Entity::Type(ty) if ty.depth() == 0 => format!("typedef {} {name}", definition(&ty.unaliased())),
        Entity::Type(ty) => format!("typedef {}", ty.unaliased().declaration(name)),
        Entity::Function(declaration) | Entity::Variable(declaration) => declaration.ty.declaration(name),
        Entity::Constant(Constant::Int(value, _)) => format!("{name} = {value}"),
        Entity::Constant(Constant::Float(value, _)) => format!("{name} = {value:?}"),
        Entity::Constant(Constant::Bytes(bytes)) => format!("{name} = \"{}\"", bytes.escape_ascii()),
        Entity::Constant(Constant::Wide(text)) => format!("{name} = L{text:?}"),
        Entity::Constant(Constant::Record(_, ty)) => ty.declaration(name),
        Entity::Macro(_) => format!("#define {name}"),
    }
}

/// A type's name, with its members if it has any.
fn definition(ty: &Type) -> String {
    match ty.kind() {
        Kind::Record(record) if let Ok(body) = record.body() => {
            let members = body.fields.iter().map(|field| {
                let width = field.bits.map(|bits| format!(" : {}", bits.width)).unwrap_or_default();
                format!("{}{width}; ", field.ty.declaration(field.name.as_deref().unwrap_or("")))
            });
            format!("{ty} {{ {}}} /* {} bytes */", members.collect::<String>(), body.extent.size)
        }
        Kind::Enum(enumeration) => {
            let values: Vec<_> =
                enumeration.values.iter().map(|(name, value)| format!("{name} = {value}")).collect();
            format!("{ty} {{ {} }}", values.join(", "))
        }
        _ => ty.to_string(),
    }
}
