//! Short cuts that only a large collection, or a long stretch of keys, brings into play.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bson::{DateTime, Document, doc};
use ebbdb::crash::SimDisk;
use ebbdb::{Collection, Hint, IndexOptions, OpenOptions, TestClock};
use ebbdb_disk::{Access, Disk};

use crate::support::{empty, handles, index, lifetime};

const DOCUMENTS: i32 = 30_000;

fn ids(found: ebbdb::Result<ebbdb::Cursor<Document>>) -> Vec<i32> {
    found.unwrap().map(|document| document.unwrap().get_i32("_id").unwrap()).collect()
}

fn large() -> Collection<Document> {
    let (_, c) = empty();
    c.insert_many((0..DOCUMENTS).map(|id| doc! { "_id": id, "n": id * 7919 % 1000 })).run().unwrap();
    c
}

fn those(wanted: impl Fn(i32) -> bool) -> Vec<i32> {
    (0..DOCUMENTS).filter(|id| wanted(id * 7919 % 1000)).collect()
}

#[test]
fn scans_on_several_threads_keep_the_natural_order() {
    let c = large();
    let rare = doc! { "n": { "$lt": 3 } };
    assert_eq!(ids(c.find(&rare).run()), those(|n| n < 3));
    assert_eq!(ids(c.find(&rare).skip(50).limit(20).run()), those(|n| n < 3)[50..70]);
    assert_eq!(
        ids(c.find(doc! {}).sort(doc! { "n": -1 }).skip(25).limit(10).run()),
        [&those(|n| n == 999)[25..], &those(|n| n == 998)[..5]].concat()
    );

    // An error comes in its turn, after every match before it.
    let failing =
        doc! { "$expr": { "$and": [{ "$divide": [1, { "$subtract": ["$_id", 25_000] }] }, { "$lt": ["$n", 3] }] } };
    let outcomes = Vec::from_iter(c.find(failing).run().unwrap().map(|found| found.is_ok()));
    assert_eq!(outcomes, [vec![true; 75], vec![false]].concat());

    assert_eq!(c.update_many(&rare, doc! { "$inc": { "n": -1 } }).run().unwrap().modified_count, 90);
    assert_eq!(c.delete_many(doc! { "n": -1 }).run().unwrap().deleted_count, 30);
    assert_eq!(c.delete_many(doc! { "n": -1 }).run().unwrap().deleted_count, 0);
}

#[test]
fn a_sample_is_of_live_documents_each_once() {
    let c = large();
    c.client().store().checkpoint().unwrap();
    c.delete_many(doc! { "n": { "$lt": 500 } }).run().unwrap();
    c.update_many(doc! { "n": { "$lt": 750 } }, doc! { "$set": { "moved": true } }).run().unwrap();
    let live = BTreeSet::from_iter(those(|n| n >= 500));
    for size in [400, 1400, 5000] {
        let sample = BTreeSet::from_iter(ids(c.aggregate([doc! { "$sample": { "size": size } }]).run()));
        assert!(sample.len() == size as usize && sample.is_subset(&live));
        let moved = sample.iter().filter(|&id| id * 7919 % 1000 < 750).count() as i32;
        assert!((size * 3 / 10..size * 7 / 10).contains(&moved), "{moved} of {size}");
    }
}

#[test]
fn leaps_over_keys_lose_nothing() {
    for (first, second) in [(1, 1), (1, -1), (-1, 1)] {
        let clock = TestClock::new(0);
        let (_, c) = handles(&OpenOptions::new().clock(clock.clone()).sweeper(false).open_in_memory().unwrap());
        c.create_index(index(doc! { "a": first, "b": second, "s": -1 }, IndexOptions::builder())).run().unwrap();
        c.create_index(index(doc! { "at": 1 }, lifetime(0))).run().unwrap();
        let at = |id: i32| DateTime::from_millis(if id % 7 == 0 { 1 } else { 9 });
        let document =
            |id: i32| doc! { "_id": id, "a": id % 5, "b": id / 5, "s": format!("\0{id}\u{1}"), "at": at(id) };
        c.insert_many((0..2000).map(document)).run().unwrap();
        clock.set(5);
        let filter =
            doc! { "a": { "$ne": 2 }, "b": { "$in": [-1, 70, 71, 200, 399] }, "s": { "$regex": "[0-7]\u{1}" } };
        for way in [1, -1] {
            let find = || c.find(&filter).sort(doc! { "a": way * first, "b": way * second });
            let scanned = ids(find().hint(Hint::Keys(doc! { "$natural": 1 })).run());
            assert_eq!((ids(find().run()), scanned.len()), (scanned, 9));
            let keys = find().explain().unwrap().get_document("executionStats").unwrap().get_i32("totalKeysExamined");
            assert!(keys.unwrap() < 600);
        }
        let live = (0..2000).filter(|id| id % 7 != 0 && id % 5 > 0).count() as u64;
        assert_eq!(c.count_documents(doc! { "a": { "$gt": 0 } }).run().unwrap(), live);
        assert_eq!(c.distinct("a", doc! {}).run().unwrap(), [0, 1, 2, 3, 4].map(Into::into));

        let by_index = c.find(doc! { "a": { "$gte": 0 } }).limit(1).run().unwrap().next().unwrap().unwrap();
        assert_eq!(by_index.get_i32("a").unwrap(), if first > 0 { 0 } else { 4 }, "an index is read in its own order");
    }
}

#[test]
fn each_of_two_long_lists_of_branches_holds() {
    let (_, c) = empty();
    c.create_index(index(doc! { "a": 1, "b": 1 }, IndexOptions::builder())).run().unwrap();
    c.insert_many((0..1000).map(|id| doc! { "_id": id, "a": id, "b": id % 2 })).run().unwrap();
    let any = |step: usize| doc! { "$or": Vec::from_iter((0..1000).step_by(step).map(|a| doc! { "a": a, "b": 0 })) };
    assert_eq!(
        ids(c.find(doc! { "$and": [any(3), any(5)] }).sort(doc! { "a": 1 }).run()),
        Vec::from_iter((0..1000).step_by(30))
    );
}

#[test]
fn a_time_limit_stops_an_endless_expression() {
    let (database, c) = empty();
    c.insert_one(doc! { "_id": 1, "n": 10_000 }).run().unwrap();
    let repeat =
        |body: bson::Bson| doc! { "$reduce": { "input": { "$range": [0, "$n"] }, "initialValue": 0, "in": body } };
    let endless = repeat(repeat(repeat("$$value".into()).into()).into());
    let limit = Duration::from_millis(20);
    let codes = [
        c.count_documents(doc! { "$expr": &endless }).max_time(limit).run().unwrap_err().code(),
        c.aggregate([doc! { "$set": { "x": &endless } }]).max_time(limit).run().unwrap().advance().unwrap_err().code(),
        c.find_one_and_update(doc! {}, vec![doc! { "$set": { "x": &endless } }])
            .max_time(limit)
            .run()
            .unwrap_err()
            .code(),
        database
            .run_command(doc! { "find": "c", "projection": { "x": &endless }, "maxTimeMS": 20 })
            .unwrap_err()
            .code(),
    ];
    assert_eq!(codes, [50; 4]);
    let brief = doc! { "$expr": { "$eq": [repeat("$$this".into()), 9999] } };
    assert_eq!(c.delete_one(brief).run().unwrap().deleted_count, 1);
}

#[test]
fn a_long_write_draws_once_for_each_document() {
    let tenth = doc! { "$expr": { "$lt": [{ "$rand": {} }, 0.1] } };
    let deleted = large().delete_many(tenth).run().unwrap().deleted_count;
    assert!((2400..3600).contains(&deleted), "{deleted}");
}

#[test]
fn a_pattern_that_gives_up_on_a_key_fails_only_if_its_document_counts() {
    for keys in [doc! { "s": 1 }, doc! { "s": 1, "k": 1 }] {
        let clock = TestClock::new(0);
        let (_, c) = handles(&OpenOptions::new().clock(clock.clone()).sweeper(false).open_in_memory().unwrap());
        c.create_indexes([index(keys.clone(), IndexOptions::builder()), index(doc! { "at": 1 }, lifetime(0))])
            .run()
            .unwrap();
        let hard = doc! { "s": "a".repeat(40) + "!", "k": 1, "at": DateTime::from_millis(1) };
        c.insert_many([hard, doc! { "s": "b", "k": 2 }]).run().unwrap();
        let filter = |least: i32| doc! { "k": { "$gte": least }, "s": { "$regex": r"^(a+)+\1$|^b" } };
        let count = |least| c.count_documents(filter(least)).hint(Hint::Keys(keys.clone())).run().ok();
        assert_eq!((count(2), count(1)), (Some(1), None));
        clock.set(1);
        assert_eq!(count(1), Some(1));
    }
}

#[test]
fn counts_are_exact_whether_or_not_the_expired_fit_in_a_list() {
    let clock = TestClock::new(0);
    let (_, c) = handles(&OpenOptions::new().clock(clock.clone()).sweeper(false).open_in_memory().unwrap());
    let indexes = [index(doc! { "k": 1 }, IndexOptions::builder()), index(doc! { "at": 1 }, lifetime(0))];
    c.create_indexes(indexes).run().unwrap();
    let dates = |n: i32| [1, 1000].map(|later| DateTime::from_millis(i64::from(n + later))).to_vec();
    let document = |n| doc! { "_id": format!("{n}{}", "i".repeat(200_000)), "k": n % 10, "at": dates(n) };
    c.insert_many((0..100).map(document)).run().unwrap();
    for expired in [20, 90] {
        clock.set(expired);
        assert_eq!(c.count_documents(doc! {}).run().unwrap() as i64, 100 - expired);
        let halves = doc! { "$or": [{ "k": { "$lt": 2 } }, { "k": { "$gte": 7 } }] };
        assert_eq!(c.count_documents(halves).run().unwrap() as i64, (100 - expired) / 2);
    }
}

/// A page is checked at its first use, so later changes reach the decoders, as damage that fools a checksum would.
#[test]
fn keys_that_are_out_of_order_lead_no_scan_in_a_circle() {
    let (disk, clock) = (SimDisk::new(0), TestClock::new(0));
    let options = OpenOptions::new().clock(clock.clone()).background(false);
    let (_, c) = handles(&options.open_on(Arc::new(disk.clone())).unwrap());
    c.create_indexes([index(doc! { "at": 1 }, lifetime(0)), index(doc! { "a": 1, "b": 1 }, IndexOptions::builder())])
        .run()
        .unwrap();
    let document =
        |id: i32| doc! { "_id": id, "at": DateTime::from_millis(i64::from(id) + 1), "a": id / 40, "b": id % 40 };
    c.insert_many((0..120).map(document)).run().unwrap();
    c.client().store().checkpoint().unwrap();
    clock.set(60);
    let scan = |what: &str| {
        for (filter, keys, sort) in [(doc! {}, "at_1", "at"), (doc! { "a": { "$gte": 0 }, "b": 39 }, "a_1_b_1", "a")] {
            for way in [1, -1] {
                let find = c.find(&filter).hint(Hint::Name(keys.into())).sort(doc! { sort: way });
                let found = find.max_time(Duration::from_secs(20)).run().into_iter().flatten().take(1000);
                let codes = Vec::from_iter(found.map(|found| found.err().map(|error| error.code())));
                assert!(codes.len() < 1000 && !codes.contains(&Some(50)), "{what}");
            }
        }
    };
    scan("whole");
    let name = disk.list().unwrap().into_iter().filter(|name| name.ends_with(".pages")).min().unwrap();
    for offset in 0..disk.open(&name, Access::Read).unwrap().size().unwrap() {
        disk.flip_bit(&name, offset, 6).unwrap();
        scan(&format!("{name} at {offset}"));
        disk.flip_bit(&name, offset, 6).unwrap();
    }
}
