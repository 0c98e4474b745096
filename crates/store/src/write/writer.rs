//! One commit in the making: the checks that a change must pass, and the records that it becomes.

use std::mem::take;
use std::sync::Arc;
use std::time::Instant;

use bson::RawDocument;
use ebbdb_btree::Direction;
use ebbdb_query::key::KeyRange;
use ebbdb_query::{Code, FieldSet, MAX_DOCUMENT_BYTES, Value};
use ebbdb_ttl::{Millis, NEVER, Pin};
use parking_lot::RwLock;

use super::draft::{KeyChanges, New};
use super::expiry::Quota;
use super::pack::Narrowed;
use super::{Draft, Old};
use crate::document::{Address, as_document, id_of};
use crate::record::{FrameBuilder, Purpose, Reason, Subject};
use crate::shared::{Core, CoreGuard, Shared, Writable};
use crate::{Collection, CollectionId, Error, Result, Snapshot, Written};

const MOST_REMEMBERED_BYTES: usize = 16 << 10;

/// Buffers that each change reuses.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    pub changes: KeyChanges,
    pub primary_key: Vec<u8>,
    old: Vec<u8>,
    value: Vec<u8>,
    stored: Vec<u8>,
    /// The address of the document in `old`, from when it is found until the next change. Its key is in `found_key`.
    pub found: Option<(CollectionId, Address)>,
    found_key: Vec<u8>,
}

impl Scratch {
    #[inline]
    fn take_found(&mut self, id: CollectionId, primary_key: &[u8]) -> Option<Address> {
        self.found.take().filter(|(found, _)| *found == id && self.found_key == primary_key).map(|(_, address)| address)
    }
}

/// One atomic commit. It holds the write lock, and is rolled back if it is dropped.
///
/// Each call is all or nothing, and the writer can go on after one has failed. Documents must be valid BSON with an
/// `_id`.
#[derive(Debug)]
pub struct Writer<'a> {
    pub(super) shared: &'a Shared,
    pub(super) writable: &'a Writable,
    /// `None` once the commit has been appended.
    pub(super) core: Option<CoreGuard<'a>>,
    pub(crate) draft: Draft,
    pub(super) frame: Arc<RwLock<FrameBuilder>>,
    pub(super) started: Instant,
    pub(super) now: Millis,
    pub(super) horizon: Millis,
    /// The earliest deadline that this commit lifts from a document.
    pub(super) lifted_deadline: Millis,
    /// The earliest deadline of a live document that it deletes. Storing one again would lift that too.
    pub(super) deleted_deadline: Millis,
    pub(super) pin: Option<Pin>,
    pub(super) overhead: Written,
    pub(super) expired: u64,
    /// It adds data, and so may not use the space that is reserved for deletes.
    pub(super) grows: bool,
    /// It drops a collection or an index, and so may use the very end of a segment.
    pub(super) drops: bool,
    /// It only moves documents.
    pub(super) is_cleaning: bool,
    pub(super) scratch: Scratch,
}

impl Writer<'_> {
    /// The clock's time when the writer began.
    pub fn now(&self) -> Millis {
        self.now
    }

    /// About how much the changes so far take: their documents, old and new, and their index entries.
    pub fn bytes(&self) -> usize {
        (self.draft.backlog.document_bytes + self.draft.backlog.buffer_bytes) as usize
    }

    pub(crate) fn core_mut(&mut self) -> &mut Core {
        self.core.as_mut().expect("the commit is open")
    }

    /// Where the log will end if the changes so far are committed.
    pub(crate) fn log_end(&self) -> ebbdb_wal::Position {
        self.frame.read().end()
    }

    /// The collection called `database.collection`.
    #[inline]
    pub fn collection(&self, namespace: &str) -> Option<&Collection> {
        self.draft.version.collection_named(namespace)
    }

    /// A snapshot that has this writer's changes so far, and none of its later ones.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.draft.seal();
        let (version, frame) = (self.draft.version.clone(), Some(self.frame.clone()));
        Ok(Snapshot { version, horizon: self.horizon, now: self.now, frame, fields: None })
    }

    /// Reads into `into` the document whose `_id` has the key in `key`, and says whether there is one. If there is,
    /// or if it is damaged, `key` is left holding its primary key. This is cheaper than a snapshot.
    /// `fields` are as for [`Snapshot::narrow_to`].
    pub fn find_by_id(
        &mut self,
        id: CollectionId,
        key: &mut Vec<u8>,
        fields: Option<&FieldSet>,
        into: &mut Vec<u8>,
    ) -> Result<bool> {
        let collection = self.draft.collection(id)?;
        collection.indexes().next().inspect(|index| index.record_use());
        if collection.capped.is_some() && !self.draft.find(id, 1, &take(key), true, key)? {
            return Ok(false);
        }
        let Some(address) = self.draft.address(id, key, into)? else { return Ok(false) };
        let len = self.draft.version.read_wanted(
            Some(&self.frame),
            address,
            &self.draft.collection(id)?.wanted(fields),
            into,
        )?;
        // Its update usually comes next.
        self.scratch.found = (len == into.len() && len < MOST_REMEMBERED_BYTES).then(|| {
            self.scratch.old.clone_from(into);
            self.scratch.found_key.clone_from(key);
            (id, address)
        });
        Ok(!self.draft.collection(id)?.is_gone(as_document(into), self.horizon))
    }

    /// Inserts a document. A capped collection makes room for it.
    pub fn insert(&mut self, id: CollectionId, document: &RawDocument) -> Result<()> {
        self.with_scratch(|writer, scratch| {
            let collection = writer.draft.collection(id)?;
            let sequence = collection.capped.map(|_| collection.facts.next_sequence);
            Collection::primary_key(id_of(document), sequence, &mut scratch.primary_key);
            let Scratch { changes, primary_key, value, .. } = scratch;
            writer.prepare_put(id, primary_key, None, document, changes)?;
            if sequence.is_none() && writer.draft.find(id, 0, primary_key, false, value)? {
                writer.displace(id, 0, primary_key, primary_key, document)?;
            }
            writer.claim_unique_keys(id, primary_key, document, changes, value)?;
            if sequence.is_some() {
                writer.make_room(id, document.as_bytes().len() as u64)?;
            }
            writer.put(Subject { collection: id, sequence }, Purpose::Insert, None, (document, None), scratch)?;
            writer.lifted_deadline = writer.lifted_deadline.min(writer.deleted_deadline);
            Ok(())
        })
    }

    /// Replaces the document that has this primary key, even a damaged one, by one with the same `_id`.
    pub fn replace(&mut self, id: CollectionId, primary_key: &[u8], document: &RawDocument) -> Result<()> {
        self.update(id, primary_key, None, document)
    }

    /// The same, for a `document` that was made from one which this writer read with `fields`. The long fields that
    /// were null for that reason keep their values.
    pub fn update(
        &mut self,
        id: CollectionId,
        primary_key: &[u8],
        fields: Option<&FieldSet>,
        document: &RawDocument,
    ) -> Result<()> {
        self.with_scratch(|writer, scratch| {
            let mut old_bytes = take(&mut scratch.old);
            let old = match scratch.take_found(id, primary_key) {
                Some(address) => Old::whole(address, as_document(&old_bytes)),
                None => writer.old(id, primary_key, fields, &mut old_bytes)?.ok_or_else(no_such_document)?,
            };
            let collection = writer.draft.collection(id)?;
            let subject = Subject { collection: id, sequence: collection.sequence(primary_key) };
            Collection::primary_key(id_of(document), subject.sequence, &mut scratch.primary_key);
            if scratch.primary_key != primary_key {
                return Err(Error::query(Code::ImmutableField, "a document's _id cannot be changed"));
            }
            let old_deadline = old.document.map_or(NEVER, |old| collection.deadline(old));
            let is_longer_lived = old_deadline != NEVER && collection.deadline(document) > old_deadline;
            writer.prepare_put(id, primary_key, Some(old), document, &mut scratch.changes)?;
            writer.claim_unique_keys(id, primary_key, document, &scratch.changes, &mut scratch.value)?;
            writer.put(subject, Purpose::Update, Some(old), (document, fields), scratch)?;
            if is_longer_lived {
                writer.lifted_deadline = writer.lifted_deadline.min(old_deadline);
            }
            scratch.old = old_bytes;
            Ok(())
        })
    }

    /// Deletes the document that has this primary key, even a damaged one.
    pub fn delete(&mut self, id: CollectionId, primary_key: &[u8]) -> Result<()> {
        self.remove(id, primary_key, Reason::User)?.then_some(()).ok_or_else(no_such_document)
    }

    /// Changes call each other, as when an insert deletes an expired holder of its key. The inner one then finds
    /// empty buffers, and allocates its own.
    #[inline]
    pub(super) fn with_scratch<T>(&mut self, change: impl FnOnce(&mut Self, &mut Scratch) -> T) -> T {
        let mut scratch = take(&mut self.scratch);
        let outcome = change(self, &mut scratch);
        self.scratch = Scratch { found: None, ..scratch };
        outcome
    }

    fn old<'b>(
        &mut self,
        id: CollectionId,
        primary_key: &[u8],
        fields: Option<&FieldSet>,
        bytes: &'b mut Vec<u8>,
    ) -> Result<Option<Old<'b>>> {
        let Some(address) = self.draft.address(id, primary_key, bytes)? else { return Ok(None) };
        self.draft.old(id, Some(&self.frame), address, fields, bytes).map(Some)
    }

    fn prepare_put(
        &mut self,
        id: CollectionId,
        primary_key: &[u8],
        old: Option<Old>,
        document: &RawDocument,
        changes: &mut KeyChanges,
    ) -> Result<()> {
        let left_out = old.and_then(|old| Some(old.len.saturating_sub(old.document?.as_bytes().len())));
        let len = document.as_bytes().len() + left_out.unwrap_or(0);
        if len > MAX_DOCUMENT_BYTES {
            let message = format!("the document has {len} bytes, and the limit is {MAX_DOCUMENT_BYTES}");
            return Err(Error::query(Code::BSONObjectTooLarge, message));
        }
        self.draft.prepare(id, primary_key, old, Some(document), changes)?;
        changes.undated.inspect(|&place| self.warn_of_undated(id, place, document));
        Ok(())
    }

    fn claim_unique_keys(
        &mut self,
        id: CollectionId,
        primary_key: &[u8],
        document: &RawDocument,
        changes: &KeyChanges,
        value: &mut Vec<u8>,
    ) -> Result<()> {
        for (place, key, _) in changes.iter().filter(|(.., removed)| !removed) {
            let index = &self.draft.collection(id)?.indexes[place];
            // A damaged document that is being replaced may find its own entry.
            if index.spec.unique()
                && !index.building
                && self.draft.find(id, place, key, false, value)?
                && value != primary_key
            {
                self.displace(id, place, key, &value.clone(), document)?;
            }
        }
        Ok(())
    }

    /// `document` wants a unique key that `holder` has. If that has expired it is deleted; if not, the key is taken.
    #[cold]
    fn displace(
        &mut self,
        id: CollectionId,
        place: usize,
        key: &[u8],
        holder: &[u8],
        document: &RawDocument,
    ) -> Result<()> {
        if self.draft.collection(id)?.first_deadline <= self.horizon {
            let mut bytes = Vec::new();
            let held = self.old(id, holder, Some(&FieldSet::default()), &mut bytes)?.and_then(|old| old.document);
            if held.is_some_and(|held| self.draft.collection(id).is_ok_and(|it| it.is_gone(held, self.horizon))) {
                return self.remove(id, holder, Reason::Expired).map(drop);
            }
        }
        let collection = self.draft.collection(id)?;
        Err(collection.duplicate_key(&collection.indexes[place].spec, document, key))
    }

    /// Deletes from a capped collection until a document of `len` bytes fits: first what has expired, then the oldest.
    fn make_room(&mut self, id: CollectionId, len: u64) -> Result<()> {
        loop {
            let collection = self.draft.collection(id)?;
            let Collection { capped: Some(capped), facts, first_sequence, .. } = *collection else { return Ok(()) };
            let is_full = capped.max_documents.is_some_and(|max| facts.documents >= max);
            if facts.documents == 0 || !is_full && facts.data_bytes + len <= capped.max_bytes {
                return Ok(());
            }
            if collection.first_deadline <= self.horizon && self.expire_in(id, Quota::exactly(1))? > 0 {
                continue;
            }
            let mut first = first_sequence.saturating_add(1);
            if !self.remove(id, &first_sequence.to_be_bytes(), Reason::Evicted)? {
                self.draft.seal();
                let (collection, all) = (self.draft.collection(id)?, KeyRange::all());
                let mut entries = collection.primary().stack.scan(&all.start, &all.end, Direction::Forward)?;
                let oldest = entries.advance()?.then(|| collection.sequence(entries.entry().key)).flatten();
                let Some(oldest) = oldest.filter(|&oldest| oldest != first_sequence) else { return Ok(()) };
                first = oldest;
            }
            self.draft.version_mut().collection_mut(id).expect("it was found above").first_sequence = first;
        }
    }

    /// Logs and applies a change whose primary key and index entries are in `scratch`.
    pub(super) fn put(
        &mut self,
        subject: Subject,
        purpose: Purpose,
        old: Option<Old>,
        new: Narrowed,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let (dictionary, len) = self.pack(subject.collection, purpose, old, new, &mut scratch.stored)?;
        let mut frame = self.frame.write();
        let start = frame.end();
        let address = frame.put(subject, purpose, &scratch.stored);
        let new = New { purpose, address, dictionary, len };
        self.draft.apply(subject, &scratch.primary_key, (old, Some(new)), &scratch.changes, frame.end() - start);
        if purpose != Purpose::Move {
            (self.grows, self.is_cleaning) = (true, false);
        }
        Ok(())
    }

    /// Deletes a document, and says whether there was one.
    pub(super) fn remove(&mut self, id: CollectionId, primary_key: &[u8], reason: Reason) -> Result<bool> {
        self.with_scratch(|writer, scratch| {
            let Some(old) = writer.old(id, primary_key, Some(&FieldSet::default()), &mut scratch.old)? else {
                return Ok(false);
            };
            writer.draft.prepare(id, primary_key, Some(old), None, &mut scratch.changes)?;
            let collection = writer.draft.collection(id)?;
            if let (Reason::User, Some(document)) = (reason, old.document) {
                writer.deleted_deadline = writer.deleted_deadline.min(collection.deadline(document));
            }
            let subject = Subject { collection: id, sequence: collection.sequence(primary_key) };
            let mut frame = writer.frame.write();
            let start = frame.end();
            // A damaged document's `_id` is lost, so its record carries the primary key, as a value that no `_id` has.
            let document_id = old.document.map_or(Value::new(ebbdb_query::Kind::Undefined, primary_key), id_of);
            frame.delete(subject, reason, old.address, document_id);
            writer.draft.apply(subject, primary_key, (Some(old), None), &scratch.changes, frame.end() - start);
            writer.expired += u64::from(reason == Reason::Expired);
            writer.is_cleaning = false;
            Ok(true)
        })
    }
}

fn no_such_document() -> Error {
    Error::query(Code::InternalError, "no document has this primary key")
}
