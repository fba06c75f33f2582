//! Whether a function's calls let other threads run.
//!
//! To let them costs more than a short function does. So once a function has been called often, its machine code is read,
//! and if that can neither block nor call back, its calls stop letting them.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// How many calls come before the proof, which costs about as much as they lose.
const CALLS_BEFORE_PROOF: u32 = 500;

const KEEPS: u32 = 0;
const RELEASES: u32 = 1;

/// One of the two verdicts, or `RELEASES` plus the calls that are left before the proof.
pub(crate) struct Pace(AtomicU32);

impl Pace {
    /// That of a function which the script has `stated` to block or not.
    #[inline(always)]
    pub fn new(stated: Option<bool>) -> Self {
        Self(AtomicU32::new(stated.map_or(RELEASES + CALLS_BEFORE_PROOF, u32::from)))
    }

    /// Goes on from where `other` is.
    #[inline(always)]
    pub fn follow(&self, other: &Self) {
        self.0.store(other.0.load(Relaxed), Relaxed);
    }

    /// Whether the next call is to let other threads run.
    #[inline(always)]
    pub fn releases(&self, is_short: impl FnOnce() -> bool) -> bool {
        let state = self.0.load(Relaxed);
        if state > RELEASES {
            self.count(state, is_short);
        }
        state != KEEPS
    }

    /// Threads that count at once may miss a call or prove twice, which does no harm.
    #[cold]
    #[inline(never)]
    fn count(&self, state: u32, is_short: impl FnOnce() -> bool) {
        self.0.store(if state == RELEASES + 1 && is_short() { KEEPS } else { state - 1 }, Relaxed);
    }
}
