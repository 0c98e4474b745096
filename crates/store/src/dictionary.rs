//! Compression dictionaries: samples of a collection's documents, against which each document is compressed alone.
//!
//! ```text
//! NUMBER.dict:  copy | zeros up to a block | copy
//! a copy:       preamble | the sample | checksum (u32)
//! ```
//!
//! Thousands of documents depend on one dictionary, so it is stored twice. It is durable before any document names it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use ebbdb_disk::{Access, Disk, Error, Map, Result};
use ebbdb_pager::format::{BLOCK_BYTES, PREAMBLE_BYTES, preamble, seal, second_copy_offset, unseal};
use ebbdb_pager::{FileKind, Registry};

pub(crate) const DICTIONARY_FILES: FileKind = FileKind("dict");
const MAGIC: &[u8; 8] = b"ebbdbDIC";

#[derive(Debug)]
pub(crate) struct Dictionary {
    pub number: u64,
    path: PathBuf,
    map: Map,
    /// The first whole sample. It is copied, since the system may evict the map and read it back damaged.
    sample: OnceLock<Result<Box<[u8]>>>,
}

impl Dictionary {
    pub fn file_bytes(&self) -> u64 {
        self.map.size()
    }

    /// Checks copy 0 or 1, and returns its sample.
    pub fn check_copy(&self, copy: u64) -> Result<&[u8]> {
        let second = second_copy_offset(self.map.size());
        let bytes = self.map.get(copy * second, (self.map.size() - second) as usize).unwrap_or_default();
        Ok(unseal(MAGIC, self.number, bytes, &self.path, copy * second)?.rest())
    }

    #[inline]
    pub fn sample(&self) -> Result<&[u8]> {
        let read = || self.check_copy(0).or_else(|damage| self.check_copy(1).or(Err(damage))).map(Box::from);
        self.sample.get_or_init(read).as_deref().map_err(Clone::clone)
    }
}

/// Creates and opens the dictionaries of one database.
#[derive(Debug)]
pub(crate) struct Dictionaries {
    disk: Arc<dyn Disk>,
    next_number: AtomicU64,
    pub files: Registry<Dictionary>,
}

impl Dictionaries {
    pub fn new(disk: Arc<dyn Disk>, listing: &[String]) -> Self {
        Self { disk, next_number: DICTIONARY_FILES.next_number(listing).into(), files: Registry::new(DICTIONARY_FILES) }
    }

    pub fn open(&self, number: u64) -> Result<Arc<Dictionary>> {
        if let Some(open) = self.files.get(number) {
            return Ok(open);
        }
        let name = DICTIONARY_FILES.name(number);
        let (path, map) = (self.disk.path().join(&name), self.disk.open(&name, Access::Read)?.map()?);
        let dictionary = Dictionary { number, path, map, sample: OnceLock::new() };
        // Damage fails only the reads that need it, and is looked for at the first of them.
        if dictionary.map.get(0, PREAMBLE_BYTES) != Some(&preamble(MAGIC))
            && let Err(newer @ Error::Version { .. }) = dictionary.check_copy(0)
        {
            return Err(newer);
        }
        Ok(self.files.add(number, dictionary))
    }

    pub fn create(&self, sample: &[u8]) -> Result<Arc<Dictionary>> {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let (name, mut copy) = (DICTIONARY_FILES.name(number), preamble(MAGIC));
        copy.extend_from_slice(sample);
        seal(number, &mut copy);
        let gap = vec![0; copy.len().next_multiple_of(BLOCK_BYTES as usize) - copy.len()];
        let file = self.disk.create(&name)?;
        // If the removal fails too, the next open removes the file.
        file.write_at(0, &[&copy[..], &gap, &copy].concat()).inspect_err(|_| _ = self.disk.remove(&name))?;
        file.sync()?;
        self.disk.sync()?;
        self.open(number)
    }
}
