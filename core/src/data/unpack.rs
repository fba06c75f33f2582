//! C data and types as a script's own lists and maps.

use std::cell::Cell;

use super::characters::character_size;
use super::exact_integer;
use crate::convert::{self, bit_field, text};
use crate::host::{Fact, Host, mismatch};
use crate::memory::{Data, Site};
use crate::process::descend;
use crate::shape::{Form, Member, Shape, TypeRef};
use crate::types::Kind;
use crate::value::Role;
use crate::{Result, bail};

/// How many more parts a walk over a type may visit. Unions of unions have exponentially many.
pub(super) struct Allowance(Cell<usize>);

impl Allowance {
    /// Far more than any real type of `size` bytes needs.
    pub fn for_size(size: usize) -> Self {
        Self(Cell::new(size.saturating_mul(64).saturating_add(1 << 20)))
    }

    /// Runs `visit` on a record or an array of `count` parts, one level deeper.
    pub fn enter<R>(&self, count: usize, visit: impl FnOnce() -> Result<R>) -> Result<R> {
        let Some(rest) = self.0.get().checked_sub(count) else {
            bail!(Value, "the type has too many overlapping or empty parts; take one member of it")
        };
        self.0.set(rest);
        // Types have a greatest depth, so only a small stack can run out.
        let _level = descend("records and arrays", usize::MAX)?;
        visit()
    }
}

/// A copy of C data as maps, lists, numbers and text. The pointers in it stay pointers.
pub fn unpack<H: Host>(host: H, value: H::Value) -> Result<H::Owned> {
    let data = match host.inspect(value)? {
        Fact::Object(object) => Data::new(host, value, object),
        // A field may have given these.
        Fact::Null | Fact::Bool(_) | Fact::Int(_) | Fact::Float(_) | Fact::Complex(..) | Fact::Text(_) => {
            return Ok(host.own(value));
        }
        _ => return Err(mismatch(host, "a C struct, array or box", value)),
    };
    let target = data.target();
    let (length, tail) = match data.role {
        Role::Array => (Some(data.count()?), None),
        _ if target.form == Form::Record => {
            let flexible = target.fields()?.flexible();
            let tail = flexible.map(|member| data.array_member(member)).transpose()?;
            (None, flexible.zip(tail.and_then(|array| array.length())))
        }
        Role::Pointer => bail!(
            Type,
            "unpack() does not follow a '{}'; give it p[0] or a slice{}",
            data.ty(),
            if data.string_unit().is_some() { ", or use string()" } else { "" }
        ),
        Role::Single | Role::Number => (None, None),
    };
    let mut size = if length.is_some() { data.size()? } else { target.size()? };
    if let Some((member, length)) = tail {
        size = size.max(member.offset + length * member.shape().inner().size()?);
    }
    let (access, reader) = (data.access(0, size)?, Reader { host, allowance: Allowance::for_size(size) });
    match length {
        Some(length) => reader.array(target, length, access.site()),
        None if target.form == Form::Record => reader.record(target, tail.map(|tail| tail.1), access.site()),
        None => reader.value(target, access.site()),
    }
}

struct Reader<H> {
    host: H,
    allowance: Allowance,
}

impl<H: Host> Reader<H> {
    fn value(&self, shape: &Shape, site: Site<'_, H>) -> Result<H::Owned> {
        let host = self.host;
        match shape.form {
            Form::Array => self.array(shape.inner(), shape.length().unwrap_or(0), site),
            Form::Record => self.record(shape, None, site),
            Form::Text => convert::load(host, shape.inner().pointer(), site),
            Form::Complex => {
                let (real, imaginary) = convert::read_complex(shape, *site)?;
                let as_list = || host.new_list(2, |index| host.new_float([real, imaginary][index]));
                host.new_complex(real, imaginary)?.map_or_else(as_list, Ok)
            }
            _ => convert::load(host, shape, site),
        }
    }

    fn array(&self, element: &Shape, length: usize, site: Site<'_, H>) -> Result<H::Owned> {
        if let Some(unit) = character_size(element) {
            let bytes = site.first(length * unit).units_before_nul(unit);
            // In a union, the characters may be another member's bytes.
            return text::decode(self.host, bytes, unit, element.encoding)
                .or_else(|_| self.host.new_bytes(bytes));
        }
        let size = element.size()?;
        let item = |index| match element.number_size {
            0 => self.value(element, site.at(index * size)),
            _ => convert::load(self.host, element, site.at(index * size)),
        };
        self.allowance.enter(length, || self.host.new_list(length, item))
    }

    /// A flexible array member is left out, unless its length is known as `tail`.
    fn record(&self, shape: &Shape, tail: Option<usize>, site: Site<'_, H>) -> Result<H::Owned> {
        let members = shape.fields()?.named();
        let known = members.iter().filter(|member| tail.is_some() || !member.is_flexible());
        let read = |member: &Member| {
            let (shape, site) = (member.shape(), site.at(member.offset));
            match (member.bits, tail) {
                (Some(bits), _) => bit_field::load(self.host, shape, bits, *site),
                (_, Some(length)) if member.is_flexible() => self.array(shape.inner(), length, site),
                _ => self.value(shape, site),
            }
        };
        let entries = known.map(|member| (&*member.name, member));
        self.allowance.enter(members.len(), || self.host.new_map(entries, read))
    }
}

/// The members of a record as a list of maps, or a map of an enum's values. A pointer stands for its target.
pub fn fields<H: Host>(host: H, ty: TypeRef<'_>) -> Result<H::Owned> {
    let shape = if ty.shape.form.is_pointer() { ty.shape.inner() } else { ty.shape };
    match shape.ty().kind() {
        Kind::Enum(enumeration) => {
            let entries = enumeration.values.iter().map(|(name, value)| (&**name, *value));
            host.new_map(entries, |value| exact_integer(host, shape.namespace(), value.into()))
        }
        Kind::Record(_) => {
            let members = shape.fields()?.named();
            host.new_list(members.len(), |index| member_map(host, &members[index]))
        }
        _ => bail!(Type, "'{ty}' has no fields: it is not a struct, union or enum"),
    }
}

fn member_map<H: Host>(host: H, member: &Member) -> Result<H::Owned> {
    let mut entries = vec![
        ("name", host.new_text(member.name.as_bytes())?),
        ("type", host.new_type(member.shape().into())?),
        ("offset", host.new_int(member.offset as i64)?),
    ];
    if let Some(bits) = member.bits {
        entries.push(("bit_offset", host.new_int(bits.shift.into())?));
        entries.push(("bit_width", host.new_int(bits.width.into())?));
    }
    host.new_map(entries, Ok)
}
