//! One writer, or any number of readers.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{Access, Error, Result};

/// How an error names a holder in the process that reports it.
pub(crate) const THIS_PROCESS: &str = "another handle in this process";

/// A lock on a [`Disk`](crate::Disk), released when dropped.
#[must_use = "the lock is released when it is dropped"]
pub struct Lock {
    _guard: Box<dyn Send + Sync>,
}

impl Lock {
    /// A lock that is released by dropping `guard`.
    pub(crate) fn new(guard: impl Send + Sync + 'static) -> Self {
        Self { _guard: Box::new(guard) }
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Lock")
    }
}

/// The lock of a disk that no other process can reach. It is held while anyone has a strong reference.
#[derive(Debug, Default)]
pub(crate) struct LocalLock(Mutex<Weak<Access>>);

impl LocalLock {
    pub fn acquire(&self, path: &Path, access: Access) -> Result<Lock> {
        let mut holders = self.0.lock();
        let held = match holders.upgrade() {
            None => Arc::new(access),
            Some(held) if *held == Access::Read && access == Access::Read => held,
            Some(_) => return Err(Error::Locked { path: path.to_owned(), holder: THIS_PROCESS.to_owned() }),
        };
        *holders = Arc::downgrade(&held);
        Ok(Lock::new(held))
    }
}
