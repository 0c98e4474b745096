//! Collections and their indexes, as one version holds them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use bson::RawDocument;
use ebbdb_btree::{Layer, Stack};
use ebbdb_query::key::{self, KeyRange};
use ebbdb_query::{Code, IndexSpec, Value};
use ebbdb_query::{Cover, FieldSet, Forms};
use ebbdb_ttl::{Millis, NEVER};
use serde::{Deserialize, Serialize};

use crate::shapes::Shapes;
use crate::{DuplicateKey, Error, Result, Written};

/// Names a collection for its whole life, whatever it is renamed to. An id is never used again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CollectionId(pub(crate) u64);

/// Names an index within its collection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct IndexId(pub u64);

impl IndexId {
    pub const PRIMARY: Self = Self(0);
    /// The index on `_id` of a capped collection, whose primary key is an insertion number.
    const CAPPED_ID: Self = Self(1);
}

/// The limits of a capped collection, which evicts its oldest documents to stay within them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capped {
    /// The most bytes of BSON.
    pub max_bytes: u64,
    /// The most documents.
    pub max_documents: Option<u64>,
}

/// What is counted of a collection. It changes only as records are applied.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct CollectionFacts {
    pub documents: u64,
    pub data_bytes: u64,
    pub next_sequence: u64,
    /// The dictionary that its last document was compressed with, or 0.
    pub dictionary: u64,
    pub user_bytes: u64,
    pub written: Written,
}

/// A collection, at one version.
#[derive(Debug, Clone)]
pub struct Collection {
    pub(crate) id: CollectionId,
    pub(crate) namespace: Arc<str>,
    pub(crate) capped: Option<Capped>,
    pub(crate) facts: CollectionFacts,
    /// The primary index, then the others in order of creation.
    pub(crate) indexes: Vec<Index>,
    /// No document's deadline is earlier.
    pub(crate) first_deadline: Millis,
    /// No document of a capped collection has a lower insertion number.
    pub(crate) first_sequence: u64,
    /// Shared by all versions of the collection, so that compaction can say whose cursors it is waiting for.
    pub(crate) open_scans: Arc<AtomicU64>,
}

impl Collection {
    pub(crate) fn new(id: CollectionId, namespace: &str, capped: Option<Capped>) -> Self {
        let ids = [Some(IndexId::PRIMARY), capped.map(|_| IndexId::CAPPED_ID)];
        Self {
            id,
            namespace: namespace.into(),
            capped,
            facts: CollectionFacts::default(),
            indexes: ids.into_iter().flatten().map(|id| Index::new(id, IndexSpec::id(), Vec::new())).collect(),
            first_deadline: NEVER,
            first_sequence: 0,
            open_scans: Arc::default(),
        }
    }

    /// Its id.
    pub fn id(&self) -> CollectionId {
        self.id
    }

    /// Its name, as `database.collection`.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Its limits, if it is capped.
    pub fn capped(&self) -> Option<Capped> {
        self.capped
    }

    /// The size of its documents as BSON, including those that have expired and are not yet swept.
    pub fn data_bytes(&self) -> u64 {
        self.facts.data_bytes
    }

    /// Whether an index reads the top-level field `name`.
    pub(crate) fn is_indexed(&self, name: &[u8]) -> bool {
        self.indexes.iter().any(|index| index.spec.reads(|read| read == name))
    }

    /// Tells which long fields to unpack for one who reads `fields`, or else all.
    #[inline]
    pub(crate) fn wanted(&self, fields: Option<&FieldSet>) -> impl Fn(&[u8]) -> bool {
        move |name| fields.is_none_or(|fields| fields.contains(name) || self.is_indexed(name))
    }

    /// Whether its documents are so long, on average, that it pays to work out which fields a query reads.
    #[inline]
    pub fn has_long_documents(&self) -> bool {
        self.facts.data_bytes >> 13 > self.facts.documents
    }

    /// The size of all the documents that users have ever inserted or updated in it, as BSON.
    pub fn user_bytes(&self) -> u64 {
        self.facts.user_bytes
    }

    /// The bytes written for its documents, and for a capped collection's order, but not for its indexes.
    pub fn written(&self) -> Written {
        let mut written = self.facts.written;
        self.capped.inspect(|_| written += self.primary().facts.written);
        written
    }

    /// Its indexes: `_id_`, then the others in order of creation.
    pub fn indexes(&self) -> impl Iterator<Item = &Index> + Clone {
        self.indexes[usize::from(self.capped.is_some())..].iter().filter(|index| !index.building)
    }

    pub(crate) fn index_named(&self, name: &str) -> Result<&Index> {
        let index = self.indexes().find(|index| index.spec.name() == name);
        index.ok_or_else(|| Error::query(Code::IndexNotFound, format!("index not found with name [{name}]")))
    }

    pub(crate) fn index_mut(&mut self, id: IndexId) -> Option<&mut Index> {
        self.indexes.iter_mut().find(|index| index.id == id)
    }

    #[inline]
    pub(crate) fn primary(&self) -> &Index {
        &self.indexes[0]
    }

    /// When the document expires: the least deadline that any TTL index gives it.
    pub(crate) fn deadline(&self, document: &RawDocument) -> Millis {
        let expiring = self.indexes.iter().filter(|index| index.lifetime().is_some());
        expiring.filter_map(|index| index.spec.deadline(document)).min().unwrap_or(NEVER)
    }

    #[inline]
    pub(crate) fn is_gone(&self, document: &RawDocument, horizon: Millis) -> bool {
        self.first_deadline <= horizon && self.deadline(document) <= horizon
    }

    /// Cuts the natural order into at most `parts` ranges of about the same size.
    pub fn partitions(&self, parts: usize) -> Result<Vec<KeyRange>> {
        let KeyRange { start, end } = KeyRange::all();
        let cuts = [vec![start], self.primary().stack.split_keys(parts)?, vec![end]].concat();
        Ok(cuts.array_windows().map(|[start, end]| KeyRange { start: start.clone(), end: end.clone() }).collect())
    }

    pub(crate) fn refresh_first_deadline(&mut self) {
        self.first_deadline = self.indexes.iter().map(Index::first_deadline).min().unwrap_or(NEVER);
    }

    pub(crate) fn duplicate_key(&self, spec: &IndexSpec, document: &RawDocument, key: &[u8]) -> Error {
        Error::DuplicateKey(Box::new(DuplicateKey {
            namespace: self.namespace.to_string(),
            index: spec.name().into(),
            key_pattern: spec.key_pattern().to_owned(),
            key_value: spec.key_value(document, key),
        }))
    }

    /// Puts in `out` the key that the primary index has for a document with this `_id` or insertion number.
    pub(crate) fn primary_key(id: Value, sequence: Option<u64>, out: &mut Vec<u8>) {
        out.clear();
        match sequence {
            Some(sequence) => out.extend(sequence.to_be_bytes()),
            None => key::push(out, id),
        }
    }

    /// The insertion number in a primary key, if the collection is capped.
    pub(crate) fn sequence(&self, primary_key: &[u8]) -> Option<u64> {
        self.capped.and(primary_key.first_chunk()).map(|bytes| u64::from_be_bytes(*bytes))
    }
}

/// What is counted of an index.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct IndexFacts {
    pub shapes: Shapes,
    /// No key of a TTL index is an earlier date.
    pub first_date: Millis,
    pub added: u64,
    pub removed: u64,
    pub written: Written,
}

impl IndexFacts {
    /// Takes in the facts about other entries of the same index.
    pub fn absorb(&mut self, other: Self) {
        self.shapes.absorb(other.shapes);
        self.first_date = self.first_date.min(other.first_date);
        self.added += other.added;
        self.removed += other.removed;
        self.written += other.written;
    }
}

/// An index, at one version.
#[derive(Debug, Clone)]
pub struct Index {
    pub(crate) id: IndexId,
    pub(crate) spec: Arc<IndexSpec>,
    pub(crate) stack: Arc<Stack>,
    pub(crate) facts: IndexFacts,
    /// Writes maintain it, but nothing reads or stores it yet.
    pub(crate) building: bool,
    pub(crate) counters: Arc<Counters>,
}

/// What all versions of an index share.
#[derive(Debug, Default)]
pub(crate) struct Counters {
    pub uses: AtomicU64,
    pub warned_of_undated: AtomicBool,
}

impl Index {
    pub(crate) fn new(id: IndexId, spec: IndexSpec, layers: Vec<Layer>) -> Self {
        let facts = IndexFacts {
            shapes: Shapes::default(),
            first_date: NEVER,
            added: 0,
            removed: 0,
            written: Written::default(),
        };
        let stack = Stack::new(layers, spec.unique()).into();
        Self { id, spec: spec.into(), stack, facts, building: false, counters: Arc::default() }
    }

    /// Its definition.
    pub fn spec(&self) -> &IndexSpec {
        &self.spec
    }

    /// Bit `i` is set if the path of its `i`th field has ever met an array.
    pub fn array_fields(&self) -> u32 {
        self.facts.shapes.array_fields
    }

    /// The way to read these top-level fields from its keys, if there is one.
    pub fn cover<'a>(&self, names: impl Iterator<Item = &'a [u8]>) -> Option<Cover> {
        let Shapes { array_fields, numbers, orders } = self.facts.shapes;
        // The primary index notes no shapes.
        Cover::new(&self.spec, array_fields, Forms { numbers, orders }, names).filter(|_| self.id != IndexId::PRIMARY)
    }

    /// How many entries it holds, including those of documents that have expired and are not yet swept.
    pub fn entries(&self) -> u64 {
        self.stack.entries()
    }

    /// The size of its trees.
    pub fn disk_bytes(&self) -> u64 {
        self.stack.layers().iter().filter_map(Layer::tree).map(|tree| tree.bytes()).sum()
    }

    /// About how much of its trees is taken by removed entries and their tombstones.
    pub fn dead_bytes(&self) -> u64 {
        let trees = || self.stack.layers().iter().filter(|layer| layer.tree().is_some());
        let stored = trees().map(Layer::entries).sum::<u64>().max(1);
        let untrimmed = u128::from(trees().map(Layer::untrimmed_bytes).sum::<u64>());
        self.disk_bytes() - (untrimmed * u128::from(self.entries().min(stored)) / u128::from(stored)) as u64
    }

    /// How many entries have ever been added to it.
    pub fn entries_added(&self) -> u64 {
        self.facts.added
    }

    /// How many entries have ever been removed from it.
    pub fn entries_removed(&self) -> u64 {
        self.facts.removed
    }

    /// The bytes written for it.
    pub fn written(&self) -> Written {
        self.facts.written
    }

    /// Counts one query that used it.
    #[inline]
    pub fn record_use(&self) {
        self.counters.uses.fetch_add(1, Ordering::Relaxed);
    }

    /// How many queries have used it. A crash forgets those since the last checkpoint.
    pub fn uses(&self) -> u64 {
        self.counters.uses.load(Ordering::Relaxed)
    }

    /// Its lifetime, if it is a TTL index and is ready.
    #[inline]
    pub(crate) fn lifetime(&self) -> Option<Millis> {
        self.spec.lifetime_millis().filter(|_| !self.building)
    }

    fn first_deadline(&self) -> Millis {
        self.lifetime().map_or(NEVER, |lifetime| self.facts.first_date.saturating_add(lifetime))
    }

    /// The keys whose documents are gone at `horizon`, if there can be any.
    pub(crate) fn expired_keys(&self, horizon: Millis) -> Option<KeyRange> {
        let last_date = horizon.checked_sub(self.lifetime()?).filter(|&date| date >= self.facts.first_date)?;
        Some(KeyRange { start: key::date(self.facts.first_date).into(), ..KeyRange::prefix(&key::date(last_date)) })
    }

    #[inline]
    pub(crate) fn note_added(&mut self, key: &[u8]) {
        self.facts.added += 1;
        if self.spec.lifetime_millis().is_some()
            && let Some(date) = key::as_date(key)
        {
            self.facts.first_date = self.facts.first_date.min(date);
        }
    }

    pub(crate) fn stack_mut(&mut self) -> &mut Stack {
        Arc::make_mut(&mut self.stack)
    }
}
