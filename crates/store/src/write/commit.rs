//! The life of a commit: take the write lock, append, let go of the lock, share a sync, publish.

use std::mem::DropGuard;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Instant;

use ebbdb_ttl::NEVER;
use ebbdb_wal::SEGMENT_OVERHEAD_BYTES;
use parking_lot::RwLock;

use super::{Draft, Writer};
use crate::record::{COMMIT_HEADER_BYTES, FrameBuilder};
use crate::shared::{Core, CoreGuard, Shared};
use crate::upkeep::unless_full;
use crate::usage::Effect;
use crate::{Cause, Durability, Error, Result, Written};

/// A larger commit's buffers are freed, and not kept for the next.
const MOST_KEPT_BYTES: u64 = 256 << 10;
/// What commits in passing may leave for the next writer to sync.
const MOST_UNSYNCED_BYTES: u64 = 128 << 10;

impl Shared {
    /// Starts a commit on behalf of a user.
    pub fn begin(&self) -> Result<Writer<'_>> {
        self.user_writes.fetch_add(1, Ordering::Relaxed);
        loop {
            let (writer, clock_is_behind) = self.begin_at_horizon(self.lock_at_pace()?)?;
            if !clock_is_behind {
                return Ok(writer);
            }
            // A document whose deadline lay between the clock and the horizon would be born dead.
            drop(writer);
            self.rewind_horizon()?;
        }
    }

    /// Takes the write lock for a user, who gives way to upkeep that has fallen behind.
    fn lock_at_pace(&self) -> Result<CoreGuard<'_>> {
        let mut core = self.lock_unless_behind()?;
        if core.pace.take_merge() {
            drop(core);
            self.help_to_merge()?;
        } else if let Some(rest) = core.pace.rest().filter(|_| self.options.background) {
            drop(core);
            thread::sleep(rest);
        } else {
            return Ok(core);
        }
        // It gives way only once, or the commits of others could keep it waiting for ever.
        self.lock_unless_behind()
    }

    /// Takes the write lock. If checkpoints have fallen behind, the writer first waits for one, or makes it.
    pub(crate) fn lock_unless_behind(&self) -> Result<CoreGuard<'_>> {
        let writable = self.writable()?;
        let core = self.lock_core(writable)?;
        if !core.backlog.is_overdue(&self.options.tuning) {
            return Ok(core);
        }
        drop(core);
        unless_full(self.checkpoint_if_due())?;
        self.lock_core(writable)
    }

    /// Starts a commit, and says whether the clock has stepped back behind the horizon.
    pub(crate) fn begin_at_horizon<'a>(&'a self, mut core: CoreGuard<'a>) -> Result<(Writer<'a>, bool)> {
        self.check_open()?;
        let mut front = self.front.lock();
        let now = self.now();
        let (horizon, clock_is_behind) = (front.horizon.raise(now), front.horizon.is_ahead_of(now));
        drop(front);
        let mut draft = Draft::new(core.head.clone(), self.options.tuning.quick_run_bytes);
        let scratch;
        (scratch, draft.buffers) = core.buffers.take().unwrap_or_default();
        let writer = Writer {
            shared: self,
            writable: self.writable.as_ref().ok_or(Error::ReadOnly)?,
            draft,
            frame: Arc::new(RwLock::new(FrameBuilder::new(core.log.end().position, horizon, now))),
            core: Some(core),
            started: Instant::now(),
            now,
            horizon,
            lifted_deadline: NEVER,
            deleted_deadline: NEVER,
            pin: None,
            overhead: Written::default(),
            expired: 0,
            grows: false,
            drops: false,
            is_cleaning: true,
            scratch,
        };
        Ok((writer, clock_is_behind))
    }

    /// Starts a commit that stores no new deadline, and so need not care where the clock is.
    pub(crate) fn begin_upkeep(&self) -> Result<Writer<'_>> {
        Ok(self.begin_at_horizon(self.lock_unless_behind()?)?.0)
    }

    /// Goes on in a new segment that has room for a frame of `frame_bytes`.
    ///
    /// On a full disk it settles for the smallest that will do and then, unless the frame `grows` the data, draws on
    /// the reserve.
    pub(crate) fn roll_log(&self, core: &mut Core, frame_bytes: u64, grows: bool) -> Result<()> {
        let tuning = &self.options.tuning;
        let live_bytes = self.usage.lock().live_bytes();
        let fitting =
            |frames: u64| (frames * frame_bytes + SEGMENT_OVERHEAD_BYTES).next_multiple_of(tuning.min_segment_bytes);
        // Room for a few frames like this one keeps the unused end of a segment small.
        let wanted =
            tuning.segment_bytes(live_bytes).max(fitting((tuning.max_segment_bytes / frame_bytes.max(1)).clamp(1, 4)));
        if grows {
            core.reserve.provide(&*self.disk, tuning, live_bytes, &core.backlog)?;
        }
        let mut roll = |size| core.log.roll(&self.files.segments, size).map_err(Error::from);
        let mut outcome = roll(wanted);
        if outcome.as_ref().is_err_and(Error::is_full) {
            outcome = roll(fitting(1));
        }
        if outcome.as_ref().is_err_and(Error::is_full) && !grows && core.reserve.release(&*self.disk)? {
            outcome = core.log.roll(&self.files.segments, fitting(1)).map_err(Error::from);
        }
        self.book_log(&mut core.log);
        outcome?;
        let (segment, end) = (core.log.segment().clone(), core.log.end());
        self.usage.lock().enter_segment(&segment);
        core.rearrange(|head| {
            head.enter_segment(&segment);
            head.end = end;
        });
        Ok(())
    }
}

impl Writer<'_> {
    /// Stores the changes, all or none. After [`Error::Retry`] none are stored, and the caller can start again.
    pub fn commit(mut self) -> Result<()> {
        self.append()?;
        self.release()
    }

    /// Commits what nobody is waiting to see, and hands the lock to whoever wants it. Unless much has built up, a later
    /// commit syncs and publishes it, so one must follow.
    pub(super) fn commit_in_passing(mut self) -> Result<()> {
        if !self.shared.options.background || self.log_end() - self.writable.group.synced() > MOST_UNSYNCED_BYTES {
            return self.commit();
        }
        self.append_then(false)?;
        self.core.take().expect("the commit is open").hand_over();
        Ok(())
    }

    /// Puts the commit in the log, and makes its version the head.
    pub(super) fn append(&mut self) -> Result<()> {
        self.append_then(self.shared.options.durability == Durability::Synced)
    }

    fn append_then(&mut self, syncs: bool) -> Result<()> {
        let (shared, core) = (self.shared, self.core.as_mut().expect("the commit is open"));
        if Arc::ptr_eq(&self.draft.version, &core.head) {
            return Ok(());
        }
        if self.lifted_deadline != NEVER && self.pin.is_none() {
            self.pin = Some(shared.front.lock().horizon.pin_below(self.lifted_deadline).ok_or(Error::Retry)?);
        }
        let half_done = DropGuard::new((), |()| shared.stop("a commit panicked"));
        let mut frame = self.frame.write();
        let spare_bytes = if self.drops { 0 } else { shared.options.tuning.drop_room_bytes() };
        let appended = match frame.has_records() {
            true => make_room(shared, core, frame.bytes.len() + spare_bytes, self.grows).and_then(|()| {
                let appended = core.log.append(&mut frame.bytes, syncs);
                shared.book_log(&mut core.log);
                Ok(appended?)
            }),
            false => Ok(()),
        };
        if appended.is_ok() {
            // The device is already at work.
            self.draft.seal();
            let version = self.draft.version_mut();
            (version.serial, version.end) = (core.head.serial + 1, core.log.end());
            version.extents = core.head.extents.clone();
            core.head = self.draft.version.clone();
        }
        if appended.is_ok() && frame.has_records() {
            let stored = self.draft.effects.iter().filter(|effect| matches!(effect, Effect::Born { .. }));
            if let Some(since_sweep) = core.stored_since_sweep.as_mut().filter(|_| !self.is_cleaning) {
                *since_sweep += stored.count();
            }
            shared.usage.lock().commit(frame.end(), self.now, self.draft.effects.drain(..));
            self.overhead[Cause::Log] += COMMIT_HEADER_BYTES as u64;
            *shared.overhead.lock() += self.overhead;
            shared.commits.fetch_add(u64::from(!self.is_cleaning), Ordering::Relaxed);
            shared.expired_documents.fetch_add(self.expired, Ordering::Relaxed);
            core.backlog += self.draft.backlog;
            let lag = core.backlog.lag(&shared.options.tuning);
            let most_trees = self.draft.changed_stacks().map(|stack| stack.trees().len()).max();
            core.pace.committed(self.started, lag, most_trees.unwrap_or(0));
            core.has_runs_to_merge |= self.draft.has_left_runs_to_merge();
            if lag >= 0.0 || core.has_runs_to_merge {
                self.writable.alarms.checkpointer.ring();
            }
            if self.draft.backlog.document_bytes + self.draft.backlog.buffer_bytes < MOST_KEPT_BYTES {
                self.scratch.found = None;
                core.buffers = Some((std::mem::take(&mut self.scratch), self.draft.take_buffers()));
            }
        }
        DropGuard::dismiss(half_done);
        shared.stop_on_io(appended)
    }

    /// Lets go of the write lock, and publishes the head once it is durable. Even a writer that stored nothing waits
    /// for that, since what it has seen, such as a duplicate key, may rest on a commit that is not yet synced.
    fn release(&mut self) -> Result<()> {
        let Some(core) = self.core.take() else { return Ok(()) };
        let head = core.head.clone();
        drop(core);
        let published = self.shared.publish(self.writable, head);
        if let Some(pin) = self.pin.take() {
            self.shared.front.lock().horizon.unpin(pin);
        }
        published
    }

    /// Publishes the head without letting another writer in.
    pub(super) fn publish_locked(&self) -> Result<()> {
        self.shared.publish(self.writable, self.core.as_ref().expect("the commit is open").head.clone())
    }
}

fn make_room(shared: &Shared, core: &mut Core, bytes: usize, grows: bool) -> Result<()> {
    if grows && core.reserve.is_released() {
        let live_bytes = shared.usage.lock().live_bytes();
        core.reserve.provide(&*shared.disk, &shared.options.tuning, live_bytes, &core.backlog)?;
    }
    if core.log.fits(bytes) { Ok(()) } else { shared.roll_log(core, bytes as u64, grows) }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        // A failure here has stopped the log, and the next write reports it.
        let _ = self.release();
    }
}
