//! Turns callers' values into raw BSON, and back.
//!
//! The `bson` crate recurses without a limit. So a [`Document`]'s depth is measured before it is encoded, and that
//! of a serde type while it is.

use std::any::Any;
use std::borrow::Cow;

use bson::{Bson, Document, RawDocument, RawDocumentBuf};
use ebbdb_query::{Builder, Kind, MAX_DEPTH, Value, ValueBuf, fail, validate_to_depth};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::shallow::Shallow;

/// How deep a command, a filter or an update may nest. It leaves room to wrap the deepest document.
pub(crate) const MAX_REQUEST_DEPTH: usize = MAX_DEPTH + 20;

/// A filter, a sort, a projection or a command: a [`Document`] or raw BSON, owned or borrowed.
///
/// Raw BSON is used as it is, so [`rawdoc!`](bson::rawdoc) is the fastest way to write one.
///
/// ```
/// # ebbdb::example!(client, orders);
/// let filter = ebbdb::bson::rawdoc! { "status": "pending" };
/// assert_eq!(orders.count_documents(&filter).run()?, 2);
/// assert_eq!(orders.count_documents(doc! { "status": "pending" }).run()?, 2);
/// # Ok::<(), ebbdb::Error>(())
/// ```
pub trait IntoDocument<'a> {
    /// The validated bytes.
    #[doc(hidden)]
    fn into_raw(self) -> Result<Cow<'a, RawDocument>>;
}

impl<'a> IntoDocument<'a> for &'a RawDocument {
    #[inline]
    fn into_raw(self) -> Result<Cow<'a, RawDocument>> {
        Ok(Cow::Borrowed(validate_to_depth(self.as_bytes(), MAX_REQUEST_DEPTH)?))
    }
}

impl<'a> IntoDocument<'a> for &'a RawDocumentBuf {
    #[inline]
    fn into_raw(self) -> Result<Cow<'a, RawDocument>> {
        (&**self).into_raw()
    }
}

impl<'a> IntoDocument<'a> for RawDocumentBuf {
    #[inline]
    fn into_raw(self) -> Result<Cow<'a, RawDocument>> {
        (&self).into_raw()?;
        Ok(Cow::Owned(self))
    }
}

impl<'a> IntoDocument<'a> for &Document {
    fn into_raw(self) -> Result<Cow<'a, RawDocument>> {
        check_depth(self, MAX_REQUEST_DEPTH)?;
        Ok(Cow::Owned(self.try_into()?))
    }
}

impl<'a> IntoDocument<'a> for Document {
    fn into_raw(self) -> Result<Cow<'a, RawDocument>> {
        (&self).into_raw().inspect_err(|_| dismantle(self))
    }
}

/// An update: a document of operators, in any form that [`IntoDocument`] takes, or a pipeline.
///
/// ```
/// # ebbdb::example!(client, orders);
/// orders.update_one(doc! { "_id": 1 }, doc! { "$inc": { "total": 1 } }).run()?;
/// orders.update_one(doc! { "_id": 1 }, vec![doc! { "$set": { "twice": { "$multiply": ["$total", 2] } } }]).run()?;
/// assert_eq!(orders.count_documents(doc! { "twice": 62 }).run()?, 1);
/// # Ok::<(), ebbdb::Error>(())
/// ```
pub trait IntoUpdate<'a> {
    /// The validated bytes.
    #[doc(hidden)]
    fn into_update(self) -> Result<Encoded<'a>>;
}

impl<'a, D: IntoDocument<'a>> IntoUpdate<'a> for D {
    #[inline]
    fn into_update(self) -> Result<Encoded<'a>> {
        let update = self.into_raw()?;
        // Taken as a replacement, a forgotten `$set` would wipe the document's other fields.
        if !ebbdb_query::fields(&update).next().is_some_and(|(name, _)| name.starts_with(b"$")) {
            fail!(FailedToParse, "an update must hold operators, such as $set; to replace a document, use replace_one");
        }
        Ok(update.into())
    }
}

impl<'a> IntoUpdate<'a> for Vec<Document> {
    fn into_update(self) -> Result<Encoded<'a>> {
        encode_array(self)
    }
}

/// A validated BSON value, which is borrowed where it can be.
#[derive(Clone, Debug)]
pub struct Encoded<'a>(Kind, Cow<'a, [u8]>);

impl Encoded<'_> {
    #[inline]
    pub(crate) fn value(&self) -> Value<'_> {
        Value::new(self.0, &self.1)
    }
}

impl<'a> From<Value<'a>> for Encoded<'a> {
    fn from(value: Value<'a>) -> Self {
        Self(value.kind(), value.bytes().into())
    }
}

impl From<ValueBuf> for Encoded<'_> {
    fn from(value: ValueBuf) -> Self {
        Self(value.as_value().kind(), value.as_value().bytes().to_vec().into())
    }
}

impl<'a> From<Cow<'a, RawDocument>> for Encoded<'a> {
    #[inline]
    fn from(document: Cow<'a, RawDocument>) -> Self {
        match document {
            Cow::Borrowed(document) => Value::document(document).into(),
            Cow::Owned(document) => Self(Kind::Document, document.into_bytes().into()),
        }
    }
}

/// Encodes a pipeline or a list of array filters.
pub(crate) fn encode_array<'a, 'b>(documents: impl IntoIterator<Item: IntoDocument<'a>>) -> Result<Encoded<'b>> {
    let mut array = Builder::new();
    for document in documents {
        array.push(Value::document(&document.into_raw()?));
    }
    Ok(Encoded(Kind::Array, array.into_bytes().into()))
}

/// Encodes a document to be stored. The bytes are still to be validated.
#[inline]
pub(crate) fn encode<'a, T: Serialize + 'static>(value: &'a T, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    // The compiler decides these tests. Through serde, `{"$numberLong": "5"}` would become a number.
    if let Some(raw) = (value as &dyn Any).downcast_ref::<RawDocumentBuf>() {
        return Ok(raw.as_bytes());
    }
    if let Some(document) = (value as &dyn Any).downcast_ref::<Document>() {
        check_depth(document, MAX_DEPTH)?;
        *buffer = document.to_vec()?;
    } else {
        buffer.clear();
        // Serde sees a date or an ObjectId as further levels, so the exact limit is left to validation.
        bson::serialize_to_buffer(&Shallow { inner: value, levels: MAX_REQUEST_DEPTH }, buffer)?;
    }
    Ok(buffer)
}

/// Decodes a stored document, taking over its bytes if `T` is raw.
#[inline]
pub(crate) fn decode<T: DeserializeOwned + 'static>(bytes: Cow<'_, [u8]>) -> Result<T> {
    let mut decoded = None::<T>;
    if let Some(raw) = (&mut decoded as &mut dyn Any).downcast_mut() {
        *raw = Some(RawDocumentBuf::from_bytes(bytes.into_owned())?);
    } else if let Some(document) = (&mut decoded as &mut dyn Any).downcast_mut() {
        *document = Some(Document::try_from(RawDocument::from_bytes(&bytes)?)?);
    } else {
        return Ok(bson::deserialize_from_slice(&bytes)?);
    }
    Ok(decoded.expect("one of the branches filled it"))
}

fn check_depth(document: &Document, max_depth: usize) -> Result<()> {
    let mut pending = Vec::new();
    let visit = |value, depth, pending: &mut Vec<_>| {
        if matches!(value, &Bson::Document(_) | &Bson::Array(_) | &Bson::JavaScriptCodeWithScope(_)) {
            pending.push((value, depth));
        }
    };
    document.values().for_each(|value| visit(value, 2, &mut pending));
    while let Some((value, depth)) = pending.pop() {
        if depth > max_depth {
            fail!(Overflow, "the document is nested more than {max_depth} levels deep");
        }
        let visit_inner = |inner| visit(inner, depth + 1, &mut pending);
        match value {
            Bson::Document(document) => document.values().for_each(visit_inner),
            Bson::Array(array) => array.iter().for_each(visit_inner),
            Bson::JavaScriptCodeWithScope(code) => code.scope.values().for_each(visit_inner),
            _ => {}
        }
    }
    Ok(())
}

/// Drops a document that may be too deep for its own recursive destructor.
fn dismantle(document: Document) {
    let mut pending = vec![Bson::Document(document)];
    while let Some(value) = pending.pop() {
        match value {
            Bson::Document(document) => pending.extend(document.into_iter().map(|(_, value)| value)),
            Bson::Array(array) => pending.extend(array),
            Bson::JavaScriptCodeWithScope(code) => pending.push(code.scope.into()),
            _ => {}
        }
    }
}
