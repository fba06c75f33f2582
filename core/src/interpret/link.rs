//! Finding what a routine names: in a header, in the library, or in the C runtime. Each is looked for when it is first
//! reached, so what is missing fails only the code that needs it.

#![allow(unsafe_code)]

use std::sync::{Arc, Mutex, OnceLock, Weak};

use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::{Site, Travel};
use super::memory::{Content, Spare};
use super::serve;
use super::statics::Statics;
use super::wrapper::Wrapper;
use crate::call;
use crate::code::{Import, Register, Routine};
use crate::entity::Declaration;
use crate::host::Host;
use crate::process::{
    Code, Isolation, Key, Module, OpenOptions, Origin, Placing, Process, Trampoline, Variable,
};
use crate::scope::Home;
use crate::shape::{Kept, Namespace, Shape, lock};
use crate::target::Os;
use crate::types::{Kind, Name};
use crate::value::{Function, Inline, Names};
use crate::{Result, bail};

/// The code of one library's headers.
pub(crate) struct Linker {
    pub(super) namespace: Arc<Namespace>,
    module: Arc<Module>,
    tables: Mutex<Tables>,
    pub(super) statics: Mutex<Statics>,
    pub(super) spare: Spare,
    /// The libraries that every C program is linked with.
    runtime: OnceLock<Vec<Arc<Module>>>,
    pub(super) this: Weak<Self>,
}

#[derive(Default)]
struct Tables {
    /// None is ever removed, so they can refer to each other.
    programs: FxHashMap<Name, Arc<Program>>,
    trampolines: FxHashMap<Name, Trampoline>,
    by_address: FxHashMap<usize, Kept<Program>>,
    /// What the script's resolver gave.
    resolved: FxHashMap<Name, Code>,
    /// The initialisers of static variables inside functions, until they are run.
    local_statics: FxHashMap<Name, Routine>,
    /// Itself, once C has the address of one of its functions. Like the library's own code, those then stay.
    anchor: Option<Arc<Linker>>,
}

/// A routine, with what has been found for it.
pub(super) struct Program {
    pub routine: Routine,
    pub params: Box<[(Register, Travel)]>,
    pub result: Travel,
    pub imports: Box<[OnceLock<Content>]>,
    sites: Box<[OnceLock<Site>]>,
    pub wrapper: OnceLock<Option<Wrapper>>,
}

/// Where a function is.
pub(super) enum Target {
    Library(Code),
    Header(Kept<Program>),
}

/// What stands behind a [`Function`] that a header defines.
pub(super) struct Defined {
    pub linker: Arc<Linker>,
    pub program: Kept<Program>,
}

impl Inline for Defined {
    fn hand_over(&self) -> Result<()> {
        self.linker.anchor();
        Ok(())
    }
}

impl Program {
    pub fn new(linker: &Linker, mut routine: Routine) -> Result<Self> {
        for inner in std::mem::take(&mut routine.statics) {
            lock(&linker.tables).local_statics.entry(inner.name.clone()).or_insert(inner);
        }
        let travel = |ty| Travel::of(linker.namespace.shape(ty));
        let (params, result) = match routine.ty.kind() {
            Kind::Function(signature) => {
                let params =
                    routine.params.iter().zip(&signature.params).map(|(&to, it)| Ok((to, travel(&it.ty)?)));
                (params.collect::<Result<_>>()?, travel(&signature.result)?)
            }
            _ => (Box::default(), Travel::Nothing),
        };
        let imports = routine.imports.iter().map(|_| OnceLock::new()).collect();
        let sites = routine.calls.iter().map(|_| OnceLock::new()).collect();
        Ok(Self { routine, params, result, imports, sites, wrapper: OnceLock::new() })
    }

    /// The register that points to the arguments after `...`, if it has those.
    #[inline(always)]
    pub fn rest(&self) -> Option<Register> {
        self.routine.params.get(self.params.len()).copied()
    }

    #[inline(always)]
    pub fn site(&self, linker: &Linker, index: usize) -> Result<&Site> {
        self.sites[index].get().map_or_else(|| self.prepare(linker, index), Ok)
    }

    #[cold]
    fn prepare(&self, linker: &Linker, index: usize) -> Result<&Site> {
        let site = Site::new(linker, &self.routine.calls[index], &self.routine.imports)?;
        Ok(self.sites[index].get_or_init(|| site))
    }

    /// A pointer to its import of this index.
    #[inline]
    pub fn import(&self, linker: &Linker, index: usize) -> Result<Content> {
        self.imports[index].get().map_or_else(|| self.find(linker, index), |found| Ok(*found))
    }

    #[cold]
    fn find(&self, linker: &Linker, index: usize) -> Result<Content> {
        let found = match &self.routine.imports[index] {
            Import::Literal(bytes) => linker.constant(bytes, 8)?,
            Import::Global(global) if matches!(global.ty.kind(), Kind::Function(_)) => {
                Content::pointer(linker.address_of(global)?, None)
            }
            Import::Global(global) if linker.defines(global) => linker.static_variable(&global.name)?.0,
            Import::Global(global) => {
                let shape = linker.namespace.shape(&global.ty);
                let has_tail = shape.fields().is_ok_and(|fields| fields.flexible().is_some());
                let size = shape.size().ok().filter(|_| !has_tail);
                let Variable { address, is_writable, thread_local } =
                    linker.exported_variable(global, size)?;
                let found =
                    Content::block(address, size.unwrap_or(isize::MAX as usize - address), !is_writable);
                if thread_local.is_some() {
                    return Ok(found);
                }
                found
            }
        };
        Ok(*self.imports[index].get_or_init(|| found))
    }
}

fn symbol_of(global: &Declaration) -> &str {
    global.symbol.as_ref().unwrap_or(&global.name)
}

impl Linker {
    pub fn new(namespace: &Arc<Namespace>, module: &Arc<Module>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            namespace: Arc::clone(namespace),
            module: Arc::clone(module),
            tables: Mutex::default(),
            statics: Mutex::default(),
            spare: Spare::default(),
            runtime: OnceLock::new(),
            this: Weak::clone(this),
        })
    }

    pub(super) fn share(&self) -> Arc<Self> {
        self.this.upgrade().expect("a linker is reached only through its Arc")
    }

    fn anchor(&self) {
        lock(&self.tables).anchor.get_or_insert_with(|| self.share());
    }

    /// Ends its functions' pointers, when the library is unloaded.
    pub fn close(&self) {
        let mut tables = lock(&self.tables);
        tables.by_address.clear();
        let _ended = (std::mem::take(&mut tables.trampolines), tables.anchor.take());
        drop(tables);
    }

    /// Whether the function or variable is a header's, and not the library's.
    pub fn defines(&self, global: &Declaration) -> bool {
        self.has_body(&global.name, symbol_of(global))
    }

    /// Whether `name` is what a header defines, and not what the library exports as `symbol`.
    pub fn has_body(&self, name: &str, symbol: &str) -> bool {
        // That of a static variable inside a function.
        name.contains('#') && lock(&self.tables).local_statics.contains_key(name)
            || match self.namespace.with_scope(|scope| scope.home(name)) {
                Home::Library => false,
                Home::Header => true,
                Home::Either => !self.exports(name, symbol),
            }
    }

    fn exports(&self, name: &str, symbol: &str) -> bool {
        let signature = match self.namespace.with_scope(|scope| scope.lookup(name)) {
            Ok(Some(crate::entity::Entity::Function(function))) => function.ty.signature().cloned(),
            _ => None,
        };
        self.module.symbol(Key::Name(symbol)).is_some()
            || signature.is_some_and(|it| {
                self.namespace.process.function(&self.module, Key::Name(symbol), &it).is_ok()
            })
    }

    /// The initialiser of the static variable `name`.
    pub(super) fn initialiser(&self, name: &str) -> Result<Routine> {
        let local = lock(&self.tables).local_statics.get(name).cloned();
        local.map_or_else(|| self.namespace.with_scope(|scope| scope.compile(name)), Ok)
    }

    /// The function `name` of a header, which is compiled the first time.
    fn program(&self, name: &Name) -> Result<Kept<Program>> {
        if let Some(known) = lock(&self.tables).programs.get(name) {
            return Ok(Kept::new(known));
        }
        let program = Program::new(self, self.namespace.with_scope(|scope| scope.compile(name))?)?;
        Ok(Kept::new(lock(&self.tables).programs.entry(name.clone()).or_insert(program.into())))
    }

    /// The function of a header that C knows by this address.
    pub(super) fn program_at(&self, address: usize) -> Option<&Program> {
        let program = *lock(&self.tables).by_address.get(&address)?;
        // SAFETY: the linker keeps every program in place.
        Some(unsafe { &*std::ptr::from_ref(program.get()) })
    }

    pub(super) fn function(&self, global: &Declaration) -> Result<Target> {
        if self.defines(global) {
            return self.program(&global.name).map(Target::Header);
        }
        let resolved = lock(&self.tables).resolved.get(&global.name).copied();
        resolved.map_or_else(|| self.exported_function(global), Ok).map(Target::Library)
    }

    fn exported_function(&self, global: &Declaration) -> Result<Code> {
        let Some(signature) = global.ty.signature() else {
            bail!(Type, "'{}' is not a function", global.name)
        };
        let (process, key) = (&self.namespace.process, Key::Name(symbol_of(global)));
        self.search(key, |module| process.function(module, key, signature))
    }

    fn exported_variable(&self, global: &Declaration, size: Option<usize>) -> Result<Variable> {
        let symbol = symbol_of(global);
        self.search(Key::Name(symbol), |module| self.namespace.process.variable(module, symbol, size))
    }

    /// What `find` gives in the library. Code in a header is meant to be linked with the C runtime too.
    fn search<T>(&self, key: Key<'_>, find: impl Fn(&Arc<Module>) -> Result<T>) -> Result<T> {
        find(&self.module).or_else(|missing| {
            let others = if self.module.symbol(key).is_none() { self.runtime() } else { &[] };
            others.iter().find(|module| module.symbol(key).is_some()).map_or(Err(missing), &find)
        })
    }

    fn runtime(&self) -> &[Arc<Module>] {
        let process = &self.namespace.process;
        let names: &[&str] = match process.target.os {
            Os::Windows => &["ucrtbase", "msvcrt", "kernel32"],
            Os::Linux | Os::MacOs => &["c", "m"],
        };
        let isolation =
            process.helper().map_or(Isolation::Never, |helper| Isolation::With(Arc::clone(helper)));
        let placing = Placing { isolation, ..Placing::default() };
        let open =
            |name: &&str| Process::place(&Origin::One(name.into()), &OpenOptions::default(), None, &placing);
        self.runtime
            .get_or_init(|| names.iter().filter_map(|name| Some(open(name).ok()?.module.into())).collect())
    }

    /// The address of a function, which C may keep.
    fn address_of(&self, global: &Declaration) -> Result<usize> {
        match self.function(global)? {
            Target::Library(code) => Ok(code.address()),
            Target::Header(program) => self.entry(program).inspect(|_| self.anchor()).map(Code::address),
        }
    }

    /// What C calls to run `program`.
    fn entry(&self, program: Kept<Program>) -> Result<Code> {
        let name = &program.get().routine.name;
        let known = lock(&self.tables).trampolines.get(name).map(Trampoline::address);
        let address = match known {
            Some(address) => address,
            None => {
                let (made, mut tables) = (serve::trampoline(self, program)?, lock(&self.tables));
                let address = tables.trampolines.entry(name.clone()).or_insert(made).address();
                tables.by_address.insert(address, program);
                address
            }
        };
        // SAFETY: the trampoline has the program's type, and lives as long as the linker.
        Ok(unsafe { Code::new(address) })
    }

    /// Binds the function that a header defines, as one of type `shape`.
    pub fn bind<H: Host>(
        &self,
        host: H,
        shape: &Shape,
        names: Names,
        options: &call::Options<H>,
    ) -> Result<Arc<Function>> {
        let name = names.name.clone().unwrap_or_default();
        let program = self.program(&name)?;
        let own = &program.get().routine.ty;
        if !own.is_compatible(shape.ty(), self.namespace.target()) {
            bail!(
                Declaration,
                "'{}' is defined in C text, so it cannot be called as '{shape}'",
                own.declaration(&name)
            );
        }
        options.resolver.map_or(Ok(()), |resolver| self.resolve(host, program.get(), resolver))?;
        let inline = Arc::new(Defined { linker: self.share(), program });
        Function::bind_inline(host, shape, (self.entry(program)?, Some(inline)), names, options)
    }

    /// Binds a function that `program` calls, as the script would.
    pub(super) fn bind_callee<H: Host>(&self, host: H, global: &Declaration) -> Result<Arc<Function>> {
        let (shape, options) = (self.namespace.shape(&global.ty), call::Options::default());
        let names = Names { name: Some(global.name.clone()), ..Names::default() };
        match self.function(global)? {
            Target::Header(_) => self.bind(host, shape, names, &options),
            Target::Library(code) => Function::bind(host, shape, code, names, &options),
        }
    }

    /// Asks `resolver` now for what `program` may call and nothing exports, since no run has it.
    pub(super) fn resolve<H: Host>(&self, host: H, program: &Program, resolver: H::Value) -> Result<()> {
        let (mut pending, mut seen) = (vec![Kept::new(program)], FxHashSet::default());
        while let Some(program) = pending.pop() {
            for import in &program.get().routine.imports {
                let Import::Global(global) = import else { continue };
                if !matches!(global.ty.kind(), Kind::Function(_)) || !seen.insert(global.name.clone()) {
                    continue;
                }
                match self.function(global) {
                    Ok(Target::Header(inner)) => pending.push(inner),
                    Err(_) if !self.defines(global) => {
                        let shape = self.namespace.shape(&global.ty);
                        if let Some(code) = call::ask_resolver(host, resolver, symbol_of(global), shape)? {
                            lock(&self.tables).resolved.insert(global.name.clone(), code);
                        }
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

impl Drop for Linker {
    fn drop(&mut self) {
        self.spare.replace(&self.namespace.process, 0);
    }
}
