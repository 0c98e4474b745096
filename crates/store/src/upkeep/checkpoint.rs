//! A checkpoint: makes one version durable without the log, so that replay can start after it.
//!
//! 1. Under the write lock, take the head, claim its runs, and retire the segments of which nothing is needed.
//! 2. Sync the log up to that version.
//! 3. Write the runs as trees, and then the manifest. Sync each file, then the folder.
//! 4. Write and sync each meta slot in turn.
//! 5. Let go of the files that only the last checkpoint needed.
//!
//! Until step 4 the old checkpoint and all its files stand; after it, the new one's are all durable.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::ops::{AddAssign, Range};
use std::sync::Arc;

use ebbdb_btree::Layer;
use ebbdb_pager::{MetaFile, PageFile};
use ebbdb_ttl::Millis;
use ebbdb_wal::Position;

use super::rewrite::Rewrite;
use crate::manifest::Manifest;
use crate::shared::{Core, Shared, Writable};
use crate::usage::Usage;
use crate::version::Version;
use crate::{Cause, Index, Result, Tuning};

/// The work that has built up since a checkpoint: what memory holds, and what a replay would do again.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Backlog {
    pub document_bytes: u64,
    pub buffer_bytes: u64,
    pub entries: u64,
}

impl Backlog {
    /// It is 0 when a checkpoint falls due, and 1 when half as much again has built up.
    pub fn lag(&self, tuning: &Tuning) -> f64 {
        let shares = [
            self.document_bytes as f64 / tuning.checkpoint_document_bytes as f64,
            self.buffer_bytes as f64 / tuning.checkpoint_buffer_bytes as f64,
            self.entries as f64 / tuning.checkpoint_entries as f64,
        ];
        2.0 * (shares.into_iter().fold(0.0, f64::max) - 1.0)
    }

    pub fn is_due(&self, tuning: &Tuning) -> bool {
        self.lag(tuning) >= 0.0
    }

    pub fn is_overdue(&self, tuning: &Tuning) -> bool {
        self.lag(tuning) >= 1.0
    }
}

impl AddAssign for Backlog {
    fn add_assign(&mut self, other: Self) {
        self.document_bytes += other.document_bytes;
        self.buffer_bytes += other.buffer_bytes;
        self.entries += other.entries;
    }
}

/// The meta slots, and the files that must outlive what they say.
#[derive(Debug)]
pub(crate) struct Checkpointer {
    pub meta: MetaFile,
    /// The serial of the version that the slots describe, if the head descends from it with no other change.
    serial: Option<u64>,
    /// The page files that the slots name. The head holds their segments and dictionaries until it retires them.
    pub page_files: BTreeMap<u64, Arc<PageFile>>,
    /// Files that the head has let go of, and a recovery would need until the next checkpoint.
    kept: Vec<Arc<dyn Any + Send + Sync>>,
}

impl Checkpointer {
    pub fn new(meta: MetaFile, page_files: BTreeMap<u64, Arc<PageFile>>) -> Self {
        Self { meta, serial: None, page_files, kept: Vec::new() }
    }

    /// Whether the last checkpoint failed, and so still holds the files that it would have freed.
    pub fn has_failed(&self) -> bool {
        !self.kept.is_empty()
    }
}

/// What step 1 takes.
struct Capture {
    version: Arc<Version>,
    usage: Usage,
    horizon: Millis,
    backlog: Backlog,
    runs: Rewrite,
}

/// The runs of an index, and the small trees under them.
fn recent_layers(index: &Index, tuning: &Tuning) -> Option<Range<usize>> {
    let layers = index.stack.layers();
    let first_run = layers.iter().position(|layer| layer.tree().is_none())?;
    let is_small = |layer: &&Layer| !layer.is_claimed() && layer.entries() < tuning.small_tree_entries;
    Some(first_run - layers[..first_run].iter().rev().take_while(is_small).count()..layers.len())
}

impl Shared {
    /// Makes a checkpoint, unless nothing has changed since the last.
    pub fn checkpoint(&self) -> Result<()> {
        self.checkpoint_when(|_| true, false).map(drop)
    }

    pub(crate) fn checkpoint_if_due(&self) -> Result<bool> {
        self.checkpoint_when(|core| core.backlog.is_due(&self.options.tuning), false)
    }

    /// With `forget_history`, it retires segments that are kept only for retention.
    pub(super) fn checkpoint_when(&self, is_wanted: impl FnOnce(&Core) -> bool, forget_history: bool) -> Result<bool> {
        let writable = self.writable()?;
        let mut checkpointer = writable.checkpointer.lock();
        self.check_open()?;
        let core = self.lock_core(writable)?;
        let floor = self.history_floor(&self.usage.lock(), &core.head, forget_history);
        let is_current =
            checkpointer.serial == Some(core.head.serial) && self.usage.lock().spent(floor).next().is_none();
        if is_current || !is_wanted(&core) {
            return Ok(false);
        }
        drop(core);
        let mut outcome = self.write_checkpoint(writable, &mut checkpointer, forget_history, false);
        if outcome.as_ref().is_err_and(|error| error.is_full())
            && self.lock_core(writable)?.reserve.lend(&*self.disk)?
        {
            outcome = self.write_checkpoint(writable, &mut checkpointer, forget_history, false);
            outcome = outcome.and(writable.lock_even_if_stopped().reserve.take_back(&*self.disk, &self.options.tuning));
        }
        writable.alarms.tidier.ring();
        self.stop_on_io(outcome).map(|()| true)
    }

    /// Makes a checkpoint. With `closing`, it also records that the log ends there.
    pub(crate) fn write_checkpoint(
        &self,
        writable: &Writable,
        checkpointer: &mut Checkpointer,
        forget_history: bool,
        closing: bool,
    ) -> Result<()> {
        let _half_done = self.stop_on_panic();
        let mut capture = self.capture(&mut *self.lock_core(writable)?, checkpointer, forget_history);
        let installed = self.write_runs(writable, &mut capture);
        if installed.is_err() {
            let mut core = writable.lock_even_if_stopped();
            core.rearrange(|head| capture.runs.release(head));
            core.backlog += capture.backlog;
        }
        let (serial, version) = (installed?, Arc::make_mut(&mut capture.version));
        capture.runs.install(version)?;

        let overhead = *self.overhead.lock();
        let (pointer, manifest_file) =
            Manifest::of(version, capture.usage, capture.horizon, overhead).write(&self.files.pager)?;
        self.book(Cause::Checkpoint, pointer.file.size);
        writable.lock_even_if_stopped().reserve.manifest_bytes = pointer.file.size;
        self.disk.sync()?;
        let mut page_files = version.page_files();
        page_files.insert(pointer.file.number, manifest_file);
        // If a slot cannot be written, either checkpoint may be the one that a recovery finds.
        checkpointer.page_files.extend(page_files.clone());
        checkpointer.meta.write(Some(pointer), closing)?;
        self.book(Cause::Checkpoint, MetaFile::WRITE_BYTES);

        checkpointer.serial = (serial == version.serial + 1).then_some(serial);
        checkpointer.page_files = page_files;
        checkpointer.kept.clear();
        drop((capture.version, capture.runs));
        self.files.remove_unused(&*self.disk)
    }

    /// Writes the captured runs as trees, gives those to the head, and returns its serial.
    fn write_runs(&self, writable: &Writable, capture: &mut Capture) -> Result<u64> {
        writable.group.wait(capture.version.end.position)?;
        self.book(Cause::Checkpoint, capture.runs.write(&self.files.pager)?);
        self.rearrange(writable, |head| capture.runs.install(head).map(|()| head.serial))?
    }

    fn capture(&self, core: &mut Core, checkpointer: &mut Checkpointer, forget_history: bool) -> Capture {
        checkpointer.kept.extend([core.head.extents.clone() as _, core.head.dictionaries.clone() as _]);
        checkpointer.kept.push(Arc::new(take(&mut core.logged_files)));
        let mut usage = self.usage.lock();
        let floor = self.history_floor(&usage, &core.head, forget_history);
        let runs = core.rearrange(|head| {
            retire_segments(head, &mut usage, floor);
            Rewrite::claim(head, Cause::Checkpoint, |index| recent_layers(index, &self.options.tuning))
        });
        core.packers.retain(&core.head);
        let horizon = self.front.lock().horizon.at();
        Capture { version: core.head.clone(), usage: usage.clone(), horizon, backlog: take(&mut core.backlog), runs }
    }
}

/// Takes out of the head the segments that hold no live document and that no feed needs, with all that only they used.
fn retire_segments(head: &mut Version, usage: &mut Usage, floor: Position) {
    let spent: BTreeSet<_> = usage.spent(floor).map(|segment| segment.number).collect();
    for segment in usage.segments.extract_if(.., |segment| spent.contains(&segment.number)) {
        usage.history_start = usage.history_start.max(segment.end).max(segment.patched_until);
    }
    let dictionaries: BTreeSet<_> = usage.segments.iter().flat_map(|segment| &segment.dictionaries).collect();
    Arc::make_mut(&mut head.extents).retain(|extent| !spent.contains(&extent.segment.number()));
    Arc::make_mut(&mut head.dictionaries).retain(|number, _| dictionaries.contains(number));
    Arc::make_mut(&mut head.former_names).retain(|former| former.until >= usage.history_start);
}
