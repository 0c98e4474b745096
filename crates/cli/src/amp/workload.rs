//! The documents, their update and the sets to try, from a file, a collection or the samples.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use bson::raw::cstr;
use bson::{RawDocumentBuf, rawdoc};
use ebbdb_query::ValueBuf;
use ebbdb_samples::{ORDERS_PER_CUSTOMER, Shape, Stream};

use super::Args;
use super::set::Set;
use crate::commands::{Commands, Namespace};
use crate::import::Reading;
use crate::load::{self, Fault, Source};
use crate::{folder, input, output, progress, report};

const SAMPLE_DOCUMENTS: usize = 50_000;
/// The documents are held in memory, so more are read only on request.
const OWN_DOCUMENTS: usize = 1_000_000;
const OWN_UPDATE: &str = "{$set: {_touched: true}}";

/// The workloads that need no input.
#[derive(clap::ValueEnum, Clone, Copy)]
pub enum BuiltIn {
    /// Orders, of which 1% are pending and 10% have a coupon. The update closes an order
    Orders,
    /// Logins with a token and a deadline. The update puts the deadline off
    Sessions,
}

/// What to run.
pub struct Workload {
    /// Where the documents came from.
    pub name: String,
    /// In the order of insertion. There is at least one, and each has an `_id`.
    pub documents: Vec<RawDocumentBuf>,
    /// The update for each chosen document.
    pub update: ValueBuf,
    /// The first has no index.
    pub sets: Vec<Set>,
}

impl Workload {
    /// Reads or makes what the arguments ask for.
    pub fn read(args: &mut Args) -> Result<Self> {
        let is_file = args.source.is_some() && args.namespace.is_none();
        ensure!(is_file || args.reading == Reading::default(), "the options for reading a file need a file");
        // One more than is wanted shows whether any were left out.
        let limit = args.documents.unwrap_or(OWN_DOCUMENTS + 1);
        let mut workload = match (&args.source, &args.namespace) {
            (Some(dir), Some(namespace)) => Self::from_collection(dir, namespace, limit)?,
            (Some(_), None) => Self::from_file(args, limit)?,
            (None, _) => {
                Self::built_in(args.workload.unwrap_or(BuiltIn::Orders), args.documents.unwrap_or(SAMPLE_DOCUMENTS))?
            }
        };
        let found = workload.documents.len();
        ensure!(found > 0, "{} has no documents", workload.name);
        match args.documents {
            Some(wanted) if found < wanted => {
                report::note(format_args!("{} has only {}", workload.name, report::count(found as u64, "document")));
            }
            None if found > OWN_DOCUMENTS => {
                workload.documents.pop();
                report::note("only the first million documents are used; --documents takes more");
            }
            _ => {}
        }
        if let Some(update) = args.update.take() {
            workload.update = update;
        }
        if !args.sets.is_empty() {
            workload.sets = std::mem::take(&mut args.sets);
        }
        workload.sets.insert(0, Set::none());
        workload.review_sets();
        Ok(workload)
    }

    /// Tells sets of one name apart, and points out what is likely a slip.
    fn review_sets(&mut self) {
        if self.sets.len() == 1 {
            report::note("there is no index to compare; give one with --index, such as --index '{email: 1}'");
        }
        for position in 0..self.sets.len() {
            if self.sets[..position].iter().any(|set| set.name == self.sets[position].name) {
                self.sets[position].name += &format!(" ({position})");
            }
        }
        for index in self.sets.iter().flat_map(|set| &set.indexes) {
            for name in index.fields().iter().filter_map(|field| field.path.parts().next()) {
                if self.documents.iter().all(|document| ebbdb_query::field(document, name).is_none()) {
                    report::note(format_args!("no document has the field {name:?} of the index {}", index.name()));
                }
            }
        }
    }

    fn built_in(kind: BuiltIn, count: usize) -> Result<Self> {
        let scale = count.max(ORDERS_PER_CUSTOMER);
        let (name, documents, update, sets) = match kind {
            BuiltIn::Orders => (
                "sample orders",
                Vec::from_fn(count, |position| order(position, scale)),
                "{$set: {status: 'closed'}}",
                [
                    "full={customerId: 1, createdAt: 1}",
                    "sparse={key: {coupon: 1}, sparse: true}",
                    "partial={key: {customerId: 1, createdAt: 1}, partialFilterExpression: {status: 'pending'}}",
                ],
            ),
            BuiltIn::Sessions => (
                "sample sessions",
                Vec::from_fn(count, |position| ebbdb_samples::session(position, scale, false)),
                "[{$set: {expiresAt: {$add: ['$expiresAt', 600000]}}}]",
                [
                    "unique={key: {token: 1}, unique: true}",
                    "TTL={key: {expiresAt: 1}, expireAfterSeconds: 0}",
                    "both=[{key: {token: 1}, unique: true}, {key: {expiresAt: 1}, expireAfterSeconds: 0}]",
                ],
            ),
        };
        let sets = sets.into_iter().map(Set::parse).collect::<Result<_>>()?;
        Ok(Self { name: name.into(), documents, update: super::update(update)?, sets })
    }

    fn from_collection(dir: &Path, namespace: &Namespace, limit: usize) -> Result<Self> {
        let commands = Commands::new(&folder::read(dir)?);
        commands.check_readable(namespace)?;
        let (mut documents, bar) = (Vec::new(), progress::documents(format_args!("Reading {namespace}"), None));
        let find = rawdoc! { "find": namespace.collection.as_str(), "limit": limit as i64 };
        commands.stream(&namespace.db, &find, |document| {
            documents.push(document.to_owned());
            bar.inc(1);
            Ok(())
        })?;
        let indexes = commands.index_specs(namespace)?;
        let sets = Vec::from_iter((!indexes.is_empty()).then(|| Set { name: "current".into(), indexes }));
        Ok(Self { name: namespace.to_string(), documents, update: super::update(OWN_UPDATE)?, sets })
    }

    fn from_file(args: &mut Args, limit: usize) -> Result<Self> {
        let path = output::named_file(&args.source);
        let name = path.map_or("standard input".into(), |path| path.display().to_string());
        ensure!(!path.is_some_and(Path::is_dir), "{name} is a folder; name a collection after it, such as shop.orders");
        let (input, _bar) = input::open(path, format_args!("Reading {name}"))?;
        let indexes: Vec<_> = args.sets.iter().flat_map(|set| &set.indexes).cloned().collect();
        let source = args.reading.records(input, path, &indexes, &mut []);
        let mut source = source.with_context(|| format!("can't read {name}"))?;
        let located = |fault: Fault| anyhow!("{name}, line {}: {}", fault.place, fault.cause);
        let (mut documents, mut bytes) = (Vec::new(), Vec::new());
        while documents.len() < limit
            && let Some(line) = source.next(&mut bytes).map_err(located)?
        {
            load::ensure_id(&mut bytes);
            documents.push(ebbdb_query::validate(&bytes).map_err(|error| located(Fault::new(line, error)))?.to_owned());
            bytes.clear();
        }
        Ok(Self { name, documents, update: super::update(OWN_UPDATE)?, sets: Vec::new() })
    }
}

/// The benchmark's order, with a field that most orders lack, for a sparse index to be tried on.
fn order(position: usize, scale: usize) -> RawDocumentBuf {
    let mut order = Shape::Orders.order(position, scale);
    let mut rng = ebbdb_samples::rng(Stream::Workload, position);
    if rng.u8(..10) == 0 {
        order.append(cstr!("coupon"), format!("SAVE-{:06}", rng.u32(..1_000_000)));
    }
    order
}
