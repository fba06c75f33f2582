//! The thread of a job. It makes an ordinary call as a visitor, but gives up its seat while C runs, so that the
//! script is alone again and pays nothing.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Release};

use callbridge_core::host::Entry;
use mlua_sys::lua_State;

use super::door::{Door, Reason};
use super::{IS_ENGAGED, Turn, Turns, Visit};
use crate::stack::Lua;
use crate::state::Shared;

thread_local! {
    /// A pointer needs no destructor, so a signal handler may look at it.
    static ERRAND: Cell<*const Errand> = const { Cell::new(ptr::null()) };
    /// How many of our finalizers this thread is in.
    static FINALIZERS: Cell<usize> = const { Cell::new(0) };
}

/// Marks this thread as running a finalizer, whose calls are no job's, until it is dropped.
pub struct Finalizing(());

impl Finalizing {
    pub fn start() -> Self {
        FINALIZERS.set(FINALIZERS.get() + 1);
        Self(())
    }
}

impl Drop for Finalizing {
    fn drop(&mut self) {
        FINALIZERS.set(FINALIZERS.get() - 1);
    }
}

/// How far a job has come.
#[derive(Default)]
pub struct Progress {
    /// Whether its arguments are converted.
    pub has_started: AtomicBool,
    pub has_ended: AtomicBool,
}

pub struct Errand {
    shared: Arc<Shared>,
    door: Arc<Door>,
    progress: Arc<Progress>,
    /// The coroutine that makes the call.
    coroutine: *mut lua_State,
    /// The one that came with its turn.
    seat: Cell<*mut lua_State>,
    pub(super) is_inside: Cell<bool>,
}

impl Visit for &Errand {
    fn queue(&self) -> Option<bool> {
        None
    }

    fn new_coroutine(&self, running: *mut lua_State) -> Option<*mut lua_State> {
        self.shared.on(running).new_lasting_coroutine()
    }
}

impl Errand {
    /// Does `call` on `coroutine`, and then `conclude` on an empty one, each with the state.
    pub fn run<R>(
        (shared, door, progress): (Arc<Shared>, Arc<Door>, Arc<Progress>),
        coroutine: *mut lua_State,
        call: impl FnOnce(Lua) -> R,
        conclude: impl FnOnce(Lua, R),
    ) {
        let errand =
            Self { shared, door, progress, coroutine, seat: Cell::default(), is_inside: Cell::new(false) };
        ERRAND.set(&raw const errand);
        errand.take_seat(Reason::Start);
        let outcome = call(errand.shared.on(coroutine));
        conclude(errand.shared.on(errand.seat.get()), outcome);
        errand.progress.has_ended.store(true, Release);
        errand.shared.turns.leave((errand.seat.get(), true));
        ERRAND.set(ptr::null());
        errand.door.remove_job();
    }

    /// Gives `work` this thread's errand, if it has one for `turns`.
    #[inline]
    pub(super) fn with<R>(turns: &Turns, work: impl FnOnce(&Self) -> Option<R>) -> Option<R> {
        #[allow(unsafe_code)]
        // SAFETY: `run` keeps it in place for as long as the pointer is set.
        let errand = unsafe { ERRAND.get().as_ref() };
        errand.filter(|errand| ptr::eq(&*errand.shared.turns, turns)).and_then(work)
    }

    /// Whether this thread is that of the job that has made this `progress`, or with `None` of any job.
    pub fn is_running(turns: &Turns, progress: Option<&Progress>) -> bool {
        Self::with(turns, |errand| progress.is_none_or(|it| ptr::eq(it, &*errand.progress)).then_some(()))
            .is_some()
    }

    /// Uses the door, which a signal handler must then keep away from.
    fn at_door<R>(&self, work: impl FnOnce(&Door) -> R) -> R {
        IS_ENGAGED.set(true);
        let result = work(&self.door);
        IS_ENGAGED.set(false);
        result
    }

    /// Waits for the script, and then for a turn. It gives `None` if this thread is past the door already.
    pub(super) fn come_in(&self, reason: Reason) -> Option<Result<Turn, Entry>> {
        if self.is_inside.get() {
            return None;
        }
        if !self.at_door(|door| door.knock(reason)) {
            return Some(Err(Entry::Closed));
        }
        self.is_inside.set(true);
        let turn = self.shared.turns.stand_for_turn(self);
        self.at_door(Door::has_arrived);
        Some(turn.inspect_err(|_| self.has_left()))
    }

    pub(super) fn has_left(&self) {
        self.at_door(Door::has_left);
        self.is_inside.set(false);
    }

    /// Gets the state for the call itself. If the process is exiting, the job ends here, and its thread with the rest.
    pub(super) fn take_seat(&self, reason: Reason) {
        if let Some(Ok((seat, _))) = self.come_in(reason) {
            return self.seat.set(seat);
        }
        self.progress.has_started.store(true, Release);
        self.door.remove_job();
        loop {
            std::thread::park();
        }
    }

    /// Gives up its seat, if `coroutine` is about to make the job's own call, and not one for a finalizer.
    pub(super) fn go_out(&self, coroutine: *mut lua_State) -> Option<()> {
        // A macro makes its calls from deeper down, but through no Lua function.
        let is_own = || FINALIZERS.get() == 0 && self.shared.on(coroutine).calling_chunk(|_| ()).is_none();
        (coroutine == self.coroutine && is_own()).then(|| {
            self.progress.has_started.store(true, Release);
            self.shared.turns.leave((self.seat.get(), true));
        })
    }
}
