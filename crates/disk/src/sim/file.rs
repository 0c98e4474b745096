//! An open file of a simulated disk.

use std::panic::Location;
use std::path::PathBuf;

use super::state::Handle;
use super::{Action, Fault, SimDisk, path_of};
use crate::contents::require_write;
use crate::error::Context;
use crate::{Access, Error, File, Map, Result};

#[derive(Debug)]
pub(super) struct SimFile {
    disk: SimDisk,
    name: String,
    path: PathBuf,
    handle: Handle,
    access: Access,
}

impl SimFile {
    pub fn new(disk: SimDisk, name: &str, handle: Handle, access: Access) -> Self {
        Self { disk, name: name.to_owned(), path: path_of(name), handle, access }
    }
}

impl File for SimFile {
    fn size(&self) -> Result<u64> {
        Ok(self.disk.attempt(&self.name, Action::Size)?.inode(*self.handle).cache.size())
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let mut state = self.disk.attempt(&self.name, Action::Read { offset, len: into.len() })?;
        state.inode(*self.handle).cache.read_at(&self.path, offset, into)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        require_write(self.access).context("write", &self.path)?;
        let (mut state, fault) = self.disk.begin(&self.name, Action::Write { offset, len: bytes.len() });
        let written = state.write(*self.handle, offset, bytes, fault).context("write", &self.path)?;
        match fault {
            None | Some(Fault::LostWrite | Fault::MisplacedWrite | Fault::GarbledWrite) => {
                (written == bytes.len()).ok_or_else(|| Error::Full { path: self.path.clone() })
            }
            Some(fault) => Err(fault.error("write", &self.name)),
        }
    }

    fn allocate(&self, size: u64) -> Result<()> {
        require_write(self.access).context("grow", &self.path)?;
        let mut state = self.disk.attempt(&self.name, Action::Allocate { size })?;
        state.allocate(*self.handle, size).context("grow", &self.path)
    }

    fn sync(&self) -> Result<()> {
        let site = Location::caller();
        let (mut state, fault) = self.disk.begin(&self.name, Action::Sync { site });
        match fault {
            None => state.sync_file(*self.handle, site),
            Some(Fault::Halt) => {}
            Some(_) => state.inode(*self.handle).fail_sync(),
        }
        fault.map_or(Ok(()), |fault| Err(fault.error("sync", &self.name)))
    }

    fn map(&self) -> Result<Map> {
        Ok(self.disk.attempt(&self.name, Action::Map)?.inode(*self.handle).cache.map())
    }
}
