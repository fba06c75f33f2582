//! A record's members, with a table that finds one by name in a few instructions.

use super::{Form, Kept, Namespace, Shape};
use crate::suggest::did_you_mean;
use crate::types::{BitField, Field, Name, Record, RecordKind};
use crate::{Error, ErrorKind, Result, error};

/// One member of a record.
#[derive(Clone)]
pub struct Member {
    /// Its name; empty for an anonymous record.
    pub name: Name,
    /// Where it starts.
    pub offset: usize,
    /// Its bits, if it is a bit-field.
    pub bits: Option<BitField>,
    /// Whether it is an array at the end of a struct, where more elements may follow.
    pub is_tail: bool,
    pub(super) shape: Kept<Shape>,
    key: u64,
}

impl Member {
    /// Its type.
    #[inline(always)]
    pub fn shape(&self) -> &Shape {
        self.shape.get()
    }

    /// Whether it is a flexible array member, in the standard's spelling or GCC's `[0]`.
    pub fn is_flexible(&self) -> bool {
        self.is_tail && self.shape().length().unwrap_or(0) == 0
    }
}

/// The members of one record.
pub struct Fields {
    /// Whether they overlap.
    pub is_union: bool,
    direct: Vec<Member>,
    named: Vec<Member>,
    /// Open addressing: each bucket is empty (`u32::MAX`) or an index into `named`.
    buckets: Vec<u32>,
}

impl Fields {
    pub(super) fn new(namespace: &Namespace, record: &Record) -> Result<Self> {
        let body = record.body()?;
        let last = body.fields.last().filter(|_| record.kind == RecordKind::Struct).map(|field| &field.name);
        let member = |field: &Field| {
            let (name, shape) = (field.name.clone().unwrap_or_default(), namespace.shape(&field.ty));
            Member {
                key: key(name.as_bytes()),
                name,
                offset: field.offset as usize,
                bits: field.bits,
                is_tail: shape.form == Form::Array && last == Some(&field.name),
                shape: Kept::new(shape),
            }
        };
        let is_padding = |field: &&Field| field.name.is_none() && field.bits.is_some();
        let direct = body.fields.iter().filter(|field| !is_padding(field)).map(member).collect();
        let named: Vec<Member> = body.named_fields()?.iter().map(member).collect();
        let mut buckets = vec![u32::MAX; (4 * named.len() + 1).next_power_of_two()];
        for (index, member) in named.iter().enumerate() {
            let mut bucket = first_bucket(member.key);
            while buckets[bucket % buckets.len()] != u32::MAX {
                bucket += 1;
            }
            let count = buckets.len();
            buckets[bucket % count] = index as u32;
        }
        Ok(Self { is_union: record.kind == RecordKind::Union, direct, named, buckets })
    }

    /// The members that an initialiser list fills, in order. An anonymous record is one of them.
    pub fn direct(&self) -> &[Member] {
        &self.direct
    }

    /// The members that have names, those inside anonymous records too.
    pub fn named(&self) -> &[Member] {
        &self.named
    }

    /// The flexible array member, if there is one.
    #[inline]
    pub fn flexible(&self) -> Option<&Member> {
        self.direct.last().filter(|member| member.is_flexible())
    }

    pub(super) fn has_pointers(&self) -> bool {
        self.direct.iter().any(|member| {
            let shape = if member.is_tail { member.shape().inner() } else { member.shape() };
            shape.footprint().is_ok_and(|footprint| footprint.has_pointers)
        })
    }

    /// The member called `name`.
    #[inline(always)]
    pub fn get(&self, name: &[u8]) -> Option<&Member> {
        let key = key(name);
        let mut bucket = first_bucket(key);
        loop {
            let index = *self.buckets.get(bucket & (self.buckets.len() - 1))?;
            let member = self.named.get(index as usize)?;
            let same_length = member.name.len() == name.len();
            if member.key == key && same_length && (name.len() <= 8 || member.name.as_bytes() == name) {
                return Some(member);
            }
            bucket += 1;
        }
    }
}

impl Shape {
    /// The member of this record called `name`, or that a macro such as `st_mtime` stands for.
    pub fn member(&self, name: &[u8]) -> Result<Member> {
        let fields = self.fields().map_err(|reason| match reason.kind() {
            ErrorKind::Type => error!(Field, "{reason}"),
            _ if self.methods().is_some() => {
                error!(
                    Field,
                    "{}; its fields cannot be used: {reason}",
                    self.no_such_field(&String::from_utf8_lossy(name))
                )
            }
            _ => reason,
        })?;
        if let Some(member) = fields.get(name) {
            return Ok(member.clone());
        }
        let name = String::from_utf8_lossy(name);
        let path = self.namespace().with_scope(|scope| scope.field_alias(&name));
        let steps = path.iter().flatten().map(|step| step.as_bytes());
        self.follow(steps).ok_or_else(|| self.no_such_field(&name))
    }

    fn follow<'n>(&self, mut steps: impl Iterator<Item = &'n [u8]>) -> Option<Member> {
        let first = self.fields().ok()?.get(steps.next()?)?.clone();
        steps.try_fold(first, |outer, step| {
            let inner = outer.shape().fields().ok()?.get(step)?;
            Some(Member { offset: outer.offset + inner.offset, ..inner.clone() })
        })
    }

    fn no_such_field(&self, name: &str) -> Error {
        let methods = self.methods().map(|methods| methods.names()).unwrap_or_default();
        let fields = || self.fields().into_iter().flat_map(Fields::named).map(|member| &*member.name);
        let names = || fields().chain(methods.iter().copied());
        let mut hint = did_you_mean(name, names());
        if hint.is_empty() && (1..=12).contains(&names().count()) {
            hint = format!("; it has {}", names().collect::<Vec<_>>().join(", "));
        }
        error!(
            Field,
            "'{self}' has no field{} '{name}'{hint}",
            if methods.is_empty() { "" } else { " or method" }
        )
    }
}

/// A number that, with the length, tells names of up to eight bytes apart.
#[inline(always)]
fn key(name: &[u8]) -> u64 {
    let length = name.len();
    if let (Some(head), Some(tail)) = (name.first_chunk(), name.last_chunk()) {
        let ends = u64::from(u32::from_le_bytes(*head)) << 32 | u64::from(u32::from_le_bytes(*tail));
        let middle = name.get(4..length - 4).unwrap_or_default();
        middle.iter().fold(ends, |hash, &byte| hash.rotate_left(7) ^ u64::from(byte))
    } else if length > 0 {
        u64::from(name[0]) << 16 | u64::from(name[length / 2]) << 8 | u64::from(name[length - 1])
    } else {
        0
    }
}

#[inline(always)]
fn first_bucket(key: u64) -> usize {
    ((key ^ key >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) as usize
}
