//! All that a simulated disk knows. One lock guards it, so operations have one order.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use fastrand::Rng;

use super::faults::Schedule;
use super::folder::{Folder, InodeId};
use super::inode::Inode;
use super::{Action, Counters, Fault, Observer, Operation, Survival, SyncSite, path_of};
use crate::{Error, Result};

/// An open file. While there is a clone of it, its inode is kept.
pub(super) type Handle = Arc<InodeId>;

struct Entry {
    inode: Inode,
    handle: Handle,
}

impl Entry {
    fn is_held(&self) -> bool {
        Arc::strong_count(&self.handle) > 1 || self.inode.cache.is_mapped()
    }
}

pub(super) struct State {
    pub folder: Folder,
    inodes: BTreeMap<InodeId, Entry>,
    next_inode: InodeId,
    halted: bool,
    pub faults: Schedule,
    pub capacity: Option<u64>,
    pub counters: Counters,
    pub trace: Option<Vec<Operation>>,
    pub observer: Option<Observer>,
    pub sync_sites: BTreeSet<SyncSite>,
    pub skipped_site: Option<SyncSite>,
    // Separate streams, so that injecting a fault or taking a crash image leaves the rest of a run as it was.
    pub random: Rng,
    fault_rng: Rng,
    crash_rng: Rng,
}

impl State {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            folder: Folder::default(),
            inodes: BTreeMap::new(),
            next_inode: 0,
            halted: false,
            faults: Schedule::default(),
            capacity: None,
            counters: Counters::default(),
            trace: None,
            observer: None,
            sync_sites: BTreeSet::new(),
            skipped_site: None,
            random: rng.fork(),
            fault_rng: rng.fork(),
            crash_rng: rng.fork(),
        }
    }

    pub fn halt(&mut self) {
        self.halted = true;
    }

    pub fn is_halted(&self) -> bool {
        self.halted
    }

    pub fn describe(&self, name: &str, action: &Action) -> Operation {
        Operation { number: self.counters.operations, file: name.to_owned(), action: action.clone() }
    }

    /// Records an operation, and returns the fault that strikes it.
    pub fn begin(&mut self, name: &str, action: &Action) -> Option<Fault> {
        if self.halted {
            return Some(Fault::Halt);
        }
        if self.trace.is_some() {
            let operation = self.describe(name, action);
            self.trace.get_or_insert_default().push(operation);
        }
        match *action {
            Action::Write { .. } => self.counters.writes += 1,
            Action::Sync { site } | Action::SyncFolder { site } => {
                self.counters.syncs += 1;
                self.sync_sites.insert(site);
            }
            _ => {}
        }
        let fault = self.faults.strike(self.counters.operations, action);
        self.counters.operations += 1;
        self.counters.faults += u64::from(fault.is_some());
        self.halted = fault == Some(Fault::Halt);
        fault
    }

    pub fn create(&mut self, name: &str) -> Result<Handle> {
        if self.free_bytes() == 0 {
            return Err(Error::Full { path: path_of(name) });
        }
        let id = self.next_inode;
        self.next_inode += 1;
        self.adopt(id, Inode::default());
        self.folder.create(name, id);
        self.open(name)
    }

    pub fn open(&self, name: &str) -> Result<Handle> {
        Ok(self.inodes[&self.folder.find(name)?].handle.clone())
    }

    pub fn inode(&mut self, id: InodeId) -> &mut Inode {
        &mut self.inodes.get_mut(&id).expect("an open file keeps its inode").inode
    }

    /// Writes as much of `bytes` as `fault` and the capacity allow, and returns how much that was.
    pub fn write(&mut self, id: InodeId, offset: u64, bytes: &[u8], fault: Option<Fault>) -> io::Result<usize> {
        let len = match fault {
            Some(Fault::Halt) => 0,
            Some(Fault::Fail | Fault::FailForGood | Fault::FailedWrite) => match self.fault_rng.u8(..4) {
                0 => 0,
                1 => bytes.len(),
                _ => self.fault_rng.usize(..=bytes.len()),
            },
            Some(Fault::ShortWrite) => self.fault_rng.usize(..bytes.len()),
            _ => bytes.len(),
        };
        let len = self.largest_size(id).saturating_sub(offset).min(len as u64) as usize;
        let mut rng = self.fault_rng.fork();
        self.inode(id).write(offset, &bytes[..len], fault, &mut rng)?;
        self.counters.bytes_written += len as u64;
        Ok(len)
    }

    /// A failed allocation keeps the space that it did get, as `fallocate` does on ext4.
    pub fn allocate(&mut self, id: InodeId, size: u64) -> io::Result<()> {
        let granted = size.min(self.largest_size(id));
        self.inode(id).grow(granted)?;
        if granted < size { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    pub fn sync_file(&mut self, id: InodeId, site: SyncSite) {
        if self.skipped_site != Some(site) {
            self.inode(id).sync();
        }
    }

    pub fn sync_folder(&mut self, site: SyncSite) {
        if self.skipped_site != Some(site) {
            self.folder.sync();
            // No power cut can bring the nameless files back now.
            let named: BTreeSet<_> = self.folder.inodes().collect();
            self.inodes.retain(|id, entry| named.contains(id) || entry.is_held());
        }
    }

    pub fn flip_bit(&mut self, name: &str, offset: u64, bit: u8) -> Result<()> {
        self.inode(self.folder.find(name)?).flip_bit(&path_of(name), offset, bit)
    }

    pub fn used_bytes(&self) -> u64 {
        let named: BTreeSet<_> = self.folder.inodes().collect();
        let in_use = self.inodes.iter().filter(|(id, entry)| named.contains(id) || entry.is_held());
        in_use.map(|(_, entry)| entry.inode.cache.size()).sum()
    }

    pub fn after_power_cut(&mut self, survival: Survival) -> Self {
        let mut next = self.successor();
        next.folder = self.folder.after_power_cut(survival, &mut self.crash_rng);
        for id in next.folder.inodes().collect::<BTreeSet<_>>() {
            next.adopt(id, self.inodes[&id].inode.after_power_cut(survival, &mut self.crash_rng));
        }
        next
    }

    pub fn after_kill(&mut self) -> Self {
        let mut next = self.successor();
        next.folder = self.folder.clone();
        for (&id, entry) in &self.inodes {
            next.adopt(id, entry.inode.after_kill());
        }
        next
    }

    /// An empty disk with the settings that outlive a crash.
    fn successor(&mut self) -> Self {
        Self {
            next_inode: self.next_inode,
            capacity: self.capacity,
            sync_sites: self.sync_sites.clone(),
            skipped_site: self.skipped_site,
            ..Self::new(self.crash_rng.u64(..))
        }
    }

    fn adopt(&mut self, id: InodeId, inode: Inode) {
        self.inodes.insert(id, Entry { inode, handle: Arc::new(id) });
    }

    fn free_bytes(&self) -> u64 {
        self.capacity.map_or(u64::MAX, |capacity| capacity.saturating_sub(self.used_bytes()))
    }

    fn largest_size(&self, id: InodeId) -> u64 {
        self.inodes[&id].inode.cache.size().saturating_add(self.free_bytes())
    }
}
