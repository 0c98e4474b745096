//! The workloads, and what they share.

mod expiry;
mod loads;
mod reads;
mod scale;
#[cfg(test)]
mod tests;
mod writes;

use std::hint::black_box;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Result, ensure};
use bson::{RawDocument, RawDocumentBuf};
use clap::ValueEnum;

use crate::data::Shape;
use crate::engines::{Engine, Schema, Visit};
use crate::fields::Id;
use crate::meter::{self, Meter, Totals};

/// Each round needs documents of its own.
pub const MOST_ROUNDS: u64 = 15;
/// Documents in each commit of a load.
const LOAD_BATCH: usize = 1000;
/// Documents in each commit of updates.
const UPDATE_BATCH: usize = 100;
/// One document in this many is read back after a bulk change.
const CHECK_STRIDE: usize = 997;

/// In the order in which the suite runs them.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Workload {
    /// Loads orders with three indexes, in commits of 1000
    Load,
    /// After `load`: by id, by unique key, the oldest 100 pending, and a range of 100
    Reads,
    /// After `load`: updates in commits of 100, then single commits from 1 and from 8 threads
    Writes,
    /// After `load`: inserts 5% more, and is killed
    Crash,
    /// After `crash`: opens, and reads the last document
    Reopen,
    /// Loads orders with no secondary index
    LoadBare,
    /// After `load-bare`: counts the pending orders, and sums the totals by customer
    Scans,
    /// After `load-bare`: builds the three indexes
    CreateIndexes,
    /// The oldest 100 of a partial index, before and after all the documents have passed through it
    Queue,
    /// Sweeps the older half of the sessions, in commits of 1000
    Expire,
    /// The same, in commits of 50,000
    ExpireBig,
    /// Sweeps a random half of the sessions, in commits of 1000
    ExpireScattered,
    /// Reads and inserts in turn, before and during a sweep in the background. For ebbdb and MongoDB
    ExpireLatency,
    /// Only if named: watches the heap and the longest waits through a load, an index build and random access
    Scale,
}

impl Workload {
    /// The workload whose database this one uses. Without one, it starts from an empty folder.
    pub fn follows(self) -> Option<Self> {
        match self {
            Self::Reads | Self::Writes | Self::Crash => Some(Self::Load),
            Self::Reopen => Some(Self::Crash),
            Self::Scans | Self::CreateIndexes => Some(Self::LoadBare),
            _ => None,
        }
    }

    /// Whether it is so brief that a passing state of the machine can decide it.
    pub fn is_repeated(self) -> bool {
        matches!(self, Self::Reads | Self::Writes)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.to_possible_value().expect("none is skipped").get_name())
    }
}

/// One engine, at one scale, on one shape of data.
pub struct Run<'a> {
    pub shape: Shape,
    pub dir: &'a Path,
    pub docs: usize,
    pub round: usize,
    pub read_time: Duration,
    pub open: &'a dyn Fn(Schema) -> Result<Box<dyn Engine>>,
    pub emit: &'a dyn Fn(&str, Totals),
}

impl Run<'_> {
    pub fn perform(&self, workload: Workload) -> Result<()> {
        let is_empty = fs::read_dir(self.dir).map_or(true, |mut entries| entries.next().is_none());
        match workload.follows() {
            Some(earlier) => ensure!(!is_empty, "first run {earlier} in {}", self.dir.display()),
            None => ensure!(is_empty, "{} is not empty", self.dir.display()),
        }
        fs::create_dir_all(self.dir)?;
        match workload {
            Workload::Load => self.load("load", Schema::Orders),
            Workload::Reads => self.reads(),
            Workload::Writes => self.writes(),
            Workload::Crash => self.crash(),
            Workload::Reopen => self.reopen(),
            Workload::LoadBare => self.load("load_bare", Schema::Bare),
            Workload::Scans => self.scans(),
            Workload::CreateIndexes => self.create_indexes(),
            Workload::Queue => self.queue(),
            Workload::Expire => self.expire("expire", 1000, false),
            Workload::ExpireBig => self.expire("expire_big", 50_000, false),
            Workload::ExpireScattered => self.expire("expire_scattered", 1000, true),
            Workload::ExpireLatency => self.expire_latency(),
            Workload::Scale => self.scale(),
        }
    }

    fn orders(&self, positions: Range<usize>) -> Vec<RawDocumentBuf> {
        positions.map(|position| self.shape.order(position, self.docs)).collect()
    }

    fn meter(&self, engine: &dyn Engine) -> Meter {
        Meter::start(self.dir, engine.server())
    }

    /// Reports the totals so far, and again once the engine has done the work that it put off.
    fn settle(&self, engine: &dyn Engine, meter: &Meter, phase: &str, ops: usize) -> Result<()> {
        (self.emit)(phase, meter.totals(ops));
        engine.settle()?;
        (self.emit)(&format!("{phase}+settle"), meter.totals(ops));
        Ok(())
    }

    /// Like `settle`, but also closes the engine, and then reports the size on disk.
    fn finish(&self, engine: Box<dyn Engine>, meter: &Meter, phase: &str, ops: usize, schema: Schema) -> Result<()> {
        if engine.server().is_some() {
            // Shutting a server down is no part of its work.
            self.settle(&*engine, meter, phase, ops)?;
            engine.close()?;
        } else {
            (self.emit)(phase, meter.totals(ops));
            engine.settle()?;
            engine.close()?;
            meter::sync_files(self.dir)?;
            (self.emit)(&format!("{phase}+settle"), meter.totals(ops));
        }
        // Some engines delete their spent logs only when they next open.
        let engine = (self.open)(schema)?;
        if let Some(account) = engine.account()? {
            ensure!(account.unswept == 0, "some sessions were hidden, and not deleted");
            (self.emit)(&format!("{phase}:ledger"), Totals { bytes: Some(account.written_bytes), ..Totals::default() });
        }
        engine.close()?;
        let bytes = Some(meter::size_on_disk(self.dir)?);
        (self.emit)(&format!("{phase}:size"), Totals { bytes, ..Totals::default() });
        Ok(())
    }

    /// Warms up, then times `query`, which is given a running count. Each document is copied, as a caller would.
    fn time_reads(
        &self,
        engine: &dyn Engine,
        phase: &str,
        mut query: impl FnMut(usize, Visit) -> Result<()>,
    ) -> Result<()> {
        let mut copy = Vec::new();
        let mut visit = |document: &RawDocument| {
            document.as_bytes().clone_into(&mut copy);
            black_box(&copy);
        };
        let mut next = 0;
        let mut repeat = || -> Result<Totals> {
            let (meter, first) = (self.meter(engine), next);
            while next == first || meter.elapsed() < self.read_time {
                // The clock is read ever less often, so that it costs a fast query nothing.
                for _ in 0..=(next - first) / 64 {
                    query(next, &mut visit)?;
                    next += 1;
                }
            }
            Ok(meter.totals(next - first))
        };
        repeat()?;
        (self.emit)(phase, repeat()?);
        Ok(())
    }
}

fn collect(query: impl FnOnce(Visit) -> Result<()>) -> Result<Vec<RawDocumentBuf>> {
    let mut documents = Vec::new();
    query(&mut |document| documents.push(document.to_owned()))?;
    Ok(documents)
}

fn find_by_id(engine: &dyn Engine, like: &RawDocument) -> Result<Vec<RawDocumentBuf>> {
    collect(|visit| engine.by_id(&Id::of(like), visit))
}

fn check_stored(engine: &dyn Engine, document: &RawDocumentBuf) -> Result<()> {
    ensure!(find_by_id(engine, document)?.iter().eq([document]), "a document that was written does not read back");
    Ok(())
}
