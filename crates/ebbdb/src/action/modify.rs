//! The actions that change the documents which match a filter.

use std::borrow::Cow;
use std::marker::PhantomData;

use ebbdb_query::{fail, fields, validate};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::collection::Handle;
use crate::encoding::{decode, encode};
use crate::operation::{Change, Modification, Query, Report, Target, Write, WriteOptions};
use crate::{DeleteResult, IntoDocument, IntoUpdate, Result, UpdateResult};

#[inline]
pub(crate) fn update<'a>(
    filter: impl IntoDocument<'a>,
    update: impl IntoUpdate<'a>,
    multi: bool,
) -> Result<Modification<'a>> {
    let change = Change::Update(update.into_update()?);
    Ok(Modification { multi, ..Modification::new(Query::new(filter.into_raw()?), change) })
}

pub(crate) fn replace<'a, T: Serialize + 'static>(filter: impl IntoDocument<'a>, with: &T) -> Result<Modification<'a>> {
    let replacement = validate(encode(with, &mut Vec::new())?)?.to_owned();
    if let Some((name, _)) = fields(&replacement).named().next().filter(|(name, _)| name.starts_with('$')) {
        fail!(FailedToParse, "a replacement can't begin with the operator {name}; to apply one, use update_one");
    }
    let change = Change::Update(Cow::<bson::RawDocument>::Owned(replacement).into());
    Ok(Modification::new(Query::new(filter.into_raw()?), change))
}

#[inline]
pub(crate) fn delete<'a>(filter: impl IntoDocument<'a>, multi: bool) -> Result<Modification<'a>> {
    Ok(Modification { multi, ..Modification::new(Query::new(filter.into_raw()?), Change::Delete) })
}

fn modify(target: Target, request: Result<Modification>) -> Result<Report> {
    target.write_one(Write::Modify(&request?), WriteOptions::DEFAULT)
}

/// See [`Collection::update_one`](crate::Collection::update_one), `update_many` and `replace_one`.
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct Update<'a> {
    pub(crate) handle: &'a Handle,
    pub(crate) request: Result<Modification<'a>>,
}

impl<'a> Update<'a> {
    options!(upsert, array_filters, sort, hint, let_vars);
    runs!(UpdateResult);

    fn execute(self, target: Target) -> Result<UpdateResult> {
        let mut counts = modify(target, self.request)?.counts;
        let upserted_id = counts.upserted_ids.pop().map(|(_, id)| id);
        Ok(UpdateResult { matched_count: counts.matched_count, modified_count: counts.modified_count, upserted_id })
    }
}

/// See [`Collection::delete_one`](crate::Collection::delete_one) and `delete_many`.
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct Delete<'a> {
    pub(crate) handle: &'a Handle,
    pub(crate) request: Result<Modification<'a>>,
}

impl<'a> Delete<'a> {
    options!(hint, let_vars);
    runs!(DeleteResult);

    fn execute(self, target: Target) -> Result<DeleteResult> {
        Ok(DeleteResult { deleted_count: modify(target, self.request)?.counts.deleted_count })
    }
}

/// See [`Collection::find_one_and_update`](crate::Collection::find_one_and_update) and `find_one_and_replace`.
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct FindOneAndUpdate<'a, T> {
    pub(crate) handle: &'a Handle,
    pub(crate) request: Result<Modification<'a>>,
    pub(crate) item: PhantomData<fn() -> T>,
}

impl<'a, T: DeserializeOwned + 'static> FindOneAndUpdate<'a, T> {
    options!(return_document, upsert, array_filters, sort, projection, hint, let_vars, max_time);
    runs!(Option<T>);

    fn execute(self, target: Target) -> Result<Option<T>> {
        modify(target, self.request)?.returned.map(|bytes| decode(bytes.into())).transpose()
    }
}

/// See [`Collection::find_one_and_delete`](crate::Collection::find_one_and_delete).
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct FindOneAndDelete<'a, T> {
    pub(crate) handle: &'a Handle,
    pub(crate) request: Result<Modification<'a>>,
    pub(crate) item: PhantomData<fn() -> T>,
}

impl<'a, T: DeserializeOwned + 'static> FindOneAndDelete<'a, T> {
    options!(sort, projection, hint, let_vars, max_time);
    runs!(Option<T>);

    fn execute(self, target: Target) -> Result<Option<T>> {
        modify(target, self.request)?.returned.map(|bytes| decode(bytes.into())).transpose()
    }
}
