//! The owner of a callback: a region that holds a trampoline, and the state that the two share.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use super::answers::Answers;
use super::{Blueprint, Data};
use crate::Result;
use crate::host::Host;
pub(crate) use crate::process::failures::Watch;
use crate::process::{Trampoline, failures, thread_id};
use crate::shape::{Shape, lock};
use crate::value::{Object, Region, Resource};

/// What follows a callback's region, until the callback is freed or collected. A finalizer may bring the
/// owner back after that.
type State = Mutex<Option<(Trampoline, Arc<Status>)>>;

/// What a callback's owner and its trampoline both know.
#[derive(Default)]
pub(crate) struct Status {
    /// The key of the trampoline's address, which in this process is that address.
    pub address: AtomicUsize,
    /// Whether the interpreter keeps the owner alive, because C has the pointer.
    pub is_anchored: AtomicBool,
    /// The identity of another library's type that it was last found to serve, plus one.
    pub also_serves: AtomicU64,
    pub answers: Answers,
    /// Whether an error leaves C at once.
    pub unwinds: bool,
    /// The trampolines that stand for it in helpers, each with the identity of the type that it was passed as.
    pub twins: Mutex<Vec<(u64, Trampoline)>>,
}

fn state(region: &Region) -> Option<&State> {
    // SAFETY: `owner` wrote the state, which stays as long as the region.
    (region.resource == Resource::Callback).then(|| unsafe { &*(region.state() as *const State) })
}

/// The status of `object`, if it is a callback that has not ended.
#[inline]
pub(crate) fn status(object: &Object) -> Option<Arc<Status>> {
    lock(state(object.region()?)?).as_ref().map(|(_, status)| Arc::clone(status))
}

/// A function pointer of type `shape` that owns `trampoline`.
pub(crate) fn owner<H: Host>(
    host: H,
    shape: &Shape,
    trampoline: Trampoline,
    status: Arc<Status>,
) -> Result<H::Owned> {
    let address = trampoline.address();
    status.address.store(shape.process().key(address), Relaxed);
    failures::introduce(status.address.load(Relaxed));
    let blueprint = Blueprint::new(Object::pointer(shape, address), (address, 0), Resource::Callback);
    let made = Blueprint { extra: size_of::<State>(), ..blueprint }.build(host)?;
    // SAFETY: the blueprint left room for it, and the host has not been called since.
    unsafe { (made.region().state() as *mut State).write(Mutex::new(Some((trampoline, status)))) };
    Ok(made.value)
}

/// Notes that C may now have the address of `data`. A callback then lives until it is freed.
#[inline]
pub(crate) fn hand_over<H: Host>(data: Data<'_, H>) -> Result<()> {
    if let Some(status) = status(data.object).filter(|status| !status.is_anchored.load(Relaxed)) {
        data.host.set_link(None, status.address.load(Relaxed), Some(data.value))?;
        status.is_anchored.store(true, Relaxed);
    }
    Ok(())
}

/// Whether `object` is a callback that C has, and that was not freed.
pub(crate) fn is_anchored(object: &Object) -> bool {
    status(object).is_some_and(|status| status.is_anchored.load(Relaxed))
}

/// Makes the script's own `call` of `data`. If that is a callback, [`find`] finds it meanwhile.
#[inline(always)]
pub(crate) fn lending<H: Host, R>(data: Data<'_, H>, call: impl FnOnce() -> Result<R>) -> Result<R> {
    let is_callback = data.region().and_then(state).is_some();
    if is_callback {
        data.host.set_link(None, thread_id(), Some(data.value))?;
    }
    let result = call();
    if is_callback {
        data.host.set_link(None, thread_id(), None)?;
    }
    result
}

/// The owner of the callback at `address`, if C has it or this thread has just called it.
pub(crate) fn find<H: Host>(host: H, address: usize) -> Result<Option<H::Owned>> {
    let is_it = |owner: &H::Owned| host.object(host.borrow(owner)).and_then(key) == Some(address);
    host.link(None, address)?
        .map_or_else(|| Ok(host.link(None, thread_id())?.filter(is_it)), |it| Ok(Some(it)))
}

/// Ends the callback in `region`, whose gate is closed.
pub(crate) fn kill<H: Host>(host: H, region: &Region) {
    let Some((trampoline, status)) = state(region).and_then(|state| lock(state).take()) else { return };
    let twins = std::mem::take(&mut *lock(&status.twins));
    drop((trampoline, twins));
    let mut outcome = status.answers.close(host);
    if status.is_anchored.load(Relaxed) {
        outcome = outcome.and(host.set_link(None, status.address.load(Relaxed), None));
    }
    outcome.unwrap_or_else(|error| host.report(error));
}

/// Makes `object` known as an argument of the call that this thread is making, if it is a callback.
#[inline]
pub(crate) fn watch(object: &Object) -> Option<Watch> {
    key(object).map(Watch::new)
}

/// What `object` is known by among all processes' callbacks, if it is one.
#[inline]
fn key(object: &Object) -> Option<usize> {
    let region = object.region().filter(|region| region.resource == Resource::Callback)?;
    Some(region.first_object().target().process().key(region.start))
}
