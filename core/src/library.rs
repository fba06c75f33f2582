//! A loaded library with its declarations: binding its functions and variables, and unloading it.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::binary::cxx;
use crate::call;
use crate::convert::{self, pointer};
use crate::entity::{Constant, Declaration, Entity};
use crate::gate::{Refusal, Use};
use crate::host::{Fact, Host, mismatch};
use crate::interpret::{Linker, Macro};
use crate::memory;
use crate::process::{
    Backend, Encoding, Isolation, Key, Module, OpenOptions, Opened, Origin, Patience, Placing, Process,
};
use crate::scope::Scope;
use crate::shape::{Form, Namespace, Shape, Step, TypeRef, anchored, lock};
use crate::suggest::did_you_mean;
use crate::types::{Kind, Name, Type};
use crate::value::{Function, Integer, Names};
use crate::{Error, Result, bail, error, packages};

/// Choices made when a library is loaded.
#[derive(Clone, Default)]
pub struct Options {
    /// How to find and open it.
    pub open: OpenOptions,
    /// Its first declarations.
    pub steps: Vec<Step>,
    /// Whether its calls let other threads run. `None` lets them, except during short functions.
    pub blocking: Option<bool>,
    /// The encoding of its `char` text. `None` leaves that to the system's conventions.
    pub encoding: Option<Encoding>,
    /// What makes its calls. `None` leaves that to `CALLBRIDGE_BACKEND`.
    pub backend: Option<Backend>,
    /// The process that it is to live in.
    pub placing: Placing,
}

/// What reading `headers` takes, in order. `defines` maps the names of macros to their values, or lists `NAME=VALUE`.
pub fn header_steps<H: Host>(
    host: H,
    (include_dirs, packages): (Vec<PathBuf>, Vec<PathBuf>),
    defines: Option<H::Value>,
    headers: Vec<PathBuf>,
) -> Result<Vec<Step>> {
    let mut steps = Vec::from_iter(include_dirs.into_iter().map(Step::IncludeDir));
    let mut define = |name, value| {
        let text = match host.inspect(value)? {
            Fact::Null => "1".into(),
            Fact::Bool(truth) => u8::from(truth).to_string(),
            Fact::Int(integer) => integer.to_string(),
            Fact::Float(float) => format!("{float:?}"),
            Fact::Text(text) => String::from_utf8_lossy(text.bytes).into(),
            _ => return Err(mismatch(host, "a macro's text or number", value)),
        };
        let name = host.text(name).ok_or_else(|| mismatch(host, "a macro's name", name))?;
        steps.push(Step::Define(String::from_utf8_lossy(name.bytes).into(), text));
        Ok(())
    };
    if let Some(defines) = defines {
        match host.inspect(defines)? {
            Fact::Mapping => host.each_entry(defines, &mut define),
            Fact::Sequence(_) => host.each_item(defines, |_, item| {
                let text = host.text(item).ok_or_else(|| mismatch(host, "text such as \"NAME=1\"", item))?;
                let (name, value) = packages::definition(&String::from_utf8_lossy(text.bytes));
                steps.push(Step::Define(name, value));
                Ok(())
            }),
            _ => Err(mismatch(host, "macros by name, or a list of NAME=VALUE", defines)),
        }
        .map_err(|error| error.at("option 'defines'"))?;
    }
    steps.extend(packages.iter().map(|name| Step::Package(name.display().to_string())));
    steps.extend(headers.into_iter().map(Step::Include));
    Ok(steps)
}

/// What the options `isolated` and `timeout` ask for. `other` is the library that the first is, if it is one.
pub fn placing<H: Host>(
    host: H,
    isolated: Option<H::Value>,
    other: Option<&Library>,
    seconds: Option<H::Value>,
) -> Result<Placing> {
    let isolation = match (other, isolated) {
        (Some(other), _) => other.isolation(),
        (_, None) => Ok(Isolation::IfNeeded),
        (_, Some(value)) => match host.inspect(value)? {
            Fact::Bool(is_isolated) => Ok(if is_isolated { Isolation::Alone } else { Isolation::Never }),
            _ => Err(mismatch(host, "a boolean, or a library whose helper to join", value)),
        },
    };
    let patience = Patience {
        timeout: seconds.map(|seconds| timeout(host, seconds)).transpose()?,
        check_interrupt: None,
    };
    Ok(Placing { isolation: isolation.map_err(|error| error.at("option 'isolated'"))?, patience })
}

fn timeout<H: Host>(host: H, seconds: H::Value) -> Result<Duration> {
    let number = match host.inspect(seconds)? {
        Fact::Int(integer) => integer.to_f64(),
        Fact::Float(float) => float,
        _ => return Err(mismatch(host, "a number of seconds", seconds).at("option 'timeout'")),
    };
    let duration = Duration::try_from_secs_f64(number).ok().filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| {
        error!(Value, "option 'timeout': expected a finite number of seconds above zero, got {number}")
    })
}

/// `open`, with the folders in which the packages among `steps` have their libraries.
fn with_packages(open: &OpenOptions, steps: &[Step]) -> OpenOptions {
    let names =
        steps.iter().filter_map(|step| if let Step::Package(name) = step { Some(name) } else { None });
    // One that is missing may be for another target, or lie beside the library. If not, its step fails.
    let packages = names.filter_map(|name| packages::Package::find(name, crate::Target::HOST, None).ok());
    let folders = packages.flat_map(|package| package.library_dirs).filter(|folder| folder.is_dir());
    OpenOptions { search_dirs: open.search_dirs.iter().cloned().chain(folders).collect(), ..open.clone() }
}

/// Checks that a `resolver` can be called.
pub fn check_resolver<H: Host>(host: H, resolver: Option<H::Value>) -> Result<()> {
    let Some(resolver) = resolver else { return Ok(()) };
    match host.inspect(resolver)? {
        Fact::Callable | Fact::Function(_) => Ok(()),
        Fact::Object(object) if memory::Data::new(host, resolver, object).is_callable() => Ok(()),
        _ => Err(mismatch(host, "a function from a name to an address", resolver).at("option 'resolver'")),
    }
}

/// A loaded library. Dropping it leaves its code in place; only [`Library::unload`] removes that.
pub struct Library {
    namespace: Arc<Namespace>,
    module: Arc<Module>,
    linker: Arc<Linker>,
    /// The macros that were run, each with the generation of the declarations that it was compiled from.
    macros: Mutex<FxHashMap<Name, (u64, Arc<Macro>)>>,
}

impl Drop for Library {
    fn drop(&mut self) {
        self.namespace.is_dropped.store(true, Relaxed);
    }
}

impl Library {
    /// Loads a library.
    pub fn open(origin: &Origin, options: &Options) -> Result<Self> {
        let open = with_packages(&options.open, &options.steps);
        let Opened { process, module, before } =
            Process::place(origin, &open, options.backend, &options.placing)?;
        let mut images = Vec::from_iter(module.image());
        let earlier = images.first().map(|own| Namespace::all_at(&process, own.start)).unwrap_or_default();
        let earlier = earlier.iter().find(|earlier| earlier.images.first() == images.first());
        let brought = |image: &_| {
            !before.contains(image) || earlier.is_some_and(|earlier| earlier.images.contains(image))
        };
        let others: Vec<_> =
            process.images().into_iter().filter(|image| brought(image) && !images.contains(image)).collect();
        images.extend(others);
        let search_dirs = open.search_dirs.iter().cloned().map(anchored).collect();
        let origin = match origin {
            // Only a helper for its target could find it by its bare name.
            Origin::One(_)
                if !process.target.shares_process_with(crate::Target::HOST)
                    && let Some(path) = module.path() =>
            {
                Origin::One(path.into())
            }
            // A bare name is left for another machine to find in its own way.
            Origin::One(name) if Path::new(name).components().count() > 1 => {
                Origin::One(std::path::absolute(name).map_or_else(|_| name.clone(), Into::into))
            }
            Origin::Many(paths) => Origin::Many(paths.iter().cloned().map(anchored).collect()),
            other => other.clone(),
        };
        let namespace = Namespace::configured(process, |namespace| {
            namespace.name = module.name().into();
            namespace.origin = Some((origin, OpenOptions { search_dirs, ..options.open.clone() }));
            (namespace.blocking, namespace.images) = (options.blocking, images);
            (namespace.encoding, namespace.takes_ansi) = (options.encoding, module.takes_ansi());
        });
        namespace.register();
        namespace.with_scope(|scope| namespace.process.add_sources(&module, scope));
        let library = Self::new(namespace, module);
        library
            .namespace
            .module
            .get_or_init(|| (Arc::downgrade(&library.module), library.module.path().map(Path::to_owned)));
        match options.steps.iter().try_for_each(|step| library.namespace.apply(step.clone())) {
            Ok(()) => Ok(library),
            Err(error) => {
                library.namespace.gate.force_close();
                library.namespace.with_scope(Scope::drop_sources);
                library.namespace.process.close(&library.module).and(Err(error))
            }
        }
    }

    /// Loads a library whose declarations are those of `namespace`. It must never be unloaded.
    pub fn sharing(origin: &Origin, options: &OpenOptions, namespace: &Namespace) -> Result<Self> {
        Ok(Self::new(namespace.share(), Process::open(origin, options, None)?.1))
    }

    fn new(namespace: Arc<Namespace>, module: Module) -> Self {
        let module = Arc::new(module);
        Self { linker: Linker::new(&namespace, &module), namespace, module, macros: Mutex::default() }
    }

    /// The macro `name`, to be run.
    pub fn macro_named(&self, name: &Name) -> Arc<Macro> {
        let (generation, mut macros) =
            (self.namespace.with_scope(|scope| scope.generation()), lock(&self.macros));
        let new = || (generation, Arc::new(Macro::new(&self.linker, name.clone())));
        let known = macros.entry(name.clone()).or_insert_with(new);
        if known.0 != generation {
            *known = new();
        }
        Arc::clone(&known.1)
    }

    /// Its declarations.
    pub fn namespace(&self) -> &Namespace {
        &self.namespace
    }

    /// The file behind it.
    pub fn path(&self) -> Result<PathBuf> {
        self.module
            .path()
            .map(PathBuf::from)
            .ok_or_else(|| error!(Load, "{} has no file to read", self.module.name()))
    }

    /// Whether it has been neither unloaded, nor closed by the end of its helper.
    pub fn is_loaded(&self) -> bool {
        self.namespace.gate.is_open() && !self.namespace.process.has_ended()
    }

    /// What puts another library in the same helper.
    pub fn isolation(&self) -> Result<Isolation> {
        match self.namespace.process.helper() {
            Some(helper) => helper.check().map(|()| Isolation::With(Arc::clone(helper))),
            None => bail!(
                Value,
                "{} is in the script's own process, so it has no helper to share; load it with isolated",
                self.module.name()
            ),
        }
    }

    /// Unloads it, and gives `false` if something else still holds it in the process. Its functions and variables raise
    /// errors from then on. Unloading twice does nothing.
    pub fn unload<H: Host>(&self, host: H) -> Result<bool> {
        let (namespace, process) = (&self.namespace, &self.namespace.process);
        // Earlier loads of the file whose objects are gone no longer hold it, though their functions may live on.
        let mut orphans =
            namespace.images.first().map(|own| Namespace::all_at(process, own.start)).unwrap_or_default();
        orphans.retain(|other| {
            other.is_dropped.load(Relaxed) && other.images.first() == namespace.images.first()
        });
        let is_used =
            process.is_pinned(&namespace.images) || orphans.iter().any(|other| other.gate.uses() > 0);
        match if is_used && self.is_loaded() { Err(Refusal::InUse) } else { namespace.gate.close() } {
            Ok(()) => {}
            Err(Refusal::Closed) => return Ok(true),
            Err(Refusal::InUse) => bail!(
                Lifetime,
                "{} is in use, by a running call or a buffer that shows its memory",
                self.module.name()
            ),
        }
        // The file may be rebuilt next, so its debug info must not be read again.
        namespace.with_scope(Scope::drop_sources);
        // Other threads may run, because a finaliser may wait for a callback.
        let is_gone = host.unlocked(true, || process.close(&self.module))?;
        if is_gone {
            self.linker.close();
        }
        for gone in orphans.iter().chain([namespace]).filter(|_| is_gone) {
            gone.gate.force_close();
            let variables = std::mem::take(&mut *lock(&gone.linked_variables));
            variables.into_iter().try_for_each(|address| host.set_link(None, address, None))?;
        }
        memory::links::forget_helper(host, process);
        Ok(is_gone)
    }

    fn enter<H: Host>(&self) -> Result<Use<'_, H>> {
        let open = self
            .namespace
            .gate
            .enter()
            .ok_or_else(|| error!(Lifetime, "the library {} was unloaded", self.module.name()))?;
        self.namespace.process.check().map(|()| open)
    }

    /// Binds a function. `name` is a name or an ordinal, with a `signature`; or it is a prototype,
    /// or a name that was declared.
    pub fn func<H: Host>(
        &self,
        host: H,
        name: H::Value,
        signature: Option<H::Value>,
        options: &call::Options<H>,
    ) -> Result<Arc<Function>> {
        let text = match host.inspect(name)? {
            Fact::Text(text) => String::from_utf8_lossy(text.bytes),
            Fact::Int(ordinal) => {
                let Some(ordinal) = ordinal.to_i64().and_then(|ordinal| u16::try_from(ordinal).ok()) else {
                    bail!(Overflow, "{ordinal} is no ordinal: they go from 0 to 65535")
                };
                let signature =
                    signature.ok_or_else(|| error!(Type, "ordinal {ordinal} needs a signature"))?;
                let (prototype, shape) = self.namespace.signature(host, signature)?;
                let name = prototype.name.unwrap_or_else(|| format!("#{ordinal}").into());
                return self.bind(host, Key::Ordinal(ordinal), shape, (name, None), options);
            }
            _ => return Err(mismatch(host, "a function's name, ordinal or prototype", name)),
        };
        if let Some(signature) = signature {
            let shape = self.namespace.signature(host, signature)?.1;
            return self.bind(host, Key::Name(&text), shape, (Name::from(&*text), None), options);
        }
        if !text.contains('(') && !text.trim().contains(' ') {
            return match self.lookup(text.trim())? {
                Entity::Function(declaration) => self.bind_declared(host, declaration, options),
                _ => bail!(Symbol, "'{text}' is declared, but not as a function"),
            };
        }
        let (prototype, shape) = self.namespace.signature(host, name)?;
        let Some(name) = prototype.name else {
            bail!(
                Declaration,
                "'{text}' names no function; give the name too, as in func(\"name\", \"{text}\")"
            )
        };
        self.bind(
            host,
            Key::Name(prototype.symbol.as_ref().unwrap_or(&name)),
            shape,
            (name.clone(), None),
            options,
        )
    }

    /// Binds a function as it was declared.
    pub fn bind_declared<H: Host>(
        &self,
        host: H,
        declaration: Declaration,
        options: &call::Options<H>,
    ) -> Result<Arc<Function>> {
        let Declaration { name, symbol, ty, origin } = declaration;
        let key = Key::Name(symbol.as_ref().unwrap_or(&name));
        self.bind(host, key, self.namespace.shape(&ty), (name.clone(), origin), options)
    }

    fn bind<H: Host>(
        &self,
        host: H,
        key: Key<'_>,
        shape: &Shape,
        (name, origin): (Name, Option<String>),
        options: &call::Options<H>,
    ) -> Result<Arc<Function>> {
        let _open = self.enter::<H>()?;
        let shape = self.as_method(key, shape).unwrap_or(shape);
        let signature = &shape.plan().map_err(|error| error.at(&name))?.signature;
        let symbol = Some(match key {
            Key::Name(name) => name.into(),
            Key::Ordinal(ordinal) => format!("#{ordinal}").into(),
        });
        let is_inline = matches!(key, Key::Name(symbol) if self.linker.has_body(&name, symbol));
        let names = Names { name: Some(name), symbol, origin };
        if is_inline {
            return self.linker.bind(host, shape, names, options);
        }
        match (self.namespace.process.function(&self.module, key, signature), key, options.resolver) {
            (Err(missing), Key::Name(symbol), Some(resolver)) if self.module.symbol(key).is_none() => {
                let Some(code) = call::ask_resolver(host, resolver, symbol, shape)? else {
                    bail!(Symbol, "{missing}; the resolver gave NULL for it")
                };
                Function::bind(host, shape, code, Names { symbol: None, ..names }, options)
            }
            (code, ..) => Function::bind(host, shape, code?, names, options),
        }
    }

    /// The type to call `key` by, if it is a C++ method and that is not the function type `shape`.
    fn as_method(&self, key: Key<'_>, shape: &Shape) -> Option<&Shape> {
        let (Key::Name(name), target) = (key, self.namespace.target()) else { return None };
        let signature = shape.ty().signature().filter(|_| cxx::may_be_method(name, target))?;
        let method = cxx::as_method(name, signature, self.module.export_names(), target)?;
        Some(self.namespace.shape(&Type::new(Kind::Function(method.into()))))
    }

    /// An exported variable as C data, of type `ty` or as it was declared.
    pub fn var<H: Host>(&self, host: H, name: &str, ty: Option<H::Value>) -> Result<H::Owned> {
        let Some(ty) = ty else {
            return match self.lookup(name)? {
                Entity::Variable(declaration) => self.declared_variable(host, &declaration),
                _ => bail!(Symbol, "'{name}' is declared, but not as a variable"),
            };
        };
        self.variable(host, name, self.namespace.adopt(self.namespace.resolve(&host, ty)?.get())?)
    }

    pub(crate) fn declared_variable<H: Host>(&self, host: H, declaration: &Declaration) -> Result<H::Owned> {
        if self.linker.defines(declaration) {
            let (_open, (found, ty)) = (self.enter::<H>()?, self.linker.variable(&declaration.name)?);
            return memory::variable(host, self.namespace.type_ref(&ty), found);
        }
        let symbol = declaration.symbol.as_ref().unwrap_or(&declaration.name);
        self.variable(host, symbol, self.namespace.type_ref(&declaration.ty))
    }

    fn variable<H: Host>(&self, host: H, name: &str, ty: TypeRef<'_>) -> Result<H::Owned> {
        if matches!(ty.shape.form, Form::Function | Form::Void) {
            bail!(Type, "a variable cannot have the type '{ty}'; func() binds a function");
        }
        let _open = self.enter::<H>()?;
        let size = ty.footprint().ok().map(|footprint| footprint.size);
        memory::variable(host, ty, self.namespace.process.variable(&self.module, name, size)?)
    }

    /// The script's value for a constant that it asked for by name. As in C, one that reads otherwise with the
    /// other sign also stands for that.
    pub(crate) fn named_constant<H: Host>(&self, host: H, constant: &Constant) -> Result<H::Owned> {
        if let Constant::Int(value, ty) = constant
            && let Some((width @ (32 | 64), signed)) = self.namespace.shape(ty).form.integer()
            && !Integer::from(*value).fits(width, !signed)
        {
            match host.new_constant(*value, width)? {
                Some(made) => return Ok(made),
                None => self.namespace.note_constant(*value, width),
            }
        }
        self.constant(host, constant)
    }

    /// The script's value for a constant.
    pub fn constant<H: Host>(&self, host: H, constant: &Constant) -> Result<H::Owned> {
        match constant {
            Constant::Int(value, ty) => match self.namespace.shape(ty) {
                shape if shape.form.is_pointer() => pointer::from_address(
                    host,
                    shape.inner().pointer(),
                    shape.process().address_from(*value as usize)?,
                    None,
                ),
                shape if shape.form == Form::Bool => Ok(host.new_bool(*value != 0)),
                shape if shape.form == Form::U128 => {
                    convert::new_integer(host, shape, value.cast_unsigned().into())
                }
                shape => convert::new_integer(host, shape, Integer::from(*value)),
            },
            Constant::Float(value, _) => host.new_float(*value),
            Constant::Bytes(bytes) if str::from_utf8(bytes).is_err() => host.new_bytes(bytes),
            Constant::Bytes(bytes) => host.new_text(bytes),
            Constant::Wide(text) => host.new_text(text.as_bytes()),
            Constant::Record(bytes, ty) => {
                let made = memory::zeroed(host, self.namespace.shape(&ty.constant()).into())?;
                made.site(host).write_bytes(bytes);
                Ok(made.value)
            }
        }
    }

    /// The names that `lib.name` knows, in order.
    pub fn names(&self) -> Vec<Name> {
        self.namespace.with_scope(|scope| scope.names())
    }

    /// Whether it has a declaration for `name`, usable or not.
    pub fn declares(&self, name: &str) -> bool {
        !matches!(self.namespace.with_scope(|scope| scope.lookup(name)), Ok(None))
    }

    /// Its name, and what is known of it, for people.
    pub fn describe(&self) -> String {
        let name = self.module.path().map_or(self.module.name().into(), |path| path.display().to_string());
        let state = match self.namespace.process.helper() {
            _ if !self.namespace.gate.is_open() => ", unloaded".into(),
            Some(helper) if helper.is_alive() => format!(", in helper process {}", helper.process_id()),
            Some(_) => ", closed: its helper process has ended".into(),
            None => String::new(),
        };
        format!("<library {name}{state}>")
    }

    pub(crate) fn lookup(&self, name: &str) -> Result<Entity> {
        self.namespace.with_scope(|scope| scope.lookup(name))?.ok_or_else(|| self.undeclared(name))
    }

    /// The error for a name that it does not declare. Finding the names that were meant takes long.
    #[cold]
    pub fn undeclared(&self, name: &str) -> Error {
        let library = self.module.name();
        let exports = if self.is_loaded() { self.module.export_names() } else { &[] };
        if self.is_loaded() && self.module.symbol(Key::Name(name)).is_some() {
            return error!(
                Symbol,
                "{library} exports '{name}', but its type is not known; give a signature with func(\"{name}\", \
                 \"int(int)\") or var(), declare() it, or load its header"
            );
        }
        // Not the sources' names: the Win32 table has 150,000.
        let declared = self.namespace.with_scope(|scope| scope.declared_names());
        let hint =
            did_you_mean(name, declared.iter().map(|name| &**name).chain(exports.iter().map(String::as_str)));
        error!(Symbol, "'{name}' is neither declared nor exported by {library}{hint}")
    }
}
