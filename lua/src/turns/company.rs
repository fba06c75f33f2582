//! The threads that have or want a state, and whose turn it is. Nothing here waits.

use std::collections::VecDeque;
use std::ptr;
use std::time::{Duration, Instant};

use callbridge_core::process::thread_id;
use mlua_sys::lua_State;

/// How long a visitor keeps the state although it calls C. So most callbacks run in one piece.
pub const SLICE: Duration = Duration::from_millis(1);

/// A coroutine, or null.
pub struct Coroutine(pub *mut lua_State);

// SAFETY: it is used only by the thread whose turn it is.
#[allow(unsafe_code)]
unsafe impl Send for Coroutine {}

impl Default for Coroutine {
    fn default() -> Self {
        Self(ptr::null_mut())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Owner,
    /// A thread, and when it got the state.
    Visitor(usize, Instant),
}

/// A visitor that is inside a callback.
pub struct Seat {
    thread: usize,
    /// The coroutine that waits for C, or null while the thread runs Lua or wants to.
    pub parked: Coroutine,
}

pub struct Company {
    pub holder: Option<Holder>,
    seats: Vec<Seat>,
    /// The threads that want the state, each with whether it is new and so needs a coroutine.
    line: VecDeque<(usize, bool)>,
    /// The coroutines that no visitor is using.
    pub spare: Vec<Coroutine>,
    /// How many visits have ended.
    pub served: usize,
    /// Whether new threads are turned away.
    pub is_closing: bool,
    /// Whether the state is gone, so that a visitor that comes back from C waits for ever.
    pub is_closed: bool,
}

impl Default for Company {
    fn default() -> Self {
        let (seats, line, spare, served, is_closing, is_closed) = Default::default();
        Self { holder: Some(Holder::Owner), seats, line, spare, served, is_closing, is_closed }
    }
}

impl Company {
    /// This thread's seat. A thread with none that has had the state is the owner.
    pub fn seat(&mut self) -> Option<&mut Seat> {
        self.seats.iter_mut().find(|seat| seat.thread == thread_id())
    }

    pub fn has_visitors(&self) -> bool {
        !self.seats.is_empty()
    }

    pub fn has_line(&self) -> bool {
        !self.line.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !self.has_visitors() && !self.has_line()
    }

    /// Whether this thread, which is not new, may go on with no more ado.
    pub fn is_mine(&mut self) -> bool {
        let is_mine = match self.holder {
            Some(Holder::Owner) => self.seat().is_none(),
            Some(Holder::Visitor(thread, _)) => thread == thread_id(),
            None => false,
        };
        if let Some(Holder::Visitor(_, since)) = self.holder.filter(|_| is_mine && self.has_line())
            && since.elapsed() >= SLICE
        {
            self.holder = None;
            return false;
        }
        is_mine
    }

    pub fn join(&mut self, is_new: bool) {
        self.line.push_back((thread_id(), is_new));
    }

    pub fn quit(&mut self) {
        self.line.retain(|(thread, _)| *thread != thread_id());
    }

    /// Gives the state to this thread, if it is free and this is the first in line that can use it.
    pub fn try_take(&mut self, is_new: bool) -> bool {
        let is_free = match self.holder {
            None => !self.is_closed,
            Some(Holder::Owner) => false,
            Some(Holder::Visitor(thread, since)) => {
                let is_parked =
                    self.seats.iter().any(|seat| seat.thread == thread && !seat.parked.0.is_null());
                is_parked && since.elapsed() >= SLICE
            }
        };
        let first = self.line.iter().find(|(_, is_new)| !is_new || !self.spare.is_empty());
        if !is_free || first.is_none_or(|(thread, _)| *thread != thread_id()) {
            return false;
        }
        self.quit();
        let is_visitor = is_new || self.seat().is_some();
        self.holder =
            Some(if is_visitor { Holder::Visitor(thread_id(), Instant::now()) } else { Holder::Owner });
        true
    }

    /// Seats this thread, which has just got the state, and gives it a coroutine.
    pub fn admit(&mut self) -> Option<*mut lua_State> {
        let coroutine = self.spare.pop()?;
        self.seats.push(Seat { thread: thread_id(), parked: Coroutine::default() });
        Some(coroutine.0)
    }

    /// Undoes [`Company::admit`].
    pub fn dismiss(&mut self, coroutine: *mut lua_State) {
        self.seats.retain(|seat| seat.thread != thread_id());
        self.spare.push(Coroutine(coroutine));
        self.holder = None;
        self.served += 1;
    }

    /// Forgets all visitors, which a forked child does not have.
    #[cfg(unix)]
    pub fn send_all_away(&mut self) {
        self.seats.clear();
        self.line.clear();
    }
}
