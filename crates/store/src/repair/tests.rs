//! What only the inside of the store can arrange or see.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bson::{DateTime, rawdoc};
use ebbdb_btree::{Batch, Entry, Merge};
use ebbdb_disk::{Access, Disk, SimDisk};
use ebbdb_query::IndexSpec;
use ebbdb_ttl::TestClock;

use super::remains::{Remains, Stretch};
use super::{Problems, check};
use crate::record::{Record, Records};
use crate::version::Version;
use crate::{Collection, Options, Retention, Store, Tuning};

const NAMESPACE: &str = "app.codes";
/// A page stores once the bytes that neighbouring keys share, so the search is for any this many bytes of a marker.
const PIECE_BYTES: usize = 8;

/// 300 documents, of which two in three expire after a second. Returns the markers in those.
fn fill(disk: &SimDisk, clock: &TestClock) -> (Store, Vec<String>) {
    let options =
        Options { background: false, clock: Arc::new(clock.clone()), tuning: Tuning::tiny(), ..Options::default() };
    let (store, mut doomed) = (Store::open(Arc::new(disk.clone()), options).unwrap(), Vec::new());
    let specs = [
        rawdoc! { "key": { "code": 1 }, "name": "code", "unique": true },
        rawdoc! { "key": { "at": 1 }, "name": "at", "expireAfterSeconds": 1 },
    ];
    store.create_indexes(NAMESPACE, &specs.map(|spec| IndexSpec::parse(&spec).unwrap())).unwrap();
    for number in 0..300 {
        let [id, code, text] = [(); 3].map(|()| format!("{:016x}{:016x}", disk.random(), disk.random()));
        let at = DateTime::from_millis(if number % 3 == 0 { 9000 } else { 0 });
        let mut writer = store.begin().unwrap();
        let collection = writer.collection(NAMESPACE).unwrap().id();
        writer.insert(collection, &rawdoc! { "_id": &*id, "code": &*code, "text": text.repeat(3), "at": at }).unwrap();
        writer.commit().unwrap();
        store.step().unwrap();
        doomed.extend([id, code, text].into_iter().filter(|_| number % 3 != 0));
    }
    (store, doomed)
}

/// The bytes of every file; and those of every document and index entry in them, live or not, decoded.
fn all_bytes(disk: SimDisk) -> [Vec<u8>; 2] {
    let (disk, problems): (Arc<dyn Disk>, _) = (Arc::new(disk), &mut Problems::default());
    let (remains, [mut raw, mut decoded, mut document]) = (Remains::find(&disk, problems).unwrap(), Default::default());
    for name in &remains.listing {
        let map = disk.open(name, Access::Read).unwrap().map().unwrap();
        Vec::extend_from_slice(&mut raw, map.get(0, map.size() as usize).unwrap());
    }
    let store = Store::open(disk.clone(), Options { read_only: true, ..Options::default() }).unwrap();
    let version = store.shared().version();
    assert_eq!(remains.segments.len(), remains.listing.iter().filter(|name| name.ends_with(".log")).count());
    remains.walk_log(problems, |stretch, _| {
        let Stretch::Commit(_, frame) = stretch else { return };
        let mut records = Records::new(frame).unwrap();
        while let Some(record) = records.take() {
            if let Record::Put { address, .. } = record {
                version.read(address, &mut document).unwrap();
                decoded.extend(&document);
            }
        }
    });
    for layer in version.layers() {
        let mut entries = Merge::of_differences(std::slice::from_ref(layer)).unwrap();
        while entries.advance().unwrap() {
            decoded.extend([entries.entry().key, entries.entry().value].concat());
        }
    }
    [raw, decoded]
}

#[test]
fn compaction_leaves_no_byte_of_an_expired_document() {
    let (disk, clock) = (SimDisk::new(0), TestClock::new(0));
    let (store, markers) = fill(&disk, &clock);
    let pieces: HashSet<_> = markers.iter().flat_map(|marker| marker.as_bytes().windows(PIECE_BYTES)).collect();
    let has_marker = |bytes: Vec<u8>| bytes.windows(PIECE_BYTES).any(|piece| pieces.contains(piece));
    let mut writer = store.begin().unwrap();
    writer.set_retention(Some(Retention::Size(u64::MAX))).unwrap();
    writer.commit().unwrap();
    clock.advance(Duration::from_secs(1));
    store.finish_deferred_work().unwrap();
    assert_eq!(all_bytes(disk.crash_image(ebbdb_disk::Survival::Everything)).map(has_marker), [true; 2]);

    store.compact().unwrap();
    assert_eq!(store.verify(NAMESPACE).unwrap().documents, 100);
    // Nothing unsynced survives, so a removal that was not made durable is undone.
    assert_eq!(all_bytes(disk.power_cut_keeping(ebbdb_disk::Survival::Nothing)).map(has_marker), [false; 2]);
}

/// What `check` says once a fault in the engine has been checkpointed, with checksums that hold.
fn problems_after(fault: impl FnOnce(&Store, &mut Collection)) -> String {
    let disk = SimDisk::new(1);
    let (store, _) = fill(&disk, &TestClock::new(0));
    store.finish_deferred_work().unwrap();
    let id = store.snapshot().unwrap().collection(NAMESPACE).unwrap().id;
    let plant = |head: &mut Version| fault(&store, head.collection_mut(id).unwrap());
    store.shared().rearrange(store.shared().writable().unwrap(), plant).unwrap();
    store.close().unwrap();
    format!("{:?}", check(Arc::new(disk)).unwrap().problems)
}

#[test]
fn a_check_finds_what_no_checksum_can() {
    assert_eq!(problems_after(|_, _| ()), "[]");
    assert!(problems_after(|_, collection| collection.facts.documents += 1).contains("counts 301"));
    let miscount = |store: &Store, collection: &mut Collection| {
        *store.shared().usage.lock().segments[0].live.get_mut(&collection.id).unwrap() -= 1;
    };
    assert!(problems_after(miscount).contains("live bytes of app.codes"));
    let add_entry = |_: &Store, collection: &mut Collection| {
        let mut batch = Batch::default();
        batch.push(Entry { key: b"key", value: b"value", tombstone: false });
        collection.indexes[1].stack_mut().push(&mut batch, 0);
    };
    assert!(problems_after(add_entry).contains("the 301 entries of code are not the 300"));
    let share_trees = |_: &Store, it: &mut Collection| it.indexes[2].stack = it.indexes[1].stack.clone();
    assert!(problems_after(share_trees).contains("a page is used twice"));
}
