//! Types as the running program needs them: sized for one target, with all that an access or a call
//! asks worked out once.
//!
//! Shapes point at each other freely, because a [`Namespace`] owns them all and frees them together.
//! Whatever holds a shape keeps its namespace alive.

mod abroad;
mod constants;
mod fields;
mod form;
mod handle;
mod kept;
mod libraries;
mod methods;
mod namespace;
mod plan;
mod step;

use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub use fields::{Fields, Member};
pub use form::Form;
pub use handle::{CType, Named, TypeRef};
pub(crate) use kept::Kept;
pub(crate) use methods::{Action, Chore, Guise, Overload, Quick};
pub use methods::{Method, Methods};
pub use namespace::Namespace;
pub(crate) use namespace::lock;
pub(crate) use plan::{CELL_BYTES, FENCE_BYTES, LIST_BYTES, Plan, STACK_FRAME, Shortcut, Slot, Variants};
pub use step::{Step, anchored};

use crate::policy::Policy;
use crate::process::{Encoding, Process};
use crate::target::FloatFormat;
use crate::target::Os;
use crate::types::{Int, Kind, Type, UNSTATED_ENCODING};
use crate::{Result, bail};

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
    /// Whether its namespace's library lives in a helper.
    pub(crate) is_remote: bool,
    /// Whether it is this process's `void`, so that a pointer to it takes any that [`Shape::fits_void`].
    pub(crate) takes_any: bool,
    /// Whether a pointer to it plainly is a `void *` of this process.
    pub(crate) fits_void: bool,
    /// Whether a result of this type may need more than its address: it is a `BSTR`, or comes from a helper.
    pub(crate) is_unusual: bool,
    /// Whether it is a pointer that stands for what it points to.
    pub is_reference: bool,
    /// Whether it is named as COM's `VARIANT`.
    pub(crate) is_variant: bool,
    /// How text is held in an array of it, if it is a byte or `void`.
    pub(crate) encoding: Encoding,
    /// Its size, if it is one of the commonest numbers; else zero.
    pub(crate) number_size: u8,
    /// Its format as an item of a buffer.
    pub(crate) buffer_format: OnceLock<Box<CStr>>,
    /// The least and greatest `i64` that it holds. The range is empty unless it is an integer.
    pub(crate) range: (i64, i64),
    /// Equal for types that differ only in typedef names and qualifiers; unique in the process.
    identity: u64,
    /// The identity that was last found compatible with this one.
    last_compatible: AtomicU64,
    inner: Option<Kept<Shape>>,
    footprint: OnceLock<Footprint>,
    fields: OnceLock<Fields>,
    methods: OnceLock<Box<Methods>>,
    pointer: OnceLock<Kept<Shape>>,
    array: OnceLock<Kept<Shape>>,
    const_pointer: OnceLock<Kept<Shape>>,
    plan: OnceLock<Box<Plan>>,
    namespace: Kept<Namespace>,
    ty: Type,
}

impl Shape {
    fn new(namespace: &Namespace, ty: Type, inner: Option<Kept<Shape>>, identity: u64) -> Self {
        let form = Form::of(&ty, namespace.target());
        let range = match form.integer() {
            Some((bits, true)) => {
                (i64::MIN >> 64_u32.saturating_sub(bits), i64::MAX >> 64_u32.saturating_sub(bits))
            }
            Some((bits, false)) => (0, i64::MAX >> 63_u32.saturating_sub(bits)),
            None => (0, -1),
        };
        let is_remote = namespace.process.helper().is_some();
        Self {
            form,
            is_remote,
            takes_any: form == Form::Void && !is_remote,
            fits_void: !form.is_pointer() && !is_remote,
            is_unusual: is_remote || (form == Form::Pointer && ty.is_named(&["BSTR"])),
            is_const: ty.is_const(),
            is_reference: ty.is_reference() && namespace.policy.follows_references,
            is_variant: ty.is_record_named("VARIANT") && namespace.policy == Policy::default(),
            encoding: encoding_of(namespace, &ty).within(&namespace.process),
            number_size: match form {
                Form::I8 | Form::U8 | Form::Bool => 1,
                Form::I16 | Form::U16 => 2,
                Form::I32 | Form::U32 | Form::F32 => 4,
                Form::I64 | Form::U64 | Form::F64 => 8,
                _ => 0,
            },
            buffer_format: OnceLock::new(),
            range,
            identity,
            last_compatible: AtomicU64::new(identity),
            inner,
            footprint: OnceLock::new(),
            fields: OnceLock::new(),
            methods: OnceLock::new(),
            pointer: OnceLock::new(),
            array: OnceLock::new(),
            const_pointer: OnceLock::new(),
            plan: OnceLock::new(),
            namespace: Kept::new(namespace),
            ty,
        }
    }

    /// The type that it was made from.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// A number that it shares with the types that differ from it only in typedef names and qualifiers.
    #[inline(always)]
    pub fn identity(&self) -> u64 {
        self.identity
    }

    /// The namespace that owns it.
    #[inline(always)]
    pub fn namespace(&self) -> &Namespace {
        self.namespace.get()
    }

    /// How values of this type are converted from a script's.
    #[inline(always)]
    pub fn policy(&self) -> &Policy {
        &self.namespace().policy
    }

    /// The process whose memory holds values of this type.
    #[inline(always)]
    pub(crate) fn process(&self) -> &Process {
        &self.namespace().process
    }

    /// What a pointer points to, or an array holds. For any other type, the type itself.
    #[inline(always)]
    pub fn inner(&self) -> &Shape {
        self.inner.as_ref().map_or(self, Kept::get)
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
    fn derived<'a>(&self, cache: &'a OnceLock<Kept<Shape>>, derive: impl FnOnce(&Type) -> Type) -> &'a Shape {
        cache.get_or_init(|| Kept::new(self.namespace().shape(&derive(&self.ty)))).get()
    }

    /// The number of elements, if it is an array of known length.
    #[inline]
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

    /// Whether a pointer lies anywhere in a value of it.
    #[inline(always)]
    pub fn has_pointers(&self) -> bool {
        self.known_size() > 0 && self.footprint().is_ok_and(|footprint| footprint.has_pointers)
    }

    /// The distance between two offsets in its values at which a pointer may lie.
    pub(crate) fn pointer_step(&self) -> usize {
        let size = self.namespace().target().pointer_size() as usize;
        self.footprint().ok().filter(|whole| whole.has_pointers).map_or(size, |whole| whole.align.min(size))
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

    /// Whether it is COM's string, which has its size in the four bytes before it.
    #[inline]
    pub(crate) fn is_bstr(&self) -> bool {
        self.inner().form == Form::U16 && self.form == Form::Pointer && self.ty.is_named(&["BSTR"])
    }

    /// Whether it is a `VARIANT` or a `SAFEARRAY`, which script values stand for.
    pub(crate) fn is_automation(&self) -> bool {
        self.form == Form::Record
            && (self.ty.is_variant() || self.ty.is_safe_array())
            && *self.policy() == Policy::default()
    }

    /// Whether it is Windows' `BYTE`, which says nothing of the text that it may hold.
    pub(crate) fn is_binary(&self) -> bool {
        self.form == Form::U8
            && self.ty.is_named(&["BYTE"])
            && self.ty.encoding().or(self.namespace().encoding.map(Encoding::name)).is_none()
    }

    /// Whether a pointer to it may point at anything: it is `void` or a byte.
    #[inline(always)]
    pub fn is_raw(&self) -> bool {
        matches!(self.form, Form::Void | Form::I8 | Form::U8)
    }

    /// Whether the two are known to be the same type. A cheap test that may miss.
    #[inline(always)]
    pub(crate) fn is_known_as(&self, other: &Shape) -> bool {
        self.identity == other.identity || self.last_compatible.load(Relaxed) == other.identity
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

    /// What is left without its pointers and arrays.
    fn innermost(&self) -> &Shape {
        self.inner.as_ref().map_or(self, |inner| inner.get().innermost())
    }

    #[cold]
    fn compare(&self, other: &Shape) -> bool {
        if !self.namespace().target().shares_process_with(other.namespace().target()) {
            return self.is_laid_out_as(other);
        }
        let (core, other_core) = (self.innermost(), other.innermost());
        let is_ours = std::ptr::eq(core.namespace(), other_core.namespace());
        if self.policy().names_records
            && is_ours
            && core.form == Form::Record
            && core.identity != other_core.identity
        {
            return false;
        }
        // The sizes matter where a mingw library meets an MSVC one.
        let (size, other_size) = (self.size().ok(), other.size().ok());
        let same = size.zip(other_size).is_none_or(|(a, b)| a == b)
            && self.ty.is_compatible(&other.ty, self.namespace().target());
        // The shortcuts that trust this do not ask which process a value is from.
        if same && self.process().id() == other.process().id() {
            self.last_compatible.store(other.identity, Relaxed);
        }
        same
    }
}

/// What the script stated for the function or for the library, or else what Windows' conventions say.
fn encoding_of(namespace: &Namespace, ty: &Type) -> Encoding {
    let stated = ty.encoding().and_then(|name| Encoding::named(name).ok()).or(namespace.encoding);
    let is_character =
        matches!(ty.kind(), Kind::Int(Int::Char | Int::SChar | Int::UChar)) && !ty.is_named(&["BYTE"]);
    match stated {
        Some(stated) => stated,
        None if !is_character
            || namespace.target().os != Os::Windows
            || namespace.policy.strings_are_bytes =>
        {
            Encoding::Utf8
        }
        None if namespace.takes_ansi || ty.is_named(&["CHAR"]) => Encoding::Ansi,
        None if ty.encoding() == Some(UNSTATED_ENCODING) => Encoding::Unstated,
        None => Encoding::Utf8,
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.ty.fmt(f)
    }
}
