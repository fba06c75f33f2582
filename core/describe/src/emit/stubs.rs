//! A scope as a script sees it: what each name accepts and gives. `pyi` and `luals` only spell this.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::{is_identifier, left_out};
use crate::entity::{Constant, Entity};
use crate::types::{Direction, Int, Kind, Name, Param, Record, RecordKind, Signature, Type};
use crate::{Scope, Target};

/// One kind of script value.
#[derive(PartialEq)]
pub enum Hint {
    Null,
    Bool,
    Integer,
    Real,
    Complex,
    Text,
    Bytes,
    Buffer,
    /// A list, or a table of fields.
    Items,
    /// Any C data.
    Data,
    /// A record or a pointer to one, by the name of its [`RecordStub`].
    Record(String),
    /// A script function, with what it is given.
    Callback(Vec<Hints>),
    Any,
}

/// Any one of several kinds.
pub type Hints = Vec<Hint>;

pub struct FunctionStub {
    /// The C that it stands for.
    pub summary: String,
    pub params: Vec<(Option<Name>, Hints)>,
    /// How many of them a call must give.
    pub required: usize,
    pub variadic: bool,
    pub results: Vec<Hints>,
}

pub enum NameStub {
    Function(FunctionStub),
    /// A constant, variable, macro, or type that is no record.
    Value(Hints),
    /// A record's type, which makes one of the class with this name when it is called.
    Constructor(String),
}

/// A struct or union.
pub struct RecordStub {
    pub name: String,
    pub fields: Vec<(Name, Hints)>,
    /// An overloaded method has several stubs.
    pub methods: IndexMap<Name, Vec<FunctionStub>>,
    /// The name of the class that it derives from.
    pub base: Option<String>,
}

#[derive(Default)]
pub struct Stubs {
    pub members: Vec<(Name, NameStub)>,
    /// A line for each declaration that has no member.
    pub left_out: Vec<String>,
    pub classes: IndexMap<Arc<Record>, RecordStub>,
    pub class_names: FxHashSet<String>,
}

/// These are the library object's own methods, whatever C means by them.
const METHODS: [&str; 7] = ["func", "var", "declare", "include", "type", "new", "unload"];

impl Stubs {
    /// `is_allowed` says which names the script's language has for a member of the library.
    pub fn of(scope: &mut Scope, is_allowed: fn(&str) -> bool) -> Self {
        let mut stubs = Self::default();
        for (name, entity) in super::entities(scope) {
            match entity {
                Ok(entity) if is_allowed(&name) && !METHODS.contains(&&*name) => {
                    let member = stubs.member(&name, &entity);
                    stubs.members.push((name, member));
                }
                _ if name.contains("::") => {}
                Ok(Entity::Function(_) | Entity::Variable(_)) => stubs
                    .left_out
                    .push(left_out(name, "the name cannot follow a dot; index the library with it")),
                Err(reason) if scope.definition(&name).is_none() => {
                    stubs.left_out.push(left_out(name, reason))
                }
                _ => {}
            }
        }
        // Describing one record's fields may add other records.
        let mut index = 0;
        while let Some((record, _)) = stubs.classes.get_index(index) {
            let fields = record.body().and_then(|body| body.named_fields()).unwrap_or_default();
            let named = fields.into_iter().filter_map(|field| Some((field.name?, field.ty)));
            stubs.classes[index].fields = named.map(|(name, ty)| (name, stubs.stored(&ty))).collect();
            stubs.add_methods(index, scope.target());
            index += 1;
        }
        stubs
    }

    fn add_methods(&mut self, index: usize, target: Target) {
        let Some(class) = self.classes.get_index(index).and_then(|(record, _)| record.class(target)) else {
            return;
        };
        let base = class.bases.first().and_then(|(base, _)| Some(self.class(base.as_record()?, base)));
        self.classes[index].base = base;
        for method in &class.methods {
            if let Some(outline) = method.outline() {
                let stub = self.function(method.prototype(), &outline);
                self.classes[index].methods.entry(method.name.clone()).or_default().push(stub);
            }
        }
    }

    fn member(&mut self, name: &str, entity: &Entity) -> NameStub {
        NameStub::Value(match entity {
            Entity::Function(function) if let Some(signature) = function.ty.signature() => {
                return NameStub::Function(self.function(function.ty.declaration(name), signature));
            }
            Entity::Type(ty) if let Kind::Record(record) = ty.kind() => {
                return NameStub::Constructor(self.class(record, ty));
            }
            Entity::Variable(variable) => self.stored(&variable.ty),
            Entity::Constant(Constant::Int(_, ty) | Constant::Float(_, ty) | Constant::Record(_, ty)) => {
                self.given(ty)
            }
            Entity::Constant(Constant::Bytes(bytes)) if str::from_utf8(bytes).is_err() => vec![Hint::Bytes],
            Entity::Constant(_) => vec![Hint::Text],
            Entity::Function(_) | Entity::Type(_) | Entity::Macro(_) => vec![Hint::Any],
        })
    }

    fn function(&mut self, summary: String, signature: &Signature) -> FunctionStub {
        let returns = *signature.result.kind() != Kind::Void;
        let mut results: Vec<Hints> = returns.then(|| self.given(&signature.result)).into_iter().collect();
        let mut params = Vec::new();
        for Param { name, ty, direction, length, bound, .. } in &signature.params {
            let cell =
                ty.pointee().filter(|_| *direction != Direction::In && length.is_none() && bound.is_none());
            if *direction != Direction::Out {
                params.push((name.clone(), self.accepted(cell.unwrap_or(ty))));
            }
            if *direction != Direction::In {
                results.push(cell.map_or(vec![Hint::Any], |cell| self.given(cell)));
            }
        }
        let required = params.len() - signature.omissible();
        if required < params.len() {
            results = vec![vec![Hint::Any]];
        }
        FunctionStub { summary, params, required, variadic: signature.variadic, results }
    }

    /// What C gives for `ty`. A pointer's NULL is hinted as `Any`, so checkers demand no test for it.
    fn given(&mut self, ty: &Type) -> Hints {
        match ty.kind() {
            _ if ty.is_text() => vec![Hint::Text, Hint::Any],
            Kind::Bool => vec![Hint::Bool],
            Kind::Int(_) | Kind::Enum(_) => vec![Hint::Integer],
            Kind::Float(_) => vec![Hint::Real],
            Kind::Complex(_) => vec![Hint::Complex],
            Kind::Record(record) => vec![Hint::Record(self.class(record, ty))],
            Kind::Pointer(pointee) if let Kind::Record(record) = pointee.kind() => {
                vec![Hint::Record(self.class(record, pointee)), Hint::Any]
            }
            _ => vec![Hint::Data, Hint::Any],
        }
    }

    /// A field or variable, to which more can be assigned than is ever read from it.
    fn stored(&mut self, ty: &Type) -> Hints {
        let mut hints = self.given(ty);
        hints.extend(matches!(ty.kind(), Kind::Record(_)).then_some(Hint::Any));
        hints
    }

    fn accepted(&mut self, ty: &Type) -> Hints {
        let pointee = match ty.kind() {
            Kind::Bool => return vec![Hint::Bool, Hint::Integer],
            _ if ty.pointee().unwrap_or(ty).takes_script_values() => return vec![Hint::Any],
            Kind::Record(record) => return vec![Hint::Record(self.class(record, ty)), Hint::Items],
            Kind::Vector(..) => return vec![Hint::Data, Hint::Items],
            Kind::Pointer(pointee) => pointee,
            _ => return self.given(ty),
        };
        let mut hints = match pointee.kind() {
            Kind::Function(signature) => {
                vec![Hint::Callback(signature.params.iter().map(|param| self.given(&param.ty)).collect())]
            }
            Kind::Record(record) => vec![Hint::Record(self.class(record, pointee)), Hint::Buffer],
            Kind::Void | Kind::Int(Int::Char | Int::SChar | Int::UChar) => vec![Hint::Text, Hint::Buffer],
            Kind::Int(Int::WChar | Int::Char16 | Int::Char32) => vec![Hint::Text, Hint::Buffer],
            _ => vec![Hint::Buffer],
        };
        hints.extend((pointee.is_const() && *pointee.kind() != Kind::Void).then_some(Hint::Items));
        hints.extend([Hint::Data, Hint::Null]);
        hints
    }

    /// The name of the class for `record`, which is named after `ty` when it is first met.
    fn class(&mut self, record: &Arc<Record>, ty: &Type) -> String {
        let numbers = (self.classes.len()..).map(|number| number.to_string());
        let class = self.classes.entry(record.clone()).or_insert_with(|| {
            let kind = if record.kind == RecordKind::Struct { "Struct" } else { "Union" };
            let own = ty.alias().or(record.tag.as_ref()).filter(|name| is_identifier(name));
            let mut names =
                own.map(Name::to_string).into_iter().chain(numbers).map(|it| format!("{kind}_{it}"));
            let name = names.find(|name| self.class_names.insert(name.clone())).unwrap_or_default();
            RecordStub { name, fields: Vec::new(), methods: IndexMap::new(), base: None }
        });
        class.name.clone()
    }
}

impl FunctionStub {
    /// A different name for each parameter: its own where `is_allowed`, else `argN`.
    pub fn param_names(&self, is_allowed: fn(&str) -> bool) -> Vec<String> {
        let mut taken = FxHashSet::default();
        let name = |(index, (own, _)): (usize, &(Option<Name>, Hints))| {
            let own = own.as_deref().map(|name| name.trim_start_matches('_')).filter(|name| is_allowed(name));
            let mut name = own.map_or_else(|| format!("arg{}", index + 1), str::to_owned);
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            name
        };
        self.params.iter().enumerate().map(name).collect()
    }
}
