//! Addresses that are set aside, so that nothing else can come to lie there.

use std::ops::Range;

/// Addresses with no memory behind them. Dropping it gives them back.
pub struct Reservation(Range<usize>);

impl Reservation {
    /// Sets aside `size` bytes: from `start` if that is given, and else anywhere.
    pub fn new(start: Option<usize>, size: usize) -> Option<Self> {
        let wish = start.unwrap_or(0) as *mut std::ffi::c_void;
        // SAFETY: without a flag that forces the address, the system leaves what is mapped alone.
        let granted = unsafe {
            cfg_select! {
                windows => {{
                    use windows_sys::Win32::System::Memory::{MEM_RESERVE, PAGE_NOACCESS, VirtualAlloc};
                    Some(VirtualAlloc(wish, size, MEM_RESERVE, PAGE_NOACCESS)).filter(|granted| !granted.is_null())?
                }}
                _ => {{
                    let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
                    Some(libc::mmap(wish, size, libc::PROT_NONE, flags, -1, 0)).filter(|&granted| granted != libc::MAP_FAILED)?
                }}
            }
        };
        Some(Self(granted.addr()..granted.addr() + size))
            .filter(|made| start.is_none_or(|start| made.0.contains(&start)))
    }

    /// Sets aside the pages that a file lay in.
    pub fn of(image: &Range<usize>) -> Option<Self> {
        let start = image.start / 4096 * 4096;
        Self::new(Some(start), image.end - start)
    }

    /// Its addresses.
    pub fn range(&self) -> Range<usize> {
        self.0.clone()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: `new` mapped this range, which holds nothing.
        unsafe {
            cfg_select! {
                windows => {{
                    use windows_sys::Win32::System::Memory::{MEM_RELEASE, VirtualFree};
                    VirtualFree(self.0.start as *mut _, 0, MEM_RELEASE)
                }}
                _ => libc::munmap(self.0.start as *mut _, self.0.len()),
            }
        };
    }
}
