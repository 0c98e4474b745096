//! What all of ebbdb's files share: the preamble, varints, checksums, and a reader that trusts no length.
//!
//! ```text
//! preamble:  magic (8 bytes) | format version (u32)
//! ```
//!
//! Fixed-width integers are little-endian unless a format says otherwise. A varint is LEB128.

use std::path::Path;

use ebbdb_disk::{Error, Result};

/// The version of every format. Each file starts with it.
pub const FORMAT_VERSION: u32 = 1;

/// The length of a preamble.
pub const PREAMBLE_BYTES: usize = 12;

/// What a device loses at once. So that it can't take both copies of something, the second starts a new block.
pub const BLOCK_BYTES: u64 = 4096;

/// Where the second copy starts in a file of `size` bytes: a copy, zeros up to a block, and the copy again.
pub fn second_copy_offset(size: u64) -> u64 {
    (size / 2).next_multiple_of(BLOCK_BYTES).min(size)
}

/// The bytes that start a file of the kind that `magic` names.
pub fn preamble(magic: &[u8; 8]) -> Vec<u8> {
    [magic.as_slice(), &FORMAT_VERSION.to_le_bytes()].concat()
}

/// The CRC-32 of `bytes`, started from `place`, so that the right bytes in the wrong place fail.
#[inline]
pub fn checksum(place: u64, bytes: &[u8]) -> u32 {
    if cfg!(all(fuzzing, feature = "fuzzing")) {
        // A fuzzer's changes must reach the decoders. Zeroed bytes still fail.
        return 1;
    }
    let mut hasher = crc32fast::Hasher::new_with_initial((place ^ (place >> 32)) as u32);
    hasher.update(bytes);
    hasher.finalize()
}

/// Appends the checksum of all that `bytes` holds.
pub fn seal(place: u64, bytes: &mut Vec<u8>) {
    bytes.extend(checksum(place, bytes).to_le_bytes());
}

/// Checks a block that is a preamble, a body and a [`seal`], and returns a reader of the body.
///
/// `path` and `offset` say where the block came from, for the error.
pub fn unseal<'a>(magic: &[u8; 8], place: u64, block: &'a [u8], path: &Path, offset: u64) -> Result<Reader<'a>> {
    let (content, _) = block
        .split_last_chunk()
        .filter(|(content, sum)| content.starts_with(magic) && checksum(place, content) == u32::from_le_bytes(**sum))
        .ok_or_else(|| corrupt(path, offset, "the header fails its checksum"))?;
    let mut reader = Reader::new(&content[magic.len()..]);
    match reader.u32() {
        Some(FORMAT_VERSION) => Ok(reader),
        version => Err(Error::Version { path: path.into(), found: version.unwrap_or(0), known: FORMAT_VERSION }),
    }
}

/// The error for damage at `offset` of the file at `path`.
#[cold]
pub fn corrupt(path: &Path, offset: u64, what: impl Into<String>) -> Error {
    Error::Corrupt { path: path.into(), offset, what: what.into() }
}

/// Appends a varint.
#[inline]
pub fn push_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends `bytes` after a varint of their length.
#[inline]
pub fn push_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    push_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Takes values from the front of stored bytes. Each method gives `None` if the bytes end too soon.
#[derive(Debug, Clone, Copy)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// A reader at the start of `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// What has not been taken yet.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// Takes `len` bytes.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    /// Takes `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*array)
    }

    /// Takes one byte.
    #[inline]
    pub fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// Takes four bytes.
    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    /// Takes eight bytes.
    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Takes a varint.
    #[inline(always)]
    pub fn varint(&mut self) -> Option<u64> {
        let (mut value, mut shift) = (0, 0);
        while shift < u64::BITS {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
            shift += 7;
        }
        None
    }

    /// Takes a varint that is a length in memory, and so is below 4 GiB.
    #[inline(always)]
    pub fn length(&mut self) -> Option<usize> {
        u32::try_from(self.varint()?).ok().map(|length| length as usize)
    }

    /// Takes what [`push_bytes`] wrote.
    #[inline]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = self.length()?;
        self.take(len)
    }
}
