//! `check` finds whatever damage matters, and `salvage` never claims more than it knows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use bson::{Document, doc};
use ebbdb::{Client, OpenOptions, SalvageReport};
use ebbdb_disk::{Access, Disk, Fault, MemoryDisk, SimDisk};
use ebbdb_store::{Options, Tuning, check, salvage};
use fastrand::Rng;

use crate::support::{all, handles, ids, index, lifetime, unique};

type Files = BTreeMap<String, Vec<u8>>;

/// A database whose log has gaps, and whose old segments hold documents that were since deleted or replaced.
struct Original {
    files: Files,
    documents: Vec<Document>,
}

fn options() -> OpenOptions {
    OpenOptions::new().background(false).tuning(Tuning::tiny())
}

fn original(seed: u64, closed: bool) -> Original {
    let (disk, mut rng) = (SimDisk::new(seed), Rng::with_seed(seed));
    let client = options().open_on(Arc::new(disk.clone())).unwrap();
    let (database, c) = handles(&client);
    c.create_index(index(doc! { "code": 1 }, unique())).run().unwrap();
    let document = |id: i32, round: i32| doc! { "_id": id, "code": id * 1000 + round, "text": format!("text {id}") };
    c.insert_many((0..300).map(|id| document(id, 0))).run().unwrap();
    let scratch = database.collection::<Document>("scratch");
    for round in 1..70 {
        let id = rng.i32(0..320);
        match rng.bool() {
            true => _ = c.delete_one(doc! { "_id": id }).run().unwrap(),
            false => _ = c.replace_one(doc! { "_id": id }, document(id, round)).upsert(true).run().unwrap(),
        }
        if round < 55 {
            let filler: String = std::iter::repeat_with(|| rng.alphanumeric()).take(900).collect();
            scratch.insert_one(doc! { "filler": filler }).run().unwrap();
            scratch.drop().run().unwrap();
            client.store().step().unwrap();
        }
    }
    // After a crash, damage to the last commit passes for a torn tail. So that commit changes no document.
    client.set_retention(Some(ebbdb::Retention::Size(1))).unwrap();
    let documents = all(&c);
    if closed {
        client.close().unwrap();
    }
    let disk = disk.kill();
    let read = |name: String| {
        let map = disk.open(&name, Access::Read).unwrap().map().unwrap();
        (name, map.get(0, map.size() as usize).unwrap().to_vec())
    };
    Original {
        files: disk.list().unwrap().into_iter().filter(|name| !name.starts_with("reserve")).map(read).collect(),
        documents,
    }
}

fn lay_out<D: Disk>(files: &Files, disk: D) -> Arc<D> {
    files.iter().for_each(|(name, bytes)| disk.create(name).unwrap().write_at(0, bytes).unwrap());
    disk.into()
}

impl Original {
    fn damaged(&self, damage: impl FnOnce(&mut Files)) -> Arc<MemoryDisk> {
        let mut files = self.files.clone();
        damage(&mut files);
        lay_out(&files, MemoryDisk::new())
    }

    /// Salvages, and holds the report against the truth.
    fn salvage(&self, disk: Arc<dyn Disk>) -> (SalvageReport, Client) {
        let target = Arc::new(MemoryDisk::new());
        let report = salvage(disk, target.clone(), Options { background: false, ..Options::default() }).unwrap();
        assert_eq!(check(target.clone()).unwrap().problems, []);
        let client = options().open_on(target).unwrap();
        let (mut right, mut wrong, mut stale) = (0, 0, 0);
        for collection in report.collections.iter().filter(|it| it.namespace != "db.scratch") {
            let (database, name) = collection.namespace.split_once('.').unwrap();
            let copied = all(&client.database(database).collection(name));
            assert_eq!(copied.len() as u64, collection.documents);
            let is_right = |it: &&Document| {
                let place = self.documents.binary_search_by_key(&it.get_i32("_id").ok(), |it| it.get_i32("_id").ok());
                place.is_ok_and(|place| self.documents[place] == **it)
            };
            let matching = copied.iter().filter(is_right).count();
            (right, wrong, stale) = (right + matching, wrong + copied.len() - matching, stale + collection.maybe_stale);
        }
        assert!(wrong as u64 <= stale, "{wrong} deleted or old documents came back: {report:#?}");
        if report.is_exact() {
            assert_eq!(right, self.documents.len(), "{report:#?}");
            assert_eq!(handles(&client).1.list_index_names().run().unwrap(), ["_id_", "code_1"]);
        }
        (report, client)
    }
}

#[test]
fn random_damage_is_found_or_harmless_and_salvage_is_honest() {
    for seed in 0..2 {
        let (original, mut rng) = (original(seed, seed == 0), Rng::with_seed(seed));
        assert_eq!(check(original.damaged(|_| ())).unwrap().problems, []);
        for trial in 0..48 {
            let (name, bytes) = rng.choice(&original.files).unwrap();
            let at = *rng.choice(&Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at] != 0))).unwrap();
            let last_log = original.files.keys().rfind(|name| name.ends_with(".log")).unwrap();
            let in_last_commit = seed == 1 && name == last_log && bytes.iter().skip(at + 60).all(|&byte| byte == 0);
            let disk = original.damaged(|files| {
                let file = files.get_mut(name).unwrap();
                match trial % 4 {
                    0 => _ = files.remove(name),
                    1 => file.truncate(at),
                    2 => file.iter_mut().skip(at).take(40).for_each(|byte| *byte = 0),
                    _ => file[at] ^= 1 << rng.u8(..8),
                }
            });
            let problems = check(disk.clone()).unwrap().problems;
            if !problems.iter().any(|problem| problem.file.as_ref() == Some(name)) {
                // Only a tree that has been merged away, or a file's preamble, is of no account.
                assert!(name.ends_with(".pages") || in_last_commit, "{name} at {at}, trial {trial}: {problems:?}");
                let client = options().read_only(true).open_on(disk.clone()).unwrap();
                assert!(problems.is_empty() && all(&handles(&client).1) == original.documents);
            }
            original.salvage(disk);
        }
    }
}

#[test]
fn losing_both_meta_slots_loses_nothing() {
    for closed in [false, true] {
        let original = original(3, closed);
        let disk = original.damaged(|files| files.get_mut("meta").unwrap().fill(0x55));
        assert!(!check(disk.clone()).unwrap().opens);
        assert!(original.salvage(disk).0.is_exact());
    }
}

#[test]
fn without_the_catalog_or_the_indexes_old_records_are_set_aside() {
    let original = original(4, true);
    let (report, client) =
        original.salvage(original.damaged(|files| files.retain(|name, _| !name.ends_with(".pages"))));
    let found = report.collections.iter().max_by_key(|collection| collection.set_aside).unwrap();
    assert!(report.catalog_lost && found.documents > 0, "{report:#?}");
    let (database, name) = found.set_aside_in.as_ref().unwrap().split_once('.').unwrap();
    let aside = all(&client.database(database).collection(name));
    // Every live document was found, and so were some dead ones, which a plain replay would have brought back.
    let live = aside.iter().filter(|document| original.documents.contains(document)).count();
    assert!(live < aside.len() && live + found.documents as usize == original.documents.len());
}

#[test]
fn a_damaged_index_page_costs_no_document() {
    let (original, mut set_aside) = (original(5, true), Vec::new());
    for (name, bytes) in original.files.iter().filter(|(name, _)| name.ends_with(".pages")) {
        for at in (20..bytes.len()).step_by(500) {
            let (report, _) = original.salvage(original.damaged(|files| files.get_mut(name).unwrap()[at] ^= 1));
            let c = &report.collections[0];
            assert!(c.lost == 0 && c.documents + c.set_aside >= original.documents.len() as u64, "{report:#?}");
            set_aside.push(c.set_aside);
        }
    }
    // One leaf holds 128 keys, and the rest of the index still answers.
    assert!(set_aside.contains(&0) && set_aside.iter().any(|count| (1..=128).contains(count)), "{set_aside:?}");
}

#[test]
fn damage_in_the_middle_of_the_log_refuses_the_open_and_costs_one_document() {
    let disk = SimDisk::new(6);
    let client = OpenOptions::new().background(false).open_on(Arc::new(disk.clone())).unwrap();
    let (_, c) = handles(&client);
    c.insert_many((0..9).map(|id| doc! { "_id": id, "text": format!("text {id}") })).run().unwrap();
    c.delete_one(doc! { "_id": 0 }).run().unwrap();
    c.insert_one(doc! { "_id": 9 }).run().unwrap();
    let (original, disk) = (Original { files: Files::new(), documents: all(&c) }, Arc::new(disk.kill()));
    let log = disk.open("00000001.log", Access::Read).unwrap().map().unwrap();
    let at = log.get(0, 1000).unwrap().array_windows().position(|bytes| bytes == b"text 4").unwrap();
    disk.flip_bit("00000001.log", at as u64, 0).unwrap();

    assert!(!check(disk.clone()).unwrap().opens);
    let (report, client) = original.salvage(disk);
    assert!(report.commits_lost && report.collections[0].maybe_stale == 7, "{report:#?}");
    assert_eq!(ids(&handles(&client).1), [1, 2, 3, 5, 6, 7, 8, 9]);
}

#[test]
fn a_read_that_fails_is_reported() {
    let (original, mut reported) = (original(7, true), 0);
    for operation in 0..40 {
        let disk = lay_out(&original.files, SimDisk::new(0));
        disk.inject(Fault::FailForGood, disk.counters().operations + operation);
        let problems = check(disk).map(|report| report.problems);
        assert!(!problems.as_ref().is_ok_and(Vec::is_empty));
        reported += problems.iter().flatten().filter(|problem| problem.what.starts_with("cannot read")).count();
    }
    assert!(reported > 0);
}

/// Each commit moves the same counter in two collections, and adds a document that soon expires.
#[test]
fn a_backup_during_writes_sweeps_and_cleaning_is_one_moment_of_the_history() {
    const SLOTS: i32 = 20;
    let (folder, clock) = (tempfile::tempdir().unwrap(), ebbdb::TestClock::new(0));
    let client = OpenOptions::new().tuning(Tuning::tiny()).clock(clock.clone()).open_in_memory().unwrap();
    let ((database, c), acknowledged) = (handles(&client), AtomicI32::new(0));
    let brief = database.collection::<Document>("brief");
    brief.create_index(index(doc! { "at": 1 }, lifetime(1))).run().unwrap();
    let slot = |n: i32| doc! { "_id": n % SLOTS, "n": n };
    std::thread::scope(|scope| {
        let backups = scope.spawn(|| {
            for number in 0..8 {
                while acknowledged.load(SeqCst) < 100 * (number + 1) {
                    std::thread::yield_now();
                }
                let (path, before) = (folder.path().join(number.to_string()), acknowledged.load(SeqCst));
                database.client().database("admin").run_command(doc! { "backup": path.to_str() }).unwrap();
                assert_eq!(ebbdb::check(&path).unwrap().problems, []);
                let (database, c) =
                    handles(&OpenOptions::new().read_only(true).expiry_paused(true).open(&path).unwrap());
                let mut slots = all(&c);
                slots.sort_by_key(|slot| slot.get_i32("n").unwrap());
                let last = slots.last().unwrap().get_i32("n").unwrap();
                assert!(last >= before);
                assert_eq!(slots, Vec::from_iter((last - SLOTS + 1..=last).map(slot)));
                // The sweep that follows the last commit may be in the copy, or not.
                let brief = ids(&database.collection("brief"));
                assert!([9, 10].iter().any(|age| brief == Vec::from_iter(last - age..=last)), "{last}: {brief:?}");
            }
        });
        for n in (1..).take_while(|_| !backups.is_finished()) {
            let at = bson::DateTime::from_millis(100 * i64::from(n));
            let commit = client.transaction(|tx| {
                clock.advance(std::time::Duration::from_millis(100));
                c.replace_one(doc! { "_id": n % SLOTS }, slot(n)).upsert(true).run_in(tx)?;
                brief.insert_one(doc! { "_id": n, "at": at }).run_in(tx)
            });
            commit.unwrap();
            acknowledged.store(n, SeqCst);
            client.sweep(100).unwrap();
        }
    });
    // The cleaner has been at work.
    assert!(client.watch().start_at_oldest().run().unwrap().next().unwrap().unwrap().time.timestamp_millis() > 1000);
}
