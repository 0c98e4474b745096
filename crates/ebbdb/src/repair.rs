//! Backing up a database, checking it, and salvaging a damaged one.

use std::path::Path;
use std::sync::Arc;

use ebbdb_disk::{Disk, NewFolder, RealDisk};

use crate::{CheckReport, Client, Result, SalvageReport};

impl Client {
    /// Copies the database, as it is at one moment, to the folder `path`, which must be new or empty. Reads and writes
    /// go on meanwhile.
    ///
    /// The copy is a closed database. It gets its name only once it is on disk and its checksums hold.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// # let folder = tempfile::tempdir()?;
    /// let monday = folder.path().join("monday");
    /// client.backup(&monday)?;
    /// let copy = ebbdb::open(&monday)?.database("shop").collection::<Document>("orders");
    /// assert_eq!(copy.count_documents(doc! {}).run()?, 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<()> {
        fill_new_folder(path.as_ref(), |target| self.store().backup(target))
    }
}

/// Checks the closed database in the folder `path`, and changes nothing.
///
/// It verifies every checksum, both copies of all that is stored twice, the order of keys, that no page is used twice,
/// and that each index and each count agrees with the documents.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # ebbdb::open(&folder)?.close()?;
/// let report = ebbdb::check(&folder)?;
/// assert!(report.opens && report.problems.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// Damage is no error: it is in the report. It is an error if the folder holds no database, or is in use.
pub fn check(path: impl AsRef<Path>) -> Result<CheckReport> {
    Ok(ebbdb_store::check(Arc::new(RealDisk::open(path)?))?)
}

/// Copies all that can be read of the closed database at `path` into a new one at `new_path`, and builds its indexes
/// again. The original is not changed.
///
/// A deleted document never comes back unannounced: see [`SalvageReport::is_exact`], and the counts in the report.
///
/// ```
/// # ebbdb::example!(client, orders);
/// # let folder = tempfile::tempdir()?;
/// # let (damaged, rescued) = (folder.path().join("damaged"), folder.path().join("rescued"));
/// # client.backup(&damaged)?;
/// std::fs::remove_file(damaged.join("meta"))?;
/// let report = ebbdb::salvage(&damaged, &rescued)?;
/// assert!(report.is_exact() && report.collections[0].documents == 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn salvage(path: impl AsRef<Path>, new_path: impl AsRef<Path>) -> Result<SalvageReport> {
    let source = Arc::new(RealDisk::open(path)?);
    fill_new_folder(new_path.as_ref(), |target| ebbdb_store::salvage(source, target, Default::default()))
}

fn fill_new_folder<R>(path: &Path, fill: impl FnOnce(Arc<dyn Disk>) -> ebbdb_store::Result<R>) -> Result<R> {
    let folder = NewFolder::create(path)?;
    let outcome = fill(Arc::new(RealDisk::open(folder.path())?))?;
    folder.finish()?;
    Ok(outcome)
}
