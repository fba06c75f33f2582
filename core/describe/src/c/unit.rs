//! All that one scope knows, and transactions over it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::builtin;
use super::files::{FileId, Files};
use super::names::{Names, Symbol};
use super::parse::Definition;
use super::search::SearchPath;
use crate::entity::{Entity, Source};
use crate::types::windows::documented_name;
use crate::types::{Body, Kind, Record, Type};
use crate::win32::Api;
use crate::{Result, Target};

/// The state of a translation unit that never ends: more text can always follow.
pub struct Unit {
    pub target: Target,
    pub names: Names,
    pub files: Files,
    pub search: SearchPath,
    pub sources: Vec<Box<dyn Source>>,
    /// The Win32 table, once a stand-in has taken the place of `<windows.h>`.
    win32: Option<Api>,
    /// The members of every record defined here. Dropping one undoes its definition.
    pub bodies: Vec<Arc<Body>>,
    /// The unions that are passed as their first member.
    pub transparent_unions: Vec<Arc<Record>>,
    /// The headers that said `#pragma once`.
    pub read_once: Vec<FileId>,
    /// The macro that guards the whole of a header.
    pub guards: FxHashMap<FileId, Symbol>,
    /// Whether [`Scope::follow_luajit`](crate::Scope::follow_luajit) was called.
    pub is_luajit: bool,
    /// The constants that were declared inside records, in LuaJIT's dialect.
    pub scoped: Vec<super::parse::Scoped>,
}

impl Unit {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            is_luajit: false,
            scoped: Vec::new(),
            names: Names::new(target),
            files: Files::new(),
            search: SearchPath::new(target),
            sources: Vec::new(),
            win32: None,
            bodies: Vec::new(),
            transparent_unions: Vec::new(),
            read_once: Vec::new(),
            guards: Default::default(),
        }
    }

    /// Runs `work`. If it fails, or adds nothing, the unit is left exactly as it was.
    pub fn transaction<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (names, files, bodies) = (self.names.count(), self.files.count(), self.bodies.len());
        let (transparent_unions, read_once) = (self.transparent_unions.len(), self.read_once.len());
        let had_win32 = self.win32.is_some();
        let result = work(self);
        let grew = self.names.edits() > 0 || self.bodies.len() > bodies || self.files.count() > files;
        if result.is_ok() && grew {
            self.names.commit();
            return result;
        }
        if self.files.count() > files {
            self.guards.clear();
        }
        self.win32.take_if(|_| !had_win32);
        self.names.roll_back(names);
        self.files.truncate(files);
        self.bodies.truncate(bodies);
        self.transparent_unions.truncate(transparent_unions);
        self.read_once.truncate(read_once);
        result
    }

    /// What an identifier was declared as. Lines are counted only now, for the few that are used.
    pub fn declared(&self, symbol: Symbol) -> Option<Result<Entity>> {
        let declared = self.names.meaning(symbol).ordinary.as_ref()?;
        let mut item = declared.item.clone();
        match &mut item {
            Ok(Entity::Function(global) | Entity::Variable(global)) => {
                global.origin = self.files.origin(declared.at)
            }
            Ok(Entity::Type(ty)) if let Some(defined) = self.enum_defined_since(ty) => {
                *ty = defined.aliased(self.names.text(symbol).clone())
            }
            _ => {}
        }
        Some(item)
    }

    /// The body or the initialiser of `name`, if it was given one.
    pub fn definition(&self, name: &str) -> Option<&Arc<Definition>> {
        self.names.meaning(self.names.find(name)?).code.as_ref()
    }

    /// The enum that `ty` named before it had values, and with them its true size.
    fn enum_defined_since(&self, ty: &Type) -> Option<&Type> {
        let Kind::Enum(early) = ty.kind() else { return None };
        let tag = self.names.find(early.tag.as_ref().filter(|_| early.values.is_empty())?)?;
        Some(&self.names.meaning(tag).tag.as_ref()?.item)
    }

    /// What an identifier means, apart from macros: as declared, or else built in, or else to a source.
    pub fn entity(&mut self, symbol: Symbol) -> Result<Option<Entity>> {
        if let Some(declared) = self.declared(symbol) {
            return declared.map(Some);
        }
        let name = self.names.text(symbol);
        if let Some(entity) = builtin::entity(self.target, name) {
            return Ok(Some(entity));
        }
        // As in C++, a tag will do for its type.
        if let Some(declared) = &self.names.meaning(symbol).tag {
            return Ok(Some(Entity::Type(declared.item.clone())));
        }
        // A type of the table comes first, as if the header had declared it. A function may be the library's own.
        let of_windows = self.win32.as_mut().and_then(|api| api.entity(name).transpose());
        if matches!(of_windows, Some(Ok(Entity::Type(_) | Entity::Constant(_)))) {
            return of_windows.transpose();
        }
        match self.sources.iter_mut().find_map(|source| source.entity(name).transpose()).or(of_windows) {
            Some(found) => found.map(Some),
            None => Ok(self.tagged_in_sources(symbol)?.map(Entity::Type)),
        }
    }

    /// Lets the Win32 table stand in for Windows' headers.
    pub fn add_win32_api(&mut self, is_unicode: bool) {
        self.win32.get_or_insert_with(|| Api::for_headers(self.target, is_unicode));
    }

    /// Whether the table stands in for Windows' headers, and has `name`.
    pub fn is_windows_name(&self, name: &str) -> bool {
        self.win32.as_ref().is_some_and(|api| api.knows(name))
    }

    /// The table's record for a tag of Windows' headers, such as `tagVARIANT`, if it stands in for those.
    pub fn windows_record(&mut self, tag: Symbol) -> Option<Type> {
        let (api, tag) = (self.win32.as_mut()?, self.names.text(tag));
        let name = documented_name(tag);
        // A vendor's own `struct DATA` must not become the table's.
        let is_windows =
            |ty: &Type| name != &**tag || ty.as_record().is_some_and(|it| it.declared_class().is_some());
        api.tagged(name).ok()?.filter(is_windows)
    }

    pub fn tagged_in_sources(&mut self, tag: Symbol) -> Result<Option<Type>> {
        if let Some(record) = self.windows_record(tag) {
            return Ok(Some(record));
        }
        let tag = self.names.text(tag);
        self.sources.iter_mut().find_map(|source| source.tagged(tag).transpose()).transpose()
    }
}
