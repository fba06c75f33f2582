//! One compilation unit as a tree of entries, with only the attributes that bear on declarations.

use std::ffi::CStr;
use std::ops::Deref;
use std::sync::Arc;

use gimli::{AttributeValue as Attr, DwTag, LittleEndian};

use super::dwarf::Sections;
use super::locations::{ParamLocation, spots};
use super::section::Section;
use crate::types::Name;

pub type Slice<'a> = gimli::EndianSlice<'a, LittleEndian>;

/// Where an entry or a unit starts in `.debug_info`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct EntryId {
    /// Whether in the file that `dwz` made, and not the library's own.
    pub is_shared: bool,
    pub offset: usize,
}

/// The `.debug_str` sections.
pub struct StringSections {
    pub own: Section,
    pub shared: Option<Section>,
}

/// The offset of a string, which is read only if it is wanted.
#[derive(Clone, Copy)]
enum StringOffset {
    Inline(usize),
    Own(usize),
    Shared(usize),
}

/// The languages whose functions follow C's rules differ in what their entries leave unsaid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// A function has a prototype only if its entry says so.
    C,
    /// C++ and Rust: every function has a prototype, and a tag is a type name.
    Prototyped,
    /// Assembly, whose entries show no parameters, or one that passes them its own way.
    Foreign,
}

/// Who wrote a unit. Each leaves out different things.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compiler {
    Gcc,
    Clang,
    Other,
}

pub struct EntryTree {
    pub language: Language,
    /// False for `-g1`, which makes every function look like `void f(void)`.
    pub has_types: bool,
    pub compiler: Compiler,
    /// Before version 16, clang describes a bit-field as wide as its type as a whole member, at the byte below.
    pub hides_bit_fields: bool,
    pub encoding: gimli::Encoding,
    /// In the order of the file: each is followed by its descendants.
    nodes: Vec<EntryData>,
    inline_strings: Vec<u8>,
    strings: Arc<StringSections>,
}

/// The attributes of an entry.
#[derive(Default)]
pub struct EntryData {
    pub id: EntryId,
    tag: u16,
    name: Option<StringOffset>,
    linkage_name: Option<StringOffset>,
    pub ty: Option<EntryId>,
    pub abstract_origin: Option<EntryId>,
    pub specification: Option<EntryId>,
    pub address: Option<u64>,
    pub location: Option<ParamLocation>,
    pub size: Option<u64>,
    pub align: Option<u64>,
    /// An enumerator's value, or the length of an array's dimension.
    pub number: Option<i128>,
    byte_offset: u64,
    data_bit_offset: Option<u64>,
    high_bit_offset: Option<u64>,
    pub bit_size: Option<u64>,
    pub encoding: Option<gimli::DwAte>,
    pub convention: Option<gimli::DwCc>,
    pub is_declaration: bool,
    pub is_external: bool,
    pub is_prototyped: bool,
    pub is_vector: bool,
    pub is_virtual: bool,
    /// A virtual method's place in its table.
    pub slot: Option<u32>,
    pub is_enum_class: bool,
    /// Whether the compiler made it up, or `= default` asked it to.
    pub is_implicit: bool,
    /// Whether an attribute has a form that is not followed: a computed offset, a type unit.
    pub is_unreadable: bool,
    parent: usize,
    /// The index after its last descendant.
    end: usize,
}

/// An entry, which keeps its unit.
#[derive(Clone)]
pub struct Entry {
    pub unit: Arc<EntryTree>,
    index: usize,
}

impl EntryTree {
    pub fn parse(start: EntryId, sections: &Sections, strings: Arc<StringSections>) -> gimli::Result<Self> {
        let header = gimli::DebugInfo::new(&sections.info, LittleEndian)
            .header_from_offset(gimli::DebugInfoOffset(start.offset))?;
        let abbreviations =
            header.abbreviations(&gimli::DebugAbbrev::new(&sections.abbreviations, LittleEndian))?;
        let mut entries = header.entries_raw(&abbreviations, None)?;
        let mut builder = TreeBuilder {
            unit: Self {
                language: Language::C,
                has_types: false,
                compiler: Compiler::Other,
                hides_bit_fields: false,
                encoding: header.encoding(),
                nodes: Vec::new(),
                inline_strings: Vec::new(),
                strings,
            },
            start,
            sections,
            strings_base: gimli::DebugStrOffsetsBase(0),
            addresses_base: gimli::DebugAddrBase(0),
        };
        let (mut ancestors, mut attributes) = (Vec::new(), Vec::new());
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset().0, entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            let depth = usize::try_from(depth).unwrap_or(0);
            ancestors.truncate(depth);
            let parent = ancestors.last().copied().unwrap_or(0);
            let in_function =
                builder.unit.nodes.get(parent).is_some_and(|it| it.tag() == gimli::DW_TAG_subprogram);
            if depth > ancestors.len() || (in_function && describes_code(abbreviation.tag())) {
                entries.skip_attributes(abbreviation.attributes())?;
                continue;
            }
            entries.read_attributes(abbreviation.attributes(), &mut attributes)?;
            if depth == 0 {
                builder.read_root(&attributes)?;
            }
            let index = builder.unit.nodes.len();
            let id = EntryId { offset: start.offset + offset, ..start };
            let mut node =
                EntryData { id, tag: abbreviation.tag().0, parent, end: index + 1, ..EntryData::default() };
            attributes.iter().try_for_each(|attribute| builder.read(&mut node, attribute))?;
            builder.unit.has_types |= node.ty.is_some();
            builder.unit.nodes.push(node);
            ancestors.push(index);
        }
        let mut unit = builder.unit;
        for index in (0..unit.nodes.len()).rev() {
            let EntryData { parent, end, .. } = unit.nodes[index];
            unit.nodes[parent].end = unit.nodes[parent].end.max(end);
        }
        Ok(unit)
    }

    /// The entry at `id`, if that is in this unit.
    pub fn entry(self: &Arc<Self>, id: EntryId) -> Option<Entry> {
        let index = self.nodes.binary_search_by_key(&id.offset, |node| node.id.offset).ok()?;
        (self.nodes[index].id == id).then(|| Entry { unit: self.clone(), index })
    }

    pub fn root(self: &Arc<Self>) -> Option<Entry> {
        (!self.nodes.is_empty()).then(|| Entry { unit: self.clone(), index: 0 })
    }

    fn text(&self, text: StringOffset) -> Option<&str> {
        let bytes = match text {
            StringOffset::Inline(offset) => self.inline_strings.get(offset..),
            StringOffset::Own(offset) => self.strings.own.get(offset..),
            StringOffset::Shared(offset) => self.strings.shared.as_ref()?.get(offset..),
        };
        CStr::from_bytes_until_nul(bytes?).ok()?.to_str().ok()
    }
}

/// Whether a child of a function tells of its body, which is most of what a unit holds.
fn describes_code(tag: DwTag) -> bool {
    use gimli::*;
    [DW_TAG_variable, DW_TAG_lexical_block, DW_TAG_inlined_subroutine, DW_TAG_label].contains(&tag)
        || [DW_TAG_call_site, DW_TAG_GNU_call_site].contains(&tag)
}

struct TreeBuilder<'a> {
    unit: EntryTree,
    start: EntryId,
    sections: &'a Sections,
    strings_base: gimli::DebugStrOffsetsBase,
    addresses_base: gimli::DebugAddrBase,
}

impl TreeBuilder<'_> {
    fn read_root(&mut self, attributes: &[gimli::Attribute<Slice>]) -> gimli::Result<()> {
        for attribute in attributes {
            match attribute.value() {
                Attr::DebugStrOffsetsBase(base) => self.strings_base = base,
                Attr::DebugAddrBase(base) => self.addresses_base = base,
                Attr::Language(language) => self.unit.language = Language::of(language),
                _ => {}
            }
        }
        if let Some(producer) = attributes.iter().find(|it| it.name() == gimli::DW_AT_producer) {
            let producer = self.text(producer.value())?.and_then(|text| self.unit.text(text));
            let producer = producer.unwrap_or_default();
            let clang = producer.split_once("clang version ").map(|(_, version)| version.split('.').next());
            (self.unit.compiler, self.unit.hides_bit_fields) = match clang {
                _ if producer.starts_with("GNU ") => (Compiler::Gcc, false),
                Some(major) => (Compiler::Clang, major.and_then(|major| major.parse().ok()) < Some(16)),
                None => (Compiler::Other, false),
            };
        }
        Ok(())
    }

    fn read(&mut self, node: &mut EntryData, attribute: &gimli::Attribute<Slice>) -> gimli::Result<()> {
        let value = attribute.raw_value();
        let (number, flag) = (value.udata_value(), value != Attr::Flag(false));
        let signed =
            if let Attr::Sdata(number) = value { Some(number.into()) } else { number.map(i128::from) };
        match attribute.name() {
            gimli::DW_AT_name => node.name = self.text(value)?,
            gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name => {
                node.linkage_name = self.text(value)?
            }
            gimli::DW_AT_type => {
                node.ty = self.referred(value);
                node.is_unreadable |= node.ty.is_none();
            }
            gimli::DW_AT_abstract_origin => node.abstract_origin = self.referred(value),
            gimli::DW_AT_specification => node.specification = self.referred(value),
            gimli::DW_AT_low_pc => node.address = self.address(value)?,
            gimli::DW_AT_location => {
                node.location = match attribute.value() {
                    Attr::Exprloc(expression) => {
                        Some(ParamLocation::Fixed(spots(expression, self.unit.encoding)))
                    }
                    Attr::LocationListsRef(list) => Some(ParamLocation::List(list.0)),
                    _ => None,
                }
            }
            gimli::DW_AT_byte_size => node.size = number,
            gimli::DW_AT_alignment => node.align = number,
            gimli::DW_AT_const_value | gimli::DW_AT_count => node.number = signed,
            // GCC writes the bound of an empty array as an unsigned -1.
            gimli::DW_AT_upper_bound => {
                node.number =
                    signed.map(|last| (last + 1) % (1 << (8 * self.unit.encoding.address_size.min(8))))
            }
            gimli::DW_AT_data_member_location => {
                match number.or_else(|| operand(value, gimli::DW_OP_plus_uconst)) {
                    Some(offset) => node.byte_offset = offset,
                    None => node.is_unreadable = true,
                }
            }
            gimli::DW_AT_data_bit_offset => node.data_bit_offset = number,
            gimli::DW_AT_bit_offset => node.high_bit_offset = signed.map(|bits| bits as u64),
            gimli::DW_AT_bit_size => node.bit_size = number,
            gimli::DW_AT_encoding => node.encoding = value.u8_value().map(gimli::DwAte),
            gimli::DW_AT_calling_convention => node.convention = value.u8_value().map(gimli::DwCc),
            gimli::DW_AT_declaration => node.is_declaration = flag,
            gimli::DW_AT_external => node.is_external = flag,
            gimli::DW_AT_prototyped => node.is_prototyped = flag,
            gimli::DW_AT_GNU_vector => node.is_vector = flag,
            gimli::DW_AT_enum_class => node.is_enum_class = flag,
            gimli::DW_AT_virtuality => node.is_virtual = number != Some(0),
            gimli::DW_AT_vtable_elem_location => {
                node.slot = operand(value, gimli::DW_OP_constu)
                    .and_then(|slot| u16::try_from(slot).ok())
                    .map(u32::from)
            }
            gimli::DW_AT_artificial => node.is_implicit |= flag,
            gimli::DW_AT_defaulted => {
                node.is_implicit |= number == Some(gimli::DW_DEFAULTED_in_class.0.into())
            }
            gimli::DW_AT_signature => node.is_unreadable = true,
            _ => {}
        }
        Ok(())
    }

    fn text(&mut self, value: Attr<Slice>) -> gimli::Result<Option<StringOffset>> {
        let in_this_file = if self.start.is_shared { StringOffset::Shared } else { StringOffset::Own };
        Ok(Some(match value {
            Attr::String(bytes) => {
                let offset = self.unit.inline_strings.len();
                self.unit.inline_strings.extend(bytes.iter().chain(&[0]));
                StringOffset::Inline(offset)
            }
            Attr::DebugStrRef(offset) => in_this_file(offset.0),
            Attr::DebugStrRefSup(offset) => StringOffset::Shared(offset.0),
            Attr::DebugStrOffsetsIndex(index) => {
                let offsets =
                    gimli::DebugStrOffsets::from(Slice::new(&self.sections.string_offsets, LittleEndian));
                in_this_file(offsets.get_str_offset(self.unit.encoding.format, self.strings_base, index)?.0)
            }
            _ => return Ok(None),
        }))
    }

    fn referred(&self, value: Attr<Slice>) -> Option<EntryId> {
        match value {
            Attr::UnitRef(offset) => {
                Some(EntryId { offset: self.start.offset.checked_add(offset.0)?, ..self.start })
            }
            Attr::DebugInfoRef(offset) => Some(EntryId { offset: offset.0, ..self.start }),
            Attr::DebugInfoRefSup(offset) => Some(EntryId { is_shared: true, offset: offset.0 }),
            _ => None,
        }
    }

    fn address(&self, value: Attr<Slice>) -> gimli::Result<Option<u64>> {
        let table = gimli::DebugAddr::from(Slice::new(&self.sections.addresses, LittleEndian));
        let address = match value {
            Attr::Addr(address) => address,
            Attr::DebugAddrIndex(index) => {
                table.get_address(self.unit.encoding.address_size, self.addresses_base, index)?
            }
            _ => 0,
        };
        // A linker writes zero for code that it dropped or merged with identical code.
        Ok((address != 0).then_some(address))
    }
}

/// The number in an expression of one `operation`, such as a member's location as DWARF 2 writes it.
fn operand(value: Attr<Slice>, operation: gimli::DwOp) -> Option<u64> {
    let expression = value.exprloc_value()?.0;
    let mut operand = Slice::new(expression.slice().strip_prefix(&[operation.0])?, LittleEndian);
    gimli::Reader::read_uleb128(&mut operand).ok().filter(|_| operand.is_empty())
}

impl Language {
    fn of(language: gimli::DwLang) -> Self {
        match language {
            gimli::DW_LANG_C89 | gimli::DW_LANG_C | gimli::DW_LANG_C99 | gimli::DW_LANG_C11 => Self::C,
            gimli::DW_LANG_C17 | gimli::DW_LANG_C23 | gimli::DW_LANG_ObjC => Self::C,
            gimli::DW_LANG_Rust => Self::Prototyped,
            _ if language.static_string().is_some_and(|name| name.contains("C_plus_plus")) => {
                Self::Prototyped
            }
            _ => Self::Foreign,
        }
    }
}

impl EntryData {
    pub fn tag(&self) -> DwTag {
        DwTag(self.tag)
    }

    pub fn is_record(&self) -> bool {
        [gimli::DW_TAG_structure_type, gimli::DW_TAG_class_type, gimli::DW_TAG_union_type]
            .contains(&self.tag())
    }

    /// The lowest bit of a member whose type has `type_size` bytes.
    pub fn bit_position(&self, type_size: u64) -> u64 {
        let start = self.byte_offset.wrapping_mul(8);
        match (self.data_bit_offset, self.high_bit_offset.zip(self.bit_size)) {
            (Some(position), _) => position,
            // Before DWARF 5 bits are counted down from the top of a storage unit, even below zero.
            (None, Some((above, width))) => {
                let top = start.wrapping_add(self.size.unwrap_or(type_size).wrapping_mul(8));
                top.wrapping_sub(above).wrapping_sub(width)
            }
            (None, None) => start,
        }
    }
}

impl Entry {
    pub fn name(&self) -> Option<&str> {
        self.unit.text(self.name?)
    }

    /// Its name as a C identifier, which `vector<int>` and `_vptr.Shape` are not.
    pub fn identifier(&self) -> Option<Name> {
        Some(self.name()?.replace(|c: char| !c.is_alphanumeric() && c != '$', "_").into())
    }

    pub fn linkage_name(&self) -> Option<&str> {
        self.unit.text(self.linkage_name?)
    }

    /// The entry that holds it, unless that is the unit.
    pub fn scope(&self) -> Option<Entry> {
        (self.parent != 0).then(|| Entry { unit: self.unit.clone(), index: self.parent })
    }

    /// `name` as C++ spells it for a sibling of this entry: `geo::Point`.
    pub fn qualify(&self, name: &str) -> String {
        let scopes: Vec<Entry> = std::iter::successors(self.scope(), Entry::scope).collect();
        let mut parts: Vec<&str> = scopes.iter().rev().filter_map(Entry::name).collect();
        if self.unit.language == Language::C && !scopes.iter().any(|it| it.tag() == gimli::DW_TAG_namespace) {
            parts.clear();
        }
        parts.push(name);
        parts.join("::")
    }

    pub fn children(&self) -> impl Iterator<Item = Entry> + use<> {
        let (unit, end) = (self.unit.clone(), self.end);
        let at = move |index: usize| (index < end).then(|| Entry { unit: unit.clone(), index });
        std::iter::successors(at(self.index + 1), move |child| at(child.end))
    }
}

impl Deref for Entry {
    type Target = EntryData;

    fn deref(&self) -> &EntryData {
        &self.unit.nodes[self.index]
    }
}
