//! CodeView's table of types, as far as it can be read without following one type to another.

use super::file::{Reader, Streams};
use crate::Result;
use crate::debug::{ByName, damaged};

pub const LF_MODIFIER: u16 = 0x1001;
pub const LF_POINTER: u16 = 0x1002;
pub const LF_PROCEDURE: u16 = 0x1008;
pub const LF_MFUNCTION: u16 = 0x1009;
pub const LF_ARGLIST: u16 = 0x1201;
pub const LF_BITFIELD: u16 = 0x1205;
pub const LF_ARRAY: u16 = 0x1503;
pub const LF_UNION: u16 = 0x1506;
pub const LF_ENUM: u16 = 0x1507;
const LF_FIELDLIST: u16 = 0x1203;
const LF_METHODLIST: u16 = 0x1206;
const LF_CLASS: u16 = 0x1504;
const LF_STRUCTURE: u16 = 0x1505;
const LF_INTERFACE: u16 = 0x1519;

const LF_BCLASS: u16 = 0x1400;
const LF_VBCLASS: u16 = 0x1401;
const LF_IVBCLASS: u16 = 0x1402;
const LF_INDEX: u16 = 0x1404;
const LF_VFUNCTAB: u16 = 0x1409;
const LF_ENUMERATE: u16 = 0x1502;
const LF_MEMBER: u16 = 0x150d;
const LF_STMEMBER: u16 = 0x150e;
const LF_METHOD: u16 = 0x150f;
const LF_NESTTYPE: u16 = 0x1510;
const LF_ONEMETHOD: u16 = 0x1511;

/// The stream of types, and the number of the first in it. Lower numbers are the built-in types.
const TYPES: u16 = 2;
pub const FIRST: u32 = 0x1000;
/// The most members and methods that one record may have.
const MOST_PARTS: usize = 1 << 16;

/// Every type of a PDB.
pub struct Table {
    bytes: Vec<u8>,
    starts: Vec<usize>,
    /// The definitions of each name, and of each name that C++ has made unique.
    pub tags: ByName<u32>,
}

/// A record or an enumeration.
pub struct Tagged<'a> {
    pub kind: u16,
    pub is_forward: bool,
    pub parts: u32,
    /// A record's size, or the type that holds an enumeration.
    pub size: u64,
    pub name: Option<&'a str>,
    /// The name by which a forward reference finds its definition.
    pub key: &'a str,
}

/// Something that is declared in a record or an enumeration.
pub enum Part<'a> {
    Base { ty: u32, offset: u64 },
    VirtualBase,
    TablePointer,
    Member { name: &'a str, ty: u32, offset: u64, is_public: bool },
    Method { name: &'a str, ty: u32, kind: MethodKind },
    Enumerator(&'a str, i128),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MethodKind {
    Plain,
    /// It is static, or the compiler made it up.
    Other,
    Override,
    /// A new virtual one, so many bytes into the table.
    Virtual(u32),
}

/// The type of a function or a method.
pub struct Procedure {
    pub result: u32,
    pub this: Option<u32>,
    pub params: Vec<u32>,
    pub convention: u8,
    /// Whether its result is a class that C++ builds where the caller says.
    pub builds_result: bool,
}

impl Table {
    pub fn read(streams: &Streams) -> Result<Self> {
        let bytes = streams.whole(TYPES)?;
        let head = Reader(&bytes).numbers(3)?;
        if head[2] != FIRST {
            return Err(damaged("its types start at an unknown number"));
        }
        let (mut rest, mut starts) = (*Reader(&bytes).skip(head[1] as usize)?, Vec::new());
        while let (start, Ok(_)) = (bytes.len() - rest.0.len(), rest.record()) {
            starts.push(start);
        }
        let (table, mut tags) = (Self { bytes, starts, tags: ByName::default() }, ByName::<u32>::default());
        for index in table.indices() {
            if let Some(Tagged { is_forward: false, name, key, .. }) = table.tagged(index) {
                for name in name.filter(|name| *name != key).into_iter().chain([key]) {
                    tags.entry(name.into()).or_default().push(index);
                }
            }
        }
        Ok(Self { tags, ..table })
    }

    pub fn indices(&self) -> impl Iterator<Item = u32> + use<> {
        (FIRST..).take(self.starts.len())
    }

    pub fn get(&self, index: u32) -> Result<(u16, Reader<'_>)> {
        let start = index.checked_sub(FIRST).and_then(|index| self.starts.get(index as usize));
        Reader(&self.bytes[*start.ok_or_else(|| damaged("a type is missing"))?..]).record()
    }

    fn expect(&self, index: u32, wanted: u16) -> Result<Reader<'_>> {
        let (kind, record) = self.get(index)?;
        if kind == wanted { Ok(record) } else { Err(damaged("a type is of the wrong kind")) }
    }

    /// The record or enumeration at `index`, if that is one.
    pub fn tagged(&self, index: u32) -> Option<Tagged<'_>> {
        let (kind, mut record) = self.get(index).ok()?;
        [LF_CLASS, LF_STRUCTURE, LF_INTERFACE, LF_UNION, LF_ENUM].contains(&kind).then_some(())?;
        let mut read = || -> Result<_> {
            let (flags, first) = (record.skip(2)?.u16()?, record.u32()?);
            let (parts, size) = match kind {
                LF_ENUM => (record.u32()?, first.into()),
                LF_UNION => (first, record.size()?),
                _ => (first, record.skip(8)?.size()?),
            };
            let name = record.text()?;
            let key = if flags & 0x200 != 0 { record.text()? } else { name };
            let last = name.rsplit("::").next().unwrap_or(name);
            let name = Some(name)
                .filter(|_| !(last.is_empty() || last.starts_with('<') || last.starts_with("__unnamed")));
            Ok(Tagged { kind, is_forward: flags & 0x80 != 0, parts, size, name, key })
        };
        read().ok()
    }

    pub fn procedure(&self, index: u32) -> Result<Procedure> {
        let (kind, mut record) = self.get(index)?;
        let result = record.u32()?;
        let this = match kind {
            LF_PROCEDURE => None,
            LF_MFUNCTION => Some(record.skip(4)?.u32()?).filter(|&this| this != 0),
            _ => return Err(damaged("a function has another type")),
        };
        let (convention, flags) = (record.u8()?, record.u8()?);
        let mut list = self.expect(record.skip(2)?.u32()?, LF_ARGLIST)?;
        let count = list.u32()?;
        Ok(Procedure {
            result,
            this,
            params: list.numbers(count as usize)?,
            convention,
            builds_result: flags & 1 != 0,
        })
    }

    /// What the list at `index` declares.
    pub fn parts(&self, mut index: u32) -> Result<Vec<Part<'_>>> {
        let mut parts = Vec::new();
        let mut list = if index == 0 { Reader(&[]) } else { self.expect(index, LF_FIELDLIST)? };
        while let Some(&first) = list.0.first() {
            if first >= 0xf0 {
                list.skip(1)?;
                continue;
            }
            let (kind, flags) = (list.u16()?, list.u16()?);
            if kind == LF_ENUMERATE {
                let value = list.numeric()?;
                parts.push(Part::Enumerator(list.text()?, value));
                continue;
            }
            let ty = list.u32()?;
            match kind {
                LF_BCLASS => parts.push(Part::Base { ty, offset: list.size()? }),
                LF_VBCLASS | LF_IVBCLASS => return Ok(vec![Part::VirtualBase]),
                LF_VFUNCTAB => parts.push(Part::TablePointer),
                LF_MEMBER => parts.push(Part::Member {
                    offset: list.size()?,
                    name: list.text()?,
                    ty,
                    is_public: flags & 3 != 1 && flags & 3 != 2,
                }),
                LF_STMEMBER | LF_NESTTYPE => drop(list.text()?),
                LF_ONEMETHOD => {
                    parts.push(Part::Method { kind: method_kind(flags, &mut list)?, name: list.text()?, ty })
                }
                LF_METHOD => {
                    let (name, mut overloads) = (list.text()?, self.expect(ty, LF_METHODLIST)?);
                    while !overloads.0.is_empty() {
                        let (flags, ty) = (overloads.u16()?, overloads.skip(2)?.u32()?);
                        parts.push(Part::Method { kind: method_kind(flags, &mut overloads)?, name, ty });
                    }
                }
                // A long list goes on in an earlier record.
                LF_INDEX if ty < index => (index, list) = (ty, self.expect(ty, LF_FIELDLIST)?),
                _ => return Err(damaged("a member is of an unknown kind")),
            }
            if parts.len() > MOST_PARTS {
                return Err(damaged("a record has too many members"));
            }
        }
        Ok(parts)
    }
}

fn method_kind(flags: u16, rest: &mut Reader<'_>) -> Result<MethodKind> {
    Ok(match flags >> 2 & 7 {
        4 | 6 => MethodKind::Virtual(rest.u32()?),
        1 | 5 => MethodKind::Override,
        0 if flags & 0x100 == 0 => MethodKind::Plain,
        _ => MethodKind::Other,
    })
}
