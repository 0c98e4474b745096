//! One run of the workload under one set of indexes, in a scratch database.
//!
//! Each phase ends by finishing the deferred work, on the clock, so that no cost is left for the next to pay.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use bson::{DateTime, RawDocument, RawDocumentBuf, rawdoc};
use ebbdb::{Client, OpenOptions, Stats, TestClock};
use ebbdb_query::{Builder, Kind};
use ebbdb_samples::Stream;
use tempfile::TempDir;

use super::Args;
use super::set::Set;
use super::workload::Workload;
use crate::commands::{self, Commands};
use crate::interrupt;

const DATABASE: &str = "amp";
const COLLECTION: &str = "scratch";

/// What all trials share. The statements are built here, so that building them is not timed.
pub struct Lab<'a> {
    documents: &'a [RawDocumentBuf],
    updates: Vec<RawDocumentBuf>,
    deletes: Vec<RawDocumentBuf>,
    batch: usize,
    scratch: PathBuf,
}

/// What one phase did.
pub struct Phase {
    /// The documents that it inserted, changed or removed.
    pub documents: u64,
    /// How long it took.
    pub seconds: f64,
    /// The ledger at its end.
    pub stats: Stats,
}

impl<'a> Lab<'a> {
    /// Chooses the documents to update, which are the same on every run, and those to delete.
    pub fn new(workload: &'a Workload, args: &Args) -> Result<Self> {
        let documents = &workload.documents;
        let share = |percent: f64| (documents.len() as f64 * percent / 100.0).ceil() as usize;
        let mut shuffled = Vec::from_iter(documents);
        ebbdb_samples::rng(Stream::Workload, 0).shuffle(&mut shuffled);
        let update = |document| by_id(document, |rest| rest.append("u", workload.update.as_value()));
        let delete = |document| by_id(document, |rest| rest.put("limit", 1));
        Ok(Self {
            documents,
            updates: shuffled.into_iter().take(share(args.updated)).map(update).collect::<Result<_>>()?,
            deletes: documents.iter().take(share(args.expired)).map(delete).collect::<Result<_>>()?,
            batch: args.batch,
            scratch: args.scratch.clone().unwrap_or_else(std::env::temp_dir),
        })
    }

    /// Inserts, updates and expires.
    pub fn run(&self, set: &Set) -> Result<[Phase; 3]> {
        self.in_scratch(set, |trial| {
            let inserts = trial.insert(self.documents)?;
            let updates = trial.phase(|| trial.write("update", "updates", &self.updates))?;
            Ok([inserts, updates, trial.expire(set, &self.deletes)?])
        })
    }

    /// Only inserts, and only the first `count` documents.
    pub fn load(&self, set: &Set, count: usize) -> Result<Phase> {
        self.in_scratch(set, |trial| trial.insert(&self.documents[..count]))
    }

    fn in_scratch<T>(&self, set: &Set, work: impl FnOnce(&Trial) -> Result<T>) -> Result<T> {
        let folder = TempDir::with_prefix_in("ebbdb-amp-", &self.scratch);
        let folder = folder.with_context(|| format!("can't make a scratch folder in {}", self.scratch.display()))?;
        // Time starts at zero with expiry paused, so that `expire` can later choose any date for it.
        let clock = TestClock::new(0);
        let options = OpenOptions::new().clock(clock.clone()).expiry_paused(true).sweeper(false);
        let client = options.open(folder.path().join("data"))?;
        let trial = Trial { commands: Commands::new(&client), client, clock, batch: self.batch };
        let outcome = trial.create(set).and_then(|()| work(&trial));
        let outcome = outcome.with_context(|| format!("in the set {:?}", set.name))?;
        trial.client.close()?;
        Ok(outcome)
    }
}

fn by_id(document: &RawDocumentBuf, rest: impl FnOnce(&mut Builder) -> &mut Builder) -> Result<RawDocumentBuf> {
    let id = ebbdb_query::field(document, "_id").context("a document has no _id")?;
    let mut statement = Builder::new();
    rest(statement.open("q", Kind::Document).append("_id", id).close());
    Ok(statement.finish())
}

struct Trial {
    client: Client,
    commands: Commands,
    clock: TestClock,
    batch: usize,
}

impl Trial {
    fn create(&self, set: &Set) -> Result<()> {
        self.commands.run(DATABASE, &rawdoc! { "create": COLLECTION })?;
        for index in &set.indexes {
            let command = rawdoc! { "createIndexes": COLLECTION, "indexes": [index.document().to_owned()] };
            self.commands.run(DATABASE, &command)?;
        }
        // For `$currentDate` and `$$NOW`.
        self.clock.set(DateTime::now().timestamp_millis());
        Ok(())
    }

    fn phase(&self, work: impl FnOnce() -> Result<u64>) -> Result<Phase> {
        let start = Instant::now();
        let documents = work()?;
        self.client.finish_deferred_work()?;
        Ok(Phase { documents, seconds: start.elapsed().as_secs_f64(), stats: self.client.stats()? })
    }

    fn insert(&self, documents: &[RawDocumentBuf]) -> Result<Phase> {
        self.phase(|| self.write("insert", "documents", documents))
    }

    /// Runs a write command for each batch of statements, and counts the documents that changed.
    fn write(&self, name: &str, bulk: &str, statements: &[RawDocumentBuf]) -> Result<u64> {
        let mut command = Builder::new();
        command.put(name, COLLECTION);
        let (command, mut changed) = (command.finish(), 0);
        for batch in statements.chunks(self.batch) {
            interrupt::check()?;
            let batch: Vec<&RawDocument> = batch.iter().map(AsRef::as_ref).collect();
            let reply = self.commands.run_with(DATABASE, &command, &[(bulk, batch)])?;
            if let Some(error) = reply.get_array("writeErrors").into_iter().flat_map(commands::documents).next() {
                bail!("can't {name} a document: {}", error?.get_str("errmsg")?);
            }
            changed += commands::number(&reply, if name == "update" { "nModified" } else { "n" }) as u64;
        }
        Ok(changed)
    }

    /// Lets as many documents expire as there are `deletes` or, with no TTL index, runs those.
    fn expire(&self, set: &Set, deletes: &[RawDocumentBuf]) -> Result<Phase> {
        if set.indexes.iter().all(|index| index.lifetime_millis().is_none()) {
            return self.phase(|| self.write("delete", "deletes", deletes));
        }
        // An update may have moved a deadline, so they are read back.
        let mut deadlines = Vec::new();
        self.commands.stream(DATABASE, &rawdoc! { "find": COLLECTION }, |document| {
            deadlines.extend(set.indexes.iter().filter_map(|index| index.deadline(document)).min());
            Ok(())
        })?;
        deadlines.sort_unstable();
        deadlines.truncate(deletes.len());
        if let Some(&last) = deadlines.last() {
            self.clock.set(last.max(0));
            self.client.resume_expiry()?;
        }
        self.phase(|| {
            let mut swept = 0;
            while let count @ 1.. = self.client.sweep(self.batch)? {
                interrupt::check()?;
                swept += count as u64;
            }
            Ok(swept)
        })
    }
}
