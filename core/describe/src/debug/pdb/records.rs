//! The members and methods of records. A PDB lists the members of an anonymous record as those of its holder.

use std::sync::Arc;

use super::Translator;
use super::table::{FIRST, LF_BITFIELD, MethodKind, Part};
use super::types::identifier;
use crate::debug::damaged;
use crate::debug::records::{Placed, inferred_align};
use crate::target::Extent;
use crate::types::{BitField, Body, Class, Dispatch, Field, Kind, MAX_DEPTH, Method, Record, RecordKind};
use crate::types::{TABLE_POINTER, Traits, Type};
use crate::{Result, bail};

impl Translator {
    /// Reads the members and methods of every record that was met, and of those that they lead to.
    pub(super) fn finish(&mut self) {
        while !self.unread.is_empty() || !self.classless.is_empty() {
            let records: Vec<_> = self.unread.keys().cloned().collect();
            records.iter().for_each(|record| self.read_members(record));
            let classes: Vec<_> = self.classless.keys().filter(|_| self.unread.is_empty()).cloned().collect();
            classes.iter().for_each(|record| self.read_methods(record));
        }
    }

    pub(super) fn read_members(&mut self, record: &Arc<Record>) {
        let Some(index) = self.unread.remove(record) else { return };
        match self.nested(|translator| translator.body(record, index)) {
            Ok(body) => {
                self.classless.extend(body.class.is_some().then(|| (record.clone(), index)));
                self.bodies.push(record.define(body));
            }
            Err(reason) => record.mark_unusable(reason.at(format_args!("'{record}' in the {}", self.origin))),
        }
    }

    /// Its members, and of its class only how it is passed.
    fn body(&mut self, record: &Arc<Record>, index: u32) -> Result<Body> {
        let table = Arc::clone(&self.table);
        let tagged = table.tagged(index).ok_or_else(|| damaged("a record is missing"))?;
        let (size, mut members, mut traits, mut is_class) =
            (tagged.size, Vec::new(), Traits::default(), false);
        for part in table.parts(tagged.parts)? {
            is_class |= !matches!(part, Part::Member { is_public: true, .. });
            match part {
                Part::VirtualBase => bail!(Declaration, "virtual bases are not supported"),
                Part::Base { ty, offset } => {
                    traits.is_encapsulated = true;
                    let base = self.member("", ty, offset, u64::MAX >> 8)?;
                    // An empty base takes no room.
                    let is_empty = base
                        .field
                        .ty
                        .as_record()
                        .is_none_or(|it| it.body().is_ok_and(|it| it.fields.is_empty()));
                    members.extend((!is_empty).then_some(base));
                }
                Part::TablePointer => {
                    traits.needs_code = true;
                    let void_pointer = 0x0403;
                    members.push(self.member(TABLE_POINTER, void_pointer, 0, size)?);
                }
                Part::Member { name, ty, offset, is_public } => {
                    traits.is_encapsulated |= !is_public;
                    members.push(self.member(name, ty, offset, size)?);
                }
                Part::Method { kind: MethodKind::Other, .. } | Part::Enumerator(..) => {}
                Part::Method { name, ty, .. } => {
                    let is_constructor = record
                        .tag
                        .as_ref()
                        .zip(tagged.name)
                        .is_some_and(|(_, own)| is_constructor(own, name));
                    traits.is_encapsulated |= is_constructor;
                    traits.assigns |= name == "operator=";
                    traits.needs_code |=
                        name.starts_with('~') || (is_constructor && self.takes_own_class(ty, record));
                }
            }
        }
        if members.iter().any(|member| member.bits().end > 8 * size) {
            return Err(damaged("a member does not fit"));
        }
        for inner in members.iter().filter_map(|member| member.field.ty.record_inside()?.declared_class()) {
            traits.needs_code |= inner.traits.needs_code;
            traits.assigns |= inner.traits.assigns;
        }
        // The anonymous records that overlapping members are put in take two more levels.
        let depth = members.iter().map(|member| member.depth).max().unwrap_or(0) + 3;
        if depth > MAX_DEPTH {
            bail!(Declaration, "records and arrays are nested more than {MAX_DEPTH} deep");
        }
        let extent = Extent { size, align: inferred_align(&members, size) };
        let fields = match record.kind {
            RecordKind::Struct => self.without_overlaps(members),
            RecordKind::Union => self.alternatives(members, 0),
        };
        let class = (is_class || traits != Traits::default()).then(|| Class {
            traits,
            data_size: size,
            ..Class::default()
        });
        Ok(Body { depth, class: class.map(Arc::new), ..Body::of(fields, extent) })
    }

    /// Whether the constructor of type `index` takes a reference to `record` first, as one that copies or moves does.
    fn takes_own_class(&mut self, index: u32, record: &Arc<Record>) -> bool {
        let first = self.table.procedure(index).ok().and_then(|procedure| procedure.params.first().copied());
        let ty = first.and_then(|first| self.ty(first).ok());
        ty.is_some_and(|ty| ty.pointee().and_then(Type::as_record).is_some_and(|it| it.tag == record.tag))
    }

    fn member(&mut self, name: &str, mut index: u32, offset: u64, record_size: u64) -> Result<Placed> {
        let (mut position, mut width) = (8 * offset, None);
        if index >= FIRST
            && let (LF_BITFIELD, mut record) = self.table.get(index)?
        {
            (index, width) = (record.u32()?, Some(record.u8()?));
            position += u64::from(record.u8()?);
        }
        let ty = self.ty(index)?;
        let inner = ty.record_inside().map(|record| {
            self.read_members(record);
            record.body()
        });
        let (inner, extent) = (inner.transpose()?, ty.member_extent(self.target)?);
        let holds = |width: u8| {
            (ty.as_int().is_some() || *ty.kind() == Kind::Bool)
                && (1..=8 * extent.size).contains(&width.into())
        };
        if extent.size > record_size || width.is_some_and(|width| !holds(width)) {
            return Err(damaged("a member does not fit"));
        }
        let (depth, bits) = (
            inner.map_or(0, |body| body.depth),
            width.map(|width| BitField { shift: (position % 8) as u8, width }),
        );
        Ok(Placed {
            extent,
            required_align: 1,
            depth: depth + ty.array_levels().count() as u32 - 1,
            field: Field {
                name: (!name.is_empty()).then(|| identifier(name)),
                ty,
                offset: position / 8,
                bits,
            },
        })
    }

    /// The fields of a struct, in which the members that overlap make an anonymous union.
    fn without_overlaps(&mut self, members: Vec<Placed>) -> Vec<Field> {
        // Each group has the bit at which it ends.
        let mut groups: Vec<(u64, Vec<Placed>)> = Vec::new();
        for member in members {
            let bits = member.bits();
            let joined = groups.split_off(groups.partition_point(|group| group.0 <= bits.start));
            let mut joined = joined.into_iter();
            let (mut end, mut group) = joined.next().unwrap_or_default();
            for (later, members) in joined {
                end = later;
                group.extend(members);
            }
            group.push(member);
            groups.push((end.max(bits.end), group));
        }
        let field = |(_, mut group): (u64, Vec<Placed>)| match group.len() {
            1 => group.remove(0).field,
            _ => {
                let start = group.iter().map(|member| member.field.offset).min().unwrap_or(0);
                let (end, depth) = reach(&group);
                let fields = self.alternatives(group, start);
                self.anonymous(RecordKind::Union, fields, (start, end - start), depth + 2)
            }
        };
        groups.into_iter().map(field).collect()
    }

    /// The fields of a union that lies at `start`, in which the members that follow each other make an anonymous struct.
    fn alternatives(&mut self, members: Vec<Placed>, start: u64) -> Vec<Field> {
        let runs = members.chunk_by(|before, after| {
            before.bits().end <= after.bits().start && after.bits().start > 8 * start
        });
        let moved = |member: &Placed| Field { offset: member.field.offset - start, ..member.field.clone() };
        runs.map(|run| match (run, reach(run)) {
            ([only], _) if only.bits().start == 8 * start => moved(only),
            (_, (end, depth)) => self.anonymous(
                RecordKind::Struct,
                run.iter().map(moved).collect(),
                (0, end - start),
                depth + 1,
            ),
        })
        .collect()
    }

    fn anonymous(
        &mut self,
        kind: RecordKind,
        fields: Vec<Field>,
        (offset, size): (u64, u64),
        depth: u32,
    ) -> Field {
        let record = Record::new(kind, None);
        self.bodies.push(record.define(Body { depth, ..Body::of(fields, Extent { size, align: 1 }) }));
        Field { name: None, ty: Type::new(Kind::Record(record)), offset, bits: None }
    }

    /// Gives a class its bases, and the methods that are virtual or exported.
    fn read_methods(&mut self, record: &Arc<Record>) {
        let Some((index, body)) = self.classless.remove(record).zip(record.body().ok()) else { return };
        let (table, mut class) =
            (Arc::clone(&self.table), body.class.as_deref().cloned().unwrap_or_default());
        let Some(tagged) = table.tagged(index) else { return };
        let (own, word) = (tagged.name.unwrap_or_default(), self.target.pointer_size() as u32);
        for part in table.parts(tagged.parts).unwrap_or_default() {
            let (name, ty, dispatch) = match part {
                Part::Base { ty, offset } if let Ok(base) = self.ty(ty) => {
                    _ = self.nested(|translator| Ok(base.as_record().map(|it| translator.read_methods(it))));
                    class.inherit(base, offset, self.target);
                    continue;
                }
                Part::Method { name, ty, kind: MethodKind::Virtual(offset @ ..0x10_0000) } => {
                    (name, ty, Dispatch::Virtual(offset / word))
                }
                Part::Method { name, ty, kind: MethodKind::Plain }
                    if !name.starts_with('~') && !is_constructor(own, name) =>
                {
                    let qualified = format!("{own}::{name}");
                    if !self.symbols.exports.contains_key(&*qualified) {
                        continue;
                    }
                    (name, ty, Dispatch::Exported(qualified.into()))
                }
                _ => continue,
            };
            let methods = match dispatch {
                Dispatch::Virtual(slot) if name.starts_with('~') || name == "__vecDelDtor" => {
                    Method::destructors(self.target, &Type::new(Kind::Record(record.clone())), slot)
                }
                _ => {
                    let ty = self
                        .ty(ty)
                        .map_err(|error| error.at(format_args!("'{name}' in the {}", self.origin)));
                    vec![Method { name: name.into(), dispatch, ty, key: Some("".into()) }]
                }
            };
            methods.into_iter().for_each(|method| class.add(method));
        }
        self.bodies.push(record.define(Body { class: Some(class.into()), ..Body::clone(&body) }));
    }
}

fn is_constructor(class: &str, method: &str) -> bool {
    let bare = |name: &str| identifier(name.split('<').next().unwrap_or(name));
    bare(class) == bare(method)
}

/// The byte at which `members` end, and the depth of the deepest.
fn reach(members: &[Placed]) -> (u64, u32) {
    let each = members.iter().map(|member| (member.bits().end.div_ceil(8), member.depth));
    each.fold((0, 0), |most, own| (most.0.max(own.0), most.1.max(own.1)))
}
