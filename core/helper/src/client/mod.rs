//! The script's end of a helper.

mod arena;
mod callbacks;
mod exchange;
mod heap;
#[allow(unsafe_code)]
mod launch;
#[allow(unsafe_code)]
mod life;
mod loans;
mod memory;
mod module;
mod obituary;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

pub use callbacks::{Callee, Served};
use callbridge_native::diagnose::Diagnosis;
use callbridge_native::sys::va_list::Scalar;
pub use exchange::{EndedInCallback, Exchange, Patience};
pub use launch::can_host;
use life::{End, Life};
pub use loans::{Lender, Loan};
pub use module::Module;
use rustc_hash::FxHashMap;

use crate::protocol::{self, Codes, Hello, Name, Request};
use crate::{Crossing, Result, Target, bail, error, lock};

/// A running helper, or what is left of one. Dropping it lets the process exit.
pub struct Helper {
    life: Arc<Life>,
    hello: OnceLock<Hello>,
    /// Whether it serves all libraries of its target, and so stays until the script ends.
    is_common: bool,
    /// How many libraries it has open.
    modules: AtomicUsize,
    /// Those that the script has dropped since it last said so. A collector drops them, and must not wait.
    dropped: Mutex<Vec<usize>>,
    /// Whether an error has told of its death.
    is_mourned: AtomicBool,
    heap: Mutex<heap::Heap>,
    loans: Mutex<loans::Loans>,
    callbacks: Mutex<callbacks::Callbacks>,
    crossings: Mutex<FxHashMap<Box<[u8]>, usize>>,
    keys: Mutex<BTreeMap<usize, Box<u8>>>,
    unloaded: Mutex<Vec<(Range<usize>, String)>>,
    /// The script's current folder, as the helper last heard of it.
    folder: Mutex<Option<PathBuf>>,
}

fn name(path: &Path) -> Name {
    path.as_os_str().as_encoded_bytes().into()
}

fn names(paths: &[PathBuf]) -> Vec<Name> {
    paths.iter().map(|path| name(path)).collect()
}

impl Helper {
    /// Starts a helper for `target`.
    pub fn start(target: Target, patience: Patience) -> Result<Arc<Self>> {
        Self::started(target, patience, false)
    }

    /// The helper that the libraries of `target` share, as they would share a process.
    pub fn common(target: Target, patience: Patience) -> Result<Arc<Self>> {
        let find = |all: &mut Vec<Arc<Self>>| {
            all.iter().find(|it| it.is_alive() && it.target().shares_process_with(target)).cloned()
        };
        if let Some(helper) = life::with_common(find) {
            return Ok(helper);
        }
        let new = Self::started(target, patience, true)?;
        let (helper, _dead) = life::with_common(|all| {
            // Another thread may have been quicker.
            let helper = find(all).unwrap_or_else(|| all.push_mut(Arc::clone(&new)).clone());
            (helper, Vec::from_iter(all.extract_if(.., |it| !it.is_alive())))
        });
        Ok(helper)
    }

    fn started(target: Target, patience: Patience, is_common: bool) -> Result<Arc<Self>> {
        let (folder, (life, hearing)) = (std::env::current_dir().ok(), launch::launch(target)?);
        let helper = Arc::new(Self {
            life,
            hello: OnceLock::new(),
            is_common,
            modules: AtomicUsize::new(0),
            dropped: Mutex::default(),
            is_mourned: AtomicBool::new(false),
            heap: Mutex::default(),
            loans: Mutex::default(),
            callbacks: Mutex::default(),
            crossings: Mutex::default(),
            keys: Mutex::default(),
            unloaded: Mutex::default(),
            folder: Mutex::new(folder),
        });
        callbacks::listen(&helper, hearing)
            .map_err(|cause| error!(Load, "cannot start a thread for the helper: {cause}"))?;
        // Wine's first start takes longer than any call should.
        let hello: Hello =
            helper.ask_with(&Request::Hello, Patience { timeout: None, ..patience }).map_err(|error| {
                match error.kind() {
                    crate::ErrorKind::Crash => error!(Load, "the helper for {target} did not start: {error}"),
                    _ => error,
                }
            })?;
        if !hello.target.shares_process_with(target) {
            bail!(Load, "the helper for {target} is in fact built for {}", hello.target);
        }
        helper.hello.get_or_init(|| hello);
        Ok(helper)
    }

    /// What it was built for.
    pub fn target(&self) -> Target {
        self.life.target
    }

    /// Windows' ANSI code page there.
    pub fn code_page(&self) -> u32 {
        self.hello.get().map_or(0, |hello| hello.code_page)
    }

    /// The number of the process that was started.
    pub fn process_id(&self) -> u32 {
        self.life.process_id()
    }

    /// Whether it is the one that its target's libraries share.
    pub fn is_common(&self) -> bool {
        self.is_common
    }

    /// Whether it can be asked anything.
    #[inline]
    pub fn is_alive(&self) -> bool {
        self.life.end().is_none()
    }

    /// Fails if it has ended. The first to hear of a crash gets that as its error.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_alive() { Ok(()) } else { Err(self.closed()) }
    }

    /// Has it exit as a program does, and waits for that.
    pub fn quit(&self) {
        self.life.quit();
        self.life.wait_for_exit();
    }

    /// Ends it, because the script has stopped waiting for a call.
    pub fn interrupt(&self) {
        self.life.kill(End::Interrupted);
    }

    /// Tells it of a signature, and gives the number that calls and trampolines know that by.
    pub fn prepare(&self, crossing: &Crossing) -> Result<usize> {
        self.check()?;
        let bytes = protocol::encoded(crossing)?;
        if let Some(&known) = lock(&self.crossings).get(&*bytes) {
            return Ok(known);
        }
        let number = self.exchange(&Request::Prepare, &bytes, Patience::default())?.finish()?.answer()?.0;
        Ok(*lock(&self.crossings).entry(Box::from(&*bytes)).or_insert(number))
    }

    /// A number for something at `address` there, which is no key of anything else in any process.
    pub fn key(&self, address: usize) -> usize {
        let keys = &mut lock(&self.keys);
        std::ptr::from_ref::<u8>(keys.entry(address).or_default()).addr()
    }

    /// Once it has ended, the keys that were given since this was last asked.
    pub fn take_dead_keys(&self) -> Vec<usize> {
        if self.is_alive() || self.life.is_forked() {
            return Vec::new();
        }
        let keys = &mut lock(&self.keys);
        // The byte itself says whether it was taken, since its address must stay its own.
        keys.values_mut()
            .filter_map(|key| {
                (std::mem::replace(&mut **key, 1) == 0).then(|| std::ptr::from_ref::<u8>(key).addr())
            })
            .collect()
    }

    /// Moves it to the script's current folder, if that has changed. So a relative path means the same in both.
    pub fn follow_folder(&self) -> Result<()> {
        self.check()?;
        let Some(folder) =
            std::env::current_dir().ok().filter(|now| lock(&self.folder).as_ref() != Some(now))
        else {
            return Ok(());
        };
        self.ask::<()>(&Request::ChangeFolder(name(&folder)))?;
        *lock(&self.folder) = Some(folder);
        Ok(())
    }

    /// Whether a library would load there.
    pub fn diagnose(&self, library: &Path, search_dirs: &[PathBuf]) -> Result<Diagnosis> {
        self.ask(&Request::Diagnose { name: name(library), search_dirs: names(search_dirs) })
    }

    /// Where each loaded file lies there.
    pub fn images(&self) -> Result<Vec<Range<usize>>> {
        self.ask(&Request::Images)
    }

    /// The name of the library whose unloading took the memory at `address` there.
    pub fn unloaded_at(&self, address: usize) -> Option<String> {
        self.life.end().is_none().then_some(())?;
        lock(&self.unloaded)
            .iter()
            .find(|(range, _)| range.contains(&address))
            .map(|(_, library)| library.clone())
    }

    /// The bytes of the next argument in the `va_list` at `address`.
    pub fn next_in_list(&self, address: usize, scalar: Scalar) -> Result<[u8; 16]> {
        self.ask(&Request::NextInList(address, scalar))
    }

    /// Frees a `BSTR` that a callee gave.
    pub fn free_bstr(&self, address: usize) -> Result<()> {
        self.ask(&Request::FreeBstr(address))
    }

    /// What the code that is not zero means there, in words.
    pub fn describe(&self, codes: Codes) -> Option<String> {
        self.ask(&Request::Describe(codes)).ok()?
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.life.quit();
    }
}
