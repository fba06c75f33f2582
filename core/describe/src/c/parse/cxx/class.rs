//! What stands in a class besides its data members, and the class that results.

use std::sync::Arc;

use super::Parser;
use super::method::Written;
use crate::c::keyword::Keyword;
use crate::c::token::{Tok, Token};
use crate::layout::{self, Member, Packing};
use crate::target::Extent;
use crate::types::{Body, Class, Dispatch, Guid, Method, Name, RecordKind, Traits, Type};
use crate::{Error, Result, Target};

const ACCESS: [&str; 3] = ["public", "protected", "private"];
/// The most methods of a class, with those that it inherits.
const MOST_METHODS: usize = 1 << 12;

/// A record, as far as it has been read.
pub struct Draft {
    pub ty: Type,
    pub members: Vec<Member>,
    /// Whether it has anything that a C struct cannot.
    pub is_class: bool,
    pub traits: Traits,
    pub(super) is_private: bool,
    bases: Vec<Type>,
    pub(super) methods: Vec<Written>,
    /// The name of each method, template and `using`, in order. Microsoft's table follows the first of each.
    pub(super) order: Vec<Name>,
    flaw: Option<Error>,
}

impl Draft {
    /// A record of type `ty`, which was introduced by `class` if it `is_class`.
    pub fn new(ty: Type, is_class: bool) -> Self {
        let (members, bases, methods, order) = Default::default();
        let traits = Traits::default();
        Self { ty, members, is_class, traits, is_private: is_class, bases, methods, order, flaw: None }
    }

    /// Adds a data member, which `has_default` if it is given a value.
    pub fn add(&mut self, member: Member, has_default: bool) {
        self.is_class |= has_default;
        self.traits.is_encapsulated |= self.is_private;
        self.traits.lends_padding |= has_default || member.ty.is_reference();
        self.members.push(member);
    }
}

impl Parser<'_> {
    /// Whether a record's definition starts here, after its tag: `[ final ] [ : bases ] {`.
    pub(in super::super) fn at_definition(&mut self) -> bool {
        let colon = usize::from(self.is_word(0, "final"));
        if self.ahead(colon).kind != Tok::Colon {
            return self.ahead(colon).kind == Tok::OpenBrace;
        }
        // A colon also follows a type in `_Generic`.
        let ends = |kind| matches!(kind, Tok::OpenBrace | Tok::Less | Tok::Colon | Tok::Semicolon | Tok::End);
        let mut kinds = (colon + 1..).map(|distance| self.ahead(distance).kind);
        matches!(kinds.find(|&kind| ends(kind) || kind.closes()), Some(Tok::OpenBrace | Tok::Less))
    }

    /// `[ final ] [ : (access name ,)* ] {`
    pub(in super::super) fn bases(&mut self, draft: &mut Draft) -> Result<()> {
        self.cursor += usize::from(self.is_word(0, "final"));
        let mut more = self.eat(Tok::Colon);
        while more {
            let first = self.current();
            self.saw_cxx(first);
            self.cursor += usize::from(self.at_access());
            if self.is_word(0, "virtual") {
                bail_at!(self, first, "a class with a virtual base cannot be laid out");
            }
            let name = self.current();
            let base = self.named_type(&mut Default::default())?;
            let Some(record) = base.as_record() else { bail_at!(self, name, "'{base}' cannot be a base") };
            match base.class(self.arithmetic.target) {
                Some(class) => {
                    self.inherit_names(record.tag.as_deref().unwrap_or_default(), &class.names, name)
                }
                None => drop(self.locate(name, record.body())?),
            }
            draft.is_class = true;
            draft.bases.push(base);
            more = self.eat(Tok::Comma);
        }
        self.expect(Tok::OpenBrace)
    }

    fn at_access(&mut self) -> bool {
        ACCESS.iter().any(|word| self.is_word(0, word))
    }

    /// Reads one declaration inside a record, if it is of a kind that only C++ has.
    pub(in super::super) fn cxx_member(&mut self, draft: &mut Draft) -> Result<bool> {
        let first = self.current();
        if self.input.unit.is_luajit {
            return Ok(false);
        } else if self.ahead(1).kind == Tok::Colon && self.at_access() {
            draft.is_private = !self.is_word(0, "public");
            self.cursor += 2;
        } else if self.is_reserved(0, "mutable") {
            self.cursor += 1;
        } else if self.is_reserved(0, "friend") {
            self.cursor = self.outline()?.end;
        } else if self.is_reserved(0, "using") {
            let name = self.using()?;
            draft.order.push(self.name(name));
        } else if self.at_template() {
            let name = self.template()?.map(|name| self.name(name));
            draft.traits.is_encapsulated |= name.is_some() && name == draft.tag();
            draft.order.extend(name);
        } else if first.kind == Tok::Keyword(Keyword::Typedef) || !self.method(draft)? {
            return Ok(false);
        }
        self.saw_cxx(first);
        draft.is_class = true;
        Ok(true)
    }

    /// Skips the member at the cursor, which failed for `reason`, if it cannot have hidden a virtual method.
    ///
    /// The table pointer comes first whatever the members are, so the methods of such a class can be called.
    pub(in super::super) fn skip_member(&mut self, draft: &mut Draft, reason: Error) -> Result<()> {
        let outline = self.outline()?;
        let tokens = &self.tokens[outline.start..outline.end];
        let is_data = !tokens.iter().any(|&token| self.spelling(token) == "virtual")
            && outline.params.is_none()
            && outline.words <= 1;
        let takes_no_room = |token: &Token| {
            matches!(token.kind, Tok::Keyword(Keyword::Typedef | Keyword::Static | Keyword::Constexpr))
        };
        match tokens.first() {
            Some(first) if first.at.in_header() && takes_no_room(first) => {
                if let Some(name) = outline.name.filter(|_| !outline.has_parentheses) {
                    self.bind_unusable(self.tokens[name], &reason);
                }
            }
            Some(first) if first.at.in_header() && is_data => drop(draft.flaw.get_or_insert(reason)),
            _ => return Err(reason),
        }
        self.cursor = outline.end;
        Ok(())
    }

    /// The body of the record that `draft` describes, which starts at `keyword`.
    pub(in super::super) fn finish(
        &mut self,
        mut draft: Draft,
        (kind, keyword): (RecordKind, Token),
        (packing, iid): (&Packing, Option<Guid>),
    ) -> Result<Body> {
        let (target, names) = (self.arithmetic.target, self.member_names());
        let inner = |ty: &Type| ty.record_inside()?.declared_class().map(|class| class.traits);
        let parts: Vec<_> =
            draft.bases.iter().chain(draft.members.iter().map(|it| &it.ty)).filter_map(inner).collect();
        let is_empty = draft.members.is_empty() && draft.flaw.is_none();
        // Linux's headers put `struct { } empty;` before a flexible array, where it must take no room.
        let is_named = draft.tag().is_some() || self.records_open == 1;
        let has_byte = is_empty && is_named && (target.has_microsoft_classes() || self.follows_cxx(keyword));
        if !draft.is_class && !has_byte && parts.is_empty() && names.is_empty() {
            return draft.flaw.map_or_else(
                || self.locate(keyword, layout::lay_out(target, kind, &draft.members, packing)),
                Err,
            );
        }

        let inherited: Vec<_> =
            draft.bases.iter().map(|base| base.class(target).unwrap_or_default()).collect();
        if inherited.iter().skip(1).any(|base| base.slots() > 0) {
            bail_at!(self, keyword, "only the first base of a class may have virtual methods");
        }
        let primary = inherited.first().filter(|base| base.slots() > 0);
        let methods = self.locate(keyword, draft.all_methods(&inherited, target))?;
        let has_table = methods.iter().any(|method| method.slot().is_some());
        let is_encapsulated = draft.traits.is_encapsulated || !draft.bases.is_empty();
        let needs_code = draft.traits.needs_code || has_table || parts.iter().any(|it| it.needs_code);
        let assigns = draft.traits.assigns || parts.iter().any(|it| it.assigns);
        let is_no_pod = draft.traits.lends_padding || parts.iter().any(|it| it.lends_padding);
        let first = draft.bases.first().or(draft.members.first().map(|member| &member.ty));
        let starts_empty = first.map_or(!has_table, |first| inner(first).is_some_and(|it| it.starts_empty));
        let lends_padding = is_no_pod || is_encapsulated || needs_code || assigns;
        let traits = Traits { needs_code, assigns, is_encapsulated, lends_padding, starts_empty };

        let bases = (&draft.bases[..], has_table && primary.is_none());
        let laid =
            || self.locate(keyword, layout::lay_out_class(target, kind, bases, &draft.members, packing));
        let class = Class { methods, iid, traits, names, ..Class::default() };
        let (body, class) = match draft.flaw.clone().map_or_else(laid, Err) {
            Ok(laid) => {
                let bases = draft.bases.into_iter().zip(laid.offsets).collect();
                (laid.body, Class { bases, data_size: laid.data_size, ..class })
            }
            Err(flaw) if !keyword.at.in_header() => return Err(flaw),
            Err(flaw) => {
                let bases =
                    draft.bases.into_iter().take(usize::from(primary.is_some())).map(|it| (it, 0)).collect();
                (
                    Body::of(Vec::new(), Extent { size: 0, align: 1 }),
                    Class { bases, flaw: Some(flaw), ..class },
                )
            }
        };
        Ok(Body { class: Some(Arc::new(class)), ..body })
    }
}

impl Draft {
    pub(super) fn tag(&self) -> Option<Name> {
        self.ty.as_record()?.tag.clone()
    }

    /// Whether `written` is virtual because it overrides a method of the first base.
    pub(super) fn inherits(&self, written: &Written, target: Target) -> bool {
        let base = self.bases.first().and_then(|base| base.class(target));
        base.is_some_and(|base| matches!(written.overridden(&base.methods, target), Ok(Some(_))))
    }

    /// Its own methods and those of its `bases`, with each virtual one in its slot.
    fn all_methods(&mut self, bases: &[Arc<Class>], target: Target) -> Result<Vec<Method>> {
        let is_hidden = |method: &Method| method.slot().is_none() && self.order.contains(&method.name);
        let mut all: Vec<_> =
            bases.iter().flat_map(|base| &base.methods).filter(|it| !is_hidden(it)).cloned().collect();
        if all.len() + self.methods.len() > MOST_METHODS {
            crate::bail!(Declaration, "a class may have at most {MOST_METHODS} methods");
        }
        let mut new = Vec::new();
        for written in std::mem::take(&mut self.methods) {
            match written.overridden(&all, target)? {
                Some(_) if written.is_destructor => {}
                Some(index) => {
                    all[index] = Method { dispatch: all[index].dispatch.clone(), ..written.method }
                }
                None if written.is_virtual => new.push(written),
                None if written.is_destructor => {}
                None => all.push(Method { ty: written.exported_type(), ..written.method }),
            }
        }
        if target.has_microsoft_classes() {
            // Overloads lie together, where their name first appears, and the last comes first.
            new.reverse();
            new.sort_by_key(|written| self.order.iter().position(|name| *name == written.method.name));
        }
        let mut slot = bases.first().map_or(0, |base| base.slots());
        for written in new {
            let added = match written.is_destructor {
                true => Method::destructors(target, &self.ty, slot),
                false => vec![Method { dispatch: Dispatch::Virtual(slot), ..written.method }],
            };
            slot += added.len() as u32;
            all.extend(added);
        }
        Ok(all)
    }
}
