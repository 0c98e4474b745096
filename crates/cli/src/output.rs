//! Files that get their final name only once they are whole and on disk.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use ebbdb_disk::{Disk, RealDisk};
use flate2::{Compression, write::GzEncoder};
use tempfile::TempPath;

const BUFFER_BYTES: usize = 256 << 10;
const SYNC_BYTES: usize = 16 << 20;
const UNFINISHED: &str = ".ebbdb-unfinished-";

/// Whether the reader of our output went away, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe))
}

/// The file that an argument names; none for `-`, which means a standard stream.
pub fn named_file(argument: &Option<PathBuf>) -> Option<&Path> {
    argument.as_deref().filter(|path| *path != "-")
}

/// Whether the name ends in `.gz`.
pub fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// A buffered file, or standard output. Dropped before [`Output::finish`], it leaves no file behind.
pub struct Output {
    writer: BufWriter<Sink>,
    rename: Option<(TempPath, PathBuf)>,
}

enum Sink {
    Stream(Box<dyn Write>),
    Plain(SyncingFile),
    Gzipped(Box<GzEncoder<SyncingFile>>),
}

impl Output {
    /// Writes to `path`, gzipped if its name says so, or else to standard output.
    pub fn create(path: Option<&Path>) -> Result<Self> {
        let new = |sink, rename| Self { writer: BufWriter::with_capacity(BUFFER_BYTES, sink), rename };
        let Some(path) = path else { return Ok(new(Sink::Stream(Box::new(io::stdout())), None)) };
        let failed = || format!("can't write {}", path.display());
        // A rename would replace a device or a named pipe, not write to it.
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return Ok(new(Sink::Stream(Box::new(File::create(path).with_context(failed)?)), None));
        }
        let target = resolve(path).with_context(failed)?;
        let temporary = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(parent(&target));
        let (file, temporary) = temporary.with_context(failed)?.into_parts();
        let file = SyncingFile { file, unsynced: 0, syncing: None };
        let sink = match is_gzipped(path) {
            true => Sink::Gzipped(Box::new(GzEncoder::new(file, Compression::new(2)))),
            false => Sink::Plain(file),
        };
        Ok(new(sink, Some((temporary, target))))
    }

    /// Flushes, syncs and names the file.
    pub fn finish(self) -> Result<()> {
        match self.writer.into_inner().map_err(io::IntoInnerError::into_error)? {
            Sink::Stream(mut stream) => stream.flush()?,
            Sink::Plain(file) => file.finish()?,
            Sink::Gzipped(encoder) => encoder.finish()?.finish()?,
        }
        if let Some((temporary, target)) = self.rename {
            temporary.persist(&target).with_context(|| format!("can't write {}", target.display()))?;
            RealDisk::open(parent(&target))?.sync()?;
        }
        Ok(())
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Sink {
    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Stream(stream) => stream,
            Self::Plain(file) => file,
            Self::Gzipped(encoder) => encoder,
        }
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}

/// A file that goes to the disk while it is still being written, so that the last sync has little left to do.
struct SyncingFile {
    file: File,
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl SyncingFile {
    /// A failed sync is reported only once, so each one's result counts.
    fn join(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |sync| sync.join().expect("a sync does not panic"))
    }

    fn finish(mut self) -> io::Result<()> {
        self.join()?;
        self.file.sync_all()
    }
}

impl Write for SyncingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= SYNC_BYTES && self.syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.join()?;
            let file = self.file.try_clone()?;
            (self.unsynced, self.syncing) = (0, Some(thread::spawn(move || file.sync_data())));
        }
        self.file.write(bytes).inspect(|written| self.unsynced += written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// The absolute path, through any link, so that a rename replaces what the link points to.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    if path.exists() { path.canonicalize() } else { std::path::absolute(path) }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
