//! Storing a pointer in owned memory keeps its target alive.
//!
//! The owner holds the target as a *link*, under the address of the pointer. The links of a
//! library's variable belong to the interpreter, since C can use the variable at any time.

use std::sync::atomic::Ordering::Relaxed;

use super::{Object, Owner, Place, Region, Resource};
use crate::Result;
use crate::host::Host;
use crate::shape::Shape;

/// The key of what an owner was made for: a `gc` pointer's original, a borrowed string.
pub(crate) const SUBJECT: usize = 0;
/// The key of the function that an owner calls: a destructor, a callback's.
pub(crate) const ACTION: usize = 1;
/// Retired links take keys downwards from here.
const FIRST_RETIRED: usize = usize::MAX;
/// The largest region that is searched for a pointer that C has moved.
const SEARCH_LIMIT: usize = 4096;

impl<H: Host> Owner<'_, H> {
    fn holder(self) -> Option<H::Value> {
        (self.region.resource != Resource::Variable).then_some(self.value)
    }

    fn link(self, host: H, key: usize) -> Result<Option<H::Owned>> {
        if self.region.has_links.load(Relaxed) { host.link(self.holder(), key) } else { Ok(None) }
    }

    /// Whether something may still use `old`, the link of a pointer that was `previous`.
    fn must_keep(self, host: H, old: H::Value, previous: usize) -> bool {
        let region = self.region;
        if region.resource == Resource::Variable {
            return false;
        }
        // One use is the store itself. Any other is a call, which may have read the pointer.
        if region.gate().uses() > 1 + region.lasting_uses.load(Relaxed) as usize {
            return true;
        }
        // C changed the pointer, and may have moved it to another element, as `qsort` does.
        let Some(target) = host.object(old).filter(|target| previous != 0 && !target.reaches(previous))
        else {
            return false;
        };
        region.size > SEARCH_LIMIT || {
            let (words, _) = Place::<H>::foreign(region.start).bytes(region.size).as_chunks();
            words.iter().any(|word| target.reaches(usize::from_ne_bytes(*word)))
        }
    }

    fn retire(self, host: H, old: H::Value) -> Result<()> {
        let key = FIRST_RETIRED - self.region.retired.fetch_add(1, Relaxed) as usize;
        host.set_link(self.holder(), key, Some(old))
    }
}

impl Object {
    /// Whether `address` points into the memory that this object shows.
    #[inline]
    pub(crate) fn reaches(&self, address: usize) -> bool {
        let inside = |region: &Region| region.is_bounded() && region.room_from(address).is_some();
        address == self.address || self.region().is_some_and(inside)
    }
}

impl<H: Host> Place<'_, H> {
    /// Stores the pointer `address` here, and keeps `target` alive for as long as it stays.
    pub fn write_pointer(self, host: H, address: usize, target: Option<H::Value>) -> Result<()> {
        let Some(owner) = self.owner.filter(|owner| target.is_some() || owner.region.has_links.load(Relaxed))
        else {
            self.write(address);
            return Ok(());
        };
        if let Some(region) = target.and_then(|target| host.object(target)).and_then(Object::region) {
            region.is_linked.store(true, Relaxed);
        }
        let replaced = host.with_links(owner.value, || {
            let old = owner.link(host, self.address)?;
            if let Some(old) = old.as_ref().map(|old| host.borrow(old)) {
                let same = |a: &Object, b: &Object| a.region == b.region;
                let stays = target.and_then(|new| host.object(new)).zip(host.object(old));
                if !stays.is_some_and(|(new, old)| same(new, old)) && owner.must_keep(host, old, self.read())
                {
                    owner.retire(host, old)?;
                }
            }
            host.set_link(owner.holder(), self.address, target)?;
            owner.region.has_links.store(true, Relaxed);
            self.write(address);
            Ok(old)
        });
        // Dropped only now, because that may run a destructor.
        replaced.map(drop)
    }

    /// The pointer stored here, and what is kept alive for it.
    #[inline]
    pub fn read_pointer(self, host: H) -> Result<(usize, Option<H::Owned>)> {
        match self.owner.filter(|owner| owner.region.has_links.load(Relaxed)) {
            Some(owner) => {
                host.with_links(owner.value, || Ok((self.read(), owner.link(host, self.address)?)))
            }
            None => Ok((self.read(), None)),
        }
    }

    /// Copies `count` values of type `shape` from `source`, with what their pointers keep alive.
    #[inline]
    pub fn copy_from(self, host: H, source: Place<'_, H>, shape: &Shape, count: usize) -> Result<()> {
        let footprint = shape.footprint()?;
        let linked =
            |place: Place<'_, H>| place.owner.is_some_and(|owner| owner.region.has_links.load(Relaxed));
        if footprint.has_pointers && self.owner.is_some() && (linked(source) || linked(self)) {
            return self.copy_with_links(host, source, shape, count);
        }
        self.write_bytes(source.bytes(footprint.size * count));
        Ok(())
    }

    fn copy_with_links(self, host: H, source: Place<'_, H>, shape: &Shape, count: usize) -> Result<()> {
        let size = shape.size()?;
        // Backwards if the two overlap that way, as in `memmove`.
        let backwards = self.address > source.address;
        let mut bytes = Vec::with_capacity(size);
        for step in 0..count {
            let base = size * if backwards { count - 1 - step } else { step };
            bytes.clear();
            bytes.extend_from_slice(source.at(base).bytes(size));
            shape.each_pointer(base, &mut |offset, _| {
                host.scoped(|| {
                    let (address, target) = source.at(offset).read_pointer(host)?;
                    self.at(offset).write_pointer(
                        host,
                        address,
                        target.as_ref().map(|target| host.borrow(target)),
                    )
                })
            })?;
            self.at(base).write_bytes(&bytes);
        }
        Ok(())
    }
}
