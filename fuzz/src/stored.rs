//! Changes the bytes of a small database, and then does to it all that a user might.
//!
//! In this build every checksum is the same constant, so changed bytes still pass and reach the decoders. They
//! may then give any answer or any error, but no panic, no endless loop and no huge allocation.

use std::sync::Arc;
use std::time::Duration;

use arbitrary::Arbitrary;
use bson::{DateTime, Document, RawDocumentBuf, doc};
use ebbdb::{Client, Hint, Retention, TestClock};
use ebbdb_disk::{Access, Disk, MemoryDisk, SimDisk};
use ebbdb_store::{Options, Tuning};

use crate::options;

/// The files of a database.
#[derive(Clone)]
pub struct Image(Vec<(String, Vec<u8>)>);

/// One input.
#[derive(Arbitrary, Debug)]
pub struct Case {
    action: Action,
    edits: Vec<Edit>,
}

#[derive(Arbitrary, Debug)]
enum Action {
    Read,
    Write,
    Compact,
    Check,
    Salvage,
}

#[derive(Arbitrary, Debug)]
struct Edit {
    file: u8,
    offset: u16,
    change: Change,
}

#[derive(Arbitrary, Debug)]
enum Change {
    Add(i8),
    Write(u8, [u8; 8]),
    /// Makes a varint or a fixed-width number very large.
    Saturate(u8),
    /// Moves the bytes that follow, so that a varint can grow.
    Insert(u8, u8),
    CopyFrom(u16, u8),
    Truncate,
}

fn cart(id: i32) -> Document {
    let tags = vec!["a".repeat(id as usize % 4), "b".into()];
    doc! { "_id": id, "code": format!("c{id}"), "at": DateTime::from_millis((id * 100).into()), "tags": tags }
}

impl Image {
    /// A database with `carts` documents that has had every kind of commit. If it is not `closed`, most of them lie
    /// after the checkpoint.
    pub fn new(carts: i32, closed: bool) -> Self {
        let (disk, clock) = (SimDisk::new(1), TestClock::new(0));
        let never = u64::MAX / 2;
        let tuning = Tuning {
            checkpoint_document_bytes: never,
            checkpoint_buffer_bytes: never,
            checkpoint_entries: never,
            ..Tuning::tiny()
        };
        let client = options(&clock).tuning(tuning).open_on(Arc::new(disk.clone())).unwrap();
        let (shop, admin) = (client.database("shop"), client.database("admin"));
        let collection = shop.collection::<Document>("carts");
        let run = |command: Document| _ = shop.run_command(command).unwrap();
        run(doc! { "createIndexes": "carts", "indexes": [
            { "key": { "code": 1 }, "name": "code", "unique": true },
            { "key": { "at": 1 }, "name": "at", "expireAfterSeconds": 2 },
        ] });
        collection.insert_many((0..carts).map(cart)).run().unwrap();
        // A document in parts, with a patch on each side of the checkpoint.
        let text = String::from_iter((0..90).map(|number| (number * 7919 % 1000).to_string()));
        run(doc! { "insert": "files", "documents": [{ "_id": 1, "text": text, "views": 0 }] });
        let view = |n| run(doc! { "update": "files", "updates": [{ "q": {}, "u": { "$set": { "views": n } } }] });
        view(1);
        client.store().checkpoint().unwrap();
        view(2);
        collection.insert_many((carts..carts + 12).map(cart)).run().unwrap();
        run(doc! { "createIndexes": "carts", "indexes": [{ "key": { "tags": -1 }, "name": "tags", "sparse": true }] });
        collection.update_many(doc! { "_id": { "$in": [5, 9] } }, doc! { "$set": { "tags": "c" } }).run().unwrap();
        collection.delete_one(doc! { "_id": 7 }).run().unwrap();
        run(doc! { "collMod": "carts", "index": { "name": "at", "expireAfterSeconds": 1 } });
        run(doc! { "create": "old", "capped": true, "size": 4096, "max": 2 });
        run(doc! { "insert": "old", "documents": [{ "_id": "a" }, { "_id": "b" }, { "_id": "c" }] });
        admin.run_command(doc! { "renameCollection": "shop.old", "to": "shop.log" }).unwrap();
        run(doc! { "createIndexes": "gone", "indexes": [{ "key": { "a": 1 }, "name": "a" }] });
        run(doc! { "dropIndexes": "gone", "index": "a" });
        run(doc! { "drop": "gone" });
        client.set_retention(Some(Retention::Size(1000))).unwrap();
        clock.advance(Duration::from_millis(1200));
        client.sweep(10).unwrap();
        if closed {
            client.close().unwrap();
        }
        let disk = disk.kill();
        let read = |name: String| {
            let map = disk.open(&name, Access::Read).unwrap().map().unwrap();
            (name, map.get(0, map.size() as usize).unwrap().to_vec())
        };
        Self(disk.list().unwrap().into_iter().filter(|name| !name.starts_with("reserve")).map(read).collect())
    }

    /// Runs `case` on a copy. Its edits go to the files whose names end in one of `kinds`.
    pub fn run(&self, case: &Case, kinds: &[&str]) {
        let mut files = self.0.clone();
        let mut chosen: Vec<_> =
            files.iter_mut().filter(|(name, _)| kinds.iter().any(|it| name.ends_with(it))).collect();
        for edit in &case.edits {
            let file = usize::from(edit.file) % chosen.len();
            edit.apply(&mut chosen[file].1);
        }
        let disk = Arc::new(MemoryDisk::new());
        files.iter().for_each(|(name, bytes)| disk.create(name).unwrap().write_at(0, bytes).unwrap());
        let clock = TestClock::new(1500);
        match case.action {
            Action::Check => _ = ebbdb_store::check(disk),
            Action::Salvage => salvage(disk, clock),
            Action::Read => _ = options(&clock).read_only(true).open_on(disk).map(|client| read(&client)),
            Action::Write => _ = options(&clock).open_on(disk).map(|client| write(&client)),
            Action::Compact => _ = options(&clock).open_on(disk).map(|client| client.compact()),
        }
    }
}

impl Edit {
    fn apply(&self, file: &mut Vec<u8>) {
        // The zeros that end a segment are not worth many tries.
        let Some(used) = file.iter().rposition(|&byte| byte != 0).map(|last| file.len().min(last + 64)) else { return };
        let (at, size) = (usize::from(self.offset) % used, file.len());
        let bytes = match self.change {
            Change::Add(step) => vec![file[at].wrapping_add_signed(step)],
            Change::Write(len, bytes) => bytes[..=usize::from(len) % 8].to_vec(),
            Change::Saturate(len) => vec![0xff; usize::from(len) % 10 + 1],
            Change::Insert(len, byte) => [&vec![byte; usize::from(len) % 10], &file[at..]].concat(),
            Change::CopyFrom(from, len) => {
                file.iter().skip(usize::from(from) % used).take(len.into()).copied().collect()
            }
            Change::Truncate => return file.truncate(at),
        };
        let len = bytes.len().min(size - at);
        file[at..at + len].copy_from_slice(&bytes[..len]);
    }
}

/// However bad the original, the copy must be sound.
fn salvage(disk: Arc<MemoryDisk>, clock: TestClock) {
    let target = Arc::new(MemoryDisk::new());
    let options = Options { background: false, tuning: Tuning::tiny(), clock: Arc::new(clock), ..Options::default() };
    if ebbdb_store::salvage(disk, target.clone(), options).is_ok() {
        assert_eq!(ebbdb_store::check(target).unwrap().problems, []);
    }
}

fn read(client: &Client) {
    let carts = client.database("shop").collection::<RawDocumentBuf>("carts");
    for (index, direction) in [("_id_", 1), ("code", -1), ("at", 1), ("tags", -1)] {
        let (field, hint) = (index.trim_suffix("_"), Hint::Name(index.into()));
        let found = carts.find(doc! {}).hint(hint).sort(doc! { field: direction }).run();
        _ = found.map(|cursor| cursor.map_while(Result::ok).count());
    }
    _ = carts.find_one(doc! { "code": "c9" }).run();
    _ = carts.count_documents(doc! { "_id": { "$gt": 8 } }).run();
    _ = (client.stats(), client.forecast_expiry());
    _ = client.watch().start_at_oldest().run().map(Iterator::count);
}

fn write(client: &Client) {
    let shop = client.database("shop");
    let carts = shop.collection::<Document>("carts");
    _ = carts.insert_many([cart(9), cart(900)]).ordered(false).run();
    _ = carts.update_many(doc! { "_id": { "$lt": 12 } }, doc! { "$set": { "tags": 1 } }).run();
    _ = carts.delete_many(doc! { "_id": { "$gt": 14, "$lt": 20 } }).run();
    _ = shop.collection("log").insert_one(doc! { "_id": "d" }).run();
    _ = shop.run_command(doc! { "createIndexes": "carts", "indexes": [{ "key": { "n": 1 }, "name": "n" }] });
    _ = shop.run_command(doc! { "create": "new" });
    _ = client.finish_deferred_work();
}
