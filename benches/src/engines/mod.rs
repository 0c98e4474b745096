//! What the workloads ask of an engine, and the list of engines.
//!
//! To add a peer, give it a file here, a cargo feature and a line in [`ENGINES`].

mod ebbdb;
#[cfg(feature = "fjall")]
mod fjall;
#[cfg(any(feature = "fjall", feature = "lmdb", feature = "redb", feature = "rocksdb"))]
mod indexed;
#[cfg(feature = "lmdb")]
mod lmdb;
pub mod mongod;
#[cfg(feature = "redb")]
mod redb;
#[cfg(feature = "rocksdb")]
mod rocksdb;
#[cfg(feature = "sqlite")]
mod sqlite;
pub mod wire;

use std::path::Path;

use anyhow::{Context, Result};
use bson::{Document, RawDocument, RawDocumentBuf, doc};

use crate::fields::{Id, PENDING};

/// The size of a peer's cache, where it has one.
const CACHE_BYTES: usize = 256 << 20;

/// How many documents a query for several returns.
pub const PAGE: usize = 100;

type Opener = fn(&Setup) -> Result<Box<dyn Engine>>;

/// Each engine in this build, in each of its settings. The closest rivals in writes run right after ebbdb.
pub const ENGINES: &[(&str, Opener)] = &[
    ("ebbdb", ebbdb::open),
    #[cfg(feature = "rocksdb")]
    ("rocksdb", |setup| rocksdb::open(setup, rocksdb::PLAIN)),
    #[cfg(feature = "rocksdb")]
    ("rocksdb-lz4", |setup| rocksdb::open(setup, rocksdb::LZ4)),
    #[cfg(feature = "rocksdb")]
    ("rocksdb-zstd", |setup| rocksdb::open(setup, rocksdb::ZSTD)),
    #[cfg(feature = "fjall")]
    ("fjall", |setup| fjall::open(setup, ::fjall::CompressionType::None)),
    #[cfg(feature = "fjall")]
    ("fjall-lz4", |setup| fjall::open(setup, ::fjall::CompressionType::Lz4)),
    #[cfg(feature = "sqlite")]
    ("sqlite", |setup| sqlite::open(setup, 4 << 20)),
    #[cfg(feature = "sqlite")]
    ("sqlite-bigwal", |setup| sqlite::open(setup, 256 << 20)),
    #[cfg(feature = "redb")]
    ("redb", redb::open),
    #[cfg(feature = "lmdb")]
    ("lmdb", lmdb::open),
    ("mongod", |setup| mongod::open(setup, CACHE_BYTES)),
    ("mongod-2g", |setup| mongod::open(setup, 2 << 30)),
];

pub fn find(name: &str) -> Result<Opener> {
    ENGINES.iter().find(|(known, _)| *known == name).map(|&(_, opener)| opener).with_context(|| {
        let names = Vec::from_iter(ENGINES.iter().map(|&(name, _)| name)).join(", ");
        format!("there is no engine {name} in this build, which has {names}; a peer needs its cargo feature")
    })
}

/// What an engine needs to open or create its database.
pub struct Setup<'a> {
    pub dir: &'a Path,
    pub schema: Schema,
    pub mongod: Option<&'a Path>,
    /// Whether ebbdb sweeps in the background, as by default. If not, it waits to be asked, as the libraries do.
    pub background_sweeps: bool,
}

/// The kind of document, and its indexes.
#[derive(Clone, Copy, PartialEq)]
pub enum Schema {
    Orders,
    /// Orders with no secondary index.
    Bare,
    Sessions,
}

impl Schema {
    /// The secondary indexes, as `createIndexes` takes them. Other engines keep the same ones in their own way.
    fn indexes(self) -> Vec<Document> {
        match self {
            Self::Orders => vec![
                doc! { "name": "ref", "key": { "orderRef": 1 }, "unique": true },
                doc! { "name": "customer", "key": { "customerId": 1, "createdAt": 1 } },
                doc! { "name": "queue", "key": { "createdAt": 1 }, "partialFilterExpression": { "status": PENDING } },
            ],
            Self::Bare => Vec::new(),
            Self::Sessions => vec![
                doc! { "name": "token", "key": { "token": 1 }, "unique": true },
                doc! { "name": "ttl", "key": { "expiresAt": 1 }, "expireAfterSeconds": 0 },
            ],
        }
    }

    fn unique_field(self) -> &'static bson::raw::CStr {
        if self == Self::Sessions { bson::raw::cstr!("token") } else { bson::raw::cstr!("orderRef") }
    }
}

/// What an engine says of itself.
pub struct Account {
    pub written_bytes: u64,
    /// Documents that have expired and are hidden, but not deleted.
    pub unswept: u64,
}

/// Receives each document found.
pub type Visit<'a> = &'a mut dyn FnMut(&RawDocument);

/// Each call that writes is one commit, synced before it returns. Each call that reads sees the latest commit.
pub trait Engine: Sync {
    /// Fails on a duplicate `_id` or unique key.
    fn insert(&self, documents: &[RawDocumentBuf]) -> Result<()>;

    fn set_status(&self, ids: &[Id], status: &str) -> Result<()>;

    fn by_id(&self, id: &Id, visit: Visit) -> Result<()>;

    /// Looks up an order's `orderRef`, or a session's `token`.
    fn by_unique(&self, key: &str, visit: Visit) -> Result<()>;

    /// A page of pending orders, sorted by `createdAt`.
    fn oldest_pending(&self, visit: Visit) -> Result<()>;

    /// A page of the orders with `customerId >= first`, sorted by `customerId` and `createdAt`.
    fn by_customer(&self, first: i32, visit: Visit) -> Result<()>;

    /// Is asked only where there is no index to help.
    fn count_pending(&self) -> Result<usize>;

    /// The sum of `total` for each `customerId`, in any order.
    fn totals_by_customer(&self) -> Result<Vec<(i32, f64)>>;

    /// Turns [`Schema::Bare`] into [`Schema::Orders`]. Returns false if the engine has no index builder.
    fn create_indexes(&self) -> Result<bool> {
        Ok(false)
    }

    /// Until this is called, an engine that expires documents by itself must not.
    fn start_expiry(&self) -> Result<()> {
        Ok(())
    }

    /// Deletes up to `limit` expired sessions, and returns how many. A background sweeper is only watched.
    fn sweep(&self, limit: usize) -> Result<usize>;

    fn has_background_sweeper(&self) -> bool {
        false
    }

    fn account(&self) -> Result<Option<Account>> {
        Ok(None)
    }

    /// Does all the work that was put off: checkpoints, flushes, and the merges that they set off.
    fn settle(&self) -> Result<()>;

    /// Closes cleanly, as dropping does, and reports a failure where the engine can.
    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    /// The process that does the work, if it is not this one.
    fn server(&self) -> Option<u32> {
        None
    }

    fn kill_server(&self) -> Result<()> {
        Ok(())
    }
}

/// Reads a result of `$group`.
fn customer_and_total(group: &RawDocument) -> Result<(i32, f64)> {
    Ok((group.get_i32("_id")?, group.get_f64("total")?))
}

fn group_by_customer() -> Document {
    doc! { "$group": { "_id": "$customerId", "total": { "$sum": "$total" } } }
}
