//! What an accumulator remembers, and how each kind adds a value to it.
//!
//! Any state can be saved as BSON and merged into the state of *earlier* input. That is all that spilling to disk and
//! working in parallel need.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::expression::{check_size, finish};
use crate::number::{Number, Sum};
use crate::{Builder, Kind, Result, Value, ValueBuf, compare, fail, key};

/// Roughly what an entry of a map costs beside its bytes.
const ENTRY_BYTES: usize = 96;

/// A way to reduce many values to one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reducer {
    Sum,
    Mean,
    Deviation {
        sample: bool,
    },
    /// The least or the greatest value that is not `null`.
    Extreme(Ordering),
    First,
    Last,
    Push,
    Concatenate,
    AddToSet,
    Union,
    MergeObjects,
    /// The `n` values that rank first or last. With `single`, the one value and not an array of it.
    Ranked {
        n: usize,
        last: bool,
        single: bool,
    },
}

#[derive(Debug)]
pub(crate) enum State {
    Sum(Sum),
    Moments(Moments),
    One(Option<ValueBuf>),
    List(Box<Builder>),
    Ranking(Ranking),
    Fields(Box<FieldMap>),
}

impl Reducer {
    pub fn start(self) -> State {
        match self {
            Self::Sum | Self::Mean => State::Sum(Sum::default()),
            Self::Deviation { .. } => State::Moments(Moments::default()),
            Self::Extreme(_) | Self::First | Self::Last => State::One(None),
            Self::Push | Self::Concatenate => State::List(Box::new(Builder::reusing(Vec::new()))),
            Self::AddToSet | Self::Union | Self::Ranked { .. } => State::Ranking(Ranking::default()),
            Self::MergeObjects => State::Fields(Box::default()),
        }
    }

    /// Adds a value, which may be missing. `Ranked` takes its values through [`rank`](Self::rank) instead.
    #[inline]
    pub fn add(self, state: &mut State, value: Option<Value>) -> Result<()> {
        match state {
            State::Sum(sum) => {
                value.and_then(Number::of).into_iter().for_each(|number| sum.add(number));
                Ok(())
            }
            _ => self.collect(state, value),
        }
    }

    fn collect(self, state: &mut State, value: Option<Value>) -> Result<()> {
        let or_null = value.unwrap_or(Value::NULL);
        match (self, &mut *state, value) {
            (Self::First, State::One(kept @ None), _) | (Self::Last, State::One(kept), _) => {
                *kept = Some(or_null.into())
            }
            (_, _, None) => {}
            (_, State::Moments(moments), _) if let Some(mean) = or_null.to_f64() => {
                moments.merge(Moments { count: 1.0, mean, squares: 0.0 });
            }
            (Self::Extreme(better), State::One(kept), Some(value))
                if !value.is_nullish()
                    && kept.as_ref().is_none_or(|kept| compare(value, kept.as_value()) == better) =>
            {
                *kept = Some(value.into());
            }
            (Self::Concatenate | Self::Union, _, Some(value)) if !value.is_array() => {
                fail!(TypeMismatch, "$concatArrays and $setUnion accumulate arrays, not {}", value.kind());
            }
            (Self::Concatenate | Self::Union, _, Some(array)) => {
                array.elements().for_each(|value| state.include(value))
            }
            (Self::Push | Self::AddToSet, _, Some(value)) => state.include(value),
            (_, State::Fields(fields), Some(value)) if value.is_document() => {
                value.fields().for_each(|(name, value)| fields.insert(name, value));
            }
            (Self::MergeObjects, _, Some(value)) if !value.is_nullish() => {
                fail!(Location(40400), "$mergeObjects takes documents, not {}", value.kind());
            }
            _ => {}
        }
        check_size(state.value_bytes())
    }

    /// Adds a value of `Ranked`. Values of equal rank stay in their order of arrival.
    pub fn rank(self, state: &mut State, rank: Vec<u8>, value: Value) -> Result<()> {
        if let (Self::Ranked { n, last, .. }, State::Ranking(ranking)) = (self, &mut *state) {
            ranking.arrivals += 1;
            ranking.insert((rank, ranking.arrivals), value);
            if ranking.values.len() > n
                && let Some(((rank, _), value)) =
                    if last { ranking.values.pop_first() } else { ranking.values.pop_last() }
            {
                ranking.key_bytes -= rank.len();
                ranking.value_bytes -= value.as_value().bytes().len();
            }
        }
        check_size(state.value_bytes())
    }

    pub fn finish(self, state: &State) -> Result<ValueBuf> {
        let value = match state {
            State::Sum(sum) if self == Self::Mean => sum.mean().map(ValueBuf::from),
            State::Sum(sum) => Some(sum.total().into()),
            State::Moments(moments) => moments.deviation(self == Self::Deviation { sample: true }).map(ValueBuf::from),
            State::One(kept) => kept.clone(),
            State::List(list) => Some(finish(Builder::clone(list), Kind::Array)?),
            State::Ranking(ranking) if matches!(self, Self::Ranked { single: true, .. }) => {
                ranking.values.values().next().cloned()
            }
            State::Ranking(ranking) => {
                let mut array = Builder::new();
                ranking.values.values().for_each(|value| _ = array.push(value.as_value()));
                Some(finish(array, Kind::Array)?)
            }
            State::Fields(fields) => Some(fields.to_document()?),
        };
        Ok(value.unwrap_or_else(|| Value::NULL.into()))
    }

    /// Writes the state as fields of the open document.
    pub fn save(self, state: &State, out: &mut Builder) -> Result<()> {
        match state {
            State::Sum(sum) => sum.save(out),
            State::Moments(moments) => _ = out.put("", moments.count).put("", moments.mean).put("", moments.squares),
            State::Ranking(ranking) if matches!(self, Self::Ranked { .. }) => {
                for ((rank, _), value) in &ranking.values {
                    let binary = [&(rank.len() as u32).to_le_bytes()[..], &[0], rank].concat();
                    out.append("", Value::new(Kind::Binary, &binary)).append("", value.as_value());
                }
            }
            _ => _ = out.put("", self.finish(state)?),
        }
        Ok(())
    }

    pub fn merge(self, state: &mut State, saved: Value) -> Result<()> {
        let mut parts = saved.elements();
        match (self, &mut *state) {
            (_, State::Sum(sum)) => sum.merge(saved),
            (_, State::Moments(moments)) => {
                let [count, mean, squares] = [(); 3].map(|()| parts.next().and_then(Value::as_f64).unwrap_or_default());
                moments.merge(Moments { count, mean, squares });
            }
            (Self::Ranked { .. }, _) => {
                while let Some(((_, rank), value)) = parts.next().and_then(Value::as_binary).zip(parts.next()) {
                    self.rank(state, rank.to_vec(), value)?;
                }
            }
            (Self::Push, _) => Self::Concatenate.add(state, parts.next())?,
            (Self::AddToSet, _) => Self::Union.add(state, parts.next())?,
            _ => self.add(state, parts.next())?,
        }
        Ok(())
    }
}

impl State {
    fn include(&mut self, value: Value) {
        match self {
            Self::List(list) => _ = list.push(value),
            Self::Ranking(set) => set.insert((key::of(value), 0), value),
            _ => unreachable!("only lists and sets gather values"),
        }
    }

    /// About the size of its result.
    #[inline]
    fn value_bytes(&self) -> usize {
        match self {
            Self::Sum(_) | Self::Moments(_) => 0,
            Self::One(kept) => kept.as_ref().map_or(0, |kept| kept.as_value().bytes().len()),
            Self::List(list) => list.size(),
            Self::Ranking(ranking) => ranking.value_bytes,
            Self::Fields(fields) => fields.bytes,
        }
    }

    /// About the memory that it holds outside itself.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.value_bytes()
            + match self {
                Self::Sum(_) | Self::Moments(_) | Self::One(_) => 0,
                Self::List(list) => list.size() + size_of::<Builder>(),
                // A B-tree's smallest node has room for eleven entries.
                Self::Ranking(ranking) => ranking.key_bytes + (ranking.values.len() + 10) * ENTRY_BYTES,
                Self::Fields(fields) => (fields.values.len() + 4) * ENTRY_BYTES,
            }
    }
}

/// The count, the mean and the sum of squared distances from it, which Chan's formula combines stably.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Moments {
    fn merge(&mut self, other: Self) {
        let distance = other.mean - self.mean;
        self.count += other.count;
        if other.count > 0.0 {
            self.mean += distance * other.count / self.count;
            self.squares += other.squares + distance * (other.mean - self.mean) * other.count;
        }
    }

    fn deviation(self, sample: bool) -> Option<f64> {
        let freedom = self.count - f64::from(sample);
        (freedom > 0.0).then(|| (self.squares / freedom).sqrt())
    }
}

/// Values in the order of their keys.
#[derive(Debug, Default)]
pub(crate) struct Ranking {
    values: BTreeMap<(Vec<u8>, u64), ValueBuf>,
    arrivals: u64,
    key_bytes: usize,
    value_bytes: usize,
}

impl Ranking {
    fn insert(&mut self, key: (Vec<u8>, u64), value: Value) {
        self.values.entry(key).or_insert_with_key(|(rank, _)| {
            self.key_bytes += rank.len();
            self.value_bytes += value.bytes().len();
            value.into()
        });
    }
}

/// A document in which a repeated name keeps its first place and takes its last value.
#[derive(Debug, Default)]
pub(crate) struct FieldMap {
    values: IndexMap<Vec<u8>, ValueBuf, RandomState>,
    bytes: usize,
}

impl FieldMap {
    pub fn insert(&mut self, name: &[u8], value: Value) {
        self.bytes += name.len() + value.bytes().len();
        if let Some(old) = self.values.insert(name.to_vec(), value.into()) {
            self.bytes -= name.len() + old.as_value().bytes().len();
        }
    }

    pub fn to_document(&self) -> Result<ValueBuf> {
        let mut document = Builder::new();
        self.values.iter().for_each(|(name, value)| _ = document.append(name, value.as_value()));
        finish(document, Kind::Document)
    }
}
