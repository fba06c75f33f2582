//! Translates CodeView's types into [`Type`]s. It keeps no typedef inside another type, except `HRESULT` and `wchar_t`.

use std::sync::Arc;

use super::Translator;
use super::table::*;
use crate::debug::damaged;
use crate::debug::types::within_depth;
use crate::types::{Enum, Float, Int, Kind, MAX_DEPTH, Name, Provenance, Record, RecordKind, Type};
use crate::{Result, bail};

impl Translator {
    /// The type at `index`. The members of the records that it leads to may wait for [`Translator::finish`].
    pub(super) fn ty(&mut self, index: u32) -> Result<Type> {
        if index < FIRST {
            return built_in(index);
        }
        if let Some(known) = self.by_index.get(&index) {
            return known.clone();
        }
        self.by_index.insert(index, Err(damaged("a type is made from itself")));
        let ty = self.nested(|translator| translator.translate(index).and_then(within_depth));
        self.by_index.insert(index, ty.clone());
        ty
    }

    /// Takes one step of recursion, if there is room for it.
    pub(super) fn nested<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            bail!(Declaration, "types are nested more than {MAX_DEPTH} deep");
        }
        self.depth += 1;
        let result = step(self);
        self.depth -= 1;
        result
    }

    fn translate(&mut self, index: u32) -> Result<Type> {
        let table = Arc::clone(&self.table);
        if let Some(tagged) = table.tagged(index) {
            return self.tagged_type(index, &tagged);
        }
        let (kind, mut record) = table.get(index)?;
        let inner = record.u32()?;
        Ok(match kind {
            LF_MODIFIER if record.u16()? & 1 != 0 => self.ty(inner)?.constant(),
            LF_MODIFIER => self.ty(inner)?,
            LF_POINTER => {
                let flags = record.u32()?;
                let (is_to_member, size) = (matches!(flags >> 5 & 7, 2 | 3), u64::from(flags >> 13 & 63));
                if is_to_member || ![0, self.target.pointer_size()].contains(&size) {
                    bail!(Declaration, "pointers to members, and those of another size, are not supported");
                }
                // A pointer to a type that cannot be translated becomes a `void *`.
                let pointer = self.ty(inner).unwrap_or_else(|_| Type::new(Kind::Void)).pointer();
                if flags & 0x400 != 0 { pointer.constant() } else { pointer }
            }
            LF_ARRAY => {
                let (element, size) = (self.ty(inner)?, record.skip(4)?.size()?);
                element.record_inside().into_iter().for_each(|record| self.read_members(record));
                match element.extent(self.target)?.size {
                    _ if size == 0 => element.array(None),
                    each if size.is_multiple_of(each) => element.array(Some(size / each)),
                    _ => return Err(damaged("an array has part of an element")),
                }
            }
            LF_PROCEDURE | LF_MFUNCTION => self.function_type(index)?,
            _ => bail!(Declaration, "C has no type like this ({kind:#x})"),
        })
    }

    fn tagged_type(&mut self, index: u32, tagged: &Tagged<'_>) -> Result<Type> {
        let (table, provenance) = (Arc::clone(&self.table), Provenance::Source(self.origin.as_str().into()));
        // A name that C++ has made unique has one meaning, and one of C's may have several.
        let all =
            table.tags.get(tagged.key).into_iter().flatten().filter_map(|&it| Some((it, table.tagged(it)?)));
        let definitions: Vec<_> = all.filter(|(_, it)| it.key == tagged.key && tagged.is_forward).collect();
        if let Some((first, own)) = definitions.first()
            && definitions
                .iter()
                .all(|(_, it)| it.size == own.size && (it.parts == own.parts || it.name != Some(it.key)))
        {
            return self.ty(*first);
        }
        let tag = tagged.name.map(identifier);
        if tagged.kind == LF_ENUM {
            let underlying =
                built_in(tagged.size as u32).ok().and_then(|ty| ty.as_int()).unwrap_or(Int::UChar);
            let (unused, is_signed) =
                (128 - 8 * self.target.int(underlying).size, self.target.is_signed(underlying));
            // Compilers differ on whether a negative value is written as one.
            let held = |value: i128| {
                if is_signed {
                    value << unused >> unused
                } else {
                    ((value as u128) << unused >> unused) as i128
                }
            };
            let value = |part| {
                if let Part::Enumerator(name, value) = part { Some((name.into(), held(value))) } else { None }
            };
            let values = table.parts(tagged.parts)?.into_iter().filter_map(value).collect();
            return Ok(Type::new(Kind::Enum(Arc::new(Enum {
                tag,
                underlying,
                values,
                provenance: Some(provenance),
            }))));
        }
        let record =
            Record::new(if tagged.kind == LF_UNION { RecordKind::Union } else { RecordKind::Struct }, tag);
        record.set_provenance(provenance);
        if !tagged.is_forward {
            self.unread.insert(record.clone(), index);
        }
        Ok(Type::new(Kind::Record(record)))
    }
}

/// The last part of a qualified name, as a C identifier.
pub(super) fn identifier(name: &str) -> Name {
    let start = name.split('<').next().and_then(|head| head.rfind("::")).map_or(0, |at| at + 2);
    name[start..].replace(|c: char| !c.is_alphanumeric() && c != '$', "_").into()
}

/// One of the types that need no record. Its upper bits say whether it is a pointer.
fn built_in(index: u32) -> Result<Type> {
    let int = |int| Ok(Type::int(int));
    let ty = match index & 0xff {
        0x03 => Ok(Type::new(Kind::Void)),
        0x08 => Ok(Type::int(Int::Long).aliased("HRESULT".into())),
        0x70 => int(Int::Char),
        0x71 => int(Int::WChar),
        0x7a => int(Int::Char16),
        0x7b => int(Int::Char32),
        0x10 | 0x68 => int(Int::SChar),
        0x20 | 0x69 | 0x7c => int(Int::UChar),
        0x11 | 0x72 => int(Int::Short),
        0x21 | 0x73 => int(Int::UShort),
        0x74 => int(Int::Int),
        0x75 => int(Int::UInt),
        0x12 => int(Int::Long),
        0x22 => int(Int::ULong),
        0x13 | 0x76 => int(Int::LongLong),
        0x23 | 0x77 => int(Int::ULongLong),
        0x14 | 0x78 => int(Int::Int128),
        0x24 | 0x79 => int(Int::UInt128),
        0x30 => Ok(Type::new(Kind::Bool)),
        0x40 => Ok(Type::new(Kind::Float(Float::Float))),
        0x41 => Ok(Type::new(Kind::Float(Float::Double))),
        0x50..=0x56 => {
            Err(crate::error!(Declaration, "compilers differ on the size that a PDB gives a complex number"))
        }
        code => Err(crate::error!(Declaration, "C has no type like this ({code:#x})")),
    };
    if index >> 8 == 0 { ty } else { Ok(ty.unwrap_or_else(|_| Type::new(Kind::Void)).pointer()) }
}
