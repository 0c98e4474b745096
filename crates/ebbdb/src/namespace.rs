//! The names of databases and collections, under MongoDB's rules.

use ebbdb_query::fail;

use crate::Result;

const MAX_DATABASE_BYTES: usize = 63;
const MAX_NAMESPACE_BYTES: usize = 255;

/// A valid `database.collection`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Namespace(String);

impl Namespace {
    pub fn new(database: &str, collection: &str) -> Result<Self> {
        check_database(database)?;
        if collection.is_empty() || collection.starts_with('.') || collection.contains(['$', '\0']) {
            fail!(
                InvalidNamespace,
                "the collection name {collection:?} is empty, starts with a dot, or holds $ or NUL"
            );
        }
        let size = database.len() + 1 + collection.len();
        if size > MAX_NAMESPACE_BYTES {
            fail!(InvalidNamespace, "a namespace has {size} bytes, and the limit is {MAX_NAMESPACE_BYTES}");
        }
        Ok(Self([database, ".", collection].concat()))
    }

    pub fn parse(namespace: &str) -> Result<Self> {
        let (database, collection) = split(namespace);
        Self::new(database, collection)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// In MongoDB, `system.views` and its like have effects that they would silently lack here.
    pub fn check_creatable(&self) -> Result<()> {
        let (database, collection) = split(&self.0);
        if collection.starts_with("system.") && database != "admin" {
            fail!(InvalidNamespace, "cannot create {}: names that start with \"system.\" are reserved", self.0);
        }
        Ok(())
    }
}

/// Refuses what can't be the name of a database.
pub fn check_database(name: &str) -> Result<()> {
    let forbidden = |byte| matches!(byte, b'/' | b'\\' | b'.' | b' ' | b'"' | b'$' | 0);
    if name.is_empty() || name.len() > MAX_DATABASE_BYTES || name.bytes().any(forbidden) {
        fail!(InvalidNamespace, "the database name {name:?} must have 1 to 63 bytes, and no space or any of /\\.\"$");
    }
    Ok(())
}

/// The database and the collection of a namespace.
pub(crate) fn split(namespace: &str) -> (&str, &str) {
    namespace.split_once('.').unwrap_or((namespace, ""))
}
