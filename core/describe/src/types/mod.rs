//! C types: immutable, shared, and free of any table. A size exists only for a [`Target`].

mod bound;
mod class;
mod compare;
mod guid;
mod provenance;
mod record;
mod signature;
pub(crate) mod windows;

use std::sync::Arc;

pub use bound::{Access, Bound, Count};
pub use class::{Class, DELETE, DESTROY, Dispatch, Method, TABLE_POINTER, Traits, UNKNOWN_METHODS};
pub use guid::Guid;
pub use provenance::Provenance;
pub use record::{BitField, Body, Field, Record, RecordKind};
pub use signature::{Convention, Direction, Format, FormatKind, Param, Signature};

use crate::target::{Extent, Target};
use crate::{Result, bail, error};

/// An identifier.
pub type Name = Arc<str>;

/// How deep one type may lie inside another. Code that walks a type may recurse this far.
pub const MAX_DEPTH: u32 = 200;

/// How many typedef names a type remembers beneath its own. The innermost are the ones with conventions.
const MAX_INNER_ALIASES: usize = 16;
/// The depth of the deepest callback type whose text follows its function's encoding.
const MAX_ENCODED_DEPTH: u32 = 6;
/// The encoding of a stdcall function's `char *` on Windows, which may be the ANSI code page or UTF-8.
pub const UNSTATED_ENCODING: &str = "unstated";

/// An integer type. The wide character types are their own, as in C++, because text converts to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Int {
    Char,
    SChar,
    UChar,
    Short,
    UShort,
    Int,
    UInt,
    Long,
    ULong,
    LongLong,
    ULongLong,
    Int128,
    UInt128,
    WChar,
    Char16,
    Char32,
}

/// A real floating type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Float {
    Half,
    Float,
    Double,
    LongDouble,
    Float128,
}

/// An enumeration.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Enum {
    /// The name after `enum`.
    pub tag: Option<Name>,
    /// The integer type that holds it.
    pub underlying: Int,
    /// Its enumerators, in order.
    pub values: Vec<(Name, i128)>,
    /// Where it was declared.
    pub provenance: Option<Provenance>,
}

/// What a type is, apart from its qualifiers and typedef name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// `void`.
    Void,
    /// `_Bool`.
    Bool,
    /// An integer.
    Int(Int),
    /// A real floating type.
    Float(Float),
    /// `_Complex`.
    Complex(Float),
    /// An enumeration.
    Enum(Arc<Enum>),
    /// A pointer to the type.
    Pointer(Type),
    /// An array of the type, with its length unless that is left open.
    Array(Type, Option<u64>),
    /// A SIMD vector of so many elements.
    Vector(Type, u64),
    /// A struct or union.
    Record(Arc<Record>),
    /// A function.
    Function(Arc<Signature>),
    /// `va_list`.
    VaList,
}

/// A C type. Cloning is cheap.
///
/// `==` asks whether two types are spelt alike and name the very same records.
/// [`Type::is_compatible`] asks C's question.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type(Arc<TypeData>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct TypeData {
    kind: Kind,
    alias: Option<Name>,
    /// The typedef names that `alias` was defined through, innermost first.
    inner_aliases: Option<Arc<[Name]>>,
    align: Option<u32>,
    depth: u32,
    is_const: bool,
    is_text: bool,
    /// How many `&` a pointer was declared with, in C++.
    ampersands: u8,
    encoding: Option<&'static str>,
}

impl std::hash::Hash for TypeData {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.is_const.hash(state);
        // A typedef is hashed by its name, because what it stands for may be exponentially large.
        match &self.alias {
            Some(alias) => alias.hash(state),
            None => self.kind.hash(state),
        }
    }
}

impl Type {
    /// The unqualified type of `kind`. Whoever builds types from input checks [`Type::depth`].
    pub fn new(kind: Kind) -> Self {
        let depth = match &kind {
            Kind::Pointer(inner) | Kind::Array(inner, _) | Kind::Vector(inner, _) => inner.0.depth + 1,
            Kind::Function(signature) => signature.types().map(|ty| ty.0.depth).max().unwrap_or(0) + 1,
            _ => 0,
        };
        Self(Arc::new(TypeData {
            kind,
            alias: None,
            inner_aliases: None,
            align: None,
            depth,
            is_const: false,
            is_text: false,
            ampersands: 0,
            encoding: None,
        }))
    }

    /// An integer type.
    pub fn int(int: Int) -> Self {
        Self::new(Kind::Int(int))
    }

    /// `str` for [`Int::Char`] and `wstr` for [`Int::WChar`]: a pointer that scripts receive as text.
    pub fn text(letter: Int) -> Self {
        let name = if letter == Int::Char { "str" } else { "wstr" };
        Self::int(letter).constant().pointer().aliased(name.into()).edited(|node| node.is_text = true)
    }

    /// A pointer to this type.
    pub fn pointer(&self) -> Self {
        Self::new(Kind::Pointer(self.clone()))
    }

    /// A C++ reference to this type, which is a pointer to all but the choice among overloads.
    pub fn reference(&self, is_rvalue: bool) -> Self {
        self.pointer().edited(|node| node.ampersands = 1 + u8::from(is_rvalue))
    }

    /// Whether [`Type::reference`] made it.
    pub fn is_reference(&self) -> bool {
        self.0.ampersands > 0
    }

    /// Whether it was declared with `&&`.
    pub fn is_rvalue_reference(&self) -> bool {
        self.0.ampersands > 1
    }

    /// An array of this type.
    pub fn array(&self, length: Option<u64>) -> Self {
        Self::new(Kind::Array(self.clone(), length))
    }

    /// This type with `const`. As in C, a const array is an array of const elements.
    pub fn constant(&self) -> Self {
        match self.kind() {
            _ if self.is_const() => self.clone(),
            Kind::Array(element, length) => self.edited(|node| {
                node.kind = Kind::Array(element.constant(), *length);
                (node.alias, node.inner_aliases) = (None, None);
            }),
            _ => self.edited(|node| node.is_const = true),
        }
    }

    /// This type without its own `const`.
    pub fn unqualified(&self) -> Self {
        if self.0.is_const { self.edited(|node| node.is_const = false) } else { self.clone() }
    }

    /// This type under a typedef name, which messages then use.
    pub fn aliased(&self, name: Name) -> Self {
        self.edited(|node| {
            let inner = node.inner_aliases.as_deref().unwrap_or_default();
            if let Some(outer) = node.alias.replace(name).filter(|_| inner.len() < MAX_INNER_ALIASES) {
                node.inner_aliases = Some(inner.iter().cloned().chain([outer]).collect());
            }
        })
    }

    /// This type without its typedef names.
    pub fn unaliased(&self) -> Self {
        self.edited(|node| (node.alias, node.inner_aliases) = (None, None))
    }

    /// This type with the alignment that an attribute on a typedef gives it.
    pub fn aligned(&self, align: u32) -> Self {
        self.edited(|node| node.align = Some(align))
    }

    /// This type with the name of an encoding on each byte type that it leads to, outside records.
    pub fn with_encoding(&self, encoding: &'static str) -> Self {
        self.edited(|node| match &mut node.kind {
            Kind::Int(Int::Char | Int::SChar | Int::UChar) => node.encoding = Some(encoding),
            Kind::Pointer(inner) | Kind::Array(inner, _) => *inner = inner.with_encoding(encoding),
            // Typedefs can nest signatures so that a walk of all of them would never end.
            Kind::Function(signature) if node.depth <= MAX_ENCODED_DEPTH => {
                *signature = Arc::new(signature.with_encoding(encoding));
            }
            _ => {}
        })
    }

    /// Whether it is a type for text alone. A signed or unsigned `char` is as often a small number.
    pub fn is_character(&self) -> bool {
        matches!(self.kind(), Kind::Int(Int::Char | Int::WChar | Int::Char16 | Int::Char32))
    }

    /// What [`Type::with_encoding`] put on it.
    pub fn encoding(&self) -> Option<&'static str> {
        self.0.encoding
    }

    fn edited(&self, edit: impl FnOnce(&mut TypeData)) -> Self {
        let mut node = TypeData::clone(&self.0);
        edit(&mut node);
        Self(Arc::new(node))
    }

    /// What the type is.
    pub fn kind(&self) -> &Kind {
        &self.0.kind
    }

    /// The typedef name that it was written with.
    pub fn alias(&self) -> Option<&Name> {
        self.0.alias.as_ref()
    }

    /// Whether one of `names` is its typedef name, or one that this was defined through.
    ///
    /// After `typedef BSTR Title;`, a `Title` is named `BSTR`. It allocates nothing. For `const BYTE *`
    /// and `LPBYTE`, ask the pointee.
    pub fn is_named(&self, names: &[&str]) -> bool {
        let inner = self.0.inner_aliases.as_deref().unwrap_or_default();
        self.alias().into_iter().chain(inner).any(|alias| names.contains(&&**alias))
    }

    /// The alignment set by [`Type::aligned`].
    pub fn explicit_align(&self) -> Option<u32> {
        self.0.align
    }

    /// Whether it is `const`, or an array of `const`.
    pub fn is_const(&self) -> bool {
        self.0.is_const || matches!(self.kind(), Kind::Array(element, _) if element.is_const())
    }

    /// Whether it is `str` or `wstr`.
    pub fn is_text(&self) -> bool {
        self.0.is_text
    }

    /// How many pointers, arrays and functions are nested in it.
    pub fn depth(&self) -> u32 {
        self.0.depth
    }

    /// What it points to, if it is a pointer.
    pub fn pointee(&self) -> Option<&Type> {
        if let Kind::Pointer(pointee) = self.kind() { Some(pointee) } else { None }
    }

    /// The integer type that holds it, if it is an integer or an enumeration.
    pub fn as_int(&self) -> Option<Int> {
        match self.kind() {
            Kind::Int(int) => Some(*int),
            Kind::Enum(enumeration) => Some(enumeration.underlying),
            _ => None,
        }
    }

    /// The record that it is.
    pub fn as_record(&self) -> Option<&Arc<Record>> {
        if let Kind::Record(record) = self.kind() { Some(record) } else { None }
    }

    /// The type of its elements, if it is an array.
    pub fn element(&self) -> Option<&Type> {
        if let Kind::Array(element, _) = self.kind() { Some(element) } else { None }
    }

    /// This type, then its element type for as long as that is an array.
    pub fn array_levels(&self) -> impl Iterator<Item = &Type> {
        std::iter::successors(Some(self), |ty| ty.element())
    }

    /// The record that it is, or is an array of.
    pub fn record_inside(&self) -> Option<&Arc<Record>> {
        self.array_levels().last()?.as_record()
    }

    /// Its signature, if it is a function or points to one.
    pub fn signature(&self) -> Option<&Arc<Signature>> {
        match self.pointee().unwrap_or(self).kind() {
            Kind::Function(signature) => Some(signature),
            _ => None,
        }
    }

    /// Its extent as a member of a record, where a flexible array has no size.
    pub fn member_extent(&self, target: Target) -> Result<Extent> {
        match self.kind() {
            Kind::Array(element, None) => Ok(Extent { size: 0, ..element.extent(target)? }),
            _ => self.extent(target),
        }
    }

    /// Its [`Type::member_extent`] without any alignment that a typedef gives it.
    pub fn natural_extent(&self, target: Target) -> Result<Extent> {
        let bare = self.0.align.map(|_| Self::new(self.kind().clone()));
        bare.as_ref().unwrap_or(self).member_extent(target)
    }

    /// Its size and alignment on `target`, or why it has none.
    pub fn extent(&self, target: Target) -> Result<Extent> {
        let repeated = |element: &Type, count: u64| {
            let Extent { size, align } = element.extent(target)?;
            let limit = u64::MAX >> (65 - 8 * target.pointer_size());
            let size = size.checked_mul(count).filter(|&size| size <= limit);
            size.map(|size| Extent { size, align })
                .ok_or_else(|| error!(Declaration, "'{self}' is too large"))
        };
        let natural = match self.kind() {
            Kind::Bool => Extent { size: 1, align: 1 },
            Kind::Int(int) => target.int(*int),
            Kind::Enum(enumeration) => target.int(enumeration.underlying),
            Kind::Float(float) => target.float(*float),
            Kind::Complex(float) => Extent { size: 2 * target.float(*float).size, ..target.float(*float) },
            Kind::Pointer(_) => target.pointer(),
            Kind::VaList => target.va_list(),
            Kind::Array(element, Some(length)) => repeated(element, *length)?,
            Kind::Vector(element, length) => target.vector(repeated(element, *length)?.size),
            Kind::Record(record) => record.body()?.extent,
            Kind::Void | Kind::Array(_, None) | Kind::Function(_) => bail!(Type, "'{self}' has no size"),
        };
        Ok(Extent { align: self.0.align.map_or(natural.align, u64::from), ..natural })
    }
}
