//! A library that a helper has loaded.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use callbridge_native::loader::{Content, Key, OpenOptions, Origin, Symbols, Variable};

use super::launch::needs_wine;
use super::{Helper, Patience, name, names};
use crate::protocol::{Opened, Request};
use crate::{Result, Target, bail, lock};

/// A library in a helper. A question that the helper does not live to answer gets nothing; [`Helper::check`] says why.
pub struct Module {
    helper: Arc<Helper>,
    number: usize,
    name: String,
    path: Option<PathBuf>,
    target: Target,
    export_names: OnceLock<Vec<String>>,
    /// Whether it is a part of Windows that takes `char` text in the ANSI code page.
    pub takes_ansi: bool,
    /// The addresses of its own file.
    pub image: Option<Range<usize>>,
    /// What finds its `errno`, for calls and trampolines.
    pub errno: usize,
}

impl Helper {
    /// Loads a library there.
    pub fn open(
        self: &Arc<Self>,
        origin: &Origin,
        options: &OpenOptions,
        patience: Patience,
    ) -> Result<Module> {
        self.follow_folder()?;
        self.abandon_dropped()?;
        let OpenOptions { search_dirs, symbols, global, flags } = options.clone();
        let files = match origin {
            Origin::Process => None,
            Origin::One(one) => Some(vec![name(one.as_ref())]),
            Origin::Many(many) => Some(names(many)),
        };
        let request =
            Request::Open { names: files, search_dirs: names(&search_dirs), symbols, global, flags };
        let opened = self.ask_with(&request, patience);
        self.update_unloaded();
        let Opened { module, name, path, target, takes_ansi, image, errno } = opened?;
        if !target.shares_process_with(self.target()) {
            bail!(Load, "the helper for {} has loaded a library for {target}", self.target());
        }
        self.modules.fetch_add(1, Relaxed);
        let path = path.map(|bytes| {
            cfg_select! {
                unix => <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into(),
                _ => String::from_utf8_lossy(&bytes).into_owned().into(),
            }
        });
        let module = Module {
            helper: Arc::clone(self),
            number: module,
            name,
            path,
            target,
            export_names: OnceLock::new(),
            takes_ansi,
            image,
            errno,
        };
        if let Origin::One(file) = origin
            && needs_wine(target)
            && module.replaces(file.as_ref())
        {
            let stem = Path::new(file).file_stem().unwrap_or_default().display();
            module.close(patience)?;
            bail!(
                Load,
                "Wine would load its own {stem}.dll in place of '{}'; rename the file, or set WINEDLLOVERRIDES={stem}=n before the first load",
                file.display()
            );
        }
        Ok(module)
    }

    /// Loads a library that stays, and that does not keep the helper from exiting with its last other one.
    pub fn open_for_good(self: &Arc<Self>, origin: &Origin, patience: Patience) -> Result<Module> {
        self.open(origin, &OpenOptions::default(), patience)
            .inspect(|_| _ = self.modules.fetch_sub(1, Relaxed))
    }

    fn abandon_dropped(&self) -> Result<()> {
        let dropped = std::mem::take(&mut *lock(&self.dropped));
        if dropped.is_empty() { Ok(()) } else { self.ask(&Request::Abandon(dropped)) }
    }

    fn update_unloaded(&self) {
        if let Some(Ok(unloaded)) = self.is_alive().then(|| self.ask(&Request::Unloaded)) {
            *lock(&self.unloaded) = unloaded;
        }
    }
}

impl Module {
    /// Whether it is one of Wine's own DLLs, and `file` is not. Wine prefers its own to any other of the same name.
    fn replaces(&self, file: &Path) -> bool {
        const MARK: &[u8] = b"Wine builtin DLL";
        const HEADER: usize = 64;
        let (mut own, start) = ([0; HEADER + MARK.len()], self.image.as_ref().map_or(0, |image| image.start));
        file.components().count() > 1
            && File::open(file).and_then(|mut file| file.read_exact(&mut own)).is_ok()
            && !own.ends_with(MARK)
            && self.helper.read(start, own.len(), false).is_ok_and(|loaded| loaded.ends_with(MARK))
    }

    /// The helper that it lies in.
    pub fn helper(&self) -> &Arc<Helper> {
        &self.helper
    }

    /// Unloads it, and says whether its file has gone. A helper that was started for it exits with its last library.
    pub fn close(&self, patience: Patience) -> Result<bool> {
        let helper = &self.helper;
        if !helper.is_alive() {
            return Ok(true);
        }
        helper.abandon_dropped()?;
        let is_gone = helper.ask_with(&Request::Close(self.number), patience)?;
        if helper.modules.fetch_sub(1, Relaxed) == 1 && !helper.is_common {
            helper.quit();
            return Ok(true);
        }
        helper.update_unloaded();
        Ok(is_gone)
    }

    /// Asks, unless the helper has ended. So the news of a crash is kept for whoever can raise it.
    fn ask<T: serde::de::DeserializeOwned>(&self, request: &Request<'_>) -> Option<T> {
        self.helper.is_alive().then(|| self.helper.ask(request).ok())?
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if self.helper.is_alive() {
            lock(&self.helper.dropped).push(self.number);
        }
    }
}

impl Symbols for Module {
    fn name(&self) -> &str {
        &self.name
    }

    fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    fn target(&self) -> Target {
        self.target
    }

    fn export_names(&self) -> &[String] {
        self.export_names.get_or_init(|| self.ask(&Request::ExportNames(self.number)).unwrap_or_default())
    }

    fn symbol(&self, key: Key) -> Option<usize> {
        self.ask(&Request::Symbol(self.number, key))?
    }

    fn content(&self, address: usize) -> Content {
        self.ask(&Request::Content(self.number, address)).unwrap_or(Content::Unknown)
    }

    fn owns(&self, address: usize) -> bool {
        self.ask(&Request::Owns(self.number, address)).unwrap_or(false)
    }

    fn variable_at(&self, symbol: &str, address: usize) -> Variable {
        self.ask(&Request::Variable(self.number, symbol, address)).unwrap_or_default()
    }
}
