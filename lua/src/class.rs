//! The binding's userdata: their metatables, and how one kind is told from another.
//!
//! Each namespace has its own copies of the metatables for data and types, and these keep it alive. So
//! most C data needs no finalizer. Every metatable is hidden from scripts, so a metamethod can trust
//! the userdata that it is called on.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;

use callbridge_core::library::Library;
use callbridge_core::memory::{Data, Object};
use callbridge_core::shape::{Namespace, Rules, TypeRef};
use mlua::ffi::LUA_REGISTRYINDEX;

use crate::direct::Slot;
use crate::entry::Entries;
use crate::stack::{Kind, Lua, TOP, Value};
use crate::state::Table;

/// What a userdata holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// An [`Object`].
    Data,
    /// An [`Object`] that the core finalizes and releases.
    Finalized,
    /// A [`TypeRef`].
    Type,
    /// A reference to a [`Library`].
    Library,
}

/// A metatable's first item is the address of its class in here.
static CLASSES: [Class; 4] = [Class::Data, Class::Finalized, Class::Type, Class::Library];

impl Class {
    fn name(self) -> &'static str {
        match self {
            Self::Data | Self::Finalized => "C data",
            Self::Type => "C type",
            Self::Library => "library",
        }
    }

    /// Where its template is kept.
    fn template(self, rules: Rules) -> c_int {
        (1 + self as usize + CLASSES.len() * rules as usize) as c_int
    }
}

/// The metatable that the last plain C data got. The next one most likely wants it too.
#[derive(Default)]
pub struct Recent {
    namespace: Cell<*const Namespace>,
    identity: Cell<*const c_void>,
    index: Cell<c_int>,
}

impl Recent {
    /// Takes its place in the registry.
    pub fn reserve(&self, lua: Lua) {
        // No userdata must match it yet, not even one with no metatable.
        self.identity.set(ptr::dangling());
        lua.push_bool(false);
        self.index.set(lua.register());
    }
}

impl Lua {
    /// A new metatable for userdata of `class`.
    pub fn new_metatable(self, class: Class, metamethods: &[Entries]) -> Value {
        let metatable = self.new_table();
        self.push_pointer(&CLASSES[class as usize]);
        self.set_item(metatable, 1);
        for key in ["__name", "__metatable"] {
            self.push_bytes(class.name());
            self.set_field(metatable, key);
        }
        metamethods.iter().for_each(|entries| self.set_entries(metatable, entries, &[]));
        metatable
    }

    /// Says what metamethods `class` has in the namespaces that follow `rules`. Those of a `base` come
    /// first, as the very same functions: Lua 5.1 compares two values only if they share the metamethod.
    pub fn define_class(self, rules: Rules, class: Class, base: Option<Class>, metamethods: &[Entries]) {
        let templates = self.table(Table::Templates);
        let template = self.new_metatable(class, metamethods);
        if let Some(base) = base {
            self.get_item(templates, base.template(rules));
            self.copy_missing(self.top(), template);
        }
        self.push(template);
        self.set_item(templates, class.template(rules));
        self.set_height(templates - 1);
    }

    /// Whether [`Lua::define_class`] was called for `rules`.
    pub fn has_classes(self, rules: Rules) -> bool {
        self.get_item(self.table(Table::Templates), Class::Data.template(rules));
        self.kind(TOP) != Kind::Nil
    }

    fn copy_missing(self, source: Value, target: Value) {
        self.for_each(source, |key, value| {
            if self.get_entry(target, key).is_none() {
                self.set_entry(target, key, Some(value));
            }
        });
    }

    /// Pushes the metatable of `class` that keeps `namespace` alive.
    #[inline(always)]
    pub fn push_class(self, class: Class, namespace: &Namespace) {
        let recent = &self.state.recent;
        if class == Class::Data && ptr::eq(recent.namespace.get(), namespace) {
            self.get_item(LUA_REGISTRYINDEX, recent.index.get());
        } else {
            self.find_class(class, namespace);
        }
    }

    #[inline(never)]
    fn find_class(self, class: Class, namespace: &Namespace) {
        let (known, key) = (self.table(Table::Metatables), ptr::from_ref(namespace).cast::<u8>());
        self.push_pointer(key.wrapping_add(class as usize));
        let metatable = self.get_entry(known, known + 1).unwrap_or_else(|| {
            self.get_item(self.table(Table::Templates), class.template(namespace.rules));
            let (template, metatable) = (self.top(), self.new_table());
            self.copy_missing(template, metatable);
            self.keep(metatable, namespace.share());
            self.set_entry(known, known + 1, Some(metatable));
            metatable
        });
        if class == Class::Data {
            let recent = &self.state.recent;
            self.push(metatable);
            self.set_item(LUA_REGISTRYINDEX, recent.index.get());
            recent.namespace.set(namespace);
            recent.identity.set(self.identity(metatable));
        }
        self.replace(known);
        self.set_height(known);
    }

    /// The class and memory of `value`, if it is one of the binding's userdata.
    #[inline(always)]
    pub fn classify(self, value: Value) -> Option<(Class, *mut c_void)> {
        match self.slot(value).map(Slot::userdata) {
            Some(None) => None,
            Some(Some((memory, metatable))) if metatable == self.state.recent.identity.get() => {
                Some((Class::Data, memory))
            }
            _ => self.classify_by_metatable(value),
        }
    }

    #[inline(never)]
    fn classify_by_metatable(self, value: Value) -> Option<(Class, *mut c_void)> {
        let memory = self.to_userdata(value);
        if memory.is_null() || !self.push_metatable(value) {
            return None;
        }
        let is_recent = self.identity(TOP) == self.state.recent.identity.get();
        let class = if is_recent { Some(Class::Data) } else { self.marked_class() };
        self.pop(1);
        Some((class?, memory))
    }

    fn marked_class(self) -> Option<Class> {
        self.get_item(TOP, 1);
        let mark = self.to_userdata(TOP);
        self.pop(1);
        CLASSES.get(mark.addr().wrapping_sub(CLASSES.as_ptr().addr())).copied()
    }

    /// The name of the class of `value`.
    pub fn class_name(self, value: Value) -> Option<&'static str> {
        self.classify(value).map(|(class, _)| class.name())
    }

    #[inline(always)]
    pub fn to_object<'a>(self, value: Value) -> Option<&'a Object> {
        let (_, memory) =
            self.classify(value).filter(|(class, _)| !matches!(class, Class::Type | Class::Library))?;
        // SAFETY: the class says what it holds.
        Some(unsafe { &*memory.cast() })
    }

    pub fn to_type<'a>(self, value: Value) -> Option<TypeRef<'a>> {
        // SAFETY: the class says what it holds.
        self.classify(value)
            .and_then(|(class, memory)| (class == Class::Type).then(|| unsafe { *memory.cast() }))
    }

    pub fn to_library<'a>(self, value: Value) -> Option<&'a Library> {
        // SAFETY: the class says what it holds.
        self.classify(value)
            .and_then(|(class, memory)| (class == Class::Library).then(|| unsafe { *memory.cast() }))
    }

    /// Pushes a library. It gives that and its metatable, which is its own.
    pub fn push_library(self, library: Library, metamethods: Entries) -> (Value, Value) {
        let metatable = self.new_metatable(Class::Library, &[metamethods]);
        self.push_boxed::<&Library>(self.keep(metatable, library.into()));
        self.push(metatable);
        self.set_metatable(-2);
        (self.top(), metatable)
    }

    /// The C data that a metamethod with one receiver, such as `__index`, is called on.
    #[inline(always)]
    pub fn own_data<'a>(self) -> Data<'a, Self> {
        // SAFETY: scripts cannot reach the metamethod, so only Lua calls it, on a userdata of its class.
        Data::new(self, 1, unsafe { &*self.to_userdata(1).cast() })
    }

    /// Like [`Lua::own_data`], for a type.
    #[inline(always)]
    pub fn own_type<'a>(self) -> TypeRef<'a> {
        // SAFETY: as in `own_data`.
        unsafe { *self.to_userdata(1).cast() }
    }
}
