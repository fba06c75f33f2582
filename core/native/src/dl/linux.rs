//! What Linux's loader knows about the libraries in this process.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::{Content, Folders, Handle};

/// The public start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic_section: usize,
}

impl Handle {
    fn link_map(&self) -> Option<&LinkMap> {
        // musl has these too, but the libc crate declares them only for glibc.
        const RTLD_DI_LINKMAP: c_int = 2;
        unsafe extern "C" {
            fn dlinfo(handle: *mut c_void, request: c_int, result: *mut c_void) -> c_int;
        }
        let mut map: *const LinkMap = std::ptr::null();
        // SAFETY: the result is written in place, and lasts as long as the handle.
        unsafe {
            dlinfo(self.raw as *mut c_void, RTLD_DI_LINKMAP, (&raw mut map).cast());
            map.as_ref()
        }
    }

    /// The file that it was loaded from.
    pub fn path(&self) -> Option<PathBuf> {
        // SAFETY: a link map's name is a C string.
        let path = unsafe { to_path(self.link_map()?.name) };
        // Only the program has no name.
        std::path::absolute(path).or_else(|_| std::env::current_exe()).ok()
    }

    /// Some address inside it.
    pub fn address_inside(&self) -> Option<usize> {
        Some(self.link_map()?.dynamic_section)
    }

    /// Whether the symbol at `address` is the library's own, and not that of one which it needs.
    pub fn owns(&self, address: usize) -> bool {
        self.link_map().is_some_and(|map| map.bias == segment_at(address).bias)
    }
}

/// # Safety
/// `text` is a C string.
unsafe fn to_path(text: *const c_char) -> PathBuf {
    // SAFETY: the caller's promise.
    OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()).into()
}

/// Where the loader looks, apart from its cache. It fixed these when the process started.
pub fn folders() -> &'static Folders {
    static FOLDERS: LazyLock<Folders> = LazyLock::new(|| {
        let mut chosen = search_path();
        // The loader's list ends with its built-in folders, of which the first is under /lib.
        let built_in = |dir: &PathBuf| dir.starts_with("/usr/lib") || dir.starts_with("/lib");
        let is_lib64 = |dir: &PathBuf| dir.ends_with("lib64") && dir.components().count() <= 3;
        let count = chosen.iter().rev().take(4).take_while(|dir| built_in(dir) || is_lib64(dir)).count();
        let standard = chosen.split_off(chosen.len() - count);
        Folders { chosen, standard }
    });
    &FOLDERS
}

#[cfg(target_env = "gnu")]
fn search_path() -> Vec<PathBuf> {
    /// `Dl_serinfo` is a table of these. The first has its size and count, and each other a folder's name and flags.
    #[derive(Clone, Copy, Default)]
    #[repr(C)]
    struct Row(usize, libc::c_uint);

    let program = super::program();
    let mut rows = vec![Row::default(); 2];
    // SAFETY: the first call gives the size that the second fills, with names that point into it.
    unsafe {
        libc::dlinfo(program.raw as _, libc::RTLD_DI_SERINFOSIZE, rows.as_mut_ptr().cast());
        let Row(size, count) = rows[0];
        rows.resize(size.div_ceil(size_of::<Row>()) + 1, Row::default());
        libc::dlinfo(program.raw as _, libc::RTLD_DI_SERINFO, rows.as_mut_ptr().cast());
        let names = rows[1..=count as usize].iter().take_while(|row| row.0 != 0);
        names.map(|row| to_path(row.0 as *const c_char)).collect()
    }
}

#[cfg(not(target_env = "gnu"))]
fn search_path() -> Vec<PathBuf> {
    let standard = ["/lib", "/usr/local/lib", "/usr/lib"].map(PathBuf::from);
    [super::folders_in("LD_LIBRARY_PATH"), standard.into()].concat()
}

/// What the program headers say of the segment that holds one address.
#[derive(Default)]
struct Segment {
    /// How many loaded files come before the one that it belongs to.
    file_index: usize,
    /// How far that file was moved when it was loaded.
    bias: usize,
    /// Its flags, which are `None` if no segment holds the address.
    flags: Option<u32>,
    /// Whether it also holds the file's headers, and so its constants.
    has_constants: bool,
    /// Whether it became read-only after relocation.
    is_sealed: bool,
}

type Header = cfg_select! { target_pointer_width = "64" => libc::Elf64_Phdr, _ => libc::Elf32_Phdr };

/// Gives each loaded file's bias and program headers to `visit`, the program's first, until it returns true.
fn each_file(mut visit: &mut dyn FnMut(usize, &[Header]) -> bool) {
    unsafe extern "C" fn pass_on(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes the pointer that it was given, and a description that counts its headers.
        unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (*visit.cast::<&mut dyn FnMut(usize, &[Header]) -> bool>())((*info).dlpi_addr as usize, headers)
                .into()
        }
    }
    // SAFETY: `pass_on` takes the pointer for what it is, and only during this call.
    unsafe { libc::dl_iterate_phdr(Some(pass_on), (&raw mut visit).cast()) };
}

/// The addresses that a segment was linked for.
fn span(header: &Header) -> Range<usize> {
    header.p_vaddr as usize..header.p_vaddr.wrapping_add(header.p_memsz) as usize
}

fn segment_at(address: usize) -> Segment {
    let mut segment = Segment::default();
    each_file(&mut |bias, headers| {
        segment.bias = bias;
        for header in headers.iter().filter(|header| span(header).contains(&address.wrapping_sub(bias))) {
            if header.p_type == libc::PT_LOAD {
                (segment.flags, segment.has_constants) = (Some(header.p_flags), header.p_offset == 0);
            }
            segment.is_sealed |= header.p_type == libc::PT_GNU_RELRO;
        }
        segment.file_index += usize::from(segment.flags.is_none());
        segment.flags.is_some()
    });
    segment
}

/// The addresses of each loaded program and library, from the start of its first segment to the end of its last.
pub fn images() -> Vec<Range<usize>> {
    let mut images = Vec::new();
    each_file(&mut |bias, headers| {
        let spans = headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(span);
        let whole = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        images.extend(whole.map(|whole| whole.start.wrapping_add(bias)..whole.end.wrapping_add(bias)));
        false
    });
    images
}

/// The type and size of the symbol at `address`. This walks its library's whole table.
#[cfg(target_env = "gnu")]
fn symbol_at(address: usize) -> Option<(object::elf::SymbolType, u64)> {
    use object::NativeEndian;
    #[cfg(target_pointer_width = "32")]
    use object::elf::Sym32 as Entry;
    #[cfg(target_pointer_width = "64")]
    use object::elf::Sym64 as Entry;
    use object::read::elf::Sym;
    const RTLD_DL_SYMENT: c_int = 1;
    let mut entry: *const Entry<NativeEndian> = std::ptr::null();
    // SAFETY: both results are written in place, and the entry lies in a library that is loaded.
    let (info, entry) = unsafe {
        let mut info = std::mem::zeroed();
        libc::dladdr1(address as *const c_void, &raw mut info, (&raw mut entry).cast(), RTLD_DL_SYMENT);
        (info, entry.as_ref()?)
    };
    let size = entry.st_size(NativeEndian::default()) as usize;
    (info.dli_saddr as usize == address).then(|| (entry.st_type(), size as u64))
}

#[cfg(not(target_env = "gnu"))]
fn symbol_at(_: usize) -> Option<(object::elf::SymbolType, u64)> {
    None
}

/// Whether the symbol at `address` is code or data.
pub fn content(address: usize) -> Content {
    let segment = segment_at(address);
    match segment.flags {
        Some(flags) if flags & libc::PF_X != 0 && !segment.has_constants => Content::Code,
        Some(flags) if flags & libc::PF_X != 0 => match symbol_at(address) {
            Some((object::elf::STT_OBJECT, _)) => Content::Data,
            Some((object::elf::STT_FUNC, _)) => Content::Code,
            _ => Content::Unknown,
        },
        _ => Content::Data,
    }
}

/// The size of the variable at `address`, if its symbol gives one.
pub fn variable_size(address: usize) -> Option<u64> {
    symbol_at(address)
        .filter(|&(kind, size)| kind == object::elf::STT_OBJECT && size > 0)
        .map(|(_, size)| size)
}

/// Where the variable `name`, defined at `address`, really lives. A program that uses a library's
/// variable, such as `environ`, holds a copy which the library then uses in place of its own.
pub fn live_variable(name: &str, address: usize) -> usize {
    let is_copy =
        |&copy: &usize| segment_at(copy).file_index == 0 && variable_size(copy) == variable_size(address);
    super::program().symbol(name).filter(is_copy).unwrap_or(address)
}

/// Whether the variable at `address` may be written. One outside every segment is thread-local.
pub fn is_writable(address: usize) -> bool {
    let segment = segment_at(address);
    !segment.is_sealed && segment.flags.is_none_or(|flags| flags & libc::PF_W != 0)
}
