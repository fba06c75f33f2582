//! C's own memory in a helper, which the script reaches through a copy.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::{Helper, Place, Process};
use crate::Result;

/// A copy of some of a helper's memory. If it was made for writing, its changes go back when it is dropped.
pub(crate) struct Mirror(Rc<Copied>);

struct Copied {
    helper: Arc<Helper>,
    /// Where the memory lies in the helper.
    home: usize,
    /// The addresses of the copy, which only places touch.
    own: Range<usize>,
    _bytes: Vec<u8>,
    /// What the helper has, if the copy may change.
    sent: Option<RefCell<Vec<u8>>>,
}

thread_local!(static MIRRORS: RefCell<Vec<Rc<Copied>>> = const { RefCell::new(Vec::new()) });

impl Copied {
    fn flush(&self) {
        // SAFETY: the copy lives as long as this does.
        let bytes = unsafe { std::slice::from_raw_parts(self.own.start as *const u8, self.own.len()) };
        if let Some(mut sent) = self.sent.as_ref().map(RefCell::borrow_mut).filter(|sent| ***sent != *bytes) {
            sent.copy_from_slice(bytes);
            // The memory could be written a moment ago. If the helper has ended since, its next use says so.
            _ = self.helper.is_alive().then(|| self.helper.write(self.home, bytes));
        }
    }
}

impl Drop for Mirror {
    #[inline(never)]
    fn drop(&mut self) {
        _ = MIRRORS.try_with(|all| all.borrow_mut().retain(|other| !Rc::ptr_eq(other, &self.0)));
        self.0.flush();
    }
}

impl Process {
    /// The `size` bytes at `address` there, and the mirror that they lie in if the script cannot touch them.
    ///
    /// # Safety
    ///
    /// In this process, they stay valid while the place is used. The mirror outlives the place.
    pub unsafe fn reach(
        &self,
        address: usize,
        size: usize,
        is_for_writing: bool,
    ) -> Result<(Place<'_>, Option<Mirror>)> {
        let helper = match self.helper() {
            Some(helper) if !helper.is_within_reach(address, size)? => helper,
            // SAFETY: the caller's promise. What a helper shares stays mapped.
            _ => return Ok((unsafe { self.memory(address, size) }, None)),
        };
        helper.check()?;
        let mut bytes = helper.read(address, size, is_for_writing)?;
        let (sent, start) =
            (is_for_writing.then(|| bytes.clone().into()), bytes.as_mut_ptr().expose_provenance());
        let copied = Rc::new(Copied {
            helper: Arc::clone(helper),
            home: address,
            own: start..start + size,
            _bytes: bytes,
            sent,
        });
        _ = MIRRORS.try_with(|all| all.borrow_mut().push(Rc::clone(&copied)));
        // SAFETY: the caller keeps the mirror.
        Ok((unsafe { self.memory(start, size) }, Some(Mirror(copied))))
    }

    /// A copy of the text at `address` in the helper, up to its NUL, and `most` bytes at most.
    pub fn read_text(&self, address: usize, unit: usize, most: usize) -> Result<Vec<u8>> {
        let Some(helper) = self.helper() else { crate::bail!(Value, "the text is in no helper") };
        helper.is_within_reach(address, 0)?;
        match helper.room_within_reach(address) {
            // SAFETY: so many bytes are mapped there.
            Some(room) => Ok(unsafe { self.memory(address, room.min(most)) }.units_before_nul(unit).into()),
            None => helper.read_text(address, unit, most),
        }
    }

    /// Where C has `place`, which may lie in a mirror.
    #[inline]
    pub fn home_of(&self, place: Place<'_>) -> usize {
        let find = |all: &RefCell<Vec<Rc<Copied>>>| {
            let all = all.borrow();
            let copied = all.iter().find(|copied| copied.own.contains(&place.address()))?;
            Some(copied.home + (place.address() - copied.own.start))
        };
        self.remote.as_ref().and_then(|_| MIRRORS.try_with(find).ok()?).unwrap_or(place.address())
    }

    /// What lies in `range` there, with all that this thread has written. It may need `room`. What has gone reads as zero.
    ///
    /// # Safety
    ///
    /// In this process, the bytes stay valid while the place is used.
    #[inline]
    pub unsafe fn current<'a>(&'a self, range: &Range<usize>, room: &'a OnceCell<Vec<u8>>) -> Place<'a> {
        let copy = |helper: &Helper| {
            _ = MIRRORS
                .try_with(|all| all.borrow().clone())
                .map(|all| all.iter().for_each(|copied| copied.flush()));
            helper
                .is_alive()
                .then(|| helper.read(range.start, range.len(), false).ok())
                .flatten()
                .unwrap_or_else(|| vec![0; range.len()])
        };
        let start = match self.helper() {
            Some(helper) if !helper.is_shared(range.start, range.len()) => {
                room.get_or_init(|| copy(helper)).as_ptr().expose_provenance()
            }
            _ => range.start,
        };
        // SAFETY: the caller's promise, or the place borrows the room.
        unsafe { self.memory(start, range.len()) }
    }
}
