//! Finding a helper program, and starting it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use callbridge_describe::target::{Arch, Os};
use callbridge_native::loader;
use shared_child::SharedChild;

use super::arena::Store;
use super::life::Life;
use crate::line::{self, Line};
use crate::protocol::VERSION;
use crate::{Error, Result, Target, bail, error};

/// Whether this system can run a helper for `target`, if it has one.
pub fn can_host(target: Target) -> bool {
    let Target { arch, os, .. } = Target::HOST;
    let runs_code = target.arch == arch
        || matches!((arch, target.arch), (Arch::X86_64, Arch::X86))
        || matches!((arch, os, target.arch), (Arch::Aarch64, Os::Windows, Arch::X86 | Arch::X86_64));
    runs_code && (target.os == os || (needs_wine(target) && matches!(arch, Arch::X86 | Arch::X86_64)))
}

pub(super) fn needs_wine(target: Target) -> bool {
    (Target::HOST.os, target.os) == (Os::Linux, Os::Windows)
}

/// The helper for `target`: in the folder that `CALLBRIDGE_HELPERS` names, or else beside callbridge's own file.
fn find(target: Target) -> Result<PathBuf> {
    let triple = target.to_string();
    let cpu = triple.split('-').next().unwrap_or_default();
    let name = match target.os {
        Os::Linux => format!("callbridge-helper-{cpu}-linux"),
        Os::MacOs => format!("callbridge-helper-{cpu}-macos"),
        Os::Windows => format!("callbridge-helper-{cpu}-windows.exe"),
    };
    // Cargo's own name for the program serves Rust programs.
    let plain = target
        .shares_process_with(Target::HOST)
        .then(|| format!("callbridge-helper{}", std::env::consts::EXE_SUFFIX));
    let named = std::env::var_os("CALLBRIDGE_HELPERS").filter(|folder| !folder.is_empty());
    let named = named.and_then(|folder| std::path::absolute(folder).ok());
    let folders = Vec::from_iter(
        named.into_iter().chain(loader::own_file().and_then(|file| Some(file.parent()?.into()))),
    );
    let mut paths =
        folders.iter().flat_map(|folder| std::iter::once(&name).chain(&plain).map(|name| folder.join(name)));
    paths.find(|path| path.is_file()).ok_or_else(|| {
        let folders = Vec::from_iter(folders.iter().map(|folder| folder.display().to_string())).join(" or ");
        error!(
            Load,
            "the helper program {name} is not in {folders}. A released wheel or archive has it. To build it, run `cargo \
             build --profile helper -p callbridge-helper --target TARGET` with Rust's target for {cpu} {:?}, give it that \
             name, and set CALLBRIDGE_HELPERS to its folder",
            target.os
        )
    })
}

/// Starts a helper for `target`. It gives the pipe on which that rings too.
pub(super) fn launch(target: Target) -> Result<(Arc<Life>, File)> {
    if !can_host(target) {
        bail!(Load, "no helper for {target} can run beside a process for {}", Target::HOST);
    }
    let program = find(target)?;
    let mut command = Command::new(&program);
    if needs_wine(target) {
        command = Command::new(std::env::var_os("WINE").unwrap_or_else(|| "wine".into()));
        command
            .arg(&program)
            .env("WINEDEBUG", std::env::var_os("WINEDEBUG").unwrap_or_else(|| "-all".into()));
    }
    spawn(command, target).map_err(|cause| explain(target, &program, &cause))
}

fn explain(target: Target, program: &std::path::Path, cause: &io::Error) -> Error {
    match cause.kind() {
        ErrorKind::NotFound if needs_wine(target) => error!(
            Load,
            "a Windows DLL needs Wine here, and there is no `wine` on PATH; install it (on Debian: wine, and wine32:i386 \
             for a 32-bit DLL), or name its program in WINE"
        ),
        ErrorKind::NotFound if target.os == Os::Linux => error!(
            Load,
            "{} needs the C library for {target}; install it (on Debian, for 32-bit x86: libc6:i386 and libgcc-s1:i386)",
            program.display()
        ),
        _ => error!(Load, "cannot start {}: {cause}", program.display()),
    }
}

fn spawn(mut command: Command, target: Target) -> io::Result<(Arc<Life>, File)> {
    let ((their_hearing, bell), (hearing, their_bell), store) = (pipe()?, pipe()?, Store::new()?);
    let section = store.add(line::SIZE)?;
    let line = Line::new(section.map(None, line::SIZE).ok_or_else(io::Error::last_os_error)?, bell);
    line.open(line::MAIN_LANE);
    command.args([VERSION, if cfg!(unix) { "unix" } else { "windows" }]);
    command.args([std::process::id().into(), section.token()].map(|number: u64| number.to_string()));
    #[cfg(unix)]
    let _inherited = {
        use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
        let mut inherited = Vec::new();
        for file in [&store.file, &their_hearing, &their_bell] {
            let mut descriptor = file.as_raw_fd();
            // Wine would hand a descriptor on to its server, so there the helper opens ours through /proc.
            if !needs_wine(target) {
                // SAFETY: the copy is new, and is closed once the helper has inherited it.
                unsafe {
                    descriptor = Some(libc::fcntl(descriptor, libc::F_DUPFD, 3))
                        .filter(|&copy| copy >= 0)
                        .ok_or_else(io::Error::last_os_error)?;
                    inherited.push(OwnedFd::from_raw_fd(descriptor));
                }
            }
            command.arg(descriptor.to_string());
        }
        inherited
    };
    #[cfg(windows)]
    {
        use std::os::windows::io::AsRawHandle;
        use std::os::windows::process::CommandExt;
        command
            .arg("0")
            .args([&their_hearing, &their_bell].map(|file| file.as_raw_handle().addr().to_string()));
        // It shares the script's console, and gets no window if there is none.
        // SAFETY: it only answers.
        if unsafe { windows_sys::Win32::System::Console::GetConsoleCP() } == 0 {
            command.creation_flags(windows_sys::Win32::System::Threading::CREATE_NO_WINDOW);
        }
    }
    let child = SharedChild::spawn(&mut command)?;
    Ok((Life::new(target, child, line, (store, section), [their_hearing, their_bell])?, hearing))
}

fn pipe() -> io::Result<(File, File)> {
    #[cfg(unix)]
    type Owned = std::os::fd::OwnedFd;
    #[cfg(windows)]
    type Owned = std::os::windows::io::OwnedHandle;
    io::pipe().map(|(reader, writer)| (Owned::from(reader).into(), Owned::from(writer).into()))
}
