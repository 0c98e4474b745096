//! Forecasts of expiry, and the ledger.

use std::sync::Arc;
use std::time::Duration;

use bson::{DateTime, doc};
use ebbdb::{IndexOptions, OpenOptions, TestClock};
use ebbdb_disk::SimDisk;
use ebbdb_store::Tuning;

use crate::support::{all, handles, index, lifetime};

#[test]
fn a_forecast_counts_each_document_once_and_comes_true() {
    let clock = TestClock::new(0);
    let client = OpenOptions::new().clock(clock.clone()).open_in_memory().unwrap();
    let (_, c) = handles(&client);
    let guests =
        |seconds| index(doc! { "a.at": 1 }, lifetime(seconds).partial_filter_expression(doc! { "guest": true }));
    c.create_indexes([guests(60), index(doc! { "other": 1 }, lifetime(9))]).run().unwrap();
    let date = DateTime::from_millis;
    let holders = [
        doc! { "a": { "at": date(-60_000) } },
        doc! { "a": { "at": date(0) } },
        doc! { "a": [{ "at": "text" }, { "at": date(1) }] },
        doc! { "a": { "at": date(i64::MAX / 2) } },
        doc! { "a": { "at": "1970-01-01" } },
        doc! { "a": [{ "at": "1970-01-01" }, {}] },
        doc! { "a": { "at": 1.5 } },
        doc! { "a": { "at": null } },
        doc! {},
        doc! { "other": date(0) },
        doc! { "a": { "at": date(0) }, "guest": false },
    ];
    let guest = |(id, fields)| doc! { "_id": id, "guest": true }.into_iter().chain(fields).collect::<bson::Document>();
    c.insert_many((0..).zip(holders).map(guest)).run().unwrap();

    let forecast = &client.forecast_expiry().unwrap()[0];
    assert_eq!(
        (forecast.documents, forecast.at_once, forecast.by_other_indexes, forecast.outside_filter),
        (10, 0, 1, 1)
    );
    assert_eq!(forecast.next_deadline, Some(date(60_000)));
    assert_eq!(Vec::from_iter(forecast.histogram.iter().map(|bar| bar.documents)), [1, 1, 0, 0, 0, 0, 1]);
    let never = forecast.never.iter().map(|it| (it.holds, it.documents, it.sample_id.as_i32().unwrap()));
    assert_eq!(Vec::from_iter(never), [("string", 2, 4), ("missing", 1, 8), ("null", 1, 7), ("number", 1, 6)]);

    clock.advance(Duration::from_secs(1));
    assert_eq!((c.preview_expiry(&guests(1)).unwrap().at_once, all(&c).len()), (1, 10));
    c.modify_index("a.at_1").expire_after(Duration::from_secs(1)).run().unwrap();
    assert_eq!(all(&c).len(), 9);
}

#[test]
fn the_ledger_is_the_same_in_stats_and_index_stats_and_on_the_disk() {
    let disk = SimDisk::new(0);
    let open = || OpenOptions::new().background(false).tuning(Tuning::tiny()).open_on(Arc::new(disk.clone())).unwrap();
    let (_, c) = handles(&open());
    let tagged = |id: i32| {
        if id % 4 == 0 {
            doc! { "_id": id, "tags": [id, -1] }
        } else {
            doc! { "_id": id }
        }
    };
    c.insert_many((0..200).map(tagged)).run().unwrap();
    c.create_index(index(doc! { "tags": 1 }, IndexOptions::builder().sparse(true))).run().unwrap();
    c.delete_many(doc! { "tags": { "$gte": 160 } }).run().unwrap();
    drop(c);

    let client = open();
    let (stats, (_, c)) = (client.stats().unwrap(), handles(&client));
    assert_eq!(stats.written.total, disk.counters().bytes_written);
    let tags = &stats.collections[0].indexes[1];
    assert_eq!((tags.entries, tags.entries_added, tags.entries_removed, tags.uses), (80, 100, 20, 1));
    assert_eq!(tags.share, Some(40.0 / 190.0));
    assert!(tags.dead_bytes > 0 && tags.dead_bytes < tags.disk_bytes);

    let listed = c.aggregate([doc! { "$indexStats": {} }]).run().unwrap().nth(1).unwrap().unwrap();
    let bytes = &listed.get_document("writes").unwrap()["bytes"];
    assert_eq!(bytes.clone().into_relaxed_extjson(), serde_json::to_value(tags.written).unwrap());
}
