//! The handle to an open folder of databases.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::time::Instant;

use bson::DateTime;
use ebbdb_store::Store;

use crate::action::Action;
use crate::command::Cursors;
use crate::operation::catalog;
use crate::{Database, Result, Session, Transaction};

/// An open folder, which holds any number of [`Database`]s. [`open`](crate::open) gives one.
///
/// Clones share everything. The folder is closed by [`close`](Self::close), or when the last handle or cursor that
/// came from it is dropped.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub store: Store,
    folder: Option<PathBuf>,
    pub cursors: Arc<Cursors>,
    pub opened: Instant,
    /// `ttlMonitorSleepSecs`, which has no effect and is kept to be reported back.
    pub monitor_sleep_seconds: AtomicI32,
}

impl Client {
    pub(crate) fn new(store: Store, folder: Option<PathBuf>) -> Self {
        Self(Arc::new(Shared {
            store,
            folder,
            cursors: Arc::default(),
            opened: Instant::now(),
            monitor_sleep_seconds: AtomicI32::new(60),
        }))
    }

    /// A handle to the database called `name`, which exists once it has a collection.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// assert_eq!(client.database("shop").name(), "shop");
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn database(&self, name: &str) -> Database {
        Database::new(self.clone(), name)
    }

    /// The names of the databases, sorted.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// assert_eq!(client.list_database_names().run()?, ["shop"]);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn list_database_names(&self) -> Action<'_, Vec<String>> {
        Action::new(|| Ok(catalog::databases(&self.store().snapshot()?).into_keys().map(String::from).collect()))
    }

    /// Runs `body` as one serializable transaction, across any collections. It is committed if `body` returns `Ok`.
    /// After an `Err` or a panic, nothing is stored.
    ///
    /// An operation takes part by ending in `run_in(tx)` instead of `run()`. Other writers wait until `body`
    /// returns, so keep it short; readers don't wait. A transaction may write up to 256 MiB.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let archive = client.database("shop").collection::<Document>("archive");
    /// client.transaction(|tx| {
    ///     let order = orders.find_one_and_delete(doc! { "status": "paid" }).run_in(tx)?;
    ///     archive.insert_one(order.ok_or_else(|| ebbdb::Error::custom("no order is paid"))?).run_in(tx)
    /// })?;
    /// assert_eq!(archive.count_documents(doc! {}).run()?, 1);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Besides those of `body`: [`ErrorKind::Retry`](crate::ErrorKind::Retry), if it prolonged the life of a
    /// document whose deadline passed before the commit.
    pub fn transaction<R>(&self, body: impl FnOnce(&mut Transaction<'_>) -> Result<R>) -> Result<R> {
        let mut transaction = Transaction::begin(self)?;
        let result = body(&mut transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    /// The time by this database's [clock](crate::OpenOptions::clock). A program that dates its documents with it
    /// can be tested under a [`TestClock`](crate::TestClock).
    ///
    /// ```
    /// let client = ebbdb::OpenOptions::new().clock(ebbdb::TestClock::new(7)).open_in_memory()?;
    /// assert_eq!(client.now().timestamp_millis(), 7);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn now(&self) -> DateTime {
        DateTime::from_millis(self.store().options().clock.now())
    }

    /// Stops documents from expiring, until [`resume_expiry`](Self::resume_expiry) or the next open. What has
    /// already expired stays gone.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// # use ebbdb::{IndexModel, bson::DateTime};
    /// # orders.create_index(IndexModel::new(doc! { "until": 1 }).expire_after(std::time::Duration::ZERO)).run()?;
    /// client.pause_expiry()?;
    /// orders.insert_one(doc! { "_id": 4, "until": DateTime::from_millis(0) }).run()?;
    /// assert!(orders.find_one(doc! { "_id": 4 }).run()?.is_some());
    /// client.resume_expiry()?;
    /// assert!(orders.find_one(doc! { "_id": 4 }).run()?.is_none());
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn pause_expiry(&self) -> Result<()> {
        Ok(self.store().set_expiry_paused(true).map(drop)?)
    }

    /// Ends a [pause](Self::pause_expiry). Every document that is past its deadline is gone at once.
    pub fn resume_expiry(&self) -> Result<()> {
        Ok(self.store().set_expiry_paused(false).map(drop)?)
    }

    /// Deletes at most `limit` expired documents now, and returns how many. Reads don't need this: it frees space.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// while client.sweep(1000)? > 0 {}
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn sweep(&self, limit: usize) -> Result<usize> {
        Ok(self.store().sweep(limit)?)
    }

    /// Does now all that background threads would do later: syncing, checkpointing, merging and cleaning.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// client.finish_deferred_work()?;
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn finish_deferred_work(&self) -> Result<()> {
        Ok(self.store().finish_deferred_work()?)
    }

    /// Gives the space of deleted and overwritten documents back to the file system. Reads and writes go on.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// orders.delete_many(doc! {}).run()?;
    /// client.compact()?;
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn compact(&self) -> Result<()> {
        Ok(self.store().compact()?)
    }

    /// Closes the folder for every handle, and reports any failure, which dropping them can't.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// client.close()?;
    /// assert_eq!(orders.find_one(doc! {}).run().unwrap_err().kind(), ebbdb::ErrorKind::Unavailable);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn close(&self) -> Result<()> {
        self.0.cursors.close_all(None);
        Ok(self.store().close()?)
    }

    /// Starts a [`Session`], which runs commands in their wire format.
    #[doc(hidden)]
    pub fn session(&self) -> Session {
        Session::new(self.clone())
    }

    /// Where the files are, unless they are in memory.
    #[doc(hidden)]
    pub fn folder(&self) -> Option<&Path> {
        self.0.folder.as_deref()
    }

    /// The storage engine.
    #[doc(hidden)]
    #[inline]
    pub fn store(&self) -> &Store {
        &self.0.store
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
