//! One page of a tree.
//!
//! ```text
//! count (u8) | has tombstones (u8) | [tombstone bits (u128)] | column of keys | column of values | padding
//! ```
//!
//! A leaf holds entries. An inner node holds, for each child, its last key and a [`Child`] as the value.

use ebbdb_disk::Error;
use ebbdb_pager::format::Reader;
use ebbdb_pager::{PageFile, PagePointer};

use crate::Entry;
use crate::column::{self, Column, OVERREAD_BYTES};
use crate::entry::Rank;

const MAX_ENTRIES: usize = u128::BITS as usize;
/// A leaf ends once its entries would fill this much with nothing shared. A long key makes a longer node.
const LEAF_BYTES: usize = 4096;
const INNER_BYTES: usize = 4 * LEAF_BYTES;
const CHILD_BYTES: usize = 32;

/// The error for a page that has the right checksum, and makes no sense.
#[cold]
pub(crate) fn malformed(file: &PageFile, page: PagePointer) -> Error {
    file.corrupt(page.offset, "a node of a tree is malformed")
}

/// The way to a node: its page, and the place of its first entry in the tree.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Child {
    pub page: PagePointer,
    pub first: Rank,
}

impl Child {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(CHILD_BYTES);
        bytes.extend(self.first.entries.to_be_bytes());
        bytes.extend(self.first.tombstones.to_be_bytes());
        self.page.encode(&mut bytes);
        bytes
    }
}

/// Where the parts of a node lie in its page.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Node {
    pub count: usize,
    tombstones: u128,
    pub keys: Column,
    pub values: Column,
}

impl Node {
    #[inline]
    pub fn parse(page: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(page);
        let count = Some(usize::from(reader.u8()?)).filter(|count| (1..=MAX_ENTRIES).contains(count))?;
        let tombstones = if reader.u8()? == 0 { 0 } else { u128::from_le_bytes(reader.array()?) };
        let keys = Column::parse(page, &mut reader, count)?;
        Some(Self { count, tombstones, keys, values: Column::parse(page, &mut reader, count)? })
    }

    #[inline]
    pub fn is_tombstone(&self, index: usize) -> bool {
        self.tombstones >> index & 1 == 1
    }

    pub fn tombstones_before(&self, index: usize) -> u64 {
        (self.tombstones & !u128::MAX.unbounded_shl(index as u32)).count_ones().into()
    }

    pub fn child(&self, page: &[u8], index: usize) -> Option<Child> {
        let mut bytes = Vec::with_capacity(CHILD_BYTES);
        self.values.push_string(page, index, &mut bytes)?;
        let mut reader = Reader::new(&bytes);
        let (entries, tombstones) = (u64::from_be_bytes(reader.array()?), u64::from_be_bytes(reader.array()?));
        Some(Child { first: Rank { entries, tombstones }, page: PagePointer::decode(&mut reader)? })
    }
}

/// Gathers the entries of one node.
#[derive(Debug, Default)]
pub(crate) struct NodeBuilder {
    bytes: Vec<u8>,
    /// For each entry: where its key starts, where its value starts, and where that ends.
    spans: Vec<[usize; 3]>,
    tombstones: u128,
}

impl NodeBuilder {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.tombstones |= u128::from(entry.tombstone) << self.len();
        let start = self.bytes.len();
        self.bytes.extend_from_slice(entry.key);
        self.bytes.extend_from_slice(entry.value);
        self.spans.push([start, start + entry.key.len(), self.bytes.len()]);
    }

    /// An inner node has at least two children, so that each level is smaller than the one below.
    #[inline]
    pub fn is_full(&self, is_leaf: bool) -> bool {
        let is_long =
            if is_leaf { self.bytes.len() >= LEAF_BYTES } else { self.bytes.len() >= INNER_BYTES && self.len() > 1 };
        is_long || self.len() == MAX_ENTRIES
    }

    /// Puts the node's bytes in `page`, starts afresh, and returns the node's last key.
    pub fn finish(&mut self, page: &mut Vec<u8>) -> Vec<u8> {
        page.clear();
        page.extend([self.len() as u8, u8::from(self.tombstones != 0)]);
        if self.tombstones != 0 {
            page.extend(self.tombstones.to_le_bytes());
        }
        let mut keys = self.spans.iter().map(|&[key, value, _]| &self.bytes[key..value]);
        column::encode(keys.clone(), page);
        let keys_end = page.len();
        column::encode(self.spans.iter().map(|&[_, value, end]| &self.bytes[value..end]), page);
        page.resize(page.len().max(keys_end + OVERREAD_BYTES), 0);
        let last_key = keys.next_back().unwrap_or_default().to_vec();
        self.bytes.clear();
        self.spans.clear();
        self.tombstones = 0;
        last_key
    }
}
