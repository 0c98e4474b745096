//! A finished page file, read through a map.
//!
//! ```text
//! preamble | checksum (u32) | page | page | ...
//! ```
//!
//! Pages lie end to end, so tiny trees share a disk block. Zeros pad a page to 64 bytes.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use ebbdb_disk::{Access, Disk, Error, Map, Result};

use crate::FileKind;
use crate::format::{PREAMBLE_BYTES, Reader, checksum, corrupt, push_varint, unseal};

/// Page files are named `NUMBER.pages`.
pub const PAGE_FILES: FileKind = FileKind("pages");

pub(crate) const MAGIC: &[u8; 8] = b"ebbdbPAG";

/// The bytes before a file's first page.
pub const PAGE_FILE_HEADER_BYTES: usize = PREAMBLE_BYTES + 4;

/// No two pages start within this many bytes, so a page's offset selects its own "verified" mark.
pub(crate) const GRANULE_BYTES: u64 = 64;

/// Where a page lies in its file, and what it must sum to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PagePointer {
    /// The page's first byte.
    pub offset: u64,
    /// The page's length.
    pub len: u32,
    /// The checksum of the page at that offset.
    pub checksum: u32,
}

impl PagePointer {
    /// Appends the 16 bytes of the pointer. They are big-endian, so that neighbours share a prefix.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.offset.to_be_bytes());
        out.extend(self.len.to_be_bytes());
        out.extend(self.checksum.to_be_bytes());
    }

    /// Takes what [`encode`](Self::encode) wrote.
    #[inline]
    pub fn decode(reader: &mut Reader) -> Option<Self> {
        Some(Self {
            offset: u64::from_be_bytes(reader.array()?),
            len: u32::from_be_bytes(reader.array()?),
            checksum: u32::from_be_bytes(reader.array()?),
        })
    }
}

/// Names a page file. The size is there so that a shortened file is noticed before it is mapped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct FileRef {
    /// The number in the file's name.
    pub number: u64,
    /// The file's length.
    pub size: u64,
}

impl FileRef {
    /// Appends both fields as varints.
    pub fn encode(&self, out: &mut Vec<u8>) {
        push_varint(out, self.number);
        push_varint(out, self.size);
    }

    /// Takes what [`encode`](Self::encode) wrote.
    pub fn decode(reader: &mut Reader) -> Option<Self> {
        Some(Self { number: reader.varint()?, size: reader.varint()? })
    }
}

/// A mapped file of pages.
#[derive(Debug)]
pub struct PageFile {
    reference: FileRef,
    path: PathBuf,
    map: Map,
    verified: Box<[AtomicU64]>,
}

impl PageFile {
    pub(crate) fn open(disk: &dyn Disk, reference: FileRef) -> Result<Self> {
        let name = PAGE_FILES.name(reference.number);
        let (file, path) = (disk.open(&name, Access::Read)?, disk.path().join(&name));
        // Pages answer for themselves, so a header that is damaged or can't be read costs nothing.
        let mut header = [0; PAGE_FILE_HEADER_BYTES];
        if file.read_at(0, &mut header).is_ok()
            && let Err(newer @ Error::Version { .. }) = unseal(MAGIC, reference.number, &header, &path, 0)
        {
            return Err(newer);
        }
        match file.size()? {
            size if size == reference.size => Ok(Self::new(reference, path, file.map()?)),
            size => Err(corrupt(&path, size, format!("the file should hold {} bytes", reference.size))),
        }
    }

    pub(crate) fn new(reference: FileRef, path: PathBuf, map: Map) -> Self {
        let words = (reference.size / GRANULE_BYTES / 64 + 1) as usize;
        Self { reference, path, map, verified: Vec::from_fn(words, |_| AtomicU64::new(0)).into() }
    }

    /// The file's number and size.
    pub fn reference(&self) -> FileRef {
        self.reference
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The bytes of a page, checked the first time that they are asked for.
    #[inline]
    pub fn page(&self, pointer: PagePointer) -> Result<&[u8]> {
        let Some(bytes) = self.map.get(pointer.offset, pointer.len as usize) else {
            return Err(self.corrupt(pointer.offset, "a page lies beyond the end of the file"));
        };
        let granule = pointer.offset / GRANULE_BYTES;
        let (word, bit) = (&self.verified[(granule / 64) as usize], 1 << (granule % 64));
        if word.load(Ordering::Relaxed) & bit == 0 {
            self.verify(pointer, bytes)?;
            word.fetch_or(bit, Ordering::Relaxed);
        }
        Ok(bytes)
    }

    #[cold]
    fn verify(&self, pointer: PagePointer, bytes: &[u8]) -> Result<()> {
        match checksum(pointer.offset, bytes) {
            actual if actual == pointer.checksum => Ok(()),
            actual => Err(self.corrupt(
                pointer.offset,
                format!("a page's checksum is {actual:08x}, and should be {:08x}", pointer.checksum),
            )),
        }
    }

    /// Hints that the first `max_bytes` of a page are about to be read.
    #[inline]
    pub fn prefetch(&self, pointer: PagePointer, max_bytes: usize) {
        self.map.prefetch(pointer.offset, max_bytes.min(pointer.len as usize));
    }

    /// Has each page checked again at its next use: the system may have evicted it, and read it back damaged.
    pub fn forget_verified(&self) {
        self.verified.iter().for_each(|word| word.store(0, Ordering::Relaxed));
    }

    /// The error for damage at `offset` of this file.
    pub fn corrupt(&self, offset: u64, what: impl Into<String>) -> Error {
        corrupt(&self.path, offset, what)
    }
}
