//! Bad input is refused with its cause, and nothing is stored.

use bson::{Bson, Document, RawDocument, RawDocumentBuf, doc, rawdoc};
use serde::Serialize;

use crate::support::{all, empty, ids};

/// Takes a document through serde.
#[derive(Serialize)]
struct Wrapper(&'static Document);

/// A document that is `depth` levels deep, counting itself.
fn nested(depth: usize) -> Document {
    (1..depth).fold(doc! {}, |inner, _| Document::from_iter([("a".into(), Bson::Document(inner))]))
}

fn nested_raw(depth: usize) -> RawDocumentBuf {
    let mut bytes = Vec::new();
    for inner_levels in (1..depth).rev() {
        bytes.extend((5 + 8 * inner_levels as u32).to_le_bytes().into_iter().chain(*b"\x03a\0"));
    }
    bytes.extend(5_u32.to_le_bytes().into_iter().chain(std::iter::repeat_n(0, depth)));
    RawDocumentBuf::from_bytes(bytes).unwrap()
}

#[test]
fn a_document_may_be_180_deep_through_every_door() {
    let (database, c) = empty();
    let raw = c.clone_with_type::<RawDocumentBuf>();
    let by_command = |depth| database.run_command(doc! { "insert": "c", "documents": [nested(depth)] }).unwrap();
    c.insert_one(nested(180)).run().unwrap();
    raw.insert_one(nested_raw(180)).run().unwrap();
    c.clone_with_type::<Wrapper>().insert_one(Wrapper(Box::leak(nested(180).into()))).run().unwrap();
    assert_eq!(by_command(180).get_i32("n").unwrap(), 1);

    assert_eq!(c.insert_one(nested(181)).run().unwrap_err().code(), 15);
    assert_eq!(raw.insert_one(nested_raw(181)).run().unwrap_err().code(), 15);
    assert_eq!(raw.replace_one(doc! {}, nested_raw(181)).run().unwrap_err().code(), 15);
    assert_eq!(by_command(181).get_i32("n").unwrap(), 0);
    assert_eq!(all(&c).len(), 4);
    assert!(database.run_command(doc! { "find": "c" }).is_ok());
}

#[test]
fn very_deep_input_does_not_overflow_the_stack() {
    let (database, c) = empty();
    let (deep, deep_raw) = (Box::leak(Box::new(nested(20_000))), nested_raw(100_000));
    let errors = [
        c.insert_one(&*deep).run().err(),
        c.clone_with_type::<Wrapper>().insert_one(Wrapper(deep)).run().err(),
        c.clone_with_type::<RawDocumentBuf>().insert_one(&deep_raw).run().err(),
        c.find(nested(100_000)).run().err(),
        c.find(doc! {}).sort(&deep_raw).run().err(),
        c.delete_many(&*deep).run().err(),
        c.update_many(doc! {}, vec![nested(100_000)]).run().err(),
        database.run_command(nested(100_000)).err(),
    ];
    assert_eq!(errors.map(|error| error.unwrap().to_string().contains("levels deep")), [true; 8]);
    let session = database.client().session();
    let replies = [
        session.run_command("db", &deep_raw, &[]),
        session.run_command("db", &rawdoc! { "delete": "c" }, &[("deletes", vec![&deep_raw])]),
    ];
    assert_eq!(replies.map(|reply| reply.get_i32("code").unwrap()), [15; 2]);
}

#[test]
fn a_document_may_have_16_mib() {
    let (_, c) = empty();
    let sized = |id: i32, bytes: usize| doc! { "_id": id, "s": "x".repeat(bytes - 22) };
    c.insert_one(sized(1, 16 << 20)).run().unwrap();
    assert_eq!(c.insert_one(sized(2, (16 << 20) + 1)).run().unwrap_err().code(), 10334);
    assert!(c.update_one(doc! {}, doc! { "$set": { "more": 1 } }).run().is_err());
    assert!(all(&c) == [sized(1, 16 << 20)]);
}

#[test]
fn a_command_may_have_100_000_writes() {
    let (database, c) = empty();
    let (session, document) = (database.client().session(), rawdoc! { "_id": [] });
    let insert = |count| {
        session.run_command(
            "db",
            &rawdoc! { "insert": "c", "ordered": false },
            &[("documents", vec![&*document; count])],
        )
    };
    assert_eq!(insert(100_001).get_i32("code").unwrap(), 16);
    let reply = insert(100_000);
    assert_eq!(reply.get_array("writeErrors").unwrap().into_iter().count(), 100_000);
    assert!(reply.as_bytes().len() < 16 << 20);
    assert!(ids(&c).is_empty());
}

#[test]
fn bad_names_are_refused() {
    let (database, _) = empty();
    let long = "x".repeat(254);
    let names = [
        ("db", ""),
        ("db", "a$"),
        ("db", ".a"),
        ("db", "a\0"),
        ("db", &long),
        ("db", "system.views"),
        ("a.b", "c"),
        ("", "c"),
    ];
    for (name, collection) in names {
        let collection = database.client().database(name).collection::<Document>(collection);
        assert_eq!(collection.insert_one(doc! {}).run().unwrap_err().code(), 73, "{collection:?}");
    }
    assert!(database.client().list_database_names().run().unwrap().is_empty());
}

#[test]
fn no_change_of_one_byte_in_a_command_panics() {
    let (database, c) = empty();
    let session = database.client().session();
    let commands = [
        rawdoc! { "insert": "c", "documents": [{ "_id": { "a": 1 }, "b": [1, "x"] }] },
        rawdoc! { "update": "c", "updates": [{ "q": { "b": 1 }, "u": { "$set": { "b.$": 1 } }, "upsert": true }] },
        rawdoc! { "find": "c", "filter": { "b": { "$gt": 0 } }, "sort": { "b": 1 }, "skip": 1, "hint": "_id_" },
        rawdoc! { "createIndexes": "c", "indexes": [{ "key": { "b": 1 }, "name": "b", "expireAfterSeconds": 5 }] },
    ];
    for command in commands.map(RawDocumentBuf::into_bytes) {
        for (position, byte) in
            (4..command.len() - 1).flat_map(|at| [0, 1, 3, 4, 10, b'$', 0xff].map(|byte| (at, byte)))
        {
            let mut changed = command.clone();
            changed[position] = byte;
            let reply = session.run_command("db", RawDocument::from_bytes(&changed).unwrap(), &[]);
            assert!(Document::try_from(reply).unwrap().contains_key("ok"));
        }
    }
    assert!(!all(&c).is_empty());
}
