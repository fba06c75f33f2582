//! Writes out what a scope knows, for other tools.
//!
//! Each format holds the scope's [own names](Scope::own_names), and the types that those need.

mod json;
mod plain;

pub use json::json;
pub use plain::c;

use crate::entity::Entity;
use crate::types::{Name, Type};
use crate::{Result, Scope};

/// Each own name, with its meaning or the reason why it has none.
fn entities(scope: &mut Scope) -> Vec<(Name, Result<Entity>)> {
    let names = scope.own_names().into_iter();
    names.filter_map(|name| Some((name.clone(), scope.lookup(&name).transpose()?))).collect()
}

/// The types whose tags are among the own names. A function of the same name may hide one.
fn tagged_types(scope: &Scope) -> Vec<Type> {
    scope.own_names().iter().filter_map(|name| scope.tagged(name)).collect()
}

/// Whether `ty` is what a typedef of this `name` declares, rather than what a tag or macro stands for.
fn is_typedef(name: &Name, ty: &Type) -> bool {
    ty.alias() == Some(name)
}
