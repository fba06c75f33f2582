//! A loaded file, in whichever process it lies, and looking up its names.

use std::ops::{Deref, Range};
use std::sync::Arc;

use super::{Code, Key, Process};
use crate::loader::{self, Symbols};
use crate::types::Signature;
use crate::{Result, Scope, files, sources};

/// A loaded library.
pub(crate) enum Module {
    Local(Box<loader::Module>),
    Remote(Box<callbridge_helper::Module>),
}

impl Deref for Module {
    type Target = dyn Symbols;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Local(module) => &**module,
            Self::Remote(module) => &**module,
        }
    }
}

impl Module {
    /// The addresses of its own file.
    pub fn image(&self) -> Option<Range<usize>> {
        match self {
            Self::Local(module) => module.image(),
            Self::Remote(module) => module.image.clone(),
        }
    }

    /// Whether it is a part of Windows that takes `char` text in the ANSI code page.
    pub fn takes_ansi(&self) -> bool {
        match self {
            Self::Local(module) => module.takes_ansi(),
            Self::Remote(module) => module.takes_ansi,
        }
    }
}

/// An exported variable.
pub(crate) struct Variable {
    pub address: usize,
    pub is_writable: bool,
    pub thread_local: Option<ThreadLocal>,
}

/// A variable of which each thread has its own.
pub(crate) struct ThreadLocal {
    module: Arc<Module>,
    pub name: String,
}

impl ThreadLocal {
    /// Where the running thread's lies. It is NULL once the library is unloaded.
    pub fn address(&self) -> usize {
        let by_other_name = || self.module.variable(&self.name, None).ok().map(|found| found.address);
        self.module.symbol(Key::Name(&self.name)).or_else(by_other_name).unwrap_or(0)
    }
}

impl Process {
    /// Lets `scope` ask the debug info of `module`, and the Win32 table.
    pub fn add_sources(&self, module: &Module, scope: &mut Scope) {
        if let Some(path) = module.path() {
            sources::add(scope, path, files::map);
        }
    }

    /// Looks up a function. Its name may be decorated according to its `signature`.
    pub fn function(&self, module: &Module, key: Key<'_>, signature: &Signature) -> Result<Code> {
        let found = module.function(key, signature);
        self.check().and(found).map(Code)
    }

    /// Looks up a variable of `size` bytes, as the running thread sees it.
    pub fn variable(&self, module: &Arc<Module>, name: &str, size: Option<usize>) -> Result<Variable> {
        let found = module.variable(name, size.map(|size| size as u64));
        let found = self.check().and(found)?;
        let thread_local =
            found.is_thread_local.then(|| ThreadLocal { module: Arc::clone(module), name: name.into() });
        Ok(Variable { address: found.address, is_writable: found.is_writable, thread_local })
    }
}
