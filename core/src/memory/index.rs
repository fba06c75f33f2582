//! The ranges of memory that one owner keeps alive, found by any address inside them.
//!
//! The links lie in sorted runs whose lengths are the binary digits of their count, so that adding one and finding
//! one both take logarithmic time. Nothing here calls the host.

use std::cmp::Reverse;
use std::ops::Range;

use crate::process::Place;

/// The bytes of scanning that each store pays for.
const CREDIT_PER_STORE: usize = 4096;
/// How many scans are saved up for sweeps alone. Clearing a whole array needs one for each halving.
const RESERVED_SCANS: usize = 16;
/// So many bytes of targets may have become garbage before a sweep is due, whatever their number.
const TOLERATED_BYTES: usize = 16 << 20;
/// How many of the links that were stored during a call outlive their pointers while that call runs.
const GRACE: usize = 8;

/// One target that is kept alive.
#[derive(Clone, Copy, Default)]
pub(super) struct Link {
    /// Its first address.
    pub start: usize,
    /// The address just past it, which C may also hold. It equals `start` if the target's end is not known.
    pub end: usize,
    /// Tells apart targets that have the same range.
    pub identity: usize,
    /// Where the pointer was stored, if an address alone does not identify the target; else zero.
    pub anchor: usize,
    /// Under which the host keeps the target.
    pub key: usize,
    /// Counts the links in the order of their making.
    pub serial: usize,
    /// Whether it was stored while a call was using the owner.
    pub is_from_call: bool,
    pub is_marked: bool,
    /// The position of the best link among this one and those before it in its run.
    pub best: usize,
}

impl Link {
    #[inline(always)]
    fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) <= self.end - self.start
    }

    /// Of several links that hold an address, the one that reaches furthest serves for all. Among equals, one
    /// that has a destructor comes first.
    fn rank(&self) -> (usize, bool, usize) {
        (self.end, self.anchor != 0, self.serial)
    }
}

/// What an index knows besides its links.
#[derive(Clone, Default)]
pub(super) struct Head {
    pub count: usize,
    pub capacity: usize,
    /// The addresses at which the owner may hold pointers.
    pub span: Range<usize>,
    /// The distance between two such addresses.
    pub step: usize,
    /// No link reaches outside these addresses.
    pub hull: Range<usize>,
    pub next_serial: usize,
    /// How many keys were given out. Hosts find the first few soonest, so one that was just freed is used again.
    pub keys: usize,
    /// How many links may have lost their last pointer since the last sweep, and the size of their targets.
    pub suspects: (usize, usize),
    /// How many bytes may be scanned without making stores slower than constant time on average.
    pub credit: usize,
    /// Whether the last sweep spared a link for the sake of a running call.
    pub has_spared: bool,
}

/// An owner's links, with the memory that holds its pointers.
pub(super) struct Index<'a> {
    pub head: &'a mut Head,
    /// As many as its capacity.
    pub links: &'a mut [Link],
    /// Gives what lies in the owner's span. In a helper that takes a copy, so only a scan asks.
    pub memory: &'a dyn Fn() -> Place<'a>,
}

impl Head {
    /// Adds `range` to the span. A pointer lies at a multiple of `align` there.
    #[inline]
    pub fn cover(&mut self, range: Range<usize>, align: usize) {
        if self.span.is_empty() {
            (self.step, self.credit) = (align, range.len().saturating_mul(2 * RESERVED_SCANS));
        }
        (self.step, self.span) = (self.step.min(align), join(&self.span, range));
    }
}

/// The least range that holds both.
#[inline]
pub(crate) fn join(a: &Range<usize>, b: Range<usize>) -> Range<usize> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b,
        (_, true) => a.clone(),
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

impl Index<'_> {
    /// The link that keeps the memory at `address` alive.
    #[inline(always)]
    pub fn find(&self, address: usize) -> Option<usize> {
        match &self.links[..self.head.count] {
            [only] => only.holds(address).then_some(0),
            _ if self.head.hull.contains(&address) => self.search(address),
            _ => None,
        }
    }

    fn search(&self, address: usize) -> Option<usize> {
        let (mut end, mut found) = (self.head.count, None::<usize>);
        while end > 0 {
            let start = end & (end - 1);
            let before = self.links[start..end].partition_point(|link| link.start <= address);
            if before > 0 {
                let best = self.links[start + before - 1].best;
                let link = &self.links[best];
                if address <= link.end && found.is_none_or(|other| self.links[other].rank() < link.rank()) {
                    found = Some(best);
                }
            }
            end = start;
        }
        found
    }

    /// Whether a link that is there already does all that `new` would do for a pointer to `address`.
    #[inline(always)]
    pub fn has(&self, new: &Link, address: usize) -> bool {
        let essence = |link: &Link| (link.start, link.end, link.identity, link.anchor);
        self.find(address).is_some_and(|found| essence(&self.links[found]) == essence(new))
    }

    /// Adds a link, for which there is room.
    #[inline]
    pub fn push(&mut self, link: Link) {
        let position = self.head.count;
        self.links[position] = Link { best: position, ..link };
        self.head.hull = join(&self.head.hull, link.start..link.end + 1);
        self.head.count += 1;
        // Otherwise it is a run of its own.
        if position % 2 == 1 {
            self.order(self.head.count);
        }
    }

    /// Puts in order the run that ends at `end`.
    fn order(&mut self, end: usize) {
        let start = end & (end - 1);
        self.links[start..end].sort_by_key(|link| link.start);
        let mut best = start;
        for position in start..end {
            if self.links[position].rank() > self.links[best].rank() {
                best = position;
            }
            self.links[position].best = best;
        }
    }

    /// Keeps only the links that `keep` accepts.
    fn retain(&mut self, mut keep: impl FnMut(usize, &mut Link) -> bool) {
        let mut end = 0;
        for position in 0..self.head.count {
            if keep(position, &mut self.links[position]) {
                self.links[end] = self.links[position];
                end += 1;
            }
        }
        self.head.count = end;
        while end > 0 {
            self.order(end);
            end &= end - 1;
        }
    }

    /// Pays for one store.
    #[inline]
    pub fn earn(&mut self) {
        let most = self.head.span.len().saturating_mul(2 * RESERVED_SCANS);
        self.head.credit = self.head.credit.saturating_add(CREDIT_PER_STORE).min(most);
    }

    /// Removes the link at `position` and gives its key, if looking is affordable and shows that nothing points there.
    #[inline]
    pub fn remove_if_unused(&mut self, position: usize) -> Option<usize> {
        let (link, size) = (self.links[position], self.head.span.len());
        if link.anchor != 0 || self.head.credit < size.saturating_mul(RESERVED_SCANS + 1) {
            return None;
        }
        self.head.credit -= size;
        if (self.memory)().has_address(self.head.step, |word| link.holds(word)) {
            return None;
        }
        // The runs before the last link do not depend on it.
        match position + 1 == self.head.count && position.is_multiple_of(2) {
            true => self.head.count = position,
            false => self.retain(|other, _| other != position),
        }
        Some(link.key)
    }

    /// Notes that `count` links, with `size` bytes of targets, may have lost their last pointer.
    #[inline]
    pub fn suspect(&mut self, count: usize, size: usize) {
        let (links, bytes) = self.head.suspects;
        self.head.suspects = (links.saturating_add(count), bytes.saturating_add(size));
    }

    /// Whether [`Index::sweep_if_due`] can find anything to do.
    #[inline]
    pub fn may_sweep(&self) -> bool {
        let Head { suspects: (links, bytes), has_spared, .. } = *self.head;
        links > 0 || has_spared || bytes >= TOLERATED_BYTES
    }

    /// Removes the links that nothing points to, if enough has changed to pay for that, and gives their keys.
    ///
    /// A running call may have read a pointer before it was replaced. So while the owner `is_in_call`, what it held
    /// before stays, and so do the latest links.
    pub fn sweep_if_due(&mut self, is_in_call: bool) -> Vec<usize> {
        let (Head { count, suspects: (links, bytes), credit, has_spared, .. }, size) =
            (&*self.head, self.head.span.len());
        let is_worthwhile = (*links > 0 && links.saturating_mul(2) >= *count) || (*has_spared && !is_in_call);
        if !(is_worthwhile && *credit >= size) && bytes / 64 < size.saturating_add(TOLERATED_BYTES / 64) {
            return Vec::new();
        }
        self.mark();
        let (mut keys, mut has_spared, latest) =
            (Vec::new(), false, self.head.next_serial.saturating_sub(GRACE));
        self.retain(|_, link| {
            let is_used = std::mem::take(&mut link.is_marked);
            let is_spared = !is_used && is_in_call && (!link.is_from_call || link.serial >= latest);
            link.is_from_call &= is_in_call;
            has_spared |= is_spared;
            keys.extend((!is_used && !is_spared).then_some(link.key));
            is_used || is_spared
        });
        (self.head.suspects, self.head.has_spared) = ((0, 0), has_spared);
        self.head.credit = self.head.credit.saturating_sub(size);
        keys
    }

    fn mark(&mut self) {
        let links = &self.links[..self.head.count];
        let mut anchored: Vec<_> = (0..links.len()).filter(|&position| links[position].anchor != 0).collect();
        anchored.sort_unstable_by_key(|&position| (links[position].anchor, Reverse(links[position].serial)));
        anchored.dedup_by_key(|position| links[*position].anchor);
        let memory = (self.memory)();
        for (_, word) in memory.addresses(self.head.step) {
            if let Some(position) = self.find(word) {
                self.links[position].is_marked = true;
            }
        }
        for position in anchored {
            let link = self.links[position];
            let word = memory.at(link.anchor - self.head.span.start).read_address();
            // C may have moved the pointer forward, through a target whose end is not known.
            let has_advanced = link.start == link.end && word > link.start && self.find(word).is_none();
            self.links[position].is_marked |= link.holds(word) || has_advanced;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_link_is_found_among_overlapping_ones() {
        let (mut random, mut head, mut links) =
            (fastrand::Rng::with_seed(1), Head::default(), [Link::default(); 200]);
        let mut index =
            Index { head: &mut head, links: &mut links, memory: &|| unreachable!("nothing is scanned") };
        for serial in 0..200 {
            let start = random.usize(..1000);
            index.push(Link { start, end: start + random.usize(..30), serial, ..Link::default() });
            if serial % 7 == 0 {
                index.retain(|_, _| random.u8(..10) != 0);
            }
            for address in 0..1030 {
                let holding = index.links[..index.head.count].iter().filter(|link| link.holds(address));
                assert_eq!(
                    index.find(address).map(|found| index.links[found].rank()),
                    holding.map(Link::rank).max()
                );
            }
        }
    }
}
