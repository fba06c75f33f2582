//! From the name that a script gives to the export that it means.

use std::fmt::{self, Display};
use std::path::Path;

use super::{Content, Key};
use crate::binary::demangle::{self, Decorated};
use crate::binary::{Printable, cxx};
use crate::suggest::did_you_mean;
use crate::target::{Arch, Os};
use crate::types::{Convention, Int, Signature, Type};
use crate::{Error, Result, Target, abi, bail, error};

impl Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Key::Name(name) => write!(f, "'{}'", Printable(name)),
            Key::Ordinal(ordinal) => write!(f, "ordinal {ordinal}"),
        }
    }
}

/// The letter that Windows adds to a function's name for the kind of text that `ty` points to.
fn text_suffix(ty: &Type) -> Option<char> {
    match std::iter::successors(ty.pointee(), |ty| ty.pointee()).last()?.as_int()? {
        Int::Char => Some('A'),
        Int::WChar | Int::Char16 => Some('W'),
        _ => None,
    }
}

/// The exports of a loaded library, in whichever process it lies.
pub trait Symbols {
    /// What messages call it.
    fn name(&self) -> &str;
    /// The file that was loaded. The process and linked static code have none.
    fn path(&self) -> Option<&Path>;
    /// The rules that it was compiled by.
    fn target(&self) -> Target;
    /// The names that it exports, sorted.
    fn export_names(&self) -> &[String];
    /// The address of exactly this export.
    fn symbol(&self, key: Key) -> Option<usize>;
    /// What lies at an address that [`Symbols::symbol`] gave.
    fn content(&self, address: usize) -> Content;
    /// Whether that is its own, rather than of a library that it needs.
    fn owns(&self, address: usize) -> bool;
    /// What else is known of the variable that is exported as `symbol`.
    fn variable_at(&self, symbol: &str, address: usize) -> Variable;
}

/// An exported variable.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Variable {
    /// Where the library's code finds it, on the thread that asked.
    pub address: usize,
    /// Its size, where the file records one.
    pub size: Option<u64>,
    /// Whether it may be written.
    pub is_writable: bool,
    /// Whether each thread has its own copy.
    pub is_thread_local: bool,
}

impl dyn Symbols + '_ {
    /// The address of the function that `key` means, given how it will be called.
    ///
    /// A name is tried as it is, then decorated (`_f@8`), then with `W` or `A` added, then as C++.
    pub fn function(&self, key: Key, signature: &Signature) -> Result<usize> {
        let why = if self.target().os == Os::Windows { "" } else { ": only DLLs number their exports" };
        let address = match key {
            Key::Ordinal(_) => {
                self.symbol(key).ok_or_else(|| error!(Symbol, "{} has no {key}{why}", self.name()))?
            }
            Key::Name(name) => self.named_function(name, signature)?,
        };
        if self.content(address) == Content::Data {
            bail!(Symbol, "{key} in {} is a variable (data), not a function: use var()", self.name());
        }
        Ok(address)
    }

    fn named_function(&self, name: &str, signature: &Signature) -> Result<usize> {
        if let Some(address) = self.c_function(name, signature)? {
            // The C library's `log` must not hide a C++ function of that name in the library itself.
            let own_overload = || self.symbol(Key::Name(self.overload(name, signature).ok()??));
            return Ok(if self.owns(address) { address } else { own_overload().unwrap_or(address) });
        }
        let mut suffixes = signature.types().filter_map(text_suffix);
        if let Some(suffix) = suffixes.next().filter(|&first| suffixes.all(|other| other == first))
            && let Some(address) = self.c_function(&format!("{name}{suffix}"), signature)?
        {
            return Ok(address);
        }
        if let Some(symbol) = self.overload(name, signature)?
            && let Some(address) = self.c_function(symbol, signature)?
        {
            return Ok(address);
        }
        let variants = ['W', 'A'].map(|suffix| format!("{name}{suffix}"));
        let variants: Vec<_> = variants.iter().filter(|variant| self.spelling(variant).is_some()).collect();
        if variants.is_empty() {
            return Err(self.no_such("function", name));
        }
        bail!(
            Symbol,
            "{} has no function {}; did you mean {}? A signature with only wchar_t strings picks the W form, \
             and one with only char strings the A form",
            self.name(),
            Key::Name(name),
            variants.iter().map(|variant| Key::Name(variant).to_string()).collect::<Vec<_>>().join(" or "),
        )
    }

    fn overload(&self, name: &str, signature: &Signature) -> Result<Option<&str>> {
        cxx::choose(name, signature, (self.name(), self.export_names(), self.target()))
    }

    /// The export that is `name`, or `name` with a decoration, and its address.
    fn spelling<'a>(&'a self, name: &'a str) -> Option<(&'a str, usize)> {
        let exported = |symbol: &'a str| Some((symbol, self.symbol(Key::Name(symbol))?));
        exported(name).or_else(|| self.decorations(name).find_map(exported))
    }

    fn decorations(&self, name: &str) -> impl Iterator<Item = &str> {
        let names = self.export_names().iter().map(String::as_str);
        names.filter(move |symbol| {
            Decorated::parse(symbol).is_some_and(|decorated| decorated.stands_for(name))
        })
    }

    fn c_function(&self, name: &str, signature: &Signature) -> Result<Option<usize>> {
        let Some((symbol, address)) = self.spelling(name) else { return Ok(None) };
        let Err(mismatch) = self.check_decoration(symbol, signature) else { return Ok(Some(address)) };
        // `f@4` and `_f@8` may be two functions.
        let other = self.decorations(name).find(|other| self.check_decoration(other, signature).is_ok());
        other.map(|other| self.symbol(Key::Name(other))).ok_or(mismatch)
    }

    /// Fails if `symbol` is decorated with a convention or a size that `signature` does not have.
    fn check_decoration(&self, symbol: &str, signature: &Signature) -> Result<()> {
        let Some(Decorated { is_fastcall, bytes, .. }) = Decorated::parse(symbol) else { return Ok(()) };
        let (symbol, target) = (Key::Name(symbol), self.target());
        let counted = abi::decorated_bytes(target, signature)?;
        // A 64-bit DLL has such names only by copying those of its 32-bit build.
        let as_on_x86 = || abi::decorated_bytes(Target { arch: Arch::X86, ..target }, signature).ok();
        if bytes != counted && as_on_x86() != Some(bytes) {
            let counted = as_on_x86().unwrap_or(counted);
            bail!(
                Symbol,
                "{symbol} in {} takes {bytes} bytes of arguments, but the signature has {counted}",
                self.name()
            );
        }
        let (word, agrees) = match is_fastcall {
            true => ("fastcall", signature.convention == Convention::Fastcall),
            false => ("stdcall", matches!(signature.convention, Convention::Stdcall | Convention::Pascal)),
        };
        if target.arch == Arch::X86 && !agrees {
            bail!(
                Symbol,
                "{symbol} in {} pops its {bytes} bytes of arguments as {word}: put {word} in the signature",
                self.name()
            );
        }
        Ok(())
    }

    /// The variable `name`, which must have at least `size` bytes where its size is known.
    pub fn variable(&self, name: &str, size: Option<u64>) -> Result<Variable> {
        let key = Key::Name(name);
        let mangled = || self.export_names().iter().find(|symbol| demangle::is_mangling_of(symbol, name));
        let found = self.spelling(name).or_else(|| self.spelling(mangled()?));
        let (symbol, address) = found.ok_or_else(|| self.no_such("variable", name))?;
        if self.content(address) == Content::Code {
            bail!(Symbol, "{key} in {} is a function, not a variable (data): use func()", self.name());
        }
        let variable = self.variable_at(symbol, address);
        match (variable.size, size) {
            (Some(has), Some(wanted)) if has < wanted => {
                bail!(Symbol, "{key} in {} has {has} bytes, too few for a type of {wanted}", self.name())
            }
            _ => Ok(variable),
        }
    }

    fn no_such(&self, what: &str, name: &str) -> Error {
        let undecorated = |symbol: &String| match Decorated::parse(symbol) {
            Some(decorated) if !decorated.stem.starts_with("_Z") => {
                decorated.stem.trim_start_matches('_').into()
            }
            _ => demangle::plain_name(symbol).unwrap_or_else(|| symbol.clone()),
        };
        let names: Vec<String> = self.export_names().iter().map(undecorated).collect();
        let in_namespace = format!("::{name}");
        let hint = match names.iter().find(|other| other.ends_with(&in_namespace)) {
            Some(qualified) => format!("; did you mean {}?", Key::Name(qualified)),
            None if names.is_empty() && self.path().is_some_and(|path| path.is_file()) => {
                "; it exports nothing by name".into()
            }
            None => did_you_mean(name, &names),
        };
        error!(Symbol, "{} has no {what} {}{hint}", self.name(), Key::Name(name))
    }
}
