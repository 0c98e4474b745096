//! Scans a collection on every core.

use bson::RawDocument;
use ebbdb_query::TimeLimit;
use ebbdb_query::key::KeyRange;
use ebbdb_store::{CORES, Collection, Snapshot, map_in_parallel};

use super::walk::{Residual, Walk};
use super::{Query, Timer};
use crate::Result;

/// Folds the matches in each part of the collection into a state. The states are in natural order.
pub(super) fn fold<S: Send>(
    snapshot: &Snapshot,
    collection: &Collection,
    query: &Query,
    init: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, &RawDocument) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    let fold_part = |part: KeyRange| -> Result<S> {
        let (mut state, mut timer) = (init(), Timer::new(query.deadline));
        let _limit = TimeLimit::until(query.deadline);
        let filter = Residual::from([query.filter.condition().clone().into()]);
        if let Some(mut walk) = Walk::new(snapshot, collection, None, part.into(), false, filter)? {
            while walk.advance(true, &mut timer)? {
                step(&mut state, walk.document())?;
            }
        }
        Ok(state)
    };
    map_in_parallel(collection.partitions(*CORES)?, *CORES, fold_part).into_iter().collect()
}
