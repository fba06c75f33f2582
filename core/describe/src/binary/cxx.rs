//! Choosing a C++ function by its name in the source and its parameters' types.
//!
//! Each overload is demangled, and its parameters are read back far enough to compare with C types:
//! a base type under some pointers. A reference counts as a pointer.

use super::demangle::Decorated;
use super::{Printable, demangle};
use crate::int_name;
use crate::target::{Arch, Os};
use crate::types::{Convention, Float, Int, Kind, Signature, Type};
use crate::{Result, Target, bail};

/// How well a C type stands for a C++ one. A worse fit compares greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    /// Only `const` differs.
    Qualifiers,
    /// Another name for the same bits, as `long` is for `long long`, or `void *` for any pointer.
    Representation,
    /// The C type has a name that the C++ one lacks, so only the user knows that they agree.
    Trusted,
}

/// The integer type that either demangler calls `name`.
fn integer_named(name: &str) -> Option<Int> {
    use crate::types::Int::*;
    let signed = [Char, SChar, Short, Int, Long, LongLong, Int128, WChar];
    let unsigned = [UChar, UShort, UInt, ULong, ULongLong, UInt128, Char16, Char32];
    let name = name.replace("__int64", "long long").replace("char8_t", "unsigned char");
    signed.into_iter().chain(unsigned).find(|&int| int_name(int) == name)
}

const CONVENTIONS: [(&str, Convention); 4] = [
    ("__cdecl", Convention::C),
    ("__stdcall", Convention::Stdcall),
    ("__fastcall", Convention::Fastcall),
    ("__thiscall", Convention::Thiscall),
];

/// Splits at each `separator` that is outside all brackets.
fn split_outside(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0_i32;
    text.split(move |c| {
        let outside = depth == 0;
        depth += i32::from("(<[".contains(c)) - i32::from(")>]".contains(c));
        outside && c == separator
    })
}

/// A C++ type, as far as C can follow it.
struct Spelled {
    /// The built-in type at the bottom, or `None` for a class or an enumeration.
    base: Option<Kind>,
    /// The last part of the base's name.
    name: String,
    base_is_const: bool,
    pointers: usize,
    /// A pointer to a function or an array, whose inner types are not compared.
    is_opaque: bool,
}

impl Spelled {
    fn parse(text: &str) -> Self {
        // A template's arguments are left out.
        let after = text.rsplit_once('>').map_or("", |(_, after)| after);
        let text = [split_outside(text, '<').next().unwrap_or(text), after].concat();
        let base_end = text.find(['*', '&', '(']).unwrap_or(text.len());
        let noise = ["const", "volatile", "struct", "class", "union", "enum"];
        let words: Vec<_> = text[..base_end].split_whitespace().collect();
        let name = words.iter().filter(|word| !noise.contains(word)).copied().collect::<Vec<_>>().join(" ");
        let base = match name.as_str() {
            "void" => Some(Kind::Void),
            "bool" => Some(Kind::Bool),
            "float" => Some(Kind::Float(Float::Float)),
            "double" => Some(Kind::Float(Float::Double)),
            "long double" => Some(Kind::Float(Float::LongDouble)),
            name => integer_named(name).map(Kind::Int),
        };
        Self {
            base,
            name: name.rsplit("::").next().unwrap_or(&name).into(),
            base_is_const: words.contains(&"const"),
            pointers: text.replace("&&", "&").matches(['*', '&']).count(),
            is_opaque: text.contains('('),
        }
    }

    fn fit(&self, ty: &Type, target: Target) -> Option<Fit> {
        let levels = || std::iter::successors(Some(ty), |ty| ty.pointee());
        let (pointers, base) = levels().enumerate().last()?;
        // Each demangler spells these in a way of its own.
        if matches!(base.kind(), Kind::Vector(..) | Kind::Complex(_)) {
            return (self.base.is_none() && pointers == self.pointers).then_some(Fit::Trusted);
        }
        if self.is_opaque || matches!(base.kind(), Kind::Function(_) | Kind::Array(..)) {
            let both_or_void =
                self.is_opaque && matches!(base.kind(), Kind::Function(_) | Kind::Array(..) | Kind::Void);
            return (both_or_void && pointers > 0).then_some(Fit::Representation);
        }
        let same =
            if pointers == 0 || base.is_const() == self.base_is_const { Fit::Exact } else { Fit::Qualifiers };
        let is_named =
            |tag: Option<&str>| [tag, base.alias().map(|alias| &**alias)].contains(&Some(&self.name));
        let fit = match (&self.base, base.kind()) {
            _ if pointers != self.pointers => None,
            (Some(kind), other) if kind == other => Some(same),
            (Some(Kind::Int(int)), _) => base.as_int().and_then(|other| {
                let is_alike = target.int(*int) == target.int(other)
                    && target.is_signed(*int) == target.is_signed(other);
                is_alike.then_some(Fit::Representation)
            }),
            (Some(Kind::Float(own)), Kind::Float(other)) => {
                (target.float_format(*own) == target.float_format(*other)).then_some(Fit::Representation)
            }
            (None, Kind::Record(record)) => {
                Some(if is_named(record.tag.as_deref()) { same } else { Fit::Trusted })
            }
            (None, Kind::Enum(list)) => Some(if is_named(list.tag.as_deref()) { same } else { Fit::Trusted }),
            (None, Kind::Int(_)) if pointers == 0 => Some(Fit::Trusted),
            _ => None,
        };
        let is_void_pointer = *base.kind() == Kind::Void && (1..=self.pointers).contains(&pointers);
        fit.or(is_void_pointer.then_some(Fit::Representation))
    }
}

/// One exported function of the wanted name.
struct Overload<'a> {
    symbol: &'a str,
    declaration: String,
}

impl Overload<'_> {
    /// The text before the parameters, the parameters, and the qualifiers after them.
    fn parts(&self) -> Option<(&str, &str, &str)> {
        let (rest, qualifiers) = self.declaration.rsplit_once(')')?;
        let mut depth = 1;
        let open = rest.rfind(|c| {
            depth += i32::from(c == ')') - i32::from(c == '(');
            depth == 0
        })?;
        Some((&rest[..open], &rest[open + 1..], qualifiers))
    }

    /// Whether it takes `this`. Microsoft's names say so. Itanium's do only for a const one, so there it does if
    /// `signature` has one parameter more.
    fn has_this(&self, signature: &Signature, enclosing: &Enclosing) -> Option<bool> {
        let (head, list, qualifiers) = self.parts()?;
        let count =
            split_outside(list, ',').filter(|param| !["", "void", "..."].contains(&param.trim())).count();
        Some(match self.symbol.starts_with('?') {
            true => {
                ["public:", "protected:", "private:"].iter().any(|s| head.starts_with(s))
                    && !head.contains(" static ")
            }
            false => {
                qualifiers.contains("const")
                    || enclosing.name.is_some() && signature.params.len() == count + 1
            }
        })
    }

    /// `signature` with what its compiler does for a method, if this is one.
    fn as_method(&self, signature: &Signature, enclosing: &Enclosing, target: Target) -> Option<Signature> {
        let (head, is_microsoft) = (self.parts()?.0, self.symbol.starts_with('?'));
        let own = match CONVENTIONS.iter().find(|(word, _)| is_microsoft && head.contains(word)) {
            Some((_, stated)) => target.convention(*stated),
            None if signature.variadic || Decorated::parse(self.symbol).is_some() => Convention::C,
            None => target.method_convention(),
        };
        let convention = if signature.convention == Convention::C { own } else { signature.convention };
        let method = Signature { convention, ..signature.clone() }.as_method(is_microsoft);
        self.has_this(signature, enclosing)?.then_some(method)
    }

    /// How well `signature` fits, worst parameter first.
    fn fit(&self, signature: &Signature, enclosing: &Enclosing, target: Target) -> Option<Vec<Fit>> {
        let (head, list, qualifiers) = self.parts()?;
        let mut params: Vec<_> =
            split_outside(list, ',').map(str::trim).filter(|p| !["", "void"].contains(p)).collect();
        let variadic = params.pop_if(|last| *last == "...").is_some();
        let mut types = signature.params.iter().map(|param| &param.ty);
        let mut fits = Vec::new();

        let is_microsoft = self.symbol.starts_with('?');
        if self.has_this(signature, enclosing)? {
            let given = types.next()?;
            let this = Spelled::parse(&format!("{} *", enclosing.name?)).fit(given, target)?;
            let is_certain =
                is_microsoft || enclosing.is_class || qualifiers.contains("const") || this <= Fit::Qualifiers;
            let is_alike = given.pointee().is_some_and(Type::is_const) == qualifiers.contains("const");
            fits.push(is_certain.then_some(if is_alike { Fit::Exact } else { Fit::Qualifiers })?);
        }
        if types.len() != params.len() || variadic != signature.variadic {
            return None;
        }
        for (param, ty) in params.iter().zip(types) {
            fits.push(Spelled::parse(param).fit(ty, target)?);
        }
        if let Some((word, convention)) =
            CONVENTIONS.iter().find(|(word, _)| is_microsoft && head.contains(word))
        {
            let result = head.split(word).next()?.rsplit(": ").next()?;
            let result = result.trim_start_matches("static ").trim_start_matches("virtual ").trim();
            let ignores_result = result.is_empty() || *signature.result.kind() == Kind::Void;
            let result_fits =
                ignores_result || Spelled::parse(result).fit(&signature.result, target).is_some();
            (result_fits && (target.arch != Arch::X86 || *convention == signature.convention))
                .then_some(())?;
        }
        fits.sort_by(|a, b| b.cmp(a));
        Some(fits)
    }
}

/// The class or namespace that a name is qualified by.
struct Enclosing<'a> {
    name: Option<&'a str>,
    /// Whether it is known to be a class, and no namespace.
    is_class: bool,
}

impl<'a> Enclosing<'a> {
    fn of(name: &'a str, exports: &[String]) -> Self {
        let path = name.rsplit_once("::").map(|(path, _)| path);
        let last = path.and_then(|path| path.rsplit("::").next());
        let has_own = |(path, last): (&str, &str)| {
            ["", "~"].iter().any(|sign| !overloads(&format!("{path}::{sign}{last}"), exports).is_empty())
        };
        Self { name: last, is_class: path.zip(last).is_some_and(has_own) }
    }
}

fn overloads<'a>(name: &str, exports: &'a [String]) -> Vec<Overload<'a>> {
    let symbols = exports.iter().filter(|symbol| demangle::is_mangling_of(symbol, name));
    symbols
        .filter_map(|symbol| Some(Overload { symbol, declaration: demangle::declaration(symbol)? }))
        .collect()
}

/// Whether [`as_method`] can have anything to say about `name`. It needs no exports to tell.
pub fn may_be_method(name: &str, target: Target) -> bool {
    target.os == Os::Windows && (name.contains("::") || name.starts_with('?') || name.starts_with("_ZN"))
}

/// How to call `name`, which is qualified or mangled, if it is a method that a script wrote as the function
/// `signature`. On Windows a method has another convention, or returns a record in another way.
pub fn as_method(name: &str, signature: &Signature, exports: &[String], target: Target) -> Option<Signature> {
    if let Some((declaration, plain)) = demangle::declaration(name).zip(demangle::plain_name(name)) {
        return Overload { symbol: name, declaration }.as_method(
            signature,
            &Enclosing::of(&plain, exports),
            target,
        );
    }
    let enclosing = Enclosing::of(name, exports);
    let fitting = overloads(name, exports).into_iter().filter_map(|overload| {
        let method = overload.as_method(signature, &enclosing, target);
        Some((overload.fit(method.as_ref().unwrap_or(signature), &enclosing, target)?, method))
    });
    fitting.min_by(|a, b| a.0.cmp(&b.0))?.1
}

/// The symbol of the one overload of `name` that `signature` fits best; `None` if there is no such name.
pub fn choose<'a>(
    name: &str,
    signature: &Signature,
    (library, exports, target): (&str, &'a [String], Target),
) -> Result<Option<&'a str>> {
    let mut overloads = overloads(name, exports);
    // A constructor or destructor has several symbols. The one for a complete object is the one to call.
    overloads.sort_by_key(|overload| {
        (overload.declaration.clone(), !["C1E", "D1E"].iter().any(|s| overload.symbol.contains(s)))
    });
    overloads.dedup_by(|a, b| a.declaration == b.declaration);
    if let [variable] = &overloads[..]
        && variable.parts().is_none()
    {
        return Ok(Some(variable.symbol));
    }

    let enclosing = Enclosing::of(name, exports);
    let fits: Vec<_> = overloads.iter().map(|overload| overload.fit(signature, &enclosing, target)).collect();
    let best = fits.iter().flatten().min();
    let tied: Vec<_> =
        overloads.iter().zip(&fits).filter(|(_, fit)| fit.as_ref() == best).map(|(o, _)| o).collect();
    let verdict = match (&tied[..], best) {
        ([], _) => return Ok(None),
        ([only], Some(_)) => return Ok(Some(only.symbol)),
        (_, Some(_)) => "fits more than one",
        (_, None) => "fits no",
    };
    let line = |it: &&Overload| format!("\n  {}  ({})", Printable(&it.declaration), Printable(it.symbol));
    let list: String = tied.iter().map(line).collect();
    bail!(
        Symbol,
        "the signature {verdict} C++ function '{}' in {library}; match one of these, with any 'this' first, or give its \
         mangled name:{list}",
        Printable(name),
    )
}
