//! One combination of `argtypes`, `restype` and flags, and calls by it.

use std::ptr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use callbridge_core::call::{self, Given, RawCall};
use callbridge_core::host::Host;
use callbridge_core::shape::Shape;
use callbridge_core::types::{Convention, Int, Param, Signature};
use callbridge_core::{ErrorKind, Result};
use pyo3::exceptions::{PyOSError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyType;
use pyo3::{PyTraverseError, PyVisit};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::arguments::{Argument, Parameter, plain_integer};
use super::results::ResultType;
use super::types::Types;
use crate::errors::{Script, with_pyo3};
use crate::host::{Owned, Py3, Value};

const CDECL: u32 = 1;
const USE_ERRNO: u32 = 8;
const USE_LAST_ERROR: u32 = 16;
/// ctypes' limit.
const MOST_ARGUMENTS: usize = 1024;
/// How many lists of argument types are remembered before the cache starts again.
const MOST_VARIANTS: usize = 256;

/// An error code that ctypes keeps for each thread. Its copy is the one that programs ask for.
struct SavedCode {
    get: Py<PyAny>,
    set: Py<PyAny>,
    before: fn(i32),
    after: fn() -> i32,
}

/// How to call ctypes functions of one type.
#[pyclass(frozen, module = "callbridge._native", name = "CtypesPrototype")]
pub struct Prototype {
    types: &'static Types,
    parameters: Box<[Parameter]>,
    result: ResultType,
    convention: Convention,
    codes: Vec<SavedCode>,
    /// The calls for plain values of the declared types, by how many undeclared `int`s follow them.
    plain_calls: [OnceLock<Option<Box<RawCall>>>; 8],
    /// Calls for other types, by the addresses of their shapes.
    variants: Mutex<FxHashMap<Box<[usize]>, Arc<RawCall>>>,
}

#[pymethods]
impl Prototype {
    #[new]
    fn new(
        converters: Vec<Bound<'_, PyAny>>,
        restype: Bound<'_, PyAny>,
        check: Option<Py<PyAny>>,
        flags: u32,
    ) -> PyResult<Self> {
        let (py, types) = (restype.py(), Types::get(restype.py())?);
        let saved = |name, before, after| {
            let function = |verb| types.ctypes.module.getattr(py, format!("{verb}_{name}"));
            Ok::<_, PyErr>(SavedCode { get: function("get")?, set: function("set")?, before, after })
        };
        let mut codes = Vec::new();
        if flags & USE_ERRNO != 0 {
            codes.push(saved("errno", call::set_errno as fn(i32), call::errno as fn() -> i32)?);
        }
        if cfg!(windows) && flags & USE_LAST_ERROR != 0 {
            let before = |code: i32| call::set_last_error(code.cast_unsigned());
            codes.push(saved("last_error", before, || call::last_error().cast_signed())?);
        }
        Ok(Self {
            types,
            parameters: converters
                .into_iter()
                .map(|it| Parameter::new(types, it))
                .collect::<PyResult<_>>()?,
            result: ResultType::new(types, restype, check)?,
            convention: if flags & CDECL == 0 { Convention::Stdcall } else { Convention::C },
            codes,
            plain_calls: Default::default(),
            variants: Mutex::default(),
        })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.parameters.iter().try_for_each(|parameter| parameter.traverse(&visit))?;
        self.result.traverse(&visit)
    }
}

impl Prototype {
    /// Calls the C function at `code`.
    #[inline(always)]
    pub fn call(&self, host: Py3, code: usize, args: &[Value]) -> Result<Owned> {
        let plain = |index: usize| {
            let value = host.bound(*args.get(index)?);
            match self.parameters.get(index) {
                Some(parameter) => parameter.plainly(self.types.ctypes, value),
                None => plain_integer(value),
            }
        };
        let call = self.plain_calls.get(args.len().wrapping_sub(self.parameters.len()));
        let result = match call.and_then(|call| call.get_or_init(|| self.prepare_plain(args.len())).as_ref())
        {
            Some(call) => self.run(host, call, code, plain)?,
            None => None,
        };
        self.result.finish(host, result.map_or_else(|| self.call_slowly(host, code, args), Ok)?)
    }

    /// The call for `count` plain arguments. If there can be none, the slow way says why.
    #[cold]
    fn prepare_plain(&self, count: usize) -> Option<Box<RawCall>> {
        let mut shapes: Vec<_> =
            self.parameters.iter().map(|parameter| parameter.shape).collect::<Option<_>>()?;
        shapes.resize(count, self.types.namespace.int(Int::Int));
        self.takes(count).then(|| self.prepare(&shapes).ok().map(Box::new))?
    }

    /// Whether a call may have so many arguments. Only cdecl allows more than `argtypes`.
    fn takes(&self, count: usize) -> bool {
        let wanted = self.parameters.len();
        count == wanted || wanted == 0 || (count > wanted && self.convention == Convention::C)
    }

    #[inline(never)]
    fn call_slowly(&self, host: Py3, code: usize, args: &[Value]) -> Result<Owned> {
        let mut arguments = SmallVec::new();
        with_pyo3(host, |_| self.convert(host, args, &mut arguments)).script(host)?;
        let call = self.variant(&arguments)?;
        let result = self.run(host, &call, code, |index| Some(arguments.get(index)?.given))?;
        Ok(result.expect("the call was prepared for these arguments"))
    }

    #[inline(always)]
    fn run(
        &self,
        host: Py3,
        call: &RawCall,
        code: usize,
        given: impl FnMut(usize) -> Option<Given<Value>>,
    ) -> Result<Option<Owned>> {
        if !self.codes.is_empty() {
            self.fetch_codes(host)?;
        }
        // SAFETY: each argument was given with the type that `call` was prepared for.
        let result =
            unsafe { call.call(host, code, given, |it| self.result.read(host, self.types.ctypes, &it)) };
        if !self.codes.is_empty() {
            self.save_codes(host)?;
        }
        result.or_else(|error| match error.kind() {
            ErrorKind::Call => Err(PyOSError::new_err(format!("exception: {error}"))).script(host),
            _ => Err(error),
        })
    }

    #[inline(never)]
    fn fetch_codes(&self, host: Py3) -> Result<()> {
        for code in &self.codes {
            (code.before)(host.int(host.invoke(code.get.as_ptr(), &[])?.as_ptr()).unwrap_or(0) as i32);
        }
        Ok(())
    }

    #[inline(never)]
    fn save_codes(&self, host: Py3) -> Result<()> {
        for code in &self.codes {
            host.invoke(code.set.as_ptr(), &[host.new_int((code.after)().into())?.as_ptr()])?;
        }
        Ok(())
    }

    fn variant(&self, arguments: &[Argument]) -> Result<Arc<RawCall>> {
        let key: SmallVec<[usize; 12]> = arguments.iter().map(|it| ptr::from_ref(it.shape).addr()).collect();
        let mut variants = self.variants.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(call) = variants.get(&*key) {
            return Ok(Arc::clone(call));
        }
        let call = Arc::new(self.prepare(&arguments.iter().map(|it| it.shape).collect::<Vec<_>>())?);
        if variants.len() >= MOST_VARIANTS {
            variants.clear();
        }
        variants.insert(key[..].into(), Arc::clone(&call));
        Ok(call)
    }

    /// As in ctypes, arguments beyond `argtypes` are variadic, unless there are no `argtypes`.
    fn prepare(&self, shapes: &[&Shape]) -> Result<RawCall> {
        let declared = self.parameters.len();
        let (fixed, further) = shapes.split_at(if declared == 0 { shapes.len() } else { declared });
        let params = fixed.iter().map(|shape| Param::new(shape.ty().clone())).collect();
        let signature = Signature {
            convention: self.convention,
            // libffi makes every Win64 call fit a variadic callee, and programs count on it.
            variadic: !further.is_empty() || cfg!(all(windows, target_arch = "x86_64")),
            ..Signature::new(self.result.shape.ty().clone(), params)
        };
        RawCall::new(&self.types.namespace, signature, further)
    }

    fn convert(&self, host: Py3, args: &[Value], arguments: &mut SmallVec<[Argument; 12]>) -> PyResult<()> {
        let py = host.py();
        self.check_count(py, args.len())?;
        for (position, &value) in args.iter().enumerate() {
            let argument = match self.parameters.get(position) {
                Some(parameter) => parameter.argument(self.types, host.bound(value), position),
                None => Argument::new(self.types, host.own(value), position),
            };
            arguments.push(argument.or_else(|error| {
                let (class, reason) = (error.get_type(py).name()?, error.value(py).str()?);
                self.refuse(py, format!("argument {}: {class}: {reason}", position + 1))
            })?);
        }
        Ok(())
    }

    fn check_count(&self, py: Python<'_>, given: usize) -> PyResult<()> {
        let (wanted, is_exact) = (self.parameters.len(), self.convention == Convention::Stdcall);
        if !self.takes(given) {
            let (least, plural) =
                (if is_exact { "" } else { "at least " }, if wanted == 1 { "" } else { "s" });
            let message = format!("this function takes {least}{wanted} argument{plural} ({given} given)");
            return Err(PyTypeError::new_err(message));
        }
        if given > MOST_ARGUMENTS {
            return self.refuse(py, format!("too many arguments ({given}), maximum is {MOST_ARGUMENTS}"));
        }
        Ok(())
    }

    /// Raises `ctypes.ArgumentError`.
    #[cold]
    fn refuse<T>(&self, py: Python<'_>, message: String) -> PyResult<T> {
        let class = self.types.ctypes.module.bind(py).getattr("ArgumentError")?.cast_into::<PyType>()?;
        Err(PyErr::from_type(class, message))
    }
}
