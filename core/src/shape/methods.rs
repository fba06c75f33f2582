//! A class's methods by name, each prepared when it is first called.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::{Form, Kept, Plan, Shape};
use crate::Result;
use crate::policy::Policy;
use crate::process::{Code, Pace};
use crate::types::{self, Class, DESTROY, Kind, Name, Signature, Type};

/// The methods of one class.
pub struct Methods {
    pub(crate) class: Arc<Class>,
    /// Whether it is a COM interface.
    pub(crate) is_counted: bool,
    by_name: FxHashMap<Box<[u8]>, Method>,
}

/// What a script gets for `object.name`: a method with all its overloads.
pub struct Method {
    pub(crate) action: Action,
    /// Set by the first call, if the later ones need only find the code.
    pub(crate) quick: OnceLock<Quick>,
}

/// What calling a [`Method`] does.
pub(crate) enum Action {
    /// It calls C.
    Call(Vec<Overload>),
    /// It does some of the core's own work, where a host wants a function: as a destructor, or behind a callback.
    Chore(Chore),
}

/// See [`Action::Chore`].
#[derive(Clone, Copy)]
pub(crate) enum Chore {
    /// Releasing a reference to a COM object.
    Release,
    /// Freeing what `VARIANT`s or a `SAFEARRAY` hold.
    Clear,
    /// Ending a script's object that stands for a C++ one.
    Forget,
    /// Answering C's call of a method of a script's object.
    Serve,
}

/// One signature of a method.
pub(crate) struct Overload {
    pub declared: types::Method,
    pub guise: Guise,
    /// The class that it was found in.
    pub class: Kept<Shape>,
    function: OnceLock<Kept<Shape>>,
    /// Its code, if it is not virtual.
    pub code: OnceLock<Code>,
    /// The code that was last found to lie in no other library than its own.
    pub known_code: AtomicUsize,
}

/// What the call of a virtual method with one signature needs.
pub(crate) struct Quick {
    pub overload: Kept<Overload>,
    pub function: Kept<Shape>,
    pub plan: Kept<Plan>,
    /// Where its slot lies in the table.
    pub offset: usize,
    pub word: usize,
    /// The code that it first led to, and the pace of that.
    pub first: (Code, Pace),
}

/// How a function that is only lent for one call appears, and gives its results.
#[derive(Clone, Default)]
pub(crate) struct Guise {
    pub name: Option<Name>,
    /// Whether its first argument is an object, which messages do not count.
    pub has_this: bool,
    /// Whether it returns an `HRESULT` that is raised if it is a failure.
    pub raises: bool,
    /// Whether text that it gives is the caller's to free with `CoTaskMemFree`.
    pub gives_text: bool,
}

impl Method {
    pub(crate) const fn new(action: Action) -> Self {
        Self { action, quick: OnceLock::new() }
    }

    pub(crate) fn overloads(&self) -> &[Overload] {
        if let Action::Call(overloads) = &self.action { overloads } else { &[] }
    }

    /// Its name, without its class.
    pub fn name(&self) -> &str {
        self.overloads().first().map_or("callbridge", |overload| &overload.declared.name)
    }

    /// The signature that scripts see, unless it is overloaded.
    pub fn signature(&self) -> Option<Signature> {
        let [only] = self.overloads() else { return None };
        only.declared.outline()
    }

    /// Its prototypes and its class, as help for people.
    pub fn help(&self) -> String {
        let line = |overload: &Overload| match &overload.declared.ty {
            Ok(_) => overload.declared.prototype(),
            Err(reason) => format!("{} cannot be called: {reason}", overload.declared.name),
        };
        let lines: Vec<_> = self.overloads().iter().map(line).collect();
        let class = self
            .overloads()
            .first()
            .map(|first| format!("\n\nA method of {}.", first.class.get().class_name()));
        lines.join("\n") + &class.unwrap_or_default()
    }
}

impl Overload {
    fn new(class: &Shape, declared: &types::Method, is_counted: bool) -> Self {
        let is_safecall = |signature: &Signature| signature.convention == types::Convention::Safecall;
        let raises = declared.signature().is_some_and(|it| it.result.is_hresult() || is_safecall(it));
        let name = Some(format!("{}.{}", class.class_name(), declared.name).into());
        Self {
            declared: declared.clone(),
            guise: Guise { name, has_this: true, raises, gives_text: is_counted },
            class: Kept::new(class),
            function: OnceLock::new(),
            code: OnceLock::new(),
            known_code: AtomicUsize::new(0),
        }
    }

    /// Its type. That of a virtual method takes its own class as `this`, so no base need be looked for.
    pub fn function(&self) -> Result<&Shape> {
        if let Some(known) = self.function.get() {
            return Ok(known.get());
        }
        let (ty, class) = (self.declared.ty.clone()?, self.class.get());
        let mut signature =
            ty.signature().map_or_else(|| Signature::new(ty.clone(), Vec::new()), |it| (**it).clone());
        if let Some(this) = signature.params.first_mut() {
            this.non_null = true;
            if self.declared.slot().is_some() {
                let own =
                    if self.declared.is_const() { class.ty().constant() } else { class.ty().unqualified() };
                this.ty = own.pointer();
            }
        }
        let shape = class.namespace().shape(&Type::new(Kind::Function(Arc::new(signature))));
        Ok(self.function.get_or_init(|| Kept::new(shape)).get())
    }
}

impl Methods {
    fn new(shape: &Shape, class: Arc<Class>) -> Self {
        let (is_counted, mut by_name) = (class.is_counted(), FxHashMap::<Box<[u8]>, Method>::default());
        let mut add = |name: &[u8], declared: &types::Method| {
            let method = by_name.entry(name.into()).or_insert_with(|| Method::new(Action::Call(Vec::new())));
            if let Action::Call(overloads) = &mut method.action {
                overloads.push(Overload::new(shape, declared, is_counted));
            }
        };
        for declared in class.methods.iter().filter(|method| &*method.name != DESTROY) {
            add(declared.name.as_bytes(), declared);
            if class.is_overloaded(declared) && declared.ty.is_ok() {
                add(&without_spaces(declared.full_name().as_bytes()), declared);
            }
        }
        Self { class, is_counted, by_name }
    }

    /// The method called `name`, which for one of several overloads may be written as `add(int, int)`.
    #[inline(always)]
    pub fn get(&self, name: &[u8]) -> Option<&Method> {
        self.by_name.get(name).or_else(|| self.by_name.get(&*without_spaces(name)))
    }

    /// The names of its methods, in order.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.by_name.values().map(Method::name).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

#[cold]
fn without_spaces(name: &[u8]) -> Vec<u8> {
    name.iter().copied().filter(|&byte| byte != b' ').collect()
}

impl Shape {
    /// The methods of a class. Other FFIs have none, so their types do not either.
    #[inline(always)]
    pub fn methods(&self) -> Option<&Methods> {
        self.methods.get().map(|methods| &**methods).or_else(|| self.list_methods())
    }

    #[cold]
    fn list_methods(&self) -> Option<&Methods> {
        let is_own = self.form == Form::Record && *self.policy() == Policy::default();
        let class = is_own.then(|| self.ty().class(self.namespace().target()))??;
        Some(self.methods.get_or_init(|| Box::new(Methods::new(self, class))))
    }

    /// Whether it points to a COM interface.
    pub(crate) fn is_interface(&self) -> bool {
        self.form == Form::Pointer && self.inner().methods().is_some_and(|methods| methods.is_counted)
    }

    /// Where `base` lies inside this class, if it derives from that.
    pub(crate) fn offset_of_base(&self, base: &Shape) -> Option<usize> {
        let target = self.namespace().target();
        self.methods().filter(|_| base.form == Form::Record && self.process().id() == base.process().id())?;
        Some(self.ty().offset_of_base(base.ty(), target)? as usize)
    }

    /// The name of a record, without `struct`.
    pub(crate) fn class_name(&self) -> String {
        let tag = self.ty().as_record().and_then(|record| record.tag.as_ref());
        tag.or(self.ty().alias()).map_or_else(|| self.to_string(), |name| name.to_string())
    }
}
