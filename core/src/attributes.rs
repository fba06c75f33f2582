//! The C names of a library, as a script reads and assigns them.

use std::sync::Arc;

use crate::entity::{Declaration, Entity};
use crate::host::{Host, mismatch};
use crate::interpret::Macro;
use crate::library::Library;
use crate::memory::Data;
use crate::{Result, bail, call};

/// A library, with the binding's tables of what was found in it. The binding empties them when more is declared.
pub struct Attributes<'a, H: Host> {
    /// The interpreter.
    pub host: H,
    /// Whose names they are.
    pub library: &'a Library,
    /// The table of functions, types, constants and macros, in which the binding looks before it asks.
    pub values: Option<H::Value>,
    /// The table of variables, as C data.
    pub variables: H::Value,
    /// What is asked for the address of a function that the library does not export.
    pub resolver: Option<H::Value>,
}

impl<H: Host> Attributes<'_, H> {
    /// What `lib.name` gives. `new_macro` makes the callable for a macro that is called.
    pub fn get(
        &self,
        name: H::Value,
        new_macro: impl FnOnce(Arc<Macro>) -> Result<H::Owned>,
    ) -> Result<H::Owned> {
        let Self { host, library, resolver, .. } = *self;
        let read = |variable: H::Owned| Data::of(&host, host.borrow(&variable))?.contents();
        if let Some(variable) = host.recall(self.variables, name)? {
            return read(variable);
        }
        let value = match library.lookup(&self.text(name)?)? {
            Entity::Variable(declaration) => return read(self.variable(name, &declaration)?),
            Entity::Function(declaration) => host.new_function(library.bind_declared(
                host,
                declaration,
                &call::Options { resolver, ..call::Options::default() },
            )?)?,
            Entity::Type(ty) => host.new_type(library.namespace().type_ref(&ty))?,
            Entity::Constant(constant) => library.named_constant(host, &constant)?,
            Entity::Macro(name) if library.namespace().with_scope(|scope| scope.is_callable(&name)) => {
                new_macro(library.macro_named(&name))?
            }
            // It calls a function or reads a variable, as `errno` does, so its value is not remembered.
            Entity::Macro(name) => return library.macro_named(&name).call(host, &[][..], || resolver),
        };
        self.values.map_or(Ok(()), |values| host.remember(values, name, host.borrow(&value)))?;
        Ok(value)
    }

    /// Assigns to a variable.
    pub fn set(&self, name: H::Value, value: H::Value) -> Result<()> {
        let variable = match self.host.recall(self.variables, name)? {
            Some(variable) => variable,
            None => match self.library.lookup(&self.text(name)?)? {
                Entity::Variable(declaration) => self.variable(name, &declaration)?,
                _ => bail!(Field, "'{}' is not a variable, so it cannot be assigned", self.text(name)?),
            },
        };
        self.assign(name, self.host.borrow(&variable), value)
    }

    /// Assigns to the `variable` that the table has for `name`.
    #[inline]
    pub fn assign(&self, name: H::Value, variable: H::Value, value: H::Value) -> Result<()> {
        let assigned = Data::of(&self.host, variable)?.set_contents(value);
        assigned.or_else(|error| Err(error.at(self.text(name)?)))
    }

    fn text(&self, name: H::Value) -> Result<std::borrow::Cow<'_, str>> {
        let text = self.host.text(name).ok_or_else(|| mismatch(self.host, "a C name", name))?;
        Ok(String::from_utf8_lossy(text.bytes))
    }

    fn variable(&self, name: H::Value, declaration: &Declaration) -> Result<H::Owned> {
        let variable = self.library.declared_variable(self.host, declaration)?;
        self.host.remember(self.variables, name, self.host.borrow(&variable)).map(|()| variable)
    }
}
