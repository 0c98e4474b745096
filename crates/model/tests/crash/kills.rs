//! Real kills of a real process, with the store's own threads at work.

use std::env;
use std::process::Command;

use ebbdb_model::{Kills, work_until_killed};

const ORDERS: &str = "EBBDB_TEST_WORKER";

#[test]
#[ignore = "it is the process that the other test kills"]
fn worker() {
    let Ok(orders) = env::var(ORDERS) else { return };
    let [seed, now, folder] = *Vec::from_iter(orders.splitn(3, ' ')) else { panic!("malformed orders: {orders}") };
    work_until_killed(folder.as_ref(), seed.parse().unwrap(), now.parse().unwrap(), std::io::stdout()).unwrap();
}

#[test]
fn each_kill_leaves_what_the_model_allows() {
    let folder = tempfile::tempdir().unwrap();
    let mut kills = Kills::new(folder.path(), 1);
    let worker = |seed, now| {
        let mut worker = Command::new(env::current_exe().unwrap());
        worker.args(["--ignored", "--nocapture", "kills::worker"]);
        worker.env(ORDERS, format!("{seed} {now} {}", folder.path().display()));
        worker
    };
    assert!((0..6).map(|_| kills.round(worker).unwrap().steps).sum::<u64>() > 20);
}
