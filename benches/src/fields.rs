//! The indexed fields of a generated document.
//!
//! Peers read them with ebbdb's own field reader, which skips the checks that the `bson` crate makes on each name,
//! so that no peer is slowed by parsing. The documents are ours, so a missing field is a broken invariant.

use bson::oid::ObjectId;
use bson::raw::cstr;
use bson::{RawBsonRef, RawDocument, RawDocumentBuf};
use ebbdb_query::{Value, field};
pub use ebbdb_samples::{PENDING, TEXT_ID_BYTES};

/// An `_id`, held inline so that walking a list of them misses no cache.
#[derive(Clone, Copy)]
pub enum Id {
    Object([u8; 12]),
    Text([u8; TEXT_ID_BYTES]),
}

impl Id {
    pub fn of(document: &RawDocument) -> Self {
        let bytes = id_bytes(document);
        bytes.try_into().map_or_else(|_| Self::Text(bytes.try_into().expect("an id's length")), Self::Object)
    }

    /// The query for the document with this id.
    pub fn filter(&self) -> RawDocumentBuf {
        let id: RawBsonRef = match self {
            Self::Object(bytes) => ObjectId::from_bytes(*bytes).into(),
            Self::Text(bytes) => str::from_utf8(bytes).expect("a text id is ASCII").into(),
        };
        RawDocumentBuf::from_iter([(cstr!("_id"), id)])
    }
}

/// The id as a peer's key.
impl AsRef<[u8]> for Id {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Object(bytes) => bytes,
            Self::Text(bytes) => bytes,
        }
    }
}

fn read<'a, T>(document: &'a RawDocument, name: &str, as_type: impl FnOnce(Value<'a>) -> Option<T>) -> T {
    field(document, name).and_then(as_type).unwrap_or_else(|| panic!("a document has lost its {name}"))
}

pub fn id_bytes(document: &RawDocument) -> &[u8] {
    read(document, "_id", |id| id.text().or(Some(id.bytes())))
}

pub fn text<'a>(document: &'a RawDocument, name: &str) -> &'a str {
    read(document, name, Value::as_str)
}

pub fn customer(order: &RawDocument) -> i32 {
    read(order, "customerId", Value::as_i32)
}

pub fn created_at(order: &RawDocument) -> i64 {
    read(order, "createdAt", Value::as_date)
}

pub fn total(order: &RawDocument) -> f64 {
    read(order, "total", Value::as_f64)
}

pub fn is_pending(order: &RawDocument) -> bool {
    read(order, "status", Value::text) == PENDING.as_bytes()
}

pub fn expires_at(session: &RawDocument) -> i64 {
    read(session, "expiresAt", Value::as_date)
}

/// A copy in which the string field `name` holds `value`. It splices the bytes, as the fastest program would.
pub fn with_text(document: &RawDocument, name: &str, value: &str) -> RawDocumentBuf {
    let bytes = document.as_bytes();
    let old = bytes.subslice_range(read(document, name, |old| Some(old.bytes()))).expect("a field is in its document");
    let length = (value.len() as u32 + 1).to_le_bytes();
    let mut new = [&bytes[..old.start], &length, value.as_bytes(), &[0], &bytes[old.end..]].concat();
    let size = new.len() as u32;
    new[..4].copy_from_slice(&size.to_le_bytes());
    RawDocumentBuf::from_bytes(new).expect("the size and the end were kept")
}
