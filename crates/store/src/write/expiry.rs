//! Deleting what has expired: sweeps, and settling before a change that could bring a document back.

use std::sync::atomic::Ordering;

use bson::RawDocument;
use ebbdb_btree::Direction;
use ebbdb_query::key::{self, KeyRange};
use ebbdb_query::{Keys, Value};
use ebbdb_ttl::{Expiring, Millis, NEVER, Sweeper};

use super::Writer;
use crate::document::id_of;
use crate::record::Reason;
use crate::shared::{CoreGuard, Shared};
use crate::{CollectionId, Error, Result};

/// A batch also ends after this much work for each document that it may delete, in case documents are large.
const BYTES_PER_DOCUMENT: usize = 4096;
/// The longest commit of a sweep that a user asked for.
const REQUESTED_BATCH_DOCUMENTS: usize = 50_000;
/// What a batch of the sweeper deletes even though other writers are waiting.
const LEAST_BATCH_DOCUMENTS: usize = 32;

/// How many gone documents a commit deletes, if there are that many.
#[derive(Clone, Copy)]
pub(super) struct Quota {
    /// After this many, it ends as soon as another thread wants the write lock.
    least: usize,
    most: usize,
}

impl Quota {
    pub fn exactly(documents: usize) -> Self {
        Self { least: documents, most: documents }
    }

    fn less(self, deleted: usize) -> Self {
        Self { least: self.least.saturating_sub(deleted), most: self.most - deleted }
    }
}

/// Whether a TTL index has been given a value that is not a date. A missing or null one is taken to be meant.
pub(super) fn is_undated(keys: &Keys) -> bool {
    let is_empty = |key: &[u8]| [Value::NULL, Value::UNDEFINED].iter().any(|&empty| key == key::of(empty));
    keys.iter().all(|key| key::as_date(key).is_none()) && keys.iter().any(|key| key.len() > 1 || !is_empty(key))
}

impl Writer<'_> {
    fn has_met(&self, quota: Quota) -> bool {
        quota.most == 0 || quota.least == 0 && self.writable.waiting.load(Ordering::Relaxed) > 0
    }

    /// Deletes gone documents. Returns how many, and whether more are left.
    fn expire(&mut self, quota: Quota) -> Result<(usize, bool)> {
        if self.draft.version.first_deadline > self.horizon {
            return Ok((0, false));
        }
        let collections = self.draft.version.collections.values();
        let due: Vec<_> = collections.filter(|it| it.first_deadline <= self.horizon).map(|it| it.id).collect();
        let mut deleted = 0;
        for id in due {
            if !self.has_met(quota.less(deleted)) {
                deleted += self.expire_in(id, quota.less(deleted))?;
            }
        }
        let version = self.draft.version_mut();
        version.first_deadline = version.collections.values().map(|it| it.first_deadline).min().unwrap_or(NEVER);
        Ok((deleted, version.first_deadline <= self.horizon && deleted > 0))
    }

    /// Deletes gone documents of one collection, and raises the bounds on its first deadline.
    pub(super) fn expire_in(&mut self, id: CollectionId, quota: Quota) -> Result<usize> {
        let (mut deleted, most_bytes) = (0, self.bytes().saturating_add(quota.most.saturating_mul(BYTES_PER_DOCUMENT)));
        let dates_end = KeyRange::prefix(&key::date(Millis::MAX)).end;
        for place in 1..self.draft.collection(id)?.indexes.len() {
            let Some(expired) = self.draft.collection(id)?.indexes[place].expired_keys(self.horizon) else { continue };
            self.draft.seal();
            let stack = &self.draft.collection(id)?.indexes[place].stack;
            let mut entries = stack.scan(&expired.start, &dates_end, Direction::Forward)?;
            let first_date = loop {
                if !entries.advance()? {
                    break NEVER;
                }
                let entry = entries.entry();
                if !expired.contains(entry.key) || self.has_met(quota.less(deleted)) || self.bytes() > most_bytes {
                    break key::as_date(entry.key).unwrap_or(NEVER);
                }
                deleted += usize::from(self.remove(id, entry.value, Reason::Expired)?);
            };
            let collection = self.draft.version_mut().collection_mut(id).expect("it was found above");
            collection.indexes[place].facts.first_date = first_date;
            collection.refresh_first_deadline();
        }
        Ok(deleted)
    }

    /// Says, once for each index and open, that a document will never expire.
    #[cold]
    pub(super) fn warn_of_undated(&self, id: CollectionId, place: usize, document: &RawDocument) {
        let Ok(collection) = self.draft.collection(id) else { return };
        let index = &collection.indexes[place];
        if !index.counters.warned_of_undated.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "{}: the document with _id {} will never expire, because the field of the TTL index {} does not hold \
                 a date. In Rust, use bson::DateTime: serde writes a chrono time as a string",
                collection.namespace,
                id_of(document),
                index.spec.name(),
            );
        }
    }
}

impl Shared {
    /// Deletes up to `limit` gone documents, and returns how many.
    pub fn sweep(&self, limit: usize) -> Result<usize> {
        self.sweeps.fetch_add(1, Ordering::Relaxed);
        let mut total = 0;
        loop {
            let mut writer = self.begin_upkeep()?;
            let (deleted, more) = writer.expire(Quota::exactly((limit - total).min(REQUESTED_BATCH_DOCUMENTS)))?;
            writer.commit()?;
            total += deleted;
            if !more || total == limit {
                return Ok(total);
            }
        }
    }

    /// Deletes what is gone, in batches short enough for other writers to go on.
    pub(crate) fn drain(&self) -> Result<()> {
        while self.sweep_batch(Sweeper::BATCH_DOCUMENTS)? {}
        Ok(())
    }

    /// Starts a commit in which nothing is gone: it deletes the last such documents, and the horizon stands still
    /// until it is published. Such a commit may change which documents expire, and when.
    pub(crate) fn begin_settled(&self) -> Result<Writer<'_>> {
        self.drain()?;
        // The horizon must not be ahead of the clock, or a new lifetime would take documents early.
        drop(self.begin()?);
        self.settle(self.lock_unless_behind()?)
    }

    pub(super) fn settle<'a>(&'a self, core: CoreGuard<'a>) -> Result<Writer<'a>> {
        let (mut writer, _) = self.begin_at_horizon(core)?;
        // Readers may have raised the horizon a little since the writer took it.
        let mut front = self.front.lock();
        (writer.horizon, writer.pin) = (front.horizon.at(), Some(front.horizon.pin()));
        drop(front);
        writer.expire(Quota::exactly(usize::MAX))?;
        Ok(writer)
    }

    /// Takes the horizon back to the clock, or to minus infinity if expiry is paused. The next commit logs it.
    pub(crate) fn rewind_horizon(&self) -> Result<()> {
        self.drain()?;
        let mut writer = self.settle(self.lock_unless_behind()?)?;
        writer.append()?;
        writer.publish_locked()?;
        let mut front = self.front.lock();
        front.horizon.rewind(self.now());
        Ok(())
    }

    pub fn set_expiry_paused(&self, paused: bool) -> Result<bool> {
        let writable = self.writable.as_ref().map(|_| self.writable()).transpose()?;
        let mut front = self.front.lock();
        self.check_open()?;
        front.horizon.raise(self.now());
        let was = front.horizon.set_paused(paused);
        drop(front);
        match writable {
            Some(_) if paused => {
                self.rewind_horizon().inspect_err(|_| _ = self.front.lock().horizon.set_paused(was))?
            }
            Some(writable) => writable.alarms.sweeper.ring(),
            None => {}
        }
        Ok(was)
    }
}

impl Expiring for Shared {
    type Error = Error;

    fn overdue(&self) -> Option<Millis> {
        let front = self.front.lock();
        let time = if front.horizon.is_paused() { front.horizon.at() } else { self.now().max(front.horizon.at()) };
        let first_deadline = front.version.first_deadline;
        (first_deadline <= time || !front.horizon.is_paused()).then(|| time.saturating_sub(first_deadline))
    }

    fn sweep_batch(&self, limit: usize) -> Result<bool> {
        let mut writer = self.begin_upkeep()?;
        // However long the commits of others are, the sweeper deletes more than they store, and so catches up.
        let owed = writer.core_mut().stored_since_sweep.unwrap_or(0).min(REQUESTED_BATCH_DOCUMENTS);
        let (_, more) = writer.expire(Quota { least: owed + LEAST_BATCH_DOCUMENTS, most: owed + limit })?;
        writer.core_mut().stored_since_sweep = more.then_some(0);
        if more { writer.commit_in_passing() } else { writer.commit() }.map(|()| more)
    }
}
