//! Format version 1 stays readable. `v1/closed` and `v1/killed` hold the same [`contents`]: one was closed, and the
//! other must replay its log. If a test here fails, users' databases would too, so change the code and not the files.

#![allow(clippy::unwrap_used, reason = "the helpers of tests are tests too")]

mod bytes;
mod contents;
mod history;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bson::{Document, RawDocumentBuf, doc};
use ebbdb::{Client, Collection, ErrorKind, Hint, OpenOptions, Result, Retention, TestClock};
use tempfile::TempDir;

use self::contents::{HOUR, LAST_CHANGES, NOW, RETENTION_SECONDS};
use crate::support::drain;

const STATES: [&str; 2] = ["closed", "killed"];

fn version_1() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/v1")
}

fn collection<T>(client: &Client, namespace: &str) -> Collection<T> {
    let (database, name) = namespace.split_once('.').unwrap();
    client.database(database).collection(name)
}

fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap());
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

fn copy(folder: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    files(folder).iter().for_each(|(name, bytes)| fs::write(copy.path().join(name), bytes).unwrap());
    copy
}

/// As bytes, since `==` on documents ignores the order of fields, and NaN equals nothing.
fn raw(documents: &[Document]) -> Vec<RawDocumentBuf> {
    documents.iter().map(|document| document.try_into().unwrap()).collect()
}

fn scan(client: &Client, namespace: &str, index: &str) -> Result<Vec<RawDocumentBuf>> {
    collection(client, namespace).find(doc! {}).hint(Hint::Name(index.into())).run()?.collect()
}

fn assert_contents(client: &Client) -> Result<()> {
    let expected = contents::collections();
    let namespaces = Vec::from_iter(client.stats()?.collections.into_iter().map(|it| it.namespace));
    assert_eq!(namespaces, Vec::from_iter(expected.iter().map(|it| it.namespace)));
    for contents::Collection { namespace, options, documents, indexes } in expected {
        let (database, name) = namespace.split_once('.').unwrap();
        let list = |command| drain(&client.database(database), &client.database(database).run_command(command)?);
        let entry = list(doc! { "listCollections": 1, "filter": { "name": name } })?.remove(0);
        assert_eq!(entry.get_document("options")?, &options, "{namespace}");

        let stored = collection::<RawDocumentBuf>(client, namespace);
        assert_eq!(stored.find(doc! {}).run()?.collect::<Result<Vec<_>>>()?, raw(&documents), "{namespace}");
        assert_eq!(stored.count_documents(doc! {}).run()?, documents.len() as u64, "{namespace}");
        for (document, bytes) in documents.iter().zip(raw(&documents)) {
            assert_eq!(stored.find_one(doc! { "_id": { "$eq": document.get("_id") } }).run()?, Some(bytes));
        }

        let mut definitions = list(doc! { "listIndexes": name })?.split_off(1);
        definitions.iter_mut().for_each(|definition| _ = definition.remove("v"));
        assert_eq!(definitions, Vec::from_iter(indexes.iter().map(|index| index.definition.clone())));
        for index in indexes.iter().filter(|index| !index.definition.contains_key("hidden")) {
            let name = index.definition.get_str("name")?;
            let mut found = scan(client, namespace, name)?;
            let mut held = raw(&Vec::from_iter(documents.iter().filter(|it| (index.holds)(it)).cloned()));
            match name {
                "up" | "idle" | "partial" | "long" => {}
                "down" => held.reverse(),
                _ => [&mut found, &mut held]
                    .into_iter()
                    .for_each(|all| all.sort_by(|a, b| a.as_bytes().cmp(b.as_bytes()))),
            }
            assert_eq!(found, held, "the index {name}");
        }
    }
    assert_eq!(client.retention(), Some(Retention::Time(Duration::from_secs(RETENTION_SECONDS))));
    Ok(())
}

fn assert_last_changes(client: &Client, token: &str) -> Result<()> {
    let (mut feed, mut changes) = (client.watch().resume_after(token.parse()?).run()?, Vec::new());
    while let Some(change) = feed.next_if_any()? {
        let id = change.id.map_or("-".into(), |id| id.to_string());
        assert_eq!((change.time.timestamp_millis(), change.document.is_some()), (NOW, id != "-"));
        changes.push(format!("{} {:?} {id}", change.namespace, change.operation));
    }
    assert_eq!(changes, LAST_CHANGES);
    Ok(())
}

/// Unique keys are enforced, the cap evicts, and documents expire at their deadlines.
fn assert_in_working_order(client: &Client, clock: &TestClock) -> Result<()> {
    let [orders, log, logins, carts] =
        ["shop.orders", "app.log", "app.logins", "app.carts"].map(|name| collection::<Document>(client, name));
    for order in orders.find(doc! {}).run()? {
        let error = orders.insert_one(doc! { "number": order?.get_str("number")? }).run().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::DuplicateKey);
    }
    // Had the index forgotten its arrays, no one element would be in both ranges.
    assert!(orders.count_documents(doc! { "items.sku": { "$gt": 9, "$lt": 1 } }).run()? > 0);
    orders.insert_one(contents::order(1000, false)).run()?;
    log.insert_many([doc! { "_id": 1 }, doc! { "_id": 2 }]).run()?;
    assert_eq!(log.find_one(doc! {}).run()?, Some(contents::line(969, "info")));
    for (time, left) in [(NOW + HOUR - 1, [100, 4]), (NOW + HOUR + 1000, [99, 3]), (NOW + 100 * HOUR, [0, 2])] {
        clock.set(time);
        assert_eq!([logins.count_documents(doc! {}).run()?, carts.count_documents(doc! {}).run()?], left);
    }
    Ok(())
}

fn assert_readable(folder: &Path) -> Result<()> {
    let token = fs::read_to_string(folder.join("resume-token")).unwrap();
    for state in STATES {
        let (copy, clock) = (copy(&folder.join(state)), TestClock::new(NOW));
        assert_eq!(bytes::is_closed(copy.path()), state == "closed");
        assert_eq!(ebbdb::check(&copy)?.problems, [], "{state}");
        let options = OpenOptions::new().create(false).clock(clock.clone());
        assert_contents(&options.clone().read_only(true).open(&copy)?)?;
        let client = options.open(&copy)?;
        assert_contents(&client)?;
        assert_last_changes(&client, &token)?;
        assert_in_working_order(&client, &clock)?;
        client.close()?;
        assert_eq!(ebbdb::check(&copy)?.problems, [], "{state}");
    }

    let tail = bytes::tail(&folder.join("killed"));
    assert!(tail.kinds.is_superset(&[1, 2, 3, 4, 5, 7, 0x81, 0x82, 0x84, 0x86].into()), "{:x?}", tail.kinds);
    assert_eq!((tail.definitions, tail.forms), ((0..7).collect(), (0..5).collect()));
    assert!(tail.seals > 0);
    Ok(())
}

#[test]
fn version_1_opens_whole() -> Result<()> {
    assert_readable(&version_1())
}

#[test]
fn the_history_is_repeatable_and_gives_the_same_contents_today() -> Result<()> {
    let types = BTreeSet::from_iter(contents::values().iter().map(|value| value.element_type() as u8));
    assert_eq!(types, (1..=0x13).chain([0x7f, 0xff]).collect());
    let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    history::write(first.path())?;
    history::write(second.path())?;
    assert!(STATES.iter().all(|state| files(&first.path().join(state)) == files(&second.path().join(state))));
    assert_readable(first.path())
}

#[test]
fn a_file_of_a_newer_version_is_refused_by_name() {
    let written = tempfile::tempdir().unwrap();
    history::write(written.path()).unwrap();
    for state in STATES {
        for kind in ["meta", ".log", ".pages", ".dict"] {
            let copy = copy(&written.path().join(state));
            let names = files(copy.path()).into_keys().filter(|name| name.ends_with(kind));
            names.for_each(|name| bytes::raise_version(&copy.path().join(name)));
            let before = files(copy.path());
            let error = OpenOptions::new().clock(TestClock::new(NOW)).open(&copy).map(drop).unwrap_err();
            let says_why =
                |message: String| message.contains(&format!("{kind} has format version 2, and this release"));
            assert!(says_why(error.to_string()), "{state}, {kind}: {error}");
            let mut after = files(copy.path());
            after.remove("lock");
            assert!(after == before, "{state}, {kind}: the files were changed");
        }
    }
}

/// `cargo test --workspace --test all formats::write -- --ignored`
#[test]
#[ignore = "writes the databases, which is done once for each version of the format"]
fn write_the_databases() -> Result<()> {
    assert!(!version_1().exists(), "version 1 has been written");
    history::write(&version_1())
}
