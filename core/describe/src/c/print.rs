//! Writes types as C text.

use std::fmt;

use super::annotation::Promise;
use super::keyword::{CONVENTIONS, convention_named};
use crate::types::{Access, Bound, Convention, Count, Direction, Float, Int, Kind, Param, Signature, Type};

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.declaration(""))
    }
}

impl Type {
    /// The C that declares `name` with this type, such as `double cos(double x)`. `name` may be empty.
    pub fn declaration(&self, name: &str) -> String {
        // The name is wrapped from the inside out, until only a type that needs no declarator is left.
        let (mut ty, mut declarator, mut after_pointer) = (self, name.to_owned(), false);
        let mut outermost = None;
        let base = loop {
            let enclosed = |inner: String| if after_pointer { format!("({inner})") } else { inner };
            let (wrapped, inner) = match ty.kind() {
                _ if let Some(alias) = ty.alias() => break alias.to_string(),
                Kind::Pointer(to) if ty.is_const() => (format!("*{}", join("const", &declarator)), to),
                Kind::Pointer(to) => (format!("*{declarator}"), to),
                Kind::Array(of, Some(length)) => (format!("{}[{length}]", enclosed(declarator)), of),
                Kind::Array(of, None) => (format!("{}[]", enclosed(declarator)), of),
                Kind::Function(signature) => {
                    outermost.get_or_insert(signature);
                    if signature.convention != Convention::C {
                        declarator =
                            join(&format!("__{}", convention_name(signature.convention)), &declarator);
                    }
                    (format!("{}({})", enclosed(declarator), params(signature)), &signature.result)
                }
                Kind::Void => break "void".into(),
                Kind::Bool => break "bool".into(),
                Kind::VaList => break "va_list".into(),
                Kind::Int(int) => break int_name(*int).into(),
                Kind::Float(float) => break float_name(*float).into(),
                Kind::Complex(float) => break format!("{} _Complex", float_name(*float)),
                Kind::Enum(inner) => break format!("enum {}", inner.tag.as_deref().unwrap_or("<anonymous>")),
                Kind::Record(record) => break record.to_string(),
                Kind::Vector(of, count) => {
                    break format!("{of} __attribute__((vector_size({count} * sizeof({of}))))");
                }
            };
            after_pointer = ty.pointee().is_some();
            (declarator, ty) = (wrapped, inner);
        };
        let base = if ty.is_const() { format!("const {base}") } else { base };
        let is_suffix = name.is_empty() && !declarator.starts_with(['*', '_']) && !is_enclosed(&declarator);
        let text = if is_suffix { base + &declarator } else { join(&base, &declarator) };
        let is_method = outermost.is_some_and(|signature| signature.result_follows_this);
        let text = if is_method { text + " __attribute__((ms_method))" } else { text };
        match outermost.and_then(|signature| signature.sentinel) {
            None => text,
            Some(0) => text + " __attribute__((sentinel))",
            Some(after) => format!("{text} __attribute__((sentinel({after})))"),
        }
    }
}

/// Whether an abstract declarator opens with `(*` or `(__stdcall *`, rather than with parameters.
fn is_enclosed(declarator: &str) -> bool {
    let mut words = declarator.trim_start_matches('(').split(' ');
    let is_convention = |word: &str| word.strip_prefix("__").and_then(convention_named).is_some();
    words.next().is_some_and(|word| word.starts_with('*') || is_convention(word))
}

fn join(first: &str, second: &str) -> String {
    let gap = if first.is_empty() || second.is_empty() { "" } else { " " };
    format!("{first}{gap}{second}")
}

fn params(signature: &Signature) -> String {
    let mut params: Vec<String> = signature.params.iter().map(|it| param(it, &signature.params)).collect();
    if signature.variadic {
        params.push("...".into());
    }
    if params.is_empty() { "void".into() } else { params.join(", ") }
}

/// One of the parameters `all`. Its bound is written in brackets if they say all of it, or else in SAL.
fn param(param: &Param, all: &[Param]) -> String {
    let direction = match param.direction {
        Direction::In => "",
        Direction::Out => "out ",
        Direction::InOut => "inout ",
    };
    let name = param.name.as_deref().unwrap_or("");
    let array = param.length.and_then(|length| Some(param.ty.pointee()?.array(Some(length))));
    let declaration = array.as_ref().unwrap_or(&param.ty).declaration(name);
    match param.bound.as_ref() {
        None => format!("{direction}{declaration}"),
        Some(bound) if let Some(text) = bracketed(param, bound, all) => format!("{direction}{text}"),
        Some(&Bound { ref count, in_bytes, access, may_be_null }) => {
            let promise = Promise { access, in_bytes, may_be_null };
            format!("{direction}{promise}({}) {declaration}", count_text(count, all, ""))
        }
    }
}

/// `param` as an array, if reading that gives `bound` again.
fn bracketed(param: &Param, bound: &Bound, all: &[Param]) -> Option<String> {
    let pointee = param.ty.pointee().filter(|_| param.ty.alias().is_none() && param.length.is_none())?;
    let element = Bound::element(pointee);
    if (bound.access != Access::Writes) != pointee.is_const()
        || bound.in_bytes != (*element.kind() == Kind::Void)
    {
        return None;
    }
    let dot = if bound.access == Access::ReadsText { "." } else { "" };
    let (mut rest, mut lengths) = (&bound.count, Vec::new());
    for _ in element.depth()..pointee.depth() {
        let Count::Operation('*', factors) = rest else { return None };
        lengths.push(count_text(&factors[0], all, dot));
        rest = &factors[1];
    }
    lengths.push(count_text(rest, all, dot));
    let (name, keyword) =
        (param.name.as_deref().unwrap_or(""), if bound.may_be_null { "" } else { "static " });
    let says_all = !matches!(bound.count, Count::Constant(_)) && lengths[0].starts_with(dot);
    says_all.then(|| element.declaration(&format!("{name}[{keyword}{}]", lengths.join("]["))))
}

/// `count` as C. `dot` goes before each parameter's name.
fn count_text(count: &Count, all: &[Param], dot: &str) -> String {
    let name = |index: usize| match &all[index].name {
        Some(name) => format!("{dot}{name}"),
        None => format!("{dot}_Param_({})", index + 1),
    };
    let operand = |count: &Count| match count {
        Count::Operation(..) => format!("({})", count_text(count, all, dot)),
        _ => count_text(count, all, dot),
    };
    match count {
        Count::Constant(number) => number.to_string(),
        Count::Value(index) => name(*index),
        Count::Pointee(index) => format!("*{}", name(*index)),
        Count::Operation(operator, operands) => {
            format!("{} {operator} {}", operand(&operands[0]), operand(&operands[1]))
        }
    }
}

/// A convention's name, without the underscores of its keyword.
pub fn convention_name(convention: Convention) -> &'static str {
    CONVENTIONS.into_iter().find(|named| named.1 == convention).map_or("", |named| named.0)
}

pub fn int_name(int: Int) -> &'static str {
    match int {
        Int::Char => "char",
        Int::SChar => "signed char",
        Int::UChar => "unsigned char",
        Int::Short => "short",
        Int::UShort => "unsigned short",
        Int::Int => "int",
        Int::UInt => "unsigned int",
        Int::Long => "long",
        Int::ULong => "unsigned long",
        Int::LongLong => "long long",
        Int::ULongLong => "unsigned long long",
        Int::Int128 => "__int128",
        Int::UInt128 => "unsigned __int128",
        Int::WChar => "wchar_t",
        Int::Char16 => "char16_t",
        Int::Char32 => "char32_t",
    }
}

fn float_name(float: Float) -> &'static str {
    match float {
        Float::Half => "_Float16",
        Float::Float => "float",
        Float::Double => "double",
        Float::LongDouble => "long double",
        Float::Float128 => "_Float128",
    }
}
