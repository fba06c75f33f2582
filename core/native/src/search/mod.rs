//! From the name that a user gives to a file. `docs/loading.md` states the order.

pub mod ld_cache;
mod on_path;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::binary::file::File;
use crate::binary::format::script;
use crate::binary::identity::Role;
use crate::binary::{Cause, Printable};
use crate::diagnose::Problem;
use crate::dl::{self, Handle};
use crate::suggest::did_you_mean;
use crate::target::Os;
use crate::{OS, Result, bail, error, files};
use ld_cache::Cache;
pub use on_path::{OnPath, path_folders};

/// How many linker scripts may lead one to another.
const MOST_SCRIPTS: u32 = 4;

type Paths<'a> = &'a mut dyn Iterator<Item = PathBuf>;

/// What a name turned out to mean.
pub enum Found {
    /// A library that this process has loaded already.
    Loaded(Handle),
    /// A file, which may yet be unusable.
    File(Box<File>),
}

impl Found {
    /// Its file. A library in macOS's shared cache has none.
    pub fn into_file(self) -> Option<File> {
        match self {
            Self::Loaded(handle) => files::open(&handle.path()?),
            Self::File(file) => Some(*file),
        }
    }
}

/// The file names that a bare name may stand for.
struct FileNames {
    exact: Vec<String>,
    /// What comes before and after the version in a versioned name.
    versioned: Option<(String, &'static str)>,
}

fn has_extension(name: &str, extensions: &[&str]) -> bool {
    name.rsplit_once('.').is_some_and(|(_, last)| extensions.iter().any(|e| e.eq_ignore_ascii_case(last)))
}

/// Whether `name` is that of a linker's input, which the system's loader would never be asked for.
fn is_linker_input(name: &str) -> bool {
    has_extension(name, &["a", "o", "obj", "lib", "def"])
}

impl FileNames {
    fn of(name: &str) -> Self {
        if is_linker_input(name) || has_extension(name, &["dll", "dylib", "so"]) || name.contains(".so.") {
            let versioned = name.ends_with(".so").then(|| (format!("{name}."), ""));
            return Self { exact: vec![name.into()], versioned };
        }
        let lib = if name.starts_with("lib") { name.into() } else { format!("lib{name}") };
        let (mut exact, versioned) = match OS {
            Os::Linux => (vec![format!("{lib}.so"), format!("{name}.so")], (format!("{lib}.so."), "")),
            Os::Windows => (vec![format!("{name}.dll"), format!("{lib}.dll")], (format!("{lib}-"), ".dll")),
            Os::MacOs => {
                let exact = [
                    format!("{lib}.dylib"),
                    format!("{name}.dylib"),
                    format!("{lib}.so"),
                    format!("{name}.so"),
                ];
                (exact.into(), (format!("{lib}."), ".dylib"))
            }
        };
        exact.dedup();
        // The dot may start a suffix of some other kind, as in "winspool.drv".
        exact.extend(name.contains('.').then(|| name.into()));
        Self { exact, versioned: Some(versioned) }
    }

    /// Those of `names` that the bare name may stand for, best first: exact ones, then from the highest major version.
    fn choose<T>(&self, names: impl Iterator<Item = (String, T)>) -> Vec<(String, T)> {
        let rank = |name: &str| {
            if let Some(index) = self.exact.iter().position(|exact| exact == name) {
                return Some((index, Reverse(0), 0));
            }
            let (before, after) = self.versioned.as_ref()?;
            let version = name.strip_prefix(before)?.strip_suffix(after)?;
            let major: u64 = version.split('.').next()?.parse().ok()?;
            // A package manager's leftovers, such as libz.so.1.bak, are no versions.
            let is_version = version.split('.').all(|part| part.starts_with(|c: char| c.is_ascii_digit()));
            is_version.then_some((self.exact.len(), Reverse(major), version.len()))
        };
        let mut chosen: Vec<_> = names.filter(|(name, _)| rank(name).is_some()).collect();
        chosen.sort_by_key(|(name, _)| rank(name));
        chosen
    }

    fn exact_in(&self, folder: &Path) -> impl Iterator<Item = PathBuf> {
        self.exact.iter().map(move |name| folder.join(name))
    }

    /// Listing a folder is slow, so this happens only once the iterator gets that far.
    fn versioned_in(&self, folder: &Path) -> impl Iterator<Item = PathBuf> {
        let chosen =
            self.versioned.iter().flat_map(move |_| self.choose(listing(folder).map(|name| (name, ()))));
        chosen.map(move |(name, ())| folder.join(name))
    }

    fn all_in(&self, folder: &Path) -> impl Iterator<Item = PathBuf> {
        self.exact_in(folder).chain(self.versioned_in(folder))
    }
}

/// The names in a folder.
pub fn listing(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// The name, unless it has a folder in it.
pub fn bare(name: &Path) -> Option<&str> {
    name.to_str().filter(|text| name.file_name().is_some_and(|last| last == *text))
}

/// The DLL that holds the C runtime which `file` uses.
pub fn c_runtime_of(file: &File) -> Option<String> {
    file.linkage().ok()?.needs.into_iter().find_map(|need| match need.name.to_ascii_lowercase() {
        name if name.starts_with("api-ms-win-crt-") => Some("ucrtbase.dll".into()),
        name => (name.starts_with("msvcr") || name.starts_with("ucrtbase")).then_some(name),
    })
}

/// The DLL that holds this program's C runtime.
pub fn windows_c_runtime() -> &'static str {
    static NAME: LazyLock<Option<String>> =
        LazyLock::new(|| c_runtime_of(&files::open(&dl::program().path()?)?));
    NAME.as_deref().unwrap_or("ucrtbase.dll")
}

/// The system's own name for the C or maths library, if `name` means one of them.
fn runtime_name(name: &str) -> Option<&'static str> {
    let is_maths = match name {
        "c" | "libc" | "libc.so" => false,
        "m" | "libm" | "libm.so" => true,
        _ => return None,
    };
    Some(match OS {
        Os::Windows => windows_c_runtime(),
        Os::MacOs => "/usr/lib/libSystem.B.dylib",
        Os::Linux if cfg!(target_env = "musl") => "libc.so",
        Os::Linux if is_maths => "libm.so.6",
        Os::Linux => "libc.so.6",
    })
}

/// What to ask the system's loader for when no file was found: it has folders that only it knows.
pub fn system_names(name: &Path) -> Vec<PathBuf> {
    let Some(name) = bare(name) else {
        return if OS == Os::MacOs && !is_apples_trap(name) { vec![name.into()] } else { Vec::new() };
    };
    let file_names = FileNames::of(runtime_name(name).unwrap_or(name));
    if OS != Os::MacOs {
        return file_names.exact.into_iter().map(PathBuf::from).collect();
    }
    // Given no folder, dyld would try the current one.
    let frameworks = ["/Library/Frameworks", "/System/Library/Frameworks"];
    let frameworks = frameworks.map(|folder| format!("{folder}/{name}.framework/{name}").into());
    file_names.exact_in("/usr/lib".as_ref()).filter(|path| !is_apples_trap(path)).chain(frameworks).collect()
}

/// macOS's own libraries of these names abort the process that opens them. dyld falls back on them for any
/// path that ends so and has no file.
fn is_apples_trap(path: &Path) -> bool {
    OS == Os::MacOs && ["libcrypto.dylib", "libssl.dylib"].iter().any(|name| path.ends_with(name))
}

/// The path that `name` has in macOS's shared cache, whose libraries load but have no files.
pub fn in_shared_cache(name: &Path) -> Option<PathBuf> {
    system_names(name).into_iter().find(|path| dl::is_in_shared_cache(path))
}

/// The first file that is for this platform. The first one that is not is left in `foreign`.
fn first_usable(paths: Paths, scripts_left: u32, foreign: &mut Option<File>) -> Option<File> {
    for file in paths.filter_map(|path| regular_file(&path, scripts_left)) {
        if !file.identity().is_ok_and(|it| it.role == Role::Script || it.check_native().is_err()) {
            return Some(file);
        }
        foreign.get_or_insert(file);
    }
    None
}

/// The regular file at `path`, or the library that it stands in for if it is a linker script.
fn regular_file(path: &Path, scripts_left: u32) -> Option<File> {
    let file = files::open(path).filter(File::is_file)?;
    let real = || {
        let (data, _) = file.contents().ok().filter(|(_, identity)| identity.role == Role::Script)?;
        let first = script::inputs(data)?.swap_remove(0);
        let name = first.strip_prefix("-l").unwrap_or(&first);
        find_within(name.as_ref(), &[file.path.parent()?.into()], scripts_left.checked_sub(1)?)?.into_file()
    };
    real().or(Some(file))
}

/// Finds what `name`, a path or a bare name, means. `dirs` are searched first.
pub fn find(name: &Path, dirs: &[PathBuf]) -> Option<Found> {
    find_within(name, dirs, MOST_SCRIPTS)
}

fn find_within(name: &Path, dirs: &[PathBuf], scripts_left: u32) -> Option<Found> {
    let mut foreign = None;
    let mut first = |paths: Paths| first_usable(paths, scripts_left, &mut foreign);
    let file = match bare(name) {
        None if let Some(file) = regular_file(name, scripts_left) => Some(file),
        // "plugins/codec" may leave out the platform's prefix and suffix.
        None => first(&mut FileNames::of(name.file_name()?.to_str()?).all_in(name.parent()?))
            .or_else(|| files::open(name)),
        Some(name) => {
            let file_names = FileNames::of(name);
            let here = is_linker_input(name).then(|| name.into());
            let given =
                first(&mut here.into_iter().chain(dirs.iter().flat_map(|dir| file_names.all_in(dir))));
            let own_name = runtime_name(name);
            if let (None, Some(handle)) = (&given, loaded(own_name, &file_names)) {
                return Some(Found::Loaded(handle));
            }
            given.or_else(|| installed(&own_name.map_or(file_names, FileNames::of), &mut first))
        }
    };
    file.or(foreign).map(|file| Found::File(Box::new(file)))
}

/// The loaded library that the system would itself answer with, when asked by this very name.
fn loaded(own_name: Option<&str>, file_names: &FileNames) -> Option<Handle> {
    let name = own_name.unwrap_or(&file_names.exact[0]);
    (own_name.is_some() || OS == Os::Windows || name.contains(".so.")).then(|| dl::loaded(name.as_ref()))?
}

fn installed(file_names: &FileNames, first: &mut dyn FnMut(Paths) -> Option<File>) -> Option<File> {
    let cache = Cache::open();
    let prefix = file_names.exact[0].as_str();
    let cached = file_names.choose(cache.starting_with(prefix).map(|(name, path)| (name.to_owned(), path)));
    let dl::Folders { chosen, standard } = dl::folders();
    // The cache knows the versioned names, which spares listing the folders that come before it.
    let known = || cached.iter().map(|(name, _)| name).filter(|name| !file_names.exact.contains(name));
    let early =
        chosen.iter().flat_map(|dir| file_names.exact_in(dir).chain(known().map(|name| dir.join(name))));
    first(&mut early.chain(cached.iter().map(|(_, path)| path.into()))).or_else(|| {
        let late = path_folders();
        let exact = standard.iter().chain(&late).flat_map(|dir| file_names.exact_in(dir));
        let versioned =
            chosen.iter().chain(standard).chain(&late).flat_map(|dir| file_names.versioned_in(dir));
        first(&mut exact.chain(versioned))
    })
}

/// Like [`find`], but a file in the current folder comes first, since nothing will be run.
pub fn find_to_read(name: &Path, dirs: &[PathBuf]) -> Option<File> {
    let here = || regular_file(name, MOST_SCRIPTS);
    let searched = || find(name, dirs)?.into_file();
    if name.extension().is_some() { here().or_else(searched) } else { searched().or_else(here) }
}

/// The file that `exports` and `imports` read for `name`.
pub fn for_reading(name: &Path) -> Result<File> {
    check_name(name)?;
    let file = find_to_read(name, &[]).ok_or_else(|| match in_shared_cache(name) {
        Some(path) => error!(Load, "{} is in macOS's shared cache, and has no file to read", path.display()),
        None => error!(Load, "{}", not_found(name, &[])),
    })?;
    if file.role() == Some(Role::Script) {
        let path = file.path.to_string_lossy();
        bail!(Load, "{} is a linker script whose library is not installed", Printable(&path));
    }
    Ok(file)
}

/// Refuses a name that the system would take for another.
pub fn check_name(name: &Path) -> Result<()> {
    match name.as_os_str().as_encoded_bytes() {
        [] => bail!(Load, "the library's name is empty"),
        bytes if bytes.contains(&0) => {
            bail!(Load, "the name '{}' has a NUL in it", Printable(&name.to_string_lossy()))
        }
        _ => Ok(()),
    }
}

/// The DLL that an import library or a `.def` file stands for, and the folders that serve it.
pub fn dll_of(file: &File, dirs: &[PathBuf]) -> Result<(PathBuf, Vec<PathBuf>)> {
    let exports = file.identity().and_then(|identity| identity.check_native()).and_then(|()| file.exports());
    let mut dlls: Vec<_> =
        exports.map_err(|flaw| file.error(&flaw))?.into_iter().filter_map(|e| e.library).collect();
    dlls.sort_by_key(|dll| dll.to_ascii_lowercase());
    dlls.dedup_by(|a, b| a.eq_ignore_ascii_case(b));
    let path = file.path.to_string_lossy();
    let path = Printable(&path);
    match &dlls[..] {
        [] => bail!(Load, "{path} names no DLL"),
        [dll] => {
            // Packages keep import libraries in lib, and DLLs in bin beside it.
            let near = file.path.parent().into_iter().flat_map(|dir| [dir.into(), dir.with_file_name("bin")]);
            Ok((dll.into(), dirs.iter().cloned().chain(near).collect()))
        }
        _ => bail!(Load, "{path} stands for several DLLs; load one of them: {}", Printable(&dlls.join(", "))),
    }
}

/// Says that `name` was not found, where it was looked for, and what may have been meant.
pub fn not_found(name: &Path, dirs: &[PathBuf]) -> Problem {
    let shown = name.to_string_lossy();
    let Some(name) = bare(name) else {
        let path = std::path::absolute(name).unwrap_or_else(|_| name.into());
        let message = match path.read_link() {
            Ok(target) => {
                format!("{} is a link to {}, which does not exist", path.display(), target.display())
            }
            Err(_) => {
                let last = path.file_name().unwrap_or_default().to_string_lossy();
                let hint = did_you_mean(&last, path.parent().into_iter().flat_map(listing));
                format!("{} does not exist{hint}", path.display())
            }
        };
        return Problem::new(Cause::MissingLibrary, &shown, message);
    };
    let file_names = FileNames::of(runtime_name(name).unwrap_or(name));
    let cache = Cache::open();
    let hint = match file_names.all_in(".".as_ref()).find(|path| path.is_file()) {
        Some(path) => format!("; the current folder is not searched, so write '{}'", path.display()),
        None if is_apples_trap(file_names.exact[0].as_ref()) => {
            "; macOS's own would abort the process, so give the folder of an OpenSSL in search_dirs".into()
        }
        None => similar(name, &cache, dirs),
    };
    let versioned = file_names.versioned.iter().map(|(before, after)| format!("{before}*{after}"));
    let tried: Vec<_> = file_names.exact.iter().cloned().chain(versioned).collect();
    let tried = if tried == [name] { String::new() } else { format!(" as {}", tried.join(" or ")) };
    let dl::Folders { chosen, standard } = dl::folders();
    let here = is_linker_input(name).then(|| ".".into());
    let early = here.into_iter().chain(dirs.iter().chain(chosen).cloned());
    let late = standard.iter().cloned().chain(path_folders());
    Problem {
        searched: early.chain(cache.exists().then(|| ld_cache::PATH.into())).chain(late).collect(),
        ..Problem::new(Cause::MissingLibrary, name, format!("{name} was not found{tried}{hint}"))
    }
}

/// The end of a message that offers installed libraries with a name like `name`.
pub fn similar(name: &str, cache: &Cache, dirs: &[PathBuf]) -> String {
    let stem =
        |name: &str| name.strip_prefix("lib").unwrap_or(name).split(".so").next().unwrap_or("").to_owned();
    let cached = cache.starting_with("").map(|(name, _)| name.to_owned());
    let installed: Vec<_> = dirs.iter().flat_map(|dir| listing(dir)).chain(cached).collect();
    // Another version or case of the same library, or one with its version in its stem: libSDL2-2.0.so.0.
    let wanted = stem(name).to_ascii_lowercase();
    let is_variant = |other: &&String| {
        let other = stem(other).to_ascii_lowercase();
        let is_version = |rest: &str| rest.chars().all(|c| c.is_ascii_digit() || "-.".contains(c));
        other.strip_prefix(&wanted).is_some_and(is_version)
    };
    match installed
        .iter()
        .filter(|other| *other != name)
        .filter(is_variant)
        .min_by_key(|other| stem(other).len())
    {
        Some(variant) => format!("; there is a {variant}"),
        None if name.contains('.') => String::new(),
        None => did_you_mean(name, installed.iter().map(|other| stem(other))),
    }
}
