//! A folder that gets its name only once it is whole and durable.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::Context;
use crate::{Error, RealDisk, Result, platform};

/// A private folder in the making, beside the place where it will be. Dropped unfinished, it is removed.
#[derive(Debug)]
pub struct NewFolder {
    /// Holds the folder, so that its removal is `tempfile`'s work and its permissions are ours.
    wrapper: tempfile::TempDir,
    path: PathBuf,
    target: PathBuf,
}

impl NewFolder {
    /// Starts a folder that will become `target`, which must be absent or empty.
    pub fn create(target: impl AsRef<Path>) -> Result<Self> {
        let given = target.as_ref();
        if given.exists() && !fs::read_dir(given).is_ok_and(|mut entries| entries.next().is_none()) {
            let reason = io::Error::new(io::ErrorKind::AlreadyExists, "it already exists; name a new or empty folder");
            return Err(Error::io("create", given, reason));
        }
        // Through any link, so that the rename replaces what the link points to.
        let target = if given.exists() { given.canonicalize() } else { std::path::absolute(given) };
        let target = target.context("find", given)?;
        let parent = target.parent().unwrap_or(&target);
        RealDisk::create(parent)?;
        let wrapper = tempfile::Builder::new().prefix(".ebbdb-unfinished-").tempdir_in(parent);
        let wrapper = wrapper.context("create a folder in", parent)?;
        let path = wrapper.path().join("new");
        platform::private_folder().create(&path).context("create", &path)?;
        Ok(Self { wrapper, path, target })
    }

    /// Where to put the files for now. They must be synced by whoever writes them.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives the folder its name.
    pub fn finish(self) -> Result<()> {
        platform::sync_folder(&self.path).context("sync", &self.path)?;
        fs::rename(&self.path, &self.target).context("create", &self.target)?;
        drop(self.wrapper);
        let parent = self.target.parent().unwrap_or(&self.target);
        platform::sync_folder(parent).context("sync", parent)
    }
}
