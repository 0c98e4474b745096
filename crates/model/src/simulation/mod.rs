//! Runs steps on a simulated disk and in the model, and compares the two after each.

mod restart;

use std::collections::BTreeSet;
use std::ops::AddAssign;

use ebbdb_disk::{Error as DiskError, Fault, SimDisk};
use ebbdb_store::{Error, Snapshot, Start, Store};
use ebbdb_ttl::{Millis, TestClock};
use fastrand::Rng;

use crate::action::Answer;
use crate::compare::Contents;
use crate::execute::execute;
use crate::feed::Feed;
use crate::model::{Model, START};
use crate::probe::{Prober, check_erased};
use crate::recorder::{Image, Recorder, Returned};
use crate::state::State;
use crate::{Action, Change, Ending, Result, Settings, Step, Violation, ensure};

/// What a run has survived.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// Steps of the workload.
    pub steps: u64,
    /// The I/O operations that they made.
    pub operations: u64,
    /// Recoveries from a power cut or a kill, each compared with the model.
    pub crash_states: u64,
    /// Injected failures that struck, and actions that met a full disk.
    pub faults: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.steps += other.steps;
        self.operations += other.operations;
        self.crash_states += other.crash_states;
        self.faults += other.faults;
    }
}

/// A fault, and the number that the operation at which it waits has on the present disk.
#[derive(Debug, Clone, Copy)]
struct Injection {
    fault: Fault,
    at: u64,
    ending: Ending,
    /// How many faults had struck the disk before.
    earlier_faults: u64,
}

/// A store on a simulated disk, and the model that it must follow.
pub struct Simulation {
    settings: Settings,
    disk: SimDisk,
    clock: TestClock,
    /// Opened by the first step that needs it, so that a fault can strike its creation.
    store: Option<Store>,
    model: Model,
    /// What actions that met an I/O error would have made. They may be found after a restart.
    in_doubt: Vec<State>,
    feed: Option<Feed>,
    held: Option<(Snapshot, State)>,
    markers: BTreeSet<u32>,
    injection: Option<Injection>,
    is_limited: bool,
    recorder: Recorder,
    prober: Prober,
    /// But for what the present disk and the prober have counted.
    tally: Tally,
}

impl Simulation {
    /// A simulation on an empty disk.
    pub fn new(settings: Settings) -> Self {
        let (disk, mut rng) = (SimDisk::new(settings.seed), Rng::with_seed(!settings.seed));
        let recorder = Recorder::new(rng.fork(), settings.crash_share);
        recorder.attach(&disk);
        settings.skipped_sync.inspect(|site| disk.skip_syncs_from(site));
        Self {
            settings,
            disk,
            clock: TestClock::new(START),
            store: None,
            model: Model::new(settings.durability),
            in_doubt: Vec::new(),
            feed: None,
            held: None,
            markers: BTreeSet::new(),
            injection: None,
            is_limited: false,
            recorder,
            prober: Prober { settings, rng, crash_states: 0 },
            tally: Tally::default(),
        }
    }

    /// The disk of the store's present life.
    pub fn disk(&self) -> &SimDisk {
        &self.disk
    }

    /// The store, which it opens if need be.
    pub fn store(&mut self) -> Result<Store> {
        self.store.clone().map_or_else(|| self.open(false, Ending::Close), Ok)
    }

    /// What the run has survived so far.
    pub fn tally(&self) -> Tally {
        let mut tally = self.tally;
        tally.operations += self.disk.counters().operations;
        tally.faults += self.disk.counters().faults;
        tally.crash_states += self.prober.crash_states;
        tally
    }

    /// Takes each step, and stops at the first violation.
    pub fn run<'a>(&mut self, steps: impl IntoIterator<Item = &'a Step>) -> Result<()> {
        for step in steps {
            let number = self.tally.steps;
            self.tally.steps += 1;
            self.take(step).map_err(|violation| violation.during(format_args!("step {number}")))?;
        }
        Ok(())
    }

    fn take(&mut self, step: &Step) -> Result<()> {
        match *step {
            Step::Do(ref action) => self.act(action, &[])?,
            Step::Overlap(ref action, ref others) => self.act(action, others)?,
            Step::ReadFeed(limit) => self.read_feed(limit)?,
            Step::CloseFeed => self.feed = None,
            Step::Hold => match self.held.take() {
                Some((snapshot, state)) => Contents::read(snapshot)?.expect([&state].into_iter(), Millis::MIN)?,
                None => self.held = Some((self.store()?.snapshot()?, self.model.state.clone())),
            },
            Step::Restart { ending, clock, paused, peek } => self.restart(ending, clock, paused, peek)?,
            Step::Inject { fault, after, ending } if !self.has_struck() => {
                let counters = self.disk.counters();
                self.arm(Injection { fault, at: counters.operations + after, ending, earlier_faults: counters.faults });
            }
            Step::Inject { .. } => {}
            Step::Space(free) => {
                // Creating a database is the one thing that needs space.
                self.store()?;
                self.disk.set_capacity(free.map(|free| self.disk.used_bytes() + free));
                self.is_limited = free.is_some();
            }
        }
        if self.feed.is_none() {
            self.model.forget_events();
        }
        self.get_over_fault()
    }

    fn arm(&mut self, injection: Injection) {
        self.disk.heal();
        self.disk.inject(injection.fault, injection.at);
        self.injection = Some(injection);
    }

    fn has_struck(&self) -> bool {
        self.injection.is_some_and(|injection| self.disk.counters().faults > injection.earlier_faults)
    }

    /// Fails unless something was done to the disk that explains `error`.
    fn excuse(&mut self, error: Error) -> Result<()> {
        match (&error, error.disk()) {
            (_, Some(DiskError::Full { .. })) if self.is_limited => self.tally.faults += 1,
            (Error::Stopped(_), _) | (_, Some(DiskError::Io { .. } | DiskError::Full { .. })) if self.has_struck() => {}
            _ => return Err(error.into()),
        }
        Ok(())
    }

    fn probe(&mut self, images: Vec<Image>, in_flight: Option<&State>) -> Result<()> {
        let possible: Vec<_> = self.model.possible.iter().chain(&self.in_doubt).chain(in_flight).collect();
        self.prober.probe(images, &possible, self.model.state.commits, self.model.time.now)
    }

    fn act(&mut self, action: &Action, others: &[(u32, Action)]) -> Result<()> {
        let store = self.store()?;
        // A build refuses duplicates that were there when it began, even if they have gone since.
        let early_answers = (!others.is_empty()).then(|| self.model.predict(action).answers);
        let returned = self.recorder.run(&store, &self.clock, action, others);
        let is_alone = returned.len() == 1;
        for Returned { images, action: own, outcome } in returned {
            self.note(&own);
            let mut prediction = self.model.predict(&own);
            self.probe(images, Some(&prediction.state))?;
            if !is_alone && own == *action {
                // Upkeep vouches only for what came before it.
                prediction.syncs = false;
                if matches!(own, Action::Finish | Action::Compact) {
                    prediction.state.commits = self.model.state.commits;
                }
            }
            let may_be_busy = own == Action::Compact && (self.held.is_some() || self.feed.is_some());
            match outcome {
                Ok(answers) if answers == prediction.answers => {
                    self.model.accept(prediction);
                    if is_alone {
                        self.check_promise(&own)?;
                    }
                }
                Ok(answers) if answers == [Answer::Busy] && may_be_busy => {}
                Ok(answers) if answers == [Answer::Duplicate] && Some(&answers) == early_answers.as_ref() => {}
                Ok(answers) => {
                    return Err(Violation(format!("{own:?} gave {answers:?}, not {:?}", prediction.answers)));
                }
                Err(error) => {
                    if !matches!(error.disk(), Some(DiskError::Full { .. })) {
                        self.in_doubt.push(prediction.state);
                    }
                    self.excuse(error)?;
                }
            }
        }
        ensure!(store.expiry_paused() == self.model.time.paused, "expiry is paused when it should not be, or not");
        if !self.settings.compares_always && !self.has_struck() {
            return Ok(());
        }
        Contents::read(store.snapshot()?)?.expect([&self.model.state].into_iter(), Millis::MIN)
    }

    fn note(&mut self, action: &Action) {
        let mut may_lose_history = *action == Action::Compact;
        for change in action.changes() {
            match change {
                Change::Insert(_, fields) | Change::Put(_, fields) => _ = self.markers.insert(fields.marker),
                Change::Retain(_) => may_lose_history = true,
                _ => {}
            }
        }
        self.feed.iter_mut().for_each(|feed| feed.is_retained &= !may_lose_history);
    }

    /// Checks what an action promises beyond the contents.
    fn check_promise(&mut self, action: &Action) -> Result<()> {
        match (action, &mut self.feed) {
            (Action::Compact, _) => {
                let live = self.model.state.documents().map(|document| document.fields.marker).collect();
                check_erased(&self.disk, &(&self.markers - &live))
            }
            (Action::Finish, Some(feed)) => {
                feed.read(&mut self.model, usize::MAX)?;
                feed.check_swept(&self.model.state)
            }
            _ => Ok(()),
        }
    }

    fn read_feed(&mut self, limit: usize) -> Result<()> {
        let store = self.store()?;
        if let Some(feed) = &mut self.feed {
            return feed.read(&mut self.model, limit);
        }
        let watch = store.watch(Start::Now);
        self.probe(self.recorder.take_images(), None)?;
        watch.map(|watch| self.feed = Some(Feed::new(watch, &mut self.model))).or_else(|error| self.excuse(error))
    }

    /// After a fault the store either goes on as if the action had not been tried, or refuses all writes.
    fn get_over_fault(&mut self) -> Result<()> {
        let Some((store, injection)) = self.store.clone().zip(self.injection).filter(|_| self.has_struck()) else {
            let failure = self.store.as_ref().and_then(|store| store.status().failure);
            ensure!(failure.is_none(), "writes have stopped for no cause: {failure:?}");
            return Ok(());
        };
        if store.status().failure.is_some() {
            let refused = execute(&store, &self.clock, &Action::Commit(vec![Change::Retain(None)]));
            ensure!(matches!(refused, Err(Error::Stopped(_))), "a stopped store answered a write with {refused:?}");
        } else if !matches!(injection.fault, Fault::Halt | Fault::FailForGood) {
            self.in_doubt.clear();
            self.injection = None;
            return Ok(());
        }
        drop(store);
        self.restart(injection.ending, 0, self.model.time.paused, false)
    }
}
