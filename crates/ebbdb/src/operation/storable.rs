//! What MongoDB checks and changes in a document before it stores it.

use std::sync::atomic::{AtomicU32, Ordering};

use bson::oid::ObjectId;
use bson::{RawDocument, Timestamp};
use ebbdb_query::{Builder, Fields, Kind, MAX_DOCUMENT_BYTES, Value, fail, fields};

use super::as_document;
use crate::Result;

/// What becomes of `Timestamp(0, 0)` in a top-level field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EmptyTimestamps {
    BecomeNow,
    Stay,
}

/// The document as it is to be stored, with a valid `_id` as its first field. If that takes a change, it is built in
/// `buffer`.
#[inline]
pub(super) fn storable<'a>(
    document: &'a RawDocument,
    now_millis: i64,
    timestamps: EmptyTimestamps,
    buffer: &'a mut Vec<u8>,
) -> Result<&'a RawDocument> {
    let needs_stamp = |value: Value| {
        value.kind() == Kind::Timestamp && value.bytes() == [0; 8] && timestamps == EmptyTimestamps::BecomeNow
    };
    let (mut id, mut is_ready) = (None, true);
    for (position, (name, value)) in fields(document).enumerate() {
        if name != b"_id" {
            is_ready &= position > 0 && !needs_stamp(value);
        } else if id.replace(value).is_some() {
            fail!(BadValue, "a document can't have more than one _id");
        }
    }
    let seconds = (now_millis / 1000) as u32;
    let mut stored = document;
    if !is_ready || id.is_none() {
        let mut builder = Builder::reusing(std::mem::take(buffer));
        match id {
            Some(id) => builder.append("_id", id),
            None => builder.put("_id", new_object_id(seconds)),
        };
        for (name, value) in fields(document).filter(|(name, _)| *name != b"_id") {
            if needs_stamp(value) {
                builder.put(name, new_timestamp(seconds));
            } else {
                builder.append(name, value);
            }
        }
        *buffer = builder.into_bytes();
        stored = as_document(buffer);
    }
    id.map_or(Ok(()), check_id)?;
    check_size(stored.as_bytes())?;
    Ok(stored)
}

#[inline]
pub(super) fn check_size(document: &[u8]) -> Result<()> {
    if document.len() > MAX_DOCUMENT_BYTES {
        fail!(BSONObjectTooLarge, "the document has {} bytes, and the limit is {MAX_DOCUMENT_BYTES}", document.len());
    }
    Ok(())
}

fn new_object_id(seconds: u32) -> ObjectId {
    let mut bytes = ObjectId::new().bytes();
    bytes[..4].copy_from_slice(&seconds.to_be_bytes());
    ObjectId::from_bytes(bytes)
}

fn new_timestamp(seconds: u32) -> Timestamp {
    static INCREMENT: AtomicU32 = AtomicU32::new(1);
    Timestamp { time: seconds, increment: INCREMENT.fetch_add(1, Ordering::Relaxed) }
}

#[inline]
fn check_id(id: Value) -> Result<()> {
    match id.kind() {
        Kind::Array | Kind::Regex | Kind::Undefined => fail!(InvalidIdField, "an _id can't be of type {}", id.kind()),
        Kind::Document => check_id_names(id.fields()),
        _ => Ok(()),
    }
}

/// In a filter, such an `_id` would read as an operator. Only the fields that begin a DBRef are exempt.
fn check_id_names(fields: Fields) -> Result<()> {
    let mut reference = fields.clone().named().map(|(name, _)| name).zip(["$ref", "$id", "$db"]);
    let exempt = reference.by_ref().take_while(|(name, expected)| name == expected).count();
    for (position, (name, value)) in fields.named().enumerate() {
        if name.starts_with('$') && (position >= exempt || exempt < 2) {
            fail!(DollarPrefixedFieldName, "the field names in an _id can't start with $, as {name} does");
        }
        if value.is_document() || value.is_array() {
            check_id_names(value.fields())?;
        }
    }
    Ok(())
}
