//! What can be asked of an open store.

use ebbdb_store::{Capped, Retention};
use ebbdb_ttl::Millis;

use crate::{Fields, IndexKind};

/// The name of a collection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    /// An ordinary collection.
    Carts,
    /// It is capped if a write creates it.
    Events,
    /// Another ordinary one.
    Users,
}

impl Name {
    pub(crate) fn namespace(self) -> &'static str {
        ["shop.carts", "shop.events", "shop.users"][self as usize]
    }

    pub(crate) fn capped(self) -> Option<Capped> {
        (self == Self::Events).then_some(Capped { max_bytes: 1500, max_documents: Some(10) })
    }
}

/// One part of a transaction. It may be refused, and the transaction goes on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    /// Inserts a document, and creates the collection if need be.
    Insert(Name, Fields),
    /// Replaces the document that has the same `_id`, or inserts.
    Put(Name, Fields),
    /// Deletes by `_id`.
    Delete(Name, i32),
    /// Drops a collection.
    Drop(Name),
    /// Renames the first to the second.
    Rename(Name, Name),
    /// Sets how much history the log keeps.
    Retain(Option<Retention>),
}

/// One call to the store, or to its clock. Lifetimes are in seconds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Commits a transaction.
    Commit(Vec<Change>),
    /// Makes the changes, and rolls them back.
    RollBack(Vec<Change>),
    /// Creates indexes of different kinds, all or none.
    CreateIndexes(Name, Vec<(IndexKind, Option<i32>)>),
    /// Drops an index.
    DropIndex(Name, IndexKind),
    /// Gives an index a lifetime, as `collMod` does.
    SetLifetime(Name, IndexKind, i32),
    /// Steps the clock, forwards or backwards.
    Clock(Millis),
    /// Pauses or resumes expiry.
    Pause(bool),
    /// Deletes up to this many expired documents.
    Sweep(usize),
    /// Does one sweep, checkpoint, merge or cleaning, if any is due.
    Upkeep,
    /// Makes a checkpoint.
    Checkpoint,
    /// Does all upkeep that is due.
    Finish,
    /// Compacts.
    Compact,
}

impl Action {
    pub(crate) fn changes(&self) -> &[Change] {
        if let Self::Commit(changes) | Self::RollBack(changes) = self { changes } else { &[] }
    }
}

/// How an action or a change ended, unless the disk failed it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Answer {
    Done,
    Duplicate,
    /// Something is missing, or is there already.
    Refused,
    Busy,
}
