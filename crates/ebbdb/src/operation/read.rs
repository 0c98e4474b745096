//! Reads. Each takes one snapshot.

use std::collections::HashMap;

use bson::{Document, RawDocument};
use ebbdb_query::{FieldSet, Path, Projection, Scope, TimeLimit, Value, ValueBuf, array_index, fail, key};
use ebbdb_store::Snapshot;

use super::stream::{Source, Stream};
use super::{Query, Target, as_document};
use crate::Result;
use crate::aggregate::{Pipeline, Settings};
use crate::plan::{self, Need, Verbosity};

const SMALL_DOCUMENT_BYTES: usize = 512;

impl Target<'_, '_> {
    pub fn find(mut self, query: &Query) -> Result<Stream> {
        if query.limit == Some(1) || query.only_id().is_some() {
            return Ok(Stream::new(Source::One(self.find_one(query)?), None));
        }
        let _limit = TimeLimit::until(query.deadline);
        let mut snapshot = self.snapshot()?;
        let scope = query.scope(snapshot.now())?;
        let mut parsed = query.parse(&scope, self.store)?;
        let projection = self.project(query, &scope, &mut parsed, &mut snapshot)?;
        let rows = plan::find(&snapshot, self.namespace.as_str(), parsed)?;
        let source = match projection {
            Some(projection) => Source::Projected(Box::new((rows, projection))),
            None => Source::Rows(Box::new(rows)),
        };
        Ok(Stream::new(source, query.deadline))
    }

    pub fn find_one(mut self, query: &Query) -> Result<Option<Vec<u8>>> {
        let (mut snapshot, namespace) = (self.snapshot()?, self.namespace.as_str());
        // The store also uses it for keys, so it would otherwise grow twice.
        let mut document = Vec::with_capacity(SMALL_DOCUMENT_BYTES);
        if let (Some(id), None) = (query.only_id(), &query.projection) {
            return Ok(get_by_id(&snapshot, namespace, &key::of(id), &mut document)?.then_some(document));
        }
        let _limit = TimeLimit::until(query.deadline);
        let scope = query.scope(snapshot.now())?;
        let mut parsed = query.parse(&scope, self.store)?;
        parsed.limit = Some(1);
        let projection = self.project(query, &scope, &mut parsed, &mut snapshot)?;
        if !plan::find_one(&snapshot, namespace, parsed, &mut document)? {
            return Ok(None);
        }
        let Some(projection) = projection else { return Ok(Some(document)) };
        let mut projected = Vec::with_capacity(document.len());
        projection.apply(as_document(&document), &mut projected)?;
        Ok(Some(projected))
    }

    pub fn count(mut self, query: &Query) -> Result<u64> {
        let _limit = TimeLimit::until(query.deadline);
        let mut snapshot = self.snapshot()?;
        let parsed = query.parse(&query.scope(snapshot.now())?, self.store)?;
        plan::narrow(&mut snapshot, self.namespace.as_str(), &parsed, FieldSet::default);
        plan::count(&snapshot, self.namespace.as_str(), parsed)
    }

    /// The distinct values at `path`, in order. Past `max_bytes` of them, it gives up.
    pub fn distinct(mut self, path: &str, query: &Query, max_bytes: usize) -> Result<Vec<ValueBuf>> {
        let path = Path::new(path)?;
        let parts: Vec<_> = path.parts().collect();
        let _limit = TimeLimit::until(query.deadline);
        let mut snapshot = self.snapshot()?;
        let parsed = query.parse(&query.scope(snapshot.now())?, self.store)?;
        plan::narrow(&mut snapshot, self.namespace.as_str(), &parsed, || FieldSet::of_paths([path.as_str()]));
        let parsed = plan::Query { need: Need::Values(path.clone()), ..parsed };
        let gather = |found: &mut Distinct, document: &RawDocument| {
            found.gather(Value::document(document), &parts);
            found.check_size(max_bytes)
        };
        let mut partial =
            plan::fold(&snapshot, self.namespace.as_str(), parsed, Distinct::default, gather)?.into_iter();
        let mut found = partial.next().unwrap_or_default();
        for more in partial {
            more.values.values().for_each(|value| found.add(value.as_value()));
            found.check_size(max_bytes)?;
        }
        let mut values = Vec::from_iter(found.values);
        values.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(values.into_iter().map(|(_, value)| value).collect())
    }

    /// Of `query`, only the variables, the hint and the deadline count.
    pub fn aggregate(mut self, stages: Value, query: &Query) -> Result<Stream> {
        let _limit = TimeLimit::until(query.deadline);
        let (pipeline, snapshot, settings) = self.parse_pipeline(stages, query)?;
        let output = pipeline.run(snapshot, self.namespace.as_str(), settings)?;
        Ok(Stream::new(Source::Pipeline(Box::new(output)), query.deadline))
    }

    pub fn explain(mut self, query: &Query, verbosity: Verbosity) -> Result<Document> {
        let _limit = TimeLimit::until(query.deadline);
        let mut snapshot = self.snapshot()?;
        let scope = query.scope(snapshot.now())?;
        let mut parsed = query.parse(&scope, self.store)?;
        self.project(query, &scope, &mut parsed, &mut snapshot)?;
        plan::explain(&snapshot, self.namespace.as_str(), parsed, verbosity)
    }

    pub fn explain_aggregate(mut self, stages: Value, query: &Query, verbosity: Verbosity) -> Result<Document> {
        let _limit = TimeLimit::until(query.deadline);
        let (pipeline, snapshot, settings) = self.parse_pipeline(stages, query)?;
        pipeline.explain(snapshot, self.namespace.as_str(), settings, verbosity)
    }

    /// Parses the projection, and tells the planner and the snapshot which fields it needs.
    #[inline]
    fn project(
        &self,
        query: &Query,
        scope: &Scope,
        parsed: &mut plan::Query,
        snapshot: &mut Snapshot,
    ) -> Result<Option<Projection>> {
        let projection = query.parse_projection(&parsed.filter, scope)?;
        if let Some(fields) = projection.as_ref().map(Projection::fields) {
            plan::narrow(snapshot, self.namespace.as_str(), parsed, || fields.clone());
            parsed.need = Need::Fields(fields);
        }
        Ok(projection)
    }

    fn parse_pipeline(&mut self, stages: Value, query: &Query) -> Result<(Pipeline, Snapshot, Settings)> {
        let snapshot = self.snapshot()?;
        let pipeline = Pipeline::parse(stages, &query.scope(snapshot.now())?)?;
        Ok((
            pipeline,
            snapshot,
            Settings { hint: query.parse_hint()?, deadline: query.deadline, store: self.store.clone() },
        ))
    }
}

/// Reads the document whose `_id` has this key.
#[inline]
fn get_by_id(snapshot: &Snapshot, namespace: &str, key: &[u8], into: &mut Vec<u8>) -> Result<bool> {
    let Some(collection) = snapshot.collection(namespace) else { return Ok(false) };
    let index = collection.indexes().next().expect("the first index is on _id");
    index.record_use();
    Ok(snapshot.get(collection, index, key, into)?)
}

/// The first of each set of equal values, by key.
#[derive(Default)]
struct Distinct {
    values: HashMap<Vec<u8>, ValueBuf>,
    bytes: usize,
    key: Vec<u8>,
}

impl Distinct {
    fn gather(&mut self, value: Value, path: &[&str]) {
        match path {
            [] if value.is_array() => value.elements().for_each(|element| self.add(element)),
            [] => self.add(value),
            [part, ..] if value.is_array() && array_index(part).is_none() => {
                value.elements().filter(|element| element.is_document()).for_each(|element| self.gather(element, path));
            }
            [part, rest @ ..] => {
                value.fields().get(part.as_bytes()).into_iter().for_each(|inner| self.gather(inner, rest))
            }
        }
    }

    fn add(&mut self, value: Value) {
        self.key.clear();
        key::push(&mut self.key, value);
        if !self.values.contains_key(&self.key) {
            // In an array, each also takes a type, a position of up to seven digits and a zero.
            self.bytes += value.bytes().len() + 9;
            self.values.insert(self.key.clone(), value.to_buf());
        }
    }

    fn check_size(&self, max_bytes: usize) -> Result<()> {
        if self.bytes > max_bytes {
            fail!(Location(17217), "the distinct values take more than {} MiB; use $group", max_bytes >> 20);
        }
        Ok(())
    }
}
