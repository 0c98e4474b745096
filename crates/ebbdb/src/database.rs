//! The handle to a named group of collections.

use std::sync::{Arc, OnceLock};

use bson::Document;

use crate::action::{Action, CreateCollection};
use crate::operation::catalog;
use crate::{Client, Collection, IntoDocument, Result, Session, namespace};

/// A named group of collections, from [`Client::database`].
#[derive(Clone, Debug)]
pub struct Database(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    client: Client,
    name: String,
    /// Owns the cursors of `run_command`.
    session: OnceLock<Session>,
}

impl Database {
    pub(crate) fn new(client: Client, name: &str) -> Self {
        Self(Arc::new(Shared { client, name: name.into(), session: OnceLock::new() }))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The client that it came from.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// A handle to the collection called `name`, which the first insert or index creates.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let carts = client.database("shop").collection::<Document>("carts");
    /// assert_eq!(carts.count_documents(doc! {}).run()?, 0);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn collection<T>(&self, name: &str) -> Collection<T> {
        Collection::new(self, name)
    }

    /// Creates a collection, unless it exists with the same options. Only a capped one needs this.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let shop = client.database("shop");
    /// shop.create_collection("log").capped(true).size(1 << 20).max(2).run()?;
    /// let log = shop.collection::<Document>("log");
    /// log.insert_many([doc! { "line": 1 }, doc! { "line": 2 }, doc! { "line": 3 }]).run()?;
    /// assert_eq!(log.distinct("line", doc! {}).run()?, [2.into(), 3.into()]);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn create_collection(&self, name: impl Into<String>) -> CreateCollection<'_> {
        CreateCollection::new(self, name.into())
    }

    /// The names of its collections, sorted.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// assert_eq!(client.database("shop").list_collection_names().run()?, ["orders"]);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn list_collection_names(&self) -> Action<'_, Vec<String>> {
        Action::new(|| {
            let snapshot = self.client().store().snapshot()?;
            let collections = catalog::collections(&snapshot, self.name())?;
            Ok(collections.iter().map(|collection| namespace::split(collection.namespace()).1.into()).collect())
        })
    }

    /// Drops all its collections, in one commit.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// client.database("shop").drop().run()?;
    /// assert!(client.list_database_names().run()?.is_empty());
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn drop(&self) -> Action<'_, ()> {
        Action::new(|| catalog::drop_database(self.client().store(), self.name()))
    }

    /// Runs one of MongoDB's commands, and returns its reply.
    ///
    /// As in the `mongodb` crate, a command that fails is an `Err`, but a write command lists the writes that failed
    /// in its reply's `writeErrors`. A cursor belongs to this handle and its clones, so send `getMore` to those.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let reply = client.database("shop").run_command(doc! { "count": "orders", "query": { "status": "paid" } })?;
    /// assert_eq!(reply, doc! { "n": 1, "ok": 1.0 });
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn run_command<'a>(&self, command: impl IntoDocument<'a>) -> Result<Document> {
        let session = self.0.session.get_or_init(|| self.client().session());
        Ok(session.execute(self.name(), &command.into_raw()?, &[])?.try_into()?)
    }
}
