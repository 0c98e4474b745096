//! A read-only view of a disk on which reads may fail.
//!
//! A failed read under a map kills the process. So each file is first read from end to end with plain reads, and is
//! mapped only if they all succeed. Otherwise it is replaced by a copy in memory, with zeros for the blocks that
//! failed, which then fail their checksums like any other damage.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ebbdb_disk::{Access, Disk, Error, File, Lock, Map, MemoryDisk, Result};
use ebbdb_pager::format::corrupt;
use parking_lot::Mutex;

use super::Problems;

const CHUNK_BYTES: usize = 256 << 10;
const BLOCK_BYTES: usize = 4096;

#[derive(Debug)]
pub(super) struct CautiousDisk {
    disk: Arc<dyn Disk>,
    maps: Mutex<BTreeMap<String, Map>>,
    failed_reads: Mutex<Vec<Error>>,
}

impl CautiousDisk {
    pub fn new(disk: Arc<dyn Disk>) -> Arc<Self> {
        Self { disk, maps: Mutex::default(), failed_reads: Mutex::default() }.into()
    }

    /// Adds the reads that have failed so far.
    pub fn report(&self, problems: &mut Problems) {
        self.failed_reads.lock().drain(..).for_each(|error| problems.add(error));
    }

    fn load(&self, name: &str) -> Result<Map> {
        let file = self.disk.open(name, Access::Read)?;
        let (size, mut buffer) = (file.size()?, vec![0; CHUNK_BYTES]);
        let spans = |len: usize| (0..size).step_by(len).map(move |at| (at, (size - at).min(len as u64) as usize));
        if spans(CHUNK_BYTES).all(|(at, len)| file.read_at(at, &mut buffer[..len]).is_ok()) {
            return file.map();
        }
        let copy = MemoryDisk::new().create(name)?;
        copy.allocate(size)?;
        for (at, len) in spans(BLOCK_BYTES) {
            match file.read_at(at, &mut buffer[..len]) {
                Ok(()) => copy.write_at(at, &buffer[..len])?,
                Err(error) => self.failed_reads.lock().push(corrupt(&self.path().join(name), at, error.to_string())),
            }
        }
        copy.map()
    }
}

fn refuse<T>(path: &Path) -> Result<T> {
    Err(Error::io("change", path, io::ErrorKind::ReadOnlyFilesystem.into()))
}

impl Disk for CautiousDisk {
    fn path(&self) -> &Path {
        self.disk.path()
    }

    fn lock(&self, _: Access) -> Result<Lock> {
        self.disk.lock(Access::Read)
    }

    fn list(&self) -> Result<Vec<String>> {
        self.disk.list()
    }

    fn open(&self, name: &str, _: Access) -> Result<Box<dyn File>> {
        let mut maps = self.maps.lock();
        if !maps.contains_key(name) {
            maps.insert(name.into(), self.load(name)?);
        }
        Ok(Box::new(LoadedFile { path: self.path().join(name), map: maps[name].clone() }))
    }

    fn create(&self, _: &str) -> Result<Box<dyn File>> {
        refuse(self.path())
    }

    fn rename(&self, _: &str, _: &str) -> Result<()> {
        refuse(self.path())
    }

    fn remove(&self, _: &str) -> Result<()> {
        refuse(self.path())
    }

    fn sync(&self) -> Result<()> {
        refuse(self.path())
    }

    fn random(&self) -> u64 {
        self.disk.random()
    }
}

#[derive(Debug)]
struct LoadedFile {
    path: PathBuf,
    map: Map,
}

impl File for LoadedFile {
    fn size(&self) -> Result<u64> {
        Ok(self.map.size())
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let bytes = self.map.get(offset, into.len());
        into.copy_from_slice(bytes.ok_or_else(|| corrupt(&self.path, self.map.size(), "the file ends too soon"))?);
        Ok(())
    }

    fn map(&self) -> Result<Map> {
        Ok(self.map.clone())
    }

    fn write_at(&self, _: u64, _: &[u8]) -> Result<()> {
        refuse(&self.path)
    }

    fn allocate(&self, _: u64) -> Result<()> {
        refuse(&self.path)
    }

    fn sync(&self) -> Result<()> {
        refuse(&self.path)
    }
}
