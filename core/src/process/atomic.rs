//! Places that other threads use at the same time.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::Place;

impl Place<'_> {
    /// Reads an aligned integer of `size` bytes, and in the same step stores the second of `exchange` if it was the first.
    pub(crate) fn atomically(self, size: usize, exchange: Option<(u64, u64)>) -> u64 {
        assert!(size <= self.size() && self.address().is_multiple_of(size));
        macro_rules! by {
            ($atomic:ty) => {{
                // SAFETY: it is aligned and lies in the place.
                let atomic = unsafe { <$atomic>::from_ptr(self.address() as *mut _) };
                let swap = |(old, new)| {
                    atomic.compare_exchange(old as _, new as _, SeqCst, SeqCst).unwrap_or_else(|it| it)
                };
                u64::from(exchange.map_or_else(|| atomic.load(SeqCst), swap))
            }};
        }
        match size {
            1 => by!(AtomicU8),
            2 => by!(AtomicU16),
            4 => by!(AtomicU32),
            _ => by!(AtomicU64),
        }
    }
}
