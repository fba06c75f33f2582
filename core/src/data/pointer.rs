//! Pointers: casts, addresses, arithmetic and ownership.

use super::new;
use crate::convert::{self, abroad, address_of, new_integer, number, pointer, truncated};
use crate::host::{Fact, Host, mismatch};
use crate::memory::{Data, borrowed, with_destructor};
use crate::process::Encoding;
use crate::shape::{Form, Namespace, Shape, TypeRef};
use crate::value::{Integer, Object, Resource, Role};
use crate::{Result, bail, callback};

/// [`cast`] to the type that a script value names. Text is read in the library that `value` came from, if that knows it.
#[inline]
pub fn cast_named<H: Host>(
    host: H,
    namespace: &Namespace,
    ty: H::Value,
    value: H::Value,
) -> Result<H::Owned> {
    let own = host.text(ty).and_then(|_| host.object(value)).map(|object| object.shape().namespace().root());
    if let Some(own) = own.filter(|own| own.origin.is_some() && own.gate.is_open())
        && let Ok(known) = own.resolve(&host, ty)
    {
        return cast(host, known.get(), value);
    }
    cast(host, namespace.resolve(&host, ty)?.get(), value)
}

/// The C cast. A pointer keeps the owner and bounds of what it was made from, and an integer wraps.
pub fn cast<H: Host>(host: H, ty: TypeRef<'_>, value: H::Value) -> Result<H::Owned> {
    let shape = ty.shape;
    let is_local =
        |data: &Data<'_, H>| !shape.is_remote && !data.target().is_remote && data.role != Role::Number;
    let result = match shape.form {
        Form::Pointer if let Some(data) = Data::within(&host, value).filter(is_local) => {
            data.check_open().and_then(|()| Object::pointer(shape, data.address).publish(host, data.owner()))
        }
        Form::Pointer => cast_to_pointer(host, shape, value),
        Form::Text => cast_to_pointer(host, shape.inner().pointer(), value).and_then(|pointer| {
            host.object(host.borrow(&pointer))
                .map_or(Ok(host.null()), |object| Data::new(host, host.borrow(&pointer), object).string(None))
        }),
        form if form.is_arithmetic() => cast_number(host, shape, value),
        _ => bail!(Type, "cannot cast to '{ty}'; cast to a pointer instead"),
    };
    result.map_err(|error| error.at(format_args!("cast to {ty}")))
}

/// The C cast of a value to an arithmetic type.
fn cast_number<H: Host>(host: H, shape: &Shape, value: H::Value) -> Result<H::Owned> {
    if let Some(int) = convert::plain_int(host, shape.range, value).filter(|_| shape.number_size <= 4) {
        return new_integer(host, shape, int.into());
    }
    let fact = number(&host, value)?;
    let as_integer = || match fact {
        Fact::Null | Fact::Address(_) | Fact::Pointer(..) | Fact::Function(_) | Fact::Object(_) => {
            address_of(host, value).map(|address| Integer::from(address as u128))
        }
        _ => truncated(host, value),
    };
    match (shape.form.integer(), shape.form, fact) {
        (Some((width, signed)), ..) => {
            new_integer(host, shape, Integer::wrapped(as_integer()?.bits(), width, signed))
        }
        (_, Form::Bool, Fact::Float(float)) => Ok(host.new_bool(float != 0.0)),
        (_, Form::Bool, _) => Ok(host.new_bool(as_integer()?.bits() != 0)),
        _ => {
            let mut room = [0_u8; 32];
            let place = shape.process().scratch(&mut room).into();
            convert::store(host, shape, place, value)?;
            convert::load(host, shape, place)
        }
    }
}

#[inline(never)]
fn cast_to_pointer<H: Host>(host: H, shape: &Shape, value: H::Value) -> Result<H::Owned> {
    let fact = host.inspect(value)?;
    let shape = abroad::shape_for_cast(shape, fact)?;
    let pointer = |address: usize| Object::pointer(shape, address);
    let address = match fact {
        Fact::Object(object) if object.role != Role::Number => {
            let data = Data::new(host, value, object);
            data.check_open()?;
            let address = if shape.is_remote && data.region().is_none() {
                shape.process().address_from(data.locus().1)?
            } else {
                data.address
            };
            return pointer(address).publish(host, data.owner());
        }
        Fact::Text(text) if shape.is_bstr() => return convert::text::bstr(host, shape, text),
        Fact::Text(text) => {
            let is_converted = shape.inner().encoding != Encoding::Utf8 && !text.bytes.is_ascii();
            if shape.inner().text_unit().is_some_and(|unit| unit > 1 || is_converted)
                && !shape.policy().strings_are_bytes
            {
                let copy = new(host, shape.inner().array().into(), Some(value))?;
                return cast_to_pointer(host, shape, host.borrow(&copy));
            }
            return pointer::into_text(
                host,
                shape,
                text.bytes.as_ptr().expose_provenance(),
                text.bytes,
                value,
            );
        }
        Fact::Buffer => {
            let (buffer, _view) = host.buffer(value)?;
            convert::check_contiguous(&buffer)?;
            return pointer::into_buffer(host, shape, buffer.place.address(), &buffer, value);
        }
        Fact::Pointer(address, _) => {
            return borrowed(host, pointer(address), (0, usize::MAX), (Resource::Borrowed, false), value);
        }
        Fact::Callable if shape.inner().form == Form::Function => {
            return callback::new(host, shape.into(), value, &callback::Options::default());
        }
        _ => shape.process().address_from(address_of(host, value)?)?,
    };
    if address == 0 { Ok(host.null()) } else { pointer(address).publish(host, None) }
}

/// A pointer that owns `pointer`: `destructor` is called with it once, when it is freed or collected.
pub fn gc<H: Host>(host: H, pointer: H::Value, destructor: H::Value) -> Result<H::Owned> {
    let callable = match host.inspect(destructor)? {
        Fact::Function(function) => function.check_destructor().map(|()| true)?,
        Fact::Object(object) => object.target().form == Form::Function,
        fact => matches!(fact, Fact::Callable),
    };
    if !callable {
        return Err(mismatch(host, "a function", destructor).at("destructor"));
    }
    match host.inspect(pointer)? {
        Fact::Null => Ok(host.null()),
        _ => {
            Data::of(&host, pointer).and_then(|subject| with_destructor(*subject.object, subject, destructor))
        }
    }
}

impl<H: Host> Data<'_, H> {
    /// A pointer to a record or box, or to the first element of an array. Given a `field`, a pointer
    /// to that.
    pub fn pointer_to(self, field: Option<&[u8]>) -> Result<H::Owned> {
        self.check_open()?;
        let Some(field) = field else {
            if self.role == Role::Pointer {
                bail!(Type, "a '{0}' value has no address; new('{0}', p) puts it in memory", self.ty());
            }
            return self.derive(self.target().pointer(), 0);
        };
        let member = self.target().member(field)?;
        if member.bits.is_some() {
            bail!(Type, "'{}' is a bit-field, which has no address", member.name);
        }
        let shape = if member.shape().form == Form::Array { member.shape().inner() } else { member.shape() };
        self.derive(shape.pointer(), member.offset.cast_signed())
    }

    /// The pointer `count` elements further on. Bounds are checked when it is used.
    pub fn advance(self, count: i64) -> Result<H::Owned> {
        let stride = self.stride()?;
        let Some(offset) = isize::try_from(count).ok().and_then(|count| count.checked_mul(stride)) else {
            bail!(Overflow, "'{}' cannot move by {count} elements", self.ty())
        };
        self.check_open()?;
        self.derive(
            if self.role == Role::Pointer && !self.shape().is_bstr() {
                self.shape()
            } else {
                self.target().pointer()
            },
            offset,
        )
    }

    /// How many elements this pointer lies after `other`.
    pub fn distance(self, other: &Object) -> Result<i64> {
        if self.locus().0 != other.locus().0 {
            bail!(Value, "the two pointers belong to different processes, so they have no distance");
        }
        if !self.target().matches(other.target()) {
            bail!(Type, "cannot subtract '{}' from '{}'", other.ty(), self.ty());
        }
        let (bytes, stride) = (self.address.wrapping_sub(other.address).cast_signed(), self.stride()?);
        if bytes.checked_rem(stride) != Some(0) {
            bail!(
                Value,
                "the pointers are {bytes} bytes apart, which is no whole number of '{}'",
                self.target()
            );
        }
        Ok((bytes / stride) as i64)
    }

    fn stride(self) -> Result<isize> {
        match self.role {
            Role::Pointer if self.target().form == Form::Void => Ok(1),
            Role::Pointer | Role::Array => Ok(self.target().size()?.cast_signed()),
            _ => bail!(Type, "'{}' is not a pointer or an array", self.ty()),
        }
    }

    #[inline]
    fn derive(self, shape: &Shape, offset: isize) -> Result<H::Owned> {
        let pointer = Object::pointer(shape, self.address.wrapping_add_signed(offset));
        Object { is_const: pointer.is_const || self.is_const, ..pointer }.publish(self.host, self.owner())
    }
}
