//! Function types.

use super::{Bound, Count, Int, Kind, Name, Type};
use crate::Target;
use crate::target::Os;

/// A calling convention. See [`crate::Target::convention`] for where each one counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Convention {
    /// The target's default, `cdecl`.
    #[default]
    C,
    /// x86: the callee pops the arguments.
    Stdcall,
    /// x86: `ecx` and `edx` first.
    Fastcall,
    /// x86: `ecx` first.
    Thiscall,
    /// x86: arguments pushed left to right.
    Pascal,
    /// x86, Delphi's default: `eax`, `edx` and `ecx` first.
    Register,
    /// Delphi's for COM: `stdcall` that returns an `HRESULT`, and its result through a last parameter.
    Safecall,
    /// x86-64: the Windows convention, elsewhere.
    MsAbi,
    /// x86-64: the System V convention, on Windows.
    SysvAbi,
}

/// Which way a parameter's value travels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Direction {
    /// The caller gives it.
    #[default]
    In,
    /// `out`: the caller gives nothing, and what C stores through the pointer is an extra result.
    Out,
    /// `inout`: the caller gives the first value, and the last is an extra result.
    InOut,
}

/// One parameter. Arrays and functions have already decayed to pointers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Param {
    /// Its name, if it was given one.
    pub name: Option<Name>,
    /// Its type: a pointer, unless the direction is [`Direction::In`].
    pub ty: Type,
    /// `out`, `inout` or neither.
    pub direction: Direction,
    /// The constant `N` of a parameter written `T name[N]`.
    pub length: Option<u64>,
    /// Any other length that the declaration states, such as that of `T name[n]` or `_In_reads_(4)`.
    /// For an `out` or `inout` parameter, it is how much to make room for.
    pub bound: Option<Bound>,
    /// Whether a `nonnull` attribute rules out NULL.
    pub non_null: bool,
}

/// The language of a format string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum FormatKind {
    Printf,
    Scanf,
}

/// The parameter that describes a function's variadic arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    /// How to read it.
    pub kind: FormatKind,
    /// Its index, from 0.
    pub param: usize,
}

/// A function's type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// What it returns.
    pub result: Type,
    /// Its fixed parameters.
    pub params: Vec<Param>,
    /// Whether `...` follows them.
    pub variadic: bool,
    /// Its convention, as [`crate::Target::convention`] resolves it.
    pub convention: Convention,
    /// What a `format` attribute says.
    pub format: Option<Format>,
    /// If a `sentinel` attribute demands a NULL among the variadic arguments, how many follow that NULL.
    pub sentinel: Option<usize>,
    /// Whether it is a method by Microsoft's rules, which returns any record through a pointer that follows `this`.
    pub result_follows_this: bool,
}

impl Param {
    /// An unnamed input of type `ty`.
    pub fn new(ty: Type) -> Self {
        Self { name: None, ty, direction: Direction::In, length: None, bound: None, non_null: false }
    }
}

impl Signature {
    /// A function of the default convention, with no `...`.
    pub fn new(result: Type, params: Vec<Param>) -> Self {
        let (variadic, result_follows_this) = (false, false);
        Self {
            result,
            params,
            variadic,
            convention: Convention::C,
            format: None,
            sentinel: None,
            result_follows_this,
        }
    }

    /// The same function as a method, which takes `this` first. Unless it `is_cdecl` or has another convention of
    /// its own, it gets that of the target's methods.
    pub fn into_method(mut self, this: Type, target: Target, is_cdecl: bool) -> Self {
        self.renumber(|index| index + 1);
        self.params.insert(0, Param { name: Some("this".into()), ..Param::new(this) });
        if self.convention == Convention::C && !is_cdecl && !self.variadic {
            self.convention = target.method_convention();
        }
        self.as_method(target.has_microsoft_classes())
    }

    /// The same signature, for a function that is a method by Microsoft's rules if `is_microsoft`.
    pub fn as_method(self, is_microsoft: bool) -> Self {
        Self { result_follows_this: is_microsoft && self.result.as_record().is_some(), ..self }
    }

    /// A method's signature as scripts see it, with nothing of how it is called.
    pub fn without_this(&self) -> Self {
        let params = self.params.iter().skip(1).cloned().collect();
        let mut rest = Self { params, convention: Convention::C, result_follows_this: false, ..self.clone() };
        rest.renumber(|index| index.saturating_sub(1));
        rest
    }

    /// Changes the numbers by which its lengths and its format refer to parameters.
    fn renumber(&mut self, new: fn(usize) -> usize) {
        fn visit(count: &mut Count, new: fn(usize) -> usize) {
            match count {
                Count::Constant(_) => {}
                Count::Value(index) | Count::Pointee(index) => *index = new(*index),
                Count::Operation(_, operands) => operands.iter_mut().for_each(|operand| visit(operand, new)),
            }
        }
        self.params
            .iter_mut()
            .flat_map(|param| &mut param.bound)
            .for_each(|bound| visit(&mut bound.count, new));
        self.format.iter_mut().for_each(|format| format.param = new(format.param));
    }

    /// The function that a `safecall` one really is. `None` for any other.
    pub fn behind_safecall(&self, target: Target) -> Option<Self> {
        let mut real = (self.convention == Convention::Safecall).then(|| self.clone())?;
        let result = std::mem::replace(&mut real.result, Type::int(Int::Int).aliased("HRESULT".into()));
        let last = Param { name: Some("Result".into()), ..Param::new(result.pointer()) };
        real.params.extend((*result.kind() != Kind::Void).then_some(last));
        let written = if target.os == Os::Windows { Convention::Stdcall } else { Convention::C };
        Some(Self { convention: target.convention(written), result_follows_this: false, ..real })
    }

    /// The same signature, with [`Type::with_encoding`] for its result and parameters.
    pub fn with_encoding(&self, encoding: &'static str) -> Self {
        let mut signature = Self { result: self.result.with_encoding(encoding), ..self.clone() };
        signature.params.iter_mut().for_each(|param| param.ty = param.ty.with_encoding(encoding));
        signature
    }

    /// The result's type, then each parameter's.
    pub fn types(&self) -> impl Iterator<Item = &Type> {
        std::iter::once(&self.result).chain(self.params.iter().map(|param| &param.ty))
    }
}
