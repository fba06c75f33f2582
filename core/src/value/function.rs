//! A C function with its signature, ready to call.

use std::any::Any;
use std::sync::Arc;

use super::Failure;
use crate::gate::{Threading, Use};
use crate::process::{Code, Encoding, Pace};
use crate::shape::{Guise, Kept, Namespace, Plan, Shape};
use crate::types::{Direction, Format, Kind, Name, Signature, Type};
use crate::{Error, Result, bail, error};

/// A C function with its signature, ready to call.
pub struct Function {
    plan: Kept<Plan>,
    pub(crate) code: Code,
    shape: Kept<Shape>,
    /// What the script stated for it, or for its library.
    blocking: Option<bool>,
    pub(crate) pace: Pace,
    /// The number of arguments, if shortcuts alone can make a call; else `usize::MAX`.
    pub(crate) plain_count: usize,
    namespace: Kept<Namespace>,
    pub(crate) format: Option<Format>,
    pub(crate) sentinel: Option<usize>,
    /// What is run in place of a call, if its code is in a header.
    pub(crate) inline: Option<Arc<dyn Inline>>,
    /// What a bound function has, with its own hold on the namespace.
    binding: Option<Box<(Binding, Arc<Namespace>)>>,
    guise: Option<Kept<Guise>>,
}

/// What a function has that a bare function pointer does not.
pub(crate) struct Binding {
    pub names: Names,
    pub fails_on: Option<Failure>,
    pub encoding: Option<Encoding>,
    pub free: Option<Arc<Function>>,
}

/// Code from a header, as far as anything but the interpreter knows it.
pub(crate) trait Inline: Any + Send + Sync {
    /// Notes that C may now have its address, or says why it has none.
    fn hand_over(&self) -> Result<()>;

    /// Whether it is no function, but a macro's braces.
    fn is_initialiser(&self) -> bool {
        false
    }

    /// Its text, if that says more than its type.
    fn definition(&self) -> Option<String> {
        None
    }

    /// How the script counts the parameter at `position`, if not in order.
    fn argument_number(&self, _position: usize) -> Option<usize> {
        None
    }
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

impl Function {
    /// The function of type `shape` at `code`.
    pub(crate) fn new(shape: &Shape, code: Code, binding: Binding) -> Result<Self> {
        let binding = Some(Box::new((binding, shape.namespace().share())));
        Ok(Self { binding, ..Self::unbound(shape, shape.plan()?, code) })
    }

    /// The same function, which runs `inline` if there is that.
    pub(crate) fn with_inline(self, inline: Option<Arc<dyn Inline>>) -> Self {
        Self { plain_count: if inline.is_some() { usize::MAX } else { self.plain_count }, inline, ..self }
    }

    /// Whether it stands for a macro that is an initialiser.
    #[inline]
    pub(crate) fn is_initialiser(&self) -> bool {
        self.inline.as_ref().is_some_and(|inline| inline.is_initialiser())
    }

    /// Lends `work` the function at `code`, to be called by `plan`. Nothing is allocated.
    #[inline(always)]
    pub(crate) fn lend<R>(shape: &Shape, plan: &Plan, code: Code, work: impl FnOnce(&Self) -> R) -> R {
        work(&Self::unbound(shape, plan, code))
    }

    /// Like [`Function::lend`], in a `guise`.
    #[inline(always)]
    pub(crate) fn lend_as<R>(
        (shape, plan, code): (&Shape, &Plan, Code),
        guise: &Guise,
        work: impl FnOnce(&Self) -> R,
    ) -> R {
        let mut function = std::mem::ManuallyDrop::new(Self::unbound(shape, plan, code));
        function.guise = Some(Kept::new(guise));
        work(&function)
    }

    #[inline(always)]
    pub(crate) fn guise(&self) -> Option<&Guise> {
        self.guise.as_ref().map(Kept::get)
    }

    /// How many of its first arguments messages do not count: a method's object.
    pub(crate) fn uncounted(&self) -> usize {
        self.guise().is_some_and(|guise| guise.has_this).into()
    }

    #[inline(always)]
    fn unbound(shape: &Shape, plan: &Plan, code: Code) -> Self {
        Self {
            plan: Kept::new(plan),
            code,
            shape: Kept::new(shape),
            blocking: shape.namespace().blocking,
            // A function that is only lent does not live to be called often.
            pace: Pace::new(shape.namespace().blocking.or(Some(true))),
            plain_count: plan.plain_count(),
            namespace: Kept::new(shape.namespace()),
            format: plan.signature.format,
            sentinel: plan.signature.sentinel,
            inline: None,
            binding: None,
            guise: None,
        }
    }

    /// Keeps its library loaded.
    #[inline(always)]
    pub(crate) fn enter<H: Threading>(&self) -> Result<Use<'_, H>> {
        self.namespace().gate.enter().ok_or_else(|| self.unloaded())
    }

    /// What it is known by.
    pub(crate) fn names(&self) -> Names {
        self.binding.as_ref().map(|binding| binding.0.names.clone()).unwrap_or_default()
    }

    #[inline(always)]
    pub(crate) fn plan(&self) -> &Plan {
        self.plan.get()
    }

    /// Its type.
    #[inline(always)]
    pub fn shape(&self) -> &Shape {
        self.shape.get()
    }

    #[inline(always)]
    pub(crate) fn namespace(&self) -> &Namespace {
        self.namespace.get()
    }

    /// Its signature.
    pub fn signature(&self) -> &Signature {
        self.shape().ty().signature().filter(|_| self.plan().is_safecall).unwrap_or(&self.plan().signature)
    }

    /// Its name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.binding
            .as_ref()
            .map_or(self.guise().map(|guise| &guise.name), |binding| Some(&binding.0.names.name))?
            .as_deref()
    }

    /// Its name, to keep.
    pub(crate) fn shared_name(&self) -> Option<Name> {
        self.binding.as_ref()?.0.names.name.clone()
    }

    /// What its library was asked for: a symbol, or `#` and an ordinal.
    pub fn symbol(&self) -> Option<&str> {
        self.binding.as_ref()?.0.names.symbol.as_deref()
    }

    /// Where its declaration came from, for people.
    pub fn origin(&self) -> Option<&str> {
        self.binding.as_ref()?.0.names.origin.as_deref()
    }

    /// Its C prototype.
    pub fn prototype(&self) -> String {
        if let Some(definition) = self.inline.as_ref().and_then(|inline| inline.definition()) {
            return definition;
        }
        let outline = self
            .shape()
            .ty()
            .signature()
            .filter(|_| self.uncounted() > 0)
            .map(|method| method.without_this());
        let outline = outline.map(|outline| Type::new(Kind::Function(outline.into())));
        outline.as_ref().unwrap_or(self.shape().ty()).declaration(self.name().unwrap_or(""))
    }

    /// Its prototype and where that came from, as help for people.
    pub fn help(&self) -> String {
        let library = Some(&self.namespace().name).filter(|name| !name.is_empty());
        let what = match &self.inline {
            Some(inline) if inline.is_initialiser() => "An initialiser from a header of",
            Some(_) => "An inline C function from a header of",
            None => "A C function in",
        };
        let library = library.map(|name| format!("\n\n{what} {name}.")).unwrap_or_default();
        let origin = self.origin().map(|origin| format!("\nDeclared in {origin}.")).unwrap_or_default();
        format!("{}{library}{origin}", self.prototype())
    }

    /// Its address, unless its library was unloaded.
    pub fn address(&self) -> Result<usize> {
        self.inline
            .as_ref()
            .filter(|_| self.namespace().gate.is_open())
            .map_or(Ok(()), |it| it.hand_over())?;
        self.namespace().process.check()?;
        if self.namespace().gate.is_open() { Ok(self.code.address()) } else { Err(self.unloaded()) }
    }

    /// Whether the script stated that other threads may run during a call, or that they may not.
    pub fn blocking(&self) -> Option<bool> {
        self.blocking
    }

    /// Sets that, unless it is left to the library.
    pub(crate) fn state_blocking(&mut self, stated: Option<bool>) {
        self.blocking = stated.or(self.blocking);
        self.pace = Pace::new(self.blocking);
    }

    /// Whether other threads may run during a wait or a loop of calls, which no proof covers.
    #[inline(always)]
    pub(crate) fn may_block(&self) -> bool {
        self.blocking != Some(false)
    }

    /// Whether other threads may run during the next call.
    #[inline(always)]
    pub(crate) fn releases(&self) -> bool {
        self.pace.releases(|| self.namespace().process.is_short(self.code))
    }

    /// The results that mean failure.
    #[inline]
    pub fn fails_on(&self) -> Option<&Failure> {
        self.binding.as_ref()?.0.fails_on.as_ref()
    }

    /// The encoding that was stated for it alone.
    pub fn encoding(&self) -> Option<Encoding> {
        self.binding.as_ref()?.0.encoding
    }

    /// The function that frees its result.
    #[inline]
    pub fn free(&self) -> Option<&Arc<Function>> {
        self.binding.as_ref()?.0.free.as_ref()
    }

    /// Checks that it can be called with just a pointer.
    pub(crate) fn check_destructor(&self) -> Result<()> {
        match &self.plan().arguments[..] {
            [only] if only.shape().form.is_pointer() && only.direction == Direction::In => Ok(()),
            _ => bail!(Type, "a destructor takes one pointer, unlike '{}'", self.prototype()),
        }
    }

    /// How messages name it.
    pub(crate) fn label(&self) -> String {
        self.name().map_or_else(
            || format!("function '{}'", Type::new(Kind::Function(Arc::clone(&self.plan().signature)))),
            |name| format!("{name}()"),
        )
    }

    #[cold]
    pub(crate) fn unloaded(&self) -> Error {
        error!(Lifetime, "{}: its library {} was unloaded", self.label(), self.namespace().name)
    }
}
