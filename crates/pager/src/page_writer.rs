//! Writes one new page file from front to back.

use std::sync::Arc;

use ebbdb_disk::{File, Result};

use crate::format::{BLOCK_BYTES, checksum, preamble, seal};
use crate::page_file::{GRANULE_BYTES, MAGIC};
use crate::{FileRef, PAGE_FILES, PageFile, PagePointer, Pager};

/// Whole, aligned chunks let the kernel cache the file in large folios, which a map reads with fewer faults.
const CHUNK_BYTES: usize = 2 << 20;

/// A page file being written. If it is dropped unfinished, the file is removed.
#[derive(Debug)]
pub struct PageWriter<'a> {
    pager: &'a Pager,
    number: u64,
    file: Box<dyn File>,
    written: u64,
    buffer: Vec<u8>,
    finished: bool,
}

impl<'a> PageWriter<'a> {
    pub(crate) fn create(pager: &'a Pager, number: u64) -> Result<Self> {
        let file = pager.disk.create(&PAGE_FILES.name(number))?;
        let mut buffer = preamble(MAGIC);
        seal(number, &mut buffer);
        Ok(Self { pager, number, file, written: 0, buffer, finished: false })
    }

    /// The number in the file's name.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The file's length so far.
    pub fn size(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    /// Pads with zeros, so that the next page starts on a cache line.
    pub fn align(&mut self) {
        self.pad_to(self.size().next_multiple_of(GRANULE_BYTES));
    }

    fn pad_to(&mut self, size: u64) {
        self.buffer.resize(self.buffer.len() + size.saturating_sub(self.size()) as usize, 0);
    }

    /// Appends a page.
    ///
    /// # Panics
    /// If the page is 4 GiB or longer.
    pub fn push(&mut self, page: &[u8]) -> Result<PagePointer> {
        let offset = self.size();
        let len = page.len().try_into().expect("a page is shorter than 4 GiB");
        self.buffer.extend_from_slice(page);
        self.pad_to(offset + GRANULE_BYTES);
        self.write(self.buffer.len() / CHUNK_BYTES * CHUNK_BYTES)?;
        Ok(PagePointer { offset, len, checksum: checksum(offset, page) })
    }

    /// Appends a page twice, with no block in common.
    pub fn push_twice(&mut self, page: &[u8]) -> Result<[PagePointer; 2]> {
        let first = self.push(page)?;
        self.pad_to(self.size().next_multiple_of(BLOCK_BYTES));
        Ok([first, self.push(page)?])
    }

    fn write(&mut self, len: usize) -> Result<()> {
        if len > 0 {
            self.file.write_at(self.written, &self.buffer[..len])?;
            self.buffer.drain(..len);
            self.written += len as u64;
        }
        Ok(())
    }

    /// Ends the file and syncs its contents. Its name is durable once the folder has been synced too.
    pub fn finish(mut self) -> Result<Arc<PageFile>> {
        self.write(self.buffer.len())?;
        self.file.sync()?;
        self.finish_unsynced()
    }

    /// Ends a file that nothing durable will name, such as one part of a large sort.
    pub fn finish_unsynced(mut self) -> Result<Arc<PageFile>> {
        self.write(self.buffer.len())?;
        let path = self.pager.disk.path().join(PAGE_FILES.name(self.number));
        let file = PageFile::new(FileRef { number: self.number, size: self.written }, path, self.file.map()?);
        self.finished = true;
        Ok(self.pager.files.add(self.number, file))
    }
}

impl Drop for PageWriter<'_> {
    fn drop(&mut self) {
        if !self.finished {
            // If this fails too, the next open removes the file.
            let _ = self.pager.disk.remove(&PAGE_FILES.name(self.number));
        }
    }
}
