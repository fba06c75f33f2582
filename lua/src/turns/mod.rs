//! Who may use a Lua state. Never two threads at once.
//!
//! The state's *owner* is the thread that runs the script. While C runs for it, it is *parked*, and a C thread
//! with a callback may *visit*, on a coroutine of its own. A visitor parks too when it calls C, so threads that
//! wait for each other's C locks all get on. Those that want the state stand in line.
//!
//! While the owner is alone, parking is a plain store. The first visitor pays for that with a fence on all
//! threads, and then everyone takes the mutex, until the owner finds itself alone again.

mod company;
mod door;
mod errand;
#[cfg(unix)]
mod fork;
mod queue;

use std::cell::Cell;
use std::convert::Infallible;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, compiler_fence};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use callbridge_core::fronts::luajit::keeping_errno;
use callbridge_core::host::Entry;
use callbridge_core::process::thread_id;
pub use company::Coroutine;
use company::{Company, Holder, SLICE};
pub use door::{Door, Reason};
pub use errand::{Errand, Finalizing, Progress};
use mlua_sys::lua_State;
pub use queue::Queue;

use crate::system;

/// How long a closing state waits for the callbacks that have started.
const CLOSING_PATIENCE: Duration = Duration::from_secs(2);
/// A thread that `poll` let in often calls again at once. It waits so long for that, but only so long in all.
const NEXT_VISIT: Duration = Duration::from_micros(200);
const LONGEST_POLL: Duration = Duration::from_millis(5);
/// How often a thread in line looks whether the process is exiting.
const EXIT_TICK: Duration = Duration::from_millis(50);

thread_local! {
    /// Whether this thread holds the mutex or stands in line, so that its signal handlers must do neither.
    static IS_ENGAGED: Cell<bool> = const { Cell::new(false) };
}

/// The turns of one state.
#[derive(Default)]
pub struct Turns {
    owner: AtomicUsize,
    /// The owner's coroutine that waits for C, or null while it runs Lua or wants to.
    parked: AtomicPtr<lua_State>,
    /// How many callbacks the owner is inside. The calls that led to them still block it.
    depth: AtomicUsize,
    /// Whether the company decides who has the state.
    is_shared: AtomicBool,
    has_visitors: AtomicBool,
    company: Mutex<Company>,
    changed: Condvar,
}

/// A callback's turn: its coroutine, and whether it is the first of a visit.
type Turn = (*mut lua_State, bool);
type Guard<'a> = MutexGuard<'a, Company>;

/// What [`Turns::take`] asks of its caller when the owner is not the one that calls back.
pub trait Visit {
    /// Puts the callback in the queue, and says whether there was room. It gives `None` for one that cannot wait there.
    fn queue(&self) -> Option<bool>;
    /// Makes another coroutine for visitors, working on this one.
    fn new_coroutine(&self, running: *mut lua_State) -> Option<*mut lua_State>;
}

/// Deals with a callback that has interrupted its own thread.
fn interrupt(visit: &impl Visit) -> Entry {
    if visit.queue() == Some(true) { Entry::Served } else { Entry::Interrupting }
}

impl Turns {
    /// Gets ready for visits, the first of which runs on `coroutine`. The owner calls it before C has a callback.
    pub fn expect_visitors(self: &Arc<Self>, coroutine: *mut lua_State) {
        self.owner.store(thread_id(), Relaxed);
        self.engaged(|mut company| company.spare.push(Coroutine(coroutine)));
        self.is_shared.store(!system::can_fence_all_threads(), SeqCst);
        #[cfg(unix)]
        fork::enrol(self);
    }

    /// Runs C code, during which this thread's callbacks run on `coroutine`.
    #[inline(always)]
    pub fn parked<R>(&self, coroutine: *mut lua_State, run: impl FnOnce() -> R) -> R {
        let is_away = !self.change_alone(coroutine) && self.park_in_company(coroutine);
        let result = run();
        if is_away || !self.change_alone(ptr::null_mut()) {
            self.return_in_company(is_away);
        }
        result
    }

    /// Parks this thread, or says that it is a job's and has gone away.
    #[cold]
    #[inline(never)]
    fn park_in_company(&self, coroutine: *mut lua_State) -> bool {
        Errand::with(self, |errand| errand.go_out(coroutine))
            .ok_or_else(|| self.change_in_company(coroutine))
            .is_ok()
    }

    /// Takes the state back. Waiting for it must not disturb the `errno` that `ffi.errno` reads.
    #[cold]
    #[inline(never)]
    fn return_in_company(&self, is_away: bool) {
        keeping_errno(|| {
            let errand = Errand::with(self, |errand| is_away.then(|| errand.take_seat(Reason::Return)));
            errand.unwrap_or_else(|| self.change_in_company(ptr::null_mut()))
        })
    }

    /// Runs a callback on the coroutine that it is given, once this thread can have the state.
    #[inline(always)]
    pub fn take(&self, visit: impl Visit, run: impl FnOnce(*mut lua_State)) -> Entry {
        let own = self.own_parked();
        let (coroutine, is_first) = match own {
            Some(coroutine) => {
                self.depth.store(self.depth.load(Relaxed) + 1, Release);
                self.change(ptr::null_mut());
                (coroutine, false)
            }
            None => match self.arrive(visit) {
                Ok(turn) => turn,
                Err(entry) => return entry,
            },
        };
        run(coroutine);
        if own.is_some() {
            self.change(coroutine);
            self.depth.store(self.depth.load(Relaxed) - 1, Release);
        } else {
            self.leave((coroutine, is_first));
        }
        Entry::Served
    }

    #[inline(always)]
    fn is_owner(&self) -> bool {
        self.owner.load(Relaxed) == thread_id()
    }

    /// The parked coroutine, if this thread is the owner.
    #[inline(always)]
    fn own_parked(&self) -> Option<*mut lua_State> {
        Some(self.parked.load(Acquire)).filter(|coroutine| !coroutine.is_null() && self.is_owner())
    }

    #[inline(always)]
    fn set_parked(&self, coroutine: *mut lua_State) {
        if !coroutine.is_null() {
            self.owner.store(thread_id(), Relaxed);
        }
        self.parked.store(coroutine, Release);
    }

    /// Parks this thread on `coroutine`, or with null takes the state back.
    #[inline(always)]
    fn change(&self, coroutine: *mut lua_State) {
        if !self.change_alone(coroutine) {
            self.change_in_company(coroutine);
        }
    }

    /// Does what [`Turns::change`] does if the owner is alone, and says whether it is.
    #[inline(always)]
    fn change_alone(&self, coroutine: *mut lua_State) -> bool {
        if self.is_shared.load(Relaxed) {
            return false;
        }
        self.set_parked(coroutine);
        // Either the first visitor sees that store, or we see it coming.
        compiler_fence(SeqCst);
        !self.is_shared.load(Relaxed)
    }

    #[cold]
    #[inline(never)]
    fn change_in_company(&self, coroutine: *mut lua_State) {
        // A signal handler must not find the owner parked while that holds the mutex.
        if self.is_owner() {
            self.set_parked(ptr::null_mut());
        }
        let is_visitor = self.engaged(|mut company| {
            let is_visitor = company.seat().map(|seat| seat.parked = Coroutine(coroutine)).is_some();
            if coroutine.is_null() {
                self.resume(company);
            } else {
                company.holder.take_if(|holder| !is_visitor && *holder == Holder::Owner);
                self.announce(&company);
            }
            is_visitor
        });
        if !is_visitor {
            self.set_parked(coroutine);
        }
    }

    /// Takes the state back, for a thread that has had it before.
    fn resume(&self, company: Guard<'_>) {
        let company = self.come_back(company);
        if company.is_empty() && system::can_fence_all_threads() {
            self.is_shared.store(false, SeqCst);
        }
    }

    /// Whether the script is running, with no call or visit that would end soon.
    fn is_busy(&self) -> bool {
        let is_in_call = !self.parked.load(Acquire).is_null() || self.depth.load(Acquire) > 0;
        !is_in_call && !self.has_visitors.load(Acquire)
    }

    #[cold]
    #[inline(never)]
    fn arrive(&self, visit: impl Visit) -> Result<Turn, Entry> {
        if self.is_owner() || IS_ENGAGED.get() {
            return Err(interrupt(&visit));
        }
        Errand::with(self, |errand| errand.come_in(Reason::Callback))
            .unwrap_or_else(|| self.stand_for_turn(visit))
    }

    fn stand_for_turn(&self, visit: impl Visit) -> Result<Turn, Entry> {
        // Waiting for room, and not for a turn, keeps a thread's calls in their order.
        while let Some(has_room) = self.is_busy().then(|| visit.queue()).flatten() {
            if has_room {
                return Err(Entry::Served);
            }
            system::watch_for_exit();
            std::thread::sleep(SLICE);
            if self.engaged(|company| company.is_closing) || system::exiting_thread().is_some() {
                return Err(Entry::Closed);
            }
        }
        #[cfg(unix)]
        fork::watch();
        let mut needs_spare = false;
        let turn = self.engaged(|mut company| {
            if let Some(seat) = company.seat() {
                let coroutine = std::mem::take(&mut seat.parked).0;
                if coroutine.is_null() {
                    return Err(interrupt(&visit));
                }
                self.resume(company);
                return Ok((coroutine, false));
            }
            if !self.is_shared.swap(true, SeqCst) {
                system::fence_all_threads();
                company.holder = self.parked.load(Acquire).is_null().then_some(Holder::Owner);
            }
            let mut company = self.come_in(company, &visit)?;
            let coroutine = company.admit().ok_or(Entry::Closed)?;
            self.has_visitors.store(true, Release);
            needs_spare = company.spare.is_empty();
            Ok((coroutine, true))
        })?;
        if let Some(spare) = needs_spare.then(|| visit.new_coroutine(turn.0)).flatten() {
            self.engaged(|mut company| company.spare.push(Coroutine(spare)));
        }
        Ok(turn)
    }

    #[cold]
    #[inline(never)]
    fn leave(&self, (coroutine, is_first): Turn) {
        if !is_first {
            return self.change_in_company(coroutine);
        }
        self.engaged(|mut company| {
            company.dismiss(coroutine);
            self.has_visitors.store(company.has_visitors(), Release);
            self.announce(&company);
        });
        Errand::with(self, |errand| errand.is_inside.get().then(|| errand.has_left()));
    }

    /// Waits until this thread, which has had the state before, has it again.
    fn come_back<'a>(&self, mut company: Guard<'a>) -> Guard<'a> {
        if company.is_mine() {
            return company;
        }
        let Ok(company) = self.stand_in_line::<Infallible>(company, false, |_| None);
        company
    }

    /// Waits until a new visitor has the state, or has no more need of it.
    fn come_in<'a>(&self, company: Guard<'a>, visit: &impl Visit) -> Result<Guard<'a>, Entry> {
        self.stand_in_line(company, true, |company| {
            if company.holder == Some(Holder::Owner) {
                system::watch_for_exit();
            }
            if company.is_closing || system::exiting_thread().is_some() {
                return Some(Entry::Closed);
            }
            // The script's call may have ended since this thread looked.
            let is_busy = company.holder == Some(Holder::Owner) && self.is_busy();
            (is_busy && visit.queue() == Some(true)).then_some(Entry::Served)
        })
    }

    /// Waits for this thread's turn, unless a `reason` to go comes first.
    fn stand_in_line<'a, R>(
        &self,
        mut company: Guard<'a>,
        is_new: bool,
        reason: impl Fn(&Company) -> Option<R>,
    ) -> Result<Guard<'a>, R> {
        company.join(is_new);
        self.announce(&company);
        loop {
            if let Some(reason) = reason(&company) {
                company.quit();
                self.announce(&company);
                return Err(reason);
            }
            // An owner that has called `exit` will not come back, and may wait for this thread to end.
            let has_gone = system::exiting_thread() == Some(self.owner.load(Relaxed));
            company.holder.take_if(|holder| has_gone && *holder == Holder::Owner);
            if company.try_take(is_new) {
                self.announce(&company);
                return Ok(company);
            }
            let patience = if company.holder == Some(Holder::Owner) { EXIT_TICK } else { SLICE };
            company = self.wait(company, patience);
        }
    }

    /// Lets in the threads that are waiting, and counts the callbacks that they finish.
    pub fn let_in(&self) -> usize {
        if !self.is_shared.load(SeqCst) {
            return 0;
        }
        self.engaged(|mut company| {
            let before = company.served;
            let mut start = None;
            while company.has_line() && start.is_none_or(|start: Instant| start.elapsed() < LONGEST_POLL) {
                company.holder = None;
                self.announce(&company);
                company = self.come_back(company);
                start.get_or_insert_with(Instant::now);
                if !company.has_line() {
                    company = self.wait(company, NEXT_VISIT);
                }
            }
            let served = company.served - before;
            self.resume(company);
            served
        })
    }

    /// Turns away all who come from now on, and lets those finish that have started.
    pub fn close(&self) {
        self.engaged(|mut company| {
            company.is_closing = true;
            self.announce(&company);
            if company.has_visitors() {
                let start = Instant::now();
                company.holder = None;
                while company.has_visitors() && start.elapsed() < CLOSING_PATIENCE {
                    company = self.wait(company, SLICE);
                }
                company = self.come_back(company);
            }
            company.is_closed = true;
        });
    }

    fn engaged<R>(&self, work: impl FnOnce(Guard<'_>) -> R) -> R {
        IS_ENGAGED.set(true);
        compiler_fence(SeqCst);
        let result = work(self.company.lock().unwrap_or_else(PoisonError::into_inner));
        compiler_fence(SeqCst);
        IS_ENGAGED.set(false);
        result
    }

    fn announce(&self, company: &Company) {
        if company.has_line() {
            self.changed.notify_all();
        }
    }

    fn wait<'a>(&self, company: Guard<'a>, longest: Duration) -> Guard<'a> {
        self.changed.wait_timeout(company, longest).unwrap_or_else(PoisonError::into_inner).0
    }
}
