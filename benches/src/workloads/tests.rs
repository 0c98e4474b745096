//! The workloads pass on ebbdb, and notice an engine that cheats.

use std::cell::RefCell;
use std::iter;

use super::Workload::*;
use super::*;
use crate::engines::{self, Setup};

/// An engine that gets the method named `fault` wrong.
struct Cheat {
    honest: Box<dyn Engine>,
    fault: &'static str,
}

impl Cheat {
    /// Loses the first document of the answer.
    fn query(&self, method: &str, visit: Visit, query: impl FnOnce(Visit) -> Result<()>) -> Result<()> {
        collect(query)?.iter().skip(usize::from(self.fault == method)).for_each(|document| visit(document));
        Ok(())
    }
}

impl Engine for Cheat {
    fn insert(&self, documents: &[RawDocumentBuf]) -> Result<()> {
        if self.fault == "insert" && documents.len() == 1 { Ok(()) } else { self.honest.insert(documents) }
    }

    fn set_status(&self, ids: &[Id], status: &str) -> Result<()> {
        if self.fault == "set_status" { Ok(()) } else { self.honest.set_status(ids, status) }
    }

    fn by_id(&self, id: &Id, visit: Visit) -> Result<()> {
        self.query("by_id", visit, |visit| self.honest.by_id(id, visit))
    }

    fn by_unique(&self, key: &str, visit: Visit) -> Result<()> {
        self.query("by_unique", visit, |visit| self.honest.by_unique(key, visit))
    }

    fn oldest_pending(&self, visit: Visit) -> Result<()> {
        self.query("oldest_pending", visit, |visit| self.honest.oldest_pending(visit))
    }

    fn by_customer(&self, first: i32, visit: Visit) -> Result<()> {
        self.query("by_customer", visit, |visit| self.honest.by_customer(first, visit))
    }

    fn count_pending(&self) -> Result<usize> {
        Ok(self.honest.count_pending()? + usize::from(self.fault == "count_pending"))
    }

    fn totals_by_customer(&self) -> Result<Vec<(i32, f64)>> {
        let mut totals = self.honest.totals_by_customer()?;
        totals[0].1 += if self.fault == "totals_by_customer" { 0.01 } else { 0.0 };
        Ok(totals)
    }

    fn create_indexes(&self) -> Result<bool> {
        self.honest.create_indexes()
    }

    fn start_expiry(&self) -> Result<()> {
        if self.fault == "start_expiry" { Ok(()) } else { self.honest.start_expiry() }
    }

    fn sweep(&self, limit: usize) -> Result<usize> {
        if self.fault == "sweep" { Ok(0) } else { self.honest.sweep(limit) }
    }

    fn has_background_sweeper(&self) -> bool {
        self.honest.has_background_sweeper()
    }

    fn account(&self) -> Result<Option<engines::Account>> {
        self.honest.account()
    }

    fn settle(&self) -> Result<()> {
        if self.fault == "sweep" { Ok(()) } else { self.honest.settle() }
    }
}

/// Runs a workload after the load that it needs, and returns the phases that they reported.
fn perform(workload: Workload, shape: &str, fault: &'static str) -> Result<Vec<String>> {
    let dir = tempfile::tempdir()?;
    let phases = RefCell::new(Vec::new());
    let open = |schema| -> Result<Box<dyn Engine>> {
        let honest = engines::find("ebbdb")?(&Setup {
            dir: dir.path(),
            schema,
            mongod: None,
            background_sweeps: workload == ExpireLatency,
        })?;
        Ok(Box::new(Cheat { honest, fault }))
    };
    let emit = |phase: &str, _| phases.borrow_mut().push(phase.to_owned());
    let (shape, read_time) = (crate::data::shape(shape)?, Duration::from_millis(20));
    let run = Run { shape, dir: dir.path(), docs: 2000, round: 0, read_time, open: &open, emit: &emit };
    let series = Vec::from_iter(iter::successors(Some(workload), |workload| workload.follows()));
    series.into_iter().rev().filter(|&step| step != Crash).try_for_each(|step| run.perform(step))?;
    if workload.is_repeated() {
        Run { round: 1, ..run }.perform(workload)?;
    }
    Ok(phases.into_inner())
}

#[test]
fn ebbdb_passes_on_each_shape() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\u{feff}{\"_id\": 1, \"status\": 2}\r\n\r\n{\"at\": {\"$date\": \"2020-01-01T00:00:00Z\"}}")
        .unwrap();
    for (workload, shape, last_phase) in [
        (Reads, "orders", "range_100"),
        (Reads, "wide", "range_100"),
        (Writes, file.path().to_str().unwrap(), "commit_8+settle"),
        (Scans, "orders", "group_by_customer"),
        (CreateIndexes, "orders", "create_indexes"),
        (Queue, "orders", "queue_end"),
        (ExpireScattered, "orders", "expire_scattered:size"),
        (ExpireLatency, "orders", "expire_loaded"),
        (Scale, "orders", "scale_random:heap"),
    ] {
        assert_eq!(perform(workload, shape, "").unwrap().last().unwrap(), last_phase);
    }
}

#[test]
fn a_wrong_answer_fails_the_workload() {
    for (workload, fault, complaint) in [
        (Load, "by_id", "does not read back"),
        (Reads, "by_unique", "unique key"),
        (Reads, "oldest_pending", "oldest pending"),
        (Reads, "by_customer", "range by customer"),
        (Reads, "insert", "duplicate key"),
        (Writes, "set_status", "does not read back"),
        // The crash is left out, so its last commits are missing.
        (Reopen, "", "does not read back"),
        (Scans, "count_pending", "count"),
        (Scans, "totals_by_customer", "totals"),
        (Queue, "set_status", "oldest pending"),
        (Scale, "set_status", "does not read back"),
        (Expire, "start_expiry", "wrong number"),
        (Expire, "sweep", "hidden"),
        (ExpireLatency, "start_expiry", "too soon"),
        (Expire, "by_unique", "wrong sessions"),
    ] {
        let error = perform(workload, "orders", fault).unwrap_err().to_string();
        assert!(error.contains(complaint), "{workload} with a faulty {fault}: {error}");
    }
}
