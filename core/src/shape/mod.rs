//! Types as the running program needs them: sized for one target, with all that an access or a call
//! asks worked out once.
//!
//! Shapes point at each other freely, because a [`Namespace`] owns them all and frees them together.
//! Whatever holds a shape keeps its namespace alive.

mod fields;
mod handle;
mod namespace;

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub use fields::{Fields, Member};
pub use handle::{CType, TypeRef};
pub use namespace::{Namespace, Rules, Step};
pub(crate) use namespace::{anchored, lock};

use crate::call::Plan;
use crate::target::{FloatFormat, Target};
use crate::types::{Int, Kind, Type};
use crate::{Result, bail};

/// How values of a type are converted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Form {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    I128,
    U128,
    Bool,
    F32,
    F64,
    /// A floating type that Rust does not have.
    OtherFloat,
    Complex,
    Pointer,
    /// A pointer that scripts receive as text.
    Text,
    /// An array or a vector.
    Array,
    Record,
    VaList,
    Function,
    Void,
}

impl Form {
    fn of(ty: &Type, target: Target) -> Self {
        use Form::*;
        if let Some(int) = ty.as_int() {
            let forms =
                if target.is_signed(int) { [I8, I16, I32, I64, I128] } else { [U8, U16, U32, U64, U128] };
            return forms[target.int(int).size.ilog2() as usize];
        }
        match ty.kind() {
            Kind::Bool => Bool,
            Kind::Float(float) => match target.float_format(*float) {
                FloatFormat::Single => F32,
                FloatFormat::Double => F64,
                _ => OtherFloat,
            },
            Kind::Complex(_) => Complex,
            Kind::Pointer(_) if ty.is_text() => Text,
            Kind::Pointer(_) => Pointer,
            Kind::Array(..) | Kind::Vector(..) => Array,
            Kind::Record(_) => Record,
            Kind::VaList => VaList,
            Kind::Function(_) => Function,
            Kind::Void | Kind::Int(_) | Kind::Enum(_) => Void,
        }
    }

    /// The width in bits and whether it is signed, if this is an integer.
    #[inline(always)]
    pub fn integer(self) -> Option<(u32, bool)> {
        let rank = self as u32;
        (rank <= Self::U128 as u32).then(|| (8 << (rank / 2), rank.is_multiple_of(2)))
    }

    /// Whether this is a real floating type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::OtherFloat)
    }

    /// Whether this is an integer, a boolean, or a real or complex floating type.
    #[inline(always)]
    pub fn is_arithmetic(self) -> bool {
        self as u8 <= Self::Complex as u8
    }

    /// Whether this is a pointer of any kind.
    #[inline(always)]
    pub fn is_pointer(self) -> bool {
        matches!(self, Self::Pointer | Self::Text)
    }

    /// Whether this is an array or a record.
    #[inline(always)]
    pub fn is_aggregate(self) -> bool {
        matches!(self, Self::Array | Self::Record)
    }
}

/// A reference to a shape, held by something that keeps the shape's namespace alive or is part of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ShapePtr(NonNull<Shape>);

// SAFETY: it stands for `&Shape`, and shapes are `Sync`.
unsafe impl Send for ShapePtr {}
// SAFETY: as above.
unsafe impl Sync for ShapePtr {}

impl ShapePtr {
    #[inline(always)]
    pub fn new(shape: &Shape) -> Self {
        Self(shape.into())
    }

    #[inline(always)]
    pub fn get<'a>(self) -> &'a Shape {
        // SAFETY: the holder keeps the namespace alive, which neither moves nor drops a shape.
        unsafe { self.0.as_ref() }
    }
}

/// A size and an alignment in this process.
#[derive(Clone, Copy)]
pub struct Footprint {
    /// What `sizeof` gives.
    pub size: usize,
    /// What `_Alignof` gives.
    pub align: usize,
    /// Whether a pointer lies anywhere inside.
    pub has_pointers: bool,
}

/// A type, prepared for use.
pub struct Shape {
    /// How its values are converted.
    pub form: Form,
    /// Whether it is `const`, or an array of `const`.
    pub is_const: bool,
    /// The least and greatest `i64` that it holds. The range is empty unless it is an integer.
    pub(crate) range: (i64, i64),
    /// Equal for types that differ only in typedef names and qualifiers; unique in the process.
    identity: u64,
    /// The identity that was last found compatible with this one.
    twin: AtomicU64,
    inner: Option<ShapePtr>,
    footprint: OnceLock<Footprint>,
    fields: OnceLock<Fields>,
    pointer: OnceLock<ShapePtr>,
    array: OnceLock<ShapePtr>,
    const_pointer: OnceLock<ShapePtr>,
    plan: OnceLock<Box<Plan>>,
    namespace: NonNull<Namespace>,
    ty: Type,
}

// SAFETY: `namespace` stands for `&Namespace`, which is `Sync`; so are the other fields.
unsafe impl Send for Shape {}
// SAFETY: as above.
unsafe impl Sync for Shape {}

impl Shape {
    fn new(namespace: &Namespace, ty: Type, inner: Option<ShapePtr>, identity: u64) -> Self {
        let form = Form::of(&ty, namespace.target());
        let range = match form.integer() {
            Some((bits, true)) => {
                (i64::MIN >> 64_u32.saturating_sub(bits), i64::MAX >> 64_u32.saturating_sub(bits))
            }
            Some((bits, false)) => (0, i64::MAX >> 63_u32.saturating_sub(bits)),
            None => (0, -1),
        };
        Self {
            form,
            is_const: ty.is_const(),
            range,
            identity,
            twin: AtomicU64::new(identity),
            inner,
            footprint: OnceLock::new(),
            fields: OnceLock::new(),
            pointer: OnceLock::new(),
            array: OnceLock::new(),
            const_pointer: OnceLock::new(),
            plan: OnceLock::new(),
            namespace: namespace.into(),
            ty,
        }
    }

    /// The type that it was made from.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// A number that it shares with the types that differ from it only in typedef names and qualifiers.
    pub fn identity(&self) -> u64 {
        self.identity
    }

    /// The namespace that owns it.
    #[inline(always)]
    pub fn namespace(&self) -> &Namespace {
        // SAFETY: a shape lives inside its namespace, which is pinned in an `Arc`.
        unsafe { self.namespace.as_ref() }
    }

    /// What a pointer points to, or an array holds. For any other type, the type itself.
    #[inline(always)]
    pub fn inner(&self) -> &Shape {
        self.inner.map_or(self, ShapePtr::get)
    }

    /// The shape of a pointer to this type.
    #[inline]
    pub fn pointer(&self) -> &Shape {
        self.derived(&self.pointer, Type::pointer)
    }

    /// The shape of a pointer to this type with `const`.
    #[inline]
    pub fn const_pointer(&self) -> &Shape {
        self.derived(&self.const_pointer, |ty| ty.constant().pointer())
    }

    /// The shape of an array of this type, of open length.
    #[inline]
    pub fn array(&self) -> &Shape {
        self.derived(&self.array, |ty| ty.array(None))
    }

    #[inline]
    fn derived(&self, cache: &OnceLock<ShapePtr>, derive: impl FnOnce(&Type) -> Type) -> &Shape {
        cache.get_or_init(|| ShapePtr::new(self.namespace().shape(&derive(&self.ty)))).get()
    }

    /// The number of elements, if it is an array of known length.
    pub fn length(&self) -> Option<usize> {
        match self.ty.kind() {
            Kind::Array(_, Some(length)) | Kind::Vector(_, length) => usize::try_from(*length).ok(),
            _ => None,
        }
    }

    /// Its size and alignment, or why it has none.
    #[inline(always)]
    pub fn footprint(&self) -> Result<Footprint> {
        match self.footprint.get() {
            Some(footprint) => Ok(*footprint),
            None => self.measure(),
        }
    }

    /// Its size, or why it has none.
    #[inline(always)]
    pub fn size(&self) -> Result<usize> {
        Ok(self.footprint()?.size)
    }

    /// Its size, or zero if it has none.
    #[inline(always)]
    pub fn known_size(&self) -> usize {
        match self.form {
            Form::Void | Form::Function => 0,
            Form::Record if self.footprint.get().is_none() && !self.is_defined() => 0,
            _ => self.size().unwrap_or(0),
        }
    }

    /// Opaque types are common, so asking this makes no error message.
    fn is_defined(&self) -> bool {
        matches!(self.ty.kind(), Kind::Record(record) if record.is_defined())
    }

    // Not done in `new`, because a record may get its members later.
    #[cold]
    fn measure(&self) -> Result<Footprint> {
        let extent = self.ty.extent(self.namespace().target())?;
        let has_pointers = match self.form {
            Form::Array => self.inner().footprint()?.has_pointers,
            Form::Record => self.fields()?.has_pointers(),
            form => form.is_pointer() || form == Form::VaList,
        };
        let footprint = Footprint { size: extent.size as usize, align: extent.align as usize, has_pointers };
        Ok(*self.footprint.get_or_init(|| footprint))
    }

    /// The members of a record.
    #[inline(always)]
    pub fn fields(&self) -> Result<&Fields> {
        match self.fields.get() {
            Some(fields) => Ok(fields),
            None => self.list_fields(),
        }
    }

    #[cold]
    fn list_fields(&self) -> Result<&Fields> {
        let Kind::Record(record) = self.ty.kind() else { bail!(Type, "'{self}' is not a struct or union") };
        let fields = Fields::new(self.namespace(), record)?;
        Ok(self.fields.get_or_init(|| fields))
    }

    /// How to call a function of this type.
    #[inline(always)]
    pub(crate) fn plan(&self) -> Result<&Plan> {
        match self.plan.get() {
            Some(plan) => Ok(plan),
            None => self.make_plan(),
        }
    }

    #[cold]
    fn make_plan(&self) -> Result<&Plan> {
        let Kind::Function(signature) = self.ty.kind() else { bail!(Type, "'{self}' is not a function") };
        let plan = Plan::new(self.namespace(), Arc::clone(signature), &[])?;
        Ok(self.plan.get_or_init(|| Box::new(plan)))
    }

    /// The encoding of a floating type, or of each half of a complex one.
    pub fn float_format(&self) -> FloatFormat {
        match self.ty.kind() {
            Kind::Float(float) | Kind::Complex(float) => self.namespace().target().float_format(*float),
            _ => FloatFormat::Double,
        }
    }

    /// The size of one code unit, if strings are made of this type.
    #[inline]
    pub fn text_unit(&self) -> Option<usize> {
        let wide = || matches!(self.ty.kind(), Kind::Int(Int::WChar | Int::Char16 | Int::Char32));
        match self.form {
            Form::I8 | Form::U8 => Some(1),
            Form::I16 | Form::U16 if wide() => Some(2),
            Form::I32 | Form::U32 if wide() => Some(4),
            _ => None,
        }
    }

    /// Whether a pointer to it may point at anything: it is `void` or a byte.
    #[inline(always)]
    pub fn is_raw(&self) -> bool {
        matches!(self.form, Form::Void | Form::I8 | Form::U8)
    }

    /// Whether the two are known to be the same type. A cheap test that may miss.
    #[inline(always)]
    pub(crate) fn is_known_as(&self, other: &Shape) -> bool {
        self.identity == other.identity || self.twin.load(Relaxed) == other.identity
    }

    /// Whether a value of one type can stand for the other, even across libraries.
    #[inline]
    pub fn matches(&self, other: &Shape) -> bool {
        self.is_known_as(other) || (self.is_like(other) && self.compare(other))
    }

    /// Whether the two are of the same kind, which rules out most pairs at once.
    #[inline(always)]
    fn is_like(&self, other: &Shape) -> bool {
        self.form == other.form || (self.form.is_pointer() && other.form.is_pointer())
    }

    #[cold]
    fn compare(&self, other: &Shape) -> bool {
        // The sizes matter where a mingw library meets an MSVC one.
        let (size, other_size) = (self.size().ok(), other.size().ok());
        let same = size.zip(other_size).is_none_or(|(a, b)| a == b)
            && self.ty.is_compatible(&other.ty, self.namespace().target());
        if same {
            self.twin.store(other.identity, Relaxed);
        }
        same
    }

    /// Visits the offset and shape of each pointer inside a value that starts at `base`.
    pub(crate) fn each_pointer(
        &self,
        base: usize,
        visit: &mut dyn FnMut(usize, &Shape) -> Result<()>,
    ) -> Result<()> {
        if !self.footprint().is_ok_and(|footprint| footprint.has_pointers) {
            return Ok(());
        }
        match self.form {
            Form::Array => {
                let stride = self.inner().size()?;
                (0..self.length().unwrap_or(0))
                    .try_for_each(|i| self.inner().each_pointer(base + i * stride, visit))
            }
            Form::Record => self
                .fields()?
                .direct()
                .iter()
                .try_for_each(|m| m.shape().each_pointer(base + m.offset, visit)),
            Form::VaList => Ok(()),
            _ => visit(base, self),
        }
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.ty.fmt(f)
    }
}
