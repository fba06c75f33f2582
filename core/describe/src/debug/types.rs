//! Translates DWARF's type entries into [`Type`]s.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::index::{Fingerprint, fingerprint};
use super::readings::Readings;
use super::unit::{Entry, EntryId};
use super::{Translator, damaged, only};
use crate::types::{Body, Enum, Float, Int, Kind, MAX_DEPTH, Provenance, Record, RecordKind, Type};
use crate::{Result, bail, error};

/// What has been translated so far.
#[derive(Default)]
pub struct Translated {
    by_id: FxHashMap<EntryId, Result<Type>>,
    /// One record for all copies of a definition, so that values pass freely between units.
    records: FxHashMap<(Option<String>, Fingerprint), Arc<Record>>,
    /// Records whose members wait to be read. Pointers can chain more of them than recursion could follow.
    pub unread: FxHashMap<Arc<Record>, Entry>,
    /// C++ records whose members are read, and whose methods wait.
    pub classless: FxHashMap<Arc<Record>, Entry>,
    pub bodies: Vec<Arc<Body>>,
    /// C++ classes that cannot be copied byte for byte.
    pub non_trivial: FxHashSet<Arc<Record>>,
    /// The alignments that records are known to have at least, whatever their packing.
    pub stated_aligns: FxHashMap<Arc<Record>, u64>,
    pub readings: Readings,
    /// The readings of each record that is passed by value, less those that were ruled out.
    pub readings_left: FxHashMap<Arc<Record>, Vec<Type>>,
    depth: u32,
}

impl Translator {
    /// The type at `id`, with the members of every record that it leads to.
    pub(super) fn complete_type(&mut self, id: EntryId) -> Result<Type> {
        let ty = self.ty(id);
        self.read_all_members();
        ty
    }

    pub(super) fn variable(&mut self, entry: &Entry) -> Result<Type> {
        let id = self.dwarf.origins(entry)?.iter().find_map(|origin| origin.ty);
        self.complete_type(id.ok_or_else(|| damaged("a variable has no type"))?)
    }

    /// The type that `entry` has, or is made from.
    pub(super) fn type_of(&mut self, entry: &Entry) -> Result<Type> {
        if entry.is_unreadable {
            bail!(Declaration, "virtual bases and -fdebug-types-section are not supported");
        }
        entry.ty.map_or_else(|| Ok(Type::new(Kind::Void)), |id| self.ty(id))
    }

    fn ty(&mut self, id: EntryId) -> Result<Type> {
        if let Some(known) = self.types.by_id.get(&id) {
            return known.clone();
        }
        let entry = self.dwarf.entry(id)?;
        self.types.by_id.insert(id, Err(damaged("a type is made from itself")));
        let ty = self.nested(|translator| translator.translate(&entry).and_then(within_depth));
        self.types.by_id.insert(id, ty.clone());
        ty
    }

    /// Takes one step of recursion, if there is room for it.
    pub(super) fn nested<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.types.depth == MAX_DEPTH {
            bail!(Declaration, "types are nested more than {MAX_DEPTH} deep");
        }
        self.types.depth += 1;
        let result = step(self);
        self.types.depth -= 1;
        result
    }

    fn translate(&mut self, entry: &Entry) -> Result<Type> {
        match entry.tag() {
            gimli::DW_TAG_base_type => self.base_type(entry),
            gimli::DW_TAG_typedef => self.typedef(entry),
            gimli::DW_TAG_const_type => Ok(self.type_of(entry)?.constant()),
            gimli::DW_TAG_volatile_type | gimli::DW_TAG_restrict_type | gimli::DW_TAG_atomic_type => {
                self.type_of(entry)
            }
            // A pointer to a type that cannot be translated becomes a `void *`.
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type => {
                Ok(self.type_of(entry).unwrap_or_else(|_| Type::new(Kind::Void)).pointer())
            }
            gimli::DW_TAG_array_type => self.array(entry),
            gimli::DW_TAG_enumeration_type => self.enumeration(entry),
            gimli::DW_TAG_subroutine_type => self.function_type(entry),
            _ if let Some(pointer) = self.nullable_pointer(entry) => Ok(pointer),
            _ if entry.is_record() => self.record(entry),
            tag => bail!(Declaration, "C has no type like '{}' ({tag})", entry.name().unwrap_or("this")),
        }
    }

    fn base_type(&self, entry: &Entry) -> Result<Type> {
        let (name, size) = (entry.name().unwrap_or_default(), entry.size.unwrap_or(0));
        let int = |signed| self.int(name, size, signed).map(Kind::Int);
        let kind = match entry.encoding {
            Some(gimli::DW_ATE_boolean) if size == 1 => Some(Kind::Bool),
            Some(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char) => int(true),
            Some(gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF) => int(false),
            Some(gimli::DW_ATE_float) => self.float(name, size).map(Kind::Float),
            Some(gimli::DW_ATE_complex_float) => self.float(name, size / 2).map(Kind::Complex),
            _ => None,
        };
        kind.map(Type::new).ok_or_else(|| error!(Declaration, "'{name}' of {size} bytes is not supported"))
    }

    fn int(&self, name: &str, size: u64, signed: bool) -> Option<Int> {
        let named = match (name, signed) {
            ("char", _) => return (size == 1).then_some(Int::Char),
            (_, true) if name.contains("long long") => Some(Int::LongLong),
            (_, false) if name.contains("long long") => Some(Int::ULongLong),
            (_, true) if name.contains("long") => Some(Int::Long),
            (_, false) if name.contains("long") => Some(Int::ULong),
            _ => wide_character(name),
        };
        named.filter(|&int| self.target.int(int).size == size).or(self.target.int_of_size(size, signed))
    }

    fn float(&self, name: &str, size: u64) -> Option<Float> {
        let float = match size {
            2 if !name.contains("bf16") => Float::Half,
            4 => Float::Float,
            8 => Float::Double,
            _ if name.contains("128") => Float::Float128,
            _ => Float::LongDouble,
        };
        (self.target.float(float).size == size).then_some(float)
    }

    fn typedef(&mut self, entry: &Entry) -> Result<Type> {
        let name = entry.identifier().ok_or_else(|| damaged("a typedef has no name"))?;
        if ["__builtin_va_list", "__gnuc_va_list", "va_list"].contains(&&*name) {
            return Ok(Type::new(Kind::VaList));
        }
        let mut ty = self.type_of(entry)?;
        if let Some((wide, int)) = wide_character(&name).zip(ty.as_int())
            && self.target.int(wide) == self.target.int(int)
        {
            ty = Type::int(wide);
        }
        let align = entry.align.and_then(|align| u32::try_from(align).ok()).filter(|it| it.is_power_of_two());
        Ok(align.map_or(ty.clone(), |align| ty.aligned(align)).aliased(name))
    }

    fn array(&mut self, entry: &Entry) -> Result<Type> {
        let dimensions: Vec<Entry> = entry.children().collect();
        dimensions.iter().rev().try_fold(self.type_of(entry)?, |element, dimension| {
            let length = dimension.number.and_then(|length| u64::try_from(length).ok());
            within_depth(match length {
                Some(length) if entry.is_vector => Type::new(Kind::Vector(element, length)),
                _ => element.array(length),
            })
        })
    }

    fn enumeration(&mut self, entry: &Entry) -> Result<Type> {
        let values: Vec<_> = entry.children().filter_map(|it| Some((it.identifier()?, it.number?))).collect();
        let signed = values.iter().any(|&(_, value)| value < 0);
        let underlying = match self.type_of(entry)?.kind() {
            Kind::Int(int) => Some(*int),
            _ => entry.size.and_then(|size| self.target.int_of_size(size, signed)),
        };
        let underlying = underlying.ok_or_else(|| error!(Declaration, "an enumeration has no size"))?;
        let (tag, provenance) = (entry.identifier(), Some(Provenance::Source(self.origin.as_str().into())));
        Ok(Type::new(Kind::Enum(Arc::new(Enum { tag, underlying, values, provenance }))))
    }

    /// The pointer in Rust's `Option<&T>`, `Option<extern "C" fn()>` and the like, whose `None` is NULL.
    fn nullable_pointer(&mut self, entry: &Entry) -> Option<Type> {
        let name = entry
            .name()
            .filter(|name| name.starts_with("Option<") && entry.size == Some(self.target.pointer_size()))?;
        let is_rusts = entry.qualify(name).starts_with("core::option::");
        let mut holder = entry.children().find(|child| is_rusts && child.name() == Some("Some"))?;
        // `NonNull` is one more struct around its pointer.
        for _ in 0..2 {
            let member = holder.children().find(|child| child.tag() == gimli::DW_TAG_member)?;
            holder = self.dwarf.entry(member.ty?).ok()?;
            if holder.tag() == gimli::DW_TAG_pointer_type {
                return self.type_of(&member).ok();
            }
        }
        None
    }

    /// Whether no type is part way through being translated.
    pub(super) fn is_idle(&self) -> bool {
        self.types.depth == 0
    }

    fn record(&mut self, entry: &Entry) -> Result<Type> {
        let qualified = entry.name().map(|name| entry.qualify(name));
        // What is opaque here may be defined in another unit.
        if let Some(tag) = qualified.as_deref().filter(|_| entry.is_declaration)
            && let Ok(Some(&(_, id))) = only(self.index()?.tags.get(tag))
            && self.dwarf.entry(id)?.is_record()
        {
            return self.ty(id);
        }
        let kind =
            if entry.tag() == gimli::DW_TAG_union_type { RecordKind::Union } else { RecordKind::Struct };
        let record = self.types.records.entry((qualified, fingerprint(entry, true))).or_insert_with(|| {
            let record = Record::new(kind, entry.identifier());
            record.set_provenance(Provenance::Source(self.origin.as_str().into()));
            if !entry.is_declaration {
                self.types.unread.insert(record.clone(), entry.clone());
            }
            record
        });
        Ok(Type::new(Kind::Record(record.clone())))
    }
}

fn wide_character(name: &str) -> Option<Int> {
    match name {
        "wchar_t" | "WCHAR" => Some(Int::WChar),
        "char16_t" => Some(Int::Char16),
        "char32_t" => Some(Int::Char32),
        _ => None,
    }
}

pub(super) fn within_depth(ty: Type) -> Result<Type> {
    if ty.depth() > MAX_DEPTH {
        bail!(Declaration, "types are nested more than {MAX_DEPTH} deep");
    }
    Ok(ty)
}
