//! Walks one layer, in either direction.

use ebbdb_disk::Result;

use crate::entry::{Head, head};
use crate::tree::Leaf;
use crate::{Entry, Layer};

/// Which way a scan goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Direction {
    /// From the least key up.
    #[default]
    Forward,
    /// From the greatest key down.
    Backward,
}

/// Stands between two entries of a layer, and holds a copy of the next one in its direction.
#[derive(Debug)]
pub(crate) struct Cursor {
    pub layer: Layer,
    pub leaf: Leaf,
    /// How many of the layer's entries sort before the cursor.
    pub place: u64,
    pub head: Head,
    buffer: Vec<u8>,
    key_len: usize,
    tombstone: bool,
}

impl Cursor {
    pub fn new(layer: Layer) -> Self {
        let place = layer.start.entries;
        Self { layer, leaf: Leaf::default(), place, head: 0, buffer: Vec::new(), key_len: 0, tombstone: false }
    }

    /// The rank of the entry that lies `skipped` entries beyond the next one, if the layer reaches that far.
    #[inline]
    pub fn rank_ahead(&self, skipped: u64, direction: Direction) -> Option<u64> {
        let rank = match direction {
            Direction::Forward => self.place + skipped,
            Direction::Backward => self.place.checked_sub(skipped + 1)?,
        };
        (self.layer.start.entries..self.layer.end.entries).contains(&rank).then_some(rank)
    }

    /// Reads the next entry, and says whether there is one.
    #[inline]
    pub fn load(&mut self, direction: Direction) -> Result<bool> {
        let Some(rank) = self.rank_ahead(0, direction) else { return Ok(false) };
        let entry = self.layer.read(rank, &mut self.leaf, &mut self.buffer)?;
        (self.head, self.key_len, self.tombstone) = (head(entry.key), entry.key.len(), entry.tombstone);
        Ok(true)
    }

    /// Passes the loaded entry and loads the one after it.
    #[inline]
    pub fn step(&mut self, direction: Direction) -> Result<bool> {
        match direction {
            Direction::Forward => self.place += 1,
            Direction::Backward => self.place -= 1,
        }
        self.load(direction)
    }

    #[inline]
    pub fn entry(&self) -> Entry<'_> {
        let (key, value) = self.buffer.split_at(self.key_len);
        Entry { key, value, tombstone: self.tombstone }
    }

    /// Additions less tombstones, among the entries that sort before `place`.
    pub fn net_before(&mut self, place: u64) -> Result<i64> {
        Ok(self.layer.rank(place, &mut self.leaf)?.net())
    }
}
