//! A helper's memory: what it shares, and what only it can reach.

use super::heap::UNIT;
use super::{Helper, Patience};
use crate::protocol::{LARGEST_COPY, Request};
use crate::shared::GRAIN;
use crate::{Error, Result, error, lock};

/// The least and the most by which the arena grows, unless one block needs more.
const GROWTH: (usize, usize) = (1 << 20, 64 << 20);

/// Some room follows each block, so that a pointer just past it is not one into the next.
fn block_size(size: usize) -> usize {
    size.saturating_add(UNIT) / UNIT * UNIT
}

impl Helper {
    /// The address of new, zeroed memory that both processes see.
    pub fn allocate(&self, size: usize, align: usize) -> Result<usize> {
        if self.life.is_forked() {
            return Err(self.closed());
        }
        let (size, align) = (block_size(size), align.max(UNIT));
        loop {
            let (found, capacity) = {
                let heap = &mut lock(&self.heap);
                (heap.take(size, align), heap.capacity)
            };
            if let Some((address, piece)) =
                found.and_then(|address| Some((address, self.life.pieces.find(address, size)?)))
            {
                piece.mapping.clear(address..address + size);
                return Ok(address);
            }
            // Room to spare lets a block that keeps growing use the same piece again.
            let least = size.saturating_add(align + GRAIN);
            let wanted = least.saturating_add(size / 4).max(capacity.clamp(GROWTH.0, GROWTH.1));
            let piece = self.add_piece(wanted, false).or_else(|_| self.add_piece(least, false))?;
            let heap = &mut lock(&self.heap);
            heap.capacity += piece.len();
            // The end is left over, so that pieces never join, and a small overrun of the last block is no fault.
            heap.give(piece.start..piece.end - 4096);
        }
    }

    /// Takes back what [`Helper::allocate`] gave.
    pub fn deallocate(&self, address: usize, size: usize) {
        let size = block_size(size);
        if let Some(piece) = self.life.pieces.find(address, size).filter(|_| !self.life.is_forked()) {
            piece.mapping.discard(address..address + size);
            lock(&self.heap).give(address..address + size);
        }
    }

    /// Whether the `size` bytes at `address` are memory from [`Helper::allocate`], now or earlier.
    #[inline]
    pub fn is_shared(&self, address: usize, size: usize) -> bool {
        self.life.pieces.find(address, size).is_some_and(|piece| !piece.is_for_loans)
    }

    /// Whether the script can touch the helper's `size` bytes at `address` where they lie. It is an error if they
    /// were a copy that a call has taken back.
    #[inline]
    pub fn is_within_reach(&self, address: usize, size: usize) -> Result<bool> {
        match self.life.pieces.find(address, size) {
            Some(piece) if piece.is_for_loans => self.check_lent(address, size).map(|()| true),
            piece => Ok(piece.is_some()),
        }
    }

    /// Adds to `out` the `size` bytes at `address` there, and says whether they can be read, and written if that is asked.
    pub fn try_read(
        &self,
        address: usize,
        size: usize,
        is_for_writing: bool,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let last = address
            .checked_add(size)
            .filter(|&end| self.target().pointer_size() == 8 || u32::try_from(end).is_ok());
        let Some(end) = last else { return Ok(false) };
        for start in (address..end).step_by(LARGEST_COPY) {
            let size = LARGEST_COPY.min(end - start);
            let exchange = self
                .exchange(&Request::Read { address: start, size, is_for_writing }, &[], Patience::default())?
                .finish()?;
            match exchange.answer()? {
                (true, bytes) if bytes.len() == size => out.extend_from_slice(bytes),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// The `size` bytes at `address` there.
    pub fn read(&self, address: usize, size: usize, is_for_writing: bool) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.try_read(address, size, is_for_writing, &mut bytes)?
            .then_some(bytes)
            .ok_or_else(|| unusable(address, size, is_for_writing))
    }

    /// The text at `address` there, in code units of `unit` bytes: up to its NUL, and `most` bytes at most.
    pub fn read_text(&self, address: usize, unit: usize, most: usize) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        loop {
            let (start, size) = (address.wrapping_add(text.len()), LARGEST_COPY.min(most - text.len()));
            let exchange = self
                .exchange(&Request::ReadText { address: start, size, unit }, &[], Patience::default())?
                .finish()?;
            match exchange.answer()? {
                (true, bytes) if bytes.len() <= size => text.extend_from_slice(bytes),
                _ => {
                    return Err(error!(
                        Value,
                        "the helper process cannot read text at {address:#x}; the pointer is not valid there"
                    ));
                }
            }
            if text.len() == most || text.len() < start.wrapping_sub(address) + size {
                return Ok(text);
            }
        }
    }

    /// Writes `bytes` at `address` there.
    pub fn write(&self, address: usize, bytes: &[u8]) -> Result<()> {
        for (start, part) in (address..).step_by(LARGEST_COPY).zip(bytes.chunks(LARGEST_COPY)) {
            if !self
                .exchange(&Request::Write(start), part, Patience::default())?
                .finish()?
                .answer::<bool>()?
                .0
            {
                return Err(unusable(start, part.len(), true));
            }
        }
        Ok(())
    }
}

#[cold]
fn unusable(address: usize, size: usize, is_for_writing: bool) -> Error {
    let verb = if is_for_writing { "write" } else { "read" };
    error!(
        Value,
        "the helper process cannot {verb} {size} bytes at {address:#x}; the pointer is not valid there"
    )
}
