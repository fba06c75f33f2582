//! The room on a thread's stack.

use super::*;

#[test]
fn all_the_room_can_be_used_and_it_is_most_of_the_stack() {
    /// Goes down until little is left, and gives the address that it reached.
    fn descend() -> usize {
        let page = std::hint::black_box([0u8; 2048]);
        let deepest = if stack_room().unwrap().len() < 16 << 10 { page.as_ptr() as usize } else { descend() };
        std::hint::black_box(&page);
        deepest
    }
    for size in [1 << 20, 3 << 20] {
        let measure = move || {
            let room = stack_room().unwrap().len();
            let used = &raw const room as usize - descend();
            assert!(
                room > size - (128 << 10) && room.abs_diff(used) < 32 << 10,
                "{room} and {used} of {size}"
            );
        };
        std::thread::Builder::new().stack_size(size).spawn(measure).unwrap().join().unwrap();
    }
}

#[cfg(unix)]
#[test]
fn a_signal_stack_has_no_known_room() {
    static SEEN: Mutex<Vec<Option<std::ops::Range<usize>>>> = Mutex::new(Vec::new());
    extern "C" fn look(_: i32) {
        SEEN.lock().unwrap().push(stack_room());
    }
    assert!(stack_room().is_some());
    let mut memory = vec![0u8; 256 << 10];
    // SAFETY: no other test uses this signal, and the thread gets its own signal stack back.
    unsafe {
        let own = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_size: memory.len(), ss_flags: 0 };
        let (mut earlier, mut action): (_, libc::sigaction) = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (look as *const () as usize, libc::SA_ONSTACK);
        libc::sigaltstack(&own, &mut earlier);
        libc::sigaction(libc::SIGUSR2, &action, std::ptr::null_mut());
        libc::raise(libc::SIGUSR2);
        libc::sigaltstack(&earlier, std::ptr::null_mut());
    }
    assert_eq!(*SEEN.lock().unwrap(), [None]);
}
