//! A header's static variables and string literals.
//!
//! C may keep a pointer to one for ever, so none is freed. What is constant is kept once for the whole process, however
//! often a library is loaded.

#![allow(unsafe_code)]

use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;

use super::link::{Linker, Program};
use super::machine::{Machine, Outside};
use super::memory::{Content, Memory};
use crate::call::frame::Frame;
use crate::code::Import;
use crate::process::{Variable, descend};
use crate::shape::lock;
use crate::types::{Kind, Name, Type};
use crate::value::Function;
use crate::{Result, bail};

/// The longest chain of variables that each point to the next.
const LONGEST_CHAIN: usize = 1000;

/// The variables that have been given memory, each with its complete type.
pub(super) type Statics = FxHashMap<Name, (Content, Type)>;

/// What runs an initialiser, which is a constant.
struct Nobody;

impl Outside for Nobody {
    fn call(&self, _: &Function, _: Frame<'_>) -> Result<()> {
        self.pause()
    }

    fn pause(&self) -> Result<()> {
        bail!(Declaration, "the first value of a static variable is not a constant")
    }
}

impl Linker {
    /// A read-only copy of `bytes`.
    pub(super) fn constant(&self, bytes: &[u8], align: usize) -> Result<Content> {
        static KNOWN: LazyLock<Mutex<FxHashMap<Box<[u8]>, usize>>> = LazyLock::new(Mutex::default);
        let process = &self.namespace.process;
        let mut known = process.helper().is_none().then(|| lock(&KNOWN));
        let start = match known.as_ref().and_then(|known| known.get(bytes)) {
            Some(&start) if start.is_multiple_of(align) => start,
            _ => {
                let start = process.allocate(bytes.len(), align)?;
                Memory::new(process).put(Content::block(start, bytes.len(), false), bytes)?;
                known.iter_mut().for_each(|known| _ = known.insert(bytes.into(), start));
                start
            }
        };
        Ok(Content::block(start, bytes.len(), true))
    }

    /// The variable `name` that a header defines, with its complete type.
    pub fn variable(&self, name: &Name) -> Result<(Variable, Type)> {
        let (pointer, ty) = self.static_variable(name)?;
        Ok((
            Variable { address: pointer.address(), is_writable: !pointer.is_read_only(), thread_local: None },
            ty,
        ))
    }

    pub(super) fn static_variable(&self, name: &Name) -> Result<(Content, Type)> {
        let mut statics = lock(&self.statics);
        let before: Vec<Name> =
            if statics.contains_key(name) { Vec::new() } else { statics.keys().cloned().collect() };
        // Those that were placed for it may point to it.
        self.place(&mut statics, name).inspect_err(|_| statics.retain(|name, _| before.contains(name)))
    }

    /// Gives a variable its memory and then its value, so that variables can point to each other.
    fn place(&self, statics: &mut Statics, name: &Name) -> Result<(Content, Type)> {
        if let Some(known) = statics.get(name) {
            return Ok(known.clone());
        }
        let _level = descend("static variables", LONGEST_CHAIN)?;
        let (process, program) = (&self.namespace.process, Program::new(self, self.initialiser(name)?)?);
        let routine = &program.routine;
        let (whole, align) = (routine.frame_size as usize, routine.frame_align as usize);
        let (start, size) = (process.allocate(whole, align)?, routine.blocks[0].len());
        let mut pointer = Content::block(start, size, routine.ty.is_const());
        statics.insert(name.clone(), (pointer, routine.ty.clone()));
        for (import, found) in routine.imports.iter().zip(&program.imports) {
            if let Import::Global(global) = import
                && !matches!(global.ty.kind(), Kind::Function(_))
                && self.defines(global)
            {
                _ = found.set(self.place(statics, &global.name)?.0);
            }
        }
        let mut machine = Machine::new(self, &program, &Nobody, &[]);
        machine.begin(Some(start)).and_then(|()| machine.run())?;
        let is_alone = routine.imports.iter().all(|import| matches!(import, Import::Literal(_)))
            && routine.blocks.len() == 1;
        if routine.ty.is_const() && is_alone {
            pointer = machine
                .memory
                .with(pointer, size, false, |place| self.constant(place.bytes(size), align))??;
            // SAFETY: it was allocated above, and nothing has its address.
            unsafe { process.deallocate(start, whole, align) };
            statics.insert(name.clone(), (pointer, routine.ty.clone()));
        }
        Ok((pointer, routine.ty.clone()))
    }
}
