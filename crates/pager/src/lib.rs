//! The page manager: checksummed pages, their files, and the meta slots that make a checkpoint atomic.
//!
//! A page is a run of bytes of any length. It is written once, at the end of a new file, and never changed. Its
//! checksum is in the [`PagePointer`] that leads to it, so a lost, stale or misplaced write is caught as surely as a
//! flipped bit. The first pointer of all is in the [`Meta`] slots, the only bytes that are ever overwritten.
//!
//! There is no free list. Space returns to the file system a whole file at a time, once nothing refers to the file.
//!
//! Invariants:
//! - A file is complete before it is mapped, and synced before anything durable names it.
//! - No byte of a page is handed out before the page's checksum has been seen to hold.
//! - A file is unlinked only when its [`Registry`] holds the last reference to it.

pub mod format;
mod meta;
mod page_file;
mod page_writer;
mod registry;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ebbdb_disk::{Disk, Result};

pub use meta::{META_FILE, ManifestPointer, Meta, MetaFile};
pub use page_file::{FileRef, PAGE_FILE_HEADER_BYTES, PAGE_FILES, PageFile, PagePointer};
pub use page_writer::PageWriter;
pub use registry::{FileKind, Registry};

/// Creates, opens and removes the page files of one folder.
#[derive(Debug)]
pub struct Pager {
    disk: Arc<dyn Disk>,
    next_number: AtomicU64,
    files: Registry<PageFile>,
}

impl Pager {
    /// A pager whose new files get numbers above all those in `listing`, the folder's present names.
    pub fn new(disk: Arc<dyn Disk>, listing: &[String]) -> Self {
        Self { disk, next_number: PAGE_FILES.next_number(listing).into(), files: Registry::new(PAGE_FILES) }
    }

    /// Starts a new file.
    pub fn create(&self) -> Result<PageWriter<'_>> {
        PageWriter::create(self, self.next_number.fetch_add(1, Ordering::Relaxed))
    }

    /// Maps a file, or finds it mapped already.
    pub fn open(&self, file: FileRef) -> Result<Arc<PageFile>> {
        match self.files.get(file.number) {
            Some(open) => Ok(open),
            None => Ok(self.files.add(file.number, PageFile::open(&*self.disk, file)?)),
        }
    }

    /// The files that are mapped.
    pub fn files(&self) -> &Registry<PageFile> {
        &self.files
    }
}
