//! Transactions are all or nothing, and serializable.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use bson::{Binary, DateTime, Document, doc};
use ebbdb::{Error, ErrorKind, OpenOptions, TestClock, Transaction};

use crate::support::{all, assert_valid, empty, handles, ids, index, lifetime, unique};

#[test]
fn it_sees_its_own_writes_and_others_do_not() {
    let (database, c) = empty();
    c.create_index(index(doc! { "n": 1 }, unique())).run().unwrap();
    let result = database.client().transaction(|tx| {
        c.insert_many([doc! { "_id": 1, "n": 1 }, doc! { "_id": 2, "n": 2 }]).run_in(tx)?;
        let before = c.find(doc! {}).run_in(tx)?;
        c.update_many(doc! { "n": { "$gt": 0 } }, doc! { "$inc": { "n": 10 } }).run_in(tx)?;
        assert_eq!(c.insert_one(doc! { "n": 11 }).run_in(tx).unwrap_err().kind(), ErrorKind::DuplicateKey);
        assert_eq!(c.distinct("n", doc! {}).run_in(tx)?, [11.into(), 12.into()]);
        assert_eq!(Vec::from_iter(before.map(|document| document.unwrap().get_i32("n").unwrap())), [1, 2]);
        assert_eq!(c.count_documents(doc! {}).run()?, 0);
        c.delete_one(doc! { "n": 11 }).run_in(tx)
    });
    assert_eq!(result.unwrap().deleted_count, 1);
    assert_eq!(all(&c), [doc! { "_id": 2, "n": 12 }]);
    assert_valid(&database);
}

#[test]
fn an_error_or_a_panic_stores_nothing() {
    let (database, c) = empty();
    let (client, other) = (database.client(), database.collection::<Document>("other"));
    c.insert_one(doc! { "_id": 1 }).run().unwrap();
    let write = |tx: &mut Transaction| {
        c.delete_many(doc! {}).run_in(tx).unwrap();
        other.insert_many((0..25_000).map(|id| doc! { "_id": id })).run_in(tx).unwrap();
    };
    let failed = client.transaction(|tx| {
        write(tx);
        Err::<(), _>(Error::custom("changed my mind"))
    });
    assert_eq!(failed.unwrap_err().to_string(), "changed my mind");
    let panicking = |tx: &mut Transaction| -> ebbdb::Result<()> {
        write(tx);
        std::panic::resume_unwind(Box::new(()))
    };
    assert!(catch_unwind(AssertUnwindSafe(|| client.transaction(panicking))).is_err());

    c.insert_one(doc! { "_id": 2 }).run().unwrap();
    assert_eq!(ids(&c), [1, 2]);
    assert_eq!(database.list_collection_names().run().unwrap(), ["c"]);
}

#[test]
fn misuse_is_an_error_and_not_a_deadlock() {
    let ((database, c), (_, foreign)) = (empty(), empty());
    let client = database.client();
    assert_eq!(client.transaction(|_| c.insert_one(doc! {}).run()).unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(client.transaction(|_| client.transaction(|_| Ok(()))).unwrap_err().kind(), ErrorKind::Unavailable);
    let create = || c.create_index(index(doc! { "n": 1 }, unique())).run();
    assert_eq!(client.transaction(|_| create()).unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(client.transaction(|tx| foreign.insert_one(doc! {}).run_in(tx)).unwrap_err().kind(), ErrorKind::Invalid);
}

/// Each transfer reads before it writes, so a lost update changes the sum, and write skew overdraws a pair.
#[test]
fn concurrent_transfers_are_serializable() {
    const THREADS: i32 = 4;
    const TRANSFERS: i32 = 150;
    let (database, accounts) = empty();
    let log = database.collection::<Document>("log");
    accounts.insert_many((0..4).map(|id| doc! { "_id": id, "balance": 10 })).run().unwrap();
    let transfer = |from: i32, to: i32, tx: &mut Transaction| {
        let mut balance =
            |id| Ok::<_, Error>(accounts.find_one(doc! { "_id": id }).run_in(tx)?.unwrap().get_i32("balance")?);
        let (source, partner, target) = (balance(from)?, balance(from ^ 1)?, balance(to)?);
        thread::yield_now();
        let amount = (source + partner).min(7);
        for (id, balance) in [(from, source - amount), (to, target + amount)] {
            accounts.replace_one(doc! { "_id": id }, doc! { "balance": balance }).run_in(tx)?;
        }
        let position = log.count_documents(doc! {}).run_in(tx)? as i32;
        log.insert_one(doc! { "_id": position }).run_in(tx)
    };
    thread::scope(|scope| {
        for from in 0..THREADS {
            let (client, accounts) = (database.client(), &accounts);
            scope.spawn(move || {
                for round in 0..TRANSFERS {
                    client.transaction(|tx| transfer(from, from ^ 2 ^ (round & 1), tx)).unwrap();
                    let seen = Vec::from_iter(all(accounts).iter().map(|account| account.get_i32("balance").unwrap()));
                    assert!(
                        seen.iter().sum::<i32>() == 40 && seen[0] + seen[1] >= 0 && seen[2] + seen[3] >= 0,
                        "{seen:?}"
                    );
                }
            });
        }
    });
    assert_eq!(ids(&log), Vec::from_iter(0..THREADS * TRANSFERS));
}

#[test]
fn prolonging_a_document_that_a_reader_saw_gone_is_retryable() {
    let clock = TestClock::new(0);
    let client = OpenOptions::new().clock(clock.clone()).sweeper(false).open_in_memory().unwrap();
    let (_, logins) = handles(&client);
    logins.create_index(index(doc! { "at": 1 }, lifetime(10))).run().unwrap();
    logins.insert_one(doc! { "_id": 1, "at": DateTime::from_millis(0) }).run().unwrap();
    let result = client.transaction(|tx| {
        clock.set(10_000);
        assert!(ids(&logins).is_empty());
        logins.update_one(doc! { "_id": 1 }, doc! { "$set": { "at": DateTime::from_millis(9000) } }).run_in(tx)
    });
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Retry);
    assert!(ids(&logins).is_empty());
}

#[test]
fn past_256_mib_it_is_refused_even_if_the_error_is_swallowed() {
    let (database, c) = empty();
    let mut state = 1_u64;
    let noise = (0..1 << 20).flat_map(|_| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state ^ state >> 32).to_le_bytes()
    });
    let large = doc! { "noise": Binary { subtype: bson::spec::BinarySubtype::Generic, bytes: noise.collect() } };
    let result = database.client().transaction(|tx| {
        let error = c.insert_many(std::iter::repeat(&large)).run_in(tx).unwrap_err();
        assert!(error.to_string().contains("256 MiB"), "{error}");
        Ok(())
    });
    assert_eq!(result.unwrap_err().code(), 257);
    assert!(ids(&c).is_empty());
}
