//! Inserts, and lists of writes. A list is encoded a batch at a time, outside the write lock, so it may be any length.

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::ops::Range;

use bson::Document;
use ebbdb_query::fail;
use serde::Serialize;

use super::modify;
use crate::collection::Handle;
use crate::encoding::{encode, encode_array};
use crate::operation::{Batch, Change, Modification, Report, Target, Write, WriteOptions};
use crate::{BulkWriteResult, Hint, InsertManyResult, InsertOneResult, IntoDocument, IntoUpdate, Result};

/// See [`Collection::insert_one`](crate::Collection::insert_one).
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct InsertOne<'a, T, D> {
    pub(crate) handle: &'a Handle,
    pub(crate) document: D,
    pub(crate) item: PhantomData<fn(T)>,
}

impl<T: Serialize + 'static, D: Borrow<T>> InsertOne<'_, T, D> {
    runs!(InsertOneResult);

    fn execute(self, target: Target) -> Result<InsertOneResult> {
        let options = WriteOptions { keep_inserted_ids: true, ..WriteOptions::DEFAULT };
        let mut buffer = Vec::with_capacity(512);
        let mut report = target.write_one(Write::Insert(encode(self.document.borrow(), &mut buffer)?), options)?;
        Ok(InsertOneResult { inserted_id: report.inserted_ids.swap_remove(0) })
    }
}

/// See [`Collection::insert_many`](crate::Collection::insert_many).
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct InsertMany<'a, T, I> {
    pub(crate) handle: &'a Handle,
    pub(crate) documents: I,
    pub(crate) ordered: bool,
    pub(crate) item: PhantomData<fn(T)>,
}

impl<T: Serialize + 'static, I: Iterator<Item: Borrow<T>>> InsertMany<'_, T, I> {
    /// Whether to stop at the first document that fails. On by default.
    pub fn ordered(self, ordered: bool) -> Self {
        Self { ordered, ..self }
    }

    runs!(InsertManyResult);

    fn execute(self, mut target: Target) -> Result<InsertManyResult> {
        let options = WriteOptions { ordered: self.ordered, keep_inserted_ids: true, ..WriteOptions::DEFAULT };
        let (mut documents, mut report) = (self.documents.fuse(), Report::default());
        let (mut bytes, mut spans, mut buffer) = (Vec::new(), Vec::<Result<Range<usize>>>::new(), Vec::new());
        while !report.has_stopped(options) {
            while spans.len() < Batch::MAX_DOCUMENTS
                && bytes.len() < Batch::MAX_BYTES
                && let Some(document) = documents.next()
            {
                spans.push(encode(document.borrow(), &mut buffer).map(|encoded| {
                    bytes.extend_from_slice(encoded);
                    bytes.len() - encoded.len()..bytes.len()
                }));
            }
            if spans.is_empty() {
                break;
            }
            let insert = |span: &Range<usize>| Write::Insert(&bytes[span.clone()]);
            let writes = Vec::from_iter(spans.iter().map(|span| span.as_ref().map_or_else(Write::Refused, insert)));
            target.write(&writes, options, &mut report)?;
            bytes.clear();
            spans.clear();
        }
        Ok(InsertManyResult { inserted_ids: report.into_result()?.inserted_ids })
    }
}

/// One write of a [`bulk_write`](crate::Collection::bulk_write). Each is like the [`Collection`](crate::Collection)
/// method of the same name.
#[derive(Clone, Debug)]
#[must_use]
pub struct WriteModel<'a, T = Document>(Result<Model<'a>>, PhantomData<fn(T)>);

#[derive(Clone, Debug)]
enum Model<'a> {
    Insert(Vec<u8>),
    Modify(Box<Modification<'a>>),
}

impl<'a, T> WriteModel<'a, T> {
    /// Inserts a document.
    pub fn insert_one(document: impl Borrow<T>) -> Self
    where
        T: Serialize + 'static,
    {
        Self(encode(document.borrow(), &mut Vec::new()).map(|bytes| Model::Insert(bytes.into())), PhantomData)
    }

    /// Replaces the first match.
    pub fn replace_one(filter: impl IntoDocument<'a>, replacement: impl Borrow<T>) -> Self
    where
        T: Serialize + 'static,
    {
        Self::modify(modify::replace(filter, replacement.borrow()))
    }

    /// Updates the first match.
    pub fn update_one(filter: impl IntoDocument<'a>, update: impl IntoUpdate<'a>) -> Self {
        Self::modify(modify::update(filter, update, false))
    }

    /// Updates every match.
    pub fn update_many(filter: impl IntoDocument<'a>, update: impl IntoUpdate<'a>) -> Self {
        Self::modify(modify::update(filter, update, true))
    }

    /// Deletes the first match.
    pub fn delete_one(filter: impl IntoDocument<'a>) -> Self {
        Self::modify(modify::delete(filter, false))
    }

    /// Deletes every match.
    pub fn delete_many(filter: impl IntoDocument<'a>) -> Self {
        Self::modify(modify::delete(filter, true))
    }

    /// As [`Update::upsert`](super::Update::upsert). An insert or a delete refuses it.
    pub fn upsert(self, upsert: bool) -> Self {
        self.with("upsert", true, |update| Ok(Modification { upsert, ..update }))
    }

    /// As [`Update::array_filters`](super::Update::array_filters). An insert or a delete refuses it.
    pub fn array_filters(self, filters: impl IntoIterator<Item = Document>) -> Self {
        self.with("array_filters", true, |update| {
            Ok(Modification { array_filters: Some(encode_array(filters)?), ..update })
        })
    }

    /// Forces the use of one index. An insert refuses it.
    pub fn hint(self, hint: Hint) -> Self {
        self.with("hint", false, |mut modification| {
            modification.query.hint = Some(hint.encode()?);
            Ok(modification)
        })
    }

    fn modify(modification: Result<Modification<'a>>) -> Self {
        Self(modification.map(|modification| Model::Modify(modification.into())), PhantomData)
    }

    fn with(
        self,
        option: &str,
        updates_only: bool,
        set: impl FnOnce(Modification<'a>) -> Result<Modification<'a>>,
    ) -> Self {
        Self::modify(self.0.and_then(|model| match model {
            Model::Modify(write) if !updates_only || matches!(write.change, Change::Update(_)) => set(*write),
            _ => fail!(InvalidOptions, "{option} doesn't apply to this kind of write"),
        }))
    }

    fn as_write(&self) -> Write<'_> {
        match &self.0 {
            Ok(Model::Insert(document)) => Write::Insert(document),
            Ok(Model::Modify(modification)) => Write::Modify(modification),
            Err(error) => Write::Refused(error),
        }
    }

    /// The bytes of its document or its update.
    fn size(&self) -> usize {
        match &self.0 {
            Ok(Model::Insert(document)) => document.len(),
            Ok(Model::Modify(write)) if let Change::Update(update) = &write.change => update.value().bytes().len(),
            _ => 0,
        }
    }
}

/// See [`Collection::bulk_write`](crate::Collection::bulk_write).
#[derive(Debug)]
#[must_use = "an action does nothing until it is run"]
pub struct BulkWrite<'a, I> {
    pub(crate) handle: &'a Handle,
    pub(crate) models: I,
    pub(crate) ordered: bool,
}

impl<'m, T, I: Iterator<Item = WriteModel<'m, T>>> BulkWrite<'_, I> {
    /// Whether to stop at the first write that fails. On by default.
    pub fn ordered(self, ordered: bool) -> Self {
        Self { ordered, ..self }
    }

    runs!(BulkWriteResult);

    fn execute(self, mut target: Target) -> Result<BulkWriteResult> {
        let options = WriteOptions { ordered: self.ordered, ..WriteOptions::DEFAULT };
        let (mut models, mut report) = (self.models.fuse(), Report::default());
        while !report.has_stopped(options) {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while batch.len() < Batch::MAX_DOCUMENTS
                && bytes < Batch::MAX_BYTES
                && let Some(model) = models.next()
            {
                bytes += model.size();
                batch.push(model);
            }
            if batch.is_empty() {
                break;
            }
            target.write(&Vec::from_iter(batch.iter().map(WriteModel::as_write)), options, &mut report)?;
        }
        Ok(report.into_result()?.counts)
    }
}
