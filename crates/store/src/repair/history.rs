//! Works out, from what is left of the checkpoint and the log, which collections there are and where their documents
//! lie.
//!
//! The log alone cannot say that a document is live. A segment is retired once its own documents are dead, and takes
//! with it the records that deleted or replaced documents in older segments. So a record counts as the last word on a
//! document only if the log is whole from there on; for any other, the primary index has to vouch.

use std::collections::{BTreeMap, BTreeSet};
use std::range::Range;
use std::sync::Arc;

use ebbdb_btree::{Direction, Probe, Stack};
use ebbdb_query::key::KeyRange;
use ebbdb_query::{IndexSpec, Kind};
use ebbdb_ttl::Millis;
use ebbdb_wal::{Position, Segment};

use super::Problems;
use super::remains::{Remains, Stretch};
use crate::catalog::IndexId;
use crate::dictionary::DICTIONARY_FILES;
use crate::document::{Address, Packed, as_document, id_of};
use crate::manifest::{StoredIndex, parse_spec};
use crate::record::{COMMIT_HEADER_BYTES, Definition, Purpose, Record, Records, Subject};
use crate::version::Version;
use crate::{Capped, Collection, CollectionId, Result, Retention};

/// How far a document that was found can be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// It is the document's last version.
    Current,
    /// It was live at the checkpoint or later, but commits after that are lost.
    MaybeStale,
    /// Nothing shows that it was live even at the checkpoint.
    Unvouched,
}

/// What is known of one collection.
#[derive(Default)]
pub(super) struct Traces {
    /// `None` if its definition is lost.
    pub namespace: Option<String>,
    pub capped: Option<Capped>,
    pub indexes: Vec<(IndexId, IndexSpec)>,
    /// The primary index at the checkpoint, and whether all of it can be read.
    primary: Option<(Arc<Stack>, bool)>,
    /// For each primary key, what its last record says. If `primary` is whole, only records after the checkpoint.
    logged: BTreeMap<Vec<u8>, Option<Address>>,
}

impl Traces {
    fn whole_primary(&self) -> Option<&Stack> {
        self.primary.as_ref().filter(|(_, is_whole)| *is_whole).map(|(stack, _)| &**stack)
    }

    fn add_index(&mut self, stored: &StoredIndex) {
        self.indexes.extend(parse_spec(&stored.spec).filter(|spec| !spec.is_id()).map(|spec| (stored.id, spec)));
    }
}

pub(super) struct History {
    /// It has the segments and dictionaries, to read documents with.
    pub log: Version,
    pub collections: BTreeMap<CollectionId, Traces>,
    pub retention: Option<Retention>,
    pub horizon: Millis,
    /// The checkpoint's position, or 0 if it is lost.
    checkpoint: Position,
    has_checkpoint: bool,
    /// From here on, every record could be read.
    whole_from: Position,
    /// What the records in damaged frames seem to delete. Chance does not hit on a live document's exact address.
    deleted: BTreeSet<(Position, u32)>,
    bytes: Vec<u8>,
}

impl History {
    pub fn read(remains: &Remains, problems: &mut Problems) -> Self {
        let manifest = remains.manifest.as_ref();
        let mut history = Self {
            log: Version::empty(),
            collections: BTreeMap::new(),
            retention: manifest.and_then(|manifest| manifest.retention),
            horizon: manifest.map_or(Millis::MIN, |manifest| manifest.horizon),
            checkpoint: manifest.map_or(0, |manifest| manifest.position()),
            has_checkpoint: manifest.is_some(),
            whole_from: 0,
            deleted: BTreeSet::new(),
            bytes: Vec::new(),
        };
        remains.segments.iter().for_each(|found| history.log.enter_segment(&found.segment));
        for number in remains.listing.iter().filter_map(|name| DICTIONARY_FILES.number(name)) {
            let dictionary = problems.note(remains.files.dictionaries.open(number));
            Arc::make_mut(&mut history.log.dictionaries).extend(dictionary.map(|dictionary| (number, dictionary)));
        }
        for stored in manifest.into_iter().flat_map(|manifest| &manifest.collections) {
            let primary = stored.indexes.first().and_then(|primary| problems.note(primary.open(&remains.files.pager)?));
            let is_whole = |stack: &Stack| visit_entries(stack, |_, _| Ok(()));
            let primary = primary.map(|index| (index.stack.clone(), problems.note(is_whole(&index.stack)).is_some()));
            let namespace = Some(stored.namespace.clone());
            let mut traces = Traces { namespace, capped: stored.capped, primary, ..Traces::default() };
            stored.indexes.iter().for_each(|index| traces.add_index(index));
            history.collections.insert(stored.id, traces);
        }
        remains.walk_log(problems, |stretch, problems| history.take(stretch, problems));
        history
    }

    fn lose(&mut self, end: Position) {
        self.whole_from = self.whole_from.max(end);
    }

    fn take(&mut self, stretch: Stretch, problems: &mut Problems) {
        match stretch {
            Stretch::Gap(end) => self.lose(end),
            Stretch::Damaged(segment, range) => {
                self.lose(range.end);
                self.pick_over(segment, range, problems);
            }
            Stretch::Commit(segment, frame) => {
                let mut records = Records::new(frame);
                while let Some(rest) = records.as_mut().filter(|rest| !rest.is_done()) {
                    self.horizon = if frame.position < self.checkpoint { self.horizon } else { rest.horizon };
                    match rest.take() {
                        Some(record) => self.apply(record, frame.position, problems),
                        None => records = None,
                    }
                }
                if records.is_none() {
                    problems.add(segment.corrupt(frame.position, "a record is malformed"));
                    self.lose(frame.end());
                }
            }
        }
    }

    /// Takes from damaged frames the records that can speak for themselves. A document has a checksum of its own.
    fn pick_over(&mut self, segment: &Segment, range: Range<Position>, problems: &mut Problems) {
        let end = range.end.min(segment.end());
        let Some(bytes) = segment.bytes(range.start, end.saturating_sub(range.start) as usize) else { return };
        let (mut at, mut expected_at) = (0, COMMIT_HEADER_BYTES);
        while at < bytes.len() {
            let (position, mut records) = (range.start + at as u64, Records::ending_at(&bytes[at..], end));
            let record = records.take().filter(|record| match record {
                Record::Put { address, stored, .. } => {
                    Packed::decode(stored, address.position).is_some_and(|it| it.is_whole())
                }
                Record::Delete { old, .. } => {
                    self.deleted.insert((old.position, old.len));
                    false
                }
                // Documents are better off under a name that might be misspelt than under none.
                Record::Define(definition) => {
                    at == expected_at && matches!(**definition, Definition::CreateCollection { .. })
                }
            });
            at += 1;
            if let Some(record) = record {
                self.apply(record, position, problems);
                at = (records.position() - range.start) as usize;
                expected_at = at;
            }
        }
    }

    /// The collection, if what a record at `position` says of its documents is needed.
    fn in_need(&mut self, id: CollectionId, position: Position) -> Option<&mut Traces> {
        if position >= self.checkpoint {
            return Some(self.collections.entry(id).or_default());
        }
        self.collections.get_mut(&id).filter(|traces| traces.whole_primary().is_none())
    }

    fn apply(&mut self, record: Record, position: Position, problems: &mut Problems) {
        let mut primary_key = Vec::new();
        let (Subject { collection, .. }, address) = match record {
            Record::Define(definition) if position >= self.checkpoint => return self.define(*definition),
            Record::Define(_) => return,
            Record::Put { subject, purpose, address, stored } => {
                if self.in_need(subject.collection, position).is_none() {
                    return;
                }
                let read = self.log.unpack(Some(stored), address.position, &|name| name == b"_id", &mut self.bytes);
                if problems.note(read).is_none() {
                    // Which document this was is unknown, so any earlier one may have been replaced by it.
                    return self.lose(if purpose == Purpose::Move { 0 } else { address.position });
                }
                Collection::primary_key(id_of(as_document(&self.bytes)), subject.sequence, &mut primary_key);
                (subject, Some(address))
            }
            Record::Delete { subject, id, .. } => {
                match id.kind() {
                    Kind::Undefined if !id.bytes().is_empty() => primary_key = id.bytes().into(),
                    _ => Collection::primary_key(id, subject.sequence, &mut primary_key),
                }
                (subject, None)
            }
        };
        if let Some(traces) = self.in_need(collection, position) {
            traces.logged.insert(primary_key, address);
        }
    }

    fn define(&mut self, definition: Definition) {
        match definition {
            Definition::CreateCollection { collection, namespace, capped } => {
                self.collections.entry(collection).or_insert(Traces {
                    namespace: Some(namespace),
                    capped,
                    ..Traces::default()
                });
            }
            Definition::DropCollection { collection } => _ = self.collections.remove(&collection),
            Definition::RenameCollection { collection, namespace } => {
                self.collections.entry(collection).or_default().namespace = Some(namespace);
            }
            Definition::CreateIndex { collection, index } => {
                self.collections.entry(collection).or_default().add_index(&index)
            }
            Definition::DropIndex { collection, index } => {
                self.collections.entry(collection).or_default().indexes.retain(|(id, _)| *id != index);
            }
            Definition::ModifyIndex { collection, index, spec } => {
                let (indexes, spec) = (&mut self.collections.entry(collection).or_default().indexes, parse_spec(&spec));
                match indexes.iter().position(|(id, _)| *id == index) {
                    Some(place) => _ = indexes.splice(place..=place, spec.map(|spec| (index, spec))),
                    None => indexes.extend(spec.map(|spec| (index, spec))),
                }
            }
            Definition::SetRetention(retention) => self.retention = retention,
        }
    }

    /// Whether commits after the checkpoint are lost, so that earlier documents may be stale.
    pub fn has_lost_commits(&self) -> bool {
        self.whole_from > self.checkpoint
    }

    /// Visits each document of a collection that is not known to be dead, in order of primary key.
    pub fn documents(&self, traces: &Traces, mut visit: impl FnMut(Address, Standing) -> Result<()>) -> Result<()> {
        let mut offer = |address: Address, is_vouched: bool| {
            let standing = match address.position >= self.whole_from {
                _ if self.deleted.contains(&(address.position, address.len)) => return Ok(()),
                true => Standing::Current,
                false if !is_vouched => Standing::Unvouched,
                false if self.has_lost_commits() => Standing::MaybeStale,
                false => Standing::Current,
            };
            visit(address, standing)
        };
        let mut logged = traces.logged.iter().peekable();
        if let Some(primary) = traces.whole_primary() {
            visit_entries(primary, |key, address| {
                while let Some((_, newer)) = logged.next_if(|(logged_key, _)| logged_key.as_slice() <= key) {
                    newer.map_or(Ok(()), |newer| offer(newer, true))?;
                }
                if traces.logged.contains_key(key) { Ok(()) } else { offer(address, true) }
            })?;
        }
        let mut value = Vec::new();
        for (key, address) in logged.filter_map(|(key, address)| Some((key, (*address)?))) {
            if address.position >= self.checkpoint {
                offer(address, self.has_checkpoint)?;
                continue;
            }
            // A damaged index still answers for the keys whose pages are whole.
            match traces.primary.as_ref().map(|(stack, _)| stack.find(&Probe::new(key), true, &mut value)) {
                Some(Ok(true)) => offer(Address::decode(&value), true)?,
                Some(Ok(false)) => {}
                Some(Err(_)) | None => offer(address, false)?,
            }
        }
        Ok(())
    }
}

fn visit_entries(primary: &Stack, mut visit: impl FnMut(&[u8], Address) -> Result<()>) -> Result<()> {
    let all = KeyRange::all();
    let mut entries = primary.scan(&all.start, &all.end, Direction::Forward)?;
    while entries.advance()? {
        visit(entries.entry().key, Address::decode(entries.entry().value))?;
    }
    Ok(())
}

impl Stretch<'_> {
    /// The dictionaries that its documents name, if it is a commit at or after `position`.
    pub fn dictionaries_named_after(&self, position: Position) -> BTreeSet<u64> {
        let mut records = match *self {
            Self::Commit(_, frame) if frame.position >= position => Records::new(frame),
            _ => None,
        };
        let named = std::iter::from_fn(|| records.as_mut()?.take()).filter_map(|record| match record {
            Record::Put { address, stored, .. } => Some(Packed::decode(stored, address.position)?.dictionary()),
            _ => None,
        });
        named.filter(|&dictionary| dictionary != 0).collect()
    }
}
