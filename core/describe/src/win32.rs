//! The Win32 API, so that Windows' own DLLs need no header. It reads the table in `callbridge-win32`.

use std::path::Path;
use std::str::{FromStr, Split};
use std::sync::{Arc, LazyLock};

use callbridge_win32::Table;
use rustc_hash::FxHashMap;

use crate::c::keyword::convention_named;
use crate::entity::{Constant, Declaration, Entity, Source};
use crate::layout::{Member, Packing, lay_out};
use crate::target::{Arch, Os};
use crate::types::{
    Access, Body, Bound, Class, Count, Dispatch, Field, Float, Guid, Int, Kind, Method, Name, Param,
    Provenance, Record, RecordKind, Signature, Type,
};
use crate::{Result, Target, error};

type Words = Split<'static, char>;

/// Microsoft's declarations, for one of Windows' DLLs. For any other it is empty, because a vendor's
/// `connect` or `POINT` need not be Microsoft's.
pub struct Api {
    /// The file's stem in lower case.
    dll: String,
    target: Target,
    /// Whether a name with `A` and `W` forms means the `W` one.
    is_unicode: bool,
    types: FxHashMap<String, Type>,
    /// Records whose members wait to be read, since they may point back at the type being read.
    unread: FxHashMap<Arc<Record>, &'static str>,
    bodies: Vec<Arc<Body>>,
}

impl Api {
    /// The API for the library called `dll_name`, with or without a folder and an extension.
    pub fn new(dll_name: &str, target: Target) -> Self {
        let file = dll_name.rsplit(['/', '\\']).next().unwrap_or_default();
        let dll = Path::new(file).file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let (types, unread, bodies) = Default::default();
        Self { dll, target, is_unicode: true, types, unread, bodies }
    }

    /// All of the API, in the place of Windows' headers.
    pub(crate) fn for_headers(target: Target, is_unicode: bool) -> Self {
        Self { is_unicode, ..Self::new("kernel32", target) }
    }

    /// Whether the table has `name`.
    pub(crate) fn knows(&self, name: &str) -> bool {
        self.find(name).is_some()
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
            "guid" => {
                let (ty, mut bytes) = (self.ty(word(&mut words)?)?, guid(word(&mut words)?)?.0.to_vec());
                bytes.extend(
                    words.next().map(number::<u32>).transpose()?.into_iter().flat_map(u32::to_le_bytes),
                );
                Entity::Constant(Constant::Record(bytes, ty))
            }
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

    /// What Windows' headers call `name`, and the metadata leaves to be derived: `IID_IStream`, `CLSID_ShellLink`,
    /// `LPSTREAM`.
    fn derived(&mut self, name: &str) -> Result<Option<Entity>> {
        let line = |prefix: &str, kind: &str| self.find(name.strip_prefix(prefix)?)?.strip_prefix(kind);
        let iid = line("IID_", "interface ").or_else(|| line("DIID_", "interface "));
        let text =
            iid.and_then(|rest| rest.split([' ', ';']).nth(1)).or_else(|| line("CLSID_", "guid GUID "));
        if let Some(text) = text.filter(|&text| text != "-") {
            return Ok(Some(Entity::Constant(Constant::Record(guid(text)?.0.into(), self.ty("GUID")?))));
        }
        let spelling = match name {
            "IID" | "CLSID" | "FMTID" => "GUID",
            "REFIID" | "REFCLSID" | "REFGUID" | "REFFMTID" => "GUID!*",
            "DATE" => "f64",
            "LPUNKNOWN" => "IUnknown*",
            "LPDISPATCH" => "IDispatch*",
            "LPSTREAM" => "IStream*",
            "LPSTORAGE" => "IStorage*",
            _ => return Ok(None),
        };
        Ok(Some(Entity::Type(self.ty(spelling)?.aliased(name.into()))))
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

    fn function(&mut self, words: Words) -> Result<Type> {
        Ok(Type::new(Kind::Function(Arc::new(self.signature(words)?))))
    }

    fn signature(&mut self, mut words: Words) -> Result<Signature> {
        let written = convention_named(word(&mut words)?).unwrap_or_default();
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
        Ok(signature)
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
            "wchar" if self.target.os == Os::Windows => Type::int(Int::WChar),
            "wchar" => Type::int(Int::Char16),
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
        let line = self.find(name).unwrap_or("opaque");
        let mut words = line.split(' ');
        let tag = (!name.starts_with('.')).then(|| Name::from(name));
        let ty = match word(&mut words)? {
            "typedef" => self.ty(word(&mut words)?)?,
            "callback" => self.function(words)?.pointer(),
            keyword => {
                let kind = if keyword == "union" { RecordKind::Union } else { RecordKind::Struct };
                let record = Record::new(kind, tag.clone());
                record.set_provenance(Provenance::Source("Win32 API".into()));
                if ["struct", "union", "interface"].contains(&keyword) {
                    self.unread.insert(record.clone(), line);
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
        let Some((record, line)) = ty.record_inside().and_then(|it| self.unread.remove_entry(it)) else {
            return;
        };
        let body = match line.split_once(' ').unwrap_or_default() {
            ("interface", rest) => self.interface(&record, rest),
            (_, rest) => self.body(record.kind, rest.split(' ')),
        };
        match body {
            Ok(body) => self.bodies.push(record.define(body)),
            Err(reason) => record.mark_unusable(reason.at(format_args!("'{record}' in the Win32 API"))),
        }
    }

    fn interface(&mut self, record: &Arc<Record>, line: &'static str) -> Result<Body> {
        let (target, this) = (self.target, Type::new(Kind::Record(record.clone())));
        let this = record.tag.clone().map_or(this.clone(), |name| this.aliased(name)).pointer();
        let mut parts = line.split(';').map(|part| part.split(' '));
        let mut head = parts.next().unwrap_or(line.split(' '));
        let (base, iid) = (word(&mut head)?, Guid::parse(word(&mut head)?));
        let mut class = Class { iid, data_size: target.pointer_size(), ..Class::default() };
        class.traits.needs_code = true;
        if base != "-" {
            let base = self.ty(base)?;
            self.read_members(&base);
            let inherited =
                base.class(target).ok_or_else(|| error!(Declaration, "its base '{base}' is not known"))?;
            (class.methods, class.bases) = (inherited.methods.clone(), vec![(base, 0)]);
        }
        for mut words in parts {
            let (name, dispatch) = (word(&mut words)?.into(), Dispatch::Virtual(class.methods.len() as u32));
            // Windows' own objects follow Microsoft's rules, whichever compiler built the library that hands them out.
            let signature = self.signature(words)?.into_method(this.clone(), target, true).as_method(true);
            let ty = Ok(Type::new(Kind::Function(Arc::new(signature))));
            class.methods.push(Method { name, dispatch, ty, key: None });
        }
        let table = Field { name: Some("lpVtbl".into()), ty: self.ty("void*!*")?, offset: 0, bits: None };
        Ok(Body { class: Some(Arc::new(class)), ..Body::of(vec![table], target.pointer()) })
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
        let Some(table) = self.table().filter(|_| self.is_for_windows() && is_public(name)) else {
            return Ok(None);
        };
        let entity = match find_form(table, name, if self.is_unicode { 'W' } else { 'A' }) {
            Some((key, line)) => self.meaning(name, &key, line).map(Some),
            None => self.derived(name),
        };
        self.read_all_members();
        entity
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

/// The names of the `HRESULT`s that have the value `status`.
pub fn status_names(status: i32) -> &'static [&'static str] {
    static NAMES: LazyLock<FxHashMap<i32, Vec<&str>>> = LazyLock::new(|| {
        let mut names = FxHashMap::<_, Vec<_>>::default();
        for (name, line) in Table::X64.entries() {
            if let Some(Ok(value)) = line.strip_prefix("= HRESULT ").map(str::parse) {
                names.entry(value).or_default().push(name);
            }
        }
        names.values_mut().for_each(|names| names.sort_by_key(|name| name.len()));
        names
    });
    NAMES.get(&status).map_or(&[], Vec::as_slice)
}

/// The line for `name`, or for its form that ends in `letter` if it has an `A` and a `W` one; and that line's name.
fn find_form(table: Table, name: &str, letter: char) -> Option<(String, &'static str)> {
    let find = |name: &str| table.find(name);
    let own = find(name).map(|line| (name.to_owned(), line));
    let stands_alone = |line: &str| {
        ["function ", "struct ", "union ", "interface "].iter().any(|kind| line.starts_with(kind))
    };
    if own.as_ref().is_some_and(|(_, line)| stands_alone(line)) {
        return own;
    }
    let form = ["", "_"].iter().find_map(|joint| {
        let form = format!("{name}{joint}{letter}");
        let has_both = ['A', 'W'].iter().all(|letter| find(&format!("{name}{joint}{letter}")).is_some());
        find(&form).filter(|_| has_both).map(|line| (form, line))
    });
    form.or(own)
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

fn guid(word: &str) -> Result<Guid> {
    Guid::parse(word).ok_or_else(|| error!(Declaration, "the Win32 table has '{word}' for a GUID"))
}

fn number<T: FromStr>(word: &str) -> Result<T> {
    word.parse().map_err(|_| error!(Declaration, "the Win32 table has '{word}' for a number"))
}

#[cfg(all(test, any(windows, all(target_os = "linux", target_arch = "x86_64"))))]
mod tests {
    use super::*;
    use crate::types::Convention;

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
