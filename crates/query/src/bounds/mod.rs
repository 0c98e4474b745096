//! Index bounds: which keys a scan must visit to meet every document that matches.
//!
//! Each field of the index gets a set of values. While the leading sets are single values they multiply into key
//! prefixes; the first wider set gives each prefix its ranges; later sets are checked on each key.

mod accepted;
mod field;
mod intervals;
mod sieve;

use std::sync::Arc;

use smallvec::SmallVec;

use crate::key::KeyRange;
use crate::path::split_first;
use crate::{Condition, IndexSpec, KeyField, Pattern, Result, SortSpec, Test};
use field::{Bound, Field};
use intervals::Intervals;
use sieve::Check;
pub use sieve::Sieve;

/// How many ranges the sets of several fields may multiply into.
const MAX_RANGES: usize = 16_384;

/// How many scans may be merged to give a sort.
const MAX_MERGED: usize = 200;

/// The keys of one index that a query needs.
#[derive(Clone, Debug)]
pub struct Bounds {
    spec: IndexSpec,
    array_fields: u32,
    /// For each field; `None` if the query says nothing that helps.
    values: Vec<Option<Intervals>>,
    /// For each conjunct, whether every document within the bounds satisfies it.
    guaranteed: SmallVec<bool, 16>,
    /// Regular expressions to try on the keys, each with its field.
    patterns: Vec<(usize, Arc<Pattern>)>,
}

/// How an index gives a sort.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IndexOrder {
    /// Whether it is scanned backward.
    pub reverse: bool,
    /// How many leading fields precede the sort's. The keys are in order only for each combination of their values.
    pub leading: usize,
}

/// Ranges of keys, and a check for what the ranges can't say.
#[derive(Clone, Debug)]
pub struct KeySet {
    /// Sorted and disjoint.
    pub ranges: Vec<KeyRange>,
    /// The check on each key in the ranges.
    pub sieve: Sieve,
}

impl From<KeyRange> for KeySet {
    fn from(range: KeyRange) -> Self {
        Self { ranges: vec![range], sieve: Sieve::default() }
    }
}

impl KeySet {
    /// Whether `key` is one of them.
    pub fn contains(&self, key: &[u8]) -> Result<bool> {
        Ok(sieve::gap_at(&self.ranges, key).is_none() && self.sieve.passes(key)?)
    }
}

impl Bounds {
    /// The bounds for documents that satisfy all of `conjuncts`. Bit `i` of `array_fields` says that the path of
    /// field `i` has met an array.
    pub fn new(spec: &IndexSpec, array_fields: u32, conjuncts: &[&Condition]) -> Self {
        let guaranteed = std::iter::repeat_n(false, conjuncts.len()).collect();
        let mut bounds =
            Self { spec: spec.clone(), array_fields, values: Vec::new(), guaranteed, patterns: Vec::new() };
        // For each multikey field with a bound: the field, and the conjunct that gave it.
        let mut sources = Vec::<(usize, usize)>::new();
        for (number, KeyField { path, .. }) in spec.fields().iter().enumerate() {
            let field = Field { path, multikey: bounds.is_multikey(number), sparse: spec.sparse() };
            let found = conjuncts.iter().enumerate().filter_map(|(i, conjunct)| Some((i, field.bound(conjunct)?)));
            let bound = if field.multikey {
                // Different elements may satisfy different conjuncts, so only one can be used. Fields that share an
                // array share an element in each key, so they need a conjunct that speaks of one element.
                let fits = |i: usize| {
                    let mut earlier = sources.iter().filter(|(other, _)| bounds.may_share_array(*other, number));
                    earlier.all(|&(other, source)| source == i && bounds.joins(conjuncts[i], other, number))
                };
                found.filter(|(i, _)| fits(*i)).min_by_key(|(_, bound)| bound.breadth()).map(|(i, bound)| {
                    sources.push((number, i));
                    bounds.guaranteed[i] |= bound.exact;
                    bound
                })
            } else {
                for (i, conjunct) in conjuncts.iter().enumerate() {
                    if let Condition::Field(at, Test::Regex(pattern)) = conjunct
                        && at == path
                    {
                        bounds.guaranteed[i] = true;
                        bounds.patterns.push((number, pattern.clone()));
                    }
                }
                found
                    .inspect(|(i, bound)| bounds.guaranteed[*i] |= bound.exact)
                    .map(|(_, bound)| bound)
                    .reduce(Bound::and)
            };
            bounds.values.push(bound.map(|bound| bound.values));
        }
        bounds
    }

    fn is_multikey(&self, field: usize) -> bool {
        self.array_fields >> field & 1 == 1
    }

    fn path(&self, field: usize) -> &[u8] {
        self.spec.fields()[field].path.as_bytes()
    }

    fn may_share_array(&self, a: usize, b: usize) -> bool {
        self.is_multikey(a) && self.is_multikey(b) && split_first(self.path(a)).0 == split_first(self.path(b)).0
    }

    /// Whether `conjunct` is an `$elemMatch` in whose element the paths of fields `a` and `b` part ways.
    fn joins(&self, conjunct: &Condition, a: usize, b: usize) -> bool {
        let Condition::Field(at, Test::SomeElement(_)) = conjunct else { return false };
        let next = |field| at.strip_from(self.path(field)).map(|rest| split_first(rest).0);
        next(a).zip(next(b)).is_some_and(|(a, b)| a != b)
    }

    /// How many values `field` may have, if they can be listed.
    fn points(&self, field: usize) -> Option<usize> {
        self.values[field].as_ref()?.points()
    }

    /// Whether the query has a condition that the first field can serve.
    pub fn limits_first_field(&self) -> bool {
        self.values[0].is_some()
    }

    /// Whether the bounds leave a single key.
    pub fn is_one_key(&self) -> bool {
        (0..self.values.len()).all(|field| self.points(field) == Some(1))
    }

    /// Whether every document within the bounds satisfies this conjunct, so that it needs no test.
    pub fn guarantees(&self, conjunct: usize) -> bool {
        self.guaranteed[conjunct]
    }

    /// Whether one document can have several keys within the bounds.
    pub fn may_repeat(&self) -> bool {
        (0..self.values.len()).any(|field| self.is_multikey(field) && self.points(field) != Some(1))
    }

    /// How to scan so that documents are first met in the order of `sort`, if that is possible.
    pub fn order(&self, sort: &SortSpec) -> Option<IndexOrder> {
        let fields = self.spec.fields();
        let mut order = None::<IndexOrder>;
        let mut next = 0;
        for wanted in sort.fields() {
            let field = fields.iter().position(|field| field.path == wanted.path)?;
            if !self.is_multikey(field) && self.points(field) == Some(1) {
                continue;
            }
            let reverse = fields[field].descending != wanted.descending;
            let follows = match order {
                None => {
                    let scans =
                        (0..field).try_fold(1, |scans: usize, leading| scans.checked_mul(self.points(leading)?));
                    scans.is_some_and(|scans| scans <= MAX_MERGED)
                }
                Some(order) => {
                    order.reverse == reverse && field >= next && (next..field).all(|gap| self.points(gap) == Some(1))
                }
            };
            if !follows || !self.sees_every_value(field) {
                return None;
            }
            order.get_or_insert(IndexOrder { reverse, leading: field });
            next = field + 1;
        }
        Some(order.unwrap_or_default())
    }

    /// An array sorts by its least or greatest element, whether or not that one matches the query.
    fn sees_every_value(&self, field: usize) -> bool {
        let is_narrowed = |other: usize| self.values[other].as_ref().is_some_and(|values| !values.is_all());
        let drops_missing = self.spec.sparse() && self.spec.fields()[field].path.is_dotted();
        !self.is_multikey(field)
            || !drops_missing
                && !(0..self.values.len()).any(|other| self.may_share_array(field, other) && is_narrowed(other))
    }

    /// The keys within the bounds: one set for each combination of values of the `leading` fields, which is 0 or comes
    /// from [`order`](Self::order).
    pub fn key_sets(&self, leading: usize) -> Vec<KeySet> {
        let fields = self.spec.fields();
        let mut ranges = vec![KeyRange::all()];
        let (mut used, mut sets) = (0, 1);
        while let Some(Some(values)) = self.values.get(used) {
            let intervals = values.as_slice();
            if used > 0 && intervals.len() > 1 && ranges.len() * intervals.len() > MAX_RANGES {
                break;
            }
            let descending = fields[used].descending;
            let extend = |range: &KeyRange, longer: &mut Vec<_>| {
                longer.extend(intervals.iter().map(|interval| interval.to_range(&range.start, descending)));
                let added = longer.len() - intervals.len();
                if descending {
                    longer[added..].reverse();
                }
            };
            let mut longer = Vec::with_capacity(ranges.len() * intervals.len());
            ranges.iter().for_each(|range| extend(range, &mut longer));
            ranges = longer;
            used += 1;
            if used <= leading {
                sets = ranges.len();
            }
            if values.points().is_none() {
                break;
            }
        }
        let sieve = self.sieve(used);
        if sets <= 1 || ranges.is_empty() {
            return vec![KeySet { ranges, sieve }];
        }
        ranges
            .chunks(ranges.len() / sets)
            .map(|ranges| KeySet { ranges: ranges.to_vec(), sieve: sieve.clone() })
            .collect()
    }

    /// The check on the fields from `first` on.
    fn sieve(&self, first: usize) -> Sieve {
        let checked = |field: usize| self.values[field].as_ref().filter(|values| field >= first && !values.is_all());
        let patterns = |field| self.patterns.iter().filter(move |(at, _)| *at == field).map(|(_, one)| one.clone());
        let last = (0..self.values.len()).rfind(|&field| checked(field).is_some() || patterns(field).next().is_some());
        let count = last.map_or(0, |last| last + 1);
        let fields = self.spec.fields()[..count].iter().enumerate().map(|(field, &KeyField { descending, .. })| {
            let ranges = checked(field).map(|values| {
                let mut ranges: Vec<_> = values.as_slice().iter().map(|one| one.to_range(&[], descending)).collect();
                if descending {
                    ranges.reverse();
                }
                ranges
            });
            Check { descending, ranges, patterns: patterns(field).collect() }
        });
        Sieve { fields: fields.collect() }
    }

    /// The conditions that are tried on the keys and are not in their intervals.
    pub fn key_filter(&self) -> Condition {
        let leaf = |(field, pattern): &(usize, Arc<Pattern>)| {
            Condition::Field(self.spec.fields()[*field].path.clone(), Test::Regex(pattern.clone()))
        };
        Condition::all(self.patterns.iter().map(leaf))
    }

    /// For each field, its intervals in ascending order, as `explain` writes them.
    pub fn describe(&self) -> Vec<Vec<String>> {
        let all = Intervals::all();
        let texts = |values: &Intervals| values.as_slice().iter().map(ToString::to_string).collect();
        self.values.iter().map(|values| texts(values.as_ref().unwrap_or(&all))).collect()
    }
}
