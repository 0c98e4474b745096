//! The store against a map, through every kind of upkeep. The workspace's tests do the same through the library.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bson::{DateTime, RawDocumentBuf, rawdoc};
use ebbdb_disk::{Disk, SimDisk};
use ebbdb_query::key::{self, KeyRange};
use ebbdb_query::{IndexSpec, ValueBuf};
use ebbdb_ttl::{Clock, TestClock};

use crate::{Cause, ChangeKind, Direction, Error, Options, Start, Store, Tuning};

const NAMESPACE: &str = "shop.carts";

fn open(disk: &SimDisk, clock: &TestClock) -> Store {
    let options =
        Options { background: false, clock: Arc::new(clock.clone()), tuning: Tuning::tiny(), ..Options::default() };
    Store::open(Arc::new(disk.clone()), options).unwrap()
}

fn specs() -> [IndexSpec; 2] {
    let unique = rawdoc! { "key": { "code": 1 }, "name": "code", "unique": true };
    [unique, rawdoc! { "key": { "at": 1 }, "name": "at", "expireAfterSeconds": 0 }]
        .map(|it| IndexSpec::parse(&it).unwrap())
}

fn cart(id: i32, code: i32, at: i64) -> RawDocumentBuf {
    rawdoc! { "_id": id, "code": code, "at": DateTime::from_millis(at), "note": "a note that repeats, and repeats" }
}

fn documents(store: &Store) -> Vec<Vec<u8>> {
    let (snapshot, mut found, mut bytes) = (store.snapshot().unwrap(), Vec::new(), Vec::new());
    let collection = snapshot.collection(NAMESPACE).unwrap();
    let mut scan = snapshot.scan(collection, None, &KeyRange::all(), Direction::Forward).unwrap();
    while scan.advance().unwrap() {
        found.extend(scan.load(&mut bytes).unwrap().then(|| bytes.clone()));
    }
    assert_eq!(snapshot.count(collection).unwrap(), found.len() as u64);
    found
}

/// Writes at random, and keeps `model`, from `_id` to code and deadline, in step.
fn write(store: &Store, disk: &SimDisk, model: &mut BTreeMap<i32, (i32, i64)>) {
    let mut writer = store.begin().unwrap();
    let collection = writer.collection(NAMESPACE).unwrap().id();
    for _ in 0..1 + disk.random() % 8 {
        let (id, code) = ((disk.random() % 200) as i32, (disk.random() % 400) as i32);
        let (at, key) = (writer.now() + 1 + (disk.random() % 300) as i64, key::of(ValueBuf::from(id).as_value()));
        if model.contains_key(&id) && disk.random().is_multiple_of(3) {
            writer.delete(collection, &key).unwrap();
            model.remove(&id);
            continue;
        }
        let outcome = match model.contains_key(&id) {
            true => writer.replace(collection, &key, &cart(id, code, at)),
            false => writer.insert(collection, &cart(id, code, at)),
        };
        if model.iter().any(|(&other, &(taken, _))| other != id && taken == code) {
            assert!(matches!(outcome, Err(Error::DuplicateKey(_))), "{outcome:?}");
        } else {
            outcome.unwrap();
            model.insert(id, (code, at));
        }
    }
    writer.commit().unwrap();
}

#[test]
fn it_agrees_with_a_map_through_upkeep_and_power_cuts() {
    for seed in 0..4 {
        let (mut disk, clock, mut model) = (SimDisk::new(seed), TestClock::new(1000), BTreeMap::new());
        let mut store = open(&disk, &clock);
        store.create_indexes(NAMESPACE, &specs()).unwrap();
        for _ in 0..600 {
            match disk.random() % 60 {
                0 => {
                    disk = disk.power_cut();
                    store = open(&disk, &clock);
                }
                1 => store.compact().unwrap(),
                2 => {
                    store.drop_indexes(NAMESPACE, &["code", "at"]).unwrap();
                    store.create_indexes(NAMESPACE, &specs()).unwrap();
                }
                3 => store.finish_deferred_work().unwrap(),
                4..20 => _ = store.step().unwrap(),
                20..26 => clock.advance(Duration::from_millis(disk.random() % 40)),
                _ => write(&store, &disk, &mut model),
            }
            model.retain(|_, (_, at)| *at > clock.now());
            let expected: Vec<_> = model.iter().map(|(&id, &(code, at))| cart(id, code, at).into_bytes()).collect();
            assert_eq!(documents(&store), expected);
        }
        assert_eq!(store.verify(NAMESPACE).unwrap().problems, [""; 0]);
    }
}

#[test]
fn the_ledger_adds_up_and_space_comes_back() {
    let (disk, clock, mut model) = (SimDisk::new(7), TestClock::new(1000), BTreeMap::new());
    let mut store = open(&disk, &clock);
    store.create_indexes(NAMESPACE, &specs()).unwrap();
    for round in 0..400 {
        write(&store, &disk, &mut model);
        store.step().unwrap();
        if round % 150 == 149 {
            store.close().unwrap();
            store = open(&disk, &clock);
        }
    }
    let busy_bytes = disk.used_bytes();
    clock.advance(Duration::from_secs(1));
    store.finish_deferred_work().unwrap();
    assert!(store.space().dead_log_bytes <= Tuning::tiny().dead_bytes && disk.used_bytes() < busy_bytes);

    let (snapshot, mut written) = (store.snapshot().unwrap(), store.overhead());
    for collection in snapshot.collections() {
        written += collection.written();
        collection.indexes().for_each(|index| written += index.written());
    }
    assert_eq!(written.total(), disk.counters().bytes_written);
}

#[test]
fn a_feed_sees_each_change_once_while_the_cleaner_runs() {
    let (disk, clock, mut model) = (SimDisk::new(9), TestClock::new(1000), BTreeMap::new());
    let store = open(&disk, &clock);
    store.create_indexes(NAMESPACE, &specs()).unwrap();
    let (mut watch, mut mirror) = (store.watch(Start::Now).unwrap(), BTreeMap::new());
    let first_token = watch.token();
    for round in 0..300 {
        write(&store, &disk, &mut model);
        store.step().unwrap();
        while round % 50 == 49
            && let Some(change) = watch.next(Duration::ZERO).unwrap()
        {
            let (id, document) =
                (change.id.unwrap().as_value().as_i32().unwrap(), change.document.unwrap().into_bytes());
            match change.kind {
                ChangeKind::Delete(_) => assert_eq!(mirror.remove(&id), Some(document)),
                kind => assert_eq!(mirror.insert(id, document).is_some(), kind == ChangeKind::Update),
            }
        }
    }
    assert_eq!(Vec::from_iter(mirror.into_values()), documents(&store));
    assert!(matches!(store.watch(Start::After(first_token)), Err(Error::HistoryLost)));
}

fn insert(store: &Store, ids: std::ops::Range<i32>, at: i64) {
    let mut writer = store.begin().unwrap();
    let collection = writer.collection(NAMESPACE).unwrap().id();
    ids.for_each(|id| writer.insert(collection, &cart(id, id, at)).unwrap());
    writer.commit().unwrap();
}

#[test]
fn the_sweeper_gains_on_a_writer_whose_commits_are_longer_than_its_own() {
    let (disk, clock) = (SimDisk::new(1), TestClock::new(0));
    let store = open(&disk, &clock);
    store.create_indexes(NAMESPACE, &specs()).unwrap();
    for round in 0..8 {
        insert(&store, round * 1000..(round + 1) * 1000, clock.now() + 1);
        clock.advance(Duration::from_millis(1));
        store.step().unwrap();
    }
    assert!(store.status().expired_documents >= 7000, "{:?}", store.status());
}

#[test]
fn stacks_stay_short_though_nothing_merges_in_the_background() {
    let (disk, clock) = (SimDisk::new(1), TestClock::new(0));
    let store = open(&disk, &clock);
    store.create_indexes(NAMESPACE, &specs()).unwrap();
    for round in 0..100 {
        insert(&store, round * 4..(round + 1) * 4, 1000);
        store.checkpoint().unwrap();
        assert!(store.snapshot().unwrap().collection(NAMESPACE).unwrap().primary().stack.trees().len() <= 41);
    }
    assert_eq!(documents(&store).len(), 400);
}

#[test]
fn a_build_on_several_threads_that_spills_holds_every_entry() {
    let (disk, clock) = (SimDisk::new(1), Arc::new(TestClock::new(0)));
    let options = Options { clock, memory_budget: 16 << 10, tuning: Tuning::tiny(), ..Options::default() };
    let store = Store::open(Arc::new(disk), options).unwrap();
    store.create_indexes(NAMESPACE, &[]).unwrap();
    insert(&store, 0..500, 2000);
    insert(&store, 500..600, 1000);
    store.create_indexes(NAMESPACE, &specs()).unwrap();
    assert_eq!(store.verify(NAMESPACE).unwrap().problems, [""; 0]);
    let snapshot = store.snapshot().unwrap();
    let facts = snapshot.collection(NAMESPACE).unwrap().indexes[2].facts;
    assert_eq!((facts.added, facts.first_date), (600, 1000));
}

#[test]
fn stacks_stay_short_during_a_compaction() {
    let (disk, clock) = (SimDisk::new(1), TestClock::new(0));
    let store = open(&disk, &clock);
    store.create_indexes(NAMESPACE, &[]).unwrap();
    (0..40).for_each(|round| insert(&store, round * 100..(round + 1) * 100, 1000));
    store.finish_deferred_work().unwrap();
    let watched = store.clone();
    disk.observe(move |_, _| {
        assert!(watched.snapshot().unwrap().collection(NAMESPACE).unwrap().primary().stack.trees().len() < 40);
    });
    store.compact().unwrap();
    disk.observe(|_, _| ());
    assert_eq!(documents(&store).len(), 4000);
}

#[test]
fn only_the_drop_of_a_ttl_index_waits_for_the_sweep() {
    let (disk, clock) = (SimDisk::new(1), TestClock::new(0));
    let store = open(&disk, &clock);
    store.create_indexes(NAMESPACE, &specs()).unwrap();
    insert(&store, 0..10, 1000);
    clock.set(1000);
    for (index, swept) in [("code", 0), ("at", 10)] {
        store.drop_indexes(NAMESPACE, &[index]).unwrap();
        assert_eq!((store.status().expired_documents, documents(&store).len()), (swept, 0));
    }
}

fn noise(disk: &SimDisk) -> String {
    String::from_iter((0..3000).map(|_| char::from(b'0' + (disk.random() % 64) as u8)))
}

/// A document with no views is new.
fn put_text(store: &Store, id: i32, views: i32, text: &str) {
    let (mut writer, document) = (store.begin().unwrap(), rawdoc! { "_id": id, "text": text, "views": views });
    let (carts, key) = (writer.collection(NAMESPACE).unwrap().id(), key::of(ValueBuf::from(id).as_value()));
    if views == 0 { writer.insert(carts, &document) } else { writer.replace(carts, &key, &document) }.unwrap();
    writer.commit().unwrap();
}

#[test]
fn history_starts_after_the_last_patch_whose_base_has_gone() {
    let (disk, clock) = (SimDisk::new(1), TestClock::new(0));
    let store = open(&disk, &clock);
    store.create_indexes(NAMESPACE, &[]).unwrap();
    let text = noise(&disk);
    put_text(&store, 0, 0, &text);
    // The first fills the base's segment, and the second keeps the patch's alive.
    (0..12).for_each(|views| put_text(&store, 1, views, &text[views as usize..][..1500]));
    put_text(&store, 2, 0, "");
    put_text(&store, 0, 1, &text);
    (0..2).for_each(|id| put_text(&store, id, 2, ""));
    store.checkpoint().unwrap();
    let mut watch = store.watch(Start::Earliest).unwrap();
    let changes = Vec::from_iter(std::iter::from_fn(|| watch.next(Duration::ZERO).unwrap()));
    assert_eq!(changes.len(), 2);
}

#[test]
fn the_cleaner_moves_a_patch_without_its_base() {
    let (disk, clock) = (SimDisk::new(1), TestClock::new(0));
    let store = open(&disk, &clock);
    store.create_indexes(NAMESPACE, &[]).unwrap();
    let (noise, put) = (noise(&disk), |id, views, text: &str| put_text(&store, id, views, text));
    (0..20).for_each(|id| put(id, 0, &noise));
    put(20, 0, "");
    for id in 0..20 {
        put(id, 1, &noise);
        (0..8).for_each(|round| put(20, 1, &noise[id as usize + round..][..500]));
    }
    let before = documents(&store);
    store.finish_deferred_work().unwrap();
    let moved = store.snapshot().unwrap().collection(NAMESPACE).unwrap().written()[Cause::Cleaner];
    assert!((1..3000).contains(&moved) && documents(&store) == before, "{moved}");
    store.close().unwrap();
    assert_eq!(crate::check(Arc::new(disk)).unwrap().problems, []);
}

#[test]
fn a_damaged_patch_stops_neither_the_cleaner_nor_writes() {
    let (disk, clock) = (SimDisk::new(1), TestClock::new(0));
    let store = open(&disk, &clock);
    store.create_indexes(NAMESPACE, &[]).unwrap();
    let (text, key) = (noise(&disk), key::of(ValueBuf::from(0).as_value()));
    (0..5).for_each(|id| put_text(&store, id, 0, &text));
    let mut writer = store.begin().unwrap();
    let carts = writer.collection(NAMESPACE).unwrap().id();
    writer.replace(carts, &key, &rawdoc! { "_id": 0, "text": &*text, "more": &text[..300] }).unwrap();
    let address = writer.draft.address(carts, &key, &mut Vec::new()).unwrap().unwrap();
    writer.commit().unwrap();
    let segment = store.shared().version().extent_at(address.position).unwrap().segment.clone();
    let offset = segment.offset(address.position) + u64::from(address.len) - 1;
    disk.flip_bit(&ebbdb_wal::SEGMENT_FILES.name(segment.number()), offset, 0).unwrap();

    (0..40).for_each(|round| put_text(&store, 4, 1, &text[round..][..1500]));
    store.finish_deferred_work().unwrap();
    assert!(address.base.is_some() && store.shared().usage.lock().segments.iter().any(|segment| segment.stuck));
    put_text(&store, 5, 0, "");
}
