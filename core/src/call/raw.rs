//! Calls for a front whose C data belongs to another library, as ctypes' does.
//!
//! Such data has no bounds or owner that the core knows, so the front gives addresses, keeps what
//! they lead to alive, and takes the result as bytes.

use std::sync::Arc;

use super::frame::Room;
use super::{Function, Plan};
use crate::Result;
use crate::abi::Passing;
use crate::convert;
use crate::host::Host;
use crate::memory::Place;
use crate::shape::{Namespace, Shape, ShapePtr};
use crate::types::{Kind, Signature, Type};

/// One argument of a [`RawCall`].
#[derive(Clone, Copy)]
pub enum Given<V> {
    /// A script's number, for the core to convert.
    Number(V),
    /// The value of a pointer.
    Address(usize),
    /// The address of a value that is in C's form already.
    Stored(usize),
}

/// The result of a [`RawCall`], still in its frame.
pub struct RawResult<'a, H: Host> {
    host: H,
    shape: &'a Shape,
    place: Place<'a, H>,
}

impl<H: Host> RawResult<'_, H> {
    /// The script's value for it.
    #[inline(always)]
    pub fn value(&self) -> Result<H::Owned> {
        convert::load(self.host, self.shape, self.place)
    }

    /// Where it lies.
    #[inline(always)]
    pub fn address(&self) -> usize {
        self.place.address
    }
}

/// Calls any function with one list of argument types.
pub struct RawCall {
    plan: Plan,
    shape: ShapePtr,
    _namespace: Arc<Namespace>,
}

impl RawCall {
    /// Prepares calls of `signature` whose further arguments have the types `variadic`.
    pub fn new(namespace: &Namespace, signature: Signature, variadic: &[&Shape]) -> Result<Self> {
        let signature = Arc::new(signature);
        let shape = ShapePtr::new(namespace.shape(&Type::new(Kind::Function(Arc::clone(&signature)))));
        Ok(Self { plan: Plan::new(namespace, signature, variadic)?, shape, _namespace: namespace.share() })
    }

    /// Calls `code` with the argument that `given` has for each position, and gives what `read`
    /// makes of the result. If `given` lacks one, C is not called.
    ///
    /// # Safety
    ///
    /// [`Given::Address`] is given only for a pointer, and [`Given::Stored`] leads to a value of
    /// the argument's type.
    #[inline(always)]
    pub unsafe fn call<H: Host>(
        &self,
        host: H,
        code: usize,
        mut given: impl FnMut(usize) -> Option<Given<H::Value>>,
        read: impl FnOnce(RawResult<'_, H>) -> Result<H::Owned>,
    ) -> Result<Option<H::Owned>> {
        let (plan, mut room, mut spill) = (&self.plan, Room::new(), Vec::new());
        let frame = room.frame_for::<H>(plan, &mut spill);
        let locate = |at: u32| frame.address + at as usize;
        for (position, slot) in plan.arguments.iter().enumerate() {
            let (shape, place) = (slot.shape(), frame.at(slot.at));
            match given(position) {
                None => return Ok(None),
                Some(Given::Address(address)) => place.write(address),
                Some(Given::Number(value)) if slot.put_number(host, place, value).is_some() => {}
                Some(Given::Number(value)) => {
                    convert::store(host, shape, place, value)?;
                    slot.scatter(place, locate);
                }
                Some(Given::Stored(address)) => {
                    place.write_bytes(Place::<H>::foreign(address).bytes(shape.size()?));
                    slot.scatter(place, locate);
                }
            }
        }
        let place = frame.at(plan.result.at);
        if !plan.result_is_whole && matches!(plan.result.passing, Passing::Indirect { .. }) {
            plan.result.scatter(place, locate);
        }
        Function::with_plan(self.shape.get(), plan, code).invoke(host, plan, frame)?;
        if !plan.result_is_whole {
            plan.result.gather(place, locate);
        }
        read(RawResult { host, shape: plan.result.shape(), place }).map(Some)
    }
}
