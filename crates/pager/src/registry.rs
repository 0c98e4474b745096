//! Numbered files, and the rule for when one may be unlinked.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebbdb_disk::{Disk, Error, Result};
use parking_lot::Mutex;

/// A family of numbered files, known by their extension.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileKind(pub &'static str);

impl FileKind {
    /// The name of file `number`.
    pub fn name(self, number: u64) -> String {
        format!("{number:08}.{}", self.0)
    }

    /// The number in `name`, if it is the name of such a file.
    pub fn number(self, name: &str) -> Option<u64> {
        name.split_once('.')?.0.parse().ok().filter(|&number| self.name(number) == name)
    }

    /// A number above all of this kind in `listing`.
    pub fn next_number(self, listing: &[String]) -> u64 {
        listing.iter().filter_map(|name| self.number(name)).max().map_or(1, |last| last.saturating_add(1))
    }
}

/// The open files of one kind.
///
/// Whoever needs a file holds an `Arc` of it: a snapshot, a job, or the record of what the last checkpoint names. A
/// file that only the registry holds is therefore garbage.
#[derive(Debug)]
pub struct Registry<T> {
    kind: FileKind,
    files: Mutex<BTreeMap<u64, Arc<T>>>,
}

impl<T> Registry<T> {
    /// An empty registry.
    pub fn new(kind: FileKind) -> Self {
        Self { kind, files: Mutex::default() }
    }

    /// Takes charge of a file.
    pub fn add(&self, number: u64, file: T) -> Arc<T> {
        let file = Arc::new(file);
        self.files.lock().insert(number, file.clone());
        file
    }

    /// The file with this number, if it is open.
    pub fn get(&self, number: u64) -> Option<Arc<T>> {
        self.files.lock().get(&number).cloned()
    }

    /// Every open file, by number.
    pub fn all(&self) -> Vec<Arc<T>> {
        self.files.lock().values().cloned().collect()
    }

    /// Whether `name` is a file of this kind that is not open.
    pub fn is_stray(&self, name: &str) -> bool {
        self.kind.number(name).is_some_and(|number| self.get(number).is_none())
    }

    /// Unlinks the files that nothing else refers to, and says whether there were any.
    pub fn remove_unused(&self, disk: &dyn Disk) -> Result<bool> {
        let mut removed = false;
        while let Some(number) = self.take_unused() {
            match disk.remove(&self.kind.name(number)) {
                Ok(()) | Err(Error::Missing { .. }) => removed = true,
                Err(error) => return Err(error),
            }
        }
        Ok(removed)
    }

    /// The file is unmapped on return, because Windows cannot unlink a mapped file.
    fn take_unused(&self) -> Option<u64> {
        let unused = self.files.lock().extract_if(.., |_, file| Arc::strong_count(file) == 1).next();
        unused.map(|(number, _)| number)
    }

    /// Forgets every file and leaves it on disk.
    pub fn clear(&self) {
        self.files.lock().clear();
    }
}
