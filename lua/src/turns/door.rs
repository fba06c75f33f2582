//! Where the threads of jobs wait until the script asks for them. Past the door they take turns like any visitor.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{LONGEST_POLL, NEXT_VISIT};

/// Why a job's thread wants the state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// To convert its arguments. The script is waiting for that.
    Start,
    Callback,
    /// To convert its results.
    Return,
}

#[derive(Default)]
struct Counts {
    /// For each reason, how many threads hold the door open, and how many wait at it.
    holding: [usize; 3],
    waiting: [usize; 3],
    /// The threads that are past the door and have yet to get their turn.
    arriving: usize,
    /// Those, and the ones that have got it.
    inside: usize,
    /// How many callbacks were let in.
    callbacks: usize,
    /// The jobs that have not ended.
    jobs: usize,
    is_closing: bool,
}

pub struct Door {
    counts: Mutex<Counts>,
    changed: Condvar,
    process: u32,
}

impl Door {
    pub fn new() -> Self {
        Self { counts: Mutex::default(), changed: Condvar::new(), process: std::process::id() }
    }

    /// Whether it was made in this process. A forked child has none of its threads.
    pub fn is_here(&self) -> bool {
        self.process == std::process::id()
    }

    fn lock(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Counts)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    fn wait<'a>(
        &self,
        counts: MutexGuard<'a, Counts>,
        longest: Duration,
        is_over: impl Fn(&Counts) -> bool,
    ) -> MutexGuard<'a, Counts> {
        let waited = self.changed.wait_timeout_while(counts, longest, |counts| !is_over(counts));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    pub fn add_job(&self) {
        self.change(|counts| counts.jobs += 1);
    }

    pub fn remove_job(&self) {
        self.change(|counts| counts.jobs -= 1);
    }

    pub fn has_jobs(&self) -> bool {
        self.lock().jobs > 0
    }

    /// Waits until this thread may come in. A callback is turned away once the state is closing.
    pub(super) fn knock(&self, reason: Reason) -> bool {
        let is_refused = |counts: &Counts| counts.is_closing && reason == Reason::Callback;
        let is_open = |counts: &Counts| reason == Reason::Start || counts.holding[reason as usize] > 0;
        let mut counts = self.lock();
        counts.waiting[reason as usize] += 1;
        counts = self.wait(counts, Duration::MAX, |counts| is_open(counts) || is_refused(counts));
        counts.waiting[reason as usize] -= 1;
        let is_let_in = !is_refused(&counts);
        if is_let_in {
            (counts.arriving, counts.inside) = (counts.arriving + 1, counts.inside + 1);
            counts.callbacks += usize::from(reason == Reason::Callback);
        }
        self.changed.notify_all();
        is_let_in
    }

    pub(super) fn has_arrived(&self) {
        self.change(|counts| counts.arriving -= 1);
    }

    pub(super) fn has_left(&self) {
        self.change(|counts| counts.inside -= 1);
    }

    /// Turns away all callbacks from now on.
    pub fn close(&self) {
        self.change(|counts| counts.is_closing = true);
    }

    /// Whether a thread waits for one of the `reasons`, or more are inside than the caller's `own`.
    pub fn is_wanted(&self, reasons: &[Reason], own: usize) -> bool {
        self.lock().is_wanted(reasons, own)
    }

    /// Holds it open during `work`, and counts the callbacks that come in. The caller has parked.
    fn holding<'a>(
        &'a self,
        reasons: &[Reason],
        work: impl FnOnce(MutexGuard<'a, Counts>) -> MutexGuard<'a, Counts>,
    ) -> usize {
        let mut counts = self.lock();
        let before = counts.callbacks;
        reasons.iter().for_each(|&reason| counts.holding[reason as usize] += 1);
        self.changed.notify_all();
        counts = work(counts);
        reasons.iter().for_each(|&reason| counts.holding[reason as usize] -= 1);
        // Whoever has come in gets its turn now, and not in the script's next call.
        self.wait(counts, Duration::MAX, |counts| counts.arriving == 0).callbacks - before
    }

    /// Lets in those that wait for one of the `reasons`, and those that follow at once.
    pub fn let_in(&self, reasons: &[Reason], own: usize) -> usize {
        self.holding(reasons, |counts| {
            let mut seen = counts.callbacks;
            let has_none =
                |counts: &Counts| reasons.iter().all(|&reason| counts.waiting[reason as usize] == 0);
            let (mut counts, start) = (self.wait(counts, Duration::MAX, has_none), Instant::now());
            while let Some(left) = LONGEST_POLL.checked_sub(start.elapsed()) {
                counts = self.wait(counts, left, |counts| !counts.is_wanted(reasons, own));
                if std::mem::replace(&mut seen, counts.callbacks) == counts.callbacks {
                    break;
                }
                counts = self.wait(counts, NEXT_VISIT, |counts| counts.callbacks != seen);
            }
            counts
        })
    }

    /// Lets in all that come for one of the `reasons`, until `is_over` is true or the `longest` time has passed. It
    /// is asked whenever a thread leaves or a job ends, and told whether any job is left.
    pub fn hold_until(&self, reasons: &[Reason], longest: Duration, is_over: impl Fn(bool) -> bool) {
        self.holding(reasons, |counts| self.wait(counts, longest, |counts| is_over(counts.jobs > 0)));
    }
}

impl Counts {
    fn is_wanted(&self, reasons: &[Reason], own: usize) -> bool {
        self.inside > own || reasons.iter().any(|&reason| self.waiting[reason as usize] > 0)
    }
}
