//! What is stored, what it takes, and what was written for it.

use bson::RawDocument;
use ebbdb_query::Keys;
use ebbdb_query::key::KeyRange;
use ebbdb_store::{Cause, Collection, Direction, Index, Snapshot, Written};
use serde::Serialize;

use crate::{Client, Result};

/// The sizes of a folder's databases, and the ledger of all bytes written since it was created.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stats {
    /// The size of the log's files, which hold the documents.
    pub log_bytes: u64,
    /// The part of the log that is written, and is no live document. The cleaner gives it back.
    pub dead_log_bytes: u64,
    /// The size of the files that hold indexes, the catalog and compression dictionaries.
    pub page_bytes: u64,
    /// All bytes written: `overhead`, and those of each collection and index.
    pub written: BytesWritten,
    /// What was written for no present collection or index: the log's framing, the catalog, and all that was dropped.
    pub overhead: BytesWritten,
    /// Each collection, in order of name.
    pub collections: Vec<CollectionStats>,
}

/// A collection's part of [`Stats`].
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CollectionStats {
    /// Its name, as `database.collection`.
    pub namespace: String,
    /// How many documents it has.
    pub documents: u64,
    /// How many more have expired and await the sweeper. They still count in the sizes, and in the indexes.
    pub unswept: u64,
    /// The size of the documents as BSON.
    pub data_bytes: u64,
    /// Their size in the log, compressed.
    pub disk_bytes: u64,
    /// The size, as BSON, of every document ever inserted or updated. Write amplification is measured against it.
    pub user_bytes: u64,
    /// What was written for its documents, without its indexes.
    pub written: BytesWritten,
    /// `_id_`, then the other indexes in order of creation.
    pub indexes: Vec<IndexStats>,
}

/// An index's part of [`Stats`].
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct IndexStats {
    /// Its name.
    pub name: String,
    /// How many entries it holds.
    pub entries: u64,
    /// The share of the documents that it holds, from 0 to 1, if it is partial or sparse.
    pub share: Option<f64>,
    /// The size of its trees. Entries since the last checkpoint are in none yet.
    pub disk_bytes: u64,
    /// About how much of that is taken by entries that have been removed.
    pub dead_bytes: u64,
    /// How many queries have used it. A crash forgets those since the last checkpoint.
    pub uses: u64,
    /// How many entries were ever added.
    pub entries_added: u64,
    /// How many were ever removed.
    pub entries_removed: u64,
    /// What was written for it.
    pub written: BytesWritten,
}

/// Bytes given to the disk, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BytesWritten {
    /// By commits.
    pub log: u64,
    /// As zeros ahead of the log's end, which make small commits cheaper to sync.
    pub padding: u64,
    /// By checkpoints: recent index entries, and the catalog.
    pub checkpoint: u64,
    /// By merges of index trees.
    pub merge: u64,
    /// By moving live data out of files that are mostly dead, and by compaction.
    pub cleaner: u64,
    /// By building an index over existing documents.
    pub index_build: u64,
    /// The sum of them all.
    pub total: u64,
}

impl BytesWritten {
    pub(crate) fn of(written: Written) -> Self {
        Self {
            log: written[Cause::Log],
            padding: written[Cause::Padding],
            checkpoint: written[Cause::Checkpoint],
            merge: written[Cause::Merge],
            cleaner: written[Cause::Cleaner],
            index_build: written[Cause::IndexBuild],
            total: written.total(),
        }
    }
}

impl Client {
    /// The sizes of each collection and index, and what was written for it.
    ///
    /// It reads no documents, except to find the share of a partial or sparse index that has met arrays.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// # use ebbdb::IndexModel;
    /// let pending = IndexModel::new(doc! { "total": 1 }).partial_filter_expression(doc! { "status": "pending" });
    /// orders.create_index(pending).run()?;
    ///
    /// let index = &client.stats()?.collections[0].indexes[1];
    /// assert_eq!((index.entries, index.share), (2, Some(2.0 / 3.0)));
    /// assert!(index.written.index_build > 0);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn stats(&self) -> Result<Stats> {
        let (snapshot, space, overhead) = (self.store().snapshot()?, self.store().space(), self.store().overhead());
        let (mut written, mut collections) = (overhead, Vec::new());
        for collection in snapshot.collections() {
            written += collection.written();
            collection.indexes().for_each(|index| written += index.written());
            let (documents, stored) =
                (snapshot.count(collection)?, collection.indexes().next().map_or(0, Index::entries));
            let describe = |index: &Index| {
                let is_selective = index.spec().partial() || index.spec().sparse();
                let held = is_selective.then(|| documents_in(&snapshot, collection, index, (documents, stored)));
                Ok(IndexStats {
                    name: index.spec().name().into(),
                    entries: index.entries(),
                    share: held.transpose()?.map(|(held, of)| held as f64 / of.max(1) as f64),
                    disk_bytes: index.disk_bytes(),
                    dead_bytes: index.dead_bytes(),
                    uses: index.uses(),
                    entries_added: index.entries_added(),
                    entries_removed: index.entries_removed(),
                    written: BytesWritten::of(index.written()),
                })
            };
            collections.push(CollectionStats {
                namespace: collection.namespace().into(),
                documents,
                unswept: stored.saturating_sub(documents),
                data_bytes: collection.data_bytes(),
                disk_bytes: space.stored_bytes.get(&collection.id()).copied().unwrap_or(0),
                user_bytes: collection.user_bytes(),
                written: BytesWritten::of(collection.written()),
                indexes: collection.indexes().map(describe).collect::<Result<_>>()?,
            });
        }
        Ok(Stats {
            log_bytes: space.log_bytes,
            dead_log_bytes: space.dead_log_bytes,
            page_bytes: space.page_bytes,
            written: BytesWritten::of(written),
            overhead: BytesWritten::of(overhead),
            collections,
        })
    }
}

/// How many documents the index holds, and of how many: the `stored` ones, or the `live` ones if they must be read.
fn documents_in(
    snapshot: &Snapshot,
    collection: &Collection,
    index: &Index,
    (live, stored): (u64, u64),
) -> Result<(u64, u64)> {
    if index.array_fields() == 0 {
        return Ok((index.entries(), stored));
    }
    let (mut held, mut bytes, mut keys) = (0, Vec::new(), Keys::default());
    let mut scan = snapshot.scan(collection, None, &KeyRange::all(), Direction::Forward)?;
    while scan.advance()? {
        if scan.load(&mut bytes)? {
            index.spec().keys(RawDocument::from_bytes(&bytes)?, &mut keys)?;
            held += u64::from(!keys.is_empty());
        }
    }
    Ok((held, live))
}
