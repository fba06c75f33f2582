//! Declarations read from the PDB that Microsoft's linker, or lld, wrote for a DLL.
//!
//! Nothing is read until a name is asked for. Then the types and global symbols are indexed, once. A function's own
//! record is read when it is wanted.

mod file;
mod functions;
mod records;
mod symbols;
mod table;
mod types;

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::file::Streams;
use self::symbols::{Described, Symbols};
use self::table::{LF_ENUM, Part, Table};
use super::{ByName, unless_rebuilt};
use crate::binary::file::Map;
use crate::entity::{Constant, Declaration, Entity, Source};
use crate::target::Arch;
use crate::types::{Body, Kind, Name, Record, Type};
use crate::{Result, Target, bail};

/// The PDB of one DLL: beside it, or where its linker put it.
pub struct Pdb(LazyCell<Found, Box<dyn FnOnce() -> Found + Send>>);

type Found = Option<Result<Translator>>;

impl Pdb {
    /// The PDB of the DLL at `path`, if it turns out to have one.
    pub fn new(path: PathBuf, target: Target, map: Map) -> Self {
        Self(LazyCell::new(Box::new(unless_rebuilt(path, move |path| Translator::open(path, target, map)))))
    }

    fn ask<T>(
        &mut self,
        name: &str,
        ask: fn(&mut Translator, &str) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let Some(opened) = self.0.as_mut() else { return Ok(None) };
        let translator = opened.as_mut().map_err(|error| error.clone())?;
        let answer = ask(translator, name);
        translator.finish();
        answer.map_err(|error| error.at(format_args!("'{name}' in the {}", translator.origin)))
    }
}

impl Source for Pdb {
    fn entity(&mut self, name: &str) -> Result<Option<Entity>> {
        self.ask(name, Translator::entity)
    }

    fn tagged(&mut self, tag: &str) -> Result<Option<Type>> {
        self.ask(tag, Translator::tagged)
    }

    fn names(&mut self) -> Vec<Name> {
        self.0.as_ref().and_then(|opened| opened.as_ref().ok()).map(Translator::names).unwrap_or_default()
    }

    fn description(&mut self) -> Option<String> {
        Some(self.0.as_ref()?.as_ref().ok()?.origin.clone())
    }
}

/// A PDB that was found, and what has been translated of it. The other modules add its methods.
struct Translator {
    origin: String,
    target: Target,
    streams: Streams,
    symbols: Symbols,
    table: Arc<Table>,
    /// The enumerations that have each enumerator.
    enumerators: ByName<u32>,
    by_index: FxHashMap<u32, Result<Type>>,
    /// The records whose members wait to be read, and then those whose methods do.
    unread: FxHashMap<Arc<Record>, u32>,
    classless: FxHashMap<Arc<Record>, u32>,
    bodies: Vec<Arc<Body>>,
    /// The records that x86 surely passes on the stack, and the functions that may show it of others.
    on_stack: FxHashSet<Arc<Record>>,
    by_value: Option<ByName<Described>>,
    depth: u32,
}

impl Translator {
    fn open(path: &Path, target: Target, map: Map) -> Option<Result<Self>> {
        let (streams, symbols) = symbols::open(path, map)?;
        let origin = format!("PDB of {}", path.file_name()?.display());
        let (symbols, table) = match symbols.and_then(|symbols| Ok((symbols, Table::read(&streams)?))) {
            Ok(both) => both,
            Err(error) => return Some(Err(error.at(format_args!("the {origin}")))),
        };
        let mut enumerators = ByName::<u32>::default();
        for (index, list) in table.indices().filter_map(|index| Some((index, table.tagged(index)?))) {
            let parts = (list.kind == LF_ENUM).then(|| table.parts(list.parts).ok()).flatten();
            for part in parts.into_iter().flatten() {
                let Part::Enumerator(name, _) = part else { continue };
                // A PDB does not say which enumerations are classes, so each has its names both ways.
                let (scope, own) = (list.name.and_then(|it| it.rsplit_once("::")), list.name);
                let beside = scope.map_or_else(|| name.into(), |(scope, _)| format!("{scope}::{name}"));
                for name in own.map(|own| format!("{own}::{name}")).into_iter().chain([beside]) {
                    enumerators.entry(name.into()).or_default().push(index);
                }
            }
        }
        Some(Ok(Self {
            origin,
            target,
            streams,
            symbols,
            table: table.into(),
            enumerators,
            by_index: FxHashMap::default(),
            unread: FxHashMap::default(),
            classless: FxHashMap::default(),
            bodies: Vec::new(),
            on_stack: FxHashSet::default(),
            by_value: None,
            depth: 0,
        }))
    }

    fn entity(&mut self, name: &str) -> Result<Option<Entity>> {
        if let Some(exports) = self.symbols.exports.get(name).cloned() {
            return self.exported(name, &exports);
        }
        if let Some(lists) = self.enumerators.get(name).cloned() {
            let last = name.rsplit("::").next().unwrap_or(name);
            let value = |ty: &Type| match ty.kind() {
                Kind::Enum(list) => list.values.iter().find(|it| *it.0 == *last).map(|it| it.1),
                _ => None,
            };
            let ty = self.only(&lists, |a, b| value(a) == value(b))?;
            return Ok(ty.and_then(|ty| Some(Entity::Constant(Constant::Int(value(&ty)?, ty)))));
        }
        let (target, typedefs) = (self.target, self.symbols.typedefs.get(name).cloned().unwrap_or_default());
        let aliased = self.only(&typedefs, |a, b| a.is_compatible(b, target))?;
        let ty = aliased.map_or_else(|| self.tagged(name), |ty| Ok(Some(ty.aliased(name.into()))))?;
        Ok(ty.map(Entity::Type))
    }

    fn tagged(&mut self, tag: &str) -> Result<Option<Type>> {
        let (target, table) = (self.target, Arc::clone(&self.table));
        self.only(table.tags.get(tag).map_or(&[], Vec::as_slice), |a, b| a.is_compatible(b, target))
    }

    /// The first of the types at `indices`, which must all be alike. Each source file may give a name a meaning of its own.
    fn only(&mut self, indices: &[u32], are_alike: impl Fn(&Type, &Type) -> bool) -> Result<Option<Type>> {
        let types = indices.iter().map(|&index| self.ty(index)).collect::<Result<Vec<_>>>()?;
        self.finish();
        if types.iter().skip(1).any(|other| !are_alike(&types[0], other)) {
            bail!(Declaration, "source files define it differently; declare the one you mean");
        }
        Ok(types.into_iter().next())
    }

    fn exported(&mut self, name: &str, exports: &[(Name, u32)]) -> Result<Option<Entity>> {
        let (symbol, address) = match exports {
            [(symbol, address), others @ ..]
                if others.iter().all(|it| it.1 == *address && !it.0.starts_with('?')) =>
            {
                (symbol, *address)
            }
            _ => {
                let symbols: Vec<_> = exports.iter().map(|export| &*export.0).collect();
                bail!(Declaration, "it is overloaded; use one of the symbols {}", symbols.join(", "))
            }
        };
        let Some(own) = self.symbols.name_behind(symbol, address, self.target.arch == Arch::X86) else {
            return Ok(None);
        };
        let mut functions = self.symbols.functions.get(&*own).into_iter().flatten();
        let function = functions
            .find_map(|&at| self.symbols.function(&self.streams, at).filter(|it| it.address == address));
        let variable =
            self.symbols.variables.get(&*own).into_iter().flatten().find(|it| it.address == address);
        let (entity, ty): (fn(_) -> _, _) = match (function, variable.map(|it| it.ty)) {
            (Some(function), _) => (Entity::Function, self.function(&function)?),
            (None, Some(index)) => (Entity::Variable, self.ty(index)?),
            (None, None) => return Ok(None),
        };
        let (symbol, origin) = ((**symbol != *name).then(|| symbol.clone()), Some(self.origin.clone()));
        Ok(Some(entity(Declaration { name: name.into(), symbol, ty, origin })))
    }

    fn names(&self) -> Vec<Name> {
        let Symbols { exports, functions, variables, typedefs, .. } = &self.symbols;
        let described =
            exports.keys().filter(|name| functions.contains_key(*name) || variables.contains_key(*name));
        let all =
            described.chain(typedefs.keys()).chain(self.table.tags.keys()).chain(self.enumerators.keys());
        let mut names: Vec<Name> = all.filter(|name| !name.contains(['<', '?'])).cloned().collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}
