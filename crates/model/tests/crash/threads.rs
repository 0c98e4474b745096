//! What only the background threads do: sweeps that wait for no sync, merges of runs, and deferred syncs.

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use ebbdb_disk::{SimDisk, Survival};
use ebbdb_model::IndexKind::{At, Code};
use ebbdb_store::{Durability, Options, Tuning};
use ebbdb_ttl::TestClock;
use parking_lot::Mutex;

use crate::support::*;

fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let give_up = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < give_up, "{what} never happened");
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_cut_during_a_sweep_beside_a_writer_loses_nothing() {
    const EXPIRING: i32 = 1500;
    let (disk, clock) = (SimDisk::new(0), TestClock::new(0));
    let tuning = Tuning { checkpoint_entries: 8000, quick_run_bytes: 160, ..Tuning::default() };
    let store = open_with(&disk, Options { background: true, tuning, ..options(&clock) }).unwrap();
    store.create_indexes(CARTS, &[At.spec(Some(0)), Code.spec(None)]).unwrap();
    write(&store, |writer, carts| (-EXPIRING..0).try_for_each(|id| writer.insert(carts, &cart(id, 1000)))).unwrap();

    let (acknowledged, images) = (Arc::new(AtomicI32::new(0)), Arc::new(Mutex::new(Vec::new())));
    let (seen, taken) = (acknowledged.clone(), images.clone());
    disk.observe(move |disk, operation| {
        if operation.action.changes_disk() {
            let image = (seen.load(Ordering::SeqCst), disk.crash_image(Survival::Random));
            taken.lock().push(image);
        }
    });
    clock.set(2000);
    for id in 0..30 {
        insert(&store, &cart(id, 9000)).unwrap();
        acknowledged.store(id + 1, Ordering::SeqCst);
    }
    // The sweeper's last commit must be published, though no other follows it.
    wait_until("the end of the sweep", || {
        store.snapshot().unwrap().collection(CARTS).unwrap().indexes().all(|index| index.entries() == 30)
    });
    disk.observe(|_, _| ());
    assert_eq!(store.verify(CARTS).unwrap().problems, [""; 0]);

    for (acknowledged, image) in images.lock().drain(..) {
        let recovered = open_with(&image, options(&clock)).unwrap();
        let found = ids(&recovered);
        assert!(found.len() as i32 >= acknowledged && found.iter().copied().eq(0..found.len() as i32), "{found:?}");
        assert_eq!(recovered.verify(CARTS).unwrap().problems, [""; 0]);
    }
}

#[test]
fn deferred_commits_are_synced_even_while_a_checkpoint_is_stuck() {
    let (disk, clock) = (SimDisk::new(0), TestClock::new(0));
    let tuning = Tuning { checkpoint_entries: 100, ..Tuning::default() };
    let deferred = Options { background: true, durability: Durability::Deferred, tuning, ..options(&clock) };
    let store = open_with(&disk, deferred).unwrap();
    let ((arrived, has_arrived), (gate, is_open)) = (mpsc::channel(), mpsc::channel::<()>());
    before(
        &disk,
        |operation| operation.file.ends_with(".pages"),
        move || {
            arrived.send(()).unwrap();
            _ = is_open.recv();
        },
    );
    write(&store, |writer, carts| (0..100).try_for_each(|id| writer.insert(carts, &cart(id, 0)))).unwrap();
    has_arrived.recv().unwrap();
    insert(&store, &cart(100, 0)).unwrap();
    wait_until("a sync", || ids(&open(&disk.crash_image(Survival::Nothing)).unwrap()).len() == 101);
    drop(gate);
}
