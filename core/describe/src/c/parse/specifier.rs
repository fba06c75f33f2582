//! The first half of a declaration: its storage class and base type.

use super::attribute::{Attributes, Naming};
use super::{Parser, Splice, TYPE_LEVEL};
use crate::c::keyword::{Basic, Keyword};
use crate::c::token::{Tok, Token};
use crate::entity::Entity;
use crate::suggest::did_you_mean;
use crate::types::{Float, Int, Kind, RecordKind, Type};
use crate::{Error, Result};

/// A storage class other than `extern`, which is the default.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Typedef,
    Static,
}

/// What the declarators of one declaration share.
pub struct Specifiers {
    pub ty: Type,
    pub storage: Option<Storage>,
    pub attributes: Attributes,
}

/// The words of an arithmetic type, which come in any order.
#[derive(Default)]
struct TypeWords {
    noun: Option<Basic>,
    signed: Option<bool>,
    shorts: u32,
    longs: u32,
    complex: bool,
    any: bool,
    contradictory: bool,
}

impl TypeWords {
    fn add(&mut self, word: Basic) {
        self.any = true;
        match (word, self.noun) {
            (Basic::Short, _) => self.shorts += 1,
            (Basic::Long, _) => self.longs += 1,
            (Basic::Int64, _) => self.longs += 2,
            (Basic::Complex, _) => self.complex = true,
            (Basic::Signed | Basic::Unsigned, _) => {
                self.contradictory |= self.signed.replace(word == Basic::Signed).is_some();
            }
            (_, None) => self.noun = Some(word),
            (_, Some(_)) => self.contradictory = true,
        }
    }

    fn kind(&self) -> Option<Kind> {
        let int = |signed, unsigned| Kind::Int(if self.signed == Some(false) { unsigned } else { signed });
        let real = match (self.noun, self.shorts, self.longs, self.signed) {
            _ if self.contradictory => return None,
            (None, 0, 0, None) => Kind::Float(Float::Double),
            (Some(Basic::Void), 0, 0, None) => Kind::Void,
            (Some(Basic::Bool), 0, 0, None) => Kind::Bool,
            (Some(Basic::Float(float)), 0, 0, None) => Kind::Float(float),
            (Some(Basic::Float(Float::Double)), 0, 1, None) => Kind::Float(Float::LongDouble),
            (Some(Basic::Char), 0, 0, None) => Kind::Int(Int::Char),
            (Some(Basic::Char), 0, 0, _) => int(Int::SChar, Int::UChar),
            (Some(Basic::Int128), 0, 0, _) => int(Int::Int128, Int::UInt128),
            (None | Some(Basic::Int), 1, 0, _) => int(Int::Short, Int::UShort),
            (None | Some(Basic::Int), 0, 0, _) => int(Int::Int, Int::UInt),
            (None | Some(Basic::Int), 0, 1, _) => int(Int::Long, Int::ULong),
            (None | Some(Basic::Int), 0, 2, _) => int(Int::LongLong, Int::ULongLong),
            _ => return None,
        };
        match (real, self.complex) {
            (Kind::Float(float), true) => Some(Kind::Complex(float)),
            (real, complex) => (!complex).then_some(real),
        }
    }
}

impl Parser<'_> {
    /// `specifiers = (storage-class | modifier | type-specifier)+`
    pub(super) fn specifiers(&mut self, naming: Naming) -> Result<Specifiers> {
        let (first, start) = (self.current(), self.cursor);
        let mut attributes = Attributes::default();
        let (mut storage, mut named, mut words, mut atomic) = (None, None, TypeWords::default(), false);
        loop {
            self.modifiers(&mut attributes, naming)?;
            let has_type = words.any || named.is_some();
            match self.peek() {
                Tok::Keyword(Keyword::Basic(word)) if named.is_none() => words.add(word),
                Tok::Keyword(Keyword::Typedef) => storage = Some(Storage::Typedef),
                Tok::Keyword(Keyword::Extern) => {}
                Tok::Keyword(Keyword::Static) => storage = Some(Storage::Static),
                Tok::Keyword(Keyword::Constexpr) => {
                    (storage, attributes.is_const) = (Some(Storage::Static), true)
                }
                Tok::Keyword(Keyword::ThreadLocal) => attributes.thread_local = true,
                Tok::Keyword(Keyword::Atomic) if self.ahead(1).kind != Tok::OpenParen => atomic = true,
                Tok::String
                    if self.cursor > start
                        && self.tokens[self.cursor - 1].kind == Tok::Keyword(Keyword::Extern) =>
                {
                    self.saw_cxx(first)
                }
                _ if has_type => break,
                _ if self.cursor > start && self.at_implicit_int() => {
                    words.add(Basic::Int);
                    break;
                }
                _ => {
                    named = Some(self.named_type(&mut attributes)?);
                    continue;
                }
            }
            self.bump();
        }
        let Some(ty) = named.or_else(|| words.kind().map(Type::new)) else {
            bail_at!(self, first, "these words do not make a type");
        };
        let ty = if atomic { self.atomic(ty) } else { ty };
        let ty = if std::mem::take(&mut attributes.is_const) { ty.constant() } else { ty };
        Ok(Specifiers { ty, storage, attributes })
    }

    /// Whether an old header leaves out `int` here, as in `extern count();`.
    fn at_implicit_int(&mut self) -> bool {
        let token = self.current();
        let is_name = token.kind == Tok::Identifier
            && matches!(self.ahead(1).kind, Tok::OpenParen | Tok::Semicolon)
            && self.ahead(2).kind != Tok::Star;
        let after_storage =
            matches!(self.tokens[self.cursor - 1].kind, Tok::Keyword(Keyword::Extern | Keyword::Static));
        token.at.in_header() && after_storage && is_name && !self.starts_type(0)
    }

    /// `record | enumeration | typeof ( ... ) | _Atomic ( type-name ) | typedef-name`
    pub(super) fn named_type(&mut self, attributes: &mut Attributes) -> Result<Type> {
        let token = self.current();
        match token.kind {
            Tok::Keyword(Keyword::Struct) => self.record(RecordKind::Struct, attributes),
            Tok::Keyword(Keyword::Union) => self.record(RecordKind::Union, attributes),
            Tok::Keyword(Keyword::Enum) => self.enumeration(),
            Tok::Keyword(Keyword::Typeof) => {
                self.bump();
                self.parenthesized(Self::type_of)
            }
            Tok::Keyword(Keyword::Atomic) => {
                self.bump();
                self.parenthesized(Self::type_name).map(|ty| self.atomic(ty))
            }
            Tok::Identifier if self.at_class(0) => self.record(RecordKind::Struct, attributes),
            _ => {
                let token = self.scoped_name()?;
                let ty = self.typedef_name(token)?.ok_or_else(|| self.not_a_type(token))?;
                self.bump();
                Ok(ty)
            }
        }
    }

    fn type_of(&mut self) -> Result<Type> {
        if self.starts_type(0) {
            return self.type_name();
        }
        let token = self.current();
        let expr = self.nested(TYPE_LEVEL, Self::expression)?;
        let ty = self.type_of_expr(token, &expr)?;
        // The type gets a name, because `typeof` nested in itself would print at exponential length.
        let needs_name = token.kind == Tok::Identifier && ty.depth() > 1 && ty.alias().is_none();
        Ok(if needs_name { ty.aliased(format!("typeof({})", self.spelling(token)).into()) } else { ty })
    }

    /// An atomic type is aligned to its size, where an instruction can load it whole.
    fn atomic(&self, ty: Type) -> Type {
        match ty.extent(self.arithmetic.target) {
            Ok(extent) if matches!(extent.size, 2 | 4 | 8 | 16) && extent.align < extent.size => {
                ty.aligned(extent.size as u32)
            }
            _ => ty,
        }
    }

    fn typedef_name(&mut self, token: Token) -> Result<Option<Type>> {
        match token.kind {
            Tok::Identifier => {}
            Tok::Placeholder(index) if let Splice::Type(ty) = &self.splices[usize::from(index)] => {
                return Ok(Some(ty.clone()));
            }
            _ => return Ok(None),
        }
        let meaning = self.meaning(token);
        let may_be_text = !token.at.in_header() && meaning.ordinary.is_none();
        Ok(match self.spelling(token) {
            "str" if may_be_text => Some(Type::text(Int::Char)),
            "wstr" if may_be_text => Some(Type::text(Int::WChar)),
            _ => match self.input.unit.entity(token.symbol)? {
                Some(Entity::Type(ty)) => Some(ty),
                _ => None,
            },
        })
    }

    fn not_a_type(&mut self, token: Token) -> Error {
        if token.kind != Tok::Identifier {
            return self.expected("a type");
        }
        let (names, name) = (&self.input.unit.names, self.spelling(token));
        if names.meaning(token.symbol).ordinary.is_some() {
            return self.error(token, format_args!("'{name}' is not a type"));
        }
        if token.at.in_header() {
            let fix = "declare it first, or give it a meaning in defines";
            let note = match self.input.unit.files.any_stands_in() {
                true => " (system headers are missing, and their stand-ins lack it: see include_dirs)",
                false => "",
            };
            return self.error(token, format_args!("unknown type '{name}': {fix}{note}"));
        }
        let typedefs = names.iter().filter_map(|(name, meaning)| {
            matches!(meaning.ordinary.as_ref()?.item, Ok(Entity::Type(_))).then_some(&**name)
        });
        let basic = "void bool char short int long float double unsigned const struct size_t".split(' ');
        let hint = match did_you_mean(name, typedefs.chain(basic)) {
            hint if hint.is_empty() => ": declare it first, or include its header".into(),
            hint => hint,
        };
        self.error(token, format_args!("unknown type '{name}'{hint}"))
    }

    /// Whether the token at `distance` begins a type name.
    pub(super) fn starts_type(&mut self, distance: usize) -> bool {
        use Keyword::*;
        let token = self.ahead(distance);
        match token.kind {
            Tok::Keyword(Sizeof | Alignof | PreferredAlignof | Offsetof | Asm | StaticAssert) => false,
            Tok::Keyword(Ignored) => self.spelling(token) != "__extension__",
            Tok::Keyword(_) => true,
            Tok::Identifier if self.at_class(distance) => true,
            Tok::Identifier if self.ahead(distance + 1).kind == Tok::ColonColon => {
                let start = self.cursor;
                self.cursor += distance;
                let ty = self.scoped_name().and_then(|name| self.typedef_name(name));
                self.cursor = start;
                !matches!(ty, Ok(None))
            }
            _ => match self.typedef_name(token) {
                Ok(ty) => ty.is_some(),
                // A name that cannot be used is taken for a type, unless it is being called.
                Err(_) => self.ahead(distance + 1).kind != Tok::OpenParen,
            },
        }
    }

    /// Applies `mode` and `vector_size`, which change the base type of a declaration.
    pub(super) fn resized(&self, mut ty: Type, attributes: &Attributes, at: Token) -> Result<Type> {
        let target = self.arithmetic.target;
        let mut lanes = None;
        if let Some(mode) = attributes.mode {
            let signed = ty.as_int().is_none_or(|int| target.is_signed(int));
            let int = |size| target.int_of_size(size, signed).map(Kind::Int);
            // `V4SF` is a vector of four of `SF`.
            let whole = self.spelling(mode).trim_matches('_');
            let name = whole
                .strip_prefix('V')
                .map_or(whole, |rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()));
            lanes = whole.get(1..whole.len() - name.len()).and_then(|digits| digits.parse::<u16>().ok());
            let kind = match name {
                "QI" | "byte" => int(1),
                "HI" => int(2),
                "SI" => int(4),
                "DI" => int(8),
                "TI" => int(16),
                "word" | "pointer" | "unwind_word" => int(target.pointer_size()),
                "SF" => Some(Kind::Float(Float::Float)),
                "DF" => Some(Kind::Float(Float::Double)),
                "TF" => Some(Kind::Float(Float::Float128)),
                "TC" => Some(Kind::Complex(Float::Float128)),
                _ => None,
            };
            ty = Type::new(kind.ok_or_else(|| self.unsupported(mode))?);
        }
        let by_mode = lanes.and_then(|lanes| Some(u64::from(lanes) * ty.extent(target).ok()?.size));
        if let Some(size) = attributes.vector_size.or(by_mode) {
            let element = self.locate(at, ty.extent(target))?.size;
            if !matches!(ty.kind(), Kind::Int(_) | Kind::Float(_))
                || size < element
                || !size.is_power_of_two()
            {
                bail_at!(self, at, "there is no vector of '{ty}' with {size} bytes");
            }
            ty = self.vector_of(ty, size / element, size);
        }
        Ok(ty)
    }
}
