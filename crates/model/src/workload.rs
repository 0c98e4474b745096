//! What a run consists of.

use std::fmt;
use std::sync::Arc;

use ebbdb_disk::{Fault, SyncSite};
use ebbdb_store::{Durability, Options, Tuning};
use ebbdb_ttl::{Millis, TestClock};

use crate::Action;

/// How a store's life ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// It is closed.
    Close,
    /// Its process dies, and the disk's cache lives on.
    Kill,
    /// The power fails.
    PowerCut,
}

/// One thing that happens in a run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// An action.
    Do(Action),
    /// An action, with others in its midst. Each of those first lets a number of its I/O operations pass.
    /// It needs [`Settings::overlaps`].
    Overlap(Action, Vec<(u32, Action)>),
    /// Opens the change feed, or reads up to this many changes from it.
    ReadFeed(usize),
    /// Closes the change feed.
    CloseFeed,
    /// Takes a snapshot to keep, or checks and drops the one that was kept.
    Hold,
    /// Ends the store's life, and opens it again.
    Restart {
        /// How the life ends.
        ending: Ending,
        /// How far the clock steps meanwhile.
        clock: Millis,
        /// The new life starts with expiry paused.
        paused: bool,
        /// A read-only open comes first.
        peek: bool,
    },
    /// Arranges for a fault, in the place of one that is still waiting.
    Inject {
        /// What goes wrong.
        fault: Fault,
        /// How many I/O operations pass first, in this life and later ones.
        after: u64,
        /// How the store's life ends, if the fault stops it.
        ending: Ending,
    },
    /// Leaves only this many bytes free on the disk, or lifts the limit.
    Space(Option<u64>),
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self::Do(action)
    }
}

/// What stays the same throughout a run.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// Decides what each crash leaves.
    pub seed: u64,
    /// When a commit is on disk.
    pub durability: Durability,
    /// Upkeep deletes expired documents. Without it they pile up.
    pub sweeper: bool,
    /// Actions may overlap. No commit then waits for a checkpoint, which may be under way on its own thread.
    pub overlaps: bool,
    /// The share of I/O operations at which a crash is tried on the side.
    pub crash_share: f32,
    /// The share of those whose recovery is cut short at each of its own operations too.
    pub recovery_crash_share: f32,
    /// Compare the contents after each action, and not only after faults and restarts.
    pub compares_always: bool,
    /// Has the syncs from this place in the engine do nothing, to show that the run then fails.
    pub skipped_sync: Option<SyncSite>,
}

impl Settings {
    /// Synced commits, and no crashes but the workload's own.
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            durability: Durability::Synced,
            sweeper: true,
            overlaps: false,
            crash_share: 0.0,
            recovery_crash_share: 0.0,
            compares_always: true,
            skipped_sync: None,
        }
    }

    /// The store's options, under which a few dozen documents reach every kind of upkeep.
    pub fn options(&self, clock: &TestClock) -> Options {
        let mut tuning = Tuning::tiny();
        if self.overlaps {
            tuning.checkpoint_document_bytes = u64::MAX;
            tuning.checkpoint_buffer_bytes = u64::MAX;
            tuning.checkpoint_entries = u64::MAX;
        }
        Options {
            sweeper: self.sweeper,
            background: false,
            clock: Arc::new(clock.clone()),
            durability: self.durability,
            memory_budget: 4 << 10,
            tuning,
            ..Options::default()
        }
    }
}

/// A whole run. It prints as its settings and its numbered steps.
#[derive(Debug, Clone)]
pub struct Workload {
    /// What stays the same.
    pub settings: Settings,
    /// What happens.
    pub steps: Vec<Step>,
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?}", self.settings)?;
        self.steps.iter().enumerate().try_for_each(|(number, step)| write!(formatter, "\n{number:4}  {step:?}"))
    }
}
