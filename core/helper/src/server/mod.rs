//! The helper program: its start, its threads and its end.

#[allow(unsafe_code)]
mod calls;
#[allow(unsafe_code)]
mod requests;
#[allow(unsafe_code)]
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::cell::Cell;
use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::line::{self, FIRST_VISITOR, LANES, Lane, Line, MAIN_LANE, Ring, Silence};
use crate::protocol::{Answer, Message, Report, Request, VERSION, decode, encode};

/// The stack of a thread that serves one of the script's: what Linux gives a program.
const STACK: usize = 8 << 20;
/// The report's code when C has written over a lane.
pub(crate) const DAMAGED: u32 = u32::MAX;
/// The report's code when C has ended a thread that serves one of the script's.
pub(crate) const THREAD_ENDED: u32 = u32::MAX - 1;

struct Server {
    line: Line,
    script: system::Script,
}

static SERVER: OnceLock<Server> = OnceLock::new();
/// For each lane, whether one of C's threads has it.
static IS_TAKEN: [AtomicBool; LANES as usize] = [const { AtomicBool::new(false) }; LANES as usize];

thread_local! {
    /// The lane that this thread's callbacks go by. It is empty while the thread is itself using it.
    static LANE: Cell<Option<Lane>> = const { Cell::new(None) };
    /// The lane of the script's thread that it serves, for the report of a crash.
    static SERVES: Cell<Option<u16>> = const { Cell::new(None) };
    static HAS_VISITED: Cell<bool> = const { Cell::new(false) };
    static VISITOR: Visitor = const { Visitor };
}

fn server() -> &'static Server {
    SERVER.get().expect("the server is set before any thread serves")
}

/// Runs the helper, for the script that its arguments name. It returns only if it cannot start.
pub fn run() -> io::Result<Infallible> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let numbers: Vec<u64> = arguments.iter().skip(2).filter_map(|word| word.parse().ok()).collect();
    let ([version, system, ..], &[process, lanes, memory, hearing, ringing]) = (&arguments[..], &numbers[..])
    else {
        return Err(io::Error::other(
            "callbridge starts this program by itself, for a library that needs its own process",
        ));
    };
    if version != VERSION {
        return Err(io::Error::other(format!(
            "this is the helper of callbridge {VERSION}, and the script has {version}"
        )));
    }
    let script = system::Script::new(system == "unix", process as u32, memory)?;
    let (hearing, ringing) = (script.pipe(hearing, false)?, script.pipe(ringing, true)?);
    let lanes = script.section(lanes)?.map(None, line::SIZE).ok_or_else(io::Error::last_os_error)?;
    SERVER.get_or_init(|| Server { line: Line::new(lanes, ringing), script });
    system::prepare_process();
    callbridge_native::sys::expect_unwinding();
    std::thread::Builder::new().stack_size(256 << 10).spawn(move || listen(&hearing))?;
    serve_lane(MAIN_LANE);
    loop {
        std::thread::park();
    }
}

/// Hears the script's bell. Its pipe ends when the script does, however that comes about.
fn listen(bell: &File) {
    let (line, mask) = (&server().line, system::hold_signals());
    let spawn = |work: Box<dyn FnOnce() + Send>| {
        let work = move || {
            system::allow_signals(mask);
            work();
        };
        if std::thread::Builder::new().stack_size(STACK).spawn(work).is_err() {
            system::stop();
        }
    };
    loop {
        match Ring::receive(bell) {
            Ring::Wake(index) => line.wake(index),
            Ring::Start(index) => spawn(Box::new(move || serve_lane(index))),
            Ring::Ended(index) => IS_TAKEN[usize::from(index)].store(false, Release),
            // The libraries' exit handlers may hang, so this thread goes on listening.
            Ring::Quit => spawn(Box::new(|| {
                server().line.cut();
                std::process::exit(0)
            })),
            Ring::Stop => system::stop(),
        }
    }
}

/// Serves one of the script's threads until that ends.
fn serve_lane(index: u16) {
    system::prepare_thread();
    SERVES.set(Some(index));
    if system::watching_thread(|| serve(&mut Lane::new(index), &mut Message::new())).is_some() {
        Ring::Ended(index).send(&server().line.bell);
    }
}

/// Ends the helper, since the script would wait for ever for the answer of a thread that C has ended.
fn thread_has_ended() -> ! {
    report(&Report { code: THREAD_ENDED, ..Report::default() });
    system::stop()
}

/// Answers requests until one comes that takes no answer, which it leaves in `message`. `None` if the script has gone.
fn serve(lane: &mut Lane, message: &mut Message) -> Option<()> {
    let line = &server().line;
    let mut answer = Message::new();
    loop {
        heard(line.wait(lane, None).and_then(|()| line.read(lane, message, |lane| line.wait(lane, None))))?;
        answer.clear();
        let outcome = encode(&mut answer, &Answer::Done).and_then(|()| match decode(message) {
            Some((Request::Bye | Request::Return { .. }, _)) => Ok(false),
            Some((Request::Call(call), frame)) => calls::call(lane, &call, frame, &mut answer).map(|()| true),
            Some((request, tail)) => requests::answer(lane, request, tail, &mut answer).map(|()| true),
            None => {
                Err(crate::error!(Overflow, "an address does not fit a pointer of {}", crate::Target::HOST))
            }
        });
        match outcome {
            Ok(true) => {}
            Ok(false) => return Some(()),
            Err(error) => {
                answer.clear();
                encode(&mut answer, &Answer::Failed(error.kind(), &error.to_string())).ok()?;
            }
        }
        send(lane, &answer)?;
        calls::close_loans();
    }
}

fn send(lane: &mut Lane, message: &[u8]) -> Option<()> {
    let line = &server().line;
    heard(line.send(lane, message, |lane| line.wait(lane, None)))
}

fn heard(outcome: Result<(), Silence>) -> Option<()> {
    if outcome == Err(Silence::Damaged) {
        report(&Report { code: DAMAGED, ..Report::default() });
        system::stop();
    }
    outcome.ok()
}

/// Runs C, whose callbacks on this thread go by `lane`.
#[inline]
fn entering_c<R>(lane: &mut Lane, run: impl FnOnce() -> R) -> R {
    let outer = LANE.replace(Some(*lane));
    let result = run();
    system::stop_if_forked();
    *lane = LANE.replace(outer).unwrap_or(*lane);
    result
}

/// Sends a callback's `message`, and leaves the script's return in its place. `None` if there is none to be had.
fn call_back(message: &mut Message) -> Option<()> {
    system::stop_if_forked();
    let own = LANE.take();
    let mut lane = own.or_else(open_visitor)?;
    let outcome = send(&mut lane, message).and_then(|()| serve(&mut lane, message));
    // A lane that a signal's handler needed, because the thread's own was in use, is not kept.
    let is_first = own.is_none() && SERVES.get().is_none() && !HAS_VISITED.replace(true);
    if own.is_some() || (is_first && VISITOR.try_with(|_| {}).is_ok()) {
        LANE.set(Some(lane));
    } else {
        close_visitor(lane);
    }
    outcome
}

/// A lane for one of C's threads. If all are taken, it waits for one.
fn open_visitor() -> Option<Lane> {
    let take =
        |index: &u16| IS_TAKEN[usize::from(*index)].compare_exchange(false, true, Acquire, Relaxed).is_ok();
    let pause = || std::thread::sleep(std::time::Duration::from_millis(1));
    let index = std::iter::repeat_with(|| (FIRST_VISITOR..LANES).find(take).ok_or_else(pause))
        .find_map(Result::ok)?;
    let lane = server().line.open(index);
    Ring::Start(index).send(&server().line.bell);
    Some(lane)
}

fn close_visitor(mut lane: Lane) {
    let mut message = Message::new();
    _ = encode(&mut message, &Answer::Bye).map(|()| send(&mut lane, &message));
}

/// Ends the script's thread that served one of C's, when that ends.
struct Visitor;

impl Drop for Visitor {
    fn drop(&mut self) {
        LANE.take().into_iter().for_each(close_visitor);
    }
}

/// Leaves the script a report of this thread's crash. It neither allocates nor locks.
fn report(report: &Report<'_>) {
    let (report, mut room) = (Report { lane: SERVES.get(), ..*report }, [0; 512]);
    if let (Some(server), Ok(bytes)) = (SERVER.get(), postcard::to_slice(&report, &mut room)) {
        server.line.put(0, bytes, false);
    }
}
