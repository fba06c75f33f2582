//! The helper's answers to all that is not a call.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use callbridge_native::loader::{self, Module, OpenOptions, Origin, Symbols};
use callbridge_native::sys::{Reservation, errno, va_list};
use callbridge_native::{diagnose, sys};

use super::{calls, entering_c, server, system};
use crate::line::Lane;
use crate::protocol::{Codes, Hello, Message, Name, Opened, Request, decode, encode};
use crate::{Result, Target, error, lock, shared};

/// How many unloaded files keep their addresses, and how much address space they may take.
const MOST_UNLOADED: (usize, usize) = (256, usize::MAX / 32);

static MODULES: Mutex<BTreeMap<usize, Arc<Module>>> = Mutex::new(BTreeMap::new());
/// The addresses of unloaded files, oldest first, each with the library whose unloading took them.
static UNLOADED: Mutex<VecDeque<(Reservation, String)>> = Mutex::new(VecDeque::new());

fn module(number: usize) -> Result<Arc<Module>> {
    lock(&MODULES).get(&number).cloned().ok_or_else(|| error!(Lifetime, "the library was unloaded"))
}

fn path(name: &Name) -> PathBuf {
    server().script.path(name)
}

fn paths(names: &[Name]) -> Vec<PathBuf> {
    names.iter().map(path).collect()
}

/// Does what `request` asks, and adds the outcome to `out`.
#[inline(never)]
pub fn answer(lane: &mut Lane, request: Request<'_>, tail: &[u8], out: &mut Message) -> Result<()> {
    match request {
        Request::Call(_) | Request::Return { .. } | Request::Bye => {
            unreachable!("the lane's loop takes these")
        }
        Request::Hello => encode(out, &Hello { target: Target::HOST, code_page: system::code_page() }),
        Request::Map { range, section, is_for_loans } => {
            let section = server()
                .script
                .section(section)
                .map_err(|cause| error!(Memory, "the helper cannot map memory: {cause}"))?;
            let is_mapped = section.map(Some(range.start), range.len()).map(std::mem::forget).is_some();
            if is_mapped && is_for_loans {
                // SAFETY: the pages are new.
                unsafe { shared::protect(&range, false) };
            }
            encode(out, &is_mapped)
        }
        Request::ChangeFolder(name) => std::env::set_current_dir(path(&name)).map_err(|cause| {
            error!(Call, "the helper cannot follow the script to its current folder: {cause}")
        }),
        Request::Open { names, search_dirs, symbols, global, flags } => {
            let origin = names.map_or(Origin::Process, |names| Origin::Many(paths(&names)));
            let options = OpenOptions { search_dirs: paths(&search_dirs), symbols, global, flags };
            encode(out, &entering_c(lane, || open(&origin, &options))?)
        }
        Request::Abandon(numbers) => {
            numbers.iter().for_each(|number| drop(lock(&MODULES).remove(number)));
            Ok(())
        }
        Request::Close(number) => encode(out, &entering_c(lane, || close(number))?),
        Request::Diagnose { name, search_dirs } => {
            encode(out, &diagnose::diagnose(path(&name), &paths(&search_dirs))?)
        }
        Request::Images => encode(out, &loader::images()),
        Request::Unloaded => encode(
            out,
            &Vec::from_iter(lock(&UNLOADED).iter().map(|(kept, library)| (kept.range(), library))),
        ),
        Request::ExportNames(number) => encode(out, &module(number)?.export_names()),
        Request::Symbol(number, key) => encode(out, &module(number)?.symbol(key)),
        Request::Content(number, address) => encode(out, &module(number)?.content(address)),
        Request::Owns(number, address) => encode(out, &module(number)?.owns(address)),
        Request::Variable(number, symbol, address) => {
            encode(out, &module(number)?.variable_at(symbol, address))
        }
        Request::Prepare => {
            let (crossing, _) = decode(tail)
                .ok_or_else(|| error!(Declaration, "the signature is too large for the helper"))?;
            encode(out, &calls::prepare(crossing)?)
        }
        Request::Trampoline { crossing, errno, dead } => {
            encode(out, &calls::trampoline(crossing, errno, &dead)?)
        }
        Request::Read { address, size, is_for_writing } => {
            let is_usable = server().script.can_use(lane.index, address, size, is_for_writing);
            encode(out, &is_usable)?;
            if is_usable {
                // SAFETY: the system has just said that they can be read.
                unsafe { append(out, address, size) };
            }
            Ok(())
        }
        Request::ReadText { address, size, unit } => {
            const PAGE: usize = 4096;
            let mut text = Message::new();
            while text.len() < size {
                let (searched, next) = (text.len() / unit * unit, address.wrapping_add(text.len()));
                let part = (size - text.len()).min(PAGE - next % PAGE);
                if !server().script.can_use(lane.index, next, part, false) {
                    return encode(out, &false);
                }
                // SAFETY: as above.
                unsafe { append(&mut text, next, part) };
                if let Some(count) = text[searched..]
                    .chunks_exact(unit)
                    .position(|letter| letter.iter().all(|&byte| byte == 0))
                {
                    text.truncate(searched + count * unit);
                    break;
                }
            }
            encode(out, &true).map(|()| out.extend_from_slice(&text))
        }
        Request::Write(address) => {
            let is_usable = server().script.can_use(lane.index, address, tail.len(), true);
            if is_usable {
                // SAFETY: the system has just said that they can be written, and the script vouches for the rest.
                unsafe { (address as *mut u8).copy_from(tail.as_ptr(), tail.len()) };
            }
            encode(out, &is_usable)
        }
        // SAFETY: C made the list, and the script vouches for the type.
        Request::NextInList(list, scalar) => encode(out, &unsafe { va_list::next(list as *mut u8, scalar) }),
        #[cfg_attr(not(windows), expect(unused_variables, reason = "only Windows has COM"))]
        Request::FreeBstr(address) => {
            #[cfg(windows)]
            // SAFETY: a callee gave it to the script, which has only its text.
            unsafe {
                sys::text::free_bstr(address)
            };
            Ok(())
        }
        Request::Describe(Codes { errno, last_error }) => {
            encode(out, &errno::describe_either(errno, last_error))
        }
    }
}

/// Adds memory to a message, which may itself lie there.
///
/// # Safety
///
/// The bytes can be read.
unsafe fn append(message: &mut Message, address: usize, size: usize) {
    let start = message.len();
    message.resize(start + size, 0);
    // SAFETY: the caller's promise, and the message has the room.
    unsafe { message[start..].as_mut_ptr().copy_from(address as *const u8, size) };
}

fn open(origin: &Origin, options: &OpenOptions) -> Result<Opened> {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let forget_unloaded = || !std::mem::take(&mut *lock(&UNLOADED)).is_empty();
    let module = Module::open_with_room(origin, options, forget_unloaded)?;
    let opened = Opened {
        module: NEXT.fetch_add(1, Relaxed),
        name: module.name().into(),
        path: module.path().map(|path| server().script.name(path)),
        target: module.target(),
        takes_ansi: module.takes_ansi(),
        image: module.image(),
        errno: module.errno_location() as usize,
    };
    lock(&MODULES).insert(opened.module, Arc::new(module));
    Ok(opened)
}

/// Unloads a library. Its addresses stay reserved, so that the script knows a stale pointer by its address alone.
fn close(number: usize) -> Result<bool> {
    let module = module(number)?;
    lock(&MODULES).remove(&number);
    let (is_gone, ranges) = module.close_and_list()?;
    let unloaded = &mut lock(&UNLOADED);
    let reserve = |range: Range<usize>| sys::Reservation::of(&range);
    unloaded.extend(ranges.into_iter().filter_map(reserve).map(|kept| (kept, module.name().into())));
    let size =
        |all: &VecDeque<(Reservation, _)>| all.iter().map(|(kept, _)| kept.range().len()).sum::<usize>();
    while unloaded.len() > MOST_UNLOADED.0 || (size(unloaded) > MOST_UNLOADED.1 && unloaded.len() > 1) {
        unloaded.pop_front();
    }
    Ok(is_gone)
}
