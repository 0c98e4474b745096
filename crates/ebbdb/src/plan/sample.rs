//! A few random documents of a large collection, without reading the others.

use std::collections::HashSet;

use bson::RawDocumentBuf;
use ebbdb_store::Snapshot;

use super::{Timer, choose};
use crate::Result;

/// A scan reads this many documents in the time of one draw.
const READS_PER_DRAW: u64 = 10;

/// `size` different documents in random order, unless a scan would be quicker or they exceed the budget.
pub(crate) fn sample(
    snapshot: &Snapshot,
    namespace: &str,
    size: u64,
    memory_budget: usize,
    timer: &mut Timer,
) -> Result<Option<Vec<RawDocumentBuf>>> {
    let Some(collection) = snapshot.collection(namespace) else { return Ok(None) };
    let mut draws = 0..choose::size(collection) / READS_PER_DRAW;
    if size > draws.end {
        return Ok(None);
    }
    let (mut drawn, mut documents, mut bytes) = (HashSet::new(), Vec::new(), 0);
    while (documents.len() as u64) < size {
        timer.step()?;
        if draws.next().is_none() || bytes > memory_budget / 2 {
            return Ok(None);
        }
        let mut document = Vec::new();
        if snapshot
            .draw(collection, |bound| fastrand::u64(..bound), &mut document)?
            .is_some_and(|key| drawn.insert(key))
        {
            bytes += document.len();
            documents.push(RawDocumentBuf::from_bytes(document)?);
        }
    }
    Ok(Some(documents))
}
