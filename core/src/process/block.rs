//! A few bytes that C can keep, and that no script object stands for.

use super::Process;
use crate::Result;

/// Any character is aligned to this.
const ALIGN: usize = 4;

/// Memory in a library's process, until this is dropped.
pub(crate) struct Block {
    process: Process,
    address: usize,
    size: usize,
}

impl Block {
    /// A copy of `bytes`.
    pub fn new(process: &Process, bytes: &[u8]) -> Result<Self> {
        let address = process.allocate(bytes.len(), ALIGN)?;
        // SAFETY: the memory is new, and has this size.
        unsafe { process.memory(address, bytes.len()) }.write_bytes(bytes);
        Ok(Self { process: process.clone(), address, size: bytes.len() })
    }

    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it.
        unsafe { self.process.deallocate(self.address, self.size, ALIGN) }
    }
}
