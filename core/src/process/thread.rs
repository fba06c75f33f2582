//! What each thread remembers about its calls: `errno`, `GetLastError()`, and which of them are running.

use std::cell::Cell;
use std::ffi::c_int;
use std::ops::Deref;
use std::ptr;

use super::Process;
use crate::gate::{Gate, Uses};
use crate::sys::errno as system;

/// One thread's state. It needs no destructor, so reaching it takes no check.
pub(crate) struct Thread {
    errno: Cell<c_int>,
    last_error: Cell<u32>,
    /// Where C keeps this thread's `errno`, from its first call on.
    location: Cell<*mut c_int>,
    /// The call that C is running for. It is null while the script runs.
    call: Cell<Running>,
    /// The innermost callback that is running.
    callback: Cell<*const Suspended>,
    /// Whether an error may wait for one of its calls.
    pub(super) has_failures: Cell<bool>,
}

/// What a running call keeps open: the address of its library's gate, or one more than that of its [`Marks`].
type Running = *const u8;

/// A call's library, and what it was given.
#[cfg_attr(not(unix), expect(dead_code, reason = "only a forked child reads them"))]
struct Marks<'a>(&'a Gate, &'a dyn Uses);

/// What a callback interrupted. It lies on that callback's stack.
struct Suspended {
    call: Running,
    outer: *const Suspended,
}

/// Tells one running call from all others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CallId {
    pub(super) thread: usize,
    /// The callback that it was made in.
    callback: usize,
}

thread_local! {
    static THREAD: Thread = const {
        Thread {
            errno: Cell::new(0),
            last_error: Cell::new(0),
            location: Cell::new(ptr::null_mut()),
            call: Cell::new(ptr::null()),
            callback: Cell::new(ptr::null()),
            has_failures: Cell::new(false),
        }
    };
}

impl Thread {
    #[inline(always)]
    pub fn current() -> impl Deref<Target = Self> + Copy {
        #[derive(Clone, Copy)]
        struct Current(*const Thread);
        impl Deref for Current {
            type Target = Thread;

            #[inline(always)]
            fn deref(&self) -> &Thread {
                // SAFETY: it is never destroyed while the thread runs, and a raw pointer cannot leave the thread.
                unsafe { &*self.0 }
            }
        }
        Current(THREAD.with(ptr::from_ref))
    }

    #[inline(always)]
    fn errno_address(&self, process: &Process, first_time: impl FnOnce(*mut c_int)) -> *mut c_int {
        // On Windows each C runtime has its own, so it depends on the library.
        if !cfg!(windows) && !self.location.get().is_null() {
            return self.location.get();
        }
        // SAFETY: it is a C runtime's accessor, which takes nothing.
        let location = unsafe { (process.errno)() };
        first_time(location);
        location
    }

    /// Runs `call`, which counts as running meanwhile. It keeps its `library` open, and has these other `uses`.
    #[inline(always)]
    pub fn in_call_of<R>(&self, library: &Gate, uses: Option<&dyn Uses>, call: impl FnOnce() -> R) -> R {
        let marks = uses.map(|uses| Marks(library, uses));
        self.call.set(match &marks {
            Some(marks) => ptr::from_ref(marks).cast::<u8>().wrapping_add(1),
            None => ptr::from_ref(library).cast(),
        });
        let result = call();
        self.call.set(ptr::null());
        result
    }

    /// Runs C code, which sees the error codes that the last call left, and saves those it leaves.
    #[inline(always)]
    pub fn around_call<R>(&self, process: &Process, call: impl FnOnce() -> R) -> R {
        let errno = self.errno_address(process, |location| {
            self.location.set(location);
            #[cfg(unix)]
            super::fork::enrol();
        });
        // SAFETY: it points to this thread's `errno`.
        unsafe { errno.write(self.errno.get()) };
        system::set_last_error(self.last_error.get());
        let result = call();
        if cfg!(windows) {
            self.last_error.set(system::last_error());
        }
        // SAFETY: as above.
        self.errno.set(unsafe { errno.read() });
        result
    }

    /// Serves a callback, which is told of the call that it interrupts. The script sees C's error codes,
    /// and C then sees the script's.
    #[inline(always)]
    pub fn around_callback<R>(&self, process: &Process, serve: impl FnOnce(Interrupted<'_>) -> R) -> R {
        let last_error = self.last_error.get();
        if cfg!(windows) {
            self.last_error.set(system::last_error());
        }
        let errno = self.errno_address(process, |_| {});
        // SAFETY: it points to this thread's `errno`.
        let own = self.errno.replace(unsafe { errno.read() });
        let suspended = Suspended { call: self.call.replace(ptr::null()), outer: self.callback.get() };
        self.callback.set(&raw const suspended);
        let result = serve(Interrupted(&suspended));
        self.callback.set(suspended.outer);
        self.call.set(suspended.call);
        // A signal may have come between a call and the script's look at its codes.
        // SAFETY: as above.
        unsafe { errno.write(self.errno.replace(own)) };
        if cfg!(windows) {
            system::set_last_error(self.last_error.replace(last_error));
        }
        result
    }

    /// Serves a helper's callback, for which C has left `errno` and `GetLastError()` there, and will go on with them.
    pub fn as_if_left_by_c<R>(
        &self,
        (errno, last_error): (&mut c_int, &mut u32),
        serve: impl FnOnce() -> R,
    ) -> R {
        let own = self.last_error.replace(*last_error);
        // SAFETY: it gives this thread's `errno`.
        let location = unsafe { system::OWN() };
        // SAFETY: as above.
        unsafe { location.write(*errno) };
        system::set_last_error(*last_error);
        let result = serve();
        *last_error = if cfg!(windows) { system::last_error() } else { self.last_error.get() };
        // SAFETY: as above.
        *errno = unsafe { location.read() };
        self.last_error.set(own);
        result
    }

    /// Runs code of our own that C has called. It sees C's error codes, and stays a part of the running call.
    pub fn as_part_of_c<R>(&self, process: &Process, run: impl FnOnce() -> R) -> R {
        let last_error = if cfg!(windows) { system::last_error() } else { self.last_error.get() };
        let errno = self.errno_address(process, |_| {});
        // SAFETY: it points to this thread's `errno`.
        let own = (self.errno.replace(unsafe { errno.read() }), self.last_error.replace(last_error));
        let result = run();
        // SAFETY: as above.
        unsafe { errno.write(self.errno.replace(own.0)) };
        if cfg!(windows) {
            system::set_last_error(self.last_error.replace(own.1));
        }
        result
    }

    /// The call that the script is making, or is about to make.
    pub fn call_id(&self) -> CallId {
        CallId { thread: thread_id(), callback: self.callback.get().addr() }
    }

    /// The call that C is running for, if any.
    pub fn running_call(&self) -> Option<CallId> {
        (!self.call.get().is_null()).then(|| self.call_id())
    }

    /// Whether a callback may have failed during the running call. It is false unless one of the thread's did.
    #[inline(always)]
    pub fn may_have_failed(&self) -> bool {
        self.has_failures.get()
    }

    /// Whether a callback has failed during the running call.
    #[inline(always)]
    pub fn has_failed(&self) -> bool {
        self.may_have_failed() && super::failures::is_waiting(self.call_id())
    }

    /// Ends the uses of all its running calls.
    ///
    /// # Safety
    ///
    /// The thread will never run again, and its stack is as it left it.
    #[cfg(unix)]
    pub(super) unsafe fn abandon(&self) {
        // SAFETY: each link lies in a frame of that stack.
        let outer = |callback: *const Suspended| unsafe { callback.as_ref() };
        let callbacks = std::iter::successors(outer(self.callback.get()), |callback| outer(callback.outer));
        let calls = callbacks.map(|callback| callback.call).chain([self.call.get()]);
        for call in calls.filter(|call| !call.is_null()) {
            // SAFETY: `in_call_of` made it, and has not returned.
            unsafe {
                if call.addr() & 1 == 0 {
                    (*call.cast::<Gate>()).abandon();
                } else {
                    let Marks(library, uses) = *call.sub(1).cast();
                    library.abandon();
                    uses.abandon();
                }
            }
        }
    }
}

/// What a thread was doing when C called back.
#[derive(Clone, Copy)]
pub(crate) struct Interrupted<'a>(&'a Suspended);

impl Interrupted<'_> {
    /// Whether it was in a call.
    #[inline(always)]
    pub fn is_call(self) -> bool {
        !self.0.call.is_null()
    }

    /// Whether it was inside another callback.
    #[inline(always)]
    pub fn is_nested(self) -> bool {
        !self.0.outer.is_null()
    }

    /// That call.
    pub fn call(self) -> Option<CallId> {
        self.is_call().then(|| CallId { thread: thread_id(), callback: self.0.outer.addr() })
    }
}

/// A number that no other running thread has. It costs nothing more on the path of a call.
#[inline(always)]
pub fn thread_id() -> usize {
    ptr::from_ref(&*Thread::current()).expose_provenance()
}

/// `errno`, as this thread's last call left it.
pub fn errno() -> i32 {
    Thread::current().errno.get()
}

/// Sets the `errno` that this thread's next call starts with.
pub fn set_errno(value: i32) {
    Thread::current().errno.set(value);
}

/// `GetLastError()`, as this thread's last call left it. Only a Windows library sets it.
pub fn last_error() -> u32 {
    Thread::current().last_error.get()
}

/// Sets the `GetLastError()` that this thread's next call starts with.
pub fn set_last_error(value: u32) {
    Thread::current().last_error.set(value);
}

/// What `errno` is now, in the C runtime that callbridge itself uses.
pub(crate) fn live_errno() -> i32 {
    // SAFETY: the accessor gives this thread's `errno`.
    unsafe { system::OWN().read() }
}

/// Sets what [`live_errno`] gives.
pub(crate) fn set_live_errno(value: i32) {
    // SAFETY: as above.
    unsafe { system::OWN().write(value) }
}

/// Makes calls that the script did not ask for, and must not notice.
pub(crate) fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    let saved = (errno(), last_error(), live_errno());
    let result = work();
    set_errno(saved.0);
    set_last_error(saved.1);
    set_live_errno(saved.2);
    result
}
