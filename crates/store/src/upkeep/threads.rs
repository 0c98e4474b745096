//! The threads that run upkeep: the checkpointer, the tidier (merges and cleaning), the sweeper, and the syncer of
//! deferred commits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, Sender, bounded};
use ebbdb_ttl::Sweeper;

use super::unless_full;
use crate::shared::Shared;
use crate::{Durability, Error, Result};

const TICK: Duration = Duration::from_secs(1);
/// While users are writing, a long sweep rests this long after each batch, which is about as long as a batch takes.
const SWEEPER_REST: Duration = Duration::from_micros(400);
const WRITING_LASTS: Duration = Duration::from_millis(50);

/// Tells how long a count has stood still.
struct Stillness(u64, Instant);

impl Stillness {
    fn new() -> Self {
        Self(0, Instant::now())
    }

    fn of(&mut self, count: &AtomicU64) -> Duration {
        let count = count.load(Ordering::Relaxed);
        if count != self.0 {
            *self = Self(count, Instant::now());
        }
        self.1.elapsed()
    }
}

/// Wakes a sleeping thread.
#[derive(Debug)]
pub(crate) struct Alarm(Sender<()>, Receiver<()>);

impl Default for Alarm {
    fn default() -> Self {
        let (sender, receiver) = bounded(1);
        Self(sender, receiver)
    }
}

impl Alarm {
    pub fn ring(&self) {
        // A full channel has been rung already.
        let _ = self.0.try_send(());
    }
}

#[derive(Debug, Default)]
pub(crate) struct Alarms {
    pub checkpointer: Alarm,
    pub tidier: Alarm,
    pub sweeper: Alarm,
    syncer: Alarm,
}

impl Alarms {
    pub fn ring_all(&self) {
        [&self.checkpointer, &self.tidier, &self.sweeper, &self.syncer].into_iter().for_each(Alarm::ring);
    }
}

pub(crate) fn spawn_threads(shared: &Arc<Shared>, threads: &mut Vec<JoinHandle<()>>) -> Result<()> {
    let Some(writable) = shared.writable.as_ref().filter(|_| shared.options.background) else { return Ok(()) };
    let alarms = &writable.alarms;
    threads.push(spawn(shared, "checkpointer", &alarms.checkpointer, |shared| {
        Ok(if shared.tend_runs()? { Duration::ZERO } else { TICK })
    })?);

    if shared.options.durability == Durability::Deferred {
        threads.push(spawn(shared, "syncer", &alarms.syncer, |shared| {
            shared.writable()?.group.wait(shared.version().end.position)?;
            shared.published.notify_all();
            Ok(TICK)
        })?);
    }

    let mut stillness = Stillness::new();
    threads.push(spawn(shared, "tidier", &alarms.tidier, move |shared| {
        shared.distrust_old_checks(shared.front.lock(), shared.now());
        Ok(if shared.tidy(stillness.of(&shared.commits) >= 2 * TICK)? { Duration::ZERO } else { TICK })
    })?);

    if shared.options.sweeper {
        let (mut sweeper, mut stillness) = (Sweeper::default(), Stillness::new());
        threads.push(spawn(shared, "sweeper", &alarms.sweeper, move |shared| {
            let sleep = sweeper.step(shared)?;
            // A long sweep waits for the upkeep that it causes, so that the two together take only one core.
            if sleep.is_zero() {
                unless_full(shared.tend_runs())?;
            }
            shared.sweeps.fetch_add(u64::from(!sleep.is_zero()), Ordering::Relaxed);
            Ok(if stillness.of(&shared.user_writes) < WRITING_LASTS { sleep.max(SWEEPER_REST) } else { sleep })
        })?);
    }
    Ok(())
}

/// Runs `step`, and sleeps for as long as it says, until the store closes. A full disk is waited out. Any other
/// failure stops writes, since they would only pile up, and the next call reports it.
fn spawn(
    shared: &Arc<Shared>,
    name: &'static str,
    alarm: &Alarm,
    mut step: impl FnMut(&Shared) -> Result<Duration> + Send + 'static,
) -> Result<JoinHandle<()>> {
    let (path, shared, alarm) = (shared.disk.path(), shared.clone(), alarm.1.clone());
    let run = move || {
        let failure = loop {
            match catch_unwind(AssertUnwindSafe(|| shared.check_open().and_then(|()| step(&shared)))) {
                Ok(Ok(sleep)) => _ = alarm.recv_timeout(sleep),
                Ok(Err(Error::Closed | Error::Stopped(_))) => return,
                Ok(Err(error)) if error.is_full() => {
                    // The alarm rings at each commit while a checkpoint is due, so only a close cuts this wait short.
                    let until = Instant::now() + TICK;
                    while shared.check_open().is_ok() && alarm.recv_deadline(until).is_ok() {}
                }
                Ok(Err(error)) => break format!("the {name} failed: {error}"),
                Err(_) => break format!("the {name} panicked"),
            }
        };
        shared.stop(&failure);
        shared.front.lock().unreported = Some(failure);
    };
    let thread = thread::Builder::new().name(format!("ebbdb-{name}")).spawn(run);
    thread.map_err(|error| ebbdb_disk::Error::io("start a thread for", path, error).into())
}
