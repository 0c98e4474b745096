//! One workload that passes through every kind of write and upkeep, with a crash or a fault at each I/O operation.

use ebbdb_disk::{Disk, Fault};
use ebbdb_model::Action::{Checkpoint, Clock, Commit, Compact, CreateIndexes, Finish, SetLifetime, Sweep};
use ebbdb_model::IndexKind::{At, Code, Tags};
use ebbdb_model::Name::{Carts, Events};
use ebbdb_model::{Change, Ending, Fields, Settings, Simulation, Step, Workload};
use ebbdb_store::{Cause, Durability};

use crate::support::{restart, survive};

fn put(ids: std::ops::Range<i32>, round: u32) -> Step {
    let fields = |id: i32| {
        let marker = (100 * round + id as u32).wrapping_mul(0x9e37_79b9);
        let at = vec![if id % 4 == 0 { 9000 } else { 0 }];
        Fields { id, marker, code: Some(id), tags: vec![id, round as i32], at, noise: 60, ..Fields::default() }
    };
    Commit(ids.map(|id| Change::Put(if id == 9 { Events } else { Carts }, fields(id))).collect()).into()
}

pub fn steps() -> Vec<Step> {
    vec![
        CreateIndexes(Carts, vec![(At, Some(60))]).into(),
        put(0..5, 1),
        put(5..10, 1),
        restart(Ending::Kill, 0),
        CreateIndexes(Carts, vec![(Code, None), (Tags, None)]).into(),
        put(1..4, 2),
        Checkpoint.into(),
        put(5..10, 3),
        SetLifetime(Carts, At, 1).into(),
        Clock(1000).into(),
        Sweep(2).into(),
        put(10..12, 4),
        Finish.into(),
        Commit(vec![Change::Delete(Carts, 10)]).into(),
        Compact.into(),
        put(0..1, 5),
        restart(Ending::Close, 0),
    ]
}

pub fn with_cuts(settings: Settings, recovery_crash_share: f32) -> Workload {
    Workload { settings: Settings { crash_share: 1.0, recovery_crash_share, ..settings }, steps: steps() }
}

#[test]
fn it_passes_through_everything() {
    let (mut simulation, steps) = (Simulation::new(Settings::new(0)), steps());
    simulation.run(steps.iter().take_while(|&step| *step != Compact.into())).unwrap();
    let store = simulation.store().unwrap();
    let (snapshot, mut written) = (store.snapshot().unwrap(), store.overhead());
    let moved: u64 = snapshot.collections().map(|collection| collection.written()[Cause::Cleaner]).sum();
    snapshot.collections().flat_map(|it| it.indexes()).for_each(|index| written += index.written());
    assert!(moved > 0 && written[Cause::Merge] > 0 && written[Cause::IndexBuild] > 0, "{moved} {written:?}");
    assert!(store.status().expired_documents > 2);
    assert!(!simulation.disk().list().unwrap().contains(&"00000001.log".into()));
}

#[test]
fn the_power_is_cut_at_every_operation_and_again_during_recovery() {
    let tally = survive(with_cuts(Settings::new(1), 1.0));
    assert!(tally.crash_states > 1000, "{tally:?}");
}

#[test]
fn deferred_commits_recover_to_a_prefix() {
    for seed in 0..3 {
        survive(with_cuts(Settings { durability: Durability::Deferred, ..Settings::new(seed) }, 0.05));
    }
}

/// After the fault the store commits again, and is reopened twice.
fn strike_each_operation(fault: Fault) {
    let steps = steps();
    let mut undisturbed = Simulation::new(Settings::new(0));
    let mut first_operation = 0;
    for taken in 1..=steps.len() {
        undisturbed.run(&steps[taken - 1..taken]).unwrap();
        for after in std::mem::replace(&mut first_operation, undisturbed.tally().operations)..first_operation {
            let ending = [Ending::Close, Ending::Kill, Ending::PowerCut][after as usize % 3];
            let afterwards = [put(20..21, 9), restart(Ending::Kill, 0)];
            let steps = [&[Step::Inject { fault, after, ending }], &steps[..taken], &afterwards].concat();
            let tally =
                survive(Workload { settings: Settings { compares_always: false, ..Settings::new(after) }, steps });
            assert!(tally.faults > 0, "no fault struck operation {after}");
        }
    }
}

#[test]
fn each_operation_fails_once() {
    strike_each_operation(Fault::Fail);
}

#[test]
fn each_operation_fails_for_good() {
    strike_each_operation(Fault::FailForGood);
}
