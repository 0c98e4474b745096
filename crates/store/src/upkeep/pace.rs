//! Slows writers while upkeep is behind, so that it catches up before they have to stop for it.

use std::time::{Duration, Instant};

/// Merges keep a stack below this many trees, unless they have fallen behind.
const LAGGING_TREES: usize = 24;
const MOST_TREES: usize = 40;
/// Just before they would have to stop, writers rest this many times as long as they work.
const MOST_REST: f64 = 4.0;
/// A transaction may have been open for long, and idle.
pub(super) const LONGEST_REST: Duration = Duration::from_millis(100);

/// What the last commit found.
#[derive(Debug, Default)]
pub(crate) struct Pace {
    rest_until: Option<Instant>,
    awaits_merge: bool,
    is_crowded: bool,
}

impl Pace {
    /// Notes a commit that was `started` then, and that added to a stack of `trees`. `checkpoint_lag` is 0 when a
    /// checkpoint is due, and 1 when it is overdue.
    pub fn committed(&mut self, started: Instant, checkpoint_lag: f64, trees: usize) {
        let merge_lag = trees.saturating_sub(LAGGING_TREES) as f64 / (MOST_TREES - LAGGING_TREES) as f64;
        let lag = checkpoint_lag.max(merge_lag).min(1.0);
        self.awaits_merge = trees >= MOST_TREES;
        self.is_crowded |= merge_lag > 0.0;
        self.rest_until = (lag > 0.0).then(|| Instant::now() + rest(started.elapsed(), lag));
    }

    /// How long the next writer is to rest first.
    pub fn rest(&self) -> Option<Duration> {
        self.rest_until?.checked_duration_since(Instant::now())
    }

    /// Whether the next writer is to wait for a merge, or make it. It says so once for each commit that finds it.
    pub fn take_merge(&mut self) -> bool {
        std::mem::take(&mut self.awaits_merge)
    }

    /// Whether merges have fallen behind since this was last asked.
    pub fn take_crowded(&mut self) -> bool {
        std::mem::take(&mut self.is_crowded)
    }
}

fn rest(worked: Duration, lag: f64) -> Duration {
    worked.mul_f64(MOST_REST * lag * lag).min(LONGEST_REST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rest_grows_with_the_lag_and_is_bounded() {
        let millis = |worked, lag| rest(Duration::from_millis(worked), lag).as_millis();
        assert_eq!([millis(8, 0.0), millis(8, 0.25), millis(8, 0.5), millis(8, 1.0)], [0, 2, 8, 32]);
        assert_eq!(millis(60_000, 0.5), 100);
    }
}
