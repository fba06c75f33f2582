//! One request and its answer, on the lane of the thread that asks.

use std::cell::RefCell;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{End, Helper, Life};
use crate::line::{Lane, MAIN_LANE, Ring, Silence};
use crate::protocol::{Answer, Call, Called, Codes, Message, Request, decode, encode};
use crate::{Error, Result, bail, error, lock};

/// How long the script waits before it looks for Ctrl-C.
const TICK: Duration = Duration::from_millis(50);

/// What may end a wait.
#[derive(Clone, Copy, Default)]
pub struct Patience {
    /// How long one request may take.
    pub timeout: Option<Duration>,
    /// Gives the error that the user's Ctrl-C stands for, if it has come. Any thread may call it.
    pub check_interrupt: Option<fn() -> Result<()>>,
}

/// What the error of a call carries if the helper ended during one of its callbacks, whose own error then says more.
pub struct EndedInCallback;

/// A thread's lane to one helper. It is empty while a request is using it.
struct Seat(Weak<Life>, Option<Lane>);

impl Drop for Seat {
    fn drop(&mut self) {
        if let (Some(life), Some(lane)) = (self.0.upgrade(), self.1) {
            life.close_lane(lane);
        }
    }
}

thread_local!(static SEATS: RefCell<Vec<Seat>> = const { RefCell::new(Vec::new()) });

impl Life {
    /// Puts `lane` in this thread's seat, and gives what was there. With no seat yet, or none any more, it fails.
    #[inline]
    fn swap_lane(self: &Arc<Self>, lane: Option<Lane>) -> Option<Option<Lane>> {
        let swap = |seats: &RefCell<Vec<Seat>>| {
            let mut seats = seats.try_borrow_mut().ok()?;
            let seat = seats.iter_mut().find(|seat| seat.0.as_ptr() == Arc::as_ptr(self))?;
            Some(std::mem::replace(&mut seat.1, lane))
        };
        SEATS.try_with(swap).ok()?
    }

    /// Gives this thread an empty seat, unless the thread is ending.
    #[cold]
    pub(super) fn add_seat(self: &Arc<Self>) -> bool {
        let add = |seats: &RefCell<Vec<Seat>>| {
            let mut seats = seats.try_borrow_mut().ok()?;
            seats.retain(|seat| seat.0.strong_count() > 0);
            seats.push(Seat(Arc::downgrade(self), None));
            Some(())
        };
        matches!(SEATS.try_with(add), Ok(Some(())))
    }

    /// Runs `work`, whose requests go by `lane`. So what a callback calls runs on the thread that called back.
    pub(super) fn lending<R>(self: &Arc<Self>, lane: &mut Lane, work: impl FnOnce() -> R) -> R {
        let outer = self.swap_lane(Some(*lane));
        let result = work();
        *lane = outer.and_then(|outer| self.swap_lane(outer)?).unwrap_or(*lane);
        result
    }

    #[cold]
    fn open_lane(&self) -> Result<Lane> {
        let Some(index) = lock(&self.free_lanes).pop() else {
            bail!(Memory, "too many threads are using one helper")
        };
        if index == MAIN_LANE {
            return Ok(Lane::new(index));
        }
        let lane = self.line.open(index);
        Ring::Start(index).send(&self.line.bell);
        Ok(lane)
    }

    fn close_lane(&self, mut lane: Lane) {
        let mut message = Message::new();
        if self.end().is_none() && encode(&mut message, &Request::Bye).is_ok() {
            _ = self.line.send(&mut lane, &message, |_| Ok(()));
        }
    }

    /// Waits for the next part of a long message.
    pub(super) fn wait_until(&self, lane: &mut Lane, deadline: Option<Instant>) -> Result<(), Silence> {
        loop {
            match self.line.wait(lane, Some(TICK)) {
                Err(Silence::Late) if deadline.is_none_or(|deadline| Instant::now() < deadline) => {}
                outcome => return outcome,
            }
        }
    }
}

/// A request that was sent. To drop it before its answer has come ends the helper.
pub struct Exchange<'a> {
    helper: &'a Helper,
    lane: Lane,
    /// Whether the lane is the thread's own. A signal's handler, which finds that in use, has one for the while.
    is_seated: bool,
    patience: Patience,
    deadline: Option<Instant>,
    message: Message,
    /// Where the request's own answer starts in the message, once it has come.
    answer: Option<usize>,
}

impl Helper {
    /// Sends a request.
    #[inline]
    pub(super) fn exchange(
        &self,
        request: &Request<'_>,
        tail: &[u8],
        patience: Patience,
    ) -> Result<Exchange<'_>> {
        self.check()?;
        let mut message = Message::new();
        encode(&mut message, request)?;
        message.extend_from_slice(tail);
        let (lane, is_seated) = match self.life.swap_lane(None) {
            Some(Some(lane)) => (lane, true),
            seat => (self.life.open_lane()?, seat.is_none() && self.life.add_seat()),
        };
        let deadline = patience.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut exchange =
            Exchange { helper: self, lane, is_seated, patience, deadline, message, answer: None };
        exchange.send().map(|()| exchange)
    }

    pub(super) fn ask_with<T: DeserializeOwned>(
        &self,
        request: &Request<'_>,
        patience: Patience,
    ) -> Result<T> {
        self.exchange(request, &[], patience)?.finish()?.answer().map(|(answer, _)| answer)
    }

    pub(super) fn ask<T: DeserializeOwned>(&self, request: &Request<'_>) -> Result<T> {
        self.ask_with(request, Patience::default())
    }

    /// Starts a call with a flat `frame`.
    #[inline]
    pub fn call(&self, call: Call, frame: &[u8], timeout: Option<Duration>) -> Result<Exchange<'_>> {
        self.exchange(&Request::Call(call), frame, Patience { timeout, check_interrupt: None })
    }
}

impl Exchange<'_> {
    #[inline]
    fn send(&mut self) -> Result<()> {
        let (life, deadline) = (&self.helper.life, self.deadline);
        life.line
            .send(&mut self.lane, &self.message, |lane| life.wait_until(lane, deadline))
            .map_err(|silence| self.fail(silence))
    }

    #[cold]
    fn fail(&self, silence: Silence) -> Error {
        let life = &self.helper.life;
        match (silence, self.patience.timeout) {
            (Silence::Late, Some(timeout)) if life.end().is_none() => {
                life.kill(End::TimedOut(timeout));
                return error!(
                    Timeout,
                    "it took more than {timeout:?}, so the helper process was ended; load the library again"
                );
            }
            (Silence::Damaged, _) => life.kill(End::Damaged),
            _ => {}
        }
        self.helper.cut_short(Some(self.lane.index))
    }

    fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Waits a little, serves the callbacks that come, and says whether the answer has.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        let (life, deadline) = (&self.helper.life, self.deadline);
        loop {
            let left = deadline
                .map_or(TICK, |deadline| deadline.saturating_duration_since(Instant::now()).min(TICK));
            let came = life.line.wait(&mut self.lane, Some(left));
            match came.and_then(|()| {
                life.line.read(&mut self.lane, &mut self.message, |lane| life.wait_until(lane, deadline))
            }) {
                Ok(()) => {}
                Err(Silence::Late) if !self.is_overdue() => return Ok(false),
                Err(silence) => return Err(self.fail(silence)),
            }
            match decode(&self.message) {
                Some((Answer::Done, rest)) => {
                    self.answer = Some(self.message.len() - rest.len());
                    return Ok(true);
                }
                Some((Answer::Failed(kind, text), _)) => {
                    self.answer = Some(0);
                    return Err(Error::new(kind, text));
                }
                _ => self.serve_callback()?,
            }
        }
    }

    #[inline(never)]
    fn serve_callback(&mut self) -> Result<()> {
        self.helper.serve(&mut self.lane, &mut self.message).map_err(|silence| self.fail(silence))?;
        if !self.helper.is_alive() {
            return Err(self.fail(Silence::Cut).with_payload(EndedInCallback));
        }
        if self.is_overdue() { Err(self.fail(Silence::Late)) } else { self.send() }
    }

    /// Waits for the answer.
    pub(super) fn finish(mut self) -> Result<Self> {
        while !self.advance()? {
            self.patience.check_interrupt.map_or(Ok(()), |check| check())?;
        }
        Ok(self)
    }

    /// The answer, and its tail.
    #[inline]
    pub(super) fn answer<'m, T: Deserialize<'m>>(&'m self) -> Result<(T, &'m [u8])> {
        self.answer
            .and_then(|start| decode(&self.message[start..]))
            .ok_or_else(|| self.fail(Silence::Damaged))
    }

    /// What a call has left: its codes, the start of its frame, and the row to go on with or how C broke the rules.
    #[inline]
    pub fn outcome(&self) -> Result<(Codes, &[u8], Result<usize>)> {
        let (Called { codes, next_row, fault }, frame) = self.answer()?;
        Ok((codes, frame, fault.map_or(Ok(next_row), |fault| Err(error!(Call, "{fault}")))))
    }
}

impl Drop for Exchange<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.answer.is_none() && self.helper.is_alive() {
            self.helper.interrupt();
        }
        if !self.is_seated || self.helper.life.swap_lane(Some(self.lane)).is_none() {
            self.helper.life.close_lane(self.lane);
        }
    }
}
