//! A stand-in for the index that a `$lookup` lacks.

use std::hash::{BuildHasher, RandomState};
use std::range::Range;

use ebbdb_query::{Filter, Path, Value, array_index, fail, key};

use super::{Context, Source};
use crate::Result;
use crate::held::Held;
use crate::plan::{self, Query, Timer};

/// Calls `visit` with each value at `path`, and with `None` for each way through an array that leads to none.
pub(super) fn reach<'a>(value: Value<'a>, path: &str, visit: &mut impl FnMut(Option<Value<'a>>)) {
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    if value.is_array() {
        value.elements().filter(|element| element.is_document()).for_each(|element| reach(element, path, visit));
        visit(None);
    }
    let inner = if value.is_array() {
        array_index(name).and_then(|index| value.elements().nth(index))
    } else {
        value.get(name)
    };
    match (inner, rest) {
        (Some(inner), Some(rest)) => reach(inner, rest, visit),
        _ => visit(inner),
    }
}

/// The primary key of each document, under a hash of each value that it has at one path. It finds a superset of the
/// documents that equal a value there, so the caller still applies the filter.
pub(super) struct JoinTable {
    hasher: RandomState,
    /// In the order of their hashes.
    entries: Vec<(u32, Range<u32>)>,
    primary_keys: Vec<u8>,
    _held: Held,
}

impl JoinTable {
    pub fn build(context: &Context, path: &Path, timer: &Timer) -> Result<Self> {
        let mut table =
            Self { hasher: RandomState::new(), entries: Vec::new(), primary_keys: Vec::new(), _held: Held::new(0) };
        let query = Query { deadline: timer.deadline(), ..Query::new(Filter::default()) };
        let (mut rows, mut hashes) = (plan::find(&context.snapshot, &context.namespace, query)?, Vec::new());
        while rows.advance()? {
            reach(rows.document().into(), path.as_str(), &mut |value| {
                let value = value.unwrap_or(Value::NULL);
                let elements = value.elements().filter(|_| value.is_array());
                hashes.extend([value].into_iter().chain(elements).map(|value| table.hash(value)));
            });
            hashes.dedup();
            let start = table.primary_keys.len() as u32;
            table.primary_keys.extend_from_slice(rows.primary_key());
            let place = Range { start, end: table.primary_keys.len() as u32 };
            table.entries.extend(hashes.drain(..).map(|hash| (hash, place)));
            let bytes = size_of_val(&table.entries[..]) + table.primary_keys.len();
            if bytes > context.memory_budget.min(i32::MAX as usize) {
                let namespace = &context.namespace;
                fail!(
                    ExceededMemoryLimit,
                    "this $lookup is over the memory budget: create an index on {path} in {namespace}"
                );
            }
        }
        table.entries.sort_unstable_by_key(|(hash, _)| *hash);
        Ok(Self { _held: Held::new(size_of_val(&table.entries[..]) + table.primary_keys.len()), ..table })
    }

    fn hash(&self, value: Value) -> u32 {
        self.hasher.hash_one(key::of(if value.is_nullish() { Value::NULL } else { value })) as u32
    }

    /// The documents that may equal one of `values`, each once, in natural order.
    pub fn candidates(&self, values: &[Value], context: &Context) -> Source {
        let mut hashes: Vec<_> = values.iter().map(|&value| self.hash(value)).collect();
        hashes.sort_unstable();
        hashes.dedup();
        let mut places = Vec::new();
        for hash in hashes {
            let from = &self.entries[self.entries.partition_point(|(other, _)| *other < hash)..];
            places.extend(from.iter().take_while(|(other, _)| *other == hash).map(|(_, place)| *place));
        }
        places.sort_unstable_by_key(|place| place.start);
        places.dedup();
        let keys = places.iter().map(|place| self.primary_keys[place.start as usize..place.end as usize].to_vec());
        let (mut keys, Context { snapshot, namespace, .. }) = (keys.collect::<Vec<_>>().into_iter(), context.clone());
        Box::new(move |into, timer| {
            timer.step()?;
            match keys.next().zip(snapshot.collection(&namespace)) {
                Some((key, collection)) => Ok(snapshot.fetch(collection, &key, into)?),
                None => Ok(false),
            }
        })
    }
}
