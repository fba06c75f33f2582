//! Memory with a length. Making a place is the one unsafe act; reading and writing it are then safe.
//!
//! Conversions stay inside a place because types have sizes. The test profile asserts that on every access.

use std::marker::PhantomData;

use crate::Target;

/// The size of an address in a library's process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    /// That of a 64-bit process.
    Eight,
    /// That of a 32-bit process.
    Four,
}

impl Width {
    /// That of the script's own process.
    pub const HOST: Self = if size_of::<usize>() == 4 { Self::Four } else { Self::Eight };

    /// That of `target`.
    pub fn of(target: Target) -> Self {
        if target.pointer_size() == 4 { Self::Four } else { Self::Eight }
    }
}

/// A type of which any bytes are a value.
///
/// # Safety
///
/// It has no padding and no invalid bit pattern.
pub unsafe trait Bits: Copy {}

macro_rules! bits {
    ($($number:ty)+) => {$(
        // SAFETY: it is a number.
        unsafe impl Bits for $number {}
    )+};
}

bits!(u8 i8 u16 i16 u32 i32 u64 i64 isize f32 f64);
// SAFETY: its elements are.
unsafe impl<const N: usize> Bits for [u8; N] {}

/// Bytes that can be read and written for the lifetime `'a`.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    address: usize,
    /// Twice its size, plus the width of addresses. Two words travel in registers, and three would not.
    extent: usize,
    life: PhantomData<&'a [u8]>,
}

impl<'a> Place<'a> {
    /// # Safety
    ///
    /// `size` bytes at `address` stay valid while the place is used, and are written only if that is allowed.
    #[inline(always)]
    pub unsafe fn new(address: usize, size: usize, width: Width) -> Self {
        Self { address, extent: size << 1 | width as usize, life: PhantomData }
    }

    /// Its first byte.
    #[inline(always)]
    pub fn address(self) -> usize {
        self.address
    }

    /// Its length in bytes.
    #[inline(always)]
    pub fn size(self) -> usize {
        self.extent / 2
    }

    /// Its addresses.
    #[inline(always)]
    pub fn range(self) -> std::ops::Range<usize> {
        self.address..self.address + self.size()
    }

    /// The size of the addresses in it.
    #[inline(always)]
    pub(crate) fn address_size(self) -> usize {
        if self.extent % 2 == Width::Four as usize { 4 } else { 8 }
    }

    /// The rest of it, from `offset` on.
    #[inline(always)]
    pub(crate) fn at(self, offset: usize) -> Self {
        self.start_of(offset);
        Self { address: self.address + offset, extent: self.extent - 2 * offset, ..self }
    }

    /// Only its first `size` bytes.
    #[inline(always)]
    pub(crate) fn first(self, size: usize) -> Self {
        self.start_of(size);
        Self { extent: 2 * size + self.extent % 2, ..self }
    }

    /// Where its first `size` bytes lie.
    #[inline(always)]
    fn start_of(self, size: usize) -> *mut u8 {
        debug_assert!(size <= self.size(), "{size} bytes of a place that has {}", self.size());
        self.address as *mut u8
    }

    #[inline(always)]
    pub(crate) fn read<T: Bits>(self) -> T {
        // SAFETY: the bytes lie in the place, and any bytes are a `T`.
        unsafe { self.start_of(size_of::<T>()).cast::<T>().read_unaligned() }
    }

    #[inline(always)]
    pub(crate) fn write<T: Bits>(self, value: T) {
        // SAFETY: the bytes lie in the place.
        unsafe { self.start_of(size_of::<T>()).cast::<T>().write_unaligned(value) }
    }

    /// The value of the pointer that lies here.
    #[inline(always)]
    pub fn read_address(self) -> usize {
        if self.address_size() == 4 { self.read::<u32>() as usize } else { self.read::<u64>() as usize }
    }

    #[inline(always)]
    pub(crate) fn write_address(self, address: usize) {
        if self.address_size() == 4 { self.write(address as u32) } else { self.write(address as u64) }
    }

    /// Each offset, in steps of `step`, at which a pointer fits, with the value that one would have there.
    #[inline]
    pub(crate) fn addresses(self, step: usize) -> impl Iterator<Item = (usize, usize)> {
        let count = self.size().checked_sub(self.address_size()).map_or(0, |last| last / step + 1);
        (0..count).map(move |index| (index * step, self.at(index * step).read_address()))
    }

    /// Whether any of [`Place::addresses`] `is_wanted`.
    #[inline]
    pub(crate) fn has_address(self, step: usize, is_wanted: impl Fn(usize) -> bool) -> bool {
        // With a fixed step and no early exit, the usual case needs no branch for each word.
        if step == 8 && self.address_size() == 8 {
            let word = |index: usize| self.at(8 * index).read::<u64>() as usize;
            return (0..self.size() / 8).fold(false, |found, index| found | is_wanted(word(index)));
        }
        self.addresses(step).any(|(_, address)| is_wanted(address))
    }

    /// Its first `size` bytes.
    #[inline(always)]
    pub fn bytes(self, size: usize) -> &'a [u8] {
        // SAFETY: the bytes lie in the place, whose address is not null unless there are none.
        if size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.start_of(size), size) } }
    }

    /// The code units of `unit` bytes before the first NUL, or all of them. Nothing after the NUL is touched.
    #[inline]
    pub fn units_before_nul(self, unit: usize) -> &'a [u8] {
        unsafe extern "C" {
            fn strnlen(text: *const u8, most: usize) -> usize;
        }
        if unit > 1 {
            let count = self.size() >> unit.trailing_zeros();
            let nul = match unit {
                2 => (0..count).find(|index| self.at(2 * index).read::<u16>() == 0),
                _ => (0..count).find(|index| self.at(4 * index).read::<u32>() == 0),
            };
            return self.bytes(nul.unwrap_or(count) * unit);
        }
        // SAFETY: it reads no further than the place goes.
        self.bytes(unsafe { strnlen(self.start_of(0), self.size()) })
    }

    /// Writes `bytes`, which may overlap the place.
    #[inline(always)]
    pub(crate) fn write_bytes(self, bytes: &[u8]) {
        // Small records are common, and a call of `memmove` costs more than they do.
        match (bytes.first_chunk::<8>(), bytes.last_chunk::<8>()) {
            (Some(&first), Some(&last)) if bytes.len() <= 16 => {
                self.write(first);
                self.at(bytes.len() - 8).write(last);
            }
            // SAFETY: the bytes lie in the place.
            _ => unsafe { self.start_of(bytes.len()).copy_from(bytes.as_ptr(), bytes.len()) },
        }
    }

    #[inline(always)]
    pub(crate) fn fill(self, size: usize, byte: u8) {
        // SAFETY: the bytes lie in the place.
        unsafe { self.start_of(size).write_bytes(byte, size) }
    }

    #[inline(always)]
    pub(crate) fn clear(self, size: usize) {
        match size {
            4 => self.write(0_u32),
            8..=16 => self.write_bytes(&[0; 16][..size]),
            _ => self.fill(size, 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Process;

    #[test]
    fn an_address_has_the_width_of_its_target() {
        for (target, written) in [("i686-linux-gnu", 4), ("x86_64-linux-gnu", 8)] {
            let process = Process { width: Width::of(target.parse().unwrap()), ..Process::LOCAL };
            let mut bytes = [0xff; 12];
            process.scratch(&mut bytes).write_address(0x1234);
            assert_eq!(process.scratch(&mut bytes).read_address(), 0x1234);
            assert_eq!(bytes.iter().position(|&byte| byte == 0xff), Some(written));
        }
    }

    #[test]
    #[should_panic = "4 bytes of a place that has 3"]
    fn an_access_beyond_the_end_is_caught() {
        Process::LOCAL.scratch(&mut [0; 8]).at(5).write(0_u32);
    }
}
