//! Calling C with a filled frame, and explaining a call that broke the rules.

use std::cell::Cell;
use std::num::NonZeroI32;

use super::{direct, libffi, unwinding};
use crate::abi::{self, Placement};
use crate::types::{Convention, Signature, Type};
use crate::{Error, Result, Target, bail, error};

/// What makes the calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    /// Our own routines, on x86-64, x86 and AArch64. On ARMv7 it stands for libffi.
    #[default]
    Direct,
    /// libffi, which is slower and refuses more types.
    Libffi,
}

impl Backend {
    /// The one that `CALLBRIDGE_BACKEND` names. If that is unset or empty, it is the fastest one here.
    pub fn from_environment() -> Result<Self> {
        match &*std::env::var_os("CALLBRIDGE_BACKEND").unwrap_or_default().to_string_lossy() {
            "" | "direct" if HAS_DIRECT => Ok(Self::Direct),
            "" | "libffi" => Ok(Self::Libffi),
            "direct" => {
                bail!(Value, "CALLBRIDGE_BACKEND is 'direct', and {} has only 'libffi'", Target::HOST)
            }
            other => {
                bail!(Value, "CALLBRIDGE_BACKEND is '{other}': set it to 'direct' or 'libffi', or unset it")
            }
        }
    }
}

/// Whether this processor has a direct back end.
const HAS_DIRECT: bool = !cfg!(target_arch = "arm");

/// Makes one call. It gives [`ESCAPED`], [`UNWOUND`], or how many more bytes the callee popped than it should.
pub(super) type Routine = unsafe extern "C" fn(frame: *mut u8, code: usize, caller: &Caller) -> i32;

/// The status of a call that ended in an exception.
pub(super) const ESCAPED: i32 = i32::MIN;

/// The status of a call that a callback left by unwinding.
pub(super) const UNWOUND: i32 = ESCAPED + 1;

thread_local! {
    /// What this thread's last escaped exception was.
    pub(super) static EXCEPTION: Cell<String> = const { Cell::new(String::new()) };
}

/// Calls any function of one signature.
pub struct Caller {
    pub(super) routine: Routine,
    pub(super) placement: Placement,
    pub(super) convention: Convention,
    /// libffi's description of the signature, if libffi makes the calls.
    pub(super) interface: Option<Box<libffi::Interface>>,
}

/// All that a [`Caller`] is made from, as data that another process can be sent.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Recipe {
    /// Where the arguments and the result lie in a frame.
    pub placement: Placement,
    convention: Convention,
    libffi: Option<libffi::Description>,
}

impl Recipe {
    /// That for calls of `signature` whose variadic arguments have the promoted `variadic_types`. libffi
    /// describes only this platform, so any other gets the direct back end.
    pub fn new(
        target: Target,
        signature: &Signature,
        variadic_types: &[Type],
        backend: Backend,
    ) -> Result<Self> {
        let convention = target.convention(signature.convention);
        if (backend == Backend::Direct && HAS_DIRECT) || !target.shares_process_with(Target::HOST) {
            return Ok(Self {
                placement: abi::place(target, signature, variadic_types)?,
                convention,
                libffi: None,
            });
        }
        let placement = abi::place_flat(target, signature, variadic_types)?;
        let libffi = Some(libffi::Description::new(target, signature, variadic_types, &placement)?);
        Ok(Self { placement, convention, libffi })
    }
}

/// A call that C did not finish as its signature promised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault(NonZeroI32);

impl Caller {
    /// Prepares calls of `signature` whose variadic arguments have the promoted `variadic_types`.
    pub fn new(
        target: Target,
        signature: &Signature,
        variadic_types: &[Type],
        backend: Backend,
    ) -> Result<Self> {
        if !target.shares_process_with(Target::HOST) {
            bail!(Declaration, "code for {target} cannot be called from a process for {}", Target::HOST);
        }
        Self::of(Recipe::new(target, signature, variadic_types, backend)?)
    }

    /// Prepares calls by a recipe for this platform.
    pub fn of(Recipe { placement, convention, libffi }: Recipe) -> Result<Self> {
        let Some(description) = libffi else { return Ok(Self::direct(placement, convention)) };
        let interface = Some(libffi::Interface::new(description)?);
        Ok(Self { routine: libffi::call, placement, convention, interface })
    }

    /// One that only holds a placement, for code that lies in another process. Each call fails.
    pub fn inert(placement: Placement) -> Self {
        extern "C" fn refuse(_: *mut u8, _: usize, _: &Caller) -> i32 {
            EXCEPTION.set("a refusal: this operation cannot run code that lies in a helper process".into());
            ESCAPED
        }
        Self { routine: refuse, placement, convention: Convention::C, interface: None }
    }

    pub(super) fn direct(placement: Placement, convention: Convention) -> Self {
        Self { routine: direct::routine(&placement, convention), placement, convention, interface: None }
    }

    /// Where the arguments and the result lie in a frame.
    #[inline]
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// Calls `code` with the arguments in `frame`, and leaves its result there. `errno` and
    /// `GetLastError()` stay as the callee left them.
    ///
    /// # Safety
    /// `frame` has the size and alignment of [`Placement::frame`] and holds every argument, and `code`
    /// is a function of this signature that is sound to call with them.
    #[inline]
    pub unsafe fn call(&self, code: usize, frame: *mut u8) -> Result<(), Fault> {
        // SAFETY: the contract is the same.
        NonZeroI32::new(unsafe { self.status_of_call(code, frame) })
            .map_or(Ok(()), |status| Err(Fault(status)))
    }

    #[inline]
    pub(super) unsafe fn status_of_call(&self, code: usize, frame: *mut u8) -> i32 {
        // SAFETY: the routine was chosen for this placement, and our caller vouches for the rest.
        unsafe {
            if unwinding::is_expected() {
                std::hint::cold_path();
                return unwinding::call(frame, code, self);
            }
            (self.routine)(frame, code, self)
        }
    }
}

impl Fault {
    /// Whether a callback asked for it, with [`super::Incoming::unwind`].
    pub fn is_unwinding(self) -> bool {
        self.0.get() == UNWOUND
    }

    /// Whether a function that was called as cdecl has popped just its arguments. The call and its result are then good.
    pub fn shows_stdcall(self, caller: &Caller) -> bool {
        let Placement { pops, stack_bytes, .. } = caller.placement;
        caller.convention == Convention::C
            && i64::from(pops) + i64::from(self.0.get()) == i64::from(stack_bytes)
    }

    /// Says what happened and what to do. Call it on the thread that made the call.
    #[cold]
    pub fn explain(self, caller: &Caller) -> Error {
        if self.0.get() == ESCAPED {
            return error!(Call, "the call ended in {}", EXCEPTION.take());
        } else if self.is_unwinding() {
            return error!(Call, "a callback failed, and left the call at once");
        }
        let Placement { pops: expected, stack_bytes: pushed, .. } = caller.placement;
        let popped = i64::from(expected) + i64::from(self.0.get());
        let fix = match caller.convention {
            Convention::C if popped == i64::from(pushed) => "it is probably stdcall, so declare it so",
            Convention::C => "it is probably stdcall, and has other parameters than those declared",
            _ if popped == 0 => "it is probably cdecl, so declare it with no convention",
            _ if popped > i64::from(expected) => {
                "a parameter is missing or too small, or the convention is wrong"
            }
            _ => "a parameter is extra or too large, or the convention is wrong",
        };
        error!(Call, "the function popped {popped} bytes of arguments where {expected} were expected: {fix}")
    }
}
