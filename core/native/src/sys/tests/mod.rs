//! What the compiler oracle cannot see: broken calls, the lives of trampolines, and `va_list`s.

#[cfg(unix)]
mod signals;
mod stack;
mod unwinding;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, Mutex};

use super::*;
use crate::Target;
use crate::abi::Passing;
use callbridge_describe::Scope;

const BACKENDS: [Backend; 2] = [Backend::Direct, Backend::Libffi];

type Unary = extern "C" fn(usize) -> usize;

fn caller(text: &str, backend: Backend) -> Arc<Caller> {
    let mut scope = Scope::new(Target::HOST);
    let ty = scope.parse_type(text).unwrap();
    Arc::new(Caller::new(Target::HOST, ty.signature().unwrap(), &[], backend).unwrap())
}

/// The address of `symbol` in one of the test libraries, which stays loaded.
fn fixture(library: &str, symbol: &str) -> usize {
    let folder = std::env::var_os("CALLBRIDGE_FIXTURES").expect("tests/run sets CALLBRIDGE_FIXTURES");
    let path =
        std::path::Path::new(&folder).join(library).with_extension(if cfg!(windows) { "dll" } else { "so" });
    // SAFETY: the fixtures do nothing as they load, and only the address is taken.
    unsafe { *std::mem::ManuallyDrop::new(libloading::Library::new(path).unwrap()).get(symbol).unwrap() }
}

/// Calls `code` with word-sized arguments, and gives its word-sized result.
fn call(caller: &Caller, code: usize, args: &[usize]) -> crate::Result<usize> {
    try_call(caller, code, args).map_err(|fault| fault.explain(caller))
}

fn try_call(caller: &Caller, code: usize, args: &[usize]) -> Result<usize, Fault> {
    let placement = caller.placement();
    let mut frame = vec![0u128; placement.frame.size as usize / 16];
    let word =
        |frame: *mut u128, passing| frame.wrapping_byte_add(Passing::at(passing) as usize).cast::<usize>();
    let frame = frame.as_mut_ptr();
    // SAFETY: the frame has the placement's size, and the tests' functions take any words.
    unsafe {
        placement.args.iter().zip(args).for_each(|(passing, &arg)| word(frame, passing).write(arg));
        caller.call(code, frame.cast())?;
        Ok(word(frame, &placement.result).read())
    }
}

/// A handler from the first argument to the result, both words.
struct Words<F>(Arc<Caller>, F);

impl<F: Fn(usize) -> usize + Send + Sync> Handler for Words<F> {
    fn call(&self, frame: &Incoming) {
        let placement = self.0.placement();
        let word = |passing| frame.at(Passing::at(passing)).cast::<usize>();
        // SAFETY: the signature has a word in both places.
        unsafe { word(&placement.result).write(self.1(word(&placement.args[0]).read())) }
    }
}

fn trampoline(caller: &Arc<Caller>, function: impl Fn(usize) -> usize + Send + Sync + 'static) -> Trampoline {
    Trampoline::new(caller, Box::new(Words(caller.clone(), function)), |_| {}).unwrap()
}

fn pointer(trampoline: &Trampoline) -> Unary {
    // SAFETY: the tests make only trampolines of this signature, and they stay callable for good.
    unsafe { std::mem::transmute(trampoline.address()) }
}

/// Fails unless the dead handler that shares `value` is dropped. Another test's thread may be the one to do it.
fn wait_for_burial<T>(value: &Arc<T>) {
    bury_dead();
    for _ in (0..3000).take_while(|_| Arc::strong_count(value) > 1) {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert_eq!(Arc::strong_count(value), 1, "the handler is never dropped");
}

/// Runs the test again in a process of its own. True in that process.
#[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
fn is_alone() -> bool {
    if std::env::var_os("CALLBRIDGE_TEST_IS_ALONE").is_some() {
        return true;
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env("CALLBRIDGE_TEST_IS_ALONE", "1");
    let output = command.output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    false
}

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "x86")))]
#[test]
fn callbacks_work_where_no_page_may_become_executable() {
    const PR_SET_MDWE: i32 = 65;
    if !is_alone() {
        return;
    }
    // SAFETY: it only restricts this process.
    let status = unsafe { libc::prctl(PR_SET_MDWE, 1usize, 0usize, 0usize, 0usize) };
    assert_eq!(status, 0, "this needs Linux 6.3");
    assert!(memmap2::MmapMut::map_anon(4096).unwrap().make_exec().is_err());
    for caller in BACKENDS.map(|backend| caller("size_t(size_t)", backend)) {
        let all: Vec<_> = (0..10_000).map(|index| trampoline(&caller, move |n| n + index)).collect();
        assert!(all.iter().enumerate().all(|(index, each)| pointer(each)(1) == index + 1));
    }
}

/// Tests that expect a dead trampoline to stay dead must not run beside those that make thousands.
static QUIET: Mutex<()> = Mutex::new(());

#[test]
fn a_dead_trampoline_returns_zero_and_reports() {
    static REPORTED: AtomicUsize = AtomicUsize::new(0);
    let _quiet = QUIET.lock();
    for backend in BACKENDS {
        let caller = caller("size_t(size_t)", backend);
        let handler = Box::new(Words(caller.clone(), |n| n + 1));
        let first = Trampoline::new(&caller, handler, |address| REPORTED.store(address, SeqCst)).unwrap();
        let (function, address) = (pointer(&first), first.address());
        assert_eq!(function(41), 42);
        drop(first);
        assert!((0..4000).all(|_| trampoline(&caller, |_| 7).address() != address));
        assert_eq!((function(41), REPORTED.load(SeqCst)), (0, address));
    }
}

#[test]
fn addresses_are_reused_in_the_end() {
    let _quiet = QUIET.lock();
    let caller = caller("size_t(size_t)", Backend::Direct);
    let addresses = (0..40_000).map(|index| {
        let fresh = trampoline(&caller, move |n| n + index);
        assert_eq!(pointer(&fresh)(1), index + 1);
        fresh.address()
    });
    assert!(addresses.collect::<std::collections::HashSet<_>>().len() < 10_000);
}

#[test]
fn a_handler_may_kill_its_own_trampoline() {
    let _quiet = QUIET.lock();
    let home = Arc::new(Mutex::new(None));
    let own_home = home.clone();
    let suicidal = trampoline(&caller("size_t(size_t)", Backend::Direct), move |_| {
        drop(own_home.lock().unwrap().take());
        Arc::strong_count(&own_home)
    });
    let function = pointer(&suicidal);
    *home.lock().unwrap() = Some(suicidal);
    assert_eq!((function(0), function(0)), (2, 0));
    wait_for_burial(&home);
}

#[test]
fn a_handler_outlives_the_calls_inside_it() {
    let barrier = Arc::new(Barrier::new(2));
    let inside = barrier.clone();
    let waiting = trampoline(&caller("size_t(size_t)", Backend::Direct), move |n| {
        inside.wait();
        inside.wait();
        n
    });
    let function = pointer(&waiting);
    let thread = std::thread::spawn(move || function(5));
    barrier.wait();
    drop(waiting);
    assert_eq!(Arc::strong_count(&barrier), 2);
    barrier.wait();
    assert_eq!(thread.join().unwrap(), 5);
    wait_for_burial(&barrier);
}

// QEMU's user mode can itself deadlock when a threaded program forks.
#[cfg(all(unix, any(target_arch = "x86_64", target_arch = "x86")))]
#[test]
fn a_child_forked_while_others_make_trampolines_can_make_its_own() {
    let _quiet = QUIET.lock();
    let caller = caller("size_t(size_t)", Backend::Direct);
    let inherited = trampoline(&caller, |n| n + 1);
    std::thread::scope(|threads| {
        let maker = threads.spawn(|| (0..20_000).for_each(|_| drop(trampoline(&caller, |n| n))));
        for _ in 0..20 {
            let mut status = -1;
            // SAFETY: the child only allocates and calls before it is replaced; the alarm ends a deadlock.
            unsafe {
                let child = libc::fork();
                if child == 0 {
                    libc::alarm(60);
                    let sum = pointer(&trampoline(&caller, |n| n * 2))(pointer(&inherited)(1));
                    let verdict = if sum == 4 { c"true" } else { c"false" }.as_ptr();
                    libc::execlp(verdict, verdict, std::ptr::null::<u8>());
                    libc::abort();
                }
                libc::waitpid(child, &mut status, 0);
            }
            assert_eq!(status, 0);
        }
        maker.join().unwrap();
    });
}

#[test]
fn a_large_argument_crosses_many_pages_of_stack() {
    #[repr(C)]
    struct Large([usize; 20_000]);
    extern "C" fn sum(large: Large) -> usize {
        large.0.iter().sum()
    }
    let caller = caller("size_t(struct { size_t words[20000]; })", Backend::Direct);
    let placement = caller.placement();
    let mut frame = vec![1usize; placement.frame.size as usize / size_of::<usize>() + 4];
    let frame = frame.as_mut_ptr().map_addr(|address| address.next_multiple_of(16));
    // SAFETY: the frame is large enough, and every word of it is one.
    unsafe {
        if let Passing::Indirect { at, copy } = placement.args[0] {
            frame.byte_add(at as usize).write(frame.byte_add(copy as usize) as usize);
        }
        caller.call(sum as *const () as usize, frame.cast()).unwrap();
        assert_eq!(frame.byte_add(placement.result.at() as usize).read(), 20_000);
    }
}

#[test]
fn a_call_leaves_the_error_codes_alone() {
    extern "C" fn fail(code: usize) -> usize {
        // SAFETY: it is this thread's `errno`.
        unsafe { *errno::OWN() = code as i32 };
        errno::set_last_error(code as u32);
        code
    }
    for (code, backend) in (77..).zip(BACKENDS.repeat(2)) {
        let caller = caller("size_t(size_t)", backend);
        if code > 78 {
            expect_unwinding();
        }
        assert_eq!(call(&caller, fail as *const () as usize, &[code]).unwrap(), code);
        assert_eq!(errno::last_error() as usize, if cfg!(windows) { code } else { 0 });
        // SAFETY: as above.
        assert_eq!(unsafe { *errno::OWN() } as usize, code);
    }
}

#[cfg(target_arch = "x86")]
#[test]
fn a_wrong_convention_or_count_is_explained() {
    extern "stdcall" fn pops(a: usize, mut b: usize, mut c: usize) -> usize {
        (b, c) = (c, b);
        std::hint::black_box([&mut b, &mut c]);
        a
    }
    extern "C" fn leaves(a: usize) -> usize {
        a
    }
    let (pops, leaves) = (pops as *const () as usize, leaves as *const () as usize);
    for (text, code, expected) in [
        (
            "int(int, int, int)",
            pops,
            "popped 12 bytes of arguments where 0 were expected: it is probably stdcall",
        ),
        (
            "int stdcall(int)",
            pops,
            "popped 12 bytes of arguments where 4 were expected: a parameter is missing",
        ),
        ("int stdcall(int, int, int, int)", pops, "a parameter is extra"),
        (
            "int stdcall(int)",
            leaves,
            "popped 0 bytes of arguments where 4 were expected: it is probably cdecl",
        ),
    ] {
        let error = call(&caller(text, Backend::Direct), code, &[1, 2, 3, 4]).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[cfg(windows)]
#[test]
fn an_access_violation_is_an_error() {
    extern "C" fn read(address: *const usize) -> usize {
        // SAFETY: it is not: the fault is what is tested.
        unsafe { address.read_volatile() }
    }
    let texts = ["size_t(size_t)", "size_t(size_t, int, int, int, int, int)"];
    for caller in BACKENDS.into_iter().flat_map(|backend| texts.map(|text| caller(text, backend))) {
        let error = call(&caller, read as *const () as usize, &[16]).unwrap_err();
        assert_eq!(error.to_string(), "the call ended in an access violation reading address 0x10");
        assert_eq!(call(&caller, read as *const () as usize, &[&raw const *&9usize as usize]).unwrap(), 9);
    }
}

#[test]
fn a_cpp_exception_stops_at_the_call() {
    let symbol = |name| fixture("exceptions", name);
    let stack = "int(int, int, int, int, int, int, int, int, int)";
    let callers =
        BACKENDS.map(|backend| ["int(int)", "int(int, double)", stack].map(|text| caller(text, backend)));
    for caller in callers.into_iter().flatten() {
        assert_eq!(call(&caller, symbol("catch_inside"), &[3]).unwrap() as i32, -3);
        // The unwinder of 32-bit mingw sees only its own DLL's frames, so it terminates the process itself.
        if cfg!(all(windows, target_arch = "x86")) {
            continue;
        }
        let error = call(&caller, symbol("throw_past_destructor"), &[]).unwrap_err().to_string();
        let details = if cfg!(windows) { "" } else { " of type std::runtime_error: escaped" };
        assert_eq!(error, format!("the call ended in a C++ exception{details}"));
        assert_eq!(call(&caller, symbol("live_guards"), &[]).unwrap() as i32, 0);
    }
}

#[test]
fn a_va_list_is_read_past_its_registers() {
    struct Reader(Arc<Caller>, Arc<Mutex<Vec<f64>>>);
    impl Handler for Reader {
        fn call(&self, frame: &Incoming) {
            let (mut scope, parameter) =
                (Scope::new(Target::HOST), frame.at(self.0.placement().args[1].at()));
            // SAFETY: that parameter is a `va_list`, which the callee may use up.
            let pointee = unsafe { parameter.cast::<*mut u8>().read() };
            let list = if va_list::is_record(Target::HOST) { pointee } else { parameter };
            let mut next = |ty| {
                let scalar = va_list::Scalar::new(Target::HOST, &scope.parse_type(ty).unwrap()).unwrap();
                // SAFETY: the test passes arguments of the types that it asks for.
                u128::from_le_bytes(unsafe { va_list::next(list, scalar) }) as u64
            };
            for _ in 0..10 {
                let (int, long, double) = (next("int") as i32, next("long long") as i64, next("double"));
                self.1.lock().unwrap().extend([int.into(), long as f64, f64::from_bits(double)]);
            }
        }
    }
    let (caller, read) = (caller("void(const char *, va_list)", Backend::Direct), Arc::default());
    let logger =
        Trampoline::new(&caller, Box::new(Reader(caller.clone(), Arc::clone(&read))), |_| {}).unwrap();
    macro_rules! log_triples {
        ($($n:literal)*) => {{
            // SAFETY: it is `void log_through(logger, const char *, ...)`.
            unsafe {
                let log: unsafe extern "C" fn(usize, usize, ...) = std::mem::transmute(fixture("cases", "log_through"));
                log(logger.address(), 0, $(-$n, ($n as i64) << 40, $n as f64 / 4.0),*);
            }
            [$(-$n as f64, (($n as i64) << 40) as f64, $n as f64 / 4.0),*]
        }};
    }
    let passed = log_triples!(1 2 3 4 5 6 7 8 9 10);
    assert_eq!(*read.lock().unwrap(), passed);
}
