//! Windows' own records, which the table, the stand-ins, mingw and the SDK each declare in their own words.

use callbridge_win32::Table;

use super::{Body, Direction, Field, Kind, Param, Record, Signature, Type};
use crate::Target;

/// The name that the documentation uses for a record with this tag: `POINT` for `tagPOINT`, `GUID` for `_GUID`.
pub(crate) fn documented_name(tag: &str) -> &str {
    let bare = tag.trim_start_matches('_');
    bare.strip_prefix("tag").map_or(bare, |rest| rest.trim_start_matches('_'))
}

fn names(record: &Record) -> impl Iterator<Item = &str> {
    record.tag.as_deref().map(documented_name).into_iter().chain(record.typedef_name().map(|name| &**name))
}

fn is_in_table(name: &str, kinds: &[&str]) -> bool {
    Table::X64.find(name).is_some_and(|line| kinds.iter().any(|kind| line.starts_with(kind)))
}

/// Whether the two have one name, which is that of a record or interface of Windows, and one layout.
pub(super) fn are_one(a: &Record, b: &Record, target: Target) -> bool {
    let is_shared = |name: &str| {
        names(b).any(|other| other == name) && is_in_table(name, &["struct", "union", "interface", "opaque"])
    };
    if !names(a).any(is_shared) {
        return false;
    }
    match (a.class(target), b.class(target), a.body(), b.body()) {
        (Some(a), Some(b), ..) if a.slots() > 0 && b.slots() > 0 => a.slots() == b.slots(),
        (.., Ok(a), Ok(b)) => have_one_layout(&a, &b, target),
        _ => true,
    }
}

/// Whether they have one size, and each member that both name lies alike. SDKs differ in the names of reserved
/// members and of unions, and in how many members a union has, so not all need be in both.
fn have_one_layout(a: &Body, b: &Body, target: Target) -> bool {
    let (first, second) = (members(a), members(b));
    let lies = |field: &Field| {
        let is_real = field.ty.array_levels().any(|ty| matches!(ty.kind(), Kind::Float(_)));
        let size = field.ty.member_extent(target).ok().filter(|_| field.bits.is_none()).map(|it| it.size);
        // An array at the end is declared with one element or with none.
        let is_tail = field.ty.element().is_some() && field.offset + size.unwrap_or(0) >= a.extent.size;
        (field.offset, field.bits, is_real, size.filter(|_| !is_tail))
    };
    let pairs =
        first.iter().filter_map(|own| Some((own, second.iter().find(|other| other.name == own.name)?)));
    let agreements: Vec<bool> = pairs.map(|(own, other)| lies(own) == lies(other)).collect();
    a.extent.size == b.extent.size
        && !agreements.contains(&false)
        && 2 * agreements.len() >= first.len().min(second.len())
}

/// The named members, with those inside the records that have no tag, whether or not the member has a name.
fn members(body: &Body) -> Vec<Field> {
    let mut all: Vec<Field> = Vec::new();
    for field in body.named_fields().unwrap_or_default() {
        let unnamed = field.ty.as_record().filter(|record| names(record).next().is_none());
        let lifted = match unnamed.and_then(|record| record.body().ok()?.named_fields().ok()) {
            Some(inner) => {
                inner.into_iter().map(|it| Field { offset: field.offset + it.offset, ..it }).collect()
            }
            None => vec![field],
        };
        for member in lifted {
            if all.iter().all(|known| known.name != member.name) {
                all.push(member);
            }
        }
    }
    all
}

/// Whether `record` is what `DECLARE_HANDLE` makes for a handle that the table has as `void *`.
pub(super) fn is_handle(record: &Record) -> bool {
    record
        .tag
        .as_ref()
        .and_then(|tag| tag.strip_suffix("__"))
        .is_some_and(|name| is_in_table(name, &["typedef"]))
}

impl Type {
    /// Whether it is the union `LARGE_INTEGER` or `ULARGE_INTEGER`, which the table has as a plain integer.
    pub fn is_large_integer(&self) -> bool {
        self.is_record_named("LARGE_INTEGER") || self.is_record_named("ULARGE_INTEGER")
    }

    /// Whether it is COM's `VARIANT`.
    pub fn is_variant(&self) -> bool {
        let has_size = |body: std::sync::Arc<Body>| matches!(body.extent.size, 16 | 24);
        self.is_record_named("VARIANT") && self.as_record().is_some_and(|it| it.body().is_ok_and(has_size))
    }

    /// Whether it is COM's `SAFEARRAY`.
    pub fn is_safe_array(&self) -> bool {
        self.is_record_named("SAFEARRAY")
    }

    /// Whether it is one of COM's records that text or other script values stand for.
    pub fn takes_script_values(&self) -> bool {
        self.is_guid() || self.is_variant() || self.is_safe_array()
    }

    /// Whether it is COM's status code.
    pub fn is_hresult(&self) -> bool {
        self.as_int().is_some() && self.is_named(&["HRESULT"])
    }

    /// Whether it is a record with this name, or with a tag such as `tagNAME`.
    pub fn is_record_named(&self, wanted: &str) -> bool {
        self.as_record().is_some_and(|record| names(record).any(|name| name == wanted))
    }
}

impl Signature {
    /// How many of its last parameters a call may leave out, to get as results what C stores through them.
    pub fn omissible(&self) -> usize {
        let is_com = self.result.is_hresult() && !self.variadic;
        let is_marked = self.params.iter().any(|param| param.direction != Direction::In);
        if !is_com || is_marked {
            return 0;
        }
        // After a count, a pointer may lead to that many, unless it is named as a count itself.
        let counts = |param: &Param| param.ty.as_int().is_some() && param.names_a_count();
        let is_single = |index: usize| {
            let own = &self.params[index];
            own.bound.is_some()
                || own.length.is_some()
                || own.names_a_count()
                || !self.params[..index].iter().any(counts)
        };
        let is_object =
            |param: &Param| param.name.as_ref().is_some_and(|it| it.starts_with("pp") && !it.ends_with('s'));
        let is_output = |&index: &usize| {
            self.params[index].may_be_output() && (is_single(index) || is_object(&self.params[index]))
        };
        (0..self.params.len()).rev().take_while(is_output).count()
    }
}

impl Param {
    /// The lower-case letters that its name starts with, which by Windows' custom say what it is.
    fn prefix(&self) -> &str {
        let name = self.name.as_deref().unwrap_or_default();
        &name[..name.find(|it: char| !it.is_ascii_lowercase()).unwrap_or(name.len())]
    }

    fn names_a_count(&self) -> bool {
        const WORDS: [&str; 9] =
            ["count", "num", "size", "len", "fetched", "read", "written", "actual", "needed"];
        let name = self.name.as_deref().unwrap_or_default().to_ascii_lowercase();
        let prefix = self.prefix().strip_prefix('p').unwrap_or(self.prefix());
        ["c", "cb", "cch", "celt"].contains(&prefix)
            || name == "n"
            || WORDS.iter().any(|word| name.contains(word))
    }

    /// Whether only the lack of any sign says that it leads to one value.
    pub fn may_be_unmarked_array(&self) -> bool {
        let is_count = self.names_a_count() && self.ty.pointee().is_some_and(|it| it.as_int().is_some());
        self.bound.is_none() && self.length.is_none() && !is_count
    }

    /// Whether C may store a result through it, and it is known how much.
    fn may_be_output(&self) -> bool {
        let Some(pointee) = self.ty.pointee().filter(|pointee| !pointee.is_const()) else { return false };
        if self.bound.is_some() || self.length.is_some() {
            return true;
        }
        let prefix = self.prefix();
        let is_array = ["rg", "prg"].iter().any(|it| prefix.starts_with(it))
            || (["a", "ap", "pa"].contains(&prefix) && self.name.as_deref() != Some(prefix));
        match pointee.kind() {
            _ if is_array || self.ty.is_reference() => false,
            Kind::Record(record) => {
                let is_object = record.body().is_ok_and(|body| {
                    body.class.is_some()
                        || body.fields.first().is_some_and(|it| it.name.as_deref() == Some("lpVtbl"))
                });
                record.is_defined() && !is_object && !pointee.is_safe_array() && !is_handle(record)
            }
            Kind::Int(super::Int::SChar | super::Int::UChar) => pointee.is_named(&["BOOLEAN", "boolean"]),
            Kind::Void | Kind::Function(_) => false,
            _ => !pointee.is_character(),
        }
    }
}
