//! Structs, unions and classes.

use std::sync::Arc;

use super::attribute::{Attributes, Naming};
use super::cxx::Draft;
use super::declarator::Declarator;
use super::specifier::{Specifiers, Storage};
use super::{Parser, TYPE_LEVEL};
use crate::c::keyword::Keyword;
use crate::c::token::{Tok, Token};
use crate::layout::{Member, Packing};
use crate::target::{Os, Toolchain};
use crate::types::{Body, Kind, Name, Record, RecordKind, Type};
use crate::{Error, Result};

impl Parser<'_> {
    /// `record = (struct | union | class) attributes [ tag ] [ bases { member* } attributes ]`
    pub(super) fn record(&mut self, kind: RecordKind, outer: &mut Attributes) -> Result<Type> {
        let keyword = self.bump();
        let is_class = keyword.kind == Tok::Identifier;
        if is_class {
            self.saw_cxx(keyword);
        }
        let mut attributes = Attributes::default();
        self.attribute_specifiers(&mut attributes)?;
        let tag = (self.peek() == Tok::Identifier).then(|| self.scoped_name()).transpose()?;
        self.cursor += usize::from(tag.is_some());
        let defines = self.at_definition();
        let (ty, record) = match tag {
            Some(tag) => self.tagged_record(kind, tag, defines)?,
            None if defines => new_record(kind, None),
            None => return Err(self.expected("a tag or '{'")),
        };
        if !record.is_defined() && (defines || ty.provenance().is_none()) {
            record.set_provenance(self.input.unit.files.provenance(keyword.at));
        }
        if !defines {
            return Ok(ty);
        }
        attributes.declspec_align = attributes.declspec_align.max(outer.declspec_align.take());
        let (start, in_parameters) = (self.cursor, std::mem::take(&mut self.in_parameters));
        tag.inspect(|&tag| self.enter_class(tag));
        self.records_open += 1;
        let constants = self.input.unit.scoped.len();
        let draft = Draft::new(ty.clone(), is_class);
        let body =
            self.nested(TYPE_LEVEL, |parser| parser.record_body(draft, kind, &mut attributes, keyword));
        self.claim_constants(&record, constants);
        self.records_open -= 1;
        tag.inspect(|_| self.leave_class());
        self.in_parameters = in_parameters;
        match body {
            Ok(body) => self.define_record(&ty, &record, body, tag)?,
            // The record stays declared, so that functions which take a pointer to it can be called.
            Err(reason) if keyword.at.in_header() && self.fatal.is_none() => {
                self.cursor = start;
                while !matches!(self.peek(), Tok::OpenBrace | Tok::End) {
                    self.skip_balanced()?;
                }
                self.skip_balanced()?;
                if record.body().is_err() {
                    record.mark_unusable(reason);
                }
            }
            Err(reason) => return Err(reason),
        }
        if attributes.transparent_union {
            self.note_transparent(&ty);
        }
        Ok(ty)
    }

    /// Says that the record called `tag` cannot be used, for `reason`. Pointers to it can.
    pub(super) fn spoil_record(&mut self, tag: Token, reason: &Error) {
        if let Ok((_, record)) = self.tagged_record(RecordKind::Struct, tag, true)
            && !record.is_defined()
        {
            record.mark_unusable(reason.clone());
        }
    }

    pub(super) fn note_transparent(&mut self, ty: &Type) {
        let union = ty.as_record().filter(|record| record.kind == RecordKind::Union);
        self.input.unit.transparent_unions.extend(union.cloned());
    }

    /// The record with this tag. If there is none, this declares it.
    fn tagged_record(&mut self, kind: RecordKind, tag: Token, defines: bool) -> Result<(Type, Arc<Record>)> {
        let Some(ty) = self.find_tag(tag, defines)? else {
            let (ty, record) = new_record(kind, Some(self.name(tag)));
            self.bind_tag(tag, &ty);
            return Ok((ty, record));
        };
        match ty.kind() {
            Kind::Record(record) if record.kind == kind => Ok((ty.clone(), record.clone())),
            _ => Err(self.wrong_tag(tag, &ty)),
        }
    }

    fn define_record(&mut self, ty: &Type, record: &Record, body: Body, tag: Option<Token>) -> Result<()> {
        let (Some(tag), Ok(_)) = (tag, record.body()) else {
            self.input.unit.bodies.push(record.define(body));
            tag.inspect(|&tag| self.bind_tag(tag, ty));
            return Ok(());
        };
        let (again, second) = new_record(record.kind, record.tag.clone());
        let _kept = second.define(body);
        self.check_repeated_tag(tag, ty, &again)
    }

    fn record_body(
        &mut self,
        mut draft: Draft,
        kind: RecordKind,
        attributes: &mut Attributes,
        keyword: Token,
    ) -> Result<Body> {
        let target = self.arithmetic.target;
        let pack_at_start = self.input.pack;
        self.bases(&mut draft)?;
        while !self.eat(Tok::CloseBrace) {
            let start = self.cursor;
            if !self.cxx_member(&mut draft)?
                && let Err(reason) = self.member_declaration(&mut draft)
            {
                self.cursor = start;
                self.skip_member(&mut draft, reason)?;
            }
        }
        let pragma_pack = if target.toolchain == Toolchain::Msvc { pack_at_start } else { self.input.pack };
        self.attribute_specifiers(attributes)?;
        let (packed, ms_struct) = (attributes.packed, attributes.ms_struct);
        let packing = Packing { packed, align: attributes.alignment(), pragma_pack, ms_struct };
        self.finish(draft, (kind, keyword), (&packing, attributes.uuid))
    }

    /// `member-declaration = static-assertion | specifiers [ member (, member)* ] ;`
    fn member_declaration(&mut self, draft: &mut Draft) -> Result<()> {
        match self.peek() {
            Tok::Semicolon => return self.expect(Tok::Semicolon),
            Tok::Keyword(Keyword::StaticAssert) => return self.static_assertion(),
            Tok::End => return self.expect(Tok::CloseBrace),
            _ => {}
        }
        let first = self.current();
        let specifiers = self.specifiers(Naming::Required)?;
        if self.scoped_constants(&specifiers)? {
            return Ok(());
        }
        let has_storage = matches!(specifiers.storage, Some(Storage::Static | Storage::Typedef));
        let is_bare = self.peek() == Tok::Semicolon;
        // No C struct declares these, so each shows a class.
        if has_storage || (is_bare && matches!(specifiers.ty.kind(), Kind::Enum(_))) {
            self.saw_cxx(first);
        }
        if has_storage {
            return self.declarators(&specifiers);
        }
        if is_bare {
            self.anonymous_member(&specifiers, first).into_iter().for_each(|member| draft.add(member, false));
        } else {
            self.member(&specifiers, draft)?;
            while self.eat(Tok::Comma) {
                self.member(&specifiers, draft)?;
            }
        }
        if self.peek() == Tok::CloseBrace { Ok(()) } else { self.expect(Tok::Semicolon) }
    }

    fn anonymous_member(
        &mut self,
        Specifiers { ty, attributes, .. }: &Specifiers,
        first: Token,
    ) -> Option<Member> {
        let Kind::Record(record) = ty.kind() else { return None };
        // On Windows and in LuaJIT, a record with a tag or typedef name can be an anonymous member too, but only in C.
        let counts = (record.tag.is_none() && ty.alias().is_none())
            || self.input.unit.is_luajit
            || (self.arithmetic.target.os == Os::Windows && !self.follows_cxx(first));
        let (align, packed) = (attributes.alignment(), attributes.packed);
        counts.then(|| Member { name: None, ty: ty.clone(), bit_width: None, align, packed })
    }

    /// `member = declarator | [ declarator ] : width attributes`, and perhaps a C++ default value.
    fn member(&mut self, specifiers: &Specifiers, draft: &mut Draft) -> Result<()> {
        let naming = if self.peek() == Tok::Colon { Naming::Optional } else { Naming::Required };
        let start = self.cursor;
        let Declarator { name, ty, mut attributes, .. } = self.declarator(specifiers, naming)?;
        let ty = self.member_type(ty, start);
        let bit_width = self.eat(Tok::Colon).then(|| self.count()).transpose()?;
        self.attribute_specifiers(&mut attributes)?;
        let value = self.current();
        let has_default = self.eat(Tok::Assign) || value.kind == Tok::OpenBrace;
        if has_default {
            self.saw_cxx(value);
            self.skip_item()?;
        }
        let name = name.map(|name| self.name(name));
        let member = Member { name, ty, bit_width, align: attributes.alignment(), packed: attributes.packed };
        draft.add(member, has_default);
        Ok(())
    }
}

fn new_record(kind: RecordKind, tag: Option<Name>) -> (Type, Arc<Record>) {
    let record = Record::new(kind, tag);
    (Type::new(Kind::Record(record.clone())), record)
}
