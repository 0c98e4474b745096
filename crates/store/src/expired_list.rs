//! The documents that have expired and await the sweeper, as their TTL indexes name them. With this list, a count
//! from another index need not read each document to see if it is still there.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Collection, Direction, Result, Snapshot};

/// Listing this many expired documents costs about as much as reading one.
const LISTED_PER_READ: u64 = 8;
const MOST_BYTES: usize = 16 << 20;
/// What a key takes in the set besides its bytes.
const KEY_OVERHEAD_BYTES: usize = 64;

type PrimaryKeys = HashSet<Box<[u8]>>;

/// A list that is made only once reading documents has cost as much.
#[derive(Debug, Default)]
pub(crate) struct ExpiredList {
    reads: AtomicU64,
    keys: OnceLock<PrimaryKeys>,
}

impl ExpiredList {
    /// Whether the document has expired, or `None` if it must be read to know.
    pub fn holds(&self, snapshot: &Snapshot, collection: &Collection, primary_key: &[u8]) -> Result<Option<bool>> {
        if self.keys.get().is_none() {
            let reads = self.reads.fetch_add(1, Ordering::Relaxed) + 1;
            if reads.is_power_of_two()
                && reads >= LISTED_PER_READ
                && let Some(keys) = list(snapshot, collection, reads * LISTED_PER_READ)?
            {
                self.keys.get_or_init(|| keys);
            }
        }
        Ok(self.keys.get().map(|keys| keys.contains(primary_key)))
    }
}

/// The primary keys of the expired documents, unless there are over `most` or they take too much memory.
pub(crate) fn list(snapshot: &Snapshot, collection: &Collection, most: u64) -> Result<Option<PrimaryKeys>> {
    let (mut gone, mut bytes, most) = (HashSet::new(), 0, most.min((MOST_BYTES / KEY_OVERHEAD_BYTES) as u64));
    for index in &collection.indexes {
        let Some(keys) = index.expired_keys(snapshot.horizon) else { continue };
        if index.stack.count(&keys.start, &keys.end)? > most - gone.len() as u64 {
            return Ok(None);
        }
        let mut entries = index.stack.scan(&keys.start, &keys.end, Direction::Forward)?;
        while entries.advance()? {
            bytes += entries.entry().value.len() + KEY_OVERHEAD_BYTES;
            if bytes > MOST_BYTES {
                return Ok(None);
            }
            gone.insert(entries.entry().value.into());
        }
    }
    Ok(Some(gone))
}
