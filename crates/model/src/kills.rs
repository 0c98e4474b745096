//! Workloads in a real folder, by a real process that is killed, with the store's background threads running.
//!
//! The worker writes a byte after each step that has returned. Its parent draws the same steps from the same seed, so
//! the count of bytes tells it all that was acknowledged, and what was in flight.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ebbdb_disk::RealDisk;
use ebbdb_store::{Durability, Options, Store};
use ebbdb_ttl::{Clock, Millis, TestClock};
use fastrand::Rng;

use crate::action::Answer;
use crate::compare::{Contents, verify};
use crate::execute::execute;
use crate::model::Model;
use crate::{Action, Generator, Result, Settings, Step, Tally, ensure};

/// Written before the open, and after each action.
const ACKNOWLEDGEMENT: u8 = 6;
const MOST_ACTIONS_PER_LIFE: usize = 120;

fn actions(seed: u64) -> impl Iterator<Item = Action> {
    let mut generator = Generator::new(seed);
    std::iter::repeat_with(move || generator.step()).filter_map(|step| match step {
        Step::Do(action) | Step::Overlap(action, _) => Some(action),
        _ => None,
    })
}

fn open(folder: &Path, options: Options) -> ebbdb_store::Result<Store> {
    Store::open(Arc::new(RealDisk::create(folder)?), options)
}

/// The worker's side: runs the actions of `seed` in `folder`, from the time `now`, and acknowledges each to `out`.
pub fn work_until_killed(folder: &Path, seed: u64, now: Millis, mut out: impl Write) -> Result<()> {
    let mut acknowledge = || out.write_all(&[ACKNOWLEDGEMENT]).and_then(|()| out.flush());
    let clock = TestClock::new(now);
    // Being killed loses no commit even if it is not synced, and more happens in a life that waits less.
    let durability = if seed.is_multiple_of(2) { Durability::Synced } else { Durability::Deferred };
    acknowledge()?;
    let store = open(folder, Options { background: true, durability, ..Settings::new(seed).options(&clock) })?;
    store.snapshot()?;
    for action in actions(seed) {
        let answers = execute(&store, &clock, &action)?;
        ensure!(!answers.contains(&Answer::Busy), "{action:?} was held up at {}", clock.now());
        acknowledge()?;
    }
    Ok(())
}

/// The parent's side: one database, and the model of it across the lives of many workers.
#[derive(Debug)]
pub struct Kills {
    folder: PathBuf,
    rng: Rng,
    model: Model,
}

impl Kills {
    /// `folder` must be empty or missing.
    pub fn new(folder: impl Into<PathBuf>, seed: u64) -> Self {
        Self { folder: folder.into(), rng: Rng::with_seed(seed), model: Model::new(Durability::Synced) }
    }

    /// Starts a worker, kills it, and compares the database with the model.
    ///
    /// `worker` is given a seed and a time, and makes a command that calls [`work_until_killed`] on its standard output.
    pub fn round(&mut self, worker: impl FnOnce(u64, Millis) -> Command) -> Result<Tally> {
        let seed = self.rng.u64(..);
        let acknowledged = self.kill(worker(seed, self.model.time.now))?;
        let mut actions = actions(seed);
        for action in actions.by_ref().take(acknowledged) {
            self.model.accept(self.model.predict(&action));
            self.model.forget_events();
        }
        self.model.possible.extend(actions.next().map(|action| self.model.predict(&action).state));
        self.model.time.paused = false;

        // A read-only open leaves the recovery to the next worker, which may be killed in it.
        let options = Settings::new(seed).options(&TestClock::new(self.model.time.now));
        let read_only = acknowledged > 0 && self.rng.bool();
        let store = open(&self.folder, Options { read_only, ..options })?;
        let narrowed = self.model.narrow(&Contents::read(store.snapshot()?)?);
        narrowed
            .map_err(|it| it.during(format_args!("after {acknowledged} actions of the worker with seed {seed}")))?;
        verify(&store)?;
        self.model.resume(store.retention())?;
        store.close()?;
        Ok(Tally { steps: acknowledged as u64, crash_states: 1, ..Tally::default() })
    }

    /// Returns how many actions the worker acknowledged.
    fn kill(&mut self, mut worker: Command) -> Result<usize> {
        let mut child = worker.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let output = std::io::BufReader::new(child.stdout.take().expect("it is piped")).bytes();
        let mut acknowledgements = output.map_while(|byte| byte.ok()).filter(|&byte| byte == ACKNOWLEDGEMENT);
        // One kill in four aims at the open.
        let awaited = if self.rng.u8(..4) == 0 { 1 } else { self.rng.usize(2..MOST_ACTIONS_PER_LIFE) };
        let before = acknowledgements.by_ref().take(awaited).count();
        thread::sleep(Duration::from_micros(self.rng.u64(..3000)));
        child.kill()?;
        let (after, status) = (acknowledgements.count(), child.wait()?);
        ensure!(before == awaited && (cfg!(windows) || status.code().is_none()), "the worker ended with {status}");
        Ok(before + after - 1)
    }
}
