//! A pointer in owned memory keeps its target alive, through a *link* that the owner holds.
//!
//! A link belongs to a range of addresses and not to one field, so it follows a pointer wherever C or the script moves
//! it inside the owner. It is let go once the owner's memory is seen to hold no such pointer.

#![allow(unsafe_code)]

use std::cell::OnceCell;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use super::index::{Head, Index, Link};
use super::{Blueprint, Data, Owner, Site, join, zeroed};
use crate::host::Host;
use crate::process::{Place, Process};
use crate::shape::{Shape, lock};
use crate::value::{Object, Region, Resource};
use crate::{Result, bail};

/// The key of what an owner was made for: a `gc` pointer's original, a borrowed string, a handle's object.
pub(crate) const SUBJECT: usize = 0;
/// The key of the function that an owner calls: a destructor, a callback's.
pub(crate) const ACTION: usize = 1;
/// The key of the memory that holds an owner's index. The keys of links follow.
const INDEX: usize = 2;

/// The owner that holds the links of some memory.
struct Holder<'a, H: Host> {
    host: &'a H,
    owner: Owner<'a, H>,
    /// The region through which the memory was reached, which may be an alias of the owner's.
    entrance: &'a Region,
    /// Keeps `owner` alive, if it had to be looked up.
    _found: Option<H::Owned>,
}

impl<'a, H: Host> Holder<'a, H> {
    /// The holder for memory from `new`, which is its own.
    #[inline(always)]
    fn own(host: &'a H, owner: Owner<'a, H>) -> Option<Self> {
        let is_own = matches!(owner.region.resource, Resource::Inline | Resource::Heap(_));
        is_own.then_some(Self { host, owner, entrance: owner.region, _found: None })
    }

    /// The holder for memory that was reached through `owner`. A variable's is made only if it `is_needed`.
    #[inline(never)]
    fn of(host: &'a H, mut owner: Owner<'a, H>, is_needed: bool) -> Result<Option<Self>> {
        let (entrance, mut found) = (owner.region, None);
        while owner.region.is_alias {
            found = match owner.region.resource {
                Resource::Guarded => host.link(Some(owner.value), SUBJECT)?,
                _ => variable_holder(*host, owner.region, is_needed)?,
            };
            let next = found.as_ref().and_then(|found| Data::within(host, host.borrow(found))?.owner());
            let Some(next) = next else { return Ok(None) };
            owner = next;
        }
        if is_needed && owner.region.resource == Resource::Borrowed && owner.region.is_bounded() {
            bail!(
                Lifetime,
                "this memory is a script's buffer, which cannot keep the target alive; use memory from new(), or keep \
                 the target yourself and store cast(\"void *\", address(target))"
            );
        }
        Ok((!matches!(owner.region.resource, Resource::Borrowed | Resource::Noted)).then_some(Self {
            host,
            owner,
            entrance,
            _found: found,
        }))
    }

    fn process(&self) -> &Process {
        self.owner.region.first_object().shape().process()
    }

    /// Works on the index, if there is one. `work` must not call the host, whose collector may come back here.
    #[inline(always)]
    fn with_index<R>(&self, work: impl FnOnce(&mut Index<'_>) -> R) -> Option<R> {
        let mut head = NonNull::new(self.owner.region.index.load(Relaxed).cast::<Head>())?;
        // SAFETY: `reserve` made the index, which the owner keeps and `with_links` guards. Its span lies in memory
        // that the entrance keeps open.
        unsafe {
            let links = std::slice::from_raw_parts_mut(head.add(1).cast().as_ptr(), head.as_ref().capacity);
            let (span, room) = (head.as_ref().span.clone(), OnceCell::new());
            Some(work(&mut Index {
                head: head.as_mut(),
                links,
                memory: &|| self.process().current(&span, &room),
            }))
        }
    }

    /// The capacity that the index needs for one more link, unless it has room.
    #[inline(always)]
    fn wanted_capacity(&self) -> Option<usize> {
        self.with_index(|index| (index.head.count == index.head.capacity).then_some(2 * index.head.count))
            .unwrap_or(Some(2))
    }

    /// Makes room for one more link.
    #[inline(never)]
    fn reserve(&self) -> Result<()> {
        let (host, region) = (*self.host, self.owner.region);
        while let Some(capacity) = self.wanted_capacity() {
            let size = size_of::<Head>() + capacity * size_of::<Link>();
            let object = Object::at(region.first_object().shape().namespace().bytes(size), 0);
            let made = Blueprint {
                extra: size,
                ..Blueprint::new(object, (align_of::<Head>(), size), Resource::Inline)
            }
            .build(host)?;
            // Allocating may have run a finalizer that stored a pointer here.
            if self.wanted_capacity() != Some(capacity) {
                continue;
            }
            let head = self.with_index(|index| index.head.clone()).unwrap_or_default();
            let (room, _old) = (made.site(host), host.link(Some(self.owner.value), INDEX)?);
            room.clear(size);
            host.set_link(Some(self.owner.value), INDEX, Some(host.borrow(&made.value)))?;
            let (new, old) = (room.address() as *mut Head, region.index.load(Relaxed).cast::<Head>());
            // SAFETY: the new memory has room for a head and more links than the old one, which is still alive.
            unsafe {
                new.add(1).cast::<Link>().copy_from(old.wrapping_add(1).cast(), head.count);
                new.write(Head { capacity, ..head });
            }
            region.index.store(new.cast(), Relaxed);
            region.has_links.store(true, Relaxed);
        }
        Ok(())
    }

    /// Notes that a pointer may lie at `site`, and so anywhere in the memory around it if its bounds are known.
    #[inline(always)]
    fn cover(&self, site: Site<'_, H>) {
        let align = self.entrance.first_object().target().pointer_step();
        let home = self.process().home_of(*site);
        let range = self.entrance.extent().unwrap_or(home..home + site.size());
        // SAFETY: as in `with_index`.
        if let Some(head) = unsafe { self.owner.region.index.load(Relaxed).cast::<Head>().as_mut() } {
            head.cover(range, 1 << (home | align).trailing_zeros());
        }
    }

    /// Whether a call is using the memory, apart from the `own` uses of the operation that asks.
    fn is_in_call(&self, own: usize) -> bool {
        let calls =
            |region: &Region| region.gate().uses().saturating_sub(region.lasting_uses.load(Relaxed) as usize);
        let through_owner =
            if std::ptr::eq(self.entrance, self.owner.region) { 0 } else { calls(self.owner.region) };
        calls(self.entrance) + through_owner > own
    }

    /// The pointer at `site`, and what is kept alive for it.
    #[inline(always)]
    fn read(&self, site: Site<'_, H>) -> Result<(usize, Option<H::Owned>)> {
        self.host.with_links(
            self.owner.value,
            #[inline(always)]
            || {
                let address = site.read_address();
                Ok((address, self.target(address)?))
            },
        )
    }

    /// Stores the pointer `address` at `site`, and keeps `target` alive for it.
    #[inline(always)]
    fn write(&self, site: Site<'_, H>, address: usize, target: Option<H::Value>) -> Result<()> {
        if H::EXCLUSIVE && self.is_unchanged_by(site, address, target) {
            site.write_address(address);
            return Ok(());
        }
        // One use is the store itself.
        drop(
            self.host.with_links(self.owner.value, || {
                self.link(site, address, target, true, self.is_in_call(1))
            })?,
        );
        self.settle(1)
    }

    /// What keeps the memory at `address` alive.
    #[inline(always)]
    fn target(&self, address: usize) -> Result<Option<H::Owned>> {
        let key = self.with_index(|index| Some(index.links[index.find(address)?].key)).flatten();
        key.map_or(Ok(None), |key| self.host.link(Some(self.owner.value), key))
    }

    /// Whether storing `address` at `site` neither needs a new link, nor may free an old one.
    #[inline(always)]
    fn is_unchanged_by(&self, site: Site<'_, H>, address: usize, target: Option<H::Value>) -> bool {
        let (previous, home) = (site.read_address(), self.process().home_of(*site));
        let check = |index: &mut Index<'_>| match target {
            None => !index.head.hull.contains(&previous) && !index.head.hull.contains(&address),
            Some(_)
                if previous != address
                    || !index.head.span.contains(&home)
                    || home & (index.head.step - 1) != 0 =>
            {
                false
            }
            Some(target) => index.has(&link_for(self.host.object(target), home, address), address),
        };
        self.with_index(check).unwrap_or(false)
    }

    /// Links `target` for a pointer to `address` at `site`. If the pointer `is_new`, it is also written there. It gives
    /// what was let go, which is dropped later because that may run a destructor.
    fn link(
        &self,
        site: Site<'_, H>,
        address: usize,
        target: Option<H::Value>,
        is_new: bool,
        is_in_call: bool,
    ) -> Result<Option<H::Owned>> {
        let home = self.process().home_of(*site);
        let new = target.map(|target| Link {
            is_from_call: is_in_call,
            ..link_for(self.host.object(target), home, address)
        });
        if new.is_some() && self.wanted_capacity().is_some() {
            self.reserve()?;
        }
        self.cover(Site { place: site.first(site.address_size()), ..site });
        let previous = site.read_address();
        if is_new {
            site.write_address(address);
        }
        let change = self.with_index(|index| {
            index.earn();
            let new = new.filter(|new| !index.has(new, address));
            let old = index
                .find(previous)
                .filter(|&old| is_new && (new.is_some() || index.find(address) != Some(old)));
            let freed = old.and_then(|old| {
                let Link { start, end, anchor, .. } = &mut index.links[old];
                let size = *end - *start;
                *anchor = if *anchor == home { 0 } else { *anchor };
                let freed = if is_in_call { None } else { index.remove_if_unused(old) };
                index.suspect(usize::from(freed.is_none()), freed.map_or(size, |_| 0));
                freed
            });
            let Some(new) = new else { return freed.map(|key| (key, None)) };
            let serial = index.head.next_serial;
            index.head.keys += usize::from(freed.is_none());
            let key = freed.unwrap_or(INDEX + index.head.keys);
            // C may have overwritten the pointer that the last store linked.
            index.suspect(usize::from(old.is_none() && index.head.count > 0), new.end - new.start);
            index.head.next_serial += 1;
            index.push(Link { key, serial, ..new });
            Some((key, target))
        });
        change.flatten().map_or(Ok(None), |(key, target)| self.replace(key, target))
    }

    fn replace(&self, key: usize, target: Option<H::Value>) -> Result<Option<H::Owned>> {
        let old = if H::EXCLUSIVE { None } else { self.host.link(Some(self.owner.value), key)? };
        self.host.set_link(Some(self.owner.value), key, target).map(|()| old)
    }

    /// Lets go of what nothing points to any more, if it is time to look. The operation itself has `own` uses.
    #[inline(always)]
    fn settle(&self, own: usize) -> Result<()> {
        let may_sweep = !H::EXCLUSIVE || self.with_index(|index| index.may_sweep()) == Some(true);
        if may_sweep { self.sweep(own) } else { Ok(()) }
    }

    #[inline(never)]
    fn sweep(&self, own: usize) -> Result<()> {
        let sweep = || self.with_index(|index| index.sweep_if_due(self.is_in_call(own))).unwrap_or_default();
        for key in self.host.with_links(self.owner.value, sweep) {
            self.host
                .scoped(|| self.host.with_links(self.owner.value, || self.replace(key, None)).map(drop))?;
        }
        Ok(())
    }
}

/// The link for a pointer to `address`, stored at `site`. A `target` that is no C data is a script function.
#[inline(always)]
fn link_for(target: Option<&Object>, site: usize, address: usize) -> Link {
    let Some(region) = target.and_then(Object::region) else {
        return Link { start: address, end: address, ..Link::default() };
    };
    region.is_linked.store(true, Relaxed);
    let range = region.extent().filter(|range| (range.start..=range.end).contains(&address));
    let needs_anchor = range.is_none() || region.resource == Resource::Guarded;
    let (start, end) = range.map_or((address, address), |range| (range.start, range.end));
    // Each store of a script's buffer makes a new owner for it, and any of them will do.
    let is_borrowed = matches!(region.resource, Resource::Borrowed | Resource::Text);
    let identity = if is_borrowed { region.immutable.into() } else { std::ptr::from_ref(region).addr() };
    Link { start, end, identity, anchor: if needs_anchor { site } else { 0 }, ..Link::default() }
}

/// The owner that the interpreter keeps for the links of a library's variable, since C can use that at any time.
#[cold]
fn variable_holder<H: Host>(host: H, variable: &Region, is_needed: bool) -> Result<Option<H::Owned>> {
    let namespace = variable.first_object().shape().namespace();
    let key = namespace.process.key(variable.relocate(variable.first_object().address()));
    let known = host.link(None, key)?;
    if known.is_some() || !is_needed {
        return Ok(known);
    }
    let holder = zeroed(host, namespace.bytes(0))?.value;
    lock(&namespace.linked_variables).push(key);
    host.set_link(None, key, Some(host.borrow(&holder))).map(|()| Some(holder))
}

/// Lets go of the callbacks and the variables' links that the interpreter keeps for `process`, if that has ended.
#[cold]
pub(crate) fn forget_helper<H: Host>(host: H, process: &Process) {
    for key in process.helper().map(|helper| helper.take_dead_keys()).unwrap_or_default() {
        host.set_link(None, key, None).unwrap_or_else(|error| host.report(error));
    }
}

impl<'a, H: Host> Owner<'a, H> {
    /// The holder of its links, if it may have any.
    #[inline(always)]
    fn holder(self, host: &'a H) -> Result<Option<Holder<'a, H>>> {
        if self.region.has_links.load(Relaxed) { Holder::of(host, self, false) } else { Ok(None) }
    }

    /// The addresses outside which it keeps nothing alive.
    #[inline]
    pub fn hull(self, host: H) -> Result<Range<usize>> {
        let hull = |holder: Holder<'_, H>| {
            host.with_links(holder.owner.value, || holder.with_index(|index| index.head.hull.clone()))
        };
        Ok(self.holder(&host)?.and_then(hull).unwrap_or_default())
    }

    /// What it keeps alive at `address`.
    #[inline]
    pub fn target_at(self, host: H, address: usize) -> Result<Option<H::Owned>> {
        self.holder(&host)?
            .map_or(Ok(None), |holder| host.with_links(holder.owner.value, || holder.target(address)))
    }
}

impl<H: Host> Data<'_, H> {
    /// Whether pointers in its memory can keep their targets alive.
    pub(crate) fn can_link(self) -> bool {
        self.owner().is_some_and(|owner| matches!(Holder::of(&self.host, owner, true), Ok(Some(_))))
    }
}

impl<H: Host> Site<'_, H> {
    /// Whether a pointer that is stored here keeps its target alive, or else is refused.
    pub fn is_owned(self) -> bool {
        self.owner.is_some_and(|owner| {
            owner.region.is_bounded()
                || !matches!(owner.region.resource, Resource::Borrowed | Resource::Noted)
        })
    }

    /// Stores the pointer `address` here, and keeps `target` alive for as long as the owner holds such a pointer.
    #[inline(always)]
    pub fn write_pointer(self, host: H, address: usize, target: Option<H::Value>) -> Result<()> {
        match self.owner.filter(|owner| target.is_some() || owner.region.has_links.load(Relaxed)) {
            Some(owner) => self.write_linked(host, owner, address, target),
            None => {
                self.write_address(address);
                Ok(())
            }
        }
    }

    #[inline(never)]
    fn write_linked(
        self,
        host: H,
        owner: Owner<'_, H>,
        address: usize,
        target: Option<H::Value>,
    ) -> Result<()> {
        if let Some(holder) = Holder::own(&host, owner) {
            return holder.write(self, address, target);
        }
        match Holder::of(&host, owner, target.is_some())? {
            Some(holder) => holder.write(self, address, target),
            None => {
                self.write_address(address);
                Ok(())
            }
        }
    }

    /// The pointer stored here, and what is kept alive for it.
    #[inline(always)]
    pub fn read_pointer(self, host: H) -> Result<(usize, Option<H::Owned>)> {
        let Some(owner) = self.owner.filter(|owner| owner.region.has_links.load(Relaxed)) else {
            return Ok((self.read_address(), None));
        };
        match Holder::own(&host, owner) {
            Some(holder) => holder.read(self),
            None => self.read_through(host, owner),
        }
    }

    #[inline(never)]
    fn read_through(self, host: H, owner: Owner<'_, H>) -> Result<(usize, Option<H::Owned>)> {
        owner.holder(&host)?.map_or_else(|| Ok((self.read_address(), None)), |holder| holder.read(self))
    }

    /// Links what `find` gives for each pointer in `source`, which is or will be the contents of this site. Only
    /// addresses in `hull` can have a target. `finish` then runs before anything is let go.
    ///
    /// The values are of type `shape`, and the operation itself has `own` uses of this memory.
    pub fn adopt_pointers(
        self,
        host: H,
        (source, shape): (Place<'_>, &Shape),
        (hull, mut find): (Range<usize>, impl FnMut(usize) -> Result<Option<H::Owned>>),
        own: usize,
        finish: impl FnOnce(),
    ) -> Result<()> {
        let Some(owner) = self.owner else {
            finish();
            return Ok(());
        };
        let (step, is_copy) = (shape.pointer_step(), self.address() != source.address());
        let own_hull = if is_copy { owner.hull(host)? } else { 0..0 };
        let mut changes = self
            .first(source.size())
            .addresses(step)
            .take_while(|_| !own_hull.is_empty())
            .filter(|(_, old)| own_hull.contains(old))
            .count();
        let overwritten = changes;
        for (offset, address) in source.addresses(step).filter(|(_, address)| hull.contains(address)) {
            host.scoped(|| {
                let Some(target) = find(address)? else { return Ok(()) };
                let Some(holder) = Holder::of(&host, owner, true)? else { return Ok(()) };
                let (site, target, is_in_call) =
                    (self.at(offset), Some(host.borrow(&target)), holder.is_in_call(own));
                changes += 1;
                // The pointer is written at once, so that a sweep which a finalizer starts meanwhile finds it.
                host.with_links(holder.owner.value, || {
                    holder.link(site, address, target, is_copy, is_in_call)
                })
                .map(drop)
            })?;
        }
        finish();
        let Some(holder) = (if changes > 0 { owner.holder(&host)? } else { None }) else { return Ok(()) };
        host.with_links(holder.owner.value, || {
            holder.with_index(|index| {
                index.earn();
                index.suspect(overwritten, 0);
            })
        });
        holder.settle(own)
    }

    /// Copies `size` bytes of values of type `shape` from `source`, with what their pointers keep alive.
    #[inline]
    pub fn copy_from(self, host: H, source: Site<'_, H>, shape: &Shape, size: usize) -> Result<()> {
        let linked = |site: Site<'_, H>| site.owner.is_some_and(|owner| owner.region.has_links.load(Relaxed));
        if shape.has_pointers() && (linked(source) || linked(self) || source.points_into_owner(shape, size)) {
            return self.copy_with_links(host, Site { place: source.first(size), ..source }, shape);
        }
        self.write_bytes(source.bytes(size));
        Ok(())
    }

    fn points_into_owner(self, shape: &Shape, size: usize) -> bool {
        self.owner.and_then(|owner| owner.region.extent()).is_some_and(|extent| {
            self.first(size)
                .addresses(shape.pointer_step())
                .any(|(_, address)| (extent.start..=extent.end).contains(&address))
        })
    }

    #[inline(never)]
    fn copy_with_links(self, host: H, source: Site<'_, H>, shape: &Shape) -> Result<()> {
        let (to, from) = (self.owner.map(|owner| owner.region), source.owner);
        let is_same = to.zip(from).is_some_and(|(to, from)| std::ptr::eq(to, from.region));
        // Within one owner the links are there already, and the two may overlap.
        let is_within = to
            .and_then(Region::extent)
            .map_or(is_same, |extent| extent.contains(&shape.process().home_of(*source)));
        // A pointer into the memory that holds it had no link there.
        let itself =
            from.and_then(|from| from.region.extent()).map_or(0..0, |extent| extent.start..extent.end + 1);
        let hull = from.filter(|_| !is_within && self.is_owned());
        let hull = hull.map_or(Ok(0..0), |from| from.hull(host).map(|hull| join(&hull, itself.clone())))?;
        let find = |address| {
            let Some(from) = from else { return Ok(None) };
            Ok(from
                .target_at(host, address)?
                .or_else(|| itself.contains(&address).then(|| host.own(from.value))))
        };
        let copy = || {
            self.write_bytes(source.bytes(source.size()));
            if let Ok(Some(holder)) =
                self.owner.filter(|_| is_within).map_or(Ok(None), |owner| owner.holder(&host))
            {
                host.with_links(holder.owner.value, || {
                    holder.cover(Site { place: self.first(source.size()), ..self })
                });
            }
        };
        self.adopt_pointers(host, (*source, shape), (hull, find), 1 + usize::from(is_same), copy)
    }
}
