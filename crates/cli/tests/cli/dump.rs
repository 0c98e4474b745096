//! `dump` and `restore`.

use std::fs;

use bson::{DateTime, rawdoc};

use crate::Sandbox;

const EVERYTHING: &str = "db.getCollectionInfos().map(({ name, options }) =>
    [name, options, db[name].getIndexes(), EJSON.stringify(db[name].find().toArray(), { relaxed: false })])";

fn filled() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.eval(
        "db.c.createIndex({ a: 1, b: -1 }, { unique: true, partialFilterExpression: { n: { $gt: Long(5) } } })
        db.c.createIndex({ at: 1 }, { sparse: true, expireAfterSeconds: 60 })
        db.c.insertMany([{ _id: 1, at: ISODate('2999-01-01') }, { _id: 2, n: Double(1) }])
        db.createCollection('a b+c/é%', { capped: true, size: 4096, max: 2 })
        db['a b+c/é%'].insertMany([{ _id: 9 }, { _id: 8 }, { _id: 7 }])
        db['é'.repeat(100)].insertOne({ _id: 1 })
        db.createCollection('empty')",
    );
    sandbox
}

/// A dump of one collection, `old.s`, whose document is dated 2001.
fn old_dump(indexes: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let document = rawdoc! { "_id": 1, "sku": "a", "at": DateTime::from_millis(1_000_000_000_000) };
    sandbox.write("dump/old/s.bson", document.as_bytes());
    sandbox.write("dump/old/s.metadata.json", format!(r#"{{"options": {{"flags": 1}}, "indexes": [{indexes}]}}"#));
    sandbox
}

#[test]
fn a_dump_restores_to_the_same_documents_options_and_indexes() {
    let source = filled();
    for (dump, line) in [("plain", "dump db plain"), ("packed", "dump db packed --gzip")] {
        source.run(line).ok();
        let target = Sandbox::new();
        target.run_with(&["restore", "db", source.path(dump).to_str().unwrap()], b"").ok();
        assert_eq!(target.eval(EVERYTHING), source.eval(EVERYTHING));
    }
    source.run("dump db plain").fails_with("already exists");
    source.run("dump db other --only tset").fails_with("no database or collection named tset");
    source.run("restore db plain/test/c.bson --db copy").ok();
    assert_eq!(source.eval("use copy; [db.getCollectionNames(), db.c.getIndexes().length]"), r#"[["c"],3]"#);
}

#[test]
fn restore_replaces_only_when_asked_and_only_with_a_sound_dump() {
    let sandbox = filled();
    sandbox.run("dump db dump --only test.c").ok();
    sandbox.eval("db.c.insertOne({ _id: 3 })");
    let before = sandbox.eval(EVERYTHING);
    sandbox.run("restore db dump").fails_with("these collections exist: test.c");
    let documents = fs::read(sandbox.path("dump/test/c.bson")).unwrap();
    sandbox.write("dump/test/c.bson", &documents[..documents.len() - 1]);
    sandbox.run("restore db dump --drop").fails_with("byte 26: the file is cut short");
    assert_eq!(sandbox.eval(EVERYTHING), before);
    sandbox.write("dump/test/c.bson", documents);
    sandbox.run("restore db dump --drop").ok();
    assert_eq!(sandbox.eval("[db.c.distinct('_id'), db.c.getIndexes().length]"), "[[1,2],3]");
}

#[test]
fn obsolete_index_options_are_dropped() {
    let sandbox = old_dump(
        r#"{"v":1, "key":{"sku":1}, "name":"sku_1", "ns":"old.s", "unique":true, "background":true, "safe":null}"#,
    );
    sandbox.run("restore db dump").ok();
    let index = sandbox.eval("use old; Object.entries(db.s.getIndexes()[1]).sort()");
    assert_eq!(index, r#"[["background",true],["key",{"sku":1}],["name","sku_1"],["unique",true],["v",2]]"#);
    assert_eq!(sandbox.eval("use old; try { db.s.insertOne({ sku: 'a' }) } catch (error) { error.code }"), "11000");
}

#[test]
fn what_ebbdb_cannot_make_is_named_and_the_rest_is_restored() {
    let sandbox = old_dump(
        r#"{"key":{"done":1, "at":-1}, "name":"compound", "expireAfterSeconds":60},
        {"key":{"sku":"hashed"}, "name":"hashed"}, {"key":{"sku":1}, "name":"fine"}"#,
    );
    sandbox.write("dump/old/v.metadata.json", r#"{"options": {"viewOn": "s", "pipeline": []}}"#);
    sandbox.write("dump/old/checked.metadata.json", r#"{"options": {"validator": {"a": 1}}}"#);
    sandbox.write("dump/old/checked.bson", "");
    let run = sandbox.run("restore db dump");
    for named in
        ["index compound of old.s", "CannotCreateIndex", "index hashed of", "old.v was not", "old.checked was not"]
    {
        assert!(run.status == 1 && run.err.contains(named), "{named}: {}", run.err);
    }
    sandbox.run("restore db dump --only old.checked --no-options").ok();
    let found =
        sandbox.eval("use old; [db.getCollectionNames(), db.s.count(), db.s.getIndexes().map(index => index.name)]");
    assert_eq!(found, r#"[["checked","s"],1,["_id_","fine"]]"#);
}

#[test]
fn restore_counts_what_has_expired_and_can_keep_it() {
    for (line, left) in [("restore db dump --json", "0"), ("restore db dump --json --no-ttl", "1")] {
        let sandbox = old_dump(r#"{"key":{"at":1}, "name":"at_1", "expireAfterSeconds":60, "safe":true}"#);
        assert!(sandbox.run(line).ok().contains(r#""documents":1,"expired":1"#));
        assert_eq!(sandbox.eval("use old; db.s.count()"), left);
    }
}

#[test]
fn credentials_stay_out_of_dumps_exports_and_restores() {
    let sandbox = filled();
    sandbox.eval("use admin; db.system.users.insertOne({ user: 'root', credentials: 'secret' })");
    sandbox.run("export db admin.system.users").fails_with("credentials");
    sandbox.run("dump db dump").ok();
    assert!(!sandbox.path("dump/admin").exists());
    sandbox.write("dump/admin/system.users.bson", rawdoc! { "_id": 1, "user": "other" }.as_bytes());
    sandbox.run("restore db dump --drop").ok();
    assert_eq!(sandbox.eval("use admin; db.system.users.distinct('user')"), r#"["root"]"#);
}

#[test]
fn replacing_a_collection_loses_no_index_unannounced() {
    let sandbox = filled();
    sandbox.run("dump db dump").ok();
    let before = sandbox.eval(EVERYTHING);
    sandbox.eval("db.c.createIndex({ later: 1 })");
    let run = sandbox.run("restore db dump --drop");
    assert!(run.status == 0 && run.err.contains("index later_1"), "{}", run.err);

    fs::remove_file(sandbox.path("dump/test/c.metadata.json")).unwrap();
    sandbox.write("dump/test/a%20b%2Bc%2F%C3%A9%25.metadata.json", "");
    sandbox.run("restore db dump --drop").ok();
    assert_eq!(sandbox.eval(EVERYTHING), before);

    let twins = [1, 2].map(|id| rawdoc! { "_id": id, "a": 1, "n": 9 }.into_bytes());
    sandbox.write("dump/test/c.bson", twins.concat());
    sandbox.run("restore db dump --drop").fails_with("is kept as it was");
    assert_eq!(sandbox.eval(EVERYTHING), before);
}

#[test]
fn restore_touches_no_collection_that_is_not_in_the_dump() {
    let sandbox = filled();
    sandbox.run("dump db dump --only test.c").ok();
    sandbox.eval("db['tmp.ebbdb_restore'].insertOne({ _id: 'mine' })");
    let before = sandbox.eval(EVERYTHING);
    sandbox.run("restore db dump --drop").ok();
    assert_eq!(sandbox.eval(EVERYTHING), before);
}
