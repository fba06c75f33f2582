//! The machine's registers, its stack, and its checked way to memory.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::AcqRel;

use smallvec::SmallVec;

use crate::call::inline::Block;
use crate::code::Scalar;
use crate::process::{LOWEST_ADDRESS, Mirror, Place, Process};
use crate::types::BitField;
use crate::{Error, Result, bail, error};

/// The size of a piece of the stack, unless one frame needs more.
const PIECE: usize = 32 << 10;
/// The most that all pieces may hold.
const MOST_STACK: usize = 256 << 20;
const PIECE_ALIGN: usize = 16;
const READ_ONLY: u64 = 1 << 63;

/// What a register holds: a number of up to 128 bits, or an address with the bounds of its block.
#[derive(Clone, Copy, Default)]
pub(super) struct Content {
    pub bits: u64,
    /// The upper half of a wide number, or the start of the block.
    pub upper: u64,
    /// The end of the block, and [`READ_ONLY`]. It is zero if no bounds are known.
    end: u64,
}

impl Content {
    #[inline(always)]
    pub fn number(bits: u128) -> Self {
        Self { bits: bits as u64, upper: (bits >> 64) as u64, end: 0 }
    }

    #[inline(always)]
    pub fn word(bits: u64) -> Self {
        Self { bits, upper: 0, end: 0 }
    }

    /// A pointer into `block`, if that is known.
    #[inline(always)]
    pub fn pointer(address: usize, block: Option<&Block>) -> Self {
        let Some(Block { range, is_read_only }) = block else { return Self::word(address as u64) };
        let end = range.end as u64 | if *is_read_only { READ_ONLY } else { 0 };
        Self { bits: address as u64, upper: range.start as u64, end }
    }

    /// A pointer to a block of its own.
    #[inline(always)]
    pub fn block(start: usize, size: usize, is_read_only: bool) -> Self {
        Self::pointer(start, Some(&Block { range: start..start + size, is_read_only }))
    }

    #[inline(always)]
    pub fn wide(self) -> u128 {
        u128::from(self.upper) << 64 | u128::from(self.bits)
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.bits as usize
    }

    pub fn is_read_only(self) -> bool {
        self.end & READ_ONLY != 0
    }

    /// The bytes from the address to the end of the block, if that is known.
    #[inline(always)]
    pub fn room(self) -> Option<u64> {
        let end = self.end & !READ_ONLY;
        (end != 0).then(|| if self.bits < self.upper { 0 } else { end.saturating_sub(self.bits) })
    }

    /// The number at `place`. A pointer has no bounds yet.
    #[inline(always)]
    pub fn read(place: Place<'_>, scalar: Scalar) -> Self {
        Self::word(match scalar {
            Scalar::I32 => place.read::<i32>() as u64,
            Scalar::U32 | Scalar::F32 => place.read::<u32>().into(),
            Scalar::I64 | Scalar::U64 | Scalar::F64 => place.read(),
            Scalar::Pointer => place.read_address() as u64,
            Scalar::I8 => place.read::<i8>() as u64,
            Scalar::U8 => place.read::<u8>().into(),
            Scalar::I16 => place.read::<i16>() as u64,
            Scalar::U16 | Scalar::Half => place.read::<u16>().into(),
            _ => return Self::number(widened(place.bytes(scalar.size()))),
        })
    }

    #[inline(always)]
    pub fn write(self, place: Place<'_>, scalar: Scalar) {
        match scalar {
            Scalar::I32 | Scalar::U32 | Scalar::F32 => place.write(self.bits as u32),
            Scalar::I64 | Scalar::U64 | Scalar::F64 => place.write(self.bits),
            Scalar::Pointer => place.write_address(self.address()),
            Scalar::I8 | Scalar::U8 => place.write(self.bits as u8),
            _ => place.write_bytes(&self.wide().to_le_bytes()[..scalar.size()]),
        }
    }
}

fn widened(bytes: &[u8]) -> u128 {
    let mut wide = [0; 16];
    wide[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(wide)
}

/// A process's memory, as code from a header may touch it.
#[derive(Clone, Copy)]
pub(super) struct Memory<'a> {
    pub process: &'a Process,
    /// The bits that an address has.
    pub mask: u64,
}

impl<'a> Memory<'a> {
    #[inline(always)]
    pub fn new(process: &'a Process) -> Self {
        Self { process, mask: u64::MAX >> (64 - 8 * process.target.pointer_size()) }
    }

    #[inline(always)]
    pub fn size_of(self, scalar: Scalar) -> usize {
        if scalar == Scalar::Pointer { self.mask.count_ones() as usize / 8 } else { scalar.size() }
    }

    /// The pointer so many `bytes` further on. Its bounds are checked when it is used.
    #[inline(always)]
    pub fn advance(self, pointer: Content, bytes: u64) -> Content {
        Content { bits: pointer.bits.wrapping_add(bytes) & self.mask, ..pointer }
    }

    /// Gives `work` the `size` bytes that `pointer` points to.
    #[inline(always)]
    pub fn with<R>(
        self,
        pointer: Content,
        size: usize,
        writes: bool,
        work: impl FnOnce(Place<'_>) -> R,
    ) -> Result<R> {
        let is_plain =
            pointer.room().is_none_or(|room| size as u64 <= room) && !(writes && pointer.is_read_only());
        if is_plain && !self.process.is_doubtful(pointer.address()) {
            // SAFETY: it lies in its block, which the call holds. Where no bounds are known, the header vouches for them.
            return Ok(work(unsafe { self.process.memory(pointer.address(), size) }));
        }
        let (place, _mirror) = self.reach(pointer, size, writes)?;
        Ok(work(place))
    }

    /// What [`Memory::with`] gives, after all checks.
    #[inline(never)]
    fn reach(self, pointer: Content, size: usize, writes: bool) -> Result<(Place<'a>, Option<Mirror>)> {
        self.check(pointer, size as u64)?;
        if writes && pointer.is_read_only() {
            bail!(Type, "it writes to read-only memory; for text, pass a buffer");
        }
        // SAFETY: as in `with`.
        unsafe { self.process.reach(pointer.address(), size, writes) }
    }

    /// Checks that `pointer` can lead to `size` bytes.
    pub fn check(self, pointer: Content, size: u64) -> Result<()> {
        if pointer.room().is_some_and(|room| size > room) {
            return Err(outside(pointer, size));
        } else if pointer.address() < LOWEST_ADDRESS {
            bail!(Value, "the pointer ({:#x}) is NULL or too near it to point at anything", pointer.bits);
        } else if size > self.mask >> 1 {
            bail!(Overflow, "{size} bytes is more than memory holds");
        }
        let unloaded = self.process.unloaded_at(pointer.address());
        unloaded
            .map_or(Ok(()), |library| bail!(Lifetime, "the pointer leads into {library}, which was unloaded"))
    }

    /// Like [`Memory::with`], for a size that code has worked out. No bytes need no pointer.
    pub fn with_many(
        self,
        pointer: Content,
        size: u64,
        writes: bool,
        work: impl FnOnce(Place<'_>) -> Result<()>,
    ) -> Result<()> {
        if size > self.mask >> 1 {
            self.check(pointer, size)?;
        }
        if size == 0 { Ok(()) } else { self.with(pointer, size as usize, writes, work)? }
    }

    pub fn copy(self, to: Content, from: Content, size: u64) -> Result<()> {
        self.with_many(from, size, false, |from| self.put(to, from.bytes(size as usize)))
    }

    pub fn put(self, to: Content, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() { Ok(()) } else { self.with(to, bytes.len(), true, |to| to.write_bytes(bytes)) }
    }

    /// Fills `to` with the `size` bytes at `from`.
    pub fn get(self, to: Place<'_>, from: Content, size: usize) -> Result<()> {
        if size == 0 { Ok(()) } else { self.with(from, size, false, |from| to.write_bytes(from.bytes(size))) }
    }

    pub fn compare(self, a: Content, b: Content, size: u64) -> Result<i64> {
        let mut difference = 0;
        self.with_many(a, size, false, |a| {
            self.with(b, size as usize, false, |b| {
                let unequal = a.bytes(size as usize).iter().zip(b.bytes(size as usize)).find(|(a, b)| a != b);
                difference = unequal.map_or(0, |(&a, &b)| i64::from(a) - i64::from(b));
            })
        })?;
        Ok(difference)
    }

    /// `strlen`.
    pub fn length(self, text: Content) -> Result<u64> {
        self.check(text, 1)?;
        let room = text.room().unwrap_or(self.mask >> 1).min(isize::MAX as u64) as usize;
        let length = match self.process.helper() {
            Some(_) => {
                let mut copy = self.process.read_text(text.address(), 1, room)?;
                self.process.scratch(&mut copy).units_before_nul(1).len()
            }
            None => self.with(text, room, false, |place| place.units_before_nul(1).len())?,
        };
        self.check(text, length as u64 + 1).map(|()| length as u64)
    }

    pub fn load_bits(
        self,
        pointer: Content,
        BitField { shift, width }: BitField,
        is_signed: bool,
    ) -> Result<u128> {
        let size = (usize::from(shift) + usize::from(width)).div_ceil(8);
        let spare = 128 - u32::from(width);
        let top = self.with(pointer, size, false, |place| widened(place.bytes(size)))? >> shift << spare;
        Ok(if is_signed { (top.cast_signed() >> spare).cast_unsigned() } else { top >> spare })
    }

    pub fn store_bits(
        self,
        pointer: Content,
        BitField { shift, width }: BitField,
        value: u128,
    ) -> Result<()> {
        let size = (usize::from(shift) + usize::from(width)).div_ceil(8);
        let mask = u128::MAX >> (128 - u32::from(width)) << shift;
        self.with(pointer, size, true, |place| {
            place.write_bytes(
                &(widened(place.bytes(size)) & !mask | value << shift & mask).to_le_bytes()[..size],
            );
        })
    }

    /// Reads a number at once, and in the same step stores the second of `exchange` if that was the first.
    pub fn atomically(self, pointer: Content, scalar: Scalar, exchange: Option<(u64, u64)>) -> Result<u64> {
        let size = self.size_of(scalar);
        let (place, mirror) = self.reach(pointer, size, exchange.is_some())?;
        let found = match (mirror, exchange) {
            _ if !pointer.address().is_multiple_of(size) => {
                bail!(Value, "the atomic variable is not aligned")
            }
            (Some(_), None) => widened(place.bytes(size)) as u64,
            (Some(_), _) => {
                bail!(Value, "the helper process's own memory cannot be changed atomically from here")
            }
            (None, _) => place.atomically(size, exchange),
        };
        Ok(if scalar.is_word() { scalar.wrap_word(found) } else { found })
    }
}

#[cold]
fn outside(pointer: Content, size: u64) -> Error {
    let (offset, whole) =
        (pointer.bits.wrapping_sub(pointer.upper).cast_signed(), (pointer.end & !READ_ONLY) - pointer.upper);
    error!(Index, "out of bounds: it needs {size} bytes at offset {offset} of a block of {whole}")
}

/// The piece of stack that a library's code has last used, kept for its next run.
#[derive(Default)]
pub(super) struct Spare(AtomicUsize);

impl Spare {
    /// Keeps the piece at `start`, or none for zero, and frees any other.
    pub fn replace(&self, process: &Process, start: usize) {
        if let old @ 1.. = self.0.swap(start, AcqRel) {
            // SAFETY: `Stack::grow` allocated it, and the swap has made it ours alone.
            unsafe { process.deallocate(old, PIECE, PIECE_ALIGN) }
        }
    }
}

/// Where frames lie. C may be given their addresses, so they are in the library's process.
pub(super) struct Stack<'a> {
    process: &'a Process,
    spare: &'a Spare,
    pieces: SmallVec<[Range<usize>; 1]>,
    pub top: Top,
}

/// How much of a stack is in use: so many pieces, and the last of them up to an address.
#[derive(Clone, Copy, Default)]
pub(super) struct Top {
    pieces: usize,
    address: usize,
}

impl<'a> Stack<'a> {
    #[inline(always)]
    pub fn new(process: &'a Process, spare: &'a Spare) -> Self {
        Self { process, spare, pieces: SmallVec::new(), top: Top::default() }
    }

    /// The address of `size` new bytes, which are zero. A gap follows them.
    #[inline]
    pub fn push(&mut self, size: usize, align: usize) -> Result<usize> {
        let fits = |piece: &Range<usize>| {
            (self.top.address + align).checked_add(size).is_some_and(|end| end < piece.end)
        };
        if !self.pieces.get(self.top.pieces.wrapping_sub(1)).is_some_and(fits) {
            self.grow(size.saturating_add(align + 1))?;
        }
        let start = (self.top.address + align - 1) & !(align - 1);
        self.top.address = start + size + 1;
        // SAFETY: it lies in a piece, which the process allocated.
        unsafe { self.process.memory(start, size) }.clear(size);
        Ok(start)
    }

    /// Goes on to a piece that has `size` bytes.
    #[inline(never)]
    fn grow(&mut self, size: usize) -> Result<()> {
        while self.pieces.get(self.top.pieces).is_some_and(|piece| piece.len() < size) {
            self.top.pieces += 1;
        }
        if self.top.pieces == self.pieces.len() {
            let size = size.max(PIECE << self.pieces.len().min(8));
            if size > MOST_STACK - self.pieces.iter().map(Range::len).sum::<usize>() {
                bail!(Recursion, "its variables need more than {} MB of stack", MOST_STACK >> 20);
            }
            let start = match if size == PIECE { self.spare.0.swap(0, AcqRel) } else { 0 } {
                0 => self.process.allocate(size, PIECE_ALIGN)?,
                spare => spare,
            };
            self.pieces.push(start..start + size);
        }
        self.top = Top { pieces: self.top.pieces + 1, address: self.pieces[self.top.pieces].start };
        Ok(())
    }

    #[inline(always)]
    pub fn holds(&self, address: usize) -> bool {
        self.pieces.iter().any(|piece| piece.contains(&address))
    }

    #[inline(never)]
    fn release(&mut self) {
        for piece in &self.pieces {
            match piece.len() {
                PIECE => self.spare.replace(self.process, piece.start),
                // SAFETY: `grow` allocated it, and the run that used it is over.
                size => unsafe { self.process.deallocate(piece.start, size, PIECE_ALIGN) },
            }
        }
    }
}

impl Drop for Stack<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.pieces.is_empty() {
            self.release();
        }
    }
}
