//! Searches a large collection on every core, and still gives the matches one by one, in natural order.
//!
//! A scan starts alone, since it may soon have all that is wanted. If matches prove rare, the rest of the collection
//! is cut into stretches, and whenever the matches run out, the next few stretches are searched side by side.

use std::collections::VecDeque;

use ebbdb_query::TimeLimit;
use ebbdb_query::key::KeyRange;
use ebbdb_store::{CORES, Collection, Scan, Snapshot, map_in_parallel};

use super::Timer;
use super::rows::Row;
use super::walk::{Residual, Walk, Work};
use crate::Result;

/// How many documents a scan reads alone, and the least in a stretch.
const STRETCH: u64 = 8192;
const MAX_STRETCHES: u64 = 128;
/// Matches are rare if there are this many documents for each. Copying commoner ones would cost what threads gain.
const RARITY: u64 = 4;
/// The search of a stretch pauses when it holds this much.
const MAX_FOUND_BYTES: usize = 1 << 20;

pub(super) struct Scouts {
    snapshot: Snapshot,
    namespace: Box<str>,
    /// `None` while the scan is alone.
    stretches: Option<VecDeque<Stretch>>,
    primary_key: Vec<u8>,
}

struct Stretch {
    found: VecDeque<Row>,
    /// What is still to be searched.
    rest: Option<KeyRange>,
}

impl Scouts {
    pub fn new(snapshot: &Snapshot, collection: &Collection) -> Self {
        Self {
            snapshot: snapshot.clone(),
            namespace: collection.namespace().into(),
            stretches: None,
            primary_key: Vec::new(),
        }
    }

    /// Whether the search is theirs from here on. `scan` has dealt with its entry, and has done `work` so far.
    #[inline]
    pub fn take_over(&mut self, scan: &Scan, work: Work) -> Result<bool> {
        if self.stretches.is_none()
            && (work.entries + 1).is_multiple_of(STRETCH)
            && work.matches * RARITY < work.entries
        {
            self.stretches = Some(self.stretches_from(after(scan.primary_key()))?);
        }
        Ok(self.stretches.is_some())
    }

    #[cold]
    fn stretches_from(&self, first: Vec<u8>) -> Result<VecDeque<Stretch>> {
        let collection = self.snapshot.collection(&self.namespace).expect("it is from this snapshot");
        let count = (super::choose::size(collection) / STRETCH).clamp(1, MAX_STRETCHES);
        let ranges = collection.partitions(count as usize)?.into_iter().filter(|range| range.end > first);
        let rest = |range: KeyRange| Some(KeyRange { start: range.start.max(first.clone()), end: range.end });
        Ok(ranges.map(|range| Stretch { found: VecDeque::new(), rest: rest(range) }).collect())
    }

    /// Puts the next match in `into`, and says whether there is one.
    pub fn advance(&mut self, residual: &Residual, into: &mut Vec<u8>, work: &mut Work, timer: &Timer) -> Result<bool> {
        let collection = self.snapshot.collection(&self.namespace).expect("it is from this snapshot");
        let stretches = self.stretches.get_or_insert_default();
        while let Some(first) = stretches.front_mut() {
            if let Some(row) = first.found.pop_front() {
                (self.primary_key, *into) = (row.primary_key, row.document);
                work.matches += 1;
                return Ok(true);
            }
            if first.rest.is_none() {
                stretches.pop_front();
                continue;
            }
            let idle = stretches.iter_mut().take(*CORES).filter(|stretch| stretch.found.is_empty()).collect();
            let search = |stretch: &mut Stretch| stretch.search(&self.snapshot, collection, residual, *timer);
            let mut outcomes = map_in_parallel(idle, *CORES, search);
            outcomes.iter().flatten().for_each(|done| *work += Work { matches: 0, ..*done });
            // Any other failure comes again in its turn, if the reader gets that far.
            if stretches[0].found.is_empty() {
                outcomes.swap_remove(0)?;
            }
        }
        Ok(false)
    }

    /// That of the last match, if they have taken over.
    #[inline]
    pub fn primary_key(&self) -> Option<&[u8]> {
        self.stretches.as_ref().map(|_| &*self.primary_key)
    }
}

impl Stretch {
    fn search(
        &mut self,
        snapshot: &Snapshot,
        collection: &Collection,
        residual: &Residual,
        mut timer: Timer,
    ) -> Result<Work> {
        let (_limit, mut bytes) = (TimeLimit::until(timer.deadline()), 0);
        let Some(rest) = &mut self.rest else { return Ok(Work::default()) };
        let walk = Walk::new(snapshot, collection, None, rest.clone().into(), false, residual.clone())?;
        let mut walk = walk.expect("there is a range");
        while walk.advance(true, &mut timer)? {
            let row = Row { primary_key: walk.primary_key().into(), document: walk.document().as_bytes().into() };
            rest.start = after(&row.primary_key);
            bytes += row.document.len();
            self.found.push_back(row);
            if bytes >= MAX_FOUND_BYTES {
                return Ok(walk.work);
            }
        }
        self.rest = None;
        Ok(walk.work)
    }
}

/// The least key that follows `key`.
fn after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}
