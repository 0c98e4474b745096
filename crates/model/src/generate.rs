//! Draws workloads from a seed.
//!
//! Values come from small ranges, so that keys collide and deadlines fall on the very millisecond of a step. Each seed
//! also has a character of its own: a uniform mix would never let a database grow, or a backlog build up.

use std::time::Duration;

use ebbdb_disk::Fault;
use ebbdb_store::{Durability, Retention};
use ebbdb_ttl::Millis;
use fastrand::Rng;

use crate::feed::FOREVER;
use crate::{Action, Change, Ending, Fields, IndexKind, Name, Settings, Step, Workload};

const TICK: Millis = 250;

/// An endless source of steps.
#[derive(Debug)]
pub struct Generator {
    rng: Rng,
    settings: Settings,
    ids: i32,
    longest_transaction: usize,
    /// For each kind of step, how likely it is.
    weights: Vec<u32>,
}

type Draw = fn(&mut Generator) -> Step;

/// Each kind of step, and its usual weight.
const STEPS: [(u32, Draw); 18] = [
    (8, |it| Action::RollBack(it.changes(true)).into()),
    (12, |it| it.create_indexes().into()),
    (3, |it| Action::DropIndex(it.name(), it.pick(IndexKind::ALL)).into()),
    (5, |it| Action::SetLifetime(it.name(), it.pick([IndexKind::At, IndexKind::Until]), it.rng.i32(0..6)).into()),
    (25, |it| Action::Clock(it.clock_step()).into()),
    (4, |it| Action::Pause(it.rng.u8(..3) == 0).into()),
    (5, |it| Action::Sweep(it.pick([1, 3, usize::MAX])).into()),
    (50, |it| it.overlapped(Action::Upkeep)),
    (15, |it| it.overlapped(Action::Checkpoint)),
    (2, |it| it.overlapped(Action::Finish)),
    (2, |it| it.overlapped(Action::Compact)),
    (6, Generator::overlapped_build),
    (8, |it| Step::ReadFeed(it.pick([1, 5, usize::MAX, usize::MAX]))),
    (2, |_| Step::CloseFeed),
    (4, |_| Step::Hold),
    (8, Generator::restart),
    (8, Generator::inject),
    (2, |it| Step::Space(it.rng.bool().then(|| it.rng.u64(..6000)))),
];
const COMMIT_WEIGHT: u32 = 170;

impl Workload {
    /// The workload of `steps` steps that `seed` stands for.
    pub fn random(seed: u64, steps: usize) -> Self {
        let mut generator = Generator::new(seed);
        Self { settings: generator.settings, steps: Vec::from_fn(steps, |_| generator.step()) }
    }
}

impl Generator {
    /// The generator that `seed` stands for.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let durability = if rng.u8(..4) == 0 { Durability::Deferred } else { Durability::Synced };
        let settings = Settings { durability, sweeper: rng.bool(), overlaps: rng.u8(..3) == 0, ..Settings::new(seed) };
        let weights = STEPS.iter().map(|(weight, _)| weight * [0, 1, 1, 1, 1, 3][rng.usize(..6)]).collect();
        Self { ids: [6, 16, 40][rng.usize(..3)], longest_transaction: rng.usize(2..12), rng, settings, weights }
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).expect("there is a choice")
    }

    /// The next step.
    pub fn step(&mut self) -> Step {
        let mut ticket = self.rng.u32(..COMMIT_WEIGHT + self.weights.iter().sum::<u32>());
        for (&weight, (_, draw)) in self.weights.iter().zip(STEPS) {
            if ticket < weight {
                return draw(self);
            }
            ticket -= weight;
        }
        Action::Commit(self.changes(true)).into()
    }

    fn name(&mut self) -> Name {
        self.pick([Name::Carts, Name::Carts, Name::Carts, Name::Events, Name::Users])
    }

    fn clock_step(&mut self) -> Millis {
        TICK * self.pick([1, 1, 2, 2, 4, 12, -1, -6])
    }

    /// A document with this `_id`. Its keys often follow from that, so that an update leaves some as they were.
    pub fn fields(&mut self, id: i32) -> Fields {
        let (dates, tags) = (self.pick([0, 1, 1, 1, 1, 2]), self.pick([0, 0, 1, 1, 2, 3]));
        let noise = if self.rng.u8(..50) == 0 { self.rng.usize(..3000) } else { self.pick([0, 0, 0, 20]) };
        let (rng, keys) = (&mut self.rng, 3 * self.ids);
        let key = |rng: &mut Rng| if rng.u8(..3) == 0 { rng.i32(0..keys) } else { id };
        Fields {
            id,
            marker: rng.u32(..),
            code: (rng.u8(..5) > 0).then(|| key(rng)),
            tags: Vec::from_fn(tags, |_| key(rng)),
            open: rng.bool(),
            at: Vec::from_fn(dates, |_| TICK * rng.i64(-6..24)),
            until: rng.bool().then(|| TICK * rng.i64(-6..24)),
            noise,
        }
    }

    fn changes(&mut self, with_definitions: bool) -> Vec<Change> {
        let only_deletes = self.rng.u8(..10) == 0;
        Vec::from_fn(self.rng.usize(1..=self.longest_transaction), |_| {
            let (name, id) = (self.name(), self.rng.i32(0..self.ids));
            match self.rng.u32(..400) {
                0 if with_definitions => Change::Drop(name),
                1..4 if with_definitions => Change::Rename(name, self.name()),
                4..6 if with_definitions => {
                    let second = Retention::Time(Duration::from_secs(1));
                    Change::Retain(self.pick([None, None, FOREVER, Some(Retention::Size(3000)), Some(second)]))
                }
                ticket if only_deletes || ticket < 60 => Change::Delete(name, id),
                ..160 => Change::Insert(name, self.fields(id)),
                _ => Change::Put(name, self.fields(id)),
            }
        })
    }

    fn create_indexes(&mut self) -> Action {
        let count = self.pick([1, 1, 2, 3]);
        let kinds = self.rng.choose_multiple(IndexKind::ALL, count).into_iter();
        let indexes =
            kinds.map(|kind| (kind, (kind.can_expire() && self.rng.u8(..4) > 0).then(|| self.rng.i32(0..3)))).collect();
        Action::CreateIndexes(self.name(), indexes)
    }

    fn overlapped(&mut self, action: Action) -> Step {
        if !self.settings.overlaps {
            return action.into();
        }
        // A build holds none of the locks that upkeep needs.
        let kinds = if matches!(action, Action::CreateIndexes(..)) { 10 } else { 7 };
        let others = Vec::from_fn(self.rng.usize(..5), |_| {
            let other = match self.rng.u8(..kinds) {
                0 => Action::Clock(self.clock_step()),
                1 => Action::Sweep(3),
                7 | 8 => Action::Checkpoint,
                9 => Action::Upkeep,
                _ => Action::Commit(self.changes(kinds == 7)),
            };
            (self.pick([0, 0, 0, 1, 2, 5]), other)
        });
        Step::Overlap(action, others)
    }

    fn overlapped_build(&mut self) -> Step {
        let build = self.create_indexes();
        self.overlapped(build)
    }

    fn ending(&mut self) -> Ending {
        self.pick([Ending::Close, Ending::Kill, Ending::PowerCut])
    }

    fn restart(&mut self) -> Step {
        let clock = if self.rng.bool() { self.clock_step() } else { 0 };
        Step::Restart { ending: self.ending(), clock, paused: self.rng.u8(..6) == 0, peek: self.rng.u8(..4) == 0 }
    }

    fn inject(&mut self) -> Step {
        use Fault::{Fail, FailForGood, FailedSync, FailedWrite, Halt, ShortWrite};
        let fault = self.pick([Halt, Halt, Halt, Fail, Fail, FailForGood, FailedSync, FailedWrite, ShortWrite]);
        Step::Inject { fault, after: self.rng.u64(..40), ending: self.ending() }
    }
}
