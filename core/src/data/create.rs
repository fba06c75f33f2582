//! Making C data from a type and a script's values.

use crate::call::com::new_variants;
use crate::convert::aggregate::{self, initialised};
use crate::convert::guid;
use crate::host::{Fact, Host};
use crate::memory::{Data, boxed, with_tail, zeroed};
use crate::shape::{Form, TypeRef};
use crate::value::Role;
use crate::{ErrorKind, Result, bail};

/// A number that keeps its C type, so that a variadic call passes it as that.
pub fn typed<H: Host>(host: H, ty: TypeRef<'_>, value: H::Value) -> Result<H::Owned> {
    if !ty.shape.form.is_arithmetic() {
        bail!(Type, "typed() takes an integer or floating type, not '{ty}'");
    }
    let made = initialised(host, ty, value).map_err(|error| error.at(format_args!("typed {ty}")))?;
    boxed(host, ty.shape, made.site(host).bytes(ty.shape.size()?))
}

/// Owned, zeroed memory of type `ty`, filled from `init`. An array of open length takes its length
/// from `init`, which may be just that number.
#[inline]
pub fn new<H: Host>(host: H, ty: TypeRef<'_>, init: Option<H::Value>) -> Result<H::Owned> {
    match init {
        None if ty.shape.form != Form::Array || ty.length.is_some() => Ok(zeroed(host, ty)?.value),
        None => bail!(Value, "'{ty}' needs a length, or items to count"),
        Some(init)
            if ty.shape.inner().is_variant
                && let Some(made) = new_variants(host, ty, init)? =>
        {
            Ok(made)
        }
        Some(init) => initialised(host, ty, init)
            .map(|made| made.value)
            .map_err(|error| error.at(format_args!("new {ty}"))),
    }
}

/// What calling a type makes: `T()`, `T(init)`, `T(1, 2)` or `T(x=1, y=2)`.
#[inline]
pub fn construct<H: Host>(
    host: H,
    ty: TypeRef<'_>,
    items: &[H::Value],
    named: &[(&[u8], H::Value)],
) -> Result<H::Owned> {
    match (items, named) {
        ([], []) => new(host, ty, None),
        (&[only], []) if ty.shape.form != Form::Record && ty.length.is_none() => new(host, ty, Some(only)),
        (&[only], []) if is_whole_value(host, ty, only)? => {
            refuse_two_meanings(host, ty, only)?;
            // `T([1, 2])` may also mean a first member that is an array.
            let whole = new(host, ty, Some(only));
            whole.or_else(|error| match error.kind() {
                ErrorKind::Script => Err(error),
                _ => from_parts(host, ty, items, named).map_err(|_| error),
            })
        }
        _ => from_parts(host, ty, items, named).map_err(|error| error.at(format_args!("new {ty}"))),
    }
}

/// `node(other)` could copy `other`, or point to it.
#[inline]
fn refuse_two_meanings<H: Host>(host: H, ty: TypeRef<'_>, value: H::Value) -> Result<()> {
    let first = host.object(value).and_then(|_| ty.shape.fields().ok()?.direct().first());
    match first.filter(|first| first.shape().form == Form::Pointer && first.shape().inner().matches(ty.shape))
    {
        Some(first) => bail!(
            Type,
            "a lone '{ty}' could be copied, or be what '{0}' points to; write new(T, other) for a copy, or name the field, as in {0}=other",
            first.name
        ),
        None => Ok(()),
    }
}

fn is_whole_value<H: Host>(host: H, ty: TypeRef<'_>, value: H::Value) -> Result<bool> {
    Ok(match host.inspect(value)? {
        Fact::Sequence(_) | Fact::Mapping => true,
        Fact::Function(function) => function.is_initialiser(),
        fact if ty.shape.is_variant || guid::stands_for(ty.shape, fact) => true,
        Fact::Object(object) => object.shape().matches(ty.shape),
        Fact::Text(_) | Fact::Buffer => ty.shape.form == Form::Array,
        _ => false,
    })
}

fn from_parts<H: Host>(
    host: H,
    mut ty: TypeRef<'_>,
    items: &[H::Value],
    named: &[(&[u8], H::Value)],
) -> Result<H::Owned> {
    let shape = ty.shape;
    if shape.form == Form::Array && named.is_empty() {
        let length = *ty.length.get_or_insert(items.len());
        let made = zeroed(host, ty)?;
        for (index, &item) in items.iter().enumerate() {
            aggregate::fill_element(host, shape.inner(), length, made.site(host), index, item)?;
        }
        return Ok(made.value);
    }
    let fields = shape.fields()?;
    let tail = fields.flexible().and_then(|tail| {
        let by_name = named.iter().find(|(name, _)| *name == tail.name.as_bytes()).map(|(_, value)| value);
        let value = by_name.or(items.get(fields.direct().len() - 1))?;
        Some(aggregate::length_for(host, tail.shape().inner(), *value).map(|(length, _)| length))
    });
    let made = with_tail(host, ty, tail.transpose()?)?;
    for (index, &item) in items.iter().enumerate() {
        aggregate::fill_position(host, shape, made.site(host), index, item)?;
    }
    for &(name, value) in named {
        if fields.direct().iter().take(items.len()).any(|member| member.name.as_bytes() == name) {
            bail!(Type, "field '{}' is given twice", String::from_utf8_lossy(name));
        }
        aggregate::fill_named(host, shape, made.site(host), name, value)?;
    }
    Ok(made.value)
}

impl<H: Host> Data<'_, H> {
    /// An owned copy of an array, record or box. Its pointers keep their targets alive too.
    pub fn duplicate(self) -> Result<H::Owned> {
        if matches!(self.role, Role::Pointer | Role::Number) {
            return Ok(self.host.own(self.value));
        }
        let tail = self.tail().map(|(_, length)| length);
        let (source, made) = (self.access(0, self.size()?)?, with_tail(self.host, self.ty(), tail)?);
        made.site(self.host).copy_from(self.host, source.site(), self.target(), self.size()?)?;
        Ok(made.value)
    }
}
