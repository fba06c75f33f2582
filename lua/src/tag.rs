//! The binding's userdata: their metatables, and how one kind is told from another.
//!
//! Each namespace has its own copies of the metatables for data and types, and these keep it alive. So
//! most C data needs no finalizer. Every metatable is hidden from scripts, so a metamethod can trust
//! the userdata that it is called on.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;

use callbridge_core::host::Fact;
use callbridge_core::library::Library;
use callbridge_core::memory::Data;
use callbridge_core::shape::{Namespace, TypeRef};
use callbridge_core::value::Object;

use crate::anchor::Anchor;
use crate::direct::TValue;
use crate::entry::Entries;
use crate::event::{self, Event};
use crate::stack::{Kind, Lua, TOP, Value};
use crate::state::{Api, Table};

/// What a userdata holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tag {
    /// An [`Object`].
    Data,
    /// An [`Object`] that the core finalizes and releases.
    Finalized,
    /// A [`TypeRef`].
    Type,
    /// A reference to a [`Library`].
    Library,
}

/// A metatable's first item is the address of its tag in here.
static TAGS: [Tag; 4] = [Tag::Data, Tag::Finalized, Tag::Type, Tag::Library];

impl Tag {
    fn name(self) -> &'static str {
        match self {
            Self::Data | Self::Finalized => "C data",
            Self::Type => "C type",
            Self::Library => "library",
        }
    }

    /// Where its template is kept.
    fn template(self, api: Api) -> c_int {
        (1 + self as usize + TAGS.len() * api as usize) as c_int
    }
}

/// A metatable's identity, its tag unless it was forgotten, and the metatable.
type Met = (Cell<*const c_void>, Cell<Option<Tag>>, Anchor);

/// The metatables that were used lately.
#[derive(Default)]
pub struct Recent {
    /// For each tag but the library's, the last one that was given, and its namespace. The next value most likely
    /// wants it too.
    given: [(Cell<*const Namespace>, Anchor); Tag::Library as usize],
    /// That of the first of those.
    identity: Cell<*const c_void>,
    /// Other metatables that were met in this cycle of the collector, each with its tag. The registry holds them
    /// meanwhile, so that no other table gets such an address.
    others: [Met; 4],
    turn: Cell<usize>,
}

impl Recent {
    fn anchors(&self) -> impl Iterator<Item = &Anchor> {
        self.given.iter().map(|given| &given.1).chain(self.others.iter().map(|met| &met.2))
    }

    /// Takes its place in the registry.
    pub fn reserve(&self, lua: Lua) {
        // No userdata must match it yet, not even one with no metatable.
        self.identity.set(ptr::dangling());
        for anchor in self.anchors() {
            lua.push_bool(false);
            anchor.reserve(lua);
        }
    }

    /// Lets go of all but the first metatable.
    pub fn forget(&self, lua: Lua) {
        self.given[1..].iter().for_each(|(namespace, _)| namespace.set(ptr::null()));
        self.others.iter().for_each(|(_, tag, _)| tag.set(None));
        for anchor in self.anchors().skip(1) {
            lua.push_bool(false);
            anchor.replace(lua);
        }
    }

    #[inline(always)]
    fn tag_of(&self, metatable: *const c_void) -> Option<Tag> {
        self.others.iter().find(|(known, ..)| known.get() == metatable)?.1.get()
    }

    /// Notes the metatable on top of the stack.
    fn note(&self, lua: Lua, metatable: *const c_void, tag: Tag) {
        let known = self.others.iter().find(|(known, ..)| known.get() == metatable);
        let slot = known.unwrap_or_else(|| {
            &self.others[self.turn.replace(self.turn.get().wrapping_add(1)) % self.others.len()]
        });
        lua.push(TOP);
        slot.2.replace(lua);
        slot.0.set(metatable);
        slot.1.set(Some(tag));
    }
}

impl Lua {
    /// A new metatable for userdata of `tag`.
    pub fn new_metatable(self, tag: Tag, metamethods: &[Entries]) -> Value {
        let metatable = self.new_table();
        self.push_pointer(&TAGS[tag as usize]);
        self.set_item(metatable, 1);
        for key in ["__name", "__metatable"] {
            self.push_bytes(tag.name());
            self.set_field(metatable, key);
        }
        metamethods.iter().for_each(|entries| self.set_entries(metatable, entries, &[]));
        metatable
    }

    /// Says what metamethods `tag` has in the namespaces of `api`. Those of a `base` come
    /// first, as the very same functions: Lua 5.1 compares two values only if they share the metamethod.
    pub fn define_metamethods(self, api: Api, tag: Tag, base: Option<Tag>, metamethods: &[Entries]) {
        let templates = self.table(Table::Templates);
        let template = self.new_metatable(tag, metamethods);
        if let Some(base) = base {
            self.get_item(templates, base.template(api));
            self.copy_missing(self.top(), template);
        }
        self.push(template);
        self.set_item(templates, tag.template(api));
        self.set_height(templates - 1);
    }

    /// Whether [`Lua::define_metamethods`] was called for `api`.
    pub fn has_metamethods(self, api: Api) -> bool {
        self.get_item(self.table(Table::Templates), Tag::Data.template(api));
        self.kind(TOP) != Kind::Nil
    }

    fn copy_missing(self, source: Value, target: Value) {
        self.for_each(source, |key, value| {
            if self.get_entry(target, key).is_none() {
                self.set_entry(target, key, Some(value));
            }
        });
    }

    /// Pushes the metatable of `tag` that keeps `namespace` alive.
    #[inline(always)]
    pub fn push_metatable_for(self, tag: Tag, namespace: &Namespace) {
        let (last, metatable) = &self.state.recent.given[tag as usize];
        if ptr::eq(last.get(), namespace) {
            metatable.push(self);
        } else {
            self.find_metatable(tag, namespace);
        }
    }

    #[inline(never)]
    fn find_metatable(self, tag: Tag, namespace: &Namespace) {
        let (known, key) = (self.table(Table::Metatables), ptr::from_ref(namespace).cast::<u8>());
        self.push_pointer(key.wrapping_add(tag as usize));
        let metatable = self.get_entry(known, known + 1).unwrap_or_else(|| {
            self.get_item(self.table(Table::Templates), tag.template(Api::of(namespace)));
            let (template, metatable) = (self.top(), self.new_small_table(event::NAMES.len() as c_int + 3));
            // Of the keys that share a bucket, Lua finds the first soonest.
            for event in [Event::Index, Event::Assign, Event::Call] {
                self.set_entry(metatable, self.event(event), self.get_entry(template, self.event(event)));
            }
            self.set_height(metatable);
            self.copy_missing(template, metatable);
            self.keep(metatable, namespace.share());
            self.set_entry(known, known + 1, Some(metatable));
            metatable
        });
        let (last, anchor) = &self.state.recent.given[tag as usize];
        self.push(metatable);
        anchor.replace(self);
        last.set(namespace);
        if tag == Tag::Data {
            self.state.recent.identity.set(self.identity(metatable));
        }
        self.replace(known);
        self.set_height(known);
    }

    /// The tag and memory of `value`, if it is one of the binding's userdata.
    #[inline(always)]
    pub fn tag_of(self, value: Value) -> Option<(Tag, *mut c_void)> {
        match self.in_place(value).map(TValue::userdata) {
            Some(None) => None,
            Some(Some((memory, metatable))) if metatable == self.state.recent.identity.get() => {
                Some((Tag::Data, memory))
            }
            Some(Some((memory, metatable))) if let Some(tag) = self.state.recent.tag_of(metatable) => {
                Some((tag, memory))
            }
            _ => self.tag_by_metatable(value),
        }
    }

    #[inline(never)]
    fn tag_by_metatable(self, value: Value) -> Option<(Tag, *mut c_void)> {
        let memory = self.to_userdata(value);
        if memory.is_null() || !self.push_metatable(value) {
            return None;
        }
        let (recent, metatable) = (&self.state.recent, self.identity(TOP));
        let known =
            if metatable == recent.identity.get() { Some(Tag::Data) } else { recent.tag_of(metatable) };
        let tag = known.or_else(|| {
            self.marked_tag().inspect(|&tag| {
                if tag != Tag::Library {
                    recent.note(self, metatable, tag);
                }
            })
        });
        self.pop(1);
        Some((tag?, memory))
    }

    fn marked_tag(self) -> Option<Tag> {
        self.get_item(TOP, 1);
        let mark = self.to_userdata(TOP);
        self.pop(1);
        TAGS.get(mark.addr().wrapping_sub(TAGS.as_ptr().addr())).copied()
    }

    /// The name of the tag of `value`.
    pub fn tag_name(self, value: Value) -> Option<&'static str> {
        self.tag_of(value).map(|(tag, _)| tag.name())
    }

    #[inline(always)]
    pub fn as_object(&self, value: Value) -> Option<&Object> {
        let (_, memory) = self.tag_of(value).filter(|(tag, _)| !matches!(tag, Tag::Type | Tag::Library))?;
        // SAFETY: the tag says what it holds.
        Some(unsafe { &*memory.cast() })
    }

    pub fn as_type(&self, value: Value) -> Option<TypeRef<'_>> {
        // SAFETY: the tag says what it holds.
        self.tag_of(value).and_then(|(tag, memory)| (tag == Tag::Type).then(|| unsafe { *memory.cast() }))
    }

    /// What C data or a type is, with one look at its tag.
    #[inline(always)]
    pub fn own_fact(&self, value: Value) -> Option<Fact<'_>> {
        let (tag, memory) = self.tag_of(value)?;
        // SAFETY: the tag says what it holds.
        unsafe {
            match tag {
                Tag::Data | Tag::Finalized => Some(Fact::Object(&*memory.cast())),
                Tag::Type => Some(Fact::Type(*memory.cast())),
                _ => None,
            }
        }
    }

    pub fn as_library(&self, value: Value) -> Option<&Library> {
        // SAFETY: the tag says what it holds.
        self.tag_of(value).and_then(|(tag, memory)| (tag == Tag::Library).then(|| unsafe { *memory.cast() }))
    }

    /// Pushes a library. It gives that and its metatable, which is its own.
    pub fn push_library(self, library: Library, metamethods: Entries) -> (Value, Value) {
        let metatable = self.new_metatable(Tag::Library, &[metamethods]);
        self.push_boxed::<&Library>(self.keep(metatable, library.into()));
        self.push(metatable);
        self.set_metatable(-2);
        (self.top(), metatable)
    }

    /// The C data that a metamethod with one receiver, such as `__index`, is called on.
    #[inline(always)]
    pub fn own_data(&self) -> Data<'_, Self> {
        // SAFETY: scripts cannot reach the metamethod, so only Lua calls it, on a userdata of its tag.
        Data::new(*self, 1, unsafe { &*self.to_userdata(1).cast() })
    }

    /// Like [`Lua::own_data`], for a library.
    #[inline(always)]
    pub fn own_library(&self) -> &Library {
        // SAFETY: as in `own_data`.
        unsafe { *self.to_userdata(1).cast() }
    }

    /// Like [`Lua::own_data`], for a type.
    #[inline(always)]
    pub fn own_type(&self) -> TypeRef<'_> {
        // SAFETY: as in `own_data`.
        unsafe { *self.to_userdata(1).cast() }
    }
}
