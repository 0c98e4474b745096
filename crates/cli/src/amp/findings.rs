//! Runs the trials, and turns their ledgers into figures. These types are the JSON output.

use anyhow::Result;
use ebbdb::{BytesWritten, CollectionStats, Stats};
use serde::Serialize;

use super::Args;
use super::set::Set;
use super::trial::{Lab, Phase};
use super::workload::Workload;
use crate::{ejson, progress, report};

/// How many times the documents are halved, to see how amplification depends on their number.
const HALVINGS: u32 = 5;

/// The whole result.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    pub source: String,
    pub documents: u64,
    /// Their size as BSON.
    pub data_bytes: u64,
    pub batch: usize,
    pub rounds: usize,
    pub sets: Vec<SetCost>,
}

/// What the workload cost under one set.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SetCost {
    pub name: String,
    pub inserts: PhaseCost,
    pub updates: PhaseCost,
    pub expiry: PhaseCost,
    /// The bytes that the inserts wrote, over the size of the documents.
    pub amplification: f64,
    /// Documents and indexes, after the inserts.
    pub disk_bytes: u64,
    /// In all phases.
    pub written: BytesWritten,
    /// `_id_` comes first.
    pub indexes: Vec<IndexCost>,
    /// By rising size. The tables don't show it, so for them only the whole size is there.
    pub growth: Vec<Point>,
}

/// What one phase cost. A figure per document is absent if the phase touched none.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PhaseCost {
    pub documents: u64,
    pub bytes_written: u64,
    pub per_second: Option<f64>,
    /// The rate over that with no index.
    pub relative_rate: Option<f64>,
}

/// One index's part.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IndexCost {
    pub name: String,
    pub definition: serde_json::Value,
    /// After the inserts, as are the next three.
    pub entries: u64,
    pub disk_bytes: u64,
    pub bytes_per_entry: Option<f64>,
    pub bytes_per_document: Option<f64>,
    pub bytes_per_update: Option<f64>,
    pub bytes_per_expiry: Option<f64>,
    /// The set's rate of inserts, over its rate without this index.
    pub relative_insert_rate: Option<f64>,
    /// In all phases.
    pub written: BytesWritten,
}

/// The amplification of inserting this many documents into an empty database.
#[derive(Serialize)]
pub struct Point {
    pub documents: u64,
    pub amplification: f64,
}

/// The trials of one set.
struct Trials {
    phases: [Phase; 3],
    /// For each index of a set that has several, the time that the inserts take without it.
    seconds_without: Vec<f64>,
}

impl Trials {
    fn run(lab: &Lab, set: &Set, documents: usize) -> Result<Self> {
        let left_out = if set.indexes.len() > 1 { 0..set.indexes.len() } else { 0..0 };
        let phases = lab.run(set)?;
        let seconds_without = left_out.map(|position| Ok(lab.load(&set.without(position), documents)?.seconds));
        Ok(Self { phases, seconds_without: seconds_without.collect::<Result<_>>()? })
    }

    fn keep_best_times(&mut self, other: &Self) {
        let own = self.phases.iter_mut().map(|phase| &mut phase.seconds).chain(&mut self.seconds_without);
        let others = other.phases.iter().map(|phase| &phase.seconds).chain(&other.seconds_without);
        own.zip(others).for_each(|(own, other)| *own = own.min(*other));
    }
}

impl Findings {
    /// Runs every set, taking turns so that a slow spell of the machine falls on all alike.
    pub fn measure(lab: &Lab, workload: &Workload, args: &Args) -> Result<Self> {
        let (documents, bar) = (workload.documents.len(), progress::spinner(""));
        let mut best: Vec<Trials> = Vec::new();
        for round in 1..=args.rounds {
            for (position, set) in workload.sets.iter().enumerate() {
                bar.set_message(format!("Round {round} of {}: {}", args.rounds, report::printable(&set.name)));
                let trials = Trials::run(lab, set, documents)?;
                match best.get_mut(position) {
                    Some(best) => best.keep_best_times(&trials),
                    None => best.push(trials),
                }
            }
        }
        bar.set_message("Smaller sizes");
        let halvings = if args.report.json || args.html.is_some() { HALVINGS.min(documents.ilog2()) } else { 0 };
        let mut sets = Vec::new();
        for (set, trials) in workload.sets.iter().zip(&best) {
            let smaller = (1..=halvings).rev().map(|halving| Ok(Point::of(&lab.load(set, documents >> halving)?)));
            let growth = smaller.chain([Ok(Point::of(&trials.phases[0]))]).collect::<Result<_>>()?;
            sets.push(SetCost::new(set, trials, &best[0], growth)?);
        }
        Ok(Self {
            source: workload.name.clone(),
            documents: documents as u64,
            data_bytes: collection(&best[0].phases[0].stats).data_bytes,
            batch: args.batch,
            rounds: args.rounds,
            sets,
        })
    }

    /// Each index with its set. The one on `_id` is in every set, and is given for the first only.
    pub fn indexes(&self) -> impl Iterator<Item = (&SetCost, &IndexCost)> {
        let sets = self.sets.iter().enumerate();
        sets.flat_map(|(position, set)| set.indexes.iter().skip(position.min(1)).map(move |index| (set, index)))
    }
}

impl Point {
    fn of(inserts: &Phase) -> Self {
        let amplification = inserts.stats.written.total as f64 / collection(&inserts.stats).user_bytes as f64;
        Self { documents: inserts.documents, amplification }
    }
}

impl SetCost {
    fn new(set: &Set, trials: &Trials, baseline: &Trials, growth: Vec<Point>) -> Result<Self> {
        let phases = &trials.phases;
        let rate = |phase: &Phase| (phase.documents > 0).then(|| phase.documents as f64 / phase.seconds);
        let written = increases(phases, |stats| stats.written.total);
        let [inserts, updates, expiry] = std::array::from_fn(|at| PhaseCost {
            documents: phases[at].documents,
            bytes_written: written[at],
            per_second: rate(&phases[at]),
            relative_rate: rate(&phases[at]).zip(rate(&baseline.phases[at])).map(|(rate, base)| rate / base),
        });
        let (loaded, last) = (collection(&phases[0].stats), collection(&phases[2].stats));
        let id = ebbdb_query::IndexSpec::id();
        let mut indexes = Vec::new();
        for (position, (spec, index)) in [&id].into_iter().chain(&set.indexes).zip(&loaded.indexes).enumerate() {
            let written = increases(phases, |stats| collection(stats).indexes[position].written.total);
            let seconds_without = |at| *trials.seconds_without.get(at).unwrap_or(&baseline.phases[0].seconds);
            let mut definition = Vec::new();
            ejson::write_document(&mut definition, spec.document(), ejson::Mode::Relaxed)?;
            indexes.push(IndexCost {
                name: index.name.clone(),
                definition: serde_json::from_slice(&definition)?,
                entries: index.entries,
                disk_bytes: index.disk_bytes,
                bytes_per_entry: per(written[0], index.entries_added),
                bytes_per_document: per(written[0], inserts.documents),
                bytes_per_update: per(written[1], updates.documents),
                bytes_per_expiry: per(written[2], expiry.documents),
                relative_insert_rate: position.checked_sub(1).map(|at| seconds_without(at) / phases[0].seconds),
                written: last.indexes[position].written,
            });
        }
        Ok(Self {
            name: set.name.clone(),
            inserts,
            updates,
            expiry,
            amplification: Point::of(&phases[0]).amplification,
            disk_bytes: loaded.disk_bytes + loaded.indexes.iter().map(|index| index.disk_bytes).sum::<u64>(),
            written: phases[2].stats.written,
            indexes,
            growth,
        })
    }
}

/// A scratch database has one collection.
fn collection(stats: &Stats) -> &CollectionStats {
    &stats.collections[0]
}

/// How much a counter of the ledger rose in each phase.
fn increases(phases: &[Phase; 3], counter: impl Fn(&Stats) -> u64) -> [u64; 3] {
    let [first, second, third] = phases.each_ref().map(|phase| counter(&phase.stats));
    [first, second - first, third - second]
}

fn per(bytes: u64, count: u64) -> Option<f64> {
    (count > 0).then(|| bytes as f64 / count as f64)
}
