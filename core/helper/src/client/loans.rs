//! Copies of the script's own memory, which C has for one call.
//!
//! Each lies on pages of its own, and ends just before a page that C cannot touch. After the call, C cannot touch the
//! copy either. So an overrun, or a pointer that C kept, faults at an address that names the argument. Pages are taken
//! in turn from a ring, so that they stay closed for as long as can be.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::Helper;
use crate::shared::{Mapping, page_size};
use crate::{Result, bail, lock};

/// The size of the smallest ring.
const RING: usize = 8 << 20;
/// What fills the few bytes that alignment leaves between a copy and its closed page.
const CANARY: [u8; 64] = [0xcb; 64];

/// The argument that a copy was made for.
#[derive(Clone)]
pub struct Lender {
    /// The function's name.
    pub function: Option<Arc<str>>,
    /// The argument's position, from 1.
    pub number: usize,
}

impl fmt::Display for Lender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "argument {}", self.number)?;
        self.function.iter().try_for_each(|name| write!(f, " of {name}()"))
    }
}

struct Record {
    /// That of its closed page.
    end: usize,
    copy: Range<usize>,
    lender: Lender,
    is_running: bool,
}

#[derive(Default)]
pub(super) struct Loans {
    /// Each with the address to go on from.
    rings: Vec<(Range<usize>, usize)>,
    /// The last loan of each run of pages, by its start.
    records: BTreeMap<usize, Record>,
}

impl Loans {
    /// Finds `size` bytes that no running call has, in a ring that is `times` as large.
    fn find(&mut self, size: usize, times: usize) -> Option<usize> {
        let records = &self.records;
        let in_ring = |(ring, next): &mut (Range<usize>, usize)| {
            for mut start in [*next, ring.start] {
                while size <= ring.end - start {
                    let mut overlapping =
                        records.range(..start + size).rev().take_while(|(_, record)| record.end > start);
                    match overlapping.find(|(_, record)| record.is_running) {
                        Some((_, running)) => start = running.end,
                        None => {
                            *next = start + size;
                            return Some(start);
                        }
                    }
                }
            }
            None
        };
        let start = self.rings.iter_mut().filter(|(ring, _)| ring.len() / times >= size).find_map(in_ring)?;
        while let Some((&old, _)) =
            self.records.range(..start + size).next_back().filter(|(_, record)| record.end > start)
        {
            self.records.remove(&old);
        }
        Some(start)
    }

    fn at(&self, address: usize) -> Option<&Record> {
        self.records
            .range(..=address)
            .next_back()
            .map(|(_, record)| record)
            .filter(|record| address < record.end)
    }
}

/// Room for one copy, until this is dropped.
pub struct Loan<'a> {
    helper: &'a Helper,
    mapping: &'a Mapping,
    pages: Range<usize>,
    copy: Range<usize>,
}

impl Helper {
    /// A copy of `bytes`, which lies as they do within a multiple of `align`.
    pub fn lend(&self, bytes: &[u8], align: usize, lender: Lender) -> Result<Loan<'_>> {
        self.check()?;
        let (page, align) = (page_size(), align.min(CANARY.len()));
        let gap = bytes.as_ptr_range().end.addr().wrapping_neg() % align;
        let size = (bytes.len() + gap).max(1).next_multiple_of(page) + page;
        let mut times = 4;
        loop {
            let mut loans = lock(&self.loans);
            if let Some((start, piece)) =
                loans.find(size, times).and_then(|start| Some((start, self.life.pieces.find(start, size)?)))
            {
                let (pages, mapping) = (start..start + size - page, &piece.mapping);
                let copy = pages.end - gap - bytes.len()..pages.end - gap;
                loans.records.insert(
                    start,
                    Record { end: start + size, copy: copy.clone(), lender, is_running: true },
                );
                drop(loans);
                mapping.write(copy.start, bytes);
                mapping.write(copy.end, &CANARY[..gap]);
                return Ok(Loan { helper: self, mapping, pages, copy });
            }
            // Rings double, so that many copies at once take few of them.
            let all = loans.rings.iter().map(|(ring, _)| ring.len()).sum::<usize>().clamp(RING, 16 * RING);
            let has_looked_everywhere = times == 1;
            drop(loans);
            match self.add_piece(size.saturating_mul(times).max(all), true) {
                Ok(ring) => lock(&self.loans).rings.push((ring.clone(), ring.start)),
                Err(error) if has_looked_everywhere || !self.is_alive() => return Err(error),
                Err(_) => times = 1,
            }
        }
    }

    /// Fails unless the `size` bytes at `address`, which lie in a ring, are those of a running call.
    pub(super) fn check_lent(&self, address: usize, size: usize) -> Result<()> {
        self.check()?;
        match lock(&self.loans).at(address) {
            Some(Record { is_running: true, copy, .. }) if address + size <= copy.end => Ok(()),
            Some(Record { is_running: true, copy, lender, .. }) => {
                bail!(
                    Index,
                    "out of bounds: it goes past the end of {lender}, which has {} bytes",
                    copy.len()
                )
            }
            Some(Record { lender, .. }) => bail!(Lifetime, "it points into {}", kept(lender)),
            None => bail!(Lifetime, "it points into {}", kept(&"an argument")),
        }
    }

    /// How many bytes from `address` on the script can touch: to the end of a running call's copy, or of the piece.
    pub fn room_within_reach(&self, address: usize) -> Option<usize> {
        let piece = self.life.pieces.find(address, 0)?;
        if !piece.is_for_loans {
            return Some(piece.mapping.range().end - address);
        }
        self.is_alive().then_some(())?;
        lock(&self.loans).at(address).filter(|record| record.is_running)?.copy.end.checked_sub(address)
    }

    /// What C did, if its fault at `address` was a misuse of a copy.
    pub(super) fn explain_loan(&self, address: usize) -> Option<String> {
        self.life.pieces.find(address, 0).filter(|piece| piece.is_for_loans)?;
        Some(match lock(&self.loans).at(address) {
            Some(Record { is_running: true, copy, lender, .. }) => {
                format!("C went past the end of {lender}, which has {} bytes", copy.len())
            }
            Some(Record { lender, .. }) => format!("C kept a pointer into {}", kept(lender)),
            None => "C went outside the copy of an argument".into(),
        })
    }
}

fn kept(lender: &dyn fmt::Display) -> String {
    format!(
        "the copy of {lender}, which lasted only for that call; pass memory from lib.new, which C may keep"
    )
}

impl Loan<'_> {
    /// Where the copy lies, in both processes.
    pub fn address(&self) -> usize {
        self.copy.start
    }

    /// The pages that C needs for it.
    pub fn pages(&self) -> Range<usize> {
        self.pages.clone()
    }

    /// Whether C has written just past its end, where no fault shows it.
    pub fn is_overrun(&self) -> bool {
        let (mut found, gap) = (CANARY, self.pages.end - self.copy.end);
        self.mapping.read(self.copy.end, &mut found[..gap]);
        found != CANARY
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if self.helper.life.is_forked() {
            return;
        }
        self.mapping.discard(self.pages());
        // After a crash, the records say how things stood then.
        if let Some(record) =
            lock(&self.helper.loans).records.get_mut(&self.pages.start).filter(|_| self.helper.is_alive())
        {
            record.is_running = false;
        }
    }
}
