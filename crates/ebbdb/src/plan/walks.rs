//! Runs the legs of a plan.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use bson::RawDocument;
use ebbdb_query::key::KeyRange;
use ebbdb_query::{Condition, KeySet, SortSpec};
use ebbdb_store::{CORES, Collection, Index, Snapshot};

use super::choose::{Leg, Plan};
use super::scouts::Scouts;
use super::seen::Seen;
use super::walk::{Alike, Covering, Walk, Work};
use super::{Need, Query, Timer};
use crate::Result;

/// The matches of a whole plan, each once.
pub(super) struct Walks {
    walks: Vec<Walk>,
    /// The walk that holds the current match.
    current: usize,
    /// The documents given so far, if two walks can meet one.
    given: Option<Seen>,
    arrangement: Arrangement,
}

enum Arrangement {
    /// One walk after another, which is in order if there is one walk or no sort.
    Chained { ordered: bool },
    /// Each walk is in order, and waits in the heap with the sort key of its next match. `None` before the start.
    Merged(Option<BinaryHeap<Head>>),
    /// Stretches of the collection, to be sorted side by side.
    Split,
}

/// The sort key that a walk stands on, and the walk's position.
type Head = Reverse<(Vec<u8>, usize)>;

impl Plan<'_> {
    pub fn start(self, snapshot: &Snapshot, collection: &Collection, query: &Query) -> Result<Walks> {
        let (is_large_scan, has_one_leg) = (self.is_large_scan(collection), self.legs.len() == 1);
        let keys = self.legs.iter().filter_map(|leg| leg.keys.as_ref());
        let scans: usize = keys.clone().map(|keys| keys.sets.len()).sum();
        let leaves_out = self.ordered && matches!(query.need, Need::Values(_) | Need::FirstOfEach(_));
        let repeating: usize = keys.filter(|keys| keys.bounds.may_repeat()).map(|keys| keys.sets.len()).sum();
        let repeats = |may: bool, shares: usize| (may && !leaves_out).then(|| Seen::new(query.memory_budget / shares));
        let given = repeats(scans > 1 && (!has_one_leg || repeating > 0), 1 + repeating.min(1));
        let (mut walks, mut copies) = (Vec::<Walk>::with_capacity(scans), HashMap::new());
        for (leg, Leg { keys, reverse, residual }) in self.legs.into_iter().enumerate() {
            let (index, may_repeat, sets) = match keys {
                Some(keys) => (Some(keys.index), keys.bounds.may_repeat(), keys.sets),
                None if is_large_scan && !self.ordered => {
                    (None, false, collection.partitions(*CORES)?.into_iter().map(KeySet::from).collect())
                }
                None => (None, false, vec![KeySet::from(KeyRange::all())]),
            };
            let mut copy = |condition: &Condition| match has_one_leg {
                true => Arc::new(condition.clone()),
                false => Arc::clone(copies.entry(&raw const *condition).or_insert_with(|| condition.clone().into())),
            };
            // A document can stand for others only if nothing here needs their own.
            let is_alike = leaves_out || !self.sorted && !may_repeat && given.is_none();
            for set in sets {
                let tests = residual.iter().map(|condition| copy(condition)).collect();
                let Some(mut walk) = Walk::new(snapshot, collection, index, set, reverse, tests)? else { continue };
                let field = index.filter(|_| is_alike).and_then(|index| field_needed(index, query));
                walk.alike = field.map(|field| Alike { field, are_left_out: leaves_out, start: Vec::new() });
                (walk.leg, walk.met) = (leg, repeats(may_repeat, 2 * repeating));
                walk.cover = index.filter(|_| residual.is_empty()).and_then(|index| cover(index, query, self.ordered));
                if let Some(first) = walks.first() {
                    walk.scan.share_expired_list(&first.scan);
                }
                if is_large_scan && self.ordered && !residual.is_empty() && *CORES > 1 {
                    walk.scouts = Some(Box::new(Scouts::new(snapshot, collection)));
                }
                walks.push(walk);
            }
        }
        let arrangement = match self.ordered {
            true if self.sorted && walks.len() > 1 => Arrangement::Merged(None),
            false if is_large_scan => Arrangement::Split,
            ordered => Arrangement::Chained { ordered },
        };
        Ok(Walks { walks, current: 0, given, arrangement })
    }
}

/// Reads from keys all that the caller needs or, failing that, what a sort needs to discard most documents unread.
fn cover(index: &Index, query: &Query, is_ordered: bool) -> Option<Covering> {
    let sorted = || query.sort.fields().iter().map(|field| field.path.as_bytes());
    if let Need::Fields(fields) = &query.need
        && let Some(cover) = fields.names().and_then(|names| index.cover(names.chain(sorted())))
    {
        return Some(Covering { cover, is_for_sort_only: false });
    }
    let cover = query.limit.filter(|_| !is_ordered).and_then(|_| index.cover(sorted()))?;
    Some(Covering { cover, is_for_sort_only: true })
}

/// The field of `index` whose key tells all that the query needs to tell documents apart.
fn field_needed(index: &Index, query: &Query) -> Option<usize> {
    let (Need::Values(path) | Need::FirstOfEach(path) | Need::Only(path)) = &query.need else { return None };
    let field = index.spec().fields().iter().position(|field| field.path == *path)?;
    // With no filter, each element of an array is met under its own key.
    let meets_each = matches!(query.need, Need::Values(_)) && query.filter.conjuncts().is_empty() && !path.is_dotted();
    (index.array_fields() >> field & 1 == 0 || meets_each).then_some(field)
}

impl Walks {
    /// Whether the matches come in the order of the query's sort.
    pub fn is_ordered(&self) -> bool {
        matches!(self.arrangement, Arrangement::Chained { ordered: true } | Arrangement::Merged(_))
    }

    /// Walks that can run side by side, if that is worth it. Their matches follow one another.
    pub fn stretches(&mut self) -> Option<&mut [Walk]> {
        matches!(self.arrangement, Arrangement::Split).then_some(&mut self.walks)
    }

    /// Moves to the next match. Unless `load` is set, [`document`](Self::document) may be stale.
    #[inline]
    pub fn advance(&mut self, load: bool, sort: &SortSpec, timer: &mut Timer) -> Result<bool> {
        loop {
            let found = match self.arrangement {
                Arrangement::Merged(_) => self.next_in_merge(sort, timer)?,
                _ => self.next_in_chain(load, timer)?,
            };
            let Some(given) = self.given.as_mut().filter(|_| found) else { return Ok(found) };
            if given.insert(self.walks[self.current].primary_key()).map_or_else(|| self.is_first_to_give(), Ok)? {
                return Ok(true);
            }
        }
    }

    /// In a chain and in a merge alike, the earliest walk that has a document reaches it first.
    #[cold]
    fn is_first_to_give(&mut self) -> Result<bool> {
        self.walks[self.current].load()?;
        for earlier in &self.walks[..self.current] {
            if earlier.gives(self.document())? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes [`document`](Self::document) all that the caller needs, where it was only enough to sort by.
    pub fn complete(&mut self) -> Result<()> {
        self.walks[self.current].complete()
    }

    /// Moves past up to `count` matches, loading as few as it can, and says how many there were.
    pub fn pass_over(&mut self, count: u64, sort: &SortSpec, timer: &mut Timer) -> Result<u64> {
        let mut passed = 0;
        while passed < count && self.advance(false, sort, timer)? {
            passed += 1;
        }
        Ok(passed)
    }

    #[inline]
    fn next_in_chain(&mut self, load: bool, timer: &mut Timer) -> Result<bool> {
        while let Some(walk) = self.walks.get_mut(self.current) {
            if walk.advance(load, timer)? {
                return Ok(true);
            }
            self.current += 1;
        }
        Ok(false)
    }

    fn next_in_merge(&mut self, sort: &SortSpec, timer: &mut Timer) -> Result<bool> {
        let Arrangement::Merged(waiting) = &mut self.arrangement else { return Ok(false) };
        let (mut key, spent) = match waiting.as_mut().map(BinaryHeap::pop) {
            None => (Vec::new(), 0..self.walks.len()),
            Some(Some(Reverse((key, walk)))) => (key, walk..walk + 1),
            Some(None) => return Ok(false),
        };
        let waiting = waiting.get_or_insert_default();
        for number in spent {
            let walk = &mut self.walks[number];
            if walk.advance(true, timer)? {
                key.clear();
                sort.push_key(walk.document(), &mut key)?;
                waiting.push(Reverse((std::mem::take(&mut key), number)));
            }
        }
        Ok(waiting.peek().map(|Reverse((_, walk))| self.current = *walk).is_some())
    }

    #[inline]
    pub fn document(&self) -> &RawDocument {
        self.walks[self.current].document()
    }

    #[inline]
    pub fn primary_key(&self) -> &[u8] {
        self.walks[self.current].primary_key()
    }

    /// The work of each walk, with the number of its leg.
    pub fn work(&self) -> impl Iterator<Item = (usize, Work)> {
        self.walks.iter().map(|walk| (walk.leg, walk.work))
    }
}
