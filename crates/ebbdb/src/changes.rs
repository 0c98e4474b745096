//! The change feed.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::{Duration, Instant};

use bson::{Bson, DateTime, Document};
use ebbdb_store::{ChangeKind, Error as StoreError, Reason, Start, Token};
use serde::de::DeserializeOwned;

use crate::encoding::decode;
use crate::namespace::{self, Namespace};
use crate::{Client, Collection, Database, Error, Result, Retention};

impl Client {
    /// Describes a feed of the changes to every collection, but those whose names start with `system.`.
    ///
    /// Changes come in the order of their commits, each once it is on disk. While the feed is open, the log keeps all
    /// that it has not read.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// use ebbdb::{DeleteReason, Operation};
    /// let mut changes = client.watch().run()?;
    /// orders.delete_one(doc! { "status": "paid" }).run()?;
    ///
    /// let change = changes.next().unwrap()?;
    /// assert_eq!(change.operation, Operation::Delete(DeleteReason::User));
    /// assert_eq!(change.document.unwrap().get_i32("total")?, 10);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn watch(&self) -> Watch<Document> {
        Watch::new(self, Ok(Scope::Everything))
    }

    /// Says how much history the log keeps, so that a feed can resume after it was closed. The setting is stored.
    ///
    /// With `None`, the default, a feed reaches back only as far as the log happens to. Retained history takes space
    /// and holds deleted documents, until [`compact`](Self::compact) discards it.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let a_day = ebbdb::Retention::Time(std::time::Duration::from_hours(24));
    /// client.set_retention(Some(a_day))?;
    /// assert_eq!(client.retention(), Some(a_day));
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn set_retention(&self, retention: Option<Retention>) -> Result<()> {
        let mut writer = self.store().begin()?;
        // Programs say this at each start, which should cost no write.
        if self.retention() != retention {
            writer.set_retention(retention)?;
        }
        Ok(writer.commit()?)
    }

    /// What [`set_retention`](Self::set_retention) last stored.
    pub fn retention(&self) -> Option<Retention> {
        self.store().retention()
    }
}

impl Database {
    /// Like [`Client::watch`], for this database only.
    pub fn watch(&self) -> Watch<Document> {
        Watch::new(self.client(), namespace::check_database(self.name()).map(|()| Scope::Database(self.name().into())))
    }
}

impl<T> Collection<T> {
    /// Like [`Client::watch`], for whichever collection has this name.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let token = orders.watch().run()?.resume_token().to_string();
    /// orders.insert_one(doc! { "_id": 4 }).run()?;
    ///
    /// let mut later = orders.watch().resume_after(token.parse()?).run()?;
    /// assert_eq!(later.next_if_any()?.unwrap().id, Some(4.into()));
    /// assert!(later.next_if_any()?.is_none());
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn watch(&self) -> Watch<T> {
        Watch::new(self.client(), self.namespace().cloned().map(Scope::Collection))
    }
}

#[derive(Debug)]
enum Scope {
    Everything,
    Database(String),
    Collection(Namespace),
}

impl Scope {
    fn contains(&self, namespace: &str) -> bool {
        let (database, collection) = namespace::split(namespace);
        match self {
            Self::Collection(own) => own.as_str() == namespace,
            _ if collection.starts_with("system.") => false,
            Self::Database(own) => own == database,
            Self::Everything => true,
        }
    }
}

/// A feed that is described but not yet open. Unless told otherwise, it starts with the next commit.
#[derive(Debug)]
#[must_use = "nothing happens until `run` is called"]
pub struct Watch<T> {
    client: Client,
    scope: Result<Scope>,
    start: Start,
    item: PhantomData<fn() -> T>,
}

impl<T> Watch<T> {
    fn new(client: &Client, scope: Result<Scope>) -> Self {
        Self { client: client.clone(), scope, start: Start::Now, item: PhantomData }
    }

    /// Starts after the change that had this token, also in a later run of the program.
    pub fn resume_after(self, token: ResumeToken) -> Self {
        Self { start: Start::After(token.0), ..self }
    }

    /// Starts as far back as the log is complete.
    pub fn start_at_oldest(self) -> Self {
        Self { start: Start::Earliest, ..self }
    }

    /// Reads the documents as `U`.
    pub fn with_type<U>(self) -> Watch<U> {
        Watch { client: self.client, scope: self.scope, start: self.start, item: PhantomData }
    }

    /// Opens the feed.
    ///
    /// # Errors
    ///
    /// Code 286, `ChangeStreamHistoryLost`, if the log no longer reaches back to the token.
    pub fn run(self) -> Result<ChangeStream<T>> {
        let (scope, feed) = (self.scope?, self.client.store().watch(self.start)?);
        Ok(ChangeStream { feed, scope, has_ended: false, _client: self.client, item: PhantomData })
    }
}

/// A place in the feed, which stays valid across restarts. Store it as text.
///
/// ```
/// # ebbdb::example!(client, orders);
/// use ebbdb::{ErrorKind, ResumeToken};
/// let token = client.watch().run()?.resume_token();
/// assert_eq!(token.to_string().parse::<ResumeToken>()?, token);
/// assert_eq!("yesterday".parse::<ResumeToken>().unwrap_err().kind(), ErrorKind::Invalid);
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResumeToken(Token);

impl fmt::Display for ResumeToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for ResumeToken {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(text.parse()?))
    }
}

/// One change to a collection.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change<T> {
    /// Resumes the feed after this change.
    pub token: ResumeToken,
    /// The time of its commit. An expired document was gone a little before its delete was committed.
    pub time: DateTime,
    /// The collection, as `database.collection`, by the name that it then had.
    pub namespace: String,
    /// What happened.
    pub operation: Operation,
    /// The document's `_id`, unless the change is to a whole collection, or deletes a damaged document.
    pub id: Option<Bson>,
    /// The document after an insert or an update. For a delete, the document as it last was: always if the feed was
    /// open at the time or the change is retained, and otherwise if the log still has it.
    pub document: Option<T>,
}

/// What a [`Change`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// It inserted a document.
    Insert,
    /// It updated or replaced a document.
    Update,
    /// It deleted a document.
    Delete(DeleteReason),
    /// It dropped the collection. The documents get no changes of their own.
    Drop,
    /// It gave the collection this name.
    Rename(String),
}

/// Why a document was deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeleteReason {
    /// A write asked for it.
    User,
    /// Its deadline passed.
    Expired,
    /// A capped collection needed the room.
    Evicted,
}

/// An open feed.
///
/// As an iterator it waits for each change, and ends when the database is closed or, if that is read-only, at the end
/// of the log. A document that is not a `T` is an error, after which the feed goes on.
#[derive(Debug)]
pub struct ChangeStream<T> {
    feed: ebbdb_store::Watch,
    scope: Scope,
    has_ended: bool,
    /// Keeps the database open.
    _client: Client,
    item: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned + 'static> ChangeStream<T> {
    /// The next change, if there is one already.
    pub fn next_if_any(&mut self) -> Result<Option<Change<T>>> {
        self.next_within(Duration::ZERO)
    }

    /// The next change, waiting at most `patience` for one.
    pub fn next_within(&mut self, patience: Duration) -> Result<Option<Change<T>>> {
        self.next_in_scope(patience)?.map(convert).transpose()
    }

    /// Resumes the feed after all that it has returned or passed over. It moves on even while this feed's collections
    /// are quiet, so it outlasts the token of the last change.
    pub fn resume_token(&self) -> ResumeToken {
        ResumeToken(self.feed.token())
    }

    fn next_in_scope(&mut self, patience: Duration) -> ebbdb_store::Result<Option<ebbdb_store::Change>> {
        let (started, scope) = (Instant::now(), &self.scope);
        let is_wanted = |change: &ebbdb_store::Change| {
            scope.contains(&change.namespace) || matches!(&change.kind, ChangeKind::Rename(to) if scope.contains(to))
        };
        loop {
            match self.feed.next(patience.saturating_sub(started.elapsed()))? {
                Some(change) if !is_wanted(&change) => {}
                found => return Ok(found),
            }
        }
    }
}

impl<T: DeserializeOwned + 'static> Iterator for ChangeStream<T> {
    type Item = Result<Change<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_ended {
            return None;
        }
        match self.next_in_scope(Duration::MAX) {
            Ok(change) => change.map(convert),
            Err(StoreError::Closed) => None,
            Err(error) => {
                // The feed never steps over damage, so it would give this error for ever.
                self.has_ended = true;
                Some(Err(error.into()))
            }
        }
    }
}

fn convert<T: DeserializeOwned + 'static>(change: ebbdb_store::Change) -> Result<Change<T>> {
    let operation = match change.kind {
        ChangeKind::Insert => Operation::Insert,
        ChangeKind::Update => Operation::Update,
        ChangeKind::Delete(Reason::User) => Operation::Delete(DeleteReason::User),
        ChangeKind::Delete(Reason::Expired) => Operation::Delete(DeleteReason::Expired),
        ChangeKind::Delete(Reason::Evicted) => Operation::Delete(DeleteReason::Evicted),
        ChangeKind::Drop => Operation::Drop,
        ChangeKind::Rename(to) => Operation::Rename(to),
    };
    Ok(Change {
        token: ResumeToken(change.token),
        time: DateTime::from_millis(change.time),
        namespace: change.namespace,
        operation,
        id: change.id.map(|id| id.as_value().to_bson()).transpose()?,
        document: change.document.map(|document| decode(Cow::Owned(document.into_bytes()))).transpose()?,
    })
}
