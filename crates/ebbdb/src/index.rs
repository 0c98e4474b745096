//! Descriptions of indexes.

use std::time::Duration;

use bson::Document;
use ebbdb_query::{Builder, IndexSpec, Value, ValueBuf, field, fields};

use crate::encoding::Encoded;
use crate::{IntoDocument, Result};

/// An index: its fields and its options.
///
/// ```
/// use ebbdb::bson::doc;
/// use ebbdb::{IndexModel, IndexOptions};
///
/// let index = IndexModel::new(doc! { "email": 1 }).unique(true).sparse(true);
///
/// // The same, as the `mongodb` crate has it.
/// let options = IndexOptions::builder().unique(true).sparse(true).build();
/// assert_eq!(index, IndexModel::builder().keys(doc! { "email": 1 }).options(options).build());
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct IndexModel {
    /// Its fields, each with 1 for ascending or -1 for descending.
    pub keys: Document,
    /// Its options.
    pub options: Option<IndexOptions>,
}

impl IndexModel {
    /// An index on `keys`, with no option set.
    pub fn new(keys: Document) -> Self {
        Self { keys, options: None }
    }

    /// Starts to describe an index as the `mongodb` crate does. [`new`](Self::new) is shorter.
    pub fn builder() -> IndexModelBuilder {
        IndexModelBuilder(Self::default())
    }

    pub(crate) fn to_spec(&self) -> Result<IndexSpec> {
        let none = IndexOptions::default();
        let options = self.options.as_ref().unwrap_or(&none);
        let keys = (&self.keys).into_raw()?;
        let usual_name = || Vec::from_iter(fields(&keys).named().map(|(path, way)| format!("{path}_{way}"))).join("_");
        let mut spec = Builder::new();
        spec.append("key", Value::document(&keys)).put("name", &*options.name.clone().unwrap_or_else(usual_name));
        for (name, flag) in [("unique", options.unique), ("sparse", options.sparse), ("hidden", options.hidden)] {
            if flag == Some(true) {
                spec.put(name, true);
            }
        }
        if let Some(filter) = &options.partial_filter_expression {
            spec.append("partialFilterExpression", Value::document(&filter.into_raw()?));
        }
        if let Some(lifetime) = options.expire_after {
            spec.put("expireAfterSeconds", whole_seconds(lifetime)?);
        }
        Ok(IndexSpec::parse(&spec.finish())?)
    }

    pub(crate) fn from_spec(spec: &IndexSpec) -> Result<Self> {
        let filter = field(spec.document(), "partialFilterExpression").and_then(Value::as_document);
        let options = IndexOptions {
            name: Some(spec.name().into()),
            unique: field(spec.document(), "unique").map(Value::is_truthy),
            sparse: spec.sparse().then_some(true),
            hidden: spec.hidden().then_some(true),
            partial_filter_expression: filter.map(Document::try_from).transpose()?,
            expire_after: spec.lifetime_millis().map(|millis| Duration::from_millis(millis.unsigned_abs())),
        };
        Ok(Self { keys: spec.key_pattern().try_into()?, options: Some(options) })
    }
}

/// A lifetime as `expireAfterSeconds`. Rounding one would delete documents early, or keep them late.
pub(crate) fn whole_seconds(lifetime: Duration) -> Result<ValueBuf> {
    match i32::try_from(lifetime.as_secs()) {
        Ok(seconds) if lifetime.subsec_nanos() == 0 => Ok(seconds.into()),
        _ => ebbdb_query::fail!(InvalidOptions, "expire_after is {lifetime:?}, but must be whole seconds, below 2^31"),
    }
}

/// Builds an [`IndexModel`].
#[derive(Clone, Debug)]
#[must_use]
pub struct IndexModelBuilder(IndexModel);

impl IndexModelBuilder {
    /// Sets [`IndexModel::keys`].
    pub fn keys(self, keys: Document) -> Self {
        Self(IndexModel { keys, ..self.0 })
    }

    /// Sets [`IndexModel::options`].
    pub fn options(self, options: impl Into<Option<IndexOptions>>) -> Self {
        Self(IndexModel { options: options.into(), ..self.0 })
    }

    /// The index's description.
    pub fn build(self) -> IndexModel {
        self.0
    }
}

macro_rules! index_options {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {
        /// The options of an [`IndexModel`]. They combine as they do in MongoDB.
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct IndexOptions {
            $($(#[$doc])* pub $name: Option<$type>,)*
        }

        impl IndexModel {
            $($(#[$doc])*
            #[must_use]
            pub fn $name(mut self, $name: impl Into<$type>) -> Self {
                self.options.get_or_insert_default().$name = Some($name.into());
                self
            })*
        }

        impl IndexOptionsBuilder {
            $($(#[$doc])*
            pub fn $name(mut self, $name: impl Into<$type>) -> Self {
                self.0.$name = Some($name.into());
                self
            })*
        }
    };
}

index_options! {
    /// The index's name. By default its fields and directions, such as `due_1`.
    name: String,
    /// Refuses a second document with the same key. A missing field counts as null.
    unique: bool,
    /// Leaves out documents that have none of the fields.
    sparse: bool,
    /// Leaves out documents that don't match this filter. The index serves the queries that imply it.
    partial_filter_expression: Document,
    /// Makes a document expire this long after the date in the index's one field. Whole seconds only.
    expire_after: Duration,
    /// Keeps the index up to date and in force, but lets no query use it.
    hidden: bool,
}

impl IndexOptions {
    /// Starts with no option set.
    pub fn builder() -> IndexOptionsBuilder {
        IndexOptionsBuilder(Self::default())
    }
}

/// Builds [`IndexOptions`].
#[derive(Clone, Debug)]
#[must_use]
pub struct IndexOptionsBuilder(IndexOptions);

impl IndexOptionsBuilder {
    /// The options.
    pub fn build(self) -> IndexOptions {
        self.0
    }
}

/// The index that an operation must use. A partial or sparse one then gives only the documents that it holds.
///
/// ```
/// # ebbdb::example!(client, orders);
/// let newest = orders.find_one(doc! {}).hint(ebbdb::Hint::Keys(doc! { "$natural": -1 })).run()?;
/// assert_eq!(newest.unwrap().get_i32("_id")?, 3);
/// # Ok::<(), ebbdb::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Hint {
    /// The index with these fields. `{ "$natural": 1 }` or `-1` scans the collection.
    Keys(Document),
    /// The index with this name.
    Name(String),
}

impl Hint {
    pub(crate) fn encode<'a>(self) -> Result<Encoded<'a>> {
        match self {
            Self::Keys(keys) => Ok(keys.into_raw()?.into()),
            Self::Name(name) => Ok(ValueBuf::from(&*name).into()),
        }
    }
}
