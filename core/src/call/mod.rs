//! Calling C. A plan is made once, when a function is bound, and run on each call.
//!
//! Arguments convert straight into a frame on the stack. Scalars, strings and pointers need no
//! allocation, lock or look-up.

mod format;
mod frame;
mod held;
mod map;
mod plain;
mod plan;
mod raw;
mod results;
mod run;
mod thread;
mod variadic;

use std::ptr::NonNull;
use std::sync::Arc;

pub use map::map;
pub use plain::ROUTES;
pub(crate) use plan::{Plan, Slot};
pub use raw::{Given, RawCall, RawResult};
pub(crate) use thread::{Thread, keeping_errno};
pub use thread::{errno, last_error, set_errno, set_last_error, thread_id};
pub use variadic::va_arg;

use crate::convert::{self, Integer, mismatch};
use crate::host::{Arguments, Fact, Host};
use crate::memory::{self, Data, Role};
use crate::shape::{Form, Namespace, Shape, ShapePtr};
use crate::types::{Direction, Format, Name, Signature};
use crate::{Error, Result, bail, error};

/// A C function with its signature, ready to call.
pub struct Function {
    plan: NonNull<Plan>,
    code: usize,
    shape: ShapePtr,
    blocking: bool,
    /// The number of arguments, if shortcuts alone can make a call; else `usize::MAX`.
    plain_count: usize,
    namespace: NonNull<Namespace>,
    format: Option<Format>,
    binding: Option<Box<Binding>>,
}

// SAFETY: `plan` and `namespace` stand for references to `Sync` values that live as long as `shape`.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

/// What a function has that a bare function pointer does not.
struct Binding {
    names: Names,
    /// The result that means failure.
    fails_on: Option<Integer>,
    free: Option<Arc<Function>>,
    _namespace: Arc<Namespace>,
}

/// What a function is known by.
#[derive(Clone, Default)]
pub struct Names {
    /// Its name in C.
    pub name: Option<Name>,
    /// What its library was asked for: a symbol, or `#` and an ordinal.
    pub symbol: Option<Name>,
    /// Where its declaration came from, for people.
    pub origin: Option<String>,
}

/// Choices made when a function is bound.
pub struct Options<H: Host> {
    /// Whether other threads may run during a call. The default is the library's.
    pub blocking: Option<bool>,
    /// The result that means failure, and raises the error that `errno` or `GetLastError` gives.
    pub fails_on: Option<H::Value>,
    /// The C function that frees the result.
    pub free: Option<H::Value>,
}

impl<H: Host> Default for Options<H> {
    fn default() -> Self {
        Self { blocking: None, fails_on: None, free: None }
    }
}

impl Function {
    /// The function at `code`. It must not outlive the namespace of `shape`.
    #[inline]
    fn transient(shape: &Shape, code: usize) -> Result<Self> {
        Ok(Self::with_plan(shape, shape.plan()?, code))
    }

    /// The function at `code`, called by `plan`. It must outlive neither that nor the namespace.
    #[inline(always)]
    fn with_plan(shape: &Shape, plan: &Plan, code: usize) -> Self {
        let (blocking, format) = (shape.namespace().blocking, plan.signature.format);
        Self {
            plan: plan.into(),
            code,
            shape: ShapePtr::new(shape),
            blocking,
            plain_count: if plan.is_plain { plan.arguments.len() } else { usize::MAX },
            namespace: shape.namespace().into(),
            format,
            binding: None,
        }
    }

    /// Binds the function of type `shape` at `code`.
    pub fn bind<H: Host>(
        host: H,
        shape: &Shape,
        code: usize,
        names: Names,
        options: &Options<H>,
    ) -> Result<Arc<Self>> {
        let label = names.name.clone().unwrap_or_else(|| shape.to_string().into());
        let mut function = Self::transient(shape, code).map_err(|error| error.at(&label))?;
        let plan = function.plan();
        let fails_on =
            options.fails_on.map(|value| failure_value(host, plan.result.shape(), value)).transpose();
        let fails_on = fails_on.map_err(|error| error.at(format_args!("{label}: fails_on")))?;
        let free = options.free.map(|value| deallocator(host, plan, value)).transpose();
        let free = free.map_err(|error| error.at(format_args!("{label}: free")))?;
        function.format =
            function.format.or_else(|| format::by_name(names.name.as_deref()?, function.signature()));
        if fails_on.is_some() {
            function.plain_count = usize::MAX;
        }
        function.blocking = options.blocking.unwrap_or(function.blocking);
        let _namespace = shape.namespace().share();
        function.binding = Some(Box::new(Binding { names, fails_on, free, _namespace }));
        Ok(Arc::new(function))
    }

    /// Binds the function pointer or address `pointer` with a `signature`, as C text or a type.
    pub fn at_address<H: Host>(
        host: H,
        namespace: &Namespace,
        pointer: H::Value,
        signature: H::Value,
        options: &Options<H>,
    ) -> Result<Arc<Self>> {
        let code = memory::address_of(host, pointer)?;
        if code == 0 {
            bail!(Value, "cannot make a function from NULL");
        }
        // Bound in the pointer's own library, it stops working when that is unloaded.
        let home = match host.inspect(pointer)? {
            Fact::Function(function) => function.namespace(),
            _ => namespace,
        };
        let (prototype, shape) = namespace.signature(host, signature)?;
        let shape = if std::ptr::eq(home, namespace) { shape } else { home.adopt(shape.into())?.shape };
        Self::bind(host, shape, code, Names { name: prototype.name, ..Names::default() }, options)
    }

    #[inline(always)]
    fn plan(&self) -> &Plan {
        // SAFETY: the plan belongs to the shape, whose namespace outlives this function.
        unsafe { self.plan.as_ref() }
    }

    /// Its type.
    #[inline(always)]
    pub fn shape(&self) -> &Shape {
        self.shape.get()
    }

    #[inline(always)]
    fn namespace(&self) -> &Namespace {
        // SAFETY: it is the shape's, one load nearer.
        unsafe { self.namespace.as_ref() }
    }

    /// Its signature.
    pub fn signature(&self) -> &Signature {
        &self.plan().signature
    }

    /// Its name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.binding.as_ref()?.names.name.as_deref()
    }

    /// What its library was asked for: a symbol, or `#` and an ordinal.
    pub fn symbol(&self) -> Option<&str> {
        self.binding.as_ref()?.names.symbol.as_deref()
    }

    /// Where its declaration came from, for people.
    pub fn origin(&self) -> Option<&str> {
        self.binding.as_ref()?.names.origin.as_deref()
    }

    /// Its C prototype.
    pub fn prototype(&self) -> String {
        self.shape().ty().declaration(self.name().unwrap_or(""))
    }

    /// Its prototype and where that came from, as help for people.
    pub fn help(&self) -> String {
        let library = Some(&self.namespace().name).filter(|name| !name.is_empty());
        let library = library.map(|name| format!("\n\nA C function in {name}.")).unwrap_or_default();
        let origin = self.origin().map(|origin| format!("\nDeclared in {origin}.")).unwrap_or_default();
        format!("{}{library}{origin}", self.prototype())
    }

    /// Its address, unless its library was unloaded.
    pub fn address(&self) -> Result<usize> {
        if self.namespace().gate.is_open() { Ok(self.code) } else { Err(self.unloaded()) }
    }

    /// Whether other threads may run during a call.
    pub fn is_blocking(&self) -> bool {
        self.blocking
    }

    /// The result that means failure.
    #[inline]
    pub fn fails_on(&self) -> Option<Integer> {
        self.binding.as_ref()?.fails_on
    }

    /// The function that frees its result.
    #[inline]
    pub fn free(&self) -> Option<&Arc<Function>> {
        self.binding.as_ref()?.free.as_ref()
    }

    /// Checks that it can be called with just a pointer.
    pub(crate) fn check_destructor(&self) -> Result<()> {
        match &self.plan().arguments[..] {
            [only] if only.shape().form.is_pointer() && only.direction == Direction::In => Ok(()),
            _ => bail!(Type, "a destructor takes one pointer, unlike '{}'", self.prototype()),
        }
    }

    /// How messages name it.
    fn label(&self) -> String {
        self.name().map_or_else(|| format!("function '{}'", self.shape()), |name| format!("{name}()"))
    }

    #[cold]
    fn unloaded(&self) -> Error {
        error!(Lifetime, "{}: its library {} was unloaded", self.label(), self.namespace().name)
    }
}

/// The value of a result of type `shape` that `value` stands for.
fn failure_value<H: Host>(host: H, shape: &Shape, value: H::Value) -> Result<Integer> {
    let (width, signed) = match shape.form {
        Form::Pointer | Form::Text => return Ok((memory::address_of(host, value)? as u128).into()),
        Form::Bool => (1, false),
        form => form
            .integer()
            .ok_or_else(|| error!(Type, "only an integer or a pointer can mean failure, not '{shape}'"))?,
    };
    let integer = match host.inspect(value)? {
        Fact::Bool(value) => i64::from(value).into(),
        _ => convert::whole_number(host, value)?.ok_or_else(|| mismatch(host, "an integer", value))?,
    };
    // A negative one stands for C's `(size_t) -1`.
    if !integer.fits(width, signed || integer.is_negative()) {
        bail!(Overflow, "'{shape}' is never {integer}");
    }
    Ok(Integer::wrapped(integer.bits(), width, signed))
}

fn deallocator<H: Host>(host: H, plan: &Plan, value: H::Value) -> Result<Arc<Function>> {
    let Fact::Function(free) = host.inspect(value)? else {
        return Err(mismatch(host, "a C function", value));
    };
    free.check_destructor()?;
    if !plan.result.shape().form.is_pointer()
        && !plan.outputs().any(|slot| slot.shape().inner().form.is_pointer())
    {
        bail!(Type, "the function gives no pointer to free");
    }
    let names = free.binding.as_ref().map(|binding| binding.names.clone()).unwrap_or_default();
    Function::bind(
        host,
        free.shape(),
        free.code,
        names,
        &Options { blocking: Some(free.blocking), ..Options::default() },
    )
}

impl<H: Host> Data<'_, H> {
    /// Whether it is a function pointer, or a box or variable that holds one.
    pub fn is_callable(self) -> bool {
        self.role() != Role::Array && self.shape().inner().form == Form::Function
    }

    /// Calls a function pointer.
    pub fn call(self, args: impl Arguments<H>) -> Result<H::Results> {
        if !self.is_callable() {
            bail!(Type, "'{}' is not a function pointer", self.ty());
        }
        let access = self.access(0, 0)?;
        let code = if self.role() == Role::Pointer { self.address() } else { access.place.read() };
        if code == 0 {
            bail!(Value, "this '{}' is NULL", self.ty());
        }
        Function::transient(self.shape().inner(), code)?.call(self.host(), args)
    }
}
