//! The whole database at one moment, as a value. A commit copies only the path to what it changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebbdb_btree::Layer;
use ebbdb_pager::PageFile;
use ebbdb_ttl::{Millis, NEVER};
use ebbdb_wal::{Mark, Position, Segment};
use rpds::RedBlackTreeMapSync;
use serde::{Deserialize, Serialize};

use crate::dictionary::Dictionary;
use crate::{Collection, CollectionId, Retention, Written};

/// A segment, and the stretch of the log that it holds.
#[derive(Debug, Clone)]
pub(crate) struct Extent {
    pub start: Position,
    /// `Position::MAX` while the segment is being written.
    pub end: Position,
    pub segment: Arc<Segment>,
}

/// The name that a collection had until it was renamed or dropped, for the change feed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FormerName {
    pub collection: CollectionId,
    pub namespace: String,
    pub until: Position,
}

#[derive(Debug, Clone)]
pub(crate) struct Version {
    /// Orders versions. Upkeep makes new ones without adding to the log.
    pub serial: u64,
    /// The end of the log that made this version.
    pub end: Mark,
    pub collections: RedBlackTreeMapSync<CollectionId, Arc<Collection>>,
    pub names: RedBlackTreeMapSync<Arc<str>, CollectionId>,
    pub former_names: Arc<Vec<FormerName>>,
    /// In order. There are gaps where segments have been retired.
    pub extents: Arc<Vec<Extent>>,
    pub dictionaries: Arc<BTreeMap<u64, Arc<Dictionary>>>,
    /// Above the id of every collection and index so far.
    pub next_id: u64,
    /// No document's deadline is earlier.
    pub first_deadline: Millis,
    pub retention: Option<Retention>,
    /// What was written for collections and indexes that have been dropped.
    pub dropped: Written,
}

impl Version {
    pub fn empty() -> Self {
        Self {
            serial: 0,
            end: Mark::default(),
            collections: RedBlackTreeMapSync::default(),
            names: RedBlackTreeMapSync::default(),
            former_names: Arc::default(),
            extents: Arc::default(),
            dictionaries: Arc::default(),
            // Lower ids are those of the indexes that every collection starts with.
            next_id: 2,
            first_deadline: NEVER,
            retention: None,
            dropped: Written::default(),
        }
    }

    #[inline]
    pub fn collection_named(&self, namespace: &str) -> Option<&Collection> {
        self.collection(*self.names.get(namespace)?)
    }

    #[inline]
    pub fn collection(&self, id: CollectionId) -> Option<&Collection> {
        self.collections.get(&id).map(Arc::as_ref)
    }

    #[inline]
    pub fn collection_mut(&mut self, id: CollectionId) -> Option<&mut Collection> {
        self.collections.get_mut(&id).map(Arc::make_mut)
    }

    pub fn add_collection(&mut self, mut collection: Collection) {
        collection.refresh_first_deadline();
        self.first_deadline = self.first_deadline.min(collection.first_deadline);
        self.names.insert_mut(collection.namespace.clone(), collection.id);
        self.collections.insert_mut(collection.id, collection.into());
    }

    /// The name that a collection had at `position` of the log.
    pub fn name_at(&self, id: CollectionId, position: Position) -> Option<&str> {
        let former = self.former_names.iter().find(|former| former.collection == id && position <= former.until);
        former.map(|former| former.namespace.as_str()).or_else(|| Some(self.collection(id)?.namespace()))
    }

    /// The extent that holds `position`, unless it has been retired.
    #[inline]
    pub fn extent_at(&self, position: Position) -> Option<&Extent> {
        let after = self.extents.partition_point(|extent| extent.start <= position);
        self.extents[..after].last().filter(|extent| position < extent.end)
    }

    /// Makes `segment` the one that is being written.
    pub fn enter_segment(&mut self, segment: &Arc<Segment>) {
        let extents = Arc::make_mut(&mut self.extents);
        if let Some(last) = extents.last_mut() {
            last.end = segment.start();
        }
        extents.push(Extent { start: segment.start(), end: Position::MAX, segment: segment.clone() });
    }

    pub fn layers(&self) -> impl Iterator<Item = &Layer> {
        let indexes = self.collections.values().flat_map(|collection| &collection.indexes);
        indexes.flat_map(|index| index.stack.layers())
    }

    /// The files that hold its trees, by number.
    pub fn page_files(&self) -> BTreeMap<u64, Arc<PageFile>> {
        let files = self.layers().filter_map(Layer::tree).map(|tree| tree.file());
        files.map(|file| (file.reference().number, file.clone())).collect()
    }
}
