//! Objects: where they lie, and reading, writing and initialising them.

use super::Lowering;
use super::convert::Context;
use crate::Result;
use crate::c::expr::{Expr, Operator, field};
use crate::c::token::Tok;
use crate::c::value::Value;
use crate::code::{Import, Op, Register, Scalar};
use crate::scope::Reading;
use crate::types::{BitField, Int, Kind, Type};

/// The functions that give the address of `errno`. Calls save and restore that, so its true home is the thread's copy.
const ERRNO: [&str; 4] = ["__errno_location", "_errno", "__error", "__errno"];

/// Where an object lies.
#[derive(Clone, Copy)]
pub enum Place {
    Register(Register),
    Memory { pointer: Register, offset: u64, bits: Option<BitField> },
    Errno,
}

impl Place {
    /// What `pointer` points to.
    pub fn at(pointer: Register) -> Self {
        Self::Memory { pointer, offset: 0, bits: None }
    }

    /// What lies so many bytes inside it. A scalar's only part is itself.
    pub fn part(self, inner: u64, bits: Option<BitField>) -> Self {
        match self {
            Self::Memory { pointer, offset, .. } => {
                Self::Memory { pointer, offset: offset.saturating_add(inner), bits }
            }
            whole => whole,
        }
    }
}

/// Why a place is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Read,
    Write,
    /// For its address, which may lie just past an array.
    Point,
}

impl Lowering<'_> {
    /// Where the object that `expr` names lies.
    pub(super) fn place(&mut self, expr: &Expr, intent: Intent) -> Result<Place> {
        self.within(expr, |this| this.find(expr, intent))
    }

    fn find(&mut self, expr: &Expr, intent: Intent) -> Result<Place> {
        let ty = self.type_of(expr)?;
        Ok(Place::at(match (expr, expr.parts()) {
            (&Expr::Local(index, _), _) => match self.locals[index] {
                local if !local.is_declared => return Err(self.error("a variable is no constant")),
                local if local.in_memory => 1 + index as Register,
                _ => return Ok(Place::Register(1 + index as Register)),
            },
            (&Expr::Operand(index, _), _) if let Reading::Place(_) = self.readings[index] => {
                self.parameter(index, &ty.element().unwrap_or(&ty).pointer())
            }
            (Expr::Global(global), _) => {
                let index = self.import(Import::Global((**global).clone()));
                self.produce(|to| Op::Import { to, index })
            }
            (Expr::Value(text @ (Value::Bytes(_) | Value::Wide(..))), _) => self.literal(text)?,
            (_, Some((Operator::Dereference, [pointer]))) => return self.pointee(pointer, intent),
            (_, Some((Operator::Lanes, [vector]))) => return self.place(vector, intent),
            (_, Some((Operator::Member(name), [record]))) => {
                let member = field(&self.type_of(record)?, name)?;
                return Ok(self.place(record, intent)?.part(member.offset, member.bits));
            }
            (_, Some((Operator::Initialiser(..), _))) => {
                let room = self.room_for(&ty)?;
                self.initialise(Place::at(room), &ty, expr)?;
                room
            }
            // A `static const` number, which has become its value.
            (Expr::Value(_), _) if intent == Intent::Point => {
                let (value, room) = (self.value(expr)?, self.room_for(&ty)?);
                self.store(Place::at(room), &ty, value)?;
                room
            }
            (Expr::Operation(_), _) if intent != Intent::Write && self.scalar(&ty).is_none() => {
                self.value(expr)?
            }
            _ => return Err(self.error("it needs something that has an address, such as memory from new()")),
        }))
    }

    /// What `pointer` points to. An index into an array of known length is checked against that.
    fn pointee(&mut self, pointer: &Expr, intent: Intent) -> Result<Place> {
        match pointer.parts() {
            Some((Operator::Call, [Expr::Global(function)]))
                if ERRNO.contains(&&*function.name) && intent != Intent::Point =>
            {
                Ok(Place::Errno)
            }
            Some((Operator::Binary(Tok::Plus), [array, index]))
                if let Kind::Array(element, Some(length)) = self.type_of(array)?.kind() =>
            {
                // Old interfaces index beyond the `[1]` at the end of a struct.
                let is_open = *length <= 1 && matches!(array.parts(), Some((Operator::Member(_), _)));
                let (whole, size) = (self.place(array, intent)?, self.size_of(element)?);
                if let Expr::Value(Value::Int(index, _)) = *index
                    && let Some(index) = u64::try_from(index).ok().filter(|index| index < length)
                {
                    return Ok(whole.part(index.saturating_mul(size), None));
                }
                let pointer = self.pointer_to(whole)?;
                let index = self.converted(index, &Type::int(Int::LongLong), Context::Implicit)?;
                if intent != Intent::Point && !is_open {
                    self.emit(Op::Index { index, length: *length });
                }
                self.advance(pointer, index, size.into()).map(Place::at)
            }
            _ => self.value(pointer).map(Place::at),
        }
    }

    /// `&expr`.
    pub(super) fn address(&mut self, expr: &Expr) -> Result<Register> {
        let place = self.place(expr, Intent::Point)?;
        self.pointer_to(place)
    }

    pub(super) fn pointer_to(&mut self, place: Place) -> Result<Register> {
        let Place::Memory { pointer, offset, bits: None } = place else {
            return Err(self.error("a bit-field has no address"));
        };
        let bytes = self.offset(offset)? as i32;
        Ok(if bytes == 0 { pointer } else { self.produce(|to| Op::AdvanceBy { to, pointer, bytes }) })
    }

    fn offset(&self, offset: u64) -> Result<u32> {
        i32::try_from(offset)
            .map(i32::cast_unsigned)
            .map_err(|_| self.error("this lies more than 2 GB inside its object"))
    }

    pub(super) fn advance(&mut self, pointer: Register, count: Register, stride: i128) -> Result<Register> {
        let stride = i32::try_from(stride).map_err(|_| self.error("these elements are larger than 2 GB"))?;
        Ok(self.produce(|to| Op::Advance { to, pointer, count, stride }))
    }

    /// The value at `place`. For a record, array or function, that is a pointer to it.
    pub(super) fn load(&mut self, place: Place, ty: &Type) -> Result<Register> {
        let Some(scalar) = self.scalar(ty) else { return self.pointer_to(place) };
        Ok(match place {
            Place::Register(register) => register,
            Place::Errno => self.produce(|to| Op::LoadErrno { to }),
            Place::Memory { pointer, offset, bits } => match (self.offset(offset)?, self.checked(bits)?) {
                (offset, Some(bits)) => self.produce(|to| Op::LoadBits { bits, scalar, to, pointer, offset }),
                (offset, None) => self.produce(|to| Op::Load { scalar, to, pointer, offset }),
            },
        })
    }

    fn checked(&self, bits: Option<BitField>) -> Result<Option<BitField>> {
        match bits {
            Some(BitField { shift, width }) if u32::from(shift) + u32::from(width) > 128 => {
                Err(self.error("a bit-field that touches more than 16 bytes is not supported"))
            }
            _ => Ok(bits),
        }
    }

    /// Writes the value in `from`, which has the type `ty`.
    pub(super) fn store(&mut self, place: Place, ty: &Type, from: Register) -> Result<()> {
        let op = match (place, self.scalar(ty)) {
            (Place::Register(to), _) => Op::Move { to, from },
            (Place::Errno, _) => Op::StoreErrno { from },
            (Place::Memory { pointer, offset, bits }, Some(scalar)) => {
                match (self.offset(offset)?, self.checked(bits)?) {
                    (offset, Some(bits)) => Op::StoreBits { bits, from, pointer, offset },
                    (offset, None) => Op::Store { scalar, from, pointer, offset },
                }
            }
            (_, None) => {
                let (pointer, size) = (self.pointer_to(place)?, self.size_of(ty)?);
                Op::Copy { pointer, source: from, size: self.constant(size) }
            }
        };
        self.emit(op);
        Ok(())
    }

    /// Gives a new object its first `value`.
    pub(super) fn initialise(&mut self, place: Place, ty: &Type, value: &Expr) -> Result<()> {
        let own = self.next;
        match (value, value.parts()) {
            (_, Some((Operator::Initialiser(inner, parts), values))) if inner.kind() == ty.kind() => {
                if self.scalar(ty).is_none() {
                    let (pointer, size) = (self.pointer_to(place)?, self.size_of(ty)?);
                    let (byte, size) = (self.constant(0), self.constant(size));
                    self.emit(Op::Fill { pointer, byte, size });
                } else if parts.is_empty() {
                    let zero = self.constant(0);
                    self.store(place, ty, zero)?;
                }
                for (part, value) in parts.iter().zip(values) {
                    self.initialise_part(place.part(part.offset, part.bits), &part.ty, value)?;
                }
            }
            _ => self.initialise_part(place, ty, value)?,
        }
        self.next = own;
        Ok(())
    }

    /// Any other value is whole before it is stored, since it may read what it replaces.
    fn initialise_part(&mut self, place: Place, ty: &Type, value: &Expr) -> Result<()> {
        let own = self.next;
        match (value, ty.kind()) {
            (Expr::Value(text @ (Value::Bytes(_) | Value::Wide(..))), Kind::Array(_, length)) => {
                let size = self.size_of(&text.ty(self.target))?;
                let size = if length.is_some() { size.min(self.size_of(ty)?) } else { size };
                let (pointer, source, size) =
                    (self.pointer_to(place)?, self.literal(text)?, self.constant(size));
                self.emit(Op::Copy { pointer, source, size });
            }
            (_, Kind::Array(..)) if matches!(value.parts(), Some((Operator::Initialiser(..), []))) => {
                self.initialise(place, ty, value)?
            }
            _ => {
                let from = self.converted(value, ty, Context::Implicit)?;
                self.store(place, ty, from)?;
            }
        }
        self.next = own;
        Ok(())
    }

    /// A pointer to a string literal.
    fn literal(&mut self, text: &Value) -> Result<Register> {
        let ty = text.ty(self.target);
        let mut bytes = match text {
            Value::Wide(text, letter) if self.target.int(*letter).size == 2 => {
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            Value::Wide(text, _) => text.chars().flat_map(|letter| u32::from(letter).to_le_bytes()).collect(),
            Value::Bytes(bytes) => bytes.clone(),
            _ => Vec::new(),
        };
        bytes.resize(self.size_of(&ty)? as usize, 0);
        // A header's literals are kept for good. Those that a script's text went into must not be.
        if !self
            .readings
            .iter()
            .any(|reading| matches!(reading, Reading::Spelt(text) if text.starts_with('"')))
        {
            let index = self.import(Import::Literal(bytes.into()));
            return Ok(self.produce(|to| Op::Import { to, index }));
        }
        let (pointer, from) = (self.room_for(&ty)?, self.temporary());
        for (offset, &byte) in (0..).zip(&bytes).filter(|(_, byte)| **byte != 0) {
            self.emit(Op::Constant { to: from, bits: byte.into() });
            self.emit(Op::Store { scalar: Scalar::U8, from, pointer, offset });
        }
        Ok(pointer)
    }
}
