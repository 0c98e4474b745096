//! The changes that one commit makes to one index, in the order in which they were made.

use hashbrown::HashTable;

use crate::entry::{Head, hash, head};
use crate::run::RunBuilder;
use crate::{Entry, Probe, Run};

/// Unsorted additions and tombstones, on their way to becoming a [`Run`].
#[derive(Debug, Default)]
pub struct Batch {
    bytes: Vec<u8>,
    changes: Vec<Change>,
    /// The hash and index of the last change to each key, among the first `hashed` changes. It is filled in only
    /// when asked, so a batch that is never searched pays nothing for it.
    latest: HashTable<(u64, usize)>,
    hashed: usize,
}

#[derive(Debug, Clone, Copy)]
struct Change {
    head: Head,
    start: usize,
    key_len: u32,
    /// The value's length, times two, plus one for a tombstone.
    value_len_and_tombstone: u32,
}

impl Change {
    #[inline]
    fn entry<'a>(&self, bytes: &'a [u8]) -> Entry<'a> {
        let (key, rest) = bytes[self.start..].split_at(self.key_len as usize);
        let value = &rest[..self.value_len_and_tombstone as usize / 2];
        Entry { key, value, tombstone: self.value_len_and_tombstone % 2 == 1 }
    }
}

impl Batch {
    /// Whether nothing has been pushed.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The memory that the changes take.
    pub fn memory_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(self.changes.as_slice())
    }

    /// Adds a change. Its key and its value are each shorter than 2 GiB.
    #[inline]
    pub fn push(&mut self, entry: Entry) {
        self.changes.push(Change {
            head: head(entry.key),
            start: self.bytes.len(),
            key_len: entry.key.len() as u32,
            value_len_and_tombstone: entry.value.len() as u32 * 2 + u32::from(entry.tombstone),
        });
        self.bytes.extend_from_slice(entry.key);
        self.bytes.extend_from_slice(entry.value);
    }

    /// The last change to the key. In an index where a key has one value at a time, that is the key's state.
    pub fn latest(&mut self, probe: &Probe) -> Option<Entry<'_>> {
        let entry = |index: usize| self.changes[index].entry(&self.bytes);
        for index in self.hashed..self.changes.len() {
            let key = entry(index).key;
            let hash = hash(key);
            let is_same = |&(other_hash, other): &(u64, usize)| other_hash == hash && entry(other).key == key;
            self.latest.entry(hash, is_same, |&(hash, _)| hash).insert((hash, index));
        }
        self.hashed = self.changes.len();
        let found = self.latest.find(probe.hash, |&(hash, index)| hash == probe.hash && entry(index).key == probe.key);
        found.map(|&(_, index)| entry(index))
    }

    /// Sorts the changes into a run, and empties the batch. Returns `None` if they all cancel.
    /// With `filtered`, the run gets a Bloom filter.
    pub fn take_run(&mut self, filtered: bool) -> Option<Run> {
        let bytes = self.bytes.as_slice();
        let order = |a: &Change, b: &Change| a.head.cmp(&b.head).then_with(|| a.entry(bytes).order(&b.entry(bytes)));
        self.changes.sort_unstable_by(order);
        let mut run = RunBuilder::new(self.changes.len(), bytes.len(), filtered);
        for same in self.changes.chunk_by(|a, b| order(a, b).is_eq()) {
            // Additions and tombstones alternate, so whichever there are more of is what remains.
            let tombstones = same.iter().filter(|change| change.value_len_and_tombstone % 2 == 1).count();
            if 2 * tombstones != same.len() {
                run.push(Entry { tombstone: 2 * tombstones > same.len(), ..same[0].entry(bytes) });
            }
        }
        self.bytes.clear();
        self.changes.clear();
        self.latest.clear();
        self.hashed = 0;
        run.finish()
    }
}
