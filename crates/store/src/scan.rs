//! A walk along one index of a snapshot.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use ebbdb_btree::{Entry, Merge, Probe};
use ebbdb_query::FieldSet;
use ebbdb_query::key::KeyRange;

use crate::catalog::IndexId;
use crate::document::Address;
use crate::expired_list::ExpiredList;
use crate::look_ahead::LookAhead;
use crate::{Collection, Direction, Error, Index, Result, Snapshot};

/// After reading the documents of this many entries in a row, a scan expects to go on, and looks ahead.
const STREAK: u32 = 128;

/// The entries of an index in a range of keys, and the way to their documents. It owns its snapshot.
#[derive(Debug)]
pub struct Scan {
    snapshot: Snapshot,
    collection: Arc<Collection>,
    entries: Merge,
    is_primary: bool,
    direction: Direction,
    /// The keys of a TTL index that await the sweeper, and the range being scanned. However long the backlog is, the
    /// scan steps over it.
    backlog: Option<(KeyRange, KeyRange)>,
    /// It steps over them once for each range, since keys that are out of order could lead back to them.
    has_passed_backlog: bool,
    /// A scan that has met damage must not go on as if the entries had ended.
    failure: Option<Error>,
    ahead: LookAhead,
    /// Grows while the documents of most entries are read.
    streak: u32,
    /// `None` if no document of the collection has expired.
    expired: Option<Arc<ExpiredList>>,
}

impl Scan {
    pub(crate) fn new(
        snapshot: &Snapshot,
        collection: &Collection,
        index: &Index,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Self> {
        let entries = index.stack.scan(&range.start, &range.end, direction)?;
        let collection = snapshot.version.collections.get(&collection.id).expect("it is from this snapshot").clone();
        collection.open_scans.fetch_add(1, Ordering::Relaxed);
        let backlog = index.expired_keys(snapshot.horizon).map(|expired| (expired, range.clone()));
        let is_primary = index.id == IndexId::PRIMARY;
        let expired = snapshot.has_expired(&collection).then(Arc::default);
        Ok(Self {
            snapshot: snapshot.clone(),
            collection,
            entries,
            is_primary,
            direction,
            backlog,
            has_passed_backlog: false,
            failure: None,
            ahead: LookAhead::default(),
            streak: 0,
            expired,
        })
    }

    /// Spares the memory of a second list of expired documents. `other` scans the same collection and snapshot.
    pub fn share_expired_list(&mut self, other: &Self) {
        self.expired.clone_from(&other.expired);
    }

    /// Starts over on another range.
    pub fn seek(&mut self, range: &KeyRange) -> Result<()> {
        if let Some((_, scanned)) = &mut self.backlog {
            scanned.clone_from(range);
            self.has_passed_backlog = false;
        }
        self.ahead.clear();
        let outcome = self.entries.seek(&range.start, &range.end);
        self.remember(outcome)
    }

    /// Moves to the next entry, and says whether there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        self.streak = self.streak.saturating_sub(1);
        if self.ahead.advance() {
            return Ok(true);
        }
        if self.streak >= STREAK && self.look_ahead() {
            return Ok(true);
        }
        self.advance_in_index()
    }

    /// Says whether it found any entry. It leaves a failure for when those before it have been passed.
    fn look_ahead(&mut self) -> bool {
        self.ahead.clear();
        while !self.ahead.is_full() && self.advance_in_index().unwrap_or(false) {
            self.ahead.push(self.entries.entry());
        }
        self.ahead.prefetch(&self.snapshot.version, &self.collection, self.is_primary);
        self.ahead.entry().is_some()
    }

    #[inline]
    fn entry(&self) -> Entry<'_> {
        self.ahead.entry().unwrap_or_else(|| self.entries.entry())
    }

    #[inline]
    fn advance_in_index(&mut self) -> Result<bool> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let outcome = self.advance_past_backlog();
        self.remember(outcome)
    }

    #[inline]
    fn remember<T>(&mut self, outcome: ebbdb_disk::Result<T>) -> Result<T> {
        outcome.map_err(|error| self.failure.insert(error.into()).clone())
    }

    #[inline]
    fn advance_past_backlog(&mut self) -> ebbdb_disk::Result<bool> {
        let found = self.entries.advance()?;
        match &self.backlog {
            Some((expired, scanned))
                if found && !self.has_passed_backlog && expired.contains(self.entries.entry().key) =>
            {
                self.has_passed_backlog = true;
                match self.direction {
                    Direction::Forward => self.entries.seek(&expired.end, &scanned.end)?,
                    Direction::Backward => self.entries.seek(&scanned.start, &expired.start)?,
                }
                self.entries.advance()
            }
            _ => Ok(found),
        }
    }

    /// The entry's key.
    #[inline]
    pub fn key(&self) -> &[u8] {
        self.entry().key
    }

    /// The primary key of the entry's document.
    #[inline]
    pub fn primary_key(&self) -> &[u8] {
        let entry = self.entry();
        if self.is_primary { entry.key } else { entry.value }
    }

    /// Whether the entry's document has not expired. It may put that document in `scratch`.
    #[inline]
    pub fn is_live(&mut self, scratch: &mut Vec<u8>) -> Result<bool> {
        let Some(expired) = &self.expired else { return Ok(true) };
        match expired.holds(&self.snapshot, &self.collection, self.primary_key())? {
            Some(has_expired) => Ok(!has_expired),
            None => self.load(scratch),
        }
    }

    /// Puts the entry's document in `into`. Returns false if it has expired, and so is to be skipped.
    #[inline]
    pub fn load(&mut self, into: &mut Vec<u8>) -> Result<bool> {
        self.load_only(None, into)
    }

    /// The same, but long fields other than `fields` may be null. Without any, it reads as its snapshot does.
    #[inline]
    pub fn load_only(&mut self, fields: Option<&FieldSet>, into: &mut Vec<u8>) -> Result<bool> {
        self.streak = (self.streak + 2).min(2 * STREAK);
        let (value, primary) = (self.entry().value, &self.collection.primary().stack);
        let address = match self.ahead.address() {
            Some(address) => address,
            None if self.is_primary => Address::decode(value),
            None if primary.find(&Probe::new(value), true, into)? => Address::decode(into),
            None => return Ok(false),
        };
        self.snapshot.load_only(fields.or(self.snapshot.fields.as_deref()), &self.collection, address, into)
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        self.collection.open_scans.fetch_sub(1, Ordering::Relaxed);
    }
}
