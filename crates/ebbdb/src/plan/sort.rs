//! Sorts matches that no index gives in order. A scan of a large collection is sorted in stretches, on every core.

use bson::RawDocument;
use ebbdb_query::TimeLimit;
use ebbdb_store::{CORES, map_in_parallel};

use super::walk::Walk;
use super::walks::Walks;
use super::{Query, Timer};
use crate::Result;
use crate::spill::{Sorted, Sorter};

/// The merge of sorted stretches. Among equals, the earlier stretch comes first.
pub(super) struct SortedRows {
    /// Each stands on a row, which is a document and then its primary key.
    stretches: Vec<Sorted>,
    current: Option<usize>,
}

impl SortedRows {
    /// Sorts all the matches, and moves past those to skip.
    pub fn new(walks: &mut Walks, query: &Query, timer: &mut Timer) -> Result<Self> {
        let sorted = if let Some(stretches) = walks.stretches() {
            let memory_budget = query.memory_budget / stretches.len().max(1);
            let sort = |walk: &mut Walk| {
                let (_limit, mut timer) = (TimeLimit::until(timer.deadline()), *timer);
                let mut rows = Gatherer::new(query, memory_budget);
                while walk.advance(true, &mut timer)? {
                    if rows.wants(walk.document())? {
                        rows.push(walk.document(), walk.primary_key())?;
                    }
                }
                rows.sorter.finish()
            };
            map_in_parallel(stretches.iter_mut().collect(), *CORES, sort)
        } else {
            let mut rows = Gatherer::new(query, query.memory_budget);
            while walks.advance(true, &query.sort, timer)? {
                if rows.wants(walks.document())? {
                    walks.complete()?;
                    rows.push(walks.document(), walks.primary_key())?;
                }
            }
            vec![rows.sorter.finish()]
        };
        let mut rows = Self { stretches: Vec::new(), current: None };
        for stretch in sorted {
            let mut stretch = stretch?;
            if stretch.advance()? {
                rows.stretches.push(stretch);
            }
        }
        let mut skipped = 0;
        while skipped < query.skip && rows.advance()? {
            timer.step()?;
            skipped += 1;
        }
        Ok(rows)
    }

    pub fn advance(&mut self) -> Result<bool> {
        if let Some(current) = self.current
            && !self.stretches[current].advance()?
        {
            self.stretches.remove(current);
        }
        self.current = (0..self.stretches.len()).min_by_key(|&stretch| self.stretches[stretch].key());
        Ok(self.current.is_some())
    }

    /// The document that [`advance`](Self::advance) has just reached, and its primary key.
    pub fn row(&self) -> (&[u8], &[u8]) {
        let row = self.stretches[self.current.expect("it is at a row")].value();
        // A document begins with its own length.
        row.split_at(row.first_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize))
    }
}

struct Gatherer<'a> {
    query: &'a Query,
    sorter: Sorter,
    key: Vec<u8>,
    row: Vec<u8>,
}

impl<'a> Gatherer<'a> {
    fn new(query: &'a Query, memory_budget: usize) -> Self {
        let sorter = Sorter::new(memory_budget, query.wanted().and_then(|wanted| wanted.try_into().ok()));
        Self { query, sorter, key: Vec::new(), row: Vec::new() }
    }

    /// Whether `document` may be among the first. It notes its key, for the next push.
    #[inline]
    fn wants(&mut self, document: &RawDocument) -> Result<bool> {
        self.key.clear();
        self.query.sort.push_key(document, &mut self.key)?;
        Ok(!self.sorter.is_too_late(&self.key))
    }

    #[inline]
    fn push(&mut self, document: &RawDocument, primary_key: &[u8]) -> Result<()> {
        self.row.clear();
        self.row.extend_from_slice(document.as_bytes());
        self.row.extend_from_slice(primary_key);
        self.sorter.push(&self.key, &self.row)
    }
}
