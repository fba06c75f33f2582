//! What Windows' headers declare in ways of their own: `GUID` constants, and all that the stand-ins leave to the table.

use super::Parser;
use crate::Result;
use crate::c::token::{Tok, Token};
use crate::c::value::Value;
use crate::entity::Constant;
use crate::types::{Guid, Type};

/// How far after `extern const IID IID_X;` MIDL states the value, in bytes.
const MIDL_DISTANCE: usize = 400;

impl Parser<'_> {
    /// `__callbridge_win32_api ( is-unicode )`, which the stand-in for `<windows.h>` ends with.
    pub(super) fn win32_api(&mut self) -> Result<()> {
        self.bump();
        let is_unicode = self.parenthesized(Self::integer)? != 0;
        self.input.unit.add_win32_api(is_unicode);
        Ok(())
    }

    /// `( "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx" )`, after `uuid`.
    pub(super) fn uuid(&mut self) -> Option<Guid> {
        let start = self.cursor;
        let text = self.parenthesized(|parser| parser.constant(Self::conditional));
        self.cursor = start;
        let Ok(Value::Bytes(text)) = text else { return None };
        Guid::parse(str::from_utf8(&text).ok()?)
    }

    /// The value of the `GUID` that is being declared as `name`, if the text states one. It reads any initializer.
    pub(super) fn guid_constant(&mut self, name: Token, ty: &Type) -> Option<Constant> {
        if !ty.is_const() || !ty.is_guid() {
            return None;
        }
        let start = self.cursor;
        let guid = if self.eat(Tok::Assign) { self.guid_initializer() } else { self.stated_by_midl(name) };
        if guid.is_none() {
            self.cursor = start;
        }
        Some(Constant::Record(guid?.0.into(), ty.clone()))
    }

    /// Eleven numbers, in any braces.
    fn guid_initializer(&mut self) -> Option<Guid> {
        let (mut number, mut depth) = (0_u128, 0_usize);
        for bits in [32, 16, 16, 8, 8, 8, 8, 8, 8, 8, 8] {
            while self.eat(Tok::OpenBrace) {
                depth += 1;
            }
            number = number << bits | (self.integer().ok()?.cast_unsigned() & ((1 << bits) - 1));
            self.eat(Tok::Comma);
        }
        for _ in 0..depth {
            self.expect(Tok::CloseBrace).ok()?;
        }
        Some(Guid::from_number(number))
    }

    /// MIDL writes an identifier's value only for C++, as `MIDL_INTERFACE("...") IName` or `DECLSPEC_UUID("...") Name`.
    fn stated_by_midl(&self, name: Token) -> Option<Guid> {
        let (_, subject) = self.spelling(name).split_once('_')?;
        let text = self.input.unit.files.get(name.at.file).text.get(name.at.offset as usize..)?;
        let text = &text[..text.floor_char_boundary(MIDL_DISTANCE)];
        let (guid, rest) = text.split_once("(\"")?.1.split_once("\")")?;
        let declared = rest.trim_start().split(|it: char| !it.is_alphanumeric() && it != '_').next()?;
        Guid::parse(guid).filter(|_| declared == subject)
    }
}
