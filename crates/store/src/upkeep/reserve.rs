//! Space set aside so that a full disk can still be emptied.
//!
//! Deleting takes space before it gives any back: in the log, for the delete records and for moving the last live
//! documents out of a segment, and then for the checkpoint that retires it. The reserve is an allocated, unwritten file
//! for each. They are apart because a log that had used up the checkpoint's share could never shrink again.
//!
//! Upkeep removes them when the disk is full, and writes that add data are refused until both have been made again.

use ebbdb_disk::{Access, Disk, Error as DiskError};

use super::Backlog;
use crate::{Result, Tuning};

/// The log's share and the checkpoint's.
pub(crate) const RESERVE_FILES: [&str; 2] = ["reserve-for-log", "reserve-for-checkpoint"];

#[derive(Debug)]
struct Share {
    name: &'static str,
    bytes: u64,
}

impl Share {
    fn open(disk: &dyn Disk, name: &'static str) -> Result<Self> {
        match disk.open(name, Access::Read) {
            Ok(file) => Ok(Self { name, bytes: file.size()? }),
            Err(DiskError::Missing { .. }) => Ok(Self { name, bytes: 0 }),
            Err(error) => Err(error.into()),
        }
    }

    /// After a failure it keeps whatever space it got.
    fn grow(&mut self, disk: &dyn Disk, wanted: u64) -> Result<()> {
        if wanted > self.bytes {
            let file = if self.bytes == 0 { disk.create(self.name)? } else { disk.open(self.name, Access::Write)? };
            // A failed allocation can hold space that the size does not show.
            self.bytes = self.bytes.max(1);
            file.allocate(wanted)?;
            self.bytes = wanted;
        }
        Ok(())
    }

    fn release(&mut self, disk: &dyn Disk) -> Result<bool> {
        let had_any = std::mem::take(&mut self.bytes) > 0;
        if had_any {
            disk.remove(self.name)?;
        }
        Ok(had_any)
    }
}

#[derive(Debug)]
pub(crate) struct Reserve {
    log: Share,
    checkpoint: Share,
    /// A checkpoint is using the space, so it must not be taken back yet.
    is_lent: bool,
    /// The size of the last manifest's file, which grows with the number of collections and trees.
    pub manifest_bytes: u64,
}

impl Reserve {
    /// Finds the reserve, and needs no space to do so.
    pub fn open(disk: &dyn Disk, manifest_bytes: u64) -> Result<Self> {
        let [log, checkpoint] = RESERVE_FILES.map(|name| Share::open(disk, name));
        Ok(Self { log: log?, checkpoint: checkpoint?, is_lent: false, manifest_bytes })
    }

    pub fn is_released(&self) -> bool {
        self.log.bytes == 0
    }

    /// For the log and for the checkpoint.
    fn wanted_bytes(&self, tuning: &Tuning, live_bytes: u64, backlog: &Backlog) -> (u64, u64) {
        let checkpoint = backlog.buffer_bytes / 2 + 2 * self.manifest_bytes + tuning.min_segment_bytes;
        // Small segments need more of them: a quarter of one has to die before cleaning it pays.
        let log = 2 * (tuning.segment_bytes(live_bytes) + tuning.min_segment_bytes);
        (log, checkpoint.next_multiple_of(tuning.min_segment_bytes))
    }

    /// Makes the reserve as large as the data calls for.
    pub fn provide(&mut self, disk: &dyn Disk, tuning: &Tuning, live_bytes: u64, backlog: &Backlog) -> Result<()> {
        if self.is_lent {
            return Err(DiskError::Full { path: disk.path().join(self.checkpoint.name) }.into());
        }
        let (log, checkpoint) = self.wanted_bytes(tuning, live_bytes, backlog);
        let provided = self.checkpoint.grow(disk, checkpoint).and_then(|()| self.log.grow(disk, log));
        if provided.is_err() {
            // Deletes need the space now, along with whatever the failed allocation took.
            self.release(disk)?;
        }
        provided
    }

    /// Shrinks a reserve that is far too large, and makes a released one again if there is room.
    pub fn adjust(&mut self, disk: &dyn Disk, tuning: &Tuning, live_bytes: u64, backlog: &Backlog) -> Result<()> {
        let (log, checkpoint) = self.wanted_bytes(tuning, live_bytes, backlog);
        if self.log.bytes + self.checkpoint.bytes > 4 * (log + checkpoint) {
            self.release_all(disk)?;
        }
        match self.is_released().then(|| self.provide(disk, tuning, live_bytes, backlog)) {
            Some(Err(error)) if !error.is_full() => Err(error),
            _ => Ok(()),
        }
    }

    /// Frees the log's share, and says whether there was any.
    pub fn release(&mut self, disk: &dyn Disk) -> Result<bool> {
        self.log.release(disk)
    }

    fn release_all(&mut self, disk: &dyn Disk) -> Result<bool> {
        Ok(self.log.release(disk)? | self.checkpoint.release(disk)?)
    }

    /// Frees all of it for a checkpoint, until [`take_back`](Self::take_back). Says whether there was any.
    pub fn lend(&mut self, disk: &dyn Disk) -> Result<bool> {
        self.is_lent = self.release_all(disk)?;
        Ok(self.is_lent)
    }

    /// Sets the checkpoint's share aside again, as far as there is room, before the log can take it.
    pub fn take_back(&mut self, disk: &dyn Disk, tuning: &Tuning) -> Result<()> {
        self.is_lent = false;
        let (_, wanted) = self.wanted_bytes(tuning, 0, &Backlog::default());
        self.checkpoint.grow(disk, wanted).or_else(|error| if error.is_full() { Ok(()) } else { Err(error) })
    }
}
