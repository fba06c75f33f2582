//! What `pickle` stores: paths and declarations, which `callbridge._unpickle` loads again.

use callbridge_core::host::Host;
use callbridge_core::memory::Data;
use callbridge_core::process::{Encoding, Origin};
use callbridge_core::shape::{Namespace, Step, TypeRef};
use callbridge_core::value::{Function, Role};
use callbridge_core::{Result, Target, bail};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::Script;
use crate::host::{Owned, Py3, Value};

/// What `__reduce__` gives: a function of `callbridge._unpickle`, and its arguments.
fn rebuild(host: Py3, function: &str, args: impl IntoPyObject<'static>) -> Result<Owned> {
    let reduced =
        || (host.py().import("callbridge._unpickle")?.getattr(function)?, args).into_bound_py_any(host.py());
    reduced().script(host)
}

/// How to load the library of `namespace` and repeat its declarations, in hashable values.
fn recipe(host: Py3, namespace: &Namespace) -> Result<Owned> {
    let (py, namespace) = (host.py(), namespace.root());
    if matches!(namespace.origin, Some((Origin::Process, _)))
        && !namespace.target().shares_process_with(Target::HOST)
    {
        bail!(Type, "cannot pickle a helper's own process for {}: no file stands for it", namespace.target());
    }
    let recipe = || {
        let Some((origin, open)) = &namespace.origin else { return Ok(host.null()) };
        let name = match origin {
            Origin::Process => host.null(),
            Origin::One(name) => name.into_bound_py_any(py)?,
            Origin::Many(paths) => PyTuple::new(py, paths.iter().map(|path| path.as_os_str()))?.into_any(),
        };
        let search_dirs = PyTuple::new(py, open.search_dirs.iter().map(|folder| folder.as_os_str()))?;
        let symbols = open.symbols.as_ref().map(|symbols| PyTuple::new(py, symbols)).transpose()?;
        let steps = namespace.history().into_iter().map(|step| match step {
            Step::IncludeDir(folder) => ("include_dir", folder.into_os_string(), String::new()),
            Step::Package(name) => ("package", name.into(), String::new()),
            Step::Define(name, value) => ("define", name.into(), value),
            Step::Include(header) => ("include", header.into_os_string(), String::new()),
            Step::Declare(text) => ("declare", text.into(), String::new()),
        });
        let (steps, encoding) = (PyTuple::new(py, steps)?, namespace.encoding.map(Encoding::name));
        // The two process numbers tell which libraries share a helper.
        let helper = namespace.helper().map(|(helper, timeout)| {
            let own = (!helper.is_common()).then(|| (std::process::id(), helper.process_id()));
            (own, timeout.map(|timeout| timeout.as_secs_f64()))
        });
        (name, search_dirs, symbols, namespace.blocking, open.global, steps, encoding, helper)
            .into_bound_py_any(py)
    };
    recipe().script(host)
}

pub fn library(host: Py3, namespace: &Namespace, resolver: Option<Value>) -> Result<Owned> {
    rebuild(host, "library", (recipe(host, namespace)?, resolver.map(|resolver| host.own(resolver))))
}

pub fn ty(host: Py3, ty: TypeRef<'_>) -> Result<Owned> {
    rebuild(host, "c_type", (recipe(host, ty.shape.namespace())?, ty.spelling()?))
}

pub fn function(host: Py3, function: &Function) -> Result<Owned> {
    let Some(symbol) = function.symbol() else {
        bail!(Type, "cannot pickle '{}': it is only an address in this process", function.prototype())
    };
    let signature = host.new_type(function.shape().into())?;
    let fails_on = function.fails_on().map(|failure| match &failure.condition {
        Some(condition) => host.new_text(condition.as_bytes()).map(Some),
        None => host.new_wide(failure.value),
    });
    let (fails_on, encoding) = (fails_on.transpose()?.flatten(), function.encoding().map(Encoding::name));
    let free = function.free().map(|free| host.new_function(free.clone())).transpose()?;
    let recipe = recipe(host, function.shape().namespace())?;
    rebuild(host, "function", (recipe, symbol, signature, function.blocking(), fails_on, free, encoding))
}

pub fn data(host: Py3, data: Data<'_, Py3>) -> Result<Owned> {
    if data.role() == Role::Pointer || data.target().footprint()?.has_pointers {
        bail!(
            Type,
            "cannot pickle '{}': it holds a pointer, which means nothing in another process",
            data.ty()
        );
    }
    let tail = data.tail().map(|(member, length)| (&*member.name, length));
    rebuild(host, "data", (host.new_type(data.ty())?, tail, data.bytes(Some(data.size()?))?))
}
