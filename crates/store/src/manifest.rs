//! A checkpoint's description of the whole database: one page in the postcard format, stored twice in its own file.
//!
//! The structures here are the format. Their fields are stored in order, without names.

use std::sync::Arc;

use bson::RawDocument;
use ebbdb_btree::Layer;
use ebbdb_pager::{ManifestPointer, PageFile, Pager};
use ebbdb_query::IndexSpec;
use ebbdb_ttl::Millis;
use ebbdb_wal::{Mark, Position};
use serde::{Deserialize, Serialize};

use crate::catalog::{CollectionFacts, Counters, IndexFacts, IndexId};
use crate::shared::Files;
use crate::usage::Usage;
use crate::version::{FormerName, Version};
use crate::{Capped, Collection, CollectionId, Index, Result, Retention, Written};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// Where replay starts: the segment, the position, and the checksum of the frame before.
    end: (u64, Position, u32),
    pub horizon: Millis,
    next_id: u64,
    pub retention: Option<Retention>,
    /// What was written for the database as a whole, before this manifest.
    pub overhead: Written,
    dropped: Written,
    pub usage: Usage,
    former_names: Vec<FormerName>,
    pub collections: Vec<StoredCollection>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StoredCollection {
    pub id: CollectionId,
    pub namespace: String,
    pub capped: Option<Capped>,
    facts: CollectionFacts,
    pub indexes: Vec<StoredIndex>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StoredIndex {
    pub id: IndexId,
    /// The definition, as BSON.
    pub spec: Vec<u8>,
    facts: IndexFacts,
    uses: u64,
    /// Oldest first, each as [`Layer::encode`] gives it.
    layers: Vec<Vec<u8>>,
}

impl StoredIndex {
    /// All of the index's layers must be trees.
    pub fn of(index: &Index) -> Self {
        let layers = index.stack.layers().iter().filter(|layer| layer.entries() > 0).map(Layer::encode).collect();
        Self {
            id: index.id,
            spec: index.spec.document().as_bytes().into(),
            facts: index.facts,
            uses: index.uses(),
            layers,
        }
    }

    fn counts(&self) -> impl Iterator<Item = u64> {
        [self.id.0, self.uses, self.facts.added, self.facts.removed].into_iter().chain(self.facts.written.by_cause())
    }

    /// `None` if it is malformed.
    pub fn open(&self, pager: &Pager) -> Option<Result<Index>> {
        let spec = parse_spec(&self.spec).filter(|_| are_possible(self.counts()))?;
        let layers: Vec<_> = self.layers.iter().map(|layer| Layer::decode(layer, pager)).collect::<Option<_>>()?;
        Some(match layers.into_iter().collect() {
            Ok(layers) => {
                let counters = Counters { uses: self.uses.into(), ..Counters::default() }.into();
                Ok(Index { facts: self.facts, counters, ..Index::new(self.id, spec, layers) })
            }
            Err(error) => Err(crate::Error::from(error)),
        })
    }
}

/// Refuses counts that no database reaches, so that they can be added to, and added up, without overflow.
fn are_possible(counts: impl Iterator<Item = u64>) -> bool {
    counts.fold(0, u64::saturating_add) < 1 << 62
}

pub(crate) fn parse_spec(bytes: &[u8]) -> Option<IndexSpec> {
    let document: &RawDocument = ebbdb_query::validate(bytes).ok()?;
    if document == IndexSpec::id().document() { Some(IndexSpec::id()) } else { IndexSpec::parse(document).ok() }
}

impl Manifest {
    /// Describes `version`, which has no runs but in indexes that are being built.
    pub fn of(version: &Version, usage: Usage, horizon: Millis, overhead: Written) -> Self {
        let collections = version.collections.values().map(|collection| StoredCollection {
            id: collection.id,
            namespace: collection.namespace.to_string(),
            capped: collection.capped,
            facts: collection.facts,
            indexes: collection.indexes.iter().filter(|index| !index.building).map(StoredIndex::of).collect(),
        });
        Self {
            end: (version.end.segment, version.end.position, version.end.previous),
            horizon,
            next_id: version.next_id,
            retention: version.retention,
            overhead,
            dropped: version.dropped,
            usage,
            former_names: version.former_names.to_vec(),
            collections: collections.collect(),
        }
    }

    /// Writes the manifest to a new file, and syncs its contents.
    pub fn write(&self, pager: &Pager) -> Result<(ManifestPointer, Arc<PageFile>)> {
        let (mut pages, bytes) = (pager.create()?, postcard::to_vec(self).expect("a manifest has a stored form"));
        let copies = pages.push_twice(&bytes)?;
        let file = pages.finish()?;
        Ok((ManifestPointer { file: file.reference(), copies }, file))
    }

    /// Where replay starts.
    pub fn position(&self) -> Position {
        self.end.1
    }

    /// Reads one copy. `None` if it is malformed.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok().filter(Self::has_possible_counts)
    }

    fn has_possible_counts(&self) -> bool {
        let of_collections = self.collections.iter().flat_map(|stored| {
            let CollectionFacts { documents, data_bytes, next_sequence, user_bytes, written, .. } = stored.facts;
            let of_indexes = stored.indexes.iter().flat_map(StoredIndex::counts);
            [documents, data_bytes, next_sequence, user_bytes].into_iter().chain(written.by_cause()).chain(of_indexes)
        });
        let of_segments = self.usage.segments.iter().flat_map(|it| it.live.values().copied().chain([it.number]));
        let own = [self.overhead, self.dropped].into_iter().flat_map(Written::by_cause).chain([self.next_id]);
        are_possible(own.chain(of_collections).chain(of_segments))
    }

    /// Reads the first whole copy, and opens every file that it names.
    pub fn read(pointer: ManifestPointer, files: &Files) -> Result<(Self, Version)> {
        let file = files.pager.open(pointer.file)?;
        let malformed = || file.corrupt(pointer.copies[0].offset, "the manifest is malformed");
        let bytes = file.page(pointer.copies[0]).or_else(|damage| file.page(pointer.copies[1]).or(Err(damage)))?;
        let manifest = Self::decode(bytes).ok_or_else(malformed)?;
        let version = manifest.open(files)?.ok_or_else(malformed)?;
        Ok((manifest, version))
    }

    /// `None` if the manifest contradicts itself or its files.
    fn open(&self, files: &Files) -> Result<Option<Version>> {
        let (segment, position, previous) = self.end;
        let mut version = Version {
            end: Mark { segment, position, previous },
            next_id: self.next_id,
            retention: self.retention,
            dropped: self.dropped,
            former_names: self.former_names.clone().into(),
            ..Version::empty()
        };
        let mut previous_end = 0;
        for usage in &self.usage.segments {
            let segment = files.segments.open(usage.number)?;
            if segment.start() != usage.start || !(previous_end..=usage.end).contains(&usage.start) {
                return Ok(None);
            }
            version.enter_segment(&segment);
            if let [.., before, _] = Arc::make_mut(&mut version.extents).as_mut_slice() {
                before.end = previous_end;
            }
            previous_end = usage.end;
            for &number in &usage.dictionaries {
                Arc::make_mut(&mut version.dictionaries).insert(number, files.dictionaries.open(number)?);
            }
        }
        for stored in &self.collections {
            let indexes: Option<Result<Vec<_>>> = stored.indexes.iter().map(|index| index.open(&files.pager)).collect();
            let fresh = Collection::new(stored.id, &stored.namespace, stored.capped);
            let Some(indexes) = indexes.transpose()?.filter(|indexes| indexes.len() >= fresh.indexes.len()) else {
                return Ok(None);
            };
            version.add_collection(Collection { facts: stored.facts, indexes, ..fresh });
        }
        Ok(self.usage.segments.last().filter(|last| (last.number, last.end) == (segment, position)).map(|_| version))
    }
}
