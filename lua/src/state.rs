//! What the binding keeps for one Lua state, and when it lets go.
//!
//! A `__gc` is no proof of death: another finalizer may run later and still use the object. So what
//! Rust holds for a Lua value is dropped only when the value has left a table with weak keys, and C
//! memory is released a cycle after its owner was finalized.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use callbridge_core::emit::luajit::Declared;
use callbridge_core::fronts::luajit;
use callbridge_core::host::{Deferred, Entry, Host};
use callbridge_core::memory::Data;
use callbridge_core::shape::Namespace;
use callbridge_core::value::Object;
use callbridge_core::{Error, Result, callback, error};
use mlua_sys::{self as ffi, LUA_REGISTRYINDEX, lua_CFunction, lua_State};

use crate::anchor::Anchor;
use crate::entry::finalizer;
use crate::event::{self, Event};
use crate::stack::{Kind, Lua, TOP, Value, new_userdata};
use crate::tag::Recent;
use crate::turns::{Door, Queue, Turns, Visit};

/// The least memory outside Lua's heap that is worth a collection.
const LEAST_DEBT: usize = 32 << 20;

/// The two modules. Each has its own namespace for type text, and its own metamethods.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Own,
    LuaJit,
}

impl Api {
    /// The one that `namespace` belongs to.
    pub fn of(namespace: &Namespace) -> Self {
        if namespace.policy == luajit::POLICY { Self::LuaJit } else { Self::Own }
    }
}

/// The tables that the binding keeps in the registry.
#[derive(Clone, Copy)]
pub enum Table {
    /// From a Lua value to the serial number of what Rust holds for it.
    Keepers,
    /// From a function that C can call to its serial number.
    Serials,
    /// The reverse of `Serials`.
    Functions,
    /// From a function to the callbacks that stand for it.
    ImplicitCallbacks,
    /// The links that no object holds.
    Links,
    /// Finalized owners, by address, until they are released.
    Dying,
    /// The metatables of each namespace.
    Metatables,
    /// What those metatables are copies of.
    Templates,
    /// From a record's identity to its metatype.
    Metatypes,
    /// From C data to what `ffi.gc` or its metatype gave it.
    Finalizers,
    /// From an address to the handle that has it.
    Handles,
    /// The reverse of `Handles`. Unlike that, it still has a handle that only finalizers can reach.
    HandleAddresses,
    /// The last views that were made, by their slots in [`State::views`].
    Views,
    /// From a type to the number that `tonumber` gives for it.
    TypeNumbers,
    /// The functions that deal with LuaJIT's own FFI.
    Compiled,
    /// The metatable of the userdata that releases a finalized owner.
    Reaper,
}

const WEAKNESS: [&str; Table::Reaper as usize + 1] =
    ["k", "k", "v", "k", "", "", "v", "", "", "k", "v", "k", "v", "", "", ""];

/// It lies in a userdata, so it can be read for as long as Lua code can run.
#[derive(Default)]
pub struct State {
    /// `None` once the state is closed. Nothing else may be used then.
    shared: Cell<Option<&'static Shared>>,
    pub recent: Recent,
    /// What lies in each slot of [`Table::Views`], unless the collector has taken it.
    pub views: [Cell<Option<Object>>; 16],
    /// The table whose items were counted last, and their number.
    pub last_list: Cell<(*const c_void, usize)>,
    /// A bit for each type that has a metatype. Types share them.
    pub metatype_marks: Cell<u64>,
    /// The names of the chunks that were translated since `install`.
    pub translated: RefCell<HashSet<Box<[u8]>>>,
    /// Where jobs wait for the script, from the first job on.
    pub door: RefCell<Option<Arc<Door>>>,
    /// What LuaJIT's own FFI has been told.
    pub declared: RefCell<Option<Declared>>,
    /// How many of our calls into Lua are running, on LuaJIT. The first needs no check of the stack.
    pub nesting: Cell<usize>,
    /// Whether a small allocation can raise a Lua error.
    pub may_throw: Cell<bool>,
    /// The function that `guard` calls.
    pub perform: Anchor,
    /// Where types that are given as text are read, for each API.
    namespaces: [Cell<Option<&'static Namespace>>; Api::LuaJit as usize + 1],
    this: Anchor,
    tables: [Anchor; WEAKNESS.len()],
    /// The name of each event, as a string.
    events: [Anchor; event::NAMES.len()],
    serial: Cell<i64>,
    /// What Rust holds for Lua values, in order of serial number.
    kept: RefCell<Vec<(i64, Box<dyn Any>)>>,
    /// The registry indices of the error values that are on their way through C.
    raised: RefCell<Vec<Arc<c_int>>>,
    /// The bytes taken outside Lua's heap since we last ran the collector.
    debt: Cell<usize>,
}

/// The part of a state that callbacks hold, on any thread and beyond its end.
pub struct Shared {
    pub turns: Arc<Turns>,
    state: AtomicPtr<State>,
    /// The callbacks that wait for `poll`, from the first callback on.
    pub queue: OnceLock<Queue<Deferred<Lua>>>,
}

impl Shared {
    /// Runs a callback once this thread can have the state, or queues what `defer` gives.
    #[inline(always)]
    pub fn enter(&self, defer: impl Fn() -> Option<Deferred<Lua>>, run: impl FnOnce(Lua)) -> Entry {
        self.turns.take((self, defer), |raw| run(self.on(raw)))
    }

    /// The state, for a thread that has its turn on the coroutine `raw`.
    #[inline(always)]
    pub fn on(&self, raw: *mut lua_State) -> Lua {
        // SAFETY: turns are given only while the state is open.
        Lua { raw, state: unsafe { &*self.state.load(Relaxed) } }
    }
}

impl<F: Fn() -> Option<Deferred<Lua>>> Visit for (&Shared, F) {
    fn queue(&self) -> Option<bool> {
        self.0.queue.get().zip(self.1()).map(|(queue, call)| queue.push(call))
    }

    fn new_coroutine(&self, running: *mut lua_State) -> Option<*mut lua_State> {
        self.0.on(running).new_lasting_coroutine()
    }
}

impl State {
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.shared.get().is_some()
    }

    #[inline(always)]
    pub fn shared(&self) -> &Shared {
        // SAFETY: every entry point checks that the state is open.
        unsafe { self.shared.get().unwrap_unchecked() }
    }

    /// A number that it has not given before.
    pub fn next_serial(&self) -> i64 {
        self.serial.replace(self.serial.get() + 1)
    }
}

impl Lua {
    /// Finds the binding's state for `raw`, or makes it.
    ///
    /// # Safety
    ///
    /// `raw` is running a C function on this thread.
    pub unsafe fn attach(raw: *mut lua_State) -> Self {
        static KEY: u8 = 0;
        // SAFETY: the caller's promise; and only this function stores a userdata under the key.
        unsafe {
            crate::direct::verify(raw);
            ffi::lua_rawgetp(raw, LUA_REGISTRYINDEX, ptr::from_ref(&KEY).cast());
            if let Some(state) = ffi::lua_touserdata(raw, TOP).cast::<State>().as_ref() {
                return Self { raw, state };
            }
            let state = new_userdata(raw, size_of::<State>(), false).cast::<State>();
            state.write(State::default());
            let lua = Self { raw, state: &*state };
            lua.furnish();
            ffi::lua_rawsetp(raw, LUA_REGISTRYINDEX, ptr::from_ref(&KEY).cast());
            lua
        }
    }

    /// Fills the new state on top of the stack.
    fn furnish(self) {
        #[cfg(windows)]
        crate::system::stay_loaded();
        let (state, this) = (self.state, self.height());
        self.push_c_function(crate::guard::perform, 0);
        state.perform.reserve(self);
        self.push(this);
        state.this.reserve(self);
        for (anchor, mode) in state.tables.iter().zip(WEAKNESS) {
            let is_views = ptr::eq(anchor, &state.tables[Table::Views as usize]);
            self.push_sized_table(if is_views { state.views.len() as c_int } else { 0 }, 0);
            let (table, metatable) = (self.top(), self.new_table());
            self.push_bytes(mode);
            self.set_field(metatable, "__mode");
            self.set_metatable(table);
            anchor.reserve(self);
        }
        for (anchor, name) in state.events.iter().zip(event::NAMES) {
            self.push_bytes(name);
            anchor.reserve(self);
        }
        state.recent.reserve(self);
        let pointer = ptr::from_ref(state).cast_mut();
        let shared =
            Arc::new(Shared { turns: Arc::default(), state: pointer.into(), queue: OnceLock::new() });
        state.shared.set(Some(self.keep(this, shared)));
        self.set_finalizer(self.new_table(), finalizer!(close));
        self.set_metatable(this);
        self.set_finalizer(self.table(Table::Reaper), finalizer!(reap));
        self.push_boxed(());
        self.set_finalizer(self.new_table(), finalizer!(sweep));
        self.set_metatable(-2);
        self.set_height(this);
        self.review_guard();
    }

    /// Gives a metatable its `__gc`.
    fn set_finalizer(self, metatable: Value, finalizer: lua_CFunction) {
        self.push_entry(finalizer, &[]);
        self.set_field(metatable, "__gc");
    }

    /// A reference for a new callback to hold.
    pub fn share(self) -> Result<Arc<Shared>> {
        let shared = self.state.shared();
        if shared.queue.get().is_none() {
            let coroutine =
                self.new_lasting_coroutine().ok_or_else(|| error!(Memory, "not enough memory"))?;
            // Making that may have run a finalizer that made a callback.
            if shared.queue.set(Queue::new()).is_ok() {
                shared.turns.expect_visitors(coroutine);
            }
        }
        // SAFETY: `Lua::attach` put it in an `Arc`, which the state holds.
        unsafe {
            Arc::increment_strong_count(shared);
            Ok(Arc::from_raw(shared))
        }
    }

    /// The declarations that belong to no library.
    #[inline(always)]
    pub fn namespace(self, api: Api) -> &'static Namespace {
        self.state.namespaces[api as usize].get().expect("a module sets its namespace when it is opened")
    }

    /// Sets the namespace for its API. It lasts as long as `keeper`, which is to the end.
    pub fn set_namespace(self, namespace: Arc<Namespace>, keeper: Table) {
        self.state.namespaces[Api::of(&namespace) as usize]
            .set(Some(self.keep(self.table(keeper), namespace)));
    }

    /// Pushes the userdata that the state lies in.
    pub fn push_state(self) {
        self.state.this.push(self);
    }

    /// Pushes one of the binding's tables.
    #[inline(always)]
    pub fn push_table(self, table: Table) {
        self.state.tables[table as usize].push(self);
    }

    #[inline(always)]
    pub fn table(self, table: Table) -> Value {
        self.push_table(table);
        self.top()
    }

    /// Pushes the name of an `event`.
    #[inline(always)]
    pub fn event(self, event: Event) -> Value {
        self.state.events[event as usize].push(self);
        self.top()
    }

    /// Holds `contents` for as long as any Lua code can reach `keeper`, which holds nothing else.
    pub fn keep<T: 'static>(self, keeper: Value, contents: Arc<T>) -> &'static T {
        let (keepers, serial, pointer) =
            (self.table(Table::Keepers), self.state.next_serial(), Arc::as_ptr(&contents));
        self.push(keeper);
        self.push_int(serial);
        self.set(keepers);
        self.pop(1);
        self.state.kept.borrow_mut().push((serial, Box::new(contents)));
        // SAFETY: the reference is stored only where `keeper` is needed to reach it.
        unsafe { &*pointer }
    }

    /// Notes that a new Lua value holds `size` bytes that the collector cannot see.
    pub fn add_debt(self, size: usize) -> Result<()> {
        let debt = self.state.debt.get().saturating_add(size);
        self.state.debt.set(debt);
        if debt > LEAST_DEBT && self.heap_size().is_some_and(|heap| debt > heap) {
            self.state.debt.set(0);
            // The second cycle releases what the first one finalized.
            if !(self.collect() && self.collect()) {
                return Err(self.pop_error());
            }
        }
        Ok(())
    }

    /// Has a finalized owner released once the finalizers of this cycle have all run.
    pub fn release_later(self, owner: Value) {
        let (dying, address) = (self.table(Table::Dying), self.to_userdata(owner));
        self.push_pointer(address);
        self.push(owner);
        self.set(dying);
        self.push_boxed(address);
        self.push_table(Table::Reaper);
        self.set_metatable(-2);
    }

    /// Pops a Lua error, as one that the core can carry and [`Lua::push_raised`] gives back.
    #[cold]
    pub fn pop_error(self) -> Error {
        let message = match self.kind(TOP) {
            Kind::String => String::from_utf8_lossy(self.as_bytes(TOP)).into(),
            _ => format!("a {} was raised as an error", self.kind_name(TOP)),
        };
        let Some(index) = self.try_register().map(Arc::new) else {
            self.pop(1);
            return error!(Memory, "{message}");
        };
        self.state.raised.borrow_mut().push(Arc::clone(&index));
        Error::script(message, index)
    }

    /// Pushes the Lua value behind `error`, if it came from this state.
    pub fn push_raised(self, error: &Error) -> bool {
        let is_ours =
            |index: &&Arc<c_int>| self.state.raised.borrow().iter().rev().any(|own| Arc::ptr_eq(own, index));
        error.payload().filter(is_ours).map(|index| self.get_item(LUA_REGISTRYINDEX, **index)).is_some()
    }
}

/// Runs once in each cycle of the collector, and drops what was held for the dead.
fn sweep(lua: Lua) {
    luajit::keeping_errno(|| lua.review_guard());
    lua.state.recent.forget(lua);
    lua.push_boxed(());
    lua.push_metatable(1);
    lua.set_metatable(-2);
    let mut alive = Vec::new();
    lua.for_each(lua.table(Table::Keepers), |_, serial| alive.extend(lua.to_int(serial)));
    alive.sort_unstable();
    lua.state.kept.borrow_mut().retain(|(serial, _)| alive.binary_search(serial).is_ok());
    let done: Vec<_> =
        lua.state.raised.borrow_mut().extract_if(.., |index| Arc::strong_count(index) == 1).collect();
    done.into_iter().for_each(|index| lua.unregister(*index));
}

fn reap(lua: Lua) {
    let dying = lua.table(Table::Dying);
    // SAFETY: only `release_later` gives a userdata this finalizer.
    lua.push_pointer(unsafe { *lua.to_userdata(1).cast::<*const u8>() });
    let address = lua.top();
    if let Some(owner) = lua.get_entry(dying, address) {
        if Data::within(&lua, owner).is_some_and(Data::is_still_used) {
            return lua.release_later(owner);
        }
        lua.remove_entry(dying, address);
        release(lua, owner);
    }
}

fn release(lua: Lua, owner: Value) {
    if let Some(object) = lua.object(owner) {
        Data::new(lua, owner, object).release();
    }
}

/// Runs in `lua_close`, after the finalizers of all that was made since the module was opened.
fn close(lua: Lua) {
    let state = lua.state;
    lua.outlast_jobs();
    state.shared().turns.close();
    let queue = state.shared().queue.get().inspect(|_| callback::expect_late_calls());
    lua.for_each(lua.table(Table::Dying), |_, owner| release(lua, owner));
    while queue.and_then(Queue::pop).is_some() {}
    state.shared.set(None);
    drop((
        state.kept.take(),
        state.raised.take(),
        state.translated.take(),
        state.door.take(),
        state.declared.take(),
    ));
}
