//! Writes out what a scope knows, for other tools.
//!
//! Each format holds the scope's [own names](Scope::own_names), those of its sources, and the types that those need.
//! A declaration that a format cannot hold becomes a comment with the reason. Most headers have macros that
//! stand for no value, and only JSON lists those.

mod cdef;
mod json;
pub mod luajit;
mod luals;
mod pyi;
mod stubs;

pub use cdef::c;
pub use json::json;
pub use luals::luals;
pub use pyi::pyi;

use std::fmt::Display;

use crate::binary::Printable;
use crate::entity::Entity;
use crate::types::{Guid, Name, Type};
use crate::{Result, Scope, error};

/// Each own name, with its meaning or the reason why it has none.
fn entities(scope: &mut Scope) -> Vec<(Name, Result<Entity>)> {
    let described = scope.source_names().into_iter().filter(|name| is_identifier(name));
    let names = scope.own_names().into_iter().chain(described);
    let unknown = || Err(error!(Declaration, "its type is not known"));
    names.map(|name| (name.clone(), scope.lookup(&name).transpose().unwrap_or_else(unknown))).collect()
}

/// One line that says why a declaration is missing. `callbridge decl` counts the comments that start so.
fn left_out(what: impl Display, reason: impl Display) -> String {
    let line = format!("left out: {what}: {reason}");
    Printable(line.lines().next().unwrap_or_default()).to_string()
}

/// The types whose tags are among the own names. A function of the same name may hide one.
fn tagged_types(scope: &Scope) -> Vec<Type> {
    scope.own_names().iter().filter_map(|name| scope.tagged(name)).collect()
}

/// The value of a constant record: a `GUID` as it is written, and any other as its bytes in hexadecimal.
fn record_text(bytes: &[u8], ty: &Type) -> String {
    match bytes.try_into() {
        Ok(guid) if ty.is_guid() => Guid(guid).to_string(),
        _ => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether `ty` is what a typedef of this `name` declares, rather than what a tag or macro stands for.
fn is_typedef(name: &Name, ty: &Type) -> bool {
    ty.alias() == Some(name)
}
