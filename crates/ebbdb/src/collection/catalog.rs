//! A collection's operations on its indexes, and on itself.

use ebbdb_query::IndexSpec;

use super::{Collection, Handle};
use crate::action::{Action, ModifyIndex};
use crate::namespace::{self, Namespace};
use crate::operation::catalog::{self, Which};
use crate::{CreateIndexResult, CreateIndexesResult, IndexModel, Result};

impl<T> Collection<T> {
    /// Builds an index over the documents that are there, unless it exists. So a program can call this at each start.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// use ebbdb::IndexModel;
    /// let index = IndexModel::new(doc! { "total": 1 }).partial_filter_expression(doc! { "status": "pending" });
    /// assert_eq!(orders.create_index(index).run()?.index_name, "total_1");
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn create_index(&self, index: IndexModel) -> Action<'_, CreateIndexResult> {
        let action = self.create_indexes([index]);
        Action::new(|| Ok(CreateIndexResult { index_name: action.run()?.index_names.swap_remove(0) }))
    }

    /// Builds several indexes, all or none.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let indexes = [doc! { "total": 1 }, doc! { "status": 1, "total": -1 }].map(ebbdb::IndexModel::new);
    /// let result = orders.create_indexes(indexes).run()?;
    /// assert_eq!(result.index_names, ["total_1", "status_1_total_-1"]);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn create_indexes(&self, indexes: impl IntoIterator<Item = IndexModel>) -> Action<'_, CreateIndexesResult> {
        let specs: Result<Vec<_>> = indexes.into_iter().map(|index| index.to_spec()).collect();
        self.action(|handle| {
            let specs = specs?;
            catalog::create_indexes(handle.store(), handle.namespace()?, &specs)?;
            Ok(CreateIndexesResult { index_names: specs.iter().map(|spec| spec.name().into()).collect() })
        })
    }

    /// Its indexes, in order of creation.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// assert_eq!(orders.list_indexes().run()?[0].keys, doc! { "_id": 1 });
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn list_indexes(&self) -> Action<'_, Vec<IndexModel>> {
        self.action(|handle| describe_indexes(handle, IndexModel::from_spec))
    }

    /// The names of its indexes, in order of creation.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// assert_eq!(orders.list_index_names().run()?, ["_id_"]);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn list_index_names(&self) -> Action<'_, Vec<String>> {
        self.action(|handle| describe_indexes(handle, |spec| Ok(spec.name().into())))
    }

    /// Changes an index without rebuilding it, as the `collMod` command does.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// # orders.create_index(ebbdb::IndexModel::new(doc! { "placed": 1 })).run()?;
    /// orders.modify_index("placed_1").expire_after(std::time::Duration::from_hours(24)).run()?;
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn modify_index(&self, name: impl Into<String>) -> ModifyIndex<'_> {
        ModifyIndex::new(&self.handle, name.into())
    }

    /// Drops the index with this name, if there is one.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// # orders.create_index(ebbdb::IndexModel::new(doc! { "total": 1 })).run()?;
    /// orders.drop_index("total_1").run()?;
    /// assert_eq!(orders.list_index_names().run()?, ["_id_"]);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn drop_index(&self, name: impl AsRef<str>) -> Action<'_, ()> {
        let name = name.as_ref().to_owned();
        self.action(move |handle| {
            catalog::drop_indexes(handle.store(), handle.namespace()?, Some(&[Which::Name(&name)])).map(drop)
        })
    }

    /// Drops every index but the one on `_id`.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// orders.drop_indexes().run()?;
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn drop_indexes(&self) -> Action<'_, ()> {
        self.action(|handle| catalog::drop_indexes(handle.store(), handle.namespace()?, None).map(drop))
    }

    /// Drops the collection, if it exists, with its documents and indexes.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// orders.drop().run()?;
    /// assert_eq!(orders.count_documents(doc! {}).run()?, 0);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn drop(&self) -> Action<'_, ()> {
        self.action(|handle| catalog::drop_collection(handle.store(), handle.namespace()?).map(drop))
    }

    /// Gives the collection a name that is not in use. This handle keeps the old one.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// orders.rename("sales").run()?;
    /// assert_eq!(client.database("shop").list_collection_names().run()?, ["sales"]);
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn rename(&self, name: impl Into<String>) -> Action<'_, ()> {
        let name = name.into();
        self.action(move |handle| {
            let from = handle.namespace()?;
            let to = Namespace::new(namespace::split(from.as_str()).0, &name)?;
            catalog::rename_collection(handle.store(), from, &to, false)
        })
    }

    fn action<'a, R>(&'a self, operation: impl FnOnce(&Handle) -> Result<R> + Send + 'a) -> Action<'a, R> {
        Action::new(|| operation(&self.handle))
    }
}

fn describe_indexes<R>(handle: &Handle, describe: impl Fn(&IndexSpec) -> Result<R>) -> Result<Vec<R>> {
    let snapshot = handle.store().snapshot()?;
    catalog::existing(&snapshot, handle.namespace()?)?.indexes().map(|index| describe(index.spec())).collect()
}
