//! Decides when to delete what has expired.
//!
//! Gone documents are invisible already, so there is no hurry: the sweeper waits a moment for more to share a commit.

use std::time::Duration;

use crate::Millis;

/// What the sweeper needs of a store.
pub trait Expiring {
    /// Why a sweep failed.
    type Error;

    /// How long ago the first deadline may have passed: negative if it is still to come. `None` while paused.
    fn overdue(&self) -> Option<Millis>;

    /// Deletes about `limit` gone documents in one commit, and says whether more were left behind. It takes fewer if
    /// other writers are waiting, and more if they would otherwise outrun it.
    fn sweep_batch(&self, limit: usize) -> Result<bool, Self::Error>;
}

/// The sweeper's schedule, as a step that a thread or a test calls.
#[derive(Debug, Default)]
pub struct Sweeper {
    has_backlog: bool,
}

impl Sweeper {
    /// Few enough that a writer who waits for the end of a batch hardly notices.
    pub const BATCH_DOCUMENTS: usize = 125;
    const GRACE_MILLIS: Millis = 100;
    /// The clock may step at any time, so no sleep is trusted for longer than this.
    const LONGEST_SLEEP_MILLIS: Millis = 1000;

    /// Sweeps a batch if one is due, and returns how long to sleep before the next step.
    pub fn step<S: Expiring>(&mut self, store: &S) -> Result<Duration, S::Error> {
        let wait = || store.overdue().map_or(Millis::MAX, |overdue| Self::GRACE_MILLIS.saturating_sub(overdue));
        if !self.has_backlog && wait() > 0 {
            return Ok(Self::sleep(wait()));
        }
        self.has_backlog = false;
        self.has_backlog = store.sweep_batch(Self::BATCH_DOCUMENTS)?;
        // A pinned horizon can leave a deadline overdue with nothing to sweep, so never spin on it.
        Ok(if self.has_backlog { Duration::ZERO } else { Self::sleep(wait().max(1)) })
    }

    fn sleep(millis: Millis) -> Duration {
        Duration::from_millis(millis.clamp(0, Self::LONGEST_SLEEP_MILLIS) as u64)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    struct Backlog {
        overdue: Cell<Millis>,
        documents: Cell<usize>,
    }

    impl Expiring for Backlog {
        type Error = ();

        fn overdue(&self) -> Option<Millis> {
            (self.documents.get() > 0).then_some(self.overdue.get())
        }

        fn sweep_batch(&self, limit: usize) -> Result<bool, ()> {
            self.documents.update(|left| left.saturating_sub(limit));
            self.overdue.set(0);
            Ok(self.documents.get() > 0)
        }
    }

    #[test]
    fn it_waits_out_the_grace_and_then_drains_without_a_pause() {
        let store = Backlog { overdue: Cell::new(-5000), documents: Cell::new(2 * Sweeper::BATCH_DOCUMENTS) };
        let mut sweeper = Sweeper::default();
        let mut step = || (sweeper.step(&store).unwrap().as_millis(), store.documents.get());
        assert_eq!(step(), (1000, 250));
        store.overdue.set(30);
        assert_eq!(step(), (70, 250));
        store.overdue.set(100);
        assert_eq!([step(), step()], [(0, 125), (1000, 0)]);
    }
}
