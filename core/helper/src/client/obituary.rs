//! The errors that tell of a helper's end.

use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;

use callbridge_describe::binary::Printable;
use callbridge_describe::target::Os;

use super::{End, Helper};
use crate::protocol::{Message, Report, decode};
use crate::server::{DAMAGED, THREAD_ENDED};
use crate::{Error, error};

const OVERWRITTEN: &str = "was ended, because C wrote over the memory that it shares with the script";

impl Helper {
    /// The error of a request on `lane` that its end has cut short.
    #[cold]
    pub(super) fn cut_short(&self, lane: Option<u16>) -> Error {
        self.is_mourned.store(true, Relaxed);
        match self.life.end() {
            Some(End::Quit | End::Forked) => self.closed(),
            _ => error!(Crash, "the helper process {}", self.fate(lane)),
        }
    }

    /// The error of a use that comes after its end.
    #[cold]
    pub(super) fn closed(&self) -> Error {
        match self.life.end() {
            Some(End::Died(_) | End::Damaged) if !self.is_mourned.load(Relaxed) => self.cut_short(None),
            _ => error!(
                Lifetime,
                "the library is closed: its helper process {}; load it again",
                self.fate(None)
            ),
        }
    }

    /// What became of it, as the end of a sentence.
    fn fate(&self, lane: Option<u16>) -> String {
        let status = match self.life.end() {
            Some(End::Died(status)) => status,
            Some(End::Damaged) => return OVERWRITTEN.into(),
            Some(End::TimedOut(limit)) => {
                return format!("was ended, because a call took more than {limit:?}");
            }
            Some(End::Interrupted) => return "was ended, because a call was interrupted".into(),
            Some(End::Forked) => return "belongs to the parent of this forked process".into(),
            Some(End::Quit) | None => return "has exited".into(),
        };
        let mut bytes = Message::new();
        let report = self.life.line.take(0, &mut bytes).ok().and_then(|_| decode::<Report<'_>>(&bytes));
        match (report, status) {
            (Some((Report { code: DAMAGED, .. }, _)), _) => OVERWRITTEN.into(),
            (Some((Report { code: THREAD_ENDED, .. }, _)), _) => {
                "was ended, because C ended the thread of a call".into()
            }
            (Some((report, _)), _) => self.crash(&report, lane),
            (None, Some(status)) => exit(status),
            (None, None) => "has died".into(),
        }
    }

    fn crash(&self, report: &Report<'_>, lane: Option<u16>) -> String {
        let cause =
            if self.target().os == Os::Windows { exception(report.code) } else { signal(report.code as i32) };
        let overflow = if report.is_stack_overflow && self.target().os != Os::Windows {
            ", a stack overflow,"
        } else {
            ""
        };
        let place = match report.file {
            Some((file, start)) => {
                format!("{}+{:#x}", Printable(file), report.instruction.wrapping_sub(start))
            }
            None => format!("{:#x}", report.instruction),
        };
        let mut text = format!("crashed with {cause}{overflow} at {place}");
        if lane.is_some() && lane != report.lane {
            text += ", on another thread";
        }
        if let Some(address) = report.address.filter(|_| !report.is_stack_overflow) {
            text += &format!(", touching address {address:#x}");
            text.extend(self.explain_loan(address).map(|misuse| format!(": {misuse}")));
        }
        text
    }
}

fn exit(status: ExitStatus) -> String {
    #[cfg(unix)]
    if let Some(number) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return format!("was killed by {}", signal(number));
    }
    match status.code().unwrap_or(0) {
        code @ ..0 if cfg!(windows) && code < -0x1000_0000 => {
            format!("crashed with {}", exception(code as u32))
        }
        code => format!("exited with status {code}"),
    }
}

fn signal(number: i32) -> String {
    #[cfg(unix)]
    let names = [
        (libc::SIGSEGV, "SIGSEGV (segmentation fault)"),
        (libc::SIGBUS, "SIGBUS (bus error)"),
        (libc::SIGILL, "SIGILL (illegal instruction)"),
        (libc::SIGFPE, "SIGFPE (arithmetic fault)"),
        (libc::SIGABRT, "SIGABRT (abort)"),
        (libc::SIGTRAP, "SIGTRAP (breakpoint)"),
        (libc::SIGSYS, "SIGSYS (bad system call)"),
        (libc::SIGKILL, "SIGKILL"),
        (libc::SIGTERM, "SIGTERM"),
        (libc::SIGHUP, "SIGHUP"),
        (libc::SIGALRM, "SIGALRM"),
    ];
    #[cfg(windows)]
    let names: [(i32, &str); 0] = [];
    names
        .iter()
        .find(|(known, _)| *known == number)
        .map_or_else(|| format!("signal {number}"), |(_, name)| (*name).into())
}

fn exception(code: u32) -> String {
    let name = match code {
        0xc000_0005 => "an access violation",
        0xc000_001d => "an illegal instruction",
        0xc000_0094 => "an integer division by zero",
        0xc000_00fd => "a stack overflow",
        0xc000_0374 => "a corrupt heap",
        0xc000_0409 => "an abort or a smashed stack",
        0x8000_0003 => "a breakpoint",
        _ => "an exception",
    };
    format!("{name} ({code:#010x})")
}
