//! The Win32 API, so that Windows' own DLLs need no header. It reads the table in `callbridge-win32`.

use std::path::Path;
use std::str::{FromStr, Split};
use std::sync::Arc;

use callbridge_win32::Table;
use rustc_hash::FxHashMap;

use crate::entity::{Constant, Declaration, Entity, Source};
use crate::layout::{Member, Packing, lay_out};
use crate::target::Arch;
use crate::types::{
    Access, Body, Bound, Convention, Count, Float, Int, Kind, Name, Param, Provenance, Record, RecordKind,
    Signature, Type,
};
use crate::{Result, Target, error};

type Words = Split<'static, char>;

/// Microsoft's declarations, for one of Windows' DLLs. For any other it is empty, because a vendor's
/// `connect` or `POINT` need not be Microsoft's.
pub struct Api {
    /// The file's stem in lower case.
    dll: String,
    target: Target,
    types: FxHashMap<String, Type>,
    /// Records whose members wait to be read, since they may point back at the type being read.
    unread: FxHashMap<Arc<Record>, Words>,
    bodies: Vec<Arc<Body>>,
}

impl Api {
    /// The API for the library called `dll_name`, with or without a folder and an extension.
    pub fn new(dll_name: &str, target: Target) -> Self {
        let file = dll_name.rsplit(['/', '\\']).next().unwrap_or_default();
        let dll = Path::new(file).file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        Self { dll, target, types: FxHashMap::default(), unread: FxHashMap::default(), bodies: Vec::new() }
    }

    fn table(&self) -> Option<Table> {
        match self.target.arch {
            Arch::X86 => Some(Table::X86),
            Arch::X86_64 => Some(Table::X64),
            Arch::Aarch64 => Some(Table::Arm64),
            Arch::Arm => None,
        }
    }

    fn find(&self, name: &str) -> Option<&'static str> {
        self.table()?.find(name)
    }

    fn is_for_windows(&self) -> bool {
        let dll = if ["kernelbase", "psapi"].contains(&self.dll.as_str()) { "kernel32" } else { &self.dll };
        self.find(&format!("/{dll}")).is_some()
    }

    fn meaning(&mut self, name: &str, key: &str, line: &'static str) -> Result<Entity> {
        let (kind, rest) = line.split_once(' ').unwrap_or((line, ""));
        let mut words = rest.split(' ');
        Ok(match kind {
            "=" => Entity::Constant(self.number(words)?),
            "text" => Entity::Constant(Constant::Bytes(rest.into())),
            "wtext" => Entity::Constant(Constant::Wide(rest.into())),
            "function" => {
                let dll = word(&mut words)?;
                // Only the function's own DLL renames it: kernel32 has psapi's as `K32EnumProcesses`.
                let renamed = Some(word(&mut words)?).filter(|&symbol| symbol != "-" && dll == self.dll);
                Entity::Function(Declaration {
                    name: name.into(),
                    symbol: Some(renamed.unwrap_or(key)).filter(|&symbol| symbol != name).map(Into::into),
                    ty: self.function(words)?,
                    origin: Some(format!("the Win32 API, {dll}.dll")),
                })
            }
            _ => Entity::Type(self.ty(key)?),
        })
    }

    fn number(&mut self, mut words: Words) -> Result<Constant> {
        let ty = self.ty(word(&mut words)?)?;
        if let Kind::Float(_) = ty.kind() {
            return Ok(Constant::Float(number(word(&mut words)?)?, ty));
        }
        // The table has the operand of a cast, as the -1 of `(HANDLE)-1`.
        let unused = 128 - 8 * ty.extent(self.target)?.size.min(8);
        let bits = number::<i128>(word(&mut words)?)? << unused;
        let is_signed = ty.as_int().is_some_and(|int| self.target.is_signed(int));
        Ok(Constant::Int(if is_signed { bits >> unused } else { (bits as u128 >> unused) as i128 }, ty))
    }

    fn function(&mut self, mut words: Words) -> Result<Type> {
        let written = if word(&mut words)? == "cdecl" { Convention::C } else { Convention::Stdcall };
        let mut signature = Signature::new(self.ty(word(&mut words)?)?, Vec::new());
        signature.convention = self.target.convention(written);
        let mut bounds = Vec::new();
        for param in words {
            let mut parts = param.split(':');
            let (name, Some(ty)) = (word(&mut parts)?, parts.next()) else {
                signature.variadic = true;
                break;
            };
            let ty = self.ty(ty)?;
            let ty = ty.element().map(Type::pointer).unwrap_or(ty);
            bounds.extend(parts.next().map(|bound| (signature.params.len(), bound)));
            signature.params.push(Param { name: name_if_any(name), ..Param::new(ty) });
        }
        for (index, spelling) in bounds {
            signature.params[index].bound = bound(spelling, &signature.params[index].ty, &signature.params);
        }
        Ok(Type::new(Kind::Function(Arc::new(signature))))
    }

    fn ty(&mut self, spelling: &str) -> Result<Type> {
        if let Some(known) = self.types.get(spelling) {
            return Ok(known.clone());
        }
        let ty = if let Some(pointee) = spelling.strip_suffix('*') {
            self.ty(pointee)?.pointer()
        } else if let Some(ty) = spelling.strip_suffix('!') {
            self.ty(ty)?.constant()
        } else if let Some((element, length)) = spelling.strip_suffix(']').and_then(|it| it.rsplit_once('['))
        {
            self.ty(element)?.array(Some(number(length)?))
        } else {
            self.scalar(spelling).map_or_else(|| self.named_type(spelling), Ok)?
        };
        self.types.insert(spelling.to_owned(), ty.clone());
        Ok(ty)
    }

    fn scalar(&self, name: &str) -> Option<Type> {
        let address = |signed| self.target.int_of_size(self.target.pointer_size(), signed).map(Type::int);
        Some(match name {
            "void" => Type::new(Kind::Void),
            "bool" => Type::new(Kind::Bool),
            "va_list" => Type::new(Kind::VaList),
            "f32" => Type::new(Kind::Float(Float::Float)),
            "f64" => Type::new(Kind::Float(Float::Double)),
            "wchar" => Type::int(Int::WChar),
            "i8" => Type::int(Int::Char),
            "u8" => Type::int(Int::UChar).aliased("BYTE".into()),
            "i16" => Type::int(Int::Short),
            "u16" => Type::int(Int::UShort),
            "i32" => Type::int(Int::Int),
            "u32" => Type::int(Int::UInt),
            "i64" => Type::int(Int::LongLong),
            "u64" => Type::int(Int::ULongLong),
            "isize" => address(true)?.aliased("intptr_t".into()),
            "usize" => address(false)?.aliased("size_t".into()),
            _ => return None,
        })
    }

    fn named_type(&mut self, name: &str) -> Result<Type> {
        let mut words = self.find(name).unwrap_or("opaque").split(' ');
        let tag = (!name.starts_with('.')).then(|| Name::from(name));
        let ty = match word(&mut words)? {
            "typedef" => self.ty(word(&mut words)?)?,
            "callback" => self.function(words)?.pointer(),
            keyword => {
                let kind = if keyword == "union" { RecordKind::Union } else { RecordKind::Struct };
                let record = Record::new(kind, tag.clone());
                record.set_provenance(Provenance::Source("Win32 API".into()));
                if ["struct", "union"].contains(&keyword) {
                    self.unread.insert(record.clone(), words);
                }
                Type::new(Kind::Record(record))
            }
        };
        Ok(tag.map_or(ty.clone(), |name| ty.aliased(name)))
    }

    fn read_all_members(&mut self) {
        while let Some(record) = self.unread.keys().next().cloned() {
            self.read_members(&Type::new(Kind::Record(record)));
        }
    }

    /// Reads the members of the record that `ty` holds by value.
    fn read_members(&mut self, ty: &Type) {
        let Some((record, words)) = ty.record_inside().and_then(|it| self.unread.remove_entry(it)) else {
            return;
        };
        match self.body(record.kind, words) {
            Ok(body) => self.bodies.push(record.define(body)),
            Err(reason) => record.mark_unusable(reason.at(format_args!("'{record}' in the Win32 API"))),
        }
    }

    fn body(&mut self, kind: RecordKind, mut words: Words) -> Result<Body> {
        let mut setting = || Ok::<_, crate::Error>(Some(number(word(&mut words)?)?).filter(|&it| it != 0));
        let packing = Packing { pragma_pack: setting()?, align: setting()?, ..Packing::default() };
        let mut members = Vec::new();
        for member in words {
            let mut parts = member.split(':');
            let (name, ty) = (name_if_any(word(&mut parts)?), self.ty(word(&mut parts)?)?);
            self.read_members(&ty);
            let bit_width = parts.next().map(number).transpose()?;
            members.push(Member { name, ty, bit_width, align: None, packed: false });
        }
        lay_out(self.target, kind, &members, &packing)
    }
}

impl Source for Api {
    fn entity(&mut self, name: &str) -> Result<Option<Entity>> {
        let found = (self.is_for_windows() && is_public(name))
            .then(|| find_as_unicode(self.table()?, name))
            .flatten();
        let entity = found.map(|(key, line)| self.meaning(name, &key, line));
        self.read_all_members();
        entity.transpose()
    }

    fn tagged(&mut self, tag: &str) -> Result<Option<Type>> {
        Ok(match self.entity(tag)? {
            Some(Entity::Type(ty)) if matches!(ty.kind(), Kind::Record(_)) => Some(ty),
            _ => None,
        })
    }

    fn names(&mut self) -> Vec<Name> {
        let Some(table) = self.table().filter(|_| self.is_for_windows()) else { return Vec::new() };
        let is_another_dlls = |line: &str| {
            line.strip_prefix("function ").is_some_and(|rest| rest.split(' ').next() != Some(&self.dll))
        };
        table
            .entries()
            .filter(|(name, line)| is_public(name) && !is_another_dlls(line))
            .map(|(name, _)| name.into())
            .collect()
    }

    fn description(&mut self) -> Option<String> {
        self.is_for_windows().then(|| "the Win32 API".to_owned())
    }
}

/// The line for `name` as `<windows.h>` means it with `UNICODE` defined, and that line's name.
fn find_as_unicode(table: Table, name: &str) -> Option<(String, &'static str)> {
    let find = |name: &str| table.find(name);
    let own = find(name).map(|line| (name.to_owned(), line));
    let stands_alone =
        |line: &str| ["function ", "struct ", "union "].iter().any(|kind| line.starts_with(kind));
    if own.as_ref().is_some_and(|(_, line)| stands_alone(line)) {
        return own;
    }
    let wide = ["", "_"].iter().find_map(|joint| {
        let wide = format!("{name}{joint}W");
        find(&format!("{name}{joint}A")).and(find(&wide)).map(|line| (wide, line))
    });
    wide.or(own)
}

/// The bound that the table spells for a parameter of type `pointer` among `params`.
fn bound(spelling: &str, pointer: &Type, params: &[Param]) -> Option<Bound> {
    let (letters, digits) = spelling.split_at(spelling.find(|c: char| c.is_ascii_digit())?);
    let count = match letters.ends_with('@') {
        true => Count::of_param(params, digits.parse().ok()?)?,
        false => Count::Constant(digits.parse().ok()?),
    };
    let access = match &letters[..1] {
        "r" => Access::Reads,
        "t" => Access::ReadsText,
        _ => Access::Writes,
    };
    Bound::new(pointer, count, letters.contains('b'), access, letters.contains('?'))
}

fn is_public(name: &str) -> bool {
    !name.starts_with(['.', '/'])
}

fn name_if_any(name: &str) -> Option<Name> {
    (!name.is_empty()).then(|| name.into())
}

fn word(words: &mut Words) -> Result<&'static str> {
    words.next().ok_or_else(|| error!(Declaration, "a line of the Win32 table ends early"))
}

fn number<T: FromStr>(word: &str) -> Result<T> {
    word.parse().map_err(|_| error!(Declaration, "the Win32 table has '{word}' for a number"))
}

#[cfg(all(test, any(windows, all(target_os = "linux", target_arch = "x86_64"))))]
mod tests {
    use super::*;

    #[test]
    fn one_build_serves_every_architecture() {
        for (triple, context, convention) in [
            ("i686-windows-msvc", 716, Convention::Stdcall),
            ("x86_64-windows-msvc", 1232, Convention::C),
            ("aarch64-windows-msvc", 912, Convention::C),
        ] {
            let mut scope = crate::Scope::new(triple.parse().unwrap());
            scope.add_source(Box::new(Api::new(r"C:\Windows\KERNEL32.DLL", scope.target())));
            assert_eq!(scope.parse_type("CONTEXT").unwrap().extent(scope.target()).unwrap().size, context);
            assert_eq!(scope.parse_type("WNDPROC").unwrap().signature().unwrap().convention, convention);
        }
    }

    #[test]
    fn every_length_prints_and_reads_back() {
        let target = "x86_64-windows-msvc".parse().unwrap();
        let mut scope = crate::Scope::new(target);
        scope.add_source(Box::new(Api::new("kernel32", target)));
        let bounds =
            |ty: &Type| ty.signature().unwrap().params.iter().map(|it| it.bound.clone()).collect::<Vec<_>>();
        let (mut api, mut functions, mut stated) = (Api::new("kernel32", target), 0, 0);
        for (name, _) in Table::X64.entries().filter(|(_, line)| line.starts_with("function ")) {
            let Some(Entity::Function(function)) = api.entity(name).unwrap() else { panic!("{name}") };
            functions += 1;
            if bounds(&function.ty).iter().any(Option::is_some) {
                let text = function.ty.to_string();
                assert_eq!(bounds(&scope.parse_type(&text).unwrap()), bounds(&function.ty), "{text}");
                stated += 1;
            }
        }
        println!("{stated} of {functions} functions state a length");
        assert!(stated > 2500);
    }
}
