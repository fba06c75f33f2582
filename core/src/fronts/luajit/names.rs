//! Types and C data as LuaJIT prints them. Programs parse this text.

use crate::convert;
use crate::host::{Fact, Host};
use crate::memory::Data;
use crate::shape::{Form, Namespace, TypeRef};
use crate::types::{Float, Int, Kind, Type};

/// A type without its typedef names, as in `unsigned char [4]`.
pub fn type_name(ty: TypeRef<'_>) -> String {
    spell(&ty.ty(), ty.shape.namespace(), String::new())
}

/// `ty` around the `declarator` that has been spelt so far.
fn spell(ty: &Type, namespace: &Namespace, declarator: String) -> String {
    let enclosed =
        || if declarator.starts_with(['*', '&']) { format!("({declarator})") } else { declarator.clone() };
    let tagged = |keyword: &str, tag: Option<&str>| match tag {
        Some(tag) => format!("{keyword} {tag}"),
        None => format!("{keyword} {}", namespace.shape(ty).identity()),
    };
    let base = match ty.kind() {
        Kind::Pointer(target) => {
            let star = if ty.is_reference() { "&" } else { "*" };
            let gap = if declarator.is_empty() { "" } else { " " };
            let own = if ty.is_const() { format!("{star}const{gap}") } else { star.into() };
            return spell(target, namespace, own + &declarator);
        }
        Kind::Array(element, length) => {
            let length = length.map_or("?".into(), |length| length.to_string());
            return spell(element, namespace, format!("{}[{length}]", enclosed()));
        }
        Kind::Function(signature) => return spell(&signature.result, namespace, enclosed() + "()"),
        Kind::Vector(element, _) => {
            let size = namespace.shape(ty).known_size();
            format!("{} __attribute__((vector_size({size})))", spell(element, namespace, String::new()))
        }
        Kind::Int(int) => match namespace.int(*int).form {
            Form::I8 if namespace.target().is_signed(Int::Char) => "char",
            Form::I8 => "signed char",
            Form::U8 if *int == Int::Char => "char",
            Form::U8 => "unsigned char",
            Form::I16 => "short",
            Form::U16 => "unsigned short",
            Form::I32 => "int",
            Form::U32 => "unsigned int",
            Form::I64 => "int64_t",
            Form::U64 => "uint64_t",
            Form::I128 => "int128_t",
            _ => "uint128_t",
        }
        .into(),
        Kind::Complex(Float::Float) => "complex float".into(),
        Kind::Complex(Float::Double) => "complex".into(),
        Kind::Enum(enumeration) => tagged("enum", enumeration.tag.as_deref()),
        Kind::Record(record) => {
            tagged(record.to_string().split(' ').next().unwrap_or_default(), record.tag.as_deref())
        }
        kind => Type::new(kind.clone()).to_string(),
    };
    let (qualifier, gap) =
        (if ty.is_const() { "const " } else { "" }, if declarator.is_empty() { "" } else { " " });
    format!("{qualifier}{base}{gap}{declarator}")
}

/// `tostring` of C data.
pub fn describe<H: Host>(data: Data<'_, H>) -> String {
    let name = || type_name(data.ty());
    match (data.shape().form, convert::number(&data.host, data.value)) {
        (Form::I64, Ok(Fact::Int(integer))) => format!("{integer}LL"),
        (Form::U64, Ok(Fact::Int(integer))) => format!("{integer}ULL"),
        (_, Ok(Fact::Complex(real, imaginary))) => {
            let sign = if imaginary.is_sign_negative() && !imaginary.is_nan() { "" } else { "+" };
            let unit = if imaginary.is_finite() { 'i' } else { 'I' };
            format!("{}{sign}{}{unit}", number_text(real), number_text(imaginary))
        }
        (_, Ok(Fact::Int(integer))) if matches!(data.shape().ty().kind(), Kind::Enum(_)) => {
            format!("cdata<{}>: {integer}", name())
        }
        _ => format!("cdata<{}>: {:#010x}", name(), data.address()),
    }
}

/// What `%.14g` prints.
fn number_text(number: f64) -> String {
    let scientific = format!("{number:.13e}");
    let Some((digits, Ok(exponent))) =
        scientific.split_once('e').map(|(digits, rest)| (digits, rest.parse::<i32>()))
    else {
        return scientific.to_lowercase();
    };
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    match exponent {
        -4..14 => trimmed(&format!("{number:.*}", (13 - exponent) as usize)),
        _ => format!("{}e{exponent:+03}", trimmed(digits)),
    }
}
