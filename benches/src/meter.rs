//! Time, and bytes written by three counters that can disagree.
//!
//! The counters are Linux's. Elsewhere they are absent, and only time and size are measured.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

const SECTOR_BYTES: u64 = 512;
const TICKS_PER_SECOND: f64 = 100.0;

/// One JSON line.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub engine: String,
    pub shape: String,
    pub docs: usize,
    /// Which repeat of the workload it is, from 0.
    #[serde(default)]
    pub round: usize,
    pub phase: String,
    #[serde(flatten)]
    pub totals: Totals,
}

/// What one phase measured.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Totals {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ops: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secs: Option<f64>,
    /// Seconds, over all threads. For a server, the server's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<f64>,
    /// Written to the whole device, by anyone. On a quiet machine this is the count to trust.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_bytes: Option<u64>,
    /// Flushes of the device's cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flushes: Option<u64>,
    /// Page cache that the process dirtied. It counts whole folios, and misses metadata.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_bytes: Option<u64>,
    /// Passed to system calls. It misses rounding to pages, and counts rewrites that never reach the device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wchar: Option<u64>,
    /// A size, of the documents or of the files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
}

impl Totals {
    pub fn of_wait(wait: Duration) -> Self {
        Self { ops: Some(1), secs: Some(wait.as_secs_f64()), ..Self::default() }
    }
}

pub struct Meter {
    device: Option<PathBuf>,
    process: PathBuf,
    base: [Option<u64>; 5],
    started: Instant,
}

impl Meter {
    /// Watches the device that holds `dir`, and the process `server` or else this one.
    pub fn start(dir: &Path, server: Option<u32>) -> Self {
        let process = PathBuf::from(format!("/proc/{}", server.unwrap_or_else(std::process::id)));
        let device = device_statistics(dir);
        Self { base: counters(device.as_deref(), &process), device, process, started: Instant::now() }
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn totals(&self, ops: usize) -> Totals {
        let secs = Some(self.elapsed().as_secs_f64());
        let now = counters(self.device.as_deref(), &self.process);
        let [ticks, sectors, flushes, write_bytes, wchar] = std::array::from_fn(|i| Some(now[i]? - self.base[i]?));
        let cpu = ticks.map(|ticks| ticks as f64 / TICKS_PER_SECOND);
        let device_bytes = sectors.map(|sectors| sectors * SECTOR_BYTES);
        Totals { ops: Some(ops), secs, cpu, device_bytes, flushes, write_bytes, wchar, bytes: None }
    }
}

/// Ticks of CPU, sectors written, flushes, `write_bytes` and `wchar`.
fn counters(device: Option<&Path>, process: &Path) -> [Option<u64>; 5] {
    let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let column = |text: &str, index| text.split_whitespace().nth(index)?.parse::<u64>().ok();
    let (status, io) = (read(&process.join("stat")), read(&process.join("io")));
    let device = device.map(read).unwrap_or_default();
    // The program's name, in brackets, may hold spaces.
    let ticks = status.rsplit_once(')').and_then(|(_, rest)| Some(column(rest, 11)? + column(rest, 12)?));
    let io_field = |name| column(io.lines().find_map(|line| line.strip_prefix(name))?, 0);
    [ticks, column(&device, 6), column(&device, 15), io_field("write_bytes:"), io_field("wchar:")]
}

/// The anonymous memory that this process has in use: its heap and stacks, without the files that it maps.
pub fn heap_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

/// The file with the counters of the block device that holds `dir`, if there is one.
pub fn device_statistics(dir: &Path) -> Option<PathBuf> {
    cfg_select! {
        target_os = "linux" => {
            use rustix::fs::{major, minor, stat};
            let device = stat(dir).ok()?.st_dev;
            Some(PathBuf::from(format!("/sys/dev/block/{}:{}/stat", major(device), minor(device))))
                .filter(|path| path.exists())
        }
        _ => {
            let _ = dir;
            None
        }
    }
}

/// Writes out what other programs have left in the cache, so that it is not counted against an engine.
pub fn quiet_disks() {
    #[cfg(unix)]
    rustix::fs::sync();
}

/// Syncs every file under `dir`. The engine must be closed.
pub fn sync_files(dir: &Path) -> Result<()> {
    files_under(dir, &|_| true)?.iter().try_for_each(|path| Ok(File::options().write(true).open(path)?.sync_all()?))
}

/// The space that the files under `dir` take, without what does not depend on the data: ebbdb's reserve for a full
/// disk, and MongoDB's preallocated journal and its diagnostics.
pub fn size_on_disk(dir: &Path) -> Result<u64> {
    let counts = |name: &str| !name.starts_with("reserve") && !["journal", "diagnostic.data"].contains(&name);
    files_under(dir, &counts)?.iter().map(|path| Ok(fs4::FileExt::allocated_size(&File::open(path)?)?)).sum()
}

fn files_under(dir: &Path, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        match (wanted(&entry.file_name().to_string_lossy()), entry.file_type()?.is_dir()) {
            (true, true) => files.extend(files_under(&entry.path(), wanted)?),
            (true, false) => files.push(entry.path()),
            (false, _) => {}
        }
    }
    Ok(files)
}
