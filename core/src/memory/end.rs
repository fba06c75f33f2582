//! How an owner ends: freed by the script, or finalized and released by its collector.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;

use super::{Data, callback, links};
use crate::gate::Refusal;
use crate::host::Host;
use crate::process::keeping_errno;
use crate::value::{Object, Region, Resource, Role};
use crate::{Result, bail};

impl<H: Host> Data<'_, H> {
    /// Releases owned memory, a `gc` pointer, a handle or a callback now.
    pub fn free(self) -> Result<()> {
        let owned = |region: &&Region| {
            !matches!(
                region.resource,
                Resource::Borrowed
                    | Resource::Noted
                    | Resource::Text
                    | Resource::Variable
                    | Resource::ThreadLocal
            )
        };
        let Some(region) = self.object.region().filter(owned) else {
            bail!(
                Value,
                "this '{}' is not callbridge's to free; give it to its library's own function",
                self.ty()
            )
        };
        let owner = region.first_object();
        if self.address != owner.address || (self.role != Role::Pointer && !std::ptr::eq(self.object, owner))
        {
            bail!(Value, "this '{}' is only a part of a '{}'; free the whole", self.ty(), owner.ty());
        }
        // A callback may go at any time, even from inside itself: its trampoline stays.
        let closed = match region.resource {
            Resource::Callback => region.gate().force_close().then_some(()).ok_or(Refusal::Closed),
            _ => region.gate().close(),
        };
        match closed {
            Err(Refusal::Closed) => bail!(Lifetime, "this '{}' was already freed", self.ty()),
            Err(Refusal::InUse) => {
                bail!(Lifetime, "this '{}' is in use, by a running call or a buffer that shows it", self.ty())
            }
            Ok(()) => {}
        }
        match region.resource {
            Resource::Guarded => return self.run_destructor(),
            Resource::Handle => self.host.set_link(Some(self.value), links::SUBJECT, None)?,
            // C can still reach it through the stored pointer, so it goes when that does.
            Resource::Heap(_) if region.is_linked.load(Relaxed) => {}
            _ => region.release_once(self.host),
        }
        Ok(())
    }

    /// Runs the destructor of an owner that is being collected.
    pub fn finalize(self) {
        let guarded = self.region().filter(|region| region.resource == Resource::Guarded);
        if guarded.is_some_and(|region| region.gate().force_close())
            && let Err(error) = self.run_destructor()
        {
            self.host.report(error);
        }
    }

    /// Whether C may be using an owner that was finalized, because a finalizer brought it back.
    pub fn is_still_used(self) -> bool {
        self.region().is_some_and(|region| region.gate().uses() > 0) || callback::is_anchored(self.object)
    }

    /// Gives back what a collected owner holds. A second call does nothing.
    pub fn release(self) {
        if let Some(region) = self.region() {
            region.gate().force_close();
            region.release_once(self.host);
        }
    }

    fn run_destructor(self) -> Result<()> {
        let (host, holder) = (self.host, Some(self.value));
        let (Some(destructor), Some(subject)) =
            (host.link(holder, links::ACTION)?, host.link(holder, links::SUBJECT)?)
        else {
            return Ok(());
        };
        if let Some(region) = host.object(host.borrow(&subject)).and_then(Object::region) {
            region.end_lasting_use::<H>();
        }
        host.set_link(holder, links::ACTION, None)?;
        let had_ended = self.target().process().has_ended();
        // It may run between a failing call and the script's look at `errno`.
        match keeping_errno(|| host.invoke(host.borrow(&destructor), &[host.borrow(&subject)])) {
            // What it was to release has gone with its helper.
            Err(_) if had_ended => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

impl Region {
    fn release_once<H: Host>(&self, host: H) {
        if self.released.swap(true, Relaxed) {
            return;
        }
        match self.resource {
            // SAFETY: `zeroed` allocated this layout, the gate is closed, and this runs once.
            Resource::Heap(power) => unsafe {
                self.first_object().shape().process().deallocate(self.start, self.size, 1 << power);
            },
            Resource::Callback => callback::kill(host, self),
            Resource::Handle => host.forget_handle(self.start),
            _ => {}
        }
    }
}
