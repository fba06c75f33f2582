//! Declaring types to a running LuaJIT, which has one set of names for the whole program and cannot forget any.
//!
//! Each record is declared once, with the offsets that it has here. One that LuaJIT already has is used as it is
//! if it lies the same way, and otherwise ours gets another tag. All else is spelt without typedef names.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::types::{Body, Convention, Field, Float, Int, Kind, Record, RecordKind, Signature, Type};
use crate::{Result, Target, bail};

/// The most words of arguments that LuaJIT is sure to have room for.
const MOST_WORDS: u64 = 30;
/// Up to this many bytes, padding has no name, so that initialisers pass over it.
const MOST_UNNAMED_PADDING: u64 = 64;
/// How many different records may want one tag.
const MOST_NAMESAKES: u32 = 10_000;
/// The words that LuaJIT takes for keywords, and C does not.
const RESERVED: [&str; 3] = ["complex", "bool", "asm"];

/// LuaJIT's `ffi`.
pub trait Reader {
    /// `cdef`.
    fn declare(&self, text: &str) -> Result<()>;
    /// Whether `name` is a type, complete or not.
    fn knows(&self, name: &str) -> Result<bool>;
    /// `offsetof` a `field` of the type, or with none its `sizeof`.
    fn measure(&self, name: &str, field: Option<&str>) -> Result<Option<u64>>;
}

/// What one LuaJIT has been told.
pub struct Declared {
    target: Target,
    /// The name of each record there.
    names: FxHashMap<Arc<Record>, String>,
    /// The reverse. It has the most complete of the records that share a name.
    records: FxHashMap<String, Type>,
    /// The records that were named behind a pointer, and are yet to be defined.
    mentioned: Vec<Type>,
    /// The names that have their members.
    defined: FxHashMap<String, Arc<Body>>,
}

impl Declared {
    /// Nothing yet, for a LuaJIT on `target`.
    pub fn new(target: Target) -> Self {
        let (names, records, mentioned, defined) = Default::default();
        Self { target, names, records, mentioned, defined }
    }

    /// Declares all that `ty` needs, and gives its text.
    pub fn spelling(&mut self, reader: &dyn Reader, ty: &Type) -> Result<String> {
        self.declaration(reader, ty, "")
    }

    /// Declares `name` as a typedef, unless LuaJIT has a type of that name.
    pub fn typedef(&mut self, reader: &dyn Reader, name: &str, ty: &Type) -> Result<()> {
        let text = self.declaration(reader, ty, name)?;
        if RESERVED.contains(&name) || !super::is_identifier(name) || reader.knows(name)? {
            return Ok(());
        }
        reader.declare(&format!("typedef {text};"))
    }

    /// The record that was declared as `name`.
    pub fn record(&self, name: &str) -> Option<&Type> {
        self.records.get(name)
    }

    /// Whether LuaJIT makes a call of `signature` as the compiler would, and any callback that it takes.
    pub fn can_call(&self, signature: &Signature) -> bool {
        let words =
            |ty: &Type| ty.extent(self.target).map_or(1, |it| it.size.div_ceil(self.target.pointer_size()));
        let can_call_back = |callback: &Signature| {
            let is_scalar = |ty: &Type| !matches!(ty.kind(), Kind::Record(_) | Kind::Complex(_));
            convention(callback).is_some()
                && !callback.variadic
                && callback.types().all(|ty| is_scalar(ty) && self.travels(ty))
        };
        // After `...` it passes every number as a `double`.
        convention(signature).is_some()
            && !signature.variadic
            && signature.types().all(|ty| self.travels(ty))
            && signature.params.iter().map(|param| words(&param.ty)).sum::<u64>() <= MOST_WORDS
            && signature.params.iter().filter_map(|param| param.ty.signature()).all(|it| can_call_back(it))
    }

    /// Whether LuaJIT can read a value of `ty`.
    pub fn can_hold(&self, ty: &Type) -> bool {
        matches!(ty.kind(), Kind::Pointer(_) | Kind::Array(..) | Kind::Vector(..) | Kind::Record(_))
            || self.scalar(ty).is_some()
    }

    /// Whether LuaJIT puts a value of `ty` in the right registers.
    fn travels(&self, ty: &Type) -> bool {
        match ty.kind() {
            Kind::Record(record) => record.body().is_ok_and(|body| {
                let fits = |field: &Field| *field.ty.kind() != Kind::VaList && self.travels(&field.ty);
                body.extent.size > 0
                    && body.class.is_none()
                    && self.is_natural(record.kind, &body)
                    && body.fields.iter().all(fits)
            }),
            Kind::Array(element, length) => length.is_some_and(|length| length > 0) && self.travels(element),
            Kind::Void | Kind::Pointer(_) | Kind::VaList => true,
            // It misplaces those of `complex float` beside other members, and on some systems in results.
            Kind::Complex(_) => false,
            _ => self.scalar(ty).is_some(),
        }
    }

    /// The name of an arithmetic type that LuaJIT can convert.
    fn scalar(&self, ty: &Type) -> Option<String> {
        Some(match (ty.kind(), ty.as_int()) {
            (_, Some(Int::Char)) => "char".into(),
            (_, Some(int)) => {
                let (bits, sign) =
                    (8 * self.target.int(int).size, if self.target.is_signed(int) { "" } else { "u" });
                (bits <= 64).then(|| format!("{sign}int{bits}_t"))?
            }
            (Kind::Bool, _) => "bool".into(),
            (Kind::Float(Float::Float), _) => "float".into(),
            (Kind::Float(float), _) if self.target.float(*float).size == 8 => "double".into(),
            (Kind::Complex(Float::Float), _) => "complex float".into(),
            (Kind::Complex(Float::Double), _) => "complex".into(),
            _ => return None,
        })
    }

    fn declaration(&mut self, reader: &dyn Reader, ty: &Type, name: &str) -> Result<String> {
        let text = self.spell(reader, ty, name.into(), true)?;
        // A work list, because records may point at each other in chains of any length.
        while let Some(record) = self.mentioned.pop() {
            self.define(reader, &record)?;
        }
        Ok(text)
    }

    /// `ty` around a `declarator`. A record that is needed `by_value` is defined first.
    fn spell(
        &mut self,
        reader: &dyn Reader,
        ty: &Type,
        declarator: String,
        by_value: bool,
    ) -> Result<String> {
        let enclosed =
            || if declarator.starts_with('*') { format!("({declarator})") } else { declarator.clone() };
        let qualifier = if ty.is_const() { "const " } else { "" };
        let base = match ty.kind() {
            Kind::Pointer(target) => {
                let is_known = match target.kind() {
                    Kind::Function(signature) => {
                        convention(signature).is_some() && signature.types().all(|ty| self.travels(ty))
                    }
                    Kind::Void | Kind::Pointer(_) | Kind::Array(..) | Kind::Record(_) => true,
                    _ => self.scalar(target).is_some(),
                };
                let void = Type::new(Kind::Void);
                let void = if target.is_const() { void.constant() } else { void };
                let declarator = format!("*{qualifier}{declarator}");
                return self.spell(reader, if is_known { target } else { &void }, declarator, false);
            }
            Kind::Array(element, length) => {
                let length = length.map(|length| length.to_string()).unwrap_or_default();
                return self.spell(reader, element, format!("{}[{length}]", enclosed()), true);
            }
            Kind::Vector(element, length) => {
                return self.spell(reader, element, format!("{}[{length}]", enclosed()), true);
            }
            Kind::Function(signature) => {
                let mut params = Vec::new();
                for param in &signature.params {
                    params.push(match param.ty.kind() {
                        Kind::VaList => "void *".into(),
                        _ => self.spell(reader, &param.ty, String::new(), false)?,
                    });
                }
                params.extend(signature.variadic.then(|| "...".into()));
                let own = match (convention(signature).unwrap_or_default(), declarator.is_empty()) {
                    ("", _) | (_, true) => enclosed(),
                    (convention, _) => format!("({convention} {declarator})"),
                };
                return self.spell(reader, &signature.result, format!("{own}({})", params.join(", ")), false);
            }
            Kind::Void => "void".into(),
            Kind::Record(record) => {
                let name = self.name(reader, ty, record)?;
                if by_value {
                    self.define(reader, ty)?;
                }
                name
            }
            _ => match self.scalar(ty) {
                Some(name) => name,
                None => format!("struct {{ uint8_t bytes[{}]; }}", ty.extent(self.target)?.size),
            },
        };
        Ok(format!("{qualifier}{base} {declarator}"))
    }

    /// What LuaJIT calls `record`, which is declared if need be.
    fn name(&mut self, reader: &dyn Reader, ty: &Type, record: &Arc<Record>) -> Result<String> {
        if let Some(name) = self.names.get(record) {
            return Ok(name.clone());
        }
        let (keyword, alias) = (keyword(record.kind), ty.alias().filter(|alias| super::is_identifier(alias)));
        let stem = record
            .tag
            .as_ref()
            .or(alias)
            .filter(|tag| super::is_identifier(tag))
            .map_or("anonymous", |tag| tag);
        let own = alias.filter(|_| record.tag.is_none()).map(|alias| alias.to_string());
        let numbered = (2..MOST_NAMESAKES).map(|number| format!("{keyword} {stem}_{number}"));
        for name in own.into_iter().chain([format!("{keyword} {stem}")]).chain(numbered) {
            let is_free = match self.records.get(&name) {
                Some(known) if !known.is_compatible(ty, self.target) => continue,
                Some(_) => true,
                None => match (reader.measure(&name, None)?, record.body()) {
                    (Some(_), Ok(body)) if lies_alike(reader, &name, &body)? => {
                        // Whoever has read the same header before has a tag for it, and pointers to that.
                        let tagged = format!("{keyword} {stem}");
                        if self.records.get(&tagged).is_some_and(|known| known.is_compatible(ty, self.target))
                        {
                            continue;
                        }
                        self.defined.insert(name.clone(), body);
                        true
                    }
                    (Some(_), body) => body.is_err(),
                    // A tag of another kind cannot be declared again.
                    (None, _) => {
                        name.contains(' ')
                            && reader.declare(&format!("{name};")).is_ok()
                            && reader.knows(&name)?
                    }
                },
            };
            if is_free {
                if !self.records.get(&name).and_then(Type::as_record).is_some_and(|known| known.is_defined())
                {
                    self.records.insert(name.clone(), ty.unqualified());
                }
                self.names.insert(record.clone(), name.clone());
                self.mentioned.push(ty.clone());
                return Ok(name);
            }
        }
        bail!(Declaration, "LuaJIT has no room for '{ty}'")
    }

    /// Gives a record that has a name its members, if they are known.
    fn define(&mut self, reader: &dyn Reader, ty: &Type) -> Result<()> {
        let Some((record, Ok(body))) = ty.as_record().map(|record| (record, record.body())) else {
            return Ok(());
        };
        let name = self.names[record].clone();
        if self.defined.contains_key(&name) {
            return Ok(());
        }
        // The program may have defined it since it was named.
        if reader.measure(&name, None)?.is_none() {
            let members = self.members(reader, record.kind, &body)?;
            reader.declare(&format!("{name} {members};"))?;
        }
        if !lies_alike(reader, &name, &body)? {
            bail!(Declaration, "LuaJIT lays out '{name}' otherwise than the header does");
        }
        self.defined.insert(name, body);
        Ok(())
    }

    /// Whether members lie where they would with no attribute, pragma or bit-field.
    fn is_natural(&self, kind: RecordKind, body: &Body) -> bool {
        let (mut end, mut most) = (0_u64, 1);
        let all_are = body.fields.iter().all(|field| {
            let Some(element) = field.ty.array_levels().last() else { return false };
            let (Ok(own), Ok(unit)) =
                (field.ty.member_extent(self.target), element.natural_extent(self.target))
            else {
                return false;
            };
            let is_known = matches!(element.kind(), Kind::Record(_) | Kind::Pointer(_))
                || self.scalar(element).is_some();
            let start = if kind == RecordKind::Union { 0 } else { end.next_multiple_of(unit.align) };
            (end, most) = (end.max(start + own.size), most.max(unit.align));
            is_known && field.bits.is_none() && field.offset == start
        });
        all_are && (body.extent.size, body.extent.align) == (end.next_multiple_of(most), most)
    }

    /// The members in braces. Unless they lie naturally, they are packed, with padding of their own.
    fn members(&mut self, reader: &dyn Reader, kind: RecordKind, body: &Body) -> Result<String> {
        let is_natural = self.is_natural(kind, body);
        let (mut text, mut end) = (String::new(), 0);
        for field in &body.fields {
            let name = field.name.as_deref().map(member_name);
            let start = 8 * field.offset + field.bits.map_or(0, |bits| u64::from(bits.shift));
            let (line, width) = match (field.bits, name, field.ty.as_record()) {
                (None, Some(name), _) => (
                    self.spell(reader, &field.ty, name, true)?,
                    8 * field.ty.member_extent(self.target)?.size,
                ),
                (None, None, Some(inner)) => {
                    let body = inner.body()?;
                    let members = self.members(reader, inner.kind, &body)?;
                    (format!("{} {members}", keyword(inner.kind)), 8 * body.extent.size)
                }
                (Some(bits), Some(name), _) if bits.width <= 32 => (
                    format!("{} {name} : {}", self.unit_of(&field.ty, start, bits.width.into()), bits.width),
                    bits.width.into(),
                ),
                // LuaJIT has no wider bit-field, so that is padding.
                _ => continue,
            };
            if !is_natural && kind == RecordKind::Struct {
                text += &padding(end, start);
                end = start + width;
            }
            text += &format!("{line}; ");
        }
        if is_natural {
            return Ok(format!("{{ {text}}}"));
        }
        let (size, align) = (body.extent.size, body.extent.align);
        match (kind, body.fields.last().map(|field| field.ty.kind())) {
            (RecordKind::Union, _) => text += &format!("uint8_t _padding[{size}]; "),
            (_, Some(Kind::Array(_, None))) => {}
            _ => text += &padding(end, 8 * size),
        }
        Ok(format!("{{ {text}}} __attribute__((packed, aligned({align})))"))
    }

    /// The type for a bit-field of `ty`. LuaJIT reads one aligned value of it, so the smallest that holds all the
    /// bits stays inside the record.
    fn unit_of(&self, ty: &Type, start: u64, width: u64) -> String {
        let Some(int) = ty.as_int() else { return "bool".into() };
        let bits = [8, 16].into_iter().find(|bits| start % bits + width <= *bits).unwrap_or(32);
        format!("{}int{bits}_t", if self.target.is_signed(int) { "" } else { "u" })
    }
}

/// Whether the type that LuaJIT calls `name` has the size and the offsets of `body`.
fn lies_alike(reader: &dyn Reader, name: &str, body: &Body) -> Result<bool> {
    for field in body.named_fields()?.iter().filter(|field| field.bits.is_none()) {
        if reader.measure(name, field.name.as_deref().map(member_name).as_deref())? != Some(field.offset) {
            return Ok(false);
        }
    }
    Ok(reader.measure(name, None)? == Some(body.extent.size))
}

/// Members that fill the bits from `start` up to `end`.
fn padding(mut start: u64, end: u64) -> String {
    let mut text = String::new();
    while start < end {
        let bytes = (end - start) / 8;
        if start.is_multiple_of(8) && bytes > MOST_UNNAMED_PADDING {
            text += &format!("uint8_t _padding_{}[{bytes}]; ", start / 8);
            start += 8 * bytes;
        } else {
            let width = (8 - start % 8).min(end - start);
            text += &format!("uint8_t : {width}; ");
            start += width;
        }
    }
    text
}

fn member_name(name: &str) -> String {
    if RESERVED.contains(&name) { format!("{name}_") } else { name.into() }
}

fn keyword(kind: RecordKind) -> &'static str {
    if kind == RecordKind::Struct { "struct" } else { "union" }
}

/// LuaJIT's word for the convention of `signature`, if it has that.
fn convention(signature: &Signature) -> Option<&'static str> {
    match signature.convention {
        Convention::C => Some(""),
        Convention::Stdcall => Some("__stdcall"),
        Convention::Fastcall => Some("__fastcall"),
        Convention::Thiscall => Some("__thiscall"),
        _ => None,
    }
}
