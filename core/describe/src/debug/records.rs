//! The members of structs, unions and classes.
//!
//! DWARF gives every offset, so nothing is laid out here. It does not say that a record is packed,
//! which is inferred from members that lie closer than their types would.

use std::ops::Range;
use std::sync::Arc;

use super::unit::{Compiler, Entry};
use super::{Translator, damaged};
use crate::target::Extent;
use crate::types::{BitField, Body, Field, Int, Kind, MAX_DEPTH, Record, RecordKind, Type};
use crate::{Result, bail, error};

/// A member, with what its record's alignment is inferred from.
pub(super) struct Placed {
    pub field: Field,
    pub extent: Extent,
    /// What an attribute on the member or inside its type asks for.
    pub required_align: u64,
    pub depth: u32,
}

impl Placed {
    /// The bits of its record that it takes.
    pub fn bits(&self) -> Range<u64> {
        let (shift, width) =
            self.field.bits.map_or((0, 8 * self.extent.size), |it| (it.shift.into(), it.width.into()));
        8 * self.field.offset + shift..8 * self.field.offset + shift + width
    }
}

impl Translator {
    /// Reads the members of every record that was met, and of those that they lead to.
    pub(super) fn read_all_members(&mut self) {
        while !self.types.unread.is_empty() || !self.types.classless.is_empty() {
            let records: Vec<_> = self.types.unread.keys().cloned().collect();
            records.iter().for_each(|record| self.read_members(record));
            let classes: Vec<_> =
                self.types.classless.keys().filter(|_| self.types.unread.is_empty()).cloned().collect();
            classes.iter().for_each(|record| self.read_class(record));
        }
    }

    pub(super) fn read_members(&mut self, record: &Arc<Record>) {
        let Some(entry) = self.types.unread.remove(record) else { return };
        match self.nested(|translator| translator.body(record, &entry)) {
            Ok(body) => self.types.bodies.push(record.define(body)),
            Err(reason) => record.mark_unusable(reason.at(format_args!("'{record}' in the {}", self.origin))),
        }
        if entry
            .children()
            .any(|child| [gimli::DW_TAG_inheritance, gimli::DW_TAG_subprogram].contains(&child.tag()))
        {
            self.types.classless.insert(record.clone(), entry);
        }
    }

    fn body(&mut self, record: &Arc<Record>, entry: &Entry) -> Result<Body> {
        let size = entry.size.filter(|&size| size <= u64::MAX >> (68 - 8 * self.target.pointer_size()));
        let size = size.ok_or_else(|| error!(Declaration, "its size is not a constant, or is too large"))?;
        let mut is_trivial = true;
        let mut members = Vec::new();
        for child in entry.children() {
            match child.tag() {
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance if !child.is_declaration => {
                    members.push(self.member(&child, size)?);
                }
                gimli::DW_TAG_subprogram => is_trivial &= !self.makes_class_non_trivial(&child, entry)?,
                gimli::DW_TAG_variant_part => bail!(Declaration, "it has variants, which C cannot describe"),
                _ => {}
            }
        }
        let holds_non_trivial = |member: &Placed| {
            member.field.ty.record_inside().is_some_and(|inner| self.types.non_trivial.contains(inner))
        };
        // Clang records whether a class is copied as bytes. For GCC, methods and members decide.
        let is_trivial = is_trivial && !members.iter().any(holds_non_trivial);
        if entry.convention.map_or(!is_trivial, |verdict| verdict != gimli::DW_CC_pass_by_value) {
            self.types.non_trivial.insert(record.clone());
        }
        let compiler = entry.unit.compiler;
        let asked = entry.align.filter(|align| align.is_power_of_two());
        self.types.stated_aligns.extend(asked.map(|align| (record.clone(), align)));
        let required_inside = members.iter().map(|member| member.required_align).max().unwrap_or(1);
        let member_align = inferred_align(&members, size).max(required_inside);
        let required_align = required_inside.max(asked.unwrap_or(1));
        // GCC and Rust give the alignment that results, and clang the one that was asked for.
        let align = asked.filter(|_| compiler != Compiler::Clang).unwrap_or(member_align.max(required_align));
        let depth = members.iter().map(|member| member.depth).max().unwrap_or(0) + 1;
        if depth > MAX_DEPTH {
            bail!(Declaration, "records and arrays are nested more than {MAX_DEPTH} deep");
        }
        if entry.unit.hides_bit_fields
            && record.kind == RecordKind::Struct
            && let Some(field) = misplaced(&members, Extent { size, align })
        {
            let name = field.name.as_deref().unwrap_or_default();
            bail!(
                Declaration,
                "'{name}' may be a bit-field, which clang before version 16 misplaces; declare it"
            );
        }
        let fields = match record.kind {
            RecordKind::Struct => with_unnamed_bit_fields(members, Extent { size, align }, compiler),
            RecordKind::Union => members.into_iter().map(|member| member.field).collect(),
        };
        Ok(Body { fields, extent: Extent { size, align }, required_align, member_align, depth, class: None })
    }

    /// A base class becomes an anonymous member, which lifts its fields into the derived one.
    fn member(&mut self, entry: &Entry, record_size: u64) -> Result<Placed> {
        let ty = self.type_of(entry)?;
        let inner = ty.record_inside().map(|record| {
            self.read_members(record);
            record.body()
        });
        let inner = inner.transpose()?;
        let extent = ty.member_extent(self.target)?;
        let position = entry.bit_position(extent.size);
        let width = entry.bit_size.unwrap_or(extent.size.saturating_mul(8));
        let holds_bits = (ty.as_int().is_some() || *ty.kind() == Kind::Bool) && width <= extent.size * 8;
        if position.saturating_add(width) > record_size * 8 || (entry.bit_size.is_some() && !holds_bits) {
            return Err(damaged("a member does not fit"));
        }
        let bits = entry.bit_size.map(|width| BitField { shift: (position % 8) as u8, width: width as u8 });
        let asked =
            [entry.align, ty.explicit_align().map(u64::from), inner.as_ref().map(|it| it.required_align)];
        Ok(Placed {
            extent,
            required_align: (asked.into_iter().flatten())
                .filter(|align| align.is_power_of_two() && (position / 8).is_multiple_of(*align))
                .filter(|&align| record_size.is_multiple_of(align))
                .max()
                .unwrap_or(1),
            depth: inner.map_or(0, |body| body.depth) + ty.array_levels().count() as u32 - 1,
            field: Field { name: entry.identifier(), ty, offset: position / 8, bits },
        })
    }

    /// Whether `method` is virtual, a destructor, or a copy or move constructor that someone wrote.
    fn makes_class_non_trivial(&mut self, method: &Entry, class: &Entry) -> Result<bool> {
        let name = method.name().unwrap_or_default();
        let is_constructor = class.name().and_then(|class| class.split('<').next()) == Some(name);
        if method.is_virtual || method.is_implicit || !is_constructor {
            return Ok(method.is_virtual || (!method.is_implicit && name.starts_with('~')));
        }
        let first =
            method.children().find(|it| it.tag() == gimli::DW_TAG_formal_parameter && !it.is_implicit);
        let Some((parameter, id)) = first.and_then(|first| Some((first.clone(), first.ty?))) else {
            return Ok(false);
        };
        let is_reference = self.dwarf.entry(id)?.tag() != gimli::DW_TAG_pointer_type;
        let referred = self.type_of(&parameter).ok().and_then(|ty| ty.pointee().cloned());
        let tag = referred.as_ref().and_then(Type::record_inside).and_then(|record| record.tag.clone());
        Ok(is_reference && tag == class.identifier())
    }
}

/// An integer member of a struct that may really be a bit-field which starts a few bits later.
///
/// That takes packing, and leaves a gap after the member. A gap raises no suspicion if the struct shows no
/// packing, the member lies in its usual place, and the gap is either the usual one or too wide for that cause.
fn misplaced(members: &[Placed], record: Extent) -> Option<&Field> {
    let natural_align = members.iter().map(|member| member.extent.align).fold(record.align, u64::max);
    // Where the member at `index`, or else the struct's end, would usually come after the bit `end`.
    let usual = |index: usize, end: u64| {
        let Some(member) = members.get(index) else { return end.next_multiple_of(8 * natural_align) };
        let (bits, step) = (member.bits(), 8 * member.extent.align.max(member.required_align));
        let fits =
            member.field.bits.is_some() && end % step + (bits.end - bits.start) <= 8 * member.extent.size;
        if fits { end } else { end.next_multiple_of(step) }
    };
    let is_suspect = |&(index, member): &(usize, &Placed)| {
        let Range { start, end } = member.bits();
        let before = index.checked_sub(1).map_or(0, |previous| members[previous].bits().end);
        let next = members.get(index + 1).map_or(8 * record.size, |next| next.bits().start);
        let is_innocent = natural_align == record.align
            && start == usual(index, before)
            && (next == usual(index + 1, end) || next > usual(index + 1, end + 7));
        member.field.bits.is_none() && member.field.ty.as_int().is_some() && next > end && !is_innocent
    };
    members.iter().enumerate().find(is_suspect).map(|(_, member)| &member.field)
}

/// The fields of a struct, with the unnamed bit-fields that DWARF omits and its holes reveal.
///
/// They matter because GCC, unlike clang, passes them in integer registers.
fn with_unnamed_bit_fields(members: Vec<Placed>, record: Extent, compiler: Compiler) -> Vec<Field> {
    const LARGEST_IN_REGISTERS: u64 = 16;
    let hole = |end: u64, next: u64, align: u64| {
        let start = end.div_ceil(8);
        let matters = compiler == Compiler::Gcc && record.size <= LARGEST_IN_REGISTERS;
        let is_hole = start.next_multiple_of(align) < next;
        let bytes = (start..next).filter(move |_| matters && is_hole);
        let bits = Some(BitField { shift: 0, width: 8 });
        bytes.map(move |offset| Field { name: None, ty: Type::int(Int::UChar), offset, bits })
    };
    let (mut fields, mut end) = (Vec::<Field>::new(), 0);
    for member in members {
        let (bits, Placed { field, extent, required_align, .. }) = (member.bits(), member);
        fields.extend(hole(end, field.offset, extent.align.min(record.align).max(required_align)));
        fields.push(field);
        end = bits.end;
    }
    fields.extend(hole(end, record.size, record.align));
    fields
}

/// The largest alignment, up to that of the members, which the offsets and the size allow.
pub(super) fn inferred_align(members: &[Placed], size: u64) -> u64 {
    let allows = |align: u64, Placed { field, extent, .. }: &Placed| match field.bits {
        None => field.offset.is_multiple_of(extent.align.min(align)),
        // Only packing lets a bit-field run over the end of the storage of its type.
        Some(BitField { shift, width }) => {
            let end = field.offset % extent.align * 8 + u64::from(shift) + u64::from(width);
            align < extent.align || end <= extent.size * 8
        }
    };
    let natural = members.iter().map(|member| member.extent.align).max().unwrap_or(1);
    let mut candidates = (0..=natural.ilog2()).rev().map(|power| 1 << power);
    candidates
        .find(|&align| size.is_multiple_of(align) && members.iter().all(|it| allows(align, it)))
        .unwrap_or(1)
}
