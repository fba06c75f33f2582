//! What a finished call gives the script.

use smallvec::SmallVec;

use super::abroad::copies;
use super::com::reference;
use super::frame::Frame;
use super::held::Hold;
use crate::convert::{self, pointer};
use crate::host::{Arguments, Host};
use crate::memory::{self, Data, Made};
use crate::process::{Place, keeping_errno};
use crate::shape::{Form, Shape, Slot};
use crate::target::Os;
use crate::types::{Direction, Int};
use crate::value::{Failure, Function, Object};
use crate::{Error, ErrorKind, Result};

/// A call that has returned, while all that it used is still held.
pub(crate) struct Returned<'r, 'a, H: Host, A> {
    pub host: H,
    pub function: &'r Function,
    pub frame: Frame<'r>,
    pub args: A,
    pub(super) held: &'r [Hold<'a, H>],
}

impl<H: Host, A: Arguments<H>> Returned<'_, '_, H, A> {
    /// The result, then the out-parameters.
    #[inline(always)]
    pub fn results(self, fails_on: Option<&Failure>) -> Result<H::Results> {
        if let Some(failure) = fails_on {
            self.function.check_success(failure, self.frame.value(&self.frame.plan.result))?;
        }
        if self.frame.plan.has_outputs {
            self.with_outputs()
        } else {
            Self::only_result(self.host, self.frame, || self)
        }
    }

    /// The result of a call that has no out-parameters. The commonest ones need only the frame, so the rest of the
    /// call is put together only if it is asked for.
    #[inline(always)]
    pub fn only_result(host: H, frame: Frame<'_>, returned: impl FnOnce() -> Self) -> Result<H::Results> {
        let slot = &frame.plan.result;
        let (shape, place) = (slot.shape(), frame.value(slot));
        let result = match slot.form {
            Form::I32 => return Ok(host.one_result(host.new_int(place.read::<i32>().into())?)),
            Form::F64 => return Ok(host.one_result(host.new_float(place.read())?)),
            Form::Void => return Ok(host.no_result()),
            form if form.is_arithmetic() => convert::load(host, shape, place.into()),
            form => match returned() {
                Self { function, .. }
                    if form == Form::Pointer
                        && frame.plan.takes_only_numbers
                        && !frame.plan.gives_reference
                        && function.free().is_none() =>
                {
                    pointer::from_address(host, shape, place.read_address(), None)
                }
                returned => returned.load(shape, place, true),
            },
        };
        Ok(host.one_result(result?))
    }

    #[inline(never)]
    fn with_outputs(&self) -> Result<H::Results> {
        if let Some(guise) = self.function.guise().filter(|guise| guise.raises) {
            return self.after_status(guise);
        }
        let (mut values, result) = (SmallVec::<[H::Owned; 4]>::new(), &self.frame.plan.result);
        if result.form != Form::Void {
            values.push(self.load(result.shape(), self.frame.value(result), true)?);
        }
        let owner = |wanted: usize| {
            self.held.iter().find_map(|hold| match hold {
                Hold::Output(made, position) if *position == wanted => Some(made),
                _ => None,
            })
        };
        let frees = !result.form.is_pointer();
        for (position, slot) in
            self.frame.plan.arguments.iter().enumerate().filter(|(_, slot)| slot.direction != Direction::In)
        {
            match slot.cell {
                Some(at) => values.push(self.load(slot.shape().inner(), self.frame.place.at(at), frees)?),
                None => values.extend(
                    owner(position)
                        .map(|made| self.owned_output(slot, made))
                        .transpose()
                        .map_err(|error| self.named(error))?,
                ),
            }
        }
        match values.pop() {
            Some(only) if values.is_empty() => Ok(self.host.one_result(only)),
            last => {
                values.extend(last);
                self.host.many_results(values.into_iter())
            }
        }
    }

    pub(super) fn owned_output(&self, slot: &Slot, made: &Made<H>) -> Result<H::Owned> {
        let (target, value) = (slot.shape().inner(), self.host.borrow(&made.value));
        let data = Data::new(self.host, value, made.object());
        match (slot.length.or(made.object().length().filter(|_| slot.bound.is_some())), target.text_unit()) {
            (Some(_), Some(unit)) if unit > 1 || target.ty().as_int() == Some(Int::Char) => data.string(None),
            (None, _) if slot.direction == Direction::InOut && target.form.is_pointer() => {
                convert::load(self.host, target, made.site(self.host))
            }
            _ => Ok(self.host.own(value)),
        }
    }

    #[inline(never)]
    pub(super) fn load_pointer(&self, shape: &Shape, place: Place<'_>, frees: bool) -> Result<H::Owned> {
        let host = self.host;
        let loaded = match (place.read_address(), self.function.free().filter(|_| frees)) {
            (0, _) => Ok(host.null()),
            (address, Some(free)) => owned_pointer(host, shape, address, free),
            (address, None)
                if (self.frame.plan.gives_reference || self.frame.plan.has_outputs)
                    && shape.is_interface() =>
            {
                // A name may say that it lends its object, against COM's rule.
                let lends = self.function.name().is_some_and(|name| name.contains("NoAddRef"));
                if lends {
                    reference::shared(host, shape, address)
                } else {
                    reference::received(host, shape, address)
                }
            }
            (address, None) if shape.is_unusual => self.load_unusual_pointer(shape, address),
            (address, None) => self
                .keeping_argument(shape, address)
                .and_then(|kept| kept.map_or_else(|| pointer::from_address(host, shape, address, None), Ok)),
        };
        loaded.map_err(|error| self.named(error))
    }

    #[inline(never)]
    fn load_unusual_pointer(&self, shape: &Shape, address: usize) -> Result<H::Owned> {
        if shape.is_bstr() && self.gives_bstrs() {
            return taken_bstr(self.host, shape, address);
        }
        let kept = match copies(self.held).find_map(|copied| copied.original_of(address)) {
            Some(original) => self.keeping_argument(shape, original)?,
            None => self.keeping_own_argument(shape, address)?,
        };
        kept.map_or_else(|| pointer::from_address(self.host, shape, address, None), Ok)
    }

    #[cold]
    fn named(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Decoding { error.at(self.function.label()) } else { error }
    }

    /// Whether a `BSTR` from it is ours to free, by COM's rules. COM's own allocators are called to get a pointer.
    fn gives_bstrs(&self) -> bool {
        self.function.namespace().target().os == Os::Windows
            && !self.function.name().is_some_and(|name| name.starts_with("SysAlloc"))
    }

    /// Reads a result or an out-parameter, which is the script's to free if `frees` and `free=` say so.
    #[inline(never)]
    pub(super) fn load(&self, shape: &Shape, place: Place<'_>, frees: bool) -> Result<H::Owned> {
        let host = self.host;
        if shape.form.is_pointer() {
            return self.load_pointer(shape, place, frees);
        }
        if !shape.form.is_aggregate() {
            return convert::load(host, shape, place.into());
        }
        let made = memory::copied(host, shape, place)?;
        if !self.frame.plan.takes_only_numbers && shape.has_pointers() {
            self.link_arguments(made.site(host), shape, 1)?;
        }
        Ok(made.value)
    }
}

/// A pointer that `free` releases: at once if it becomes text, else when the script lets go of it.
fn owned_pointer<H: Host>(
    host: H,
    shape: &Shape,
    address: usize,
    free: &std::sync::Arc<Function>,
) -> Result<H::Owned> {
    let parameter = free.plan().arguments[0].shape();
    let argument = Object::pointer(parameter, address).publish(host, None)?;
    if shape.form == Form::Text {
        let text = pointer::from_address(host, shape, address, None);
        keeping_errno(|| free.call(host, &[host.borrow(&argument)][..]))?;
        return text;
    }
    let destructor = host.new_function(free.clone())?;
    let subject = Data::of(&host, host.borrow(&argument))?;
    memory::with_destructor(Object::pointer(shape, address), subject, host.borrow(&destructor))
}

/// The text of a `BSTR`, which is then freed.
#[allow(unsafe_code)]
fn taken_bstr<H: Host>(host: H, shape: &Shape, address: usize) -> Result<H::Owned> {
    let text = pointer::read_text(host, shape, address, None);
    // SAFETY: the callee gave it away, and the script has only its text.
    keeping_errno(|| unsafe { shape.process().free_bstr(address) });
    text
}
