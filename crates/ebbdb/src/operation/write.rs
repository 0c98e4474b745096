//! Runs any list of writes, in bounded commits. A single write is a list of one.
//!
//! A commit takes writes until it is full. An update or delete of many documents may fill it part way through; the
//! rest of its documents then get commits of their own, where each is read and matched again. They come from the
//! snapshot that the write began with, so none is met twice. If finding them takes a long search, all go that way,
//! so that the search holds up no other writer.
//!
//! The store refuses a commit that prolongs the life of a document which expired meanwhile. All that a commit did is
//! therefore kept apart until it succeeds, and it is run again with less room, so that it can't lose that race forever.

use bson::{Bson, RawDocument};
use ebbdb_query::{Value, field, validate};
use ebbdb_store::{CollectionId, Store, Writer};

use super::Target;
use super::change::{Modification, Outcome};
use super::change_many::Unfinished;
use super::storable::{EmptyTimestamps, check_size, storable};
use crate::namespace::Namespace;
use crate::{BulkWriteFailure, BulkWriteResult, Error, ErrorKind, Result, transaction};

/// One item of a list of writes.
#[derive(Clone, Copy)]
pub(crate) enum Write<'a> {
    /// A document that is not yet validated.
    Insert(&'a [u8]),
    Modify(&'a Modification<'a>),
    /// A write that could not be encoded. It fails in its turn.
    Refused(&'a Error),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct WriteOptions {
    /// Whether the first failure ends the list.
    pub ordered: bool,
    pub keep_inserted_ids: bool,
    pub timestamps: EmptyTimestamps,
}

impl WriteOptions {
    pub const DEFAULT: Self = Self { ordered: true, keep_inserted_ids: false, timestamps: EmptyTimestamps::BecomeNow };
}

/// What a list of writes did. As in MongoDB, a write that failed adds to no count, whatever it changed first.
#[derive(Default)]
pub(crate) struct Report {
    /// How many writes were tried, and so the position of the next.
    pub tried: usize,
    pub counts: BulkWriteResult,
    pub inserted_ids: Vec<Bson>,
    pub errors: Vec<(usize, Error)>,
    /// The document that the last write asked to have returned.
    pub returned: Option<Vec<u8>>,
}

impl Report {
    /// The report of a list, or its first error, with the rest attached.
    pub fn into_result(self) -> Result<Self> {
        let Some((_, first)) = self.errors.first().cloned() else { return Ok(self) };
        Err(first.with_bulk_write(BulkWriteFailure { write_errors: self.errors, partial_result: self.counts }))
    }

    pub fn has_stopped(&self, options: WriteOptions) -> bool {
        options.ordered && !self.errors.is_empty()
    }

    fn record(&mut self, outcome: Result<Outcome>) {
        match outcome {
            Ok(outcome) => {
                self.counts.matched_count += outcome.matched;
                self.counts.modified_count += outcome.modified;
                self.counts.deleted_count += outcome.deleted;
                self.counts.upserted_ids.extend(outcome.upserted_id.map(|id| (self.tried, id)));
                self.returned = outcome.returned;
            }
            Err(error) => self.errors.push((self.tried, error)),
        }
        self.tried += 1;
    }

    fn absorb(&mut self, mut later: Self) {
        if self.tried == 0 {
            *self = later;
            return;
        }
        self.tried = later.tried;
        self.counts.inserted_count += later.counts.inserted_count;
        self.counts.matched_count += later.counts.matched_count;
        self.counts.modified_count += later.counts.modified_count;
        self.counts.deleted_count += later.counts.deleted_count;
        self.counts.upserted_ids.append(&mut later.counts.upserted_ids);
        self.inserted_ids.append(&mut later.inserted_ids);
        self.errors.append(&mut later.errors);
    }
}

impl Target<'_, '_> {
    /// Runs one write.
    pub fn write_one(mut self, write: Write, options: WriteOptions) -> Result<Report> {
        let mut report = Report::default();
        self.write(&[write], options, &mut report)?;
        report.errors.pop().map_or(Ok(report), |(_, error)| Err(error))
    }

    /// Runs `writes`, which follow those that `report` already covers.
    ///
    /// It fails only if the store does before any write was tried. A later failure of the store is reported as the
    /// error of each write that it prevented, so that the caller learns what was stored.
    pub fn write(&mut self, writes: &[Write], options: WriteOptions, report: &mut Report) -> Result<()> {
        let (start, end) = (report.tried, report.tried + writes.len());
        while report.tried < end && !report.has_stopped(options) {
            let first = report.tried;
            match self.commit(options, |batch| batch.fill(&writes[first - start..], first)) {
                Ok((done, unfinished)) => {
                    report.absorb(done);
                    if let Some(unfinished) = unfinished {
                        report.record(unfinished.finish(self, options));
                    }
                }
                Err(error) if first == 0 => return Err(error),
                Err(error) => {
                    while report.tried < end && !report.has_stopped(options) {
                        report.record(Err(error.clone()));
                    }
                }
            }
        }
        Ok(())
    }

    /// Runs `body` and commits what it wrote, or leaves that to the transaction.
    pub(super) fn commit<R>(&mut self, options: WriteOptions, mut body: impl FnMut(Batch) -> Result<R>) -> Result<R> {
        let (store, namespace) = (self.store, self.namespace);
        let mut room = Batch::MAX_DOCUMENTS;
        if let Some(writer) = &mut self.transaction {
            transaction::check_size(writer)?;
            let result = body(Batch::new(store, writer, namespace, options, room))?;
            return transaction::check_size(writer).map(|()| result);
        }
        loop {
            let mut writer = store.begin()?;
            let result = body(Batch::new(store, &mut writer, namespace, options, room));
            match result.and_then(|result| Ok(writer.commit().map(|()| result)?)) {
                Err(error) if error.kind() == ErrorKind::Retry => room = room.div_ceil(8),
                result => return result,
            }
        }
    }
}

/// One commit that is being filled.
pub(crate) struct Batch<'a, 's> {
    pub(super) store: &'a Store,
    pub(super) writer: &'a mut Writer<'s>,
    pub(super) namespace: &'a Namespace,
    pub(super) options: WriteOptions,
    /// How many more documents it takes.
    pub(super) room: usize,
    /// The writer's size at which it takes no more.
    full_at: usize,
    collection: Option<CollectionId>,
}

impl<'a, 's> Batch<'a, 's> {
    /// With `MAX_BYTES`, enough to make the sync a small share of a commit, and no more, as other writers wait.
    pub const MAX_DOCUMENTS: usize = 10_000;
    pub const MAX_BYTES: usize = 8 << 20;

    fn new(
        store: &'a Store,
        writer: &'a mut Writer<'s>,
        namespace: &'a Namespace,
        options: WriteOptions,
        room: usize,
    ) -> Self {
        Self { store, full_at: writer.bytes() + Self::MAX_BYTES, writer, namespace, options, room, collection: None }
    }

    pub(super) fn is_full(&self) -> bool {
        self.room == 0 || self.writer.bytes() >= self.full_at
    }

    /// Applies writes until the batch is full. The first of them has the position `first`.
    fn fill<'w>(mut self, writes: &[Write<'w>], first: usize) -> Result<(Report, Option<Box<Unfinished<'w>>>)> {
        let mut report = Report { tried: first, ..Report::default() };
        if self.options.keep_inserted_ids {
            report.inserted_ids.reserve(writes.len().min(self.room));
        }
        let mut buffers = Buffers::default();
        for &write in writes {
            let mut unfinished = None;
            let outcome = match write {
                Write::Insert(bytes) => self.insert_new(bytes, &mut buffers.stored, &mut report),
                Write::Modify(modification) => self.modify(modification, &mut buffers, &mut unfinished),
                Write::Refused(error) => Err(error.clone()),
            };
            match outcome {
                _ if unfinished.is_some() => return Ok((report, unfinished)),
                Err(error) if error.kind() == ErrorKind::Retry => return Err(error),
                outcome => report.record(outcome),
            }
            self.room = self.room.saturating_sub(1);
            if report.has_stopped(self.options) || self.is_full() {
                break;
            }
        }
        Ok((report, None))
    }

    fn insert_new(&mut self, bytes: &[u8], buffer: &mut Vec<u8>, report: &mut Report) -> Result<Outcome> {
        check_size(bytes)?;
        let document = storable(validate(bytes)?, self.writer.now(), self.options.timestamps, buffer)?;
        self.insert(document)?;
        if self.options.keep_inserted_ids {
            report.inserted_ids.push(id_of(document)?);
        }
        report.counts.inserted_count += 1;
        Ok(Outcome::default())
    }

    pub(super) fn insert(&mut self, document: &RawDocument) -> Result<()> {
        let collection = match self.collection() {
            Some(collection) => collection,
            None => {
                self.namespace.check_creatable()?;
                self.writer.create_collection(self.namespace.as_str(), None)?
            }
        };
        Ok(self.writer.insert(collection, document)?)
    }

    pub(super) fn collection(&mut self) -> Option<CollectionId> {
        if self.collection.is_none() {
            self.collection = self.writer.collection(self.namespace.as_str()).map(|collection| collection.id());
        }
        self.collection
    }
}

/// Memory that the writes of a batch share.
#[derive(Default)]
pub(super) struct Buffers {
    pub key: Vec<u8>,
    pub found: Vec<u8>,
    pub updated: Vec<u8>,
    pub stored: Vec<u8>,
}

pub(super) fn id_of(document: &RawDocument) -> Result<Bson> {
    Ok(field(document, "_id").unwrap_or(Value::NULL).to_bson()?)
}
