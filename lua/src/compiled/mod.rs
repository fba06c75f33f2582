//! LuaJIT's own FFI: `cb.luajit`, which feeds it from a header, and its C data as our arguments.
//!
//! That FFI can only be reached from Lua, so `bridge.lua` is the other half of this.

mod adopt;

use callbridge_core::emit::luajit::{Declared, Reader};
use callbridge_core::entity::Entity;
use callbridge_core::fronts::luajit::foreign;
use callbridge_core::host::{Control, Fact, Host, mismatch};
use callbridge_core::library::Library;
use callbridge_core::memory::Data;
use callbridge_core::value::Role;
use callbridge_core::{Result, Target, bail, error, process};

use crate::entry::{Entries, Returns, entry};
use crate::host::Owned;
use crate::stack::{Lua, Value};
use crate::state::Table;
use crate::{library, module};

const NATIVE: Entries = &[
    ("load", entry!(library::load)),
    ("declare_types", entry!(declare_types)),
    ("kind", entry!(kind)),
    ("export", entry!(export)),
    ("type_named", entry!(adopt::type_named)),
    ("errno", entry!(|lua| Ok(lua.one_result(Owned::Int(process::errno().into()))))),
];

impl Lua {
    /// One of the functions of `bridge.lua`, which is run the first time.
    pub fn compiled_function(self, name: &str) -> Result<Value> {
        let functions = self.table(Table::Compiled);
        if let Some(function) = self.get_field(functions, name) {
            return Ok(function);
        }
        module::prepare(self);
        self.push_chunk(include_str!("bridge.lua"), c"=callbridge.luajit");
        self.push(functions);
        self.set_entries(self.new_table(), NATIVE, &[]);
        self.call(2, 0)?;
        self.get_field(functions, name).ok_or_else(|| error!(Call, "a fault in callbridge itself"))
    }

    fn ask(self, function: &str, words: &[&str]) -> Result<Value> {
        let function = self.compiled_function(function)?;
        let push = |word| self.new_text(str::as_bytes(word)).map(|word| self.borrow(&word));
        let words: Vec<_> = words.iter().copied().map(push).collect::<Result<_>>()?;
        Ok(self.borrow(&self.invoke(function, &words)?))
    }

    /// Works on what LuaJIT has been told.
    fn with_declared<R>(self, work: impl FnOnce(&mut Declared) -> Result<R>) -> Result<R> {
        let busy =
            |_| error!(Call, "a finalizer cannot use new names of cb.luajit while types are being declared");
        work(
            self.state
                .declared
                .try_borrow_mut()
                .map_err(busy)?
                .get_or_insert_with(|| Declared::new(Target::HOST)),
        )
    }

    /// Runs `work`, and drops all that it pushes.
    fn tidily<R>(self, work: impl FnOnce() -> R) -> R {
        let height = self.height();
        let result = work();
        self.set_height(height);
        result
    }
}

impl Reader for Lua {
    fn declare(&self, text: &str) -> Result<()> {
        self.tidily(|| self.ask("declare", &[text]).map(drop))
    }

    fn knows(&self, name: &str) -> Result<bool> {
        self.tidily(|| Ok(self.is_true(self.ask("knows", &[name])?)))
    }

    fn measure(&self, name: &str, field: Option<&str>) -> Result<Option<u64>> {
        let words = Vec::from_iter([name].into_iter().chain(field));
        self.tidily(|| Ok(self.int(self.ask("measure", &words)?).map(i64::cast_unsigned)))
    }
}

/// `cb.luajit`.
pub fn load(lua: Lua) -> Returns {
    if !cfg!(feature = "luajit") {
        bail!(Load, "cb.luajit needs LuaJIT, whose own FFI makes the calls; in this Lua use cb.load");
    }
    lua.arguments::<2>("luajit(name, options)")?;
    lua.tail_call(lua.compiled_function("load")?, 2)
}

fn library(lua: &Lua) -> Result<&Library> {
    lua.as_library(1).ok_or_else(|| mismatch(*lua, "a library", 1))
}

/// Declares the types of a library's headers. One that fails raises its error when it is asked for by name.
fn declare_types(lua: Lua) -> Returns {
    let namespace = library(&lua)?.namespace();
    for name in namespace.with_scope(|scope| scope.own_names()) {
        let (meaning, tagged) = namespace.with_scope(|scope| (scope.lookup(&name), scope.tagged(&name)));
        lua.with_declared(|declared| {
            if let Ok(Some(Entity::Type(ty))) = meaning
                && ty.alias() == Some(&name)
            {
                _ = declared.typedef(&lua, &name, &ty);
            }
            _ = tagged.map(|ty| declared.spelling(&lua, &ty));
            Ok(())
        })?;
    }
    Ok(0)
}

/// Returns "variable" or "constant" for a name that is one.
fn kind(lua: Lua) -> Returns {
    let name = lua.string(2, "a C name")?;
    match library(&lua)?.namespace().with_scope(|scope| scope.lookup(&name))? {
        Some(Entity::Variable(_)) => lua.push_bytes("variable"),
        Some(Entity::Constant(_) | Entity::Type(_)) => lua.push_bytes("constant"),
        _ => lua.push_nil(),
    }
    Ok(1)
}

/// Returns how LuaJIT can have one of our values, if it can: the text of a type; for more than a type, the bytes of
/// an address to cast to that; and whether the value is what lies there.
fn export(lua: Lua) -> Returns {
    let (ty, address, is_behind) = match lua.inspect(1)? {
        Fact::Type(ty) => (ty.ty(), None, false),
        Fact::Function(function)
            if function.shape().namespace().helper().is_none()
                && lua.with_declared(|declared| Ok(declared.can_call(function.signature())))? =>
        {
            (function.shape().ty().pointer(), Some(function.address()?), false)
        }
        Fact::Object(object) if lua.with_declared(|declared| Ok(declared.can_hold(&object.ty().ty())))? => {
            let (ty, address) = foreign::pointer_to(Data::new(lua, 1, object))?;
            match object.role() {
                // LuaJIT can refer to no array of unknown length.
                Role::Array if object.length().is_none() => {
                    (object.target().ty().pointer(), Some(address), false)
                }
                role => (ty, Some(address), role != Role::Pointer),
            }
        }
        _ => return Ok(0),
    };
    lua.push_bytes(lua.with_declared(|declared| declared.spelling(&lua, &ty))?);
    address.map_or_else(|| lua.push_nil(), |address| lua.push_bytes(address.to_ne_bytes()));
    lua.push_bool(is_behind);
    Ok(3)
}
