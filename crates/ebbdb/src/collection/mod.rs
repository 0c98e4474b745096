//! The handle to a collection, and its operations on documents.

mod catalog;

use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use ebbdb_store::Store;
use serde::Serialize;

use crate::action::{
    Aggregate, BulkWrite, CountDocuments, Delete, Distinct, Find, FindOne, FindOneAndDelete, FindOneAndUpdate,
    InsertMany, InsertOne, Update, modify,
};
use crate::encoding::encode_array;
use crate::namespace::Namespace;
use crate::operation::{Modification, Query, Target};
use crate::{Client, Database, IntoDocument, IntoUpdate, Result, ReturnDocument, Transaction, WriteModel};

/// A collection whose documents are read and written as `T`, from [`Database::collection`].
///
/// `T` is any serde type, [`Document`](bson::Document), or [`RawDocumentBuf`](bson::RawDocumentBuf). The last two
/// don't pass through serde, and raw bytes are not decoded at all.
///
/// ```
/// # ebbdb::example!(client, orders);
/// #[derive(serde::Deserialize)]
/// struct Order {
///     total: u32,
/// }
/// let orders = client.database("shop").collection::<Order>("orders");
/// assert_eq!(orders.find_one(doc! { "_id": 2 }).run()?.unwrap().total, 10);
/// # Ok::<(), ebbdb::Error>(())
/// ```
pub struct Collection<T> {
    handle: Arc<Handle>,
    item: PhantomData<fn(T) -> T>,
}

/// A collection apart from its type.
#[derive(Debug)]
pub(crate) struct Handle {
    client: Client,
    name: String,
    /// A bad name is reported by each operation.
    namespace: Result<Namespace>,
}

impl Handle {
    #[inline]
    pub fn store(&self) -> &Store {
        self.client.store()
    }

    #[inline]
    pub fn namespace(&self) -> Result<&Namespace> {
        self.namespace.as_ref().map_err(Clone::clone)
    }

    #[inline]
    pub fn target<'a, 's>(&'a self, transaction: Option<&'a mut Transaction<'s>>) -> Result<Target<'a, 's>> {
        let transaction = transaction.map(|transaction| transaction.writer(&self.client)).transpose()?;
        Ok(Target { store: self.store(), namespace: self.namespace()?, transaction })
    }
}

impl<T> Collection<T> {
    pub(crate) fn new(database: &Database, name: &str) -> Self {
        let namespace = Namespace::new(database.name(), name);
        let handle = Handle { client: database.client().clone(), name: name.into(), namespace };
        Self { handle: Arc::new(handle), item: PhantomData }
    }

    /// Its name, without the database's.
    pub fn name(&self) -> &str {
        &self.handle.name
    }

    pub(crate) fn namespace(&self) -> Result<&Namespace> {
        self.handle.namespace()
    }

    /// The client that it came from.
    pub fn client(&self) -> &Client {
        &self.handle.client
    }

    /// The same collection, read and written as `U`.
    pub fn clone_with_type<U>(&self) -> Collection<U> {
        Collection { handle: self.handle.clone(), item: PhantomData }
    }

    /// Finds the documents that match `filter`.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let cursor = orders.find(doc! { "status": "pending" }).sort(doc! { "total": 1 }).projection(doc! { "_id": 1 });
    /// let found: Vec<_> = cursor.run()?.collect::<Result<_, _>>()?;
    /// assert_eq!(found, [doc! { "_id": 3 }, doc! { "_id": 1 }]);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    #[inline]
    pub fn find<'a>(&'a self, filter: impl IntoDocument<'a>) -> Find<'a, T> {
        Find { handle: &self.handle, request: filter.into_raw().map(Query::new), item: PhantomData }
    }

    /// Finds the first document that matches `filter`.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let largest = orders.find_one(doc! {}).sort(doc! { "total": -1 }).run()?;
    /// assert_eq!(largest.unwrap().get_i32("total")?, 30);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    #[inline]
    pub fn find_one<'a>(&'a self, filter: impl IntoDocument<'a>) -> FindOne<'a, T> {
        FindOne { handle: &self.handle, request: filter.into_raw().map(Query::new), item: PhantomData }
    }

    /// Counts the documents that match `filter`.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// assert_eq!(orders.count_documents(doc! { "total": { "$gt": 15 } }).run()?, 2);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn count_documents<'a>(&'a self, filter: impl IntoDocument<'a>) -> CountDocuments<'a> {
        CountDocuments { handle: &self.handle, request: filter.into_raw().map(Query::new) }
    }

    /// Counts all documents, without reading them. Despite its name, the count is exact.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// assert_eq!(orders.estimated_document_count().run()?, 3);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn estimated_document_count(&self) -> CountDocuments<'_> {
        CountDocuments { handle: &self.handle, request: Ok(Query::default()) }
    }

    /// The distinct values at `path` in the documents that match, sorted. An array counts as its elements.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// assert_eq!(orders.distinct("status", doc! {}).run()?, ["paid".into(), "pending".into()]);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn distinct<'a>(&'a self, path: impl AsRef<str>, filter: impl IntoDocument<'a>) -> Distinct<'a> {
        Distinct { handle: &self.handle, request: filter.into_raw().map(Query::new), path: path.as_ref().into() }
    }

    /// Runs an aggregation pipeline.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let mut sums = orders.aggregate([doc! { "$group": { "_id": null, "sum": { "$sum": "$total" } } }]).run()?;
    /// assert_eq!(sums.next().unwrap()?.get_i32("sum")?, 60);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn aggregate<'a>(&self, pipeline: impl IntoIterator<Item: IntoDocument<'a>>) -> Aggregate<'_> {
        Aggregate { handle: &self.handle, request: Ok(Query::default()), stages: encode_array(pipeline) }
    }

    /// Inserts a document. One that has no `_id` is stored with a new ObjectId.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let id = orders.insert_one(doc! { "status": "new" }).run()?.inserted_id;
    /// assert!(orders.find_one(doc! { "_id": id }).run()?.is_some());
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn insert_one<D: Borrow<T>>(&self, document: D) -> InsertOne<'_, T, D> {
        InsertOne { handle: &self.handle, document, item: PhantomData }
    }

    /// Inserts any number of documents, in commits of up to 10,000 documents or 8 MiB.
    ///
    /// If one fails, those before it stay, and [`Error::bulk_write`](crate::Error::bulk_write) tells how far it came.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let result = orders.insert_many((10..20).map(|id| doc! { "_id": id })).run()?;
    /// assert_eq!(result.inserted_ids.len(), 10);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn insert_many<I: IntoIterator<Item: Borrow<T>>>(&self, documents: I) -> InsertMany<'_, T, I::IntoIter> {
        InsertMany { handle: &self.handle, documents: documents.into_iter(), ordered: true, item: PhantomData }
    }

    /// Updates the first document that matches `filter`.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let result = orders.update_one(doc! { "_id": 7 }, doc! { "$inc": { "total": 5 } }).upsert(true).run()?;
    /// assert_eq!(result.upserted_id, Some(7.into()));
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    #[inline]
    pub fn update_one<'a>(&'a self, filter: impl IntoDocument<'a>, update: impl IntoUpdate<'a>) -> Update<'a> {
        Update { handle: &self.handle, request: modify::update(filter, update, false) }
    }

    /// Updates every document that matches `filter`, in commits of up to 10,000 documents or 8 MiB.
    ///
    /// If one fails, those before it stay changed. For all or nothing, use a [transaction](Client::transaction).
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let result = orders.update_many(doc! {}, doc! { "$set": { "status": "paid" } }).run()?;
    /// assert_eq!((result.matched_count, result.modified_count), (3, 2));
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn update_many<'a>(&'a self, filter: impl IntoDocument<'a>, update: impl IntoUpdate<'a>) -> Update<'a> {
        Update { handle: &self.handle, request: modify::update(filter, update, true) }
    }

    /// Replaces the first document that matches `filter`, keeping its `_id`.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// orders.replace_one(doc! { "_id": 2 }, doc! { "status": "void" }).run()?;
    /// assert_eq!(orders.find_one(doc! { "_id": 2 }).run()?, Some(doc! { "_id": 2, "status": "void" }));
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn replace_one<'a>(&'a self, filter: impl IntoDocument<'a>, replacement: impl Borrow<T>) -> Update<'a>
    where
        T: Serialize + 'static,
    {
        Update { handle: &self.handle, request: modify::replace(filter, replacement.borrow()) }
    }

    /// Deletes the first document that matches `filter`. With `_id` as the whole filter, it also deletes a document
    /// that is damaged on disk.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// assert_eq!(orders.delete_one(doc! { "status": "pending" }).run()?.deleted_count, 1);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    #[inline]
    pub fn delete_one<'a>(&'a self, filter: impl IntoDocument<'a>) -> Delete<'a> {
        Delete { handle: &self.handle, request: modify::delete(filter, false) }
    }

    /// Deletes every document that matches `filter`, in commits of up to 10,000 documents.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// assert_eq!(orders.delete_many(doc! { "status": "pending" }).run()?.deleted_count, 2);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn delete_many<'a>(&'a self, filter: impl IntoDocument<'a>) -> Delete<'a> {
        Delete { handle: &self.handle, request: modify::delete(filter, true) }
    }

    /// Updates the first match and returns it, in one atomic step. This is how to take a job from a queue.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let claimed = orders
    ///     .find_one_and_update(doc! { "status": "pending" }, doc! { "$set": { "status": "packing" } })
    ///     .sort(doc! { "total": 1 })
    ///     .return_document(ebbdb::ReturnDocument::After)
    ///     .run()?;
    /// assert_eq!(claimed, Some(doc! { "_id": 3, "status": "packing", "total": 20 }));
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn find_one_and_update<'a>(
        &'a self,
        filter: impl IntoDocument<'a>,
        update: impl IntoUpdate<'a>,
    ) -> FindOneAndUpdate<'a, T> {
        let request = modify::update(filter, update, false).map(returning);
        FindOneAndUpdate { handle: &self.handle, request, item: PhantomData }
    }

    /// Replaces the first match and returns it, in one atomic step.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let old = orders.find_one_and_replace(doc! { "_id": 2 }, doc! { "status": "void" }).run()?;
    /// assert_eq!(old.unwrap().get_str("status")?, "paid");
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn find_one_and_replace<'a>(
        &'a self,
        filter: impl IntoDocument<'a>,
        replacement: impl Borrow<T>,
    ) -> FindOneAndUpdate<'a, T>
    where
        T: Serialize + 'static,
    {
        let request = modify::replace(filter, replacement.borrow()).map(returning);
        FindOneAndUpdate { handle: &self.handle, request, item: PhantomData }
    }

    /// Deletes the first match and returns it, in one atomic step. This is how to redeem a one-time code.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// assert!(orders.find_one_and_delete(doc! { "_id": 1 }).run()?.is_some());
    /// assert!(orders.find_one_and_delete(doc! { "_id": 1 }).run()?.is_none());
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn find_one_and_delete<'a>(&'a self, filter: impl IntoDocument<'a>) -> FindOneAndDelete<'a, T> {
        let request = modify::delete(filter, false).map(returning);
        FindOneAndDelete { handle: &self.handle, request, item: PhantomData }
    }

    /// Runs any mix of writes in order, in commits of up to 10,000 documents or 8 MiB.
    ///
    /// If one fails, those before it stay, and [`Error::bulk_write`](crate::Error::bulk_write) tells how far it came.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// use ebbdb::WriteModel;
    /// let writes = [
    ///     WriteModel::insert_one(doc! { "_id": 4, "status": "paid" }),
    ///     WriteModel::update_one(doc! { "_id": 5 }, doc! { "$set": { "status": "paid" } }).upsert(true),
    ///     WriteModel::delete_many(doc! { "status": "paid" }),
    /// ];
    /// assert_eq!(orders.bulk_write(writes).run()?.deleted_count, 3);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn bulk_write<'m, I: IntoIterator<Item = WriteModel<'m, T>>>(&self, models: I) -> BulkWrite<'_, I::IntoIter> {
        BulkWrite { handle: &self.handle, models: models.into_iter(), ordered: true }
    }
}

fn returning(modification: Modification) -> Modification {
    Modification { returning: Some(ReturnDocument::Before), ..modification }
}

impl<T> Clone for Collection<T> {
    fn clone(&self) -> Self {
        self.clone_with_type()
    }
}

impl<T> fmt::Debug for Collection<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collection").field("name", &self.name()).finish_non_exhaustive()
    }
}
