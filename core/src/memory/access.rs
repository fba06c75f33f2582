//! The checks that turn an object into memory that may be touched.

#![allow(unsafe_code)]

use std::ops::Range;

use super::{Data, Site, links};
use crate::gate::Use;
use crate::host::Host;
use crate::process::{LOWEST_ADDRESS, Mirror, Place, Process, Width};
use crate::value::{Object, Region, Role};
use crate::{Error, Result, bail, error};

/// Checked memory, which stays open while this lives.
pub(crate) struct Access<'a, H: Host> {
    site: Site<'a, H>,
    _mirror: Option<Mirror>,
    _use: Option<Use<'a, H>>,
}

impl<H: Host> Access<'_, H> {
    #[inline(always)]
    pub fn site(&self) -> Site<'_, H> {
        self.site
    }
}

impl<'a, H: Host> Data<'a, H> {
    /// Checks that it was not freed, and that its library was not unloaded.
    #[inline]
    pub fn check_open(self) -> Result<()> {
        match self.region().filter(|region| !region.gate().is_open()) {
            Some(region) => Err(region.closed()),
            None => self.check_loaded(self.address),
        }
    }

    /// How many bytes lie between its address and the end of what it may show.
    #[inline]
    pub(crate) fn room(self) -> Option<usize> {
        if self.role != Role::Pointer
            && !self.open_ended
            && let Ok(size) = self.size()
        {
            return Some(size);
        }
        self.region()
            .filter(|region| region.is_bounded())
            .map(|region| region.room_from(self.address).unwrap_or(0))
    }

    pub(crate) fn check_size(self, size: usize) -> Result<()> {
        match self.room() {
            Some(room) if size > room => {
                bail!(Index, "out of bounds: {size} bytes of a '{}' that has {room}", self.ty())
            }
            None if size > isize::MAX as usize => bail!(Overflow, "{size} bytes is more than memory holds"),
            _ => Ok(()),
        }
    }

    /// Checks the `size` bytes that lie `offset` bytes from the object's address.
    #[inline(always)]
    pub(crate) fn access(self, offset: isize, size: usize) -> Result<Access<'a, H>> {
        self.open(offset, size, false)
    }

    #[inline(always)]
    fn open(self, offset: isize, size: usize, is_for_writing: bool) -> Result<Access<'a, H>> {
        let address = self.address.wrapping_add_signed(offset);
        let open = self.object.region().map(Region::enter).transpose()?;
        let (place, _mirror) = match self.needs_further_checks(address, size) {
            true => self.object.reach(self.host, address, size, is_for_writing)?,
            // SAFETY: it is open, in bounds and in this process. Where no bounds are known, the script vouches for them.
            false => (unsafe { Place::new(address, size, Width::HOST) }, None),
        };
        Ok(Access { site: Site { place, owner: self.owner() }, _mirror, _use: open })
    }

    /// Some bytes that plainly may be touched, for a use that ends before any script code runs or anything is allocated.
    /// So nothing need keep them open.
    #[inline(always)]
    pub(crate) fn glance(self, offset: isize, size: usize) -> Option<Place<'a>> {
        let address = self.address.wrapping_add_signed(offset);
        let is_plain = H::EXCLUSIVE
            && size > 0
            && self.region().is_none_or(|region| region.gate().is_open())
            && !self.needs_further_checks(address, size);
        // SAFETY: as in `open`. No other thread runs, so none can close it meanwhile.
        is_plain.then(|| unsafe { Place::new(address, size, Width::HOST) })
    }

    /// Like [`Data::access`], for writing.
    #[inline(always)]
    pub(crate) fn write_access(self, offset: isize, size: usize) -> Result<Access<'a, H>> {
        if self.is_read_only() {
            return Err(self.read_only());
        }
        self.open(offset, size, true)
    }

    /// Checks what [`Data::access`] does, and touches nothing. It gives the address that the running thread has for it.
    #[inline(always)]
    pub(crate) fn check_access(self, offset: isize, size: usize) -> Result<usize> {
        let address = self.address.wrapping_add_signed(offset);
        if let Some(region) = self.region().filter(|region| !region.gate().is_open()) {
            return Err(region.closed());
        }
        match self.needs_further_checks(address, size) {
            true => self
                .check_further(address, size)
                .inspect_err(|_| links::forget_helper(self.host, self.target().process())),
            false => Ok(address),
        }
    }

    /// Gives `work` the bytes of `size`, or else the code units of `unit` bytes that come before a NUL.
    #[inline]
    pub(crate) fn with_bytes<R>(
        self,
        size: Option<usize>,
        unit: usize,
        work: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<R> {
        self.check_open()?;
        size.map_or(Ok(()), |size| self.check_size(size))?;
        let access = self.access(0, size.unwrap_or(0))?;
        let Some(size) = size else {
            let room = self.room().unwrap_or(isize::MAX as usize);
            if self.target().is_remote && self.helper().is_some() {
                return self.with_text_in_helper(room, unit, work);
            }
            // SAFETY: it is open, and has this room. Where that is not known, a NUL ends the reading.
            return work(
                unsafe { self.target().process().memory(access.site().address(), room) }
                    .units_before_nul(unit),
            );
        };
        work(access.site().bytes(size))
    }

    /// Gives `work` a copy of the text, which C may be changing meanwhile, and which need not end where it should.
    #[inline(never)]
    fn with_text_in_helper<R>(
        self,
        room: usize,
        unit: usize,
        work: impl FnOnce(&[u8]) -> Result<R>,
    ) -> Result<R> {
        let (address, process) = (self.check_access(0, 0)?, self.target().process());
        let text = process.read_text(address, unit, room).map_err(|error| self.named(error))?;
        work(&text[..text.len() / unit * unit])
    }
}

impl Object {
    #[inline(always)]
    fn needs_further_checks(&self, address: usize, size: usize) -> bool {
        self.region().is_some_and(|region| region.room_from(address).is_none_or(|room| room < size))
            || self.target().process().is_doubtful(address)
    }

    /// The `size` bytes at `address`, for which the quick checks were not enough.
    #[inline(never)]
    fn reach<H: Host>(
        &self,
        host: H,
        address: usize,
        size: usize,
        is_for_writing: bool,
    ) -> Result<(Place<'_>, Option<Mirror>)> {
        let process = self.target().process();
        let forget = |_: &Error| links::forget_helper(host, process);
        let address = self.check_further(address, size).inspect_err(forget)?;
        // SAFETY: the caller keeps it open, and it is in bounds. Where no bounds are known, the script vouches for them.
        unsafe {
            match self.helper() {
                Some(_) => process
                    .reach(address, size, is_for_writing)
                    .map_err(|error| self.named(error))
                    .inspect_err(forget),
                None => Ok((process.memory(address, size), None)),
            }
        }
    }

    #[cold]
    fn named(&self, error: Error) -> Error {
        error.at(format_args!("this '{}'", self.ty()))
    }

    #[cold]
    fn read_only(&self) -> Error {
        match self.is_const {
            true => error!(Type, "cannot write through '{}': it is const", self.ty()),
            false => error!(Type, "cannot write through this '{}': the memory is read-only", self.ty()),
        }
    }

    /// Where the running thread finds the `size` bytes at `address`, for which the quick checks were not enough.
    #[inline(never)]
    fn check_further(&self, address: usize, size: usize) -> Result<usize> {
        self.check_helper(address)?;
        let (address, extent) =
            self.region().map_or((address, None), |region| (region.relocate(address), region.extent()));
        match extent {
            Some(extent) if address < extent.start || extent.end.checked_sub(address) < Some(size) => {
                Err(self.outside(extent, address, size))
            }
            None if address < LOWEST_ADDRESS => Err(self.null()),
            None => self.check_loaded(address).map(|()| address),
            Some(_) => Ok(address),
        }
    }

    #[inline(always)]
    fn check_loaded(&self, address: usize) -> Result<()> {
        if self.target().process().is_doubtful(address) { self.check_doubtful(address) } else { Ok(()) }
    }

    #[inline(never)]
    fn check_doubtful(&self, address: usize) -> Result<()> {
        self.check_helper(address)?;
        let library = match self.helper() {
            Some(helper) => helper.unloaded_at(address),
            None => Process::LOCAL.unloaded_at(address),
        };
        library.map_or(Ok(()), |library| Err(self.unloaded(&library)))
    }

    /// Only what a helper shares outlasts it.
    fn check_helper(&self, address: usize) -> Result<()> {
        match self.helper() {
            Some(helper) if !helper.is_shared(address, 0) => {
                helper.check().map_err(|error| self.named(error))
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn unloaded(&self, library: &str) -> Error {
        error!(Lifetime, "this '{}' points into {library}, which was unloaded", self.ty())
    }

    #[cold]
    fn null(&self) -> Error {
        error!(
            Value,
            "this '{}' ({:#x}) is NULL or too near it to point at anything",
            self.ty(),
            self.address
        )
    }

    #[cold]
    pub(crate) fn outside(&self, extent: Range<usize>, address: usize, size: usize) -> Error {
        let (offset, whole) = (address.wrapping_sub(extent.start).cast_signed(), extent.len());
        error!(
            Index,
            "out of bounds: '{}' needs {size} bytes at offset {offset} of a block of {whole}",
            self.ty()
        )
    }
}
