//! The commands that report on what is stored.

use bson::{DateTime, doc};
use ebbdb_query::{Builder, Kind, ValueBuf, fail};
use ebbdb_store::{Collection, Snapshot, Space};

use super::arguments::Arguments;
use super::read::append_all;
use super::server::MONGODB_VERSION;
use super::{Command, number};
use crate::Result;
use crate::operation::catalog;

/// What some collections take, in bytes.
pub(super) struct Sizes {
    documents: u64,
    /// The documents, compressed.
    stored: u64,
    indexes: u64,
}

impl Sizes {
    pub fn of(collections: &[&Collection], space: &Space) -> Self {
        let indexes = collections.iter().flat_map(|collection| collection.indexes());
        Self {
            documents: collections.iter().map(|collection| collection.data_bytes()).sum(),
            stored: collections.iter().filter_map(|collection| space.stored_bytes.get(&collection.id())).sum(),
            indexes: indexes.map(|index| index.disk_bytes()).sum(),
        }
    }

    pub fn total(&self) -> u64 {
        self.stored + self.indexes
    }
}

fn parse_scale(arguments: &mut Arguments) -> Result<u64> {
    match arguments.unsigned("scale")? {
        Some(0) => fail!(BadValue, "the scale must be at least 1"),
        scale => Ok(scale.unwrap_or(1)),
    }
}

pub(super) fn collection(mut command: Command, reply: &mut Builder) -> Result<()> {
    let (namespace, scale) = (command.namespace()?, parse_scale(&mut command.arguments)?);
    command.arguments.ignore(&["verbose"]);
    let snapshot = command.accept()?.snapshot()?;
    let (collection, space) = (snapshot.collection(namespace.as_str()), command.store().space());
    describe_collection(&snapshot, &space, collection, scale, reply.put("ns", namespace.as_str()))
}

/// Writes the sizes and counts of a collection, which may not exist.
pub(crate) fn describe_collection(
    snapshot: &Snapshot,
    space: &Space,
    collection: Option<&Collection>,
    scale: u64,
    reply: &mut Builder,
) -> Result<()> {
    let sizes = Sizes::of(collection.as_slice(), space);
    let count = collection.map_or(Ok(0), |collection| snapshot.count(collection))?;
    let capped = collection.and_then(Collection::capped);
    reply.put("size", number(sizes.documents / scale)).put("count", number(count));
    reply.put("avgObjSize", number(sizes.documents / count.max(1))).put("storageSize", number(sizes.stored / scale));
    reply.put("capped", capped.is_some());
    if let Some(capped) = capped {
        reply.put("max", number(capped.max_documents.unwrap_or(0))).put("maxSize", number(capped.max_bytes / scale));
    }
    let indexes = || collection.into_iter().flat_map(|collection| collection.indexes());
    reply.put("nindexes", number(indexes().count())).put("totalIndexSize", number(sizes.indexes / scale));
    reply.open("indexSizes", Kind::Document);
    indexes().for_each(|index| _ = reply.put(index.spec().name(), number(index.disk_bytes() / scale)));
    reply.close().put("totalSize", number(sizes.total() / scale)).put("scaleFactor", number(scale));
    Ok(())
}

pub(super) fn database(mut command: Command, reply: &mut Builder) -> Result<()> {
    let scale = parse_scale(&mut command.arguments)?;
    command.arguments.ignore(&["freeStorage"]);
    let snapshot = command.accept()?.snapshot()?;
    let collections = catalog::collections(&snapshot, command.database)?;
    let sizes = Sizes::of(&collections, &command.store().space());
    let objects = collections.iter().map(|collection| snapshot.count(collection)).sum::<Result<u64, _>>()?;
    let scaled = |bytes| bytes as f64 / scale as f64;
    let statistics = doc! {
        "db": command.database,
        "collections": collections.len() as i64,
        "views": 0_i64,
        "objects": objects as i64,
        "avgObjSize": sizes.documents as f64 / objects.max(1) as f64,
        "dataSize": scaled(sizes.documents),
        "storageSize": scaled(sizes.stored),
        "indexes": collections.iter().flat_map(|collection| collection.indexes()).count() as i64,
        "indexSize": scaled(sizes.indexes),
        "totalSize": scaled(sizes.total()),
        "scaleFactor": scale as i64,
    };
    append_all(reply, &statistics)
}

/// It always makes the full check.
pub(super) fn validate(mut command: Command, reply: &mut Builder) -> Result<()> {
    let namespace = command.namespace()?;
    command.arguments.ignore(&["full", "scandata", "background", "metadata", "checkBSONConformance"]);
    let found = command.accept()?.verify(namespace.as_str())?;
    reply.put("ns", namespace.as_str()).put("valid", found.problems.is_empty());
    reply.put("nrecords", number(found.documents)).put("nIndexes", number(found.keys_per_index.len()));
    reply.open("keysPerIndex", Kind::Document);
    found.keys_per_index.iter().for_each(|(index, entries)| _ = reply.put(index, number(*entries)));
    reply.close().open("warnings", Kind::Array).close().open("errors", Kind::Array);
    found.problems.iter().for_each(|problem| _ = reply.push(ValueBuf::from(problem.as_str()).as_value()));
    reply.close();
    Ok(())
}

/// Its arguments choose sections, and there are too few to need choosing.
pub(super) fn server(command: Command, reply: &mut Builder) -> Result<()> {
    let shared = &command.session.client.0;
    let (status, options, uptime) = (shared.store.status(), shared.store.options(), shared.opened.elapsed());
    let mut report = doc! {
        "version": MONGODB_VERSION,
        "process": "ebbdb",
        "pid": i64::from(std::process::id()),
        "uptime": uptime.as_secs() as f64,
        "uptimeMillis": uptime.as_millis() as i64,
        "localTime": DateTime::from_millis(options.clock.now()),
        "storageEngine": { "name": "ebbdb", "readOnly": options.read_only },
        "metrics": {
            "cursor": { "open": { "total": shared.cursors.count() as i64 } },
            "ttl": { "deletedDocuments": status.expired_documents as i64, "passes": status.sweeps as i64 },
        },
    };
    if let Some(failure) = status.failure {
        report.get_document_mut("storageEngine")?.insert("failure", failure);
    }
    append_all(reply, &report)
}
