//! Aggregation pipelines.
//!
//! A running pipeline is a chain of [`Source`]s, each of which pulls documents from the one before. The leading
//! `$match`, `$sort`, `$skip` and `$limit` are not in the chain: they become one query for the planner.
//!
//! # Invariants
//!
//! - Every stage, in nested pipelines too, reads the same snapshot.
//! - The stages that hold many documents share the memory budget, and spill to disk past it.

mod group;
mod join_table;
mod lookup;
mod parse;
mod reports;
mod stages;
mod unwind;

use std::sync::Arc;
use std::time::Instant;

use bson::Document;
use ebbdb_query::{Condition, Filter, Grouping, MAX_DOCUMENT_BYTES, Projection, SortSpec, fail};
use ebbdb_store::{Snapshot, Store};

pub use parse::collections_read_by;

use crate::Result;
use crate::namespace::{self, Namespace};
use crate::plan::{self, Hint, Query, Timer, Verbosity};
use lookup::Lookup;
use reports::Report;
use unwind::Unwind;

/// Writes its next document over the buffer, and says whether there was one.
type Source = Box<dyn FnMut(&mut Vec<u8>, &mut Timer) -> Result<bool> + Send>;

/// A parsed pipeline. Stages that are shorthand, such as `$count`, are already spelled out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pipeline {
    stages: Vec<Stage>,
}

#[derive(Clone, Debug)]
enum Stage {
    Match(Filter),
    Sort(SortSpec),
    Skip(u64),
    Limit(u64),
    Sample(u64),
    Reshape(Arc<Projection>),
    Unwind(Unwind),
    Group(Arc<Grouping>),
    Lookup(Arc<Lookup>),
    Union(String, Pipeline),
    Facet(Vec<(String, Pipeline)>),
    Report(Report),
}

/// The options of one run.
pub(crate) struct Settings {
    pub hint: Option<Hint>,
    pub deadline: Option<Instant>,
    pub store: Store,
}

/// What the stages of one pipeline share.
#[derive(Clone)]
struct Context {
    store: Store,
    snapshot: Snapshot,
    namespace: Arc<str>,
    memory_budget: usize,
}

impl Context {
    /// The context of a pipeline over another collection of the same database.
    fn on(&self, collection: &str) -> Result<Self> {
        let namespace = Namespace::new(namespace::split(&self.namespace).0, collection)?;
        Ok(Self { namespace: namespace.as_str().into(), ..self.clone() })
    }

    fn shared_by(&self, holders: usize) -> Self {
        Self { memory_budget: self.memory_budget / holders.max(1), ..self.clone() }
    }
}

/// The results of a pipeline. It owns its snapshot.
pub(crate) struct Output {
    source: Source,
    timer: Timer,
}

impl Output {
    /// Writes the next document over `into`, and says whether there was one.
    pub fn next(&mut self, into: &mut Vec<u8>) -> Result<bool> {
        self.timer.step()?;
        let found = (self.source)(into, &mut self.timer)?;
        if found && into.len() > MAX_DOCUMENT_BYTES {
            fail!(BSONObjectTooLarge, "a result has {} bytes, and the limit is {MAX_DOCUMENT_BYTES}", into.len());
        }
        Ok(found)
    }

    pub fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.timer = Timer::new(deadline);
    }
}

impl Pipeline {
    pub fn run(&self, snapshot: Snapshot, namespace: &str, settings: Settings) -> Result<Output> {
        let memory_budget = settings.store.options().memory_budget;
        let context = Context { store: settings.store, snapshot, namespace: namespace.into(), memory_budget };
        Ok(Output { source: self.read(&context, settings.hint)?, timer: Timer::new(settings.deadline) })
    }

    /// The planner's account of the leading query, and as `laterStages` the names of what follows it.
    pub fn explain(
        &self,
        snapshot: Snapshot,
        namespace: &str,
        settings: Settings,
        verbosity: Verbosity,
    ) -> Result<Document> {
        let (query, later) = self.leading_query();
        let memory_budget = settings.store.options().memory_budget;
        let query = Query { hint: settings.hint, deadline: settings.deadline, memory_budget, ..query };
        let mut explanation = plan::explain(&snapshot, namespace, query, verbosity)?;
        explanation.insert("laterStages", later.iter().map(Stage::name).collect::<Vec<_>>());
        Ok(explanation)
    }

    /// Adds a stage, as early as it can stand without changing the result.
    fn push(&mut self, stage: Stage) {
        let passes = |earlier: &&Stage| {
            matches!(
                (&stage, earlier),
                (Stage::Match(_), Stage::Sort(_)) | (Stage::Skip(_) | Stage::Limit(_), Stage::Reshape(_))
            )
        };
        let position = self.stages.len() - self.stages.iter().rev().take_while(passes).count();
        self.stages.insert(position, stage);
    }

    /// What the planner can do, and the stages that are left.
    fn leading_query(&self) -> (Query, &[Stage]) {
        let (mut condition, mut stages) = (Condition::TRUE, &self.stages[..]);
        while let [Stage::Match(filter), rest @ ..] = stages {
            condition.require(filter.condition().clone());
            stages = rest;
        }
        let mut query = Query::new(condition.into());
        if let [Stage::Sort(sort), rest @ ..] = stages {
            (query.sort, stages) = (sort.clone(), rest);
        }
        (query.skip, query.limit, stages) = leading_window(stages);
        (query, stages)
    }

    fn memory_holders(&self) -> usize {
        let streams = |stage: &&Stage| {
            matches!(stage, Stage::Match(_) | Stage::Skip(_) | Stage::Limit(_) | Stage::Reshape(_) | Stage::Unwind(_))
        };
        self.stages.len() - self.stages.iter().filter(streams).count()
    }

    /// Runs over the context's collection.
    fn read(&self, context: &Context, hint: Option<Hint>) -> Result<Source> {
        let context = context.shared_by(self.memory_holders());
        let (query, stages) = self.leading_query();
        let query = Query { hint, memory_budget: context.memory_budget, ..query };
        let (source, stages) = match stages {
            [Stage::Report(report), rest @ ..] => (stages::listed(report.documents(&context)?), rest),
            [Stage::Group(grouping), rest @ ..] => (group::of_query(grouping.clone(), query, context.clone()), rest),
            [Stage::Sample(size), rest @ ..] if stages.len() == self.stages.len() && query.hint.is_none() => {
                (stages::drawn(*size, query, context.clone()), rest)
            }
            _ => (stages::rows(plan::find(&context.snapshot, &context.namespace, query)?), stages),
        };
        chain(source, stages, &context)
    }

    /// Runs over the documents of `source`.
    fn pipe(&self, source: Source, context: &Context) -> Result<Source> {
        chain(source, &self.stages, &context.shared_by(self.memory_holders()))
    }
}

/// The leading `$skip` and `$limit` stages as one skip and one limit, and the stages that are left.
fn leading_window(mut stages: &[Stage]) -> (u64, Option<u64>, &[Stage]) {
    let (mut skip, mut limit) = (0u64, None::<u64>);
    loop {
        match stages.first() {
            Some(&Stage::Skip(more)) => {
                (skip, limit) = (skip.saturating_add(more), limit.map(|n| n.saturating_sub(more)))
            }
            Some(&Stage::Limit(most)) => limit = Some(limit.unwrap_or(most).min(most)),
            _ => return (skip, limit, stages),
        }
        stages = &stages[1..];
    }
}

fn chain(mut source: Source, stages: &[Stage], context: &Context) -> Result<Source> {
    for (position, stage) in stages.iter().enumerate() {
        source = match stage.clone() {
            Stage::Match(filter) => stages::matching(source, filter),
            Stage::Sort(sort) => {
                let (skip, limit, _) = leading_window(&stages[position + 1..]);
                let wanted = limit.map(|limit| limit.saturating_add(skip));
                stages::sorted(source, context.memory_budget, wanted, move |document, key| sort.push_key(document, key))
            }
            Stage::Skip(count) => stages::skipping(source, count),
            Stage::Limit(count) => stages::limited(source, count),
            Stage::Sample(size) => stages::sampled(source, size, context.memory_budget),
            Stage::Reshape(projection) => stages::reshaped(source, projection),
            Stage::Unwind(unwind) => unwind.over(source),
            Stage::Group(grouping) => group::of_source(grouping, source, context.memory_budget),
            Stage::Lookup(lookup) => lookup.over(source, context)?,
            Stage::Union(collection, pipeline) => {
                stages::followed_by(source, pipeline.read(&context.on(&collection)?, None)?)
            }
            Stage::Facet(facets) => stages::faceted(source, facets, context.clone()),
            Stage::Report(_) => unreachable!("a report is only parsed as a first stage, and never piped into"),
        };
    }
    Ok(source)
}

impl Stage {
    fn name(&self) -> &'static str {
        match self {
            Self::Match(_) => "$match",
            Self::Sort(_) => "$sort",
            Self::Skip(_) => "$skip",
            Self::Limit(_) => "$limit",
            Self::Sample(_) => "$sample",
            Self::Reshape(_) => "$project",
            Self::Unwind(_) => "$unwind",
            Self::Group(_) => "$group",
            Self::Lookup(_) => "$lookup",
            Self::Union(..) => "$unionWith",
            Self::Facet(_) => "$facet",
            Self::Report(Report::Collection { .. }) => "$collStats",
            Self::Report(Report::Indexes) => "$indexStats",
        }
    }
}
