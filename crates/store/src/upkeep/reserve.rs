//! Space set aside so that a full disk can still be emptied.
//!
//! Deleting takes space before it gives any back: for the delete records, for moving the last live documents out of a
//! segment, and for the checkpoint that retires it. The reserve is an allocated, unwritten file of about that size.
//! Upkeep removes it when the disk is full, and writes that add data are refused until it has been made again.

use ebbdb_disk::{Access, Disk, Error as DiskError};

use super::Backlog;
use crate::{Result, Tuning};

const RESERVE_FILE: &str = "reserve";

#[derive(Debug)]
pub(crate) struct Reserve {
    bytes: u64,
}

impl Reserve {
    /// Finds the reserve, and needs no space to do so.
    pub fn open(disk: &dyn Disk) -> Result<Self> {
        match disk.open(RESERVE_FILE, Access::Read) {
            Ok(file) => Ok(Self { bytes: file.size()? }),
            Err(DiskError::Missing { .. }) => Ok(Self { bytes: 0 }),
            Err(error) => Err(error.into()),
        }
    }

    pub fn is_released(&self) -> bool {
        self.bytes == 0
    }

    fn wanted_bytes(tuning: &Tuning, live_bytes: u64, backlog: &Backlog) -> u64 {
        let checkpoint = backlog.buffer_bytes / 2 + 2 * tuning.min_segment_bytes;
        (checkpoint + 2 * tuning.segment_bytes(live_bytes)).next_multiple_of(tuning.min_segment_bytes)
    }

    /// Makes the reserve as large as the data calls for.
    pub fn provide(&mut self, disk: &dyn Disk, tuning: &Tuning, live_bytes: u64, backlog: &Backlog) -> Result<()> {
        let wanted = Self::wanted_bytes(tuning, live_bytes, backlog);
        if wanted > self.bytes {
            let file =
                if self.is_released() { disk.create(RESERVE_FILE)? } else { disk.open(RESERVE_FILE, Access::Write)? };
            if let Err(error) = file.allocate(wanted) {
                drop(file);
                // Upkeep needs the space now, along with whatever the failed allocation took.
                self.bytes = 0;
                disk.remove(RESERVE_FILE)?;
                return Err(error.into());
            }
            self.bytes = wanted;
        }
        Ok(())
    }

    /// Shrinks a reserve that is far too large, and makes a released one again if there is room.
    pub fn adjust(&mut self, disk: &dyn Disk, tuning: &Tuning, live_bytes: u64, backlog: &Backlog) -> Result<()> {
        if self.bytes > 4 * Self::wanted_bytes(tuning, live_bytes, backlog) {
            self.release(disk)?;
        }
        match self.is_released().then(|| self.provide(disk, tuning, live_bytes, backlog)) {
            Some(Err(error)) if !error.is_full() => Err(error),
            _ => Ok(()),
        }
    }

    /// Frees the reserve's space, and says whether there was any.
    pub fn release(&mut self, disk: &dyn Disk) -> Result<bool> {
        let had_any = std::mem::take(&mut self.bytes) > 0;
        if had_any {
            disk.remove(RESERVE_FILE)?;
        }
        Ok(had_any)
    }
}
