//! References to COM objects. One that a script receives is released once, when it is freed or collected.
//!
//! Each holds the apartment that it came in, as one more `CoInitializeEx` would. So COM does not shut down, and unload
//! the object's code, until the last is released. A reference from a single-threaded apartment is released only there.
//!
//! It is a pointer with a destructor. The links of that pointer's subject have its state.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;

use super::system::System;
use super::{link_number, linked_number};
use crate::Result;
use crate::host::Host;
use crate::memory::{self, Data, links};
use crate::shape::{CType, Chore, Shape, TypeRef, lock};
use crate::value::{Object, Resource};

/// The slots of `AddRef` and `Release`.
pub(crate) const ADD: u32 = 1;
pub(crate) const RELEASE: u32 = 2;

/// The key of its hold on an apartment: a thread's number, the negative of a cookie for the multithreaded one, or zero.
const HOLD: usize = usize::MAX;
/// The key of how many references the script has added itself; and after its end, of what `Release` returned.
const COUNT: usize = links::ACTION;

/// The values of `APTTYPE`.
const SINGLE: u32 = 0;
const MULTIPLE: u32 = 1;
const MAIN: u32 = 3;
const COINIT_APARTMENTTHREADED: usize = 2;

/// References, each as its type and address.
type Queue = Vec<(CType, usize)>;

/// The references that ended on other threads, by the number of the running thread that must release them.
static WAITING: LazyLock<Mutex<FxHashMap<i64, Queue>>> = LazyLock::new(Mutex::default);
static IS_ANY_WAITING: AtomicBool = AtomicBool::new(false);

/// A number for a thread, which no other ever has.
struct ThreadNumber(i64);

impl Drop for ThreadNumber {
    fn drop(&mut self) {
        // Its apartment ends with it.
        let _abandoned = lock(&WAITING).remove(&self.0);
    }
}

fn thread_number() -> Option<i64> {
    static NEXT: AtomicI64 = AtomicI64::new(1);
    thread_local!(static OWN: ThreadNumber = {
        let number = NEXT.fetch_add(1, Relaxed);
        lock(&WAITING).insert(number, Vec::new());
        ThreadNumber(number)
    });
    OWN.try_with(|own| own.0).ok()
}

/// A pointer of type `shape` that owns the reference which C gave at `address`.
pub(crate) fn received<H: Host>(host: H, shape: &Shape, address: usize) -> Result<H::Owned> {
    let (system, pointer) = (System::of(host, shape), Object::pointer(shape, address));
    release_waiting(host)?;
    let kind = (Resource::Noted, false);
    let subject = memory::borrowed(host, pointer, (0, usize::MAX), kind, host.borrow(&host.null()))?;
    let subject = Data::of(&host, host.borrow(&subject))?;
    link_number(host, subject.value, HOLD, system.hold()?)?;
    memory::with_destructor(pointer, subject, host.borrow(&Chore::Release.bind(host, subject.value)?))
}

/// Like [`received`], for a reference that C keeps.
pub(crate) fn shared<H: Host>(host: H, shape: &Shape, address: usize) -> Result<H::Owned> {
    System::of(host, shape).call_slot(Some(shape.inner()), ADD, &[address])?;
    received(host, shape, address)
}

/// The end of the reference whose `subject` this is.
pub(in crate::call) fn release<H: Host>(subject: Data<'_, H>) -> Result<()> {
    let (host, hold) = (subject.host, linked_number(subject.host, subject.value, HOLD)?.unwrap_or(0));
    if hold > 0 && thread_number() != Some(hold) {
        let waiting = &mut *lock(&WAITING);
        if let Some(queue) = waiting.get_mut(&hold) {
            queue.push((TypeRef::from(subject.shape()).to_owned(), subject.address()));
            IS_ANY_WAITING.store(true, Relaxed);
        }
        return Ok(());
    }
    release_waiting(host)?;
    let left = System::of(host, subject.shape()).release(subject.shape(), subject.address(), hold)?;
    link_number(host, subject.value, COUNT, left.into())
}

fn release_waiting<H: Host>(host: H) -> Result<()> {
    let Some(own) = IS_ANY_WAITING.load(Relaxed).then(thread_number).flatten() else { return Ok(()) };
    let queue = {
        let waiting = &mut *lock(&WAITING);
        let queue = waiting.get_mut(&own).map(std::mem::take).unwrap_or_default();
        IS_ANY_WAITING.store(waiting.values().any(|queue| !queue.is_empty()), Relaxed);
        queue
    };
    queue.iter().try_for_each(|(ty, address)| {
        host.scoped(|| System::of(host, ty.get().shape).release(ty.get().shape, *address, own).map(drop))
    })
}

/// The subject of `this`, if that is a reference which the script owns or a cast of one.
fn subject_of<H: Host>(this: Data<'_, H>) -> Result<Option<H::Owned>> {
    let is_guarded = this.region().is_some_and(|region| region.resource == Resource::Guarded);
    let subject = if is_guarded { this.host.link(Some(this.value), links::SUBJECT)? } else { None };
    let Some(subject) = subject else { return Ok(None) };
    let is_owned = |it: Data<'_, H>| it.region().is_some_and(|region| region.resource == Resource::Noted);
    let value = this.host.borrow(&subject);
    let is_reference =
        Data::within(&this.host, value).is_some_and(is_owned) && this.host.link(Some(value), HOLD)?.is_some();
    Ok(is_reference.then_some(subject))
}

/// Notes that the script has called `AddRef` on `this`, and will call `Release` or have C do so.
pub(in crate::call) fn note_added<H: Host>(this: Data<'_, H>) -> Result<()> {
    let Some(subject) = subject_of(this)? else { return Ok(()) };
    change_count(this.host, this.host.borrow(&subject), 1).map(drop)
}

/// Prepares for the script's own call of `Release` on `this`. If that ends the reference which `this` owns, it is
/// freed in place of the call, and this gives the result.
pub(in crate::call) fn before_release<H: Host>(this: Data<'_, H>) -> Result<Option<H::Owned>> {
    let (host, Some(subject)) = (this.host, subject_of(this)?) else { return Ok(None) };
    this.check_open()?;
    let subject = host.borrow(&subject);
    if change_count(host, subject, -1)? {
        return Ok(None);
    }
    this.free()?;
    host.new_int(linked_number(host, subject, COUNT)?.unwrap_or(0)).map(Some)
}

/// Adds `step` to the references that the script has added, unless that would leave fewer than none.
fn change_count<H: Host>(host: H, subject: H::Value, step: i64) -> Result<bool> {
    host.with_links(subject, || {
        let sum = linked_number(host, subject, COUNT)?.unwrap_or(0) + step;
        if sum >= 0 { link_number(host, subject, COUNT, sum).map(|()| true) } else { Ok(false) }
    })
}

/// Does for `object.lpVtbl.Release(object)` and `AddRef` what their methods do, before `code` is called with `this` alone.
#[inline(never)]
pub(in crate::call) fn before_raw_call<H: Host>(this: Data<'_, H>, code: usize) -> Result<Option<H::Owned>> {
    if !this.shape().is_interface() || subject_of(this)?.is_none() {
        return Ok(None);
    }
    let word = this.shape().size()?;
    let is_at = |slot: u32| {
        crate::call::method::code_in_table(this, slot as usize * word, word)
            .is_ok_and(|it| it.address() == code)
    };
    match (is_at(ADD), is_at(RELEASE)) {
        (true, false) => note_added(this).map(|()| None),
        (false, true) => before_release(this),
        _ => Ok(None),
    }
}

impl<H: Host> System<'_, H> {
    /// The `APTTYPE` of this thread, if COM is running on it.
    fn apartment(self) -> Result<Option<u32>> {
        let cells = self.block(&[], 2 * size_of::<u32>())?;
        let address = cells.object().address();
        let status = self.call("CoGetApartmentType", &[address, address + size_of::<u32>()])? as i32;
        Ok((status >= 0).then(|| cells.site(self.host).read()))
    }

    fn hold(self) -> Result<i64> {
        match if self.is_windows() { self.apartment()? } else { None } {
            Some(SINGLE | MAIN) if let Some(thread) = thread_number() => {
                self.demand("CoInitializeEx", &[0, COINIT_APARTMENTTHREADED]).map(|()| thread)
            }
            Some(MULTIPLE) => {
                let cookie = self.block(&[], self.word())?;
                self.demand("CoIncrementMTAUsage", &[cookie.object().address()])?;
                Ok(-(cookie.site(self.host).read_address() as i64))
            }
            _ => Ok(0),
        }
    }

    /// Releases the reference of type `shape` at `address`, and then its `hold`. It gives how many references are left.
    fn release(self, shape: &Shape, address: usize, hold: i64) -> Result<u32> {
        // Its code is gone if its library is, or if `CoUninitialize` was called more often than its counterpart.
        let has_table = || self.read_address(address).and_then(|table| self.read_address(table)).is_ok();
        if !self.namespace.gate.is_open() || (hold > 0 && !matches!(self.apartment()?, Some(SINGLE | MAIN))) {
            return Ok(0);
        }
        let left = if has_table() { self.call_slot(Some(shape.inner()), RELEASE, &[address]) } else { Ok(0) };
        match hold {
            0 => {}
            1.. => drop(self.call("CoUninitialize", &[])?),
            _ => drop(self.call("CoDecrementMTAUsage", &[hold.unsigned_abs() as usize])?),
        }
        Ok(left? as u32)
    }
}
