//! An owner that forks has its state at that moment, so the child finds no callback half done and nobody in line.

use std::cell::RefCell;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak};

use mlua_sys::lua_State;

use super::{Guard, Turns};
use crate::system;

/// The turns that this thread holds across a fork, each with the coroutine that it had parked.
type Held = (Guard<'static>, Option<*mut lua_State>, Arc<Turns>);

thread_local!(static HELD: RefCell<Vec<Held>> = const { RefCell::new(Vec::new()) });

/// The turns of all states that have callbacks.
fn all() -> MutexGuard<'static, Vec<Weak<Turns>>> {
    static ALL: Mutex<Vec<Weak<Turns>>> = Mutex::new(Vec::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn enrol(turns: &Arc<Turns>) {
    let mut all = all();
    all.retain(|known| known.strong_count() > 0);
    all.push(Arc::downgrade(turns));
}

/// A visitor calls it before it stands in line. By then the core has its own handlers, so this one runs before their locks are taken.
pub fn watch() {
    static WATCHES: Once = Once::new();
    WATCHES.call_once(|| system::around_forks(before, after::<false>, after::<true>));
}

extern "C" fn before() {
    let owned: Vec<_> = all().iter().filter_map(Weak::upgrade).filter(|turns| turns.is_owner()).collect();
    let held = owned.into_iter().map(|turns| {
        let parked = turns.own_parked().inspect(|_| turns.change(ptr::null_mut()));
        #[allow(unsafe_code)]
        // SAFETY: `after` drops the guard before the turns.
        let company = unsafe { &(*Arc::as_ptr(&turns)).company };
        (company.lock().unwrap_or_else(PoisonError::into_inner), parked, turns)
    });
    _ = HELD.try_with(|slot| slot.replace(held.collect()));
}

extern "C" fn after<const IS_CHILD: bool>() {
    for (mut company, parked, turns) in HELD.try_with(RefCell::take).unwrap_or_default() {
        if IS_CHILD {
            company.send_all_away();
            turns.has_visitors.store(false, Relaxed);
        }
        drop(company);
        if let Some(coroutine) = parked {
            turns.change(coroutine);
        }
    }
}
