//! Pointers that C gives back into what a call lent it: as results, or stored through another argument.
//!
//! Each keeps alive the argument that it points into, or whatever that argument keeps alive there.

use std::ops::Range;

use super::abroad::{Nature, copies};
use super::held::Hold;
use super::results::Returned;
use crate::Result;
use crate::convert::{pointer, text};
use crate::host::{Arguments, Buffer, Host};
use crate::memory::{Data, Made, Site, join};
use crate::process::is_handle;
use crate::shape::{Form, Shape, Slot};
use crate::types::Direction;

/// How much of an array is searched for pointers that C stored, unless a larger one that holds pointers was lent.
const SEARCHED_BYTES: usize = 4096;

/// Memory that a call lent to C.
enum Lent<'a, H: Host> {
    Data(Data<'a, H>),
    Text(H::Value, &'a [u8]),
    Buffer(H::Value, Buffer<'a>),
}

impl<H: Host> Lent<'_, H> {
    /// Its addresses, with the one just past it.
    #[inline(always)]
    fn range(&self) -> Range<usize> {
        let (start, size) = match self {
            Self::Data(data) => match data.region().filter(|region| region.is_bounded()) {
                Some(region) => (region.start, region.size),
                None => (data.address(), 0),
            },
            Self::Text(_, bytes) => (bytes.as_ptr().addr(), bytes.len()),
            Self::Buffer(_, buffer) => (buffer.place.address(), buffer.place.size()),
        };
        start..start.saturating_add(size + 1)
    }
}

impl<H: Host, A: Arguments<H>> Returned<'_, '_, H, A> {
    /// The slots that the script filled, with their values.
    #[inline(always)]
    fn inputs(&self) -> impl Iterator<Item = (&Slot, H::Value)> {
        let slots = self.frame.plan.arguments.iter().filter(|slot| slot.direction != Direction::Out);
        slots
            .enumerate()
            .filter(|(_, slot)| !slot.form.is_arithmetic())
            .map(|(index, slot)| (slot, self.args.get(index)))
    }

    /// What `visit` first finds in the memory that was lent.
    #[inline(always)]
    fn find_lent<R>(&self, mut visit: impl FnMut(Lent<'_, H>) -> Result<Option<R>>) -> Result<Option<R>> {
        let host = &self.host;
        for (_, value) in self.inputs() {
            let lent = match Data::within(host, value) {
                Some(data) => data.region().map(|_| Lent::Data(data)),
                None if let Some(text) = host.text(value) => Some(Lent::Text(value, text.bytes)),
                None => host.plain_buffer(value).map(|buffer| Lent::Buffer(value, buffer)),
            };
            if let Some(found) = lent.map_or(Ok(None), &mut visit)? {
                return Ok(Some(found));
            }
        }
        for hold in self.held {
            let lent = match hold {
                Hold::Value(value) | Hold::Output(Made { value, .. }, _) => {
                    Data::within(host, host.borrow(value)).map(Lent::Data)
                }
                Hold::Buffer(value, buffer, _) => Some(Lent::Buffer(*value, *buffer)),
                _ => None,
            };
            if let Some(found) = lent.map_or(Ok(None), &mut visit)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// A pointer of type `shape` that keeps alive what was lent at `address`, if anything was.
    #[inline(always)]
    pub fn keeping_argument(&self, shape: &Shape, address: usize) -> Result<Option<H::Owned>> {
        self.keeping(shape, address, |_| true)
    }

    /// Like [`Returned::keeping_argument`]. A helper's address may by chance be one of the script's, which it never had.
    pub fn keeping_own_argument(&self, shape: &Shape, address: usize) -> Result<Option<H::Owned>> {
        let is_everywhere =
            shape.process().helper().is_none_or(|helper| helper.is_shared(address, 0) || is_handle(address));
        let is_there = |data: &Data<'_, H>| {
            data.helper().is_some() && data.target().process().id() == shape.process().id()
        };
        self.keeping(shape, address, |lent| {
            is_everywhere || matches!(lent, Lent::Data(data) if is_there(data))
        })
    }

    #[inline(always)]
    fn keeping(
        &self,
        shape: &Shape,
        address: usize,
        counts: impl Fn(&Lent<'_, H>) -> bool,
    ) -> Result<Option<H::Owned>> {
        let host = self.host;
        self.find_lent(
            #[inline(always)]
            |lent| {
                if !counts(&lent) {
                    return Ok(None);
                }
                let kept = match (lent.range().contains(&address), lent) {
                    (true, Lent::Data(data)) => {
                        return pointer::from_address(host, shape, address, Some(data)).map(Some);
                    }
                    (true, Lent::Text(value, bytes)) => {
                        pointer::into_text(host, shape, address, bytes, value)?
                    }
                    (true, Lent::Buffer(value, buffer)) => {
                        pointer::into_buffer(host, shape, address, &buffer, value)?
                    }
                    (false, Lent::Data(data)) => {
                        let target = data.owner().map_or(Ok(None), |owner| owner.target_at(host, address))?;
                        let target =
                            target.as_ref().and_then(|target| Data::within(&host, host.borrow(target)));
                        return target
                            .map(|target| pointer::from_address(host, shape, address, Some(target)))
                            .transpose();
                    }
                    (false, _) => return Ok(None),
                };
                if shape.form == Form::Text {
                    Data::of(&host, host.borrow(&kept))?.string(None).map(Some)
                } else {
                    Ok(Some(kept))
                }
            },
        )
    }

    /// Has the values of type `shape` in `site` keep alive what they point to, if that was lent. The call itself has
    /// `own` uses of that memory.
    pub fn link_arguments(&self, site: Site<'_, H>, shape: &Shape, own: usize) -> Result<()> {
        let (host, mut hull) = (self.host, 0..0);
        if shape.is_remote {
            self.outlast_copies(site, shape)?;
        }
        let is_itself =
            |address| site.owner.is_some_and(|owner| owner.region.first_object().reaches(address));
        self.find_lent(|lent| {
            if !is_itself(lent.range().start) {
                hull = join(&hull, lent.range());
                if let Lent::Data(data) = lent
                    && let Some(owner) = data.owner()
                {
                    hull = join(&hull, owner.hull(host)?);
                }
            }
            Ok(None::<()>)
        })?;
        let find = |address| {
            let is_kept = is_itself(address)
                || site.owner.map_or(Ok(None), |owner| owner.target_at(host, address))?.is_some();
            if is_kept {
                Ok(None)
            } else {
                self.keeping_own_argument(shape.namespace().void().pointer(), address)
            }
        };
        site.adopt_pointers(host, (*site, shape), (hull, find), own, || {})
    }

    /// Moves the pointers in `site` that lead into the copy of a string or a list, to a copy that the site keeps alive.
    #[inline(never)]
    fn outlast_copies(&self, site: Site<'_, H>, shape: &Shape) -> Result<()> {
        for copied in copies(self.held).filter(|copied| copied.nature != Nature::Mutable) {
            let mut lasting = None;
            for (offset, address) in site.addresses(shape.pointer_step()) {
                let Some(original) = copied.original_of(address) else { continue };
                let made = match &lasting {
                    Some(made) => made,
                    None => lasting.insert(text::copy(
                        self.host,
                        shape,
                        copied.original().bytes(copied.range.len()),
                        0,
                    )?),
                };
                let moved = made.object().address() + (original - copied.range.start);
                site.at(offset).write_pointer(self.host, moved, Some(self.host.borrow(&made.value)))?;
            }
        }
        Ok(())
    }

    /// Links the pointers that C stored in the owned memory that it was given.
    #[inline(never)]
    pub fn link_stored_pointers(&self) -> Result<()> {
        let host = &self.host;
        let holders = || {
            self.inputs()
                .filter_map(|(slot, value)| Some((slot, Data::within(host, value)?)))
                .filter(|(_, data)| data.target().has_pointers())
        };
        for (slot, data) in holders()
            .filter(|(slot, data)| slot.may_receive && slot.direction == Direction::In && data.can_link())
        {
            let others = holders()
                .filter(|(other, _)| !std::ptr::eq(*other, slot))
                .filter_map(|(_, other)| other.room());
            let (one, most) = (data.target().known_size(), others.fold(SEARCHED_BYTES, usize::max));
            let size = data.room().unwrap_or(one).min(most.max(one));
            self.link_arguments(data.access(0, size)?.site(), data.target(), 2)?;
        }
        for hold in self.held {
            if let Hold::Output(made, _) = hold
                && made.object().target().has_pointers()
            {
                self.link_arguments(made.site(self.host), made.object().target(), 1)?;
            }
        }
        Ok(())
    }
}
