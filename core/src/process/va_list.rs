//! Places that hold a `va_list`.

use super::{Place, Process};
use crate::sys::va_list::{self, Scalar};
use crate::{Result, Type};

impl Process {
    /// What to pass for the `list`, which C can reach. As in C, the callee may use it up.
    pub fn list_as_argument(&self, list: Place<'_>) -> usize {
        if va_list::is_record(self.target) { list.address() } else { list.read_address() }
    }

    /// Fills `list` from the `parameter` that a callback received, as `va_copy` would.
    ///
    /// # Safety
    ///
    /// C passed a list there, to a call that is still running.
    pub unsafe fn receive_list(&self, list: Place<'_>, parameter: Place<'_>) -> Result<()> {
        let (word, size) = (parameter.read_address(), self.target.va_list().size as usize);
        if va_list::is_record(self.target) {
            // SAFETY: the caller's promise.
            list.write_bytes(unsafe { self.reach(word, size, false)? }.0.bytes(size));
        } else {
            list.write_address(word);
        }
        Ok(())
    }

    /// The bytes of the next argument in `list`.
    ///
    /// # Safety
    ///
    /// C made the list, and its next argument has the type `ty`.
    pub unsafe fn next_in_list(&self, list: Place<'_>, ty: &Type) -> Result<[u8; 16]> {
        assert!(list.size() as u64 >= self.target.va_list().size);
        let scalar = Scalar::new(self.target, ty)?;
        match self.helper() {
            Some(helper) => helper.next_in_list(self.home_of(list), scalar),
            // SAFETY: the caller's promise.
            None => Ok(unsafe { va_list::next(list.address() as *mut u8, scalar) }),
        }
    }
}
