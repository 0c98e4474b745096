//! The actions that only read.

use std::marker::PhantomData;

use bson::{Bson, Document};
use serde::de::DeserializeOwned;

use crate::collection::Handle;
use crate::encoding::{Encoded, decode};
use crate::operation::{Query, Target};
use crate::plan::Verbosity;
use crate::{Cursor, Result};

/// See [`Collection::find`](crate::Collection::find).
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct Find<'a, T> {
    pub(crate) handle: &'a Handle,
    pub(crate) request: Result<Query<'a>>,
    pub(crate) item: PhantomData<fn() -> T>,
}

impl<'a, T> Find<'a, T> {
    options!(sort, projection, skip, hint, let_vars, max_time);
    options! { @set
        /// Returns at most this many documents. Zero is no limit, and the sign is ignored.
        limit(limit: i64) => |request| request.limit = (limit != 0).then_some(limit.unsigned_abs())
    }
    runs!(Cursor<T>);

    /// Runs the query, and instead of its results tells how it went, as MongoDB's `explain` does. It adds
    /// `queryPlanner.unusedIndexes`: each partial or sparse index that was passed over, and the condition that the
    /// filter lacks.
    ///
    /// ```
    /// # ebbdb::example!(client, orders);
    /// let explanation = orders.find(doc! { "status": "paid" }).explain()?;
    /// let plan = explanation.get_document("queryPlanner")?.get_document("winningPlan")?;
    /// assert_eq!(plan.get_str("stage")?, "COLLSCAN");
    /// # Ok::<(), ebbdb::Error>(())
    /// ```
    pub fn explain(self) -> Result<Document> {
        self.handle.target(None)?.explain(&self.request?, Verbosity::ExecutionStats)
    }

    fn execute(self, target: Target) -> Result<Cursor<T>> {
        target.find(&self.request?).map(Cursor::new)
    }
}

/// See [`Collection::find_one`](crate::Collection::find_one).
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct FindOne<'a, T> {
    pub(crate) handle: &'a Handle,
    pub(crate) request: Result<Query<'a>>,
    pub(crate) item: PhantomData<fn() -> T>,
}

impl<'a, T: DeserializeOwned + 'static> FindOne<'a, T> {
    options!(sort, projection, skip, hint, let_vars, max_time);
    runs!(Option<T>);

    #[inline]
    fn execute(self, target: Target) -> Result<Option<T>> {
        target.find_one(&self.request?)?.map(|bytes| decode(bytes.into())).transpose()
    }
}

/// See [`Collection::count_documents`](crate::Collection::count_documents).
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct CountDocuments<'a> {
    pub(crate) handle: &'a Handle,
    pub(crate) request: Result<Query<'a>>,
}

impl CountDocuments<'_> {
    options!(skip, hint, max_time);
    options! { @set
        /// Stops counting at this many. Zero is no limit.
        limit(limit: u64) => |request| request.limit = (limit != 0).then_some(limit)
    }
    runs!(u64);

    fn execute(self, target: Target) -> Result<u64> {
        target.count(&self.request?)
    }
}

/// See [`Collection::distinct`](crate::Collection::distinct).
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct Distinct<'a> {
    pub(crate) handle: &'a Handle,
    pub(crate) request: Result<Query<'a>>,
    pub(crate) path: String,
}

impl Distinct<'_> {
    options!(hint, max_time);
    runs!(Vec<Bson>);

    fn execute(self, target: Target) -> Result<Vec<Bson>> {
        let values = target.distinct(&self.path, &self.request?, usize::MAX)?;
        values.iter().map(|value| Ok(value.as_value().to_bson()?)).collect()
    }
}

/// See [`Collection::aggregate`](crate::Collection::aggregate).
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct Aggregate<'a> {
    pub(crate) handle: &'a Handle,
    pub(crate) request: Result<Query<'a>>,
    pub(crate) stages: Result<Encoded<'a>>,
}

impl<'a> Aggregate<'a> {
    options!(hint, let_vars, max_time);
    runs!(Cursor<Document>);

    /// Tells how the pipeline finds its documents, as [`Find::explain`] does.
    pub fn explain(self) -> Result<Document> {
        self.handle.target(None)?.explain_aggregate(self.stages?.value(), &self.request?, Verbosity::ExecutionStats)
    }

    fn execute(self, target: Target) -> Result<Cursor<Document>> {
        target.aggregate(self.stages?.value(), &self.request?).map(Cursor::new)
    }
}
