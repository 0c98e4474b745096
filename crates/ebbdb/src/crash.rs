//! Tests that your own program survives a power cut at any moment.
//!
//! A [`CrashTest`] runs a workload once, on a [`SimDisk`]. Before each operation that changes the disk, it works out
//! what a power cut could leave, recovers the database from that, and checks both your invariant and the database.
//!
//! ```
//! use ebbdb::bson::{Document, doc};
//! use ebbdb::crash::CrashTest;
//!
//! let jobs = |client: &ebbdb::Client, name: &str| client.database("app").collection::<Document>(name);
//! let outcome = CrashTest::new().run(
//!     |client| jobs(client, "waiting").insert_one(doc! { "_id": 1 }).run().map(drop),
//!     |client| {
//!         jobs(client, "waiting").delete_one(doc! { "_id": 1 }).run()?;
//!         jobs(client, "running").insert_one(doc! { "_id": 1 }).run().map(drop)
//!     },
//!     |client| {
//!         let count = |name| jobs(client, name).count_documents(doc! {}).run();
//!         assert_eq!(count("waiting")? + count("running")?, 1, "the job is lost");
//!         Ok(())
//!     },
//! );
//! assert!(outcome.unwrap_err().to_string().contains("the job is lost"));
//! ```
//!
//! For other faults, such as failed writes and a full disk, open a [`SimDisk`] yourself with
//! [`OpenOptions::open_simulated`].

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};
use std::thread;

pub use ebbdb_disk::{Action, Counters, Fault, Operation, SimDisk, Survival};
use ebbdb_store::Tuning;

use crate::{Client, Error, OpenOptions, Result};

impl OpenOptions {
    /// Opens the database on a simulated disk, with no background threads. Under a [`TestClock`](crate::TestClock),
    /// the disk's seed then decides the whole run. Files are kept tiny, so that a short test crosses many of them.
    ///
    /// ```
    /// use ebbdb::bson::doc;
    /// use ebbdb::crash::{Fault, SimDisk};
    /// use ebbdb::{ErrorKind, OpenOptions};
    ///
    /// let disk = SimDisk::new(7);
    /// let notes = OpenOptions::new().open_simulated(&disk)?.database("app").collection("notes");
    /// notes.insert_one(doc! { "_id": 1 }).run()?;
    /// disk.inject(Fault::FailedSync, disk.counters().operations);
    /// assert_eq!(notes.insert_one(doc! { "_id": 2 }).run().unwrap_err().kind(), ErrorKind::Io);
    ///
    /// let client = OpenOptions::new().open_simulated(&disk.power_cut())?;
    /// assert_eq!(client.database("app").collection::<()>("notes").count_documents(doc! {}).run()?, 1);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn open_simulated(self, disk: &SimDisk) -> Result<Client> {
        self.background(false).tuning(Tuning::tiny()).open_on(Arc::new(disk.clone()))
    }
}

/// Cuts the power at every I/O operation of a workload. The [module](self) has an example.
#[derive(Clone, Debug)]
#[must_use]
pub struct CrashTest {
    options: OpenOptions,
    seed: u64,
    random_outcomes: usize,
}

/// What a [`CrashTest`] has survived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CrashReport {
    /// The moments at which the power was cut.
    pub crash_points: u64,
    /// The recoveries that were checked, several for each moment.
    pub crash_states: u64,
}

/// The disk as one power cut may leave it, in several ways.
struct Cut {
    moment: String,
    images: Vec<SimDisk>,
    /// The workload waits until this is dropped.
    _hold: mpsc::Sender<()>,
}

impl Default for CrashTest {
    fn default() -> Self {
        Self { options: OpenOptions::new(), seed: 0, random_outcomes: 2 }
    }
}

impl CrashTest {
    /// A test with the default options and seed 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// How the database is opened, at first and after each cut: for a test clock, or another durability.
    pub fn options(self, options: OpenOptions) -> Self {
        Self { options, ..self }
    }

    /// Decides which unsynced writes survive each cut.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// How many random outcomes of each cut to try, besides those that keep nothing and everything. 2 by default.
    pub fn random_outcomes(self, random_outcomes: usize) -> Self {
        Self { random_outcomes, ..self }
    }

    /// Runs `setup` undisturbed, and then `workload`, with a cut before each of its writes and syncs and at its end.
    ///
    /// `invariant` gets each recovered database, and fails by returning an error or by panicking. The workload stands
    /// still meanwhile, so the two can share an atomic or a mutex that says what has been acknowledged.
    ///
    /// # Errors
    ///
    /// The first failure, with the seed and the moment of its cut; or an error of `setup` or `workload`.
    pub fn run(
        &self,
        setup: impl FnOnce(&Client) -> Result<()>,
        workload: impl FnOnce(&Client) -> Result<()> + Send,
        mut invariant: impl FnMut(&Client) -> Result<()>,
    ) -> Result<CrashReport> {
        let disk = SimDisk::new(self.seed);
        let client = self.options.clone().open_simulated(&disk)?;
        setup(&client)?;
        client.store().checkpoint()?;

        let ((sender, cuts), random_outcomes) = (mpsc::channel(), self.random_outcomes);
        let cut = move |disk: &SimDisk, moment: String| {
            let outcomes = [Survival::Nothing, Survival::Everything].into_iter();
            let outcomes = outcomes.chain(std::iter::repeat_n(Survival::Random, random_outcomes));
            let ((hold, released), images) = (mpsc::channel(), outcomes.map(|it| disk.crash_image(it)).collect());
            // After a failure nobody listens, and the workload runs on to its end.
            let _ = sender.send(Cut { moment, images, _hold: hold });
            let _ = released.recv();
        };
        thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let observe = cut.clone();
                disk.observe(move |disk, operation| {
                    if operation.action.changes_disk() {
                        observe(disk, format!("before I/O operation {operation}"));
                    }
                });
                // The observer holds a sender, which would keep the checker waiting.
                let disk = std::mem::DropGuard::new(disk, |disk| disk.observe(|_, _| ()));
                workload(&client).inspect(|()| cut(&disk, "at the end of the workload".into()))
            });
            let report = cuts.into_iter().try_fold(CrashReport::default(), |report, cut| {
                cut.images.iter().try_for_each(|image| self.check(image, &cut.moment, &mut invariant))?;
                let crash_states = report.crash_states + cut.images.len() as u64;
                Ok::<_, Error>(CrashReport { crash_points: report.crash_points + 1, crash_states })
            });
            let worked = worker.join().unwrap_or_else(|panic| resume_unwind(panic));
            report.and_then(|report| worked.map(|()| report))
        })
    }

    fn check(&self, image: &SimDisk, moment: &str, invariant: &mut impl FnMut(&Client) -> Result<()>) -> Result<()> {
        let check = || {
            let client = self.options.clone().open_simulated(image)?;
            invariant(&client)?;
            client.close()?;
            let problems = ebbdb_store::check(Arc::new(image.clone()))?.problems;
            problems.first().map_or(Ok(()), |problem| Err(Error::custom(format!("the database is damaged: {problem}"))))
        };
        let cause = match catch_unwind(AssertUnwindSafe(check)) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(ref panic) if let Some(message) = panic.downcast_ref::<String>() => message.clone(),
            Err(panic) => panic.downcast_ref::<&str>().unwrap_or(&"the invariant panicked").to_string(),
        };
        Err(Error::custom(format!("after a power cut {moment}, with seed {}: {cause}", self.seed)))
    }
}
