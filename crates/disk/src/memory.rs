//! A disk that is only memory.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::contents::{Contents, require_write};
use crate::error::Context;
use crate::lock::LocalLock;
use crate::{Access, Disk, Error, File, Lock, Map, Result};

type SharedContents = Arc<RwLock<Contents>>;

/// A [`Disk`] for a database that need not outlive its process. Clones share the same files.
///
/// It keeps one copy of the data. A large file takes memory only as it is written, and frees it when it is removed.
#[derive(Clone, Default)]
pub struct MemoryDisk {
    files: Arc<Mutex<BTreeMap<String, SharedContents>>>,
    lock: Arc<LocalLock>,
}

impl MemoryDisk {
    /// An empty disk.
    pub fn new() -> Self {
        Self::default()
    }

    fn handle(&self, name: &str, contents: SharedContents, access: Access) -> Box<dyn File> {
        Box::new(MemoryFile { path: self.path().join(name), contents, access })
    }

    fn missing(&self, name: &str) -> Error {
        Error::Missing { path: self.path().join(name) }
    }
}

impl fmt::Debug for MemoryDisk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("MemoryDisk")
    }
}

impl Disk for MemoryDisk {
    fn path(&self) -> &Path {
        Path::new("(memory)")
    }

    fn lock(&self, access: Access) -> Result<Lock> {
        self.lock.acquire(self.path(), access)
    }

    fn list(&self) -> Result<Vec<String>> {
        Ok(self.files.lock().keys().cloned().collect())
    }

    fn create(&self, name: &str) -> Result<Box<dyn File>> {
        let contents = SharedContents::default();
        self.files.lock().insert(name.to_owned(), contents.clone());
        Ok(self.handle(name, contents, Access::Write))
    }

    fn open(&self, name: &str, access: Access) -> Result<Box<dyn File>> {
        let contents = self.files.lock().get(name).cloned().ok_or_else(|| self.missing(name))?;
        Ok(self.handle(name, contents, access))
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        let mut files = self.files.lock();
        let contents = files.remove(from).ok_or_else(|| self.missing(from))?;
        files.insert(to.to_owned(), contents);
        Ok(())
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.files.lock().remove(name).map(drop).ok_or_else(|| self.missing(name))
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn random(&self) -> u64 {
        fastrand::u64(..)
    }
}

struct MemoryFile {
    path: PathBuf,
    contents: SharedContents,
    access: Access,
}

impl fmt::Debug for MemoryFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(formatter)
    }
}

impl File for MemoryFile {
    fn size(&self) -> Result<u64> {
        Ok(self.contents.read().size())
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.contents.read().read_at(&self.path, offset, into)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        require_write(self.access)
            .and_then(|()| self.contents.write().write_at(offset, bytes))
            .context("write", &self.path)
    }

    fn allocate(&self, size: u64) -> Result<()> {
        require_write(self.access).and_then(|()| self.contents.write().grow(size)).context("grow", &self.path)
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn map(&self) -> Result<Map> {
        Ok(self.contents.read().map())
    }
}
