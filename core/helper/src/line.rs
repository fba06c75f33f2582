//! Passing messages between two processes.
//!
//! Each pair of threads has a *lane* in shared memory, and they take turns at it. A thread that waits first spins,
//! since a quick answer costs less than a sleep. Once it sleeps, the other side wakes it through a pipe, the *bell*,
//! which one listening thread in each process reads.
//!
//! A lane's first word must hold the stamp of the last turn or of the next, and each message has a checksum. So
//! bytes that C has written over a lane are found out, and never waited on.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::lock;
use crate::protocol::Message;
use crate::shared::Mapping;

/// How many lanes there are. The first holds the report of a crash.
pub const LANES: u16 = 1024;
/// The script's threads have the lanes before this one, and C's threads the rest.
pub const FIRST_VISITOR: u16 = LANES / 2;
/// The lane of the helper's main thread.
pub const MAIN_LANE: u16 = 1;
const LANE_SIZE: usize = 8 << 10;
/// The size of all lanes.
pub const SIZE: usize = LANES as usize * LANE_SIZE;
/// The turn, the length and the checksum.
const HEAD: usize = 12;
/// In a turn, it says that the waiting side sleeps.
const ASLEEP: u32 = 1;
/// In a length, it says that more of the message follows.
const MORE: u32 = 1 << 31;
/// Longer than the largest frame.
const LONGEST_MESSAGE: usize = (1 << 30) + (1 << 20);
/// How long a thread spins. It is more than waking the other side takes, or two sleepers would stay so.
const SPIN: Duration = Duration::from_micros(200);

/// What a bell says.
#[derive(Clone, Copy)]
pub enum Ring {
    /// A message has come for the sleeper on this lane.
    Wake(u16),
    /// This lane needs a thread.
    Start(u16),
    /// This lane's thread has gone, so it can be used again.
    Ended(u16),
    /// Exit, as a program does.
    Quit,
    /// End at once.
    Stop,
}

impl Ring {
    pub fn send(self, mut bell: &File) {
        let (kind, lane) = match self {
            Self::Wake(lane) => (0, lane),
            Self::Start(lane) => (1, lane),
            Self::Ended(lane) => (2, lane),
            Self::Quit => (3, 0),
            Self::Stop => (4, 0),
        };
        // It fails only if the other side has gone, which is found out in another way.
        _ = bell.write_all(&(kind * LANES + lane).to_le_bytes());
    }

    /// Waits for the next. The end of the pipe counts as [`Ring::Stop`].
    pub fn receive(mut bell: &File) -> Self {
        let mut bytes = [0; 2];
        let word = bell.read_exact(&mut bytes).map_or(u16::MAX, |()| u16::from_le_bytes(bytes));
        match (word / LANES, word % LANES) {
            (0, lane) => Self::Wake(lane),
            (1, lane) => Self::Start(lane),
            (2, lane) => Self::Ended(lane),
            (3, _) => Self::Quit,
            _ => Self::Stop,
        }
    }
}

/// Why no message came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Silence {
    /// The time to wait is over.
    Late,
    /// The other side has gone.
    Cut,
    /// Something has written over the lane.
    Damaged,
}

/// One process's end of all lanes.
pub struct Line {
    memory: Mapping,
    /// It wakes the other process.
    pub bell: File,
    /// For each lane, whether its thread sleeps.
    sleepers: Box<[(Mutex<bool>, Condvar)]>,
    is_cut: AtomicBool,
    /// On one core, the other side cannot answer while this one spins.
    may_spin: bool,
}

/// One thread's end of a lane.
#[derive(Clone, Copy)]
pub struct Lane {
    pub index: u16,
    turns: u32,
    /// How many waits in a row have ended in sleep.
    misses: u32,
}

impl Lane {
    pub fn new(index: u16) -> Self {
        Self { index, turns: 0, misses: 0 }
    }

    /// What its first word holds after so many more turns. Neither zeros nor a pattern of bytes is a likely stamp.
    fn stamp(&self, further: u32) -> u32 {
        self.turns.wrapping_add(further).wrapping_add(0x1234_5679).wrapping_mul(0x9e37_79b1) << 1
    }
}

impl Line {
    pub fn new(memory: Mapping, bell: File) -> Self {
        let sleepers = (0..LANES).map(|_| Default::default()).collect();
        let may_spin = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
        Self { memory, bell, sleepers, is_cut: AtomicBool::new(false), may_spin }
    }

    fn start_of(&self, index: u16) -> usize {
        self.memory.range().start + usize::from(index % LANES) * LANE_SIZE
    }

    fn turn(&self, lane: &Lane) -> &AtomicU32 {
        // SAFETY: the word is aligned and mapped, and any bytes are a number.
        unsafe { AtomicU32::from_ptr(self.start_of(lane.index) as *mut u32) }
    }

    /// Clears a lane, on which this side will speak first.
    pub fn open(&self, index: u16) -> Lane {
        let lane = Lane::new(index);
        self.turn(&lane).store(lane.stamp(0), SeqCst);
        lane
    }

    /// Wakes the thread of a lane, to look at it again.
    pub fn wake(&self, index: u16) {
        let (is_asleep, alarm) = &self.sleepers[usize::from(index)];
        if *lock(is_asleep) {
            alarm.notify_all();
        }
    }

    /// Ends all waiting, now and later.
    pub fn cut(&self) {
        self.is_cut.store(true, SeqCst);
        (0..LANES).for_each(|index| self.wake(index));
    }

    /// Puts `bytes` in a lane, with their length and checksum. It neither allocates nor locks.
    pub fn put(&self, index: u16, bytes: &[u8], has_more: bool) {
        let (start, length) = (self.start_of(index), bytes.len() as u32 | if has_more { MORE } else { 0 });
        let head = u64::from(crc32fast::hash(bytes) ^ !length) << 32 | u64::from(length);
        self.memory.write(start + HEAD, bytes);
        self.memory.write(start + 4, &head.to_le_bytes());
    }

    /// Adds to `message` what was [`Line::put`] in a lane, and says whether more follows.
    pub fn take(&self, index: u16, message: &mut Message) -> Result<bool, Silence> {
        let (start, mut head, before) = (self.start_of(index), [0; 8], message.len());
        self.memory.read(start + 4, &mut head);
        let head = u64::from_le_bytes(head);
        let (length, checksum) = (head as u32, (head >> 32) as u32);
        let size = (length & !MORE) as usize;
        if size > LANE_SIZE - HEAD || before > LONGEST_MESSAGE {
            return Err(Silence::Damaged);
        }
        message.resize(before + size, 0);
        self.memory.read(start + HEAD, &mut message[before..]);
        (crc32fast::hash(&message[before..]) ^ !length == checksum)
            .then_some(length & MORE != 0)
            .ok_or(Silence::Damaged)
    }

    /// Gives the turn to the other side.
    fn pass(&self, lane: &mut Lane) {
        let before = self.turn(lane).swap(lane.stamp(1), AcqRel);
        if before != lane.stamp(0) {
            Ring::Wake(lane.index).send(&self.bell);
        }
        lane.turns = lane.turns.wrapping_add(1);
    }

    /// Sends a message. A long one goes in parts, and `wait` waits for the other side to take each.
    pub fn send(
        &self,
        lane: &mut Lane,
        message: &[u8],
        mut wait: impl FnMut(&mut Lane) -> Result<(), Silence>,
    ) -> Result<(), Silence> {
        let mut rest = message;
        loop {
            let part;
            (part, rest) = rest.split_at(rest.len().min(LANE_SIZE - HEAD));
            self.put(lane.index, part, !rest.is_empty());
            self.pass(lane);
            if rest.is_empty() {
                return Ok(());
            }
            wait(lane)?;
        }
    }

    /// Reads the message whose first part has come. `wait` waits for each further one.
    pub fn read(
        &self,
        lane: &mut Lane,
        message: &mut Message,
        mut wait: impl FnMut(&mut Lane) -> Result<(), Silence>,
    ) -> Result<(), Silence> {
        message.clear();
        while self.take(lane.index, message)? {
            self.pass(lane);
            wait(lane)?;
        }
        Ok(())
    }

    /// Waits for the turn to come back, for ever or for one sleep of `patience`.
    pub fn wait(&self, lane: &mut Lane, patience: Option<Duration>) -> Result<(), Silence> {
        let (turn, own) = (self.turn(lane), lane.stamp(0));
        // When spinning keeps failing, the machine is busy or the calls are slow, so it is only tried now and then.
        let spins = self.may_spin && (lane.misses < 4 || lane.misses.is_multiple_of(32));
        let word = match spins.then(|| spin(turn, own)).flatten() {
            Some(word) => {
                lane.misses = 0;
                word
            }
            None => {
                lane.misses = lane.misses.wrapping_add(1);
                self.sleep(lane, patience)?
            }
        };
        if word & !ASLEEP != lane.stamp(1) {
            return Err(Silence::Damaged);
        }
        lane.turns = lane.turns.wrapping_add(1);
        Ok(())
    }

    #[cold]
    fn sleep(&self, lane: &Lane, patience: Option<Duration>) -> Result<u32, Silence> {
        let (turn, own, (is_asleep, alarm)) =
            (self.turn(lane), lane.stamp(0), &self.sleepers[usize::from(lane.index)]);
        // The listener takes this lock to wake the thread, so no ring is lost between the flag and the sleep.
        let (mut is_asleep, mut is_late) = (lock(is_asleep), false);
        loop {
            match turn.compare_exchange(own, own | ASLEEP, AcqRel, Acquire) {
                Err(word) if word != own | ASLEEP => return Ok(word),
                _ if self.is_cut.load(SeqCst) => return Err(Silence::Cut),
                _ if is_late => return Err(Silence::Late),
                _ => *is_asleep = true,
            }
            is_asleep = match patience {
                Some(patience) => {
                    alarm.wait_timeout(is_asleep, patience).unwrap_or_else(PoisonError::into_inner).0
                }
                None => alarm.wait(is_asleep).unwrap_or_else(PoisonError::into_inner),
            };
            (*is_asleep, is_late) = (false, patience.is_some());
        }
    }
}

/// What `turn` soon holds in place of `own`.
#[inline]
fn spin(turn: &AtomicU32, own: u32) -> Option<u32> {
    let mut start = None;
    loop {
        for _ in 0..64 {
            if turn.load(Relaxed) & !ASLEEP != own {
                return Some(turn.load(Acquire));
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > SPIN {
            return None;
        }
    }
}
