//! Calls and callbacks, where the library lives in a helper.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callbridge_helper::{Call, Callee, Codes, Crossing, Served};

use super::{
    Backend, Code, Handler, Helper, Incoming, Patience, Place, Process, Rows, Thread, Trampoline, Width,
};
use crate::abi::Placement;
use crate::loader::Symbols;
use crate::types::{Signature, Type};
use crate::{Result, Target, bail, sys};

/// What one library knows of its helper.
#[derive(Clone)]
pub(super) struct Remote {
    pub helper: Arc<Helper>,
    /// What finds the library's `errno` there.
    errno: usize,
    timeout: Option<Duration>,
}

/// The way to the helper for the values of one signature.
pub(crate) struct Passage {
    crossing: Crossing,
    flat_size: usize,
    /// What the helper knows it by, from its first use on.
    number: OnceLock<usize>,
}

impl Passage {
    /// That for a signature, with the placement of the script's own frames.
    pub(super) fn new(
        target: Target,
        signature: &Signature,
        variadic: &[Type],
        backend: Backend,
    ) -> Result<(Self, Placement)> {
        let (crossing, flat) = Crossing::new(target, signature, variadic, backend)?;
        Ok((Self { crossing, flat_size: flat.frame.size as usize, number: OnceLock::new() }, flat))
    }

    /// Makes the pointer `at` an offset in a frame point to the `cell` at another, wherever the frame comes to lie.
    pub fn point_into_frame(&mut self, at: usize, cell: usize) {
        self.crossing.point_into_frame(at, cell);
    }

    #[inline]
    fn number(&self, helper: &Helper) -> Result<usize> {
        match self.number.get() {
            Some(number) => Ok(*number),
            None => helper.prepare(&self.crossing).map(|number| *self.number.get_or_init(|| number)),
        }
    }
}

impl Remote {
    pub fn trampoline(
        &self,
        passage: &Passage,
        handler: Box<dyn Handler>,
        when_dead: fn(usize),
    ) -> Result<Trampoline> {
        let callee = Arc::new(Visit { handler, frame_size: passage.flat_size });
        let address = self.helper.trampoline(passage.number(&self.helper)?, self.errno, callee, when_dead)?;
        Ok(Trampoline::Remote(Arc::clone(&self.helper), address))
    }
}

/// Runs a handler as if C had called it in this process.
struct Visit {
    handler: Box<dyn Handler>,
    frame_size: usize,
}

impl Callee for Visit {
    fn frame_size(&self) -> usize {
        self.frame_size
    }

    fn call(&self, frame: &mut [u8], codes: &mut Codes) -> Served {
        let thread = Thread::current();
        let unwinds = thread.as_if_left_by_c((&mut codes.errno, &mut codes.last_error), || {
            Incoming::serve_copy(frame, &*self.handler)
        });
        Served { unwinds, has_failed: thread.has_failed() }
    }
}

impl Process {
    pub(super) fn in_helper(
        module: &callbridge_helper::Module,
        backend: Backend,
        timeout: Option<Duration>,
    ) -> Self {
        static ALL: AtomicUsize = AtomicUsize::new(usize::MAX);
        let (target, remote) =
            (module.target(), Remote { helper: Arc::clone(module.helper()), errno: module.errno, timeout });
        Self {
            target,
            width: Width::of(target),
            backend: Some(backend),
            errno: sys::errno::OWN,
            last_doubtful: &ALL,
            remote: Some(remote),
        }
    }

    /// How long each call may take.
    pub fn timeout(&self) -> Option<Duration> {
        self.remote.as_ref()?.timeout
    }

    pub(super) fn patience(&self) -> Patience {
        Patience { timeout: self.timeout(), check_interrupt: None }
    }

    /// Calls `code` in the helper, once or for some `rows`, while C may use the `loans`. The result comes to lie in `frame`.
    ///
    /// `wait` is to run what it is given, until that says that the call has ended. The inner result is the row to go on
    /// with, or how C broke the rules of the call.
    #[inline]
    pub fn call_in_helper(
        &self,
        (passage, code, frame): (&Passage, Code, Place<'_>),
        (loans, rows): (Vec<Range<usize>>, Option<Box<Rows>>),
        wait: impl FnOnce(&mut dyn FnMut() -> Result<bool>) -> Result<()>,
    ) -> Result<Result<usize>> {
        let Some(Remote { helper, errno, timeout }) = &self.remote else {
            bail!(Call, "the library is in no helper")
        };
        let codes = Codes { errno: super::errno(), last_error: super::last_error() };
        let call =
            Call { crossing: passage.number(helper)?, code: code.0, errno: *errno, codes, loans, rows };
        let mut exchange = helper.call(call, frame.bytes(frame.size()), *timeout)?;
        wait(&mut || exchange.advance())?;
        let (codes, bytes, outcome) = exchange.outcome()?;
        super::set_errno(codes.errno);
        super::set_last_error(codes.last_error);
        frame.write_bytes(&bytes[..bytes.len().min(frame.size())]);
        Ok(outcome)
    }
}
