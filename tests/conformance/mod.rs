//! Replays the cases that were recorded from MongoDB. `README.md` in this folder defines their format.

use std::collections::BTreeSet;
use std::path::Path;

use bson::oid::ObjectId;
use bson::{Bson, Document, doc};
use ebbdb::{Client, Database, OpenOptions};
use serde_json::Value as Json;

use crate::support::drain;

#[test]
fn on_an_open_database() {
    replay_all(false);
}

#[test]
fn reopening_after_every_step() {
    replay_all(true);
}

fn replay_all(reopen: bool) {
    let wanted = std::env::var("CASE").unwrap_or_default();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("conformance");
    let files: BTreeSet<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    let (mut passed, mut failed) = (0, 0);
    for file in files.iter().filter(|file| file.extension().is_some_and(|extension| extension == "jsonl")) {
        for line in std::fs::read_to_string(file).unwrap().lines() {
            let Bson::Document(case) = to_bson(serde_json::from_str(line).unwrap()) else {
                panic!("not a case: {line}")
            };
            let name = case.get_str("name").unwrap();
            if !name.contains(&wanted) {
                continue;
            }
            let outcome = std::panic::catch_unwind(|| replay(case.get_array("steps").unwrap(), reopen));
            match outcome.unwrap_or(Err("panicked".into())) {
                Ok(()) => passed += 1,
                Err(problem) => {
                    failed += 1;
                    println!("FAIL {name} {problem}");
                }
            }
        }
    }
    assert!(passed > 0 && failed == 0, "{failed} cases failed, and {passed} passed");
}

/// Runs a case up to its first mismatch.
fn replay(steps: &[Bson], reopen: bool) -> Result<(), String> {
    let disk = std::sync::Arc::new(ebbdb_disk::MemoryDisk::new());
    let open = |paused| OpenOptions::new().expiry_paused(paused).open_on(disk.clone()).unwrap();
    let mut paused = false;
    let mut client = open(paused);
    for (number, step) in (1..).zip(steps.iter().map(|step| step.as_document().unwrap())) {
        if let Ok(action) = step.get_str("expiry") {
            paused = action == "pause";
            set_expiry(&client, paused);
        } else {
            let command = step.get_document("command").unwrap();
            let (expected, mut seen) = (step.get_document("expect").unwrap(), observe(&client.database("db"), command));
            excuse_any_code(expected, &mut seen);
            let (expected, seen) = (comparable(step, expected), comparable(step, &seen));
            if expected.to_vec().unwrap() != seen.to_vec().unwrap() {
                return Err(format!("step {number}: {command}\n  expected {expected}\n  got      {seen}"));
            }
        }
        if reopen {
            client.close().unwrap();
            client = open(paused);
        }
    }
    Ok(())
}

fn set_expiry(client: &Client, paused: bool) {
    client.database("admin").run_command(doc! { "setParameter": 1, "ttlMonitorEnabled": !paused }).unwrap();
    if !paused {
        client.sweep(usize::MAX).unwrap();
    }
}

/// Reads Extended JSON, leaving `$regex` and other operators as ordinary fields.
fn to_bson(json: Json) -> Bson {
    const WRAPPERS: &str = "$oid $symbol $numberInt $numberLong $numberDouble $numberDecimal $binary $code $timestamp \
                            $regularExpression $dbPointer $date $minKey $maxKey $undefined";
    match json {
        Json::Array(items) => Bson::Array(items.into_iter().map(to_bson).collect()),
        Json::Object(fields) if !WRAPPERS.split(' ').any(|wrapper| fields.contains_key(wrapper)) => {
            Bson::Document(fields.into_iter().map(|(name, value)| (name, to_bson(value))).collect())
        }
        value => value.try_into().unwrap(),
    }
}

/// Runs a command, and reduces its reply to what the cases pin.
fn observe(database: &Database, command: &Document) -> Document {
    let failure = |error: ebbdb::Error| doc! { "ok": 0, "code": error.code() };
    observe_success(database, command).unwrap_or_else(failure)
}

fn observe_success(database: &Database, command: &Document) -> ebbdb::Result<Document> {
    let reply = database.run_command(command)?;
    let mut seen = doc! { "ok": 1 };
    let copied = ["n", "nModified", "values", "value"].map(|key| Some((key.to_owned(), reply.get(key)?.clone())));
    seen.extend(copied.into_iter().flatten());
    for (list, key) in [("upserted", "_id"), ("writeErrors", "code")] {
        if let Ok(items) = reply.get_array(list) {
            let reduce = |item: &Document| doc! { "index": item.get("index"), key: item.get(key).map(mask_generated) };
            seen.insert(list, items.iter().map(|item| reduce(item.as_document().unwrap())).collect::<Vec<_>>());
        }
    }
    match command.keys().next().unwrap().as_str() {
        "find" | "aggregate" => seen.extend(doc! { "documents": drain(database, &reply)? }),
        "findAndModify" => {
            let last = reply.get_document("lastErrorObject").unwrap();
            seen.extend(last.iter().map(|(key, value)| (key.clone(), mask_generated(value))));
        }
        "listCollections" => {
            let names = drain(database, &reply)?.into_iter().map(|mut collection| collection.remove("name"));
            seen.insert("names", names.collect::<Vec<_>>());
        }
        "listIndexes" => {
            let indexes = drain(database, &reply)?.into_iter().map(|index| sorted_without(&index, &["v".into()]));
            seen.insert("indexes", indexes.collect::<Vec<_>>());
        }
        "explain" => {
            let stages = stages(reply.get_document("queryPlanner").unwrap().get_document("winningPlan").unwrap());
            let indexes: BTreeSet<_> = stages.iter().filter_map(|stage| stage.get_str("indexName").ok()).collect();
            seen.insert("indexesUsed", Vec::from_iter(indexes));
            seen.insert("blockingSort", stages.iter().any(|stage| stage.get_str("stage").ok() == Some("SORT")));
        }
        _ => {}
    }
    Ok(seen)
}

fn stages(stage: &Document) -> Vec<&Document> {
    let inputs = ["queryPlan", "inputStage"].into_iter().filter_map(|key| stage.get(key));
    let inputs = inputs.chain(stage.get_array("inputStages").into_iter().flatten());
    [stage].into_iter().chain(inputs.flat_map(|input| stages(input.as_document().unwrap()))).collect()
}

fn mask_generated(value: &Bson) -> Bson {
    if value.as_object_id().is_some() { ObjectId::from_bytes([0; 12]).into() } else { value.clone() }
}

/// Where any code will do, replaces the one that was seen with null.
fn excuse_any_code(expected: &Document, seen: &mut Document) {
    if expected.get("code") == Some(&Bson::Null) && seen.contains_key("code") {
        seen.insert("code", Bson::Null);
    }
    if let (Ok(expected), Ok(seen)) = (expected.get_array("writeErrors"), seen.get_array_mut("writeErrors")) {
        for (expected, seen) in expected.iter().zip(seen) {
            excuse_any_code(expected.as_document().unwrap(), seen.as_document_mut().unwrap());
        }
    }
}

/// Drops what the step does not pin, and sorts its unordered lists.
fn comparable(step: &Document, reduced: &Document) -> Document {
    let mut reduced = sorted_without(
        with_one_nan(reduced.into()).as_document().unwrap(),
        step.get_array("ignore").map_or(&[], Vec::as_slice),
    );
    for key in ["documents", "values", "indexes", "names"] {
        if let Ok(items) = reduced.get_array_mut(key)
            && step.get_bool("ordered").ok() != Some(true)
        {
            items.sort_by_cached_key(|item| doc! { "": item }.to_vec().unwrap());
        }
    }
    reduced
}

/// The sign of a NaN depends on the processor, and JSON does not record it.
fn with_one_nan(value: Bson) -> Bson {
    match value {
        Bson::Double(double) if double.is_nan() => f64::NAN.into(),
        Bson::Array(items) => items.into_iter().map(with_one_nan).collect(),
        Bson::Document(fields) => {
            Bson::Document(fields.into_iter().map(|(name, value)| (name, with_one_nan(value))).collect())
        }
        value => value,
    }
}

fn sorted_without(document: &Document, left_out: &[Bson]) -> Document {
    let mut fields = Vec::from_iter(document.clone());
    fields.retain(|(key, _)| !left_out.contains(&key.into()));
    fields.sort_by(|a, b| a.0.cmp(&b.0));
    fields.into_iter().collect()
}
