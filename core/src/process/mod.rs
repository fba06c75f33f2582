//! The process that a library lives in. Whatever is asked of a library's code or memory goes through here.

#![allow(unsafe_code)]

mod atomic;
mod block;
mod depth;
mod encoding;
pub(crate) mod failures;
#[cfg(unix)]
mod fork;
mod images;
mod mirror;
mod module;
mod opening;
mod pace;
mod place;
mod proof;
mod remote;
mod thread;
mod va_list;

use std::alloc::Layout;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

pub(crate) use block::Block;
pub(crate) use callbridge_helper::{Column, EndedInCallback, Lender, Loan, Rows};
pub use callbridge_helper::{Helper, Patience};
pub(crate) use depth::descend;
pub use depth::descend_into_script;
pub use encoding::Encoding;
pub use failures::complain;
pub(crate) use images::{LOWEST_ADDRESS, Pin, is_doubtful, is_handle};
pub(crate) use mirror::Mirror;
pub(crate) use module::{Module, ThreadLocal, Variable};
pub(crate) use opening::Opened;
pub use opening::{Isolation, Placing, diagnose};
pub(crate) use pace::Pace;
pub use place::{Bits, Place, Width};
pub(crate) use remote::Passage;
pub(crate) use thread::{CallId, Interrupted, Thread, keeping_errno, live_errno, set_live_errno};
pub use thread::{errno, last_error, set_errno, set_last_error, thread_id};

pub use crate::loader::{Key, OpenOptions, Origin};
pub use crate::sys::Backend;
pub(crate) use crate::sys::{Caller, Fault, Handler, Incoming, float};
use crate::types::{Signature, Type};
use crate::{Result, Target, bail, error, sys};

/// The address of a function.
#[derive(Clone, Copy)]
pub struct Code(usize);

impl Code {
    /// # Safety
    ///
    /// A function lies at `address`, of the type that it will be called as.
    #[inline(always)]
    pub unsafe fn new(address: usize) -> Self {
        Self(address)
    }

    /// Where it lies.
    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }
}

/// A function pointer that runs a [`Handler`] until it is dropped.
pub(crate) enum Trampoline {
    Local(sys::Trampoline),
    Remote(Arc<Helper>, usize),
}

impl Trampoline {
    /// The address that C calls.
    pub fn address(&self) -> usize {
        match self {
            Self::Local(trampoline) => trampoline.address(),
            Self::Remote(_, address) => *address,
        }
    }
}

impl Drop for Trampoline {
    fn drop(&mut self) {
        if let Self::Remote(helper, address) = self {
            helper.drop_trampoline(*address);
        }
    }
}

/// A process, as one library sees it: the script's own, or a helper.
#[derive(Clone)]
pub(crate) struct Process {
    /// The rules that the library was compiled by.
    pub target: Target,
    width: Width,
    /// `None` leaves the choice to the environment.
    backend: Option<Backend>,
    /// The accessor of the library's own C runtime, or of ours if that lies in a helper.
    errno: unsafe extern "C" fn() -> *mut c_int,
    /// No address above this one needs a second look. In a helper all do, so local memory pays nothing for those.
    last_doubtful: &'static AtomicUsize,
    remote: Option<remote::Remote>,
}

impl Process {
    /// This process, with no library in mind.
    pub const LOCAL: Self = Self {
        target: Target::HOST,
        width: Width::HOST,
        backend: None,
        errno: sys::errno::OWN,
        last_doubtful: &images::LAST_DOUBTFUL,
        remote: None,
    };

    /// The helper that it is, unless it is the script's own.
    #[inline(always)]
    pub fn helper(&self) -> Option<&Arc<Helper>> {
        self.remote.as_ref().map(|remote| &remote.helper)
    }

    /// A number that no other process has. The script's own has zero.
    #[inline]
    pub fn id(&self) -> usize {
        self.helper().map_or(0, |helper| Arc::as_ptr(helper).addr())
    }

    /// Fails if it is a helper that has ended.
    pub fn check(&self) -> Result<()> {
        self.helper().map_or(Ok(()), |helper| helper.check())
    }

    /// Whether it is a helper that has ended.
    pub fn has_ended(&self) -> bool {
        self.helper().is_some_and(|helper| !helper.is_alive())
    }

    /// A number for what lies at `address` there, which is no key of anything else in any process.
    #[inline]
    pub fn key(&self, address: usize) -> usize {
        self.helper().map_or(address, |helper| helper.key(address))
    }

    /// A script's number as an address there. A negative one stands for C's `(void *) -1`.
    #[inline]
    pub fn address_from(&self, number: usize) -> Result<usize> {
        let is_narrow = u32::try_from(number).is_ok() || i32::try_from(number.cast_signed()).is_ok();
        match self.width {
            Width::Four if !is_narrow => {
                bail!(Overflow, "{number:#x} does not fit a pointer of {}", self.target)
            }
            Width::Four => Ok(number as u32 as usize),
            Width::Eight => Ok(number),
        }
    }

    /// What `address` is in any process, if it is a small number such as `(void *) -1` and no place at all.
    pub fn small_number(&self, address: usize) -> Option<isize> {
        let signed = if self.width == Width::Four { address as i32 as isize } else { address.cast_signed() };
        (signed.unsigned_abs() < 1 << 16).then_some(signed)
    }

    /// Prepares calls of `signature` whose variadic arguments have the promoted types `variadic`. In a helper the
    /// caller only places values, and the passage takes them there.
    pub fn caller(
        &self,
        signature: &Signature,
        variadic: &[Type],
    ) -> Result<(Arc<Caller>, Option<Box<Passage>>)> {
        let backend = self.backend.map_or_else(Backend::from_environment, Ok)?;
        if self.remote.is_none() {
            return Ok((Caller::new(self.target, signature, variadic, backend)?.into(), None));
        }
        let (passage, flat) = Passage::new(self.target, signature, variadic, backend)?;
        Ok((Caller::inert(flat).into(), Some(passage.into())))
    }

    /// Calls `code`, and leaves its result in `frame`.
    ///
    /// # Safety
    ///
    /// `frame` holds every argument, where `caller` places it.
    #[inline(always)]
    pub unsafe fn call(&self, caller: &Caller, code: Code, frame: Place<'_>) -> Result<(), Fault> {
        debug_assert!(frame.size() as u64 >= caller.placement().frame.size);
        // SAFETY: our caller vouches for the frame, and whoever made `code` for the function.
        unsafe { caller.call(code.0, frame.address() as *mut u8) }
    }

    /// A function pointer of `caller`'s signature that runs `handler`. Once it is dropped, it runs `when_dead` with its
    /// [`Process::key`].
    pub fn trampoline(
        &self,
        (caller, passage): (&Arc<Caller>, Option<&Passage>),
        handler: Box<dyn Handler>,
        when_dead: fn(usize),
    ) -> Result<Trampoline> {
        match self.remote.as_ref().zip(passage) {
            Some((remote, passage)) => remote.trampoline(passage, handler, when_dead),
            None => sys::Trampoline::new(caller, handler, when_dead).map(Trampoline::Local),
        }
    }

    /// Makes every later call one that a callback can unwind to.
    pub fn expect_unwinding(&self) {
        // A helper always does.
        if self.remote.is_none() {
            sys::expect_unwinding();
        }
    }

    /// The `size` bytes at `address`, to read and write.
    ///
    /// # Safety
    ///
    /// They lie in this process, or a helper shares them, and they stay valid while the place is used.
    #[inline(always)]
    pub unsafe fn memory(&self, address: usize, size: usize) -> Place<'_> {
        // SAFETY: the caller's promise.
        unsafe { Place::new(address, size, self.width) }
    }

    /// A buffer of ours, for values of this process's types.
    #[inline(always)]
    pub fn scratch<'a>(&self, bytes: &'a mut [u8]) -> Place<'a> {
        // SAFETY: the place borrows the bytes.
        unsafe { Place::new(bytes.as_mut_ptr().expose_provenance(), bytes.len(), self.width) }
    }

    /// Whether `size` bytes at `address` can be read. It asks the system, and touches nothing.
    pub fn is_readable(&self, address: usize, size: usize) -> bool {
        match self.helper() {
            Some(helper) => {
                helper.is_shared(address, size)
                    || helper.try_read(address, size, false, &mut Vec::new()).unwrap_or(false)
            }
            None => sys::is_readable(address, size),
        }
    }

    /// What `errno` means there, or else what `GetLastError()` does. `None` if both are zero.
    pub fn describe_codes(&self, errno: i32, last_error: u32) -> Option<String> {
        match self.helper() {
            Some(helper) => helper.describe(callbridge_helper::Codes { errno, last_error }),
            None => sys::errno::describe_either(errno, last_error),
        }
    }

    /// Frees a `BSTR` that a callee gave, where there is a COM to free it.
    ///
    /// # Safety
    ///
    /// It is the caller's to free, and nothing uses it any more.
    pub unsafe fn free_bstr(&self, address: usize) {
        match self.helper() {
            // If the helper has ended, so has the string.
            Some(helper) => _ = helper.is_alive().then(|| helper.free_bstr(address)),
            #[cfg(windows)]
            // SAFETY: the caller's promise.
            None => unsafe { sys::text::free_bstr(address) },
            #[cfg(not(windows))]
            None => {}
        }
    }

    /// The address of new, zeroed memory that C can keep and the script can touch. It has at least one byte.
    pub fn allocate(&self, size: usize, align: usize) -> Result<usize> {
        if let Some(helper) = self.helper() {
            return helper.allocate(size, align);
        }
        // SAFETY: the size is not zero.
        let memory = Layout::from_size_align(size.max(1), align)
            .map(|layout| unsafe { std::alloc::alloc_zeroed(layout) });
        let memory = memory.ok().filter(|memory| !memory.is_null());
        memory
            .map(<*mut u8>::expose_provenance)
            .ok_or_else(|| error!(Memory, "the system has too little memory"))
    }

    /// # Safety
    ///
    /// [`Process::allocate`] gave `address` for this size and alignment, and nothing uses it any more.
    pub unsafe fn deallocate(&self, address: usize, size: usize, align: usize) {
        match self.helper() {
            Some(helper) => helper.deallocate(address, size),
            // SAFETY: the caller's promise.
            None => unsafe {
                std::alloc::dealloc(address as *mut u8, Layout::from_size_align_unchecked(size.max(1), align))
            },
        }
    }
}
