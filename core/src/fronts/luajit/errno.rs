//! LuaJIT reads the C runtime's own `errno`, so it also sees what Lua's `io` functions and other modules leave there.

use crate::process;

/// `errno`. With a `new` value, that is set after the old one is read.
pub fn errno(new: Option<i32>) -> i32 {
    let old = process::live_errno();
    process::set_errno(new.unwrap_or(old));
    process::set_live_errno(new.unwrap_or(old));
    old
}

/// Does work that may come between a failing call and the script's look at `errno`.
pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    process::keeping_errno(work)
}
