//! Macros that are initialisers. Braces have no type, so one is compiled for each type that it is asked to fill.

use std::any::Any;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::link::Linker;
use super::macros::{Compiled, without_code};
use crate::convert::aggregate::Initialises;
use crate::host::Host;
use crate::shape::{TypeRef, lock};
use crate::types::{Kind, Name, Signature, Type};
use crate::value::{Function, Inline};
use crate::{Result, bail};

/// How many types one stays compiled for.
const MOST_TYPES: usize = 64;

/// What stands behind the [`Function`] that a script holds for an initialiser.
pub(super) struct Initialiser {
    linker: Arc<Linker>,
    name: Name,
    /// The macro with its arguments.
    text: String,
    compiled: Mutex<FxHashMap<Type, Arc<Compiled>>>,
}

/// What to say to a script that takes the initialiser `name` for something else.
pub(super) fn misuse(name: &str) -> String {
    format!("{name} is an initialiser, which needs a type; use it as in new(type, {name})")
}

impl Inline for Initialiser {
    fn hand_over(&self) -> Result<()> {
        bail!(Type, "{}", misuse(&self.name))
    }

    fn is_initialiser(&self) -> bool {
        true
    }

    fn definition(&self) -> Option<String> {
        self.linker.namespace.with_scope(|scope| scope.definition(&self.name))
    }
}

impl Initialiser {
    pub fn function(linker: &Arc<Linker>, name: &Name, text: String) -> Result<Arc<Function>> {
        let this = Self { linker: Arc::clone(linker), name: name.clone(), text, compiled: Mutex::default() };
        let ty = Type::new(Kind::Function(Signature::new(Type::new(Kind::Void), Vec::new()).into()));
        without_code(&linker.namespace, name, &ty, Arc::new(this)).map(Arc::new)
    }

    fn compiled_for(&self, ty: Type) -> Result<Arc<Compiled>> {
        if let Some(known) = lock(&self.compiled).get(&ty) {
            return Ok(Arc::clone(known));
        }
        let routine = self
            .linker
            .namespace
            .with_scope(|scope| scope.compile_initialiser(&self.name, &self.text, &ty))?;
        let (new, mut compiled) =
            (Arc::new(Compiled::new(&self.linker, routine, Vec::new(), true)?), lock(&self.compiled));
        if compiled.len() < MOST_TYPES {
            compiled.insert(ty, Arc::clone(&new));
        }
        Ok(new)
    }
}

impl<H: Host> Initialises for H {
    fn made_by(self, initialiser: &Function, ty: TypeRef<'_>) -> Result<H::Owned> {
        let inline = initialiser.inline.as_deref().map(|inline| inline as &dyn Any);
        let Some(this) = inline.and_then(<dyn Any>::downcast_ref::<Initialiser>) else {
            bail!(Type, "{} is no initialiser", initialiser.label())
        };
        let nothing: &[H::Value] = &[];
        this.compiled_for(this.linker.namespace.adopt(ty)?.ty())?.run(self, &this.linker, nothing)
    }
}
