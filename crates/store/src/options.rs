//! How a store is opened.

use std::sync::Arc;

use ebbdb_ttl::{Clock, SystemClock};

/// When a commit is on disk.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// Before it returns.
    #[default]
    Synced,
    /// Within about a second. A power cut may lose the last commits, but never one without those after it.
    Deferred,
}

/// The settings of one open store. None of them is stored.
#[derive(Debug, Clone)]
pub struct Options {
    /// Make a new database if the folder holds none.
    pub create: bool,
    /// Share the folder with other readers, and change nothing in it.
    pub read_only: bool,
    /// Start with expiry paused.
    pub expiry_paused: bool,
    /// Delete expired documents in the background. They are invisible either way.
    pub sweeper: bool,
    /// Run upkeep on threads. Without them, the caller runs [`Store::step`](crate::Store::step).
    pub background: bool,
    /// The source of all time.
    pub clock: Arc<dyn Clock>,
    /// When a commit is on disk.
    pub durability: Durability,
    /// The memory, in bytes, past which a sort, a group or an index build spills to disk.
    pub memory_budget: usize,
    /// The sizes at which upkeep happens.
    pub tuning: Tuning,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            create: true,
            read_only: false,
            expiry_paused: false,
            sweeper: true,
            background: true,
            clock: Arc::new(SystemClock),
            durability: Durability::default(),
            memory_budget: 256 << 20,
            tuning: Tuning::default(),
        }
    }
}

/// The sizes at which upkeep happens. Only tests change them, to reach every path with little data.
#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// A new segment is an eighth of the live data, but no smaller than this.
    pub min_segment_bytes: u64,
    /// Nor larger than this, unless one commit is.
    pub max_segment_bytes: u64,
    /// A checkpoint is due after this many bytes of uncompressed documents.
    pub checkpoint_document_bytes: u64,
    /// Or when index entries take this much memory.
    pub checkpoint_buffer_bytes: u64,
    /// Or when a replay would cost as much as adding this many index entries.
    pub checkpoint_entries: u64,
    /// The dead bytes that are tolerated, besides half the live bytes. An idle store tolerates a sixteenth of it.
    pub dead_bytes: u64,
    /// The size of a compression dictionary.
    pub dictionary_bytes: usize,
    /// Trees with fewer entries are rewritten at each checkpoint, so that a small index is one tree.
    pub small_tree_entries: u64,
    /// A commit merges runs of up to this size itself, and leaves larger ones to upkeep.
    pub quick_run_bytes: usize,
    /// A top-level field of this size is stored so that it can be skipped.
    pub long_field_bytes: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            min_segment_bytes: 256 << 10,
            max_segment_bytes: 32 << 20,
            checkpoint_document_bytes: 128 << 20,
            checkpoint_buffer_bytes: 64 << 20,
            checkpoint_entries: 1 << 20,
            dead_bytes: 16 << 20,
            dictionary_bytes: 16 << 10,
            small_tree_entries: 2048,
            quick_run_bytes: 96 << 10,
            long_field_bytes: 16 << 10,
        }
    }
}

impl Tuning {
    /// Sizes at which a few dozen small documents cause segment changes, checkpoints, merges and cleaning.
    pub fn tiny() -> Self {
        Self {
            min_segment_bytes: 2 << 10,
            max_segment_bytes: 8 << 10,
            checkpoint_document_bytes: 4 << 10,
            checkpoint_buffer_bytes: 8 << 10,
            checkpoint_entries: 128,
            dead_bytes: 2 << 10,
            dictionary_bytes: 256,
            small_tree_entries: 2,
            quick_run_bytes: 160,
            long_field_bytes: 100,
        }
    }

    /// The end of each segment that only a drop may use: on a full disk, there may never be another segment.
    pub(crate) fn drop_room_bytes(&self) -> usize {
        (self.min_segment_bytes / 32).min(2048) as usize
    }

    pub(crate) fn segment_bytes(&self, live_bytes: u64) -> u64 {
        (live_bytes / 8).clamp(self.min_segment_bytes, self.max_segment_bytes).next_multiple_of(self.min_segment_bytes)
    }
}
