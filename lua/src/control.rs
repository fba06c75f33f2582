//! Leaving the script for a call, and entering it for a callback.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use callbridge_core::Result;
use callbridge_core::host::{Control, Deferred, Entry, Host, Verdict};
use callbridge_core::process::descend_into_script;

use crate::entry::explain;
use crate::host::Owned;
use crate::stack::{Lua, Value};
use crate::state::{Shared, Table};

/// A function that C can call, by its serial number in a state.
pub struct Root {
    shared: Arc<Shared>,
    serial: i64,
}

/// The code of a stand-in. It runs only for a finalizer, when the direct way to its function is gone.
static STAND_IN: mlua_sys::lua_CFunction = {
    #[allow(unsafe_code)]
    unsafe extern "C-unwind" fn forward(raw: *mut mlua_sys::lua_State) -> c_int {
        use mlua_sys::{lua_call, lua_gettop, lua_insert, lua_pushvalue, lua_upvalueindex};
        // SAFETY: Lua is calling this closure, which has an upvalue and owns nothing.
        unsafe {
            lua_pushvalue(raw, lua_upvalueindex(1));
            lua_insert(raw, 1);
            lua_call(raw, lua_gettop(raw) - 1, 1);
        }
        1
    }
    forward
};

impl Lua {
    /// Calls the function below the top `arguments` values.
    #[inline(always)]
    pub fn call(self, arguments: c_int, results: c_int) -> Result<()> {
        // Metamethods and destructors can recurse through here too. The other versions stop that themselves.
        let (nesting, step) = (&self.state.nesting, usize::from(cfg!(feature = "luajit")));
        let _level = (step > 0 && nesting.get() > 0).then(descend_into_script).transpose()?;
        nesting.update(|depth| depth + step);
        let has_returned = self.protected_call(arguments, results);
        nesting.update(|depth| depth - step);
        if has_returned { Ok(()) } else { Err(self.pop_error()) }
    }

    /// `table[key]`, which is first set to what `make` pushes if it is `nil`.
    fn get_or_insert(self, table: Value, key: Value, make: impl FnOnce() -> Result<Value>) -> Result<Value> {
        match self.get_entry(table, key) {
            Some(known) => Ok(known),
            None => make().inspect(|&made| self.set_entry(table, key, Some(made))),
        }
    }

    /// The serial number of a function that C can call. If a finalizer has brought the function back, its old
    /// callbacks are on their way out, so it gets new ones.
    fn serial(self, function: Value) -> Result<Value> {
        let new_serial = || Ok(self.borrow(&Owned::Int(self.state.next_serial())));
        let serial = self.get_or_insert(self.table(Table::Serials), function, new_serial)?;
        let functions = self.table(Table::Functions);
        if self.get_entry(functions, serial).is_none() {
            self.set_entry(self.table(Table::ImplicitCallbacks), function, None);
            self.set_entry(functions, serial, Some(function));
        }
        Ok(serial)
    }

    /// A function that only finalizers can reach. Lua has cleared it as a weak value, but not yet as a weak key.
    #[cold]
    #[inline(never)]
    fn finalized_function(self, serial: i64) -> Option<Value> {
        let visit = |function, own| if self.to_int(own) == Some(serial) { Err(function) } else { Ok(()) };
        self.try_for_each(self.table(Table::Serials), visit).err()
    }

    /// A function that stands in for another as the function of a callback, so that that can be changed.
    pub fn new_stand_in(self) -> Value {
        self.push_nil();
        self.push_c_function(STAND_IN, 1);
        self.top()
    }

    /// Has the callback of a `stand_in` run `function`. It gives `false` if that is no stand-in.
    pub fn redirect(self, stand_in: Value, function: Value) -> bool {
        let is_stand_in = self.to_c_function(stand_in).is_some_and(|own| std::ptr::fn_addr_eq(own, STAND_IN));
        let Some(serial) = self.get_entry(self.table(Table::Serials), stand_in).filter(|_| is_stand_in)
        else {
            return false;
        };
        self.set_entry(self.table(Table::Functions), serial, Some(function));
        self.push(function);
        self.set_first_upvalue(stand_in);
        true
    }
}

impl Control for Lua {
    type Root = Root;

    /// Parking costs next to nothing, so it is done for every call.
    #[inline(always)]
    fn unlocked<R>(self, _blocking: bool, run: impl FnOnce() -> R) -> R {
        self.state.shared().turns.parked(self.raw, run)
    }

    #[inline(always)]
    fn invoke(self, function: Value, args: &[Value]) -> Result<Owned> {
        if args.len() > 4 {
            self.reserve(args.len());
        }
        self.push(function);
        args.iter().for_each(|&arg| self.push(arg));
        self.call(args.len() as c_int, 1).map(|()| self.pushed())
    }

    fn root(self, function: Value) -> Result<Root> {
        Ok(Root { serial: self.to_float(self.serial(function)?) as i64, shared: self.share()? })
    }

    #[inline(always)]
    fn resolve(self, root: &Root) -> Option<Owned> {
        self.push_table(Table::Functions);
        self.get_from_top(root.serial);
        self.given(self.top()).or_else(|| self.finalized_function(root.serial)).map(Owned::at)
    }

    fn implicit_callback(
        self,
        function: Value,
        judge: impl Fn(Value) -> Verdict,
        make: impl FnOnce(Value) -> Result<Owned>,
    ) -> Result<Owned> {
        let height = self.height();
        self.serial(function)?;
        self.set_height(height);
        let callbacks =
            self.get_or_insert(self.table(Table::ImplicitCallbacks), function, || Ok(self.new_table()))?;
        let search = self.try_for_each(callbacks, |known, _| {
            match judge(known) {
                Verdict::Use => return Err(known),
                Verdict::Drop => self.remove_entry(callbacks, known),
                Verdict::Keep => {}
            }
            Ok(())
        });
        let callback = match search {
            Err(known) => known,
            Ok(()) => {
                let made = self.borrow(&make(function)?);
                self.set_entry(callbacks, made, Some(made));
                made
            }
        };
        // The stack stays low, which keeps each callback from having to grow it.
        self.push(callback);
        self.replace(height + 1);
        self.set_height(height + 1);
        Ok(Owned::at(height + 1))
    }

    #[inline(always)]
    fn enter(
        root: &Root,
        _: bool,
        defer: impl Fn() -> Option<Deferred<Self>>,
        run: impl FnOnce(Self),
    ) -> Entry {
        root.shared.enter(defer, run)
    }

    #[inline(always)]
    fn attempt(self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let height = self.height();
        let work = || {
            self.reserve(0);
            work()
        };
        let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(explain(self, panic)));
        self.set_height(height);
        outcome
    }
}
