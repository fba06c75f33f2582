//! What a COM call gave through its out-parameters, as the script's own values.

use smallvec::SmallVec;

use super::system::System;
use super::{reference, status};
use crate::call::held::Hold;
use crate::call::results::Returned;
use crate::convert::{self, pointer};
use crate::host::{Arguments, Fact, Host};
use crate::memory::{Data, Made};
use crate::process::Place;
use crate::shape::{FENCE_BYTES, Form, Guise, Shape, Slot};
use crate::types::Direction;
use crate::{Result, error};

impl<H: Host, A: Arguments<H>> Returned<'_, '_, H, A> {
    /// The out-parameters of a call that returned an `HRESULT`, unless that is a failure.
    #[inline(never)]
    pub(in crate::call) fn after_status(&self, guise: &Guise) -> Result<H::Results> {
        let (host, plan) = (self.host, self.frame.plan);
        let this = guise.has_this.then(|| Data::within(&host, self.args.get(0))).flatten();
        status::check(host, guise, self.function.shape(), this, self.frame.value(&plan.result).read())?;
        let outputs = plan.arguments.iter().enumerate().filter(|(_, slot)| slot.direction != Direction::In);
        let mut values = outputs.clone().map(|(position, slot)| self.output(guise, position, slot));
        if outputs.count() == 1
            && let Some(only) = values.next()
        {
            return only.map(|only| host.one_result(only));
        }
        // Each is taken before any error is raised, so that none is leaked.
        let values: SmallVec<[_; 4]> = values.collect();
        host.many_results(values.into_iter().collect::<Result<SmallVec<[_; 4]>>>()?.into_iter())
    }

    fn output(&self, guise: &Guise, position: usize, slot: &Slot) -> Result<H::Owned> {
        let (host, shape) = (self.host, slot.shape().inner());
        let shape = self.asked_interface(position, shape).unwrap_or(shape);
        if let Some(at) = slot.cell {
            self.check_fence(position, slot, self.frame.place.at(at))?;
            return self.taken(guise, shape, self.frame.place.at(at));
        }
        let made = self.held.iter().find_map(|hold| match hold {
            Hold::Output(made, own) if *own == position => Some(made),
            _ => None,
        });
        let Some(made) = made else { return Ok(host.null()) };
        let owns = slot.direction == Direction::Out && (shape.form.is_pointer() || shape.ty().is_variant());
        self.check_fence(position, slot, *made.site(host))?;
        match made.object().length() {
            Some(_) if slot.is_fenced && !shape.ty().is_variant() => {
                Data::new(host, host.borrow(&made.value), made.object()).index(0)
            }
            Some(length) if owns && !slot.is_fenced => {
                self.list(guise, shape, made, length.min(self.fetched(position)))
            }
            _ if owns => self.taken(guise, shape, *made.site(host)),
            _ => self.owned_output(slot, made),
        }
    }

    /// Checks that C wrote only one item at `place`, if that is an output with a fence.
    #[inline]
    fn check_fence(&self, position: usize, slot: &Slot, place: Place<'_>) -> Result<()> {
        let fence = || place.at(slot.shape().inner().known_size()).bytes(FENCE_BYTES);
        if slot.is_fenced && fence() != [0; FENCE_BYTES] {
            let error = error!(Type, "C wrote more than one item, so it cannot be left out; pass an array");
            return Err(self.function.at_argument(error, self.function.shape().plan()?, position));
        }
        Ok(())
    }

    fn list(&self, guise: &Guise, shape: &Shape, made: &Made<H>, length: usize) -> Result<H::Owned> {
        let (place, size) = (made.site(self.host).place, shape.size()?);
        self.host.new_list(length, |index| self.taken(guise, shape, place.at(index * size)))
    }

    /// How many items an enumerator's `Next` says that it put in the array at `position`.
    fn fetched(&self, position: usize) -> usize {
        let plan = self.frame.plan;
        let name = plan.signature.params.get(position + 1).and_then(|param| param.name.as_deref());
        let next = name.filter(|name| name.contains("etched")).map(|_| &plan.arguments[position + 1]);
        let count = next
            .and_then(|slot| Some((slot.shape().inner(), slot.cell?)))
            .filter(|it| it.0.form.integer().is_some());
        count.map_or(usize::MAX, |(shape, at)| {
            convert::read_integer(shape, self.frame.place.at(at)).bits() as usize
        })
    }

    /// The type of the `void *` at `position`, if a `GUID` just before it asks for an interface.
    fn asked_interface<'s>(&'s self, position: usize, shape: &'s Shape) -> Option<&'s Shape> {
        let arguments = &self.frame.plan.arguments;
        let (asking, is_untyped) = (
            arguments.get(position.checked_sub(1)?)?,
            shape.form == Form::Pointer && shape.inner().form == Form::Void,
        );
        if !is_untyped || asking.direction != Direction::In || !asking.shape().inner().ty().is_guid() {
            return None;
        }
        let index = arguments[..position - 1].iter().filter(|slot| slot.direction != Direction::Out).count();
        match self.host.inspect(self.args.get(index)).ok()? {
            Fact::Type(ty) => Some(ty.shape.inner().pointer()),
            // A `GUID` may also name a property, whose value is no object.
            _ => {
                let name = self.frame.plan.signature.params[position - 1].name.as_deref()?;
                name.to_ascii_lowercase()
                    .contains("iid")
                    .then(|| System::of(self.host, shape).shape("IUnknown *").ok())?
            }
        }
    }

    /// The value of type `shape` at `place`, with whatever COM's rules make the caller's to free.
    fn taken(&self, guise: &Guise, shape: &Shape, place: Place<'_>) -> Result<H::Owned> {
        let (host, system, target) = (self.host, System::of(self.host, shape), shape.inner());
        if shape.form.is_arithmetic() {
            return convert::load(host, shape, place.into());
        }
        if shape.ty().is_variant() {
            return system.take_variant(place.address());
        }
        let address = if shape.form.is_pointer() { place.read_address() } else { 0 };
        let is_wide_text = target.text_unit() == Some(2) && !shape.is_bstr();
        match address {
            // By COM's rules, NULL is the empty `BSTR`.
            0 if shape.is_bstr() => host.new_text(b""),
            0 => convert::load(host, shape, place.into()),
            _ if shape.is_interface() => reference::received(host, shape, address),
            _ if target.ty().is_safe_array() => system.take_array(shape, address),
            _ if is_wide_text && target.is_const => pointer::read_text(host, shape, address, None),
            _ if is_wide_text && guise.gives_text && system.is_windows() => {
                let text = pointer::read_text(host, shape, address, None);
                system.call("CoTaskMemFree", &[address]).and(text)
            }
            _ => self.load_pointer(shape, place, false),
        }
    }
}
