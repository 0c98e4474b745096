//! The one seam between ebbdb and its storage.
//!
//! A [`Disk`] is one folder of flat files. Every byte that the engine stores passes through it, so the same engine
//! runs on a [`RealDisk`], in a [`MemoryDisk`], or on a [`SimDisk`] that loses power on demand.
//!
//! ```
//! use ebbdb_disk::{Disk, MemoryDisk};
//!
//! let disk = MemoryDisk::new();
//! let file = disk.create("greeting.new")?;
//! file.write_at(0, b"hello")?;
//! file.sync()?; // The bytes and the size are durable, but not the name.
//! disk.rename("greeting.new", "greeting")?;
//! disk.sync()?; // Now the name is too.
//! assert_eq!(file.map()?.get(1, 4), Some(&b"ello"[..]));
//! # Ok::<(), ebbdb_disk::Error>(())
//! ```
//!
//! # Invariants
//!
//! - Nothing is durable until it is synced: a file's bytes and size by [`File::sync`], its name by [`Disk::sync`].
//!   Until then a power cut keeps any part of it, in any order.
//! - A write never disturbs the bytes around it, even when it is torn.
//! - After a failed sync the unsynced bytes may be gone from the disk, though they can still be read and the next
//!   sync succeeds. Only writing them again makes them safe.
//! - Callers never change a byte that is borrowed from a [`Map`], and never grow a file while it is mapped.
//! - Files never shrink. Space is given back by removing a file.

mod contents;
mod error;
mod lock;
mod map;
mod memory;
mod new_folder;
mod platform;
mod real;
mod sim;

use std::fmt::Debug;
use std::path::Path;

pub use error::{Error, Result};
pub use lock::Lock;
pub use map::Map;
pub use memory::MemoryDisk;
pub use new_folder::NewFolder;
pub use real::{RealDisk, create_private_file, replace_private_file};
pub use sim::{Action, Counters, Fault, Operation, SimDisk, Survival, SyncSite};

/// What the holder of a file or a lock may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only read. Readers share a lock with each other.
    Read,
    /// Read and write. A writer shares a lock with no one.
    Write,
}

/// One folder of flat files.
pub trait Disk: Debug + Send + Sync {
    /// The folder, as messages name it.
    fn path(&self) -> &Path;

    /// Locks the folder until the [`Lock`] is dropped, or fails at once with [`Error::Locked`].
    ///
    /// It works on a full disk, and a lock for reading changes nothing.
    fn lock(&self, access: Access) -> Result<Lock>;

    /// The names in the folder, sorted. The lock's own file is left out.
    fn list(&self) -> Result<Vec<String>>;

    /// Makes an empty file. One that had the name is removed first, and its handles and maps keep its bytes.
    fn create(&self, name: &str) -> Result<Box<dyn File>>;

    /// Opens a file that exists.
    fn open(&self, name: &str, access: Access) -> Result<Box<dyn File>>;

    /// Renames a file atomically, replacing any that is named `to`.
    fn rename(&self, from: &str, to: &str) -> Result<()>;

    /// Removes a name. The file's space is freed once its handles and maps are dropped.
    fn remove(&self, name: &str) -> Result<()>;

    /// Makes the creations, renames and removals so far durable.
    #[track_caller]
    fn sync(&self) -> Result<()>;

    /// A random number, for salts and not for secrets. A simulated disk derives it from its seed.
    fn random(&self) -> u64;
}

/// An open file. It has no cursor, so threads can share it.
pub trait File: Debug + Send + Sync {
    /// The size in bytes.
    fn size(&self) -> Result<u64>;

    /// Fills `into`. Reading past the end is [`Error::Corrupt`], since callers ask only for what they once wrote.
    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()>;

    /// Writes all of `bytes`, growing the file if need be. After an error, any prefix may have been written.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()>;

    /// Grows the file to at least `size` bytes and reserves their space. The new bytes read as zeros.
    fn allocate(&self, size: u64) -> Result<()>;

    /// Hints that a sync of these bytes will soon follow, so that the device may start on them. It promises nothing.
    fn expect_sync(&self, _offset: u64, _len: u64) {}

    /// Makes the bytes and the size durable, whichever handle wrote them.
    #[track_caller]
    fn sync(&self) -> Result<()>;

    /// Maps the file at its present size.
    ///
    /// The map sees later writes, outlives this handle and the file's name, and holds no file descriptor.
    fn map(&self) -> Result<Map>;
}
