//! A DLL's PDB, and what it says lies at each exported address.

use std::path::{Path, PathBuf};

use object::read::{ExportTarget, NameOrOrdinal};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;

use super::file::{Reader, Streams};
use crate::Result;
use crate::binary::demangle::{self, Decorated};
use crate::binary::file::{Map, read};
use crate::debug::ByName;
use crate::types::Name;

/// The streams that have a fixed number.
const IDENTITY: u16 = 1;
const CONTENTS: u16 = 3;

const S_REGISTER: u16 = 0x1106;
const S_UDT: u16 = 0x1108;
const S_BPREL32: u16 = 0x110b;
const S_GDATA32: u16 = 0x110d;
const S_PUB32: u16 = 0x110e;
const S_GPROC32: u16 = 0x1110;
const S_REGREL32: u16 = 0x1111;
const S_PROCREF: u16 = 0x1125;
const S_LOCAL: u16 = 0x113e;
const S_END: u16 = 6;
const JUMP: u8 = 0xe9;

/// A function or a variable. Addresses count from the DLL's start.
#[derive(Clone)]
pub struct Described {
    pub ty: u32,
    pub address: u32,
    /// The types and names of its first local variables, which are its parameters.
    pub locals: Vec<(u32, Name)>,
}

/// The names of a DLL and of its PDB.
#[derive(Default)]
pub struct Symbols {
    /// Each export and its address, under its own name and under the one in the source.
    pub exports: ByName<(Name, u32)>,
    pub typedefs: ByName<u32>,
    pub variables: ByName<Described>,
    /// The module and the offset of each function's record.
    pub functions: ByName<(u16, u32)>,
    /// The linker's names for each address. Identical functions may share one.
    publics: FxHashMap<u32, Vec<Name>>,
    /// On x86, how many bytes of arguments the function at an address has on the stack.
    pub stack_bytes: FxHashMap<u32, u32>,
    /// The stream of each module.
    modules: Vec<u16>,
    sections: Vec<u32>,
}

/// The PDB that was made with the DLL at `path`, and the symbols of both.
pub fn open(path: &Path, map: Map) -> Option<(Streams, Result<Symbols>)> {
    let bytes = read(path, map).ok()?;
    let dll = object::File::parse(&bytes[..]).ok()?;
    let link = dll.pdb_info().ok()??;
    let is_its_own = |streams: &Streams| {
        let age = streams.part(CONTENTS, 8, 4).is_ok_and(|age| age == link.age().to_le_bytes());
        age && streams.part(IDENTITY, 12, 16).is_ok_and(|guid| guid == link.guid())
    };
    let streams = places(path, &String::from_utf8_lossy(link.path()))
        .filter(|path| path.is_file())
        .filter_map(|path| Streams::open(read(&path, map).ok()?).ok())
        .find(is_its_own)?;
    let symbols = Symbols::read(&dll, &streams);
    Some((streams, symbols))
}

/// Where the PDB of `dll` may lie. The linker's `recorded` path counts only if it names no other machine.
fn places(dll: &Path, recorded: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let beside = recorded.rsplit(['/', '\\', ':']).next().map(|name| dll.with_file_name(name));
    let is_local = match recorded.as_bytes() {
        [drive, b':', b'/' | b'\\', ..] => drive.is_ascii_alphabetic() && cfg!(windows),
        [b'/', next, ..] => !b"/\\?".contains(next) && !cfg!(windows),
        _ => false,
    };
    [beside, Some(dll.with_extension("pdb")), is_local.then(|| recorded.into())].into_iter().flatten()
}

/// The name that a symbol has in the source. 32-bit x86 puts an underscore before the linker's C names.
fn source_name(symbol: &str, has_prefix: bool) -> String {
    let (stem, has_prefix) = match Decorated::parse(symbol) {
        _ if let Some(plain) = demangle::plain_name(symbol) => return plain,
        Some(decorated) => (decorated.stem, !decorated.is_fastcall),
        None => (symbol, has_prefix),
    };
    stem.strip_prefix('_').filter(|_| has_prefix).unwrap_or(stem).into()
}

impl Symbols {
    fn read(dll: &object::File<'_>, streams: &Streams) -> Result<Self> {
        let relative = |address: u64| address.wrapping_sub(dll.relative_address_base()) as u32;
        let mut symbols =
            Self { sections: dll.sections().map(|it| relative(it.address())).collect(), ..Self::default() };
        let globals = symbols.read_contents(streams)?;
        for (kind, record) in Reader(&streams.whole(globals)?).records() {
            // A symbol that cannot be read is only unknown.
            _ = symbols.add(kind, record);
        }
        // An incremental link exports a jump to each function, which has no name.
        let destination = |address: u64| {
            let code = dll.sections().find_map(|section| section.data_range(address, 5).ok()?)?;
            let distance = Reader(code.strip_prefix(&[JUMP])?).u32().ok()?;
            Some(relative(address).wrapping_add(5).wrapping_add(distance))
        };
        for export in dll.exports().into_iter().flatten().map_while(Result::ok) {
            if let (ExportTarget::Address { address }, NameOrOrdinal::Name(name)) =
                (export.target(), export.name())
                && let Ok(name) = str::from_utf8(name)
            {
                let is_named = symbols.publics.contains_key(&relative(address));
                let address =
                    (!is_named).then(|| destination(address)).flatten().unwrap_or(relative(address));
                let mut names = vec![name.into(), source_name(name, false)];
                names.dedup();
                for key in names {
                    symbols.exports.entry(key.into()).or_default().push((name.into(), address));
                }
            }
        }
        Ok(symbols)
    }

    /// Reads the list of modules and the frames of x86, and gives the stream of the global symbols.
    fn read_contents(&mut self, streams: &Streams) -> Result<u16> {
        let contents = streams.whole(CONTENTS)?;
        let mut reader = Reader(&contents);
        let globals = reader.skip(20)?.u16()?;
        // The sizes of its parts, with one number among them that is none.
        let sizes = reader.skip(2)?.numbers(8)?;
        let mut modules = Reader(reader.skip(8)?.take(sizes[0] as usize)?);
        while !modules.0.is_empty() {
            self.modules.push(modules.skip(34)?.u16()?);
            modules.skip(28)?.text()?;
            modules.text()?;
            modules.skip(modules.0.len() % 4)?;
        }
        for part in [1, 2, 3, 4, 7] {
            reader.skip(sizes[part] as usize)?;
        }
        let frames = reader.skip(18).and_then(Reader::u16).and_then(|stream| streams.whole(stream));
        for frame in frames.unwrap_or_default().chunks_exact(32) {
            let frame = Reader(frame).numbers(4)?;
            self.stack_bytes.insert(frame[0], frame[3]);
        }
        Ok(globals)
    }

    fn add(&mut self, kind: u16, mut record: Reader<'_>) -> Result<()> {
        let first = record.u32()?;
        match kind {
            S_UDT => self.typedefs.entry(record.text()?.into()).or_default().push(first),
            S_PUB32 => {
                self.publics.entry(self.address(&mut record)?).or_default().push(record.text()?.into())
            }
            S_GDATA32 => {
                let variable =
                    Described { ty: first, address: self.address(&mut record)?, locals: Vec::new() };
                self.variables.entry(record.text()?.into()).or_default().push(variable);
            }
            S_PROCREF => {
                let (offset, module) = (record.u32()?, record.u16()?);
                self.functions.entry(record.text()?.into()).or_default().push((module, offset));
            }
            _ => {}
        }
        Ok(())
    }

    fn address(&self, record: &mut Reader<'_>) -> Result<u32> {
        let (offset, section) = (record.u32()?, usize::from(record.u16()?));
        Ok(self.sections.get(section.wrapping_sub(1)).map_or(0, |start| start.wrapping_add(offset)))
    }

    /// The name in the source of what is exported as `symbol`, unless another function may be taken for it.
    ///
    /// A linker merges identical functions, and may keep the description of only one.
    pub fn name_behind(&self, symbol: &str, address: u32, is_x86: bool) -> Option<String> {
        let names: Vec<_> = self.publics.get(&address)?.iter().map(|it| source_name(it, is_x86)).collect();
        let own = source_name(symbol, false);
        match names.iter().filter(|name| **name == own).count() {
            1 => Some(own),
            // A `.def` file has renamed it.
            0 if names.len() == 1 => names.into_iter().next(),
            _ => None,
        }
    }

    /// The function whose record lies at `offset` in a `module`.
    pub fn function(&self, streams: &Streams, (module, offset): (u16, u32)) -> Option<Described> {
        let stream = *self.modules.get(usize::from(module).checked_sub(1)?)?;
        let bytes = streams.part(stream, offset as usize, 8192).ok()?;
        let mut records = Reader(&bytes).records();
        let (_, mut record) = records.next().filter(|(kind, _)| *kind == S_GPROC32)?;
        let (ty, address) = (record.skip(24).and_then(Reader::u32).ok()?, self.address(&mut record).ok()?);
        let local = |(kind, mut record): (u16, Reader<'_>)| {
            let (before, between) = match kind {
                S_LOCAL | S_REGISTER => (0, 2),
                S_REGREL32 => (4, 2),
                S_BPREL32 => (4, 0),
                _ => return None,
            };
            let ty = record.skip(before).and_then(Reader::u32).ok()?;
            Some((ty, record.skip(between).and_then(Reader::text).ok()?.into()))
        };
        let locals = records.take_while(|(kind, _)| *kind != S_END).filter_map(local).collect();
        Some(Described { ty, address, locals })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recorded_path_on_another_machine_is_not_opened() {
        for recorded in [r"\\host\share\a.pdb", "//host/share/a.pdb", r"/\host\a.pdb", r"\??\UNC\host\a.pdb"]
        {
            assert!(
                places(Path::new("here/b.dll"), recorded).all(|path| path.starts_with("here")),
                "{recorded}"
            );
        }
    }
}
