//! The figures that the tables show, and how each comes from the phases of a run.

use std::collections::BTreeMap;

use crate::meter::Totals;

/// What one engine measured, by round and by phase.
pub type Rounds<'a> = BTreeMap<usize, Phases<'a>>;
type Phases<'a> = BTreeMap<&'a str, Totals>;

#[derive(Clone, Copy)]
enum Formula {
    PerSecond(&'static str),
    MillisEach(&'static str),
    WrittenEach(&'static str),
    Mebibytes(&'static str),
    StoredPerDocument,
    Amplification,
    LedgerAmplification,
    WrittenPerEntry,
}

pub struct Measure {
    pub label: &'static str,
    formula: Formula,
}

const fn measure(label: &'static str, formula: Formula) -> Measure {
    Measure { label, formula }
}

pub const MEASURES: &[Measure] = {
    use Formula::*;
    &[
        measure("Load, three indexes (docs/s)", PerSecond("load+settle")),
        measure("Load, no index (docs/s)", PerSecond("load_bare+settle")),
        measure("Write amplification of the load", Amplification),
        measure("The same, by ebbdb's ledger", LedgerAmplification),
        measure("Written per index entry (B)", WrittenPerEntry),
        measure("On disk per document (B)", StoredPerDocument),
        measure("Single commits, 1 thread (/s)", PerSecond("commit_1")),
        // Settling after so few commits would measure only whether a compaction happened to fall due.
        measure("Written per commit, 1 thread (B)", WrittenEach("commit_1")),
        measure("Single commits, 8 threads (/s)", PerSecond("commit_8")),
        measure("Written per commit, 8 threads (B)", WrittenEach("commit_8")),
        measure("Read by id (/s)", PerSecond("by_id")),
        measure("Read by unique key (/s)", PerSecond("by_ref")),
        measure("Oldest 100 pending (/s)", PerSecond("pending_100")),
        measure("Range of 100 (/s)", PerSecond("range_100")),
        measure("Update, leaving an index (/s)", PerSecond("ship_pending")),
        measure("Written per such update (B)", WrittenEach("ship_pending+settle")),
        measure("Update, no index changed (/s)", PerSecond("flip_other")),
        measure("Written per plain update (B)", WrittenEach("flip_other+settle")),
        measure("Through a queue (docs/s)", PerSecond("queue_pass")),
        measure("Oldest 100 of a new queue (/s)", PerSecond("queue_start")),
        measure("Oldest 100 of a used queue (/s)", PerSecond("queue_end")),
        measure("Sweep (docs/s)", PerSecond("expire+settle")),
        measure("Written per expiry (B)", WrittenEach("expire+settle")),
        measure("Sweep in large batches (docs/s)", PerSecond("expire_big+settle")),
        measure("Sweep, scattered (docs/s)", PerSecond("expire_scattered+settle")),
        measure("Sweep beside a client (docs/s)", PerSecond("expire_loaded")),
        measure("Its reads before the sweep, p99 (ms)", MillisEach("before_sweep:read_p99")),
        measure("Its reads during the sweep, p99 (ms)", MillisEach("during_sweep:read_p99")),
        measure("Its inserts before the sweep, p99 (ms)", MillisEach("before_sweep:insert_p99")),
        measure("Its inserts during the sweep, p99 (ms)", MillisEach("during_sweep:insert_p99")),
        measure("Count without an index (ms)", MillisEach("count_pending")),
        measure("Group by customer (ms)", MillisEach("group_by_customer")),
        measure("Build three indexes (ms)", MillisEach("create_indexes")),
        measure("Reopen after a kill (ms)", MillisEach("reopen")),
        measure("Files (MiB)", Mebibytes("scale:size")),
        measure("Most heap in a load with no index (MiB)", Mebibytes("scale_bare:heap")),
        measure("Most heap in an index build (MiB)", Mebibytes("scale_build:heap")),
        measure("Most heap in a load with three indexes (MiB)", Mebibytes("scale_indexed:heap")),
        measure("Most heap in random reads and updates (MiB)", Mebibytes("scale_random:heap")),
        measure("Longest commit of that load (ms)", MillisEach("scale_indexed:longest_commit")),
        measure("Reads and inserts during the build (pairs/s)", PerSecond("scale_build:traffic")),
        measure("Longest such read (ms)", MillisEach("scale_build:longest_read")),
        measure("Longest such insert (ms)", MillisEach("scale_build:longest_commit")),
        measure("Random reads, cold or not (/s)", PerSecond("scale_reads")),
        measure("Random updates, cold or not (/s)", PerSecond("scale_updates")),
    ]
};

impl Measure {
    pub fn more_is_better(&self) -> bool {
        matches!(self.formula, Formula::PerSecond(_))
    }

    /// The median figure, if the phases that it needs were run.
    pub fn of(&self, rounds: &Rounds) -> Option<f64> {
        let mut figures = Vec::from_iter(rounds.values().filter_map(|phases| self.of_round(phases)));
        figures.sort_by(f64::total_cmp);
        Some(figures.get(figures.len() / 2)?.midpoint(figures[(figures.len() - 1) / 2]))
    }

    fn of_round(&self, phases: &Phases) -> Option<f64> {
        let ops = |phase| Some(phases.get(phase)?.ops? as f64);
        let secs = |phase| phases.get(phase)?.secs;
        let written = |phase| Some(phases.get(phase)?.device_bytes? as f64);
        let size = |phase| Some(phases.get(phase)?.bytes? as f64);
        let figure = match self.formula {
            Formula::PerSecond(phase) => ops(phase)? / secs(phase)?,
            Formula::MillisEach(phase) => 1000.0 * secs(phase)? / ops(phase)?,
            Formula::WrittenEach(phase) => written(phase)? / ops(phase)?,
            Formula::Mebibytes(phase) => size(phase)? / f64::from(1 << 20),
            Formula::StoredPerDocument => size("load:size")? / ops("load")?,
            Formula::Amplification => written("load+settle")? / size("bson")?,
            Formula::LedgerAmplification => size("load:ledger")? / size("bson")?,
            Formula::WrittenPerEntry => {
                (written("load+settle")? - written("load_bare+settle")?) / ops("index_entries")?
            }
        };
        // Another program's writes can make a difference of two counts negative, and a ratio to it meaningless.
        (figure.is_finite() && figure > 0.0).then_some(figure)
    }
}
