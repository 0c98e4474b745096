//! What can go wrong in the store.

use std::path::PathBuf;

use bson::RawDocumentBuf;
use ebbdb_query::{Code, Value};

/// The result of a store operation.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure, by what the caller can do about it.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The disk failed, is full, is locked, or holds damaged bytes.
    #[error(transparent)]
    Disk(Box<ebbdb_disk::Error>),
    /// The request is wrong, in a way that has a MongoDB error code.
    #[error(transparent)]
    Query(#[from] ebbdb_query::Error),
    /// A unique index already has the key.
    #[error(transparent)]
    DuplicateKey(Box<DuplicateKey>),
    /// A document expired while a write that would have lengthened its life was under way. Nothing was stored.
    #[error("a document expired while it was being changed; nothing was stored, so run the transaction again")]
    Retry,
    /// The database was opened read-only.
    #[error("the database is open read-only")]
    ReadOnly,
    /// The database has been closed.
    #[error("the database is closed")]
    Closed,
    /// A sync or some background work failed. Reads go on, and writes are refused until the database is reopened.
    #[error("writes have stopped until the database is reopened: {0}")]
    Stopped(String),
    /// The folder holds no database, or holds something else.
    #[error("{0}")]
    Format(String),
    /// The log no longer reaches back to where a feed was asked to start.
    #[error("the log no longer holds the changes after this token; read the data afresh, or retain more history")]
    HistoryLost,
    /// Something else has to end first.
    #[error("{0}")]
    Busy(String),
}

/// The key that a unique index already has.
#[derive(Debug, Clone, thiserror::Error)]
#[error("E11000 duplicate key error collection: {namespace} index: {index} dup key: {}", Value::document(key_value))]
pub struct DuplicateKey {
    /// The collection, as `database.collection`.
    pub namespace: String,
    /// The index's name.
    pub index: String,
    /// The index's fields and directions.
    pub key_pattern: RawDocumentBuf,
    /// The index's fields, with the values that collide.
    pub key_value: RawDocumentBuf,
}

impl From<ebbdb_disk::Error> for Error {
    #[cold]
    fn from(error: ebbdb_disk::Error) -> Self {
        Self::Disk(error.into())
    }
}

impl Error {
    pub(crate) fn query(code: Code, message: impl Into<String>) -> Self {
        ebbdb_query::Error::new(code, message).into()
    }

    pub(crate) fn no_collection(namespace: &str) -> Self {
        Self::query(Code::NamespaceNotFound, format!("ns does not exist: {namespace}"))
    }

    pub(crate) fn corrupt(path: impl Into<PathBuf>, offset: u64, what: impl Into<String>) -> Self {
        ebbdb_disk::Error::Corrupt { path: path.into(), offset, what: what.into() }.into()
    }

    /// The disk's error, if that is what this is.
    pub fn disk(&self) -> Option<&ebbdb_disk::Error> {
        if let Self::Disk(error) = self { Some(error) } else { None }
    }

    pub(crate) fn is_full(&self) -> bool {
        matches!(self.disk(), Some(ebbdb_disk::Error::Full { .. }))
    }

    pub(crate) fn is_damage(&self) -> bool {
        matches!(self.disk(), Some(ebbdb_disk::Error::Corrupt { .. }))
    }
}
