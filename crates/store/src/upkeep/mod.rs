//! Deferred work. Each kind is a step that a thread or a test calls, and none changes what the database holds.

mod checkpoint;
mod cleaner;
mod compact;
mod merge;
mod pace;
mod reserve;
mod rewrite;
mod threads;

pub(crate) use checkpoint::{Backlog, Checkpointer};
pub(crate) use pace::Pace;
pub(crate) use reserve::{RESERVE_FILES, Reserve};
pub(crate) use threads::{Alarms, spawn_threads};

use ebbdb_ttl::{Expiring, Sweeper};

use crate::Result;
use crate::shared::Shared;

/// For work that can wait until there is room: on a full disk, it counts as not done.
pub(crate) fn unless_full(outcome: Result<bool>) -> Result<bool> {
    outcome.or_else(|error| if error.is_full() { Ok(false) } else { Err(error) })
}

impl Shared {
    /// Does one piece of upkeep that is due, and says whether there was one.
    pub fn step(&self) -> Result<bool> {
        if self.options.sweeper && self.overdue().is_some_and(|overdue| overdue >= 0) {
            self.sweep_batch(Sweeper::BATCH_DOCUMENTS)?;
            return Ok(true);
        }
        Ok(self.tend_runs()? || self.tidy(true)?)
    }

    /// Makes a checkpoint or merges runs, if either is due, and says whether it was.
    fn tend_runs(&self) -> Result<bool> {
        Ok(self.checkpoint_if_due()? || self.merge_runs()?)
    }

    /// Does one merge or one cleaning if any is due. An `idle` store tolerates less dead space.
    fn tidy(&self, idle: bool) -> Result<bool> {
        let writable = self.writable()?;
        let _merging = writable.merging.lock();
        self.check_open()?;
        let work = || {
            if self.reclaim(writable, idle)? {
                return Ok(true);
            }
            // A merge takes space before it frees any, so on a full disk it gives way to cleaning.
            // But merges must go on, since until then a delete only adds to the indexes.
            let is_short_of_space = self.lock_core(writable)?.reserve.is_released();
            let (merge, clean) = (|| self.merge(writable, idle, is_short_of_space), || self.clean(writable, idle));
            let [first, second]: [&dyn Fn() -> Result<bool>; 2] =
                if is_short_of_space { [&clean, &merge] } else { [&merge, &clean] };
            match first() {
                Ok(false) if is_short_of_space => unless_full(second()),
                Ok(false) => second(),
                Err(error) if error.is_full() => second(),
                outcome => outcome,
            }
        };
        self.stop_on_io(work())
    }

    /// Waits a while for the merge that is under way, and if that ends, makes the next one.
    pub(crate) fn help_to_merge(&self) -> Result<()> {
        let writable = self.writable()?;
        let Some(_merging) = writable.merging.try_lock_for(pace::LONGEST_REST) else { return Ok(()) };
        self.check_open()?;
        unless_full(self.stop_on_io(self.merge(writable, false, false))).map(drop)
    }

    pub fn finish_deferred_work(&self) -> Result<()> {
        self.drain()?;
        self.checkpoint()?;
        while self.tidy(true)? {}
        self.checkpoint()
    }
}
