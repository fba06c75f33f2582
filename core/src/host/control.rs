//! How control passes between a script and C: leaving the interpreter for a call, and entering it for a callback.

use std::sync::Arc;

use super::Values;
use crate::process::complain;
use crate::{Error, Result};

/// The room for the arguments of a call that waits in a queue.
pub(crate) type Numbers = [u8; 96];

/// A callback that can be run after C's call has returned.
pub(crate) trait Replay<H>: Send + Sync {
    fn replay(&self, host: H, arguments: Numbers) -> Result<()>;
}

/// A call of a `void` callback with plain numbers, to be run later. Making one allocates nothing.
pub struct Deferred<H>(pub(crate) Arc<dyn Replay<H>>, pub(crate) Numbers);

impl<H> Deferred<H> {
    /// Runs it.
    pub fn run(self, host: H) -> Result<()> {
        self.0.replay(host, self.1)
    }
}

/// How [`Control::enter`] went.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    /// The callback ran, or waits in a queue.
    Served,
    /// C interrupted the script on its own thread, which cannot wait for itself.
    Interrupting,
    /// The interpreter has shut down.
    Closed,
}

/// What to do with one of the callbacks that are kept for a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It is the one that is wanted.
    Use,
    /// It serves another type.
    Keep,
    /// It is of no more use.
    Drop,
}

/// The part of a [`Host`](super::Host) that runs code.
pub trait Control: Values {
    /// A weak reference to a script function, which any thread may hold and drop.
    type Root: Send + Sync;

    /// Whether [`Control::unlocked`] heeds `blocking`.
    const HAS_COSTLY_LOCK: bool = false;

    /// Runs C code. If it is `blocking`, other threads may use the interpreter meanwhile.
    fn unlocked<R>(self, blocking: bool, run: impl FnOnce() -> R) -> R;
    /// Calls a script function and gives its first result.
    fn invoke(self, function: Self::Value, args: &[Self::Value]) -> Result<Self::Owned>;
    /// A weak reference to a script function.
    fn root(self, function: Self::Value) -> Result<Self::Root>;
    /// The function behind `root`, unless the collector has found it unreachable.
    fn resolve(self, root: &Self::Root) -> Option<Self::Owned>;
    /// One of the callbacks that are kept for as long as `function` lives: the first that `judge` will use,
    /// or else what `make` gives for it, or for an equal function. Judging runs no script code.
    fn implicit_callback(
        self,
        function: Self::Value,
        judge: impl Fn(Self::Value) -> Verdict,
        make: impl FnOnce(Self::Value) -> Result<Self::Owned>,
    ) -> Result<Self::Owned>;
    /// Takes the interpreter on behalf of C, on any thread, and calls `run`. `is_in_call` says that the thread
    /// left it through [`Control::unlocked`]. A busy interpreter may instead queue what `defer` gives.
    fn enter(
        root: &Self::Root,
        is_in_call: bool,
        defer: impl Fn() -> Option<Deferred<Self>>,
        run: impl FnOnce(Self),
    ) -> Entry;
    /// Runs `work`, and gives as its error whatever the interpreter throws meanwhile.
    #[inline(always)]
    fn attempt(self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        work()
    }
    /// Tells the user of an error that no call can raise, or none yet. Any thread may call it.
    fn print(error: Error) {
        complain(&error);
    }
    /// Does what [`Control::print`] does.
    fn report(self, error: Error) {
        Self::print(error);
    }
}
