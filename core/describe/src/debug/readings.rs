//! The records that one description in DWARF could stand for.
//!
//! DWARF omits unnamed bit-fields and packing. Neither changes where the named members lie, but both change
//! how a record travels by value. A *reading* is a stand-in type that travels as one such record would.

use std::ops::Range;
use std::sync::Arc;

use super::unit::Compiler;
use crate::target::{Arch, Extent, Target};
use crate::types::{BitField, Body, Field, Int, Kind, Record, RecordKind, Type};

/// No ABI looks inside a larger record.
const LARGEST_IN_REGISTERS: u64 = 64;

/// Makes readings, and keeps their bodies.
#[derive(Default)]
pub struct Readings {
    bodies: Vec<Arc<Body>>,
}

impl Readings {
    /// Each reading of the record `ty`, whose entry may have a `stated_align`. The first is `ty` itself.
    pub fn of(
        &mut self,
        ty: &Type,
        stated_align: Option<u64>,
        compiler: Compiler,
        target: Target,
    ) -> Vec<Type> {
        let mut readings = vec![ty.clone()];
        let Ok(extent) = ty.natural_extent(target) else { return readings };
        let (mut cores, mut extras) = (vec![ty.clone()], vec![Vec::new()]);
        let mut hidden_align = 1;
        // On x86-64, clang takes no notice of unnamed bit-fields.
        if extent.size <= LARGEST_IN_REGISTERS && (compiler == Compiler::Gcc || target.arch != Arch::X86_64) {
            cores.extend(
                [(false, true), (true, false), (true, true)]
                    .map(|(bare, packed)| self.copy(ty, bare, packed)),
            );
            let mut hollows = Hollows::default();
            visit(ty, 0, target, &mut |inner, start| hollows.add(inner, start, target));
            for offset in [0, 8]
                .into_iter()
                .filter(|&at| hollows.bytes.iter().any(|it| it.start < at + 8 && it.end > at))
            {
                let bits = Field {
                    name: None,
                    ty: Type::int(Int::UChar),
                    offset,
                    bits: Some(BitField { shift: 0, width: 1 }),
                };
                extras.extend(extras.clone().into_iter().map(|fields| [fields, vec![bits.clone()]].concat()));
            }
            // On ARM, an unnamed bit-field aligns its record. A gap that no member explains is the sign of one.
            let is_unexplained =
                |gap: &Range<u64>| gap.end - gap.start >= extent.align && *gap != (0..extent.size);
            if matches!(target.arch, Arch::Aarch64 | Arch::Arm) && hollows.bytes.iter().any(is_unexplained) {
                hidden_align = 2 * target.pointer_size();
            }
            let misaligned = Field { name: None, ty: Type::int(Int::Short), offset: 1, bits: None };
            extras.extend(hollows.may_be_misaligned.then(|| vec![misaligned]));
        }
        // GCC states the alignment that results, and clang the least. Packing may spare any one member.
        let least = stated_align.unwrap_or(1).max(target.pointer_size());
        let most = stated_align
            .filter(|_| compiler == Compiler::Gcc)
            .unwrap_or_else(|| largest_align(ty, target).max(hidden_align));
        let others = (least.ilog2()..=most.ilog2()).map(|power| 1 << power);
        for align in others
            .filter(|&align| align != extent.align && extent.size.is_multiple_of(align))
            .chain([extent.align])
        {
            for (core, extra) in cores.iter().flat_map(|core| extras.iter().map(move |extra| (core, extra))) {
                let whole = Field { name: None, ty: core.clone(), offset: 0, bits: None };
                let Some(Ok(body)) = core.as_record().map(|record| record.body()) else { continue };
                let fields = [whole].into_iter().chain(extra.iter().cloned()).collect();
                let (extent, member_align) = (
                    Extent { align, ..extent },
                    if align > extent.align { align } else { body.member_align.min(align) },
                );
                readings.push(
                    self.define(
                        RecordKind::Struct,
                        Body { fields, extent, member_align, class: None, ..*body },
                    ),
                );
            }
        }
        readings
    }

    /// `ty` as it would be if `bare` of the bit-fields that its holes suggest, or if it were `packed`.
    fn copy(&mut self, ty: &Type, bare: bool, packed: bool) -> Type {
        match ty.kind() {
            Kind::Array(element, length) => self.copy(element, bare, packed).array(*length),
            Kind::Record(record) if let Ok(body) = record.body() => {
                let kept = body.fields.iter().filter(|field| !(bare && is_inferred(field)));
                let fields = kept
                    .map(|field| Field { ty: self.copy(&field.ty, bare, packed), ..field.clone() })
                    .collect();
                let member_align = if packed { 1 } else { body.member_align };
                self.define(record.kind, Body { fields, member_align, class: None, ..*body })
            }
            _ => ty.clone(),
        }
    }

    fn define(&mut self, kind: RecordKind, body: Body) -> Type {
        let record = Record::new(kind, None);
        self.bodies.push(record.define(body));
        Type::new(Kind::Record(record))
    }
}

/// The largest alignment of `ty` and of each member in it that lies at a multiple of its own.
fn largest_align(ty: &Type, target: Target) -> u64 {
    let body = ty.record_inside().and_then(|record| record.body().ok());
    let members =
        body.iter().flat_map(|body| &body.fields).map(|field| match largest_align(&field.ty, target) {
            align if field.bits.is_some() || field.offset == 0 => align,
            align => align.min(1 << field.offset.trailing_zeros()),
        });
    members.fold(ty.member_extent(target).map_or(1, |extent| extent.align), u64::max)
}

fn is_inferred(field: &Field) -> bool {
    field.name.is_none() && field.bits.is_some()
}

/// The parts of a record in which an unnamed bit-field could lie.
#[derive(Default)]
struct Hollows {
    bytes: Vec<Range<u64>>,
    /// Whether GCC could take one for an integer that is out of its alignment.
    may_be_misaligned: bool,
}

impl Hollows {
    /// Adds those that belong to `ty` itself, which lies at `start`.
    fn add(&mut self, ty: &Type, start: u64, target: Target) {
        let Some((record, Ok(body))) = ty.as_record().map(|record| (record, record.body())) else { return };
        let mut add = |bytes: Range<u64>, widest: u64| {
            self.may_be_misaligned |= widest > 1 && !start.is_multiple_of(widest);
            self.bytes.extend((!bytes.is_empty()).then(|| start + bytes.start..start + bytes.end));
        };
        if record.kind == RecordKind::Union {
            return add(0..body.extent.size, body.extent.size.next_power_of_two().min(16));
        }
        // A byte that holds part of a named bit-field is an integer already.
        let named = body.fields.iter().filter(|field| !is_inferred(field)).map(|field| match field.bits {
            Some(bits) => (field.offset, u64::from(bits.shift + bits.width).div_ceil(8)),
            None => (field.offset, field.ty.member_extent(target).map_or(0, |extent| extent.size)),
        });
        let mut end = 0;
        for (offset, size) in named.chain([(body.extent.size, 0)]) {
            let widest = offset.saturating_sub(end).checked_ilog2().map_or(0, |power| 1 << power);
            add(end..offset, body.extent.align.min(widest));
            end = end.max(offset + size);
        }
    }
}

/// Shows `see` the small type `ty` at `start`, then each member and element in its first sixteen bytes.
fn visit(ty: &Type, start: u64, target: Target, see: &mut impl FnMut(&Type, u64)) {
    see(ty, start);
    match ty.kind() {
        Kind::Array(element, Some(length)) if let Ok(Extent { size, .. }) = element.extent(target) => {
            let starts = (0..if size == 0 { 1 } else { *length }).map(|index| start + index * size);
            starts.take_while(|&at| at < 16).for_each(|at| visit(element, at, target, see));
        }
        Kind::Record(record) if let Ok(body) = record.body() => {
            for field in body.fields.iter().filter(|field| field.bits.is_none()) {
                visit(&field.ty, start + field.offset, target, see);
            }
        }
        _ => {}
    }
}

/// Whether clang, on x86-64, may pass the record `ty` unlike GCC. They agree on misaligned scalars, but clang
/// also heeds the alignments of typedefs and inner records, and never that of a bit-field.
///
/// Where clang `hides_bit_fields`, any integer may be one.
pub fn is_disputed(ty: &Type, hides_bit_fields: bool, target: Target) -> bool {
    let (mut is_in_memory, mut is_disputed) = (!ty.extent(target).is_ok_and(|it| it.size <= 16), false);
    let mut later_elements = Vec::new();
    if is_in_memory {
        return false;
    }
    visit(ty, 0, target, &mut |inner, start| {
        let is_off = |extent: crate::Result<Extent>| extent.is_ok_and(|it| !start.is_multiple_of(it.align));
        let (as_declared, as_natural) = (is_off(inner.extent(target)), is_off(inner.natural_extent(target)));
        match inner.kind() {
            Kind::Array(element, _)
                if let (Ok(one), Ok(all)) = (element.extent(target), inner.extent(target)) =>
            {
                later_elements.push(start + one.size..start + all.size);
            }
            Kind::Record(record) if let Ok(body) = record.body() => {
                let size = |field: &Field| {
                    field.bits.map_or(1, |bits| u64::from(bits.width.div_ceil(8)).next_power_of_two())
                };
                is_disputed |= body.fields.iter().any(|field| !start.is_multiple_of(size(field)));
            }
            _ if hides_bit_fields && inner.as_int().is_some() => {}
            // Neither compiler looks closely at an array past its first element.
            _ => {
                is_in_memory |=
                    as_declared && as_natural && !later_elements.iter().any(|later| later.contains(&start))
            }
        }
        is_disputed |= as_declared || as_natural;
    });
    is_disputed && !is_in_memory
}
