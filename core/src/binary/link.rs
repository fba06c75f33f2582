//! Static archives and objects, made into a shared library by the system's linker.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use super::demangle::{self, Decorated};
use super::diagnose::list_symbols;
use super::file::File;
use super::identity::Role;
use super::search::{self, Found};
use super::{Cause, Diagnosis, Import, Printable};
use crate::suggest::did_you_mean;
use crate::target::Os;
use crate::{Result, Target, bail, error};

const OS: Os = Target::HOST.os;
const FOLDER_PREFIX: &str = "callbridge-link-";

/// How many lines of the linker's complaint an error repeats.
const QUOTED_LINES: usize = 12;

/// Code compiled for a program reaches these directly, as if they lay in its own file. The linker
/// renames its uses of each, and a constructor fills a hidden copy under the new name.
const STREAMS: [&str; 3] = ["stdin", "stdout", "stderr"];
const STREAM_COPIES: &str = r#"
extern void *__real_stdin, *__real_stdout, *__real_stderr;
__attribute__((visibility("hidden"))) void *__wrap_stdin, *__wrap_stdout, *__wrap_stderr;
__attribute__((constructor(101))) static void copy_streams(void) {
    __wrap_stdin = __real_stdin, __wrap_stdout = __real_stdout, __wrap_stderr = __real_stderr;
}
"#;

/// A linked library's private folder, which goes when this does, and what went into the library.
pub struct Linked {
    folder: TempDir,
    inputs: Vec<Input>,
}

struct Input {
    path: PathBuf,
    is_shared: bool,
    defined: Vec<String>,
    needed: Vec<Import>,
}

impl Input {
    fn read(name: &Path, dirs: &[PathBuf]) -> Result<Self> {
        search::check_name(name)?;
        let found = search::find(name, dirs).and_then(Found::into_file);
        let file = found.ok_or_else(|| error!(Load, "{}", search::not_found(name, dirs)))?;
        let read = file.identity().and_then(|identity| {
            identity.check_native()?;
            if matches!(identity.role, Role::Archive | Role::Object | Role::ImportLibrary) {
                return Ok((file.exports()?, file.imports()?));
            }
            identity.check_shared()?;
            file.linkage().map(|_| Default::default())
        });
        let (defined, needed) = read.map_err(|flaw| file.error(&flaw))?;
        let is_shared = matches!(file.role(), Some(Role::Library | Role::ImportLibrary));
        let defined = defined.into_iter().filter(|_| !is_shared).filter_map(|export| export.name).collect();
        Ok(Self { path: file.path, is_shared, defined, needed })
    }
}

/// Links `names` into a new shared library: all of them, or only what `symbols` need.
/// Shared libraries among them supply symbols to the rest.
pub fn link(names: &[PathBuf], symbols: Option<&[String]>, dirs: &[PathBuf]) -> Result<(Linked, File)> {
    let mut inputs = Vec::<Input>::new();
    for name in names {
        let input = Input::read(name, dirs)?;
        if !inputs.iter().any(|earlier| earlier.path == input.path) {
            inputs.push(input);
        }
    }
    if inputs.iter().all(|input| input.is_shared) {
        bail!(Load, "a list of files to link needs at least one static archive or object file");
    }
    let roots = symbols.map(|symbols| roots(symbols, &inputs)).transpose()?;
    let in_folder = |error| error!(Load, "cannot use a temporary folder for linking: {error}");
    let linked = Linked { folder: private_folder().map_err(in_folder)?, inputs };

    // Windows takes two DLLs of one name for the same, so this one shares the folder's unique name.
    let folder = linked.folder.path();
    let output =
        folder.join(folder.file_name().unwrap_or_default()).with_extension(std::env::consts::DLL_EXTENSION);
    let mut arguments = vec!["-shared".into(), "-o".into(), output.clone().into()];
    if OS == Os::Linux && linked.needs(|name| STREAMS.contains(&name)) {
        let source = folder.join("streams.c");
        std::fs::write(&source, STREAM_COPIES).map_err(in_folder)?;
        arguments.extend(["-fPIC".into(), source.into()]);
        arguments.extend(STREAMS.map(|stream| format!("-Wl,--wrap={stream}").into()));
    }
    arguments.extend(linked.arguments(roots));
    let result = run_linker(&arguments, folder)?;
    let file = File::open(&output).filter(|_| result.status.success());
    Ok((linked, file.ok_or_else(|| error!(Load, "{}", complaint(&result)))?))
}

/// The symbols, as the objects spell them, that the names in `wanted` stand for.
fn roots(wanted: &[String], inputs: &[Input]) -> Result<Vec<String>> {
    let defined = || inputs.iter().flat_map(|input| &input.defined);
    let mut roots = Vec::new();
    for name in wanted {
        let is_it = |symbol: &&String| {
            *symbol == name
                || OS == Os::Windows && symbol.strip_prefix('_') == Some(name)
                || Decorated::parse(symbol).is_some_and(|decorated| decorated.stands_for(name))
                || demangle::is_mangling_of(symbol, name)
        };
        let before = roots.len();
        roots.extend(defined().filter(is_it).cloned());
        if roots.len() == before {
            bail!(Load, "no member defines '{}'{}", Printable(name), did_you_mean(name, defined()));
        }
    }
    Ok(roots)
}

fn private_folder() -> std::io::Result<TempDir> {
    if OS == Os::Windows {
        remove_stale_folders();
    }
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(FOLDER_PREFIX).tempdir()
}

/// Windows cannot delete a loaded DLL, so a process that never unloads its own leaves the folder behind.
fn remove_stale_folders() {
    const STALE: Duration = Duration::from_secs(3600);
    for entry in std::env::temp_dir().read_dir().into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX) && age() > Some(STALE) {
            // This fails, as it should, while another process has the DLL loaded.
            _ = std::fs::remove_dir_all(entry.path());
        }
    }
}

fn run_linker(arguments: &[OsString], folder: &Path) -> Result<Output> {
    let chosen = std::env::var("CC").ok().filter(|command| !command.trim().is_empty());
    let commands = chosen.as_deref().map_or(vec!["cc", "gcc", "clang"], |command| vec![command]);
    for command in &commands {
        let is_path = Path::new(command).is_file();
        let words: Vec<_> = if is_path { vec![*command] } else { command.split_whitespace().collect() };
        let mut linker = Command::new(words[0]);
        linker
            .args(&words[1..])
            .args(arguments)
            .env("LC_ALL", "C")
            .env("TMPDIR", folder)
            .stdin(Stdio::null());
        match linker.output() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => {
                return result.map_err(|error| error!(Load, "cannot run the linker '{command}': {error}"));
            }
        }
    }
    bail!(
        Load,
        "static code needs a linker, and none was found (tried {}): install a C compiler, name one in CC, or \
         load a shared build of the library",
        commands.join(", ")
    )
}

fn complaint(result: &Output) -> String {
    let words = String::from_utf8_lossy(&result.stderr);
    let advice = if words.contains("recompile with -fPIC") {
        ", as the code cannot lie in a shared library: compile it with -fPIC"
    } else if words.contains("multiple definition") || words.contains("duplicate symbol") {
        ", as two members define one name: choose what to link with symbols=[...]"
    } else {
        ""
    };
    let quoted = words.lines().take(QUOTED_LINES).map(|line| format!("\n  {}", Printable(line)));
    format!("the linker failed ({}){advice}{}", result.status, quoted.collect::<String>())
}

impl Linked {
    fn needs(&self, test: impl Fn(&str) -> bool) -> bool {
        self.inputs
            .iter()
            .flat_map(|input| &input.needed)
            .filter_map(|import| import.name.as_deref())
            .any(test)
    }

    /// The linker's arguments from the first input on.
    fn arguments(&self, roots: Option<Vec<String>>) -> Vec<OsString> {
        let (before, after): (&[&str], &[&str]) = match (OS, roots.is_some()) {
            (Os::MacOs, false) => (&["-Wl,-all_load"], &[]),
            (Os::MacOs, true) => (&[], &[]),
            (_, false) => (&["-Wl,--whole-archive"], &["-Wl,--no-whole-archive"]),
            (_, true) => (&["-Wl,--start-group"], &["-Wl,--end-group"]),
        };
        let system: &[&str] = match OS {
            // Binding names inside the library is what lets code that is not position-independent link.
            Os::Linux => &["-Wl,-Bsymbolic", "-Wl,--as-needed", "-lm", "-ldl", "-pthread"],
            Os::Windows => &["-Wl,--export-all-symbols", "-static-libgcc"],
            Os::MacOs => &[],
        };
        let is_cxx =
            self.needs(|name| ["_Z", "__Z", "__cxa_", "__gxx_"].iter().any(|start| name.starts_with(start)));
        let cxx = is_cxx.then_some(if OS == Os::MacOs { "-lc++" } else { "-lstdc++" });
        let paths =
            |shared| self.inputs.iter().filter(move |i| i.is_shared == shared).map(|i| i.path.clone().into());

        let mut arguments: Vec<OsString> = Vec::new();
        for root in roots.iter().flatten() {
            let option = if OS == Os::MacOs {
                vec!["-u".into(), format!("_{root}")]
            } else {
                vec![format!("--undefined={root}")]
            };
            arguments.extend(option.into_iter().flat_map(|word| ["-Xlinker".into(), word.into()]));
        }
        arguments
            .extend(before.iter().map(Into::into).chain(paths(false)).chain(after.iter().map(Into::into)));
        arguments.extend(paths(true).chain(system.iter().copied().chain(cxx).map(Into::into)));
        arguments
    }

    /// The folders of the shared libraries that were linked against.
    pub fn shared_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.inputs
            .iter()
            .filter(|input| input.is_shared)
            .filter_map(|input| Some(input.path.parent()?.into()))
    }

    /// Rewrites the diagnosis of the linked library in terms of the files that went into it.
    pub fn explain(&self, diagnosis: &mut Diagnosis) {
        let file_name = |input: &Input| input.path.file_name().unwrap_or_default().display().to_string();
        let own_name =
            std::mem::replace(&mut diagnosis.name, self.inputs.first().map(file_name).unwrap_or_default());
        for problem in &mut diagnosis.problems {
            if problem.cause == Cause::MissingSymbol && problem.library == own_name {
                let mut by_member = std::collections::BTreeMap::<_, Vec<_>>::new();
                for (input, import) in
                    self.inputs.iter().flat_map(|i| i.needed.iter().map(move |import| (i, import)))
                {
                    let Some(name) = import.name.clone().filter(|name| problem.symbols.contains(name)) else {
                        continue;
                    };
                    let member = import.member.as_ref().map_or(String::new(), |member| format!("({member})"));
                    by_member.entry(file_name(input) + &member).or_default().push(name);
                }
                let needs = by_member
                    .iter()
                    .take(QUOTED_LINES)
                    .map(|(member, names)| format!("{member} needs {}; ", list_symbols(names)));
                problem.message = needs.collect::<String>()
                    + "nothing defines these: add their library to the list of files";
                problem.searched.clear();
            }
            for text in problem.chain.iter_mut().chain([&mut problem.library, &mut problem.message]) {
                *text = text.replace(&own_name, &diagnosis.name);
            }
        }
    }
}
