//! Signatures from DWARF. Where it does not say how a function is called, the function is refused.

use std::sync::Arc;

use super::symbols::Destination;
use super::unit::{Compiler, Entry, Language};
use super::{Translator, damaged};
use crate::target::{Arch, Os};
use crate::types::{Body, Convention, Float, Kind, MAX_DEPTH, Param, Record, RecordKind, Signature, Type};
use crate::{Result, bail};

impl Translator {
    /// The type of the function that `entry` describes and `export` leads to.
    pub(super) fn function(&mut self, entry: &Entry, export: Destination) -> Result<Type> {
        let signature = self.signature(entry, self.symbols.convention(export));
        self.read_all_members();
        let ty = self.callable(entry, export.address, signature?);
        self.read_all_members();
        ty
    }

    /// The type of the indirect function `symbol`. Its resolver returns a pointer to that type.
    pub(super) fn resolved_function(&mut self, entry: &Entry, symbol: &str) -> Result<Option<Type>> {
        let own = self.signature(entry, None);
        self.read_all_members();
        let is_clone = self.dwarf.origins(entry)?.iter().any(|origin| origin.name() == Some(symbol));
        let own = own?;
        // Many resolvers return `void (*)(void)` whatever the function takes, so that type is ignored.
        let chosen = own.result.signature().filter(|chosen| !chosen.params.is_empty());
        let signature = chosen.map(|chosen| Signature::clone(chosen));
        let signature = signature.or((is_clone && !own.params.is_empty()).then_some(own));
        signature.map(|signature| self.callable(entry, None, signature)).transpose()
    }

    /// The type that a pointer to a function points at.
    pub(super) fn function_type(&mut self, entry: &Entry) -> Result<Type> {
        self.declared_type(entry, None)
    }

    /// The type of a method whose symbol has this `decoration`.
    pub(super) fn method_type(&mut self, entry: &Entry, decoration: Option<Convention>) -> Result<Type> {
        self.declared_type(entry, decoration.or(Some(Convention::C)))
    }

    fn declared_type(&mut self, entry: &Entry, decoration: Option<Convention>) -> Result<Type> {
        let signature = self.signature(entry, decoration)?;
        for record in signature.types().filter_map(Type::record_inside) {
            self.read_members(record);
        }
        self.callable(entry, None, signature)
    }

    fn callable(&mut self, entry: &Entry, address: Option<u64>, signature: Signature) -> Result<Type> {
        let is_non_trivial =
            |ty: &&Type| ty.record_inside().is_some_and(|it| self.types.non_trivial.contains(it));
        if let Some(class) = signature.types().find(is_non_trivial) {
            bail!(Declaration, "'{class}' is passed by value, and only C++ can copy or destroy it");
        }
        self.check_travel(entry, address, &signature)?;
        Ok(Type::new(Kind::Function(Arc::new(signature))))
    }

    /// The signature of `function` with `void *` for each pointer, if it takes or returns `record` by value.
    ///
    /// This may be asked while a type is being translated, so it follows no pointer and reads no members then.
    pub(super) fn outline(&mut self, function: &Entry, record: &Arc<Record>) -> Option<Signature> {
        let written = self
            .dwarf
            .written(function)
            .ok()
            .filter(|it| it.is_prototyped || it.unit.language != Language::C)?;
        let params = written.children().filter(|child| child.tag() == gimli::DW_TAG_formal_parameter);
        let mut types = [written.clone()]
            .into_iter()
            .chain(params)
            .map(|entry| self.passed_type(&entry))
            .collect::<Option<Vec<_>>>()?;
        if written.specification.is_some() || !types.iter().any(|ty| ty.as_record() == Some(record)) {
            return None;
        }
        for record in types.iter().filter_map(Type::as_record).filter(|_| self.is_idle()).collect::<Vec<_>>()
        {
            self.read_members(record);
        }
        let is_known = |record: &Arc<Record>| {
            record.body().is_ok_and(|body| !body.fields.is_empty())
                && !self.types.non_trivial.contains(record)
        };
        let variadic = written.children().any(|child| child.tag() == gimli::DW_TAG_unspecified_parameters);
        let is_usable = types.iter().filter_map(Type::as_record).all(is_known);
        is_usable.then(|| Signature {
            variadic,
            ..Signature::new(types.remove(0), types.into_iter().map(Param::new).collect())
        })
    }

    /// The type of a parameter or result, unless that is a pointer: then it is `void *`.
    fn passed_type(&mut self, entry: &Entry) -> Option<Type> {
        use gimli::*;
        let mut inner = entry.clone();
        for _ in 0..MAX_DEPTH {
            let Some(id) = inner.ty else { break };
            inner = self.dwarf.entry(id).ok()?;
            if [DW_TAG_pointer_type, DW_TAG_reference_type, DW_TAG_rvalue_reference_type]
                .contains(&inner.tag())
            {
                return Some(Type::new(Kind::Void).pointer());
            }
        }
        self.type_of(entry).ok()
    }

    /// `decoration` is the convention that the function's symbol gives.
    fn signature(&mut self, entry: &Entry, decoration: Option<Convention>) -> Result<Signature> {
        let origins = self.dwarf.origins(entry)?;
        let has_prototype = origins.iter().any(|it| it.is_prototyped || it.unit.language != Language::C);
        let result =
            self.type_of(origins.iter().find(|it| it.ty.is_some() || it.is_unreadable).unwrap_or(entry))?;
        let mut signature = Signature::new(result.unqualified(), Vec::new());
        let written = self.dwarf.written(entry)?;
        let mut has_this = false;
        for child in written.children() {
            match child.tag() {
                gimli::DW_TAG_formal_parameter => {
                    has_this |= child.is_implicit;
                    signature.params.push(self.parameter(&child, has_prototype)?);
                }
                gimli::DW_TAG_GNU_formal_parameter_pack => {
                    for child in child.children() {
                        signature.params.push(self.parameter(&child, has_prototype)?);
                    }
                }
                gimli::DW_TAG_unspecified_parameters => signature.variadic = has_prototype,
                _ => {}
            }
        }
        let stated = origins.iter().find_map(|origin| origin.convention);
        let is_in_doubt = (self.target.arch, self.target.os) == (Arch::X86, Os::Windows)
            && !(written.unit.compiler == Compiler::Clang || signature.variadic);
        signature.convention = self.target.convention(match (stated, decoration) {
            (Some(stated), _) => convention(stated)?,
            _ if !is_in_doubt => Convention::C,
            (_, Some(Convention::C)) if has_this => Convention::Thiscall,
            (_, Some(decoration)) => decoration,
            _ => bail!(Declaration, "nothing says whether it is cdecl or stdcall; declare it"),
        });
        Ok(signature.as_method(has_this && self.target.has_microsoft_classes()))
    }

    /// GCC lists no members for a `transparent_union` of pointers, such as the address that `bind` takes.
    fn is_transparent_union(&mut self, record: &Arc<Record>) -> bool {
        self.read_members(record);
        let is_bare =
            |body: Arc<Body>| body.fields.is_empty() && body.extent.size == self.target.pointer_size();
        record.kind == RecordKind::Union && record.body().is_ok_and(is_bare)
    }

    fn parameter(&mut self, entry: &Entry, has_prototype: bool) -> Result<Param> {
        let ty = self.type_of(entry)?.unqualified();
        let is_va_list =
            |record: &Arc<Record>| record.tag.as_ref().is_some_and(|it| it.ends_with("__va_list_tag"));
        let ty = match ty.kind() {
            Kind::Void => return Err(damaged("a parameter has no type")),
            Kind::Float(Float::Float) if !has_prototype => Type::new(Kind::Float(Float::Double)),
            Kind::Pointer(pointee) if pointee.record_inside().is_some_and(is_va_list) => {
                Type::new(Kind::VaList)
            }
            Kind::Array(element, _) => element.pointer(),
            Kind::Record(record) if self.is_transparent_union(record) => Type::new(Kind::Void).pointer(),
            _ => ty,
        };
        Ok(Param { name: entry.identifier(), ..Param::new(ty) })
    }
}

/// The values are those of `DW_CC_BORLAND_*` and `DW_CC_LLVM_*`, which clang writes.
fn convention(stated: gimli::DwCc) -> Result<Convention> {
    Ok(match stated.0 {
        0x01 => Convention::C,
        0xb1 => Convention::Stdcall,
        0xb2 => Convention::Pascal,
        0xb3 => Convention::Fastcall,
        0xb5 => Convention::Thiscall,
        0xc1 => Convention::MsAbi,
        0xc2 => Convention::SysvAbi,
        code => bail!(Declaration, "its calling convention ({code:#x}) is not supported"),
    })
}
