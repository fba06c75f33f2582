//! LuaJIT's C data, turned into ours where it lies on the stack. So it goes wherever ours does, with the same checks.

use callbridge_core::fronts::luajit::foreign;
use callbridge_core::host::Host;
use callbridge_core::scope::Placeholder;
use callbridge_core::types::{Kind as TypeKind, Record, RecordKind};
use callbridge_core::{Result, Type, convert};

use crate::entry::Returns;
use crate::host::Owned;
use crate::stack::{Lua, Value};
use crate::state::Api;

impl Lua {
    /// Replaces a value of LuaJIT's own FFI with one of ours, and says whether it has.
    #[inline(always)]
    pub fn adopt(self, value: Value) -> bool {
        self.is_host_data(value) && self.replace_by_own(value)
    }

    /// Like [`Lua::adopt`], also for a Lua function that `cb.luajit` has put around one of ours.
    #[cold]
    pub fn replace_by_own(self, value: Value) -> bool {
        let value = if value < 0 { self.height() + 1 + value } else { value };
        // The caller may be counting on the little room that is left.
        self.reserve(8);
        self.tidily(|| {
            let own = self.counterpart(value).ok().flatten();
            own.map(|own| self.push_owned(own)).map(|()| self.replace(value)).is_some()
        })
    }

    fn counterpart(self, value: Value) -> Result<Option<Owned>> {
        self.push(self.compiled_function("adopt")?);
        self.push(value);
        self.call(1, 3)?;
        let size = self.top();
        let (first, payload) = (size - 2, size - 1);
        let Some(ty) = self.as_type(first).filter(|_| self.is_host_data(payload)) else {
            return Ok(self.given(first).map(Owned::at));
        };
        if ty.shape.form.is_arithmetic() {
            return foreign::number(self, ty.shape, self.host_bytes(payload, ty.shape.size()?)).map(Some);
        }
        let address =
            self.host_bytes(payload, size_of::<usize>()).first_chunk().map(|it| usize::from_ne_bytes(*it));
        let size = self.given(size).map(|size| convert::count(self, size)).transpose()?;
        foreign::memory(self, ty, address.unwrap_or(0), size, value).map(Some)
    }
}

/// Returns our type for one of LuaJIT's. The arguments are its name, with `$` for a record, and that record's.
///
/// A record that `cb.luajit` did not declare is known only by its tag. What cannot be named is a `void *`.
pub fn type_named(lua: Lua) -> Returns {
    let [text, record] = lua.first_arguments();
    let (namespace, text) = (lua.namespace(Api::Own), lua.string(text, "a type's name")?);
    let record = lua.given(record).map(|record| lua.string(record, "a record's name")).transpose()?;
    let known = |name: &str| {
        lua.with_declared(|declared| Ok(declared.record(name).cloned())).ok().flatten().or_else(|| {
            let (keyword, tag) = name.split_once(' ').filter(|(_, tag)| tag.parse::<u32>().is_err())?;
            let kind = if keyword == "union" { RecordKind::Union } else { RecordKind::Struct };
            Some(Type::new(TypeKind::Record(Record::new(kind, Some(tag.into())))))
        })
    };
    let records = Vec::from_iter(record.and_then(|name| known(&name)).map(Placeholder::Type));
    let read = |text: &str| namespace.with_scope(|scope| scope.parse_type_with(text, &records)).ok();
    let whole = read(&text).filter(|ty| {
        !text.contains("()") && (ty.element().is_some() || ty.extent(namespace.target()).is_ok())
    });
    let pointer = || read(&format!("{} *", text.split('[').next()?)).filter(|_| !text.contains('('));
    let void = if text.starts_with("const") && !text.contains('(') {
        namespace.void().const_pointer()
    } else {
        namespace.void().pointer()
    };
    let ty = whole.or_else(pointer).map_or(void.into(), |ty| namespace.type_ref(&ty));
    Ok(lua.one_result(lua.new_type(ty)?))
}
