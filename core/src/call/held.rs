//! Pointer arguments, and what a call holds in place for them until it returns.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::AtomicU8;

use smallvec::SmallVec;

use super::abroad::{Copied, Nature};
use crate::convert::abroad::{Way, needs_copy};
use crate::convert::pointer::{self, Pointee, SPARE_BYTES};
use crate::convert::text;
use crate::gate::Use;
use crate::host::{Buffer, Host};
use crate::memory::callback::{self, Watch};
use crate::memory::{Data, Made};
use crate::process::Place;
use crate::shape::Shape;
use crate::value::{Function, Region};
use crate::{Error, Result, error};

/// What C gets for an empty string. People pass one where C wants a buffer, so this has room for the overrun.
static EMPTY: [AtomicU8; SPARE_BYTES] = [const { AtomicU8::new(0) }; SPARE_BYTES];

/// Something that lives until the call returns.
pub(super) enum Hold<'a, H: Host> {
    /// Memory made for an argument, or what a box keeps alive.
    Value(H::Owned),
    /// What the out-parameter at a position points to.
    Output(Made<H>, usize),
    /// A script's own memory.
    Buffer(H::Value, Buffer<'a>, H::View),
    /// A string or a copied list that C could write to, what lay there, and the argument's type and position.
    Guarded(Place<'a>, SmallVec<[u8; 32]>, &'a Shape, usize),
    /// A callback, which may fail on another thread.
    Callback(Watch),
    /// Memory that a helper gets a copy of.
    Copied(Copied),
    /// A `VARIANT` or a `SAFEARRAY` that was made for an argument.
    Temporary(super::com::Temporary<H>),
}

/// All that one call holds.
pub(super) struct Held<'a, H: Host> {
    pub host: &'a H,
    /// The memory and libraries that are kept open.
    pub uses: SmallVec<[Use<'a, H>; 8]>,
    pub others: SmallVec<[Hold<'a, H>; 3]>,
}

impl<'a, H: Host> Held<'a, H> {
    #[inline(always)]
    pub fn new(host: &'a H) -> Self {
        Self { host, uses: SmallVec::new(), others: SmallVec::new() }
    }

    /// Keeps the memory of `data` open.
    #[inline(always)]
    pub fn pin(&mut self, data: Data<'a, H>) -> Result<()> {
        if let Some(region) = data.object().region() {
            self.uses.push(region.enter()?);
        }
        Ok(())
    }

    /// The address for any value, as the argument at `position`: a pointer to `least` bytes or more.
    pub fn pointer(
        &mut self,
        shape: &'a Shape,
        least: Option<usize>,
        position: usize,
        value: H::Value,
    ) -> Result<usize> {
        let pointee = pointer::resolve(self.host, shape, value, least)?;
        if shape.is_remote {
            self.hold_for_helper(shape, position, value, pointee)
        } else {
            self.hold(shape, position, value, pointee)
        }
    }

    /// Like [`Held::hold`], and notes what the helper needs a copy of. Until that is made, the address is the script's own.
    #[inline(never)]
    fn hold_for_helper(
        &mut self,
        shape: &'a Shape,
        position: usize,
        value: H::Value,
        pointee: Pointee<'a, H>,
    ) -> Result<usize> {
        let unchanging = if shape.inner().is_const { Nature::Constant } else { Nature::Guarded };
        let nature = |is_immutable: bool| if is_immutable { unchanging } else { Nature::Mutable };
        let (own, is_made) = match &pointee {
            Pointee::Foreign(data, Way::Copy(range)) => {
                (Some((range.clone(), nature(data.region().is_some_and(|it| it.immutable)))), false)
            }
            Pointee::Buffer(buffer, _) => (
                Some((buffer.place.range(), nature(buffer.read_only)))
                    .filter(|(range, _)| needs_copy(shape, range)),
                false,
            ),
            Pointee::Text(Cow::Borrowed(bytes), 1) => {
                (Some((extent_of_text(bytes, shape), unchanging)), false)
            }
            // What was made for this call is shared already, but only a copy shows that C has kept it.
            Pointee::Text(..) => (None, true),
            Pointee::Made(made) => (None, !made.object().target().has_pointers()),
            _ => (None, false),
        };
        let address = self.hold(shape, position, value, pointee)?;
        let made = match self.others.last() {
            Some(Hold::Value(made)) if is_made => {
                self.host.object(self.host.borrow(made)).and_then(|it| it.region()?.extent())
            }
            _ => None,
        };
        if let Some((range, nature)) = own.or(made.map(|range| (range, unchanging))) {
            self.others.push(Hold::Copied(Copied { position, address, range, nature, start: 0 }));
        }
        Ok(address)
    }

    /// Keeps `pointee` in place, and gives its address.
    #[inline(always)]
    fn hold(
        &mut self,
        shape: &'a Shape,
        position: usize,
        value: H::Value,
        pointee: Pointee<'a, H>,
    ) -> Result<usize> {
        let host = *self.host;
        let (address, hold) = match pointee {
            Pointee::Raw(address) => (address, None),
            Pointee::Foreign(data, Way::Direct(address)) => {
                (address, callback::watch(data.object()).map(Hold::Callback))
            }
            Pointee::Data(data) | Pointee::Foreign(data, Way::Copy(_)) => {
                let watch = callback::watch(data.object());
                if watch.is_none() {
                    self.pin(data)?;
                }
                if data.is_text()
                    && !shape.inner().is_const
                    && let Some(string) = data.region().and_then(Region::extent)
                {
                    self.guard(shape, string, position);
                }
                (data.address(), watch.map(Hold::Callback))
            }
            Pointee::Unboxed(address, kept) => {
                if let Some(data) = kept.as_ref().and_then(|kept| Data::within(self.host, host.borrow(kept)))
                {
                    self.pin(data)?;
                }
                (address, kept.map(Hold::Value))
            }
            Pointee::Function(function) => {
                self.uses.push(function.enter()?);
                (function.address()?, None)
            }
            Pointee::Script(owner) => {
                let object = Data::of(self.host, host.borrow(&owner))?.object();
                self.others.extend(callback::watch(object).map(Hold::Callback));
                (object.address(), Some(Hold::Value(owner)))
            }
            Pointee::Text(Cow::Borrowed(bytes), 1) if shape.inner().is_const => {
                (bytes.as_ptr().expose_provenance(), None)
            }
            Pointee::Text(bytes, unit) if shape.inner().is_const => {
                let copy = text::copy(host, shape, &bytes, unit)?;
                (copy.object().address(), Some(Hold::Value(copy.value)))
            }
            // C gets the string's own memory, since it may keep the pointer, as `putenv` does.
            Pointee::Text(Cow::Borrowed(bytes), 1) => {
                (self.guard(shape, extent_of_text(bytes, shape), position), None)
            }
            Pointee::Text(bytes, _) => {
                let copy = text::copy(host, shape, &bytes, SPARE_BYTES)?;
                let start = copy.object().address();
                (
                    self.guard(shape, start..start + copy.region().size, position),
                    Some(Hold::Value(copy.value)),
                )
            }
            Pointee::Buffer(buffer, view) => {
                (buffer.place.address(), Some(Hold::Buffer(value, buffer, view)))
            }
            Pointee::Made(made) => {
                let start = made.object().address();
                if !shape.inner().is_const && !shape.policy().loose_pointers {
                    self.guard(shape, start..start + made.region().size, position);
                }
                (start, Some(Hold::Value(made.value)))
            }
            Pointee::Bstr(address, bstr) => (address, Some(Hold::Value(bstr))),
        };
        if let Some(hold) = hold {
            self.others.push(hold);
        }
        Ok(address)
    }

    /// Whether C was given memory that goes when the call ends.
    pub fn has_copies(&self) -> bool {
        self.others.iter().any(|hold| matches!(hold, Hold::Value(_)))
    }

    /// Notes what lies in a string or a copy that C may write to, and gives its address.
    #[allow(unsafe_code)]
    fn guard(&mut self, shape: &'a Shape, string: Range<usize>, position: usize) -> usize {
        // SAFETY: the string is held until the call returns. It is written only to undo what C wrote.
        let place = unsafe { shape.process().memory(string.start, string.len()) };
        self.others.push(Hold::Guarded(
            place,
            SmallVec::from_slice(place.bytes(place.size())),
            shape,
            position,
        ));
        string.start
    }

    /// What went wrong while `function` had these, with the position of the argument if that helps. Every string is as it was.
    #[inline]
    pub fn failure(&self, function: &Function) -> Option<(Error, Option<usize>)> {
        let failures = self.others.iter().filter_map(|hold| match hold {
            Hold::Callback(watch) => Some((watch.finish(function.name())?, None)),
            Hold::Guarded(place, original, shape, position) if place.bytes(place.size()) != &**original => {
                place.write_bytes(original);
                Some((lost_write(shape.inner()), Some(*position)))
            }
            _ => None,
        });
        failures.reduce(|first, _| first)
    }
}

/// What C has of a string with its NUL, through a pointer of type `shape`.
#[inline]
fn extent_of_text(bytes: &[u8], shape: &Shape) -> Range<usize> {
    let (start, size) = match bytes.is_empty() && !shape.inner().is_const {
        true => (EMPTY.as_ptr().expose_provenance(), EMPTY.len()),
        false => (bytes.as_ptr().expose_provenance(), bytes.len() + 1),
    };
    start..start + size
}

#[cold]
fn lost_write(target: &Shape) -> Error {
    let ty = target.ty();
    match target.form {
        _ if text::unit_of(target).is_some() => {
            let letter = if target.is_raw() { "char".into() } else { ty.to_string() };
            error!(
                Type,
                "C wrote to an immutable string or a copy, so that is lost; pass a buffer, such as new(\"{letter}[256]\")"
            )
        }
        form => {
            let wanted = if form.is_aggregate() { ty.clone() } else { ty.array(None) };
            error!(
                Type,
                "C wrote to the copy that it was given, so that is lost; pass new(\"{wanted}\", items)"
            )
        }
    }
}
