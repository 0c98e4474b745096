//! The crash test that users run on their own programs.

use std::sync::atomic::{AtomicU64, Ordering};

use bson::{Document, doc};
use ebbdb::crash::{CrashReport, CrashTest};
use ebbdb::{Client, Collection, Durability, Error, OpenOptions, Result, TestClock};

fn notes(client: &Client) -> Collection<Document> {
    client.database("app").collection("notes")
}

fn keeps_what_was_acknowledged(durability: Durability) -> Result<CrashReport> {
    let acknowledged = AtomicU64::new(0);
    let workload = |client: &Client| {
        (0..30).try_for_each(|id| {
            notes(client).insert_one(doc! { "_id": id, "text": "a note that takes some room" }).run()?;
            acknowledged.fetch_add(1, Ordering::Relaxed);
            Ok(())
        })
    };
    let invariant = |client: &Client| {
        let found = notes(client).count_documents(doc! {}).run()?;
        let in_flight = found.checked_sub(acknowledged.load(Ordering::Relaxed));
        in_flight.filter(|&notes| notes <= 1).map(drop).ok_or_else(|| Error::custom(format!("{found} notes are left")))
    };
    let options = OpenOptions::new().clock(TestClock::new(0)).durability(durability);
    CrashTest::new().options(options).seed(5).run(|_| Ok(()), workload, invariant)
}

#[test]
fn it_passes_synced_writes_and_fails_deferred_ones() {
    let report = keeps_what_was_acknowledged(Durability::Synced).unwrap();
    assert!(report.crash_points > 60 && report.crash_states == 4 * report.crash_points, "{report:?}");
    let failure = keeps_what_was_acknowledged(Durability::Deferred).unwrap_err().to_string();
    assert!(failure.contains("before I/O operation") && failure.ends_with("seed 5: 0 notes are left"), "{failure}");
}

#[test]
fn a_workload_that_fails_or_panics_ends_the_test() {
    let failed = CrashTest::new().run(|_| Ok(()), |_| Err(Error::custom("no luck")), |_| Ok(()));
    assert_eq!(failed.unwrap_err().to_string(), "no luck");
    let panicking = || CrashTest::new().run(|_| Ok(()), |_| panic!("no luck"), |_| Ok(()));
    assert!(std::panic::catch_unwind(panicking).is_err());
}
