//! Proving from its machine code that a function is *short*: that it can neither block nor call back.
//!
//! Every path from its entry must come to a return, with no loop, system call, or indirect jump or call, within a small
//! budget. Nothing is run. Whatever is in doubt is not short.

mod aarch64;
mod x86_64;

use std::hash::Hash;

pub use aarch64::is_short_on_aarch64;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
pub use x86_64::is_short_on_x86_64;

/// The most instructions that are looked at, over all paths. So no call runs more than these.
const BUDGET: usize = 256;

/// Gives at least the next instruction's bytes at an address, or fewer if the code ends first.
pub type Code<'a> = &'a dyn Fn(u64) -> &'a [u8];

/// Where one instruction leads. After the last return there is nowhere.
type Successors<S> = SmallVec<[S; 2]>;

/// Whether all paths from `state` end. `step` gives `None` for an instruction that rules that out.
fn all_paths_end<S: Clone + Eq + Hash>(state: S, step: &mut dyn FnMut(&S) -> Option<Successors<S>>) -> bool {
    /// `seen` says of each state whether its paths are known to end. One that is still open lies on the path itself.
    fn visit<S: Clone + Eq + Hash>(
        state: S,
        seen: &mut FxHashMap<S, bool>,
        step: &mut dyn FnMut(&S) -> Option<Successors<S>>,
    ) -> bool {
        if let Some(&ends) = seen.get(&state) {
            return ends;
        }
        seen.insert(state.clone(), false);
        let ends = seen.len() <= BUDGET
            && step(&state).is_some_and(|next| next.into_iter().all(|next| visit(next, seen, step)));
        seen.insert(state, ends);
        ends
    }
    visit(state, &mut FxHashMap::default(), step)
}
