//! Entries that wait in memory for a checkpoint: sorted, and immutable, so that snapshots share them.

use crate::Entry;
use crate::entry::{Head, Rank, hash, head};
use crate::filter::{self, FilterBuilder};

/// Below this many entries, a search is as quick as a filter.
const MIN_FILTERED_ENTRIES: usize = 8;

/// An immutable sorted array of entries.
#[derive(Debug)]
pub struct Run {
    bytes: Vec<u8>,
    /// One for each entry, and one for the end.
    slots: Vec<Slot>,
    filter: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
struct Slot {
    head: [u64; 2],
    start: usize,
    key_len: u32,
    tombstones_before: u32,
}

impl Slot {
    #[inline]
    fn head(&self) -> Head {
        Head::from(self.head[0]) << 64 | Head::from(self.head[1])
    }
}

impl Run {
    /// The memory that an entry takes, besides its key and value.
    pub const ENTRY_OVERHEAD_BYTES: usize = size_of::<Slot>();

    pub(crate) fn end(&self) -> Rank {
        let entries = self.slots.len() as u64 - 1;
        Rank { entries, tombstones: self.tombstones_before(entries) }
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(self.slots.as_slice()) + self.filter.len()
    }

    pub(crate) fn head(&self, rank: u64) -> Head {
        self.slots[rank as usize].head()
    }

    pub(crate) fn tombstones_before(&self, rank: u64) -> u64 {
        self.slots[rank as usize].tombstones_before.into()
    }

    #[inline]
    pub(crate) fn may_contain(&self, hash: u64) -> bool {
        filter::may_contain(&self.filter, hash)
    }

    pub(crate) fn count_below(&self, key: &[u8]) -> u64 {
        let wanted = head(key);
        self.slots[..self.slots.len() - 1].partition_point(|slot| match slot.head() {
            head if head == wanted => &self.bytes[slot.start..][..slot.key_len as usize] < key,
            head => head < wanted,
        }) as u64
    }

    /// The key and value of entry `rank`, end to end; the key's length; and whether it is a tombstone.
    #[inline]
    pub(crate) fn get(&self, rank: u64) -> (&[u8], usize, bool) {
        let (slot, next) = (&self.slots[rank as usize], &self.slots[rank as usize + 1]);
        (&self.bytes[slot.start..next.start], slot.key_len as usize, next.tombstones_before > slot.tombstones_before)
    }
}

/// Makes a run from entries in order.
pub(crate) struct RunBuilder {
    run: Run,
    tombstones: u32,
    filter: Option<FilterBuilder>,
}

impl RunBuilder {
    pub fn new(most_entries: usize, most_bytes: usize, filtered: bool) -> Self {
        let (bytes, slots) = (Vec::with_capacity(most_bytes), Vec::with_capacity(most_entries + 1));
        let filtered = filtered && most_entries >= MIN_FILTERED_ENTRIES;
        let filter = filtered.then(|| FilterBuilder::new(most_entries as u64));
        Self { run: Run { bytes, slots, filter: Vec::new() }, tombstones: 0, filter }
    }

    #[inline]
    fn push_slot(&mut self, key: &[u8]) {
        let head = head(key);
        self.run.slots.push(Slot {
            head: [(head >> 64) as u64, head as u64],
            start: self.run.bytes.len(),
            key_len: key.len() as u32,
            tombstones_before: self.tombstones,
        });
    }

    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.push_slot(entry.key);
        self.run.bytes.extend_from_slice(entry.key);
        self.run.bytes.extend_from_slice(entry.value);
        self.tombstones += u32::from(entry.tombstone);
        if let Some(filter) = &mut self.filter {
            filter.add(hash(entry.key));
        }
    }

    /// `None` if nothing was pushed.
    pub fn finish(mut self) -> Option<Run> {
        self.push_slot(&[]);
        self.run.bytes.shrink_to_fit();
        self.run.slots.shrink_to_fit();
        self.run.filter = self.filter.map(FilterBuilder::finish).unwrap_or_default();
        (self.run.slots.len() > 1).then_some(self.run)
    }
}
