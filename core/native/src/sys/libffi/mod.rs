//! Calls and callbacks through libffi: the only back end on ARMv7, and a choice on other processors.
//!
//! It works on flat frames, in which the result comes first and each argument lies apart.

#![allow(unsafe_code)]

#[deny(unsafe_code)]
mod stand_in;

use std::ffi::c_void;
use std::ptr;

use libffi::raw::{self, ffi_cif, ffi_closure, ffi_type};
use smallvec::SmallVec;
use stand_in::StandIn;

use super::caller::Caller;
use super::trampoline::{Incoming, Thunk};
use crate::abi::Placement;
use crate::types::{Convention, Kind, Param, Signature, Type};
use crate::{Result, Target, abi, bail};

/// libffi's description of one signature.
pub(super) struct Interface {
    cif: ffi_cif,
    /// Where each of libffi's arguments lies in a frame.
    offsets: Vec<u32>,
    /// The lists of types that `cif` points to, and the types in them.
    lists: Vec<(Vec<*mut ffi_type>, Vec<ffi_type>)>,
    /// Calls `ffi_call` itself, so that an exception which escapes from C stops as in a direct call.
    guard: Caller,
}

// SAFETY: the pointers lead to memory that the interface owns, and nothing writes to it once it is prepared.
unsafe impl Send for Interface {}
// SAFETY: as above.
unsafe impl Sync for Interface {}

/// What libffi is to be told of one signature.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Description {
    abi: raw::ffi_abi,
    result: StandIn,
    /// libffi's arguments, each with where it lies in a frame.
    args: Vec<(u32, StandIn)>,
    /// How many of them are fixed, if the function is variadic.
    fixed: Option<u32>,
    /// That of `ffi_call` itself.
    guard: Placement,
}

impl Description {
    /// Describes calls of `signature`, whose frames have the `flat` placement.
    pub fn new(target: Target, signature: &Signature, variadic: &[Type], flat: &Placement) -> Result<Self> {
        let (abi, result, args) = stand_in::of_call(target, signature, variadic)?;
        let fixed = args.iter().filter(|(index, _)| *index < signature.params.len()).count() as u32;
        let args = args.into_iter().map(|(index, arg)| (flat.args[index].at(), arg)).collect();
        let void = Type::new(Kind::Void);
        let ffi_call = Signature::new(void.clone(), vec![Param::new(void.pointer()); 4]);
        let guard = abi::place(target, &ffi_call, &[])?;
        Ok(Self { abi, result, args, fixed: signature.variadic.then_some(fixed), guard })
    }
}

impl Interface {
    pub fn new(Description { abi, result, args, fixed, guard }: Description) -> Result<Box<Self>> {
        let (offsets, args): (Vec<_>, Vec<_>) = args.into_iter().unzip();
        let guard = Caller::direct(guard, Convention::C);
        let mut this = Box::new(Self { cif: ffi_cif::default(), offsets, lists: Vec::new(), guard });
        let (count, result, args) = (args.len() as u32, this.list(&[result]), this.list(&args));
        // SAFETY: the interface keeps both lists for as long as `cif`, and the first holds one type.
        let status = unsafe {
            match fixed {
                Some(fixed) => raw::ffi_prep_cif_var(&mut this.cif, abi, fixed, count, *result, args),
                None => raw::ffi_prep_cif(&mut this.cif, abi, count, *result, args),
            }
        };
        if status != raw::ffi_status_FFI_OK {
            bail!(Declaration, "libffi cannot call a function of this signature");
        }
        if cfg!(target_arch = "aarch64") {
            // There libffi keeps its copies of large records on the stack, and forgets room for their addresses.
            this.cif.bytes += 32 * count;
        }
        Ok(this)
    }

    /// Keeps `stand_ins` in libffi's form: a list of pointers that ends in null.
    fn list(&mut self, stand_ins: &[StandIn]) -> *mut *mut ffi_type {
        let convert = |&StandIn { kind, size, align, ref members }| ffi_type {
            type_: kind,
            size: size as usize,
            alignment: align as u16,
            elements: self.list(members),
        };
        let mut types: Vec<_> = stand_ins.iter().map(convert).collect();
        let pointers = types.iter_mut().map(ptr::from_mut).chain([ptr::null_mut()]).collect();
        self.lists.push_mut((pointers, types)).0.as_mut_ptr()
    }
}

/// The [`super::caller::Routine`] of a caller that has an [`Interface`].
pub(super) unsafe extern "C" fn call(frame: *mut u8, code: usize, caller: &Caller) -> i32 {
    let Some(Interface { cif, offsets, guard, .. }) = caller.interface.as_deref() else { unreachable!() };
    let mut args: SmallVec<[_; 16]> = offsets.iter().map(|&at| frame.wrapping_add(at as usize)).collect();
    let words = [ptr::from_ref(cif) as usize, code, frame as usize, args.as_mut_ptr() as usize];
    let mut guard_frame = [0u128; 20];
    assert!(guard.placement.frame.size as usize <= size_of_val(&guard_frame));
    // SAFETY: the guard's frame is large enough, and holds `ffi_call`'s arguments. `cif` describes `code`.
    unsafe {
        for (passing, word) in guard.placement.args.iter().zip(words) {
            guard_frame.as_mut_ptr().byte_add(passing.at() as usize).cast::<usize>().write(word);
        }
        // Unwinding stops at this call too, so it never passes over `args`.
        guard.status_of_call(raw::ffi_call as *const () as usize, guard_frame.as_mut_ptr().cast())
    }
}

/// A function pointer made by libffi. It is never freed.
pub(super) struct Closure(*mut ffi_closure);

impl Closure {
    /// A new closure and the address that C calls.
    pub fn new() -> Result<(Self, usize)> {
        let mut code = ptr::null_mut();
        // SAFETY: it only allocates.
        let closure = unsafe { raw::ffi_closure_alloc(size_of::<ffi_closure>(), &mut code) };
        if closure.is_null() {
            bail!(Memory, "libffi cannot allocate a callback");
        }
        Ok((Self(closure.cast()), code as usize))
    }

    /// Leads calls to `thunk`, which must keep `interface` until the closure is next aimed.
    pub unsafe fn aim(&self, interface: &Interface, thunk: &'static Thunk) {
        let (cif, data) = (ptr::from_ref(&interface.cif).cast_mut(), ptr::from_ref(thunk).cast_mut());
        // SAFETY: the closure is live. This fails only for a convention that no interface has.
        unsafe { raw::ffi_prep_closure_loc(self.0, cif, Some(enter), data.cast(), thunk.address as _) };
    }
}

/// Serves a callback. Its arguments stay where libffi has put them, so nothing is allocated.
unsafe extern "C" fn enter(
    cif: *mut ffi_cif,
    result: *mut c_void,
    args: *mut *mut c_void,
    thunk: *mut c_void,
) {
    // SAFETY: libffi passes what `aim` gave it, a pointer to each argument, and room for the result
    // that is at least a word where the result is an integer. Neither it nor this function owns anything.
    unsafe {
        (*thunk.cast::<Thunk>()).enter(|caller, run| {
            let Some(Interface { offsets, .. }) = caller.interface.as_deref() else { unreachable!() };
            let (result, size) = (result.cast::<u8>(), caller.placement.result_size as usize);
            // A handler may write past the end of a small result, so that one goes through a buffer.
            let mut buffer = [0u128; 4];
            let start = if size <= size_of_val(&buffer) { buffer.as_mut_ptr().cast() } else { result };
            start.write_bytes(0, size);
            let index = |at| offsets.iter().position(|&other| other == at);
            let argument = |at| index(at).map_or(ptr::null_mut(), |index| args.add(index).read().cast());
            run(&Incoming::new(start, size as u32, &argument));
            let is_integer = (raw::FFI_TYPE_UINT8..=raw::FFI_TYPE_SINT32).contains(&(*(*cif).rtype).type_);
            result.copy_from(start, if is_integer { size_of::<usize>() } else { size });
        });
    }
}
