//! A folder of the operating system's.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use tempfile::{NamedTempFile, PersistError};

use crate::error::Context;
use crate::lock::THIS_PROCESS;
use crate::platform::{self, Locking};
use crate::{Access, Disk, Error, File, Lock, Map, Result};

const LOCK_FILE: &str = "lock";

/// A [`Disk`] that is a real folder. Only their owner can read the files (0600) and folders (0700) that it makes.
#[derive(Clone, Debug)]
pub struct RealDisk {
    /// Absolute, so that the process may change its working folder.
    path: PathBuf,
}

impl RealDisk {
    /// Uses a folder that exists, and changes nothing.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = absolute(path.as_ref())?;
        fs::read_dir(&path).context("open the folder", &path)?;
        Ok(Self { path })
    }

    /// Uses a folder, first making it and its parents, durably, if they are missing.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = absolute(path.as_ref())?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        if missing > 0 {
            platform::private_folder().recursive(true).create(&path).context("create the folder", &path)?;
        }
        for parent in path.ancestors().skip(1).take(missing) {
            platform::sync_folder(parent).context("sync", parent)?;
        }
        let disk = Self::open(&path)?;
        // An empty folder may have been made a moment ago, by a user or by a process that died before its sync.
        // We may not be allowed to open its parent, and then it is not ours to sync.
        if let Some(parent) = path.parent().filter(|_| missing == 0)
            && disk.list()?.is_empty()
        {
            let _ = platform::sync_folder(parent);
        }
        Ok(disk)
    }

    fn holder(&self, lock_file: &Path, access: Access) -> String {
        match platform::lock_holder(&self.path) {
            Some((id, _)) if id == process::id() => THIS_PROCESS.to_owned(),
            Some((id, program)) => describe_process(id, &program),
            // Readers leave no note, so the one in the file would be that of a writer that has gone.
            None if access == Access::Write
                && matches!(platform::try_lock(&self.path, lock_file, Access::Read), Ok(Locking::Held(_))) =>
            {
                "a process that has it open for reading".to_owned()
            }
            None => fs::read_to_string(lock_file)
                .ok()
                .and_then(|note| note.lines().next().map(str::to_owned))
                .unwrap_or_else(|| "another process".to_owned()),
        }
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).context("find", path)
}

fn describe_process(id: u32, program: &str) -> String {
    format!("process {id} ({program})")
}

/// Leaves our name in the lock file, for systems that cannot tell who holds a lock.
fn write_note(file: &fs::File, path: &Path) -> io::Result<()> {
    if file.metadata()?.len() > 0 && !fs::read(path)?.starts_with(b"process ") {
        // The file is somebody else's.
        return Ok(());
    }
    let program = env::current_exe().unwrap_or_default();
    let note = describe_process(process::id(), &program.file_name().unwrap_or_default().to_string_lossy()) + "\n";
    // Overwriting needs no new space, where emptying the file first would give its block away.
    platform::write_all_at(file, 0, note.as_bytes())?;
    file.set_len(note.len() as u64)
}

impl Disk for RealDisk {
    fn path(&self) -> &Path {
        &self.path
    }

    fn lock(&self, access: Access) -> Result<Lock> {
        let lock_file = self.path.join(LOCK_FILE);
        match platform::try_lock(&self.path, &lock_file, access).context("lock", &lock_file)? {
            Locking::Refused => Err(Error::Locked { path: self.path.clone(), holder: self.holder(&lock_file, access) }),
            Locking::Held(guard) => {
                if let (Access::Write, Some(file)) = (access, &guard.file) {
                    // The note only improves a message, so a full disk must not fail the lock for it.
                    let _ = write_note(file, &lock_file);
                }
                Ok(Lock::new(guard))
            }
        }
    }

    fn list(&self) -> Result<Vec<String>> {
        let mut names: Vec<String> = fs::read_dir(&self.path)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect())
            .context("list", &self.path)?;
        names.retain(|name| name != LOCK_FILE);
        names.sort_unstable();
        Ok(names)
    }

    fn create(&self, name: &str) -> Result<Box<dyn File>> {
        // Truncating the old file instead would pull its bytes from under its maps.
        match self.remove(name) {
            Ok(()) | Err(Error::Missing { .. }) => {}
            Err(error) => return Err(error),
        }
        let path = self.path.join(name);
        let file = platform::private_file(Access::Write).create_new(true).open(&path).context("create", &path)?;
        Ok(Box::new(RealFile { file, path }))
    }

    fn open(&self, name: &str, access: Access) -> Result<Box<dyn File>> {
        let path = self.path.join(name);
        let file = platform::private_file(access).open(&path).context("open", &path)?;
        Ok(Box::new(RealFile { file, path }))
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        let from = self.path.join(from);
        fs::rename(&from, self.path.join(to)).context("rename", &from)
    }

    fn remove(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        fs::remove_file(&path).context("remove", &path)
    }

    fn sync(&self) -> Result<()> {
        platform::sync_folder(&self.path).context("sync", &self.path)
    }

    fn random(&self) -> u64 {
        // Keyed by the operating system's generator, so salts differ even between opens under a frozen clock.
        RandomState::new().hash_one(process::id())
    }
}

#[derive(Debug)]
struct RealFile {
    file: fs::File,
    path: PathBuf,
}

impl File for RealFile {
    fn size(&self) -> Result<u64> {
        Ok(self.file.metadata().context("measure", &self.path)?.len())
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        // The offset may come from damaged bytes, and the system would call one this large an invalid argument.
        if offset.saturating_add(into.len() as u64) > i64::MAX as u64 {
            return Err(Error::past_the_end(&self.path, offset, into.len()));
        }
        platform::read_exact_at(&self.file, offset, into).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => Error::past_the_end(&self.path, offset, into.len()),
            _ => Error::io("read", &self.path, error),
        })
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        platform::write_all_at(&self.file, offset, bytes).context("write", &self.path)
    }

    fn allocate(&self, size: u64) -> Result<()> {
        if size <= self.size()? {
            return Ok(());
        }
        match fs4::FileExt::allocate(&self.file, size) {
            // Some file systems cannot reserve space. There, a full disk shows when the bytes are written.
            Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
            // Reserving does not set the size on every system.
            _ => self.file.set_len(size),
        }
        .context("grow", &self.path)
    }

    #[cfg(target_os = "linux")]
    fn expect_sync(&self, offset: u64, len: u64) {
        platform::start_writeback(&self.file, offset, len);
    }

    fn sync(&self) -> Result<()> {
        // Even if its cause is a full disk, a failed sync may have lost bytes, so it must not be tried again.
        self.file.sync_data().map_err(|error| Error::Io {
            action: "sync",
            path: self.path.clone(),
            source: error.into(),
        })
    }

    fn map(&self) -> Result<Map> {
        Map::of_file(&self.file).context("map", &self.path)
    }
}

/// Makes a file that only its owner can read. It appears whole or not at all, and is durable on return.
///
/// If the file exists, it is left alone and the error's kind is [`ErrorKind::AlreadyExists`].
pub fn create_private_file(path: impl AsRef<Path>, contents: &[u8]) -> Result<()> {
    publish(path.as_ref(), contents, |file, path| file.persist_noclobber(path))
}

/// Like [`create_private_file`], but atomically replaces a file that exists.
pub fn replace_private_file(path: impl AsRef<Path>, contents: &[u8]) -> Result<()> {
    publish(path.as_ref(), contents, |file, path| file.persist(path))
}

fn publish(
    path: &Path,
    contents: &[u8],
    give_name: impl FnOnce(NamedTempFile, &Path) -> std::result::Result<fs::File, PersistError>,
) -> Result<()> {
    let path = absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let mut file = NamedTempFile::new_in(folder).context("create a file in", folder)?;
    file.write_all(contents).context("write", &path)?;
    file.as_file().sync_data().context("sync", &path)?;
    give_name(file, &path).map_err(io::Error::from).context("create", &path)?;
    platform::sync_folder(folder).context("sync", folder)
}
