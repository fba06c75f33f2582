//! A C function in ctypes' terms, for compiled code that calls it directly.

use crate::convert::address_of;
use crate::host::{Fact, Host, mismatch};
use crate::process::Pin;
use crate::types::{Convention, Float, Int, Kind, Type};
use crate::value::Role;
use crate::{Result, bail};

/// A simple type's name in ctypes, and how many times `POINTER` wraps it. `None` is `void`.
pub type Spelling = Option<(&'static str, usize)>;

/// What makes a ctypes function pointer. The function's library cannot be unloaded while this lives.
pub struct Outline {
    /// Where the function lies.
    pub address: usize,
    /// Whether it needs `WINFUNCTYPE`.
    pub is_stdcall: bool,
    /// The type of its result, and then those of its parameters.
    pub types: Vec<Spelling>,
    _pin: Pin,
}

impl Outline {
    /// That of a C function, a function pointer or a callback.
    pub fn of<H: Host>(host: H, value: H::Value) -> Result<Self> {
        let shape = match host.inspect(value)? {
            Fact::Function(function) => Some(function.shape()),
            Fact::Object(object) if object.role() == Role::Pointer => Some(object.target()),
            _ => None,
        };
        let Some((shape, signature)) = shape.and_then(|shape| Some((shape, shape.ty().signature()?))) else {
            return Err(mismatch(host, "a C function, or a pointer to one", value));
        };
        let is_stdcall = signature.convention == Convention::Stdcall && cfg!(windows);
        let obstacle = match () {
            () if shape.is_remote => Some("it lies in a helper process"),
            () if signature.variadic => Some("it is variadic"),
            () if signature.convention != Convention::C && !is_stdcall => Some("ctypes lacks its convention"),
            () if signature.result_follows_this => Some("it returns a record as a method does"),
            () => None,
        };
        if let Some(obstacle) = obstacle {
            bail!(Type, "'{shape}' cannot be a ctypes function: {obstacle}");
        }
        let spell = |ty: &Type| match spelling(ty) {
            None if *ty.kind() != Kind::Void => {
                bail!(Type, "'{shape}' cannot be a ctypes function: '{ty}' is no plain number or pointer")
            }
            spelling => Ok(spelling),
        };
        let types = [&signature.result].into_iter().chain(signature.params.iter().map(|param| &param.ty));
        let (types, address) = (types.map(spell).collect::<Result<_>>()?, address_of(host, value)?);
        Ok(Self { address, is_stdcall, types, _pin: Pin::new(shape.process(), address, false) })
    }
}

/// A pointer to text or to a record is `c_void_p`, since numba takes no other.
fn spelling(ty: &Type) -> Spelling {
    let int = |int| match int {
        Int::Char if crate::Target::HOST.is_signed(int) => "c_byte",
        Int::SChar => "c_byte",
        Int::Char | Int::UChar => "c_ubyte",
        Int::Short => "c_short",
        Int::UShort | Int::Char16 => "c_ushort",
        Int::Int => "c_int",
        Int::UInt | Int::Char32 => "c_uint",
        Int::Long => "c_long",
        Int::ULong => "c_ulong",
        Int::LongLong => "c_longlong",
        Int::ULongLong => "c_ulonglong",
        Int::WChar if cfg!(windows) => "c_ushort",
        Int::WChar => "c_int",
        _ => "",
    };
    let name = match ty.kind() {
        Kind::Pointer(inner) => {
            let inner = spelling(inner).filter(|_| !inner.is_character());
            return Some(inner.map_or(("c_void_p", 0), |(name, depth)| (name, depth + 1)));
        }
        Kind::Bool => "c_bool",
        Kind::Int(own) => int(*own),
        Kind::Enum(enumeration) => int(enumeration.underlying),
        Kind::Float(Float::Float) => "c_float",
        Kind::Float(Float::Double) => "c_double",
        _ => "",
    };
    (!name.is_empty()).then_some((name, 0))
}
