//! The small stages, each a function from one source to another.

use std::sync::Arc;

use bson::{RawDocument, RawDocumentBuf};
use ebbdb_query::{Builder, Filter, Kind, Projection, Value, check_size};

use super::{Context, Pipeline, Source};
use crate::Result;
use crate::operation::as_document;
use crate::plan::{self, Query, Rows, Timer};
use crate::spill::{Sorted, Sorter};

pub(super) fn rows(mut rows: Rows) -> Source {
    let mut deadline = None;
    Box::new(move |into, timer| {
        if deadline != timer.deadline() {
            deadline = timer.deadline();
            rows.set_deadline(deadline);
        }
        Ok(rows.advance()?.then(|| rows.document().as_bytes().clone_into(into)).is_some())
    })
}

pub(super) fn listed(documents: Vec<RawDocumentBuf>) -> Source {
    let mut documents = documents.into_iter();
    Box::new(move |into, _| Ok(documents.next().map(|document| *into = document.into_bytes()).is_some()))
}

/// A source that is made when its first document is asked for, since that takes all of its input.
pub(super) fn deferred(make: impl FnOnce(&mut Timer) -> Result<Source> + Send + 'static) -> Source {
    let (mut make, mut source) = (Some(make), listed(Vec::new()));
    Box::new(move |into, timer| {
        if let Some(make) = make.take() {
            source = make(timer)?;
        }
        source(into, timer)
    })
}

/// Gives each document of `source` to `take`.
pub(super) fn drain(
    mut source: Source,
    timer: &mut Timer,
    mut take: impl FnMut(&RawDocument) -> Result<()>,
) -> Result<()> {
    let mut document = Vec::new();
    while source(&mut document, timer)? {
        take(as_document(&document))?;
    }
    Ok(())
}

/// Writes the documents of `source` into the open array.
pub(super) fn gather(source: Source, timer: &mut Timer, array: &mut Builder) -> Result<()> {
    drain(source, timer, |document| Ok(check_size(array.push(Value::document(document)).size())?))
}

pub(super) fn matching(mut source: Source, filter: Filter) -> Source {
    Box::new(move |into, timer| {
        while source(into, timer)? {
            if filter.matches(as_document(into))? {
                return Ok(true);
            }
        }
        Ok(false)
    })
}

pub(super) fn skipping(mut source: Source, mut count: u64) -> Source {
    Box::new(move |into, timer| {
        while source(into, timer)? {
            let Some(fewer) = count.checked_sub(1) else { return Ok(true) };
            count = fewer;
        }
        Ok(false)
    })
}

pub(super) fn limited(mut source: Source, count: u64) -> Source {
    let mut allowed = 0..count;
    Box::new(move |into, timer| Ok(allowed.next().is_some() && source(into, timer)?))
}

pub(super) fn reshaped(mut source: Source, projection: Arc<Projection>) -> Source {
    let mut input = Vec::new();
    Box::new(move |into, timer| {
        Ok(source(&mut input, timer)?.then(|| projection.apply(as_document(&input), into)).transpose()?.is_some())
    })
}

pub(super) fn followed_by(first: Source, mut second: Source) -> Source {
    let mut first = Some(first);
    Box::new(move |into, timer| {
        if let Some(source) = &mut first
            && source(into, timer)?
        {
            return Ok(true);
        }
        first = None;
        second(into, timer)
    })
}

/// The first `wanted` documents in the order of the keys that `push_key` gives them.
pub(super) fn sorted(
    source: Source,
    memory_budget: usize,
    wanted: Option<u64>,
    push_key: impl Fn(&RawDocument, &mut Vec<u8>) -> ebbdb_query::Result<()> + Send + 'static,
) -> Source {
    deferred(move |timer| {
        let (mut sorter, mut key) = (Sorter::new(memory_budget, wanted.and_then(|n| n.try_into().ok())), Vec::new());
        drain(source, timer, |document| {
            key.clear();
            push_key(document, &mut key)?;
            sorter.push(&key, document.as_bytes())
        })?;
        Ok(values(sorter.finish()?))
    })
}

pub(super) fn sampled(source: Source, size: u64, memory_budget: usize) -> Source {
    sorted(source, memory_budget, Some(size), |_, key| {
        key.extend(fastrand::u64(..).to_le_bytes());
        Ok(())
    })
}

/// A sample of the whole collection, which is what `all` asks for.
pub(super) fn drawn(size: u64, all: Query, Context { snapshot, namespace, memory_budget, .. }: Context) -> Source {
    deferred(move |timer| {
        Ok(match plan::sample(&snapshot, &namespace, size, memory_budget, timer)? {
            Some(documents) => listed(documents),
            None => sampled(rows(plan::find(&snapshot, &namespace, all)?), size, memory_budget),
        })
    })
}

fn values(mut sorted: Sorted) -> Source {
    Box::new(move |into, timer| {
        timer.step()?;
        Ok(sorted.advance()?.then(|| sorted.value().clone_into(into)).is_some())
    })
}

/// One document, with the results of each pipeline over all of `source`.
pub(super) fn faceted(source: Source, facets: Vec<(String, Pipeline)>, context: Context) -> Source {
    deferred(move |timer| {
        let context = context.shared_by(facets.len() + 1);
        // With no key, a sorter is a queue that spills.
        let mut copies = Vec::from_fn(facets.len(), |_| Sorter::new(context.memory_budget, None));
        drain(source, timer, |document| copies.iter_mut().try_for_each(|copy| copy.push(&[], document.as_bytes())))?;
        let mut result = Builder::new();
        for ((name, pipeline), copy) in facets.iter().zip(copies) {
            gather(pipeline.pipe(values(copy.finish()?), &context)?, timer, result.open(name, Kind::Array))?;
            result.close();
        }
        Ok(listed(vec![as_document(&ebbdb_query::finish_bytes(result)?).to_owned()]))
    })
}
