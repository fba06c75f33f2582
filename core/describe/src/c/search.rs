//! Where headers are looked for.

use std::cell::OnceCell;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::files::{MAX_SIZE, TextFile};
use super::shipped;
use crate::target::{Os, Target, Toolchain};
use crate::{Error, Result, bail, error};

/// The folder that messages give for a stand-in.
pub const STAND_INS: &str = "<stand-in>";

/// One stop on the search path.
enum Stop {
    Folder(PathBuf),
    CompilerHeaders,
    StandIns,
}

/// A header that exists.
#[derive(Clone)]
pub struct FoundHeader {
    pub path: PathBuf,
    /// Where on the search path an `#include_next` in it starts.
    pub next: usize,
    shipped: Option<&'static str>,
}

/// The stops to look in, in order.
pub struct SearchPath {
    target: Target,
    include_dirs: Vec<PathBuf>,
    /// The library whose headers are wanted.
    library: Option<PathBuf>,
    /// Worked out at the first `#include`, which most scopes never see.
    stops: OnceCell<Vec<Stop>>,
}

impl SearchPath {
    pub fn new(target: Target) -> Self {
        Self { target, include_dirs: Vec::new(), library: None, stops: OnceCell::new() }
    }

    pub fn add(&mut self, dirs: &[PathBuf]) {
        for dir in dirs {
            if !self.include_dirs.contains(dir) {
                self.include_dirs.push(dir.clone());
            }
        }
        self.stops.take();
    }

    pub fn set_library(&mut self, path: &Path) {
        self.library = std::path::absolute(path).ok();
        self.stops.take();
    }

    /// The library whose headers are wanted.
    pub fn library(&self) -> Option<&Path> {
        self.library.as_deref()
    }

    /// Whether the C library's headers are mingw's, which only GCC can read.
    pub fn leads_to_mingw(&self) -> bool {
        let stdio = self.find(Path::new("stdio.h"), None, 0);
        stdio.is_some_and(|found| found.path.parent().is_some_and(is_mingw))
    }

    /// Looks for `name` among the frameworks around the header that is in `folder`.
    pub fn find_near_framework(&self, name: &Path, folder: &Path) -> Option<FoundHeader> {
        let path = frameworks_around(folder).find_map(|around| in_framework(&around, name))?;
        Some(FoundHeader { path, next: 0, shipped: None })
    }

    fn stops(&self) -> &[Stop] {
        self.stops.get_or_init(|| {
            let msvc = self.target.toolchain == Toolchain::Msvc;
            let variables = ["CPATH", "C_INCLUDE_PATH"].into_iter().chain(msvc.then_some("INCLUDE"));
            let lists: Vec<_> = variables.filter_map(std::env::var_os).collect();
            let listed = lists.iter().flat_map(std::env::split_paths).filter(|dir| dir.is_dir());
            let chosen: Vec<_> = self.include_dirs.iter().cloned().chain(listed).collect();
            let mingw = chosen.iter().filter(|dir| self.target.os == Os::Windows && is_mingw(dir)).cloned();
            let system: Vec<_> =
                mingw.chain(system_folders(self.target)).filter(|dir| dir.is_dir()).collect();
            // As in GCC, naming a system folder does not move it ahead of the compiler's headers.
            let chosen = chosen.into_iter().filter(|dir| !system.contains(dir));
            let mut stops: Vec<_> = chosen.map(Stop::Folder).collect();
            stops.push(Stop::CompilerHeaders);
            let installed =
                self.library.iter().flat_map(|it| frameworks_around(it).chain(include_folders_of(it)));
            stops.extend(installed.filter(|dir| !system.contains(dir)).map(Stop::Folder));
            stops.extend(system.into_iter().map(Stop::Folder));
            stops.push(Stop::StandIns);
            stops
        })
    }

    /// Looks for `name` in the folder `beside`, then along the path from stop `first`.
    pub fn find(&self, name: &Path, beside: Option<&Path>, first: usize) -> Option<FoundHeader> {
        self.find_exactly(name, beside, first).or_else(|| {
            // Headers written on Windows say `<Windows.h>` and `"sub\file.h"`.
            let slashed = name.to_str()?.replace('\\', "/");
            let spellings = [slashed.to_lowercase(), slashed].map(PathBuf::from);
            let mut others = spellings.iter().rev().filter(|other| *other != name);
            others.find_map(|other| self.find_exactly(other, beside, first))
        })
    }

    fn find_exactly(&self, name: &Path, beside: Option<&Path>, first: usize) -> Option<FoundHeader> {
        let on_disk = |folder: &Path, next| {
            let path = folder.join(name);
            path.is_file().then_some(FoundHeader { path, next, shipped: None })
        };
        let shipped = |folder: &str, text: Option<&'static str>, next| {
            text.map(|text| FoundHeader { path: Path::new(folder).join(name), next, shipped: Some(text) })
        };
        let nearby = beside.and_then(|folder| on_disk(folder, 0));
        nearby.or_else(|| {
            self.stops().iter().zip(1..).skip(first).find_map(|(stop, next)| match stop {
                Stop::Folder(folder)
                    if self.target.os == Os::MacOs
                        && let Some(path) = in_framework(folder, name) =>
                {
                    Some(FoundHeader { path, next, shipped: None })
                }
                Stop::Folder(folder) => on_disk(folder, next),
                Stop::CompilerHeaders => {
                    shipped("<built-in>", shipped::compiler_header(name.to_str()?), next)
                }
                Stop::StandIns => shipped(STAND_INS, shipped::stand_in(name.to_str()?), next),
            })
        })
    }

    /// The error for a header that [`SearchPath::find`] did not find.
    pub fn not_found(&self, name: &Path, beside: Option<&Path>) -> Error {
        let folders = self.stops().iter().filter_map(|stop| match stop {
            Stop::Folder(folder) => Some(folder.as_path()),
            _ => None,
        });
        let beside = beside.map(|folder| if folder == Path::new("") { Path::new(".") } else { folder });
        let searched: String =
            beside.into_iter().chain(folders).map(|dir| format!("{}, ", dir.display())).collect();
        error!(
            Declaration,
            "cannot find the header '{}' (searched {searched}the built-in headers); \
             pass the folder that holds it in include_dirs",
            name.display()
        )
    }
}

impl FoundHeader {
    /// Whether a compiler would have found it too: `<windows.h>` has a stand-in on every target.
    pub fn is_real(&self, target: Target) -> bool {
        let stands_in_for = self.path.strip_prefix(STAND_INS).ok().and_then(Path::to_str);
        stands_in_for.is_none_or(|name| shipped::is_native(name, target))
    }

    pub fn read(&self) -> Result<TextFile> {
        if let Some(text) = self.shipped {
            let mut file = TextFile::new(self.path.clone(), text.to_owned())?;
            file.is_shipped = true;
            return Ok(file);
        }
        let path = self.path.display();
        let bytes =
            read_limited(&self.path).map_err(|cause| error!(Declaration, "cannot read {path}: {cause}"))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        if text.contains('\0') {
            bail!(Declaration, "{path} is not C text: it holds NUL bytes");
        }
        TextFile::new(self.path.clone(), text.into_owned())
    }
}

fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    let file = std::fs::File::open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_SIZE {
        return Err(io::Error::other(format!("a header may be at most {} MB long", MAX_SIZE >> 20)));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(MAX_SIZE).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Whether `name` is a header of C, POSIX or Windows, rather than of some library.
pub fn is_standard(name: &Path) -> bool {
    let is_shipped = |name| shipped::compiler_header(name).or_else(|| shipped::stand_in(name)).is_some();
    name.starts_with("sys") || is_shipped(&name.to_string_lossy().to_lowercase())
}

/// The `include` folders of the prefix that `library` is installed in, as named and as links resolve.
fn include_folders_of(library: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for path in [Some(library.to_owned()), library.canonicalize().ok()].into_iter().flatten() {
        // A library may lie one level down, as in `lib/x64` or `lib/x86_64-linux-gnu`.
        let is_nested = |folder: &&Path| ["lib", "lib64", "bin"].iter().any(|name| folder.ends_with(name));
        for folder in path.parent().into_iter().chain(path.ancestors().nth(2).filter(is_nested)) {
            let include = folder.join("..").join("include").canonicalize().ok();
            folders.extend(include.filter(|include| include.is_dir() && !folders.contains(include)));
        }
    }
    folders
}

/// Whether `folder` holds mingw's headers.
fn is_mingw(folder: &Path) -> bool {
    folder.join("_mingw.h").is_file()
}

/// Where the target's own headers are installed, natively or for cross-compiling.
fn system_folders(target: Target) -> Vec<PathBuf> {
    let (cpu, multiarch) = target.gnu_names();
    let folders = match (target.os, target.toolchain) {
        (Os::Windows, Toolchain::Msvc) => vec![],
        (Os::Windows, Toolchain::Gnu) => {
            vec![
                format!("/usr/{cpu}-w64-mingw32/include"),
                format!("/usr/{cpu}-w64-mingw32/sys-root/mingw/include"),
            ]
        }
        (Os::MacOs, _) => return apple_folders(),
        (os, _) if os != Target::HOST.os => vec![],
        (Os::Linux, _) => vec![
            "/usr/local/include".into(),
            format!("/usr/{}/include", multiarch.replace("i386", cpu)),
            format!("/usr/include/{multiarch}"),
            "/usr/include".into(),
        ],
    };
    folders.into_iter().map(PathBuf::from).collect()
}

/// The folders of headers and frameworks for macOS. `SDKROOT` names an SDK on any machine.
fn apple_folders() -> Vec<PathBuf> {
    const SDKS: [&str; 2] = [
        "/Library/Developer/CommandLineTools/SDKs/MacOSX.sdk",
        "/Applications/Xcode.app/Contents/Developer/Platforms/MacOSX.platform/Developer/SDKs/MacOSX.sdk",
    ];
    let own = ["/usr/local/include", "/opt/homebrew/include", "/Library/Frameworks"];
    let own = own.into_iter().filter(|_| Target::HOST.os == Os::MacOs).map(PathBuf::from);
    let named = std::env::var_os("SDKROOT").filter(|root| !root.is_empty()).map(PathBuf::from);
    let sdk = named.or_else(|| SDKS.into_iter().map(PathBuf::from).find(|root| root.is_dir()));
    own.chain(
        sdk.iter().flat_map(|root| ["usr/include", "System/Library/Frameworks"].map(|it| root.join(it))),
    )
    .collect()
}

/// The folders that hold the frameworks which `path` lies in, and the frameworks inside those.
fn frameworks_around(path: &Path) -> impl Iterator<Item = PathBuf> {
    let frameworks = path.ancestors().filter(|folder| folder.extension().is_some_and(|it| it == "framework"));
    frameworks
        .flat_map(|folder| [Some(folder.join("Frameworks")), folder.parent().map(PathBuf::from)])
        .flatten()
}

/// The header `Name/file.h`, if `folder` has it in `Name.framework`.
fn in_framework(folder: &Path, name: &Path) -> Option<PathBuf> {
    let (framework, file) = name.to_str()?.split_once('/').filter(|_| name.is_relative())?;
    let framework = Some(folder.join(format!("{framework}.framework"))).filter(|it| it.is_dir())?;
    ["Headers", "PrivateHeaders"]
        .into_iter()
        .map(|inner| framework.join(inner).join(file))
        .find(|it| it.is_file())
}
