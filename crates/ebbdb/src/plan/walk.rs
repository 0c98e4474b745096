//! Runs the legs of a plan.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::time::Instant;

use bson::RawDocument;
use ebbdb_query::key::KeyRange;
use ebbdb_query::{Condition, KeySet, Kind, Sieve, SortSpec, Value, fail};
use ebbdb_store::{Collection, Direction, Index, Scan, Snapshot};

use super::choose::{Leg, Plan};
use crate::Result;
use crate::operation::as_document;

/// Enforces a deadline. It reads the clock at each step, since one document can take any time.
pub(crate) struct Timer {
    deadline: Option<Instant>,
}

impl Timer {
    pub fn new(deadline: Option<Instant>) -> Self {
        Self { deadline }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    #[inline]
    pub fn step(&mut self) -> Result<()> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            fail!(MaxTimeMSExpired, "operation exceeded time limit");
        }
        Ok(())
    }
}

/// What a walk has done, for `explain`.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    pub entries: u64,
    pub documents: u64,
    pub matches: u64,
}

impl std::ops::AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.entries += other.entries;
        self.documents += other.documents;
        self.matches += other.matches;
    }
}

/// A pass over some ranges of one index, or of the collection, that stops at each match.
pub(super) struct Walk {
    scan: Scan,
    /// The ranges still to come, the next one last.
    ranges: Vec<KeyRange>,
    sieve: Sieve,
    /// `None` if every entry is a match, so that passing one needs no document.
    residual: Option<Condition>,
    /// The primary keys met so far, if one can come again.
    met: Option<HashSet<Box<[u8]>>>,
    document: Vec<u8>,
    leg: usize,
    work: Work,
}

impl Walk {
    /// `None` if there are no ranges.
    pub fn new(
        snapshot: &Snapshot,
        collection: &Collection,
        index: Option<&Index>,
        KeySet { mut ranges, sieve }: KeySet,
        reverse: bool,
        residual: &[&Condition],
    ) -> Result<Option<Self>> {
        if !reverse {
            ranges.reverse();
        }
        let Some(first) = ranges.pop() else { return Ok(None) };
        let direction = if reverse { Direction::Backward } else { Direction::Forward };
        let scan = snapshot.scan(collection, index, &first, direction)?;
        let must_load = !residual.is_empty() || snapshot.has_expired(collection);
        let residual = must_load.then(|| Condition::all(residual.iter().copied().cloned()));
        Ok(Some(Self { scan, ranges, sieve, residual, met: None, document: Vec::new(), leg: 0, work: Work::default() }))
    }

    /// Moves to the next match. Unless `load` is set, [`document`](Self::document) may be stale.
    #[inline]
    pub fn advance(&mut self, load: bool, timer: &mut Timer) -> Result<bool> {
        loop {
            timer.step()?;
            if !self.scan.advance()? {
                let Some(range) = self.ranges.pop() else { return Ok(false) };
                self.scan.seek(&range)?;
                continue;
            }
            self.work.entries += 1;
            if !self.sieve.is_empty() && !self.sieve.passes(self.scan.key()) {
                continue;
            }
            if self.met.as_mut().is_some_and(|met| !is_new(met, self.scan.primary_key())) {
                continue;
            }
            if load || self.residual.is_some() {
                if !self.scan.load(&mut self.document)? {
                    continue;
                }
                self.work.documents += 1;
                if let Some(residual) = &self.residual
                    && !residual.matches(Value::new(Kind::Document, &self.document))?
                {
                    continue;
                }
            }
            self.work.matches += 1;
            return Ok(true);
        }
    }

    #[inline]
    pub fn document(&self) -> &RawDocument {
        as_document(&self.document)
    }
}

fn is_new(met: &mut HashSet<Box<[u8]>>, primary_key: &[u8]) -> bool {
    met.insert(primary_key.into())
}

/// The matches of a whole plan, each once.
pub(super) struct Walks {
    walks: Vec<Walk>,
    /// The walk that holds the current match.
    current: usize,
    /// The primary keys given so far, if two walks can meet one document.
    given: Option<HashSet<Box<[u8]>>>,
    arrangement: Arrangement,
}

enum Arrangement {
    /// One walk after another, which is in order if there is one walk or no sort.
    Chained { ordered: bool },
    /// Each walk is in order, and waits in the heap with the sort key of its next match. `None` before the start.
    Merged(Option<BinaryHeap<Head>>),
}

impl Plan<'_> {
    pub fn start(self, snapshot: &Snapshot, collection: &Collection) -> Result<Walks> {
        let mut walks = Vec::with_capacity(self.legs.len());
        let mut overlap = self.legs.len() > 1;
        for (leg, Leg { keys, reverse, residual }) in self.legs.into_iter().enumerate() {
            let (index, may_repeat, sets) = match keys {
                Some(keys) => (Some(keys.index), keys.bounds.may_repeat(), keys.sets),
                None => (None, false, vec![KeySet::from(KeyRange::all())]),
            };
            overlap |= may_repeat && sets.len() > 1;
            for set in sets {
                let walk = Walk::new(snapshot, collection, index, set, reverse, &residual)?;
                walks.extend(walk.map(|walk| Walk { leg, met: may_repeat.then(HashSet::new), ..walk }));
            }
        }
        let arrangement = match self.sorted && self.ordered && walks.len() > 1 {
            true => Arrangement::Merged(None),
            false => Arrangement::Chained { ordered: self.ordered },
        };
        Ok(Walks { walks, current: 0, given: overlap.then(HashSet::new), arrangement })
    }
}

impl Walks {
    /// Whether the matches come in the order of the query's sort.
    pub fn is_ordered(&self) -> bool {
        !matches!(self.arrangement, Arrangement::Chained { ordered: false })
    }

    /// Moves to the next match. Unless `load` is set, [`document`](Self::document) may be stale.
    #[inline]
    pub fn advance(&mut self, load: bool, sort: &SortSpec, timer: &mut Timer) -> Result<bool> {
        loop {
            let found = match self.arrangement {
                Arrangement::Chained { .. } => self.next_in_chain(load, timer)?,
                Arrangement::Merged(_) => self.next_in_merge(sort, timer)?,
            };
            if !found
                || self.given.as_mut().is_none_or(|given| is_new(given, self.walks[self.current].scan.primary_key()))
            {
                return Ok(found);
            }
        }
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
        self.walks[self.current].scan.primary_key()
    }

    /// The work of each walk, with the number of its leg.
    pub fn work(&self) -> impl Iterator<Item = (usize, Work)> {
        self.walks.iter().map(|walk| (walk.leg, walk.work))
    }
}

/// The sort key that a walk stands on, and the walk's position.
type Head = Reverse<(Vec<u8>, usize)>;
