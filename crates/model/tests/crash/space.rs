//! A full disk, and space under churn.

use ebbdb_disk::{Error as DiskError, SimDisk};
use ebbdb_model::IndexKind::{At, Code, Tags};
use ebbdb_store::{Error, Result, Store};
use ebbdb_ttl::TestClock;

use crate::support::*;

fn is_full(error: &Error) -> bool {
    matches!(error.disk(), Some(DiskError::Full { .. }))
}

/// A cart that takes more room than its index entries, however it is compressed.
fn full_cart(id: i32, millis: i64) -> bson::RawDocumentBuf {
    let (mut cart, mut rng) = (cart(id, millis), fastrand::Rng::with_seed(id as u64));
    cart.append(bson::cstr!("items"), String::from_iter((0..200).map(|_| rng.alphanumeric())));
    cart
}

/// Does what the background threads would, which wait out a full disk.
fn catch_up(store: &Store) {
    while store.step().inspect_err(|error| assert!(is_full(error), "{error}")).unwrap_or(false) {}
}

/// Inserts carts that are due at time 1000 until the disk is full, and returns how many.
fn fill(store: &Store) -> i32 {
    store.create_indexes(CARTS, &[At.spec(Some(0)), Code.spec(None)]).unwrap();
    let is_refused = |&id: &i32| {
        catch_up(store);
        insert(store, &full_cart(id, 1000)).inspect_err(|error| assert!(is_full(error), "{error}")).is_err()
    };
    (0..).find(is_refused).unwrap()
}

fn resumes_after(free_space: fn(&Store, &TestClock, i32) -> Result<()>) {
    for (seed, capacity) in (0..).zip((56_000..99_000).step_by(7001)) {
        let (mut disk, clock) = (SimDisk::new(seed), TestClock::new(0));
        disk.set_capacity(Some(capacity));
        let mut store = open_with(&disk, options(&clock)).unwrap();
        let carts = fill(&store);
        if seed % 2 == 0 {
            disk = disk.power_cut();
            disk.set_capacity(Some(0));
            store = open_with(&disk, options(&clock)).unwrap();
            disk.set_capacity(Some(capacity));
        }
        assert!(carts > 20 && ids(&store).into_iter().eq(0..carts), "{carts} carts in {capacity} bytes");
        free_space(&store, &clock, carts).unwrap_or_else(|error| {
            panic!("{} of {carts} carts in {capacity} bytes: {error} {:?}", ids(&store).len(), store.space(),)
        });
        catch_up(&store);
        for id in 0..carts / 4 {
            insert(&store, &full_cart(carts + id, 9000))
                .unwrap_or_else(|error| panic!("{id} in {capacity} bytes: {error}"));
            catch_up(&store);
        }
        assert_eq!(ids(&open_with(&disk.power_cut(), options(&clock)).unwrap()), ids(&store));
    }
}

#[test]
fn a_full_disk_opens_and_serves_reads_and_deletes_make_room() {
    resumes_after(|store, _, carts| {
        // Each segment keeps some live carts, so the cleaner has to copy.
        (0..carts).filter(|id| id % 8 > 0).try_for_each(|id| delete(store, id).inspect(|()| catch_up(store)))
    });
}

#[test]
fn expiry_makes_room_on_a_full_disk() {
    resumes_after(|_, clock, _| {
        clock.set(1000);
        Ok(())
    });
}

#[test]
fn a_drop_makes_room_even_after_deletes_have_spent_the_reserve() {
    let mut stuck = 0;
    for (seed, capacity) in (0..).zip((74_000..130_000).step_by(14_001)) {
        let disk = SimDisk::new(seed);
        disk.set_capacity(Some(capacity));
        let store = open(&disk).unwrap();
        store.create_indexes(CARTS, &[Tags.spec(None), Code.spec(None)]).unwrap();
        // Its index entries take far more room than it does.
        let tagged = |id: i32| {
            let tags = bson::RawArrayBuf::from_iter((0..8).map(|tag| (id * 8 + tag).wrapping_mul(0x1e37_79b9)));
            bson::rawdoc! { "_id": id, "code": id, "open": "some words that each entry repeats", "tags": tags }
        };
        let is_refused = |outcome: Result<()>| {
            catch_up(&store);
            outcome.inspect_err(|error| assert!(is_full(error), "{error}")).is_err()
        };
        let mut carts = Vec::from_iter((0..).take_while(|&id| !is_refused(insert(&store, &tagged(id)))));
        fastrand::Rng::with_seed(seed).shuffle(&mut carts);
        stuck += u32::from(carts.iter().any(|&id| is_refused(delete(&store, id))));
        write(&store, |writer, carts| writer.drop_collection(carts)).unwrap();
        catch_up(&store);
        insert(&store, &tagged(0)).unwrap();
        assert_eq!(ids(&open(&disk.power_cut()).unwrap()), [0]);
    }
    assert!(stuck > 0, "no run spent the reserve");
}

#[test]
fn space_levels_off_under_turnover_and_sliding_expiry() {
    let (disk, clock) = (SimDisk::new(0), TestClock::new(0));
    let store = open_with(&disk, options(&clock)).unwrap();
    store.create_indexes(CARTS, &[At.spec(Some(0))]).unwrap();
    (-10..0).for_each(|id| insert(&store, &cart(id, 30)).unwrap());
    let used = Vec::from_fn(900, |round| {
        let (id, now) = (round as i32, round as i64);
        clock.set(now);
        insert(&store, &cart(id, now + 30)).unwrap();
        let slider = -1 - id % 10;
        write(&store, |writer, carts| writer.replace(carts, &primary_key(slider), &cart(slider, now + 30))).unwrap();
        store.step().unwrap();
        store.step().unwrap();
        disk.used_bytes()
    });
    let (early, late) = (used[..300].iter().max().unwrap(), used[600..].iter().max().unwrap());
    assert!(*late <= early + early / 8, "{early} bytes grew to {late}");
}
