//! Short ways to drive a store by hand.

use std::sync::Arc;

use bson::{DateTime, RawDocument, RawDocumentBuf, rawdoc};
use ebbdb_disk::{Action as Io, Operation, SimDisk};
use ebbdb_model::{Ending, Settings, Step, Tally, Workload};
use ebbdb_query::ValueBuf;
use ebbdb_query::key::{self, KeyRange};
use ebbdb_store::{CollectionId, Direction, Options, Result, Store, Writer};
use ebbdb_ttl::TestClock;
use parking_lot::Mutex;

pub const CARTS: &str = "shop.carts";

pub fn options(clock: &TestClock) -> Options {
    Settings::new(0).options(clock)
}

pub fn open_with(disk: &SimDisk, options: Options) -> Result<Store> {
    Store::open(Arc::new(disk.clone()), options)
}

/// Opens a store whose clock stands at zero.
pub fn open(disk: &SimDisk) -> Result<Store> {
    open_with(disk, options(&TestClock::new(0)))
}

pub fn cart(id: i32, millis: i64) -> RawDocumentBuf {
    let date = DateTime::from_millis(millis);
    rawdoc! { "_id": id, "code": id, "open": true, "at": date, "until": date }
}

pub fn primary_key(id: i32) -> Vec<u8> {
    key::of(ValueBuf::from(id).as_value())
}

/// Makes one commit to the carts, which it creates if need be.
pub fn write(store: &Store, change: impl FnOnce(&mut Writer, CollectionId) -> Result<()>) -> Result<()> {
    let mut writer = store.begin()?;
    let existing = writer.collection(CARTS).map(|carts| carts.id());
    let carts = existing.map_or_else(|| writer.create_collection(CARTS, None), Ok)?;
    change(&mut writer, carts)?;
    writer.commit()
}

pub fn insert(store: &Store, document: &RawDocument) -> Result<()> {
    write(store, |writer, carts| writer.insert(carts, document))
}

pub fn delete(store: &Store, id: i32) -> Result<()> {
    write(store, |writer, carts| writer.delete(carts, &primary_key(id)))
}

/// The carts, in the order of the index at `place`.
pub fn read_by(store: &Store, place: usize) -> Result<Vec<RawDocumentBuf>> {
    let (snapshot, mut found, mut bytes) = (store.snapshot()?, Vec::new(), Vec::new());
    let Some(carts) = snapshot.collection(CARTS) else { return Ok(found) };
    let mut scan = snapshot.scan(carts, carts.indexes().nth(place), &KeyRange::all(), Direction::Forward)?;
    while scan.advance()? {
        found.extend(scan.load(&mut bytes)?.then(|| RawDocumentBuf::from_bytes(bytes.clone()).unwrap()));
    }
    Ok(found)
}

pub fn ids(store: &Store) -> Vec<i32> {
    read_by(store, 0).unwrap().iter().map(|cart| cart.get_i32("_id").unwrap()).collect()
}

pub fn is_log_sync(operation: &Operation) -> bool {
    matches!(operation.action, Io::Sync { site } if site.file().ends_with("group_commit.rs"))
}

/// Runs `action` once, just before the next operation that `is_due` picks, on that operation's thread.
pub fn before(disk: &SimDisk, is_due: fn(&Operation) -> bool, action: impl FnOnce() + Send + 'static) {
    let action = Mutex::new(Some(action));
    disk.observe(move |_, operation| {
        let due = action.lock().take_if(|_| is_due(operation));
        due.into_iter().for_each(|action| action());
    });
}

pub fn restart(ending: Ending, clock: i64) -> Step {
    Step::Restart { ending, clock, paused: false, peek: false }
}

/// Runs a workload, and shows a failure in its shortest form.
pub fn survive(workload: Workload) -> Tally {
    workload.run().unwrap_or_else(|violation| {
        let (shortest, violation) = workload.shrink(violation);
        panic!("{shortest}\n{violation:?}")
    })
}
