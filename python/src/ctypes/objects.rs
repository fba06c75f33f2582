//! The standard library's classes, and what lies inside their instances.
//!
//! ctypes has no C interface. This file alone knows the two object layouts that stand in for one. If they have
//! changed, the native API asks ctypes' own functions, and `callbridge.ctypes` leaves its calls to ctypes.

use std::ptr;

use callbridge_core::fronts::ctypes::{POINTER_CODES, Types, letter};
use callbridge_core::types::RecordKind;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use pyo3::{ffi, intern};

use crate::errors::run;
use crate::host::Value;
use crate::layouts;

/// The kinds of ctypes type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Simple,
    Pointer,
    Array,
    Record(RecordKind),
    Function,
}

const ROOTS: [(Family, &str); 6] = [
    (Family::Simple, "_SimpleCData"),
    (Family::Pointer, "_Pointer"),
    (Family::Array, "Array"),
    (Family::Record(RecordKind::Struct), "Structure"),
    (Family::Record(RecordKind::Union), "Union"),
    (Family::Function, "_CFuncPtr"),
];

/// The start of every instance of a ctypes type.
#[repr(C)]
struct CData {
    head: ffi::PyObject,
    storage: *mut u8,
}

/// The start of what `byref` and `from_param` give.
#[repr(C)]
struct CArgObject {
    head: ffi::PyObject,
    ffi_type: usize,
    #[cfg(not(Py_3_15))]
    code: u8,
    #[cfg(Py_3_15)]
    code: *const std::ffi::c_char,
    /// The start of a union, which has a floating type's alignment.
    value: f64,
}

/// A converted argument.
#[derive(Clone, Copy)]
pub struct Converted {
    /// The code of its simple type.
    pub code: u8,
    /// Where its value lies.
    pub storage: usize,
    /// What it keeps alive, or NULL.
    pub object: Value,
}

/// The `ctypes` module, and its types as the core's.
pub struct Ctypes {
    pub module: Py<PyModule>,
    pub types: Types,
    /// The `callbridge.Type` of each record class that was met lately.
    pub records: Py<PyDict>,
    roots: Vec<(Family, Py<PyType>)>,
    /// The class of what `byref` gives.
    references: Py<PyType>,
    /// The address of that class if the layouts are trusted, and else zero.
    converted: usize,
    object_offset: isize,
    no_arguments: Py<PyTuple>,
    new: ffi::newfunc,
}

static CTYPES: PyOnceLock<Ctypes> = PyOnceLock::new();

impl Ctypes {
    /// The module, imported if need be.
    pub fn import(py: Python<'_>) -> PyResult<&'static Self> {
        CTYPES.get_or_try_init(py, || {
            let module = py.import("ctypes")?;
            let root = |name| Ok::<_, PyErr>(module.getattr(name)?.cast_into::<PyType>()?);
            let roots = ROOTS.iter().map(|&(family, name)| Ok((family, root(name)?.unbind())));
            let sample = module.call_method0("c_int")?;
            let reference = module.call_method1("byref", (&sample,))?;
            let mut this = Self {
                roots: roots.collect::<PyResult<_>>()?,
                references: reference.get_type().unbind(),
                converted: reference.get_type_ptr().addr(),
                object_offset: 0,
                no_arguments: PyTuple::empty(py).unbind(),
                // SAFETY: it is a class, and one that can make instances.
                new: unsafe { (*root("Structure")?.as_type_ptr()).tp_new.unwrap_unchecked() },
                module: module.unbind(),
                types: run(py, |_| Types::new())?,
                records: PyDict::new(py).unbind(),
            };
            let agrees = || {
                let address: usize = this.module.call_method1(py, "addressof", (&sample,))?.extract(py)?;
                // SAFETY: `_obj` is a member of the class. In any layout, both objects are larger than what is read.
                let found = unsafe {
                    this.object_offset = (*member(&reference.get_type(), "_obj")?).offset;
                    let value = &raw const (*reference.as_ptr().cast::<CArgObject>()).value;
                    [storage(sample.as_ptr()), pointer_at(value.expose_provenance())]
                };
                // The code is read last, since it may be a pointer.
                Ok(found == [address; 2] && this.reference(reference.as_borrowed()).is_some())
            };
            if !layouts::trust("ctypes", agrees) {
                this.converted = 0;
            }
            Ok(this)
        })
    }

    /// Whether the layouts are as this file has them.
    pub fn is_trusted(&self) -> bool {
        self.converted != 0
    }

    /// The address of the memory of `data`, which is an instance of a ctypes type.
    #[inline]
    pub unsafe fn address_of(&self, data: Borrowed<'_, '_, PyAny>) -> PyResult<usize> {
        if self.is_trusted() {
            // SAFETY: the caller's promise.
            return Ok(unsafe { storage(data.as_ptr()) });
        }
        self.module.bind(data.py()).call_method1("addressof", (data,))?.extract()
    }

    /// Whether `byref` or `from_param` made `value`.
    #[inline(always)]
    pub fn is_converted(&self, value: Borrowed<'_, '_, PyAny>) -> bool {
        value.get_type_ptr().cast() == self.references.as_ptr()
    }

    /// The address in such a value, if it is a pointer, and the object that it keeps alive, if it is from `byref`.
    #[inline]
    pub fn pointer_in<'py>(
        &self,
        value: Borrowed<'_, 'py, PyAny>,
    ) -> Option<(usize, Option<Bound<'py, PyAny>>)> {
        if let Some(it) = self.converted(value) {
            // SAFETY: it holds a pointer, and an object or NULL.
            return POINTER_CODES.contains(&it.code).then(|| unsafe {
                let object = Borrowed::from_ptr_or_opt(value.py(), it.object).filter(|_| it.code == b'P');
                (pointer_at(it.storage), object.map(Borrowed::to_owned))
            });
        }
        let module = self.is_converted(value).then(|| self.module.bind(value.py()))?;
        let pointer = module.call_method1("cast", (value, module.getattr("c_void_p").ok()?)).ok()?;
        let address: Option<usize> = pointer.getattr("value").ok()?.extract().ok()?;
        Some((address.unwrap_or(0), value.getattr("_obj").ok()))
    }

    /// The module, if the program has imported it.
    pub fn if_imported(py: Python<'_>) -> PyResult<Option<&'static Self>> {
        if let Some(ctypes) = CTYPES.get(py) {
            return Ok(Some(ctypes));
        }
        // SAFETY: it gives `sys.modules`, borrowed.
        let modules = unsafe { Borrowed::from_ptr(py, ffi::PyImport_GetModuleDict()) };
        modules.contains(intern!(py, "ctypes"))?.then(|| Self::import(py)).transpose()
    }

    /// The family of a class, if it is a ctypes type.
    pub fn family(&self, class: &Bound<'_, PyType>) -> Option<Family> {
        // SAFETY: both are classes.
        let derives =
            |root: &Py<PyType>| unsafe { ffi::PyType_IsSubtype(class.as_type_ptr(), root.as_ptr().cast()) };
        self.roots.iter().find(|(_, root)| derives(root) != 0).map(|(family, _)| *family)
    }

    /// What `sizeof` or `alignment` gives for a class.
    pub fn measure(&self, measure: &str, class: &Bound<'_, PyType>) -> PyResult<usize> {
        self.module.bind(class.py()).call_method1(measure, (class,))?.extract()
    }

    /// The contents of `value`, if `byref` or `from_param` made it and the layouts are trusted.
    #[inline(always)]
    pub fn converted(&self, value: Borrowed<'_, '_, PyAny>) -> Option<Converted> {
        let this = value.as_ptr();
        // SAFETY: instances of that class have this layout, and never change.
        (value.get_type_ptr().addr() == self.converted).then(|| unsafe {
            Converted {
                #[cfg(not(Py_3_15))]
                code: (*this.cast::<CArgObject>()).code,
                #[cfg(Py_3_15)]
                code: letter(std::ffi::CStr::from_ptr((*this.cast::<CArgObject>()).code).to_bytes()),
                storage: (&raw const (*this.cast::<CArgObject>()).value).expose_provenance(),
                object: this.byte_offset(self.object_offset).cast::<Value>().read(),
            }
        })
    }

    /// The same, if it is a pointer into an object, as `byref` makes.
    #[inline(always)]
    pub fn reference(&self, value: Borrowed<'_, '_, PyAny>) -> Option<Converted> {
        self.converted(value).filter(|it| it.code == b'P' && !it.object.is_null())
    }

    /// A zeroed instance of a ctypes type, or NULL with an exception. As for ctypes' own results,
    /// the class's `__new__` and `__init__` are not run.
    #[inline(always)]
    pub unsafe fn allocate(&self, class: Value) -> Value {
        // SAFETY: the caller gives a ctypes type, and `Structure.__new__` serves them all.
        unsafe { (self.new)(class.cast(), self.no_arguments.as_ptr(), ptr::null_mut()) }
    }
}

/// The address of the memory of `data`, which is an instance of a ctypes type whose layout is trusted.
#[inline(always)]
pub unsafe fn storage(data: Value) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (*data.cast::<CData>()).storage.expose_provenance() }
}

/// The pointer that lies at `address`, perhaps in a packed struct.
#[inline(always)]
pub unsafe fn pointer_at(address: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { ptr::with_exposed_provenance::<usize>(address).read_unaligned() }
}

/// The definition of a member of `class`, such as one of its `__slots__`.
pub fn member(class: &Bound<'_, PyType>, name: &str) -> PyResult<*mut ffi::PyMemberDef> {
    let descriptor = class.getattr(name)?;
    if descriptor.get_type_ptr() != &raw mut ffi::PyMemberDescr_Type {
        return Err(PyTypeError::new_err(format!("'{name}' is no member of {class}")));
    }
    // SAFETY: it is a member descriptor.
    Ok(unsafe { (*descriptor.as_ptr().cast::<ffi::PyMemberDescrObject>()).d_member.cast() })
}

/// The letter that says which C type a simple type is.
pub fn code(simple: &Bound<'_, PyType>) -> PyResult<u8> {
    let code = simple.getattr(intern!(simple.py(), "_type_"))?.cast_into::<PyString>()?;
    Ok(letter(code.to_str()?.as_bytes()))
}

/// Whether a simple type keeps its bytes in big-endian order.
pub fn is_swapped(simple: &Bound<'_, PyType>) -> PyResult<bool> {
    let is_own = |name| Ok::<_, PyErr>(simple.getattr_opt(name)?.is_some_and(|class| class.is(simple)));
    Ok(is_own(intern!(simple.py(), "__ctype_be__"))? && !is_own(intern!(simple.py(), "__ctype_le__"))?)
}

/// What a pointer type points to, or an array type holds. An incomplete pointer type has nothing.
pub fn inner<'py>(class: &Bound<'py, PyType>) -> PyResult<Option<Bound<'py, PyType>>> {
    Ok(class.getattr_opt(intern!(class.py(), "_type_"))?.and_then(|inner| inner.cast_into().ok()))
}
