//! callbridge for Rust programs: the scripts' rules, over a small dynamic [`Value`].
//!
//! ```
//! use callbridge_core::rust::{Library, Value};
//!
//! # fn main() -> callbridge_core::Result<()> {
//! // SAFETY: the C library is sound to load, and these declarations are true.
//! let c = unsafe { Library::load("c")? };
//! c.declare("typedef struct { int quot, rem; } div_t; div_t div(int, int); int abs(int);")?;
//! assert_eq!(c.get("div")?.call(&[7.into(), 2.into()])?.field("rem")?, Value::from(1));
//! assert!(c.get("abs")?.call(&[(1_i64 << 40).into()]).is_err());
//! # Ok(())
//! # }
//! ```
//!
//! Values are counted references, so C memory that points to itself in a cycle is not freed.

#![allow(unsafe_code)]

mod control;
mod host;
mod value;

use std::ffi::OsStr;

use host::{Handle, Rust};
pub use value::{Callable, Cell, Terminated, Value};

use crate::attributes::Attributes;
use crate::library::{self, Options};
use crate::process::Origin;
use crate::shape::{Step, TypeRef};
use crate::{Result, bail, call, callback, data};

/// A loaded library with its declarations.
pub struct Library(library::Library);

impl Library {
    /// Loads a library by its path or bare name.
    ///
    /// # Safety
    ///
    /// Loading runs the library's initialisers. Whatever is then declared or cast must be true of
    /// the C code, which must itself be sound: nothing can check that.
    pub unsafe fn load(name: impl AsRef<OsStr>) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::open(&Origin::One(name.as_ref().into()), &Options::default()) }
    }

    /// Loads a library with options.
    ///
    /// # Safety
    ///
    /// As for [`Library::load`].
    pub unsafe fn open(origin: &Origin, options: &Options) -> Result<Self> {
        library::Library::open(origin, options).map(Self)
    }

    /// The library as the bindings see it.
    pub fn inner(&self) -> &library::Library {
        &self.0
    }

    /// Reads C declarations.
    pub fn declare(&self, text: &str) -> Result<()> {
        self.0.namespace().apply(Step::Declare(text.into()))
    }

    /// Reads a header.
    pub fn include(&self, header: impl AsRef<OsStr>) -> Result<()> {
        self.0.namespace().apply(Step::Include(header.as_ref().into()))
    }

    /// Binds a function by its prototype, or by a name that was declared.
    pub fn func(&self, prototype: &str) -> Result<Value> {
        let prototype = Value::from(prototype);
        self.0.func(Rust, Handle::of(&prototype), None, &call::Options::default()).map(Value::Function)
    }

    /// Binds a function by its name or ordinal, and a signature such as `int stdcall(int, int)`.
    pub fn func_as(&self, name: impl Into<Value>, signature: &str) -> Result<Value> {
        let (name, signature) = (name.into(), Value::from(signature));
        self.0
            .func(Rust, Handle::of(&name), Some(Handle::of(&signature)), &call::Options::default())
            .map(Value::Function)
    }

    /// An exported variable, whose contents are its field `value`.
    pub fn var(&self, name: &str, ty: &str) -> Result<Value> {
        self.0.var(Rust, name, Some(Handle::of(&ty.into())))
    }

    /// A declared function, type or constant, or the value of a declared variable.
    pub fn get(&self, name: &str) -> Result<Value> {
        let attributes = Attributes {
            host: Rust,
            library: &self.0,
            values: None,
            variables: Handle::of(&Value::Null),
            resolver: None,
        };
        attributes.get(Handle::of(&name.into()), |_| {
            bail!(Type, "the macro '{name}' must be called; run it with call_macro")
        })
    }

    /// Runs a function-like macro.
    pub fn call_macro(&self, name: &str, args: &[Value]) -> Result<Value> {
        self.0.macro_named(&name.into()).call(Rust, args, || None)
    }

    /// Reads a type in this library's declarations.
    pub fn ty(&self, text: &str) -> Result<TypeRef<'_>> {
        self.0.namespace().parse_type(text.as_bytes())
    }

    /// Owned, zeroed memory, filled from `init`.
    #[expect(clippy::new_ret_no_self, reason = "it has this name in every language")]
    pub fn new(&self, ty: &str, init: Option<&Value>) -> Result<Value> {
        data::new(Rust, self.0.namespace().read_type(ty.as_bytes())?.get(), init.map(Handle::of))
    }

    /// The C cast.
    pub fn cast(&self, ty: &str, value: &Value) -> Result<Value> {
        data::cast(Rust, self.0.namespace().read_type(ty.as_bytes())?.get(), Handle::of(value))
    }

    /// A C function pointer that runs a [`Value::callable`]. Once C has it, it lives until it is freed.
    pub fn callback(&self, ty: &str, function: &Value) -> Result<Value> {
        self.callback_with(ty, function, None, false)
    }

    /// Like [`Library::callback`]. When the closure fails, C gets `error` in place of zero, or with `unwind` is
    /// left at once, as by `longjmp`.
    pub fn callback_with(
        &self,
        ty: &str,
        function: &Value,
        error: Option<&Value>,
        unwind: bool,
    ) -> Result<Value> {
        let options = callback::Options { error: error.map(Handle::of), unwind };
        callback::new(Rust, self.ty(ty)?, Handle::of(function), &options)
    }

    /// An object of the class `ty`, whose virtual methods are the closures in the [`Value::map`] `methods`.
    pub fn implement(&self, ty: &str, methods: &Value) -> Result<Value> {
        crate::implement::implement(Rust, self.ty(ty)?, Handle::of(methods))
    }

    /// A `void *` that stands for `subject`, and keeps it alive. [`Value::from_handle`] gives it back.
    pub fn handle(&self, subject: &Value) -> Result<Value> {
        data::handle(Rust, self.0.namespace(), Handle::of(subject))
    }

    /// Unloads the library, and gives `false` if something else still holds it.
    pub fn unload(&self) -> Result<bool> {
        self.0.unload(Rust)
    }
}
