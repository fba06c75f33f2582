//! Declarations in the small part of C that both cffi and LuaJIT read.
//!
//! Each type is lowered to one that needs no attribute, pragma or extension, and whatever that
//! needs is written out first. What cannot be lowered is left out, with a comment.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::left_out;
use crate::entity::{Constant, Declaration, Entity};
use crate::layout::{self, Member, Packing};
use crate::scope::Home;
use crate::target::Os;
use crate::types::{
    Body, Convention, Enum, Field, Float, Int, Kind, Name, Param, Record, RecordKind, Signature, Type,
};
use crate::{Scope, Target};

/// The typedef names that both readers have built in.
const KNOWN_TYPEDEFS: &str = "size_t ssize_t ptrdiff_t intptr_t uintptr_t wchar_t bool \
    int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t";

/// The scope's declarations, as text for cffi's `cdef` and LuaJIT's `ffi.cdef`.
pub fn c(scope: &mut Scope) -> String {
    let entities = super::entities(scope);
    let (target, names) = (scope.target(), scope.declared_names().into_iter());
    let declared_tags = names.filter(|name| scope.tagged(name).is_some()).collect();
    let mut writer = CdefWriter { target, declared_tags, ..CdefWriter::default() };
    writer.line(comment(format!("Declarations for {target}.")));
    for (name, entity) in &entities {
        match entity {
            Ok(Entity::Type(ty)) if super::is_typedef(name, ty) => drop(writer.lower(ty)),
            // Neither reader has C++'s members.
            _ if name.contains("::") => {}
            Ok(Entity::Function(global) | Entity::Variable(global))
                if scope.home(&global.name) == Home::Header =>
            {
                writer.line(comment(left_out(name, "it is static, so no library exports it")))
            }
            Ok(Entity::Function(global) | Entity::Variable(global)) => writer.global(global),
            Err(reason) if scope.definition(name).is_none() => writer.line(comment(left_out(name, reason))),
            _ => {}
        }
        writer.define_mentioned();
    }
    for ty in super::tagged_types(scope) {
        writer.lower(&ty);
        writer.define_mentioned();
    }
    // Constants come last, so that those which an enum has declared are not written again.
    for (name, entity) in &entities {
        if let Ok(Entity::Constant(constant)) = entity {
            writer.constant(name, constant);
        }
    }
    writer.text
}

#[derive(Default)]
struct CdefWriter {
    target: Target,
    /// The tags that the scope has declared, which no made-up tag may take.
    declared_tags: FxHashSet<Name>,
    text: String,
    lowered: FxHashMap<Type, Option<Type>>,
    /// The lowered form of each record.
    records: FxHashMap<Arc<Record>, Arc<Record>>,
    /// The records that have been named, and are yet to be defined.
    mentioned: VecDeque<Arc<Record>>,
    started: FxHashSet<Arc<Record>>,
    /// The lowered records that have bytes in place of some members.
    inexact: FxHashSet<Arc<Record>>,
    bodies: Vec<Arc<Body>>,
    enums: FxHashMap<*const Enum, Type>,
    /// The identifiers and the tags that have been written.
    written: FxHashSet<Name>,
    tags: FxHashSet<Name>,
    typedefs: FxHashMap<Name, Type>,
}

impl CdefWriter {
    fn line(&mut self, line: impl Display) {
        self.text += &format!("{line}\n");
    }

    fn global(&mut self, global: &Declaration) {
        let symbol = global.symbol.as_ref().unwrap_or(&global.name);
        if !self.written.insert(symbol.clone()) {
            return;
        }
        let lowered = self.lower(&global.ty.unaliased()).filter(|_| super::is_identifier(symbol));
        let note = if *symbol == global.name { String::new() } else { format!(" {}", comment(&global.name)) };
        let line = match (global.ty.kind(), lowered) {
            (Kind::Function(signature), Some(ty)) if signature.types().all(|ty| self.passes_exactly(ty)) => {
                format!("{};{note}", ty.declaration(symbol))
            }
            (Kind::Function(_), _) | (_, None) => {
                comment(left_out(global.ty.declaration(&global.name), "cffi or LuaJIT would get it wrong"))
            }
            (_, Some(ty)) => format!("extern {};{note}", ty.declaration(symbol)),
        };
        self.line(line);
    }

    /// Whether a value of `ty` would travel in the same registers as its lowered form.
    fn passes_exactly(&mut self, ty: &Type) -> bool {
        self.complete(ty);
        self.lower(ty).is_some_and(|lowered| self.is_exact(&lowered))
    }

    fn is_exact(&self, lowered: &Type) -> bool {
        !lowered.record_inside().is_some_and(|record| self.inexact.contains(record))
    }

    fn constant(&mut self, name: &Name, constant: &Constant) {
        if !self.written.insert(name.clone()) {
            return;
        }
        self.line(match constant {
            _ if !super::is_identifier(name) || is_reserved(name) => return,
            Constant::Int(value, ty) if ty.pointee().is_some() => {
                comment(format!("{name} = ({ty}){value:#x}"))
            }
            Constant::Int(value, _) if i32::try_from(*value).is_ok() => {
                format!("static const int {name} = {value};")
            }
            Constant::Int(value, _) if u32::try_from(*value).is_ok() => {
                format!("static const unsigned int {name} = {value};")
            }
            // LuaJIT has no other constants.
            Constant::Int(value, _) => comment(format!("{name} = {value}")),
            Constant::Float(value, _) => comment(format!("{name} = {value:?}")),
            Constant::Bytes(bytes) => comment(format!("{name} = \"{}\"", bytes.escape_ascii())),
            Constant::Wide(text) => comment(format!("{name} = L{text:?}")),
            Constant::Record(bytes, ty) => {
                comment(format!("{name} = ({ty}) {}", super::record_text(bytes, ty)))
            }
        });
    }

    fn lower(&mut self, ty: &Type) -> Option<Type> {
        if let Some(known) = self.lowered.get(ty) {
            return known.clone();
        }
        let lowered = match ty.alias() {
            Some(name) if !ty.is_text() && *ty.kind() != Kind::VaList => self.lower_typedef(name, ty),
            _ => self.lower_kind(ty.kind(), None),
        };
        let lowered = lowered.map(|lowered| if ty.is_const() { lowered.constant() } else { lowered });
        self.lowered.insert(ty.clone(), lowered.clone());
        lowered
    }

    fn lower_typedef(&mut self, name: &Name, ty: &Type) -> Option<Type> {
        let name: Name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_").into();
        let inner = self.lower_kind(ty.kind(), Some(&name))?;
        // In debug info, each source file may have its own meaning for the name.
        let first = self.typedefs.entry(name.clone()).or_insert_with(|| inner.clone());
        if !first.is_compatible(&inner, self.target) {
            return Some(inner);
        }
        if !KNOWN_TYPEDEFS.split(' ').any(|known| known == &*name) && self.written.insert(name.clone()) {
            self.line(format_args!("typedef {};", inner.declaration(&name)));
        }
        Some(inner.aliased(name))
    }

    /// `hint` is a good tag for a record or enum that has none.
    fn lower_kind(&mut self, kind: &Kind, hint: Option<&Name>) -> Option<Type> {
        let target = self.target;
        let void_pointer = || Type::new(Kind::Void).pointer();
        Some(match kind {
            Kind::Int(Int::Char16) => Type::int(Int::UShort),
            Kind::Int(Int::Char32) => Type::int(Int::UInt),
            Kind::Int(Int::Int128 | Int::UInt128)
            | Kind::Float(Float::Half | Float::Float128)
            | Kind::Complex(Float::Half | Float::LongDouble | Float::Float128)
            | Kind::Vector(..) => return None,
            Kind::Void | Kind::Bool | Kind::Int(_) | Kind::Float(_) | Kind::Complex(_) => {
                Type::new(kind.clone())
            }
            Kind::VaList => void_pointer().array(Some(target.va_list().size / target.pointer_size())),
            Kind::Pointer(pointee) => {
                self.lower(pointee).map_or_else(void_pointer, |pointee| pointee.pointer())
            }
            Kind::Array(element, length) => {
                self.complete(element);
                self.lower(element)?.array(*length)
            }
            Kind::Function(signature) => {
                Type::new(Kind::Function(Arc::new(self.lower_signature(signature)?)))
            }
            Kind::Record(record) => Type::new(Kind::Record(self.mention(record, hint))),
            Kind::Enum(enumeration) => self.lower_enum(enumeration, hint),
        })
    }

    fn lower_signature(&mut self, signature: &Signature) -> Option<Signature> {
        let readable = matches!(signature.convention, Convention::C | Convention::Stdcall)
            && crate::abi::result_position(self.target, signature).is_none();
        if !readable || (signature.variadic && signature.params.is_empty()) {
            return None;
        }
        let params = signature.params.iter().map(|param| {
            let is_va_list = *param.ty.kind() == Kind::VaList;
            let ty = if is_va_list { Type::new(Kind::Void).pointer() } else { self.lower(&param.ty)? };
            Some(Param {
                name: param.name.clone().filter(|name| name.is_ascii() && !is_reserved(name)),
                ..Param::new(ty)
            })
        });
        let params = params.collect::<Option<_>>()?;
        Some(Signature {
            result: self.lower(&signature.result)?,
            params,
            sentinel: None,
            ..signature.clone()
        })
    }

    /// A type's `own` tag, unless it has none or, as debug info allows, another type has taken it.
    fn tag(&mut self, own: Option<&Name>, hint: Option<&Name>) -> Name {
        if let Some(own) = own.filter(|&own| self.tags.insert(own.clone())) {
            return own.clone();
        }
        let numbered = (self.tags.len()..).map(|number| format!("anonymous_{number}").into());
        let mut candidates = hint.cloned().into_iter().chain(numbered);
        let is_free = |tag: &Name| !self.declared_tags.contains(tag) && self.tags.insert(tag.clone());
        candidates.find(is_free).unwrap_or_default()
    }

    /// An enum stays one if it has the size that both readers would give it.
    fn lower_enum(&mut self, enumeration: &Arc<Enum>, hint: Option<&Name>) -> Type {
        let Enum { tag, underlying, values, .. } = &**enumeration;
        let signed = values.iter().any(|(_, value)| *value < 0);
        let is_int_sized = *underlying == Int::Int || (*underlying == Int::UInt && !signed);
        if let Some(known) = self.enums.get(&Arc::as_ptr(enumeration)) {
            return known.clone();
        }
        if !is_int_sized
            || values.is_empty()
            || values.iter().any(|(name, _)| self.written.contains(name) || is_reserved(name))
        {
            return Type::int(*underlying);
        }
        let tag = self.tag(tag.as_ref(), hint);
        let members: String = values.iter().map(|(name, value)| format!("    {name} = {value},\n")).collect();
        self.line(format_args!("enum {tag} {{\n{members}}};"));
        self.written.extend(values.iter().map(|(name, _)| name.clone()));
        let ty = Type::new(Kind::Enum(Arc::new(Enum {
            tag: Some(tag),
            underlying: *underlying,
            values: vec![],
            provenance: None,
        })));
        self.enums.insert(Arc::as_ptr(enumeration), ty.clone());
        ty
    }

    fn mention(&mut self, record: &Arc<Record>, hint: Option<&Name>) -> Arc<Record> {
        if let Some(lowered) = self.records.get(record) {
            return lowered.clone();
        }
        let lowered = Record::new(record.kind, Some(self.tag(record.tag.as_ref(), hint)));
        self.line(format_args!("{lowered};"));
        self.records.insert(record.clone(), lowered.clone());
        self.mentioned.push_back(record.clone());
        lowered
    }

    fn define_mentioned(&mut self) {
        while let Some(record) = self.mentioned.pop_front() {
            self.complete(&Type::new(Kind::Record(record)));
        }
    }

    /// Defines the record that a value of `ty` holds, if there is one.
    fn complete(&mut self, ty: &Type) {
        if let Some(record) = ty.record_inside()
            && let Ok(body) = record.body()
            && self.started.insert(record.clone())
        {
            let lowered = self.mention(record, ty.alias());
            let members = self.define(&lowered, &body);
            self.line(format_args!("{lowered} {members};"));
        }
    }

    /// Gives `lowered` members that lie where those of `body` do, and returns them as text in braces.
    fn define(&mut self, lowered: &Arc<Record>, body: &Body) -> String {
        let mut members: Vec<_> = body.fields.iter().map(|field| self.lower_field(field)).collect();
        let natural =
            members.iter().all(Option::is_some) && self.lies_naturally(lowered.kind, &members, body);
        if !natural || members.iter().flatten().any(|line| !self.is_exact(&line.member.ty)) {
            self.inexact.insert(lowered.clone());
        }
        if !natural {
            members = self.padded(lowered.kind, members, body).into_iter().map(Some).collect();
        }
        if let Some(laid_out) = self.lay_out(lowered.kind, &members, None) {
            self.bodies.push(lowered.define(laid_out));
        }
        let lines = members.iter().flatten().flat_map(|line| line.text.lines());
        format!("{{\n{}}}", lines.map(|line| format!("    {line}\n")).collect::<String>())
    }

    fn lower_field(&mut self, field: &Field) -> Option<Line> {
        if let (None, Kind::Record(inner)) = (&field.name, field.ty.kind()) {
            let lowered = Record::new(inner.kind, None);
            let members = self.define(&lowered, &*inner.body().ok()?);
            let keyword = if inner.kind == RecordKind::Struct { "struct" } else { "union" };
            let text = format!("{keyword} {members};");
            return Some(Line { text, ..Line::new(None, Type::new(Kind::Record(lowered)), None) });
        }
        self.complete(&field.ty);
        let name = field
            .name
            .as_ref()
            .map(|name| if is_reserved(name) { format!("{name}_").into() } else { name.clone() });
        let ty = self.lower(&field.ty)?;
        // LuaJIT has no bit-fields that are wider than an `int`.
        let too_wide = field.bits.is_some() && ty.extent(self.target).ok()?.size > 4;
        (!too_wide).then(|| Line::new(name, ty, field.bits.map(|bits| bits.width.into())))
    }

    fn lay_out(&self, kind: RecordKind, members: &[Option<Line>], ms_struct: Option<bool>) -> Option<Body> {
        let members: Vec<_> = members.iter().flatten().map(|line| line.member.clone()).collect();
        layout::lay_out(self.target, kind, &members, &Packing { ms_struct, ..Packing::default() }).ok()
    }

    /// Whether both readers would place `members` as `body` does. LuaJIT packs bit-fields as on Linux.
    fn lies_naturally(&self, kind: RecordKind, members: &[Option<Line>], body: &Body) -> bool {
        let position = |field: &Field| (field.offset, field.bits);
        let agrees = |ms_struct| {
            self.lay_out(kind, members, ms_struct).is_some_and(|natural| {
                natural.extent == body.extent
                    && natural.fields.iter().map(position).eq(body.fields.iter().map(position))
            })
        };
        agrees(None) && (self.target.os != Os::Windows || agrees(Some(false)))
    }

    /// Members with explicit padding, and bytes in place of those that are out of their alignment.
    fn padded(&self, kind: RecordKind, members: Vec<Option<Line>>, body: &Body) -> Vec<Line> {
        let target = self.target;
        let (mut lines, mut end) = (Vec::new(), 0);
        let pad = |lines: &mut Vec<Line>, from: u64, to: u64| {
            let name = format!("_padding_{}_{from}", self.bodies.len());
            lines.extend((to > from).then(|| Line::bytes(name.into(), to - from)));
        };
        for (field, line) in body.fields.iter().zip(members).filter(|(field, _)| field.bits.is_none()) {
            let size = field.ty.extent(target).map_or(0, |extent| extent.size);
            let fits = |line: &Line| {
                let extent = line.member.ty.member_extent(target);
                extent.is_ok_and(|own| own.align <= body.extent.align && field.offset % own.align == 0)
            };
            let in_bytes = || {
                let mut line = Line::bytes(field.name.clone()?, size);
                line.text += &format!(" {}", comment(&field.ty));
                Some(line)
            };
            let Some(line) = line.filter(fits).or_else(in_bytes) else { continue };
            pad(&mut lines, end, field.offset);
            lines.push(line);
            end = if kind == RecordKind::Struct { field.offset + size } else { 0 };
        }
        if !lines.last().is_some_and(|line| matches!(line.member.ty.kind(), Kind::Array(_, None))) {
            pad(&mut lines, end, body.extent.size);
        }
        lines
    }
}

/// A lowered member, and its declaration.
struct Line {
    member: Member,
    text: String,
}

impl Line {
    fn new(name: Option<Name>, ty: Type, bit_width: Option<u64>) -> Self {
        let width = bit_width.map(|width| format!(" : {width}")).unwrap_or_default();
        let text = format!("{}{width};", ty.declaration(name.as_deref().unwrap_or("")));
        Self { member: Member { name, ty, bit_width, align: None, packed: false }, text }
    }

    fn bytes(name: Name, count: u64) -> Self {
        Self::new(Some(name), Type::int(Int::UChar).array(Some(count)), None)
    }
}

/// Whether one of the readers takes `name` for a keyword.
fn is_reserved(name: &str) -> bool {
    matches!(name, "complex" | "bool" | "offsetof" | "WINAPI")
}

/// `text` in a comment that it cannot end, even inside a Lua long string.
fn comment(text: impl Display) -> String {
    format!("/* {} */", text.to_string().replace("*/", "*\\/").replace("]]", "]\\]"))
}
