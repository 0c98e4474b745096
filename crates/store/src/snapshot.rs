//! Reading: one version and one horizon, fixed for as long as the reader likes.

use std::sync::Arc;

use ebbdb_btree::Probe;
use ebbdb_query::FieldSet;
use ebbdb_query::key::KeyRange;
use ebbdb_ttl::Millis;
use parking_lot::RwLock;

use crate::catalog::IndexId;
use crate::document::{Address, as_document};
use crate::record::FrameBuilder;
use crate::version::Version;
use crate::{Collection, Direction, Index, Result, Scan, expired_list};

/// The database at one moment. Documents that had expired by then are absent from it.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub(crate) version: Arc<Version>,
    pub(crate) horizon: Millis,
    pub(crate) now: Millis,
    /// In a writer's own snapshot, the frame that holds its new documents.
    pub(crate) frame: Option<Arc<RwLock<FrameBuilder>>>,
    /// In its documents, long fields other than these may be null.
    pub(crate) fields: Option<Arc<FieldSet>>,
}

impl Snapshot {
    /// The clock's time when the snapshot was taken.
    pub fn now(&self) -> Millis {
        self.now
    }

    /// Lets it give a null for each long field that is not among `fields`, and that no index reads.
    pub fn narrow_to(&mut self, fields: Option<&FieldSet>) {
        self.fields = fields.cloned().map(Arc::new);
    }

    /// The collection called `database.collection`.
    #[inline]
    pub fn collection(&self, namespace: &str) -> Option<&Collection> {
        self.version.collection_named(namespace)
    }

    /// Every collection, in order of name.
    pub fn collections(&self) -> impl Iterator<Item = &Collection> {
        self.version.names.values().filter_map(|&id| self.version.collection(id))
    }

    /// Whether the collection may still store expired documents. If not, its indexes alone can answer a query.
    #[inline]
    pub fn has_expired(&self, collection: &Collection) -> bool {
        collection.first_deadline <= self.horizon
    }

    /// How many documents the collection has.
    pub fn count(&self, collection: &Collection) -> Result<u64> {
        let expired: Vec<_> =
            collection.indexes.iter().filter_map(|index| Some((index, index.expired_keys(self.horizon)?))).collect();
        let gone = match expired.as_slice() {
            [] => 0,
            [(index, keys)] if index.array_fields() == 0 => index.stack.count(&keys.start, &keys.end)?,
            _ => match expired_list::list(self, collection, u64::MAX)? {
                Some(gone) => gone.len() as u64,
                None => return self.count_by_reading(collection),
            },
        };
        Ok(collection.facts.documents.saturating_sub(gone))
    }

    fn count_by_reading(&self, collection: &Collection) -> Result<u64> {
        let mut scan = self.scan(collection, None, &KeyRange::all(), Direction::Forward)?;
        let (mut live, mut document) = (0, Vec::new());
        while scan.advance()? {
            live += u64::from(scan.load(&mut document)?);
        }
        Ok(live)
    }

    /// Makes one try at putting a random document in `into`, and gives its primary key. Each document is as likely as
    /// any other. `draw` gives a random number below its argument.
    pub fn draw(
        &self,
        collection: &Collection,
        draw: impl FnOnce(u64) -> u64,
        into: &mut Vec<u8>,
    ) -> Result<Option<Vec<u8>>> {
        let Some((primary_key, address)) = collection.primary().stack.draw(draw)? else { return Ok(None) };
        Ok(self.load(collection, Address::decode(&address), into)?.then_some(primary_key))
    }

    /// Puts in `into` the document that has this whole key in a unique index, and says whether there is one.
    #[inline]
    pub fn get(&self, collection: &Collection, index: &Index, key: &[u8], into: &mut Vec<u8>) -> Result<bool> {
        if index.id == IndexId::PRIMARY {
            return self.fetch(collection, key, into);
        }
        if !index.stack.find(&Probe::new(key), true, into)? {
            return Ok(false);
        }
        let mut short = [0; 64];
        match short.get_mut(..into.len()) {
            Some(primary_key) => {
                primary_key.copy_from_slice(into);
                self.fetch(collection, primary_key, into)
            }
            None => self.fetch(collection, &into.clone(), into),
        }
    }

    /// Like [`get`](Self::get), but gives the primary key, and does not read the document or ask if it has expired.
    pub fn primary_key_of(&self, _: &Collection, index: &Index, key: &[u8], into: &mut Vec<u8>) -> Result<bool> {
        let found = index.stack.find(&Probe::new(key), true, into)?;
        if index.id == IndexId::PRIMARY {
            key.clone_into(into);
        }
        Ok(found)
    }

    /// Puts in `into` the document with this primary key, and says whether there is one.
    #[inline]
    pub fn fetch(&self, collection: &Collection, primary_key: &[u8], into: &mut Vec<u8>) -> Result<bool> {
        if !collection.primary().stack.find(&Probe::new(primary_key), true, into)? {
            return Ok(false);
        }
        self.load(collection, Address::decode(into), into)
    }

    #[inline]
    pub(crate) fn load(&self, collection: &Collection, address: Address, into: &mut Vec<u8>) -> Result<bool> {
        self.load_only(self.fields.as_deref(), collection, address, into)
    }

    #[inline]
    pub(crate) fn load_only(
        &self,
        fields: Option<&FieldSet>,
        collection: &Collection,
        address: Address,
        into: &mut Vec<u8>,
    ) -> Result<bool> {
        self.version.read_wanted(self.frame.as_deref(), address, &collection.wanted(fields), into)?;
        Ok(!self.has_expired(collection) || !collection.is_gone(as_document(into), self.horizon))
    }

    /// Scans the entries of `index` whose keys are in `range`. With no index, it scans in natural order.
    pub fn scan(
        &self,
        collection: &Collection,
        index: Option<&Index>,
        range: &KeyRange,
        direction: Direction,
    ) -> Result<Scan> {
        Scan::new(self, collection, index.unwrap_or(collection.primary()), range, direction)
    }

    /// How many entries of `index` are in `range`, those of expired documents included. It reads only the two ends.
    pub fn entries_in(&self, _: &Collection, index: &Index, range: &KeyRange) -> Result<u64> {
        Ok(index.stack.count(&range.start, &range.end)?)
    }
}
