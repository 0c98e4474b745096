//! What can go wrong with stored bytes.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The result of an operation on stored bytes.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure of the disk, or damage found on it. It can be cloned because one failed sync fails many commits.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused or failed.
    #[error("cannot {action} {path}: {source}")]
    Io {
        /// What was tried, as a verb.
        action: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The operating system's error.
        source: Arc<io::Error>,
    },
    /// The disk is full, or a quota is used up. The operation can be tried again once there is space.
    #[error("no space is left on the disk for {path}")]
    Full {
        /// The file or folder that could not grow.
        path: PathBuf,
    },
    /// There is no such file or folder.
    #[error("{path} does not exist")]
    Missing {
        /// What was looked for.
        path: PathBuf,
    },
    /// A file does not hold what was written to it.
    #[error("{path} is damaged at offset {offset}: {what}")]
    Corrupt {
        /// The damaged file.
        path: PathBuf,
        /// Where the damaged part starts, in bytes.
        offset: u64,
        /// What is wrong there.
        what: String,
    },
    /// A file is in a format that this release does not know.
    #[error("{path} has format version {found}, and this release of ebbdb reads version {known}; upgrade ebbdb")]
    Version {
        /// The file.
        path: PathBuf,
        /// The version that the file has.
        found: u32,
        /// The version that this release writes.
        known: u32,
    },
    /// Someone else has the database open.
    #[error("{path} is in use by {holder}; close it there, or use that program's library call or the server's command")]
    Locked {
        /// The database's folder.
        path: PathBuf,
        /// Who holds the lock, as far as that can be told.
        holder: String,
    },
}

impl Error {
    /// Sorts an error of the operating system by what the caller can do about it.
    pub fn io(action: &'static str, path: impl AsRef<Path>, source: io::Error) -> Self {
        let path = path.as_ref().to_owned();
        match source.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::Full { path },
            ErrorKind::NotFound => Self::Missing { path },
            _ => Self::Io { action, path, source: Arc::new(source) },
        }
    }

    pub(crate) fn past_the_end(path: &Path, offset: u64, len: usize) -> Self {
        Self::Corrupt { path: path.to_owned(), offset, what: format!("the file ends within the next {len} bytes") }
    }
}

/// Names the action and the path of a failed system call.
pub(crate) trait Context<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::io(action, path, source))
    }
}
