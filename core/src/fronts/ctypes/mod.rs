//! The calls of Python's ctypes, whose C data belongs to that module.
//!
//! Such data has no bounds or owner that the core knows, so the binding gives addresses, keeps what they lead
//! to alive, and takes the result as bytes.

mod outline;

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

pub use outline::{Outline, Spelling};

use crate::call::frame::{Room, Spill};
use crate::host::Host;
use crate::policy::Policy;
use crate::process::{Code, OpenOptions, Origin, Place, Process};
use crate::shape::{Namespace, Plan, Shape, Variants, lock};
use crate::suggest::counted;
use crate::target::Extent;
use crate::types::{
    BitField, Body, Convention, Field, Float, Int, Kind, Param, Record, RecordKind, Signature, Type,
};
use crate::value::Function;
use crate::{Result, bail, convert};

/// The codes of the simple types that hold a pointer.
pub const POINTER_CODES: &[u8] = b"PzZOX";

/// A simple type's code as one letter. From Python 3.15, the complex types `F`, `D` and `G` are `Zf`, `Zd` and `Zg`.
#[inline]
pub fn letter(code: &[u8]) -> u8 {
    match *code {
        [letter] => letter,
        [b'Z', half] => half.to_ascii_uppercase(),
        _ => 0,
    }
}

/// The buffer format of each simple type that has one, first big-endian and then native.
const FORMATS: &[u8] = b">c>b>B>h>H>i>I>l>L>q>Q>f>d>g>?>u>P";

/// The buffer format of the simple type that has this code. It is empty if there is none.
pub fn format(code: u8, is_swapped: bool) -> &'static [u8] {
    let code = if POINTER_CODES.contains(&code) { b'P' } else { code };
    FORMATS
        .chunks(2)
        .find(|format| format[1] == code)
        .map_or(&[], |format| &format[usize::from(!is_swapped)..])
}

/// Which script values stand for a value of a type with no help from ctypes, besides instances of its class.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Plain {
    Integer,
    Real,
    Truth,
    /// `c_char_p`: bytes and `None`.
    Bytes,
    /// `c_void_p`: those, addresses and references.
    Address,
    /// `POINTER(T)`: `None`, a `T` and a reference to one.
    Reference,
    Array,
    Nothing,
}

impl Plain {
    /// That of the simple type which has this code.
    pub fn of(code: u8, is_swapped: bool) -> Self {
        match code {
            _ if is_swapped => Self::Nothing,
            b'b' | b'B' | b'h' | b'H' | b'i' | b'I' | b'l' | b'L' | b'q' | b'Q' => Self::Integer,
            b'f' | b'd' | b'g' => Self::Real,
            b'?' => Self::Truth,
            b'z' => Self::Bytes,
            b'P' => Self::Address,
            _ => Self::Nothing,
        }
    }
}

/// A member's type and offset, and a bit-field's lowest bit and width.
pub type Member<T> = (T, u64, Option<(u8, u8)>);

/// All that a call depends on in a record. Classes that agree in it share one type.
#[derive(PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Layout {
    pub kind: RecordKind,
    pub size: u64,
    pub align: u64,
    pub required_align: u64,
    pub members: Vec<Member<Type>>,
}

/// ctypes' types as the core's.
pub struct Types {
    /// Where they lie.
    pub namespace: Arc<Namespace>,
    records: Mutex<FxHashMap<Layout, (Type, Arc<Body>)>>,
}

impl Types {
    /// Types for calls in this process, whose `errno` is that of the program's C runtime, as in ctypes.
    pub fn new() -> Result<Self> {
        let process = Process::open(&Origin::Process, &OpenOptions::default(), None)?.0;
        let policy = Policy { narrows_numbers: true, checks_width: true, ..Policy::default() };
        let namespace = Namespace::configured(process, |namespace| namespace.policy = policy);
        Ok(Self { namespace, records: Mutex::default() })
    }

    /// The type of every pointer: a call does not depend on what it points to.
    #[inline]
    pub fn pointer(&self) -> &Shape {
        self.namespace.void().pointer()
    }

    /// The simple type that has this code.
    pub fn simple(&self, code: u8) -> Result<&Shape> {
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
            _ => bail!(Type, "no C type has the code '{}'", code.escape_ascii()),
        })
    }

    /// The record that has this layout. It gets ctypes' offsets, so the very bytes that the program filled in travel.
    pub fn record(&self, layout: Layout) -> &Shape {
        self.namespace
            .shape(&lock(&self.records).entry(layout).or_insert_with_key(|layout| self.define(layout)).0)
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
            class: None,
            fields: members.iter().enumerate().map(field).collect(),
            extent: Extent { size, align },
            required_align: required_align.min(align).max(1),
            member_align: aligns.max().unwrap_or(1).min(align),
            depth: members.iter().map(|(ty, ..)| depth_of(ty)).max().unwrap_or(0) + 1,
        });
        (Type::new(Kind::Record(record)), body)
    }
}

/// How many records and arrays are nested in a type by value.
fn depth_of(ty: &Type) -> u32 {
    let inside = ty.record_inside().and_then(|record| record.body().ok());
    ty.array_levels().skip(1).count() as u32 + inside.map_or(0, |body| body.depth)
}

/// Fails if ctypes would cut bits off the integer `value`, to make it an integer or a pointer of type `shape`.
#[inline]
pub fn check_width<H: Host>(host: H, shape: &Shape, value: H::Value) -> Result<()> {
    convert::integer(host, shape, value, 8 * shape.known_size() as u32, true).map(drop)
}

/// One argument of a call.
#[derive(Clone, Copy)]
pub enum Given<V> {
    /// A script's number, for the core to convert.
    Number(V),
    /// The value of a pointer.
    Address(usize),
    /// The address of a value that is in C's form already.
    Stored(usize),
}

/// The result of a call, still in its frame.
pub struct Returned<'a> {
    shape: &'a Shape,
    /// Where it lies.
    pub place: Place<'a>,
}

impl Returned<'_> {
    /// The script's value for it.
    #[inline(always)]
    pub fn value<H: Host>(&self, host: H) -> Result<H::Owned> {
        convert::load(host, self.shape, self.place.into())
    }
}

/// The calls of one function type. The types of their arguments are known only at each call.
pub struct Prototype<'a> {
    result: &'a Shape,
    /// The type of each parameter's plain values, if it has any.
    parameters: Vec<Option<&'a Shape>>,
    convention: Convention,
    /// The plans for plain values, which `int`s may follow, by their count.
    plain_plans: Option<Variants>,
    other_plans: Variants,
}

impl<'a> Prototype<'a> {
    /// As in ctypes, arguments beyond the `parameters` are variadic, unless there are no parameters.
    pub fn new(result: &'a Shape, parameters: Vec<Option<&'a Shape>>, convention: Convention) -> Self {
        let plain_plans = parameters.iter().all(Option::is_some).then(Variants::default);
        Self { result, parameters, convention, plain_plans, other_plans: Variants::default() }
    }

    /// Fails unless a call may have so many arguments. Only cdecl allows more than its parameters.
    pub fn check_count(&self, count: usize) -> Result<()> {
        let (wanted, allows_more) = (self.parameters.len(), self.convention == Convention::C);
        if wanted > 0 && (count < wanted || (count > wanted && !allows_more)) {
            let least = if allows_more { "at least " } else { "" };
            bail!(Type, "this function takes {least}{} ({count} given)", counted(wanted, "argument"));
        }
        Ok(())
    }

    fn plan(&self, count: usize, types: Option<&[&Shape]>) -> Result<Plan> {
        let (namespace, declared) = (self.result.namespace(), self.parameters.len());
        let mut plain: Vec<_> = self.parameters.iter().copied().flatten().collect();
        plain.resize(count, namespace.int(Int::Int));
        self.check_count(count)?;
        let (fixed, further) = types.unwrap_or(&plain).split_at(if declared == 0 { count } else { declared });
        let signature = Signature {
            convention: self.convention,
            // libffi makes every Win64 call fit a variadic callee, and programs count on it.
            variadic: !further.is_empty() || cfg!(all(windows, target_arch = "x86_64")),
            ..Signature::new(
                self.result.ty().clone(),
                fixed.iter().map(|shape| Param::new(shape.ty().clone())).collect(),
            )
        };
        Plan::new(namespace, Arc::new(signature), further)
    }

    /// Calls `code` with the `count` arguments that `given` has, and gives what `read` makes of the result.
    /// With no `types` they are plain values. If those cannot make the call, it gives `None` and C is not called.
    ///
    /// # Safety
    ///
    /// [`Given::Address`] is given only for a pointer, and [`Given::Stored`] leads to a value of the argument's type.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub unsafe fn call<H: Host>(
        &self,
        host: H,
        code: Code,
        (count, types): (usize, Option<&[&Shape]>),
        mut given: impl FnMut(usize) -> Option<Given<H::Value>>,
        read: impl FnOnce(Returned<'_>) -> Result<H::Owned>,
    ) -> Result<Option<H::Owned>> {
        let (mut spare, mut room, mut spill) = (None, Room::new(), Spill::new());
        let make = || self.plan(count, types);
        let plan = match (types, &self.plain_plans) {
            (Some(types), _) => self.other_plans.find(|plan| plan.takes(0, types), make, &mut spare)?,
            (None, Some(plans))
                if let Ok(plan) = plans.find(|plan| plan.inputs == count, make, &mut spare) =>
            {
                plan
            }
            (None, _) => return Ok(None),
        };
        let frame = room.frame(plan, &mut spill);
        for (position, slot) in plan.arguments.iter().enumerate() {
            let (shape, place) = (slot.shape(), frame.value(slot));
            match given(position) {
                None => return Ok(None),
                Some(Given::Address(address)) => place.write_address(address),
                Some(Given::Number(value)) if slot.put_number(host, place, value).is_some() => {}
                Some(Given::Number(value)) => match convert::store(host, shape, place.into(), value) {
                    Ok(()) => frame.send(slot),
                    Err(_) if types.is_none() => return Ok(None),
                    Err(error) => return Err(error),
                },
                Some(Given::Stored(address)) => {
                    let size = shape.size()?;
                    // SAFETY: the caller's promise.
                    frame.put_bytes(slot, unsafe { shape.process().memory(address, size) }.bytes(size));
                }
            }
        }
        Function::lend(
            self.result,
            plan,
            code,
            #[inline(always)]
            |function| frame.run::<H, false>(host, function, None),
        )?;
        read(Returned { shape: self.result, place: frame.value(&plan.result) }).map(Some)
    }
}
