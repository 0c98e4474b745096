//! Walks several layers as one, leaving out the entries that cancel.

use std::cmp::Ordering;

use ebbdb_disk::Result;

use crate::cursor::Cursor;
use crate::entry::{Head, head};
use crate::{Direction, Entry, Layer};

/// After this many cancelled entries in a row, a scan tries to leap over the rest.
const PATIENCE: u64 = 128;

/// A scan of the sum of some layers. It owns them, so it outlives the stack that it came from.
#[derive(Debug)]
pub struct Merge {
    /// Oldest first.
    cursors: Vec<Cursor>,
    /// The cursors that have an entry, sorted so that the last comes next. Layers are few, and often do not overlap,
    /// so this beats a heap.
    queue: Vec<usize>,
    direction: Direction,
    /// Where the scan ends: going forward, before this key; going backward, after the last entry that has it.
    limit: Option<(Head, Vec<u8>)>,
    /// The layers are a whole stack, so no tombstone is left over, and a range whose sum is zero is empty.
    is_whole: bool,
    /// The last of the queue has been handed out, and is still to be passed.
    has_yielded: bool,
}

impl Merge {
    pub(crate) fn new(layers: &[Layer], direction: Direction, is_whole: bool) -> Self {
        let (cursors, queue) = (layers.iter().cloned().map(Cursor::new).collect(), Vec::with_capacity(layers.len()));
        Self { cursors, queue, direction, limit: None, is_whole, has_yielded: false }
    }

    /// A forward scan of all of `layers`, which also yields the tombstones of entries that lie in older layers.
    pub fn of_differences(layers: &[Layer]) -> Result<Self> {
        let mut merge = Self::new(layers, Direction::Forward, false);
        merge.load()?;
        Ok(merge)
    }

    /// Starts again, on the keys from `start` up to but not including `end`.
    pub fn seek(&mut self, start: &[u8], end: &[u8]) -> Result<()> {
        let (from, limit) = if self.direction == Direction::Forward { (start, end) } else { (end, start) };
        self.limit = Some((head(limit), limit.into()));
        for cursor in &mut self.cursors {
            cursor.place = cursor.layer.seek(from, &mut cursor.leaf)?;
        }
        self.load()
    }

    pub(crate) fn load(&mut self) -> Result<()> {
        self.queue.clear();
        self.has_yielded = false;
        for index in 0..self.cursors.len() {
            if self.cursors[index].load(self.direction)? {
                self.queue.push(index);
                self.sink_last();
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn order(&self, a: usize, b: usize) -> Ordering {
        let (a, b) = (&self.cursors[a], &self.cursors[b]);
        a.head.cmp(&b.head).then_with(|| a.entry().order(&b.entry()))
    }

    /// Moves the last of the queue to its place.
    #[inline]
    fn sink_last(&mut self) {
        let later = if self.direction == Direction::Forward { Ordering::Greater } else { Ordering::Less };
        let mut place = self.queue.len() - 1;
        while place > 0 && self.order(self.queue[place], self.queue[place - 1]) == later {
            self.queue.swap(place, place - 1);
            place -= 1;
        }
    }

    /// Steps a cursor that has been taken from the queue, and puts it back unless its layer has ended.
    #[inline]
    fn step(&mut self, index: usize) -> Result<()> {
        if self.cursors[index].step(self.direction)? {
            self.queue.push(index);
            self.sink_last();
        }
        Ok(())
    }

    #[inline]
    fn is_past_limit(&self, cursor: &Cursor) -> bool {
        self.limit.as_ref().is_some_and(|(head, key)| {
            let is_below = cursor.head.cmp(head).then_with(|| cursor.entry().key.cmp(key)).is_lt();
            is_below == (self.direction == Direction::Backward)
        })
    }

    /// Moves to the next entry, and says whether there is one. After an error, the scan must not go on.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.has_yielded)
            && let Some(yielded) = self.queue.pop()
        {
            self.step(yielded)?;
        }
        let mut cancelled = 0;
        loop {
            match *self.queue.as_slice() {
                [] => return Ok(false),
                [.., next] if self.is_past_limit(&self.cursors[next]) => return Ok(false),
                [.., second, next] if self.order(second, next).is_eq() => {
                    self.cancel_pair()?;
                    cancelled += 1;
                    if self.is_whole && cancelled % PATIENCE == 0 {
                        self.leap()?;
                    }
                }
                _ => {
                    self.has_yielded = true;
                    return Ok(true);
                }
            }
        }
    }

    /// Passes the next entry in two layers: one that adds it and one that removes it.
    fn cancel_pair(&mut self) -> Result<()> {
        let last = self.queue.len() - 1;
        let next = self.queue[last];
        let is_tombstone = |index: usize| self.cursors[index].entry().tombstone;
        let mut equals = (0..last).rev().take_while(|&place| self.order(self.queue[place], next).is_eq());
        let opposite = equals.find(|&place| is_tombstone(self.queue[place]) != is_tombstone(next));
        let partner = self.queue.remove(opposite.unwrap_or(last - 1));
        self.queue.pop();
        self.step(next)?;
        self.step(partner)
    }

    /// Skips a long stretch of cancelled entries in logarithmic time, by counting instead of reading.
    #[cold]
    fn leap(&mut self) -> Result<()> {
        let Some(&guide) = self.queue.last() else { return Ok(()) };
        let (mut distance, mut growing) = (PATIENCE, true);
        while distance >= PATIENCE / 8 {
            let leapt = self.leap_if_empty(guide, distance)?;
            growing &= leapt;
            distance = if growing { distance * 2 } else { distance / 2 };
        }
        self.load()
    }

    /// Moves every cursor up to the entry `distance` ahead of `guide`'s, unless a live entry lies on the way.
    fn leap_if_empty(&mut self, guide: usize, distance: u64) -> Result<bool> {
        let (guide, mut buffer) = (&mut self.cursors[guide], Vec::new());
        let Some(rank) = guide.rank_ahead(distance, self.direction) else { return Ok(false) };
        let target = guide.layer.read(rank, &mut guide.leaf, &mut buffer)?;
        let (mut places, mut live) = (Vec::with_capacity(self.cursors.len()), 0i64);
        for cursor in &mut self.cursors {
            let before = cursor.net_before(cursor.place)?;
            let place = match self.direction {
                Direction::Forward => cursor.layer.seek_entry(&target, false, &mut cursor.leaf)?.max(cursor.place),
                Direction::Backward => cursor.layer.seek_entry(&target, true, &mut cursor.leaf)?.min(cursor.place),
            };
            live = live.wrapping_add(cursor.net_before(place)?.wrapping_sub(before));
            places.push(place);
        }
        let leaps = live == 0 && self.places().ne(places.iter().copied());
        if leaps {
            self.cursors.iter_mut().zip(places).for_each(|(cursor, place)| cursor.place = place);
        }
        Ok(leaps)
    }

    /// The entry that [`advance`](Self::advance) moved to.
    ///
    /// # Panics
    /// If it found none.
    #[inline]
    pub fn entry(&self) -> Entry<'_> {
        self.cursors[*self.queue.last().expect("the scan is at an entry")].entry()
    }

    /// For each layer, how many of its entries sort before the scan.
    pub(crate) fn places(&self) -> impl Iterator<Item = u64> {
        self.cursors.iter().map(|cursor| cursor.place)
    }
}
