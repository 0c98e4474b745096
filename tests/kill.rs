//! Kills a real writing process, many times. Nothing acknowledged is lost, and nothing expired returns.
//!
//! The writer is this test binary, run again. Its step `n` happens at second `n` of a test clock, and is one
//! transaction that inserts document `n` and sets a counter to `n`. Odd documents expire.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use bson::{DateTime, Document, doc};
use ebbdb::{Client, Collection, OpenOptions, TestClock};
use ebbdb_store::Tuning;

use crate::support::{assert_valid, handles, ids, index, lifetime, unique};

const FOLDER_VARIABLE: &str = "EBBDB_KILL_FOLDER";
const KILLS: u64 = 40;
const LIFETIME_STEPS: i32 = 20;

/// With tiny thresholds, kills also land in checkpoints, merges and changes of segment.
fn options() -> OpenOptions {
    OpenOptions::new().tuning(Tuning::tiny())
}

fn counter(client: &Client) -> Collection<Document> {
    client.database("db").collection("counter")
}

fn last_step(client: &Client) -> i32 {
    counter(client).find_one(doc! {}).run().unwrap().map_or(0, |counter| counter.get_i32("step").unwrap())
}

#[test]
#[ignore = "the process that the other test starts and kills"]
fn writer() {
    let Some(folder) = std::env::var_os(FOLDER_VARIABLE) else { return };
    println!("\nopening");
    let clock = TestClock::new(0);
    let client = options().clock(clock.clone()).open(folder).unwrap();
    let (_, c) = handles(&client);
    let expiring = lifetime(LIFETIME_STEPS as u64).partial_filter_expression(doc! { "odd": true });
    c.create_indexes([index(doc! { "at": 1 }, expiring), index(doc! { "name": 1 }, unique())]).run().unwrap();
    for step in last_step(&client) + 1..i32::MAX {
        let now = i64::from(step) * 1000;
        clock.set(now);
        let name = step.to_string().repeat(50);
        let document = doc! { "_id": step, "odd": step % 2 == 1, "at": DateTime::from_millis(now), "name": name };
        let stored = client.transaction(|tx| {
            c.insert_one(document).run_in(tx)?;
            counter(&client).replace_one(doc! {}, doc! { "step": step }).upsert(true).run_in(tx)
        });
        stored.unwrap();
        println!("{step}");
    }
}

#[test]
fn nothing_acknowledged_is_lost_and_nothing_expired_returns() {
    let folder = tempfile::tempdir().unwrap();
    let mut acknowledged = 0;
    for kill in 0..KILLS {
        let mut writer = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "kill::writer", "--ignored", "--nocapture"])
            .env(FOLDER_VARIABLE, folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(writer.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line == "opening"));
        let mut steps = lines.filter_map(|line| line.parse().ok());
        // Every fourth kill, the first among them, lands in creation or recovery.
        for _ in 0..kill % 4 * 10 {
            acknowledged = steps.next().expect("the writer runs until it is killed");
        }
        std::thread::sleep(Duration::from_micros(kill * 797 % 5000));
        writer.kill().unwrap();
        assert_ne!(writer.wait().unwrap().code(), Some(101), "the writer panicked");
        acknowledged = steps.last().unwrap_or(acknowledged);

        // Some crashes are left for the next writer to recover from.
        if kill % 3 != 0 {
            // With the clock set back or expiry paused, only the log can keep a document gone.
            let client = options().clock(TestClock::new(0)).expiry_paused(kill % 2 == 0).open(&folder).unwrap();
            check(&client, acknowledged);
        }
    }
    assert!(acknowledged >= 600);
}

fn check(client: &Client, acknowledged: i32) {
    let (database, c) = handles(client);
    let last = last_step(client);
    assert!(last >= acknowledged, "step {acknowledged} was acknowledged, but the counter says {last}");
    // The clock may have reached the step after the last, and the sweeper may have seen that.
    let is_certain = |id: &i32| id % 2 == 0 || id + LIFETIME_STEPS != last + 1;
    let expected = (1..=last).filter(|id| id % 2 == 0 || id + LIFETIME_STEPS > last).filter(is_certain);
    assert_eq!(Vec::from_iter(ids(&c).into_iter().filter(is_certain)), Vec::from_iter(expected));
    assert_valid(&database);
}
