//! An update or a delete of all matches. It takes as many commits as it needs, and searches between them.

use std::hash::BuildHasher;

use ebbdb_query::{TimeLimit, fail};
use ebbdb_store::CollectionId;
use hashbrown::DefaultHashBuilder;

use super::change::{Edit, Outcome};
use super::write::{Batch, Buffers, WriteOptions};
use super::{Target, as_document};
use crate::plan::Rows;
use crate::{ErrorKind, Result};

/// A document that matched while others could write.
struct Match {
    primary_key: Vec<u8>,
    /// Of its bytes. It is tested again only if they change, since a filter with `$rand` would answer anew.
    hash: u64,
}

/// A modification of all matches that is under way.
pub(super) struct Unfinished<'w> {
    rows: Rows,
    edit: Edit<'w>,
    collection: CollectionId,
    outcome: Outcome,
    hasher: DefaultHashBuilder,
}

impl<'w> Unfinished<'w> {
    pub fn new(rows: Rows, edit: Edit<'w>, collection: CollectionId) -> Self {
        Self { rows, edit, collection, outcome: Outcome::default(), hasher: DefaultHashBuilder::default() }
    }

    /// Changes the matches that fit in the batch in which they were found. `rows` stands on the first.
    pub fn start(mut self, batch: &mut Batch, buffers: &mut Buffers, rest: &mut Option<Box<Self>>) -> Result<Outcome> {
        loop {
            let rows = &mut self.rows;
            let step =
                self.edit.on_match(rows.document(), rows.filter(), (&mut buffers.updated, &mut buffers.stored))?;
            batch.take(step, rows.primary_key(), &self.edit, &mut self.outcome)?;
            batch.room -= 1;
            if batch.is_full() {
                *rest = Some(Box::new(self));
                return Ok(Outcome::default());
            }
            if !rows.advance()? {
                return Ok(self.outcome);
            }
        }
    }

    /// Changes the other matches, in commits of their own.
    pub fn finish(mut self, target: &mut Target, options: WriteOptions) -> Result<Outcome> {
        let _limit = TimeLimit::until(self.rows.deadline());
        let (mut matches, mut key_bytes, mut more) = (Vec::new(), 0, true);
        loop {
            while more && matches.len() < Batch::MAX_DOCUMENTS && key_bytes < Batch::MAX_BYTES {
                more = self.rows.advance()?;
                if more {
                    key_bytes += self.rows.primary_key().len();
                    let hash = self.hasher.hash_one(self.rows.document().as_bytes());
                    matches.push(Match { primary_key: self.rows.primary_key().to_vec(), hash });
                }
            }
            if matches.is_empty() {
                return Ok(self.outcome);
            }
            let (taken, outcome) = target.commit(options, |mut batch| {
                let mut outcome = Outcome::default();
                match self.resume(&mut batch, &matches, &mut outcome) {
                    Err(error) if error.kind() == ErrorKind::Retry => Err(error),
                    // What changed before a failure is committed.
                    taken => Ok((taken, outcome)),
                }
            })?;
            key_bytes -= matches.drain(..taken?).map(|taken| taken.primary_key.len()).sum::<usize>();
            self.outcome.matched += outcome.matched;
            self.outcome.modified += outcome.modified;
            self.outcome.deleted += outcome.deleted;
        }
    }

    /// Changes those documents that still match, until the batch is full. Returns how many it has dealt with.
    fn resume(&self, batch: &mut Batch, matches: &[Match], outcome: &mut Outcome) -> Result<usize> {
        let (mut snapshot, namespace, filter) =
            (batch.writer.snapshot()?, batch.namespace.as_str(), self.rows.filter());
        snapshot.narrow_to(self.edit.fields.as_ref());
        let Some(collection) = snapshot.collection(namespace).filter(|found| found.id() == self.collection) else {
            fail!(QueryPlanKilled, "{namespace} was dropped or renamed during the write");
        };
        let Buffers { mut found, mut updated, mut stored, .. } = Buffers::default();
        for (done, Match { primary_key, hash }) in (1..).zip(matches) {
            if snapshot.fetch(collection, primary_key, &mut found)?
                && (self.hasher.hash_one(&found[..]) == *hash || filter.matches(as_document(&found))?)
            {
                let step = self.edit.on_match(as_document(&found), filter, (&mut updated, &mut stored))?;
                batch.take(step, primary_key, &self.edit, outcome)?;
            }
            batch.room -= 1;
            if batch.is_full() {
                return Ok(done);
            }
        }
        Ok(matches.len())
    }
}
