//! Opening a database.

use std::path::Path;
use std::sync::Arc;

use ebbdb_disk::{Disk, MemoryDisk, RealDisk};
use ebbdb_store::{Options, Store, Tuning};

use crate::{Client, Clock, Durability, Result};

/// Opens the database in the folder `path`, creating it if need be, and recovering it after a crash.
///
/// One process at a time may have it open for writing. Within that process, clone the [`Client`].
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// let client = ebbdb::open(folder.path().join("data"))?;
/// client.close()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn open(path: impl AsRef<Path>) -> Result<Client> {
    OpenOptions::new().open(path)
}

/// The ways to open a database that [`open`] doesn't offer.
///
/// ```
/// use std::time::Duration;
/// use ebbdb::bson::{DateTime, doc};
/// use ebbdb::{IndexModel, OpenOptions, TestClock};
///
/// let clock = TestClock::new(0);
/// let client = OpenOptions::new().clock(clock.clone()).open_in_memory()?;
/// let codes = client.database("app").collection("codes");
/// codes.create_index(IndexModel::new(doc! { "sent": 1 }).expire_after(Duration::from_secs(60))).run()?;
///
/// codes.insert_one(doc! { "sent": DateTime::from_millis(0) }).run()?;
/// assert_eq!(codes.count_documents(doc! {}).run()?, 1);
/// clock.advance(Duration::from_secs(60));
/// assert_eq!(codes.count_documents(doc! {}).run()?, 0);
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions(Options);

impl OpenOptions {
    /// The settings of [`open`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to create a database that doesn't exist. On by default.
    pub fn create(self, create: bool) -> Self {
        Self(Options { create, ..self.0 })
    }

    /// Changes nothing on disk, and refuses writes. Read-only opens can share a database, but not with a writer.
    pub fn read_only(self, read_only: bool) -> Self {
        Self(Options { read_only, ..self.0 })
    }

    /// Starts as after [`Client::pause_expiry`], before any document can expire.
    pub fn expiry_paused(self, expiry_paused: bool) -> Self {
        Self(Options { expiry_paused, ..self.0 })
    }

    /// Whether a background thread deletes expired documents. On by default. Without it they are still invisible,
    /// and [`Client::sweep`] deletes them.
    pub fn sweeper(self, sweeper: bool) -> Self {
        Self(Options { sweeper, ..self.0 })
    }

    /// The source of all time: for expiry, `$$NOW`, `$currentDate` and new ObjectIds. By default the system's.
    pub fn clock(self, clock: impl Clock + 'static) -> Self {
        Self(Options { clock: Arc::new(clock), ..self.0 })
    }

    /// Whether a write waits for the disk. By default it does.
    pub fn durability(self, durability: Durability) -> Self {
        Self(Options { durability, ..self.0 })
    }

    /// The bytes past which a sort, a group or an index build spills to disk. 256 MiB by default.
    pub fn memory_budget(self, memory_budget: usize) -> Self {
        Self(Options { memory_budget, ..self.0 })
    }

    /// Opens the database in the folder `path`.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Client> {
        let disk = if self.0.create && !self.0.read_only { RealDisk::create(path) } else { RealDisk::open(path) };
        let disk = Arc::new(disk?);
        let folder = disk.path().to_owned();
        Ok(Client::new(Store::open(disk, self.0)?, Some(folder)))
    }

    /// Opens a new database that lives in memory, and ends with its last handle.
    pub fn open_in_memory(self) -> Result<Client> {
        self.open_on(Arc::new(MemoryDisk::new()))
    }

    /// Opens the database on any disk, such as a simulated one.
    #[doc(hidden)]
    pub fn open_on(self, disk: Arc<dyn Disk>) -> Result<Client> {
        Ok(Client::new(Store::open(disk, self.0)?, None))
    }

    /// Off, there are no threads, and the caller steps the store.
    #[doc(hidden)]
    pub fn background(self, background: bool) -> Self {
        Self(Options { background, ..self.0 })
    }

    /// The store's sizes and thresholds.
    #[doc(hidden)]
    pub fn tuning(self, tuning: Tuning) -> Self {
        Self(Options { tuning, ..self.0 })
    }
}
