//! Rust as a host: the smallest complete binding, and a model for others.

use std::cell::UnsafeCell;
use std::convert::Infallible;
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use rustc_hash::FxHashMap;

use super::value::{Cell, Links, Value};
use crate::call::WithThis;
use crate::gate::Threading;
use crate::host::{Arguments, Containers, Fact, Host, Ownership, Text, TextKind, Values};
use crate::shape::{Kept, Method, Shape, TypeRef, lock};
use crate::value::{Function, Integer, Object};
use crate::{Result, error};

/// The links that no object holds.
static GLOBAL_LINKS: LazyLock<Arc<Links>> = LazyLock::new(Arc::default);

/// The links of each handle, by its address.
static HANDLES: LazyLock<Mutex<FxHashMap<usize, Weak<Links>>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Copy)]
pub(super) struct Rust;

/// The bits of a [`Value`], which own nothing. They stay valid when the value moves.
#[derive(Clone, Copy)]
pub(super) struct Handle(MaybeUninit<[u128; size_of::<Value>().div_ceil(16)]>);

impl Handle {
    pub fn of(value: &Value) -> Self {
        let mut bits = MaybeUninit::uninit();
        // SAFETY: the bits have room for a value, and are never dropped as one.
        unsafe { std::ptr::from_mut(&mut bits).cast::<Value>().copy_from(value, 1) };
        Self(bits)
    }

    pub fn get(&self) -> &Value {
        // SAFETY: `of` put a value there, whose original outlives the core operation.
        unsafe { &*self.0.as_ptr().cast() }
    }

    fn owner(&self) -> Option<&Arc<Cell>> {
        if let Value::Data(cell) = self.get() { Some(cell.owner.as_ref().unwrap_or(cell)) } else { None }
    }
}

impl Rust {
    /// Lets a borrow of what a value points to outlive the handle that led to it.
    fn lasting<T: ?Sized>(&self, borrow: &T) -> &T {
        // SAFETY: it lies on the heap, where the original value keeps it for the core operation.
        unsafe { &*std::ptr::from_ref(borrow) }
    }
}

fn links(holder: Option<&Handle>) -> &Links {
    holder.and_then(Handle::owner).map_or(&GLOBAL_LINKS, |owner| &owner.links)
}

impl Arguments<Rust> for &[Value] {
    fn count(self) -> usize {
        self.len()
    }

    fn get(self, index: usize) -> Handle {
        Handle::of(&self[index])
    }
}

impl Values for Rust {
    type Value = Handle;
    type Owned = Value;
}

impl Threading for Rust {
    const EXCLUSIVE: bool = false;
}

impl Containers for Rust {
    fn new_list(self, count: usize, make: impl FnMut(usize) -> Result<Value>) -> Result<Value> {
        (0..count).map(make).collect::<Result<_>>().map(Value::List)
    }

    fn new_map<'n, T>(
        self,
        entries: impl IntoIterator<Item = (&'n str, T)>,
        mut make: impl FnMut(T) -> Result<Value>,
    ) -> Result<Value> {
        let pairs = entries.into_iter().map(|(name, subject)| Ok((name.into(), make(subject)?)));
        pairs.collect::<Result<_>>().map(Value::Map)
    }
}

// SAFETY: values are immutable and counted, so what a handle reaches stays in place while they live.
unsafe impl Host for Rust {
    type Results = Value;
    type View = Infallible;

    const WHOLE_FLOATS_ARE_INTEGERS: bool = false;
    const INLINE_LIMIT: usize = 256;

    fn int(self, value: Handle) -> Option<i64> {
        value.get().as_i64()
    }

    fn float(self, value: Handle) -> Option<f64> {
        if let Value::Float(float) = value.get() { Some(*float) } else { None }
    }

    fn text(&self, value: Handle) -> Option<Text<'_>> {
        if let Ok(Fact::Text(text)) = self.inspect(value) { Some(text) } else { None }
    }

    fn object(&self, value: Handle) -> Option<&Object> {
        if let Value::Data(cell) = value.get() { Some(self.lasting(cell.object())) } else { None }
    }

    fn inspect(&self, value: Handle) -> Result<Fact<'_>> {
        Ok(match value.get() {
            Value::Null => Fact::Null,
            Value::Bool(value) => Fact::Bool(*value),
            Value::Int(value) => Fact::Int(*value),
            Value::Float(value) => Fact::Float(*value),
            Value::Complex(real, imaginary) => Fact::Complex(*real, *imaginary),
            Value::Text(text) => {
                Fact::Text(Text { bytes: self.lasting(text.bytes()), kind: TextKind::Unicode })
            }
            Value::Bytes(text) => {
                Fact::Text(Text { bytes: self.lasting(text.bytes()), kind: TextKind::Bytes })
            }
            Value::List(items) => Fact::Sequence(items.len()),
            Value::Map(_) => Fact::Mapping,
            Value::Data(cell) => Fact::Object(self.lasting(cell.object())),
            Value::Function(function) => Fact::Function(self.lasting(&**function)),
            Value::Type(ty) => {
                Fact::Type(TypeRef { shape: self.lasting(ty.get().shape), length: ty.get().length })
            }
            Value::Callable(_) => Fact::Callable,
        })
    }

    fn type_name(self, value: Handle) -> String {
        let name = match value.get() {
            Value::Null => "null",
            Value::Bool(_) => "bool",
            Value::Int(_) => "integer",
            Value::Float(_) => "float",
            Value::Complex(..) => "complex",
            Value::Text(_) => "text",
            Value::Bytes(_) => "bytes",
            Value::List(_) => "list",
            Value::Map(_) => "map",
            Value::Callable(_) => "closure",
            Value::Data(_) | Value::Function(_) | Value::Type(_) => "C object",
        };
        name.into()
    }

    fn each_item(self, value: Handle, mut visit: impl FnMut(usize, Handle) -> Result<()>) -> Result<()> {
        let Value::List(items) = value.get() else { return Ok(()) };
        items.iter().enumerate().try_for_each(|(index, item)| visit(index, Handle::of(item)))
    }

    fn each_entry(self, value: Handle, mut visit: impl FnMut(Handle, Handle) -> Result<()>) -> Result<()> {
        let Value::Map(fields) = value.get() else { return Ok(()) };
        fields.iter().try_for_each(|(key, value)| visit(Handle::of(key), Handle::of(value)))
    }

    fn borrow(self, owned: &Value) -> Handle {
        Handle::of(owned)
    }

    fn own(self, value: Handle) -> Value {
        value.get().clone()
    }

    fn null(self) -> Value {
        Value::Null
    }

    fn new_bool(self, value: bool) -> Value {
        value.into()
    }

    fn new_int(self, value: i64) -> Result<Value> {
        Ok(value.into())
    }

    fn new_wide(self, value: Integer) -> Result<Option<Value>> {
        Ok(Some(Value::Int(value)))
    }

    fn new_float(self, value: f64) -> Result<Value> {
        Ok(value.into())
    }

    fn new_complex(self, real: f64, imaginary: f64) -> Result<Option<Value>> {
        Ok(Some(Value::Complex(real, imaginary)))
    }

    fn new_text(self, bytes: &[u8]) -> Result<Value> {
        str::from_utf8(bytes)
            .map(Value::from)
            .map_err(|error| error!(Value, "the string is not UTF-8: {error}"))
    }

    fn new_bytes(self, bytes: &[u8]) -> Result<Value> {
        Ok(bytes.into())
    }

    fn new_function(self, function: Arc<Function>) -> Result<Value> {
        Ok(Value::Function(function))
    }

    fn bind_method(self, this: Handle, method: &Method) -> Result<Value> {
        let (this, method) = (self.own(this), Kept::new(method));
        Ok(Value::callable(move |args| method.get().call(self, WithThis(Handle::of(&this), args))))
    }

    fn method_of(self, object: Handle, name: &str) -> Result<Option<Value>> {
        let Value::Map(entries) = object.get() else { return Ok(None) };
        Ok(entries.iter().find(|(key, _)| key.as_str() == Some(name)).map(|(_, function)| function.clone()))
    }

    fn first_result(self, results: Value) -> Value {
        results
    }

    fn new_type(self, ty: TypeRef<'_>) -> Result<Value> {
        Ok(Value::Type(ty.to_owned()))
    }

    fn no_result(self) -> Value {
        Value::Null
    }

    fn one_result(self, value: Value) -> Value {
        value
    }

    fn many_results(self, values: impl ExactSizeIterator<Item = Value>) -> Result<Value> {
        Ok(Value::list(values))
    }

    fn allocate(
        self,
        shape: &Shape,
        size: usize,
        ownership: Ownership<Handle>,
    ) -> Result<(Value, NonNull<u8>)> {
        let cell = Arc::new(Cell {
            room: (0..size.div_ceil(8)).map(|_| UnsafeCell::new(MaybeUninit::uninit())).collect(),
            owner: if let Ownership::View(of) = ownership { of.owner().cloned() } else { None },
            links: Arc::default(),
            changing_links: Mutex::default(),
            is_finalized: matches!(ownership, Ownership::Finalized(_)),
            _namespace: shape.namespace().share(),
        });
        let room = NonNull::from(&*cell.room).cast();
        Ok((Value::Data(cell), room))
    }

    fn link(self, holder: Option<Handle>, key: usize) -> Result<Option<Value>> {
        Ok(lock(links(holder.as_ref())).get(&key).cloned())
    }

    fn set_link(self, holder: Option<Handle>, key: usize, value: Option<Handle>) -> Result<()> {
        // Named, so that it is dropped after the lock: that may run a destructor.
        let _old = match value {
            Some(value) => lock(links(holder.as_ref())).insert(key, self.own(value)),
            None => lock(links(holder.as_ref())).remove(&key),
        };
        Ok(())
    }

    fn note_handle(self, address: usize, handle: Handle) -> Result<()> {
        let handles = &mut lock(&HANDLES);
        if handles.len() == handles.capacity() {
            handles.retain(|_, links| links.strong_count() > 0);
        }
        handles.extend(handle.owner().map(|owner| (address, Arc::downgrade(&owner.links))));
        Ok(())
    }

    fn handle_link(self, address: usize, key: usize) -> Result<Option<Value>> {
        let links = lock(&HANDLES).get(&address).and_then(Weak::upgrade);
        Ok(links.and_then(|links| lock(&links).get(&key).cloned()))
    }

    fn with_links<R>(self, holder: Handle, change: impl FnOnce() -> R) -> R {
        let _alone = holder.owner().map(|owner| lock(&owner.changing_links));
        change()
    }
}
