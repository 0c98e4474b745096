//! Builds indexes over existing documents while reads and writes go on.
//!
//! 1. The index joins the head, unlogged, and from then on writes record their changes in it.
//! 2. The documents of that moment are sorted, in bounded memory, into the index's oldest tree.
//! 3. Under the write lock, the changes since are checked for duplicates and written as a tree too. One record, which
//!    names the trees, makes the index ready.
//!
//! A crash before that record leaves only page files that nothing names, and the next open removes them.

use std::sync::Arc;

use ebbdb_btree::{Batch, Direction, Entry, Layer, Merge, Stack};
use ebbdb_query::key::KeyRange;
use ebbdb_query::{Code, IndexSpec, Keys};

use super::Writer;
use crate::catalog::IndexId;
use crate::document::{Address, as_document};
use crate::manifest::StoredIndex;
use crate::record::Definition;
use crate::shared::{Shared, Writable};
use crate::version::Version;
use crate::{Cause, Collection, CollectionId, Error, Index, Result};

const MAX_INDEXES: usize = 64;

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
        self.sort_documents(&base, id, indexes)?;
        let collection = base.collection(id).expect("the indexes were attached to it");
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
            let layers = changes.stack.layers();
            let since = self.write_layers(layers, index.spec.unique(), true)?;
            index.facts.written[Cause::IndexBuild] += since.iter().map(file_bytes).sum::<u64>();
            index.facts.written += changes.facts.written;
            index.facts.array_fields |= changes.facts.array_fields;
            index.facts.first_date = index.facts.first_date.min(changes.facts.first_date);
            index.facts.added += changes.facts.added;
            index.facts.removed += changes.facts.removed;
            index.stack = Stack::new([index.stack.layers(), since.as_slice()].concat(), index.spec.unique()).into();
            if index.spec.unique() {
                check_unique(&version, collection, index, since.as_slice(), false)?;
            }
        }
        self.disk.sync()?;
        for index in &*indexes {
            let files = index.stack.layers().iter().filter_map(Layer::tree).map(|tree| tree.file().clone());
            writer.core.as_mut().expect("the commit is open").logged_files.extend(files);
            writer.define(&Definition::CreateIndex { collection: id, index: StoredIndex::of(index) })?;
        }
        writer.commit()
    }

    /// Gives each index one tree, with the entries of all documents in `base`, gone or not.
    fn sort_documents(&self, base: &Version, id: CollectionId, indexes: &mut [Index]) -> Result<()> {
        let (collection, all) = (base.collection(id).expect("the indexes were attached to it"), KeyRange::all());
        let mut documents = collection.primary().stack.scan(&all.start, &all.end, Direction::Forward)?;
        let mut sorts: Vec<(Batch, Vec<Layer>)> = Vec::from_fn(indexes.len(), |_| Default::default());
        let (mut bytes, mut keys) = (Vec::new(), Keys::default());
        while documents.advance()? {
            let Entry { key: primary_key, value, .. } = documents.entry();
            base.read(Address::decode(value), &mut bytes)?;
            for (index, (batch, _)) in indexes.iter_mut().zip(&mut sorts) {
                index.spec.keys(as_document(&bytes), &mut keys)?;
                index.facts.array_fields |= keys.array_fields();
                for key in keys.iter() {
                    index.note_added(key);
                    batch.push(Entry { key, value: primary_key, tombstone: false });
                }
            }
            // A batch's vectors may be twice its size, and sorting it makes a copy.
            if sorts.iter().map(|(batch, _)| batch.memory_bytes()).sum::<usize>() > self.options.memory_budget / 3 {
                self.check_open()?;
                let largest = indexes.iter_mut().zip(&mut sorts).max_by_key(|(_, (batch, _))| batch.memory_bytes());
                let (index, (batch, parts)) = largest.expect("there is an index to build");
                let run = std::mem::take(batch).take_run(false).map(Layer::from);
                let part = self.write_layers(run.as_slice(), false, false)?;
                index.facts.written[Cause::IndexBuild] += part.iter().map(file_bytes).sum::<u64>();
                parts.extend(part);
            }
        }
        for (index, (mut batch, mut parts)) in indexes.iter_mut().zip(sorts) {
            parts.extend(batch.take_run(false).map(Layer::from));
            drop(batch);
            let tree = self.write_layers(&parts, index.spec.unique(), true)?;
            index.facts.written[Cause::IndexBuild] += tree.iter().map(file_bytes).sum::<u64>();
            index.stack = Stack::new(Vec::from_iter(tree), index.spec.unique()).into();
        }
        Ok(())
    }

    /// Writes the sum of `layers` as a tree in a file of its own.
    fn write_layers(&self, layers: &[Layer], filtered: bool, synced: bool) -> Result<Option<Layer>> {
        if layers.is_empty() {
            return Ok(None);
        }
        let mut pages = self.files.pager.create()?;
        let Some(root) = ebbdb_btree::write_tree(layers, filtered, &mut pages)? else { return Ok(None) };
        let file = if synced { pages.finish()? } else { pages.finish_unsynced()? };
        Ok(Some(ebbdb_btree::Tree::new(file, root).into()))
    }
}

fn file_bytes(layer: &Layer) -> u64 {
    layer.tree().map_or(0, |tree| tree.file().reference().size)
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
