//! What may pass from one process to another, and how.
//!
//! An address means something only in its own process. Memory that the script can touch, and that holds no pointers, can
//! be copied for the length of a call. All else is refused.

use std::ops::Range;

use crate::host::{Fact, Host};
use crate::memory::Data;
use crate::process::is_handle;
use crate::shape::{Shape, TypeRef};
use crate::value::{Object, Resource, Role};
use crate::{Error, Result, bail, error};

/// How C data comes to be a pointer of some process.
pub(crate) enum Way {
    /// That process has it at this address.
    Direct(usize),
    /// It needs a copy of these addresses.
    Copy(Range<usize>),
}

fn process_of(object: &Object) -> usize {
    object.helper().map_or(0, |_| object.target().process().id())
}

#[cold]
fn foreign(what: &dyn std::fmt::Display) -> Error {
    error!(
        Value,
        "{what} belongs to another process than the library, where its address means nothing; use memory from lib.new, \
         or load both libraries in one helper with isolated=lib"
    )
}

#[cold]
fn holds_pointers(ty: TypeRef<'_>) -> Error {
    error!(
        Value,
        "this '{ty}' holds pointers, which mean nothing in the library's own process; make it with lib.new"
    )
}

/// The error for memory that C would keep, and that only a copy could bring to it.
#[cold]
pub(super) fn cannot_be_kept() -> Error {
    error!(
        Value,
        "the library lives in a helper process, which cannot keep a pointer to the script's own memory; store memory from lib.new"
    )
}

/// How `object` can be a pointer of type `shape`, where either belongs to a helper.
#[inline(never)]
pub(crate) fn way(object: &Object, shape: &Shape) -> Result<Way> {
    let (process, own) = (shape.process(), object.target());
    let bounded =
        object.region().filter(|region| region.is_bounded() && region.resource != Resource::Callback);
    if process_of(object) == process.id() {
        return Ok(Way::Direct(object.address()));
    } else if let Some(number) = own.process().small_number(object.address()) {
        return process.address_from(number.cast_unsigned()).map(Way::Direct);
    } else if is_handle(object.address()) {
        return process.address_from(object.address()).map(Way::Direct);
    }
    let Some(region) = bounded
        .filter(|region| object.helper().is_none_or(|helper| helper.is_shared(region.start, region.size)))
    else {
        return Err(foreign(&format_args!("this '{}'", object.ty())));
    };
    // A pointer may move through all of its block.
    let is_whole = object.role() == Role::Pointer || object.open_ended;
    let shown = if is_whole { region.first_object() } else { object };
    if let Some(holder) = [object, shown]
        .into_iter()
        .find(|it| it.target().has_pointers() && it.target().process().id() != process.id())
    {
        return Err(holds_pointers(holder.ty()));
    }
    let range = match object.size() {
        Ok(size) if !is_whole => object.address()..object.address() + size,
        _ => region.start..region.start + region.size,
    };
    Ok(if needs_copy(shape, &range) { Way::Copy(range) } else { Way::Direct(object.address()) })
}

/// Whether the process of `shape` lacks these addresses, which the script can touch.
pub(crate) fn needs_copy(shape: &Shape, range: &Range<usize>) -> bool {
    shape.process().helper().is_some_and(|helper| !helper.is_shared(range.start, range.len()))
}

/// An `address` of the script's own process, as a pointer of type `shape`.
#[inline]
pub(super) fn local_address(shape: &Shape, address: usize) -> Result<usize> {
    match shape.process().helper() {
        Some(helper) if address != 0 && !helper.is_shared(address, 0) && !is_handle(address) => {
            Err(foreign(&"the pointer"))
        }
        _ => Ok(address),
    }
}

/// Checks that the pointers in a value of type `own` mean something where `shape` belongs.
#[inline]
pub(crate) fn check_pointers(own: &Shape, shape: &Shape) -> Result<()> {
    let is_foreign = (own.is_remote || shape.is_remote) && own.process().id() != shape.process().id();
    if is_foreign && own.has_pointers() { Err(holds_pointers(own.into())) } else { Ok(()) }
}

/// Checks that a function of type `own` lies where `shape` belongs.
#[inline]
pub(crate) fn check_function(own: &Shape, shape: &Shape) -> Result<()> {
    if own.process().id() == shape.process().id() { Ok(()) } else { Err(foreign(&"the function")) }
}

/// Adds to the `error` for data of the wrong type that the two processes may only disagree about it.
#[cold]
pub(super) fn with_layout_hint(error: Error, own: &Shape, wanted: &Shape) -> Error {
    let (theirs, ours) = (wanted.namespace().target(), own.namespace().target());
    match theirs.shares_process_with(ours) {
        true => error,
        false => error!(
            Type,
            "{error}; the library is built for {theirs}, where the layout differs from that for {ours}, so make it with lib.new"
        ),
    }
}

/// The type that a cast of `fact` to the pointer type `shape` gives. A pointer stays in its process.
#[inline]
pub(crate) fn shape_for_cast<'a>(shape: &'a Shape, fact: Fact<'a>) -> Result<&'a Shape> {
    let own = match fact {
        Fact::Object(object) if object.role() != Role::Number && object.helper().is_some() => object.target(),
        Fact::Function(function) if function.shape().is_remote => function.shape(),
        _ if shape.is_remote => return check_local_cast(shape, fact).map(|()| shape),
        _ => return Ok(shape),
    };
    Ok(own.namespace().in_own_process(shape.into())?.shape)
}

/// A helper's type may show the script's own memory, as long as no pointer is read or written there.
#[inline(never)]
fn check_local_cast(shape: &Shape, fact: Fact<'_>) -> Result<()> {
    let is_memory = match fact {
        Fact::Object(object) if object.role() != Role::Number => matches!(way(object, shape)?, Way::Copy(_)),
        Fact::Function(function) => return check_function(function.shape(), shape),
        Fact::Address(address) | Fact::Pointer(address, _) => return local_address(shape, address).map(drop),
        fact => matches!(fact, Fact::Text(_) | Fact::Buffer),
    };
    if is_memory && shape.inner().has_pointers() {
        bail!(
            Value,
            "the script's own memory cannot hold the pointers of a library in a helper process; make it with lib.new"
        );
    }
    Ok(())
}

impl<H: Host> Data<'_, H> {
    /// Whether it is a callback of another process than that of `shape`.
    pub(super) fn is_foreign_callback(self, shape: &Shape) -> bool {
        self.region().is_some_and(|region| region.resource == Resource::Callback)
            && process_of(&self) != shape.process().id()
    }
}
