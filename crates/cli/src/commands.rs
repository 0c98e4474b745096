//! MongoDB's commands on raw documents, as the tools need them.

use std::fmt::{self, Display};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use bson::{RawArray, RawBsonRef, RawDocument, RawDocumentBuf, rawdoc};
use ebbdb::{Client, Session};
use ebbdb_query::{IndexSpec, Value};

use crate::interrupt;

/// Few enough documents that a batch stays in the processor's cache.
const CURSOR_BATCH: i32 = 2000;
const BATCHES_AHEAD: usize = 2;

/// A collection's full name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Namespace {
    /// The database.
    pub db: String,
    /// The collection, whose name may hold dots.
    pub collection: String,
}

impl Namespace {
    /// Whether this is a server's own collection, such as `admin.system.users` with its credentials.
    pub fn is_system(&self) -> bool {
        self.collection.starts_with("system.")
    }

    /// Whether one of `names` is this collection or its database. No names select everything.
    pub fn is_selected(&self, names: &[String]) -> bool {
        names.is_empty() || names.iter().any(|name| *name == self.db || *name == self.to_string())
    }
}

impl FromStr for Namespace {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('.').filter(|(db, collection)| !db.is_empty() && !collection.is_empty());
        let (db, collection) = parts.ok_or("name a database and a collection, such as shop.orders")?;
        Ok(Self { db: db.into(), collection: collection.into() })
    }
}

impl Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.db, self.collection)
    }
}

/// Fails unless each of `names` selects one of the collections, so that a slip of the pen is noticed.
pub fn check_selection<'a>(names: &[String], collections: impl Iterator<Item = &'a Namespace> + Clone) -> Result<()> {
    for name in names {
        let is_known = collections.clone().any(|namespace| namespace.is_selected(std::slice::from_ref(name)));
        ensure!(is_known, "there is no database or collection named {name}");
    }
    Ok(())
}

/// A session whose failures are errors.
pub struct Commands(Session);

impl Commands {
    /// Starts a session.
    pub fn new(client: &Client) -> Self {
        Self(client.session())
    }

    /// Runs a command.
    pub fn run(&self, db: &str, command: &RawDocument) -> Result<RawDocumentBuf> {
        self.run_with(db, command, &[])
    }

    /// Runs a command whose bulk, such as the `documents` of an insert, is passed beside it.
    pub fn run_with(
        &self,
        db: &str,
        command: &RawDocument,
        bulk: &[(&str, Vec<&RawDocument>)],
    ) -> Result<RawDocumentBuf> {
        let reply = self.0.run_command(db, command, bulk);
        if number(&reply, "ok") == 0 {
            bail!("{} ({})", reply.get_str("errmsg")?, reply.get_str("codeName").unwrap_or("failed"));
        }
        Ok(reply)
    }

    /// All the documents of a command that returns a cursor.
    pub fn list(&self, db: &str, command: &RawDocument) -> Result<Vec<RawDocumentBuf>> {
        let mut all = Vec::new();
        for reply in self.replies(db, command) {
            for document in batch(&reply?)? {
                all.push(document?.to_owned());
            }
        }
        Ok(all)
    }

    /// Passes each document of a `find` to `visit`, while another thread fetches the next ones.
    pub fn stream(
        &self,
        db: &str,
        find: &RawDocument,
        mut visit: impl FnMut(&RawDocument) -> Result<()>,
    ) -> Result<()> {
        std::thread::scope(|scope| {
            let (sender, replies) = crossbeam::channel::bounded(BATCHES_AHEAD);
            scope.spawn(move || self.replies(db, find).try_for_each(|reply| sender.send(reply)));
            for reply in replies {
                interrupt::check()?;
                batch(&reply?)?.try_for_each(|document| visit(document?))?;
            }
            Ok(())
        })
    }

    /// The command's reply, and that of each `getMore` after it.
    fn replies(&self, db: &str, command: &RawDocument) -> impl Iterator<Item = Result<RawDocumentBuf>> {
        std::iter::successors(Some(self.run(db, command)), move |reply| {
            let cursor = reply.as_ref().ok()?.get_document("cursor").ok()?;
            let id = Some(number(cursor, "id")).filter(|id| *id != 0)?;
            let (_, collection) = cursor.get_str("ns").ok()?.split_once('.')?;
            Some(self.run(db, &rawdoc! { "getMore": id, "collection": collection, "batchSize": CURSOR_BATCH }))
        })
    }

    /// Every collection with its `listCollections` entry, in order of name.
    pub fn collections(&self) -> Result<Vec<(Namespace, RawDocumentBuf)>> {
        let mut all = Vec::new();
        let reply = self.run("admin", &rawdoc! { "listDatabases": 1, "nameOnly": true })?;
        for database in documents(reply.get_array("databases")?) {
            let db = database?.get_str("name")?;
            for entry in self.list(db, &rawdoc! { "listCollections": 1 })? {
                all.push((Namespace { db: db.into(), collection: entry.get_str("name")?.into() }, entry));
            }
        }
        all.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(all)
    }

    /// Whether the collection exists.
    pub fn exists(&self, namespace: &Namespace) -> Result<bool> {
        let command = rawdoc! { "listCollections": 1, "filter": { "name": namespace.collection.as_str() } };
        Ok(!self.list(&namespace.db, &command)?.is_empty())
    }

    /// Fails unless the collection exists, and is one whose documents the tools may read out.
    pub fn check_readable(&self, namespace: &Namespace) -> Result<()> {
        ensure!(!namespace.is_system(), "{namespace} is not read: system collections hold credentials");
        ensure!(self.exists(namespace)?, "there is no collection {namespace}");
        Ok(())
    }

    /// The indexes of a collection that exists.
    pub fn indexes(&self, namespace: &Namespace) -> Result<Vec<RawDocumentBuf>> {
        self.list(&namespace.db, &rawdoc! { "listIndexes": namespace.collection.as_str() })
    }

    /// The same, parsed, and without that on `_id`.
    pub fn index_specs(&self, namespace: &Namespace) -> Result<Vec<IndexSpec>> {
        let indexes = self.indexes(namespace)?;
        let specs = indexes.iter().map(|index| Ok(IndexSpec::parse(index)?));
        specs.filter(|spec| !spec.as_ref().is_ok_and(IndexSpec::is_id)).collect()
    }

    /// How many documents a collection has.
    pub fn count(&self, namespace: &Namespace) -> Result<u64> {
        let reply = self.run(&namespace.db, &rawdoc! { "count": namespace.collection.as_str() })?;
        Ok(number(&reply, "n").try_into()?)
    }
}

/// A whole number in a reply, whatever its type; 0 if it is absent.
pub fn number(reply: &RawDocument, name: &str) -> i64 {
    match reply.get(name) {
        Ok(Some(RawBsonRef::Int32(number))) => number.into(),
        Ok(Some(RawBsonRef::Int64(number))) => number,
        Ok(Some(RawBsonRef::Double(number))) => number as i64,
        _ => 0,
    }
}

/// The items of an array of documents.
pub fn documents(array: &RawArray) -> impl Iterator<Item = Result<&RawDocument>> {
    array.into_iter().map(|item| item?.as_document().context("expected an array of documents"))
}

fn batch(reply: &RawDocument) -> Result<impl Iterator<Item = Result<&RawDocument>>> {
    let cursor = reply.get_document("cursor")?;
    Ok(documents(cursor.get_array("firstBatch").or_else(|_| cursor.get_array("nextBatch"))?))
}

/// The value at a dotted path, in which a number picks an item of an array.
pub fn value_at<'a>(document: &'a RawDocument, path: &str) -> Option<Value<'a>> {
    path.split('.').try_fold(Value::document(document), Value::get)
}
