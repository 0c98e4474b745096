//! The fields of a command. A handler takes those that it knows, and whatever is left is refused by name.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use bson::RawDocument;
use ebbdb_query::{Fields, Kind, Value, fail};

use super::{NO_TRANSACTIONS, Sequences};
use crate::Result;
use crate::encoding::Encoded;

/// Fields that any command may carry, and that change nothing here. Every write is durable and every read sees a
/// snapshot of what is durable, which meets any concern that one server can meet.
const HARMLESS: &[&str] = &[
    "$db",
    "lsid",
    "$readPreference",
    "$clusterTime",
    "comment",
    "readConcern",
    "maxTimeMS",
    "apiVersion",
    "apiStrict",
    "apiDeprecationErrors",
    "allowDiskUse",
    "allowPartialResults",
    "bypassDocumentValidation",
];

/// Options that MongoDB has and ebbdb lacks. They are accepted only when empty or false.
const NOT_IMPLEMENTED: &[&str] = &[
    "awaitData",
    "c",
    "cappedMax",
    "cappedSize",
    "changeStreamPreAndPostImages",
    "clusteredIndex",
    "collation",
    "encryptedFields",
    "expireAfterSeconds",
    "indexOptionDefaults",
    "lock",
    "max",
    "min",
    "pipeline",
    "prepareUnique",
    "repair",
    "returnKey",
    "showRecordId",
    "storageEngine",
    "tailable",
    "timeseries",
    "unique",
    "validationAction",
    "validationLevel",
    "validator",
    "viewOn",
];

pub(super) struct Arguments<'a> {
    /// What they are the fields of, for messages.
    owner: &'a str,
    fields: Vec<(&'a [u8], Value<'a>)>,
    sequences: Vec<&'a (&'a str, Vec<&'a RawDocument>)>,
}

impl<'a> Arguments<'a> {
    /// The fields of a document within a command.
    pub fn of(owner: &'a str, document: &'a RawDocument) -> Self {
        Self { owner, fields: ebbdb_query::fields(document).collect(), sequences: Vec::new() }
    }

    pub fn of_command(owner: &'a str, fields: Fields<'a>, sequences: Sequences<'a>) -> Result<Self> {
        let mut arguments = Self { owner, fields: Vec::with_capacity(12), sequences: sequences.iter().collect() };
        for (name, value) in fields {
            match name {
                b"txnNumber" | b"startTransaction" | b"autocommit" => fail!(IllegalOperation, "{NO_TRANSACTIONS}"),
                b"writeConcern" if value.get("w").and_then(Value::to_f64).is_some_and(|copies| copies > 1.0) => {
                    fail!(BadValue, "a write concern can't ask for more than one copy: there are no replicas")
                }
                b"writeConcern" => {}
                _ => arguments.fields.push((name, value)),
            }
        }
        Ok(arguments)
    }

    /// Takes a field, null included.
    pub fn take(&mut self, name: &str) -> Option<Value<'a>> {
        let position = self.fields.iter().position(|(other, _)| *other == name.as_bytes())?;
        Some(self.fields.remove(position).1)
    }

    /// Takes fields that have no effect here.
    pub fn ignore(&mut self, names: &[&str]) {
        self.fields.retain(|(other, _)| !names.iter().any(|name| name.as_bytes() == *other));
    }

    /// Takes a field that must be there, by one of the other methods.
    pub fn require<R>(&mut self, name: &str, take: impl FnOnce(&mut Self, &str) -> Result<Option<R>>) -> Result<R> {
        match take(self, name)? {
            Some(value) => Ok(value),
            None => fail!(IDLFailedToParse, "the field '{}.{name}' is required", self.owner),
        }
    }

    /// Takes a field of one type. Null counts as absent.
    fn typed<R>(&mut self, name: &str, expected: &str, read: impl FnOnce(Value<'a>) -> Option<R>) -> Result<Option<R>> {
        let Some(value) = self.take(name).filter(|value| !value.is_nullish()) else { return Ok(None) };
        match read(value) {
            Some(read) => Ok(Some(read)),
            None => fail!(TypeMismatch, "the field '{}.{name}' must be {expected}, not {}", self.owner, value.kind()),
        }
    }

    pub fn document(&mut self, name: &str) -> Result<Option<&'a RawDocument>> {
        self.typed(name, "an object", Value::as_document)
    }

    /// A document, as a part of a query.
    pub fn part(&mut self, name: &str) -> Result<Option<Cow<'a, RawDocument>>> {
        Ok(self.document(name)?.map(Cow::Borrowed))
    }

    pub fn array(&mut self, name: &str) -> Result<Option<Value<'a>>> {
        self.typed(name, "an array", |value| value.is_array().then_some(value))
    }

    pub fn string(&mut self, name: &str) -> Result<Option<&'a str>> {
        self.typed(name, "a string", Value::as_str)
    }

    /// A boolean, or a number that stands for one.
    pub fn boolean(&mut self, name: &str) -> Result<Option<bool>> {
        self.typed(name, "a boolean", |value| {
            (value.kind() == Kind::Bool || value.is_number()).then(|| value.is_truthy())
        })
    }

    /// A boolean that is false by default.
    pub fn flag(&mut self, name: &str) -> Result<bool> {
        Ok(self.boolean(name)?.unwrap_or(false))
    }

    /// A number of any type, without its fraction. Like MongoDB, it saturates, and takes NaN for zero.
    pub fn integer(&mut self, name: &str) -> Result<Option<i64>> {
        self.typed(name, "a number", |value| value.to_truncated_i64().or_else(|| Some(value.to_f64()? as i64)))
    }

    pub fn unsigned(&mut self, name: &str) -> Result<Option<u64>> {
        match self.integer(name)? {
            Some(value @ ..0) => fail!(BadValue, "the field '{}.{name}' can't be negative, as {value} is", self.owner),
            value => Ok(value.map(i64::unsigned_abs)),
        }
    }

    pub fn hint(&mut self) -> Option<Encoded<'a>> {
        self.take("hint").map(Encoded::from)
    }

    pub fn deadline(&mut self) -> Result<Option<Instant>> {
        let millis = self.unsigned("maxTimeMS")?.filter(|&millis| millis > 0);
        Ok(millis.and_then(|millis| Instant::now().checked_add(Duration::from_millis(millis))))
    }

    /// The `batchSize` within the field `cursor`, if that is there.
    pub fn cursor(&mut self) -> Result<Option<Option<u64>>> {
        let Some(cursor) = self.document("cursor")? else { return Ok(None) };
        let mut cursor = Self::of("cursor", cursor);
        let batch_size = cursor.unsigned("batchSize")?;
        cursor.finish().map(|()| Some(batch_size))
    }

    /// A list of documents, from a sequence or an array. Those of a sequence are not yet validated.
    pub fn documents(&mut self, name: &str) -> Result<Option<Cow<'a, [&'a RawDocument]>>> {
        if let Some(position) = self.sequences.iter().position(|(other, _)| *other == name) {
            return Ok(Some(self.sequences.remove(position).1.as_slice().into()));
        }
        self.typed(name, "an array of objects", |array| {
            array.is_array().then(|| array.elements().map(Value::as_document).collect()).flatten()
        })
    }

    /// Refuses whatever was not taken.
    pub fn finish(&self) -> Result<()> {
        let sequences = self.sequences.iter().map(|(name, _)| (name.as_bytes(), Value::MAX_KEY));
        for (name, value) in self.fields.iter().copied().chain(sequences) {
            let is_among = |names: &[&str]| names.iter().any(|other| other.as_bytes() == name);
            if is_among(HARMLESS) {
                continue;
            }
            let (owner, text) = (self.owner, String::from_utf8_lossy(name));
            if !is_among(NOT_IMPLEMENTED) {
                fail!(IDLUnknownField, "the field '{owner}.{text}' is unknown, or is given twice");
            }
            if !asks_for_nothing(name, value) {
                fail!(NotImplemented, "the option '{owner}.{text}' is not implemented");
            }
        }
        Ok(())
    }
}

fn asks_for_nothing(name: &[u8], value: Value) -> bool {
    let is_simple =
        |(key, value): (&[u8], Value)| name == b"collation" && key == b"locale" && value.as_str() == Some("simple");
    value.is_nullish() || value.as_bool() == Some(false) || (value.is_document() && value.fields().all(is_simple))
}
