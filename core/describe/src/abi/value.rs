//! A type as the ABIs see it: one that can travel by value, and what it is made of.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{MAX_ALIGN, MAX_FRAME};
use crate::target::{Extent, Target};
use crate::types::{Body, Field, Kind, RecordKind, Type};
use crate::{Error, Result, bail, error};

/// The most members, at any depth, of a record that travels by value. Unions of unions can hold
/// exponentially many, and the ABIs visit each.
const MAX_MEMBERS: u64 = 1 << 16;

/// An argument or result.
pub(super) struct ByValue {
    pub ty: Type,
    pub size: u32,
    /// Its alignment without any that a typedef gives, which calls ignore.
    pub align: u32,
}

impl ByValue {
    /// The result of a function that has none.
    pub fn void() -> Self {
        Self { ty: Type::new(Kind::Void), size: 0, align: 1 }
    }

    pub fn new(target: Target, ty: &Type) -> Result<Self> {
        if matches!(ty.kind(), Kind::Array(..) | Kind::VaList) {
            bail!(Declaration, "'{ty}' cannot be passed or returned by value");
        }
        let Extent { size, align } = ty.natural_extent(target)?;
        match ty.as_record().and_then(|record| record.declared_class()) {
            Some(class) if class.traits.needs_code => {
                bail!(Declaration, "'{ty}' is passed by value, and only C++ can copy or destroy it")
            }
            Some(class) if class.data_size == 0 && !target.has_microsoft_classes() => {
                return Err(unsettled(target, ty));
            }
            _ => {}
        }
        if size > MAX_FRAME
            || align > MAX_ALIGN
            || count_members(ty, &mut FxHashMap::default())? > MAX_MEMBERS
        {
            bail!(Declaration, "'{ty}' is too large to pass or return by value: use a pointer");
        }
        Ok(Self { ty: ty.clone(), size: size as u32, align: align as u32 })
    }

    /// Whether it is an integer, enumeration, boolean or pointer.
    pub fn is_integer(&self) -> bool {
        matches!(self.ty.kind(), Kind::Bool | Kind::Int(_) | Kind::Enum(_) | Kind::Pointer(_))
    }
}

/// The scalar or vector that fills `ty`, if there is one. GCC often treats such a struct as that alone.
pub(super) fn sole_scalar(target: Target, ty: &Type) -> Result<Option<Kind>> {
    match ty.kind() {
        Kind::Array(element, Some(1)) => sole_scalar(target, element),
        Kind::Record(record) if record.kind == RecordKind::Struct => {
            let body = record.body()?;
            let size = |field: &Field| field.ty.extent(target).ok().map(|extent| extent.size);
            let is_flexible = body.fields.last().is_some_and(|last| size(last).is_none());
            let fills = |field: &&Field| field.bits.is_none() && size(field) == Some(body.extent.size);
            let filling = body.fields.iter().find(fills).filter(|_| !is_flexible);
            filling.map_or(Ok(None), |field| sole_scalar(target, &field.ty))
        }
        Kind::Array(..) | Kind::Record(_) => Ok(None),
        kind => Ok(Some(kind.clone())),
    }
}

/// Refuses a type whose place a signature does not determine.
pub(super) fn unsettled(target: Target, ty: &Type) -> Error {
    error!(
        Declaration,
        "'{ty}' cannot be passed or returned by value on {target}: where it goes depends on the compiler \
         and options that built the library"
    )
}

fn count_members(ty: &Type, known: &mut FxHashMap<*const Body, u64>) -> Result<u64> {
    let Some(record) = ty.record_inside() else { return Ok(1) };
    let body = record.body()?;
    if let Some(&count) = known.get(&Arc::as_ptr(&body)) {
        return Ok(count);
    }
    let mut count = 1u64;
    for field in &body.fields {
        count = count.saturating_add(count_members(&field.ty, known)?);
    }
    known.insert(Arc::as_ptr(&body), count);
    Ok(count)
}
