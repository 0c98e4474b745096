//! `run_command` and sessions: what the conformance cases leave out.

use std::time::{Duration, Instant};

use bson::{Document, Timestamp, doc, rawdoc};
use ebbdb::Database;

use crate::support::{all, drain, empty, ids};

fn open_cursor(database: &Database) -> i64 {
    let reply = database.run_command(doc! { "find": "c", "batchSize": 1 }).unwrap();
    reply.get_document("cursor").unwrap().get_i64("id").unwrap()
}

fn open_cursors(database: &Database) -> i64 {
    let status = database.run_command(doc! { "serverStatus": 1 }).unwrap();
    let cursors = ["metrics", "cursor", "open"].iter().fold(&status, |status, name| status.get_document(name).unwrap());
    cursors.get_i64("total").unwrap()
}

/// One valid example of each command that takes options, in an order in which all succeed.
fn examples() -> Vec<Document> {
    vec![
        doc! { "create": "c" },
        doc! { "insert": "c", "documents": [{}] },
        doc! { "find": "c" },
        doc! { "count": "c" },
        doc! { "distinct": "c", "key": "a" },
        doc! { "aggregate": "c", "pipeline": [], "cursor": {} },
        doc! { "explain": { "update": "c", "updates": [{ "q": {}, "u": {} }] } },
        doc! { "killCursors": "c", "cursors": [] },
        doc! { "update": "c", "updates": [{ "q": {}, "u": {} }] },
        doc! { "findAndModify": "c", "remove": true },
        doc! { "delete": "c", "deletes": [{ "q": {}, "limit": 0 }] },
        doc! { "createIndexes": "c", "indexes": [{ "key": { "a": 1 }, "name": "a" }] },
        doc! { "collMod": "c", "index": { "name": "a", "hidden": true } },
        doc! { "listIndexes": "c" },
        doc! { "dropIndexes": "c", "index": "a" },
        doc! { "listCollections": 1 },
        doc! { "listDatabases": 1 },
        doc! { "collStats": "c" },
        doc! { "dbStats": 1 },
        doc! { "validate": "c" },
        doc! { "compact": "c" },
        doc! { "fsync": 1 },
        doc! { "setParameter": 1, "ttlMonitorSleepSecs": 1 },
        doc! { "renameCollection": "db.c", "to": "db.d" },
        doc! { "drop": "d" },
        doc! { "dropDatabase": 1 },
    ]
}

#[test]
fn every_command_accepts_what_is_harmless_and_refuses_the_rest_by_name() {
    let (database, _) = empty();
    for example in examples() {
        let name = example.keys().next().unwrap().as_str();
        let is_admin = ["listDatabases", "fsync", "setParameter", "renameCollection"].contains(&name);
        let run = |more: Document| {
            let command = Document::from_iter(example.clone().into_iter().chain(more));
            database.client().database(if is_admin { "admin" } else { "db" }).run_command(command)
        };
        for (option, value) in
            [("surprise", doc! {}), ("collation", doc! { "locale": "fr" }), ("validator", doc! { "a": 1 })]
        {
            let error = run(doc! { option: value }).expect_err(name);
            assert!(error.to_string().contains(option), "{name}: {error}");
        }
        assert_eq!(run(doc! { "txnNumber": 1_i64, "startTransaction": true }).unwrap_err().code(), 20);
        let harmless = doc! {
            "lsid": {}, "comment": 1, "writeConcern": { "w": "majority" }, "readConcern": {}, "$readPreference": {},
            "apiVersion": "1", "maxTimeMS": 60_000, "collation": { "locale": "simple" }, "$db": "db",
        };
        run(harmless).expect(name);
    }
}

#[test]
fn a_cursor_belongs_to_its_session_and_ends_with_it() {
    let (owner, c) = empty();
    c.insert_many((0..5).map(|id| doc! { "_id": id })).run().unwrap();
    let (stranger, [kept, killed]) = (owner.client().database("db"), [(); 2].map(|()| open_cursor(&owner)));
    let more = |database: &Database, id, name| {
        database.run_command(doc! { "getMore": id, "collection": name, "batchSize": 1 })
    };
    let kill = |database: &Database, id| {
        let reply = database.run_command(doc! { "killCursors": "c", "cursors": [id] }).unwrap();
        reply.get_array("cursorsKilled").unwrap().len()
    };
    assert_eq!((kill(&stranger, kept), kill(&owner, killed)), (0, 1));
    assert_eq!(more(&stranger, kept, "c").unwrap_err().code(), 43);
    assert_eq!(more(&owner, killed, "c").unwrap_err().code(), 43);
    assert_eq!(more(&owner, kept, "other").unwrap_err().code(), 13);
    let expected = doc! { "cursor": { "nextBatch": [{ "_id": 1 }], "id": kept, "ns": "db.c" }, "ok": 1.0 };
    assert_eq!(more(&owner, kept, "c").unwrap(), expected);
    assert_eq!(open_cursors(&stranger), 1);
    drop(owner);
    assert_eq!(open_cursors(&stranger), 0);
}

#[test]
fn an_abandoned_cursor_times_out() {
    let (database, c) = empty();
    c.insert_many([doc! {}, doc! {}]).run().unwrap();
    let reply = database.client().database("admin").run_command(doc! { "setParameter": 1, "cursorTimeoutMillis": 5 });
    assert_eq!(reply.unwrap(), doc! { "was": 600_000, "ok": 1.0 });
    let lasting = database.run_command(doc! { "find": "c", "batchSize": 0, "noCursorTimeout": true }).unwrap();
    let (id, start) = (open_cursor(&database), Instant::now());
    while open_cursors(&database) > 1 {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(5));
    }
    assert_eq!(database.run_command(doc! { "getMore": id, "collection": "c" }).unwrap_err().code(), 43);
    assert_eq!(drain(&database, &lasting).unwrap().len(), 2);
}

#[test]
fn a_batch_holds_101_documents_or_16_mib() {
    for (count, size, first_batch) in [(300, 1, 101), (5, 6 << 20, 2)] {
        let (database, c) = empty();
        c.insert_many((0..count).map(|id| doc! { "_id": id, "text": "x".repeat(size) })).run().unwrap();
        let reply = database.run_command(doc! { "find": "c" }).unwrap();
        assert_eq!(reply.get_document("cursor").unwrap().get_array("firstBatch").unwrap().len(), first_batch);
        assert!(drain(&database, &reply).unwrap() == all(&c));
        assert_eq!(open_cursors(&database), 0);
    }
}

#[test]
fn an_empty_timestamp_becomes_the_time_unless_bypassed() {
    let (database, c) = empty();
    let zero = Timestamp { time: 0, increment: 0 };
    for (id, bypass) in [(1, true), (2, false)] {
        let documents = [doc! { "t": zero, "_id": id, "inner": { "t": zero } }];
        database
            .run_command(doc! { "insert": "c", "documents": &documents[..], "bypassEmptyTsReplacement": bypass })
            .unwrap();
    }
    let times = all(&c).into_iter().map(|document| document.get_timestamp("t").unwrap().time > 0);
    assert_eq!(Vec::from_iter(times), [false, true]);
    assert_eq!(c.count_documents(doc! { "inner.t": zero }).run().unwrap(), 2);
}

#[test]
fn a_duplicate_key_is_worded_as_clients_expect() {
    let (database, c) = empty();
    let (session, document) = (database.client().session(), rawdoc! { "_id": "a" });
    let reply = session.run_command("db", &rawdoc! { "insert": "c" }, &[("documents", vec![&document, &document])]);
    let message = r#"E11000 duplicate key error collection: db.c index: _id_ dup key: { _id: "a" }"#;
    let error =
        doc! { "index": 1, "errmsg": message, "code": 11000, "keyPattern": { "_id": 1 }, "keyValue": { "_id": "a" } };
    assert_eq!(Document::try_from(reply).unwrap(), doc! { "n": 1, "writeErrors": [error], "ok": 1.0 });
    assert_eq!(all(&c).len(), 1);
}

#[test]
fn explaining_a_write_changes_nothing() {
    let (database, c) = empty();
    c.insert_one(doc! { "_id": 1 }).run().unwrap();
    let reply =
        database.run_command(doc! { "explain": { "delete": "c", "deletes": [{ "q": {}, "limit": 0 }] } }).unwrap();
    let plan = reply.get_document("queryPlanner").unwrap().get_document("winningPlan").unwrap();
    assert_eq!((plan.get_str("stage").unwrap(), ids(&c)), ("DELETE", vec![1]));
}
