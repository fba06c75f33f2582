//! `callbridge.Type`.

use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use callbridge_core::Result;
use callbridge_core::data::{self, Dtype};
use callbridge_core::host::Host;
use callbridge_core::shape::{CType, Named, Namespace, TypeRef};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use smallvec::SmallVec;

use crate::errors::{entry, run};
use crate::function::arguments;
use crate::host::{Owned, Py3, Value};
use crate::recent::Recent;
use crate::{numpy, operations, pickling};

static CLASS: AtomicPtr<ffi::PyTypeObject> = AtomicPtr::new(std::ptr::null_mut());

/// A C type. Calling it makes a value; `str` gives its C text.
#[pyclass(frozen, module = "callbridge")]
pub struct Type {
    /// What CPython calls it through.
    vectorcall: ffi::vectorcallfunc,
    pub inner: CType,
}

impl Type {
    pub fn new(ty: TypeRef<'_>) -> Self {
        Self { vectorcall: construct, inner: ty.to_owned() }
    }
}

/// The type in `value`, if it is one.
#[inline(always)]
pub fn of<'a>(value: Borrowed<'a, '_, PyAny>) -> Option<TypeRef<'a>> {
    // SAFETY: it has this class, is frozen, and lives for the whole core operation.
    (value.get_type_ptr() == CLASS.load(Relaxed))
        .then(|| unsafe { &*std::ptr::from_ref(value.cast_unchecked::<Type>().get()) }.inner.get())
}

/// The types that strings lately named in one namespace, which must outlive this.
pub struct Texts(Recent<TypeRef<'static>>);

impl Texts {
    pub const fn new() -> Self {
        Self(Recent::new())
    }

    /// What `namespace` gives for a type or its text. It is always the same namespace.
    #[inline(always)]
    pub fn resolve<'a>(&self, host: &'a Py3, namespace: &'a Namespace, value: Value) -> Result<Named<'a>> {
        self.0
            .get(*host, value)
            .map_or_else(|| self.read(host, namespace, value), |ty| Ok(Named::Lasting(ty)))
    }

    #[inline(never)]
    fn read<'a>(&self, host: &'a Py3, namespace: &'a Namespace, value: Value) -> Result<Named<'a>> {
        let named = namespace.resolve(host, value)?;
        if let Named::Lasting(ty) = named
            && host.bound(value).is_exact_instance_of::<PyString>()
        {
            // SAFETY: it lasts as long as the namespace.
            self.0.note(*host, value, unsafe { std::mem::transmute::<TypeRef<'a>, TypeRef<'static>>(ty) });
        }
        Ok(named)
    }

    pub fn clear(&self, host: Py3) {
        self.0.clear(host);
    }
}

#[pymethods]
impl Type {
    /// Makes a value. `register` gives calls a shorter way in.
    #[pyo3(signature = (*items, **fields))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        items: &Bound<'py, PyTuple>,
        fields: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.call(items, fields)
    }

    /// The `numpy.dtype` of the same layout.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        numpy::dtype(py, &run(py, |_| Dtype::of(self.inner.get()))?)
    }

    /// What numpy asks for from version 2.4 on. Before that it asks for `dtype`.
    #[getter]
    fn __numpy_dtype__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.dtype(py)
    }

    fn __str__(&self) -> String {
        self.inner.get().to_string()
    }

    fn __repr__(&self) -> String {
        self.inner.get().describe()
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.inner.get() == other.inner.get()
    }

    fn __hash__(&self) -> usize {
        self.inner.get().digest()
    }

    fn __reduce__(&self, py: Python<'_>) -> PyResult<Owned> {
        run(py, |host| pickling::ty(host, self.inner.get()))
    }
}

unsafe extern "C" fn construct(this: Value, args: *const Value, flags: usize, keywords: Value) -> Value {
    // SAFETY: CPython calls it with a type. The values of the keywords follow the positional ones.
    unsafe {
        entry(|host| {
            let (ty, count) =
                (host.bound(this).cast_unchecked::<Type>(), ffi::PyVectorcall_NARGS(flags).cast_unsigned());
            let (ty, items) = (ty.get().inner.get(), arguments(args, count));
            if keywords.is_null() {
                return data::construct(host, ty, items, &[]);
            }
            let names = host.bound(keywords).cast_unchecked::<PyTuple>();
            let names =
                names.iter_borrowed().map(|name| host.text(name.as_ptr()).map_or(&[][..], |name| name.bytes));
            let named: SmallVec<[_; 8]> =
                names.zip(count..).map(|(name, index)| (name, *args.add(index))).collect();
            data::construct(host, ty, items, &named)
        })
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Type>()?;
    let sample = Bound::new(module.py(), Type::new(operations::TYPES.void().into()))?;
    let offset = std::ptr::from_ref(&sample.get().vectorcall).addr() - sample.as_ptr().addr();
    // SAFETY: the class is new and final, and every instance has the entry point at that offset.
    unsafe {
        let class = sample.get_type().as_type_ptr();
        CLASS.store(class, Relaxed);
        (*class).tp_vectorcall_offset = offset.cast_signed();
        (*class).tp_call = Some(ffi::PyVectorcall_Call);
        let flags = (&raw mut (*class).tp_flags).cast::<std::ffi::c_ulong>();
        *flags |= ffi::Py_TPFLAGS_HAVE_VECTORCALL;
    }
    Ok(())
}
