//! The code in a header, compiled for one target to the operations of a small register machine.
//!
//! A register holds a number, or a pointer with the bounds of its block. Records, arrays and variables whose address
//! is taken lie in memory, and a register then points to them. No operation needs a type, except a call.

pub mod number;

use std::ops::Range;

pub use number::{Binary, Scalar, Unary};

use crate::Error;
use crate::entity::Declaration;
use crate::types::{BitField, Name, Type};

/// One of a routine's registers.
pub type Register = u32;

/// The register that points to where a record is returned.
pub const RESULT: Register = 0;

/// One function, one use of a macro, or the initialiser of one static variable.
#[derive(Clone, Debug)]
pub struct Routine {
    /// What it was compiled from.
    pub name: Name,
    /// The type of the function, or of the variable.
    pub ty: Type,
    /// Where each parameter arrives. One more may follow, which points to the arguments after `...`.
    pub params: Vec<Register>,
    /// What to do. The last one returns.
    pub ops: Vec<Op>,
    /// How many registers it uses.
    pub registers: u32,
    /// The blocks in its frame, in order. A gap follows each.
    pub blocks: Vec<Range<u32>>,
    /// The size of its frame.
    pub frame_size: u32,
    /// The alignment of its frame.
    pub frame_align: u32,
    /// What it needs the address of.
    pub imports: Vec<Import>,
    /// Its calls.
    pub calls: Vec<Call>,
    /// Its checks of a script's numbers.
    pub checks: Vec<Check>,
    /// Why each [`Op::Fail`] cannot be run.
    pub failures: Vec<Error>,
    /// The initialisers of the static variables that it declares.
    pub statics: Vec<Routine>,
    /// Each line of a header, with the index of the first operation of a run that it gave.
    pub origins: Vec<(u32, String)>,
}

impl Routine {
    /// The line that gave the operation at `index`, if that lies in a header.
    pub fn origin(&self, index: usize) -> Option<&str> {
        let after = self.origins.partition_point(|(first, _)| *first as usize <= index);
        Some(&*self.origins[after.checked_sub(1)?].1).filter(|origin| !origin.is_empty())
    }
}

/// Something outside a routine.
#[derive(Clone, Debug)]
pub enum Import {
    /// A function or variable: the library's, or one that a header defines.
    Global(Declaration),
    /// A string literal, with its NUL.
    Literal(Box<[u8]>),
}

/// What is called.
#[derive(Clone, Copy, Debug)]
pub enum Callee {
    /// The function among the imports at this index.
    Import(u32),
    /// The function that a register points to.
    Pointer(Register),
}

/// Where an argument is.
#[derive(Clone, Copy, Debug)]
pub enum Argument {
    /// In a register. A record is a copy, which the callee may change.
    Register(Register),
    /// It is the macro's argument of this index, to be converted as in a call from the script.
    Operand(usize),
}

/// One call.
#[derive(Clone, Debug)]
pub struct Call {
    /// What is called.
    pub callee: Callee,
    /// Its type, as the caller sees it.
    pub ty: Type,
    /// Each argument, with the type that it has been given.
    pub arguments: Vec<(Argument, Type)>,
    /// Where the result goes. For a record, it points to the room for that.
    pub result: Register,
}

/// A number from the script that reaches a narrower type unchanged.
#[derive(Clone, Debug)]
pub struct Check {
    /// Which argument of the macro it is.
    pub operand: usize,
    /// How the register holds it.
    pub scalar: Scalar,
    /// The least and the greatest value that plainly fit.
    pub range: (i128, i128),
    /// The type that it must fit.
    pub ty: Type,
}

impl Check {
    /// Whether the number in a register with these `bits` lies in the range.
    #[inline]
    pub fn is_plainly_met(&self, bits: u128) -> bool {
        (self.range.0..=self.range.1).contains(&self.scalar.wrap(bits).cast_signed())
            && self.scalar != Scalar::U128
    }
}

/// One operation. `to` is the register that it writes, and a `target` is the index of an operation.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are named alike throughout")]
#[rustfmt::skip]
pub enum Op {
    /// Sets a number of up to 64 bits, or a pointer with no bounds.
    Constant { to: Register, bits: u64 },
    /// Sets the upper half of a wider number.
    Upper { to: Register, bits: u64 },
    Move { to: Register, from: Register },
    /// Arithmetic on integers of up to 64 bits.
    Word { operator: Binary, scalar: Scalar, to: Register, a: Register, b: Register },
    /// The same with a constant.
    WordWith { operator: Binary, scalar: Scalar, to: Register, a: Register, b: i32 },
    /// Arithmetic on any other numbers.
    Binary { operator: Binary, scalar: Scalar, to: Register, a: Register, b: Register },
    Unary { operator: Unary, scalar: Scalar, to: Register, a: Register },
    Convert { was: Scalar, becomes: Scalar, to: Register, from: Register },

    /// Points to a block of the frame.
    Block { to: Register, offset: u32, size: u32 },
    /// Points to a new block, which lasts until the routine returns.
    Allocate { to: Register, size: Register },
    /// The same, in place of the block that `to` got when it was last run.
    Reserve { to: Register, size: Register },
    Import { to: Register, index: u32 },
    /// Makes a pointer of an address, with the bounds of the block that it lies in.
    Locate { to: Register, from: Register },
    Advance { to: Register, pointer: Register, count: Register, stride: i32 },
    AdvanceBy { to: Register, pointer: Register, bytes: i32 },
    /// Fails unless the index lies inside an array of this length.
    Index { index: Register, length: u64 },
    Load { scalar: Scalar, to: Register, pointer: Register, offset: u32 },
    Store { scalar: Scalar, from: Register, pointer: Register, offset: u32 },
    LoadBits { bits: BitField, scalar: Scalar, to: Register, pointer: Register, offset: u32 },
    StoreBits { bits: BitField, from: Register, pointer: Register, offset: u32 },
    /// `memmove`.
    Copy { pointer: Register, source: Register, size: Register },
    /// `memset`.
    Fill { pointer: Register, byte: Register, size: Register },
    /// `memcmp`. Its result replaces the size.
    Compare { a: Register, b: Register, size: Register },
    /// `strlen`.
    Length { to: Register, pointer: Register },
    AtomicLoad { scalar: Scalar, to: Register, pointer: Register },
    /// Stores `new` if the memory holds `expected`, which becomes what it did hold.
    Exchange { scalar: Scalar, pointer: Register, expected: Register, new: Register },
    Fence,
    LoadErrno { to: Register },
    StoreErrno { from: Register },
    /// `va_start`.
    StartList { list: Register, arguments: Register },
    /// `va_arg`.
    NextInList { scalar: Scalar, to: Register, list: Register },

    Jump { target: u32 },
    JumpIf { condition: Register, is_set: bool, target: u32 },
    Call { index: u32 },
    Check { index: u32, value: Register },
    Fail { index: u32 },
    Return { from: Register },
}
