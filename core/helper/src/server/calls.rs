//! Calls and callbacks: moving values between flat frames and C.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use callbridge_native::sys::{self, Caller, Fault, Handler, Incoming, Trampoline, errno};
use smallvec::SmallVec;

use super::{call_back, entering_c};
use crate::crossing::{Move, Moves};
use crate::line::Lane;
use crate::protocol::{Answer, Call, Called, Codes, Message, Request, Rows, decode, encode};
use crate::{Crossing, Result, bail, error, lock, shared};

/// How long rows are done before the script hears of them.
const PATIENCE: Duration = Duration::from_millis(50);
/// The stack that a call must have left.
const LEAST_ROOM: usize = 64 << 10;

struct Prepared {
    caller: Arc<Caller>,
    moves: Moves,
}

/// The script sends each signature once, so these are kept for good.
static PREPARED: RwLock<Vec<&'static Prepared>> = RwLock::new(Vec::new());
static TRAMPOLINES: Mutex<BTreeMap<usize, Trampoline>> = Mutex::new(BTreeMap::new());
/// The pages of calls that have returned, which C can still use.
static RETURNED: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());
static HAS_RETURNED: AtomicBool = AtomicBool::new(false);

thread_local!(static HAS_FAILED: Cell<bool> = const { Cell::new(false) });

pub fn prepare(Crossing { recipe, moves }: Crossing) -> Result<usize> {
    let prepared = Box::leak(Box::new(Prepared { caller: Caller::of(recipe)?.into(), moves }));
    let all = &mut PREPARED.write().unwrap_or_else(PoisonError::into_inner);
    all.push(prepared);
    Ok(all.len() - 1)
}

fn prepared(number: usize) -> Result<&'static Prepared> {
    let all = PREPARED.read().unwrap_or_else(PoisonError::into_inner);
    all.get(number).copied().ok_or_else(|| error!(Call, "the helper does not know the signature"))
}

/// The accessor of a C runtime's `errno`, from the address that was given to the script.
fn errno_at(address: usize) -> errno::Location {
    // SAFETY: the address came from such a function, whose runtime stays loaded.
    unsafe { std::mem::transmute::<usize, Option<errno::Location>>(address) }.unwrap_or(errno::OWN)
}

impl Codes {
    fn current(errno: errno::Location) -> Self {
        let last_error = errno::last_error();
        // SAFETY: it gives this thread's `errno`.
        Self { errno: unsafe { *errno() }, last_error }
    }

    fn set(self, errno: errno::Location) {
        // SAFETY: as above.
        unsafe { *errno() = self.errno };
        errno::set_last_error(self.last_error);
    }
}

/// Zeroed room for a frame.
struct Frame(SmallVec<[u128; 32]>, usize);

impl Frame {
    fn new(size: usize, align: usize) -> Self {
        Self(SmallVec::from_elem(0, (size + align).div_ceil(16)), align)
    }

    fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast::<u8>().map_addr(|address| address.next_multiple_of(self.1))
    }
}

impl Prepared {
    /// Calls `code` with the values in `flat`, and leaves its result there.
    ///
    /// # Safety
    ///
    /// Both frames have their sizes, and the function has this signature.
    #[inline]
    unsafe fn call(
        &self,
        code: usize,
        (flat, real): (*mut u8, *mut u8),
        errno: errno::Location,
        codes: &mut Codes,
    ) -> Result<(), Fault> {
        // SAFETY: the moves lie inside the frames. The script vouches for the function.
        unsafe {
            let locate = |&Move { at, copy, .. }: &Move| real.add(copy.unwrap_or(at) as usize);
            for value in
                self.moves.arguments.iter().chain(&self.moves.result).filter(|value| value.copy.is_some())
            {
                real.add(value.at as usize).cast::<*mut u8>().write_unaligned(locate(value));
            }
            self.moves
                .arguments
                .iter()
                .for_each(|value| locate(value).copy_from(flat.add(value.flat), value.room));
            codes.set(errno);
            let outcome = self.caller.call(code, real);
            *codes = Codes::current(errno);
            self.moves
                .result
                .iter()
                .for_each(|value| flat.add(value.flat).copy_from(locate(value), value.size));
            outcome
        }
    }
}

/// Makes a call, or one for each row, and adds what came of it to `answer`.
pub fn call(lane: &mut Lane, call: &Call, frame: &[u8], answer: &mut Message) -> Result<()> {
    if sys::stack_room().is_some_and(|room| room.len() < LEAST_ROOM) {
        bail!(Recursion, "calls from C are nested too deeply for the helper's stack; is there a cycle?");
    }
    let (prepared, errno, mut codes) = (prepared(call.crossing)?, errno_at(call.errno), call.codes);
    let (extent, size) = (prepared.caller.placement().frame, frame.len().max(prepared.moves.flat_size));
    let (mut flat, mut real) =
        (Frame::new(size, 16), Frame::new(extent.size as usize, extent.align as usize));
    let (flat, real) = (flat.start(), real.start());
    open_loans(&call.loans);
    // SAFETY: the frames have room for the moves and the cells. The script has checked the columns.
    let (next_row, outcome) = entering_c(lane, || unsafe {
        flat.copy_from(frame.as_ptr(), frame.len());
        prepared
            .moves
            .cells
            .iter()
            .for_each(|&(at, cell)| flat.add(at).cast::<*mut u8>().write(flat.add(cell)));
        let mut once = || prepared.call(call.code, (flat, real), errno, &mut codes);
        match &call.rows {
            Some(rows) => each_row(rows, flat, &mut once),
            None => (0, once()),
        }
    });
    if !call.loans.is_empty() {
        lock(&RETURNED).extend_from_slice(&call.loans);
        HAS_RETURNED.store(true, Relaxed);
    }
    let fault = outcome.err().map(|fault| fault.explain(&prepared.caller).to_string());
    encode(answer, &Called { codes, next_row, fault })?;
    let size = if prepared.moves.cells.is_empty() { prepared.moves.result_size } else { frame.len() };
    // SAFETY: the frame has so many bytes.
    answer.extend_from_slice(unsafe { std::slice::from_raw_parts(flat, size) });
    Ok(())
}

/// Does rows until they are done, one fails or it is time to answer. It gives the row to go on with.
///
/// # Safety
///
/// Each column has an item for each row, and lies in the frame at `flat`.
#[inline(never)]
unsafe fn each_row(
    rows: &Rows,
    flat: *mut u8,
    call: &mut dyn FnMut() -> Result<(), Fault>,
) -> (usize, Result<(), Fault>) {
    let (start, mut next_look, mut stride, mut before) =
        (Instant::now(), rows.range.start, 1, Duration::ZERO);
    HAS_FAILED.set(false);
    for row in rows.range.clone() {
        // SAFETY: the caller's promise. A flat frame has at least 16 bytes for each value.
        unsafe {
            for column in &rows.inputs {
                let (value, item) = (flat.add(column.at), (column.address + row * column.size) as *const u8);
                let is_negative = column.is_signed && *item.add(column.size - 1) >= 0x80;
                value.cast::<i64>().write(-i64::from(is_negative));
                value.copy_from(item, column.size);
            }
            if let fault @ Err(_) = call() {
                return (row, fault);
            }
            if let Some(column) = rows.output {
                flat.add(column.at).copy_to((column.address + row * column.size) as *mut u8, column.size);
            }
        }
        if row == next_look {
            let elapsed = start.elapsed();
            if elapsed > PATIENCE {
                return (row + 1, Ok(()));
            }
            stride = if elapsed - before < PATIENCE / 16 { (8 * stride).min(4096) } else { 1 };
            (next_look, before) = (row + stride, elapsed);
        }
        if HAS_FAILED.get() {
            return (row + 1, Ok(()));
        }
    }
    (rows.range.end, Ok(()))
}

fn open_loans(loans: &[Range<usize>]) {
    if !loans.is_empty() {
        // The script may be lending again what another thread has not yet closed.
        let returned = &mut lock(&RETURNED);
        // SAFETY: the pages are for loans, which only C uses here.
        unsafe {
            returned.drain(..).for_each(|pages| shared::protect(&pages, false));
            loans.iter().for_each(|pages| shared::protect(pages, true));
        }
    }
}

/// Takes from C the pages of the calls that have returned. It comes after the answer, so no caller waits for it.
#[inline]
pub fn close_loans() {
    if HAS_RETURNED.load(Relaxed) && HAS_RETURNED.swap(false, Relaxed) {
        // SAFETY: as in `open_loans`.
        lock(&RETURNED).drain(..).for_each(|pages| unsafe { shared::protect(&pages, false) });
    }
}

/// Drops the `dead` trampolines, and gives the address of a new one.
pub fn trampoline(crossing: usize, errno: usize, dead: &[usize]) -> Result<usize> {
    dead.iter().for_each(|address| drop(lock(&TRAMPOLINES).remove(address)));
    let (prepared, address) = (prepared(crossing)?, Arc::new(AtomicUsize::new(0)));
    let forward = Forward { prepared, errno: errno_at(errno), address: Arc::clone(&address) };
    let trampoline = Trampoline::new(&prepared.caller, Box::new(forward), |address| {
        let (codes, mut message) = (Codes::current(errno::OWN), Message::new());
        _ = encode(&mut message, &Answer::Callback { address, codes, result_size: 0 })
            .map(|()| call_back(&mut message));
        codes.set(errno::OWN);
    })?;
    address.store(trampoline.address(), Relaxed);
    lock(&TRAMPOLINES).insert(trampoline.address(), trampoline);
    Ok(address.load(Relaxed))
}

/// What a trampoline runs: it has the script serve the call.
struct Forward {
    prepared: &'static Prepared,
    errno: errno::Location,
    address: Arc<AtomicUsize>,
}

impl Handler for Forward {
    fn call(&self, frame: &Incoming) {
        let (mut codes, moves, mut message) =
            (Codes::current(self.errno), &self.prepared.moves, Message::new());
        // SAFETY: C passed such values, and room for such a result.
        let locate = |value: &Move| unsafe {
            if value.copy.is_some() {
                frame.at(value.at).cast::<*mut u8>().read_unaligned()
            } else {
                frame.at(value.at)
            }
        };
        _ = encode(
            &mut message,
            &Answer::Callback { address: self.address.load(Relaxed), codes, result_size: moves.result_size },
        );
        let head = message.len();
        message.resize(head + moves.flat_size, 0);
        for value in &moves.arguments {
            // SAFETY: as above.
            unsafe {
                locate(value).copy_to(message[head + value.flat..][..value.size].as_mut_ptr(), value.size)
            };
        }
        if call_back(&mut message).is_some()
            && let Some((Request::Return { codes: returned, unwinds, has_failed }, result)) = decode(&message)
        {
            for value in &moves.result {
                // SAFETY: as above.
                unsafe { locate(value).copy_from(result[value.flat..][..value.room].as_ptr(), value.room) };
            }
            codes = returned;
            HAS_FAILED.set(has_failed);
            if unwinds {
                frame.unwind();
            }
        }
        drop(message);
        codes.set(self.errno);
    }
}
