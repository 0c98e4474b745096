//! A panic or a dead thread never commits, never marks the database clean, and never goes unnoticed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::{Duration, Instant};

use ebbdb_disk::{Access, Action as Io, Fault, SimDisk};
use ebbdb_model::IndexKind::{At, Code};
use ebbdb_pager::MetaFile;
use ebbdb_store::{Error, Options, Result, Store};
use ebbdb_ttl::TestClock;

use crate::support::*;

#[test]
fn a_panic_at_any_operation_loses_nothing_and_hangs_nothing() {
    let works: [fn(&Store) -> Result<()>; 4] = [
        |store| insert(store, &cart(2, 0)),
        |store| store.create_indexes(CARTS, &[Code.spec(None)]).map(drop),
        Store::checkpoint,
        Store::compact,
    ];
    for work in works {
        for delay in 0.. {
            let disk = SimDisk::new(delay);
            let store = open(&disk).unwrap();
            insert(&store, &cart(1, 0)).unwrap();
            let at = disk.counters().operations + delay;
            disk.observe(move |_, operation| {
                if operation.number == at && !thread::panicking() {
                    // Unlike `panic!`, this prints nothing.
                    std::panic::resume_unwind(Box::new("injected"));
                }
            });
            let outcome = catch_unwind(AssertUnwindSafe(|| work(&store)));
            disk.observe(|_, _| ());
            if matches!(outcome, Ok(Ok(()))) {
                break;
            }
            let acknowledged = insert(&store, &cart(3, 0)).is_ok();
            let closed = store.close();
            let after = disk.power_cut();
            assert_eq!(MetaFile::open(&after, Access::Read).unwrap().meta().closed, closed.is_ok());
            let store = open(&after).unwrap();
            assert!(ids(&store).contains(&1) && ids(&store).contains(&3) == acknowledged);
            assert_eq!(store.verify(CARTS).unwrap().problems, [""; 0]);
        }
    }
}

fn failure_of(store: &Store) -> String {
    let give_up = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(failure) = store.status().failure {
            std::assert_matches!(insert(store, &cart(-1, 0)), Err(Error::Stopped(_)));
            return failure;
        }
        assert!(Instant::now() < give_up, "the failure went unnoticed");
        thread::sleep(Duration::from_millis(2));
    }
}

fn is_on(name: &str) -> bool {
    thread::current().name().is_some_and(|own| own.ends_with(name))
}

#[test]
fn a_background_thread_that_dies_stops_writes_and_says_why() {
    let start = |disk| open_with(disk, Options { background: true, ..options(&TestClock::new(9000)) }).unwrap();
    let (first, second) = (SimDisk::new(0), SimDisk::new(1));

    let store = start(&first);
    store.create_indexes(CARTS, &[At.spec(Some(0))]).unwrap();
    first.observe(|_, operation| {
        if is_on("sweeper") && matches!(operation.action, Io::Write { .. }) {
            std::panic::resume_unwind(Box::new("injected"));
        }
    });
    // The sweeper may die before this returns.
    let _ = insert(&store, &cart(1, 0));
    assert!(failure_of(&store).contains("panicked"));

    let store = start(&second);
    second.observe(|disk, operation| {
        // Either thread may be the one to make the checkpoint.
        if (is_on("checkpointer") || is_on("tidier")) && operation.file.ends_with(".pages") {
            disk.inject(Fault::Fail, operation.number);
        }
    });
    let _ = write(&store, |writer, carts| (0..200).try_for_each(|id| writer.insert(carts, &cart(id, 0))));
    assert!(failure_of(&store).contains("simulated I/O error"));
}
