//! One library's declarations, and the shapes made from them.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use rustc_hash::FxHashMap;

use super::constants::Constants;
use super::{Kept, Named, Shape, Step, TypeRef};
use crate::gate::{Gate, Threading};
use crate::policy::Policy;
use crate::process::{Code, Encoding, Helper, Module, OpenOptions, Origin, Process, ThreadLocal};
use crate::scope::Scope;
use crate::types::{Float, Int, Kind, Type};
use crate::{Result, Target, bail};

/// How many type texts are remembered before the cache starts again.
const TEXT_CACHE_LIMIT: usize = 1024;
/// How many types such as `int[2][n]` a namespace keeps for good. Programs can make any number of them.
const MOST_INNER_LENGTHS: usize = 1024;
const FIRST_FLOAT: usize = Int::Char32 as usize + 1;
const VOID: usize = FIRST_FLOAT + Float::Float128 as usize + 1;
const INT_OR_BOOL: usize = VOID + 1;

/// Declarations, their shapes, and what calls through them have in common.
pub struct Namespace {
    /// Closed when the library is unloaded.
    pub(crate) gate: Gate,
    pub(crate) process: Process,
    /// Whether calls let other threads run, unless a function says otherwise. `None` lets them, but for short functions.
    pub blocking: Option<bool>,
    /// That of the API which it belongs to.
    pub policy: Policy,
    /// Whether that is the default, which is quicker to compare.
    has_own_policy: bool,
    /// The encoding of its text, if the script stated one.
    pub encoding: Option<Encoding>,
    /// Whether its library is a part of Windows.
    pub(crate) takes_ansi: bool,
    /// The library's name, for messages.
    pub name: String,
    /// How to load the library again, from any folder.
    pub origin: Option<(Origin, OpenOptions)>,
    /// Whether the script has dropped the library, so that nothing can unload it any more.
    pub(crate) is_dropped: AtomicBool,
    /// How many times [`Namespace::retain`] was called and not undone.
    holders: AtomicUsize,
    edition: AtomicU64,
    scope: Arc<Mutex<Scope>>,
    tables: Mutex<Tables>,
    /// The integer types, the floating types and `void`, for use with no lock.
    basics: [OnceLock<Kept<Shape>>; INT_OR_BOOL + 1],
    root: Option<Arc<Self>>,
    /// Where its library lies, and then the files that came into the process with that.
    pub(crate) images: Vec<Range<usize>>,
    /// The addresses of its variables for which the interpreter holds links.
    pub(crate) linked_variables: Mutex<Vec<usize>>,
    pub(super) constants: Mutex<Constants>,
    /// Its library, which exports the methods that are not virtual, and the file to open again once that is dropped.
    pub(crate) module: OnceLock<(std::sync::Weak<Module>, Option<std::path::PathBuf>)>,
    /// The functions of Windows that were called for COM's sake, with their types.
    pub(crate) system: Mutex<FxHashMap<&'static str, (Kept<Shape>, Code)>>,
    this: Weak<Self>,
}

#[derive(Default)]
struct Tables {
    /// On the heap, so that a shape stays in place while the table grows.
    shapes: FxHashMap<Type, Arc<Shape>>,
    identities: FxHashMap<Essence, u64>,
    texts: FxHashMap<Box<[u8]>, Parsed>,
    /// Each step with its position.
    history: FxHashMap<Step, usize>,
    /// Other namespaces' scopes, which hold the members of records that were brought here.
    borrowed: Vec<Arc<Mutex<Scope>>>,
    /// How many types with a length below their top were read from text.
    inner_lengths: usize,
    thread_locals: Vec<Arc<ThreadLocal>>,
}

impl Tables {
    /// Whether the namespace has the array type `inner`, or can still take it for good.
    fn admits_length(&mut self, inner: &Type) -> bool {
        let is_known = self.shapes.contains_key(inner);
        self.inner_lengths += usize::from(!is_known);
        is_known || self.inner_lengths <= MOST_INNER_LENGTHS
    }
}

/// Whether C text spells out the length of an array that `ty` is, or points to.
fn has_length(ty: &Type) -> bool {
    match ty.kind() {
        _ if ty.alias().is_some() => false,
        Kind::Array(_, Some(_)) => true,
        Kind::Array(inner, None) | Kind::Pointer(inner) => has_length(inner),
        _ => false,
    }
}

/// The two parts of a [`TypeRef`].
type Parsed = (Kept<Shape>, Option<usize>);

/// A type without its typedef names and qualifiers.
#[derive(PartialEq, Eq, Hash)]
enum Essence {
    Leaf(Kind),
    Pointer(u64),
    Array(u64, Option<u64>),
}

fn new_edition() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Namespace {
    /// A namespace that belongs to no library, for types given as text.
    pub fn new(policy: Policy) -> Arc<Self> {
        Self::configured(Process::LOCAL, |namespace| namespace.policy = policy)
    }

    pub(crate) fn configured(process: Process, configure: impl FnOnce(&mut Self)) -> Arc<Self> {
        let scope = Arc::new(Mutex::new(Scope::new(process.target)));
        Self::with_declarations(process, scope, configure)
    }

    fn with_declarations(
        process: Process,
        scope: Arc<Mutex<Scope>>,
        configure: impl FnOnce(&mut Self),
    ) -> Arc<Self> {
        Arc::new_cyclic(|this| {
            let mut namespace = Self {
                gate: Gate::default(),
                blocking: None,
                policy: Policy::default(),
                has_own_policy: true,
                encoding: None,
                takes_ansi: false,
                name: String::new(),
                origin: None,
                is_dropped: AtomicBool::new(false),
                holders: AtomicUsize::new(0),
                edition: AtomicU64::new(new_edition()),
                scope,
                process,
                tables: Mutex::default(),
                basics: [const { OnceLock::new() }; INT_OR_BOOL + 1],
                root: None,
                images: Vec::new(),
                linked_variables: Mutex::default(),
                constants: Mutex::default(),
                module: OnceLock::new(),
                system: Mutex::default(),
                this: Weak::clone(this),
            };
            configure(&mut namespace);
            namespace.has_own_policy = namespace.policy == Policy::default();
            namespace
        })
    }

    /// Another reference to it.
    pub fn share(&self) -> Arc<Self> {
        self.this.upgrade().expect("a namespace is reached only through its Arc")
    }

    /// Keeps it alive until [`Namespace::let_go`]. While an exclusive host holds it already, this
    /// takes no atomic instruction, which [`Namespace::share`] does.
    #[inline(always)]
    pub fn retain<H: Threading>(&self) {
        let holders = self.holders.load(Relaxed);
        if H::EXCLUSIVE {
            self.holders.store(holders + 1, Relaxed);
        }
        if holders == 0 {
            std::mem::forget(self.share());
        }
    }

    /// Undoes one [`Namespace::retain`].
    ///
    /// # Safety
    ///
    /// The caller retained it as the same host, and does not use it afterwards.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub unsafe fn let_go<H: Threading>(this: NonNull<Self>) {
        // SAFETY: it is retained, so it lives, and its first holder left a count on its `Arc`.
        unsafe {
            if H::EXCLUSIVE {
                let holders = &this.as_ref().holders;
                holders.store(holders.load(Relaxed) - 1, Relaxed);
            }
            if this.as_ref().holders.load(Relaxed) == 0 {
                Arc::decrement_strong_count(this.as_ref().this.as_ptr());
            }
        }
    }

    /// The target that its types are laid out for.
    #[inline]
    pub fn target(&self) -> Target {
        self.process.target
    }

    /// The helper that its library lives in, and how long a call may take there.
    pub fn helper(&self) -> Option<(&Arc<Helper>, Option<std::time::Duration>)> {
        Some((self.process.helper()?, self.process.timeout()))
    }

    /// Works on its declarations. `work` must run no script code.
    pub fn with_scope<R>(&self, work: impl FnOnce(&mut Scope) -> R) -> R {
        work(&mut lock(&self.scope))
    }

    /// Adds to its declarations.
    pub fn apply(&self, step: Step) -> Result<()> {
        self.with_scope(|scope| step.apply_to(scope))?;
        self.edition.store(new_edition(), Relaxed);
        lock(&self.constants).forget_names();
        let mut tables = lock(&self.tables);
        tables.texts.clear();
        let position = tables.history.len();
        tables.history.entry(step.anchored()).or_insert(position);
        Ok(())
    }

    /// A number that no other namespace has, and that changes whenever it gets more declarations.
    #[inline]
    pub fn edition(&self) -> u64 {
        self.edition.load(Relaxed)
    }

    /// What [`Namespace::apply`] was given, in order and without repeats.
    pub fn history(&self) -> Vec<Step> {
        let mut steps: Vec<_> = lock(&self.tables).history.clone().into_iter().collect();
        steps.sort_by_key(|(_, position)| *position);
        steps.into_iter().map(|(step, _)| step).collect()
    }

    /// Whether its types can serve for those of `other` from now on: it is an earlier load of the same library,
    /// with the same declarations and options, that will stay loaded.
    pub(crate) fn stands_in_for(&self, other: &Self) -> bool {
        let is_alike = (&self.name, self.policy, self.blocking, self.encoding, self.process.id())
            == (&other.name, other.policy, other.blocking, other.encoding, other.process.id());
        self.is_dropped.load(Relaxed) && !std::ptr::eq(self, other) && is_alike && {
            let steps = other.history();
            let history = &lock(&self.tables).history;
            steps.iter().all(|step| history.contains_key(step))
        }
    }

    /// The shape of a type from this namespace's declarations.
    pub fn shape(&self, ty: &Type) -> &Shape {
        self.own(self.intern(&mut lock(&self.tables), ty))
    }

    fn intern(&self, tables: &mut Tables, ty: &Type) -> Kept<Shape> {
        static NEXT_IDENTITY: AtomicU64 = AtomicU64::new(0);
        if let Some(root) = self.root.as_ref().filter(|_| !has_length(ty)) {
            return Kept::new(root.shape(ty));
        }
        if let Some(shape) = tables.shapes.get(ty) {
            return Kept::new(shape);
        }
        let inner = match ty.kind() {
            Kind::Pointer(inner) | Kind::Array(inner, _) | Kind::Vector(inner, _) => {
                Some(self.intern(tables, inner))
            }
            _ => None,
        };
        let essence = match (ty.kind(), inner) {
            (Kind::Pointer(_), Some(inner)) => Essence::Pointer(inner.get().identity),
            (Kind::Array(_, length), Some(inner)) => Essence::Array(inner.get().identity, *length),
            (kind, _) => Essence::Leaf(kind.clone()),
        };
        let identity =
            *tables.identities.entry(essence).or_insert_with(|| NEXT_IDENTITY.fetch_add(1, Relaxed));
        let shape = Arc::new(Shape::new(self, ty.clone(), inner, identity));
        Kept::new(tables.shapes.entry(ty.clone()).or_insert(shape))
    }

    /// A type as scripts hold it.
    pub fn type_ref(&self, ty: &Type) -> TypeRef<'_> {
        match ty.kind() {
            Kind::Array(element, Some(length)) if ty.alias().is_none() && ty.explicit_align().is_none() => {
                let length = usize::try_from(*length).unwrap_or(usize::MAX);
                TypeRef { shape: self.shape(&element.array(None)), length: Some(length) }
            }
            _ => self.shape(ty).into(),
        }
    }

    /// Reads a type from C text, to last as long as the namespace.
    pub fn parse_type(&self, text: &[u8]) -> Result<TypeRef<'_>> {
        match self.read_type(text)? {
            Named::Lasting(ty) => Ok(ty),
            Named::Passing(ty) => Ok(self.type_ref(&ty.get().ty())),
        }
    }

    /// Reads a type from C text.
    pub fn read_type(&self, text: &[u8]) -> Result<Named<'_>> {
        if let Some(&(shape, length)) = lock(&self.tables).texts.get(text) {
            return Ok(Named::Lasting(TypeRef { shape: self.own(shape), length }));
        }
        let parsed = self.with_scope(|scope| scope.parse_type(&String::from_utf8_lossy(text)))?;
        let inner = if let Kind::Array(element, _) = parsed.kind() { element } else { &parsed };
        if has_length(inner) && !lock(&self.tables).admits_length(inner) {
            return Ok(Named::Passing(self.branch().type_ref(&parsed).to_owned()));
        }
        let ty = self.type_ref(&parsed);
        let texts = &mut lock(&self.tables).texts;
        if texts.len() == TEXT_CACHE_LIMIT {
            texts.clear();
        }
        texts.insert(text.into(), (Kept::new(ty.shape), ty.length));
        Ok(Named::Lasting(ty))
    }

    /// A namespace for a few array types. It leaves all other types to this one.
    fn branch(&self) -> Arc<Self> {
        Self::with_declarations(self.process.clone(), Arc::clone(&self.scope), |branch| {
            (branch.policy, branch.root) = (self.policy, Some(self.root().share()));
            (branch.encoding, branch.takes_ansi) = (self.encoding, self.takes_ansi);
        })
    }

    /// The namespace that it is a branch of, or else itself.
    pub fn root(&self) -> &Self {
        self.root.as_deref().unwrap_or(self)
    }

    /// The text that was read as `ty`, if it is still remembered.
    pub(super) fn text_of(&self, ty: TypeRef<'_>) -> Option<String> {
        let texts = &lock(&self.tables).texts;
        let text = texts
            .iter()
            .find(|(_, (shape, length))| std::ptr::eq(shape.get(), ty.shape) && *length == ty.length)?
            .0;
        Some(String::from_utf8_lossy(text).into())
    }

    /// The same type, under this namespace's policy and in its library's process.
    #[inline(always)]
    pub fn govern<'a>(&'a self, ty: TypeRef<'a>) -> Result<TypeRef<'a>> {
        // With no library of its own, callbridge's own API leaves a type in its process.
        let may_stay = || self.root().origin.is_none() || ty.shape.process().id() == self.process.id();
        let other = ty.shape.namespace();
        let is_alike = || (self.has_own_policy && other.has_own_policy) || other.policy == self.policy;
        let is_own = std::ptr::eq(other, self) || (is_alike() && may_stay());
        if is_own { Ok(ty) } else { self.adopt(ty) }
    }

    /// The same type, as part of this namespace.
    pub fn adopt(&self, ty: TypeRef<'_>) -> Result<TypeRef<'_>> {
        let other = ty.shape.namespace();
        if !std::ptr::eq(self, other) {
            let (own, theirs) = (self.target(), other.target());
            let differs = match own.shares_process_with(theirs) {
                true => own != theirs && ty.footprint().is_ok_and(|_| ty.shape.form.is_aggregate()),
                false => !super::abroad::means_the_same(ty.shape.ty(), own, theirs),
            };
            if differs {
                bail!(
                    Type,
                    "'{ty}' is laid out for {theirs}, and this library for {own}; name the type in that library, as lib.new and lib.type do"
                );
            }
            let mut scopes = lock(&other.tables).borrowed.clone();
            scopes.push(Arc::clone(&other.scope));
            let borrowed = &mut lock(&self.tables).borrowed;
            scopes.retain(|scope| !borrowed.iter().any(|known| Arc::ptr_eq(known, scope)));
            borrowed.append(&mut scopes);
        }
        Ok(self.type_ref(&ty.ty()))
    }

    /// Keeps a thread-local variable's locator for as long as the namespace lives.
    pub(crate) fn keep_thread_local(&self, variable: ThreadLocal) -> Kept<ThreadLocal> {
        let kept = &mut lock(&self.tables).thread_locals;
        match kept.iter().find(|known| known.name == variable.name) {
            Some(known) => Kept::new(known),
            None => Kept::new(kept.push_mut(Arc::new(variable))),
        }
    }

    /// The shape of an integer type.
    #[inline]
    pub fn int(&self, int: Int) -> &Shape {
        self.basic(int as usize, || Type::int(int))
    }

    /// The shape of a floating type.
    #[inline]
    pub fn float(&self, float: Float) -> &Shape {
        self.basic(FIRST_FLOAT + float as usize, || Type::new(Kind::Float(float)))
    }

    /// Its own shape for an arithmetic type of any namespace.
    #[inline]
    pub fn arithmetic(&self, shape: &Shape) -> &Shape {
        if std::ptr::eq(shape.namespace(), self) {
            self.own(Kept::new(shape))
        } else {
            self.shape(shape.ty())
        }
    }

    /// The shape of `void`.
    #[inline]
    pub fn void(&self) -> &Shape {
        self.basic(VOID, || Type::new(Kind::Void))
    }

    /// The shape of an `int` that takes booleans too.
    pub fn int_or_bool(&self) -> &Shape {
        self.basic(INT_OR_BOOL, || Type::int(Int::Int).aliased("BOOL".into()))
    }

    /// The type of a block of `size` bytes.
    pub fn bytes(&self, size: usize) -> TypeRef<'_> {
        TypeRef { shape: self.int(Int::UChar).array(), length: Some(size) }
    }

    #[inline]
    fn basic(&self, slot: usize, ty: impl FnOnce() -> Type) -> &Shape {
        self.basics[slot].get_or_init(|| Kept::new(self.shape(&ty()))).get()
    }
}
