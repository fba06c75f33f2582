//! Where a C++ class's table pointer, bases and members lie, by Itanium's rules or Microsoft's.
//!
//! Both put the table pointer first, then the bases, then the members. Itanium's rules let what follows a base use
//! its last padding. Microsoft's lay out all else first, and then move it by a multiple of its alignment.

use std::sync::Arc;

use super::{Member, Packing, lay_out_from};
use crate::target::{Arch, Extent, Os, Target};
use crate::types::{Body, Class, Field, Kind, MAX_DEPTH, Name, RecordKind, TABLE_POINTER, Type};
use crate::{Result, bail};

/// The most members that a class inherits. Two bases with one base of their own would double them at each level.
const MOST_INHERITED: usize = 1 << 14;

/// A class that was laid out. The members of its bases are its own.
pub struct Laid {
    /// Its members and extent.
    pub body: Body,
    /// The offset of each base.
    pub offsets: Vec<u64>,
    /// The end of its last member.
    pub data_size: u64,
}

/// Lays out a class that has `bases`, and that `adds_table` if it is the first of its line with virtual methods.
pub fn lay_out_class(
    target: Target,
    kind: RecordKind,
    (bases, adds_table): (&[Type], bool),
    members: &[Member],
    packing: &Packing,
) -> Result<Laid> {
    let is_microsoft = target.has_microsoft_classes();
    let capped = |align: u64| align.min(packing.pragma_pack.filter(|&pack| pack > 0).unwrap_or(u64::MAX));
    let pointer = Extent { align: capped(target.pointer().align), ..target.pointer() };
    let traits =
        |ty: &Type| ty.array_levels().last().and_then(|it| it.class(target)).map(|class| class.traits);
    let holds_class = members.iter().any(|member| traits(&member.ty).is_some_and(|it| it.lends_padding));
    if packing.packed && (adds_table || holds_class || !bases.is_empty()) {
        bail!(Declaration, "compilers disagree on what the attribute 'packed' does to this class");
    }

    let mut start = if adds_table && !is_microsoft { pointer } else { Extent { size: 0, align: 1 } };
    let (mut inherited, mut offsets, mut required_align, mut depth) = (Vec::new(), Vec::new(), 1, 1);
    for base in bases {
        let body = base.as_record().map(|record| record.body()).transpose()?;
        let Some(body) = body else { bail!(Declaration, "'{base}' is no class, so it cannot be a base") };
        let class = base.class(target);
        let is_empty = body.fields.is_empty();
        let is_crowded = match is_empty {
            true => members.first().is_some_and(|first| traits(&first.ty).is_some_and(|it| it.starts_empty)),
            false => class.as_ref().is_some_and(|class| class.traits.starts_empty) && bases.len() > 1,
        };
        if is_crowded || (is_empty && (bases.len() > 1 || body.extent.align > 1)) {
            bail!(
                Declaration,
                "the place of an empty base beside another class, as with '{base}', is not worked out"
            );
        }
        if is_microsoft && body.required_align > 1 {
            bail!(
                Declaration,
                "the base '{base}' has a stated alignment, which is not followed in Microsoft's rules"
            );
        }
        let offset = if is_empty { 0 } else { start.size.next_multiple_of(capped(body.extent.align)) };
        let lends = class.filter(|class| class.traits.lends_padding && !is_microsoft);
        // Apple's processors ask C++11's question, whether the base is trivial and of standard layout.
        let is_apples = (target.arch, target.os) == (Arch::Aarch64, Os::MacOs);
        let is_open =
            |it: &&Arc<Class>| !it.traits.needs_code && !it.traits.assigns && it.data_size < body.extent.size;
        if is_apples && !is_empty && lends.as_ref().filter(is_open).is_some() {
            bail!(
                Declaration,
                "whether the padding of the base '{base}' is used on {target} is not worked out"
            );
        }
        if !is_empty {
            start.size = offset.saturating_add(lends.map_or(body.extent.size, |class| class.data_size));
        }
        if start.size >> 48 != 0
            || inherited.len() + body.fields.len() > MOST_INHERITED
            || body.depth == MAX_DEPTH
        {
            bail!(Declaration, "the class inherits too much");
        }
        start.align = start.align.max(capped(body.extent.align));
        (required_align, depth) = (required_align.max(body.required_align), depth.max(body.depth + 1));
        inherited.extend(
            body.fields.iter().map(|field| (base, Field { offset: offset + field.offset, ..field.clone() })),
        );
        offsets.push(offset);
    }

    let (mut body, mut data_size) = lay_out_from(target, kind, members, packing, start)?;
    let mut taken: Vec<Name> = body.named_fields()?.into_iter().filter_map(|field| field.name).collect();
    for (base, field) in inherited.iter_mut().rev() {
        // A member that a later one hides is named after its base.
        let tag = base.as_record().and_then(|record| record.tag.as_deref()).unwrap_or("base");
        while let Some(name) = field.name.as_ref().filter(|name| taken.contains(name)) {
            field.name = Some(format!("{tag}_{name}").into());
        }
        taken.extend(field.name.clone());
    }
    body.fields.splice(..0, inherited.into_iter().map(|(_, field)| field));
    if adds_table {
        if is_microsoft {
            let shift = pointer.size.next_multiple_of(body.member_align);
            body.fields.iter_mut().for_each(|field| field.offset += shift);
            offsets.iter_mut().for_each(|offset| *offset += shift);
            data_size += shift;
        }
        let ty = Type::new(Kind::Void).pointer().constant().pointer();
        body.fields.insert(0, Field { name: Some(TABLE_POINTER.into()), ty, offset: 0, bits: None });
        body.member_align = body.member_align.max(pointer.align);
    }
    let align = body.extent.align.max(body.member_align);
    body.extent = Extent { size: data_size.max(1).next_multiple_of(align), align };
    (body.required_align, body.depth) = (body.required_align.max(required_align), body.depth.max(depth));
    Ok(Laid { body, offsets, data_size })
}
