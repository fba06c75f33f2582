//! Qualifiers, conventions and attributes: all that may stand around a type without being one.

use super::Parser;
use super::bound::AccessAttribute;
use crate::Result;
use crate::c::annotation::{Promise, is_annotation};
use crate::c::keyword::{self, Keyword};
use crate::c::token::{Tok, Token};
use crate::target::{Arch, Os, Toolchain};
use crate::types::{Convention, Format, FormatKind, Guid};

/// What the modifiers in one place ask for.
#[derive(Clone, Default)]
pub struct Attributes {
    pub is_const: bool,
    pub convention: Option<Convention>,
    /// From `aligned` or `_Alignas`.
    pub align: Option<u64>,
    /// From `__declspec(align)`, which belongs to a record defined after it.
    pub declspec_align: Option<u64>,
    pub packed: bool,
    pub ms_struct: Option<bool>,
    pub transparent_union: bool,
    pub thread_local: bool,
    /// Whether a function is a method by Microsoft's rules.
    pub is_method: bool,
    pub uuid: Option<Guid>,
    pub vector_size: Option<u64>,
    /// The operand of `mode`.
    pub mode: Option<Token>,
    pub format: Option<Format>,
    /// A bit for each parameter that `nonnull` names.
    pub non_null: u64,
    pub sentinel: Option<usize>,
    pub accesses: Vec<AccessAttribute>,
    /// A SAL annotation that states a length, and the index of that length's first token.
    pub annotation: Option<(Promise, usize)>,
}

impl Attributes {
    /// The largest alignment that is asked for.
    pub fn alignment(&self) -> Option<u64> {
        self.align.max(self.declspec_align)
    }
}

/// What may follow the modifiers. It decides whether a word like `stdcall` is one, or a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    /// A name must follow.
    Required,
    /// A name may follow.
    Optional,
    /// The name has been read, so none can follow.
    Past,
}

/// What `__has_attribute` says: the attributes that we obey, and the common ones that do no harm.
pub fn is_known_attribute(name: &str) -> bool {
    const KNOWN: &str = "aligned packed mode vector_size format nonnull transparent_union ms_struct gcc_struct \
        access alias alloc_align alloc_size always_inline artificial assume_aligned cleanup cold const \
        constructor deprecated destructor error fallthrough flatten format_arg gnu_inline hot leaf malloc \
        may_alias maybe_unused nodiscard noinline nonstring noreturn nothrow pure returns_nonnull \
        returns_twice section sentinel unavailable unused used visibility warn_unused_result warning weak";
    let name = name.trim_matches('_');
    keyword::convention_named(name).is_some() || KNOWN.split(' ').any(|known| known == name)
}

impl Parser<'_> {
    /// `modifier*`
    pub(super) fn modifiers(&mut self, attributes: &mut Attributes, naming: Naming) -> Result<()> {
        while self.modifier(attributes, naming)? {}
        Ok(())
    }

    /// `modifier = qualifier | convention | attribute | alignas | annotation`
    pub(super) fn modifier(&mut self, attributes: &mut Attributes, naming: Naming) -> Result<bool> {
        let token = self.current();
        match token.kind {
            Tok::Keyword(Keyword::Attribute | Keyword::Declspec | Keyword::Alignas) | Tok::OpenBracket => {
                return self.attribute_specifier(attributes);
            }
            Tok::Keyword(_) | Tok::Identifier => {}
            _ => return Ok(false),
        }
        match self.modifier_word(0, naming) {
            Some(Keyword::Const) => attributes.is_const = true,
            Some(Keyword::Convention(convention)) => attributes.convention = Some(convention),
            Some(Keyword::Register) if !token.at.in_header() => {
                attributes.convention = Some(Convention::Register)
            }
            Some(Keyword::PointerSize(size)) if u64::from(size) == self.arithmetic.target.pointer_size() => {}
            Some(Keyword::Unsupported | Keyword::PointerSize(_)) => return Err(self.unsupported(token)),
            Some(Keyword::Ignored | Keyword::Register) => {}
            _ => return Ok(false),
        }
        self.bump();
        if token.kind == Tok::Identifier
            && is_annotation(self.spelling(token))
            && self.peek() == Tok::OpenParen
        {
            let stated = Promise::of(self.spelling(token)).map(|promise| (promise, self.cursor + 1));
            attributes.annotation = stated.or(attributes.annotation);
            self.skip_balanced()?;
        }
        Ok(true)
    }

    /// The keyword that the token at `distance` is, or acts as in its place.
    pub(super) fn modifier_word(&mut self, distance: usize, naming: Naming) -> Option<Keyword> {
        let token = self.ahead(distance);
        match token.kind {
            Tok::Keyword(keyword) => return Some(keyword),
            Tok::Identifier if self.meaning(token).ordinary.is_none() => {}
            _ => return None,
        }
        let word = self.spelling(token);
        let bare = keyword::convention_named(word);
        let keyword = bare.map(Keyword::Convention).or_else(|| Keyword::of_win32_macro(word));
        let may_be_function = bare.is_some() || keyword == Some(Keyword::Ignored);
        let keyword = keyword.or_else(|| is_annotation(word).then_some(Keyword::Ignored))?;
        let is_modifier = match self.ahead(distance + 1).kind {
            _ if naming == Naming::Past => true,
            // `int pascal(int row);` declares a function of that name.
            Tok::OpenParen if may_be_function && naming == Naming::Required => {
                self.ahead(distance + 2).kind == Tok::Star
            }
            next => matches!(
                next,
                Tok::Identifier | Tok::Keyword(_) | Tok::Placeholder(_) | Tok::Star | Tok::OpenParen
            ),
        };
        is_modifier.then_some(keyword)
    }

    /// `attribute-specifier*`
    pub(super) fn attribute_specifiers(&mut self, attributes: &mut Attributes) -> Result<()> {
        while self.attribute_specifier(attributes)? {}
        Ok(())
    }

    /// `__attribute__ (( list )) | __declspec ( list ) | [[ list ]] | _Alignas ( type-or-constant )`
    fn attribute_specifier(&mut self, attributes: &mut Attributes) -> Result<bool> {
        let (opening, closing): (&[Tok], &[Tok]) = match self.peek() {
            Tok::Keyword(Keyword::Attribute) => (&[Tok::OpenParen; 2], &[Tok::CloseParen; 2]),
            Tok::Keyword(Keyword::Declspec) => (&[Tok::OpenParen], &[Tok::CloseParen]),
            Tok::OpenBracket if self.at_standard_attribute() => {
                (&[Tok::OpenBracket], &[Tok::CloseBracket; 2])
            }
            Tok::Keyword(Keyword::Alignas) => {
                self.bump();
                let align = self.parenthesized(Self::alignment)?;
                attributes.align = attributes.align.max(Some(align).filter(|&align| align > 0));
                return Ok(true);
            }
            _ => return Ok(false),
        };
        self.bump();
        opening.iter().try_for_each(|&bracket| self.expect(bracket))?;
        while !self.peek().closes() {
            if !self.eat(Tok::Comma) {
                self.attribute(attributes)?;
            }
        }
        closing.iter().try_for_each(|&bracket| self.expect(bracket))?;
        Ok(true)
    }

    pub(super) fn at_standard_attribute(&mut self) -> bool {
        self.peek() == Tok::OpenBracket && self.ahead(1).kind == Tok::OpenBracket
    }

    fn alignment(&mut self) -> Result<u64> {
        let token = self.current();
        if !self.starts_type(0) {
            return self.count();
        }
        let extent = self.type_name()?.extent(self.arithmetic.target);
        Ok(self.locate(token, extent)?.align)
    }

    /// `attribute = [ vendor :: ] name [ ( arguments ) ]`
    fn attribute(&mut self, attributes: &mut Attributes) -> Result<()> {
        if !matches!(self.peek(), Tok::Identifier | Tok::Keyword(_)) {
            return Err(self.expected("an attribute"));
        }
        let first = self.bump();
        let token = if self.eat(Tok::ColonColon) { self.bump() } else { first };
        let target = self.arithmetic.target;
        let has_arguments = self.peek() == Tok::OpenParen;
        match self.name(token).trim_matches('_') {
            "aligned" if !has_arguments => {
                attributes.align = Some(if target.arch == Arch::Arm { 8 } else { 16 })
            }
            "aligned" => attributes.align = attributes.align.max(Some(self.parenthesized(Self::count)?)),
            "align" if (target.os, target.toolchain) != (Os::Windows, Toolchain::Gnu) => {
                attributes.declspec_align = Some(self.parenthesized(Self::count)?);
            }
            "packed" => attributes.packed = true,
            "ms_struct" => attributes.ms_struct = Some(true),
            "gcc_struct" => attributes.ms_struct = Some(false),
            "transparent_union" => attributes.transparent_union = true,
            "ms_method" => attributes.is_method = true,
            "uuid" if has_arguments => attributes.uuid = self.uuid(),
            "thread" => attributes.thread_local = true,
            "vector_size" => attributes.vector_size = Some(self.parenthesized(Self::count)?),
            "mode" => attributes.mode = Some(self.parenthesized(Self::identifier)?),
            "format" => attributes.format = self.parenthesized(Self::format_arguments)?,
            "nonnull" if has_arguments => attributes.non_null |= self.parenthesized(Self::parameter_set)?,
            "nonnull" => attributes.non_null = u64::MAX,
            "access" if has_arguments => {
                attributes.accesses.extend(self.parenthesized(Self::access_arguments)?)
            }
            "sentinel" if has_arguments => {
                attributes.sentinel = Some(self.parenthesized(Self::count)? as usize)
            }
            "sentinel" => attributes.sentinel = Some(0),
            "regparm" if target.arch == Arch::X86 && self.parenthesized(Self::count)? > 0 => {
                return Err(self.unsupported(token));
            }
            "vectorcall"
            | "regcall"
            | "sseregparm"
            | "swiftcall"
            | "pcs"
            | "scalar_storage_order"
            | "ext_vector_type"
            | "neon_vector_type" => return Err(self.unsupported(token)),
            word => attributes.convention = keyword::convention_named(word).or(attributes.convention),
        }
        if self.peek() == Tok::OpenParen { self.skip_balanced() } else { Ok(()) }
    }

    /// `family , format-index , first-argument-index`
    fn format_arguments(&mut self) -> Result<Option<Format>> {
        let family = self.bump();
        let kind = match self.spelling(family).trim_matches('_').rsplit('_').next() {
            Some("printf" | "wprintf" | "syslog") => Some(FormatKind::Printf),
            Some("scanf" | "wscanf") => Some(FormatKind::Scanf),
            _ => None,
        };
        self.expect(Tok::Comma)?;
        let param = (self.count()? as usize).checked_sub(1);
        self.expect(Tok::Comma)?;
        self.count()?;
        Ok(kind.zip(param).map(|(kind, param)| Format { kind, param }))
    }

    /// `index , ...`, counted from 1. None at all means every parameter.
    fn parameter_set(&mut self) -> Result<u64> {
        let mut set = if self.peek() == Tok::CloseParen { u64::MAX } else { 0 };
        while self.peek() != Tok::CloseParen {
            set |= 1u64.unbounded_shl((self.count()? as u32).wrapping_sub(1));
            self.eat(Tok::Comma);
        }
        Ok(set)
    }
}
