//! The container of a PDB: streams that are scattered over blocks, and the records in them.

use std::ops::Range;

use crate::Result;
use crate::binary::file::Bytes;
use crate::debug::damaged;

const MAGIC: &[u8] = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0";

/// An opened PDB.
pub struct Streams {
    bytes: Bytes,
    block_size: usize,
    /// The size of each stream, and its blocks.
    directory: Vec<(usize, Vec<u32>)>,
}

impl Streams {
    pub fn open(bytes: Bytes) -> Result<Self> {
        let mut head = Reader(bytes.strip_prefix(MAGIC).ok_or_else(|| damaged("it is no PDB"))?);
        let (block_size, size) = (head.u32()? as usize, head.skip(8)?.u32()? as usize);
        if !block_size.is_power_of_two() || block_size < 512 {
            return Err(damaged("its blocks have no usable size"));
        }
        let count = size.div_ceil(block_size);
        let map = head.skip(4)?.numbers((4 * count).div_ceil(block_size))?;
        let mut streams = Self { bytes, block_size, directory: Vec::new() };
        let blocks = Reader(&streams.gather(&map, 0..4 * count)?).numbers(count)?;
        let directory = streams.gather(&blocks, 0..size)?;
        let mut reader = Reader(&directory);
        let count = reader.u32()? as usize;
        for size in reader.numbers(count)? {
            let size = if size == u32::MAX { 0 } else { size as usize };
            streams.directory.push((size, reader.numbers(size.div_ceil(block_size))?));
        }
        Ok(streams)
    }

    /// All of a stream. One that does not exist is empty.
    pub fn whole(&self, stream: u16) -> Result<Vec<u8>> {
        self.part(stream, 0, usize::MAX)
    }

    /// Up to `size` bytes of a stream, from `start` on.
    pub fn part(&self, stream: u16, start: usize, size: usize) -> Result<Vec<u8>> {
        let Some((end, blocks)) = self.directory.get(usize::from(stream)) else { return Ok(Vec::new()) };
        self.gather(blocks, start..start.saturating_add(size).min(*end))
    }

    fn gather(&self, blocks: &[u32], mut range: Range<usize>) -> Result<Vec<u8>> {
        let (mut bytes, is_possible) = (Vec::new(), range.end <= self.bytes.len());
        while !range.is_empty() {
            let (block, offset) = (blocks.get(range.start / self.block_size), range.start % self.block_size);
            let start =
                block.and_then(|&block| (block as usize).checked_mul(self.block_size)?.checked_add(offset));
            let size = range.len().min(self.block_size - offset);
            let piece = start.filter(|_| is_possible).and_then(|start| self.bytes.get(start..)?.get(..size));
            bytes.extend_from_slice(piece.ok_or_else(|| damaged("a stream lies outside the file"))?);
            range.start += size;
        }
        Ok(bytes)
    }
}

/// Bytes that are yet to be read.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, size: usize) -> Result<&'a [u8]> {
        self.0.split_off(..size).ok_or_else(|| damaged("a record ends early"))
    }

    pub fn skip(&mut self, size: usize) -> Result<&mut Self> {
        self.take(size)?;
        Ok(self)
    }

    fn unsigned(&mut self, size: usize) -> Result<u64> {
        Ok(self.take(size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn u8(&mut self) -> Result<u8> {
        Ok(self.unsigned(1)? as u8)
    }

    pub fn u16(&mut self) -> Result<u16> {
        Ok(self.unsigned(2)? as u16)
    }

    pub fn u32(&mut self) -> Result<u32> {
        Ok(self.unsigned(4)? as u32)
    }

    pub fn numbers(&mut self, count: usize) -> Result<Vec<u32>> {
        let mut all = Reader(self.take(count.saturating_mul(4))?);
        (0..count).map(|_| all.u32()).collect()
    }

    /// A number that says how wide it is.
    pub fn numeric(&mut self) -> Result<i128> {
        Ok(match self.u16()? {
            small @ ..0x8000 => small.into(),
            0x8000 => (self.u8()? as i8).into(),
            0x8001 => (self.u16()? as i16).into(),
            0x8002 => self.u16()?.into(),
            0x8003 => (self.u32()? as i32).into(),
            0x8004 => self.u32()?.into(),
            0x8009 => (self.unsigned(8)? as i64).into(),
            0x800a => self.unsigned(8)?.into(),
            _ => return Err(damaged("a number has an unknown form")),
        })
    }

    /// A size or an offset.
    pub fn size(&mut self) -> Result<u64> {
        Ok(u32::try_from(self.numeric()?).map_err(|_| damaged("a size is out of range"))?.into())
    }

    pub fn text(&mut self) -> Result<&'a str> {
        let size = self.0.iter().position(|&byte| byte == 0).unwrap_or(self.0.len());
        let bytes = &self.take(size + 1)?[..size];
        Ok(str::from_utf8(bytes).unwrap_or("?"))
    }

    /// The kind and the contents of the next type or symbol.
    pub fn record(&mut self) -> Result<(u16, Reader<'a>)> {
        let size = self.u16()?;
        let mut contents = Reader(self.take(size.into())?);
        Ok((contents.u16()?, contents))
    }

    /// The records up to the first that is not whole.
    pub fn records(mut self) -> impl Iterator<Item = (u16, Reader<'a>)> {
        std::iter::from_fn(move || self.record().ok())
    }
}
