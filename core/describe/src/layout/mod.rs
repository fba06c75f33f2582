//! Where the members of a struct or union lie, by GCC's, mingw's or Microsoft's rules.
//!
//! The three agree on whole members. They part over bit-fields, which GCC packs as tightly as their
//! types allow and the other two keep in storage of the declared type, and over `#pragma pack`,
//! which only in Microsoft's rules gives way to an explicit alignment.

mod class;

pub use class::{Laid, lay_out_class};
use rustc_hash::FxHashSet;

use crate::target::{Arch, Extent, Os, Target, Toolchain};
use crate::types::{BitField, Body, Field, Int, Kind, MAX_DEPTH, Name, RecordKind, Type};
use crate::{Result, bail};

/// The largest alignment that any of the compilers accepts.
const MAX_ALIGN: u64 = 1 << 28;

/// A member as it was declared.
#[derive(Clone, Debug)]
pub struct Member {
    /// `None` for an anonymous record or an unnamed bit-field.
    pub name: Option<Name>,
    /// Its type.
    pub ty: Type,
    /// Its width, if it is a bit-field.
    pub bit_width: Option<u64>,
    /// What `aligned` or `_Alignas` on the member asks for.
    pub align: Option<u64>,
    /// Whether the member itself is `packed`.
    pub packed: bool,
}

/// What attributes and pragmas say about a whole record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Packing {
    /// Whether it is `packed`.
    pub packed: bool,
    /// What `aligned` or `__declspec(align)` asks for.
    pub align: Option<u64>,
    /// The `#pragma pack` in force.
    pub pragma_pack: Option<u64>,
    /// `Some(true)` for `ms_struct` and `Some(false)` for `gcc_struct`.
    pub ms_struct: Option<bool>,
}

/// Lays out a record, or says which member is wrong.
pub fn lay_out(target: Target, kind: RecordKind, members: &[Member], packing: &Packing) -> Result<Body> {
    Ok(lay_out_from(target, kind, members, packing, Extent { size: 0, align: 1 })?.0)
}

/// Lays out members that follow something of the extent `start`. It also gives where the last one ends.
fn lay_out_from(
    target: Target,
    kind: RecordKind,
    members: &[Member],
    packing: &Packing,
    start: Extent,
) -> Result<(Body, u64)> {
    let mut alignments =
        members.iter().map(|member| member.align).chain([packing.align, packing.pragma_pack]);
    if let Some(bad) = alignments.find_map(|align| align.filter(|&a| !a.is_power_of_two() || a > MAX_ALIGN)) {
        bail!(Declaration, "the alignment {bad} is not a power of two up to {MAX_ALIGN}");
    }
    let dialect = Dialect::of(target, packing);
    let asked = packing.align.unwrap_or(1);
    let (bits, align) = (8 * u128::from(start.size), start.align);
    let mut cursor = Cursor { target, kind, packing, bits, align, required_align: asked, storage: None };
    let mut fields = Vec::with_capacity(members.len());
    let mut depth = 1;
    for (index, member) in members.iter().enumerate() {
        let may_be_flexible = kind == RecordKind::Union || index + 1 == members.len();
        let facts =
            MemberType::of(target, dialect, member, may_be_flexible).map_err(|error| match &member.name {
                Some(name) => crate::error!(Declaration, "member '{name}': {error}"),
                None => crate::error!(Declaration, "member {}: {error}", index + 1),
            })?;
        depth = depth.max(facts.depth + 1);
        let bit = match dialect {
            Dialect::Gcc => cursor.place_like_gcc(member, &facts),
            Dialect::Mingw => cursor.place_like_mingw(member, &facts),
            Dialect::Msvc => cursor.place_like_msvc(member, &facts),
        };
        fields.push(Field {
            name: member.name.clone(),
            ty: member.ty.clone(),
            offset: (bit / 8) as u64,
            bits: member.bit_width.map(|width| BitField { shift: (bit % 8) as u8, width: width as u8 }),
        });
    }
    if depth > MAX_DEPTH {
        bail!(Declaration, "records and arrays are nested more than {MAX_DEPTH} deep");
    }
    let Cursor { required_align, align: member_align, .. } = cursor;
    let body =
        Body { fields, extent: cursor.extent(dialect)?, required_align, member_align, depth, class: None };
    let mut seen = FxHashSet::default();
    let mut names = body.named_fields()?.into_iter().filter_map(|field| field.name);
    match names.find(|name| !seen.insert(name.clone())) {
        Some(name) => bail!(Declaration, "two members are named '{name}'"),
        None => Ok((body, cursor.bits.div_ceil(8) as u64)),
    }
}

/// The integer type of an enumeration that fixes none, and whose values run from `min` to `max`.
pub fn enum_underlying(target: Target, min: i128, max: i128, packed: bool) -> Int {
    if target.toolchain == Toolchain::Msvc {
        return Int::Int;
    }
    let signed = min < 0;
    let holds = |size: u64| {
        let limit = 1i128 << (8 * size - u64::from(signed));
        -limit <= min && max < limit
    };
    let size = [1, 2, 4].into_iter().find(|&size| (packed || size == 4) && holds(size)).unwrap_or(8);
    target.int_of_size(size, signed).unwrap_or(Int::LongLong)
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Gcc,
    /// GCC's imitation of Microsoft's bit-fields.
    Mingw,
    Msvc,
}

impl Dialect {
    fn of(target: Target, packing: &Packing) -> Self {
        match packing.ms_struct.unwrap_or(target.os == Os::Windows) {
            true if target.toolchain == Toolchain::Msvc => Self::Msvc,
            true => Self::Mingw,
            false => Self::Gcc,
        }
    }
}

/// What the rules need to know about a member's type.
struct MemberType {
    bits: u128,
    align: u64,
    /// The alignment without what a typedef says, which in Microsoft's rules can only raise it.
    natural_align: u64,
    /// The alignment that attributes inside the type ask for.
    required_align: u64,
    depth: u32,
}

impl MemberType {
    fn of(target: Target, dialect: Dialect, member: &Member, may_be_flexible: bool) -> Result<Self> {
        let ty = &member.ty;
        if matches!(ty.kind(), Kind::Array(_, None)) && !may_be_flexible {
            bail!(Declaration, "only the last member can be an array with no length");
        }
        let extent = ty.member_extent(target)?;
        let bits = 8 * u128::from(extent.size);
        if let Some(width) = member.bit_width {
            let most = match ty.kind() {
                Kind::Bool if target.toolchain == Toolchain::Gnu => 1,
                Kind::Bool | Kind::Int(_) | Kind::Enum(_) => bits,
                _ => bail!(Declaration, "a bit-field needs an integer type, not '{ty}'"),
            };
            if u128::from(width) > most {
                bail!(Declaration, "{width} bits do not fit in '{ty}', which has {most}");
            }
            if width == 0 && member.name.is_some() {
                bail!(Declaration, "a bit-field of width 0 cannot have a name");
            }
        }
        let natural_align = ty.natural_extent(target)?.align;
        let required_align = ty.array_levels().filter_map(Type::explicit_align).max().map_or(1, u64::from);
        let (depth, inner) = (0..).zip(ty.array_levels()).last().unwrap_or((0, ty));
        let mut facts = Self { bits, align: extent.align, natural_align, required_align, depth };
        if let Kind::Record(record) = inner.kind() {
            let body = record.body()?;
            facts.required_align = facts.required_align.max(body.required_align);
            facts.depth += body.depth;
        } else if dialect == Dialect::Mingw && target.arch == Arch::X86 && facts.required_align == 1 {
            // Even on Linux, `ms_struct` aligns eight-byte scalars as Windows does.
            facts.align = facts.align.max(inner.extent(Target { os: Os::Windows, ..target })?.align);
        }
        Ok(facts)
    }
}

/// The storage that Microsoft-style bit-fields are filling. It ends where the record does so far.
#[derive(Clone, Copy)]
struct BitStorage {
    bits: u128,
    unused: u128,
}

/// A record so far. Each `place_like_*` adds a member and gives its offset in bits.
struct Cursor<'a> {
    target: Target,
    kind: RecordKind,
    packing: &'a Packing,
    bits: u128,
    align: u64,
    required_align: u64,
    storage: Option<BitStorage>,
}

impl Cursor<'_> {
    fn place_like_gcc(&mut self, member: &Member, ty: &MemberType) -> u128 {
        let packed = self.packing.packed || member.packed;
        let asked = member.align.unwrap_or(1);
        let Some(width) = member.bit_width.map(u128::from) else {
            let align = self.capped(if packed { asked } else { ty.align.max(asked) });
            return self.place_whole(member, ty, align);
        };
        let mut start = self.next();
        let inherited = if width == 0 {
            start = aligned(start, ty.align.max(asked));
            ty.align.max(asked)
        } else {
            // Apple's clang drops an alignment that exceeds the pragma, where GCC lowers it.
            if let Some(align) =
                member.align.filter(|&align| self.target.os != Os::MacOs || align == self.capped(align))
            {
                start = aligned(start, self.capped(align));
            }
            let pragma = self.packing.pragma_pack.is_some();
            let step = 8 * u128::from(ty.align);
            if !packed && !pragma && (step > ty.bits || start % step + width > ty.bits) {
                start = aligned(start, ty.align);
            }
            // GCC treats such a field as a `long long`, which the attribute aligns to 8 even on x86.
            let is_whole = member.align.is_some() && !packed && width == 64 && self.next().is_multiple_of(64);
            let natural = if is_whole { ty.align.max(8) } else { ty.align };
            if packed && !pragma { asked } else { self.capped(natural.max(asked)) }
        };
        let aapcs = matches!(self.target.arch, Arch::Aarch64 | Arch::Arm) && self.target.os == Os::Linux;
        if member.name.is_some() || aapcs {
            self.align = self.align.max(inherited);
        }
        self.occupy(start, width)
    }

    fn place_like_mingw(&mut self, member: &Member, ty: &MemberType) -> u128 {
        let packed = self.packing.packed || member.packed;
        let asked = self.capped(member.align.unwrap_or(1));
        let natural = self.capped(ty.align);
        // GCC looks whether padding is needed before it skips the unused end of the open storage.
        let seems_aligned =
            |storage: BitStorage| (self.bits - storage.unused).is_multiple_of(8 * u128::from(asked));
        let heeded = if self.storage.is_some_and(seems_aligned) { 1 } else { asked };
        let Some(width) = member.bit_width.map(u128::from) else {
            self.align = self.align.max(asked);
            return self.place_whole(member, ty, if packed { heeded } else { natural.max(heeded) });
        };
        let aligns_record = if width == 0 { self.storage.is_some() } else { !packed };
        if aligns_record {
            self.align = self.align.max(natural).max(asked);
        }
        if self.kind == RecordKind::Union {
            return self.occupy(0, width);
        }
        let runs_on = self.storage.map_or(width == 0, |storage| storage.bits == ty.bits);
        let align = if packed || runs_on { heeded } else { natural.max(heeded) };
        self.continue_storage(ty, width).unwrap_or_else(|| self.start_storage(ty, width, align))
    }

    fn place_like_msvc(&mut self, member: &Member, ty: &MemberType) -> u128 {
        let required = ty.required_align.max(member.align.unwrap_or(1));
        let packed = self.packing.packed || member.packed;
        let pack = self.packing.pragma_pack.filter(|&pack| pack <= self.target.pointer_size());
        let align = if packed { 1 } else { ty.natural_align.min(pack.unwrap_or(MAX_ALIGN)) }.max(required);
        let Some(width) = member.bit_width.map(u128::from) else {
            return self.place_whole(member, ty, align);
        };
        if width == 0 && self.storage.is_none() {
            return self.next();
        }
        if self.kind == RecordKind::Union {
            self.storage = (width > 0).then_some(BitStorage { bits: ty.bits, unused: 0 });
            return self.occupy(0, ty.bits);
        }
        self.continue_storage(ty, width).unwrap_or_else(|| {
            self.align = self.align.max(align);
            self.start_storage(ty, width, align)
        })
    }

    fn place_whole(&mut self, member: &Member, ty: &MemberType, align: u64) -> u128 {
        self.required_align = self.required_align.max(ty.required_align).max(member.align.unwrap_or(1));
        self.storage = None;
        self.align = self.align.max(align);
        self.occupy(aligned(self.next(), align), ty.bits)
    }

    /// Puts a bit-field in the open storage, if that has its type's size and enough room.
    fn continue_storage(&mut self, ty: &MemberType, width: u128) -> Option<u128> {
        let storage = self
            .storage
            .as_mut()
            .filter(|storage| storage.bits == ty.bits && (1..=storage.unused).contains(&width))?;
        let start = self.bits - storage.unused;
        storage.unused -= width;
        Some(start)
    }

    /// Puts a bit-field in new storage. One of width 0 only closes the old storage.
    fn start_storage(&mut self, ty: &MemberType, width: u128, align: u64) -> u128 {
        self.storage = (width > 0).then_some(BitStorage { bits: ty.bits, unused: ty.bits - width });
        self.occupy(aligned(self.next(), align), self.storage.map_or(0, |storage| storage.bits))
    }

    fn next(&self) -> u128 {
        if self.kind == RecordKind::Struct { self.bits } else { 0 }
    }

    fn occupy(&mut self, start: u128, bits: u128) -> u128 {
        self.bits = self.bits.max(start + bits);
        start
    }

    fn capped(&self, align: u64) -> u64 {
        align.min(self.packing.pragma_pack.unwrap_or(MAX_ALIGN))
    }

    fn extent(&self, dialect: Dialect) -> Result<Extent> {
        let align = self.align.max(self.packing.align.unwrap_or(1));
        let size = match aligned(self.bits, align) / 8 {
            // Microsoft's C has no empty objects.
            0 if dialect == Dialect::Msvc && self.required_align < 4 => 4,
            0 if dialect == Dialect::Msvc => align.into(),
            size => size,
        };
        if size >> (8 * self.target.pointer_size() - 1) != 0 {
            bail!(Declaration, "the record is too large: {size} bytes");
        }
        Ok(Extent { size: size as u64, align })
    }
}

/// The first multiple of `align` bytes at or after `bit`.
fn aligned(bit: u128, align: u64) -> u128 {
    bit.next_multiple_of(8 * u128::from(align))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{Float, Record};

    fn member(name: &str, ty: Type, bit_width: Option<u64>) -> Member {
        Member { name: Some(name.into()), ty, bit_width, align: None, packed: false }
    }

    fn lay_out_struct(triple: &str, members: &[Member]) -> Result<Body> {
        lay_out(triple.parse()?, RecordKind::Struct, members, &Packing::default())
    }

    #[test]
    fn bit_fields_follow_the_target() {
        let members = [
            member("a", Type::int(Int::ULongLong), Some(5)),
            member("b", Type::int(Int::UInt), Some(32)),
            member("c", Type::int(Int::UChar), Some(7)),
        ];
        for (triple, size, offsets) in [
            ("x86_64-linux-gnu", 16, [0, 4, 8]),
            ("i686-linux-gnu", 12, [0, 4, 8]),
            ("x86_64-windows-msvc", 16, [0, 8, 12]),
            ("i686-windows-gnu", 16, [0, 8, 12]),
        ] {
            let body = lay_out_struct(triple, &members).unwrap();
            assert_eq!(body.extent.size, size, "{triple}");
            assert!(body.fields.iter().map(|field| field.offset).eq(offsets), "{triple}");
        }
    }

    #[test]
    fn ms_struct_aligns_doubles_on_32_bit_linux() {
        let double = Type::new(Kind::Float(Float::Double));
        let members = [member("a", Type::int(Int::Char), None), member("b", double, None)];
        let packing = Packing { ms_struct: Some(true), ..Packing::default() };
        let body =
            lay_out("i686-linux-gnu".parse().unwrap(), RecordKind::Struct, &members, &packing).unwrap();
        assert_eq!((body.extent, body.fields[1].offset), (Extent { size: 16, align: 8 }, 8));
    }

    #[test]
    fn mingw_judges_padding_by_the_bits_in_use() {
        let members = [
            member("a", Type::int(Int::UChar), None),
            member("b", Type::int(Int::UShort), Some(8)),
            Member { align: Some(2), ..member("c", Type::int(Int::ULongLong), Some(3)) },
        ];
        let packing = Packing { packed: true, ..Packing::default() };
        let body =
            lay_out("i686-windows-gnu".parse().unwrap(), RecordKind::Struct, &members, &packing).unwrap();
        assert_eq!((body.extent, body.fields[2].offset), (Extent { size: 11, align: 1 }, 3));
    }

    #[test]
    fn bad_members_are_named() {
        let int = Type::int(Int::Int);
        let incomplete = Type::new(Kind::Record(Record::new(RecordKind::Struct, Some("s".into()))));
        for (first, expected) in [
            (member("a", int.clone(), Some(33)), "member 'a': 33 bits do not fit"),
            (member("a", int.clone(), Some(0)), "width 0 cannot have a name"),
            (member("a", Type::new(Kind::Float(Float::Float)), Some(3)), "needs an integer type"),
            (member("a", int.array(None), None), "only the last member"),
            (member("a", incomplete, None), "'struct s' is incomplete"),
            (member("z", int.clone(), None), "two members are named 'z'"),
            (member("a", int.array(Some((1 << 29) - 1)), None), "too large"),
            (Member { align: Some(3), ..member("a", int.clone(), None) }, "not a power of two"),
        ] {
            let error =
                lay_out_struct("i686-linux-gnu", &[first, member("z", int.clone(), None)]).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }

    #[test]
    fn nesting_has_a_limit() {
        let mut ty = Type::int(Int::Int);
        let mut bodies = Vec::new();
        while let Ok(body) = lay_out_struct("x86_64-linux-gnu", &[member("a", ty, None)]) {
            let record = Record::new(RecordKind::Struct, None);
            bodies.push(record.define(body));
            ty = Type::new(Kind::Record(record));
        }
        assert_eq!(bodies.len(), MAX_DEPTH as usize);
    }
}
