//! What only the command line needs: reports as text, generated declarations, and facts about types.

use std::path::PathBuf;

use callbridge_core::host::Host;
use callbridge_core::memory::Data;
use callbridge_core::shape::{Namespace, Step};
use callbridge_core::types::{Direction, Int, Kind, RecordKind, Type as CType};
use callbridge_core::{Result, Scope, Target, bail, emit, inspect, process};
use pyo3::prelude::*;

use serde_json::Value as Json;

use crate::errors::run;
use crate::function;
use crate::host::{Owned, Py3};
use crate::library::{Library, Paths, header_steps};
use crate::types::Type;

/// The text of `exports`, `imports` or `doctor`, and whether all is well.
#[pyfunction]
fn report(
    py: Python<'_>,
    command: &str,
    file: PathBuf,
    as_json: bool,
    search_dirs: Vec<PathBuf>,
) -> PyResult<(String, bool)> {
    let show = |text: &dyn ToString, json: &dyn Fn() -> Json| {
        if as_json { format!("{:#}", json()) } else { text.to_string() }
    };
    run(py, |_| match command {
        "exports" => inspect::exports(file).map(|it| (show(&it, &|| it.to_json()), true)),
        "imports" => inspect::imports(file).map(|it| (show(&it, &|| it.to_json()), true)),
        _ => process::diagnose(file, &search_dirs).map(|it| (show(&it, &|| it.to_json()), it.would_load)),
    })
}

/// What `decl` prints for some headers, or for one library with debug info.
#[pyfunction]
fn declarations(
    py: Python<'_>,
    files: Vec<PathBuf>,
    format: &str,
    target: Option<&str>,
    include_dirs: Paths,
    defines: &Bound<'_, PyAny>,
    packages: Paths,
) -> PyResult<String> {
    let steps = header_steps(
        py,
        Some(Paths::Many(files.clone())),
        (Some(include_dirs), Some(packages)),
        Some(defines),
    )?;
    let name = files.first().and_then(|file| file.file_prefix()).unwrap_or_default().to_string_lossy();
    run(py, |_| {
        let scope = &mut scope_of(&files, &steps, target.map(str::parse).transpose()?)?;
        Ok(match format {
            "c" => emit::c(scope),
            "json" => format!("{:#}\n", emit::json(scope)),
            "pyi" => emit::pyi(scope),
            _ => emit::luals(scope, &name),
        })
    })
}

fn scope_of(files: &[PathBuf], steps: &[Step], target: Option<Target>) -> Result<Scope> {
    if let [file] = files
        && let Some(scope) = inspect::declarations(file)?
    {
        if let Some(target) = target.filter(|&target| target != scope.target()) {
            bail!(Value, "{} was built for {}, not {target}", file.display(), scope.target());
        }
        return Ok(scope);
    }
    let mut scope = Scope::new(target.unwrap_or(Target::HOST));
    steps.iter().try_for_each(|step| step.apply_to(&mut scope))?;
    Ok(scope)
}

/// The value of a C constant expression, read in a library's declarations.
#[pyfunction]
fn evaluate(library: &Bound<'_, Library>, text: &str) -> PyResult<Owned> {
    let (py, library) = (library.py(), &library.get().inner);
    run(py, |host| library.constant(host, &library.namespace().with_scope(|scope| scope.evaluate(text))?))
}

/// What describes a library besides its headers, such as its debug info.
#[pyfunction]
fn source_descriptions(library: &Library) -> Vec<String> {
    library.inner.namespace().with_scope(Scope::source_descriptions)
}

/// Whether what a pointer points to can be read.
#[pyfunction]
fn is_readable(pointer: &Bound<'_, PyAny>) -> PyResult<bool> {
    run(pointer.py(), |host| {
        Data::of(&host, pointer.as_ptr()).map(|data| data.is_readable(data.address(), 1))
    })
}

/// The target of a library's or a function's helper, and whether that is alive. `None` for all else.
#[pyfunction]
fn helper_of(value: &Bound<'_, PyAny>) -> Option<(String, bool)> {
    let library = value.cast::<Library>().ok().map(|library| library.get().inner.namespace());
    let (helper, _) =
        library.or_else(|| Some(function::of(value.as_borrowed())?.shape().namespace()))?.helper()?;
    Some((helper.target().to_string(), helper.is_alive()))
}

/// Whether a library has been neither unloaded, nor closed by the end of its helper.
#[pyfunction]
fn is_loaded(library: &Library) -> bool {
    library.inner.is_loaded()
}

/// A type, taken apart.
#[pyclass(frozen, get_all, module = "callbridge._native")]
struct Anatomy {
    kind: &'static str,
    is_const: bool,
    /// What a pointer points to, or an array holds.
    inner: Option<Py<PyAny>>,
    /// The names of a record's fields.
    fields: Vec<String>,
}

/// Takes a type apart.
#[pyfunction]
fn anatomy(ty: &Bound<'_, Type>) -> PyResult<Anatomy> {
    let (py, shape) = (ty.py(), ty.get().inner.get().shape);
    let (ty, namespace) = (shape.ty(), shape.namespace());
    let (mut inner, mut fields) = (None, Vec::new());
    let kind = match ty.kind() {
        Kind::Void => "void",
        Kind::Int(Int::Char) => "char",
        Kind::Int(Int::SChar | Int::UChar) => "byte",
        Kind::Int(Int::WChar | Int::Char16 | Int::Char32) => "wide",
        Kind::Bool | Kind::Int(_) | Kind::Enum(_) => "integer",
        Kind::Float(_) => "real",
        Kind::Complex(_) => "complex",
        Kind::Pointer(element) | Kind::Array(element, _) | Kind::Vector(element, _) => {
            inner = Some(run(py, |host| type_object(host, namespace, element))?);
            if ty.pointee().is_some() { "pointer" } else { "array" }
        }
        Kind::Record(record) if let Ok(named) = record.body().and_then(|body| body.named_fields()) => {
            fields.extend(named.into_iter().filter_map(|field| Some(field.name?.to_string())));
            if record.kind == RecordKind::Struct { "struct" } else { "union" }
        }
        Kind::Record(_) | Kind::Function(_) | Kind::VaList => "opaque",
    };
    Ok(Anatomy { kind, is_const: ty.is_const(), inner, fields })
}

/// The type of an array of `element`, whose length is left open.
#[pyfunction]
fn array_of(element: &Bound<'_, Type>) -> PyResult<Py<PyAny>> {
    let shape = element.get().inner.get().shape;
    run(element.py(), |host| type_object(host, shape.namespace(), &shape.ty().unqualified().array(None)))
}

/// A parameter's name, type, and direction: `in`, `out` or `inout`.
type Parameter = (Option<String>, Py<PyAny>, &'static str);

/// A function's result type, its parameters, and whether more may follow.
type Signature = (Py<PyAny>, Vec<Parameter>, bool);

/// The signature of a C function. `None` for anything else, such as a macro.
#[pyfunction]
fn signature(callable: &Bound<'_, PyAny>) -> PyResult<Option<Signature>> {
    let Some(function) = function::of(callable.as_borrowed()) else { return Ok(None) };
    let (signature, namespace) = (function.signature(), function.shape().namespace());
    run(callable.py(), |host| {
        let mut params = Vec::new();
        for param in &signature.params {
            let direction = match param.direction {
                Direction::In => "in",
                Direction::Out => "out",
                Direction::InOut => "inout",
            };
            let name = param.name.as_deref().map(str::to_owned);
            params.push((name, type_object(host, namespace, &param.ty)?, direction));
        }
        Ok(Some((type_object(host, namespace, &signature.result)?, params, signature.variadic)))
    })
}

fn type_object(host: Py3, namespace: &Namespace, ty: &CType) -> Result<Py<PyAny>> {
    host.new_type(namespace.type_ref(ty)).map(Bound::unbind)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Anatomy>()?;
    add_functions!(module: anatomy array_of declarations evaluate helper_of is_loaded is_readable report signature source_descriptions)
}
