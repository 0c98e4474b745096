//! The tools that look after a database: ttl, changes, stats, backup, check and salvage.

use std::fs;

use serde_json::{Value, json};

use crate::Sandbox;

fn carts() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.eval(
        "db.carts.createIndex({ at: 1 }, { expireAfterSeconds: 7200, partialFilterExpression: { guest: true } })
        const ago = minutes => new Date(Date.now() - 60000 * minutes)
        db.carts.insertMany([
            { _id: 1, guest: true, at: ago(90) }, { _id: 2, guest: true, at: ago(1) },
            { _id: 3, guest: true, at: '2027-01-05' }, { _id: 4, at: ago(500) }, { _id: 5, guest: true, note: 'needle' },
        ])",
    );
    sandbox
}

fn parse(text: String) -> Value {
    serde_json::from_str(&text).unwrap()
}

fn files(sandbox: &Sandbox) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(sandbox.path("db")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    files.sort();
    files
}

#[test]
fn looking_changes_nothing_and_a_wrong_path_creates_nothing() {
    let sandbox = carts();
    let before = files(&sandbox);
    for line in ["ttl DIR", "changes DIR", "stats DIR", "check DIR", "backup DIR copy", "salvage DIR rescued"] {
        sandbox.run(&line.replace("DIR", "absent")).fails_with("absent");
        sandbox.run(&line.replace("DIR", ".")).fails_with("holds no ebbdb database");
        assert!(!sandbox.run(&line.replace("DIR", "db")).ok().is_empty());
    }
    assert!(files(&sandbox) == before);
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 3);
    sandbox.run("backup db copy").fails_with("already exists");
    assert_eq!(parse(sandbox.run("check copy --json").ok())["documents"], 5);
}

#[test]
fn ttl_says_what_never_expires_and_previews_a_lifetime() {
    let sandbox = carts();
    let forecast = &parse(sandbox.run("ttl db --json").ok())[0];
    assert_eq!(forecast["filter"], json!({ "guest": true }));
    assert_eq!(forecast["histogram"][1], json!({ "withinSeconds": 3600, "documents": 1 }));
    assert_eq!(forecast["never"][1], json!({ "holds": "string", "documents": 1, "sampleId": 3 }));
    assert!(sandbox.run("ttl db test.carts").ok().contains("at has the type string, as in _id 3"));

    for (proposal, at_once) in [
        ("--index at_1 --lifetime 1h", 1),
        ("--index at_1 --lifetime 30", 2),
        ("--field at --lifetime 1hour", 2),
        ("--field at --filter {_id:4} --lifetime 1d", 0),
    ] {
        assert_eq!(parse(sandbox.run(&format!("ttl db test.carts --json {proposal}")).ok())[0]["atOnce"], at_once);
    }
    sandbox.run("ttl db test.cart --field at --lifetime 1h").fails_with("test.cart");
    sandbox.run("ttl db test.carts --index at --lifetime 1h").fails_with("no index named at");
    for unclear in ["--field at --lifetime 5ms", "--field at --lifetime 1M", "--lifetime 5", "--index at_1"] {
        assert_eq!(sandbox.run(&format!("ttl db test.carts {unclear}")).status, 2, "{unclear}");
    }
}

#[test]
fn changes_resume_after_a_token_until_it_is_compacted_away() {
    let sandbox = carts();
    let lines = |line: &str| Vec::from_iter(sandbox.run(line).ok().lines().map(|line| parse(line.into())));
    let after =
        format!("changes db test.carts --relaxed --after {}", lines("changes db")[4]["token"].as_str().unwrap());
    sandbox.eval(
        "db.other.insertOne({}); db.carts.updateOne({ _id: 5 }, { $set: { at: new Date(0) } })
        db.carts.insertOne({ _id: 5 })",
    );
    let changes = lines(&after);
    assert_eq!(Vec::from_iter(changes.iter().map(|change| &change["operation"])), ["update", "delete", "insert"]);
    let delete = &changes[1];
    assert_eq!(json!([delete["reason"], delete["_id"], delete["document"]["note"]]), json!(["expired", 5, "needle"]));
    sandbox.run("compact db").ok();
    sandbox.run(&after).fails_with("no longer holds");
}

#[test]
fn stats_shows_the_share_of_a_partial_index() {
    let sandbox = carts();
    assert_eq!(parse(sandbox.run("stats db --json").ok())["collections"][0]["indexes"][1]["share"], 0.8);
    assert!(sandbox.run("stats db").ok().contains("80.0%"));
}

#[test]
fn damage_is_named_refuses_a_backup_and_is_left_behind_by_salvage() {
    let sandbox = carts();
    let path = sandbox.path("db/00000001.log");
    let mut log = fs::read(&path).unwrap();
    let at = memchr::memmem::find(&log, b"needle").unwrap();
    log[at] ^= 1;
    fs::write(path, log).unwrap();

    let check = sandbox.run("check db");
    assert!(check.status == 1 && check.out.contains("00000001.log is damaged at offset"), "{}", check.out);
    sandbox.run("backup db copy").fails_with("00000001.log is damaged");
    assert!(!sandbox.path("copy").exists());
    let salvage = sandbox.run("salvage db rescued --json");
    let collection = &parse(salvage.out)["collections"][0];
    assert_eq!((salvage.status, &collection["documents"], &collection["lost"]), (3, &json!(4), &json!(1)));
    assert!(sandbox.run("check rescued").ok().contains("4 documents and 2 indexes"));
}

#[test]
fn changes_refuses_a_name_that_neither_the_catalog_nor_the_log_knows() {
    let sandbox = carts();
    for name in ["test.cart", "test.Carts", "carts"] {
        sandbox.run(&format!("changes db {name}")).fails_with(&format!("no database or collection named {name}"));
    }
    sandbox.eval("db.adminCommand({ retainChanges: 1, seconds: 60 }); db.carts.drop(); db.createCollection('quiet')");
    assert!(sandbox.run("changes db test.carts").ok().contains(r#""operation":"drop""#));
    assert_eq!(sandbox.run("changes db test.quiet").ok(), "");
}
