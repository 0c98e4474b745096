//! The one implementation of each operation, on raw BSON.

pub(crate) mod catalog;
mod change;
mod change_many;
mod read;
mod storable;
mod stream;
mod write;

use std::borrow::Cow;
use std::time::Instant;

use bson::RawDocument;
pub(crate) use change::{Change, Modification};
use ebbdb_query::{Filter, Kind, Projection, Scope, SortSpec, Value, fields};
use ebbdb_store::{Snapshot, Store, Writer};
pub(crate) use storable::EmptyTimestamps;
pub(crate) use stream::Stream;
pub(crate) use write::{Batch, Report, Write, WriteOptions};

use crate::encoding::Encoded;
use crate::namespace::Namespace;
use crate::{Result, plan};

/// Which version of a changed document to return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReturnDocument {
    /// As it was found. An upsert that inserts then returns nothing.
    Before,
    /// As it was stored.
    After,
}

/// The collection that an operation works on, and the transaction that it is part of, if any.
pub(crate) struct Target<'a, 's> {
    pub store: &'a Store,
    pub namespace: &'a Namespace,
    pub transaction: Option<&'a mut Writer<'s>>,
}

impl Target<'_, '_> {
    #[inline]
    fn snapshot(&mut self) -> Result<Snapshot> {
        Ok(match &mut self.transaction {
            Some(writer) => writer.snapshot()?,
            None => self.store.snapshot()?,
        })
    }
}

/// Which documents an operation is about, and what to return of each. Its parts are valid BSON, not yet parsed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Query<'a> {
    pub filter: Option<Cow<'a, RawDocument>>,
    pub sort: Option<Cow<'a, RawDocument>>,
    pub projection: Option<Cow<'a, RawDocument>>,
    pub variables: Option<Cow<'a, RawDocument>>,
    pub hint: Option<Encoded<'a>>,
    pub skip: u64,
    pub limit: Option<u64>,
    pub deadline: Option<Instant>,
}

impl<'a> Query<'a> {
    #[inline]
    pub fn new(filter: Cow<'a, RawDocument>) -> Self {
        Self { filter: Some(filter), ..Self::default() }
    }

    /// The `_id`, if all that the query does is to name one. The commonest query then needs no planning.
    #[inline]
    fn only_id(&self) -> Option<Value<'_>> {
        let mut conditions = fields(self.filter.as_ref()?);
        let (b"_id", id) = conditions.next()? else { return None };
        let is_literal = !matches!(id.kind(), Kind::Document | Kind::Array | Kind::Regex | Kind::Undefined);
        let is_plain = self.sort.is_none() && self.variables.is_none() && self.hint.is_none() && self.skip == 0;
        (is_literal && is_plain && conditions.next().is_none()).then_some(id)
    }

    fn scope(&self, now: i64) -> Result<Scope> {
        let scope = Scope::new(now);
        Ok(match &self.variables {
            Some(variables) => scope.with_let(variables)?,
            None => scope,
        })
    }

    fn parse_filter(&self, scope: &Scope) -> Result<Filter> {
        Ok(self.filter.as_ref().map(|filter| Filter::parse(filter, scope)).transpose()?.unwrap_or_default())
    }

    fn parse_hint(&self) -> Result<Option<plan::Hint>> {
        self.hint.as_ref().map_or(Ok(None), |hint| plan::Hint::parse(hint.value()))
    }

    fn parse_projection(&self, filter: &Filter, scope: &Scope) -> Result<Option<Projection>> {
        let projection = self.projection.as_ref().filter(|projection| !projection.is_empty());
        Ok(projection.map(|projection| Projection::parse(projection, filter, scope)).transpose()?)
    }

    /// All but the projection, as the planner takes it.
    fn parse(&self, scope: &Scope, store: &Store) -> Result<plan::Query> {
        let mut query = plan::Query::new(self.parse_filter(scope)?);
        if let Some(sort) = &self.sort {
            query.sort = SortSpec::parse(sort)?;
        }
        query.hint = self.parse_hint()?;
        query.skip = self.skip;
        query.limit = self.limit;
        query.deadline = self.deadline;
        query.memory_budget = store.options().memory_budget;
        Ok(query)
    }
}

impl<'a> AsMut<Query<'a>> for Query<'a> {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

/// Views bytes that the store or the query language made.
#[inline]
pub(crate) fn as_document(bytes: &[u8]) -> &RawDocument {
    RawDocument::from_bytes(bytes).expect("only whole documents are stored or built")
}
