//! The bytes of a file that lives in memory.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::map::Buffer;
use crate::{Access, Error, Map, Result};

/// One copy of a file's bytes, which its maps share.
#[derive(Default)]
pub(crate) struct Contents {
    buffer: Buffer,
    size: usize,
    /// All bytes from here on are zeros, so growing need not touch them.
    written: usize,
}

impl Contents {
    /// `bytes`, then zeros up to `size`.
    pub fn padded(bytes: &[u8], size: usize) -> Self {
        let mut buffer = Buffer::zeroed(size).expect("out of memory for a copy of a file");
        buffer.write(0, bytes);
        Self { buffer, size, written: bytes.len() }
    }

    /// A copy that shares nothing with this one's maps.
    pub fn duplicate(&self) -> Self {
        Self::padded(self.buffer.read(0, self.written), self.size)
    }

    pub fn is_mapped(&self) -> bool {
        self.buffer.is_mapped()
    }

    pub fn size(&self) -> u64 {
        self.size as u64
    }

    pub fn map(&self) -> Map {
        self.buffer.map(self.size)
    }

    pub fn read_at(&self, path: &Path, offset: u64, into: &mut [u8]) -> Result<()> {
        if offset.saturating_add(into.len() as u64) > self.size() {
            return Err(Error::past_the_end(path, offset, into.len()));
        }
        into.copy_from_slice(self.buffer.read(offset as usize, into.len()));
        Ok(())
    }

    pub fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if !bytes.is_empty() {
            self.grow(offset.saturating_add(bytes.len() as u64))?;
            self.buffer.write(offset as usize, bytes);
            self.written = self.written.max(offset as usize + bytes.len());
        }
        Ok(())
    }

    pub fn grow(&mut self, size: u64) -> io::Result<()> {
        let size = usize::try_from(size).map_err(|_| ErrorKind::FileTooLarge)?;
        if size <= self.size {
            return Ok(());
        }
        // Growing may move the bytes, and the maps would then miss later writes.
        if self.is_mapped() {
            return Err(io::Error::new(ErrorKind::Unsupported, "a mapped file cannot grow"));
        }
        if size > self.buffer.capacity() {
            let mut larger = Buffer::zeroed(size.max(2 * self.buffer.capacity()))?;
            larger.write(0, self.buffer.read(0, self.written));
            self.buffer = larger;
        }
        self.size = size;
        Ok(())
    }
}

/// Refuses a change through a handle that was opened for reading, as an operating system does.
pub(crate) fn require_write(access: Access) -> io::Result<()> {
    match access {
        Access::Write => Ok(()),
        Access::Read => Err(io::Error::new(ErrorKind::PermissionDenied, "the file is open only for reading")),
    }
}
