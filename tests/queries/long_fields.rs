//! Long fields are stored apart, and skipped where they are not read. No answer may show it.

use std::sync::Arc;

use bson::{DateTime, Document, doc};
use ebbdb::crash::{SimDisk, Survival};
use ebbdb::{Collection, Database, ErrorKind, OpenOptions, TestClock};
use ebbdb_disk::Disk;
use ebbdb_store::Tuning;

use crate::support::{assert_valid, handles};

/// Its long fields come first, in the middle and last. One does not compress, and one holds its deadline.
fn document(id: i32) -> Document {
    let mut rng = fastrand::Rng::with_seed(id as u64);
    let noise = String::from_iter((0..17_000).map(|_| rng.alphanumeric()));
    let nested = doc! { "at": DateTime::from_millis(id.into()), "k": id % 3, "pad": "p".repeat(17_000) };
    let list = Vec::from_iter((0..2500).map(|n| n * id));
    doc! { "_id": id, "text": format!("{}{noise}", id % 4), "n": id % 5, "nested": nested, "m": id, "list": list }
}

fn open(disk: &SimDisk) -> (Database, Collection<Document>) {
    handles(&OpenOptions::new().background(false).open_on(Arc::new(disk.clone())).unwrap())
}

#[test]
fn answers_are_those_of_documents_stored_whole() {
    let filters = [
        doc! {},
        doc! { "_id": 7 },
        doc! { "m": { "$gt": 6 }, "n": { "$ne": 2 } },
        doc! { "text": { "$regex": "^[12]" } },
        doc! { "$or": [{ "nested.k": 1 }, { "list": 35 }] },
        doc! { "list": { "$not": { "$elemMatch": { "$gt": 20_000 } } } },
        doc! { "text": { "$exists": false } },
        doc! { "$expr": { "$gt": [{ "$last": "$list" }, 20_000] } },
    ];
    let projections = [
        doc! {},
        doc! { "n": 1 },
        doc! { "text": 0, "nested.pad": 0 },
        doc! { "text": 0, "list": 0 },
        doc! { "list": { "$slice": -1 } },
        doc! { "m": 1, "list": { "$slice": 2 } },
        doc! { "last": { "$last": "$list" } },
        doc! { "list": { "$elemMatch": { "$gt": 50 } } },
    ];
    let updates =
        [doc! { "$inc": { "n": 1 } }, doc! { "$pop": { "list": 1 } }, doc! { "$rename": { "text": "other" } }];
    let answers = |long_field_bytes: usize| {
        let (clock, tuning) = (TestClock::new(0), Tuning { long_field_bytes, ..Tuning::default() });
        let options = OpenOptions::new().clock(clock.clone()).sweeper(false).tuning(tuning);
        let (database, c) = handles(&options.open_in_memory().unwrap());
        let indexes = [
            doc! { "name": "m", "key": { "m": 1 } },
            doc! { "name": "t", "key": { "nested.at": 1 }, "expireAfterSeconds": 0 },
        ];
        database.run_command(doc! { "createIndexes": "c", "indexes": indexes.as_slice() }).unwrap();
        c.insert_many((1..12).map(document)).run().unwrap();
        clock.set(2);
        let mut answers = Vec::new();
        for (filter, update) in filters.iter().zip(updates.iter().cycle()) {
            let finds =
                projections.iter().zip([doc! {}, doc! { "text": -1, "_id": 1 }, doc! { "m": -1 }].into_iter().cycle());
            let finds = finds.map(
                |(projection, sort)| doc! { "find": "c", "filter": filter, "projection": projection, "sort": sort },
            );
            let others = [
                doc! { "count": "c", "query": filter },
                doc! { "distinct": "c", "key": "list.1", "query": filter },
                doc! { "update": "c", "updates": [{ "q": filter, "u": update }, { "q": { "_id": 7 }, "u": &updates[0] }] },
            ];
            answers.extend(finds.chain(others).map(|command| database.run_command(command).unwrap()));
        }
        c.client().compact().unwrap();
        answers.push(database.run_command(doc! { "find": "c" }).unwrap());
        assert_valid(&database);
        answers
    };
    let [whole, split] = [usize::MAX, Tuning::default().long_field_bytes].map(answers);
    assert_eq!(whole.iter().zip(&split).position(|(whole, split)| whole != split), None);
}

#[test]
fn a_long_field_is_checked_only_by_those_who_read_it() {
    let disk = SimDisk::new(0);
    let (database, c) = open(&disk);
    c.insert_one(document(1)).run().unwrap();
    let log = disk.list().unwrap().into_iter().find(|name| name.ends_with(".log")).unwrap();
    // This lies in the midst of `text`.
    disk.flip_bit(&log, 8000, 0).unwrap();

    assert_eq!(c.count_documents(doc! { "n": 1, "list": 5 }).run().unwrap(), 1);
    assert_eq!(c.find_one(doc! { "n": 2 }).run().unwrap(), None);
    assert_eq!(
        c.find_one(doc! { "_id": 1 }).projection(doc! { "m": 1 }).run().unwrap(),
        Some(doc! { "_id": 1, "m": 1 })
    );
    c.update_one(doc! { "_id": 1 }, doc! { "$inc": { "m": 1 } }).run().unwrap();
    assert_eq!(c.find_one(doc! { "m": 2 }).run().unwrap_err().kind(), ErrorKind::Corrupt);
    assert!(!database.run_command(doc! { "validate": "c" }).unwrap().get_bool("valid").unwrap());
}

#[test]
fn an_update_writes_no_long_field_that_it_leaves_alone() {
    let disk = SimDisk::new(0);
    let open = |disk: &SimDisk| open(disk).1;
    let (c, mut expected) = (open(&disk), document(1));
    expected.insert("text", expected.get_str("text").unwrap().repeat(40));
    c.insert_one(&expected).run().unwrap();
    let before = disk.counters().bytes_written;
    c.update_many(doc! { "n": 1 }, doc! { "$inc": { "m": 1 } }).run().unwrap();
    let found =
        c.find_one_and_update(doc! {}, doc! { "$inc": { "m": 1 } }).projection(doc! { "list": 1 }).run().unwrap();
    assert_eq!(found.unwrap().get("list"), expected.get("list"));
    expected.insert("m", 4);
    c.replace_one(doc! {}, &expected).run().unwrap();
    assert!(disk.counters().bytes_written - before < 2000);

    // The second update finds the first in its own transaction.
    let twice = |tx: &mut ebbdb::Transaction| {
        c.update_one(doc! {}, doc! { "$unset": { "text": 1 } }).run_in(tx)?;
        c.update_one(doc! { "_id": 1 }, doc! { "$inc": { "m": 1 } }).run_in(tx).map(drop)
    };
    assert_eq!(open(&disk.crash_image(Survival::Nothing)).find_one(doc! {}).run().unwrap().as_ref(), Some(&expected));
    c.client().transaction(twice).unwrap();
    expected.remove("text");
    expected.insert("m", 5);
    assert_eq!(open(&disk.power_cut()).find_one(doc! {}).run().unwrap(), Some(expected));
}

#[test]
fn fields_that_an_update_does_not_read_count_towards_the_limit() {
    let (_, c) = crate::support::empty();
    c.insert_one(doc! { "_id": 1, "a": "a".repeat(9 << 20) }).run().unwrap();
    let grown = c.update_one(doc! { "_id": 1 }, doc! { "$set": { "b": "b".repeat(8 << 20) } }).run();
    assert!(grown.unwrap_err().to_string().contains("16777216"));
}
