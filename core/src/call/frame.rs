//! The memory of one call, and moving values between their whole form and where they travel.

use std::mem::MaybeUninit;

use super::plan::{Plan, Shortcut, Slot};
use crate::abi::Passing;
use crate::convert;
use crate::host::Host;
use crate::memory::Place;
use crate::shape::Form;

/// Room on the stack for all but the largest frames.
#[repr(C, align(16))]
pub(super) struct Room(MaybeUninit<[u8; 640]>);

impl Room {
    #[inline(always)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    /// Whether a frame of `plan` fits.
    #[inline(always)]
    pub fn fits(plan: &Plan) -> bool {
        plan.frame_size <= size_of::<Self>() && plan.frame_align <= align_of::<Self>()
    }

    #[inline(always)]
    pub fn frame<'a, H: Host>(&mut self) -> Place<'a, H> {
        Place::foreign(self.0.as_mut_ptr().expose_provenance())
    }

    /// A frame for `plan`: here if it fits, else in `spill`.
    #[inline(always)]
    pub fn frame_for<'a, H: Host>(&mut self, plan: &Plan, spill: &mut Vec<u8>) -> Place<'a, H> {
        if Self::fits(plan) {
            return self.frame();
        }
        spill.reserve_exact(plan.frame_size + plan.frame_align);
        Place::foreign(spill.as_mut_ptr().expose_provenance().next_multiple_of(plan.frame_align))
    }
}

impl Slot {
    /// Writes a plain number at `place`, where it travels. It gives `None` for all else.
    #[inline(always)]
    pub(crate) fn put_number<H: Host>(&self, host: H, place: Place<'_, H>, value: H::Value) -> Option<()> {
        if self.shortcut == Shortcut::Word {
            convert::plain_int(host, self.range, value).map(|int| place.write(int as isize))
        } else if self.shortcut == Shortcut::F64 {
            convert::plain_f64(host, value).map(|float| place.write(float))
        } else if self.shortcut == Shortcut::F32 {
            convert::plain_f32(host, value).map(|float| place.write(float))
        } else if cfg!(target_pointer_width = "32") && self.shortcut == Shortcut::Long {
            convert::plain_int(host, self.range, value).map(|int| place.write(int))
        } else {
            None
        }
    }

    /// Sends off the value at `whole`. `locate` turns an offset in the frame into an address.
    #[inline]
    pub(crate) fn scatter<H: Host>(&self, whole: Place<'_, H>, locate: impl Fn(u32) -> usize) {
        match self.passing {
            Passing::Ignored => {}
            Passing::Whole { room, .. } => {
                let shape = self.shape();
                if shape.form == Form::Bool || shape.form.integer().is_some_and(|(width, _)| width < 64) {
                    // Callees count on small integers being extended.
                    let extended = convert::read_integer(shape, whole).bits().to_le_bytes();
                    whole.write_bytes(&extended[..room.min(8) as usize]);
                }
            }
            Passing::Split(ref pieces) => {
                for piece in pieces {
                    let bytes = whole.at(piece.offset as usize).bytes(piece.size as usize);
                    Place::<H>::foreign(locate(piece.at)).write_bytes(bytes);
                }
            }
            Passing::Indirect { at, .. } => Place::<H>::foreign(locate(at)).write(whole.address),
        }
    }

    /// Puts a value that travelled in pieces together at `whole`.
    #[inline]
    pub(crate) fn gather<H: Host>(&self, whole: Place<'_, H>, locate: impl Fn(u32) -> usize) {
        if let Passing::Split(pieces) = &self.passing {
            whole.clear(self.shape().known_size());
            for piece in pieces {
                let bytes = Place::<H>::foreign(locate(piece.at)).bytes(piece.size as usize);
                whole.at(piece.offset as usize).write_bytes(bytes);
            }
        }
    }
}
