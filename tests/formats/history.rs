//! Writes the databases, by a history that leaves every structure on disk and every kind of record in the log.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bson::{Document, doc};
use ebbdb::crash::SimDisk;
use ebbdb::{Client, Collection, IndexModel, OpenOptions, Result, Retention, TestClock};
use ebbdb_disk::{Access, Disk};
use ebbdb_store::Tuning;

use super::contents::{self, HOUR, NOW, RETENTION_SECONDS, attachment, line, login, order};

/// Writes `killed`, `closed` and `resume-token` into `folder`. The simulated disk makes each run the same.
pub fn write(folder: &Path) -> Result<()> {
    let (disk, clock) = (SimDisk::new(1), TestClock::new(NOW - HOUR));
    let tuning = Tuning {
        min_segment_bytes: 8 << 10,
        max_segment_bytes: 8 << 10,
        dead_bytes: 16 << 10,
        dictionary_bytes: 1 << 10,
        small_tree_entries: 2,
        ..Tuning::default()
    };
    let options = OpenOptions::new().clock(clock.clone()).background(false).sweeper(false).tuning(tuning);
    let client = options.open_on(Arc::new(disk.clone()))?;
    let history =
        History { contents: contents::collections().into_iter().map(|it| (it.namespace, it)).collect(), client };
    history.before_the_last_checkpoint(&clock)?;
    let token = history.after_the_last_checkpoint(&clock)?;
    save(&disk.kill_image(), &folder.join("killed"));
    history.client.close()?;
    save(&disk, &folder.join("closed"));
    fs::write(folder.join("resume-token"), token).unwrap();
    Ok(())
}

/// A database opens without its reserve, which holds nothing.
fn save(disk: &SimDisk, folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    for name in disk.list().unwrap().iter().filter(|name| !name.starts_with("reserve-")) {
        let file = disk.open(name, Access::Read).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read_at(0, &mut bytes).unwrap();
        fs::write(folder.join(name), bytes).unwrap();
    }
}

struct History {
    client: Client,
    contents: BTreeMap<&'static str, contents::Collection>,
}

impl History {
    fn get(&self, namespace: &str) -> Collection<Document> {
        super::collection(&self.client, namespace)
    }

    fn insert(&self, namespace: &str, documents: impl IntoIterator<Item = Document>) -> Result<()> {
        Vec::from_iter(documents)
            .chunks(25)
            .try_for_each(|batch| self.get(namespace).insert_many(batch).run().map(drop))
    }

    /// Inserts every other one of the final documents, from `first` on.
    fn insert_half(&self, namespace: &str, first: usize) -> Result<()> {
        self.insert(namespace, self.contents[namespace].documents.iter().skip(first).step_by(2).cloned())
    }

    fn patch(&self, id: i32) -> Result<()> {
        self.insert("all.patched", [attachment(id, 0)])?;
        self.get("all.patched").update_one(doc! { "_id": id }, doc! { "$inc": { "views": 1 } }).run().map(drop)
    }

    fn create_indexes(&self, namespace: &str, wanted: impl Fn(&str) -> bool) -> Result<()> {
        let (database, name) = namespace.split_once('.').unwrap();
        for index in self.contents[namespace].indexes.iter().filter(|it| wanted(it.definition.get_str("name").unwrap()))
        {
            self.client
                .database(database)
                .run_command(doc! { "createIndexes": name, "indexes": [&index.definition] })?;
        }
        Ok(())
    }

    fn before_the_last_checkpoint(&self, clock: &TestClock) -> Result<()> {
        self.client.database("app").create_collection("log").capped(true).size(4096).max(20).run()?;
        for namespace in ["all.long", "all.values", "app.carts", "app.log", "shop.orders"] {
            self.create_indexes(namespace, |name| name != "partial")?;
        }
        for namespace in ["all.ids", "all.long", "all.values", "app.carts"] {
            self.insert_half(namespace, 0)?;
        }
        self.patch(0)?;
        let (orders, sessions) = (self.get("shop.orders"), self.get("app.sessions"));
        orders.create_index(IndexModel::new(doc! { "note": 1 }).name("dropped")).run()?;
        sessions
            .create_index(IndexModel::new(doc! { "seen": 1 }).name("idle").expire_after(Duration::from_hours(1)))
            .run()?;
        self.insert("shop.orders", (0..300).map(|id| order(id, false)))?;
        self.insert("app.sessions", (0..300).map(login))?;
        self.insert("app.log", (970..1000).rev().map(|id| line(id, "info")))?;
        self.insert("app.dropped", (0..300).map(|id| order(id, true)))?;
        // A node holds 128 entries at most, so these trees have two levels.
        self.client.store().checkpoint()?;

        // A second layer with tombstones, and an index that is trimmed at its front.
        orders.delete_many(doc! { "_id": { "$mod": [14, 0] } }).run()?;
        orders.update_many(doc! { "_id": { "$mod": [10, 0] } }, doc! { "$set": { "status": "paid" } }).run()?;
        clock.set(NOW - 150_000);
        assert_eq!(self.client.sweep(usize::MAX)?, 50);
        self.client.finish_deferred_work()
    }

    /// Gives the resume token from before the [last changes](contents::LAST_CHANGES).
    fn after_the_last_checkpoint(&self, clock: &TestClock) -> Result<String> {
        let (orders, sessions, log) = (self.get("shop.orders"), self.get("app.sessions"), self.get("app.log"));
        self.get("app.dropped").delete_many(doc! { "customer": { "$ne": 0 } }).run()?;
        let moved = || self.client.stats().map(|stats| stats.written.cleaner);
        let before = moved()?;
        while moved()? == before {
            assert!(self.client.store().step()?, "the cleaner has nothing to move");
        }

        for namespace in ["all.ids", "all.long", "all.values", "app.carts"] {
            self.insert_half(namespace, 1)?;
        }
        self.patch(1)?;
        self.client.database("app").create_collection("empty").run()?;
        self.insert("shop.orders", (300..400).map(|id| order(id, false)))?;
        orders.drop_index("dropped").run()?;
        self.create_indexes("shop.orders", |name| name == "partial")?;
        orders.delete_many(doc! { "_id": { "$mod": [7, 0] } }).run()?;
        orders.update_many(doc! { "_id": { "$mod": [5, 0] } }, doc! { "$set": { "status": "paid" } }).run()?;
        self.insert("app.log", (952..970).rev().map(|id| line(id, "info")))?;
        clock.set(NOW - 1);
        self.client.sweep(usize::MAX)?;
        self.client.set_retention(Some(Retention::Size(1 << 30)))?;
        self.client.set_retention(Some(Retention::Time(Duration::from_secs(RETENTION_SECONDS))))?;

        let token = self.client.watch().run()?.resume_token().to_string();
        clock.set(NOW);
        sessions.modify_index("idle").expire_after(Duration::from_hours(2)).run()?;
        sessions.rename("logins").run()?;
        self.get("app.dropped").drop().run()?;
        log.insert_one(line(951, "info")).run()?;
        log.replace_one(doc! { "_id": 960 }, line(960, "WARN")).run()?;
        log.delete_one(doc! { "_id": 955 }).run()?;
        self.client.transaction(|tx| {
            orders.replace_one(doc! { "_id": 1 }, order(1, true)).run_in(tx)?;
            orders.delete_one(doc! { "_id": 2 }).run_in(tx)
        })?;
        Ok(token)
    }
}
