//! What the helper asks of Linux and macOS: its inheritance, signals, and whether memory can be touched.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::report;
use crate::protocol::{Name, Report};
use crate::shared::{Section, page_size};

const FATAL: [c_int; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP, libc::SIGSYS];
/// Where the bytes lie in the shared file that memory is tried against: after the report, in the first lane.
const SCRATCH: i64 = 4096;

static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// The script's process, which gave this one its descriptors.
pub struct Script {
    memory: File,
}

fn inherited(descriptor: u64) -> io::Result<File> {
    // SAFETY: the script opened it for this process, which takes it once.
    unsafe {
        // The programs that C starts have no use for it.
        match libc::fcntl(descriptor as c_int, libc::F_SETFD, libc::FD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(File::from_raw_fd(descriptor as c_int)),
        }
    }
}

impl Script {
    pub fn new(_is_unix: bool, _process: u32, memory: u64) -> io::Result<Self> {
        Ok(Self { memory: inherited(memory)? })
    }

    pub fn pipe(&self, descriptor: u64, _is_for_writing: bool) -> io::Result<File> {
        inherited(descriptor)
    }

    pub fn section(&self, token: u64) -> io::Result<Section> {
        Section::in_file(&self.memory, token)
    }

    pub fn path(&self, name: &Name) -> PathBuf {
        OsStr::from_bytes(name).into()
    }

    pub fn name(&self, path: &Path) -> Name {
        path.as_os_str().as_bytes().into()
    }

    /// Whether the thread of `lane` can read these bytes, and write them if that is asked.
    pub fn can_use(&self, lane: u16, address: usize, size: usize, is_for_writing: bool) -> bool {
        let (file, offset, page) = (self.memory.as_raw_fd(), (SCRATCH + i64::from(lane)) as _, page_size());
        let Some(end) = address.checked_add(size) else { return false };
        (address / page * page..end).step_by(page).all(|start| {
            let byte = start.max(address) as *mut c_void;
            // SAFETY: the kernel checks the address, and fails if it is bad. What is written was just read there.
            unsafe {
                libc::pwrite(file, byte, 1, offset) == 1
                    && (!is_for_writing || libc::pread(file, byte, 1, offset) == 1)
            }
        })
    }
}

pub fn code_page() -> u32 {
    65001
}

/// Ends this process at once.
pub fn stop() -> ! {
    // SAFETY: it runs nothing more.
    unsafe { libc::_exit(0) }
}

/// Ends a child that C has forked, which must not answer in its parent's place.
#[inline]
pub fn stop_if_forked() {
    if IS_FORKED.load(Relaxed) {
        stop();
    }
}

pub fn prepare_process() {
    extern "C" fn ignore(_: c_int) {}
    extern "C" fn in_child() {
        IS_FORKED.store(true, Relaxed);
    }
    let handle = |signal, handler: usize, flags| {
        // SAFETY: the handler has the type that the flags say.
        unsafe {
            let action = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..std::mem::zeroed() };
            libc::sigaction(signal, &raw const action, null_mut());
        }
    };
    for signal in FATAL {
        handle(
            signal,
            on_crash as *const () as usize,
            libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESETHAND,
        );
    }
    // A terminal sends Ctrl-C to both processes, and the script decides what it means.
    handle(libc::SIGINT, ignore as *const () as usize, libc::SA_RESTART);
    // SAFETY: the handler only sets a flag.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// Gives the thread a stack for signals, on which an overflow can be reported. Rust's own is too small for a report.
pub fn prepare_thread() {
    const SIZE: usize = 128 << 10;
    thread_local!(static STACK: Box<[MaybeUninit<u8>]> = Box::new_uninit_slice(SIZE));
    let stack = libc::stack_t {
        ss_sp: STACK.with(|stack| stack.as_ptr().cast_mut().cast()),
        ss_flags: 0,
        ss_size: SIZE,
    };
    // SAFETY: only the system uses the memory. Rust takes a thread's signal stack away before it drops its variables.
    unsafe { libc::sigaltstack(&raw const stack, null_mut()) };
}

/// Runs `work`, and ends the helper if this thread ends first. glibc unwinds such a thread, and that aborts already.
pub fn watching_thread<R>(work: impl FnOnce() -> R) -> R {
    extern "C" fn on_end(_: *mut libc::c_void) {
        stop_if_forked();
        super::thread_has_ended()
    }
    static KEY: LazyLock<Option<libc::pthread_key_t>> = LazyLock::new(|| {
        let mut key = 0;
        // SAFETY: the key is written in place.
        (unsafe { libc::pthread_key_create(&raw mut key, Some(on_end)) } == 0).then_some(key)
    });
    // SAFETY: the key is never deleted, and its value is never followed.
    let mark = |value| KEY.map(|key| unsafe { libc::pthread_setspecific(key, value) });
    mark(std::ptr::dangling());
    let result = work();
    mark(std::ptr::null());
    result
}

/// Keeps C's signal handlers off this thread, and gives what [`allow_signals`] takes.
pub fn hold_signals() -> libc::sigset_t {
    // SAFETY: both sets are written in place.
    unsafe {
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
        before
    }
}

pub fn allow_signals(mask: libc::sigset_t) {
    // SAFETY: it only reads the set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const mask, null_mut()) };
}

/// The instruction that was interrupted, and its stack pointer.
unsafe fn registers(context: &libc::ucontext_t) -> (usize, usize) {
    let machine = &context.uc_mcontext;
    let (instruction, stack) = cfg_select! {
        // SAFETY: the context is that of a running handler.
        all(target_os = "macos", target_arch = "aarch64") => unsafe { ((**machine).__ss.__pc, (**machine).__ss.__sp) },
        // SAFETY: as above.
        target_os = "macos" => unsafe { ((**machine).__ss.__rip, (**machine).__ss.__rsp) },
        target_arch = "x86_64" => (machine.gregs[libc::REG_RIP as usize], machine.gregs[libc::REG_RSP as usize]),
        target_arch = "x86" => (machine.gregs[libc::REG_EIP as usize], machine.gregs[libc::REG_ESP as usize]),
        target_arch = "aarch64" => (machine.pc, machine.sp),
        _ => (machine.arm_pc, machine.arm_sp),
    };
    (instruction as usize, stack as usize)
}

unsafe extern "C" fn on_crash(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    static HAS_CRASHED: AtomicBool = AtomicBool::new(false);
    // SAFETY: the system passes both records. Only `dladdr` may wait, and the alarm ends that.
    unsafe {
        if !IS_FORKED.load(Relaxed) && !HAS_CRASHED.swap(true, Relaxed) {
            let (instruction, stack) = registers(&*context.cast());
            let is_access =
                [libc::SIGSEGV, libc::SIGBUS].contains(&signal) && (1..0x80).contains(&(*info).si_code);
            let address = is_access.then(|| (*info).si_addr() as usize);
            let is_stack_overflow =
                address.is_some_and(|address| address != instruction && address.abs_diff(stack) < 64 << 10);
            let mut crash =
                Report { code: signal as u32, is_stack_overflow, address, instruction, ..Report::default() };
            report(&crash);
            libc::signal(libc::SIGALRM, libc::SIG_DFL);
            libc::alarm(1);
            let mut found: libc::Dl_info = std::mem::zeroed();
            if libc::dladdr(instruction as *const _, &raw mut found) != 0 && !found.dli_fname.is_null() {
                let name = CStr::from_ptr(found.dli_fname).to_bytes().rsplit(|&byte| byte == b'/').next();
                crash.file = name
                    .and_then(|name| str::from_utf8(name).ok())
                    .map(|name| (name, found.dli_fbase as usize));
                report(&crash);
            }
        }
        libc::raise(signal);
    }
}
