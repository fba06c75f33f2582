//! Pointers: casts, addresses, arithmetic and ownership.

use super::{Blueprint, Data, Object, Region, Resource, Role, borrowed, links};
use crate::callback;
use crate::convert::{self, Integer, mismatch};
use crate::host::{Fact, Host};
use crate::shape::{Form, Rules, Shape, TypeRef};
use crate::{Result, bail, error};

/// The C cast. A pointer keeps the owner and bounds of what it was made from, and an integer wraps.
pub fn cast<H: Host>(host: H, ty: TypeRef<'_>, value: H::Value) -> Result<H::Owned> {
    let shape = ty.shape;
    let result = match shape.form {
        Form::Pointer => cast_to_pointer(host, shape, value),
        Form::Text => cast_to_pointer(host, shape.inner().pointer(), value).and_then(|pointer| {
            host.object(host.borrow(&pointer))
                .map_or(Ok(host.null()), |object| Data::new(host, host.borrow(&pointer), object).string(None))
        }),
        form if form.is_arithmetic() => convert::cast_number(host, shape, value),
        _ => bail!(Type, "cannot cast to '{ty}'; cast to a pointer instead"),
    };
    result.map_err(|error| error.at(format_args!("cast to {ty}")))
}

fn cast_to_pointer<H: Host>(host: H, shape: &Shape, value: H::Value) -> Result<H::Owned> {
    let pointer = |address: usize| Object::pointer(shape, address);
    let address = match host.inspect(value)? {
        Fact::Object(object) if object.role != Role::Number => {
            let data = Data::new(host, value, object);
            data.check_open()?;
            return pointer(object.address).publish(host, data.owner());
        }
        Fact::Text(text) => {
            if shape.inner().text_unit().is_some_and(|unit| unit > 1)
                && shape.namespace().rules != Rules::LuaJit
            {
                let copy = super::new(host, shape.inner().array().into(), Some(value))?;
                return cast_to_pointer(host, shape, host.borrow(&copy));
            }
            let start = text.bytes.as_ptr().expose_provenance();
            return borrowed(host, pointer(start), (start, text.bytes.len() + 1), true, value);
        }
        Fact::Buffer => {
            let (buffer, _view) = host.buffer(value)?;
            convert::check_contiguous(&buffer)?;
            return convert::pointer::into_buffer(host, shape, buffer.address, &buffer, value);
        }
        Fact::Pointer(address, _) => return borrowed(host, pointer(address), (0, usize::MAX), false, value),
        Fact::Callable if shape.inner().form == Form::Function => {
            return callback::new(host, shape.into(), value);
        }
        _ => address_of(host, value)?,
    };
    if address == 0 { Ok(host.null()) } else { pointer(address).publish(host, None) }
}

/// The address that a script value stands for.
pub fn address_of<H: Host>(host: H, value: H::Value) -> Result<usize> {
    let from_integer = |integer: Integer| match integer.fits(usize::BITS, integer.is_negative()) {
        true => Ok(integer.bits() as usize),
        false => Err(error!(Overflow, "{integer} does not fit a pointer")),
    };
    match host.inspect(value)? {
        Fact::Null => Ok(0),
        Fact::Address(address) | Fact::Pointer(address, _) => Ok(address),
        Fact::Function(function) => function.address(),
        Fact::Buffer => Ok(host.buffer(value)?.0.address),
        Fact::Object(object) if object.role != Role::Number => {
            let data = Data::new(host, value, object);
            data.check_open()?;
            callback::hand_over(data)?;
            Ok(object.address)
        }
        _ => match convert::whole_number(host, value)? {
            Some(integer) => from_integer(integer),
            None => Err(mismatch(host, "a pointer, C data, a buffer or an address", value)),
        },
    }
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
            Data::of(host, pointer).and_then(|subject| with_destructor(*subject.object, subject, destructor))
        }
    }
}

/// An owner that looks like `object`, and calls `destructor` with `subject` at its end.
pub(crate) fn with_destructor<H: Host>(
    object: Object,
    subject: Data<'_, H>,
    destructor: H::Value,
) -> Result<H::Owned> {
    let (host, inner) = (subject.host, subject.region());
    if inner.is_some_and(|region| region.resource == Resource::Guarded) {
        bail!(Value, "this '{}' already has a destructor", subject.ty());
    }
    subject.check_open()?;
    callback::hand_over(subject)?;
    let bounds = inner.map_or((0, usize::MAX), |region| (region.start, region.size));
    let immutable = inner.is_some_and(|region| region.immutable);
    let made = Blueprint { immutable, ..Blueprint::new(object, bounds, Resource::Guarded) }.build(host)?;
    let holder = Some(host.borrow(&made.value));
    inner.map_or(Ok(()), Region::begin_lasting_use::<H>)?;
    host.set_link(holder, links::SUBJECT, Some(subject.value))?;
    host.set_link(holder, links::ACTION, Some(destructor))?;
    Ok(made.value)
}

impl<H: Host> Data<'_, H> {
    /// Checks that it was not freed, and that its library was not unloaded.
    #[inline]
    pub fn check_open(self) -> Result<()> {
        self.region().filter(|region| !region.gate().is_open()).map_or(Ok(()), |region| Err(region.closed()))
    }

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
        self.derive(if self.role == Role::Pointer { self.shape() } else { self.target().pointer() }, offset)
    }

    /// How many elements this pointer lies after `other`.
    pub fn distance(self, other: &Object) -> Result<i64> {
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
