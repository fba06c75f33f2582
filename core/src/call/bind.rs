//! From an address and a signature to a function.

#![allow(unsafe_code)]

use std::sync::Arc;

use super::{format, jumps, status, variadic};
use crate::convert::abroad::check_function;
use crate::convert::address_of;
use crate::entity::Declaration;
use crate::host::{Arguments, Fact, Host, mismatch};
use crate::memory::{Data, callback};
use crate::process::{Code, Encoding, Pin};
use crate::shape::{Form, Namespace, Plan, Shape};
use crate::types::{Kind, Type};
use crate::value::{Binding, Function, Inline, Names, Resource, Role};
use crate::{Result, bail};

/// Choices made when a function is bound.
pub struct Options<H: Host> {
    /// Whether other threads may run during a call. The default is the library's.
    pub blocking: Option<bool>,
    /// The result that means failure, whose cause is in `errno` or `GetLastError`; or a comparison with the result.
    pub fails_on: Option<H::Value>,
    /// The C function that frees the result.
    pub free: Option<H::Value>,
    /// The encoding of its text. The default is the library's.
    pub encoding: Option<Encoding>,
    /// What is asked for the address of a name that the library does not export.
    pub resolver: Option<H::Value>,
}

impl<H: Host> Default for Options<H> {
    fn default() -> Self {
        Self { blocking: None, fails_on: None, free: None, encoding: None, resolver: None }
    }
}

impl Function {
    /// Binds the function of type `shape` at `code`.
    pub(crate) fn bind<H: Host>(
        host: H,
        shape: &Shape,
        code: Code,
        names: Names,
        options: &Options<H>,
    ) -> Result<Arc<Self>> {
        Self::bind_inline(host, shape, (code, None), names, options)
    }

    /// The function that code in a header calls as `global`.
    pub(crate) fn named(shape: &Shape, code: Code, global: &Declaration) -> Result<Self> {
        let names = Names { name: Some(global.name.clone()), symbol: global.symbol.clone(), origin: None };
        jumps::refuse(&names)?;
        Self::new(shape, code, Binding { names, fails_on: None, encoding: None, free: None })
    }

    /// Like [`Function::bind`]. With `inline`, only C calls the code, and a script runs that.
    pub(crate) fn bind_inline<H: Host>(
        host: H,
        shape: &Shape,
        (code, inline): (Code, Option<Arc<dyn Inline>>),
        names: Names,
        options: &Options<H>,
    ) -> Result<Arc<Self>> {
        jumps::refuse(&names)?;
        let label = names.name.clone().unwrap_or_else(|| shape.to_string().into());
        // Its first argument is the code page of its text.
        let encoding = options.encoding.or((&*label == "MultiByteToWideChar").then_some(Encoding::Utf8));
        let shape = match (encoding, shape.ty().kind()) {
            (Some(encoding), Kind::Function(signature)) => shape
                .namespace()
                .shape(&Type::new(Kind::Function(signature.with_encoding(encoding.name()).into()))),
            _ => shape,
        };
        let plan = shape.plan().map_err(|error| error.at(&label))?;
        let fails_on =
            options.fails_on.map(|value| status::failure(host, plan.result.shape(), value)).transpose();
        let fails_on = fails_on.map_err(|error| error.at(format_args!("{label}: fails_on")))?;
        let free = options.free.map(|value| deallocator(host, plan, value)).transpose();
        let free = free.map_err(|error| error.at(format_args!("{label}: free")))?;
        let mut function =
            Self::new(shape, code, Binding { names, fails_on, encoding, free })?.with_inline(inline);
        function.format = function.format.or_else(|| format::by_name(function.name()?, function.signature()));
        function.sentinel = function.sentinel.or_else(|| variadic::sentinel_by_name(function.name()?));
        if function.fails_on().is_some() {
            function.plain_count = usize::MAX;
        }
        function.state_blocking(options.blocking);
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
        let address = address_of(host, pointer)?;
        if address == 0 {
            bail!(Value, "cannot make a function from NULL");
        }
        let fact = host.inspect(pointer)?;
        let abroad = match fact {
            Fact::Function(function) => Some(function.shape()).filter(|own| own.is_remote),
            Fact::Object(object) => object.helper().map(|_| object.target()),
            _ => None,
        };
        // In a helper, the signature is read for that process.
        let namespace = abroad.map_or(namespace, |own| own.namespace().root());
        // Bound in the library that holds the code, it stops working when that is unloaded.
        let own = match fact {
            Fact::Function(function) => Some(function.namespace()),
            Fact::Object(object) => Some(object.shape().namespace()).filter(|own| own.holds(address)),
            _ => None,
        };
        let found = Namespace::all_at(&namespace.process, address).into_iter().next();
        let home = own
            .filter(|own| own.policy == namespace.policy && own.gate.is_open())
            .or(found.as_deref())
            .unwrap_or(namespace);
        let (prototype, shape) = namespace.signature(host, signature)?;
        let shape = if std::ptr::eq(home, namespace) { shape } else { home.adopt(shape.into())?.shape };
        Self::bind_address(host, shape, address, Names { name: prototype.name, ..Names::default() }, options)
    }

    /// Binds an `address` that a script gave.
    pub(crate) fn bind_address<H: Host>(
        host: H,
        shape: &Shape,
        address: usize,
        names: Names,
        options: &Options<H>,
    ) -> Result<Arc<Self>> {
        check_loaded(shape, address)?;
        // SAFETY: whoever loads a library promises that its scripts' signatures are true.
        Self::bind(host, shape, unsafe { Code::new(address) }, names, options)
    }
}

/// What a script's `resolver` gives for `symbol`, a function of type `shape`, unless that is NULL.
pub(crate) fn ask_resolver<H: Host>(
    host: H,
    resolver: H::Value,
    symbol: &str,
    shape: &Shape,
) -> Result<Option<Code>> {
    let found = host.invoke(resolver, &[host.borrow(&host.new_text(symbol.as_bytes())?)])?;
    let checked = match host.inspect(host.borrow(&found))? {
        Fact::Function(function) => check_function(function.shape(), shape),
        Fact::Object(object) if object.role() == Role::Pointer => check_function(object.target(), shape),
        _ => Ok(()),
    };
    let address = checked.and_then(|()| address_of(host, host.borrow(&found)));
    let address = address.map_err(|error| error.at("the resolver's result"))?;
    check_loaded(shape, address)?;
    // SAFETY: whoever loads a library promises that its scripts' signatures are true.
    Ok((address != 0).then(|| unsafe { Code::new(address) }))
}

#[inline]
pub(super) fn check_loaded(function: &Shape, address: usize) -> Result<()> {
    function.process().unloaded_at(address).map_or(Ok(()), |library| {
        bail!(Lifetime, "the function at {address:#x} was in {library}, which was unloaded")
    })
}

fn deallocator<H: Host>(host: H, plan: &Plan, value: H::Value) -> Result<Arc<Function>> {
    let Fact::Function(free) = host.inspect(value)? else {
        return Err(mismatch(host, "a C function", value));
    };
    free.check_destructor()?;
    check_function(free.shape(), plan.result.shape())?;
    if !plan.result.shape().form.is_pointer()
        && !plan.outputs().any(|slot| slot.shape().inner().form.is_pointer())
    {
        bail!(Type, "the function gives no pointer to free");
    }
    Function::bind_inline(
        host,
        free.shape(),
        (free.code, free.inline.clone()),
        free.names(),
        &Options { blocking: free.blocking(), ..Options::default() },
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
        let (function, is_pointer) = (self.shape().inner(), self.role() == Role::Pointer);
        let access = self.access(0, if is_pointer { 0 } else { self.size()? })?;
        let address = if is_pointer { self.address() } else { access.site().read_address() };
        if address == 0 {
            bail!(Value, "this '{}' is NULL", self.ty());
        }
        let only = (args.count() == 1).then(|| Data::within(&self.host, args.get(0))).flatten();
        if let Some(only) =
            only.filter(|only| only.region().is_some_and(|region| region.resource == Resource::Guarded))
            && let Some(left) = super::com::reference::before_raw_call(only, address)?
        {
            return Ok(self.host.one_result(left));
        }
        // The gate of its type's library guards only that library's own code.
        let is_guarded = function.namespace().holds(address)
            || (is_pointer && self.region().is_some_and(|region| region.resource == Resource::Callback));
        let _pin = (!is_guarded).then(|| Pin::new(function.process(), address, true));
        check_loaded(function, address)?;
        // SAFETY: whoever loads a library promises that its scripts' declarations and casts are true.
        let code = unsafe { Code::new(address) };
        let plan = function.plan()?;
        callback::lending(self, || {
            Function::lend(function, plan, code, |function| function.call(self.host, args))
        })
    }
}
