//! C functions as Python callables.
//!
//! Each is a plain built-in function, because the interpreter has a faster call instruction for
//! those than for any other type. Its `__self__` is the [`Function`] that holds the rest.

use std::ffi::CString;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use callbridge_core::call::routes;
use callbridge_core::call::routes::Route;
use callbridge_core::host::Host;
use callbridge_core::types::{Direction, Signature};
use callbridge_core::{each_route, value};
use pyo3::exceptions::PyAttributeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyTuple};

use crate::errors::{entry, run};
use crate::host::{Owned, Py3, Value};
use crate::{layouts, pickling};

/// The Python keywords that C allows as names.
const KEYWORDS: &str = "False None True and as assert async await class def del elif except finally from global \
                        import in is lambda nonlocal not or pass raise try with yield";

/// What stands behind a C function: its `__self__`.
#[pyclass(frozen, module = "callbridge")]
pub struct Function {
    inner: Arc<value::Function>,
    definition: Definition,
}

/// What a built-in function is made from.
pub struct Definition {
    method: ffi::PyMethodDef,
    name: CString,
    _doc: CString,
}

// SAFETY: the method's pointers lead to the strings beside it, and nothing is ever changed.
unsafe impl Send for Definition {}
// SAFETY: as above.
unsafe impl Sync for Definition {}

impl Definition {
    pub fn new(name: &str, doc: &str, entry: ffi::PyCFunctionFast) -> PyResult<Self> {
        let (name, doc) = (CString::new(name)?, CString::new(doc)?);
        let method = ffi::PyMethodDef {
            ml_name: name.as_ptr(),
            ml_meth: ffi::PyMethodDefPointer { PyCFunctionFast: entry },
            ml_flags: ffi::METH_FASTCALL,
            ml_doc: doc.as_ptr(),
        };
        Ok(Self { method, name, _doc: doc })
    }

    pub fn method(&self) -> *mut ffi::PyMethodDef {
        ptr::from_ref(&self.method).cast_mut()
    }
}

#[pymethods]
impl Function {
    fn __repr__(&self) -> String {
        format!("<C function {}>", self.inner.prototype())
    }

    fn __reduce__(&self, py: Python<'_>) -> PyResult<Owned> {
        run(py, |host| pickling::function(host, &self.inner))
    }

    /// A built-in function is pickled as `getattr(its __self__, its name)`.
    fn __getattr__(this: &Bound<'_, Self>, name: &str) -> PyResult<Owned> {
        if name.as_bytes() == this.get().definition.name.as_bytes() {
            callable(this)
        } else {
            Err(PyAttributeError::new_err(name.to_owned()))
        }
    }
}

static REPLACES_VECTORCALL: AtomicBool = AtomicBool::new(false);

/// Lets a built-in function's `vectorcall` be replaced, if its class says that calls go through that field.
pub fn check_layout() {
    // SAFETY: the class is ready, and never changes.
    let offset = unsafe { ffi::PyCFunction_Type.tp_vectorcall_offset }.cast_unsigned();
    let agrees = || Ok(offset == std::mem::offset_of!(ffi::PyCFunctionObject, vectorcall));
    REPLACES_VECTORCALL.store(layouts::trust("function", agrees), Relaxed);
}

/// The callable for a C function.
pub fn new(host: Py3, inner: Arc<value::Function>) -> PyResult<Owned> {
    let name = inner.name().unwrap_or("function");
    // CPython looks for the signature under the name's last part.
    let doc = format!(
        "{}{}\n--\n\n{}",
        name.rsplit('.').next().unwrap_or(name),
        parameters(inner.signature()),
        inner.help()
    );
    let mut definition = Definition::new(name, &doc, ENTRIES[inner.route()])?;
    if !REPLACES_VECTORCALL.load(Relaxed) {
        definition.method.ml_meth.PyCFunctionFastWithKeywords = call_publicly;
        definition.method.ml_flags |= ffi::METH_KEYWORDS;
    }
    callable(&Bound::new(host.py(), Function { inner, definition })?)
}

fn callable(holder: &Bound<'_, Function>) -> PyResult<Owned> {
    let method = holder.get().definition.method();
    // SAFETY: the new function keeps the holder alive, and the definition with it. No one else has it yet.
    unsafe {
        let new = ffi::PyCFunction_NewEx(method, holder.as_ptr(), ptr::null_mut());
        let callable = Bound::from_owned_ptr_or_err(Py3::new(holder.py()).py(), new)?;
        if REPLACES_VECTORCALL.load(Relaxed) {
            (*new.cast::<ffi::PyCFunctionObject>()).vectorcall = Some(call_generally);
        }
        Ok(callable)
    }
}

/// The parameter list that `inspect.signature` reads.
pub fn parameters(signature: &Signature) -> String {
    let inputs = signature.params.iter().filter(|param| param.direction != Direction::Out);
    // A parameter with no name cannot be a keyword, and nor can those before it.
    let (mut names, mut positional) = (vec!["$self".to_owned()], 1);
    for (index, param) in inputs.enumerate() {
        let usable = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let mut name = param.name.as_deref().filter(usable).map_or_else(
            || {
                positional = index + 2;
                format!("arg{}", index + 1)
            },
            str::to_owned,
        );
        while KEYWORDS.split(' ').any(|keyword| keyword == name) || names.contains(&name) || name == "varargs"
        {
            name.push('_');
        }
        names.push(name);
    }
    names.iter_mut().rev().take(signature.omissible()).for_each(|name| name.push_str("=None"));
    names.insert(positional, "/".into());
    format!("({}{})", names.join(", "), if signature.variadic { ", *varargs" } else { "" })
}

/// The C function behind `value`, if it is one of ours.
pub fn of<'a>(value: Borrowed<'a, '_, PyAny>) -> Option<&'a value::Function> {
    // SAFETY: a built-in function has this field, and keeps what it refers to alive.
    unsafe {
        let built_in = value
            .is_exact_instance_of::<PyCFunction>()
            .then(|| &*value.as_ptr().cast::<ffi::PyCFunctionObject>())?;
        let holder = Borrowed::from_ptr_or_opt(value.py(), built_in.m_self)?.cast_exact::<Function>().ok()?;
        ptr::eq(built_in.m_ml, &holder.get().definition.method).then(|| &*Arc::as_ptr(&holder.get().inner))
    }
}

const ENTRIES: [ffi::PyCFunctionFast; routes::COUNT] = each_route!(call);

unsafe extern "C" fn call<R: Route>(holder: Value, args: *mut Value, count: isize) -> Value {
    // SAFETY: CPython calls it for a definition that `new` made, with that many arguments.
    unsafe {
        entry(|host| {
            let holder = host.bound(holder).cast_unchecked::<Function>();
            R::call(&holder.get().inner, host, arguments(args, count.cast_unsigned()))
        })
    }
}

/// Takes the calls that the interpreter has no special instruction for, among them all that have keywords.
/// Declaring keywords in the definition would slow every other call.
unsafe extern "C" fn call_generally(
    callable: Value,
    args: *const Value,
    count: usize,
    names: Value,
) -> Value {
    // SAFETY: CPython calls it for a function that `callable` made, by the vectorcall protocol.
    unsafe {
        let (built_in, count) = (&*callable.cast::<ffi::PyCFunctionObject>(), ffi::PyVectorcall_NARGS(count));
        if names.is_null() {
            ((*built_in.m_ml).ml_meth.PyCFunctionFast)(built_in.m_self, args.cast_mut(), count)
        } else {
            call_with_keywords(built_in.m_self, args, count, names)
        }
    }
}

/// Takes every call, if `vectorcall` cannot be replaced.
unsafe extern "C" fn call_publicly(holder: Value, args: *const Value, count: isize, names: Value) -> Value {
    // SAFETY: as in `call`.
    unsafe {
        if !names.is_null() {
            return call_with_keywords(holder, args, count, names);
        }
        let function = Borrowed::from_ptr(Python::assume_attached(), holder).cast_unchecked::<Function>();
        ENTRIES[function.get().inner.route()](holder, args.cast_mut(), count)
    }
}

#[inline(never)]
unsafe extern "C" fn call_with_keywords(
    holder: Value,
    args: *const Value,
    count: isize,
    names: Value,
) -> Value {
    // SAFETY: as in `call`. `names` is a tuple of strings, whose values follow the other arguments.
    unsafe {
        entry(|host| {
            let function = &host.bound(holder).cast_unchecked::<Function>().get().inner;
            let names = host.bound(names).cast_unchecked::<PyTuple>();
            let (positional, values) =
                arguments(args, count.cast_unsigned() + names.len()).split_at(count.cast_unsigned());
            let name = |name: Borrowed<'_, '_, PyAny>| {
                host.text(name.as_ptr()).map_or("", |text| str::from_utf8_unchecked(text.bytes))
            };
            let named = names.iter_borrowed().map(name).zip(values.iter().copied());
            function.call(host, &function.arrange(positional, named)?[..])
        })
    }
}

/// The arguments of a fast call. With none, CPython may give NULL.
#[inline(always)]
pub unsafe fn arguments<'a>(first: *const Value, count: usize) -> &'a [Value] {
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}
