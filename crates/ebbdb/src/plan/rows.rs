//! The answer to a query, as a stream: the matches, sorted, skipped and limited.

use std::time::Instant;

use bson::RawDocument;
use ebbdb_query::Filter;

use super::Query;
use super::walk::{Timer, Walks};
use crate::Result;
use crate::operation::as_document;
use crate::spill::{Sorted, Sorter};

/// Documents with their primary keys. It owns its snapshot.
pub(crate) struct Rows {
    /// Its `skip` and `limit` count down.
    query: Query,
    timer: Timer,
    source: Source,
}

#[derive(Default)]
pub(super) struct Row {
    pub primary_key: Vec<u8>,
    pub document: Vec<u8>,
}

enum Source {
    /// The limit says whether it is still to come.
    One(Row),
    InOrder(Walks),
    /// `None` until the first document is asked for. Each value is a document and then its primary key.
    Sorting(Walks, Option<Box<Sorted>>),
}

impl Rows {
    pub(super) fn new(query: Query, walks: Walks) -> Self {
        let source = if walks.is_ordered() { Source::InOrder(walks) } else { Source::Sorting(walks, None) };
        Self { timer: Timer::new(query.deadline), query, source }
    }

    pub(super) fn at_most_one(query: Query, row: Option<Row>) -> Self {
        let query = Query { limit: Some(row.is_some().into()), ..query };
        Self { timer: Timer::new(None), query, source: Source::One(row.unwrap_or_default()) }
    }

    /// Moves to the next document, and says whether there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        let Self { query, timer, source } = self;
        if query.limit == Some(0) {
            return Ok(false);
        }
        let found = match source {
            Source::One(_) => true,
            Source::InOrder(walks) => {
                walks.pass_over(std::mem::take(&mut query.skip), &query.sort, timer)?;
                walks.advance(true, &query.sort, timer)?
            }
            Source::Sorting(_, Some(sorted)) => sorted.advance()?,
            Source::Sorting(walks, sorted @ None) => sorted.insert(Box::new(sort(walks, query, timer)?)).advance()?,
        };
        query.limit = if found { query.limit.map(|limit| limit - 1) } else { Some(0) };
        Ok(found)
    }

    /// The document that [`advance`](Self::advance) has just reached.
    #[inline]
    pub fn document(&self) -> &RawDocument {
        match &self.source {
            Source::One(row) => as_document(&row.document),
            Source::InOrder(walks) | Source::Sorting(walks, None) => walks.document(),
            Source::Sorting(_, Some(sorted)) => as_document(split_row(sorted.value()).0),
        }
    }

    /// Its primary key.
    #[inline]
    pub fn primary_key(&self) -> &[u8] {
        match &self.source {
            Source::One(row) => &row.primary_key,
            Source::InOrder(walks) | Source::Sorting(walks, None) => walks.primary_key(),
            Source::Sorting(_, Some(sorted)) => split_row(sorted.value()).1,
        }
    }

    pub fn filter(&self) -> &Filter {
        &self.query.filter
    }

    pub fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.timer = Timer::new(deadline);
    }

    pub(super) fn walks(&self) -> Option<&Walks> {
        match &self.source {
            Source::One(_) => None,
            Source::InOrder(walks) | Source::Sorting(walks, _) => Some(walks),
        }
    }
}

/// Sorts all the matches, and moves past those to skip.
fn sort(walks: &mut Walks, query: &Query, timer: &mut Timer) -> Result<Sorted> {
    let mut sorter = Sorter::new(query.memory_budget, query.wanted().and_then(|wanted| wanted.try_into().ok()));
    let (mut key, mut row) = (Vec::new(), Vec::new());
    while walks.advance(true, &query.sort, timer)? {
        key.clear();
        query.sort.push_key(walks.document(), &mut key)?;
        row.clear();
        row.extend_from_slice(walks.document().as_bytes());
        row.extend_from_slice(walks.primary_key());
        sorter.push(&key, &row)?;
    }
    let mut sorted = sorter.finish()?;
    let mut skipped = 0;
    while skipped < query.skip && sorted.advance()? {
        timer.step()?;
        skipped += 1;
    }
    Ok(sorted)
}

/// A document begins with its own length.
fn split_row(row: &[u8]) -> (&[u8], &[u8]) {
    row.split_at(row.first_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize))
}
