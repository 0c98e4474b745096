//! The change feed.

use std::sync::Arc;
use std::time::Duration;

use bson::{DateTime, Document, doc};
use ebbdb::DeleteReason::{Evicted, Expired, User};
use ebbdb::Operation::{self, Delete, Drop, Insert, Rename, Update};
use ebbdb::{ChangeStream, Client, Durability, ErrorKind, OpenOptions, Retention, TestClock};
use ebbdb_disk::SimDisk;
use ebbdb_store::Tuning;

use crate::support::{empty, handles, index, lifetime};

const HISTORY_LOST: i32 = 286;

fn open(disk: &SimDisk, clock: &TestClock) -> Client {
    let options = OpenOptions::new().background(false).tuning(Tuning::tiny()).clock(clock.clone());
    options.open_on(Arc::new(disk.clone())).unwrap()
}

fn drain(changes: &mut ChangeStream<Document>) -> Vec<(Operation, Option<Document>)> {
    std::iter::from_fn(|| changes.next_if_any().unwrap()).map(|change| (change.operation, change.document)).collect()
}

/// Leaves enough dead space that the cleaner removes all that it may.
fn churn(client: &Client) {
    let other = client.database("other").collection::<Document>("c");
    for n in 0..200 {
        other.replace_one(doc! {}, doc! { "n": n }).upsert(true).run().unwrap();
    }
    client.finish_deferred_work().unwrap();
}

#[test]
fn each_kind_of_change_comes_in_order_with_its_document() {
    let clock = TestClock::new(0);
    let client = open(&SimDisk::new(0), &clock);
    let ((database, c), admin) = (handles(&client), client.database("admin"));
    let [mut all, mut of_database, mut of_d] =
        [client.watch(), database.watch(), database.collection("d").watch()].map(|watch| watch.run().unwrap());
    database.create_collection("c").capped(true).size(4096).max(2).run().unwrap();
    c.create_index(index(doc! { "at": 1 }, lifetime(1))).run().unwrap();
    let [one, two, three] = [1, 2, 3].map(|id| doc! { "_id": id, "at": DateTime::from_millis(0) });
    let changed = doc! { "_id": 2, "at": DateTime::from_millis(5) };
    c.insert_many([&one, &two, &three]).run().unwrap();
    c.replace_one(doc! { "_id": 2 }, &changed).run().unwrap();
    let undone =
        client.transaction(|tx| c.delete_many(doc! {}).run_in(tx).and(Err::<(), _>(ebbdb::Error::custom("no"))));
    assert!(undone.is_err());
    churn(&client);
    c.delete_one(doc! { "_id": 2 }).run().unwrap();
    clock.advance(Duration::from_secs(1));
    churn(&client);
    c.rename("d").run().unwrap();
    database.drop().run().unwrap();
    admin.collection("system.users").insert_one(doc! {}).run().unwrap();

    let expected = [
        (Insert, Some(one.clone())),
        (Insert, Some(two)),
        (Delete(Evicted), Some(one)),
        (Insert, Some(three.clone())),
        (Update, Some(changed.clone())),
        (Delete(User), Some(changed)),
        (Delete(Expired), Some(three)),
        (Rename("db.d".into()), None),
        (Drop, None),
    ];
    assert_eq!(drain(&mut of_database), expected);
    assert_eq!(drain(&mut of_d), expected[7..]);
    assert_eq!(drain(&mut all).len(), expected.len() + 400);
}

#[test]
fn a_token_resumes_after_a_crash_for_as_long_as_history_is_retained() {
    for retention in [doc! { "seconds": 60 }, doc! { "bytes": 40_000 }] {
        let (disk, clock) = (SimDisk::new(1), TestClock::new(0));
        let client = open(&disk, &clock);
        let (mut command, (_, c)) = (doc! { "retainChanges": 1 }, handles(&client));
        command.extend(retention.clone());
        client.database("admin").run_command(command).unwrap();
        let mut changes = c.watch().run().unwrap();
        c.insert_many([doc! { "_id": 1 }, doc! { "_id": 2 }]).run().unwrap();
        let token = changes.next().unwrap().unwrap().token.to_string();
        c.delete_one(doc! { "_id": 1 }).run().unwrap();

        let client = open(&disk.power_cut(), &clock);
        let reply = client.database("admin").run_command(doc! { "retainChanges": 1 }).unwrap();
        assert_eq!(reply.iter().next(), retention.iter().next());
        let resume = || handles(&client).1.watch().resume_after(token.parse().unwrap()).run();
        churn(&client);
        assert_eq!(
            drain(&mut resume().unwrap()),
            [(Insert, Some(doc! { "_id": 2 })), (Delete(User), Some(doc! { "_id": 1 }))]
        );
        clock.advance(Duration::from_secs(61));
        (0..4).for_each(|_| churn(&client));
        assert_eq!(resume().unwrap_err().code(), HISTORY_LOST);
    }
}

#[test]
fn compaction_discards_retained_history_but_not_what_an_open_feed_has_yet_to_read() {
    let client = open(&SimDisk::new(2), &TestClock::new(0));
    client.set_retention(Some(Retention::Size(u64::MAX))).unwrap();
    let (mut changes, (_, c)) = (client.watch().run().unwrap(), handles(&client));
    let token = changes.resume_token();
    c.insert_one(doc! {}).run().unwrap();
    assert!(client.compact().unwrap_err().to_string().contains("change feed"));
    assert_eq!(drain(&mut changes).len(), 1);
    drop(changes);
    client.compact().unwrap();
    assert_eq!(client.watch().resume_after(token).run().unwrap_err().code(), HISTORY_LOST);
    assert_eq!(empty().0.watch().resume_after(token).run().unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_change_shows_only_once_it_is_durable() {
    let options = OpenOptions::new().background(false).durability(Durability::Deferred);
    let client = options.open_in_memory().unwrap();
    let mut changes = client.watch().run().unwrap();
    handles(&client).1.insert_one(doc! {}).run().unwrap();
    assert!(changes.next_within(Duration::from_millis(5)).unwrap().is_none());
    client.finish_deferred_work().unwrap();
    assert_eq!(drain(&mut changes).len(), 1);
}

#[test]
fn a_waiting_feed_is_woken_by_the_sweeper_and_ended_by_a_close() {
    let (database, c) = empty();
    c.create_index(index(doc! { "at": 1 }, lifetime(0))).run().unwrap();
    let (changes, (sender, receiver)) = (c.watch().run().unwrap(), std::sync::mpsc::channel());
    let reader = std::thread::spawn(move || changes.for_each(|change| sender.send(change.unwrap().operation).unwrap()));
    c.insert_one(doc! { "at": DateTime::now() }).run().unwrap();
    assert_eq!(Vec::from_iter(receiver.iter().take(2)), [Insert, Delete(Expired)]);
    database.client().close().unwrap();
    reader.join().unwrap();
}
