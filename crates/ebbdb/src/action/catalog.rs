//! The actions on collections and indexes themselves. They can't be part of a transaction.

use std::fmt;
use std::time::Duration;

use ebbdb_query::ValueBuf;

use crate::collection::Handle;
use crate::index::whole_seconds;
use crate::namespace::Namespace;
use crate::operation::catalog::{self, CollectionOptions, Which};
use crate::{Database, Result};

/// An operation that has no options, and gives an `R`.
#[must_use = "an action does nothing until it is run"]
pub struct Action<'a, R>(Box<dyn FnOnce() -> Result<R> + Send + 'a>);

impl<'a, R> Action<'a, R> {
    pub(crate) fn new(operation: impl FnOnce() -> Result<R> + Send + 'a) -> Self {
        Self(Box::new(operation))
    }

    /// Carries it out.
    pub fn run(self) -> Result<R> {
        self.0()
    }
}

impl<R> fmt::Debug for Action<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Action").finish_non_exhaustive()
    }
}

/// See [`Database::create_collection`].
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct CreateCollection<'a> {
    database: &'a Database,
    name: String,
    options: CollectionOptions,
}

impl<'a> CreateCollection<'a> {
    pub(crate) fn new(database: &'a Database, name: String) -> Self {
        Self { database, name, options: CollectionOptions::default() }
    }

    /// Keeps documents in order of insertion, and evicts the oldest to stay within `size` and `max`.
    pub fn capped(mut self, capped: bool) -> Self {
        self.options.capped = capped;
        self
    }

    /// The most bytes of documents that a capped collection holds. It needs this.
    pub fn size(mut self, bytes: u64) -> Self {
        self.options.size = Some(bytes);
        self
    }

    /// The most documents that a capped collection holds.
    pub fn max(mut self, documents: u64) -> Self {
        self.options.max = Some(documents);
        self
    }

    /// Carries it out.
    pub fn run(self) -> Result<()> {
        let namespace = Namespace::new(self.database.name(), &self.name)?;
        catalog::create_collection(self.database.client().store(), &namespace, self.options)
    }
}

/// See [`Collection::modify_index`](crate::Collection::modify_index).
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct ModifyIndex<'a> {
    handle: &'a Handle,
    name: String,
    lifetime: Option<Duration>,
    hidden: Option<bool>,
}

impl<'a> ModifyIndex<'a> {
    pub(crate) fn new(handle: &'a Handle, name: String) -> Self {
        Self { handle, name, lifetime: None, hidden: None }
    }

    /// Changes the index's lifetime, or gives it one. What has already expired stays gone.
    pub fn expire_after(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// Hides the index from queries, or shows it again.
    pub fn hidden(self, hidden: bool) -> Self {
        Self { hidden: Some(hidden), ..self }
    }

    /// Carries it out.
    pub fn run(self) -> Result<()> {
        let seconds = self.lifetime.map(whole_seconds).transpose()?;
        let (store, namespace, which) = (self.handle.store(), self.handle.namespace()?, Which::Name(&self.name));
        catalog::modify_index(store, namespace, which, seconds.as_ref().map(ValueBuf::as_value), self.hidden).map(drop)
    }
}
