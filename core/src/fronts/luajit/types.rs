//! Types as LuaJIT reads, measures and compares them.

use super::variable_part;
use crate::convert::loose_index;
use crate::convert::pointer::is_alike;
use crate::data::exact_integer;
use crate::entity::{Constant, Entity};
use crate::host::{Fact, Host, mismatch};
use crate::scope::Placeholder;
use crate::shape::{Fields, Form, Named, Namespace, Shape, Step, TypeRef};
use crate::{Result, bail};

/// Reads `text`. If that fails it reads `16.0` as `16`, since from Lua 5.3 on that is how `2^4` joins a string.
fn reading<R>(text: &str, read: impl Fn(&str) -> Result<R>) -> Result<R> {
    read(text).or_else(|error| {
        let mut parts = text.split(".0");
        let mut whole = String::from(parts.next().unwrap_or_default());
        for part in parts {
            let is_end =
                whole.ends_with(|c: char| c.is_ascii_digit()) && !part.starts_with(char::is_alphanumeric);
            whole.extend([if is_end { "" } else { ".0" }, part]);
        }
        if whole == text { Err(error) } else { read(&whole).or(Err(error)) }
    })
}

/// `cdef`: reads declarations in which each `$` stands for one of `parameters`.
pub fn declare<H: Host>(host: H, namespace: &Namespace, text: &str, parameters: &[H::Value]) -> Result<()> {
    // Spare arguments are ignored, as in `cdef(text:gsub(...))`.
    if parameters.is_empty() || !text.contains('$') {
        return reading(text, |text| namespace.apply(Step::Declare(text.into())));
    }
    let placeholders = placeholders(host, namespace, parameters)?;
    namespace.with_scope(|scope| scope.declare_with(text, &placeholders))
}

/// `typeof`. Each record that the text defines is a new type, and it may mention no unknown tag.
pub fn type_of<'a, H: Host>(
    host: &'a H,
    namespace: &'a Namespace,
    value: H::Value,
    parameters: &[H::Value],
) -> Result<TypeRef<'a>> {
    let Some(text) = host.text(value).map(|text| String::from_utf8_lossy(text.bytes)) else {
        return Ok(match namespace.type_of(host, value)? {
            Named::Lasting(ty) => ty,
            Named::Passing(ty) => namespace.adopt(ty.get())?,
        });
    };
    if text.contains(['$', '{']) {
        let placeholders = placeholders(*host, namespace, parameters)?;
        let read = |text: &str| namespace.with_scope(|scope| scope.parse_type_with(text, &placeholders));
        return Ok(namespace.type_ref(&reading(&text, read)?));
    }
    // Programs ask this to learn whether they still have to declare it.
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    if let Some(tag) = words.skip_while(|word| !matches!(*word, "struct" | "union" | "enum")).nth(1)
        && namespace.with_scope(|scope| scope.tagged(tag)).is_none()
    {
        bail!(Declaration, "the tag '{tag}' was never declared");
    }
    reading(&text, |text| namespace.parse_type(text.as_bytes()))
}

fn placeholders<H: Host>(
    host: H,
    namespace: &Namespace,
    parameters: &[H::Value],
) -> Result<Vec<Placeholder>> {
    let placeholder = |&value: &H::Value| match host.inspect(value)? {
        Fact::Text(name) => Ok(Placeholder::Name(String::from_utf8_lossy(name.bytes).as_ref().into())),
        Fact::Int(_) | Fact::Float(_) => loose_index(host, value).map(Placeholder::Number),
        Fact::Type(_) | Fact::Object(_) => {
            Ok(Placeholder::Type(namespace.adopt(namespace.type_of(&host, value)?.get())?.ty()))
        }
        _ => Err(mismatch(host, "a type, a name or a number for '$'", value)),
    };
    parameters.iter().map(placeholder).collect()
}

/// `sizeof`, with `count` elements in a type of variable length. It is `None` if that is not known.
pub fn size_of<H: Host>(
    host: H,
    namespace: &Namespace,
    value: H::Value,
    count: Option<usize>,
) -> Result<Option<usize>> {
    if let Some(object) = host.object(value) {
        return Ok(object.size().ok());
    }
    let ty = type_of(&host, namespace, value, &[])?;
    let fixed = ty.footprint().ok().map(|whole| whole.size);
    let (Some(count), Some(element)) = (count, variable_part(ty)) else { return Ok(fixed) };
    Ok(element.size()?.checked_mul(count).and_then(|size| size.checked_add(fixed.unwrap_or(0))))
}

/// `istype`. Qualifiers and signs do not count behind a pointer, and a pointer to a record counts as one.
pub fn is_type<H: Host>(host: H, ty: TypeRef<'_>, value: H::Value) -> Result<bool> {
    let own = match host.inspect(value)? {
        Fact::Object(object) => object.ty(),
        Fact::Type(own) => own,
        Fact::Function(function) => function.shape().into(),
        _ => return Ok(false),
    };
    Ok(match (ty.shape.form, own.shape.form) {
        (Form::Record, Form::Pointer) => ty.shape.matches(own.shape.inner()),
        (Form::Pointer, Form::Pointer) | (Form::Array, Form::Array) => {
            let (inner, own_inner) = (ty.shape.inner(), own.shape.inner());
            ty.length.is_none_or(|_| ty.length == own.length)
                && (inner.matches(own_inner) || is_alike(inner, own_inner))
        }
        _ => ty == own,
    })
}

/// `alignof`. What has no size counts as its elements do, or else as a byte.
pub fn align_of(ty: TypeRef<'_>) -> usize {
    let stated = ty.shape.ty().explicit_align().map(|align| align as usize);
    stated.or_else(|| Some(ty.footprint().or_else(|_| ty.shape.inner().footprint()).ok()?.align)).unwrap_or(1)
}

/// The constant `name` that was declared inside `record`, or inside one of its anonymous members.
pub fn scoped_constant<H: Host>(host: H, record: &Shape, name: &[u8]) -> Result<Option<H::Owned>> {
    let (Some(own), Ok(text)) = (record.ty().as_record(), str::from_utf8(name)) else { return Ok(None) };
    match record.namespace().with_scope(|scope| scope.scoped_constant(own, text)) {
        Some(Constant::Int(value, _)) => exact_integer(host, record.namespace(), value.into()).map(Some),
        Some(Constant::Float(value, _)) => host.new_float(value).map(Some),
        _ => {
            let members = record.fields().map(Fields::direct).unwrap_or_default();
            let mut inner = members.iter().filter(|member| member.name.is_empty());
            inner.find_map(|member| scoped_constant(host, member.shape(), name).transpose()).transpose()
        }
    }
}

/// The value of the integer constant `name`.
pub fn enumerator(namespace: &Namespace, name: &str) -> Option<i128> {
    match namespace.with_scope(|scope| scope.lookup(name)) {
        Ok(Some(Entity::Constant(Constant::Int(value, _)))) => Some(value),
        _ => None,
    }
}
