//! Script functions that C can call.
//!
//! A callback is an owner whose region holds a trampoline. The trampoline refers to the script
//! function weakly; the owner, or whoever passed the function, keeps that alive. A dead trampoline
//! returns zero and reports, so C never jumps into freed memory or into another function.

mod deferred;
mod serve;
mod twin;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serve::{Closure, OnError, SharedClosure};
pub(crate) use serve::{locate, send};

use crate::convert::aggregate::initialised;
use crate::convert::pointer::MakesCallbacks;
use crate::host::{Fact, Host, Verdict, mismatch};
use crate::memory::callback::{Status, hand_over, owner, status};
use crate::memory::{Data, links};
pub use crate::process::failures::expect_late_calls;
use crate::process::{Thread, Trampoline, failures};
use crate::shape::{Form, Shape, TypeRef};
use crate::value::{Object, Resource};
use crate::{Result, bail};

/// What becomes of C when a callback's function raises an error.
pub struct Options<H: Host> {
    /// The result that C gets, in place of zero.
    pub error: Option<H::Value>,
    /// Whether C is left at once, as by `longjmp`.
    pub unwind: bool,
}

impl<H: Host> Default for Options<H> {
    fn default() -> Self {
        Self { error: None, unwind: false }
    }
}

/// A C function pointer of type `ty` that runs `function`. Once C has it, it lives until it is freed.
pub fn new<H: Host>(host: H, ty: TypeRef<'_>, function: H::Value, options: &Options<H>) -> Result<H::Owned> {
    let shape = if ty.shape.form == Form::Function { ty.shape.pointer() } else { ty.shape };
    if shape.form != Form::Pointer || shape.inner().form != Form::Function {
        bail!(Type, "a callback needs a function type, such as 'int(int, int)', not '{ty}'");
    }
    if !matches!(host.inspect(function)?, Fact::Callable | Fact::Function(_)) {
        return Err(mismatch(host, "a function", function).at("callback"));
    }
    let result = shape.inner().plan()?.result.shape();
    if options.error.is_some() && result.form == Form::Void {
        bail!(Type, "callback: '{}' returns nothing, so it takes no 'error'", shape.inner());
    }
    let fallback = options.error.map(|value| initialised(host, result.into(), value)).transpose();
    let fallback = fallback.map_err(|error| error.at("callback: error"))?;
    let bytes = fallback.as_ref().map(|made| made.site(host).bytes(result.known_size()).into());
    if options.unwind {
        shape.process().expect_unwinding();
    }
    let owner = make(host, shape, function, OnError { result: bytes, unwinds: options.unwind })?;
    let holder = Some(host.borrow(&owner));
    host.set_link(holder, links::ACTION, Some(function))?;
    if let Some(fallback) = fallback {
        host.set_link(holder, links::SUBJECT, Some(host.borrow(&fallback.value)))?;
    }
    Ok(owner)
}

/// The function that [`new`] was given, if `data` is a callback.
pub fn function<H: Host>(data: Data<'_, H>) -> Result<Option<H::Owned>> {
    data.check_open()?;
    match data.region().map(|region| region.resource) {
        Some(Resource::Callback) => data.host.link(Some(data.value), links::ACTION),
        _ => Ok(None),
    }
}

impl<H: Host> MakesCallbacks for H {
    fn callback_for(self, shape: &Shape, function: H::Value) -> Result<H::Owned> {
        let judge = |known| self.object(known).map_or(Verdict::Drop, |known| judge(known, shape.inner()));
        self.implicit_callback(function, judge, |function| {
            if !shape.policy().anchors_functions {
                return make(self, shape, function, OnError::default());
            }
            let owner = new(self, shape.into(), function, &Options::default())?;
            hand_over(Data::of(&self, self.borrow(&owner))?)?;
            Ok(owner)
        })
    }

    fn twin_of(self, shape: &Shape, callback: Data<'_, H>) -> Result<usize> {
        twin::address(shape, callback)
    }
}

/// Whether a function's `known` callback serves as one of type `wanted`.
///
/// A callback holds its library's declarations, and a function may be passed to library after library. So one
/// that was made for an unloaded library goes, and one for a library that the script has dropped serves again.
fn judge(known: &Object, wanted: &Shape) -> Verdict {
    let own = known.target();
    if !own.namespace().gate.is_open()
        || own.process().has_ended()
        || known.region().is_none_or(|region| !region.gate().is_open())
    {
        return Verdict::Drop;
    }
    let serves_again = |status: Arc<Status>| {
        let serves = status.also_serves.load(Relaxed) == wanted.identity() + 1
            || (own.namespace().stands_in_for(wanted.namespace())
                && own.matches(wanted)
                && own.to_string() == wanted.to_string());
        serves.then(|| status.also_serves.store(wanted.identity() + 1, Relaxed)).is_some()
    };
    let serves = std::ptr::eq(own, wanted) || status(known).is_some_and(serves_again);
    if serves { Verdict::Use } else { Verdict::Keep }
}

fn make<H: Host>(host: H, shape: &Shape, function: H::Value, on_error: OnError) -> Result<H::Owned> {
    let status = Arc::new(Status { unwinds: on_error.unwinds, ..Status::default() });
    let trampoline = trampoline(host, shape.inner(), function, &status, on_error)?;
    owner(host, shape, trampoline, status)
}

/// What runs `function` as one of type `shape`.
fn trampoline<H: Host>(
    host: H,
    shape: &Shape,
    function: H::Value,
    status: &Arc<Status>,
    on_error: OnError,
) -> Result<Trampoline> {
    let (closure, plan) =
        (Closure::<H>::new(shape, host.root(function)?, Arc::clone(status), on_error)?, shape.plan()?);
    let handler = Box::new(SharedClosure(Arc::new(closure)));
    shape.process().trampoline((&plan.caller, plan.passage.as_deref()), handler, called_when_dead)
}

pub(crate) fn called_when_dead(address: usize) {
    failures::fail_dead(address, Thread::current().running_call());
}
