//! Copies all that can be read of a database into a new one, and says how far the copy can be trusted.

use std::sync::Arc;

use bson::RawDocument;
use ebbdb_disk::Disk;
use ebbdb_query::{IndexSpec, Kind};
use ebbdb_ttl::Millis;
use serde::Serialize;

use super::cautious::CautiousDisk;
use super::history::{History, Standing, Traces};
use super::remains::Remains;
use super::{Problem, Problems};
use crate::{Capped, CollectionId, Durability, Error, Options, Result, Store, Writer};

const BATCH_BYTES: usize = 4 << 20;

/// What a salvage copied, and what it could not.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SalvageReport {
    /// Some of the latest commits are lost, in whole or in part. Documents that they inserted are missing, uncounted,
    /// and whatever else they changed, collections and indexes included, may be as it was before.
    pub commits_lost: bool,
    /// The list of collections and indexes is lost, and the log holds only part of the history. Empty collections and
    /// any index may be missing.
    pub catalog_lost: bool,
    /// What became of each collection.
    pub collections: Vec<SalvagedCollection>,
    /// The damage that was met.
    pub problems: Vec<Problem>,
}

impl SalvageReport {
    /// Whether the copy is known to hold exactly the documents and indexes that the original should.
    pub fn is_exact(&self) -> bool {
        let is_exact =
            |it: &SalvagedCollection| it.lost + it.maybe_stale + it.set_aside == 0 && it.lost_indexes.is_empty();
        !self.commits_lost && !self.catalog_lost && self.collections.iter().all(is_exact)
    }
}

/// What a salvage made of one collection.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SalvagedCollection {
    /// Its name in the copy. One whose name is lost, or taken, is `salvaged.collection_N`.
    pub namespace: String,
    /// How many documents were copied into it.
    pub documents: u64,
    /// How many of those a lost commit may have updated or deleted.
    pub maybe_stale: u64,
    /// How many documents could not be read. With a damaged `_id_` index, or lost commits, there may be more.
    pub lost: u64,
    /// How many documents were kept out of it, since they may long have been deleted or replaced, or since a unique
    /// index refused them.
    pub set_aside: u64,
    /// The collection that holds those.
    pub set_aside_in: Option<String>,
    /// The indexes that could not be made again.
    pub lost_indexes: Vec<String>,
}

/// Copies the database on `source` to the empty `target`, and changes nothing on `source`. What has expired by the
/// clock of `options` is left behind.
pub fn salvage(source: Arc<dyn Disk>, target: Arc<dyn Disk>, options: Options) -> Result<SalvageReport> {
    let (cautious, mut problems) = (CautiousDisk::new(source), Problems::default());
    let remains = Remains::find(&(cautious.clone() as _), &mut problems)?;
    let history = History::read(&remains, &mut problems);
    let horizon = history.horizon.max(options.clock.now());
    let store = Store::open(target, Options { expiry_paused: true, durability: Durability::Deferred, ..options })?;
    let mut copier = Copier { store: &store, history: &history, horizon, problems: &mut problems, writer: None };

    // Should two claim one name, because a drop is lost, the newer has it. Names come before any that is made up.
    let named = history.collections.iter().rev().map(|(&id, traces)| Ok((copier.create(id, traces)?, traces)));
    let mut collections = Vec::new();
    for (report, traces) in named.collect::<Result<Vec<_>>>()? {
        collections.push(copier.fill(report, traces)?);
    }
    collections.sort_by(|a, b| a.namespace.cmp(&b.namespace));
    if history.retention.is_some() {
        copier.writer()?.set_retention(history.retention)?;
    }
    copier.commit()?;
    drop(copier);
    store.close()?;

    cautious.report(&mut problems);
    let (has_catalog, has_gap) = (remains.manifest.is_some(), history.has_lost_commits());
    let (commits_lost, catalog_lost) = (has_gap && has_catalog, has_gap && !has_catalog);
    Ok(SalvageReport { commits_lost, catalog_lost, collections, problems: problems.into_vec() })
}

struct Copier<'a> {
    store: &'a Store,
    history: &'a History,
    horizon: Millis,
    problems: &'a mut Problems,
    writer: Option<Writer<'a>>,
}

impl<'a> Copier<'a> {
    fn commit(&mut self) -> Result<()> {
        self.writer.take().map_or(Ok(()), Writer::commit)
    }

    fn writer(&mut self) -> Result<&mut Writer<'a>> {
        if self.writer.as_ref().is_some_and(|writer| writer.bytes() > BATCH_BYTES) {
            self.commit()?;
        }
        let writer = self.writer.take().map_or_else(|| self.store.begin(), Ok)?;
        Ok(self.writer.insert(writer))
    }

    /// Creates a collection under the first of `names` that is free, and returns that.
    fn create_free(&mut self, mut names: impl Iterator<Item = String>, capped: Option<Capped>) -> Result<String> {
        let writer = self.writer()?;
        let name = names.find(|name| writer.collection(name).is_none()).expect("the names never end");
        writer.create_collection(&name, capped).map(|_| name)
    }

    fn create(&mut self, id: CollectionId, traces: &Traces) -> Result<SalvagedCollection> {
        let names = traces.namespace.clone().into_iter().chain(numbered(format!("salvaged.collection_{}", id.0)));
        let mut report =
            SalvagedCollection { namespace: self.create_free(names, traces.capped)?, ..Default::default() };
        self.commit()?;
        for (_, spec) in &traces.indexes {
            match self.store.create_indexes(&report.namespace, std::slice::from_ref(spec)) {
                Err(Error::Query(_)) => report.lost_indexes.push(spec.name().into()),
                outcome => _ = outcome?,
            }
        }
        Ok(report)
    }

    fn fill(&mut self, mut report: SalvagedCollection, traces: &Traces) -> Result<SalvagedCollection> {
        let (history, mut bytes) = (self.history, Vec::new());
        // Current documents go first, so that they win their unique keys. A capped collection must keep its order.
        let is_late = |standing| standing != Standing::Current && traces.capped.is_none();
        for late in [false, true] {
            history.documents(traces, |address, standing| {
                if is_late(standing) != late {
                    return Ok(());
                }
                let read = history.log.read(address, &mut bytes).and_then(|()| Ok(ebbdb_query::validate(&bytes)?));
                match self.problems.note(read).filter(|document| has_usable_id(document)) {
                    Some(document) => self.copy(document, standing, traces, &mut report),
                    None => {
                        report.lost += 1;
                        Ok(())
                    }
                }
            })?;
        }
        Ok(report)
    }

    fn copy(
        &mut self,
        document: &RawDocument,
        standing: Standing,
        traces: &Traces,
        report: &mut SalvagedCollection,
    ) -> Result<()> {
        let has_expired = |spec: &IndexSpec| spec.deadline(document).is_some_and(|deadline| deadline <= self.horizon);
        if traces.indexes.iter().any(|(_, spec)| has_expired(spec)) {
            return Ok(());
        }
        if standing != Standing::Unvouched && self.insert(&report.namespace, document)? {
            report.documents += 1;
            report.maybe_stale += u64::from(standing == Standing::MaybeStale);
            return Ok(());
        }
        let aside = match report.set_aside_in.take() {
            Some(aside) => aside,
            None => {
                // The cut keeps the name within the limit on a namespace.
                let stem = &report.namespace[..report.namespace.floor_char_boundary(230)];
                self.create_free(numbered(format!("{stem}.set_aside")), None)?
            }
        };
        *if self.insert(&aside, document)? { &mut report.set_aside } else { &mut report.lost } += 1;
        report.set_aside_in = Some(aside);
        Ok(())
    }

    /// Says whether the collection took the document.
    fn insert(&mut self, namespace: &str, document: &RawDocument) -> Result<bool> {
        let writer = self.writer()?;
        match writer.insert(writer.existing(namespace)?.id, document) {
            Err(Error::DuplicateKey(_) | Error::Query(_)) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }
}

fn has_usable_id(document: &RawDocument) -> bool {
    ebbdb_query::field(document, "_id").is_some_and(|id| !matches!(id.kind(), Kind::Array | Kind::Undefined))
}

/// `name`, `name_2`, `name_3` and so on.
fn numbered(name: String) -> impl Iterator<Item = String> {
    (1_u64..).map(move |number| if number == 1 { name.clone() } else { format!("{name}_{number}") })
}
