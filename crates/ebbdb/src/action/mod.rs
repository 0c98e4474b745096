//! Operations that are described but not yet carried out.
//!
//! The methods of [`Collection`](crate::Collection) return these, and have the examples. Set any options, then call
//! `run`, or `run_in` to take part in a [transaction](crate::Client::transaction). A mistake in any argument is
//! reported by that last call.

/// Gives an action `run` and `run_in`, both of which call its `execute`.
macro_rules! runs {
    ($output:ty) => {
        /// Carries it out.
        #[inline]
        pub fn run(self) -> Result<$output> {
            let target = self.handle.target(None)?;
            self.execute(target)
        }

        /// Carries it out as part of a transaction.
        #[inline]
        pub fn run_in(self, transaction: &mut crate::Transaction<'_>) -> Result<$output> {
            let target = self.handle.target(Some(transaction))?;
            self.execute(target)
        }
    };
}

/// Gives an action the setters that are named. Each changes its `request`, or replaces that with an error.
macro_rules! options {
    (@set $(#[$doc:meta])* $name:ident($value:ident: $type:ty) => |$request:ident| $body:expr) => {
        $(#[$doc])*
        #[inline]
        pub fn $name(mut self, $value: $type) -> Self {
            self.request = self.request.and_then(|mut $request| {
                $body;
                Ok($request)
            });
            self
        }
    };
    (@one sort) => { options! { @set
        /// Orders the matches, as by `{ "due": 1, "total": -1 }`.
        sort(sort: impl crate::IntoDocument<'a>) => |request| request.as_mut().sort = Some(sort.into_raw()?)
    } };
    (@one projection) => { options! { @set
        /// Chooses or computes the fields to return, as by `{ "_id": 0, "total": 1 }`.
        projection(projection: impl crate::IntoDocument<'a>)
            => |request| request.as_mut().projection = Some(projection.into_raw()?)
    } };
    (@one let_vars) => { options! { @set
        /// Defines variables, which expressions read as `$$name`.
        let_vars(variables: impl crate::IntoDocument<'a>)
            => |request| request.as_mut().variables = Some(variables.into_raw()?)
    } };
    (@one hint) => { options! { @set
        /// Forces the use of one index.
        hint(hint: crate::Hint) => |request| request.as_mut().hint = Some(hint.encode()?)
    } };
    (@one skip) => { options! { @set
        /// Passes over the first matches.
        skip(skip: u64) => |request| request.as_mut().skip = skip
    } };
    (@one max_time) => { options! { @set
        /// Fails with [`TimedOut`](crate::ErrorKind::TimedOut) if it is still searching this long from now.
        max_time(limit: std::time::Duration)
            => |request| request.as_mut().deadline = std::time::Instant::now().checked_add(limit)
    } };
    (@one upsert) => { options! { @set
        /// If nothing matches, inserts a document made from the filter's equalities and the change.
        upsert(upsert: bool) => |request| request.upsert = upsert
    } };
    (@one array_filters) => { options! { @set
        /// Says which elements each `$[name]` in the update stands for.
        array_filters(filters: impl IntoIterator<Item = bson::Document>)
            => |request| request.array_filters = Some(crate::encoding::encode_array(filters)?)
    } };
    (@one return_document) => { options! { @set
        /// Chooses the version to return. By default, the one before the change.
        return_document(which: crate::ReturnDocument) => |request| request.returning = Some(which)
    } };
    ($($name:ident),*) => { $(options! { @one $name })* };
}

pub(crate) mod bulk;
mod catalog;
pub(crate) mod modify;
mod read;

pub use bulk::{BulkWrite, InsertMany, InsertOne};
pub use catalog::{Action, CreateCollection, ModifyIndex};
pub use modify::{Delete, FindOneAndDelete, FindOneAndUpdate, Update};
pub use read::{Aggregate, CountDocuments, Distinct, Find, FindOne};
