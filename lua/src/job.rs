//! `cb.start`: a call that runs on another thread while the script goes on.
//!
//! The job's thread makes the very call that the script would, on a coroutine that holds the arguments. So all the
//! rules of a call apply, and what it was given stays alive and in use. `turns` gives it the state when it needs that.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};
use std::time::Duration;

use callbridge_core::fronts::luajit;
use callbridge_core::host::{Control, Host, mismatch};
use callbridge_core::memory::Data;
use callbridge_core::{Result, bail, error, process};

use crate::callbacks::{run_queue, serve};
use crate::entry::{Entries, Returns, captured, entry, finalizer};
use crate::stack::{Kind, Lua, TOP, Value};
use crate::turns::{Coroutine, Door, Errand, Progress, Reason};

/// All that a job's thread may wait for.
pub const ANY: &[Reason] = &[Reason::Callback, Reason::Return];
/// As much as a program's first thread usually has, since C libraries count on that.
const STACK: usize = 8 << 20;
/// How often `wait` looks for Ctrl-C.
const TICK: Duration = Duration::from_millis(50);
/// How long a closing state waits before it says why.
const PATIENCE: Duration = Duration::from_secs(2);

/// A job's methods capture its `Job` and its metatable. That holds the coroutine, and later the results in its place.
const JOB: Value = captured(0);
const RECORD: Value = captured(1);
const METHODS: Entries = &[("done", entry!(done)), ("wait", entry!(wait))];
const METAMETHODS: Entries = &[("__gc", finalizer!(finalize)), ("__tostring", entry!(show))];

struct Job {
    door: Arc<Door>,
    progress: Arc<Progress>,
    has_failed: AtomicBool,
    /// How many results it has, once `wait` has taken them from the coroutine.
    results: AtomicI32,
    errno: AtomicI32,
    last_error: AtomicU32,
}

impl Job {
    fn has_ended(&self) -> bool {
        self.progress.has_ended.load(Acquire)
    }

    fn note_error_codes(&self) {
        self.errno.store(process::errno(), Relaxed);
        self.last_error.store(process::last_error(), Relaxed);
    }

    fn restore_error_codes(&self) {
        luajit::errno(Some(self.errno.load(Relaxed)));
        process::set_last_error(self.last_error.load(Relaxed));
    }

    fn check_process(&self) -> Result<()> {
        match self.has_ended() || self.door.is_here() {
            true => Ok(()),
            false => bail!(Call, "the job was started before the fork, and runs only in the parent"),
        }
    }
}

impl Lua {
    fn door(self) -> Option<Arc<Door>> {
        self.state.door.borrow().clone().filter(|door| door.is_here())
    }

    /// Lets in the jobs that wait for one of the `reasons`, and counts their callbacks.
    pub fn let_jobs_in(self, reasons: &[Reason]) -> usize {
        let own = usize::from(Errand::is_running(&self.state.shared().turns, None));
        let door = self.door().filter(|door| door.is_wanted(reasons, own));
        door.map_or(0, |door| self.unlocked(true, || door.let_in(reasons, own)))
    }

    /// Waits for all jobs, because the state is closing and C still uses their arguments.
    pub fn outlast_jobs(self) {
        let Some(door) = self.door().filter(|door| door.has_jobs()) else { return };
        // A job's callback may close the state, with `os.exit`. That job will never end.
        if Errand::is_running(&self.state.shared().turns, None) {
            return;
        }
        door.close();
        self.unlocked(true, || {
            door.hold_until(ANY, PATIENCE, |has_jobs| !has_jobs);
            if door.has_jobs() {
                process::complain(&"the state is closing, and waits for a call that cb.start began");
                door.hold_until(ANY, Duration::MAX, |has_jobs| !has_jobs);
            }
        });
    }

    /// Whether calling `value` runs C through us.
    fn calls_c(self, value: Value) -> bool {
        let is_entry = || {
            self.push_nil();
            let height = self.top();
            self.push_first_upvalue(value);
            let is_ours = self.to_userdata(TOP).cast_const() == std::ptr::from_ref(self.state).cast();
            self.set_height(height - 1);
            is_ours
        };
        match self.kind(value) {
            Kind::Function => {
                self.as_function(value).is_some()
                    || self.is_macro(value)
                    || (self.to_c_function(value).is_some() && is_entry())
            }
            _ => Data::within(&self, value).is_some_and(Data::is_callable),
        }
    }
}

pub fn start(lua: Lua) -> Returns {
    let count = lua.height();
    if cfg!(feature = "luajit") && count > 0 && !lua.calls_c(1) {
        lua.replace_by_own(1);
    }
    if !lua.calls_c(1) {
        return Err(mismatch(lua, "a C function", 1).at("start"));
    }
    let door = lua.door().unwrap_or_else(|| Arc::new(Door::new()));
    lua.state.door.replace(Some(Arc::clone(&door)));
    // The threads of jobs that nobody waits for end here.
    lua.let_jobs_in(&[Reason::Return]);
    let (has_failed, errno, last_error, progress) = Default::default();
    let job = Arc::new(Job { door, progress, has_failed, results: (-1).into(), errno, last_error });
    job.note_error_codes();
    let parts = (lua.share()?, Arc::clone(&job.door), Arc::clone(&job.progress));
    lua.set_height(count);
    let coroutine = Coroutine(lua.coroutine_with(count));
    let (handle, record) = publish(lua, &job, lua.top());
    lua.push(handle);
    let (anchor, own) = (lua.register(), Arc::clone(&job));
    let work = move || {
        let coroutine = coroutine;
        let call = |lua: Lua| {
            own.restore_error_codes();
            lua.protected_call(count - 1, mlua_sys::LUA_MULTRET)
        };
        Errand::run(parts, coroutine.0, call, |lua, has_returned| {
            own.note_error_codes();
            own.has_failed.store(!has_returned, Relaxed);
            _ = lua.attempt(|| {
                lua.unregister(anchor);
                Ok(())
            });
        });
    };
    job.door.add_job();
    if let Err(reason) =
        std::thread::Builder::new().name("callbridge job".into()).stack_size(STACK).spawn(work)
    {
        job.door.remove_job();
        job.progress.has_ended.store(true, Relaxed);
        lua.unregister(anchor);
        bail!(Memory, "start: there is no thread for the call: {reason}");
    }
    let has_started = || job.progress.has_started.load(Acquire);
    lua.unlocked(true, || job.door.hold_until(&[], Duration::MAX, |_| has_started() || job.has_ended()));
    if !has_started() && job.has_failed.load(Relaxed) {
        return results(lua, &job, record);
    }
    lua.push(handle);
    Ok(1)
}

/// Pushes the script's value for a job. It gives that and its metatable.
///
/// It is newer than the arguments, so a closing state finalizes it before them.
fn publish(lua: Lua, job: &Arc<Job>, coroutine: Value) -> (Value, Value) {
    let record = lua.new_table();
    lua.push(coroutine);
    lua.set_field(record, "coroutine");
    for key in ["__name", "__metatable"] {
        lua.push_bytes("job");
        lua.set_field(record, key);
    }
    lua.push_boxed(lua.keep(record, Arc::clone(job)));
    let captures = [lua.top(), record];
    lua.set_entries(record, METAMETHODS, &captures);
    lua.set_entries(lua.new_table(), METHODS, &captures);
    lua.set_field(record, "__index");
    lua.push_boxed(());
    lua.push(record);
    lua.set_metatable(-2);
    (lua.top(), record)
}

#[allow(unsafe_code)]
fn own_job(lua: &Lua) -> &Job {
    // SAFETY: `publish` made the running closure, whose other capture keeps the job.
    unsafe { *lua.to_userdata(JOB).cast::<&Job>() }
}

fn done(lua: Lua) -> Returns {
    let job = own_job(&lua);
    job.check_process()?;
    serve(lua)?;
    let has_ended = job.has_ended();
    // The call's own threads may have queued more before it ended.
    if has_ended {
        run_queue(lua)?;
    }
    lua.push_bool(has_ended);
    Ok(1)
}

fn wait(lua: Lua) -> Returns {
    let job = own_job(&lua);
    job.check_process()?;
    if Errand::is_running(&lua.state.shared().turns, Some(&job.progress)) {
        bail!(Call, "a job's own callback cannot wait for it");
    }
    run_queue(lua)?;
    while !job.has_ended() {
        lua.unlocked(true, || job.door.hold_until(ANY, TICK, |has_jobs| job.has_ended() || !has_jobs));
        if !job.has_ended() && !job.door.has_jobs() {
            return Err(error!(Call, "the job has no results, because the process is exiting"));
        }
        run_queue(lua)?;
        lua.check_interrupt()?;
    }
    results(lua, job, RECORD)
}

/// Returns the results of a job that has ended, or raises its error.
fn results(lua: Lua, job: &Job, record: Value) -> Returns {
    if let Some(coroutine) = lua.get_field(record, "coroutine") {
        let count = lua.take_values(coroutine);
        (1..=count).rev().for_each(|position| lua.set_item(record, position));
        job.results.store(count, Relaxed);
        lua.push_nil();
        lua.set_field(record, "coroutine");
    }
    let count: c_int = job.results.load(Relaxed);
    lua.reserve(count as usize);
    (1..=count).for_each(|position| lua.get_item(record, position));
    job.restore_error_codes();
    if job.has_failed.load(Relaxed) { Err(lua.pop_error()) } else { Ok(count) }
}

fn show(lua: Lua) -> Returns {
    lua.push_bytes(if own_job(&lua).has_ended() { "<job, done>" } else { "<job>" });
    Ok(1)
}

/// A job that has not ended is anchored, so only a closing state finalizes it. An error that nobody saw is printed.
fn finalize(lua: Lua) {
    let job = own_job(&lua);
    if !job.has_ended() {
        lua.outlast_jobs();
    }
    if job.has_failed.load(Relaxed)
        && job.results.load(Relaxed) < 0
        && let Err(error) = luajit::keeping_errno(|| results(lua, job, RECORD))
    {
        lua.report(error.at("a job that nobody waited for"));
    }
}
