//! What lies behind an object, as text, bytes or a buffer.

use std::ffi::CStr;

use smallvec::{SmallVec, smallvec};

use super::characters::character_size;
use crate::convert::{self, text};
use crate::host::Host;
use crate::memory::Data;
use crate::process::{Encoding, Pin};
use crate::shape::Form;
use crate::value::{Object, Resource, Role};
use crate::{Result, bail};

/// Memory lent to the script as a buffer. It cannot be freed until [`Object::end_export`].
pub struct Export<'a> {
    /// Its first byte.
    pub address: usize,
    /// The type of one item, in the notation of PEP 3118.
    pub format: &'a CStr,
    /// The size of one item.
    pub item_size: usize,
    /// The length of each dimension, outermost first.
    pub dimensions: SmallVec<[usize; 4]>,
    /// Whether writing to it is forbidden.
    pub read_only: bool,
    /// C's memory may lie in a library, which then stays loaded while this lives.
    _pin: Option<Pin>,
}

/// [`Data::string`] of a script value. NULL gives NULL, as it does for a `str` result.
pub fn string<H: Host>(
    host: H,
    value: H::Value,
    length: Option<usize>,
    encoding: Option<Encoding>,
) -> Result<H::Owned> {
    if host.is_null(value) { Ok(host.null()) } else { Data::of(&host, value)?.string_in(length, encoding) }
}

/// [`Data::bytes`] of a script value. NULL gives NULL.
pub fn bytes<H: Host>(host: H, value: H::Value, size: Option<usize>) -> Result<H::Owned> {
    if host.is_null(value) { Ok(host.null()) } else { Data::of(&host, value)?.bytes(size) }
}

impl<'a, H: Host> Data<'a, H> {
    /// A copy as bytes: `size` of them; else characters up to the NUL, and anything else whole.
    pub fn bytes(self, size: Option<usize>) -> Result<H::Owned> {
        let copy = |bytes: &[u8]| self.host.new_bytes(bytes);
        let size = if size.is_some() { size } else { self.bstr_size()?.or_else(|| self.byte_count()) };
        match (size, text::unit_of(self.target())) {
            (None, None) => self.with_bytes(Some(self.whole_size()?), 1, copy),
            (size, unit) => self.with_bytes(size, unit.unwrap_or(1), copy),
        }
    }

    /// How many signed or unsigned `char`s it has, if that is known. Among those a zero is a value like any other.
    #[inline]
    pub(super) fn byte_count(self) -> Option<usize> {
        let holds_bytes = self.target().text_unit().is_some() && character_size(self.target()).is_none();
        (holds_bytes && !self.is_text()).then(|| self.room())?
    }

    /// An array of `size` bytes that shows the same memory; without a size, all that is known of it.
    pub fn raw_view(self, size: Option<usize>) -> Result<H::Owned> {
        let size = size.map_or_else(|| self.whole_size(), Ok)?;
        self.check_size(size)?;
        let address = self.checked_address(0, size)?;
        let ty = self.shape().namespace().bytes(size);
        Object { is_const: self.is_const, ..Object::at(ty, address) }.publish(self.host, self.owner())
    }

    /// Lends an array, record or box to the script.
    #[inline]
    pub fn export(self) -> Result<Export<'a>> {
        if self.role == Role::Pointer {
            bail!(Type, "'{}' has no known length; take a slice of it, or use buffer(p, size)", self.ty());
        }
        if self.region().is_some_and(|region| region.resource == Resource::ThreadLocal) {
            bail!(
                Lifetime,
                "this '{}' is thread-local, so a buffer could outlive it; bytes() gives a copy",
                self.ty()
            );
        }
        let size = self.whole_size()?;
        let address = self.check_access(0, size)?;
        if self.helper().is_some_and(|helper| !helper.is_shared(address, size)) {
            bail!(
                Value,
                "this '{}' lies in a helper process, so no buffer can show it; bytes() gives a copy, and memory from lib.new is shared",
                self.ty()
            );
        }
        let (mut item, mut dimensions) = (self.object.target(), SmallVec::new());
        self.length().into_iter().for_each(|length| dimensions.push(length));
        while let Some(length) = item.length() {
            dimensions.push(length);
            item = item.inner();
        }
        let (mut format, mut item_size) = (convert::buffer_format(item)?, item.size()?);
        if dimensions.iter().product::<usize>() * item_size != size {
            // No format describes a flexible array member.
            (format, item_size, dimensions) = (c"B", 1, smallvec![size]);
        }
        self.region().map_or(Ok(()), |region| region.begin_lasting_use::<H>())?;
        let _pin = self
            .region()
            .is_none_or(|region| !region.is_bounded())
            .then(|| Pin::new(self.target().process(), address, false));
        Ok(Export { _pin, address, format, item_size, dimensions, read_only: self.is_read_only() })
    }

    /// The size of an array, record or box; for a pointer, the rest of its block or one element.
    #[inline]
    fn whole_size(self) -> Result<usize> {
        match (self.role, self.room()) {
            (Role::Pointer, Some(room)) => Ok(room),
            (Role::Pointer, None) if self.target().form == Form::Record => self.target().size(),
            (Role::Pointer, None) => bail!(Value, "'{}' has no known length; give the size", self.ty()),
            _ => self.size(),
        }
    }
}

impl Object {
    /// Ends one loan made by [`Data::export`].
    pub fn end_export<H: Host>(&self) {
        if let Some(region) = self.region() {
            region.end_lasting_use::<H>();
        }
    }
}
