//! Counts of bytes written, by cause.
//!
//! Each byte given to the disk is booked once: to a collection (its documents), to an index (its trees), or to the
//! database (frame headers, padding, manifests, and all that dropped collections and indexes had been booked).

use std::ops::{AddAssign, Index, IndexMut};

use serde::{Deserialize, Serialize};

/// Why bytes were written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// A commit: its records, their frames and segments, and compression dictionaries.
    Log,
    /// Zeros ahead of the log's end, which make small commits cheaper to sync.
    Padding,
    /// A checkpoint: recent index entries, the manifest and the meta slots.
    Checkpoint,
    /// A merge of trees.
    Merge,
    /// Moving live data out of files that are mostly dead, and compaction.
    Cleaner,
    /// Building an index over existing documents.
    IndexBuild,
}

impl Cause {
    /// Every cause.
    pub const ALL: [Self; 6] =
        [Self::Log, Self::Padding, Self::Checkpoint, Self::Merge, Self::Cleaner, Self::IndexBuild];

    /// The cause's name in reports.
    pub fn name(self) -> &'static str {
        ["log", "padding", "checkpoint", "merge", "cleaner", "indexBuild"][self as usize]
    }
}

/// Bytes written, indexed by [`Cause`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written([u64; Cause::ALL.len()]);

impl Written {
    pub(crate) fn by_cause(self) -> [u64; Cause::ALL.len()] {
        self.0
    }

    /// The bytes of all causes.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }
}

impl Index<Cause> for Written {
    type Output = u64;

    fn index(&self, cause: Cause) -> &u64 {
        &self.0[cause as usize]
    }
}

impl IndexMut<Cause> for Written {
    fn index_mut(&mut self, cause: Cause) -> &mut u64 {
        &mut self.0[cause as usize]
    }
}

impl AddAssign for Written {
    fn add_assign(&mut self, other: Self) {
        Cause::ALL.into_iter().for_each(|cause| self[cause] += other[cause]);
    }
}
