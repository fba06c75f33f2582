//! From a signature to where each value travels, for any target.
//!
//! A call works on one flat *frame* of bytes: an image of the argument and result registers, then
//! the stack arguments, then copies of what goes by reference. A [`Placement`] gives offsets in it.
//! One file per ABI works them out, and `sys` moves the frame to and from the processor.

pub mod aarch64;
mod flat;
mod system_v;
#[cfg(test)]
mod tests;
mod value;
mod win64;
pub mod x86;
pub mod x86_64;

use std::sync::Arc;

use value::ByValue;

use crate::target::{Arch, Extent, Os, Target};
use crate::types::{Class, Convention, Kind, Signature, Type};
use crate::{Result, bail};

/// The most bytes of arguments that are put on the stack: more would overflow a thread's.
const MAX_STACK: u64 = 1 << 20;
/// The size of the largest frame.
const MAX_FRAME: u64 = 1 << 30;
/// The largest alignment of a value passed or returned. Padding must not skip the stack's guard page.
const MAX_ALIGN: u64 = 2048;

/// Where one function's arguments and result lie in a frame.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Placement {
    /// The fixed arguments, then the variadic ones.
    pub args: Vec<Passing>,
    /// The result.
    pub result: Passing,
    /// The frame's size and alignment. A value in it need not be aligned for its type, but a copy is.
    pub frame: Extent,
    /// The size of the result's type.
    pub result_size: u32,
    /// How many bytes go on the stack: a whole number of words.
    pub stack_bytes: u32,
    /// The alignment of the first of them.
    pub stack_align: u32,
    /// How many of them the callee pops.
    pub pops: u32,
    /// What the callee leaves on the x87's stack.
    pub x87: X87,
}

/// How one value travels.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Passing {
    /// It has no bytes.
    Ignored,
    /// Its bytes lie together. An integer is written extended to `room` or 8 bytes, whichever is
    /// less, and read by its own size.
    Whole {
        /// Where in the frame.
        at: u32,
        /// How many bytes may be written there: at least the value's size.
        room: u32,
    },
    /// Its bytes lie apart. Pieces may repeat bytes, and leave out padding.
    Split(Vec<Piece>),
    /// Its address travels. For a result, that is where the callee writes it.
    Indirect {
        /// Where the address lies in the frame.
        at: u32,
        /// Where a caller keeps the value in its frame.
        copy: u32,
    },
}

/// Part of a [`Passing::Split`] value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Piece {
    /// Where it starts in the value.
    pub offset: u32,
    /// How many bytes.
    pub size: u32,
    /// Where it lies in the frame.
    pub at: u32,
}

/// A result on the x87's stack. In the frame it has its format in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum X87 {
    Nothing,
    Single,
    Double,
    Extended,
    ComplexExtended,
}

/// Places a call of `signature` whose variadic arguments have the promoted types `variadic`.
pub fn place(target: Target, signature: &Signature, variadic: &[Type]) -> Result<Placement> {
    let call = CallSite::new(target, signature, variadic)?;
    match result_position(target, signature) {
        Some(position) => place_with_result_at(call, position),
        None => place_call(&call),
    }
}

/// Where among the arguments the result's address goes, if Microsoft's rules for C++ put it there. They do for any
/// record from a method, and for a class that is more than a struct.
pub fn result_position(target: Target, signature: &Signature) -> Option<usize> {
    let record = signature.result.as_record().filter(|_| signature.convention != Convention::Safecall)?;
    let is_more = |class: Arc<Class>| class.traits.is_encapsulated || class.traits.assigns;
    match signature.result_follows_this && !signature.params.is_empty() {
        true => Some(1),
        false => {
            (target.has_microsoft_classes() && record.declared_class().is_some_and(is_more)).then_some(0)
        }
    }
}

fn place_with_result_at(mut call: CallSite, position: usize) -> Result<Placement> {
    let address = ByValue::new(call.target, &call.result.ty.pointer())?;
    if call.convention == Convention::Fastcall {
        return Err(value::unsettled(call.target, &call.result.ty));
    }
    let result = std::mem::replace(&mut call.result, ByValue::void());
    call.args.insert(position, address);
    call.fixed = call.fixed.map(|fixed| fixed + 1);
    let mut placement = place_call(&call)?;
    let (at, align) = (placement.args.remove(position).at(), placement.frame.align.max(result.align.into()));
    let copy = placement.frame.size.next_multiple_of(align);
    Ok(Placement {
        result: Passing::Indirect { at, copy: copy as u32 },
        result_size: result.size,
        frame: Extent { size: (copy + u64::from(result.size)).next_multiple_of(align), align },
        ..placement
    })
}

fn place_call(call: &CallSite) -> Result<Placement> {
    let target = call.target;
    match (target.arch, call.convention) {
        (Arch::X86_64, Convention::MsAbi) => win64::place(call),
        (Arch::X86_64, Convention::C) if target.os == Os::Windows => win64::place(call),
        (Arch::X86_64, _) => system_v::place(call),
        (Arch::X86, _) => x86::place(call),
        (Arch::Aarch64, _) => aarch64::place(call),
        (Arch::Arm, _) => flat::place(call),
    }
}

/// Sets each value apart in the frame, for libffi to place.
pub fn place_flat(target: Target, signature: &Signature, variadic: &[Type]) -> Result<Placement> {
    flat::place(&CallSite::new(target, signature, variadic)?)
}

/// The `N` of an x86 name decorated as `name@N`.
pub fn decorated_bytes(target: Target, signature: &Signature) -> Result<u32> {
    let call = CallSite::new(target, signature, &[])?;
    Ok(call.args.iter().map(|arg| arg.size.next_multiple_of(target.pointer_size() as u32)).sum())
}

/// What each ABI is asked to place. Its values are small enough for offsets to fit in a `u32`.
struct CallSite {
    target: Target,
    convention: Convention,
    args: Vec<ByValue>,
    /// How many of `args` are fixed, if the function is variadic.
    fixed: Option<usize>,
    result: ByValue,
}

impl CallSite {
    fn new(target: Target, signature: &Signature, variadic: &[Type]) -> Result<Self> {
        let real = signature.behind_safecall(target);
        let signature = real.as_ref().unwrap_or(signature);
        let types = signature.params.iter().map(|param| &param.ty).chain(variadic);
        let args = types.map(|ty| match ty.kind() {
            Kind::VaList => ByValue::new(target, &ty.pointer()),
            _ => ByValue::new(target, ty),
        });
        let args = args.collect::<Result<Vec<_>>>()?;
        let result = match signature.result.kind() {
            Kind::Void => ByValue::void(),
            _ => ByValue::new(target, &signature.result)?,
        };
        let bytes = args.iter().chain([&result]).map(|value| u64::from(value.size + value.align + 16));
        if bytes.sum::<u64>() > MAX_FRAME {
            bail!(Declaration, "the arguments take more than {MAX_FRAME} bytes: pass pointers instead");
        }
        let fixed = signature.variadic.then_some(signature.params.len());
        Ok(Self { target, convention: target.convention(signature.convention), args, fixed, result })
    }
}

/// The part of a frame after the registers, as it fills.
struct FrameTail {
    /// Where the stack arguments start in the frame.
    start: u32,
    word: u32,
    stack_bytes: u32,
    stack_align: u32,
    copy_bytes: u32,
    copy_align: u32,
}

impl FrameTail {
    fn new(target: Target, start: u32) -> Self {
        let word = target.pointer_size() as u32;
        Self { start, word, stack_bytes: 0, stack_align: 16, copy_bytes: 0, copy_align: 16 }
    }

    /// Takes exactly `size` bytes of stack, and gives their offset in the frame.
    fn push_bytes(&mut self, size: u32, align: u32) -> u32 {
        let offset = self.stack_bytes.next_multiple_of(align);
        self.stack_bytes = offset + size;
        self.stack_align = self.stack_align.max(align);
        self.start + offset
    }

    /// Takes whole stack words for `size` bytes.
    fn push(&mut self, size: u32, align: u32) -> Passing {
        let room = size.next_multiple_of(self.word);
        Passing::Whole { at: self.push_bytes(room, align.max(self.word)), room }
    }

    /// Makes room for a copy of `value`, whose address goes `at` a register or stack word.
    fn by_reference(&mut self, value: &ByValue, at: u32) -> Passing {
        let copy = self.copy_bytes.next_multiple_of(value.align.max(16));
        self.copy_bytes = copy + value.size;
        self.copy_align = self.copy_align.max(value.align);
        Passing::Indirect { at, copy }
    }

    fn finish(self, call: &CallSite, mut args: Vec<Passing>, mut result: Passing) -> Result<Placement> {
        let stack_bytes = self.stack_bytes.next_multiple_of(self.word);
        if u64::from(stack_bytes) > MAX_STACK {
            bail!(
                Declaration,
                "the arguments take {stack_bytes} bytes of stack, and the limit is {MAX_STACK}"
            );
        }
        let copies = (self.start + stack_bytes).next_multiple_of(self.copy_align);
        for passing in args.iter_mut().chain([&mut result]) {
            if let Passing::Indirect { copy, .. } = passing {
                *copy += copies;
            }
        }
        let size = (copies + self.copy_bytes).next_multiple_of(self.copy_align);
        Ok(Placement {
            args,
            result,
            frame: Extent { size: size.into(), align: self.copy_align.into() },
            result_size: call.result.size,
            stack_bytes,
            stack_align: self.stack_align,
            pops: 0,
            x87: X87::Nothing,
        })
    }
}

impl Passing {
    /// Where it starts in the frame, or where its address or its highest piece does. Zero if it has no bytes.
    pub fn at(&self) -> u32 {
        match self {
            Self::Ignored => 0,
            Self::Whole { at, .. } | Self::Indirect { at, .. } => *at,
            Self::Split(pieces) => pieces.iter().map(|piece| piece.at).max().unwrap_or(0),
        }
    }

    /// A value of `size` bytes in eight-byte `registers`. `None` stands for eight bytes of padding.
    fn in_registers(size: u32, registers: impl IntoIterator<Item = Option<u32>>) -> Self {
        let pieces = (0..size).step_by(8).zip(registers);
        let pieces =
            pieces.filter_map(|(offset, at)| Some(Piece { offset, size: (size - offset).min(8), at: at? }));
        let pieces: Vec<_> = pieces.collect();
        let Some(&Piece { at, .. }) = pieces.first() else { return Self::Ignored };
        let room = size.next_multiple_of(8);
        match pieces.iter().map(|piece| piece.at).eq((at..at + room).step_by(8)) {
            true => Self::Whole { at, room },
            false => Self::Split(pieces),
        }
    }
}
