//! A document as it lies in the log, and its address there.
//!
//! ```text
//! checksum (u32) | 0 | BSON
//! checksum (u32) | 1 + dictionary (varint) | length of the BSON (varint) | LZ4 block
//! ```
//!
//! Dictionary 0 is empty. The checksum covers the rest and the document's position, so a document is checked each
//! time that it is read, without its frame.

use bson::RawDocument;
use ebbdb_pager::format::{Reader, checksum, push_varint};
use ebbdb_query::{MAX_DOCUMENT_BYTES, Value};
use ebbdb_wal::Position;

use crate::version::Version;
use crate::{Error, Result};

const CHECKSUM_BYTES: usize = 4;
/// Enough to cover the first misses; the hardware fetches the rest of a long document by itself.
const PREFETCH_BYTES: usize = 512;

/// Where a stored document lies. It is the value of the primary index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Address {
    pub position: Position,
    pub len: u32,
}

impl Address {
    /// Big-endian, so that neighbours share their first bytes.
    #[inline]
    pub fn encode(self) -> [u8; 12] {
        let mut bytes = [0; 12];
        bytes[..8].copy_from_slice(&self.position.to_be_bytes());
        bytes[8..].copy_from_slice(&self.len.to_be_bytes());
        bytes
    }

    /// A value of the wrong length gives an address at which no document can be read.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Self {
        let reader = &mut Reader::new(bytes);
        let position = reader.array().map_or(0, u64::from_be_bytes);
        Self { position, len: reader.array().map_or(0, u32::from_be_bytes) }
    }
}

/// A document's bytes, compressed or not.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Packed<'a> {
    Plain(&'a [u8]),
    Compressed { dictionary: u64, len: usize, block: &'a [u8] },
}

impl<'a> Packed<'a> {
    pub fn dictionary(&self) -> u64 {
        if let Self::Compressed { dictionary, .. } = self { *dictionary } else { 0 }
    }

    /// Replaces `out` with the stored form, but for its checksum: [`stamp`] adds that once its position is known.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.clear();
        out.extend([0; CHECKSUM_BYTES]);
        match *self {
            Self::Plain(bytes) => {
                out.push(0);
                out.extend_from_slice(bytes);
            }
            Self::Compressed { dictionary, len, block } => {
                push_varint(out, dictionary + 1);
                push_varint(out, len as u64);
                out.extend_from_slice(block);
            }
        }
    }

    /// What `stored` holds, if it is whole and was written at `position`.
    #[inline]
    pub fn decode(stored: &'a [u8], position: Position) -> Option<Self> {
        let mut reader = Reader::new(stored);
        if reader.u32()? != checksum(position, reader.rest()) {
            return None;
        }
        Some(match reader.varint()?.checked_sub(1) {
            None => Self::Plain(reader.rest()),
            Some(dictionary) => {
                let len = reader.length().filter(|&len| len <= MAX_DOCUMENT_BYTES)?;
                Self::Compressed { dictionary, len, block: reader.rest() }
            }
        })
    }

    /// Replaces `into` with the BSON, and says whether that worked. `sample` is the dictionary's.
    #[inline]
    pub fn unpack(&self, sample: &[u8], into: &mut Vec<u8>) -> bool {
        let is_whole = match *self {
            Self::Plain(bytes) => {
                bytes.clone_into(into);
                true
            }
            Self::Compressed { len, block, .. } => {
                into.resize(len, 0);
                lzzzz::lz4::decompress_with_dict(block, into, sample).is_ok_and(|unpacked| unpacked == len)
            }
        };
        is_whole && RawDocument::from_bytes(into).is_ok()
    }
}

/// Fills in the checksum of a stored document that lies at `position`.
#[inline]
pub(crate) fn stamp(stored: &mut [u8], position: Position) {
    let (sum, rest) = stored.split_at_mut(CHECKSUM_BYTES);
    sum.copy_from_slice(&checksum(position, rest).to_le_bytes());
}

/// Views bytes that [`Packed::unpack`] has accepted.
#[inline]
pub(crate) fn as_document(bytes: &[u8]) -> &RawDocument {
    RawDocument::from_bytes(bytes).expect("a document is checked as it is unpacked")
}

/// The `_id` of a document. Every stored one has it.
#[inline]
pub(crate) fn id_of(document: &RawDocument) -> Value<'_> {
    ebbdb_query::field(document, "_id").unwrap_or(Value::NULL)
}

impl Version {
    /// Replaces `into` with the document at `address`.
    #[inline]
    pub fn read(&self, address: Address, into: &mut Vec<u8>) -> Result<()> {
        let stored = self.extent_at(address.position).and_then(|extent| {
            extent.segment.prefetch(address.position, PREFETCH_BYTES.min(address.len as usize));
            extent.segment.bytes(address.position, address.len as usize)
        });
        self.unpack(stored, address.position, into)
    }

    /// Replaces `into` with the document whose stored form is `stored`.
    #[inline]
    pub fn unpack(&self, stored: Option<&[u8]>, position: Position, into: &mut Vec<u8>) -> Result<()> {
        let Some(packed) = stored.and_then(|stored| Packed::decode(stored, position)) else {
            return Err(self.damage_at(position, "a document fails its checksum"));
        };
        let sample = match packed.dictionary() {
            0 => &[],
            number => match self.dictionaries.get(&number) {
                Some(dictionary) => dictionary.sample()?,
                None => return Err(self.damage_at(position, "a document names a dictionary that does not exist")),
            },
        };
        if packed.unpack(sample, into) { Ok(()) } else { Err(self.damage_at(position, "a document is malformed")) }
    }

    /// The error for damage at `position` of the log.
    #[cold]
    pub fn damage_at(&self, position: Position, what: &str) -> Error {
        match self.extent_at(position) {
            Some(extent) => extent.segment.corrupt(position, what).into(),
            None => Error::corrupt("the log", position, format!("{what}: no segment holds this position")),
        }
    }
}
