//! ctypes' types as the core's.
//!
//! A record gets the offsets that ctypes gave it, so the core passes the very bytes that the
//! program filled in.

use std::sync::{Arc, Mutex, PoisonError};

use callbridge_core::library::{Library, Options};
use callbridge_core::loader::Origin;
use callbridge_core::shape::{Namespace, Rules, Shape};
use callbridge_core::target::Extent;
use callbridge_core::types::{BitField, Body, Field, Float, Int, Kind, MAX_DEPTH, Record, RecordKind, Type};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyType};
use rustc_hash::FxHashMap;

use super::objects::{self, Ctypes, Family, POINTER_CODES};
use crate::errors::to_python;
use crate::types;

/// How many record classes are remembered before the cache starts again.
const MOST_CLASSES: usize = 256;

/// A member's type and offset, and a bit-field's lowest bit and width.
type Member<T> = (T, u64, Option<(u8, u8)>);

/// All that a call depends on in a record. Classes that agree in it share one type.
#[derive(PartialEq, Eq, Hash)]
struct Layout {
    kind: RecordKind,
    size: u64,
    align: u64,
    required_align: u64,
    members: Vec<Member<Type>>,
}

/// The translator, with all that it has made.
pub struct Types {
    pub ctypes: &'static Ctypes,
    pub namespace: Arc<Namespace>,
    records: Mutex<FxHashMap<Layout, (Type, Arc<Body>)>>,
    /// The `callbridge.Type` of each record class that was met lately.
    classes: Py<PyDict>,
}

impl Types {
    pub fn get(py: Python<'_>) -> PyResult<&'static Self> {
        static TYPES: PyOnceLock<Types> = PyOnceLock::new();
        TYPES.get_or_try_init(py, || {
            // The process as a library, so that `errno` is that of Python's C runtime, as in ctypes.
            let options = Options { rules: Rules::Ctypes, ..Options::default() };
            let process = Library::open(&Origin::Process, &options).map_err(|error| to_python(py, &error))?;
            Ok(Self {
                ctypes: Ctypes::import(py)?,
                namespace: process.namespace().share(),
                records: Mutex::default(),
                classes: PyDict::new(py).unbind(),
            })
        })
    }

    /// The type of every pointer: a call does not depend on what it points to.
    #[inline]
    pub fn pointer(&self) -> &Shape {
        self.namespace.void().pointer()
    }

    /// The simple type that has this code.
    pub fn simple(&self, code: u8) -> PyResult<&Shape> {
        let namespace = &*self.namespace;
        let complex = |float| namespace.shape(&Type::new(Kind::Complex(float)));
        Ok(match code {
            b'c' => namespace.int(Int::Char),
            b'b' => namespace.int(Int::SChar),
            b'B' => namespace.int(Int::UChar),
            b'h' | b'v' => namespace.int(Int::Short),
            b'H' => namespace.int(Int::UShort),
            b'i' => namespace.int(Int::Int),
            b'I' => namespace.int(Int::UInt),
            b'l' => namespace.int(Int::Long),
            b'L' => namespace.int(Int::ULong),
            b'q' => namespace.int(Int::LongLong),
            b'Q' => namespace.int(Int::ULongLong),
            b'u' => namespace.int(Int::WChar),
            b'f' => namespace.float(Float::Float),
            b'd' => namespace.float(Float::Double),
            b'g' => namespace.float(Float::LongDouble),
            b'F' => complex(Float::Float),
            b'D' => complex(Float::Double),
            b'G' => complex(Float::LongDouble),
            b'?' => namespace.shape(&Type::new(Kind::Bool)),
            _ if POINTER_CODES.contains(&code) => self.pointer(),
            _ => {
                return Err(PyTypeError::new_err(format!(
                    "no C type has the code '{}'",
                    code.escape_ascii()
                )));
            }
        })
    }

    /// The type that an instance of `class` travels as.
    pub fn passed(&self, class: &Bound<'_, PyType>, family: Family) -> PyResult<&Shape> {
        match family {
            Family::Simple => self.simple(objects::code(class)?),
            Family::Struct | Family::Union => self.record(class, family, 0),
            Family::Pointer | Family::Array | Family::Function => Ok(self.pointer()),
        }
    }

    /// The type of a member of class `class`, which lies `depth` deep.
    fn stored(&self, class: &Bound<'_, PyType>, depth: u32) -> PyResult<Type> {
        let refuse = |reason| Err(PyTypeError::new_err(format!("{class} {reason}")));
        match (self.ctypes.family(class), objects::inner(class)?) {
            _ if depth >= MAX_DEPTH => refuse("lies too deep in a record that goes by value"),
            (Some(Family::Array), Some(element)) => {
                Ok(self.stored(&element, depth + 1)?.array(Some(class.getattr("_length_")?.extract()?)))
            }
            (Some(family @ (Family::Struct | Family::Union)), _) => {
                Ok(self.record(class, family, depth)?.ty().clone())
            }
            (Some(family), _) => Ok(self.passed(class, family)?.ty().clone()),
            (None, _) => refuse("is no ctypes type"),
        }
    }

    fn record(&self, class: &Bound<'_, PyType>, family: Family, depth: u32) -> PyResult<&Shape> {
        let classes = self.classes.bind(class.py());
        if let Some(ty) = classes.get_item(class)?.and_then(|known| types::of(known.as_borrowed())) {
            return Ok(ty.shape);
        }
        let layout = self.layout(class, family, depth)?;
        let mut records = self.records.lock().unwrap_or_else(PoisonError::into_inner);
        let ty = self
            .namespace
            .type_ref(&records.entry(layout).or_insert_with_key(|layout| self.define(layout)).0);
        drop(records);
        if classes.len() >= MOST_CLASSES {
            classes.clear();
        }
        classes.set_item(class, types::Type::new(ty))?;
        Ok(ty.shape)
    }

    fn layout(&self, class: &Bound<'_, PyType>, family: Family, depth: u32) -> PyResult<Layout> {
        let measure = |what| self.ctypes.measure(what, class).map(|bytes| bytes as u64);
        let mut layout = Layout {
            kind: if family == Family::Union { RecordKind::Union } else { RecordKind::Struct },
            size: measure("sizeof")?,
            align: measure("alignment")?.max(1),
            required_align: class
                .getattr_opt("_align_")?
                .map_or(Ok(1), |align| align.extract::<u64>())?
                .max(1),
            members: Vec::new(),
        };
        layout.required_align = layout.required_align.min(layout.align);
        let places = class.py().import("callbridge.ctypes._layout")?.call_method1("members", (class,))?;
        for (class, offset, bits) in places.extract::<Vec<Member<Bound<'_, PyType>>>>()? {
            layout.members.push((self.stored(&class, depth + 1)?, offset, bits));
        }
        Ok(layout)
    }

    fn define(&self, layout: &Layout) -> (Type, Arc<Body>) {
        let &Layout { kind, size, align, required_align, ref members } = layout;
        let field = |(index, (ty, offset, bits)): (usize, &Member<Type>)| Field {
            name: Some(format!("_{index}").into()),
            ty: ty.clone(),
            offset: *offset,
            bits: bits.map(|(shift, width)| BitField { shift, width }),
        };
        let aligns =
            members.iter().filter_map(|(ty, ..)| Some(ty.extent(self.namespace.target()).ok()?.align));
        let record = Record::new(kind, None);
        let body = record.define(Body {
            fields: members.iter().enumerate().map(field).collect(),
            extent: Extent { size, align },
            required_align,
            member_align: aligns.max().unwrap_or(1).min(align),
            depth: members.iter().map(|(ty, ..)| depth_of(ty)).max().unwrap_or(0) + 1,
        });
        (Type::new(Kind::Record(record)), body)
    }
}

/// How many records and arrays are nested in a type by value.
fn depth_of(ty: &Type) -> u32 {
    match ty.kind() {
        Kind::Array(element, _) => depth_of(element) + 1,
        Kind::Record(record) => record.body().map_or(0, |body| body.depth),
        _ => 0,
    }
}
