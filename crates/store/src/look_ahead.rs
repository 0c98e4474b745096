//! The next few entries of a scan that reads many documents. Their cache misses overlap, instead of coming in turn.

use std::ops::Range;

use ebbdb_btree::{Entry, Probe};

use crate::Collection;
use crate::document::Address;
use crate::version::Version;

#[derive(Debug, Default)]
pub(crate) struct LookAhead {
    bytes: Vec<u8>,
    items: Vec<Item>,
    /// The item that the scan is at.
    place: usize,
}

#[derive(Debug)]
struct Item {
    key: Range<usize>,
    end: usize,
    address: Option<Address>,
}

impl Item {
    #[inline]
    fn entry<'a>(&self, bytes: &'a [u8]) -> Entry<'a> {
        Entry { key: &bytes[self.key.clone()], value: &bytes[self.key.end..self.end], tombstone: false }
    }
}

impl LookAhead {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.items.clear();
        self.place = 0;
    }

    pub fn is_full(&self) -> bool {
        self.items.len() == 32 || self.bytes.len() > 16 << 10
    }

    pub fn push(&mut self, entry: Entry) {
        let key = self.bytes.len()..self.bytes.len() + entry.key.len();
        self.bytes.extend_from_slice(entry.key);
        self.bytes.extend_from_slice(entry.value);
        self.items.push(Item { key, end: self.bytes.len(), address: None });
    }

    /// Starts to fetch the documents. A lookup that fails is left for the scan to make again, and report in its turn.
    pub fn prefetch(&mut self, version: &Version, collection: &Collection, is_primary: bool) {
        let (primary, mut value) = (&collection.primary().stack, Vec::new());
        if !is_primary {
            self.items.iter().for_each(|item| primary.prefetch(&Probe::new(item.entry(&self.bytes).value)));
        }
        for item in &mut self.items {
            let entry = item.entry(&self.bytes);
            item.address = match is_primary {
                true => Some(Address::decode(entry.value)),
                false => primary
                    .find(&Probe::new(entry.value), true, &mut value)
                    .is_ok_and(|found| found)
                    .then(|| Address::decode(&value)),
            };
            item.address.inspect(|address| _ = version.stored(address.span()));
        }
    }

    /// Moves to the next item, and says whether there is one.
    #[inline]
    pub fn advance(&mut self) -> bool {
        self.place += 1;
        self.place < self.items.len()
    }

    /// The entry that the scan is at, unless it is not looking ahead.
    #[inline]
    pub fn entry(&self) -> Option<Entry<'_>> {
        self.items.get(self.place).map(|item| item.entry(&self.bytes))
    }

    #[inline]
    pub fn address(&self) -> Option<Address> {
        self.items.get(self.place)?.address
    }
}
