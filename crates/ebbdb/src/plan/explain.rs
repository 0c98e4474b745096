//! Describes a plan in MongoDB's shape, and says why partial and sparse indexes were passed over.

use std::time::Instant;

use bson::{Bson, Document, RawDocument, doc};
use ebbdb_query::{Bounds, Condition, all_imply, fail};
use ebbdb_store::{Collection, Snapshot};

use super::choose::{IndexKeys, Leg, Plan};
use super::walk::Work;
use super::{Query, Rows};
use crate::Result;

/// How much `explain` tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verbosity {
    /// The plan, without running it.
    QueryPlanner,
    /// Also what running it took.
    ExecutionStats,
    /// The same: plans are chosen by estimate, so no other is ever run.
    AllPlansExecution,
}

impl Verbosity {
    pub fn parse(name: &str) -> Result<Self> {
        Ok(match name {
            "queryPlanner" => Self::QueryPlanner,
            "executionStats" => Self::ExecutionStats,
            "allPlansExecution" => Self::AllPlansExecution,
            _ => fail!(BadValue, "verbosity must be queryPlanner, executionStats or allPlansExecution, not {name:?}"),
        })
    }
}

pub(crate) fn explain(snapshot: &Snapshot, namespace: &str, query: Query, verbosity: Verbosity) -> Result<Document> {
    let started = Instant::now();
    let collection = snapshot.collection(namespace);
    let plan = match collection {
        Some(collection) => Plan::choose(snapshot, collection, &query)?,
        None => Plan { legs: Vec::new(), ordered: true, sorted: false },
    };
    let mut explanation = doc! {
        "explainVersion": "1",
        "queryPlanner": {
            "namespace": namespace,
            "parsedQuery": parsed(&query.filter.condition().describe())?,
            "winningPlan": stages(&plan, &query, None)?,
            "rejectedPlans": [],
            "unusedIndexes": collection.map_or(Ok(Vec::new()), |collection| unused_indexes(collection, &query, &plan))?,
        },
    };
    if verbosity == Verbosity::QueryPlanner {
        return Ok(explanation);
    }
    let mut run = Run { returned: 0, legs: vec![Work::default(); plan.legs.len()] };
    if let Some(collection) = collection {
        let mut rows = Rows::new(query.clone(), plan.clone().start(snapshot, collection, &query)?);
        while rows.advance()? {
            run.returned += 1;
        }
        for (leg, work) in rows.walks().into_iter().flat_map(|walks| walks.work()) {
            run.legs[leg] += work;
        }
    }
    let through_indexes = plan.legs.iter().zip(&run.legs).filter(|(leg, _)| leg.keys.is_some());
    let mut statistics = doc! {
        "executionSuccess": true,
        "nReturned": number(run.returned),
        "executionTimeMillis": number(started.elapsed().as_millis() as u64),
        "totalKeysExamined": number(through_indexes.map(|(_, work)| work.entries).sum()),
        "totalDocsExamined": number(run.legs.iter().map(|work| work.documents).sum()),
        "executionStages": stages(&plan, &query, Some(&run))?,
    };
    if verbosity == Verbosity::AllPlansExecution {
        statistics.insert("allPlansExecution", Bson::Array(Vec::new()));
    }
    explanation.insert("executionStats", statistics);
    Ok(explanation)
}

/// What running a plan took.
struct Run {
    returned: u64,
    legs: Vec<Work>,
}

fn parsed(document: &RawDocument) -> Result<Document> {
    Ok(Document::try_from(document)?)
}

/// As in MongoDB's replies, a count is 32 bits wide while it fits.
fn number(count: u64) -> Bson {
    i32::try_from(count).map_or(Bson::Int64(count.try_into().unwrap_or(i64::MAX)), Bson::Int32)
}

fn direction(reverse: bool) -> &'static str {
    if reverse { "backward" } else { "forward" }
}

fn stages(plan: &Plan, query: &Query, run: Option<&Run>) -> Result<Document> {
    let leg = |(number, leg)| leg_stages(leg, run.map(|run| run.legs[number]));
    let mut legs = plan.legs.iter().enumerate().map(leg).collect::<Result<Vec<_>>>()?;
    let order =
        query.sort.fields().iter().map(|field| (field.path.to_string(), if field.descending { -1 } else { 1 }.into()));
    let order: Document = order.collect();
    let has_several_scans =
        legs.len() > 1 || plan.legs.iter().flat_map(|leg| &leg.keys).any(|keys| keys.sets.len() > 1);
    let mut top = match legs.len() {
        0 => doc! { "stage": "EOF" },
        _ if has_several_scans && plan.sorted && plan.ordered => {
            doc! { "stage": "SORT_MERGE", "sortPattern": &order, "inputStages": legs }
        }
        1 => legs.remove(0),
        _ => doc! { "stage": "OR", "inputStages": legs },
    };
    if !plan.ordered {
        top = doc! { "stage": "SORT", "sortPattern": order, "inputStage": top };
    }
    if query.skip > 0 {
        top = doc! { "stage": "SKIP", "skipAmount": number(query.skip), "inputStage": top };
    }
    if let Some(limit) = query.limit {
        top = doc! { "stage": "LIMIT", "limitAmount": number(limit), "inputStage": top };
    }
    top.extend(run.map(|run| ("nReturned".into(), number(run.returned))));
    Ok(top)
}

fn leg_stages(leg: &Leg, work: Option<Work>) -> Result<Document> {
    let mut stage = doc! { "stage": if leg.keys.is_some() { "FETCH" } else { "COLLSCAN" } };
    if !leg.residual.is_empty() {
        stage.insert("filter", parsed(&Condition::all(leg.residual.iter().copied().cloned()).describe())?);
    }
    if let Some(work) = work {
        stage.extend(doc! { "nReturned": number(work.matches), "docsExamined": number(work.documents) });
    }
    match &leg.keys {
        Some(keys) => stage.insert("inputStage", index_stage(keys, leg.reverse, work)?),
        None => stage.insert("direction", direction(leg.reverse)),
    };
    Ok(stage)
}

fn index_stage(IndexKeys { index, bounds, .. }: &IndexKeys, reverse: bool, work: Option<Work>) -> Result<Document> {
    let spec = index.spec();
    let paths = spec.fields().iter().map(|field| field.path.to_string());
    let mut stage = doc! {
        "stage": "IXSCAN",
        "keyPattern": parsed(spec.key_pattern())?,
        "indexName": spec.name(),
        "isMultiKey": index.array_fields() != 0,
        "isUnique": spec.unique(),
        "isSparse": spec.sparse(),
        "isPartial": spec.partial(),
        "direction": direction(reverse != spec.is_flipped()),
        "indexBounds": paths.zip(bounds.describe().into_iter().map(Bson::from)).collect::<Document>(),
    };
    if !bounds.key_filter().conjuncts().is_empty() {
        stage.insert("filter", parsed(&bounds.key_filter().describe())?);
    }
    stage.extend(work.map(|work| ("keysExamined".into(), number(work.entries))));
    Ok(stage)
}

/// Each index whose key suits the query or a branch of its `$or`, with the part of its filter that is not guaranteed.
fn unused_indexes(collection: &Collection, query: &Query, plan: &Plan) -> Result<Vec<Document>> {
    let conjuncts = Vec::from_iter(query.filter.conjuncts());
    let branches =
        conjuncts.iter().flat_map(|conjunct| if let Condition::Or(branches) = conjunct { &branches[..] } else { &[] });
    let mut cases = vec![conjuncts.clone()];
    cases.extend(branches.map(|branch| branch.conjuncts().iter().chain(conjuncts.iter().copied()).collect()));

    let mut unused = Vec::new();
    for index in collection.indexes().filter(|index| !index.spec().hidden()) {
        let spec = index.spec();
        let is_used = plan.legs.iter().flat_map(|leg| &leg.keys).any(|keys| keys.index.spec().name() == spec.name());
        let suits = |case: &[&Condition]| {
            let bounds = Bounds::new(spec, index.array_fields(), case);
            bounds.limits_first_field() || !query.sort.fields().is_empty() && bounds.order(&query.sort).is_some()
        };
        if !is_used && let Some(case) = cases.iter().find(|case| !all_imply(case, spec.membership()) && suits(case)) {
            let missing = spec.membership().conjuncts().iter().filter(|required| !all_imply(case, required));
            let condition = parsed(&Condition::all(missing.cloned()).describe())?;
            unused.push(doc! { "name": spec.name(), "condition": condition });
        }
    }
    Ok(unused)
}
