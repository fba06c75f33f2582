//! Signatures from a PDB. It omits alignment, by which x86 decides how a record travels, so there they need evidence.

use std::sync::Arc;

use super::Translator;
use super::symbols::Described;
use super::table::{FIRST, LF_POINTER, Procedure};
use crate::abi::{self, Passing};
use crate::debug::damaged;
use crate::target::Arch;
use crate::types::{Convention, Kind, Param, Record, Signature, Type};
use crate::{Result, bail};

impl Translator {
    /// The type of an exported function.
    pub(super) fn function(&mut self, function: &Described) -> Result<Type> {
        let procedure = self.table.procedure(function.ty)?;
        let mut signature = self.signature(&procedure, Self::ty)?;
        // A record has several numbers, and one that travels by address may be described as a reference.
        let mut pairs = procedure.this.iter().chain(&procedure.params).zip(&function.locals);
        let are_params =
            pairs.all(|(&ty, local)| ty == 0 || local.0 == ty || self.table.tagged(ty).is_some());
        if are_params && function.locals.len() >= signature.params.len() {
            for (param, (_, name)) in signature.params.iter_mut().zip(&function.locals) {
                param.name = (!name.is_empty()).then(|| name.clone());
            }
        }
        match self.fits_frame(&signature, function.address) {
            Some(false) if signature.types().any(|ty| ty.as_record().is_some()) => {
                bail!(
                    Declaration,
                    "its records travel otherwise than their types say; declare them and the function"
                )
            }
            Some(true) => {}
            _ => self.check_records(&signature)?,
        }
        Ok(Type::new(Kind::Function(signature.into())))
    }

    /// The type of a method, or of what a pointer to a function points at.
    pub(super) fn function_type(&mut self, index: u32) -> Result<Type> {
        let signature = self.signature(&self.table.procedure(index)?, Self::ty)?;
        self.check_records(&signature)?;
        Ok(Type::new(Kind::Function(signature.into())))
    }

    fn signature(
        &mut self,
        procedure: &Procedure,
        translate: fn(&mut Self, u32) -> Result<Type>,
    ) -> Result<Signature> {
        let fixed = procedure.params.strip_suffix(&[0]).unwrap_or(&procedure.params);
        let mut types = Vec::new();
        for &index in [&procedure.result].into_iter().chain(&procedure.this).chain(fixed) {
            let ty = translate(self, index)?.unqualified();
            match ty.kind() {
                Kind::Array(..) => bail!(Declaration, "a PDB does not describe the vector that it passes"),
                Kind::Function(_) => return Err(damaged("a function is passed by value")),
                Kind::Void if !types.is_empty() => return Err(damaged("a parameter has no type")),
                Kind::Record(record) => self.read_members(record),
                _ => {}
            }
            types.push(ty);
        }
        let mut signature = Signature::new(types.remove(0), types.into_iter().map(Param::new).collect());
        // C's `f()` has only the mark of `...`.
        signature.variadic = fixed.len() < procedure.params.len() && !signature.params.is_empty();
        signature.convention = self.target.convention(match procedure.convention {
            0x00 => Convention::C,
            0x02 => Convention::Pascal,
            0x04 => Convention::Fastcall,
            0x07 => Convention::Stdcall,
            0x0b => Convention::Thiscall,
            code => bail!(Declaration, "its calling convention ({code:#x}) is not supported"),
        });
        let signature = signature.as_method(procedure.this.is_some() && self.target.has_microsoft_classes());
        if signature.types().any(|ty| ty.as_record().is_some()) {
            let is_indirect =
                matches!(abi::place(self.target, &signature, &[])?.result, Passing::Indirect { .. });
            if procedure.builds_result && !is_indirect && signature.result.as_record().is_some() {
                bail!(
                    Declaration,
                    "its result travels otherwise than '{}' says; declare both",
                    signature.result
                );
            }
        }
        Ok(signature)
    }

    /// Whether the x86 function at `address` has as many bytes of arguments on the stack as `signature` puts there.
    fn fits_frame(&self, signature: &Signature, address: u32) -> Option<bool> {
        let recorded = self.symbols.stack_bytes.get(&address).filter(|_| self.target.arch == Arch::X86)?;
        Some(abi::place(self.target, signature, &[]).ok()?.stack_bytes == *recorded)
    }

    /// Fails if x86 might pass one of the records of `signature` by address, as it does those aligned to eight bytes or more.
    fn check_records(&mut self, signature: &Signature) -> Result<()> {
        for param in signature.params.iter().filter(|_| self.target.arch == Arch::X86).collect::<Vec<_>>() {
            if let Some(record) = param.ty.as_record()
                && record.body()?.extent.size.is_multiple_of(8)
                && !self.is_passed_on_stack(record)
            {
                bail!(
                    Declaration,
                    "'{}' may have an alignment, which a PDB omits and which changes how it is passed; declare the type and the function",
                    param.ty
                );
            }
        }
        Ok(())
    }

    /// Whether the frame of any function shows that `record` goes on the stack.
    fn is_passed_on_stack(&mut self, record: &Arc<Record>) -> bool {
        if self.by_value.is_none() {
            self.by_value = Some(self.functions_by_record());
        }
        let name = record.tag.clone().unwrap_or_default();
        // They are taken, so that a record which leads back to itself finds none.
        for function in self.by_value.as_mut().and_then(|all| all.remove(&name)).unwrap_or_default() {
            let signature =
                self.table.procedure(function.ty).and_then(|it| self.signature(&it, Self::outline));
            if let Some(signature) =
                signature.ok().filter(|it| self.fits_frame(it, function.address) == Some(true))
            {
                self.on_stack
                    .extend(signature.params.iter().filter_map(|param| param.ty.as_record().cloned()));
            }
        }
        self.on_stack.contains(record)
    }

    /// The functions that take a record by value, under its tag.
    fn functions_by_record(&self) -> crate::debug::ByName<Described> {
        let mut all = crate::debug::ByName::<Described>::default();
        for function in self
            .symbols
            .functions
            .values()
            .flatten()
            .filter_map(|&at| self.symbols.function(&self.streams, at))
        {
            let params = self.table.procedure(function.ty).map(|it| it.params).unwrap_or_default();
            for tagged in params.into_iter().filter_map(|index| self.table.tagged(index)) {
                let tag = tagged.name.map(super::types::identifier).unwrap_or_default();
                all.entry(tag).or_default().push(Described { locals: Vec::new(), ..function });
            }
        }
        all
    }

    /// The type at `index`, unless that is a pointer: then it is `void *`.
    fn outline(&mut self, index: u32) -> Result<Type> {
        let is_pointer = index >= FIRST && self.table.get(index)?.0 == LF_POINTER;
        if is_pointer { Ok(Type::new(Kind::Void).pointer()) } else { self.ty(index) }
    }
}
