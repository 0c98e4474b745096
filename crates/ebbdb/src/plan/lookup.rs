//! The short cut for a query that names a whole key of a unique index: one point read, with no bounds and no scan.

use ebbdb_query::{Condition, Kind};
use ebbdb_store::{Collection, Index, Snapshot};

use super::Query;
use super::rows::Row;
use crate::Result;
use crate::operation::as_document;

pub(super) struct Lookup<'a> {
    collection: &'a Collection,
    index: &'a Index,
    key: Vec<u8>,
}

impl<'a> Lookup<'a> {
    pub fn new(collection: &'a Collection, query: &Query) -> Option<Self> {
        if query.hint.is_some() || query.skip > 0 || query.limit == Some(0) {
            return None;
        }
        collection.indexes().filter(|index| index.spec().unique() && !index.spec().hidden()).find_map(|index| {
            let key = whole_key(index, query.filter.condition())?;
            query.filter.condition().implies(index.spec().membership()).then_some(Self { collection, index, key })
        })
    }

    pub fn document(&self, snapshot: &Snapshot, query: &Query, into: &mut Vec<u8>) -> Result<bool> {
        self.index.record_use();
        Ok(snapshot.get(self.collection, self.index, &self.key, into)? && self.accepts(query, into)?)
    }

    pub fn row(self, snapshot: &Snapshot, query: &Query) -> Result<Option<Row>> {
        let mut row = Row::default();
        self.index.record_use();
        if self.index.spec().is_id() && self.collection.capped().is_none() {
            row.primary_key.clone_from(&self.key);
        } else if !snapshot.primary_key_of(self.collection, self.index, &self.key, &mut row.primary_key)? {
            return Ok(None);
        }
        let found = snapshot.fetch(self.collection, &row.primary_key, &mut row.document)?;
        Ok((found && self.accepts(query, &row.document)?).then_some(row))
    }

    fn accepts(&self, query: &Query, document: &[u8]) -> Result<bool> {
        let has_more_conditions = query.filter.conjuncts().len() > self.index.spec().fields().len();
        Ok(!has_more_conditions || query.filter.matches(as_document(document))?)
    }
}

/// The key that a document has if and only if it satisfies the equalities of `filter` on the index's fields.
fn whole_key(index: &Index, filter: &Condition) -> Option<Vec<u8>> {
    // Two equalities may hold of different elements of one array.
    if index.array_fields().count_ones() > 1 {
        return None;
    }
    let mut bytes = Vec::new();
    for field in index.spec().fields() {
        let mut equalities = filter.conjuncts().iter().filter_map(Condition::as_equality);
        let (_, value) = equalities.find(|(path, _)| **path == field.path)?;
        if matches!(value.kind(), Kind::Array | Kind::Null) {
            return None;
        }
        bytes.reserve(value.bytes().len() + 8);
        field.push(&mut bytes, Some(value));
    }
    Some(bytes)
}
