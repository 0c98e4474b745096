//! Commands as calls of ebbdb's library.

use std::marker::PhantomData;
use std::path::Path;

use anyhow::Result;
use bson::{Document, RawDocumentBuf};
use ebbdb::{Client, Collection, Cursor, Database, IntoDocument, Transaction, WriteModel};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::DATABASE;
use super::measure::{Answer, Interface};
use super::tickets::{Ticket, n_of};

/// The library, used with filters and updates of type `D`, and documents of type `T`.
pub struct Library<D, T> {
    client: Client,
    database: Database,
    types: PhantomData<fn(D, T)>,
}

impl<D, T> Library<D, T> {
    pub fn open(dir: &Path) -> Result<Self> {
        let client = ebbdb::open(dir)?;
        Ok(Self { database: client.database(DATABASE), client, types: PhantomData })
    }

    pub fn close(self) -> Result<()> {
        self.client.finish_deferred_work()?;
        Ok(self.client.close()?)
    }
}

pub trait Item: Serialize + DeserializeOwned + 'static {
    fn read_all(cursor: Cursor<Self>, answer: &mut Answer) -> ebbdb::Result<()>;

    fn n(&self) -> i64;
}

impl Item for Ticket {
    fn read_all(mut cursor: Cursor<Self>, answer: &mut Answer) -> ebbdb::Result<()> {
        cursor.try_for_each(|ticket| ticket.map(|ticket| answer.add(ticket.n())))
    }

    fn n(&self) -> i64 {
        self.n.into()
    }
}

impl Item for RawDocumentBuf {
    fn read_all(mut cursor: Cursor<Self>, answer: &mut Answer) -> ebbdb::Result<()> {
        while cursor.advance()? {
            answer.add(n_of(cursor.current()));
        }
        Ok(())
    }

    fn n(&self) -> i64 {
        n_of(self)
    }
}

pub struct Call<D, T> {
    name: String,
    collection: Collection<T>,
    command: D,
    arguments: Arguments<D, T>,
}

/// Those of any command.
#[derive(Deserialize)]
#[serde(bound = "D: DeserializeOwned + Default, T: DeserializeOwned")]
struct Arguments<D, T> {
    #[serde(default, alias = "query")]
    filter: D,
    sort: Option<D>,
    projection: Option<D>,
    #[serde(default)]
    skip: u64,
    #[serde(default)]
    limit: i64,
    #[serde(default)]
    key: String,
    #[serde(default)]
    pipeline: Vec<D>,
    #[serde(default)]
    documents: Vec<T>,
    #[serde(default, alias = "deletes")]
    updates: Vec<Statement<D>>,
    update: Option<D>,
}

#[derive(Deserialize)]
struct Statement<D> {
    q: D,
    u: Option<D>,
    #[serde(default)]
    upsert: bool,
    #[serde(default)]
    multi: bool,
    limit: Option<i32>,
}

impl<D: DeserializeOwned + Default, T: Item> Interface for Library<D, T>
where
    for<'a> &'a D: IntoDocument<'a>,
{
    type Call = Call<D, T>;

    fn prepare(&self, mut command: Document) -> Result<Self::Call> {
        let whole = bson::deserialize_from_slice(&command.to_vec()?)?;
        let name = command.keys().next().cloned().unwrap_or_default();
        let collection = self.database.collection(command.get_str(&name).unwrap_or_default());
        command.remove(&name);
        Ok(Call { name, collection, command: whole, arguments: bson::deserialize_from_slice(&command.to_vec()?)? })
    }

    fn call(&self, calls: &[Self::Call], answer: &mut Answer) -> Result<()> {
        Ok(calls.iter().try_for_each(|call| call.make(&self.database, None, answer))?)
    }

    fn transact(&self, calls: &[Self::Call], answer: &mut Answer) -> Result<()> {
        Ok(self
            .client
            .transaction(|tx| calls.iter().try_for_each(|call| call.make(&self.database, Some(tx), answer)))?)
    }
}

impl<D, T: Item> Call<D, T>
where
    for<'a> &'a D: IntoDocument<'a>,
{
    fn make(&self, database: &Database, tx: Option<&mut Transaction>, answer: &mut Answer) -> ebbdb::Result<()> {
        let Arguments { filter, sort, projection, skip, limit, key, pipeline, documents, updates, update } =
            &self.arguments;
        macro_rules! run {
            ($action:expr $(, $option:ident)*) => {{
                let action = $action;
                $(let action = if let Some(value) = $option { action.$option(value) } else { action };)*
                if let Some(tx) = tx { action.run_in(tx) } else { action.run() }?
            }};
        }
        let collection = &self.collection;
        let n = match (self.name.as_str(), &updates[..], update) {
            ("find", ..) if *limit == 1 => {
                run!(collection.find_one(filter).skip(*skip), sort, projection).map(|one| one.n())
            }
            ("find", ..) => {
                return T::read_all(run!(collection.find(filter).skip(*skip).limit(*limit), sort, projection), answer);
            }
            ("aggregate", ..) => return T::read_all(run!(collection.aggregate(pipeline)).with_type(), answer),
            ("count", ..) => Some(run!(collection.count_documents(filter)) as i64),
            ("distinct", ..) => Some(run!(collection.distinct(key, filter)).len() as i64),
            ("insert", ..) => Some(run!(collection.insert_many(documents)).inserted_ids.len() as i64),
            ("findAndModify", _, Some(update)) => {
                run!(collection.find_one_and_update(filter, update), sort).map(|one| one.n())
            }
            ("findAndModify", ..) => run!(collection.find_one_and_delete(filter), sort).map(|one| one.n()),
            ("update", [Statement { q, u: Some(u), upsert, multi, .. }], _) => {
                let action = if *multi { collection.update_many(q, u) } else { collection.update_one(q, u) };
                let result = run!(action.upsert(*upsert));
                Some(result.matched_count as i64 + i64::from(result.upserted_id.is_some()))
            }
            ("update", ..) => {
                let models = updates.iter().filter_map(|Statement { q, u, upsert, .. }| {
                    Some(WriteModel::update_one(q, u.as_ref()?).upsert(*upsert))
                });
                let result = run!(collection.bulk_write(models));
                Some(result.matched_count as i64 + result.upserted_ids.len() as i64)
            }
            ("delete", [Statement { q, limit, .. }], _) => {
                let action = if *limit == Some(1) { collection.delete_one(q) } else { collection.delete_many(q) };
                Some(run!(action).deleted_count as i64)
            }
            ("listCollections", ..) => {
                database.list_collection_names().run()?.iter().for_each(|_| answer.add(0));
                None
            }
            _ => database.run_command(&self.command).map(|_| Some(0))?,
        };
        n.into_iter().for_each(|n| answer.add(n));
        Ok(())
    }
}
