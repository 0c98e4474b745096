//! The one error type.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bson::Document;
use ebbdb_query::Code;

use crate::BulkWriteResult;

/// The result of anything in ebbdb that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. [`kind`](Self::kind) tells what can be done about it.
///
/// ```
/// # ebbdb::example!(client, orders);
/// let error = orders.insert_one(doc! { "_id": 1 }).run().unwrap_err();
/// assert_eq!(error.kind(), ebbdb::ErrorKind::DuplicateKey);
/// assert_eq!((error.code(), &*error.code_name()), (11000, "DuplicateKey"));
/// assert_eq!(error.duplicate_key().unwrap().key_value, doc! { "_id": 1 });
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    code: Code,
    message: String,
    duplicate_key: Option<DuplicateKey>,
    bulk_write: Option<BulkWriteFailure>,
    custom: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// The kinds of [`Error`], divided by what the caller can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A unique index already holds the key. [`Error::duplicate_key`] tells which.
    DuplicateKey,
    /// The request is malformed, past a limit, not implemented or at odds with the data. Change it.
    Invalid,
    /// A document expired while a transaction was prolonging its life. Nothing was stored. Run the transaction again.
    Retry,
    /// The operation ran past its `max_time`.
    TimedOut,
    /// The database is missing, in use by another program, read-only, closed or busy.
    Unavailable,
    /// The disk is full. Reads go on, and writes work again once there is space.
    DiskFull,
    /// The disk failed. A write that met this may or may not be stored. Reopen the database.
    Io,
    /// A file is damaged, is not ebbdb's, or comes from a newer ebbdb. The message names it.
    Corrupt,
    /// The caller's own error, from [`Error::custom`].
    Custom,
}

/// The key that a unique index refused.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DuplicateKey {
    /// The index's name.
    pub index: String,
    /// The index's fields, such as `{ "email": 1 }`.
    pub key_pattern: Document,
    /// The values of those fields.
    pub key_value: Document,
}

/// How far an `insert_many` or a `bulk_write` came.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BulkWriteFailure {
    /// The position and the error of each write that failed. An ordered call stops at its first.
    pub write_errors: Vec<(usize, Error)>,
    /// What the other writes did.
    pub partial_result: BulkWriteResult,
}

impl Error {
    /// Wraps an error or a message of the caller's, to end a [transaction](crate::Client::transaction) with.
    ///
    /// ```
    /// let error = ebbdb::Error::custom(std::fmt::Error);
    /// assert_eq!(error.get_custom(), Some(&std::fmt::Error));
    /// ```
    pub fn custom(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let error = error.into();
        let details = Details::new(ErrorKind::Custom, Code::OperationFailed, error.to_string());
        Self(Arc::new(Details { custom: Some(error.into()), ..details }))
    }

    /// The error that was given to [`custom`](Self::custom), if it is an `E`.
    pub fn get_custom<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.custom.as_ref()?.downcast_ref()
    }

    /// What can be done about it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// MongoDB's code for the same failure, or the nearest.
    pub fn code(&self) -> i32 {
        self.0.code.number()
    }

    /// The name of that code.
    pub fn code_name(&self) -> Cow<'static, str> {
        self.0.code.name()
    }

    /// The index and the value, if the kind is [`ErrorKind::DuplicateKey`].
    pub fn duplicate_key(&self) -> Option<&DuplicateKey> {
        self.0.duplicate_key.as_ref()
    }

    /// What a failed `insert_many` or `bulk_write` stored, and all its errors. The other methods describe the first.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let error = orders.insert_many([doc! { "_id": 1 }, doc! { "_id": 9 }]).ordered(false).run().unwrap_err();
    /// let failure = error.bulk_write().unwrap();
    /// assert_eq!((failure.write_errors[0].0, failure.partial_result.inserted_count), (0, 1));
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn bulk_write(&self) -> Option<&BulkWriteFailure> {
        self.0.bulk_write.as_ref()
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, code: Code, message: String) -> Self {
        Self(Arc::new(Details::new(kind, code, message)))
    }

    pub(crate) fn with_bulk_write(self, failure: BulkWriteFailure) -> Self {
        Self(Arc::new(Details { bulk_write: Some(failure), ..Arc::unwrap_or_clone(self.0) }))
    }
}

impl Details {
    fn new(kind: ErrorKind, code: Code, message: String) -> Self {
        Self { kind, code, message, duplicate_key: None, bulk_write: None, custom: None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} (code {}): {self}", self.kind(), self.code())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.custom.as_ref()?.source()
    }
}

#[doc(hidden)]
impl From<ebbdb_query::Error> for Error {
    fn from(error: ebbdb_query::Error) -> Self {
        let kind = if error.code == Code::MaxTimeMSExpired { ErrorKind::TimedOut } else { ErrorKind::Invalid };
        Self::new(kind, error.code, error.message)
    }
}

impl From<bson::error::Error> for Error {
    fn from(error: bson::error::Error) -> Self {
        Self::new(ErrorKind::Invalid, Code::InvalidBSON, error.to_string())
    }
}

#[doc(hidden)]
impl From<ebbdb_disk::Error> for Error {
    fn from(error: ebbdb_disk::Error) -> Self {
        use ebbdb_disk::Error::{Corrupt, Full, Io, Locked, Missing, Version};
        let (kind, code) = match error {
            Io { .. } => (ErrorKind::Io, Code::FileStreamFailed),
            Full { .. } => (ErrorKind::DiskFull, Code::OutOfDiskSpace),
            Missing { .. } => (ErrorKind::Unavailable, Code::NonExistentPath),
            Corrupt { .. } => (ErrorKind::Corrupt, Code::OperationFailed),
            Version { .. } => (ErrorKind::Corrupt, Code::UnsupportedFormat),
            Locked { .. } => (ErrorKind::Unavailable, Code::DBPathInUse),
        };
        Self::new(kind, code, error.to_string())
    }
}

#[doc(hidden)]
impl From<ebbdb_store::Error> for Error {
    fn from(error: ebbdb_store::Error) -> Self {
        use ebbdb_store::Error as Store;
        let (kind, code) = match error {
            Store::Disk(error) => return (*error).into(),
            Store::Query(error) => return error.into(),
            Store::DuplicateKey(key) => return duplicate_key(&key).unwrap_or_else(|unreadable| unreadable),
            Store::Retry => (ErrorKind::Retry, Code::WriteConflict),
            Store::ReadOnly => (ErrorKind::Unavailable, Code::IllegalOperation),
            Store::Closed => (ErrorKind::Unavailable, Code::ShutdownInProgress),
            Store::Busy(_) => (ErrorKind::Unavailable, Code::LockBusy),
            Store::Stopped(_) => (ErrorKind::Io, Code::FileStreamFailed),
            Store::Format(_) => (ErrorKind::Corrupt, Code::UnsupportedFormat),
            Store::HistoryLost => (ErrorKind::Invalid, Code::ChangeStreamHistoryLost),
        };
        Self::new(kind, code, error.to_string())
    }
}

fn duplicate_key(key: &ebbdb_store::DuplicateKey) -> Result<Error> {
    let message = key.to_string();
    let duplicate_key = Some(DuplicateKey {
        index: key.index.clone(),
        key_pattern: Document::try_from(&key.key_pattern)?,
        key_value: Document::try_from(&key.key_value)?,
    });
    Ok(Error(Arc::new(Details { duplicate_key, ..Details::new(ErrorKind::DuplicateKey, Code::DuplicateKey, message) })))
}
