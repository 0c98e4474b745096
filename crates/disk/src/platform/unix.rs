//! Linux, macOS and their kin.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::Locking;
use crate::Access;

pub fn private_file(access: Access) -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(access == Access::Write).mode(0o600);
    options
}

pub fn private_folder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.mode(0o700);
    builder
}

pub fn read_exact_at(file: &File, offset: u64, into: &mut [u8]) -> io::Result<()> {
    file.read_exact_at(into, offset)
}

pub fn write_all_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// It does not wait, and so takes no error away from the sync that follows.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no library wraps this call")]
pub fn start_writeback(file: &File, offset: u64, len: u64) {
    use std::os::fd::AsRawFd;
    // SAFETY: it takes an open descriptor and numbers, and touches no memory of ours.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset as _, len as _, libc::SYNC_FILE_RANGE_WRITE) };
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

pub struct LockGuard {
    folder: File,
    pub file: Option<File>,
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread is starting shares our descriptors until its `exec`.
        for handle in self.file.iter().chain([&self.folder]) {
            let _ = handle.unlock();
        }
    }
}

/// Locks both the folder and the lock file.
///
/// The folder's lock holds when the file is missing and cannot be made (by a reader, or on a full disk), or when
/// someone deletes it. The file's lock is the one that network file systems pass on to other machines.
pub fn try_lock(folder: &Path, lock_file: &Path, access: Access) -> io::Result<Locking> {
    let lock = |handle: &File| match access {
        Access::Read => handle.try_lock_shared(),
        Access::Write => handle.try_lock(),
    };
    let mut guard = LockGuard { folder: File::open(folder)?, file: None };
    let folder_is_locked = match lock(&guard.folder) {
        Err(TryLockError::WouldBlock) => return Ok(Locking::Refused),
        outcome => outcome.is_ok(),
    };
    match private_file(access).create(access == Access::Write).open(lock_file) {
        Ok(file) => match lock(guard.file.insert(file)) {
            Ok(()) => Ok(Locking::Held(guard)),
            Err(TryLockError::WouldBlock) => Ok(Locking::Refused),
            Err(TryLockError::Error(error)) => Err(error),
        },
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::StorageFull | ErrorKind::QuotaExceeded if folder_is_locked => {
                Ok(Locking::Held(guard))
            }
            _ => Err(error),
        },
    }
}

/// The id and program of a process that has locked `folder`, where the system tells: Linux does, even of readers.
pub fn lock_holder(folder: &Path) -> Option<(u32, String)> {
    let metadata = fs::metadata(folder).ok()?;
    let major = (metadata.dev() >> 8) & 0xfff;
    let minor = (metadata.dev() & 0xff) | ((metadata.dev() >> 12) & 0xfff00);
    let wanted = format!("{major:02x}:{minor:02x}:{}", metadata.ino());
    fs::read_to_string("/proc/locks").ok()?.lines().find_map(|line| {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "FLOCK", _, _, id, inode, ..] if inode == wanted => {
                let program = fs::read_to_string(format!("/proc/{id}/comm")).ok()?;
                Some((id.parse().ok()?, program.trim_end().to_owned()))
            }
            _ => None,
        }
    })
}
