//! Reading a loaded function's machine code, to prove that it is short.

use super::{Code, Process};
use crate::target::Arch;
use crate::{Target, short, sys};

impl Process {
    /// Whether `code` is proved to neither block nor call back.
    #[cold]
    pub fn is_short(&self, code: Code) -> bool {
        const PAGE: usize = 4096;
        const LONGEST_INSTRUCTION: usize = 15;
        // Code that lies in no file was made while the program ran, and may be made again.
        let Some(image) = self.remote.is_none().then(|| crate::loader::image_at(code.0)).flatten() else {
            return false;
        };
        let known = std::cell::Cell::new(0..0);
        let bytes = |address: u64| -> &[u8] {
            let (start, mut readable) = (address as usize, known.take());
            let end = start.saturating_add(LONGEST_INSTRUCTION).min(image.end);
            if image.contains(&start)
                && (start < readable.start || end > readable.end)
                && sys::is_readable(start, end - start)
            {
                readable = start / PAGE * PAGE..end.next_multiple_of(PAGE);
            }
            let size = if image.contains(&start) && readable.start <= start && end <= readable.end {
                end - start
            } else {
                0
            };
            known.set(readable);
            // SAFETY: the system has said that the bytes can be read, and the running call keeps the library loaded.
            unsafe { self.memory(start, size) }.bytes(size)
        };
        match Target::HOST.arch {
            Arch::X86_64 => short::is_short_on_x86_64(code.0 as u64, &bytes),
            Arch::Aarch64 => short::is_short_on_aarch64(code.0 as u64, &bytes),
            Arch::X86 | Arch::Arm => false,
        }
    }
}
