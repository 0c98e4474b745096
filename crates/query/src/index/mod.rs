//! What an index is: its fields, which documents it holds, and how long they live.

mod changed;
mod cover;
mod keys;
mod parse;

use std::sync::Arc;

use bson::{RawDocument, RawDocumentBuf, rawdoc};

pub use changed::ChangedFields;
pub use cover::{Cover, Forms};
pub use keys::Keys;

use crate::{Condition, Filter, KeyField, Result, Value, equal, fail};

/// The most fields that an index or a sort may have.
pub const MAX_KEY_FIELDS: usize = 32;

const ID_INDEX_NAME: &str = "_id_";

/// The definition of an index. Clones share it.
#[derive(Clone, Debug)]
pub struct IndexSpec(Arc<Definition>);

#[derive(Debug)]
struct Definition {
    options: Options,
    document: RawDocumentBuf,
    /// As stored: the first is ascending.
    fields: Vec<KeyField>,
    /// The partial filter.
    filter: Option<Filter>,
    /// What a document must satisfy to have keys: the partial filter, or for a sparse index, that some field exists.
    membership: Condition,
}

/// What the user chose, normalised.
#[derive(Clone, Debug, Default)]
struct Options {
    name: String,
    key: RawDocumentBuf,
    background: Option<bool>,
    unique: bool,
    hidden: bool,
    filter: Option<RawDocumentBuf>,
    sparse: Option<bool>,
    lifetime_seconds: Option<i32>,
}

impl IndexSpec {
    /// Checks and normalises one entry of `createIndexes`.
    pub fn parse(spec: &RawDocument) -> Result<Self> {
        Self::new(Options::parse(spec)?)
    }

    /// Whether `name` is an option of some index in MongoDB. `ignoreUnknownIndexOptions` drops the others.
    pub fn is_known_option(name: &str) -> bool {
        parse::is_known_option(name)
    }

    /// The index on `_id` that every collection has.
    pub fn id() -> Self {
        Self::parse(&rawdoc! { "key": { "_id": 1 }, "name": ID_INDEX_NAME }).expect("the `_id` index is valid")
    }

    /// Whether this is the index on `_id`.
    pub fn is_id(&self) -> bool {
        self.name() == ID_INDEX_NAME
    }

    /// The definition, as `listIndexes` gives it.
    pub fn document(&self) -> &RawDocument {
        &self.0.document
    }

    /// The `key`, as given.
    pub fn key_pattern(&self) -> &RawDocument {
        &self.0.options.key
    }

    /// Whether `pattern` names this index's key. `1` and `1.0` are alike.
    pub fn has_key_pattern(&self, pattern: &RawDocument) -> bool {
        equal(self.key_pattern().into(), pattern.into())
    }

    /// The fields as they are stored. If the pattern starts with a descending field, every direction is flipped.
    #[inline]
    pub fn fields(&self) -> &[KeyField] {
        &self.0.fields
    }

    /// Whether the pattern starts with a descending field, so that the index is stored backward.
    pub fn is_flipped(&self) -> bool {
        crate::fields(self.key_pattern()).values().next().and_then(Value::to_f64) < Some(0.0)
    }

    /// Its name.
    #[inline]
    pub fn name(&self) -> &str {
        &self.0.options.name
    }

    /// Whether two documents may not share a key.
    #[inline]
    pub fn unique(&self) -> bool {
        self.0.options.unique
    }

    /// Whether it leaves out documents that have none of its fields.
    #[inline]
    pub fn sparse(&self) -> bool {
        self.0.options.sparse == Some(true)
    }

    /// Whether it has a `partialFilterExpression`.
    pub fn partial(&self) -> bool {
        self.0.filter.is_some()
    }

    /// What holds for exactly the documents that have keys.
    #[inline]
    pub fn membership(&self) -> &Condition {
        &self.0.membership
    }

    /// Whether the planner must ignore it.
    #[inline]
    pub fn hidden(&self) -> bool {
        self.0.options.hidden
    }

    /// How long after its date a document expires, if this is a TTL index.
    #[inline]
    pub fn lifetime_millis(&self) -> Option<i64> {
        self.0.options.lifetime_seconds.map(|seconds| i64::from(seconds) * 1000)
    }

    /// The same index with another `expireAfterSeconds`, by the rules of `collMod`.
    pub fn with_lifetime(&self, seconds: Value) -> Result<Self> {
        let Some(number) = seconds.to_f64() else {
            fail!(TypeMismatch, "expireAfterSeconds must be a number, not {seconds}");
        };
        if self.is_id() {
            fail!(InvalidOptions, "the _id field does not support TTL indexes");
        }
        if self.fields().len() > 1 {
            fail!(InvalidOptions, "TTL indexes are single-field indexes, compound indexes do not support TTL");
        }
        if number.is_nan() || number <= -1.0 {
            fail!(InvalidOptions, "expireAfterSeconds must be 0 or more, not {seconds}");
        }
        Self::new(Options { lifetime_seconds: Some(number as i32), ..self.0.options.clone() })
    }

    /// The same index, hidden or not.
    pub fn with_hidden(&self, hidden: bool) -> Result<Self> {
        if self.is_id() {
            fail!(BadValue, "can't hide _id index");
        }
        Self::new(Options { hidden, ..self.0.options.clone() })
    }

    /// Whether this index is already there. Fails if one has its name and differs, or differs only in its name,
    /// lifetime or visibility.
    pub fn is_among<'a>(&self, existing: impl Iterator<Item = &'a IndexSpec>) -> Result<bool> {
        let mut twin = None;
        for other in existing {
            let alike = self.has_entries_of(other);
            if other.name() != self.name() {
                twin = twin.or(alike.then_some(other));
                continue;
            }
            let (requested, existing) = (Value::document(self.document()), Value::document(other.document()));
            if !alike {
                fail!(
                    IndexKeySpecsConflict,
                    "An existing index has the same name as the requested index. \
                     Requested index: {requested}, existing index: {existing}"
                );
            }
            if (self.lifetime_millis(), self.hidden()) != (other.lifetime_millis(), other.hidden()) {
                fail!(
                    IndexOptionsConflict,
                    "An equivalent index already exists with the same name but different options, which collMod can \
                     change. Requested index: {requested}, existing index: {existing}"
                );
            }
            return Ok(true);
        }
        match twin {
            Some(twin) => fail!(IndexOptionsConflict, "Index already exists with a different name: {}", twin.name()),
            None => Ok(false),
        }
    }

    /// Whether the two are the same index but for their names, lifetimes and visibility.
    pub fn has_entries_of(&self, other: &Self) -> bool {
        let filter = |spec: &Self| spec.0.filter.as_ref().map(|filter| filter.condition().fingerprint());
        self.has_key_pattern(other.key_pattern())
            && (self.unique(), self.sparse()) == (other.unique(), other.sparse())
            && filter(self) == filter(other)
    }
}
