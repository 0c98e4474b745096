//! The record of what was asked of a simulated disk.

use std::fmt;
use std::panic::Location;

/// The place in the source from which a sync was called.
pub type SyncSite = &'static Location<'static>;

/// One call to a [`SimDisk`](super::SimDisk) or to one of its files.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operation {
    /// Its position among the disk's operations, from zero.
    pub number: u64,
    /// The name under which the file was opened. It is empty for an operation on the folder.
    pub file: String,
    /// What was asked.
    pub action: Action,
}

/// What an [`Operation`] asks for: a method of [`Disk`](crate::Disk) or [`File`](crate::File).
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each case and field has the name of a documented method or argument")]
#[non_exhaustive]
pub enum Action {
    Lock,
    List,
    Create,
    Open,
    Rename { to: String },
    Remove,
    SyncFolder { site: SyncSite },
    Size,
    Read { offset: u64, len: usize },
    Write { offset: u64, len: usize },
    Allocate { size: u64 },
    Sync { site: SyncSite },
    Map,
}

impl Action {
    /// Whether it can change what a power cut leaves. A sweep of crash points may skip the others.
    pub fn changes_disk(&self) -> bool {
        !matches!(self, Self::Lock | Self::List | Self::Open | Self::Size | Self::Read { .. } | Self::Map)
    }

    pub(super) fn verb(&self) -> &'static str {
        match self {
            Self::Lock => "lock",
            Self::List => "list",
            Self::Create => "create",
            Self::Open => "open",
            Self::Rename { .. } => "rename",
            Self::Remove => "remove",
            Self::SyncFolder { .. } | Self::Sync { .. } => "sync",
            Self::Size => "measure",
            Self::Read { .. } => "read",
            Self::Write { .. } => "write",
            Self::Allocate { .. } => "grow",
            Self::Map => "map",
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = if self.file.is_empty() { "the folder" } else { &self.file };
        write!(formatter, "#{} {} {subject}", self.number, self.action.verb())?;
        match &self.action {
            Action::Rename { to } => write!(formatter, " to {to}"),
            Action::Read { offset, len } | Action::Write { offset, len } => {
                write!(formatter, ", {len} bytes at {offset}")
            }
            Action::Allocate { size } => write!(formatter, " to {size} bytes"),
            Action::SyncFolder { site } | Action::Sync { site } => write!(formatter, ", from {site}"),
            _ => Ok(()),
        }
    }
}

/// The totals of a [`SimDisk`](super::SimDisk). They stop when it halts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Operations of every kind, failed ones too.
    pub operations: u64,
    /// Those that were writes.
    pub writes: u64,
    /// Those that were syncs, of a file or of the folder.
    pub syncs: u64,
    /// The bytes that writes put in the cache. Allocated space does not count.
    pub bytes_written: u64,
    /// Operations that an injected fault struck.
    pub faults: u64,
}
