//! Structs and unions.
//!
//! A record refers to its members weakly, and whoever defined it (a scope, a debug-info reader)
//! keeps the [`Body`]. So records that point at each other are still freed, and dropping the
//! body undoes a definition.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, Weak};

use super::{Class, Kind, Name, Provenance, Type};
use crate::target::{Extent, Target};
use crate::{Error, Result, error};

/// Whether members follow or overlap each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum RecordKind {
    Struct,
    Union,
}

/// A struct or union, which may be named before its members are known. `==` is identity.
pub struct Record {
    /// Struct or union.
    pub kind: RecordKind,
    /// The name after `struct` or `union`.
    pub tag: Option<Name>,
    /// Its members, or why they can never be known.
    members: RwLock<Result<Weak<Body>>>,
    provenance: RwLock<Option<Provenance>>,
    typedef_name: OnceLock<Name>,
}

/// A record's members, laid out for one target.
#[derive(Clone, Debug)]
pub struct Body {
    /// The members in order, with anonymous records and unnamed bit-fields.
    pub fields: Vec<Field>,
    /// The record's size and alignment.
    pub extent: Extent,
    /// The largest alignment that an attribute asks for, on the record or inside it; else 1.
    pub required_align: u64,
    /// The alignment that its members alone give it, by which AArch64 passes it.
    pub member_align: u64,
    /// How many records and arrays are nested in it by value: at most [`super::MAX_DEPTH`].
    pub depth: u32,
    /// What C++ or COM adds to it.
    pub class: Option<Arc<Class>>,
}

/// One member of a record.
#[derive(Clone, Debug)]
pub struct Field {
    /// `None` for an anonymous record or an unnamed bit-field.
    pub name: Option<Name>,
    /// Its declared type.
    pub ty: Type,
    /// Where it starts. For a bit-field, the byte that holds its lowest bit.
    pub offset: u64,
    /// Its bits, if it is a bit-field.
    pub bits: Option<BitField>,
}

/// Which bits a bit-field takes, from its field's offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BitField {
    /// The lowest bit, below 8.
    pub shift: u8,
    /// How many bits.
    pub width: u8,
}

impl Record {
    /// A record with no members yet.
    pub fn new(kind: RecordKind, tag: Option<Name>) -> Arc<Self> {
        let (members, provenance) = (RwLock::new(Ok(Weak::new())), RwLock::default());
        Arc::new(Self { kind, tag, members, provenance, typedef_name: OnceLock::new() })
    }

    /// Gives the record its members, for as long as the result is kept.
    #[must_use = "the record is incomplete again once its body is dropped"]
    pub fn define(&self, body: Body) -> Arc<Body> {
        let body = Arc::new(body);
        self.set(Ok(Arc::downgrade(&body)));
        body
    }

    /// Says why the members cannot be known. Pointers to the record stay usable.
    pub fn mark_unusable(&self, reason: Error) {
        self.set(Err(reason));
    }

    fn set(&self, members: Result<Weak<Body>>) {
        *self.members.write().unwrap_or_else(PoisonError::into_inner) = members;
    }

    /// Says where it was defined, or until then where it was first named.
    pub fn set_provenance(&self, provenance: Provenance) {
        *self.provenance.write().unwrap_or_else(PoisonError::into_inner) = Some(provenance);
    }

    pub(super) fn provenance(&self) -> Option<Provenance> {
        self.provenance.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Notes a typedef name for it. The first one counts.
    pub fn note_typedef(&self, name: &Name) {
        self.typedef_name.get_or_init(|| name.clone());
    }

    pub(super) fn typedef_name(&self) -> Option<&Name> {
        self.typedef_name.get()
    }

    fn definition(&self) -> Result<Option<Arc<Body>>> {
        let members = self.members.read().unwrap_or_else(PoisonError::into_inner);
        members.as_ref().map(Weak::upgrade).map_err(Error::clone)
    }

    /// Whether its members are known.
    pub fn is_defined(&self) -> bool {
        let members = self.members.read().unwrap_or_else(PoisonError::into_inner);
        members.as_ref().ok().and_then(Weak::upgrade).is_some_and(|body| body.flaw().is_none())
    }

    /// Why its members cannot be used, if they were declared.
    pub fn flaw(&self) -> Option<Error> {
        self.definition().map_or_else(Some, |body| body?.flaw().cloned())
    }

    /// Its members, or why they are not known.
    pub fn body(&self) -> Result<Arc<Body>> {
        let body = self.definition()?;
        let body =
            body.ok_or_else(|| error!(Type, "'{self}' is incomplete: its members are not declared"))?;
        body.flaw().cloned().map_or(Ok(body), Err)
    }

    /// The class that C++ or the Win32 table declared it as.
    pub fn declared_class(&self) -> Option<Arc<Class>> {
        self.definition().ok()??.class.clone()
    }

    /// The class that it was declared as, or that its table of functions makes it in C.
    pub fn class(&self, target: Target) -> Option<Arc<Class>> {
        let body = self.definition().ok()??;
        let declared = body.class.clone();
        let in_c = || Class::of_c_table(self, body.fields.first()?, target).map(Arc::new);
        declared.clone().filter(|class| !class.methods.is_empty()).or_else(in_c).or(declared)
    }
}

impl Body {
    /// A record of `fields` that holds no other, and about which no attribute says anything.
    pub fn of(fields: Vec<Field>, extent: Extent) -> Self {
        Self { fields, extent, required_align: 1, member_align: extent.align, depth: 1, class: None }
    }

    fn flaw(&self) -> Option<&Error> {
        self.class.as_ref()?.flaw.as_ref()
    }

    /// Every field that has a name, with those of anonymous members lifted into this record.
    pub fn named_fields(&self) -> Result<Vec<Field>> {
        let mut named = Vec::with_capacity(self.fields.len());
        for field in &self.fields {
            match (&field.name, field.ty.kind()) {
                (Some(_), _) => named.push(field.clone()),
                (None, Kind::Record(inner)) => {
                    let lifted = inner.body()?.named_fields()?.into_iter();
                    named.extend(lifted.map(|inner| {
                        let ty = if field.ty.is_const() { inner.ty.constant() } else { inner.ty };
                        Field { offset: field.offset + inner.offset, ty, ..inner }
                    }));
                }
                (None, _) => {}
            }
        }
        Ok(named)
    }
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Record {}

impl Hash for Record {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keyword = if self.kind == RecordKind::Struct { "struct" } else { "union" };
        write!(f, "{keyword} {}", self.tag.as_deref().unwrap_or("<anonymous>"))
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
