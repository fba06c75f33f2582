//! C's calls of the script: trampolines in the helper, and a thread here for each of C's threads that calls back.

use std::fs::File;
use std::io;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::{End, Helper, Life};
use crate::line::{FIRST_VISITOR, Lane, MAIN_LANE, Ring, Silence};
use crate::protocol::{Answer, Codes, Message, Request, decode, encode};
use crate::{Result, lock};

/// The stack of a thread that serves one of C's: what Linux gives such a thread.
const STACK: usize = 8 << 20;

/// What a trampoline in a helper runs.
pub trait Callee: Send + Sync {
    /// The size of its flat frames.
    fn frame_size(&self) -> usize;
    /// Reads the arguments in `frame`, and writes the result there.
    fn call(&self, frame: &mut [u8], codes: &mut Codes) -> Served;
}

/// How a callback went.
#[derive(Default)]
pub struct Served {
    /// Whether C is to be left at once.
    pub unwinds: bool,
    /// Whether the call that it interrupted has an error waiting.
    pub has_failed: bool,
}

#[derive(Default)]
pub(super) struct Callbacks {
    live: FxHashMap<usize, Arc<dyn Callee>>,
    /// The trampolines that the helper has yet to drop. A collector drops ours, and must not wait for it.
    dead: Vec<usize>,
    /// Reports a call that comes too late, by its trampoline's [`Helper::key`].
    when_dead: Option<fn(usize)>,
}

impl Helper {
    /// The address of a function there that runs `callee` here. A call after [`Helper::drop_trampoline`] runs `when_dead`.
    pub fn trampoline(
        &self,
        crossing: usize,
        errno: usize,
        callee: Arc<dyn Callee>,
        when_dead: fn(usize),
    ) -> Result<usize> {
        self.check()?;
        let dead = std::mem::take(&mut lock(&self.callbacks).dead);
        let address = self.ask(&Request::Trampoline { crossing, errno, dead })?;
        let callbacks = &mut lock(&self.callbacks);
        callbacks.live.insert(address, callee);
        callbacks.when_dead = Some(when_dead);
        Ok(address)
    }

    /// Ends the trampoline at `address`.
    pub fn drop_trampoline(&self, address: usize) {
        if !self.life.is_forked() {
            let mut callbacks = lock(&self.callbacks);
            callbacks.dead.push(address);
            let _callee = (callbacks.live.remove(&address), drop(callbacks));
        }
    }

    /// Serves the callback in `message`, and leaves its return there.
    pub(super) fn serve(&self, lane: &mut Lane, message: &mut Message) -> Result<(), Silence> {
        let Some((Answer::Callback { address, mut codes, result_size }, tail)) = decode(message) else {
            return Err(Silence::Damaged);
        };
        let (callee, when_dead) = {
            let callbacks = lock(&self.callbacks);
            (callbacks.live.get(&address).cloned(), callbacks.when_dead)
        };
        let mut frame = Message::from_slice(tail);
        if result_size > frame.len() {
            return Err(Silence::Damaged);
        }
        // A late call may come with no frame, or that of the address's last signature.
        let served =
            self.life.lending(lane, || match callee.filter(|callee| callee.frame_size() == frame.len()) {
                Some(callee) => callee.call(&mut frame, &mut codes),
                None => {
                    when_dead
                        .into_iter()
                        .filter(|_| self.is_alive())
                        .for_each(|report| report(self.key(address)));
                    Served::default()
                }
            });
        message.clear();
        let request = Request::Return { codes, unwinds: served.unwinds, has_failed: served.has_failed };
        encode(message, &request).map_err(|_| Silence::Damaged)?;
        message.extend_from_slice(&frame[..result_size]);
        Ok(())
    }
}

/// Starts the thread that hears the helper's `bell`.
pub(super) fn listen(helper: &Arc<Helper>, bell: File) -> io::Result<()> {
    let (life, helper) = (Arc::clone(&helper.life), Arc::downgrade(helper));
    let thread = || std::thread::Builder::new().name("callbridge".into());
    let listen = move || {
        loop {
            match Ring::receive(&bell) {
                Ring::Wake(index) => life.line.wake(index),
                Ring::Start(index @ FIRST_VISITOR..) => {
                    let (own, helper) = (Arc::clone(&life), Weak::clone(&helper));
                    if thread().stack_size(STACK).spawn(move || serve_visitor(&own, &helper, index)).is_err()
                    {
                        life.kill(End::Interrupted);
                    }
                }
                // The helper's main thread serves only the first of the script's.
                Ring::Ended(MAIN_LANE) => {}
                Ring::Ended(index @ MAIN_LANE..FIRST_VISITOR) => lock(&life.free_lanes).push(index),
                _ if life.end().is_some() => return,
                _ => life.kill(End::Damaged),
            }
        }
    };
    thread().stack_size(128 << 10).spawn(listen).map(drop)
}

/// Serves the callbacks of one of C's threads, until that ends.
fn serve_visitor(life: &Arc<Life>, helper: &Weak<Helper>, index: u16) {
    let (line, mut lane, mut message) = (&life.line, Lane::new(index), Message::new());
    let wait = |lane: &mut Lane| life.wait_until(lane, None);
    life.add_seat();
    let mut serve = || loop {
        line.wait(&mut lane, None).and_then(|()| line.read(&mut lane, &mut message, wait))?;
        if let Some((Answer::Bye, _)) = decode(&message) {
            Ring::Ended(index).send(&line.bell);
            return Ok(());
        }
        helper.upgrade().ok_or(Silence::Cut)?.serve(&mut lane, &mut message)?;
        life.end().map_or(Ok(()), |_| Err(Silence::Cut))?;
        line.send(&mut lane, &message, wait)?;
    };
    if serve() == Err(Silence::Damaged) {
        life.kill(End::Damaged);
    }
}
