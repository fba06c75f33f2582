//! A `void` callback that came while the interpreter was busy, kept to be run later.

use std::sync::Arc;

use super::serve::{Closure, Pieces, locate};
use crate::Result;
use crate::convert::text;
use crate::host::Host;
use crate::memory::Place;
use crate::shape::{Form, Shape};
use crate::sys::Incoming;
use crate::types::Int;

/// A call from C with copies of its arguments, and of the strings that they point to.
pub struct Deferred<H: Host> {
    closure: Arc<Closure<H>>,
    arguments: Vec<Vec<u8>>,
    _strings: Vec<Vec<u8>>,
}

impl<H: Host> Deferred<H> {
    /// Copies a call, unless C waits for a result or passed what cannot be copied.
    pub(super) fn capture(closure: &Arc<Closure<H>>, frame: &Incoming) -> Option<Self> {
        let plan = closure.plan().ok().filter(|plan| plan.result.shape().form == Form::Void)?;
        let (mut arguments, mut strings, mut pieces) = (Vec::new(), Vec::new(), Pieces::uninit());
        for slot in &plan.arguments {
            let shape = Some(slot.shape()).filter(|shape| shape.form != Form::VaList)?;
            let place = Place::<H>::foreign(locate::<H>(slot, frame, &mut pieces));
            arguments.push(match string_unit(shape).filter(|_| place.read::<usize>() != 0) {
                Some(unit) => {
                    let string = Place::<H>::foreign(place.read());
                    strings.push(string.bytes(text::measure(string, unit, None) + unit).to_vec());
                    strings.last()?.as_ptr().expose_provenance().to_ne_bytes().to_vec()
                }
                None => place.bytes(shape.size().ok()?).to_vec(),
            });
        }
        Some(Self { closure: Arc::clone(closure), arguments, _strings: strings })
    }

    /// Runs the script function.
    pub fn run(self, host: H) -> Result<()> {
        self.closure
            .invoke(host, |position, _| self.arguments[position].as_ptr().expose_provenance())
            .map(drop)
    }
}

/// The size of a character, if `shape` is `const char *` or its wide kin.
fn string_unit(shape: &Shape) -> Option<usize> {
    let target = Some(shape.inner()).filter(|target| shape.form.is_pointer() && target.is_const)?;
    target.text_unit().filter(|&unit| unit > 1 || target.ty().as_int() == Some(Int::Char))
}
