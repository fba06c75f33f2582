//! What a name can stand for, whether it came from C text, debug info or the Win32 table.

use crate::Result;
use crate::types::{Name, Type};

/// The meaning of a name.
#[derive(Clone, Debug)]
pub enum Entity {
    /// A typedef name.
    Type(Type),
    /// A function.
    Function(Declaration),
    /// A variable.
    Variable(Declaration),
    /// An enumerator, or a macro or `static const` that has a value.
    Constant(Constant),
    /// A macro that must be run: it takes arguments, or calls a function.
    Macro(Name),
}

/// A function or variable that a library should export.
#[derive(Clone, Debug)]
pub struct Declaration {
    /// Its name in C.
    pub name: Name,
    /// The symbol to look up, where an asm label or linkage name gives another.
    pub symbol: Option<Name>,
    /// Its type.
    pub ty: Type,
    /// Where it came from, for people: `zlib.h:250`, `debug info of libgame.so`.
    pub origin: Option<String>,
}

/// A value known without running anything.
#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    /// An integer of the type, or an address if the type is a pointer.
    Int(i128, Type),
    /// A floating value of the type.
    Float(f64, Type),
    /// A narrow string literal, without its NUL.
    Bytes(Vec<u8>),
    /// A wide string literal.
    Wide(String),
    /// The bytes of a record of the type, such as a `GUID`.
    Record(Vec<u8>, Type),
}

/// Declarations that are read on demand. A scope asks its sources for what it has not been told.
///
/// A source keeps the bodies of the records that it defines, and gives the same record each time.
pub trait Source: Send {
    /// What `name` means, if the source knows.
    fn entity(&mut self, name: &str) -> Result<Option<Entity>>;

    /// The struct, union or enum with this tag, if the source knows.
    fn tagged(&mut self, tag: &str) -> Result<Option<Type>>;

    /// The names that [`Source::entity`] knows, for completion.
    fn names(&mut self) -> Vec<Name>;

    /// What the source is, for people: `debug info in libgame.so`. `None` if it turns out empty.
    fn description(&mut self) -> Option<String>;
}
