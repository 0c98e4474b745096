//! `ebbdb restore`.
//!
//! Expiry is paused throughout, so that each index is built over all that the dump holds. A collection that replaces
//! another is built under a spare name and then renamed over it, so that a damaged dump costs nothing.

mod files;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use bson::oid::ObjectId;
use bson::{RawArrayBuf, RawDocument, RawDocumentBuf, rawdoc};
use ebbdb::OpenOptions;
use ebbdb_query::{Builder, IndexSpec};
use indicatif::HumanCount;
use serde::Serialize;

use self::files::{Documents, Metadata, index_name};
use crate::commands::{self, Commands, Namespace};
use crate::layout::{self, Files};
use crate::load::{self, Settings};
use crate::report::{self, Exit, Report, count};
use crate::{input, interrupt, progress};

/// How the name begins under which a collection is built before it replaces another. An ObjectId follows.
const SPARE_PREFIX: &str = "tmp.ebbdb_restore.";
/// The fields of an index that decide when a document expires.
const LIFETIME_FIELDS: [&str; 4] = ["key", "name", "expireAfterSeconds", "partialFilterExpression"];

/// Load the folder that mongodump or `ebbdb dump` wrote
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ebbdb restore data dump
  ebbdb restore data dump --only shop.orders --drop
  ebbdb restore data last-year/shop --db shop_old --no-ttl")]
pub struct Args {
    /// The database folder; created if it does not exist
    dir: PathBuf,
    /// The dump's folder, the folder of one of its databases, or one .bson file; plain or gzipped
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Replace the collections that already exist
    #[arg(long)]
    drop: bool,
    /// Leave out the TTL indexes, so that the documents of an old backup stay
    #[arg(long)]
    no_ttl: bool,
    /// Leave out the collections' options, such as a validator that ebbdb can't enforce
    #[arg(long)]
    no_options: bool,
    /// Restore only these databases or collections
    #[arg(long, value_name = "DB[.COLLECTION]", value_delimiter = ',')]
    only: Vec<String>,
    /// Restore into this database; the input must hold only one
    #[arg(long, value_name = "NAME")]
    db: Option<String>,
    #[command(flatten)]
    report: Report,
}

/// One collection of the dump.
struct Job {
    namespace: Namespace,
    documents: Option<PathBuf>,
    metadata: Result<Option<Metadata>>,
}

#[derive(Default, Serialize)]
struct Restored {
    collection: String,
    documents: u64,
    expired: u64,
    indexes: usize,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let jobs = plan(&args)?;
    let client = OpenOptions::new().expiry_paused(true).open(&args.dir)?;
    let mut restore = Restore { args: &args, commands: Commands::new(&client), restored: Vec::new(), failures: 0 };
    let existing = BTreeMap::from_iter(restore.commands.collections()?);
    let clashes = jobs.iter().filter(|job| existing.contains_key(&job.namespace));
    let clashes: Vec<_> = clashes.map(|job| job.namespace.to_string()).collect();
    ensure!(
        args.drop || clashes.is_empty(),
        "nothing was restored, because these collections exist: {}. Pass --drop to replace them",
        clashes.join(", ")
    );

    interrupt::catch()?;
    if ["oplog.bson", "oplog.bson.gz"].iter().any(|name| args.input.join(name).exists()) {
        report::note("the dump's oplog is not replayed, so writes made while it was taken may be missing");
    }
    for spare in existing.keys().filter(|namespace| namespace.collection.starts_with(SPARE_PREFIX)) {
        report::note(format_args!("{spare} seems to be left from a restore that was cut short; if so, drop it"));
    }
    for job in &jobs {
        let replaced = existing.get(&job.namespace).map(AsRef::as_ref);
        if let Err(error) = interrupt::check().and_then(|()| restore.collection(job, replaced)) {
            restore.fail(format_args!("{} was not restored: {error:#}", job.namespace));
        }
    }
    let closed = client.close();
    let printed = restore.print();
    closed?;
    if restore.failures > 0 { Err(Exit(1).into()) } else { printed }
}

fn plan(args: &Args) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for (mut namespace, Files { documents, metadata }) in layout::find(&args.input)? {
        let metadata = metadata.map_or(Ok(None), |path| Metadata::read(&path));
        if let Ok(Some(Metadata { name: Some(name), .. })) = &metadata
            && layout::is_cut(&namespace.collection)
        {
            namespace.collection.clone_from(name);
        }
        if namespace.is_system() {
            if namespace.collection != "system.version" {
                report::note(format_args!("{namespace} is left out: it belongs to the server that was dumped"));
            }
        } else {
            jobs.push(Job { namespace, documents, metadata });
        }
    }
    commands::check_selection(&args.only, jobs.iter().map(|job| &job.namespace))?;
    jobs.retain(|job| job.namespace.is_selected(&args.only));
    if let Some(db) = &args.db {
        let is_one = jobs.iter().all(|job| job.namespace.db == jobs[0].namespace.db);
        ensure!(is_one, "the dump holds several databases; choose the one for --db with --only");
        jobs.iter_mut().for_each(|job| job.namespace.db.clone_from(db));
    }
    jobs.sort_by(|a, b| a.namespace.cmp(&b.namespace));
    Ok(jobs)
}

struct Restore<'a> {
    args: &'a Args,
    commands: Commands,
    restored: Vec<Restored>,
    failures: u64,
}

impl Restore<'_> {
    fn fail(&mut self, message: impl Display) {
        report::error(message);
        self.failures += 1;
    }

    /// `replaced` is the catalog's entry for a collection of the same name.
    fn collection(&mut self, job: &Job, replaced: Option<&RawDocument>) -> Result<()> {
        let namespace = &job.namespace;
        let dumped = job.metadata.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))?.as_ref();
        ensure!(!dumped.is_some_and(|dumped| dumped.is_derived), "ebbdb has no views or time-series collections");
        let Some(path) = &job.documents else { bail!("the dump has its metadata but not its .bson file") };
        let restored = match replaced {
            Some(entry) => {
                let old = Metadata::new(entry.get_document("options")?, &self.commands.indexes(namespace)?);
                self.replace(namespace, path, dumped, &old)?
            }
            None => {
                let none = Metadata::default();
                let metadata = dumped.unwrap_or(&none);
                let restored = self.fill(namespace, namespace, path, metadata)?;
                Restored { indexes: 1 + self.create_indexes(namespace, namespace, metadata), ..restored }
            }
        };
        self.restored.push(restored);
        Ok(())
    }

    /// If the dump has no metadata, the `old` options and indexes stay, and the documents must fit them.
    fn replace(
        &mut self,
        namespace: &Namespace,
        path: &Path,
        dumped: Option<&Metadata>,
        old: &Metadata,
    ) -> Result<Restored> {
        let metadata = dumped.unwrap_or(old);
        let spare = Namespace { db: namespace.db.clone(), collection: format!("{SPARE_PREFIX}{}", ObjectId::new()) };
        let failures = self.failures;
        let restored = self.fill(&spare, namespace, path, metadata).and_then(|restored| {
            let kept = "the collection that it would replace is kept as it was";
            ensure!(self.failures == failures, kept);
            let indexes = 1 + self.create_indexes(&spare, namespace, metadata);
            ensure!(dumped.is_some() || self.failures == failures, kept);
            let rename =
                rawdoc! { "renameCollection": spare.to_string(), "to": namespace.to_string(), "dropTarget": true };
            self.commands.run("admin", &rename).map(|_| Restored { indexes, ..restored })
        });
        if self.commands.exists(&spare)? {
            self.commands.run(&spare.db, &rawdoc! { "drop": spare.collection })?;
        }
        let restored = restored?;
        if dumped.is_none() {
            report::note(format_args!("the dump has no metadata for {namespace}, so it keeps its options and indexes"));
        }
        for name in old.indexes.iter().map(|index| index_name(index)) {
            if !metadata.indexes.iter().any(|index| index_name(index) == name) {
                report::note(format_args!("the index {name} of {namespace} is not in the dump, and so is gone"));
            }
        }
        Ok(restored)
    }

    /// Creates `target` and loads the documents at `path` into it, for the collection `shown`.
    fn fill(&mut self, target: &Namespace, shown: &Namespace, path: &Path, metadata: &Metadata) -> Result<Restored> {
        let (input, bar) = input::open(Some(path), format_args!("Restoring {shown}"))?;
        self.create(target, metadata)?;
        let settings = Settings { keep_going: true, lifetimes: lifetimes(metadata), ..Settings::default() };
        let outcome = load::load(&self.commands, target, Documents::new(input), settings, |fault| {
            let lost = if fault.is_fatal { "Nothing from there on was" } else { "That document was not" };
            report::error(format_args!("{}, byte {}: {}. {lost} restored", path.display(), fault.place, fault.cause));
        });
        bar.finish_and_clear();
        self.failures += outcome.failed;
        Ok(Restored {
            collection: shown.to_string(),
            documents: outcome.inserted,
            expired: outcome.expired,
            indexes: 1,
        })
    }

    fn create(&self, namespace: &Namespace, metadata: &Metadata) -> Result<()> {
        let mut command = Builder::new();
        command.put("create", namespace.collection.as_str());
        for (name, value) in ebbdb_query::fields(&metadata.options).filter(|_| !self.args.no_options) {
            command.append(name, value);
        }
        let hint = if command.count() > 1 { ". Pass --no-options to restore it without its options" } else { "" };
        match self.commands.run(&namespace.db, &command.finish()) {
            Ok(_) => Ok(()),
            Err(error) => bail!("{error}{hint}"),
        }
    }

    /// Builds the indexes, reports those that can't be built, and gives the number of the others.
    fn create_indexes(&mut self, target: &Namespace, shown: &Namespace, metadata: &Metadata) -> usize {
        let _spinner = progress::spinner(format_args!("Indexing {shown}"));
        let is_left_out =
            |index: &RawDocumentBuf| self.args.no_ttl && ebbdb_query::field(index, "expireAfterSeconds").is_some();
        let indexes: Vec<_> = metadata.indexes.iter().filter(|index| !is_left_out(index)).cloned().collect();
        let create = |indexes: &[RawDocumentBuf]| {
            let indexes = RawArrayBuf::from_iter(indexes.iter().cloned());
            let collection = target.collection.as_str();
            let command =
                rawdoc! { "createIndexes": collection, "indexes": indexes, "ignoreUnknownIndexOptions": true };
            self.commands.run(&target.db, &command)
        };
        // Together they need one pass over the documents; one by one, each fails alone.
        if indexes.is_empty() || create(&indexes).is_ok() {
            return indexes.len();
        }
        let failed = indexes.iter().filter_map(|index| Some((index, create(std::slice::from_ref(index)).err()?)));
        let failed: Vec<_> = failed.collect();
        for (index, error) in &failed {
            self.fail(format_args!("the index {} of {shown} was not built: {error}", index_name(index)));
        }
        indexes.len() - failed.len()
    }

    fn print(&self) -> Result<()> {
        let result = serde_json::json!({ "collections": self.restored, "failures": self.failures });
        self.args.report.print(&result, || {
            let row = |row: &Restored| {
                let [documents, expired] = [row.documents, row.expired].map(|number| HumanCount(number).to_string());
                [row.collection.clone(), documents, expired, row.indexes.to_string()]
            };
            let table =
                report::table(["collection", "documents", "past lifetime", "indexes"], self.restored.iter().map(row));
            let expired = self.restored.iter().map(|row| row.expired).sum();
            let fate = match self.args.no_ttl {
                true => "They stay, since the TTL indexes were left out.",
                false => "They are gone; to read them, restore with --no-ttl.",
            };
            match expired {
                0 => table,
                _ => format!("{table}Already past their lifetime: {}. {fate}", count(expired, "document")),
            }
        })
    }
}

/// The TTL indexes that are valid, apart from options that have no bearing on a deadline.
fn lifetimes(metadata: &Metadata) -> Vec<IndexSpec> {
    let parse =
        |index: &RawDocumentBuf| IndexSpec::parse(&files::keeping(index, |name| LIFETIME_FIELDS.contains(&name))).ok();
    metadata.indexes.iter().filter_map(parse).filter(|index| index.lifetime_millis().is_some()).collect()
}
