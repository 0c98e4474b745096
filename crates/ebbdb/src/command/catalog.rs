//! The commands about databases, collections and indexes.

use bson::{RawDocument, RawDocumentBuf};
use ebbdb_query::{Builder, Filter, IndexSpec, Kind, Scope, Value, fail, field, fields, validate_to_depth};
use ebbdb_store::{Collection, Snapshot};

use super::arguments::Arguments;
use super::cursors::FirstBatch;
use super::statistics::Sizes;
use super::{Command, number};
use crate::Result;
use crate::encoding::MAX_REQUEST_DEPTH;
use crate::namespace::{self, Namespace};
use crate::operation::Stream;
use crate::operation::catalog::{self, CollectionOptions, Which};

pub(super) fn create(mut command: Command, _: &mut Builder) -> Result<()> {
    let arguments = &mut command.arguments;
    arguments.ignore(&["idIndex", "autoIndexId", "flags"]);
    // MongoDB lists "no limit" as the largest int32, and that comes back in dumps.
    let max = arguments.integer("max")?.map(|max| if max < i32::MAX.into() { max.max(0).unsigned_abs() } else { 0 });
    let options = CollectionOptions { capped: arguments.flag("capped")?, size: arguments.unsigned("size")?, max };
    catalog::create_collection(command.accept()?, &command.namespace()?, options)
}

pub(super) fn drop_collection(command: Command, reply: &mut Builder) -> Result<()> {
    let namespace = command.namespace()?;
    if let Some(indexes) = catalog::drop_collection(command.accept()?, &namespace)? {
        reply.put("nIndexesWas", number(indexes)).put("ns", namespace.as_str());
    }
    Ok(())
}

pub(super) fn drop_database(command: Command, _: &mut Builder) -> Result<()> {
    // Whoever gives a name here means that database, which may not be the current one.
    if command.subject.to_f64() != Some(1.0) {
        fail!(Location(5255100), "dropDatabase takes 1, not {}", command.subject);
    }
    catalog::drop_database(command.accept()?, command.database)
}

pub(super) fn rename_collection(mut command: Command, _: &mut Builder) -> Result<()> {
    command.require_admin()?;
    let Some(from) = command.subject.as_str() else {
        fail!(TypeMismatch, "renameCollection takes a namespace, not {}", command.subject.kind());
    };
    let (from, to) = (Namespace::parse(from)?, Namespace::parse(command.arguments.require("to", Arguments::string)?)?);
    let drop_target = command.arguments.flag("dropTarget")?;
    command.arguments.ignore(&["stayTemp"]);
    catalog::rename_collection(command.accept()?, &from, &to, drop_target)
}

fn parse_filter(filter: Option<&RawDocument>, snapshot: &Snapshot) -> Result<Filter> {
    Ok(filter.map(|filter| Filter::parse(filter, &Scope::new(snapshot.now()))).transpose()?.unwrap_or_default())
}

/// Lists come whole, unless a batch size is given.
fn parse_cursor(arguments: &mut Arguments) -> Result<FirstBatch> {
    Ok(FirstBatch { size: arguments.cursor()?.flatten().or(Some(u64::MAX)), ..FirstBatch::default() })
}

pub(super) fn list_collections(mut command: Command, reply: &mut Builder) -> Result<()> {
    let arguments = &mut command.arguments;
    arguments.ignore(&["authorizedCollections"]);
    let (filter, name_only, first) =
        (arguments.document("filter")?, arguments.flag("nameOnly")?, parse_cursor(arguments)?);
    let snapshot = command.accept()?.snapshot()?;
    let filter = parse_filter(filter, &snapshot)?;
    let mut listed = Vec::new();
    for collection in catalog::collections(&snapshot, command.database)? {
        let read_only = command.store().options().read_only;
        if filter.conjuncts().is_empty() || filter.matches(&describe_collection(collection, read_only, false))? {
            listed.push(describe_collection(collection, read_only, name_only));
        }
    }
    let namespace = format!("{}.$cmd.listCollections", command.database);
    command.open_cursor(&namespace, Stream::listed(listed), first, reply)
}

fn describe_collection(collection: &Collection, read_only: bool, name_only: bool) -> RawDocumentBuf {
    let mut entry = Builder::new();
    entry.put("name", namespace::split(collection.namespace()).1).put("type", "collection");
    if !name_only {
        entry.open("options", Kind::Document);
        if let Some(capped) = collection.capped() {
            entry.put("capped", true).put("size", number(capped.max_bytes));
            if let Some(max) = capped.max_documents {
                entry.put("max", number(max));
            }
        }
        entry.close().open("info", Kind::Document).put("readOnly", read_only).close();
        if let Some(index) = collection.indexes().next() {
            entry.append("idIndex", index.spec().document().into());
        }
    }
    entry.finish()
}

pub(super) fn list_databases(mut command: Command, reply: &mut Builder) -> Result<()> {
    command.require_admin()?;
    command.arguments.ignore(&["authorizedDatabases"]);
    let (filter, name_only) = (command.arguments.document("filter")?, command.arguments.flag("nameOnly")?);
    let snapshot = command.accept()?.snapshot()?;
    let filter = parse_filter(filter, &snapshot)?;
    let (space, mut total_bytes) = (command.store().space(), 0);
    reply.open("databases", Kind::Array);
    for (name, collections) in catalog::databases(&snapshot) {
        let bytes = Sizes::of(&collections, &space).total() as i64;
        let entry = bson::rawdoc! { "name": name, "sizeOnDisk": bytes, "empty": false };
        if filter.matches(&entry)? {
            total_bytes += bytes;
            reply.push(Value::document(&if name_only {
                bson::rawdoc! { "name": name }
            } else {
                entry
            }));
        }
    }
    reply.close();
    if !name_only {
        reply.put("totalSize", total_bytes).put("totalSizeMb", total_bytes >> 20);
    }
    Ok(())
}

pub(super) fn create_indexes(mut command: Command, reply: &mut Builder) -> Result<()> {
    let lenient = command.arguments.flag("ignoreUnknownIndexOptions")?;
    let parse = |spec: &&RawDocument| {
        let spec = validate_to_depth(spec.as_bytes(), MAX_REQUEST_DEPTH)?;
        let mut kept = Builder::new();
        for (name, value) in fields(spec).named().filter(|(name, _)| !lenient || IndexSpec::is_known_option(name)) {
            kept.append(name, value);
        }
        Ok(IndexSpec::parse(&kept.finish())?)
    };
    let specs: Vec<_> =
        command.arguments.require("indexes", Arguments::documents)?.iter().map(parse).collect::<Result<_>>()?;
    let created = catalog::create_indexes(command.accept()?, &command.namespace()?, &specs)?;
    reply.put("numIndexesBefore", number(created.before)).put("numIndexesAfter", number(created.after));
    if created.before == created.after && !created.created_collection {
        reply.put("note", "all indexes already exist");
    } else {
        reply.put("createdCollectionAutomatically", created.created_collection);
    }
    Ok(())
}

pub(super) fn list_indexes(mut command: Command, reply: &mut Builder) -> Result<()> {
    let (namespace, first) = (command.namespace()?, parse_cursor(&mut command.arguments)?);
    let snapshot = command.accept()?.snapshot()?;
    let specs = catalog::existing(&snapshot, &namespace)?.indexes().map(|index| index.spec().document().to_owned());
    command.open_cursor(namespace.as_str(), Stream::listed(specs.collect()), first, reply)
}

pub(super) fn drop_indexes(mut command: Command, reply: &mut Builder) -> Result<()> {
    let index = command.arguments.require("index", |arguments, name| Ok(arguments.take(name)))?;
    let which = match index.kind() {
        Kind::Array => index.elements().map(|name| name.as_str().map(Which::Name)).collect(),
        _ => index.as_str().map(Which::Name).or(index.as_document().map(Which::Keys)).map(|which| vec![which]),
    };
    let Some(which) = which else {
        fail!(TypeMismatch, "the field 'dropIndexes.index' must be a name, a list of names or the index's keys");
    };
    let which = (index.as_str() != Some("*")).then_some(which.as_slice());
    reply.put("nIndexesWas", number(catalog::drop_indexes(command.accept()?, &command.namespace()?, which)?));
    Ok(())
}

pub(super) fn modify_collection(mut command: Command, reply: &mut Builder) -> Result<()> {
    let (namespace, index) = (command.namespace()?, command.arguments.document("index")?);
    let store = command.accept()?;
    let Some(index) = index else { return catalog::existing(&store.snapshot()?, &namespace).map(drop) };

    let mut index = Arguments::of("collMod.index", index);
    let (name, keys) = (index.string("name")?, index.document("keyPattern")?);
    let (seconds, hidden) = (index.take("expireAfterSeconds"), index.boolean("hidden")?);
    index.finish()?;
    let which = match (name, keys) {
        (Some(name), None) => Which::Name(name),
        (None, Some(keys)) => Which::Keys(keys),
        _ => fail!(InvalidOptions, "the index must be given by either its name or its keyPattern"),
    };
    let (old, new) = catalog::modify_index(store, &namespace, which, seconds, hidden)?;
    for (name, spec) in [("expireAfterSeconds_old", &old), ("expireAfterSeconds_new", &new)] {
        if let Some(seconds) = seconds.and(field(spec.document(), "expireAfterSeconds")) {
            reply.append(name, seconds);
        }
    }
    if old.hidden() != new.hidden() {
        reply.put("hidden_old", old.hidden()).put("hidden_new", new.hidden());
    }
    Ok(())
}
