//! The typed API: what it adds to the commands that the conformance cases cover.

use std::time::Duration;

use bson::{DateTime, Document, RawDocumentBuf, doc, rawdoc};
use ebbdb::{
    Client, Collection, Cursor, Database, ErrorKind, IndexOptions, OpenOptions, Session, TestClock, WriteModel,
};
use serde::{Deserialize, Serialize};

use crate::support::{all, assert_valid, empty, handles, ids, index, lifetime, unique};

/// More documents than one commit takes.
const MANY: i32 = 12_000;

#[test]
fn handles_cross_threads() {
    fn shared<T: Clone + Send + Sync + 'static>() {}
    fn sent<T: Send + 'static>() {}
    shared::<(Client, Database, Collection<std::rc::Rc<()>>, ebbdb::Error, std::sync::Arc<Session>)>();
    sent::<Cursor<Document>>();
}

#[test]
fn each_form_of_document_comes_back_as_it_went_in() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Order {
        #[serde(rename = "_id")]
        id: i32,
        placed: DateTime,
        items: Vec<String>,
    }
    let (_, c) = empty();
    let (typed, raw) = (c.clone_with_type::<Order>(), c.clone_with_type::<RawDocumentBuf>());
    let order = Order { id: 1, placed: DateTime::now(), items: vec!["tea".into()] };
    // Serde would turn this one into a number, and `Document` would drop a field of the next.
    let lookalike = doc! { "_id": 2, "n": { "$numberLong": "5" } };
    let repeated = rawdoc! { "_id": 3, "a": 1, "a": 2 };
    typed.insert_one(&order).run().unwrap();
    c.insert_many([&lookalike]).run().unwrap();
    raw.insert_one(&repeated).run().unwrap();

    assert_eq!(typed.find_one(rawdoc! { "_id": 1.0 }).run().unwrap(), Some(order));
    assert_eq!(c.find_one(doc! { "_id": 2_i64 }).run().unwrap(), Some(lookalike));
    assert_eq!(raw.find_one(doc! { "_id": 3 }).run().unwrap(), Some(repeated));
    assert_eq!(Vec::from_iter(typed.find(doc! {}).run().unwrap().map(|order| order.is_ok())), [true, false, false]);
}

#[test]
fn a_cursor_keeps_its_snapshot() {
    let (_, c) = empty();
    c.insert_many((0..100).map(|id| doc! { "_id": id })).run().unwrap();
    let cursor = c.find(doc! {}).run().unwrap();
    c.drop().run().unwrap();
    c.client().finish_deferred_work().unwrap();
    assert_eq!(cursor.map(Result::unwrap).count(), 100);
}

#[test]
fn an_update_and_a_replacement_are_not_mistaken_for_each_other() {
    let (_, c) = empty();
    c.insert_one(doc! { "_id": 1, "a": 1 }).run().unwrap();
    assert_eq!(c.update_one(doc! {}, doc! { "b": 1 }).run().unwrap_err().code(), 9);
    assert_eq!(c.update_one(doc! {}, doc! {}).run().unwrap_err().code(), 9);
    assert_eq!(c.replace_one(doc! {}, doc! { "$set": { "b": 1 } }).run().unwrap_err().code(), 9);
    assert_eq!(c.bulk_write([WriteModel::delete_many(doc! {}).upsert(true)]).run().unwrap_err().code(), 72);
    assert_eq!(all(&c), [doc! { "_id": 1, "a": 1 }]);
}

#[test]
fn a_long_insert_reports_positions_across_commits() {
    let documents = || (0..MANY).map(|position| doc! { "_id": if position % 5500 == 5499 { 0 } else { position } });
    for (ordered, failed, inserted) in [(true, vec![5499], 5499), (false, vec![5499, 10_999], MANY as u64 - 2)] {
        let (_, c) = empty();
        let error = c.insert_many(documents()).ordered(ordered).run().unwrap_err();
        let failure = error.bulk_write().unwrap();
        assert_eq!(Vec::from_iter(failure.write_errors.iter().map(|(position, _)| *position)), failed);
        assert_eq!((error.kind(), failure.partial_result.inserted_count), (ErrorKind::DuplicateKey, inserted));
        assert_eq!(c.count_documents(doc! {}).run().unwrap(), inserted);
    }
}

#[test]
fn a_long_update_meets_each_document_once() {
    let (database, c) = empty();
    c.create_index(index(doc! { "n": 1 }, unique())).run().unwrap();
    let inserted = c.insert_many((0..MANY).map(|id| doc! { "_id": id, "n": id })).run().unwrap();
    assert!(inserted.inserted_ids.into_iter().eq((0..MANY).map(Into::into)));
    let writes = [
        // Each document moves ahead of the index scan that found it.
        WriteModel::update_many(doc! { "n": { "$gte": 0 } }, doc! { "$inc": { "n": MANY } }),
        WriteModel::update_one(doc! { "_id": -1 }, doc! { "$set": { "n": 11_000 } }).upsert(true),
        // This one collides in its second commit, and keeps what it changed before that.
        WriteModel::update_many(doc! { "n": { "$gte": MANY } }, doc! { "$inc": { "n": -MANY } }),
        WriteModel::delete_many(doc! { "n": { "$lt": 10_500 } }),
    ];
    let error = c.bulk_write(writes).ordered(false).run().unwrap_err();
    let (errors, result) = error.bulk_write().map(|failure| (&failure.write_errors, &failure.partial_result)).unwrap();
    assert_eq!(Vec::from_iter(errors.iter().map(|(position, error)| (*position, error.code()))), [(2, 11000)]);
    assert_eq!((result.modified_count, result.deleted_count), (MANY as u64, 10_500));
    assert_eq!(result.upserted_ids, [(1, (-1).into())]);
    let expected = (10_500..MANY).map(|id| doc! { "_id": id, "n": if id < 11_000 { id } else { id + MANY } });
    assert!(all(&c).into_iter().skip(1).eq(expected));
    assert_valid(&database);
}

#[test]
fn a_long_delete_spares_what_stops_matching_meanwhile() {
    let (_, c) = empty();
    c.insert_many((0..2 * MANY).map(|id| doc! { "_id": id, "keep": false })).run().unwrap();
    let mut kept = std::thread::scope(|scope| {
        let deleting = scope.spawn(|| c.delete_many(doc! { "keep": false }).run().unwrap());
        let keep = |id: &i32| c.update_one(doc! { "_id": id }, doc! { "$set": { "keep": true } }).run().unwrap();
        let kept = (0..2 * MANY).rev().take_while(|_| !deleting.is_finished()).filter(|id| keep(id).matched_count == 1);
        Vec::from_iter(kept)
    });
    kept.reverse();
    assert_eq!(ids(&c), kept);
}

#[test]
fn concurrent_upserts_of_one_key_are_atomic() {
    let (_, c) = empty();
    let hit = || c.update_one(doc! { "key": "k" }, doc! { "$inc": { "hits": 1 } }).upsert(true).run().unwrap();
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| (0..200).for_each(|_| _ = hit()))));
    assert_eq!(Vec::from_iter(all(&c).iter().map(|document| document.get_i32("hits").unwrap())), [800]);
}

/// A clock that gains a millisecond at every look, so that readers keep passing deadlines during a write.
#[derive(Debug, Clone)]
struct RestlessClock(TestClock);

impl ebbdb::Clock for RestlessClock {
    fn now(&self) -> i64 {
        self.0.advance(Duration::from_millis(1));
        self.0.now()
    }
}

#[test]
fn a_write_that_loses_a_race_with_expiry_runs_again() {
    let clock = TestClock::new(-1_000_000);
    let client = OpenOptions::new().clock(RestlessClock(clock.clone())).open_in_memory().unwrap();
    let (database, c) = handles(&client);
    c.create_index(index(doc! { "at": 1 }, lifetime(0))).run().unwrap();
    // The last documents to be prolonged are the first to expire.
    c.insert_many((0..2000).map(|id| doc! { "_id": id, "at": DateTime::from_millis(20 * (2000 - i64::from(id))) }))
        .run()
        .unwrap();
    clock.set(0);
    let result = std::thread::scope(|scope| {
        let prolonging =
            scope.spawn(|| c.update_many(doc! {}, doc! { "$unset": { "at": 1 }, "$inc": { "n": 1 } }).run());
        while !prolonging.is_finished() {
            c.find_one(doc! { "_id": 0 }).run().unwrap();
            std::thread::sleep(Duration::from_micros(100));
        }
        prolonging.join().unwrap().unwrap()
    });
    assert_eq!(c.count_documents(doc! { "n": 1 }).run().unwrap(), result.modified_count);
    assert_eq!(c.count_documents(doc! {}).run().unwrap(), result.modified_count);
    assert_valid(&database);
}

#[test]
fn sweeping_deletes_no_more_than_asked() {
    let clock = TestClock::new(0);
    let client = OpenOptions::new().clock(clock.clone()).sweeper(false).open_in_memory().unwrap();
    let (database, c) = handles(&client);
    c.create_index(index(doc! { "at": 1 }, lifetime(60))).run().unwrap();
    c.insert_many((0..10).map(|id| doc! { "_id": id, "at": DateTime::from_millis(i64::from(id) * 1000) }))
        .run()
        .unwrap();
    clock.set(66_000);
    assert_eq!(ids(&c), [7, 8, 9]);
    assert_eq!([5, 5, 5].map(|limit| client.sweep(limit).unwrap()), [5, 2, 0]);
    let status = database.run_command(doc! { "serverStatus": 1 }).unwrap();
    assert_eq!(
        status.get_document("metrics").unwrap().get_document("ttl").unwrap().get_i64("deletedDocuments").unwrap(),
        7
    );
    let half_a_second = IndexOptions::builder().expire_after(Duration::from_millis(500));
    assert_eq!(c.create_index(index(doc! { "other": 1 }, half_a_second)).run().unwrap_err().code(), 72);
}

#[test]
fn one_writer_or_many_readers() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("data");
    let read = || OpenOptions::new().read_only(true).open(&folder);
    assert_eq!(read().unwrap_err().kind(), ErrorKind::Unavailable);
    assert!(OpenOptions::new().create(false).open(&folder).is_err() && !folder.exists());

    let (_, c) = handles(&ebbdb::open(&folder).unwrap());
    c.insert_one(doc! { "_id": 1 }).run().unwrap();
    assert_eq!([ebbdb::open(&folder), read()].map(|second| second.unwrap_err().kind()), [ErrorKind::Unavailable; 2]);
    c.client().close().unwrap();

    for (_, c) in [read(), read()].map(|client| handles(&client.unwrap())) {
        assert_eq!(c.insert_many([doc! {}]).run().unwrap_err().kind(), ErrorKind::Unavailable);
        assert_eq!(ids(&c), [1]);
    }
}

#[test]
fn a_damaged_document_can_be_replaced_or_deleted_by_its_id() {
    const MARK: &[u8] = b"qwertzuiop";
    for capped in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let (database, c) = handles(&ebbdb::open(&folder).unwrap());
        if capped {
            database.create_collection("c").capped(true).size(4096).run().unwrap();
        }
        c.create_index(index(doc! { "n": 1 }, unique())).run().unwrap();
        let text = |id| str::from_utf8(if id < 3 { MARK } else { b"" }).unwrap();
        c.insert_many((1..=3).map(|id| doc! { "_id": id, "n": id, "text": text(id) })).run().unwrap();
        c.client().close().unwrap();
        for path in folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let mut bytes = std::fs::read(&path).unwrap();
            while let Some(offset) = bytes.windows(MARK.len()).position(|window| window == MARK) {
                bytes[offset] ^= 1;
                std::fs::write(&path, &bytes).unwrap();
            }
        }

        let (database, c) = handles(&ebbdb::open(&folder).unwrap());
        assert_eq!(c.find_one(doc! { "_id": 1 }).run().unwrap_err().kind(), ErrorKind::Corrupt);
        let increment = c.update_one(doc! { "_id": 1 }, doc! { "$inc": { "n": 1 } }).upsert(true).run();
        assert_eq!(increment.unwrap_err().kind(), ErrorKind::Corrupt);
        assert_eq!(c.delete_one(doc! { "_id": 1 }).run().unwrap().deleted_count, 1);
        assert_eq!(c.replace_one(doc! { "_id": 2 }, doc! { "n": 1 }).run().unwrap().modified_count, 1);
        assert_eq!(all(&c), [doc! { "_id": 2, "n": 1 }, doc! { "_id": 3, "n": 3, "text": "" }]);
        assert_valid(&database);
    }
}

#[test]
fn hiding_an_index_does_not_undo_a_concurrent_change_of_its_lifetime() {
    let (_, c) = empty();
    c.create_index(index(doc! { "at": 1 }, lifetime(0))).run().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| (0..300).for_each(|round| c.modify_index("at_1").hidden(round % 2 == 0).run().unwrap()));
        for lifetime in (1..300).map(Duration::from_secs) {
            c.modify_index("at_1").expire_after(lifetime).run().unwrap();
            std::thread::yield_now();
            assert_eq!(c.list_indexes().run().unwrap().remove(1).options.unwrap().expire_after, Some(lifetime));
        }
    });
}

#[test]
fn files_that_are_not_ours_are_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let theirs = ["lock", "20270105.log", "notes.txt", "reserve-for-log"].map(|name| folder.path().join(name));
    theirs.iter().for_each(|path| std::fs::write(path, "somebody else's text").unwrap());
    assert!(ebbdb::open(&folder).unwrap_err().to_string().contains("would overwrite"));

    std::fs::remove_file(&theirs[3]).unwrap();
    for _ in 0..2 {
        handles(&ebbdb::open(&folder).unwrap()).1.insert_one(doc! {}).run().unwrap();
    }
    theirs[..3].iter().for_each(|path| assert_eq!(std::fs::read(path).unwrap(), b"somebody else's text"));
}
