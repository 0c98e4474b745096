//! Builds indexes over existing documents while reads and writes go on.
//!
//! 1. The index joins the head, unlogged, and from then on writes record their changes in it.
//! 2. The documents of that moment are sorted, in bounded memory, into the index's oldest tree.
//! 3. Under the write lock, the changes since are checked for duplicates and written as a tree too. One record, which
//!    names the trees, makes the index ready.
//!
//! A crash before that record leaves only page files that nothing names, and the next open removes them.

use std::sync::Arc;

use ebbdb_btree::{Layer, Merge, Stack};
use ebbdb_query::key::KeyRange;
use ebbdb_query::{Code, IndexSpec};

use super::Writer;
use crate::catalog::IndexId;
use crate::document::{Address, as_document};
use crate::manifest::StoredIndex;
use crate::record::Definition;
use crate::shared::{Shared, Writable};
use crate::version::Version;
use crate::{Cause, Collection, CollectionId, Error, Index, Result};

pub(super) const MAX_INDEXES: usize = 64;

/// What [`Store::create_indexes`](crate::Store::create_indexes) did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct IndexesCreated {
    /// How many indexes the collection had, `_id_` included.
    pub before: usize,
    /// How many it has now.
    pub after: usize,
    /// Whether the collection had to be created.
    pub created_collection: bool,
}

/// The specs that `collection` does not have yet.
fn missing(collection: &Collection, specs: &[IndexSpec]) -> Result<Vec<IndexSpec>> {
    let mut missing: Vec<IndexSpec> = Vec::new();
    for spec in specs {
        if !spec.is_among(collection.indexes().map(Index::spec).chain(&missing))? {
            missing.push(spec.clone());
        }
        if collection.indexes().count() + missing.len() > MAX_INDEXES {
            let message = format!("{} cannot have more than {MAX_INDEXES} indexes", collection.namespace);
            return Err(Error::query(Code::CannotCreateIndex, message));
        }
    }
    Ok(missing)
}

impl Shared {
    pub fn create_indexes(&self, namespace: &str, specs: &[IndexSpec]) -> Result<IndexesCreated> {
        // Programs ask for their indexes at each start, which should not wait for another collection's build.
        if let Some(collection) = self.snapshot()?.collection(namespace)
            && missing(collection, specs)?.is_empty()
        {
            let before = collection.indexes().count();
            return Ok(IndexesCreated { before, after: before, created_collection: false });
        }
        let writable = self.writable()?;
        let _building = writable.building.lock();
        let mut writer = self.begin_settled()?;
        let created_collection = writer.collection(namespace).is_none();
        if created_collection {
            writer.create_collection(namespace, None)?;
        }
        let collection = writer.existing(namespace)?;
        let (id, before, is_empty) = (collection.id, collection.indexes().count(), collection.facts.documents == 0);
        let ids = (writer.draft.version.next_id..).map(IndexId);
        let mut indexes: Vec<_> =
            ids.zip(missing(collection, specs)?).map(|(id, spec)| Index::new(id, spec, Vec::new())).collect();
        let created = IndexesCreated { before, after: before + indexes.len(), created_collection };
        if is_empty || indexes.is_empty() {
            for index in &indexes {
                writer.define(&Definition::CreateIndex { collection: id, index: StoredIndex::of(index) })?;
            }
            return writer.commit().map(|()| created);
        }
        let _half_done = self.stop_on_panic();
        let base = writer.attach(id, &indexes);
        let built = writer.commit().and_then(|()| self.build(writable, base, id, &mut indexes));
        if built.is_err() {
            // If this fails, writes have stopped, and the half-built indexes do no harm.
            let _ = self.rearrange(writable, |head| {
                let removed =
                    head.collection_mut(id).map(|it| Vec::from_iter(it.indexes.extract_if(.., |it| it.building)));
                // Their trees are thrown away, but were written all the same.
                removed.iter().flatten().for_each(|index| head.dropped += index.facts.written);
                for index in &indexes {
                    head.dropped[Cause::IndexBuild] += index.facts.written[Cause::IndexBuild];
                }
            });
        }
        self.stop_on_io(built).map(|()| created)
    }

    fn build(&self, writable: &Writable, base: Arc<Version>, id: CollectionId, indexes: &mut [Index]) -> Result<()> {
        let collection = base.collection(id).expect("the indexes were attached to it");
        self.sort_documents(&base, collection, indexes)?;
        for index in indexes.iter().filter(|index| index.spec.unique()) {
            check_unique(&base, collection, index, index.stack.layers(), true)?;
        }
        drop(base);
        self.drain()?;
        drop(self.begin()?);
        // No checkpoint may be writing the indexes' recent entries, since that is done here.
        let _checkpointer = writable.checkpointer.lock();
        let mut writer = self.settle(self.lock_core(writable)?)?;
        writer.draft.seal();
        let version = writer.draft.version.clone();
        let collection = version.collection(id).ok_or_else(super::draft::no_such_collection)?;
        for index in &mut *indexes {
            let changes = collection.indexes.iter().find(|other| other.id == index.id).expect("it was attached");
            let since = self.write_layers(index, changes.stack.layers(), true)?;
            index.facts.absorb(changes.facts);
            index.stack = Stack::new([index.stack.layers(), since.as_slice()].concat(), index.spec.unique()).into();
            if index.spec.unique() {
                check_unique(&version, collection, index, since.as_slice(), false)?;
            }
        }
        self.disk.sync()?;
        for index in &*indexes {
            let files = index.stack.layers().iter().filter_map(Layer::tree).map(|tree| tree.file().clone());
            writer.core_mut().logged_files.extend(files);
            writer.define(&Definition::CreateIndex { collection: id, index: StoredIndex::of(index) })?;
        }
        writer.commit()
    }
}

/// Fails if a key that `layers` add belongs to two documents. With `are_all`, the layers are the whole index.
fn check_unique(
    version: &Version,
    collection: &Collection,
    index: &Index,
    layers: &[Layer],
    are_all: bool,
) -> Result<()> {
    let (mut entries, mut previous) = (Merge::of_differences(layers)?, Vec::new());
    while entries.advance()? {
        let entry = entries.entry();
        let is_shared = if are_all {
            previous == entry.key
        } else {
            !entry.tombstone && index.stack.count(entry.key, &KeyRange::prefix(entry.key).end)? > 1
        };
        if is_shared {
            let mut bytes = Vec::new();
            collection.primary().stack.find(&ebbdb_btree::Probe::new(entry.value), true, &mut bytes)?;
            version.read(Address::decode(&bytes), &mut bytes)?;
            return Err(collection.duplicate_key(&index.spec, as_document(&bytes), entry.key));
        }
        entry.key.clone_into(&mut previous);
    }
    Ok(())
}

impl Writer<'_> {
    /// Has writes maintain `indexes` from now on, and returns the version whose documents they still lack.
    fn attach(&mut self, id: CollectionId, indexes: &[Index]) -> Arc<Version> {
        self.draft.seal();
        self.draft.batches.clear();
        let version = self.draft.version_mut();
        version.next_id += indexes.len() as u64;
        let building = indexes.iter().map(|index| Index {
            building: true,
            stack: Stack::without_foundation(false).into(),
            ..index.clone()
        });
        version.collection_mut(id).expect("the writer has found it").indexes.extend(building);
        self.draft.version.clone()
    }
}
