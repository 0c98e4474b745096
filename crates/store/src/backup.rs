//! Copies a database while it is in use.
//!
//! Nothing but the meta slots and the end of the log ever changes in place. So a backup takes the slots and the end
//! of the published log in one step, holds on to every open file, and copies those at leisure. The copy is what a
//! crash at that moment would have left, and recovery makes a closed database of it. The source needs no new space,
//! and no writer waits.

use std::any::Any;
use std::sync::Arc;

use ebbdb_disk::{Access, Disk};
use ebbdb_pager::{META_FILE, PAGE_FILES};
use ebbdb_wal::SEGMENT_FILES;

use crate::dictionary::DICTIONARY_FILES;
use crate::shared::Shared;
use crate::{CORES, Error, Options, Result, Store, map_in_parallel};

const CHUNK_BYTES: u64 = 2 << 20;

/// A file that cannot be unlinked until it has been copied.
struct Held {
    name: String,
    /// Bytes from here on are left out.
    end: u64,
    _file: Arc<dyn Any + Send + Sync>,
}

impl Shared {
    pub fn backup(&self, target: Arc<dyn Disk>) -> Result<()> {
        let (meta, files) = self.hold_files()?;
        let copy = |Held { name, end, _file }| {
            let mut buffer = vec![0; CHUNK_BYTES as usize];
            self.check_open()?;
            let (from, to) = (self.disk.open(&name, Access::Read)?, target.create(&name)?);
            let size = from.size()?;
            to.allocate(size)?;
            for offset in (0..end.min(size)).step_by(buffer.len()) {
                let chunk = &mut buffer[..CHUNK_BYTES.min(end.min(size) - offset) as usize];
                from.read_at(offset, chunk)?;
                to.write_at(offset, chunk)?;
            }
            Ok(to.sync()?)
        };
        // One thread copies while another waits for a sync.
        let threads = if self.options.background { 2 * *CORES } else { 1 };
        map_in_parallel(files, threads, copy).into_iter().collect::<Result<()>>()?;
        // The slots come last, so that a copy that was cut short does not open.
        target.sync()?;
        // The open below syncs them.
        target.create(META_FILE)?.write_at(0, &meta)?;
        target.sync()?;

        let options = Options { read_only: false, expiry_paused: true, background: false, ..self.options.clone() };
        Store::open(target.clone(), options)?.close()?;
        // A backup that quietly carried damage could come to replace the last good one.
        match crate::repair::check_checksums(&target)?.into_iter().next() {
            None => Ok(()),
            Some(problem) => {
                let path = self.disk.path().join(problem.file.unwrap_or_default());
                Err(Error::corrupt(path, problem.offset.unwrap_or(0), problem.what))
            }
        }
    }

    /// The bytes of the meta slots, and all the files that a recovery from them can need.
    fn hold_files(&self) -> Result<(Vec<u8>, Vec<Held>)> {
        let writable = self.writable.as_ref().map(|_| self.writable()).transpose()?;
        let _checkpointer = writable.map(|writable| writable.checkpointer.lock());
        self.check_open()?;
        let (version, slots) = (self.version(), self.disk.open(META_FILE, Access::Read)?);
        let mut meta = vec![0; slots.size()? as usize];
        slots.read_at(0, &mut meta)?;

        let mut files = Vec::new();
        for segment in self.files.segments.files().all().into_iter().filter(|it| it.number() <= version.end.segment) {
            let is_last = segment.number() == version.end.segment;
            let end = if is_last { segment.offset(version.end.position) } else { u64::MAX };
            files.push(Held { name: SEGMENT_FILES.name(segment.number()), end, _file: segment });
        }
        for file in self.files.pager.files().all() {
            files.push(Held { name: PAGE_FILES.name(file.reference().number), end: u64::MAX, _file: file });
        }
        for file in self.files.dictionaries.files.all() {
            files.push(Held { name: DICTIONARY_FILES.name(file.number), end: u64::MAX, _file: file });
        }
        Ok((meta, files))
    }
}
