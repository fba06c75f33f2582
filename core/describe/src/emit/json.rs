//! Declarations as JSON.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::c::print::{convention_name, int_name};
use crate::entity::{Constant, Declaration, Entity};
use crate::scope::Home;
use crate::types::{Direction, Dispatch, Enum, Field, Kind, Method, Param, Record, RecordKind, Type};
use crate::{Scope, Target};

/// The scope's declarations as one object. `docs/headers.md` describes its keys.
pub fn json(scope: &mut Scope) -> Value {
    let mut writer = JsonWriter { target: scope.target(), records: IndexSet::new(), enums: IndexMap::new() };
    let [mut functions, mut variables, mut typedefs, mut constants, mut macros, mut unusable] =
        Default::default();
    for (name, entity) in super::entities(scope) {
        let own = if let Ok(Entity::Type(ty)) = &entity { Some(ty.clone()) } else { scope.tagged(&name) };
        if let Some(flaw) = own.and_then(|ty| ty.as_record()?.flaw()) {
            Vec::push(&mut unusable, json!({ "name": *name, "reason": flaw.to_string() }));
        }
        let is_static = matches!(&entity, Ok(Entity::Function(it) | Entity::Variable(it)) if scope.home(&it.name) == Home::Header);
        let (list, mut item): (&mut Vec<Value>, _) = match entity {
            Ok(Entity::Function(function)) => (&mut functions, writer.function(&name, &function)),
            Ok(Entity::Variable(variable)) => (&mut variables, writer.global(&name, &variable)),
            Ok(Entity::Type(ty)) if super::is_typedef(&name, &ty) => {
                (&mut typedefs, writer.typed(Some(&name), &ty.unaliased()))
            }
            Ok(Entity::Type(_)) => continue,
            Ok(Entity::Constant(value)) => (&mut constants, constant(&name, value)),
            Ok(Entity::Macro(target)) => {
                (&mut macros, json!({ "name": *name, "definition": scope.definition(&target) }))
            }
            Err(reason) => (&mut unusable, json!({ "name": *name, "reason": reason.to_string() })),
        };
        if is_static {
            item["symbol"] = Value::Null;
        }
        list.push(item);
    }
    for ty in super::tagged_types(scope) {
        writer.reference(&ty);
    }
    // Describing one record may add others to the list.
    let mut records = Vec::new();
    while let Some(record) = writer.records.get_index(records.len()).cloned() {
        records.push(writer.record(&record));
    }
    json!({
        "target": writer.target.to_string(),
        "functions": functions,
        "variables": variables,
        "typedefs": typedefs,
        "records": records,
        "enums": writer.enums.values().map(|inner| enumeration(inner)).collect::<Value>(),
        "constants": constants,
        "macros": macros,
        "unusable": unusable,
    })
}

struct JsonWriter {
    target: Target,
    records: IndexSet<Arc<Record>>,
    /// By address, since two unnamed enums may be alike.
    enums: IndexMap<*const Enum, Arc<Enum>>,
}

impl JsonWriter {
    /// The list and index of the record or enum that `ty` is, or leads to through pointers and arrays.
    fn reference(&mut self, ty: &Type) -> Option<(&'static str, usize)> {
        match ty.kind() {
            Kind::Pointer(inner) | Kind::Array(inner, _) => self.reference(inner),
            Kind::Record(record) => Some(("record", self.records.insert_full(record.clone()).0)),
            Kind::Enum(inner) => Some(("enum", self.enums.insert_full(Arc::as_ptr(inner), inner.clone()).0)),
            _ => None,
        }
    }

    fn typed(&mut self, name: Option<&str>, ty: &Type) -> Value {
        let mut item = json!({ "name": name, "type": ty.to_string() });
        if let Ok(extent) = ty.extent(self.target) {
            item["size"] = extent.size.into();
            item["align"] = extent.align.into();
        }
        if let Some((list, index)) = self.reference(ty) {
            item[list] = index.into();
        }
        item
    }

    fn global(&mut self, name: &str, global: &Declaration) -> Value {
        let mut item = self.typed(Some(name), &global.ty);
        item["symbol"] = (**global.symbol.as_ref().unwrap_or(&global.name)).into();
        item["origin"] = global.origin.clone().into();
        item
    }

    fn function(&mut self, name: &str, function: &Declaration) -> Value {
        let mut item = self.global(name, function);
        if let Some(signature) = function.ty.signature() {
            item["result"] = self.typed(None, &signature.result);
            item["params"] = signature.params.iter().map(|param| self.param(param)).collect();
            item["variadic"] = signature.variadic.into();
            item["convention"] = convention_name(signature.convention).into();
        }
        item
    }

    fn param(&mut self, param: &Param) -> Value {
        let mut item = self.typed(param.name.as_deref(), &param.ty);
        match param.direction {
            Direction::In => {}
            Direction::Out => item["direction"] = "out".into(),
            Direction::InOut => item["direction"] = "inout".into(),
        }
        item
    }

    fn record(&mut self, record: &Record) -> Value {
        let kind = if record.kind == RecordKind::Struct { "struct" } else { "union" };
        let mut item = json!({ "kind": kind, "tag": record.tag.as_deref(), "fields": null });
        if let Ok(body) = record.body() {
            item["fields"] = body.fields.iter().map(|field| self.field(field)).collect();
            item["size"] = body.extent.size.into();
            item["align"] = body.extent.align.into();
        }
        if let Some(class) = record.class(self.target) {
            let bases = class.bases.iter().map(|(ty, offset)| Field {
                name: None,
                ty: ty.clone(),
                offset: *offset,
                bits: None,
            });
            item["bases"] = bases.map(|base| self.field(&base)).collect();
            item["methods"] = class.methods.iter().filter_map(|method| self.method(method)).collect();
        }
        item
    }

    fn method(&mut self, method: &Method) -> Option<Value> {
        let (name, ty) = (method.name.clone(), method.ty.clone().ok()?);
        let symbol =
            if let Dispatch::Exported(symbol) = &method.dispatch { Some(symbol.clone()) } else { None };
        let mut item = self.function(&method.name, &Declaration { name, symbol, ty, origin: None });
        item["slot"] = method.slot().into();
        Some(item)
    }

    fn field(&mut self, field: &Field) -> Value {
        let mut item = self.typed(field.name.as_deref(), &field.ty);
        item["offset"] = field.offset.into();
        if let Some(bits) = field.bits {
            item["bit_shift"] = bits.shift.into();
            item["bit_width"] = bits.width.into();
        }
        item
    }
}

fn enumeration(enumeration: &Enum) -> Value {
    let values = enumeration.values.iter().map(|(name, value)| (name.to_string(), integer(*value)));
    json!({
        "tag": enumeration.tag.as_deref(),
        "type": int_name(enumeration.underlying),
        "values": Value::Object(values.collect()),
    })
}

/// A number, or its digits in a string where it needs more than 64 bits.
fn integer(value: i128) -> Value {
    serde_json::Number::from_i128(value).map_or_else(|| value.to_string().into(), Value::Number)
}

fn constant(name: &str, constant: Constant) -> Value {
    let (ty, value) = match constant {
        Constant::Int(value, ty) => (ty.to_string(), integer(value)),
        Constant::Float(value, ty) if value.is_finite() => (ty.to_string(), value.into()),
        Constant::Float(value, ty) => (ty.to_string(), value.to_string().into()),
        Constant::Bytes(bytes) => match String::from_utf8(bytes) {
            Ok(text) => ("char[]".into(), text.into()),
            Err(raw) => ("char[]".into(), raw.into_bytes().into()),
        },
        Constant::Wide(text) => ("wchar_t[]".into(), text.into()),
        Constant::Record(bytes, ty) => (ty.to_string(), super::record_text(&bytes, &ty).into()),
    };
    json!({ "name": name, "type": ty, "value": value })
}
