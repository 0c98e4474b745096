//! The storage engine: collections of documents and their indexes, kept in a log and in stacks of B+trees.
//!
//! A document is written once, compressed, into the log, and read from there. The primary index maps its key to that
//! address; a secondary index maps a key to the primary key. New index entries wait in memory, since the log can make
//! them again, until a checkpoint writes them as trees.
//!
//! ```text
//!  Writer --records--> log --sync--> publish --> Version <-- Snapshot, Scan
//!     \______________ apply ___________________/    |
//!                       ^                           v
//!            recovery replays the log      upkeep: checkpoint, merge, clean, sweep
//! ```
//!
//! Invariants:
//! - A version never changes once it is shared. There is one writer at a time, and readers never wait for its work.
//! - A version is published only when the log that made it is synced, unless durability is deferred.
//! - Every change to documents and definitions is a record. Commits and replay apply records with the same code.
//! - Upkeep changes how data is held, never what is held.
//! - A file is unlinked only when no version, no job and neither meta slot needs it.
//!
//! Locks are taken in this order: index build, merge, checkpoint, write, and then the small ones in `shared.rs`.

mod backup;
mod catalog;
mod dictionary;
mod document;
mod error;
mod expired_list;
mod feed;
mod ledger;
mod look_ahead;
mod manifest;
mod options;
mod parallel;
mod record;
mod recovery;
mod repair;
mod scan;
mod shapes;
mod shared;
mod snapshot;
mod split;
mod store;
#[cfg(test)]
mod tests;
mod upkeep;
mod usage;
mod verify;
mod version;
mod write;

pub use catalog::{Capped, Collection, CollectionId, Index};
pub use ebbdb_btree::Direction;
pub use error::{DuplicateKey, Error, Result};
pub use feed::{Change, ChangeKind, Retention, Start, Token, Watch};
pub use ledger::{Cause, Written};
pub use options::{Durability, Options, Tuning};
pub use parallel::{CORES, map_in_parallel};
pub use record::Reason;
pub use repair::{CheckReport, Problem, SalvageReport, SalvagedCollection, check, salvage};
pub use scan::Scan;
pub use snapshot::Snapshot;
pub use store::{Space, Status, Store};
pub use verify::Verification;
pub use write::{IndexesCreated, Writer};
