//! The answer to a query, as a stream: the matches, sorted, skipped and limited.

use std::time::Instant;

use bson::RawDocument;
use ebbdb_query::Filter;

use super::sort::SortedRows;
use super::walks::Walks;
use super::{Query, Timer};
use crate::Result;
use crate::operation::as_document;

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
    /// `None` until the first document is asked for.
    Sorting(Walks, Option<SortedRows>),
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
            Source::Sorting(walks, sorted @ None) => sorted.insert(SortedRows::new(walks, query, timer)?).advance()?,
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
            Source::Sorting(_, Some(sorted)) => as_document(sorted.row().0),
        }
    }

    /// Its primary key.
    #[inline]
    pub fn primary_key(&self) -> &[u8] {
        match &self.source {
            Source::One(row) => &row.primary_key,
            Source::InOrder(walks) | Source::Sorting(walks, None) => walks.primary_key(),
            Source::Sorting(_, Some(sorted)) => sorted.row().1,
        }
    }

    pub fn filter(&self) -> &Filter {
        &self.query.filter
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.timer.deadline()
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
