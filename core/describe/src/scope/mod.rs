//! The names that one library has declared. A call that fails changes nothing.

mod code;
mod macros;

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

pub use self::code::{Home, Outcome, Reading};
use crate::c::Unit;
use crate::c::files::Position;
use crate::c::names::Meaning;
use crate::c::parse::{Expansion, Parser, ReadAgain, Splice};
pub use crate::c::parse::{Prototype, Splice as Placeholder};
use crate::c::preprocess::Preprocessor;
use crate::c::token::Tok;
use crate::c::value::Arithmetic;
use crate::entity::{Constant, Entity, Source};
use crate::packages::Package;
use crate::target::Toolchain;
use crate::types::{Int, Name, Record, Type};
use crate::{Result, Target, bail};

/// Declarations and macros, for one target.
///
/// ```
/// use callbridge_describe::{Scope, Target};
///
/// let mut scope = Scope::new(Target::HOST);
/// scope.declare("typedef struct { int quot, rem; } div_t;")?;
/// assert_eq!(scope.parse_type("div_t[4]")?.extent(Target::HOST)?.size, 32);
/// # Ok::<(), callbridge_describe::Error>(())
/// ```
pub struct Scope {
    unit: Unit,
    /// The types whose text defined unnamed records, so that the same text defines no more.
    unnamed: FxHashMap<Box<str>, Vec<Type>>,
    generation: u64,
}

impl Scope {
    /// A scope that knows only the built-in names.
    pub fn new(target: Target) -> Self {
        Self { unit: Unit::new(target), unnamed: FxHashMap::default(), generation: 0 }
    }

    /// The target that types are laid out for.
    pub fn target(&self) -> Target {
        self.unit.target
    }

    /// A number that changes whenever a name may have got another meaning.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// Reads C declarations and directives. Any fault in `text` itself is an error.
    pub fn declare(&mut self, text: &str) -> Result<()> {
        self.declare_with(text, &[])
    }

    /// [`Scope::declare`], with a splice for each `$`.
    pub fn declare_with(&mut self, text: &str, splices: &[Splice]) -> Result<()> {
        self.read(|unit, is_cxx| parser(unit, text, splices)?.with_cxx(is_cxx).whole(Parser::declarations))
    }

    /// Reads declarations as C, and again as C++ if they turn out to be that.
    fn read(&mut self, read: impl Fn(&mut Unit, bool) -> Result<()>) -> Result<()> {
        self.generation += 1;
        // The library's layouts stay Microsoft's, as those of Windows' own DLLs are.
        if self.unit.target.toolchain == Toolchain::Msvc && self.unit.search.leads_to_mingw() {
            self.unit.names.pose_as(Target { toolchain: Toolchain::Gnu, ..self.unit.target });
        }
        self.unit.transaction(|unit| read(unit, false)).or_else(|error| match error.payload::<ReadAgain>() {
            Some(_) => self.unit.transaction(|unit| read(unit, true)),
            None => Err(error),
        })
    }

    /// Reads a header, given by its path or as `#include` would name it.
    ///
    /// A declaration that cannot be used fails only when it is looked up.
    pub fn include(&mut self, header: &Path) -> Result<()> {
        self.read(|unit, is_cxx| {
            Parser::new(Preprocessor::of_header(unit, header)?, &[])
                .with_cxx(is_cxx)
                .whole(Parser::declarations)
        })
    }

    /// Adds folders to search for headers, before the system's.
    pub fn add_include_dirs(&mut self, dirs: &[PathBuf]) {
        self.unit.search.add(dirs);
    }

    /// Adds the folders and the macros that pkg-config gives for `package`. A macro that is defined already stays.
    pub fn add_package(&mut self, package: &str) -> Result<()> {
        let mut package = Package::find(package, self.target(), self.unit.search.library())?;
        package.defines.retain(|(name, _)| self.definition(name).is_none());
        package.defines.iter().try_for_each(|(name, value)| self.define(name, value))?;
        self.add_include_dirs(&package.include_dirs);
        Ok(())
    }

    /// Searches the `include` beside the folder of `library`, after `include_dirs` and before the system's.
    pub fn prefer_headers_of(&mut self, library: &Path) {
        self.unit.search.set_library(library);
    }

    /// Defines a macro, as a compiler's `-Dname=value` does. `name` may have a parameter list.
    pub fn define(&mut self, name: &str, value: &str) -> Result<()> {
        let identifier = name.split_once('(').filter(|_| name.ends_with(')')).map_or(name, |parts| parts.0);
        if crate::c::lexer::scan(identifier) != (Tok::Identifier, identifier.len()) {
            bail!(Declaration, "'{}' is not a name for a macro", name.escape_debug());
        }
        if [name, value].iter().any(|text| text.contains(['\n', '\r'])) {
            bail!(Declaration, "the definition of '{identifier}' must be one line");
        }
        self.declare(&format!("#undef {identifier}\n#define {name} {value}"))
    }

    /// The type that `text` spells, such as `int[]` or `int stdcall(int, int)`.
    pub fn parse_type(&mut self, text: &str) -> Result<Type> {
        self.parse_type_with(text, &[])
    }

    /// [`Scope::parse_type`], with a splice for each `$`.
    pub fn parse_type_with(&mut self, text: &str, splices: &[Splice]) -> Result<Type> {
        let read =
            |parser: &mut Parser| Ok(Prototype { name: None, symbol: None, ty: parser.script_type()? });
        Ok(self.parse_undeclared(text, splices, read)?.ty)
    }

    /// The function that `text` spells: a prototype, a function type, or a pointer to one.
    pub fn parse_function(&mut self, text: &str) -> Result<Prototype> {
        self.parse_undeclared(text, &[], |parser| parser.prototype())
    }

    fn parse_undeclared(
        &mut self,
        text: &str,
        splices: &[Splice],
        read: fn(&mut Parser) -> Result<Prototype>,
    ) -> Result<Prototype> {
        self.unit.transaction(|unit| {
            let (edits, bodies) = (unit.names.edits(), unit.bodies.len());
            let mut prototype = parser(unit, text, splices)?.whole(read)?;
            if unit.bodies.len() > bodies && !unit.is_luajit {
                let earlier = self.unnamed.entry(text.into()).or_default();
                let is_same =
                    |ty: &&Type| unit.names.edits() == edits && ty.is_compatible(&prototype.ty, unit.target);
                match earlier.iter().find(is_same) {
                    Some(ty) => {
                        prototype.ty = ty.clone();
                        unit.bodies.truncate(bodies);
                    }
                    None => earlier.push(prototype.ty.clone()),
                }
            }
            Ok(prototype)
        })
    }

    /// Follows LuaJIT: a function, variable or typedef that conflicts with an earlier one is ignored, and
    /// each reading of `struct { ... }` is a new type. `c/parse/luajit.rs` has the rest.
    pub fn follow_luajit(&mut self) {
        self.unit.is_luajit = true;
    }

    /// The constant `name` that was declared inside `record`, in LuaJIT's dialect.
    pub fn scoped_constant(&self, record: &Record, name: &str) -> Option<Constant> {
        let mut all = self.unit.scoped.iter();
        Some(all.find(|it| *it.name == *name && it.record.as_deref() == Some(record))?.value.clone())
    }

    /// What `name` means: as a macro, as a declaration, as a built-in name or tag, or to a source.
    pub fn lookup(&mut self, name: &str) -> Result<Option<Entity>> {
        self.unit.transaction(|unit| {
            let symbol = unit.names.intern(name);
            macros::meaning(unit, symbol)
        })
    }

    /// The value of a constant expression, such as `0x10`, `'a'` or `O_RDWR | O_CREAT`.
    pub fn evaluate(&mut self, text: &str) -> Result<Constant> {
        // To C, `-0x80000000` negates an unsigned number and stays positive. Here it is negative, as typed.
        let digits = text.strip_prefix('-').filter(|rest| rest.chars().all(|c| c.is_ascii_alphanumeric()));
        let digits = digits.filter(|digits| digits.starts_with(|c: char| c.is_ascii_digit()));
        let constant = self.unit.transaction(|unit| {
            let expansion = parser(unit, digits.unwrap_or(text), &[])?.whole(Parser::expansion)?;
            match expansion {
                Expansion::Expr(expr) => {
                    Ok(expr.value(Arithmetic::new(unit.target))?.into_constant(unit.target))
                }
                Expansion::Type(ty) => bail!(Declaration, "'{ty}' is a type, not a value"),
                Expansion::Initialiser | Expansion::List(_) => {
                    bail!(Declaration, "it is a list, not one value")
                }
            }
        })?;
        Ok(match constant {
            Constant::Int(value, _) if digits.is_some() => Constant::Int(-value, Type::int(Int::Int128)),
            Constant::Float(value, ty) if digits.is_some() => Constant::Float(-value, ty),
            constant => constant,
        })
    }

    /// Every name that was declared or defined, or that a source knows, in order.
    pub fn names(&mut self) -> Vec<Name> {
        let mut names = self.declared_names();
        names.extend(self.source_names());
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Every name that was declared or defined.
    pub fn declared_names(&self) -> Vec<Name> {
        let declared = self.unit.names.iter().filter(|(_, meaning)| position(meaning).is_some());
        declared.map(|(name, _)| name.clone()).collect()
    }

    /// The names that the sources know.
    pub fn source_names(&mut self) -> Vec<Name> {
        self.unit.sources.iter_mut().flat_map(|source| source.names()).collect()
    }

    /// The names from the script and from the headers that it asked for, in the order of their
    /// text. Those of the standard headers beneath them are left out.
    pub fn own_names(&self) -> Vec<Name> {
        let is_own = |at: &Position| self.unit.files.get(at.file).is_own;
        let placed = self.unit.names.iter().filter_map(|(name, meaning)| Some((position(meaning)?, name)));
        let mut own: Vec<_> = placed.filter(|(at, _)| is_own(at)).collect();
        own.sort_by_key(|&(at, _)| at);
        own.into_iter().map(|(_, name)| name.clone()).collect()
    }

    /// The struct, union or enum that was declared with this tag.
    pub fn tagged(&self, tag: &str) -> Option<Type> {
        Some(self.unit.names.meaning(self.unit.names.find(tag)?).tag.as_ref()?.item.clone())
    }

    /// Adds a source to ask about names that were not declared.
    pub fn add_source(&mut self, source: Box<dyn Source>) {
        self.unit.sources.push(source);
    }

    /// Lets go of the sources, and of the files that they read.
    pub fn drop_sources(&mut self) {
        self.unit.sources.clear();
    }

    /// What the sources are, for people.
    pub fn source_descriptions(&mut self) -> Vec<String> {
        self.unit.sources.iter_mut().filter_map(|source| source.description()).collect()
    }
}

fn parser<'a>(unit: &'a mut Unit, text: &str, splices: &'a [Splice]) -> Result<Parser<'a>> {
    Ok(Parser::new(Preprocessor::of_text(unit, text)?, splices))
}

/// Where a name got the meaning that a script would see. An empty macro gives it none.
fn position(meaning: &Meaning) -> Option<Position> {
    let defined =
        || meaning.definition.as_ref().filter(|definition| !definition.text().trim().is_empty())?.position();
    let ordinary = meaning.ordinary.as_ref().map(|declared| declared.at);
    ordinary.or_else(defined).or_else(|| Some(meaning.tag.as_ref()?.at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_do_not_grow_a_scope() {
        let mut scope = Scope::new(Target::HOST);
        let mut sizes_after = |rounds| {
            for round in 0..rounds {
                scope.declare("#undef T\n#define T int\ntypedef struct s { union { T i; } u; } t;").unwrap();
                scope.parse_type(&format!("t[{round}]")).unwrap();
                if round % 100 == 0 {
                    scope.parse_type("struct { int x; }").unwrap();
                    scope.declare(&format!("unknown_{round} x;")).unwrap_err();
                }
            }
            let unit = &scope.unit;
            [
                unit.names.count(),
                unit.names.edits(),
                unit.bodies.len(),
                scope.unnamed.values().flatten().count(),
            ]
        };
        assert_eq!(sizes_after(1), sizes_after(100_000));
    }
}
