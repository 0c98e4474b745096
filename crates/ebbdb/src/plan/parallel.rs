//! Scans a collection on every core.

use std::sync::LazyLock;
use std::thread;

use bson::RawDocument;
use ebbdb_query::key::KeyRange;
use ebbdb_store::{Collection, Snapshot};

use super::Query;
use super::walk::{Timer, Walk};
use crate::Result;

/// Asking reads files, so it is done once. Past a few threads, memory is the limit.
static THREADS: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(8));

/// Folds the matches in each part of the collection into a state. The states are in natural order.
pub(super) fn fold<S: Send>(
    snapshot: &Snapshot,
    collection: &Collection,
    query: &Query,
    init: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, &RawDocument) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    let fold_part = |part: &KeyRange| -> Result<S> {
        let (mut state, mut timer) = (init(), Timer::new(query.deadline));
        let filter = Vec::from_iter(query.filter.conjuncts());
        if let Some(mut walk) = Walk::new(snapshot, collection, None, part.clone().into(), false, &filter)? {
            while walk.advance(true, &mut timer)? {
                step(&mut state, walk.document())?;
            }
        }
        Ok(state)
    };
    let parts = snapshot.partitions(collection, *THREADS)?;
    let Some((first, rest)) = parts.split_first() else { return Ok(vec![init()]) };
    thread::scope(|scope| {
        let spawn =
            |part| thread::Builder::new().name("ebbdb-scan".into()).spawn_scoped(scope, move || fold_part(part));
        let helpers: Vec<_> = rest.iter().map(|part| (part, spawn(part))).collect();
        let finish = |(part, helper): (_, std::io::Result<thread::ScopedJoinHandle<_>>)| match helper {
            Ok(helper) => helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            // The system has no thread to spare.
            Err(_) => fold_part(part),
        };
        [fold_part(first)].into_iter().chain(helpers.into_iter().map(finish)).collect()
    })
}
