//! The ledger against the simulated disk's own count.

use std::sync::Arc;
use std::time::Duration;

use bson::{DateTime, Document, doc};
use ebbdb::{BytesWritten, Client, Clock, IndexOptions, OpenOptions, Stats, TestClock};
use ebbdb_disk::SimDisk;
use ebbdb_store::Tuning;
use fastrand::Rng;

use crate::support::{index, lifetime, unique};

const NAMES: [&str; 3] = ["a", "b", "c"];

fn causes(written: BytesWritten) -> [u64; 6] {
    [written.log, written.padding, written.checkpoint, written.merge, written.cleaner, written.index_build]
}

/// The sum of all that is booked to the database, its collections and their indexes.
fn booked(stats: &Stats) -> u64 {
    let indexes = stats.collections.iter().flat_map(|collection| &collection.indexes).map(|index| index.written);
    let collections = stats.collections.iter().map(|collection| collection.written);
    collections.chain(indexes).chain([stats.overhead]).flat_map(causes).sum()
}

/// Does one thing at random, and names it. What the data makes impossible is refused, and must be booked right too.
fn act(client: &Client, clock: &TestClock, rng: &mut Rng) -> &'static str {
    let collection = client.database("db").collection::<Document>(NAMES[rng.usize(..NAMES.len())]);
    let some = doc! { "group": rng.i32(0..10) };
    let (name, outcome) = match rng.u32(..100) {
        0..35 => {
            let documents = Vec::from_fn(rng.usize(1..30), |_| {
                let at = DateTime::from_millis(clock.now() + rng.i64(0..5000));
                let text = "some words that repeat ".repeat(rng.usize(..8));
                doc! { "_id": rng.i32(0..3000), "group": rng.i32(0..10), "tags": [rng.i32(..), 1], "at": at, "text": text }
            });
            ("insert", collection.insert_many(documents).ordered(false).run().map(drop))
        }
        35..47 => ("update", collection.update_many(some, doc! { "$push": { "tags": rng.i32(..) } }).run().map(drop)),
        47..52 => ("delete", collection.delete_many(some).run().map(drop)),
        52..60 => {
            let model = match rng.u8(..4) {
                0 => index(doc! { "tags": 1 }, IndexOptions::builder()),
                1 => index(doc! { "at": 1 }, lifetime(1)),
                2 => index(doc! { "text": 1 }, IndexOptions::builder().partial_filter_expression(doc! { "group": 1 })),
                _ => index(doc! { "group": 1, "text": 1 }, unique()),
            };
            ("index build", collection.create_index(model).run().map(drop))
        }
        60..62 => ("drop indexes", collection.drop_indexes().run()),
        62 => ("drop", collection.drop().run()),
        63 => ("rename", collection.rename(NAMES[rng.usize(..NAMES.len())]).run()),
        64..66 => ("compact", client.compact()),
        66..69 => ("deferred work", client.finish_deferred_work()),
        69..71 => {
            let undone = client.transaction(|tx| {
                collection.delete_many(some).run_in(tx)?;
                collection.insert_many([doc! { "_id": -1 }, doc! { "_id": -1 }]).run_in(tx)
            });
            ("rollback", undone.map(drop))
        }
        71..76 => {
            clock.advance(Duration::from_millis(rng.u64(..800)));
            ("sweep", client.sweep(20).map(drop))
        }
        _ => ("upkeep", client.store().step().map(drop).map_err(Into::into)),
    };
    if let Err(error) = outcome {
        assert!(matches!(error.kind(), ebbdb::ErrorKind::DuplicateKey | ebbdb::ErrorKind::Invalid), "{name}: {error}");
    }
    name
}

#[test]
fn the_ledger_equals_the_bytes_given_to_the_disk_after_every_step() {
    // With the second budget, index builds write their entries in parts.
    for (seed, memory_budget) in [(1, 256 << 20), (2, 2 << 10), (3, 256 << 20), (4, 2 << 10)] {
        let (disk, clock, mut rng) = (SimDisk::new(seed), TestClock::new(1000), Rng::with_seed(seed));
        let options = OpenOptions::new().background(false).tuning(Tuning::tiny()).memory_budget(memory_budget);
        let open = || options.clone().clock(clock.clone()).open_on(Arc::new(disk.clone())).unwrap();
        let mut client = open();
        for step in 0..400 {
            let action = if step % 50 == 49 {
                client.close().unwrap();
                client = open();
                "reopen"
            } else {
                act(&client, &clock, &mut rng)
            };
            let (stats, given) = (client.stats().unwrap(), disk.counters().bytes_written);
            assert_eq!((booked(&stats), stats.written.total), (given, given), "seed {seed}, step {step}: {action}");
        }
        let written = client.stats().unwrap().written;
        assert!(!causes(written).contains(&0), "seed {seed} missed a cause: {written:?}");
    }
}
