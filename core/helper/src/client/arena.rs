//! Memory that lies at the same address in both processes. It grows in pieces, since a 32-bit process has little room.

use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use super::Helper;
use crate::protocol::Request;
use crate::shared::{GRAIN, Mapping, Section};
use crate::{Result, bail, error};

/// Where pieces may lie in a 32-bit process: above its program and its heap's start, and below the addresses of handles.
const LOW: Range<usize> = 0x2000_0000..0xe000_0000;

/// What all shared memory is made from.
pub(super) struct Store {
    #[cfg(unix)]
    pub file: std::fs::File,
    #[cfg(unix)]
    length: std::sync::Mutex<u64>,
}

impl Store {
    pub fn new() -> io::Result<Self> {
        cfg_select! {
            unix => Ok(Self { file: crate::shared::new_file()?, length: 0.into() }),
            _ => Ok(Self {}),
        }
    }

    /// New zeroed memory.
    pub fn add(&self, size: usize) -> io::Result<Section> {
        cfg_select! {
            unix => {
                let length = &mut *crate::lock(&self.length);
                let end = length.saturating_add(size as u64);
                self.file.set_len(end)?;
                Section::in_file(&self.file, std::mem::replace(length, end))
            }
            _ => Section::new(size),
        }
    }
}

pub(super) struct Piece {
    pub mapping: Mapping,
    #[cfg_attr(windows, expect(dead_code, reason = "only a forked child maps it again"))]
    pub section: Section,
    /// Whether C can use only those of its pages that a call is lending.
    pub is_for_loans: bool,
}

/// A list that only grows, so that reading it takes no lock.
#[derive(Default)]
pub(super) struct Pieces(OnceLock<Box<(Piece, Pieces)>>);

impl Pieces {
    pub fn iter(&self) -> impl Iterator<Item = &Piece> {
        std::iter::successors(self.0.get(), |node| node.1.0.get()).map(|node| &node.0)
    }

    /// The piece that holds all `size` bytes at `address`.
    #[inline]
    pub fn find(&self, address: usize, size: usize) -> Option<&Piece> {
        self.iter().find(|piece| {
            piece.mapping.range().contains(&address) && size <= piece.mapping.range().end - address
        })
    }

    fn push(&self, piece: Piece) {
        if let Err(node) = self.0.set(Box::new((piece, Self::default()))) {
            self.0.wait().1.push(node.0);
        }
    }
}

impl Helper {
    /// Adds a piece of at least `size` bytes. After the helper's end, only the script maps it.
    pub(super) fn add_piece(&self, size: usize, is_for_loans: bool) -> Result<Range<usize>> {
        let no_room = || {
            error!(
                Memory,
                "the script and its helper for {} have no room in common for {size} bytes",
                self.target()
            )
        };
        let size = size
            .checked_next_multiple_of(GRAIN)
            .filter(|&size| size as u64 <= 1 << 44)
            .ok_or_else(no_room)?;
        let section = self
            .life
            .store
            .add(size)
            .map_err(|cause| error!(Memory, "cannot share {size} bytes: {cause}"))?;
        let mut random = fastrand::Rng::new();
        let starts: Vec<usize> = match self.target().pointer_size() {
            4 => (LOW.start..LOW.end.saturating_sub(size)).step_by(1 << 20).collect(),
            // Some ARM systems have only 39 bits of address.
            _ => Vec::from_iter(
                [46, 38]
                    .repeat(32)
                    .into_iter()
                    .map(|bits| random.u64(1 << (bits - 1)..1 << bits) as usize / GRAIN * GRAIN),
            ),
        };
        for mapping in starts.into_iter().filter_map(|start| section.map(Some(start), size)) {
            let range = mapping.range();
            if !self.is_alive()
                || self.ask(&Request::Map { range: range.clone(), section: section.token(), is_for_loans })?
            {
                self.life.pieces.push(Piece { mapping, section, is_for_loans });
                return Ok(range);
            }
        }
        bail!(Memory, "{}", no_room())
    }
}
