//! Sorting more than fits in memory.
//!
//! A [`Sorter`] gathers records until they fill its budget, then writes them in order to a temporary file as one
//! *run*. At the end the runs are merged. Records with equal keys keep their order of arrival.

mod buffer;
mod runs;
#[cfg(test)]
mod tests;

use buffer::Buffer;
use runs::{Merge, Runs};

use crate::Result;
use crate::held::Held;

/// Under a limit, this many records are gathered before the losers are first dropped.
const LEAST_TO_PRUNE: usize = 256;

/// Sorts records by the bytes of their keys, within a memory budget.
pub(crate) struct Sorter {
    buffer: Buffer,
    runs: Option<Runs>,
    budget_bytes: usize,
    limit: usize,
    /// The last key among `limit` records already held. A later record must sort before it to matter.
    cutoff: Option<Vec<u8>>,
}

impl Sorter {
    /// A sorter that yields only the first `limit` records, if there is a limit.
    pub(crate) fn new(memory_budget: usize, limit: Option<usize>) -> Self {
        // The rest is for file buffers, and for whatever feeds the sorter.
        let budget_bytes = memory_budget / 8 * 7;
        let limit = limit.unwrap_or(usize::MAX);
        Self { buffer: Buffer::new(budget_bytes), runs: None, budget_bytes, limit, cutoff: None }
    }

    /// Whether a record with this key is sure to miss the limit.
    pub(crate) fn is_too_late(&self, key: &[u8]) -> bool {
        self.cutoff.as_deref().is_some_and(|cutoff| key >= cutoff)
    }

    pub(crate) fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if self.is_too_late(key) {
            return Ok(());
        }
        if self.buffer.len() > 0 && self.buffer.bytes_with(key.len() + value.len()) > self.budget_bytes {
            self.spill()?;
        }
        self.buffer.push(key, value);
        // Pruning copies the winners, so it needs room for as much again.
        if self.buffer.len() / 2 >= self.limit.max(LEAST_TO_PRUNE) && self.buffer.bytes_with(0) <= self.budget_bytes / 2
        {
            self.sort();
            let mut winners = Buffer::new(self.budget_bytes);
            self.buffer.records().for_each(|(key, value)| winners.push(key, value));
            self.buffer = winners;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Sorted> {
        if self.runs.is_some() {
            self.spill()?;
        }
        self.sort();
        let records = match self.runs {
            Some(runs) => Records::Spilled(runs.merge(self.budget_bytes)?),
            None => Records::Held { buffer: self.buffer, passed: 0 },
        };
        Ok(Sorted { records, remaining: self.limit, held: None })
    }

    fn sort(&mut self) {
        self.buffer.sort_first(self.limit);
        if self.buffer.len() == self.limit {
            self.cutoff = self.buffer.records().next_back().map(|(key, _)| key.to_vec());
        }
    }

    fn spill(&mut self) -> Result<()> {
        self.sort();
        let runs = match &mut self.runs {
            Some(runs) => runs,
            None => self.runs.insert(Runs::create()?),
        };
        self.buffer.records().try_for_each(|(key, value)| runs.push(key, value))?;
        runs.end_run();
        self.buffer = Buffer::new(self.budget_bytes);
        Ok(())
    }
}

/// The records of a finished [`Sorter`], in order.
pub(crate) struct Sorted {
    records: Records,
    remaining: usize,
    /// Made at the first advance, which is on the query's own thread even if the sort was not.
    held: Option<Held>,
}

enum Records {
    Held { buffer: Buffer, passed: usize },
    Spilled(Merge),
}

impl Sorted {
    /// Moves to the next record. `key` and `value` may be called only after this has returned true.
    pub(crate) fn advance(&mut self) -> Result<bool> {
        let Some(remaining) = self.remaining.checked_sub(1) else { return Ok(false) };
        self.remaining = remaining;
        self.held.get_or_insert_with(|| {
            Held::new(match &self.records {
                Records::Held { buffer, .. } => buffer.bytes(),
                Records::Spilled(merge) => merge.bytes() + Held::FILE_BYTES,
            })
        });
        match &mut self.records {
            Records::Held { buffer, passed } => {
                *passed += 1;
                Ok(*passed <= buffer.len())
            }
            Records::Spilled(merge) => merge.advance(),
        }
    }

    pub(crate) fn key(&self) -> &[u8] {
        self.record().0
    }

    pub(crate) fn value(&self) -> &[u8] {
        self.record().1
    }

    fn record(&self) -> (&[u8], &[u8]) {
        match &self.records {
            Records::Held { buffer, passed } => buffer.record(passed - 1),
            Records::Spilled(merge) => merge.record(),
        }
    }
}
