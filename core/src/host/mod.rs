//! What a language binding gives the core.
//!
//! The binding reports facts and the core decides. A range check or an error text in a binding is
//! in the wrong place.
//!
//! C memory lives inside script objects, and what it keeps alive is held by script references
//! ([`Host::set_link`]). So the script's own collector frees it, cycles included.

mod containers;
mod control;
mod fact;
mod mismatch;

use std::ptr::NonNull;
use std::sync::Arc;

pub use containers::Containers;
pub use control::{Control, Deferred, Entry, Verdict};
pub(crate) use control::{Numbers, Replay};
pub use fact::{Buffer, Fact, Item, Text, TextKind};
pub use mismatch::mismatch;
pub(crate) use mismatch::type_mismatch;

use crate::Result;
use crate::gate::Threading;
use crate::shape::{Method, Shape, TypeRef};
use crate::value::{Function, Integer, Object};

/// How a new [`Object`] relates to the memory that it shows.
#[derive(Clone, Copy)]
pub enum Ownership<V> {
    /// C owns the memory.
    Foreign,
    /// It keeps the owner of this object alive: the object itself, or what that is a view of.
    View(V),
    /// It is an owner.
    Owner,
    /// It is an owner, and the host must call [`Data::finalize`] and then [`Data::release`] when
    /// it is collected. It holds so many bytes outside the script's heap.
    ///
    /// [`Data::finalize`]: crate::memory::Data::finalize
    /// [`Data::release`]: crate::memory::Data::release
    Finalized(usize),
}

/// The arguments of a call, wherever the host keeps them.
pub trait Arguments<H: Host>: Copy {
    /// How many there are.
    fn count(self) -> usize;
    /// The one at `index`, which is below the count.
    fn get(self, index: usize) -> H::Value;
}

impl<H: Host> Arguments<H> for &[H::Value] {
    #[inline(always)]
    fn count(self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn get(self, index: usize) -> H::Value {
        self[index]
    }
}

/// How a binding refers to its script's values.
pub trait Values: Threading + Copy + 'static {
    /// A borrowed script value.
    type Value: Copy;

    /// A script value that the core made or fetched. It lives at least until it is dropped, or the
    /// enclosing `each_item`, `each_entry`, `scoped` or `enter` step ends.
    type Owned;
}

/// A scripting language. A value of this type is proof that the thread may use the interpreter. A binding
/// makes one for each core operation, so what a probe finds is borrowed from it.
///
/// # Safety
///
/// A [`Values::Value`], and all that a probe borrows from it, must stay valid and in place until the
/// core operation that it was given to returns; if it came from [`Host::borrow`], for as long as
/// the owned value lives. [`Threading::EXCLUSIVE`] and [`Host::allocate`] must keep their promises.
#[allow(unsafe_code)]
pub unsafe trait Host: Control + Containers {
    /// What a call gives back: no value, one or several.
    type Results;
    /// Keeps a [`Buffer`] in place.
    type View;

    /// Whether `3.0` counts as an integer.
    const WHOLE_FLOATS_ARE_INTEGERS: bool;
    /// The largest allocation to keep inside a script object. Larger ones can be freed early.
    const INLINE_LIMIT: usize;

    /// Whether a script's methods know their object. If not, they take it as their first argument.
    const BINDS_METHODS: bool = true;

    /// The value as an integer, if it plainly is one. This probe and the next three are shortcuts
    /// for [`Host::inspect`]: they run no script code and may give `None` in rare cases.
    fn int(self, value: Self::Value) -> Option<i64>;
    /// The value as a floating number, if it plainly is one.
    fn float(self, value: Self::Value) -> Option<f64>;
    /// The value as a string, if it plainly is one.
    fn text(&self, value: Self::Value) -> Option<Text<'_>>;
    /// The value as C data. This probe never misses.
    fn object(&self, value: Self::Value) -> Option<&Object>;
    /// Whether the value is `None` or `nil`.
    fn is_null(self, value: Self::Value) -> bool {
        matches!(self.inspect(value), Ok(Fact::Null))
    }
    /// What the value is.
    fn inspect(&self, value: Self::Value) -> Result<Fact<'_>>;
    /// The name of the value's type, for messages.
    fn type_name(self, value: Self::Value) -> String;
    /// The name that a [`Fact::Path`] stands for.
    fn path(self, value: Self::Value) -> Result<std::path::PathBuf> {
        Err(mismatch(self, "a path", value))
    }
    /// The memory of an opaque object among the [`Fact::Other`], such as another module's userdata.
    fn payload(self, _value: Self::Value) -> Option<usize> {
        None
    }

    /// Whether a boxed number equals a plain one, in the script code that is running.
    fn compares_boxes(self) -> bool {
        false
    }

    /// The number that a script's own UUID has.
    fn uuid(self, _value: Self::Value) -> Option<u128> {
        None
    }
    /// The function that a script's `object` has under `name`.
    fn method_of(self, object: Self::Value, name: &str) -> Result<Option<Self::Owned>>;
    /// The width that [`Host::new_constant`] was given, if that made the value.
    fn constant_width(self, _value: Self::Value) -> Option<u32> {
        None
    }
    /// The memory of a [`Fact::Buffer`], valid while the view lives.
    fn buffer(&self, value: Self::Value) -> Result<(Buffer<'_>, Self::View)> {
        Err(crate::error!(Type, "a {} is no buffer", self.type_name(value)))
    }
    /// The memory of a buffer that needs no view to stay in place. A shortcut that may miss.
    fn plain_buffer(&self, _value: Self::Value) -> Option<Buffer<'_>> {
        None
    }
    /// A script object that keeps the memory of a [`Fact::Buffer`] in place.
    fn hold_buffer(self, value: Self::Value) -> Result<Self::Owned> {
        Ok(self.own(value))
    }
    /// Visits the items of a [`Fact::Sequence`] with their positions, from 0.
    fn each_item(self, value: Self::Value, visit: impl FnMut(usize, Self::Value) -> Result<()>)
    -> Result<()>;
    /// Whether `value` is a sequence of `most` items or fewer, and `accept` takes each. A shortcut that
    /// may miss: `accept` only probes, so no script code runs.
    #[inline(always)]
    fn all_items(
        self,
        value: Self::Value,
        most: usize,
        mut accept: impl FnMut(usize, Self::Value) -> bool,
    ) -> bool {
        if !matches!(self.inspect(value), Ok(Fact::Sequence(length)) if length <= most) {
            return false;
        }
        let mut all = true;
        let visit = |index, item| {
            all = all && index < most && accept(index, item);
            Ok(())
        };
        self.each_item(value, visit).is_ok() && all
    }
    /// Visits the keys and values of a [`Fact::Mapping`].
    fn each_entry(
        self,
        value: Self::Value,
        visit: impl FnMut(Self::Value, Self::Value) -> Result<()>,
    ) -> Result<()>;

    /// What a table of the binding's own holds under `key`. A host with no such tables remembers nothing.
    fn recall(self, _table: Self::Value, _key: Self::Value) -> Result<Option<Self::Owned>> {
        Ok(None)
    }
    /// Sets what [`Host::recall`] gives.
    fn remember(self, _table: Self::Value, _key: Self::Value, _value: Self::Value) -> Result<()> {
        Ok(())
    }

    /// Runs one step of a long loop. The values that it makes may be dropped afterwards.
    fn scoped(self, step: impl FnOnce() -> Result<()>) -> Result<()> {
        step()
    }

    /// Borrows an owned value.
    fn borrow(self, owned: &Self::Owned) -> Self::Value;
    /// Another reference to a borrowed value.
    fn own(self, value: Self::Value) -> Self::Owned;
    /// `None` or `nil`.
    fn null(self) -> Self::Owned;
    /// A boolean.
    fn new_bool(self, value: bool) -> Self::Owned;
    /// Whether [`Host::new_int`] holds this value exactly. All of 32 bits must fit.
    #[inline(always)]
    fn holds(_value: i64) -> bool {
        true
    }
    /// An integer.
    fn new_int(self, value: i64) -> Result<Self::Owned>;
    /// Any other integer, or `None` to have the core box it.
    fn new_wide(self, value: Integer) -> Result<Option<Self::Owned>>;
    /// An integer that also equals what its `width` bits are with the other sign, if the host can have one.
    fn new_constant(self, _value: i128, _width: u32) -> Result<Option<Self::Owned>> {
        Ok(None)
    }
    /// A floating number.
    fn new_float(self, value: f64) -> Result<Self::Owned>;
    /// A complex number, or `None` to have the core box it.
    fn new_complex(self, real: f64, imaginary: f64) -> Result<Option<Self::Owned>>;
    /// Text, from bytes that should be UTF-8.
    fn new_text(self, bytes: &[u8]) -> Result<Self::Owned>;
    /// Bytes.
    fn new_bytes(self, bytes: &[u8]) -> Result<Self::Owned>;
    /// A callable for a C function.
    fn new_function(self, function: Arc<Function>) -> Result<Self::Owned>;
    /// A callable for `method` with the C data `this` as its object. It keeps `this` alive, and so the method.
    fn bind_method(self, this: Self::Value, method: &Method) -> Result<Self::Owned>;
    /// What a script gets for a `method` of `this`: the same, unless its calls pass the object themselves.
    fn new_method(self, this: Self::Value, method: &Method) -> Result<Self::Owned> {
        self.bind_method(this, method)
    }
    /// A type object.
    fn new_type(self, ty: TypeRef<'_>) -> Result<Self::Owned>;
    /// The results of a `void` call.
    fn no_result(self) -> Self::Results;
    /// The results of a call that gives one value.
    fn one_result(self, value: Self::Owned) -> Self::Results;
    /// The value in the `results` that a call has just given, if it gives one.
    fn first_result(self, results: Self::Results) -> Self::Owned;
    /// The results of a call that gives several.
    fn many_results(self, values: impl ExactSizeIterator<Item = Self::Owned>) -> Result<Self::Results>;

    /// A script object with `size` bytes of room, aligned to 8, that never move. The core writes an
    /// [`Object`] at their start before it calls the host again. The script object must keep the
    /// namespace of `shape` alive.
    fn allocate(
        self,
        shape: &Shape,
        size: usize,
        ownership: Ownership<Self::Value>,
    ) -> Result<(Self::Owned, NonNull<u8>)>;
    /// The script object for a `view` of a record or an array, or for a stored pointer. It is what `make` gives, or one that still lives and
    /// [is the same](Object::is_same_view).
    #[inline(always)]
    fn view(self, _view: &Object, make: impl FnOnce() -> Result<Self::Owned>) -> Result<Self::Owned> {
        make()
    }

    /// What [`Host::set_link`] stored.
    fn link(self, holder: Option<Self::Value>, key: usize) -> Result<Option<Self::Owned>>;
    /// Makes the owner of `holder` keep `value` alive under `key`, in place of what it kept there.
    /// With no holder, the interpreter keeps it.
    fn set_link(self, holder: Option<Self::Value>, key: usize, value: Option<Self::Value>) -> Result<()>;
    /// Notes the handle that has `address`, without keeping it alive.
    fn note_handle(self, address: usize, handle: Self::Value) -> Result<()>;
    /// What the handle at `address` keeps under `key`, for as long as any script code can still reach that handle.
    fn handle_link(self, address: usize, key: usize) -> Result<Option<Self::Owned>>;
    /// Forgets a handle that is being released. A host that has weak tables need not.
    fn forget_handle(self, _address: usize) {}
    /// Raises what the user's Ctrl-C stands for, if it has come.
    fn check_interrupt(self) -> Result<()> {
        Ok(())
    }
    /// Runs `change` while no other thread is in here for the same owner.
    #[inline(always)]
    fn with_links<R>(self, _holder: Self::Value, change: impl FnOnce() -> R) -> R {
        change()
    }
}
