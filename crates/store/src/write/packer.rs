//! Compresses documents, and decides when a collection gets a new dictionary.
//!
//! A dictionary is simply some recent documents. A collection gets its first once it has stored enough to pay for it,
//! and another when documents stop compressing as well as they did.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use ebbdb_pager::format::push_varint;
use lzzzz::lz4::{self, ACC_LEVEL_DEFAULT, Compressor};

use crate::dictionary::Dictionary;
use crate::document::{COMPRESSED, PLAIN, start_stored};
use crate::shared::Shared;
use crate::version::Version;
use crate::{Cause, Collection, CollectionId, Result};

/// A prepared dictionary takes 32 KiB, so only this many are kept.
const MAX_PREPARED: usize = 256;
/// Without a dictionary, shorter documents have too little to repeat.
const MIN_UNAIDED_BYTES: usize = 256;
/// In sizes of a dictionary: the documents that come before the first sample and that set a dictionary's baseline,
/// and the first and the longest stretch over which it is judged.
const WARM_UP: usize = 3;
const FIRST_WINDOW: usize = 64;
const LONGEST_WINDOW: usize = 4096;
const TOLERATED_WORSENING: f64 = 1.15;

/// How well one collection compresses.
#[derive(Default)]
struct Packer {
    /// Boxed, since the compressor that uses it points into it.
    prepared: Option<Box<Compressor<'static>>>,
    dictionary: Option<Arc<Dictionary>>,
    plain_bytes: usize,
    packed_bytes: usize,
    baseline: Option<f64>,
    window: usize,
    sample: Option<Vec<u8>>,
}

impl Packer {
    /// Notes a document that is about to be packed, and returns a sample when a new dictionary is due.
    fn observe(&mut self, document: &[u8], dictionary_bytes: usize) -> Option<Vec<u8>> {
        if let Some(sample) = &mut self.sample {
            // No one long document may fill the sample.
            let room = (dictionary_bytes - sample.len()).min(dictionary_bytes / 4);
            sample.extend_from_slice(&document[..document.len().min(room)]);
            return self.sample.take_if(|sample| sample.len() == dictionary_bytes);
        }
        if self.plain_bytes >= dictionary_bytes * self.baseline.map_or(WARM_UP, |_| self.window) {
            let ratio = std::mem::take(&mut self.packed_bytes) as f64 / std::mem::take(&mut self.plain_bytes) as f64;
            if self.dictionary.is_none() || ratio > *self.baseline.get_or_insert(ratio) * TOLERATED_WORSENING {
                // Data that keeps changing its shape gets ever fewer dictionaries.
                self.window = (2 * self.window).min(LONGEST_WINDOW);
                (self.sample, self.baseline) = (Some(Vec::new()), None);
            }
        }
        None
    }
}

/// The compression state of every collection that has been written since the open.
#[derive(Default)]
pub(crate) struct Packers {
    packers: BTreeMap<CollectionId, Packer>,
    prepared_count: usize,
    compressor: Option<Box<Compressor<'static>>>,
    block: Vec<u8>,
}

impl fmt::Debug for Packers {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_list().entries(self.packers.keys()).finish()
    }
}

impl Packers {
    /// Forgets the collections that no longer exist.
    pub fn retain(&mut self, version: &Version) {
        self.packers.retain(|&id, _| version.collection(id).is_some());
    }

    /// Puts the stored form of `document` in `stored`, and returns the dictionary that it needs.
    pub fn pack(
        &mut self,
        shared: &Shared,
        version: &Version,
        collection: &Collection,
        document: &[u8],
        stored: &mut Vec<u8>,
    ) -> Result<Option<&Arc<Dictionary>>> {
        if self.prepared_count > MAX_PREPARED {
            self.packers.values_mut().for_each(|packer| packer.prepared = None);
            self.prepared_count = 0;
        }
        let packer = self.packers.entry(collection.id).or_insert_with(|| Packer {
            dictionary: version.dictionaries.get(&collection.facts.dictionary).cloned(),
            window: FIRST_WINDOW / 2,
            ..Packer::default()
        });
        // Learning comes before packing, so that the dictionary returned is the one that was used.
        if let Some(sample) = packer.observe(document, shared.options.tuning.dictionary_bytes) {
            match shared.stop_on_io(shared.files.dictionaries.create(&sample).map_err(Into::into)) {
                Ok(dictionary) => {
                    shared.book(Cause::Log, dictionary.file_bytes());
                    (packer.dictionary, packer.prepared) = (Some(dictionary), None);
                }
                Err(error) if error.is_full() => {}
                Err(error) => return Err(error),
            }
        }
        if packer.prepared.is_none()
            && let Some(dictionary) = &packer.dictionary
        {
            // A damaged dictionary is given up, and the collection gets a new one.
            let sample = dictionary.sample().ok();
            packer.prepared = sample.and_then(|sample| Compressor::with_dict_slow(sample.to_vec()).ok()).map(Box::new);
            packer.dictionary.take_if(|_| packer.prepared.is_none());
            self.prepared_count += 1;
        }

        self.block.clear();
        let compressed = match &mut packer.prepared {
            Some(prepared) => {
                let compressor = self.compressor.get_or_insert_with(|| Compressor::new().expect("LZ4 starts").into());
                // Detaching makes it forget the last document.
                compressor.attach_dict(None);
                compressor.attach_dict(Some(prepared));
                compressor.next_to_vec(document, &mut self.block, ACC_LEVEL_DEFAULT).is_ok()
            }
            None => {
                document.len() >= MIN_UNAIDED_BYTES
                    && lz4::compress_to_vec(document, &mut self.block, ACC_LEVEL_DEFAULT).is_ok()
            }
        };
        let gains = compressed && self.block.len() + size_of::<u32>() < document.len();
        let dictionary = packer.dictionary.as_ref().filter(|_| gains);
        if gains {
            start_stored(stored, COMPRESSED + dictionary.map_or(0, |dictionary| dictionary.number));
            push_varint(stored, document.len() as u64);
            stored.extend_from_slice(&self.block);
        } else {
            start_stored(stored, PLAIN);
            stored.extend_from_slice(document);
        }
        if packer.sample.is_none() {
            packer.plain_bytes += document.len();
            packer.packed_bytes += stored.len();
        }
        Ok(dictionary)
    }
}
