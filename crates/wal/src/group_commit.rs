//! Writers that wait at the same time share one sync.
//!
//! The first to wait leads: it syncs all that has been appended, on its own thread, and wakes the rest.

use std::io;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use ebbdb_disk::{Error, File, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::Position;

/// Writers at the far end of a socket come back too slowly to be worth the processor time of a wait. So after a wait
/// in vain some syncs do not wait: twice as many after each such wait, and half as many after each that paid.
const PAUSE_SYNCS: RangeInclusive<u32> = 8..=512;

/// Tracks how much of the log is durable.
#[derive(Debug)]
pub struct GroupCommit {
    state: Mutex<State>,
    finished: Condvar,
    synced: AtomicU64,
    /// Frames appended since the last sync began, by writers that will wait for the next.
    waiting_frames: AtomicU64,
}

#[derive(Debug)]
struct State {
    file: Arc<dyn File>,
    appended: Position,
    has_leader: bool,
    /// How many writers were at work around the last sync.
    writers: u64,
    last_sync_time: Duration,
    /// How many more syncs go ahead without waiting for other writers.
    ungathered_syncs: u32,
    pause_syncs: u32,
    /// A retried sync can succeed with the data gone, so the first failure is final.
    failure: Option<Error>,
}

impl GroupCommit {
    pub(crate) fn new(file: Arc<dyn File>, end: Position) -> Self {
        let (has_leader, last_sync_time, ungathered_syncs, pause_syncs, failure) = Default::default();
        let state = State {
            file,
            appended: end,
            has_leader,
            writers: 1,
            last_sync_time,
            ungathered_syncs,
            pause_syncs,
            failure,
        };
        Self { state: Mutex::new(state), finished: Condvar::new(), synced: end.into(), waiting_frames: 0.into() }
    }

    /// The log is known to be durable up to here.
    pub fn synced(&self) -> Position {
        self.synced.load(Ordering::Acquire)
    }

    /// Fails if a write or a sync has failed, and so stopped the log.
    pub fn check(&self) -> Result<()> {
        self.state.lock().failure.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn stop_on_error(&self, outcome: Result<()>) -> Result<()> {
        outcome.inspect_err(|error| _ = self.state.lock().failure.get_or_insert_with(|| error.clone()))
    }

    /// Whether the next sync will probably serve only the frame that is being appended.
    pub(crate) fn has_one_writer(&self) -> bool {
        let state = self.state.lock();
        state.writers <= 1 && !state.has_leader && self.waiting_frames.load(Ordering::Relaxed) == 0
    }

    pub(crate) fn appended(&self, end: Position, is_awaited: bool) {
        let mut state = self.state.lock();
        state.appended = end;
        self.waiting_frames.fetch_add(is_awaited.into(), Ordering::Relaxed);
    }

    /// Returns once the log is durable up to `position`, which has been appended.
    pub fn wait(&self, position: Position) -> Result<()> {
        if self.synced() >= position {
            return Ok(());
        }
        let mut state = self.state.lock();
        while self.synced() < position {
            if state.has_leader {
                self.finished.wait(&mut state);
            } else {
                self.lead(&mut state, true)?;
            }
        }
        Ok(())
    }

    /// Syncs the present file, with its seal, and makes `next` the file to sync from now on.
    pub(crate) fn switch_to(&self, next: Arc<dyn File>) -> Result<()> {
        let mut state = self.state.lock();
        self.finished.wait_while(&mut state, |state| state.has_leader);
        self.lead(&mut state, false)?;
        state.file = next;
        Ok(())
    }

    fn lead(&self, state: &mut MutexGuard<State>, gather: bool) -> Result<()> {
        if let Some(failure) = &state.failure {
            return Err(failure.clone());
        }
        state.has_leader = true;
        if state.ungathered_syncs > 0 {
            state.ungathered_syncs -= 1;
        } else if gather && state.writers > self.waiting_frames.load(Ordering::Relaxed).max(1) {
            let (writers, patience) = (state.writers, state.last_sync_time);
            if MutexGuard::unlocked(state, || self.gather(writers, patience)) {
                state.pause_syncs /= 2;
            } else {
                state.pause_syncs = (2 * state.pause_syncs).clamp(*PAUSE_SYNCS.start(), *PAUSE_SYNCS.end());
                state.ungathered_syncs = state.pause_syncs;
            }
        }
        let (file, target, started) = (state.file.clone(), state.appended, Instant::now());
        let frames = self.waiting_frames.swap(0, Ordering::Relaxed);
        // Even a leader that panics has to wake those who wait for it.
        let sync = || catch_unwind(AssertUnwindSafe(|| file.sync()));
        let panicked = |_| Err(Error::io("sync", "the log", io::Error::other("it panicked")));
        let outcome = MutexGuard::unlocked(state, sync).unwrap_or_else(panicked);
        state.has_leader = false;
        state.last_sync_time = started.elapsed();
        state.writers = if gather { frames + self.waiting_frames.load(Ordering::Relaxed) } else { 1 };
        match &outcome {
            Ok(()) => self.synced.store(target, Ordering::Release),
            Err(error) => state.failure = Some(error.clone()),
        }
        self.finished.notify_all();
        outcome
    }

    /// The writers that the last sync released are about to commit again. Without a short wait for them, the writers
    /// would settle into two groups that take turns, and each sync would serve only half of them.
    /// Says whether any that it waited for came.
    fn gather(&self, writers: u64, patience: Duration) -> bool {
        let before = self.waiting_frames.load(Ordering::Relaxed);
        let give_up = Instant::now() + patience.min(Duration::from_millis(1));
        while self.waiting_frames.load(Ordering::Relaxed) < writers && Instant::now() < give_up {
            thread::yield_now();
        }
        self.waiting_frames.load(Ordering::Relaxed) > before
    }
}
