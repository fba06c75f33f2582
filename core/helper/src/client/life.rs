//! A helper's process: how it ends, and what the script's own exit and forks do to it.

use std::fs::File;
use std::io;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, Weak};
use std::time::Duration;

use shared_child::SharedChild;

use super::Helper;
use super::arena::{Pieces, Store};
use crate::line::{FIRST_VISITOR, Line, MAIN_LANE, Ring};
use crate::shared::Section;
use crate::{Target, lock};

/// How long a helper's libraries may take over their exit handlers.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

/// Why a helper has ended.
#[derive(Clone, Copy)]
pub(super) enum End {
    /// By itself. The status is not known if another part of the script has collected it.
    Died(Option<ExitStatus>),
    /// It answered with nonsense, or something wrote over a lane.
    Damaged,
    TimedOut(Duration),
    Interrupted,
    Quit,
    /// It is the parent's, and this is a forked child.
    Forked,
}

/// What outlasts a [`Helper`], until its process has gone and its threads have ended.
pub(super) struct Life {
    pub target: Target,
    child: SharedChild,
    process_id: u32,
    pub line: Line,
    pub store: Store,
    pub pieces: Pieces,
    /// The lanes that the script's threads may take. The last is the next.
    pub free_lanes: Mutex<Vec<u16>>,
    end: OnceLock<End>,
    is_forked: AtomicBool,
    /// The helper's own ends of the two bells. Ringing raises no SIGPIPE while the first is open, and the second
    /// stops our listener.
    their_ends: [File; 2],
    _lanes: Section,
}

#[derive(Default)]
struct Registry {
    lives: Vec<Weak<Life>>,
    common: Vec<Arc<Helper>>,
}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { lives: Vec::new(), common: Vec::new() });

fn registry() -> MutexGuard<'static, Registry> {
    lock(&REGISTRY)
}

/// Works on the helpers that targets share.
pub(super) fn with_common<R>(work: impl FnOnce(&mut Vec<Arc<Helper>>) -> R) -> R {
    work(&mut registry().common)
}

impl Life {
    pub fn new(
        target: Target,
        child: SharedChild,
        line: Line,
        (store, lanes): (Store, Section),
        their_ends: [File; 2],
    ) -> io::Result<Arc<Self>> {
        static WATCHES: Once = Once::new();
        WATCHES.call_once(watch_the_script);
        let life = Arc::new(Self {
            target,
            process_id: child.id(),
            child,
            line,
            store,
            pieces: Pieces::default(),
            free_lanes: Mutex::new((MAIN_LANE..FIRST_VISITOR).rev().collect()),
            end: OnceLock::new(),
            is_forked: AtomicBool::new(false),
            their_ends,
            _lanes: lanes,
        });
        let lives = &mut registry().lives;
        lives.retain(|life| life.strong_count() > 0);
        lives.push(Arc::downgrade(&life));
        // The end of a pipe would not do, since C may hand its end to a program that it starts.
        let watched = Arc::clone(&life);
        let watch = move || {
            let status = watched.child.wait().ok();
            watched.end.get_or_init(|| End::Died(status));
            watched.line.cut();
            Ring::Stop.send(&watched.their_ends[1]);
        };
        let spawned =
            std::thread::Builder::new().name("callbridge".into()).stack_size(128 << 10).spawn(watch);
        spawned.inspect_err(|_| life.kill(End::Quit)).map(|_| Arc::clone(&life))
    }

    pub fn process_id(&self) -> u32 {
        self.process_id
    }

    /// A forked child must take none of its locks, which a thread that it does not have may hold.
    #[inline]
    pub fn is_forked(&self) -> bool {
        self.is_forked.load(Relaxed)
    }

    #[inline]
    pub fn end(&self) -> Option<End> {
        if self.is_forked() { Some(End::Forked) } else { self.end.get().copied() }
    }

    /// Ends the process at once, and waits until it has gone.
    pub fn kill(&self, reason: End) {
        if !self.is_forked() {
            self.end.get_or_init(|| reason);
            // Under Wine, the process that was started may only stand in for the helper.
            Ring::Stop.send(&self.line.bell);
            _ = self.child.kill();
            self.line.cut();
            self.has_gone_within(Duration::from_secs(1));
        }
    }

    /// Asks the process to exit as a program does, which flushes C's streams.
    pub fn quit(&self) {
        if !self.is_forked() && self.end.set(End::Quit).is_ok() {
            Ring::Quit.send(&self.line.bell);
        }
    }

    /// Waits for the exit that was asked for, and forces it if that takes too long.
    pub fn wait_for_exit(&self) {
        if !self.is_forked() && !self.has_gone_within(EXIT_PATIENCE) {
            self.kill(End::Quit);
        }
    }

    /// It asks the system, since the child's own methods take a lock.
    #[cfg(windows)]
    fn has_gone_within(&self, patience: Duration) -> bool {
        use windows_sys::Win32::Foundation::{CloseHandle, WAIT_TIMEOUT};
        use windows_sys::Win32::System::Threading::{OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject};
        // SAFETY: the child's own handle keeps its number from being reused, and this one is closed after its use.
        unsafe {
            let process = OpenProcess(PROCESS_SYNCHRONIZE, 0, self.process_id);
            let outcome = WaitForSingleObject(process, patience.as_millis() as u32);
            CloseHandle(process);
            outcome != WAIT_TIMEOUT
        }
    }

    #[cfg(unix)]
    fn has_gone_within(&self, patience: Duration) -> bool {
        let start = std::time::Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) {
            if start.elapsed() > patience {
                return false;
            }
            std::thread::sleep(Duration::from_micros(100) + start.elapsed() / 16);
        }
        true
    }
}

fn watch_the_script() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    /// Windows has ended the other threads, whatever locks they held, so this waits for none. A helper that is not
    /// asked, or takes too long, stops when its bell closes.
    #[cfg(windows)]
    extern "C" fn at_exit() {
        let Ok(registry) = REGISTRY.try_lock() else { return };
        let lives =
            std::mem::ManuallyDrop::new(Vec::from_iter(registry.lives.iter().filter_map(Weak::upgrade)));
        lives.iter().filter(|life| life.end().is_none()).for_each(|life| Ring::Quit.send(&life.line.bell));
        lives.iter().for_each(|life| _ = life.has_gone_within(EXIT_PATIENCE));
    }
    #[cfg(unix)]
    extern "C" fn at_exit() {
        let lives = Vec::from_iter(registry().lives.iter().filter_map(Weak::upgrade));
        lives.iter().for_each(|life| life.quit());
        lives.iter().for_each(|life| life.wait_for_exit());
    }
    atexit(at_exit);
    #[cfg(unix)]
    // SAFETY: the handlers take a lock under which nothing waits, and release it.
    unsafe {
        libc::pthread_atfork(Some(fork::before), Some(fork::in_parent), Some(fork::in_child))
    };
}

#[cfg(unix)]
mod fork {
    use std::cell::Cell;
    use std::mem::ManuallyDrop;
    use std::os::fd::AsRawFd;

    use super::*;

    thread_local!(static HELD: Cell<Option<ManuallyDrop<MutexGuard<'static, Registry>>>> = const { Cell::new(None) });

    pub extern "C" fn before() {
        HELD.set(Some(ManuallyDrop::new(registry())));
    }

    pub extern "C" fn in_parent() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }

    /// The child must neither keep the parent's helpers alive, nor change their memory.
    pub extern "C" fn in_child() {
        let Some(mut registry) = HELD.take().map(ManuallyDrop::into_inner) else { return };
        for life in registry.lives.drain(..).filter_map(|life| life.upgrade()) {
            life.is_forked.store(true, Relaxed);
            life.pieces.iter().for_each(|piece| piece.section.unshare(&piece.mapping));
            // SAFETY: the bell's descriptor stays open, for the pipe's other end.
            unsafe { libc::dup2(life.their_ends[0].as_raw_fd(), life.line.bell.as_raw_fd()) };
        }
    }
}
