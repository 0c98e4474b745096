//! The handle to an open database.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::Duration;

use ebbdb_disk::Disk;
use ebbdb_query::IndexSpec;
use parking_lot::Mutex;

use crate::shared::Shared;
use crate::{
    CollectionId, IndexesCreated, Options, Result, Retention, Snapshot, Start, Verification, Watch, Writer, Written,
};

/// How long compaction waits for older cursors and feeds.
const COMPACT_PATIENCE: Duration = Duration::from_secs(5);

/// An open database. Clones share it, and dropping the last one closes it.
#[derive(Debug, Clone)]
pub struct Store(Arc<Handle>);

/// Background threads hold only `shared`, so they do not keep the store open.
#[derive(Debug)]
struct Handle {
    shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

/// What a store has done since it was opened, and whether it is well.
#[derive(Debug, Clone)]
pub struct Status {
    /// Documents deleted because they had expired.
    pub expired_documents: u64,
    /// Passes of the sweeper.
    pub sweeps: u64,
    /// Why writes have stopped, if they have.
    pub failure: Option<String>,
}

/// How the folder's space is used, in bytes.
#[derive(Debug, Clone)]
pub struct Space {
    /// The size of the log's files.
    pub log_bytes: u64,
    /// The part of that which has been written, and is not a live document.
    pub dead_log_bytes: u64,
    /// The size of the page files and dictionaries.
    pub page_bytes: u64,
    /// The size of each collection's live documents, as they are stored.
    pub stored_bytes: BTreeMap<CollectionId, u64>,
}

impl Store {
    /// Opens the database on `disk`, recovering it if it was not closed.
    pub fn open(disk: Arc<dyn Disk>, options: Options) -> Result<Self> {
        let shared = Arc::new(crate::recovery::open(disk, options)?);
        let handle = Handle { shared, threads: Mutex::default() };
        crate::upkeep::spawn_threads(&handle.shared, &mut handle.threads.lock())?;
        Ok(Self(handle.into()))
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }

    /// Makes a last checkpoint and unlocks the folder. Snapshots that exist can still be read.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }

    /// The options that it was opened with.
    pub fn options(&self) -> &Options {
        &self.shared().options
    }

    /// The database as it is now.
    #[inline]
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.shared().snapshot()
    }

    /// Takes the write lock, and starts a commit.
    pub fn begin(&self) -> Result<Writer<'_>> {
        self.shared().begin()
    }

    /// Whether the calling thread holds the write lock, and so would be refused another write.
    pub fn is_in_transaction(&self) -> bool {
        matches!(self.shared().writable(), Err(crate::Error::Busy(_)))
    }

    /// Creates those of the indexes that do not exist, all or none, and the collection if need be.
    pub fn create_indexes(&self, namespace: &str, specs: &[IndexSpec]) -> Result<IndexesCreated> {
        self.shared().create_indexes(namespace, specs)
    }

    /// Drops indexes by name, all or none.
    pub fn drop_indexes(&self, namespace: &str, names: &[&str]) -> Result<()> {
        self.shared().drop_indexes(namespace, names)
    }

    /// Gives the index of the same name the lifetime and the visibility of `spec`.
    ///
    /// If it is no longer `old`, this fails with [`Retry`](crate::Error::Retry), rather than undo the other change.
    pub fn modify_index(&self, namespace: &str, old: &IndexSpec, spec: &IndexSpec) -> Result<()> {
        self.shared().modify_index(namespace, old, spec)
    }

    /// Pauses or resumes expiry, and says whether it was paused. What has already expired is deleted first.
    pub fn set_expiry_paused(&self, paused: bool) -> Result<bool> {
        self.shared().set_expiry_paused(paused)
    }

    /// Whether expiry is paused.
    pub fn expiry_paused(&self) -> bool {
        self.shared().front.lock().horizon.is_paused()
    }

    /// Deletes up to `limit` expired documents, and returns how many.
    pub fn sweep(&self, limit: usize) -> Result<usize> {
        self.shared().sweep(limit)
    }

    /// Does one piece of upkeep that is due, and says whether there was one.
    pub fn step(&self) -> Result<bool> {
        self.shared().step()
    }

    /// Sweeps, checkpoints, merges and cleans until nothing is due.
    pub fn finish_deferred_work(&self) -> Result<()> {
        self.shared().finish_deferred_work()
    }

    /// Writes recent index entries as trees, so that an open has no log to replay.
    pub fn checkpoint(&self) -> Result<()> {
        self.shared().checkpoint()
    }

    /// Rewrites the database so that no file holds a byte of a document that has been deleted or has expired.
    pub fn compact(&self) -> Result<()> {
        self.shared().compact(if self.options().background { COMPACT_PATIENCE } else { Duration::ZERO })
    }

    /// Copies the database, as it is now, to the empty `target`. It fails if any of it is damaged.
    pub fn backup(&self, target: Arc<dyn Disk>) -> Result<()> {
        self.shared().backup(target)
    }

    /// Opens a feed of the changes from `start` on.
    pub fn watch(&self, start: Start) -> Result<Watch> {
        Watch::new(self.shared().clone(), start)
    }

    /// How much history the log keeps for the change feed.
    pub fn retention(&self) -> Option<Retention> {
        self.shared().version().retention
    }

    /// Compares a collection's indexes and counts with its documents.
    pub fn verify(&self, namespace: &str) -> Result<Verification> {
        crate::verify::collection(&self.snapshot()?, namespace)
    }

    /// What the store has done since it was opened, and whether it is well.
    pub fn status(&self) -> Status {
        let shared = self.shared();
        // A failed sync is noted when the log is next asked.
        shared.writable.as_ref().map(|writable| shared.check_running(writable));
        Status {
            expired_documents: shared.expired_documents.load(Ordering::Relaxed),
            sweeps: shared.sweeps.load(Ordering::Relaxed),
            failure: shared.failure.lock().clone(),
        }
    }

    /// The bytes written that belong to no present collection or index.
    pub fn overhead(&self) -> Written {
        let mut written = self.shared().version().dropped;
        written += *self.shared().overhead.lock();
        written
    }

    /// How the folder's space is used.
    pub fn space(&self) -> Space {
        let (version, usage) = (self.shared().version(), self.shared().usage.lock());
        let mut stored_bytes = BTreeMap::new();
        for (&collection, bytes) in usage.segments.iter().flat_map(|segment| &segment.live) {
            *stored_bytes.entry(collection).or_default() += bytes;
        }
        let page_bytes: u64 = self.shared().files.pager.files().all().iter().map(|file| file.reference().size).sum();
        Space {
            log_bytes: version.extents.iter().map(|extent| extent.segment.size()).sum(),
            dead_log_bytes: usage.segments.iter().map(|it| it.used_bytes().saturating_sub(it.live_bytes())).sum(),
            page_bytes: page_bytes + version.dictionaries.values().map(|it| it.file_bytes()).sum::<u64>(),
            stored_bytes,
        }
    }
}

impl Handle {
    fn close(&self) -> Result<()> {
        let shared = &self.shared;
        let writable = shared.writable.as_ref().map(|_| shared.writable()).transpose()?;
        // A second caller waits here until the first has finished.
        let mut threads = self.threads.lock();
        let mut front = shared.front.lock();
        if shared.closed.swap(true, Ordering::AcqRel) {
            return Ok(());
        }
        // The checkpoint stores the horizon, so what had expired by now stays gone whatever the clock says later.
        front.horizon.raise(shared.now());
        drop(front);
        shared.published.notify_all();
        let _folder_lock = shared.folder_lock.lock().take();
        let Some(writable) = writable else { return Ok(()) };
        writable.alarms.ring_all();
        threads.drain(..).for_each(|thread| _ = thread.join());
        let (_building, _merging) = (writable.building.lock(), writable.merging.lock());
        match shared.write_checkpoint(writable, &mut writable.checkpointer.lock(), false, true) {
            // The log has been synced, and the next open replays it.
            Err(error) if error.is_full() => shared.check_running(writable),
            outcome => outcome,
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!("the database was not closed cleanly: {error}");
        }
    }
}
