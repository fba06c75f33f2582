//! Declarations read from a library's DWARF or PDB, so that a library built with `-g` needs no header.
//!
//! Nothing is read until a name is asked for. An exported function is first looked for in the one
//! unit that `.debug_aranges` gives for its address; any other question indexes all units, once.

mod classes;
mod code;
mod doubts;
mod dwarf;
mod functions;
mod index;
mod locate;
mod locations;
mod pdb;
mod readings;
mod records;
mod section;
mod symbols;
mod types;
mod unit;

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::dwarf::Dwarf;
use self::index::{Index, Listing};
pub use self::pdb::Pdb;
use self::symbols::{Destination, SymbolTables};
use self::types::Translated;
use self::unit::EntryId;
use crate::binary::file::Map;
use crate::entity::{Constant, Declaration, Entity, Source};
use crate::types::{Name, Type};
use crate::{Error, Result, Target, bail, error};

/// The debug info of one library: in the file itself, or in one that its build id or debug link names.
pub struct DebugInfo(LazyCell<Option<Translator>, Box<dyn FnOnce() -> Option<Translator> + Send>>);

impl DebugInfo {
    /// The debug info of the library at `path`, if it turns out to have any.
    pub fn new(path: PathBuf, target: Target, map: Map) -> Self {
        Self(LazyCell::new(Box::new(unless_rebuilt(path, move |path| Translator::open(path, target, map)))))
    }

    fn ask<T>(
        &mut self,
        name: &str,
        ask: fn(&mut Translator, &str) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let Some(translator) = self.0.as_mut() else { return Ok(None) };
        ask(translator, name).map_err(|error| error.at(format_args!("'{name}' in the {}", translator.origin)))
    }
}

impl Source for DebugInfo {
    fn entity(&mut self, name: &str) -> Result<Option<Entity>> {
        self.ask(name, Translator::entity)
    }

    fn tagged(&mut self, tag: &str) -> Result<Option<Type>> {
        self.ask(tag, Translator::tagged)
    }

    fn names(&mut self) -> Vec<Name> {
        self.0.as_mut().and_then(|translator| translator.names().ok()).unwrap_or_default()
    }

    fn description(&mut self) -> Option<String> {
        self.0.as_mut().map(|translator| translator.origin.clone())
    }
}

/// Debug info that was found. `types` and `functions` add the methods that translate its entries.
struct Translator {
    origin: String,
    target: Target,
    symbols: SymbolTables,
    dwarf: Dwarf,
    index: Option<Result<Arc<Index>>>,
    types: Translated,
}

impl Translator {
    fn open(path: &Path, target: Target, map: Map) -> Option<Self> {
        let files = locate::files(path, map)?;
        Some(Self {
            origin: format!("debug info of {}", path.file_name()?.display()),
            target,
            symbols: SymbolTables::read(&files)?,
            dwarf: Dwarf::open(&files)?,
            index: None,
            types: Translated::default(),
        })
    }

    fn index(&mut self) -> Result<Arc<Index>> {
        self.index.get_or_insert_with(|| Index::of_all(&mut self.dwarf).map(Arc::new)).clone()
    }

    fn entity(&mut self, name: &str) -> Result<Option<Entity>> {
        if let Some(export) = self.symbols.export(name) {
            return self.exported(name, name, export);
        }
        if let Some(&(value, id)) = only(self.index()?.enumerators.get(name))? {
            return Ok(Some(Entity::Constant(Constant::Int(value, self.complete_type(id)?))));
        }
        if let Some(&(_, id)) = only(self.index()?.type_names.get(name))? {
            let ty = self.complete_type(id)?;
            // Typedefs that are spelt alike still differ if the records that they name do.
            if let Some(tag) = ty.record_inside().and_then(|record| record.tag.as_ref()) {
                only(self.index()?.tags.get(tag))?;
            }
            return Ok(Some(Entity::Type(ty)));
        }
        let mut symbols = self.index()?.linkage_names.get(name).cloned().unwrap_or_default();
        symbols.retain(|symbol| self.symbols.export(symbol).is_some());
        if symbols.len() > 1 {
            bail!(Declaration, "it is overloaded; use one of the symbols {}", symbols.join(", "));
        }
        match symbols.first().and_then(|symbol| Some((symbol, self.symbols.export(symbol)?))) {
            Some((symbol, export)) => self.exported(name, symbol, export),
            None => Ok(None),
        }
    }

    fn tagged(&mut self, tag: &str) -> Result<Option<Type>> {
        only(self.index()?.tags.get(tag))?.map(|&(_, id)| self.complete_type(id)).transpose()
    }

    fn names(&mut self) -> Result<Vec<Name>> {
        let (index, symbols) = (self.index()?, &self.symbols);
        let described = |symbol: &&Name| {
            symbols.export(symbol).is_some_and(|export| index.find(symbol, export, symbols).is_some())
        };
        let exported = index.linkage_names.iter().filter(|(_, all)| all.iter().any(|one| described(&one)));
        let mut names: Vec<Name> = (symbols.exports.keys().filter(described))
            .chain(exported.map(|(name, _)| name))
            .chain(index.type_names.keys())
            .chain(index.tags.keys())
            .chain(index.enumerators.keys())
            .cloned()
            .collect();
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// The function or variable that is exported as `symbol`, under the `name` it was asked by.
    fn exported(&mut self, name: &str, symbol: &str, export: Destination) -> Result<Option<Entity>> {
        let Some(listing) = self.listing(symbol, export)? else { return Ok(None) };
        let entry = self.dwarf.entry(listing.id)?;
        let (entity, ty): (fn(_) -> _, _) = match entry.tag() {
            gimli::DW_TAG_variable => (Entity::Variable, Some(self.variable(&entry)?)),
            _ if export.is_resolver && listing.is_definition => {
                (Entity::Function, self.resolved_function(&entry, symbol)?)
            }
            _ => (Entity::Function, Some(self.function(&entry, export)?)),
        };
        let (symbol, origin) = ((symbol != name).then(|| symbol.into()), Some(self.origin.clone()));
        Ok(ty.map(|ty| entity(Declaration { name: name.into(), symbol, ty, origin })))
    }

    fn listing(&mut self, symbol: &str, export: Destination) -> Result<Option<Listing>> {
        if self.index.is_none()
            && let Some(id) = export.address.and_then(|address| self.dwarf.unit_covering(address))
        {
            let mut index = Index::default();
            index.add_unit(&self.dwarf.unit(id)?, &mut self.dwarf)?;
            if let Some(listing) = index.definition(symbol, export) {
                return Ok(Some(listing));
            }
        }
        Ok(self.index()?.find(symbol, export, &self.symbols))
    }
}

/// Puts off `open`. A library that is rebuilt before it is first read describes other code than was loaded.
fn unless_rebuilt<T>(path: PathBuf, open: impl FnOnce(&Path) -> Option<T>) -> impl FnOnce() -> Option<T> {
    let stamp = |path: &Path| path.metadata().ok().map(|file| (file.len(), file.modified().ok()));
    let then = stamp(&path);
    move || (then == stamp(&path)).then(|| open(&path))?
}

/// The meaning that a name has in every unit. Each source file may give it one of its own.
fn only<T>(meanings: Option<&Vec<(T, EntryId)>>) -> Result<Option<&(T, EntryId)>> {
    match meanings.map_or(&[][..], Vec::as_slice) {
        [_, _, ..] => bail!(Declaration, "source files define it differently; declare the one you mean"),
        meanings => Ok(meanings.first()),
    }
}

type ByName<T> = FxHashMap<Name, Vec<T>>;

fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Declaration, "the debug info is damaged: {cause}")
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn one_function_of_glibc_needs_no_index() {
        let mut translator =
            Translator::open("/lib/x86_64-linux-gnu/libc.so.6".as_ref(), Target::HOST, |mut file| {
                let mut bytes = Vec::new();
                std::io::Read::read_to_end(&mut file, &mut bytes)?;
                Ok(Arc::new(bytes))
            })
            .unwrap();
        assert!(matches!(translator.entity("div"), Ok(Some(Entity::Function(_)))));
        assert!(translator.index.is_none());
    }
}
