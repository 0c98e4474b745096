//! The planner: chooses how to find a query's documents, finds them, and explains the choice.
//!
//! A plan is a few *legs*, usually one. A leg scans the collection, or the keys of one index within bounds, and tests
//! each document against whatever the bounds and the index's own filter leave open. Several legs come from an `$or`.
//! Above the legs come a sort, unless the indexes give the order, then the skip and the limit.
//!
//! # Invariants
//!
//! - Without a hint, every plan returns the documents that a collection scan returns, each once.
//! - A partial or sparse index is used only where the query is proved to imply its filter.
//! - No entry is counted or skipped whose document has expired.
//! - What a plan remembers stays within the memory budget.

mod choose;
mod explain;
mod lookup;
mod parallel;
mod query;
mod rows;
mod sample;
mod scouts;
mod seen;
mod sort;
mod timer;
mod walk;
mod walks;

use bson::RawDocument;
use ebbdb_query::FieldSet;
use ebbdb_store::{Collection, Snapshot};

pub(crate) use explain::{Verbosity, explain};
pub(crate) use query::{Hint, Need, Query};
pub(crate) use rows::Rows;
pub(crate) use sample::sample;
pub(crate) use timer::Timer;

use crate::Result;
use choose::Plan;
use lookup::Lookup;

/// The fields that `query` or its caller reads, if it pays to skip the others. `read` gives the caller's.
#[inline]
pub(crate) fn fields_read(
    collection: Option<&Collection>,
    query: &Query,
    read: impl FnOnce() -> FieldSet,
) -> Option<FieldSet> {
    let mut fields = collection.is_some_and(Collection::has_long_documents).then(read)?;
    fields.add_condition(query.filter.condition());
    query.sort.fields().iter().for_each(|field| fields.add_path(field.path.as_bytes()));
    (!fields.is_all()).then_some(fields)
}

/// Lets `snapshot` skip the long fields that are not [read](fields_read).
#[inline]
pub(crate) fn narrow(snapshot: &mut Snapshot, namespace: &str, query: &Query, read: impl FnOnce() -> FieldSet) {
    snapshot.narrow_to(fields_read(snapshot.collection(namespace), query, read).as_ref());
}

/// The documents that `query` asks for. A collection that doesn't exist is empty.
pub(crate) fn find(snapshot: &Snapshot, namespace: &str, query: Query) -> Result<Rows> {
    let Some(collection) = snapshot.collection(namespace) else { return Ok(Rows::at_most_one(query, None)) };
    if let Some(lookup) = Lookup::new(collection, &query) {
        let row = lookup.row(snapshot, &query)?;
        return Ok(Rows::at_most_one(query, row));
    }
    let walks = Plan::choose(snapshot, collection, &query)?.record_use().start(snapshot, collection, &query)?;
    Ok(Rows::new(query, walks))
}

/// Puts the first document that `query` asks for in `into`, and says whether there is one.
pub(crate) fn find_one(snapshot: &Snapshot, namespace: &str, query: Query, into: &mut Vec<u8>) -> Result<bool> {
    if let Some(lookup) = snapshot.collection(namespace).and_then(|collection| Lookup::new(collection, &query)) {
        return lookup.document(snapshot, &query, into);
    }
    let mut rows = find(snapshot, namespace, Query { limit: Some(1), ..query })?;
    let found = rows.advance()?;
    if found {
        into.clear();
        into.extend_from_slice(rows.document().as_bytes());
    }
    Ok(found)
}

/// Whether [`find`] may take long enough, for other writers to notice, from one document to the next.
pub(crate) fn searches_long(snapshot: &Snapshot, namespace: &str, query: &Query) -> Result<bool> {
    let Some(collection) = snapshot
        .collection(namespace)
        .filter(|found| choose::is_large(found) || choose::size(found) >= choose::NOTICED_SEARCH)
    else {
        return Ok(false);
    };
    Plan::choose(snapshot, collection, query)?.searches_long(snapshot, collection)
}

/// How many documents [`find`] would give.
pub(crate) fn count(snapshot: &Snapshot, namespace: &str, query: Query) -> Result<u64> {
    let Some(collection) = snapshot.collection(namespace) else { return Ok(0) };
    let query = Query { sort: Default::default(), ..query };
    if let Some(lookup) = Lookup::new(collection, &query) {
        return lookup.document(snapshot, &query, &mut Vec::new()).map(u64::from);
    }
    let plan = Plan::choose(snapshot, collection, &query)?.record_use();
    let matches = if let Some(entries) = plan.count_without_scanning(snapshot, collection)? {
        entries
    } else if query.limit.is_none() && plan.ordered && plan.is_large_scan(collection) {
        let count = |count: &mut u64, _: &RawDocument| {
            *count += 1;
            Ok(())
        };
        parallel::fold(snapshot, collection, &query, || 0, count)?.into_iter().sum()
    } else {
        let (mut walks, mut timer) = (plan.start(snapshot, collection, &query)?, Timer::new(query.deadline));
        walks.pass_over(query.wanted().unwrap_or(u64::MAX), &query.sort, &mut timer)?
    };
    Ok(matches.saturating_sub(query.skip).min(query.limit.unwrap_or(u64::MAX)))
}

/// Folds the documents of [`find`] into one or more states, each over the next stretch of them. A scan of a large
/// collection uses every core.
pub(crate) fn fold<S: Send>(
    snapshot: &Snapshot,
    namespace: &str,
    query: Query,
    init: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, &RawDocument) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    let Some(collection) = snapshot.collection(namespace) else { return Ok(vec![init()]) };
    let plan = Plan::choose(snapshot, collection, &query)?.record_use();
    if query.skip == 0 && query.limit.is_none() && plan.ordered && plan.is_large_scan(collection) {
        return parallel::fold(snapshot, collection, &query, init, step);
    }
    let walks = plan.start(snapshot, collection, &query)?;
    let (mut rows, mut state) = (Rows::new(query, walks), init());
    while rows.advance()? {
        step(&mut state, rows.document())?;
    }
    Ok(vec![state])
}
