//! The next version, under construction. A commit and a replay both apply their records here.
//!
//! A change to a document has two steps. [`Draft::prepare`] works out the index entries that come and go, and may
//! fail. [`Draft::apply`] makes the change, and cannot.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bson::RawDocument;
use ebbdb_btree::{Batch, Direction, Entry, Layer, Probe, Run, Stack};
use ebbdb_query::key::KeyRange;
use ebbdb_query::{ChangedFields, FieldSet, Keys};
use parking_lot::RwLock;

use super::entry_limit::EntryLimit;
use crate::document::{Address, as_document};
use crate::record::{FrameBuilder, Purpose, Subject};
use crate::shapes::Shapes;
use crate::upkeep::Backlog;
use crate::usage::Effect;
use crate::version::Version;
use crate::{Cause, Collection, CollectionId, Error, Result};

/// Replaying an update or a delete reads the old document, which costs about as much as this many new entries.
const OLD_DOCUMENT_COST: u64 = 8;

/// The document that a change replaces or deletes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Old<'a> {
    pub address: Address,
    /// `None` if it is damaged. Long fields that no index reads may be null.
    pub document: Option<&'a RawDocument>,
    /// With no field left out.
    pub len: usize,
}

impl<'a> Old<'a> {
    #[inline]
    pub fn whole(address: Address, document: &'a RawDocument) -> Self {
        Self { address, document: Some(document), len: document.as_bytes().len() }
    }
}

/// The document that a change stores.
#[derive(Debug, Clone, Copy)]
pub(crate) struct New {
    pub purpose: Purpose,
    pub address: Address,
    pub dictionary: u64,
    pub len: usize,
}

/// The secondary entries that one change adds and removes. For each index, removals come first.
#[derive(Debug, Default)]
pub(crate) struct KeyChanges {
    bytes: Vec<u8>,
    /// The index's place in its collection, the key, and whether it is removed.
    items: Vec<(usize, Range<usize>, bool)>,
    /// Places of indexes, and what they meet for the first time.
    shapes: Vec<(usize, Shapes)>,
    /// The place of a TTL index whose field holds something other than a date.
    pub undated: Option<usize>,
}

impl KeyChanges {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.items.clear();
        self.shapes.clear();
        self.undated = None;
    }

    fn push(&mut self, place: usize, key: &[u8], removed: bool) {
        self.items.push((place, self.bytes.len()..self.bytes.len() + key.len(), removed));
        self.bytes.extend_from_slice(key);
    }

    /// Pushes the keys of `keys` that `others` lacks. Both are sorted.
    fn push_difference(&mut self, place: usize, keys: &Keys, others: &Keys, removed: bool) {
        let mut others = others.iter().peekable();
        for key in keys.iter() {
            while others.next_if(|&other| other < key).is_some() {}
            if others.peek() != Some(&key) {
                self.push(place, key, removed);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &[u8], bool)> {
        self.items.iter().map(|(place, range, removed)| (*place, &self.bytes[range.clone()], *removed))
    }
}

#[derive(Debug)]
pub(crate) struct Draft {
    /// Counts and definitions change here at once. Index entries arrive when the draft is sealed.
    pub version: Arc<Version>,
    /// For each collection that has changed, a batch for each index.
    pub batches: BTreeMap<CollectionId, Vec<Batch>>,
    pub effects: Vec<Effect>,
    pub backlog: Backlog,
    quick_run_bytes: usize,
    checks_limits: bool,
    pub buffers: DraftBuffers,
}

/// Memory that one draft may leave to the next.
#[derive(Debug, Default)]
pub(crate) struct DraftBuffers {
    old_keys: Keys,
    new_keys: Keys,
    /// All empty.
    batches: Vec<Batch>,
}

pub(crate) fn no_such_collection() -> Error {
    Error::query(ebbdb_query::Code::NamespaceNotFound, "the collection has been dropped")
}

impl Draft {
    /// It merges runs of up to `quick_run_bytes` as it is sealed.
    pub fn new(version: Arc<Version>, quick_run_bytes: usize) -> Self {
        let (batches, effects, backlog, buffers) = Default::default();
        Self { version, batches, effects, backlog, quick_run_bytes, checks_limits: true, buffers }
    }

    /// For changes that have been committed, and so cannot be refused.
    pub fn for_replay(version: Arc<Version>) -> Self {
        Self { checks_limits: false, ..Self::new(version, 0) }
    }

    pub fn version_mut(&mut self) -> &mut Version {
        Arc::make_mut(&mut self.version)
    }

    #[inline]
    pub fn collection(&self, id: CollectionId) -> Result<&Collection> {
        self.version.collection(id).ok_or_else(no_such_collection)
    }

    /// Puts in `value` what the unique index at `place` has for `key`, and says whether it has anything.
    #[inline]
    pub fn find(
        &mut self,
        id: CollectionId,
        place: usize,
        key: &[u8],
        expected: bool,
        value: &mut Vec<u8>,
    ) -> Result<bool> {
        let probe = Probe::new(key);
        if let Some(latest) = self.batches.get_mut(&id).and_then(|batches| batches[place].latest(&probe)) {
            latest.value.clone_into(value);
            return Ok(!latest.tombstone);
        }
        Ok(self.collection(id)?.indexes[place].stack.find(&probe, expected, value)?)
    }

    /// Where the document with this primary key lies. `scratch` is overwritten.
    #[inline]
    pub fn address(&mut self, id: CollectionId, primary_key: &[u8], scratch: &mut Vec<u8>) -> Result<Option<Address>> {
        Ok(self.find(id, 0, primary_key, true, scratch)?.then(|| Address::decode(scratch)))
    }

    /// Reads the document at `address` into `bytes`, as far as `fields` and the indexes need it.
    #[inline]
    pub fn old<'b>(
        &self,
        id: CollectionId,
        frame: Option<&RwLock<FrameBuilder>>,
        address: Address,
        fields: Option<&FieldSet>,
        bytes: &'b mut Vec<u8>,
    ) -> Result<Old<'b>> {
        let len = self.version.read_wanted(frame, address, &self.collection(id)?.wanted(fields), bytes).ok();
        Ok(Old { address, document: len.map(|_| as_document(bytes)), len: len.unwrap_or(0) })
    }

    /// Works out how the secondary indexes change when `old` becomes `new`.
    pub fn prepare(
        &mut self,
        id: CollectionId,
        primary_key: &[u8],
        old: Option<Old>,
        new: Option<&RawDocument>,
        changes: &mut KeyChanges,
    ) -> Result<()> {
        changes.clear();
        if old.is_some_and(|old| old.document.is_none()) {
            self.remove_by_search(id, primary_key, changes)?;
        }
        let collection = self.version.collection(id).ok_or_else(no_such_collection)?;
        let changed = match (old.and_then(|old| old.document), new) {
            (Some(old), Some(new)) if collection.indexes.len() > 1 => ChangedFields::between(old, new),
            _ => ChangedFields::ALL,
        };
        let mut limit = EntryLimit::new(collection, primary_key);
        let secondary = collection.indexes.iter().enumerate().skip(1);
        for (place, index) in secondary.filter(|(_, index)| changed.may_affect(&index.spec)) {
            let keys_of = |document: Option<&RawDocument>, keys: &mut Keys| match document {
                Some(document) => index.spec.keys(document, keys),
                None => {
                    keys.clear();
                    Ok(())
                }
            };
            match keys_of(old.and_then(|old| old.document), &mut self.buffers.old_keys) {
                // The build is bound to fail on this document, which is no reason to fail its delete or its expiry.
                Err(_) if index.building => self.buffers.old_keys.clear(),
                outcome => outcome?,
            }
            keys_of(new, &mut self.buffers.new_keys)?;
            if let Some(new) = new.filter(|_| self.checks_limits) {
                limit.check(new, &self.buffers.new_keys)?;
            }
            changes.push_difference(place, &self.buffers.old_keys, &self.buffers.new_keys, true);
            changes.push_difference(place, &self.buffers.new_keys, &self.buffers.old_keys, false);
            if !index.facts.shapes.includes(Shapes::of(&self.buffers.new_keys)) {
                changes.shapes.push((place, Shapes::of(&self.buffers.new_keys)));
            }
            if index.lifetime().is_some() && super::expiry::is_undated(&self.buffers.new_keys) {
                changes.undated = Some(place);
            }
        }
        Ok(())
    }

    /// Finds the entries of a document that cannot be read, by reading every index.
    #[cold]
    fn remove_by_search(&mut self, id: CollectionId, primary_key: &[u8], changes: &mut KeyChanges) -> Result<()> {
        self.seal();
        let all = KeyRange::all();
        for (place, index) in self.collection(id)?.indexes.iter().enumerate().skip(1) {
            // A build fails when it meets the damaged document, so its index does not matter.
            let mut entries =
                if index.building { continue } else { index.stack.scan(&all.start, &all.end, Direction::Forward)? };
            while entries.advance()? {
                if entries.entry().value == primary_key {
                    changes.push(place, entries.entry().key, true);
                }
            }
        }
        Ok(())
    }

    /// Applies the record, `record_bytes` long, by which `old` becomes `new`. The collection exists.
    pub fn apply(
        &mut self,
        subject: Subject,
        primary_key: &[u8],
        (old, new): (Option<Old>, Option<New>),
        changes: &KeyChanges,
        record_bytes: u64,
    ) {
        let (id, version) = (subject.collection, Arc::make_mut(&mut self.version));
        let collection = version.collection_mut(id).expect("the change was prepared");
        let batches = self.batches.entry(id).or_insert_with(|| {
            let mut batches = std::mem::take(&mut self.buffers.batches);
            batches.resize_with(collection.indexes.len(), Batch::default);
            batches
        });
        let mut push = |place: usize, key: &[u8], value: &[u8], tombstone: bool| {
            batches[place].push(Entry { key, value, tombstone });
            let index = &mut collection.indexes[place];
            if tombstone {
                index.facts.removed += 1
            } else {
                index.note_added(key)
            }
            self.backlog.entries += 1;
            self.backlog.buffer_bytes += (key.len() + value.len() + Run::ENTRY_OVERHEAD_BYTES) as u64;
        };
        old.inspect(|old| push(0, primary_key, old.address.encode(&mut Default::default()), true));
        new.inspect(|new| push(0, primary_key, new.address.encode(&mut Default::default()), false));
        changes.iter().for_each(|(place, key, removed)| push(place, key, primary_key, removed));
        changes.shapes.iter().for_each(|&(place, shapes)| collection.indexes[place].facts.shapes.absorb(shapes));

        let (facts, is_move) = (&mut collection.facts, new.is_some_and(|new| new.purpose == Purpose::Move));
        facts.written[if is_move { Cause::Cleaner } else { Cause::Log }] += record_bytes;
        if let Some(old) = old {
            facts.documents = facts.documents.saturating_sub(1);
            facts.data_bytes = facts.data_bytes.saturating_sub(old.len as u64);
            self.backlog.entries += OLD_DOCUMENT_COST;
            self.backlog.document_bytes += old.document.map_or(0, |document| document.as_bytes().len() as u64);
            self.effects.push(Effect::Died { collection: id, address: old.address, deleted: new.is_none() });
        }
        if let Some(New { address, dictionary, len, .. }) = new {
            facts.documents += 1;
            facts.data_bytes += len as u64;
            facts.user_bytes += if is_move { 0 } else { len as u64 };
            facts.next_sequence = facts.next_sequence.max(subject.sequence.map_or(0, |last| last.saturating_add(1)));
            if dictionary != 0 {
                facts.dictionary = dictionary;
            }
            self.backlog.document_bytes += if address.base.is_some() { address.len.into() } else { len as u64 };
            self.effects.push(Effect::Born { collection: id, address, dictionary, is_move });
            collection.refresh_first_deadline();
            let first_deadline = collection.first_deadline;
            version.first_deadline = version.first_deadline.min(first_deadline);
        }
    }

    /// The stacks of the collections that have changed, but for indexes that are being built.
    pub fn changed_stacks(&self) -> impl Iterator<Item = &Stack> {
        let changed = self.batches.keys().filter_map(|&id| self.version.collection(id));
        changed.flat_map(|collection| &collection.indexes).filter(|index| !index.building).map(|index| &*index.stack)
    }

    /// Whether it has added a run that is too large to merge quickly, and is due to be merged.
    pub fn has_left_runs_to_merge(&self) -> bool {
        let is_large = |run: &Layer| run.memory_bytes() > self.quick_run_bytes / 2;
        self.changed_stacks()
            .any(|stack| stack.layers().last().is_some_and(is_large) && stack.runs_to_merge().is_some())
    }

    /// Ends its use, once it is sealed.
    pub fn take_buffers(&mut self) -> DraftBuffers {
        self.buffers.batches = self.batches.pop_first().map_or_default(|(_, batches)| batches);
        std::mem::take(&mut self.buffers)
    }

    /// Moves the waiting index entries into the version, so that scans see them.
    pub fn seal(&mut self) {
        for (&id, batches) in self.batches.iter_mut().filter(|(_, batches)| !batches.iter().all(Batch::is_empty)) {
            let collection = Arc::make_mut(&mut self.version).collection_mut(id).expect("a drop discards its batches");
            for (index, batch) in collection.indexes.iter_mut().zip(batches).filter(|(_, batch)| !batch.is_empty()) {
                index.stack_mut().push(batch, self.quick_run_bytes);
            }
        }
    }
}
