//! Operations on collections and indexes themselves.

use std::collections::BTreeMap;

use bson::RawDocument;
use ebbdb_query::{IndexSpec, Value, fail};
use ebbdb_store::{Capped, Collection, IndexesCreated, Snapshot, Store};

use crate::Result;
use crate::namespace::{self, Namespace};

const MAX_CAPPED_BYTES: u64 = 1 << 50;
const ID_INDEX: &str = "_id_";

/// The collections of each database.
pub(crate) fn databases(snapshot: &Snapshot) -> BTreeMap<&str, Vec<&Collection>> {
    let mut databases = BTreeMap::<_, Vec<_>>::new();
    for collection in snapshot.collections() {
        databases.entry(namespace::split(collection.namespace()).0).or_default().push(collection);
    }
    databases
}

/// The collections of one database, sorted by name.
pub(crate) fn collections<'a>(snapshot: &'a Snapshot, database: &str) -> Result<Vec<&'a Collection>> {
    namespace::check_database(database)?;
    Ok(snapshot.collections().filter(|collection| namespace::split(collection.namespace()).0 == database).collect())
}

pub(crate) fn existing<'a>(snapshot: &'a Snapshot, namespace: &Namespace) -> Result<&'a Collection> {
    match snapshot.collection(namespace.as_str()) {
        Some(collection) => Ok(collection),
        None => fail!(NamespaceNotFound, "ns not found: there is no collection {}", namespace.as_str()),
    }
}

/// The options of a new collection, as given.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CollectionOptions {
    pub capped: bool,
    pub size: Option<u64>,
    /// Zero is no limit.
    pub max: Option<u64>,
}

impl CollectionOptions {
    fn parse(self) -> Result<Option<Capped>> {
        match (self.capped, self.size, self.max) {
            (false, None, None) => Ok(None),
            (false, ..) => fail!(InvalidOptions, "size and max are for a capped collection"),
            (true, None, _) => fail!(InvalidOptions, "a capped collection needs a size"),
            (true, Some(max_bytes @ 1..=MAX_CAPPED_BYTES), max) => {
                Ok(Some(Capped { max_bytes, max_documents: max.filter(|&max| max > 0) }))
            }
            (true, Some(size), _) => fail!(BadValue, "size is {size}, but must be from 1 to {MAX_CAPPED_BYTES}"),
        }
    }
}

pub(crate) fn create_collection(store: &Store, namespace: &Namespace, options: CollectionOptions) -> Result<()> {
    let capped = options.parse()?;
    namespace.check_creatable()?;
    let mut writer = store.begin()?;
    match writer.collection(namespace.as_str()) {
        Some(existing) if existing.capped() == capped => {}
        Some(_) => fail!(NamespaceExists, "{} already exists, with other options", namespace.as_str()),
        None => _ = writer.create_collection(namespace.as_str(), capped)?,
    }
    Ok(writer.commit()?)
}

/// Returns how many indexes the collection had, if it existed.
pub(crate) fn drop_collection(store: &Store, namespace: &Namespace) -> Result<Option<usize>> {
    let mut writer = store.begin()?;
    let found = writer.collection(namespace.as_str()).map(|collection| (collection.id(), collection.indexes().count()));
    if let Some((id, _)) = found {
        writer.drop_collection(id)?;
    }
    writer.commit()?;
    Ok(found.map(|(_, indexes)| indexes))
}

pub(crate) fn drop_database(store: &Store, database: &str) -> Result<()> {
    if database == "admin" {
        fail!(IllegalOperation, "the admin database can't be dropped");
    }
    let mut writer = store.begin()?;
    let ids = Vec::from_iter(collections(&writer.snapshot()?, database)?.iter().map(|collection| collection.id()));
    for id in ids {
        writer.drop_collection(id)?;
    }
    Ok(writer.commit()?)
}

pub(crate) fn rename_collection(store: &Store, from: &Namespace, to: &Namespace, drop_target: bool) -> Result<()> {
    if from == to {
        fail!(IllegalOperation, "a collection can't be renamed to itself");
    }
    to.check_creatable()?;
    let mut writer = store.begin()?;
    let source = existing(&writer.snapshot()?, from)?.id();
    match writer.collection(to.as_str()).map(|collection| collection.id()) {
        Some(target) if drop_target => writer.drop_collection(target)?,
        Some(_) => fail!(NamespaceExists, "target namespace exists: {}", to.as_str()),
        None => {}
    }
    writer.rename_collection(source, to.as_str())?;
    Ok(writer.commit()?)
}

pub(crate) fn create_indexes(store: &Store, namespace: &Namespace, specs: &[IndexSpec]) -> Result<IndexesCreated> {
    if specs.is_empty() {
        fail!(BadValue, "at least one index must be given");
    }
    namespace.check_creatable()?;
    Ok(store.create_indexes(namespace.as_str(), specs)?)
}

/// One way to name an index.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Which<'a> {
    Name(&'a str),
    Keys(&'a RawDocument),
}

impl Which<'_> {
    fn find(self, collection: &Collection) -> Result<Option<&IndexSpec>> {
        let mut found = collection.indexes().map(|index| index.spec()).filter(|spec| match self {
            Self::Name(name) => spec.name() == name,
            Self::Keys(keys) => spec.has_key_pattern(keys),
        });
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => {
                let (first, second) = (first.name(), second.name());
                fail!(AmbiguousIndexKeyPattern, "the indexes {first} and {second} have the same keys; give a name")
            }
            (only, _) => Ok(only),
        }
    }
}

/// Drops these indexes, or with `None` all but the one on `_id`. Those that don't exist are passed over, as in
/// MongoDB. Returns how many indexes there were.
pub(crate) fn drop_indexes(store: &Store, namespace: &Namespace, which: Option<&[Which]>) -> Result<usize> {
    let snapshot = store.snapshot()?;
    let collection = existing(&snapshot, namespace)?;
    let mut names = Vec::new();
    match which {
        None => names.extend(collection.indexes().skip(1).map(|index| index.spec().name())),
        Some(list) => {
            for which in list {
                names.extend(which.find(collection)?.map(IndexSpec::name));
            }
        }
    }
    if names.contains(&ID_INDEX) {
        fail!(InvalidOptions, "the index on _id can't be dropped");
    }
    names.sort_unstable();
    names.dedup();
    store.drop_indexes(namespace.as_str(), &names)?;
    Ok(collection.indexes().count())
}

/// Changes an index's lifetime or whether it is hidden. Returns the index as it was, and as it is.
pub(crate) fn modify_index(
    store: &Store,
    namespace: &Namespace,
    which: Which,
    seconds: Option<Value>,
    hidden: Option<bool>,
) -> Result<(IndexSpec, IndexSpec)> {
    if seconds.is_none() && hidden.is_none() {
        fail!(InvalidOptions, "nothing to change in the index: give expireAfterSeconds or hidden");
    }
    loop {
        let snapshot = store.snapshot()?;
        let old = match (which.find(existing(&snapshot, namespace)?)?, which) {
            (Some(old), _) => old.clone(),
            (None, Which::Name(name)) => fail!(IndexNotFound, "{} has no index named {name}", namespace.as_str()),
            (None, Which::Keys(keys)) => {
                fail!(IndexNotFound, "{} has no index on {}", namespace.as_str(), Value::from(keys))
            }
        };
        let mut new = old.clone();
        if let Some(seconds) = seconds {
            new = new.with_lifetime(seconds)?;
        }
        if let Some(hidden) = hidden {
            new = new.with_hidden(hidden)?;
        }
        match store.modify_index(namespace.as_str(), &old, &new) {
            Err(ebbdb_store::Error::Retry) => {}
            modified => return Ok(modified.map(|()| (old, new))?),
        }
    }
}
