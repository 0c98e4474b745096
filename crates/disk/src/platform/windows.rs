//! Windows. Files and folders take their permissions from the folder that they are made in.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use super::Locking;
use crate::Access;

const FILE_SHARE_READ: u32 = 1;
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
const ERROR_SHARING_VIOLATION: i32 = 32;

pub fn private_file(access: Access) -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(access == Access::Write);
    options
}

pub fn private_folder() -> DirBuilder {
    DirBuilder::new()
}

pub fn read_exact_at(file: &File, offset: u64, into: &mut [u8]) -> io::Result<()> {
    let len = into.len();
    transfer(len, ErrorKind::UnexpectedEof, |done| file.seek_read(&mut into[done..], offset + done as u64))
}

pub fn write_all_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    transfer(bytes.len(), ErrorKind::WriteZero, |done| file.seek_write(&bytes[done..], offset + done as u64))
}

/// Repeats `step`, which is given the count so far, until `len` bytes have moved.
fn transfer(len: usize, stalled: ErrorKind, mut step: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        match step(done)? {
            0 => return Err(stalled.into()),
            count => done += count,
        }
    }
    Ok(())
}

pub fn sync_folder(path: &Path) -> io::Result<()> {
    // A folder opens only with this flag, and flushes only if it is open for writing.
    OpenOptions::new().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?.sync_all()
}

pub struct LockGuard {
    pub file: Option<File>,
}

/// Locks by opening the file without letting others write to it, which shuts out a writer, and is itself refused
/// while a writer has it open. Unlike `LockFileEx`, that leaves the writer's note readable.
pub fn try_lock(_folder: &Path, lock_file: &Path, access: Access) -> io::Result<Locking> {
    match private_file(access).create(access == Access::Write).share_mode(FILE_SHARE_READ).open(lock_file) {
        Ok(file) => Ok(Locking::Held(LockGuard { file: Some(file) })),
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => Ok(Locking::Refused),
        // No writer has opened this copy, and a reader may not make the file.
        Err(error) if error.kind() == ErrorKind::NotFound && access == Access::Read => {
            Ok(Locking::Held(LockGuard { file: None }))
        }
        Err(error) => Err(error),
    }
}

pub fn lock_holder(_folder: &Path) -> Option<(u32, String)> {
    None
}
