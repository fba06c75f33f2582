//! Writes the table that `src/lib.rs` describes, from Microsoft's metadata.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs, thread};

use windows_metadata::reader::{
    BufferRelationship, Field, File, HasAttributes, Index, Item, MethodDef, MethodParam, ParamDirection,
    TypeCategory, TypeDef,
};
use windows_metadata::{FieldAttributes, MethodCallAttributes, Type, TypeAttributes, Value};

const NAMESPACE: &str = "Windows.Win32";

/// The metadata's numbers for the architectures.
const X86: i32 = 1;
const X64: i32 = 2;
const ARM64: i32 = 4;

/// The metadata puts these WinRT types in the place of Direct2D's own.
const NUMERICS: [(&str, &str); 4] = [
    (".Vector2", "x:f32 y:f32"),
    (".Vector4", "x:f32 y:f32 z:f32 w:f32"),
    (".Matrix3x2", "m:f32[2][3]"),
    (".Matrix4x4", "m:f32[4][4]"),
];

/// Records whose `Base` is a C++ base class, and whose members C and the documentation show as their own.
const DERIVED: [&str; 4] = ["MONITORINFOEXA", "MONITORINFOEXW", "BIND_OPTS2", "BIND_OPTS3"];

/// Records that lack a member in the metadata.
const INCOMPLETE: [&str; 2] = ["userSTGMEDIUM", "userFLAG_STGMEDIUM"];

/// Functions whose buffers the metadata counts in characters, and the documentation in bytes.
const COUNTED_IN_BYTES: [&str; 5] = [
    "GetConsoleAliasW",
    "GetConsoleAliasesW",
    "GetConsoleAliasExesW",
    "capGetDriverDescriptionW",
    "AVIBuildFilterW",
];

/// Interfaces whose own methods have C++'s convention, and not COM's.
const THISCALL: [&str; 4] = ["ITextHost", "ITextHost2", "ITextServices", "ITextServices2"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |key: &str, value: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).is_ok_and(|it| it == value);
    let can_host_a_dll = is("OS", "windows") || (is("OS", "linux") && is("ARCH", "x86_64"));
    let [mut x86, mut x64, mut arm64] = thread::scope(|threads| {
        [X86, X64, ARM64]
            .map(|it| threads.spawn(move || if can_host_a_dll { table(it) } else { Lines::new() }))
            .map(|thread| thread.join().expect("the metadata can be read"))
    });
    let mut common = x86.clone();
    common.retain(|name, line| x64.get(name) == Some(line) && arm64.get(name) == Some(line));
    for own in [&mut x86, &mut x64, &mut arm64] {
        own.retain(|name, _| !common.contains_key(name));
    }
    let folder = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    for (file, lines) in [("common", common), ("x86", x86), ("x64", x64), ("arm64", arm64)] {
        let text: String = lines.iter().flat_map(|(name, rest)| [name, " ", rest, "\n"]).collect();
        fs::write(Path::new(&folder).join(file), text).expect("OUT_DIR is writable");
    }
}

type Lines = BTreeMap<String, String>;

fn table(architecture: i32) -> Lines {
    let file = File::new(windows_default::WIN32.to_vec()).expect("the metadata is valid");
    let index = Index::new_for_architecture(vec![file], architecture);
    let mut table = Table { index: &index, architecture, lines: Lines::new() };
    for (name, item) in index.namespace_items(NAMESPACE) {
        match item {
            Item::Type(ty) => table.add_type(name, ty),
            Item::Fn(function) => table.add_function(function),
            Item::Const(constant) => table.add_constant(constant, &constant.ty()),
        }
    }
    for (name, members) in NUMERICS {
        table.add(name, format!("struct 0 0 {members}"));
    }
    table.lines
}

struct Table<'a> {
    index: &'a Index,
    architecture: i32,
    lines: Lines,
}

impl Table<'_> {
    /// Where a name has several meanings, the result does not depend on which is met first.
    fn add(&mut self, name: &str, rest: String) {
        let line = self.lines.entry(name.to_owned()).or_default();
        if rest > *line {
            *line = rest;
        }
    }

    fn add_type(&mut self, name: &str, ty: TypeDef) {
        let rest = match (ty.category(), ty.underlying_type()) {
            (TypeCategory::Enum, Some(underlying)) => {
                // The members of a C++ `enum class` have names such as `Unspecified`.
                if !ty.has_attribute("ScopedEnumAttribute") {
                    ty.fields().for_each(|member| self.add_constant(member, &underlying));
                }
                format!("typedef {}", self.spell(&underlying))
            }
            (TypeCategory::Struct, Some(aliased)) if ty.has_attribute("NativeTypedefAttribute") => {
                let is_character = aliased == Type::U16 && name.contains("CHAR");
                format!("typedef {}", if is_character { "wchar".to_owned() } else { self.spell(&aliased) })
            }
            (TypeCategory::Struct, _) if ty.fields().len() > 0 && !INCOMPLETE.contains(&name) => {
                self.record(ty)
            }
            (TypeCategory::Delegate, _) => {
                let invoke =
                    ty.methods().find(|method| method.name() == "Invoke").expect("a delegate has one");
                let is_cdecl = arguments(&ty, "UnmanagedFunctionPointerAttribute").any(|values| {
                    matches!(&values[0], Value::EnumValue(_, convention) if **convention == Value::I32(2))
                });
                format!("callback {}", self.signature(invoke, if is_cdecl { "cdecl" } else { "stdcall" }))
            }
            (TypeCategory::Interface, _) => self.interface(ty),
            _ => "opaque".to_owned(),
        };
        self.add(name, rest);
    }

    /// The metadata lists methods in the order of their slots.
    fn interface(&self, ty: TypeDef) -> String {
        let base = ty.interface_impls().next().map(|base| self.spell(&base.interface(&[])));
        let base = base.as_deref().map_or("-", |base| base.trim_end_matches('*'));
        let convention = if THISCALL.contains(&ty.name()) { "thiscall" } else { "stdcall" };
        let methods =
            ty.methods().map(|method| format!(";{} {}", method.name(), self.signature(method, convention)));
        format!("interface {base} {}{}", guid(&ty).as_deref().unwrap_or("-"), methods.collect::<String>())
    }

    fn record(&mut self, ty: TypeDef) -> String {
        for nested in self.index.nested(ty) {
            self.add_type(&format!(".{}", nested.name()), nested);
        }
        let keyword = if ty.flags().contains(TypeAttributes::ExplicitLayout) { "union" } else { "struct" };
        // The metadata loses the packing of the minidump records that hold an aligned CONTEXT.
        let unstated = if ty.name().starts_with("MINIDUMP_") { 4 } else { 0 };
        let pack = ty.class_layout().map_or(unstated, |layout| layout.packing_size());
        let align = arguments(&ty, "AlignmentAttribute").find_map(|values| integer(&values[0])).unwrap_or(0);
        let members: Vec<String> = ty.fields().flat_map(|field| self.members(ty, field)).collect();
        format!("{keyword} {pack} {align} {}", members.join(" "))
    }

    /// The metadata merges neighbouring bit-fields into one field, which is taken apart again.
    fn members(&self, record: TypeDef, field: Field) -> Vec<String> {
        let is_x86 = self.architecture == X86;
        let ty = match (record.name(), field.name()) {
            // The metadata has today's `time_t`, and iphlpapi.dll still fills in the old one.
            ("IP_ADAPTER_INFO", "LeaseObtained" | "LeaseExpires") if is_x86 => "i32".to_owned(),
            _ => self.spell(&field.ty()),
        };
        // It also gives the bit-fields of a `ULONG_PTR` their 64-bit widths on every architecture.
        let limit = if is_x86 && ty == "usize" { 32 } else { 64 };
        let (mut members, mut end) = (Vec::new(), 0);
        for values in arguments(&field, "NativeBitfieldAttribute") {
            let [Value::Utf8(name), Value::I64(start), Value::I64(width)] = &values[..] else { continue };
            let width = *width.min(&(limit - start));
            if width <= 0 {
                break;
            }
            members.extend((*start > end).then(|| format!(":{ty}:{}", start - end)));
            members.push(format!("{name}:{ty}:{width}"));
            end = start + width;
        }
        let is_anonymous = (ty.starts_with('.') && field.name().starts_with("Anonymous"))
            || (DERIVED.contains(&record.name()) && field.name() == "Base");
        members.push(match members.is_empty() {
            true if is_anonymous => format!(":{ty}"),
            true => format!("{}:{ty}", field.name()),
            false => format!(":{ty}:0"),
        });
        members
    }

    fn add_function(&mut self, function: MethodDef) {
        let Some(import) = function.impl_map() else { return };
        let file = import.import_scope().name().to_ascii_lowercase();
        let dll = file.rsplit_once('.').map_or(file.as_str(), |(stem, _)| stem);
        let symbol = if import.import_name() == function.name() { "-" } else { import.import_name() };
        let signature =
            self.signature(function, if function.calling_convention() == "C" { "cdecl" } else { "stdcall" });
        self.add(&format!("/{dll}"), "dll".to_owned());
        self.add(function.name(), format!("function {dll} {symbol} {signature}"));
    }

    fn signature(&self, method: MethodDef, convention: &str) -> String {
        let signature = method.signature(&[]);
        let params = method.params_by_sequence(signature.types.len()).expect("parameters are in sequence");
        let mut words = vec![convention.to_owned()];
        words.push(self.spell(&signature.return_type));
        for (index, (ty, param)) in signature.types.iter().zip(params.params()).enumerate() {
            let name =
                param.as_ref().map(|param| param.name()).filter(|&name| name != format!("param{index}"));
            let ty = match self.spell(ty) {
                ty if ty == "wchar*" && name.is_some_and(names_a_word) => "u16*".to_owned(),
                ty => ty,
            };
            let bound = param.and_then(|param| bound(method, param, &ty, params.params(), &signature.types));
            words.push(format!("{}:{ty}{}", name.unwrap_or_default(), bound.unwrap_or_default()));
        }
        words.extend(signature.flags.contains(MethodCallAttributes::VARARG).then(|| "...".to_owned()));
        words.join(" ")
    }

    fn add_constant(&mut self, field: Field, ty: &Type) {
        if !field.flags().contains(FieldAttributes::Static) {
            return;
        }
        if let Some(guid) = guid(&field) {
            let number = field.constant().and_then(|constant| integer(&constant.value()));
            let (ty, number) =
                (self.spell(ty), number.map(|number| format!(" {number}")).unwrap_or_default());
            if ["GUID", "PROPERTYKEY", "DEVPROPKEY"].contains(&&*ty) {
                self.add(field.name(), format!("guid {ty} {guid}{number}"));
            }
            return;
        }
        let rest = match field.constant().map(|constant| constant.value()) {
            Some(Value::Utf16(text)) if !text.contains(['\n', '\r']) => {
                let is_narrow = arguments(&field, "NativeEncodingAttribute")
                    .any(|values| values[0] == Value::Utf8("ansi".to_owned()));
                format!("{} {text}", if is_narrow { "text" } else { "wtext" })
            }
            Some(Value::F32(number)) => format!("= f32 {:e}", f64::from(number)),
            Some(Value::F64(number)) => format!("= f64 {number:e}"),
            value => match value.as_ref().and_then(integer) {
                Some(number) => format!("= {} {number}", self.spell(ty)),
                None => return,
            },
        };
        self.add(field.name(), rest);
    }

    fn spell(&self, ty: &Type) -> String {
        // The metadata does not tell WCHAR from WORD. Several in a row are nearly always text.
        let element = |ty: &Type| if *ty == Type::U16 { "wchar".to_owned() } else { self.spell(ty) };
        match ty {
            Type::PtrMut(ty, levels) => element(ty) + &"*".repeat(*levels),
            Type::PtrConst(ty, levels) => element(ty) + "!" + &"*".repeat(*levels),
            Type::ArrayFixed(ty, length) => format!("{}[{length}]", element(ty)),
            Type::ValueName(name) if name.namespace != NAMESPACE => format!(".{}", name.name),
            Type::ValueName(name) | Type::ClassName(name) => {
                let category = self.index.get(NAMESPACE, &name.name).next().map(|ty| ty.category());
                match category {
                    Some(TypeCategory::Interface) => format!("{}*", name.name),
                    None if matches!(ty, Type::ClassName(_)) => "void*".to_owned(),
                    _ => name.name.clone(),
                }
            }
            Type::Object | Type::String => "void*".to_owned(),
            scalar => format!("{scalar:?}").to_ascii_lowercase(),
        }
    }
}

/// The bound of `param`, whose type is spelt `ty`. Where the metadata may be wrong, the weaker one is given.
fn bound(
    method: MethodDef,
    param: MethodParam,
    ty: &str,
    all: &[Option<MethodParam>],
    types: &[Type],
) -> Option<String> {
    let relationship = param.buffer_relationship()?;
    let (count, asks_for_size) = match relationship {
        // A count of one is also given to handles, and to pointers that a single value is read through.
        BufferRelationship::ElementsConst(count) => {
            (Some(count).filter(|&count| count > 1)?.to_string(), false)
        }
        BufferRelationship::ElementsParam(index) | BufferRelationship::BytesParam(index) => {
            let index = usize::try_from(index).ok()?;
            // A count that C only writes says how much it filled, and nothing of the room that it needs.
            all.get(index)?.filter(|count| count.direction() != ParamDirection::Output)?;
            // Most functions that give the count back take NULL to ask for it, marked optional or not.
            (format!("@{index}"), matches!(types[index], Type::PtrMut(..)))
        }
    };
    let access = match (param.direction(), ty) {
        // ODBC ignores the length of a value that is no string.
        (_, "SQLPOINTER") => return None,
        // The metadata does not tell the strings that are read in full from those that end at a NUL.
        (ParamDirection::Input, "PCSTR" | "PCWSTR") => "t",
        (ParamDirection::Input, _) => "r",
        _ => "w",
    };
    let in_bytes = matches!(relationship, BufferRelationship::BytesParam(_))
        || COUNTED_IN_BYTES.contains(&method.name());
    let (bytes, optional) =
        (if in_bytes { "b" } else { "" }, if param.is_optional() || asks_for_size { "?" } else { "" });
    Some(format!(":{access}{bytes}{optional}{count}"))
}

/// Whether a parameter's name says that it points to one `WORD`, and not to text.
fn names_a_word(name: &str) -> bool {
    let rest = ["pw", "pus", "pui"].into_iter().filter_map(|prefix| name.strip_prefix(prefix));
    rest.into_iter().any(|rest| rest.starts_with(|next: char| next.is_ascii_uppercase()))
}

fn guid<'a>(row: &impl HasAttributes<'a>) -> Option<String> {
    let parts: Vec<i128> = arguments(row, "GuidAttribute").next()?.iter().filter_map(integer).collect();
    let [a, b, c, bytes @ ..] = &parts[..] else { return None };
    let digits: String = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
    Some(format!("{a:08X}-{b:04X}-{c:04X}-{}-{}", &digits[..4], &digits[4..]))
}

/// The arguments of each attribute called `name`.
fn arguments<'a>(row: &impl HasAttributes<'a>, name: &str) -> impl Iterator<Item = Vec<Value>> {
    let attributes = row.attributes().filter(move |attribute| attribute.name() == name);
    attributes.map(|attribute| attribute.value().into_iter().map(|(_, value)| value).collect())
}

fn integer(value: &Value) -> Option<i128> {
    Some(match *value {
        Value::Bool(number) => number.into(),
        Value::I8(number) => number.into(),
        Value::U8(number) => number.into(),
        Value::I16(number) => number.into(),
        Value::U16(number) => number.into(),
        Value::I32(number) => number.into(),
        Value::U32(number) => number.into(),
        Value::I64(number) | Value::ISize(number) => number.into(),
        Value::U64(number) | Value::USize(number) => number.into(),
        _ => return None,
    })
}
