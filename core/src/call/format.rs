//! printf and scanf formats: the type of each argument that one asks for.

use smallvec::SmallVec;

use crate::shape::{Namespace, Shape};
use crate::target::Os;
use crate::types::{Float, Format, FormatKind, Int, Signature};
use crate::{Result, bail, error};

/// The highest `%N$` that is accepted.
const MOST_POSITIONS: usize = 4096;

/// What one conversion takes.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub shape: &'a Shape,
    /// Whether NULL would crash.
    pub non_null: bool,
    /// How many characters scanf may store.
    pub room: Option<usize>,
}

pub(super) type WantedList<'a> = SmallVec<[Option<Wanted<'a>>; 8]>;

/// The format of the C library's function called `name`, whose last fixed parameter it is.
pub(super) fn by_name(name: &str, signature: &Signature) -> Option<Format> {
    let name = name.trim_start_matches('_');
    let name =
        ["isoc99_", "isoc23_", "mingw_"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    let kind = match name.strip_suffix("_chk").unwrap_or(name) {
        "printf" | "fprintf" | "sprintf" | "snprintf" | "dprintf" | "asprintf" | "syslog" | "scprintf"
        | "wprintf" | "fwprintf" | "swprintf" | "snwprintf" | "printf_s" | "fprintf_s" | "sprintf_s"
        | "snprintf_s" | "swprintf_s" | "wsprintfA" | "wsprintfW" => FormatKind::Printf,
        "scanf" | "fscanf" | "sscanf" | "wscanf" | "fwscanf" | "swscanf" => FormatKind::Scanf,
        _ => return None,
    };
    let param = signature.params.len().checked_sub(1).filter(|_| signature.variadic)?;
    signature.params[param].ty.pointee()?.as_int().map(|_| Format { kind, param })
}

/// The length modifier of a conversion.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Length {
    Char,
    Short,
    Plain,
    Long,
    LongLong,
    Pointer,
    LongDouble,
}

/// Reads one format.
pub(super) struct Reader<'a, 'f> {
    namespace: &'a Namespace,
    rest: &'f [u8],
    is_wide: bool,
    wanted: &'f mut WantedList<'a>,
    next: usize,
}

impl<'a, 'f> Reader<'a, 'f> {
    /// Lists in `wanted` what `format` takes. `is_wide` says that C gets it as wide characters.
    pub fn read(
        namespace: &'a Namespace,
        kind: FormatKind,
        format: &'f [u8],
        is_wide: bool,
        wanted: &'f mut WantedList<'a>,
    ) -> Result<()> {
        let mut reader = Self { namespace, rest: format, is_wide, wanted, next: 0 };
        while let Some(percent) = reader.rest.iter().position(|&byte| byte == b'%' || byte == 0) {
            if reader.rest[percent] == 0 {
                break;
            }
            reader.rest = &reader.rest[percent + 1..];
            match kind {
                FormatKind::Printf => reader.print_conversion()?,
                FormatKind::Scanf => reader.scan_conversion()?,
            }
        }
        Ok(())
    }

    fn print_conversion(&mut self) -> Result<()> {
        let namespace = self.namespace;
        let position = self.position();
        while self.eat_any(b"-+ #0'") {}
        self.print_width()?;
        if self.eat(b".") {
            self.print_width()?;
        }
        let (length, conversion) = (self.length(), self.conversion()?);
        let shape = match conversion {
            b'%' | b'm' => return Ok(()),
            // Promoted, and printf narrows them again.
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'b'
                if matches!(length, Length::Char | Length::Short) =>
            {
                namespace.int(Int::Int)
            }
            b'c' | b'C' => namespace.int(Int::Int),
            b'p' => namespace.void().const_pointer(),
            b's' | b'S' => self.character(length, conversion).const_pointer(),
            b'n' => self.number(length, conversion, Float::Double)?.pointer(),
            _ => self.number(length, conversion, Float::Double)?,
        };
        self.take(position, Wanted { shape, non_null: matches!(conversion, b's' | b'S' | b'n'), room: None })
    }

    fn print_width(&mut self) -> Result<()> {
        if !self.eat(b"*") {
            self.digits();
            return Ok(());
        }
        let position = self.position();
        self.take(position, Wanted { shape: self.namespace.int(Int::Int), non_null: false, room: None })
    }

    fn scan_conversion(&mut self) -> Result<()> {
        let position = self.position();
        let (skipped, width, allocates) = (self.eat(b"*"), self.digits(), self.eat(b"m"));
        let (length, conversion) = (self.length(), self.conversion()?);
        if conversion == b'[' {
            // A `]` that comes first belongs to the set.
            _ = (self.eat(b"^"), self.eat(b"]"));
            while self.conversion()? != b']' {}
        }
        let (target, room) = match conversion {
            b'%' => return Ok(()),
            b'c' | b'C' => (self.character(length, conversion), Some(width.unwrap_or(1))),
            b's' | b'S' | b'[' => {
                (self.character(length, conversion), width.map(|width| width.saturating_add(1)))
            }
            b'p' => (self.namespace.void().pointer(), None),
            _ => (self.number(length, conversion, Float::Float)?, None),
        };
        let (target, room) = if allocates { (target.pointer(), None) } else { (target, room) };
        if skipped {
            Ok(())
        } else {
            self.take(position, Wanted { shape: target.pointer(), non_null: true, room })
        }
    }

    fn number(&self, length: Length, conversion: u8, plain_float: Float) -> Result<&'a Shape> {
        let signed = match conversion {
            b'd' | b'i' | b'n' => true,
            b'o' | b'u' | b'x' | b'X' | b'b' => false,
            b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
                return Ok(self.namespace.float(match length {
                    Length::LongDouble => Float::LongDouble,
                    Length::Long => Float::Double,
                    _ => plain_float,
                }));
            }
            other => bail!(Value, "the format has an unknown conversion, '%{}'", other.escape_ascii()),
        };
        let is_long_a_pointer =
            self.namespace.target().int(Int::Long).size == self.namespace.target().pointer_size();
        let (if_signed, if_unsigned) = match length {
            Length::Char => (Int::SChar, Int::UChar),
            Length::Short => (Int::Short, Int::UShort),
            Length::Plain => (Int::Int, Int::UInt),
            Length::Long => (Int::Long, Int::ULong),
            Length::Pointer if is_long_a_pointer => (Int::Long, Int::ULong),
            Length::Pointer | Length::LongLong | Length::LongDouble => (Int::LongLong, Int::ULongLong),
        };
        Ok(self.namespace.int(if signed { if_signed } else { if_unsigned }))
    }

    fn character(&self, length: Length, conversion: u8) -> &'a Shape {
        // In Microsoft's wide functions `%s` is wide too, and `%S` is always the other kind.
        let follows_format = self.is_wide && self.namespace.target().os == Os::Windows;
        let is_wide = match length {
            Length::Long => true,
            Length::Short => false,
            _ => follows_format != conversion.is_ascii_uppercase(),
        };
        self.namespace.int(if is_wide { Int::WChar } else { Int::Char })
    }

    #[inline]
    fn length(&mut self) -> Length {
        let is_windows = self.namespace.target().os == Os::Windows;
        let (length, size) = match self.rest {
            [b'h', b'h', ..] => (Length::Char, 2),
            [b'h', ..] => (Length::Short, 1),
            [b'l', b'l', ..] => (Length::LongLong, 2),
            [b'l', ..] => (Length::Long, 1),
            [b'j' | b'q', ..] => (Length::LongLong, 1),
            [b'z' | b't', ..] => (Length::Pointer, 1),
            [b'L', ..] => (Length::LongDouble, 1),
            [b'I', b'6', b'4', ..] if is_windows => (Length::LongLong, 3),
            [b'I', b'3', b'2', ..] if is_windows => (Length::Plain, 3),
            [b'I', ..] if is_windows => (Length::Pointer, 1),
            [b'w', ..] if is_windows => (Length::Long, 1),
            _ => (Length::Plain, 0),
        };
        self.rest = &self.rest[size..];
        length
    }

    #[inline]
    fn conversion(&mut self) -> Result<u8> {
        self.rest
            .split_off_first()
            .copied()
            .ok_or_else(|| error!(Value, "the format ends inside a conversion"))
    }

    /// The `N` of `N$`.
    #[inline]
    fn position(&mut self) -> Option<usize> {
        let before = self.rest;
        let position = self.digits().filter(|_| self.eat(b"$"));
        self.rest = if position.is_some() { self.rest } else { before };
        position
    }

    #[inline]
    fn digits(&mut self) -> Option<usize> {
        let mut number = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest {
            number =
                Some(number.unwrap_or(0_usize).saturating_mul(10).saturating_add(usize::from(digit - b'0')));
            self.rest = rest;
        }
        number
    }

    #[inline]
    fn eat(&mut self, &[wanted]: &[u8; 1]) -> bool {
        self.eat_any(&[wanted])
    }

    #[inline]
    fn eat_any<const N: usize>(&mut self, set: &[u8; N]) -> bool {
        let found = self.rest.first().is_some_and(|byte| set.iter().any(|member| member == byte));
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    #[inline]
    fn take(&mut self, position: Option<usize>, wanted: Wanted<'a>) -> Result<()> {
        self.next += 1;
        let index = match position {
            Some(position @ 1..=MOST_POSITIONS) => position - 1,
            Some(position) => bail!(Value, "the format asks for argument {position}$"),
            None => self.next - 1,
        };
        while self.wanted.len() <= index {
            self.wanted.push(None);
        }
        match self.wanted[index].replace(wanted) {
            Some(earlier)
                if earlier.shape.form != wanted.shape.form
                    && earlier.shape.size()? != wanted.shape.size()? =>
            {
                bail!(
                    Value,
                    "the format uses argument {}$ as both '{}' and '{}'",
                    index + 1,
                    earlier.shape,
                    wanted.shape
                )
            }
            _ => Ok(()),
        }
    }
}
