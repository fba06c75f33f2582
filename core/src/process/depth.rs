//! The one check on nesting that a script controls: initialisers that hold initialisers, and callbacks that call C.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;

use crate::{Error, Result, error, sys};

/// The stack that one more level may need: for an interpreter's frames, C's, and the way of an error.
const LEAST_ROOM: usize = 64 << 10;

/// From this depth on, the next level is expected to need as much as the largest so far.
const RECURSIVE_DEPTH: usize = 2;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// The room at the latest level, and the most that one level has taken since the first.
    static TRAIL: Cell<(Range<usize>, usize)> = const { Cell::new((0..0, 0)) };
}

/// One level of nesting on this thread, which ends when this is dropped.
pub struct Level(PhantomData<*const ()>);

/// Goes one level deeper into `what`, unless this thread is `most` levels deep or its stack is nearly used up.
#[inline]
pub(crate) fn descend(what: &str, most: usize) -> Result<Level> {
    let depth = DEPTH.get();
    if depth >= most || sys::stack_room().is_some_and(|room| !is_enough(room, depth)) {
        return Err(too_deep(what, depth));
    }
    DEPTH.set(depth + 1);
    Ok(Level(PhantomData))
}

/// Whether another level fits in `room`. A C function's own frame may be far larger than [`LEAST_ROOM`].
#[inline]
fn is_enough(room: Range<usize>, depth: usize) -> bool {
    let (before, largest) = TRAIL.take();
    // A fiber has a stack of its own.
    let is_deeper = depth > 0 && before.start == room.start;
    let largest = if is_deeper { largest.max(before.end.saturating_sub(room.end)) } else { 0 };
    TRAIL.set((room.clone(), largest));
    room.len() >= LEAST_ROOM + if depth < RECURSIVE_DEPTH { 0 } else { largest }
}

/// Goes one level deeper into script functions that are called from C. In practice the stack is the limit.
#[inline(never)]
pub fn descend_into_script() -> Result<Level> {
    descend("calls from C", 10_000)
}

#[cold]
fn too_deep(what: &str, depth: usize) -> Error {
    error!(Recursion, "{what} are nested too deeply ({depth} levels); is there a cycle?")
}

impl Drop for Level {
    #[inline]
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}
