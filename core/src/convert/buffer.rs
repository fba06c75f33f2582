//! The item formats of buffers (PEP 3118): checking a script's against a C type, and writing ours.

use std::ffi::{CStr, CString, c_int, c_long};
use std::fmt::Write;

use crate::host::{Buffer, Item};
use crate::shape::{Form, Member, Shape};
use crate::types::MAX_DEPTH;
use crate::{Result, bail};

/// What kind of number a scalar is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Category {
    /// A byte or a character, of either sign.
    Character,
    Signed,
    Unsigned,
    Bool,
    Float,
    Complex,
}

/// Scalars of one kind that follow each other.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Run {
    offset: usize,
    category: Category,
    size: usize,
    count: usize,
}

#[inline]
pub(crate) fn check_contiguous(buffer: &Buffer<'_>) -> Result<()> {
    if !buffer.contiguous {
        bail!(
            Value,
            "the buffer is not contiguous in C's order (it is strided or column-major); for column-major code, such as \
             Fortran's, pass the .T of an array in Fortran's order, and for row-major code a contiguous copy"
        );
    }
    Ok(())
}

/// Checks that `buffer` holds values of type `element`, one after the other.
#[inline]
pub(crate) fn check_buffer(buffer: &Buffer<'_>, element: &Shape) -> Result<()> {
    check_contiguous(buffer).and_then(|()| check_item(buffer.item, element))
}

/// Checks that memory made of `given` items holds values of type `element`.
#[inline]
pub(crate) fn check_item(given: Item<'_>, element: &Shape) -> Result<()> {
    let is_same_scalar = match given.format {
        &[code] => native_scalar(code).is_some_and(|scalar| Some(scalar) == scalar_of(element)),
        _ => false,
    };
    if element.form == Form::Void || is_same_scalar {
        Ok(())
    } else if element.is_raw() {
        check_bytes(given, element)
    } else {
        check_format(given, element)
    }
}

/// Bytes may be read from strings and records, but numbers would be taken apart in silence.
#[inline]
fn check_bytes(given: Item<'_>, element: &Shape) -> Result<()> {
    if given.size <= 1
        || matches!(given.format.last(), None | Some(b's' | b'}' | b'x'))
        || element.policy().loose_pointers
    {
        return Ok(());
    }
    bail!(
        Type,
        "expected a buffer of bytes, got one of {}-byte items '{}'; convert its numbers, or pass memoryview(x).cast(\"B\") for its raw bytes",
        given.size,
        given.format.escape_ascii()
    )
}

#[inline(never)]
fn check_format(given: Item<'_>, element: &Shape) -> Result<()> {
    let mut item = element;
    while item.form == Form::Array {
        item = item.inner();
    }
    if given.format.is_empty() {
        return match (given.size, item.size()) {
            (size, Ok(wanted)) if size != 0 && size != wanted => {
                bail!(Type, "expected '{item}', which has {wanted} bytes, got an item of {size}")
            }
            _ => given.record.map_or(Ok(()), |record| super::likeness::check_likeness(record, item)),
        };
    }
    let mut reader = Reader { rest: given.format, mode: b'@', swapped: false };
    let (found, mut wanted) = (reader.record(0).map(|(runs, _)| runs), Vec::new());
    if reader.swapped {
        bail!(
            Type,
            "the buffer's byte order is big-endian ('{}'), not this machine's",
            given.format.escape_ascii()
        );
    }
    list_runs(item, 0, &mut wanted)?;
    // FFTW and others spell a complex number as a pair.
    if let Some(&[Run { category: Category::Complex, size, count: 1, .. }]) = found.as_deref()
        && item.form.is_float()
        && (element.length(), element.known_size(), 2 * item.known_size()) == (Some(2), size, given.size)
    {
        return Ok(());
    }
    let same = |(a, b): (&Run, &Run)| {
        let is_integer =
            |run: &Run| matches!(run.category, Category::Signed | Category::Unsigned | Category::Character);
        let either_sign = (a.category == Category::Character || b.category == Category::Character)
            && is_integer(a)
            && is_integer(b);
        Run { category: b.category, ..*a } == *b && (a.category == b.category || either_sign)
    };
    let matches = found
        .as_ref()
        .is_some_and(|found| found.len() == wanted.len() && found.iter().zip(&wanted).all(same));
    if !matches || given.size != item.size()? {
        let name = match found.as_deref() {
            Some(&[Run { category, size, count: 1, .. }]) if size == given.size => {
                scalar_name(category, size)
            }
            _ => format!("{}-byte items '{}'", given.size, given.format.escape_ascii()),
        };
        bail!(Type, "expected a buffer of '{}', got one of {name}", item.ty().unqualified());
    }
    Ok(())
}

fn scalar_name(category: Category, size: usize) -> String {
    let bits = 8 * size;
    match category {
        Category::Character => format!("{bits}-bit characters"),
        Category::Signed => format!("int{bits}"),
        Category::Unsigned => format!("uint{bits}"),
        Category::Bool => "bool".into(),
        Category::Float => format!("float{bits}"),
        Category::Complex => format!("complex{bits}"),
    }
}

#[inline]
fn native_scalar(code: u8) -> Option<(Category, usize)> {
    let sign = if code.is_ascii_lowercase() { Category::Signed } else { Category::Unsigned };
    Some(match code {
        b'b' | b'B' => (sign, 1),
        b'h' | b'H' => (sign, 2),
        b'i' | b'I' => (sign, size_of::<c_int>()),
        b'l' | b'L' => (sign, size_of::<c_long>()),
        b'q' | b'Q' => (sign, 8),
        b'n' | b'N' | b'P' => (sign, size_of::<usize>()),
        b'c' | b's' => (Category::Character, 1),
        b'u' => (Category::Character, crate::Target::HOST.int(crate::types::Int::WChar).size as usize),
        b'w' => (Category::Character, 4),
        b'?' => (Category::Bool, 1),
        b'e' => (Category::Float, 2),
        b'f' => (Category::Float, 4),
        b'd' => (Category::Float, 8),
        b'g' => (Category::Float, crate::Target::HOST.float(crate::types::Float::LongDouble).size as usize),
        _ => return None,
    })
}

#[inline]
fn scalar_of(shape: &Shape) -> Option<(Category, usize)> {
    let category = match shape.form {
        _ if shape.text_unit().is_some() => Category::Character,
        Form::Bool => Category::Bool,
        Form::Complex => Category::Complex,
        form if form.is_float() => Category::Float,
        form if form.is_pointer() => Category::Unsigned,
        form => {
            if form.integer()?.1 {
                Category::Signed
            } else {
                Category::Unsigned
            }
        }
    };
    Some((category, shape.size().ok()?))
}

fn push(runs: &mut Vec<Run>, mut run: Run) {
    if run.size == 1 && run.category != Category::Bool && !runs.is_empty() {
        run.category = Category::Character;
    }
    match runs.last_mut() {
        _ if run.count == 0 => {}
        Some(last)
            if (last.category == run.category
                || (last.category != Category::Bool
                    && run.size == 1
                    && run.category == Category::Character))
                && (last.size, last.offset + last.size * last.count) == (run.size, run.offset) =>
        {
            last.count += run.count;
        }
        _ => runs.push(run),
    }
}

/// The members of a record that a format can describe: not those of a union, nor bit-fields.
fn describable_members(record: &Shape) -> Result<Vec<&Member>> {
    let mut end = 0;
    let is_describable = |member: &&Member| {
        let size = member.shape().size().ok().filter(|_| member.bits.is_none() && member.offset >= end);
        size.inspect(|size| end = member.offset + size).is_some()
    };
    Ok(record.fields()?.named().iter().filter(is_describable).collect())
}

fn list_runs(shape: &Shape, offset: usize, runs: &mut Vec<Run>) -> Result<()> {
    let count = shape.length().unwrap_or(1);
    match (scalar_of(shape), scalar_of(shape.inner())) {
        (Some((category, size)), _) | (None, Some((category, size))) => {
            push(runs, Run { offset, category, size, count })
        }
        _ if shape.form == Form::Array => {
            let stride = shape.inner().size()?;
            (0..count).try_for_each(|index| list_runs(shape.inner(), offset + index * stride, runs))?;
        }
        _ => describable_members(shape)?
            .iter()
            .try_for_each(|member| list_runs(member.shape(), offset + member.offset, runs))?,
    }
    Ok(())
}

struct Reader<'a> {
    rest: &'a [u8],
    /// The last of `@=<>!^`, which sets sizes, alignment and byte order.
    mode: u8,
    swapped: bool,
}

impl Reader<'_> {
    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn number(&mut self) -> Option<usize> {
        let digits = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        str::from_utf8(self.rest.split_off(..digits)?).ok()?.parse().ok()
    }

    /// Reads items up to `}` or the end, and gives their scalars and their size.
    fn record(&mut self, depth: u32) -> Option<(Vec<Run>, usize)> {
        let (mut runs, mut offset, mut count) = (Vec::new(), 0_usize, 1_usize);
        loop {
            count = count.checked_mul(self.number().unwrap_or(1))?;
            match self.next() {
                None | Some(b'}') => return Some((runs, offset)),
                Some(mode @ (b'@' | b'=' | b'<' | b'>' | b'!' | b'^')) => self.mode = mode,
                Some(b'(' | b',' | b')' | b' ') => {}
                Some(b':') => while self.next()? != b':' {},
                Some(b'x') => offset = offset.checked_add(std::mem::replace(&mut count, 1))?,
                Some(b'T') if depth < MAX_DEPTH && self.next()? == b'{' => {
                    let (inner, size) = self.record(depth + 1)?;
                    for _ in 0..std::mem::replace(&mut count, 1) {
                        inner
                            .iter()
                            .for_each(|run| push(&mut runs, Run { offset: offset + run.offset, ..*run }));
                        offset = offset.checked_add(size)?;
                    }
                }
                Some(code) => {
                    let (category, size, align) = self.scalar(code)?;
                    offset = offset.checked_next_multiple_of(if self.mode == b'@' { align } else { 1 })?;
                    push(&mut runs, Run { offset, category, size, count });
                    offset = offset.checked_add(size.checked_mul(std::mem::replace(&mut count, 1))?)?;
                }
            }
        }
    }

    fn scalar(&mut self, code: u8) -> Option<(Category, usize, usize)> {
        let (category, size, parts) = match code {
            b'Z' => (Category::Complex, native_scalar(self.next()?)?.1, 2),
            b'l' | b'L' if !matches!(self.mode, b'@' | b'^') => (native_scalar(code)?.0, 4, 1),
            _ => native_scalar(code).map(|(category, size)| (category, size, 1))?,
        };
        self.swapped |= size > 1 && matches!(self.mode, b'>' | b'!');
        Some((category, size * parts, size))
    }
}

/// The format of one value of type `shape`. What a format cannot say is left as padding.
#[inline]
pub(crate) fn buffer_format(shape: &Shape) -> Result<&CStr> {
    if let Some(format) = shape.buffer_format.get() {
        return Ok(format);
    }
    let mut format = String::new();
    write_format(&mut format, shape, false)?;
    Ok(shape.buffer_format.get_or_init(|| CString::new(format).unwrap_or_default().into()))
}

fn write_format(out: &mut String, shape: &Shape, in_record: bool) -> Result<()> {
    let size = shape.size()?;
    if shape.form == Form::Array {
        let (mut item, mut opening) = (shape, '(');
        while let Some(length) = item.length() {
            _ = write!(out, "{opening}{length}");
            (item, opening) = (item.inner(), ',');
        }
        out.push(')');
        return write_format(out, item, in_record);
    }
    if shape.form == Form::Record {
        let mut end = 0;
        // `^` turns alignment off, since the padding is spelt out.
        out.push_str(if in_record { "T{" } else { "^T{" });
        for member in describable_members(shape)? {
            write_padding(out, member.offset - end);
            write_format(out, member.shape(), true)?;
            _ = write!(out, ":{}:", member.name);
            end = member.offset + member.shape().size()?;
        }
        write_padding(out, size - end);
        out.push('}');
        return Ok(());
    }
    let is_char = shape.ty().as_int() == Some(crate::types::Int::Char);
    let (prefix, codes, size) = match shape.form {
        Form::Bool => ("", "?", size),
        Form::Complex => ("Z", "fdg", size / 2),
        form if form.is_float() => ("", "efdg", size),
        form if !is_char && form.integer().is_some_and(|(_, signed)| signed) => ("", "bhilq", size),
        _ => ("", "BHILQ", size),
    };
    _ = match codes.bytes().find(|&code| native_scalar(code).is_some_and(|scalar| scalar.1 == size)) {
        Some(code) => write!(out, "{prefix}{}", char::from(code)),
        None => write!(out, "{}s", shape.size()?),
    };
    Ok(())
}

fn write_padding(out: &mut String, size: usize) {
    if size > 0 {
        _ = write!(out, "{size}x");
    }
}
