//! A disk in memory that fails as real ones do, and replays exactly from a seed.

mod faults;
mod file;
mod folder;
mod inode;
mod operation;
mod state;

use std::fmt;
use std::panic::Location;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

pub use faults::{Fault, Survival};
pub use operation::{Action, Counters, Operation, SyncSite};

use crate::lock::LocalLock;
use crate::{Access, Disk, File, Lock, Result};
use file::SimFile;
use state::State;

const FOLDER: &str = "(simulated)";

type Observer = Arc<dyn Fn(&SimDisk, &Operation) + Send + Sync>;

/// A simulated [`Disk`], for testing that a program survives crashes and faults. Clones share the same disk.
///
/// Like a real one it has a cache, which reads and maps see, and a medium, which a write reaches only when it is
/// synced. A [power cut](Self::power_cut) decides by chance, and independently, the fate of each unsynced 512-byte
/// sector, file size, creation, rename and removal. It may tear a write even within a sector, but bytes that were not
/// being written keep their value.
///
/// Operations are numbered from zero, so a test can [`inject`](Self::inject) a [`Fault`] at each in turn. The same
/// seed and the same sequence of calls give the same run.
#[derive(Clone)]
pub struct SimDisk {
    state: Arc<Mutex<State>>,
    lock: Arc<LocalLock>,
}

impl SimDisk {
    /// An empty disk of unlimited capacity, with no faults.
    pub fn new(seed: u64) -> Self {
        Self::with_state(State::new(seed))
    }

    /// Cuts the power, and returns the disk as it is found afterwards. Every later operation on this one fails.
    ///
    /// The new disk is unlocked, numbers its operations from zero, and has no faults, trace or observer. It keeps the
    /// capacity, the skipped sync site and the sites seen. Cutting again draws another outcome of the same cut.
    pub fn power_cut(&self) -> Self {
        self.power_cut_keeping(Survival::Random)
    }

    /// A [`power_cut`](Self::power_cut) with a chosen outcome.
    pub fn power_cut_keeping(&self, survival: Survival) -> Self {
        self.state.lock().halt();
        self.crash_image(survival)
    }

    /// What a power cut at this moment would leave. This disk carries on, and its run is not affected.
    pub fn crash_image(&self, survival: Survival) -> Self {
        Self::with_state(self.state.lock().after_power_cut(survival))
    }

    /// Like [`power_cut`](Self::power_cut), but only the process dies and the cache lives on.
    ///
    /// So the new disk shows all that was written, and a later power cut can still lose what was not synced.
    pub fn kill(&self) -> Self {
        self.state.lock().halt();
        self.kill_image()
    }

    /// What a [`kill`](Self::kill) at this moment would leave. This disk carries on, and its run is not affected.
    pub fn kill_image(&self) -> Self {
        Self::with_state(self.state.lock().after_kill())
    }

    /// Arranges for `fault` to strike the first operation, numbered `at` or later, to which it applies.
    pub fn inject(&self, fault: Fault, at: u64) {
        self.state.lock().faults.add(fault, at);
    }

    /// Withdraws the faults that have yet to strike, and ends a [`Fault::FailForGood`]. A halted disk stays halted.
    pub fn heal(&self) {
        self.state.lock().faults.clear();
    }

    /// Whether the power has been cut, the process killed, or a [`Fault::Halt`] has struck.
    pub fn is_halted(&self) -> bool {
        self.state.lock().is_halted()
    }

    /// Limits the sum of the files' sizes. Past it, growing or creating a file gives [`Error::Full`](crate::Error).
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.state.lock().capacity = bytes;
    }

    /// The sum of the files' sizes. As on a real disk, a removed file counts while it is open or mapped.
    pub fn used_bytes(&self) -> u64 {
        self.state.lock().used_bytes()
    }

    /// Flips bit `bit` (0 to 7) of a byte, both on the medium and in the cache. This counts as no operation.
    ///
    /// Like a write, it must not race with a thread that is reading the byte through a map.
    pub fn flip_bit(&self, name: &str, offset: u64, bit: u8) -> Result<()> {
        assert!(bit < 8, "a byte has no bit {bit}");
        self.state.lock().flip_bit(name, offset, bit)
    }

    /// The totals so far. `operations` is also the number that the next operation will have.
    pub fn counters(&self) -> Counters {
        self.state.lock().counters
    }

    /// Starts to record every operation, and forgets those recorded before.
    pub fn start_trace(&self) {
        self.state.lock().trace = Some(Vec::new());
    }

    /// The operations attempted since [`start_trace`](Self::start_trace).
    pub fn trace(&self) -> Vec<Operation> {
        self.state.lock().trace.clone().unwrap_or_default()
    }

    /// Calls `observer` just before each operation, on the thread that makes it.
    ///
    /// By taking a [`crash_image`](Self::crash_image) there, one run of a workload tests a cut at every operation.
    /// If the observer itself does I/O on this disk, it is called for that too.
    pub fn observe(&self, observer: impl Fn(&SimDisk, &Operation) + Send + Sync + 'static) {
        self.state.lock().observer = Some(Arc::new(observer));
    }

    /// The places in the source that have synced a file or the folder, sorted.
    #[doc(hidden)]
    pub fn sync_sites(&self) -> Vec<SyncSite> {
        self.state.lock().sync_sites.iter().copied().collect()
    }

    /// Makes every sync from `site` succeed and do nothing. If no crash test then fails, that sync is needless or
    /// the tests have a gap.
    #[doc(hidden)]
    pub fn skip_syncs_from(&self, site: SyncSite) {
        self.state.lock().skipped_site = Some(site);
    }

    fn with_state(state: State) -> Self {
        Self { state: Arc::new(Mutex::new(state)), lock: Arc::default() }
    }

    /// Numbers an operation, and returns the fault that strikes it, for the caller to carry out.
    fn begin(&self, name: &str, action: Action) -> (MutexGuard<'_, State>, Option<Fault>) {
        let mut state = self.state.lock();
        if let Some(observer) = state.observer.clone().filter(|_| !state.is_halted()) {
            let operation = state.describe(name, &action);
            MutexGuard::unlocked(&mut state, || observer(self, &operation));
        }
        let fault = state.begin(name, &action);
        (state, fault)
    }

    /// Begins an operation that any fault fails outright.
    fn attempt(&self, name: &str, action: Action) -> Result<MutexGuard<'_, State>> {
        let verb = action.verb();
        match self.begin(name, action) {
            (state, None) => Ok(state),
            (_, Some(fault)) => Err(fault.error(verb, name)),
        }
    }
}

impl fmt::Debug for SimDisk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SimDisk").field("counters", &self.counters()).finish_non_exhaustive()
    }
}

/// The engine's way in. A program that embeds ebbdb does not call it.
///
/// ```
/// use ebbdb_disk::{Access, Disk, SimDisk};
///
/// let disk = SimDisk::new(7);
/// let file = disk.create("log")?;
/// file.write_at(0, b"safe")?;
/// file.sync()?;
/// disk.sync()?;
/// file.write_at(4, b" and unsynced")?;
///
/// let after = disk.power_cut();
/// assert!(file.sync().is_err()); // The old disk is dead.
/// let mut start = [0; 4];
/// after.open("log", Access::Read)?.read_at(0, &mut start)?;
/// assert_eq!(&start, b"safe"); // Any part of the rest may be there too.
/// # Ok::<(), ebbdb_disk::Error>(())
/// ```
#[doc(hidden)]
impl Disk for SimDisk {
    fn path(&self) -> &Path {
        Path::new(FOLDER)
    }

    fn lock(&self, access: Access) -> Result<Lock> {
        drop(self.attempt("", Action::Lock)?);
        self.lock.acquire(self.path(), access)
    }

    fn list(&self) -> Result<Vec<String>> {
        Ok(self.attempt("", Action::List)?.folder.names())
    }

    fn create(&self, name: &str) -> Result<Box<dyn File>> {
        let handle = self.attempt(name, Action::Create)?.create(name)?;
        Ok(Box::new(SimFile::new(self.clone(), name, handle, Access::Write)))
    }

    fn open(&self, name: &str, access: Access) -> Result<Box<dyn File>> {
        let handle = self.attempt(name, Action::Open)?.open(name)?;
        Ok(Box::new(SimFile::new(self.clone(), name, handle, access)))
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.attempt(from, Action::Rename { to: to.to_owned() })?.folder.rename(from, to)
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.attempt(name, Action::Remove)?.folder.remove(name)
    }

    fn sync(&self) -> Result<()> {
        let site = Location::caller();
        self.attempt("", Action::SyncFolder { site })?.sync_folder(site);
        Ok(())
    }

    fn random(&self) -> u64 {
        self.state.lock().random.u64(..)
    }
}

/// How errors name a file, or the folder if `name` is empty.
fn path_of(name: &str) -> std::path::PathBuf {
    Path::new(FOLDER).join(name)
}
