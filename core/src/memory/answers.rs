//! Keeping alive what a callback's results point to.
//!
//! C never says when it has done with a result, and may ask for new ones for ever. So a callback keeps its
//! newest results, in two generations: when the young one is full, the old one goes. A result is thus good
//! until a whole generation has come after it. One that is given again takes no more room.

use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::{Data, Made, Site};
use crate::Result;
use crate::host::{Fact, Host};
use crate::process::{Block, Place, Process, thread_id};
use crate::shape::{Shape, lock};
use crate::value::Resource;

/// A generation is full when it has both so many bytes and so many results.
const FULL_BYTES: usize = 8 << 20;
const FULL_COUNT: usize = 16;
/// Roughly what keeping a text takes besides its bytes, and what keeping a script object does.
const TEXT_OVERHEAD: usize = 64;
const OBJECT_OVERHEAD: usize = 512;
/// What a pointer with a destructor counts as. It may hold something scarcer than memory, such as a file.
const GUARDED_BYTES: usize = FULL_BYTES / 128;
/// How many pointers deep the memory that a result keeps alive is counted.
const COUNTED_DEPTH: u32 = 2;

/// The results that one callback keeps.
#[derive(Default)]
pub(crate) struct Answers(Mutex<Generations>);

#[derive(Default)]
struct Generations {
    young: Generation,
    old: Generation,
    is_closed: bool,
}

#[derive(Default)]
struct Generation {
    /// Copies of `const` text, by their process and their bytes.
    texts: FxHashMap<(usize, Box<[u8]>), Block>,
    /// From a pointer and its region to a byte, under whose address the interpreter keeps the target.
    objects: FxHashMap<(usize, usize), Box<u8>>,
    bytes: usize,
}

fn key(byte: &u8) -> usize {
    std::ptr::from_ref(byte).addr()
}

impl Generation {
    fn release<H: Host>(self, host: H) -> Result<()> {
        self.objects.values().try_for_each(|byte| host.set_link(None, key(byte), None))
    }
}

impl Answers {
    /// Keeps what the pointers in `result` point to. It is a copy of `made`, which was made from `value`.
    pub fn keep<H: Host>(&self, host: H, value: H::Value, made: &Made<H>, result: Place<'_>) -> Result<()> {
        let (shape, site) = (made.object().target(), made.site(host));
        let expired = {
            let Generations { young, old, is_closed } = &mut *lock(&self.0);
            let is_full = young.bytes >= FULL_BYTES && young.texts.len() + young.objects.len() >= FULL_COUNT;
            (!*is_closed).then(|| is_full.then(|| std::mem::replace(old, std::mem::take(young))))
        };
        let Some(expired) = expired else {
            // The callback has just freed itself. The thread keeps one such last result.
            return host.set_link(None, thread_id() + 1, Some(host.borrow(&made.value)));
        };
        expired.map_or(Ok(()), |generation| generation.release(host))?;
        if shape.form.is_pointer()
            && shape.inner().is_const
            && matches!(host.inspect(value)?, Fact::Text(_))
            && let (_, Some(copy)) = site.read_pointer(host)?
        {
            let copy = Data::of(&host, host.borrow(&copy))?;
            return copy.with_bytes(copy.room(), 1, |bytes| {
                self.keep_text(shape.process(), bytes).map(|address| result.write_address(address))
            });
        }
        each_target(host, shape, site, &mut |address, target| self.keep_object(host, address, target))
    }

    fn keep_text(&self, process: &Process, bytes: &[u8]) -> Result<usize> {
        let key = (process.id(), Box::from(bytes));
        if let Some(known) = lock(&self.0).young.texts.get(&key) {
            return Ok(known.address());
        }
        let (block, young) = (Block::new(process, bytes)?, &mut lock(&self.0).young);
        young.bytes += bytes.len() + TEXT_OVERHEAD;
        Ok(young.texts.entry(key).or_insert(block).address())
    }

    fn keep_object<H: Host>(&self, host: H, address: usize, target: H::Value) -> Result<()> {
        let region = host.object(target).and_then(|object| object.region).map_or(0, |it| it.addr().get());
        let bytes = weight(host, target, COUNTED_DEPTH);
        let key = {
            let young = &mut lock(&self.0).young;
            key(young.objects.entry((address, region)).or_insert_with(|| {
                young.bytes = young.bytes.saturating_add(bytes);
                Box::new(0)
            }))
        };
        host.set_link(None, key, Some(target))
    }

    /// Lets all go, at the callback's end.
    pub fn close<H: Host>(&self, host: H) -> Result<()> {
        let closed = Generations { is_closed: true, ..Generations::default() };
        let Generations { young, old, .. } = std::mem::replace(&mut *lock(&self.0), closed);
        young.release(host).and(old.release(host))
    }
}

/// Visits the pointers in the value at `site` that keep something alive, each with that.
fn each_target<H: Host>(
    host: H,
    shape: &Shape,
    site: Site<'_, H>,
    visit: &mut dyn FnMut(usize, H::Value) -> Result<()>,
) -> Result<()> {
    site.first(shape.size()?).addresses(shape.pointer_step()).try_for_each(|(offset, _)| {
        host.scoped(|| match site.at(offset).read_pointer(host)? {
            (address, Some(target)) => visit(address, host.borrow(&target)),
            _ => Ok(()),
        })
    })
}

/// Roughly how many bytes `value` keeps alive.
fn weight<H: Host>(host: H, value: H::Value, depth: u32) -> usize {
    let Some((data, region)) =
        Data::within(&host, value).and_then(|data| Some((data, data.object.region()?)))
    else {
        return OBJECT_OVERHEAD;
    };
    let mut bytes = match region.resource {
        Resource::Guarded => GUARDED_BYTES,
        _ => OBJECT_OVERHEAD + if region.is_bounded() { region.size } else { 0 },
    };
    if depth > 0
        && let Ok(first) = data.target().size().and_then(|size| data.access(0, size))
    {
        _ = each_target(host, data.target(), first.site(), &mut |_, target| {
            bytes = bytes.saturating_add(weight(host, target, depth - 1));
            Ok(())
        });
    }
    bytes
}
