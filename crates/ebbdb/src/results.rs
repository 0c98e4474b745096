//! What writes report.

use bson::Bson;

/// The result of [`insert_one`](crate::Collection::insert_one).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InsertOneResult {
    /// The document's `_id`: its own, or a new ObjectId.
    pub inserted_id: Bson,
}

/// The result of [`insert_many`](crate::Collection::insert_many).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InsertManyResult {
    /// Each document's `_id`, in the order given.
    pub inserted_ids: Vec<Bson>,
}

/// The result of an update or a replacement.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UpdateResult {
    /// The documents that matched the filter.
    pub matched_count: u64,
    /// Those of them that changed.
    pub modified_count: u64,
    /// The `_id` of the document that an upsert inserted.
    pub upserted_id: Option<Bson>,
}

/// The result of a delete.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeleteResult {
    /// The documents that were deleted.
    pub deleted_count: u64,
}

/// The result of [`bulk_write`](crate::Collection::bulk_write).
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct BulkWriteResult {
    /// The documents that inserts added.
    pub inserted_count: u64,
    /// The documents that updates and replacements matched.
    pub matched_count: u64,
    /// Those of them that changed.
    pub modified_count: u64,
    /// The documents that were deleted.
    pub deleted_count: u64,
    /// The position of each upsert that inserted a document, and that document's `_id`.
    pub upserted_ids: Vec<(usize, Bson)>,
}

/// The result of [`create_index`](crate::Collection::create_index).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CreateIndexResult {
    /// The index's name.
    pub index_name: String,
}

/// The result of [`create_indexes`](crate::Collection::create_indexes).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CreateIndexesResult {
    /// Each index's name, in the order given.
    pub index_names: Vec<String>,
}
