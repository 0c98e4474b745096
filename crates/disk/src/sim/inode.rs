//! One file of a simulated disk: its cache, its medium, and the writes on their way from one to the other.

use std::io;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::faults::Luck;
use super::{Fault, Survival};
use crate::Result;
use crate::contents::Contents;

const SECTOR_BYTES: usize = 512;

#[derive(Clone)]
struct Write {
    offset: usize,
    bytes: Vec<u8>,
}

impl Write {
    /// The write, split where sectors meet.
    fn sectors(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let (head, rest) = self.bytes.split_at(self.bytes.len().min(SECTOR_BYTES - self.offset % SECTOR_BYTES));
        let rest_offsets = (self.offset + head.len()..).step_by(SECTOR_BYTES);
        [(self.offset, head)].into_iter().chain(rest_offsets.zip(rest.chunks(SECTOR_BYTES)))
    }
}

/// What is durable. Crash images share the bytes until one of them changes.
#[derive(Clone, Default)]
struct Medium {
    /// May stop short of `size`; the rest is zeros.
    bytes: Arc<Vec<u8>>,
    size: usize,
}

impl Medium {
    /// Drops whatever lies past the size.
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = self.size.min(offset + bytes.len());
        if offset < end {
            let stored = Arc::make_mut(&mut self.bytes);
            stored.resize(stored.len().max(end), 0);
            stored[offset..end].copy_from_slice(&bytes[..end - offset]);
        }
    }
}

#[derive(Default)]
pub(super) struct Inode {
    pub cache: Contents,
    medium: Medium,
    unsynced_writes: Vec<Write>,
    /// Each size that the file has had since its last sync.
    unsynced_sizes: Vec<usize>,
}

impl Inode {
    pub fn grow(&mut self, size: u64) -> io::Result<()> {
        if size > self.cache.size() {
            self.cache.grow(size)?;
            self.unsynced_sizes.push(size as usize);
        }
        Ok(())
    }

    /// Writes to the cache. `fault` may change what goes on to the medium.
    pub fn write(&mut self, offset: u64, bytes: &[u8], fault: Option<Fault>, rng: &mut Rng) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.grow(offset.saturating_add(bytes.len() as u64))?;
        self.cache.write_at(offset, bytes)?;
        let mut write = Write { offset: offset as usize, bytes: bytes.to_vec() };
        match fault {
            Some(Fault::LostWrite) => return Ok(()),
            Some(Fault::GarbledWrite) => write.bytes[rng.usize(..bytes.len())] ^= 1 << rng.u8(..8),
            Some(Fault::MisplacedWrite) => {
                // In a file of one sector this is past the end, where the write is lost.
                let sectors = (self.cache.size() as usize).div_ceil(SECTOR_BYTES).max(2);
                write.offset = (write.offset + rng.usize(1..sectors) * SECTOR_BYTES) % (sectors * SECTOR_BYTES);
            }
            _ => {}
        }
        self.unsynced_writes.push(write);
        Ok(())
    }

    pub fn sync(&mut self) {
        self.medium.size = self.cache.size() as usize;
        self.unsynced_sizes.clear();
        for write in self.unsynced_writes.drain(..) {
            self.medium.write(write.offset, &write.bytes);
        }
    }

    /// Linux marks pages clean when writing them back fails, so no later sync tries them again.
    pub fn fail_sync(&mut self) {
        self.unsynced_writes.clear();
    }

    pub fn flip_bit(&mut self, path: &Path, offset: u64, bit: u8) -> Result<()> {
        let mut byte = [0];
        self.cache.read_at(path, offset, &mut byte)?;
        self.cache.write_at(offset, &[byte[0] ^ 1 << bit]).expect("a write within the file needs no memory");
        let offset = offset as usize;
        self.medium.write(offset, &[self.medium.bytes.get(offset).unwrap_or(&0) ^ 1 << bit]);
        for write in &mut self.unsynced_writes {
            if let Some(byte) = offset.checked_sub(write.offset).and_then(|at| write.bytes.get_mut(at)) {
                *byte ^= 1 << bit;
            }
        }
        Ok(())
    }

    pub fn after_kill(&self) -> Self {
        Self {
            cache: self.cache.duplicate(),
            medium: self.medium.clone(),
            unsynced_writes: self.unsynced_writes.clone(),
            unsynced_sizes: self.unsynced_sizes.clone(),
        }
    }

    pub fn after_power_cut(&self, survival: Survival, rng: &mut Rng) -> Self {
        let mut medium = Medium { size: self.surviving_size(survival, rng), ..self.medium.clone() };
        let sectors = || self.unsynced_writes.iter().flat_map(Write::sectors);
        let luck = Luck::draw(survival, sectors().count(), rng);
        for (index, (offset, bytes)) in sectors().enumerate() {
            if luck.keeps(index, rng) {
                medium.write(offset, bytes);
            } else if luck.tears(index, rng) {
                let (front, back) = bytes.split_at(rng.usize(..bytes.len()));
                if rng.bool() { medium.write(offset, front) } else { medium.write(offset + front.len(), back) }
            }
        }
        Self { cache: Contents::padded(&medium.bytes, medium.size), medium, ..Self::default() }
    }

    fn surviving_size(&self, survival: Survival, rng: &mut Rng) -> usize {
        let (synced, latest) = (self.medium.size, self.cache.size() as usize);
        match survival {
            Survival::Everything => latest,
            Survival::Random if synced < latest => match rng.u8(..8) {
                0 | 1 => synced,
                2 => self.unsynced_sizes[rng.usize(..self.unsynced_sizes.len())],
                3 => rng.usize(synced..latest),
                _ => latest,
            },
            Survival::Nothing | Survival::Random => synced,
        }
    }
}
