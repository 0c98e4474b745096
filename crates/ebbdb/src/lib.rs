//! An embedded, durable document store with MongoDB's partial, sparse, unique and TTL indexes.
//!
//! The API is synchronous, and its names are those of the `mongodb` crate. A method of [`Collection`] describes an
//! operation, further calls set its options, and `run` carries it out.
//!
//! ```
//! use std::time::Duration;
//! use ebbdb::bson::{DateTime, doc};
//! use ebbdb::IndexModel;
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Login {
//!     user: String,
//!     seen: DateTime,
//! }
//!
//! # let folder = tempfile::tempdir()?;
//! let client = ebbdb::open(&folder)?;
//! let logins = client.database("app").collection::<Login>("logins");
//!
//! logins.create_index(IndexModel::new(doc! { "seen": 1 }).expire_after(Duration::from_hours(1))).run()?;
//!
//! logins.insert_one(Login { user: "ines".into(), seen: DateTime::now() }).run()?;
//! logins.insert_one(Login { user: "omar".into(), seen: DateTime::from_millis(0) }).run()?;
//!
//! assert!(logins.find_one(doc! { "user": "ines" }).run()?.is_some());
//! assert!(logins.find_one(doc! { "user": "omar" }).run()?.is_none());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Guarantees
//!
//! - A write that returned is on disk, unless [`Durability::Deferred`] was chosen.
//! - Each document changes atomically. [`Client::transaction`] makes any number of changes atomic.
//! - A read sees one snapshot from start to end, and never waits for a writer.
//! - A document is gone at its deadline, for every read and every write.
//! - Input is checked before it is used. What isn't implemented is refused by name.
//!
//! # In async code
//!
//! Handles are `Clone + Send + Sync`, and no runtime is needed. A write waits for the disk, so give it to a thread
//! that may block (`spawn_blocking` in Tokio). Concurrent writes share one sync.
//!
//! # Whole programs
//!
//! The crate's `examples` folder has `login_service` (on axum), `one_time_codes`, `job_queue`, `expired_carts` (on the
//! change feed) and `transfer` (a crash test).

// Each operation is implemented once, in `operation`, on raw BSON. The builders of `action` and the parsers of
// `command` are two ways to describe one: both validate their input, fill in the same request and make the same call.

pub mod action;
mod aggregate;
mod changes;
mod client;
mod collection;
mod command;
pub mod crash;
mod cursor;
mod database;
mod encoding;
mod error;
mod forecast;
mod held;
mod index;
mod namespace;
mod open;
mod operation;
mod plan;
mod repair;
mod results;
mod shallow;
mod spill;
mod stats;
mod transaction;

pub use action::bulk::WriteModel;
#[doc(hidden)]
pub use aggregate::collections_read_by;
pub use bson;
pub use changes::{Change, ChangeStream, DeleteReason, Operation, ResumeToken, Watch};
pub use client::Client;
pub use collection::Collection;
#[doc(hidden)]
pub use command::Session;
pub use cursor::Cursor;
pub use database::Database;
pub use ebbdb_store::{CheckReport, Durability, Problem, Retention, SalvageReport, SalvagedCollection};
pub use ebbdb_ttl::{Clock, TestClock};
pub use encoding::{IntoDocument, IntoUpdate};
pub use error::{BulkWriteFailure, DuplicateKey, Error, ErrorKind, Result};
pub use forecast::{Expiring, ExpiryForecast, NeverExpiring};
pub use index::{Hint, IndexModel, IndexModelBuilder, IndexOptions, IndexOptionsBuilder};
#[doc(hidden)]
pub use namespace::check_database;
pub use open::{OpenOptions, open};
pub use operation::ReturnDocument;
pub use repair::{check, salvage};
pub use results::{
    BulkWriteResult, CreateIndexResult, CreateIndexesResult, DeleteResult, InsertManyResult, InsertOneResult,
    UpdateResult,
};
pub use stats::{BytesWritten, CollectionStats, IndexStats, Stats};
pub use transaction::Transaction;

/// What the examples in the documentation start from.
#[doc(hidden)]
#[macro_export]
macro_rules! example {
    ($client:ident, $orders:ident) => {
        use $crate::bson::{Document, doc};
        let $client = $crate::OpenOptions::new().open_in_memory()?;
        let $orders = $client.database("shop").collection::<Document>("orders");
        let order = |id, status, total| doc! { "_id": id, "status": status, "total": total };
        $orders.insert_many([order(1, "pending", 30), order(2, "paid", 10), order(3, "pending", 20)]).run()?;
    };
}

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/library.md")]
#[doc = include_str!("../../../docs/changes.md")]
#[doc = include_str!("../../../docs/durability.md")]
struct Manual;
