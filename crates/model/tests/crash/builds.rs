//! Writes that fall in the midst of an index build.

use std::sync::mpsc;

use bson::{DateTime, rawdoc};
use ebbdb_disk::SimDisk;
use ebbdb_model::Action::{Checkpoint, Clock, Commit, CreateIndexes, Sweep};
use ebbdb_model::IndexKind::{At, Code, Tags};
use ebbdb_model::Name::Carts;
use ebbdb_model::{Action, Change, Fields, Settings, Step, Workload};
use ebbdb_store::{Error, Result, Store};
use ebbdb_ttl::TestClock;

use crate::support::*;

fn put(id: i32, code: i32) -> Change {
    Change::Put(Carts, Fields { id, code: Some(code), tags: vec![id, code], at: vec![0], ..Fields::default() })
}

#[test]
fn the_index_gets_every_change_and_refuses_a_late_duplicate() {
    let commit = |change| Commit(vec![change]);
    let schedules: [Vec<Action>; 5] = [
        vec![commit(put(9, 9)), commit(put(1, 7)), commit(Change::Delete(Carts, 2))],
        vec![commit(put(9, 1))],
        vec![commit(put(9, 1)), Checkpoint, commit(Change::Delete(Carts, 1))],
        vec![commit(Change::Delete(Carts, 0)), Checkpoint, commit(put(0, 0)), Checkpoint],
        vec![Clock(1000), Sweep(1), commit(put(9, 2))],
    ];
    for (seed, others) in (0..).zip(schedules) {
        let steps = vec![
            CreateIndexes(Carts, vec![(At, Some(1))]).into(),
            Commit((0..4).map(|id| put(id, id)).collect()).into(),
            Step::Overlap(
                CreateIndexes(Carts, vec![(Code, None), (Tags, None)]),
                others.into_iter().map(|it| (0, it)).collect(),
            ),
        ];
        survive(Workload { settings: Settings { overlaps: true, crash_share: 1.0, ..Settings::new(seed) }, steps });
    }
}

/// Builds an index on `open` and `tags`, and runs `meanwhile` when it first writes. Returns the build's error.
fn failure_of_build(meanwhile: fn(&Store, &TestClock) -> Result<()>) -> Error {
    let (disk, (sender, outcome)) = (SimDisk::new(0), mpsc::channel());
    let clock = TestClock::new(0);
    let store = open_with(&disk, options(&clock)).unwrap();
    store.create_indexes(CARTS, &[At.spec(Some(1))]).unwrap();
    // Enough keys for the sort to spill before it reaches the last cart, which cannot be indexed.
    insert(&store, &rawdoc! { "_id": 1, "tags": bson::RawArrayBuf::from_iter(0..40) }).unwrap();
    insert(&store, &rawdoc! { "_id": 2, "at": DateTime::from_millis(0), "open": [1, 2], "tags": [1, 2] }).unwrap();
    let other = store.clone();
    before(&disk, |it| it.file.ends_with(".pages"), move || sender.send(meanwhile(&other, &clock)).unwrap());
    let failure = store.create_indexes(CARTS, &[Tags.spec(None)]).unwrap_err();
    outcome.try_recv().unwrap().unwrap();
    insert(&store, &rawdoc! { "_id": 3, "open": [1, 2], "tags": [1, 2] }).unwrap();
    failure
}

#[test]
fn a_build_that_is_bound_to_fail_does_not_fail_a_delete_a_sweep_or_a_drop() {
    assert!(failure_of_build(|store, _| delete(store, 2)).to_string().contains("parallel arrays"));
    let sweep = |store: &Store, clock: &TestClock| {
        clock.set(1000);
        store.sweep(10).map(|deleted| assert_eq!(deleted, 1))
    };
    assert!(failure_of_build(sweep).to_string().contains("parallel arrays"));
    std::assert_matches!(
        failure_of_build(|store, _| write(store, |it, carts| it.drop_collection(carts))),
        Error::Query(_)
    );
}
