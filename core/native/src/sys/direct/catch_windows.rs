//! Catching an exception at a routine, by structured exception handling: C++'s, Delphi's and the processor's.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::sys::caller::EXCEPTION;

pub(super) const CONTINUE_SEARCH: i32 = 1;

/// The flags of a record that is passing through on its way to another handler.
const UNWINDING: u32 = 0x6;
const MINGW_THROW: u32 = 0x2047_4343;

static LETS_FAULTS_THROUGH: AtomicBool = AtomicBool::new(false);

/// From now on a call catches only the exceptions that a language throws, and the processor's end the process.
pub fn let_faults_through() {
    LETS_FAULTS_THROUGH.store(true, Relaxed);
}

/// An `EXCEPTION_RECORD`.
#[repr(C)]
pub(super) struct ExceptionRecord {
    code: u32,
    flags: u32,
    nested: *mut ExceptionRecord,
    address: usize,
    count: u32,
    details: [usize; 15],
}

/// Whether the routine takes this exception, which is then noted for the error.
#[inline(never)]
pub(super) extern "C" fn accept(record: &ExceptionRecord) -> bool {
    if record.flags & UNWINDING != 0 {
        return false;
    }
    let description = match record.code {
        0xe06d_7363 | MINGW_THROW => "a C++ exception".into(),
        0x0eed_fade | 0xe046_5043 => "a Pascal exception".into(),
        0xc000_0000..0xd000_0000 if LETS_FAULTS_THROUGH.load(Relaxed) => return false,
        0xc000_0005 => {
            let action = ["reading", "writing", "executing"][record.details[0].min(2)];
            format!("an access violation {action} address {:#x}", record.details[1])
        }
        0xc000_001d => "an illegal instruction".into(),
        0xc000_0094 => "an integer division by zero".into(),
        // Too little stack is left to go on with, and its guard page is gone.
        0xc000_00fd => return false,
        // These are no errors, but breakpoints and messages for a debugger.
        0x4000_0000..0xc000_0000 => return false,
        code => format!("the Windows exception {code:#010x}"),
    };
    EXCEPTION.try_with(|last| last.set(description)).is_ok()
}

/// The routines' exception handler. Unwinding passes through it, so it must own nothing and allow that.
#[cfg(not(target_arch = "x86"))]
pub(super) unsafe extern "C-unwind" fn catch(record: *mut ExceptionRecord, frame: usize) -> i32 {
    #[link(name = "kernel32")]
    unsafe extern "system-unwind" {
        fn RtlUnwind(frame: usize, resume: usize, record: *mut ExceptionRecord, value: usize);
    }
    let landing = super::cpu::landing as *const () as usize;
    // SAFETY: Windows passes a record and the routine's frame, which is what `landing` expects.
    unsafe {
        if accept(&*record) {
            if (*record).code == MINGW_THROW {
                // After each destructor, GCC's runtime resumes towards the target in its own exception.
                ((*record).details[0] as *mut [usize; 2]).byte_add(24).write([frame, landing]);
            }
            RtlUnwind(frame, landing, record, 0);
        }
    }
    CONTINUE_SEARCH
}
