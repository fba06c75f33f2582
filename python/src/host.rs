//! Python as the core's [`Host`].

use std::ptr::{self, NonNull};
use std::sync::Arc;

use callbridge_core::Result;
use callbridge_core::gate::Threading;
use callbridge_core::host::{Buffer, Fact, Host, Ownership, Text, Values};
use callbridge_core::shape::{Method, Shape, TypeRef};
use callbridge_core::value::{Function, Integer, Object};
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{PyBool, PyDict, PyList, PyTuple, PyType};

use crate::errors::{self, Script};
use crate::{ctypes, data, function, method, numpy, probes, types};

static CONSTANT: PyOnceLock<Py<PyType>> = PyOnceLock::new();

/// A borrowed Python object.
pub type Value = *mut PyObject;
/// A reference to a Python object. Unlike `Py`, it is released at once inside a raw entry point.
pub type Owned = Bound<'static, PyAny>;

/// Proof that this thread is attached to the interpreter.
#[derive(Clone, Copy)]
pub struct Py3(Python<'static>);

impl Py3 {
    /// The host, which must not be kept beyond the call that got `_py`.
    #[inline(always)]
    pub fn new(_py: Python<'_>) -> Self {
        // SAFETY: `_py` proves it.
        unsafe { Self::attached() }
    }

    /// The host, on a thread that is attached for as long as it is used.
    #[inline(always)]
    pub unsafe fn attached() -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Python::assume_attached() })
    }

    #[inline(always)]
    pub fn py(self) -> Python<'static> {
        self.0
    }

    /// A value for pyo3's safe methods.
    #[inline(always)]
    pub fn bound(&self, value: Value) -> Borrowed<'_, 'static, PyAny> {
        // SAFETY: values are live objects for the whole core operation.
        unsafe { Borrowed::from_ptr_or_opt(self.0, value).unwrap_unchecked() }
    }

    /// Takes over what a CPython function returned: a new reference, or NULL with an exception.
    #[inline(always)]
    pub unsafe fn take(self, new: Value) -> Result<Owned> {
        // SAFETY: the caller's promise.
        unsafe { Bound::from_owned_ptr_or_opt(self.0, new) }.ok_or_else(|| errors::fetch(self))
    }
}

/// A buffer that is released when this is dropped.
pub struct View(pub ffi::Py_buffer);

impl Drop for View {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it was filled by `PyObject_GetBuffer`, and views are dropped while attached.
        unsafe { ffi::PyBuffer_Release(&raw mut self.0) }
    }
}

impl Values for Py3 {
    type Value = Value;
    type Owned = Owned;
}

impl Threading for Py3 {
    const EXCLUSIVE: bool = cfg!(not(Py_GIL_DISABLED));
}

// SAFETY: arguments and the items being visited are referenced for the whole operation, and objects
// never move. With the GIL, one thread at a time runs the core outside `unlocked`.
unsafe impl Host for Py3 {
    type Results = Owned;
    type View = Option<View>;

    const WHOLE_FLOATS_ARE_INTEGERS: bool = false;
    const INLINE_LIMIT: usize = 320;

    #[inline(always)]
    fn int(self, value: Value) -> Option<i64> {
        probes::int(self.bound(value))
    }

    #[inline(always)]
    fn float(self, value: Value) -> Option<f64> {
        probes::float(self.bound(value))
    }

    #[inline(always)]
    fn text(&self, value: Value) -> Option<Text<'_>> {
        probes::text(self.bound(value))
    }

    #[inline(always)]
    fn object(&self, value: Value) -> Option<&Object> {
        data::object(self.bound(value))
    }

    #[inline(always)]
    fn is_null(self, value: Value) -> bool {
        self.bound(value).is_none()
    }

    #[inline]
    fn inspect(&self, value: Value) -> Result<Fact<'_>> {
        probes::inspect(*self, self.bound(value))
    }

    fn type_name(self, value: Value) -> String {
        match self.bound(value) {
            none if none.is_none() => "None".into(),
            value => value.get_type().fully_qualified_name().map(|name| name.to_string()).unwrap_or_default(),
        }
    }

    fn path(self, value: Value) -> Result<std::path::PathBuf> {
        errors::with_pyo3(self, |_| self.bound(value).extract()).script(self)
    }

    fn uuid(self, value: Value) -> Option<u128> {
        static UUID: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        errors::with_pyo3(self, |py| {
            let is_uuid = self.bound(value).is_instance(UUID.import(py, "uuid", "UUID").ok()?).ok()?;
            is_uuid.then(|| self.bound(value).getattr("int").ok()?.extract().ok())?
        })
    }

    fn method_of(self, object: Value, name: &str) -> Result<Option<Owned>> {
        let object = self.bound(object);
        let find = |_: Python<'_>| {
            object.cast::<PyDict>().map_or_else(|_| object.getattr_opt(name), |dict| dict.get_item(name))
        };
        errors::with_pyo3(self, find).script(self)
    }

    fn constant_width(self, value: Value) -> Option<u32> {
        errors::with_pyo3(self, |py| {
            let value = Some(self.bound(value))
                .filter(|value| CONSTANT.get(py).is_some_and(|class| value.get_type().is(class)))?;
            value.getattr("width").ok()?.extract().ok()
        })
    }

    #[inline]
    fn buffer(&self, value: Value) -> Result<(Buffer<'_>, Option<View>)> {
        match numpy::buffer(self.bound(value)) {
            Some(buffer) => Ok((buffer, None)),
            None => probes::buffer(*self, self.bound(value)).map(|(buffer, view)| (buffer, Some(view))),
        }
    }

    #[inline(always)]
    fn plain_buffer(&self, value: Value) -> Option<Buffer<'_>> {
        numpy::buffer(self.bound(value))
    }

    fn hold_buffer(self, value: Value) -> Result<Owned> {
        let owner = if self.object(value).is_some() {
            self.own(value)
        } else {
            ctypes::owner(self, self.bound(value))?
        };
        // SAFETY: it takes any object.
        unsafe { self.take(ffi::PyMemoryView_FromObject(owner.as_ptr())) }
    }

    #[inline]
    fn each_item(self, value: Value, mut visit: impl FnMut(usize, Value) -> Result<()>) -> Result<()> {
        let value = self.bound(value);
        if let Ok(list) = value.cast_exact::<PyList>() {
            return list.iter().enumerate().try_for_each(|(index, item)| visit(index, item.as_ptr()));
        }
        let tuple = match value.cast_exact::<PyTuple>() {
            Ok(tuple) => tuple.to_owned(),
            // SAFETY: it takes any object, and gives a tuple.
            Err(_) => unsafe { self.take(ffi::PySequence_Tuple(value.as_ptr()))?.cast_into_unchecked() },
        };
        tuple.iter_borrowed().enumerate().try_for_each(|(index, item)| visit(index, item.as_ptr()))
    }

    #[inline(always)]
    fn all_items(self, value: Value, most: usize, mut accept: impl FnMut(usize, Value) -> bool) -> bool {
        let value = self.bound(value);
        // Without the GIL another thread could change a list meanwhile.
        let first = match value.as_ptr() {
            // SAFETY: it is a list.
            list if Self::EXCLUSIVE && value.is_exact_instance_of::<PyList>() => unsafe {
                (*list.cast::<ffi::PyListObject>()).ob_item
            },
            // SAFETY: it is a tuple.
            tuple if value.is_exact_instance_of::<PyTuple>() => unsafe {
                (&raw mut (*tuple.cast::<ffi::PyTupleObject>()).ob_item).cast()
            },
            _ => return false,
        };
        // SAFETY: either keeps so many items there, for as long as no Python code runs.
        let items = unsafe { function::arguments(first, ffi::Py_SIZE(value.as_ptr()).cast_unsigned()) };
        items.len() <= most && items.iter().enumerate().all(|(index, &item)| accept(index, item))
    }

    fn each_entry(self, value: Value, mut visit: impl FnMut(Value, Value) -> Result<()>) -> Result<()> {
        // A copy, because converting a value can run code that changes the original.
        let entries = PyDict::new(self.0);
        // SAFETY: both are live objects, and the first is a dict.
        if unsafe { ffi::PyDict_Update(entries.as_ptr(), value) } < 0 {
            return Err(errors::fetch(self));
        }
        entries.iter().try_for_each(|(key, value)| visit(key.as_ptr(), value.as_ptr()))
    }

    #[inline]
    fn recall(self, table: Value, key: Value) -> Result<Option<Owned>> {
        let mut found = ptr::null_mut();
        // SAFETY: the binding's tables are dicts, and what is found is a new reference.
        unsafe {
            (ffi::compat::PyDict_GetItemRef(table, key, &raw mut found) != 0)
                .then(|| self.take(found))
                .transpose()
        }
    }

    fn remember(self, table: Value, key: Value, value: Value) -> Result<()> {
        self.bound(table).set_item(self.bound(key), self.bound(value)).script(self)
    }

    #[inline(always)]
    fn borrow(self, owned: &Owned) -> Value {
        owned.as_ptr()
    }

    #[inline(always)]
    fn own(self, value: Value) -> Owned {
        self.bound(value).to_owned()
    }

    #[inline(always)]
    fn null(self) -> Owned {
        self.0.None().into_bound(self.0)
    }

    #[inline(always)]
    fn new_bool(self, value: bool) -> Owned {
        PyBool::new(self.0, value).to_owned().into_any()
    }

    #[inline(always)]
    fn new_int(self, value: i64) -> Result<Owned> {
        // SAFETY: it takes any value.
        unsafe { self.take(ffi::PyLong_FromLongLong(value)) }
    }

    fn new_wide(self, value: Integer) -> Result<Option<Owned>> {
        let Ok(int) = match u64::try_from(value.bits()) {
            _ if value.is_negative() => value.bits().cast_signed().into_pyobject(self.0),
            Ok(narrow) => narrow.into_pyobject(self.0),
            Err(_) => value.bits().into_pyobject(self.0),
        };
        Ok(Some(int.into_any()))
    }

    fn new_constant(self, value: i128, width: u32) -> Result<Option<Owned>> {
        let make = |_: Python<'_>| {
            CONSTANT.import(self.0, "callbridge._constant", "Constant")?.call1((value, width))
        };
        errors::with_pyo3(self, make).map(Some).script(self)
    }

    #[inline(always)]
    fn new_float(self, value: f64) -> Result<Owned> {
        // SAFETY: it takes any value.
        unsafe { self.take(ffi::PyFloat_FromDouble(value)) }
    }

    fn new_complex(self, real: f64, imaginary: f64) -> Result<Option<Owned>> {
        // SAFETY: it takes any values.
        unsafe { self.take(ffi::PyComplex_FromDoubles(real, imaginary)) }.map(Some)
    }

    #[inline]
    fn new_text(self, bytes: &[u8]) -> Result<Owned> {
        // SAFETY: it copies that many bytes.
        unsafe {
            self.take(ffi::PyUnicode_DecodeUTF8(
                bytes.as_ptr().cast(),
                bytes.len().cast_signed(),
                ptr::null(),
            ))
        }
    }

    #[inline]
    fn new_bytes(self, bytes: &[u8]) -> Result<Owned> {
        // SAFETY: it copies that many bytes.
        unsafe { self.take(ffi::PyBytes_FromStringAndSize(bytes.as_ptr().cast(), bytes.len().cast_signed())) }
    }

    fn new_function(self, function: Arc<Function>) -> Result<Owned> {
        function::new(self, function).script(self)
    }

    #[inline(always)]
    fn bind_method(self, this: Value, method: &Method) -> Result<Owned> {
        method::new(self, this, method)
    }

    #[inline(always)]
    fn first_result(self, results: Owned) -> Owned {
        results
    }

    fn new_type(self, ty: TypeRef<'_>) -> Result<Owned> {
        Bound::new(self.0, types::Type::new(ty)).map(Bound::into_any).script(self)
    }

    #[inline(always)]
    fn no_result(self) -> Owned {
        self.null()
    }

    #[inline(always)]
    fn one_result(self, value: Owned) -> Owned {
        value
    }

    #[inline]
    fn many_results(self, values: impl ExactSizeIterator<Item = Owned>) -> Result<Owned> {
        PyTuple::new(self.0, values).map(Bound::into_any).script(self)
    }

    #[inline(always)]
    fn allocate(
        self,
        shape: &Shape,
        size: usize,
        ownership: Ownership<Value>,
    ) -> Result<(Owned, NonNull<u8>)> {
        data::allocate(self, shape, size, ownership)
    }

    #[inline(always)]
    fn link(self, holder: Option<Value>, key: usize) -> Result<Option<Owned>> {
        data::links::get(self, holder, key).script(self)
    }

    #[inline]
    fn set_link(self, holder: Option<Value>, key: usize, value: Option<Value>) -> Result<()> {
        data::links::set(self, holder, key, value).script(self)
    }

    fn note_handle(self, address: usize, handle: Value) -> Result<()> {
        data::handles::note(self, address, handle);
        Ok(())
    }

    fn handle_link(self, address: usize, key: usize) -> Result<Option<Owned>> {
        data::handles::link(self, address, key).script(self)
    }

    fn forget_handle(self, address: usize) {
        data::handles::forget(address);
    }

    fn check_interrupt(self) -> Result<()> {
        self.0.check_signals().script(self)
    }

    #[inline(always)]
    fn with_links<R>(self, holder: Value, change: impl FnOnce() -> R) -> R {
        with_critical_section(&self.bound(data::owner_of(self, holder)), change)
    }
}
