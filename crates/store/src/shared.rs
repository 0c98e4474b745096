//! The state that handles and background threads share, and the locks around it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::thread::{self, ThreadId};

use ebbdb_disk::{Disk, Lock};
use ebbdb_pager::{PageFile, Pager};
use ebbdb_ttl::{Horizon, Millis};
use ebbdb_wal::{GroupCommit, Log, Segments};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::dictionary::Dictionaries;
use crate::feed::Holds;
use crate::upkeep::{Alarms, Backlog, Checkpointer, Pace, Reserve};
use crate::usage::Usage;
use crate::version::Version;
use crate::write::{DraftBuffers, Packers, Scratch};
use crate::{Cause, Durability, Error, Options, Result, Snapshot, Written};

/// A page that was checked may since have been evicted and read again.
const CHECKS_HOLD_MILLIS: u64 = 60_000;

/// The three kinds of numbered file.
#[derive(Debug)]
pub(crate) struct Files {
    pub pager: Pager,
    pub segments: Segments,
    pub dictionaries: Dictionaries,
}

impl Files {
    pub fn new(disk: &Arc<dyn Disk>, database_id: u64, listing: &[String]) -> Self {
        Self {
            pager: Pager::new(disk.clone(), listing),
            segments: Segments::new(disk.clone(), database_id),
            dictionaries: Dictionaries::new(disk.clone(), listing),
        }
    }

    /// Unlinks the files that nothing refers to.
    pub fn remove_unused(&self, disk: &dyn Disk) -> Result<()> {
        self.segments.files().remove_unused(disk)?;
        self.pager.files().remove_unused(disk)?;
        self.dictionaries.files.remove_unused(disk)?;
        Ok(())
    }

    /// Whether `name` is one of ours that nothing has opened: a leftover of a crash.
    pub fn is_stray(&self, name: &str) -> bool {
        self.segments.is_stray(name) || self.pager.files().is_stray(name) || self.dictionaries.files.is_stray(name)
    }
}

/// What a reader takes, in one step.
#[derive(Debug)]
pub(crate) struct Front {
    pub version: Arc<Version>,
    pub horizon: Horizon,
    /// A failure in the background, which the next call reports.
    pub unreported: Option<String>,
    /// No page counts as checked from before then.
    pub checked_since: Millis,
}

/// What only the holder of the write lock touches.
#[derive(Debug)]
pub(crate) struct Core {
    /// The newest version, which may not be durable or published yet.
    pub head: Arc<Version>,
    pub log: Log,
    pub packers: Packers,
    /// The last small commit's, for the next.
    pub buffers: Option<(Scratch, DraftBuffers)>,
    pub backlog: Backlog,
    pub pace: Pace,
    pub has_runs_to_merge: bool,
    /// While the sweeper is behind: how many documents have been stored since its last batch.
    pub stored_since_sweep: Option<usize>,
    pub reserve: Reserve,
    /// Page files that records since the last checkpoint name, and so replay needs.
    pub logged_files: Vec<Arc<PageFile>>,
}

impl Core {
    /// Makes a new head that holds the same data in another way.
    pub fn rearrange<T>(&mut self, change: impl FnOnce(&mut Version) -> T) -> T {
        let head = Arc::make_mut(&mut self.head);
        head.serial += 1;
        change(head)
    }
}

/// The part of a store that a read-only one lacks.
#[derive(Debug)]
pub(crate) struct Writable {
    /// Held for the whole of an index build.
    pub building: Mutex<()>,
    /// Held for a merge or a cleaning.
    pub merging: Mutex<()>,
    pub checkpointer: Mutex<Checkpointer>,
    pub core: Mutex<Core>,
    pub core_owner: Mutex<Option<ThreadId>>,
    /// How many threads are waiting for the write lock.
    pub waiting: AtomicUsize,
    pub group: Arc<GroupCommit>,
    pub alarms: Alarms,
}

impl Writable {
    pub fn lock_even_if_stopped(&self) -> CoreGuard<'_> {
        let core = self.core.try_lock().unwrap_or_else(|| {
            self.waiting.fetch_add(1, Ordering::Relaxed);
            let core = self.core.lock();
            self.waiting.fetch_sub(1, Ordering::Relaxed);
            core
        });
        *self.core_owner.lock() = Some(thread::current().id());
        CoreGuard { core, owner: Owner(&self.core_owner) }
    }
}

/// The write lock.
#[derive(Debug)]
pub(crate) struct CoreGuard<'a> {
    // It is cleared first, while the lock is still held.
    owner: Owner<'a>,
    core: MutexGuard<'a, Core>,
}

#[derive(Debug)]
struct Owner<'a>(&'a Mutex<Option<ThreadId>>);

impl CoreGuard<'_> {
    /// Lets go so that a waiting thread gets the lock, even if this one asks again at once.
    pub fn hand_over(self) {
        drop(self.owner);
        MutexGuard::unlock_fair(self.core);
    }
}

impl Deref for CoreGuard<'_> {
    type Target = Core;

    fn deref(&self) -> &Core {
        &self.core
    }
}

impl DerefMut for CoreGuard<'_> {
    fn deref_mut(&mut self) -> &mut Core {
        &mut self.core
    }
}

impl Drop for Owner<'_> {
    fn drop(&mut self) {
        *self.0.lock() = None;
    }
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub disk: Arc<dyn Disk>,
    pub options: Options,
    pub database_id: u64,
    pub files: Files,
    pub writable: Option<Writable>,
    pub folder_lock: Mutex<Option<Lock>>,
    // The small locks. Only `usage` is held while another of them is taken.
    pub usage: Mutex<Usage>,
    pub holds: Mutex<Holds>,
    pub front: Mutex<Front>,
    pub published: Condvar,
    /// What was written for no collection or index.
    pub overhead: Mutex<Written>,
    pub failure: Mutex<Option<String>>,
    pub closed: AtomicBool,
    /// Commits other than the cleaner's. While this stands still, the store is idle.
    pub commits: AtomicU64,
    /// How often a user has taken the write lock.
    pub user_writes: AtomicU64,
    pub expired_documents: AtomicU64,
    pub sweeps: AtomicU64,
}

impl Shared {
    pub fn now(&self) -> Millis {
        self.options.clock.now()
    }

    pub fn check_open(&self) -> Result<()> {
        if self.closed.load(Ordering::Acquire) { Err(Error::Closed) } else { Ok(()) }
    }

    #[inline]
    pub fn snapshot(&self) -> Result<Snapshot> {
        let mut front = self.front.lock();
        self.check_open()?;
        if let Some(failure) = front.unreported.take() {
            return Err(Error::Stopped(failure));
        }
        let now = self.now();
        let snapshot = Snapshot {
            version: front.version.clone(),
            horizon: front.horizon.raise(now),
            now,
            frame: None,
            fields: None,
        };
        self.distrust_old_checks(front, now);
        Ok(snapshot)
    }

    /// Once a minute, has each page checked again at its next use.
    #[inline]
    pub fn distrust_old_checks(&self, mut front: MutexGuard<Front>, now: Millis) {
        if now.abs_diff(front.checked_since) >= CHECKS_HOLD_MILLIS {
            front.checked_since = now;
            drop(front);
            self.files.pager.files().all().iter().for_each(|file| file.forget_verified());
        }
    }

    /// The published version, for upkeep to look at.
    pub fn version(&self) -> Arc<Version> {
        self.front.lock().version.clone()
    }

    /// The way to the write path's locks. It refuses a thread that holds the write lock, which would wait for ever.
    pub fn writable(&self) -> Result<&Writable> {
        let writable = self.writable.as_ref().ok_or(Error::ReadOnly)?;
        if writable.core_owner.lock().is_some_and(|owner| owner == thread::current().id()) {
            return Err(Error::Busy("this thread is inside a transaction; write through it, or end it first".into()));
        }
        Ok(writable)
    }

    /// Fails if writes have stopped.
    pub fn check_running(&self, writable: &Writable) -> Result<()> {
        if let Err(failure) = writable.group.check() {
            self.stop(&failure.to_string());
        }
        self.failure.lock().clone().map_or(Ok(()), |failure| Err(Error::Stopped(failure)))
    }

    pub fn lock_core<'a>(&self, writable: &'a Writable) -> Result<CoreGuard<'a>> {
        let core = writable.lock_even_if_stopped();
        self.check_running(writable).map(|()| core)
    }

    /// Refuses all further writes.
    pub fn stop(&self, why: &str) {
        self.failure.lock().get_or_insert_with(|| {
            tracing::error!("writes have stopped: {why}");
            why.into()
        });
    }

    /// Stops writes if a panic drops the guard, since it leaves upkeep half done.
    pub fn stop_on_panic(&self) -> impl Sized {
        let stop = |was_panicking: bool| {
            if thread::panicking() && !was_panicking {
                self.stop("upkeep panicked");
            }
        };
        std::mem::DropGuard::new(thread::panicking(), stop)
    }

    /// After an I/O error on the way to the disk, what the disk holds is unknown, so writes stop.
    pub fn stop_on_io<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            if let Some(ebbdb_disk::Error::Io { .. }) = error.disk() {
                self.stop(&error.to_string());
            }
        })
    }

    /// Waits until `version` is as durable as the options ask, and shows it to readers.
    pub fn publish(&self, writable: &Writable, version: Arc<Version>) -> Result<()> {
        if self.options.durability == Durability::Synced {
            writable.group.wait(version.end.position)?;
        }
        let mut front = self.front.lock();
        if version.serial > front.version.serial {
            let is_sooner = version.first_deadline < front.version.first_deadline;
            let superseded = std::mem::replace(&mut front.version, version);
            // Freeing a version can take a while, and readers should not wait for it.
            drop(front);
            drop(superseded);
            self.published.notify_all();
            if is_sooner {
                writable.alarms.sweeper.ring();
            }
        }
        Ok(())
    }

    /// Changes how the head holds its data, and publishes it.
    pub fn rearrange<T>(&self, writable: &Writable, change: impl FnOnce(&mut Version) -> T) -> Result<T> {
        let mut core = self.lock_core(writable)?;
        let (outcome, head) = (core.rearrange(change), core.head.clone());
        drop(core);
        self.publish(writable, head)?;
        Ok(outcome)
    }

    pub fn book(&self, cause: Cause, bytes: u64) {
        self.overhead.lock()[cause] += bytes;
    }

    /// Books what the log has written besides commits.
    pub fn book_log(&self, log: &mut Log) {
        let (written, mut overhead) = (log.take_written(), self.overhead.lock());
        overhead[Cause::Log] += written.structure;
        overhead[Cause::Padding] += written.padding;
    }
}
