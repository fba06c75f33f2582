//! pkg-config's files, which say where a library and its headers are.
//!
//! They are read here, and not by the program, since that is often missing and knows only its own machine's target.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::target::{Os, Target};
use crate::{Result, bail, error};

/// The longest value that variables may expand to.
const LONGEST_VALUE: usize = 1 << 20;

/// What a package and those that it requires ask of a compiler and a linker.
#[derive(Debug, Default)]
pub struct Package {
    /// Where to look for headers and frameworks.
    pub include_dirs: Vec<PathBuf>,
    /// The macros to define, with their values.
    pub defines: Vec<(String, String)>,
    /// Where to look for libraries, apart from where the system does.
    pub library_dirs: Vec<PathBuf>,
}

impl Package {
    /// Reads the package `name`, or the `.pc` file of that path. `library` is the file that it should describe.
    pub fn find(name: &str, target: Target, library: Option<&Path>) -> Result<Self> {
        let (mut package, mut folders) = (Self::default(), folders(target, library));
        let (mut pending, mut seen) = (vec![(name.to_owned(), None)], FxHashSet::default());
        while let Some((name, wanted_by)) = pending.pop() {
            if !seen.insert(name.clone()) {
                continue;
            }
            let path = locate(&name, wanted_by, &folders)?;
            let fields = read(&path, target)?;
            // What a file requires often lies beside it.
            folders.extend(path.parent().map(PathBuf::from).filter(|folder| !folders.contains(folder)));
            let field = |key: &str| fields.get(key).map_or("", String::as_str);
            package.obey(&words(field("cflags")), false);
            package.obey(&words(field("libs")), true);
            let required = requirements(field("requires")).chain(requirements(field("requires.private")));
            let required: Vec<_> = required.map(|other| (other.to_owned(), Some(name.clone()))).collect();
            pending.extend(required.into_iter().rev());
        }
        let system = ["lib".into(), "lib64".into(), format!("lib/{}", target.gnu_names().1)];
        package.library_dirs.retain(|dir| !system.iter().any(|it| *dir == Path::new("/usr").join(it)));
        Ok(package)
    }

    fn obey(&mut self, flags: &[String], is_for_linker: bool) {
        let root = std::env::var_os("PKG_CONFIG_SYSROOT_DIR").unwrap_or_default();
        let mut flags = flags.iter().map(String::as_str);
        while let Some(flag) = flags.next() {
            let known: &[&str] =
                if is_for_linker { &["-L"] } else { &["-I", "-isystem", "-idirafter", "-F", "-D"] };
            let (option, value) = match known.iter().find_map(|it| Some((*it, flag.strip_prefix(it)?))) {
                Some((option, "")) => (option, flags.next().unwrap_or_default()),
                Some(joined) => joined,
                None if flag == "-pthread" && !is_for_linker => ("-D", "_REENTRANT"),
                None => continue,
            };
            let is_rooted = !value.starts_with('/') || Path::new(value).starts_with(&root);
            let folder = PathBuf::from(if is_rooted {
                value.into()
            } else {
                OsString::from_iter([&*root, value.as_ref()])
            });
            match option {
                "-D" => add(&mut self.defines, definition(value)),
                "-L" => add(&mut self.library_dirs, folder),
                _ => add(&mut self.include_dirs, folder),
            }
        }
    }
}

/// The name and the value in `NAME=VALUE`. As for a compiler, a bare name is 1.
pub fn definition(text: &str) -> (String, String) {
    let (name, value) = text.split_once('=').unwrap_or((text, "1"));
    (name.into(), value.into())
}

fn add<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

/// Where `.pc` files are looked for, in order.
fn folders(target: Target, library: Option<&Path>) -> Vec<PathBuf> {
    let listed = |name| std::env::var_os(name).map(|list| Vec::from_iter(std::env::split_paths(&list)));
    let mut folders = listed("PKG_CONFIG_PATH").unwrap_or_default();
    folders.extend(listed("PKG_CONFIG_LIBDIR").unwrap_or_else(|| {
        let own = library.and_then(Path::parent).into_iter();
        let own = own.flat_map(|folder| [folder.join("pkgconfig"), folder.join("../lib/pkgconfig")]);
        let prefixes = match target.os {
            Os::Windows => vec![format!("/usr/{}-w64-mingw32", target.gnu_names().0)],
            Os::MacOs => {
                vec!["/opt/homebrew".into(), "/usr/local".into(), "/opt/local".into(), "/usr".into()]
            }
            Os::Linux => vec!["/usr/local".into(), "/usr".into()],
        };
        let wide = if target.pointer_size() == 8 { "lib64" } else { "lib32" };
        let inside = [format!("lib/{}", target.gnu_names().1), wide.into(), "lib".into(), "share".into()];
        let prefixes = prefixes
            .into_iter()
            .map(PathBuf::from)
            .chain(std::env::var_os("CONDA_PREFIX").map(PathBuf::from));
        own.chain(
            prefixes.flat_map(|prefix| inside.clone().map(|folder| prefix.join(folder).join("pkgconfig"))),
        )
        .collect()
    }));
    folders.retain(|folder| folder.is_dir());
    folders
}

fn locate(name: &str, wanted_by: Option<String>, folders: &[PathBuf]) -> Result<PathBuf> {
    let named = (name.ends_with(".pc") && wanted_by.is_none()).then(|| PathBuf::from(name));
    let mut candidates =
        named.into_iter().chain(folders.iter().map(|folder| folder.join(format!("{name}.pc"))));
    candidates.find(|path| path.is_file()).ok_or_else(|| {
        let entries = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        let known: Vec<_> = entries.filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".pc")?.to_owned())).collect();
        let longer = known.iter().filter(|other| other.starts_with(name) || other.strip_prefix("lib") == Some(name));
        let hint = match longer.min_by_key(|other| other.len()) {
            Some(longer) => format!("; did you mean '{longer}'?"),
            None => crate::suggest::did_you_mean(name, known.iter().map(String::as_str)),
        };
        let why = wanted_by.map(|other| format!(", which '{other}' requires")).unwrap_or_default();
        let searched: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
        error!(
            Declaration,
            "cannot find the package '{name}'{why} (searched {}); install its development files, or put the folder \
             of {name}.pc in PKG_CONFIG_PATH{hint}",
            if searched.is_empty() { "no folder".into() } else { searched.join(", ") }
        )
    })
}

/// The fields of a file, by their names in lower case, with its variables put in.
fn read(path: &Path, target: Target) -> Result<FxHashMap<String, String>> {
    let bytes = std::fs::read(path)
        .map_err(|cause| error!(Declaration, "cannot read {}: {cause}", path.display()))?;
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace("\\\n", "").replace("\\#", "\0");
    let spelt = |folder: &Path| folder.display().to_string().replace('\\', "/").replace(' ', "\\ ");
    let folder =
        std::path::absolute(path).ok().and_then(|path| path.parent().map(PathBuf::from)).unwrap_or_default();
    let mut variables =
        FxHashMap::from_iter([("pcfiledir".to_owned(), spelt(&folder)), ("pc_sysrootdir".into(), "".into())]);
    let mut fields = FxHashMap::default();
    for line in text.lines().map(|line| line.split('#').next().unwrap_or_default().replace('\0', "#")) {
        let Some(at) = line.find(['=', ':']) else { continue };
        let (key, mut value) = (line[..at].trim(), String::new());
        for (index, piece) in line[at + 1..].trim().split("${").enumerate() {
            let (name, rest) = piece.split_once('}').filter(|_| index > 0).unwrap_or(("", piece));
            value.extend([variables.get(name).map_or("", String::as_str), rest]);
            if value.len() > LONGEST_VALUE {
                bail!(
                    Declaration,
                    "{}: '{key}' expands past the limit of {LONGEST_VALUE} bytes",
                    path.display()
                );
            }
        }
        // On Windows a package is unpacked anywhere, so its prefix is where its file lies.
        let prefix =
            folder.ancestors().nth(2).filter(|_| target.os == Os::Windows && folder.ends_with("pkgconfig"));
        match line.as_bytes()[at] {
            b':' => fields.insert(key.to_lowercase(), value),
            _ => variables.insert(key.into(), prefix.filter(|_| key == "prefix").map_or(value, spelt)),
        };
    }
    Ok(fields)
}

/// The packages in a list such as `glib-2.0 >= 2.56, zlib`.
fn requirements(list: &str) -> impl Iterator<Item = &str> {
    let mut is_version = false;
    list.split([',', ' ', '\t']).filter(|word| !word.is_empty()).filter_map(move |word| {
        let name = word.split(['<', '>', '=', '!']).next().filter(|name| !name.is_empty() && !is_version);
        is_version = word.ends_with(['<', '>', '=']);
        name
    })
}

/// `text` cut into words, as a shell does.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut quote, mut letters) = (vec![String::new()], None, text.chars());
    while let Some(letter) = letters.next() {
        let last = words.len() - 1;
        match (letter, quote) {
            ('\\', None | Some('"')) => words[last].extend(letters.next()),
            ('"' | '\'', None) => quote = Some(letter),
            _ if quote == Some(letter) => quote = None,
            (' ' | '\t', None) => words.push(String::new()),
            _ => words[last].push(letter),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}
