//! What an index holds, and what it is asked.

use std::cmp::Ordering;

use ebbdb_pager::format::{Reader, push_varint};

/// One entry of an index, or the tombstone that removes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry<'a> {
    /// What the entry is found by.
    pub key: &'a [u8],
    /// What it leads to.
    pub value: &'a [u8],
    /// Whether this removes the entry from an older layer.
    pub tombstone: bool,
}

impl Entry<'_> {
    /// Compares keys, then values. An entry and its tombstone are equal.
    #[inline]
    pub fn order(&self, other: &Entry) -> Ordering {
        self.key.cmp(other.key).then_with(|| self.value.cmp(other.value))
    }
}

/// A key to look up, with what each layer would otherwise work out for itself.
#[derive(Debug, Clone, Copy)]
pub struct Probe<'a> {
    pub(crate) key: &'a [u8],
    pub(crate) head: Head,
    pub(crate) hash: u64,
}

impl<'a> Probe<'a> {
    /// A probe for `key`.
    #[inline]
    pub fn new(key: &'a [u8]) -> Self {
        Self { key, head: head(key), hash: hash(key) }
    }
}

/// The first 16 bytes of a key, padded with zeros. Where two heads differ, their keys compare as they do.
pub(crate) type Head = u128;

#[inline]
pub(crate) fn head(key: &[u8]) -> Head {
    match (key.first_chunk(), key.first_chunk(), key.last_chunk()) {
        (Some(whole), ..) => Head::from_be_bytes(*whole),
        (None, Some(first), Some(last)) => {
            Head::from(u64::from_be_bytes(*first)) << 64
                | Head::from(u64::from_be_bytes(*last)) << (8 * (16 - key.len()))
        }
        _ => key.iter().zip((0..16).rev()).fold(0, |head, (&byte, place)| head | Head::from(byte) << (8 * place)),
    }
}

/// Filters are stored, so this is part of the format.
#[inline]
pub(crate) fn hash(key: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(key)
}

/// A place between two entries of a layer, given by what lies before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    /// Tombstones included.
    pub entries: u64,
    pub tombstones: u64,
}

impl Rank {
    pub fn encode(self, out: &mut Vec<u8>) {
        push_varint(out, self.entries);
        push_varint(out, self.tombstones);
    }

    /// Refuses counts that no tree reaches, so that sums of them cannot overflow.
    pub fn decode(reader: &mut Reader) -> Option<Self> {
        let rank = Self { entries: reader.varint()?, tombstones: reader.varint()? };
        (rank.tombstones <= rank.entries && rank.entries < 1 << 48).then_some(rank)
    }

    /// Additions less tombstones. Summed over a whole stack, it counts the live entries before a place.
    pub fn net(self) -> i64 {
        self.entries.wrapping_sub(self.tombstones.wrapping_mul(2)) as i64
    }
}
