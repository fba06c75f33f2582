//! Every rule between script values and C values.
//!
//! One [`store`] and one [`load`] serve arguments, results, fields, elements, variables,
//! initialisers and callbacks. Each is a short inlined path for plain numbers in front of the rest.

pub(crate) mod abroad;
pub(crate) mod aggregate;
pub(crate) mod bit_field;
mod buffer;
pub(crate) mod guid;
pub(crate) mod lenient;
mod likeness;
mod number;
pub(crate) mod pointer;
pub(crate) mod text;
mod types;

pub(crate) use buffer::{buffer_format, check_buffer, check_contiguous};
pub use number::{count, index, loose_index};
pub(crate) use number::{
    half_of, integer, is_constant, new_integer, number, plain_f32, plain_f64, plain_int, read_complex,
    read_float, read_integer, store_plain, truncated, whole_number,
};
pub use pointer::address_of;
pub use text::Undecodable;

use self::aggregate::Initialises;
use crate::host::{Fact, Host};
use crate::memory::{self, Site};
use crate::shape::{Form, Shape};
use crate::{Result, bail};

/// Writes a script value as a C value of type `shape`. On an error nothing has changed.
#[inline(always)]
pub(crate) fn store<H: Host>(host: H, shape: &Shape, site: Site<'_, H>, value: H::Value) -> Result<()> {
    if store_plain(host, shape, *site, value) { Ok(()) } else { store_other(host, shape, site, value, false) }
}

/// Like [`store`], into zeroed memory that is thrown away on an error.
#[inline(always)]
pub(crate) fn initialise<H: Host>(host: H, shape: &Shape, site: Site<'_, H>, value: H::Value) -> Result<()> {
    if store_plain(host, shape, *site, value) { Ok(()) } else { store_other(host, shape, site, value, true) }
}

#[inline(never)]
fn store_other<H: Host>(
    host: H,
    shape: &Shape,
    site: Site<'_, H>,
    value: H::Value,
    fresh: bool,
) -> Result<()> {
    match shape.form {
        Form::Pointer if shape.is_reference && !fresh => lenient::store_through(host, shape, site, value),
        Form::Pointer | Form::Text => pointer::store(host, shape, site, value),
        Form::Array
            if shape.policy().lenient_initialisers && lenient::store_array(host, shape, site, value)? =>
        {
            Ok(())
        }
        Form::Array | Form::Record if !fresh => aggregate::replace(host, shape.into(), site, value),
        Form::Array => aggregate::fill_array(host, shape.inner(), shape.length().unwrap_or(0), site, value),
        Form::Record => aggregate::fill_record(host, shape, site, value),
        Form::VaList => aggregate::copy_whole(host, shape, site, value, "a va_list that a callback received"),
        Form::Function | Form::Void => bail!(Type, "'{shape}' holds no value"),
        _ => number::store(host, shape, *site, value).or_else(|error| match host.inspect(value)? {
            Fact::Function(braces) if braces.is_initialiser() => {
                number::store(host, shape, *site, host.borrow(&host.made_by(braces, shape.into())?))
            }
            _ => Err(error),
        }),
    }
}

/// Reads the C value of type `shape` at `site`. A record or an array is copied. A number of up to 64 bits is read before
/// anything is allocated.
#[inline(always)]
pub(crate) fn load<H: Host>(host: H, shape: &Shape, site: Site<'_, H>) -> Result<H::Owned> {
    let integer = match shape.form {
        Form::I32 => site.read::<i32>().into(),
        Form::F64 => return host.new_float(site.read()),
        Form::I8 => site.read::<i8>().into(),
        Form::U8 => site.read::<u8>().into(),
        Form::I16 => site.read::<i16>().into(),
        Form::U16 => site.read::<u16>().into(),
        Form::U32 => site.read::<u32>().into(),
        Form::I64 | Form::U64
            if shape.policy().boxes_wide_integers && lenient::is_boxed(host, shape, site.read()) =>
        {
            return memory::boxed(host, shape, &site.read::<[u8; 8]>());
        }
        Form::I64 if H::holds(site.read()) => site.read(),
        Form::U64 if site.read::<i64>() >= 0 && H::holds(site.read()) => site.read(),
        Form::F32 => return host.new_float(site.read::<f32>().into()),
        Form::Bool => return Ok(host.new_bool(site.read::<u8>() != 0)),
        _ => return load_other(host, shape, site),
    };
    host.new_int(integer)
}

#[inline(never)]
fn load_other<H: Host>(host: H, shape: &Shape, site: Site<'_, H>) -> Result<H::Owned> {
    match shape.form {
        Form::Pointer | Form::Text => pointer::load(host, shape, site),
        Form::Array | Form::Record | Form::VaList => Ok(memory::copied(host, shape, *site)?.value),
        Form::Function | Form::Void => bail!(Type, "'{shape}' holds no value"),
        Form::OtherFloat => host.new_float(read_float(shape, *site)),
        Form::Complex => {
            let (real, imaginary) = read_complex(shape, *site)?;
            host.new_complex(real, imaginary)?
                .map_or_else(|| memory::boxed(host, shape, site.bytes(shape.size()?)), Ok)
        }
        _ => new_integer(host, shape, read_integer(shape, *site)),
    }
}
