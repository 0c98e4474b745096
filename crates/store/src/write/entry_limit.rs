//! The limit on one document's index entries. Each entry repeats the primary key, so they can far outgrow it.

use bson::RawDocument;
use ebbdb_query::{Code, Keys};

use crate::document::id_of;
use crate::{Collection, Error, Result};

const MAX_BYTES: usize = 64 << 20;
/// An index's even share of the limit. Entries that take less are not worth a look at the other indexes.
const SHARE_BYTES: usize = MAX_BYTES / super::index_build::MAX_INDEXES;

/// Checks one document, as its keys are worked out for some of its indexes.
pub(super) struct EntryLimit<'a> {
    collection: &'a Collection,
    primary_key: &'a [u8],
    has_passed: bool,
}

impl<'a> EntryLimit<'a> {
    pub fn new(collection: &'a Collection, primary_key: &'a [u8]) -> Self {
        Self { collection, primary_key, has_passed: false }
    }

    /// `keys` are those of `document` in one index.
    #[inline]
    pub fn check(&mut self, document: &RawDocument, keys: &Keys) -> Result<()> {
        if self.entry_bytes(keys) > SHARE_BYTES && !self.has_passed {
            self.check_every_index(document)?;
            self.has_passed = true;
        }
        Ok(())
    }

    fn entry_bytes(&self, keys: &Keys) -> usize {
        keys.iter().map(|key| key.len() + self.primary_key.len()).sum()
    }

    #[cold]
    fn check_every_index(&self, document: &RawDocument) -> Result<()> {
        let (mut keys, mut bytes) = (Keys::default(), 0);
        for index in &self.collection.indexes[1..] {
            index.spec.keys(document, &mut keys)?;
            bytes += self.entry_bytes(&keys);
            if bytes > MAX_BYTES {
                let id: String = id_of(document).to_string().chars().take(80).collect();
                let message = format!("the index entries of the document with _id {id} exceed the limit of 64 MiB");
                return Err(Error::query(Code::BSONObjectTooLarge, message));
            }
        }
        Ok(())
    }
}
