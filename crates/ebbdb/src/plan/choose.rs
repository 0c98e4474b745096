//! Lists the plans that could serve a query, and takes the cheapest.
//!
//! An index is a candidate if the query bounds its first field, if it gives the sort, or if it is partial or sparse and
//! so holds fewer documents. Any candidate beats a collection scan. Between candidates, the trees' own counts of the
//! entries within the bounds decide, so there are no statistics to go stale.

use ebbdb_query::key::{self, KeyRange};
use ebbdb_query::{Bounds, Condition, IndexOrder, KeySet, Value, all_imply};
use ebbdb_store::{Collection, Index, Snapshot};

use super::query::Forced;
use super::{Need, Query};
use crate::Result;

// Costs, where fetching one document through a secondary index is 1.
const PRIMARY_FETCH_COST: f64 = 0.3;
const SIEVED_ENTRY_COST: f64 = 0.4;
const SORT_COST: f64 = 0.3;
const TEST_COST: f64 = 0.05;

/// How many of a leg's ranges are counted for an estimate.
const SAMPLED_RANGES: usize = 16;

/// Up to this many entries, scanning a whole partial index is cheap whatever share of the collection it holds.
const SMALL_INDEX: u64 = 10_000;

/// From this many documents or bytes, a search takes milliseconds, and threads repay their start.
const LONG_SEARCH: u64 = 20_000;
/// From this many, it takes about as long as a sync.
pub(super) const NOTICED_SEARCH: u64 = 500;
const LONG_SEARCH_BYTES: u64 = 16 << 20;

/// How many leaves of the other conditions the branches of an `$or` may be planned with, between them.
const MAX_REPLANNED: usize = 10_000;

/// Legs whose documents, each taken once, are the matches. With no legs, nothing matches.
#[derive(Clone)]
pub(super) struct Plan<'a> {
    pub legs: Vec<Leg<'a>>,
    /// Whether every leg gives the order that the query asks for, if it asks for one.
    pub ordered: bool,
    /// Whether it asks for one.
    pub sorted: bool,
}

/// One scan, and what its documents must still be tested for.
#[derive(Clone)]
pub(super) struct Leg<'a> {
    /// `None` for a collection scan.
    pub keys: Option<IndexKeys<'a>>,
    pub reverse: bool,
    pub residual: Vec<&'a Condition>,
}

#[derive(Clone)]
pub(super) struct IndexKeys<'a> {
    pub index: &'a Index,
    pub bounds: Bounds,
    /// More than one only where each is in the order of the sort, to be merged.
    pub sets: Vec<KeySet>,
}

impl<'a> Plan<'a> {
    pub fn choose(snapshot: &Snapshot, collection: &'a Collection, query: &'a Query) -> Result<Self> {
        let planner = Planner { snapshot, collection, query };
        let conjuncts: Vec<_> = query.filter.conjuncts().iter().collect();
        Ok(match query.forced(collection)? {
            Some(Forced::Natural { reverse }) => planner.scan(conjuncts, reverse),
            Some(Forced::Index(index)) => {
                let bounds = Bounds::new(index.spec(), index.array_fields(), &conjuncts);
                planner.through(index, bounds.order(&query.sort), bounds, &conjuncts)
            }
            None if let Some(plan) = planner.listing_values()? => plan,
            None => planner.best(&conjuncts, conjuncts.len())?.unwrap_or_else(|| planner.scan(conjuncts, false)),
        })
    }

    /// Counts one use of each index, for `$indexStats`.
    pub fn record_use(self) -> Self {
        self.legs.iter().filter_map(|leg| leg.keys.as_ref()).for_each(|keys| keys.index.record_use());
        self
    }

    /// The number of matches, if the store's counts give it.
    pub fn count_without_scanning(&self, snapshot: &Snapshot, collection: &Collection) -> Result<Option<u64>> {
        let [Leg { keys, residual, .. }] = &self.legs[..] else { return Ok(None) };
        let Some(IndexKeys { index, bounds, sets }) = keys else {
            return Ok(residual.is_empty().then(|| snapshot.count(collection)).transpose()?);
        };
        let entries_are_matches = residual.is_empty()
            && !bounds.may_repeat()
            && sets.iter().all(|set| set.sieve.is_empty())
            && !snapshot.has_expired(collection);
        if !entries_are_matches {
            return Ok(None);
        }
        let ranges = sets.iter().flat_map(|set| &set.ranges);
        Ok(Some(ranges.map(|range| snapshot.entries_in(collection, index, range)).sum::<Result<u64, _>>()?))
    }

    /// Whether this is a forward scan of a large collection.
    pub fn is_large_scan(&self, collection: &Collection) -> bool {
        matches!(self.legs[..], [Leg { keys: None, reverse: false, .. }]) && is_large(collection)
    }

    /// Whether it may pass many documents or keys on the way from one match to the next.
    pub fn searches_long(&self, snapshot: &Snapshot, collection: &Collection) -> Result<bool> {
        let passes_over = |leg: &Leg| {
            !leg.residual.is_empty() || leg.keys.iter().flat_map(|keys| &keys.sets).any(|set| !set.sieve.is_empty())
        };
        Ok(self.legs.iter().any(passes_over)
            && (self.legs[0].keys.is_none() || self.estimate(snapshot, collection)?.entries >= NOTICED_SEARCH as f64))
    }

    fn estimate(&self, snapshot: &Snapshot, collection: &Collection) -> Result<Estimate> {
        let mut estimate = Estimate { entries: 1.0, cost: 0.0 };
        for Leg { keys, residual, .. } in &self.legs {
            let Some(IndexKeys { index, sets, .. }) = keys else { continue };
            let ranges = sets.iter().flat_map(|set| &set.ranges);
            let count = ranges.clone().count();
            let stride = count.div_ceil(SAMPLED_RANGES).max(1);
            let sample = ranges.step_by(stride).map(|range| snapshot.entries_in(collection, index, range));
            let entries = sample.sum::<Result<u64, _>>()? as f64 * stride as f64;
            let per_entry = match sets.iter().any(|set| !set.sieve.is_empty()) {
                _ if index.spec().is_id() => PRIMARY_FETCH_COST,
                true => SIEVED_ENTRY_COST,
                false => 1.0,
            };
            estimate.entries += entries;
            // Each range costs a seek, even if it is empty.
            estimate.cost += count as f64 + (entries + 1.0) * (per_entry + TEST_COST * residual.len() as f64);
        }
        Ok(estimate)
    }
}

pub(super) fn is_large(collection: &Collection) -> bool {
    // Longer fields are skipped, or unpacked on every core anyway.
    let bytes = collection.data_bytes().min(size(collection) * (64 << 10));
    size(collection) >= LONG_SEARCH || bytes >= LONG_SEARCH_BYTES
}

/// About how many documents there are.
pub(super) fn size(collection: &Collection) -> u64 {
    collection.indexes().next().map_or(0, Index::entries)
}

struct Planner<'s, 'a> {
    snapshot: &'s Snapshot,
    collection: &'a Collection,
    query: &'a Query,
}

impl<'a> Planner<'_, 'a> {
    fn plan(&self, legs: Vec<Leg<'a>>, ordered: bool) -> Plan<'a> {
        let sorted = !self.query.sort.fields().is_empty();
        Plan { legs, ordered: ordered || !sorted, sorted }
    }

    fn scan(&self, residual: Vec<&'a Condition>, reverse: bool) -> Plan<'a> {
        self.plan(vec![Leg { keys: None, reverse, residual }], false)
    }

    fn through(&self, index: &'a Index, order: Option<IndexOrder>, bounds: Bounds, all: &[&'a Condition]) -> Plan<'a> {
        let membership = index.spec().membership();
        let is_open = |(i, conjunct): &(usize, &&Condition)| !bounds.guarantees(*i) && !membership.implies(conjunct);
        let residual = all.iter().enumerate().filter(is_open).map(|(_, &conjunct)| conjunct).collect();
        let IndexOrder { mut reverse, leading } = order.unwrap_or_default();
        if self.query.sort.is_empty() {
            // The order of the key pattern, except that equal keys keep their natural order.
            reverse = index.spec().is_flipped() && !bounds.is_one_key();
        }
        let keys = IndexKeys { index, sets: bounds.key_sets(leading), bounds };
        self.plan(vec![Leg { keys: Some(keys), reverse, residual }], order.is_some())
    }

    /// For all the values at a path: an index that can leap from each to the next.
    fn listing_values(&self) -> Result<Option<Plan<'a>>> {
        let (Need::Values(path), []) = (&self.query.need, self.query.filter.conjuncts()) else { return Ok(None) };
        let mut suitable = self.collection.indexes().filter(|index| {
            let (spec, is_multikey) = (index.spec(), index.array_fields() & 1 == 1);
            spec.fields()[0].path == *path && !(spec.hidden() || spec.partial() || is_multikey && path.is_dotted())
        });
        let Some(index) = suitable.next() else { return Ok(None) };
        // There is no leaping over these keys, which also stand for missing values and empty arrays.
        let vague = KeyRange { start: key::of(Value::UNDEFINED), ..KeyRange::prefix(&key::of(Value::NULL)) };
        let helps = self.snapshot.entries_in(self.collection, index, &vague)? <= size(self.collection) / 8;
        Ok(helps.then(|| self.through(index, None, Bounds::new(index.spec(), index.array_fields(), &[]), &[])))
    }

    /// The cheapest plan that uses indexes. Only an `$or` among the first `splittable` conjuncts may become several
    /// legs, which keeps several `$or`s from multiplying.
    fn best(&self, conjuncts: &[&'a Condition], splittable: usize) -> Result<Option<Plan<'a>>> {
        if conjuncts.iter().any(|conjunct| matches!(conjunct, Condition::Or(none) if none.is_empty())) {
            return Ok(Some(self.plan(Vec::new(), true)));
        }
        let mut candidates = Vec::new();
        for index in self.collection.indexes().filter(|index| !index.spec().hidden()) {
            let Some(candidate) = self.candidate(index, conjuncts) else { continue };
            if index.spec().unique() && candidate.legs[0].keys.as_ref().is_some_and(|keys| keys.bounds.is_one_key()) {
                return Ok(Some(candidate));
            }
            candidates.push(candidate);
        }
        for (position, &conjunct) in conjuncts[..splittable].iter().enumerate() {
            let leaves_open =
                |plan: &Plan| plan.legs.iter().any(|leg| leg.residual.iter().any(|open| std::ptr::eq(*open, conjunct)));
            if let Condition::Or(branches) = conjunct
                && candidates.iter().all(leaves_open)
            {
                let others = [&conjuncts[..position], &conjuncts[position + 1..]].concat();
                candidates.extend(self.union(branches, &others)?);
            }
        }
        self.cheapest(candidates)
    }

    fn candidate(&self, index: &'a Index, conjuncts: &[&'a Condition]) -> Option<Plan<'a>> {
        let (spec, sort) = (index.spec(), self.query.sort.fields());
        let first = &spec.fields()[0].path;
        // People rely on a capped collection's natural order, so there only a condition on the key gives it up.
        let is_small = !spec.membership().conjuncts().is_empty()
            && self.collection.capped().is_none()
            && index.entries() <= SMALL_INDEX.max(size(self.collection) / 3);
        let is_relevant = is_small
            || sort.first().is_some_and(|field| field.path == *first)
            || conjuncts.iter().any(|conjunct| conjunct.mentions(&|path| path.contains(first)));
        if !is_relevant || !all_imply(conjuncts, spec.membership()) {
            return None;
        }
        let bounds = Bounds::new(spec, index.array_fields(), conjuncts);
        let order = bounds.order(&self.query.sort);
        let helps = bounds.limits_first_field() || order.is_some() && !sort.is_empty() || is_small;
        helps.then(|| self.through(index, order, bounds, conjuncts))
    }

    /// Legs for each branch, if each can use an index.
    fn union(&self, branches: &'a [Condition], others: &[&'a Condition]) -> Result<Option<Plan<'a>>> {
        let mut union = self.plan(Vec::new(), true);
        let (small, large): (Vec<_>, Vec<_>) =
            others.iter().copied().partition(|other| other.size() <= (MAX_REPLANNED / branches.len()).max(10));
        for branch in branches {
            let conjuncts: Vec<_> = branch.conjuncts().iter().chain(small.iter().copied()).collect();
            let Some(mut plan) = self.best(&conjuncts, branch.conjuncts().len())? else { return Ok(None) };
            plan.legs.iter_mut().for_each(|leg| leg.residual.extend(&large));
            union.legs.extend(plan.legs);
            union.ordered &= plan.ordered;
        }
        Ok(Some(union))
    }

    fn cheapest(&self, mut candidates: Vec<Plan<'a>>) -> Result<Option<Plan<'a>>> {
        if candidates.len() < 2 {
            return Ok(candidates.pop());
        }
        let estimates =
            candidates.iter().map(|plan| plan.estimate(self.snapshot, self.collection)).collect::<Result<Vec<_>>>()?;
        // No more documents match than the narrowest plan visits.
        let matches = estimates.iter().map(|estimate| estimate.entries).fold(f64::INFINITY, f64::min);
        let cost = |plan: &Plan, estimate: &Estimate| match self.query.wanted() {
            _ if !plan.ordered => estimate.cost + matches * SORT_COST,
            Some(wanted) => estimate.cost * (wanted as f64 / matches).min(1.0),
            None => estimate.cost,
        };
        let costed = candidates.into_iter().zip(&estimates).map(|(plan, estimate)| (cost(&plan, estimate), plan));
        Ok(costed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, plan)| plan))
    }
}

struct Estimate {
    /// The index entries within the bounds, plus one so that it can divide.
    entries: f64,
    /// Of visiting them all.
    cost: f64,
}
