//! Each rule of expiry under a forced schedule, and readers racing with writers.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use bson::rawdoc;
use ebbdb_disk::SimDisk;
use ebbdb_model::Action::{Clock, Commit, CreateIndexes, DropIndex, Pause, SetLifetime};
use ebbdb_model::IndexKind::{At, Code, Until};
use ebbdb_model::Name::{Carts, Events};
use ebbdb_model::{Change, Ending, Fields, Name, Settings, Step, Workload};
use ebbdb_store::{CollectionId, Error, Options, Result, Store, Writer};
use ebbdb_ttl::{Clock as _, TestClock};

use crate::support::*;

/// Inserts a document whose date is `at` from now.
fn add(name: Name, id: i32, code: i32, at: i64) -> Step {
    let fields = Fields { id, code: Some(code), at: vec![at], ..Fields::default() };
    Commit(vec![Change::Insert(name, fields)]).into()
}

/// Holds `steps` against the model. They start with cart 1, which has a second to live, and nothing sweeps.
fn follow(steps: impl IntoIterator<Item = Step>) {
    let start = [CreateIndexes(Carts, vec![(At, Some(0)), (Code, None)]).into(), add(Carts, 1, 1, 1000)];
    let settings = Settings { sweeper: false, crash_share: 1.0, ..Settings::new(0) };
    survive(Workload { settings, steps: start.into_iter().chain(steps).collect() });
}

#[test]
fn the_deadline_is_the_least_that_any_index_gives() {
    let dated = |id, open, at: &[i64]| Fields { id, open, at: at.into(), until: Some(2000), ..Fields::default() };
    let carts = [dated(2, true, &[9000]), dated(3, false, &[9000, 4000]), dated(4, false, &[])];
    let inserts = Commit(carts.map(|cart| Change::Insert(Carts, cart)).into());
    let ticks = [2999, 1, 999, 1, 99_000].map(Clock);
    follow([CreateIndexes(Carts, vec![(Until, Some(1))]), inserts].into_iter().chain(ticks).map(Step::from));
}

#[test]
fn a_snapshot_keeps_its_horizon_and_the_next_never_has_an_earlier_one() {
    follow([Step::Hold, Clock(1000).into(), Clock(-1000).into(), Step::Hold]);
}

#[test]
fn recovery_restores_the_horizon_of_the_last_commit_or_close() {
    follow([Clock(1000).into(), add(Carts, 2, 2, 5000), restart(Ending::PowerCut, -1000)]);
    follow([Clock(1000).into(), restart(Ending::Close, -1000)]);
}

#[test]
fn a_gone_document_gives_up_its_keys_and_its_room() {
    follow([Clock(1000).into(), add(Carts, 1, 2, 1000), Clock(1000).into(), add(Carts, 3, 2, 1000)]);
    let events = (1..10).map(|id| add(Events, id, id, if id == 5 { 1000 } else { 9000 }));
    let start = [add(Events, 0, 0, 9000), CreateIndexes(Events, vec![(At, Some(0))]).into()];
    follow(start.into_iter().chain(events).chain([Clock(1000).into(), add(Events, 10, 10, 9000)]));
}

#[test]
fn what_is_gone_is_deleted_before_the_rules_change() {
    follow([Clock(1000).into(), DropIndex(Carts, At).into()]);
    follow([Clock(1000).into(), SetLifetime(Carts, At, 60).into()]);
    follow([Clock(1000).into(), Pause(true).into(), restart(Ending::PowerCut, -1000)]);
    // Only the gone cart has the key of a live one.
    let rebuild = CreateIndexes(Carts, vec![(Code, None)]);
    follow([DropIndex(Carts, Code).into(), add(Carts, 2, 1, 9000), Clock(1000).into(), rebuild.into()]);
}

#[test]
fn nothing_is_born_dead_after_the_clock_steps_back() {
    follow([Clock(5000).into(), Clock(-5000).into(), add(Carts, 2, 2, 1000), restart(Ending::PowerCut, 0)]);
}

#[test]
fn a_pause_holds_documents_and_is_not_stored() {
    follow([Pause(true).into(), Clock(5000).into(), add(Carts, 2, 2, -9000), restart(Ending::Close, 0)]);
}

/// A store in which cart 1 is due at time 1000, by a partial index.
fn with_one_cart() -> (SimDisk, TestClock, Store) {
    let (disk, clock) = (SimDisk::new(0), TestClock::new(0));
    let store = open_with(&disk, options(&clock)).unwrap();
    store.create_indexes(CARTS, &[Until.spec(Some(0))]).unwrap();
    insert(&store, &cart(1, 1000)).unwrap();
    (disk, clock, store)
}

const PROLONGINGS: [fn(&mut Writer, CollectionId) -> Result<()>; 4] = [
    |writer, carts| writer.replace(carts, &primary_key(1), &cart(1, 9000)),
    |writer, carts| writer.replace(carts, &primary_key(1), &rawdoc! { "_id": 1, "open": true }),
    |writer, carts| writer.replace(carts, &primary_key(1), &rawdoc! { "_id": 1, "until": bson::DateTime::MIN }),
    |writer, carts| writer.delete(carts, &primary_key(1)).and_then(|()| writer.insert(carts, &cart(1, 9000))),
];

#[test]
fn prolonging_fails_if_a_reader_has_seen_the_document_gone() {
    for prolong in PROLONGINGS {
        let (_, clock, store) = with_one_cart();
        let outcome = write(&store, |writer, carts| {
            prolong(writer, carts)?;
            clock.set(1000);
            assert_eq!(ids(&store), [0; 0]);
            Ok(())
        });
        std::assert_matches!(outcome, Err(Error::Retry));
        assert_eq!(ids(&store), [0; 0]);
    }
}

/// The deadline passes, and a reader looks, while `rescue` is in the log and not yet published.
fn stays_visible_during(rescue: impl FnOnce(&Store) -> Result<()>) {
    let ((disk, clock, store), (sender, seen)) = (with_one_cart(), mpsc::channel());
    let reader = store.clone();
    before(&disk, is_log_sync, move || {
        clock.set(2000);
        sender.send(ids(&reader)).unwrap();
    });
    rescue(&store).unwrap();
    assert_eq!([seen.try_recv().unwrap(), ids(&store)], [[1], [1]]);
}

#[test]
fn a_prolonging_commit_pins_the_horizon_until_it_is_published() {
    PROLONGINGS.into_iter().for_each(|prolong| stays_visible_during(|store| write(store, prolong)));
}

#[test]
fn a_change_to_an_index_pins_the_horizon_until_it_is_published() {
    stays_visible_during(|store| store.drop_indexes(CARTS, &["until"]));
    stays_visible_during(|store| store.modify_index(CARTS, &Until.spec(Some(0)), &Until.spec(Some(60))));
}

/// Moves on each time that it is read, so deadlines pass wherever a thread happens to be.
#[derive(Debug, Default)]
struct HastyClock(AtomicI64);

impl ebbdb_ttl::Clock for HastyClock {
    fn now(&self) -> i64 {
        self.0.fetch_add(1, Ordering::Relaxed)
    }
}

#[test]
fn no_reader_sees_a_document_gone_and_then_back() {
    let (disk, clock) = (SimDisk::new(0), Arc::new(HastyClock::default()));
    let store = open_with(&disk, Options { background: true, clock: clock.clone(), ..options(&TestClock::new(0)) });
    let (store, is_done) = (store.unwrap(), AtomicBool::new(false));
    store.create_indexes(CARTS, &[At.spec(Some(0))]).unwrap();
    // Readers get to run while a commit waits for the disk.
    disk.observe(|_, _| thread::yield_now());
    let prolong_each = |first: i32| {
        let mut prolonged = 0;
        for id in (first..120).step_by(2) {
            let lifetime = 2 + i64::from(id % 23);
            insert(&store, &cart(id, clock.now() + lifetime)).unwrap();
            for _ in 0..3 {
                let outcome = write(&store, |writer, carts| {
                    let snapshot = writer.snapshot()?;
                    snapshot
                        .fetch(snapshot.collection(CARTS).unwrap(), &primary_key(id), &mut vec![])?
                        .ok_or(Error::Retry)?;
                    writer.replace(carts, &primary_key(id), &cart(id, writer.now() + lifetime))
                });
                std::assert_matches!(outcome, Ok(()) | Err(Error::Retry));
                prolonged += u32::from(outcome.is_ok());
            }
        }
        prolonged
    };
    let watch = || {
        let (mut present, mut gone) = (Vec::new(), Vec::new());
        while !is_done.load(Ordering::Relaxed) {
            let now_present = ids(&store);
            assert!(!now_present.iter().any(|id| gone.contains(id)), "one of {now_present:?} is back");
            gone.extend(present.into_iter().filter(|id| !now_present.contains(id)));
            present = now_present;
            thread::yield_now();
        }
    };
    thread::scope(|scope| {
        let _readers = [scope.spawn(watch), scope.spawn(watch)];
        let prolonged = [0, 1].map(|first| scope.spawn(move || prolong_each(first))).map(|writer| writer.join());
        is_done.store(true, Ordering::Relaxed);
        assert!(prolonged.into_iter().map(|count| count.unwrap()).sum::<u32>() > 0);
    });
}
