//! Which addresses of the arena are free. The books lie in the script's own memory, where C cannot reach them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// What every block is aligned to, and is a multiple of.
pub(super) const UNIT: usize = 16;

#[derive(Default)]
pub(super) struct Heap {
    /// The end of each free run, by its start.
    ends: BTreeMap<usize, usize>,
    /// The size and start of each, smallest first.
    sizes: BTreeSet<(usize, usize)>,
    /// How many bytes it was ever given.
    pub capacity: usize,
}

impl Heap {
    /// Takes `size` bytes from the smallest run that surely has room for them.
    pub fn take(&mut self, size: usize, align: usize) -> Option<usize> {
        let &(length, start) =
            self.sizes.range((size.checked_add(align.saturating_sub(UNIT))?, 0)..).next()?;
        let address = start.next_multiple_of(align);
        self.remove(start..start + length);
        self.insert(start..address);
        self.insert(address + size..start + length);
        Some(address)
    }

    /// Makes `block` free, and gives the run that it has become a part of.
    pub fn give(&mut self, mut block: Range<usize>) -> Range<usize> {
        if let Some((&start, &end)) =
            self.ends.range(..block.start).next_back().filter(|(_, end)| **end == block.start)
        {
            self.remove(start..end);
            block.start = start;
        }
        if let Some(&end) = self.ends.get(&block.end) {
            self.remove(block.end..end);
            block.end = end;
        }
        self.insert(block.clone());
        block
    }

    fn insert(&mut self, run: Range<usize>) {
        if !run.is_empty() {
            self.sizes.insert((run.len(), run.start));
            self.ends.insert(run.start, run.end);
        }
    }

    fn remove(&mut self, run: Range<usize>) {
        self.sizes.remove(&(run.len(), run.start));
        self.ends.remove(&run.start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_apart_and_all_comes_back() {
        let (mut random, mut heap, whole) =
            (fastrand::Rng::with_seed(1), Heap::default(), 4096..4096 + (1 << 20));
        heap.give(whole.clone());
        let mut live: Vec<Range<usize>> = Vec::new();
        for _ in 0..20_000 {
            let (size, align) = (UNIT * random.usize(1..400), UNIT << random.u32(0..6));
            match heap.take(size, align) {
                Some(start) => {
                    assert!(start % align == 0 && whole.start <= start && start + size <= whole.end);
                    assert!(live.iter().all(|other| other.end <= start || start + size <= other.start));
                    live.push(start..start + size);
                }
                None => (0..20).for_each(|_| _ = heap.give(live.swap_remove(random.usize(..live.len())))),
            }
        }
        live.into_iter().for_each(|block| _ = heap.give(block));
        assert_eq!(heap.take(whole.len(), UNIT), Some(whole.start));
    }
}
