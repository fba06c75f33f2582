//! `callbridge.load` and `callbridge.Library`.

use std::path::PathBuf;
use std::sync::Arc;

use callbridge_core::attributes::Attributes;
use callbridge_core::host::{Host, Text};
use callbridge_core::library::{self, Options};
use callbridge_core::memory::Data;
use callbridge_core::process::{Encoding, OpenOptions, Origin, Placing};
use callbridge_core::shape::{Named, Step, anchored};
use callbridge_core::{Result, bail, call, callback, data};
use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PySequence, PyString, PyTuple};

use crate::errors::{self, Script, entry, run};
use crate::host::{Owned, Py3, Value};
use crate::quick::Definition;
use crate::recent::Recent;
use crate::types::Texts;
use crate::{control, macros, pickling, undeclared};

/// A library's own attributes. Any other name is C's.
const OWN_NAMES: [&str; 7] = ["func", "var", "declare", "include", "type", "new", "unload"];

/// More of its methods. A library that declares such a name has it for its own.
const YIELDING_NAMES: [&str; 2] = ["cast", "callback"];

/// One path, or several.
#[derive(FromPyObject)]
pub enum Paths {
    One(PathBuf),
    Many(#[pyo3(from_py_with = items)] Vec<PathBuf>),
}

/// The items of a sequence. pyo3's own conversion first allocates for whatever length the sequence claims.
pub fn items<'py, T: FromPyObjectOwned<'py>>(sequence: &Bound<'py, PyAny>) -> PyResult<Vec<T>> {
    if sequence.is_instance_of::<PyString>() || sequence.cast::<PySequence>().is_err() {
        return Err(PyTypeError::new_err(format!("expected a list, got {}", sequence.get_type().name()?)));
    }
    sequence.try_iter()?.try_fold(Vec::new(), |mut items, item| {
        items.push(item?.extract().map_err(Into::into)?);
        Ok(items)
    })
}

pub fn listed(paths: Option<Paths>) -> Vec<PathBuf> {
    match paths {
        Some(Paths::One(path)) => vec![path],
        Some(Paths::Many(paths)) => paths,
        None => Vec::new(),
    }
}

/// An argument that may be left out, which is not the same as giving `None`.
#[derive(Clone, Copy)]
pub struct Given(pub Option<Value>);

impl FromPyObject<'_, '_> for Given {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(Some(value.as_ptr())))
    }
}

/// An optional argument as the core takes it.
pub fn optional(value: Option<&Bound<'_, PyAny>>) -> Option<Value> {
    value.map(Bound::as_ptr)
}

pub fn encoding_named(py: Python<'_>, name: Option<&str>) -> PyResult<Option<Encoding>> {
    run(py, |_| name.map(Encoding::named).transpose())
}

/// What reading `headers` takes, in order.
pub fn header_steps(
    py: Python<'_>,
    headers: Option<Paths>,
    (include_dirs, packages): (Option<Paths>, Option<Paths>),
    defines: Option<&Bound<'_, PyAny>>,
) -> PyResult<Vec<Step>> {
    run(py, |host| {
        library::header_steps(
            host,
            (listed(include_dirs), listed(packages)),
            optional(defines),
            listed(headers),
        )
    })
}

/// Loads a library: by path, by bare name, from a list of archives and objects, or this process.
#[pyfunction]
#[pyo3(signature = (
    name=None, *, header=None, package=None, include_dirs=None, defines=None, search_dirs=None, symbols=None,
    blocking=None, global_symbols=false, encoding=None, resolver=None, isolated=None, timeout=None
))]
#[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
fn load(
    py: Python<'_>,
    name: Option<&Bound<'_, PyAny>>,
    header: Option<Paths>,
    package: Option<Paths>,
    include_dirs: Option<Paths>,
    defines: Option<&Bound<'_, PyAny>>,
    search_dirs: Option<Paths>,
    symbols: Option<&Bound<'_, PyAny>>,
    blocking: Option<bool>,
    global_symbols: bool,
    encoding: Option<&str>,
    resolver: Option<Bound<'_, PyAny>>,
    isolated: Option<&Bound<'_, PyAny>>,
    timeout: Option<&Bound<'_, PyAny>>,
) -> PyResult<Library> {
    run(py, |host| library::check_resolver(host, optional(resolver.as_ref())))?;
    let is_text = name.is_some_and(Bound::is_instance_of::<PyString>);
    let origin = match name.map(|name| name.extract::<Paths>()).transpose()? {
        Some(Paths::One(name)) if is_text => Origin::One(name.into()),
        // A `Path` drops the "./" that tells a file from a bare name.
        Some(Paths::One(path)) => Origin::One(anchored(path).into()),
        Some(Paths::Many(paths)) => Origin::Many(paths),
        None => Origin::Process,
    };
    let symbols = symbols.map(items).transpose()?;
    let open = OpenOptions { search_dirs: listed(search_dirs), symbols, global: global_symbols, flags: None };
    let options = Options {
        open,
        steps: header_steps(py, header, (include_dirs, package), defines)?,
        blocking,
        encoding: encoding_named(py, encoding)?,
        placing: run(py, |host| placing(host, isolated, timeout))?,
        ..Options::default()
    };
    run(py, |_| py.detach(|| library::Library::open(&origin, &options)))
        .map(|inner| Library::new(py, inner, resolver))
}

fn placing(
    host: Py3,
    isolated: Option<&Bound<'_, PyAny>>,
    timeout: Option<&Bound<'_, PyAny>>,
) -> Result<Placing> {
    let other = isolated.and_then(|value| value.cast::<Library>().ok()).map(|other| &*other.get().inner);
    let mut placing = library::placing(host, optional(isolated), other, optional(timeout))?;
    placing.patience.check_interrupt = Some(|| Python::attach(|py| Py3::new(py).check_interrupt()));
    Ok(placing)
}

/// A loaded library. The names that it has declarations for are its attributes.
#[pyclass(frozen, weakref, module = "callbridge")]
pub struct Library {
    pub inner: Arc<library::Library>,
    /// The functions, types and constants that were asked for.
    known: Py<PyDict>,
    variables: Py<PyDict>,
    recent: Recent<Found>,
    texts: Texts,
    resolver: Option<Py<PyAny>>,
}

/// What a name was found to be.
#[derive(Clone)]
enum Found {
    Value(Owned),
    /// As C data.
    Variable(Owned),
    /// As it lies in the class.
    Method(Owned),
}

const QUICK: &[Definition] = &quick_functions! {
    /// Like `callbridge.new`, with the type read in this library's declarations.
    fn new(host, this, [r#type], [init], []) { data::new(host, type_in(&host, this, r#type)?.get(), init) }

    /// Like `callbridge.cast`, with the type read in this library's declarations.
    fn cast(host, this, [r#type, value], [], []) { data::cast(host, type_in(&host, this, r#type)?.get(), value) }
};

/// The library that a slot or a method of its class was called for.
#[inline(always)]
fn library_in(host: &Py3, this: Value) -> &Library {
    // SAFETY: CPython has checked its class. It is frozen, and lives for the whole operation.
    unsafe { &*std::ptr::from_ref(host.bound(this).cast_unchecked::<Library>().get()) }
}

#[inline(always)]
fn type_in(host: &Py3, this: Value, ty: Value) -> Result<Named<'_>> {
    let library = library_in(host, this);
    library.texts.resolve(host, library.inner.namespace(), ty)
}

#[pymethods]
impl Library {
    /// Binds a function: by name or ordinal with a signature, by prototype, or by a declared name.
    #[pyo3(signature = (name, signature=None, *, blocking=None, fails_on=Given(None), free=None, encoding=None))]
    fn func(
        &self,
        name: &Bound<'_, PyAny>,
        signature: Option<&Bound<'_, PyAny>>,
        blocking: Option<bool>,
        fails_on: Given,
        free: Option<&Bound<'_, PyAny>>,
        encoding: Option<&str>,
    ) -> PyResult<Owned> {
        let (encoding, resolver) = (encoding_named(name.py(), encoding)?, self.resolver());
        let options =
            call::Options { blocking, fails_on: fails_on.0, free: optional(free), encoding, resolver };
        run(name.py(), |host| {
            host.new_function(self.inner.func(host, name.as_ptr(), optional(signature), &options)?)
        })
    }

    /// An exported variable, whose contents are its `value`.
    #[pyo3(signature = (name, r#type=None))]
    fn var(&self, py: Python<'_>, name: &str, r#type: Option<&Bound<'_, PyAny>>) -> PyResult<Owned> {
        run(py, |host| self.inner.var(host, name, optional(r#type)))
    }

    /// Reads C declarations. If one is wrong, none is kept.
    fn declare(&self, py: Python<'_>, text: String) -> PyResult<()> {
        self.apply(py, vec![Step::Declare(text)])
    }

    /// Reads a header, or several.
    #[pyo3(signature = (header, *, package=None, include_dirs=None, defines=None))]
    fn include(
        &self,
        py: Python<'_>,
        header: Paths,
        package: Option<Paths>,
        include_dirs: Option<Paths>,
        defines: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        self.apply(py, header_steps(py, Some(header), (include_dirs, package), defines)?)
    }

    /// A type, from C text read in this library's declarations.
    #[pyo3(name = "type")]
    fn ty(&self, text: &Bound<'_, PyAny>) -> PyResult<Owned> {
        run(text.py(), |host| host.new_type(self.inner.namespace().resolve(&host, text.as_ptr())?.get()))
    }

    /// Like `callbridge.callback`, with the type read in this library's declarations.
    #[pyo3(signature = (r#type, function, *, error=None, unwind=false))]
    fn callback(
        &self,
        r#type: &Bound<'_, PyAny>,
        function: &Bound<'_, PyAny>,
        error: Option<&Bound<'_, PyAny>>,
        unwind: bool,
    ) -> PyResult<Owned> {
        run(function.py(), |host| {
            let ty = self.inner.namespace().resolve(&host, r#type.as_ptr())?;
            callback::new(host, ty.get(), function.as_ptr(), &control::options(error, unwind))
        })
    }

    /// Unloads the library. It returns False if something else still holds it in the process.
    fn unload(&self, py: Python<'_>) -> PyResult<bool> {
        run(py, |host| self.inner.unload(host))
    }

    fn __getitem__(&self, name: &Bound<'_, PyString>) -> PyResult<Owned> {
        run(name.py(), |host| self.get(host, name.as_ptr()))
    }

    fn __setitem__(&self, name: &Bound<'_, PyString>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.__setattr__(name, value)
    }

    fn __setattr__(&self, name: &Bound<'_, PyString>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        run(name.py(), |host| self.attributes(host, name.as_ptr()).set(name.as_ptr(), value.as_ptr()))
    }

    fn __contains__(&self, name: &Bound<'_, PyString>) -> bool {
        name.to_str().is_ok_and(|name| self.inner.declares(name))
            && self.get(Py3::new(name.py()), name.as_ptr()).is_ok()
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, pyo3::types::PyIterator>> {
        PyTuple::new(py, self.inner.names().iter().map(|name| &**name))?.try_iter()
    }

    fn __dir__(&self) -> Vec<String> {
        self.inner
            .names()
            .iter()
            .map(|name| &**name)
            .chain(OWN_NAMES)
            .chain(YIELDING_NAMES.into_iter().filter(|name| !self.inner.declares(name)))
            .map(String::from)
            .collect()
    }

    fn __repr__(&self) -> String {
        self.inner.describe()
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.unload(_exception.py()).map(drop)
    }

    fn __reduce__(&self, py: Python<'_>) -> PyResult<Owned> {
        run(py, |host| pickling::library(host, self.inner.namespace(), self.resolver()))
    }
}

impl Library {
    pub fn new(py: Python<'_>, inner: library::Library, resolver: Option<Bound<'_, PyAny>>) -> Self {
        // While the library lives, counting the C data of its types takes no atomic instruction.
        inner.namespace().retain::<Py3>();
        Self {
            inner: Arc::new(inner),
            known: PyDict::new(py).unbind(),
            variables: PyDict::new(py).unbind(),
            recent: Recent::new(),
            texts: Texts::new(),
            resolver: resolver.map(Bound::unbind),
        }
    }

    fn resolver(&self) -> Option<Value> {
        self.resolver.as_ref().map(Py::as_ptr)
    }

    fn apply(&self, py: Python<'_>, steps: Vec<Step>) -> PyResult<()> {
        let applied = run(py, |_| steps.into_iter().try_for_each(|step| self.inner.namespace().apply(step)));
        // A macro may now mean something else.
        self.recent.clear(Py3::new(py));
        self.texts.clear(Py3::new(py));
        self.known.bind(py).clear();
        self.variables.bind(py).clear();
        applied
    }

    /// Its C names. What `name` gives is remembered, unless it is also one of Python's.
    fn attributes(&self, host: Py3, name: Value) -> Attributes<'_, Py3> {
        self.attributes_in(host, (!is_pythons(host, name)).then(|| self.known.as_ptr()))
    }

    #[inline(always)]
    fn attributes_in(&self, host: Py3, values: Option<Value>) -> Attributes<'_, Py3> {
        Attributes {
            host,
            library: &self.inner,
            values,
            variables: self.variables.as_ptr(),
            resolver: self.resolver(),
        }
    }

    /// What the C name `name` gives.
    fn get(&self, host: Py3, name: Value) -> Result<Owned> {
        let new_macro = |found| {
            let resolver = self.resolver.as_ref().map(|resolver| resolver.clone_ref(host.py()));
            macros::new(host.py(), found, resolver).script(host)
        };
        host.recall(self.known.as_ptr(), name)?
            .map_or_else(|| self.attributes(host, name).get(name, new_macro), Ok)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: it matches the `retain` of `new`.
        unsafe { callbridge_core::shape::Namespace::let_go::<Py3>(self.inner.namespace().into()) };
    }
}

/// Whether `name` is the library object's own, or one that Python's protocols ask for.
fn is_pythons(host: Py3, name: Value) -> bool {
    host.text(name).is_none_or(|Text { bytes, .. }| {
        OWN_NAMES.iter().any(|own| own.as_bytes() == bytes)
            || (bytes.starts_with(b"__") && bytes.ends_with(b"__"))
    })
}

unsafe extern "C" fn get_attribute(this: Value, name: Value) -> Value {
    // SAFETY: CPython calls it on an attached thread, with a library and a live object.
    unsafe {
        entry(|host| match library_in(&host, this).recent.get(host, name) {
            Some(Found::Value(value)) => Ok(value),
            found => other_attribute(host, this, name, found),
        })
    }
}

#[inline(never)]
fn other_attribute(host: Py3, this: Value, name: Value, found: Option<Found>) -> Result<Owned> {
    let found = match found {
        Some(found) => found,
        None => find_attribute(host, this, name)?,
    };
    match found {
        Found::Value(value) => Ok(value),
        Found::Variable(variable) => Data::of(&host, variable.as_ptr())?.contents(),
        // SAFETY: it is a method of this object's class.
        Found::Method(method) => unsafe {
            let definition = (*method.as_ptr().cast::<ffi::PyMethodDescrObject>()).d_method;
            host.take(ffi::PyCFunction_NewEx(definition, this, std::ptr::null_mut()))
        },
    }
}

#[inline(never)]
fn find_attribute(host: Py3, this: Value, name: Value) -> Result<Found> {
    let library = library_in(&host, this);
    let text = host.text(name).and_then(|text| str::from_utf8(text.bytes).ok()).unwrap_or_default();
    let found = if let Some(value) = host.recall(library.known.as_ptr(), name)? {
        Found::Value(value)
    } else if let Some(variable) =
        host.recall(library.variables.as_ptr(), name)?.filter(|_| !is_pythons(host, name))
    {
        Found::Variable(variable)
    } else if OWN_NAMES.contains(&text) || (YIELDING_NAMES.contains(&text) && !library.inner.declares(text)) {
        let method = host.bound(this).get_type().getattr(text).script(host)?;
        // A program may have replaced it.
        if method.get_type_ptr() != &raw mut ffi::PyMethodDescr_Type {
            return method.call_method1("__get__", (host.bound(this),)).map(Found::Value).script(host);
        }
        Found::Method(method)
    } else if is_pythons(host, name) {
        // SAFETY: both are live objects.
        return unsafe { host.take(ffi::PyObject_GenericGetAttr(this, name)) }.map(Found::Value);
    } else {
        return errors::with_pyo3(host, |py| match library.inner.declares(text) {
            true => library.get(host, name).map(Found::Value),
            false => Err(undeclared::error(py, &library.inner, text)).script(host),
        });
    };
    library.recent.note(host, name, found.clone());
    Ok(found)
}

unsafe extern "C" fn set_attribute(this: Value, name: Value, value: Value) -> std::ffi::c_int {
    // SAFETY: as in `get_attribute`.
    unsafe {
        entry(|host| {
            let library = library_in(&host, this);
            let attributes = library.attributes_in(host, None);
            match library.recent.get(host, name) {
                _ if value.is_null() => bail!(Field, "a library's names cannot be deleted"),
                Some(Found::Variable(variable)) => attributes.assign(name, variable.as_ptr(), value),
                _ => errors::with_pyo3(host, |_| {
                    attributes.set(name, value)?;
                    find_attribute(host, this, name).map(drop)
                }),
            }
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(load, module)?)?;
    module.add_class::<Library>()?;
    let class = module.py().get_type::<Library>();
    QUICK.iter().try_for_each(|method| method.add_to_class(&class))?;
    // SAFETY: the class is new, and has no instance or subclass yet. `lib.f(x)` pays for this look-up
    // on every call, so it does not go through pyo3.
    let slots = unsafe { &mut *class.as_type_ptr() };
    slots.tp_getattro = Some(get_attribute);
    slots.tp_setattro = Some(set_attribute);
    Ok(())
}
