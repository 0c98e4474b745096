//! Watches a simulated disk while the store works. It takes crash images, and runs the actions that overlap another.
//!
//! Both go into a record, which is held against the model once the store has returned.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use ebbdb_disk::{Operation, SimDisk, Survival};
use ebbdb_store::Store;
use ebbdb_ttl::TestClock;
use fastrand::Rng;
use parking_lot::Mutex;

use crate::Action;
use crate::action::Answer;
use crate::execute::execute;

/// What a crash just before an operation would leave.
pub(crate) struct Image {
    pub before: Operation,
    pub disk: SimDisk,
    /// Only the process died.
    pub is_kill: bool,
}

/// An action that has returned, and the images that were taken since the one before it did.
pub(crate) struct Returned {
    pub images: Vec<Image>,
    pub action: Action,
    pub outcome: ebbdb_store::Result<Vec<Answer>>,
}

struct Overlap {
    store: Store,
    clock: TestClock,
    waiting: VecDeque<(u32, Action)>,
}

struct Record {
    rng: Rng,
    crash_share: f32,
    images: Vec<Image>,
    returned: Vec<Returned>,
    overlap: Option<Overlap>,
}

#[derive(Clone)]
pub(crate) struct Recorder(Arc<Mutex<Record>>);

impl Recorder {
    pub fn new(rng: Rng, crash_share: f32) -> Self {
        Self(Arc::new(Record { rng, crash_share, images: Vec::new(), returned: Vec::new(), overlap: None }.into()))
    }

    pub fn attach(&self, disk: &SimDisk) {
        let recorder = self.clone();
        disk.observe(move |disk, operation| recorder.observe(disk, operation));
    }

    pub fn take_images(&self) -> Vec<Image> {
        take(&mut self.0.lock().images)
    }

    /// Does `action` with `others` in its midst, and gives them all in the order in which they returned.
    pub fn run(&self, store: &Store, clock: &TestClock, action: &Action, others: &[(u32, Action)]) -> Vec<Returned> {
        let waiting = others.iter().cloned().collect();
        self.0.lock().overlap = Some(Overlap { store: store.clone(), clock: clock.clone(), waiting });
        self.execute(store, clock, action.clone());
        let mut record = self.0.lock();
        record.overlap = None;
        take(&mut record.returned)
    }

    fn execute(&self, store: &Store, clock: &TestClock, action: Action) {
        let (outcome, images) = (execute(store, clock, &action), self.take_images());
        self.0.lock().returned.push(Returned { images, action, outcome });
    }

    fn observe(&self, disk: &SimDisk, operation: &Operation) {
        // While the log is being synced, a commit on the same thread would wait for ever.
        let overlap = self.0.lock().overlap.take_if(|_| !operation.file.contains("log"));
        if let Some(mut overlap) = overlap {
            self.run_overlapping(&mut overlap);
            self.0.lock().overlap = Some(overlap);
        }
        let mut record = self.0.lock();
        if operation.action.changes_disk() && record.rng.f32() < record.crash_share {
            let (disk, is_kill) = match record.rng.u8(..8) {
                0 => (disk.crash_image(Survival::Nothing), false),
                1 | 2 => (disk.kill_image(), true),
                _ => (disk.crash_image(Survival::Random), false),
            };
            record.images.push(Image { before: operation.clone(), disk, is_kill });
        }
    }

    fn run_overlapping(&self, Overlap { store, clock, waiting }: &mut Overlap) {
        if waiting.is_empty() || store.is_in_transaction() {
            return;
        }
        while let Some((_, action)) = waiting.pop_front_if(|(delay, _)| *delay == 0) {
            self.execute(store, clock, action);
        }
        waiting.front_mut().into_iter().for_each(|(delay, _)| *delay -= 1);
    }
}
