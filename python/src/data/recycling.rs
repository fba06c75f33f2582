//! Dead cells, kept to be used again, as CPython does for its own small objects.
//!
//! Pointers and small structs are made and dropped on every other line, and this halves their cost.
//! The lists are guarded by the GIL, so a free-threaded build keeps none.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use super::Cell;

/// Rooms are made in multiples of this.
pub const GRAIN: usize = 16;
const SIZES: usize = if cfg!(Py_GIL_DISABLED) { 0 } else { 16 };
const MOST_OF_A_SIZE: usize = 32;

/// The dead cells of one size, chained through their `owner`.
struct Bin {
    first: AtomicPtr<Cell>,
    count: AtomicUsize,
}

static BINS: [Bin; SIZES] =
    [const { Bin { first: AtomicPtr::new(ptr::null_mut()), count: AtomicUsize::new(0) } }; SIZES];

/// A dead cell with `room` bytes, if there is one.
#[inline(always)]
pub fn take(room: usize) -> Option<*mut Cell> {
    let bin = BINS.get(room / GRAIN)?;
    let cell = Some(bin.first.load(Relaxed)).filter(|cell| !cell.is_null())?;
    // SAFETY: `keep` put it here.
    bin.first.store(unsafe { (*cell).owner.cast() }, Relaxed);
    bin.count.store(bin.count.load(Relaxed) - 1, Relaxed);
    Some(cell)
}

/// Keeps a dead, untracked cell, unless there are enough.
#[inline(always)]
pub unsafe fn keep(cell: *mut Cell) -> bool {
    // SAFETY: the caller gives a cell that nothing else uses.
    unsafe {
        let bin = BINS.get((*cell).head.ob_size.cast_unsigned() / GRAIN);
        let Some(bin) = bin.filter(|bin| bin.count.load(Relaxed) < MOST_OF_A_SIZE) else { return false };
        (*cell).owner = bin.first.load(Relaxed).cast();
        bin.first.store(cell, Relaxed);
        bin.count.store(bin.count.load(Relaxed) + 1, Relaxed);
        true
    }
}
